/* One run of Lloyd's algorithm, a step at a time, and its k-means++ start.
 *
 * Every label is the one that float64 distances give, whatever the threads and the instruction set. Only
 * `lloyd_create` allocates, so separate runs may go on separate threads. If the points are split, all the
 * ranks make each step together, and the run cannot be seeded. */
#ifndef TACIT_CLUSTER_LLOYD_H
#define TACIT_CLUSTER_LLOYD_H

#include "runtime/cluster/distance.h"

typedef struct {
    const Points *points;
    int clusters;
    double *centres; /* [clusters, features] */
    int *labels;     /* of this rank's own points */
    long *sizes;
    double inertia; /* of these centres and labels */
    struct Ledger *ledger;
} Lloyd;

/* A run that is `seeded` has the memory for `lloyd_seed`. */
Lloyd lloyd_create(Context *context, const Points *points, int clusters, bool seeded);
void lloyd_release(Context *context, const Lloyd *lloyd);

/* Each of these begins the run afresh. */
void lloyd_start(Lloyd *lloyd, const double *centres);
/* Greedy k-means++: each centre is the best of a few points, drawn by squared distance from the earlier ones.
 */
void lloyd_seed(Lloyd *lloyd, Random *random);

/* Gives each point its nearest centre, and returns how many changed. */
long lloyd_assign(Lloyd *lloyd, int threads);
/* Moves each centre to the mean of its points, or if it has none, to the point that is worst served. */
void lloyd_update(Lloyd *lloyd);

#endif
