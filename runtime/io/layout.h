/* Text for a terminal: aligned columns, and users' words made harmless. */
#ifndef TACIT_IO_LAYOUT_H
#define TACIT_IO_LAYOUT_H

#include "runtime/io/dataset.h"
#include "runtime/support/text.h"

/* `text` with control characters written as \u001b, which is valid inside a JSON string too. With
 * `keep_lines`, newlines and tabs stay. The result may be `text` itself. */
const char *layout_printable(Context *context, const char *text, bool keep_lines);
/* `text` as the content of an element or attribute, in HTML or XML. */
const char *layout_markup(Context *context, const char *text);

/* A position's label, or its number. `dim` may be NULL. */
const char *layout_label(Context *context, const Dim *dim, long position);
/* "1 start", "2 starts". */
const char *layout_count(Context *context, long count, const char *noun);

/* A table, filled row by row. Give it a context and an alignment, and zero the rest. */
typedef struct {
    Context *context;
    const char *alignment; /* 'l' or 'r' for each column */
    LIST(const char *) cells;
} Columns;

void columns_add(Columns *columns, const char *format, ...) PRINTF_LIKE(2, 3);
/* A NULL text makes an empty cell. */
void columns_add_text(Columns *columns, const char *text);
/* Appends the table after an empty line, under headings that `|` separates, leaving out columns that are
 * empty. A table without rows appends nothing. */
void columns_write(const Columns *columns, const char *headings, Text *text);

#endif
