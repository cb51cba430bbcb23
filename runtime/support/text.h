/* A string that grows. Zero-initialise it. */
#ifndef TACIT_SUPPORT_TEXT_H
#define TACIT_SUPPORT_TEXT_H

#include "runtime/support/context.h"

typedef LIST(char) Text;

void text_append(Context *context, Text *text, const char *format, ...) PRINTF_LIKE(3, 4);
const char *text_string(const Text *text);

#endif
