/* What the data say of the params at a summit: their standard errors, and which of them are not determined.
 */
#ifndef TACIT_PLAN_POSTERIOR_ERRORS_H
#define TACIT_PLAN_POSTERIOR_ERRORS_H

#include "compiler/plan/posterior/deviations.h"
#include "compiler/plan/posterior/requests.h"

typedef struct {
    Plan *plan;
    const Summit *summit;
    const double *points; /* the summit's, mixed */
    Result *result;
    const Deviations *deviations; /* or NULL */
    Requests requests;            /* that the result's values answer */
} Estimates;

/* What a result says of the params' uncertainty, until more is known. */
Uncertainty estimates_expected(const Plan *plan);
/* Sets the deviations, if they can be had. All the ranks take part. */
void estimates_survey(void *argument);
/* Adds standard errors to the result, with the deviations that predictions need, and warns by name of params
 * that are free to move, without limit or to the edge of their range. */
void estimates_judge(void *argument);

#endif
