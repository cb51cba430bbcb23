/* A recurrence, as the payload of its call. One step is compiled as a program of its own, over slices of the
 * arrays, with batch cells in the vector lanes. */
#ifndef TACIT_LOWER_SCAN_H
#define TACIT_LOWER_SCAN_H

#include "compiler/ir/routine.h"

typedef struct {
    Node *node; /* a use of the recurrence's own array, indexed along `across` */
    long lag;   /* in steps */
} Recall;

typedef struct {
    Graph *graph;
    Axis *time;
    bool backward; /* it starts at the last time */
    Axes across;   /* the result's other axes that a step mixes; the call makes `time`, then these */
    Axes bound;    /* the call's bound axes, as the body has them */
    Node *body;    /* over `holes` and `recalls`, without the batch axes */
    Nodes holes;   /* an input for each operand */
    LIST(Recall) recalls;
    Table *totals, *programs; /* those made so far, by call */
} Scan;

void *scan_workspace(Context *context, const Node *node, long batch_size);
void scan_run(const Frame *frame);

#endif
