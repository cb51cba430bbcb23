/* The simplest shape of a Gaussian system, which runs in vector lanes and on threads
 * (runtime/linalg/smoother.h): one set of rows, each of which reads the same copy of every function at one
 * input, and a small state. */
#ifndef TACIT_PLAN_KALMAN_SMOOTHING_H
#define TACIT_PLAN_KALMAN_SMOOTHING_H

#include "compiler/plan/eliminate/gaussian/system.h"

typedef struct Smoothing Smoothing;

/* Sorts the rows by copy and then by input; NULL if the system has another shape. */
Smoothing *smoothing_of(const System *system);
/* The most distinct inputs of one copy. */
long smoothing_inputs(const Smoothing *smoothing);
/* The log density of the rows, without their noise's normaliser. */
Node *smoothing_density(Smoothing *smoothing);
/* False unless each cell reads the functions as a row does. */
bool smoothing_moments(const Smoothing *smoothing, Affine affine, Moments *moments);

#endif
