/* What the rules for independent responsibilities and for those along a chain share. */
#ifndef TACIT_PLAN_CATEGORICAL_SHARES_H
#define TACIT_PLAN_CATEGORICAL_SHARES_H

#include "compiler/plan/factor/categorical/regroup.h"
#include "compiler/plan/start/coordinates.h"
#include "compiler/plan/start/seed.h"

enum { STARTS = 2 };
/* The share of a level that is not chosen. The gradient in a share of 0 would be lost. */
static const double UNCHOSEN = 1e-10;

typedef struct {
    const Block *block;
    Axis *level;
    Seeder *seeder;
    Variable *hold; /* a clamp that keeps the shares as they are; or NULL */
} Responsibilities;

/* How a discrete latent's terms read it. */
typedef struct {
    bool picks;    /* some are quadratic in Gaussian latents, once it is taken as known */
    bool switches; /* one of those is the prior of a Gaussian chain */
    int slot;      /* of the axis along which others link its neighbours; or -1 */
} Picking;

bool involves_others(Plan *plan, const Term *term, const Variable *variable);
/* The term's expectation under `shares`, which are over the variable's axes and `like`. */
Term expected_term(Plan *plan, Term term, const Variable *variable, Node *shares, Axis *like);
Grouping grouping_of(const Responsibilities *state, double *point);
void take_chain(Plan *plan, Variable *variable, Axis *level, Picking how);

#endif
