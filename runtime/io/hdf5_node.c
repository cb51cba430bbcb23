#include "config.h"

#include "runtime/io/hdf5_node.h"

#include "runtime/io/store.h"
#include "runtime/support/library.h"
#include "runtime/support/table.h"

#include <hdf5.h>
#include <limits.h>
#include <math.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

/* clang-format off */
#define SYMBOLS(X) \
    X(H5Eset_auto2) X(H5Fopen) X(H5Idec_ref) X(H5Iget_type) X(H5Lvisit) X(H5Literate) X(H5Lget_info) \
    X(H5Lget_val) X(H5Oopen) X(H5Dget_type) X(H5Dget_space) X(H5Dread) X(H5Dget_create_plist) X(H5Pcreate) \
    X(H5Pset_fapl_core) X(H5Pget_layout) X(H5Pget_external_count) X(H5Sget_simple_extent_ndims) \
    X(H5Sget_simple_extent_dims) X(H5Sget_simple_extent_npoints) X(H5Tget_class) X(H5Tget_size) \
    X(H5Tget_sign) X(H5Tget_native_type) X(H5Tis_variable_str) X(H5Tget_nmembers) X(H5Tget_member_name) \
    X(H5Tget_member_value) X(H5free_memory) X(H5Aexists) X(H5Aopen) X(H5Aget_space) X(H5Aget_type) X(H5Aread) \
    X(H5Rdereference2) X(H5P_CLS_FILE_ACCESS_ID_g) X(H5T_STD_REF_OBJ_g)
/* clang-format on */

enum { READ_ONLY = 0 }; /* the header's macro for this calls the library */

typedef struct Hdf5 {
    SYMBOLS(LIBRARY_POINTER)
    LIST(hid_t) opened;
} Hdf5;

static const char UNREADABLE[] = "it is damaged, or was written in a newer layout than HDF5 reads here";

static void close_after(Hdf5 *hdf5, hid_t id) {
    while (hdf5->opened.count && hdf5->opened.items[hdf5->opened.count - 1] != id)
        hdf5->H5Idec_ref(hdf5->opened.items[--hdf5->opened.count]);
}

static void close_all(void *hdf5) { close_after(hdf5, -1); }

void hdf5_close_after(Hdf5Node node) { close_after(node.hdf5, node.id); }

static hid_t own(Hdf5Node node, hid_t id) {
    if (id < 0)
        data_file_refuse(node.file, node.key,
                         node.key ? UNREADABLE
                                  : "it is damaged or cut short, or another program is writing to it");
    PUSH(node.file->context, node.hdf5->opened, id);
    return id;
}

/* HDF5 prints its errors unless it is told not to, by each thread that calls it. */
static void silence(const Hdf5 *hdf5) { hdf5->H5Eset_auto2(H5E_DEFAULT, NULL, NULL); }

Hdf5Node hdf5_root(DataFile *file) {
    Hdf5 *hdf5 = NEW(file->context, Hdf5, 1);
    data_file_needs(file, HDF5_LIBRARY, (const char *[]){SYMBOLS(LIBRARY_NAME) NULL}, hdf5);
    context_defer(file->context, close_all, hdf5);
    silence(hdf5);
    Hdf5Node root = {hdf5, file, 0, NULL};
    hid_t access = own(root, hdf5->H5Pcreate(*hdf5->H5P_CLS_FILE_ACCESS_ID_g));
    struct stat status;
    /* The usual driver looks for the file's real name, and what came through a pipe has none. */
    if (fstat(file->descriptor, &status) == 0 && !status.st_nlink)
        hdf5->H5Pset_fapl_core(access, 1, false);
    root.id = own(root, hdf5->H5Fopen(data_file_path(file), READ_ONLY, access));
    return hdf5_member(root, "/", NULL);
}

typedef struct {
    Hdf5Node group;
    Hdf5Link found;
    Hdf5Links links;
} Visit;

static void add_link(void *state) {
    Visit *visit = state;
    Context *context = visit->group.file->context;
    Hdf5Link link = visit->found;
    link.name = context_format(context, "%s", link.name);
    link.target = link.kind == LINK_SOFT ? context_format(context, "%s", link.target) : NULL;
    PUSH(context, visit->links, link);
}

/* A failure must not jump through the library. */
static herr_t visit_link(hid_t group, const char *name, const H5L_info_t *link, void *state) {
    Visit *visit = state;
    const Hdf5 *hdf5 = visit->group.hdf5;
    char target[PATH_MAX] = "";
    LinkKind kind = LINK_SOFT;
    if (link->type == H5L_TYPE_HARD) {
        hid_t object = hdf5->H5Oopen(group, name, H5P_DEFAULT);
        H5I_type_t type = object < 0 ? H5I_BADID : hdf5->H5Iget_type(object);
        kind = object < 0 ? LINK_UNREADABLE : type == H5I_GROUP ? LINK_GROUP : LINK_DATASET;
        if (object >= 0)
            hdf5->H5Idec_ref(object);
        if (type == H5I_DATATYPE)
            return 0;
    } else if (link->type != H5L_TYPE_SOFT ||
               hdf5->H5Lget_val(group, name, target, sizeof target - 1, H5P_DEFAULT) < 0) {
        return 0;
    }
    visit->found = (Hdf5Link){name, kind, target};
    Status status = context_attempt(visit->group.file->context, add_link, visit);
    visit->found = (Hdf5Link){0};
    return status ? -1 : 0;
}

Hdf5Links hdf5_links(Hdf5Node group, bool deep) {
    Visit visit = {.group = group};
    if ((deep ? group.hdf5->H5Lvisit(group.id, H5_INDEX_NAME, H5_ITER_INC, visit_link, &visit)
              : group.hdf5->H5Literate(group.id, H5_INDEX_NAME, H5_ITER_INC, NULL, visit_link, &visit)) < 0)
        data_file_refuse(group.file, group.key, "it is damaged");
    return visit.links;
}

bool hdf5_has_member(Hdf5Node group, const char *name) {
    H5L_info_t link;
    return group.hdf5->H5Lget_info(group.id, name, &link, H5P_DEFAULT) >= 0 && link.type == H5L_TYPE_HARD;
}

Hdf5Node hdf5_member(Hdf5Node group, const char *path, const char *key) {
    silence(group.hdf5);
    group.key = key;
    group.id = own(group, group.hdf5->H5Oopen(group.id, path, H5P_DEFAULT));
    return group;
}

bool hdf5_is_group(Hdf5Node node) { return node.hdf5->H5Iget_type(node.id) == H5I_GROUP; }

/* A dataset or an attribute. */
typedef struct {
    hid_t type;
    H5T_class_t class;
    long bytes;   /* of a cell */
    Store *store; /* with no cells yet */
} Opened;

static Opened describe(Hdf5Node node, hid_t stored, hid_t space) {
    const Hdf5 *hdf5 = node.hdf5;
    Opened opened = {.type = own(node, hdf5->H5Tget_native_type(stored, H5T_DIR_ASCEND))};
    opened.class = hdf5->H5Tget_class(opened.type);
    opened.bytes = (long)hdf5->H5Tget_size(opened.type);
    int rank = hdf5->H5Sget_simple_extent_ndims(space);
    if (rank < 0 || rank > MAX_RANK)
        data_file_refuse(node.file, node.key, "it has too many axes");
    hsize_t sizes[MAX_RANK];
    long shape[MAX_RANK] = {0};
    hdf5->H5Sget_simple_extent_dims(space, sizes, NULL);
    for (long axis = 0, cells = 1; axis < rank; axis++)
        if (__builtin_mul_overflow(cells, MAX(sizes[axis], 1), &cells))
            data_file_refuse(node.file, node.key, "it does not fit in memory");
        else
            shape[axis] = (long)sizes[axis];
    if (!rank && hdf5->H5Sget_simple_extent_npoints(space) < 1)
        rank = 1;
    Element element = ELEMENT_TEXT;
    if (opened.class == H5T_FLOAT)
        element = store_element('f', opened.bytes);
    else if (opened.class == H5T_INTEGER || opened.class == H5T_ENUM)
        element = store_element(hdf5->H5Tget_sign(opened.type) == H5T_SGN_NONE ? 'u' : 'i', opened.bytes);
    opened.store =
        store_create(node.file->context, node.key ? data_file_source(node.file, node.key) : node.file->path,
                     element, rank, shape, NULL);
    return opened;
}

static Opened open_dataset(Hdf5Node node) {
    const Hdf5 *hdf5 = node.hdf5;
    hid_t creation = own(node, hdf5->H5Dget_create_plist(node.id));
    if (hdf5->H5Pget_layout(creation) == H5D_VIRTUAL || hdf5->H5Pget_external_count(creation) > 0)
        data_file_refuse(node.file, node.key, "its values lie in other files");
    hid_t space = own(node, hdf5->H5Dget_space(node.id));
    return describe(node, own(node, hdf5->H5Dget_type(node.id)), space);
}

static Opened open_values(Hdf5Node node) {
    Opened opened = open_dataset(node);
    if (opened.store->element == ELEMENT_TEXT && opened.class != H5T_STRING)
        data_file_refuse(node.file, node.key, "it holds neither real numbers nor strings");
    return opened;
}

Store *hdf5_outline(Hdf5Node dataset) { return open_values(dataset).store; }

static void *room_for(Hdf5Node node, const Opened *opened) {
    const Store *store = opened->store;
    store_require_room(node.file->context, store->name, store->rank, store->shape, opened->bytes);
    return context_alloc(node.file->context, store_size(store), (size_t)opened->bytes);
}

static void *read_cells(Hdf5Node node, const Opened *opened) {
    void *cells = room_for(node, opened);
    if (store_size(opened->store) &&
        node.hdf5->H5Dread(node.id, opened->type, H5S_ALL, H5S_ALL, H5P_DEFAULT, cells) < 0)
        data_file_refuse(node.file, node.key,
                         "it is damaged, or compressed by a filter that HDF5 lacks here");
    return cells;
}

static const char **copy_strings(Hdf5Node node, const Opened *opened, char *cells) {
    Context *context = node.file->context;
    long count = store_size(opened->store);
    const char **texts = NEW(context, const char *, count);
    bool pointers = node.hdf5->H5Tis_variable_str(opened->type) > 0;
    for (long i = 0; i < count; i++) {
        char *text = pointers ? ((char **)cells)[i] : cells + i * opened->bytes;
        size_t length = !text ? 0 : pointers ? strlen(text) : strnlen(text, (size_t)opened->bytes);
        while (!pointers && length && text[length - 1] == ' ')
            length--;
        texts[i] = context_format(context, "%.*s", (int)length, text ? text : "");
        if (pointers)
            node.hdf5->H5free_memory(text);
    }
    return texts;
}

/* A value that has no name is missing. */
static Store *name_values(Hdf5Node node, const Opened *opened) {
    Context *context = node.file->context;
    Store *store = opened->store;
    long members = MAX(node.hdf5->H5Tget_nmembers(opened->type), 0), truths = 0;
    const char **names = NEW(context, const char *, members);
    Table values = {0};
    for (unsigned i = 0; i < members; i++) {
        int64_t value = 0;
        char *name = node.hdf5->H5Tget_member_name(opened->type, i);
        names[i] = context_format(context, "%s", name ? name : "");
        node.hdf5->H5free_memory(name);
        node.hdf5->H5Tget_member_value(opened->type, i, &value);
        table_add(context, &values, &value, (size_t)opened->bytes);
        truths += !strcasecmp(names[i], value ? "true" : "false");
    }
    if (truths == members)
        return store;
    int32_t *codes = NEW(context, int32_t, store_size(store));
    for (long i = 0, size = store_size(store); i < size; i++)
        codes[i] = (int32_t)table_find(&values, (const char *)store->cells + i * opened->bytes,
                                       (size_t)opened->bytes);
    return store_of_codes(context, store->name,
                          store_create(context, store->name, ELEMENT_INT32, store->rank, store->shape, codes),
                          store_of_texts(context, store->name, names, 1, &members));
}

Store *hdf5_read(Hdf5Node dataset) {
    Opened opened = open_values(dataset);
    Store *store = opened.store;
    char *cells = read_cells(dataset, &opened);
    store->cells = cells;
    if (opened.class == H5T_STRING)
        return store_of_texts(dataset.file->context, store->name, copy_strings(dataset, &opened, cells),
                              store->rank, store->shape);
    return opened.class == H5T_ENUM ? name_values(dataset, &opened) : store;
}

Store *hdf5_read_characters(Hdf5Node dataset) {
    Opened opened = open_dataset(dataset);
    if (opened.class != H5T_STRING || opened.bytes != 1 || opened.store->rank < 2 ||
        !store_size(opened.store))
        return NULL;
    opened.store->element = ELEMENT_UINT8;
    opened.store->cells = read_cells(dataset, &opened);
    return opened.store;
}

long hdf5_references(Hdf5Node dataset, const uint64_t **references) {
    if (dataset.hdf5->H5Tget_class(own(dataset, dataset.hdf5->H5Dget_type(dataset.id))) != H5T_REFERENCE)
        return 0;
    Opened opened = open_dataset(dataset);
    opened.type = *dataset.hdf5->H5T_STD_REF_OBJ_g;
    opened.bytes = sizeof(hobj_ref_t);
    *references = read_cells(dataset, &opened);
    return store_size(opened.store);
}

Hdf5Node hdf5_follow(Hdf5Node dataset, uint64_t reference) {
    hobj_ref_t address = reference;
    dataset.id = own(dataset, dataset.hdf5->H5Rdereference2(dataset.id, H5P_DEFAULT, H5R_OBJECT, &address));
    return dataset;
}

bool hdf5_has_attribute(Hdf5Node node, const char *name) { return node.hdf5->H5Aexists(node.id, name) > 0; }

/* NULL unless it holds strings, if they are wanted, or else numbers. */
static const Store *read_attribute(Hdf5Node node, const char *name, bool strings) {
    const Hdf5 *hdf5 = node.hdf5;
    if (!hdf5_has_attribute(node, name))
        return NULL;
    hid_t id = own(node, hdf5->H5Aopen(node.id, name, H5P_DEFAULT)),
          space = own(node, hdf5->H5Aget_space(id));
    Opened opened = describe(node, own(node, hdf5->H5Aget_type(id)), space);
    Store *store = opened.store;
    if (!store_size(store) || (strings ? opened.class != H5T_STRING : store->element == ELEMENT_TEXT))
        return NULL;
    char *cells = room_for(node, &opened);
    if (hdf5->H5Aread(id, opened.type, cells) < 0)
        data_file_refuse(node.file, node.key, UNREADABLE);
    store->cells = cells;
    if (strings) { /* which are only compared, so they need not be UTF-8 */
        store->text = *copy_strings(node, &opened, cells);
        store->cells = NULL;
    }
    return store;
}

const Store *hdf5_numbers(Hdf5Node node, const char *name) { return read_attribute(node, name, false); }

double hdf5_number(Hdf5Node node, const char *name, double otherwise) {
    const Store *store = hdf5_numbers(node, name);
    return store && store_size(store) == 1 && isfinite(store_number(store, 0)) ? store_number(store, 0)
                                                                               : otherwise;
}

const char *hdf5_text(Hdf5Node node, const char *name) {
    const Store *store = read_attribute(node, name, true);
    return store && store_size(store) == 1 ? store->text : "";
}
