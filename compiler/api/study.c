#include "compiler/api/study.h"

#include "compiler/api/assign.h"
#include "compiler/api/job.h"
#include "compiler/api/refit.h"
#include "compiler/api/resample.h"
#include "runtime/io/channels.h"
#include "runtime/io/holdout.h"
#include "runtime/io/subset.h"
#include "runtime/linalg/dense.h"
#include "runtime/support/memory.h"

#include <math.h>
#include <string.h>

Study *study_declare(Context *context, const Options *options, DataFiles *files, const char *path) {
    Setting *settings = NEW(context, Setting, options->set.count);
    int count = 0;
    for (long i = 0; i < options->set.count; i++) {
        Setting setting = options_split(context, "set", options->set.items[i]);
        int place = 0; /* the last value for a name wins */
        while (place < count && strcmp(settings[place].name, setting.name) != 0)
            place++;
        settings[place] = setting;
        count += place == count;
    }
    Study *study = NEW(context, Study, 1);
    *study = (Study){.context = context, .path = path, .options = *options};
    study->declarations = check_declare(context, path, count, settings);
    study->dataset = &study->declarations->dataset;
    options_adopt(context, &study->options, study->declarations);
    if (study->options.threads)
        context->threads = dense_usable_threads(study->options.threads);
    study->files = files ? files : data_files_create(context);
    return study;
}

DataRequest study_request(const Study *study, Strings data, Strings take, Strings holdout) {
    return (DataRequest){study->files, data.items,    data.count,    take.items,
                         take.count,   holdout.items, holdout.count, study->options.bin};
}

void study_add_column(Study *study, const char *name, const char *rows) {
    Dim *dim = study_find_dim(study, "along", rows);
    study->by = dataset_add_column(study->context, study->dataset, name, dim);
    study->along = dim->name;
}

void study_bind(Study *study) {
    DataRequest request =
        study_request(study, study->options.data, study->options.take, study->options.holdout);
    dataset_bind(study->context, study->dataset, &request);
}

Dim *study_find_dim(const Study *study, const char *flag, const char *name) {
    Dim *dim = dataset_find_dim(study->dataset, name);
    if (dim)
        return dim;
    Strings names = {0};
    for (long i = 0; i < study->dataset->dims.count; i++)
        if (study->dataset->dims.items[i]->name)
            PUSH(study->context, names, study->dataset->dims.items[i]->name);
    context_fail(study->context, STATUS_USAGE, NOWHERE, "--%s: the model has no dimension `%s`%s", flag, name,
                 job_hint(study->context, name, names));
}

static long masked_dims(const Dataset *dataset) {
    long count = 0;
    for (long i = 0; i < dataset->dims.count; i++)
        count += dataset->dims.items[i]->held_out != NULL;
    return count;
}

Extension study_extend(Study *study, const char *along, Strings data, Strings take) {
    Context *context = study->context;
    Dim *dim = study_find_dim(study, "along", along);
    const double *earlier = masked_dims(study->dataset) == 1 ? dim->held_out : NULL;
    DataRequest request = study_request(study, data, take, (Strings){0});
    Extension extension = dataset_extend(context, study->dataset, dim, &request);
    if (earlier) { /* those positions stay marked, so that reductions of covariates keep their fitted values
                    */
        double *mask = COPY(context, double, dim->held_out, dim->size);
        memcpy(mask, earlier, (size_t)extension.fitted * sizeof *mask);
        dim->held_out = mask;
    }
    return extension;
}

static bool is_continuous_param(const Variable *variable) {
    return variable->role == ROLE_PARAM && !variable_is_choice(variable);
}

static bool has_continuous_param(const Model *model, const Dim *dim) {
    for (long i = 0; i < model->variables.count; i++) {
        const Variable *variable = model->variables.items[i];
        for (int j = 0; is_continuous_param(variable) && j < variable->axes.count; j++)
            if (variable->axes.at[j]->dim == dim)
                return true;
    }
    return false;
}

const char *study_choose_along(const Study *study, const Model *model) {
    if (study->options.along)
        return study_find_dim(study, "along", study->options.along)->name;
    for (long i = 0, count = model->factors.count; i < 2 * count; i++) { /* the observations come first */
        const Factor *factor = model->factors.items[i % count];
        Axes axes = i >= count || factor->kind == FACTOR_OBSERVE ? factor->axes : NO_AXES;
        for (int j = 0; j < axes.count; j++) {
            const Dim *dim = axes.at[j]->dim;
            if (dim && dim->name && !has_continuous_param(model, dim))
                return dim->name;
        }
    }
    return NULL;
}

Result *study_run(Study *study, Model *model, Goal goal, const Control *control) {
    const Plan *plan;
    Result *result = refit_run(model, goal, control, &plan);
    study->plan = plan_explain(plan)->line;
    resample(study, model, plan, goal, control, result);
    result_require_finite(study->context, result);
    return result;
}

/* How many of a variable's axes run over distinct dimensions that have new or held-out positions. */
static long masked_axes(const Variable *variable) {
    long count = 0;
    for (int i = 0; i < variable->axes.count; i++) {
        const Dim *dim = variable->axes.at[i]->dim;
        bool repeated = false;
        for (int j = 0; j < i; j++)
            repeated |= variable->axes.at[j]->dim == dim;
        count += dim && dim->held_out && !repeated;
    }
    return count;
}

static void warn_of_unseen_params(const Study *study, const Model *model) {
    long masks = masked_dims(study->dataset);
    for (long i = 0; masks && i < model->variables.count; i++) {
        const Variable *variable = model->variables.items[i];
        if (is_continuous_param(variable) && !variable->held && masked_axes(variable) == masks)
            context_report(
                study->context, SEVERITY_WARNING, variable->location,
                "the param `%s` has entries at held-out positions, where the fit sees no observations",
                variable->name);
    }
}

/* Channels lie along the shorter axis of a table, and along one that has params of its own. */
static bool has_channels(const Model *model, const Dim *dim, long cells) {
    return dim->size < cells / dim->size || has_continuous_param(model, dim);
}

static bool groups_rows(const DataVariable *factor, const DataVariable *column) {
    return factor != column && factor->levels && factor->values.data && factor->rank == 1 &&
           factor->dims[0] == column->dims[0];
}

static void warn_of_idle_channels(const Study *study, const Model *model) {
    DataVariable *const *all = study->dataset->variables.items;
    for (long i = 0, count = study->dataset->variables.count; i < count; i++) {
        const DataVariable *data = all[i];
        for (int axis = 0; data->observed && data->rank == 2 && axis < 2; axis++)
            if (has_channels(model, data->dims[axis], data->dims[0]->size * data->dims[1]->size))
                channels_warn(study->context, data, axis);
        for (long j = 0; data->observed && data->rank == 1 && j < count; j++)
            if (groups_rows(all[j], data) && has_channels(model, all[j]->levels, data->dims[0]->size))
                channels_warn_long(study->context, data, all[j]);
    }
}

static void require_room(Context *context, double *bytes, double cells, const char *name, Location location) {
    *bytes += cells * sizeof(double);
    if (*bytes <= memory_left())
        return;
    context_report(context, SEVERITY_ERROR, location,
                   "with `%s` the results take at least %.3g GB, and %.3g GB of memory are left", name,
                   *bytes / 1e9, memory_left() / 1e9)
        ->fix = "use smaller dimensions, or part of the data with --take";
    context_abandon(context, STATUS_INPUT);
}

/* Most rules stream their work, so it is the results that would not fit, and only once the search is over. */
static void require_room_for_results(Context *context, const Model *model) {
    double bytes = 0;
    for (long i = 0; i < model->variables.count; i++) {
        const Variable *variable = model->variables.items[i];
        bool has_levels = variable->role == ROLE_LATENT && variable->type.support == SUPPORT_POSITION;
        if (variable->role == ROLE_PARAM || variable->law)
            require_room(context, &bytes,
                         (double)axes_size(variable->axes) *
                             (has_levels ? (double)variable->type.levels->size : 1),
                         variable->name, variable->location);
    }
    for (long i = 0; i < model->outputs.count; i++) {
        const Output *output = model->outputs.items[i];
        require_room(context, &bytes, (double)axes_size(output->axes), output->name, output->location);
    }
}

static void require_savable(Context *context, const char *name, Location location) {
    if (strcmp(name, "objective") == 0)
        context_fail(context, STATUS_INPUT, location,
                     "a fit saves its own objective under this name; choose another");
}

/* A fit that lacks something was stopped, even if its search had converged. */
static void record_stop(const Study *study, Result *result) {
    if (result->incomplete && result->history.reason < STOP_TIME)
        result->history.reason =
            deadline_reason(&study->context->deadline) == STOP_TIME ? STOP_TIME : STOP_SIGNAL;
}

/* Under a flat prior, a tail that the data do not hold is cut only by rounding. */
static void warn_of_loose_scales(Context *context, const Model *model, const Result *result) {
    const double long_tail = 1.5, absurd = 1e100;
    for (long i = 0; i < model->variables.count; i++) {
        const Variable *variable = model->variables.items[i];
        const Value *value = assign_source(variable, result->values.items, result->values.count);
        bool loose = false;
        if (!value || !value->sd || variable->type.support != SUPPORT_POSITIVE ||
            variable->role != ROLE_LATENT || !law_is_flat(model->graph, variable->law))
            continue;
        for (long cell = 0; cell < array_size(&value->estimate); cell++)
            loose |= value->sd[cell] > long_tail * value->estimate.data[cell] ||
                     value->estimate.data[cell] > absurd;
        if (loose)
            context_report(context, SEVERITY_WARNING, variable->location,
                           "the data do not hold `%s` from above, so its posterior may be improper and its "
                           "mean and sd arbitrary",
                           variable->name)
                ->fix = "give it a prior, such as `half_normal` or `half_cauchy`";
    }
}

Result *study_fit(Study *study, Model *model, const Control *control) {
    static const char *const endings[] = {
        [STOP_STEPS] =
            "the fit ran out of steps before it converged; raise --steps, or go on with --init DIR",
        [STOP_TIME] = "the fit ran out of time before it converged; raise --time, or go on with --init DIR",
        [STOP_SIGNAL] = "the fit was interrupted, and this is the best so far; go on with --init DIR"};
    for (long i = 0; i < model->variables.count; i++)
        require_savable(study->context, model->variables.items[i]->name, model->variables.items[i]->location);
    for (long i = 0; i < model->outputs.count; i++)
        require_savable(study->context, model->outputs.items[i]->name, model->outputs.items[i]->location);
    require_room_for_results(study->context, model);
    warn_of_unseen_params(study, model);
    warn_of_idle_channels(study, model);
    study->along = study_choose_along(study, model);
    Result *result = study_run(study, model, GOAL_FIT, control);
    if (result->history.reason != STOP_CONVERGED &&
        !(result->history.reason >= STOP_TIME && result->diagnostics.unsampled))
        context_report(study->context, SEVERITY_WARNING, NOWHERE, "%s", endings[result->history.reason]);
    warn_of_loose_scales(study->context, model, result);
    record_stop(study, result);
    return result;
}

static void restore(Context *context, Variable *variable, const Value *value) {
    Carried carried = assign_carry(context, variable, value, false);
    bool continuous = is_continuous_param(variable);
    if (continuous && carried.grown)
        context_fail(context, STATUS_INPUT, variable->location,
                     "the new data add positions to %s, where the param `%s` has no fitted value; only a "
                     "latent can be inferred there",
                     carried.grown->name, variable->name);
    if (variable->role == ROLE_PARAM && !carried.grown &&
        (continuous || value->held || !masked_axes(variable)))
        variable->held = carried.numbers;
    else
        variable->initial = carried.numbers;
}

Model *study_fitted_model(Study *study, const Value *values, long count) {
    Model *model = check_elaborate(study->context, study->declarations);
    model->earlier = values;
    model->earlier_count = count;
    for (long i = 0; i < model->variables.count; i++) {
        Variable *variable = model->variables.items[i];
        const Value *value = assign_source(variable, values, count);
        if (value)
            restore(study->context, variable, value);
        else if (variable->role == ROLE_PARAM)
            context_fail(study->context, STATUS_INPUT, variable->location,
                         "the fit has no value of this shape for the param `%s`", variable->name);
    }
    return model;
}

static bool has_guide(const Model *model) {
    for (long i = 0; i < model->variables.count; i++)
        if (model->variables.items[i]->guide)
            return true;
    return false;
}

Control study_scoring_control(const Study *study) {
    return (Control){.seed = (uint64_t)study->options.seed,
                     .deadline = &study->context->deadline,
                     .training.negatives = study->options.negatives};
}

/* Both objectives have the true values under their lags, so that they differ by the scored terms alone. But a
 * guide must not see cells that its bound leaves out. */
Score study_score(Study *study, const Value *values, long count) {
    Context *context = study->context;
    long messages = context->messages.count;
    const char *plan = study->plan;
    Control control = study_scoring_control(study);
    study->declarations->purpose = PURPOSE_PREDICT;
    dataset_reveal(study->dataset, true);
    Model *model = study_fitted_model(study, values, count);
    bool guided = has_guide(model);
    const Result *all = study_run(study, model, GOAL_SCORE, &control);
    dataset_reveal(study->dataset, !guided);
    const Result *base =
        all->alone ? &(Result){0}
                   : study_run(study, study_fitted_model(study, values, count), GOAL_BASE, &control);
    dataset_reveal(study->dataset, false);
    context->messages.count = messages; /* the fit has given these warnings already */
    study->plan = plan;
    /* The params' priors are in both objectives, and cancel. */
    Score score = {all->kind == OBJECTIVE_LOG_POSTERIOR ? OBJECTIVE_LOG_LIKELIHOOD : all->kind,
                   all->objective - base->objective, all->points - base->points, all->chance,
                   all->alone || guided ? NAN : base->objective};
    if (score.points == 0 && score.kind != OBJECTIVE_CUSTOM)
        context_report(context, SEVERITY_WARNING, NOWHERE,
                       "no new or held-out cell is observed, so the score says nothing");
    return score;
}

typedef struct {
    Study *study;
    const Result *fit;
    Score *score;
    bool failed;
} Scoring;

static void score_fit(void *argument) {
    const Scoring *scoring = argument;
    *scoring->score = study_score(scoring->study, scoring->fit->values.items, scoring->fit->values.count);
}

/* Held-out values may be impossible under the fit, as beyond a fitted end, and that must not cost the fit.
 * Ranks can only fail together. */
static void score_if_possible(void *argument) {
    Scoring *scoring = argument;
    Context *context = scoring->study->context;
    long first = context->messages.count;
    Status status = context_attempt(context, score_fit, scoring);
    scoring->failed = ranks_count(context->ranks) == 1 &&
                      context_excuse(context, status, first, "there is no held-out score");
    if (status != STATUS_OK && !scoring->failed)
        context_abandon(context, status);
}

bool study_score_in_time(Study *study, Result *fit, Score *score) {
    const double grace = 1.7;
    const char *plan = study->plan;
    Scoring scoring = {study, fit, score, false};
    bool ended = ranks_try(study->context, grace, score_if_possible, &scoring);
    study->plan = plan;
    dataset_reveal(study->dataset, false);
    if (ended)
        return !scoring.failed;
    result_leave_out(study->context, fit, "the held-out score");
    record_stop(study, fit);
    return false;
}

json_t *score_json(Context *context, Score score) {
    json_t *answer = document_create(context, "{ss sf sI}", "kind", objective_kind_name(score.kind), "value",
                                     score.value, "points", (json_int_t)score.points);
    if (score.chance < 0)
        document_set(context, answer, "chance", "f", score.chance);
    return answer;
}
