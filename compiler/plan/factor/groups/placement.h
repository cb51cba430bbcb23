/* Moving one group's nodes onto its posterior, given only the log density at each.
 *
 * The nodes are x = centre + root z. Where they resolve the posterior, they move to its mean and covariance
 * as they measure them (Naylor and Smith). Otherwise they take a Newton step, by differences about the
 * highest node, and go back toward the best so far if that leads lower. */
#ifndef TACIT_PLAN_GROUPS_PLACEMENT_H
#define TACIT_PLAN_GROUPS_PLACEMENT_H

#include "compiler/plan/factor/groups/nodes.h"

typedef struct {
    double centre[MOST_EFFECTS], root[MOST_EFFECTS][MOST_EFFECTS]; /* which is lower triangular */
} Placement;

/* What a group has met since the params last changed. */
typedef struct {
    double highest, at[MOST_EFFECTS];
    int resolved; /* times that its nodes have resolved it */
} Progression;

/* Stored placements have a row over the groups for each of these numbers: the centre's, then the root's. */
static inline int placement_numbers(int size) { return size + size * (size + 1) / 2; }
static inline int placement_root_row(int size, int i, int j) { return size + i * (i + 1) / 2 + j; }
Placement placement_load(int size, const double *rows, long stride);
void placement_store(int size, const Placement *placement, double *rows, long stride);

/* Returns the log of the integral, and writes each node's share of it. Logs that are NaN become -INFINITY. */
double placement_integrate(const NodeRule *rule, const Placement *placement, double *logs, double *shares);
/* Returns about how far the nodes have moved, in their own sds; at least 1 unless they resolved the group. */
double placement_move(const NodeRule *rule, const double *logs, const double *shares,
                      Progression *progression, Placement *placement);

#endif
