/* The rule that sums a discrete latent out exactly, where no term reads two of its positions:
 *
 *     log p = sum over positions of logsumexp over levels of the terms that read that position.
 *
 * Other latents stay symbolic inside the result, so nested latents are summed innermost first. */
#include "compiler/plan/eliminate/discrete/local.h"
#include "compiler/plan/eliminate/discrete/steer.h"

static const char RULE[] = "enumeration";

/* Why one term keeps the latent from being summed out, or NULL. Another latent that has many positions for
 * one of this one's must go first, or they would all be tied together. */
static const char *term_obstacle(Plan *plan, const Term *term, const Variable *variable) {
    Nodes own = local_uses(plan, term, variable), all = variable_uses(plan->graph, term->log);
    if (own.count != 1)
        return own.count ? "one term reads several of its positions" : NULL;
    const Node *use = own.items[0];
    Axes spanned = plan_problems(plan);
    for (int i = 0; i < use->count; i++)
        if (use->operands[i]->op == OP_IOTA)
            spanned = axes_union(plan->graph, spanned, use->operands[i]->axes);
    for (long u = 0; u < all.count; u++) {
        const Node *other = all.items[u];
        const Variable *latent = node_variable(other);
        if (latent == variable || variables_find(plan->pending, latent) < 0)
            continue;
        if (latent->process)
            return "it shares a term with a random function that is not integrated out";
        for (int i = 0; i < other->count && local_levels(plan, latent); i++) {
            bool shared = !axes_minus(other->operands[i]->axes, spanned).count;
            for (int k = 0; k < use->count; k++)
                shared |= use->operands[k] == other->operands[i];
            if (!shared && axes_size(latent->axes) > axes_size(variable->axes))
                return "it would tie together the positions of another latent";
        }
    }
    return local_obstacle(term, use);
}

static const char *find_obstacle(Plan *plan, const Variable *variable) {
    const char *obstacle = local_declined(plan, variable);
    for (long t = 0; t < plan->terms.count && !obstacle; t++)
        obstacle = term_obstacle(plan, &plan->terms.items[t], variable);
    return obstacle;
}

static void enumerate(Plan *plan, const Variable *variable, Axis *level) {
    Graph *graph = plan->graph;
    graph->here = variable->location;
    Axes plates = local_plates(plan, variable);
    Terms terms = local_take(plan, variable);
    Node *table = ir_const(graph, 0);
    for (long t = 0; t < terms.count; t++) {
        const Term *term = &terms.items[t];
        table = ir_add(graph, table,
                       local_table(plan, term, local_uses(plan, term, variable).items, AXES(level), plates));
    }
    Term sum = {.plates = plates, .mask = ir_const(graph, 1), .location = variable->location};
    sum.log = ir_logsumexp(graph, steer_table(plan, variable, plates, level, local_mark(plan, table), false),
                           AXES(level));
    PUSH(plan->context, plan->terms, sum);
    local_record(plan, variable, plates, level, local_softmax(plan, local_parted(plan, table, level), level));
    order_levels(plan, variable);
    plan_decide(plan, variable, true, "summed out");
}

bool rule_enumerate(Plan *plan) {
    for (long i = plan->pending.count - 1; i >= 0; i--) {
        const Variable *variable = plan->pending.items[i];
        Axis *level = variable->role == ROLE_LATENT ? local_levels(plan, variable) : NULL;
        const char *obstacle = level ? find_obstacle(plan, variable) : NULL;
        if (obstacle)
            plan_refuse(plan, variable, RULE, obstacle);
        if (level && !obstacle) {
            enumerate(plan, variable, level);
            return true;
        }
    }
    return false;
}

/* The factor through which a term reads both a discrete latent and a normal one; or NULL. */
static Node *shared_factor(Plan *plan, const Term *term, Axis **groups) {
    Node *log = term->log; /* the discrete one may enter through the other's prior mean */
    for (long i = plan->pending.count - 1; i >= 0; i--)
        if (!plan->pending.items[i]->process &&
            plan_normal_prior(plan, plan->pending.items[i], &(NormalPrior){0}))
            log = definition_apply(plan->graph, log, plan_departure(plan, plan->pending.items[i], NULL));
    Nodes uses = variable_uses(plan->graph, log);
    for (long d = 0; d < uses.count; d++) {
        const Variable *discrete = node_variable(uses.items[d]);
        Node *index = discrete->axes.count == 1 ? uses.items[d]->operands[0] : NULL;
        if (!index || index->op != OP_ARRAY || index->axes.count != 1 ||
            !axes_has(term->plates, index->axes.at[0]) || variables_find(plan->pending, discrete) < 0 ||
            !local_levels(plan, discrete))
            continue;
        for (long u = 0; u < uses.count; u++) {
            const Variable *other = node_variable(uses.items[u]);
            NormalPrior prior;
            for (int i = 0; i < other->axes.count; i++)
                if (uses.items[u]->operands[i] == index && variables_find(plan->pending, other) >= 0 &&
                    plan_normal_prior(plan, other, &prior)) {
                    *groups = axis_clone(plan->graph, discrete->axes.at[0]);
                    return index;
                }
        }
    }
    return NULL;
}

/* Rows in long form get a plate for their groups, so that each group's normal latents are integrated out on
 * their own, and its discrete latent can then be summed out. */
bool rule_group_rows(Plan *plan) {
    for (long t = 0; t < plan->terms.count; t++) {
        Term *term = &plan->terms.items[t];
        Axis *groups;
        Node *factor = term->noise ? NULL : shared_factor(plan, term, &groups);
        if (factor && plan_regroup(plan, term, factor, groups))
            return true;
    }
    return false;
}
