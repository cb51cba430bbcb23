/* `simulate`: from a model's priors, or at a fit's params. */
#include "compiler/plan/simulate/simulate.h"
#include "compiler/api/assign.h"
#include "compiler/api/job.h"
#include "compiler/api/saved.h"
#include "runtime/io/npz.h"
#include "runtime/report/layout.h"
#include "runtime/report/summary.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>

static void require_output(const TacitJob *job) {
    const Options *options = &job->options;
    if (!options->output || fnmatch("*.npz", options->output, 0) != 0)
        context_fail(job->context, STATUS_USAGE, NOWHERE, "say where to save the draws, with -o FILE.npz");
    job_require_vacant(job);
}

static Model *model_of_priors(Study *study) {
    DataRequest request = study_request(study, study->options.data, study->options.take, (Strings){0});
    study->declarations->simulating = dataset_bind_covariates(study->context, study->dataset, &request);
    return check_elaborate(study->context, study->declarations);
}

static Model *model_of_fit(Study *study, const FitRecord *fit) {
    Context *context = study->context;
    const Options *options = &study->options;
    if (study->by)
        context_fail(context, STATUS_USAGE, NOWHERE,
                     "a fit made with --by cannot be simulated; fit one label with --take");
    if (options->data.count)
        saved_extend(study, fit);
    else if (options->take.count)
        context_fail(context, STATUS_USAGE, NOWHERE, "--take applies to new data, and none are given");
    Model *model = study_fitted_model(study, fit->values.items, fit->values.count);
    for (long i = 0; i < model->variables.count; i++) {
        Variable *variable = model->variables.items[i];
        if (variable->role == ROLE_PARAM && !options->data.count && !variable->held)
            variable->held = variable->initial; /* a discrete one with held-out positions */
    }
    return model;
}

static bool has_name(Simulation simulation, const char *name) {
    for (long i = 0; i < simulation.values.count; i++)
        if (strcmp(simulation.values.items[i].name, name) == 0)
            return true;
    return false;
}

/* With the covariates beside the draws, the file can be fitted as it is. */
static void add_covariates(Context *context, const Dataset *dataset, Simulation *simulation) {
    for (long i = 0; i < dataset->variables.count; i++) {
        const DataVariable *variable = dataset->variables.items[i];
        Value value = {.name = variable->name,
                       .kind = VALUE_STATE,
                       .estimate = variable->values,
                       .levels = variable->levels};
        for (int axis = 0; axis < variable->rank; axis++)
            value.dims[axis] = variable->dims[axis];
        if (!variable->observed && !has_name(*simulation, variable->name))
            PUSH(context, simulation->values, value);
    }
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

static void save(Context *context, const char *path, Simulation simulation, const Dataset *dims) {
    NpzWriter *writer = npz_create(context, path);
    json_t *described = document_create(context, "{}");
    for (long i = 0; i < simulation.values.count; i++) {
        const Value *value = &simulation.values.items[i];
        write_value(context, writer, value);
        json_t *entry = document_set(context, described, value->name, "{ss s[]}", "kind",
                                     value_kind_names[value->kind], "dims");
        for (int axis = 0; axis < value->estimate.rank; axis++)
            document_append(context, json_object_get(entry, "dims"), "s?",
                            value->dims[axis] ? value->dims[axis]->name : NULL);
    }
    npz_set_comment(writer, document_text(context, described)); /* for `plot`; NumPy does not see it */
    for (long i = 0; i < dims->dims.count; i++) {
        const Dim *dim = dims->dims.items[i];
        if (dim->name && dim->labels)
            npz_add_strings(writer, dim->name, dim->labels, dim->size);
    }
    npz_finish(writer);
}

static bool is_set(const Study *study, const char *name) {
    for (long i = 0; i < study->declarations->held.count; i++)
        if (strcmp(study->declarations->held.items[i].name, name) == 0)
            return true;
    return false;
}

static const char *source_of(const Study *study, const Value *value, bool fitted) {
    if (value->held)
        return is_set(study, value->name) ? "set" : fitted ? "fitted" : "its start";
    static const char *const sources[] = {[VALUE_PARAM] = "drawn from its prior",
                                          [VALUE_LATENT] = "drawn from its prior",
                                          [VALUE_OUTPUT] = "computed",
                                          [VALUE_PREDICTION] = "drawn",
                                          [VALUE_STATE] = "given"};
    return sources[value->kind];
}

static void answer(TacitJob *job, const Study *study, Simulation simulation, const Dataset *dims,
                   bool fitted) {
    Context *context = job->context;
    json_t *document = document_create(context, "{sI}", "seed", (json_int_t)study->options.seed);
    fit_record_set_sizes(context, document, dims);
    json_t *list = document_set(context, document, "values", "[]");
    Columns columns = {.context = context, .alignment = "lll"};
    bool has_latent = false;
    for (const Value *value = simulation.values.items;
         value < simulation.values.items + simulation.values.count; value++) {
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
        fitted && has_latent
            ? "The latents are new draws from their prior at the fitted params, not from their posterior.\n"
            : "",
        job->options.output);
}

static void simulate(TacitJob *job) {
    Context *context = job->context;
    const Options *options = &job->options;
    require_output(job);
    const FitRecord *fit = saved_is_directory(job->subject) ? saved_fit(context, job->subject) : NULL;
    Study *study = fit ? saved_study(context, options, fit, job->subject)
                       : study_declare(context, options, NULL, job->subject);
    Model *model = fit ? model_of_fit(study, fit) : model_of_priors(study);
    assign_held(study, model);
    Dim *draws =
        options->draws ? COPY(context, Dim, (&(Dim){.name = "draw", .size = options->draws}), 1) : NULL;
    Simulation simulation = simulate_model(model, draws, (uint64_t)study->options.seed);
    add_covariates(context, study->dataset, &simulation);
    Dataset dims = fit && options->data.count
                       ? saved_cut_to_new(study, simulation.values.items, simulation.values.count)
                       : *study->dataset;
    save(context, options->output, simulation, &dims);
    answer(job, study, simulation, &dims, fit != NULL);
}

TacitStatus tacit_simulate(TacitJob *job, const char *source) { return job_run(job, simulate, source); }
