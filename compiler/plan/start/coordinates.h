/* The numbers that the optimiser moves, and where it starts them.
 *
 * Offsets, scales and bounds all come from the data, so a change of units changes no coordinate. */
#ifndef TACIT_PLAN_COORDINATES_H
#define TACIT_PLAN_COORDINATES_H

#include "compiler/plan/start/transform.h"
#include "compiler/plan/state.h"
#include "runtime/linalg/envelope.h"

enum { PERIOD_STARTS = 3 };

/* One free unknown's coordinates. */
typedef struct Block {
    Variable *variable;
    Axis *problem; /* its own axis over the problems, or NULL */
    Axes own;      /* its other axes, in the order of its coordinates */
    long first, size;
    Transform transform;
    double degree;     /* 2 for a variance, 1 for an sd or a length */
    double resolution; /* for a kernel's length, the distinct inputs along one direction; else 0 */
    double power;      /* of a length that it is: -2 for a relevance */
    double noise;   /* the power of it that is the sd of observations in a sparse table of factors; else 0 */
    bool fine;      /* a length whose first start is the inputs' spacing */
    bool amplitude; /* it scales a kernel */
    bool located;   /* its offset, or if it is positive its scale, is a least-squares estimate */
    bool bends;     /* it is in the argument of a nonlinear function, so random starts move it */
    bool stepped;   /* the objective jumps along it */
    bool guessed;   /* its given start may be in the wrong basin, so random starts scatter about it */
    bool confined;  /* it is moved as a positive value, within its variable's interval */
    bool symmetric; /* it multiplies another unknown, is picked by one or has like parts, so 0 is a saddle */
    Node *start;    /* that the model or the user gave, over its variable's axes; or NULL */
    const double
        *given; /* [problems, size]: the coordinates of a start that was given, NaN elsewhere; or NULL */
    const double *suggested; /* [size]: coordinates from the data, for the designed starts; or NULL */
    Node *periods;       /* for a period or a frequency, its values from the data, over `peak` too; or NULL */
    const double *peaks; /* [PERIOD_STARTS, problems, size]: their coordinates; or NULL */
} Block;

/* Coordinates whose predictors are correlated are mixed: x[at] = T u[at], for the optimiser's x (mixing.h).
 */
typedef struct {
    long count;
    long *at;
    Envelope envelope;
    double *triangles; /* the transpose of T, for each problem */
} Mixing;

typedef struct Coordinates {
    long size, problems;
    LIST(Block *) blocks;
    LIST(Mixing) mixings;
    LIST(Definition) levels; /* unknowns that take the mean of data far from 0 */
    double *lower, *upper;
    double reach; /* of the log of an sd, either way */
    bool far;     /* some data are far larger than their steps from row to row */
    Axis *peak;   /* over the starts of periods, if there are any; else NULL */
} Coordinates;

/* Works from the terms as the model wrote them. */
Coordinates *coordinates_choose(Plan *plan);
Block *coordinates_block(const Coordinates *coordinates, const Variable *variable);
/* The mean that an unknown takes from such data; or NULL. */
Node *coordinates_level(const Coordinates *coordinates, const Variable *variable);
/* The order of a block's coordinates, over all the problems. */
Axes coordinates_layout(Graph *graph, const Block *block);
/* Adds an unknown whose transform is set, and that starts at `start` (data), or at 0 if that is NULL. */
Block *coordinates_add(Plan *plan, Variable *variable, Transform transform, Node *start);
/* Moves those of the variables that are free out of the plan, into coordinates of their own. They must share
 * no term with the others. */
Coordinates *coordinates_take(Plan *plan, Variables variables);

/* How many starts differ by design; later ones are random. */
int coordinates_designed_starts(const Coordinates *coordinates);
void coordinates_start(const Coordinates *coordinates, uint64_t seed, long problem, int start, double *point);
/* Applies the mixings to a point, or their transposes to a gradient, in place. Entries are `stride` apart. */
void coordinates_mix(const Coordinates *coordinates, long problem, double *point, long stride);
void coordinates_mix_gradient(const Coordinates *coordinates, long problem, double *gradient, long stride);
void coordinates_unmix(const Coordinates *coordinates, long problem, double *point);
/* `node` with each free unknown at its value, for mixed points [problems, size], or
 * [extra, problems, size]. */
Node *coordinates_bind(Plan *plan, Node *node, const double *points, Axis *extra);
/* The same for several, which then share their work. */
void coordinates_bind_all(Plan *plan, long count, Node **nodes, const double *points, Axis *extra);
/* A mixed copy of every problem's point. */
double *coordinates_mixed(const Plan *plan, const double *points);

/* `node` reading a variable from `value`, over its axes, as from a stored array. */
Node *variable_read(Graph *graph, Node *node, const Variable *variable, Node *value);
/* `node` with each free unknown computed from its block's input: that of the problem at `problem`, or that of
 * all the problems if it is NULL. */
Node *coordinates_read(Plan *plan, Node *node, Node *const *inputs, Node *problem);

/* The stages of `coordinates_choose`. In `terms`, each real param and normal latent stands for its own
 * departure from its centre, and `departures` lists those. */
void find_periods(Plan *plan);
void find_steps(Plan *plan);
/* Gives a start to each param that sets an end of the data's support and has none. */
void start_inside_ends(Plan *plan);
/* Narrows the type of a latent number that sets such an end. */
void confine_inside_ends(Plan *plan, Variable *latent);
void scale_weights(Plan *plan);
struct Reading;
void find_levels(Plan *plan, struct Reading *reading);
void locate_params(Plan *plan, struct Reading *reading);
void scale_params(Plan *plan, Terms terms, Variables departures);
void find_equal_parts(Plan *plan, Terms terms);
void start_loadings(Plan *plan, Terms terms, Variables departures);

#endif
