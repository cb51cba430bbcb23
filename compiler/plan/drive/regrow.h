/* Moves away from a summit at which part of the model does no work.
 *
 * A dimension that unknowns lie over and data do not counts components: clusters, states, factors. One is
 * spare if it has lost its weight, or is the same as another. Spare components start afresh, or take half of
 * the largest one. */
#ifndef TACIT_PLAN_DRIVE_REGROW_H
#define TACIT_PLAN_DRIVE_REGROW_H

#include "compiler/plan/start/coordinates.h"

typedef struct Regrowth Regrowth;

/* `start` is the search's. */
Regrowth *regrowth_create(Plan *plan, void (*start)(void *self, long problem, int start, double *point),
                          void *self);
bool regrowth_has_components(const Regrowth *regrowth);
bool regrow(Plan *plan, void *regrowth, Move *move, double *point);
/* Offers each component to the parts of the model that have dropped it. */
bool reshare(Plan *plan, void *regrowth, Move *move, double *point);
/* Starts again with one real param held at 0, so that a fit is never below the model without that param. */
bool fit_nested_model(Plan *plan, void *regrowth, Move *move, double *point);
/* Starts again with the noise held low, so that components which a poor start leaves weak are not dropped
 * before they have been fitted. */
bool fit_with_less_noise(Plan *plan, void *regrowth, Move *move, double *point);

#endif
