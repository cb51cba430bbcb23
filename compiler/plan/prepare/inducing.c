/* The rule that writes a function as features times standard normal weights, for later rules to integrate.
 *
 * A kernel with finitely many features has its own. Any other takes inducing inputs Z (Titsias, 2009):
 *
 *     L L' = k(Z, Z),   phi(x) = inv(L) k(Z, x),   f(x) = mean(x) + phi(x) . w + r(x),
 *
 * where the residual r has the kernel k(a, b) - phi(a) . phi(b); see residual.h. Jitter on k(Z, Z) is noise
 * on the inducing values, so the result is still a bound. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/classes.h"
#include "compiler/plan/analysis/process.h"
#include "compiler/plan/prepare/placement.h"
#include "compiler/plan/prepare/residual.h"
#include "compiler/plan/recipe.h"
#include "compiler/plan/saved.h"
#include "compiler/plan/start/coordinates.h"
#include "compiler/plan/start/latents.h"

#include <math.h>

enum {
    MOST_EXACT = 5000, /* distinct inputs of one copy of a function */
    MOST_POINTS = 5000,
    POINTS_FOR_LATENT = 30,
    FEWEST_ON_A_LINE = 100,
    MOST_ON_A_LINE = 400,
    POINTS_FOR_VECTOR = 200,
    DENSE_ON_A_LINE = 32, /* so many evenly spread inputs gain little from being moved */
};

/* Inputs times points squared, for a function of one number. */
static const double AFFORDABLE = 1e9;
/* Shares of the kernel's variance. Expected features are whitened after they are summed, which needs more. */
static const double JITTER = 1e-9, JITTER_FOR_LATENT = 1e-6;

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

static long usual_points(const Process *process, bool latent, long distinct) {
    if (latent || process->input)
        return latent ? POINTS_FOR_LATENT : POINTS_FOR_VECTOR;
    return distinct ? (long)fmax(FEWEST_ON_A_LINE, fmin(sqrt(AFFORDABLE / (double)distinct), MOST_ON_A_LINE))
                    : FEWEST_ON_A_LINE;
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

static Node *drop_equality(Graph *graph, Node *node, void *state) {
    Members *inputs = state;
    return node->op == OP_EQUAL && members_involve(inputs, node->operands[0]) &&
                   members_involve(inputs, node->operands[1])
               ? ir_const(graph, 0)
               : node;
}

/* The kernel between inputs that share no coordinate. */
static Node *kernel_apart(Graph *graph, const Process *process) {
    Members inputs = members_of(graph, (Variables){(Variable *[]){process->left, process->right}, 2, 2});
    return ir_rewrite(graph, process->covariance, USES_FORMAL, drop_equality, &inputs);
}

/* The inducing inputs, over `*point` and the process's `input`. */
static Node *inducing_inputs(Plan *plan, Variable *function, const Process *process, long count,
                             Axis **point) {
    Graph *graph = plan->graph;
    Calls calls = calls_of(plan, function);
    bool latent = has_latent_input(plan, calls);
    Axes vector = process->input ? AXES(process->input) : NO_AXES;
    const Array *shape = plan_saved_shape(plan, function, "inducing");
    Node *saved = NULL;
    if (shape && shape->rank && shape->shape[0] && (plan->goal != GOAL_FIT || shape->shape[0] == count)) {
        *point = axis_new(graph, "inducing", shape->shape[0], NULL);
        saved = plan_saved(plan, function, "inducing", axes_union(graph, AXES(*point), vector));
    }
    if (saved && plan->goal != GOAL_FIT)
        return saved;
    InducingStart start = place_inducing(plan, process, calls, count);
    *point = saved ? *point : start.point;
    Axes axes = axes_union(graph, AXES(*point), vector);
    Node *inputs = saved ? saved : start.inputs;
    bool pays = !start.complete && kernel_apart(graph, process) == process->covariance &&
                (axes_size(vector) > 1 || count < DENSE_ON_A_LINE);
    if (!plan->problem && plan->goal == GOAL_FIT && (latent || pays)) {
        Variable *moving = plan_new_latent(plan, function, axes_clone(graph, axes));
        for (int i = 0; i < axes.count; i++)
            moving->axes.at[i]->dim = NULL;
        Transform transform = {SUPPORT_REAL, moving->axes, ir_relabel(graph, inputs, axes, moving->axes),
                               ir_relabel(graph, start.spread, axes, moving->axes), NULL};
        coordinates_add(plan, moving, transform, NULL);
        inputs = ir_rename(graph, variable_node(graph, moving), moving->axes, axes);
    }
    plan_save(plan, function, "inducing", inputs, axes);
    return inputs;
}

/* phi at the process's `left`, over `feature`. It is read through a gather, so that however its axis is
 * renamed it is computed once. */
static Node *whitened_features(Plan *plan, const Process *process, Node *inputs, Axis *point, Axis *feature,
                               bool latent) {
    Graph *graph = plan->graph;
    Axis *row = axis_clone(graph, point);
    Node *whitening =
        inducing_whitening(plan, process, inputs, row, point, latent ? JITTER_FOR_LATENT : JITTER);
    Node *cross = variable_bind(graph, latent ? kernel_apart(graph, process) : process->covariance,
                                process->right, inputs);
    Node *features = ir_sum(graph, ir_mul(graph, whitening, cross), AXES(point));
    return ir_relabel(graph, features, AXES(row), AXES(feature));
}

/* No length need start below the inducing inputs' spacing. */
static void coarsen_lengths(Plan *plan, const Process *process, long count) {
    double resolution = pow((double)count, 1 / (double)(process->input ? process->input->extent : 1));
    Nodes uses = variable_uses(plan->graph, process->covariance);
    for (long i = 0; i < uses.count; i++) {
        Block *block = coordinates_block(plan->coordinates, node_variable(uses.items[i]));
        if (block)
            block->resolution = MIN(block->resolution, resolution);
    }
}

static long use_inducing_points(Plan *plan, Variable *function, const Process *process, long count) {
    Graph *graph = plan->graph;
    bool latent = has_latent_input(plan, calls_of(plan, function));
    Axis *point;
    Node *inputs = inducing_inputs(plan, function, process, count, &point);
    coarsen_lengths(plan, process, point->extent);
    centre_dependants(plan, function);
    Axis *feature = axis_clone(graph, point);
    Node *left = whitened_features(plan, process, inputs, point, feature, latent);
    Node *right = variable_bind(graph, left, process->left, variable_node(graph, process->right));

    Variable *residual = plan_new_latent(plan, function, function->axes);
    residual->process = COPY(plan->context, Process, process, 1);
    residual->process->mean = ir_const(graph, 0);
    residual->process->covariance =
        ir_sub(graph, process->covariance, ir_sum(graph, ir_mul(graph, left, right), AXES(feature)));
    Node *weights = new_weights(plan, function, AXES(feature));
    Node *smooth = ir_add(graph, process->mean, ir_sum(graph, ir_mul(graph, left, weights), AXES(feature)));
    plan_decide(plan, function, false,
                context_format(plan->context, "through %ld inducing point%s", point->extent,
                               point->extent == 1 ? "" : "s"));
    plan_define(plan, function,
                ir_add(graph, smooth, process_call(graph, residual, variable_node(graph, process->left))));
    residual_expect(plan, residual);
    plan->kind = plan->kind == OBJECTIVE_CUSTOM ? plan->kind : OBJECTIVE_ELBO;
    plan->largest_matrix = MAX(plan->largest_matrix, (int)point->extent);
    return point->extent;
}

static bool make_finite(Plan *plan, Variable *function) {
    Process process = *function->process;
    process.mean = plan_expand(plan, process.mean);
    process.covariance = plan_expand(plan, process.covariance);
    Calls calls = calls_of(plan, function);
    bool latent = has_latent_input(plan, calls), asked = variable_asks_for(function, "inducing");
    long count = inducing_asked(plan, function, MOST_POINTS);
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
    long distinct = latent || asked || plan->goal != GOAL_FIT ? 0 : distinct_inputs(plan, calls);
    if (!latent && !asked && !recipe_asks(plan, function, NUMBER_OF_rule_inducing) &&
        (distinct <= MOST_EXACT || !enter_quadratically(plan, gaussians_left(plan, (Variables){0}))))
        return false;
    count = use_inducing_points(plan, function, &process,
                                count ? count : usual_points(&process, latent, distinct));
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
