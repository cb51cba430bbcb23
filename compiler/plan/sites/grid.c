/* Nodes for the scales, along the axes of the Hessian at their mode.
 *
 * A few scales get a lattice that spreads from the mode until the density has fallen away, so it follows skew
 * and long tails; on a smooth density such a sum converges faster than any power of its spacing. More scales
 * get draws from a Student t, refitted to the weighted draws of the round before. */
#include "compiler/plan/sites/sites.h"
#include "runtime/linalg/dense.h"
#include "runtime/support/random.h"

#include <math.h>
#include <string.h>

enum { MOST_NODES = 6000, FREEDOM = 6 };
static const double WIDEST_STEP = 1.5, TOLERANCE = 1e-4;

/* Each evaluation that costs more gets fewer nodes, and large data make the density close to normal. */
typedef struct {
    double flops;
    double spacing[MOST_ON_LATTICE], depth; /* in standard deviations, and in nats */
    int draws, rounds;
} Effort;

static const Effort efforts[] = {{1e6, {0.4, 0.6, 1}, 11, 2000, 3},
                                 {1e8, {0.7, 1, 1.4}, 7, 300, 2},
                                 {INFINITY, {1.4, 1.5, 1.7}, 3.5, 48, 1}};

typedef struct {
    Plan *plan;
    Bound *bound;
    long problem, count;
    const long *at;
    const Effort *effort;
    GridNode mode;
    double centre[MOST_SCALES], axes[MOST_SCALES * MOST_SCALES], log_volume;
    double *gradient;
} Placer;

/* The node at `steps` along the axes, whose sites start from a neighbour's. */
static GridNode place(const Placer *placer, const double *steps, const double *sites, double log_volume) {
    Plan *plan = placer->plan;
    GridNode node = {COPY(plan->context, double, placer->mode.point, plan->coordinates->size),
                     COPY(plan->context, double, sites, 2 * plan->sites->cells),
                     placer->log_volume + log_volume, 0};
    for (long j = 0; j < placer->count; j++) {
        node.point[placer->at[j]] = placer->centre[j];
        for (long i = 0; i < placer->count; i++)
            node.point[placer->at[j]] += steps[i] * placer->axes[i * placer->count + j];
    }
    node.value =
        bound_settle(placer->bound, placer->problem, node.point, node.sites, TOLERANCE, placer->gradient);
    return node;
}

static Grid lattice(const Placer *placer) {
    typedef struct {
        int at[MOST_ON_LATTICE];
    } Place;
    Context *context = placer->plan->context;
    double spacing = placer->effort->spacing[placer->count - 1], highest = placer->mode.value;
    double log_volume = (double)placer->count * log(spacing);
    Grid grid = {0};
    LIST(Place) places = {0};
    Table seen = {0};
    PUSH(context, places, (Place){0});
    PUSH(context, grid, place(placer, (double[MOST_ON_LATTICE]){0}, placer->mode.sites, log_volume));
    *table_value(context, &seen, places.items, sizeof(Place)) = context;
    for (long n = 0; n < grid.count && grid.count < MOST_NODES; n++) {
        highest = MAX(highest, grid.items[n].value);
        for (long k = 0; k < 2 * placer->count && grid.items[n].value > highest - placer->effort->depth;
             k++) {
            Place next = places.items[n];
            next.at[k / 2] += k % 2 ? -1 : 1;
            void **note = table_value(context, &seen, &next, sizeof next);
            if (*note)
                continue;
            *note = context;
            double steps[MOST_ON_LATTICE];
            for (int i = 0; i < MOST_ON_LATTICE; i++)
                steps[i] = spacing * next.at[i];
            GridNode node = place(placer, steps, grid.items[n].sites, log_volume);
            PUSH(context, places, next);
            PUSH(context, grid, node);
        }
    }
    if (grid.count >= MOST_NODES)
        context_report(context, SEVERITY_WARNING, placer->plan->sites->scales.items[0]->location,
                       "the posterior of `%s` reaches past %d nodes of quadrature, so its tails are cut; a "
                       "narrower prior would mend this",
                       placer->plan->sites->scales.items[0]->name, MOST_NODES);
    return grid;
}

/* Mirrored pairs, after the centre itself, which has no weight. */
static Grid draws(const Placer *placer, Random *random) {
    double count = (double)placer->count, steps[MOST_SCALES] = {0};
    double constant = lgamma((FREEDOM + count) / 2) - lgamma(FREEDOM / 2.0) - count / 2 * log(FREEDOM * M_PI);
    Grid grid = {0};
    PUSH(placer->plan->context, grid, place(placer, steps, placer->mode.sites, -INFINITY));
    for (int n = 0; n < placer->effort->draws; n++) {
        double chi = 0, square = 0;
        for (int i = 0; i < FREEDOM; i++)
            chi += pow(random_normal(random), 2) / FREEDOM;
        for (long i = 0; i < placer->count; i++) {
            steps[i] = n % 2 ? -steps[i] : random_normal(random) / sqrt(chi);
            square += steps[i] * steps[i];
        }
        double density = constant - (FREEDOM + count) / 2 * log1p(square / FREEDOM);
        GridNode node = place(placer, steps, grid.items[0].sites, -density - log(placer->effort->draws));
        PUSH(placer->plan->context, grid, node);
    }
    return grid;
}

/* Takes the draws' mean and covariance, with the present ones counting as a few draws more. */
static void refit(Placer *placer, Grid grid) {
    long count = placer->count;
    double total = grid_total(grid), squares = 0;
    double shift[MOST_SCALES] = {0}, spread[MOST_SCALES * MOST_SCALES] = {0};
    for (long n = 0; n < grid.count; n++) {
        const GridNode *node = &grid.items[n];
        double weight = exp(node->value + node->log_volume - total);
        squares += weight * weight;
        for (long i = 0; i < count; i++) {
            double away = node->point[placer->at[i]] - placer->centre[i];
            shift[i] += weight * away;
            for (long j = 0; j < count; j++)
                spread[i * count + j] += weight * away * (node->point[placer->at[j]] - placer->centre[j]);
        }
        context_release(placer->plan->context, node->sites);
    }
    double trust = 1 / (1 + 2 * (double)count * squares);
    for (long cell = 0; cell < count * count; cell++) {
        long i = cell / count, j = cell % count;
        spread[cell] = trust * (spread[cell] - trust * shift[i] * shift[j]);
        for (long k = 0; k < count; k++)
            spread[cell] += (1 - trust) * placer->axes[k * count + i] * placer->axes[k * count + j];
    }
    if (!dense_cholesky((int)count, spread, (int)count))
        return;
    placer->log_volume = 0;
    for (long i = 0; i < count; i++) {
        placer->centre[i] += trust * shift[i];
        placer->log_volume += log(spread[i * count + i]);
        for (long j = 0; j < count; j++)
            placer->axes[i * count + j] = j < i ? 0 : spread[j * count + i];
    }
}

Grid grid_build(Plan *plan, Bound *bound, long problem, GridNode mode) {
    Placer placer = {.plan = plan,
                     .bound = bound,
                     .problem = problem,
                     .count = plan->sites->scale_coordinates.count,
                     .at = plan->sites->scale_coordinates.items,
                     .effort = efforts,
                     .mode = mode,
                     .gradient = NEW(plan->context, double, plan->coordinates->size)};
    while (placer.effort->flops < plan->explanation.flops)
        placer.effort++;
    bool real = true; /* a real coordinate may be in any units, where a log or a logit is not */
    for (long i = 0; i < plan->sites->scales.count; i++)
        real &= plan->sites->scales.items[i]->type.support == SUPPORT_REAL;
    placer.log_volume = bound_axes(bound, problem, mode.point, mode.sites, placer.count, placer.at,
                                   real ? 1e6 : WIDEST_STEP, WIDEST_STEP, placer.axes);
    for (long i = 0; i < placer.count; i++)
        placer.centre[i] = mode.point[placer.at[i]];
    if (placer.count <= MOST_ON_LATTICE)
        return lattice(&placer);
    Random random = {.seed = plan->seed};
    for (int round = 1; round < placer.effort->rounds; round++)
        refit(&placer, draws(&placer, &random));
    return draws(&placer, &random);
}

double grid_total(Grid grid) {
    double highest = -INFINITY, sum = 0;
    for (long n = 0; n < grid.count; n++)
        highest = MAX(highest, grid.items[n].value + grid.items[n].log_volume);
    for (long n = 0; n < grid.count && highest > -INFINITY; n++)
        sum += exp(grid.items[n].value + grid.items[n].log_volume - highest);
    return highest + log(sum);
}
