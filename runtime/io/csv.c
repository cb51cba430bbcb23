/* Text with commas, semicolons or tabs, split into cells by libcsv. */
#include "runtime/io/cell.h"
#include "runtime/io/file.h"
#include "runtime/io/sheet.h"

#include <csv.h>
#include <string.h>
#include <strings.h>

enum { SAMPLE_LINES = 200, CHUNK = 1 << 20 };

static const long LARGEST_FILE = 4000000000;
static const char BYTE_ORDER_MARK[] = "\xEF\xBB\xBF";

/* Everything has room for the worst case, so that nothing fails inside libcsv. Untouched pages are free. */
typedef struct {
    Sheet sheet;
    char *text;
    uint32_t text_used, cell_count;
    uint32_t row_number;
    bool filled;          /* the row so far has a cell that is not empty */
    bool quoted;          /* the latest cell, if it is empty, was written "" */
    bool after_return;    /* a line feed now is the second half of CRLF */
    bool bare_delimiters; /* some row is like ",," */
} Splitter;

static void end_cell(void *cell, size_t length, void *state) {
    Splitter *splitter = state;
    const char *text = cell;
    while (length && text[length - 1] == ' ') /* libcsv trims only outside quotes */
        length--;
    for (; length && *text == ' '; length--)
        text++;
    splitter->filled |= length > 0;
    splitter->quoted = text != NULL;
    splitter->sheet.cells[splitter->cell_count++] = splitter->text_used;
    if (length)
        memcpy(splitter->text + splitter->text_used, text, length);
    splitter->text_used += (uint32_t)length + 1;
}

static void end_row(int terminator, void *state) {
    Splitter *splitter = state;
    Sheet *sheet = &splitter->sheet;
    uint32_t count = splitter->cell_count - sheet->starts[sheet->rows];
    bool second_half = splitter->after_return && terminator == '\n' && !count;
    splitter->after_return = terminator == '\r';
    if (second_half)
        return;
    /* A lone "" is how pandas writes a missing value in a table of one column. */
    if (splitter->filled || (count == 1 && splitter->quoted)) {
        sheet->numbers[sheet->rows++] = splitter->row_number;
        sheet->starts[sheet->rows] = splitter->cell_count;
    } else if (count) {
        splitter->bare_delimiters = true;
    }
    splitter->cell_count = sheet->starts[sheet->rows];
    splitter->filled = false;
    splitter->row_number++;
}

typedef struct {
    long tabs, semicolons, commas;
} Separators;

/* Counts outside quotes, and returns the end of the line. */
static const char *count_separators(const char *text, Separators *counts) {
    for (bool quoted = false; *text && (quoted || (*text != '\r' && *text != '\n')); text++) {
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

static void split(const DataFile *file, const char *text, long bytes, char delimiter, Splitter *splitter) {
    struct csv_parser parser;
    csv_init(&parser, CSV_REPALL_NL | CSV_EMPTY_IS_NULL | CSV_STRICT_FINI | CSV_STRICT);
    csv_set_delim(&parser, (unsigned char)delimiter);
    csv_set_blk_size(&parser, CHUNK);
    bool whole = csv_parse(&parser, text, (size_t)bytes, end_cell, end_row, splitter) == (size_t)bytes &&
                 !csv_fini(&parser, end_cell, end_row, splitter);
    int error = csv_error(&parser);
    csv_free(&parser);
    if (!whole)
        context_fail(file->context, STATUS_INPUT, NOWHERE, "%s, row %u: %s", file->path, splitter->row_number,
                     error == CSV_EPARSE ? "a quotation mark is out of place or never closed; put the whole "
                                           "cell in quotes, and double any inside it"
                                         : csv_strerror(error));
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
    Splitter splitter = {.text = NEW(context, char, bytes + 2), .row_number = 1};
    splitter.sheet = (Sheet){.path = file->path,
                             .text = splitter.text,
                             .cells = NEW(context, uint32_t, cells + lines),
                             .starts = NEW(context, uint32_t, lines),
                             .numbers = NEW(context, uint32_t, lines),
                             .decimal_mark = '.'};
    split(file, text, bytes, delimiter, &splitter);
    context_release(context, contents);
    if (memchr(splitter.text, ',', splitter.text_used))
        splitter.sheet.decimal_mark = find_decimal_mark(&splitter.sheet, delimiter);

    file->table = sheet_table(context, &splitter.sheet);
    warn_of_gap(context, file->table, splitter.bare_delimiters);
    warn_of_total(context, file->table);
    for (long i = 0; file->table->header && i < file->table->shape[1]; i++)
        PUSH(context, file->names, file->table->header[i]);
}
