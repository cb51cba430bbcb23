/* Sums over the paths of Markov chains, as operations of the IR (see runtime/linalg/hmm.h).
 *
 * Every axis of the tables that is not named here holds separate chains. */
#ifndef TACIT_PLAN_DISCRETE_FORWARD_H
#define TACIT_PLAN_DISCRETE_FORWARD_H

#include "compiler/ir/ir.h"

typedef struct {
    Axis *time, *level, *previous, *kinds;
    Node *emission;   /* logs, over `time` and `level` */
    Node *transition; /* logs, over `kinds`, `previous` and `level` */
    Node *kind;       /* data over `time`: the position along `kinds` of the step into each time */
    bool best;        /* only the heaviest path counts */
    Axes rows;        /* set by `trellis_of` */
} Trellis;

Trellis trellis_of(Graph *graph, Trellis tables);

/* The log of the sum of all paths' weights. Its adjoints are the two expectations below. */
Node *trellis_total(Graph *graph, const Trellis *trellis);
/* `node`, with each total along `time` estimated from the times in `index`, which each stand for `stretch`.
 * Every transition counts as taken a little, so that those which the sample misses are not ruled out. */
Node *trellis_shorten(Graph *graph, Node *node, Axis *time, Node *index, double stretch);
/* Over `time` and `level`. It has no gradient. */
Node *trellis_marginals(Graph *graph, const Trellis *trellis);
/* How often each transition is taken, over `kinds`, `previous` and `level`. It has no gradient. */
Node *trellis_counts(Graph *graph, const Trellis *trellis);
/* Paths from the posterior, over `time` and `draws`. Chains with equal `stream` get the same random numbers.
 */
Node *trellis_draws(Graph *graph, const Trellis *trellis, Axis *draws, Node *stream);
/* A Rewrite that sums over the paths wherever the best was taken. */
Node *trellis_relax(Graph *graph, Node *node, void *state);

#endif
