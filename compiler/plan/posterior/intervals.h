/* The quantiles of small latents and outputs whose posteriors are not normal (runtime/io/interval.h).
 *
 * Each record that can draw does so, evenly, and the others integrate. That leaves each cell a mixture of
 * normals, or plain draws. No cell's draws need agree with another's. The work is capped at a small share of
 * the fit's. */
#ifndef TACIT_PLAN_POSTERIOR_INTERVALS_H
#define TACIT_PLAN_POSTERIOR_INTERVALS_H

#include "compiler/plan/posterior/requests.h"

/* Sets the limits of the requests that it can afford, before they are answered. */
void intervals_draw(Requests *requests, const double *points, long evaluations);
/* A mixture's `standard_limits` are in sds from its mean, until its answer gives those exactly. */
void intervals_finish(Value *value);

#endif
