#include "compiler/simulate/posterior.h"

#include "compiler/ir/scratch.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/factor/sites/sites.h"
#include "compiler/plan/posterior/draws.h"
#include "compiler/plan/prepare/tangent.h"
#include "compiler/simulate/evidence.h"

#include <float.h>
#include <string.h>

enum { MOST_DISTINCT = 100000 }; /* draws from NUTS; any more repeat them */

static long count_sites(const Plan *plan) { return plan->sites ? plan->sites->terms.count : 0; }

/* The laws of the factors and then of the variables, with the value that each is of. */
static const Law *law_at(const Model *model, long place, Node **value) {
    long factors = model->factors.count;
    const Variable *variable = place < factors ? NULL : model->variables.items[place - factors];
    *value = variable ? variable_node(model->graph, variable) : model->factors.items[place]->value;
    return !variable                       ? model->factors.items[place]->law
           : variable->role == ROLE_LATENT ? variable->law
                                           : NULL;
}

/* Asks for the two means at which each tangent touches, and returns the place of each one's law. */
static long *ask_for_tangents(const Plan *plan, Draws *draws) {
    long count = plan->model->factors.count + plan->model->variables.count,
         *places = NEW(plan->context, long, count);
    for (long i = 0; i < count && plan->tangents == TANGENTS_USED; i++) {
        Node *value;
        const Law *law = law_at(plan->model, i, &value);
        Touch touch = law ? tangent_touch(plan->graph, law, value) : (Touch){0};
        if (!touch.inside)
            continue;
        places[draws->means.count / 2] = i;
        PUSH(plan->context, draws->means, touch.inside);
        PUSH(plan->context, draws->means, touch.residual);
    }
    return places;
}

/* Those in the factors and in the priors of arrays. */
static Nodes observed_calls(const Model *model) {
    Nodes calls = {0};
    for (long i = 0; i < model->factors.count + model->variables.count; i++) {
        const Variable *variable =
            i < model->factors.count ? NULL : model->variables.items[i - model->factors.count];
        const Law *law = variable ? variable->law : model->factors.items[i]->law;
        Node *log = law ? law->logpdf : variable ? NULL : model->factors.items[i]->value;
        Nodes uses = log ? variable_uses(model->graph, log) : (Nodes){0};
        for (long u = 0; u < uses.count; u++)
            if (node_variable(uses.items[u])->process)
                PUSH(model->graph->context, calls, uses.items[u]);
    }
    return calls;
}

static Plan *plan_as_fitted(Model *model, const Control *control, long draws) {
    const char *refusal;
    NutsOrder order = {NUTS_WORK_ASKED, MIN(draws, MOST_DISTINCT)};
    Plan *plan =
        plan_was_sampled(model, control) ? plan_for_nuts(model, GOAL_BASE, control, order, &refusal) : NULL;
    return plan ? plan : plan_model(model, GOAL_BASE, control);
}

Posterior *posterior_draw(Sampler *sampler, const Model *model, const Control *control, Nodes quantities) {
    Graph *graph = model->graph;
    Context *context = graph->context;
    long messages = context->messages.count;
    Posterior posterior = {sampler, model,
                           .tangents = NEW(context, Law *, model->factors.count + model->variables.count)};
    Plan *plan = posterior.fitted =
        plan_as_fitted(COPY(context, Model, model, 1), control, sampler->draw->extent);
    Draws draws = {graph, sampler->draw, sampler_stream(sampler), .nodes = {0}};
    for (long i = 0; i < quantities.count; i++)
        PUSH(context, draws.nodes, quantities.items[i]);
    for (long i = 0; i < count_sites(plan); i++) {
        PUSH(context, draws.nodes, variable_node(graph, plan->sites->terms.items[i].precision));
        PUSH(context, draws.nodes, variable_node(graph, plan->sites->terms.items[i].centre));
    }
    Nodes calls = plan->sampling || plan->nuts ? observed_calls(model) : (Nodes){0};
    for (long i = 0; i < calls.count; i++)
        PUSH(context, draws.nodes, calls.items[i]);
    const long *places = ask_for_tangents(plan, &draws);
    plan_draw(plan, control, &draws);
    context->messages.count = messages; /* the fit has given these warnings already */
    for (long i = 0; i < draws.means.count / 2; i++) {
        Node *value, **means = draws.means.items + 2 * i;
        evaluate_nodes(graph, 2, means);
        posterior.tangents[places[i]] =
            tangent_law(graph, law_at(model, places[i], &value), (Touch){means[0], means[1]},
                        places[i] < model->factors.count);
    }

    Node **drawn = draws.nodes.items;
    for (long i = 0; i < draws.nodes.count; i++)
        drawn[i] = drawn[i]->uses ? NULL : evaluate_node(graph, drawn[i]);
    for (long i = 0; i < quantities.count; i++, drawn++) {
        const Variable *variable = node_variable(quantities.items[i]);
        if (*drawn && variable && !variable->process)
            PUSH(context, posterior.known, (Definition){variable, *drawn});
        quantities.items[i] = *drawn;
    }
    for (long i = 0; i < 2 * count_sites(plan); i++, drawn++)
        PUSH(context, posterior.site_values, *drawn);
    for (long i = 0; i < calls.count; i++, drawn++)
        if (*drawn) {
            PUSH(context, posterior.calls, calls.items[i]);
            PUSH(context, posterior.call_values, *drawn);
        }
    return COPY(context, Posterior, &posterior, 1);
}

static bool prior_involves(Members *members, const Variable *variable) {
    const Process *process = variable->process;
    return process ? members_involve(members, process->mean) || members_involve(members, process->covariance)
                   : members_involve(members, variable->law->logpdf);
}

/* The second stage takes the other latents as known numbers. A function's prior cannot be a term. */
static void require_separable(const Posterior *posterior) {
    Graph *graph = posterior->model->graph;
    Members left = members_of(graph, posterior->left);
    for (long i = 0; i < posterior->model->variables.count; i++) {
        Variable *other = posterior->model->variables.items[i];
        bool is_summed = variables_find(posterior->summed, other) >= 0;
        if (!is_summed && (!other->process || variables_find(posterior->left, other) >= 0))
            continue;
        if (!is_summed && prior_involves(&left, other))
            evidence_refuse(
                posterior,
                context_format(graph->context, "it is integrated out of the prior of `%s`", other->name));
        Members own = members_of(graph, (Variables){&other, 1, 1});
        for (long j = 0; j < posterior->gaussians.count; j++)
            if (prior_involves(&own, posterior->gaussians.items[j]))
                evidence_refuse(posterior,
                                context_format(graph->context, "the prior of `%s` uses `%s`, which is %s",
                                               posterior->gaussians.items[j]->name, other->name,
                                               is_summed ? "summed out" : "sampled"));
    }
}

static bool same_shape(Axes a, Axes b) {
    bool same = a.count == b.count;
    for (int i = 0; same && i < a.count; i++)
        same = a.at[i]->extent == b.at[i]->extent;
    return same;
}

/* A site is an observation of its predictor, at the value that the first stage settled on. */
static void add_sites(Posterior *posterior, Plan *plan) {
    Graph *graph = plan->graph;
    Draws draws = {graph, posterior->sampler->draw, sampler_stream(posterior->sampler), .nodes = {0}};
    while (!rule_sites(plan) && (rule_enumerate(plan) || rule_coupled_chains(plan) || rule_hmm(plan)))
        continue;
    bool alike = count_sites(plan) == count_sites(posterior->fitted);
    for (long i = 0; i < count_sites(posterior->fitted); i++) {
        Axes fitted = posterior->fitted->sites->terms.items[i].centre->axes;
        if (!alike || !same_shape(fitted, plan->sites->terms.items[i].centre->axes))
            evidence_refuse(posterior, "its sites are laid out otherwise once its scales are drawn");
        const Site *site = &plan->sites->terms.items[i];
        Axes axes = site->centre->axes;
        Node *precision = ir_relabel(graph, posterior->site_values.items[2 * i], fitted, axes);
        Node *centre = ir_relabel(graph, posterior->site_values.items[2 * i + 1], fitted, axes);
        Node *noise = ir_div(graph, draws_noise(&draws, axes, random_normal),
                             ir_sqrt(graph, ir_binary(graph, OP_MAX, precision, ir_const(graph, DBL_MIN))));
        PUSH(plan->context, posterior->evidence,
             (Evidence){site->centre, -1, ir_add(graph, site->predictor, noise), .given = centre});
        PUSH(plan->context, posterior->evidence,
             (Evidence){site->precision, -1, .given = precision, .drawn = precision});
    }
}

const Law *posterior_tangent(const Posterior *posterior, const Variable *latent) {
    return posterior
        ->tangents[posterior->model->factors.count + variables_find(posterior->model->variables, latent)];
}

static Plan *begin_rest(const Posterior *posterior) {
    Graph *graph = posterior->model->graph;
    Plan *plan = plan_begin(COPY(graph->context, Model, posterior->symbolic, 1), GOAL_BASE, &(Control){0});
    Variables left = posterior->left;
    plan->keeps_gaussians = true;
    plan->pending =
        (Variables){COPY(plan->context, Variable *, left.items, left.count), left.count, left.count};
    for (long i = 0; i < posterior->left.count; i++) {
        const Law *law = posterior_tangent(posterior, posterior->left.items[i]);
        if (law)
            plan_restate(plan, posterior->left.items[i], law);
    }
    for (long i = 0; i < posterior->restated.count; i++) {
        Law *flat = COPY(plan->context, Law, posterior->restated.items[i]->law, 1);
        flat->logpdf = ir_const(graph, 0);
        plan_restate(plan, posterior->restated.items[i], flat);
    }
    return plan;
}

static Plan *eliminate_rest(const Posterior *posterior, Plan *plan) {
    while (rule_kalman(plan) || rule_inducing(plan) || rule_gaussian(plan))
        continue;
    if (plan->pending.count)
        evidence_refuse(posterior, context_format(plan->context, "it is not jointly Gaussian with `%s`",
                                                  plan->pending.items[plan->pending.count - 1]->name));
    return plan;
}

/* A choice that is left as a symbol couples everything that it could pick. As data it keeps the system
 * sparse. */
static bool has_choices(const Posterior *posterior) {
    for (long i = 0; i < posterior->known.count; i++)
        if (variable_is_choice(posterior->known.items[i].variable))
            return !posterior->fitted->sites;
    return false;
}

void posterior_plan_rest(Posterior *posterior, Variables left) {
    Context *context = posterior->model->graph->context;
    posterior->left = left;
    for (long i = 0; i < left.count; i++)
        if (variable_is_choice(left.items[i]) || left.items[i]->type.support == SUPPORT_COUNT)
            PUSH(context, posterior->summed, left.items[i]);
        else
            PUSH(context, posterior->gaussians, left.items[i]);
    require_separable(posterior);
    evidence_restate(posterior);
    if (has_choices(posterior) && !posterior->summed.count)
        return;
    Plan *plan = begin_rest(posterior);
    if (count_sites(posterior->fitted))
        add_sites(posterior, plan);
    posterior->gaussian = eliminate_rest(posterior, plan);
}

Nodes posterior_draw_summed(const Posterior *posterior) {
    Plan *plan = posterior->gaussian;
    Graph *graph = posterior->model->graph;
    Draws draws = {graph, posterior->sampler->draw, sampler_stream(posterior->sampler), .nodes = {0}};
    for (long i = 0; i < posterior->summed.count; i++)
        PUSH(graph->context, draws.nodes, variable_node(graph, posterior->summed.items[i]));
    for (long r = 0; draws.nodes.count && r < plan->records.count; r++)
        if (plan->records.items[r].draw && !plan->records.items[r].gaussian)
            plan->records.items[r].draw(plan, &plan->records.items[r], &draws);
    return draws.nodes;
}

/* The values at one draw, or at all if that is NULL. */
static Node *in_draw(const Posterior *posterior, Node *values, Node *draw) {
    Graph *graph = posterior->model->graph;
    return draw ? evaluate_node(graph, ir_at1(graph, values, posterior->sampler->draw, draw)) : values;
}

static Node *shift_of(const Posterior *posterior, Plan *plan, Node *quantity, Node *draw) {
    Graph *graph = plan->graph;
    Node *given = plan_expand(plan, plan_moments(plan, quantity, quantity->axes).mean), *simulated = given;
    for (long i = 0; i < posterior->evidence.count; i++) {
        const Evidence *evidence = &posterior->evidence.items[i];
        given =
            variable_bind_openly(graph, given, evidence->symbol, in_draw(posterior, evidence->given, draw));
        simulated = variable_bind_openly(graph, simulated, evidence->symbol,
                                         in_draw(posterior, evidence->drawn, draw));
    }
    Node *shift = ir_sub(graph, given, simulated);
    for (long i = 0; i < posterior->known.count; i++)
        shift = variable_bind_openly(graph, shift, posterior->known.items[i].variable,
                                     posterior->known.items[i].value);
    return shift;
}

typedef struct {
    const Posterior *posterior;
    Nodes quantities;
    double **shifts; /* for each quantity, over the draws and its axes */
    long draw;
} Shifter;

static void shift_one_draw(void *argument) {
    const Shifter *shifter = argument;
    const Posterior *posterior = shifter->posterior;
    Plan *plan = begin_rest(posterior);
    Node *draw = ir_const(plan->graph, (double)shifter->draw);
    for (long i = 0; i < posterior->known.count; i++)
        plan_define(plan, posterior->known.items[i].variable,
                    in_draw(posterior, posterior->known.items[i].value, draw));
    eliminate_rest(posterior, plan);
    for (long i = 0; i < shifter->quantities.count; i++) {
        Node *quantity = shifter->quantities.items[i];
        long size = axes_size(quantity->axes);
        memcpy(shifter->shifts[i] + shifter->draw * size,
               evaluate_array(plan->graph, shift_of(posterior, plan, quantity, draw), quantity->axes),
               (size_t)size * sizeof(double));
    }
}

static void shift_draw_by_draw(const Posterior *posterior, Nodes quantities) {
    Graph *graph = posterior->model->graph;
    Axis *draws = posterior->sampler->draw;
    Shifter shifter = {posterior, quantities, NEW(graph->context, double *, quantities.count), 0};
    for (long i = 0; i < quantities.count; i++)
        shifter.shifts[i] = NEW(graph->context, double, draws->extent *axes_size(quantities.items[i]->axes));
    for (; shifter.draw < draws->extent; shifter.draw++)
        graph_scratch(graph, shift_one_draw, &shifter);
    for (long i = 0; i < quantities.count; i++)
        quantities.items[i] =
            ir_array(graph, axes_union(graph, AXES(draws), quantities.items[i]->axes), shifter.shifts[i]);
}

void posterior_shift(const Posterior *posterior, Nodes quantities) {
    if (!posterior->gaussian)
        shift_draw_by_draw(posterior, quantities);
    for (long i = 0; posterior->gaussian && i < quantities.count; i++)
        quantities.items[i] = shift_of(posterior, posterior->gaussian, quantities.items[i], NULL);
}
