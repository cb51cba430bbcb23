/* Whether a fit's approximations are to be doubted, and how much work NUTS may do to replace them. */
#include "compiler/plan/factor/sites/sites.h"
#include "compiler/plan/prepare/basis.h"
#include "compiler/plan/recipe.h"
#include "runtime/sample/nuts.h"
#include "runtime/sample/pareto.h"

#include <math.h>

/* In operations. A posterior in closed form is seldom far wrong, so replacing it must go unnoticed, unless it
 * is of a kind whose sds are a tenth too small. A normal fitted on draws, or an approximation that fails its
 * own test, can be wrong by many sds. */
static const double A_MOMENT = 4e9, A_WHILE = 8e10, A_MINUTE = 6e11;
static const double OFTEN_WRONG = 0.05;
enum { MOST_CELLS_READ = 10000 };
/* Weighted draws that are worth fewer are too noisy to report. */
static const double ENOUGH_WEIGHTED = 400;
/* Of sites. A gap of so many nats is a skewness of 0.8; the error is in sds. */
static const double MOST_GAP = 0.05, MOST_ERROR = 0.15;

static bool has_index(const Node *use, const Node *index) {
    for (int i = 0; i < use->count; i++)
        if (use->operands[i] == index)
            return true;
    return false;
}

/* Whether `use` shares with `other` an index that is summed, and has one of the term's cells that it lacks.
 */
static bool is_factor_beside(const Term *term, const Node *use, const Node *other) {
    const Variable *variable = node_variable(use);
    Axes event = term->factor && term->law ? term->law->event : NO_AXES;
    bool summed = false, own = false;
    for (int i = 0; i < use->count; i++) {
        const Node *index = use->operands[i];
        summed |= has_index(other, index) && axes_minus(index->axes, term->plates).count;
        own |= !has_index(other, index) &&
               (axes_common(index->axes, term->plates).count || axes_common(index->axes, event).count);
    }
    return variable->role == ROLE_LATENT && !variable_is_choice(variable) && variable != term->prior_of &&
           support_rank(variable->type.support) < 2 && summed && own;
}

/* Two latents that multiply as matrices do can be rotated, or their parts relabelled. */
static bool has_latent_factors(Graph *graph, const Term *term) {
    Nodes nodes = ir_postorder(graph, 1, &term->log);
    for (long n = 0; n < nodes.count; n++) {
        Node *const *sides = nodes.items[n]->operands;
        if (nodes.items[n]->op != OP_MUL || sides[0] == sides[1] ||
            !(sides[0]->uses & sides[1]->uses & USES_LATENT))
            continue;
        Nodes left = variable_uses(graph, sides[0]), right = variable_uses(graph, sides[1]);
        for (long i = 0; i < left.count * right.count; i++) {
            const Node *one = left.items[i / right.count], *other = right.items[i % right.count];
            if (is_factor_beside(term, one, other) && is_factor_beside(term, other, one))
                return true;
        }
    }
    return false;
}

/* The least that one gradient could cost: its cells, unless their sums can be condensed. */
static double least_cost(const Plan *plan) {
    double cost = 0;
    for (const Term *term = plan->original.items; term < plan->original.items + plan->original.count;
         term++) {
        Node *mean, *sd;
        bool normal = term->factor && term->law && law_is_normal(plan->graph, term->law, &mean, &sd);
        Nodes uses = normal ? variable_uses(plan->graph, term->log) : (Nodes){0};
        for (long u = 0; u < uses.count; u++)
            normal &= !axes_common(uses.items[u]->axes, term->plates).count;
        cost += term->log->uses & USES_LATENT ? (double)axes_size(term->plates) * (normal ? 0.1 : 10) : 0;
    }
    return cost;
}

static const char *obstacle(const Plan *plan, double work) {
    for (long i = 0; i < plan->model->variables.count; i++) {
        const Variable *variable = plan->model->variables.items[i];
        if (variable->weight)
            return "the model has a net";
        if (variable->guide || variable->infer.method)
            return "the model asks for another method";
    }
    for (long b = 0; b < plan->bases.count; b++)
        if (!plan->bases.items[b]->exact)
            return "a function needs inducing points";
    if (plan->paths || plan->collapsed.count || least_cost(plan) * FEWEST_EVALUATIONS > work)
        return "it would take too long";
    for (const Term *term = plan->original.items; term < plan->original.items + plan->original.count;
         term++) {
        if (term->factor && term->factor->kind == FACTOR_CONTRAST)
            return "the model has a `contrast`";
        if (has_latent_factors(plan->graph, term))
            return "its latent factors could be rotated or relabelled, and would be averaged away";
    }
    return NULL;
}

static bool is_same_draw(const Node *use, const Node *other) {
    const Variable *variable = node_variable(use);
    bool same = node_variable(other) == variable;
    for (int i = 0; same && i < variable->axes.count; i++)
        same = use->operands[i] == other->operands[i] || axes_has(variable->law->event, variable->axes.at[i]);
    return same;
}

/* Whether no term ties a draw of the latent to any other, so that a posterior for each loses nothing. */
static bool stands_alone(const Plan *plan, const Variable *variable) {
    for (const Term *term = plan->original.items; term < plan->original.items + plan->original.count;
         term++) {
        Nodes uses = variable_uses(plan->graph, term->log);
        const Node *own = NULL;
        for (long u = 0; u < uses.count; u++)
            own = node_variable(uses.items[u]) == variable ? uses.items[u] : own;
        for (long u = 0; own && u < uses.count; u++)
            if (node_variable(uses.items[u])->role == ROLE_LATENT && !is_same_draw(own, uses.items[u]))
                return false;
    }
    return true;
}

/* Whether a decision takes latents as independent that may not be. */
static bool factorises(const Plan *plan, const Decision *decision) {
    switch (decision->approximation) {
    case 0:
    case NUMBER_OF_rule_sites:
    case NUMBER_OF_rule_inducing:
    case NUMBER_OF_rule_groups:
        return false;
    case NUMBER_OF_rule_conjugate:
        return !stands_alone(plan, decision->variable);
    default:
        return true;
    }
}

/* Whether some discrete latent's likeliest levels are often wrong. What they pick then trades off with them.
 */
static bool has_unsure_levels(const Result *result) {
    for (const Value *value = result->values.items; value < result->values.items + result->values.count;
         value++) {
        double wrong = 0;
        long cells = value->levels && value->probability.data ? array_size(&value->estimate) : 0;
        long stride = 1 + cells / MOST_CELLS_READ;
        for (long i = 0; i < cells; i += stride)
            wrong += 1 - value->probability.data[i * value->levels->size + (long)value->estimate.data[i]];
        if (wrong * (double)stride > OFTEN_WRONG * (double)cells)
            return true;
    }
    return false;
}

static double work_wanted(const Plan *plan, const Result *result) {
    const Sites *sites = plan->sites;
    const Diagnostics *weights = &plan->diagnostics;
    if (plan->sampling ||
        (weights->draws && (weights->pareto_k > PARETO_LIMIT || weights->effective < ENOUGH_WEIGHTED)) ||
        (sites && (sites->worst_gap > MOST_GAP || sites->scales_error > MOST_ERROR)))
        return A_MINUTE;
    if (plan->tangents == TANGENTS_USED)
        return A_WHILE;
    bool closed = false;
    for (long i = 0; i < plan->explanation.decisions.count; i++)
        closed |= factorises(plan, &plan->explanation.decisions.items[i]);
    return !closed ? 0 : result && has_unsure_levels(result) ? A_WHILE : A_MOMENT;
}

Doubt plan_doubt(const Plan *plan, const Result *result) {
    double work = work_wanted(plan, result);
    return (Doubt){work,
                   work == A_MINUTE  ? "a minute"
                   : work == A_WHILE ? "ten seconds"
                                     : "half a second",
                   work == A_MINUTE, work > 0 ? obstacle(plan, work) : NULL};
}
