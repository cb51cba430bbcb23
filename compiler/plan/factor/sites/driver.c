/* Maximises the bound of sites.h: L-BFGS on the params, with the sites settled at each point. */
#include "compiler/plan/drive/explore.h"
#include "compiler/plan/drive/sweep.h"
#include "compiler/plan/factor/sites/sites.h"
#include "runtime/fit/pool.h"
#include "runtime/fit/quasi_newton.h"
#include "runtime/sample/pareto.h"

#include <limits.h>
#include <math.h>
#include <string.h>

enum { USUAL_STEPS = 1000, MOST_FAILED_TRIALS = 6 };
/* In nats. The bound is only as smooth as its sites are settled, so a climb ends sooner than an exact one. */
static const double ENOUGH = 2e-4, FINAL_TOLERANCE = 1e-7, LEAST_GAIN = 0.05;
static const double WORTH_REGRIDDING = 0.01, WORTH_WARNING = 0.04;
enum { MOST_REGRIDS = 5 };
/* For differences of the gradient: the tolerance, and the evaluations that a pair of them takes. */
static const double FINEST_TOLERANCE = 1e-8, EVALUATIONS_TO_SETTLE = 8;

typedef struct {
    Plan *plan;
    Bound *bound;
    Driver sweeps; /* that finds the modes, where closed-form updates can; else it is blank */
    Climb *climb;
    double *gradient, *part, *trial_sites;
    long problem;
    Summit modes;
    Grid *grids;    /* for each problem */
    double *errors; /* of each problem's lattice */
} Ascent;

static size_t site_bytes(const Ascent *ascent) {
    return (size_t)(2 * ascent->plan->sites->cells) * sizeof(double);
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

/* Climbs from the run's point, on the grid if it has nodes, and else with the scales as coordinates. */
static void ascend(Ascent *ascent, Run *run, Grid grid) {
    Climb *climb = ascent->climb;
    double *sites = run->point + climb->size;
    size_t bytes = (size_t)climb->size * sizeof(double);
    memcpy(climb->trial, run->point, bytes);
    climb->lower = run->lower;
    climb->upper = run->upper;
    climb_begin(climb, LONG_MAX);
    long earlier = run->iterations;
    for (bool level = false; !level;) {
        double tolerance = fmax(FINAL_TOLERANCE, fmin(1e-3 * climb->promise, 0.1));
        bool first = climb->value == -INFINITY;
        long before = climb->iterations;
        if (!grid.count)
            memcpy(ascent->trial_sites, sites, site_bytes(ascent));
        double value = grid.count
                           ? over_grid(ascent, grid, climb->trial, MIN(tolerance, 1e-4))
                           : bound_settle(ascent->bound, ascent->problem, climb->trial, ascent->trial_sites,
                                          first ? 1e-3 : tolerance, ascent->gradient);
        climb_tell(climb, value, ascent->gradient, 1);
        if (!grid.count && (first || climb->iterations > before))
            memcpy(sites, ascent->trial_sites, site_bytes(ascent));
        memcpy(run->point, climb->point, bytes);
        run_follow_climb(run, climb);
        run->iterations += earlier;
        level = climb->state != CLIMB_RUNNING || (climb->promise < ENOUGH && climb->steepest < 0.05) ||
                (climb->rejections >= MOST_FAILED_TRIALS && climb->promise < 1) || !run_goes_on(run, false);
    }
}

static void find_mode(void *self, int worker, Run *const *runs) {
    (void)worker;
    Ascent *ascent = self;
    Run *run = *runs;
    ascent->problem = run->problem;
    bound_start(ascent->bound, run->problem, run->point, run->point + ascent->climb->size);
    ascend(ascent, run, (Grid){0});
    run_goes_on(run, true);
}

/* Other latents' posteriors are too many coordinates to climb again on the grid. The bound holds wherever
 * they are. */
static bool has_settled_factors(const Ascent *ascent) {
    const Plan *plan = ascent->plan;
    bool any = false;
    for (long v = 0; v < plan->free.count && ascent->sweeps.maximise; v++)
        any |= plan->free.items[v]->role != ROLE_PARAM &&
               variables_find(plan->sites->scales, plan->free.items[v]) < 0;
    return any;
}

/* From a mode. Any params climb on one grid, and the next is laid about its heaviest node. */
static void integrate_scales(void *self, int worker, Run *const *runs) {
    (void)worker;
    Ascent *ascent = self;
    Plan *plan = ascent->plan;
    Run *run = *runs;
    long size = plan->coordinates->size, problem = ascent->problem = run->problem;
    GridNode mode = {.point = COPY(plan->context, double, run->point, size),
                     .sites = COPY(plan->context, double, run->point + size, 2 * plan->sites->cells)};
    mode.value =
        bound_settle(ascent->bound, problem, mode.point, mode.sites, FINAL_TOLERANCE, ascent->gradient);
    Grid grid = {0};
    if (plan->sites->scales.count && mode.value > -INFINITY)
        grid = grid_build(plan, ascent->bound, problem, mode, &ascent->errors[problem]);
    else
        PUSH(plan->context, grid, mode);
    bool climbs = plan->sites->scales.count && mode.value > -INFINITY &&
                  size > plan->sites->scale_coordinates.count && !has_settled_factors(ascent);
    for (int round = 0; climbs && round < MOST_REGRIDS && run_goes_on(run, false); round++) {
        double before = grid_total(grid);
        memcpy(run->point, mode.point, (size_t)size * sizeof(double));
        ascend(ascent, run, grid);
        if (over_grid(ascent, grid, run->point, FINAL_TOLERANCE) - before < WORTH_REGRIDDING)
            break;
        mode = grid.items[0];
        for (long n = 1; n < grid.count; n++)
            mode = grid.items[n].value > mode.value && !grid.items[n].relabelled ? grid.items[n] : mode;
        grid = grid_build(plan, ascent->bound, problem, mode, &ascent->errors[problem]);
    }
    ascent->grids[problem] = grid;
    memcpy(run->point, grid.items->point, (size_t)size * sizeof(double));
    trace_redefine(run->trace);
    run->value = grid_total(grid);
    run_goes_on(run, true);
}

/* Smooths each problem's importance weights, and keeps the worst diagnostics. */
static void smooth_weights(const Ascent *ascent) {
    Plan *plan = ascent->plan;
    for (const Grid *grid = ascent->grids; grid < ascent->grids + plan->coordinates->problems; grid++) {
        double *logs = NEW(plan->context, double, grid->count);
        for (long n = 0; n < grid->count; n++)
            logs[n] = grid->items[n].value + grid->items[n].log_volume;
        Diagnostics own = {DRAWN_BY_IMPORTANCE, grid->count - 1,
                           .pareto_k = pareto_smooth(plan->context, grid->count, logs)};
        own.effective = weights_effective(grid->count, logs);
        diagnostics_take_worst(&plan->diagnostics, own);
        for (long n = 0; n < grid->count; n++)
            if (isfinite(logs[n]))
                grid->items[n].log_volume = logs[n] - grid->items[n].value;
    }
}

static void warn_of_grids(const Ascent *ascent) {
    Plan *plan = ascent->plan;
    const Variable *scale = plan->sites->scales.items[0];
    bool relabelled = false;
    double error = 0;
    for (long p = 0; p < plan->coordinates->problems; p++) {
        error = fmax(error, ascent->errors[p]);
        for (long n = 0; n < ascent->grids[p].count; n++)
            relabelled |= ascent->grids[p].items[n].relabelled;
    }
    if (relabelled)
        context_report(plan->context, SEVERITY_WARNING, scale->location,
                       "the posterior of `%s` has modes that differ only in the order of its values; the "
                       "objective counts them all, and the estimates describe one",
                       scale->name);
    if (error == INFINITY)
        context_report(plan->context, SEVERITY_WARNING, scale->location,
                       "the posterior of `%s` reaches past the nodes of quadrature, so its tails are cut; a "
                       "narrower prior would mend this",
                       scale->name);
    else if (error > WORTH_WARNING)
        context_report(plan->context, SEVERITY_WARNING, scale->location,
                       "the posterior of `%s` is too rough for quadrature to be exact; the objective may be "
                       "off by %.1g nats",
                       scale->name, error);
}

static void carry_grids(Parcel *parcel, void *state) {
    const Ascent *ascent = state;
    const Plan *plan = ascent->plan;
    for (long p = 0; p < plan->coordinates->problems; p++) {
        if (!parcel_has(parcel, p))
            continue;
        CARRY(parcel, ascent->errors[p]);
        CARRY_LIST(parcel, ascent->grids[p]);
        for (long n = 0; n < ascent->grids[p].count; n++) {
            CARRY_ARRAY(parcel, ascent->grids[p].items[n].point, plan->coordinates->size);
            CARRY_ARRAY(parcel, ascent->grids[p].items[n].sites, 2 * plan->sites->cells);
            CARRY_ARRAY(parcel, ascent->grids[p].items[n].cell,
                        grid_cell_size(plan->sites->scale_coordinates.count));
        }
    }
}

static void start_at_mode(void *self, long problem, int start, double *point) {
    (void)start;
    const Ascent *ascent = self;
    long size = ascent->plan->coordinates->size;
    memcpy(point, ascent->modes.point + problem * size, (size_t)size * sizeof *point);
    memcpy(point + size, ascent->modes.state + problem * 2 * ascent->plan->sites->cells, site_bytes(ascent));
}

/* The density at the scales' mode is not the evidence, so under quadrature only the end is traced. */
static History joined_history(Plan *plan, History modes, History grids) {
    if (!grids.trace.count)
        return modes;
    TracePoint end = grids.trace.items[grids.trace.count - 1];
    end.iteration = modes.iterations += grids.iterations;
    if (modes.trace.count) {
        modes.trace.count = plan->sites->scales.count ? 0 : modes.trace.count - 1;
        end.seconds += modes.trace.items[modes.trace.count].seconds;
    }
    if (modes.trace.count)
        end.objective = fmax(end.objective, modes.trace.items[modes.trace.count - 1].objective);
    PUSH(plan->context, modes.trace, end);
    modes.evaluations += grids.evaluations;
    modes.reason = MAX(modes.reason, grids.reason);
    return modes;
}

/* With params and no scales, the sites' error moves nothing but the shapes of the latents' posteriors. */
static bool is_worth_testing(const Plan *plan, const Summit *summit) {
    bool finite = summit->history.reason < STOP_TIME;
    for (long p = 0; p < plan->coordinates->problems; p++)
        finite &= isfinite(summit->value[p]) != 0;
    return finite && plan->goal != GOAL_SCORE && plan->sites->terms.count &&
           (plan->sites->scales.count || (plan->goal == GOAL_FIT && !plan->coordinates->size));
}

/* One search finds each problem's mode, and a second, of one start, integrates about it. */
static Summit maximise_bound(void *state, const Control *control) {
    Ascent *ascent = state;
    Plan *plan = ascent->plan;
    Context *context = plan->context;
    const Coordinates *coordinates = plan->coordinates;
    long size = coordinates->size, problems = coordinates->problems;
    *ascent = (Ascent){.plan = plan,
                       .bound = ascent->bound,
                       .sweeps = ascent->sweeps,
                       .climb = climb_create(context, size, coordinates->lower, coordinates->upper),
                       .gradient = NEW(context, double, size),
                       .part = NEW(context, double, size),
                       .trial_sites = NEW(context, double, 2 * plan->sites->cells),
                       .grids = NEW(context, Grid, problems),
                       .errors = NEW(context, double, problems)};
    Method method = {.size = size,
                     .state = 2 * plan->sites->cells,
                     .lower = coordinates->lower,
                     .upper = coordinates->upper,
                     .steps = USUAL_STEPS,
                     .least_gain = LEAST_GAIN,
                     .lanes = 1,
                     .workers = 1,
                     .self = ascent,
                     .advance = find_mode};
    const Target *target = bound_target(ascent->bound);
    Effort effort = effort_choose(plan, BY_SITES, plan->explanation.flops / (double)problems, 1);
    Control apart = *control;
    apart.restarts = size ? control->restarts : 1;
    ascent->modes = ascent->sweeps.maximise
                        ? ascent->sweeps.maximise(ascent->sweeps.state, &apart)
                        : explore(&(Exploration){plan, &method, .target = target, .effort = effort}, &apart);
    target->focus(target->self, ascent->modes.state);

    method.advance = integrate_scales;
    apart.restarts = 1;
    Search search = {&method, .problems = problems, .effort.first_wave = 1, .self = ascent,
                     .start = start_at_mode};
    Summit summit = search_run(context, &search, &apart);
    pool_problems(context, control, carry_grids, ascent);
    summit.history = joined_history(plan, ascent->modes.history, summit.history);
    summit.endings = ascent->modes.endings;
    if (plan->sites->scales.count && summit.history.trace.count)
        warn_of_grids(ascent);
    if (is_worth_testing(plan, &summit))
        sites_test(plan, ascent->bound, ascent->grids);
    if (plan->sites->scale_coordinates.count > MOST_ON_LATTICE)
        smooth_weights(ascent);
    sites_record(plan, ascent->grids);
    return summit;
}

/* Nodes begin from the sites that they have, and keep those that they end with. */
static void evaluate_on_grid(void *self, int worker, const double *problem, const double *point,
                             double *value, double *gradient) {
    (void)worker;
    Ascent *ascent = self;
    ascent->problem = (long)*problem;
    *value = over_grid(ascent, ascent->grids[ascent->problem], point, FINEST_TOLERANCE);
    memcpy(gradient, ascent->gradient, (size_t)ascent->plan->coordinates->size * sizeof *gradient);
}

static bool look_over_grids(void *state, Outlook *outlook) {
    Ascent *ascent = state;
    const Plan *plan = ascent->plan;
    Target *target = COPY(plan->context, Target, bound_target(ascent->bound), 1);
    target->self = ascent;
    target->evaluate = evaluate_on_grid;
    double nodes = 0;
    for (long p = 0; p < plan->coordinates->problems; p++)
        nodes += (double)ascent->grids[p].count / (double)plan->coordinates->problems;
    *outlook = (Outlook){target, nodes * (target->settled ? EVALUATIONS_TO_SETTLE : 1), plan->sites->scales};
    return true;
}

static bool follow_on_grids(void *state, const double *points) {
    Ascent *ascent = state;
    Plan *plan = ascent->plan;
    for (long p = 0; p < plan->coordinates->problems; p++) {
        ascent->problem = p;
        if (!isfinite(
                over_grid(ascent, ascent->grids[p], points + p * plan->coordinates->size, FINAL_TOLERANCE)))
            return false;
    }
    plan->records.count--;
    sites_record(plan, ascent->grids);
    return true;
}

bool drive_by_sites(Plan *plan) {
    const Sites *sites = plan->sites;
    if (!sites)
        return false;
    if (plan->sweeps && sites->terms.count)
        sweep_remove_probes(plan);
    Driver sweeps = !sites->terms.count && drive_by_sweeps(plan) ? plan->driver : (Driver){0};
    plan->sites->expected = plan_expand(plan, sites->expected);
    bool has_params = plan->coordinates->size > sites->scale_coordinates.count;
    Ascent *ascent = NEW(plan->context, Ascent, 1);
    plan->driver = (Driver){
        .maximise = maximise_bound, .state = ascent, .outlook = look_over_grids, .follow = follow_on_grids};
    plan->driver.description =
        context_format(plan->context, "%s%s", sites->terms.count ? "the likelihood as Gaussian sites; " : "",
                       has_params ? "params by L-BFGS" : "no params to optimise");
    *ascent = (Ascent){.plan = plan, .bound = bound_build(plan), .sweeps = sweeps};
    for (long i = 0; sites->terms.count && i < plan->explanation.decisions.count; i++)
        plan->explanation.decisions.items[i].exact = false;
    return true;
}
