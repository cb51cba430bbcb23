#include "runtime/sample/diagnostics.h"

#include "runtime/support/sort.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

/* Ranking is slow, so of many quantities only so many of the worst by each plain measure are ranked. */
enum { RANKED_WORST = 24 };

/* Half chains of one quantity. */
typedef struct {
    long count, length;
    double *values;
    Ranked *ranked;
    double *scores; /* the normal's quantile for each rank */
} Halves;

typedef struct {
    double effective, r_hat;
} Mixing;

static double autocovariance(const Halves *halves, long lag) {
    double sum = 0;
    for (const double *half = halves->values; half < halves->values + halves->count * halves->length;
         half += halves->length)
        sum += cblas_ddot((int)(halves->length - lag), half, 1, half + lag, 1);
    return sum / (double)(halves->count * halves->length);
}

/* Centres each half, and returns the variance of their means. */
static double centre_halves(const Halves *halves) {
    double mean = 0, squares = 0;
    for (long h = 0; h < halves->count; h++) {
        double *half = halves->values + h * halves->length, own = 0, before = mean;
        for (long i = 0; i < halves->length; i++)
            own += half[i];
        own /= (double)halves->length;
        for (long i = 0; i < halves->length; i++)
            half[i] -= own;
        mean += (own - mean) / (double)(h + 1);
        squares += (own - before) * (own - mean);
    }
    return squares / (double)(halves->count - 1);
}

/* Autocorrelations are summed in pairs for as long as those are positive, and made to fall (Geyer, 1992). */
static Mixing mixing_of(const Halves *halves) {
    double length = (double)halves->length, draws = (double)halves->count * length;
    double between = centre_halves(halves), plain = autocovariance(halves, 0);
    double within = plain * length / (length - 1), total = plain + between, time = -1, last = INFINITY;
    if (!(total > 0))
        return (Mixing){INFINITY, 1};
    for (long lag = 0; lag + 1 < halves->length; lag += 2) {
        double pair = (lag ? 1 - (within - autocovariance(halves, lag)) / total : 1) + 1 -
                      (within - autocovariance(halves, lag + 1)) / total;
        if (pair <= 0)
            break;
        time += 2 * (last = fmin(pair, last));
    }
    return (Mixing){draws / fmax(time, 1 / log10(draws)), sqrt(total / fmax(within, 1e-12 * total))};
}

static void load(const Halves *halves, const double *quantity, long length) {
    for (long h = 0; h < halves->count; h++)
        memcpy(halves->values + h * halves->length,
               quantity + h / 2 * length + h % 2 * (length - halves->length),
               (size_t)halves->length * sizeof(double));
}

/* Replaces each value by the normal score of its rank, which ties share. Returns the median. */
static double score_ranks(const Halves *halves) {
    long draws = halves->count * halves->length;
    for (long i = 0; i < draws; i++)
        halves->ranked[i] = (Ranked){halves->values[i], i};
    sort_ranked(halves->ranked, draws);
    for (long first = 0, end = 0; first < draws; first = end) {
        while (end < draws && halves->ranked[end].value == halves->ranked[first].value)
            end++;
        for (long i = first; i < end; i++)
            halves->values[halves->ranked[i].position] = halves->scores[(first + end - 1) / 2];
    }
    return halves->ranked[draws / 2].value;
}

/* Folding about the median shows chains that differ only in their spread. */
static Mixing ranked_mixing(const Halves *halves, const double *quantity, long length) {
    load(halves, quantity, length);
    double median = score_ranks(halves);
    Mixing bulk = mixing_of(halves);
    load(halves, quantity, length);
    for (long i = 0; i < halves->count * halves->length; i++)
        halves->values[i] = fabs(halves->values[i] - median);
    score_ranks(halves);
    bulk.r_hat = fmax(bulk.r_hat, mixing_of(halves).r_hat);
    return bulk;
}

/* Newton steps outward from the middle, each score starting from the last. */
static double *normal_scores(Context *context, long draws) {
    double *scores = NEW(context, double, draws), z = 0;
    for (long i = draws / 2; i < draws; i++) {
        double tail = ((double)(draws - i) - 0.375) / ((double)draws + 0.25);
        for (int step = 0; step < 3; step++)
            z += (erfc(z * M_SQRT1_2) / 2 - tail) * sqrt(2 * M_PI) * exp(z * z / 2);
        scores[draws - 1 - i] = -(scores[i] = z);
    }
    return scores;
}

/* By more than rounding does. */
static bool varies(const double *values, long count) {
    for (long i = 1; i < count; i++)
        if (fabs(values[i] - values[0]) > 1e-14 * fabs(values[0]))
            return true;
    return false;
}

void diagnostics_take_worst(Diagnostics *worst, Diagnostics other) {
    const char *unsampled = worst->unsampled ? worst->unsampled : other.unsampled;
    if (other.method > worst->method) {
        *worst = other;
    } else if (other.method == worst->method) {
        worst->draws = MIN(worst->draws, other.draws);
        worst->effective = fmin(worst->effective, other.effective);
        worst->pareto_k = fmax(worst->pareto_k, other.pareto_k);
        worst->r_hat = fmax(worst->r_hat, other.r_hat);
        worst->transitions += other.transitions;
        worst->divergences += other.divergences;
    }
    worst->unsampled = unsampled;
}

void diagnose_chains(Context *context, const double *values, long quantities, long chains, long length,
                     Diagnostics *diagnostics) {
    long draws = 2 * chains * (length / 2), worst = MIN(quantities, RANKED_WORST);
    Halves halves = {2 * chains, length / 2, NEW(context, double, draws), NEW(context, Ranked, draws),
                     normal_scores(context, draws)};
    Ranked *slowest = NEW(context, Ranked, quantities), *furthest = NEW(context, Ranked, quantities);
    bool *done = NEW(context, bool, quantities);
    for (long q = 0; q < quantities; q++) {
        done[q] = !varies(values + q * chains * length, chains * length);
        load(&halves, values + q * chains * length, length);
        Mixing plain = quantities > worst && !done[q] ? mixing_of(&halves) : (Mixing){INFINITY, 1};
        slowest[q] = (Ranked){plain.effective, q};
        furthest[q] = (Ranked){-plain.r_hat, q};
    }
    sort_ranked(slowest, quantities);
    sort_ranked(furthest, quantities);
    diagnostics->effective = (double)draws * log10((double)draws);
    diagnostics->r_hat = 1;
    for (long i = 0; i < 2 * worst; i++) {
        long q = (i % 2 ? slowest : furthest)[i / 2].position;
        if (done[q])
            continue;
        done[q] = true;
        Mixing mixing = ranked_mixing(&halves, values + q * chains * length, length);
        diagnostics->effective = fmin(diagnostics->effective, mixing.effective);
        diagnostics->r_hat = fmax(diagnostics->r_hat, mixing.r_hat);
    }
}
