/* A pass: some values and slopes as functions of the coordinates, compiled, with a worker for each thread.
 *
 *     Pass *pass = pass_create(plan, PASS_ONE);
 *     Node *value = pass_bind(pass, total);
 *     pass_output(pass, value, NO_AXES, NULL);
 *     pass_slopes(pass, value, ...);
 *     pass_lower(pass, PRECISION_DOUBLE);
 *     pass_hire(pass, workers, threads);
 *
 * Points are the optimiser's coordinates, which the pass mixes (start/coordinates.h). */
#ifndef TACIT_PLAN_DRIVE_PASS_H
#define TACIT_PLAN_DRIVE_PASS_H

#include "compiler/plan/start/coordinates.h"

/* What one run takes, and how its points and results lie. */
typedef enum {
    PASS_ONE,   /* one problem: [size] */
    PASS_LANES, /* LANES points of any problems: [size, LANES] */
    PASS_ALL    /* every problem: [problems, size] */
} PassWidth;

typedef struct {
    Workspace *workspace;
    const double **inputs; /* the caller sets those of its own inputs */
    double **outputs;      /* one that is no block's has memory, which the caller may replace */
    double *problem, *mixed, *packed, *slopes;
} PassWorker;

typedef struct {
    Plan *plan;
    PassWidth width;
    Axes lanes;
    Node *problem;
    Nodes inputs; /* each block's coordinates, the problem, and then the caller's own */
    Nodes outputs;
    LIST(Axes) layouts;         /* of the outputs */
    LIST(const Block *) blocks; /* for each output, the block that it is a part of the result for; or NULL */
    bool gradient;              /* the result is slopes, and not new coordinates */
    Function function;
    Program *program;
    bool expendable; /* a stop may cut a run, whose results are then NaN */
    bool split;      /* every rank takes part in each run */
    PassWorker *workers;
    int worker_count;
    long *places; /* under PASS_ALL, where each entry of the program's inputs lies in a point */
} Pass;

Pass *pass_create(Plan *plan, PassWidth width);
/* Another with the same inputs, and no outputs yet. */
Pass *pass_beside(const Pass *pass);
Node *pass_input(Pass *pass, const char *name, Axes axes);
/* `node`, which is over the problems, in terms of the inputs. */
Node *pass_bind(const Pass *pass, Node *node);
/* Returns the output's number. It is written over `axes`, into the result if it is a block's. */
int pass_output(Pass *pass, Node *value, Axes axes, const Block *block);
/* Outputs the slopes of `value`: into the result for each block that `wanted` accepts, or for all if that is
 * NULL, and then in the caller's own `inputs`. */
void pass_slopes(Pass *pass, Node *value, bool (*wanted)(const Plan *, const Block *), Nodes inputs);
void pass_lower(Pass *pass, Precision precision);
/* Generates the code, for so many runs at once on so many threads each. */
void pass_hire(Pass *pass, int workers, int threads);
void pass_dismiss(const Pass *pass);

/* Where a worker reads one of the caller's own inputs. */
const double **pass_given(const Pass *pass, int worker, const Node *input);
/* Returns output 0. `problem` has one entry for each point, and `result` is like `point`; either may be NULL
 * if the pass has no use for it. Neither allocates nor fails. */
const double *pass_run(const Pass *pass, int worker, const double *problem, const double *point,
                       double *result);

#endif
