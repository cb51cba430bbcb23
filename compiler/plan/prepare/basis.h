/* A function's basis: its features through inducing inputs Z (Titsias, 2009), for any rule that needs them.
 *
 *     L L' = k(Z, Z),   phi(x) = inv(L) k(Z, x),   f(x) = mean(x) + phi(x) . w + r(x),
 *
 * where the weights w are standard normal, and the residual r has the kernel k(a, b) - phi(a) . phi(b).
 * Jitter on k(Z, Z) is noise on the inducing values, so the result is still a bound.
 *
 * Unless the model gives their number, the points start few. The rule then says what the residual costs, a
 * finished fit measures that (posterior/adequacy.h), and its caller may fit again with more. */
#ifndef TACIT_PLAN_PREPARE_BASIS_H
#define TACIT_PLAN_PREPARE_BASIS_H

#include "compiler/plan/state.h"

/* What becomes of the weights, and whether the inputs are known. */
typedef enum {
    BASIS_COLLAPSED,
    BASIS_COLLAPSED_LATENT,
    BASIS_COLLAPSED_FOR_DRAWS,
    BASIS_SAMPLED,
    BASIS_SAMPLED_LATENT,
    BASIS_WHOLE /* every distinct input, if they are few enough */
} BasisKind;

/* The objective's slope in the function's value, at each cell of a call. */
typedef struct {
    Node *call, *slope;
} CallSlope;

typedef struct Basis {
    const Variable *function;
    Axis *feature;
    Node *features; /* phi at the process's `left`, over `feature` */
    bool exact;     /* every input is an inducing input */
    bool open;      /* the number is the planner's choice, and is to be checked */
    long assured;   /* the number to which it may grow at any cost */
    long most;      /* and at most */
    /* From the rule, if it is open. */
    Node *loss; /* in nats, over the problems: what the residual takes from the bound */
    LIST(CallSlope) slopes;
    /* Measured at the summit. */
    double lost, tolerated; /* in nats, for the worst problem */
    long resolving; /* the points that would resolve a pattern that is left in the slopes; 0 if there is none
                     */
} Basis;

/* Saves the inducing inputs with the fit, and outside GOAL_FIT takes those that the fit had. */
Basis *basis_build(Plan *plan, Variable *function, BasisKind kind);

#endif
