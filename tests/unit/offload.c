/* The shapes that a card treats in ways of its own. They hold on the processor too. */
#include "tests/unit/lower_harness.h"

/* Itself a product, so that it is float32 where that is allowed. */
static Node *stored_matrix(Bench *bench, Axes rows, Axis *column) {
    Axes rank = AXES(bench_axis(bench, 3));
    Node *left = bench_input(bench, axes_union(bench->graph, rows, rank), -1, 1);
    return ir_sum(bench->graph,
                  ir_mul(bench->graph, left, bench_input(bench, AXES(rank.at[0], column), -1, 1)), rank);
}

/* Extents decide which axis of each matrix is contiguous, so their orders give every transposition. */
static void products_in_every_layout(void **state) {
    static const long extents[][4] = {{9, 20, 33, 1}, {9, 33, 20, 1}, {20, 9, 33, 3},  {33, 9, 20, 1},
                                      {20, 33, 9, 2}, {33, 20, 9, 1}, {64, 48, 900, 2}};
    Bench *bench = *state;
    Graph *graph = bench->graph;
    for (int i = 0; i < 2 * COUNT_OF(extents); i++) {
        Axis *row = bench_axis(bench, extents[i / 2][0]), *column = bench_axis(bench, extents[i / 2][1]);
        Axis *inner = bench_axis(bench, extents[i / 2][2]), *batch = bench_axis(bench, extents[i / 2][3]);
        Node *a = stored_matrix(bench, AXES(batch, row), inner),
             *b = stored_matrix(bench, AXES(batch, column), inner);
        Node *product = ir_sum(graph, ir_mul(graph, a, b), AXES(inner));
        assert_listing(bench,
                       assert_compiles_in(bench, 1, &product, i % 2 ? PRECISION_MIXED : PRECISION_DOUBLE),
                       DEVICE_GPU, "cublas_product");
    }
}

static void long_reductions_go_in_parts(void **state) {
    Bench *bench = *state;
    Graph *graph = bench->graph;
    Axis *few = bench_axis(bench, 7), *some = bench_axis(bench, 5), *many = bench_axis(bench, 100003);
    Node *a = bench_input(bench, AXES(few, many), -1, 1), *b = bench_input(bench, AXES(some, many), -1, 1);
    Node *near_one = ir_shift(graph, 1, ir_scale(graph, 1e-3, a));
    Node *outputs[] = {ir_sum(graph, ir_mul(graph, a, b), AXES(many)),
                       ir_reduce(graph, OP_MAXIMUM, a, a->axes),
                       ir_reduce(graph, OP_PRODUCT, near_one, AXES(many))};
    assert_listing(bench, assert_compiles(bench, COUNT_OF(outputs), outputs), DEVICE_GPU, "in parts");
}

/* Each cell is right to its own size, however large its neighbours are. */
static void scatters_keep_small_and_infinite_terms(void **state) {
    enum { TERMS = 5000, CELLS = 9 };
    static const double sizes[CELLS] = {1e-250, 1e-9, 1, 1e300, 0, 1, 1, 1, 1};
    Bench *bench = *state;
    Axis *term = bench_axis(bench, TERMS), *cell = bench_axis(bench, CELLS);
    Node *terms = bench_input(bench, AXES(term), -0.5, 1), *index = bench_input(bench, AXES(term), 0, 1);
    double *values = bench->values.items[0], *places = bench->values.items[1];
    for (long i = 0; i < TERMS; i++) {
        places[i] = (double)(i % CELLS);
        values[i] *= sizes[i % CELLS];
    }
    values[5] = values[7] = INFINITY;
    values[6] = values[7 + CELLS] = -INFINITY;
    values[8] = NAN;
    Node *sums = ir_scatter(bench->graph, terms, AXES(term), AXES(cell), &index);
    Function function = bench_function(bench, 1, &sums);
    const double *expected = *bench_run(bench, function, NULL);
    const double *found = *bench_run(bench, function, program_workspace(assert_compiles(bench, 1, &sums), 1));
    for (int i = 0; i < 5; i++)
        assert_true(fabs(found[i] - expected[i]) <= 1e-13 * fabs(expected[i]));
}

/* The second matrix is not positive definite. */
static void factorisations_and_their_failures(void **state) {
    Bench *bench = *state;
    Graph *graph = bench->graph;
    Axis *row = bench_axis(bench, 70), *column = bench_axis(bench, 70), *batch = bench_axis(bench, 3);
    Node *diagonal = ir_binary(graph, OP_EQUAL, ir_iota(graph, row), ir_iota(graph, column));
    Node *sound = ir_not(graph, ir_binary(graph, OP_EQUAL, ir_iota(graph, batch), ir_const(graph, 1)));
    Node *a = ir_add(graph, bench_input(bench, AXES(batch, row, column), -0.1, 0.1),
                     ir_scale(graph, 9, ir_and(graph, sound, diagonal)));
    Node *outputs[] = {ir_cholesky(graph, a, row, column),
                       ir_lower_inverse(graph, ir_add(graph, a, ir_scale(graph, 3, diagonal)), row, column)};
    Program *program = assert_compiles(bench, COUNT_OF(outputs), outputs);
    assert_listing(bench, program, DEVICE_GPU, "cusolver_cholesky");
    assert_listing(bench, program, DEVICE_GPU, "cublas_solve");
}

static void routines_between_kernels(void **state) {
    Bench *bench = *state;
    Graph *graph = bench->graph;
    Axis *few = bench_axis(bench, 4), *many = bench_axis(bench, 300);
    Node *data = bench_table(bench, AXES(many), -9, 9), *x = bench_input(bench, AXES(few, many), -1, 1);
    Node *sorted = ir_sort(graph, ir_mul(graph, x, ir_cumsum(graph, data, many)), many);
    Node *outputs[] = {ir_cumsum(graph, ir_cumsum(graph, sorted, many), few), ir_cumsum(graph, x, many)};
    Program *program = assert_compiles(bench, COUNT_OF(outputs), outputs);
    assert_listing(bench, program, DEVICE_GPU, "cpu ");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        BENCH_TEST(products_in_every_layout), BENCH_TEST(long_reductions_go_in_parts),
        BENCH_TEST(scatters_keep_small_and_infinite_terms), BENCH_TEST(factorisations_and_their_failures),
        BENCH_TEST(routines_between_kernels)};
    return cmocka_run_group_tests(tests, without_cache, NULL);
}
