/* A fit in words and tables. It reads only the record, so a saved fit reads as it did when it was made. */
#ifndef TACIT_REPORT_SUMMARY_H
#define TACIT_REPORT_SUMMARY_H

#include "runtime/io/fit_record.h"
#include "runtime/support/text.h"

void summary_write(Context *context, const FitRecord *record, Text *text);

/* One line: a title, and then the text in a column of its own. */
void summary_line(Context *context, Text *text, const char *title, const char *format, ...) PRINTF_LIKE(4, 5);
/* The lines for an object's members "dims" and "new_data", and for a score {kind, value, points}. */
void summary_sizes(Context *context, const json_t *object, Text *text);
void summary_new_data(Context *context, const json_t *object, Text *text);
void summary_score(Context *context, const char *title, const json_t *score, Text *text);

#endif
