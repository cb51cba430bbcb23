/* The statements that define a name: unknowns, named expressions and definitions. */
#include "compiler/check/checker.h"

#include <math.h>
#include <string.h>

Target target_declare(Checker *checker, const Binding *binding) {
    Binders binders = binding->statement->head.axes;
    Target target = {.name = binding->name,
                     .scope = scope_open(checker, binding->scope),
                     .typed = binding->statement->type.name.text != NULL};
    for (long i = 0; i < binders.count; i++) {
        Binder binder = binders.items[i];
        Name name = binder.range ? (Name){binder.range->text, binder.range->location} : binder.name;
        if (!binder.range && !scope_find(binding->scope, name.text) && strlen(name.text) == 1 &&
            name.text[0] >= 'a')
            REJECT(checker, name.location,
                   FORMAT("say which dimension it runs over, as in `%s in N`", name.text),
                   "`%s` is not a dimension", name.text);
        const Value *dim = scope_value(checker, binding->scope, name);
        if (!value_is_dim(dim) && binding->scope->local && dim->kind == VALUE_ARRAY && !dim->axes.count)
            expect_size(checker, (Actual){.value = dim, name.location});
        if (!value_is_dim(dim))
            REJECT(checker, name.location, "declare one with `dim`", "`%s` is not a dimension", name.text);
        Axis *axis = dim_axis(checker, dim->dim, binder.name.text);
        target.axes = shape_append(checker, target.axes, AXES(axis));
        if (binder.range)
            scope_define(checker, target.scope, binder.name, value_position(checker, axis));
        else
            target.unindexed.at[target.unindexed.count++] = axis;
    }
    return target;
}

static Variable *variable_new(Checker *checker, Binding *binding, Role role, Axes axes) {
    binding->variable = formal_new(checker, binding->name, axes);
    binding->variable->role = role;
    binding->variable->location = binding->statement->head.name.location;
    binding->variable->infer.argument = NAN;
    return binding->variable;
}

Law *law_of_unknown(Checker *checker, const Target *target, Actual distribution, bool is_prior) {
    Node *gap;
    Law *law = law_create(checker, target, distribution, false, &gap);
    gap_forbid(checker, gap, ir_const(checker->graph, 1), is_prior ? GAP_WITHHELD : GAP_OBSERVED,
               distribution.location);
    if (is_prior && count_marked(checker, gap, NO_AXES))
        context_report(checker->context, SEVERITY_WARNING, distribution.location,
                       "the prior of `%s` needs values that are held out, and typical ones stand in for them",
                       target->name);
    if (is_prior)
        cut_forbid(checker, law);
    int rank = support_rank(law->type.support);
    if (axes_minus(shape_part(target->axes, target->axes.count - rank, target->axes.count), law->event).count)
        REJECT(checker, distribution.location, "put them last", "the type `%s` lies on the last axes of `%s`",
               describe_type(checker, law->type), target->name);
    return law;
}

static bool is_held(const Checker *checker, const Variable *variable) {
    for (long i = 0; i < checker->declarations->held.count; i++)
        if (strcmp(checker->declarations->held.items[i].name, variable->name) == 0)
            return true;
    return false;
}

static void define_start(Checker *checker, Variable *variable, const Target *target, const Expr *expr) {
    Actual start = evaluate_actual(checker, target->scope, expr);
    if (start.value->kind == VALUE_DISTRIBUTION)
        variable->start_law = law_of_unknown(checker, target, start, false);
    else {
        const Value *value = target_conform(checker, target, start);
        if (checker->declarations->simulating && !ir_is(value->gap, 0))
            return;
        gap_forbid(checker, value->gap, ir_const(checker->graph, 1), GAP_WITHHELD, start.location);
        variable->start = value->node;
    }
    Nodes parts =
        ir_postorder(checker->graph, 1, variable->start ? &variable->start : &variable->start_law->logpdf);
    for (long i = 0; i < parts.count; i++) {
        const Variable *used = node_variable(parts.items[i]);
        if (used && used->role != ROLE_FORMAL && !is_held(checker, used))
            REJECT(checker, start.location, "use numbers and data, or `let` if it is not to be fitted",
                   "the start of `%s` uses `%s`, which is unknown", variable->name, used->name);
    }
}

static void declare_type(Checker *checker, Variable *variable, const Target *target,
                         const TypeSyntax *syntax) {
    variable->type = evaluate_type(checker, target->scope, syntax, target);
    variable->type_text = location_text(checker->context, syntax->location);
    type_check_axes(checker, variable->type.support, target->axes, syntax->location);
}

Variable *param_create(Checker *checker, Binding *binding, const Target *target) {
    const Statement *statement = binding->statement;
    Variable *variable = variable_new(checker, binding, ROLE_PARAM, target->axes);
    declare_type(checker, variable, target, &statement->type);
    if (statement->value)
        define_start(checker, variable, target, statement->value);
    if (statement->law) {
        variable->law =
            law_of_unknown(checker, target, evaluate_actual(checker, target->scope, statement->law), true);
        reconcile_prior(checker, variable);
    }
    return variable;
}

static const Value *define_param(Checker *checker, Binding *binding) {
    if (binding->scope->local)
        return define_weight(checker, binding);
    Target target = target_declare(checker, binding);
    return variable_value(checker, param_create(checker, binding, &target));
}

/* While its law was unfinished, a chain's earlier values were taken to be positions in what they indexed. */
static void check_chain_levels(Checker *checker, const Variable *variable, const Dim *indexed) {
    Type type = variable->law->type;
    if (indexed && !(type.levels ? dim_fits(type.levels, indexed)
                                 : type.support == SUPPORT_BINARY && dim_extent(indexed) >= 2))
        REJECT(checker, variable->law->location, NULL,
               "`%s` has the type `%s`, but is used as a position in %s", variable->name,
               describe_type(checker, type), describe_dim(checker, indexed));
}

static const Value *define_latent(Checker *checker, Binding *binding) {
    Target target = target_declare(checker, binding);
    Variable *variable = variable_new(checker, binding, ROLE_LATENT, target.axes);
    const Statement *statement = binding->statement;
    if (target.typed)
        declare_type(checker, variable, &target, &statement->type);
    if (!statement->law) {
        variable->law = law_flat(checker, &target, variable->type, statement->type.location);
        return variable_value(checker, variable);
    }
    if (target.axes.count)
        binding->value = variable_value(checker, variable);
    Actual prior = evaluate_actual(checker, target.scope, statement->law);
    if (prior.value->kind == VALUE_PROCESS) {
        if (target.typed && variable->type.support != SUPPORT_REAL)
            REJECT(checker, statement->type.location, "transform its values, as in `exp(f(x))`",
                   "a random function cannot have the type `%s`", variable->type_text);
        variable->type_text = "function";
        binding->prior = prior.value;
        binding->unindexed = target.unindexed;
        if (binding->recurs)
            REJECT(checker, prior.location, NULL, "the mean or the kernel of `%s` needs `%s` itself",
                   binding->name, binding->name);
        return value_new(checker, (Value){VALUE_FUNCTION, .axes = target.axes, .binding = binding});
    }
    variable->law = law_of_unknown(checker, &target, prior, true);
    if (binding->recurs)
        variable->time = recurrence_axis(checker, variable, variable->law->logpdf, false);
    check_chain_levels(checker, variable, variable->type.levels);
    if (target.typed) {
        reconcile_prior(checker, variable);
    } else {
        variable->type = variable->law->type;
        variable->type_text = describe_type(checker, variable->type);
    }
    return variable_value(checker, variable);
}

/* A bare dimension on the left takes the right side's axis over it; the rest follow. */
static Value *gain_axes(Checker *checker, const Target *target, const Value *right) {
    Value *value = value_place(checker, right, shape_match(right->axes, target->unindexed));
    value->axes = shape_append(checker, target->axes, value->axes);
    return value;
}

static const Value *define_let(Checker *checker, Binding *binding) {
    Target target = target_declare(checker, binding);
    Variable *self = formal_new(checker, binding->name, target.axes);
    if (target.axes.count)
        binding->value = variable_value(checker, self);
    Actual right = evaluate_actual(checker, target.scope, binding->statement->value);
    if (right.value->kind != VALUE_ARRAY && binding->statement->kind == STATEMENT_LET && !binding->recurs &&
        !binding->open)
        return target.axes.count
                   ? value_new(checker, (Value){VALUE_FAMILY, .axes = target.axes, .binding = binding})
                   : right.value;
    return recurrence_finish(checker, binding, self,
                             gain_axes(checker, &target, expect_array(checker, right)));
}

static void check_formals(Checker *checker, Formals formals) {
    for (long i = 0; i < formals.count; i++)
        for (long j = 0; j < formals.items[i].axes.count; j++) {
            Binder axis = formals.items[i].axes.items[j];
            if (axis.range)
                REJECT(checker, axis.name.location, FORMAT("write `%s` alone", axis.range->text),
                       "a formal names its dimensions, not positions in them");
        }
}

static const Value *define_definition(Checker *checker, Binding *binding) {
    const Statement *definition = binding->statement;
    bool is_net = definition->kind == STATEMENT_NET;
    if (is_net && !definition->formals.count && !definition->body.count)
        return define_instance(checker, binding);
    if (!definition->formals.count)
        REJECT(checker, definition->head.name.location, "add them, as in `fn f(x) = ...`, or use `let`",
               "`%s` has no formals", binding->name);
    for (long i = 0; i < definition->formals.count; i++)
        check_formals(checker, definition->formals.items[i]);
    if (definition->kind == STATEMENT_DIST)
        check_dist(checker, definition);
    for (long i = 0; i < definition->body.count && definition->kind != STATEMENT_DIST; i++) {
        StatementKind kind = definition->body.items[i]->kind;
        bool makes_weights = kind == STATEMENT_PARAM || kind == STATEMENT_NET || kind == STATEMENT_DIM;
        if (kind != STATEMENT_LET && kind != STATEMENT_FN && !(is_net && makes_weights))
            REJECT(checker, definition->body.items[i]->location, "move it outside", "%s",
                   is_net ? "a net's body holds only `param`, `net`, `dim`, `let` and `fn`"
                          : "a definition's body holds only `let` and `fn`");
    }
    if (!definition->location.source->library) /* a misspelt name is an error even if this is never called */
        walk_names(checker, binding, NULL);
    return value_new(checker, (Value){.kind = VALUE_DEFINITION, .binding = binding});
}

void elaborate_statement(Checker *checker, Binding *binding) {
    static const Value *(*const definers[STATEMENT_ENTRY + 1])(Checker *, Binding *) = {
        [STATEMENT_DIM] = define_dim,           [STATEMENT_CONST] = define_const,
        [STATEMENT_DATA] = define_data,         [STATEMENT_PARAM] = define_param,
        [STATEMENT_LATENT] = define_latent,     [STATEMENT_LET] = define_let,
        [STATEMENT_OUTPUT] = define_let,        [STATEMENT_FN] = define_definition,
        [STATEMENT_KERNEL] = define_definition, [STATEMENT_DIST] = define_definition,
        [STATEMENT_NET] = define_definition};
    static void (*const effects[STATEMENT_ENTRY + 1])(Checker *,
                                                      Binding *) = {[STATEMENT_OBSERVE] = elaborate_observe,
                                                                    [STATEMENT_FACTOR] = elaborate_term,
                                                                    [STATEMENT_CONTRAST] = elaborate_term,
                                                                    [STATEMENT_GUIDE] = elaborate_guide,
                                                                    [STATEMENT_INFER] = elaborate_infer};
    StatementKind kind = binding->statement->kind;
    if (definers[kind])
        binding->value = definers[kind](checker, binding);
    else if (effects[kind])
        effects[kind](checker, binding);
    if (checker->declarations->purpose == PURPOSE_FORECAST)
        forecast_define(checker, binding);
}
