/* HDF5: each dataset is named by its path. As in NWB, NAME_index holds the end of each run of a ragged NAME,
 * and `id` beside them names the runs. Links to other files are not followed. */
#include "config.h"

#include "runtime/io/library.h"
#include "runtime/io/store.h"

#include <hdf5.h>
#include <string.h>

/* clang-format off */
#define SYMBOLS(X) \
    X(H5Eset_auto2) X(H5Fopen) X(H5Idec_ref) X(H5Iget_type) X(H5Lvisit) X(H5Oopen) X(H5Dget_type) \
    X(H5Dget_space) X(H5Dread) X(H5Dget_create_plist) X(H5Pget_layout) X(H5Pget_external_count) \
    X(H5Sget_simple_extent_ndims) X(H5Sget_simple_extent_dims) X(H5Sget_simple_extent_npoints) \
    X(H5Tget_class) X(H5Tget_size) X(H5Tget_sign) X(H5Tget_native_type) X(H5Tis_variable_str) \
    X(H5free_memory)
/* clang-format on */

enum { READ_ONLY = 0 }; /* the header's macro for this calls the library */

static const char SPIKE_TIMES[] = "units/spike_times";

typedef struct {
    struct {
        SYMBOLS(LIBRARY_POINTER)
    } hdf5;
    DataFile *file;
    hid_t handle;
    LIST(hid_t) opened;
    const char *found; /* the dataset that a visit has come to */
} Reader;

static void close_all(void *state) {
    Reader *reader = state;
    while (reader->opened.count)
        reader->hdf5.H5Idec_ref(reader->opened.items[--reader->opened.count]);
}

static hid_t own(Reader *reader, const char *key, hid_t id) {
    if (id < 0)
        data_file_refuse(reader->file, key,
                         "it is damaged or cut short, or another program is writing to it");
    PUSH(reader->file->context, reader->opened, id);
    return id;
}

static void add_name(void *state) {
    Reader *reader = state;
    Context *context = reader->file->context;
    PUSH(context, reader->file->names, context_format(context, "%s", reader->found));
}

/* A failure must not jump through the library. */
static herr_t visit_link(hid_t group, const char *name, const H5L_info_t *link, void *state) {
    Reader *reader = state;
    if (link->type != H5L_TYPE_HARD)
        return 0;
    hid_t object = reader->hdf5.H5Oopen(group, name, H5P_DEFAULT);
    if (object < 0)
        return -1;
    bool is_dataset = reader->hdf5.H5Iget_type(object) == H5I_DATASET;
    reader->hdf5.H5Idec_ref(object);
    reader->found = name;
    return is_dataset && context_attempt(reader->file->context, add_name, reader) ? -1 : 0;
}

typedef struct {
    hid_t id, type;
    Store *store; /* with no cells yet */
    long count, bytes;
} Opened;

static Element find_element(const Reader *reader, const char *key, const Opened *opened) {
    H5T_class_t class = reader->hdf5.H5Tget_class(opened->type);
    if (class == H5T_STRING)
        return ELEMENT_TEXT;
    Element element = ELEMENT_TEXT;
    if (class == H5T_FLOAT)
        element = store_element('f', opened->bytes);
    else if (class == H5T_INTEGER || class == H5T_ENUM)
        element =
            store_element(reader->hdf5.H5Tget_sign(opened->type) == H5T_SGN_NONE ? 'u' : 'i', opened->bytes);
    if (element == ELEMENT_TEXT)
        data_file_refuse(reader->file, key, "it holds neither real numbers nor strings");
    return element;
}

/* HDF5 prints its errors unless it is told not to, by each thread that calls it. */
static void silence(const Reader *reader) { reader->hdf5.H5Eset_auto2(H5E_DEFAULT, NULL, NULL); }

static Opened open_dataset(Reader *reader, const char *key) {
    silence(reader);
    Opened opened = {.id = own(reader, key, reader->hdf5.H5Oopen(reader->handle, key, H5P_DEFAULT))};
    hid_t creation = own(reader, key, reader->hdf5.H5Dget_create_plist(opened.id));
    if (reader->hdf5.H5Pget_layout(creation) == H5D_VIRTUAL ||
        reader->hdf5.H5Pget_external_count(creation) > 0)
        data_file_refuse(reader->file, key, "its values lie in other files");
    hid_t space = own(reader, key, reader->hdf5.H5Dget_space(opened.id));
    hid_t stored = own(reader, key, reader->hdf5.H5Dget_type(opened.id));
    opened.type = own(reader, key, reader->hdf5.H5Tget_native_type(stored, H5T_DIR_ASCEND));
    opened.bytes = (long)reader->hdf5.H5Tget_size(opened.type);
    opened.count = reader->hdf5.H5Sget_simple_extent_npoints(space);
    int rank = reader->hdf5.H5Sget_simple_extent_ndims(space);
    if (rank < 0 || rank > MAX_RANK || opened.count < 1)
        data_file_refuse(reader->file, key, opened.count < 1 ? "it is empty" : "it has too many axes");
    hsize_t sizes[MAX_RANK];
    long shape[MAX_RANK];
    reader->hdf5.H5Sget_simple_extent_dims(space, sizes, NULL);
    for (long axis = 0, cells = 1; axis < rank; axis++)
        if (__builtin_mul_overflow(cells, sizes[axis], &cells))
            data_file_refuse(reader->file, key, "it does not fit in memory");
        else
            shape[axis] = (long)sizes[axis];
    opened.store = store_create(reader->file->context, data_file_source(reader->file, key),
                                find_element(reader, key, &opened), rank, shape, NULL);
    return opened;
}

static const Store *outline_dataset(DataFile *file, long index) {
    return open_dataset(file->state, file->names.items[index]).store;
}

static Store *copy_strings(const Reader *reader, const Opened *opened, char *cells) {
    Context *context = reader->file->context;
    const char **texts = NEW(context, const char *, opened->count);
    bool pointers = reader->hdf5.H5Tis_variable_str(opened->type) > 0;
    for (long i = 0; i < opened->count; i++) {
        char *text = pointers ? ((char **)cells)[i] : cells + i * opened->bytes;
        texts[i] = context_format(context, "%.*s", pointers ? INT_MAX : (int)opened->bytes, text ? text : "");
        if (pointers)
            reader->hdf5.H5free_memory(text);
    }
    return store_of_texts(context, opened->store->name, texts, opened->store->rank, opened->store->shape);
}

static Store *read_dataset(Reader *reader, const char *key) {
    Opened opened = open_dataset(reader, key);
    const Store *store = opened.store;
    store_require_room(reader->file->context, store->name, store->rank, store->shape, opened.bytes);
    char *cells = context_alloc(reader->file->context, opened.count, (size_t)opened.bytes);
    if (reader->hdf5.H5Dread(opened.id, opened.type, H5S_ALL, H5S_ALL, H5P_DEFAULT, cells) < 0)
        data_file_refuse(reader->file, key, "it is damaged, or compressed by a filter that HDF5 lacks here");
    opened.store->cells = cells;
    return opened.store->element == ELEMENT_TEXT ? copy_strings(reader, &opened, cells) : opened.store;
}

/* NULL if there is none. */
static const Store *read_vector(Reader *reader, const char *key) {
    const DataFile *file = reader->file;
    for (long i = 0; i < file->names.count; i++)
        if (strcmp(file->names.items[i], key) == 0 && open_dataset(reader, key).store->rank == 1)
            return read_dataset(reader, key);
    return NULL;
}

static const Runs *read_runs(Reader *reader, const char *key, long length) {
    Context *context = reader->file->context;
    const Store *index = read_vector(reader, context_format(context, "%s_index", key));
    if (!index || index->element == ELEMENT_TEXT)
        return NULL;
    View view = view_of(index);
    const double *ends = view_numbers(context, &view, NOWHERE).data;
    long *owners = NEW(context, long, length), at = 0;
    Runs *runs = COPY(context, Runs, (&(Runs){.count = index->shape[0], .owners = owners}), 1);
    for (long run = 0; run < runs->count; run++) {
        if (!(ends[run] >= (double)at && ends[run] <= (double)length) ||
            (run == runs->count - 1 && ends[run] != (double)length))
            data_file_refuse(reader->file, key, "its index does not rise to its length");
        while (at < (long)ends[run])
            owners[at++] = run;
    }
    const char *leaf = data_file_leaf(reader->file, key);
    const Store *ids = read_vector(reader, context_format(context, "%.*sid", (int)(leaf - key), key));
    if (ids && ids->shape[0] == runs->count)
        runs->names = NEW(context, const char *, runs->count);
    for (long run = 0; runs->names && run < runs->count; run++)
        runs->names[run] = store_label(context, ids, run);
    return runs;
}

static const Store *load_dataset(DataFile *file, long index) {
    const char *key = file->names.items[index];
    Store *store = read_dataset(file->state, key);
    store->runs = store->rank ? read_runs(file->state, key, store->shape[0]) : NULL;
    return store;
}

void hdf5_open(DataFile *file) {
    Reader *reader = NEW(file->context, Reader, 1);
    library_load(file, HDF5_LIBRARY, (const char *[]){SYMBOLS(LIBRARY_NAME) NULL}, &reader->hdf5);
    context_defer(file->context, close_all, reader);
    reader->file = file;
    file->state = reader;
    file->load = load_dataset;
    file->outline = outline_dataset;
    file->separator = '/';
    silence(reader);
    reader->handle = own(reader, NULL, reader->hdf5.H5Fopen(library_path(file), READ_ONLY, H5P_DEFAULT));
    if (reader->hdf5.H5Lvisit(reader->handle, H5_INDEX_NAME, H5_ITER_INC, visit_link, reader) < 0)
        data_file_refuse(file, NULL, "it is damaged");
    for (long i = 0; i < file->names.count; i++)
        if (strcmp(file->names.items[i], SPIKE_TIMES) == 0)
            file->spike_times = SPIKE_TIMES;
}
