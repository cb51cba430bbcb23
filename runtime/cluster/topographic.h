/* Placing the rows of a table on a line or a plane, so that each column is a smooth function of the place: a
 * generative topographic mapping (Bishop, Svensén and Williams, 1998), with the functions integrated out.
 *
 * A row's posterior is over a whole grid, so it can leap where a gradient would have to walk, and a step is a
 * few small matrix products, so many starts are cheap. */
#ifndef TACIT_CLUSTER_TOPOGRAPHIC_H
#define TACIT_CLUSTER_TOPOGRAPHIC_H

#include "runtime/support/context.h"

#include <stdint.h>

enum { TOPOGRAPHIC_MOST_DIMENSIONS = 2 };

/* A cell's log likelihood is pull * f - weight * f^2 / 2, where f is its column's function at its place. */
typedef struct {
    long rows, columns, dimensions;
    double *weight, *pull; /* [rows, columns]; they are overwritten */
    double *places;        /* [rows, dimensions], about standard normal */
} Topography;

double square_distance(const double *a, const double *b, long dimensions);
/* The operations that one start takes. */
double topographic_cost(long rows, long columns, long dimensions);
/* Searches from the places and from other starts, up to `starts` in all. Returns what the places that it
 * leaves seem to gain, or 0 if they are not worth a fit. */
double topographic_improve(Context *context, Topography *table, long starts, uint64_t seed);

#endif
