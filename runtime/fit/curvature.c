#include "runtime/fit/curvature.h"

#include "runtime/support/team.h"

#include <math.h>
#include <string.h>

enum { DENSE_LIMIT = 64, SHORTEST_MEMORY = 6, LONGEST_MEMORY = 30, MEMORY_CELLS = 1 << 18 };
enum { SHORTEST_PIECE = 1 << 15, MOST_PIECES = 16 };
/* What is left of a step's weight in the diagonal after the next, and the most that one coordinate's entry
 * may differ from the overall one. */
static const double FADING = 0.92, WIDEST_RATIO = 1e6;

Curvature curvature_create(Context *context, long size, Preconditioner precondition, const void *state) {
    Curvature curvature = {.size = size,
                           .precondition = precondition,
                           .state = state,
                           .pieces = (int)MAX(1, MIN(size / SHORTEST_PIECE, MOST_PIECES))};
    curvature.threads = MIN(context->threads, curvature.pieces);
    if (size <= DENSE_LIMIT && !precondition) {
        curvature.inverse = NEW(context, double, size *size);
        curvature.work = NEW(context, double, size);
        return curvature;
    }
    curvature.memory = (int)MAX(SHORTEST_MEMORY, MIN(LONGEST_MEMORY, MEMORY_CELLS / size));
    curvature.steps = NEW(context, double, curvature.memory *size);
    curvature.changes = NEW(context, double, curvature.memory *size);
    curvature.diagonal = NEW(context, double, size);
    curvature.step_squares = NEW(context, double, size);
    curvature.change_squares = NEW(context, double, size);
    curvature.products = NEW(context, double, curvature.memory);
    curvature.work = NEW(context, double, curvature.memory);
    return curvature;
}

void curvature_reset(Curvature *curvature, double scale) {
    long size = curvature->size;
    curvature->updates = 0;
    curvature->scale = scale;
    if (!curvature->inverse) {
        for (long i = 0; i < size; i++) {
            curvature->diagonal[i] = 1;
            curvature->step_squares[i] = curvature->change_squares[i] = 0;
        }
        return;
    }
    memset(curvature->inverse, 0, size * size * sizeof(double));
    for (long i = 0; i < size; i++)
        curvature->inverse[i * size + i] = scale;
}

static void add_multiple(long size, double factor, const double *restrict from, double *restrict to) {
#pragma omp simd
    for (long i = 0; i < size; i++)
        to[i] += factor * from[i];
}

/* Work on `count` coordinates from `first`, which may give a share of a sum. */
typedef double (*PieceWork)(const void *state, long first, long count);

static double sum_pieces(const Curvature *curvature, PieceWork work, const void *state) {
    long size = curvature->size, pieces = curvature->pieces;
    if (pieces == 1)
        return work(state, 0, size);
    double shares[MOST_PIECES], sum = 0;
#pragma omp parallel for num_threads(team_size(curvature->threads))
    for (long p = 0; p < pieces; p++)
        shares[p] = work(state, size * p / pieces, size * (p + 1) / pieces - size * p / pieces);
    for (long p = 0; p < pieces; p++)
        sum += shares[p];
    return sum;
}

/* With s the step, y the change and w = H y:  H += (1 + y'w / s'y) s s' / s'y - (s w' + w s') / s'y. */
static void update_matrix(Curvature *curvature, const double *step, const double *change, double product) {
    long size = curvature->size;
    double *inverse = curvature->inverse, *work = curvature->work;
    curvature_apply(curvature, change, work);
    double reciprocal = 1 / product;
    double half = (1 + inner_product(size, change, work) * reciprocal) / 2;
    for (long i = 0; i < size; i++)
        work[i] = (half * step[i] - work[i]) * reciprocal;
    for (long i = 0; i < size; i++)
        for (long j = 0; j < size; j++)
            inverse[i * size + j] += step[i] * work[j] + work[i] * step[j];
}

typedef struct {
    Curvature *curvature;
    const double *step, *change;
    double weight, step_floor, change_floor;
} Lesson;

static double learn_piece(const void *state, long first, long count) {
    Lesson lesson = *(const Lesson *)state;
    const double *step = lesson.step, *change = lesson.change;
    double *diagonal = lesson.curvature->diagonal, *steps = lesson.curvature->step_squares,
           *changes = lesson.curvature->change_squares, bend = 0;
#pragma omp simd reduction(+ : bend)
    for (long i = first; i < first + count; i++) {
        steps[i] = FADING * steps[i] + lesson.weight * step[i] * step[i] + lesson.step_floor;
        changes[i] = FADING * changes[i] + lesson.weight * change[i] * change[i] + lesson.change_floor;
        diagonal[i] = sqrt(steps[i] / changes[i]);
        bend += diagonal[i] * change[i] * change[i];
    }
    return bend;
}

/* Among many coordinates, curvatures differ by orders of magnitude, which a few kept steps cannot mend. Each
 * entry is the ratio of the sizes of that coordinate's recent steps and of its gradient's changes. */
static void update_diagonal(Curvature *curvature, const double *step, const double *change, double product) {
    long size = curvature->size;
    Lesson lesson = {curvature, step, change, .weight = 1 / product};
    lesson.step_floor =
        inner_product(size, step, step) / product / (double)size / WIDEST_RATIO / WIDEST_RATIO;
    lesson.change_floor =
        inner_product(size, change, change) / product / (double)size / WIDEST_RATIO / WIDEST_RATIO;
    curvature->scale = product / sum_pieces(curvature, learn_piece, &lesson);
}

void curvature_update(Curvature *curvature, const double *step, const double *change) {
    long size = curvature->size;
    double product = inner_product(size, step, change);
    if (curvature->inverse) {
        update_matrix(curvature, step, change, product);
    } else {
        long slot = curvature->updates % curvature->memory;
        memcpy(curvature->steps + slot * size, step, size * sizeof(double));
        memcpy(curvature->changes + slot * size, change, size * sizeof(double));
        curvature->products[slot] = product;
        update_diagonal(curvature, step, change, product);
    }
    curvature->updates++;
}

/* The inverse Hessian of the other coordinates, with this one held, is a Schur complement of H. Kept steps
 * need no such care, as they are soon replaced. */
void curvature_detach(Curvature *curvature, long coordinate) {
    if (!curvature->inverse)
        return;
    long size = curvature->size;
    double *inverse = curvature->inverse, *row = inverse + coordinate * size;
    for (long i = 0; i < size; i++)
        if (i != coordinate) {
            add_multiple(size, -row[i] / row[coordinate], row, inverse + i * size);
            inverse[i * size + coordinate] = 0;
        }
    memset(row, 0, size * sizeof(double));
    row[coordinate] = curvature->scale;
}

/* Adds a multiple of one vector to the direction, and takes its product with the next while it is in cache.
 * Either may be NULL. */
typedef struct {
    double *direction;
    double factor;
    const double *added, *next;
} Pass;

static double pass_piece(const void *state, long first, long count) {
    const Pass *pass = state;
    if (pass->added)
        add_multiple(count, pass->factor, pass->added + first, pass->direction + first);
    return pass->next ? inner_product(count, pass->next + first, pass->direction + first) : 0;
}

/* Nocedal's two loops, from the newest step to the oldest and back. */
static void apply_steps(Curvature *curvature, double *direction) {
    long size = curvature->size, oldest = MAX(0, curvature->updates - curvature->memory);
    double *weights = curvature->work;
    Pass pass = {.direction = direction};
    for (long k = curvature->updates - 1; k >= oldest; k--) {
        long slot = k % curvature->memory;
        pass.next = curvature->steps + slot * size;
        weights[slot] = sum_pieces(curvature, pass_piece, &pass) / curvature->products[slot];
        pass = (Pass){direction, -weights[slot], curvature->changes + slot * size, NULL};
    }
    sum_pieces(curvature, pass_piece, &pass);
    if (curvature->precondition)
        curvature->precondition(curvature->state, direction);
    else
        for (long i = 0; i < size; i++)
            direction[i] *= curvature->scale * curvature->diagonal[i];
    pass.added = NULL;
    for (long k = oldest; k < curvature->updates; k++) {
        long slot = k % curvature->memory;
        pass.next = curvature->changes + slot * size;
        double back = sum_pieces(curvature, pass_piece, &pass) / curvature->products[slot];
        pass = (Pass){direction, weights[slot] - back, curvature->steps + slot * size, NULL};
    }
    sum_pieces(curvature, pass_piece, &pass);
}

void curvature_apply(Curvature *curvature, const double *gradient, double *direction) {
    long size = curvature->size;
    if (curvature->inverse) {
        for (long i = 0; i < size; i++)
            direction[i] = inner_product(size, curvature->inverse + i * size, gradient);
    } else {
        memcpy(direction, gradient, size * sizeof(double));
        apply_steps(curvature, direction);
    }
}
