/* The cells of a text file, and the finding of the table among them. */
#ifndef TACIT_IO_SHEET_H
#define TACIT_IO_SHEET_H

#include "runtime/io/view.h"

/* Empty rows are left out, so they show as gaps in the rows' numbers. */
typedef struct {
    const char *path;
    const char *text; /* every cell, each ending in a zero, and after a quotation mark if it had them */
    uint32_t *cells;  /* offsets into the text */
    uint32_t *starts; /* each row's first cell, and then the number of cells */
    uint32_t *numbers;
    long rows;
    char delimiter, decimal_mark;
} Sheet;

enum { SAMPLE_ROWS = 200 }; /* from which a table's form is judged */

typedef enum { KIND_MISSING, KIND_NUMBER, KIND_TEXT, KIND_COUNT } Kind;

Kind sheet_kind_of(const char *text);
long sheet_length(const Sheet *sheet, long row);
/* Empty, outside the sheet. */
const char *sheet_cell(const Sheet *sheet, long row, long column);
bool sheet_is_quoted(const Sheet *sheet, long row, long column);
bool sheet_has_number(const Sheet *sheet, long row);
/* How many cells of the row are not missing. */
long sheet_filled(const Sheet *sheet, long row);
Kind sheet_column_kind(const Sheet *sheet, long first_row, long column);

/* Skips any title, and decides whether there is a header and a column of labels. The sheet is used up. */
Store *sheet_table(Context *context, Sheet *sheet);

#endif
