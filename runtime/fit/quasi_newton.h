/* Quasi-Newton climbs (climb.h) as a method of ascent: one in each lane of a target's evaluations. */
#ifndef TACIT_FIT_QUASI_NEWTON_H
#define TACIT_FIT_QUASI_NEWTON_H

#include "runtime/fit/climb.h"
#include "runtime/fit/method.h"
#include "runtime/fit/target.h"

/* A climb measures each coordinate in its unit; `units` may be NULL. If steps are `costly`, one among many
 * coordinates ends at a faster creep. */
Method *quasi_newton_create(Context *context, const Target *target, const double *units, bool costly);
/* Tells a run how its climb stands, but for the point. */
void run_follow_climb(Run *run, const Climb *climb);

#endif
