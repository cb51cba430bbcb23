#include "compiler/simulate/forecast.h"

#include "compiler/lower/evaluate.h"
#include "compiler/simulate/future.h"
#include "compiler/simulate/law.h"
#include "compiler/simulate/paths.h"
#include "compiler/simulate/simulate.h"

#include <math.h>
#include <string.h>

enum { MOST_PATHS = 1 << 16, FEWEST_PATHS = 256, ENOUGH_PATHS = 100 };

/* In cells: of one array over the paths, and of all the work. */
static const double ROOM = 0x1p24, WORK = 0x1p29;
static const double FOR_A_DRAW = 100; /* flops */

/* An observed variable or an output, at the positions of the horizon. */
typedef struct {
    Value value;
    const Factor *factor; /* or NULL */
    Axes axes;            /* the value's, and then one over its levels if it has them */
    Axis *time;
    Node *node;     /* over those, in terms of the chains */
    Node *wanted;   /* 1 where the paths are to give it */
    Node *evidence; /* 1 where it is given, and so tells of the cells that are drawn */
    bool settled;
} Quantity;

typedef struct {
    Graph *graph;
    Model *model;
    Future *future;
    const Control *control;
    Result *result;
    LIST(Recipe) recipes;      /* for each chain */
    LIST(Quantity) quantities; /* the chains' first */
    Node *log_likelihood;      /* of the evidence */
    const Factor *partial;     /* has a vector that is given in part; or NULL */
    bool latents, weights;
    bool incomplete, informed; /* some term needs a cell that is drawn; and some such term is evidence */
} Forecaster;

static Quantity quantity_over(const Forecaster *forecaster, const char *name, ValueKind kind, Axes axes) {
    Quantity quantity = {{.name = name, .kind = kind, .estimate.rank = axes.count}, .axes = axes};
    for (int i = 0; i < axes.count; i++) {
        quantity.value.dims[i] = axes.at[i]->dim;
        quantity.value.estimate.shape[i] = axes.at[i]->extent;
        quantity.time = axes.at[i]->dim == forecaster->future->along ? axes.at[i] : quantity.time;
    }
    return quantity;
}

static Axes over_horizon(const Forecaster *forecaster, const Quantity *quantity) {
    Axes axes = quantity->axes;
    axes.at[axes_find(axes, quantity->time)] = forecaster->future->horizon;
    return axes;
}

/* 1 at the terms that need no cell that is drawn. */
static Node *known_terms(const Forecaster *forecaster, const Model *known, const Factor *factor) {
    long place = 0;
    while (forecaster->model->factors.items[place] != factor)
        place++;
    const Factor *twin = known->factors.items[place];
    Axes own = NO_AXES, theirs = NO_AXES;
    for (int i = 0; i < twin->axes.count; i++)
        if (axes_has(twin->where->axes, twin->axes.at[i])) {
            own.at[own.count++] = factor->axes.at[i];
            theirs.at[theirs.count++] = twin->axes.at[i];
        }
    return ir_array(forecaster->graph, own, evaluate_array(known->graph, twin->where, theirs));
}

static void add_chain(Forecaster *forecaster, const Model *known, const Chain *chain) {
    Graph *graph = forecaster->graph;
    Future *future = forecaster->future;
    const Factor *factor = chain->factor;
    const Law *law = factor->law;
    Node *known_term = known_terms(forecaster, known, factor);
    Node *unknown = ir_and(graph, ir_and(graph, factor->where, factor->held_out), ir_not(graph, known_term));
    forecaster->incomplete |= !ir_is(evaluate_node(graph, unknown), 0);
    Quantity quantity = quantity_over(forecaster, factor->name, VALUE_PREDICTION, factor->axes);
    quantity.factor = factor;
    Node *in_part = ir_and(graph, ir_reduce(graph, OP_MAXIMUM, ir_not(graph, factor->present), law->event),
                           ir_and(graph, ir_and(graph, factor->where, factor->held_out), factor->present));
    if (law->event.count && !ir_is(evaluate_node(graph, in_part), 0))
        forecaster->partial = factor;
    quantity.evidence = ir_or(graph, ir_and(graph, unknown, factor->present), in_part);
    forecaster->informed |= !ir_is(evaluate_node(graph, quantity.evidence), 0);
    quantity.wanted = ir_and(graph, unknown, ir_not(graph, factor->present));
    quantity.node = ir_where(graph, future_ahead(future, factor->where, chain->time),
                             variable_node(graph, chain->variable));
    if (law->type.support == SUPPORT_POSITION) {
        Axis *level = axis_new(graph, "level", law->type.levels->size, law->type.levels);
        quantity.value.levels = law->type.levels;
        quantity.axes = axes_union(graph, quantity.axes, AXES(level));
        quantity.node = ir_binary(graph, OP_EQUAL, quantity.node, ir_iota(graph, level));
    }
    PUSH(graph->context, forecaster->quantities, quantity);
    Node *log = variable_bind(graph, future_rewrite(future, law->logpdf), law->point, factor->value);
    Node *counted = evaluate_node(graph, ir_reduce(graph, OP_MAXIMUM, quantity.evidence, law->event));
    log = future_ahead(future, ir_where(graph, counted, log), chain->time);
    forecaster->log_likelihood = ir_add(graph, forecaster->log_likelihood,
                                        ir_sum(graph, log, axes_minus(chain->variable->axes, law->event)));
}

static void add_recipe(Forecaster *forecaster, const Chain *chain) {
    Graph *graph = forecaster->graph;
    const Factor *factor = chain->factor;
    if (future_rewrite(forecaster->future, factor->where) != factor->where)
        context_fail(graph->context, STATUS_INPUT, factor->location,
                     "`%s` cannot be forecast, as its `where` needs values that are yet to come",
                     factor->name);
    Recipe recipe = recipe_of(graph, factor->law, chain->variable);
    recipe.along = chain->time;
    recipe.first = forecaster->model->first_drawn;
    for (long i = 0; i < recipe.parts.count; i++)
        recipe.parts.items[i] = future_rewrite(forecaster->future, recipe.parts.items[i]);
    PUSH(graph->context, forecaster->recipes, recipe);
}

static void add_output(Forecaster *forecaster, const Output *output) {
    Graph *graph = forecaster->graph;
    Quantity quantity = quantity_over(forecaster, output->name, VALUE_OUTPUT, output->axes);
    int along = 0;
    for (int i = 0; i < output->axes.count; i++)
        along += output->axes.at[i]->dim == forecaster->future->along;
    Node *node = future_rewrite(forecaster->future, output->value);
    for (long i = 0; i < forecaster->future->chains.count; i++)
        along *= strcmp(forecaster->future->chains.items[i].factor->name, output->name) != 0;
    if (along != 1 || node == output->value || !ir_is(evaluate_node(graph, output->present), 1))
        return;
    quantity.node = future_ahead(forecaster->future, node, quantity.time);
    quantity.wanted = ir_const(graph, 1);
    PUSH(graph->context, forecaster->quantities, quantity);
}

/* Each quantity along each path, the paths last, and then the log likelihood; NULL if the draws never settle.
 */
static const double **draw_paths(const Forecaster *forecaster, const Paths *paths) {
    Graph *graph = forecaster->graph;
    Context *context = graph->context;
    long chains = forecaster->recipes.count, count = forecaster->quantities.count;
    Sampler sampler = {graph, axis_new(graph, "path", paths->count, NULL), forecaster->control->seed, 0,
                       paths->normals};
    Nodes nodes = {0};
    for (long i = 0; i <= count; i++)
        PUSH(context, nodes, i < count ? forecaster->quantities.items[i].node : forecaster->log_likelihood);
    for (long c = 0; c < chains; c++)
        for (long i = 0; i < forecaster->recipes.items[c].parts.count; i++)
            PUSH(context, nodes, forecaster->recipes.items[c].parts.items[i]);
    simulate_unknowns(forecaster->model, &sampler, forecaster->latents ? forecaster->control : NULL, nodes);
    Recipe *recipes = COPY(context, Recipe, forecaster->recipes.items, chains);
    for (long c = 0, next = count + 1; c < chains; next += recipes[c++].parts.count)
        recipes[c].parts.items = nodes.items + next;
    Node **drawn = recipes_draw(&sampler, chains, recipes);
    const double **values = drawn ? NEW(context, const double *, count + 1) : NULL;
    for (long i = 0; drawn && i <= count; i++) {
        for (long c = 0; c < chains; c++)
            nodes.items[i] = variable_bind_openly(graph, nodes.items[i], recipes[c].chain, drawn[c]);
        Axes axes = i < count ? over_horizon(forecaster, &forecaster->quantities.items[i]) : NO_AXES;
        values[i] = evaluate_array(graph, nodes.items[i], axes_union(graph, axes, AXES(sampler.draw)));
    }
    return values;
}

/* The quantity's place in the result. One that is new there has the cells that were given. */
static Value *result_value(const Forecaster *forecaster, const Quantity *quantity) {
    Graph *graph = forecaster->graph;
    Result *result = forecaster->result;
    for (long i = 0; i < result->values.count; i++)
        if (strcmp(result->values.items[i].name, quantity->value.name) == 0)
            return &result->values.items[i];
    Value value = quantity->value;
    const Factor *factor = quantity->factor;
    Node *given = factor ? factor->value : ir_const(graph, 0);
    if (value.levels) {
        value.probability = value.estimate;
        value.probability.shape[value.probability.rank++] = value.levels->size;
        given = ir_binary(graph, OP_EQUAL, given, ir_iota(graph, quantity->axes.at[value.estimate.rank]));
    }
    (value.levels ? &value.probability : &value.estimate)->data = (double *)evaluate_array(
        graph, factor ? ir_where(graph, factor->present, given) : given, quantity->axes);
    PUSH(graph->context, result->values, value);
    return &result->values.items[result->values.count - 1];
}

static double *merged(const Forecaster *forecaster, const Quantity *quantity, const double *ahead,
                      const double *others) {
    Graph *graph = forecaster->graph;
    Node *found = future_behind(forecaster->future,
                                ir_array(graph, over_horizon(forecaster, quantity), ahead), quantity->time);
    Node *rest = others ? ir_array(graph, quantity->axes, others) : ir_const(graph, 0);
    return (double *)evaluate_array(graph, ir_select(graph, quantity->wanted, found, rest), quantity->axes);
}

static void take_likeliest(Context *context, Value *value) {
    long cells = array_size(&value->estimate), levels = value->levels->size;
    value->estimate.data = NEW(context, double, cells);
    for (long i = 0; i < cells; i++) {
        const double *probabilities = value->probability.data + i * levels;
        for (long level = 1; level < levels; level++)
            if (probabilities[level] > probabilities[(long)value->estimate.data[i]])
                value->estimate.data[i] = (double)level;
    }
}

/* As in any prediction, a law with heavy tails gives no sd. */
static void settle(const Forecaster *forecaster, Quantity *quantity, const Paths *paths,
                   const double *values) {
    Context *context = forecaster->graph->context;
    const Law *law = quantity->factor ? quantity->factor->law : NULL;
    bool has_moments = !law || paths->normals || quantity->value.levels || law_entry(law, "variance") ||
                       law_entry(law, "normal_covariance");
    long cells = axes_size(over_horizon(forecaster, quantity));
    double *means = NEW(context, double, cells), *sds = NEW(context, double, cells);
    for (long i = 0; i < cells; i++)
        if (has_moments)
            paths_moments(paths, values + i * paths->count, &means[i], &sds[i]);
        else
            means[i] = paths_median(paths, values + i * paths->count);
    Value *value = result_value(forecaster, quantity);
    Array *array = value->levels ? &value->probability : &value->estimate;
    array->data = merged(forecaster, quantity, means, array->data);
    value->sd = has_moments && !value->levels ? merged(forecaster, quantity, sds, value->sd) : NULL;
    value->low = value->high = NULL; /* they were those of stand-ins */
    value->domain.point = false;
    if (value->levels)
        take_likeliest(context, value);
    quantity->settled = true;
}

static double horizon_cells(const Forecaster *forecaster) {
    double cells = 0;
    for (long i = 0; i < forecaster->quantities.count; i++)
        cells += (double)axes_size(over_horizon(forecaster, &forecaster->quantities.items[i]));
    return cells;
}

static bool is_linear(const Forecaster *forecaster, const Quantity *quantity, const Paths *paths,
                      const double *values) {
    for (long i = 0, cells = axes_size(over_horizon(forecaster, quantity)); i < cells; i++)
        if (!paths_are_linear(paths, values + i * paths->count))
            return false;
    return true;
}

static void condition(const Forecaster *forecaster, const Quantity *quantity, Paths *paths,
                      const double *values) {
    Graph *graph = forecaster->graph;
    Axes axes = over_horizon(forecaster, quantity);
    const double *evidence =
        evaluate_array(graph, future_ahead(forecaster->future, quantity->evidence, quantity->time), axes);
    const double *given = evaluate_array(
        graph, future_ahead(forecaster->future, quantity->factor->value, quantity->time), axes);
    for (long i = 0, cells = axes_size(axes); i < cells; i++)
        if (evidence[i] != 0)
            paths_condition(paths, values + i * paths->count, given[i]);
}

/* Returns whether that settled every quantity. */
static bool settle_exactly(const Forecaster *forecaster) {
    long chains = forecaster->recipes.count, normals = 0;
    for (long c = 0; c < chains; c++) {
        long own = recipe_normals(forecaster->graph, &forecaster->recipes.items[c]);
        if (!own)
            return false;
        normals += own;
    }
    if (forecaster->latents || (double)normals * horizon_cells(forecaster) > 4 * ROOM)
        return false;
    Paths paths = paths_of_impulses(forecaster->graph->context, normals);
    const double **values = draw_paths(forecaster, &paths);
    Quantity *quantities = forecaster->quantities.items;
    for (long c = 0; c < chains; c++)
        if (!values || !is_linear(forecaster, &quantities[c], &paths, values[c]))
            return false;
    for (long c = 0; c < chains; c++)
        condition(forecaster, &quantities[c], &paths, values[c]);
    bool all = true;
    for (long i = 0; i < forecaster->quantities.count; i++) {
        if (i < chains || is_linear(forecaster, &quantities[i], &paths, values[i]))
            settle(forecaster, &quantities[i], &paths, values[i]);
        all &= quantities[i].settled;
    }
    return all;
}

/* Latents are drawn beside every fitted cell, and what is stored is computed again at each step. */
static long path_count(const Forecaster *forecaster) {
    double cells = horizon_cells(forecaster), steps = (double)forecaster->future->horizon->extent;
    double room = forecaster->latents ? cells * (double)forecaster->future->along->size / steps : cells;
    for (long i = 0; i < forecaster->model->variables.count; i++) {
        const Variable *variable = forecaster->model->variables.items[i];
        cells += variable->weight ? steps * (double)axes_size(variable->axes) / 16 : 0;
    }
    double work = forecaster->future->stored ? cells * steps : cells;
    return (long)fmax(FEWEST_PATHS, fmin(MOST_PATHS, fmin(ROOM / room, WORK / work)));
}

static void settle_by_sampling(const Forecaster *forecaster, long count) {
    Context *context = forecaster->graph->context;
    const Factor *first = forecaster->quantities.items->factor;
    if (forecaster->partial)
        context_fail(
            context, STATUS_INPUT, forecaster->partial->location,
            "`%s` is forecast by drawing paths, so give each new draw of `%s` whole, or leave all of it out",
            forecaster->partial->name, forecaster->partial->law->text);
    Paths paths = paths_at_random(context, count);
    const double **values = draw_paths(forecaster, &paths);
    if (!values)
        context_fail(context, STATUS_INPUT, first->location,
                     "`%s` cannot be forecast, as a missing cell needs itself or a later one", first->name);
    double worth = paths_weigh(&paths, values[forecaster->quantities.count]);
    if (!(worth >= ENOUGH_PATHS))
        context_report(context, SEVERITY_WARNING, first->location,
                       "the values that are given after missing ones leave only %.0f of %ld paths, so the "
                       "prediction is rough",
                       worth, count);
    for (long i = 0; i < forecaster->quantities.count; i++)
        if (!forecaster->quantities.items[i].settled)
            settle(forecaster, &forecaster->quantities.items[i], &paths, values[i]);
}

/* Latents are drawn given every cell that a known term observes, new or not. */
static void count_known_terms(const Forecaster *forecaster, const Model *known) {
    Graph *graph = forecaster->graph;
    for (long i = 0; i < forecaster->model->factors.count; i++) {
        Factor *factor = forecaster->model->factors.items[i];
        if (factor->law)
            factor->held_out =
                ir_not(graph, ir_and(graph, known_terms(forecaster, known, factor), factor->present));
    }
}

const char *forecast_complete(Result *result, const Model *known, Model *model, const Control *control) {
    Graph *graph = model->graph;
    if (!model->forecasts.count)
        return NULL;
    Future *future = future_create(model);
    Forecaster forecaster = {graph, model, future, control, result, .log_likelihood = ir_const(graph, 0)};
    for (long i = 0; i < model->variables.count; i++) {
        forecaster.latents |= model->variables.items[i]->role == ROLE_LATENT;
        forecaster.weights |= model->variables.items[i]->weight;
    }
    for (long i = 0; i < future->chains.count; i++)
        add_chain(&forecaster, known, &future->chains.items[i]);
    if (!forecaster.incomplete && !(forecaster.weights && future->lagged))
        return NULL;
    for (long i = 0; i < future->chains.count; i++) {
        const Factor *factor = future->chains.items[i].factor;
        add_recipe(&forecaster, &future->chains.items[i]);
        /* A known term has its exact prediction, unless later cells tell of it or a net took a stand-in. */
        if (forecaster.informed || forecaster.weights)
            forecaster.quantities.items[i].wanted =
                ir_and(graph, factor->where, ir_not(graph, factor->present));
    }
    for (long i = 0; i < model->outputs.count; i++)
        add_output(&forecaster, model->outputs.items[i]);
    count_known_terms(&forecaster, known);
    if (settle_exactly(&forecaster))
        return "forecast exactly";
    long count = path_count(&forecaster);
    settle_by_sampling(&forecaster, count);
    result->rough = true;
    result->work += FOR_A_DRAW * (double)count * horizon_cells(&forecaster);
    return context_format(graph->context, "forecast from %ld paths", count);
}
