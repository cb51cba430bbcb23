/* The bound under Gaussian sites, compiled, and the iteration that settles the sites. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/factor/sites/sites.h"

#include <lapacke.h>
#include <math.h>
#include <string.h>

enum { MOST_SITE_STEPS = 200, MOST_START_STEPS = 30 };
/* A site's precision must be positive, though a likelihood may be flat or convex. These floors, against the
 * squared slope and the posterior's precision, also keep the moments clear of rounding. */
static const double FLOOR_BY_SLOPE = 1e-4, FLOOR_BY_POSTERIOR = 1e-7;
/* A curvature that is this share of the posterior's precision is sound, though a large count's slope dwarfs
 * it. */
static const double TELLING_SHARE = 1e-4, FLOOR_IF_TELLING = 1e-10;
/* Sites at the floor settle slightly off the summit, so a step may lose this many nats. */
static const double TOLERATED_FALL = 0.01;

/* A sum and its gradient, of the coordinates and of a pair of numbers for each site. */
typedef struct {
    Function function;
    Program *program;
    Workspace *workspace;
    const double **inputs;
    double **outputs;
    double *value, *gradient, *slopes; /* the slopes are in the pairs */
} Stage;

struct Bound {
    Plan *plan;
    const Sites *sites;
    Stage eliminated, expected;
    double *problem, *point; /* mixed */
    double *moments;         /* the means, then the variances */
    double *target, *trial;  /* sites */
};

static Stage build_stage(Plan *plan, Node *total, bool of_moments) {
    Graph *graph = plan->graph;
    const Sites *sites = plan->sites;
    int blocks = (int)plan->coordinates->blocks.count, count = 1 + blocks + 2 * (int)sites->terms.count;
    Node **inputs = NEW(plan->context, Node *, count), **outputs = NEW(plan->context, Node *, count);
    inputs[0] = ir_input(graph, "problem", NO_AXES);
    evaluate_hoist(graph, 1, &total);
    total = ir_at(graph, total, plan_problems(plan), inputs);
    for (int b = 0; b < blocks; b++) {
        const Block *block = plan->coordinates->blocks.items[b];
        inputs[1 + b] = ir_input(graph, block->variable->name, block->own);
    }
    total = coordinates_read(plan, total, inputs + 1, inputs[0]);
    for (int i = 0; i < 2 * sites->terms.count; i++) {
        const Site *site = &sites->terms.items[i / 2];
        const Variable *variables[] = {site->precision, site->centre, site->mean, site->variance};
        const Variable *variable = variables[2 * of_moments + i % 2];
        inputs[1 + blocks + i] = ir_input(graph, variable->name, site->own);
        total = variable_read(graph, total, variable, inputs[1 + blocks + i]);
    }
    evaluate_hoist(graph, 1, &total);
    outputs[0] = total;
    ir_gradient(graph, total, ir_const(graph, 1), count - 1, inputs + 1, outputs + 1);
    evaluate_hoist(graph, count, outputs);
    for (int i = 0; i < count; i++)
        outputs[i] = ir_broadcast(graph, outputs[i], inputs[i]->axes);
    ir_verify(graph, count, outputs);
    Function function = {count, inputs, count, outputs};
    return (Stage){.function = function,
                   .program = program_lower(graph, function),
                   .inputs = NEW(plan->context, const double *, count),
                   .outputs = NEW(plan->context, double *, count),
                   .value = NEW(plan->context, double, LANES),
                   .gradient = NEW(plan->context, double, plan->coordinates->size),
                   .slopes = NEW(plan->context, double, 2 * sites->cells)};
}

Bound *bound_build(Plan *plan) {
    Context *context = plan->context;
    long cells = plan->sites->cells;
    Bound *bound = NEW(context, Bound, 1);
    *bound = (Bound){.plan = plan,
                     .sites = plan->sites,
                     .eliminated = build_stage(plan, plan->total, false),
                     .expected = build_stage(plan, plan->sites->expected, true),
                     .problem = NEW(context, double, LANES),
                     .point = NEW(context, double, plan->coordinates->size),
                     .moments = NEW(context, double, 2 * cells),
                     .target = NEW(context, double, 2 * cells),
                     .trial = NEW(context, double, 2 * cells)};
    ProgramCost first = program_cost(bound->eliminated.program),
                second = program_cost(bound->expected.program);
    plan->driver.function = bound->eliminated.function;
    plan->driver.program = bound->eliminated.program;
    plan->explanation.flops = (first.flops + second.flops) * (double)plan->coordinates->problems;
    plan->explanation.bytes = first.bytes + second.bytes + 16 * (double)cells * sizeof(double);
    return bound;
}

static void run_stage(Bound *bound, Stage *stage, const double *pairs) {
    const Coordinates *coordinates = bound->plan->coordinates;
    if (!stage->workspace)
        stage->workspace = program_workspace(stage->program, bound->plan->context->threads);
    stage->inputs[0] = bound->problem;
    stage->outputs[0] = stage->value;
    long at = 1;
    for (long b = 0; b < coordinates->blocks.count; b++, at++) {
        stage->inputs[at] = bound->point + coordinates->blocks.items[b]->first;
        stage->outputs[at] = stage->gradient + coordinates->blocks.items[b]->first;
    }
    for (long i = 0; i < 2 * bound->sites->terms.count; i++, at++) {
        long first = i % 2 * bound->sites->cells + bound->sites->terms.items[i / 2].first;
        stage->inputs[at] = pairs + first;
        stage->outputs[at] = stage->slopes + first;
    }
    program_run(stage->workspace, stage->inputs, stage->outputs);
}

static void move_to(Bound *bound, long problem, const double *point) {
    const Coordinates *coordinates = bound->plan->coordinates;
    *bound->problem = (double)problem;
    memcpy(bound->point, point, (size_t)coordinates->size * sizeof *point);
    coordinates_mix(coordinates, problem, bound->point, 1);
}

/* The sites that match the expected slope and curvature at the present moments. */
static void aim_sites(const Bound *bound, double *sites) {
    long cells = bound->sites->cells;
    const double *slopes = bound->expected.slopes;
    for (long i = 0; i < cells; i++) {
        double slope = slopes[i], curvature = -2 * slopes[cells + i];
        double variance = bound->moments[cells + i];
        double by_slope = curvature * variance > TELLING_SHARE ? FLOOR_IF_TELLING : FLOOR_BY_SLOPE;
        double least = MAX(by_slope * slope * slope, FLOOR_BY_POSTERIOR / variance);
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

static double evaluate_bound(Bound *bound, const double *sites) {
    const double least_variance = 1e-13; /* in units of the site's own, and of its squared residual */
    long cells = bound->sites->cells;
    run_stage(bound, &bound->eliminated, sites);
    double value = *bound->eliminated.value;
    if (cells) {
        const double *slopes = bound->eliminated.slopes;
        for (long i = 0; i < cells; i++) {
            double residual = slopes[cells + i] / sites[i], square = -2 * slopes[i];
            double variance = square - residual * residual, least = least_variance * (1 / sites[i] + square);
            bound->moments[i] = sites[cells + i] + residual;
            /* A cell that is left out has no slopes, and this variance keeps its site as it is. */
            bound->moments[cells + i] = square == 0 ? FLOOR_BY_POSTERIOR / sites[i] : MAX(variance, least);
            value += 0.5 * sites[i] * square;
        }
        run_stage(bound, &bound->expected, bound->moments);
        value += *bound->expected.value;
    }
    return isfinite(value) ? value : -INFINITY;
}

static void take_gradient(const Bound *bound, double *gradient) {
    const Coordinates *coordinates = bound->plan->coordinates;
    for (long i = 0; i < coordinates->size; i++)
        gradient[i] = bound->eliminated.gradient[i] + bound->expected.gradient[i];
    coordinates_mix_gradient(coordinates, (long)*bound->problem, gradient, 1);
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

double bound_axes(Bound *bound, long problem, const double *point, const double *sites, long count,
                  const long *at, double flat, double longest, double *rows) {
    const double nudge = 5e-3, tolerance = 1e-8;
    Context *context = bound->plan->context;
    long size = bound->plan->coordinates->size, pairs = 2 * bound->sites->cells;
    double *moved = COPY(context, double, point, size), *gradient = NEW(context, double, size);
    double *own = NEW(context, double, pairs), *curvatures = NEW(context, double, count);
    memset(rows, 0, (size_t)(count * count) * sizeof *rows);
    for (long k = 0; k < 2 * count; k++) {
        double step = k % 2 ? -nudge : nudge;
        moved[at[k / 2]] = point[at[k / 2]] + step;
        memcpy(own, sites, (size_t)pairs * sizeof *own);
        bool finite = isfinite(bound_settle(bound, problem, moved, own, tolerance, gradient));
        moved[at[k / 2]] = point[at[k / 2]];
        for (long j = 0; finite && j < count; j++) {
            rows[k / 2 * count + j] -= gradient[at[j]] / (4 * step);
            rows[j * count + k / 2] -= gradient[at[j]] / (4 * step);
        }
    }
    context_release(context, own);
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
