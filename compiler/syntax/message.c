#include "compiler/syntax/message.h"

#include "runtime/support/text.h"

#include <ctype.h>
#include <string.h>

/* The bytes shown on each side of a place in a long line. */
enum { MARGIN = 120 };

static bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

static int count_characters(const char *from, const char *to) {
    int count = 0;
    for (; from < to; from++)
        count += starts_character(*from);
    return count;
}

int location_line(Location location) {
    int line = 1;
    for (int i = 0; i < location.begin; i++)
        line += location.source->text[i] == '\n';
    return line;
}

const char *location_text(Context *context, Location location) {
    char *text = NEW(context, char, location.end - location.begin + 1);
    int length = 0;
    bool in_comment = false, in_string = false;
    for (int i = location.begin; i < location.end; i++) {
        char byte = location.source->text[i];
        in_string ^= byte == '"' && !in_comment;
        in_comment = byte != '\n' && (in_comment || (byte == '#' && !in_string));
        if (!in_comment && !isspace((unsigned char)byte))
            text[length++] = byte;
        else if (length && text[length - 1] != ' ')
            text[length++] = ' ';
    }
    return text;
}

static const char *line_start(Location location) {
    const char *text = location.source->text, *start = text + location.begin;
    while (start > text && start[-1] != '\n')
        start--;
    return start == text && location.begin >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? text + 3 : start;
}

static void append_excerpt(Context *context, Text *text, Location location) {
    const char *begin = location.source->text + location.begin, *start = line_start(location);
    const char *stop = begin + strcspn(begin, "\r\n");
    if (begin - start > MARGIN)
        for (start = begin - MARGIN; start < begin && !starts_character(*start);)
            start++;
    if (stop - begin > MARGIN)
        for (stop = begin + MARGIN; stop > begin && !starts_character(*stop);)
            stop--;
    text_append(context, text, "\n    ");
    for (const char *at = start; at < stop;) {
        long code;
        int length = text_character(at, &code);
        text_append(context, text, "%.*s", length,
                    length > 1           ? at
                    : code > 127         ? "?"
                    : iscntrl((int)code) ? " "
                                         : at);
        at += length;
    }
    text_append(context, text, "\n    %*s^", count_characters(start, begin), "");
    for (int i = count_characters(begin, MIN(stop, location.source->text + location.end)); i > 1; i--)
        text_append(context, text, "~");
}

const char *message_render(Context *context, const Message *message) {
    static const char *const severities[] = {"error", "warning", "note"};
    Location location = message->location;
    Text text = {0};
    if (location.source)
        text_append(context, &text, "%s:%d:%d: ", location.source->path, location_line(location),
                    count_characters(line_start(location), location.source->text + location.begin) + 1);
    text_append(context, &text, "%s: %s", severities[message->severity], message->text);
    if (location.source)
        append_excerpt(context, &text, location);
    if (message->fix)
        text_append(context, &text, "\n  fix: %s", message->fix);
    return text_string(&text);
}
