#include "compiler/plan/eliminate/discrete/relocate.h"

#include <math.h>
#include <stdlib.h>

enum { HALF_OF_WORST, WORST_POSITIONS, HALF_OF_LARGEST };
static const double WORST_SHARE = 0.1;  /* of an average level's positions */
static const double WIDEST_MARGIN = 30; /* in nats */

typedef struct {
    double size, margin, fit; /* the last two are sums over its positions */
} Level;

/* Of a row's levels other than one, which may be -1. */
static long best_level(const double *row, long levels, long other) {
    long best = other == 0;
    for (long k = 0; k < levels; k++)
        best = k != other && row[k] > row[best] ? k : best;
    return best;
}

static double mean_margin(const Level *level) { return level->margin / fmax(level->size, 1); }

/* The level with the least mean margin, after `rank` others. */
static long least_apart(const Level *levels, long count, long rank) {
    for (long k = 0; k < count; k++) {
        long before = 0;
        for (long j = 0; j < count; j++)
            before += mean_margin(&levels[j]) < mean_margin(&levels[k]) ||
                      (mean_margin(&levels[j]) == mean_margin(&levels[k]) && j < k);
        if (before == rank)
            return k;
    }
    return 0;
}

static long level_to_halve(const Level *levels, long count, long moved, int way) {
    long chosen = moved == 0;
    double most = -INFINITY;
    for (long k = 0; k < count; k++) {
        double claim = way == HALF_OF_LARGEST ? levels[k].size : -levels[k].fit / levels[k].size;
        if (k != moved && levels[k].size > 1 && claim > most) {
            most = claim;
            chosen = k;
        }
    }
    return chosen;
}

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

void relocate_level(Context *context, const double *table, long positions, long levels, int number,
                    double *labels) {
    Level *tallies = NEW(context, Level, levels);
    for (const double *row = table; row < table + positions * levels; row += levels) {
        long best = best_level(row, levels, -1);
        tallies[best].size++;
        tallies[best].margin += fmin(row[best] - row[best_level(row, levels, best)], WIDEST_MARGIN);
        tallies[best].fit += row[best];
    }
    int way = number % WAYS_TO_RELOCATE;
    long moved = least_apart(tallies, levels, number / WAYS_TO_RELOCATE), count = 0;
    long halved = way == WORST_POSITIONS ? -1 : level_to_halve(tallies, levels, moved, way);
    /* A level is halved by how well another would fit its positions, which cuts across it. */
    double *keys = NEW(context, double, 2 * positions), *sorted = keys + positions;
    for (long n = 0; n < positions; n++) {
        const double *row = table + n * levels;
        long own = best_level(row, levels, moved);
        labels[n] = (double)own;
        keys[n] = halved < 0 ? row[best_level(row, levels, -1)] : own == halved ? row[moved] - row[own] : NAN;
        if (!isnan(keys[n]))
            sorted[count++] = keys[n];
    }
    qsort(sorted, (size_t)count, sizeof *sorted, ascending);
    double limit =
        sorted[halved < 0 ? (long)(WORST_SHARE * (double)count / (double)levels) : MAX(count - 1, 0) / 2];
    for (long n = 0; n < positions; n++)
        labels[n] = keys[n] <= limit ? (double)moved : labels[n];
    context_release(context, keys);
}
