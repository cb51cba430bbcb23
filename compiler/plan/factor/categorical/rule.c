/* The rule for a discrete latent that picks among Gaussian latents, so that neither can be removed exactly.
 * Each position gets responsibilities r, and each term is replaced by its expectation under them. The terms
 * are then quadratic in the Gaussian latents, which the Gaussian rule integrates out: a collapsed bound.
 * It also takes a latent whose positions meet in pairs, as in a network, where the updates are damped.
 *
 * With the Gaussians' posterior held, the bound is highest at r = softmax(log r + its gradient in r).
 *
 * A discrete param that cannot be maximised out is treated alike, with no entropy. The total is then convex
 * in r, so moving all of r to the level with the largest gradient raises it, and there it is the objective
 * itself. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/drive/sweep.h"
#include "compiler/plan/eliminate/discrete/closed.h"
#include "compiler/plan/eliminate/discrete/hmm.h"
#include "compiler/plan/eliminate/discrete/local.h"
#include "compiler/plan/factor/categorical/shares.h"
#include "compiler/plan/saved.h"
#include "compiler/plan/start/seed.h"

/* The same in a seed that only its gradient will move. */
static const double UNSEEDED = 0.01;

bool involves_others(Plan *plan, const Term *term, const Variable *variable) {
    bool others = false;
    for (long i = 0; i < plan->pending.count; i++)
        others |= plan->pending.items[i] != variable &&
                  node_involves(plan->graph, term->log, plan->pending.items[i]);
    return others;
}

static bool is_gaussian_chain(Plan *plan, const Variable *variable) {
    NormalPrior prior;
    return plan_normal_prior(plan, variable, &prior) &&
           (variable->coupled || node_involves(plan->graph, prior.mean, variable));
}

/* `picks` is false if the rule does not apply. */
static Picking picking_of(Plan *plan, const Variable *variable) {
    Variables gaussians = {0};
    NormalPrior prior;
    for (long i = 0; i < plan->pending.count; i++)
        if (!plan->pending.items[i]->guide && plan_normal_prior(plan, plan->pending.items[i], &prior))
            PUSH(plan->context, gaussians, plan->pending.items[i]);
    Members members = members_of(plan->graph, gaussians);
    Picking picking = {.slot = -1};
    for (long t = 0; t < plan->terms.count; t++) {
        const Term *term = &plan->terms.items[t];
        Nodes uses = local_uses(plan, term, variable);
        Quadratic quadratic;
        if (!uses.count || (uses.count == 2 && !involves_others(plan, term, variable) &&
                            !local_obstacle(term, uses.items[0]) && !local_obstacle(term, uses.items[1]) &&
                            chain_neighbours(plan->graph, uses.items, &picking.slot)))
            continue;
        bool of_gaussian = variables_find(gaussians, term->prior_of) >= 0;
        if (uses.count > 1 || local_obstacle(term, uses.items[0]) ||
            (of_gaussian && !is_gaussian_chain(plan, term->prior_of)) ||
            !quadratic_of(&members, term->log, &quadratic))
            return (Picking){0};
        picking.picks |= quadratic.products.count > 0;
        picking.switches |= of_gaussian;
    }
    return variable->infer.method || local_declined(plan, variable) || (picking.switches && picking.slot < 0)
               ? (Picking){0}
               : picking;
}

static bool picks_gaussians(Plan *plan, const Variable *variable) { return picking_of(plan, variable).picks; }
/* Independent switches are better sampled, with the chain eliminated for each draw. */
static bool switches_chain(Plan *plan, const Variable *variable) {
    return picking_of(plan, variable).switches;
}

/* Whether some term reads two of the latent's positions, none reads more, and only discrete latents are left.
 */
static bool reads_pairs(Plan *plan, const Variable *variable) {
    long most = 0;
    for (long t = 0; t < plan->terms.count; t++) {
        Nodes uses = local_uses(plan, &plan->terms.items[t], variable);
        for (long u = 0; u < uses.count; u++)
            if (local_obstacle(&plan->terms.items[t], uses.items[u]))
                return false;
        most = MAX(most, uses.count);
    }
    for (long i = 0; i < plan->pending.count; i++)
        if (!local_levels(plan, plan->pending.items[i]))
            return false;
    return most == 2 && !variable->infer.method && !local_declined(plan, variable);
}

Term expected_term(Plan *plan, Term term, const Variable *variable, Node *shares, Axis *like) {
    Graph *graph = plan->graph;
    Nodes uses = local_uses(plan, &term, variable);
    Node *chosen[2], *weight = ir_const(graph, 1), *indices[MAX_AXES];
    for (long u = 0; u < uses.count; u++) {
        Axis *level = axis_clone(graph, like);
        Node *same = ir_const(graph, u > 0); /* two reads of one position have one level */
        for (int i = 0; i < variable->axes.count; i++) {
            indices[i] = uses.items[u]->operands[i];
            same = ir_and(graph, same, ir_binary(graph, OP_EQUAL, indices[i], uses.items[0]->operands[i]));
        }
        indices[variable->axes.count] = chosen[u] = ir_iota(graph, level);
        Node *share = ir_gather(graph, shares, axes_union(graph, variable->axes, AXES(like)), indices);
        same = evaluate_node(graph, ir_and(graph, same, term.mask));
        weight = ir_mul(graph, weight,
                        ir_select(graph, same, ir_binary(graph, OP_EQUAL, chosen[u], chosen[0]), share));
        term.plates = axes_union(graph, term.plates, AXES(level));
    }
    Node *log = ir_replace(graph, term.log, (int)uses.count, uses.items, chosen);
    return (Term){.plates = term.plates,
                  .log = ir_mul(graph, weight, log),
                  .mask = term.mask,
                  .location = term.location};
}

/* Params that stay outside the Gaussians' terms, such as the weights, may have closed forms. */
static void add_closed_updates(Plan *plan, const Variable *shares) {
    Graph *graph = plan->graph;
    Random random = {0};
    Definitions trial = closed_random_values(plan, &random);
    for (long b = 0; b < plan->coordinates->blocks.count; b++) {
        const Block *block = plan->coordinates->blocks.items[b];
        Members self = members_of(graph, (Variables){(Variable **)&block->variable, 1, 1});
        Node *expected = ir_const(graph, 0);
        bool outside = block->variable != shares && block->transform.support == SUPPORT_SIMPLEX;
        for (long t = 0; t < plan->terms.count && outside; t++)
            if (members_involve(&self, plan->terms.items[t].log))
                expected =
                    ir_add(graph, expected, term_total(graph, &plan->terms.items[t], plan_problems(plan)));
        Members latents = members_of(graph, plan->pending);
        Update update = outside && !members_involve(&latents, expected) && !block_has_update(plan, block)
                            ? closed_maximum(plan, expected, block, trial)
                            : (Update){0};
        if (update.value)
            sweep_update(plan, update);
    }
}

Grouping grouping_of(const Responsibilities *state, double *point) {
    long levels = state->level->extent;
    return (Grouping){point + state->block->first, state->block->size / levels, levels,
                      axes_stride(state->block->own, state->level)};
}

static void seed_start(Plan *plan, void *state, uint64_t seed, long problem, int start, double *point) {
    const Responsibilities *responsibilities = state;
    Grouping grouping = grouping_of(responsibilities, point);
    double *labels = NEW(plan->context, double, grouping.positions);
    seeder_assign(responsibilities->seeder, seed, problem, start, labels);
    grouping_assign(grouping, labels, plan->sweeps->sweeper ? UNCHOSEN : UNSEEDED);
    context_release(plan->context, labels);
    if (responsibilities->hold && plan->sweeps->sweeper)
        sweep_steer(plan, responsibilities->hold, &(double){1}, problem, point);
}

static bool split_or_merge(Plan *plan, void *state, Move *move, double *point) {
    const Responsibilities *responsibilities = state;
    if (!plan->sweeps->sweeper || !grouping_move(plan->context, grouping_of(state, point), move))
        return false;
    if (responsibilities->hold)
        sweep_steer(plan, responsibilities->hold, &(double){1}, move->problem, point);
    return true;
}

/* Such params must be fitted to a seed before it is updated, or it would be lost. */
static bool params_tell_apart(const Plan *plan, const Axis *level) {
    bool found = false;
    for (long v = 0; v < plan->free.count; v++) {
        const Variable *variable = plan->free.items[v];
        for (int i = 0; i < variable->axes.count && variable->role == ROLE_PARAM; i++)
            found |= level->dim && variable->axes.at[i]->dim == level->dim &&
                     variable->type.support == SUPPORT_REAL;
    }
    return found;
}

/* Puts shares of the levels in place of the variable, in every term. They start at `start`, or are seeded. */
static Variable *share_out(Plan *plan, const Variable *variable, Axes plates, Axis *level, Node *start,
                           Variable *hold) {
    Graph *graph = plan->graph;
    graph->here = variable->location;
    Axes axes = axes_union(graph, variable->axes, AXES(level));
    Variable *shares = plan_new_latent(plan, variable, axes);
    Responsibilities *state = NEW(plan->context, Responsibilities, 1);
    *state = (Responsibilities){
        coordinates_add(plan, shares,
                        (Transform){SUPPORT_SIMPLEX, axes, ir_const(graph, 0), ir_const(graph, 1), NULL},
                        start),
        level, seeder_create(plan, variable, plates, level->extent), hold};
    plan_sweeps(plan)->starts = start ? 1 : params_tell_apart(plan, level) ? 0 : STARTS;
    if (!start) {
        sweep_hook(plan, (SweepHooks){.start = seed_start, .state = state});
        PUSH(plan->context, plan->movers, (Mover){split_or_merge, state, false});
    }
    if (plan->goal == GOAL_FIT)
        order_levels(plan, variable);

    Terms terms = local_take(plan, variable);
    for (long t = 0; t < terms.count; t++) {
        Term term = expected_term(plan, terms.items[t], variable, variable_node(graph, shares), level);
        PUSH(plan->context, plan->terms, term);
    }
    return shares;
}

static Node *unless_held(Graph *graph, const Variable *hold, const Variable *shares, Node *updated) {
    return hold ? ir_select(graph, variable_node(graph, hold), variable_node(graph, shares), updated)
                : updated;
}

static void take_expectation(Plan *plan, Variable *variable, Axis *level, bool coupled) {
    Graph *graph = plan->graph;
    Axes plates = local_plates(plan, variable);
    Node *saved = plan_saved(plan, variable, "prob", axes_union(graph, variable->axes, AXES(level)));
    Variable *hold = coupled || params_tell_apart(plan, level) ? sweep_clamp(plan, NO_AXES) : NULL;
    Variable *shares = share_out(plan, variable, plates, level, saved, hold);
    Node *own = variable_node(graph, shares), *one = ir_const(graph, 1);
    Node *placed = ir_rename(graph, own, variable->axes, plates);
    Term entropy = {
        .plates = axes_union(graph, plates, AXES(level)), .mask = one, .location = variable->location};
    entropy.log = ir_neg(graph, ir_mul(graph, placed, ir_log(graph, placed)));
    PUSH(plan->context, plan->terms, entropy);
    plan_decide(plan, variable, false,
                saved ? "by responsibilities" : "by responsibilities, with split and merge moves");
    plan->kind = plan->kind == OBJECTIVE_CUSTOM ? plan->kind : OBJECTIVE_ELBO;

    Node *logits = ir_add(graph, ir_log(graph, own), sweep_gradient(plan, shares));
    Node *updated = local_softmax(plan, logits, level);
    sweep_update(plan, (Update){.variable = shares,
                                .value = unless_held(graph, hold, shares, updated),
                                .stage = 1,
                                .damped = coupled});
    add_closed_updates(plan, shares);
    local_record_beside(plan, variable, plates, level, placed, rule_gaussian);
}

static bool take_first(Plan *plan, bool (*suits)(Plan *, const Variable *)) {
    for (long i = plan->pending.count - 1; i >= 0; i--) {
        Variable *variable = plan->pending.items[i];
        Axis *level = variable->role == ROLE_LATENT ? local_levels(plan, variable) : NULL;
        /* A latent with one value for each problem is summed out exactly. */
        if (level && variable->axes.count > (plan->problem != NULL) && suits(plan, variable)) {
            Picking how = picking_of(plan, variable);
            if (how.picks && how.slot >= 0)
                take_chain(plan, variable, level, how);
            else
                take_expectation(plan, variable, level, suits == reads_pairs);
            return true;
        }
    }
    return false;
}

bool rule_switches(Plan *plan) { return take_first(plan, switches_chain); }

bool rule_responsibilities(Plan *plan) { return take_first(plan, picks_gaussians); }

bool rule_pairs(Plan *plan) { return take_first(plan, reads_pairs); }

/* Even shares where `chosen` is NaN, as at new positions. */
static Node *all_on(Graph *graph, Node *chosen, Axis *level) {
    return ir_shift(graph, UNCHOSEN, ir_binary(graph, OP_EQUAL, chosen, ir_iota(graph, level)));
}

static bool reads_singly(Plan *plan, const Variable *variable) {
    for (long t = 0; t < plan->terms.count; t++) {
        const Term *term = &plan->terms.items[t];
        Nodes uses = local_uses(plan, term, variable);
        if (uses.count && (uses.count > 1 || local_obstacle(term, uses.items[0]) ||
                           (term->prior_of && term->prior_of->role == ROLE_LATENT)))
            return false;
    }
    return !local_declined(plan, variable);
}

bool rule_reassign(Plan *plan) {
    Graph *graph = plan->graph;
    for (long i = 0; i < plan->pending.count; i++) {
        Variable *variable = plan->pending.items[i];
        Axis *level = variable->role == ROLE_PARAM ? local_levels(plan, variable) : NULL;
        if (!level || !reads_singly(plan, variable))
            continue;
        Node *given = seed_given(plan, variable);
        Variable *hold = params_tell_apart(plan, level) ? sweep_clamp(plan, NO_AXES) : NULL;
        Variable *shares = share_out(plan, variable, local_plates(plan, variable), level,
                                     given ? all_on(graph, given, level) : NULL, hold);
        Node *best = local_best(graph, sweep_gradient(plan, shares), level);
        /* Params that cross must move in turn, so each has its own stage. */
        sweep_update(plan, (Update){.variable = shares,
                                    .value = unless_held(graph, hold, shares, all_on(graph, best, level)),
                                    .stage = (int)plan->coordinates->blocks.count});
        plan_sweeps(plan)->plain = true;
        plan_define(plan, variable, local_best(graph, variable_node(graph, shares), level));
        plan_decide(plan, variable, true, "assigned in turn with the other unknowns");
        return true;
    }
    return false;
}
