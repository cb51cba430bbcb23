/* Values over a long dimension, computed a stretch at a time, so that a net's layers are never held whole. */
#ifndef TACIT_PLAN_STREAM_H
#define TACIT_PLAN_STREAM_H

#include "compiler/check/model.h"

/* Replaces the heavy parts of each node, which is data, by arrays. Reductions over sampled axes are left,
 * with their operands' parts replaced. `single` allows float32. */
void stream_nodes(Graph *graph, const Dim *dim, bool single, int count, Node **nodes);

#endif
