/* Finds the panels, weights and timeline of form.h among a plan's terms, and changes nothing in the plan. */
#ifndef TACIT_PLAN_PATHS_MATCH_H
#define TACIT_PLAN_PATHS_MATCH_H

#include "compiler/plan/factor/paths/form.h"

/* Fills in a form that has its plan and its function, with the small latents still in its nodes. Marks the
 * terms that it has `taken`. Returns why it could not, or NULL. */
const char *form_match(Form *form, bool *taken);

#endif
