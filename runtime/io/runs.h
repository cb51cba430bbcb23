/* Runs: the stretches of a dimension whose positions truly follow each other. A cut lies between two runs,
 * where `--take` removed positions or where evenly spaced numeric labels skip some. */
#ifndef TACIT_IO_RUNS_H
#define TACIT_IO_RUNS_H

#include "runtime/io/dataset.h"

/* Sets the runs of a dimension that keeps just these positions. Every nth position makes one run. */
void runs_after_take(Context *context, Dim *dim, const long *kept, long count);
/* Adds a cut before each position, from `first` on, whose label is more than a step from the one before. */
void runs_from_labels(Context *context, Dim *dim, long first);
/* The runs of a dimension that has grown from `fitted` positions. `added` are the new ones' own, or NULL. */
void runs_extend(Context *context, Dim *dim, long fitted, const double *added);

#endif
