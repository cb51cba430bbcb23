#ifndef TACIT_PLAN_PREPARE_INDUCING_H
#define TACIT_PLAN_PREPARE_INDUCING_H

#include "compiler/plan/state.h"

/* Writes a pending function exactly, in terms of pending standard normal weights. Returns why it cannot,
 * after which the plan is spoilt; or NULL. */
const char *function_whiten(Plan *plan, Variable *function);

#endif
