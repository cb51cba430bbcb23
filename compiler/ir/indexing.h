/* Some axes and an index for each, collected one at a time for a gather or a substitution. */
#ifndef TACIT_IR_INDEXING_H
#define TACIT_IR_INDEXING_H

#include "compiler/ir/ir.h"

typedef struct {
    Axes axes;
    Node *indices[MAX_AXES];
} Indexing;

static inline void indexing_add(Indexing *indexing, Axis *axis, Node *index) {
    indexing->indices[indexing->axes.count] = index;
    indexing->axes.at[indexing->axes.count++] = axis;
}

#endif
