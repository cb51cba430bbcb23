/* A distribution outside the support that its type declares. Its entries are written for the inside alone. */
#ifndef TACIT_CHECK_SUPPORT_H
#define TACIT_CHECK_SUPPORT_H

#include "compiler/check/model.h"

typedef enum { SIGN_ANY, SIGN_NOT_NEGATIVE, SIGN_POSITIVE } Sign;

/* What a node's form and its unknowns' types tell of its sign, rounding aside. */
Sign support_sign(const Node *node);

/* A term of a log density that is 0 while `margin` is not negative. Beyond, it falls steeply but smoothly, so
 * that a search can follow the edge; or to minus infinity, if the data alone put it there. It is the careful
 * form of a `huge`, so rules see it only once a fit has strayed. */
Node *support_barrier(Graph *graph, Node *margin);
bool support_is_barrier(const Node *huge);

/* Whether it is the density, the hazard or a tail. */
bool support_knows_entry(const char *name);
/* The entry `name` of a distribution over `type`, made right wherever `point` may lie outside. One value of
 * the type spans `event`. Where the point's own type or its data show that it lies inside, the entry is
 * returned as it is, and so is one whose meaning the language does not know. */
Node *support_extend(Graph *graph, const char *name, Node *entry, Type type, Node *point, Axes event);

/* A log density, made minus infinity where `point` lies beyond an end of the type that rests on unknowns. */
Node *support_within_unknown_ends(Graph *graph, Node *logpdf, Type type, Node *point, Axes event);

#endif
