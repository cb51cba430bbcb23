/* Pruning is Hamerly's, in one number a point. A point's margin, the distance to its second centre less that
 * to its own, shrinks in a step by at most its own centre's move plus the largest other one. Each cluster's
 * `drift` adds those up, and a point is looked at again only when the drift reaches its `due`.
 *
 * Sums are of residuals from the current centres, and change only by the points that move, so they keep their
 * digits far from zero. */
#include "runtime/cluster/lloyd.h"

#include "runtime/ranks/pages.h"

#include <math.h>
#include <string.h>

enum { BLOCK = 2048, MOST_PARTS = 64 };

/* The inertia is summed afresh once it has fallen so far that its rounding would show. */
static const double WORN = 1e-4;

/* What one fixed stretch of the points changes in a step. */
typedef struct {
    double *residuals;
    long *sizes;
    double inertia;
    long moved;
    float *tile;
} Part;

typedef struct Ledger {
    const DistanceKernels *kernels;
    Targets targets;
    double *residuals; /* [clusters, features]: the sum of each cluster's points less its centre */
    double *drift, *moves, *previous;
    float *reached; /* the drift, rounded up */
    float *due;
    bool fresh;     /* no label or sum is valid */
    double counted; /* the inertia when it was last summed afresh */
    Part *parts;
    long part_count;
    Share own;       /* of the parts */
    double *tallies; /* what passes from rank to rank: the residuals, sizes, inertia and points moved */
    double *worst;   /* the point that is worst served, and its distance */
    /* For seeding. */
    int trials;
    long stride, *candidates;
    float *least, *trial_rows;
    double *trial_sums;
} Ledger;

static void prepare_seeding(Context *context, const Lloyd *lloyd) {
    Ledger *ledger = lloyd->ledger;
    ledger->trials = 2 + (int)log(lloyd->clusters);
    ledger->stride = (lloyd->points->count / DISTANCE_TILE + 1) * DISTANCE_TILE;
    ledger->candidates = NEW(context, long, ledger->trials);
    ledger->trial_sums = NEW(context, double, ledger->trials);
    ledger->least = NEW(context, float, (ledger->trials + 1) * ledger->stride);
    ledger->trial_rows = ledger->least + ledger->stride;
}

Lloyd lloyd_create(Context *context, const Points *points, int clusters, bool seeded) {
    long cells = clusters * points->features;
    int padded = (clusters + DISTANCE_GROUP - 1) / DISTANCE_GROUP * DISTANCE_GROUP;
    long parts = points->count / MAX(2L * BLOCK, (long)POINTS_FOR_EACH_SUM * clusters);
    Ledger ledger = {
        .kernels = distance_kernels(),
        .targets = {padded, NEW(context, float, padded * points->features), NEW(context, float, padded)},
        .drift = NEW(context, double, clusters),
        .moves = NEW(context, double, clusters),
        .previous = NEW(context, double, cells),
        .worst = NEW(context, double, points->features + 1),
        .reached = NEW(context, float, clusters),
        .due = pages_for_share(context, points->count, sizeof(float)),
        .tallies = NEW(context, double, cells + clusters + 2),
        .part_count = points->plate ? plate_chunks(points->count) : MAX(1, MIN(parts, MOST_PARTS))};
    ledger.own = ranks_share(points->together ? context->ranks : NULL, ledger.part_count);
    ledger.residuals = ledger.tallies;
    for (int k = clusters; k < padded; k++)
        ledger.targets.norms[k] = INFINITY;
    ledger.parts = NEW(context, Part, ledger.part_count);
    for (long p = ledger.own.first; p < ledger.own.end; p++)
        ledger.parts[p] = (Part){.residuals = NEW(context, double, cells),
                                 .sizes = NEW(context, long, clusters),
                                 .tile = NEW(context, float, distance_scratch(points))};
    Lloyd lloyd = {.points = points,
                   .clusters = clusters,
                   .centres = NEW(context, double, cells),
                   .labels = pages_for_share(context, points->count, sizeof(int)),
                   .sizes = NEW(context, long, clusters),
                   .ledger = COPY(context, Ledger, &ledger, 1)};
    if (seeded)
        prepare_seeding(context, &lloyd);
    return lloyd;
}

void lloyd_release(Context *context, const Lloyd *lloyd) {
    context_release(context, lloyd->labels);
    context_release(context, lloyd->ledger->due);
    context_release(context, lloyd->ledger->least);
    for (long p = 0; p < lloyd->ledger->part_count; p++)
        context_release(context, lloyd->ledger->parts[p].tile);
}

void lloyd_start(Lloyd *lloyd, const double *centres) {
    memcpy(lloyd->centres, centres, (size_t)(lloyd->clusters * lloyd->points->features) * sizeof *centres);
    lloyd->ledger->fresh = true;
}

/* The point at which the running sum of the weights passes `goal`. */
static long point_at_weight(const float *weights, long count, double goal) {
    enum { RUN = 64 };
    long n = 0;
    for (; n + RUN < count; n += RUN) {
        float sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int i = 0; i < RUN; i++)
            sum += weights[n + i];
        if (sum >= goal)
            break;
        goal -= sum;
    }
    for (; n + 1 < count && weights[n] < goal; n++)
        goal -= weights[n];
    return n;
}

void lloyd_seed(Lloyd *lloyd, Random *random) {
    const Points *points = lloyd->points;
    Ledger *ledger = lloyd->ledger;
    for (long n = 0; n < points->count; n++)
        ledger->least[n] = INFINITY;
    double total = 0;
    for (int k = 0; k < lloyd->clusters; k++) {
        int trials = k ? ledger->trials : 1, best = 0;
        for (int c = 0; c < trials; c++)
            ledger->candidates[c] =
                k ? point_at_weight(ledger->least, points->count, total * random_uniform(random))
                  : random_below(random, points->count);
        ledger->kernels->closer(points, ledger->candidates, trials, ledger->least, ledger->parts->tile,
                                ledger->trial_rows, ledger->stride, ledger->trial_sums);
        for (int c = 1; c < trials; c++)
            best = ledger->trial_sums[c] < ledger->trial_sums[best] ? c : best;
        total = ledger->trial_sums[best];
        memcpy(ledger->least, ledger->trial_rows + best * ledger->stride,
               (size_t)points->count * sizeof(float));
        points_read(points, ledger->candidates[best], lloyd->centres + k * points->features);
    }
    ledger->fresh = true;
}

static void aim(const Lloyd *lloyd) {
    const Points *points = lloyd->points;
    const Ledger *ledger = lloyd->ledger;
    for (int k = 0; k < lloyd->clusters; k++) {
        double norm = 0;
        for (long d = 0, cell = k * points->features; d < points->features; d++, cell++) {
            double centred = (lloyd->centres[cell] - points->origin[d]) * points->scale;
            ledger->targets.slopes[cell] = (float)(-2 * centred);
            norm += centred * centred;
        }
        ledger->targets.norms[k] = (float)norm;
        ledger->reached[k] = (float)(ledger->drift[k] * (1 + 1e-6));
    }
}

static int nearest_exactly(const Lloyd *lloyd, long point, float *margin) {
    double best = INFINITY, second = INFINITY;
    int label = 0;
    for (int k = 0; k < lloyd->clusters; k++) {
        double distance = points_distance(lloyd->points, point, lloyd->centres + k * lloyd->points->features);
        label = distance < best ? k : label;
        second = MIN(second, MAX(best, distance));
        best = MIN(best, distance);
    }
    *margin = (float)((sqrt(second) - sqrt(best)) * lloyd->points->scale * (1 - 1e-6));
    return label;
}

/* Adds a point to a cluster, or with a sign of -1 takes it out. */
static inline __attribute__((always_inline)) void enrol(const Lloyd *lloyd, Part *part, long point, int label,
                                                        int sign) {
    typedef double Pair __attribute__((vector_size(16), aligned(8), may_alias));
    long features = lloyd->points->features, step = lloyd->points->feature_step, d = 0;
    const double *values = lloyd->points->values + point * lloyd->points->point_step;
    const double *centre = lloyd->centres + label * features;
    double *residual = part->residuals + label * features;
    Pair squares = {0};
    for (; d + 1 < features; d += 2) {
        Pair difference = (Pair){values[d * step], values[(d + 1) * step]} - *(const Pair *)(centre + d);
        *(Pair *)(residual + d) += (double)sign * difference;
        squares += difference * difference;
    }
    if (d < features) {
        double difference = values[d * step] - centre[d];
        residual[d] += sign * difference;
        squares[0] += difference * difference;
    }
    part->inertia += sign * (squares[0] + squares[1]);
    part->sizes[label] += sign;
}

static void assign_block(const Lloyd *lloyd, Part *part, int first, int end) {
    const Ledger *ledger = lloyd->ledger;
    int listed[BLOCK], labels[BLOCK], count = 0;
    float margins[BLOCK];
    bool fresh = ledger->fresh;
    for (int n = first; fresh && n < end; n++)
        listed[count++] = n;
    if (!fresh)
        count = ledger->kernels->overdue(ledger->due, lloyd->labels, ledger->reached, first, end, listed);
    if (!count)
        return;
    ledger->kernels->nearest(lloyd->points, &ledger->targets, listed, count, part->tile, labels, margins);
    for (int i = 0; i < count; i++) {
        int n = listed[i], label = margins[i] > 0 ? labels[i] : nearest_exactly(lloyd, n, &margins[i]);
        ledger->due[n] = (float)(margins[i] + ledger->drift[label]);
        if (!fresh && label == lloyd->labels[n])
            continue;
        if (!fresh)
            enrol(lloyd, part, n, lloyd->labels[n], -1);
        enrol(lloyd, part, n, label, 1);
        lloyd->labels[n] = label;
        part->moved++;
    }
}

static void in_turn(const Lloyd *lloyd, double *numbers, long count, void (*add)(void *), void *state) {
    if (lloyd->points->together)
        ranks_relay(lloyd->points->together, numbers, (size_t)count * sizeof *numbers, add, state);
    else
        add(state);
}

static void tally_own_parts(void *state) {
    const Lloyd *lloyd = state;
    const Ledger *ledger = lloyd->ledger;
    long cells = lloyd->clusters * lloyd->points->features;
    double *sizes = ledger->tallies + cells, *inertia = sizes + lloyd->clusters, *moved = inertia + 1;
    for (Part *part = ledger->parts + ledger->own.first; part < ledger->parts + ledger->own.end; part++) {
        for (long i = 0; part->moved && i < cells; i++) {
            ledger->residuals[i] += part->residuals[i];
            part->residuals[i] = 0;
        }
        for (int k = 0; part->moved && k < lloyd->clusters; k++) {
            sizes[k] += (double)part->sizes[k];
            part->sizes[k] = 0;
        }
        *inertia += part->inertia;
        *moved += (double)part->moved;
        part->inertia = 0;
        part->moved = 0;
    }
}

/* Returns how many points moved. */
static long collect(Lloyd *lloyd) {
    long cells = lloyd->clusters * lloyd->points->features;
    double *sizes = lloyd->ledger->tallies + cells, *inertia = sizes + lloyd->clusters, *moved = inertia + 1;
    for (int k = 0; k < lloyd->clusters; k++)
        sizes[k] = (double)lloyd->sizes[k];
    *inertia = lloyd->inertia;
    *moved = 0;
    in_turn(lloyd, lloyd->ledger->tallies, cells + lloyd->clusters + 2, tally_own_parts, lloyd);
    for (int k = 0; k < lloyd->clusters; k++)
        lloyd->sizes[k] = (long)sizes[k];
    lloyd->inertia = *inertia;
    return (long)*moved;
}

static long part_start(const Lloyd *lloyd, long part) {
    const Points *points = lloyd->points;
    return points->plate ? plate_chunk_start(points->count, part)
                         : part * points->count / lloyd->ledger->part_count;
}

static long assign_all(Lloyd *lloyd, int threads) {
    Ledger *ledger = lloyd->ledger;
    size_t clusters = (size_t)lloyd->clusters;
    if (ledger->fresh) {
        memset(ledger->residuals, 0, clusters * (size_t)lloyd->points->features * sizeof(double));
        memset(ledger->drift, 0, clusters * sizeof(double));
        memset(lloyd->sizes, 0, clusters * sizeof(long));
        lloyd->inertia = 0;
    }
    aim(lloyd);
#pragma omp parallel for schedule(dynamic) num_threads(threads) if (ledger->part_count > 1)
    for (long p = ledger->own.first; p < ledger->own.end; p++) {
        Part part = ledger->parts[p]; /* a copy, as neighbours share a cache line */
        for (long first = part_start(lloyd, p), end = part_start(lloyd, p + 1); first < end; first += BLOCK)
            assign_block(lloyd, &part, (int)first, (int)MIN(first + BLOCK, end));
        ledger->parts[p] = part;
    }
    long moved = collect(lloyd);
    ledger->counted = ledger->fresh ? lloyd->inertia : ledger->counted;
    ledger->fresh = false;
    return moved;
}

long lloyd_assign(Lloyd *lloyd, int threads) {
    long moved = assign_all(lloyd, threads);
    lloyd->ledger->fresh = lloyd->inertia < WORN * lloyd->ledger->counted;
    if (lloyd->ledger->fresh)
        assign_all(lloyd, threads);
    return moved;
}

static void move_to_mean(Lloyd *lloyd, int k) {
    long features = lloyd->points->features;
    double size = (double)lloyd->sizes[k], *residuals = lloyd->ledger->residuals;
    for (long cell = k * features; cell < (k + 1) * features; cell++) {
        double mean = lloyd->centres[cell] + residuals[cell] / size, step = mean - lloyd->centres[cell];
        lloyd->inertia -= step * (2 * residuals[cell] - size * step);
        residuals[cell] -= size * step;
        lloyd->centres[cell] = mean;
    }
}

typedef struct {
    const Lloyd *lloyd;
    int empty;
} Vacancy;

/* Empty clusters before this one have been reseeded already, and serve points too. */
static void find_worst_served(void *state) {
    const Lloyd *lloyd = ((const Vacancy *)state)->lloyd;
    const Points *points = lloyd->points;
    int empty = ((const Vacancy *)state)->empty;
    long features = points->features, worst = -1;
    double farthest = lloyd->ledger->worst[features];
    Share own = points_own(points);
    for (long n = own.first; n < own.end; n++) {
        double distance = points_distance(points, n, lloyd->centres + lloyd->labels[n] * features);
        for (int k = 0; k < empty && distance > farthest; k++)
            if (!lloyd->sizes[k])
                distance = fmin(distance, points_distance(points, n, lloyd->centres + k * features));
        worst = distance > farthest ? n : worst;
        farthest = MAX(farthest, distance);
    }
    lloyd->ledger->worst[features] = farthest;
    if (worst >= 0)
        points_read(points, worst, lloyd->ledger->worst);
}

static void reseed(Lloyd *lloyd, int empty) {
    long features = lloyd->points->features;
    double *worst = lloyd->ledger->worst;
    worst[features] = 0;
    in_turn(lloyd, worst, features + 1, find_worst_served, &(Vacancy){lloyd, empty});
    if (worst[features] > 0)
        memcpy(lloyd->centres + empty * features, worst, (size_t)features * sizeof *worst);
    memset(lloyd->ledger->residuals + empty * features, 0, (size_t)features * sizeof(double));
}

static void add_drift(const Lloyd *lloyd) {
    const Ledger *ledger = lloyd->ledger;
    long features = lloyd->points->features;
    Points previous = {
        .features = features, .values = ledger->previous, .point_step = features, .feature_step = 1};
    double largest = 0, second = 0;
    for (int k = 0; k < lloyd->clusters; k++) {
        double move =
            sqrt(points_distance(&previous, k, lloyd->centres + k * features)) * lloyd->points->scale;
        ledger->moves[k] = move;
        second = MAX(second, MIN(largest, move));
        largest = MAX(largest, move);
    }
    for (int k = 0; k < lloyd->clusters; k++)
        ledger->drift[k] += ledger->moves[k] + (ledger->moves[k] == largest ? second : largest);
}

void lloyd_update(Lloyd *lloyd) {
    memcpy(lloyd->ledger->previous, lloyd->centres,
           (size_t)(lloyd->clusters * lloyd->points->features) * sizeof(double));
    for (int k = 0; k < lloyd->clusters; k++)
        if (lloyd->sizes[k])
            move_to_mean(lloyd, k);
    for (int k = 0; k < lloyd->clusters; k++)
        if (!lloyd->sizes[k])
            reseed(lloyd, k);
    add_drift(lloyd);
}
