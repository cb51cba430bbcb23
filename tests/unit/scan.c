/* Recurrences, against loops written out in C and against finite differences. */
#include "tests/unit/lower_harness.h"

static const char SELF = 0;

/* The recurrence's own array `lag` steps back, or 0 before the start. Its first axis is time. */
static Node *earlier(Bench *bench, Axes axes, long lag) {
    Graph *graph = bench->graph;
    Node *indices[MAX_AXES] = {0};
    for (int i = 0; i < axes.count; i++)
        indices[i] = ir_shift(graph, i ? 0 : (double)-lag, ir_iota(graph, axes.at[i]));
    return ir_where(graph, ir_binary(graph, OP_LESS_EQUAL, ir_const(graph, 0), indices[0]),
                    ir_variable(graph, &SELF, USES_FORMAL, axes.count, indices, NO_AXES));
}

static double total_of(Bench *bench, Node *node) {
    node = ir_sum(bench->graph, node, node->axes);
    return **bench_run(bench, bench_function(bench, 1, &node), NULL);
}

/* Along a random direction for each input. */
static void assert_gradients(Bench *bench, Node *value) {
    Function function = bench_with_gradient(bench, value);
    double **found = bench_run(bench, function, NULL), step = 1e-6;
    for (long i = 0; i < bench->inputs.count; i++) {
        Axes axes = bench->inputs.items[i]->axes;
        const double *gradient =
            ir_arrange(bench->context, found[i + 1], function.outputs[i + 1]->axes, axes);
        double *direction = bench_uniform(bench, axes_size(axes), -1, 1), *values = bench->values.items[i];
        double slope = 0, ends[2];
        for (int side = 0; side < 3; side++) {
            for (long k = 0; k < axes_size(axes); k++)
                values[k] += (side == 1 ? -2 : 1) * step * direction[k];
            if (side < 2)
                ends[side] = total_of(bench, value);
        }
        for (long k = 0; k < axes_size(axes); k++)
            slope += gradient[k] * direction[k];
        assert_true(arrays_agree((double[]){(ends[0] - ends[1]) / (2 * step)}, &slope, 1, 1e-5));
    }
    assert_compiles(bench, function.output_count, function.outputs);
}

static void two_lags_match_a_loop(void **state) {
    static const long sizes[][2] = {{3001, 1}, {70, 11}, {9, 301}};
    for (int n = 0; n < COUNT_OF(sizes); n++) {
        Bench *bench = *state;
        Graph *graph = bench->graph;
        bench->inputs.count = bench->values.count = 0;
        Axis *time = bench_axis(bench, sizes[n][0]), *cell = bench_axis(bench, sizes[n][1]);
        Axes axes = AXES(time, cell);
        Node *x = bench_input(bench, axes, -1, 1), *a = bench_input(bench, AXES(cell), -0.5, 0.5);
        Node *body =
            ir_add(graph, ir_mul(graph, a, earlier(bench, axes, 3)),
                   ir_unary(graph, OP_SIN, ir_add(graph, x, ir_scale(graph, 0.4, earlier(bench, axes, 1)))));
        Node *scan = ir_scan(graph, body, &SELF, axes, time);
        long step = axes_stride(x->axes, time), across = axes_stride(x->axes, cell);
        double *expected = NEW(bench->context, double, axes_size(axes));
        for (long c = 0; c < cell->extent; c++)
            for (long t = 0, at = c * across; t < time->extent; t++, at += step)
                expected[at] = bench->values.items[1][c] * (t >= 3 ? expected[at - 3 * step] : 0) +
                               sin(bench->values.items[0][at] + (t ? 0.4 * expected[at - step] : 0));
        assert_true(arrays_agree(expected, *bench_run(bench, bench_function(bench, 1, &scan), NULL),
                                 axes_size(axes), 1e-13));
        assert_gradients(bench, ir_square(graph, scan));
    }
}

/* New weights times the state before. */
static Node *mixed(Bench *bench, Axes axes) {
    Axes inner = axes;
    inner.at[1] = axis_clone(bench->graph, axes.at[1]);
    Node *weights = bench_input(bench, AXES(axes.at[1], inner.at[1]), -0.5, 0.5);
    return ir_sum(bench->graph, ir_mul(bench->graph, weights, earlier(bench, inner, 1)), AXES(inner.at[1]));
}

static void a_dense_step_matches_a_loop(void **state) {
    enum { STEPS = 45, UNITS = 5, WINDOWS = 3 };
    Bench *bench = *state;
    Graph *graph = bench->graph;
    Axes axes = AXES(bench_axis(bench, STEPS), bench_axis(bench, UNITS), bench_axis(bench, WINDOWS));
    Node *x = bench_input(bench, axes, -1, 1);
    Node *scan = ir_scan(graph, ir_unary(graph, OP_TANH, ir_add(graph, x, mixed(bench, axes))), &SELF, axes,
                         axes.at[0]);
    double expected[WINDOWS][UNITS][STEPS];
    for (long w = 0; w < WINDOWS; w++)
        for (long t = 0; t < STEPS; t++)
            for (long o = 0; o < UNITS; o++) {
                double sum = bench->values.items[0][(w * UNITS + o) * STEPS + t];
                for (long i = 0; t && i < UNITS; i++)
                    sum += bench->values.items[1][o * UNITS + i] * expected[w][i][t - 1];
                expected[w][o][t] = tanh(sum);
            }
    assert_true(arrays_agree(&expected[0][0][0], *bench_run(bench, bench_function(bench, 1, &scan), NULL),
                             axes_size(axes), 1e-13));
    assert_gradients(bench, bench_penalty(bench, scan));
}

static void a_gated_unit_has_one_backward_recurrence(void **state) {
    Bench *bench = *state;
    Graph *graph = bench->graph;
    Axes axes = AXES(bench_axis(bench, 70), bench_axis(bench, 17), bench_axis(bench, 19));
    Node *x = bench_input(bench, axes, -1, 1),
         *reset = ir_sigmoid(graph, ir_add(graph, x, mixed(bench, axes)));
    Node *update = ir_sigmoid(graph, ir_sub(graph, mixed(bench, axes), x));
    Node *fresh = ir_unary(graph, OP_TANH, ir_add(graph, x, ir_mul(graph, reset, mixed(bench, axes))));
    Node *body = ir_add(graph, fresh, ir_mul(graph, update, ir_sub(graph, earlier(bench, axes, 1), fresh)));
    Node *value = ir_square(graph, ir_scan(graph, body, &SELF, axes, axes.at[0]));
    assert_gradients(bench, value);
    Function function = bench_with_gradient(bench, value);
    assert_int_equal(bench_count_calls(bench, function, scan_routines), 2);
    Program *program = assert_compiles_in(bench, function.output_count, function.outputs, PRECISION_MIXED);
    assert_non_null(strstr(program_emit(program, EMIT_LOOPS), "scan32"));
}

static void reads_may_be_steered_by_data(void **state) {
    Bench *bench = *state;
    Graph *graph = bench->graph;
    Axes axes = AXES(bench_axis(bench, 40), bench_axis(bench, 6));
    Node *time = ir_shift(graph, -2, ir_iota(graph, axes.at[0]));
    Node *read =
        ir_variable(graph, &SELF, USES_FORMAL, 2, (Node *[]){time, bench_table(bench, axes, 0, 6)}, NO_AXES);
    Node *first = ir_variable(graph, &SELF, USES_FORMAL, 2, (Node *[]){time, ir_const(graph, 0)}, NO_AXES);
    Node *body =
        ir_unary(graph, OP_SIN, ir_add(graph, bench_input(bench, axes, -1, 1), ir_mul(graph, read, first)));
    assert_gradients(bench, ir_scan(graph, body, &SELF, axes, axes.at[0]));
}

static void lags_may_run_over_an_axis(void **state) {
    Bench *bench = *state;
    Graph *graph = bench->graph;
    Axis *time = bench_axis(bench, 1100), *lag = bench_axis(bench, 5);
    Node *x = bench_input(bench, AXES(time), -1, 1), *weights = bench_input(bench, AXES(lag), -0.2, 0.2);
    Node *back = ir_sub(graph, ir_iota(graph, time), ir_iota(graph, lag));
    Node *terms = ir_mul(graph, weights, ir_at1(graph, earlier(bench, AXES(time), 1), time, back));
    Node *scan = ir_scan(graph, ir_add(graph, x, ir_sum(graph, terms, AXES(lag))), &SELF, AXES(time), time);
    double *expected = COPY(bench->context, double, bench->values.items[0], time->extent);
    for (long t = 0; t < time->extent; t++)
        for (long k = 0; k < MIN(lag->extent, t); k++)
            expected[t] += bench->values.items[1][k] * expected[t - 1 - k];
    assert_true(arrays_agree(expected, *bench_run(bench, bench_function(bench, 1, &scan), NULL), time->extent,
                             1e-13));
    assert_gradients(bench, ir_square(graph, scan));
}

static void the_state_may_look_up_a_table_along_time(void **state) {
    Bench *bench = *state;
    Axis *time = bench_axis(bench, 50);
    Node *table = bench_table(bench, AXES(time), 0, 50), *before = earlier(bench, AXES(time), 1);
    Node *scan =
        ir_scan(bench->graph, ir_gather(bench->graph, table, AXES(time), &before), &SELF, AXES(time), time);
    const double *found = *bench_run(bench, bench_function(bench, 1, &scan), NULL), *next = table->payload;
    for (long t = 0; t < time->extent; t++)
        assert_true(found[t] == next[t ? (long)found[t - 1] : 0]);
}

static void look_ahead(void *bench) {
    Axis *time = bench_axis(bench, 9);
    ir_scan(((Bench *)bench)->graph, earlier(bench, AXES(time), -1), &SELF, AXES(time), time);
}

static void looking_ahead_is_refused(void **state) {
    Bench *bench = *state;
    assert_int_equal(context_attempt(bench->context, look_ahead, bench), STATUS_INPUT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        BENCH_TEST(two_lags_match_a_loop),
        BENCH_TEST(a_dense_step_matches_a_loop),
        BENCH_TEST(a_gated_unit_has_one_backward_recurrence),
        BENCH_TEST(reads_may_be_steered_by_data),
        BENCH_TEST(lags_may_run_over_an_axis),
        BENCH_TEST(the_state_may_look_up_a_table_along_time),
        BENCH_TEST(looking_ahead_is_refused),
    };
    return cmocka_run_group_tests(tests, without_cache, NULL);
}
