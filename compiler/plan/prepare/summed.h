/* A sum over levels may be written by hand or left to a discrete latent. These turn each into the other, so
 * that both wordings get the faster plan. */
#ifndef TACIT_PLAN_SUMMED_H
#define TACIT_PLAN_SUMMED_H

#include "compiler/plan/state.h"

/* Gives each `factor` that is the log of a sum over a mixture's components a latent that picks one, and with
 * it the starts and the M-steps of a mixture. */
void lift_mixtures(Plan *plan);
/* A logsumexp of logs, as the log of a sum of products; any other node as it is. */
Node *without_logs(Graph *graph, Node *node);

#endif
