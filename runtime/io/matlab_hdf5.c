/* MATLAB 7.3. A struct is a group, a cell array is a dataset of references, and a struct array is a group of
 * those. Axes are stored in reverse. matio cannot read past a variable that it does not know, such as a
 * function handle, so this version is read directly, and only as far as an array needs. */
#include "runtime/io/hdf5_node.h"
#include "runtime/io/matlab.h"
#include "runtime/io/sparse.h"
#include "runtime/io/store.h"

#include <string.h>

typedef struct {
    Hdf5Node root;
    Encoder *encoder;
    LIST(const Store *) pieces;
} Reader;

static const char *class_of(Hdf5Node node) { return hdf5_text(node, "MATLAB_class"); }

static bool is_struct(Hdf5Node node) { return hdf5_is_group(node) && !strcmp(class_of(node), "struct"); }

static bool is_sparse(Hdf5Node node) {
    return hdf5_is_group(node) && hdf5_has_attribute(node, "MATLAB_sparse");
}

static long list_elements(Hdf5Node node, const uint64_t **references) {
    return hdf5_is_group(node) ? 0 : hdf5_references(node, references);
}

/* The first element stands for them all. `single` says that there are no others. */
static void list_names(Hdf5Node node, bool single, int depth) {
    DataFile *file = node.file;
    const uint64_t *references;
    long count = depth < MATLAB_DEEPEST ? list_elements(node, &references) : 0;
    if (count) {
        list_names(hdf5_follow(node, *references), single && count == 1, depth + 1);
        return;
    }
    if (depth >= MATLAB_DEEPEST || (node.key && !is_struct(node))) {
        if (single && is_sparse(node))
            PUSH(file->context, file->sparse, file->names.count);
        PUSH(file->context, file->names, node.key);
        return;
    }
    Hdf5Links fields = hdf5_links(node, false);
    for (const Hdf5Link *field = fields.items; field < fields.items + fields.count; field++) {
        const char *key =
            node.key ? context_format(file->context, "%s.%s", node.key, field->name) : field->name;
        if (field->kind == LINK_UNREADABLE)
            PUSH(file->context, file->names, key);
        else if (field->kind != LINK_SOFT && *field->name != '#') /* which holds what references lead to */
            list_names(hdf5_member(node, field->name, key), single, depth + (node.key != NULL));
        hdf5_close_after(node);
    }
}

static Store *empty_array(Hdf5Node node) {
    return store_create(node.file->context, data_file_source(node.file, node.key), ELEMENT_FLOAT64, 1,
                        &(long){0}, NULL);
}

static const Store *read_part(Hdf5Node node, const char *name) {
    return hdf5_has_member(node, name) ? hdf5_read(hdf5_member(node, name, node.key)) : empty_array(node);
}

static const Store *read_sparse(Hdf5Node node) {
    const Store *starts = read_part(node, "jc");
    double shape[] = {hdf5_number(node, "MATLAB_sparse", 0), (double)store_size(starts) - 1};
    return sparse_of_compressed(node.file->context, starts->name, shape, 1, starts, read_part(node, "ir"),
                                read_part(node, "data"));
}

static const Store *read_array(const Reader *reader, Hdf5Node node) {
    if (hdf5_number(node, "MATLAB_empty", 0) != 0)
        return empty_array(node);
    if (is_sparse(node))
        return read_sparse(node);
    if (hdf5_is_group(node) || hdf5_has_attribute(node, "MATLAB_object_decode"))
        matlab_refuse_object(node.file, node.key);
    Store *store = hdf5_read(node);
    const Store stored = *store;
    for (int axis = 0; axis < store->rank; axis++) {
        store->shape[axis] = stored.shape[store->rank - 1 - axis];
        store->stride[axis] = stored.stride[store->rank - 1 - axis];
    }
    bool is_text = !strcmp(class_of(node), "char") && store->element != ELEMENT_TEXT && store_size(store);
    return is_text ? matlab_strings(node.file->context, store, reader->encoder) : store;
}

/* `fields` is what remains of the key after the dot, or NULL. */
static void collect(Reader *reader, Hdf5Node node, const char *fields, int depth) {
    Context *context = node.file->context;
    if (depth > MATLAB_DEEPEST + 1)
        data_file_refuse(node.file, node.key, "it is nested too deeply");
    const uint64_t *references;
    long count = list_elements(node, &references);
    for (long i = 0; i < count; i++) {
        collect(reader, hdf5_follow(node, references[i]), fields, depth + 1);
        hdf5_close_after(node);
    }
    if (count)
        return;
    bool opens = fields && (!depth || is_struct(node));
    char *rest = opens ? context_format(context, "%s", fields) : NULL;
    const char *field = strsep(&rest, ".");
    if (opens && hdf5_has_member(node, field)) {
        collect(reader, hdf5_member(node, field, node.key), rest, depth + 1);
        return;
    }
    const Store *piece = opens ? empty_array(node) : read_array(reader, node);
    PUSH(context, reader->pieces, piece);
}

static const Store *load_variable(DataFile *file, long index) {
    Reader *reader = file->state;
    const char *key = file->names.items[index];
    reader->pieces.count = 0;
    hdf5_close_after(reader->root);
    collect(reader, hdf5_member(reader->root, "/", key), key, 0);
    return store_join(file->context, data_file_source(file, key), reader->pieces.items, reader->pieces.count);
}

void matlab_open_hdf5(DataFile *file) {
    Reader *reader = NEW(file->context, Reader, 1);
    *reader = (Reader){.root = hdf5_root(file), .encoder = matlab_encoder(file->context)};
    file->state = reader;
    file->load = load_variable;
    list_names(reader->root, true, 0);
}
