/* NUTS on whatever the exact rules leave.
 *
 * It follows a first fit, which gives the params, the objective, and a mean and sd for each latent. The model
 * is then planned again with the params held and no approximation. Each latent that is left is written in
 * coordinates that are about standard normal, and the draws become a mixture (posterior/mixture.h), so
 * latents that were eliminated keep their exact posterior given each draw. */
#ifndef TACIT_PLAN_NUTS_NUTS_H
#define TACIT_PLAN_NUTS_NUTS_H

#include "compiler/plan/start/coordinates.h"

/* A latent that is sampled. */
typedef struct {
    const Variable *variable;
    Node *value;    /* over its axes, of coordinates alone */
    Node *estimate; /* data: the first fit's mean */
    Node *sd;       /* likewise */
    const Block *block;
    Node *reach; /* data: the sd of its prior, in coordinates */
} Sampled;

typedef struct Nuts {
    NutsOrder order;
    LIST(Sampled) sampled;
    Variables whitened;  /* functions whose weights are sampled */
    Node *log_slope;     /* of all their values in their coordinates */
    const char *refusal; /* why there can be no sampling; or NULL */
    bool saved;          /* the fit's draws serve, so the values are data over `draws` */
    Axis *draws;
} Nuts;

/* NULL if the latent is not sampled. */
const Sampled *nuts_find(const Nuts *nuts, const Variable *variable);
/* Gives a continuous latent coordinates, after any that its prior uses. */
void nuts_add_coordinates(Plan *plan, Variable *variable);
/* `node` with the latents that have coordinates written in those. */
Node *nuts_resolve(Plan *plan, Node *node);

/* Swaps of two levels that leave the density as it is. */
typedef struct Relabelling Relabelling;
/* For the sampled latents' cells, end to end. */
Relabelling *relabelling_find(Plan *plan);
/* Gives each draw the labels that put it nearest the first fit. `values` are [cells, draws]. Returns whether
 * any changed. */
bool relabel_draws(const Relabelling *relabelling, double *values, long draws);

#endif
