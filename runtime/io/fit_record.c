#include "runtime/io/fit_record.h"

#include "config.h"
#include "runtime/io/holdout.h"
#include "runtime/io/interval.h"

#include <math.h>
#include <string.h>

const char *const value_kind_names[] = {[VALUE_PARAM] = "param",
                                        [VALUE_LATENT] = "latent",
                                        [VALUE_OUTPUT] = "output",
                                        [VALUE_PREDICTION] = "prediction",
                                        [VALUE_STATE] = "state"};

static const char *const uncertainty_names[] = {
    [UNCERTAINTY_NONE] = "none",       [UNCERTAINTY_COUNTED] = "counted",
    [UNCERTAINTY_WEIGHTS] = "weights", [UNCERTAINTY_ERRORS_ONLY] = "errors_only",
    [UNCERTAINTY_UNSAVED] = "unsaved", [UNCERTAINTY_COSTLY] = "costly",
    [UNCERTAINTY_UNKNOWN] = "unknown"};

static const char *const stop_names[] = {
    [STOP_CONVERGED] = "converged", [STOP_STEPS] = "steps", [STOP_TIME] = "time", [STOP_SIGNAL] = "signal"};

const char *objective_kind_name(ObjectiveKind kind) {
    static const char *const names[] = {[OBJECTIVE_LOG_LIKELIHOOD] = "log_likelihood",
                                        [OBJECTIVE_LOG_POSTERIOR] = "log_posterior",
                                        [OBJECTIVE_ELBO] = "elbo",
                                        [OBJECTIVE_CONTRASTIVE] = "contrastive",
                                        [OBJECTIVE_CUSTOM] = "custom"};
    return names[kind];
}

static void require_finite(Context *context, const Value *value, const char *part, const double *numbers,
                           long count) {
    if (!numbers || all_finite(numbers, count, context->threads))
        return;
    long offset = 0;
    while (isfinite(numbers[offset]))
        offset++;
    context_fail(context, STATUS_NUMERICAL, NOWHERE, "%s of `%s` is not finite: entry %ld of %ld is %g", part,
                 value->name, offset, count, numbers[offset]);
}

static void require_finite_value(Context *context, const Value *value) {
    long size = array_size(&value->estimate);
    require_finite(context, value, "the value", value->estimate.data, size);
    require_finite(context, value, "the sd", value->sd, size);
    require_finite(context, value, "a probability", value->probability.data, array_size(&value->probability));
}

void result_require_finite(Context *context, const Result *result) {
    if (!isfinite(result->objective))
        context_fail(context, STATUS_NUMERICAL, NOWHERE, "the objective is not finite: it is %g",
                     result->objective);
    require_finite_value(context, &result->by_problem);
    for (long i = 0; i < result->values.count; i++)
        require_finite_value(context, &result->values.items[i]);
}

FitRecord *fit_record_create(Context *context, const char *command) {
    FitRecord *record = NEW(context, FitRecord, 1);
    record->info = document_create(context, "{si ss ss}", "format", FIT_FORMAT, "command", command, "version",
                                   PACKAGE_VERSION);
    return record;
}

/* Ends that are infinite, and flags that are false, are left out. */
static void add_domain(Context *context, json_t *entry, Domain domain) {
    document_set(context, entry, "domain", "{so* so* so* so* so*}", "low", json_real(domain.low), "high",
                 json_real(domain.high), "point", domain.point ? json_true() : NULL, "diagonal",
                 domain.diagonal ? json_true() : NULL, "whole", domain.whole ? json_true() : NULL);
}

static void add_value(Context *context, FitRecord *record, Value value, const char *kind) {
    json_t *entry =
        document_append(context, json_object_get(record->info, "values"), "{ss ss s[] ss* ss* ss*}", "name",
                        value.name, "kind", kind, "dims", "levels", value.levels ? value.levels->name : NULL,
                        "constraint", value.type_text, "prior", value.prior_text);
    for (int i = 0; i < value.estimate.rank; i++)
        document_append(context, json_object_get(entry, "dims"), "s?",
                        value.dims[i] ? value.dims[i]->name : NULL);
    if (value.held)
        document_set(context, entry, "held", "b", true);
    if (value_has_interval(&value))
        add_domain(context, entry, value.domain);
    PUSH(context, record->values, value);
}

static void add_diagnostics(Context *context, json_t *info, const Diagnostics *diagnostics) {
    if (diagnostics->unsampled)
        document_set(context, info, "unsampled", "s", diagnostics->unsampled);
    if (diagnostics->method == DRAWN_NOT)
        return;
    bool chains = diagnostics->method == DRAWN_BY_NUTS;
    json_t *object =
        document_set(context, info, "diagnostics", "{ss sI sf}", "method", chains ? "nuts" : "importance",
                     "draws", (json_int_t)diagnostics->draws, "effective_draws", diagnostics->effective);
    if (!chains) {
        document_set(context, object, "pareto_k", "f", fmin(diagnostics->pareto_k, 10));
        return;
    }
    document_set(context, object, "r_hat", "f", diagnostics->r_hat);
    document_set(context, object, "chains", "I", (json_int_t)diagnostics->chains);
    document_set(context, object, "transitions", "I", (json_int_t)diagnostics->transitions);
    document_set(context, object, "divergences", "I", (json_int_t)diagnostics->divergences);
}

void fit_record_add_result(Context *context, FitRecord *record, const Dataset *dataset,
                           const Result *result) {
    json_t *info = record->info;
    const History *history = &result->history;
    json_t *objective = document_set(context, info, "objective", "{ss sf}", "kind",
                                     objective_kind_name(result->kind), "value", result->objective);
    if (result->chance < 0)
        document_set(context, objective, "chance", "f", result->chance);
    document_set(context, info, "converged", "b", history->reason == STOP_CONVERGED);
    document_set(context, info, "stop", "s", stop_names[history->reason]);
    document_set(context, info, "param_uncertainty", "s", uncertainty_names[result->uncertainty]);
    const struct {
        const char *name;
        long number;
    } counts[] = {{"iterations", history->iterations}, {"evaluations", history->evaluations},
                  {"starts", history->starts},         {"failed_starts", history->failed_starts},
                  {"points", result->points},          {"missing", result->missing}};
    for (int i = 0; i < COUNT_OF(counts); i++)
        document_set(context, info, counts[i].name, "I", (json_int_t)counts[i].number);
    add_diagnostics(context, info, &result->diagnostics);
    fit_record_set_sizes(context, info, dataset);
    document_set(context, info, "labels", "s", FIT_LABELS);
    document_set(context, info, "values", "[]");
    for (long i = 0; i < result->values.count; i++)
        add_value(context, record, result->values.items[i], value_kind_names[result->values.items[i].kind]);
    Value by_problem = result->by_problem;
    by_problem.kind = VALUE_OUTPUT;
    add_value(context, record, by_problem, "objective");
}

void fit_record_set_sizes(Context *context, json_t *object, const Dataset *dataset) {
    json_t *sizes = document_set(context, object, "dims", "{}");
    for (long i = 0; i < dataset->dims.count; i++) {
        const Dim *dim = dataset->dims.items[i];
        if (dim->name && dim->size != SIZE_UNKNOWN)
            document_set(context, sizes, dim->name, "I", (json_int_t)dim->size);
    }
}

void fit_record_set_unseen(Context *context, FitRecord *record, const Dataset *dataset) {
    json_t *all = document_create(context, "{}");
    for (long i = 0; i < dataset->dims.count; i++) {
        const Dim *dim = dataset->dims.items[i];
        const double *unseen = dim->name ? dataset_unseen_positions(context, dataset, dim) : NULL;
        json_t *ranges = unseen ? document_set(context, all, dim->name, "[]") : NULL;
        for (long first = 0, end = 1; unseen && end <= dim->size; end++) {
            if (end < dim->size && unseen[end] == unseen[first])
                continue;
            if (unseen[first] != 0)
                document_append(context, ranges, "[II]", (json_int_t)first, (json_int_t)end);
            first = end;
        }
    }
    if (json_object_size(all))
        document_set(context, record->info, "unseen", "O", all);
}

Value fit_record_members(Context *context, const FitRecord *record, const Value *value) {
    Value members = *value;
    const Array *array = &value->estimate;
    long size = array_size(array), inner = size;
    for (int axis = 0; value->levels && value->kind != VALUE_PREDICTION && size && axis < array->rank;
         axis++) {
        const Dim *dim = value->dims[axis];
        const json_t *ranges =
            dim && dim->name ? json_object_get(json_object_get(record->info, "unseen"), dim->name) : NULL;
        long extent = array->shape[axis];
        inner /= extent;
        if (ranges)
            members.estimate.data = COPY(context, double, members.estimate.data, size);
        for (size_t r = 0; r < json_array_size(ranges); r++) {
            long first = (long)json_integer_value(json_array_get(json_array_get(ranges, r), 0));
            long end = (long)json_integer_value(json_array_get(json_array_get(ranges, r), 1));
            for (long block = 0; block < size; block += extent * inner)
                for (long i = MIN(MAX(first, 0), extent) * inner; i < MIN(MAX(end, 0), extent) * inner; i++)
                    members.estimate.data[block + i] = NAN;
        }
    }
    return members;
}

const Value *fit_record_find(const FitRecord *record, const char *name) {
    for (long i = 0; i < record->values.count; i++)
        if (strcmp(record->values.items[i].name, name) == 0)
            return &record->values.items[i];
    return NULL;
}

Value value_of_data(const DataVariable *variable) {
    Value value = {.name = variable->name,
                   .kind = VALUE_STATE,
                   .estimate = variable->values,
                   .levels = variable->levels,
                   .dates = variable->dates};
    for (int axis = 0; axis < variable->rank; axis++)
        value.dims[axis] = variable->dims[axis];
    return value;
}
