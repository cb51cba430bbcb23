/* Forecasts of observed variables that are also on the right of `~`, from paths that are drawn forward. They
 * are exact where the paths are linear in normal noise and there is no latent. */
#ifndef TACIT_SIMULATE_FORECAST_H
#define TACIT_SIMULATE_FORECAST_H

#include "compiler/check/model.h"
#include "runtime/io/result.h"

/* `result` is the prediction of `known`, a model under PURPOSE_PREDICT, and gains what that had to leave out.
 * `model` is the same under PURPOSE_FORECAST. Returns how it was done, or NULL if nothing needed it. */
const char *forecast_complete(Result *result, const Model *known, Model *model, const Control *control);

#endif
