/* Ridge regression, cross-validated over contiguous folds, with each fold's penalty chosen from the others.
 *
 * The samples are read once, into each fold's Gram matrices; every fit and every error comes from those. */
#ifndef TACIT_REPORT_RIDGE_H
#define TACIT_REPORT_RIDGE_H

#include "runtime/support/context.h"

enum { RIDGE_FEWEST_FOLDS = 3, RIDGE_MOST_FOLDS = 20, RIDGE_MOST_FEATURES = 2048 };

/* Predicts targets[t + lag] from features[t], at each of several consecutive lags. */
typedef struct {
    long samples, feature_count, target_count;
    const double *features; /* samples x feature_count; finite */
    const double *targets;  /* samples x target_count; a row with a NaN is skipped */
    const long *trials;     /* rises at each sample that begins a trial */
    long first_lag, lag_count;
    int folds;
} Ridge;

typedef struct {
    long points;
    double r2;       /* one less the held-out squared error over the variance, both summed over targets */
    double *r2_each; /* for each target; 0 for one that is constant */
    double penalty;  /* the folds' geometric mean, as a multiple of a feature's mean sum of squares */
} RidgeScore;

/* One for each lag. All use the same span of features: that in which no lag runs off the targets, or out of a
 * trial. */
RidgeScore *ridge_scores(Context *context, const Ridge *ridge);

#endif
