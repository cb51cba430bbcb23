/* Every operation, by one harness: compiled against interpreted, and gradients against finite differences,
 * before and after optimisation. */
#include "tests/unit/lower_harness.h"

enum { MAX_INPUTS = 3, DIRECTIONS = 3 };

static double interpret_number(Bench *bench, Node *node) {
    return *bench_run(bench, bench_function(bench, 1, &node), NULL)[0];
}

static void move_input(Bench *bench, int input, const double *direction, double by) {
    for (long i = 0; i < axes_size(bench->inputs.items[input]->axes); i++)
        bench->values.items[input][i] += by * direction[i];
}

static void assert_slope(Bench *bench, Node *objective, int input, Node *gradient) {
    static const double step = 1e-6;
    Graph *graph = bench->graph;
    Axes axes = bench->inputs.items[input]->axes;
    double *direction = bench_uniform(bench, axes_size(axes), -1, 1);
    double slope = interpret_number(
        bench, ir_sum(graph, ir_mul(graph, gradient, ir_array(graph, axes, direction)), axes));
    move_input(bench, input, direction, step);
    double above = interpret_number(bench, objective);
    move_input(bench, input, direction, -2 * step);
    double difference = (above - interpret_number(bench, objective)) / (2 * step);
    move_input(bench, input, direction, step);
    if (!arrays_agree(&difference, &slope, 1, 1e-5))
        fail_msg("the gradient of input %d of\n%s", input, ir_print(graph, 1, &objective));
}

/* Checks `value` as a function of the bench's inputs, and closes the bench. */
static void check(Bench *bench, Node *value, bool differentiable) {
    Graph *graph = bench->graph;
    Node *weights = ir_array(graph, value->axes, bench_uniform(bench, axes_size(value->axes), -1, 1));
    Node *objective = ir_sum(graph, ir_mul(graph, weights, value), value->axes);
    int inputs = differentiable ? (int)bench->inputs.count : 0;
    Node *roots[2 + MAX_INPUTS] = {objective, value};
    if (differentiable)
        ir_gradient(graph, objective, ir_const(graph, 1), inputs, bench->inputs.items, roots + 2);
    double expected = interpret_number(bench, objective);
    for (int pass = 0; pass < 2; pass++) {
        ir_verify(graph, 2 + inputs, roots);
        double found = interpret_number(bench, roots[0]);
        assert_true(isfinite(found) && arrays_agree(&expected, &found, 1, 1e-11));
        assert_compiles(bench, 2 + inputs, roots);
        for (int i = 0; i < inputs * DIRECTIONS; i++)
            assert_slope(bench, objective, i % inputs, roots[2 + i % inputs]);
        ir_optimise(graph, 2 + inputs, roots);
    }
    context_destroy(bench->context);
}

static Node *apply(Bench *bench, Op op, Node *const *operands) {
    int arity = map_table[op].arity;
    return ir_map(bench->graph, op, operands[0], arity > 1 ? operands[1] : NULL,
                  arity > 2 ? operands[2] : NULL);
}

static void check_map(Op op, bool scalar) {
    Bench bench = bench_open(op);
    Axis *row = bench_axis(&bench, 3), *column = bench_axis(&bench, 11);
    Axes shapes[] = {AXES(row, column), AXES(column), AXES(row)};
    bool positive = op == OP_SQRT || op == OP_LOG || op == OP_POW || op == OP_DIV ||
                    (op >= OP_LGAMMA && op <= OP_DIGAMMA_RISE);
    Node *operands[MAX_INPUTS] = {0};
    for (int i = 0; i < map_table[op].arity; i++)
        operands[i] =
            bench_input(&bench, scalar ? NO_AXES : shapes[i], positive ? 0.2 : -0.9, positive ? 4 : 0.9);
    if (op == OP_SELECT || op == OP_GATE)
        operands[0] = ir_binary(bench.graph, OP_MAX, operands[0], ir_const(bench.graph, 0));
    check(&bench, apply(&bench, op, operands), op != OP_STOP && op != OP_TRIGAMMA);
}

static void maps(void **state) {
    (void)state;
    for (Op op = OP_STOP; op < OP_COUNT; op++) {
        check_map(op, false);
        check_map(op, true);
    }
}

/* Each operand runs over the special values along an axis of its own. */
static void maps_of_special_values(void **state) {
    (void)state;
    static const double special[] = {0,      1,       -1,         2,        0.5,       -2.5,
                                     1e-300, 1.7e308, -1 + 1e-15, INFINITY, -INFINITY, NAN};
    for (Op op = OP_STOP; op < OP_COUNT; op++) {
        Bench bench = bench_open(op);
        Node *operands[MAX_INPUTS] = {0};
        for (int i = 0; i < map_table[op].arity; i++) {
            operands[i] = bench_input(&bench, AXES(bench_axis(&bench, COUNT_OF(special))), 0, 0);
            memcpy(bench.values.items[i], special, sizeof special);
        }
        Node *value = apply(&bench, op, operands);
        assert_compiles(&bench, 1, &value);
        context_destroy(bench.context);
    }
}

static void reductions(void **state) {
    (void)state;
    for (Op op = OP_SUM; op <= OP_MAXIMUM; op++)
        for (int which = 0; which < 4; which++) {
            Bench bench = bench_open(which);
            Axis *a = bench_axis(&bench, 3), *b = bench_axis(&bench, 4), *c = bench_axis(&bench, 13);
            Axes over[] = {AXES(a), AXES(c), AXES(a, b), AXES(a, b, c)};
            check(&bench,
                  ir_reduce(bench.graph, op, bench_input(&bench, AXES(a, b, c), 0.7, 1.3), over[which]),
                  true);
        }
}

static void gathers_and_scatters(void **state) {
    (void)state;
    for (int which = 0; which < 8; which++) {
        Bench bench = bench_open(which);
        Graph *graph = bench.graph;
        Axis *side = bench_axis(&bench, 3), *cell = bench_axis(&bench, 12), *row = bench_axis(&bench, 21);
        Node *iota = ir_iota(graph, row);
        Node *indices[] = {bench_table(&bench, AXES(row), -2, 14),
                           bench_table(&bench, AXES(side, row), 0, 12), ir_shift(graph, -4, iota),
                           ir_sub(graph, iota, ir_iota(graph, side))};
        Node **index = &indices[which / 2],
             *a = bench_input(&bench, AXES(side, which % 2 ? row : cell), -1, 1);
        Node *inside = ir_and(graph, ir_binary(graph, OP_LESS_EQUAL, ir_const(graph, 0), *index),
                              ir_binary(graph, OP_LESS, *index, ir_const(graph, 12)));
        /* A read that is clamped has no gradient, so it is masked. */
        check(&bench,
              which % 2 ? ir_scatter(graph, a, AXES(row), AXES(cell), index)
                        : ir_where(graph, inside, ir_gather(graph, a, AXES(cell), index)),
              true);
    }
}

/* Alone, with a batch axis that is longest, and with lanes. */
static Axes batch_axes(Bench *bench, int which) {
    return which == 0 ? NO_AXES : AXES(which == 1 ? bench_axis(bench, 19) : bench_lanes(bench));
}

static void matrix_routines(void **state) {
    (void)state;
    Node *(*const routines[])(Graph *, Node *, Axis *, Axis *) = {ir_cholesky, ir_lower_inverse, ir_inverse,
                                                                  ir_logdet};
    for (int i = 0; i < 3 * COUNT_OF(routines); i++) {
        Bench bench = bench_open(i);
        Graph *graph = bench.graph;
        Axis *row = bench_axis(&bench, 5), *column = bench_axis(&bench, 5);
        Node *i_row = ir_iota(graph, row), *i_column = ir_iota(graph, column);
        Node *a =
            bench_input(&bench, axes_union(graph, AXES(row, column), batch_axes(&bench, i % 3)), -0.2, 0.2);
        a = ir_add(graph, a, ir_scale(graph, 2, ir_binary(graph, OP_EQUAL, i_row, i_column)));
        if (routines[i / 3] == ir_cholesky)
            a = ir_add(graph, a, ir_rename(graph, a, AXES(row, column), AXES(column, row)));
        if (routines[i / 3] == ir_lower_inverse)
            a = ir_where(graph, ir_binary(graph, OP_LESS_EQUAL, i_column, i_row), a);
        check(&bench, routines[i / 3](graph, a, row, column), true);
    }
}

static Node *concat_with_exp(Graph *graph, Node *a, Axis *axis) {
    Axis *other = axis_clone(graph, axis);
    Node *pieces[] = {a, ir_exp(graph, ir_rename(graph, a, AXES(axis), AXES(other)))};
    return ir_concat(graph, pieces, AXES(axis, other), axis_new(graph, "both", 2 * axis->extent, NULL));
}

/* s[t] = tanh(a[t] + s[t - 1]), from s[0] = tanh(a[0]). */
static Node *recurrence(Graph *graph, Node *a, Axis *time) {
    static const char self = 0;
    Node *now = ir_iota(graph, time), *indices[MAX_AXES];
    for (int i = 0; i < a->axes.count; i++)
        indices[i] = a->axes.at[i] == time ? ir_shift(graph, -1, now) : ir_iota(graph, a->axes.at[i]);
    Node *earlier = ir_variable(graph, &self, USES_FORMAL, a->axes.count, indices, NO_AXES);
    Node *body =
        ir_add(graph, a, ir_where(graph, ir_binary(graph, OP_LESS, ir_const(graph, 0), now), earlier));
    return ir_scan(graph, ir_unary(graph, OP_TANH, body), &self, a->axes, time);
}

static Node *softplus(Graph *graph, Node *a, Axis *axis) {
    return ir_sum(graph, ir_softplus(graph, a), AXES(axis));
}
static Node *sigmoid(Graph *graph, Node *a, Axis *axis) {
    return ir_sum(graph, ir_sigmoid(graph, a), AXES(axis));
}
static Node *logsumexp(Graph *graph, Node *a, Axis *axis) { return ir_logsumexp(graph, a, AXES(axis)); }

static void operations_along_an_axis(void **state) {
    (void)state;
    Node *(*const routines[])(Graph *, Node *, Axis *) = {ir_cumsum, ir_sort, concat_with_exp, recurrence,
                                                          softplus,  sigmoid, logsumexp};
    for (int i = 0; i < 3 * COUNT_OF(routines); i++) {
        Bench bench = bench_open(i);
        Axis *axis = bench_axis(&bench, 9);
        Node *a = bench_input(&bench, axes_union(bench.graph, AXES(axis), batch_axes(&bench, i % 3)), -2, 2);
        check(&bench, routines[i / 3](bench.graph, a, axis), true);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(maps),
        cmocka_unit_test(maps_of_special_values),
        cmocka_unit_test(reductions),
        cmocka_unit_test(gathers_and_scatters),
        cmocka_unit_test(matrix_routines),
        cmocka_unit_test(operations_along_an_axis),
    };
    return cmocka_run_group_tests(tests, without_cache, NULL);
}
