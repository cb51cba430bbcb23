#include "runtime/fit/race.h"

#include "runtime/fit/pool.h"

#include <math.h>
#include <omp.h>

static const double PROGRESS_SECONDS = 0.2;
/* A run that is settling this close to a higher summit, in every coordinate, is bound for it. */
static const double SAME_SUMMIT = 0.5;

Race *race_create(Context *context, const Search *search, const Control *control) {
    Race *race = NEW(context, Race, 1);
    *race = (Race){context,
                   search,
                   control,
                   context->ranks ? context->ranks : control->ranks,
                   .began = omp_get_wtime(),
                   .leading = NAN};
    return race;
}

double race_seconds(const Race *race) { return omp_get_wtime() - race->began; }

/* Ranks that do the same work must stop it together. */
static StopReason interruption(const Race *race, double seconds, bool together) {
    StopReason reason = control_interruption(race->control, seconds);
    return together ? (StopReason)ranks_most(race->context, reason) : reason;
}

bool race_is_interrupted(Race *race) {
    Ranks *in_step = race->context->ranks;
    race->context->ranks = race->ranks;
    StopReason reason = interruption(race, race_seconds(race), true);
    race->context->ranks = in_step;
    race->history.reason = MAX(race->history.reason, reason);
    return reason != STOP_CONVERGED;
}

bool race_prepares(const Race *race, const Run *run) {
    return race->context->ranks || run->rank == ranks_own(race->ranks);
}

long race_collapsed(const Race *race, const Run *run) {
    const double *point = run->point;
    const Method *method = race->search->method;
    const char *collapses = race->search->collapses;
    long count = run->jagged && !race->search->stepped;
    for (long i = 0; collapses && i < method->size; i++)
        count += (collapses[i] & COLLAPSES_LOW && point[i] < method->lower[i] + 1) ||
                 (collapses[i] & COLLAPSES_HIGH && point[i] > method->upper[i] - 1);
    return count;
}

void race_enter(Race *race, Run *run, const Method *method, const Run *rival) {
    *run = (Run){run->problem,
                 run->start,
                 .steps = race->control->steps > 0 ? race->control->steps : method->steps,
                 .lower = method->lower,
                 .upper = method->upper,
                 .trace = run->trace,
                 .point = run->point,
                 .value = -INFINITY,
                 .prospect = INFINITY,
                 .race = race,
                 .rival = rival,
                 .rank = run->rank};
    trace_clear(run->trace);
}

static bool is_outclassed(const Race *race, Run *run) {
    const Run *rival = run->rival;
    run->closed_in = false;
    if (!rival || !(run->value < rival->value))
        return false;
    bool near = run->settling;
    for (long i = 0; near && i < race->method->size; i++)
        near = fabs(run->point[i] - rival->point[i]) <= SAME_SUMMIT;
    run->closed_in = near;
    bool overdue = run->probation > 0 && (double)run->evaluations > run->probation;
    return (near || overdue || run->value + run->prospect < rival->value) &&
           race_collapsed(race, run) >= race_collapsed(race, rival);
}

static void report_progress(Race *race, const Run *run, double seconds) {
    const Control *control = race->control;
    Progress progress = run->shown;
    double taken = (double)MIN(atomic_load(&race->next), race->runs.count);
    double own = fmax(progress.fraction, (double)run->iterations / (double)run->steps);
    progress.fraction = fmin(1, (race->done + taken - 1 + own) / race->planned);
    if (control->seconds > 0)
        progress.fraction = fmax(progress.fraction, fmin(1, seconds / control->seconds));
    progress.iteration = run->iterations;
    bool whole = race->search->problems == 1 && race->method != race->search->rough && isfinite(run->value);
    progress.objective = whole ? fmax(run->value, race->leading) : race->leading;
    control->progress(control->listener, progress);
    race->next_report = seconds + PROGRESS_SECONDS;
}

bool run_goes_on(Run *run, bool ended) {
    Race *race = run->race;
    double seconds = race_seconds(race);
    if (isfinite(run->value))
        trace_record(run->trace, (TracePoint){run->iterations, seconds, run->value});
    if (race->control->progress && !omp_get_thread_num() && seconds >= race->next_report)
        report_progress(race, run, seconds);
    if (run->ended || ended || is_outclassed(race, run))
        return !(run->ended = true);
    run->reason = interruption(race, seconds, race->method->split);
    if (!run->reason && run->iterations >= run->steps)
        run->reason = STOP_STEPS;
    return !(run->ended = run->reason != STOP_CONVERGED);
}

static Run *take_run(Race *race) {
    for (long next; atomic_load(&race->next) < race->runs.count &&
                    (next = atomic_fetch_add(&race->next, 1)) < race->runs.count;) {
        Run *run = race->runs.items[next];
        if (run->skipped || !(race->method->split || run->rank == ranks_own(race->ranks)))
            continue;
        run->reason =
            run->needed ? STOP_CONVERGED : interruption(race, race_seconds(race), race->method->split);
        if (!(run->skipped = run->reason != STOP_CONVERGED))
            return run;
    }
    return NULL;
}

/* A worker keeps its lanes full from the list. */
static void work(Race *race, int worker, Run **lanes) {
    const Method *method = race->method;
    for (;;) {
        bool busy = false;
        for (int lane = 0; lane < method->lanes; lane++) {
            if ((!lanes[lane] || lanes[lane]->ended) && (lanes[lane] = take_run(race)) && method->begin)
                method->begin(method->self, worker, lane, lanes[lane]);
            busy |= lanes[lane] != NULL;
        }
        if (!busy)
            return;
        method->advance(method->self, worker, lanes);
    }
}

static void carry_runs(Parcel *parcel, void *state) {
    const Race *race = state;
    for (long r = 0; r < race->runs.count; r++) {
        Run *run = race->runs.items[r];
        if (run->rank != parcel->from)
            continue;
        CARRY(parcel, run->skipped);
        CARRY(parcel, run->closed_in);
        CARRY(parcel, run->nested);
        CARRY(parcel, run->jagged);
        CARRY(parcel, run->reason);
        CARRY(parcel, run->value);
        CARRY(parcel, run->iterations);
        CARRY(parcel, run->evaluations);
        if (run->skipped)
            continue;
        parcel_carry(parcel, run->point, (size_t)(race->method->size + race->method->state) * sizeof(double));
        pool_trace(parcel, run->trace);
    }
}

void race_run(Race *race, const Method *method, Runs runs) {
    Context *context = race->context;
    race->method = method;
    race->runs = runs;
    atomic_store(&race->next, 0);
    long own = method->split ? runs.count : (runs.count - 1) / ranks_count(race->ranks) + 1;
    int workers = (int)MAX(1, MIN(method->workers, (own + method->lanes - 1) / method->lanes));
    long stride = method->lanes + 8; /* keeps each worker's on cache lines of its own */
    Run **lanes = NEW(context, Run *, workers * stride);
    if (workers == 1) { /* outside any region, to have the threads */
        work(race, 0, lanes);
    } else {
#pragma omp parallel num_threads(workers)
        work(race, omp_get_thread_num(), lanes + omp_get_thread_num() * stride);
    }
    Ranks *in_step = context->ranks;
    context->ranks = race->ranks;
    if (!method->split)
        parcels_exchange(context, carry_runs, race);
    context->ranks = in_step;
    for (long r = 0; r < runs.count; r++) {
        race->history.evaluations += runs.items[r]->evaluations;
        if (runs.items[r]->reason >= STOP_TIME)
            race->history.reason = MAX(race->history.reason, runs.items[r]->reason);
    }
}
