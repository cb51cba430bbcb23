/* Variables as a tidy CSV: a row for each position, with its labels. */
#ifndef TACIT_REPORT_TIDY_H
#define TACIT_REPORT_TIDY_H

#include "runtime/io/result.h"
#include "runtime/support/text.h"

/* Whether each of the value's axes is one of those of `rows`. */
bool tidy_has_column(const Value *rows, const Value *value);
/* A row for each cell of `rows`, and columns for the values that have them. NaN is written as NA. */
void tidy_write(Context *context, const Value *rows, const Value *values, long count, Text *text);

#endif
