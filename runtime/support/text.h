/* A string that grows. Zero-initialise it. */
#ifndef TACIT_SUPPORT_TEXT_H
#define TACIT_SUPPORT_TEXT_H

#include "runtime/support/context.h"

typedef LIST(char) Text;

void text_append(Context *context, Text *text, const char *format, ...) PRINTF_LIKE(3, 4);
const char *text_string(const Text *text);
/* Decodes the UTF-8 character at `text`, and returns its length. A byte that starts none is its own code. */
int text_character(const char *text, long *code);

#endif
