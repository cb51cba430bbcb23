#include "runtime/fit/walk.h"

#include <float.h>
#include <limits.h>
#include <math.h>
#include <string.h>

enum {
    USUAL_STEPS = 10000,
    STEPS_ON_OBJECTIVE = 4,
    STEPS_ON_SURROGATE = 8,
    DAMPED_TRIES = 10,
    EXACT_TRIES = 2
};
static const double FIRST_REACH = 2, REACH_GROWTH = 3;

/* A sweep that gains this share of the tolerance ends the walk at once; else it takes two idle rounds. */
static const double IDLE_SHARE = 0.003;
/* A walk is expected to gain no more than so many rounds would at its present pace. */
static const double PATIENCE = 20;

static void copy(const Walk *walk, double *to, const double *from) {
    memcpy(to, from, (size_t)walk->map->size * sizeof *to);
}

static void copy_iterate(const Walk *walk, Iterate *to, const Iterate *from) {
    copy(walk, to->point, from->point);
    copy(walk, to->next, from->next);
    to->value = from->value;
}

Walk *walk_create(Context *context, const SweepMap *map, int worker) {
    Walk *walk = NEW(context, Walk, 1);
    *walk = (Walk){.map = map, .worker = worker, .fractions = NEW(context, double, map->stages)};
    double **vectors[] = {&walk->here.point, &walk->here.next, &walk->trial.point, &walk->trial.next,
                          &walk->kept.point, &walk->kept.next, &walk->origin,      &walk->middle,
                          &walk->full,       &walk->gradient,  &walk->slopes};
    for (int i = 0; i < COUNT_OF(vectors); i++)
        *vectors[i] = NEW(context, double, map->size);
    walk->lower = map->lower;
    walk->upper = map->upper;
    walk->climb_lower = NEW(context, double, map->climbers);
    walk->climb_upper = NEW(context, double, map->climbers);
    walk->climb = climb_create(context, map->climbers, walk->climb_lower, walk->climb_upper);
    return walk;
}

static double within_bounds(const Walk *walk, long i, double coordinate) {
    return fmin(walk->upper[i], fmax(walk->lower[i], coordinate));
}

/* The climb on the objective itself comes after the stages, and is numbered like one more of them. */
static int count_steps(const SweepMap *map) { return map->stages + (map->climbers && !map->surrogate); }

static double tell_climb(Walk *walk, const double *others) {
    const SweepMap *map = walk->map;
    copy(walk, walk->full, others);
    for (long i = 0; i < map->climbers; i++)
        walk->full[map->climbing[i]] = walk->climb->trial[i];
    double value = map->slope(map->self, walk->worker, walk->problem, walk->full, walk->gradient);
    for (long i = 0; i < map->climbers; i++)
        walk->slopes[i] = walk->gradient[map->climbing[i]];
    climb_tell(walk->climb, value, walk->slopes, 1);
    walk->evaluations += !map->surrogate;
    return walk->climb->value;
}

static double open_climb(Walk *walk, const double *point) {
    for (long i = 0; i < walk->map->climbers; i++)
        walk->climb->trial[i] = point[walk->map->climbing[i]];
    (walk->climbed ? climb_resume : climb_begin)(walk->climb, LONG_MAX);
    walk->climbed = true;
    return tell_climb(walk, point);
}

static void continue_climb(Walk *walk, double *point, long steps) {
    Climb *climb = walk->climb;
    for (long last = climb->iterations + steps; climb->state == CLIMB_RUNNING && climb->iterations < last;)
        tell_climb(walk, point);
    for (long i = 0; i < walk->map->climbers; i++)
        point[walk->map->climbing[i]] = climb->point[i];
}

/* Evaluates the trial point, in readiness for a step. */
static void try_point(Walk *walk, int step) {
    const SweepMap *map = walk->map;
    Iterate *trial = &walk->trial;
    if (step == map->stages) {
        trial->value = open_climb(walk, trial->point);
        return;
    }
    copy(walk, trial->next, trial->point);
    trial->value = map->stage(map->self, walk->worker, walk->problem, step, trial->point, trial->next);
    trial->value = isfinite(trial->value) ? trial->value : -INFINITY;
    for (long i = 0; i < map->size; i++) {
        double bounded = isnan(trial->next[i]) ? NAN : within_bounds(walk, i, trial->next[i]);
        trial->next[i] = isfinite(bounded) ? bounded : trial->point[i];
    }
    walk->evaluations++;
}

static void accept_trial(Walk *walk, int step) {
    Iterate left = walk->here;
    walk->here = walk->trial;
    walk->trial = left;
    if (walk->map->surrogate && walk->map->climbers && step == walk->map->stages - 1) {
        open_climb(walk, walk->here.next);
        continue_climb(walk, walk->here.next, STEPS_ON_SURROGATE);
    }
}

static void stay(Walk *walk, int step) {
    copy(walk, walk->trial.point, walk->here.point);
    try_point(walk, step);
    accept_trial(walk, step);
}

/* What rounding may do to a long sum. */
static double rounding(double value) { return 64 * DBL_EPSILON * fabs(value); }

static void take_stage(Walk *walk, int stage, int following) {
    const Iterate *here = &walk->here;
    bool damped = walk->map->damped[stage];
    double fraction = damped ? walk->fractions[stage] : 1;
    for (int tries = 0; tries < (damped ? DAMPED_TRIES : EXACT_TRIES); tries++) {
        for (long i = 0; i < walk->map->size; i++)
            walk->trial.point[i] = here->next[i] + (1 - fraction) * (here->point[i] - here->next[i]);
        try_point(walk, following);
        if (walk->trial.value >= here->value - rounding(here->value)) {
            walk->fractions[stage] = fmin(1, tries ? fraction : 1.5 * fraction);
            accept_trial(walk, following);
            return;
        }
        fraction /= 2;
    }
    stay(walk, following);
}

static void sweep(Walk *walk) {
    const SweepMap *map = walk->map;
    for (int stage = 0; stage < map->stages; stage++)
        take_stage(walk, stage, (stage + 1) % count_steps(map));
    if (count_steps(map) > map->stages) {
        continue_climb(walk, walk->here.point, STEPS_ON_OBJECTIVE);
        stay(walk, 0);
    }
}

/* With r the first of two steps and v the change between them, the leap is to origin + 2 a r + a^2 v, where
 * a = |r| / |v|. It often lands a little off the ridge, and then one sweep brings it back. */
static bool leap(Walk *walk, const double *second) {
    const SweepMap *map = walk->map;
    double steps = 0, changes = 0;
    for (long i = 0; i < map->size; i++) {
        double step = walk->middle[i] - walk->origin[i], change = second[i] - walk->middle[i] - step;
        steps += step * step;
        changes += change * change;
    }
    double length = fmin(sqrt(steps / changes), walk->reach);
    if (!(length > 1.05 && steps > 0))
        return false;
    for (long i = 0; i < map->size; i++) {
        double step = walk->middle[i] - walk->origin[i], change = second[i] - walk->middle[i] - step;
        walk->trial.point[i] =
            within_bounds(walk, i, walk->origin[i] + length * (2 * step + length * change));
    }
    copy_iterate(walk, &walk->kept, &walk->here);
    try_point(walk, 0);
    if (walk->trial.value > -INFINITY) {
        accept_trial(walk, 0);
        if (walk->here.value < walk->kept.value)
            sweep(walk);
        if (walk->here.value > walk->kept.value) {
            walk->reach *= length == walk->reach ? REACH_GROWTH : 1;
            return true;
        }
    }
    copy_iterate(walk, &walk->here, &walk->kept);
    walk->reach = fmax(FIRST_REACH, length / REACH_GROWTH);
    return false;
}

static void end_round(Walk *walk) {
    double gain = walk->here.value - walk->round_began;
    walk->pace = walk->map->plain ? gain : fmax(gain, walk->last_gain);
    walk->converged = walk->pace <= walk->map->tolerance + rounding(walk->here.value);
    walk->last_gain = gain;
    walk->round_began = walk->here.value;
    walk->phase = 0;
}

/* Near a maximum, gains go as the squares of the steps. */
static double coming_gain(const Walk *walk, double last_gain) {
    double taken = 0, coming = 0;
    for (long i = 0; i < walk->map->size; i++) {
        taken += pow(walk->here.point[i] - walk->origin[i], 2);
        coming += pow(walk->here.next[i] - walk->here.point[i], 2);
    }
    return coming < taken ? last_gain * coming / taken : last_gain;
}

/* A round is a plain sweep and a leap. With one stage, the point after a second sweep is known without
 * evaluating it; otherwise that sweep is taken too. */
static void advance_round(Walk *walk) {
    bool foreseen = count_steps(walk->map) == 1;
    if (walk->phase < (foreseen ? 1 : 2)) {
        copy(walk, walk->phase++ ? walk->middle : walk->origin, walk->here.point);
        double before = walk->here.value;
        sweep(walk);
        double gain = walk->here.value - before;
        gain = foreseen && walk->map->dear ? coming_gain(walk, gain) : gain;
        walk->converged = gain < IDLE_SHARE * walk->map->tolerance;
        return;
    }
    if (foreseen)
        copy(walk, walk->middle, walk->here.point);
    if (!leap(walk, foreseen ? walk->here.next : walk->here.point))
        sweep(walk);
    end_round(walk);
}

static void advance_climb(Walk *walk) {
    continue_climb(walk, walk->here.point, 1);
    walk->here.value = walk->climb->value;
    if (++walk->phase == STEPS_ON_OBJECTIVE)
        end_round(walk);
    walk->converged |= walk->climb->state != CLIMB_RUNNING;
}

void walk_begin(Walk *walk, long problem, const double *start) {
    const SweepMap *map = walk->map;
    walk->problem = problem;
    walk->converged = walk->climbed = false;
    walk->iterations = walk->phase = 0;
    walk->pace = walk->last_gain = INFINITY;
    walk->reach = FIRST_REACH;
    for (int stage = 0; stage < map->stages; stage++)
        walk->fractions[stage] = 1;
    for (long i = 0; i < map->size; i++)
        walk->here.point[i] = within_bounds(walk, i, start[i]);
    for (long i = 0; i < map->climbers; i++) {
        walk->climb_lower[i] = walk->lower[map->climbing[i]];
        walk->climb_upper[i] = walk->upper[map->climbing[i]];
    }
    stay(walk, 0);
    walk->round_began = walk->here.value;
}

void walk_advance(Walk *walk) {
    if (!walk->map->stages) {
        advance_climb(walk);
    } else if (walk->map->plain) {
        sweep(walk);
        end_round(walk);
    } else {
        advance_round(walk);
    }
    walk->iterations++;
}

static void walk_to_end(void *self, int worker, Run *const *runs) {
    Walk *walk = ((Walk **)self)[worker];
    Run *run = *runs;
    walk->lower = run->lower;
    walk->upper = run->upper;
    walk->evaluations = 0;
    for (walk_begin(walk, run->problem, run->point);; walk_advance(walk)) {
        copy(walk, run->point, walk->here.point);
        run->value = walk->here.value;
        run->iterations = walk->iterations;
        run->evaluations = walk->evaluations;
        run->jagged = walk->climbed && walk->climb->jagged;
        run->prospect = PATIENCE * walk->pace;
        if (!run_goes_on(run, walk->converged || !isfinite(run->value)))
            return;
    }
}

Method *walks_create(Context *context, const SweepMap *map) {
    Walk **walks = NEW(context, Walk *, map->workers);
    for (int w = 0; w < map->workers; w++)
        walks[w] = walk_create(context, map, w);
    Method method = {.size = map->size,
                     .lower = map->lower,
                     .upper = map->upper,
                     .steps = USUAL_STEPS,
                     .least_gain = 0.01 + 100 * map->tolerance,
                     .lanes = 1,
                     .workers = map->workers,
                     .split = map->split,
                     .self = (void *)walks,
                     .advance = walk_to_end};
    return COPY(context, Method, &method, 1);
}
