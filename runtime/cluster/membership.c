#include "runtime/cluster/membership.h"

#include <math.h>
#include <string.h>

enum { FEWEST_SWEEPS = 20, MOST_SWEEPS = 200 }; /* the first barely leave the even shares */
static const double SETTLED = 1e-3;             /* how far an average position's shares move in a sweep */

typedef struct {
    const Membership *membership;
    float *shares;  /* [positions, levels] */
    double **sums;  /* for each table, [groups, levels]; NULL if it has none */
    double *change; /* [levels] */
} Counter;

static void count_change(const Counter *counter, long position) {
    const Membership *membership = counter->membership;
    long levels = membership->levels;
    for (long t = 0; t < membership->count; t++) {
        const CountTable *table = &membership->tables[t];
        long row = table->row[position];
        if (row < 0)
            continue;
        double *total = table->total + row * levels;
#pragma omp simd
        for (long k = 0; k < levels; k++)
            total[k] += counter->change[k];
        if (!table->group)
            continue;
        double *sum = counter->sums[t] + row / table->group * levels;
#pragma omp simd
        for (long k = 0; k < levels; k++)
            sum[k] += counter->change[k];
    }
}

/* Leaves in `change` how strongly each level draws a position. */
static void weigh_levels(const Counter *counter, long position) {
    const Membership *membership = counter->membership;
    long levels = membership->levels;
    const float *own = counter->shares + position * levels;
    double *weights = counter->change;
    for (long k = 0; k < levels; k++)
        weights[k] = 1;
    for (long t = 0; t < membership->count; t++) {
        const CountTable *table = &membership->tables[t];
        long row = table->row[position];
        if (row < 0)
            continue;
        const double *total = table->total + row * levels;
#pragma omp simd
        for (long k = 0; k < levels; k++)
            weights[k] *= fabs(total[k] - own[k]);
        if (!table->group)
            continue;
        const double *sum = counter->sums[t] + row / table->group * levels;
#pragma omp simd
        for (long k = 0; k < levels; k++)
            weights[k] /= sum[k] - own[k];
    }
}

/* Shares a position out by the weights in `change`, and returns how far it moved. */
static double share_out(const Counter *counter, long position) {
    long levels = counter->membership->levels;
    float *own = counter->shares + position * levels;
    double *change = counter->change, sum = 0, moved = 0;
#pragma omp simd reduction(+ : sum)
    for (long k = 0; k < levels; k++)
        sum += change[k];
    if (!(sum > 0 && isfinite(sum)))
        return 0;
    double scale = 1 / sum;
#pragma omp simd reduction(+ : moved)
    for (long k = 0; k < levels; k++) {
        float share = (float)(change[k] * scale);
        change[k] = (double)share - own[k];
        own[k] = share;
        moved += fabs(change[k]);
    }
    count_change(counter, position);
    return moved;
}

void membership_fit(Context *context, const Membership *membership, Random random) {
    long levels = membership->levels, positions = membership->positions;
    Counter counter = {membership, NEW(context, float, positions *levels),
                       NEW(context, double *, membership->count), NEW(context, double, levels)};
    for (long t = 0; t < membership->count; t++) {
        const CountTable *table = &membership->tables[t];
        memcpy(table->total, table->prior, (size_t)(table->rows * levels) * sizeof(double));
        counter.sums[t] = table->group ? NEW(context, double, table->rows / table->group * levels) : NULL;
        for (long i = 0; i < table->rows * levels && table->group; i++)
            counter.sums[t][i / levels / table->group * levels + i % levels] += table->prior[i];
    }
    for (long n = 0; n < positions; n++) {
        memset(counter.change, 0, (size_t)levels * sizeof(double));
        counter.change[random_below(&random, levels)] = 1;
        share_out(&counter, n);
    }
    for (int sweep = 0; sweep < MOST_SWEEPS && !deadline_presses(&context->deadline); sweep++) {
        double moved = 0;
        for (long n = 0; n < positions; n++) {
            weigh_levels(&counter, n);
            moved += share_out(&counter, n);
        }
        if (sweep >= FEWEST_SWEEPS && moved < SETTLED * (double)positions)
            break;
    }
    context_release(context, counter.shares);
}
