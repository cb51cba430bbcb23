/* A posterior that is a mixture over nodes or draws, which lie along one more axis. Latents that earlier
 * rules took are conditional on the node. */
#ifndef TACIT_PLAN_POSTERIOR_MIXTURE_H
#define TACIT_PLAN_POSTERIOR_MIXTURE_H

#include "compiler/plan/posterior/draws.h"

typedef struct Mixture {
    Axis *axis;   /* NULL for a single node */
    Node *weight; /* over the problems too; a constant if all weigh the same */
    LIST(Definition) values;
    /* Draws some of the variables from about the nodes that are `chosen`, and not on them; or NULL. */
    void (*blur)(Plan *plan, const struct Mixture *mixture, Node *chosen, Draws *draws);
    const void *state;
} Mixture;

/* Leaves the record that averages over the nodes. */
void mixture_record(Plan *plan, Mixture *mixture);
/* `node` at the first of them. */
Node *mixture_at_first(Graph *graph, const Mixture *mixture, Node *node);

#endif
