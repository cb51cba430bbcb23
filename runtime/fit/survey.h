/* The shape of an objective about one point: the directions that the data determine, and those they do not.
 *
 * The Hessian comes from differences of the gradient. Its directions are made conjugate, the most curved
 * first, and what is left is then flat or curves upward. Those are measured again, and looked along. With too
 * many coordinates for that, the directions span only a Krylov space, which holds the extremes of curvature.
 */
#ifndef TACIT_FIT_SURVEY_H
#define TACIT_FIT_SURVEY_H

#include "runtime/fit/target.h"

enum { MOST_SURVEYED = 200 }; /* coordinates in a whole survey */

typedef enum {
    DIRECTION_DETERMINED, /* it is one standard error long */
    DIRECTION_LEVEL,      /* the objective stays as it is both ways */
    DIRECTION_OPEN,       /* it falls behind, and never does ahead */
    DIRECTION_CURVED,     /* it is flat here but falls both ways, as along a curved ridge or on a step */
    DIRECTION_WALLED      /* one coordinate, a nudge along which has no finite value */
} DirectionKind;

typedef struct {
    Probe *probe;
    long size, room;
    bool cursory; /* it does not look along directions that are flat, and calls them all curved */
    bool whole;   /* the directions span every coordinate */
    long count;
    double *directions; /* [count, size] */
    DirectionKind *kinds;
    double *centre, *gradient, value;
    double foreseen; /* the gain of a Newton step along the determined directions */

    double *products; /* [count, size]: minus the Hessian times each direction */
    double *bends;    /* of each direction when it was measured */
    double *distances, *values, *spare;
    double coarse; /* the step of its differences, if the gradient has few digits; else 0 */
} Survey;

/* With room for so many directions, which make a whole survey if they are as many as the coordinates. */
Survey *survey_create(Context *context, Probe *probe, long room);
/* Sets the centre, with its value and gradient. */
void survey_centre(Survey *survey, const double *point);
/* Surveys the centre along at most so many directions. Whatever is found higher is left in the probe. */
void survey_take(Survey *survey, long most);
/* Tries the Newton step, and a part of it. */
void survey_step(Survey *survey);

/* Minus the Hessian times each of the rays' directions, [count, size], from the gradients at their ends and
 * at the centre, or with a NULL `gradient` at their mirror images. `values` is -INFINITY where that fails.
 * `spare` is as large as a point. */
void hessian_times(Probe *probe, Rays rays, const double *gradient, double *values, double *products,
                   double *spare);

#endif
