/* Expressions: operators, conditions, lists and generators. */
#include "compiler/check/checker.h"
#include "runtime/io/cell.h"

#include <string.h>

static const Value *number_value(Checker *checker, double number) {
    return value_array(checker, ir_const(checker->graph, number), NO_AXES);
}

static Actual operand(Checker *checker, const Scope *scope, const Expr *expr, int place) {
    return evaluate_actual(checker, scope, expr->operands.items[place]);
}

const Value *apply_map(Checker *checker, Op op, const Value *a, const Value *b) {
    const Value *values[] = {a, b};
    Axes axes = shape_broadcast(checker, b ? 2 : 1, values);
    bool limits = b && (op_is_comparison(op) || op == OP_MIN);
    Node *left = limits ? bound_on(checker, values[0], values[1]) : values[0]->node;
    Node *right = limits ? bound_on(checker, values[1], values[0]) : b ? values[1]->node : NULL;
    Value *result = value_array(checker, ir_map(checker->graph, op, left, right, NULL), axes);
    result->gap = b ? gap_either(checker, values[0]->gap, values[1]->gap) : values[0]->gap;
    if (!b)
        return result;
    if ((op == OP_ADD || op == OP_SUB) && !b->end)
        result->end = a->end;
    /* A shifted position is still a position in its own dimension, and in no other. */
    if ((op == OP_ADD || op == OP_SUB) && !b->levels && b->node->op == OP_CONST)
        result->levels = a->levels;
    else if (op == OP_ADD && !a->levels && a->node->op == OP_CONST)
        result->levels = b->levels;
    return result;
}

static bool is_truth(const Node *node, int depth) {
    if (depth > 0 && (node->op == OP_MUL || node->op == OP_MAX))
        return is_truth(node->operands[0], depth - 1) && is_truth(node->operands[1], depth - 1);
    return op_is_comparison(node->op);
}

Node *node_truth(Checker *checker, Node *node) {
    return is_truth(node, 8) ? node : ir_not(checker->graph, ir_not(checker->graph, node));
}

void assume(Checker *checker, Node *condition, bool holds) {
    Fact fact = {checker->now.facts, condition, holds};
    checker->now.facts = COPY(checker->context, Fact, &fact, 1);
}

static Actual operand_given(Checker *checker, const Scope *scope, const Expr *expr, int place,
                            Node *condition, bool holds) {
    const Fact *before = checker->now.facts;
    assume(checker, condition, holds);
    Actual actual = operand(checker, scope, expr, place);
    checker->now.facts = before;
    return actual;
}

static const Value *evaluate_if(Checker *checker, const Scope *scope, const Expr *expr) {
    Actual test = operand(checker, scope, expr, 0);
    Node *condition = expect_array(checker, test)->node;
    Actual yes = operand_given(checker, scope, expr, 1, condition, true);
    return choose_values(checker, test, yes, operand_given(checker, scope, expr, 2, condition, false));
}

static const Value *evaluate_logic(Checker *checker, const Scope *scope, const Expr *expr) {
    Graph *graph = checker->graph;
    bool both = expr->kind == EXPR_AND;
    const Value *left = expect_array(checker, operand(checker, scope, expr, 0));
    const Value *values[] = {left,
                             expect_array(checker, operand_given(checker, scope, expr, 1, left->node, both))};
    Axes axes = shape_broadcast(checker, 2, values);
    Node *a = node_truth(checker, values[0]->node), *b = node_truth(checker, values[1]->node);
    Value *result = value_array(checker, both ? ir_and(graph, a, b) : ir_or(graph, a, b), axes);
    Node *reached = gap_select(checker, both ? a : ir_not(graph, a), values[1]->gap, ir_const(graph, 0));
    result->gap = gap_either(checker, values[0]->gap, reached);
    return result;
}

static const Value *apply_not(Checker *checker, const Value *value) {
    return apply_map(checker, OP_EQUAL, value, number_value(checker, 0));
}

/* A factor holds positions, so `sex[i] == 1` asks for the second label, whichever that is. */
static void warn_of_numeric_label(Checker *checker, Actual factor, Actual number) {
    const Dim *dim = factor.value->levels;
    const Node *own = factor.value->node, *other = number.value->node;
    if (!dim || !dim->labels || number.value->levels || other->op != OP_CONST ||
        (own->op != OP_ARRAY && own->op != OP_GATHER) || factor.location.source->library)
        return;
    const char *label = cell_spell(checker->context, other->number, false);
    for (long place = 0; place < dim->size; place++)
        if (!strcmp(dim->labels[place], label) && (double)place != other->number)
            context_report(checker->context, SEVERITY_WARNING, number.location,
                           "this is position %s of `%s`, counted from 0, and not its label \"%s\"", label,
                           dim->name, label)
                ->fix = FORMAT("write \"%s\" in quotes for the label", label);
}

/* Strings equal strings, and the positions that they label. */
static const Value *apply_equal(Checker *checker, Actual a, Actual b) {
    if (a.value->kind == VALUE_STRING && b.value->kind == VALUE_STRING)
        return number_value(checker, strcmp(a.value->text, b.value->text) == 0);
    if (a.value->kind == VALUE_STRING && b.value->levels)
        a.value = label_position(checker, a, b.value->levels);
    else if (b.value->kind == VALUE_STRING && a.value->levels)
        b.value = label_position(checker, b, a.value->levels);
    const Value *left = expect_array(checker, a), *right = expect_array(checker, b);
    warn_of_numeric_label(checker, a, b);
    warn_of_numeric_label(checker, b, a);
    return apply_map(checker, OP_EQUAL, left, right);
}

static bool is_kernel(const Value *value) {
    const Statement *definition = value->kind == VALUE_DEFINITION ? value->binding->statement : NULL;
    return value->kind == VALUE_COMBINATION || (definition && definition->kind == STATEMENT_KERNEL &&
                                                value->stage + 1 == definition->formals.count);
}

static const Value *combine_kernels(Checker *checker, ExprKind kind, Actual a, Actual b) {
    if (kind != EXPR_ADD && kind != EXPR_MULTIPLY && (kind != EXPR_DIVIDE || is_kernel(b.value)))
        REJECT(checker, NOWHERE, "combine kernels with `+` and `*`", "this operator does not make a kernel");
    Value *result = value_new(checker, (Value){.kind = VALUE_COMBINATION});
    result->op = kind == EXPR_ADD ? OP_ADD : kind == EXPR_MULTIPLY ? OP_MUL : OP_DIV;
    for (int i = 0; i < 2; i++) {
        Actual part = i ? b : a;
        if (!is_kernel(part.value))
            expect_scalar(checker, part);
        PUSH(checker->context, result->parts, part);
    }
    return result;
}

static const Value *apply_binary(Checker *checker, ExprKind kind, Actual left, Actual right) {
    static const Op ops[] = {[EXPR_LESS] = OP_LESS,    [EXPR_LESS_EQUAL] = OP_LESS_EQUAL,
                             [EXPR_GREATER] = OP_LESS, [EXPR_GREATER_EQUAL] = OP_LESS_EQUAL,
                             [EXPR_ADD] = OP_ADD,      [EXPR_SUBTRACT] = OP_SUB,
                             [EXPR_MULTIPLY] = OP_MUL, [EXPR_DIVIDE] = OP_DIV,
                             [EXPR_POWER] = OP_POW};
    if (kind == EXPR_COMPOSE)
        return apply_chain(checker, (Actuals){(Actual[]){left, right}, 2, 2}, 0);
    if (is_kernel(left.value) || is_kernel(right.value))
        return combine_kernels(checker, kind, left, right);
    if (kind == EXPR_EQUAL)
        return apply_equal(checker, left, right);
    if (kind == EXPR_UNEQUAL)
        return apply_not(checker, apply_equal(checker, left, right));
    const Value *a = expect_array(checker, left), *b = expect_array(checker, right);
    if (!a->levels != !b->levels) /* a position as a number; `i < j` only picks one of each pair */
        rely_on_order(checker, a->levels ? a->levels : b->levels, a->levels ? left.location : right.location);
    if (kind == EXPR_MODULO) {
        const Value *times = apply_map(checker, OP_FLOOR, apply_map(checker, OP_DIV, a, b), NULL);
        return apply_map(checker, OP_SUB, a, apply_map(checker, OP_MUL, times, b));
    }
    if (kind != EXPR_GREATER && kind != EXPR_GREATER_EQUAL)
        return apply_map(checker, ops[kind], a, b);
    const Value *values[] = {a, b}; /* the axes come in the order written */
    Axes axes = shape_broadcast(checker, 2, values);
    Value *result = value_array(checker,
                                ir_binary(checker->graph, ops[kind], bound_on(checker, values[1], values[0]),
                                          bound_on(checker, values[0], values[1])),
                                axes);
    result->gap = gap_either(checker, values[0]->gap, values[1]->gap);
    return result;
}

Value *join_pieces(Checker *checker, Axis *axis, const Value **pieces, const long *starts, long count) {
    Graph *graph = checker->graph;
    if (count == 1)
        return value_new(checker, *pieces[0]);
    long half = count / 2;
    const Value *first = join_pieces(checker, axis, pieces, starts, half);
    const Value *second = join_pieces(checker, axis, pieces + half, starts + half, count - half);
    Node *before = ir_binary(graph, OP_LESS, ir_iota(graph, axis), ir_const(graph, (double)starts[half]));
    return choose_cells(checker, before, first, second);
}

static const Value *stack_items(Checker *checker, Actuals items) {
    const Value **pieces = NEW(checker->context, const Value *, items.count);
    long *starts = NEW(checker->context, long, items.count);
    for (long i = 0; i < items.count; i++) {
        pieces[i] = expect_array(checker, items.items[i]);
        starts[i] = i;
    }
    Axes inner = shape_broadcast(checker, (int)items.count, pieces);
    Axis *axis = dim_axis(checker, dim_nameless(checker, items.count, false), NULL);
    Value *result = join_pieces(checker, axis, pieces, starts, items.count);
    result->axes = shape_append(checker, AXES(axis), inner);
    return result;
}

static Actuals operands_from(Checker *checker, const Scope *scope, const Expr *expr, int first) {
    Actuals actuals = {0};
    for (int i = first; i < expr->operands.count; i++) {
        Actual actual = operand(checker, scope, expr, i);
        PUSH(checker->context, actuals, actual);
    }
    return actuals;
}

static const Value *evaluate_list(Checker *checker, const Scope *scope, const Expr *expr) {
    Actuals items = operands_from(checker, scope, expr, 0);
    if (items.count && items.items[0].generated) {
        forbid_sample(checker, items.items[0]);
        return items.items[0].value;
    }
    for (long i = 0; i < items.count; i++)
        if (items.items[i].value->kind != VALUE_STRING)
            return stack_items(checker, items);
    return value_new(checker, (Value){.kind = VALUE_LABELS, .parts = items});
}

/* A name runs over the positions of a dimension, or over the items of an array. */
static Axis *bind_range(Checker *checker, Scope *scope, Binder binder) {
    Actual range = evaluate_actual(checker, scope->outer, binder.range);
    bool items = range.value->kind == VALUE_ARRAY && range.value->axes.count;
    bool sampled = range.value->kind == VALUE_SAMPLE;
    const Dim *dim = items     ? range.value->axes.at[0]->dim
                     : sampled ? range.value->dim
                               : expect_dim(checker, range);
    Axis *axis = dim_axis(checker, dim, binder.name.text);
    axis->sampled = sampled;
    checker->has_samples |= sampled;
    scope_define(checker, scope, binder.name,
                 items ? value_place(checker, range.value, AXES(axis)) : value_position(checker, axis));
    return axis;
}

static const Value *evaluate_generator(Checker *checker, const Scope *scope, const Expr *expr) {
    Axes axes = NO_AXES;
    for (long i = 0; i < expr->binders.count; i++) {
        Scope *inner = scope_open(checker, scope);
        axes = shape_append(checker, axes, AXES(bind_range(checker, inner, expr->binders.items[i])));
        scope = inner;
    }
    Value *result = value_new(checker, *expect_array(checker, operand(checker, scope, expr, 0)));
    result->axes = shape_append(checker, axes, result->axes);
    result->dim = NULL;
    return result;
}

static const Value *evaluate_call(Checker *checker, const Scope *scope, const Expr *expr) {
    Actual callee = operand(checker, scope, expr, 0);
    const Builtin *builtin = callee.value->builtin;
    const Expr *last = expr->operands.items[expr->operands.count - 1];
    if (builtin && builtin->apply == apply_chain && last->kind == EXPR_GENERATOR)
        return chain_generator(checker, scope, last);
    long given = expr->operands.count - 1;
    if (builtin && builtin->apply == apply_entry &&
        (given == 4 || (given == 3 && last->label.text && !strcmp(last->label.text, "otherwise")))) {
        Expr shorter = *expr;
        shorter.operands.count--;
        return entry_or(checker, operands_from(checker, scope, &shorter, 1), scope, last);
    }
    Actuals actuals = operands_from(checker, scope, expr, 1);
    if (actuals.count && !(builtin && builtin->apply == apply_reduction && builtin->variant == REDUCE_MEAN))
        forbid_sample(checker, actuals.items[0]);
    return call_value(checker, callee, actuals);
}

static const Value *evaluate_binary(Checker *checker, const Scope *scope, const Expr *expr) {
    Actual left = operand(checker, scope, expr, 0);
    return apply_binary(checker, expr->kind, left, operand(checker, scope, expr, 1));
}

static const Value *evaluate_unary(Checker *checker, const Scope *scope, const Expr *expr) {
    const Value *value = expect_array(checker, operand(checker, scope, expr, 0));
    return expr->kind == EXPR_NOT ? apply_not(checker, value) : apply_map(checker, OP_NEG, value, NULL);
}

static const Value *evaluate_leaf(Checker *checker, const Scope *scope, const Expr *expr) {
    if (expr->kind == EXPR_NAME)
        return scope_value(checker, scope, (Name){expr->text, expr->location});
    if (expr->kind == EXPR_NUMBER)
        return number_value(checker, expr->number);
    return value_new(checker, (Value){.kind = VALUE_STRING, .text = expr->text});
}

void count_step(Checker *checker) {
    if (checker->steps++ == MAX_STEPS)
        REJECT(checker, NOWHERE, "use arrays and `let` in place of repeated calls",
               "the model expands to more than %d operations", MAX_STEPS);
    if (checker->steps > MAX_STEPS)
        context_abandon(checker->context, STATUS_INPUT);
    if (checker->now.depth >= MAX_DEPTH)
        REJECT(checker, NOWHERE, "write a long chain of steps as a recurrence",
               "names and calls are nested more than %d deep", MAX_DEPTH);
}

const Value *evaluate(Checker *checker, const Scope *scope, const Expr *expr) {
    static const Value *(*const rules[EXPR_POWER + 1])(Checker *, const Scope *, const Expr *) = {
        [EXPR_NUMBER] = evaluate_leaf, [EXPR_STRING] = evaluate_leaf, [EXPR_NAME] = evaluate_leaf,
        [EXPR_LIST] = evaluate_list,   [EXPR_CALL] = evaluate_call,   [EXPR_GENERATOR] = evaluate_generator,
        [EXPR_INDEX] = evaluate_index, [EXPR_IF] = evaluate_if,       [EXPR_OR] = evaluate_logic,
        [EXPR_AND] = evaluate_logic,   [EXPR_NOT] = evaluate_unary,   [EXPR_NEGATE] = evaluate_unary};
    Location outer = checker->graph->here;
    if (!expr->location.source->library)
        checker->graph->here = expr->location;
    count_step(checker);
    checker->now.depth++;
    const Value *value = (rules[expr->kind] ? rules[expr->kind] : evaluate_binary)(checker, scope, expr);
    checker->now.depth--;
    checker->graph->here = outer;
    return value;
}

Actual evaluate_actual(Checker *checker, const Scope *scope, const Expr *expr) {
    Actual actual = {evaluate(checker, scope, expr), expr->location, expr->label.text,
                     (int)expr->binders.count};
    /* What the library hands on unchanged is shown where the user wrote it. */
    const Binding *formal =
        expr->kind == EXPR_NAME && expr->location.source->library ? scope_find(scope, expr->text) : NULL;
    if (formal && formal->origin.source)
        actual.location = formal->origin;
    return actual;
}
