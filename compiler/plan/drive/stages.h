/* A plan's updates (sweep.h) compiled as a map for the fixed-point loop: a program for each stage, and one
 * for the gradient that the other unknowns climb. */
#ifndef TACIT_PLAN_STAGES_H
#define TACIT_PLAN_STAGES_H

#include "compiler/plan/drive/sweep.h"
#include "runtime/fit/walk.h"

/* From the problem, each block's coordinates and the held gradients. Output 0 is the value. */
typedef struct {
    Function function;
    Program *program;
    LIST(const Block *) blocks; /* of the outputs that follow; any after those are gradients to hold */
} Pass;

typedef struct {
    Plan *plan;
    SweepMap map;
    LIST(Pass) passes;
    Nodes inputs;
    double flops, bytes; /* of one sweep of one problem, and of one worker */
    struct Hand *hands;
} Stages;

/* The clamps are inputs if it is `steered`, and else 0. */
Stages *stages_build(Plan *plan, Node *total, bool steered);
/* The first worker's input for a clamp, in its axes' canonical order. */
double *stages_clamp(const Stages *stages, const Variable *clamp);
/* Generates the code, and sets the map's workers. */
void stages_hire(Stages *stages, int workers, int threads);
/* Releases what the workers hold. */
void stages_dismiss(const Stages *stages);

#endif
