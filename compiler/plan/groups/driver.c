/* Maximises the evidence of groups.h. A run climbs on the lowest rung, and then on stand-ins (ladder.h) until
 * one leads nowhere. */
#include "compiler/plan/drive/explore.h"
#include "compiler/plan/drive/sweep.h"
#include "compiler/plan/groups/ladder.h"
#include "runtime/fit/quasi_newton.h"

#include <limits.h>
#include <math.h>
#include <string.h>

enum { USUAL_STEPS = 1000, MOST_FAILED_TRIALS = 3, MOST_TRIALS = 20, MOST_ROUNDS = 30, LEAST_LOOKS = 40 };
/* The promise at which a climb ends, and at which the first one does. The gradient is only as true to the
 * value as the rule is accurate, so trials may fail sooner. */
static const double ENOUGH = 1e-4, ENOUGH_AT_FIRST = 0.1, NEARLY_LEVEL = 5, SLIGHT_SLOPE = 0.5;
/* The rise, and the step along any coordinate, after which a stand-in is corrected again; and the step
 * that ends its climb. */
static const double WORTH_CORRECTING = 0.1, FAR = 0.1, TOO_FAR = 1;
static const double LEAST_GAIN = 0.05, LEAST_DOUBT = 0.01;
static const double INSPECTION_SHARE = 2; /* of the search's budget */
static const double WORTH_WARNING = 4;    /* times the tolerance */

typedef struct {
    Plan *plan;
    Ladder ladder;
    Climb *climb;
    double *gradient, *anchor; /* which is where the plane was laid, or the inspection began */
    const Standing *focus;
    double budget, spent; /* by an inspection, in evaluations on the lowest rung */
} Ascent;

static Standing *standing_of(const Ascent *ascent, const Run *run) {
    return (Standing *)(run->point + ascent->ladder.size);
}

/* A plane corrects the slopes well, and the value only where it was laid. So the rise over a step is taken
 * from the slopes at its ends. */
static double value_by_slopes(const Ascent *ascent) {
    const Climb *climb = ascent->climb;
    return climb->value + (inner_product(climb->size, climb->step, climb->gradient) +
                           inner_product(climb->size, climb->step, ascent->gradient)) /
                              2;
}

static double distance_gone(const Ascent *ascent, const double *point) {
    double distance = 0;
    for (long i = 0; i < ascent->ladder.size; i++)
        distance = MAX(distance, fabs(point[i] - ascent->anchor[i]));
    return distance;
}

/* Climbs from the run's point until little is promised, or a stand-in has been trusted for long enough. */
static void ascend(const Ascent *ascent, Run *run, bool first) {
    Climb *climb = ascent->climb;
    Standing *standing = standing_of(ascent, run);
    size_t bytes = (size_t)climb->size * sizeof(double);
    long earlier = run->iterations, trials = 0;
    memcpy(climb->trial, run->point, bytes);
    (first ? climb_begin : climb_resume)(climb, LONG_MAX);
    for (bool level = false, begun = false; !level; begun = true) {
        long before = climb->iterations;
        double value = ladder_evaluate(&ascent->ladder, standing, climb->trial, ascent->gradient),
               told = value;
        if (begun && standing->rung + 1 < standing->top && fabs(value_by_slopes(ascent) - value) < 1)
            told = value_by_slopes(ascent);
        climb_tell(climb, told, ascent->gradient, 1);
        if (climb->state == CLIMB_FAILED) /* the run keeps any value that it had */
            break;
        if (!begun || climb->iterations > before) {
            ladder_keep(&ascent->ladder, standing);
            standing->offset += told - value;
        }
        memcpy(run->point, climb->point, bytes);
        run_follow_climb(run, climb);
        run->iterations += earlier;
        run->evaluations += ladder_cost(&ascent->ladder, standing->rung) - 1;
        run->prospect = first ? INFINITY : run->prospect;
        bool near = first ? climb->promise < ENOUGH_AT_FIRST
                          : climb->promise < ENOUGH && climb->steepest < SLIGHT_SLOPE;
        level = climb->state != CLIMB_RUNNING || near ||
                (climb->rejections >= MOST_FAILED_TRIALS && climb->promise < NEARLY_LEVEL) ||
                (!first &&
                 (distance_gone(ascent, run->point) > TOO_FAR || ++trials > MOST_TRIALS + climb->size)) ||
                !run_goes_on(run, false);
    }
    standing->value = run->value;
}

static void find_summit(void *self, int worker, Run *const *runs) {
    (void)worker;
    const Ascent *ascent = self;
    const Ladder *ladder = &ascent->ladder;
    Run *run = *runs;
    Standing *standing = standing_of(ascent, run);
    ladder_begin(ladder, standing);
    ascent->climb->lower = run->lower;
    ascent->climb->upper = run->upper;
    ascend(ascent, run, true);
    bool moved = isfinite(run->value);
    for (int round = 0; moved && round < MOST_ROUNDS && (!run->ended || run->reason == STOP_STEPS); round++) {
        if (!ladder_correct(ladder, standing, run->point, !round))
            break;
        trace_redefine(run->trace);
        double foot = run->value = standing->value;
        if (run->ended || !ladder->size)
            break;
        memcpy(ascent->anchor, run->point, (size_t)ladder->size * sizeof(double));
        ascend(ascent, run, false);
        double rise = run->value - foot;
        moved = standing->error > ladder->tolerance
                    ? rise > standing->error
                    : rise > WORTH_CORRECTING || distance_gone(ascent, run->point) > FAR;
    }
    run_goes_on(run, true);
}

static void focus_on(void *self, double *state) {
    Ascent *ascent = self;
    ascent->focus = (const Standing *)state;
    ascent->spent = 0;
}

/* A stand-in holds only near the summit, so a point that seems higher is measured at the top, and a rise
 * within the error of that counts as none. The inspection knows nothing of the rungs' costs, so past its
 * budget it is kept near the summit. */
static void evaluate_near_focus(void *self, int worker, const double *problem, const double *point,
                                double *value, double *gradient) {
    (void)worker, (void)problem;
    Ascent *ascent = self;
    const Ladder *ladder = &ascent->ladder;
    const Standing *focus = ascent->focus;
    if (ascent->spent == 0)
        memcpy(ascent->anchor, point, (size_t)ladder->size * sizeof *point);
    double cost = (double)ladder_cost(ladder, focus->rung),
           clear = focus->value + LEAST_DOUBT + 2 * focus->error;
    bool spare = ascent->spent < fmax(ascent->budget, cost * (double)(LEAST_LOOKS + 4 * ladder->size));
    *value = -INFINITY;
    if (!spare && distance_gone(ascent, point) > FAR)
        return;
    *value = ladder_evaluate(ladder, focus, point, gradient);
    bool doubted = *value > clear;
    if (doubted && spare)
        *value = integral_evaluate(ladder->integral,
                                   (Evaluation){(int)focus->top, point, ladder->trial, .gradient = gradient});
    ascent->spent += cost + (doubted ? (double)ladder_cost(ladder, focus->top) : 0);
    *value = spare && *value > clear ? *value : fmin(*value, focus->value);
}

static void record_summit(Ascent *ascent, const Summit *summit) {
    Plan *plan = ascent->plan;
    const Ladder *ladder = &ascent->ladder;
    focus_on(ascent, summit->state);
    const Standing *standing = ascent->focus;
    const Variable *variable = plan->groups->variables.items[0];
    if (isfinite(standing->error) && standing->error > fmax(WORTH_WARNING * ladder->tolerance, LEAST_GAIN))
        context_report(
            plan->context, SEVERITY_WARNING, variable->location,
            "the posterior of `%s` is too rough for the nodes that could be afforded; the objective "
            "may be off by %.1g nats",
            variable->name, standing->error);
    double *placements = COPY(plan->context, double, standing->numbers + ladder->size, ladder->numbers);
    if (ladder->numbers && *summit->value > standing->value) /* the inspection has moved away from them */
        integral_evaluate(ladder->integral,
                          (Evaluation){(int)standing->top, summit->point, .placements = placements});
    groups_record(plan, integral_rule(ladder->integral, (int)standing->top), placements);
}

static Summit maximise_evidence(void *state, const Control *control) {
    Ascent *ascent = state;
    Plan *plan = ascent->plan;
    const Coordinates *coordinates = plan->coordinates;
    long size = coordinates->size;
    ascent->ladder = ladder_create(plan, ascent->ladder.integral);
    ascent->climb = climb_create(plan->context, size, coordinates->lower, coordinates->upper);
    ascent->gradient = NEW(plan->context, double, size);
    ascent->anchor = NEW(plan->context, double, size);
    Method method = {.size = size,
                     .state = (long)(sizeof(Standing) / sizeof(double)) + size + ascent->ladder.numbers,
                     .lower = coordinates->lower,
                     .upper = coordinates->upper,
                     .steps = USUAL_STEPS,
                     .least_gain = LEAST_GAIN + ascent->ladder.tolerance,
                     .lanes = 1,
                     .workers = 1,
                     .self = ascent,
                     .advance = find_summit};
    Target target = {.size = size,
                     .lower = coordinates->lower,
                     .upper = coordinates->upper,
                     .lanes = 1,
                     .workers = 1,
                     .settled = !plan->groups->centre,
                     .self = ascent,
                     .evaluate = evaluate_near_focus,
                     .focus = focus_on};
    Effort effort = effort_choose(plan, BY_SITES, plan->explanation.flops, 1);
    ascent->budget = INSPECTION_SHARE * effort.evaluations;
    Control own = *control;
    own.restarts = size ? control->restarts : 1;
    Summit summit = explore(&(Exploration){plan, &method, .target = &target, .effort = effort}, &own);
    if (isfinite(*summit.value))
        record_summit(ascent, &summit);
    return summit;
}

bool drive_by_groups(Plan *plan) {
    if (!plan->groups)
        return false;
    if (plan->sweeps)
        sweep_remove_probes(plan);
    Ascent *ascent = NEW(plan->context, Ascent, 1);
    plan->driver = (Driver){plan->coordinates->size ? "params by L-BFGS" : "no params to optimise",
                            .maximise = maximise_evidence, .state = ascent};
    *ascent = (Ascent){plan, .ladder.integral = integral_build(plan)};
    plan->explanation.vectors = 30;
    return true;
}
