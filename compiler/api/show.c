#include "compiler/api/job.h"
#include "compiler/api/saved.h"
#include "runtime/report/contents.h"
#include "runtime/report/summary.h"
#include "runtime/report/tidy.h"

#include <unistd.h>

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
    const Value *value = saved_value(context, record, job->subject, name);
    tidy_write(context, value, value, 1, &job->output);
}

static void show_file(TacitJob *job) {
    Context *context = job->context;
    if (job->operands[0])
        context_fail(context, STATUS_USAGE, NOWHERE, "a data file is listed whole; leave out the name");
    const json_t *contents =
        contents_list(context, data_files_open(context, data_files_create(context), job->subject));
    if (job_answer_json(job, contents))
        return;
    text_append(context, &job->output, "%s\n", job->subject);
    contents_write(context, contents, &job->output);
}

TacitStatus tacit_show(TacitJob *job, const char *fit, const char *name) {
    job->operands = &name;
    TacitStatus status = job_run(job,
                                 access(fit, F_OK) == 0 && !saved_is_directory(fit) ? show_file
                                 : name                                             ? show_value
                                                                                    : show_summary,
                                 fit);
    job->operands = NULL;
    return status;
}
