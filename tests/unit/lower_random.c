/* Seeded random graphs and their gradients, compiled and interpreted, at awkward extents. */
#include "tests/unit/lower_harness.h"

enum { AXIS_COUNT = 4, STEPS = 12, CELL_LIMIT = 250000 };

typedef struct {
    Bench bench;
    Axis *axes[AXIS_COUNT];
    Nodes pool;
    bool single;
} Fuzz;

static long below(Fuzz *fuzz, long count) { return random_below(&fuzz->bench.random, count); }
static Axis *any_axis(Fuzz *fuzz) { return fuzz->axes[below(fuzz, AXIS_COUNT)]; }

/* Mostly a recent one, so that chains form. */
static Node *any_node(Fuzz *fuzz) {
    return fuzz->pool.items[fuzz->pool.count - 1 - below(fuzz, below(fuzz, 2) ? 2 : fuzz->pool.count)];
}

static Axes some_axes(Fuzz *fuzz) {
    Axes axes = NO_AXES;
    for (int i = 0; i < AXIS_COUNT; i++)
        if (below(fuzz, 2))
            axes.at[axes.count++] = fuzz->axes[i];
    return axes;
}

/* Often out of range. */
static Node *any_index(Fuzz *fuzz, const Axis *into) {
    Graph *graph = fuzz->bench.graph;
    Node *iota = ir_iota(graph, any_axis(fuzz));
    switch (below(fuzz, 6)) {
    case 0:
        return iota;
    case 1:
        return ir_shift(graph, (double)below(fuzz, 5) - 2, iota);
    case 2:
        return ir_sub(graph, ir_const(graph, (double)into->extent - 1), iota);
    case 3:
        return ir_add(graph, ir_scale(graph, (double)below(fuzz, 3), iota), ir_iota(graph, any_axis(fuzz)));
    default:
        return bench_table(&fuzz->bench, some_axes(fuzz), -1, into->extent + 1);
    }
}

static Node *any_indexing(Fuzz *fuzz, Node *a, bool gathers) {
    Graph *graph = fuzz->bench.graph;
    Axes axes = axes_union(graph, AXES(any_axis(fuzz)), below(fuzz, 3) ? NO_AXES : AXES(any_axis(fuzz)));
    Node *indices[] = {any_index(fuzz, axes.at[0]), any_index(fuzz, axes.at[axes.count - 1])};
    if (gathers)
        return ir_gather(graph, a, axes, indices);
    return ir_scatter(graph, a, axes_union(graph, axes, some_axes(fuzz)), axes, indices);
}

/* Values stay moderate and smooth, so that rounding cannot grow into a difference. */
static Node *any_operation(Fuzz *fuzz) {
    static const Op binary[] = {OP_ADD, OP_SUB, OP_MUL, OP_MUL}, unary[] = {OP_NEG, OP_TANH, OP_ATAN};
    Graph *graph = fuzz->bench.graph;
    Node *a = any_node(fuzz), *b = any_node(fuzz);
    Axes over = some_axes(fuzz);
    double mean = 1 / (double)axes_size(over);
    switch (below(fuzz, 12)) {
    case 0:
        return ir_unary(graph, unary[below(fuzz, COUNT_OF(unary))], a);
    case 1:
    case 2:
        return ir_scale(graph, mean, ir_sum(graph, ir_mul(graph, a, b), over));
    case 3:
        return ir_logsumexp(graph, a, over);
    case 4:
        if (fuzz->single && mean < 0.01) /* a long product multiplies its factors' rounding */
            return a;
        return ir_reduce(graph, OP_PRODUCT,
                         ir_shift(graph, 1, ir_scale(graph, mean / 2, ir_unary(graph, OP_TANH, a))), over);
    case 5:
    case 6:
        return any_indexing(fuzz, a, true);
    case 7:
        return ir_unary(graph, OP_ATAN, ir_scale(graph, 0.1, any_indexing(fuzz, a, false)));
    case 8: {
        Axis *axis = any_axis(fuzz);
        return ir_scale(graph, 1 / (double)axis->extent, ir_cumsum(graph, a, axis));
    }
    case 9:
        return ir_select(
            graph, ir_binary(graph, OP_LESS, ir_iota(graph, any_axis(fuzz)), any_index(fuzz, any_axis(fuzz))),
            a, b);
    default:
        return ir_binary(graph, binary[below(fuzz, COUNT_OF(binary))], a, b);
    }
}

static void choose_axes(Fuzz *fuzz) {
    static const long extents[] = {1, 2, 3, 7, 8, 9, 9, 16, 17, 33, 64, 100, 301, 1031, 4096, 20011};
    long cells = 1;
    for (int i = 0; i < AXIS_COUNT; i++) {
        long extent;
        do
            extent = extents[below(fuzz, COUNT_OF(extents))];
        while (cells * extent > CELL_LIMIT);
        bool lanes = i == 0 && below(fuzz, 5) == 0;
        fuzz->axes[i] = lanes ? bench_lanes(&fuzz->bench) : bench_axis(&fuzz->bench, extent);
        fuzz->axes[i]->halved = fuzz->axes[i]->extent % 2 == 0 && fuzz->bench.random.seed % 7 < 4;
        cells *= fuzz->axes[i]->extent;
    }
}

static void check_seed(uint64_t seed) {
    Fuzz fuzz = {.bench = bench_open(seed), .single = seed % 5 < 2};
    Bench *bench = &fuzz.bench;
    choose_axes(&fuzz);
    for (int i = 0; i < 3; i++)
        PUSH(bench->context, fuzz.pool, bench_input(bench, some_axes(&fuzz), -1, 1));
    for (int i = 0; fuzz.single && i < 2; i++) { /* float32 starts at a matrix product */
        Axis *inner = bench_axis(bench, 2);
        Node *terms = ir_mul(bench->graph, bench_input(bench, AXES(inner, fuzz.axes[i]), -1, 1),
                             bench_input(bench, AXES(inner, fuzz.axes[3]), -1, 1));
        fuzz.pool.items[i + 1] =
            ir_mul(bench->graph, fuzz.pool.items[i + 1], ir_sum(bench->graph, terms, AXES(inner)));
    }
    for (int i = 0; i < STEPS; i++) {
        Node *node = any_operation(&fuzz);
        PUSH(bench->context, fuzz.pool, node);
    }
    Node *outputs[5] = {fuzz.pool.items[fuzz.pool.count - 1], any_node(&fuzz)};
    ir_gradient(bench->graph, outputs[0], ir_const(bench->graph, 1), 3, bench->inputs.items, outputs + 2);
    if (seed % 2)
        ir_optimise(bench->graph, COUNT_OF(outputs), outputs);
    assert_compiles_in(bench, COUNT_OF(outputs), outputs, fuzz.single ? PRECISION_MIXED : PRECISION_DOUBLE);
    context_destroy(bench->context);
}

/* TACIT_TEST_SEEDS asks for a longer search. */
static void random_graphs_match_the_interpreter(void **state) {
    (void)state;
    const char *wanted = getenv("TACIT_TEST_SEEDS");
    for (uint64_t seed = 0; seed < (wanted ? strtoul(wanted, NULL, 10) : 80); seed++)
        check_seed(seed);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_graphs_match_the_interpreter)};
    return cmocka_run_group_tests(tests, without_cache, NULL);
}
