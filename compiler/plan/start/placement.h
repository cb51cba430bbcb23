/* Where a function is called, and where among those inputs its inducing points start. */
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

/* Whether a pending latent is a function that the term is not quadratic in. It is then drawn
 * as a whole, and the term's Gaussian latents can be eliminated for each draw. */
bool is_drawn_whole(Plan *plan, const Term *term, const Variable *variable);

typedef struct {
    Axis *point;
    Node *inputs;  /* over `point` and the process's `input` */
    Node *spread;  /* the sd of all inputs, over the process's `input` */
    bool complete; /* no input of a call is left out */
} InducingInputs;

/* Up to `count` distinct inputs of the calls, each as far as can be from those before it; or all of them, if
 * they are no more than `few`. Distance is in sds, or if the start is `fitted` as the kernel there sees it.
 */
InducingInputs place_inducing(Plan *plan, const Process *process, Calls calls, long count, long few,
                              bool fitted);

#endif
