#include "runtime/cluster/strays.h"

#include "runtime/linalg/dense.h"
#include "runtime/support/sort.h"

#include <cblas.h>
#include <math.h>

enum { SUSPECTS = 28, LARGEST_GROUP = 6, NODES_FOR_AN_ANCHOR = 3 };
static const long SIDE[] = {0, 82, 31}; /* by the number of dimensions */
/* In the places' sds: the least half-width of the grid; and distances within a mode, and to another. */
static const double EDGE = 3.75, NEARBY = 0.6, ELSEWHERE = 1.2;
static const double MARGIN = 1.15, JITTER = 1e-6;

/* The posterior of every column's function, through standard normal weights of the anchors' features. */
typedef struct {
    double *covariance, *weights; /* [columns, anchors, anchors] and [columns, anchors] */
    double *mean, *variance;      /* [columns, nodes] */
} Belief;

typedef struct {
    Context *context;
    const Topography *table;
    const Terrain *terrain;
    int nodes, anchors, columns;
    long numbers;     /* in a belief, which is one array */
    double *features; /* [points, anchors] */
    double *residual; /* [points]: the variance that they leave */
    long *point;      /* [rows]: where each is */
    double *gains, *images, *scores;
    Belief whole, rest, trial;
} Seeker;

static const double *place_of(const Seeker *seeker, long point) {
    return seeker->terrain->points + point * seeker->table->dimensions;
}

static double distance(const Seeker *seeker, long a, long b) {
    return sqrt(square_distance(place_of(seeker, a), place_of(seeker, b), seeker->table->dimensions));
}

Terrain strays_terrain(Context *context, const Topography *table) {
    long dimensions = table->dimensions, side = SIDE[dimensions], size = table->rows * dimensions;
    long nodes = dimensions == 1 ? side : side * side;
    double edge = fmax(EDGE, MARGIN * fabs(table->places[cblas_idamax((int)size, table->places, 1)]));
    Terrain terrain = {nodes, .points = NEW(context, double, nodes *dimensions + size),
                       .anchor = NEW(context, int, nodes)};
    for (long g = 0; g < nodes; g++) {
        for (long k = 0, rest = g; k < dimensions; k++, rest /= side)
            terrain.points[g * dimensions + k] = edge * (2 * (double)(rest % side) / (double)(side - 1) - 1);
        if (g % side % NODES_FOR_AN_ANCHOR == 0 && g / side % NODES_FOR_AN_ANCHOR == 0)
            terrain.anchor[terrain.anchors++] = (int)g;
    }
    cblas_dcopy((int)size, table->places, 1, terrain.points + nodes * dimensions, 1);
    return terrain;
}

double strays_cost(const Topography *table, const Terrain *terrain) {
    double anchors = (double)terrain->anchors, updates = SUSPECTS * LARGEST_GROUP * LARGEST_GROUP;
    return (double)table->columns * anchors *
           (6 * anchors * (double)table->rows + updates * (4 * anchors + 2 * (double)terrain->nodes));
}

static Belief belief_create(const Seeker *seeker) {
    long weights = (long)seeker->columns * seeker->anchors;
    Belief belief = {.covariance = NEW(seeker->context, double, seeker->numbers)};
    belief.weights = belief.covariance + weights * seeker->anchors;
    belief.mean = belief.weights + weights;
    belief.variance = belief.mean + (long)seeker->columns * seeker->nodes;
    return belief;
}

static void copy_belief(const Seeker *seeker, Belief to, Belief from) {
    cblas_dcopy((int)seeker->numbers, from.covariance, 1, to.covariance, 1);
}

/* A cell as a normal observation of its function: returns whether it has one. */
static bool read_cell(const Seeker *seeker, long row, long column, long point, double *value, double *noise) {
    double weight = seeker->table->weight[row * seeker->columns + column];
    *value = seeker->table->pull[row * seeker->columns + column] / weight;
    *noise = 1 / weight + seeker->residual[point];
    return weight > 0;
}

/* Conditions on a row at a point if `sign` is 1, and undoes that if it is -1. */
static void condition(const Seeker *seeker, Belief belief, long row, long point, double sign) {
    int anchors = seeker->anchors, nodes = seeker->nodes;
    const double *features = seeker->features + point * anchors;
    cblas_dgemv(CblasRowMajor, CblasNoTrans, seeker->columns * anchors, anchors, 1, belief.covariance,
                anchors, features, 1, 0, seeker->gains, 1);
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, seeker->columns, nodes, anchors, 1, seeker->gains,
                anchors, seeker->features, anchors, 0, seeker->images, nodes);
    for (long c = 0; c < seeker->columns; c++) {
        const double *gain = seeker->gains + c * anchors, *image = seeker->images + c * nodes;
        double value, noise, *weights = belief.weights + c * anchors;
        if (!read_cell(seeker, row, c, point, &value, &noise))
            continue;
        double precision = 1 / (sign * noise + cblas_ddot(anchors, features, 1, gain, 1));
        double step = precision * (value - cblas_ddot(anchors, features, 1, weights, 1));
        cblas_daxpy(anchors, step, gain, 1, weights, 1);
        cblas_dger(CblasRowMajor, anchors, anchors, -precision, gain, 1, gain, 1,
                   belief.covariance + c * anchors * anchors, anchors);
        for (long g = 0; g < nodes; g++) {
            belief.mean[c * nodes + g] += step * image[g];
            belief.variance[c * nodes + g] -= precision * image[g] * image[g];
        }
    }
}

/* Sets the whole belief. Returns false if the kernel has no factor. */
static bool condition_on_all(Seeker *seeker) {
    const Terrain *terrain = seeker->terrain;
    int anchors = seeker->anchors, points = seeker->nodes + (int)seeker->table->rows;
    double *root = NEW(seeker->context, double, anchors *anchors);
    for (long a = 0; a < anchors; a++)
        for (long b = 0; b <= a; b++)
            root[a * anchors + b] =
                terrain->kernel[(long)terrain->anchor[a] * anchors + b] * (a == b ? 1 + JITTER : 1);
    if (!dense_cholesky(anchors, root, anchors))
        return false;
    seeker->features = COPY(seeker->context, double, terrain->kernel, (long)points *anchors);
    cblas_dtrsm(CblasRowMajor, CblasRight, CblasLower, CblasTrans, CblasNonUnit, points, anchors, 1, root,
                anchors, seeker->features, anchors);
    for (long p = 0; p < points; p++) {
        double explained = pow(cblas_dnrm2(anchors, seeker->features + p * anchors, 1), 2);
        seeker->residual[p] = fmax(terrain->variance[p] - explained, 0);
        for (long c = 0; c < seeker->columns && p < seeker->nodes; c++)
            seeker->whole.variance[c * seeker->nodes + p] = explained;
    }
    for (long i = 0; i < (long)seeker->columns * anchors; i++)
        seeker->whole.covariance[i * anchors + i % anchors] = 1;
    for (long row = 0; row < seeker->table->rows; row++) {
        context_poll(seeker->context);
        condition(seeker, seeker->whole, row, seeker->point[row] = seeker->nodes + row, 1);
    }
    return true;
}

/* The log density of a row's cells at its own place, given the other rows. */
static double left_out_fit(const Seeker *seeker, long row) {
    int anchors = seeker->anchors;
    const double *features = seeker->features + seeker->point[row] * anchors;
    cblas_dgemv(CblasRowMajor, CblasNoTrans, seeker->columns * anchors, anchors, 1, seeker->whole.covariance,
                anchors, features, 1, 0, seeker->gains, 1);
    double fit = 0, value, noise;
    for (long c = 0; c < seeker->columns; c++) {
        if (!read_cell(seeker, row, c, seeker->point[row], &value, &noise))
            continue;
        double kept =
            fmax(1 - cblas_ddot(anchors, features, 1, seeker->gains + c * anchors, 1) / noise, 1e-9);
        double miss = value - cblas_ddot(anchors, features, 1, seeker->whole.weights + c * anchors, 1);
        fit += (log(kept) + 1 - miss * miss / (noise * kept)) / 2;
    }
    return fit;
}

static bool is_peak(const Seeker *seeker, long node) {
    long side = SIDE[seeker->table->dimensions];
    bool highest = true;
    for (long k = 0, stride = 1; k < seeker->table->dimensions; k++, stride *= side) {
        long place = node / stride % side;
        highest &= place == 0 || seeker->scores[node] >= seeker->scores[node - stride];
        highest &= place == side - 1 || seeker->scores[node] >= seeker->scores[node + stride];
    }
    return highest;
}

typedef enum { SEAT_NEARBY, SEAT_ELSEWHERE, SEAT_ANYWHERE } Seat;

/* Finds a row's best node of that kind under the trial belief. Returns the log of the mass around it. */
static double seat(const Seeker *seeker, long row, Seat kind, long *point) {
    double *scores = seeker->scores, value, noise, mass = 0;
    for (long g = 0; g < seeker->nodes; g++) {
        scores[g] = seeker->terrain->log_prior[g];
        for (long c = 0, at = g; c < seeker->columns; c++, at += seeker->nodes)
            if (read_cell(seeker, row, c, g, &value, &noise)) {
                double variance = noise + seeker->trial.variance[at], miss = value - seeker->trial.mean[at];
                scores[g] -= (log(variance) + miss * miss / variance) / 2;
            }
    }
    long best = -1;
    for (long g = 0; g < seeker->nodes; g++) {
        double away = distance(seeker, g, seeker->point[row]);
        bool allowed = kind == SEAT_NEARBY
                           ? away <= NEARBY
                           : kind == SEAT_ANYWHERE || (away >= ELSEWHERE && is_peak(seeker, g));
        best = allowed && scores[g] > (best < 0 ? -INFINITY : scores[best]) ? g : best;
    }
    if (best < 0)
        return NAN;
    for (long g = 0; g < seeker->nodes; g++)
        mass += distance(seeker, g, best) <= NEARBY ? exp(scores[g] - scores[best]) : 0;
    *point = best;
    return scores[best] + log(mass);
}

/* Puts a group back into the trial belief, near its places or with its first row elsewhere. */
static double seat_group(const Seeker *seeker, const Ranked *group, long size, bool elsewhere, long *points) {
    copy_belief(seeker, seeker->trial, seeker->rest);
    double total = 0;
    for (long i = 0; i < size && isfinite(total); i++) {
        total += seat(seeker, group[i].position,
                      !elsewhere ? SEAT_NEARBY
                      : i        ? SEAT_ANYWHERE
                                 : SEAT_ELSEWHERE,
                      &points[i]);
        if (isfinite(total) && i + 1 < size)
            condition(seeker, seeker->trial, group[i].position, points[i], 1);
    }
    return total;
}

/* A move of a row and its nearest neighbours. */
typedef struct {
    double gain;
    long size, rows[LARGEST_GROUP], points[LARGEST_GROUP];
} Shift;

static Shift best_shift(const Seeker *seeker, long row, Ranked *group) {
    for (long i = 0; i < seeker->table->rows; i++)
        group[i] = (Ranked){i == row ? -1 : distance(seeker, seeker->point[i], seeker->point[row]), i};
    sort_ranked(group, seeker->table->rows);
    copy_belief(seeker, seeker->rest, seeker->whole);
    Shift best = {.gain = -INFINITY}, shift = best;
    for (shift.size = 1; shift.size <= MIN(LARGEST_GROUP, seeker->table->rows); shift.size++) {
        long last = shift.rows[shift.size - 1] = group[shift.size - 1].position;
        context_poll(seeker->context);
        condition(seeker, seeker->rest, last, seeker->point[last], -1);
        shift.gain = -seat_group(seeker, group, shift.size, false, shift.points);
        shift.gain += seat_group(seeker, group, shift.size, true, shift.points);
        best = shift.gain > best.gain ? shift : best;
    }
    return best;
}

static void make_shift(const Seeker *seeker, Shift shift) {
    for (long i = 0; i < shift.size; i++) {
        long row = shift.rows[i];
        condition(seeker, seeker->whole, row, seeker->point[row], -1);
        condition(seeker, seeker->whole, row, seeker->point[row] = shift.points[i], 1);
    }
}

double *strays_move(Context *context, const Topography *table, const Terrain *terrain, double *gain) {
    long rows = table->rows, nodes = terrain->nodes, anchors = terrain->anchors, columns = table->columns;
    Seeker seeker = {context,
                     table,
                     terrain,
                     (int)nodes,
                     (int)anchors,
                     (int)columns,
                     .numbers = columns * (anchors * (anchors + 1) + 2 * nodes)};
    seeker.residual = NEW(context, double, nodes + rows);
    seeker.point = NEW(context, long, rows);
    seeker.gains = NEW(context, double, columns *anchors);
    seeker.images = NEW(context, double, columns *nodes);
    seeker.scores = NEW(context, double, nodes);
    seeker.whole = belief_create(&seeker);
    seeker.rest = belief_create(&seeker);
    seeker.trial = belief_create(&seeker);
    if (!condition_on_all(&seeker))
        return NULL;
    Ranked *suspects = NEW(context, Ranked, rows), *group = NEW(context, Ranked, rows);
    for (long row = 0; row < rows; row++)
        suspects[row] = (Ranked){left_out_fit(&seeker, row), row};
    sort_ranked(suspects, rows);
    Shift best = {.gain = terrain->least_gain};
    *gain = 0;
    for (long s = 0; s < MIN(SUSPECTS, rows); s++) {
        Shift shift = best_shift(&seeker, suspects[s].position, group);
        if (shift.gain > 0)
            make_shift(&seeker, shift);
        *gain += fmax(shift.gain, 0);
        best = shift.gain > best.gain ? shift : best;
    }
    if (!best.size)
        return NULL;
    if (best.gain <= 0)
        make_shift(&seeker, best);
    double *places = NEW(context, double, rows * table->dimensions);
    for (long i = 0; i < rows * table->dimensions; i++)
        places[i] = place_of(&seeker, seeker.point[i / table->dimensions])[i % table->dimensions];
    return places;
}
