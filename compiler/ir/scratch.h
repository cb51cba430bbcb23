/* Work that is repeated without end, and would grow a graph each time. */
#ifndef TACIT_IR_SCRATCH_H
#define TACIT_IR_SCRATCH_H

#include "compiler/ir/ir.h"

/* Runs `body`, and then frees every node, array and program that it made in the graph. It must keep no
 * pointer to them. */
void graph_scratch(Graph *graph, void (*body)(void *), void *argument);

#endif
