#include "runtime/fit/adam.h"

#include "runtime/fit/curvature.h"
#include "runtime/fit/trace.h"
#include "runtime/support/team.h"

#include <math.h>
#include <omp.h>
#include <string.h>

enum { WARM_UP = 50, PACE_EVERY = 10, DEFAULT_STEPS = 100000 };
enum { FAULTS_IN_A_ROW = 3, MOST_ROLLBACKS = 12, WORTH_THREADS = 1 << 15, MOST_PARTS = 32 };
static const double MOMENTUM = 0.9, MEMORY = 0.99, AVERAGING = 0.99, USUAL_CLIP = 5;

typedef struct {
    Context *context;
    const Ascent *ascent;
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
    double limit = adam->ascent->recipe.clip;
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
    double unbias = 1 / (1 - pow(MEMORY, count)), share = MAX(1 - AVERAGING, 9 / (count + 10));
#pragma omp parallel for simd num_threads(team_size(adam->context->threads)) if (parallel : ascent -> size > \
                                                                                     WORTH_THREADS)
    for (long i = 0; i < ascent->size; i++) {
        double slope = shrink * adam->gradient[i];
        /* The small terms keep an idle coordinate's moments out of the slow subnormal range. */
        double mean = adam->mean[i] = MOMENTUM * adam->mean[i] + (1 - MOMENTUM) * slope + 1e-200;
        double square = adam->square[i] = MEMORY * adam->square[i] + (1 - MEMORY) * slope * slope + 1e-200;
        double moved = adam->point[i] + rate * adam->multiples[i] * mean / (sqrt(square * unbias) + 1e-8);
        moved = MAX(moved, ascent->lower[i]);
        adam->point[i] = moved = MIN(moved, ascent->upper[i]);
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

static long stall_length(const Recipe *recipe, long steps) {
    return MAX(recipe->patience, (long)(recipe->stretch * (double)steps));
}

static void judge(Adam *adam, long steps) {
    const Ascent *ascent = adam->ascent;
    const Recipe *recipe = &ascent->recipe;
    double value = ascent->judge(ascent->self, adam->average);
    if (isfinite(value) && value > adam->best_value) {
        adam->best_value = value;
        memcpy(adam->best, adam->average, (size_t)ascent->size * sizeof(double));
    }
    bool stalled = steps >= recipe->least_steps && steps - adam->marked_at >= stall_length(recipe, steps);
    if (adam->best_value > adam->mark + recipe->gain) {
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

static void report(const Adam *adam, const Control *control, long steps, long limit, double seconds) {
    const Recipe *recipe = &adam->ascent->recipe;
    double remaining = (recipe->stalls - adam->stalls) * (double)stall_length(recipe, steps);
    double expected = (double)MAX(adam->marked_at, recipe->least_steps - recipe->patience) + remaining;
    Progress progress = {(double)steps / fmin(expected, (double)limit), steps,
                         adam->best_value * adam->ascent->shown, adam->ascent->chance, NULL};
    if (control->seconds > 0)
        progress.fraction = fmax(progress.fraction, seconds / control->seconds);
    control->progress(control->listener, progress);
}

double adam_ascend(Context *context, const Ascent *ascent, const Control *control, double *point,
                   History *history) {
    double began = omp_get_wtime();
    Adam adam = {context, ascent, .best = point, .rate = ascent->recipe.rate};
    double **vectors[] = {&adam.point, &adam.average, &adam.gradient,
                          &adam.mean,  &adam.square,  &adam.multiples};
    for (int i = 0; i < COUNT_OF(vectors); i++)
        *vectors[i] = NEW(context, double, ascent->size);
    adam.best_value = adam.mark = -INFINITY;
    restart_from_best(&adam);
    judge(&adam, 0);
    *history = (History){.starts = 1};
    long limit = control->steps ? control->steps : DEFAULT_STEPS;
    for (long steps = 0;; take_step(&adam, steps++)) {
        double seconds = omp_get_wtime() - began;
        history->reason = control_interruption(control, seconds);
        if (!history->reason && (steps == limit || adam.rollbacks > MOST_ROLLBACKS))
            history->reason = STOP_STEPS;
        bool due = steps % ascent->recipe.interval == 0 || history->reason;
        if (due && steps)
            judge(&adam, steps);
        if (due && isfinite(adam.best_value))
            PUSH(context, history->trace, (TracePoint){steps, seconds, adam.best_value * ascent->shown});
        history->iterations = history->evaluations = steps;
        if (history->reason || adam.stalls == ascent->recipe.stalls)
            break;
        if (control->progress)
            report(&adam, control, steps, limit, seconds);
    }
    if (adam.rollbacks && isfinite(adam.best_value))
        context_report(
            context, SEVERITY_WARNING, NOWHERE,
            "the objective stopped being finite, so the fit went back to its best point at a lower "
            "rate; a smaller --rate may avoid this");
    for (int i = 0; i < COUNT_OF(vectors); i++)
        context_release(context, *vectors[i]);
    return adam.best_value;
}
