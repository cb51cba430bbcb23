/* Everything in a fit or a data file that can be drawn, by name. */
#ifndef TACIT_FIGURE_CATALOG_H
#define TACIT_FIGURE_CATALOG_H

#include "runtime/io/file.h"
#include "runtime/io/fit_record.h"
#include "runtime/io/npz.h"

/* Every axis has a dimension. One from a data file may have no name, and then matches any of its size. */
typedef struct {
    Value value;
    const struct Catalog *catalog;
    const char *title;
    bool measured;  /* data, which are drawn as points */
    bool covariate; /* an input that others may be drawn against */
    double chance;  /* a level to mark, if below 0 */
} Plottable;

typedef struct Catalog {
    Context *context;
    const char *path;
    LIST(const Plottable *) items; /* of a file, only its small arrays */
    const Plottable *trace;        /* or NULL */
    DataFiles *files;
    DataFile *file;          /* or NULL */
    NpzReader *archive;      /* if the file is an .npz */
    const json_t *described; /* the axes and kind of each of a simulation's arrays */
} Catalog;

/* `dataset` may be NULL. */
Catalog *catalog_of_fit(Context *context, const char *directory, const FitRecord *record,
                        const Dataset *dataset);
/* A data file, or the JSON of `select` or `decode`. */
Catalog *catalog_of_file(Context *context, const char *path);
/* NULL if there is none. In a file, `name` is any KEY of a data argument. */
const Plottable *catalog_find(const Catalog *catalog, const char *name);
/* The same, but it fails with the names that there are. */
const Plottable *catalog_require(const Catalog *catalog, const char *name);

bool dims_match(const Dim *dim, const Dim *other);
/* A variable's distinct values as the levels of a factor, in order; NULL if there are more than `most`. */
const Plottable *plottable_as_factor(const Plottable *item, long most);

#endif
