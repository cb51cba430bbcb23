/* What the sampled rule hands to its driver: a total that is a function of standard normal noise, whose mean
 * over that noise is the bound. */
#ifndef TACIT_PLAN_DRIVE_NOISE_H
#define TACIT_PLAN_DRIVE_NOISE_H

#include "compiler/plan/start/coordinates.h"
#include "runtime/support/random.h"

typedef struct {
    Variable *variable;
    long group; /* this many neighbouring cells are mixed by a full-rank family; else 1 */
} Noise;

/* The coordinates of a normal's means and of its log sds, which are in the same units. */
typedef struct {
    const Block *mean, *sd;
    bool warm; /* they start from an earlier fit */
} Spread;

/* The coordinates below the diagonals of a full-rank family, whose matrices have `rank` rows. */
typedef struct {
    const Block *block;
    long rank;
} Coupling;

/* A discrete latent's log probability of its draw, and the terms that the draw changes, cell by cell. */
typedef struct {
    Axes axes;
    Node *log_probability, *cost;
} Choice;

typedef struct Sampling {
    LIST(Noise) noises;
    LIST(Spread) spreads;
    LIST(Coupling) couplings;
    LIST(Choice) choices;
    long values; /* that are drawn, over all latents and problems */
    bool guided;
    LIST(Axis *) axes;
    Table tables; /* draws as data, by their noise, axis and kind */
} Sampling;

/* New noise, as a node over `axes`. */
Node *noise_add(Plan *plan, const Variable *like, Axes axes, long group);
/* The noise that a node is a use of, or NULL. */
const Noise *noise_of(const Plan *plan, const Node *node);

/* [rows, draws], an even number, in mirrored pairs. Each row holds the normal's quantiles in a random order,
 * and the rows of a group are then made orthonormal, if the draws are enough. */
double *noise_spread(Context *context, Random *random, long rows, long draws, long group);

typedef enum {
    DRAWS_SPREAD, /* the least error in moments */
    DRAWS_FRESH,  /* no bias */
} DrawKind;

/* The one axis of that many draws, so that queries share their work. */
Axis *noise_axis(Plan *plan, long draws);
/* `node` with draws along `draw` for all of its noise. */
Node *noise_bind(Plan *plan, Node *node, Axis *draw, DrawKind kind);
/* The operations for one draw of the part of `node` that rests on noise. */
double noise_work(const Plan *plan, Node *node);

#endif
