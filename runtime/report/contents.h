/* What a data file holds. */
#ifndef TACIT_REPORT_CONTENTS_H
#define TACIT_REPORT_CONTENTS_H

#include "runtime/io/file.h"
#include "runtime/io/fit_json.h"
#include "runtime/support/text.h"

/* {"arrays": [{"name", "shape", "holds"}, ...]}, with a table's columns as its arrays. */
json_t *contents_list(Context *context, DataFile *file);
void contents_write(Context *context, const json_t *contents, Text *text);

#endif
