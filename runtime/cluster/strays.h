/* Finding the rows of a table that lie in the wrong place among the inputs of Gaussian processes.
 *
 * A few rows at the edge bend the functions to themselves wherever they are, so no gradient moves them. Here
 * small groups are taken out, the functions are conditioned on the rest, and the group is put back at the
 * nodes of a grid that best predict it. */
#ifndef TACIT_CLUSTER_STRAYS_H
#define TACIT_CLUSTER_STRAYS_H

#include "runtime/cluster/topographic.h"

/* The points are the grid's nodes, and then the rows' places. */
typedef struct {
    long nodes, anchors;
    double *points; /* [points, dimensions], in the units of the table's places */
    int *anchor;    /* [anchors]: the nodes that serve as inducing points */
    /* The caller fills these in. */
    double least_gain;       /* in nats, that a move must seem to make */
    const double *log_prior; /* [nodes] */
    const double *kernel;    /* [points, anchors] */
    const double *variance;  /* [points] */
} Terrain;

Terrain strays_terrain(Context *context, const Topography *table);
/* The operations that a search takes. */
double strays_cost(const Topography *table, const Terrain *terrain);
/* Returns the places with some rows moved, if those are worth a fit; else NULL. Sets what they seem to gain.
 */
double *strays_move(Context *context, const Topography *table, const Terrain *terrain, double *gain);

#endif
