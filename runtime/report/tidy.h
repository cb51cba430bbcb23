/* One saved value as a tidy CSV: a row for each position, and a column for each dimension and number. */
#ifndef TACIT_REPORT_TIDY_H
#define TACIT_REPORT_TIDY_H

#include "runtime/fit/result.h"
#include "runtime/support/text.h"

void tidy_write(Context *context, const Value *value, Text *text);

#endif
