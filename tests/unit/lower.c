/* The schedule: tiles, chunks, blocking and memory, at sizes where they come into play. */
#include "tests/unit/lower_harness.h"

static void assert_listing(Program *program, const char *part) {
    const char *listing = program_emit(program, EMIT_LOOPS);
    if (!strstr(listing, part))
        fail_msg("no \"%s\" in\n%s", part, listing);
}

static Node *contract(Bench *bench, Node *a, Node *b, Axis *over) {
    return ir_sum(bench->graph, ir_mul(bench->graph, a, b), AXES(over));
}

static void outputs_may_be_any_node(void **state) {
    Bench *bench = *state;
    Axis *a = bench_axis(bench, 3), *b = bench_axis(bench, 13);
    Node *x = bench_input(bench, AXES(a, b), -1, 1), *y = ir_exp(bench->graph, x),
         *two = ir_const(bench->graph, 2);
    bench_input(bench, AXES(b), 0, 1);
    Node *outputs[] = {x,
                       y,
                       y,
                       ir_mul(bench->graph, two, y),
                       two,
                       two,
                       ir_iota(bench->graph, b),
                       bench_table(bench, AXES(b, a), 0, 9)};
    assert_compiles(bench, COUNT_OF(outputs), outputs);
}

static void a_mixture_never_holds_points_by_clusters(void **state) {
    Bench *bench = *state;
    Axis *point = bench_axis(bench, 20003), *cluster = bench_axis(bench, 19), *feature = bench_axis(bench, 7);
    Node *scores = contract(bench, bench_input(bench, AXES(cluster, feature), -1, 1),
                            bench_table(bench, AXES(feature, point), -3, 4), feature);
    Function function = bench_with_gradient(
        bench, ir_sum(bench->graph, ir_logsumexp(bench->graph, scores, AXES(cluster)), AXES(point)));
    Program *program = assert_compiles(bench, function.output_count, function.outputs);
    assert_true(program_cost(program).bytes < 8.0 * 19 * 20003 / 8);
    assert_listing(program, " jam ");
}

/* The adjoint of each point waits for a sum over all the points. */
static Function squared_kernel_mean(Bench *bench, long points) {
    Graph *graph = bench->graph;
    Axis *point = bench_axis(bench, points), *centre = bench_axis(bench, 301), *side = bench_axis(bench, 2);
    Node *gap = ir_sub(graph, bench_input(bench, AXES(side, point), -1, 1),
                       bench_input(bench, AXES(side, centre), -1, 1));
    Node *mean = ir_sum(graph, ir_exp(graph, ir_neg(graph, contract(bench, gap, gap, side))), AXES(point));
    return bench_with_gradient(bench, contract(bench, mean, mean, centre));
}

static void large_arrays_are_recomputed(void **state) {
    Function function = squared_kernel_mean(*state, 7001);
    assert_true(program_cost(assert_compiles(*state, function.output_count, function.outputs)).bytes < 2e6);
}

static void memory_does_not_grow_with_the_points(void **state) {
    Bench *bench = *state;
    assert_true(program_cost(program_lower(bench->graph, squared_kernel_mean(bench, 1000000))).bytes < 2e6);
}

static void symmetric_sums_are_halved(void **state) {
    Bench *bench = *state;
    Graph *graph = bench->graph;
    for (long extent = 301; extent < 9000; extent += 8000) {
        Axis *point = bench_axis(bench, extent), *row = bench_axis(bench, 7), *column = bench_axis(bench, 7);
        Node *x = bench_input(bench, AXES(row, point), -1, 1),
             *other = ir_rename(graph, x, AXES(row), AXES(column));
        Node *weights = bench_input(bench, AXES(bench_axis(bench, extent == 301 ? 3 : 11), point), 0, 1);
        Node *scatter = contract(bench, ir_mul(graph, x, other), weights, point);
        assert_listing(assert_compiles(bench, 1, &scatter), "up to");
        Node *skewed = contract(bench, x, ir_square(graph, other), point);
        assert_null(strstr(program_emit(assert_compiles(bench, 1, &skewed), EMIT_LOOPS), "up to"));
    }
}

/* Against sums of the result along its rows, which are cheap to interpret. */
static void large_products_match(void **state) {
    Bench *bench = *state;
    Graph *graph = bench->graph;
    Axis *axes[] = {bench_axis(bench, 389), bench_axis(bench, 397), bench_axis(bench, 531)};
    for (int i = 0; i < 3; i++) {
        Axis *inner = axes[i], *row = axes[(i + 1) % 3], *column = axes[(i + 2) % 3];
        Node *a = ir_unary(graph, OP_TANH, bench_input(bench, AXES(row, inner), -1, 1));
        Node *b = bench_input(bench, AXES(inner, column), -1, 1),
             *probe = bench_input(bench, AXES(column), -1, 1);
        Node *slow = contract(bench, contract(bench, a, b, inner), probe, column);
        Node *quick = contract(bench, a, contract(bench, b, probe, column), inner);
        Function function = bench_function(bench, 1, &slow);
        Program *program = program_lower(graph, function);
        const double *found = *bench_run(bench, function, program_workspace(program, 1));

        assert_true(arrays_agree(*bench_run(bench, bench_function(bench, 1, &quick), NULL), found,
                                 row->extent, 1e-12));
        assert_memory_equal(found, *bench_run(bench, function, program_workspace(program, 2)),
                            row->extent * sizeof(double));
    }
}

static void scatters_and_calls_run_in_chunks(void **state) {
    Bench *bench = *state;
    Graph *graph = bench->graph;
    Axis *point = bench_axis(bench, 60001), *side = bench_axis(bench, 3), *group = bench_axis(bench, 37);
    Node *x = ir_cumsum(graph, ir_exp(graph, bench_input(bench, AXES(side, point), -1, 1)), side);
    Node *of_point = bench_table(bench, AXES(point), -1, 38),
         *of_side = bench_table(bench, AXES(side, point), 0, 4);
    Node *outputs[] = {ir_scatter(graph, x, AXES(point), AXES(group), &of_point),
                       ir_scatter(graph, x, AXES(side), AXES(side), &of_side),
                       ir_exp(graph, ir_scatter(graph, ir_neg(graph, x), AXES(side), AXES(side), &of_side))};
    assert_listing(assert_compiles(bench, COUNT_OF(outputs), outputs), "chunks");
}

static void a_maximum_keeps_nan_from_any_place(void **state) {
    Bench *bench = *state;
    Axis *point = bench_axis(bench, 40001), *row = bench_axis(bench, 4);
    Node *x = ir_exp(bench->graph, bench_input(bench, AXES(row, point), -1, 1));
    double *values = bench->values.items[0];
    values[0] = values[point->extent + 20005] = values[3 * point->extent - 1] = NAN;
    Node *outputs[] = {ir_reduce(bench->graph, OP_MAXIMUM, x, AXES(point)),
                       ir_reduce(bench->graph, OP_MAXIMUM, x, AXES(row))};
    assert_compiles(bench, COUNT_OF(outputs), outputs);
}

/* Contracting the product into the subtraction would leave its rounding error to overflow exp. */
static void logsumexp_survives_huge_products(void **state) {
    Bench *bench = *state;
    Axis *a = bench_axis(bench, 3), *b = bench_axis(bench, 9);
    Node *scores = ir_mul(bench->graph, bench_input(bench, AXES(a), 1e20, 2e20),
                          bench_input(bench, AXES(b), 1e20, 2e20));
    Node *total = ir_logsumexp(bench->graph, scores, AXES(a));
    assert_compiles(bench, 1, &total);
}

static void lanes_keep_to_themselves(void **state) {
    Bench *bench = *state;
    Axis *lanes = bench_lanes(bench), *a = bench_axis(bench, 21), *b = bench_axis(bench, 10);
    Node *x = bench_input(bench, AXES(a, lanes), -1, 1);
    Node *value =
        ir_logsumexp(bench->graph, contract(bench, x, bench_table(bench, AXES(a, b), -3, 4), a), AXES(b));
    Function function = bench_function(bench, 1, &value);
    Workspace *workspace = program_workspace(program_lower(bench->graph, function), 1);
    const double *before = *bench_run(bench, function, workspace);
    bench->values.items[0][0] = NAN;
    const double *after = *bench_run(bench, function, workspace);
    assert_true(isnan(after[0]));
    assert_memory_equal(before + 1, after + 1, (LANES - 1) * sizeof(double));
}

static void long_chains_compile(void **state) {
    Bench *bench = *state;
    Node *x = bench_input(bench, AXES(bench_axis(bench, 9)), -1, 1), *y = x;
    for (int i = 0; i < 3000; i++)
        y = ir_unary(bench->graph, OP_ABS, ir_sub(bench->graph, x, y == x ? ir_exp(bench->graph, x) : y));
    assert_compiles(bench, 1, &y);
}

/* The pieces that the interpreter's threads take begin and end inside its runs. */
static void large_maps_and_gathers_match(void **state) {
    Bench *bench = *state;
    Graph *graph = bench->graph;
    Axis *a = bench_axis(bench, 5), *b = bench_axis(bench, 31), *c = bench_axis(bench, 1009);
    Node *x = bench_input(bench, AXES(a, c), -1, 1), *index = bench_table(bench, AXES(b, c), -1, 1011);
    Node *outputs[] = {ir_sub(graph, x, bench_input(bench, AXES(b), -1, 1)),
                       ir_gather(graph, x, AXES(c), &index)};
    assert_compiles(bench, COUNT_OF(outputs), outputs);
}

static void ask_for_workspace(void *program) { program_workspace(program, 1); }

static void too_much_memory_is_refused(void **state) {
    Bench *bench = *state;
    Graph *graph = bench->graph;
    Axis *a = bench_axis(bench, 3000000), *b = bench_axis(bench, 3000001);
    Node *whole = ir_cumsum(graph, ir_mul(graph, ir_iota(graph, a), ir_iota(graph, b)), b);
    Node *total = ir_sum(graph, ir_exp(graph, whole), AXES(a, b));
    Program *program = program_lower(graph, bench_function(bench, 1, &total));
    assert_int_equal(context_attempt(bench->context, ask_for_workspace, program), STATUS_INPUT);
    assert_non_null(strstr(bench->context->messages.items[0].text, "GB of working memory"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        BENCH_TEST(outputs_may_be_any_node),
        BENCH_TEST(a_mixture_never_holds_points_by_clusters),
        BENCH_TEST(large_arrays_are_recomputed),
        BENCH_TEST(memory_does_not_grow_with_the_points),
        BENCH_TEST(symmetric_sums_are_halved),
        BENCH_TEST(large_products_match),
        BENCH_TEST(scatters_and_calls_run_in_chunks),
        BENCH_TEST(a_maximum_keeps_nan_from_any_place),
        BENCH_TEST(logsumexp_survives_huge_products),
        BENCH_TEST(lanes_keep_to_themselves),
        BENCH_TEST(long_chains_compile),
        BENCH_TEST(large_maps_and_gathers_match),
        BENCH_TEST(too_much_memory_is_refused),
    };
    return cmocka_run_group_tests(tests, without_cache, NULL);
}
