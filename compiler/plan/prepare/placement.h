/* What every use of inducing points needs: how many, where they start, and their kernel's inverse root. */
#ifndef TACIT_PLAN_PLACEMENT_H
#define TACIT_PLAN_PLACEMENT_H

#include "compiler/plan/state.h"

/* One call of a function, and the data that is 1 at the cells where it counts. */
typedef struct {
    Node *use, *live;
} Call;

typedef LIST(Call) Calls;

/* The calls of a pending function, those through other latents' means included. */
Calls calls_of(Plan *plan, const Variable *function);

/* The number in `infer f by inducing(N)`, which may be up to `most`; 0 if the model does not say. */
long inducing_asked(Plan *plan, const Variable *function, long most);

typedef struct {
    Axis *point;
    Node *inputs;  /* over `point` and the process's `input` */
    Node *spread;  /* the sd of all inputs, over the process's `input` */
    bool complete; /* no input of a call is left out */
} InducingStart;

/* Up to `count` distinct inputs of the calls, each as far as can be from those before it. */
InducingStart place_inducing(Plan *plan, const Process *process, Calls calls, long count);

/* inv(L) over `row` and `point`, where L L' is the kernel between `inputs`, which are over `point`, plus
 * `jitter` times its mean variance. */
Node *inducing_whitening(Plan *plan, const Process *process, Node *inputs, Axis *row, Axis *point,
                         double jitter);

#endif
