/* The dense matrix routines, against the identities that define them and finite differences. */
#include "compiler/ir/routine.h"
#include "runtime/linalg/dense.h"
#include "runtime/support/random.h"
#include "tests/unit/matrix_check.h"

#include <lapacke.h>
#include <string.h>

enum { BATCH = 9 };
static const int SIZES[] = {1, 2, 3, 8, 9, 16, 17, 40};

typedef Node *(*Operation)(Graph *graph, Node *a, Axis *row, Axis *column);

typedef struct {
    Graph *graph;
    Random random;
    long size;
    Axis *row, *column;
    Given input; /* [batch][row][column] */
} Batch;

static double *random_matrices(Batch *batch, bool symmetric, double diagonal) {
    long size = batch->size;
    double *values = NEW(batch->graph->context, double, BATCH *size *size);
    for (double *matrix = values; matrix < values + BATCH * size * size; matrix += size * size)
        for (long i = 0; i < size; i++)
            for (long j = 0; j < size; j++)
                matrix[i * size + j] = symmetric && j < i
                                           ? matrix[j * size + i]
                                           : 2 * random_uniform(&batch->random) - 1 + (i == j) * diagonal;
    return values;
}

/* Positive definite, or else a matrix that is well conditioned but needs its rows exchanged. */
static Batch make_batch(long size, bool definite, int threads) {
    Graph *graph = graph_create(context_create(threads));
    Batch batch = {graph, {.seed = size}, size, .row = axis_new(graph, "row", size, NULL)};
    batch.column = axis_clone(graph, batch.row);
    double *values = random_matrices(&batch, definite, definite ? 1 + (double)size : 0);
    for (long i = 0; i < BATCH * size && !definite; i++)
        values[i * size + (i + 1) % size] -= 1 + (double)size;
    batch.input = given(graph, AXES(axis_new(graph, "batch", BATCH, NULL), batch.row, batch.column), values);
    return batch;
}

static double *apply(const Batch *batch, Operation operation) {
    Node *node = operation(batch->graph, batch->input.node, batch->row, batch->column);
    return evaluate(batch->graph, node, batch->input.layout, 1, &batch->input);
}

/* One cell of a b, or of a b', where `row` counts through the whole batch. */
static double product_cell(long size, const double *a, const double *b, bool transposed, long row,
                           long column) {
    const double *right = b + row / size * size * size;
    double sum = 0;
    for (long k = 0; k < size; k++)
        sum += a[row * size + k] * right[transposed ? column * size + k : k * size + column];
    return sum;
}

static void assert_inverses(long size, const double *a, const double *b) {
    for (long row = 0; row < BATCH * size; row++)
        for (long column = 0; column < size; column++)
            assert_close(1, &(double){product_cell(size, a, b, false, row, column)},
                         &(double){row % size == column}, 1e-11);
}

static void factors_multiply_back(void **state) {
    (void)state;
    for (int i = 0; i < COUNT_OF(SIZES); i++) {
        Batch batch = make_batch(SIZES[i], true, 1);
        long size = batch.size;
        double *lower = apply(&batch, ir_cholesky);
        for (long row = 0; row < BATCH * size; row++)
            for (long column = 0; column < size; column++) {
                assert_true(column <= row % size || lower[row * size + column] == 0);
                assert_close(1, &(double){product_cell(size, lower, lower, true, row, column)},
                             &batch.input.values[row * size + column], 1e-12);
            }
        batch.input.values = lower;
        assert_inverses(size, apply(&batch, ir_lower_inverse), lower);
        context_destroy(batch.graph->context);
    }
}

static void general_matrices_are_inverted_and_measured(void **state) {
    (void)state;
    for (int i = 0; i < COUNT_OF(SIZES); i++) {
        int size = SIZES[i];
        Batch batch = make_batch(size, false, 1);
        assert_inverses(size, apply(&batch, ir_inverse), batch.input.values);
        double *logdets = apply(&batch, ir_logdet), singular[40], spare[40];
        for (long start = 0; start < (long)BATCH * size * size; start += (long)size * size) {
            assert_int_equal(LAPACKE_dgesvd(LAPACK_COL_MAJOR, 'N', 'N', size, size,
                                            batch.input.values + start, size, singular, NULL, 1, NULL, 1,
                                            spare),
                             0);
            double sum = 0;
            for (int k = 0; k < size; k++)
                sum += log(singular[k]);
            assert_close(1, logdets + start, &sum, 1e-11);
        }
        context_destroy(batch.graph->context);
    }
}

static void gradients_match_differences(void **state) {
    (void)state;
    const Operation operations[] = {ir_cholesky, ir_lower_inverse, ir_inverse, ir_logdet};
    for (int i = 0; i < COUNT_OF(SIZES) - 1; i++)
        for (int k = 0; k < COUNT_OF(operations); k++) {
            Batch batch = make_batch(SIZES[i], k < 2, 1);
            Graph *graph = batch.graph;
            Node *result = operations[k](graph, batch.input.node, batch.row, batch.column);
            Node *weights = ir_array(graph, batch.input.layout, random_matrices(&batch, false, 0));
            assert_slope(graph, ir_sum(graph, ir_mul(graph, weights, result), batch.input.layout), 0, 1,
                         &batch.input, random_matrices(&batch, k == 0, 0));
            context_destroy(graph->context);
        }
}

static void an_operand_may_lack_a_core_axis(void **state) {
    (void)state;
    Batch batch = make_batch(3, true, 1);
    Graph *graph = batch.graph;
    Given rows = given(graph, AXES(batch.row), (double[]){1, 2, 4});
    Node *inverse = ir_lower_inverse(graph, rows.node, batch.row, batch.column);
    assert_close(9, evaluate(graph, inverse, AXES(batch.row, batch.column), 1, &rows),
                 (double[]){1, 0, 0, -1, 0.5, 0, 0, -0.5, 0.25}, 1e-14);
    assert_slope(graph, ir_sum(graph, ir_square(graph, inverse), inverse->axes), 0, 1, &rows,
                 random_matrices(&batch, false, 0));
    context_destroy(graph->context);
}

static void failure_stays_in_its_cell_on_any_threads(void **state) {
    (void)state;
    const Operation operations[] = {ir_cholesky, ir_lower_inverse, ir_inverse};
    for (int i = 1; i < COUNT_OF(SIZES); i++)
        for (int k = 0; k < COUNT_OF(operations); k++) {
            Batch good = make_batch(SIZES[i], true, 1), bad = make_batch(SIZES[i], true, 3);
            long cells = good.size * good.size;
            memset(bad.input.values, 0, cells * sizeof(double));
            double *expected = apply(&good, operations[k]), *found = apply(&bad, operations[k]);
            for (long cell = 0; cell < cells; cell++)
                assert_true(isnan(found[cell]));
            assert_memory_equal(found + cells, expected + cells, (BATCH - 1) * cells * sizeof(double));
            context_destroy(good.graph->context);
            context_destroy(bad.graph->context);
        }
}

static void the_kernel_has_a_name(void **state) {
    (void)state;
    assert_true(strlen(dense_kernel_name()) > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(factors_multiply_back),
        cmocka_unit_test(general_matrices_are_inverted_and_measured),
        cmocka_unit_test(gradients_match_differences),
        cmocka_unit_test(an_operand_may_lack_a_core_axis),
        cmocka_unit_test(failure_stays_in_its_cell_on_any_threads),
        cmocka_unit_test(the_kernel_has_a_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
