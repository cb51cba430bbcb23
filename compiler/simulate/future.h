/* A model's expressions along paths that go on from its data.
 *
 * Each observation of a Forecast gets a chain: a formal over the horizon, which is the positions from the
 * first that is drawn. Earlier positions keep their values, so a recurrence or a layer is computed once over
 * the past, and for each path only over the horizon. */
#ifndef TACIT_SIMULATE_FUTURE_H
#define TACIT_SIMULATE_FUTURE_H

#include "compiler/check/model.h"

typedef struct {
    const Factor *factor;
    Axis *time;         /* the factor's */
    Variable *variable; /* over the factor's axes, with the horizon for that one */
} Chain;

typedef struct {
    const Model *model;
    const Dim *along;
    Axis *horizon;
    LIST(Chain) chains;
    Nodes values; /* of each Forecast, in terms of the chains */
    Table done;
    bool lagged; /* some expression has read a chain at another position */
    bool stored; /* and over the whole horizon, for the sake of one position */
} Future;

Future *future_create(const Model *model);
/* The node, with the chains in place of the stand-ins that it reads. */
Node *future_rewrite(Future *future, Node *node);
/* A node along `time`, as one along the horizon; and the reverse, which is clamped before the horizon. */
Node *future_ahead(const Future *future, Node *node, Axis *time);
Node *future_behind(const Future *future, Node *node, Axis *time);

#endif
