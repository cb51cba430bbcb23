/* A rule's own state, such as inducing inputs, kept in values.npz as OWNER.PART.
 *
 * It comes back in `predict`, in `score` and after `--init DIR`. */
#ifndef TACIT_PLAN_SAVED_H
#define TACIT_PLAN_SAVED_H

#include "compiler/plan/state.h"

/* Parts that belong to no rule: a param's change along each deviation (posterior/deviations.h), and the sd of
 * an approximate posterior given the params. */
#define SAVED_DEVIATIONS "deviations"
#define SAVED_GIVEN_SD "given_sd"

const char *saved_name(Context *context, const char *owner, const char *part);

/* Has a fit save `value`, an expression of the free unknowns over `axes`. It must come out finite. The parts
 * "sd", "prob" and "se" are taken. */
void plan_save(Plan *plan, const Variable *owner, const char *part, Node *value, Axes axes);

/* What the earlier fit saved, as data over `axes`, matched by position; NULL if it has nothing that fits.
 * Outside GOAL_FIT an axis with a dimension may have grown, and its new positions hold NaN. A NULL `part`
 * gives the owner's own mean, and "sd" and "prob" the arrays beside that. The sd is given the params. */
Node *plan_saved(Plan *plan, const Variable *owner, const char *part, Axes axes);
/* The saved array's shape, or NULL. */
const Array *plan_saved_shape(Plan *plan, const Variable *owner, const char *part);

#endif
