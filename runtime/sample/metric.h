/* The linear map under which a posterior looks most like a standard normal:
 *
 *     x = centre + scale * (I + U (stretch - 1) U') y,   for orthonormal U of low rank.
 *
 * It is estimated from gradients as well as draws, by least Fisher divergence,
 * which makes the covariance the geometric mean of the draws' and of the inverse of the
 * gradients'. For a normal that is exact from any few points, whether or not the chains have converged. */
#ifndef TACIT_SAMPLE_METRIC_H
#define TACIT_SAMPLE_METRIC_H

#include "runtime/support/context.h"

enum { METRIC_LANES = 8 };

typedef struct {
    long size, rank, most_rank;
    double *centre, *scale;
    double *directions; /* [rank, size] */
    double *stretch;
} Metric;

/* The identity. */
Metric metric_create(Context *context, long size, long most_rank);
/* From points and their gradients, each [count, size], which it overwrites. */
void metric_estimate(Context *context, Metric *metric, long count, double *drawn, double *slopes);

/* These work in place on [size, lanes], where `lanes` is 1 or METRIC_LANES. */
void metric_to_point(const Metric *metric, int lanes, double *position);
void metric_to_position(const Metric *metric, int lanes, double *point);
void metric_to_position_gradient(const Metric *metric, int lanes, double *gradient);
void metric_to_point_gradient(const Metric *metric, int lanes, double *gradient);

#endif
