/* Where inducing inputs start. */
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

typedef struct {
    Axis *point;
    Node *inputs;  /* over `point` and the process's `input` */
    Node *spread;  /* the sd of all inputs, over the process's `input` */
    bool complete; /* no input of a call is left out */
} InducingStart;

/* Up to `count` distinct inputs of the calls, each as far as can be from those before it. */
InducingStart place_inducing(Plan *plan, const Process *process, Calls calls, long count);

#endif
