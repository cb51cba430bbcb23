/* Runs the sweeps of fit.h from each start, and keeps the best. */
#include "compiler/plan/drive/explore.h"
#include "compiler/plan/factor/paths/errors.h"
#include "runtime/support/text.h"

#include <math.h>
#include <string.h>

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
    fit->rest = rest_create(fit->form);
    fit->terms = rest_values(fit->form);
    fit->trial = rest_values(fit->form);
    fit->kernel_bends = NEW(context, double, size);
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
    double enough;
    State best; /* of this rank's runs */
    double highest;
    const ParamErrors *errors; /* of the best; or NULL */
} Ascent;

static bool report(const Ascent *ascent, Run *run, double gain, bool level) {
    const Fit *fit = ascent->fit;
    Text sizes = {0};
    for (long j = fit->state.fixed; j < fit->state.count; j++)
        text_append(fit->context, &sizes, "%s %.2g", sizes.count ? "" : "sizes", fit_size(fit, j));
    run->shown.detail = text_string(&sizes);
    run->shown.fraction = 1 - log1p(fabs(gain) / ascent->enough) / log1p(fabs(fit->bound) / ascent->enough);
    run->value = fit->bound;
    return !level && run_goes_on(run, false);
}

static void sweep(const Ascent *ascent, Run *run) {
    Fit *fit = ascent->fit;
    double gain = INFINITY;
    fit->trust = 1;
    for (int level = 0; report(ascent, run, gain, level == 2);
         level = fabs(gain) < ascent->enough ? level + 1 : 0) {
        double before = fit->bound;
        fit->tolerance = fmax(0.05 * ascent->enough, fmin(0.003 * gain, 100 * ascent->enough));
        fit_step_paths(fit, true);
        fit_drop_paths(fit);
        fit_step_rows(fit);
        gain = fit->bound - before;
        run->iterations++;
        run->evaluations++;
    }
}

/* A path that dies early may have had a poor start, so the dead are tried again for as long as that pays. */
static double ascend_from(Ascent *ascent, Run *run, const double *point, double record) {
    Fit *fit = ascent->fit;
    size_t bytes = (size_t)fit->form->plan->coordinates->size * sizeof(double);
    state_release(fit->context, &fit->state);
    fit->state = state_create(fit->form);
    memcpy(fit->state.point, point, bytes);
    memset(fit->kernel_bends, 0, bytes);
    fit->tolerance = 1;
    double reached = -INFINITY;
    for (bool alive = fit_start(fit, run->start); alive;) {
        sweep(ascent, run);
        if (fit->bound > ascent->highest) {
            ascent->highest = fit->bound;
            state_copy(fit->form, &ascent->best, &fit->state);
            ascent->errors = fit->form->plan->goal == GOAL_FIT && !run->ended ? errors_measure(fit) : NULL;
        }
        bool paid = fit->bound > reached + 1 + 10 * ascent->enough;
        if (fit->bound > fmax(reached, record))
            memcpy(run->point, fit->state.point, bytes);
        reached = fmax(reached, fit->bound);
        alive = paid && !run->ended && fit_revive(fit);
    }
    return fmax(reached, record);
}

static void ascend(void *self, int worker, Run *const *runs) {
    (void)worker;
    Ascent *ascent = self;
    Fit *fit = ascent->fit;
    Run *run = *runs;
    const Plan *plan = fit->form->plan;
    const double *first = COPY(fit->context, double, run->point, plan->coordinates->size);
    fit->own_lengths = false;
    double reached = ascend_from(ascent, run, first, -INFINITY);
    fit->own_lengths = fit->astray && !run->ended;
    run->value = fit->own_lengths ? ascend_from(ascent, run, first, reached) : reached;
    run_goes_on(run, true);
}

static void start_point(void *self, uint64_t seed, long problem, int start, double *point) {
    (void)problem;
    fit_start_point(self, seed, start, point);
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

static Summit maximise_paths(void *self, const Control *control) {
    Fit *fit = self;
    Plan *plan = fit->form->plan;
    Ascent ascent = {fit, .best = state_create(fit->form), .highest = -INFINITY};
    ascent.enough = ENOUGH + ENOUGH_PER_CELL * (double)form_cells(fit->form);
    plan->coordinates->mixings.count = 0; /* Newton steps need none */
    allocate(fit);
    Method method = {.size = plan->coordinates->size,
                     .lower = plan->coordinates->lower,
                     .upper = plan->coordinates->upper,
                     .steps = USUAL_SWEEPS,
                     .least_gain = ascent.enough,
                     .lanes = 1,
                     .workers = 1,
                     .self = &ascent,
                     .advance = ascend};
    Summit summit = explore(&(Exploration){plan, &method, .effort = effort_choose(plan, BY_ONE_START, 0, 1),
                                           .trained = true, .self = fit, .start = start_point},
                            control);
    if (ascent.highest > -INFINITY) {
        release_scratch(fit);
        fit->state = ascent.best;
        if (plan->goal == GOAL_FIT) {
            warn_if_all_noise(fit);
            fit_sort_levels(fit);
        }
        *summit.value = fit_finish(fit, summit.history.reason ? NULL : ascent.errors);
    }
    summit.point = fit->state.point;
    plan->total = cells_suspect(fit->form);
    return summit;
}

bool drive_by_paths(Plan *plan) {
    if (!plan->paths)
        return false;
    Fit *fit = NEW(plan->context, Fit, 1);
    plan->driver =
        (Driver){.description = "the likelihood as Gaussian sites; Newton steps on each side in turn",
                 .maximise = maximise_paths,
                 .state = fit};
    *fit = (Fit){.form = plan->paths, .context = plan->context, .cells = cells_create(plan->paths)};
    return true;
}
