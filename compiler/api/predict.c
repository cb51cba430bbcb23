/* New data through a saved fit: `predict` and `score`. */
#include "compiler/api/job.h"
#include "compiler/api/saved.h"
#include "runtime/report/summary.h"

#include <omp.h>
#include <string.h>

typedef struct {
    const FitRecord *fit;
    Study *study;
    Extension extension;
} Continuation;

static void require_extendable(Context *context, const FitRecord *fit, const char *along) {
    if (!*along)
        context_fail(
            context, STATUS_INPUT, NOWHERE,
            "new data cannot extend this fit: every dimension that it observes has a continuous param");
    for (long i = 0; i < fit->values.count; i++) {
        const Value *value = &fit->values.items[i];
        for (int j = 0; value->kind == VALUE_PARAM && !value->levels && j < value->estimate.rank; j++)
            if (value->dims[j] && strcmp(value->dims[j]->name, along) == 0)
                context_fail(
                    context, STATUS_INPUT, NOWHERE,
                    "new data cannot extend %s: the param `%s` would have no value at the new positions",
                    along, value->name);
    }
}

static Continuation continue_fit(TacitJob *job) {
    Context *context = job->context;
    const FitRecord *fit = saved_fit(context, job->subject);
    Study *study = saved_study(context, &job->options, fit, job->subject);
    require_extendable(context, fit, study->along);
    return (Continuation){fit, study,
                          study_extend(study, study->along, job->options.data, job->options.take)};
}

static void describe_extension(const Continuation *continuation, json_t *object) {
    Context *context = continuation->study->context;
    const Extension *extension = &continuation->extension;
    json_t *description =
        document_set(context, object, "new_data", "{ss sI sI}", "along", continuation->study->along, "fitted",
                     (json_int_t)extension->fitted, "added", (json_int_t)extension->added);
    json_t *labels = document_set(context, description, "labels", "{}");
    for (long i = 0; i < extension->labels.count; i++) {
        const LabelUse *use = &extension->labels.items[i];
        document_set(context, labels, use->dim->name, "{sI sI}", "reused", (json_int_t)use->reused, "added",
                     (json_int_t)use->added);
    }
}

static void score(TacitJob *job) {
    Continuation continuation = continue_fit(job);
    const FitRecord *fit = continuation.fit;
    json_t *answer =
        score_json(job->context, study_score(continuation.study, fit->values.items, fit->values.count));
    describe_extension(&continuation, answer);
    if (job_answer_json(job, answer))
        return;
    summary_new_data(job->context, answer, &job->output);
    summary_score(job->context, "Score", answer, &job->output);
}

TacitStatus tacit_score(TacitJob *job, const char *fit) { return job_run(job, score, fit); }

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
        value->probability.data =
            drop_leading(context, value->probability.data, &value->probability, axis, skipped);
        value->estimate.data = drop_leading(context, value->estimate.data, &value->estimate, axis, skipped);
        value->estimate.shape[axis] = value->probability.shape[axis] = part->size;
        value->dims[axis] = part;
    }
}

/* Cuts the result down to the new positions, and returns the dimensions that it then lies over. */
static Dataset cut_to_new(const Continuation *continuation, Result *result) {
    const Study *study = continuation->study;
    Context *context = study->context;
    const Dim *along = dataset_find_dim(study->dataset, study->along);
    Dim *part = COPY(context, Dim, along, 1);
    part->size = continuation->extension.added;
    part->labels = along->labels ? along->labels + continuation->extension.fitted : NULL;
    for (long i = 0; i < result->values.count; i++)
        keep_new_positions(context, &result->values.items[i], along, part);
    keep_new_positions(context, &result->by_problem, along, part);
    Dataset dims = {0};
    for (long i = 0; i < study->dataset->dims.count; i++)
        PUSH(context, dims.dims,
             study->dataset->dims.items[i] == along ? part : study->dataset->dims.items[i]);
    return dims;
}

static void predict(TacitJob *job) {
    Context *context = job->context;
    const char *output = job->options.output;
    if (!output)
        context_fail(context, STATUS_USAGE, NOWHERE, "say where to save the prediction, with -o DIR");
    FitTarget target = fit_target(context, output, job->options.force);
    if (fit_target_is(context, target, job->subject))
        context_fail(context, STATUS_USAGE, NOWHERE,
                     "a prediction cannot replace the fit that it comes from");
    Continuation continuation = continue_fit(job);
    Study *study = continuation.study;
    Model *model = study_fitted_model(study, continuation.fit->values.items, continuation.fit->values.count);
    Control control = job_control(job, &study->options);
    Result *result = study_run(study, model, GOAL_PREDICT, &control);
    Dataset dims = cut_to_new(&continuation, result);
    FitRecord *record = fit_record_create(context, "predict");
    fit_record_add_result(context, record, &dims, result);
    describe_extension(&continuation, record->info);
    study_describe(study, record, omp_get_wtime() - job->started);
    study_save(study, target, record, &dims, &result->history);
    if (job_answer_json(job, record->info))
        return;
    summary_write(context, record, &job->output);
    text_append(context, &job->output, "\nSaved in %s.\n", output);
}

TacitStatus tacit_predict(TacitJob *job, const char *fit) { return job_run(job, predict, fit); }
