/* AnnData's groups that stand for one array, and its names of observations and variables. 10x Genomics lays
 * out a sparse matrix in the same way, with its shape and its labels inside the group. */
#include "runtime/io/hdf5_tree.h"
#include "runtime/io/sparse.h"
#include "runtime/io/store.h"

#include <string.h>

static bool has_part(const Tree *tree, const char *key, const char *part) {
    return tree_has_dataset(tree, tree_child(tree, key, part));
}

static Store *read_part(const Tree *tree, const char *key, const char *part) {
    return hdf5_read(tree_node(tree, tree_child(tree, key, part)));
}

static const char *type_of(const Tree *tree, const char *key) {
    return hdf5_text(tree_node(tree, key), "encoding-type");
}

static bool is_10x(const Tree *tree, const char *key) {
    return has_part(tree, key, "indptr") && has_part(tree, key, "shape") && has_part(tree, key, "barcodes");
}

Encoding anndata_encoding(const Tree *tree, const char *key) {
    const char *type = type_of(tree, key);
    if (!strcmp(type, "csr_matrix") || !strcmp(type, "csc_matrix") || is_10x(tree, key))
        return ENCODING_SPARSE;
    return !strcmp(type, "categorical") || !strncmp(type, "nullable-", strlen("nullable-")) ? ENCODING_VECTOR
                                                                                            : ENCODING_NONE;
}

static Store *read_sparse(const Tree *tree, const char *key, bool whole) {
    Context *context = tree->file->context;
    const char *name = data_file_source(tree->file, key);
    const Store *sizes =
        is_10x(tree, key) ? read_part(tree, key, "shape") : hdf5_numbers(tree_node(tree, key), "shape");
    if (!sizes || store_size(sizes) != 2)
        data_file_refuse(tree->file, key, "its sparse matrix has no shape");
    double shape[] = {store_number(sizes, 0), store_number(sizes, 1)};
    if (!whole) {
        Store *store = sparse_create(context, name, shape, 0);
        store->sparse->count = store_size(hdf5_outline(tree_node(tree, tree_child(tree, key, "data"))));
        return store;
    }
    const Store *places = read_part(tree, key, "indices"), *values = read_part(tree, key, "data");
    Store *store = sparse_of_compressed(context, name, shape, strcmp(type_of(tree, key), "csr_matrix") != 0,
                                        read_part(tree, key, "indptr"), places, values);
    context_release(context, places->cells);
    context_release(context, values->cells);
    return store;
}

static Store *read_nullable(const Tree *tree, const char *key) {
    Store *values = read_part(tree, key, "values");
    const Store *mask = read_part(tree, key, "mask");
    if (store_size(mask) != store_size(values))
        data_file_refuse(tree->file, key, "its mask and its values differ in size");
    bool *missing = NEW(tree->file->context, bool, store_size(mask));
    for (long i = 0, size = store_size(mask); i < size; i++)
        missing[i] = store_number(mask, i) != 0;
    values->name = data_file_source(tree->file, key);
    return store_mask(tree->file->context, values, missing);
}

Store *anndata_read(const Tree *tree, const char *key, bool whole) {
    if (anndata_encoding(tree, key) == ENCODING_SPARSE)
        return read_sparse(tree, key, whole);
    bool categorical = !strcmp(type_of(tree, key), "categorical");
    if (!whole)
        return hdf5_outline(tree_node(tree, tree_child(tree, key, categorical ? "codes" : "values")));
    if (!categorical)
        return read_nullable(tree, key);
    const char *categories = tree_child(tree, key, "categories");
    return store_of_codes(tree->file->context, data_file_source(tree->file, key),
                          read_part(tree, key, "codes"),
                          tree_has_dataset(tree, categories) ? read_part(tree, key, "categories")
                                                             : read_nullable(tree, categories));
}

/* The names of the rows of a data frame; or NULL. */
static const Store *read_index(const Tree *tree, const char *frame) {
    const char *key = frame && tree_has(tree, frame)
                          ? tree_child(tree, frame, hdf5_text(tree_node(tree, frame), "_index"))
                          : "";
    if (tree_has_dataset(tree, key))
        return tree_read(tree, key, 1);
    return tree_has(tree, key) && anndata_encoding(tree, key) == ENCODING_VECTOR
               ? anndata_read(tree, key, true)
               : NULL;
}

static void set_labels(Store *store, int axis, const Store *labels) {
    if (labels && axis < store->rank && labels->rank == 1 && labels->shape[0] == store->shape[axis])
        store->labels[axis] = labels;
}

void anndata_label(const Tree *tree, const char *key, Store *store) {
    static const struct {
        const char *start, *frames[2];
    } places[] = {{"X/", {"obs", "var"}},   {"layers/", {"obs", "var"}}, {"obs/", {"obs"}},
                  {"obsm/", {"obs"}},       {"obsp/", {"obs", "obs"}},   {"var/", {"var"}},
                  {"varm/", {"var"}},       {"varp/", {"var", "var"}},   {"raw/X/", {"obs", "raw/var"}},
                  {"raw/var/", {"raw/var"}}};
    if (is_10x(tree, key)) {
        const char *features = has_part(tree, key, "genes") ? "genes" : "features/id";
        set_labels(store, 0, tree_read(tree, tree_child(tree, key, features), 1));
        set_labels(store, 1, tree_read(tree, tree_child(tree, key, "barcodes"), 1));
    }
    const char *path = tree_child(tree, key, "");
    for (int i = 0; i < COUNT_OF(places); i++)
        for (int axis = 0; axis < 2 && !strncmp(path, places[i].start, strlen(places[i].start)); axis++)
            set_labels(store, axis, read_index(tree, places[i].frames[axis]));
}
