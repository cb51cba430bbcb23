/* Predictors far from zero whose coefficients are not plain real params, so that no mixing can help.
 *
 * In `a + f x` or `A exp(f x)`, with x near c and any function f of other params, the optimiser moves
 * `a + f c` or `A exp(f c)`. Starts are then read from the same expressions in x - c. */
#ifndef TACIT_PLAN_START_CENTRE_H
#define TACIT_PLAN_START_CENTRE_H

#include "compiler/plan/start/coordinates.h"
#include "compiler/plan/start/reading.h"

/* Rewrites the reading, and sets the `shift` and `start` of each block that takes up a centre. Those blocks
 * move after the rest, whose values they use. */
void centre_predictors(Plan *plan, Reading *reading);
/* Once a block is scaled and started: makes its transform give the param itself. */
void centre_transform(Graph *graph, Block *block);

#endif
