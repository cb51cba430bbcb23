#include "compiler/api/assign.h"
#include "compiler/api/job.h"
#include "runtime/report/summary.h"

#include <omp.h>
#include <string.h>

static const char *default_output(Context *context, const char *model) {
    const char *name = basename(model), *extension = strrchr(name, '.');
    return context_format(context, "%.*s.fit",
                          (int)(extension && extension != name ? extension - name : (long)strlen(name)),
                          name);
}

static void fit(TacitJob *job) {
    Context *context = job->context;
    Study *study = study_declare(context, &job->options, NULL, job->subject);
    const char *output = job->options.output ? job->options.output : default_output(context, job->subject);
    FitTarget target = study_target(study, output);
    study_bind(study);
    Model *model = check_elaborate(context, study->declarations);
    assign_options(study, model);
    if (job_stopped(job))
        context_fail(context, STATUS_INPUT, NOWHERE, "interrupted before the fit began; nothing is saved");
    Control control = job_control(job, &study->options);
    const Result *result = study_fit(study, model, &control);
    bool holds_out = study->options.holdout.count > 0;
    Score holdout = holds_out ? study_score(study, result->values.items, result->values.count) : (Score){0};
    const FitRecord *record =
        study_record_fit(study, result, holds_out ? &holdout : NULL, omp_get_wtime() - job->started);
    study_save(study, target, record, study->dataset, &result->history);
    if (job_answer_json(job, record->info))
        return;
    summary_write(context, record, &job->output);
    text_append(context, &job->output,
                "\nSaved in %s, with a copy of the model and of the data variables that it read.\n", output);
}

TacitStatus tacit_fit(TacitJob *job, const char *model) { return job_run(job, fit, model); }
