/* Joint draws from a fit's posterior, in two stages.
 *
 * First the model is planned as it was fitted, and its records draw every latent that they can (draws.h).
 *
 * The rest are Gaussian given those, once sites or tangents stand in for any other likelihood. Such a
 * quantity u has a posterior mean m(y) that is affine in the data. If (u', y') is drawn from the prior, then
 * u' + m(y) - m(y') is drawn from the posterior (Matheron's rule). So the planner is run again, with the data
 * left as symbols, and no posterior covariance is ever formed. Under a flat prior any u' serves.
 *
 * A discrete latent that was summed out given the Gaussians is drawn last. */
#ifndef TACIT_SIMULATE_POSTERIOR_H
#define TACIT_SIMULATE_POSTERIOR_H

#include "compiler/plan/state.h"
#include "compiler/simulate/formula.h"

/* Gaussian data that tell of the latents which the first stage leaves. Any other symbol of the second stage
 * is drawn as it is given. */
typedef struct {
    Variable *symbol;
    long factor;         /* whose observation they are; else -1 */
    Node *predictor;     /* y', noise included, as an expression of the latents; or NULL */
    Node *given, *drawn; /* y, and y' as the caller draws it */
} Evidence;

typedef struct Posterior {
    Sampler *sampler;
    const Model *model;
    const Model *symbolic; /* its copy for the second stage (evidence.h) */
    Law **
        tangents; /* for its factors and then its variables: the normals that the fit had for them, or NULL */
    Plan *fitted;
    Plan *gaussian;                    /* NULL if each draw needs its own */
    Nodes site_values;                 /* each site's precisions and then its centres, in each draw */
    LIST(Definition) known;            /* the arrays of the first stage */
    Nodes calls, call_values;          /* the observations' calls of the functions of the first stage */
    Variables left, gaussians, summed; /* the first is the other two */
    Variables restated;                /* latents whose priors are flat in the copy */
    LIST(Evidence) evidence;
} Posterior;

/* The first stage, given the cells that were fitted. Each quantity becomes its draws, or NULL if it is left.
 */
Posterior *posterior_draw(Sampler *sampler, const Model *model, const Control *control, Nodes quantities);
const Law *posterior_tangent(const Posterior *posterior, const Variable *latent);
/* Plans the second stage for the latents that are left, and lists its evidence. */
void posterior_plan_rest(Posterior *posterior, Variables left);
/* A draw of each summed latent, as an expression of the others. */
Nodes posterior_draw_summed(const Posterior *posterior);
/* Replaces each quantity by m(y) - m(y'). */
void posterior_shift(const Posterior *posterior, Nodes quantities);

#endif
