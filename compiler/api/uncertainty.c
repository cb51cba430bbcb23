#include "compiler/api/uncertainty.h"

#include "compiler/api/assign.h"
#include "compiler/plan/posterior/delta.h"
#include "compiler/plan/saved.h"
#include "runtime/ranks/ranks.h"

#include <math.h>
#include <string.h>

/* All the runs may take about a second, or as much as the evaluations of a short fit. */
static const double UNNOTICED = 4e9, EVALUATIONS_IN_A_FIT = 30;
/* Flops of one run: to plan it, and for each cell that it reads or writes, of which all stay in memory. */
static const double FOR_A_PLAN = 5e6, FOR_A_CELL = 300;

typedef struct {
    Study *study;
    Values fitted;
    Control control;
    Predictor *predictor;
    const Array **deviations; /* for each fitted value, or NULL */
    const Support *supports;  /* likewise */
    Values moved;
    const Result *result;
} Repeater;

static void repeat(void *argument) {
    Repeater *repeater = argument;
    const Model *model;
    repeater->result = repeater->predictor(repeater->study, repeater->moved, &repeater->control, &model);
}

/* A step may leave a param's range, or make the data impossible. */
static const Result *moved(void *self, long k, double step) {
    Repeater *repeater = self;
    Context *context = repeater->study->context;
    Values fitted = repeater->fitted;
    repeater->moved = (Values){COPY(context, Value, fitted.items, fitted.count), fitted.count, 0};
    for (long v = 0; v < fitted.count; v++) {
        Array *estimate = &repeater->moved.items[v].estimate;
        long size = array_size(estimate);
        if (!repeater->deviations[v])
            continue;
        estimate->data = COPY(context, double, estimate->data, size);
        for (long i = 0; i < size; i++) {
            double change = step * repeater->deviations[v]->data[k * size + i], value = estimate->data[i];
            estimate->data[i] =
                repeater->supports[v] == SUPPORT_POSITIVE ? value * exp(change / value) : value + change;
        }
    }
    long messages = context->messages.count;
    Status status = context_attempt(context, repeat, repeater);
    if (status != STATUS_OK && status != STATUS_INPUT && status != STATUS_NUMERICAL)
        context_abandon(context, status);
    context->messages.count = messages;
    return status == STATUS_OK ? repeater->result : NULL;
}

/* Returns how many deviations the fit saved for every param that it moved: 0 for none, or if it moved none.
 */
static long find_deviations(Repeater *repeater, bool *any_free) {
    Context *context = repeater->study->context;
    Values fitted = repeater->fitted;
    long count = -1;
    for (long v = 0; v < fitted.count; v++) {
        const Value *param = &fitted.items[v];
        if (param->kind != VALUE_PARAM || param->held)
            continue;
        *any_free = true;
        const char *name = saved_name(context, param->name, SAVED_DEVIATIONS);
        for (long i = 0; i < fitted.count; i++)
            if (strcmp(fitted.items[i].name, name) == 0)
                repeater->deviations[v] = &fitted.items[i].estimate;
        const Array *found = repeater->deviations[v];
        if (!found || !found->rank || array_size(found) != found->shape[0] * array_size(&param->estimate) ||
            (count >= 0 && found->shape[0] != count))
            return 0;
        count = found->shape[0];
    }
    return MAX(count, 0);
}

static const Support *supports_of(Context *context, const Model *model, Values fitted) {
    Support *supports = NEW(context, Support, fitted.count);
    for (long i = 0; i < model->variables.count; i++) {
        const Value *value = assign_source(model->variables.items[i], fitted.items, fitted.count);
        if (value)
            supports[value - fitted.items] = model->variables.items[i]->type.support;
    }
    return supports;
}

/* Only a simplex is known to limit a step. Any other limit is found by trying. */
static const double *reaches_of(const Repeater *repeater, long count) {
    double *reaches = NEW(repeater->study->context, double, count);
    for (long v = 0; v < repeater->fitted.count; v++) {
        const Array *estimate = &repeater->fitted.items[v].estimate;
        for (long i = 0, size = array_size(estimate); repeater->deviations[v] && i < count * size; i++) {
            double change = fabs(repeater->deviations[v]->data[i]), *reach = &reaches[i / size];
            double own =
                repeater->supports[v] == SUPPORT_SIMPLEX ? estimate->data[i % size] / change : INFINITY;
            *reach = change > 0 && own > 0 && (*reach == 0 || own < *reach) ? own : *reach;
        }
    }
    return reaches;
}

static bool is_affordable(const Delta *delta, const Result *result) {
    double cells = (double)result->points;
    for (long v = 0; v < result->values.count; v++)
        cells += (double)array_size(&result->values.items[v].estimate);
    double work = FOR_A_PLAN + FOR_A_CELL * cells + result->work + 2 * result->evaluation_work;
    return delta_runs(delta) * work <= UNNOTICED + EVALUATIONS_IN_A_FIT * result->evaluation_work;
}

Result *uncertainty_predict(Study *study, Values fitted, const Control *control, Predictor *predictor) {
    Context *context = study->context;
    const Model *model;
    Result *result = predictor(study, fitted, control, &model);
    Repeater repeater = {study, fitted, *control, predictor,
                         .deviations = NEW(context, const Array *, fitted.count)};
    repeater.control.progress = NULL;
    repeater.control.means_only = true;
    repeater.control.infer = INFER_APPROXIMATE; /* chains would bury the slopes in noise */
    bool any_free = false;
    long count = find_deviations(&repeater, &any_free);
    result->uncertainty = any_free ? UNCERTAINTY_UNSAVED : UNCERTAINTY_NONE;
    if (!count)
        return result;
    repeater.supports = supports_of(context, model, fitted);
    Delta delta = {count, reaches_of(&repeater, count), result->rough || delta_has_discrete_latents(model),
                   &repeater, moved};
    const char *plan = study->plan;
    ranks_leave_to(context, 0); /* a run may fail, which ranks could only do together */
    bool added = is_affordable(&delta, result) && delta_widen(context, &delta, result);
    result->uncertainty = added ? UNCERTAINTY_COUNTED : UNCERTAINTY_ERRORS_ONLY;
    study->plan = plan;
    return result;
}
