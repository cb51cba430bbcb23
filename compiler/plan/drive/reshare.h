/* Moves away from a summit at which the parts of a model disagree about its components. The state of each is
 * the plan's ComponentDims. */
#ifndef TACIT_PLAN_DRIVE_RESHARE_H
#define TACIT_PLAN_DRIVE_RESHARE_H

#include "compiler/plan/drive/components.h"

/* Offers each component to the parts of the model that have dropped it. Where they share several, a part may
 * need only a blend of those, so each of those, and each faint one, is then withheld from each part in turn.
 */
bool reshare(Plan *plan, void *dims, Move *move, double *point);
/* Where groups of rows have components of their own under common weights, swaps two within one group. */
bool swap_within_group(Plan *plan, void *dims, Move *move, double *point);

#endif
