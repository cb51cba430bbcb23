/* Where a factorised posterior starts, and which of its cells an earlier fit has settled. */
#ifndef TACIT_PLAN_START_LATENTS_H
#define TACIT_PLAN_START_LATENTS_H

#include "compiler/plan/state.h"

/* All are data over the latent's axes. */
typedef struct {
    Node *mean, *sd, *log_odds; /* of the slab */
    Node *unit;                 /* the prior's sd */
    Node *free;                 /* 0 at the cells that keep these values */
    double noise; /* the share of the data's sd that these means leave, or 0 if that is unknown */
    bool guessed; /* they are neither given nor saved */
    bool sparse;  /* no dense table lies behind them */
} LatentStart;

/* Whether a latent is 0 or else normal, as a law declares by giving the probability `slab`. */
bool has_spike(const Variable *variable);
/* Whether the model has this latent, leaves its method open, and gives it a scalar prior that is normal or
 * spike-and-slab. */
bool suits_family(Plan *plan, const Variable *variable);
/* The pending latents with a normal prior, other than `chosen`. */
Variables gaussians_left(Plan *plan, Variables chosen);

/* Principal components over the latent's axes, with a mean square of about 1. Sets `noise` and `sparse`. */
Node *latent_scores(Plan *plan, const Variable *variable, LatentStart *start);
LatentStart latent_start(Plan *plan, const Variable *variable);
/* Starts the sd of the normal observations behind a latent at what its start leaves. With more noise than
 * the smaller components, those would be switched off before they were ever fitted. */
void start_noise(Plan *plan, Variable *variable, const LatentStart *start);
/* `node` with each free unknown at its first start. */
Node *with_params_at_start(Plan *plan, Node *node);
/* Where each of some pending latents would start if they were params. */
Node **values_as_params(Plan *plan, Variables latents);
/* An expression's value when the fit begins. Latents outside the family take random values. */
Node *value_at_start(Plan *plan, Node *node);

/* `node` with each pending normal latent written as its prior mean plus itself, so that it shows every latent
 * that it rests on. */
Node *with_prior_means(Plan *plan, Node *node);

#endif
