/* How accurate the evidence of groups.h is at a point, and a cheap stand-in for it nearby.
 *
 * The ladder is gone up until two rungs agree. The higher is the top, and gives the value. A low rung stands
 * in for it once a plane has been added that corrects its value and slopes, so that rung need only be right
 * in its curvature. */
#ifndef TACIT_PLAN_GROUPS_LADDER_H
#define TACIT_PLAN_GROUPS_LADDER_H

#include "compiler/plan/groups/integral.h"

/* What goes with a point, as the state of a run. */
typedef struct {
    double rung, top;
    double value, error; /* the error is that between the top and the rung below it */
    double closeness;    /* as in integral.h */
    double offset;       /* of the plane */
    double numbers[];    /* the plane's slopes, and then the placements */
} Standing;

typedef struct {
    const Groups *groups;
    Integral *integral;
    long size, count, numbers; /* coordinates, groups, and numbers in their placements */
    double tolerance;          /* in nats */
    double *trial;             /* the placements of the last evaluation */
    double *gradient, *scanned;
    double *evidence; /* of each group, at each rung and then in a scan */
} Ladder;

Ladder ladder_create(Plan *plan, Integral *integral);
/* On the lowest rung, with no plane. */
void ladder_begin(const Ladder *ladder, Standing *standing);
/* The stand-in's value and gradient. */
double ladder_evaluate(const Ladder *ladder, const Standing *standing, const double *point, double *gradient);
/* What an evaluation on a rung costs, in those on the lowest. */
long ladder_cost(const Ladder *ladder, double rung);
/* Makes the last evaluation's placements the standing's. */
void ladder_keep(const Ladder *ladder, Standing *standing);
/* Finds the top, the value, the rung and its plane. Unless this is the `first` time, the standing's value is
 * what the last plane foresaw, and its rung is left if that is not borne out. False if some rung has no
 * value. */
bool ladder_correct(const Ladder *ladder, Standing *standing, const double *point, bool first);

#endif
