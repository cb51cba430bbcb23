/* `if` between values: arrays cell by cell, and distributions.
 *
 * A choice between two uses of one `dist` is that `dist` of chosen arguments, so it is planned like any
 * other. Any other choice stays a value, whose laws are made apart and then joined entry by entry. */
#include "compiler/check/checker.h"
#include "compiler/check/support.h"

Value *choose_cells(Checker *checker, Node *condition, const Value *yes, const Value *no) {
    Value *result = value_array(checker, ir_select(checker->graph, condition, yes->node, no->node), NO_AXES);
    result->gap = gap_select(checker, condition, yes->gap, no->gap);
    if (yes->levels == no->levels) {
        result->levels = yes->levels;
        result->inside = yes->inside && no->inside;
    }
    return result;
}

static const Value *choose_arrays(Checker *checker, const Value *test, const Value *yes, const Value *no) {
    const Value *values[] = {test, yes, no};
    Axes axes = shape_broadcast(checker, 3, values);
    Value *result = choose_cells(checker, values[0]->node, values[1], values[2]);
    result->axes = axes;
    result->gap = gap_either(checker, values[0]->gap, result->gap);
    return result;
}

/* NULL if no one argument can stand for the two. */
static const Value *choose_argument(Checker *checker, const Head *formal, Actual test, Actual yes,
                                    Actual no) {
    const Value *a = yes.value, *b = no.value;
    if (a == b)
        return a;
    if (a->kind == VALUE_DISTRIBUTION && b->kind == VALUE_DISTRIBUTION)
        return choose_values(checker, test, yes, no);
    if (a->kind != VALUE_ARRAY || b->kind != VALUE_ARRAY)
        return NULL;
    if (a->node == b->node && a->gap == b->gap && !a->axes.count && !b->axes.count)
        return a;
    /* A formal takes its argument's last axes, which broadcasting must leave in their places. */
    bool alike = shape_fits(a->axes, b->axes);
    if (formal->axes.count && (test.value->axes.count || (a->axes.count && b->axes.count && !alike)))
        return NULL;
    if (alike && a->axes.count) {
        Axes named = a->axes;
        for (int i = 0; i < named.count; i++)
            named.at[i] = named.at[i]->dim->name ? named.at[i] : axis_clone(checker->graph, b->axes.at[i]);
        a = value_rename(checker, a, named);
        b = value_rename(checker, b, named);
    }
    return choose_arrays(checker, test.value, a, b);
}

static const Value *choose_arguments(Checker *checker, Actual test, const Value *yes, const Value *no) {
    if (distribution_is_choice(yes) || yes->binding != no->binding)
        return NULL;
    Formals formals = yes->binding->statement->formals.items[0];
    Value *result = value_new(checker, *yes);
    result->parts.items = COPY(checker->context, Actual, yes->parts.items, yes->parts.count);
    for (long i = 0; i < formals.count; i++) {
        Actual a = yes->parts.items[i], b = no->parts.items[i], *chosen = &result->parts.items[i];
        *chosen = b.value->axes.count > a.value->axes.count ? b : a; /* where a forgotten index would be */
        chosen->value = choose_argument(checker, &formals.items[i], test, a, b);
        if (!chosen->value)
            return NULL;
    }
    return result;
}

const Value *choose_values(Checker *checker, Actual test, Actual yes, Actual no) {
    Node *condition = test.value->node;
    int distributions = (yes.value->kind == VALUE_DISTRIBUTION) + (no.value->kind == VALUE_DISTRIBUTION);
    bool arrays = yes.value->kind == VALUE_ARRAY || no.value->kind == VALUE_ARRAY;
    if (!arrays && condition->op == OP_CONST)
        return condition->number != 0 ? yes.value : no.value;
    if (distributions == 1) {
        Actual other = yes.value->kind == VALUE_DISTRIBUTION ? no : yes;
        REJECT(checker, other.location, "write a distribution on both sides",
               "%s is %s, but the other side of this `if` is a distribution", quote(checker, other.location),
               describe(checker, other.value));
    }
    if (arrays) {
        const Value *first = expect_array(checker, yes);
        return choose_arrays(checker, test.value, first, expect_array(checker, no));
    }
    if (!distributions)
        REJECT(checker, test.location, "move the `if` into the arguments",
               "a choice of %s must be made when the model is compiled", describe(checker, yes.value));
    const Value *merged = choose_arguments(checker, test, yes.value, no.value);
    if (merged)
        return merged;
    Actuals parts = {COPY(checker->context, Actual, ((Actual[]){test, yes, no}), 3), 3, 3};
    return value_new(checker, (Value){.kind = VALUE_DISTRIBUTION, .parts = parts});
}

static bool is_whole(Type type) { return type.support == SUPPORT_COUNT || type.support == SUPPORT_BINARY; }

static bool is_not_negative(Type type) {
    return type.support == SUPPORT_POSITIVE || (type.support == SUPPORT_INTERVAL && support_sign(type.low));
}

/* Data may lie outside one side's support, which then gives them no probability. An unknown may not: it is
 * searched over the whole of its type. */
static Type join_types(Checker *checker, Node *condition, const Law *yes, const Law *no, bool observed) {
    Graph *graph = checker->graph;
    Type a = yes->type, b = no->type;
    if (a.support == SUPPORT_INTERVAL && b.support == SUPPORT_INTERVAL)
        return observed && !node_is_data(condition)
                   ? (Type){a.support, ir_binary(graph, OP_MIN, a.low, b.low),
                            ir_binary(graph, OP_MAX, a.high, b.high), NULL}
                   : (Type){a.support, ir_select(graph, condition, a.low, b.low),
                            ir_select(graph, condition, a.high, b.high), NULL};
    if (a.support == b.support && type_lies_within(a, b))
        return a.levels && !a.levels->name ? b : a;
    if (observed && is_whole(a) && is_whole(b))
        return (Type){.support = SUPPORT_COUNT};
    if (observed && a.support <= SUPPORT_INTERVAL && b.support <= SUPPORT_INTERVAL)
        return (Type){.support = is_not_negative(a) && is_not_negative(b) ? SUPPORT_POSITIVE : SUPPORT_REAL};
    REJECT(checker, NOWHERE,
           observed
               ? "choose distributions over the same values, or write an `observe` for each, with `where`"
               : "choose distributions over the same values, or declare an unknown for each",
           "%s is over `%s`, but %s is over `%s`", quote(checker, yes->location), describe_type(checker, a),
           quote(checker, no->location), describe_type(checker, b));
}

/* One side's entry, at the point of the joint law. */
static Node *side_entry(Checker *checker, const Law *joint, const Law *side, const char *name, Node *entry,
                        bool observed) {
    Node *point = variable_node(checker->graph, joint->point);
    entry = variable_bind(checker->graph, entry, side->point, point);
    bool narrower = side->type.support != joint->type.support || side->type.support == SUPPORT_INTERVAL;
    return observed && narrower ? support_extend(checker->graph, name, entry, side->type, point, joint->event)
                                : entry;
}

static void join_entries(Checker *checker, Law *law, Node *condition, const Law *yes, const Law *no,
                         bool observed) {
    Graph *graph = checker->graph;
    law->logpdf = side_entry(checker, law, yes, "logpdf", yes->logpdf, observed);
    law->logpdf = ir_select(graph, condition, law->logpdf,
                            side_entry(checker, law, no, "logpdf", no->logpdf, observed));
    for (long i = 0; i < yes->entries.count; i++) {
        Entry entry = yes->entries.items[i];
        const Entry *other = law_entry(no, entry.name);
        if (!other || !shape_fits(entry.axes, other->axes))
            continue;
        Node *first = side_entry(checker, law, yes, entry.name, entry.node, observed);
        Node *second = side_entry(checker, law, no, entry.name,
                                  ir_rename(graph, other->node, other->axes, entry.axes), observed);
        entry.node = ir_select(graph, condition, first, second);
        PUSH(checker->context, law->entries, entry);
    }
}

void choice_law(Checker *checker, Law *law, const Target *target, const Value *choice, bool observed,
                Node **gap) {
    const Actual *parts = choice->parts.items;
    const Value *test = target_conform(checker, target, parts[0]);
    if (axes_common(test->node->axes, law->event).count)
        REJECT(checker, parts[0].location, "move the `if` into the arguments",
               "an `if` cannot pick a part of one draw of `%s`", target->name);
    const Law *sides[2];
    Node *gaps[2];
    for (int side = 0; side < 2; side++) {
        const Fact *before = checker->now.facts;
        assume(checker, test->node, !side);
        sides[side] = law_over(checker, target, parts[1 + side], law->event, observed, &gaps[side]);
        checker->now.facts = before;
    }
    if (!observed && !law_entry(sides[0], "slab") != !law_entry(sides[1], "slab"))
        REJECT(checker, NOWHERE, "give both sides a spike; its probability may be 0",
               "only one side of this `if` has a spike at 0");
    law->type = law->point->type = join_types(checker, test->node, sides[0], sides[1], observed);
    join_entries(checker, law, test->node, sides[0], sides[1], observed);
    *gap = gap_either(checker, test->gap, gap_select(checker, test->node, gaps[0], gaps[1]));
}
