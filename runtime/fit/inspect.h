/* The inspection of a summit, as a method of ascent. It looks for what stops a climb short, and climbs on:
 *
 *     a slope or a ridge that the coordinates hide     a Newton step foresees it (survey.h)
 *     a saddle                                         a direction that curves upward
 *     a bound that is only a guess                     the bound is moved
 *     a log that has drifted onto a plateau            it is scanned back to where it began
 *     a coordinate along which the objective jumps     it is scanned
 *     the edge of a support                            a search without slopes follows it (polytope.h)
 *
 * A sound summit costs about one evaluation for each coordinate, and is left exactly as it is. */
#ifndef TACIT_FIT_INSPECT_H
#define TACIT_FIT_INSPECT_H

#include "runtime/fit/method.h"
#include "runtime/fit/survey.h"

/* It may spend `free_evaluations` on a problem, and a share of what the search has. `state` is the method's.
 */
Method *inspection_create(Context *context, const Target *target, long state, double free_evaluations);
/* A whole survey of problem 0 at a point, which the inspection has usually left. It is NULL if it would cost
 * too much beside a search that has `spent` so many evaluations. */
const Survey *inspection_survey(const Method *method, const double *point, long spent);
const Target *inspection_target(const Method *method);

#endif
