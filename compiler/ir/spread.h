/* Arrays that are spread over ranks. Each rank has filled in its own share of a plate
 * (runtime/ranks/plate.h), and has never touched the rest, which therefore takes no memory.
 *
 * They arise only in `evaluate_hoist` and `evaluate_spread`, and only split workspaces read them as they are.
 * Whatever else reads an array's values makes it whole first, which all the ranks must do together. */
#ifndef TACIT_IR_SPREAD_H
#define TACIT_IR_SPREAD_H

#include "compiler/ir/ir.h"
#include "runtime/ranks/plate.h"

/* Records that an array, row-major over `layout`, is spread along one of those axes. */
void spread_record(Graph *graph, double *values, Axes layout, const Axis *along);
/* The extent of the plate that an array is spread along; 0 if it is whole. */
long spread_extent(const Graph *graph, const void *values);
/* Whether the cells that this rank has filled in are finite; for an array that is whole, all `size` of them.
 */
bool spread_is_finite(const Graph *graph, const double *values, long size);
/* Makes it whole on EVERY_RANK, or on the rank `to` if the others will never read it again. */
void spread_gather(Graph *graph, const void *values, int to);
static inline void spread_make_whole(Graph *graph, const void *values) {
    spread_gather(graph, values, EVERY_RANK);
}
void spread_make_all_whole(Graph *graph);
/* As `ir_array_canonical`, but a copy along a plate is spread, and so may the array be. */
Node *spread_canonical(Graph *graph, Node *array);

#endif
