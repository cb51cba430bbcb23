/* Runs the sweeps of fit.h from each start, and keeps the best. */
#include "compiler/plan/factor/paths/fit.h"
#include "runtime/fit/pool.h"
#include "runtime/support/text.h"

#include <limits.h>
#include <math.h>
#include <omp.h>

enum { USUAL_SWEEPS = 300, WORTH_THREADS = 40000 };
/* A sweep that gains less than this many nats, and this many more for each cell, is the last. */
static const double ENOUGH = 0.03, ENOUGH_PER_CELL = 5e-7;

static void allocate(Fit *fit) {
    Context *context = fit->context;
    fit->before = state_create(fit->form);
    long rows = fit->before.rows, room = fit->before.room, columns = fit->before.columns;
    long size = fit->form->plan->coordinates->size;
    fit->threads = room * columns > WORTH_THREADS ? context->threads : 1;
    fit->priors = priors_create(fit->form);
    fit->values = priors_values(&fit->priors);
    fit->slopes = priors_values(&fit->priors);
    fit->lattice.timeline = &fit->form->timeline;
    fit->paths = NEW(context, Path, fit->form->level->extent);
    fit->scores.row = NEW(context, double, rows);
    fit->earlier.row = NEW(context, double, rows);
    fit->row_shares = NEW(context, double, rows);
    fit->shift_slopes = NEW(context, double, room *room);
    fit->shift_bends = NEW(context, double, room *room);
    fit->summit = state_create(fit->form);
    fit->vectors = NEW(context, double, SOLVER_VECTORS *room *columns);
    for (int i = 0; i < 2; i++)
        *(i ? &fit->mixed : &fit->columns) = (ColumnModel){NEW(context, double, room *columns),
                                                           NEW(context, double, pair_count(room) * columns)};
    fit->rows = (RowModel){NEW(context, double, rows *room), NEW(context, double, rows *room *room),
                           NEW(context, double, size), NEW(context, double, size)};
}

/* The outputs are as large as the table, so they get this memory. */
static void release_scratch(Fit *fit) {
    state_release(fit->context, &fit->state);
    state_release(fit->context, &fit->before);
    state_release(fit->context, &fit->summit);
    const double *arrays[] = {fit->columns.pull, fit->columns.curvature, fit->mixed.pull,
                              fit->mixed.curvature, fit->vectors};
    for (int i = 0; i < COUNT_OF(arrays); i++)
        context_release(fit->context, arrays[i]);
}

typedef struct {
    Fit *fit;
    const Control *control;
    double began, enough;
    Trace *trace;
    long sweeps; /* of this start */
    History history;
    State best;
    double highest;
    int best_start;
} Search;

static StopReason interruption(const Search *search) {
    return control_interruption(search->control, omp_get_wtime() - search->began);
}

static void report(const Search *search, double gain) {
    const Fit *fit = search->fit;
    const Control *control = search->control;
    trace_record(search->trace, (TracePoint){search->sweeps, omp_get_wtime() - search->began, fit->bound});
    double left = log1p(fabs(gain) / search->enough) / log1p(fabs(fit->bound) / search->enough);
    if (!control->progress)
        return;
    Text sizes = {0};
    for (long j = fit->state.fixed; j < fit->state.count; j++)
        text_append(fit->context, &sizes, "%s %.2g", sizes.count ? "" : "sizes", fit_size(fit, j));
    control->progress(control->listener, (Progress){.fraction = 1 - left,
                                                    .iteration = search->sweeps,
                                                    .objective = fit->bound,
                                                    .detail = text_string(&sizes)});
}

static StopReason sweep(Search *search) {
    Fit *fit = search->fit;
    double gain = INFINITY;
    fit->trust = 1;
    report(search, gain);
    for (int level = 0; level < 2; level = fabs(gain) < search->enough ? level + 1 : 0) {
        if (interruption(search))
            return interruption(search);
        if (search->sweeps >= (search->control->steps ? search->control->steps : USUAL_SWEEPS))
            return STOP_STEPS;
        double before = fit->bound;
        fit->tolerance = fmax(0.05 * search->enough, fmin(0.003 * gain, 100 * search->enough));
        fit_step_paths(fit, true);
        fit_drop_paths(fit);
        fit_step_rows(fit);
        gain = fit->bound - before;
        search->sweeps++;
        search->history.evaluations++;
        report(search, gain);
    }
    return STOP_CONVERGED;
}

/* A path that dies early may have had a poor start, so the dead are tried again for as long as that pays. */
static void run_start(Search *search, int start, Trace *kept) {
    Fit *fit = search->fit;
    fit->tolerance = 1;
    search->sweeps = 0;
    search->history.starts++;
    bool alive = fit_start(fit, search->control->seed, start);
    search->history.failed_starts += !alive;
    for (double reached = -INFINITY; alive;) {
        StopReason reason = sweep(search);
        if (fit->bound > search->highest) {
            search->highest = fit->bound;
            search->best_start = start;
            search->history.reason = reason;
            state_copy_paths(&search->best, &fit->state);
            state_copy_rows(fit->form, &search->best, &fit->state);
            trace_copy(kept, search->trace);
        }
        bool paid = fit->bound > reached + 1 + 10 * search->enough;
        reached = fit->bound;
        alive = paid && reason == STOP_CONVERGED && fit_revive(fit);
    }
}

/* A path that the data say nothing of keeps its prior, with almost none of its second moment in the means. */
static void warn_if_all_noise(const Fit *fit) {
    const State *state = &fit->state;
    double signal = 0, spread = 0;
    for (long i = state->fixed * state->columns; i < state->count * state->columns; i++) {
        signal += state->series[i] * state->series[i];
        spread += state->variance[i];
    }
    if (signal < 1e-3 * spread)
        context_report(
            fit->context, SEVERITY_WARNING, fit->form->function->location,
            "noise explains nearly everything, as `%s` stays at its prior; the data may hold no signal",
            fit->form->function->name);
}

static Summit maximise_product(void *self, const Control *control) {
    Fit *fit = self;
    Plan *plan = fit->form->plan;
    Trace *traces = trace_create(fit->context, 2, 1);
    Search search = {fit,
                     control,
                     omp_get_wtime(),
                     .trace = traces + 1,
                     .best = state_create(fit->form),
                     .highest = -INFINITY,
                     .best_start = INT_MAX};
    search.enough = ENOUGH + ENOUGH_PER_CELL * (double)(search.best.rows * search.best.columns);
    plan->coordinates->mixings.count = 0; /* Newton steps need none */
    allocate(fit);
    int start = 0;
    for (; start < MAX(control->restarts, 1) && !(start && interruption(&search)); start++) {
        if (!ranks_take(control->ranks, start))
            continue;
        state_release(fit->context, &fit->state);
        fit->state = state_create(fit->form);
        run_start(&search, start, traces);
    }
    StopReason ending = search.history.reason;
    bool cut_short = start < control->restarts || interruption(&search) == STOP_SIGNAL;
    search.history.reason = cut_short ? interruption(&search) : STOP_CONVERGED;
    pool_starts(fit->context, control, search.highest, search.best_start, &search.history);
    search.history.reason = MAX(search.history.reason, ending);
    Summit summit = {.value = NEW(fit->context, double, 1), .history = search.history};
    *summit.value = -INFINITY;
    if (search.highest > -INFINITY) {
        release_scratch(fit);
        fit->state = search.best;
        if (plan->goal == GOAL_FIT) {
            warn_if_all_noise(fit);
            fit_sort_levels(fit);
        }
        *summit.value = fit_finish(fit);
    }
    summit.point = fit->state.point;
    plan->total = cells_suspect(fit->form);
    trace_sum(fit->context, traces, 1, &summit.history);
    return summit;
}

bool drive_by_paths(Plan *plan) {
    if (!plan->paths)
        return false;
    Fit *fit = NEW(plan->context, Fit, 1);
    plan->driver =
        (Driver){.description = "the likelihood as Gaussian sites; Newton steps on each side in turn",
                 .maximise = maximise_product,
                 .state = fit};
    *fit = (Fit){.form = plan->paths, .context = plan->context, .cells = cells_create(plan->paths)};
    return true;
}
