/* Draws a Gaussian process of mean zero, jointly at all the inputs that it is called with. */
#ifndef TACIT_SIMULATE_FUNCTION_H
#define TACIT_SIMULATE_FUNCTION_H

#include "compiler/check/model.h"
#include "compiler/simulate/formula.h"

/* The calls' operands are data, and the covariance has no unknowns but its two formals. Replaces each call by
 * its values. */
void function_draw(Sampler *sampler, const Variable *function, Node *covariance, Nodes calls);

#endif
