/* MATLAB files of versions 4 to 7, through matio. */
#include "config.h"

#include "runtime/io/matlab.h"

#include "runtime/io/sparse.h"
#include "runtime/io/store.h"
#include "runtime/support/library.h"

#include <limits.h>
#include <math.h>
#include <matio.h>
#include <stdio.h>
#include <string.h>

/* clang-format off */
#define SYMBOLS(X) \
    X(Mat_LogInitFunc) X(Mat_Open) X(Mat_Close) X(Mat_VarReadNextInfo) X(Mat_VarRead) X(Mat_VarFree) \
    X(Mat_VarGetNumberOfFields) X(Mat_VarGetStructFieldnames) X(Mat_VarGetStructFieldByName) \
    X(Mat_VarGetCell)
/* clang-format on */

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
    if (!variable || variable->class_type == MAT_C_SPARSE || depth > MATLAB_DEEPEST)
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

/* The first element stands for them all. `single` says that there are no others. */
static void list_names(Reader *reader, matvar_t *variable, const char *name, bool single, int depth) {
    Context *context = reader->file->context;
    bool opens = element_count(reader, variable) && variable->data && depth < MATLAB_DEEPEST;
    bool alone = single && element_count(reader, variable) == 1;
    if (opens && variable->class_type == MAT_C_CELL) {
        list_names(reader, reader->matio.Mat_VarGetCell(variable, 0), name, alone, depth + 1);
    } else if (opens && variable->class_type == MAT_C_STRUCT) {
        char *const *fields = reader->matio.Mat_VarGetStructFieldnames(variable);
        unsigned count = reader->matio.Mat_VarGetNumberOfFields(variable);
        for (unsigned i = 0; i < count; i++) /* a search by name reads them all */
            require_sound(reader, fields && fields[i]);
        for (unsigned i = 0; fields && i < count; i++)
            list_names(reader, reader->matio.Mat_VarGetStructFieldByName(variable, fields[i], 0),
                       context_format(context, "%s.%s", name, fields[i]), alone, depth + 1);
    } else {
        if (single && variable && variable->class_type == MAT_C_SPARSE)
            PUSH(context, reader->file->sparse, reader->file->names.count);
        PUSH(context, reader->file->names, name);
    }
}

void matlab_refuse_object(const DataFile *file, const char *key) {
    data_file_refuse(
        file, key,
        "it is an object, such as a table, a string or a function; save it with double or cellstr");
}

Encoder *matlab_encoder(Context *context) {
    return encoder_create(context, __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? "UTF-16LE" : "UTF-16BE",
                          "UTF-8");
}

/* Rows are padded with spaces. */
const Store *matlab_strings(Context *context, const Store *units, Encoder *encoder) {
    long rows = units->rank ? units->shape[0] : 1, length = store_size(units) / rows;
    const char **texts = NEW(context, const char *, rows);
    uint16_t *line = NEW(context, uint16_t, length);
    for (long row = 0; row < rows; row++) {
        char *text = NEW(context, char, 3 * length + 1);
        for (long i = 0; i < length; i++) {
            line[i] = (uint16_t)fmin(fmax(store_number(units, i * rows + row), 0), UINT16_MAX);
            text[i] = (char)line[i];
        }
        long end = encoder ? encoder_run(encoder, line, 2 * length, text, 3 * length) : length;
        if (end < 0)
            context_fail(context, STATUS_INPUT, NOWHERE, "cannot read %s: its text is not valid Unicode",
                         units->name);
        while (end && text[end - 1] == ' ')
            end--;
        text[end] = 0;
        texts[row] = text;
    }
    return store_of_texts(context, units->name, texts, 2, (long[]){rows, 1});
}

static const Store *read_strings(const Reader *reader, const matvar_t *variable, const char *name) {
    Context *context = reader->file->context;
    long rows = (long)variable->dims[0], width = variable->data_size;
    if (width > 2 || width < 1 ||
        (rows > 1 && (long)variable->nbytes != element_count(reader, variable) * width))
        data_file_refuse(reader->file, reader->key,
                         "its text cannot be split into rows; save it with cellstr");
    long shape[] = {rows, (long)variable->nbytes / rows / width};
    return matlab_strings(context,
                          store_create(context, name, store_element('u', width), 2, shape, variable->data),
                          variable->data_type == MAT_T_UTF8 ? NULL : reader->encoder);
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

static const Store *read_sparse(const Reader *reader, const matvar_t *variable, const char *name) {
    Context *context = reader->file->context;
    const mat_sparse_t *sparse = variable->data;
    long bytes, sizes[] = {sparse->jc ? sparse->njc : 0, sparse->ir ? sparse->nir : 0,
                           sparse->data ? sparse->ndata : 0};
    Element element = sizes[2] ? element_of(reader, variable, &bytes) : ELEMENT_FLOAT64;
    return sparse_of_compressed(context, name,
                                (double[]){(double)variable->dims[0], (double)variable->dims[1]}, 1,
                                store_create(context, name, ELEMENT_UINT32, 1, &sizes[0], sparse->jc),
                                store_create(context, name, ELEMENT_UINT32, 1, &sizes[1], sparse->ir),
                                store_create(context, name, element, 1, &sizes[2], sparse->data));
}

static const Store *read_array(Reader *reader, const matvar_t *variable) {
    Context *context = reader->file->context;
    const char *name = data_file_source(reader->file, reader->key);
    long count = element_count(reader, variable), bytes;
    if (variable && variable->class_type != MAT_C_EMPTY &&
        (variable->class_type < MAT_C_CHAR || variable->class_type > MAT_C_UINT64))
        matlab_refuse_object(reader->file, reader->key);
    if (!variable || !count)
        return store_create(context, name, ELEMENT_FLOAT64, 1, &count, NULL);
    if (variable->isComplex || variable->rank > MAX_RANK)
        data_file_refuse(reader->file, reader->key,
                         variable->isComplex ? "it holds complex numbers" : "it has too many axes");
    require_sound(reader, variable->data && variable->rank >= 2);
    if (variable->class_type == MAT_C_CHAR)
        return read_strings(reader, variable, name);
    if (variable->class_type == MAT_C_SPARSE)
        return read_sparse(reader, variable, name);
    Store *store = store_create(context, name, element_of(reader, variable, &bytes), 0, NULL, NULL);
    require_sound(reader, (long)variable->nbytes / bytes >= count);
    store->cells = context_copy(context, variable->data, count, (size_t)bytes);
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
    require_sound(reader, depth <= MATLAB_DEEPEST);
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
    file->separator = '.';
    file->counts_from_one = true;
    if (hdf5_has_user_block(file)) {
        matlab_open_hdf5(file);
        return;
    }
    Reader *reader = NEW(context, Reader, 1);
    data_file_needs(file, MATIO_LIBRARY, (const char *[]){SYMBOLS(LIBRARY_NAME) NULL}, &reader->matio);
    context_defer(context, close_reader, reader);
    reader->file = file;
    reader->encoder = matlab_encoder(context);
    /* The cast suits every matio: later ones make the message const. */
    reader->matio.Mat_LogInitFunc("tacit", (void *)note_complaint);
    *complaint = 0;
    matlab_check(file, NULL);
    reader->handle = reader->matio.Mat_Open(data_file_path(file), MAT_ACC_RDONLY);
    require_sound(reader, reader->handle);
    do {
        keep_variable(reader, reader->matio.Mat_VarReadNextInfo(reader->handle));
        if (reader->variable && reader->variable->name && *reader->variable->name)
            list_names(reader, reader->variable, context_format(context, "%s", reader->variable->name), true,
                       0);
        for (long cells = unpacked_cells(reader, reader->variable, 0);
             reader->cells.count < file->names.count;)
            PUSH(context, reader->cells, cells);
    } while (reader->variable);
    require_sound(reader, true);
    file->state = reader;
    file->load = load_variable;
}
