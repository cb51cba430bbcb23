#include "compiler/api/job.h"
#include "compiler/api/saved.h"
#include "runtime/report/summary.h"
#include "runtime/report/tidy.h"

static void show_summary(TacitJob *job) {
    Context *context = job->context;
    const FitRecord *record = fit_record_load(context, job->subject, !job->options.json);
    if (job_answer_json(job, record->info))
        return;
    summary_write(context, record, &job->output);
    const json_t *warnings = json_object_get(record->info, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        if (json_is_string(json_array_get(warnings, i)))
            context_report(context, SEVERITY_WARNING, NOWHERE, "%s",
                           json_string_value(json_array_get(warnings, i)));
}

static void show_value(TacitJob *job) {
    Context *context = job->context;
    const char *name = job->operands[0];
    if (job->options.json)
        context_fail(context, STATUS_USAGE, NOWHERE,
                     "one variable is shown as CSV; leave out --json, or the name");
    const FitRecord *record = fit_record_load(context, job->subject, true);
    tidy_write(context, saved_value(context, record, job->subject, name), &job->output);
}

TacitStatus tacit_show(TacitJob *job, const char *fit, const char *name) {
    job->operands = &name;
    TacitStatus status = job_run(job, name ? show_value : show_summary, fit);
    job->operands = NULL;
    return status;
}
