/* Draws from a distribution of one number by its density alone.
 *
 * Positions and counts are enumerated, so their draws are exact. A continuous density is tabulated on a grid
 * that is fine at its mode and widens into the tails. The total shows whether any mass was missed. */
#ifndef TACIT_SIMULATE_TABULATE_H
#define TACIT_SIMULATE_TABULATE_H

#include "compiler/check/model.h"
#include "compiler/simulate/formula.h"

/* Every array has one number for each cell. */
typedef struct {
    Support support;
    long levels; /* of a position or a binary value */
    long cells;
    double *point; /* the input that `logpdf` is taken at */
    Formula *logpdf;
    Formula *low, *high;   /* of an interval */
    Formula *centre;       /* a value in the bulk, or NaN */
    LIST(Formula *) atoms; /* values at which `logpdf` gives a probability */
} Density;

typedef struct Tabulator Tabulator;

/* How often one draw runs `logpdf`, roughly. */
double tabulator_runs(const Density *density);
Tabulator *tabulator_create(Context *context, Density density);
/* A draw is NaN where the density does not add up to 1. Cells are numbered in the stream from `first_cell`.
 */
const double *tabulator_draw(Tabulator *tabulator, Random stream, long first_cell);

#endif
