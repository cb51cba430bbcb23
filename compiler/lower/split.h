/* How ranks split a schedule: each runs its own chunks of the groups along a plate, and all run the rest.
 *
 * What a split group writes along its plate is spread (compiler/ir/spread.h), and stays so for as long as it
 * is read only by such groups, row by row. */
#ifndef TACIT_LOWER_SPLIT_H
#define TACIT_LOWER_SPLIT_H

#include "compiler/ir/spread.h"
#include "compiler/lower/schedule.h"

typedef LIST(const Statement *) Writers;

typedef struct {
    Writers *gathers;           /* whose results are made whole before each group, and then at the end */
    LIST(const double *) known; /* spread arrays that must be whole before it runs */
    double flops, exchanged;    /* in the split groups; and the cells that pass between ranks, in one run */
} Split;

/* Outputs that are spread are left so if `spread_outputs` is set, and its entry for each is then their axis.
 */
Split split_schedule(const Schedule *schedule, Axis **spread_outputs);
/* Of the result of a statement that keeps its lane axis, held at `cells`. */
Portions split_portions(const Statement *writer, void *cells);

#endif
