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

int text_character(const char *text, long *code) {
    const unsigned char *bytes = (const unsigned char *)text;
    int wanted = 1 + (bytes[0] >= 0xC0) + (bytes[0] >= 0xE0) + (bytes[0] >= 0xF0), length = 1;
    for (*code = bytes[0] & 0x7F >> wanted; length < wanted && (bytes[length] & 0xC0) == 0x80; length++)
        *code = *code << 6 | (bytes[length] & 0x3F);
    if (wanted > 1 && length == wanted)
        return length;
    *code = bytes[0];
    return 1;
}
