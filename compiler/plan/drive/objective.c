#include "compiler/plan/drive/objective.h"

#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"

#include "compiler/plan/drive/condense.h"
#include "runtime/support/memory.h"
#include "runtime/support/random.h"

#include <lapacke.h>
#include <math.h>
#include <string.h>

/* Problems and starts go side by side in the lanes where each is too small to fill them itself. */
enum { LARGEST_ARRAY_IN_LANES = 6000, LARGEST_MATRIX_IN_LANES = 64 };
enum { SCATTERED_STARTS = 64, PHASE_STARTS = 32 };
static const double WIDEST_SCATTER = 4;
/* Flops for one evaluation of every problem. */
static const double CHEAP = 3e7, WORTH_THREADS = 3e8, COSTLY = 3e10;

typedef struct Worker {
    Workspace *workspace;
    const double **inputs;
    double **outputs;
    double *problem, *point; /* copies, which generated code may read past the end of */
    double *scaled;          /* the optimiser's point, in coordinates */
} Worker;

static bool fits_lanes(const Plan *plan, Node *total) {
    Nodes all = ir_postorder(plan->graph, 1, &total);
    Axes problem = plan_problems(plan);
    for (long n = 0; n < all.count; n++)
        if (all.items[n]->uses && axes_size(axes_minus(all.items[n]->axes, problem)) > LARGEST_ARRAY_IN_LANES)
            return false;
    return plan->largest_matrix <= LARGEST_MATRIX_IN_LANES;
}

static void differentiate(Objective *objective) {
    Plan *plan = objective->plan;
    Graph *graph = plan->graph;
    int count = (int)plan->coordinates->blocks.count;
    Axes lanes = {0};
    if (objective->lanes > 1) {
        lanes = AXES(axis_new(graph, "lane", LANES, NULL));
        lanes.at[0]->lanes = true;
    }
    Node **inputs = NEW(plan->context, Node *, count + 1), **outputs = NEW(plan->context, Node *, count + 1);
    inputs[0] = ir_input(graph, "problem", lanes);
    Node *value =
        plan->problem ? ir_at1(graph, objective->total, plan->problem, inputs[0]) : objective->total;
    for (int b = count - 1; b >= 0; b--) {
        const Block *block = plan->coordinates->blocks.items[b];
        graph->here = block->variable->location;
        inputs[b + 1] = ir_input(graph, block->variable->name, axes_union(graph, block->own, lanes));
    }
    value = coordinates_read(plan, value, inputs + 1, inputs[0]);
    evaluate_hoist(graph, 1, &value);
    outputs[0] = value = ir_broadcast(graph, value, lanes);
    ir_gradient(graph, value, ir_const(graph, 1), count, inputs + 1, outputs + 1);
    evaluate_hoist(graph, count + 1, outputs);
    for (int i = 0; i <= count; i++)
        outputs[i] = ir_broadcast(graph, outputs[i], inputs[i]->axes);
    ir_verify(graph, count + 1, outputs);
    objective->function = (Function){count + 1, inputs, count + 1, outputs};
}

Objective *objective_build(Plan *plan, Node *total) {
    Graph *graph = plan->graph;
    Objective *objective = NEW(plan->context, Objective, 1);
    *objective = (Objective){.plan = plan, .total = total, .lanes = 1};
    objective->function = (Function){.output_count = 1, .outputs = &objective->total};
    if (plan->coordinates->size) {
        objective->total = condense_sums(graph, total);
        evaluate_hoist(graph, 1, &objective->total);
        objective->lanes = fits_lanes(plan, objective->total) ? LANES : 1;
        differentiate(objective);
    } else {
        ir_optimise(graph, 1, &objective->total);
    }
    objective->program = program_lower(graph, objective->function);
    objective->flops = program_cost(objective->program).flops /
                       (plan->coordinates->size ? objective->lanes : (double)plan->coordinates->problems);
    return objective;
}

static void start_point(void *self, long problem, int start, double *point) {
    const Objective *objective = self;
    coordinates_start(objective->plan->coordinates, objective->seed, problem, start, point);
    for (long i = 0; i < objective->plan->coordinates->size; i++)
        point[i] /= objective->units[i];
}

/* Further out with each start, wherever no start was given. */
static void scattered_point(void *self, long problem, int start, double *point) {
    const Objective *objective = self;
    const Coordinates *coordinates = objective->plan->coordinates;
    start_point(self, problem, start, point);
    Random random = {.seed = objective->seed, .stream = (uint64_t)start, .position = 1UL << 40};
    double spread = WIDEST_SCATTER * (start + 1) / SCATTERED_STARTS;
    for (long b = 0; b < coordinates->blocks.count; b++) {
        const Block *block = coordinates->blocks.items[b];
        for (long k = block->first; !block->given && k < block->first + block->size; k++)
            point[k] = fmin(
                fmax(point[k] + spread * random_normal(&random), coordinates->lower[k] / objective->units[k]),
                coordinates->upper[k] / objective->units[k]);
    }
}

static void evaluate_points(void *self, int which, const double *problem, const double *point, double *value,
                            double *gradient) {
    const Objective *objective = self;
    const Coordinates *coordinates = objective->plan->coordinates;
    const Worker *worker = &objective->workers[which];
    long lanes = objective->lanes;
    memcpy(worker->problem, problem, (size_t)lanes * sizeof *problem);
    memcpy(worker->point, point, (size_t)(lanes * coordinates->size) * sizeof *point);
    for (long lane = 0; coordinates->mixings.count && lane < lanes; lane++)
        coordinates_mix(coordinates, (long)problem[lane], worker->point + lane, lanes);
    worker->outputs[0] = value;
    for (long b = 0; b < coordinates->blocks.count; b++)
        worker->outputs[b + 1] = gradient + coordinates->blocks.items[b]->first * lanes;
    (objective->expendable ? program_try : program_run)(worker->workspace, worker->inputs, worker->outputs);
    for (long lane = 0; coordinates->mixings.count && lane < lanes; lane++)
        coordinates_mix_gradient(coordinates, (long)problem[lane], gradient + lane, lanes);
}

static void evaluate_in_units(void *self, int which, const double *problem, const double *point,
                              double *value, double *gradient) {
    const Objective *objective = self;
    long size = objective->plan->coordinates->size, lanes = objective->lanes;
    double *scaled = objective->workers[which].scaled;
    for (long i = 0; i < size; i++)
        for (long k = i * lanes; k < (i + 1) * lanes; k++)
            scaled[k] = point[k] * objective->units[i];
    evaluate_points(self, which, problem, scaled, value, gradient);
    for (long i = 0; i < size; i++)
        for (long k = i * lanes; k < (i + 1) * lanes; k++)
            gradient[k] *= objective->units[i];
}

/* The log of a variance is climbed as that of its sd, so that both wordings take the same steps. */
static void choose_units(Objective *objective, Landscape *landscape) {
    Context *context = objective->plan->context;
    const Coordinates *coordinates = objective->plan->coordinates;
    double *lower = NEW(context, double, coordinates->size), *upper = NEW(context, double, coordinates->size);
    objective->units = NEW(context, double, coordinates->size);
    for (long b = 0; b < coordinates->blocks.count; b++) {
        const Block *block = coordinates->blocks.items[b];
        for (long i = block->first; i < block->first + block->size; i++) {
            objective->units[i] = block->transform.support == SUPPORT_POSITIVE ? block->degree : 1;
            lower[i] = coordinates->lower[i] / objective->units[i];
            upper[i] = coordinates->upper[i] / objective->units[i];
        }
    }
    landscape->lower = lower;
    landscape->upper = upper;
}

static void hire_workers(Objective *objective, int count, int threads) {
    bool split = program_splits(objective->program);
    Context *context = objective->plan->context;
    const Coordinates *coordinates = objective->plan->coordinates;
    objective->workers = NEW(context, Worker, count);
    for (int w = 0; w < count; w++) {
        Worker *worker = &objective->workers[w];
        worker->workspace = split ? program_workspace_split(objective->program, threads, NULL)
                                  : program_workspace(objective->program, threads);
        worker->inputs = NEW(context, const double *, MAX(coordinates->blocks.count + 1, LANES));
        worker->outputs = NEW(context, double *, MAX(coordinates->blocks.count + 1, LANES));
        worker->inputs[0] = worker->problem = NEW(context, double, LANES);
        worker->point = NEW(context, double, coordinates->size * objective->lanes);
        worker->scaled = NEW(context, double, coordinates->size * objective->lanes);
        for (long b = 0; b < coordinates->blocks.count; b++)
            worker->inputs[b + 1] = worker->point + coordinates->blocks.items[b]->first * objective->lanes;
    }
}

/* The designed starts, and random ones too where they cost little. */
static int default_starts(const Objective *objective) {
    const Coordinates *coordinates = objective->plan->coordinates;
    bool all_given = true, symmetric = false;
    for (long b = 0; b < coordinates->blocks.count; b++) {
        all_given &= coordinates->blocks.items[b]->given != NULL;
        symmetric |= coordinates->blocks.items[b]->symmetric && !coordinates->blocks.items[b]->suggested;
    }
    int designed = MIN(coordinates_designed_starts(coordinates), LANES);
    double flops = objective->flops * (double)coordinates->problems;
    if (all_given)
        return 1;
    if (coordinates->peak && flops * PHASE_STARTS < CHEAP / 10)
        return PHASE_STARTS;
    if (coordinates->problems > LANES || flops > CHEAP)
        return flops > COSTLY * (double)coordinates->problems ? MIN(designed, 2)
                                                              : MAX(designed, symmetric + 1);
    if (coordinates->size > 100 && objective->lanes == 1)
        return MAX(designed, 2);
    return objective->lanes > 1 || flops < CHEAP / 10 ? LANES : MAX(designed, 4);
}

Summit objective_maximise(Objective *objective, const Control *control) {
    Context *context = objective->plan->context;
    const Coordinates *coordinates = objective->plan->coordinates;
    Landscape landscape = {.size = coordinates->size,
                           .problems = coordinates->problems,
                           .lanes = objective->lanes,
                           .self = objective,
                           .start = start_point,
                           .evaluate = evaluate_in_units};
    choose_units(objective, &landscape);
    landscape.starts = control->restarts ? control->restarts : default_starts(objective);
    long batches = (landscape.problems * landscape.starts + landscape.lanes - 1) / landscape.lanes;
    /* Threads go to separate runs, unless one evaluation is large enough to keep them all busy. */
    landscape.split = program_splits(objective->program);
    bool inside = landscape.split || batches == 1 || objective->flops > WORTH_THREADS ||
                  program_cost(objective->program).bytes * context->threads > memory_limit() / 8;
    landscape.workers = inside ? 1 : (int)MIN(context->threads, batches);
    landscape.one_by_one = objective->flops > WORTH_THREADS;
    objective->seed = control->seed;
    hire_workers(objective, landscape.workers, inside ? context->threads : 1);
    Summit summit = maximise(context, &landscape, control);
    if (landscape.problems == 1 && !isfinite(summit.value[0]) && summit.history.reason <= STOP_STEPS &&
        !control->restarts && objective->flops <= CHEAP) {
        /* The params bound the data's support, or a recurrence runs away, at all of the usual starts. */
        landscape.start = scattered_point;
        landscape.starts = SCATTERED_STARTS;
        summit = maximise(context, &landscape, control);
    }
    for (long i = 0; i < coordinates->problems * coordinates->size; i++)
        summit.point[i] *= objective->units[i % coordinates->size];
    return summit;
}

/* Rows of the Hessian by forward differences of the gradient; the last row is the gradient itself. */
static double *nudged_gradients(Objective *objective, const double *point, double nudge) {
    Context *context = objective->plan->context;
    long size = objective->plan->coordinates->size, lanes = objective->lanes;
    double *rows = NEW(context, double, (size + 1) * size), *points = NEW(context, double, size *lanes);
    double *gradients = NEW(context, double, size *lanes), *values = NEW(context, double, lanes);
    const double *problems = NEW(context, double, lanes);
    for (long first = 0; first <= size; first += lanes) {
        for (long i = 0; i < size * lanes; i++)
            points[i] = point[i / lanes] + (i / lanes == first + i % lanes ? nudge : 0);
        evaluate_points(objective, 0, problems, points, values, gradients);
        for (long i = 0; i < size * lanes; i++)
            if (first + i % lanes <= size)
                rows[(first + i % lanes) * size + i / lanes] = gradients[i];
    }
    return rows;
}

double *objective_error_steps(Objective *objective, const double *point) {
    const double nudge = 1e-5, flat = 1e-2; /* a standard error above 10 in a log says nothing */
    Context *context = objective->plan->context;
    long size = objective->plan->coordinates->size;
    if (size > MOST_STANDARD_ERRORS)
        return NULL;
    if (!objective->workers) { /* another driver found the point */
        program_expect_runs(objective->program, (double)size);
        hire_workers(objective, 1, context->threads);
    }
    const double *rows = nudged_gradients(objective, point, nudge), *centre = rows + size * size;
    double *steps = NEW(context, double, size *size), *curvatures = NEW(context, double, size);
    for (long i = 0; i < size; i++)
        for (long j = 0; j < size; j++)
            steps[i * size + j] =
                (centre[j] - rows[i * size + j] + centre[i] - rows[j * size + i]) / (2 * nudge);
    if (LAPACKE_dsyev(LAPACK_COL_MAJOR, 'V', 'L', (int)size, steps, (int)size, curvatures))
        return NULL;
    for (long i = 0; i < size * size; i++)
        steps[i] *= curvatures[i / size] > flat ? 1 / sqrt(curvatures[i / size]) : FLAT_STEP;
    return steps;
}

static Summit maximise_total(void *state, const Control *control) {
    Objective *objective = state;
    Plan *plan = objective->plan;
    objective->expendable = plan->coordinates->problems == 1 && !plan->sweeps;
    if (plan->coordinates->size)
        return objective_maximise(objective, control);
    Summit summit = {.value = (double *)evaluate_array(plan->graph, plan->total, plan_problems(plan))};
    double total = 0;
    for (long p = 0; p < plan->coordinates->problems; p++)
        total += summit.value[p];
    PUSH(plan->context, summit.history.trace, (TracePoint){.objective = total});
    return summit;
}

static double *error_steps(void *state, const double *point) { return objective_error_steps(state, point); }

bool drive_by_gradient(Plan *plan) {
    Objective *objective = objective_build(plan, plan->total);
    plan->driver = (Driver){plan->coordinates->size ? "params by L-BFGS" : "nothing to optimise",
                            objective->function,
                            objective->program,
                            maximise_total,
                            error_steps,
                            .state = objective,
                            .in_step = true};
    plan->explanation.flops = objective->flops * (double)plan->coordinates->problems;
    plan->explanation.bytes = program_cost(objective->program).bytes;
    return true;
}
