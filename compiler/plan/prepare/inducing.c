/* The rule that writes a function as features times standard normal weights, for later rules to integrate.
 *
 * A kernel with finitely many features has its own. Any other gets a basis through inducing points (basis.h),
 * and the terms are averaged over what that leaves (residual.h). */
#include "compiler/plan/prepare/inducing.h"

#include "compiler/plan/analysis/classes.h"
#include "compiler/plan/analysis/process.h"
#include "compiler/plan/prepare/residual.h"
#include "compiler/plan/recipe.h"
#include "compiler/plan/start/latents.h"
#include "compiler/plan/start/placement.h"

#include <math.h>

enum { MOST_EXACT = 5000 }; /* distinct inputs of one copy of a function */

/* Whether an input holds a continuous latent that differs from cell to cell. */
static bool has_latent_input(Plan *plan, Calls calls) {
    for (long i = 0; i < calls.count; i++) {
        const Node *call = calls.items[i].use;
        Nodes uses = variable_uses(plan->graph, call->operands[call->count - 1]);
        for (long u = 0; u < uses.count; u++) {
            const Variable *variable = node_variable(uses.items[u]);
            Axes cells = axes_minus(axes_common(uses.items[u]->axes, call->axes), plan_problems(plan));
            if (variables_find(plan->pending, variable) >= 0 && variable->type.support == SUPPORT_REAL &&
                cells.count)
                return true;
        }
    }
    return false;
}

/* Whether the latents in its inputs can be factorised. */
static bool inputs_suit(Plan *plan, Calls calls) {
    for (long i = 0; i < calls.count; i++) {
        Nodes uses = variable_uses(plan->graph, process_input(plan->graph, calls.items[i].use));
        for (long u = 0; u < uses.count; u++) {
            const Variable *variable = node_variable(uses.items[u]);
            if (variables_find(plan->pending, variable) >= 0 && !suits_family(plan, variable))
                return false;
        }
    }
    return true;
}

static bool enter_quadratically(Plan *plan, Variables latents) {
    Members members = members_of(plan->graph, latents);
    Quadratic quadratic;
    for (long t = 0; t < plan->terms.count; t++)
        if (!quadratic_of(&members, with_prior_means(plan, plan->terms.items[t].log), &quadratic))
            return false;
    return true;
}

/* Whether it would be eliminated anew for each draw of another function. */
static bool is_beside_draws(Plan *plan, Variable *function) {
    Members members = members_of(plan->graph, (Variables){&function, 1, 1});
    for (const Term *term = plan->terms.items; term < plan->terms.items + plan->terms.count; term++)
        for (long i = 0; i < plan->pending.count && members_involve(&members, term->log); i++)
            if (is_drawn_whole(plan, term, plan->pending.items[i]))
                return true;
    return false;
}

/* The distinct inputs of an average copy, or any smaller number if that is within the limit. */
static long distinct_inputs(Plan *plan, Calls calls) {
    Graph *graph = plan->graph;
    long total = 0;
    for (long i = 0; i < calls.count; i++) {
        Call call = calls.items[i];
        Node *input = call.use->operands[call.use->count - 1];
        Axes rows = axes_minus(axes_common(input->axes, call.use->axes), plan_problems(plan));
        if (axes_size(rows) * calls.count <= MOST_EXACT)
            continue;
        long copies =
            classes_of(graph, rows, call.live, call.use->count - 1, call.use->operands).axis->extent;
        total += classes_of(graph, rows, call.live, 1, &call.use).axis->extent / MAX(copies, 1);
    }
    return total;
}

/* A new pending latent of standard normal values, which comes before the function does. */
static Node *new_weights(Plan *plan, const Variable *function, Axes features) {
    Graph *graph = plan->graph;
    Axes axes = axes_union(graph, function->axes, features);
    Variable *weights = plan_new_latent(plan, function, axes), *point = NEW(plan->context, Variable, 1);
    weights->name = context_format(plan->context, "%s.weights", function->name);
    *point = (Variable){.name = weights->name, .role = ROLE_FORMAL};
    Node *logpdf = ir_shift(graph, -0.5 * log(2 * M_PI),
                            ir_scale(graph, -0.5, ir_square(graph, variable_node(graph, point))));
    Law law = {.plates = axes, .point = point, .logpdf = logpdf, .text = "normal(0, 1)"};
    law.location = function->location;
    weights->law = COPY(plan->context, Law, &law, 1);
    Term prior =
        plan_own_term(plan, weights, variable_bind(graph, logpdf, point, variable_node(graph, weights)));
    prior.prior_of = weights;
    PUSH(plan->context, plan->terms, prior);
    Variables pending = {0};
    PUSH(plan->context, pending, weights);
    for (long i = 0; i < plan->pending.count; i++)
        PUSH(plan->context, pending, plan->pending.items[i]);
    plan->pending = pending;
    plan_decision(plan, weights);
    return variable_node(graph, weights);
}

/* A function whose mean uses this one becomes that mean plus a function of mean zero, so that every call of
 * this one is in a term. */
static void centre_dependants(Plan *plan, Variable *function) {
    Graph *graph = plan->graph;
    Members members = members_of(graph, (Variables){&function, 1, 1});
    for (long i = plan->pending.count - 1; i >= 0; i--) {
        Variable *other = plan->pending.items[i];
        Node *mean = other->process ? plan_expand(plan, other->process->mean) : NULL;
        if (!mean || !members_involve(&members, with_prior_means(plan, mean)))
            continue;
        Variable *centred = plan->pending.items[i] = COPY(plan->context, Variable, other, 1);
        centred->process = COPY(plan->context, Process, other->process, 1);
        centred->process->mean = ir_const(graph, 0);
        Node *call = process_call(graph, centred, variable_node(graph, other->process->left));
        plan_define(plan, other, ir_add(graph, mean, call));
    }
}

static void use_own_features(Plan *plan, Variable *function, const Process *process, Features features) {
    Graph *graph = plan->graph;
    Node *sum = process->mean;
    for (long i = 0; i < features.count; i++) {
        Feature feature = features.items[i];
        Node *weights = new_weights(plan, function, feature.axes);
        sum = ir_add(graph, sum, ir_sum(graph, ir_mul(graph, feature.value, weights), feature.axes));
    }
    plan_decide(plan, function, true, "as its kernel's features times weights");
    plan_define(plan, function, sum);
}

/* Returns the residual. */
static Variable *use_basis(Plan *plan, Variable *function, const Process *process, const Basis *basis) {
    Graph *graph = plan->graph;
    centre_dependants(plan, function);
    Axis *feature = basis->feature;
    Node *left = basis->features;
    Node *right = variable_bind(graph, left, process->left, variable_node(graph, process->right));

    Variable *residual = plan_new_latent(plan, function, function->axes);
    residual->process = COPY(plan->context, Process, process, 1);
    residual->process->mean = ir_const(graph, 0);
    residual->process->covariance =
        ir_sub(graph, process->covariance, ir_sum(graph, ir_mul(graph, left, right), AXES(feature)));
    Node *weights = new_weights(plan, function, AXES(feature));
    Node *smooth = ir_add(graph, process->mean, ir_sum(graph, ir_mul(graph, left, weights), AXES(feature)));
    plan_define(plan, function,
                ir_add(graph, smooth, process_call(graph, residual, variable_node(graph, process->left))));
    plan->largest_matrix = MAX(plan->largest_matrix, (int)feature->extent);
    return residual;
}

static long use_inducing_points(Plan *plan, Variable *function, const Process *process, BasisKind kind) {
    Basis *basis = basis_build(plan, function, kind);
    long count = basis->feature->extent;
    Variable *residual = use_basis(plan, function, process, basis);
    plan_decide(plan, function, false,
                context_format(plan->context, "through %ld inducing point%s", count, count == 1 ? "" : "s"));
    residual_expect(plan, residual, basis);
    plan->kind = plan->kind == OBJECTIVE_CUSTOM ? plan->kind : OBJECTIVE_ELBO;
    return count;
}

static Process expanded_process(Plan *plan, const Variable *function) {
    Process process = *function->process;
    process.mean = plan_expand(plan, process.mean);
    process.covariance = plan_expand(plan, process.covariance);
    return process;
}

const char *function_whiten(Plan *plan, Variable *function) {
    Process process = expanded_process(plan, function);
    Calls calls = calls_of(plan, function);
    Features features;
    if (process_features(plan->graph, &process, &features)) {
        use_own_features(plan, function, &process, features);
        return NULL;
    }
    for (long i = 0; i < calls.count; i++)
        if (process_input(plan->graph, calls.items[i].use)->uses)
            return "its inputs are unknown";
    Basis *basis = basis_build(plan, function, BASIS_WHOLE);
    if (!basis->exact)
        return context_format(plan->context, "it has over %ld distinct inputs", basis->feature->extent);
    Variable *residual = use_basis(plan, function, &process, basis);
    plan_decide(
        plan, function, true,
        context_format(plan->context, "as weights at its %ld distinct inputs", basis->feature->extent));
    residual_drop(plan, residual);
    return NULL;
}

static bool make_finite(Plan *plan, Variable *function) {
    Process process = expanded_process(plan, function);
    Calls calls = calls_of(plan, function);
    bool latent = has_latent_input(plan, calls), asked = variable_asks_for(function, "inducing");
    if ((function->infer.method && !asked) || (latent && !inputs_suit(plan, calls)) ||
        !enter_quadratically(plan, (Variables){&function, 1, 1}))
        return false;
    Features features;
    if (process_features(plan->graph, &process, &features)) {
        if (latent || asked)
            use_own_features(plan, function, &process, features);
        return latent || asked;
    }
    /* New data get the method that the fit had. */
    bool redone = is_beside_draws(plan, function);
    long distinct = latent || asked || redone || plan->goal != GOAL_FIT ? 0 : distinct_inputs(plan, calls);
    if (!latent && !asked && !redone && !recipe_asks(plan, function, NUMBER_OF_rule_inducing) &&
        (distinct <= MOST_EXACT || !enter_quadratically(plan, gaussians_left(plan, (Variables){0}))))
        return false;
    BasisKind kind = redone ? BASIS_COLLAPSED_FOR_DRAWS : BASIS_COLLAPSED;
    long count = use_inducing_points(plan, function, &process, latent ? BASIS_COLLAPSED_LATENT : kind);
    if (distinct)
        context_report(plan->context, SEVERITY_WARNING, function->location,
                       "`%s` has %ld distinct inputs, too many to fit exactly, so %ld inducing points "
                       "approximate it; choose with `infer %s by inducing(NUMBER)` or `infer %s by exact`",
                       function->name, distinct, count, function->name, function->name);
    return true;
}

bool rule_inducing(Plan *plan) {
    for (long i = plan->pending.count - 1; i >= 0; i--) {
        Variable *variable = plan->pending.items[i];
        plan->graph->here = variable->location;
        if (!variable->process && variable_asks_for(variable, "inducing"))
            context_fail(plan->context, STATUS_INPUT, variable->infer.location,
                         "only a random function can have inducing points, and `%s` is an array",
                         variable->name);
        if (variable->process && make_finite(plan, variable))
            return true;
    }
    return false;
}
