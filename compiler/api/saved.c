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

Study *saved_declare(Context *context, const Options *options, const FitRecord *fit, const char *directory) {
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
    study->along = again.along ? again.along : document_string(fit->info, "along");
    return study;
}

Study *saved_study(Context *context, const Options *options, const FitRecord *fit, const char *directory) {
    Study *study = saved_declare(context, options, fit, directory);
    dataset_load(context, study->dataset, context_format(context, "%s/" FIT_DATA, directory));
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
