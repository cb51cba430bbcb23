/* An objective as a function of a few of its coordinates, with the others following at their best.
 *
 * The others' response is measured once, and taken as linear. Along it the objective is as smooth and as
 * cheap as it was, and an error in the response enters its curvature only in the second order. */
#ifndef TACIT_FIT_PROFILE_H
#define TACIT_FIT_PROFILE_H

#include "runtime/fit/target.h"
#include "runtime/fit/walk.h"

typedef enum {
    PROFILE_FOLLOWS,
    PROFILE_LEADS, /* it is one of the profile's own */
    PROFILE_STAYS
} ProfileRole;

typedef struct {
    Target target; /* over the coordinates that lead */
    long *at;      /* where those are among all */
    long spent;    /* evaluations of the whole objective, in measuring responses */

    Probe *probe;
    bool followed;
    Walk *walk;
    Climb *climb;
    const ProfileRole *roles;
    double *lower, *upper, *centre, *point, *gradient;
    double *responses; /* [target.size, all]: what a change of 1 in each does to the whole point */
} Profile;

/* Coordinates follow by the sweeps of `map`, or if that is NULL by quasi-Newton steps. */
Profile *profile_create(Context *context, const Target *whole, const SweepMap *map, const ProfileRole *roles);
/* Measures the responses about a summit, and writes its coordinates that lead to `own`. False if the
 * objective has no value there, or if `spent` has passed `most`. */
bool profile_centre(Profile *profile, long problem, const double *summit, double most, double *own);
/* The change of the whole point that goes with a change of the profile's own. */
void profile_extend(const Profile *profile, const double *own, double *whole);

#endif
