/* `verify`: fits again from what a directory holds, and compares. */
#include "compiler/api/assign.h"
#include "compiler/api/job.h"
#include "compiler/api/parts.h"
#include "compiler/api/saved.h"
#include "runtime/report/summary.h"

#include <math.h>
#include <string.h>

/* Relative. An optimiser stops anywhere on a flat summit, so values get more room than the objective. */
static const double OBJECTIVE_TOLERANCE = 1e-6, VALUE_TOLERANCE = 1e-3;

/* The options that steer the search. The saved data have had the others applied. */
static Options options_of(TacitJob *job, const FitRecord *fit) {
    static const char *const ignored[] = {"threads", "time", "bin"};
    Options options = job->options;
    options_set(job->context, &options, "seed",
                context_format(job->context, "%ld", document_integer(fit->info, "seed")));
    const char *name;
    json_t *value, *saved = json_object_get(fit->info, "options");
    options.infer = *document_string(saved, "infer") ? document_string(saved, "infer") : "approximate";
    json_object_foreach(saved, name, value) {
        bool steers = json_number_value(value) > 0;
        for (int i = 0; i < COUNT_OF(ignored); i++)
            steers &= strcmp(name, ignored[i]) != 0;
        if (steers)
            options_set(job->context, &options, name,
                        json_is_integer(value)
                            ? context_format(job->context, "%ld", document_integer(saved, name))
                            : context_format(job->context, "%.17g", json_number_value(value)));
    }
    return options;
}

static void require_same_sources(const Study *study, const FitRecord *fit) {
    const json_t *imports = json_object_get(fit->info, "imports");
    for (long i = 0; i < study->declarations->sources.count; i++) {
        const Source *source = study->declarations->sources.items[i];
        const json_t *entry =
            i ? json_array_get(imports, (size_t)i - 1) : json_object_get(fit->info, "model");
        if (strcmp(document_string(entry, "sha256"), study_digest(study->context, source)) != 0)
            context_fail(study->context, STATUS_INPUT, NOWHERE, "%s has changed since it was fitted",
                         source->path);
    }
}

static Outcome fit_again(Study *study, Values fitted, const Control *control) {
    Model *model = check_elaborate(study->context, study->declarations);
    for (long i = 0; i < model->variables.count; i++) {
        Variable *variable = model->variables.items[i];
        const Value *value = assign_source(variable, fitted.items, fitted.count);
        if (value && value->held)
            variable->held = assign_carry(study->context, variable, value, false).numbers;
    }
    assign_saved_starts(study, model);
    return (Outcome){.result = study_fit(study, model, control)};
}

typedef struct {
    double size; /* relative to the array's largest entry */
    const char *name;
} Difference;

static void compare(Difference *worst, const char *name, const double *saved, const double *again,
                    long count) {
    double gap = (saved == NULL) != (again == NULL) ? INFINITY : 0, scale = 0;
    for (long i = 0; saved && again && i < count; i++) {
        gap = fmax(gap, fabs(saved[i] - again[i]));
        scale = fmax(scale, fmax(fabs(saved[i]), fabs(again[i])));
    }
    double size = scale > 0 ? gap / scale : gap;
    if (size > worst->size)
        *worst = (Difference){size, name};
}

/* Rounding sends chains another way on another processor, so their results agree only as two runs do. A
 * difference of that size counts as the tolerance. */
static void compare_drawn(Difference *worst, const Value *one, const Value *other, double effective) {
    const double sds = 6 * sqrt(2 / effective);
    const Array *saved = one->sd ? &one->estimate : &one->probability;
    const double *again = one->sd ? other->estimate.data : other->probability.data;
    for (long i = 0; i < array_size(saved); i++) {
        double gap = again ? fabs(saved->data[i] - again[i]) : INFINITY;
        double size =
            VALUE_TOLERANCE * gap / (sds * (one->sd ? one->sd[i] : 0.5) + 1e-9 * fabs(saved->data[i]));
        if (size > worst->size)
            *worst = (Difference){size, one->name};
    }
}

/* A fit that says nothing of the params' uncertainty has sds that are given the params. */
static Difference compare_values(const FitRecord *saved, const FitRecord *again) {
    bool alike = *document_string(saved->info, "param_uncertainty") ||
                 strcmp(document_string(again->info, "param_uncertainty"), "none") == 0;
    const json_t *chains = json_object_get(saved->info, "diagnostics");
    Difference worst = {0};
    for (long i = 0; i < saved->values.count; i++) {
        const Value *one = &saved->values.items[i], *other = fit_record_find(again, one->name);
        if (other && value_is_draws(one))
            continue;
        long size = array_size(&one->estimate), levels = array_size(&one->probability);
        if (!other || array_size(&other->estimate) != size ||
            (one->probability.data && array_size(&other->probability) != levels))
            return (Difference){INFINITY, one->name};
        if (json_object_get(chains, "r_hat") && (one->sd || one->probability.data)) {
            compare_drawn(&worst, one, other, document_number(chains, "effective_draws"));
            continue;
        }
        if (!one->levels || !one->probability.data) /* the likeliest position jumps at a near tie */
            compare(&worst, one->name, one->estimate.data, other->estimate.data, size);
        if (alike)
            compare(&worst, one->name, one->sd, other->sd, size);
        compare(&worst, one->name, one->probability.data, other->probability.data, levels);
    }
    return worst;
}

static void verify(TacitJob *job) {
    Context *context = job->context;
    const FitRecord *fit = saved_fit(context, job->subject);
    const char *stop = document_string(fit->info, "stop");
    if (strcmp(stop, "time") == 0 || strcmp(stop, "signal") == 0)
        context_fail(context, STATUS_INPUT, NOWHERE,
                     "%s was stopped by the clock or a signal, so no second run can match it; limit a fit "
                     "with --steps",
                     job->subject);
    Options options = options_of(job, fit);
    Study *study = saved_study(context, &options, fit, job->subject);
    require_same_sources(study, fit);
    study->options.time = 0;
    const json_t *starts = json_object_get(json_object_get(fit->info, "options"), "init");
    for (size_t i = 0; i < json_array_size(starts); i++)
        options_set(context, &study->options, "init", json_string_value(json_array_get(starts, i)));
    long messages = context->messages.count;
    Outcome outcome = parts_run(job, study, fit, fit_again);
    context->messages.count = messages; /* the fit has given these warnings already */
    FitRecord *again = fit_record_create(context, "fit");
    fit_record_add_result(context, again, study->dataset, outcome.result);
    double before = document_number(json_object_get(fit->info, "objective"), "value"),
           now = outcome.result->objective;
    Difference worst = compare_values(fit, again);
    if (fabs(now - before) > OBJECTIVE_TOLERANCE * fmax(fabs(before), 1) || worst.size > VALUE_TOLERANCE)
        context_fail(context, STATUS_INPUT, NOWHERE,
                     "%s does not reproduce: its objective is %.12g, and the second run's is %.12g%s (it was "
                     "fitted by Tacit %s)",
                     job->subject, before, now,
                     worst.name ? context_format(context, "; `%s` differs by %.2g of its largest entry",
                                                 worst.name, worst.size)
                                : "",
                     document_string(fit->info, "version"));
    bool exact = now == before && worst.size == 0;
    if (job_answer_json(job, document_create(context, "{sb s{sf sf} sf}", "exact", exact, "objective",
                                             "saved", before, "again", now, "difference", worst.size)))
        return;
    summary_line(context, &job->output, "Objective", "%.12g saved, %.12g now", before, now);
    if (exact)
        text_append(context, &job->output, "%s reproduces, bit for bit.\n", job->subject);
    else
        text_append(context, &job->output,
                    "%s reproduces within tolerance (objective %g, values %g), but not bit for bit: values "
                    "differ by up to %.2g.\n",
                    job->subject, OBJECTIVE_TOLERANCE, VALUE_TOLERANCE, worst.size);
}

TacitStatus tacit_verify(TacitJob *job, const char *fit) { return job_share(job, verify, fit); }
