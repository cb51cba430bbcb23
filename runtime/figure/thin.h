/* Thinning a line so that it looks the same: each stretch keeps its highest and lowest spot, and those of its
 * band. */
#ifndef TACIT_FIGURE_THIN_H
#define TACIT_FIGURE_THIN_H

#include "runtime/figure/chart.h"

enum { LINE_EXTREMES = 2, BAND_EXTREMES = 4 };

/* How far a spot reaches: up, down, and then the same for its band. */
static inline double spot_reach(const Spot *spot, int extreme) {
    double band = extreme % 2 ? spot->below : spot->above;
    return (extreme % 2 ? -spot->y : spot->y) + (extreme < LINE_EXTREMES ? 0 : band);
}

/* Thins the spots from `first` on, which are in order of x, in stretches of that many. The first spot of the
 * line stays, and with `ends` so does the last. */
void spots_thin(Spots *spots, long first, long stretch, bool ends);

#endif
