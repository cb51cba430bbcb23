/* The params' share in the sds of a prediction (compiler/plan/posterior/delta.h). The prediction is made
 * again with the params moved along each deviation that the fit saved, so every rule and forecast follows
 * them. */
#ifndef TACIT_API_UNCERTAINTY_H
#define TACIT_API_UNCERTAINTY_H

#include "compiler/api/stack.h"
#include "compiler/api/study.h"

/* Predicts with the params held at the fitted values, and gives the model that it made of those. */
typedef Result *Predictor(Study *study, Values fitted, const Control *control, const Model **made);

Result *uncertainty_predict(Study *study, Values fitted, const Control *control, Predictor *predictor);

#endif
