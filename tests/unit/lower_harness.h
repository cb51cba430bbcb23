/* Shared by the tests of compiled code: random inputs, and the interpreter as the oracle. */
#ifndef TACIT_TESTS_LOWER_HARNESS_H
#define TACIT_TESTS_LOWER_HARNESS_H

#include "compiler/ir/routine.h"
#include "compiler/lower/program.h"
#include "runtime/support/random.h"

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

typedef struct {
    Context *context;
    Graph *graph;
    Random random;
    Nodes inputs;
    LIST(double *) values;
} Bench;

static inline Bench bench_open(uint64_t seed) {
    Context *context = context_create(2);
    return (Bench){.context = context, .graph = graph_create(context), .random = {.seed = seed}};
}

static inline Axis *bench_axis(Bench *bench, long extent) {
    return axis_new(bench->graph, context_format(bench->context, "a%d", bench->graph->axis_count), extent,
                    NULL);
}

static inline Axis *bench_lanes(Bench *bench) {
    Axis *lanes = bench_axis(bench, LANES);
    lanes->lanes = true;
    return lanes;
}

/* Followed by NaN, so that a lane past the end shows if it reaches a result. */
static inline double *bench_uniform(Bench *bench, long count, double low, double high) {
    double *values = NEW(bench->context, double, count + LANES);
    for (long i = 0; i < count + LANES; i++)
        values[i] = i < count ? low + (high - low) * random_uniform(&bench->random) : NAN;
    return values;
}

static inline Node *bench_input(Bench *bench, Axes axes, double low, double high) {
    Node *input = ir_input(bench->graph, "x", axes);
    PUSH(bench->context, bench->inputs, input);
    PUSH(bench->context, bench->values, bench_uniform(bench, axes_size(axes), low, high));
    return input;
}

/* Whole numbers from `low` up to, but without, `high`. */
static inline Node *bench_table(Bench *bench, Axes axes, long low, long high) {
    double *values = bench_uniform(bench, axes_size(axes), (double)low, (double)high);
    for (long i = 0; i < axes_size(axes); i++)
        values[i] = floor(values[i]);
    return ir_array(bench->graph, axes, values);
}

static inline Function bench_function(const Bench *bench, int count, Node *const *outputs) {
    return (Function){(int)bench->inputs.count, bench->inputs.items, count, outputs};
}

/* The value, then the gradient of its sum with respect to each input. */
static inline Function bench_with_gradient(Bench *bench, Node *value) {
    int count = 1 + (int)bench->inputs.count;
    Node **roots = NEW(bench->context, Node *, count);
    roots[0] = value;
    ir_gradient(bench->graph, value, ir_const(bench->graph, 1), count - 1, bench->inputs.items, roots + 1);
    ir_optimise(bench->graph, count, roots);
    return bench_function(bench, count, roots);
}

/* The squared length of the gradient, whose own gradient holds second derivatives. */
static inline Node *bench_penalty(Bench *bench, Node *value) {
    Function function = bench_with_gradient(bench, value);
    Node *total = ir_const(bench->graph, 0);
    for (int i = 1; i < function.output_count; i++)
        total = ir_add(
            bench->graph, total,
            ir_sum(bench->graph, ir_square(bench->graph, function.outputs[i]), function.outputs[i]->axes));
    return total;
}

static inline int bench_count_calls(Bench *bench, Function function, const Routine *routine) {
    Nodes order = ir_postorder(bench->graph, function.output_count, function.outputs);
    int count = 0;
    for (long i = 0; i < order.count; i++)
        count += order.items[i]->routine == routine;
    return count;
}

/* Interprets if there is no workspace. Checks that nothing is written past an output. */
static inline double **bench_run(Bench *bench, Function function, Workspace *workspace) {
    double **outputs = NEW(bench->context, double *, function.output_count);
    for (int i = 0; i < function.output_count; i++)
        outputs[i] = bench_uniform(bench, axes_size(function.outputs[i]->axes) + 1, 77, 77);
    const double *const *inputs = (const double *const *)bench->values.items;
    if (workspace)
        program_run(workspace, inputs, outputs);
    else
        ir_interpret(bench->graph, function, inputs, outputs);
    for (int i = 0; i < function.output_count; i++)
        assert_true(outputs[i][axes_size(function.outputs[i]->axes)] == 77);
    return outputs;
}

/* Relative to the largest finite value expected, or to 1. */
static inline bool arrays_agree(const double *expected, const double *found, long count, double tolerance) {
    double scale = 1;
    for (long i = 0; i < count; i++)
        scale = isfinite(expected[i]) ? fmax(scale, fabs(expected[i])) : scale;
    for (long i = 0; i < count; i++) {
        bool same = expected[i] == found[i] || (isnan(expected[i]) && isnan(found[i]));
        if (!same && !(fabs(expected[i] - found[i]) <= tolerance * scale)) {
            print_error("cell %ld is %.17g, not %.17g\n", i, found[i], expected[i]);
            return false;
        }
    }
    return true;
}

/* Compiled code gives the interpreter's values, and the same bits on one thread, on several, and again. */
static inline Program *assert_compiles_in(Bench *bench, int count, Node *const *outputs,
                                          Precision precision) {
    Function function = bench_function(bench, count, outputs);
    Program *program = program_lower_in(bench->graph, function, precision);
    if (bench->random.seed % 3) /* for optimised and jammed code even at small sizes */
        program_expect_runs(program, 1e9);
    Workspace *several = program_workspace(program, 3);
    double **expected = bench_run(bench, function, NULL);
    double **found = bench_run(bench, function, program_workspace(program, 1));
    double **first = bench_run(bench, function, several), **second = bench_run(bench, function, several);
    for (int i = 0; i < count; i++) {
        long size = axes_size(outputs[i]->axes);
        if (!arrays_agree(expected[i], found[i], size, precision == PRECISION_DOUBLE ? 1e-10 : 2e-4))
            fail_msg("output %d with seed %d of\n%s\n%s", i, (int)bench->random.seed,
                     ir_print(bench->graph, count, outputs), program_emit(program, EMIT_LOOPS));
        assert_memory_equal(found[i], first[i], (size_t)size * sizeof(double));
        assert_memory_equal(found[i], second[i], (size_t)size * sizeof(double));
    }
    program_release(several);
    return program;
}

static inline Program *assert_compiles(Bench *bench, int count, Node *const *outputs) {
    return assert_compiles_in(bench, count, outputs, PRECISION_DOUBLE);
}

static inline int open_bench(void **state) {
    Bench bench = bench_open(1);
    *state = COPY(bench.context, Bench, &bench, 1);
    return 0;
}

static inline int close_bench(void **state) {
    context_destroy(((Bench *)*state)->context);
    return 0;
}

#define BENCH_TEST(name) cmocka_unit_test_setup_teardown(name, open_bench, close_bench)

/* A group set-up after which no test reads or fills the user's cache. */
static inline int without_cache(void **state) {
    (void)state;
    return setenv("XDG_CACHE_HOME", "/dev/null", 1);
}

#endif
