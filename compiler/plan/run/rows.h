/* The log density of each row of the data: each position of one dimension. */
#ifndef TACIT_PLAN_RUN_ROWS_H
#define TACIT_PLAN_RUN_ROWS_H

#include "compiler/check/model.h"

/* Over `row`, and counting held-out cells too, in terms of the latents of a model whose params are held.
 * Those that belong to one row each are integrated out, if an exact rule can do that row by row. It is NULL
 * if no term has a cell for each row. */
Node *rows_log_density(const Model *model, Axis *row);

#endif
