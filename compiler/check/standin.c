/* What stands in a missing cell: the mean of its channel's fitted cells, made to suit the type. Terms never
 * read it, but an encoder does. A channel runs along the longest axis that one value does not span. A vector
 * that rises, as times do, is interpolated instead, so that its differences stay positive. */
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
        return support == SUPPORT_INTERVAL ? dataset_inside(variable, 0.5) : support == SUPPORT_POSITIVE;
    return support == SUPPORT_COUNT || support == SUPPORT_BINARY ? round(mean) : mean;
}

/* Returns false unless the vector's fitted cells rise. Beyond their ends it goes on at their mean slope. */
static bool interpolate(const double *seen, const double *cells, Channels all, double *filled) {
    long first = -1, last = -1;
    for (long i = 0; i < all.fitted; i++) {
        if (isnan(seen[i]))
            continue;
        if (last >= 0 && seen[i] < seen[last])
            return false;
        first = first < 0 ? i : first;
        last = i;
    }
    if (last < 0 || seen[last] == seen[first])
        return false;
    for (long i = 0, before = first, after = first; i < all.rows; i++) {
        while (after < last && (after <= i || isnan(seen[after])))
            after++;
        before = i <= last && !isnan(seen[i]) ? i : before;
        bool inside = i > first && i < last;
        long from = inside ? before : first, to = inside ? after : last;
        double slope = (seen[to] - seen[from]) / (double)(to - from);
        filled[i] = isnan(cells[i]) ? seen[from] + slope * (double)(i - from) : cells[i];
    }
    return true;
}

const double *stand_in_values(Context *context, const DataVariable *variable) {
    const double *cells = variable->values.data, *seen = variable->withheld ? variable->withheld : cells;
    Channels all = channels_of(variable);
    double *filled = pages_on_disk(context, array_size(&variable->values), sizeof *filled);
    if (variable->rank == 1 && (variable->support == SUPPORT_REAL || variable->support == SUPPORT_POSITIVE) &&
        interpolate(seen, cells, all, filled) && (variable->support == SUPPORT_REAL || filled[0] > 0))
        return filled;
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
    for (long o = 0; o < all.outer; o++)
        for (long row = 0; row < all.rows; row++)
            for (long i = 0, at = (o * all.rows + row) * all.inner; i < all.inner; i++)
                filled[at + i] = isnan(cells[at + i]) ? means[o * all.inner + i] : cells[at + i];
    context_release(context, means);
    context_release(context, counts);
    return filled;
}
