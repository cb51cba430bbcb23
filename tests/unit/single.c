/* Programs in float32: what must stay exact, and how exact the rest is. */
#include "tests/unit/lower_harness.h"

#include <float.h>

/* Over `rows` and `columns`. Float32 starts here. */
static Node *product(Bench *bench, Axis *rows, Axis *columns, double low, double high) {
    Axis *inner = bench_axis(bench, 3);
    Node *left = bench_input(bench, AXES(rows, inner), low, high);
    return ir_sum(bench->graph,
                  ir_mul(bench->graph, left, bench_input(bench, AXES(inner, columns), low, high)),
                  AXES(inner));
}

static const double *run_single(Bench *bench, Node *node) {
    Function function = bench_function(bench, 1, &node);
    return *bench_run(bench, function, program_workspace(program_lower_single(bench->graph, function), 2));
}

static void assert_as_interpreted(Bench *bench, Node *node, double tolerance) {
    assert_true(arrays_agree(*bench_run(bench, bench_function(bench, 1, &node), NULL),
                             run_single(bench, node), axes_size(node->axes), tolerance));
}

static void dense_layers_and_their_gradients_match(void **state) {
    Bench *bench = *state;
    Graph *graph = bench->graph;
    Axis *event = bench_axis(bench, 2011), *in = bench_axis(bench, 19);
    Node *x = bench_table(bench, AXES(in, event), -2, 3);
    for (int layer = 0; layer < 3; layer++) {
        Axis *out = bench_axis(bench, 23 + layer);
        x = ir_sum(graph, ir_mul(graph, bench_input(bench, AXES(out, in), -0.4, 0.4), x), AXES(in));
        x = ir_add(graph, x, bench_input(bench, AXES(out), -1, 1));
        x = layer ? ir_sigmoid(graph, x) : ir_softplus(graph, x);
        in = out;
    }
    Function function = bench_with_gradient(bench, ir_sum(graph, ir_square(graph, x), x->axes));
    const char *listing = program_emit(
        assert_compiles_in(bench, function.output_count, function.outputs, PRECISION_MIXED), EMIT_LOOPS);
    assert_non_null(strstr(listing, "tile float32"));
    assert_non_null(strstr(listing, "vectors of 16"));
}

static void indices_stay_exact_past_float32(void **state) {
    Bench *bench = *state;
    Graph *graph = bench->graph;
    Axis *row = bench_axis(bench, 5), *column = bench_axis(bench, 37), *far = bench_axis(bench, 1L << 40);
    Node *scores = product(bench, row, column, 0, 1),
         *starts = bench_table(bench, AXES(row), 1L << 38, 1L << 39);
    /* Which start is taken depends on float32 values. */
    Node *wins = ir_binary(graph, OP_EQUAL, scores, ir_reduce(graph, OP_MAXIMUM, scores, AXES(row)));
    Node *index =
        ir_add(graph, ir_sum(graph, ir_where(graph, wins, starts), AXES(row)), ir_iota(graph, column));
    Node *read = ir_gather(graph, ir_unary(graph, OP_SIN, ir_iota(graph, far)), AXES(far), &index);
    const double *found = run_single(bench, read),
                 *expected = *bench_run(bench, bench_function(bench, 1, &index), NULL);
    for (long i = 0; i < column->extent; i++)
        assert_true(fabs(found[i] - sin(expected[i])) < 1e-6);
}

static void differences_of_late_times_stay_exact(void **state) {
    Bench *bench = *state;
    Axis *row = bench_axis(bench, 5), *event = bench_axis(bench, 100);
    Node *times = bench_input(bench, AXES(event), 1e9, 1e9 + 1),
         *before = ir_shift(bench->graph, -1, ir_iota(bench->graph, event));
    Node *gaps = ir_sub(bench->graph, times, ir_gather(bench->graph, times, AXES(event), &before));
    assert_as_interpreted(bench, ir_mul(bench->graph, gaps, product(bench, row, event, 0, 1)), 1e-6);
}

static void long_totals_keep_their_digits(void **state) {
    Bench *bench = *state;
    Node *terms = ir_unary(bench->graph, OP_TANH,
                           product(bench, bench_axis(bench, 1000), bench_axis(bench, 1001), 0, 1));
    assert_as_interpreted(bench, ir_sum(bench->graph, terms, terms->axes), 1e-8);
}

static void factorisations_stay_float64(void **state) {
    Bench *bench = *state;
    Graph *graph = bench->graph;
    Axis *row = bench_axis(bench, 20), *column = bench_axis(bench, 20), *rank = bench_axis(bench, 3);
    Node *x = bench_input(bench, AXES(row, rank), -1, 1);
    Node *gram = ir_sum(graph, ir_mul(graph, x, ir_rename(graph, x, AXES(row), AXES(column))), AXES(rank));
    Node *jitter =
        ir_scale(graph, 1e-7, ir_binary(graph, OP_EQUAL, ir_iota(graph, row), ir_iota(graph, column)));
    Function function =
        bench_with_gradient(bench, ir_logdet(graph, ir_add(graph, gram, jitter), row, column));
    assert_as_interpreted(bench, function.outputs[0], 1e-7);
    assert_as_interpreted(bench, function.outputs[1], 1e-5);
}

static void routines_take_either_precision(void **state) {
    Bench *bench = *state;
    Graph *graph = bench->graph;
    Axis *row = bench_axis(bench, 5), *other = bench_axis(bench, 2), *both = bench_axis(bench, 7),
         *event = bench_axis(bench, 9001);
    Node *pieces[] = {product(bench, row, event, -1, 1), bench_input(bench, AXES(other, event), -1, 1)};
    Node *joined = ir_concat(graph, pieces, AXES(row, other), both);
    Function function = bench_with_gradient(bench, ir_square(graph, ir_cumsum(graph, joined, both)));
    assert_non_null(strstr(
        program_emit(assert_compiles_in(bench, function.output_count, function.outputs, PRECISION_MIXED),
                     EMIT_LOOPS),
        "concat32"));
}

static void a_branch_not_taken_poisons_no_weight(void **state) {
    Bench *bench = *state;
    Graph *graph = bench->graph;
    Axis *out = bench_axis(bench, 5), *in = bench_axis(bench, 3), *event = bench_axis(bench, 301);
    Node *count = bench_table(bench, AXES(event), 0, 3),
         *x = ir_div(graph, bench_table(bench, AXES(in, event), 1, 3), count);
    Node *weights = bench_input(bench, AXES(out, in), -1, 1);
    Function function = bench_with_gradient(
        bench,
        ir_where(graph, count, ir_unary(graph, OP_TANH, ir_sum(graph, ir_mul(graph, weights, x), AXES(in)))));
    assert_true(isfinite(*run_single(bench, function.outputs[1])));
    assert_as_interpreted(bench, function.outputs[1], 1e-5);
}

static void functions_are_right_to_a_few_units_in_the_last_place(void **state) {
    enum { COUNT = 4099 };
    static const float special[] = {0,    1e-30F, -1e-30F, 88.7F,    89,        -87, -100,
                                    -200, 1e30F,  -1e30F,  INFINITY, -INFINITY, NAN};
    static const Op ops[] = {OP_EXP, OP_TANH, OP_SIGMOID, OP_LOG, OP_LOG1P, OP_ERF, OP_DIGAMMA};
    Bench *bench = *state;
    Node *x = ir_input(bench->graph, "x", AXES(bench_axis(bench, COUNT)));
    float *values = NEW(bench->context, float, COUNT), *found = NEW(bench->context, float, COUNT);
    for (int i = 0; i < COUNT; i++)
        values[i] = i < COUNT_OF(special)
                        ? special[i]
                        : (float)((i % 2 ? 1 : -1) * exp(14 * random_uniform(&bench->random) - 10));
    for (int n = 0; n < COUNT_OF(ops); n++) {
        Node *y = ir_unary(bench->graph, ops[n], x);
        Program *program = program_lower_in(bench->graph, (Function){1, &x, 1, &y}, PRECISION_SINGLE);
        program_run(program_workspace(program, 1), (const double *[]){(double *)values},
                    (double *[]){(double *)found});
        for (int i = 0; i < COUNT; i++) {
            float expected = (float)map_table[ops[n]].scalar(values[i], 0, 0);
            bool same = expected == found[i] || (isnan(expected) && isnan(found[i]));
            if (!same && !(fabsf(expected - found[i]) <= 4 * FLT_EPSILON * fabsf(expected) + FLT_MIN))
                fail_msg("%s(%.9g) is %.9g, not %.9g", map_table[ops[n]].name, values[i], found[i], expected);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        BENCH_TEST(dense_layers_and_their_gradients_match),
        BENCH_TEST(indices_stay_exact_past_float32),
        BENCH_TEST(differences_of_late_times_stay_exact),
        BENCH_TEST(long_totals_keep_their_digits),
        BENCH_TEST(factorisations_stay_float64),
        BENCH_TEST(routines_take_either_precision),
        BENCH_TEST(a_branch_not_taken_poisons_no_weight),
        BENCH_TEST(functions_are_right_to_a_few_units_in_the_last_place),
    };
    return cmocka_run_group_tests(tests, without_cache, NULL);
}
