/* A Gaussian system as the rows and sources of a Kalman filter (runtime/linalg/filter.h). */
#ifndef TACIT_PLAN_KALMAN_FILTERING_H
#define TACIT_PLAN_KALMAN_FILTERING_H

#include "compiler/plan/eliminate/gaussian/system.h"
#include "runtime/linalg/filter.h"

typedef struct {
    const System *system;
    FilterSource *sources; /* in the system's order */
    Axis *value;
    Node *values; /* over `value` and the batch */
    /* Positions of the batch share a schedule, unless their inputs differ. */
    long schedule_count;
    FilterSchedule *schedules;
    Node *schedule;     /* the number of each position's */
    long most_inputs;   /* that are distinct, of one copy */
    double dense_flops; /* about, to factorise the functions' kernel matrices instead */
} Filtering;

/* NULL, with a reason, if the rows cannot be listed. */
Filtering *filtering_of(const System *system, const char **reason);
/* Why it costs too much, or NULL. */
const char *filtering_refusal(const Filtering *filtering);
/* The number of the copy that a use reads, among those of all sources. */
Node *filtering_copy(const Filtering *filtering, const Node *use);
/* The log density of the rows, without their noise's normaliser. It can be differentiated once. */
Node *filtering_density(const Filtering *filtering);
Moments filtering_moments(const Filtering *filtering, Affine affine);

#endif
