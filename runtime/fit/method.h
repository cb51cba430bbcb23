/* A method of ascent, as the search drives it (search.h). A run is one problem from one point.
 *
 * Coordinates are scaled so that a change of 1 is a large one, and the objective is in nats. */
#ifndef TACIT_FIT_METHOD_H
#define TACIT_FIT_METHOD_H

#include "runtime/fit/trace.h"

typedef struct Run {
    long problem;
    int start;
    long steps;                  /* the most iterations */
    long spent;                  /* evaluations that its problem has had before it */
    const double *lower, *upper; /* may be infinite */
    Trace *trace;

    /* The method keeps these up to date. */
    double *point; /* and after it, the method's state there */
    double value;  /* -INFINITY until there is one */
    long iterations, evaluations;
    double prospect; /* the most that it can be expected to gain still; INFINITY if that is not known */
    bool jagged;     /* its objective jumps there (climb.h) */
    bool settling;   /* it is on the last slope of some summit */
    Progress shown; /* the fraction of this run that is done, its chance level and a detail, if it has them */
    StopReason reason;

    /* These are the search's own. */
    struct Race *race;
    const struct Run *rival;
    double probation; /* evaluations within which it must pass its rival; 0 for no limit */
    int rank;
    bool needed, skipped, ended, closed_in, nested;
} Run;

/* The method calls this after each step, with whether the run has ended by itself, and stops once it is
 * false. It keeps the trace, reports progress, and minds the limits and the rivals. */
bool run_goes_on(Run *run, bool ended);

typedef struct {
    long size;  /* coordinates in one problem; may be 0 */
    long state; /* numbers that go with a point, such as the sites that were settled there */
    const double *lower, *upper;
    long steps;        /* in a run, unless the control gives a number */
    double least_gain; /* in nats, by which one summit differs from another */
    int lanes;         /* runs that one call of `advance` takes */
    int workers;       /* calls that may be made at once; with one, they are on the calling thread */
    bool split;        /* every rank takes part in each call, and there is one worker */
    void *self;
    /* Takes up a run in a lane; may be NULL. */
    void (*begin)(void *self, int worker, int lane, Run *run);
    /* Takes one step or more in each lane whose run is not NULL. A run never depends on the others. */
    void (*advance)(void *self, int worker, Run *const *runs);
} Method;

#endif
