/* Moves away from a summit at which part of the model does no work.
 *
 * A component is spare if it has lost its weight, or is the same as another. Spare components start afresh,
 * or take half of the largest one. */
#ifndef TACIT_PLAN_DRIVE_REGROW_H
#define TACIT_PLAN_DRIVE_REGROW_H

#include "compiler/plan/drive/components.h"

typedef struct {
    ComponentDims dims;
    void (*start)(void *self, long problem, int start, double *point); /* the search's */
    void *self;
} Regrowth;

bool regrow(Plan *plan, void *regrowth, Move *move, double *point);
/* Starts again with one real param held at 0, so that a fit is never below the model without that param. */
bool fit_nested_model(Plan *plan, void *regrowth, Move *move, double *point);
/* Starts again with the noise held low, so that components which a poor start leaves weak are not dropped
 * before they have been fitted. */
bool fit_with_less_noise(Plan *plan, void *regrowth, Move *move, double *point);

#endif
