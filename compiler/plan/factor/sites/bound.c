/* The bound under Gaussian sites, compiled, and the iteration that settles the sites. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/drive/pass.h"
#include "compiler/plan/factor/sites/sites.h"
#include "runtime/fit/survey.h"

#include <lapacke.h>
#include <math.h>
#include <string.h>

enum { MOST_SITE_STEPS = 200, MOST_START_STEPS = 30 };
/* A site's precision must be positive, though a likelihood may be flat or convex. These floors, against the
 * squared slope and the posterior's precision, also keep the moments clear of rounding. */
static const double FLOOR_BY_SLOPE = 1e-4, FLOOR_BY_POSTERIOR = 1e-7;
/* Against the likelihood's own. A predictor with no variance, as at a weight of 0, would raise its floor for
 * ever. */
static const double HIGHEST_FLOOR = 1e3;
/* In nats: terms so large that cancel leave the bound no digits. */
static const double MOST_CANCELLED = 1e13;
/* A curvature that is this share of the posterior's precision is sound, though a large count's slope dwarfs
 * it. */
static const double TELLING_SHARE = 1e-4, FLOOR_IF_TELLING = 1e-10;
/* Sites at the floor settle slightly off the summit, so a step may lose this many nats. */
static const double TOLERATED_FALL = 0.01;

/* A sum and its gradient, of the coordinates and of a pair of numbers for each site. */
typedef struct {
    Pass *pass;
    Nodes pairs;               /* its inputs */
    double *gradient, *slopes; /* the slopes are in the pairs */
} Stage;

struct Bound {
    Plan *plan;
    const Sites *sites;
    Stage eliminated, expected;
    double problem;
    const double *point;
    double *moments;         /* the means, then the variances */
    double *target, *trial;  /* sites */
    double *focus, *settled; /* sites: where the probe's evaluations begin, and where they end */
    Probe *probe;
};

static Stage build_stage(Plan *plan, Node *total, bool of_moments) {
    Graph *graph = plan->graph;
    const Sites *sites = plan->sites;
    Stage stage = {pass_create(plan, PASS_ONE),
                   .gradient = NEW(plan->context, double, plan->coordinates->size),
                   .slopes = NEW(plan->context, double, 2 * sites->cells)};
    evaluate_hoist(graph, 1, &total);
    total = pass_bind(stage.pass, total);
    for (int i = 0; i < 2 * sites->terms.count; i++) {
        const Site *site = &sites->terms.items[i / 2];
        const Variable *variables[] = {site->precision, site->centre, site->mean, site->variance};
        const Variable *variable = variables[2 * of_moments + i % 2];
        PUSH(plan->context, stage.pairs, pass_input(stage.pass, variable->name, site->own));
        total = variable_read(graph, total, variable, stage.pairs.items[i]);
    }
    evaluate_hoist(graph, 1, &total);
    pass_output(stage.pass, total, NO_AXES, NULL);
    pass_slopes(stage.pass, total, NULL, stage.pairs);
    pass_lower(stage.pass, PRECISION_DOUBLE);
    return stage;
}

Bound *bound_build(Plan *plan) {
    Context *context = plan->context;
    long cells = plan->sites->cells;
    Bound *bound = NEW(context, Bound, 1);
    *bound = (Bound){.plan = plan,
                     .sites = plan->sites,
                     .eliminated = build_stage(plan, plan->total, false),
                     .expected = build_stage(plan, plan->sites->expected, true),
                     .moments = NEW(context, double, 2 * cells),
                     .target = NEW(context, double, 2 * cells),
                     .trial = NEW(context, double, 2 * cells)};
    ProgramCost first = program_cost(bound->eliminated.pass->program),
                second = program_cost(bound->expected.pass->program);
    plan->driver.function = bound->eliminated.pass->function;
    plan->driver.program = bound->eliminated.pass->program;
    plan->explanation.flops = (first.flops + second.flops) * (double)plan->coordinates->problems;
    plan->explanation.bytes = first.bytes + second.bytes + 16 * (double)cells * sizeof(double);
    return bound;
}

static double run_stage(const Bound *bound, const Stage *stage, const double *pairs) {
    Pass *pass = stage->pass;
    if (!pass->workers)
        pass_hire(pass, 1, bound->plan->context->threads);
    for (long i = 0; i < stage->pairs.count; i++) {
        long first = i % 2 * bound->sites->cells + bound->sites->terms.items[i / 2].first;
        *pass_given(pass, 0, stage->pairs.items[i]) = pairs + first;
        pass->workers->outputs[pass->outputs.count - stage->pairs.count + i] = stage->slopes + first;
    }
    return *pass_run(pass, 0, &bound->problem, bound->point, stage->gradient);
}

static void move_to(Bound *bound, long problem, const double *point) {
    bound->problem = (double)problem;
    bound->point = point;
}

/* The sites that match the expected slope and curvature at the present moments. */
static void aim_sites(const Bound *bound, double *sites) {
    long cells = bound->sites->cells;
    const double *slopes = bound->expected.slopes;
    for (long i = 0; i < cells; i++) {
        double slope = slopes[i], curvature = -2 * slopes[cells + i];
        double variance = bound->moments[cells + i];
        double by_slope = curvature * variance > TELLING_SHARE ? FLOOR_IF_TELLING : FLOOR_BY_SLOPE;
        double own = fabs(curvature) + slope * slope;
        double by_posterior = fmin(FLOOR_BY_POSTERIOR / variance, own > 0 ? HIGHEST_FLOOR * own : INFINITY);
        double least = MAX(by_slope * slope * slope, by_posterior);
        sites[i] = MAX(curvature, least);
        sites[cells + i] = bound->moments[i] + slope / sites[i];
    }
}

/* Where the predictors start, and then how near each is to an edge. */
static void read_origins(const Bound *bound, long problem, double *pairs) {
    const Sites *all = bound->sites;
    for (const Site *site = all->terms.items; site < all->terms.items + all->terms.count; site++) {
        long size = axes_size(site->own);
        memcpy(pairs + site->first, site->origin + problem * size, (size_t)size * sizeof *pairs);
        memcpy(pairs + all->cells + site->first, site->nearness + problem * size,
               (size_t)size * sizeof *pairs);
    }
}

/* Short Newton steps for each cell alone, under a wide prior. They start off its origin, as 0 is a dip in any
 * likelihood of a square or a size. A predictor whose range has an edge is just held at its origin. */
void bound_start(Bound *bound, long problem, const double *point, double *sites) {
    const double prior = 0.1, longest = 1.5, variance = 0.5, off_centre = 0.1, sds_to_edge = 10;
    long cells = bound->sites->cells;
    const double *slopes = bound->expected.slopes;
    const double *origin = bound->trial, *nearness = origin + cells;
    read_origins(bound, problem, bound->trial);
    move_to(bound, problem, point);
    for (long i = 0; i < cells; i++) {
        bound->moments[i] = origin[i] + off_centre;
        bound->moments[cells + i] = variance;
    }
    for (int step = 0, far = cells > 0; far && step < MOST_START_STEPS; step++) {
        run_stage(bound, &bound->expected, bound->moments);
        aim_sites(bound, sites);
        far = false;
        for (long i = 0; i < cells; i++) {
            double move = (slopes[i] - prior * (bound->moments[i] - origin[i])) / (sites[i] + prior);
            far |= fabs(move) > longest && nearness[i] == 0;
            bound->moments[i] += fmax(-longest, fmin(move, longest));
        }
    }
    for (long i = 0; i < cells; i++)
        if (nearness[i] > 0) {
            sites[i] = pow(sds_to_edge * nearness[i], 2);
            sites[cells + i] = origin[i];
        }
}

/* Returns log Z, and adds up minus the sites' expectations. */
static double find_moments(Bound *bound, const double *sites, double *cancelled) {
    const double least_variance = 1e-13; /* in units of the site's own, and of its squared residual */
    long cells = bound->sites->cells;
    double value = run_stage(bound, &bound->eliminated, sites);
    const double *slopes = bound->eliminated.slopes;
    for (long i = 0; i < cells; i++) {
        double residual = slopes[cells + i] / sites[i], square = -2 * slopes[i];
        double variance = square - residual * residual, least = least_variance * (1 / sites[i] + square);
        bound->moments[i] = sites[cells + i] + residual;
        /* A cell that is left out has no slopes, and this variance keeps its site as it is. */
        bound->moments[cells + i] = square == 0 ? FLOOR_BY_POSTERIOR / sites[i] : MAX(variance, least);
        *cancelled += 0.5 * sites[i] * square;
    }
    return value;
}

static double evaluate_bound(Bound *bound, const double *sites) {
    double cancelled = 0, value = find_moments(bound, sites, &cancelled);
    if (bound->sites->cells)
        value += cancelled + run_stage(bound, &bound->expected, bound->moments);
    return isfinite(value) && cancelled < MOST_CANCELLED ? value : -INFINITY;
}

const double *bound_moments(Bound *bound, long problem, const double *point, const double *sites) {
    move_to(bound, problem, point);
    find_moments(bound, sites, &(double){0});
    return bound->moments;
}

static void take_gradient(const Bound *bound, double *gradient) {
    for (long i = 0; i < bound->plan->coordinates->size; i++)
        gradient[i] = bound->eliminated.gradient[i] + bound->expected.gradient[i];
}

/* Part of the way to the target, in natural parameters. */
static void blend_sites(Bound *bound, const double *sites, double share) {
    long cells = bound->sites->cells;
    for (long i = 0; i < cells; i++) {
        double kept = (1 - share) * sites[i], taken = share * bound->target[i];
        bound->trial[i] = kept + taken;
        bound->trial[cells + i] =
            (kept * sites[cells + i] + taken * bound->target[cells + i]) / (kept + taken);
    }
}

double bound_settle(Bound *bound, long problem, const double *point, double *sites, double tolerance,
                    double *gradient) {
    long cells = bound->sites->cells;
    move_to(bound, problem, point);
    double value = evaluate_bound(bound, sites), share = 1;
    take_gradient(bound, gradient);
    if (!cells || value == -INFINITY)
        return value;
    aim_sites(bound, bound->target);
    tolerance = MAX(tolerance, 1e-13 * fabs(value));
    for (int step = 0; step < MOST_SITE_STEPS && share > 1e-9; step++) {
        if (deadline_presses(&bound->plan->context->deadline))
            break;
        blend_sites(bound, sites, share);
        double reached = evaluate_bound(bound, bound->trial), gain = reached - value;
        if (gain < -TOLERATED_FALL) {
            share *= 0.4;
            continue;
        }
        value = reached;
        memcpy(sites, bound->trial, (size_t)(2 * cells) * sizeof *sites);
        take_gradient(bound, gradient);
        if (fabs(gain) < tolerance * share || (gain < 0 && share < 0.1))
            break;
        aim_sites(bound, bound->target);
        share = gain < 0 ? 0.6 * share : MIN(1, 1.3 * share);
    }
    return value;
}

static void focus(void *self, double *sites) { ((Bound *)self)->focus = sites; }

static void evaluate_settled(void *self, int worker, const double *problem, const double *point,
                             double *value, double *gradient) {
    (void)worker;
    const double tolerance = 1e-8;
    Bound *bound = self;
    memcpy(bound->settled, bound->focus, (size_t)(2 * bound->sites->cells) * sizeof(double));
    *value = bound_settle(bound, (long)*problem, point, bound->settled, tolerance, gradient);
}

const Target *bound_target(Bound *bound) {
    Context *context = bound->plan->context;
    const Coordinates *coordinates = bound->plan->coordinates;
    Target target = {.size = coordinates->size,
                     .lower = coordinates->lower,
                     .upper = coordinates->upper,
                     .lanes = 1,
                     .workers = 1,
                     .settled = bound->sites->cells > 0,
                     .self = bound,
                     .evaluate = evaluate_settled,
                     .focus = focus};
    bound->settled = NEW(context, double, 2 * bound->sites->cells);
    bound->probe = target_probe(context, COPY(context, Target, &target, 1), 0);
    return bound->probe->target;
}

double bound_axes(Bound *bound, long problem, const double *point, double *sites, long count, const long *at,
                  double flat, double longest, double *rows) {
    const double nudge = 5e-3;
    Context *context = bound->plan->context;
    long size = bound->plan->coordinates->size;
    double *axis = NEW(context, double, 3 * size), *product = axis + size, curvatures[MOST_SCALES], value;
    focus(bound, sites);
    probe_begin(bound->probe, problem, point);
    memset(rows, 0, (size_t)(count * count) * sizeof *rows);
    for (long k = 0; k < count; k++) {
        axis[at[k]] = 1;
        hessian_times(bound->probe, (Rays){point, 1, axis, 0, &nudge}, NULL, &value, product, product + size);
        axis[at[k]] = 0;
        for (long j = 0; j < count; j++) {
            rows[k * count + j] += product[at[j]] / 2;
            rows[j * count + k] += product[at[j]] / 2;
        }
    }
    context_release(context, axis);
    bool failed = LAPACKE_dsyev(LAPACK_COL_MAJOR, 'V', 'L', (int)count, rows, (int)count, curvatures);
    double log_volume = 0;
    for (long i = 0; i < count; i++) {
        double length = !failed && curvatures[i] * flat * flat > 1 ? 1 / sqrt(curvatures[i]) : longest;
        log_volume += log(length);
        for (long j = 0; j < count; j++)
            rows[i * count + j] = length * (failed ? i == j : rows[i * count + j]);
    }
    return log_volume;
}
