/* JSON as Stan and pandas write it: an object of numbers and nested lists, or records. An inner object's
 * members are `outer.inner`, and so are those of a list of records. */
#include "runtime/io/cell.h"
#include "runtime/io/file.h"
#include "runtime/io/fit_json.h"
#include "runtime/io/store.h"

#include <math.h>
#include <string.h>

enum { EXACT_DIGITS = 15 };

typedef LIST(json_t *) Members;

static bool is_cell(const json_t *value) { return !json_is_array(value) && !json_is_object(value); }

static bool has_only_cells(json_t *object) {
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        if (!is_cell(value))
            return false;
    }
    return true;
}

/* As pandas writes a column, under the numbers of its rows. */
static bool is_numbered(json_t *object) {
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        if (!cell_integer(key, &(long){0}))
            return false;
    }
    return true;
}

static bool are_records(const json_t *list) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!json_is_object(json_array_get(list, i)))
            return false;
    return json_array_size(list) > 0;
}

/* An object with a list for each member of the records, which is null where a record lacks it. */
static json_t *gather_columns(Context *context, const json_t *records) {
    json_t *columns = document_create(context, "{}"), *value;
    const char *key;
    for (size_t i = 0; i < json_array_size(records); i++)
        json_object_foreach(json_array_get(records, i), key, value) {
            if (!json_object_get(columns, key))
                document_set(context, columns, key, "[]");
        }
    json_object_foreach(columns, key, value) {
        for (size_t i = 0; i < json_array_size(records); i++) {
            json_t *cell = json_object_get(json_array_get(records, i), key);
            document_append(context, value, "O", cell ? cell : json_null());
        }
    }
    return columns;
}

static void add_member(DataFile *file, const char *name, json_t *value) {
    PUSH(file->context, file->names, name);
    PUSH(file->context, *(Members *)file->state, value);
}

/* An object of single values is a vector too, whose labels are its keys. */
static void list_members(DataFile *file, const char *name, json_t *value) {
    if (are_records(value))
        value = gather_columns(file->context, value);
    bool is_vector = *name && json_object_size(value) && has_only_cells(value);
    if (is_vector || !json_is_object(value))
        add_member(file, name, value);
    if (is_vector && is_numbered(value))
        return;
    const char *key;
    json_t *member;
    json_object_foreach(value, key, member) {
        list_members(file, context_format(file->context, "%s%s%s", name, *name ? "." : "", key), member);
    }
}

typedef struct {
    DataFile *file;
    const char *key;
    Array shape;
    Members cells;
} Flattener;

static void flatten(Flattener *flattener, json_t *value, int depth) {
    bool at_cell = depth == flattener->shape.rank;
    if (json_is_object(value))
        data_file_refuse(flattener->file, flattener->key,
                         "it has objects among its values; write a list for each member");
    if (at_cell ? json_is_array(value) : (long)json_array_size(value) != flattener->shape.shape[depth])
        data_file_refuse(flattener->file, flattener->key,
                         "its lists differ in length; write ragged data in long form, with a factor");
    if (at_cell)
        PUSH(flattener->file->context, flattener->cells, value);
    for (size_t i = 0; i < json_array_size(value); i++)
        flatten(flattener, json_array_get(value, i), depth + 1);
}

static double number_of(const json_t *cell) {
    return json_is_null(cell) ? NAN : json_is_true(cell) ? 1 : json_number_value(cell);
}

static const char *text_of(Context *context, const json_t *cell) {
    return json_is_string(cell) ? json_string_value(cell)
           : json_is_null(cell) ? ""
                                : cell_spell(context, number_of(cell), false);
}

static Store *store_of_cells(Context *context, const char *name, Members cells, int rank, const long *shape) {
    bool has_text = false;
    for (long i = 0; i < cells.count; i++)
        has_text |= json_is_string(cells.items[i]);
    if (!has_text) {
        double *numbers = NEW(context, double, cells.count);
        for (long i = 0; i < cells.count; i++)
            numbers[i] = number_of(cells.items[i]);
        return store_create(context, name, ELEMENT_FLOAT64, rank, shape, numbers);
    }
    const char **texts = NEW(context, const char *, cells.count);
    for (long i = 0; i < cells.count; i++)
        texts[i] = text_of(context, cells.items[i]);
    Store *store = store_of_texts(context, name, texts, rank, shape);
    store->quoted = true;
    return store;
}

static const Store *read_keyed(Context *context, const char *name, json_t *object) {
    Members cells = {0};
    LIST(const char *) keys = {0};
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        PUSH(context, keys, key);
        PUSH(context, cells, value);
    }
    Store *store = store_of_cells(context, name, cells, 1, &cells.count);
    *(is_numbered(object) ? &store->index : &store->labels[0]) =
        store_of_texts(context, name, keys.items, 1, &keys.count);
    return store;
}

static const Store *load_member(DataFile *file, long index) {
    json_t *member = ((Members *)file->state)->items[index];
    const char *key = file->names.items[index], *name = *key ? data_file_source(file, key) : file->path;
    if (json_is_object(member))
        return read_keyed(file->context, name, member);
    Flattener flattener = {.file = file, .key = *key ? key : NULL};
    Array *shape = &flattener.shape;
    for (const json_t *list = member; json_is_array(list); list = json_array_get(list, 0)) {
        if (shape->rank == MAX_RANK)
            data_file_refuse(file, flattener.key, "it has too many axes");
        shape->shape[shape->rank++] = (long)json_array_size(list);
    }
    flatten(&flattener, member, 0);
    return store_of_cells(file->context, name, flattener.cells, shape->rank, shape->shape);
}

/* Records of single values are a table, like a CSV file. Returns NULL for any others. */
static const Store *read_table(DataFile *file, const json_t *records) {
    Context *context = file->context;
    bool flat = are_records(records);
    for (size_t i = 0; i < json_array_size(records) && flat; i++)
        flat = has_only_cells(json_array_get(records, i));
    if (!flat)
        return NULL;
    json_t *columns = gather_columns(context, records), *column;
    long shape[] = {(long)json_array_size(records), (long)json_object_size(columns)};
    const char **texts = NEW(context, const char *, shape[0] * shape[1]), *key;
    json_object_foreach(columns, key, column) {
        for (long row = 0; row < shape[0]; row++)
            texts[row * shape[1] + file->names.count] = text_of(context, json_array_get(column, (size_t)row));
        PUSH(context, file->names, key);
    }
    if (!shape[1])
        return NULL;
    Store *table = store_of_texts(context, file->path, texts, 2, shape);
    uint32_t *numbers = NEW(context, uint32_t, shape[0]);
    for (long row = 0; row < shape[0]; row++)
        numbers[row] = (uint32_t)row + 1;
    table->row_numbers = numbers;
    table->header = file->names.items;
    table->quoted = true;
    table->leading_labels = shape[1] > 1 && !cell_number(texts[0], '.', &(double){0});
    return table;
}

/* Returns what follows the string, number, word or other byte. */
static const char *skip_token(const char *at) {
    const char *start = at;
    if (*at == '"') {
        for (at++; *at && *at != '"'; at++)
            at += *at == '\\' && at[1];
        return at + (*at != 0);
    }
    while ((*at >= '-' && *at <= '9') || *at == '+' || ((*at | ' ') >= 'a' && (*at | ' ') <= 'z'))
        at++;
    return at + (at == start);
}

/* Jansson knows no NaN or Infinity, which Python writes, and rounds long integers, which may be identifiers.
 * The first becomes null, and the others strings. Returns NULL for any other token. */
static const char *respell_token(Context *context, const char *token, long length) {
    static const char *const words[][2] = {
        {"NaN", "null"}, {"Infinity", "\"Inf\""}, {"-Infinity", "\"-Inf\""}};
    const char *digits = token + (*token == '-'), *end = digits;
    while (*end >= '0' && *end <= '9')
        end++;
    if (end == token + length && end - digits > EXACT_DIGITS)
        return context_format(context, "\"%.*s\"", (int)length, token);
    for (int i = 0; *digits > '9' && i < COUNT_OF(words); i++)
        if (length == (long)strlen(words[i][0]) && !strncmp(token, words[i][0], (size_t)length))
            return words[i][1];
    return NULL;
}

/* The text itself if no token changes. Otherwise it grows by at most a third. */
static const char *respell(Context *context, const char *text, long bytes) {
    char *result = NULL, *to = NULL;
    const char *copied = text;
    for (const char *at = text, *end; *at; at = end) {
        end = skip_token(at);
        const char *spelling = end - at > 2 ? respell_token(context, at, end - at) : NULL;
        if (!spelling)
            continue;
        if (!result)
            to = result = NEW(context, char, bytes + bytes / 3 + 3);
        to = stpcpy(mempcpy(to, copied, (size_t)(at - copied)), spelling);
        copied = end;
    }
    if (result)
        memcpy(to, copied, strlen(copied) + 1);
    return result ? result : text;
}

/* Several values in a row, as in JSON Lines, are a list. */
static json_t *parse(const DataFile *file, const char *text) {
    Context *context = file->context;
    json_t *values = document_create(context, "[]");
    for (const char *at = text; *at; at += strspn(at, " \t\r\n")) {
        json_error_t error;
        json_t *value =
            json_loads(at, JSON_DECODE_INT_AS_REAL | JSON_REJECT_DUPLICATES | JSON_DISABLE_EOF_CHECK, &error);
        if (!value)
            data_file_refuse(file, NULL,
                             context_format(context, "line %ld, column %d: %s",
                                            cell_count_lines(text, at) - 1 + error.line, error.column,
                                            error.text));
        document_append(context, values, "o", value);
        if (error.position <= 0) /* it counts in 32 bits */
            break;
        at += error.position;
    }
    return json_array_size(values) == 1 ? json_array_get(values, 0) : values;
}

void json_open(DataFile *file) {
    Context *context = file->context;
    char *contents = data_file_text(file);
    const char *start = strpbrk(contents, "[{"); /* past any byte-order mark */
    const char *text = respell(context, start, file->bytes);
    json_t *document = parse(file, text);
    context_release(context, contents);
    context_release(context, text == start ? NULL : text);
    file->state = NEW(context, Members, 1);
    file->load = load_member;
    file->table = read_table(file, document);
    if (file->table)
        return;
    file->separator = '.';
    file->counts_from_one = true;
    list_members(file, "", document);
}
