/* The distance kernels, given WIDTH, TARGET, KERNELS, the shuffles ZIP_LOW and ZIP_HIGH, and the operations
 * floats_min, floats_max (both give their second operand for a NaN), floats_root, floats_fma, floats_gather,
 * and floats_above (a bit for each lane). */
#include <float.h>
#include <math.h>

typedef float Floats __attribute__((vector_size(WIDTH * 4), aligned(4), may_alias));
typedef int Ints __attribute__((vector_size(WIDTH * 4), aligned(4), may_alias));

#define INLINE TARGET static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

enum { LINE = 16, WORD = 64 }; /* floats in a cache line, and bits in a word */

INLINE Floats splat(float value) { return value - (Floats){0}; }

/* The last vector of a row may pass the end of the array, as a context allows. */
TARGET __attribute__((no_sanitize_address)) static inline Floats load(const float *from) {
    return *(const Floats *)from;
}

/* Sets tile[d] to feature d of WIDTH points, and returns their squared norms. */
INLINE Floats transpose(const Points *points, const int *listed, Floats *tile) {
    long features = points->features;
    for (long first = 0; first < features; first += WIDTH) {
        Floats block[WIDTH], zipped[WIDTH];
        UNROLLED for (int i = 0; i < WIDTH; i++) block[i] = load(points->rows + listed[i] * features + first);
        UNROLLED for (int round = 0; round < __builtin_ctz(WIDTH); round++) {
            UNROLLED for (long i = 0; i < WIDTH / 2; i++) {
                zipped[2 * i] = __builtin_shufflevector(block[i], block[i + WIDTH / 2], ZIP_LOW);
                zipped[2 * i + 1] = __builtin_shufflevector(block[i], block[i + WIDTH / 2], ZIP_HIGH);
            }
            UNROLLED for (int i = 0; i < WIDTH; i++) block[i] = zipped[i];
        }
        UNROLLED for (int i = 0; i < WIDTH; i++) tile[first + i] = block[i];
    }
    Floats norm = {0};
    for (long d = 0; d < features; d++) {
        tile[d] = (tile[d] - points->shift[d]) * points->gain;
        norm = floats_fma(tile[d], tile[d], norm);
    }
    return norm;
}

typedef struct {
    Floats best, second;
    Ints label;
} Ranking;

INLINE void rank(Ranking *ranking, Floats score, int label) {
    Ints wins = score < ranking->best;
    ranking->label = (ranking->label & ~wins) | (label & wins);
    ranking->second = floats_min(floats_max(ranking->best, score), ranking->second);
    ranking->best = floats_min(score, ranking->best);
}

/* With unit error u, |x|^2 + |c|^2 - 2 x.c is off by at most u (|x| + |c|)^2, and since |c| <= |x| +
 * distance, by at most u (8 |x|^2 + 2 distance^2). */
INLINE Floats margin(const Ranking *ranking, Floats norm, long features) {
    float unit = (float)(features + 8) * FLT_EPSILON / 2;
    Floats slack = 8 * unit * norm + FLT_MIN / FLT_EPSILON;
    Floats upper = (ranking->best + norm + slack) * (1 + 4 * unit);
    Floats lower = (ranking->second + norm - slack) * (1 - 4 * unit);
    return floats_root(floats_max(splat(0), lower)) - floats_root(floats_max(splat(0), upper));
}

INLINE void rank_group(const Targets *targets, int first, long features, Floats *const *tiles,
                       Ranking *rankings) {
    const float *slopes = targets->slopes + first * features;
    Floats scores[DISTANCE_GROUP][2];
    UNROLLED for (int k = 0; k < DISTANCE_GROUP; k++) scores[k][0] = scores[k][1] =
        splat(targets->norms[first + k]);
    for (long d = 0; d < features; d++) {
        UNROLLED for (int k = 0; k < DISTANCE_GROUP; k++) {
            Floats slope = splat(slopes[k * features + d]);
            scores[k][0] = floats_fma(slope, tiles[0][d], scores[k][0]);
            scores[k][1] = floats_fma(slope, tiles[1][d], scores[k][1]);
        }
    }
    UNROLLED for (int k = 0; k < DISTANCE_GROUP; k++) {
        rank(&rankings[0], scores[k][0], first + k);
        rank(&rankings[1], scores[k][1], first + k);
    }
}

TARGET static void nearest(const Points *points, const Targets *targets, const int *listed, long count,
                           float *tile, int *labels, float *margins) {
    long features = points->features;
    Floats *tiles[] = {(Floats *)tile, (Floats *)tile + features + WIDTH};
    for (long first = 0; first < count; first += 2L * WIDTH) {
        int own[2 * WIDTH];
        for (long i = 0; i < 2L * WIDTH; i++)
            own[i] = listed[MIN(first + i, count - 1)];
        Floats norms[] = {transpose(points, own, tiles[0]), transpose(points, own + WIDTH, tiles[1])};
        for (long i = first + 2L * WIDTH; i < MIN(first + 4L * WIDTH, count); i++)
            for (long d = 0; d < features + LINE - 1; d += LINE)
                __builtin_prefetch(points->rows + listed[i] * features + MIN(d, features - 1));
        Ranking unranked = {splat(INFINITY), splat(INFINITY), {0}}, rankings[] = {unranked, unranked};
        for (int k = 0; k < targets->count; k += DISTANCE_GROUP)
            rank_group(targets, k, features, tiles, rankings);
        UNROLLED for (long half = 0; half < 2; half++) {
            *(Ints *)(labels + first + half * WIDTH) = rankings[half].label;
            *(Floats *)(margins + first + half * WIDTH) = margin(&rankings[half], norms[half], features);
        }
    }
}

TARGET static void closer(const Points *points, const long *candidates, int count, const float *least,
                          float *tile, float *rows, long stride, double *sums) {
    long features = points->features;
    Floats *columns = (Floats *)tile;
    for (long first = 0; first < points->count; first += WIDTH) {
        int own[WIDTH];
        for (int i = 0; i < WIDTH; i++)
            own[i] = (int)MIN(first + i, points->count - 1);
        transpose(points, own, columns);
        for (int c = 0; c < count; c++) {
            const float *candidate = points->rows + candidates[c] * features;
            Floats distance = {0};
            for (long d = 0; d < features; d++) {
                Floats difference = columns[d] - (candidate[d] - points->shift[d]) * points->gain;
                distance = floats_fma(difference, difference, distance);
            }
            *(Floats *)(rows + c * stride + first) = floats_min(distance, *(const Floats *)(least + first));
        }
    }
    for (int c = 0; c < count; c++) {
        Floats sum = {0};
        for (long first = 0; first < points->count; first += WIDTH)
            sum += *(const Floats *)(rows + c * stride + first);
        sums[c] = 0;
        for (int i = 0; i < WIDTH; i++)
            sums[c] += sum[i];
    }
}

TARGET static int overdue(const float *due, const int *labels, const float *reached, int first, int end,
                          int *listed) {
    int count = 0, n = first;
    for (; n + WORD <= end; n += WORD) {
        uint64_t safe = 0;
        UNROLLED for (int i = 0; i < WORD; i += WIDTH) safe |=
            (uint64_t)floats_above(*(const Floats *)(due + n + i),
                                   floats_gather(reached, *(const Ints *)(labels + n + i)))
            << i;
        for (uint64_t bits = ~safe; bits; bits &= bits - 1)
            listed[count++] = n + __builtin_ctzll(bits);
    }
    for (; n < end; n++)
        if (!(due[n] > reached[labels[n]]))
            listed[count++] = n;
    return count;
}

const DistanceKernels KERNELS = {nearest, closer, overdue};
