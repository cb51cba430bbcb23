/* Variables made from others for drawing: NAME.sd, .prob, .log, .rms and .cov, and principal components. */
#ifndef TACIT_FIGURE_DERIVE_H
#define TACIT_FIGURE_DERIVE_H

#include "runtime/figure/catalog.h"

/* A variable of the catalog, with any suffixes applied from left to right. */
const Plottable *derive_named(const Catalog *catalog, const char *name);
/* Scores on the leading components: samples, which lie along the longest axis, by components. */
const Plottable *derive_components(const Plottable *item, long count);

/* A series with its own `times`, at the times along the longest axis of `onto`: its nearest sample, or NaN
 * outside its span. */
const Plottable *derive_resampled(const Plottable *series, const Plottable *times, const Plottable *onto);

#endif
