/* k-means from several starts, of which the poor ones are dropped on samples of the points. */
#ifndef TACIT_CLUSTER_KMEANS_H
#define TACIT_CLUSTER_KMEANS_H

#include "runtime/cluster/lloyd.h"
#include "runtime/fit/control.h"

typedef struct {
    Lloyd best;      /* its labels are the nearest centres */
    History history; /* the trace is of minus the inertia */
} Clustering;

/* `given` is NULL, or the centres [clusters, features] of the first start, which is then the only one unless
 * more are asked for. Starts that the control asks for all run on every point. Ranks that are in step
 * share out the starts, unless the points are split. */
Clustering kmeans(Context *context, const Points *points, int clusters, const double *given,
                  const Control *control);

/* How many points are enough to tell good starts from poor ones. */
long kmeans_sample_size(int clusters);
/* k-means++ and a few steps. Start 0 is the best of several. Release it with `lloyd_release`. */
Lloyd kmeans_rough(Context *context, const Points *points, int clusters, uint64_t seed, int start);

#endif
