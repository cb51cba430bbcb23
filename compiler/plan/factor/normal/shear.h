/* Moves between the summits of a sparse factorisation.
 *
 * Adding a multiple of one column of loadings to another leaves their product with the scores as it was, once
 * the scores make up for it. So the bound has a summit wherever such a shear brings several loadings to 0,
 * and updates of single cells cannot pass from one to the next. */
#ifndef TACIT_PLAN_NORMAL_SHEAR_H
#define TACIT_PLAN_NORMAL_SHEAR_H

#include "compiler/plan/state.h"

/* The unknowns of the slabs' means and sds and of their log odds, whose columns lie along `column`. */
void shear_add_moves(Plan *plan, const Variable *mean, const Variable *sd, const Variable *log_odds,
                     Axis *column);

#endif
