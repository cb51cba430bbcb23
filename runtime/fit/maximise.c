/* A run is one problem from one start. Each worker keeps its lanes full from a queue of runs.
 *
 * Many problems go through the queue in waves, one start a wave, so that a run can be dropped once it is
 * clearly no better than the waves before it. A few problems could not fill the lanes that way, and all their
 * starts go in one wave. Either way, nothing that a run sees depends on when other runs end. */
#include "runtime/fit/maximise.h"

#include "runtime/fit/climb.h"
#include "runtime/fit/pool.h"

#include <math.h>
#include <omp.h>
#include <stdatomic.h>
#include <string.h>

enum { DEFAULT_STEPS = 10000, PROBLEMS_FOR_WAVES = 128 };
static const double PROGRESS_SECONDS = 0.2;

typedef struct {
    Climb *climb;
    Trace *trace;
    bool busy;
    long problem;
    int start;
    double levelled; /* as in a Winner */
} Lane;

typedef struct {
    _Alignas(64) Lane *lanes;
    double *problem, *point, *value, *gradient; /* the arguments of an evaluation */
    long evaluations;
} Worker;

typedef struct {
    int start;
    bool out_of_steps;
    double levelled; /* the value at which it first all but levelled out in a wave; else INFINITY */
} Winner;

typedef struct {
    Context *context;
    const Ranks *sharers; /* of the runs; or NULL */
    const Landscape *landscape;
    const Control *control;
    Worker *workers;
    int worker_count;
    bool in_waves;
    double began, next_report;
    long wave_end; /* runs are numbered start by start */
    _Alignas(64) atomic_long next_run;

    _Alignas(64) omp_lock_t lock; /* over all that follows */
    Summit summit;
    Winner *winners; /* [problems] */
    Trace *traces;   /* [problems] */
    long solved;     /* problems with a finite value */
    double total;    /* of those values */
} Search;

static double elapsed(const Search *search) { return omp_get_wtime() - search->began; }

static void note_interruption(Search *search, StopReason reason) {
    omp_set_lock(&search->lock);
    search->summit.history.reason = MAX(search->summit.history.reason, reason);
    omp_unset_lock(&search->lock);
}

static StopReason interruption(const Search *search, double seconds) {
    StopReason reason = control_interruption(search->control, seconds);
    return search->landscape->split ? (StopReason)ranks_most(search->context, reason) : reason;
}

/* A run in a wave needs its problem's earlier runs, so if there are enough problems, those are dealt out. */
static bool is_own(const Search *search, long run) {
    long problems = search->landscape->problems;
    bool by_problem = search->in_waves && problems >= ranks_count(search->sharers);
    return ranks_take(search->sharers, by_problem ? run % problems : run);
}

/* After an interruption only first starts are taken, so that every problem has a value. */
static void take_run(Search *search, Lane *lane, StopReason interrupted) {
    const Landscape *landscape = search->landscape;
    long run;
    do {
        if (atomic_load(&search->next_run) >= search->wave_end)
            return;
        run = atomic_fetch_add(&search->next_run, 1);
    } while (!is_own(search, run));
    if (run >= search->wave_end)
        return;
    if (interrupted && run >= landscape->problems) {
        note_interruption(search, interrupted);
        return;
    }
    lane->busy = true;
    lane->levelled = INFINITY;
    lane->problem = run % landscape->problems;
    lane->start = (int)(run / landscape->problems);
    landscape->start(landscape->self, lane->problem, lane->start, lane->climb->trial);
    climb_begin(lane->climb, search->control->steps > 0 ? search->control->steps : DEFAULT_STEPS);
}

static void keep_run(Search *search, const Lane *lane) {
    const Climb *climb = lane->climb;
    double *value = &search->summit.value[lane->problem];
    memcpy(search->summit.point + lane->problem * climb->size, climb->point, climb->size * sizeof(double));
    search->winners[lane->problem] =
        (Winner){lane->start, climb->state == CLIMB_OUT_OF_STEPS, lane->levelled};
    if (climb->state == CLIMB_FAILED)
        return;
    search->solved += !isfinite(*value);
    search->total += climb->value - (isfinite(*value) ? *value : 0);
    *value = climb->value;
    trace_copy(&search->traces[lane->problem], lane->trace);
}

static void finish_run(Search *search, Lane *lane) {
    omp_set_lock(&search->lock);
    double value = lane->climb->value, best = search->summit.value[lane->problem];
    if (value > best || (value == best && lane->start < search->winners[lane->problem].start))
        keep_run(search, lane);
    search->summit.history.starts++;
    search->summit.history.failed_starts += lane->climb->state == CLIMB_FAILED;
    omp_unset_lock(&search->lock);
    lane->busy = false;
}

/* Whether a run, still below an earlier start, has all but levelled out or is closing on that start's
 * optimum. */
static bool is_outclassed(const Search *search, Lane *lane) {
    const Climb *climb = lane->climb;
    bool level = climb->promise < 0.02 && climb->steepest < 0.2;
    if (search->in_waves && level)
        lane->levelled = fmin(lane->levelled, climb->value);
    if (!search->in_waves || climb->value >= search->summit.value[lane->problem])
        return false;
    if (level)
        return true;
    const double *best = search->summit.point + lane->problem * climb->size;
    for (long i = 0; i < climb->size; i++)
        if (fabs(best[i] - climb->point[i]) > 0.5)
            return false;
    return climb->promise < 1;
}

/* Returns whether any lane has a run. */
static bool fill_lanes(Search *search, Worker *worker, StopReason interrupted) {
    long size = search->landscape->size, lanes = search->landscape->lanes;
    const Lane *busy = NULL;
    for (Lane *lane = worker->lanes; lane < worker->lanes + lanes; lane++) {
        if (!lane->busy)
            take_run(search, lane, interrupted);
        if (lane->busy)
            busy = lane;
    }
    if (!busy)
        return false;
    for (long k = 0; k < lanes; k++) {
        const Lane *lane = worker->lanes[k].busy ? &worker->lanes[k] : busy;
        worker->problem[k] = (double)lane->problem;
        for (long i = 0; i < size; i++)
            worker->point[i * lanes + k] = lane->climb->trial[i];
    }
    return true;
}

static void advance_lanes(Search *search, Worker *worker, double seconds, StopReason interrupted) {
    int lanes = search->landscape->lanes;
    for (int k = 0; k < lanes; k++) {
        Lane *lane = &worker->lanes[k];
        if (!lane->busy)
            continue;
        Climb *climb = lane->climb;
        climb_tell(climb, worker->value[k], worker->gradient + k, lanes);
        trace_record(lane->trace, (TracePoint){climb->iterations, seconds, climb->value});
        worker->evaluations++;
        if (climb->state != CLIMB_RUNNING || is_outclassed(search, lane)) {
            finish_run(search, lane);
        } else if (interrupted) {
            note_interruption(search, interrupted);
            finish_run(search, lane);
        }
    }
}

static void report_progress(Search *search, const Worker *worker, double seconds) {
    const Landscape *landscape = search->landscape;
    const Control *control = search->control;
    omp_set_lock(&search->lock);
    double done = (double)search->summit.history.starts;
    Progress progress = {.objective = search->solved == landscape->problems ? search->total : NAN};
    omp_unset_lock(&search->lock);
    for (const Lane *lane = worker->lanes; lane < worker->lanes + landscape->lanes; lane++) {
        if (!lane->busy)
            continue;
        progress.iteration = MAX(progress.iteration, lane->climb->iterations);
        done += (double)lane->climb->iterations / (double)lane->climb->steps;
        if (landscape->problems == 1)
            progress.objective = fmax(progress.objective, lane->climb->value);
    }
    progress.fraction = done / ((double)landscape->problems * landscape->starts);
    if (control->seconds > 0)
        progress.fraction = fmax(progress.fraction, fmin(1, seconds / control->seconds));
    control->progress(control->listener, progress);
    search->next_report = seconds + PROGRESS_SECONDS;
}

/* Worker 0 is the calling thread. */
static void work(Search *search, int index) {
    const Landscape *landscape = search->landscape;
    Worker *worker = &search->workers[index];
    StopReason interrupted = interruption(search, elapsed(search));
    while (fill_lanes(search, worker, interrupted)) {
        landscape->evaluate(landscape->self, index, worker->problem, worker->point, worker->value,
                            worker->gradient);
        double seconds = elapsed(search);
        interrupted = interruption(search, seconds);
        advance_lanes(search, worker, seconds, interrupted);
        if (index == 0 && search->control->progress && seconds >= search->next_report)
            report_progress(search, worker, seconds);
    }
}

static void run_wave(Search *search, long first_run, long runs) {
    atomic_store(&search->next_run, first_run);
    search->wave_end = first_run + runs;
    if (search->worker_count == 1) {
        work(search, 0);
        return;
    }
#pragma omp parallel num_threads(search->worker_count)
    work(search, omp_get_thread_num());
}

static Worker create_worker(Context *context, const Landscape *landscape) {
    long size = landscape->size, lanes = landscape->lanes;
    Worker worker = {.lanes = NEW(context, Lane, lanes),
                     .problem = NEW(context, double, lanes),
                     .point = NEW(context, double, lanes *size),
                     .value = NEW(context, double, lanes),
                     .gradient = NEW(context, double, lanes *size)};
    Trace *traces = trace_create(context, lanes, landscape->problems);
    for (long k = 0; k < lanes; k++)
        worker.lanes[k] = (Lane){.climb = climb_create(context, size, landscape->lower, landscape->upper),
                                 .trace = &traces[k]};
    for (long k = 0; k < lanes && landscape->one_by_one; k++) /* its steps are costly */
        worker.lanes[k].climb->creep = MOST_CREEP;
    return worker;
}

static void allocate_search(Context *context, Search *search) {
    const Landscape *landscape = search->landscape;
    long problems = landscape->problems;
    search->workers = NEW(context, Worker, search->worker_count);
    for (int i = 0; i < search->worker_count; i++)
        search->workers[i] = create_worker(context, landscape);
    search->summit.point = NEW(context, double, problems * landscape->size);
    search->summit.value = NEW(context, double, problems);
    search->winners = NEW(context, Winner, problems);
    search->traces = trace_create(context, problems, problems);
    for (long problem = 0; problem < problems; problem++) {
        search->summit.value[problem] = -INFINITY;
        search->winners[problem].start = landscape->starts;
    }
}

/* Whether one process would have kept the later of two ranks' best runs. It would have dropped one that
 * levelled out below the earlier. */
static bool later_wins(double earlier_value, double value, const Winner *later) {
    return value > earlier_value && later->levelled >= earlier_value;
}

static void carry_runs(Parcel *parcel, void *state) {
    Search *search = state;
    long size = search->landscape->size;
    pool_counts(parcel, &search->summit.history);
    double *spare_point = NEW(search->context, double, size);
    Trace *spare_trace = trace_create(search->context, 1, search->landscape->problems);
    for (long problem = 0; problem < search->landscape->problems; problem++) {
        Winner *held = &search->winners[problem], winner = *held;
        double *highest = &search->summit.value[problem], value = *highest;
        CARRY(parcel, winner);
        CARRY(parcel, value);
        bool kept = !parcel->unpacking || !parcel->from ||
                    (winner.start < held->start ? !later_wins(value, *highest, held)
                                                : later_wins(*highest, value, &winner));
        if (kept) {
            *held = winner;
            *highest = value;
        }
        if (winner.start == search->landscape->starts) /* the sender had no run of it */
            continue;
        parcel_carry(parcel, kept ? search->summit.point + problem * size : spare_point,
                     size * sizeof(double));
        pool_trace(parcel, kept ? &search->traces[problem] : spare_trace);
    }
    context_release(search->context, spare_point);
    context_release(search->context, spare_trace->points);
}

static void complete_history(Context *context, Search *search) {
    History *history = &search->summit.history;
    for (int i = 0; i < search->worker_count; i++)
        history->evaluations += search->workers[i].evaluations;
    if (search->sharers)
        parcels_exchange(context, carry_runs, search);
    for (long problem = 0; problem < search->landscape->problems; problem++)
        if (search->winners[problem].out_of_steps)
            history->reason = MAX(history->reason, STOP_STEPS);
    trace_sum(context, search->traces, search->landscape->problems, history);
}

Summit maximise(Context *context, const Landscape *landscape, const Control *control) {
    INVARIANT(context, landscape->starts > 0 && landscape->lanes > 0 && landscape->workers > 0);
    Search search = {.context = context,
                     .sharers = landscape->split ? NULL : context->ranks,
                     .landscape = landscape,
                     .control = control,
                     .in_waves = landscape->one_by_one || landscape->problems >= PROBLEMS_FOR_WAVES,
                     .began = omp_get_wtime()};
    long runs = landscape->problems * landscape->starts, wave = search.in_waves ? landscape->problems : runs;
    search.worker_count = (int)MIN(landscape->workers, 1 + (wave - 1) / landscape->lanes);
    search.worker_count = MAX(1, search.worker_count);
    allocate_search(context, &search);
    omp_init_lock(&search.lock);
    for (long first_run = 0; first_run < runs; first_run += wave)
        run_wave(&search, first_run, wave);
    omp_destroy_lock(&search.lock);
    complete_history(context, &search);
    return search.summit;
}
