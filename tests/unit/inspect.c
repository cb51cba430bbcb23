/* The inspection of a summit, on functions where a climb stops short of a known maximum. */
#include "runtime/fit/inspect.h"
#include "runtime/fit/quasi_newton.h"
#include "runtime/fit/search.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

enum { MOST = 400 };

typedef struct {
    long size;
    double (*function)(const double *x, double *gradient);
    double start[MOST], reach; /* every coordinate stays within `reach` of 0, if that is not 0 */
    char traits[MOST];
    double point[MOST];
    DirectionKind kinds[MOST];
    double variances[MOST];
} Case;

static void evaluate(void *self, int worker, const double *problem, const double *point, double *value,
                     double *gradient) {
    (void)worker, (void)problem;
    *value = ((const Case *)self)->function(point, gradient);
}

static void start(void *self, long problem, int number, double *point) {
    (void)problem, (void)number;
    const Case *test = self;
    memcpy(point, test->start, (size_t)test->size * sizeof *point);
}

static double maximum(Case *test, bool inspected) {
    Context *context = context_create(1);
    double lower[MOST], upper[MOST];
    for (long i = 0; i < test->size; i++)
        lower[i] = -(upper[i] = test->reach > 0 ? test->reach : INFINITY);
    Target target = {test->size, lower, upper, test->traits, 1, 1, .self = test, .evaluate = evaluate};
    Search search = {quasi_newton_create(context, &target, NULL, false),
                     .inspection = inspected ? inspection_create(context, &target, 0, 1e4) : NULL,
                     .problems = 1,
                     .effort = {.starts = 1, .first_wave = 1},
                     .self = test,
                     .start = start};
    Summit summit = search_run(context, &search, &(Control){0});
    double value = *summit.value;
    memcpy(test->point, summit.point, (size_t)test->size * sizeof(double));
    const Survey *survey = inspected ? inspection_survey(search.inspection, summit.point, 0) : NULL;
    for (long k = 0; survey && k < test->size; k++) {
        test->kinds[k] = survey->kinds[k];
        for (long i = 0; i < test->size && test->kinds[k] == DIRECTION_DETERMINED; i++)
            test->variances[i] += pow(survey->directions[k * test->size + i], 2);
    }
    context_destroy(context);
    return value;
}

/* Each function's maximum is 0. */
static void assert_mended(Case *test) {
    assert_true(maximum(test, false) < -0.4);
    assert_true(maximum(test, true) > -0.01);
}

/* Least squares for a line through points whose inputs lie far from 0, in units that hide its slope. */
static double hidden_ridge(const double *x, double *gradient) {
    double value = gradient[0] = gradient[1] = 0;
    for (int t = -10; t <= 10; t++) {
        double input = 1 + 1e-7 * t, residual = 0.2 * t - x[0] - x[1] * input;
        value -= residual * residual / 2;
        gradient[0] += residual;
        gradient[1] += residual * input;
    }
    return value;
}

static void a_hidden_ridge_is_followed(void **state) {
    (void)state;
    Case test = {2, .function = hidden_ridge};
    assert_mended(&test);
    assert_true(fabs(test.point[1] * 1e-7 - 0.2) < 0.01);
}

/* A product of two numbers should be 3. */
static double product(const double *x, double *gradient) {
    double residual = 3 - x[0] * x[1];
    gradient[0] = residual * x[1];
    gradient[1] = residual * x[0];
    return -residual * residual / 2;
}

static void a_saddle_is_left(void **state) {
    (void)state;
    Case test = {2, .function = product};
    assert_mended(&test);
    assert_int_equal(test.kinds[1], DIRECTION_CURVED);
}

static double product_among_many(const double *x, double *gradient) {
    double value = product(x, gradient);
    for (int i = 2; i < MOST; i++) {
        gradient[i] = (1 + i % 7) * (1 - x[i]);
        value -= gradient[i] * (1 - x[i]) / 2;
    }
    return value;
}

static void a_saddle_is_found_among_many_coordinates(void **state) {
    (void)state;
    assert_mended(&(Case){MOST, .function = product_among_many});
}

static double far_bowl(const double *x, double *gradient) {
    *gradient = 25 - *x;
    return -*gradient * *gradient / 2;
}

static void only_a_bound_that_is_a_guess_is_passed(void **state) {
    (void)state;
    Case test = {1, far_bowl, .reach = 10};
    maximum(&test, true);
    assert_true(*test.point == 10);
    *test.traits = COORDINATE_LOOSE;
    assert_mended(&test);
}

static double exact_fit(const double *x, double *gradient) {
    *gradient = -20;
    return -20 * *x;
}

static void a_floor_with_no_summit_beyond_it_holds(void **state) {
    (void)state;
    Case test = {1, exact_fit, .reach = 10, .traits = {COORDINATE_LOOSE}};
    assert_true(maximum(&test, true) == 200);
    assert_int_equal(*test.kinds, DIRECTION_OPEN);
}

/* The log of an sd, whose variance should be 1. */
static double plateau(const double *x, double *gradient) {
    double residual = 1 - exp(2 * *x);
    *gradient = 2 * residual * exp(2 * *x);
    return -residual * residual / 2;
}

static void a_log_is_brought_back_from_a_plateau(void **state) {
    (void)state;
    assert_mended(&(Case){1, plateau, {-9}, .reach = 11, .traits = {COORDINATE_LOG}});
}

static double staircase(const double *x, double *gradient) {
    gradient[0] = 0;
    gradient[1] = 2 - x[1];
    return -fabs(floor(1000 * x[0]) - 1234) - gradient[1] * gradient[1] / 2;
}

static void a_staircase_is_scanned(void **state) {
    (void)state;
    assert_mended(&(Case){2, staircase, .traits = {COORDINATE_STEPPED}});
}

/* The middle and the half-width of a uniform distribution that must hold 0 and 4. */
static double slanting_walls(const double *x, double *gradient) {
    gradient[0] = 0;
    gradient[1] = -10 / x[1];
    return x[0] - x[1] <= 0 && x[0] + x[1] >= 4 ? -10 * log(x[1] / 2) : -INFINITY;
}

static void the_edge_of_a_support_is_followed(void **state) {
    (void)state;
    assert_mended(&(Case){2, slanting_walls, {-3, 9}, .traits = {COORDINATE_STEPPED, COORDINATE_STEPPED}});
}

/* The first two coordinates count only through their sum, and the third is tied to that sum. */
static double collinear(const double *x, double *gradient) {
    double first = 1 - x[0] - x[1], second = x[0] + x[1] - x[2];
    gradient[0] = gradient[1] = 1e4 * first - 4 * second;
    gradient[2] = 4 * second;
    return -5e3 * first * first - 2 * second * second;
}

static void a_level_direction_leaves_the_other_errors(void **state) {
    (void)state;
    Case test = {3, .function = collinear};
    double value = maximum(&test, false);
    assert_true(maximum(&test, true) == value);
    assert_int_equal(test.kinds[2], DIRECTION_LEVEL);
    assert_true(fabs(test.variances[2] - (1e-4 + 0.25)) < 1e-6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hidden_ridge_is_followed),
        cmocka_unit_test(a_saddle_is_left),
        cmocka_unit_test(a_saddle_is_found_among_many_coordinates),
        cmocka_unit_test(only_a_bound_that_is_a_guess_is_passed),
        cmocka_unit_test(a_floor_with_no_summit_beyond_it_holds),
        cmocka_unit_test(a_log_is_brought_back_from_a_plateau),
        cmocka_unit_test(a_staircase_is_scanned),
        cmocka_unit_test(the_edge_of_a_support_is_followed),
        cmocka_unit_test(a_level_direction_leaves_the_other_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
