/* Coordinates in which correlated predictors are as easy to fit as independent ones. */
#ifndef TACIT_PLAN_START_MIXING_H
#define TACIT_PLAN_START_MIXING_H

#include "compiler/plan/start/coordinates.h"
#include "compiler/plan/start/design.h"

/* Keeps the factors of a regression on the coordinates of these blocks, end to end, if they are worth it. */
void mixing_add(Plan *plan, Variables unknowns, const Regression *fit);
/* Once the blocks have their scales: puts the mixings in those units, and gives a basis to each covariance of
 * latents whose predictors are correlated. */
void mixings_finish(Plan *plan, Terms terms, Variables departures);

#endif
