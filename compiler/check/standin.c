/* What stands in a missing cell: the mean of its channel's fitted cells, made to suit the type. Terms never
 * read it, but an encoder does. A channel runs along the longest axis that one value does not span. */
#include "compiler/check/checker.h"
#include "runtime/ranks/pages.h"

#include <math.h>

static long fitted_extent(const Dim *dim) { return dim->first_new ? dim->first_new : dim->size; }

/* The array as outer x rows x inner cells. */
typedef struct {
    long outer, rows, inner, fitted;
} Channels;

static Channels channels_of(const DataVariable *variable) {
    int along = -1;
    for (int i = 0; i < variable->rank - support_rank(variable->support); i++)
        if (along < 0 || fitted_extent(variable->dims[i]) > fitted_extent(variable->dims[along]))
            along = i;
    Channels channels = {1, 1, 1, along < 0 ? 1 : fitted_extent(variable->dims[along])};
    for (int i = 0; i < variable->rank; i++)
        *(i < along    ? &channels.outer
          : i == along ? &channels.rows
                       : &channels.inner) *= variable->values.shape[i];
    return channels;
}

static double suited(const DataVariable *variable, double mean) {
    Support support = variable->support;
    if (support == SUPPORT_POSITION)
        return 0;
    if (isnan(mean))
        return support == SUPPORT_INTERVAL ? (variable->low + variable->high) / 2
                                           : support == SUPPORT_POSITIVE;
    return support == SUPPORT_COUNT || support == SUPPORT_BINARY ? round(mean) : mean;
}

const double *stand_in_values(Context *context, const DataVariable *variable) {
    const double *cells = variable->values.data, *seen = variable->withheld ? variable->withheld : cells;
    Channels all = channels_of(variable);
    long count = all.outer * all.inner;
    double *means = NEW(context, double, count), *counts = NEW(context, double, count);
    for (long o = 0; o < all.outer; o++)
        for (long row = 0; row < all.fitted; row++)
            for (long i = 0, at = (o * all.rows + row) * all.inner; i < all.inner; i++) {
                bool present = !isnan(seen[at + i]);
                means[o * all.inner + i] += present ? seen[at + i] : 0;
                counts[o * all.inner + i] += present;
            }
    /* A channel with no cell takes from the others the same part of a value. */
    long parts = 1;
    for (int i = variable->rank - support_rank(variable->support); i < variable->rank; i++)
        parts *= variable->values.shape[i];
    double *sums = NEW(context, double, parts), *totals = NEW(context, double, parts);
    for (long c = 0; c < count; c++) {
        sums[c % parts] += means[c];
        totals[c % parts] += counts[c];
    }
    for (long c = 0; c < count; c++)
        means[c] =
            suited(variable, counts[c] > 0 ? means[c] / counts[c] : sums[c % parts] / totals[c % parts]);
    double *filled = pages_on_disk(context, array_size(&variable->values), sizeof *filled);
    for (long o = 0; o < all.outer; o++)
        for (long row = 0; row < all.rows; row++)
            for (long i = 0, at = (o * all.rows + row) * all.inner; i < all.inner; i++)
                filled[at + i] = isnan(cells[at + i]) ? means[o * all.inner + i] : cells[at + i];
    context_release(context, means);
    context_release(context, counts);
    return filled;
}
