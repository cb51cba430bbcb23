/* Fixed, well-spread draws make the bound a smooth function. L-BFGS climbs it in rounds, and each round
 * measures the means in their current sds, in which the curvature is about 1 whatever the data's units. */
#include "compiler/plan/drive/stochastic.h"

#include <math.h>
#include <omp.h>
#include <string.h>

enum { FIRST_ROUND = 20, LONGEST_ROUND = 400, DEFAULT_STEPS = 10000, MOST_DRAWS = 4096 };
/* In nats: what a round must gain, and what more draws must gain for still more to be tried. */
static const double ROUND_GAIN = 0.01, DRAWS_GAIN = 0.05;
/* The operations for one evaluation, and the numbers drawn, past which the draws are not multiplied. */
static const double MOST_WORK = 1e8, MOST_NUMBERS = 2e6;
static const double PARAM_UNIT = 0.3;

typedef struct {
    Trainer *trainer;
    Estimator *estimator;
    long sets;      /* of the estimator's draws */
    double **draws; /* [sets, noises] */
    double *anchor, *units, *point, *slopes, *lower, *upper;
    double began;
} Fixed;

long fixed_draws_needed(const Sampling *sampling) {
    long needed = 1;
    for (long i = 0; i < sampling->noises.count; i++)
        needed = MAX(needed, 3 * sampling->noises.items[i].group);
    return needed;
}

static void fix_draws(Fixed *fixed, long sets) {
    const Estimator *estimator = fixed->estimator;
    Plan *plan = estimator->plan;
    Axis *set = axis_new(plan->graph, "set", sets, NULL);
    Random random = {plan->seed, STREAM_FIXED, (uint64_t)sets << 40};
    fixed->sets = sets;
    fixed->draws = NEW(plan->context, double *, sets * estimator->noises.count);
    for (long i = 0; i < estimator->noises.count; i++) {
        const NoiseInput *input = &estimator->noises.items[i];
        Axes axes = input->noise.variable->axes;
        double *table = noise_spread(plan->context, &random, axes_size(axes), sets * estimator->draw->extent,
                                     input->noise.group);
        double *arranged =
            ir_arrange(plan->context, table, axes_union(plan->graph, axes, AXES(set, estimator->draw)),
                       axes_union(plan->graph, AXES(set), input->input->axes));
        context_release(plan->context, table);
        for (long s = 0; s < sets; s++)
            fixed->draws[s * estimator->noises.count + i] = arranged + s * axes_size(input->input->axes);
    }
}

static void at_anchor(void *self, long problem, int start, double *step) {
    (void)problem;
    (void)start;
    memset(step, 0, (size_t)((const Fixed *)self)->estimator->size * sizeof *step);
}

static void evaluate_step(void *self, int worker, const double *problem, const double *step, double *value,
                          double *gradient) {
    (void)worker;
    (void)problem;
    const Fixed *fixed = self;
    Estimator *estimator = fixed->estimator;
    for (long k = 0; k < estimator->size; k++) {
        fixed->point[k] = fixed->anchor[k] + fixed->units[k] * step[k];
        gradient[k] = 0;
    }
    *value = 0;
    for (long s = 0; s < fixed->sets; s++) {
        for (long i = 0; i < estimator->noises.count; i++)
            *estimator->noises.items[i].values = fixed->draws[s * estimator->noises.count + i];
        *value += estimator_run(estimator, fixed->point, fixed->slopes) / (double)fixed->sets;
        for (long k = 0; k < estimator->size; k++)
            gradient[k] += fixed->slopes[k] * fixed->units[k] / (double)fixed->sets;
    }
}

static void choose_units(const Fixed *fixed) {
    const Plan *plan = fixed->trainer->plan;
    const Coordinates *coordinates = plan->coordinates;
    for (long first = 0; first < fixed->estimator->size; first += coordinates->size) {
        for (long b = 0; b < coordinates->blocks.count; b++) {
            const Block *block = coordinates->blocks.items[b];
            for (long i = 0; i < block->size; i++)
                fixed->units[first + block->first + i] = block->variable->role == ROLE_PARAM ? PARAM_UNIT : 1;
        }
        for (long s = 0; s < plan->sampling->spreads.count; s++) {
            Spread spread = plan->sampling->spreads.items[s];
            for (long i = 0; i < spread.mean->size; i++)
                fixed->units[first + spread.mean->first + i] =
                    exp(fixed->anchor[first + spread.sd->first + i]);
        }
    }
    for (long k = 0; k < fixed->estimator->size; k++) {
        fixed->lower[k] = (fixed->trainer->lower[k] - fixed->anchor[k]) / fixed->units[k];
        fixed->upper[k] = (fixed->trainer->upper[k] - fixed->anchor[k]) / fixed->units[k];
    }
}

/* Climbs until a round gains little. Returns the value, and adds the rise to `gain`. */
static double climb_rounds(Fixed *fixed, const Control *control, History *history, double *gain) {
    Context *context = fixed->trainer->plan->context;
    long size = fixed->estimator->size, limit = control->steps ? control->steps : DEFAULT_STEPS;
    Landscape landscape = {
        size, 1, 1, 1, 1, fixed->lower, fixed->upper, fixed, at_anchor, .evaluate = evaluate_step};
    for (long length = FIRST_ROUND;; length = MIN(length * 3 / 2, LONGEST_ROUND)) {
        double elapsed = omp_get_wtime() - fixed->began;
        Control round = {.steps = MIN(length, limit - history->iterations), .stop = control->stop};
        round.seconds = control->seconds > 0 ? fmax(control->seconds - elapsed, 1e-9) : 0;
        choose_units(fixed);
        Summit summit = maximise(context, &landscape, &round);
        double value = summit.value[0];
        if (!isfinite(value))
            return -INFINITY;
        for (long k = 0; k < size; k++)
            fixed->anchor[k] += fixed->units[k] * summit.point[k];
        double rise = value - summit.history.trace.items[0].objective;
        *gain += rise;
        history->iterations += summit.history.iterations;
        history->evaluations += summit.history.evaluations;
        PUSH(context, history->trace,
             (TracePoint){history->iterations, omp_get_wtime() - fixed->began, value});
        if (control->progress)
            control->progress(control->listener, (Progress){1 / (1 + log1p(fmax(rise, 0) / ROUND_GAIN)),
                                                            history->iterations, value, 0, NULL});
        bool level = summit.history.reason == STOP_CONVERGED ||
                     (summit.history.reason == STOP_STEPS && round.steps == length && rise < ROUND_GAIN);
        history->reason = level ? STOP_CONVERGED : summit.history.reason;
        if (history->reason != STOP_STEPS || history->iterations >= limit)
            return value;
    }
}

double fixed_ascend(Trainer *trainer, const Control *control, bool refine, double *point, History *history) {
    Estimator *estimator = trainer->estimator;
    Context *context = trainer->plan->context;
    Fixed fixed = {trainer, estimator, .anchor = point, .began = omp_get_wtime()};
    double **vectors[] = {&fixed.units, &fixed.point, &fixed.slopes, &fixed.lower, &fixed.upper};
    for (int i = 0; i < COUNT_OF(vectors); i++)
        *vectors[i] = NEW(context, double, estimator->size);
    long each = estimator->draw->extent, numbers = 0;
    for (long i = 0; i < estimator->noises.count; i++)
        numbers += axes_size(estimator->noises.items[i].input->axes);
    double most_sets =
        fmin(MOST_DRAWS / (double)each,
             fmin(MOST_WORK / program_cost(estimator->program).flops, MOST_NUMBERS / (double)numbers));
    for (long sets = (fixed_draws_needed(trainer->plan->sampling) + each - 1) / each;; sets *= 4) {
        double gain = 0;
        bool first = fixed.sets == 0;
        fix_draws(&fixed, sets);
        double value = climb_rounds(&fixed, control, history, &gain);
        if (!refine || !isfinite(value) || history->reason ||
            (control->steps && history->iterations >= control->steps) || 4 * (double)sets > most_sets ||
            (!first && gain < DRAWS_GAIN))
            return value;
    }
}
