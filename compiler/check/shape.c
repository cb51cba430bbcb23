/* Arrays and their axes: how dimensions match, broadcast, and land on a statement's left side. */
#include "compiler/check/checker.h"
#include "compiler/lower/evaluate.h"

#include <math.h>
#include <string.h>

/* The size of a dimension that has no data yet: large, so that ordinary shifts and slices fit. */
enum { STAND_IN = 100003 };

Value *value_new(Checker *checker, Value value) { return COPY(checker->context, Value, &value, 1); }

Value *value_array(Checker *checker, Node *node, Axes axes) {
    return value_new(checker, (Value){.node = node, .gap = ir_const(checker->graph, 0), .axes = axes});
}

static Value *position_in(Checker *checker, Dim *dim, Node *place) {
    Value *value = value_array(checker, place, NO_AXES);
    value->levels = dim;
    value->inside = true;
    return value;
}

Value *value_position(Checker *checker, Axis *axis) {
    return position_in(checker, axis_dim(axis), ir_iota(checker->graph, axis));
}

Value *value_fixed_position(Checker *checker, Dim *dim, long place) {
    return position_in(checker, dim, ir_const(checker->graph, (double)place));
}

Value *value_at(Checker *checker, const Value *value, Axes from, Node *const *indices) {
    Value *result = value_new(checker, *value);
    Node *known[MAX_AXES];
    Axes read = NO_AXES;
    for (int i = 0; i < from.count; i++)
        if (node_is_data(indices[i])) {
            known[read.count] = indices[i];
            read.at[read.count++] = from.at[i];
        }
    result->node = node_at(checker, value->node, from, indices);
    /* An unknown index may read any cell. */
    result->gap = ir_at(checker->graph, gap_any(checker, value->gap, axes_minus(from, read)), read, known);
    result->axes = axes_minus(value->axes, from);
    return result;
}

Value *value_rename(Checker *checker, const Value *value, Axes to) {
    Value *result = value_place(checker, value, to);
    result->axes = to;
    return result;
}

Value *value_place(Checker *checker, const Value *value, Axes places) {
    Axes from = NO_AXES, to = NO_AXES;
    Value *result = value_new(checker, *value);
    result->axes = NO_AXES;
    for (int i = 0; i < value->axes.count; i++)
        if (i >= places.count || !places.at[i])
            result->axes.at[result->axes.count++] = value->axes.at[i];
        else if (places.at[i] != value->axes.at[i]) {
            from.at[from.count++] = value->axes.at[i];
            to.at[to.count++] = places.at[i];
        }
    if (from.count) {
        Node *positions[MAX_AXES];
        for (int i = 0; i < to.count; i++)
            positions[i] = ir_iota(checker->graph, to.at[i]);
        result->node = node_at(checker, value->node, from, positions);
        result->gap = ir_rename(checker->graph, value->gap, from, to);
    }
    return result;
}

const Value *expect_array(Checker *checker, Actual actual) {
    ValueKind kind = actual.value->kind;
    if (kind == VALUE_ARRAY)
        return actual.value;
    const char *fix =
        kind == VALUE_DIM ? FORMAT("its size is `size(%s)`", location_text(checker->context, actual.location))
        : kind == VALUE_FUNCTION                              ? "call it at an input, as in `f(x[i])`"
        : kind == VALUE_DISTRIBUTION || kind == VALUE_PROCESS ? "declare a `latent` with it, and use that"
        : value_is_callable(actual.value)                     ? "call it with its arguments"
                                                              : NULL;
    REJECT(checker, actual.location, fix, "%s is %s, where a number is needed",
           quote(checker, actual.location), describe(checker, actual.value));
}

const Value *expect_scalar(Checker *checker, Actual actual) {
    if (expect_array(checker, actual)->axes.count)
        REJECT(checker, actual.location, "index it", "%s is %s, where one number is needed",
               quote(checker, actual.location), describe(checker, actual.value));
    return actual.value;
}

bool node_is_constant(Checker *checker, Node *node) {
    if (node->uses || node->op == OP_CONST)
        return !node->uses;
    Nodes parts = ir_postorder(checker->graph, 1, &node);
    for (long i = 0; i < parts.count; i++)
        if (parts.items[i]->op == OP_ARRAY)
            return false;
    return true;
}

double expect_constant(Checker *checker, Actual actual) {
    Node *node = expect_scalar(checker, actual)->node;
    if (node->axes.count || !node_is_constant(checker, node))
        REJECT(checker, actual.location, "use numbers, `const`s and `size`",
               "%s must be known when the model is compiled", quote(checker, actual.location));
    Nodes parts = node->op == OP_CONST ? (Nodes){0} : ir_postorder(checker->graph, 1, &node);
    for (long i = 0; i < parts.count; i++) /* an editor works it out at every keystroke */
        if (axes_size(parts.items[i]->axes) > MAX_DIM_SIZE)
            REJECT(checker, actual.location, NULL,
                   "%s must be known when the model is compiled, and spans more than %d cells",
                   quote(checker, actual.location), MAX_DIM_SIZE);
    return node->op == OP_CONST ? node->number : evaluate_number(checker->graph, node);
}

long expect_size(Checker *checker, Actual actual) {
    double size = expect_constant(checker, actual);
    if (!(size >= 1 && size <= MAX_DIM_SIZE) || size != floor(size))
        REJECT(checker, actual.location, NULL, "a size is a whole number from 1 to %d, not %.10g",
               MAX_DIM_SIZE, size);
    return (long)size;
}

Dim *expect_dim(Checker *checker, Actual actual) {
    if (value_is_dim(actual.value))
        return actual.value->dim;
    if (actual.value->kind != VALUE_ARRAY || actual.value->axes.count || actual.value->node->uses)
        REJECT(checker, actual.location, "declare one with `dim`", "%s is not a dimension",
               quote(checker, actual.location));
    Dim *dim = dim_nameless(checker, expect_size(checker, actual), false);
    if (actual.value->end)
        dim_follow_end(dim, actual.value);
    return dim;
}

Dim *dim_nameless(Checker *checker, long size, bool guessed) {
    Dim *dim = NEW(checker->context, Dim, 1);
    *dim = (Dim){.location = checker->graph->here, .from_data = guessed, .size = size};
    return dim;
}

bool dim_guessed(const Dim *dim) { return dim->name ? dim->size == SIZE_UNKNOWN : dim->from_data; }

long dim_extent(const Dim *dim) { return dim->size == SIZE_UNKNOWN ? STAND_IN : dim->size; }

bool dim_same(const Dim *a, const Dim *b) { return a == b || (!a->name && !b->name && a->size == b->size); }

bool dim_fits(const Dim *a, const Dim *b) {
    return a == b || (!(a->name && b->name) && (a->size == b->size || dim_guessed(a) || dim_guessed(b)));
}

Axis *dim_axis(Checker *checker, const Dim *dim, const char *name) {
    return axis_new(checker->graph, name ? name : dim->name ? dim->name : "_", dim_extent(dim), dim);
}

int shape_count(Axes axes, const Dim *dim) {
    int count = 0;
    for (int i = 0; i < axes.count; i++)
        count += dim_same(axes.at[i]->dim, dim);
    return count;
}

Axes shape_append(Checker *checker, Axes a, Axes b) {
    if (a.count + b.count > MAX_RANK)
        REJECT(checker, NOWHERE, NULL, "an array may have at most %d axes", MAX_RANK);
    for (int i = 0; i < b.count; i++)
        a.at[a.count++] = b.at[i];
    return a;
}

Axes shape_part(Axes axes, int begin, int end) {
    Axes part = NO_AXES;
    for (int i = begin; i < end; i++)
        part.at[part.count++] = axes.at[i];
    return part;
}

static Axes match_with(Axes from, Axes to, bool (*fits)(const Dim *, const Dim *)) {
    Axes places = {.count = from.count};
    for (int i = 0; i < from.count; i++)
        for (int j = 0; j < to.count && !places.at[i]; j++)
            if (dim_same(from.at[i]->dim, to.at[j]->dim) && !axes_has(places, to.at[j]))
                places.at[i] = to.at[j];
    for (int i = from.count - 1; i >= 0; i--)
        for (int j = to.count - 1; j >= 0 && !places.at[i]; j--)
            if (fits(from.at[i]->dim, to.at[j]->dim) && !axes_has(places, to.at[j]))
                places.at[i] = to.at[j];
    return places;
}

Axes shape_match(Axes from, Axes to) { return match_with(from, to, dim_fits); }

/* What arithmetic means must not hang on the number of rows in a file. */
static bool fits_without_data(const Dim *a, const Dim *b) {
    return dim_fits(a, b) && !(a->name && a->from_data) && !(b->name && b->from_data);
}

static bool has_repeats(Axes axes) {
    for (int i = 0; i < axes.count; i++)
        if (shape_count(axes, axes.at[i]->dim) > 1)
            return true;
    return false;
}

static bool has_nameless(Axes axes) {
    for (int i = 0; i < axes.count; i++)
        if (!axes.at[i]->dim->name)
            return true;
    return false;
}

bool shape_fits(Axes a, Axes b) {
    for (int i = 0; i < a.count && a.count == b.count; i++)
        if (!dim_fits(a.at[i]->dim, b.at[i]->dim))
            return false;
    return a.count == b.count;
}

static Axes broadcast_places(Axes from, Axes to) {
    return from.count && (has_repeats(from) || has_repeats(to)) ? to
                                                                : match_with(from, to, fits_without_data);
}

static Axes broadcast_two(Checker *checker, Axes a, Axes b) {
    if (!a.count || !b.count)
        return a.count ? a : b;
    if ((has_repeats(a) || has_repeats(b)) && !shape_fits(a, b))
        REJECT(checker, NOWHERE, "a repeated dimension leaves it open which axes meet; index both sides",
               "%s cannot be combined with %s", describe_shape(checker, a), describe_shape(checker, b));
    Axes places = broadcast_places(b, a), added = NO_AXES, result = a;
    for (int i = 0; i < b.count; i++)
        if (!places.at[i])
            added.at[added.count++] = b.at[i];
        else if (!places.at[i]->dim->name && b.at[i]->dim->name)
            result.at[axes_find(a, places.at[i])] = axis_clone(checker->graph, b.at[i]);
    if (has_nameless(added) && has_nameless(axes_minus(a, places)))
        REJECT(checker, NOWHERE, "give them the same size, or index them",
               "%s cannot be combined with %s: their nameless axes differ in size",
               describe_shape(checker, a), describe_shape(checker, b));
    return shape_append(checker, result, added);
}

Axes shape_broadcast(Checker *checker, int count, const Value **values) {
    Axes shape = NO_AXES;
    for (int i = 0; i < count; i++)
        shape = broadcast_two(checker, shape, values[i]->axes);
    for (int i = 0; i < count; i++)
        if (values[i]->axes.count)
            values[i] = value_rename(checker, values[i], broadcast_places(values[i]->axes, shape));
    return shape;
}

void reject_forgotten(Checker *checker, const Target *target, Actual actual, const Dim *dim) {
    Axes indexed = axes_minus(target->axes, target->unindexed);
    const char *text = location_text(checker->context, actual.location), *index = NULL;
    for (int i = indexed.count - 1; i >= 0; i--)
        if (indexed.at[i]->dim == dim)
            index = indexed.at[i]->name;
    bool simple = actual.value->axes.count == 1 && !strpbrk(text, " [(+-*/^");
    const char *fix = !index   ? "index it, or reduce it with `sum`"
                      : simple ? FORMAT("write `%s[%s]`", text, index)
                               : FORMAT("index each array over `%s` with `%s`", dim->name, index);
    REJECT(checker, actual.location, fix, "an index is missing: %s still runs over %s, %s",
           quote(checker, actual.location), describe_dim(checker, dim),
           FORMAT(index ? "but `%s` is taken at one position of it" : "which is not an axis of `%s` here",
                  target->name));
}

Value *target_place(Checker *checker, const Target *target, Actual actual, Axes plates, Axes event, int own) {
    Axes axes = actual.value->axes, leading = shape_part(axes, 0, MAX(axes.count - own, 0)), loose = NO_AXES;
    for (int i = 0; i < leading.count; i++) {
        Axes later = shape_part(leading, i + 1, leading.count);
        if (own || shape_count(later, axes.at[i]->dim) >= shape_count(event, axes.at[i]->dim))
            loose.at[loose.count++] = axes.at[i];
    }
    Axes matched = shape_match(loose, plates), places = {.count = axes.count};
    for (int i = 0; i < loose.count; i++) {
        const Dim *dim = loose.at[i]->dim;
        if (!matched.at[i] && (own || shape_count(axes_minus(target->axes, target->unindexed), dim)))
            reject_forgotten(checker, target, actual, dim);
        if (matched.at[i] && shape_count(plates, dim) > shape_count(loose, dim))
            REJECT(checker, actual.location, "name the axes on the left, and index it",
                   "%s could run along either of the axes of `%s` over %s", quote(checker, actual.location),
                   target->name, describe_dim(checker, dim));
        places.at[axes_find(axes, loose.at[i])] = matched.at[i];
    }
    return value_place(checker, actual.value, places);
}

Value *target_conform(Checker *checker, const Target *target, Actual actual) {
    expect_array(checker, actual);
    Value *value = target_place(checker, target, actual, target->unindexed, NO_AXES, 0);
    if (value->axes.count)
        reject_forgotten(checker, target, actual, value->axes.at[0]->dim);
    return value;
}
