/* New data through a saved fit: `predict` and `score`. */
#include "compiler/api/job.h"
#include "compiler/api/parts.h"
#include "compiler/api/saved.h"
#include "compiler/api/uncertainty.h"
#include "compiler/plan/rounding.h"
#include "compiler/simulate/forecast.h"
#include "runtime/report/summary.h"

#include <omp.h>

typedef struct {
    const FitRecord *fit;
    Study *study;
    Extension extension;
} Continuation;

static Continuation continue_fit(TacitJob *job) {
    Context *context = job->context;
    const FitRecord *fit = saved_fit(context, job->subject);
    Study *study = saved_study(context, &job->options, fit, job->subject);
    return (Continuation){fit, study, saved_extend(study, fit)};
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

static Outcome score_new(Study *study, Values fitted, const Control *control) {
    (void)control;
    return (Outcome){.score = study_score(study, fitted.items, fitted.count)};
}

static void score(TacitJob *job) {
    Continuation continuation = continue_fit(job);
    json_t *answer =
        score_json(job->context, parts_run(job, continuation.study, continuation.fit, score_new).score);
    describe_extension(&continuation, answer);
    if (job_answer_json(job, answer))
        return;
    summary_new_data(job->context, answer, &job->output);
    summary_score(job->context, "Score", answer, &job->output);
}

TacitStatus tacit_score(TacitJob *job, const char *fit) { return job_share(job, score, fit); }

static void forecast(Study *study, Values fitted, const Control *control, const Model *known,
                     Result *result) {
    Context *context = study->context;
    long messages = context->messages.count;
    study->declarations->purpose = PURPOSE_FORECAST;
    Model *model = study_fitted_model(study, fitted.items, fitted.count);
    context->messages.count = messages; /* the prediction has given these warnings already */
    const char *method = forecast_complete(result, known, model, control);
    if (!method)
        return;
    study->plan = context_format(context, "%s; %s", study->plan, method);
    result_require_finite(context, result);
}

static Result *predict_given(Study *study, Values fitted, const Control *control, const Model **made) {
    study->declarations->purpose = PURPOSE_PREDICT;
    Model *model = study_fitted_model(study, fitted.items, fitted.count);
    *made = model;
    Result *result = study_run(study, model, GOAL_PREDICT, control);
    rounding_warn_of_barriers(model);
    forecast(study, fitted, control, model, result);
    return result;
}

static Outcome predict_new(Study *study, Values fitted, const Control *control) {
    Result *result = uncertainty_predict(study, fitted, control, predict_given);
    saved_cut_to_new(study, &result->by_problem, 1);
    return (Outcome){result, .dims = saved_cut_to_new(study, result->values.items, result->values.count)};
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
    Outcome outcome = parts_run(job, study, continuation.fit, predict_new);
    job_conclude(job, 0);
    FitRecord *record = fit_record_create(context, "predict");
    fit_record_add_result(context, record, &outcome.dims, outcome.result);
    describe_extension(&continuation, record->info);
    study_describe(study, record, omp_get_wtime() - job->started);
    study_save(study, target, record, &outcome.dims, &outcome.result->history);
    if (job_answer_json(job, record->info))
        return;
    summary_write(context, record, &job->output);
    text_append(context, &job->output, "\nSaved in %s.\n", output);
}

TacitStatus tacit_predict(TacitJob *job, const char *fit) { return job_share(job, predict, fit); }
