/* Matrix Market. 10x Genomics puts labels beside PREFIXmatrix.mtx: in PREFIXfeatures.tsv, which once was
 * PREFIXgenes.tsv, and in PREFIXbarcodes.tsv. Any of them may end in .gz. */
#include "runtime/io/cell.h"
#include "runtime/io/file.h"
#include "runtime/io/sparse.h"
#include "runtime/io/store.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    const DataFile *file;
    char *rest;
    long line;
} Lines;

static _Noreturn void refuse_line(const Lines *lines, const char *fault) {
    data_file_refuse(lines->file, NULL,
                     context_format(lines->file->context, "line %ld %s", lines->line, fault));
}

/* The next that is neither empty nor a comment; or NULL. */
static char *next_line(Lines *lines) {
    while (lines->rest) {
        char *line = lines->rest, *end = strchr(line, '\n');
        lines->rest = end ? end + 1 : NULL;
        lines->line++;
        if (end)
            *end = 0;
        line += strspn(line, " \t\r");
        if (*line && *line != '%')
            return line;
    }
    return NULL;
}

static void read_numbers(Lines *lines, int count, double *numbers) {
    char *line = next_line(lines), *rest;
    if (!line)
        data_file_refuse(lines->file, NULL, "it ends too soon");
    int found = 0;
    char *word = strtok_r(line, " \t\r", &rest);
    for (; word && found < count && cell_number(word, '.', &numbers[found]); found++)
        word = strtok_r(NULL, " \t\r", &rest);
    if (word || found < count)
        refuse_line(lines, context_format(lines->file->context, "should have %d number%s", count,
                                          count == 1 ? "" : "s"));
}

/* `mirror` multiplies the cell across the diagonal, and is 0 if the file gives both. */
static void add_cell(const Lines *lines, const Store *store, double mirror, double row, double column,
                     double value) {
    if (!(row >= 0 && row < (double)store->shape[0] && column >= 0 && column < (double)store->shape[1]))
        refuse_line(lines, "names a cell outside the matrix, whose rows and columns count from 1");
    sparse_add(lines->file->context, store, row, column, value);
    if (mirror != 0 && row != column)
        sparse_add(lines->file->context, store, column, row, mirror * value);
}

static Store *read_matrix(const DataFile *file) {
    char *text = data_file_text(file);
    const char *banner = context_format(file->context, "%.*s", (int)strcspn(text, "\n"), text);
    if (strcasestr(banner, "complex"))
        data_file_refuse(file, NULL, "it holds complex numbers");
    bool listed = strcasestr(banner, "coordinate"), pattern = strcasestr(banner, "pattern");
    double mirror = strcasestr(banner, "skew") ? -1 : strcasestr(banner, "general") ? 0 : 1, sizes[3];
    Lines lines = {file, text, 0};
    read_numbers(&lines, listed ? 3 : 2, sizes);
    double count = listed ? sizes[2] : sizes[0] * sizes[1];
    if (!(count >= 0 && count <= 2.0 * (double)file->bytes) || (mirror != 0 && sizes[0] != sizes[1]))
        refuse_line(&lines, "gives sizes that the file does not have");
    Store *store = sparse_create(file->context, file->path, sizes, (long)count * (mirror != 0 ? 2 : 1));
    double entry[3] = {0, 0, 1};
    for (long i = 0; listed && i < (long)count; i++) {
        read_numbers(&lines, pattern ? 2 : 3, entry);
        add_cell(&lines, store, mirror, entry[0] - 1, entry[1] - 1, entry[2]);
    }
    for (long column = 0; !listed && column < store->shape[1]; column++)
        for (long row = mirror == 0 ? 0 : column + (mirror < 0); row < store->shape[0]; row++) {
            read_numbers(&lines, 1, entry);
            add_cell(&lines, store, mirror, (double)row, (double)column, *entry);
        }
    if (next_line(&lines))
        refuse_line(&lines, "is an entry beyond those that the file announces");
    context_release(file->context, text);
    sparse_finish(file->context, store);
    return store;
}

/* The first field of each line of a file beside the matrix; NULL if there is no such file. */
static const Store *read_labels(const DataFile *file, const char *stem) {
    Context *context = file->context;
    const char *ending = strstr(file->path, "matrix.mtx");
    for (int packed = 0; ending && packed < 2; packed++) {
        const char *path = context_format(context, "%.*s%s.tsv%s", (int)(ending - file->path), file->path,
                                          stem, packed ? ".gz" : "");
        if (access(path, F_OK))
            continue;
        const DataFile *beside = data_file_unpacked(data_file_create(context, path));
        Lines lines = {beside, data_file_text(beside), 0};
        LIST(const char *) labels = {0};
        for (char *line; (line = next_line(&lines));)
            PUSH(context, labels, strsep(&line, "\t\r"));
        return store_of_texts(context, path, labels.items, 1, &labels.count);
    }
    return NULL;
}

static const Store *load_matrix(DataFile *file, long index) {
    (void)index;
    Store *store = read_matrix(file);
    const Store *features = read_labels(file, "features");
    const Store *labels[2] = {features ? features : read_labels(file, "genes"),
                              read_labels(file, "barcodes")};
    for (int axis = 0; axis < 2; axis++)
        if ((store->labels[axis] = labels[axis]) && labels[axis]->shape[0] != store->shape[axis])
            data_file_refuse(file, NULL,
                             context_format(file->context, "it has %ld %s, but %s has %ld labels for them",
                                            store->shape[axis], axis ? "columns" : "rows", labels[axis]->name,
                                            labels[axis]->shape[0]));
    return store;
}

void market_open(DataFile *file) {
    PUSH(file->context, file->sparse, 0);
    PUSH(file->context, file->names, "");
    file->load = load_matrix;
}
