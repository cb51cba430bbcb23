#include "runtime/support/text.h"

#include <stdio.h>

void text_append(Context *context, Text *text, const char *format, ...) {
    for (;;) {
        va_list arguments;
        va_start(arguments, format);
        long room = text->capacity - text->count;
        long length = vsnprintf(room ? text->items + text->count : NULL, (size_t)room, format, arguments);
        va_end(arguments);
        if (length < room) {
            text->count += length;
            return;
        }
        while (text->capacity <= text->count + length)
            text->items = context_grow(context, text->items, &text->capacity, 1);
    }
}

const char *text_string(const Text *text) { return text->items ? text->items : ""; }
