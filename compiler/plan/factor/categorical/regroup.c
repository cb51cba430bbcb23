#include "compiler/plan/factor/categorical/regroup.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

enum { MOST_MERGES = 6, MOST_SPLITS = 4, MOST_RELABELLINGS = 12 };
/* A level with fewer expected members is empty. */
static const double EMPTY = 0.5, LEAST_SHARE = 1e-12;

static double *logit(Grouping grouping, long position, long level) {
    long outer = position / grouping.stride, inner = position % grouping.stride;
    return &grouping.logits[(outer * grouping.levels + level) * grouping.stride + inner];
}

void grouping_assign(Grouping grouping, const double *labels, double other) {
    for (long n = 0; n < grouping.positions; n++)
        for (long k = 0; k < grouping.levels; k++)
            *logit(grouping, n, k) = labels[n] < 0 || labels[n] == (double)k ? 0 : log(other);
}

/* [positions, levels] */
static double *shares_of(Context *context, Grouping grouping) {
    double *shares = NEW(context, double, grouping.positions *grouping.levels);
    for (long n = 0; n < grouping.positions; n++) {
        double *row = shares + n * grouping.levels, total = 0;
        for (long k = 0; k < grouping.levels; k++)
            total += row[k] = exp(*logit(grouping, n, k));
        for (long k = 0; k < grouping.levels; k++)
            row[k] /= total;
    }
    return shares;
}

typedef struct {
    long from, to;
    double promise;
} Transfer;

static int by_promise(const void *left, const void *right) {
    const Transfer *a = left, *b = right;
    if (a->promise != b->promise)
        return a->promise < b->promise ? 1 : -1;
    return a->from != b->from ? (int)(a->from - b->from) : (int)(a->to - b->to);
}

/* For each level that is in use, the one that its members would most readily join. */
static long list_merges(Context *context, Grouping grouping, const double *shares, const double *sizes,
                        Transfer *moves) {
    long levels = grouping.levels, count = 0;
    double *overlap = NEW(context, double, levels *levels);
    for (const double *row = shares; row < shares + grouping.positions * levels; row += levels)
        for (long a = 0; a < levels; a++)
            for (long b = 0; b < levels && row[a] > 1e-3; b++)
                overlap[a * levels + b] += row[a] * row[b];
    for (long a = 0; a < levels; a++) {
        Transfer best = {a, -1, -1};
        for (long b = 0; b < levels && sizes[a] > EMPTY; b++)
            if (b != a && sizes[b] >= sizes[a] && overlap[a * levels + b] / sizes[a] > best.promise)
                best = (Transfer){a, b, overlap[a * levels + b] / sizes[a]};
        if (best.to >= 0)
            moves[count++] = best;
    }
    qsort(moves, (size_t)count, sizeof *moves, by_promise);
    return MIN(count, MOST_MERGES);
}

static long list_splits(long levels, const double *sizes, Transfer *moves) {
    long empty = 0, count = 0;
    for (long k = 1; k < levels; k++)
        empty = sizes[k] < sizes[empty] ? k : empty;
    for (long k = 0; k < levels && sizes[empty] <= EMPTY; k++)
        if (sizes[k] > 2)
            moves[count++] = (Transfer){k, empty, sizes[k]};
    qsort(moves, (size_t)count, sizeof *moves, by_promise);
    return MIN(count, MOST_SPLITS);
}

/* A level's chance goes as that power of its size. */
static long draw_level(const double *sizes, long levels, long other, double power, Random *random) {
    long chosen = 0;
    double total = 0;
    for (long k = 0; k < levels; k++)
        chosen = random_prefers(random, k == other ? 0 : pow(1 + sizes[k], power), &total) ? k : chosen;
    return chosen;
}

/* The members of the level that a split is to fill leave it, for the others in proportion. */
static void vacate(double *row, long levels, long level) {
    double total = 0;
    for (long k = 0; k < levels; k++)
        total += row[k] = k == level ? 0 : row[k] + LEAST_SHARE;
    for (long k = 0; k < levels; k++)
        row[k] /= total;
}

bool grouping_move(Context *context, Grouping grouping, Move *move) {
    long levels = grouping.levels;
    double *shares = shares_of(context, grouping), *sizes = NEW(context, double, levels);
    for (long i = 0; i < grouping.positions * levels; i++)
        sizes[i % levels] += shares[i];
    Transfer *moves = NEW(context, Transfer, 2 * levels);
    long merges = list_merges(context, grouping, shares, sizes, moves);
    long designed = merges + list_splits(levels, sizes, moves + merges);
    bool exists = levels > 1 && move->number < designed + move->at_random;
    Transfer transfer = moves[MIN(move->number, designed)];
    if (move->number >= designed) {
        transfer.to = draw_level(sizes, levels, -1, -2, &move->random);
        transfer.from = draw_level(sizes, levels, transfer.to, 2, &move->random);
        move->speculative = true;
    }
    /* A random half differs little from the rest, but sweeps amplify any real difference between members. */
    for (long n = 0; n < grouping.positions && exists; n++) {
        double *row = shares + n * levels;
        bool stranger = row[transfer.from] < row[transfer.to];
        if (move->number >= designed)
            vacate(row, levels, transfer.to);
        if (move->number < merges || (!stranger && random_uniform(&move->random) < 0.5)) {
            row[transfer.to] += row[transfer.from];
            row[transfer.from] = 0;
        }
        for (long k = 0; k < levels; k++)
            *logit(grouping, n, k) = log(MAX(row[k], LEAST_SHARE));
    }
    context_release(context, shares);
    return exists;
}

bool grouping_relabel(Grouping grouping, const double *labels, int attempt) {
    long others = grouping.levels - 1, first = -1, length = LONG_MAX;
    if (!others || attempt >= MOST_RELABELLINGS)
        return false;
    for (long rank = 0; rank <= attempt / others; rank++) {
        long passed = first, longer = length;
        length = 0;
        for (long from = 0, to = 0; from < grouping.positions; from = to) {
            while (to < grouping.positions && labels[to] == labels[from])
                to++;
            if (to - from > length && (to - from < longer || (to - from == longer && from > passed))) {
                first = from;
                length = to - from;
            }
        }
    }
    for (long n = first; n < first + length; n++)
        for (long k = 0; k < grouping.levels; k++)
            *logit(grouping, n, k) =
                k == ((long)labels[n] + 1 + attempt % others) % grouping.levels ? 0 : log(LEAST_SHARE);
    return length > 0;
}
