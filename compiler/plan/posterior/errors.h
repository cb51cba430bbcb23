/* What the data say of the params at a summit: their standard errors, and which of them are not determined.
 */
#ifndef TACIT_PLAN_POSTERIOR_ERRORS_H
#define TACIT_PLAN_POSTERIOR_ERRORS_H

#include "compiler/plan/posterior/requests.h"
#include "runtime/fit/survey.h"

typedef struct {
    Plan *plan;
    const Summit *summit;
    const double *points; /* the summit's, mixed */
    Result *result;
    const Survey *survey; /* or NULL */
    Requests requests;    /* that the result's values answer */
} Estimates;

/* Sets the survey, if one can be had: there must be one problem, of params alone. All the ranks take part. */
void estimates_survey(void *argument);
/* Adds standard errors to the result, and warns by name of params that are free to move, without limit or to
 * the edge of their range. */
void estimates_judge(void *argument);

#endif
