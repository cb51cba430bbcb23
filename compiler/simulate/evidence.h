/* The model as the second stage of posterior.h plans it: all that tells of its Gaussian latents is data, and
 * those data are symbols. */
#ifndef TACIT_SIMULATE_EVIDENCE_H
#define TACIT_SIMULATE_EVIDENCE_H

#include "compiler/simulate/posterior.h"

/* Makes that copy of the model, and lists its evidence. */
void evidence_restate(Posterior *posterior);
_Noreturn void evidence_refuse(const Posterior *posterior, const char *cause);

#endif
