#include "compiler/simulate/posterior.h"

#include "compiler/ir/scratch.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/factor/sites/sites.h"
#include "compiler/plan/posterior/draws.h"
#include "compiler/plan/prepare/tangent.h"

#include <float.h>
#include <string.h>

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

static Nodes observed_calls(const Model *model) {
    Nodes calls = {0};
    for (long i = 0; i < model->factors.count; i++) {
        const Law *law = model->factors.items[i]->law;
        Nodes uses = law ? variable_uses(model->graph, law->logpdf) : (Nodes){0};
        for (long u = 0; u < uses.count; u++)
            if (node_variable(uses.items[u])->process)
                PUSH(model->graph->context, calls, uses.items[u]);
    }
    return calls;
}

Posterior *posterior_draw(Sampler *sampler, const Model *model, const Control *control, Nodes quantities) {
    Graph *graph = model->graph;
    Context *context = graph->context;
    long messages = context->messages.count;
    Posterior posterior = {sampler, model,
                           .tangents = NEW(context, Law *, model->factors.count + model->variables.count)};
    Plan *plan = posterior.fitted = plan_model(COPY(context, Model, model, 1), GOAL_BASE, control);
    Draws draws = {graph, sampler->draw, sampler_stream(sampler), .nodes = {0}};
    for (long i = 0; i < quantities.count; i++)
        PUSH(context, draws.nodes, quantities.items[i]);
    for (long i = 0; i < count_sites(plan); i++) {
        PUSH(context, draws.nodes, variable_node(graph, plan->sites->terms.items[i].precision));
        PUSH(context, draws.nodes, variable_node(graph, plan->sites->terms.items[i].centre));
    }
    Nodes calls = plan->sampling ? observed_calls(model) : (Nodes){0};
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

static _Noreturn void refuse(Context *context, const Variable *variable, const char *cause) {
    context_report(context, SEVERITY_ERROR, variable->location,
                   "`%s` cannot be drawn from its posterior, as %s", variable->name, cause)
        ->fix = "leave out --posterior; the fit itself has the posterior of each cell";
    context_abandon(context, STATUS_INPUT);
}

static bool is_gaussian(Graph *graph, const Factor *factor) {
    Node *mean, *sd;
    return factor->kind == FACTOR_OBSERVE &&
           (law_entry(factor->law, "normal_mean") || law_is_normal(graph, factor->law, &mean, &sd));
}

static Node *add_symbol(Posterior *posterior, const char *name, Axes axes, Evidence evidence) {
    Graph *graph = posterior->model->graph;
    evidence.symbol = NEW(graph->context, Variable, 1);
    *evidence.symbol = (Variable){.name = name, .location = graph->here, .role = ROLE_PARAM, .axes = axes};
    PUSH(graph->context, posterior->evidence, evidence);
    return variable_node(graph, evidence.symbol);
}

static Law *law_replacing(Graph *graph, const Law *old, Nodes from, Node *const *to) {
    Law *law = COPY(graph->context, Law, old, 1);
    law->logpdf = ir_replace(graph, law->logpdf, (int)from.count, from.items, to);
    law->entries.items = COPY(graph->context, Entry, law->entries.items, law->entries.count);
    for (Entry *entry = law->entries.items; entry < law->entries.items + law->entries.count; entry++)
        entry->node = ir_replace(graph, entry->node, (int)from.count, from.items, to);
    return law;
}

/* A copy of the model in which the Gaussian data that tell of the members are symbols, and so are the calls
 * that have been drawn. */
static Model *with_symbols(Posterior *posterior, Members *members) {
    Graph *graph = posterior->model->graph;
    Context *context = graph->context;
    Node **stand_ins = NEW(context, Node *, posterior->calls.count);
    for (long i = 0; i < posterior->calls.count; i++) {
        Node *call = posterior->calls.items[i], *value = posterior->call_values.items[i];
        stand_ins[i] = add_symbol(posterior, node_variable(call)->name, call->axes,
                                  (Evidence){.factor = -1, .given = value, .drawn = value});
    }
    Model *model = COPY(context, Model, posterior->model, 1);
    model->factors.items = COPY(context, Factor *, model->factors.items, model->factors.count);
    for (long i = 0; i < model->factors.count; i++) {
        Factor *factor = model->factors.items[i] = COPY(context, Factor, model->factors.items[i], 1);
        bool has_site = false;
        for (long j = 0; j < count_sites(posterior->fitted); j++)
            has_site |= posterior->fitted->sites->terms.items[j].factor == posterior->model->factors.items[i];
        if (has_site || !members_involve(members, factor->law ? factor->law->logpdf : factor->value))
            continue;
        factor->law = posterior->tangents[i] ? posterior->tangents[i] : factor->law;
        if (!is_gaussian(graph, factor))
            refuse(context, members->variables.items[0],
                   context_format(context, "it is integrated out of `%s`, which is not a normal observation",
                                  factor->name));
        graph->here = factor->location;
        factor->value = add_symbol(posterior, factor->name, factor->axes,
                                   (Evidence){.factor = i, .given = factor->value});
        factor->law = law_replacing(graph, factor->law, posterior->calls, stand_ins);
    }
    return model;
}

static bool prior_involves(Members *members, const Variable *variable) {
    const Process *process = variable->process;
    return process ? members_involve(members, process->mean) || members_involve(members, process->covariance)
                   : members_involve(members, variable->law->logpdf);
}

/* The second stage takes the other latents as known numbers, which tell nothing of the members. */
static void set_drawn_aside(Plan *plan, Members *members) {
    for (long i = 0; i < plan->pending.count; i++) {
        Variable *other = plan->pending.items[i];
        if (variables_find(members->variables, other) >= 0 || (!other->law && !other->process))
            continue;
        if (prior_involves(members, other))
            refuse(plan->context, members->variables.items[0],
                   context_format(plan->context, "it is integrated out of the prior of `%s`", other->name));
        Members function = members_of(plan->graph, (Variables){&other, 1, 1});
        for (long j = 0; other->process && j < members->variables.count; j++)
            if (prior_involves(&function, members->variables.items[j]))
                refuse(
                    plan->context, members->variables.items[j],
                    context_format(plan->context, "its prior calls the sampled function `%s`", other->name));
    }
    Variables left = members->variables;
    plan->pending =
        (Variables){COPY(plan->context, Variable *, left.items, left.count), left.count, left.count};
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
    const Variable *first = plan->pending.items[0];
    Draws draws = {graph, posterior->sampler->draw, sampler_stream(posterior->sampler), .nodes = {0}};
    bool alike = rule_sites(plan) && count_sites(plan) == count_sites(posterior->fitted);
    for (long i = 0; i < count_sites(posterior->fitted); i++) {
        Axes fitted = posterior->fitted->sites->terms.items[i].centre->axes;
        if (!alike || !same_shape(fitted, plan->sites->terms.items[i].centre->axes))
            refuse(plan->context, first, "its sites are laid out otherwise once its scales are drawn");
        const Site *site = &plan->sites->terms.items[i];
        Axes axes = site->centre->axes;
        Node *precision = ir_relabel(graph, posterior->site_values.items[2 * i], fitted, axes);
        Node *centre = ir_relabel(graph, posterior->site_values.items[2 * i + 1], fitted, axes);
        Node *noise = ir_div(graph, draws_noise(&draws, axes, random_normal),
                             ir_sqrt(graph, ir_binary(graph, OP_MAX, precision, ir_const(graph, DBL_MIN))));
        PUSH(plan->context, posterior->evidence,
             (Evidence){site->centre, -1, site->predictor, noise, .given = centre});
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
    Plan *plan = plan_begin(COPY(graph->context, Model, posterior->model, 1), GOAL_BASE, &(Control){0});
    Members members = members_of(graph, posterior->left);
    set_drawn_aside(plan, &members);
    for (long i = 0; i < posterior->left.count; i++) {
        const Law *law = posterior_tangent(posterior, posterior->left.items[i]);
        if (law)
            plan_restate(plan, posterior->left.items[i], law);
    }
    return plan;
}

static Plan *eliminate_rest(const Posterior *posterior, Plan *plan) {
    while (rule_kalman(plan) || rule_inducing(plan) || rule_gaussian(plan))
        continue;
    if (plan->pending.count)
        refuse(plan->context, posterior->left.items[0],
               context_format(plan->context, "it is not jointly Gaussian with `%s`",
                              posterior->left.items[posterior->left.count - 1]->name));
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
    Members members = members_of(posterior->model->graph, left);
    posterior->left = left;
    posterior->model = with_symbols(posterior, &members);
    if (has_choices(posterior))
        return;
    Plan *plan = begin_rest(posterior);
    if (count_sites(posterior->fitted))
        add_sites(posterior, plan);
    posterior->gaussian = eliminate_rest(posterior, plan);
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
