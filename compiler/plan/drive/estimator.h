/* An unbiased estimate of a plan's total and its gradient, from a few draws of the noise, compiled.
 *
 * A point holds the unmixed coordinates of every problem, [problems, size]. */
#ifndef TACIT_PLAN_ESTIMATOR_H
#define TACIT_PLAN_ESTIMATOR_H

#include "compiler/plan/drive/batches.h"
#include "compiler/plan/drive/noise.h"
#include "compiler/plan/drive/pass.h"

typedef struct {
    Noise noise;
    Node *input; /* over the noise's axes and `draw` */
    const double **values;
} NoiseInput;

typedef struct {
    Plan *plan;
    Batches *batches;
    Axis *draw;
    long size; /* of a point */
    LIST(NoiseInput) noises;
    Pass *pass;   /* its first output is each problem's total */
    double *pool; /* normal draws, and then their negatives */
    long pool_size;
} Estimator;

/* `batches` may be NULL. `single` computes nets in float32. */
Estimator *estimator_build(Plan *plan, Batches *batches, long draws, bool single);
/* Compiles it. */
void estimator_prepare(Estimator *estimator);
/* Sets every noise to draws of that number; an odd number's are the mirror image of the one before. */
void estimator_draw(Estimator *estimator, uint64_t stream, long number);
/* The same from new random numbers, which cost more, and which no other draw shares. Numbers come in
 * order, and only once the fit is over. */
void estimator_draw_afresh(Estimator *estimator, uint64_t stream, long number);
/* Returns the sum over the problems. `gradient` may be NULL. */
double estimator_run(Estimator *estimator, const double *point, double *gradient);

#endif
