/* The sum of a plan's terms and its gradient, compiled, and their maximisation. */
#ifndef TACIT_PLAN_OBJECTIVE_H
#define TACIT_PLAN_OBJECTIVE_H

#include "compiler/lower/program.h"
#include "compiler/plan/start/coordinates.h"
#include "runtime/fit/maximise.h"

typedef struct Objective {
    Plan *plan;
    Node *total; /* over the problems, of the free unknowns */
    Function
        function; /* from the problem and each block's coordinates, to the value and each block's gradient */
    Program *program;
    int lanes;
    double flops; /* for one problem */
    struct Worker *workers;
    double *units; /* of the optimiser, in each coordinate */
    uint64_t seed;
    bool expendable; /* the best point keeps its value if a stop cuts an evaluation */
} Objective;

#define FLAT_STEP 1e6
enum { MOST_STANDARD_ERRORS = 60 };

Objective *objective_build(Plan *plan, Node *total);
/* The points that it returns are not yet mixed. */
Summit objective_maximise(Objective *objective, const Control *control);
/* The inverse of minus the Hessian, as `size` steps from the summit along its axes, each one standard error
 * long, or FLAT_STEP along a flat axis. NULL if the coordinates are too many. There must be one problem. */
double *objective_error_steps(Objective *objective, const double *point);

#endif
