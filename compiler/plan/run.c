/* Running a plan: the optimisation, and then every estimate, posterior and warning. */
#include "compiler/ir/spread.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/process.h"
#include "compiler/plan/drive/contrast.h"
#include "compiler/plan/drive/noise.h"
#include "compiler/plan/drive/objective.h"
#include "compiler/plan/faults.h"
#include "compiler/plan/posterior/draws.h"
#include "runtime/fit/curvature.h"
#include "runtime/ranks/pages.h"

#include <math.h>

/* A quantity whose moments are wanted. They are all computed together, so that they share their work. */
typedef struct {
    Value value;
    Axes axes;
    Axis *level; /* of a discrete latent, whose mean is then its probabilities */
    Node *mean, *sd;
    Location location;
    Node *nonzero; /* the probability of the slab, for a latent that has one */
} Request;

typedef struct {
    Plan *plan;
    Graph *graph;
    Result *result;
    double *points; /* mixed */
    LIST(Request) requests;
} Run;

static Value value_over(const char *name, ValueKind kind, Axes axes) {
    Value value = {.name = name, .kind = kind, .estimate.rank = axes.count};
    for (int i = 0; i < axes.count; i++) {
        value.dims[i] = axes.at[i]->dim;
        value.estimate.shape[i] = axes.at[i]->extent;
    }
    return value;
}

static Node *bound(const Run *run, Node *node) {
    return coordinates_bind(run->plan, plan_expand(run->plan, node), run->points, NULL);
}

static Request *request(Run *run, Value value, Axes axes, Moments moments) {
    Graph *graph = run->graph;
    Node *sd = moments.variance
                   ? ir_sqrt(graph, ir_binary(graph, OP_MAX, ir_const(graph, 0), moments.variance))
                   : NULL;
    PUSH(graph->context, run->requests, (Request){value, axes, NULL, moments.mean, sd, graph->here, NULL});
    return &run->requests.items[run->requests.count - 1];
}

/* Where the mean only gives new names to an array's axes, takes the array as it is, which saves a copy. */
static bool adopt_axes(Request *request) {
    const Node *mean = request->mean;
    Axes axes = request->axes;
    for (int i = 0; mean->op == OP_GATHER && i < mean->bound.count; i++) {
        const Node *index = mean->operands[i + 1];
        int place = index->op == OP_IOTA ? axes_find(axes, index->made.at[0]) : -1;
        if (place < 0 || axes.at[place]->extent != mean->bound.at[i]->extent ||
            axes_has(axes, mean->bound.at[i]) || axes_has(mean->operands[0]->axes, axes.at[place]))
            return false;
        axes.at[place] = mean->bound.at[i];
    }
    if (mean->op != OP_GATHER)
        return false;
    request->axes = axes;
    request->mean = mean->operands[0];
    return true;
}

static void request_variable(Run *run, const Variable *variable) {
    Graph *graph = run->graph;
    Value value =
        value_over(variable->name, variable->role == ROLE_PARAM ? VALUE_PARAM : VALUE_LATENT, variable->axes);
    value.held = variable->held != NULL;
    value.type_text = variable->type_text;
    value.prior_text = variable->law ? variable->law->text : NULL;
    value.levels = variable->type.support == SUPPORT_POSITION ? variable->type.levels : NULL;
    Node *node = variable_node(graph, variable);
    Axis *level = value.levels && variable->role == ROLE_LATENT
                      ? axis_new(graph, "level", value.levels->size, value.levels)
                      : NULL;
    Axes axes = axes_union(graph, variable->axes, level ? AXES(level) : NO_AXES);
    Moments moments =
        plan_moments(run->plan, level ? ir_binary(graph, OP_EQUAL, node, ir_iota(graph, level)) : node, axes);
    Request *made = request(run, value, axes, moments);
    made->level = level;
    while (level && adopt_axes(made))
        continue;
    if (level || variable->role == ROLE_PARAM)
        made->sd = NULL;
    else if (law_entry(variable->law, "slab"))
        made->nonzero = plan_moments(run->plan, ir_where(graph, node, ir_const(graph, 1)), axes).mean;
}

static void request_output(Run *run, const Output *output) {
    Graph *graph = run->graph;
    if (!ir_is(evaluate_node(graph, output->present), 1))
        return;
    Moments moments = plan_moments(run->plan, output->value, output->axes);
    Request *made = request(run, value_over(output->name, VALUE_OUTPUT, output->axes), output->axes, moments);
    if (!(output->value->uses & USES_LATENT))
        made->sd = NULL;
}

/* The moments of a draw from a factor's law, at the given positions. A law with heavy tails gives its mean or
 * else its median, and no variance. */
static Moments predictive(Run *run, const Factor *factor, Node *const *indices, Axes axes) {
    Plan *plan = run->plan;
    Graph *graph = run->graph;
    const Law *law = factor->law;
    for (long i = 0; i < plan->noisy.count; i++)
        if (plan->noisy.items[i].factor == factor) {
            Node *noise = process_call(graph, node_variable(plan->noisy.items[i].noise),
                                       ir_iota(graph, law->event.at[0]));
            Node *draw = ir_add(graph, law_entry(law, "normal_mean")->node, noise);
            return plan_moments(plan, ir_at(graph, draw, factor->axes, indices), axes);
        }
    const Entry *mean = law_entry(law, "mean"), *variance = law_entry(law, "variance");
    Moments given = {mean ? mean->node : NULL, variance ? variance->node : NULL};
    if ((!mean || !variance) && law_is_normal(graph, law, &given.mean, &given.variance)) {
        given.variance = ir_square(graph, given.variance);
    } else if (!mean || !variance) {
        const Entry *centre = mean ? mean : law_entry(law, "median");
        if (!centre)
            context_fail(plan->context, STATUS_INPUT, law->location,
                         "`%s` cannot be predicted, as its distribution has no `mean` or `median` entry",
                         factor->name);
        return (Moments){plan_moments(plan, ir_at(graph, centre->node, factor->axes, indices), axes).mean,
                         NULL};
    }
    Moments moments = plan_moments(plan, ir_at(graph, given.mean, factor->axes, indices), axes);
    Node *noise = plan_moments(plan, ir_at(graph, given.variance, factor->axes, indices), axes).mean;
    return (Moments){moments.mean, ir_add(graph, moments.variance, noise)};
}

/* The probabilities of a position that is drawn from a factor's law, as the mean. */
static Moments predictive_levels(Run *run, const Factor *factor, Node *const *indices, Axes axes,
                                 Axis *level) {
    Graph *graph = run->graph;
    Node *log = variable_bind(graph, factor->law->logpdf, factor->law->point, ir_iota(graph, level));
    Node *probability = ir_at(graph, ir_exp(graph, log), factor->axes, indices);
    return (Moments){plan_moments(run->plan, probability, axes_union(graph, axes, AXES(level))).mean, NULL};
}

/* Only the new positions are computed. Cells that were given keep their value, with an sd of 0. */
static void request_prediction(Run *run, const Factor *factor) {
    Graph *graph = run->graph;
    Node *wanted =
        ir_and(graph, ir_and(graph, factor->held_out, factor->where), ir_not(graph, factor->present));
    if (factor->kind != FACTOR_OBSERVE || ir_is(wanted = evaluate_node(graph, wanted), 0))
        return;
    Axes axes = factor->axes;
    Node *indices[MAX_AXES], *back[MAX_AXES];
    for (int i = 0; i < axes.count; i++) {
        Axis *axis = factor->axes.at[i];
        const double *fresh = axis->dim ? axis->dim->held_out : NULL;
        long first = 0;
        while (fresh && first + 1 < axis->extent && fresh[first] == 0)
            first++;
        axes.at[i] = first ? axis_new(graph, axis->name, axis->extent - first, NULL) : axis;
        indices[i] = ir_shift(graph, (double)first, ir_iota(graph, axes.at[i]));
        back[i] = ir_shift(graph, -(double)first, ir_iota(graph, axis));
    }
    Value value = value_over(factor->name, VALUE_PREDICTION, factor->axes);
    value.levels = factor->law->type.support == SUPPORT_POSITION ? factor->law->type.levels : NULL;
    Axis *level = value.levels ? axis_new(graph, "level", value.levels->size, value.levels) : NULL;
    Moments moments =
        level ? predictive_levels(run, factor, indices, axes, level) : predictive(run, factor, indices, axes);
    Node *given = level ? ir_binary(graph, OP_EQUAL, factor->value, ir_iota(graph, level)) : factor->value;
    moments.mean = ir_select(graph, wanted, ir_gather(graph, moments.mean, axes, back),
                             ir_where(graph, factor->present, given));
    if (moments.variance)
        moments.variance = ir_where(graph, wanted, ir_gather(graph, moments.variance, axes, back));
    request(run, value, axes_union(graph, factor->axes, level ? AXES(level) : NO_AXES), moments)->level =
        level;
}

static double *finite_values(Run *run, const Request *request, Node *value, Node *expression) {
    const double *values = evaluate_array(run->graph, value, request->axes);
    long size = axes_size(request->axes);
    for (long i = all_finite(values, size, run->graph->context->threads) ? size : 0; i < size; i++)
        if (!isfinite(values[i]))
            blame_non_finite(run->plan, expression, expression == request->mean,
                             describe_cell(run->graph->context, request->value.name, request->axes, i));
    return (double *)values;
}

static void take_likeliest(Context *context, Value *value, const Axis *level) {
    value->probability = value->estimate;
    value->probability.shape[value->probability.rank++] = level->extent;
    long cells = array_size(&value->estimate);
    value->estimate.data = pages_on_disk(context, cells, sizeof(double));
#pragma omp parallel for num_threads(context->threads) if (cells * level->extent >= HUGE_ARRAY)
    for (long i = 0; i < cells; i++) {
        const double *probabilities = value->probability.data + i * level->extent;
        double most = 0;
        long best = 0;
        for (long k = 0; k < level->extent; k++) {
            best += (k - best) & -(long)(probabilities[k] > most); /* a branch would often be mispredicted */
            most = MAX(most, probabilities[k]);
        }
        value->estimate.data[i] = (double)best;
    }
}

/* If a value is not finite, its cause will be sought in arrays that only all the ranks together hold. */
static void collect(Graph *graph, long count, Node *const *values, bool on_all) {
    Context *context = graph->context;
    if (ranks_count(context->ranks) == 1)
        return;
    bool faulty = false;
    for (long i = 0; i < count; i++) {
        const double *cells = values[i]->op == OP_ARRAY ? values[i]->payload : &values[i]->number;
        faulty |= !spread_is_finite(graph, cells, axes_size(values[i]->axes));
    }
    if (ranks_most(context, faulty))
        spread_make_all_whole(graph);
    for (long i = 0; i < count; i++)
        spread_gather(graph, values[i]->payload, on_all ? EVERY_RANK : 0);
    if (!on_all)
        ranks_leave_to(context, 0);
}

static void answer_requests(Run *run, bool on_all) {
    Context *context = run->graph->context;
    Nodes expressions = {0};
    for (long i = 0; i < run->requests.count; i++) {
        const Request *request = &run->requests.items[i];
        PUSH(context, expressions, request->mean);
        PUSH(context, expressions, request->sd ? request->sd : request->mean);
        PUSH(context, expressions, request->nonzero ? request->nonzero : request->mean);
    }
    for (long i = 0; i < expressions.count; i++)
        expressions.items[i] = plan_expand(run->plan, expressions.items[i]);
    coordinates_bind_all(run->plan, expressions.count, expressions.items, run->points, NULL);
    Node **values = COPY(context, Node *, expressions.items, expressions.count);
    if (run->plan->driver.precompute)
        run->plan->driver.precompute(run->plan->driver.state, (int)expressions.count, values);
    Axes *orders = NEW(context, Axes, expressions.count);
    for (long i = 0; i < expressions.count; i++)
        orders[i] = run->requests.items[i / 3].axes;
    evaluate_spread(run->graph, (int)expressions.count, values, orders);
    collect(run->graph, expressions.count, values, on_all);
    for (long i = 0; i < run->requests.count; i++) {
        const Request *request = &run->requests.items[i];
        Value value = request->value;
        value.estimate.data = finite_values(run, request, values[3 * i], expressions.items[3 * i]);
        if (request->sd)
            value.sd = finite_values(run, request, values[3 * i + 1], expressions.items[3 * i + 1]);
        if (request->nonzero) {
            value.probability = value.estimate;
            value.probability.data =
                finite_values(run, request, values[3 * i + 2], expressions.items[3 * i + 2]);
        }
        if (request->level)
            take_likeliest(context, &value, request->level);
        PUSH(context, run->result->values, value);
    }
}

/* NULL unless one problem, of params alone, has converged. */
static const double *error_steps(const Plan *plan, const Summit *summit) {
    const Coordinates *coordinates = plan->coordinates;
    bool exact = plan->driver.error_steps && coordinates->size && !plan->problem &&
                 summit->history.reason == STOP_CONVERGED;
    for (long b = 0; b < coordinates->blocks.count; b++)
        exact &= coordinates->blocks.items[b]->variable->role == ROLE_PARAM;
    return exact ? plan->driver.error_steps(plan->driver.state, summit->point) : NULL;
}

/* The delta method. A value that moves along a flat axis of the objective has no standard error. */
static void add_standard_errors(Run *run, const double *summit, const double *steps) {
    const double nudge = 1e-5;
    Plan *plan = run->plan;
    long size = plan->coordinates->size;
    double *points = NEW(plan->context, double, 2 * size * size);
    double *lengths = NEW(plan->context, double, size);
    for (long k = 0; k < 2 * size; k++) {
        const double *step = steps + k / 2 * size;
        lengths[k / 2] = sqrt(inner_product(size, step, step));
        for (long i = 0; i < size; i++)
            points[k * size + i] = summit[i] + (k % 2 ? -nudge : nudge) * step[i] / lengths[k / 2];
        coordinates_mix(plan->coordinates, 0, points + k * size, 1);
    }
    Axis *nudged = axis_new(plan->graph, "nudged", 2 * size, NULL);
    for (long v = 0; v < run->result->values.count; v++) {
        Value *value = &run->result->values.items[v];
        const Request *request = &run->requests.items[v];
        if (value->kind != VALUE_PARAM || value->held || value->levels)
            continue;
        const double *moved =
            evaluate_array(plan->graph, coordinates_bind(plan, request->mean, points, nudged),
                           axes_union(plan->graph, request->axes, AXES(nudged)));
        double *errors = NEW(plan->context, double, array_size(&value->estimate));
        for (long i = 0; i < array_size(&value->estimate); i++, moved += 2 * size) {
            double variance = 0, along_flat = 0, along_all = 0;
            for (long k = 0; k < size; k++) {
                double slope = (moved[2 * k] - moved[2 * k + 1]) / (2 * nudge);
                *(lengths[k] > FLAT_STEP / 2 ? &along_flat : &variance) +=
                    pow(lengths[k] > FLAT_STEP / 2 ? slope : slope * lengths[k], 2);
                along_all += slope * slope;
            }
            errors[i] = along_flat > 1e-4 * along_all ? NAN : sqrt(variance);
        }
        value->error = errors;
    }
}

static void count_cells(const Plan *plan, Result *result) {
    Graph *graph = plan->graph;
    for (long i = 0; i < plan->model->factors.count; i++) {
        const Factor rows = factor_rows(graph, plan->model->factors.items[i]), *factor = &rows;
        Node *missing =
            ir_where(graph, factor->where, ir_not(graph, ir_or(graph, factor->present, factor->held_out)));
        result->points += (long)evaluate_number(
            graph, ir_sum(graph, plan_counted(plan, plan->model->factors.items[i]), factor->axes));
        result->missing += (long)evaluate_number(graph, ir_sum(graph, missing, factor->axes));
    }
}

static void request_all(Run *run) {
    const Model *model = run->plan->model;
    for (long i = 0; i < model->variables.count; i++) {
        const Variable *variable = model->variables.items[i];
        run->graph->here = variable->location;
        if (variable->role == ROLE_PARAM || variable->law)
            request_variable(run, variable);
    }
    for (long i = 0; i < model->outputs.count; i++) {
        run->graph->here = model->outputs.items[i]->location;
        request_output(run, model->outputs.items[i]);
    }
    for (long i = 0; i < model->factors.count && run->plan->goal == GOAL_PREDICT; i++) {
        run->graph->here = model->factors.items[i]->location;
        request_prediction(run, model->factors.items[i]);
    }
    for (long i = 0; i < run->plan->saved.count; i++) {
        const SavedState *state = &run->plan->saved.items[i];
        request(run, value_over(state->name, VALUE_STATE, state->axes), state->axes,
                (Moments){state->value, NULL});
    }
}

static Summit drive(Plan *plan, const Control *control) {
    const Driver *driver = &plan->driver;
    if (driver->in_step)
        return driver->maximise(driver->state, control);
    spread_make_all_whole(plan->graph);
    Control apart = *control;
    apart.ranks = ranks_part(plan->context);
    Summit summit = driver->maximise(driver->state, &apart);
    plan->context->ranks = apart.ranks;
    ranks_leave_to(plan->context, 0);
    return summit;
}

static double *mixed_points(const Plan *plan, const Summit *summit) {
    const Coordinates *coordinates = plan->coordinates;
    double *points = COPY(plan->context, double, summit->point, coordinates->problems * coordinates->size);
    for (long p = 0; p < coordinates->problems; p++)
        coordinates_mix(coordinates, p, points + p * coordinates->size, 1);
    return points;
}

void plan_draw(Plan *plan, const Control *control, Draws *draws) {
    Summit summit = drive(plan, control);
    Nodes nodes = draws->nodes;
    for (long i = 0; i < nodes.count; i++)
        nodes.items[i] = plan_expand(plan, nodes.items[i]);
    for (const Record *record = plan->records.items; record < plan->records.items + plan->records.count;
         record++) {
        if (!record->draw)
            continue;
        record->draw(plan, record, draws);
        for (long i = 0; i < nodes.count; i++)
            nodes.items[i] = plan_expand_from(plan, nodes.items[i], record->definitions);
    }
    coordinates_bind_all(plan, nodes.count, nodes.items, mixed_points(plan, &summit), NULL);
}

Result *plan_run(Plan *plan, const Control *control) {
    const Coordinates *coordinates = plan->coordinates;
    Axes problems = plan_problems(plan);
    Summit summit = drive(plan, control);
    Result *result = NEW(plan->context, Result, 1);
    *result = (Result){.kind = plan->kind,
                       .alone = plan->alone,
                       .chance = contrast_chance(plan),
                       .by_problem = value_over("objective", VALUE_OUTPUT, problems),
                       .history = summit.history};
    result->by_problem.estimate.data = summit.value;
    Run run = {plan, plan->graph, result, mixed_points(plan, &summit), {0}};
    for (long p = 0; p < coordinates->problems; p++) {
        result->objective += summit.value[p];
        if (isfinite(summit.value[p]))
            continue;
        blame_data(plan);
        Node *total =
            plan->sampling ? noise_bind(plan, plan->total, noise_axis(plan, 2), DRAWS_FRESH) : plan->total;
        Node *own =
            ir_at(plan->graph, bound(&run, total), problems, (Node *[]){ir_const(plan->graph, (double)p)});
        blame_non_finite(plan, own, !coordinates->size,
                         describe_cell(plan->context,
                                       coordinates->size ? "at every start, the objective" : "the objective",
                                       problems, p));
    }
    count_cells(plan, result);
    if (plan->goal == GOAL_SCORE || plan->goal == GOAL_BASE)
        return result;

    const double *steps = error_steps(plan, &summit);
    request_all(&run);
    answer_requests(&run, control->kept_by_all);
    warn_of_estimates(plan, run.points);
    if (steps)
        add_standard_errors(&run, summit.point, steps);
    return result;
}
