#include "runtime/cluster/topographic.h"

#include "runtime/linalg/dense.h"
#include "runtime/support/random.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

enum { BLOCK = 256, MOST_STEPS = 40, AGREEING_STARTS = 4 };
/* By the number of dimensions: nodes along each, and the limit on the sum of a cosine's frequencies. */
static const long SIDE[] = {0, 41, 15}, FREQUENCIES[] = {0, 14, 8};
/* The grid's half-width and the cosines' half-period; and the length of the smoothness that they start with.
 */
static const double EDGE = 3, HALF_PERIOD = 8, LENGTH = 1.2;
/* The sd of a row about its starting place, and how far a row that is held near one may stray. */
static const double BLUR = 0.3, TETHER = 0.6;
/* In nats. */
static const double SETTLED = 0.05, SAME_SUMMIT = 2;
/* In nats, and for each row: a smaller gain is within the error of the grid and the cosines. */
static const double TELLING_GAIN = 2, TELLING_GAIN_FOR_A_ROW = 0.01;

typedef struct {
    Context *context;
    const Topography *table;
    int nodes, modes, columns;
    double *place;                /* [nodes, dimensions] */
    double *log_prior;            /* [nodes] */
    double *cosine, *pair;        /* [nodes, modes], and the products of two */
    double *smooth, *spectrum;    /* [modes]: the weights' prior variances at the start, and now */
    double *weight, *pull;        /* [columns, nodes]: the rows', shared out */
    double *mean, *square;        /* [columns, nodes]: of the functions */
    double *first, *second;       /* [columns, modes] and [columns, modes, modes]: of their weights */
    double *share, *root, *modal; /* scratch */
} Map;

static long power_of(long side, long dimensions) { return dimensions == 1 ? side : side * side; }

static long count_modes(long dimensions) {
    long limit = FREQUENCIES[dimensions];
    return dimensions == 1 ? limit : limit * (limit + 1) / 2;
}

double topographic_cost(long rows, long columns, long dimensions) {
    double modes = (double)count_modes(dimensions), nodes = (double)power_of(SIDE[dimensions], dimensions);
    double each_row = nodes * (8 * (double)columns + 100),
           each_column = (4 * nodes + 20 * modes) * modes * modes;
    return MOST_STEPS / 2.0 * ((double)rows * each_row + (double)columns * each_column);
}

double square_distance(const double *a, const double *b, long dimensions) {
    double sum = 0;
    for (long k = 0; k < dimensions; k++)
        sum += (a[k] - b[k]) * (a[k] - b[k]);
    return sum;
}

static void add_mode(Map *map, long mode, const long *frequencies) {
    long dimensions = map->table->dimensions;
    map->smooth[mode] = 1;
    for (long k = 0; k < dimensions; k++) {
        double angular = M_PI * (double)frequencies[k] / HALF_PERIOD;
        map->smooth[mode] *= sqrt(2 * M_PI) * LENGTH / HALF_PERIOD * (frequencies[k] ? 2 : 1) *
                             exp(-pow(angular * LENGTH, 2) / 2);
        for (long g = 0; g < map->nodes; g++) {
            double *value = &map->cosine[g * map->modes + mode];
            *value = (k ? *value : 1) * cos(angular * (map->place[g * dimensions + k] + HALF_PERIOD / 2));
        }
    }
}

static Map map_create(Context *context, const Topography *table) {
    long dimensions = table->dimensions, side = SIDE[dimensions], limit = FREQUENCIES[dimensions];
    long nodes = power_of(side, dimensions), modes = count_modes(dimensions), columns = table->columns;
    Map map = {context,    table,        (int)nodes,
               (int)modes, (int)columns, .place = NEW(context, double, 2 * nodes)};
    map.log_prior = NEW(context, double, nodes);
    map.cosine = NEW(context, double, modes *nodes);
    map.pair = NEW(context, double, modes *modes *nodes);
    map.smooth = NEW(context, double, modes);
    map.spectrum = NEW(context, double, modes);
    double **by_node[] = {&map.weight, &map.pull, &map.mean, &map.square};
    for (int i = 0; i < COUNT_OF(by_node); i++)
        *by_node[i] = NEW(context, double, columns *nodes);
    map.first = NEW(context, double, columns *modes);
    map.second = NEW(context, double, columns *modes *modes);
    map.share = NEW(context, double, BLOCK *nodes);
    map.root = NEW(context, double, modes *modes);
    map.modal = NEW(context, double, modes);
    for (long g = 0; g < nodes; g++)
        for (long k = 0, rest = g; k < dimensions; k++, rest /= side) {
            double place = EDGE * (2 * (double)(rest % side) / (double)(side - 1) - 1);
            map.place[g * dimensions + k] = place;
            map.log_prior[g] -= place * place / 2;
        }
    for (long i = 0, mode = 0; i < power_of(limit, dimensions); i++)
        if (i % limit + i / limit < limit)
            add_mode(&map, mode++, (long[]){i % limit, i / limit});
    for (long g = 0; g < nodes; g++)
        cblas_dger(CblasRowMajor, map.modes, map.modes, 1, map.cosine + g * modes, 1, map.cosine + g * modes,
                   1, map.pair + g * modes * modes, map.modes);
    return map;
}

/* Turns a row's log weights into shares, and returns the log of their sum and in `top` the largest. */
static double normalise(double *share, int nodes, long *top) {
    *top = 0;
    for (long g = 1; g < nodes; g++)
        *top = share[g] > share[*top] ? g : *top;
    double highest = share[*top], sum = 0;
    for (long g = 0; g < nodes; g++)
        sum += share[g] = share[g] > highest - 16 ? exp(share[g] - highest) : 0;
    cblas_dscal(nodes, 1 / sum, share, 1);
    return highest + log(sum);
}

typedef enum { ROWS_BLURRED, ROWS_TETHERED, ROWS_FREE } Freedom;

/* Shares the rows out among the nodes, and returns their evidence. Free rows get their likeliest places. */
static double place_rows(Map *map, Freedom freedom, double *places) {
    const Topography *table = map->table;
    long dimensions = table->dimensions;
    int nodes = map->nodes, columns = map->columns;
    double evidence = 0;
    for (long first = 0; first < table->rows; first += BLOCK) {
        int rows = (int)MIN(BLOCK, table->rows - first);
        const double *pull = table->pull + first * columns, *weight = table->weight + first * columns;
        context_poll(map->context);
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, rows, nodes, columns, 1, pull, columns,
                    map->mean, nodes, 0, map->share, nodes);
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, rows, nodes, columns, -0.5, weight, columns,
                    map->square, nodes, 1, map->share, nodes);
        for (long i = 0, top; i < rows; i++) {
            double *share = map->share + i * nodes, *place = places + (first + i) * dimensions;
            cblas_daxpy(nodes, 1, map->log_prior, 1, share, 1);
            for (long g = 0; g < nodes && freedom != ROWS_FREE; g++) {
                double away = square_distance(place, map->place + g * dimensions, dimensions);
                share[g] = freedom == ROWS_BLURRED  ? -away / (2 * BLUR * BLUR)
                           : away < TETHER * TETHER ? share[g]
                                                    : -INFINITY;
            }
            evidence += normalise(share, nodes, &top);
            for (long k = 0; k < dimensions && freedom == ROWS_FREE; k++)
                place[k] = map->place[top * dimensions + k];
        }
        cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, columns, nodes, rows, 1, pull, columns,
                    map->share, nodes, first > 0, map->pull, nodes);
        cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, columns, nodes, rows, 1, weight, columns,
                    map->share, nodes, first > 0, map->weight, nodes);
    }
    return evidence;
}

/* From a column's pull and precision to the moments of its weights. Returns their log precision. */
static double solve_column(Map *map, double *first, double *second) {
    int modes = map->modes;
    double *root = map->root, log_precision = 0;
    for (long a = 0; a < modes; a++)
        for (long b = 0; b < modes; b++)
            root[a * modes + b] = b > a ? 0 : second[a * modes + b] + (a == b ? 1 / map->spectrum[a] : 0);
    if (!dense_cholesky(modes, root, modes) || !dense_lower_inverse(modes, root, modes))
        return NAN;
    for (long a = 0; a < modes; a++)
        log_precision -= 2 * log(root[a * modes + a]);
    cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, modes, modes, modes, 1, root, modes, root, modes, 0,
                second, modes);
    cblas_dgemv(CblasRowMajor, CblasNoTrans, modes, modes, 1, second, modes, first, 1, 0, map->modal, 1);
    cblas_dcopy(modes, map->modal, 1, first, 1);
    cblas_dger(CblasRowMajor, modes, modes, 1, first, 1, first, 1, second, modes);
    return log_precision;
}

/* Fits the functions and their spectrum to the shares, and returns their divergence from the prior. */
static double fit_functions(Map *map) {
    int nodes = map->nodes, modes = map->modes, columns = map->columns, pairs = modes * modes;
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, columns, modes, nodes, 1, map->pull, nodes,
                map->cosine, modes, 0, map->first, modes);
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, columns, pairs, nodes, 1, map->weight, nodes,
                map->pair, pairs, 0, map->second, pairs);
    double divergence = 0;
    for (long c = 0; c < columns; c++)
        divergence += solve_column(map, map->first + c * modes, map->second + c * pairs) / 2;
    for (long a = 0; a < modes; a++) {
        map->spectrum[a] = cblas_dasum(columns, map->second + a * (modes + 1), pairs) / columns;
        divergence += columns * log(map->spectrum[a]) / 2;
    }
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, columns, nodes, modes, 1, map->first, modes,
                map->cosine, modes, 0, map->mean, nodes);
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, columns, nodes, pairs, 1, map->second, pairs,
                map->pair, pairs, 0, map->square, nodes);
    return divergence;
}

static double climb(Map *map, Freedom freedom, double *places) {
    cblas_dcopy(map->modes, map->smooth, 1, map->spectrum, 1);
    place_rows(map, ROWS_BLURRED, places);
    double evidence = -INFINITY;
    for (long step = 0; step < MOST_STEPS; step++) {
        double before = evidence, divergence = fit_functions(map);
        if (!isfinite(divergence))
            return -INFINITY;
        evidence = place_rows(map, freedom, places) - divergence;
        if (evidence < before + SETTLED)
            break;
    }
    return evidence;
}

/* Gives each column's responses a mean of 0 and a variance of 1. */
static void standardise_columns(Topography *table) {
    for (long c = 0; c < table->columns; c++) {
        double *weight = table->weight + c, *pull = table->pull + c, total = 0, mean = 0, variance = 0;
        long end = table->rows * table->columns;
        for (long i = 0; i < end; i += table->columns) {
            total += weight[i];
            mean += pull[i];
        }
        for (long i = 0; i < end && total > 0; i += table->columns) {
            pull[i] -= weight[i] * mean / total;
            variance += weight[i] > 0 ? pull[i] * pull[i] / (weight[i] * total) : 0;
        }
        for (long i = 0; i < end; i += table->columns) {
            pull[i] *= sqrt(variance);
            weight[i] *= variance;
        }
    }
}

/* Projects the responses, shrunk toward 0, along random directions. */
static void project_rows(const Topography *table, Random *random, double *places) {
    int rows = (int)table->rows, step = (int)table->dimensions;
    memset(places, 0, (size_t)rows * (size_t)step * sizeof *places);
    for (long k = 0; k < step; k++) {
        for (long c = 0; c < table->columns; c++) {
            double direction = random_normal(random);
            for (long i = 0, at = c; i < rows; i++, at += table->columns)
                places[i * step + k] += direction * table->pull[at] / (1 + table->weight[at]);
        }
        if (k)
            cblas_daxpy(rows, -cblas_ddot(rows, places, step, places + k, step) / rows, places, step,
                        places + k, step);
        cblas_dscal(rows, sqrt(rows) / fmax(cblas_dnrm2(rows, places + k, step), 1e-100), places + k, step);
    }
}

/* Reverses one to three stretches of a line, which can join its pieces in any other way. */
static void reverse_stretches(const Topography *table, Random *random, double *places) {
    for (long turns = 1 + random_below(random, 3); turns--;) {
        double ends[2];
        for (int side = 0; side < 2; side++) {
            long row = random_below(random, table->rows + table->rows / 2);
            ends[side] = places[row % table->rows];
            for (long i = 0; i < table->rows && row >= table->rows; i++)
                ends[side] = (side ? fmax : fmin)(ends[side], places[i]);
        }
        for (long i = 0; i < table->rows; i++)
            if ((places[i] - ends[0]) * (places[i] - ends[1]) <= 0)
                places[i] = ends[0] + ends[1] - places[i];
    }
}

/* Mirrors the part of a plane that lies beyond a line, along that line. */
static void twist_plane(const Topography *table, Random *random, double *places) {
    double angle = 2 * M_PI * random_uniform(random), beyond = 1.5 * random_uniform(random);
    for (double *place = places; place < places + 2 * table->rows; place += 2) {
        double along = place[1] * cos(angle) - place[0] * sin(angle);
        if (place[0] * cos(angle) + place[1] * sin(angle) < beyond)
            continue;
        place[0] += 2 * along * sin(angle);
        place[1] -= 2 * along * cos(angle);
    }
}

double topographic_improve(Context *context, Topography *table, long starts, uint64_t seed) {
    long size = table->rows * table->dimensions;
    for (long i = 0; i < size; i++)
        table->places[i] = fmax(-EDGE, fmin(table->places[i], EDGE));
    standardise_columns(table);
    Map map = map_create(context, table);
    double given = climb(&map, ROWS_TETHERED, table->places), best = -INFINITY;
    double *trial = COPY(context, double, table->places, size);
    Random random = {.seed = seed};
    for (long start = 0, agreeing = 0; start < starts && agreeing < AGREEING_STARTS; start++) {
        bool afresh = start % 3 == 1;
        if (start && afresh) {
            project_rows(table, &random, trial);
        } else if (start) {
            cblas_dcopy((int)size, table->places, 1, trial, 1);
            (table->dimensions == 1 ? reverse_stretches : twist_plane)(table, &random, trial);
        }
        double evidence = climb(&map, ROWS_FREE, trial);
        agreeing = evidence > best + SAME_SUMMIT ? 1 : agreeing + (afresh && evidence > best - SAME_SUMMIT);
        if (evidence > best)
            cblas_dcopy((int)size, trial, 1, table->places, 1);
        best = fmax(best, evidence);
    }
    double gain = climb(&map, ROWS_TETHERED, table->places) - given;
    return gain > TELLING_GAIN + TELLING_GAIN_FOR_A_ROW * (double)table->rows ? gain : 0;
}
