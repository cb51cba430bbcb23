/* The terms as starts are read from them. Nets are silenced, and each normal latent stands for its departure
 * from its prior mean. */
#ifndef TACIT_PLAN_START_READING_H
#define TACIT_PLAN_START_READING_H

#include "compiler/plan/state.h"

/* An observed law, scalar or normal, whose density says less about starts than its moments do. */
typedef struct {
    Node *middle, *variance; /* its median or mean; and its variance, or NULL */
    Node *value, *mask;      /* data */
    Support support;
    bool large_counts;
    bool located; /* its middle has been fitted to its values */
    long term;
} Response;

typedef struct Reading {
    Terms terms;
    LIST(Response) responses;
    Variables departures;
} Reading;

Reading reading_of(Plan *plan);
Reading reading_copy(Context *context, const Reading *reading);
void reading_replace(Graph *graph, Reading *reading, Node *from, Node *to);
void reading_define(Graph *graph, Reading *reading, Definition definition);
/* Makes a variable stand for its departure from `centre`, as `plan_departure` does. */
void reading_depart(Plan *plan, Reading *reading, Variable *variable, Node *centre);
/* The terms to take sizes from, after any quantities of about 1 that say more than they do. */
Terms reading_for_sizes(Graph *graph, const Reading *reading);
/* `node` with every departure at 0. */
Node *without_departures(Graph *graph, Node *node, Variables departures);

#endif
