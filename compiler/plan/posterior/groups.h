/* The params over one long dimension, as a group at each of its positions (runtime/fit/arrowhead.h). */
#ifndef TACIT_PLAN_POSTERIOR_GROUPS_H
#define TACIT_PLAN_POSTERIOR_GROUPS_H

#include "compiler/plan/start/coordinates.h"
#include "runtime/fit/arrowhead.h"

typedef struct {
    Arrowhead arrowhead;
    ProfileRole *roles; /* in which the shared coordinates lead */
    bool read_apart;    /* each cell of every latent and output reads one group, so all can move at once */
} Groups;

/* False unless each term, and each param's value, reads the coordinates of one group at most. */
bool groups_find(const Plan *plan, Groups *groups);

#endif
