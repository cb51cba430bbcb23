/* The posterior of running sums, which would otherwise list every term for every cell. */
#ifndef TACIT_PLAN_KALMAN_RUNNING_H
#define TACIT_PLAN_KALMAN_RUNNING_H

#include "compiler/plan/eliminate/kalman/filtering.h"

/* As `filtering_moments`. A running sum is cut into blocks, and the cells of each share all that comes
 * before it, so time and memory go as the length to the power 1.5. */
Moments running_moments(const Filtering *filtering, Affine affine);

#endif
