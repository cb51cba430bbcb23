/* Finding positions by label, and the choices that --take and --holdout make. */
#ifndef TACIT_IO_LABELS_H
#define TACIT_IO_LABELS_H

#include "runtime/io/dataset.h"
#include "runtime/support/table.h"

/* Labels match if `cell_label` spells them alike. Zero-initialise it. */
typedef struct {
    Table table;
    LIST(long) firsts; /* the first position of each distinct label */
    long count;        /* of positions */
} LabelIndex;

/* Appends a position, and returns the first one with that label. */
long label_index_add(Context *context, LabelIndex *index, const char *label);
/* The first position with that label, or -1. */
long label_index_find(Context *context, const LabelIndex *index, const char *label);
LabelIndex label_index_of(Context *context, const char *const *labels, long count);
bool labels_are_distinct(Context *context, const char *const *labels, long count);

/* The position in `offered` of each of a dimension's labels; or NULL if the axis is to be taken in the order
 * given, because the labels are the same or have nothing in common. A partial match is a failure. */
long *labels_match(Context *context, const Dim *dim, const char *dim_source, const char *const *offered,
                   long count, const char *source);

typedef struct {
    const char *flag, *text; /* for messages */
    Dim *dim;
    const char *positions;
} Choice;

/* Reads DIM=A:B or DIM=label,label. */
Choice choice_parse(Context *context, const Dataset *dataset, const char *flag, const char *text);
/* Sets the mark to 1 at each chosen position of the dimension, which is bound. */
void choice_mark(Context *context, const Choice *choice, double *marks);

#endif
