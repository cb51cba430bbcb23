/* The statements that define no value: observations, terms of the objective, guides and `infer`. */
#include "compiler/check/checker.h"
#include "compiler/lower/evaluate.h"

#include <string.h>

/* Gives index names to the leading axes of something declared elsewhere. Its dimension's name leaves one
 * whole. */
static Target target_index(Checker *checker, const Binding *binding, Axes axes) {
    Binders binders = binding->statement->head.axes;
    Target target = {binding->name, axes, axes, .scope = scope_open(checker, binding->scope)};
    if (binders.count > axes.count)
        REJECT(checker, binders.items[axes.count].name.location, NULL, "too many indices: `%s` is %s",
               binding->name, describe_shape(checker, axes));
    for (long i = 0; i < binders.count; i++) {
        Binder binder = binders.items[i];
        const Binding *named = scope_find(binding->scope, binder.name.text);
        bool whole = !binder.range && named && named->statement && named->statement->kind == STATEMENT_DIM;
        Name dim = binder.range ? (Name){binder.range->text, binder.range->location} : binder.name;
        if ((whole || binder.range) && scope_value(checker, binding->scope, dim)->dim != axes.at[i]->dim)
            REJECT(checker, dim.location, NULL, "this axis of `%s` runs over %s", binding->name,
                   describe_dim(checker, axes.at[i]->dim));
        if (whole)
            continue;
        scope_define(checker, target.scope, binder.name, value_position(checker, axes.at[i]));
        target.unindexed = axes_minus(target.unindexed, AXES(axes.at[i]));
    }
    return target;
}

static Factor *factor_new(Checker *checker, Binding *binding, FactorKind kind, Axes axes) {
    Node *one = ir_const(checker->graph, 1);
    binding->factor = NEW(checker->context, Factor, 1);
    *binding->factor = (Factor){.kind = kind,
                                .name = binding->name,
                                .location = binding->statement->head.name.location,
                                .axes = axes,
                                .where = one,
                                .present = one,
                                .held_out = held_out_cells(checker, axes, NO_AXES)};
    return binding->factor;
}

/* Sets the factor's `where`, which then guards the rest of the statement, and returns its gap. */
static Node *apply_where(Checker *checker, Factor *factor, const Target *target, const Expr *expr) {
    if (!expr)
        return ir_const(checker->graph, 0);
    const Value *where = target_conform(checker, target, evaluate_actual(checker, target->scope, expr));
    if (!node_is_data(where->node))
        REJECT(checker, expr->location, "move the condition into an `if`",
               "`where` may use only data and positions");
    factor->where = node_truth(checker, where->node);
    assume(checker, factor->where, true);
    return where->gap;
}

Node *factor_row_cells(Graph *graph, const Factor *factor, Node *cells) {
    return factor->kind == FACTOR_CONTRAST
               ? ir_at1(graph, cells, factor->axes.at[1], ir_iota(graph, factor->axes.at[0]))
               : cells;
}

/* Leaves out the terms that need a value which is held out or is yet to come, or that read across a cut. */
static void leave_out_unknowable(Checker *checker, Factor *factor, Node *where_gap, Node *gap, Node *needed,
                                 Location location) {
    Graph *graph = checker->graph;
    Purpose purpose = checker->declarations->purpose;
    GapKind accepted = purpose == PURPOSE_PREDICT ? GAP_LEFT_OUT : GAP_WITHHELD;
    const Expr *where = checker->now.active->statement->where;
    if (where)
        gap_forbid(checker, where_gap, needed, accepted, where->location);
    gap_forbid(checker, gap, ir_and(graph, factor->where, needed), accepted, location);
    /* A contrast's `where` may rule out the true pair, and still apply to its row. */
    Node *applies = factor->kind == FACTOR_CONTRAST ? ir_const(graph, 1) : factor->where;
    Node *lacking = gap_either(checker, factor_row_cells(graph, factor, where_gap),
                               ir_where(graph, applies, factor_row_cells(graph, factor, gap)));
    lacking = gap_either(checker, lacking, cut_terms(checker, factor));
    lacking = gap_any(checker, ir_where(graph, needed, lacking), factor->law ? factor->law->event : NO_AXES);
    if (!count_marked(checker, lacking, NO_AXES))
        return;
    Node *kept = evaluate_node(graph, ir_not(graph, lacking));
    Node *fitted =
        ir_and(graph, factor->present, ir_not(graph, factor_row_cells(graph, factor, factor->held_out)));
    if (purpose == PURPOSE_FIT && count_marked(checker, ir_and(graph, applies, fitted), NO_AXES) &&
        !count_marked(checker, ir_and(graph, ir_and(graph, applies, fitted), kept), NO_AXES))
        REJECT(checker, location, "hold out the end of the series, or take one unbroken part",
               "every term of `%s` needs a value that is held out or cut off, so nothing is left to fit",
               factor->name);
    if (purpose == PURPOSE_FORECAST && factor->law &&
        count_marked(checker,
                     ir_and(graph, ir_and(graph, lacking, new_cells(checker, factor->axes)),
                            ir_not(graph, factor->present)),
                     NO_AXES))
        REJECT(checker, location, "fit again without --holdout, and give new data that have no cut",
               "`%s` cannot be predicted, as that needs a value that is held out or cut off", factor->name);
    factor->where = ir_and(graph, factor->where, kept);
}

static void check_labels(Checker *checker, const Value *observed, const Law *law, const char *name) {
    Dim *levels = observed->inside ? observed->levels : NULL;
    if (levels && !(law->type.levels && dim_fits(levels, law->type.levels)))
        REJECT(checker, law->location, "use `categorical`, with a weight for each label",
               "`%s` holds labels of %s, but this distribution is over `%s`", name,
               describe_dim(checker, levels), describe_type(checker, law->type));
    if (levels && !law->type.levels->name)
        rely_on_order(checker, levels, law->location);
}

static const Value *observed_value(Checker *checker, const Binding *binding) {
    Name name = binding->statement->head.name;
    const Value *value = scope_value(checker, binding->scope, name);
    if (value->kind != VALUE_ARRAY || !node_is_data(value->node))
        REJECT(checker, name.location,
               "declare it with `data`; an unknown gets its distribution where it is declared",
               "`%s` is not data, so it cannot be observed", name.text);
    const Value *given = scope_find(binding->scope, name.text)->given;
    value = given ? given : value;
    Binders binders = binding->statement->head.axes;
    Axes axes = NO_AXES;
    for (; axes.count < value->axes.count; axes.count++)
        axes.at[axes.count] =
            dim_axis(checker, value->axes.at[axes.count]->dim,
                     axes.count < binders.count ? binders.items[axes.count].name.text : NULL);
    return value_rename(checker, value, axes);
}

void elaborate_observe(Checker *checker, Binding *binding) {
    Graph *graph = checker->graph;
    const Statement *statement = binding->statement;
    const Value *observed = observed_value(checker, binding);
    Target target = target_index(checker, binding, observed->axes);
    Factor *factor = factor_new(checker, binding, FACTOR_OBSERVE, target.axes);
    factor->value = observed->node;
    factor->present = ir_not(graph, observed->gap);
    checker->now.observed = &factor->axes;
    /* A row is needed if it is fitted, predicted or simulated. */
    Node *needed = checker->declarations->simulating ? ir_const(graph, 1)
                                                     : ir_or(graph, factor->present, factor->held_out),
         *gap;
    Node *where_gap = apply_where(checker, factor, &target, statement->where);
    factor->law =
        law_create(checker, &target, evaluate_actual(checker, target.scope, statement->law), true, &gap);
    if (axes_common(factor->where->axes, factor->law->event).count)
        REJECT(checker, statement->where->location, "leave those cells empty instead",
               "`where` cannot pick a part of one draw of `%s`", factor->law->text);
    check_labels(checker, observed, factor->law, binding->name);
    leave_out_unknowable(checker, factor, where_gap, gap, needed, statement->law->location);
}

void elaborate_term(Checker *checker, Binding *binding) {
    const Statement *statement = binding->statement;
    Target target = target_declare(checker, binding);
    bool contrast = statement->kind == STATEMENT_CONTRAST;
    if (contrast && (target.axes.count != 2 || target.axes.at[0]->dim != target.axes.at[1]->dim))
        REJECT(checker, statement->head.name.location, FORMAT("write `%s[i in N, j in N]`", binding->name),
               "a `contrast` has two indices over one dimension");
    Factor *factor = factor_new(checker, binding, contrast ? FACTOR_CONTRAST : FACTOR_TERM, target.axes);
    Node *where_gap = apply_where(checker, factor, &target, statement->where);
    Actual terms = evaluate_actual(checker, target.scope, statement->value);
    /* Without a left side to say otherwise, each cell of an array is a term. */
    if (!target.axes.count) {
        target.axes = target.unindexed = factor->axes =
            axes_clone(checker->graph, expect_array(checker, terms)->axes);
        factor->held_out = held_out_cells(checker, factor->axes, NO_AXES);
    }
    const Value *value = target_conform(checker, &target, terms);
    factor->value = value->node;
    leave_out_unknowable(checker, factor, where_gap, value->gap, ir_const(checker->graph, 1), terms.location);
}

static Binding *expect_latent(Checker *checker, const Binding *binding) {
    Name name = binding->statement->head.name;
    Binding *latent = scope_require(checker, binding->scope, name);
    if (!latent->statement || latent->statement->kind != STATEMENT_LATENT)
        REJECT(checker, name.location, NULL, "`%s` is not a `latent`", name.text);
    scope_value(checker, binding->scope, name);
    return latent;
}

void elaborate_guide(Checker *checker, Binding *binding) {
    Location location = binding->statement->head.name.location;
    Variable *variable = expect_latent(checker, binding)->variable;
    if (checker->declarations->simulating) /* it reads the data that are yet to be drawn */
        return;
    if (!variable->law)
        REJECT(checker, location, "choose a method with `infer`", "a random function cannot have a guide");
    if (variable->guide)
        REJECT(checker, location, "remove one of them", "`%s` has two guides", variable->name);
    Target target = target_index(checker, binding, variable->axes);
    variable->guide = law_of_unknown(checker, &target,
                                     evaluate_actual(checker, target.scope, binding->statement->law), false);
    if (!type_lies_within(variable->guide->type, variable->type))
        REJECT(checker, variable->guide->location, "choose a distribution over the same values",
               "this guide is over `%s`, but `%s` has the type `%s`",
               describe_type(checker, variable->guide->type), variable->name, variable->type_text);
}

void elaborate_infer(Checker *checker, Binding *binding) {
    Variable *variable = expect_latent(checker, binding)->variable;
    const Expr *expr = binding->statement->value,
               *method = expr->kind == EXPR_CALL ? expr->operands.items[0] : expr;
    if (method->kind != EXPR_NAME || expr->operands.count > 2)
        REJECT(checker, expr->location, "write it as in `inducing(20)`",
               "a method is a name, with at most one number");
    if (variable->infer.method || variable->infer.nuts)
        REJECT(checker, binding->statement->head.name.location, "remove one of them",
               "`%s` is given two methods", variable->name);
    variable->infer.nuts = strcmp(method->text, "nuts") == 0;
    variable->infer.method = variable->infer.nuts ? NULL : method->text;
    variable->infer.location = expr->location;
    if (expr->operands.count == 2)
        variable->infer.argument =
            expect_constant(checker, evaluate_actual(checker, binding->scope, expr->operands.items[1]));
}
