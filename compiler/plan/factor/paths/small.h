/* Small latents: scales, pooled means, kernels' settings, and whatever else is neither a weight nor a path.
 *
 * Each value has a normal posterior on its unconstrained coordinate, whose centre and sd are two params. A
 * term that is cheap takes its expectation by quadrature. The panels and the kernels are expanded to second
 * order about the centre, which costs the bound sd^2 / 2 times their curvature there. */
#ifndef TACIT_PLAN_PATHS_SMALL_H
#define TACIT_PLAN_PATHS_SMALL_H

#include "compiler/plan/start/coordinates.h"

typedef struct {
    Variable *latent, *centre;
    Variable *common; /* a param that is added to all of its values, and that only priors see; or NULL */
    Variable *noise;  /* standard normal */
    const Block *block, *spread; /* of the centre, and of the sd along its coordinates */
    const Block *model;          /* that it would have as a param */
    bool amplitude;              /* the weights or the paths are fitted with it multiplied in */
    bool sizes_loadings;         /* so no path can die */
} Small;

typedef LIST(Small) Smalls;

/* Why a latent cannot be small, or NULL. */
const char *small_refusal(Plan *plan, const Variable *latent);
Small small_of(Plan *plan, Variable *latent);
/* A copy of the plan whose coordinates are those of the model with params for these latents. */
Plan *smalls_as_params(Plan *plan, Smalls smalls);
/* Takes a latent off `pending`, with its coordinates from that copy, and adds its entropy to the terms. */
void small_adopt(Plan *plan, Small *small, const Plan *as_params);

/* `node` with each latent at its centre; only amplitudes, if `amplitudes`. */
Node *smalls_at_centres(Graph *graph, Smalls smalls, Node *node, bool amplitudes);
/* The expectation of each cell of a term. */
Node *smalls_expect(Plan *plan, Smalls smalls, Node *log, Axes plates);
Moments smalls_integrate(Plan *plan, Smalls smalls, Moments given, Axes axes);
void smalls_draw(Smalls smalls, struct Draws *draws);

/* 1 where two parts read the same position. If the second sums over its own, only that term is kept. */
Node *parts_coincide(Graph *graph, Node *position, Part *part, Node *own);

#endif
