/* Indexing: each index must be a position in its axis's dimension, and provably inside it. */
#include "compiler/check/checker.h"
#include "runtime/io/cell.h"

#include <math.h>
#include <string.h>

const Value *label_position(Checker *checker, Actual label, Dim *dim) {
    Spelling spelling = {.word = label.value->text};
    long place = 0;
    for (; dim->labels && place < dim->size && strcmp(dim->labels[place], spelling.word) != 0; place++)
        spelling_consider(&spelling, dim->labels[place]);
    /* Labels that the data will give cannot be checked before there are data. */
    if (dim->labels ? place == dim->size : !dim_guessed(dim))
        REJECT(checker, label.location, spelling_fix(checker, &spelling, NULL), "%s has no label \"%s\"",
               describe_dim(checker, dim), spelling.word);
    return value_fixed_position(checker, dim, place);
}

void rely_on_order(Checker *checker, Dim *dim, Location location) {
    if (!dim || !dim->out_of_order)
        return;
    dim->out_of_order = false; /* one warning is enough */
    if (!location.source || location.source->library)
        location = checker->graph->here;
    context_report(checker->context, SEVERITY_WARNING, location,
                   "this rests on the order of `%s`, whose labels are in order of first appearance: %s",
                   dim->name, cell_quote_list(checker->context, dim->labels, dim->size))
        ->fix = FORMAT("list them in order, as in `dim %s = [...]`%s", dim->name,
                       dim->from_data ? ", or sort the rows" : "");
}

static void check_inside(Checker *checker, Actual index, Dim *dim) {
    Node *node = index.value->node;
    Range range = range_of(checker, node, dim);
    bool below = range.low < 0;
    bool above = range.high >= (double)dim_extent(dim) && (!dim_guessed(dim) || index.value->levels == dim);
    if (!below && !above)
        return;
    if (node->op == OP_CONST && !index.value->levels)
        REJECT(checker, index.location,
               dim_guessed(dim) ? "positions start at 0"
                                : FORMAT("its positions are 0 to %ld", dim_extent(dim) - 1),
               "position %.10g is outside %s", node->number, describe_dim(checker, dim));
    const char *text = location_text(checker->context, index.location);
    const char *end = dim->name ? FORMAT("size(%s)", dim->name) : FORMAT("%ld", dim->size);
    const char *guard = below ? FORMAT("%s >= 0", text) : FORMAT("%s < %s", text, end);
    REJECT(checker, index.location,
           FORMAT("guard it with `where %s`, or `if %s then ... else ...`", guard, guard),
           "%s can fall %s of %s", quote(checker, index.location),
           below ? "before the start" : "past the end", describe_dim(checker, dim));
}

static const Value *expect_position(Checker *checker, Actual index, Dim *dim) {
    if (index.value->kind == VALUE_STRING)
        return label_position(checker, index, dim);
    if (index.value->kind == VALUE_DIM)
        REJECT(checker, index.location,
               "name a position on the left, as in `i in N`, or write `:` for the whole axis",
               "%s is a dimension, not a position in one", quote(checker, index.location));
    const Value *value = expect_array(checker, index);
    const Dim *levels = value->levels;
    if (levels && levels->name && dim->name && levels != dim)
        REJECT(
            checker, index.location,
            FORMAT("use an index over `%s`, or a `data` of type `%s` that maps to it", dim->name, dim->name),
            "%s is a position in `%s`, but this axis runs over `%s`", quote(checker, index.location),
            levels->name, dim->name);
    if (value->inside && dim_same(levels, dim))
        return value;
    if (!range_is_whole(checker, value->node, dim))
        REJECT(checker, index.location,
               dim->name && value->node->op != OP_CONST
                   ? FORMAT("a variable that picks a position has the type `%s`", dim->name)
                   : "positions are whole numbers",
               "%s is not a position in %s", quote(checker, index.location), describe_dim(checker, dim));
    check_inside(checker, index, dim);
    return value;
}

/* The positions that a slice reads, as an array over its new axis. */
static const Value *evaluate_slice(Checker *checker, const Scope *scope, const Expr *slice, const Dim *dim) {
    const Expr *first = slice->operands.items[0], *last = slice->operands.items[1];
    double size = (double)dim_extent(dim);
    double begin = first ? expect_constant(checker, evaluate_actual(checker, scope, first)) : 0;
    Actual limit = last ? evaluate_actual(checker, scope, last) : (Actual){0};
    double end = last ? expect_constant(checker, limit) : size;
    if (begin != floor(begin) || end != floor(end) || begin < 0 || begin >= end ||
        end > (dim_guessed(dim) ? MAX_DIM_SIZE : size))
        REJECT(checker, slice->location,
               dim_guessed(dim) ? "a slice `a:b` has whole numbers with 0 <= a < b"
                                : FORMAT("a slice `a:b` has whole numbers with 0 <= a < b <= %ld", dim->size),
               "%s is not a part of %s", quote(checker, slice->location), describe_dim(checker, dim));
    if (first || last) {
        Dim *part = dim_slice(checker, dim, (long)begin, (long)(end - begin),
                              dim_guessed(dim) && !(last && last->kind == EXPR_NUMBER));
        if (last && limit.value->end == dim && end <= (double)dim->first_new)
            dim_follow_end(part, limit.value);
        dim = part;
    }
    Axis *axis = dim_axis(checker, dim, NULL);
    return value_array(checker, ir_shift(checker->graph, begin, ir_iota(checker->graph, axis)), AXES(axis));
}

static void check_index_count(Checker *checker, const Expr *expr, const Value *value, long room) {
    if (expr->operands.count - 1 > room)
        REJECT(checker, expr->operands.items[room + 1]->location,
               value->kind != VALUE_ARRAY && value_is_callable(value) ? "arguments go in round brackets"
                                                                      : NULL,
               "too many indices: %s is %s", quote(checker, expr->operands.items[0]->location),
               describe(checker, value));
}

/* Arrays of positions broadcast against each other, and their axes take the place of the first. */
static const Value *index_array(Checker *checker, const Scope *scope, const Expr *expr, const Value *array) {
    check_index_count(checker, expr, array, array->axes.count);
    int count = (int)expr->operands.count - 1, picked = 0;
    const Value *indices[MAX_AXES], *picks[MAX_AXES];
    for (int i = 0; i < count; i++) {
        const Expr *index = expr->operands.items[i + 1];
        Dim *dim = axis_dim(array->axes.at[i]);
        if (index->kind == EXPR_SLICE)
            indices[i] = evaluate_slice(checker, scope, index, dim);
        else
            indices[i] = picks[picked++] =
                expect_position(checker, evaluate_actual(checker, scope, index), dim);
    }
    Axes shared = shape_broadcast(checker, picked, picks), fresh = axes_clone(checker->graph, shared),
         axes = NO_AXES;
    Node *nodes[MAX_AXES], *gap = ir_const(checker->graph, 0);
    for (int i = 0, next = 0; i < count; i++) {
        nodes[i] = indices[i]->node;
        if (expr->operands.items[i + 1]->kind == EXPR_SLICE) {
            axes = shape_append(checker, axes, indices[i]->axes);
            continue;
        }
        const Value *pick = picks[next++];
        nodes[i] = ir_rename(checker->graph, pick->node, shared, fresh);
        gap = gap_either(checker, gap, ir_rename(checker->graph, pick->gap, shared, fresh));
        if (pick->axes.count)
            axes = shape_append(checker, axes, axes_minus(fresh, axes));
    }
    Value *result = value_at(checker, array, shape_part(array->axes, 0, count), nodes);
    result->axes = shape_append(checker, axes, result->axes);
    result->gap = gap_either(checker, gap, result->gap);
    return result;
}

/* The right side of an indexed `let`, once more, with its index names at the given positions. */
static const Value *family_member(Checker *checker, const Value *family) {
    const Statement *statement = family->binding->statement;
    Scope *scope = scope_open(checker, family->binding->scope);
    for (long i = 0; i < family->parts.count; i++) {
        Value *position = value_new(checker, *family->parts.items[i].value);
        position->levels = axis_dim(family->axes.at[i]);
        position->inside = true;
        if (statement->head.axes.items[i].range)
            scope_define(checker, scope, statement->head.axes.items[i].name, position);
    }
    return evaluate(checker, scope, statement->value);
}

static const Value *index_family(Checker *checker, const Scope *scope, const Expr *expr,
                                 const Value *family) {
    check_index_count(checker, expr, family, family->axes.count - family->parts.count);
    Value *result = value_new(checker, *family);
    result->parts.capacity = result->parts.count; /* so that the list is copied, not shared */
    for (long i = 1; i < expr->operands.count; i++) {
        if (expr->operands.items[i]->kind == EXPR_SLICE)
            REJECT(checker, expr->operands.items[i]->location, "index it at one position",
                   "%s cannot be sliced", describe(checker, family));
        Actual index = evaluate_actual(checker, scope, expr->operands.items[i]);
        index.value = expect_position(checker, index, axis_dim(family->axes.at[result->parts.count]));
        expect_scalar(checker, index);
        PUSH(checker->context, result->parts, index);
    }
    return result->kind == VALUE_FAMILY && result->parts.count == result->axes.count
               ? family_member(checker, result)
               : result;
}

const Value *evaluate_index(Checker *checker, const Scope *scope, const Expr *expr) {
    Actual whole = evaluate_actual(checker, scope, expr->operands.items[0]);
    if (whole.value->kind == VALUE_ARRAY)
        return index_array(checker, scope, expr, whole.value);
    if (whole.value->kind != VALUE_FUNCTION && whole.value->kind != VALUE_FAMILY)
        REJECT(checker, whole.location,
               value_is_callable(whole.value) ? "arguments go in round brackets" : NULL,
               "%s is %s, and cannot be indexed", quote(checker, whole.location),
               describe(checker, whole.value));
    return index_family(checker, scope, expr, whole.value);
}
