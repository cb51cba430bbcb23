#include "runtime/io/sheet.h"

#include "runtime/io/cell.h"
#include "runtime/io/header.h"

#include <string.h>

enum { LONGEST_TITLE = 50 };

long sheet_length(const Sheet *sheet, long row) { return sheet->starts[row + 1] - sheet->starts[row]; }

const char *sheet_cell(const Sheet *sheet, long row, long column) {
    bool inside = row < sheet->rows && column < sheet_length(sheet, row);
    return inside ? sheet->text + sheet->cells[sheet->starts[row] + column] : "";
}

bool sheet_is_quoted(const Sheet *sheet, long row, long column) {
    bool inside = row < sheet->rows && column < sheet_length(sheet, row);
    return inside && sheet_cell(sheet, row, column) > sheet->text &&
           sheet_cell(sheet, row, column)[-1] == '"';
}

Kind sheet_kind_of(const char *text) {
    return cell_is_missing(text) ? KIND_MISSING : cell_looks_numeric(text) ? KIND_NUMBER : KIND_TEXT;
}

static long count_in_row(const Sheet *sheet, long row, Kind kind) {
    long count = 0;
    for (long column = 0; column < sheet_length(sheet, row); column++)
        count += sheet_kind_of(sheet_cell(sheet, row, column)) == kind;
    return count;
}

bool sheet_has_number(const Sheet *sheet, long row) {
    for (long column = 0; column < sheet_length(sheet, row); column++)
        if (sheet_kind_of(sheet_cell(sheet, row, column)) == KIND_NUMBER)
            return true;
    return false;
}

long sheet_filled(const Sheet *sheet, long row) {
    return sheet_length(sheet, row) - count_in_row(sheet, row, KIND_MISSING);
}

static bool gap_after(const Sheet *sheet, long row) {
    return row + 1 < sheet->rows && sheet->numbers[row + 1] > sheet->numbers[row] + 1;
}

/* By majority, so that one mistyped number does not turn a column into labels. */
Kind sheet_column_kind(const Sheet *sheet, long first_row, long column) {
    long counts[KIND_COUNT] = {0};
    for (long row = first_row; row < MIN(sheet->rows, first_row + SAMPLE_ROWS); row++)
        counts[sheet_kind_of(sheet_cell(sheet, row, column))]++;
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
            votes += sheet_length(sheet, other) == sheet_length(sheet, row);
        if (votes >= most_votes) {
            most_votes = votes;
            usual = sheet_length(sheet, row);
        }
    }
    long width = 1;
    for (long row = 0; row < sheet->rows && width < usual; row++)
        for (long column = width; column < MIN(usual, sheet_length(sheet, row)); column++)
            if (*sheet_cell(sheet, row, column))
                width = column + 1;
    return width;
}

/* Whether the rows above one with no numbers could all be a title: text that fills fewer cells, or is a
 * comment, or is set off by an empty row. */
static bool only_title_above(const Layout *layout, long header) {
    const Sheet *sheet = layout->sheet;
    long filled = sheet_filled(sheet, header);
    bool set_off = false;
    for (long row = header - 1; row >= 0; row--) {
        const char *first = sheet_cell(sheet, row, 0);
        set_off |= gap_after(sheet, row);
        bool narrow = sheet_filled(sheet, row) < filled && *first;
        bool other_length = sheet_length(sheet, row) != sheet_length(sheet, header) && *first;
        if (sheet_kind_of(first) == KIND_NUMBER || !(narrow || other_length || set_off || *first == '#'))
            return false;
    }
    return true;
}

static bool is_title(const Layout *layout, long row) {
    const Sheet *sheet = layout->sheet;
    const char *first = sheet_cell(sheet, row, 0);
    if (!strncmp(first, "# ", 2) && sheet_length(sheet, row) != layout->width)
        return true;
    return sheet_kind_of(first) == KIND_TEXT && sheet_filled(sheet, row) == 1 &&
           (gap_after(sheet, row) || *first == '#' || sheet_length(sheet, row) < layout->width - 1);
}

static long find_top(const Layout *layout) {
    const Sheet *sheet = layout->sheet;
    for (long row = MIN(sheet->rows - 2, LONGEST_TITLE); row > 0; row--)
        if (!sheet_has_number(sheet, row) && sheet_has_number(sheet, row + 1) &&
            count_in_row(sheet, row, KIND_TEXT) >= MAX(layout->width - !*sheet_cell(sheet, row, 0), 1) &&
            only_title_above(layout, row))
            return row;
    long top = 0; /* a title with no header below it, or above a table of text */
    while (top + 1 < sheet->rows && layout->width > 1 && is_title(layout, top))
        top++;
    return top;
}

static void require_width(const Layout *layout, long row) {
    const Sheet *sheet = layout->sheet;
    long length = sheet_length(sheet, row);
    while (length > layout->width && !*sheet_cell(sheet, row, length - 1))
        length--;
    if (length == layout->width)
        return;
    context_report(layout->context, SEVERITY_ERROR, NOWHERE,
                   "%s, row %u, which begins %s, has %ld cell%s, but the table has %ld", sheet->path,
                   sheet->numbers[row], cell_quote(layout->context, sheet_cell(sheet, row, 0)), length,
                   length == 1 ? "" : "s", layout->width)
        ->fix =
        "give every row the same number of cells, and put quotes around a cell that has a comma in it";
    context_abandon(layout->context, STATUS_INPUT);
}

static const char **read_header(const Layout *layout, bool shifted) {
    const char **names = NEW(layout->context, const char *, layout->width);
    names[0] = "";
    for (long column = shifted; column < layout->width; column++)
        names[column] = sheet_cell(layout->sheet, layout->top, column - shifted);
    if (!strncmp(names[0], "# ", 2)) /* numpy.savetxt */
        names[0] += 2;
    return names;
}

Store *sheet_table(Context *context, Sheet *sheet) {
    if (!sheet->rows)
        context_fail(context, STATUS_INPUT, NOWHERE, "%s is empty", sheet->path);
    Layout layout = {context, sheet, find_width(sheet), 0};
    layout.top = find_top(&layout);
    bool shifted = header_lacks_corner(&layout);
    if (!shifted)
        require_width(&layout, layout.top);
    const char **header = shifted || header_is_present(&layout) ? read_header(&layout, shifted) : NULL;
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
        table->leading_labels = sheet_column_kind(sheet, first, 0) == KIND_TEXT;
        table->leading_index = header && !table->leading_labels ? header_count_indices(&layout, header) : 0;
    }
    for (long row = first; row < sheet->rows; row++) {
        require_width(&layout, row);
        memmove(sheet->cells + (row - first) * width, sheet->cells + sheet->starts[row],
                (size_t)width * sizeof *sheet->cells);
    }
    context_release(context, sheet->starts);
    return table;
}
