/* An expression that should equal some data, as a linear predictor that should equal their image under a
 * link.
 *
 * Exponentials, logs, roots, powers and sigmoids are undone in turn, and a product of one unknown with
 * exponentials is taken as the sum of their logs. This is the first step of iteratively reweighted least
 * squares.
 */
#ifndef TACIT_PLAN_START_LINK_H
#define TACIT_PLAN_START_LINK_H

#include "compiler/plan/analysis/affine.h"

typedef struct {
    Node *predictor;
    Affine affine;             /* the predictor's; its constant, coefficients and indices are data */
    Node *target;              /* data; not finite where the link has no value */
    Node *slope;               /* of the expression in the predictor, at the target */
    Variables logged;          /* the members that stand for their own logs in the predictor */
    const Variable *amplitude; /* a real one of those that may be negative, or NULL */
    Node *sign;                /* of that amplitude */
    bool exponential;          /* an exponential was undone */
    bool logistic;             /* a sigmoid was */
    bool one_sided;            /* the predictor must not cross 0 */
} Linearised;

/* Whether an affine form has parts, and holds only data beside their unknowns. */
bool affine_is_data(const Affine *affine);
/* `problems` are the axes along which a sign may vary, and `positive` says that the expression must be. */
bool linearise(Members *members, Node *node, Node *target, Node *mask, Axes problems, bool positive,
               Linearised *result);

#endif
