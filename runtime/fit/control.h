/* What a caller says about a fit in progress, and hears back. */
#ifndef TACIT_FIT_CONTROL_H
#define TACIT_FIT_CONTROL_H

#include "runtime/support/context.h"

#include <stdint.h>

typedef struct {
    double fraction; /* of the work that is done, as far as can be told */
    long iteration;
    double objective;   /* the best so far; NaN if there is none yet */
    double chance;      /* a contrastive score's chance level, which is below 0; else 0 */
    const char *detail; /* a few words on what is changing, or NULL */
} Progress;

/* Of stochastic training. 0 leaves each to the planner. */
typedef struct {
    long negatives; /* positions drawn for a `contrast` or a `sample` */
    long batch;     /* rows in a step, or windows where there are any */
    long window;    /* positions in a window, after its burn-in */
    double rate;
    long ramp; /* a contrast's negatives at first, which double at each stall */
} Training;

/* Whether NUTS follows an approximate fit: where that is doubtful and NUTS affordable, always, or never. */
typedef enum { INFER_AUTO, INFER_NUTS, INFER_APPROXIMATE } Infer;

typedef struct {
    uint64_t seed;
    Infer infer;
    int restarts;                                        /* counts every start; 0 leaves it to the planner */
    long steps;                                          /* for each start; 0 leaves it to the planner */
    double seconds;                                      /* for this search alone; 0 for no limit */
    Deadline *deadline;                                  /* of the context that searches; may be NULL */
    void (*progress)(void *listener, Progress progress); /* on the calling thread; may be NULL */
    void *listener;
    Training training;
    bool kept_by_all;    /* ranks that are in step all get the result; else the first goes on alone with it */
    struct Ranks *ranks; /* that search apart, each from its own starts or on its own problems; or NULL */
} Control;

/* STOP_CONVERGED if there is no reason to stop. From the first call on, nothing else ends the search. */
static inline StopReason control_interruption(const Control *control, double seconds) {
    StopReason reason = control->deadline ? deadline_for_search(control->deadline) : STOP_CONVERGED;
    if (reason)
        return reason;
    return control->seconds > 0 && seconds >= control->seconds ? STOP_TIME : STOP_CONVERGED;
}

typedef struct {
    long iteration;
    double seconds, objective;
} TracePoint;

/* How an optimisation went. Over separate problems, the trace sums each one's best start. */
typedef struct {
    StopReason reason; /* the worst over the problems */
    long iterations;   /* of the best start; the most over the problems */
    long evaluations, starts, failed_starts;
    LIST(TracePoint) trace;
} History;

#endif
