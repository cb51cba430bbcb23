/* The search of a plan's coordinates (runtime/fit/search.h): its starts, its moves and its inspection, for
 * any driver's method of ascent. */
#ifndef TACIT_PLAN_DRIVE_EXPLORE_H
#define TACIT_PLAN_DRIVE_EXPLORE_H

#include "compiler/plan/drive/effort.h"
#include "runtime/fit/target.h"

/* So many coordinates are always surveyed, where the driver gives a target and there is one problem. */
enum { MOST_STANDARD_ERRORS = 60 };

typedef struct {
    Plan *plan;
    /* Its points are one problem's coordinates, or those of all the problems at once. */
    const Method *method;
    const Method *rough;  /* for the starts; or NULL */
    const Target *target; /* to inspect the summit by; or NULL */
    Effort effort;
    const char *collapses;
    bool trained; /* its components need not differ, or it regrows them itself */
    void *self;
    /* Improves on the usual start; may be NULL. */
    void (*start)(void *self, uint64_t seed, long problem, int start, double *point);
} Exploration;

/* The summit's points are not yet mixed. Leaves the inspection in the plan. */
Summit explore(const Exploration *exploration, const Control *control);

#endif
