/* MATLAB files of versions 4 to 7.3, through matio. A struct's fields are named `variable.field`, and the
 * elements of a struct array or a cell array are joined into one array. */
#include "config.h"

#include "runtime/io/cell.h"
#include "runtime/io/file.h"
#include "runtime/io/store.h"
#include "runtime/support/library.h"

#include <limits.h>
#include <matio.h>
#include <stdio.h>
#include <string.h>

/* clang-format off */
#define SYMBOLS(X) \
    X(Mat_LogInitFunc) X(Mat_Open) X(Mat_Close) X(Mat_VarReadNextInfo) X(Mat_VarRead) X(Mat_VarFree) \
    X(Mat_VarGetNumberOfFields) X(Mat_VarGetStructFieldnames) X(Mat_VarGetStructFieldByName) \
    X(Mat_VarGetCell)
/* clang-format on */

enum { DEEPEST = 32 };

typedef struct {
    struct {
        SYMBOLS(LIBRARY_POINTER)
    } matio;
    DataFile *file;
    mat_t *handle;
    matvar_t *variable; /* the latest that was read */
    bool has_data;
    const char *key; /* that is being loaded */
    Encoder *encoder;
    LIST(const Store *) pieces;
    LIST(long) cells; /* for each name, those of its whole variable */
} Reader;

/* matio goes on past damage, and says so only in its log. */
static _Thread_local char complaint[200];

static void note_complaint(int level, char *message) {
    if (level <= MATIO_LOG_LEVEL_CRITICAL && !*complaint)
        (void)snprintf(complaint, sizeof complaint, "%s", message);
}

static _Noreturn void refuse_damage(const Reader *reader) {
    data_file_refuse(reader->file, reader->key,
                     context_format(reader->file->context, "it is damaged or cut short%s%s",
                                    *complaint ? ": " : "", complaint));
}

static void require_sound(const Reader *reader, bool sound) {
    if (!sound | (*complaint != 0))
        refuse_damage(reader);
}

static void keep_variable(Reader *reader, matvar_t *variable) {
    reader->matio.Mat_VarFree(reader->variable);
    reader->variable = variable;
}

static void close_reader(void *state) {
    Reader *reader = state;
    keep_variable(reader, NULL);
    if (reader->handle)
        reader->matio.Mat_Close(reader->handle);
}

static long element_count(const Reader *reader, const matvar_t *variable) {
    long count = variable && variable->rank;
    for (int axis = 0; count && axis < variable->rank; axis++)
        require_sound(reader, !__builtin_mul_overflow(count, variable->dims[axis], &count));
    return count;
}

/* The cells that matio would unpack for a variable, of which only the outline has been read. */
static long unpacked_cells(const Reader *reader, const matvar_t *variable, int depth) {
    if (!variable || variable->class_type == MAT_C_SPARSE || depth > DEEPEST)
        return 0;
    if (variable->class_type != MAT_C_CELL && variable->class_type != MAT_C_STRUCT)
        return element_count(reader, variable);
    matvar_t *const *parts = variable->data;
    long cells = 0;
    for (size_t i = 0; parts && i < variable->nbytes / sizeof(matvar_t *); i++)
        require_sound(reader,
                      !__builtin_add_overflow(cells, unpacked_cells(reader, parts[i], depth + 1), &cells));
    return cells;
}

/* The first element stands for them all. */
static void list_names(Reader *reader, matvar_t *variable, const char *name, int depth) {
    Context *context = reader->file->context;
    bool opens = element_count(reader, variable) && variable->data && depth < DEEPEST;
    if (opens && variable->class_type == MAT_C_CELL) {
        list_names(reader, reader->matio.Mat_VarGetCell(variable, 0), name, depth + 1);
    } else if (opens && variable->class_type == MAT_C_STRUCT) {
        char *const *fields = reader->matio.Mat_VarGetStructFieldnames(variable);
        unsigned count = reader->matio.Mat_VarGetNumberOfFields(variable);
        for (unsigned i = 0; i < count; i++) /* a search by name reads them all */
            require_sound(reader, fields && fields[i]);
        for (unsigned i = 0; fields && i < count; i++)
            list_names(reader, reader->matio.Mat_VarGetStructFieldByName(variable, fields[i], 0),
                       context_format(context, "%s.%s", name, fields[i]), depth + 1);
    } else {
        PUSH(context, reader->file->names, name);
    }
}

/* Each row of a character array is a string, padded with spaces. */
static const Store *read_strings(Reader *reader, const matvar_t *variable, const char *name) {
    Context *context = reader->file->context;
    long rows = (long)variable->dims[0], width = variable->data_size, bytes = (long)variable->nbytes / rows;
    bool is_utf8 = variable->data_type == MAT_T_UTF8;
    if (width > 2 || width < 1 ||
        (rows > 1 && (long)variable->nbytes != element_count(reader, variable) * width))
        data_file_refuse(reader->file, reader->key,
                         "its text cannot be split into rows; save it with cellstr");
    const char **texts = NEW(context, const char *, rows);
    uint16_t *units = NEW(context, uint16_t, bytes);
    for (long row = 0, length = bytes / width; row < rows; row++) {
        char *text = NEW(context, char, 3 * length + 1);
        for (long i = 0; i < length; i++) {
            long at = i * rows + row;
            units[i] =
                width == 2 ? ((const uint16_t *)variable->data)[at] : ((const uint8_t *)variable->data)[at];
            text[i] = (char)units[i];
        }
        long end = is_utf8 ? length : encoder_run(reader->encoder, units, 2 * length, text, 3 * length);
        require_sound(reader, end >= 0);
        while (end && text[end - 1] == ' ')
            end--;
        text[end] = 0;
        texts[row] = text;
    }
    return store_of_texts(context, name, texts, 2, (long[]){rows, 1});
}

static Element element_of(const Reader *reader, const matvar_t *variable, long *bytes) {
    static const struct {
        char kind;
        int bytes;
    } types[] = {[MAT_T_INT8] = {'i', 1},   [MAT_T_UINT8] = {'u', 1},  [MAT_T_INT16] = {'i', 2},
                 [MAT_T_UINT16] = {'u', 2}, [MAT_T_INT32] = {'i', 4},  [MAT_T_UINT32] = {'u', 4},
                 [MAT_T_SINGLE] = {'f', 4}, [MAT_T_DOUBLE] = {'f', 8}, [MAT_T_INT64] = {'i', 8},
                 [MAT_T_UINT64] = {'u', 8}};
    int type = (int)variable->data_type;
    require_sound(reader, type >= 0 && type < COUNT_OF(types) && types[type].kind);
    *bytes = types[type].bytes;
    return store_element(types[type].kind, *bytes);
}

static const void *spread_sparse(const Reader *reader, const matvar_t *variable, long bytes) {
    const mat_sparse_t *sparse = variable->data;
    size_t rows = variable->dims[0], columns = variable->dims[1];
    require_sound(reader, variable->rank == 2 && sparse->njc == columns + 1);
    char *cells = context_alloc(reader->file->context, element_count(reader, variable), (size_t)bytes);
    for (size_t column = 0; sparse->jc && sparse->ir && sparse->data && column < columns; column++)
        for (size_t i = sparse->jc[column]; i < sparse->jc[column + 1]; i++) {
            require_sound(reader, i < sparse->nir && i < sparse->ndata && sparse->ir[i] < rows);
            memcpy(cells + (column * rows + sparse->ir[i]) * bytes, (const char *)sparse->data + i * bytes,
                   (size_t)bytes);
        }
    return cells;
}

static const Store *read_array(Reader *reader, const matvar_t *variable) {
    Context *context = reader->file->context;
    const char *name = data_file_source(reader->file, reader->key);
    long count = element_count(reader, variable), bytes;
    if (variable && variable->class_type != MAT_C_EMPTY &&
        (variable->class_type < MAT_C_CHAR || variable->class_type > MAT_C_UINT64))
        data_file_refuse(reader->file, reader->key,
                         "it is an object, such as a table or a string; save it with double or cellstr");
    if (!variable || !count)
        return store_create(context, name, ELEMENT_FLOAT64, 1, &count, NULL);
    if (variable->isComplex || variable->rank > MAX_RANK)
        data_file_refuse(reader->file, reader->key,
                         variable->isComplex ? "it holds complex numbers" : "it has too many axes");
    require_sound(reader, variable->data && variable->rank >= 2);
    if (variable->class_type == MAT_C_CHAR)
        return read_strings(reader, variable, name);
    Store *store = store_create(context, name, element_of(reader, variable, &bytes), 0, NULL, NULL);
    bool is_sparse = variable->class_type == MAT_C_SPARSE;
    require_sound(reader, is_sparse || (long)variable->nbytes / bytes >= count);
    store->cells = is_sparse ? spread_sparse(reader, variable, bytes)
                             : context_copy(context, variable->data, count, (size_t)bytes);
    for (long stride = 1; store->rank < variable->rank; stride *= store->shape[store->rank++]) {
        store->shape[store->rank] = (long)variable->dims[store->rank];
        store->stride[store->rank] = stride;
    }
    return store;
}

/* `fields` is what remains of the key. */
static void collect(Reader *reader, matvar_t *variable, const char *fields, int depth) {
    Context *context = reader->file->context;
    long count = element_count(reader, variable);
    require_sound(reader, depth <= DEEPEST);
    if (count && variable->class_type == MAT_C_CELL) {
        require_sound(reader, variable->data && count <= INT_MAX);
        for (int i = 0; i < count; i++)
            collect(reader, reader->matio.Mat_VarGetCell(variable, i), fields, depth + 1);
    } else if (count && variable->class_type == MAT_C_STRUCT && *fields) {
        require_sound(reader, variable->data);
        const char *field = context_format(context, "%.*s", (int)strcspn(fields + 1, "."), fields + 1);
        for (long i = 0; i < count; i++)
            collect(reader, reader->matio.Mat_VarGetStructFieldByName(variable, field, (size_t)i),
                    fields + 1 + strlen(field), depth + 1);
    } else {
        bool empty = !count && variable && variable->class_type <= MAT_C_STRUCT;
        const Store *piece = read_array(reader, empty ? NULL : variable);
        PUSH(context, reader->pieces, piece);
    }
}

static const Store *load_variable(DataFile *file, long index) {
    Reader *reader = file->state;
    const char *key = reader->key = file->names.items[index];
    const char *name = context_format(file->context, "%.*s", (int)strcspn(key, "."), key);
    *complaint = 0;
    if (!reader->has_data || strcmp(reader->variable->name, name) != 0) {
        reader->has_data = false;
        long cells = reader->cells.items[index];
        store_require_room(file->context, data_file_source(file, name), 0, NULL,
                           MIN(cells, LONG_MAX / 8) * 8);
        matlab_check(file, name);
        keep_variable(reader, reader->matio.Mat_VarRead(reader->handle, name));
        require_sound(reader, reader->variable && reader->variable->name);
        reader->has_data = true;
    }
    reader->pieces.count = 0;
    collect(reader, reader->variable, key + strlen(name), 0);
    if (reader->pieces.count == 1)
        return reader->pieces.items[0];
    return store_join(file->context, data_file_source(file, key), reader->pieces.items, reader->pieces.count);
}

bool matlab_begins_version_4(const char *start) {
    enum { LAST_TYPE = 52, BIG_ENDIAN_TYPES = 1000 };
    const unsigned char *bytes = (const unsigned char *)start;
    int big = 256 * bytes[2] + bytes[3] - BIG_ENDIAN_TYPES;
    return !bytes[1] &&
           (bytes[2] || bytes[3] ? !bytes[0] && big >= 0 && big <= LAST_TYPE : bytes[0] <= LAST_TYPE);
}

void matlab_open(DataFile *file) {
    Context *context = file->context;
    Reader *reader = NEW(context, Reader, 1);
    data_file_needs(file, MATIO_LIBRARY, (const char *[]){SYMBOLS(LIBRARY_NAME) NULL}, &reader->matio);
    context_defer(context, close_reader, reader);
    reader->file = file;
    reader->encoder =
        encoder_create(context, __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? "UTF-16LE" : "UTF-16BE", "UTF-8");
    /* The cast suits every matio: later ones make the message const. */
    reader->matio.Mat_LogInitFunc("tacit", (void *)note_complaint);
    *complaint = 0;
    matlab_check(file, NULL);
    reader->handle = reader->matio.Mat_Open(data_file_path(file), MAT_ACC_RDONLY);
    require_sound(reader, reader->handle);
    do {
        keep_variable(reader, reader->matio.Mat_VarReadNextInfo(reader->handle));
        if (reader->variable && reader->variable->name && *reader->variable->name)
            list_names(reader, reader->variable, context_format(context, "%s", reader->variable->name), 0);
        for (long cells = unpacked_cells(reader, reader->variable, 0);
             reader->cells.count < file->names.count;)
            PUSH(context, reader->cells, cells);
    } while (reader->variable);
    require_sound(reader, true);
    file->state = reader;
    file->load = load_variable;
    file->separator = '.';
}
