/* A normal observation has its data replaced. Any other term is a sum of squares and of linear parts. A
 * square -t f^2 / 2 says that 0 was observed from normal(f, 1 / sqrt(t)), and a linear part is there in the
 * data but not in their simulation. */
#include "compiler/simulate/evidence.h"

#include "compiler/plan/factor/sites/sites.h"
#include "compiler/plan/posterior/draws.h"

typedef struct {
    Posterior *posterior;
    Graph *graph;
    Model *model; /* the copy */
    Members gaussians, summed;
    Node **stand_ins; /* for the calls that have been drawn */
} Restater;

void evidence_refuse(const Posterior *posterior, const char *cause) {
    Context *context = posterior->model->graph->context;
    const Variable *variable = (posterior->gaussians.count ? posterior->gaussians : posterior->left).items[0];
    context_report(context, SEVERITY_ERROR, variable->location,
                   "`%s` cannot be drawn from its posterior, as %s", variable->name, cause)
        ->fix = "leave out --posterior; the fit itself has the posterior of each cell";
    context_abandon(context, STATUS_INPUT);
}

static Node *add_symbol(Restater *restater, const char *name, Axes axes, Evidence evidence) {
    Graph *graph = restater->graph;
    evidence.symbol = NEW(graph->context, Variable, 1);
    *evidence.symbol = (Variable){.name = name, .location = graph->here, .role = ROLE_PARAM, .axes = axes};
    PUSH(graph->context, restater->posterior->evidence, evidence);
    return variable_node(graph, evidence.symbol);
}

static Node *with_stand_ins(const Restater *restater, Node *node) {
    Nodes calls = restater->posterior->calls;
    return ir_replace(restater->graph, node, (int)calls.count, calls.items, restater->stand_ins);
}

static Law *law_with_stand_ins(const Restater *restater, const Law *old) {
    Context *context = restater->graph->context;
    Law *law = COPY(context, Law, old, 1);
    law->logpdf = with_stand_ins(restater, law->logpdf);
    law->entries.items = COPY(context, Entry, law->entries.items, law->entries.count);
    for (Entry *entry = law->entries.items; entry < law->entries.items + law->entries.count; entry++)
        entry->node = with_stand_ins(restater, entry->node);
    return law;
}

static Node *affine_value(Graph *graph, const Affine *affine) {
    Node *value = affine->constant;
    for (const Part *part = affine->parts.items; part < affine->parts.items + affine->parts.count; part++)
        value =
            ir_add(graph, value, ir_sum(graph, ir_mul(graph, part->coefficient, part->use), part->summed));
    return value;
}

static Node *restate_square(Restater *restater, const Factor *cells, Node *scale, Node *predictor) {
    Graph *graph = restater->graph;
    Sampler *sampler = restater->posterior->sampler;
    Draws draws = {graph, sampler->draw, sampler_stream(sampler), .nodes = {0}};
    Node *noise = ir_div(graph, draws_noise(&draws, cells->axes, random_normal),
                         ir_sqrt(graph, ir_scale(graph, -2, scale)));
    Node *counts = ir_and(graph, cells->where, ir_not(graph, ir_not(graph, scale)));
    Node *datum = add_symbol(restater, cells->name, cells->axes,
                             (Evidence){.factor = -1,
                                        .predictor = ir_where(graph, counts, ir_add(graph, predictor, noise)),
                                        .given = ir_const(graph, 0)});
    return ir_mul(graph, scale, ir_square(graph, ir_sub(graph, predictor, datum)));
}

static Node *restate_linear(Restater *restater, const Factor *cells, Node *value) {
    Graph *graph = restater->graph;
    Evidence present = {.factor = -1, .given = ir_const(graph, 1), .drawn = ir_const(graph, 0)};
    return ir_mul(graph, add_symbol(restater, cells->name, NO_AXES, present), value);
}

/* Adds a factor for each product in a term. Returns false if it is left to the sites. */
static bool restate_term(Restater *restater, Factor term) {
    Graph *graph = restater->graph;
    Quadratic quadratic;
    graph->here = term.location;
    if (!quadratic_of(&restater->gaussians, term.value, &quadratic)) {
        if (restater->posterior->fitted->sites)
            return false;
        evidence_refuse(restater->posterior,
                        context_format(graph->context, "the density of `%s` is not normal in it", term.name));
    }
    for (long i = 0; i < quadratic.products.count; i++) {
        const Product *product = &quadratic.products.items[i];
        if (!product->square && product->right.parts.count)
            evidence_refuse(
                restater->posterior,
                context_format(graph->context, "`%s` is not written as a sum of squares", term.name));
        Factor *cells = COPY(graph->context, Factor, &term, 1);
        cells->kind = FACTOR_TERM;
        cells->axes = axes_union(graph, term.axes, product->axes);
        cells->where = ir_and(graph, term.where, product->mask);
        cells->present = ir_const(graph, 1);
        cells->held_out = ir_const(graph, 0);
        Node *left = affine_value(graph, &product->left);
        cells->value = with_stand_ins(
            restater, product->square ? restate_square(restater, cells, product->scale, left)
                                      : restate_linear(restater, cells, ir_mul(graph, product->scale, left)));
        PUSH(graph->context, restater->model->factors, cells);
    }
    return true;
}

static bool has_site(const Plan *fitted, const Factor *factor) {
    for (long i = 0; fitted->sites && i < fitted->sites->terms.count; i++)
        if (fitted->sites->terms.items[i].factor == factor)
            return true;
    return false;
}

/* What a discrete latent was summed out of has a site for that sum. */
static bool is_evidence(Restater *restater, Node *log) {
    return members_involve(&restater->gaussians, log) && !members_involve(&restater->summed, log);
}

static void restate_factor(Restater *restater, long place) {
    const Posterior *posterior = restater->posterior;
    Graph *graph = restater->graph;
    const Factor *factor = posterior->model->factors.items[place];
    const Law *law = posterior->tangents[place] ? posterior->tangents[place] : factor->law;
    Node *log = law ? variable_bind(graph, law->logpdf, law->point, factor->value) : factor->value, *mean,
         *sd;
    Factor *copy = COPY(graph->context, Factor, factor, 1);
    if (!has_site(posterior->fitted, factor) && is_evidence(restater, log)) {
        graph->here = factor->location;
        if (law && (law_entry(law, "normal_mean") || law_is_normal(graph, law, &mean, &sd))) {
            copy->law = law_with_stand_ins(restater, law);
            copy->value = add_symbol(restater, factor->name, factor->axes,
                                     (Evidence){.factor = place, .given = factor->value});
        } else {
            Node *counted = plan_counted(posterior->fitted, factor);
            Factor term = {.name = factor->name,
                           .location = factor->location,
                           .axes = law ? law->plates : factor->axes,
                           .value = log,
                           .where = ir_reduce(graph, OP_MAXIMUM, counted, law ? law->event : NO_AXES)};
            if (restate_term(restater, term))
                return;
        }
    }
    PUSH(graph->context, restater->model->factors, copy);
}

/* A Gaussian latent's normal prior is simulated as it stands. */
static void restate_prior(Restater *restater, Variable *variable) {
    Posterior *posterior = restater->posterior;
    Graph *graph = restater->graph;
    const Law *law = posterior_tangent(posterior, variable);
    law = law ? law : variable->law;
    Node *mean, *sd;
    if (!law || (variables_find(posterior->gaussians, variable) >= 0 &&
                 (law_entry(law, "normal_mean") || law_is_normal(graph, law, &mean, &sd))))
        return;
    Factor term = {.name = variable->name,
                   .location = law->location,
                   .axes = law->plates,
                   .value = variable_bind(graph, law->logpdf, law->point, variable_node(graph, variable)),
                   .where = ir_const(graph, 1)};
    if (is_evidence(restater, term.value) ? restate_term(restater, term)
                                          : variables_find(posterior->gaussians, variable) >= 0)
        PUSH(graph->context, posterior->restated, variable);
}

void evidence_restate(Posterior *posterior) {
    const Model *model = posterior->model;
    Graph *graph = model->graph;
    Restater restater = {posterior,
                         graph,
                         COPY(graph->context, Model, model, 1),
                         members_of(graph, posterior->gaussians),
                         members_of(graph, posterior->summed),
                         NEW(graph->context, Node *, posterior->calls.count)};
    restater.model->factors.items = NULL;
    restater.model->factors.count = restater.model->factors.capacity = 0;
    for (long i = 0; i < posterior->calls.count; i++) {
        Node *call = posterior->calls.items[i], *value = posterior->call_values.items[i];
        restater.stand_ins[i] = add_symbol(&restater, node_variable(call)->name, call->axes,
                                           (Evidence){.factor = -1, .given = value, .drawn = value});
    }
    for (long i = 0; i < model->factors.count; i++)
        restate_factor(&restater, i);
    for (long i = 0; i < model->variables.count; i++)
        restate_prior(&restater, model->variables.items[i]);
    posterior->symbolic = restater.model;
}
