/* Mixed membership by collapsed updates (CVB0: Asuncion, Welling, Smyth and Teh, 2009).
 *
 * Each position shares itself out among some levels, and at each level counts toward one cell of every table.
 * It goes where the other positions' counts draw it, so it cannot hold a cell on by itself, as it does when
 * the tables have posteriors of their own. */
#ifndef TACIT_CLUSTER_MEMBERSHIP_H
#define TACIT_CLUSTER_MEMBERSHIP_H

#include "runtime/support/context.h"
#include "runtime/support/random.h"

typedef struct {
    long rows;
    const int *row;      /* [positions]: that each counts toward, or -1 */
    long group;          /* so many rows in turn make one simplex at each level; 0 if the levels make it */
    const double *prior; /* [rows, levels] */
    double *total;       /* [rows, levels]: the prior plus the counts */
} CountTable;

typedef struct {
    long positions, levels, count;
    CountTable *tables;
} Membership;

/* Sets the tables' totals, from a random start. A stop leaves them as they then are. */
void membership_fit(Context *context, const Membership *membership, Random random);

#endif
