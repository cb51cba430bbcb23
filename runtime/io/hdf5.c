/* HDF5: each dataset is named by its path. As in NWB, NAME_index holds the end of each run of a ragged NAME,
 * and `id` beside them names the runs. NWB's series are read in their units, and each has `timestamps`. Links
 * to other files are not followed. */
#include "config.h"

#include "runtime/io/file.h"
#include "runtime/io/store.h"
#include "runtime/support/library.h"
#include "runtime/support/table.h"

#include <hdf5.h>
#include <limits.h>
#include <math.h>
#include <string.h>

/* clang-format off */
#define SYMBOLS(X) \
    X(H5Eset_auto2) X(H5Fopen) X(H5Idec_ref) X(H5Iget_type) X(H5Lvisit) X(H5Oopen) X(H5Dget_type) \
    X(H5Dget_space) X(H5Dread) X(H5Dget_create_plist) X(H5Pget_layout) X(H5Pget_external_count) \
    X(H5Sget_simple_extent_ndims) X(H5Sget_simple_extent_dims) X(H5Sget_simple_extent_npoints) \
    X(H5Tget_class) X(H5Tget_size) X(H5Tget_sign) X(H5Tget_native_type) X(H5Tis_variable_str) \
    X(H5free_memory) X(H5Aexists) X(H5Aopen) X(H5Aget_space) X(H5Aread) X(H5Lget_val) \
    X(H5T_NATIVE_DOUBLE_g)
/* clang-format on */

enum { READ_ONLY = 0 }; /* the header's macro for this calls the library */

static const char SPIKE_TIMES[] = "units/spike_times", TIMES[] = "timestamps", START[] = "starting_time";

typedef struct {
    struct {
        SYMBOLS(LIBRARY_POINTER)
    } hdf5;
    DataFile *file;
    hid_t handle;
    LIST(hid_t) opened;
    const char *found;        /* the dataset that a visit has come to */
    LIST(const char *) links; /* soft ones that are named as times */
    Table stored;             /* the names that are datasets themselves */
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
    const char *name = context_format(context, "%s", reader->found);
    PUSH(context, reader->file->names, name);
    table_add(context, &reader->stored, name, strlen(name));
}

static void add_link(void *state) {
    Reader *reader = state;
    PUSH(reader->file->context, reader->links, context_format(reader->file->context, "%s", reader->found));
}

static bool is_stored(const Reader *reader, const char *key) {
    return table_find(&reader->stored, key, strlen(key)) >= 0;
}

static bool has_leaf(const Reader *reader, const char *key, const char *leaf) {
    return strcmp(data_file_leaf(reader->file, key), leaf) == 0;
}

static const char *sibling(const Reader *reader, const char *key, const char *leaf) {
    return context_format(reader->file->context, "%.*s%s", (int)(data_file_leaf(reader->file, key) - key),
                          key, leaf);
}

/* A failure must not jump through the library. */
static herr_t visit_link(hid_t group, const char *name, const H5L_info_t *link, void *state) {
    Reader *reader = state;
    reader->found = name;
    if (link->type == H5L_TYPE_SOFT && has_leaf(reader, name, TIMES))
        return context_attempt(reader->file->context, add_link, reader) ? -1 : 0;
    if (link->type != H5L_TYPE_HARD)
        return 0;
    hid_t object = reader->hdf5.H5Oopen(group, name, H5P_DEFAULT);
    if (object < 0)
        return -1;
    bool is_dataset = reader->hdf5.H5Iget_type(object) == H5I_DATASET;
    reader->hdf5.H5Idec_ref(object);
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

/* `otherwise`, unless the dataset has one number of that name. */
static double read_attribute(Reader *reader, const char *key, const char *name, double otherwise) {
    hid_t dataset = own(reader, key, reader->hdf5.H5Oopen(reader->handle, key, H5P_DEFAULT));
    if (reader->hdf5.H5Aexists(dataset, name) <= 0)
        return otherwise;
    hid_t attribute = own(reader, key, reader->hdf5.H5Aopen(dataset, name, H5P_DEFAULT));
    double number;
    return reader->hdf5.H5Sget_simple_extent_npoints(
               own(reader, key, reader->hdf5.H5Aget_space(attribute))) == 1 &&
                   reader->hdf5.H5Aread(attribute, *reader->hdf5.H5T_NATIVE_DOUBLE_g, &number) >= 0 &&
                   isfinite(number)
               ? number
               : otherwise;
}

/* Whether the key names the times of a series that has only a start and a rate. */
static bool is_regular_clock(Reader *reader, const char *key) {
    const char *start = sibling(reader, key, START);
    return has_leaf(reader, key, TIMES) && !is_stored(reader, key) && is_stored(reader, start) &&
           is_stored(reader, sibling(reader, key, "data")) && read_attribute(reader, start, "rate", 0) > 0;
}

static Store *outline_clock(Reader *reader, const char *key) {
    const Store *samples = open_dataset(reader, sibling(reader, key, "data")).store;
    return store_create(reader->file->context, data_file_source(reader->file, key), ELEMENT_FLOAT64, 1,
                        samples->rank ? samples->shape : (long[]){1}, NULL);
}

static const Store *outline_dataset(DataFile *file, long index) {
    const char *key = file->names.items[index];
    return is_regular_clock(file->state, key) ? outline_clock(file->state, key)
                                              : open_dataset(file->state, key).store;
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
    return is_stored(reader, key) && open_dataset(reader, key).store->rank == 1 ? read_dataset(reader, key)
                                                                                : NULL;
}

static double *numbers_of(const Reader *reader, const Store *store) {
    View view = view_of(store);
    return view_require_numbers(reader->file->context, &view).data;
}

static const Store *read_clock(Reader *reader, const char *key) {
    const char *start = sibling(reader, key, START);
    double first = *numbers_of(reader, read_dataset(reader, start)),
           rate = read_attribute(reader, start, "rate", 1);
    Store *store = outline_clock(reader, key);
    double *times = NEW(reader->file->context, double, store->shape[0]);
    for (long i = 0; i < store->shape[0]; i++)
        times[i] = first + (double)i / rate;
    store->cells = times;
    return store;
}

/* A series in its units is data * conversion * channel_conversion + offset. Its channels are its second axis.
 */
static void convert_series(Reader *reader, const char *key, Store *store) {
    double scale = read_attribute(reader, key, "conversion", 1),
           offset = read_attribute(reader, key, "offset", 0);
    const Store *channels = read_vector(reader, sibling(reader, key, "channel_conversion"));
    if (scale == 1 && offset == 0 && !channels)
        return;
    long count = store->rank > 1 ? store->shape[1] : 1, stride = store->rank > 1 ? store->stride[1] : 1;
    if (channels && channels->shape[0] != count)
        data_file_refuse(reader->file, key,
                         "its channel_conversion does not have one number for each channel");
    const double *gains = channels ? numbers_of(reader, channels) : NULL;
    double *numbers = numbers_of(reader, store);
    for (long i = 0, size = store_size(store); i < size; i++)
        numbers[i] = numbers[i] * scale * (gains ? gains[i / stride % count] : 1) + offset;
    if (numbers != store->cells)
        context_release(reader->file->context, store->cells);
    store->cells = numbers;
    store->element = ELEMENT_FLOAT64;
}

static const Runs *read_runs(Reader *reader, const char *key, long length) {
    Context *context = reader->file->context;
    const Store *index = read_vector(reader, context_format(context, "%s_index", key));
    if (!index || index->element == ELEMENT_TEXT)
        return NULL;
    const double *ends = numbers_of(reader, index);
    long *owners = NEW(context, long, length), at = 0;
    Runs *runs = COPY(context, Runs, (&(Runs){.count = index->shape[0], .owners = owners}), 1);
    for (long run = 0; run < runs->count; run++) {
        if (!(ends[run] >= (double)at && ends[run] <= (double)length) ||
            (run == runs->count - 1 && ends[run] != (double)length))
            data_file_refuse(reader->file, key, "its index does not rise to its length");
        while (at < (long)ends[run])
            owners[at++] = run;
    }
    const Store *ids = read_vector(reader, sibling(reader, key, "id"));
    if (ids && ids->shape[0] == runs->count)
        runs->names = NEW(context, const char *, runs->count);
    for (long run = 0; runs->names && run < runs->count; run++)
        runs->names[run] = store_label(context, ids, run);
    return runs;
}

static const Store *load_dataset(DataFile *file, long index) {
    const char *key = file->names.items[index];
    Reader *reader = file->state;
    if (is_regular_clock(reader, key))
        return read_clock(reader, key);
    Store *store = read_dataset(reader, key);
    if (has_leaf(reader, key, "data") && store->element != ELEMENT_TEXT &&
        !isnan(read_attribute(reader, key, "conversion", NAN)))
        convert_series(reader, key, store);
    store->runs = store->rank ? read_runs(reader, key, store->shape[0]) : NULL;
    return store;
}

/* The times of series that share another's, or that have a rate. */
static void add_clocks(Reader *reader) {
    DataFile *file = reader->file;
    for (long i = 0, count = file->names.count; i < count; i++) {
        const char *times = sibling(reader, file->names.items[i], TIMES);
        if (has_leaf(reader, file->names.items[i], START) && is_regular_clock(reader, times))
            PUSH(file->context, file->names, times);
    }
    for (long i = 0; i < reader->links.count; i++) {
        const char *link = reader->links.items[i];
        char target[PATH_MAX] = "";
        if (reader->hdf5.H5Lget_val(reader->handle, link, target, sizeof target - 1, H5P_DEFAULT) >= 0 &&
            *target == '/' && is_stored(reader, target + 1))
            PUSH(file->context, file->names, link);
    }
}

void hdf5_open(DataFile *file) {
    Reader *reader = NEW(file->context, Reader, 1);
    data_file_needs(file, HDF5_LIBRARY, (const char *[]){SYMBOLS(LIBRARY_NAME) NULL}, &reader->hdf5);
    context_defer(file->context, close_all, reader);
    reader->file = file;
    file->state = reader;
    file->load = load_dataset;
    file->outline = outline_dataset;
    file->separator = '/';
    silence(reader);
    reader->handle = own(reader, NULL, reader->hdf5.H5Fopen(data_file_path(file), READ_ONLY, H5P_DEFAULT));
    if (reader->hdf5.H5Lvisit(reader->handle, H5_INDEX_NAME, H5_ITER_INC, visit_link, reader) < 0)
        data_file_refuse(file, NULL, "it is damaged");
    add_clocks(reader);
    file->spike_times = is_stored(reader, SPIKE_TIMES) ? SPIKE_TIMES : NULL;
}
