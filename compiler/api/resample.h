/* Replacing a fit's approximate posterior by draws from NUTS (compiler/plan/nuts/nuts.h).
 *
 * A fit does so where it is asked to, or where its approximation is in doubt and sampling is affordable. A
 * prediction does as its fit did. */
#ifndef TACIT_API_RESAMPLE_H
#define TACIT_API_RESAMPLE_H

#include "compiler/plan/plan.h"

/* `result` is that of `first`, and is changed in place, as is its plan's `line`. It leaves the model's params
 * held. */
void resample(Model *model, const Plan *first, Goal goal, const Control *control, Result *result,
              const char **line);
/* What may follow the plan, in words; NULL if nothing will. */
const char *resample_outlook(const Model *model, const Plan *first, const Control *control);

#endif
