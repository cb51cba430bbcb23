/* One chain of the no-U-turn sampler (Hoffman and Gelman, 2014), with multinomial draws and a unit metric. It
 * is driven from outside, one leapfrog step at a time, so that many chains can share an evaluation:
 *
 *     write the start to trajectory_jump(trajectory, INFINITY);
 *     for (;;) {
 *         set the value and gradient of trajectory->trial;
 *         if (trajectory_tell(trajectory))
 *             use trajectory->draw, and call trajectory_begin(trajectory);
 *     }
 *
 * A step that changes the energy too much is taken again in halves, quarters and so on (Bou-Rabee, Carpenter,
 * Kleppe and Liu's WALNUTS), so that a step size that suits the bulk also gets into narrow parts. The way
 * back must call for the same division, or else the trajectory ends there.
 *
 * Only `trajectory_create` allocates. */
#ifndef TACIT_SAMPLE_TRAJECTORY_H
#define TACIT_SAMPLE_TRAJECTORY_H

#include "runtime/support/context.h"
#include "runtime/support/random.h"

enum { DEEPEST_TREE = 10, PHASES = 2 * DEEPEST_TREE + 10 };

/* A point of phase space. Its gradient is that of `value`, the log density. */
typedef struct {
    double *position, *momentum, *gradient;
    double value, energy;
    int holders;
} Phase;

/* The ends of a stretch of the trajectory, in the order in which they were reached. */
typedef struct {
    Phase *first, *last;
} Stretch;

/* One step in 2^halvings parts. */
typedef struct {
    Phase *origin;
    int halvings, direction;
    long parts;             /* that have been taken */
    double lowest, highest; /* of the energy on the way */
} Leap;

typedef struct {
    double step;
    int deepest; /* a trajectory doubles at most so many times */
    int finest;  /* and a step is halved at most so many */
    Phase *trial, *draw;
    /* Of the transition that has just ended. A jump is reported as one with no leapfrog steps. */
    long leapfrogs;
    double acceptance; /* summed over them */
    bool divergent, irreversible;

    long size;
    Random random;
    Phase phases[PHASES];
    Leap leap;            /* against the trajectory's direction, it tests the way back from its origin */
    double energy;        /* at the beginning; or a jump's log odds */
    Stretch whole;        /* its last end is the one that is being extended */
    int depth, direction; /* the branch will have 2^depth leaves */
    long leaves;          /* of the branch so far */
    Stretch unpaired[DEEPEST_TREE + 1]; /* the branch's finished subtrees, largest first */
    int subtrees;
    Phase *proposal;              /* from the branch */
    double weight, branch_weight; /* sums of exp(energy - each leaf's) */
} Trajectory;

Trajectory *trajectory_create(Context *context, long size, Random random);
/* Gives up the transition in progress, and returns where to write a Metropolis proposal, which is taken at
 * these log odds plus its gain in density. */
double *trajectory_jump(Trajectory *trajectory, double log_odds);
/* Takes in the trial. Returns whether that ended a transition; otherwise there is a new trial. */
bool trajectory_tell(Trajectory *trajectory);
void trajectory_begin(Trajectory *trajectory);

#endif
