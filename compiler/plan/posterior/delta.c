#include "compiler/plan/posterior/delta.h"

#include "runtime/io/interval.h"

#include <math.h>
#include <string.h>

enum { MOST_SHORTENINGS = 3 };
/* In standard errors: a step one way for smooth means, and each way for rough ones. */
static const double SMOOTH_STEP = 1e-3, ROUGH_STEP = 0.3;
static const double MOST_OF_REACH = 0.2;

bool delta_applies(const Value *value) {
    return !value->levels &&
           (value->kind == VALUE_OUTPUT ||
            (value->sd && (value->kind == VALUE_LATENT || value->kind == VALUE_PREDICTION)));
}

bool delta_has_discrete_latents(const Model *model) {
    for (long i = 0; i < model->variables.count; i++) {
        const Variable *variable = model->variables.items[i];
        if (variable->role == ROLE_LATENT &&
            (variable_is_choice(variable) || variable->type.support == SUPPORT_COUNT))
            return true;
    }
    return false;
}

double delta_runs(const Delta *delta) {
    double runs = 0;
    for (long k = 0; k < delta->count; k++)
        runs += delta->reaches[k] > 0 ? 1 + delta->rough : 0;
    return runs;
}

static const double *means_like(const Result *result, const Value *like) {
    for (const Value *value = result->values.items; value < result->values.items + result->values.count;
         value++)
        if (strcmp(value->name, like->name) == 0 && value->kind == like->kind &&
            array_size(&value->estimate) == array_size(&like->estimate))
            return value->estimate.data;
    return NULL;
}

/* Adds the squared slopes along one deviation to each value's share, which is made when it first has any. */
static bool add_shares(Context *context, const Delta *delta, long k, const Result *result, double **shares) {
    double step = fmin(delta->rough ? ROUGH_STEP : SMOOTH_STEP, MOST_OF_REACH * delta->reaches[k]) * 4;
    const Result *ahead = NULL, *behind = NULL;
    for (int turn = 0; turn <= MOST_SHORTENINGS && !(ahead && behind); turn++) {
        step /= 4;
        ahead = delta->moved(delta->self, k, step);
        behind = ahead && delta->rough ? delta->moved(delta->self, k, -step) : result;
    }
    if (!ahead || !behind)
        return false;
    for (long v = 0; v < result->values.count; v++) {
        const Value *value = &result->values.items[v];
        const double *high = delta_applies(value) ? means_like(ahead, value) : NULL,
                     *low = means_like(behind, value);
        for (long i = 0, size = array_size(&value->estimate); high && low && i < size; i++) {
            double slope = (high[i] - low[i]) / (delta->rough ? 2 * step : step);
            if (slope == 0)
                continue;
            shares[v] = shares[v] ? shares[v] : NEW(context, double, size);
            shares[v][i] += slope * slope;
        }
    }
    return true;
}

/* What can only be 0 or 1 has its variance fixed by its mean, however uncertain that is. */
static bool is_binary(double mean, double variance) {
    return variance > 0 && fabs(mean * (1 - mean) - variance) < 1e-6 * variance + 1e-15 * (mean > 0.5);
}

void delta_add_share(Context *context, Value *value, const double *share) {
    if (!share)
        return;
    long size = array_size(&value->estimate);
    double *sds = NEW(context, double, size);
    for (long i = 0; i < size; i++) {
        double sd = value->sd ? value->sd[i] : 0;
        sds[i] = is_binary(value->estimate.data[i], sd * sd) ? sd : hypot(sd, sqrt(share[i]));
    }
    value_widen(context, value, sds);
    value->share = share;
}

bool delta_widen(Context *context, const Delta *delta, Result *result) {
    double **shares = NEW(context, double *, result->values.count);
    for (long k = 0; k < delta->count; k++)
        if (delta->reaches[k] > 0 && !add_shares(context, delta, k, result, shares))
            return false;
    for (long v = 0; v < result->values.count; v++)
        delta_add_share(context, &result->values.items[v], shares[v]);
    return true;
}
