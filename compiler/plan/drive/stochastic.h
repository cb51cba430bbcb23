/* The driver for totals that can only be estimated. Few latents are fitted on fixed draws by L-BFGS, and
 * anything else by Adam, which also finishes what those draws cannot. */
#ifndef TACIT_PLAN_STOCHASTIC_H
#define TACIT_PLAN_STOCHASTIC_H

#include "compiler/plan/drive/estimator.h"

typedef struct {
    Plan *plan;
    Estimator *estimator;
    const Sampling *sampling; /* empty if nothing is drawn */
    const Dim *dim;           /* along which long results are streamed, or NULL */
    bool nets;                /* the model has weights, held or not */
    bool training;            /* weights or negatives set the recipe */
    bool batched, fixed;
    bool exploited;        /* the fit has leant on its fixed draws, and more cannot be afforded */
    double *lower, *upper; /* of a point */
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
/* Climbs from `point` on fixed draws, and then, if `refine` is set, on more of them while that pays. Returns
 * the value on the last draws. */
double fixed_ascend(Trainer *trainer, const Control *control, bool refine, double *point, History *history);
/* Brings the means of a large posterior near their summit, in at most half of the control's steps and time.
 */
void fixed_approach(Trainer *trainer, const Control *control, double *point, History *history);

#endif
