#include "compiler/api/saved.h"

#include "compiler/api/job.h"

#include <string.h>
#include <sys/stat.h>

bool saved_is_directory(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

const FitRecord *saved_fit(Context *context, const char *directory) {
    const FitRecord *fit = fit_record_load(context, directory, true);
    if (strcmp(document_string(fit->info, "command"), "fit") != 0)
        context_fail(context, STATUS_USAGE, NOWHERE, "%s holds a prediction; give the fit that it came from",
                     directory);
    return fit;
}

/* Params that the fit held are among its values, so only the settings of dims and consts matter again. */
static Strings settings_of(Context *context, const FitRecord *fit) {
    Strings set = {0};
    const char *name;
    json_t *value, *settings = json_object_get(fit->info, "set");
    json_object_foreach(settings, name, value) {
        const Value *saved = fit_record_find(fit, name);
        if (!saved || saved->kind != VALUE_PARAM)
            PUSH(context, set, context_format(context, "%s=%s", name, document_string(settings, name)));
    }
    return set;
}

Study *saved_study(Context *context, const Options *options, const FitRecord *fit, const char *directory) {
    Options again = *options;
    again.set = settings_of(context, fit);
    for (long i = 0; i < options->set.count; i++)
        PUSH(context, again.set, options->set.items[i]);
    Study *study = study_declare(context, &again, NULL, context_format(context, "%s/" FIT_MODEL, directory));
    /* The flags that say which data to use were about the fitted data. */
    study->options.take = again.take;
    study->options.holdout = again.holdout;
    study->options.init = again.init;
    json_int_t negatives =
        json_integer_value(json_object_get(json_object_get(fit->info, "options"), "negatives"));
    study->options.negatives = MIN(negatives, MOST_NEGATIVES);
    bool sampled = json_object_get(json_object_get(fit->info, "diagnostics"), "r_hat");
    study->options.infer = options->infer ? options->infer : sampled ? "nuts" : "approximate";
    study->directory = directory;
    study->along = again.along ? again.along : document_string(fit->info, "along");
    if (*document_string(fit->info, "by"))
        study_add_column(study, document_string(fit->info, "by"), document_string(fit->info, "along"));
    dataset_load(context, study->dataset, context_format(context, "%s/" FIT_DATA, directory));
    fit_record_require_same(context, fit, directory);
    return study;
}

const Value *saved_value(Context *context, const FitRecord *record, const char *directory, const char *name) {
    const Value *value = fit_record_find(record, name);
    if (value)
        return value;
    Strings names = {0};
    for (long i = 0; i < record->values.count; i++)
        PUSH(context, names, record->values.items[i].name);
    context_fail(context, STATUS_USAGE, NOWHERE, "%s has no `%s`%s", directory, name,
                 job_hint(context, name, names));
}

static void require_extendable(Context *context, const FitRecord *fit, const char *along) {
    if (!*along)
        context_fail(
            context, STATUS_INPUT, NOWHERE,
            "new data cannot extend this fit: every dimension that it observes has a continuous param");
    for (long i = 0; i < fit->values.count; i++) {
        const Value *value = &fit->values.items[i];
        bool assigned = value->levels || (value->type_text && strcmp(value->type_text, "binary") == 0);
        for (int j = 0; value->kind == VALUE_PARAM && !assigned && j < value->estimate.rank; j++)
            if (value->dims[j] && strcmp(value->dims[j]->name, along) == 0)
                context_fail(
                    context, STATUS_INPUT, NOWHERE,
                    "new data cannot extend %s: the param `%s` would have no value at the new positions",
                    along, value->name);
    }
}

Extension saved_extend(Study *study, const FitRecord *fit) {
    const Options *options = &study->options;
    if (study->by && options->along && strcmp(options->along, study->along) != 0)
        context_fail(study->context, STATUS_USAGE, NOWHERE,
                     "a fit made with --by can be extended only along %s", study->along);
    require_extendable(study->context, fit, study->along);
    return study_extend(study, study->along, options->data, options->take);
}

/* An array of the given shape without the first `skipped` positions of one axis. */
static double *drop_leading(Context *context, const double *numbers, const Array *shape, int axis,
                            long skipped) {
    if (!numbers)
        return NULL;
    long outer = 1, inner = 1, kept = shape->shape[axis] - skipped;
    for (int i = 0; i < shape->rank; i++) {
        outer *= i < axis ? shape->shape[i] : 1;
        inner *= i > axis ? shape->shape[i] : 1;
    }
    if (outer == 1)
        return (double *)numbers + skipped * inner;
    double *rest = NEW(context, double, outer *kept *inner);
    for (long i = 0; i < outer; i++)
        memcpy(rest + i * kept * inner, numbers + (i * shape->shape[axis] + skipped) * inner,
               (size_t)(kept * inner) * sizeof *rest);
    return rest;
}

static void keep_new_positions(Context *context, Value *value, const Dim *along, const Dim *part) {
    long skipped = along->size - part->size;
    for (int axis = 0; axis < value->estimate.rank; axis++) {
        if (value->dims[axis] != along)
            continue;
        value->sd = drop_leading(context, value->sd, &value->estimate, axis, skipped);
        value->error = drop_leading(context, value->error, &value->estimate, axis, skipped);
        value->low = drop_leading(context, value->low, &value->estimate, axis, skipped);
        value->high = drop_leading(context, value->high, &value->estimate, axis, skipped);
        value->probability.data =
            drop_leading(context, value->probability.data, &value->probability, axis, skipped);
        value->estimate.data = drop_leading(context, value->estimate.data, &value->estimate, axis, skipped);
        value->estimate.shape[axis] = value->probability.shape[axis] = part->size;
        value->dims[axis] = part;
    }
}

Dataset saved_cut_to_new(const Study *study, Value *values, long count) {
    Context *context = study->context;
    const Dim *along = dataset_find_dim(study->dataset, study->along);
    Dim *part = COPY(context, Dim, along, 1);
    part->size = along->size - along->first_new;
    part->labels = along->labels ? along->labels + along->first_new : NULL;
    for (long i = 0; i < count; i++)
        keep_new_positions(context, &values[i], along, part);
    Dataset dims = {0};
    for (long i = 0; i < study->dataset->dims.count; i++)
        PUSH(context, dims.dims,
             study->dataset->dims.items[i] == along ? part : study->dataset->dims.items[i]);
    return dims;
}
