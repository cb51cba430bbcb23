/* A variable's values: from the cells of a view, and checked against the declared type. */
#ifndef TACIT_IO_VALUES_H
#define TACIT_IO_VALUES_H

#include "runtime/io/dataset.h"
#include "runtime/io/view.h"

/* A factor's cells as numbers into its distinct labels, which are in order of first appearance. */
typedef struct {
    double *codes;
    LIST(const char *) labels;
    LIST(long) first_cells;
} Coding;

/* A missing label is NaN in an observed factor that has others, and else a failure. */
Coding values_code(Context *context, const DataVariable *factor, const View *view);
/* Reports the first value that the type does not allow, and returns whether there was none. */
bool values_check(Context *context, const DataVariable *variable);

#endif
