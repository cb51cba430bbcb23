/* The fixed-point driver: rules register closed-form updates, and it repeats them until the total is level.
 *
 * A sweep runs the stages in rising order, and then gives the free unknowns that have no update a few
 * L-BFGS steps. A stage is one compiled pass that yields the total and all of that stage's new values, each
 * from the values before the stage. The state is the plan's coordinates, so a new value is clamped to its
 * block's bounds, and one that is not finite leaves its coordinate as it was. A step that lowers the total is
 * shortened or dropped. Sweeps are extrapolated, and poor starts are dropped early (runtime/fit/search.h).
 *
 * Expressions given here may use the free unknowns, variables that are defined later, and `sweep_gradient`.
 * With separate problems they are written for all problems at once, like the terms. */
#ifndef TACIT_PLAN_SWEEP_H
#define TACIT_PLAN_SWEEP_H

#include "compiler/plan/start/coordinates.h"
#include "runtime/fit/walk.h"

typedef struct {
    Variable *variable; /* free; it may have an update in each of several stages */
    Node *value;        /* over its axes: its new value, not its coordinates */
    int stage;          /* any number; M-steps are at 0 */
    bool damped;        /* the step may overshoot, so its stage backtracks, and remembers how far */
    bool may_vanish;    /* a positive value that is sound at its floor, as a rate is and a variance is not */
    bool spread;        /* it moves no mean */
} Update;

/* Hooks run on the calling thread, so they may allocate and evaluate. `point` is one problem's coordinates.
 * No mixing applies to a block that has an update, and `coordinates_mix` gives the others. */
typedef struct {
    /* Improves on the point that `coordinates_start` wrote. It should leave `given` blocks alone. */
    void (*start)(Plan *plan, void *state, uint64_t seed, long problem, int start, double *point);
    /* Rewrites the final points, [problems, size], in a standard form. Each is kept if its total is the same.
     */
    void (*tidy)(Plan *plan, void *state, double *points);
    void *state;
} SweepHooks;

typedef struct {
    const Variable *of, *stand_in;
} Slope;

typedef struct Sweeps {
    /* Rules may set these. */
    int starts;  /* by default, or more than several if they are cheap; 0 leaves it to the driver */
    bool seeded; /* a rule's own starts need no other seeds or relocation, no easing and no sample */
    bool plain;  /* no extrapolation, and sweeps go on until the total stops rising at all */
    const char *description; /* for the plan's line; or NULL */
    /* A function that the total rises with, once the gradients in it are held as the last stage left them.
     * Unknowns with no update climb it in place of the total. */
    Node *surrogate;
    /* A plate of the terms that updates see only through gradients, so starts can run on a sample of it. */
    Axis *rows;
    long row_cells; /* how many positions each row stands for; 0 counts as 1 */
    /* If the rows are a time inside the terms, the sample is of runs of them, and this gives a term's log on
     * it, each row standing for `stretch`. */
    Node *(*shorten)(Graph *graph, Node *log, Axis *rows, Node *index, double stretch);

    /* Terms that starts climb with, which leave the total fewer summits, and how many cells they ease. */
    LIST(Term) easing;
    long eased;
    Rewrite relax; /* makes a smooth total for them, of one whose corners trap it; or NULL */

    /* Updates that are made once, after the fit, for the posterior's sds alone. The spreads follow them. */
    LIST(Update) softenings;

    LIST(Update) updates;
    LIST(SweepHooks) hooks;
    LIST(Slope) slopes;
    Variables probes, clamps;
    Node *sampled; /* an array of the `rows` that starts run on; NULL if they run on all */
    struct Sweeper *sweeper;
} Sweeps;

/* The plan's own, made on first use. */
Sweeps *plan_sweeps(Plan *plan);
void sweep_update(Plan *plan, Update update);
bool block_has_update(const Plan *plan, const Block *block);
/* Any member may be NULL. Several rules' hooks run in the order given. */
void sweep_hook(Plan *plan, SweepHooks hooks);

/* Runs the start hooks of `self`, a plan. Under another driver there is no `sweeper`, so they cannot steer.
 */
void sweep_start(void *self, uint64_t seed, long problem, int start, double *point);

/* Stands for the gradient of the final total in the value of a free unknown or a probe, over its axes. */
Node *sweep_gradient(Plan *plan, const Variable *variable);
/* A variable that is always 0. Add it to a quantity in a term, and its gradient is that quantity's adjoint.
 */
Variable *sweep_probe(Plan *plan, Axes axes);
/* Takes the probes out of the total and of every later query. */
void sweep_remove_probes(Plan *plan);

/* A variable that is 0 except in `sweep_steer`. It lies over no problems. */
Variable *sweep_clamp(Plan *plan, Axes axes);
/* The sampled rows, if the clamp lies over the rows alone and starts run on a sample of them; else NULL. */
Node *sweep_steered_rows(const Plan *plan, const Variable *clamp);
/* For a start hook: sweeps the point a few times with the clamp at `values`, which are row-major over its
 * axes, or one for each of its steered rows. */
void sweep_steer(Plan *plan, const Variable *clamp, const double *values, long problem, double *point);

/* After the search, the sweeps over all the data, ready for one worker; NULL if the plan has none. */
const SweepMap *sweep_map(const Plan *plan);

/* It suits a plan that has coordinates, and an update or a hook. Either way it takes the probes out of the
 * total and of every later query. */
bool drive_by_sweeps(Plan *plan);

#endif
