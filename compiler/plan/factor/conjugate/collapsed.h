/* Mixed membership: Dirichlet and beta latents, the tables, are integrated out exactly given the level that
 * each token takes, and the tokens get independent responsibilities (runtime/cluster/membership.h).
 *
 * Every term that a table enters must be a sum of counts times logs: of cells that are known, of a cell that
 * a discrete latent picks, or of a sum over the levels of a product of cells, whose tokens are then implicit.
 * Such a part of the model, with the params that it alone uses, is fitted apart from the rest. */
#ifndef TACIT_PLAN_CONJUGATE_COLLAPSED_H
#define TACIT_PLAN_CONJUGATE_COLLAPSED_H

#include "compiler/plan/factor/conjugate/family.h"
#include "compiler/plan/start/coordinates.h"

typedef struct {
    ConjugateFactor factor;
    /* The variable's axes, and for a beta one more, over its complement and itself. The last makes a simplex.
     */
    Axes axes;
    Axis *level;         /* among those; NULL until a token has read it */
    Node *concentration; /* its prior's, with the counts that are known; it may use params */
    bool labelled;       /* there are such counts */
    Variable *counts;    /* stands for the tokens' expected counts */
} CollapsedTable;

/* Data over the tokens' positions. */
typedef struct {
    long table;
    Node *row, *count;
} CollapsedTally;

/* The first tally is of a table whose levels make its simplices, with a count of 1. */
typedef struct {
    Axes positions;
    Node *copies;
    LIST(CollapsedTally) tallies;
    Variable *picker;      /* the latent whose positions these are; or NULL */
    Node *fresh;           /* 1 at those of its positions that an earlier fit has not settled */
    Variable *probability; /* stands for theirs, over the positions and the levels */
} CollapsedTokens;

typedef struct Collapsed {
    Plan *plan;
    LIST(CollapsedTable) tables;
    LIST(CollapsedTokens) tokens;
    long levels;
    bool hard;  /* the tokens' levels are params, so the objective is exact */
    Node *rest; /* of the terms' total, once the tables' logs are taken out */
    Coordinates *coordinates;
} Collapsed;

static inline Axis *table_event(const CollapsedTable *table) { return table->axes.at[table->axes.count - 1]; }
static inline Axes table_rows(const CollapsedTable *table) {
    return axes_minus(table->axes, AXES(table->level));
}
/* The place of some positions along `axes`, in row-major order. */
Node *collapsed_place(Graph *graph, Axes axes, Node *const *positions);

/* Whether a latent is a Dirichlet or a beta, whose naturals are its concentrations. */
bool collapsed_open(Plan *plan, Variable *variable, CollapsedTable *table);
/* Adds a term to the tables, the tokens and the rest. Returns why it cannot, or NULL. Each picker must have
 * its tokens already, and its prior must come before the other terms that read it. */
const char *collapsed_read(Collapsed *collapsed, Term term);

/* Puts the fit of each collapsed part before the plan's driver. */
void drive_collapsed_parts(Plan *plan);

#endif
