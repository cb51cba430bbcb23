/* Maximises the bound of sites.h: L-BFGS on the params, with the sites settled at each point. */
#include "compiler/plan/drive/objective.h"
#include "compiler/plan/drive/sweep.h"
#include "compiler/plan/factor/sites/sites.h"
#include "runtime/fit/climb.h"
#include "runtime/fit/pool.h"

#include <limits.h>
#include <math.h>
#include <omp.h>
#include <string.h>

enum { USUAL_STEPS = 1000, MOST_REGRIDS = 5, MOST_FAILED_TRIALS = 6 };
/* In nats. The bound is only as smooth as its sites are settled, so a climb ends sooner than an exact one. */
static const double ENOUGH = 2e-4, FINAL_TOLERANCE = 1e-7, WORTH_REGRIDDING = 0.01, WORTH_WARNING = 0.04;
/* Flops for one evaluation of every problem, up to which every designed start is tried; and for all of the
 * evaluations that standard errors need. */
static const double CHEAP = 1e8, COSTLY_ERRORS = 2e10;

typedef struct {
    Plan *plan;
    Bound *bound;
    const Control *control;
    Climb *climb;
    double *gradient, *part, *trial_sites;
    Grid *grids; /* for each problem */
    Trace *traces;
    History history;
    double began;
    long problem, iteration, longest; /* the most iterations of any problem */
    double error;                     /* the worst of the problems' lattices */
} Ascent;

static size_t site_bytes(const Ascent *ascent) {
    return (size_t)(2 * ascent->plan->sites->cells) * sizeof(double);
}

static bool must_stop(Ascent *ascent) {
    StopReason reason = control_interruption(ascent->control, omp_get_wtime() - ascent->began);
    ascent->history.reason = MAX(ascent->history.reason, reason);
    return ascent->history.reason >= STOP_TIME;
}

static void report(Ascent *ascent, double value) {
    const Control *control = ascent->control;
    long problems = ascent->plan->coordinates->problems;
    if (control->progress)
        control->progress(control->listener,
                          (Progress){.fraction = (double)ascent->problem / (double)problems,
                                     .iteration = ascent->iteration,
                                     .objective = problems > 1 ? NAN : value});
}

/* The bound at the climb's trial point, with the scales as coordinates. */
static double at_mode(Ascent *ascent, const GridNode *mode, double tolerance) {
    memcpy(ascent->trial_sites, mode->sites, site_bytes(ascent));
    return bound_settle(ascent->bound, ascent->problem, ascent->climb->trial, ascent->trial_sites, tolerance,
                        ascent->gradient);
}

/* The same with the scales summed over the grid, whose nodes take the point's params. */
static double over_grid(Ascent *ascent, Grid grid, const double *point, double tolerance) {
    const Sites *sites = ascent->plan->sites;
    long size = ascent->plan->coordinates->size;
    double total = -INFINITY;
    memset(ascent->gradient, 0, (size_t)size * sizeof(double));
    for (long n = 0; n < grid.count; n++) {
        GridNode *node = &grid.items[n];
        memcpy(ascent->part, point, (size_t)size * sizeof *point);
        for (long i = 0; i < sites->scale_coordinates.count; i++)
            ascent->part[sites->scale_coordinates.items[i]] = node->point[sites->scale_coordinates.items[i]];
        memcpy(node->point, ascent->part, (size_t)size * sizeof *point);
        node->value =
            bound_settle(ascent->bound, ascent->problem, node->point, node->sites, tolerance, ascent->part);
        double term = node->value + node->log_volume;
        if (term == -INFINITY)
            continue;
        total = MAX(total, term) + log1p(exp(-fabs(total - term)));
        for (long i = 0; i < size; i++)
            ascent->gradient[i] += exp(term - total) * (ascent->part[i] - ascent->gradient[i]);
    }
    for (long i = 0; i < sites->scale_coordinates.count; i++)
        ascent->gradient[sites->scale_coordinates.items[i]] = 0;
    return total;
}

/* Climbs from `mode`, on the grid if it has nodes, and leaves there the highest point. */
static void ascend(Ascent *ascent, GridNode *mode, Grid grid, Trace *trace) {
    Climb *climb = ascent->climb;
    size_t bytes = (size_t)climb->size * sizeof(double);
    memcpy(climb->trial, mode->point, bytes);
    climb_begin(climb, ascent->control->steps ? ascent->control->steps : USUAL_STEPS);
    do {
        double tolerance = fmax(FINAL_TOLERANCE, fmin(1e-3 * climb->promise, 0.1));
        bool first = climb->value == -INFINITY;
        long before = climb->iterations;
        double value = grid.count ? over_grid(ascent, grid, climb->trial, MIN(tolerance, 1e-4))
                                  : at_mode(ascent, mode, first ? 1e-3 : tolerance);
        climb_tell(climb, value, ascent->gradient, 1);
        ascent->history.evaluations++;
        if (!first && climb->iterations == before)
            continue;
        if (!grid.count)
            memcpy(mode->sites, ascent->trial_sites, site_bytes(ascent));
        if (trace && isfinite(value))
            trace_record(trace, (TracePoint){climb->iterations, omp_get_wtime() - ascent->began, value});
        ascent->iteration++;
        report(ascent, climb->value);
    } while (climb->state == CLIMB_RUNNING && !must_stop(ascent) &&
             !(climb->promise < ENOUGH && climb->steepest < 0.05) &&
             !(climb->rejections >= MOST_FAILED_TRIALS && climb->promise < 1));
    if (climb->state == CLIMB_OUT_OF_STEPS)
        ascent->history.reason = MAX(ascent->history.reason, STOP_STEPS);
    memcpy(mode->point, climb->point, bytes);
    mode->value = climb->value;
}

static int start_count(const Ascent *ascent) {
    const Coordinates *coordinates = ascent->plan->coordinates;
    if (ascent->control->restarts && coordinates->size)
        return ascent->control->restarts;
    int designed = coordinates_designed_starts(coordinates);
    return ascent->plan->explanation.flops < CHEAP ? designed : 1;
}

static GridNode find_mode(Ascent *ascent) {
    Plan *plan = ascent->plan;
    GridNode best = {.value = -INFINITY};
    int best_start = INT_MAX;
    long before = ascent->iteration, after_best = before;
    bool shared = plan->coordinates->problems == 1; /* else ranks share out the problems */
    Trace *trace = ascent->traces + plan->coordinates->problems;
    for (int start = 0; start < start_count(ascent) && (!start || !must_stop(ascent)); start++) {
        if (shared && !ranks_take(ascent->control->ranks, start))
            continue;
        GridNode mode = {.point = NEW(plan->context, double, plan->coordinates->size),
                         .sites = NEW(plan->context, double, 2 * plan->sites->cells)};
        coordinates_start(plan->coordinates, ascent->control->seed, ascent->problem, start, mode.point);
        bound_start(ascent->bound, ascent->problem, mode.point, mode.sites);
        ascent->iteration = before;
        ascend(ascent, &mode, (Grid){0}, trace);
        ascent->history.starts++;
        ascent->history.failed_starts += mode.value == -INFINITY;
        if (best.point && !(mode.value > best.value))
            continue;
        best = mode;
        best_start = start;
        after_best = ascent->iteration;
        if (mode.value > -INFINITY)
            trace_copy(&ascent->traces[ascent->problem], trace);
    }
    ascent->iteration = after_best;
    if (shared)
        pool_starts(plan->context, ascent->control, best.value, best_start, &ascent->history);
    if (best.value > -INFINITY)
        best.value = bound_settle(ascent->bound, ascent->problem, best.point, best.sites, FINAL_TOLERANCE,
                                  ascent->gradient);
    return best;
}

/* The params climb on one grid, and the next is laid about its heaviest node. */
static Grid integrate_scales(Ascent *ascent, GridNode mode) {
    Plan *plan = ascent->plan;
    double error;
    Grid grid = grid_build(plan, ascent->bound, ascent->problem, mode, &error);
    bool has_params = plan->coordinates->size > plan->sites->scale_coordinates.count;
    for (int round = 0; has_params && round < MOST_REGRIDS && !must_stop(ascent); round++) {
        double before = grid_total(grid);
        GridNode top = {.point = COPY(plan->context, double, mode.point, plan->coordinates->size)};
        ascend(ascent, &top, grid, NULL);
        if (over_grid(ascent, grid, top.point, FINAL_TOLERANCE) - before < WORTH_REGRIDDING)
            break;
        mode = grid.items[0];
        for (long n = 1; n < grid.count; n++)
            mode = grid.items[n].value > mode.value && !grid.items[n].relabelled ? grid.items[n] : mode;
        grid = grid_build(plan, ascent->bound, ascent->problem, mode, &error);
    }
    ascent->error = fmax(ascent->error, error);
    return grid;
}

static void warn_of_grids(const Ascent *ascent) {
    Plan *plan = ascent->plan;
    const Variable *scale = plan->sites->scales.items[0];
    bool relabelled = false;
    for (long p = 0; p < plan->coordinates->problems; p++)
        for (long n = 0; n < ascent->grids[p].count; n++)
            relabelled |= ascent->grids[p].items[n].relabelled;
    if (relabelled)
        context_report(plan->context, SEVERITY_WARNING, scale->location,
                       "the posterior of `%s` has modes that differ only in the order of its values; the "
                       "objective counts them all, and the estimates describe one",
                       scale->name);
    if (ascent->error == INFINITY)
        context_report(plan->context, SEVERITY_WARNING, scale->location,
                       "the posterior of `%s` reaches past the nodes of quadrature, so its tails are cut; a "
                       "narrower prior would mend this",
                       scale->name);
    else if (ascent->error > WORTH_WARNING)
        context_report(plan->context, SEVERITY_WARNING, scale->location,
                       "the posterior of `%s` is too rough for quadrature to be exact; the objective may be "
                       "off by %.1g nats",
                       scale->name, ascent->error);
}

static void solve_problem(Ascent *ascent, long p) {
    Plan *plan = ascent->plan;
    long before = ascent->iteration;
    ascent->problem = p;
    GridNode mode = find_mode(ascent);
    if (plan->sites->scales.count && mode.value > -INFINITY)
        ascent->grids[p] = integrate_scales(ascent, mode);
    else
        PUSH(plan->context, ascent->grids[p], mode);
    ascent->longest = MAX(ascent->longest, ascent->iteration - before);
    /* The density at the scales' mode is not the evidence, so under quadrature only the end is traced. */
    TracePoint end = {plan->sites->scales.count ? 0 : ascent->traces[p].last.iteration,
                      omp_get_wtime() - ascent->began, grid_total(ascent->grids[p])};
    if (isfinite(end.objective))
        trace_record(&ascent->traces[p], end);
}

static void carry_problems(Parcel *parcel, void *state) {
    Ascent *ascent = state, sent = *ascent;
    const Plan *plan = ascent->plan;
    pool_counts(parcel, &ascent->history);
    CARRY(parcel, sent.longest);
    CARRY(parcel, sent.error);
    ascent->longest = MAX(ascent->longest, sent.longest);
    ascent->error = fmax(ascent->error, sent.error);
    for (long p = 0; p < plan->coordinates->problems; p++) {
        if (!parcel_has(parcel, p))
            continue;
        pool_trace(parcel, &ascent->traces[p]);
        CARRY_LIST(parcel, ascent->grids[p]);
        for (long n = 0; n < ascent->grids[p].count; n++) {
            CARRY_ARRAY(parcel, ascent->grids[p].items[n].point, plan->coordinates->size);
            CARRY_ARRAY(parcel, ascent->grids[p].items[n].sites, 2 * plan->sites->cells);
        }
    }
}

static Summit maximise_bound(void *state, const Control *control) {
    Ascent *ascent = state;
    Plan *plan = ascent->plan;
    Context *context = plan->context;
    const Coordinates *coordinates = plan->coordinates;
    long size = coordinates->size, problems = coordinates->problems;
    *ascent = (Ascent){.plan = plan,
                       .bound = ascent->bound,
                       .control = control,
                       .climb = climb_create(context, size, coordinates->lower, coordinates->upper),
                       .gradient = NEW(context, double, size),
                       .part = NEW(context, double, size),
                       .trial_sites = NEW(context, double, 2 * plan->sites->cells),
                       .grids = NEW(context, Grid, problems),
                       .traces = trace_create(context, problems + 1, problems),
                       .began = omp_get_wtime()};
    Summit summit = {.point = NEW(context, double, problems *size), .value = NEW(context, double, problems)};
    for (long p = 0; p < problems; p++)
        if (problems == 1 || ranks_take(control->ranks, p))
            solve_problem(ascent, p);
    pool_problems(context, control, carry_problems, ascent);
    for (long p = 0; p < problems; p++) {
        summit.value[p] = grid_total(ascent->grids[p]);
        memcpy(summit.point + p * size, ascent->grids[p].items[0].point, (size_t)size * sizeof(double));
    }
    summit.history = ascent->history;
    trace_sum(context, ascent->traces, problems, &summit.history);
    if (plan->sites->scales.count && summit.history.trace.count) {
        summit.history.iterations = summit.history.trace.items[0].iteration = ascent->longest;
        warn_of_grids(ascent);
    }
    sites_record(plan, ascent->grids);
    return summit;
}

static double *error_steps(void *state, const double *point) {
    const double flat = 10; /* a standard error above this in a log says nothing */
    Ascent *ascent = state;
    Plan *plan = ascent->plan;
    long size = plan->coordinates->size, *all = NEW(plan->context, long, size);
    if (size > MOST_STANDARD_ERRORS || 8 * (double)size * plan->explanation.flops > COSTLY_ERRORS)
        return NULL;
    for (long i = 0; i < size; i++)
        all[i] = i;
    double *steps = NEW(plan->context, double, size *size);
    bound_axes(ascent->bound, 0, point, ascent->grids[0].items[0].sites, size, all, flat, FLAT_STEP, steps);
    return steps;
}

bool drive_by_sites(Plan *plan) {
    const Sites *sites = plan->sites;
    if (!sites)
        return false;
    if (plan->sweeps)
        sweep_remove_probes(plan);
    plan->sites->expected = plan_expand(plan, sites->expected);
    bool has_params = plan->coordinates->size > sites->scale_coordinates.count;
    Ascent *ascent = NEW(plan->context, Ascent, 1);
    plan->driver = (Driver){.maximise = maximise_bound, .error_steps = error_steps, .state = ascent};
    plan->driver.description =
        context_format(plan->context, "%s%s", sites->terms.count ? "the likelihood as Gaussian sites; " : "",
                       has_params ? "params by L-BFGS" : "no params to optimise");
    *ascent = (Ascent){.plan = plan, .bound = bound_build(plan)};
    for (long i = 0; sites->terms.count && i < plan->explanation.decisions.count; i++)
        plan->explanation.decisions.items[i].exact = false;
    return true;
}
