/* The links from a real value to a positive one: the exponential and the softplus. */
#ifndef TACIT_PLAN_ANALYSIS_POSITIVE_LINK_H
#define TACIT_PLAN_ANALYSIS_POSITIVE_LINK_H

#include "compiler/check/model.h"

/* A node that is exp(power * argument), or softplus(argument) with a power of 1. */
typedef struct {
    Node *argument; /* NULL if it is neither */
    double power;
    bool soft;
} Link;

Link link_of(Graph *graph, Node *node);
Node *link_inverse(Graph *graph, Link link, Node *value);
/* A power of a positive unknown, if the node is that unknown's way through a link and back; else the node. */
Node *cancel_link(Graph *graph, Node *node);

#endif
