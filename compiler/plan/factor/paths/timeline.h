/* The inputs of a function of one number, placed on a lattice, where a stationary kernel is a convolution.
 *
 * Inputs on a regular grid fall on its cells. Others are interpolated between the cells of a finer one. */
#ifndef TACIT_PLAN_PATHS_TIMELINE_H
#define TACIT_PLAN_PATHS_TIMELINE_H

#include "compiler/plan/analysis/classes.h"

/* The points are the likelihood's columns, and then any other inputs that outputs ask for. */
typedef struct {
    long columns;
    const double *observed; /* 0 for a column whose cells are all left out */
    LIST(int) copy;         /* which independent draw of the function, such as a trial */
    LIST(double) time;
    Numbering distinct;
    LIST(long) first_point; /* of each distinct copy and time */
    /* Set by `timeline_measure`. */
    bool regular;
    double gap, step; /* between neighbouring columns as a rule, and between cells */
    double *position; /* in steps, from the first of its copy */
    long *order;      /* by copy, then time */
    long span;        /* the cells of the longest copy */
} Timeline;

static inline bool timeline_is_observed(const Timeline *timeline, long point) {
    return point < timeline->columns && timeline->observed[point] != 0;
}

void timeline_add(Context *context, Timeline *timeline, int copy, double time);
/* A point at that place, or -1. */
long timeline_find(const Timeline *timeline, int copy, double time);
void timeline_measure(Context *context, Timeline *timeline);

/* All copies end to end around one circle, with longer gaps cut down to `pad` cells. */
typedef struct {
    long pad, length;
    long *cell;    /* at or before each point */
    double *share; /* of the next cell in each point's value */
} Layout;

Layout timeline_lay_out(Context *context, const Timeline *timeline, long pad);

#endif
