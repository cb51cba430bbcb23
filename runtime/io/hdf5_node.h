/* All of the HDF5 library, which is loaded when a file needs it: groups, datasets and attributes as they are
 * stored, before any convention gives them a meaning. Nothing here reads another file. */
#ifndef TACIT_IO_HDF5_NODE_H
#define TACIT_IO_HDF5_NODE_H

#include "runtime/io/file.h"

/* An open group or dataset. */
typedef struct {
    struct Hdf5 *hdf5;
    DataFile *file;
    int64_t id;
    const char *key; /* for messages */
} Hdf5Node;

typedef enum { LINK_GROUP, LINK_DATASET, LINK_UNREADABLE, LINK_SOFT } LinkKind;

typedef struct {
    const char *name;
    LinkKind kind;
    const char *target; /* of a soft link */
} Hdf5Link;

typedef LIST(Hdf5Link) Hdf5Links;

Hdf5Node hdf5_root(DataFile *file);
/* Closes what was opened after the node. */
void hdf5_close_after(Hdf5Node node);
/* In order of name. With `deep`, those of the groups inside it too, by their paths. */
Hdf5Links hdf5_links(Hdf5Node group, bool deep);
/* Whether the group itself holds something of that name. */
bool hdf5_has_member(Hdf5Node group, const char *name);
Hdf5Node hdf5_member(Hdf5Node group, const char *path, const char *key);
bool hdf5_is_group(Hdf5Node node);

/* A dataset without its cells. */
Store *hdf5_outline(Hdf5Node dataset);
/* Strings lose their padding, and an enum gives its names, unless they are FALSE and TRUE. */
Store *hdf5_read(Hdf5Node dataset);
/* The bytes of a dataset with several axes of single characters; NULL for any other. */
Store *hdf5_read_characters(Hdf5Node dataset);
/* How many references to other nodes a dataset holds, which is 0 for any other type. */
long hdf5_references(Hdf5Node dataset, const uint64_t **references);
Hdf5Node hdf5_follow(Hdf5Node dataset, uint64_t reference);

bool hdf5_has_attribute(Hdf5Node node, const char *name);
/* NULL unless the node has an attribute of that name with some numbers. */
const Store *hdf5_numbers(Hdf5Node node, const char *name);
/* `otherwise`, unless it has one finite number. */
double hdf5_number(Hdf5Node node, const char *name, double otherwise);
/* "", unless it has one string. */
const char *hdf5_text(Hdf5Node node, const char *name);

#endif
