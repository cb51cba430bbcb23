#include "compiler/plan/simulate/posterior.h"

#include "compiler/lower/evaluate.h"
#include "compiler/plan/state.h"

struct Posterior {
    Sampler *sampler;
    const Model *model;
    Plan *plan;
    Variable **symbols; /* for each factor's data, or NULL; none unless the latents are Gaussian */
};

static _Noreturn void refuse(Context *context, const Variable *variable) {
    context_report(
        context, SEVERITY_ERROR, variable->location,
        "`%s` cannot be drawn from its posterior; that needs Gaussian latents and observations, or one "
        "discrete latent that is not a chain",
        variable->name)
        ->fix = "leave out --posterior; the fit itself has the posterior of each cell";
    context_abandon(context, STATUS_INPUT);
}

static bool is_gaussian(Graph *graph, const Factor *factor) {
    Node *mean, *sd;
    return factor->kind == FACTOR_OBSERVE &&
           (law_entry(factor->law, "normal_mean") || law_is_normal(graph, factor->law, &mean, &sd));
}

/* A copy of the model in which the data that tell of latents are symbols. */
static Model *with_symbols(Posterior *posterior, const Variable *latent) {
    Graph *graph = posterior->model->graph;
    Context *context = graph->context;
    Model *model = COPY(context, Model, posterior->model, 1);
    model->factors.items = COPY(context, Factor *, model->factors.items, model->factors.count);
    posterior->symbols = NEW(context, Variable *, model->factors.count);
    for (long i = 0; i < model->factors.count; i++) {
        Factor *factor = model->factors.items[i] = COPY(context, Factor, model->factors.items[i], 1);
        if (!((factor->law ? factor->law->logpdf : factor->value)->uses & USES_LATENT))
            continue;
        if (!is_gaussian(graph, factor))
            refuse(context, latent);
        Variable symbol = {
            .name = factor->name, .location = factor->location, .role = ROLE_PARAM, .axes = factor->axes};
        posterior->symbols[i] = COPY(context, Variable, &symbol, 1);
        factor->value = variable_node(graph, posterior->symbols[i]);
    }
    return model;
}

Posterior *posterior_create(Sampler *sampler, const Model *model) {
    Context *context = model->graph->context;
    Posterior *posterior = COPY(context, Posterior, (&(Posterior){.sampler = sampler, .model = model}), 1);
    const Variable *latent = NULL;
    for (long i = 0; i < model->variables.count; i++) {
        const Variable *variable = model->variables.items[i];
        if (variable->held)
            continue;
        if (variable->role != ROLE_LATENT ||
            (latent && (variable_is_choice(latent) || variable_is_choice(variable))))
            refuse(context, variable);
        latent = variable;
    }
    if (!latent)
        return NULL;
    bool discrete = variable_is_choice(latent);
    Plan *plan = posterior->plan =
        plan_begin(discrete ? COPY(context, Model, model, 1) : with_symbols(posterior, latent), GOAL_BASE,
                   &(Control){0});
    while (discrete ? rule_group_rows(plan) || rule_gaps(plan) || rule_enumerate(plan)
                    : rule_markov(plan) || rule_gaussian(plan))
        continue;
    if (plan->pending.count)
        refuse(context, plan->pending.items[0]);
    return posterior;
}

bool posterior_is_gaussian(const Posterior *posterior) { return posterior->symbols; }

static Node *mean_of(const Posterior *posterior, Node *quantity) {
    return plan_expand(posterior->plan, plan_moments(posterior->plan, quantity, quantity->axes).mean);
}

Node *posterior_shift(const Posterior *posterior, Node *quantity, Node *const *drawn) {
    Graph *graph = posterior->sampler->graph;
    Node *given = mean_of(posterior, quantity), *simulated = given;
    for (long i = 0; i < posterior->model->factors.count; i++)
        if (posterior->symbols[i]) {
            given =
                variable_bind(graph, given, posterior->symbols[i], posterior->model->factors.items[i]->value);
            simulated = variable_bind_openly(graph, simulated, posterior->symbols[i], drawn[i]);
        }
    return ir_sub(graph, given, simulated);
}

Node *posterior_choose(const Posterior *posterior, const Variable *latent) {
    Sampler *sampler = posterior->sampler;
    Graph *graph = sampler->graph;
    long levels = latent->type.levels ? latent->type.levels->size : 2, cells = axes_size(latent->axes);
    Axis *level = axis_new(graph, "level", levels, NULL);
    Node *is_level = ir_binary(graph, OP_EQUAL, variable_node(graph, latent), ir_iota(graph, level));
    const double *probabilities =
        evaluate_array(graph, mean_of(posterior, is_level), axes_union(graph, latent->axes, AXES(level)));
    Axes axes = axes_union(graph, AXES(sampler->draw), latent->axes);
    double *positions = NEW(graph->context, double, axes_size(axes));
    Random random = sampler_stream(sampler);
    for (long i = 0, size = axes_size(axes); i < size; i++) {
        const double *own = probabilities + i % cells * levels;
        long position = 0;
        for (double rest = random_uniform(&random); position + 1 < levels && rest > own[position]; position++)
            rest -= own[position];
        positions[i] = (double)position;
    }
    return ir_array(graph, axes, positions);
}
