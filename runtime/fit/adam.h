/* Stochastic ascent by Adam, judged on a moving average of its points.
 *
 * The judge sees the same draws and the same rows every time, so the noise of single steps cannot end a run.
 * A stall is a stretch of steps in which its verdict gains less than `gain`. Each stall divides the rate by
 * 3, and the last one stops. Steps that are not finite are skipped, and a few in a row go back to the best
 * point at a lower rate. */
#ifndef TACIT_FIT_ADAM_H
#define TACIT_FIT_ADAM_H

#include "runtime/fit/method.h"

typedef struct {
    double rate;
    double clip;      /* the gradient's greatest length; 0 for a few times its usual one */
    double gain;      /* in the judge's units */
    long interval;    /* steps between verdicts */
    long patience;    /* the fewest steps in a stall */
    double stretch;   /* a stall also lasts this share of the steps so far */
    long least_steps; /* before a stall can count, so that a plateau at the start is crossed */
    int stalls;
} Schedule;

typedef struct {
    long size;
    Schedule schedule;
    double shown; /* the run's value is the verdict times this */
    void *self;
    /* Returns a noisy value, and writes its gradient. Steps count from 0. */
    double (*estimate)(void *self, long step, const double *point, double *gradient);
    double (*judge)(void *self, const double *point);
    /* Writes each coordinate's multiple of the rate. */
    void (*pace)(void *self, const double *point, double *multiples);
    /* Makes the steps' task harder, or returns false. A stall at which it does so is not counted. */
    bool (*harden)(void *self);
} Ascent;

/* Takes a run to its end, from however many iterations it has had. Its point is then the best average, and
 * its value is -INFINITY if no verdict was finite. */
void adam_ascend(Context *context, const Ascent *ascent, Run *run);

#endif
