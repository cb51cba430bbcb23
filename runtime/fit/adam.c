#include "runtime/fit/adam.h"

#include "runtime/fit/curvature.h"
#include "runtime/support/team.h"

#include <math.h>
#include <string.h>

enum { WARM_UP = 50, PACE_EVERY = 10 };
enum { FAULTS_IN_A_ROW = 3, MOST_ROLLBACKS = 12, WORTH_THREADS = 1 << 15, MOST_PARTS = 32 };
static const double MOMENTUM = 0.9, MEMORY = 0.99, AVERAGING = 0.99, USUAL_CLIP = 5;

typedef struct {
    Context *context;
    const Ascent *ascent;
    Run *run;
    double *point, *average, *best, *gradient, *mean, *square, *multiples;
    double rate, usual_length;
    long updates;            /* since the moments were last cleared */
    double best_value, mark; /* `mark` is the verdict at the last gain that counted */
    long marked_at;
    int stalls, faults, rollbacks;
} Adam;

static void restart_from_best(Adam *adam) {
    size_t bytes = (size_t)adam->ascent->size * sizeof(double);
    memcpy(adam->point, adam->best, bytes);
    memcpy(adam->average, adam->best, bytes);
    memset(adam->mean, 0, bytes);
    memset(adam->square, 0, bytes);
    adam->updates = adam->faults = 0;
}

static double clipping(Adam *adam, double length) {
    double limit = adam->ascent->schedule.clip;
    if (limit == 0)
        limit = adam->updates && adam->usual_length > 0 ? USUAL_CLIP * adam->usual_length : length;
    double kept = MIN(length, limit);
    adam->usual_length = adam->updates ? MOMENTUM * adam->usual_length + (1 - MOMENTUM) * kept : kept;
    return length > limit ? limit / length : 1;
}

static void update(Adam *adam, double length) {
    const Ascent *ascent = adam->ascent;
    double shrink = clipping(adam, length), count = (double)++adam->updates;
    double rate = adam->rate * MIN(1, count / WARM_UP) / (1 - pow(MOMENTUM, count));
    const double *lower = adam->run->lower, *upper = adam->run->upper;
    double unbias = 1 / (1 - pow(MEMORY, count)), share = MAX(1 - AVERAGING, 9 / (count + 10));
#pragma omp parallel for simd num_threads(team_size(adam->context->threads)) if (parallel : ascent -> size > \
                                                                                     WORTH_THREADS)
    for (long i = 0; i < ascent->size; i++) {
        double slope = shrink * adam->gradient[i];
        /* The small terms keep an idle coordinate's moments out of the slow subnormal range. */
        double mean = adam->mean[i] = MOMENTUM * adam->mean[i] + (1 - MOMENTUM) * slope + 1e-200;
        double square = adam->square[i] = MEMORY * adam->square[i] + (1 - MEMORY) * slope * slope + 1e-200;
        double moved = adam->point[i] + rate * adam->multiples[i] * mean / (sqrt(square * unbias) + 1e-8);
        moved = MAX(moved, lower[i]);
        adam->point[i] = moved = MIN(moved, upper[i]);
        adam->average[i] += share * (moved - adam->average[i]);
    }
}

static void roll_back(Adam *adam) {
    restart_from_best(adam);
    adam->rate /= 3;
    adam->rollbacks++;
}

/* In parts that depend on the size alone, so that threads change no bit. */
static double gradient_length(const Adam *adam) {
    long size = adam->ascent->size, part = MAX(size / MOST_PARTS + 1, WORTH_THREADS / 4);
    double squares[MOST_PARTS] = {0}, sum = 0;
#pragma omp parallel for num_threads(size > WORTH_THREADS ? team_size(adam->context->threads) : 1)
    for (long first = 0; first < size; first += part)
        squares[first / part] =
            inner_product(MIN(part, size - first), adam->gradient + first, adam->gradient + first);
    for (int i = 0; i < MOST_PARTS; i++)
        sum += squares[i];
    return sqrt(sum);
}

static void take_step(Adam *adam, long step) {
    const Ascent *ascent = adam->ascent;
    if (adam->updates % PACE_EVERY == 0)
        ascent->pace(ascent->self, adam->point, adam->multiples);
    double value = ascent->estimate(ascent->self, step, adam->point, adam->gradient);
    double length = gradient_length(adam);
    if (isfinite(value) && isfinite(length)) {
        adam->faults = 0;
        update(adam, length);
    } else if (++adam->faults == FAULTS_IN_A_ROW) {
        roll_back(adam);
    }
}

static long stall_length(const Schedule *schedule, long steps) {
    return MAX(schedule->patience, (long)(schedule->stretch * (double)steps));
}

static void judge(Adam *adam, long steps) {
    const Ascent *ascent = adam->ascent;
    const Schedule *schedule = &ascent->schedule;
    double value = ascent->judge(ascent->self, adam->average);
    if (isfinite(value) && value > adam->best_value) {
        adam->best_value = value;
        memcpy(adam->best, adam->average, (size_t)ascent->size * sizeof(double));
    }
    bool stalled = steps >= schedule->least_steps && steps - adam->marked_at >= stall_length(schedule, steps);
    if (adam->best_value > adam->mark + schedule->gain) {
        adam->mark = adam->best_value;
        adam->marked_at = steps;
    } else if (stalled) {
        adam->marked_at = steps;
        if (ascent->harden(ascent->self))
            return;
        adam->stalls++;
        adam->rate /= 3;
    }
}

static double fraction_done(const Adam *adam, long steps) {
    const Schedule *schedule = &adam->ascent->schedule;
    double remaining = (schedule->stalls - adam->stalls) * (double)stall_length(schedule, steps);
    return (double)steps /
           ((double)MAX(adam->marked_at, schedule->least_steps - schedule->patience) + remaining);
}

static void take_steps(Adam *adam) {
    Run *run = adam->run;
    const Ascent *ascent = adam->ascent;
    long steps = 0;
    for (bool goes_on = true; goes_on; steps += goes_on) {
        if (steps) {
            take_step(adam, steps - 1);
            run->iterations++;
            run->evaluations++;
        }
        if (steps % ascent->schedule.interval == 0)
            judge(adam, steps);
        run->value = adam->best_value * ascent->shown;
        run->shown.fraction = fraction_done(adam, steps);
        run->steps = adam->rollbacks > MOST_ROLLBACKS ? run->iterations : run->steps;
        goes_on = run_goes_on(run, adam->stalls == ascent->schedule.stalls);
    }
    if (steps % ascent->schedule.interval) /* it was cut short */
        judge(adam, steps);
    run->value = adam->best_value * ascent->shown;
    run_goes_on(run, true);
}

void adam_ascend(Context *context, const Ascent *ascent, Run *run) {
    Adam adam = {context, ascent, run, .best = run->point, .rate = ascent->schedule.rate};
    double **vectors[] = {&adam.point, &adam.average, &adam.gradient,
                          &adam.mean,  &adam.square,  &adam.multiples};
    for (int i = 0; i < COUNT_OF(vectors); i++)
        *vectors[i] = NEW(context, double, ascent->size);
    adam.best_value = adam.mark = -INFINITY;
    restart_from_best(&adam);
    take_steps(&adam);
    if (adam.rollbacks && isfinite(adam.best_value))
        context_report(
            context, SEVERITY_WARNING, NOWHERE,
            "the objective stopped being finite, so the fit went back to its best point at a lower "
            "rate; a smaller --rate may avoid this");
    for (int i = 0; i < COUNT_OF(vectors); i++)
        context_release(context, *vectors[i]);
}
