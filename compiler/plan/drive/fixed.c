/* Fixed, well-spread draws make the bound a smooth function. L-BFGS climbs it in rounds, and each round
 * measures the means in their current sds, in which the curvature is about 1 whatever the data's units.
 *
 * A large posterior can afford only one mirrored pair. Sds would exploit so few draws, but means hardly can,
 * so there the rounds move the means and params alone, and each sd is set from its curvature between them.
 * That crosses the long, narrow valleys of products and hierarchies, along which Adam creeps. */
#include "compiler/plan/drive/stochastic.h"
#include "runtime/fit/climb.h"
#include "runtime/fit/target.h"

#include <math.h>
#include <string.h>

enum { FIRST_ROUND = 20, LONGEST_ROUND = 400, MOST_DRAWS = 4096, EARLY_ROUNDS = 3, FEWEST_FOR_ERRORS = 32 };
enum { CURVATURE_PAIRS = 4, FIRST_APPROACH = 8, APPROACH_ROUND = 40, MOST_APPROACH_STEPS = 1500 };
/* In nats: what a round must gain, and what more draws must gain for still more to be tried. */
static const double ROUND_GAIN = 0.01, DRAWS_GAIN = 0.05;
/* What fixed draws gain over fresh ones if they are too few; and, for each value, the gain that ends an
 * approach. */
static const double EXPLOITED_GAIN = 1, APPROACH_GAIN = 0.05;
/* The operations for one evaluation, and the numbers drawn, past which the draws are not multiplied. */
static const double MOST_WORK = 5e7, MOST_NUMBERS = 2e6;
static const double PARAM_UNIT = 0.3, LEAST_BEND = 0.5;
/* How far a round may move a mean. Longer leaps send logs onto plateaus, from which they return slowly. */
static const double APPROACH_REACH = 1;

typedef struct {
    Trainer *trainer;
    Estimator *estimator;
    long sets;      /* of the estimator's draws */
    double **draws; /* [sets, noises] */
    double *anchor, *units, *point, *slopes;
    double *gradient, *lower, *upper; /* of a step */
    Climb *climb;
    Run *run;          /* its point is the anchor */
    LIST(long) moving; /* the coordinates that climb */
    bool means_only;
    double enough; /* the gain of a round that is the last */
    double *early; /* [EARLY_ROUNDS, size]: where the first rounds on these draws ended; or NULL */
    int rounds;    /* that are in `early` */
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

/* A mirrored pair whose numbers are all 1 or -1, so that each cell's own curvature is averaged exactly. */
static void fix_signs(Fixed *fixed, Random *random) {
    const Estimator *estimator = fixed->estimator;
    Context *context = estimator->plan->context;
    long count = estimator->noises.count;
    fixed->draws = fixed->sets ? fixed->draws : NEW(context, double *, 2 * count);
    for (long i = 0; i < count; i++) {
        long cells = axes_size(estimator->noises.items[i].input->axes);
        for (long side = 0; !fixed->sets && side < 2; side++)
            fixed->draws[side * count + i] = NEW(context, double, cells);
        for (long k = 0, bits = 0; k < cells; k++, bits >>= 1) {
            bits = k % 30 ? bits : random_below(random, 1L << 30);
            fixed->draws[count + i][k] = -(fixed->draws[i][k] = bits % 2 ? 1 : -1);
        }
    }
    fixed->sets = 2;
}

static double run_set(const Fixed *fixed, long set, const double *point) {
    Estimator *estimator = fixed->estimator;
    for (long i = 0; i < estimator->noises.count; i++)
        *estimator->noises.items[i].values = fixed->draws[set * estimator->noises.count + i];
    return estimator_run(estimator, point, fixed->slopes);
}

/* A log sd's slope is 1 less the curvature times the variance. Other cells' signs add noise to that, so it is
 * held above a share of its root mean square. No sd passes its unit, beyond which two points say little. */
static void fit_spreads(Fixed *fixed) {
    const Plan *plan = fixed->trainer->plan;
    long size = fixed->estimator->size;
    double *bends = NEW(plan->context, double, 3 * size), *squares = bends + size, *pair = squares + size;
    Random random = {plan->seed, STREAM_FIXED, (uint64_t)(fixed->run->iterations + 1) << 32};
    for (long run = 0; run < 2 * CURVATURE_PAIRS; run++) {
        if (run % 2 == 0)
            fix_signs(fixed, &random);
        run_set(fixed, run % 2, fixed->anchor);
        for (long k = 0; k < size; k++) {
            pair[k] = (run % 2 ? pair[k] : 0) + (1 - fixed->slopes[k]) / 2;
            bends[k] += run % 2 ? pair[k] / CURVATURE_PAIRS : 0;
            squares[k] += run % 2 ? pair[k] * pair[k] / CURVATURE_PAIRS : 0;
        }
    }
    for (long first = 0; first < size; first += plan->coordinates->size)
        for (long s = 0; s < plan->sampling->spreads.count; s++) {
            const Block *sd = plan->sampling->spreads.items[s].sd;
            for (long k = first + sd->first; k < first + sd->first + sd->size; k++) {
                double bend = fmin(fmax(bends[k], LEAST_BEND * sqrt(squares[k])), 1e4);
                double moved = fixed->anchor[k] - 0.5 * log(fmax(bend, 1e-2));
                fixed->anchor[k] = fmax(fmin(moved, 0), fixed->run->lower[k]);
            }
        }
    context_release(plan->context, bends);
    fix_signs(fixed, &(Random){plan->seed, STREAM_FIXED, 0});
}

static void take_step(const Fixed *fixed, const double *step, double *point) {
    for (long i = 0; i < fixed->moving.count; i++) {
        long k = fixed->moving.items[i];
        point[k] = fixed->anchor[k] + fixed->units[k] * step[i];
    }
}

static double evaluate_step(const Fixed *fixed, const double *step) {
    take_step(fixed, step, fixed->point);
    memset(fixed->gradient, 0, (size_t)fixed->moving.count * sizeof(double));
    double value = 0;
    for (long s = 0; s < fixed->sets; s++) {
        value += run_set(fixed, s, fixed->point) / (double)fixed->sets;
        for (long i = 0; i < fixed->moving.count; i++) {
            long k = fixed->moving.items[i];
            fixed->gradient[i] += fixed->slopes[k] * fixed->units[k] / (double)fixed->sets;
        }
    }
    return value;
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
    double reach = fixed->means_only ? APPROACH_REACH : INFINITY;
    for (long i = 0; i < fixed->moving.count; i++) {
        long k = fixed->moving.items[i];
        fixed->lower[i] = fmax(fixed->run->lower[k] - fixed->anchor[k], -reach) / fixed->units[k];
        fixed->upper[i] = fmin(fixed->run->upper[k] - fixed->anchor[k], reach) / fixed->units[k];
    }
    memcpy(fixed->point, fixed->anchor, (size_t)fixed->estimator->size * sizeof(double));
}

/* Moves the anchor by at most `steps` iterations, and returns the rise. */
static double climb_round(Fixed *fixed, long steps) {
    Climb *climb = fixed->climb;
    Run *run = fixed->run;
    choose_units(fixed);
    memset(climb->trial, 0, (size_t)climb->size * sizeof(double));
    climb_begin(climb, steps);
    double first = NAN;
    long before = run->iterations;
    do {
        double value = evaluate_step(fixed, climb->trial);
        climb_tell(climb, value, fixed->gradient, 1);
        first = isnan(first) ? value : first;
        run->evaluations++;
        run->iterations = before + climb->iterations;
        run->value = climb->value;
    } while (run_goes_on(run, false) && climb->state == CLIMB_RUNNING);
    if (climb->state != CLIMB_FAILED)
        take_step(fixed, climb->point, fixed->anchor);
    return climb->value - first;
}

/* Climbs until a round gains little, or up to an iteration. Returns the rise. */
static double climb_rounds(Fixed *fixed, long limit) {
    const Climb *climb = fixed->climb;
    Run *run = fixed->run;
    long longest = fixed->means_only ? APPROACH_ROUND : LONGEST_ROUND;
    double gain = 0;
    for (long length = fixed->means_only ? FIRST_APPROACH : FIRST_ROUND;;
         length = MIN(length * 3 / 2, longest)) {
        if (fixed->means_only)
            fit_spreads(fixed);
        double rise = climb_round(fixed, MIN(length, limit - run->iterations));
        if (climb->state == CLIMB_FAILED)
            return -INFINITY;
        gain += rise;
        long size = fixed->estimator->size;
        if (fixed->early && fixed->rounds < EARLY_ROUNDS)
            memcpy(fixed->early + size * fixed->rounds++, fixed->anchor, (size_t)size * sizeof(double));
        run->shown.fraction = 1 / (1 + log1p(fmax(rise, 0) / fixed->enough));
        bool ended = climb->state == CLIMB_CONVERGED,
             whole = climb->iterations == (fixed->means_only ? longest : length);
        bool level = (ended && !fixed->means_only) || ((ended || whole) && rise < fixed->enough);
        if (level || run->ended || run->iterations >= limit)
            return gain;
    }
}

static bool is_mean(const Sampling *sampling, const Block *block) {
    bool found = false;
    for (long s = 0; s < sampling->spreads.count; s++)
        found |= sampling->spreads.items[s].mean == block;
    return found;
}

static Fixed fixed_create(Trainer *trainer, Run *run, bool means_only, double enough) {
    Context *context = trainer->plan->context;
    const Coordinates *coordinates = trainer->plan->coordinates;
    Fixed fixed = {trainer,    trainer->estimator,       .anchor = run->point,
                   .run = run, .means_only = means_only, .enough = enough};
    double **vectors[] = {&fixed.units,    &fixed.point, &fixed.slopes,
                          &fixed.gradient, &fixed.lower, &fixed.upper};
    for (int i = 0; i < COUNT_OF(vectors); i++)
        *vectors[i] = NEW(context, double, fixed.estimator->size);
    for (long first = 0; first < fixed.estimator->size; first += coordinates->size)
        for (long b = 0; b < coordinates->blocks.count; b++) {
            const Block *block = coordinates->blocks.items[b];
            bool moves =
                !means_only || block->variable->role == ROLE_PARAM || is_mean(trainer->sampling, block);
            for (long i = 0; moves && i < block->size; i++)
                PUSH(context, fixed.moving, first + block->first + i);
        }
    fixed.climb = climb_create(context, fixed.moving.count, fixed.lower, fixed.upper);
    return fixed;
}

void fixed_approach(Trainer *trainer, Run *run) {
    Fixed fixed = fixed_create(trainer, run, true, 1 + APPROACH_GAIN * (double)trainer->sampling->values);
    climb_rounds(&fixed, MIN((run->steps + 1) / 2, MOST_APPROACH_STEPS));
    const double *vectors[] = {fixed.units,    fixed.point, fixed.slopes,
                               fixed.gradient, fixed.lower, fixed.upper};
    for (int i = 0; i < COUNT_OF(vectors); i++)
        context_release(trainer->plan->context, vectors[i]);
}

static double fresh_value(const Fixed *fixed) {
    long runs = 4 * fixed->sets;
    double total = 0;
    for (long run = 0; run < runs; run++) {
        estimator_draw(fixed->estimator, STREAM_FIXED, run);
        total += estimator_run(fixed->estimator, fixed->anchor, NULL);
    }
    return total / (double)runs;
}

static double fixed_value(const Fixed *fixed, const double *point) {
    double total = 0;
    for (long s = 0; s < fixed->sets; s++)
        total += run_set(fixed, s, point);
    return isnan(total) ? -INFINITY : total / (double)fixed->sets;
}

/* A long climb can exploit few draws, as by making a step of a sigmoid that separates them, and end where
 * more draws only let it creep. Those then go on from an early round, if they find it clearly better. */
static void retreat(Fixed *fixed) {
    long size = fixed->estimator->size;
    double best = fixed->rounds ? fixed_value(fixed, fixed->anchor) + EXPLOITED_GAIN : 0;
    for (const double *point = fixed->early; fixed->rounds; fixed->rounds--, point += size) {
        double value = fixed_value(fixed, point);
        if (value > best)
            memcpy(fixed->anchor, point, (size_t)size * sizeof *point);
        best = fmax(best, value);
    }
}

static bool ascend(Fixed *fixed, bool refine) {
    Run *run = fixed->run;
    Trainer *trainer = fixed->trainer;
    Estimator *estimator = trainer->estimator;
    long each = estimator->draw->extent, numbers = 0;
    for (long i = 0; i < estimator->noises.count; i++)
        numbers += axes_size(estimator->noises.items[i].input->axes);
    double most_sets =
        fmin(MOST_DRAWS / (double)each,
             fmin(MOST_WORK / program_cost(estimator->pass->program).flops, MOST_NUMBERS / (double)numbers));
    for (long sets = (fixed_draws_needed(trainer->plan->sampling) + each - 1) / each;; sets *= 4) {
        bool first = fixed->sets == 0;
        fix_draws(fixed, sets);
        retreat(fixed);
        trace_redefine(run->trace);
        double gain = climb_rounds(fixed, run->steps);
        if (!refine || !isfinite(run->value) || run->ended || (!first && gain < DRAWS_GAIN))
            return false;
        if (4 * (double)sets > most_sets)
            return run->value - fresh_value(fixed) > EXPLOITED_GAIN;
    }
}

bool fixed_ascend(Trainer *trainer, Run *run, bool refine) {
    Context *context = trainer->plan->context;
    Fixed fixed = fixed_create(trainer, run, false, ROUND_GAIN);
    fixed.early = refine ? NEW(context, double, EARLY_ROUNDS * trainer->estimator->size) : NULL;
    bool exploited = ascend(&fixed, refine);
    context_release(context, fixed.early);
    return exploited;
}

/* One problem's bound. The others are evaluated too, at whatever points they last had. */
static void evaluate_problem(void *self, int worker, const double *problem, const double *point,
                             double *value, double *gradient) {
    (void)worker;
    const Fixed *fixed = self;
    long size = fixed->trainer->plan->coordinates->size, p = (long)*problem;
    memcpy(fixed->point + p * size, point, (size_t)size * sizeof *point);
    memset(gradient, 0, (size_t)size * sizeof *gradient);
    *value = 0;
    for (long s = 0; s < fixed->sets; s++) {
        run_set(fixed, s, fixed->point);
        *value += fixed->estimator->pass->workers->outputs[0][p] / (double)fixed->sets;
        for (long i = 0; i < size; i++)
            gradient[i] += fixed->slopes[p * size + i] / (double)fixed->sets;
    }
}

/* Discrete draws and minibatches leave no smooth function to take differences of. */
bool fixed_outlook(void *state, Outlook *outlook) {
    Trainer *trainer = state;
    const Plan *plan = trainer->plan;
    if (trainer->batched || trainer->training || trainer->sampling->choices.count)
        return false;
    Estimator *estimator = trainer->estimator;
    long draws = MAX(FEWEST_FOR_ERRORS, fixed_draws_needed(trainer->sampling));
    long sets = (draws + estimator->draw->extent - 1) / estimator->draw->extent;
    outlook->evaluations = (double)(sets * plan->coordinates->problems);
    if ((double)sets * plan->explanation.flops > MOST_WORK) { /* the draws alone would be too many */
        outlook->evaluations = INFINITY;
        return true;
    }
    Fixed *fixed = NEW(plan->context, Fixed, 1);
    *fixed = (Fixed){trainer, estimator, .point = NEW(plan->context, double, estimator->size),
                     .slopes = NEW(plan->context, double, estimator->size)};
    fix_draws(fixed, sets);
    Target target = {plan->coordinates->size,
                     plan->coordinates->lower,
                     plan->coordinates->upper,
                     .lanes = 1,
                     .workers = 1,
                     .self = fixed,
                     .evaluate = evaluate_problem};
    outlook->target = COPY(plan->context, Target, &target, 1);
    return true;
}
