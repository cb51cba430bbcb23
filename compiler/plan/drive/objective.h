/* The sum of a plan's terms and its gradient, compiled, and their maximisation. */
#ifndef TACIT_PLAN_OBJECTIVE_H
#define TACIT_PLAN_OBJECTIVE_H

#include "compiler/plan/drive/pass.h"
#include "runtime/fit/target.h"

typedef struct Objective {
    Plan *plan;
    Pass *pass;   /* gives the value, and the gradient as its result */
    double flops; /* for one problem */
} Objective;

/* `total` is over the problems, and the plan has coordinates. */
Objective *objective_build(Plan *plan, Node *total);
/* Generates the code, for up to so many runs at once. */
const Target *objective_hire(Objective *objective, long runs);
Summit objective_maximise(Objective *objective, const Control *control);

#endif
