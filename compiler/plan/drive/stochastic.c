#include "compiler/plan/drive/stochastic.h"

#include "runtime/fit/adam.h"

#include <math.h>
#include <omp.h>
#include <string.h>

enum { FIXED_DRAWS = 32, MOST_FIXED_VALUES = 1000, FEW_VALUES = 64, DISCRETE_DRAWS = 16, CHEAP_DRAWS = 8 };
enum { JUDGED_DRAWS = 16, FEWEST_FINAL_PAIRS = 8, MOST_FINAL_DRAWS = 1 << 16, PROBES = 8, CHEAP_STARTS = 4 };
/* Operations: for one evaluation on fixed draws, for a step whose draws may be multiplied, and for the
 * evaluations of extra starts and of the final pass. */
static const double FIXED_WORK = 2e7, CHEAP_STEP = 5e4, CHEAP_START = 3e6, FINAL_WORK = 2e9;
static const double FINAL_ERROR = 0.01; /* nats */
static const double DEFAULT_RATE = 3e-3;
/* The multiple of the rate for anything but a net's weights; a mean also moves by at most this many sds for
 * each unit of it. */
static const double PACE = 20, SDS_IN_A_UNIT = 10;

static double estimate(void *self, long step, const double *point, double *gradient) {
    const Trainer *trainer = self;
    estimator_draw(trainer->estimator, STREAM_STEPS, step);
    return estimator_run(trainer->estimator, point, gradient);
}

static double judge(void *self, const double *point) {
    const Trainer *trainer = self;
    long runs = MAX(2, JUDGED_DRAWS / trainer->estimator->draw->extent);
    double total = 0;
    for (long run = 0; run < runs; run++) {
        estimator_draw(trainer->estimator, STREAM_JUDGE, run);
        total += estimator_run(trainer->estimator, point, NULL);
    }
    return total / (double)runs;
}

static void pace(void *self, const double *point, double *multiples) {
    const Trainer *trainer = self;
    const Sampling *sampling = trainer->plan->sampling;
    for (long k = 0; k < trainer->estimator->size; k++)
        multiples[k] = PACE;
    for (long first = 0; first < trainer->estimator->size; first += trainer->plan->coordinates->size) {
        for (long s = 0; s < sampling->spreads.count; s++) {
            Spread spread = sampling->spreads.items[s];
            for (long i = 0; i < spread.mean->size; i++)
                multiples[first + spread.mean->first + i] *=
                    fmin(1, SDS_IN_A_UNIT * exp(point[first + spread.sd->first + i]));
        }
        for (long c = 0; c < sampling->couplings.count; c++) {
            const Block *block = sampling->couplings.items[c];
            Axes axes = block->variable->axes;
            for (long i = 0; i < block->size; i++)
                multiples[first + block->first + i] /= sqrt((double)axes.at[axes.count - 1]->extent);
        }
    }
}

static double adam_from(Trainer *trainer, const Control *control, double *point, History *history) {
    const Plan *plan = trainer->plan;
    Recipe recipe = {.rate = plan->training.rate > 0 ? plan->training.rate : DEFAULT_RATE,
                     .gain = 0.05 + 2e-4 * (double)plan->sampling->values,
                     .patience = 100,
                     .stalls = 3};
    Ascent ascent = {
        trainer->estimator->size, trainer->lower, trainer->upper, recipe, 0, trainer, estimate, judge, pace};
    return adam_ascend(plan->context, &ascent, control, point, history);
}

/* A log sd's slope is 1 less the curvature times the variance, so one evaluation tells how far a start's sds
 * are above the posterior's. Returns whether any was far. */
static bool narrow_spreads(Trainer *trainer, double *point, double *gradient) {
    const Plan *plan = trainer->plan;
    estimator_draw(trainer->estimator, STREAM_PROBE, 0);
    estimator_run(trainer->estimator, point, gradient);
    bool far = false;
    for (long first = 0; first < trainer->estimator->size; first += plan->coordinates->size)
        for (long s = 0; s < plan->sampling->spreads.count; s++) {
            Spread spread = plan->sampling->spreads.items[s];
            for (long k = first + spread.sd->first;
                 !spread.warm && k < first + spread.sd->first + spread.sd->size; k++) {
                double excess = fmin(3, 0.5 * log(fmax(1, fabs(1 - gradient[k]))));
                excess = isfinite(gradient[k]) ? excess : 3;
                point[k] = fmax(point[k] - excess, trainer->lower[k]);
                far |= excess > 2;
            }
        }
    return far;
}

/* Means are shaken, since the middle of the prior is a saddle wherever latents can be exchanged. */
static void start_point(Trainer *trainer, uint64_t seed, int start, double *point) {
    const Plan *plan = trainer->plan;
    const Coordinates *coordinates = plan->coordinates;
    long size = trainer->estimator->size;
    for (long p = 0; p < coordinates->problems; p++)
        coordinates_start(coordinates, seed, p, start, point + p * coordinates->size);
    double *gradient = NEW(plan->context, double, size);
    for (int probe = 0;
         plan->sampling->spreads.count && probe < PROBES && narrow_spreads(trainer, point, gradient);)
        probe++;
    context_release(plan->context, gradient);
    Random random = {seed, STREAM_STARTS + (uint64_t)start, 0};
    for (long first = 0; first < size; first += coordinates->size)
        for (long s = 0; s < plan->sampling->spreads.count; s++) {
            Spread spread = plan->sampling->spreads.items[s];
            for (long i = 0; (start || !spread.warm) && i < spread.mean->size; i++) {
                double sd = exp(point[first + spread.sd->first + i]),
                       *mean = &point[first + spread.mean->first + i];
                *mean = spread.mean->given[first / coordinates->size * spread.mean->size + i] +
                        (start ? fmin(1, 30 * sd) : fmin(0.3, 3 * sd)) * random_normal(&random);
            }
        }
}

/* Each problem's total, from draws that the fit has not seen. */
static double *final_values(Trainer *trainer, const double *point) {
    Estimator *estimator = trainer->estimator;
    long problems = trainer->plan->coordinates->problems, pairs = 0;
    double *values = NEW(trainer->plan->context, double, problems), mean = 0, square = 0;
    double most = fmin(MOST_FINAL_DRAWS / (double)estimator->draw->extent,
                       FINAL_WORK / program_cost(estimator->program).flops) /
                  2;
    while (pairs < FEWEST_FINAL_PAIRS ||
           ((double)pairs < most && sqrt(square) > FINAL_ERROR * (double)pairs)) {
        double value = 0;
        for (long side = 0; side < 2; side++) {
            estimator_draw(estimator, STREAM_FINAL, 2 * pairs + side);
            value += estimator_run(estimator, point, NULL) / 2;
            for (long p = 0; p < problems; p++)
                values[p] += estimator->outputs[0][p] / 2;
        }
        double step = value - mean;
        mean += step / (double)++pairs;
        square += step * (value - mean);
    }
    for (long p = 0; p < problems; p++)
        values[p] /= (double)pairs;
    return values;
}

static int default_starts(const Trainer *trainer) {
    const Sampling *sampling = trainer->plan->sampling;
    long sets = 1 + fixed_draws_needed(sampling) / FIXED_DRAWS;
    bool cheap = (double)sets * program_cost(trainer->estimator->program).flops < CHEAP_START;
    return trainer->fixed && cheap && !trainer->plan->model->earlier_count && !trainer->plan->problem
               ? CHEAP_STARTS
               : 1;
}

static Summit best_of_starts(Trainer *trainer, const Control *control) {
    Context *context = trainer->plan->context;
    Summit summit = {0};
    Control rest = *control;
    double best = -INFINITY, began = omp_get_wtime();
    int starts = control->restarts ? control->restarts : default_starts(trainer), done = 0, failed = 0;
    for (StopReason interrupted = STOP_CONVERGED; done < starts && !interrupted; done++) {
        History history = {0};
        double *point = NEW(context, double, trainer->estimator->size);
        start_point(trainer, control->seed, done, point);
        double value = trainer->fixed ? fixed_ascend(trainer, &rest, starts == 1, point, &history)
                                      : adam_from(trainer, &rest, point, &history);
        failed += !isfinite(value);
        if (!done || value > best)
            summit = (Summit){point, NULL, history};
        best = fmax(best, value);
        interrupted = history.reason > STOP_STEPS ? history.reason : STOP_CONVERGED;
        summit.history.reason = MAX(summit.history.reason, interrupted);
        rest.seconds = control->seconds > 0 ? fmax(control->seconds - (omp_get_wtime() - began), 1e-9) : 0;
    }
    if (trainer->fixed && starts > 1 && isfinite(best) && !summit.history.reason &&
        summit.history.iterations != control->steps)
        fixed_ascend(trainer, &rest, true, summit.point, &summit.history);
    summit.history.starts = done;
    summit.history.failed_starts = failed;
    return summit;
}

static Summit train(void *state, const Control *control) {
    Trainer *trainer = state;
    Context *context = trainer->plan->context;
    const Coordinates *coordinates = trainer->plan->coordinates;
    long size = trainer->estimator->size;
    estimator_prepare(trainer->estimator);
    trainer->lower = NEW(context, double, size);
    trainer->upper = NEW(context, double, size);
    for (long k = 0; k < size; k++) {
        trainer->lower[k] = coordinates->lower[k % coordinates->size];
        trainer->upper[k] = coordinates->upper[k % coordinates->size];
    }
    Summit summit = size ? best_of_starts(trainer, control) : (Summit){0};
    summit.value = final_values(trainer, summit.point);
    return summit;
}

bool drive_stochastically(Plan *plan) {
    const Sampling *sampling = plan->sampling;
    if (!sampling)
        return false;
    Trainer *trainer = NEW(plan->context, Trainer, 1);
    double work = noise_work(plan, plan->total);
    bool light = sampling->values <= MOST_FIXED_VALUES &&
                 work * (double)MAX(FIXED_DRAWS, fixed_draws_needed(sampling)) < FIXED_WORK;
    trainer->plan = plan;
    trainer->fixed =
        !sampling->choices.count && !sampling->guided && (light || sampling->values <= FEW_VALUES);
    long draws = trainer->fixed            ? FIXED_DRAWS
                 : sampling->choices.count ? DISCRETE_DRAWS
                 : work < CHEAP_STEP       ? CHEAP_DRAWS
                                           : 1;
    Estimator *estimator = trainer->estimator = estimator_build(plan, draws);
    plan->driver =
        (Driver){.description = trainer->fixed ? "the bound by L-BFGS on fixed draws" : "the bound by Adam",
                 .function = estimator->function,
                 .program = estimator->program,
                 .maximise = train,
                 .state = trainer};
    plan->explanation.flops = program_cost(estimator->program).flops;
    plan->explanation.bytes = program_cost(estimator->program).bytes;
    return true;
}
