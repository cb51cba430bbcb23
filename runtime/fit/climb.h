/* One quasi-Newton ascent within bounds, driven from outside so that many can share an evaluation:
 *
 *     write the start to climb->trial;
 *     climb_begin(climb, steps);
 *     while (climb->state == CLIMB_RUNNING)
 *         climb_tell(climb, objective(climb->trial, gradient), gradient, 1);
 *
 * The objective is in nats, and a change of 1 in a coordinate is a large one. A climb may be left at any
 * time, and begun again any number of times; only `climb_create` allocates. */
#ifndef TACIT_FIT_CLIMB_H
#define TACIT_FIT_CLIMB_H

#include "runtime/fit/curvature.h"

#define MOST_CREEP 0.05 /* nats */

typedef enum {
    CLIMB_RUNNING,
    CLIMB_CONVERGED,
    CLIMB_OUT_OF_STEPS,
    CLIMB_FAILED /* the start's value or gradient is not finite */
} ClimbState;

typedef struct {
    ClimbState state;
    double *trial;   /* where to evaluate next */
    double *point;   /* the best so far, up to rounding in the objective */
    double value;    /* at `point`; -INFINITY until the start has been accepted */
    double promise;  /* the slope along the quasi-Newton step: about twice the nats still to gain */
    double steepest; /* the largest slope along a coordinate that is free to move */
    long iterations;
    bool jagged; /* a tiny step has changed the value by far more than its slopes can explain */

    long size, steps;
    const double *lower, *upper;
    Curvature curvature;
    double *gradient; /* at `point`; 0 where a bound holds the coordinate */
    bool *held;
    double *direction, *step, *change;
    double length;    /* of the trial step, as a multiple of `direction` */
    double longest;   /* coordinate of `direction` */
    double radius;    /* no coordinate moves further in one step */
    double creep;     /* among many coordinates, a stretch that gains less ends the climb */
    double milestone; /* the value when this stretch of steps began */
    int rejections;   /* in this line search */
    int stalls;       /* steps in a row that gained next to nothing */
} Climb;

/* The bounds, which may be infinite, are not copied. */
Climb *climb_create(Context *context, long size, const double *lower, const double *upper);
/* Starts from `trial`, moved within the bounds, for at most `steps` iterations. */
void climb_begin(Climb *climb, long steps);
/* The same, but keeps the curvature that was learnt, for an objective that has changed only a little. */
void climb_resume(Climb *climb, long steps);
/* Takes the value and gradient at `trial`; the gradient's entries are `stride` apart. */
void climb_tell(Climb *climb, double value, const double *gradient, long stride);

#endif
