/* Calls: matching arguments to formals, and expanding a definition's body. */
#include "compiler/check/checker.h"
#include "runtime/support/text.h"

#include <math.h>
#include <string.h>

/* A definition may be inside itself through its arguments, as in `scaled(scaled(k))`, but not this often. */
enum { MAX_REENTRIES = 24 };

bool value_is_callable(const Value *value) {
    return value->kind == VALUE_BUILTIN || value->kind == VALUE_DEFINITION ||
           value->kind == VALUE_COMBINATION || value->kind == VALUE_FUNCTION ||
           value->kind == VALUE_COMPOSITION;
}

static Formals formals_joined(Checker *checker, Formals a, Formals b) {
    a.capacity = a.count; /* so that the list is copied, not shared */
    for (long i = 0; i < b.count; i++)
        PUSH(checker->context, a, b.items[i]);
    return a;
}

static const char *signature(Checker *checker, const Value *callee) {
    Formals formals = callee->binding->statement->formals.items[callee->stage];
    Text text = {0};
    for (long i = 0; i < formals.count; i++)
        text_append(checker->context, &text, "%s%s", i ? ", " : "", formals.items[i].name.text);
    return FORMAT("it takes `%s%s(%s)`", callee->binding->name, callee->stage ? "(...)" : "",
                  formals.count ? text_string(&text) : "");
}

static long formal_place(Checker *checker, const Value *callee, Actual actual, long place, bool after_names) {
    Formals formals = callee->binding->statement->formals.items[callee->stage];
    if (!actual.label && after_names)
        REJECT(checker, actual.location, "name it too, or move it forward",
               "an argument without a name follows one with a name");
    if (!actual.label && place >= formals.count)
        REJECT(checker, actual.location, signature(checker, callee), "too many arguments for `%s`",
               callee->binding->name);
    if (!actual.label)
        return place;
    for (long i = 0; i < formals.count; i++)
        if (strcmp(formals.items[i].name.text, actual.label) == 0)
            return i;
    REJECT(checker, actual.location, signature(checker, callee), "`%s` has no argument named `%s`",
           callee->binding->name, actual.label);
}

static Formals formals_through(Checker *checker, const Statement *definition, int stage) {
    Formals formals = definition->formals.items[0];
    for (int i = 1; i <= stage; i++)
        formals = formals_joined(checker, formals, definition->formals.items[i]);
    return formals;
}

/* A default may use the formals before it. */
static Actual default_argument(Checker *checker, const Value *callee, Formals formals, const Actual *given,
                               long place) {
    const Head *formal = &formals.items[place];
    if (!formal->fallback)
        REJECT(checker, NOWHERE, signature(checker, callee), "`%s` needs its argument `%s`",
               callee->binding->name, formal->name.text);
    Scope *scope = scope_open(checker, callee->binding->scope);
    for (long i = 0; i < place; i++)
        scope_define(checker, scope, formals.items[i].name, given[i].value);
    return evaluate_actual(checker, scope, formal->fallback);
}

/* The callee's earlier arguments, and then these in the order of its formals. */
static Actuals match_arguments(Checker *checker, const Value *callee, Formals formals, Actuals actuals) {
    long earlier = callee->parts.count;
    Actuals all = {NEW(checker->context, Actual, formals.count), formals.count, formals.count};
    for (long i = 0; i < earlier; i++)
        all.items[i] = callee->parts.items[i];
    for (long i = 0; i < actuals.count; i++) {
        long place =
            earlier + formal_place(checker, callee, actuals.items[i], i, i && actuals.items[i - 1].label);
        if (all.items[place].value)
            REJECT(checker, actuals.items[i].location, signature(checker, callee),
                   "the argument `%s` is given twice", formals.items[place].name.text);
        all.items[place] = actuals.items[i];
    }
    for (long i = earlier; i < formals.count; i++)
        if (!all.items[i].value)
            all.items[i] = default_argument(checker, callee, formals, all.items, i);
    return all;
}

void bind_dims(Checker *checker, Scope *scope, const Head *formal, Actual actual) {
    int rank = (int)formal->axes.count;
    if (!rank || !expect_array(checker, actual)->axes.count)
        return;
    Axes axes = actual.value->axes;
    if (axes.count < rank)
        REJECT(checker, actual.location, NULL, "%s is %s, but `%s` needs %d axes",
               quote(checker, actual.location), describe(checker, actual.value), formal->name.text, rank);
    for (int i = 0; i < rank; i++) {
        Name name = formal->axes.items[i].name;
        Dim *dim = axis_dim(axes.at[axes.count - rank + i]);
        const Value *value = value_new(checker, (Value){.kind = VALUE_DIM, .dim = dim});
        Binding *known = scope_own(scope, name.text);
        if (!known)
            scope_define(checker, scope, name, value);
        else if (!dim_fits(known->value->dim, dim))
            REJECT(checker, actual.location, NULL, "%s runs over %s, but `%s` must run over %s here",
                   quote(checker, actual.location), describe_dim(checker, dim), formal->name.text,
                   describe_dim(checker, known->value->dim));
        else if (dim->name)
            known->value = value;
    }
}

/* The argument over the formal's dimensions, with those before them fixed along `mapped`. */
static const Value *bind_axes(Checker *checker, const Scope *scope, const Head *formal, Actual actual,
                              Axes *mapped) {
    Axes own = NO_AXES, axes = actual.value->axes;
    for (long i = 0; i < formal->axes.count; i++) {
        const Binding *dim = scope_own(scope, formal->axes.items[i].name.text);
        if (!dim)
            REJECT(checker, actual.location, "leave off an index, or write a list",
                   "%s is one number, but `%s` needs an array", quote(checker, actual.location),
                   formal->name.text);
        /* Keeping the argument's axis lets equal work on it, such as a factorisation, be one node. */
        Axis *axis = axes.count ? axes.at[axes.count - formal->axes.count + i] : NULL;
        if (!axis || axis->dim != dim->value->dim)
            axis = dim_axis(checker, dim->value->dim, NULL);
        own = shape_append(checker, own, AXES(axis));
    }
    Axes leading = shape_part(axes, 0, axes.count - own.count), places = shape_match(leading, *mapped);
    for (int i = 0; i < leading.count; i++)
        if (!places.at[i]) {
            places.at[i] = axis_clone(checker->graph, leading.at[i]);
            *mapped = shape_append(checker, *mapped, AXES(places.at[i]));
        }
    Value *value = value_place(checker, actual.value, shape_append(checker, places, own));
    value->axes = own;
    return value;
}

Axes bind_formals(Checker *checker, Scope *scope, Formals formals, const Actual *actuals) {
    Axes mapped = NO_AXES;
    for (long i = 0; i < formals.count; i++)
        bind_dims(checker, scope, &formals.items[i], actuals[i]);
    for (long i = 0; i < formals.count; i++)
        if (formals.items[i].axes.count)
            scope_define(checker, scope, formals.items[i].name,
                         bind_axes(checker, scope, &formals.items[i], actuals[i], &mapped));
    for (long i = 0; i < formals.count; i++) {
        const Value *value = actuals[i].value;
        if (formals.items[i].axes.count)
            continue;
        if (mapped.count && value->kind == VALUE_ARRAY)
            value = value_place(checker, value, shape_match(value->axes, mapped));
        scope_define(checker, scope, formals.items[i].name, value);
        scope_own(scope, formals.items[i].name.text)->origin = actuals[i].location;
    }
    return mapped;
}

/* The result at each position of `mapped`, as one array, or as one for each that it bundles. */
static const Value *stacked(Checker *checker, Actual result, Axes mapped) {
    bool several = result.value->kind == VALUE_BUNDLE;
    Value *value = value_new(checker, several ? *result.value : *expect_array(checker, result));
    if (!several) {
        value->axes = shape_append(checker, mapped, value->axes);
        return value;
    }
    value->parts.items = COPY(checker->context, Actual, value->parts.items, value->parts.count);
    for (long i = 0; i < value->parts.count; i++)
        value->parts.items[i].value = stacked(checker, value->parts.items[i], mapped);
    return value;
}

const Value *expand_body(Checker *checker, Scope *scope, const Statement *definition, Axes mapped) {
    int entries = 0;
    for (const Expansion *outer = checker->now.expansion; outer; outer = outer->outer)
        entries += outer->definition == definition;
    Expansion expansion = {checker->now.expansion, definition, checker->graph->here};
    if (entries == MAX_REENTRIES) {
        checker->now.expansion = NULL;
        REJECT(checker, NOWHERE, "write a recurrence with an indexed `let`",
               "`%s` calls itself, and definitions cannot recurse", definition->head.name.text);
    }
    checker->now.expansion = &expansion;
    if (definition->body.count) {
        scope = scope_open(checker, scope);
        scope->local = true;
        scope->owner = scope->outer->owner;
    }
    for (long i = 0; i < definition->body.count; i++)
        scope_declare(checker, scope, definition->body.items[i]->head.name, definition->body.items[i]);
    Actual result = evaluate_actual(checker, scope, definition->value);
    if (mapped.count)
        result.value = stacked(checker, result, mapped);
    checker->now.expansion = expansion.outer;
    return result.value;
}

/* A kernel sums over its input's axis, which would hide any other axis that an argument has by mistake. */
static void conform_to_input(Checker *checker, const Head *formal, Actual *actual, const Value *input) {
    Axes axes = actual->value->axes;
    if (actual->value->kind != VALUE_ARRAY || axes.count <= formal->axes.count)
        return;
    if (!formal->axes.count && axes.count == 1 && input->axes.count == 1 &&
        dim_fits(axes.at[0]->dim, input->axes.at[0]->dim)) {
        actual->value = value_rename(checker, actual->value, input->axes);
        return;
    }
    REJECT(checker, actual->location, "index it, naming the position on the left, as in `f[i in N]`",
           "an index is missing: %s still runs over %s, but the kernel's input is %s",
           quote(checker, actual->location), describe_dim(checker, axes.at[0]->dim),
           describe(checker, input));
}

/* A whole number that a net is given may also stand for a new dimension of that size. */
static const Value *with_dim(Checker *checker, const Value *value) {
    if (value->kind != VALUE_ARRAY || value->axes.count || value->dim || value->node->op != OP_CONST)
        return value;
    double size = value->node->number;
    Value *result = value_new(checker, *value);
    if (size >= 1 && size <= MAX_DIM_SIZE && size == floor(size))
        result->dim = dim_nameless(checker, (long)size, false);
    return result;
}

static const Value *expand_definition(Checker *checker, const Value *callee, Formals formals, Actuals all) {
    Scope *scope = scope_open(checker, callee->binding->scope);
    scope->owner = callee->owner;
    Axes mapped = bind_formals(checker, scope, formals, all.items);
    return expand_body(checker, scope, callee->binding->statement, mapped);
}

static const Value *call_definition(Checker *checker, const Value *callee, Actuals actuals) {
    const Statement *definition = callee->binding->statement;
    Formals formals = formals_through(checker, definition, callee->stage);
    Actuals all = match_arguments(checker, callee, formals, actuals);
    for (long i = 0; definition->kind == STATEMENT_NET && i < all.count; i++)
        all.items[i].value = with_dim(checker, all.items[i].value);
    if (definition->kind == STATEMENT_DIST || callee->stage + 1 < definition->formals.count) {
        ValueKind kind = definition->kind == STATEMENT_DIST ? VALUE_DISTRIBUTION : VALUE_DEFINITION;
        return value_new(checker, (Value){kind, .binding = callee->binding, .parts = all,
                                          .stage = callee->stage + 1, .owner = callee->owner});
    }
    for (long i = 0; definition->kind == STATEMENT_KERNEL && i < callee->parts.count && actuals.count; i++)
        conform_to_input(checker, &formals.items[i], &all.items[i], expect_array(checker, actuals.items[0]));
    if (!callee->owner.text)
        return expand_definition(checker, callee, formals, all);
    for (long i = 0; i < all.count; i++)
        all.items[i].value = encoder_input(checker, all.items[i].value);
    const Value *result = *net_memo(checker, callee, all);
    if (!result)
        result = expand_definition(checker, callee, formals, all);
    return *net_memo(checker, callee, all) = result;
}

static const Value *call_builtin(Checker *checker, const Builtin *builtin, Actuals actuals) {
    if (actuals.count < builtin->least || actuals.count > builtin->most)
        REJECT(checker, NOWHERE, NULL, "`%s` takes %s%d argument%s, not %ld", builtin->name,
               builtin->least == builtin->most  ? ""
               : actuals.count < builtin->least ? "at least "
                                                : "at most ",
               actuals.count < builtin->least ? builtin->least : builtin->most,
               (actuals.count < builtin->least ? builtin->least : builtin->most) == 1 ? "" : "s",
               actuals.count);
    for (long i = 0; i < actuals.count; i++)
        if (actuals.items[i].label)
            REJECT(checker, actuals.items[i].location, NULL, "`%s` has no argument named `%s`", builtin->name,
                   actuals.items[i].label);
    return builtin->apply(checker, actuals, builtin->variant);
}

static const Value *call_combination(Checker *checker, const Value *combination, Actuals actuals) {
    const Value *values[2];
    count_step(checker);
    checker->now.depth++;
    for (int i = 0; i < 2; i++) {
        Actual part = combination->parts.items[i];
        Location outer = checker->graph->here;
        if (!part.location.source->library)
            checker->graph->here = part.location;
        if (part.value->kind != VALUE_ARRAY)
            part.value = call_value(checker, part, actuals);
        values[i] = expect_array(checker, part);
        checker->graph->here = outer;
    }
    checker->now.depth--;
    return apply_map(checker, combination->op, values[0], values[1]);
}

const Value *call_value(Checker *checker, Actual callee, Actuals actuals) {
    switch (callee.value->kind) {
    case VALUE_BUILTIN:
        return call_builtin(checker, callee.value->builtin, actuals);
    case VALUE_DEFINITION:
        return call_definition(checker, callee.value, actuals);
    case VALUE_COMBINATION:
        return call_combination(checker, callee.value, actuals);
    case VALUE_COMPOSITION:
        return call_composition(checker, callee.value, actuals);
    case VALUE_FUNCTION:
        return call_function(checker, callee, actuals);
    default:
        REJECT(checker, callee.location,
               callee.value->axes.count ? "indices go in square brackets"
               : callee.value->kind == VALUE_ARRAY
                   ? "write `*` for a product, or rename it if it hides a function"
               : callee.value->kind == VALUE_PROCESS ? "declare `latent f ~ gp(...)`, and call `f`"
                                                     : NULL,
               "%s is %s, and cannot be called", quote(checker, callee.location),
               describe(checker, callee.value));
    }
}
