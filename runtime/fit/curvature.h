/* The quasi-Newton estimate H of the inverse of minus the Hessian, kept positive definite.
 *
 * A few coordinates get the whole matrix (BFGS); more get the latest steps alone (L-BFGS), so that time and
 * memory are linear in the size. */
#ifndef TACIT_FIT_CURVATURE_H
#define TACIT_FIT_CURVATURE_H

#include "runtime/support/context.h"

/* Multiplies a direction, in place, by a first estimate of H, which may change between uses. */
typedef void (*Preconditioner)(const void *state, double *direction);

typedef struct {
    long size;
    int pieces, threads; /* long vectors are cut into pieces, whose number rests on the size alone */
    long updates;        /* since the last reset */
    double scale;        /* H along directions that no step has explored */
    double *inverse;     /* [size, size]; NULL if only steps are kept */
    double *work;
    int memory;              /* steps kept, in a ring */
    double *steps, *changes; /* [memory, size] */
    double *products;        /* [memory]: each step times its change */
    /* [size]: the kept steps correct `scale` times `diagonal`, which comes from the two fading sums. */
    double *diagonal, *step_squares, *change_squares;
    Preconditioner precondition; /* what they correct instead; or NULL */
    const void *state;
} Curvature;

Curvature curvature_create(Context *context, long size, Preconditioner precondition, const void *state);
/* Makes H `scale` times the identity. */
void curvature_reset(Curvature *curvature, double scale);
/* Learns that the gradient fell by `change` over `step`. Their product must be positive. */
void curvature_update(Curvature *curvature, const double *step, const double *change);
/* Learns that a coordinate has come to rest at a bound, or has left one. */
void curvature_detach(Curvature *curvature, long coordinate);
/* Writes H times `gradient`. */
void curvature_apply(Curvature *curvature, const double *gradient, double *direction);

/* Not BLAS's, whose rounding depends on its threads and whose call costs more than a short sum. */
static inline double inner_product(long size, const double *a, const double *b) {
    double even = 0, odd = 0;
    for (long i = 0; i + 1 < size; i += 2) {
        even += a[i] * b[i];
        odd += a[i + 1] * b[i + 1];
    }
    return size % 2 ? even + odd + a[size - 1] * b[size - 1] : even + odd;
}

#endif
