/* The forward pass keeps f[t], the state's distribution given the terms up to t. With p = f[t - 1] A, the
 * backward pass is g[t - 1, i] = f[t - 1, i] sum_j A[i, j] g[t, j] / p[j], whose terms are the pairs'
 * marginals.
 *
 * Both run on scaled probabilities wherever that loses nothing: a state whose probability underflows is then
 * refilled from the others at the next step. Where a transition is too rare for that, they run on logs.
 *
 * A long chain is cut into spans that run side by side. Each starts from a guess, which a short run over its
 * neighbour's steps gives, as a chain forgets. If a guess is not where the neighbour ends, the chain runs
 * whole. */
#include "runtime/linalg/hmm.h"

#include "runtime/support/context.h"

#include <math.h>
#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#define AVX2 __attribute__((target("avx2,fma")))
#endif
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")

enum { FEW_STATES = 8, BLOCK = 256, WORTH_THREADS = 1 << 15 };
enum { SHORTEST_SPAN = 1 << 14, MOST_SPANS = 64, RUN_UP = 1024, MOST_PAIRS = 1 << 14, SPAN_VECTORS = 6 };
/* How far a guess may be off: each filtered probability for its size, and each smoothed one outright. */
static const double FILTERED_SLACK = 1e-11, SMOOTHED_SLACK = 1e-10;
static const double LEAST_FACTOR = 1e-80, LEAST_EXPONENT = -500,
                    LEAST_EMISSION = 1e-217; /* just above its exp */

typedef struct {
    const Hmm *chain;
    Strided table; /* [length, states]: filtered, then smoothed */
    bool logs;
    double *matrices, *pairs; /* [kinds, states, states] */
    double *tops;             /* the log of the factor that each matrix was divided by */
    double *vectors;
} Pass;

/* Some steps, to be run one way. */
typedef struct {
    long first, end;
    bool backward;
    bool kept;      /* the results go into the table */
    double *state;  /* what the run starts from, and then what it ends with: f[end - 1], or g[first - 1] */
    double *before; /* f[first - 1] */
    double *after;  /* g[end - 1] */
    double *vectors, *pairs;
} Span;

INLINE double *at(Strided table, long row, long column) {
    return table.data + row * table.steps[0] + column * table.steps[1];
}

INLINE long kind_at(const Hmm *chain, long t) { return (long)chain->kind.data[t * chain->kind.steps[0]]; }

#ifdef __x86_64__
static bool has_avx2(void) { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }

/* sleef.h declares this only when the whole file is compiled for the instruction set. */
AVX2 __m256d Sleef_expd4_u10avx2(__m256d x);

AVX2 static void exponentiate_fours(double *cells, long count) {
    for (long i = 0; i < count; i += 4)
        _mm256_storeu_pd(cells + i, Sleef_expd4_u10avx2(_mm256_loadu_pd(cells + i)));
}
#endif

/* There is room for whole vectors. */
static void exponentiate(double *cells, long count) {
#ifdef __x86_64__
    if (has_avx2()) {
        exponentiate_fours(cells, count);
        return;
    }
#endif
    for (long i = 0; i < count; i++)
        cells[i] = exp(cells[i]);
}

static void read_transitions(const Pass *pass) {
    const Hmm *chain = pass->chain;
    double *to = pass->matrices;
    for (long c = 0; c < chain->kinds; c++)
        for (long i = 0; i < chain->states; i++)
            for (long j = 0; j < chain->states; j++)
                *to++ = at(chain->transition, c, i)[j * chain->transition.steps[2]];
}

/* False if a state can be entered, but not from every other one with a factor that is safe. */
static bool scale_transitions(const Pass *pass) {
    long states = pass->chain->states;
    for (long c = 0; c < pass->chain->kinds; c++) {
        double *matrix = pass->matrices + c * states * states, top = -INFINITY;
        for (long i = 0; i < states * states; i++)
            top = MAX(top, matrix[i]);
        pass->tops[c] = top;
        for (long j = 0; j < states; j++) {
            long barred = 0, safe = 0;
            for (long i = j; i < states * states; i += states) {
                barred += matrix[i] == -INFINITY;
                matrix[i] = exp(matrix[i] - top);
                safe += matrix[i] >= LEAST_FACTOR;
            }
            if (barred < states && safe < states)
                return false;
        }
    }
    return true;
}

/* Writes some steps' emissions over their largest into the table, and returns the log of all that was taken
 * out of those emissions and transitions. */
static double scale_block(const Pass *pass, long first, long count) {
    const Hmm *chain = pass->chain;
    double tops[BLOCK], cells[BLOCK] = {0}, sum = 0;
    long from_step = chain->emission.steps[0], to_step = pass->table.steps[0];
    for (long t = 0; t < count; t++)
        tops[t] = -INFINITY;
    for (long k = 0; k < chain->states; k++) {
        const double *from = at(chain->emission, first, k);
#pragma omp simd
        for (long t = 0; t < count; t++)
            tops[t] = MAX(tops[t], from[t * from_step]);
    }
    for (long k = 0; k < chain->states; k++) {
        const double *from = at(chain->emission, first, k);
        double *to = at(pass->table, first, k);
#pragma omp simd
        for (long t = 0; t < count; t++) /* the floor keeps clear of slow subnormal numbers */
            cells[t] = MAX(LEAST_EXPONENT, from[t * from_step] - tops[t]);
        exponentiate(cells, count);
#pragma omp simd
        for (long t = 0; t < count; t++)
            to[t * to_step] = cells[t] < LEAST_EMISSION ? 0 : cells[t];
    }
    for (long t = 0; t < count; t++)
        sum += tops[t] + pass->tops[kind_at(chain, first + t)];
    return sum;
}

static double scale_emissions(const Pass *pass) {
    enum { PARTS = 32 };
    const Hmm *chain = pass->chain;
    double sums[PARTS] = {0}, total = 0;
    long parts = chain->length * chain->states > WORTH_THREADS ? PARTS : 1;
#pragma omp parallel for num_threads(chain->threads) if (parts > 1)
    for (long part = 0; part < parts; part++) {
        long end = (part + 1) * chain->length / parts;
        for (long first = part * chain->length / parts; first < end; first += BLOCK)
            sums[part] += scale_block(pass, first, MIN(BLOCK, end - first));
    }
    for (long part = 0; part < parts; part++)
        total += sums[part];
    return total;
}

typedef double Four __attribute__((vector_size(32), aligned(8), may_alias));

/* A loop of known length unrolls. */
INLINE void add_scaled(long states, double factor, const double *restrict from, double *restrict to) {
    long j = 0;
    UNROLLED for (; j + 4 <= states; j += 4) * (Four *)(to + j) += factor * *(const Four *)(from + j);
    UNROLLED for (; j < states; j++) to[j] += factor * from[j];
}

INLINE double dot(long states, const double *restrict a, const double *restrict b) {
    Four sums = {0};
    long j = 0;
    UNROLLED for (; j + 4 <= states; j += 4) sums += *(const Four *)(a + j) * *(const Four *)(b + j);
    double sum = j ? (sums[0] + sums[2]) + (sums[1] + sums[3]) : 0;
    UNROLLED for (; j < states; j++) sum += a[j] * b[j];
    return sum;
}

INLINE void predict(long states, const double *restrict before, const double *restrict matrix,
                    double *restrict predicted) {
    long j = 0;
    UNROLLED for (; j + 4 <= states; j += 4) {
        Four sums = before[0] * *(const Four *)(matrix + j);
        UNROLLED for (long i = 1; i < states; i++) sums +=
            before[i] * *(const Four *)(matrix + i * states + j);
        *(Four *)(predicted + j) = sums;
    }
    UNROLLED for (; j < states; j++) {
        predicted[j] = before[0] * matrix[j];
        UNROLLED for (long i = 1; i < states; i++) predicted[j] += before[i] * matrix[i * states + j];
    }
}

/* NaN if scaling is not safe. Each step divides by the sum before it, so that no step waits for a division.
 */
INLINE double filter_scaled(const Pass *pass, Span span, long states, double *vectors) {
    const Hmm *chain = pass->chain;
    double *restrict before = vectors, *restrict predicted = vectors + states;
    double shrink = 1, product = 1, total = 0;
    for (long k = 0; k < states; k++)
        before[k] = span.state[k];
    for (long t = span.first; t < span.end; t++) {
        predict(states, before, pass->matrices + kind_at(chain, t) * states * states, predicted);
        double sum = 0;
        UNROLLED for (long k = 0; k < states; k++) sum += before[k] =
            predicted[k] * *at(pass->table, t, k) * shrink;
        if (!(sum >= LEAST_FACTOR))
            return NAN;
        shrink = 1 / sum;
        if (span.kept) {
            UNROLLED for (long k = 0; k < states; k++) * at(pass->table, t, k) = before[k] * shrink;
        }
        product *= sum;
        if (product < LEAST_FACTOR || product > 1 / LEAST_FACTOR) {
            total += log(product);
            product = 1;
        }
    }
    for (long k = 0; k < states; k++)
        span.state[k] = before[k] * shrink;
    return total + log(product);
}

/* The pairs are left to be multiplied by the transitions. */
INLINE void smooth_scaled(const Pass *pass, Span span, long states, double *vectors) {
    double *restrict before = vectors, *restrict ratio = vectors + states,
                     *restrict after = vectors + 2 * states;
    for (long k = 0; k < states; k++)
        after[k] = span.state[k];
    for (long t = span.end - 1; t >= span.first; t--) {
        long first = kind_at(pass->chain, t) * states * states;
        const double *restrict matrix = pass->matrices + first;
        double *restrict pairs = span.pairs + first;
        UNROLLED for (long k = 0; k < states; k++) before[k] =
            t > span.first ? *at(pass->table, t - 1, k) : span.before[k];
        predict(states, before, matrix, ratio);
        UNROLLED for (long k = 0; k < states; k++) ratio[k] =
            after[k] * (1 / MAX(ratio[k], LEAST_FACTOR * LEAST_FACTOR));
        if (span.kept) {
            UNROLLED for (long k = 0; k < states; k++) * at(pass->table, t, k) = after[k];
            UNROLLED for (long i = 0; i < states; i++)
                add_scaled(states, before[i], ratio, pairs + i * states);
        }
        UNROLLED for (long i = 0; i < states; i++) after[i] =
            before[i] * dot(states, matrix + i * states, ratio);
    }
    for (long k = 0; k < states; k++)
        span.state[k] = after[k];
}

INLINE double run_scaled(const Pass *pass, Span span, long states, double *vectors) {
    if (!span.backward)
        return filter_scaled(pass, span, states, vectors);
    smooth_scaled(pass, span, states, vectors);
    return 0;
}

/* With few states the loops unroll, and the vectors stay in registers. */
INLINE double run_sized(const Pass *pass, Span span) {
    double vectors[3 * FEW_STATES];
    switch (pass->chain->states) {
    case 2:
        return run_scaled(pass, span, 2, vectors);
    case 3:
        return run_scaled(pass, span, 3, vectors);
    case 4:
        return run_scaled(pass, span, 4, vectors);
    case 5:
        return run_scaled(pass, span, 5, vectors);
    case 6:
        return run_scaled(pass, span, 6, vectors);
    case 7:
        return run_scaled(pass, span, 7, vectors);
    case FEW_STATES:
        return run_scaled(pass, span, FEW_STATES, vectors);
    default:
        return run_scaled(pass, span, pass->chain->states, span.vectors);
    }
}

#ifdef __x86_64__
AVX2 static double run_by_fours(const Pass *pass, Span span) { return run_sized(pass, span); }
#endif

static double run_span(const Pass *pass, Span span) {
#ifdef __x86_64__
    if (has_avx2())
        return run_by_fours(pass, span);
#endif
    return run_sized(pass, span);
}

static long count_spans(long length, long states, long kinds) {
    return kinds * states * states > MOST_PAIRS ? 1 : MAX(1, MIN(MOST_SPANS, length / SHORTEST_SPAN));
}

long hmm_scratch(long length, long states, long kinds) {
    long cells = kinds * states * states, spans = count_spans(length, states, kinds);
    return cells + kinds + spans * (cells + SPAN_VECTORS * states);
}

/* The first span's pairs are the pass's. */
static Span span_of(const Pass *pass, long which, long spans, bool backward) {
    const Hmm *chain = pass->chain;
    long states = chain->states;
    double *pairs = pass->pairs + which * (chain->kinds * states + SPAN_VECTORS) * states;
    double *vectors = pairs + chain->kinds * states * states;
    return (Span){.first = which * chain->length / spans,
                  .end = (which + 1) * chain->length / spans,
                  .backward = backward,
                  .kept = true,
                  .state = vectors + 3 * states,
                  .before = vectors + 4 * states,
                  .after = vectors + 5 * states,
                  .vectors = vectors,
                  .pairs = pairs};
}

static void guess_before(const Pass *pass, Span span) {
    long states = pass->chain->states;
    for (long k = 0; k < states; k++)
        span.before[k] = span.first ? 1 / (double)states : k == 0;
    if (span.first)
        run_span(pass,
                 (Span){span.first - RUN_UP, span.first, .state = span.before, .vectors = span.vectors});
}

static void guess_after(const Pass *pass, Span span) {
    long end = MIN(span.end + RUN_UP, pass->chain->length);
    for (long k = 0; k < pass->chain->states; k++)
        span.after[k] = *at(pass->table, end - 1, k);
    run_span(pass, (Span){span.end, end, true, .state = span.after, .before = span.state,
                          .vectors = span.vectors, .pairs = span.pairs});
}

static bool spans_meet(const Pass *pass, Span earlier, Span later) {
    bool meet = true;
    for (long k = 0; k < pass->chain->states; k++)
        meet &= earlier.backward
                    ? fabs(earlier.after[k] - later.state[k]) <= SMOOTHED_SLACK
                    : fabs(later.before[k] - earlier.state[k]) <= FILTERED_SLACK * earlier.state[k];
    return meet;
}

/* Every guess reads the table before any span overwrites it. NaN if scaling is not safe, or a guess is off.
 */
static double run_spans(const Pass *pass, long spans, bool backward) {
    const Hmm *chain = pass->chain;
    double totals[MOST_SPANS], total = 0;
#pragma omp parallel for num_threads(chain->threads) if (spans > 1)
    for (long s = 0; s < spans; s++)
        (backward ? guess_after : guess_before)(pass, span_of(pass, s, spans, backward));
#pragma omp parallel for schedule(dynamic) num_threads(chain->threads) if (spans > 1)
    for (long s = 0; s < spans; s++) {
        Span span = span_of(pass, s, spans, backward);
        memcpy(span.state, backward ? span.after : span.before, (size_t)chain->states * sizeof(double));
        memset(span.pairs, 0, (size_t)(chain->kinds * chain->states * chain->states) * sizeof(double));
        totals[s] = run_span(pass, span);
    }
    for (long s = 0; s < spans; s++)
        total +=
            !s || spans_meet(pass, span_of(pass, s - 1, spans, backward), span_of(pass, s, spans, backward))
                ? totals[s]
                : NAN;
    return total;
}

static double run_in_spans(const Pass *pass, long spans, bool smooth) {
    const Hmm *chain = pass->chain;
    double total = scale_emissions(pass);
    total += run_spans(pass, spans, false);
    if (isnan(total) || !smooth)
        return total;
    total += run_spans(pass, spans, true);
    for (long i = 0; i < chain->kinds * chain->states * chain->states; i++) {
        for (long s = 1; s < spans; s++)
            pass->pairs[i] += span_of(pass, s, spans, true).pairs[i];
        pass->pairs[i] *= pass->matrices[i];
    }
    return total;
}

/* Turns logs into probabilities in place, and returns the log of their sum. All 0 if that is minus infinity.
 */
static double normalise(double *logs, long count) {
    double top = -INFINITY, sum = 0;
    for (long i = 0; i < count; i++)
        top = isnan(logs[i]) ? logs[i] : logs[i] > top ? logs[i] : top;
    for (long i = 0; i < count; i++)
        sum += logs[i] = logs[i] == -INFINITY ? 0 : exp(logs[i] - top);
    for (long i = 0; sum > 0 && i < count; i++)
        logs[i] /= sum;
    return top + log(sum);
}

/* Sets the first vector to the weights of the state before step t, given that it leads to `state`. On logs
 * they are normalised, and the log of their sum is returned. */
static double look_back(const Pass *pass, long t, long state) {
    long states = pass->chain->states;
    const double *column = pass->matrices + kind_at(pass->chain, t) * states * states + state;
    for (long i = 0; i < states; i++) {
        double before = t ? *at(pass->table, t - 1, i) : pass->logs ? log(i == 0) : i == 0;
        pass->vectors[i] = pass->logs ? before + column[i * states] : before * column[i * states];
    }
    return pass->logs ? normalise(pass->vectors, states) : 0;
}

/* The last row is left as probabilities. */
static double filter_logs(const Pass *pass) {
    const Hmm *chain = pass->chain;
    double total = 0, *row = pass->vectors + chain->states;
    for (long t = 0; t < chain->length; t++) {
        for (long k = 0; k < chain->states; k++)
            *at(pass->table, t, k) = row[k] = look_back(pass, t, k) + *at(chain->emission, t, k);
        double sum = normalise(row, chain->states);
        for (long k = 0; k < chain->states; k++)
            *at(pass->table, t, k) = t + 1 < chain->length ? *at(pass->table, t, k) - sum : row[k];
        total += sum;
        if (!isfinite(total))
            break;
    }
    return total;
}

static void smooth_logs(const Pass *pass) {
    long states = pass->chain->states;
    double *earlier = pass->vectors + states;
    for (long t = pass->chain->length - 1; t >= 0; t--) {
        double *pairs = pass->pairs + kind_at(pass->chain, t) * states * states;
        memset(earlier, 0, (size_t)states * sizeof *earlier);
        for (long j = 0; j < states; j++) {
            look_back(pass, t, j);
            for (long i = 0; i < states; i++) {
                double pair = pass->vectors[i] * *at(pass->table, t, j);
                pairs[i * states + j] += pair;
                earlier[i] += pair;
            }
        }
        for (long i = 0; t && i < states; i++)
            *at(pass->table, t - 1, i) = earlier[i];
    }
}

static Pass pass_over(const Hmm *chain, Strided table) {
    long cells = chain->kinds * chain->states * chain->states;
    double *pairs = memset(chain->scratch + cells + chain->kinds, 0, (size_t)cells * sizeof(double));
    return (Pass){.chain = chain,
                  .table = table,
                  .matrices = chain->scratch,
                  .tops = chain->scratch + cells,
                  .pairs = pairs,
                  .vectors = pairs + cells};
}

static double run(Pass *pass, bool smooth) {
    const Hmm *chain = pass->chain;
    read_transitions(pass);
    if (scale_transitions(pass)) {
        long spans = count_spans(chain->length, chain->states, chain->kinds);
        double total = run_in_spans(pass, spans, smooth);
        total = isnan(total) && spans > 1 ? run_in_spans(pass, 1, smooth) : total;
        if (!isnan(total))
            return total;
    }
    *pass = pass_over(chain, pass->table);
    pass->logs = true;
    read_transitions(pass);
    double total = filter_logs(pass);
    if (smooth && isfinite(total))
        smooth_logs(pass);
    return total;
}

static void spoil(Strided table, long rows, long columns) {
    for (long i = 0; i < rows; i++)
        for (long j = 0; j < columns; j++)
            *at(table, i, j) = NAN;
}

static double report(const Pass *pass, double total, Strided counts) {
    const Hmm *chain = pass->chain;
    for (long i = 0; i < chain->kinds * chain->states; i++)
        for (long j = 0; j < chain->states; j++)
            *at(counts, i, j) = isfinite(total) ? pass->pairs[i * chain->states + j] : NAN;
    if (!isfinite(total))
        spoil(pass->table, chain->length, chain->states);
    return total;
}

double hmm_smooth(const Hmm *chain, Strided marginals, Strided counts) {
    Pass pass = pass_over(chain, marginals);
    return report(&pass, chain->length ? run(&pass, true) : 0, counts);
}

/* The state before step t on the heaviest path into `state`, and that path's weight before the emission. */
static long best_before(const Pass *pass, long t, long state, double *weight) {
    long states = pass->chain->states, best = 0;
    const double *column = pass->matrices + kind_at(pass->chain, t) * states * states + state;
    *weight = (t ? *at(pass->table, t - 1, 0) : 0) + column[0];
    for (long i = 1; t && i < states; i++) {
        double own = *at(pass->table, t - 1, i) + column[i * states];
        best = own > *weight ? i : best;
        *weight = MAX(own, *weight);
    }
    return best;
}

double hmm_best(const Hmm *chain, Strided marginals, Strided counts) {
    Pass pass = pass_over(chain, marginals);
    long states = chain->states, last = chain->length - 1, state = 0;
    double weight, total = 0;
    read_transitions(&pass);
    for (long t = 0; t <= last; t++)
        for (long k = 0; k < states; k++) {
            best_before(&pass, t, k, &weight);
            *at(marginals, t, k) = weight += *at(chain->emission, t, k);
            if (t == last && (!k || weight > total)) {
                total = weight;
                state = k;
            }
        }
    for (long t = last; t >= 0; t--) {
        long before = best_before(&pass, t, state, &weight);
        for (long k = 0; k < states; k++)
            *at(marginals, t, k) = k == state;
        pass.pairs[(kind_at(chain, t) * states + before) * states + state]++;
        state = before;
    }
    return report(&pass, total, counts);
}

static long pick(const double *weights, long count, Random *random) {
    double sum = 0;
    for (long i = 0; i < count; i++)
        sum += weights[i];
    long chosen = 0;
    for (double goal = sum * random_uniform(random); chosen + 1 < count && weights[chosen] < goal;)
        goal -= weights[chosen++];
    return chosen;
}

void hmm_draw(const Hmm *chain, double *filtered, Strided paths, long draws, Random *random) {
    Pass pass = pass_over(chain, (Strided){filtered, {chain->states, 1}});
    if (!chain->length || !isfinite(run(&pass, false))) {
        spoil(paths, chain->length, draws);
        return;
    }
    for (long draw = 0; draw < draws; draw++) {
        long state = pick(at(pass.table, chain->length - 1, 0), chain->states, random);
        for (long t = chain->length - 1; t >= 0; t--) {
            *at(paths, t, draw) = (double)state;
            look_back(&pass, t, state);
            state = pick(pass.vectors, chain->states, random);
        }
    }
}
