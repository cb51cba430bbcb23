/* Responsibilities of a latent whose posterior is a Markov chain, independent of the Gaussians that it picks
 * among. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/drive/sweep.h"
#include "compiler/plan/eliminate/discrete/hmm.h"
#include "compiler/plan/eliminate/discrete/local.h"
#include "compiler/plan/factor/categorical/shares.h"
#include "compiler/plan/saved.h"

/* Against the best level's. Any lower would only lengthen the steps that are extrapolated. */
static const double LEAST_POTENTIAL = -50;

/* Every other start keeps the params of its seed but not its levels, so that effects which are added to them
 * begin at their groups' means. */
static void forget_potentials(Plan *plan, void *state, uint64_t seed, long problem, int start,
                              double *point) {
    (void)seed, (void)problem;
    const Block *block = coordinates_block(plan->coordinates, state);
    for (long i = 0; start % 2 && i < block->size; i++)
        point[block->first + i] = 0;
}

typedef struct {
    Responsibilities potentials;
    Node *shares;
} Stretches;

/* A random effect can take up the difference between two levels, and so hold its whole group in the wrong
 * one. */
static bool relabel_run(Plan *plan, void *state, Move *move, double *point) {
    const Stretches *stretches = state;
    const Responsibilities *potentials = &stretches->potentials;
    if (!plan->sweeps->sweeper || (!move->spare && move->number))
        return false;
    double *mixed = COPY(plan->context, double, point, plan->coordinates->size);
    coordinates_mix(plan->coordinates, 0, mixed, 1);
    Node *best = local_best(plan->graph, plan_expand(plan, stretches->shares), potentials->level);
    best = coordinates_bind(plan, best, mixed, NULL);
    context_release(plan->context, mixed);
    Axes positions = axes_minus(potentials->block->own, AXES(potentials->level));
    return move->speculative =
               !best->uses && grouping_relabel(grouping_of(potentials, point),
                                               evaluate_array(plan->graph, best, positions), move->number);
}

/* 1 at a latent's positions where a likelihood over the same dimensions has a cell, or everywhere if none is
 * over them. */
static Node *observed_positions(Plan *plan, const Variable *variable) {
    Graph *graph = plan->graph;
    Node *observed = NULL;
    for (const Term *term = plan->original.items; term < plan->original.items + plan->original.count;
         term++) {
        Axes along = {0};
        for (int i = 0; i < variable->axes.count && term->factor; i++)
            for (int j = 0; j < term->plates.count && along.count == i; j++)
                if (term->plates.at[j]->dim == variable->axes.at[i]->dim &&
                    term->plates.at[j]->extent == variable->axes.at[i]->extent)
                    along.at[along.count++] = term->plates.at[j];
        if (along.count < variable->axes.count)
            continue;
        Node *own = ir_reduce(graph, OP_MAXIMUM, term->mask, axes_minus(term->mask->axes, along));
        own = ir_rename(graph, own, along, variable->axes);
        observed = observed ? ir_or(graph, observed, own) : own;
    }
    return observed ? evaluate_node(graph, observed) : ir_const(graph, 1);
}

/* Where nothing is observed, a Gaussian chain and its switches agree on one path and grow sure of it. So
 * answers take the switches there from their prior, and the Gaussians given each path that is drawn. This
 * puts such records in place of those that were made since `before`, if no other latent is left. */
static bool condition_on_paths(Plan *plan, Plan *before, const Variable *variable) {
    Context *context = plan->context;
    before->records.items =
        COPY(context, Record, before->records.items, before->records.capacity = before->records.count);
    before->definitions.items = COPY(context, Definition, before->definitions.items,
                                     before->definitions.capacity = before->definitions.count);
    before->noisy.items =
        COPY(context, Term, before->noisy.items, before->noisy.capacity = before->noisy.count);
    if (plan->pending.count || !rule_gaussian(before) || before->pending.count != 1 ||
        before->pending.items[0] != variable)
        return false;
    plan->records = before->records;
    plan->definitions = before->definitions;
    plan->noisy = before->noisy;
    return true;
}

/* The posterior is the chain's own prior times a potential for each position and level, which is to be the
 * total's slope in that share. The sum over paths, less the potentials' mean, is then the prior's part of the
 * bound. */
void take_chain(Plan *plan, Variable *variable, Axis *level, Picking how) {
    Graph *graph = plan->graph;
    Plan before = plan_snapshot(plan);
    graph->here = variable->location;
    Terms taken = local_take(plan, variable), picking = {0};
    for (long t = 0; t < taken.count; t++)
        if (involves_others(plan, &taken.items[t], variable))
            PUSH(plan->context, picking, taken.items[t]);
        else
            PUSH(plan->context, plan->terms, taken.items[t]);
    Axes axes = axes_union(graph, variable->axes, AXES(level));
    Variable *potential = plan_new_latent(plan, variable, axes), *probe = sweep_probe(plan, axes);
    Node *zero = ir_const(graph, 0), *saved = plan_saved(plan, variable, "prob", axes), *start = NULL;
    if (saved)
        start = ir_where(graph, ir_binary(graph, OP_EQUAL, saved, saved),
                         ir_log(graph, ir_shift(graph, UNCHOSEN, saved)));
    coordinates_add(plan, potential, (Transform){SUPPORT_REAL, axes, zero, ir_const(graph, 1), NULL}, start);
    Node *own = variable_node(graph, potential), *slope = sweep_gradient(plan, probe);
    Term field = plan_own_term(plan, variable, ir_at1(graph, own, level, variable_node(graph, variable)));
    PUSH(plan->context, plan->terms, field);
    Node *observed = how.switches ? observed_positions(plan, variable) : ir_const(graph, 1);
    slope = ir_sub(graph, slope, ir_reduce(graph, OP_MAXIMUM, slope, AXES(level)));
    slope = plan->goal == GOAL_PREDICT ? ir_where(graph, observed, slope) : slope;
    sweep_update(plan, (Update){potential, ir_binary(graph, OP_MAX, slope, ir_const(graph, LEAST_POTENTIAL)),
                                .stage = 0});

    Chain chain = {.variable = variable, .plates = local_plates(plan, variable), .slot = how.slot};
    Node *shares = ir_rename(graph, chain_sum(plan, &chain, level), chain.plates, variable->axes);
    if (!how.switches && !plan->problem && plan->goal == GOAL_FIT) {
        Stretches runs = {{coordinates_block(plan->coordinates, potential), level, NULL, NULL}, shares};
        PUSH(plan->context, plan->movers,
             (Mover){relabel_run, COPY(plan->context, Stretches, &runs, 1), true});
    }
    Term mean =
        plan_own_term(plan, variable, ir_neg(graph, ir_sum(graph, ir_mul(graph, shares, own), AXES(level))));
    PUSH(plan->context, plan->terms, mean);
    shares = ir_add(graph, ir_shift(graph, UNCHOSEN, shares), variable_node(graph, probe));
    for (long t = 0; t < picking.count; t++) {
        Term term = expected_term(plan, picking.items[t], variable, shares, level);
        PUSH(plan->context, plan->terms, term);
    }
    order_levels(plan, variable);
    sweep_hook(plan, (SweepHooks){.start = forget_potentials, .state = potential});
    plan_sweeps(plan)->starts = saved ? STARTS : 2 * STARTS;
    plan_decide(plan, variable, false, "by responsibilities along its chain");
    plan->kind = plan->kind == OBJECTIVE_CUSTOM ? plan->kind : OBJECTIVE_ELBO;
    local_record_beside(plan, variable, chain.plates, level, trellis_marginals(graph, &chain.trellis),
                        rule_gaussian);
    plan->records.count--;
    if (!ir_is(observed, 1) && condition_on_paths(plan, &before, variable))
        chain.trellis.emission = definition_apply(graph, chain.trellis.emission,
                                                  (Definition){potential, ir_where(graph, observed, own)});
    chain_record(plan, &chain);
}
