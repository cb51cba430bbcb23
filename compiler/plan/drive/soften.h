/* The points at which a sweep's posterior has its sds, where those at its summit would be too narrow. */
#ifndef TACIT_PLAN_SOFTEN_H
#define TACIT_PLAN_SOFTEN_H

#include "compiler/plan/drive/stages.h"

/* The summit's points with the plan's softenings made and its spreads fitted again, and then mixed. */
double *soften_points(Plan *plan, const SweepMap *map, const double *summit);

#endif
