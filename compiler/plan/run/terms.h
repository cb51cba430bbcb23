/* The terms that a model's statements give, before any rule. */
#ifndef TACIT_PLAN_TERMS_H
#define TACIT_PLAN_TERMS_H

#include "compiler/plan/state.h"

/* A law's density of `value`, at every cell of its plates. */
Term law_term(Plan *plan, const Law *law, Node *value, Location location);
/* The cells of a factor that the plan's goal counts. Fails if they hold data that its law cannot produce. */
Term factor_term(Plan *plan, const Factor *factor);
/* Puts each held param's value in its place. Fails if that is not of its type. */
void hold_params(Plan *plan);

#endif
