/* One to three continuous values for each group, independent given the params, by adaptive quadrature.
 *
 * Let x be a group's values on their unconstrained scale, and h(x) the sum of its terms and the Jacobian.
 * With nodes x_k = centre + root z_k that follow its posterior (placement.h),
 *
 *     log p(group) = log |root| + log sum over k of w_k exp h(x_k),
 *
 * and the gradient in the params is the mean of h's under the nodes' shares of that sum. The rule (nodes.h)
 * is made finer until two agree.
 *
 * Where the groups are the rows of a table of few distinct responses, they share one even line of nodes under
 * their prior. The likelihood is then needed only for columns times nodes, and h is a matrix product. */
#ifndef TACIT_PLAN_GROUPS_GROUPS_H
#define TACIT_PLAN_GROUPS_GROUPS_H

#include "compiler/plan/factor/groups/placement.h"
#include "compiler/plan/start/coordinates.h"

typedef struct {
    Variable *variable;
    Axes outer;  /* its axes that stand for the groups' plates, in their order */
    Axis *inner; /* its other axis, or NULL */
    int first;   /* of its coordinates in x */
} Effect;

typedef struct {
    Term term;
    Node *group; /* the use of `Groups.picker` that names each cell's group */
    /* Where nodes are shared, the term's log given each response, and 1 at the cells that have it. */
    Nodes logs, cells;
} GroupTerm;

typedef struct Groups {
    LIST(Effect) effects;
    Variables variables;
    int size;         /* of x */
    Axes plates;      /* in canonical order */
    Variable *picker; /* stands for each group's node */
    LIST(GroupTerm) terms;
    double cells;         /* of those terms */
    Node *rest;           /* the sum of all other terms */
    Node *centre, *width; /* of the prior, if the groups share their nodes; else NULL */
    double *start;        /* else their first placements */
} Groups;

/* Nodes in the IR. `placement` has the rows of placement.h, over the plates. */
typedef struct {
    Axis *axis;
    Node *points[MOST_EFFECTS], *placement[MOST_EFFECTS * (MOST_EFFECTS + 3) / 2];
} Layout;

/* rule.c */
const Effect *groups_effect(const Groups *groups, const Variable *variable);
/* The use of the picker that names the group of a use of an effect. */
Node *groups_group_of(Graph *graph, const Groups *groups, const Node *use);

/* table.c */
/* Has the groups share their nodes, if that makes h a matrix product. */
void groups_share_nodes(Plan *plan, Groups *groups);
/* `placements` is unused if the nodes are shared. */
Layout groups_layout(Graph *graph, const Groups *groups, const NodeRule *rule, const double *placements);
/* An effect at the nodes, over its own axes and theirs. */
Node *groups_value(Plan *plan, const Groups *groups, const Layout *layout, const Effect *effect);
/* h at the nodes, over the plates and the nodes' axis. */
Node *groups_table(Plan *plan, const Groups *groups, const Layout *layout);
/* The log of each node's term in the sum. */
Node *groups_weighted_table(Plan *plan, const Groups *groups, const NodeRule *rule, const Layout *layout);

/* posterior.c */
/* Leaves the record, given a rule that has been found accurate at these placements. */
void groups_record(Plan *plan, const NodeRule *rule, const double *placements);

#endif
