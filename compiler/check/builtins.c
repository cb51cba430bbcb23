/* The functions that Tacit cannot define in its own words: the IR's operations, and those that reshape. */
#include "compiler/check/checker.h"
#include "compiler/check/support.h"
#include "compiler/ir/routine.h"

#include <limits.h>

static const Value *first_array(Checker *checker, Actuals actuals, int least_rank) {
    Actual actual = actuals.items[0];
    if (expect_array(checker, actual)->axes.count < least_rank)
        REJECT(checker, actual.location, "leave off an index", "%s is %s, where %s is needed",
               quote(checker, actual.location), describe(checker, actual.value),
               least_rank == 1 ? "an array" : "a matrix");
    return actual.value;
}

static Value *derived(Checker *checker, Node *node, Axes axes, Node *gap) {
    Value *value = value_array(checker, node, axes);
    value->gap = gap;
    return value;
}

static const Value *apply_operation(Checker *checker, Actuals actuals, int op) {
    const Value *a = first_array(checker, actuals, 0);
    return apply_map(checker, (Op)op, a, actuals.count > 1 ? expect_array(checker, actuals.items[1]) : NULL);
}

enum { SOFTPLUS, BARRIER };

static const Value *apply_compound(Checker *checker, Actuals actuals, int which) {
    static Node *(*const builders[])(Graph *, Node *) = {ir_softplus, support_barrier};
    const Value *a = first_array(checker, actuals, 0);
    return derived(checker, builders[which](checker->graph, a->node), a->axes, a->gap);
}

/* `max` and `min` reduce one argument, or compare two element by element. */
static const Value *apply_extreme(Checker *checker, Actuals actuals, int reduction) {
    if (actuals.count == 1)
        return apply_reduction(checker, actuals, reduction);
    return apply_operation(checker, actuals, reduction == REDUCE_MAX ? OP_MAX : OP_MIN);
}

static const Value *apply_size(Checker *checker, Actuals actuals, int variant) {
    (void)variant;
    const Value *value = actuals.items[0].value;
    Axes axes = value_is_dim(value) ? AXES(dim_axis(checker, value->dim, NULL))
                                    : first_array(checker, actuals, 0)->axes;
    const Binding *active = checker->now.active;
    for (int i = 0; i < axes.count; i++)
        for (const Binding *user = active; user && dim_guessed(axes.at[i]->dim); user = user->needed_by)
            if (user->statement->kind == STATEMENT_DIM || user->statement->kind == STATEMENT_DATA)
                REJECT(checker, NOWHERE, "use a number, which `--set` can change",
                       "`%s` is declared before the data give the size of %s", user->name,
                       describe_dim(checker, axes.at[i]->dim));
    return fitted_size(checker, axes);
}

static const Value *apply_dot(Checker *checker, Actuals actuals, int variant) {
    (void)variant;
    const Value *a = first_array(checker, actuals, 1),
                *b = first_array(checker, (Actuals){actuals.items + 1, 1, 1}, 1);
    Axis *inner = a->axes.at[a->axes.count - 1];
    if (!dim_fits(inner->dim, b->axes.at[0]->dim))
        REJECT(checker, NOWHERE, "transpose one of them, or write `sum(... for i in I)`",
               "`dot` joins the last axis of %s to the first of %s, and they differ", describe(checker, a),
               describe(checker, b));
    Axes rest = axes_clone(checker->graph, shape_part(b->axes, 1, b->axes.count));
    b = value_rename(checker, b, shape_append(checker, AXES(inner), rest));
    return reduce_inner(checker,
                        derived(checker, ir_mul(checker->graph, a->node, b->node),
                                shape_append(checker, a->axes, rest), gap_either(checker, a->gap, b->gap)),
                        inner);
}

/* End to end along the first axis; a scalar is one item. */
static const Value *apply_concat(Checker *checker, Actuals actuals, int variant) {
    (void)variant;
    Graph *graph = checker->graph;
    const Value **pieces = NEW(checker->context, const Value *, actuals.count);
    long *starts = NEW(checker->context, long, actuals.count + 1);
    bool guessed = false;
    for (long i = 0; i < actuals.count; i++) {
        pieces[i] = expect_array(checker, actuals.items[i]);
        starts[i + 1] = starts[i] + (pieces[i]->axes.count ? pieces[i]->axes.at[0]->extent : 1);
        if (starts[i + 1] > INT_MAX)
            REJECT(checker, actuals.items[i].location, NULL, "with this, the array has more than %d items",
                   INT_MAX);
        guessed |= pieces[i]->axes.count && dim_guessed(pieces[i]->axes.at[0]->dim);
    }
    Axis *axis = dim_axis(checker, dim_nameless(checker, starts[actuals.count], guessed), NULL);
    for (long i = 0; i < actuals.count; i++) {
        Node *index = ir_shift(graph, (double)-starts[i], ir_iota(graph, axis));
        index = ir_binary(graph, OP_MAX, index, ir_const(graph, 0));
        index = ir_binary(graph, OP_MIN, index, ir_const(graph, (double)(starts[i + 1] - starts[i] - 1)));
        if (pieces[i]->axes.count)
            pieces[i] = value_at(checker, pieces[i], AXES(pieces[i]->axes.at[0]), &index);
    }
    Axes inner = shape_broadcast(checker, (int)actuals.count, pieces);
    Value *result = join_pieces(checker, axis, pieces, starts, actuals.count);
    result->axes = shape_append(checker, AXES(axis), inner);
    return result;
}

static const Value *apply_transpose(Checker *checker, Actuals actuals, int variant) {
    (void)variant;
    const Value *a = first_array(checker, actuals, 2);
    Value *result = value_new(checker, *a);
    int last = a->axes.count - 1;
    result->axes.at[last] = a->axes.at[last - 1];
    result->axes.at[last - 1] = a->axes.at[last];
    return result;
}

/* The last two axes, which must be alike. */
static Axes square_axes(Checker *checker, Actuals actuals) {
    const Value *a = first_array(checker, actuals, 2);
    Axes square = shape_part(a->axes, a->axes.count - 2, a->axes.count);
    const Dim *rows = square.at[0]->dim, *columns = square.at[1]->dim;
    if (dim_extent(rows) != dim_extent(columns) && !dim_guessed(rows) && !dim_guessed(columns))
        REJECT(checker, actuals.items[0].location, NULL, "%s is %s, where a square matrix is needed",
               quote(checker, actuals.items[0].location), describe(checker, a));
    return square;
}

static const Value *apply_diag(Checker *checker, Actuals actuals, int variant) {
    (void)variant;
    Graph *graph = checker->graph;
    const Value *a = first_array(checker, actuals, 1);
    if (a->axes.count > 1) {
        Axes square = square_axes(checker, actuals);
        return value_at(checker, a, AXES(square.at[1]), (Node *[]){ir_iota(graph, square.at[0])});
    }
    Axis *row = a->axes.at[0], *column = axis_clone(graph, row);
    Node *diagonal = ir_binary(graph, OP_EQUAL, ir_iota(graph, row), ir_iota(graph, column));
    return derived(checker, ir_where(graph, diagonal, a->node), AXES(row, column), a->gap);
}

enum { CHOLESKY, LOWER_INVERSE, INVERSE, LOGDET };

static const Value *apply_matrix(Checker *checker, Actuals actuals, int routine) {
    static Node *(*const builders[])(Graph *, Node *, Axis *, Axis *) = {ir_cholesky, ir_lower_inverse,
                                                                         ir_inverse, ir_logdet};
    Axes square = square_axes(checker, actuals);
    const Value *a = actuals.items[0].value;
    /* Without data, sizes that will agree may not yet. */
    Node *node = square.at[0]->extent != square.at[1]->extent
                     ? ir_sum(checker->graph, a->node, square)
                     : builders[routine](checker->graph, a->node, square.at[0], square.at[1]);
    Value *result = derived(checker, node, routine == LOGDET ? axes_minus(a->axes, square) : a->axes,
                            gap_any(checker, a->gap, square));
    if (routine != INVERSE)
        return result;
    /* An inverse maps the other way, so its dimensions swap. */
    Axes swapped = shape_append(checker, axes_minus(a->axes, square), AXES(square.at[1], square.at[0]));
    return dim_same(square.at[0]->dim, square.at[1]->dim) ? result : value_rename(checker, result, swapped);
}

static const Value *apply_cumsum(Checker *checker, Actuals actuals, int variant) {
    (void)variant;
    const Value *a = first_array(checker, actuals, 1);
    Axis *axis = a->axes.at[a->axes.count - 1];
    rely_on_order(checker, axis_dim(axis), NOWHERE);
    return derived(checker, ir_cumsum(checker->graph, a->node, axis), a->axes,
                   gap_onward(checker, a->gap, axis));
}

static const Value *apply_sort(Checker *checker, Actuals actuals, int variant) {
    (void)variant;
    return reduce_sort(checker, first_array(checker, actuals, 1),
                       actuals.count > 1 ? expect_array(checker, actuals.items[1]) : NULL);
}

static const Value *apply_variate(Checker *checker, Actuals actuals, int kind) {
    if (!checker->now.drawing)
        REJECT(checker, NOWHERE, "declare a `latent` instead",
               "random numbers belong only in the `draw` entry of a `dist`");
    const Value *values[] = {first_array(checker, actuals, 0),
                             expect_array(checker, actuals.items[actuals.count - 1])};
    Axes axes = shape_broadcast(checker, (int)actuals.count, values);
    Variate variate = {(VariateKind)kind, values[0]->node,
                       actuals.count > 1 ? values[1]->node : ir_const(checker->graph, 0)};
    Axes own = axes_union(checker->graph, axes,
                          axes_union(checker->graph, variate.first->axes, variate.second->axes));
    Variable *formal = formal_new(checker, "variate", own);
    formal->variate = COPY(checker->context, Variate, &variate, 1);
    return value_array(checker, variable_node(checker->graph, formal), axes);
}

static const Builtin builtins[] = {
    {"softplus", 1, 1, apply_compound, SOFTPLUS},
    {"barrier", 1, 1, apply_compound, BARRIER},
    {"sum", 1, 1, apply_reduction, REDUCE_SUM},
    {"mean", 1, 1, apply_reduction, REDUCE_MEAN},
    {"prod", 1, 1, apply_reduction, REDUCE_PRODUCT},
    {"logsumexp", 1, 1, apply_reduction, REDUCE_LOGSUMEXP},
    {"max", 1, 2, apply_extreme, REDUCE_MAX},
    {"min", 1, 2, apply_extreme, REDUCE_MIN},
    {"sum_by", 2, 2, apply_grouped, REDUCE_SUM},
    {"mean_by", 2, 2, apply_grouped, REDUCE_MEAN},
    {"size", 1, 1, apply_size, 0},
    {"dot", 2, 2, apply_dot, 0},
    {"concat", 1, INT_MAX, apply_concat, 0},
    {"transpose", 1, 1, apply_transpose, 0},
    {"diag", 1, 1, apply_diag, 0},
    {"cholesky", 1, 1, apply_matrix, CHOLESKY},
    {"lower_inverse", 1, 1, apply_matrix, LOWER_INVERSE},
    {"inverse", 1, 1, apply_matrix, INVERSE},
    {"logdet", 1, 1, apply_matrix, LOGDET},
    {"sort", 1, 2, apply_sort, 0},
    {"cumsum", 1, 1, apply_cumsum, 0},
    {"entry", 2, 4, apply_entry, 0},
    {"discrete", 1, 1, apply_discrete, 0},
    {"draw_uniform", 2, 2, apply_variate, VARIATE_UNIFORM},
    {"draw_normal", 2, 2, apply_variate, VARIATE_NORMAL},
    {"draw_log_gamma", 1, 1, apply_variate, VARIATE_LOG_GAMMA},
    {"draw_poisson", 1, 1, apply_variate, VARIATE_POISSON},
    {"draw_binomial", 2, 2, apply_variate, VARIATE_BINOMIAL},
    {"gaussian_process", 2, 2, apply_process, 0},
    {"counted", 1, 1, apply_counted, 0},
    {"require", 3, 3, apply_require, 0},
    {"chain", 1, INT_MAX, apply_chain, 0},
    {"together", 2, INT_MAX, apply_together, 0},
    {"sample", 1, 1, apply_sample, 0},
};

static void define_builtin(Checker *checker, Scope *scope, Builtin builtin) {
    Value value = {.kind = VALUE_BUILTIN, .builtin = COPY(checker->context, Builtin, &builtin, 1)};
    scope_define(checker, scope, (Name){builtin.name, NOWHERE}, value_new(checker, value));
}

void builtins_define(Checker *checker, Scope *scope) {
    for (Op op = OP_STOP; op < OP_COUNT; op++) {
        const MapOp *map = &map_table[op];
        if (map->model_name)
            define_builtin(checker, scope,
                           (Builtin){map->model_name, map->arity, map->arity, apply_operation, (int)op});
    }
    for (int i = 0; i < COUNT_OF(builtins); i++)
        define_builtin(checker, scope, builtins[i]);
}
