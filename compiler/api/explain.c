/* Looking at a model without fitting it: `check` and `explain`. */
#include "compiler/api/assign.h"
#include "compiler/api/job.h"
#include "compiler/api/resample.h"
#include "compiler/plan/run/footprint.h"
#include "runtime/io/layout.h"
#include "runtime/report/summary.h"
#include "runtime/support/random.h"

#include <math.h>
#include <string.h>

enum { STAND_IN_LEVELS = 3, STAND_IN_SIZE = 24 };

static bool has_data(const Study *study) {
    return study->options.data.count > 0 || study->dataset->variables.count == 0;
}

static void check(TacitJob *job) {
    Context *context = job->context;
    Study *study = study_declare(context, &job->options, NULL, job->subject);
    if (has_data(study))
        study_bind(study);
    Model *model = check_elaborate(context, study->declarations);
    if (!has_data(study)) {
        text_append(context, &job->output, "No errors in %s. Give data to check them too.\n", job->subject);
        return;
    }
    assign_options(study, model);
    plan_check(model);
    json_t *sizes = document_create(context, "{}");
    fit_record_set_sizes(context, sizes, study->dataset);
    summary_sizes(context, sizes, &job->output);
    text_append(context, &job->output, "No errors in %s or its data.\n", job->subject);
}

TacitStatus tacit_check(TacitJob *job, const char *model) { return job_run(job, check, model); }

/* A value within the variable's support. Reals rise along the array, so they can serve as times. */
static double stand_in_cell(const DataVariable *variable, long offset, Random *random) {
    long last = variable->rank ? variable->values.shape[variable->rank - 1] : 1;
    double draw = random_uniform(random);
    switch (variable->support) {
    case SUPPORT_INTERVAL:
        return dataset_inside(variable, draw);
    case SUPPORT_COUNT:
        return floor(4 * draw);
    case SUPPORT_BINARY:
        return round(draw);
    case SUPPORT_SIMPLEX:
        return 1 / (double)last;
    case SUPPORT_COVARIANCE:
    case SUPPORT_CORRELATION:
        return offset / last % last == offset % last;
    case SUPPORT_POSITION: {
        long level = offset * variable->levels->size / array_size(&variable->values);
        return (double)level;
    }
    default:
        return (double)offset + draw;
    }
}

static void bind_stand_ins(Context *context, Dataset *dataset) {
    for (long i = 0; i < dataset->variables.count; i++) {
        Dim *levels = dataset->variables.items[i]->levels;
        if (levels && levels->size == SIZE_UNKNOWN)
            levels->size = STAND_IN_LEVELS;
    }
    for (long i = 0; i < dataset->dims.count; i++)
        if (dataset->dims.items[i]->size == SIZE_UNKNOWN)
            dataset->dims.items[i]->size = STAND_IN_SIZE;
    Random random = {0};
    for (long i = 0; i < dataset->variables.count; i++) {
        DataVariable *variable = dataset->variables.items[i];
        Array *values = &variable->values;
        values->rank = variable->rank;
        double cells = 1;
        for (int j = 0; j < variable->rank; j++) {
            values->shape[j] = variable->dims[j]->size;
            cells *= (double)values->shape[j];
        }
        if (cells > 1e8)
            context_fail(context, STATUS_INPUT, variable->location, "`%s` is too large to make up; give data",
                         variable->name);
        values->data = NEW(context, double, (long)cells);
        for (long j = 0; j < (long)cells; j++)
            values->data[j] = stand_in_cell(variable, j, &random);
    }
}

static json_t *explanation_json(const Study *study, const Explanation *explanation, double bytes) {
    Context *context = study->context;
    json_t *answer = document_create(context, "{ss sb sI sf sf}", "plan", explanation->line, "stand_in",
                                     !has_data(study), "problems", (json_int_t)explanation->problems, "flops",
                                     explanation->flops, "bytes", bytes);
    fit_record_set_sizes(context, answer, study->dataset);
    json_t *unknowns = document_set(context, answer, "unknowns", "[]");
    for (long i = 0; i < explanation->decisions.count; i++) {
        const Decision *decision = &explanation->decisions.items[i];
        json_t *entry = document_append(context, unknowns, "{ss ss sb}", "name", decision->variable->name,
                                        "rule", decision->rule, "exact", decision->exact);
        document_set_strings(context, entry, "refusals", decision->refusals.items, decision->refusals.count);
    }
    return answer;
}

static void write_explanation(Context *context, const Explanation *explanation, const char *outlook,
                              double bytes, Text *text) {
    summary_line(context, text, "Plan", "%s", explanation->line);
    if (outlook)
        summary_line(context, text, "Then", "%s", outlook);
    summary_line(context, text, "Cost",
                 "%s; about %.2g operations for one evaluation, and %.3g %s of memory for the fit",
                 layout_count(context, explanation->problems, "separate problem"), explanation->flops,
                 bytes / (bytes < 1e9 ? 1e6 : 1e9), bytes < 1e9 ? "MB" : "GB");
    Columns columns = {.context = context, .alignment = "lll"};
    for (long i = 0; i < explanation->decisions.count; i++) {
        const Decision *decision = &explanation->decisions.items[i];
        columns_add_text(&columns, decision->variable->name);
        columns_add_text(&columns, decision->exact ? "yes" : "no");
        columns_add_text(&columns, decision->rule);
        for (long j = 0; j < decision->refusals.count; j++) {
            columns_add_text(&columns, NULL);
            columns_add_text(&columns, NULL);
            columns_add(&columns, "  refused: %s", decision->refusals.items[j]);
        }
    }
    columns_write(&columns, "unknown|exact|rule", text);
}

static void require_stage(Context *context, const Options *options) {
    const char *names[] = {"ir", "loops", "llvm", "asm"};
    if (options->json)
        context_fail(context, STATUS_USAGE, NOWHERE, "--emit prints code, so it cannot go with --json");
    for (int i = 0; i < COUNT_OF(names); i++)
        if (strcmp(options->emit, names[i]) == 0)
            return;
    context_fail(context, STATUS_USAGE, NOWHERE, "--emit needs ir, loops, llvm or asm, not `%s`",
                 options->emit);
}

/* To two digits. */
static double roughly(double number) {
    double unit = pow(10, floor(log10(number)) - 1);
    return ceil(number / unit) * unit;
}

static void explain(TacitJob *job) {
    Context *context = job->context;
    if (job->options.emit)
        require_stage(context, &job->options);
    Study *study = study_declare(context, &job->options, NULL, job->subject);
    if (has_data(study)) {
        study_bind(study);
    } else {
        context_report(
            context, SEVERITY_NOTE, NOWHERE,
            "no data were given, so this is for small stand-in data; the plan may differ for yours");
        bind_stand_ins(context, study->dataset);
    }
    Model *model = check_elaborate(context, study->declarations);
    assign_options(study, model);
    Control control = job_control(job, context, &study->options, 1);
    Plan *plan = plan_model(model, GOAL_FIT, &control);
    if (job->options.emit) {
        text_append(context, &job->output, "%s", plan_emit(plan, job->options.emit));
        return;
    }
    double bytes = roughly(footprint_peak(plan));
    json_t *answer = explanation_json(study, plan_explain(plan), bytes);
    const char *outlook = resample_outlook(model, plan, &control);
    if (outlook)
        document_set(context, answer, "then", "s", outlook);
    if (job_answer_json(job, answer))
        return;
    summary_sizes(context, answer, &job->output);
    write_explanation(context, plan_explain(plan), outlook, bytes, &job->output);
}

TacitStatus tacit_explain(TacitJob *job, const char *model) { return job_run(job, explain, model); }
