/* A fit's recipe: the approximation that each latent got, saved as NAME.rule with its number in rules.h.
 *
 * `predict` and `score` follow it, so that new data never change an approximation. Exact rules give one
 * answer, and are chosen afresh by their cost. */
#ifndef TACIT_PLAN_RECIPE_H
#define TACIT_PLAN_RECIPE_H

#include "compiler/plan/state.h"

enum {
#define RULE(name)
#define APPROXIMATION(name, number) NUMBER_OF_##name = (number),
#include "compiler/plan/rules.h"
#undef RULE
#undef APPROXIMATION
};

/* Has the fit save it, once no latent is pending. */
void recipe_save(Plan *plan);
/* Whether the fit gave this latent that approximation. It should then be
 * applied whatever the sizes. */
bool recipe_asks(Plan *plan, const Variable *variable, int approximation);
/* Whether the approximation that is next may be tried: some pending latent had it, or none had any. */
bool recipe_admits(Plan *plan);

#endif
