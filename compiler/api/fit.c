#include "compiler/api/assign.h"
#include "compiler/api/job.h"
#include "compiler/api/parts.h"
#include "runtime/report/summary.h"

#include <omp.h>
#include <string.h>

static const char *default_output(Context *context, const char *model) {
    const char *name = basename(model), *extension = strrchr(name, '.');
    return context_format(context, "%.*s.fit",
                          (int)(extension && extension != name ? extension - name : (long)strlen(name)),
                          name);
}

/* --along, or else the first axis of the first data that are observed. */
static const char *rows_of(const Study *study) {
    for (long i = 0; i < study->dataset->variables.count && !study->options.along; i++) {
        const DataVariable *variable = study->dataset->variables.items[i];
        if (variable->observed && variable->rank && variable->dims[0]->name)
            return variable->dims[0]->name;
    }
    if (!study->options.along)
        context_fail(study->context, STATUS_USAGE, NOWHERE, "say which dimension --by cuts, with --along");
    return study->options.along;
}

static Outcome fit_and_score(Study *study, Values fitted, const Control *control) {
    (void)fitted;
    Model *model = check_elaborate(study->context, study->declarations);
    assign_options(study, model);
    Control fitting = *control;
    fitting.kept_by_all = study->options.holdout.count > 0;
    Outcome outcome = {.result = study_fit(study, model, &fitting)};
    if (fitting.kept_by_all)
        outcome.scored = study_score_in_time(study, outcome.result, &outcome.score);
    return outcome;
}

static void fit(TacitJob *job) {
    Context *context = job->context;
    context->deadline.saves = true;
    Study *study = study_declare(context, &job->options, NULL, job->subject);
    deadline_limit(&context->deadline, job->began, study->options.time);
    const char *output = job->options.output ? job->options.output : default_output(context, job->subject);
    FitTarget target = study_target(study, output);
    if (job->options.by)
        study_add_column(study, job->options.by, rows_of(study));
    study_bind(study);
    context_poll(context);
    Outcome outcome = parts_run(job, study, NULL, fit_and_score);
    job_conclude(job, 0);
    const FitRecord *record = study_record_fit(study, outcome.result, outcome.scored ? &outcome.score : NULL,
                                               omp_get_wtime() - job->started);
    study_save(study, target, record, study->dataset, &outcome.result->history);
    if (job_answer_json(job, record->info))
        return;
    summary_write(context, record, &job->output);
    text_append(context, &job->output,
                "\nSaved in %s, with a copy of the model and of the data variables that it read.\n", output);
}

TacitStatus tacit_fit(TacitJob *job, const char *model) { return job_share(job, fit, model); }
