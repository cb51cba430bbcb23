/* Trimmed graphs, against the same graphs computed whole. */
#include "compiler/ir/trim.h"
#include "compiler/ir/routine.h"
#include "tests/unit/lower_harness.h"

enum { LENGTH = 400, LAYERS = 4, TRIALS = 12 };

/* Taps that read back by `step` each, or ahead if that is negative, with the position itself as a feature. */
static Node *layer(Bench *bench, Node *below, Axis *time, long step) {
    Graph *graph = bench->graph;
    Axis *tap = bench_axis(bench, 3);
    Node *now = ir_iota(graph, time),
         *index = ir_sub(graph, now, ir_scale(graph, (double)step, ir_iota(graph, tap)));
    Node *read = ir_where(graph, ir_binary(graph, OP_LESS_EQUAL, ir_const(graph, 0), index),
                          ir_gather(graph, below, AXES(time), &index));
    Node *sum = ir_sum(graph, ir_mul(graph, bench_input(bench, AXES(tap), -1, 1), read), AXES(tap));
    return ir_add(graph, below, ir_unary(graph, OP_SIN, ir_add(graph, sum, ir_sqrt(graph, now))));
}

static Node *total_over(Bench *bench, Node *node, Axis *time, long first, long count) {
    Node *index = ir_shift(bench->graph, (double)first, ir_iota(bench->graph, bench_axis(bench, count)));
    Node *kept = ir_gather(bench->graph, node, AXES(time), &index);
    return ir_sum(bench->graph, ir_square(bench->graph, kept), kept->axes);
}

static void values_and_gradients_are_kept(void **state) {
    Bench *bench = *state;
    for (int trial = 0; trial < TRIALS; trial++) {
        bench->inputs.count = bench->values.count = 0;
        const double *draws = bench_uniform(bench, LAYERS + 1, 0, 1);
        Axis *time = bench_axis(bench, LENGTH);
        Node *node = bench_input(bench, AXES(time, bench_axis(bench, 2)), -1, 1);
        for (int i = 0; i < LAYERS; i++) {
            node = layer(bench, node, time, (long)(70 * draws[i]) - 20);
            node = trial % 3 == 0 && i == 1
                       ? ir_scale(bench->graph, 0.01, ir_cumsum(bench->graph, node, time))
                       : node;
        }
        Node *whole = total_over(bench, node, time, (long)(draws[LAYERS] * (LENGTH - 50)), 50);
        Function plain = bench_with_gradient(bench, whole),
                 trimmed = bench_with_gradient(bench, ir_trim(bench->graph, whole, time));
        double **expected = bench_run(bench, plain, NULL), **found = bench_run(bench, trimmed, NULL);
        for (int i = 0; i < plain.output_count; i++)
            assert_true(arrays_agree(expected[i], found[i], axes_size(plain.outputs[i]->axes), 1e-11));
    }
}

static void each_layer_is_as_long_as_its_reach(void **state) {
    Bench *bench = *state;
    Axis *time = bench_axis(bench, LENGTH);
    Node *node = bench_input(bench, AXES(time), -1, 1);
    for (int i = 0; i < LAYERS; i++)
        node = layer(bench, node, time, 32);
    node = ir_trim(bench->graph, total_over(bench, node, time, LENGTH - 48, 48), time);
    Nodes order = ir_postorder(bench->graph, 1, &node);
    long above = LAYERS;
    for (long n = 0; n < order.count; n++)
        if (order.items[n]->op == OP_SIN)
            assert_int_equal(axes_size(order.items[n]->axes), 48 + 64 * --above);
    assert_int_equal(above, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        BENCH_TEST(values_and_gradients_are_kept),
        BENCH_TEST(each_layer_is_as_long_as_its_reach),
    };
    return cmocka_run_group_tests(tests, without_cache, NULL);
}
