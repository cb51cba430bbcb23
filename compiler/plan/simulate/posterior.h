/* Joint draws from a posterior that is known exactly: that of Gaussian latents, or of one discrete latent
 * whose positions are independent.
 *
 * A Gaussian quantity u has a posterior mean m(y) that is affine in the data. If (u', y') is drawn from the
 * prior, then u' + m(y) - m(y') is drawn from the posterior (Matheron's rule). So the planner is run once,
 * with the data left as symbols, and no posterior covariance is ever formed. */
#ifndef TACIT_SIMULATE_POSTERIOR_H
#define TACIT_SIMULATE_POSTERIOR_H

#include "compiler/check/model.h"
#include "compiler/plan/simulate/formula.h"

typedef struct Posterior Posterior;

/* Given the cells that were fitted, with every param held. NULL if there are no latents; any other kind
 * of posterior is a failure. */
Posterior *posterior_create(Sampler *sampler, const Model *model);
bool posterior_is_gaussian(const Posterior *posterior);
/* m(y) - m(y'), where `drawn` has y' for each factor. */
Node *posterior_shift(const Posterior *posterior, Node *quantity, Node *const *drawn);
/* Draws the discrete latent. */
Node *posterior_choose(const Posterior *posterior, const Variable *latent);

#endif
