/* The fixed-point loop, on maps whose fixed points are known. */
#include "runtime/fit/walk.h"
#include "runtime/fit/search.h"

#include <math.h>
#include <stdint.h>

#include <cmocka.h>

enum { SIZE = 2 };

/* Hills along the first coordinate, the highest at 0, and a bowl along the second with its top at 1. The
 * stage moves the first by `rate` times its slope. */
typedef struct {
    double rate;
    bool damped;
    double lower[SIZE], upper[SIZE];
    char collapses[SIZE];
    SweepMap map;
    Search search;
} Hills;

static double slope(void *self, int worker, long problem, const double *point, double *gradient) {
    (void)self, (void)worker, (void)problem;
    gradient[0] = -sin(point[0]) - 0.02 * point[0];
    gradient[1] = 1 - point[1];
    return cos(point[0]) - 0.01 * point[0] * point[0] - 0.5 * gradient[1] * gradient[1];
}

static double stage(void *self, int worker, long problem, int number, const double *point, double *next) {
    (void)number;
    double gradient[SIZE], value = slope(self, worker, problem, point, gradient);
    next[0] += ((const Hills *)self)->rate * gradient[0];
    return value;
}

static void start(void *self, long problem, int number, double *point) {
    (void)self, (void)problem;
    static const double places[] = {13, 7, -0.8};
    point[0] = places[number];
    point[1] = 3;
}

static bool hop(void *self, Move *move, double *point) {
    (void)self;
    point[0] += move->number ? -6 : 6;
    return move->number < 2;
}

static void set_up(Hills *hills, double rate, int starts) {
    static const long climbing[] = {1};
    *hills = (Hills){.rate = rate, .lower = {-INFINITY, -INFINITY}, .upper = {INFINITY, INFINITY}};
    hills->map = (SweepMap){SIZE,           hills->lower,
                            hills->upper,   1,
                            &hills->damped, 1,
                            climbing,       .tolerance = 1e-10,
                            .workers = 2,   .self = hills,
                            .stage = stage, .slope = slope};
    hills->search = (Search){.problems = 1,
                             .effort = {.starts = starts, .first_wave = 2},
                             .collapses = hills->collapses,
                             .start = start,
                             .move = hop};
}

/* Returns the first coordinate, having checked the rest. */
static double solve(Hills *hills, long most_iterations) {
    Context *context = context_create(2);
    hills->search.method = walks_create(context, &hills->map);
    Summit summit = search_run(context, &hills->search, &(Control){0});
    assert_int_equal(summit.history.reason, STOP_CONVERGED);
    assert_in_range(summit.history.iterations, 1, most_iterations);
    double gradient[SIZE], place = summit.point[0];
    assert_true(summit.value[0] == slope(NULL, 0, 0, summit.point, gradient));
    assert_true(fabs(gradient[1]) < 1e-3);
    for (long i = 1; i < summit.history.trace.count; i++)
        assert_true(summit.history.trace.items[i].objective >= summit.history.trace.items[i - 1].objective);
    context_destroy(context);
    return place;
}

static void slow_steps_are_extrapolated(void **state) {
    (void)state;
    Hills hills;
    set_up(&hills, 0.002, 3);
    assert_true(fabs(solve(&hills, 60)) < 1e-3);
}

static void steps_that_overshoot_are_damped(void **state) {
    (void)state;
    Hills hills;
    set_up(&hills, 20, 3);
    hills.damped = true;
    assert_true(fabs(solve(&hills, 60)) < 1e-3);
}

static void moves_are_kept_only_if_they_end_higher(void **state) {
    (void)state;
    Hills hills;
    set_up(&hills, 0.5, 1);
    assert_true(solve(&hills, 60) > 12);
    hills.search.kinds_of_move = 1;
    assert_true(fabs(solve(&hills, 60)) < 1e-3);
}

static void a_collapsed_point_loses_to_a_lower_one(void **state) {
    (void)state;
    Hills hills;
    set_up(&hills, 0.5, 3);
    hills.lower[0] = 0.1;
    assert_true(solve(&hills, 60) == 0.1);
    hills.collapses[0] = COLLAPSES_LOW;
    assert_true(fabs(solve(&hills, 60) - 6.16) < 0.01);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slow_steps_are_extrapolated),
        cmocka_unit_test(steps_that_overshoot_are_damped),
        cmocka_unit_test(moves_are_kept_only_if_they_end_higher),
        cmocka_unit_test(a_collapsed_point_loses_to_a_lower_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
