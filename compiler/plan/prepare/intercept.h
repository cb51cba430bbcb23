/* Intercepts beside slopes that will get a factorised posterior.
 *
 * In `a + dot(x, b)`, a fixed `a` pins the sum of the slopes times their predictors' means c. A posterior
 * that is independent across slopes can keep to that only by pinning each of them, and then drops them all.
 * So the param that is fitted is `a + dot(c, b)`, and `a` follows the slopes. The fit saves c as
 * SLOPES.centre. */
#ifndef TACIT_PLAN_PREPARE_INTERCEPT_H
#define TACIT_PLAN_PREPARE_INTERCEPT_H

#include "compiler/plan/state.h"

/* Before any param is held. */
void free_intercepts(Plan *plan);

#endif
