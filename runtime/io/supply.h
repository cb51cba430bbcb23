/* Data arguments: which part of which file supplies each variable, and the labels that come with it. */
#ifndef TACIT_IO_SUPPLY_H
#define TACIT_IO_SUPPLY_H

#include "runtime/io/file.h"

typedef struct {
    DataVariable *variable;
    DataFile *file;     /* NULL if nothing supplies the variable */
    const char *source; /* FILE or FILE:KEY, for messages */
    View view;          /* with the variable's rank */
    bool whole_table;   /* no columns were named */
    bool first_is_data; /* the table's first column is text, but does not label its rows */
    bool binned;
} Supply;

/* One for each variable, in order. Unless `optional` is set, every variable must be supplied. */
Supply *supplies_find(Context *context, const Dataset *dataset, const DataRequest *request, bool optional);

/* A column that labels the rows of a whole table is not among its values, even if it holds numbers. */
void supply_drop_key_column(Context *context, const Dataset *dataset, Supply *supply);
/* The labels that an axis has from the array itself, or NULL. */
const Store *supply_own_labels(const Supply *supply, int axis);
/* The labels that the file gives an axis, or NULL. `to_join` says that the axis must have some, so numbers
 * and repeats count too. */
const char **supply_labels(Context *context, const Dataset *dataset, const Supply *supply, int axis,
                           bool to_join);

/* Binds the variables of the dataset, each of which has its supply. */
void supplies_bind(Context *context, Dataset *dataset, Supply *supplies, const DataRequest *request);

#endif
