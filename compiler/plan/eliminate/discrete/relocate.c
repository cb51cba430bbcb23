#include "compiler/plan/eliminate/discrete/relocate.h"
#include "runtime/support/sort.h"

#include <math.h>

enum { HALF_OF_WORST, WORST_POSITIONS, HALF_OF_LARGEST };
static const double WORST_SHARE = 0.1;  /* of an average level's positions */
static const double WIDEST_MARGIN = 30; /* in nats */
static const double FEWEST_TAKEN = 3, FARTHEST = 1e6;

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

static Level *tally_levels(Context *context, LevelTable table) {
    long levels = table.levels;
    Level *tallies = NEW(context, Level, levels);
    for (const double *row = table.logs; row < table.logs + table.positions * levels; row += levels) {
        long best = best_level(row, levels, -1);
        tallies[best].size++;
        tallies[best].margin += fmin(row[best] - row[best_level(row, levels, best)], WIDEST_MARGIN);
        tallies[best].fit += row[best];
    }
    return tallies;
}

/* Marks that share of the positions with the lowest keys, of those whose key is not NaN. Returns the last. */
static long take_lowest(Context *context, const double *keys, long positions, double share, bool *taken) {
    double *sorted = NEW(context, double, positions);
    long count = 0, last = 0;
    for (long n = 0; n < positions; n++)
        if (!isnan(keys[n]))
            sorted[count++] = keys[n];
    sort_numbers(sorted, count);
    double limit = sorted[(long)(fmin(share, 1) * (double)MAX(count - 1, 0))];
    for (long n = 0; n < positions; n++) {
        taken[n] = keys[n] <= limit;
        last = keys[n] == limit ? n : last;
    }
    context_release(context, sorted);
    return last;
}

long relocate_level(Context *context, LevelTable table, int number, bool *taken) {
    long levels = table.levels;
    const Level *tallies = tally_levels(context, table);
    int way = number % WAYS_TO_RELOCATE;
    long moved = least_apart(tallies, levels, number / WAYS_TO_RELOCATE);
    long halved = way == WORST_POSITIONS ? -1 : level_to_halve(tallies, levels, moved, way);
    /* A level is halved by how well another would fit its positions, which cuts across it. */
    double *keys = NEW(context, double, table.positions);
    for (long n = 0; n < table.positions; n++) {
        const double *row = table.logs + n * levels;
        long own = best_level(row, levels, moved);
        keys[n] = halved < 0 ? row[best_level(row, levels, -1)] : own == halved ? row[moved] - row[own] : NAN;
    }
    take_lowest(context, keys, table.positions, halved < 0 ? WORST_SHARE / (double)levels : 0.5, taken);
    context_release(context, keys);
    return moved;
}

/* The root of how far a density lies below its level's highest is a distance from that level's centre, and
 * the distances from all the centres place a position. */
static void measure_from(LevelTable table, long pivot, double *squares) {
    for (long k = 0; k < table.levels; k++) {
        const double *column = table.logs + k;
        double highest = -INFINITY;
        for (long n = 0; n < table.positions; n++)
            highest = fmax(highest, column[n * table.levels]);
        double own = sqrt(fmin(highest - column[pivot * table.levels], FARTHEST));
        for (long n = 0; n < table.positions; n++)
            squares[n] =
                (k ? squares[n] : 0) + pow(sqrt(fmin(highest - column[n * table.levels], FARTHEST)) - own, 2);
    }
}

/* Sizes are drawn evenly in their logs. */
static double draw_between(Random *random, double low, double high) {
    return low * pow(fmax(high / low, 1), random_uniform(random));
}

/* A level's chance falls with what its positions would lose without it. */
static long draw_dispensable(const Level *levels, long count, Random *random) {
    long chosen = 0;
    double total = 0;
    for (long k = 0; k < count; k++)
        chosen = random_prefers(random, 1 / (WIDEST_MARGIN + levels[k].margin), &total) ? k : chosen;
    return chosen;
}

long relocate_at_random(Context *context, LevelTable table, Random *random, bool *taken) {
    long levels = table.levels, positions = table.positions;
    const Level *tallies = tally_levels(context, table);
    long moved = draw_dispensable(tallies, levels, random);
    /* The pivot fits badly, among all the positions or among one level's. */
    long source = random_below(random, 2 * levels);
    double size = source < levels ? tallies[source].size : 0, *keys = NEW(context, double, positions);
    for (long n = 0; n < positions; n++) {
        const double *row = table.logs + n * levels;
        long own = best_level(row, levels, -1);
        keys[n] = size == 0 || own == source ? row[own] : NAN;
    }
    size = size == 0 ? (double)positions / (double)levels : size;
    double share = (draw_between(random, 1, size) - 1) / size;
    long pivot =
        take_lowest(context, keys, positions, source < levels ? share : share / (double)levels, taken);
    measure_from(table, pivot, keys);
    bool in_time = table.chained && random_below(random, 2);
    double lean = random_uniform(random); /* of a run of time, toward the positions after the pivot */
    for (long n = 0; n < positions && in_time; n++)
        keys[n] = n < pivot ? lean * (double)(pivot - n) : (1 - lean) * (double)(n - pivot);
    double count = draw_between(random, FEWEST_TAKEN, in_time ? sqrt((double)positions) : size / 2);
    take_lowest(context, keys, positions, count / (double)positions, taken);
    context_release(context, keys);
    return moved;
}
