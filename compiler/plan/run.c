/* Running a plan: the optimisation, and then every estimate, posterior and warning. */
#include "compiler/ir/spread.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/drive/contrast.h"
#include "compiler/plan/drive/noise.h"
#include "compiler/plan/drive/objective.h"
#include "compiler/plan/faults.h"
#include "compiler/plan/posterior/draws.h"
#include "compiler/plan/posterior/requests.h"
#include "runtime/fit/curvature.h"

#include <math.h>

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
static void add_standard_errors(const Requests *requests, Result *result, const double *summit,
                                const double *steps) {
    const double nudge = 1e-5;
    Plan *plan = requests->plan;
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
    for (long v = 0; v < result->values.count; v++) {
        Value *value = &result->values.items[v];
        const Request *request = &requests->list.items[v];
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

/* In seconds after a stop. The steps come before the posterior, and must leave it time. */
static const double STEPS_GRACE = 0.3, ERRORS_GRACE = 1.7;

typedef struct {
    Plan *plan;
    const Summit *summit;
    Result *result;
    const double *steps;
    Requests requests;
} Errors;

static void find_error_steps(void *argument) {
    Errors *errors = argument;
    errors->steps = error_steps(errors->plan, errors->summit);
}

static void find_errors(void *argument) {
    const Errors *errors = argument;
    add_standard_errors(&errors->requests, errors->result, errors->summit->point, errors->steps);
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
    if (plan->context->deadline.cut && !isfinite(*summit.value)) /* in its first evaluation */
        context_abandon(plan->context, STATUS_STOPPED);
    context_end_search(plan->context);
    Result *result = NEW(plan->context, Result, 1);
    *result = (Result){.kind = plan->kind,
                       .alone = plan->alone,
                       .chance = contrast_chance(plan),
                       .by_problem = value_over("objective", VALUE_OUTPUT, problems),
                       .history = summit.history};
    result->by_problem.estimate.data = summit.value;
    double *points = mixed_points(plan, &summit);
    for (long p = 0; p < coordinates->problems; p++) {
        result->objective += summit.value[p];
        if (isfinite(summit.value[p]))
            continue;
        blame_data(plan);
        Node *total =
            plan->sampling ? noise_bind(plan, plan->total, noise_axis(plan, 2), DRAWS_FRESH) : plan->total;
        Node *own = ir_at(plan->graph, coordinates_bind(plan, plan_expand(plan, total), points, NULL),
                          problems, (Node *[]){ir_const(plan->graph, (double)p)});
        blame_non_finite(plan, own, !coordinates->size,
                         describe_cell(plan->context,
                                       coordinates->size ? "at every start, the objective" : "the objective",
                                       problems, p));
    }
    count_cells(plan, result);
    if (plan->goal == GOAL_SCORE || plan->goal == GOAL_BASE)
        return result;

    Errors errors = {plan, &summit, .result = result};
    bool measured = summit.history.reason || ranks_try(plan->context, STEPS_GRACE, find_error_steps, &errors);
    errors.requests = posterior_report(plan, points, control->kept_by_all, result);
    if (!result->incomplete)
        warn_of_estimates(plan, points);
    if (measured && errors.steps)
        measured = !result->incomplete && ranks_try(plan->context, ERRORS_GRACE, find_errors, &errors);
    if (!measured && plan->driver.error_steps)
        result_leave_out(plan->context, result, "standard errors");
    return result;
}
