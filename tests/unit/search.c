/* The search: many problems and starts over lanes and workers. */
#include "runtime/fit/search.h"
#include "runtime/fit/quasi_newton.h"

#include <math.h>
#include <omp.h>
#include <stdint.h>

#include <cmocka.h>

enum { SIZE = 2, FEW = 7, MANY = 300 };

/* Hills along the first coordinate. The highest, of height 1, is at `top(problem)` in both coordinates. */
typedef struct {
    Context *context;
    Target target;
    Search search;
    Control control;
    double broken_problem; /* is nowhere finite */
    double tilt;           /* 0 makes the second coordinate irrelevant */
    long reports;
} Hills;

static double top(double problem) { return sin(problem); }

static void start_on_a_hill(void *self, long problem, int start, double *point) {
    (void)self;
    static const double offsets[] = {6, -7, 1, 0.7, -1.2};
    point[0] = top((double)problem) + offsets[start];
    point[1] = start;
}

static void start_level(void *self, long problem, int start, double *point) {
    start_on_a_hill(self, problem, 2, point);
    point[1] = start;
}

static void evaluate_hills(void *self, int worker, const double *problem, const double *point, double *value,
                           double *gradient) {
    (void)worker;
    const Hills *hills = self;
    int lanes = hills->target.lanes;
    for (int k = 0; k < lanes; k++) {
        double x = point[k] - top(problem[k]), y = point[lanes + k] - top(problem[k]);
        value[k] =
            problem[k] == hills->broken_problem ? NAN : cos(x) - x * x / 100 - hills->tilt * (cosh(y) - 1);
        gradient[k] = -sin(x) - x / 50;
        gradient[lanes + k] = -hills->tilt * sinh(y);
    }
}

static int create_hills(void **state) {
    static const double lower[SIZE] = {-INFINITY, -20}, upper[SIZE] = {INFINITY, 20};
    Context *context = context_create(1);
    Hills *hills = *state = NEW(context, Hills, 1);
    *hills = (Hills){.context = context, .broken_problem = -1, .tilt = 1};
    hills->target =
        (Target){SIZE, lower, upper, .lanes = 4, .workers = 2, .self = hills, .evaluate = evaluate_hills};
    hills->search = (Search){
        .problems = MANY, .effort = {.starts = 5, .first_wave = 8}, .self = hills, .start = start_on_a_hill};
    return 0;
}

static int destroy_hills(void **state) {
    context_destroy(((Hills *)*state)->context);
    return 0;
}

static Summit search(Hills *hills) {
    hills->search.method = quasi_newton_create(hills->context, &hills->target, NULL, false);
    return search_run(hills->context, &hills->search, &hills->control);
}

static void finds_every_top_and_traces_their_sum(void **state) {
    Summit summit = search(*state);
    for (long problem = 0; problem < MANY; problem++) {
        assert_true(summit.value[problem] > 1 - 1e-5);
        assert_true(fabs(summit.point[problem * SIZE] - top((double)problem)) < 2e-3);
    }
    const TracePoint *trace = summit.history.trace.items, *last = trace + summit.history.trace.count - 1;
    assert_int_equal(summit.history.reason, STOP_CONVERGED);
    assert_int_equal(summit.history.starts, 5 * MANY);
    assert_int_equal(last->iteration, summit.history.iterations);
    assert_true(trace->objective < 0.9 * MANY && fabs(last->objective - MANY) < 1e-3);
    for (; trace < last; trace++)
        assert_true(trace[1].objective >= trace->objective && trace[1].seconds >= trace->seconds);
}

static void lanes_and_workers_change_nothing(void **state) {
    Hills *hills = *state;
    for (long problems = FEW; problems <= MANY; problems += MANY - FEW) {
        hills->search.problems = problems;
        hills->target.lanes = hills->target.workers = 1;
        Summit alone = search(hills);
        for (int workers = 1; workers <= 3; workers++) {
            hills->target.workers = workers;
            hills->target.lanes = 16 >> workers;
            Summit shared = search(hills);
            assert_memory_equal(alone.point, shared.point, problems * SIZE * sizeof(double));
            assert_memory_equal(alone.value, shared.value, problems * sizeof(double));
            assert_int_equal(alone.history.evaluations, shared.history.evaluations);
        }
    }
}

static void more_starts_never_lower_the_answer(void **state) {
    Hills *hills = *state;
    hills->search.effort.starts = 1;
    Summit fewer = search(hills);
    assert_true(fewer.value[0] < 0.7);
    while (++hills->search.effort.starts <= 5) {
        Summit more = search(hills);
        for (long problem = 0; problem < MANY; problem++)
            assert_true(more.value[problem] >= fewer.value[problem]);
        fewer = more;
    }
}

static void ties_go_to_the_earlier_start(void **state) {
    Hills *hills = *state;
    hills->tilt = 0;
    hills->search.problems = FEW;
    hills->search.start = start_level;
    Summit summit = search(hills);
    for (long problem = 0; problem < FEW; problem++)
        assert_true(summit.point[problem * SIZE + 1] == 0);
}

static void start_low_then_high(void *self, long problem, int start, double *point) {
    start_on_a_hill(self, problem, start ? start + 1 : 0, point);
}

static void starts_go_on_until_the_best_summit_is_reached_twice(void **state) {
    Hills *hills = *state;
    hills->search.start = start_low_then_high;
    hills->search.effort = (Effort){1, 1, .further_starts = 3, .evaluations = 1e6};
    Summit summit = search(hills);
    assert_true(summit.value[0] > 1 - 1e-5);
    assert_int_equal(summit.history.starts, 3 * MANY);
    hills->search.effort.evaluations = 1;
    assert_int_equal(search(hills).history.starts, MANY);
}

static void a_failed_problem_keeps_its_first_start(void **state) {
    Hills *hills = *state;
    hills->broken_problem = 3;
    Summit summit = search(hills);
    assert_true(summit.value[3] == -INFINITY && summit.point[3L * SIZE] == top(3) + 6);
    assert_true(summit.value[4] > 0.99);
    assert_int_equal(summit.history.failed_starts, 5);
}

static void steps_are_limited(void **state) {
    Hills *hills = *state;
    hills->control.steps = 2;
    History history = search(hills).history;
    assert_int_equal(history.reason, STOP_STEPS);
    assert_int_equal(history.iterations, 2);
    assert_int_equal(history.trace.count, 3);
}

static void an_interruption_still_leaves_a_fit(void **state) {
    Hills *hills = *state;
    const sig_atomic_t stop = 1;
    Deadline deadline = {.flag = &stop};
    for (StopReason reason = STOP_TIME; reason <= STOP_SIGNAL; reason++) {
        hills->control = reason == STOP_TIME ? (Control){.seconds = 1e-12} : (Control){.deadline = &deadline};
        Summit summit = search(hills);
        assert_int_equal(summit.history.reason, reason);
        assert_int_equal(summit.history.evaluations, MANY);
        for (long problem = 0; problem < MANY; problem++) {
            assert_true(isfinite(summit.value[problem]));
            assert_int_equal(summit.endings[problem], ENDED_UNREACHED);
        }
    }
}

static void count_report(void *listener, Progress progress) {
    ((Hills *)listener)->reports++;
    assert_false(omp_in_parallel());
    assert_true(progress.fraction >= 0 && progress.fraction <= 1 && progress.objective <= 1);
}

static void one_worker_reports_from_outside_any_parallel_region(void **state) {
    Hills *hills = *state;
    hills->search.problems = hills->target.workers = 1;
    hills->control = (Control){.progress = count_report, .listener = hills};
    search(hills);
    assert_true(hills->reports > 0);
}

static void start_nowhere(void *self, long problem, int start, double *point) {
    (void)self, (void)problem, (void)start, (void)point;
}

static void evaluate_constant(void *self, int worker, const double *problem, const double *point,
                              double *value, double *gradient) {
    (void)self, (void)worker, (void)point, (void)gradient;
    *value = *problem;
}

static void no_coordinates_take_one_evaluation(void **state) {
    Hills *hills = *state;
    hills->target = (Target){.lanes = 1, .workers = 1, .evaluate = evaluate_constant};
    hills->search =
        (Search){.problems = FEW, .effort = {.starts = 1, .first_wave = 1}, .start = start_nowhere};
    Summit summit = search(hills);
    assert_int_equal(summit.history.reason, STOP_CONVERGED);
    assert_int_equal(summit.history.evaluations, FEW);
    assert_true(summit.value[5] == 5);
}

static void a_long_trace_is_thinned(void **state) {
    Context *context = ((Hills *)*state)->context;
    Trace *traces = trace_create(context, 2, 2);
    for (long iteration = 0; iteration <= 100001; iteration++)
        for (int i = 0; i < (iteration <= 500 ? 2 : 1); i++)
            trace_record(&traces[i], (TracePoint){iteration, 0, (double)iteration});
    History history = {0};
    trace_sum(context, traces, 2, &history);
    assert_int_equal(history.iterations, 100001);
    assert_in_range(history.trace.count, 500, 1025);
    for (long k = 0; k < history.trace.count; k++) {
        TracePoint point = history.trace.items[k];
        assert_int_equal(point.objective, point.iteration + MIN(point.iteration, 500));
    }
}

#define HILLS_TEST(test) cmocka_unit_test_setup_teardown(test, create_hills, destroy_hills)

int main(void) {
    const struct CMUnitTest tests[] = {
        HILLS_TEST(finds_every_top_and_traces_their_sum),
        HILLS_TEST(lanes_and_workers_change_nothing),
        HILLS_TEST(more_starts_never_lower_the_answer),
        HILLS_TEST(ties_go_to_the_earlier_start),
        HILLS_TEST(starts_go_on_until_the_best_summit_is_reached_twice),
        HILLS_TEST(a_failed_problem_keeps_its_first_start),
        HILLS_TEST(steps_are_limited),
        HILLS_TEST(an_interruption_still_leaves_a_fit),
        HILLS_TEST(one_worker_reports_from_outside_any_parallel_region),
        HILLS_TEST(no_coordinates_take_one_evaluation),
        HILLS_TEST(a_long_trace_is_thinned),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
