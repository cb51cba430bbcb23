/* One climb, against objectives whose optima are known. */
#include "runtime/fit/climb.h"
#include "runtime/support/random.h"

#include <math.h>
#include <stdint.h>

#include <cmocka.h>

typedef double Objective(const void *self, long size, const double *point, double *gradient);

static int create_context(void **state) {
    *state = context_create(1);
    return *state == NULL;
}

static int destroy_context(void **state) {
    context_destroy(*state);
    return 0;
}

static double *filled(Context *context, long size, double value) {
    double *vector = NEW(context, double, size);
    for (long i = 0; i < size; i++)
        vector[i] = value;
    return vector;
}

/* Starts with every coordinate at `start`, within `bound` of 0, and must converge in `budget` evaluations. */
static Climb *ascend(Context *context, Objective *objective, const void *self, long size, double start,
                     double bound, long budget) {
    Climb *climb = climb_create(context, size, filled(context, size, -bound), filled(context, size, bound));
    double *gradient = NEW(context, double, size);
    for (long i = 0; i < size; i++)
        climb->trial[i] = start;
    climb_begin(climb, budget);

    for (long evaluations = 0; evaluations < budget && climb->state == CLIMB_RUNNING; evaluations++) {
        for (long i = 0; i < size; i++)
            if (!(fabs(climb->trial[i]) <= bound))
                fail_msg("coordinate %ld is out of bounds", i);
        climb_tell(climb, objective(self, size, climb->trial, gradient), gradient, 1);
    }
    assert_int_equal(climb->state, CLIMB_CONVERGED);
    return climb;
}

/* Rosenbrock's valley in each pair of coordinates, plus a constant. The top is at 1. */
static double valleys(const void *self, long size, const double *point, double *gradient) {
    double value = 0;
    for (long i = 0; i < size; i += 2) {
        double across = point[i + 1] - point[i] * point[i], along = 1 - point[i];
        value -= 100 * across * across + along * along;
        gradient[i] = 400 * across * point[i] + 2 * along;
        gradient[i + 1] = -200 * across;
    }
    return value + *(const double *)self;
}

static void follows_curved_valleys_at_any_size(void **state) {
    static const long sizes[] = {2, 20, 200, 200000};
    for (int i = 0; i < COUNT_OF(sizes); i++)
        assert_true(ascend(*state, valleys, &(double){0}, sizes[i], -1.2, INFINITY, 400)->value > -1e-5);
}

static void a_constant_does_not_loosen_convergence(void **state) {
    static const double constants[] = {-1e4, 1e8, -1e11};
    for (int i = 0; i < COUNT_OF(constants); i++) {
        Climb *climb = ascend(*state, valleys, &constants[i], 2, -1.2, INFINITY, 100);
        double gradient[2];
        assert_true(valleys(&(double){0}, 2, climb->point, gradient) > -1e-5);
    }
}

/* A million normal draws of mean 3 and sd 0.5, in their mean and log sd, with a ripple like rounding's. A
 * third coordinate, a million times flatter, has its top at 2. */
static double many_rows(const void *self, long size, const double *point, double *gradient) {
    (void)size;
    double rows = 1e6, precision = exp(-2 * point[1]), miss = point[0] - 3, squares = 0.25 + miss * miss;
    gradient[0] = -rows * precision * miss;
    gradient[1] = rows * (precision * squares - 1);
    gradient[2] = 2 - point[2];
    return -rows * (point[1] - log(0.5) + (precision * squares - 1) / 2) - gradient[2] * gradient[2] / 2 +
           *(const double *)self * sin(1e12 * (point[0] + point[1] + point[2]));
}

static void copes_with_rounding_and_unequal_scales(void **state) {
    static const double ripples[] = {0, 1e-8, 1e-6};
    for (int i = 0; i < COUNT_OF(ripples); i++) {
        Climb *climb = ascend(*state, many_rows, &ripples[i], 3, 0, INFINITY, 100);
        double gradient[3];
        assert_true(many_rows(&(double){0}, 3, climb->point, gradient) > -1e-5);
    }
}

/* Approaches 0 as the coordinates go to minus and plus infinity. */
static double tails(const void *self, long size, const double *point, double *gradient) {
    (void)self, (void)size;
    gradient[0] = -exp(point[0]);
    gradient[1] = 60 * exp(-2 * point[1]);
    return gradient[0] - gradient[1] / 2;
}

static void follows_exponential_tails(void **state) {
    assert_true(ascend(*state, tails, NULL, 2, 0, INFINITY, 40)->value > -2e-5);
    Climb *bounded = ascend(*state, tails, NULL, 2, 9, 3, 30);
    assert_true(bounded->point[0] == -3 && bounded->point[1] == 3);
}

/* Peaks at `*self`, and is not a number from a tenth beyond. */
static double cliff(const void *self, long size, const double *point, double *gradient) {
    (void)size;
    double room = *(const double *)self + 0.1 - point[0];
    gradient[0] = 10 - 1 / room;
    return log(room) - 10 * room;
}

static void travels_far_and_backs_away_from_a_cliff(void **state) {
    static const double peaks[] = {0.05, -40, 1e4};
    for (int i = 0; i < COUNT_OF(peaks); i++) {
        Climb *climb = ascend(*state, cliff, &peaks[i], 1, MIN(0, peaks[i] - 1), INFINITY, 150);
        assert_true(fabs(climb->point[0] - peaks[i]) < 1e-3);
    }
}

typedef struct {
    double *mixing, *top, *pull;
} Bowl;

/* pull'(x - top) - |mixing (x - top)|^2 / 2. Within bounds that `pull` presses `top` against, it peaks at 0.
 */
static double bowl(const void *self, long size, const double *point, double *gradient) {
    const Bowl *shape = self;
    double value = 0;
    for (long i = 0; i < size; i++) {
        gradient[i] = shape->pull[i];
        value += shape->pull[i] * (point[i] - shape->top[i]);
    }
    for (const double *row = shape->mixing; row < shape->mixing + 2 * size * size; row += size) {
        double residual = inner_product(size, row, point) - inner_product(size, row, shape->top);
        value -= residual * residual / 2;
        for (long i = 0; i < size; i++)
            gradient[i] -= residual * row[i];
    }
    return value;
}

static Bowl random_bowl(Context *context, Random *random, long size) {
    Bowl shape = {filled(context, 2 * size * size, 0), filled(context, size, 0), filled(context, size, 0)};
    for (long i = 0; i < size; i++) {
        double scale = exp(random_normal(random)), free_top = 2 * random_normal(random);
        for (long row = 0; row < 2 * size; row++)
            shape.mixing[row * size + i] = scale * (1 + random_normal(random));
        shape.top[i] = fmax(-2, fmin(2, free_top));
        shape.pull[i] = free_top - shape.top[i];
    }
    return shape;
}

static void finds_which_bounds_hold(void **state) {
    Random random = {.seed = 1};
    for (int trial = 0; trial < 300; trial++) {
        long size = trial % 50 ? 1 + random_below(&random, 12) : 40 + trial / 5;
        Bowl shape = random_bowl(*state, &random, size);
        assert_true(ascend(*state, bowl, &shape, size, 3 * random_normal(&random), 2, 40 + 30 * size)->value >
                    -1e-4);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(follows_curved_valleys_at_any_size),
        cmocka_unit_test(a_constant_does_not_loosen_convergence),
        cmocka_unit_test(copes_with_rounding_and_unequal_scales),
        cmocka_unit_test(follows_exponential_tails),
        cmocka_unit_test(travels_far_and_backs_away_from_a_cliff),
        cmocka_unit_test(finds_which_bounds_hold),
    };
    return cmocka_run_group_tests(tests, create_context, destroy_context);
}
