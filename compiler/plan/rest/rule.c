/* The rule that takes whatever latents are left, by reparameterised variational inference (latent.h). */
#include "compiler/plan/drive/sweep.h"
#include "compiler/plan/eliminate/discrete/local.h"
#include "compiler/plan/posterior/draws.h"
#include "compiler/plan/prepare/summed.h"
#include "compiler/plan/rest/latent.h"
#include "compiler/plan/saved.h"

enum { FEWEST_DRAWS = 32, MOST_DRAWS = 2048, MIXED_COPIES = 3 };
/* For the moments of one quantity: operations, and cells over all draws. */
static const double MOMENT_WORK = 2e8, MOMENT_CELLS = 1e7;

Latent *sampler_add(Sampler *sampler, Variable *variable) {
    Latent *latent = NEW(sampler->graph->context, Latent, 1);
    latent->variable = variable;
    PUSH(sampler->graph->context, sampler->latents, latent);
    return latent;
}

Latent *sampler_find(const Sampler *sampler, const Variable *variable) {
    for (long i = 0; i < sampler->latents.count; i++)
        if (sampler->latents.items[i]->variable == variable)
            return sampler->latents.items[i];
    return NULL;
}

void sampler_add_term(Sampler *sampler, const Variable *variable, Axes plates, Node *log) {
    Plan *plan = sampler->plan;
    int slot = plan_problem_slot(plan, variable);
    if (slot >= 0) {
        log = ir_rename(sampler->graph, log, AXES(variable->axes.at[slot]), AXES(plan->problem));
        plates.at[axes_find(plates, variable->axes.at[slot])] = plan->problem;
    }
    PUSH(plan->context, plan->terms,
         (Term){.plates = plates,
                .log = log,
                .mask = ir_const(sampler->graph, 1),
                .prior_of = variable,
                .location = variable->location});
}

Block *sampler_coordinates(Sampler *sampler, const Variable *owner, const char *part, Transform transform,
                           Node *start) {
    Plan *plan = sampler->plan;
    Variable *variable = plan_new_latent(plan, owner, transform.axes);
    Node *saved = plan_saved(plan, owner, part, transform.axes);
    if (saved)
        start = finite_or(sampler->graph, saved, start ? start : transform.offset);
    plan_save(plan, owner, part, variable_node(sampler->graph, variable), transform.axes);
    return coordinates_add(plan, variable, transform, start);
}

static Node *resolve_use(Graph *graph, Node *node, void *state) {
    Sampler *sampler = state;
    Latent *latent = sampler_find(sampler, node_variable(node));
    if (!latent)
        return node;
    if (latent->function)
        return sampler_resolve(sampler, function_call(sampler, latent, node));
    if (latent->resolving)
        context_fail(graph->context, STATUS_INPUT, latent->variable->location,
                     "a draw of `%s` needs itself, through a guide or the ends of an interval",
                     latent->variable->name);
    if (!latent->resolved) {
        latent->resolving = true;
        latent->resolved = sampler_resolve(sampler, latent->value);
        latent->resolving = false;
    }
    return ir_gather(graph, latent->resolved, latent->variable->axes, node->operands);
}

Node *sampler_resolve(Sampler *sampler, Node *node) {
    return ir_rewrite(sampler->graph, node, USES_LATENT, resolve_use, sampler);
}

static Moments integrate_by_draws(Plan *plan, const Record *record, Moments given, Axes axes) {
    Sampler *sampler = record->state;
    Graph *graph = plan->graph;
    given = (Moments){sampler_resolve(sampler, given.mean), sampler_resolve(sampler, given.variance)};
    double work = noise_work(plan, ir_add(graph, given.mean, given.variance));
    if (work == 0)
        return given;
    long draws = MOST_DRAWS;
    double cells = (double)axes_size(axes);
    for (long i = 0; i < plan->sampling->noises.count;
         i++) { /* noise that is mixed is stored, several times */
        Noise noise = plan->sampling->noises.items[i];
        Members members = members_of(graph, (Variables){&noise.variable, 1, 1});
        if (noise.group > 1 && members_involve(&members, given.mean))
            cells += MIXED_COPIES * (double)axes_size(noise.variable->axes);
    }
    while (draws > FEWEST_DRAWS &&
           ((double)draws * work > MOMENT_WORK || (double)draws * cells > MOMENT_CELLS))
        draws /= 2;
    Axis *draw = noise_axis(plan, draws);
    Node *value = noise_bind(plan, given.mean, draw, DRAWS_SPREAD);
    Node *mean = ir_scale(graph, 1 / (double)draws, ir_sum(graph, value, AXES(draw)));
    Node *spread = ir_add(graph, ir_square(graph, ir_sub(graph, value, mean)),
                          noise_bind(plan, given.variance, draw, DRAWS_SPREAD));
    return (Moments){mean, ir_scale(graph, 1 / (double)draws, ir_sum(graph, spread, AXES(draw)))};
}

static void draw_latents(Plan *plan, const Record *record, Draws *draws) {
    for (long i = 0; i < draws->nodes.count; i++)
        draws->nodes.items[i] = sampler_resolve(record->state, draws->nodes.items[i]);
    for (long i = 0; i < plan->sampling->noises.count; i++) {
        const Variable *noise = plan->sampling->noises.items[i].variable;
        if (draws_involve(draws, noise))
            draws_define(draws, noise, draws_noise(draws, noise->axes, random_normal));
    }
}

static bool accepts_all(Plan *plan) {
    for (long i = 0; i < plan->pending.count; i++) {
        Variable *variable = plan->pending.items[i];
        const char *reason = variable->role == ROLE_PARAM ? "it is a param" : NULL;
        if (variable->infer.method && !variable_asks_for(variable, "meanfield") &&
            !variable_asks_for(variable, "fullrank") &&
            !(variable->process && variable_asks_for(variable, "inducing")))
            reason = context_format(plan->context, "the model asks for `%s`", variable->infer.method);
        if (!reason)
            continue;
        plan_refuse(plan, variable, "sampling", reason);
        plan->pending.items[i] = plan->pending.items[0]; /* the first is the one that the error names */
        plan->pending.items[0] = variable;
        return false;
    }
    return plan->pending.count > 0;
}

static void build_draws(Sampler *sampler) {
    long declared = sampler->latents.count;
    for (long i = 0; i < declared; i++) {
        Latent *latent = sampler->latents.items[i];
        sampler->graph->here = latent->variable->location;
        atom_split(sampler, latent);
    }
    for (long i = 0; i < declared; i++) {
        Latent *latent = sampler->latents.items[i];
        sampler->graph->here = latent->variable->location;
        if (latent->variable->process)
            function_build(sampler, latent);
    }
    families_build(sampler);
    for (long i = 0; i < sampler->latents.count; i++) {
        Latent *latent = sampler->latents.items[i];
        sampler->graph->here = latent->variable->location;
        if (is_discrete(latent->variable))
            categorical_build(sampler, latent);
        if (!latent->variable->process)
            sampler->plan->sampling->values += axes_size(latent->variable->axes);
    }
}

/* A draw also changes the terms of each latent whose own draw uses it, and those are not traced. */
static Node *cost_of(Sampler *sampler, Variable *variable) {
    Members members = members_of(sampler->graph, (Variables){&variable, 1, 1});
    bool passed_on = false;
    for (long i = 0; i < sampler->latents.count; i++) {
        const Latent *other = sampler->latents.items[i];
        const Process *process = other->variable->process;
        passed_on |= members_involve(
            &members, process ? ir_add(sampler->graph, process->mean, process->covariance) : other->value);
    }
    if (!passed_on)
        return categorical_cost(sampler, variable);
    Node *total = ir_const(sampler->graph, 0);
    for (long t = 0; t < sampler->plan->terms.count; t++)
        total = ir_add(sampler->graph, total,
                       term_total(sampler->graph, &sampler->plan->terms.items[t], NO_AXES));
    return total;
}

/* A guide would read the data of rows that are held out, so their latents are left out with them. */
static Node *guided_rows(const Plan *plan, const Term *term) {
    const Dim *dim = dataset_only_mask(plan->model->dataset);
    bool masks =
        dim && term->prior_of && term->prior_of->guide && (plan->goal == GOAL_FIT || plan->goal == GOAL_BASE);
    for (int i = 0; masks && i < term->plates.count; i++)
        if (term->plates.at[i]->dim == dim)
            return ir_not(plan->graph, ir_array(plan->graph, AXES(term->plates.at[i]), dim->held_out));
    return ir_const(plan->graph, 1);
}

static void resolve_terms(Sampler *sampler) {
    Plan *plan = sampler->plan;
    for (long i = 0; i < sampler->latents.count; i++) {
        const Latent *latent = sampler->latents.items[i];
        if (!latent->log_probability)
            continue;
        Choice choice = {latent->variable->axes, sampler_resolve(sampler, latent->log_probability),
                         sampler_resolve(sampler, cost_of(sampler, latent->variable))};
        PUSH(plan->context, plan->sampling->choices, choice);
    }
    for (long t = 0; t < plan->terms.count; t++) {
        Term *term = &plan->terms.items[t];
        *term = (Term){.plates = term->plates,
                       .log = sampler_resolve(sampler, term->log),
                       .mask = ir_and(sampler->graph, term->mask, guided_rows(plan, term)),
                       .factor = term->factor,
                       .prior_of = term->prior_of,
                       .location = term->location};
    }
}

bool rule_sampled(Plan *plan) {
    if (!accepts_all(plan))
        return false;
    Sampler *sampler = NEW(plan->context, Sampler, 1);
    *sampler = (Sampler){.plan = plan, .graph = plan->graph};
    for (long i = 0; i < plan->pending.count; i++) {
        Latent *latent = sampler_add(sampler, plan->pending.items[i]);
        plan->graph->here = latent->variable->location;
        if (!latent->variable->process)
            origin_choose(sampler, latent);
    }
    if (counts_truncate(sampler))
        return true;
    if (plan->sweeps)
        sweep_remove_probes(plan);
    for (long t = 0; t < plan->terms.count; t++) /* a sampled bound has no M-steps */
        plan->terms.items[t].log = without_logs(plan->graph, local_unmarked(plan, plan->terms.items[t].log));
    plan->sampling = NEW(plan->context, Sampling, 1);
    build_draws(sampler);
    resolve_terms(sampler);
    Variables taken = plan->pending;
    for (long i = 0; i < taken.count; i++) {
        const Latent *latent = sampler->latents.items[i];
        const char *family = latent->family;
        if (latent->function) {
            function_assess(sampler, latent);
            family = context_format(plan->context, "%s, %s",
                                    sampler_find(sampler, latent->function->weights)->family, family);
        }
        plan_decide(plan, taken.items[i], false, family);
    }
    plan_record(plan, integrate_by_draws, sampler)->draw = draw_latents;
    if (plan->kind == OBJECTIVE_LOG_LIKELIHOOD || plan->kind == OBJECTIVE_LOG_POSTERIOR)
        plan->kind = OBJECTIVE_ELBO;
    return true;
}
