/* A score row by row, from which the difference of two gets its standard error. */
#ifndef TACIT_API_POINTWISE_H
#define TACIT_API_POINTWISE_H

#include "compiler/api/study.h"

/* The score of the tested rows up to each one. It is NaN inside a block of rows that was scored as one. */
typedef LIST(double) RunningScore;

/* How the importance weights of leave-one-out did. */
typedef struct {
    double worst; /* Pareto k */
    long unreliable;
} Reliability;

/* Of the held-out or new rows, whose score is known. Where they are not independent given the params, they
 * are cut into blocks, each scored given those before it. The study is one of `folds`, which share out the
 * blocks. */
RunningScore pointwise_held_out(Study *study, const Result *fit, Score score, long folds);
/* Fails unless the model has no params to fit, as those would have seen the row that is left out. */
void pointwise_require_no_params(const Model *model);
/* Each row given all the others, by Pareto-smoothed importance sampling. Warns of rows that this cannot do.
 */
RunningScore pointwise_leave_one_out(Study *study, const Result *fit, const Control *control,
                                     Reliability *reliability);

void running_append(Context *context, RunningScore *running, RunningScore more);
/* The standard error of the difference of the totals; NaN unless the two share two blocks or more. */
double running_difference_error(RunningScore one, RunningScore other);

#endif
