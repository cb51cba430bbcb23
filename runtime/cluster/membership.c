#include "runtime/cluster/membership.h"

#include "runtime/support/team.h"

#include <math.h>
#include <string.h>

/* An update waits on the one before it, so a long block is taken from several places at once. */
enum { STREAMS = 4, AHEAD = 4, FEWEST_FOR_STREAMS = 4096 };
enum { LONGEST_PRODUCT = 8 }; /* of a rising factorial that is multiplied out */
/* Of a level's weight: the share more by which it holds its own token, so that ties stay; and the share of
 * the largest under which it is never drawn. */
static const double HELD_BY = 1e-9, NEGLIGIBLE = 1e-3;

/* No function takes or returns these by value, which would tie it to one instruction set. */
typedef double Doubles __attribute__((vector_size(MEMBERSHIP_LANES * sizeof(double)), may_alias));
typedef uint64_t Bits __attribute__((vector_size(sizeof(Doubles))));
typedef float Floats __attribute__((vector_size(MEMBERSHIP_LANES * sizeof(float)), may_alias));

#ifdef __x86_64__
#define KERNEL __attribute__((target_clones("avx512f", "avx2", "default"))) static
#else
#define KERNEL static
#endif
#define INLINE __attribute__((always_inline)) static inline
#define WIDENED(f) ((Doubles){(f)[0], (f)[1], (f)[2], (f)[3], (f)[4], (f)[5], (f)[6], (f)[7]})
#define ABSOLUTE(d) ((Doubles)((Bits)(d) & (uint64_t)INT64_MAX))

INLINE double sum_of(const Doubles *vectors, long count) {
    Doubles sum = vectors[0];
    for (long v = 1; v < count; v++)
        sum += vectors[v];
    sum += __builtin_shufflevector(sum, sum, 4, 5, 6, 7, 0, 1, 2, 3);
    sum += __builtin_shufflevector(sum, sum, 2, 3, 0, 1, 6, 7, 4, 5);
    return sum[0] + sum[1];
}

/* To 12 digits, by the series of atanh on the mantissa. The log of 0 is that of the least number. */
INLINE void take_log(Doubles *value) {
    const uint64_t one = 0x3FF0000000000000, root_half = 0x3FE6A09E667F3BCD, whole = 0x4330000000000000;
    Bits exponent = ((Bits)*value + (one - root_half)) >> 52;
    Doubles mantissa = (Doubles)((Bits)*value - (exponent << 52) + one);
    Doubles ratio = (mantissa - 1) / (mantissa + 1), square = ratio * ratio, series = square * (2.0 / 13);
    series = (((((series + 2.0 / 11) * square + 2.0 / 9) * square + 2.0 / 7) * square + 2.0 / 5) * square);
    *value =
        ((series + 2.0 / 3) * square + 2) * ratio + ((Doubles)(exponent | whole) - (0x1p52 + 1023)) * M_LN2;
}

/* Whether a count's rising factorial is a short product. */
static bool is_small(double count) { return fabs(count) <= LONGEST_PRODUCT && count == (int)count; }

/* For counts of any size, by logs. */
static void weigh_slowly(const Membership *membership, const Mark *marks, const float *own, double part,
                         double times, double *weights) {
    double most = -INFINITY;
    for (long k = 0; k < membership->levels; k++) {
        weights[k] = 0;
        for (long m = 0; m < membership->tokens->most_marks && marks[m].count != 0; m++) {
            int sign;
            double count = fabsf(marks[m].count);
            double others =
                fabs(membership->weight[marks[m].row * membership->width + k] - count * part * own[k]);
            weights[k] += copysign(1, marks[m].count) *
                          (lgamma_r(others + count * times, &sign) - lgamma_r(others, &sign));
        }
        most = fmax(most, weights[k]);
    }
    for (long k = 0; k < membership->width; k++)
        weights[k] = k < membership->levels ? exp(weights[k] - most) : 0;
}

/* How strongly each level draws a token, or so many `times` of it at once, when `part` times its own
 * responsibilities are taken from the counts. */
INLINE void weigh(const Membership *membership, long vectors, const Mark *marks, const float *own,
                  double part, double times, Doubles *restrict weights) {
    const Doubles *rows = (const Doubles *)membership->weight;
    const Floats *mine = (const Floats *)own;
    bool single = marks->count * times == 1;
#pragma GCC unroll 4
    for (long v = 0; v < vectors; v++)
        if (single)
            weights[v] = ABSOLUTE(rows[marks->row * vectors + v] - part * WIDENED(mine[v]));
        else
            weights[v] = (Doubles){0} + 1;
    for (long m = single; m < membership->tokens->most_marks && marks[m].count != 0; m++) {
        const Doubles *row = rows + marks[m].row * vectors;
        double count = marks[m].count * times;
        if (count == 1) {
#pragma GCC unroll 4
            for (long v = 0; v < vectors; v++)
                weights[v] *= ABSOLUTE(row[v] - part * WIDENED(mine[v]));
        } else if (count == -1) {
#pragma GCC unroll 4
            for (long v = 0; v < vectors; v++)
                weights[v] /= row[v] - part * WIDENED(mine[v]);
        } else if (is_small(count)) {
            for (long v = 0; v < vectors; v++) {
                Doubles others = ABSOLUTE(row[v] - fabsf(marks[m].count) * part * WIDENED(mine[v])),
                        rising = others;
                for (int i = 1; i < (int)fabs(count); i++)
                    rising *= others + (double)i;
                weights[v] = count > 0 ? weights[v] * rising : weights[v] / rising;
            }
        } else {
            weigh_slowly(membership, marks, own, part, times, (double *)weights);
            return;
        }
    }
}

/* Makes the weights a token's responsibilities, and moves the counts with them. */
INLINE void share_out(const Membership *membership, long vectors, long token, Doubles *restrict weights,
                      Doubles *restrict moved) {
    const Tokens *tokens = membership->tokens;
    const Mark *marks = tokens->marks + token * tokens->most_marks;
    Floats *own = (Floats *)membership->responsibilities + token * vectors;
    double scale = 1 / sum_of(weights, vectors), copies = tokens->copies[token];
    if (!(scale > 0 && scale < INFINITY))
        return;
#pragma GCC unroll 4
    for (long v = 0; v < vectors; v++) {
        Floats share = __builtin_convertvector(weights[v] * scale, Floats);
        weights[v] = (WIDENED(share) - WIDENED(own[v])) * copies;
        own[v] = share;
        *moved += ABSOLUTE(weights[v]);
    }
    for (long m = 0, most = tokens->most_marks; m < most && marks[m].count != 0; m++) {
        Doubles *row = (Doubles *)membership->weight + marks[m].row * vectors;
        double count = fabsf(marks[m].count);
#pragma GCC unroll 4
        for (long v = 0; v < vectors; v++)
            row[v] += count * weights[v];
    }
}

/* Asks for a later token's responsibilities and marks, and for the rows of a nearer one. */
INLINE void prefetch(const Membership *membership, long vectors, long token) {
    const Tokens *tokens = membership->tokens;
    if (token + 2 * AHEAD >= tokens->count)
        return;
    for (long v = 0; v < vectors; v += 2)
        __builtin_prefetch((Floats *)membership->responsibilities + (token + 2 * AHEAD) * vectors + v, 1);
    __builtin_prefetch(tokens->marks + (token + 2 * AHEAD) * tokens->most_marks);
    __builtin_prefetch(tokens->copies + token + 2 * AHEAD);
    const Mark *second = tokens->marks + (token + AHEAD) * tokens->most_marks + 1;
    for (long v = 0; v < vectors; v++)
        __builtin_prefetch((Doubles *)membership->weight + second->row * vectors + v, 1);
}

INLINE double update_in_streams(const Membership *given, long vectors, long begin, long end,
                                double *scratch) {
    const Tokens tokens = *given->tokens; /* copies, which no store can alias */
    Membership membership = *given;
    membership.tokens = &tokens;
    Doubles *weights = (Doubles *)scratch, moved = {0};
    long stride = end - begin < FEWEST_FOR_STREAMS ? end - begin : (end - begin + STREAMS - 1) / STREAMS;
    for (long first = begin; first < begin + stride; first++) {
        for (long n = first, s = 0; n < end; n += stride, s++)
            weigh(&membership, vectors, tokens.marks + n * tokens.most_marks,
                  membership.responsibilities + n * vectors * MEMBERSHIP_LANES, MIN(tokens.copies[n], 1), 1,
                  weights + s * vectors);
        for (long n = first, s = 0; n < end; n += stride, s++) {
            prefetch(&membership, vectors, n);
            share_out(&membership, vectors, n, weights + s * vectors, &moved);
        }
    }
    return sum_of(&moved, 1);
}

KERNEL double update_block(const Membership *membership, long begin, long end, double *scratch) {
    long vectors = membership->width / MEMBERSHIP_LANES;
    return vectors == 1   ? update_in_streams(membership, 1, begin, end, scratch)
           : vectors == 2 ? update_in_streams(membership, 2, begin, end, scratch)
           : vectors == 3 ? update_in_streams(membership, 3, begin, end, scratch)
                          : update_in_streams(membership, vectors, begin, end, scratch);
}

/* Equal tokens move together, as the evidence is convex in how they are split. */
KERNEL double assign_block(const Membership *membership, long begin, long end, double *weights) {
    const Tokens *tokens = membership->tokens;
    long width = membership->width, vectors = width / MEMBERSHIP_LANES;
    Doubles moved = {0};
    for (long n = begin; n < end; n++) {
        const float *own = membership->responsibilities + n * width;
        weigh(membership, vectors, tokens->marks + n * tokens->most_marks, own, tokens->copies[n],
              tokens->copies[n], (Doubles *)weights);
        long level = 0;
        for (long k = 0; k < membership->levels; k++) {
            weights[k] *= 1 + HELD_BY * own[k];
            level = weights[k] > weights[level] ? k : level;
        }
        Random random = membership->random;
        random.position += (uint64_t)(n * width);
        double most = weights[level], total = 0;
        for (long k = 0; membership->temperature > 0 && k < membership->levels; k++) {
            double chance =
                weights[k] > NEGLIGIBLE * most ? pow(weights[k] / most, 1 / membership->temperature) : 0;
            level = chance > 0 && random_prefers(&random, chance, &total) ? k : level;
        }
        for (long k = 0; k < width; k++)
            weights[k] = k == level;
        share_out(membership, vectors, n, (Doubles *)weights, &moved);
    }
    return sum_of(&moved, 1);
}

/* Adds to the means, and in `size` to a cell's log P(n = 0) or a total's variance. Returns the entropy. */
KERNEL double count_block(const Membership *membership, long begin, long end, double *scratch) {
    (void)scratch;
    const Tokens *tokens = membership->tokens;
    long vectors = membership->width / MEMBERSHIP_LANES;
    Doubles entropy = {0};
    for (long n = begin; n < end; n++)
        for (long v = 0; v < vectors; v++) {
            const Mark *marks = tokens->marks + n * tokens->most_marks;
            Doubles share = WIDENED(((const Floats *)membership->responsibilities)[n * vectors + v]);
            Doubles mean = share * tokens->copies[n], log_share = share, log_rest = 1 - share;
            take_log(&log_share);
            take_log(&log_rest);
            entropy -= mean * log_share;
            for (long m = 0; m < tokens->most_marks && marks[m].count != 0; m++) {
                double count = marks[m].count;
                ((Doubles *)membership->mean)[marks[m].row * vectors + v] += fabs(count) * mean;
                ((Doubles *)membership->size)[marks[m].row * vectors + v] +=
                    count > 0 ? log_rest * tokens->copies[n] : count * count * mean * (1 - share);
            }
        }
    return sum_of(&entropy, 1);
}

KERNEL void probabilities_of(const Membership *membership, const Mark *marks, double *scratch) {
    long vectors = membership->width / MEMBERSHIP_LANES;
    weigh(membership, vectors, marks, membership->responsibilities, 0, 1, (Doubles *)scratch);
    double sum = sum_of((Doubles *)scratch, vectors);
    for (long k = 0; k < membership->levels; k++)
        scratch[k] = sum > 0 && sum < INFINITY ? scratch[k] / sum : 1 / (double)membership->levels;
}

static long count_cells(const Membership *membership) {
    return tokens_copy_of(membership->tokens, membership->tokens->parts, 0) * membership->width;
}

/* A part's scratch ends with a vector for its result. */
static long scratch_size(const Membership *membership) {
    return STREAMS * membership->width + MEMBERSHIP_LANES;
}

Membership membership_create(Context *context, const Tokens *tokens, long levels) {
    Membership membership = {context, tokens, levels, .width = membership_width(levels)};
    membership.responsibilities = NEW(context, float, MAX(tokens->count, 2) * membership.width);
    membership.scratch = NEW(context, double, tokens->parts *scratch_size(&membership));
    double **arrays[] = {&membership.weight, &membership.mean, &membership.chance, &membership.size};
    for (int i = 0; i < COUNT_OF(arrays); i++)
        *arrays[i] = NEW(context, double, count_cells(&membership));
    return membership;
}

typedef double (*Kernel)(const Membership *membership, long begin, long end, double *scratch);

static double over_diagonal(const Membership *membership, long diagonal, Kernel kernel) {
    long parts = membership->tokens->parts, size = scratch_size(membership);
    const long *blocks = membership->tokens->blocks + diagonal * parts;
    int threads = (int)MIN(membership->context->threads, parts);
    if (threads > 1)
        team_review(threads);
#pragma omp parallel for num_threads(team_size(threads)) if (threads > 1)
    for (long part = 0; part < parts; part++) {
        double *scratch = membership->scratch + part * size;
        scratch[size - 1] = kernel(membership, blocks[part], blocks[part + 1], scratch);
    }
    double sum = 0;
    for (long part = 1; part <= parts; part++)
        sum += membership->scratch[part * size - 1];
    return sum;
}

/* Adds to each shared row what its copies have gained over it, and makes them equal to it again. */
static void reconcile(const Membership *membership, double *cells, bool gained) {
    const Tokens *tokens = membership->tokens;
    long width = membership->width, stride = tokens->shared.count * width;
    for (long s = 0; s < tokens->shared.count; s++)
        for (long k = 0; k < width; k++) {
            double *own = cells + tokens->shared.items[s] * width + k, before = *own;
            double *copy = cells + tokens_copy_of(tokens, 0, s) * width + k;
            for (long part = 0; gained && part < tokens->parts; part++)
                *own += copy[part * stride] - before;
            for (long part = 0; part < tokens->parts; part++)
                copy[part * stride] = *own;
        }
}

static double sweep(const Membership *membership, Kernel kernel) {
    double moved = 0;
    for (long diagonal = 0; diagonal < membership->tokens->parts; diagonal++) {
        moved += over_diagonal(membership, diagonal, kernel);
        reconcile(membership, membership->weight, true);
    }
    return moved;
}

double membership_sweep(Membership *membership) { return sweep(membership, update_block); }

double membership_assign(Membership *membership, double temperature) {
    membership->temperature = temperature;
    membership->random.position += (uint64_t)(membership->tokens->count * membership->width);
    return sweep(membership, assign_block);
}

void membership_census(Membership *membership) {
    const Tokens *tokens = membership->tokens;
    double *mean = membership->mean, *size = membership->size;
    memset(mean, 0, (size_t)count_cells(membership) * sizeof *mean);
    memset(size, 0, (size_t)count_cells(membership) * sizeof *size);
    membership->entropy = 0;
    for (long diagonal = 0; diagonal < tokens->parts; diagonal++)
        membership->entropy += over_diagonal(membership, diagonal, count_block);
    reconcile(membership, mean, true);
    reconcile(membership, size, true);
    for (long t = 0; t < tokens->tables.count; t++) {
        const CountTable *table = &tokens->tables.items[t];
        long end = t + 1 < tokens->tables.count ? table[1].first : tokens->rows;
        for (long i = table->first * membership->width; i < end * membership->width; i++) {
            bool total = i >= table->first_total * membership->width;
            double chance = total ? mean[i] * mean[i] / (mean[i] * mean[i] + size[i]) : -expm1(size[i]);
            membership->chance[i] = chance > 0 ? chance : 0;
            size[i] = chance > 0 ? mean[i] / chance : 0;
        }
    }
}

/* Lanes past the last level weigh nothing, and their totals are 1. */
void membership_assume(Membership *membership, const double *const *priors) {
    const Tokens *tokens = membership->tokens;
    long levels = membership->levels, width = membership->width;
    memcpy(membership->weight, membership->mean, (size_t)count_cells(membership) * sizeof(double));
    for (long t = 0; t < tokens->tables.count; t++) {
        const CountTable *table = &tokens->tables.items[t];
        for (long row = 0; row < table->rows; row++) {
            double *own = membership->weight + (table->first + row) * width;
            for (long k = 0; k < levels; k++)
                own[k] += priors[t][row * levels + k];
            double *total =
                table->group ? membership->weight + (table->first_total + row / table->group) * width : NULL;
            for (long k = 0; total && k < width; k++)
                total[k] = k < levels ? total[k] + priors[t][row * levels + k] : 1;
        }
    }
    reconcile(membership, membership->weight, false);
}

void membership_scatter(Membership *membership) {
    long count = membership->tokens->count;
    memset(membership->responsibilities, 0, (size_t)(count * membership->width) * sizeof(float));
    for (long n = 0; n < count; n++)
        membership->responsibilities[n * membership->width +
                                     random_below(&membership->random, membership->levels)] = 1;
}

void membership_label(Membership *membership, const Corpus *corpus, const double *labels) {
    long width = membership->width;
    for (long n = 0; n < corpus->positions; n++)
        if (corpus->token[n] >= 0 && labels[n] >= 0 && labels[n] < (double)membership->levels) {
            float *own = membership->responsibilities + corpus->token[n] * width;
            memset(own, 0, (size_t)width * sizeof *own);
            own[(long)labels[n]] = 1;
        }
}

Ranked *membership_overlaps(const Membership *membership) {
    long levels = membership->levels;
    Ranked *pairs = NEW(membership->context, Ranked, levels * levels);
    double *products = NEW(membership->context, double, levels *levels), *roots = membership->scratch;
    for (long t = 0; t < membership->tokens->tables.count; t++) {
        const CountTable *table = &membership->tokens->tables.items[t];
        memset(products, 0, (size_t)(levels * levels) * sizeof *products);
        for (long row = table->first; row < table->first + table->rows; row++)
            for (long k = 0; k < levels; k++) {
                roots[k] = sqrt(membership->mean[row * membership->width + k]);
                for (long j = 0; j <= k; j++)
                    products[k * levels + j] += roots[k] * roots[j];
            }
        for (long k = 0, p = 0; k < levels; k++)
            for (long j = 0; j < k; j++, p++) {
                double cosine =
                    products[k * levels + j] / sqrt(products[k * levels + k] * products[j * levels + j]);
                pairs[p] = (Ranked){fmin(pairs[p].value, -cosine), k * levels + j};
            }
    }
    sort_ranked(pairs, levels * (levels - 1) / 2);
    return pairs;
}

void membership_regroup(Membership *membership, const float *responsibilities, long pair) {
    long width = membership->width, kept = pair % membership->levels, freed = pair / membership->levels;
    for (long n = 0; n < membership->tokens->count; n++) {
        float *own = memcpy(membership->responsibilities + n * width, responsibilities + n * width,
                            (size_t)width * sizeof *own);
        own[kept] += own[freed];
        bool seeds = !random_below(&membership->random, 2 * membership->levels);
        if (seeds)
            memset(own, 0, (size_t)width * sizeof *own);
        own[freed] = seeds;
    }
}

void membership_follow(Membership *membership, const double *const *weights) {
    const Tokens *tokens = membership->tokens;
    memset(membership->mean, 0, (size_t)count_cells(membership) * sizeof(double));
    membership_assume(membership, weights);
    for (long n = 0; n < tokens->count; n++) {
        probabilities_of(membership, tokens->marks + n * tokens->most_marks, membership->scratch);
        for (long k = 0; k < membership->levels; k++)
            membership->responsibilities[n * membership->width + k] = (float)membership->scratch[k];
    }
}

/* Rounding to float32 has left each token's sum a little off 1. */
void membership_probabilities(const Membership *membership, const Corpus *corpus, const long *order,
                              double *probabilities) {
    long levels = membership->levels;
    Mark *marks = NEW(membership->context, Mark, membership->tokens->most_marks);
    for (long n = 0; n < corpus->positions; n++, probabilities += levels) {
        if (corpus->token[n] < 0) {
            tokens_mark(membership->tokens, corpus, n, marks);
            probabilities_of(membership, marks, membership->scratch);
            for (long k = 0; k < levels; k++)
                probabilities[k] = membership->scratch[order[k]];
            continue;
        }
        const float *own = membership->responsibilities + corpus->token[n] * membership->width;
        double sum = 0;
        for (long k = 0; k < levels; k++)
            sum += own[k];
        for (long k = 0; k < levels; k++)
            probabilities[k] = own[order[k]] * (1 / sum);
    }
}
