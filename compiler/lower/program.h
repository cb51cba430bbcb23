/* A function of the tensor IR, compiled for this processor.
 *
 * Its results never depend on the number of threads, and positions along a lane axis never affect each other.
 */
#ifndef TACIT_LOWER_PROGRAM_H
#define TACIT_LOWER_PROGRAM_H

#include "compiler/ir/passes.h"

typedef struct Program Program;
typedef struct Workspace Workspace;

typedef struct {
    double flops;
    double bytes; /* of one workspace */
} ProgramCost;

enum { USUAL_RUNS = 500 }; /* of an objective, in one fit */

typedef enum { EMIT_LOOPS, EMIT_LLVM, EMIT_ASSEMBLY } Emit;

typedef enum {
    PRECISION_DOUBLE,
    PRECISION_MIXED, /* as `program_lower_single` */
    PRECISION_SINGLE /* the same, and the inputs and outputs are arrays of float32 */
} Precision;

/* Schedules the function as it stands, without optimising its IR or generating code. */
Program *program_lower(Graph *graph, Function function);
/* The same, with matrix products, convolutions and what is computed from them in float32. Inputs and outputs
 * are still float64, and so are positions, indices, long totals, factorisations, and whatever rests on no
 * product, such as a mask or a difference of times. */
Program *program_lower_single(Graph *graph, Function function);
Program *program_lower_in(Graph *graph, Function function, Precision precision);
/* In float64, with each output row-major over layouts[i]. Only a map or a gather may leave canonical order.
 */
Program *program_lower_arranged(Graph *graph, Function function, const Axes *layouts);
/* Replaces the guess at how often it will run, which sets how much time is spent compiling it. Call this
 * before code is asked for. */
void program_expect_runs(Program *program, double runs);
ProgramCost program_cost(const Program *program);
/* What its routines work in besides, on so many threads. This sets their memory aside, without touching it.
 */
double program_routine_bytes(const Program *program, int threads);
const char *program_emit(Program *program, Emit what);
/* Generates or fetches the code if that is not yet done, and lays out the memory for one run at a time on
 * up to `threads` threads. Runs with different workspaces may overlap. */
Workspace *program_workspace(Program *program, int threads);
/* Whether ranks gain by splitting each run. It depends on sizes alone, so they all agree. */
bool program_splits(const Program *program);
/* A workspace whose runs all the ranks make together, outside any parallel region; such a run fails if a rank
 * has. `spread_outputs` is NULL, or as in `split_schedule`. Without ranks it is an ordinary one. */
Workspace *program_workspace_split(Program *program, int threads, Axis **spread_outputs);
void program_release(Workspace *workspace);
/* Does not allocate, and fails only as `context_poll` does. The arrays come from `context_alloc`, or lie
 * inside such an array. */
void program_run(Workspace *workspace, const double *const *inputs, double *const *outputs);
/* For a search that can reject the point: a run is cut even under a shelter, and its outputs are NaN. */
void program_try(Workspace *workspace, const double *const *inputs, double *const *outputs);

#endif
