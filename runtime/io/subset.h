/* A bound dataset, cut into one part for each label of a column. */
#ifndef TACIT_IO_SUBSET_H
#define TACIT_IO_SUBSET_H

#include "runtime/io/dataset.h"

typedef LIST(long) Positions;

/* Declares a factor over `rows`, whose dimension has the same name, after the model's own data. */
DataVariable *dataset_add_column(Context *context, Dataset *dataset, const char *name, Dim *rows);
/* The rows of each of the column's labels. */
Positions *dataset_rows_by_label(Context *context, const DataVariable *column);
/* Binds a dataset, freshly declared by the same model, as if the files had only those rows. It shares memory
 * with the whole. */
void dataset_subset(Context *context, Dataset *part, const Dataset *whole, const Dim *dim, Positions rows);

#endif
