/* What the rule for Markov chains and its record share. */
#ifndef TACIT_PLAN_DISCRETE_HMM_H
#define TACIT_PLAN_DISCRETE_HMM_H

#include "compiler/plan/eliminate/discrete/forward.h"
#include "compiler/plan/state.h"

typedef struct {
    const Variable *variable;
    Axes plates;
    int slot; /* of time, among the plates; -1 until it is known */
    Trellis trellis;
    Node *steps; /* the transitions over the plates, before equal ones are merged */
} Chain;

/* Whether two uses are one step apart in time, and otherwise at one position. If so the later is put first,
 * and `slot` is set if it was not. */
bool chain_neighbours(Graph *graph, Node **uses, int *slot);
/* 1 where a use lies past the end of time, as only a branch that is not taken can read it. */
Node *chain_overruns(Graph *graph, const Chain *chain, const Node *use);

/* Gives a trellis the chain's transitions, with a kind of its own for every time. */
void chain_unmerge(Graph *graph, const Chain *chain, Trellis *trellis);

/* Replaces the terms of a chain whose `slot` is known by their sum over paths. Returns its marginals, over
 * the plates and `level`, as a start that steers it has them. */
Node *chain_sum(Plan *plan, Chain *chain, Axis *level);
void chain_record(Plan *plan, const Chain *chain);

#endif
