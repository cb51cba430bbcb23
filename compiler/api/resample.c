#include "compiler/api/resample.h"

#include "compiler/api/assign.h"
#include "compiler/plan/posterior/delta.h"
#include "runtime/ranks/ranks.h"
#include "runtime/sample/nuts.h"

#include <math.h>
#include <string.h>

/* Chains that disagree by more, or are worth fewer draws, are no better than the approximation. */
static const double WORST_R_HAT = 1.1, FEWEST_EFFECTIVE = 100;
/* Short of these, a summary can be off by a tenth of an sd. */
static const double DOUBTFUL_R_HAT = 1.02, DOUBTFUL_EFFECTIVE = 400, DOUBTFUL_DIVERGENCES = 0.005;

typedef struct {
    Study *study;
    const Model *model;
    const Result *first;
    Goal goal;
    const Control *control;
    double work;
    const char *refusal, *line;
    Result *result;
} Attempt;

static bool is_asked(const Model *model, const Control *control) {
    bool asked = control->infer == INFER_NUTS;
    for (long i = 0; i < model->variables.count; i++)
        asked |= model->variables.items[i]->infer.nuts;
    return asked && control->infer != INFER_APPROXIMATE;
}

/* It has a graph of its own, as ranks may have split the first one's arrays. The first fit's moments come
 * before whatever a saved fit has. */
static Model *model_at_first_fit(const Attempt *attempt) {
    Context *context = attempt->study->context;
    const Result *first = attempt->first;
    Model *model = check_elaborate(context, attempt->study->declarations);
    for (long i = 0; i < model->variables.count; i++) {
        Variable *variable = model->variables.items[i];
        const Value *value = assign_source(variable, first->values.items, first->values.count);
        if (value && variable->role == ROLE_PARAM)
            variable->held = value->estimate.data;
    }
    LIST(Value) earlier = {0};
    for (long i = 0; i < first->values.count; i++)
        PUSH(context, earlier, first->values.items[i]);
    for (long i = 0; attempt->goal != GOAL_FIT && i < attempt->model->earlier_count; i++)
        PUSH(context, earlier, attempt->model->earlier[i]);
    model->earlier = earlier.items;
    model->earlier_count = earlier.count;
    return model;
}

static void run(void *argument) {
    Attempt *attempt = argument;
    Plan *plan = plan_for_nuts(model_at_first_fit(attempt), attempt->goal, attempt->control,
                               (NutsOrder){.work = attempt->work}, &attempt->refusal);
    if (!plan)
        return;
    attempt->line = plan_explain(plan)->line;
    attempt->result = plan_run(plan, attempt->control);
}

/* A failure of the second plan must not cost the first its fit. */
static void run_or_refuse(void *argument) {
    Attempt *attempt = argument;
    Context *context = attempt->study->context;
    long messages = context->messages.count;
    Status status = context_attempt(context, run, attempt);
    if (status != STATUS_OK && status != STATUS_INPUT && status != STATUS_NUMERICAL)
        context_abandon(context, status);
    for (long i = messages; status != STATUS_OK && i < context->messages.count; i++)
        if (context->messages.items[i].severity == SEVERITY_ERROR)
            attempt->refusal = context->messages.items[i].text;
    context->messages.count = messages;
}

/* The params' share of each sd stays as the first fit found it, unless that was part of its records. */
static void adopt(Context *context, Result *result, const Result *drawn) {
    for (const Value *value = drawn->values.items; value < drawn->values.items + drawn->values.count;
         value++) {
        if (value_is_draws(value))
            PUSH(context, result->values, *value);
        for (Value *own = result->values.items; own < result->values.items + result->values.count; own++)
            if (own->kind == value->kind && own->kind != VALUE_PARAM && own->kind != VALUE_STATE &&
                strcmp(own->name, value->name) == 0) {
                const double *share = own->share;
                *own = *value;
                delta_add_share(context, own, share);
            }
    }
    result->diagnostics = drawn->diagnostics;
    result->rough = true;
    if (result->uncertainty == UNCERTAINTY_WEIGHTS)
        result->uncertainty = UNCERTAINTY_ERRORS_ONLY;
}

static void warn_of_chains(Context *context, Diagnostics chains, bool asked) {
    if (chains.r_hat > DOUBTFUL_R_HAT || chains.effective < DOUBTFUL_EFFECTIVE)
        context_report(context, SEVERITY_WARNING, NOWHERE,
                       "the chains mix slowly: R-hat is %.3f, and the draws are worth %.0f; %s", chains.r_hat,
                       chains.effective,
                       asked ? "look for latents that the data do not hold, or for several modes"
                             : "`--infer nuts` allows a longer run");
    if ((double)chains.divergences > DOUBTFUL_DIVERGENCES * (double)chains.transitions)
        context_report(
            context, SEVERITY_WARNING, NOWHERE,
            "%ld of %ld trajectories diverged even with short steps, so the draws may miss a narrow "
            "part of the posterior; a prior that keeps a scale from 0 often mends that",
            chains.divergences, chains.transitions);
}

void resample(Study *study, const Model *model, const Plan *first, Goal goal, const Control *control,
              Result *result) {
    Context *context = study->context;
    if ((goal != GOAL_FIT && goal != GOAL_PREDICT) || result->incomplete ||
        result->history.reason >= STOP_TIME)
        return;
    bool asked = goal == GOAL_FIT ? is_asked(model, control) : plan_was_sampled(model, control);
    bool cut_short = control->steps && result->history.reason == STOP_STEPS;
    Doubt doubt = goal == GOAL_FIT && control->infer == INFER_AUTO && !cut_short ? plan_doubt(first, result)
                                                                                 : (Doubt){0};
    if (!asked && doubt.work == 0)
        return;
    Attempt attempt = {study,
                       model,
                       result,
                       goal,
                       control,
                       asked ? NUTS_WORK_ASKED : doubt.work,
                       .refusal = asked ? NULL : doubt.obstacle};
    if (!attempt.refusal)
        ranks_leave_to(context, 0);
    if (!attempt.refusal && (!context_try(context, 0, run_or_refuse, &attempt) ||
                             (attempt.result && attempt.result->incomplete))) {
        result->history.reason = deadline_reason(&context->deadline) == STOP_SIGNAL ? STOP_SIGNAL : STOP_TIME;
        result->diagnostics.unsampled = "there was no time";
        context_report(
            context, SEVERITY_WARNING, NOWHERE,
            "the stop came before NUTS had its draws, so the posterior is the first fit's approximation");
        return;
    }
    Diagnostics chains = attempt.result ? attempt.result->diagnostics : (Diagnostics){0};
    if (!asked && chains.draws && (chains.r_hat > WORST_R_HAT || chains.effective < FEWEST_EFFECTIVE))
        attempt.refusal =
            context_format(context, "its chains did not agree in time (R-hat %.2f)", chains.r_hat);
    if (attempt.refusal && doubt.grave && chains.r_hat > WORST_R_HAT)
        context_report(
            context, SEVERITY_WARNING, NOWHERE,
            "the posterior is an approximation that may be far off, as chains of NUTS did not agree (R-hat "
            "%.2f); look for latents that the data do not hold, as under a flat prior and separation, or for "
            "several modes",
            chains.r_hat);
    if (attempt.refusal) {
        result->diagnostics.unsampled = attempt.refusal;
        if (asked)
            context_report(context, SEVERITY_WARNING, NOWHERE, "NUTS was not used: %s", attempt.refusal);
        return;
    }
    adopt(context, result, attempt.result);
    study->plan = context_format(context, "%s; then, for the posterior, %s", study->plan, attempt.line);
    if (chains.draws)
        warn_of_chains(context, chains, asked);
}

const char *resample_outlook(const Model *model, const Plan *first, const Control *control) {
    Context *context = model->graph->context;
    Doubt doubt = control->infer == INFER_AUTO ? plan_doubt(first, NULL) : (Doubt){0};
    if (is_asked(model, control))
        return "NUTS follows, at the fitted params";
    if (doubt.work == 0)
        return NULL;
    return doubt.obstacle
               ? context_format(context, "NUTS does not follow: %s", doubt.obstacle)
               : context_format(context, "NUTS follows at the fitted params, if it takes under about %s",
                                doubt.time);
}
