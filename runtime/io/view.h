/* Arrays as files hold them, and views of them.
 *
 * Slices, transposes, takes and joins only change a view. Cells are converted once, at the end, and each
 * can still be traced to its place in the file. */
#ifndef TACIT_IO_VIEW_H
#define TACIT_IO_VIEW_H

#include "runtime/support/array.h"
#include "runtime/support/context.h"

#include <stdint.h>

typedef enum {
    ELEMENT_TEXT, /* a uint32_t offset into the store's `text` */
    ELEMENT_INT8,
    ELEMENT_INT16,
    ELEMENT_INT32,
    ELEMENT_INT64,
    ELEMENT_UINT8,
    ELEMENT_UINT16,
    ELEMENT_UINT32,
    ELEMENT_UINT64,
    ELEMENT_FLOAT16,
    ELEMENT_FLOAT32,
    ELEMENT_FLOAT64,
    ELEMENT_LONG_DOUBLE,
} Element;

typedef struct Store {
    const char *name; /* FILE or FILE:KEY */
    int rank;
    long shape[MAX_RANK], stride[MAX_RANK];
    Element element;
    const void *cells;     /* in this machine's byte order */
    struct Sparse *sparse; /* in place of the cells; or NULL */
    const char *text;
    bool quoted; /* all the text is, as a format with strings and missing values has it */
    char decimal_mark;
    long range;              /* the numbers are positions from 0, of that many; or 0 */
    bool dates;              /* the numbers are days since 1970 */
    bool stacked;            /* the first axis runs over trials of one shape */
    const struct Runs *runs; /* or NULL */
    /* Vectors that come with the array, or NULL. An index only serves to match rows with another array's. */
    const struct Store *labels[2], *index;
    /* The rest is for tables. */
    const uint32_t *row_numbers; /* as a spreadsheet shows them */
    const char **header;         /* or NULL */
    bool leading_labels;         /* the first column names the rows */
    int leading_index;           /* how many of the first columns only number the rows */
} Store;

typedef struct {
    int axis; /* of the store */
    long size;
    const long *positions; /* NULL for 0, 1, 2... */
} ViewAxis;

typedef struct {
    const Store *store;
    int rank;
    ViewAxis axes[MAX_RANK];
    long fixed[MAX_RANK]; /* the position on each of the store's axes that was dropped */
} View;

/* Where a variable's cells came from. Data that were extended have a view for the new cells only. */
typedef struct Origin {
    View view;
    const double *numbers; /* that the view was converted to, unless it holds labels */
    bool extended;
    const struct Origin *fitted; /* or NULL */
    long fitted_shape[MAX_RANK];
    const long *sources[MAX_RANK]; /* the view's position for each of the variable's, or -1 */
} Origin;

View view_of(const Store *store);
/* Whether its cells, row-major, are the store's first ones in their order. */
bool view_is_whole(const View *view);
long view_size(const View *view);
long view_position(const View *view, int axis, long position);
/* Keeps the given positions of an axis, in the given order. */
void view_pick(Context *context, View *view, int axis, const long *positions, long count);
void view_index(View *view, int axis, long position);
void view_transpose(View *view);
/* Drops axes of size 1, the last first, until `rank` remain. Returns false if that cannot be done. */
bool view_squeeze(View *view, int rank);

/* The cells as float64, which may be the store's own memory. Text that is no number is reported, and
 * `data` is then NULL. Cells that are all dates become days since 1970, with a note. */
Array view_numbers(Context *context, const View *view, Location location);
/* The same, where such text ends the attempt. */
Array view_require_numbers(Context *context, const View *view);
/* Whether the numbers that `view_numbers` gives are dates. */
bool view_holds_dates(const View *view);
/* The place in the store of the cell at a row-major offset. */
long view_cell(const View *view, long offset);
/* Such as "genes.csv, row 14, column 3" or "spikes.npz:counts[2, 7]". */
const char *view_describe_cell(Context *context, const View *view, long offset);
/* Such as "56 x 3". */
const char *view_describe_shape(Context *context, const View *view);

const char *store_text(const Store *store, long cell);
/* Whether the file marks the cell as a string. In a table, a quotation mark comes before its text. */
bool store_is_quoted(const Store *store, long cell);
/* NaN for text that is no number. */
double store_number(const Store *store, long cell);
/* A cell of any type, spelled as `cell_label` does. A NaN is empty. */
const char *store_label(Context *context, const Store *store, long cell);

#endif
