/* Numbers that stand for positions: the index of a table, by which its rows are matched with another's, and
 * a factor's indices from 1, as Stan and MATLAB have them. */
#ifndef TACIT_IO_NUMBERING_H
#define TACIT_IO_NUMBERING_H

#include "runtime/io/supply.h"

/* Puts the rows of each table that lies over the dimension in the order of its labels, or of the first table,
 * where the index shows that they differ. The sizes agree already. */
void numbering_align(Context *context, const Dataset *dataset, Supply *supplies, const Dim *dim);

/* If the factors of a dimension index its positions in a format that counts from 1, or as the long form of a
 * sparse matrix beside data without labels, the label of each position, used or not; else NULL. `size` is
 * SIZE_UNKNOWN, unless the dimension is settled, and is set. */
const char **numbering_labels(Context *context, const Dataset *dataset, const Supply *supplies,
                              const Dim *dim, long *size);

#endif
