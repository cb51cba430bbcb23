/* What a model asks of its data, and the data bound to it.
 *
 * The front end fills in the declared half of each dimension and variable. Binding fills in the rest. */
#ifndef TACIT_IO_DATASET_H
#define TACIT_IO_DATASET_H

#include "runtime/support/array.h"
#include "runtime/support/context.h"

typedef enum {
    SUPPORT_REAL,
    SUPPORT_POSITIVE,
    SUPPORT_INTERVAL, /* `probability` is the interval from 0 to 1 */
    SUPPORT_COUNT,
    SUPPORT_BINARY,
    SUPPORT_SIMPLEX,
    SUPPORT_ORDERED,
    SUPPORT_COVARIANCE,
    SUPPORT_CORRELATION,
    SUPPORT_POSITION, /* a position in a dimension */
} Support;

enum { SIZE_UNKNOWN = -1 };

typedef struct Dim {
    const char *name; /* NULL for the dimension of a nameless axis */
    Location location;
    bool from_data;      /* declared without a size */
    long size;           /* or SIZE_UNKNOWN */
    const char **labels; /* or NULL */
    bool out_of_order;   /* a factor gave the labels, in an order that is surely an accident of its rows */
    /* 1 at each position that is held out or new, else 0; NULL where there are none. A cell is held
     * out if it lies over every dimension that has this mask, and each of them marks it. */
    const double *held_out;
    long first_new;     /* where new data extend it, the first position that was not fitted; else 0 */
    const double *runs; /* for each position, how many cuts lie before it (runs.h); NULL if there is none */
    const struct Dim *whole; /* that it is a slice of, from `offset` on; or NULL */
    long offset;
} Dim;

typedef struct {
    const char *name;
    Location location;
    int rank;
    Dim *dims[MAX_RANK];
    Support support;
    const char *type_text; /* as written, for messages */
    double low, high;      /* of an interval */
    Dim *levels;           /* of a factor, whose values are positions in this dimension */
    bool observed;         /* an `observe` reads it on its left side, so new data may leave it out */
    bool dates;            /* the values are days since 1970 */
    Array values;          /* NaN marks a missing cell; `data` is NULL until it is bound */
    const struct Origin *origin;
    bool scored;                 /* its held-out cells are withheld from a fit (holdout.h) */
    double *revealed, *withheld; /* the values with those cells and without them; NULL if it has none */
} DataVariable;

typedef struct {
    LIST(Dim *) dims;
    LIST(DataVariable *) variables;
} Dataset;

/* The dimension that has held-out or new positions, if just one has; else NULL. */
const Dim *dataset_only_mask(const Dataset *dataset);
/* A value of an interval, some share of the way along it, or of a unit inside if it has only one end. */
double dataset_inside(const DataVariable *variable, double share);
/* Where the cell at a row-major offset came from, such as "genes.csv, row 14, column 3". */
const char *dataset_describe_cell(Context *context, const DataVariable *variable, long offset);
/* The float32 array that the values came from, if they are still all of it, in its order; else NULL. */
const float *dataset_floats(const DataVariable *variable);

#endif
