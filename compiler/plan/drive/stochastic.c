#include "compiler/plan/drive/stochastic.h"

#include "compiler/plan/drive/contrast.h"
#include "compiler/plan/drive/stream.h"
#include "compiler/plan/drive/sweep.h"
#include "compiler/plan/faults.h"
#include "runtime/fit/adam.h"
#include "runtime/fit/pool.h"

#include <limits.h>
#include <math.h>
#include <omp.h>
#include <string.h>

enum { FIXED_DRAWS = 32, MOST_FIXED_VALUES = 1000, FEW_VALUES = 64, DISCRETE_DRAWS = 16, CHEAP_DRAWS = 8 };
enum { JUDGED_DRAWS = 16, FEWEST_FINAL_PAIRS = 8, MOST_FINAL_DRAWS = 1 << 16, PROBES = 8, CHEAP_STARTS = 4 };
enum { JUDGE_EVERY = 50, ROWS_FOR_BATCHES = 20000, MANY_VALUES = 10000 };
/* Operations: for one evaluation on fixed draws, for a step whose draws may be multiplied, and for the
 * evaluations of extra starts and of the final pass. */
static const double FIXED_WORK = 2e7, FIXED_WORK_FOR_FEW = 2e8, CHEAP_STEP = 5e4, CHEAP_START = 3e6,
                    FINAL_WORK = 2e9;
/* Params have no sds to measure their steps by, so with many of them L-BFGS takes about a thousand. */
static const double MOST_FIXED_PARAMS = 200, FIXED_WORK_FOR_MANY_PARAMS = 3e5;
static const double FINAL_ERROR = 0.01; /* nats */
static const double SHAPE_GAIN = 3e-3;  /* nats for each of many values */
static const double DEFAULT_RATE = 3e-3;
/* The multiple of the rate for anything but a net's weights; a mean also moves by at most this many sds for
 * each unit of it. */
static const double PACE = 50, PACE_IN_TRAINING = 5, SDS_IN_A_UNIT = 4;

static double estimate(void *self, long step, const double *point, double *gradient) {
    const Trainer *trainer = self;
    estimator_draw(trainer->estimator, STREAM_STEPS, step);
    if (trainer->batched)
        batches_draw(trainer->estimator->batches, STREAM_BATCHES, step);
    return estimator_run(trainer->estimator, point, gradient);
}

/* Each batch gets the same number of draws, in mirrored pairs. */
static long draws_judged(const Trainer *trainer) {
    const Estimator *estimator = trainer->estimator;
    long batches = trainer->batched ? batches_judged(estimator->batches) : 1;
    return estimator->noises.count ? 2 * MAX(1, JUDGED_DRAWS / 2 / estimator->draw->extent / batches) : 1;
}

static long runs_judged(const Trainer *trainer) {
    return draws_judged(trainer) * (trainer->batched ? batches_judged(trainer->estimator->batches) : 1);
}

static double judge(void *self, const double *point) {
    const Trainer *trainer = self;
    long runs = runs_judged(trainer), each = draws_judged(trainer);
    double total = 0;
    for (long run = 0; run < runs; run++) {
        /* Rows of a batch have noise of their own, but all must see the same draws of a shared latent. */
        estimator_draw(trainer->estimator, STREAM_JUDGE, run % each);
        if (trainer->batched)
            batches_judge(trainer->estimator->batches, STREAM_JUDGED_BATCHES, run / each);
        total += estimator_run(trainer->estimator, point, NULL);
    }
    return total / (double)runs;
}

static void pace_blocks(const Trainer *trainer, double *multiples) {
    const Coordinates *coordinates = trainer->plan->coordinates;
    for (long first = 0; first < trainer->estimator->size; first += coordinates->size)
        for (long b = 0; b < coordinates->blocks.count; b++) {
            const Block *block = coordinates->blocks.items[b];
            double multiple = block->variable->weight ? 1 : trainer->training ? PACE_IN_TRAINING : PACE;
            for (long i = 0; i < block->size; i++)
                multiples[first + block->first + i] = multiple;
        }
}

static void pace(void *self, const double *point, double *multiples) {
    const Trainer *trainer = self;
    const Sampling *sampling = trainer->sampling;
    pace_blocks(trainer, multiples);
    for (long first = 0; first < trainer->estimator->size; first += trainer->plan->coordinates->size) {
        for (long s = 0; s < sampling->spreads.count; s++) {
            Spread spread = sampling->spreads.items[s];
            for (long i = 0; i < spread.mean->size; i++)
                multiples[first + spread.mean->first + i] *=
                    fmin(1, SDS_IN_A_UNIT * exp(point[first + spread.sd->first + i]));
        }
        for (long c = 0; c < sampling->couplings.count; c++) {
            Coupling coupling = sampling->couplings.items[c];
            for (long i = 0; i < coupling.block->size; i++)
                multiples[first + coupling.block->first + i] /= sqrt((double)coupling.rank);
        }
    }
}

static bool harden(void *self) {
    Batches *batches = ((const Trainer *)self)->estimator->batches;
    if (!batches || batches->ramp >= 1)
        return false;
    batches->ramp = fmin(1, 2 * batches->ramp);
    return true;
}

/* Training counts in nats for each row, and a posterior in nats. */
static Recipe choose_recipe(const Trainer *trainer) {
    const Plan *plan = trainer->plan;
    double rows = trainer->dim ? (double)trainer->dim->size : 1;
    Recipe recipe = {.gain = 0.05 + 1e-3 * (double)trainer->sampling->values,
                     .patience = 100,
                     .stretch = 0.1,
                     .stalls = 4};
    if (trainer->training)
        recipe = (Recipe){.clip = rows,
                          .gain = 0.002 * rows,
                          .patience = 200,
                          .stretch = 0.2,
                          .least_steps = 1000,
                          .stalls = 2};
    recipe.rate = plan->training.rate > 0 ? plan->training.rate : DEFAULT_RATE;
    recipe.interval = MAX(JUDGE_EVERY, 2 * runs_judged(trainer));
    recipe.patience = MAX(recipe.patience, 2 * recipe.interval);
    return recipe;
}

/* Adam after L-BFGS has mostly the posterior's shape to learn, so a large fit skips its first rate. Others
 * keep it for what only draws reveal, such as the rotation that separates independent sources. */
static double adam_after(const Trainer *trainer, Ascent *ascent, const Control *control, double *point,
                         History *history) {
    Context *context = trainer->plan->context;
    double values = (double)trainer->sampling->values;
    double seconds = history->trace.items[history->trace.count - 1].seconds;
    Control rest = *control;
    rest.steps = control->steps ? MAX(control->steps - history->iterations, 1) : 0;
    rest.seconds = control->seconds > 0 ? fmax(control->seconds - seconds, 1e-9) : 0;
    if (values > MANY_VALUES) {
        ascent->recipe.rate /= 3;
        ascent->recipe.stalls--;
        ascent->recipe.gain += SHAPE_GAIN * values;
    }
    History later;
    double value = adam_ascend(context, ascent, &rest, point, &later);
    for (TracePoint *at = later.trace.items; at < later.trace.items + later.trace.count; at++) {
        at->iteration += history->iterations;
        at->seconds += seconds;
    }
    later.iterations += history->iterations;
    later.evaluations += history->evaluations;
    *history = later;
    return value;
}

static double adam_from(Trainer *trainer, const Control *control, double *point, History *history) {
    Plan *plan = trainer->plan;
    Ascent ascent = {trainer->estimator->size,
                     trainer->lower,
                     trainer->upper,
                     choose_recipe(trainer),
                     0,
                     1,
                     trainer,
                     estimate,
                     judge,
                     pace,
                     harden};
    if (plan->kind == OBJECTIVE_CONTRASTIVE) {
        const Positions *portions = trainer->estimator->batches->portions;
        double trained = (double)portions[PORTION_TRAINING].count;
        ascent.chance = contrast_chance(plan);
        ascent.shown =
            (trained + (double)portions[PORTION_VALIDATION].count) / trained / contrast_count(plan);
        if (plan->training.ramp)
            trainer->estimator->batches->ramp =
                fmin(1, (double)plan->training.ramp / (double)plan_negatives(plan));
    }
    return history->trace.count ? adam_after(trainer, &ascent, control, point, history)
                                : adam_ascend(plan->context, &ascent, control, point, history);
}

/* Whether L-BFGS can bring the means close before Adam. Those of an earlier fit are close already. */
static bool is_approached(const Trainer *trainer) {
    const Sampling *sampling = trainer->sampling;
    return sampling->spreads.count && !sampling->spreads.items[0].warm && !sampling->choices.count &&
           !sampling->guided && !trainer->fixed && !trainer->batched && !trainer->training &&
           trainer->plan->training.rate == 0;
}

/* A log sd's slope is 1 less the curvature times the variance, so one evaluation tells how far a start's sds
 * are above the posterior's. Returns whether any was far. */
static bool narrow_spreads(Trainer *trainer, double *point, double *gradient) {
    const Plan *plan = trainer->plan;
    estimate(trainer, 0, point, gradient);
    bool far = false;
    for (long first = 0; first < trainer->estimator->size; first += plan->coordinates->size)
        for (long s = 0; s < trainer->sampling->spreads.count; s++) {
            Spread spread = trainer->sampling->spreads.items[s];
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
    Random random = {seed, STREAM_STARTS + (uint64_t)start, 0};
    for (long b = 0; start && b < coordinates->blocks.count;
         b++) { /* new signs make a new draw of the weights */
        const Block *block = coordinates->blocks.items[b];
        for (long i = 0; block->variable->weight && i < block->size; i++)
            point[block->first + i] =
                block->given[i] * (block->variable->start_law && random_below(&random, 2) ? -1 : 1);
    }
    double *gradient = NEW(plan->context, double, size);
    for (int probe = 0;
         trainer->sampling->spreads.count && probe < PROBES && narrow_spreads(trainer, point, gradient);)
        probe++;
    context_release(plan->context, gradient);
    for (long first = 0; first < size; first += coordinates->size)
        for (long s = 0; s < trainer->sampling->spreads.count; s++) {
            Spread spread = trainer->sampling->spreads.items[s];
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
            estimator_draw_afresh(estimator, STREAM_FINAL, 2 * pairs + side);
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
    const Sampling *sampling = trainer->sampling;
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
    int starts = control->restarts ? control->restarts : default_starts(trainer), best_start = INT_MAX;
    History counts = {0};
    for (int start = ranks_own(control->ranks); start < starts && !counts.reason;
         start += ranks_count(control->ranks)) {
        History history = {0};
        double *point = NEW(context, double, trainer->estimator->size);
        start_point(trainer, control->seed, start, point);
        if (is_approached(trainer))
            fixed_approach(trainer, &rest, point, &history);
        double value = trainer->fixed ? fixed_ascend(trainer, &rest, starts == 1, point, &history)
                                      : adam_from(trainer, &rest, point, &history);
        counts.starts++;
        counts.failed_starts += !isfinite(value);
        if (!summit.point || value > best) {
            summit = (Summit){point, NULL, history};
            best_start = start;
        }
        best = fmax(best, value);
        counts.reason = history.reason > STOP_STEPS ? history.reason : STOP_CONVERGED;
        rest.seconds = control->seconds > 0 ? fmax(control->seconds - (omp_get_wtime() - began), 1e-9) : 0;
    }
    pool_starts(context, control, best, best_start, &counts);
    summit.history.reason = MAX(summit.history.reason, counts.reason);
    if (trainer->fixed && starts > 1 && isfinite(best) && !summit.history.reason &&
        summit.history.iterations != control->steps)
        fixed_ascend(trainer, &rest, true, summit.point, &summit.history);
    if (trainer->exploited)
        adam_from(trainer, control, summit.point, &summit.history);
    summit.history.starts = counts.starts;
    summit.history.failed_starts = counts.failed_starts;
    return summit;
}

static void prepare(Trainer *trainer) {
    Context *context = trainer->plan->context;
    const Coordinates *coordinates = trainer->plan->coordinates;
    long size = trainer->estimator->size;
    estimator_prepare(trainer->estimator);
    trainer->lower = coordinates->lower;
    trainer->upper = coordinates->upper;
    if (coordinates->problems == 1)
        return;
    trainer->lower = NEW(context, double, size);
    trainer->upper = NEW(context, double, size);
    for (long k = 0; k < size; k++) {
        trainer->lower[k] = coordinates->lower[k % coordinates->size];
        trainer->upper[k] = coordinates->upper[k % coordinates->size];
    }
}

static _Noreturn void refuse_non_finite(const Trainer *trainer, const char *what) {
    Plan *plan = trainer->plan;
    blame_data(plan);
    context_fail(plan->context, STATUS_NUMERICAL, plan->terms.items[0].location, "%s is not finite%s", what,
                 trainer->nets ? "; if the data are large numbers, `standardize` them before they enter a net"
                               : "");
}

static Summit train(void *state, const Control *control) {
    Trainer *trainer = state;
    Plan *plan = trainer->plan;
    long size = plan->coordinates->size;
    if (size || !trainer->batched)
        prepare(trainer);
    Summit summit = size ? best_of_starts(trainer, control) : (Summit){0};
    if (size && summit.history.failed_starts == summit.history.starts)
        refuse_non_finite(trainer, "at every start, the objective or its gradient");
    if (!trainer->batched) {
        summit.value = final_values(trainer, summit.point);
        return summit;
    }
    if (size)
        program_release(trainer->estimator->workspace);
    double *mixed = COPY(plan->context, double, summit.point, size);
    coordinates_mix(plan->coordinates, 0, mixed, 1);
    summit.value = NEW(plan->context, double, 1);
    *summit.value = batches_final(plan, trainer->dim, trainer->nets, mixed);
    if (!isfinite(*summit.value))
        refuse_non_finite(trainer, "the objective");
    return summit;
}

static void precompute(void *state, int count, Node **nodes) {
    const Trainer *trainer = state;
    if (trainer->dim && (trainer->nets || trainer->batched))
        stream_nodes(trainer->plan->graph, trainer->dim, trainer->nets, count, nodes);
}

/* Whether each position has coordinates of its own, which a step that leaves it out would still pay for. */
static bool has_local_coordinates(const Trainer *trainer) {
    const Coordinates *coordinates = trainer->plan->coordinates;
    for (long b = 0; trainer->dim && b < coordinates->blocks.count; b++)
        if (long_axes(trainer->dim, coordinates->blocks.items[b]->variable->axes).count)
            return true;
    return false;
}

static long count_params(const Plan *plan) {
    long count = 0;
    for (long b = 0; b < plan->coordinates->blocks.count; b++) {
        const Block *block = plan->coordinates->blocks.items[b];
        count += block->variable->role == ROLE_PARAM ? block->size : 0;
    }
    return count;
}

/* Returns the draws in one estimate. */
static long choose_method(Trainer *trainer, bool sampled) {
    const Plan *plan = trainer->plan;
    const Sampling *sampling = trainer->sampling;
    double work = noise_work(plan, plan->total),
           fixed_work = work * (double)MAX(FIXED_DRAWS, fixed_draws_needed(sampling));
    bool light = sampling->values <= FEW_VALUES
                     ? fixed_work < FIXED_WORK_FOR_FEW
                     : sampling->values <= MOST_FIXED_VALUES && fixed_work < FIXED_WORK;
    light &= fixed_work < FIXED_WORK_FOR_MANY_PARAMS || (double)count_params(plan) <= MOST_FIXED_PARAMS;
    bool asked = plan->training.batch || plan->training.window;
    trainer->fixed = light && !sampling->choices.count && !sampling->guided && !trainer->training && !asked &&
                     plan->training.rate == 0;
    trainer->batched =
        trainer->dim && !trainer->fixed && !sampling->choices.count &&
        (sampled || asked ||
         (!has_local_coordinates(trainer) && (trainer->nets || trainer->dim->size >= ROWS_FOR_BATCHES)));
    if (trainer->fixed || sampling->choices.count)
        return trainer->fixed ? FIXED_DRAWS : DISCRETE_DRAWS;
    return work > 0 && work < CHEAP_STEP && !trainer->nets ? CHEAP_DRAWS : 1;
}

static const char *description(const Trainer *trainer) {
    Plan *plan = trainer->plan;
    const char *subject = plan->sampling ? "the bound" : "params";
    if (!plan->coordinates->size)
        return "nothing to optimise";
    if (!trainer->batched)
        return context_format(plan->context, "%s by %s", subject,
                              trainer->fixed ? "L-BFGS on fixed draws" : "Adam");
    return context_format(plan->context, "%s by Adam, %s", subject,
                          batches_describe(trainer->estimator->batches));
}

bool drive_stochastically(Plan *plan) {
    Trainer *trainer = NEW(plan->context, Trainer, 1);
    *trainer = (Trainer){plan, .sampling = plan->sampling ? plan->sampling : NEW(plan->context, Sampling, 1),
                         .dim = batches_dim(plan)};
    bool sampled = has_sample(plan->graph, plan->total);
    for (long i = 0; i < plan->model->variables.count; i++) {
        const Variable *variable = plan->model->variables.items[i];
        trainer->nets |= variable->weight;
        trainer->training |= variable->weight && !variable->held;
    }
    if (!plan->sampling && (plan->sites || !trainer->dim || !(sampled || trainer->nets)))
        return false;
    if (plan->sweeps)
        sweep_remove_probes(plan);
    bool validate = trainer->training && !has_local_coordinates(trainer);
    trainer->training |= sampled;
    long draws = choose_method(trainer, sampled);
    plan->driver = (Driver){.maximise = train, .state = trainer, .precompute = precompute};
    if (plan->coordinates->size || !trainer->batched || plan->goal == GOAL_FIT) {
        Batches *batches = trainer->batched ? batches_create(plan, trainer->dim, validate) : NULL;
        trainer->estimator = estimator_build(plan, batches, draws, trainer->nets);
        plan->driver.function = trainer->estimator->function;
        plan->driver.program = trainer->estimator->program;
        plan->explanation.flops = program_cost(plan->driver.program).flops;
        plan->explanation.bytes = program_cost(plan->driver.program).bytes;
    }
    plan->driver.description = description(trainer);
    return true;
}
