/* Networks. A net definition is only a recipe; a `net` statement gives it a name, and its weights are then
 * known by that name and their own, as in `encoder.1.w`. Every call that reaches a name shares the weight. */
#include "compiler/check/checker.h"

#include <string.h>

enum { MAX_LAYERS = 1000 };

static bool is_net(const Value *value) {
    return value->kind == VALUE_DEFINITION && value->binding->statement->kind == STATEMENT_NET;
}

static void add_stage(Checker *checker, Actuals *stages, Actual stage) {
    if (!value_is_callable(stage.value))
        REJECT(checker, stage.location, "join nets or functions, as in `dense(8) >> relu`",
               "%s is %s, and cannot be a layer", quote(checker, stage.location),
               describe(checker, stage.value));
    if (stage.value->kind != VALUE_COMPOSITION)
        PUSH(checker->context, *stages, stage);
    for (long i = 0; stage.value->kind == VALUE_COMPOSITION && i < stage.value->parts.count; i++)
        PUSH(checker->context, *stages, stage.value->parts.items[i]);
    if (stages->count > MAX_LAYERS)
        REJECT(checker, NOWHERE, "write a long chain of steps as a recurrence",
               "a chain may have at most %d layers", MAX_LAYERS);
}

const Value *apply_chain(Checker *checker, Actuals actuals, int variant) {
    (void)variant;
    Value *result = value_new(checker, (Value){.kind = VALUE_COMPOSITION});
    for (long i = 0; i < actuals.count; i++)
        add_stage(checker, &result->parts, actuals.items[i]);
    return result;
}

const Value *apply_together(Checker *checker, Actuals actuals, int variant) {
    (void)variant;
    for (long i = 0; i < actuals.count; i++)
        expect_array(checker, actuals.items[i]);
    return value_new(checker, (Value){.kind = VALUE_BUNDLE, .parts = actuals});
}

static void unroll(Checker *checker, const Scope *scope, const Expr *generator, long level, Actuals *stages) {
    if (level == generator->binders.count) {
        add_stage(checker, stages, evaluate_actual(checker, scope, generator->operands.items[0]));
        return;
    }
    Binder binder = generator->binders.items[level];
    Actual range = evaluate_actual(checker, scope, binder.range);
    bool labels = range.value->kind == VALUE_LABELS;
    bool items = range.value->kind == VALUE_ARRAY && range.value->axes.count;
    Dim *dim = labels ? NULL : items ? axis_dim(range.value->axes.at[0]) : expect_dim(checker, range);
    long count = labels ? range.value->parts.count : dim_guessed(dim) ? 1 : dim->size;
    for (long i = 0; i < count; i++) {
        const Value *item =
            labels ? range.value->parts.items[i].value : value_fixed_position(checker, dim, i);
        if (items)
            item = value_at(checker, range.value, AXES(range.value->axes.at[0]), &item->node);
        Scope *inner = scope_open(checker, scope);
        scope_define(checker, inner, binder.name, item);
        unroll(checker, inner, generator, level + 1, stages);
    }
}

const Value *chain_generator(Checker *checker, const Scope *scope, const Expr *generator) {
    Value *result = value_new(checker, (Value){.kind = VALUE_COMPOSITION});
    unroll(checker, scope, generator, 0, &result->parts);
    return result;
}

const Value *call_composition(Checker *checker, const Value *composition, Actuals actuals) {
    for (long i = 0; i < composition->parts.count; i++) {
        Actual *result = NEW(checker->context, Actual, 1);
        count_step(checker);
        result->value = call_value(checker, composition->parts.items[i], actuals);
        result->location = checker->graph->here;
        actuals = result->value->kind == VALUE_BUNDLE ? result->value->parts : (Actuals){result, 1, 1};
    }
    return actuals.count == 1 ? actuals.items[0].value : apply_together(checker, actuals, 0);
}

/* The recipe under a name. Layers are numbered from 1, and those that have a name already keep it. */
static const Value *named(Checker *checker, const Value *recipe, Name name) {
    Value *result = value_new(checker, *recipe);
    if (is_net(recipe) && !recipe->owner.text)
        result->owner = name;
    if (recipe->kind != VALUE_COMPOSITION)
        return result;
    result->parts.items = COPY(checker->context, Actual, recipe->parts.items, recipe->parts.count);
    for (long i = 0, layer = 0; i < result->parts.count; i++) {
        Actual *part = &result->parts.items[i];
        if (is_net(part->value))
            part->value =
                named(checker, part->value, (Name){FORMAT("%s.%ld", name.text, ++layer), name.location});
    }
    return result;
}

/* The full name of a statement in a net's body, at the place of the outermost `net` statement. */
static Name member_name(Checker *checker, const Binding *binding) {
    Name owner = binding->scope->owner;
    if (!owner.text)
        REJECT(checker, checker->now.expansion ? checker->now.expansion->call : NOWHERE,
               "name it first, as in `net layer = dense(8)`, and call `layer`",
               "this net has no weights, as only a `net` statement creates them");
    return (Name){FORMAT("%s.%s", owner.text, binding->name), owner.location};
}

const Value *define_instance(Checker *checker, Binding *binding) {
    Name name = binding->scope->local ? member_name(checker, binding) : binding->statement->head.name;
    Actual recipe = evaluate_actual(checker, binding->scope, binding->statement->value);
    if (!value_is_callable(recipe.value))
        REJECT(checker, recipe.location, "leave off its input, or use `let`",
               "%s is %s, where a net is needed", quote(checker, recipe.location),
               describe(checker, recipe.value));
    return named(checker, recipe.value, name);
}

static void check_same_shape(Checker *checker, const Variable *weight, Axes wanted) {
    bool same = weight->axes.count == wanted.count;
    for (int i = 0; same && i < wanted.count; i++)
        same = dim_fits(weight->axes.at[i]->dim, wanted.at[i]->dim);
    if (!same)
        REJECT(checker, NOWHERE, "give every call inputs of one shape, or declare a second net",
               "`%s` is %s in an earlier call, but this one needs %s", weight->name,
               describe_shape(checker, weight->axes), describe_shape(checker, wanted));
}

static void check_fixed(Checker *checker, const Binding *binding, const Variable *weight) {
    const Law *law = weight->start_law;
    Node *parts[] = {law ? law->logpdf : weight->start, weight->law ? weight->law->logpdf : NULL};
    for (int i = 0; i < COUNT_OF(parts); i++)
        if (parts[i] && axes_minus(parts[i]->axes, weight->axes).count)
            REJECT(checker, binding->statement->location, "use numbers and `size`",
                   "the start or the prior of `%s` varies with the net's input", weight->name);
}

const Value *define_weight(Checker *checker, Binding *binding) {
    Name name = member_name(checker, binding);
    Target target = target_declare(checker, binding);
    Variable *weight = *table_value(checker->context, &checker->weights, name.text, strlen(name.text));
    if (weight)
        check_same_shape(checker, weight, target.axes);
    else {
        if (!binding->statement->value)
            REJECT(checker, binding->statement->location, "add one, as in `= normal(0, 0.1)` or `= 0`",
                   "the weight `%s` needs a start", binding->name);
        weight = param_create(checker, binding, &target);
        weight->name = name.text;
        weight->location = name.location;
        weight->weight = true;
        check_fixed(checker, binding, weight);
        *table_value(checker->context, &checker->weights, name.text, strlen(name.text)) = weight;
    }
    return value_rename(checker, variable_value(checker, weight), axes_clone(checker->graph, target.axes));
}

const Value *define_local_dim(Checker *checker, Binding *binding) {
    if (!binding->statement->value)
        REJECT(checker, binding->statement->location, FORMAT("write `dim %s = ...`", binding->name),
               "a dimension in a net needs a size");
    Dim *dim = expect_dim(checker, evaluate_actual(checker, binding->scope, binding->statement->value));
    return value_new(checker, (Value){.kind = VALUE_DIM, .dim = dim});
}

const Value **net_memo(Checker *checker, const Value *net, Actuals arguments) {
    LIST(const void *) key = {0};
    PUSH(checker->context, key, net);
    for (long i = net->parts.count; i < arguments.count; i++) {
        const Value *value = arguments.items[i].value;
        PUSH(checker->context, key, value->kind == VALUE_ARRAY ? (const void *)value->node : value);
        PUSH(checker->context, key, value->gap);
        for (int j = 0; j < value->axes.count; j++)
            PUSH(checker->context, key, value->axes.at[j]);
    }
    return (const Value **)table_value(checker->context, &checker->applications, (const void *)key.items,
                                       (size_t)key.count * sizeof *key.items);
}
