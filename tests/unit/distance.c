/* Each instruction set's distance kernels against float64, at sizes that leave partial vectors. */
#include "runtime/cluster/distance.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

enum { COUNT = 77, ROOM = 96, CENTRES = 8 };

static Points random_points(Context *context, long features) {
    Random random = {.seed = (uint64_t)features};
    double *values = NEW(context, double, COUNT *features);
    for (long i = 0; i < COUNT * features; i++)
        values[i] = 1e6 + random_normal(&random);
    Points points = {COUNT, features, values, .point_step = features, .feature_step = 1};
    points_prepare(context, &points);
    return points;
}

/* In the frame of the rows. */
static double apart(const Points *points, long a, long b) {
    return sqrt(points_distance(points, a, points->values + b * points->features)) * points->scale;
}

/* The first points serve as the centres. */
static void check_nearest(Context *context, const DistanceKernels *kernels, const Points *points) {
    long features = points->features;
    Targets targets = {CENTRES, NEW(context, float, CENTRES *features), NEW(context, float, CENTRES)};
    for (long i = 0; i < CENTRES * features; i++) {
        targets.slopes[i] = -2 * points->rows[i];
        targets.norms[i / features] += points->rows[i] * points->rows[i];
    }
    int listed[COUNT], labels[ROOM];
    float margins[ROOM];
    for (int i = 0; i < COUNT; i++)
        listed[i] = COUNT - 1 - i;
    kernels->nearest(points, &targets, listed, COUNT, NEW(context, float, distance_scratch(points)), labels,
                     margins);
    for (int i = 0; i < COUNT; i++) {
        double margin = INFINITY;
        for (int k = 0; k < CENTRES; k++)
            if (k != labels[i])
                margin = fmin(margin, apart(points, listed[i], k) - apart(points, listed[i], labels[i]));
        assert_true(margin >= 0 && margins[i] <= margin && margins[i] > margin - 0.02);
    }
}

static void check_closer(Context *context, const DistanceKernels *kernels, const Points *points) {
    const long candidates[] = {3, COUNT - 1};
    float least[ROOM] = {0}, rows[2 * ROOM];
    double sums[2];
    for (int n = 0; n < COUNT; n++)
        least[n] = n % 2 ? INFINITY : 0.25F;
    kernels->closer(points, candidates, 2, least, NEW(context, float, distance_scratch(points)), rows, ROOM,
                    sums);
    for (int c = 0; c < 2; c++) {
        double sum = 0;
        for (int n = 0; n < COUNT; n++) {
            double want = fmin(least[n], pow(apart(points, n, candidates[c]), 2));
            assert_true(fabs(rows[c * ROOM + n] - want) < 1e-4);
            sum += want;
        }
        assert_true(fabs(sums[c] - sum) < 1e-3);
    }
}

static void check_overdue(const DistanceKernels *kernels) {
    const float reached[] = {1, 3, 5};
    float due[COUNT];
    int labels[COUNT], listed[COUNT], found = 0;
    for (int n = 0; n < COUNT; n++) {
        due[n] = n % 11 ? (float)(n % 7) : NAN;
        labels[n] = n % 3;
    }
    int count = kernels->overdue(due, labels, reached, 2, COUNT, listed);
    for (int n = 2; n < COUNT; n++)
        if (isnan(due[n]) || due[n] <= reached[labels[n]])
            assert_int_equal(listed[found++], n);
    assert_int_equal(count, found);
}

static void kernels_agree_with_float64(void **state) {
    (void)state;
    const DistanceKernels *sets[] = {&portable_distances, distance_kernels(), distance_kernels()};
#ifdef __x86_64__
    sets[2] = sets[2] == &avx512_distances ? &avx2_distances : sets[2];
#endif
    Context *context = context_create(1);
    for (long features = 1; features < 40; features += 3) {
        Points points = random_points(context, features);
        for (int i = 0; i < COUNT_OF(sets); i++) {
            check_nearest(context, sets[i], &points);
            check_overdue(sets[i]);
            check_closer(context, sets[i], &points);
        }
    }
    context_destroy(context);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(kernels_agree_with_float64)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
