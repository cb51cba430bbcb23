#include "runtime/io/header.h"

#include "runtime/io/cell.h"
#include "runtime/support/table.h"

#include <math.h>
#include <string.h>

enum { FEWEST_TO_JUDGE = 3, FIRST_YEAR = 1800, LAST_YEAR = 2100 };

/* Whether the first column runs 0, 1, 2... or 1, 2, 3..., as the row names of pandas and R do. */
static bool counts_rows(const Sheet *sheet, long first_row) {
    long first;
    if (!cell_integer(sheet_cell(sheet, first_row, 0), &first) || (first != 0 && first != 1))
        return false;
    for (long row = first_row, number; row < sheet->rows; row++)
        if (!cell_integer(sheet_cell(sheet, row, 0), &number) || number != first + row - first_row)
            return false;
    return true;
}

/* Whether the first cells of the first column are distinct whole numbers, as they are in a sorted or filtered
 * table of pandas or R. */
static bool numbers_rows(const Layout *layout, long first_row) {
    const Sheet *sheet = layout->sheet;
    Table seen = {0};
    long row = first_row, end = MIN(sheet->rows, first_row + SAMPLE_ROWS), number;
    while (row < end && cell_integer(sheet_cell(sheet, row, 0), &number) &&
           table_add(layout->context, &seen, &number, sizeof number) == row - first_row)
        row++;
    return row == end;
}

static void warn_of_guess(const Layout *layout, const char *guess, const char *fix) {
    const Sheet *sheet = layout->sheet;
    const char *cells[3];
    long count = MIN(layout->width, COUNT_OF(cells));
    for (long i = 0; i < count; i++)
        cells[i] = sheet_cell(sheet, layout->top, i);
    context_report(layout->context, SEVERITY_WARNING, NOWHERE, "%s, row %u, which begins %s, is read as %s",
                   sheet->path, sheet->numbers[layout->top], cell_quote_list(layout->context, cells, count),
                   guess)
        ->fix = fix;
}

/* What the numbers of a row are like, from some column on. */
typedef struct {
    bool rising, whole;
    bool stepped;   /* rising evenly */
    bool from_zero; /* 0, 1, 2... */
    bool years;
    bool fractions; /* each is written with a decimal mark */
    bool varied;    /* none is like the one before it */
} Pattern;

static double number_at(const Sheet *sheet, long row, long column) {
    double number;
    return cell_number(sheet_cell(sheet, row, column), sheet->decimal_mark, &number) ? number : NAN;
}

static Pattern find_pattern(const Layout *layout, long row, long first) {
    const Sheet *sheet = layout->sheet;
    Pattern pattern = {true, true, true, true, true, true, true};
    double previous = -INFINITY, step = number_at(sheet, row, first + 1) - number_at(sheet, row, first);
    for (long column = first; column < layout->width; column++) {
        const char *text = sheet_cell(sheet, row, column);
        double number = number_at(sheet, row, column);
        pattern.whole &= cell_integer(text, &(long){0});
        pattern.rising &= number > previous;
        pattern.stepped &= step > 0 && (column == first || fabs(number - previous - step) < 1e-6 * step);
        pattern.from_zero &= pattern.whole && number == (double)(column - first);
        pattern.years &= pattern.whole && number >= FIRST_YEAR && number <= LAST_YEAR;
        pattern.fractions &= strchr(text, sheet->decimal_mark) != NULL;
        pattern.varied &= number != previous;
        previous = number;
    }
    return pattern;
}

/* Whether each number of the top row lies far outside those below it. */
static bool stands_apart(const Layout *layout, long first) {
    const Sheet *sheet = layout->sheet;
    bool apart = sheet->rows - layout->top > FEWEST_TO_JUDGE;
    for (long column = first; column < layout->width && apart; column++) {
        double low = INFINITY, high = -INFINITY, own = number_at(sheet, layout->top, column);
        for (long row = layout->top + 1; row < MIN(sheet->rows, layout->top + SAMPLE_ROWS); row++) {
            low = fmin(low, number_at(sheet, row, column));
            high = fmax(high, number_at(sheet, row, column));
        }
        apart = high > low && fmax(low - own, own - high) > 2 * (high - low);
    }
    return apart;
}

/* R quotes every name, and no number. */
static bool quotes_its_numbers(const Layout *layout) {
    const Sheet *sheet = layout->sheet;
    bool bare_below = false;
    for (long column = 0; column < sheet_length(sheet, layout->top); column++)
        if (!sheet_is_quoted(sheet, layout->top, column) ||
            strchr(sheet_cell(sheet, layout->top, column), ','))
            return false;
    for (long column = 0; column < layout->width; column++)
        bare_below |= sheet_kind_of(sheet_cell(sheet, layout->top + 1, column)) == KIND_NUMBER &&
                      !sheet_is_quoted(sheet, layout->top + 1, column);
    return bare_below;
}

static bool column_rises(const Sheet *sheet, long first_row) {
    for (long row = first_row + 1; row < MIN(sheet->rows, first_row + SAMPLE_ROWS); row++)
        if (!(number_at(sheet, row, 0) > number_at(sheet, row - 1, 0)))
            return false;
    return true;
}

typedef enum { HEADER_NO, HEADER_PERHAPS, HEADER_LIKELY, HEADER_SURELY } Verdict;

/* Under an empty corner, the first column may be the rows' names, or data that begin with a missing value. */
static Verdict judge_corner(const Layout *layout, Pattern own) {
    const Sheet *sheet = layout->sheet;
    long below = layout->top + 1, rows = sheet->rows - below;
    if (sheet_column_kind(sheet, below, 0) == KIND_TEXT || (rows > 1 && counts_rows(sheet, below)))
        return HEADER_SURELY;
    if (rows < 2 || sheet_filled(sheet, layout->top) < layout->width - 1 ||
        (layout->width == 2 && !own.whole))
        return HEADER_NO;
    return numbers_rows(layout, below) ||
                   ((own.rising || rows > FEWEST_TO_JUDGE) && column_rises(sheet, below))
               ? HEADER_LIKELY
               : HEADER_NO;
}

/* Names that are numbers have a pattern that the rows below lack. */
static Verdict judge_pattern(const Layout *layout, long first, Pattern own) {
    long count = layout->width - first, rows = layout->sheet->rows - layout->top - 1;
    Pattern next = find_pattern(layout, layout->top + 1, first);
    if (own.from_zero && count >= 3)
        return next.fractions ? HEADER_SURELY : HEADER_LIKELY;
    bool apart = (own.whole || (own.rising && count >= 3)) && stands_apart(layout, first);
    bool enough = rows >= FEWEST_TO_JUDGE;
    bool stepped = own.stepped && count >= 3 && enough && !next.stepped;
    bool years = own.years && own.rising && count > 1 && enough && !next.years;
    if (years || (own.stepped && apart) || (stepped && own.whole && count > 3 && next.fractions))
        return HEADER_LIKELY;
    bool above_fractions =
        own.whole && next.fractions &&
        (own.rising ? own.from_zero || first || count >= 3 : own.varied && enough && count >= 3);
    return stepped || apart || above_fractions || (own.from_zero && count == 2 && rows) ? HEADER_PERHAPS
                                                                                        : HEADER_NO;
}

static bool is_numeric_header(const Layout *layout) {
    bool corner = !*sheet_cell(layout->sheet, layout->top, 0);
    long first = corner || sheet_column_kind(layout->sheet, layout->top + 1, 0) == KIND_TEXT;
    Pattern own = find_pattern(layout, layout->top, first);
    Verdict by_corner = corner ? judge_corner(layout, own) : HEADER_NO;
    Verdict by_pattern = first < layout->width ? judge_pattern(layout, first, own) : HEADER_NO;
    Verdict verdict = MAX(by_corner, by_pattern);
    if (verdict == HEADER_LIKELY)
        warn_of_guess(layout, "a header", "if it is data, put a row of names above it");
    if (verdict == HEADER_PERHAPS)
        warn_of_guess(layout, "data",
                      "if it is a header, begin each name with a letter; if not, add a header");
    return verdict >= HEADER_LIKELY;
}

static bool recurs(const Sheet *sheet, long top, long column) {
    for (long row = top + 1; row < sheet->rows; row++)
        if (!strcmp(sheet_cell(sheet, row, column), sheet_cell(sheet, top, column)))
            return true;
    return false;
}

/* A header shows as text above a column of numbers. One such cell after others that are numbers is more
 * likely a fault in the data, which is reported when the cell is read. */
bool header_is_present(const Layout *layout) {
    const Sheet *sheet = layout->sheet;
    long numbers = 0;
    long blanks = 0;
    long names = 0;
    bool first_named = false;
    for (long column = 0; column < layout->width; column++) {
        Kind kind = sheet_kind_of(sheet_cell(sheet, layout->top, column));
        numbers += kind == KIND_NUMBER;
        if (kind == KIND_NUMBER || names > 1 || sheet_column_kind(sheet, layout->top, column) == KIND_TEXT)
            continue;
        blanks += kind == KIND_MISSING;
        names += kind == KIND_TEXT;
        first_named |= kind == KIND_TEXT && !column;
    }
    if (numbers && quotes_its_numbers(layout))
        return true;
    if (names == 1 && numbers) {
        bool header = first_named || !strcmp(sheet_cell(sheet, layout->top, 0), "0");
        warn_of_guess(layout, header ? "a header" : "data",
                      header ? "if it is data, correct the cell that is not a number"
                             : "if it is a header, begin each name with a letter");
        return header;
    }
    if (names || numbers)
        return names || is_numeric_header(layout);
    if (blanks)
        return layout->width > 1 && !*sheet_cell(sheet, layout->top, 0);
    /* Only text: a column's name is unlikely to be one of its labels too. */
    return !recurs(sheet, layout->top, layout->width - 1);
}

/* R's write.table leaves out the cell above the row names. */
bool header_lacks_corner(const Layout *layout) {
    const Sheet *sheet = layout->sheet;
    long top = layout->top;
    if (sheet_length(sheet, top) != layout->width - 1 ||
        (sheet_has_number(sheet, top) && !quotes_its_numbers(layout)))
        return false;
    if (counts_rows(sheet, top + 1) || sheet_column_kind(sheet, top + 1, 0) == KIND_TEXT ||
        sheet_is_quoted(sheet, top + 1, 0))
        return true;
    bool likely = sheet->delimiter != ',' && numbers_rows(layout, top + 1);
    if (likely)
        warn_of_guess(layout, "the names of all columns but the first, which numbers the rows",
                      "if the first column is data, give every column a name");
    return likely;
}

/* An index has no name, or one that pandas or R gave it. A table that was read and saved again has several.
 */
int header_count_indices(const Layout *layout, const char **header) {
    static const char *const names[] = {"", "Unnamed: 0", "Unnamed: 0.1", "rownames", "row.names", "...1"};
    int count = 0;
    for (bool found = true; found && count < layout->width - 1; count += found) {
        found = !strcmp(header[count], "index") && !count && counts_rows(layout->sheet, layout->top + 1);
        for (int i = count > 0; i < COUNT_OF(names); i++)
            found |= !strcasecmp(header[count], names[i]);
    }
    return count;
}
