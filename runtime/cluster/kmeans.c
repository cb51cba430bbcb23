#include "runtime/cluster/kmeans.h"

#include "runtime/fit/pool.h"

#include <math.h>
#include <omp.h>
#include <stdlib.h>

enum {
    SMALLEST_SAMPLE = 4096,
    SAMPLE_FOR_EACH_CLUSTER = 64,
    GROWTH = 8,       /* of the sample, from one round to the next */
    THINNING = 4,     /* of the starts */
    LEAST_SAVING = 4, /* how many times smaller a sample must be */
    MOST_STARTS = 32,
    FEWEST_STARTS = 3,
    ROUGH_STARTS = 4,
    ROUGH_STEPS = 10,
    HEAT_STEPS = 50,
    USUAL_STEPS = 3000
};
/* Points times clusters times features, over all the starts of the first round. */
static const double FIRST_ROUND = 6e7;
/* A run has settled when under this share of its points move, and each centre coordinate's step gains under
 * this share of the inertia. */
static const double FEW_MOVE = 1e-3, LITTLE_GAIN = 5e-5;
enum { ALWAYS_EXACT = 20000 }; /* with fewer points than this, a run ends only when none moves */

typedef struct {
    Context *context;
    int clusters;
    const Control *control;
    double began;
    const Ranks *ranks; /* or NULL */
} Contest;

typedef struct {
    int start;
    double *centres; /* NULL until it is seeded */
    double inertia;
} Entrant;

typedef struct {
    Lloyd lloyd;
    Trace *trace;
    StopReason reason;
    long evaluations;
} Run;

static StopReason interruption(const Contest *contest, bool together) {
    StopReason reason = control_interruption(contest->control, omp_get_wtime() - contest->began);
    return together ? (StopReason)ranks_most(contest->context, reason) : reason;
}

static bool has_settled(const Lloyd *lloyd, long moved, double before) {
    const Points *points = lloyd->points;
    bool nearly = points->count >= ALWAYS_EXACT && (double)moved < FEW_MOVE * (double)points->count &&
                  (before - lloyd->inertia) * (double)(lloyd->clusters * points->features) <
                      LITTLE_GAIN * lloyd->inertia;
    for (int k = 0; nearly && k < lloyd->clusters; k++)
        nearly = lloyd->sizes[k] > 0;
    return nearly || !moved;
}

static void report(const Control *control, long done, long all) {
    if (control->progress && !omp_get_level())
        control->progress(
            control->listener,
            (Progress){.fraction = (double)done / (double)all, .iteration = done, .objective = NAN});
}

static void descend(const Contest *contest, Run *run, long steps, int threads) {
    Lloyd *lloyd = &run->lloyd;
    double before = INFINITY;
    for (long step = 0;; step++) {
        long moved = lloyd_assign(lloyd, threads);
        run->evaluations++;
        trace_record(run->trace, (TracePoint){step, omp_get_wtime() - contest->began, -lloyd->inertia});
        report(contest->control, step, steps);
        run->reason = STOP_CONVERGED;
        if (has_settled(lloyd, moved, before))
            return;
        run->reason = step == steps ? STOP_STEPS : interruption(contest, lloyd->points->together);
        if (run->reason != STOP_CONVERGED)
            return;
        before = lloyd->inertia;
        lloyd_update(lloyd);
    }
}

static void run_entrant(const Contest *contest, Run *run, const Entrant *entrant, long steps, int threads) {
    Random random = {.seed = contest->control->seed, .stream = (uint64_t)entrant->start + 1};
    if (entrant->centres)
        lloyd_start(&run->lloyd, entrant->centres);
    else
        lloyd_seed(&run->lloyd, &random);
    descend(contest, run, steps, threads);
}

static int compare_entrants(const void *left, const void *right) {
    const Entrant *a = left, *b = right;
    int by_inertia = (a->inertia > b->inertia) - (a->inertia < b->inertia);
    return by_inertia ? by_inertia : a->start - b->start;
}

long kmeans_sample_size(int clusters) {
    return MAX(SMALLEST_SAMPLE, (long)SAMPLE_FOR_EACH_CLUSTER * clusters);
}

static Run run_create(const Contest *contest, const Points *points, bool seeded) {
    return (Run){.lloyd = lloyd_create(contest->context, points, contest->clusters, seeded),
                 .trace = trace_create(contest->context, 1, 1)};
}

typedef struct {
    Entrant *entrants;
    int count;
    long cells; /* of the centres */
    History history;
} Round;

static void carry_entrants(Parcel *parcel, void *state) {
    Round *round = state;
    pool_counts(parcel, &round->history);
    for (int i = 0; i < round->count; i++)
        if (parcel_has(parcel, i)) {
            CARRY(parcel, round->entrants[i].inertia);
            CARRY_ARRAY(parcel, round->entrants[i].centres, round->cells);
        }
}

typedef struct {
    Run *run;
    int holder;
} Trophy;

static void carry_best(Parcel *parcel, void *state) {
    const Trophy *trophy = state;
    Lloyd *lloyd = &trophy->run->lloyd;
    if (parcel->from != trophy->holder)
        return;
    CARRY(parcel, trophy->run->reason);
    CARRY(parcel, lloyd->inertia);
    parcel_carry(parcel, lloyd->centres,
                 (size_t)(lloyd->clusters * lloyd->points->features) * sizeof(double));
    parcel_carry(parcel, lloyd->labels, (size_t)lloyd->points->count * sizeof *lloyd->labels);
    parcel_carry(parcel, lloyd->sizes, (size_t)lloyd->clusters * sizeof *lloyd->sizes);
    pool_trace(parcel, trophy->run->trace);
}

static void pool_round(const Contest *contest, const Points *points, Round *round, Run *best) {
    parcels_exchange(contest->context, carry_entrants, round);
    int winner = 0;
    for (int i = 1; i < round->count; i++)
        winner = round->entrants[i].inertia < round->entrants[winner].inertia ? i : winner;
    if (!best->trace)
        *best = run_create(contest, points, false);
    parcels_exchange(contest->context, carry_best, &(Trophy){best, ranks_owner(contest->ranks, winner)});
}

/* Runs the entrants on these points and sorts them, best first. Few points give each thread a run of its own.
 */
static Clustering hold_round(const Contest *contest, const Points *points, Entrant *entrants, int count,
                             long steps) {
    Context *context = contest->context;
    int workers =
        points->count < GROWTH * kmeans_sample_size(contest->clusters) ? MIN(count, context->threads) : 1;
    bool seeded = !entrants[count - 1].centres;
    Run *runs = NEW(context, Run, workers), best = {0};
    Round round = {entrants, count, contest->clusters * points->features, {0}};
    const Ranks *sharers = points->together ? NULL : contest->ranks;
    int step = ranks_count(sharers);
    for (int i = 0; i < count; i++)
        entrants[i].inertia = INFINITY;
    for (int first = ranks_own(sharers); first < count && !round.history.reason; first += workers * step) {
        int wave = MIN(workers, (count - first + step - 1) / step);
        for (int w = 0; w < wave; w++)
            runs[w] = runs[w].trace ? runs[w] : run_create(contest, points, seeded);
        if (wave == 1) {
            run_entrant(contest, runs, &entrants[first], steps, context->threads);
        } else {
#pragma omp parallel for num_threads(wave)
            for (int w = 0; w < wave; w++)
                run_entrant(contest, &runs[w], &entrants[first + w * step], steps, 1);
            report(contest->control, first + wave, count);
        }
        for (int w = 0; w < wave; w++) {
            Run done = runs[w];
            entrants[first + w * step].inertia = done.lloyd.inertia;
            entrants[first + w * step].centres = COPY(context, double, done.lloyd.centres, round.cells);
            round.history.evaluations += done.evaluations;
            runs[w].evaluations = done.evaluations = 0;
            if (!best.trace || done.lloyd.inertia < best.lloyd.inertia) {
                runs[w] = best;
                best = done;
            }
        }
        if (first + wave * step < count)
            round.history.reason = interruption(contest, points->together);
    }
    if (step > 1)
        pool_round(contest, points, &round, &best);
    for (int w = 0; w < workers; w++)
        if (runs[w].trace) {
            lloyd_release(context, &runs[w].lloyd);
            context_release(context, runs[w].trace->points);
        }
    qsort(entrants, (size_t)count, sizeof *entrants, compare_entrants);
    INVARIANT(context, best.trace);
    round.history.reason = MAX(round.history.reason, best.reason);
    trace_sum(context, best.trace, 1, &round.history);
    context_release(context, best.trace->points);
    return (Clustering){best.lloyd, round.history};
}

/* A round on a sample, which is the same for every start. */
static void hold_heat(const Contest *contest, const Points *points, long size, Entrant *entrants, int count,
                      long steps) {
    Random random = {.seed = contest->control->seed};
    Points sample = points_sample(contest->context, points, size, contest->clusters, &random);
    Clustering clustering = hold_round(contest, &sample, entrants, count, steps);
    lloyd_release(contest->context, &clustering.best);
    context_release(contest->context, sample.values);
    context_release(contest->context, sample.copy);
}

static Entrant *enter(Context *context, int first, int count) {
    Entrant *entrants = NEW(context, Entrant, count);
    for (int i = 0; i < count; i++)
        entrants[i].start = first + i;
    return entrants;
}

static int default_starts(const Points *points, int clusters) {
    double work =
        (double)MIN(points->count, kmeans_sample_size(clusters)) * clusters * (double)(points->features + 8);
    return (int)fmax(FEWEST_STARTS, fmin(MOST_STARTS, FIRST_ROUND / work));
}

Clustering kmeans(Context *context, const Points *points, int clusters, const double *given,
                  const Control *control) {
    Contest contest = {context, clusters, control, omp_get_wtime(), context->ranks};
    int starts = control->restarts ? control->restarts : given ? 1 : default_starts(points, clusters);
    int count = starts, kept = given != NULL;
    Entrant *entrants = enter(context, 0, starts);
    entrants->centres = given ? COPY(context, double, given, clusters * points->features) : NULL;
    for (long size = kmeans_sample_size(clusters); kept < count && LEAST_SAVING * size < points->count;
         size *= GROWTH) {
        hold_heat(&contest, points, size, entrants + kept, count - kept, HEAT_STEPS);
        count = control->restarts ? count : (count + THINNING - 1) / THINNING;
        if (interruption(&contest, true) != STOP_CONVERGED) {
            count = 1;
            break;
        }
    }
    Clustering clustering =
        hold_round(&contest, points, entrants, count, control->steps ? control->steps : USUAL_STEPS);
    clustering.history.starts = starts;
    return clustering;
}

Lloyd kmeans_rough(Context *context, const Points *points, int clusters, uint64_t seed, int start) {
    Control control = {.seed = seed};
    Contest contest = {context, clusters, &control, 0, NULL};
    int count = start ? 1 : ROUGH_STARTS;
    return hold_round(&contest, points, enter(context, start * ROUGH_STARTS, count), count, ROUGH_STEPS).best;
}
