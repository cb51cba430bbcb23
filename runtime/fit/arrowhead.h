/* The Hessian of many groups of coordinates that meet only through a few shared ones.
 *
 * One difference of the gradient moves a coordinate of every group, so the whole takes as many as a group and
 * the shared coordinates have together. The inverse is that of each group's block, plus that of the shared
 * ones with the groups following (profile.h). */
#ifndef TACIT_FIT_ARROWHEAD_H
#define TACIT_FIT_ARROWHEAD_H

#include "runtime/fit/profile.h"

typedef struct {
    long groups, width;
    const long *at; /* [groups, width] */
} Arrowhead;

/* The profile's own coordinates are the shared ones, and it is centred at `summit`. Writes `width` directions
 * that are determined and then as many that are not, each with a part for every group, to zeroed memory.
 * Returns false if groups meet each other, or the objective has no value nearby. */
bool arrowhead_survey(Context *context, Arrowhead arrowhead, Profile *profile, const double *summit,
                      double *directions);

#endif
