/* Each chunk is first summarised as if no rows came before it. The summaries are joined in order, which gives
 * each chunk its true start and the gradients at its end, and then it is smoothed within the cache.
 *
 * Where the rows pin the state down very tightly, the joins lose digits. That shows as gradients that
 * disagree across the seams, and the chunks are then taken one at a time, as a plain filter would. */
#include "runtime/linalg/smoother.h"

#include "runtime/linalg/dense.h"
#include "runtime/linalg/spectral.h"
#include "runtime/linalg/sweeps.h"

#include <math.h>
#include <omp.h>
#include <string.h>

/* A chunk is an odd number of vectors long, lest its tracks share cache sets. */
enum { LONGEST_CHUNK = 33 * CHUNKS_IN_BLOCK, PARALLEL_BLOCKS = 4 };
static const double TOLERATED_MISMATCH = 1e-8; /* nats for each row */

struct Smoother {
    const StateShape *shape;
    long length, rows, blocks; /* `rows` in a chunk */
    int inputs, threads;
    long seam_size, scratch_size; /* for a block, and for a thread */
    Lanes *seams, *scratch;
    Lanes *totals; /* for each block, the slopes that are summed over the rows, and then the log density */
    Lanes memory[];
};

Smoother *smoother_create(Context *context, const StateShape *shape, long length) {
    long rows = MIN((length - 1) / CHUNKS_IN_BLOCK + 1, LONGEST_CHUNK);
    Smoother plan = {shape,
                     length,
                     rows,
                     (length - 1) / (rows * CHUNKS_IN_BLOCK) + 1,
                     state_inputs(shape),
                     .seam_size = seam_index(shape->states, SEAM_SLOTS, 0, 0)};
    plan.threads = plan.blocks < PARALLEL_BLOCKS ? 1 : (int)MIN(MAX(context->threads, 1), plan.blocks);
    plan.scratch_size = (2L * plan.inputs + 1 + state_series(shape->states).count) * rows;
    long cells = plan.blocks * (plan.seam_size + plan.inputs + 1) + plan.threads * plan.scratch_size;
    Smoother *smoother = (Smoother *)NEW(context, Lanes, cells + (long)(sizeof plan / sizeof(Lanes)));
    *smoother = plan;
    smoother->seams = smoother->memory;
    smoother->totals = smoother->seams + plan.blocks * plan.seam_size;
    smoother->scratch = smoother->totals + plan.blocks * (plan.inputs + 1);
    return smoother;
}

/* The rows of a chunk that lie within the series. */
static long rows_within(const Smoother *smoother, long chunk) {
    return MAX(MIN(smoother->rows, smoother->length - chunk * smoother->rows), 0);
}

static bool is_full(const Smoother *smoother, long block) {
    return rows_within(smoother, (block + 1) * CHUNKS_IN_BLOCK - 1) == smoother->rows;
}

/* Copies a block's part of a series into a track, with zeros past the end, or back out of it. */
static void transpose(const Smoother *smoother, long block, Series series, Lanes *track, bool inward) {
    const SpectralEngine *engine = spectral_engine_within(false, sizeof(Lanes));
    bool full = is_full(smoother, block);
    if (inward && !full)
        memset(track, 0, (size_t)smoother->rows * sizeof *track);
    for (long lane = 0, chunk = block * CHUNKS_IN_BLOCK; full && lane < CHUNKS_IN_BLOCK;
         lane += engine->lanes) {
        Rows rows = {.count = engine->lanes, .step = series.step};
        for (long i = 0; i < rows.count; i++)
            rows.at[i] = series.data + chunk++ * smoother->rows * series.step;
        (inward ? engine->into_lanes : engine->out_of_lanes)((double *)track + lane, CHUNKS_IN_BLOCK, &rows,
                                                             0, smoother->rows);
    }
    for (long lane = 0, chunk = block * CHUNKS_IN_BLOCK; !full && lane < CHUNKS_IN_BLOCK; lane++, chunk++)
        for (long n = 0; n < rows_within(smoother, chunk); n++) {
            double *cell = series.data + (chunk * smoother->rows + n) * series.step;
            if (inward)
                track[n][lane] = *cell;
            else
                *cell = track[n][lane];
        }
}

/* The first of the series that is the same as number `which`. */
static int first_like(const Series *series, int which) {
    int first = 0;
    while (series[first].data != series[which].data || series[first].step != series[which].step)
        first++;
    return first;
}

static Track track_of(const Smoother *smoother, long block, Series series, Lanes *room) {
    if (series.step)
        transpose(smoother, block, series, room, true);
    else
        *room = (Lanes){0} + *series.data;
    return (Track){room, series.step != 0};
}

/* Within a parallel loop of the smoother's own. */
static Lanes *thread_room(const Smoother *smoother) {
    return smoother->scratch + omp_get_thread_num() * smoother->scratch_size;
}

/* Fills in all but the slopes and the posterior, and returns the room that is left for those. */
static Lanes *open_block(const Smoother *smoother, long number, const Series *in, Lanes *room,
                         SweepBlock *block) {
    block->shape = smoother->shape;
    block->rows = smoother->rows;
    block->seam = smoother->seams + number * smoother->seam_size;
    block->live = (Track){room, !is_full(smoother, number)};
    for (long n = 0; n < (block->live.step ? block->rows : 1); n++)
        for (int lane = 0; lane < CHUNKS_IN_BLOCK; lane++)
            room[n][lane] = n < rows_within(smoother, number * CHUNKS_IN_BLOCK + lane);
    for (int i = 0; i < smoother->inputs; i++) {
        int first = first_like(in, i);
        room += block->rows;
        block->in[i] = first < i ? block->in[first] : track_of(smoother, number, in[i], room);
        block->slopes[i] = (Track){0};
    }
    return room + block->rows;
}

/* A slot of a seam: a matrix, and a vector as one more row. */
typedef double Slot[(MOST_STATES + 1) * MOST_STATES];

static double *seam_cells(const Smoother *smoother, long chunk, int slot) {
    Lanes *seam = smoother->seams + chunk / CHUNKS_IN_BLOCK * smoother->seam_size;
    return (double *)(seam + seam_index(smoother->shape->states, slot, 0, 0)) + chunk % CHUNKS_IN_BLOCK;
}

static void read_slot(const Smoother *smoother, long chunk, int slot, double *values) {
    const double *cells = seam_cells(smoother, chunk, slot);
    for (long i = 0; i < smoother->seam_size / SEAM_SLOTS; i++)
        values[i] = cells[i * CHUNKS_IN_BLOCK];
}

static void write_slot(const Smoother *smoother, long chunk, int slot, const double *values) {
    double *cells = seam_cells(smoother, chunk, slot);
    for (long i = 0; i < smoother->seam_size / SEAM_SLOTS; i++)
        cells[i * CHUNKS_IN_BLOCK] = values[i];
}

/* Sets `rows` rows of `result` to those of `base`, or of 0, plus `scale` times a b, or a b'. */
static inline void multiply(int size, int rows, const double *base, double scale, const double *a,
                            const double *b, bool transposed, double *result) {
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < size; j++) {
            double sum = 0;
            for (int k = 0; k < size; k++)
                sum += a[i * size + k] * b[transposed ? j * size + k : k * size + j];
            result[i * size + j] = (base ? base[i * size + j] : 0) + scale * sum;
        }
}

/* The rows before a chunk give its first state a mean f and take S off its covariance. With A = (I - S J)^-1
 * and G = F A, its end gains G S F' and G (f - S h), and its own gradient in f is A'(h - J f), whose
 * curvature is J A. Those two and G' are left in the seam, and `state` moves from the start to the end. */
static void join_forward(const Smoother *smoother, long chunk, double *state) {
    int size = smoother->shape->states, vector = size * size, swaps[MOST_STATES];
    Slot end, evidence, transfer, inverse, work, other;
    read_slot(smoother, chunk, SEAM_END, end);
    read_slot(smoother, chunk, SEAM_EVIDENCE, evidence);
    read_slot(smoother, chunk, SEAM_TRANSFER, transfer);
    write_slot(smoother, chunk, SEAM_START, state);
    multiply(size, size, NULL, -1, state, evidence, false, inverse);
    for (int i = 0; i < vector; i += size + 1)
        inverse[i] += 1;
    if (!dense_inverse(size, inverse, swaps, work))
        inverse[0] = NAN;

    memcpy(work, evidence, (size_t)vector * sizeof *work);
    multiply(size, 1, evidence + vector, -1, state + vector, evidence, false, work + vector);
    multiply(size, size + 1, NULL, 1, work, inverse, false, other);
    write_slot(smoother, chunk, SEAM_EVIDENCE, other);

    multiply(size, size, NULL, 1, transfer, state, false, work);
    multiply(size, 1, state + vector, -1, evidence + vector, state, false, work + vector);
    multiply(size, size, NULL, 1, transfer, inverse, false, other);
    multiply(size, size + 1, end, 1, work, other, true, state);
    for (int i = 0; i < size; i++)
        for (int j = 0; j < size; j++) {
            transfer[i * size + j] = other[j * size + i];
            state[i * size + j] = state[MIN(i, j) * size + MAX(i, j)];
        }
    write_slot(smoother, chunk, SEAM_TRANSFER, transfer);
}

/* `later` has the curvature L and the gradient b, in f, of the rows after the chunk. Their gradient in S is
 * (L - b b') / 2. At the chunk's start they count as G'L G and G'b, beside its own. */
static void join_backward(const Smoother *smoother, long chunk, double *later) {
    int size = smoother->shape->states, vector = size * size;
    Slot own, back, work;
    read_slot(smoother, chunk, SEAM_EVIDENCE, own);
    read_slot(smoother, chunk, SEAM_TRANSFER, back);
    for (int i = 0; i < size; i++) {
        work[vector + i] = later[vector + i];
        for (int j = 0; j < size; j++)
            work[i * size + j] =
                (later[MIN(i, j) * size + MAX(i, j)] - later[vector + i] * later[vector + j]) / 2;
    }
    write_slot(smoother, chunk, SEAM_END_SLOPE, work);
    multiply(size, size, NULL, 1, back, later, false, work);
    multiply(size, size + 1, own, 1, work, back, true, later);
}

static double total_of(const Smoother *smoother, int which) {
    double total = 0;
    for (long block = 0; block < smoother->blocks; block++) {
        const Lanes *part = &smoother->totals[block * (smoother->inputs + 1) + which];
        double sum = 0;
        for (int lane = 0; lane < CHUNKS_IN_BLOCK; lane++)
            sum += (*part)[lane];
        total += sum;
    }
    return total;
}

/* About what the seams add to the error of a gradient in the log of a scale. */
static double mismatch(const Smoother *smoother) {
    double total = 0;
    Slot state, given, found;
    for (long chunk = 1; chunk < smoother->blocks * CHUNKS_IN_BLOCK; chunk++) {
        read_slot(smoother, chunk, SEAM_START, state);
        read_slot(smoother, chunk - 1, SEAM_END_SLOPE, given);
        read_slot(smoother, chunk, SEAM_START_SLOPE, found);
        for (long i = 0; i < smoother->seam_size / SEAM_SLOTS; i++)
            total += fabs((given[i] - found[i]) * state[i]);
    }
    return total;
}

/* The arguments of one run. */
typedef struct {
    const Series *in, *slopes, *posterior;
} Run;

/* With `later`, the gradients at the block's end, its chunks go last to first and hand them on. */
static void smooth_block(const Smoother *smoother, long number, Run run, Lanes *room, double *later) {
    SweepBlock block;
    room = open_block(smoother, number, run.in, room, &block);
    Lanes *totals = smoother->totals + number * (smoother->inputs + 1);
    for (int i = 0; i < smoother->inputs; i++, room += block.rows) {
        int first = run.slopes && run.slopes[i].data ? first_like(run.slopes, i) : i;
        bool each = run.slopes && run.slopes[i].step;
        block.slopes[i] = first < i ? block.slopes[first] : (Track){each ? room : &totals[i], each};
    }
    StateSeries at = state_series(smoother->shape->states);
    block.log_density = totals + smoother->inputs;
    block.filtered = room;
    block.pulled = run.posterior ? room + at.mean_slope * block.rows : NULL;
    for (int lane = later ? CHUNKS_IN_BLOCK - 1 : 0; lane >= 0; lane--) {
        for (int i = 0; i < smoother->inputs; i++)
            memset(block.slopes[i].at, 0, (size_t)(block.slopes[i].step ? block.rows : 1) * sizeof(Lanes));
        if (later)
            write_slot(smoother, number * CHUNKS_IN_BLOCK + lane, SEAM_END_SLOPE, later);
        sweeps_here()->smooth(&block);
        if (later)
            read_slot(smoother, number * CHUNKS_IN_BLOCK + lane, SEAM_START_SLOPE, later);
    }
    for (int i = 0; run.slopes && i < smoother->inputs; i++)
        if (run.slopes[i].step && first_like(run.slopes, i) == i)
            transpose(smoother, number, run.slopes[i], block.slopes[i].at, false);
    for (int i = 0; run.posterior && i < at.count; i++)
        transpose(smoother, number, run.posterior[i], room + i * block.rows, false);
}

static void smooth_side_by_side(const Smoother *smoother, Run run, int threads) {
#pragma omp parallel for schedule(static) num_threads(threads)
    for (long number = 0; number < smoother->blocks; number++) {
        SweepBlock block;
        open_block(smoother, number, run.in, thread_room(smoother), &block);
        memset(block.seam, 0, (size_t)smoother->seam_size * sizeof(Lanes));
        sweeps_here()->summarise(&block);
    }
    Slot state = {0}, later = {0};
    for (long chunk = 0; chunk < smoother->blocks * CHUNKS_IN_BLOCK; chunk++)
        join_forward(smoother, chunk, state);
    for (long chunk = smoother->blocks * CHUNKS_IN_BLOCK - 1; chunk >= 0; chunk--)
        join_backward(smoother, chunk, later);
#pragma omp parallel for schedule(static) num_threads(threads)
    for (long number = 0; number < smoother->blocks; number++)
        smooth_block(smoother, number, run, thread_room(smoother), NULL);
}

static void smooth_in_turn(const Smoother *smoother, Run run) {
    Slot state = {0}, later = {0};
    for (long number = 0; number < smoother->blocks; number++) {
        SweepBlock block;
        open_block(smoother, number, run.in, smoother->scratch, &block);
        for (long chunk = number * CHUNKS_IN_BLOCK; chunk < (number + 1) * CHUNKS_IN_BLOCK; chunk++) {
            write_slot(smoother, chunk, SEAM_START, state);
            sweeps_here()->summarise(&block);
            read_slot(smoother, chunk, SEAM_END, state);
        }
    }
    for (long number = smoother->blocks - 1; number >= 0; number--)
        smooth_block(smoother, number, run, smoother->scratch, later);
}

double smoother_run(Smoother *smoother, const Series *in, const Series *slopes, const Series *posterior,
                    int threads) {
    Run run = {in, slopes, posterior};
    smooth_side_by_side(smoother, run, MIN(threads, smoother->threads));
    if (!(mismatch(smoother) <= TOLERATED_MISMATCH * (double)smoother->length))
        smooth_in_turn(smoother, run);
    for (int i = 0; slopes && i < smoother->inputs; i++)
        if (slopes[i].data && !slopes[i].step && first_like(slopes, i) == i)
            *slopes[i].data = total_of(smoother, i);
    return total_of(smoother, smoother->inputs);
}
