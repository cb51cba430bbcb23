/* The one layout of a model's text. It changes only white space, and keeps the author's line breaks. */
#ifndef TACIT_TOOLS_FORMAT_H
#define TACIT_TOOLS_FORMAT_H

#include "runtime/support/context.h"

/* Abandons with STATUS_INPUT if the text has syntax errors. */
const char *format_source(Context *context, const Source *source);

#endif
