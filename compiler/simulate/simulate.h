/* Ancestral sampling: each unknown is drawn given those that its prior uses, and then the observations. */
#ifndef TACIT_SIMULATE_SIMULATE_H
#define TACIT_SIMULATE_SIMULATE_H

#include "compiler/check/model.h"
#include "compiler/simulate/formula.h"
#include "runtime/io/result.h"

typedef struct {
    /* Unknowns, outputs, and observations as VALUE_PREDICTION. All but held params have the draws' axis
     * first, if there is one. An observation is NaN where its `observe` does not apply. */
    LIST(Value) values;
} Simulation;

/* A param that is not held is drawn from its prior; without one it takes its start, and is marked as held.
 * `draws` is NULL for one draw with no axis. With `inference`, latents are inferred under that control and
 * drawn given the fitted data. */
Simulation simulate_model(Model *model, const Dim *draws, uint64_t seed, const Control *inference);
/* Puts draws of the unknowns in each node, in the same way. */
void simulate_unknowns(Model *model, Sampler *sampler, const Control *inference, Nodes nodes);

#endif
