/* Replacing a fit's approximate posterior by draws from NUTS (compiler/plan/nuts/nuts.h).
 *
 * A fit does so where it is asked to, or where its approximation is in doubt and sampling is affordable. A
 * prediction does as its fit did. */
#ifndef TACIT_API_RESAMPLE_H
#define TACIT_API_RESAMPLE_H

#include "compiler/api/study.h"
#include "compiler/plan/plan.h"

/* `result` is that of `first`, and is changed in place, as are the study's words for its plan. The first rank
 * may go on alone. */
void resample(Study *study, const Model *model, const Plan *first, Goal goal, const Control *control,
              Result *result);
/* What may follow the plan, in words; NULL if nothing will. */
const char *resample_outlook(const Model *model, const Plan *first, const Control *control);

#endif
