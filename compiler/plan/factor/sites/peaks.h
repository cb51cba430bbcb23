/* The peaks of the scales' density in one problem, at fixed params.
 *
 * Each gets nodes of its own. They integrate the density times that peak's share of it, and as the shares are
 * smooth and sum to 1 everywhere, the total is right whether or not the peaks overlap. */
#ifndef TACIT_PLAN_SITES_PEAKS_H
#define TACIT_PLAN_SITES_PEAKS_H

#include "compiler/plan/factor/sites/sites.h"

enum { MOST_PEAKS = 24 };

/* The scales' density, and room to evaluate it. */
typedef struct {
    Plan *plan;
    Bound *bound;
    long problem, count;
    const long *at; /* the scales' places in a point */
    double *gradient;
    GridNode scratch;
} Density;

Density density_create(Plan *plan, Bound *bound, long problem);

/* A place among the scales, and rows that are each about one standard deviation long there. */
typedef struct {
    double centre[MOST_SCALES], axes[MOST_SCALES * MOST_SCALES], log_volume;
} Frame;

typedef struct {
    GridNode node;
    Frame frame; /* its rows are orthogonal */
} Peak;

typedef struct {
    Peak *items; /* with room for MOST_PEAKS */
    long count;
} Peaks;

/* The node at `steps` along a frame's rows. It has the params of `near`, whose sites are its start. */
GridNode density_at(const Density *density, const Frame *frame, const double *steps, GridNode near);
/* Climbs from other starts than `first` until `patience` in a row find nothing new. The highest comes first.
 */
Peaks peaks_find(const Density *density, GridNode first, int patience, Peak *room);
/* The log of one peak's share of the density at a point. */
double peaks_log_share(const Density *density, Peaks peaks, long which, const double *point);

#endif
