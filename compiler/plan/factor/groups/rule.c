/* The rule for groups (groups.h). It applies only where it accounts for every latent that is left. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/eliminate/discrete/local.h"
#include "compiler/plan/factor/groups/groups.h"
#include "compiler/plan/factor/sites/predictor.h"
#include "compiler/plan/factor/sites/sites.h"
#include "compiler/plan/recipe.h"
#include "compiler/plan/rest/latent.h"
#include "compiler/plan/start/latents.h"

#include <math.h>

static const char RULE[] = "adaptive quadrature";

const Effect *groups_effect(const Groups *groups, const Variable *variable) {
    long place = variables_find(groups->variables, variable);
    return place < 0 ? NULL : &groups->effects.items[place];
}

Node *groups_group_of(Graph *graph, const Groups *groups, const Node *use) {
    const Effect *effect = groups_effect(groups, node_variable(use));
    Node *indices[MAX_AXES];
    for (int i = 0; i < effect->outer.count; i++)
        indices[i] = use->operands[axes_find(effect->variable->axes, effect->outer.at[i])];
    return ir_at(graph, variable_node(graph, groups->picker), groups->plates, indices);
}

static bool is_continuous(const Variable *variable) {
    Support support = variable->type.support;
    return variable->role == ROLE_LATENT && variable->law && !has_spike(variable) &&
           (support == SUPPORT_REAL || support == SUPPORT_POSITIVE || support == SUPPORT_INTERVAL);
}

/* Whether a rule that comes later integrates them all exactly. */
static bool are_gaussian(Plan *plan) {
    Members members = members_of(plan->graph, plan->pending);
    bool gaussian = true;
    for (long i = 0; i < plan->pending.count; i++)
        gaussian &= plan_normal_prior(plan, plan->pending.items[i], &(NormalPrior){0});
    for (const Term *term = plan->terms.items; gaussian && term < plan->terms.items + plan->terms.count;
         term++)
        gaussian = term_is_gaussian(&members, term);
    return gaussian;
}

/* Whether the latents could be a few for each group, whatever the terms. Other plans are no refusal's
 * business.
 */
static bool is_candidate(Plan *plan) {
    bool candidate = plan->pending.count && !plan->sites && !plan->sampling && !plan->bases.count &&
                     plan->tangents != TANGENTS_USED;
    for (long i = 0; i < plan->pending.count; i++)
        candidate &= is_continuous(plan->pending.items[i]);
    for (long i = 0; i < plan->free.count; i++)
        candidate &= plan->free.items[i]->role == ROLE_PARAM;
    if (!candidate || are_gaussian(plan))
        return false;
    if (plan->goal != GOAL_FIT && plan->model->earlier_count)
        return recipe_asks(plan, plan->pending.items[0], NUMBER_OF_rule_groups);
    double scales = sites_count_scales(plan);
    return !(scales > 0 && scales <= MOST_ON_LATTICE); /* whose lattice looks for several modes */
}

static const char *plan_obstacle(Plan *plan) {
    if (plan->problem)
        return "the model is split into problems";
    for (long i = 0; i < plan->model->variables.count; i++)
        if (plan->model->variables.items[i]->weight)
            return "the model has a net, which is trained on batches";
    for (long i = 0; i < plan->model->factors.count; i++)
        if (plan->model->factors.items[i]->kind == FACTOR_CONTRAST)
            return "the model has a contrast, which is trained on batches";
    Members members = members_of(plan->graph, plan->pending);
    for (Variable **each = plan->pending.items; each < plan->pending.items + plan->pending.count; each++) {
        const Variable *variable = *each;
        if (variable->guide || (variable->infer.method && !variable_asks_for(variable, "quadrature")))
            return "the model asks for another method";
        if (variable->type.support == SUPPORT_INTERVAL &&
            members_involve(&members, ir_sub(plan->graph, variable->type.high, variable->type.low)))
            return "the ends of an interval are latent";
    }
    return NULL;
}

/* Finds the plates among a latent's axes. False if one is not there, or more than one other is. */
static bool add_effect(Plan *plan, Groups *groups, Variable *variable) {
    Effect effect = {variable, .first = groups->size};
    Axes left = variable->axes;
    for (int p = 0; p < groups->plates.count; p++) {
        const Axis *plate = groups->plates.at[p];
        int i = 0;
        while (i < left.count && (left.at[i]->dim != plate->dim || left.at[i]->extent != plate->extent))
            i++;
        if (i == left.count)
            return false;
        effect.outer.at[effect.outer.count++] = left.at[i];
        left = axes_minus(left, AXES(left.at[i]));
    }
    effect.inner = left.count ? left.at[0] : NULL;
    groups->size += (int)MIN(axes_size(left), MOST_EFFECTS + 1);
    PUSH(plan->context, groups->effects, effect);
    return left.count <= 1;
}

static bool has_inequality(Members *members, Node *condition) {
    Nodes all = ir_postorder(members->graph, 1, &condition);
    for (long n = 0; n < all.count; n++)
        if ((all.items[n]->op == OP_LESS || all.items[n]->op == OP_LESS_EQUAL) &&
            members_involve(members, all.items[n]))
            return true;
    return false;
}

/* Whether the term has no value, or no density, beyond some value of an effect. No rule is accurate there. */
static bool has_edge(Plan *plan, Members *members, const Term *term) {
    Nodes all = ir_postorder(plan->graph, 1, &term->log);
    for (long n = 0; n < all.count; n++) {
        Node *const *operands = all.items[n]->operands;
        if (all.items[n]->op == OP_SELECT &&
            (ir_is(operands[1], -INFINITY) || ir_is(operands[2], -INFINITY)) &&
            has_inequality(members, operands[0]))
            return true;
    }
    for (long i = 0; i < members->variables.count; i++)
        if (members->variables.items[i]->type.support == SUPPORT_REAL &&
            !ir_is(predictor_nearness(plan->graph, term->log, members->variables.items[i]), 0))
            return true;
    return false;
}

/* Adds a term to the groups' or to the rest. Returns why it cannot be either, or NULL. */
static const char *add_term(Plan *plan, Groups *groups, Term term) {
    Graph *graph = plan->graph;
    term.log = local_unmarked(plan, term.log);
    for (long i = 0; i < groups->variables.count; i++)
        term.log = local_direct(graph, term.log, groups->variables.items[i]);
    Nodes uses = variable_uses(graph, term.log);
    Node *group = NULL;
    for (long u = 0; u < uses.count; u++) {
        if (!groups_effect(groups, node_variable(uses.items[u])))
            continue;
        Node *own = groups_group_of(graph, groups, uses.items[u]);
        if (group && own != group)
            return "one term reads several groups";
        group = own;
    }
    if (!group) {
        groups->rest = ir_add(graph, groups->rest, term_total(graph, &term, NO_AXES));
        return NULL;
    }
    Members members = members_of(graph, groups->variables);
    PUSH(plan->context, groups->terms, (GroupTerm){term, .group = group});
    groups->cells += (double)axes_size(term.plates);
    return local_obstacle(&term, group)                 ? local_obstacle(&term, group)
           : term.covariance && !ir_is(term.present, 1) ? "a multivariate normal that reads it has gaps"
           : has_edge(plan, &members, &term)            ? "a term has no density beyond some value of it"
                                                        : NULL;
}

/* Takes the groups to lie along some axes of the first latent. Returns why they cannot, or NULL. */
static const char *find_groups(Plan *plan, Axes along, Groups *groups) {
    Graph *graph = plan->graph;
    *groups = (Groups){.variables = plan->pending,
                       .plates = axes_canonical(axes_clone(graph, along)),
                       .rest = ir_const(graph, 0)};
    for (long i = 0; i < plan->pending.count; i++)
        if (!add_effect(plan, groups, plan->pending.items[i]))
            return "the latents are not all over one set of groups";
    if (groups->size > MOST_EFFECTS)
        return context_format(plan->context, "a group has more than %d values", MOST_EFFECTS);
    groups->picker = plan_new_latent(plan, plan->pending.items[0], groups->plates);
    const char *obstacle = NULL;
    for (long t = 0; t < plan->terms.count && !obstacle; t++)
        obstacle = add_term(plan, groups, plan->terms.items[t]);
    return obstacle;
}

/* The smallest groups that will do: single values, or else all those along the shortest axis that can. */
static const char *choose_groups(Plan *plan, Groups *groups) {
    Axes axes = axes_canonical(plan->pending.items[0]->axes);
    if (!axes.count)
        return "the latents are not all over one set of groups";
    const char *obstacle = find_groups(plan, axes, groups);
    for (int i = 0; obstacle && axes.count > 1 && i < axes.count; i++) {
        const char *own = find_groups(plan, axes_minus(axes, AXES(axes.at[i])), groups);
        obstacle = own && i ? obstacle : own;
    }
    return obstacle;
}

/* Each group's nodes start on its prior, with the params and any other effects at their own starts. */
static double *place_on_priors(Plan *plan, const Groups *groups) {
    Graph *graph = plan->graph;
    long count = axes_size(groups->plates);
    double *placements = NEW(plan->context, double, count *placement_numbers(groups->size));
    for (const Effect *effect = groups->effects.items; effect < groups->effects.items + groups->effects.count;
         effect++) {
        const Variable *variable = effect->variable;
        Transform transform = transform_of_type(graph, variable->type, variable->axes);
        Node *centre, *width, *one = ir_const(graph, 1);
        law_centre(plan, variable, variable->law, &centre, &width);
        centre = finite_or(graph, transform_coordinates(graph, &transform, centre), ir_const(graph, 0));
        width = variable->type.support == SUPPORT_REAL ? finite_or(graph, width, one) : one;
        Axes layout = axes_union(graph, effect->inner ? AXES(effect->inner) : NO_AXES, effect->outer);
        const double *centres = evaluate_array(graph, value_at_start(plan, centre), layout);
        const double *widths = evaluate_array(graph, value_at_start(plan, width), layout);
        for (long i = 0; i < axes_size(layout); i++) {
            int c = effect->first + (int)(i / count);
            placements[c * count + i % count] = centres[i];
            placements[placement_root_row(groups->size, c, c) * count + i % count] = widths[i];
        }
    }
    return placements;
}

bool rule_groups(Plan *plan) {
    if (!is_candidate(plan))
        return false;
    Graph *graph = plan->graph;
    Groups *groups = NEW(plan->context, Groups, 1);
    graph->here = plan->pending.items[0]->location;
    const char *obstacle = plan_obstacle(plan);
    obstacle = obstacle ? obstacle : choose_groups(plan, groups);
    for (long i = 0; obstacle && i < plan->pending.count; i++)
        if (plan->pending.items[i]->axes.count)
            plan_refuse(plan, plan->pending.items[i], RULE, obstacle);
    if (obstacle)
        return false;
    groups_share_nodes(plan, groups);
    groups->start = groups->centre ? NULL : place_on_priors(plan, groups);

    /* The driver has its own passes, so the plan's terms serve only to find the cause of a fault. */
    bool shared = groups->centre != NULL;
    NodeRule rule = nodes_rule(graph, groups->size, shared, nodes_at_rung(groups->size, shared, 0));
    Layout layout = groups_layout(graph, groups, &rule, groups->start);
    Node *evidence =
        ir_logsumexp(graph, groups_weighted_table(plan, groups, &rule, &layout), AXES(layout.axis));
    Term total = {.log = ir_add(graph, groups->rest, ir_sum(graph, evidence, groups->plates)),
                  .mask = ir_const(graph, 1),
                  .location = groups->picker->location};
    plan->terms = (Terms){COPY(plan->context, Term, &total, 1), 1, 1};
    for (long i = 0; i < groups->variables.count; i++)
        plan_decide(plan, groups->variables.items[i], false,
                    shared ? "by quadrature on shared nodes" : "by adaptive quadrature");
    plan->groups = groups;
    return true;
}
