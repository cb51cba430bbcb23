/* The rows of a filter, from tables of what each observation reads.
 *
 * A row of the filter is at one input. A value of a function at any other is read through a proxy: a weight
 * z, with sqrt(V) z for the value. Two more rows, at the value's own input, make that exact. The first has no
 * noise, and says that the two are equal. The second has the variance -V, and takes z's prior away again. V
 * is the function's prior variance, for the sake of rounding alone. */
#ifndef TACIT_PLAN_KALMAN_ROWS_H
#define TACIT_PLAN_KALMAN_ROWS_H

#include "runtime/linalg/filter.h"

/* Arrays over the schedules, a piece's axes and then, for a part, its summed axes. Weights, variances and
 * residuals are places among the filter's values. */
typedef struct {
    const double *live, *copy, *input, *weight; /* `input` is NULL for a weight */
    long width;
    bool known;
} PartTable;

typedef struct {
    const double *live, *variance, *residual;
    long cells, part_count;
    PartTable *parts;
} PieceTable;

typedef struct {
    FilterSource source;
    int cancelling; /* the place of -V */
} Proxy;

typedef struct {
    LIST(PieceTable) pieces;
    long source_count, copy_count;
    const FilterSource *sources;
    const Proxy *proxies;     /* for each source that is a function */
    int zero, one, minus_one; /* the places of these numbers */
} RowTables;

/* False if an input is not finite. */
bool rows_schedule(Context *context, const RowTables *tables, long number, FilterSchedule *schedule);

#endif
