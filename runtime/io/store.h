/* Stores that are put together in memory, by the formats that nest their arrays and by binning. */
#ifndef TACIT_IO_STORE_H
#define TACIT_IO_STORE_H

#include "runtime/io/view.h"

/* What is known of the positions along one axis of a store. */
typedef struct Runs {
    int axis;
    /* The axis is made of runs laid end to end: trials, or the spike trains of units. */
    long count;
    const long *owners; /* the run of each position; NULL if there are no runs */
    const char **names; /* or NULL, for numbers from 1 */
    /* Without times, a position's time is its place in its run. */
    const double *times;
    const char **across;           /* labels of a matrix's other axis, or NULL */
    const struct Session *session; /* in which spike trains were recorded; or NULL */
} Runs;

/* Row-major, and with the caller's cells. */
Store *store_create(Context *context, const char *name, Element element, int rank, const long *shape,
                    const void *cells);
/* Fails unless they are UTF-8. */
Store *store_of_texts(Context *context, const char *name, const char *const *texts, int rank,
                      const long *shape);
/* The label that each of the row-major codes numbers from 0. A negative code is missing. */
Store *store_of_codes(Context *context, const char *name, const Store *codes, const Store *labels);
/* Every cell of a vector, as `store_label` spells it. */
const char **store_labels(Context *context, const Store *store);
/* Turns a row-major store of numbers into float64, and returns its cells to be changed. */
double *store_widen(Context *context, Store *store);
/* A row-major store with those cells missing. It uses up the one that is given. */
Store *store_mask(Context *context, Store *store, const bool *missing);
/* Refuses an array before it is unpacked, unless it fits in memory both as it is stored and as float64. */
void store_require_room(Context *context, const char *name, int rank, const long *shape, long cell_bytes);
long store_size(const Store *store);
/* The element for numbers of that width; NumPy's kinds are 'i', 'u' and 'f'. ELEMENT_TEXT if there is none.
 */
Element store_element(char kind, long bytes);
/* Of an element other than text. */
long store_element_bytes(Element element);
char store_element_kind(Element element);

/* One store for the elements of a struct array or a cell array, which may be empty. One element is itself,
 * and single values make a vector. Arrays of one shape are stacked on a new first axis, and those that differ
 * in one axis are laid end to end along it. */
const Store *store_join(Context *context, const char *name, const Store *const *pieces, long count);

#endif
