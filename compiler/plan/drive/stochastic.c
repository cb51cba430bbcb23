#include "compiler/plan/drive/stochastic.h"

#include "compiler/plan/drive/contrast.h"
#include "compiler/plan/drive/explore.h"
#include "compiler/plan/drive/stream.h"
#include "compiler/plan/drive/sweep.h"
#include "compiler/plan/faults.h"
#include "runtime/fit/adam.h"

#include <math.h>

enum { FIXED_DRAWS = 32, MOST_FIXED_VALUES = 1000, FEW_VALUES = 64, DISCRETE_DRAWS = 16, CHEAP_DRAWS = 8 };
enum { JUDGED_DRAWS = 16, FEWEST_FINAL_PAIRS = 8, MOST_FINAL_DRAWS = 1 << 16, PROBES = 8 };
enum { JUDGE_EVERY = 50, ROWS_FOR_BATCHES = 20000, MANY_VALUES = 10000, DENSE_INPUTS = 100 };
enum { USUAL_FIXED_STEPS = 10000, USUAL_ADAM_STEPS = 100000 };
/* Operations: for one evaluation on fixed draws, for a step whose draws may be multiplied, and for the
 * evaluations of the final pass. */
static const double FIXED_WORK = 2e7, FIXED_WORK_FOR_FEW = 2e8, CHEAP_STEP = 5e4, FINAL_WORK = 2e9;
/* Params have no sds to measure their steps by, so with many of them L-BFGS takes about a thousand. */
static const double MOST_FIXED_PARAMS = 200, FIXED_WORK_FOR_MANY_PARAMS = 3e5;
static const double FINAL_ERROR = 0.01; /* nats */
static const double LEAST_GAIN = 0.5;   /* by which two noisy bounds differ */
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
static Schedule choose_schedule(const Trainer *trainer) {
    const Plan *plan = trainer->plan;
    double rows = trainer->dim ? (double)trainer->dim->size : 1;
    Schedule schedule = {.gain = 0.05 + 1e-3 * (double)trainer->sampling->values,
                         .patience = 100,
                         .stretch = 0.1,
                         .stalls = 4};
    if (trainer->training)
        schedule = (Schedule){.clip = rows,
                              .gain = 0.002 * rows,
                              .patience = 200,
                              .stretch = 0.2,
                              .least_steps = 1000,
                              .stalls = 2};
    schedule.rate = plan->training.rate > 0 ? plan->training.rate : DEFAULT_RATE;
    schedule.interval = MAX(JUDGE_EVERY, 2 * runs_judged(trainer));
    schedule.patience = MAX(schedule.patience, 2 * schedule.interval);
    return schedule;
}

/* Adam after L-BFGS has mostly the posterior's shape to learn, so a large fit skips its first rate. Others
 * keep it for what only draws reveal, such as the rotation that separates independent sources. */
static void run_adam(Trainer *trainer, Run *run) {
    Plan *plan = trainer->plan;
    double values = (double)trainer->sampling->values;
    Ascent ascent = {
        trainer->estimator->size, choose_schedule(trainer), 1, trainer, estimate, judge, pace, harden};
    if (plan->kind == OBJECTIVE_CONTRASTIVE) {
        const Positions *portions = trainer->estimator->batches->portions;
        double trained = (double)portions[PORTION_TRAINING].count;
        run->shown.chance = contrast_chance(plan);
        ascent.shown =
            (trained + (double)portions[PORTION_VALIDATION].count) / trained / contrast_count(plan);
        if (plan->training.ramp)
            trainer->estimator->batches->ramp =
                fmin(1, (double)plan->training.ramp / (double)plan_negatives(plan));
    }
    if (run->iterations && values > MANY_VALUES) {
        ascent.schedule.rate /= 3;
        ascent.schedule.stalls--;
        ascent.schedule.gain += SHAPE_GAIN * values;
    }
    trace_clear(run->trace);
    adam_ascend(plan->context, &ascent, run);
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
                point[k] = fmax(point[k] - excess, plan->coordinates->lower[k - first]);
                far |= excess > 2;
            }
        }
    return far;
}

/* Means are shaken, since the middle of the prior is a saddle wherever latents can be exchanged. */
static void start_point(void *self, uint64_t seed, long problem, int start, double *point) {
    (void)problem;
    Trainer *trainer = self;
    const Plan *plan = trainer->plan;
    const Coordinates *coordinates = plan->coordinates;
    long size = trainer->estimator->size;
    Random random = {seed, STREAM_STARTS + (uint64_t)start, 0};
    for (long b = 0; start && b < coordinates->blocks.count;
         b++) { /* new signs make a new draw of the weights */
        const Block *block = coordinates->blocks.items[b];
        for (long i = 0; block->variable->weight && i < block->size; i++)
            point[block->first + i] =
                block->given[i] * (block->variable->start_law && random_below(&random, 2) ? -1 : 1);
    }
    if (plan->tether && !trainer->batched)
        point[plan->tether->first] = 1;
    if (!plan->problem)
        sweep_start(trainer->plan, seed, 0, start, point);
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
                       FINAL_WORK / program_cost(estimator->pass->program).flops) /
                  2;
    while (pairs < FEWEST_FINAL_PAIRS ||
           ((double)pairs < most && sqrt(square) > FINAL_ERROR * (double)pairs)) {
        if (pairs && deadline_presses(&trainer->plan->context->deadline))
            break;
        double value = 0;
        for (long side = 0; side < 2; side++) {
            estimator_draw_afresh(estimator, STREAM_FINAL, 2 * pairs + side);
            value += estimator_run(estimator, point, NULL) / 2;
            for (long p = 0; p < problems; p++)
                values[p] += estimator->pass->workers->outputs[0][p] / 2;
        }
        double step = value - mean;
        mean += step / (double)++pairs;
        square += step * (value - mean);
    }
    for (long p = 0; p < problems; p++)
        values[p] /= (double)pairs;
    return values;
}

static void release_tether(Trainer *trainer, Run *run) {
    const Block *tether = trainer->plan->tether;
    if (!tether || run->point[tether->first] == 0)
        return;
    fixed_approach(trainer, run);
    run->point[tether->first] = 0;
    trace_redefine(run->trace);
}

static void climb_roughly(void *self, int worker, Run *const *runs) {
    (void)worker;
    release_tether(self, *runs);
    fixed_ascend(self, *runs, false);
    run_goes_on(*runs, true);
}

static void climb_fully(void *self, int worker, Run *const *runs) {
    (void)worker;
    Trainer *trainer = self;
    release_tether(trainer, *runs);
    if (is_approached(trainer))
        fixed_approach(trainer, *runs);
    if (!trainer->fixed || fixed_ascend(trainer, *runs, true))
        run_adam(trainer, *runs);
    run_goes_on(*runs, true);
}

/* The bounds of one problem, for each of them. */
static const double *for_all_problems(const Plan *plan, const double *bounds) {
    long size = plan->coordinates->size, problems = plan->coordinates->problems;
    if (problems == 1)
        return bounds;
    double *all = NEW(plan->context, double, problems *size);
    for (long k = 0; k < problems * size; k++)
        all[k] = bounds[k % size];
    return all;
}

/* Several starts are compared on the first fixed draws, and only the best goes on to more. */
static Summit search_bound(Trainer *trainer, const Control *control) {
    Plan *plan = trainer->plan;
    Method method = {.size = trainer->estimator->size,
                     .lower = for_all_problems(plan, plan->coordinates->lower),
                     .upper = for_all_problems(plan, plan->coordinates->upper),
                     .steps = trainer->fixed ? USUAL_FIXED_STEPS : USUAL_ADAM_STEPS,
                     .least_gain = LEAST_GAIN,
                     .lanes = 1,
                     .workers = 1,
                     .self = trainer,
                     .advance = climb_fully},
           rough = method;
    rough.advance = climb_roughly;
    long sets = 1 + fixed_draws_needed(trainer->sampling) / FIXED_DRAWS;
    double flops = (double)sets * program_cost(trainer->estimator->pass->program).flops;
    bool afresh = trainer->fixed && !plan->model->earlier_count && !plan->problem;
    Exploration exploration = {
        plan, &method, .effort = effort_choose(plan, afresh ? BY_FIXED_DRAWS : BY_ONE_START, flops, 1),
        .self = trainer, .start = start_point};
    if (trainer->fixed && (control->restarts ? control->restarts : exploration.effort.starts) > 1)
        exploration.rough = &rough;
    else
        exploration.effort.further_starts = 0;
    exploration.trained = trainer->training;
    Summit summit = explore(&exploration, control);
    summit.endings = NULL; /* the problems move together */
    return summit;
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
        estimator_prepare(trainer->estimator);
    Summit summit = size ? search_bound(trainer, control) : (Summit){0};
    if (size && summit.history.failed_starts == summit.history.starts)
        refuse_non_finite(trainer, "at every start, the objective or its gradient");
    if (!trainer->batched) {
        summit.value = final_values(trainer, summit.point);
        return summit;
    }
    if (size)
        pass_dismiss(trainer->estimator->pass);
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
    /* Adam has one start, and a length that is too short grows where one that is too long may not shrink. */
    for (long b = 0; b < plan->coordinates->blocks.count && !trainer->fixed; b++)
        plan->coordinates->blocks.items[b]->fine |=
            plan->coordinates->blocks.items[b]->resolution > DENSE_INPUTS;
    plan->driver =
        (Driver){.maximise = train, .state = trainer, .precompute = precompute, .outlook = fixed_outlook};
    if (plan->coordinates->size || !trainer->batched || plan->goal == GOAL_FIT) {
        Batches *batches = trainer->batched ? batches_create(plan, trainer->dim, validate) : NULL;
        trainer->estimator = estimator_build(plan, batches, draws, trainer->nets);
        plan->driver.function = trainer->estimator->pass->function;
        plan->driver.program = trainer->estimator->pass->program;
        plan->explanation.flops = program_cost(plan->driver.program).flops;
        plan->explanation.bytes = program_cost(plan->driver.program).bytes;
        plan->explanation.vectors =
            (trainer->fixed || is_approached(trainer) ? 16 : 5) * (double)plan->coordinates->problems;
        if (trainer->batched) /* the last pass keeps a few numbers for each row */
            plan->explanation.bytes += (double)trainer->dim->size * (sampled ? 8 : 1) * sizeof(double);
    }
    plan->driver.description = description(trainer);
    return true;
}
