/* A factorised posterior's coordinates, and their updates in closed form where the model is conjugate. */
#ifndef TACIT_PLAN_NORMAL_UPDATE_H
#define TACIT_PLAN_NORMAL_UPDATE_H

#include "compiler/plan/factor/normal/family.h"

/* Gives each marginal its coordinates and adds its entropy. A conjugate family also gets probes and updates.
 */
void family_realise(Plan *plan, Family *family);

#endif
