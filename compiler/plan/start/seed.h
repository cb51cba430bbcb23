/* First guesses at a discrete unknown, from k-means on what is observed at each of its positions. */
#ifndef TACIT_PLAN_START_SEED_H
#define TACIT_PLAN_START_SEED_H

#include "compiler/plan/state.h"

typedef struct Seeder Seeder;

/* `plates` stand for the variable's axes, as `local_plates` gives them. Nothing is computed until it is used.
 */
Seeder *seeder_create(Plan *plan, const Variable *variable, Axes plates, long levels);
bool seeder_has_covariates(Seeder *seeder);
/* Before it is used: only the positions that this array lists, along the one plate, are to be seeded. */
void seeder_restrict(Seeder *seeder, Node *rows);
/* Writes a level for each listed position, or else for each of one problem, row-major over the plates less
 * the problem's axis. It is -1 where nothing is observed. Start 0 is the variable's own start, if it has one,
 * or else the most careful. */
void seeder_assign(Seeder *seeder, uint64_t seed, long problem, int start, double *labels);

/* The start that a discrete param was given, over its axes; or NULL. */
Node *seed_given(Plan *plan, const Variable *variable);

#endif
