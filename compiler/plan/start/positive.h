/* A real param whose exponential or softplus is a scale stands for a positive one. It is defined in terms of
 * that, which then gets its size, bounds and starts from the data like any other. */
#ifndef TACIT_PLAN_POSITIVE_H
#define TACIT_PLAN_POSITIVE_H

#include "compiler/plan/state.h"

void convert_log_scales(Plan *plan);
/* Whether some term takes the log or the root of each cell of a real param, and so has no value below 0. */
bool must_be_positive(Plan *plan, const Variable *variable);

#endif
