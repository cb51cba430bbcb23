#include "runtime/fit/iterate.h"

#include "runtime/fit/pool.h"

#include <math.h>
#include <omp.h>
#include <string.h>

enum { DEFAULT_STEPS = 10000, FIRST_WAVE = 2, WIDEST_WAVE = 8, PROBLEMS_AT_ONCE = 64 };
/* A run is dropped when this many more rounds at its pace would still leave it behind. */
static const double PATIENCE = 20;
static const double PROGRESS_SECONDS = 0.2;

/* One problem from one start: `point` is first where it begins, and then where it ended. */
typedef struct Run {
    long problem;
    double *point;
    double value;
    long collapsed, evaluations;
    StopReason reason;
    Trace *trace;
} Run;

typedef struct {
    Context *context;
    const Iteration *iteration;
    const Control *control;
    int starts;
    Walk **walks, **sample_walks; /* one for each worker */
    Run *wave;
    long wave_runs;
    Run *leaders; /* for each problem in hand, its best start as the wave left it */
    Run *best;    /* for each problem */
    Run finalist, moved;
    Summit summit;
    double began, next_report;
} Race;

static Run *create_runs(Race *race, long count) {
    Run *runs = NEW(race->context, Run, count);
    long size = race->iteration->map->size;
    Trace *traces = trace_create(race->context, count, race->iteration->problems);
    double *points = NEW(race->context, double, count *size);
    for (long i = 0; i < count; i++)
        runs[i] = (Run){.problem = -1, .point = points + i * size, .value = -INFINITY, .trace = &traces[i]};
    return runs;
}

static void copy_run(const Race *race, Run *to, const Run *from) {
    memcpy(to->point, from->point, (size_t)race->iteration->map->size * sizeof *to->point);
    trace_copy(to->trace, from->trace);
    *to = (Run){from->problem,     to->point,    from->value, from->collapsed,
                from->evaluations, from->reason, to->trace};
}

static bool beats(const Run *run, const Run *rival, double margin) {
    if (run->problem != rival->problem || !isfinite(rival->value) || !isfinite(run->value))
        return run->problem != rival->problem || run->value > rival->value;
    return run->collapsed != rival->collapsed ? run->collapsed < rival->collapsed
                                              : run->value > rival->value + margin;
}

static long count_collapsed(const Race *race, const double *point) {
    const SweepMap *map = race->iteration->map;
    const char *collapses = race->iteration->collapses;
    long count = 0;
    for (long i = 0; i < map->size; i++)
        count += (collapses[i] & COLLAPSES_LOW && point[i] < map->lower[i] + 1) ||
                 (collapses[i] & COLLAPSES_HIGH && point[i] > map->upper[i] - 1);
    return count;
}

static double elapsed(const Race *race) { return omp_get_wtime() - race->began; }

static void report_progress(Race *race, const Walk *walk) {
    const Control *control = race->control;
    const Iteration *iteration = race->iteration;
    double seconds = elapsed(race);
    if (!control->progress || omp_get_thread_num() || seconds < race->next_report)
        return;
    double done = (double)race->summit.history.starts / ((double)iteration->problems * (race->starts + 1));
    bool comparable = iteration->problems == 1 && walk->map == iteration->map;
    double leading = iteration->sample ? -INFINITY : race->leaders->value;
    Progress progress = {.fraction =
                             fmax(done, control->seconds > 0 ? fmin(1, seconds / control->seconds) : 0),
                         .iteration = walk->iterations,
                         .objective = comparable ? fmax(walk->here.value, leading) : NAN};
    control->progress(control->listener, progress);
    race->next_report = seconds + PROGRESS_SECONDS;
}

static bool is_outclassed(const Race *race, const Walk *walk, const Run *rival) {
    return rival && rival->problem == walk->problem &&
           walk->here.value + PATIENCE * walk->pace < rival->value &&
           count_collapsed(race, walk->here.point) >= rival->collapsed;
}

/* Ranks that do the same work must stop it together. */
static StopReason interruption(const Race *race, bool together) {
    StopReason reason = control_interruption(race->control, elapsed(race));
    return together ? (StopReason)ranks_most(race->context, reason) : reason;
}

static void run_to_end(Race *race, Walk *walk, Run *run, const Run *rival, bool together) {
    long steps = race->control->steps > 0 ? race->control->steps : DEFAULT_STEPS;
    long before = walk->evaluations;
    walk_begin(walk, run->problem, run->point);
    run->reason = STOP_CONVERGED;
    run->trace->count = 0;
    while (isfinite(walk->here.value)) {
        trace_record(run->trace, (TracePoint){walk->iterations, elapsed(race), walk->here.value});
        if (walk->converged || is_outclassed(race, walk, rival))
            break;
        run->reason = interruption(race, together);
        if (!run->reason && walk->iterations >= steps)
            run->reason = STOP_STEPS;
        if (run->reason)
            break;
        report_progress(race, walk);
        walk_advance(walk);
    }
    memcpy(run->point, walk->here.point, (size_t)walk->map->size * sizeof *run->point);
    run->value = walk->here.value;
    run->collapsed = count_collapsed(race, run->point);
    run->evaluations = walk->evaluations - before;
}

static void run_in_step(Race *race, Run *run, const Run *rival) {
    run_to_end(race, race->walks[0], run, rival, true);
    race->summit.history.evaluations += run->evaluations;
}

static bool is_interrupted(Race *race) {
    StopReason reason = interruption(race, true);
    race->summit.history.reason = MAX(race->summit.history.reason, reason);
    return reason != STOP_CONVERGED;
}

/* A move that is kept counts as one iteration. */
static void try_moves(Race *race, Run *run) {
    const Iteration *iteration = race->iteration;
    Run *moved = &race->moved;
    for (int attempt = 0; isfinite(run->value) && !run->reason && !is_interrupted(race); attempt++) {
        copy_run(race, moved, run);
        if (!iteration->move(iteration->self, run->problem, attempt, moved->point))
            return;
        run_in_step(race, moved, run);
        if (moved->value < run->value || !beats(moved, run, 0.01 + 100 * iteration->map->tolerance))
            continue;
        trace_copy(moved->trace, run->trace);
        trace_record(moved->trace, (TracePoint){run->trace->last.iteration + 1, elapsed(race), moved->value});
        copy_run(race, run, moved);
        attempt = -1;
    }
}

static void finish_leader(Race *race, const Run *leader) {
    Run *finalist = &race->finalist, *best = &race->best[leader->problem];
    copy_run(race, finalist, leader);
    if (race->iteration->sample)
        run_in_step(race, finalist, NULL);
    if (race->iteration->move)
        try_moves(race, finalist);
    if (beats(finalist, best, 0))
        copy_run(race, best, finalist);
}

static void carry_run(Parcel *parcel, const Race *race, Run *run) {
    CARRY(parcel, run->value);
    CARRY(parcel, run->collapsed);
    CARRY(parcel, run->evaluations);
    CARRY(parcel, run->reason);
    parcel_carry(parcel, run->point, (size_t)race->iteration->map->size * sizeof *run->point);
    pool_trace(parcel, run->trace);
}

static void carry_wave(Parcel *parcel, void *state) {
    const Race *race = state;
    for (long r = 0; r < race->wave_runs; r++)
        if (parcel_has(parcel, r))
            carry_run(parcel, race, &race->wave[r]);
}

static void walk_wave(Race *race, long problems) {
    Walk **walks = race->iteration->sample ? race->sample_walks : race->walks;
    bool split = walks[0]->map->split;
    const Ranks *sharers = split ? NULL : race->context->ranks;
    long runs = race->wave_runs, first = ranks_own(sharers), step = ranks_count(sharers);
    int workers = (int)MIN(walks[0]->map->workers, (runs - first + step - 1) / step);
    if (workers > 1) {
#pragma omp parallel for schedule(dynamic) num_threads(workers)
        for (long r = first; r < runs; r += step)
            run_to_end(race, walks[omp_get_thread_num()], &race->wave[r], &race->leaders[r % problems],
                       false);
    }
    for (long r = first; r < runs && workers == 1; r += step) /* outside any region, to have the threads */
        run_to_end(race, walks[0], &race->wave[r], &race->leaders[r % problems], split);
    if (sharers)
        parcels_exchange(race->context, carry_wave, race);
}

/* The ranks of the control take every so many problems, and this is the number of a rank's own. */
static long problem_at(const Race *race, long own) {
    return own * ranks_count(race->control->ranks) + ranks_own(race->control->ranks);
}

/* Where the number of starts is given, each that takes the lead is finished, as it would have been had it
 * been the last. */
static void run_wave(Race *race, long first_problem, long problems, int first_start, int starts) {
    const Iteration *iteration = race->iteration;
    long runs = race->wave_runs = problems * starts;
    for (long r = 0; r < runs; r++) {
        Run *run = &race->wave[r];
        run->problem = problem_at(race, first_problem + r % problems);
        iteration->start(iteration->self, run->problem, first_start + (int)(r / problems), run->point);
    }
    walk_wave(race, problems);
    for (long r = 0; r < runs; r++) {
        race->summit.history.starts++;
        race->summit.history.evaluations += race->wave[r].evaluations;
        race->summit.history.failed_starts += !isfinite(race->wave[r].value);
        if (!beats(&race->wave[r], &race->leaders[r % problems], 0))
            continue;
        copy_run(race, &race->leaders[r % problems], &race->wave[r]);
        if (race->control->restarts)
            finish_leader(race, &race->wave[r]);
    }
}

/* A run is dropped only for a rival from an earlier wave, so where one run fills the threads, the first goes
 * alone. */
static int wave_width(const Race *race, int start) {
    if (race->iteration->heavy && start < FIRST_WAVE)
        return start ? 2 * FIRST_WAVE - 1 : 1;
    return MAX(FIRST_WAVE, MIN(start, WIDEST_WAVE));
}

/* After an interruption only first starts are taken, so that every problem has a value. */
static void race_problems(Race *race, long first, long count) {
    for (int start = 0; start < race->starts;) {
        bool interrupted = is_interrupted(race);
        if (interrupted && start)
            break;
        int width = interrupted ? 1 : MIN(race->starts - start, wave_width(race, start));
        run_wave(race, first, count, start, width);
        start += width;
    }
    for (long i = 0; i < count && !race->control->restarts; i++)
        finish_leader(race, &race->leaders[i]);
}

static Walk **create_walks(Context *context, const SweepMap *map) {
    Walk **walks = NEW(context, Walk *, map->workers);
    for (int w = 0; w < map->workers; w++)
        walks[w] = walk_create(context, map, w);
    return walks;
}

static void carry_problems(Parcel *parcel, void *state) {
    Race *race = state;
    pool_counts(parcel, &race->summit.history);
    for (long problem = 0; problem < race->iteration->problems; problem++)
        if (parcel_has(parcel, problem))
            carry_run(parcel, race, &race->best[problem]);
}

static void complete_summit(Race *race) {
    const Iteration *iteration = race->iteration;
    Summit *summit = &race->summit;
    if (race->control->ranks)
        pool_problems(race->context, race->control, carry_problems, race);
    summit->point = race->best->point;
    summit->value = NEW(race->context, double, iteration->problems);
    for (long problem = 0; problem < iteration->problems; problem++) {
        summit->value[problem] = race->best[problem].value;
        summit->history.reason = MAX(summit->history.reason, race->best[problem].reason);
    }
    trace_sum(race->context, race->best->trace, iteration->problems, &summit->history);
}

Summit iterate(Context *context, const Iteration *iteration, const Control *control) {
    Race race = {.context = context, .iteration = iteration, .control = control, .began = omp_get_wtime()};
    race.starts = control->restarts ? control->restarts : iteration->starts;
    INVARIANT(context, race.starts > 0 && iteration->map->workers > 0);
    long at_once = MIN(iteration->problems, PROBLEMS_AT_ONCE);
    race.walks = create_walks(context, iteration->map);
    race.sample_walks = iteration->sample ? create_walks(context, iteration->sample) : NULL;
    race.wave = create_runs(&race, at_once * MIN(race.starts, WIDEST_WAVE));
    race.leaders = create_runs(&race, at_once);
    race.best = create_runs(&race, iteration->problems);
    race.finalist = *create_runs(&race, 1);
    race.moved = *create_runs(&race, 1);
    long own = (iteration->problems - problem_at(&race, 0) - 1 + ranks_count(control->ranks)) /
               ranks_count(control->ranks);
    for (long first = 0; first < own; first += at_once)
        race_problems(&race, first, MIN(at_once, own - first));
    complete_summit(&race);
    return race.summit;
}
