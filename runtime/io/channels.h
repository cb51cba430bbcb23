/* Columns of a table that say nothing new: one that never varies, and one that repeats another. */
#ifndef TACIT_IO_CHANNELS_H
#define TACIT_IO_CHANNELS_H

#include "runtime/io/dataset.h"

/* Warns of them by name. The channels of a matrix lie along `axis`; missing cells do not count as variation.
 */
void channels_warn(Context *context, const DataVariable *matrix, int axis);
/* The same in long form, where a factor over the same rows says which channel each belongs to. */
void channels_warn_long(Context *context, const DataVariable *column, const DataVariable *factor);

#endif
