#include "runtime/io/sheet.h"

#include "runtime/io/cell.h"

#include <string.h>

enum { SAMPLE_ROWS = 200, LONGEST_TITLE = 50 };

typedef enum { KIND_MISSING, KIND_NUMBER, KIND_TEXT, KIND_COUNT } Kind;

typedef struct {
    Context *context;
    Sheet *sheet;
    long width;
    long top; /* the first row below any title */
} Layout;

static long row_length(const Sheet *sheet, long row) { return sheet->starts[row + 1] - sheet->starts[row]; }

static const char *cell_at(const Sheet *sheet, long row, long column) {
    bool inside = row < sheet->rows && column < row_length(sheet, row);
    return inside ? sheet->text + sheet->cells[sheet->starts[row] + column] : "";
}

static Kind kind_of(const char *text) {
    return cell_is_missing(text) ? KIND_MISSING : cell_looks_numeric(text) ? KIND_NUMBER : KIND_TEXT;
}

static long count_in_row(const Sheet *sheet, long row, Kind kind) {
    long count = 0;
    for (long column = 0; column < row_length(sheet, row); column++)
        count += kind_of(cell_at(sheet, row, column)) == kind;
    return count;
}

static bool has_number(const Sheet *sheet, long row) {
    for (long column = 0; column < row_length(sheet, row); column++)
        if (kind_of(cell_at(sheet, row, column)) == KIND_NUMBER)
            return true;
    return false;
}

static long filled_in_row(const Sheet *sheet, long row) {
    return row_length(sheet, row) - count_in_row(sheet, row, KIND_MISSING);
}

static bool gap_after(const Sheet *sheet, long row) {
    return row + 1 < sheet->rows && sheet->numbers[row + 1] > sheet->numbers[row] + 1;
}

/* By majority, so that one mistyped number does not turn a column into labels. */
static Kind column_kind(const Sheet *sheet, long first_row, long column) {
    long counts[KIND_COUNT] = {0};
    for (long row = first_row; row < MIN(sheet->rows, first_row + SAMPLE_ROWS); row++)
        counts[kind_of(cell_at(sheet, row, column))]++;
    if (counts[KIND_TEXT] > counts[KIND_NUMBER])
        return KIND_TEXT;
    return counts[KIND_NUMBER] ? KIND_NUMBER : KIND_MISSING;
}

/* The commonest length of a row, less any columns on the right that are empty throughout. */
static long find_width(const Sheet *sheet) {
    long sample = MIN(sheet->rows, SAMPLE_ROWS);
    long usual = 0;
    long most_votes = 0;
    for (long row = 0; row < sample; row++) {
        long votes = 0;
        for (long other = 0; other < sample; other++)
            votes += row_length(sheet, other) == row_length(sheet, row);
        if (votes >= most_votes) {
            most_votes = votes;
            usual = row_length(sheet, row);
        }
    }
    long width = 1;
    for (long row = 0; row < sheet->rows && width < usual; row++)
        for (long column = width; column < MIN(usual, row_length(sheet, row)); column++)
            if (*cell_at(sheet, row, column))
                width = column + 1;
    return width;
}

/* Whether the rows above one with no numbers could all be a title: text that fills fewer cells, or is a
 * comment, or is set off by an empty row. */
static bool only_title_above(const Layout *layout, long header) {
    const Sheet *sheet = layout->sheet;
    long filled = filled_in_row(sheet, header);
    bool set_off = false;
    for (long row = header - 1; row >= 0; row--) {
        const char *first = cell_at(sheet, row, 0);
        set_off |= gap_after(sheet, row);
        bool narrow = filled_in_row(sheet, row) < filled && *first;
        bool other_length = row_length(sheet, row) != row_length(sheet, header) && *first;
        if (kind_of(first) == KIND_NUMBER || !(narrow || other_length || set_off || *first == '#'))
            return false;
    }
    return true;
}

static long find_top(const Layout *layout) {
    const Sheet *sheet = layout->sheet;
    for (long row = MIN(sheet->rows - 2, LONGEST_TITLE); row > 0; row--)
        if (!has_number(sheet, row) && has_number(sheet, row + 1) &&
            count_in_row(sheet, row, KIND_TEXT) >= MAX(layout->width - !*cell_at(sheet, row, 0), 1) &&
            only_title_above(layout, row))
            return row;
    long top = 0; /* a title with no header below it, or above a table of text */
    while (top + 1 < sheet->rows && layout->width > 1 && kind_of(cell_at(sheet, top, 0)) == KIND_TEXT &&
           filled_in_row(sheet, top) == 1 &&
           (gap_after(sheet, top) || *cell_at(sheet, top, 0) == '#' ||
            row_length(sheet, top) < layout->width - 1))
        top++;
    return top;
}

/* Whether the first column runs 0, 1, 2... or 1, 2, 3..., as the row names of pandas and R do. */
static bool counts_rows(const Sheet *sheet, long first_row) {
    long first;
    if (!cell_integer(cell_at(sheet, first_row, 0), &first) || (first != 0 && first != 1))
        return false;
    for (long row = first_row, number; row < sheet->rows; row++)
        if (!cell_integer(cell_at(sheet, row, 0), &number) || number != first + row - first_row)
            return false;
    return true;
}

static void warn_of_guess(const Layout *layout, const char *guess, const char *fix) {
    const Sheet *sheet = layout->sheet;
    const char *cells[3];
    long count = MIN(layout->width, COUNT_OF(cells));
    for (long i = 0; i < count; i++)
        cells[i] = cell_at(sheet, layout->top, i);
    context_report(layout->context, SEVERITY_WARNING, NOWHERE, "%s, row %u, which begins %s, is read as %s",
                   sheet->path, sheet->numbers[layout->top], cell_quote_list(layout->context, cells, count),
                   guess)
        ->fix = fix;
}

/* A first row of numbers is a header if it numbers the columns as pandas does, or has an empty corner above
 * the rows' names. */
static bool is_numeric_header(const Layout *layout) {
    const Sheet *sheet = layout->sheet;
    long top = layout->top;
    bool corner = !*cell_at(sheet, top, 0);
    bool labelled = column_kind(sheet, top + 1, 0) == KIND_TEXT;
    if (corner && (labelled || (sheet->rows > top + 2 && counts_rows(sheet, top + 1))))
        return true;
    long first = corner || labelled;
    long count = layout->width - first;
    bool from_zero = true;
    bool fractions_below = true;
    for (long i = 0, previous = -1, number; i < count; i++) {
        if (!cell_integer(cell_at(sheet, top, first + i), &number) || number <= previous)
            return false;
        from_zero &= number == i;
        fractions_below &= strchr(cell_at(sheet, top + 1, first + i), sheet->decimal_mark) != NULL;
        previous = number;
    }
    if (from_zero && count >= 3) {
        if (!fractions_below)
            warn_of_guess(layout, "a header", "if it is data, put a row of names above it");
        return true;
    }
    if (fractions_below && (from_zero || labelled || count >= 3))
        warn_of_guess(layout, "data",
                      "if it is a header, begin each name with a letter; if not, add a header");
    return false;
}

static bool recurs(const Sheet *sheet, long top, long column) {
    for (long row = top + 1; row < sheet->rows; row++)
        if (!strcmp(cell_at(sheet, row, column), cell_at(sheet, top, column)))
            return true;
    return false;
}

/* A header shows as text above a column of numbers. One such cell after others that are numbers is more
 * likely a fault in the data, which is reported when the cell is read. */
static bool has_header(const Layout *layout) {
    const Sheet *sheet = layout->sheet;
    long numbers = 0;
    long blanks = 0;
    long names = 0;
    bool first_named = false;
    for (long column = 0; column < layout->width; column++) {
        Kind kind = kind_of(cell_at(sheet, layout->top, column));
        numbers += kind == KIND_NUMBER;
        if (kind == KIND_NUMBER || names > 1 || column_kind(sheet, layout->top, column) == KIND_TEXT)
            continue;
        blanks += kind == KIND_MISSING;
        names += kind == KIND_TEXT;
        first_named |= kind == KIND_TEXT && !column;
    }
    if (names == 1 && numbers) {
        bool header = first_named || !strcmp(cell_at(sheet, layout->top, 0), "0");
        warn_of_guess(layout, header ? "a header" : "data",
                      header ? "if it is data, correct the cell that is not a number"
                             : "if it is a header, begin each name with a letter");
        return header;
    }
    if (names || numbers)
        return names || is_numeric_header(layout);
    if (blanks)
        return layout->width > 1 && !*cell_at(sheet, layout->top, 0);
    /* Only text: a column's name is unlikely to be one of its labels too. */
    return !recurs(sheet, layout->top, layout->width - 1);
}

/* R's write.table leaves out the cell above the row names. */
static bool lacks_corner(const Layout *layout) {
    const Sheet *sheet = layout->sheet;
    long top = layout->top;
    return row_length(sheet, top) == layout->width - 1 && !has_number(sheet, top) &&
           (counts_rows(sheet, top + 1) || column_kind(sheet, top + 1, 0) == KIND_TEXT);
}

static void require_width(const Layout *layout, long row) {
    const Sheet *sheet = layout->sheet;
    long length = row_length(sheet, row);
    while (length > layout->width && !*cell_at(sheet, row, length - 1))
        length--;
    if (length == layout->width)
        return;
    context_report(layout->context, SEVERITY_ERROR, NOWHERE,
                   "%s, row %u, which begins %s, has %ld cell%s, but the table has %ld", sheet->path,
                   sheet->numbers[row], cell_quote(layout->context, cell_at(sheet, row, 0)), length,
                   length == 1 ? "" : "s", layout->width)
        ->fix =
        "give every row the same number of cells, and put quotes around a cell that has a comma in it";
    context_abandon(layout->context, STATUS_INPUT);
}

static const char **read_header(const Layout *layout, bool shifted) {
    const char **names = NEW(layout->context, const char *, layout->width);
    names[0] = "";
    for (long column = shifted; column < layout->width; column++)
        names[column] = cell_at(layout->sheet, layout->top, column - shifted);
    if (!strncmp(names[0], "# ", 2)) /* numpy.savetxt */
        names[0] += 2;
    return names;
}

Store *sheet_table(Context *context, Sheet *sheet) {
    if (!sheet->rows)
        context_fail(context, STATUS_INPUT, NOWHERE, "%s is empty", sheet->path);
    Layout layout = {context, sheet, find_width(sheet), 0};
    layout.top = find_top(&layout);
    bool shifted = lacks_corner(&layout);
    if (!shifted)
        require_width(&layout, layout.top);
    const char **header = shifted || has_header(&layout) ? read_header(&layout, shifted) : NULL;
    long first = layout.top + (header != NULL);
    if (first == sheet->rows)
        context_fail(context, STATUS_INPUT, NOWHERE, "%s has a header, but no rows of data", sheet->path);

    long width = layout.width;
    Store *table = NEW(context, Store, 1);
    *table = (Store){.name = sheet->path,
                     .rank = 2,
                     .shape = {sheet->rows - first, width},
                     .stride = {width, 1},
                     .element = ELEMENT_TEXT,
                     .cells = sheet->cells,
                     .text = sheet->text,
                     .decimal_mark = sheet->decimal_mark,
                     .row_numbers = sheet->numbers + first,
                     .header = header};
    if (width > 1) {
        table->leading_labels = column_kind(sheet, first, 0) == KIND_TEXT;
        table->leading_index =
            !table->leading_labels && header && (!*header[0] || !strcmp(header[0], "Unnamed: 0"));
    }
    for (long row = first; row < sheet->rows; row++) {
        require_width(&layout, row);
        memmove(sheet->cells + (row - first) * width, sheet->cells + sheet->starts[row],
                (size_t)width * sizeof *sheet->cells);
    }
    context_release(context, sheet->starts);
    return table;
}
