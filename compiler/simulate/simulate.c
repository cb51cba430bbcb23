/* A call of a random function is first rewritten as its mean plus a call that has none. A hierarchy of
 * functions then shows every input at which each is needed. */
#include "compiler/simulate/simulate.h"

#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/process.h"
#include "compiler/plan/faults.h"
#include "compiler/simulate/function.h"
#include "compiler/simulate/law.h"
#include "compiler/simulate/posterior.h"
#include "runtime/support/text.h"

#include <math.h>
#include <string.h>

typedef struct {
    const Variable *variable;
    Recipe recipe; /* its law is NULL unless it is drawn from one */
    Node *value;   /* of an array: before it is settled, NULL or an expression */
    Nodes calls;   /* of a function */
    Nodes results; /* for each call */
    Node *shown;   /* the call whose values are saved, with its mean */
    bool fixed, active, settled;
} Unknown;

typedef struct {
    Sampler sampler;
    Graph *graph;
    const Model *model;
    const Dim *draws;
    const Control *inference; /* or NULL */
    Unknown *unknowns;
    Table by_variable, seen_calls;
    Simulation simulation;
    bool conditioning; /* what is drawn from a prior will be moved to the posterior */
} Simulator;

static Unknown *unknown_for(const Simulator *simulator, const void *variable) {
    long number = table_find(&simulator->by_variable, (const void *)&variable, sizeof variable);
    return number < 0 ? NULL : &simulator->unknowns[number];
}

static Unknown *unknown_of(const Simulator *simulator, const Node *node) {
    return node_variable(node) ? unknown_for(simulator, node_variable(node)) : NULL;
}

static Node *add_mean(Graph *graph, Node *node, void *state) {
    Unknown *unknown = unknown_of(state, node);
    if (!unknown || !unknown->variable->process)
        return node;
    /* The input is left out until the mean's own calls are rewritten, as it has been rewritten already. */
    Node *mean = ir_rewrite(graph, unknown->variable->process->mean, USES_LATENT, add_mean, state);
    return ir_add(graph, process_at(graph, mean, node), node);
}

/* A routine that varies only with a discrete unknown, such as the factor of a cluster's covariance, is run
 * once for each level and not for each point. */
static Node *run_by_level(Graph *graph, Node *node, void *state) {
    (void)state;
    Nodes order = node->op == OP_CALL ? ir_postorder(graph, 1, &node) : (Nodes){0};
    for (long i = 0; i < order.count; i++) {
        Node *use = order.items[i];
        const Variable *variable = node_variable(use);
        if (!variable || variable->type.support != SUPPORT_POSITION || variable->role == ROLE_FORMAL ||
            axes_minus(use->axes, node->axes).count || axes_size(use->axes) <= variable->type.levels->size)
            continue;
        Axis *level = axis_new(graph, "level", variable->type.levels->size, variable->type.levels);
        Node *each = ir_replace(graph, node, 1, &use, (Node *[]){ir_iota(graph, level)});
        if (!axes_common(each->axes, use->axes).count)
            return ir_gather(graph, each, AXES(level), &use);
    }
    return node;
}

static Node *prepare(Simulator *simulator, Node *root) {
    Graph *graph = simulator->graph;
    root = ir_rewrite(graph, root, USES_LATENT, add_mean, simulator);
    root = ir_rewrite(graph, root, USES_LATENT | USES_PARAM, run_by_level, NULL);
    Nodes order = ir_postorder(graph, 1, &root);
    for (long i = 0; i < order.count; i++) {
        Node *node = order.items[i];
        Unknown *unknown = unknown_of(simulator, node);
        if (unknown && unknown->variable->process && !ir_noted(&simulator->seen_calls, node)) {
            *ir_note(graph, &simulator->seen_calls, node) = node;
            PUSH(graph->context, unknown->calls, node);
        }
    }
    return root;
}

static Recipe prepare_law(Simulator *simulator, const Law *law, const Variable *chain) {
    Recipe recipe = recipe_of(simulator->graph, law, chain);
    for (long i = 0; i < recipe.parts.count; i++)
        recipe.parts.items[i] = prepare(simulator, recipe.parts.items[i]);
    return recipe;
}

/* An `ordered` param with one prior for every position is that many draws, sorted. */
static bool is_sorted_draw(const Variable *variable) {
    return variable->type.support == SUPPORT_ORDERED && variable->law && !variable->law->event.count;
}

static const Law *unsorted_law(Graph *graph, const Variable *variable) {
    double count = (double)variable->axes.at[variable->axes.count - 1]->extent;
    Law *law = COPY(graph->context, Law, variable->law, 1);
    law->type.support = SUPPORT_REAL;
    law->logpdf = ir_shift(graph, -lgamma(count + 1) / count, law->logpdf);
    return law;
}

/* Returns false for a param that has nothing to get a value from. */
static bool prepare_unknown(Simulator *simulator, Unknown *unknown) {
    const Variable *variable = unknown->variable;
    const Law *law = variable->law ? variable->law : variable->start_law;
    unknown->fixed = variable->held || (!law && variable->start);
    if (unknown->fixed)
        unknown->value =
            variable->held ? ir_array(simulator->graph, variable->axes, variable->held) : variable->start;
    else if (law)
        unknown->recipe =
            prepare_law(simulator, is_sorted_draw(variable) ? unsorted_law(simulator->graph, variable) : law,
                        variable->time ? variable : NULL);
    return unknown->fixed || law || variable->role == ROLE_LATENT;
}

static void prepare_unknowns(Simulator *simulator) {
    Context *context = simulator->graph->context;
    const Model *model = simulator->model;
    simulator->unknowns = NEW(context, Unknown, model->variables.count);
    for (long i = 0; i < model->variables.count; i++) {
        const void *variable = simulator->unknowns[i].variable = model->variables.items[i];
        table_add(context, &simulator->by_variable, (const void *)&variable, sizeof variable);
    }
    Text lacking = {0};
    for (long i = 0; i < model->variables.count; i++)
        if (!prepare_unknown(simulator, &simulator->unknowns[i]))
            text_append(context, &lacking, "%s`%s`", lacking.count ? ", " : "",
                        model->variables.items[i]->name);
    if (!lacking.count)
        return;
    context_report(context, SEVERITY_ERROR, NOWHERE, "there is no value or prior to simulate from for %s",
                   text_string(&lacking))
        ->fix = "give each with --set NAME=VALUE, or simulate from a fit that has it at these positions";
    context_abandon(context, STATUS_INPUT);
}

static void settle(Simulator *simulator, Unknown *unknown);

static bool is_drawn_with(const Variable *variable, const Variable *chain) {
    return variable == chain || (chain && chain->coupled && variable->coupled == chain->coupled);
}

/* The expression with every unknown but `chain` and its partners drawn, and put in its place. */
static Node *resolve(Simulator *simulator, Node *root, const Variable *chain) {
    Graph *graph = simulator->graph;
    Nodes order = ir_postorder(graph, 1, &root), from = {0}, to = {0};
    for (long i = 0; i < order.count; i++) {
        Unknown *unknown = unknown_of(simulator, order.items[i]);
        if (!unknown || is_drawn_with(unknown->variable, chain))
            continue;
        settle(simulator, unknown);
        for (long j = 0; j < unknown->calls.count; j++)
            if (unknown->calls.items[j] == order.items[i]) {
                PUSH(graph->context, from, order.items[i]);
                PUSH(graph->context, to, unknown->results.items[j]);
            }
    }
    root = ir_replace(graph, root, (int)from.count, from.items, to.items);
    for (long i = 0; i < simulator->model->variables.count; i++)
        if (simulator->unknowns[i].settled && simulator->unknowns[i].value)
            root = variable_bind_openly(graph, root, simulator->unknowns[i].variable,
                                        simulator->unknowns[i].value);
    return root;
}

static Node **draw_laws(Simulator *simulator, long count, const Recipe *recipes) {
    for (const Recipe *recipe = recipes; recipe < recipes + count; recipe++)
        for (long i = 0; i < recipe->parts.count; i++)
            recipe->parts.items[i] = resolve(simulator, recipe->parts.items[i], recipe->chain);
    simulator->graph->here = recipes->law->location;
    return recipes_draw(&simulator->sampler, count, recipes);
}

/* Its partners' draws are left as their values. */
static Node *draw_unknown(Simulator *simulator, const Unknown *unknown) {
    Unknown *end = simulator->unknowns + simulator->model->variables.count;
    LIST(Recipe) recipes = {0};
    for (const Unknown *other = simulator->unknowns; other < end; other++)
        if (is_drawn_with(other->variable, unknown->variable))
            PUSH(simulator->graph->context, recipes, other->recipe);
    Node **drawn = draw_laws(simulator, recipes.count, recipes.items);
    for (Unknown *other = simulator->unknowns; other < end; other++)
        if (is_drawn_with(other->variable, unknown->variable))
            other->value = *drawn++;
    return unknown->value;
}

static void draw_function(Simulator *simulator, Unknown *unknown) {
    Graph *graph = simulator->graph;
    const Variable *function = unknown->variable;
    Nodes kernel = ir_postorder(graph, 1, &function->process->covariance);
    for (long i = 0; i < kernel.count; i++)
        if (node_variable(kernel.items[i]) && node_variable(kernel.items[i])->process)
            context_fail(graph->context, STATUS_INPUT, function->location,
                         "`%s` cannot be simulated, as its kernel calls a random function", function->name);
    for (long i = 0; i < unknown->calls.count; i++) {
        Node *call = unknown->calls.items[i], *operands[MAX_AXES + 1];
        for (int j = 0; j < call->count; j++)
            operands[j] = resolve(simulator, call->operands[j], NULL);
        call = ir_rebuild(graph, call, operands);
        PUSH(graph->context, unknown->results, call);
    }
    function_draw(&simulator->sampler, function, resolve(simulator, function->process->covariance, NULL),
                  unknown->results);
}

/* `where` marks the cells that count; the others become NaN. */
static Value finite_value(Simulator *simulator, Value value, Node *node, Node *where, Axes axes,
                          Location location, const char *cause) {
    Graph *graph = simulator->graph;
    Axes all = value.held ? axes : axes_union(graph, AXES(simulator->sampler.draw), axes);
    const double *cells = evaluate_array(graph, ir_where(graph, where, node), all);
    for (long i = 0, size = axes_size(all); i < size; i++)
        if (!isfinite(cells[i]))
            context_fail(graph->context, STATUS_NUMERICAL, location, "the simulated %s is not finite%s",
                         describe_cell(graph->context, value.name, axes, i % axes_size(axes)), cause);
    if (!ir_is(where, 1))
        cells = evaluate_array(graph, ir_select(graph, where, node, ir_const(graph, NAN)), all);
    Axes shown = simulator->draws ? all : axes;
    if (shown.count > MAX_RANK)
        context_fail(graph->context, STATUS_INPUT, location, "`%s` has too many axes to be saved",
                     value.name);
    value.estimate = (Array){.rank = shown.count, .data = (double *)cells};
    for (int i = 0; i < shown.count; i++) {
        value.dims[i] = shown.at[i]->dim;
        value.estimate.shape[i] = shown.at[i]->extent;
    }
    return value;
}

static const char *likely_cause(const Recipe *recipe) {
    return !recipe->law ? ""
           : recipe->tabulated
               ? ": its density was not found to add up to 1; check its arguments, or add a `draw` entry"
               : "; check the arguments of its distribution";
}

static void add_array(Simulator *simulator, const Unknown *unknown) {
    const Variable *variable = unknown->variable;
    Value value = {.name = variable->name,
                   .kind = variable->role == ROLE_PARAM ? VALUE_PARAM : VALUE_LATENT,
                   .levels = variable->type.support == SUPPORT_POSITION ? variable->type.levels : NULL,
                   .held = unknown->fixed};
    value = finite_value(simulator, value, unknown->value, ir_const(simulator->graph, 1), variable->axes,
                         variable->location, likely_cause(&unknown->recipe));
    PUSH(simulator->graph->context, simulator->simulation.values, value);
}

static void settle_array(Simulator *simulator, Unknown *unknown) {
    Graph *graph = simulator->graph;
    const Variable *variable = unknown->variable;
    if (!unknown->fixed && !simulator->conditioning && law_is_flat(graph, unknown->recipe.law)) {
        context_report(graph->context, SEVERITY_ERROR, variable->location,
                       "`%s` has a flat prior, so it cannot be simulated", variable->name)
            ->fix =
            "give it a value with --set NAME=VALUE or a proper prior, or draw from a fit with --posterior";
        context_abandon(graph->context, STATUS_INPUT);
    }
    Node *node = unknown->value ? resolve(simulator, unknown->value, NULL) : draw_unknown(simulator, unknown);
    if (!unknown->fixed && is_sorted_draw(variable))
        node = ir_sort(graph, node, variable->axes.at[variable->axes.count - 1]);
    unknown->value = evaluate_node(graph, node);
    add_array(simulator, unknown);
}

static void settle(Simulator *simulator, Unknown *unknown) {
    if (unknown->settled)
        return;
    if (unknown->active)
        context_fail(
            simulator->graph->context, STATUS_INPUT, unknown->variable->location,
            "`%s` cannot be simulated, as a random function's input depends on that function's own values",
            unknown->variable->name);
    unknown->active = true;
    if (unknown->calls.count)
        draw_function(simulator, unknown);
    else if (unknown->fixed || unknown->recipe.law)
        settle_array(simulator, unknown);
    unknown->settled = true;
}

/* The cells that the data have or that are new; all of them if the data have none. */
static Node *wanted_cells(Graph *graph, const Factor *factor) {
    Node *given = ir_or(graph, factor->present, factor->held_out);
    bool any = evaluate_number(graph, ir_reduce(graph, OP_MAXIMUM, given, given->axes)) != 0;
    return evaluate_node(graph, any ? ir_and(graph, factor->where, given) : factor->where);
}

/* Several statements may each observe a part of one variable. */
static void add_observation(Simulator *simulator, Value value) {
    Context *context = simulator->graph->context;
    for (long i = 0; i < simulator->simulation.values.count; i++) {
        Value *earlier = &simulator->simulation.values.items[i];
        if (strcmp(earlier->name, value.name) != 0)
            continue;
        long size = array_size(&value.estimate);
        double *cells = earlier->estimate.data = COPY(context, double, earlier->estimate.data, size);
        for (long cell = 0; cell < size; cell++)
            cells[cell] = isnan(cells[cell]) ? value.estimate.data[cell] : cells[cell];
        return;
    }
    PUSH(context, simulator->simulation.values, value);
}

static void draw_observation(Simulator *simulator, const Factor *factor, Recipe recipe) {
    Type type = factor->law->type;
    Value value = {.name = factor->name,
                   .kind = VALUE_PREDICTION,
                   .levels = type.support == SUPPORT_POSITION ? type.levels : NULL};
    add_observation(simulator, finite_value(simulator, value, *draw_laws(simulator, 1, &recipe),
                                            wanted_cells(simulator->graph, factor), factor->axes,
                                            factor->location, likely_cause(&recipe)));
}

typedef struct {
    Simulator *simulator;
    const Factor *factor;
    Recipe recipe;
} Replica;

static void draw_replica(void *argument) {
    const Replica *replica = argument;
    draw_observation(replica->simulator, replica->factor, replica->recipe);
}

/* A posterior is worth having without the new data that it would give. */
static void try_replica(Replica replica) {
    Context *context = replica.simulator->graph->context;
    long first = context->messages.count;
    Status status = context_attempt(context, draw_replica, &replica);
    if (status != STATUS_OK &&
        (!replica.simulator->inference ||
         !context_excuse(context, status, first,
                         context_format(context, "the draws leave out `%s`", replica.factor->name))))
        context_abandon(context, status);
}

static void add_expression(Simulator *simulator, Value value, Node *node, Axes axes, Location location) {
    value = finite_value(simulator, value, resolve(simulator, node, NULL), ir_const(simulator->graph, 1),
                         axes, location, "");
    PUSH(simulator->graph->context, simulator->simulation.values, value);
}

/* The axes in the order of the model's dimensions, any others last. */
static Axes in_declared_order(const Simulator *simulator, Axes axes) {
    Axes ordered = NO_AXES;
    for (long i = 0; i < simulator->model->dataset->dims.count; i++)
        for (int j = 0; j < axes.count; j++)
            if (axes.at[j]->dim == simulator->model->dataset->dims.items[i])
                ordered.at[ordered.count++] = axes.at[j];
    return axes_union(simulator->graph, ordered, axes);
}

static Recipe *prepare_observations(Simulator *simulator) {
    const Model *model = simulator->model;
    Recipe *recipes = NEW(simulator->graph->context, Recipe, model->factors.count);
    for (long i = 0; i < model->factors.count; i++) {
        const Factor *factor = model->factors.items[i];
        if (factor->kind == FACTOR_OBSERVE)
            recipes[i] = prepare_law(simulator, factor->law, NULL);
        else if (simulator->inference)
            prepare(simulator, factor->kind == FACTOR_TERM ? factor->value : ir_const(simulator->graph, 0));
        else
            context_report(simulator->graph->context, SEVERITY_WARNING, factor->location,
                           "`%s` is not a distribution, so the simulation leaves it out", factor->name);
    }
    return recipes;
}

/* The planner's calls have their mean in them, and ours do not. */
static Node *remove_mean(Graph *graph, Node *node, void *state) {
    const Unknown *unknown = unknown_of(state, node);
    const Process *process = unknown ? unknown->variable->process : NULL;
    return process ? ir_sub(graph, node, process_at(graph, process->mean, node)) : node;
}

/* Adds an array, or each call of a function, as the planner writes them. */
static void add_quantities(Simulator *simulator, const Unknown *unknown, Nodes *quantities) {
    Graph *graph = simulator->graph;
    if (!unknown->fixed && unknown->recipe.law)
        PUSH(graph->context, *quantities, variable_node(graph, unknown->variable));
    for (long i = 0; i < unknown->calls.count; i++)
        PUSH(graph->context, *quantities,
             ir_rewrite(graph, unknown->calls.items[i], USES_LATENT, remove_mean, simulator));
}

/* Settles the unknowns that the fit's records can draw, and lists the others in `left`. */
static Posterior *draw_recorded(Simulator *simulator, Variables *left) {
    Context *context = simulator->graph->context;
    long count = simulator->model->variables.count, *first = NEW(context, long, count + 1);
    Nodes drawn = {0};
    for (long i = 0; i < count; i++) {
        add_quantities(simulator, &simulator->unknowns[i], &drawn);
        first[i + 1] = drawn.count;
    }
    if (!drawn.count)
        return NULL;
    Posterior *posterior = posterior_draw(&simulator->sampler, simulator->model, simulator->inference, drawn);
    for (long i = 0; i < count; i++) {
        Unknown *unknown = &simulator->unknowns[i];
        Nodes own = {drawn.items + first[i], first[i + 1] - first[i], first[i + 1] - first[i]};
        unknown->settled = own.count > 0;
        for (long j = 0; j < own.count; j++)
            unknown->settled &= own.items[j] != NULL;
        if (unknown->settled && unknown->calls.count)
            unknown->results = own;
        else if (unknown->settled)
            unknown->value = own.items[0];
        else if (own.count)
            PUSH(context, *left, simulator->model->variables.items[i]);
    }
    return posterior;
}

static Node *draw_evidence(Simulator *simulator, const Evidence *evidence, const Recipe *recipes) {
    Graph *graph = simulator->graph;
    if (evidence->predictor)
        return resolve(simulator, evidence->predictor, NULL);
    Recipe recipe = recipes[evidence->factor]; /* which is drawn from again afterwards */
    recipe.parts.items = COPY(graph->context, Node *, recipe.parts.items, recipe.parts.count);
    return ir_where(graph, simulator->model->factors.items[evidence->factor]->where,
                    *draw_laws(simulator, 1, &recipe));
}

static void shift_unknowns(Simulator *simulator, const Posterior *posterior) {
    Graph *graph = simulator->graph;
    Nodes shifts = {0};
    LIST(Node **) places = {0};
    for (long i = 0; i < simulator->model->variables.count; i++) {
        Unknown *unknown = &simulator->unknowns[i];
        if (variables_find(posterior->gaussians, unknown->variable) >= 0)
            add_quantities(simulator, unknown, &shifts);
        for (long j = 0; places.count < shifts.count; j++)
            PUSH(graph->context, places, unknown->calls.count ? &unknown->results.items[j] : &unknown->value);
    }
    posterior_shift(posterior, shifts);
    for (long i = 0; i < shifts.count; i++)
        *places.items[i] = evaluate_node(graph, ir_add(graph, *places.items[i], shifts.items[i]));
}

/* The latents that are left, and their evidence, are drawn from the normals that the fit had for them. */
static void take_tangents(Simulator *simulator, const Posterior *posterior, Recipe *observed) {
    for (long i = 0; i < simulator->model->factors.count; i++)
        if (posterior->tangents[i])
            observed[i] = prepare_law(simulator, posterior->tangents[i], NULL);
    for (long i = 0; i < posterior->left.count; i++) {
        const Variable *latent = posterior->left.items[i];
        const Law *law = posterior_tangent(posterior, latent);
        if (law)
            unknown_for(simulator, latent)->recipe =
                prepare_law(simulator, law, latent->time ? latent : NULL);
    }
}

/* What has no normal prior is 0 until its turn comes. */
static void start_at_zero(Simulator *simulator, Variables latents, Variables among) {
    for (long i = 0; i < latents.count; i++)
        if (variables_find(among, latents.items[i]) >= 0)
            unknown_for(simulator, latents.items[i])->value = ir_const(simulator->graph, 0);
}

/* The Gaussians that are left are drawn from their prior, and then moved to their posterior. */
static void condition(Simulator *simulator, const Recipe *recipes) {
    Variables left = {0};
    simulator->conditioning = true;
    Posterior *posterior = draw_recorded(simulator, &left);
    if (!posterior)
        return;
    if (left.count)
        posterior_plan_rest(posterior, left);
    start_at_zero(simulator, posterior->restated, left);
    start_at_zero(simulator, posterior->summed, left);
    Nodes summed = posterior_draw_summed(posterior);
    for (long i = 0; i < summed.count; i++)
        summed.items[i] = prepare(simulator, summed.items[i]);
    Evidence *evidence = posterior->evidence.items;
    for (long i = 0; i < posterior->evidence.count; i++)
        if (evidence[i].predictor)
            evidence[i].predictor = prepare(simulator, evidence[i].predictor);
    Recipe *observed = COPY(simulator->graph->context, Recipe, recipes, simulator->model->factors.count);
    take_tangents(simulator, posterior, observed);
    Unknown *end = simulator->unknowns + simulator->model->variables.count;
    for (Unknown *unknown = simulator->unknowns; unknown < end; unknown++)
        settle(simulator, unknown);
    for (long i = 0; i < posterior->evidence.count; i++)
        if (!evidence[i].drawn)
            evidence[i].drawn =
                evaluate_node(simulator->graph, draw_evidence(simulator, &evidence[i], observed));
    if (left.count)
        shift_unknowns(simulator, posterior);
    for (long i = 0; i < summed.count; i++)
        unknown_for(simulator, posterior->summed.items[i])->value =
            evaluate_node(simulator->graph, resolve(simulator, summed.items[i], NULL));
    simulator->simulation.values.count = 0;
    for (Unknown *unknown = simulator->unknowns; unknown < end; unknown++)
        if (unknown->value)
            add_array(simulator, unknown);
}

void simulate_unknowns(Model *model, Sampler *sampler, const Control *inference, Nodes nodes) {
    Simulator simulator = {*sampler, model->graph, model, .inference = inference};
    prepare_unknowns(&simulator);
    const Recipe *recipes = inference ? prepare_observations(&simulator) : NULL;
    for (long i = 0; i < nodes.count; i++)
        nodes.items[i] = prepare(&simulator, nodes.items[i]);
    if (inference)
        condition(&simulator, recipes);
    for (long i = 0; i < nodes.count; i++)
        nodes.items[i] = resolve(&simulator, nodes.items[i], NULL);
    *sampler = simulator.sampler;
}

Simulation simulate_model(Model *model, const Dim *draws, uint64_t seed, const Control *inference) {
    Graph *graph = model->graph;
    Simulator simulator = {{graph, axis_new(graph, "draw", draws ? draws->size : 1, draws), seed, 0, 0},
                           graph,
                           model,
                           draws,
                           .inference = inference};
    prepare_unknowns(&simulator);
    const Recipe *recipes = prepare_observations(&simulator);
    Unknown *end = simulator.unknowns + model->variables.count;
    for (Unknown *unknown = simulator.unknowns; unknown < end; unknown++)
        if (unknown->calls.count) {
            unknown->shown = unknown->calls.items[0];
            unknown->shown = prepare(&simulator, unknown->shown);
        }
    Node **outputs = NEW(graph->context, Node *, model->outputs.count);
    for (long i = 0; i < model->outputs.count; i++)
        if (ir_is(evaluate_node(graph, model->outputs.items[i]->present), 1))
            outputs[i] = prepare(&simulator, model->outputs.items[i]->value);
    if (inference)
        condition(&simulator, recipes);
    for (Unknown *unknown = simulator.unknowns; unknown < end; unknown++) {
        settle(&simulator, unknown);
        if (unknown->shown)
            add_expression(&simulator, (Value){.name = unknown->variable->name, .kind = VALUE_LATENT},
                           unknown->shown, in_declared_order(&simulator, unknown->shown->axes),
                           unknown->variable->location);
    }
    for (long i = 0; i < model->factors.count; i++)
        if (recipes[i].law)
            try_replica((Replica){&simulator, model->factors.items[i], recipes[i]});
    for (long i = 0; i < model->outputs.count; i++) {
        const Output *output = model->outputs.items[i];
        bool is_observed = false;
        for (long j = 0; j < model->factors.count; j++)
            is_observed |= recipes[j].law && strcmp(model->factors.items[j]->name, output->name) == 0;
        if (outputs[i] && !is_observed)
            add_expression(&simulator, (Value){.name = output->name, .kind = VALUE_OUTPUT}, outputs[i],
                           output->axes, output->location);
    }
    return simulator.simulation;
}
