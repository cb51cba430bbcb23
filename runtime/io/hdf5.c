/* HDF5: each dataset is named by its path, and by the paths through soft links. Links to other files are not
 * followed. */
#include "runtime/io/hdf5_tree.h"
#include "runtime/io/store.h"

#include <string.h>

enum { LONGEST_CHAIN = 3 }; /* of soft links */
enum { SMALLEST_USER_BLOCK = 512 };

static long find_path(const Tree *tree, const char *key) {
    return table_find(&tree->paths, key, strlen(key));
}

bool tree_has(const Tree *tree, const char *key) { return find_path(tree, key) >= 0; }

bool tree_has_dataset(const Tree *tree, const char *key) {
    return tree_has(tree, key) && tree->links.items[find_path(tree, key)].kind != LINK_GROUP;
}

Hdf5Node tree_node(const Tree *tree, const char *key) {
    if (!tree_has(tree, key))
        data_file_refuse(tree->file, key, "the file should have it, and does not");
    return hdf5_member(tree->root, key, key);
}

const Store *tree_read(const Tree *tree, const char *key, int rank) {
    if (!tree_has_dataset(tree, key))
        return NULL;
    Hdf5Node node = tree_node(tree, key);
    return hdf5_outline(node)->rank == rank ? hdf5_read(node) : NULL;
}

const char *tree_child(const Tree *tree, const char *key, const char *leaf) {
    return context_format(tree->file->context, "%s/%s", key, leaf);
}

const char *tree_sibling(const Tree *tree, const char *key, const char *leaf) {
    return context_format(tree->file->context, "%.*s%s", (int)(data_file_leaf(tree->file, key) - key), key,
                          leaf);
}

static void add_path(Tree *tree, const char *name, LinkKind kind) {
    if (table_add(tree->file->context, &tree->paths, name, strlen(name)) == tree->links.count)
        PUSH(tree->file->context, tree->links, (Hdf5Link){name, kind, NULL});
}

/* What follows the group's path in a path inside it, or in itself; else NULL. */
static const char *path_within(const char *path, const char *group) {
    size_t length = strlen(group);
    return !strncmp(path, group, length) && (!path[length] || path[length] == '/') ? path + length : NULL;
}

/* Only to what is in the tree already, so that none leads to another file. A group's members follow it. */
static void add_soft_link(Tree *tree, const Hdf5Link *link) {
    const char *target =
        *link->target == '/' ? link->target + 1 : tree_sibling(tree, link->name, link->target);
    if (tree_has(tree, link->name) || !tree_has(tree, target) || path_within(link->name, target))
        return;
    for (long i = find_path(tree, target), count = tree->links.count; i < count; i++) {
        Hdf5Link found = tree->links.items[i];
        const char *rest = path_within(found.name, target);
        if (!rest)
            break;
        add_path(tree, context_format(tree->file->context, "%s%s", link->name, rest), found.kind);
    }
}

/* Returns how many paths have no soft link in them. */
static long list_paths(Tree *tree) {
    Hdf5Links links = hdf5_links(tree->root, true);
    for (long i = 0; i < links.count; i++)
        if (links.items[i].kind != LINK_SOFT)
            add_path(tree, links.items[i].name, links.items[i].kind);
    long direct = tree->links.count;
    for (int round = 0; round < LONGEST_CHAIN; round++)
        for (long i = 0; i < links.count; i++)
            if (links.items[i].kind == LINK_SOFT)
                add_soft_link(tree, &links.items[i]);
    return direct;
}

typedef struct {
    const char *name;
    bool sparse, alias;
} Offer;

/* The parts of a group that stands for an array are aliases, as is whatever a soft link leads to. */
static void list_names(Tree *tree, long direct) {
    DataFile *file = tree->file;
    LIST(Offer) offers = {0};
    const char *encoded = NULL; /* the latest such group */
    for (long i = 0; i < tree->links.count; i++) {
        Hdf5Link link = tree->links.items[i];
        Encoding encoding = link.kind == LINK_GROUP ? anndata_encoding(tree, link.name) : ENCODING_NONE;
        bool alias = i >= direct || (encoded && path_within(link.name, encoded));
        encoded = encoding ? link.name : encoded;
        bool is_dataset = link.kind == LINK_DATASET;
        if (encoding || link.kind == LINK_UNREADABLE ||
            (is_dataset && !netcdf_is_placeholder(tree_node(tree, link.name))))
            PUSH(file->context, offers, (Offer){link.name, encoding == ENCODING_SPARSE, alias});
        const char *clock = is_dataset ? nwb_clock_of(tree, link.name) : NULL;
        if (clock)
            PUSH(file->context, offers, (Offer){clock, false, alias});
        hdf5_close_after(tree->root);
    }
    for (int aliases = 0; aliases < 2; aliases++)
        for (const Offer *offer = offers.items; offer < offers.items + offers.count; offer++) {
            if (offer->alias != aliases)
                continue;
            if (offer->sparse)
                PUSH(file->context, file->sparse, file->names.count);
            PUSH(file->context, file->names, offer->name);
            file->aliases += aliases;
        }
}

static const Store *read_array(DataFile *file, long index, bool whole) {
    const Tree *tree = file->state;
    const char *key = file->names.items[index];
    hdf5_close_after(tree->root);
    if (!tree_has(tree, key))
        return nwb_read_clock(tree, key, whole);
    Hdf5Node node = tree_node(tree, key);
    bool encoded = hdf5_is_group(node);
    if (!whole)
        return encoded ? anndata_read(tree, key, false) : hdf5_outline(node);
    Store *store = encoded ? anndata_read(tree, key, true) : netcdf_read(tree, node);
    if (!encoded && store_size(store))
        nwb_interpret(tree, node, store);
    anndata_label(tree, key, store);
    return store;
}

static const Store *load_array(DataFile *file, long index) { return read_array(file, index, true); }

static const Store *outline_array(DataFile *file, long index) { return read_array(file, index, false); }

bool hdf5_has_user_block(const DataFile *file) {
    static const char signature[] = "\x89HDF\r\n\x1a\n";
    char found[sizeof signature - 1];
    for (long offset = SMALLEST_USER_BLOCK; offset + (long)sizeof found <= file->bytes; offset *= 2) {
        data_file_read(file, offset, found, sizeof found);
        if (!memcmp(found, signature, sizeof found))
            return true;
    }
    return false;
}

void hdf5_open(DataFile *file) {
    Tree *tree = COPY(file->context, Tree, (&(Tree){.file = file, .root = hdf5_root(file)}), 1);
    file->state = tree;
    file->load = load_array;
    file->outline = outline_array;
    file->separator = '/';
    list_names(tree, list_paths(tree));
    file->spike_times = nwb_spike_times(tree);
}
