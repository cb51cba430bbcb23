#include "runtime/fit/curvature.h"

#include <math.h>
#include <string.h>

enum { DENSE_LIMIT = 64, SHORTEST_MEMORY = 6, LONGEST_MEMORY = 30, MEMORY_CELLS = 1 << 18 };
/* What is left of a step's weight in the diagonal after the next, and the most that one coordinate's entry
 * may differ from the overall one. */
static const double FADING = 0.92, WIDEST_RATIO = 1e6;

Curvature curvature_create(Context *context, long size) {
    Curvature curvature = {.size = size};
    if (size <= DENSE_LIMIT) {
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

/* Among many coordinates, curvatures differ by orders of magnitude, which a few kept steps cannot mend. Each
 * entry is the ratio of the sizes of that coordinate's recent steps and of its gradient's changes. */
static void update_diagonal(Curvature *curvature, const double *step, const double *change, double product) {
    long size = curvature->size;
    double *diagonal = curvature->diagonal, *steps = curvature->step_squares,
           *changes = curvature->change_squares;
    double step_floor =
        inner_product(size, step, step) / product / (double)size / WIDEST_RATIO / WIDEST_RATIO;
    double change_floor =
        inner_product(size, change, change) / product / (double)size / WIDEST_RATIO / WIDEST_RATIO;
    double weight = 1 / product, bend = 0;
#pragma omp simd reduction(+ : bend)
    for (long i = 0; i < size; i++) {
        steps[i] = FADING * steps[i] + weight * step[i] * step[i] + step_floor;
        changes[i] = FADING * changes[i] + weight * change[i] * change[i] + change_floor;
        diagonal[i] = sqrt(steps[i] / changes[i]);
        bend += diagonal[i] * change[i] * change[i];
    }
    curvature->scale = product / bend;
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

/* Nocedal's two loops, from the newest step to the oldest and back. */
static void apply_steps(Curvature *curvature, double *direction) {
    long size = curvature->size, oldest = MAX(0, curvature->updates - curvature->memory);
    double *weights = curvature->work;
    for (long k = curvature->updates - 1; k >= oldest; k--) {
        long slot = k % curvature->memory;
        weights[slot] =
            inner_product(size, curvature->steps + slot * size, direction) / curvature->products[slot];
        add_multiple(size, -weights[slot], curvature->changes + slot * size, direction);
    }
    for (long i = 0; i < size; i++)
        direction[i] *= curvature->scale * curvature->diagonal[i];
    for (long k = oldest; k < curvature->updates; k++) {
        long slot = k % curvature->memory;
        double back =
            inner_product(size, curvature->changes + slot * size, direction) / curvature->products[slot];
        add_multiple(size, weights[slot] - back, curvature->steps + slot * size, direction);
    }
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
