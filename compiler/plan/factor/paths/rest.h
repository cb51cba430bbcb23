/* The part of the bound that is neither a panel's nor a path's: the weights' expected log priors, and every
 * term that reads no path. It is generated from the model's own densities, so a prior may be of any kind. */
#ifndef TACIT_PLAN_PATHS_REST_H
#define TACIT_PLAN_PATHS_REST_H

#include "compiler/plan/factor/paths/state.h"

typedef struct Rest Rest;

/* A prior as a Gaussian site on one weight. */
typedef struct {
    double slope, precision; /* the slope in the weight's mean, and -2 times that in its variance */
    double departure;        /* of the mean from the prior's centre */
    double stiffness;        /* a curvature under which no step of the mean leaps across that centre */
} PriorSite;

typedef struct {
    double total, *row; /* the second is the part that is each row's */
    double *gradient;   /* like the point */
    PriorSite *sites;   /* [rows, room] */
} RestValues;

Rest *rest_create(const Form *form);
RestValues rest_values(const Form *form);
/* The weights of a dead path are at their prior, and cost nothing. */
void rest_evaluate(Rest *rest, const State *state, RestValues *values);

#endif
