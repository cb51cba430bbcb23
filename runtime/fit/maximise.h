/* Maximises many separate smooth problems of one size, each from several starts, by quasi-Newton steps in
 * bounds.
 *
 * Coordinates are scaled so that a change of 1 is a large one. The answer never depends on the threads or
 * on which runs share an evaluation, and more starts never lower it. Ranks that are in step share out the
 * runs, and all get the answer. */
#ifndef TACIT_FIT_MAXIMISE_H
#define TACIT_FIT_MAXIMISE_H

#include "runtime/fit/control.h"

typedef struct {
    long size; /* coordinates in one problem; may be 0 */
    long problems;
    int starts;
    int lanes;                   /* points that one evaluation takes */
    int workers;                 /* evaluations that may run at once */
    const double *lower, *upper; /* for each coordinate; may be infinite */
    void *self;
    /* Writes a start's coordinates. May be called from any thread. */
    void (*start)(void *self, long problem, int start, double *point);
    /* `problem` and `value` are [lanes]; `point` and `gradient` are [size, lanes]. Idle lanes repeat some
     * valid point. A value or gradient that is not finite rejects the point. */
    void (*evaluate)(void *self, int worker, const double *problem, const double *point, double *value,
                     double *gradient);
    bool one_by_one; /* starts run in turn, so that one which is clearly no better can be dropped */
    bool split;      /* every rank takes part in each evaluation, of which there is one at a time */
} Landscape;

typedef struct {
    double *point; /* [problems, size] */
    double *value; /* [problems]; -INFINITY where every start failed, and the point is then the first start */
    History history;
} Summit;

Summit maximise(Context *context, const Landscape *landscape, const Control *control);

#endif
