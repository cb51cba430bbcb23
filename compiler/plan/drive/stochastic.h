/* The driver for totals that can only be estimated. Few latents are fitted on fixed draws by L-BFGS, and
 * anything else by Adam, which also finishes what those draws cannot. */
#ifndef TACIT_PLAN_STOCHASTIC_H
#define TACIT_PLAN_STOCHASTIC_H

#include "compiler/plan/drive/estimator.h"
#include "runtime/fit/method.h"

typedef struct {
    Plan *plan;
    Estimator *estimator;
    const Sampling *sampling; /* empty if nothing is drawn */
    const Dim *dim;           /* along which long results are streamed, or NULL */
    bool nets;                /* the model has weights, held or not */
    bool training;            /* weights or negatives set the schedule */
    bool batched, fixed;
} Trainer;

/* Independent sequences of draws. */
enum {
    STREAM_STEPS = 1 << 20,
    STREAM_JUDGE,
    STREAM_FINAL,
    STREAM_BATCHES,
    STREAM_JUDGED_BATCHES,
    STREAM_FIXED,
    STREAM_STARTS
};

/* The fewest fixed draws that a full-rank family cannot exploit. */
long fixed_draws_needed(const Sampling *sampling);
/* Climbs on fixed draws, and then, if `refine` is set, on more of them while that pays. The run's value is
 * that on the last draws. Returns whether it leans on them, and more cannot be afforded. */
bool fixed_ascend(Trainer *trainer, Run *run, bool refine);
/* Brings the means of a large posterior near their summit, in at most half of the run's steps. */
void fixed_approach(Trainer *trainer, Run *run);
/* The driver's outlook: the bound on fixed draws. */
bool fixed_outlook(void *trainer, Outlook *outlook);

#endif
