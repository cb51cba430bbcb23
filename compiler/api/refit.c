#include "compiler/api/refit.h"

#include "compiler/api/assign.h"
#include "compiler/plan/prepare/basis.h"
#include "compiler/plan/rest/lattice.h"
#include "compiler/plan/rounding.h"
#include "compiler/plan/run/footprint.h"
#include "runtime/ranks/ranks.h"
#include "runtime/support/memory.h"

#include <math.h>
#include <string.h>

/* Operations for one search. An iteration under sites takes several evaluations. */
static const double MOST_WORK = 3e12, FEWEST_ITERATIONS = 20, EVALUATIONS_UNDER_SITES = 5;
/* A smaller step is not worth a search, and a smaller gain in nats not worth another. */
static const double LEAST_GROWTH = 1.25, LEAST_GAIN = 0.5;
/* In seconds after a stop. The run before is whole, so little is lost with this one. */
static const double GRACE = 0.3;
enum { MOST_BETTER_STARTS = 8 };

typedef struct {
    Model *model;
    Goal goal;
    Control control;
    Plan *plan;
    Result *result;
} Attempt;

typedef struct {
    Context *context;
    Model *model;
    Model given;         /* as the caller had it */
    Variable *variables; /* likewise, since each run gives them other starts */
    long messages;       /* that came before the first run */
    Attempt kept;
    bool may_restart; /* fresh starts have not yet failed to gain from a pattern */
} Refitter;

static void plan_attempt(void *argument) {
    Attempt *attempt = argument;
    attempt->plan = plan_model(attempt->model, attempt->goal, &attempt->control);
    if (attempt->goal == GOAL_FIT)
        footprint_require_room(attempt->plan);
}

static void run(void *argument) {
    Attempt *attempt = argument;
    plan_attempt(attempt);
    attempt->result = plan_run(attempt->plan, &attempt->control);
}

static void restore_model(const Refitter *refitter) {
    Model *model = refitter->model;
    model->earlier = refitter->given.earlier;
    model->earlier_count = refitter->given.earlier_count;
    for (long i = 0; i < model->variables.count; i++)
        *model->variables.items[i] = refitter->variables[i];
}

static void start_from(Model *model, const Result *result) {
    model->earlier = result->values.items;
    model->earlier_count = result->values.count;
    for (long i = 0; i < model->variables.count; i++) {
        Variable *variable = model->variables.items[i];
        const Value *value = assign_source(variable, model->earlier, model->earlier_count);
        if (value && !variable->held)
            variable->initial = value->estimate.data;
    }
}

/* The most points that a basis can afford. Time goes as their square, and memory at most so. */
static long affordable_points(const Attempt *last, const Basis *basis) {
    const Explanation *cost = plan_explain(last->plan);
    double count = (double)basis->feature->extent;
    double work = cost->flops * fmax((double)last->result->history.iterations, FEWEST_ITERATIONS) *
                  (last->plan->sites ? EVALUATIONS_UNDER_SITES : 1);
    double by_time = fmax(count * sqrt(MOST_WORK / work), (double)basis->assured);
    double room = (double)ranks_most(last->plan->context, (long)-memory_left());
    return (long)fmin(fmin(by_time, (double)basis->most), count * sqrt(-room / 2 / fmax(cost->bytes, 1)));
}

/* Where the residual is costly, the kernel is pressing toward short lengths already. */
static bool has_pattern(const Refitter *refitter, const Basis *basis) {
    return refitter->may_restart && basis->resolving > 0 && basis->lost <= basis->tolerated;
}

/* What the measurements call for, whether or not it is affordable. */
static long wanted_points(const Refitter *refitter, const Basis *basis) {
    long count = basis->feature->extent;
    return has_pattern(refitter, basis)     ? MAX(basis->resolving, 2 * count)
           : basis->lost > basis->tolerated ? 2 * count
                                            : count;
}

typedef struct {
    bool grows;
    bool afresh; /* the last fit is in the wrong basin, so it is no start */
    bool whole;  /* each pattern gets the points that it calls for */
} Step;

/* Sets the model up for the next run. */
static Step grow_bases(const Refitter *refitter) {
    const Plan *plan = refitter->kept.plan;
    Step step = {.whole = true};
    restore_model(refitter);
    for (long b = 0; b < plan->bases.count; b++) {
        const Basis *basis = plan->bases.items[b];
        long count = basis->feature->extent, wanted = wanted_points(refitter, basis);
        long next = wanted > count ? MIN(wanted, affordable_points(&refitter->kept, basis)) : count;
        bool grows = (double)next >= LEAST_GROWTH * (double)count;
        step.grows |= grows;
        step.afresh |= grows && has_pattern(refitter, basis);
        step.whole &= !has_pattern(refitter, basis) || next >= basis->resolving;
        for (long i = 0; i < refitter->model->variables.count; i++) {
            Variable *variable = refitter->model->variables.items[i];
            if (strcmp(variable->name, basis->function->name) != 0)
                continue;
            variable->infer.size = grows ? next : count;
            variable->infer.rough = grows && has_pattern(refitter, basis);
        }
    }
    if (step.grows && !step.afresh)
        start_from(refitter->model, refitter->kept.result);
    return step;
}

/* The warnings from `first` on replace those of earlier runs. */
static void keep_messages(const Refitter *refitter, long first) {
    Context *context = refitter->context;
    long own = context->messages.count - first;
    for (long i = 0; i < own; i++)
        context->messages.items[refitter->messages + i] = context->messages.items[first + i];
    context->messages.count = refitter->messages + own;
}

/* Keeps the better of two runs with its warnings, and counts the evaluations of both. */
static void keep_better(Refitter *refitter, Attempt next, long first_message) {
    Context *context = refitter->context;
    long evaluations = refitter->kept.result->history.evaluations + next.result->history.evaluations;
    if (next.result->objective > refitter->kept.result->objective) {
        refitter->kept = next;
        keep_messages(refitter, first_message);
    } else {
        context->messages.count = first_message;
    }
    refitter->kept.result->history.evaluations = evaluations;
}

static bool is_finished(const Result *result) {
    return !result->incomplete &&
           (result->history.reason == STOP_CONVERGED || result->history.reason == STOP_STEPS);
}

/* Returns false if a stop came first, which leaves the kept run unfinished. */
static bool try_in_time(Refitter *refitter, void (*work)(void *), Attempt *attempt) {
    Context *context = refitter->context;
    if (ranks_try(context, GRACE, work, attempt))
        return true;
    refitter->kept.result->history.reason =
        deadline_reason(&context->deadline) == STOP_SIGNAL ? STOP_SIGNAL : STOP_TIME;
    return false;
}

/* Runs the model as it is now set up, where the kept run's objective cannot be trusted. So the new one
 * replaces it even if it is lower. */
static void run_instead(Refitter *refitter) {
    Attempt next = refitter->kept;
    long first_message = refitter->context->messages.count;
    if (!try_in_time(refitter, plan_attempt, &next))
        return;
    keep_messages(refitter, first_message);
    next.result = plan_run(next.plan, &next.control);
    refitter->kept = next;
}

/* Runs the model as it is now set up, and returns the gain in nats; NaN if a stop came first. */
static double run_again(Refitter *refitter, Control control) {
    Context *context = refitter->context;
    Result *last = refitter->kept.result;
    Attempt next = {refitter->model, GOAL_FIT, control, NULL, NULL};
    long messages = context->messages.count;
    if (!try_in_time(refitter, run, &next))
        return NAN;
    keep_better(refitter, next, messages);
    return next.result->objective - last->objective;
}

/* The other latents start afresh, since they were fitted to the old values. Returns whether that gained. */
static bool take_better_start(Refitter *refitter, const Control *control, BetterStart start) {
    Model *model = refitter->model;
    const Result *last = refitter->kept.result;
    restore_model(refitter);
    model->earlier_count = 0;
    for (long i = 0; i < model->variables.count; i++) {
        Variable *variable = model->variables.items[i];
        const Value *fitted = assign_source(variable, last->values.items, last->values.count);
        if (strcmp(variable->name, start.name) == 0)
            variable->initial = start.values;
        else if (start.local && fitted && variable->role == ROLE_PARAM && !variable->held)
            variable->initial = fitted->estimate.data;
    }
    Control once = *control;
    once.restarts = 1;
    return run_again(refitter, once) > LEAST_GAIN;
}

static void take_better_starts(Refitter *refitter, const Control *control) {
    const Plan *plan = refitter->kept.plan;
    for (long tried = 0, next = 0;
         tried < MOST_BETTER_STARTS && next < plan->better_starts.count && is_finished(refitter->kept.result);
         tried++)
        if (take_better_start(refitter, control, plan->better_starts.items[next++])) {
            plan = refitter->kept.plan;
            next = 0;
        }
}

/* Returns whether another step may follow. */
static bool refine(Refitter *refitter, const Control *control) {
    const Result *last = refitter->kept.result;
    if (!is_finished(last) || (last->history.reason == STOP_STEPS && control->steps))
        return false;
    Step step = grow_bases(refitter);
    if (!step.grows)
        return false;
    Control next = *control;
    next.restarts = step.afresh ? control->restarts : 1;
    if (run_again(refitter, next) > LEAST_GAIN)
        return true;
    refitter->may_restart &= !(step.afresh && step.whole);
    return step.afresh && step.whole;
}

/* Sets the model up to start from the rows' places with the nodes that they call for. Returns whether those
 * are more. */
static bool refine_lattices(const Refitter *refitter) {
    const Plan *plan = refitter->kept.plan;
    const Result *result = refitter->kept.result;
    Model *model = refitter->model;
    bool finer = false;
    restore_model(refitter);
    for (long l = 0; l < plan->lattices.count; l++) {
        const Lattice *lattice = plan->lattices.items[l];
        long i = variables_find(model->variables, lattice->latent);
        const Value *fitted = assign_source(lattice->latent, result->values.items, result->values.count);
        long wanted = lattice_wanted(lattice, fitted);
        if (wanted == lattice->nodes)
            continue;
        refitter->variables[i].infer.size = model->variables.items[i]->infer.size = wanted;
        model->variables.items[i]->initial = fitted->estimate.data;
        model->earlier_count = 0;
        finer = true;
    }
    return finer;
}

static void warn_of_shortfall(const Refitter *refitter, const Basis *basis) {
    Context *context = refitter->context;
    const Variable *function = basis->function;
    long count = basis->feature->extent, wanted = wanted_points(refitter, basis);
    if (wanted == count)
        return;
    const char *error =
        basis->lost > basis->tolerated
            ? context_format(context, "what they miss costs the bound %.3g nats", basis->lost)
            : context_format(context, "the residuals have a pattern that needs about %ld", wanted);
    context_report(context, SEVERITY_WARNING, function->location,
                   "`%s` may be too smooth: it stopped at %ld inducing points, and %s; for a longer fit with "
                   "more, write `infer %s by inducing(NUMBER)`",
                   function->name, count, error, function->name);
}

Result *refit_run(Model *model, Goal goal, const Control *control, const Plan **plan) {
    Context *context = model->graph->context;
    Refitter refitter = {context,
                         model,
                         *model,
                         NEW(context, Variable, model->variables.count),
                         context->messages.count,
                         {model, goal, *control, NULL, NULL},
                         true};
    for (long i = 0; i < model->variables.count; i++)
        refitter.variables[i] = *model->variables.items[i];
    run(&refitter.kept);
    if (is_finished(refitter.kept.result) && !model->careful &&
        rounding_misjudged(model, refitter.kept.result)) {
        restore_model(&refitter);
        model->careful = true;
        run_instead(&refitter);
    }
    while (goal == GOAL_FIT && is_finished(refitter.kept.result) && refine_lattices(&refitter))
        run_instead(&refitter);
    take_better_starts(&refitter, control);
    while (goal == GOAL_FIT && refitter.kept.plan->bases.count && refine(&refitter, control))
        continue;
    for (long b = 0; b < refitter.kept.plan->bases.count; b++)
        warn_of_shortfall(&refitter, refitter.kept.plan->bases.items[b]);
    restore_model(&refitter);
    *plan = refitter.kept.plan;
    return refitter.kept.result;
}
