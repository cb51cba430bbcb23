/* `simulate`: from a model's priors, or at a fit's params. */
#include "compiler/simulate/simulate.h"
#include "compiler/api/assign.h"
#include "compiler/api/job.h"
#include "compiler/api/parts.h"
#include "compiler/api/saved.h"
#include "runtime/io/layout.h"
#include "runtime/io/npz.h"
#include "runtime/report/summary.h"
#include "runtime/report/tidy.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>
#include <xxhash.h>

static bool wants_table(const Options *options) {
    return fnmatch("*.csv", options->output, FNM_CASEFOLD) == 0;
}

static void require_output(const TacitJob *job) {
    const Options *options = &job->options;
    if (!options->output || (fnmatch("*.npz", options->output, 0) != 0 && !wants_table(options)))
        context_fail(job->context, STATUS_USAGE, NOWHERE,
                     "say where to save the draws, with -o FILE.npz or FILE.csv");
    job_require_vacant(job);
}

static Model *model_of_priors(Study *study) {
    DataRequest request = study_request(study, study->options.data, study->options.take, (Strings){0});
    study->declarations->simulating = dataset_bind_covariates(study->context, study->dataset, &request);
    return check_elaborate(study->context, study->declarations);
}

static Model *model_of_fit(Study *study, Values fitted) {
    Model *model = study_fitted_model(study, fitted.items, fitted.count);
    for (long i = 0; i < model->variables.count; i++) {
        Variable *variable = model->variables.items[i];
        if (variable->role == ROLE_PARAM && !study->options.data.count && !variable->held)
            variable->held = variable->initial; /* a discrete one with held-out positions */
    }
    return model;
}

static Outcome draw_values(Study *study, Values fitted, const Control *control) {
    Context *context = study->context;
    const Options *options = &study->options;
    bool is_fit = study->directory || study->label;
    Model *model = is_fit ? model_of_fit(study, fitted) : model_of_priors(study);
    assign_held(study, model, !options->posterior);
    Dim *draws =
        options->draws ? COPY(context, Dim, (&(Dim){.name = "draw", .size = options->draws}), 1) : NULL;
    uint64_t seed = control->seed + (study->label ? XXH3_64bits(study->label, strlen(study->label)) : 0);
    Simulation simulation = simulate_model(model, draws, seed, options->posterior ? control : NULL);
    Result *result = NEW(context, Result, 1);
    for (long i = 0; i < simulation.values.count; i++)
        PUSH(context, result->values, simulation.values.items[i]);
    study->plan = "simulated";
    return (Outcome){result, .dims = is_fit && options->data.count
                                         ? saved_cut_to_new(study, result->values.items, result->values.count)
                                         : *study->dataset};
}

static bool has_name(Values values, const char *name) {
    for (long i = 0; i < values.count; i++)
        if (strcmp(values.items[i].name, name) == 0)
            return true;
    return false;
}

/* With the covariates beside the draws, the file can be fitted as it is. */
static void add_covariates(const Study *study, Values *values) {
    long first = values->count;
    for (long i = 0; i < study->dataset->variables.count; i++) {
        const DataVariable *variable = study->dataset->variables.items[i];
        if (!variable->observed && !has_name(*values, variable->name))
            PUSH(study->context, *values, value_of_data(variable));
    }
    if (study->directory && study->options.data.count)
        saved_cut_to_new(study, values->items + first, values->count - first);
}

static void write_value(Context *context, NpzWriter *writer, const Value *value) {
    long size = array_size(&value->estimate);
    bool whole = value->levels != NULL;
    for (long i = 0; whole && i < size; i++)
        whole = !isnan(value->estimate.data[i]);
    if (!whole || !value->levels->labels || value->estimate.rank != 1) {
        (whole ? npz_add_integers : npz_add_reals)(writer, value->name, &value->estimate);
        return;
    }
    const char **labels = NEW(context, const char *, size);
    for (long i = 0; i < size; i++)
        labels[i] = value->levels->labels[(long)value->estimate.data[i]];
    npz_add_strings(writer, value->name, labels, size);
}

static void save_archive(const TacitJob *job, Values values, const Dataset *dims) {
    Context *context = job->context;
    const char *staged = job_stage(job);
    NpzWriter *writer = npz_create_as(context, staged, job->options.output);
    json_t *described = document_create(context, "{}");
    for (long i = 0; i < values.count; i++) {
        const Value *value = &values.items[i];
        write_value(context, writer, value);
        json_t *entry = document_set(context, described, value->name, "{ss s[]}", "kind",
                                     value_kind_names[value->kind], "dims");
        if (value->dates)
            document_set(context, entry, "dates", "b", true);
        for (int axis = 0; axis < value->estimate.rank; axis++)
            document_append(context, json_object_get(entry, "dims"), "s?",
                            value->dims[axis] ? value->dims[axis]->name : NULL);
    }
    npz_set_comment(writer, document_text(context, described)); /* for `plot`; NumPy does not see it */
    for (long i = 0; i < dims->dims.count; i++) {
        const Dim *dim = dims->dims.items[i];
        if (dim->name && dim->labels && !has_name(values, dim->name))
            npz_add_strings(writer, dim->name, dim->labels, dim->size);
    }
    npz_finish(writer);
    job_commit(job, staged);
}

/* The rows are the cells of the largest observed variable or, with none, of the largest drawn one. */
static const Value *find_rows(Context *context, Values values) {
    const Value *rows = NULL;
    for (int pass = 0; pass < 2 && !rows; pass++)
        for (const Value *value = values.items; value < values.items + values.count; value++)
            if ((pass ? value->kind != VALUE_STATE : value->kind == VALUE_PREDICTION) &&
                (!rows || array_size(&value->estimate) > array_size(&rows->estimate)))
                rows = value;
    if (!rows)
        context_fail(context, STATUS_INPUT, NOWHERE, "the model has nothing to draw");
    return rows;
}

/* Returns the values that have a column. */
static Values save_table(TacitJob *job, Values values) {
    Context *context = job->context;
    const Value *rows = find_rows(context, values);
    Values columns = {0};
    Text lacking = {0}, table = {0};
    for (const Value *value = values.items; value < values.items + values.count; value++)
        if (!value->held && tidy_has_column(rows, value))
            PUSH(context, columns, *value);
        else if (!value->held)
            text_append(context, &lacking, "%s`%s`", lacking.count ? ", " : "", value->name);
    if (lacking.count)
        context_report(context, SEVERITY_NOTE, NOWHERE,
                       "the table has a row for each cell of `%s`, and so leaves out %s; an .npz has them",
                       rows->name, text_string(&lacking));
    tidy_write(context, rows, columns.items, columns.count, &table);
    job_save(job, table);
    return columns;
}

static bool is_set(const Study *study, const char *name) {
    for (long i = 0; i < study->declarations->held.count; i++)
        if (strcmp(study->declarations->held.items[i].name, name) == 0)
            return true;
    return false;
}

static const char *source_of(const Study *study, const Value *value, bool fitted) {
    if (value->kind == VALUE_LATENT && study->options.posterior)
        return "drawn from its posterior";
    if (value->held)
        return is_set(study, value->name) ? "set" : fitted ? "fitted" : "its start";
    static const char *const sources[] = {[VALUE_PARAM] = "drawn from its prior",
                                          [VALUE_LATENT] = "drawn from its prior",
                                          [VALUE_OUTPUT] = "computed",
                                          [VALUE_PREDICTION] = "drawn",
                                          [VALUE_STATE] = "given"};
    return sources[value->kind];
}

static void answer(TacitJob *job, const Study *study, Values values, const Dataset *dims, bool fitted) {
    Context *context = job->context;
    json_t *document = document_create(context, "{sI}", "seed", (json_int_t)study->options.seed);
    fit_record_set_sizes(context, document, dims);
    json_t *list = document_set(context, document, "values", "[]");
    Columns columns = {.context = context, .alignment = "lll"};
    bool has_latent = false;
    for (const Value *value = values.items; value < values.items + values.count; value++) {
        const char *source = source_of(study, value, fitted);
        json_t *entry =
            document_append(context, list, "{ss s[] ss}", "name", value->name, "dims", "source", source);
        Text axes = {0};
        for (int i = 0; i < value->estimate.rank; i++) {
            const char *name = value->dims[i] ? value->dims[i]->name : NULL;
            document_append(context, json_object_get(entry, "dims"), "s?", name);
            text_append(context, &axes, "%s%s", i ? " x " : "",
                        name ? name : layout_label(context, NULL, value->estimate.shape[i]));
        }
        columns_add_text(&columns, value->name);
        columns_add_text(&columns, text_string(&axes));
        columns_add_text(&columns, source);
        has_latent |= value->kind == VALUE_LATENT;
    }
    if (job_answer_json(job, document))
        return;
    summary_sizes(context, document, &job->output);
    columns_write(&columns, "name|axes|source", &job->output);
    text_append(
        context, &job->output, "\n%sSaved in %s.\n",
        fitted && has_latent && !job->options.posterior
            ? "The latents are new draws from their prior at the fitted params, not from their posterior.\n"
            : "",
        job->options.output);
}

static Study *study_of_fit(TacitJob *job, const FitRecord *fit) {
    Context *context = job->context;
    const Options *options = &job->options;
    Study *study = saved_study(context, options, fit, job->subject);
    if (options->data.count)
        saved_extend(study, fit);
    else if (options->take.count)
        context_fail(context, STATUS_USAGE, NOWHERE, "--take applies to new data, and none are given");
    return study;
}

static void simulate(TacitJob *job) {
    Context *context = job->context;
    const Options *options = &job->options;
    require_output(job);
    const FitRecord *fit = saved_is_directory(job->subject) ? saved_fit(context, job->subject) : NULL;
    if (options->posterior && !fit)
        context_fail(context, STATUS_USAGE, NOWHERE, "--posterior needs a fit, not a model");
    Study *study = fit ? study_of_fit(job, fit) : study_declare(context, options, NULL, job->subject);
    Outcome outcome = parts_run(job, study, fit, draw_values);
    Values values = {outcome.result->values.items, outcome.result->values.count,
                     outcome.result->values.capacity};
    add_covariates(study, &values);
    if (wants_table(options))
        values = save_table(job, values);
    else
        save_archive(job, values, &outcome.dims);
    answer(job, study, values, &outcome.dims, fit != NULL);
}

TacitStatus tacit_simulate(TacitJob *job, const char *source) { return job_run(job, simulate, source); }
