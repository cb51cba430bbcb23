/* The cells of a text file, and the finding of the table among them. */
#ifndef TACIT_IO_SHEET_H
#define TACIT_IO_SHEET_H

#include "runtime/io/view.h"

/* Empty rows are left out, so they show as gaps in the rows' numbers. */
typedef struct {
    const char *path;
    const char *text; /* every cell, each ending in a zero */
    uint32_t *cells;  /* offsets into the text */
    uint32_t *starts; /* each row's first cell, and then the number of cells */
    uint32_t *numbers;
    long rows;
    char decimal_mark;
} Sheet;

/* Skips any title, and decides whether there is a header and a column of labels. The sheet is used up. */
Store *sheet_table(Context *context, Sheet *sheet);

#endif
