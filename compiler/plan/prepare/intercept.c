#include "compiler/plan/prepare/intercept.h"

#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/addends.h"
#include "compiler/plan/factor/sites/sites.h"
#include "compiler/plan/saved.h"

static const double OFF_CENTRE = 0.5; /* in the sds of a predictor */

static bool is_factorised(Plan *plan, const Variable *variable) {
    NormalPrior prior;
    if (variable->role != ROLE_LATENT || !variable->law || variable->type.support != SUPPORT_REAL)
        return false;
    if (!plan_normal_prior(plan, variable, &prior))
        return law_entry(variable->law, "slab") || axes_size(variable->axes) > MOST_SCALES;
    Nodes uses = variable_uses(plan->graph, prior.spread);
    long scales = 0;
    for (long u = 0; u < uses.count; u++)
        scales += uses.items[u]->uses & USES_LATENT ? axes_size(node_variable(uses.items[u])->axes) : 0;
    return scales > MOST_SCALES;
}

/* The axes along which a use runs over the whole of its variable, in its order; `count` is -1 if it does not.
 */
static Axes whole_axes(const Node *use) {
    Axes axes = {0};
    for (int i = 0; i < use->count; i++) {
        const Node *index = use->operands[i];
        if (index->op != OP_IOTA || index->made.at[0]->extent != node_variable(use)->axes.at[i]->extent ||
            axes_has(axes, index->made.at[0]))
            return (Axes){.count = -1};
        axes.at[axes.count++] = index->made.at[0];
    }
    return axes;
}

/* Whether a param is real, has no prior, and is read in the terms only as an addend of this one sum. */
static bool is_intercept(Plan *plan, const Term *term, Node *sum, const Addend *addend) {
    Graph *graph = plan->graph;
    Variable *variable = (Variable *)node_variable(addend->node);
    if (!variable || variable->role != ROLE_PARAM || variable->law || variable->weight ||
        variable->type.support != SUPPORT_REAL || whole_axes(addend->node).count < 0 ||
        (plan->goal == GOAL_FIT && variable->held))
        return false;
    Members members = members_of(graph, (Variables){&variable, 1, 1});
    Node *stand_in = variable_node(graph, plan_new_latent(plan, variable, NO_AXES));
    bool apart = members_involve(&members, ir_replace(graph, sum, 1, &addend->node, &stand_in));
    for (const Term *other = plan->terms.items; other < plan->terms.items + plan->terms.count; other++)
        apart |= members_involve(&members, other == term ? ir_replace(graph, term->log, 1, &sum, &stand_in)
                                                         : other->log);
    return !apart;
}

/* Each predictor's mean, over the slopes' axes, where it is off centre; or NULL if none is. */
static Node *centres_of(Plan *plan, const Term *term, const Addend *slopes) {
    Graph *graph = plan->graph;
    const Variable *variable = node_variable(slopes->coefficient);
    if (plan->goal != GOAL_FIT)
        return plan_saved(plan, variable, "centre", variable->axes);
    Axes own = whole_axes(slopes->coefficient);
    Axes rows = axes_minus(axes_union(graph, slopes->predictor->axes, term->mask->axes), own);
    Node *mask = term->mask, *count = ir_sum(graph, mask, rows);
    Node *mean = ir_div(graph, ir_sum(graph, ir_where(graph, mask, slopes->predictor), rows), count);
    Node *squares =
        ir_sum(graph, ir_where(graph, mask, ir_square(graph, ir_sub(graph, slopes->predictor, mean))), rows);
    Node *far = ir_binary(graph, OP_LESS, ir_scale(graph, OFF_CENTRE * OFF_CENTRE, squares),
                          ir_mul(graph, count, ir_square(graph, mean)));
    Node *centres = evaluate_node(graph, ir_relabel(graph, ir_where(graph, far, mean), own, variable->axes));
    return ir_is(centres, 0) ? NULL : centres;
}

static void replace_in(Graph *graph, Term *term, Node *from, Node *to) {
    Node **nodes[] = {&term->log, &term->mean};
    for (int i = 0; i < COUNT_OF(nodes); i++)
        *nodes[i] = *nodes[i] ? ir_replace(graph, *nodes[i], 1, &from, &to) : NULL;
}

/* A new param, which starts where the old one would with the slopes at their starts. */
static Node *centred_param(Plan *plan, const Variable *old, Node *start_shift) {
    Graph *graph = plan->graph;
    Variable *centred = COPY(plan->context, Variable, old, 1);
    Node *start = old->initial ? ir_array(graph, old->axes, old->initial) : old->start;
    centred->initial = NULL;
    centred->start = start ? ir_add(graph, start, start_shift) : NULL;
    plan->free.items[variables_find(plan->free, old)] = centred;
    return variable_node(graph, centred);
}

static bool centre_slopes(Plan *plan, Term *term, const Addend *intercept, Addends addends) {
    Graph *graph = plan->graph;
    const Variable *old = node_variable(intercept->node);
    Axes places = whole_axes(intercept->node);
    Node *shifts[] = {ir_const(graph, 0), ir_const(graph, 0)}; /* at the slopes, and at their known values */
    for (const Addend *slopes = addends.items; slopes < addends.items + addends.count; slopes++) {
        const Variable *variable = node_variable(slopes->coefficient);
        Axes own = variable && is_factorised(plan, variable) ? whole_axes(slopes->coefficient) : NO_AXES;
        bool beside = own.count > 0 && !axes_minus(axes_minus(own, slopes->summed), places).count &&
                      !axes_minus(slopes->summed, own).count;
        Node *centres = beside && slopes->predictor->axes.count ? centres_of(plan, term, slopes) : NULL;
        Node *known = !centres                 ? NULL
                      : plan->goal != GOAL_FIT ? plan_saved(plan, variable, NULL, variable->axes)
                      : variable->initial      ? ir_array(graph, variable->axes, variable->initial)
                                               : ir_const(graph, 0);
        if (!known)
            continue;
        plan_save(plan, variable, "centre", centres, variable->axes);
        centres = ir_relabel(graph, centres, variable->axes, own);
        Node *predictor = evaluate_node(graph, ir_sub(graph, slopes->predictor, centres));
        replace_in(graph, term, slopes->node,
                   ir_sum(graph, ir_mul(graph, slopes->coefficient, predictor), slopes->summed));
        Node *values[] = {slopes->coefficient, ir_relabel(graph, known, variable->axes, own)};
        for (int i = 0; i < COUNT_OF(values); i++) {
            Node *shift = ir_sum(graph, ir_mul(graph, centres, values[i]), slopes->summed);
            shift = ir_rename(graph, ir_scale(graph, slopes->weight / intercept->weight, shift), places,
                              old->axes);
            shifts[i] = ir_add(graph, shifts[i], shift);
        }
    }
    if (!shifts[0]->uses)
        return false;
    Node *centred =
        old->held ? ir_add(graph, variable_node(graph, old), shifts[1]) : centred_param(plan, old, shifts[1]);
    replace_in(graph, term, intercept->node, ir_rename(graph, centred, old->axes, places));
    PUSH(plan->context, plan->definitions, (Definition){old, ir_sub(graph, centred, shifts[0])});
    return true;
}

static void centre_term(Plan *plan, Term *term) {
    Nodes nodes = ir_postorder(plan->graph, 1, &term->log);
    for (long n = nodes.count - 1; n >= 0; n--) {
        Node *sum = nodes.items[n];
        Addends addends = {0};
        if (sum->uses == (USES_PARAM | USES_LATENT) && (sum->op == OP_ADD || sum->op == OP_SUB))
            addends_of(plan->graph, sum, 1, &addends);
        for (const Addend *addend = addends.items; addend < addends.items + addends.count; addend++)
            if (is_intercept(plan, term, sum, addend) && centre_slopes(plan, term, addend, addends))
                return;
    }
}

void free_intercepts(Plan *plan) {
    bool any = false;
    for (long i = 0; i < plan->pending.count; i++)
        any |= is_factorised(plan, plan->pending.items[i]);
    for (Term *term = plan->terms.items; any && term < plan->terms.items + plan->terms.count; term++)
        if (term->factor)
            centre_term(plan, term);
}
