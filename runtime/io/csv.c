/* Text with commas, semicolons, tabs or spaces, and quotes as in RFC 4180 or as R escapes them. */
#include "runtime/io/cell.h"
#include "runtime/io/dialect.h"
#include "runtime/io/sheet.h"

#include <limits.h>
#include <string.h>
#include <strings.h>

static const long LARGEST_FILE = 4000000000;

/* Everything has room for the worst case, since untouched pages are free. */
typedef struct {
    Sheet sheet;
    char delimiter;
    bool escapes;
    bool special[UCHAR_MAX + 1]; /* the bytes that a cell without quotes stops at */
    char *text, *unused;
    uint32_t cell_count, row_number;
    bool filled;          /* the row so far has a cell that is not empty */
    bool quoted;          /* the latest cell */
    bool bare_delimiters; /* some row is like ",," */
} Splitter;

static bool is_blank(const Splitter *splitter, char byte) {
    return byte == ' ' || (byte == '\t' && splitter->delimiter != '\t');
}

static const char *skip_blanks(const Splitter *splitter, const char *at) {
    while (is_blank(splitter, *at))
        at++;
    return at;
}

static bool ends_line(char byte) { return byte == '\n' || byte == '\r' || !byte; }

/* Keeps the cell without the spaces around it. Returns what follows it, or NULL if a quote is never closed.
 */
static const char *read_cell(Splitter *splitter, const char *at) {
    char *start = splitter->unused, *end = start;
    at = skip_blanks(splitter, at);
    splitter->quoted = *at == '"';
    if (splitter->quoted) {
        char escape = splitter->escapes ? '\\' : '"';
        *start++ = '"';
        end = start;
        for (at += 1 + strspn(at + 1, " "); *at != '"' || (*at == escape && at[1] == '"'); at++) {
            at += *at == escape && at[1] == '"';
            if (!(*end++ = *at))
                return NULL;
        }
        at = splitter->delimiter == ' ' ? at + 1 : skip_blanks(splitter, at + 1);
    } else {
        while (!splitter->special[(unsigned char)*at])
            *end++ = *at++;
    }
    while (end > start && (splitter->quoted ? end[-1] == ' ' : is_blank(splitter, end[-1])))
        end--;
    *end = 0;
    splitter->filled |= end > start;
    splitter->sheet.cells[splitter->cell_count++] = (uint32_t)(start - splitter->text);
    splitter->unused = end + 1;
    return at;
}

static void end_row(Splitter *splitter) {
    Sheet *sheet = &splitter->sheet;
    uint32_t count = splitter->cell_count - sheet->starts[sheet->rows];
    /* A lone "" is how pandas writes a missing value in a table of one column. */
    if (splitter->filled || (count == 1 && splitter->quoted)) {
        sheet->numbers[sheet->rows++] = splitter->row_number;
        sheet->starts[sheet->rows] = splitter->cell_count;
    } else if (count > 1) {
        splitter->bare_delimiters = true;
    }
    splitter->cell_count = sheet->starts[sheet->rows];
    splitter->filled = false;
    splitter->row_number++;
}

enum { POLLED_ROWS = 256 };

/* numpy.savetxt puts "# " before its header, which stays part of the first cell. */
static const char *read_spaced_row(Splitter *splitter, const char *at) {
    at = skip_blanks(splitter, at);
    if (!strncmp(at, "# ", 2) && !ends_line(*skip_blanks(splitter, at + 2))) {
        uint32_t start = (uint32_t)(splitter->unused - splitter->text);
        size_t length = 2 + strcspn(at + 2, " \t\r\n");
        splitter->unused = (char *)mempcpy(splitter->unused, at, length) + 1;
        splitter->sheet.cells[splitter->cell_count++] = start;
        splitter->filled = true;
        at = skip_blanks(splitter, at + length);
    }
    while (!ends_line(*at)) {
        at = read_cell(splitter, at);
        if (!at || !(is_blank(splitter, *at) || ends_line(*at)))
            return NULL;
        at = skip_blanks(splitter, at);
    }
    return at;
}

static const char *read_row(Splitter *splitter, const char *at) {
    at = read_cell(splitter, at);
    while (at && *at == splitter->delimiter)
        at = read_cell(splitter, at + 1);
    return at && ends_line(*at) ? at : NULL;
}

/* Returns false at a row whose quotation marks make no sense. */
static bool split_rows(Context *context, const char *at, Splitter *splitter) {
    bool spaced = splitter->delimiter == ' ';
    const char stops[] = {splitter->delimiter, spaced ? '\t' : '"', '"', '\r', '\n', 0};
    for (int i = 0; i < COUNT_OF(stops); i++)
        splitter->special[(unsigned char)stops[i]] = true;
    while (*at) {
        at = spaced ? read_spaced_row(splitter, at) : read_row(splitter, at);
        if (!at)
            return false;
        end_row(splitter);
        if (splitter->row_number % POLLED_ROWS == 0)
            context_poll(context);
        at += *at == '\r';
        at += *at == '\n';
    }
    return true;
}

static bool split(const DataFile *file, const char *text, long bytes, bool escapes, Splitter *splitter) {
    Context *context = file->context;
    bool named = !strncmp(text, "sep=", 4) && strcspn(text, "\r\n") == 5; /* Excel's way */
    char delimiter = named ? text[4] : dialect_delimiter(file, text, escapes);
    char other = delimiter == ' ' ? '\t' : delimiter;
    long lines = 2;
    long cells = 2;
#pragma omp simd reduction(+ : lines, cells)
    for (long i = 0; i < bytes; i++) {
        lines += text[i] == '\n' || text[i] == '\r';
        cells += (text[i] == delimiter) | (text[i] == other);
    }
    *splitter = (Splitter){
        .delimiter = delimiter, .escapes = escapes, .text = NEW(context, char, bytes + 2), .row_number = 1};
    splitter->unused = splitter->text;
    splitter->sheet = (Sheet){.path = file->path,
                              .text = splitter->text,
                              .cells = NEW(context, uint32_t, cells + lines),
                              .starts = NEW(context, uint32_t, lines),
                              .numbers = NEW(context, uint32_t, lines),
                              .delimiter = delimiter,
                              .decimal_mark = '.'};
    return split_rows(context, text + (named ? 5 : 0), splitter);
}

/* "1,234" may be a thousand or so, unlike "0,234" and "1,23". */
static bool could_be_thousands(const char *text, const char *comma) {
    const char *digits = text + (*text == '-' || *text == '+');
    return *digits != '0' && comma - digits <= 3 && strlen(comma) == 4;
}

/* Where commas could separate thousands the mark stays a point, so that reading one is an error. */
static char find_decimal_mark(const Sheet *sheet) {
    long commas = 0;
    long points = 0;
    bool certain = sheet->delimiter == ';';
    for (uint32_t i = 0; i < sheet->starts[sheet->rows]; i++) {
        const char *text = sheet->text + sheet->cells[i];
        const char *mark = strpbrk(text, ".,");
        double number;
        if (!mark || !cell_number(text, *mark, &number))
            continue;
        points += *mark == '.';
        commas += *mark == ',';
        certain |= *mark == ',' && !could_be_thousands(text, mark);
    }
    return certain && commas > points ? ',' : '.';
}

/* An empty row that could have been a row of missing values shifts the rows after it. */
static void warn_of_gap(Context *context, const Store *table, bool bare_delimiters) {
    for (long row = 1; row < table->shape[0] && (bare_delimiters || table->shape[1] == 1); row++)
        if (table->row_numbers[row] > table->row_numbers[row - 1] + 1) {
            context_report(context, SEVERITY_WARNING, NOWHERE, "%s, row %u, is empty; empty rows are skipped",
                           table->name, table->row_numbers[row - 1] + 1)
                ->fix = "write NA in a row of missing values, so that it keeps its position";
            return;
        }
}

static void warn_of_total(Context *context, const Store *table) {
    static const char *const names[] = {"total", "totals", "grand total", "sum", "mean", "average"};
    long last = table->shape[0] - 1;
    const char *label = store_text(table, last * table->stride[0]);
    for (int i = 0; last && i < COUNT_OF(names); i++)
        if (!strcasecmp(label, names[i]) &&
            strcmp(label, store_text(table, (last - 1) * table->stride[0])) != 0)
            context_report(context, SEVERITY_WARNING, NOWHERE, "%s, row %u, begins %s, and is read as data",
                           table->name, table->row_numbers[last], cell_quote(context, label))
                ->fix = "if it summarises the rows above, delete it";
}

/* With no header, one column with decimal commas looks like two of whole numbers. Decimals show by a zero at
 * the start of some, or at the end of none. */
static void warn_of_halves(Context *context, const Store *table) {
    enum { TELLING_ROWS = 50 };
    if (table->header || table->shape[1] != 2)
        return;
    bool leading = false, trailing = table->shape[0] < TELLING_ROWS, long_ones = false;
    for (long row = 0, number; row < MIN(table->shape[0], SAMPLE_ROWS); row++) {
        const char *second = store_text(table, 2 * row + 1);
        if (!cell_integer(store_text(table, 2 * row), &number) || !cell_integer(second, &number) ||
            number < 0)
            return;
        leading |= *second == '0' && second[1];
        trailing |= number && number % 10 == 0;
        long_ones |= number > 20;
    }
    if (leading || (long_ones && !trailing))
        context_report(context, SEVERITY_WARNING, NOWHERE, "%s is read as two columns of whole numbers",
                       table->name)
            ->fix = "if it is one column with decimal commas, put a name above it; if not, two names";
}

void csv_open(DataFile *file) {
    Context *context = file->context;
    if (file->bytes > LARGEST_FILE)
        context_fail(context, STATUS_INPUT, NOWHERE, "%s is a text file of more than 4 GB; save it as .npy",
                     file->path);
    char *contents = data_file_text(file);
    const char *text = contents + (strncmp(contents, BYTE_ORDER_MARK, 3) ? 0 : 3);
    long bytes = file->bytes - (text - contents);

    Splitter splitter;
    if (!split(file, text, bytes, false, &splitter) &&
        !(strstr(text, "\\\"") && split(file, text, bytes, true, &splitter)))
        context_fail(context, STATUS_INPUT, NOWHERE,
                     "%s, row %u: a quotation mark is out of place or never closed; put the whole cell in "
                     "quotes, and double any inside it",
                     file->path, splitter.row_number);
    context_release(context, contents);
    if (memchr(splitter.text, ',', (size_t)(splitter.unused - splitter.text)))
        splitter.sheet.decimal_mark = find_decimal_mark(&splitter.sheet);

    file->table = sheet_table(context, &splitter.sheet);
    warn_of_gap(context, file->table, splitter.bare_delimiters);
    warn_of_total(context, file->table);
    if (splitter.delimiter == ',')
        warn_of_halves(context, file->table);
    for (long i = 0; file->table->header && i < file->table->shape[1]; i++)
        PUSH(context, file->names, file->table->header[i]);
}
