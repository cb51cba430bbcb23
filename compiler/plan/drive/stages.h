/* A plan's updates (sweep.h) compiled as a map for the fixed-point loop: a program for each stage, and one
 * for the gradient that the other unknowns climb. */
#ifndef TACIT_PLAN_STAGES_H
#define TACIT_PLAN_STAGES_H

#include "compiler/plan/drive/pass.h"
#include "compiler/plan/drive/sweep.h"
#include "runtime/fit/walk.h"

typedef struct {
    Plan *plan;
    SweepMap map;
    /* One for each stage, and then the climb's. Output 0 is the value. The last stage also outputs the slopes
     * that a surrogate holds. */
    LIST(Pass *) passes;
    Nodes clamps, held;  /* inputs */
    double *clamped;     /* the clamps' values, end to end */
    double flops, bytes; /* of one sweep of one problem, and of one worker */
} Stages;

/* The clamps are inputs if it is `steered`, and else 0. */
Stages *stages_build(Plan *plan, Node *total, bool steered);
/* The input for a clamp, in its axes' canonical order. */
double *stages_clamp(const Stages *stages, const Variable *clamp);
/* Generates the code, and sets the map's workers. */
void stages_hire(Stages *stages, int workers, int threads);
/* Releases what the workers hold. */
void stages_dismiss(const Stages *stages);

#endif
