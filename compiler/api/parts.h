/* Runs a task on a study: once, or under `--by` once for each label, side by side, with the results stacked.
 */
#ifndef TACIT_API_PARTS_H
#define TACIT_API_PARTS_H

#include "compiler/api/job.h"
#include "compiler/api/stack.h"
#include "compiler/api/study.h"

typedef struct {
    Result *result; /* or NULL */
    Score score;
    bool scored;  /* by a fit, on its held-out cells */
    Dataset dims; /* that the result lies over, if the study has new data */
} Outcome;

/* `fitted` holds the study's own share of the saved fit, if there is one. */
typedef Outcome Task(Study *study, Values fitted, const Control *control);

/* `fit` may be NULL. If the study has new data, labels that have none are left out. A fit
 * that is stopped leaves out the labels that it has not reached, and cuts the study's data to the others. */
Outcome parts_run(TacitJob *job, Study *study, const FitRecord *fit, Task *task);

#endif
