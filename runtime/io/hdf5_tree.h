/* An HDF5 file as a tree of paths, and the conventions that give its datasets and groups a meaning. */
#ifndef TACIT_IO_HDF5_TREE_H
#define TACIT_IO_HDF5_TREE_H

#include "runtime/io/hdf5_node.h"
#include "runtime/support/table.h"

typedef struct {
    DataFile *file;
    Hdf5Node root;
    Hdf5Links links; /* to groups and datasets; those that are reached through soft links come last */
    Table paths;     /* numbered as the links are */
} Tree;

bool tree_has(const Tree *tree, const char *key);
bool tree_has_dataset(const Tree *tree, const char *key);
Hdf5Node tree_node(const Tree *tree, const char *key);
/* As it is stored. NULL unless the key names a dataset of that rank. */
const Store *tree_read(const Tree *tree, const char *key, int rank);
const char *tree_child(const Tree *tree, const char *key, const char *leaf);
const char *tree_sibling(const Tree *tree, const char *key, const char *leaf);

/* The key of the times of a series that has only this start and a rate; NULL for any other key. */
const char *nwb_clock_of(const Tree *tree, const char *key);
/* Those times; without their cells, unless `whole`. */
const Store *nwb_read_clock(const Tree *tree, const char *key, bool whole);
/* Puts a series in its units, and finds the runs of a ragged column. */
void nwb_interpret(const Tree *tree, Hdf5Node node, Store *store);
/* The key of the units' spike times, or NULL. */
const char *nwb_spike_times(const Tree *tree);

/* Whether a dataset stands only for the size of a dimension, and has no values. */
bool netcdf_is_placeholder(Hdf5Node node);
/* Any dataset, with its numbers unpacked, its missing cells marked, and its times and characters read. */
Store *netcdf_read(const Tree *tree, Hdf5Node node);

typedef enum { ENCODING_NONE, ENCODING_VECTOR, ENCODING_SPARSE } Encoding;

/* Whether a group stands for one array. */
Encoding anndata_encoding(const Tree *tree, const char *key);
/* That array. Unless `whole`, it has no cells, and a sparse one only the count of its entries. */
Store *anndata_read(const Tree *tree, const char *key, bool whole);
/* Gives an array the names of its observations and variables. */
void anndata_label(const Tree *tree, const char *key, Store *store);

#endif
