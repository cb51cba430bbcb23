/* Nodes for the scales, along the axes of each of their peaks.
 *
 * A few scales get a lattice that spreads from the peak until the density has fallen away, so it follows skew
 * and long tails. On a smooth density such a sum converges faster than any power of its spacing; a kink or an
 * edge shows as a difference between its odd and even nodes, and the lattice is then made finer. More scales
 * get draws from a Student t, refitted to the weighted draws of the round before. */
#include "compiler/plan/factor/sites/peaks.h"
#include "runtime/linalg/dense.h"
#include "runtime/support/random.h"

#include <math.h>
#include <string.h>

enum { MOST_NODES = 6000, MOST_LAYINGS = 6, FREEDOM = 6, FEWEST_DRAWS = 48 };
enum { FEW_CELLS = 500 };             /* whose sites are not worth giving back */
static const double DRAW_WIDTH = 0.3; /* in sds */
/* The error, in nats, that a lattice of each rank is refined to. */
static const double ACCURACY[MOST_ON_LATTICE] = {0.001, 0.004, 0.015};

/* Each evaluation that costs more gets fewer nodes, and large data make the density close to normal. */
typedef struct {
    double flops;
    double spacing[MOST_ON_LATTICE], depth; /* in standard deviations, and in nats */
    int refined;                            /* the nodes that a finer lattice may have */
    int draws, rounds, patience;
} Fineness;

static const Fineness finenesses[] = {{1e6, {0.4, 0.6, 1}, 11, 5000, 2000, 3, 12},
                                      {1e8, {0.7, 1, 1.4}, 7, 600, 300, 2, 4},
                                      {INFINITY, {1.4, 1.5, 1.7}, 3.5, 60, FEWEST_DRAWS, 1, 0}};

typedef struct {
    Density density;
    const Fineness *fineness;
    Peaks peaks;
    long peak; /* whose nodes are being placed */
    Frame frame;
} Placer;

static double log_weight(GridNode node) { return node.value + node.log_volume; }

/* The node at `steps` along the axes, whose sites start from a neighbour's. */
static GridNode place(const Placer *placer, const double *steps, GridNode near, double log_volume) {
    GridNode node = density_at(&placer->density, &placer->frame, steps, near);
    node.log_volume +=
        log_volume + peaks_log_share(&placer->density, placer->peaks, placer->peak, node.point);
    return node;
}

static void discard(const Placer *placer, Grid grid) {
    for (long n = 0; n < grid.count && placer->density.plan->sites->cells > FEW_CELLS; n++)
        context_release(placer->density.plan->context, grid.items[n].sites);
}

/* Draws by importance get cells too, so that no two draws from the posterior are the same. */
static void give_cells(const Placer *placer, Grid grid, double width) {
    long count = placer->density.count;
    double *cell = NEW(placer->density.plan->context, double, grid_cell_size(count));
    for (long i = 0; i < count * count; i++)
        cell[i] = width * placer->frame.axes[i];
    memcpy(cell + count * count, placer->frame.centre, (size_t)count * sizeof *cell);
    cell[grid_cell_size(count) - 1] = width;
    for (long n = 0; n < grid.count; n++)
        grid.items[n].cell = cell;
}

typedef struct {
    int at[MOST_ON_LATTICE];
} Place;

/* Alternating sums give the error of a lattice twice as coarse. Beyond a normal's, about a quarter of that
 * remains where the density has a kink. */
static double lattice_error(Grid grid, const Place *places, long rank, double spacing) {
    double total = grid_total(grid), worst = 0;
    for (int signs = 1; signs < 1 << rank; signs++) {
        double sum = 0;
        for (long n = 0; n < grid.count; n++) {
            int parity = 0;
            for (int i = 0; i < rank; i++)
                parity += signs >> i & 1 ? places[n].at[i] : 0;
            sum += (parity % 2 ? -1 : 1) * exp(log_weight(grid.items[n]) - total);
        }
        worst = fmax(worst, fabs(sum));
    }
    return (worst - fmin(0.5, 3 * exp(-0.5 * pow(M_PI / spacing, 2)))) / 4;
}

/* The error is INFINITY if the nodes ran out. */
static Grid flood(const Placer *placer, double spacing, double *error) {
    Context *context = placer->density.plan->context;
    long rank = placer->density.count;
    double log_volume = (double)rank * log(spacing), highest = -INFINITY;
    Grid grid = {0};
    LIST(Place) places = {0};
    Table seen = {0};
    PUSH(context, places, (Place){0});
    PUSH(context, grid,
         place(placer, (double[MOST_ON_LATTICE]){0}, placer->peaks.items[placer->peak].node, log_volume));
    *table_value(context, &seen, places.items, sizeof(Place)) = context;
    for (long n = 0; n < grid.count && grid.count < MOST_NODES; n++) {
        highest = MAX(highest, log_weight(grid.items[n]));
        for (long k = 0; k < 2 * rank && log_weight(grid.items[n]) > highest - placer->fineness->depth; k++) {
            Place next = places.items[n];
            next.at[k / 2] += k % 2 ? -1 : 1;
            void **note = table_value(context, &seen, &next, sizeof next);
            if (*note)
                continue;
            *note = context;
            double steps[MOST_ON_LATTICE];
            for (int i = 0; i < MOST_ON_LATTICE; i++)
                steps[i] = spacing * next.at[i];
            GridNode node = place(placer, steps, grid.items[n], log_volume);
            PUSH(context, places, next);
            PUSH(context, grid, node);
        }
    }
    give_cells(placer, grid, spacing);
    *error = grid.count < MOST_NODES ? lattice_error(grid, places.items, rank, spacing) : INFINITY;
    return grid;
}

/* Coarser until it holds the tails, and then finer for as long as that is needed and affordable. */
static Grid lattice(const Placer *placer, double *error) {
    long rank = placer->density.count;
    double spacing = placer->fineness->spacing[rank - 1];
    Grid grid = flood(placer, spacing, error);
    for (int laying = 1; laying < MOST_LAYINGS && *error > ACCURACY[rank - 1]; laying++) {
        double factor = fmax(0.5, pow((double)grid.count / placer->fineness->refined, 1 / (double)rank)),
               next;
        if (isfinite(*error) && factor > 0.8)
            break;
        Grid other = flood(placer, spacing *= isfinite(*error) ? factor : 1.6, &next);
        bool worse = isfinite(*error) && !isfinite(next);
        discard(placer, worse ? other : grid);
        if (worse)
            break;
        grid = other;
        *error = next;
    }
    return grid;
}

/* Mirrored pairs, after the centre itself, which has no weight. */
static Grid draws(const Placer *placer, Random *random) {
    Context *context = placer->density.plan->context;
    double count = (double)placer->density.count, steps[MOST_SCALES] = {0};
    double constant = lgamma((FREEDOM + count) / 2) - lgamma(FREEDOM / 2.0) - count / 2 * log(FREEDOM * M_PI);
    long pairs = MAX(placer->fineness->draws / (placer->peak ? placer->peaks.count : 1), FEWEST_DRAWS) / 2;
    Grid grid = {0};
    PUSH(context, grid, place(placer, steps, placer->peaks.items[placer->peak].node, -INFINITY));
    for (long n = 0; n < 2 * pairs; n++) {
        double chi = 0, square = 0;
        for (int i = 0; i < FREEDOM; i++)
            chi += pow(random_normal(random), 2) / FREEDOM;
        for (long i = 0; i < placer->density.count; i++) {
            steps[i] = n % 2 ? -steps[i] : random_normal(random) / sqrt(chi);
            square += steps[i] * steps[i];
        }
        double density = constant - (FREEDOM + count) / 2 * log1p(square / FREEDOM);
        GridNode node = place(placer, steps, grid.items[0], -density - log(2 * (double)pairs));
        PUSH(context, grid, node);
    }
    return grid;
}

/* Takes the draws' mean and covariance, with the present ones counting as a few draws more. */
static void refit(Placer *placer, Grid grid) {
    Frame *frame = &placer->frame;
    const long count = placer->density.count, *at = placer->density.at;
    double total = grid_total(grid), squares = 0;
    double shift[MOST_SCALES] = {0}, spread[MOST_SCALES * MOST_SCALES] = {0};
    for (long n = 0; n < grid.count; n++) {
        const GridNode *node = &grid.items[n];
        double weight = exp(log_weight(*node) - total);
        squares += weight * weight;
        for (long i = 0; i < count; i++) {
            double away = node->point[at[i]] - frame->centre[i];
            shift[i] += weight * away;
            for (long j = 0; j < count; j++)
                spread[i * count + j] += weight * away * (node->point[at[j]] - frame->centre[j]);
        }
    }
    discard(placer, grid);
    double trust = 1 / (1 + 2 * (double)count * squares);
    for (long cell = 0; cell < count * count; cell++) {
        long i = cell / count, j = cell % count;
        spread[cell] = trust * (spread[cell] - trust * shift[i] * shift[j]);
        for (long k = 0; k < count; k++)
            spread[cell] += (1 - trust) * frame->axes[k * count + i] * frame->axes[k * count + j];
    }
    if (!dense_cholesky((int)count, spread, (int)count))
        return;
    frame->log_volume = 0;
    for (long i = 0; i < count; i++) {
        frame->centre[i] += trust * shift[i];
        frame->log_volume += log(spread[i * count + i]);
        for (long j = 0; j < count; j++)
            frame->axes[i * count + j] = j < i ? 0 : spread[j * count + i];
    }
}

static Grid refitted_draws(Placer *placer) {
    Random random = {.seed = placer->density.plan->seed, .position = (uint64_t)placer->peak << 40};
    for (int round = 1; round < placer->fineness->rounds; round++)
        refit(placer, draws(placer, &random));
    Grid grid = draws(placer, &random);
    give_cells(placer, grid, DRAW_WIDTH);
    return grid;
}

Grid grid_build(Plan *plan, Bound *bound, long problem, GridNode mode, double *error) {
    Placer placer = {.density = density_create(plan, bound, problem), .fineness = finenesses};
    while (placer.fineness->flops < plan->explanation.flops)
        placer.fineness++;
    Peak room[MOST_PEAKS];
    placer.peaks = peaks_find(&placer.density, mode, placer.fineness->patience, room);
    Grid grid = {0};
    *error = 0;
    for (; placer.peak < placer.peaks.count; placer.peak++) {
        placer.frame = placer.peaks.items[placer.peak].frame;
        double own = 0;
        Grid part =
            placer.density.count <= MOST_ON_LATTICE ? lattice(&placer, &own) : refitted_draws(&placer);
        grid = placer.peak ? grid : part;
        for (long n = 0; placer.peak && n < part.count; n++)
            PUSH(plan->context, grid, part.items[n]);
        *error = fmax(*error, own * exp(grid_total(part) - grid_total(grid)));
    }
    return grid;
}

double grid_total(Grid grid) {
    double highest = -INFINITY, sum = 0;
    for (long n = 0; n < grid.count; n++)
        highest = MAX(highest, log_weight(grid.items[n]));
    for (long n = 0; n < grid.count && highest > -INFINITY; n++)
        sum += exp(log_weight(grid.items[n]) - highest);
    return highest + log(sum);
}
