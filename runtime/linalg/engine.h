/* Arithmetic on a Pattern: a signed multifrontal Cholesky factorisation, and what follows from it.
 *
 * An engine works on `width` separate systems side by side, so every array below has a last axis of that
 * extent. Lanes never affect each other. Nothing here allocates or fails: a pivot of the wrong sign, or
 * one that is not finite, makes all of its system's results NaN. Threads never change the bits. */
#ifndef TACIT_LINALG_ENGINE_H
#define TACIT_LINALG_ENGINE_H

#include "runtime/linalg/pattern.h"

typedef struct {
    const Pattern *pattern;
    double *scratch;
    int threads;
    Deadline *deadline; /* once it cuts, the results are meaningless; may be NULL */
} Work;

typedef struct {
    int width;
    /* Scratch space: `engine_front_scratch` for these two. A factor starts with log |det M|. */
    void (*factorise)(Work work, const double *entries, double *factor);
    void (*logdet_gradient)(Work work, const double *factor, double *gradient);
    /* Scratch space: `engine_side_scratch` for these two. Vectors are [side][unknown]. */
    void (*solve)(Work work, const double *factor, long sides, double *vectors);
    /* Adds the gradient of a' M b with respect to the entries, summed over the sides. */
    void (*add_outer)(Work work, long sides, const double *a, const double *b, double *gradient);
} Engine;

extern const Engine scalar_engine;
/* The widest engine for this processor, or NULL if the fronts are too large to gain by it. */
const Engine *engine_for_lanes(const Pattern *pattern);

/* Sizes in cells, each of which is `width` doubles. */
long engine_factor_size(const Pattern *pattern);
long engine_front_scratch(const Pattern *pattern);
long engine_side_scratch(const Pattern *pattern);
/* Flops to factorise, and to solve for one side. */
double engine_front_flops(const Pattern *pattern);
double engine_side_flops(const Pattern *pattern);

#endif
