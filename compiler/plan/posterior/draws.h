/* Joint draws from the posterior that a plan's records describe.
 *
 * A record that can draw puts values in place of its latents, given those that were eliminated after them.
 * Latents that were integrated out as Gaussians stay, for simulate/posterior.h to draw given the rest. */
#ifndef TACIT_PLAN_POSTERIOR_DRAWS_H
#define TACIT_PLAN_POSTERIOR_DRAWS_H

#include "compiler/plan/state.h"
#include "runtime/support/random.h"

typedef struct Draws {
    Graph *graph;
    Axis *axis; /* over independent draws */
    Random random;
    Nodes nodes; /* the quantities that are wanted, rewritten in place */
    Nodes means; /* likewise, those of which the posterior mean is */
    bool even;   /* each random number's draws are spread evenly over its quantiles, and so not independent */
} Draws;

/* Infers the latents of a plan whose params are held, and has each record draw in turn. */
void plan_draw(Plan *plan, const Control *control, Draws *draws);

/* Independent numbers over the draws and `axes`. */
Node *draws_noise(Draws *draws, Axes axes, double (*next)(Random *));
bool draws_involve(const Draws *draws, const Variable *variable);
void draws_define(Draws *draws, const Variable *variable, Node *value);
/* The level at which the running total of `probability` passes `uniform`. */
Node *level_at_quantile(Graph *graph, Node *probability, Axis *level, Node *uniform);

#endif
