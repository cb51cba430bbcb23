#include "runtime/io/layout.h"

#include <string.h>

/* The bytes of the control character at the start of `text`, or 0. U+0080 to U+009F take two. */
static int control_length(const unsigned char *text, bool keep_lines) {
    if (text[0] < ' ')
        return !(keep_lines && (text[0] == '\n' || text[0] == '\t'));
    if (text[0] == 0xc2 && text[1] >= 0x80 && text[1] < 0xa0)
        return 2;
    return text[0] == 0x7f;
}

/* Skips whole blocks of plain lines, as a table may have hundreds of megabytes. */
static const char *skip_plain_lines(const char *text, const char *end) {
    enum { BLOCK = 256 };
    for (; end - text >= BLOCK; text += BLOCK) {
        unsigned char odd = 0;
#pragma omp simd reduction(| : odd)
        for (int i = 0; i < BLOCK; i++)
            odd |= ((unsigned char)(text[i] - ' ') > '~' - ' ') & (text[i] != '\n');
        if (odd)
            break;
    }
    return text;
}

const char *layout_printable(Context *context, const char *text, bool keep_lines) {
    Text escaped = {0};
    const char *plain = text;
    for (const char *at = keep_lines ? skip_plain_lines(text, text + strlen(text)) : text; *at; at++) {
        int length = control_length((const unsigned char *)at, keep_lines);
        if (length == 0)
            continue;
        text_append(context, &escaped, "%.*s\\u%04x", (int)(at - plain), plain,
                    (unsigned char)at[length - 1]);
        at += length - 1;
        plain = at + 1;
    }
    if (plain == text)
        return text;
    text_append(context, &escaped, "%s", plain);
    return text_string(&escaped);
}

const char *layout_markup(Context *context, const char *text) {
    Text markup = {0};
    for (const char *at = layout_printable(context, text, true); *at;) {
        int plain = (int)strcspn(at, "<>&\"'");
        text_append(context, &markup, "%.*s", plain, at);
        at += plain;
        if (*at)
            text_append(context, &markup, "&#%d;", *at++);
    }
    return text_string(&markup);
}

const char *layout_label(Context *context, const Dim *dim, long position) {
    return dim && dim->labels ? dim->labels[position] : context_format(context, "%ld", position);
}

const char *layout_count(Context *context, long count, const char *noun) {
    return context_format(context, "%ld %s%s", count, noun, count == 1 ? "" : "s");
}

void columns_add_text(Columns *columns, const char *text) {
    PUSH(columns->context, columns->cells, layout_printable(columns->context, text ? text : "", false));
}

void columns_add(Columns *columns, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = context_vformat(columns->context, format, arguments);
    va_end(arguments);
    columns_add_text(columns, text);
}

static int character_count(const char *text) {
    int count = 0;
    for (; *text; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

static void write_row(const Columns *columns, const char *const *cells, const int *widths, Text *text) {
    int owed = 0; /* spaces are written only before a cell, so that no line ends in them */
    for (int i = 0; columns->alignment[i]; i++) {
        if (widths[i] == 0)
            continue;
        int spare = widths[i] - character_count(cells[i]), before = columns->alignment[i] == 'r' ? spare : 0;
        owed += before;
        if (*cells[i]) {
            text_append(columns->context, text, "%*s%s", owed, "", cells[i]);
            owed = 0;
        }
        owed += spare - before + 2;
    }
    text_append(columns->context, text, "\n");
}

void columns_write(const Columns *columns, const char *headings, Text *text) {
    if (columns->cells.count == 0)
        return;
    Context *context = columns->context;
    long count = (long)strlen(columns->alignment);
    int *widths = NEW(context, int, count);
    for (long i = 0; i < columns->cells.count; i++)
        widths[i % count] = MAX(widths[i % count], character_count(columns->cells.items[i]));
    const char **titles = NEW(context, const char *, count);
    char *rest = context_format(context, "%s", headings);
    for (long i = 0; i < count; i++) {
        titles[i] = strsep(&rest, "|");
        widths[i] = widths[i] ? MAX(widths[i], character_count(titles[i])) : 0;
    }
    text_append(context, text, "\n");
    write_row(columns, titles, widths, text);
    for (long i = 0; i < columns->cells.count; i += count)
        write_row(columns, columns->cells.items + i, widths, text);
}
