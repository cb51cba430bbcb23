/* Kalman smoothing as an engine of the Gaussian rule: a system's log density and moments without its matrix.
 *
 * It takes a system whose pieces are all rows, and whose sources are weights and functions with a finite
 * state. filtering.h serves any such system and any query of it, and smoothing.h serves the simplest of them
 * faster. */
#ifndef TACIT_PLAN_KALMAN_ENGINE_H
#define TACIT_PLAN_KALMAN_ENGINE_H

#include "compiler/plan/eliminate/gaussian/system.h"

/* With fewer distinct inputs to a copy, dense blocks are as quick. */
enum { FEWEST_SMOOTHED = 100 };

/* Log p over the batch axes, or NULL if the system is better factorised. */
Node *kalman_eliminate(System *system);
/* The moments of parts that all read the system at the position of its own batch axes. */
Moments kalman_moments(const System *system, Affine affine);
void kalman_refuse(Plan *plan, const System *system);

/* Whether a pending function is too long for any other engine. This one takes no flat latent. */
bool kalman_is_needed(Plan *plan);

#endif
