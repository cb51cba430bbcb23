/* JSON as Stan writes it: an object of numbers and nested lists. An inner object's members are `outer.inner`.
 */
#include "runtime/io/cell.h"
#include "runtime/io/file.h"
#include "runtime/io/fit_json.h"
#include "runtime/io/store.h"

#include <math.h>
#include <string.h>

typedef LIST(const json_t *) Members;

static void list_members(DataFile *file, const char *prefix, json_t *object) {
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        const char *name = context_format(file->context, "%s%s", prefix, key);
        if (json_is_object(value)) {
            list_members(file, context_format(file->context, "%s.", name), value);
            continue;
        }
        PUSH(file->context, file->names, name);
        PUSH(file->context, *(Members *)file->state, value);
    }
}

typedef struct {
    DataFile *file;
    const char *key;
    Array shape;
    Members cells;
    bool has_text;
} Flattener;

static void flatten(Flattener *flattener, const json_t *value, int depth) {
    bool is_cell = depth == flattener->shape.rank;
    if (json_is_object(value))
        data_file_refuse(flattener->file, flattener->key,
                         "it is a list of objects; write a list for each member");
    if (is_cell ? json_is_array(value) : (long)json_array_size(value) != flattener->shape.shape[depth])
        data_file_refuse(flattener->file, flattener->key,
                         "its lists differ in length; write ragged data in long form, with a factor");
    flattener->has_text |= json_is_string(value);
    if (is_cell)
        PUSH(flattener->file->context, flattener->cells, value);
    for (size_t i = 0; i < json_array_size(value); i++)
        flatten(flattener, json_array_get(value, i), depth + 1);
}

static double number_of(const json_t *cell) {
    return json_is_null(cell) ? NAN : json_is_true(cell) ? 1 : json_number_value(cell);
}

static const Store *load_member(DataFile *file, long index) {
    Context *context = file->context;
    const json_t *member = ((Members *)file->state)->items[index];
    Flattener flattener = {.file = file, .key = file->names.items[index]};
    Array *shape = &flattener.shape;
    for (const json_t *list = member; json_is_array(list); list = json_array_get(list, 0)) {
        if (shape->rank == MAX_RANK)
            data_file_refuse(file, flattener.key, "it has too many axes");
        shape->shape[shape->rank++] = (long)json_array_size(list);
    }
    flatten(&flattener, member, 0);
    const char *name = data_file_source(file, flattener.key);
    Members cells = flattener.cells;
    double *numbers = NEW(context, double, cells.count);
    for (long i = 0; i < cells.count; i++)
        numbers[i] = number_of(cells.items[i]);
    if (!flattener.has_text)
        return store_create(context, name, ELEMENT_FLOAT64, shape->rank, shape->shape, numbers);
    const char **texts = NEW(context, const char *, cells.count);
    for (long i = 0; i < cells.count; i++)
        texts[i] = json_is_string(cells.items[i]) ? json_string_value(cells.items[i])
                                                  : cell_spell(context, numbers[i], false);
    return store_of_texts(context, name, texts, shape->rank, shape->shape);
}

void json_open(DataFile *file) {
    Context *context = file->context;
    char *contents = NEW(context, char, file->bytes + 1);
    data_file_read(file, 0, contents, file->bytes);
    const char *text = strchr(contents, '{'); /* past any byte-order mark */
    json_error_t error;
    json_t *document =
        document_own(context, json_loadb(text, (size_t)(file->bytes - (text - contents)),
                                         JSON_DECODE_INT_AS_REAL | JSON_REJECT_DUPLICATES, &error));
    context_release(context, contents);
    if (!document)
        data_file_refuse(file, NULL,
                         context_format(context, "line %d, column %d: %s%s", error.line, error.column,
                                        error.text,
                                        strstr(error.text, "NaN") ? "; write null or \"NaN\"" : ""));
    file->state = NEW(context, Members, 1);
    file->load = load_member;
    file->separator = '.';
    list_members(file, "", document);
}
