/* Evaluating and comparing expressions, for the tests of the dense and sparse matrix routines. */
#ifndef TACIT_TESTS_MATRIX_CHECK_H
#define TACIT_TESTS_MATRIX_CHECK_H

#include "compiler/ir/passes.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* An input and its values, which are row-major over `layout`. */
typedef struct {
    Node *node;
    Axes layout;
    double *values;
} Given;

static inline Given given(Graph *graph, Axes layout, double *values) {
    return (Given){ir_input(graph, "given", layout), layout, values};
}

/* Row-major over `layout`. There are at most two inputs. */
static inline double *evaluate(Graph *graph, Node *node, Axes layout, int count, const Given *inputs) {
    Node *nodes[2];
    const double *arrays[2];
    for (int i = 0; i < count; i++) {
        nodes[i] = inputs[i].node;
        arrays[i] = ir_arrange(graph->context, inputs[i].values, inputs[i].layout, nodes[i]->axes);
    }
    double *result = NEW(graph->context, double, axes_size(node->axes));
    ir_verify(graph, 1, &node);
    ir_interpret(graph, (Function){count, nodes, 1, &node}, arrays, &result);
    return ir_arrange(graph->context, result, node->axes, layout);
}

/* Of the sum of the output's cells, laid out like input `which`. */
static inline double *evaluate_gradient(Graph *graph, Node *output, int which, int count,
                                        const Given *inputs) {
    Node *gradient;
    ir_gradient(graph, output, ir_const(graph, 1), 1, &inputs[which].node, &gradient);
    return evaluate(graph, gradient, inputs[which].layout, count, inputs);
}

static inline void assert_close(long count, const double *found, const double *expected, double tolerance) {
    for (long i = 0; i < count; i++)
        if (!(fabs(found[i] - expected[i]) <= tolerance * (1 + fabs(expected[i]))))
            fail_msg("cell %ld of %ld is %.15g, not %.15g", i, count, found[i], expected[i]);
}

/* Compares a scalar's gradient with a central difference along `direction`. */
static inline void assert_slope(Graph *graph, Node *output, int which, int count, const Given *inputs,
                                const double *direction) {
    const double step = 1e-6, *gradient = evaluate_gradient(graph, output, which, count, inputs);
    double *values = inputs[which].values, slope = 0, difference = 0;
    long size = axes_size(inputs[which].layout);
    for (long i = 0; i < size; i++)
        slope += gradient[i] * direction[i];
    for (int sign = -1; sign <= 1; sign += 2) {
        for (long i = 0; i < size; i++)
            values[i] += sign * step * direction[i];
        difference += sign * *evaluate(graph, output, NO_AXES, count, inputs) / (2 * step);
        for (long i = 0; i < size; i++)
            values[i] -= sign * step * direction[i];
    }
    assert_close(1, &slope, &difference, 1e-5);
}

#endif
