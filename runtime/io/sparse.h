/* Sparse matrices, from whatever format, as one list of entries. A matrix stays so through slices and takes,
 * and `sparse_table` alone fills in its zeros. Its long form never does. */
#ifndef TACIT_IO_SPARSE_H
#define TACIT_IO_SPARSE_H

#include "runtime/io/view.h"

/* In a store they are sorted by row and then by column, and no cell has two. */
typedef struct Sparse {
    long count;
    int32_t *places[2]; /* the row and the column of each, from 0 */
    double *values;
} Sparse;

typedef enum { SPARSE_ROW, SPARSE_COLUMN, SPARSE_VALUE, SPARSE_PARTS } SparsePart;

/* A matrix of that shape, with room for `count` entries, to be added and then finished. */
Store *sparse_create(Context *context, const char *name, const double *shape, long count);
void sparse_add(Context *context, const Store *store, double row, double column, double value);
/* Entries of the same cell add up. */
void sparse_finish(Context *context, const Store *store);

/* From three vectors with a cell for each entry. */
Store *sparse_of_coordinates(Context *context, const char *name, const double *shape, const Store *rows,
                             const Store *columns, const Store *values);
/* From compressed rows, if `axis` is 0, or columns. `starts` has the first entry of each, then their count.
 */
Store *sparse_of_compressed(Context *context, const char *name, const double *shape, int axis,
                            const Store *starts, const Store *places, const Store *values);

double sparse_cell(const Store *store, long cell);
/* Every cell of a view, row-major. Fails at once if they do not fit in memory. */
double *sparse_table(Context *context, const View *view);
/* A vector of the long form. Rows and columns are labels where the matrix has distinct ones. */
const Store *sparse_part(Context *context, const char *name, const Store *store, SparsePart part);

#endif
