/* Maximises the evidence of groups.h. A run climbs on a low rung, and then goes up the ladder until two rungs
 * agree. The low rung's value and slopes are corrected to those at the top, by adding a plane, and the run
 * climbs on. So the costly rungs are needed only a few times, and the low one need only be right in its
 * curvature. */
#include "compiler/plan/drive/explore.h"
#include "compiler/plan/drive/sweep.h"
#include "compiler/plan/factor/groups/integral.h"
#include "runtime/fit/quasi_newton.h"

#include <limits.h>
#include <math.h>
#include <string.h>

enum { USUAL_STEPS = 1000, MOST_FAILED_TRIALS = 3, MOST_ROUNDS = 12 };
/* In nats: by how much two rungs may differ, in all and for each group. With no params to fit, as in a score,
 * a few groups may be all that matters. */
static const double TOLERANCE = 0.01, GROUP_TOLERANCE = 2e-5, TOLERANCE_WHEN_HELD = 1e-3, WORTH_WARNING = 4;
/* The error of a typical group on a rung that may be climbed, and the rise after which it is corrected again.
 */
static const double CLIMBABLE = 1.5e-3, WORTH_CORRECTING = 0.2;
/* The promise at which a climb ends, and at which the first one does. The gradient is only as true to the
 * value as the rule is accurate, so trials may fail sooner. */
static const double ENOUGH = 1e-4, ENOUGH_AT_FIRST = 0.1, LEAST_GAIN = 0.05;

/* What goes with a point. */
typedef struct {
    double rung, top;
    double error;     /* between the top rung and the one below it */
    double offset;    /* of the plane */
    double numbers[]; /* the plane's slopes, and then the placements */
} Standing;

typedef struct {
    Plan *plan;
    Integral *integral;
    Climb *climb;
    long size, count, numbers; /* coordinates, groups, and numbers in their placements */
    double *gradient;
    double *trial;    /* placements */
    double *evidence; /* [NODE_RUNGS, count] */
    const Standing *focus;
} Ascent;

static void copy_placements(const Ascent *ascent, double *to, const double *from) {
    if (ascent->numbers)
        memcpy(to, from, (size_t)ascent->numbers * sizeof *to);
}

static Standing *standing_of(const Ascent *ascent, const Run *run) {
    return (Standing *)(run->point + ascent->size);
}

static double tolerance_of(const Ascent *ascent) {
    return TOLERANCE + GROUP_TOLERANCE * (double)ascent->count;
}

/* The corrected value. It leaves the placements in `trial`. */
static double evaluate(const Ascent *ascent, const Standing *standing, const double *point, bool smooth,
                       double *gradient) {
    copy_placements(ascent, ascent->trial, standing->numbers + ascent->size);
    double value = integral_evaluate(ascent->integral, (Evaluation){(int)standing->rung, point, ascent->trial,
                                                                    smooth, .gradient = gradient});
    for (long i = 0; i < ascent->size; i++)
        gradient[i] += standing->numbers[i];
    return value + standing->offset + inner_product(ascent->size, standing->numbers, point);
}

/* Climbs from the run's point until little is promised, and returns the rise. */
static double ascend(const Ascent *ascent, Run *run, bool first) {
    Climb *climb = ascent->climb;
    Standing *standing = standing_of(ascent, run);
    size_t bytes = (size_t)ascent->size * sizeof(double);
    long earlier = run->iterations;
    double foot = -INFINITY, enough = first ? ENOUGH_AT_FIRST : ENOUGH;
    memcpy(climb->trial, run->point, bytes);
    (first ? climb_begin : climb_resume)(climb, LONG_MAX);
    trace_redefine(run->trace);
    for (bool level = false; !level;) {
        long before = climb->iterations;
        climb_tell(climb, evaluate(ascent, standing, climb->trial, false, ascent->gradient), ascent->gradient,
                   1);
        if (foot == -INFINITY || climb->iterations > before)
            copy_placements(ascent, standing->numbers + ascent->size, ascent->trial);
        foot = foot == -INFINITY ? climb->value : foot;
        memcpy(run->point, climb->point, bytes);
        run_follow_climb(run, climb);
        run->iterations += earlier;
        run->prospect = first ? INFINITY : run->prospect;
        level = climb->state != CLIMB_RUNNING ||
                (climb->promise < enough && (first || climb->steepest < 0.5)) ||
                (climb->rejections >= MOST_FAILED_TRIALS && climb->promise < 5) || !run_goes_on(run, false);
    }
    return climb->value - foot;
}

typedef struct {
    double sum, norm;
} Change;

static Change change_between(const Ascent *ascent, int low, int high) {
    Change change = {0};
    for (long g = 0; g < ascent->count; g++) {
        double own = ascent->evidence[high * ascent->count + g] - ascent->evidence[low * ascent->count + g];
        change.sum += own;
        change.norm += own * own;
    }
    return (Change){change.sum, sqrt(change.norm)};
}

/* Goes up the ladder from the standing's rung, and sets its top. Returns false if some rung has no value.
 * Errors that cancel between groups do so only by chance. */
static bool find_top(const Ascent *ascent, Standing *standing, const double *point) {
    double tolerance = ascent->size ? tolerance_of(ascent) : TOLERANCE_WHEN_HELD, error = INFINITY;
    int rung = (int)standing->rung;
    copy_placements(ascent, ascent->trial, standing->numbers + ascent->size);
    for (; error > tolerance && integral_rule(ascent->integral, rung); rung++) {
        Evaluation evaluation = {rung, point, ascent->trial,
                                 .evidence = ascent->evidence + rung * ascent->count};
        if (integral_evaluate(ascent->integral, evaluation) == -INFINITY)
            return false;
        Change change =
            rung > standing->rung ? change_between(ascent, rung - 1, rung) : (Change){INFINITY, 0};
        error = fmax(fabs(change.sum), change.norm);
    }
    standing->top = rung - 1;
    standing->error = error;
    return true;
}

/* Chooses the rung to climb on, and its plane. The slopes are those of the rung below the top. */
static bool correct(const Ascent *ascent, Standing *standing, const double *point) {
    if (!find_top(ascent, standing, point))
        return false;
    int rung = (int)standing->rung, top = (int)standing->top;
    while (ascent->size && rung + 1 < top &&
           change_between(ascent, rung, top).norm > CLIMBABLE * sqrt((double)ascent->count))
        rung++;
    double *slopes = standing->numbers;
    memset(slopes, 0, (size_t)ascent->size * sizeof *slopes);
    if (ascent->size && rung + 1 < top) {
        integral_evaluate(ascent->integral, (Evaluation){top - 1, point, ascent->trial, .gradient = slopes});
        integral_evaluate(ascent->integral,
                          (Evaluation){rung, point, slopes + ascent->size, .gradient = ascent->gradient});
        for (long i = 0; i < ascent->size; i++)
            slopes[i] -= ascent->gradient[i];
    }
    standing->rung = rung;
    standing->offset = change_between(ascent, rung, top).sum - inner_product(ascent->size, slopes, point);
    return true;
}

static void find_summit(void *self, int worker, Run *const *runs) {
    (void)worker;
    const Ascent *ascent = self;
    Run *run = *runs;
    Standing *standing = standing_of(ascent, run);
    memset(standing, 0, sizeof *standing + (size_t)ascent->size * sizeof(double));
    copy_placements(ascent, standing->numbers + ascent->size, ascent->plan->groups->start);
    ascent->climb->lower = run->lower;
    ascent->climb->upper = run->upper;
    ascend(ascent, run, true);
    for (int round = 0; round < MOST_ROUNDS && isfinite(run->value) && !run->ended; round++)
        if (!correct(ascent, standing, run->point) || !(ascend(ascent, run, false) > WORTH_CORRECTING))
            break;
    run_goes_on(run, true);
}

static void focus_on(void *self, double *state) { ((Ascent *)self)->focus = (const Standing *)state; }

static void evaluate_near_focus(void *self, int worker, const double *problem, const double *point,
                                double *value, double *gradient) {
    (void)worker, (void)problem;
    const Ascent *ascent = self;
    *value = evaluate(ascent, ascent->focus, point, true, gradient);
}

static void warn_of_error(const Ascent *ascent, const Standing *standing) {
    const Variable *variable = ascent->plan->groups->variables.items[0];
    if (standing->error > WORTH_WARNING * tolerance_of(ascent) && isfinite(standing->error))
        context_report(
            ascent->plan->context, SEVERITY_WARNING, variable->location,
            "the posterior of `%s` is too rough for the nodes that could be afforded; the objective "
            "may be off by %.1g nats",
            variable->name, standing->error);
}

static Summit maximise_evidence(void *state, const Control *control) {
    Ascent *ascent = state;
    Plan *plan = ascent->plan;
    Context *context = plan->context;
    const Coordinates *coordinates = plan->coordinates;
    const Groups *groups = plan->groups;
    long size = coordinates->size, count = axes_size(groups->plates);
    long numbers = groups->centre ? 0 : count * placement_numbers(groups->size);
    *ascent = (Ascent){plan,
                       ascent->integral,
                       climb_create(context, size, coordinates->lower, coordinates->upper),
                       size,
                       count,
                       numbers,
                       NEW(context, double, size),
                       NEW(context, double, numbers),
                       .evidence = NEW(context, double, NODE_RUNGS *count)};
    Method method = {.size = size,
                     .state = (long)(sizeof(Standing) / sizeof(double)) + size + numbers,
                     .lower = coordinates->lower,
                     .upper = coordinates->upper,
                     .steps = USUAL_STEPS,
                     .least_gain = LEAST_GAIN + tolerance_of(ascent),
                     .lanes = 1,
                     .workers = 1,
                     .self = ascent,
                     .advance = find_summit};
    Target target = {.size = size,
                     .lower = coordinates->lower,
                     .upper = coordinates->upper,
                     .lanes = 1,
                     .workers = 1,
                     .settled = !groups->centre,
                     .self = ascent,
                     .evaluate = evaluate_near_focus,
                     .focus = focus_on};
    Control own = *control;
    own.restarts = size ? control->restarts : 1;
    Summit summit =
        explore(&(Exploration){plan, &method, .target = &target,
                               .effort = effort_choose(plan, BY_SITES, plan->explanation.flops, 1)},
                &own);
    const Standing *standing = ascent->focus = (const Standing *)summit.state;
    if (!isfinite(*summit.value))
        return summit;
    warn_of_error(ascent, standing);
    /* The inspection may have moved the point away from its placements. */
    copy_placements(ascent, ascent->trial, standing->numbers + size);
    if (numbers && !summit.history.reason)
        integral_evaluate(ascent->integral,
                          (Evaluation){(int)standing->rung, summit.point, .placements = ascent->trial});
    groups_record(plan, integral_rule(ascent->integral, (int)standing->top),
                  COPY(context, double, ascent->trial, numbers));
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
    *ascent = (Ascent){plan, .integral = integral_build(plan)};
    plan->explanation.vectors = 30;
    return true;
}
