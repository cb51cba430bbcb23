/* Text with commas, semicolons or tabs, and quotes as in RFC 4180. */
#include "runtime/io/cell.h"
#include "runtime/io/file.h"
#include "runtime/io/sheet.h"

#include <limits.h>
#include <string.h>
#include <strings.h>

enum { SAMPLE_LINES = 200 };

static const long LARGEST_FILE = 4000000000;
static const char BYTE_ORDER_MARK[] = "\xEF\xBB\xBF";

/* Everything has room for the worst case, since untouched pages are free. */
typedef struct {
    Sheet sheet;
    char delimiter;
    bool special[UCHAR_MAX + 1]; /* the bytes that a cell without quotes stops at */
    char *text, *unused;
    uint32_t cell_count, row_number;
    bool filled;          /* the row so far has a cell that is not empty */
    bool quoted;          /* the latest cell */
    bool bare_delimiters; /* some row is like ",," */
} Splitter;

static bool is_blank(const Splitter *splitter, char byte) {
    return (byte == ' ' || byte == '\t') && byte != splitter->delimiter;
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
        for (at += 1 + strspn(at + 1, " "); *at != '"' || at[1] == '"'; at += 1 + (*at == '"'))
            if (!(*end++ = *at))
                return NULL;
        at = skip_blanks(splitter, at + 1);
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

static void split(const DataFile *file, const char *at, Splitter *splitter) {
    const char stops[] = {splitter->delimiter, '"', '\r', '\n', 0};
    for (int i = 0; i < COUNT_OF(stops); i++)
        splitter->special[(unsigned char)stops[i]] = true;
    while (*at) {
        at = read_cell(splitter, at);
        while (at && *at == splitter->delimiter)
            at = read_cell(splitter, at + 1);
        if (!at || !ends_line(*at))
            context_fail(
                file->context, STATUS_INPUT, NOWHERE,
                "%s, row %u: a quotation mark is out of place or never closed; put the whole cell in "
                "quotes, and double any inside it",
                file->path, splitter->row_number);
        end_row(splitter);
        if (splitter->row_number % POLLED_ROWS == 0)
            context_poll(file->context);
        at += *at == '\r';
        at += *at == '\n';
    }
}

typedef struct {
    long tabs, semicolons, commas;
} Separators;

/* Counts outside quotes, and returns the end of the line. */
static const char *count_separators(const char *text, Separators *counts) {
    for (bool quoted = false; *text && (quoted || !ends_line(*text)); text++) {
        quoted ^= *text == '"';
        counts->tabs += !quoted && *text == '\t';
        counts->semicolons += !quoted && *text == ';';
        counts->commas += !quoted && *text == ',';
    }
    return text;
}

/* Commas also occur in numbers and titles, so a tab or semicolon wins if most lines have one, unless only the
 * commas are the same on every line. */
static char find_delimiter(const char *text) {
    long lines = 0;
    Separators with = {0};
    long commas = 0; /* on each line so far, or 0 if they differ */
    for (; *(text += strspn(text, "\r\n")) && lines < SAMPLE_LINES; lines++) {
        Separators line = {0};
        text = count_separators(text, &line);
        with.tabs += line.tabs > 0;
        with.semicolons += line.semicolons > 0;
        commas = !lines || commas == line.commas ? line.commas : 0;
    }
    long most = MAX(with.tabs, with.semicolons);
    if (!most || 2 * most < lines || (commas && most < lines))
        return ',';
    return with.tabs >= with.semicolons ? '\t' : ';';
}

static long count_lines(const char *text, const char *end) {
    long lines = 1;
    for (; text < end; text++)
        lines += *text == '\n';
    return lines;
}

static void require_utf8(const DataFile *file, const char *text, long bytes) {
    unsigned char all_bits = 0;
#pragma omp simd reduction(| : all_bits)
    for (long i = 0; i < bytes; i++)
        all_bits |= (unsigned char)text[i];
    const char *fault = memchr(text, 0, (size_t)bytes);
    if (!fault && all_bits >= 0x80) {
        Encoder *encoder = encoder_create(file->context, "UTF-8", "UTF-8");
        char *scratch = NEW(file->context, char, bytes);
        for (const char *line = text; *line && !fault;) {
            long length = (long)strcspn(line + 1, "\n") + 1;
            if (encoder_run(encoder, line, length, scratch, bytes) < 0)
                fault = line + 1;
            line += length;
        }
        context_release(file->context, scratch);
    }
    if (fault)
        context_fail(file->context, STATUS_INPUT, NOWHERE,
                     "%s, line %ld, is not UTF-8 text; save the file as \"CSV UTF-8\", .npy or .npz",
                     file->path, count_lines(text, fault));
}

/* "1,234" may be a thousand or so, unlike "0,234" and "1,23". */
static bool could_be_thousands(const char *text, const char *comma) {
    const char *digits = text + (*text == '-' || *text == '+');
    return *digits != '0' && comma - digits <= 3 && strlen(comma) == 4;
}

/* Where commas could separate thousands the mark stays a point, so that reading one is an error. */
static char find_decimal_mark(const Sheet *sheet, char delimiter) {
    long commas = 0;
    long points = 0;
    bool certain = delimiter == ';';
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

void csv_open(DataFile *file) {
    Context *context = file->context;
    if (file->bytes > LARGEST_FILE)
        context_fail(context, STATUS_INPUT, NOWHERE, "%s is a text file of more than 4 GB; save it as .npy",
                     file->path);
    char *contents = NEW(context, char, file->bytes + 1);
    data_file_read(file, 0, contents, file->bytes);
    const char *text = contents + (strncmp(contents, BYTE_ORDER_MARK, 3) ? 0 : 3);
    long bytes = file->bytes - (text - contents);
    require_utf8(file, text, bytes);

    char delimiter = find_delimiter(text);
    if (!strncmp(text, "sep=", 4) && strcspn(text, "\r\n") == 5) { /* Excel's way to name it */
        delimiter = text[4];
        text += 5;
        bytes -= 5;
    }
    long lines = 2;
    long cells = 2;
#pragma omp simd reduction(+ : lines, cells)
    for (long i = 0; i < bytes; i++) {
        lines += text[i] == '\n' || text[i] == '\r';
        cells += text[i] == delimiter;
    }
    Splitter splitter = {.delimiter = delimiter, .text = NEW(context, char, bytes + 2), .row_number = 1};
    splitter.unused = splitter.text;
    splitter.sheet = (Sheet){.path = file->path,
                             .text = splitter.text,
                             .cells = NEW(context, uint32_t, cells + lines),
                             .starts = NEW(context, uint32_t, lines),
                             .numbers = NEW(context, uint32_t, lines),
                             .decimal_mark = '.'};
    split(file, text, &splitter);
    context_release(context, contents);
    if (memchr(splitter.text, ',', (size_t)(splitter.unused - splitter.text)))
        splitter.sheet.decimal_mark = find_decimal_mark(&splitter.sheet, delimiter);

    file->table = sheet_table(context, &splitter.sheet);
    warn_of_gap(context, file->table, splitter.bare_delimiters);
    warn_of_total(context, file->table);
    for (long i = 0; file->table->header && i < file->table->shape[1]; i++)
        PUSH(context, file->names, file->table->header[i]);
}
