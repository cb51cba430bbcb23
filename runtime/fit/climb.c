#include "runtime/fit/climb.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* In nats, and nats for each unit of a coordinate. None is relative, as a change of units shifts the
 * objective. */
static const double PROMISE_TOLERANCE = 1e-5, SLOPE_TOLERANCE = 1e-3, STALL_GAIN = 1e-9;
/* Long early steps leap onto plateaus, such as a variance near 0, from which no slope leads back. */
static const double FIRST_STEP = 0.5, LEAST_RADIUS = 1, FIRST_SCALE = 0.5;
static const double SUFFICIENT_GAIN = 1e-4; /* as a share of what the slope foretold */
static const double LEAST_BEND = 0.2;       /* as a share of the curvature that was expected */
/* A sound objective that has little noise may jump by a few nats. */
static const double TINY_STEP = 1e-5, JUMP = 100;
enum { MOST_REJECTIONS = 30, MOST_STALLS = 10 };
/* Among many coordinates, or on a ridge that levels out, some slope always stays large. So a climb also stops
 * once a stretch of steps has gained next to nothing for each. Few coordinates get time to learn the
 * curvature. */
enum { MANY_COORDINATES = 100, STRETCH = 20, STRETCH_OF_FEW = 100 };
static const double CREEP_GAIN = 2e-6;

/* A step as the line search sees it: the slopes along it at its two ends, and the rise between them. */
typedef struct {
    double before, after, gain;
} Segment;

Climb *climb_create(Context *context, long size, const double *lower, const double *upper) {
    Climb *climb = NEW(context, Climb, 1);
    *climb = (Climb){.size = size, .lower = lower, .upper = upper};
    climb->creep = MIN(CREEP_GAIN * (double)size, MOST_CREEP);
    climb->curvature = curvature_create(context, size, NULL, NULL);
    climb->held = NEW(context, bool, size);
    double **vectors[] = {&climb->trial,     &climb->point, &climb->gradient,
                          &climb->direction, &climb->step,  &climb->change};
    for (int i = 0; i < COUNT_OF(vectors); i++)
        *vectors[i] = NEW(context, double, size);
    return climb;
}

static double within_bounds(const Climb *climb, long i, double coordinate) {
    coordinate = MAX(climb->lower[i], coordinate);
    return MIN(climb->upper[i], coordinate);
}

void climb_resume(Climb *climb, long steps) {
    for (long i = 0; i < climb->size; i++)
        climb->point[i] = climb->trial[i] = within_bounds(climb, i, climb->trial[i]);
    climb->state = CLIMB_RUNNING;
    climb->value = climb->milestone = -INFINITY;
    climb->promise = climb->steepest = INFINITY;
    climb->steps = steps;
    climb->iterations = climb->stalls = 0;
    climb->radius = LEAST_RADIUS;
    climb->jagged = false;
}

void climb_begin(Climb *climb, long steps) {
    climb_resume(climb, steps);
    memset(climb->held, 0, (size_t)climb->size * sizeof *climb->held);
    curvature_reset(&climb->curvature, FIRST_SCALE);
}

static void place_trial(Climb *climb, double length) {
    climb->length = length;
    for (long i = 0; i < climb->size; i++) {
        climb->trial[i] = within_bounds(climb, i, climb->point[i] + length * climb->direction[i]);
        climb->step[i] = climb->trial[i] - climb->point[i];
    }
}

static bool is_blocked(const Climb *climb, long i, double push) {
    return (climb->point[i] <= climb->lower[i] && push <= 0) ||
           (climb->point[i] >= climb->upper[i] && push >= 0);
}

static void choose_direction(Climb *climb) {
    curvature_apply(&climb->curvature, climb->gradient, climb->direction);
    double promise = 0, longest = 0;
    for (long i = 0; i < climb->size; i++) {
        if (climb->held[i] || is_blocked(climb, i, climb->direction[i]))
            climb->direction[i] = 0;
        promise += climb->direction[i] * climb->gradient[i];
        longest = MAX(longest, fabs(climb->direction[i]));
    }
    climb->promise = promise;
    climb->longest = longest;
}

static void forget_curvature(Climb *climb) {
    curvature_reset(&climb->curvature, FIRST_SCALE);
    choose_direction(climb);
}

static void start_line_search(Climb *climb) {
    double reach = climb->curvature.updates ? climb->radius : FIRST_STEP;
    climb->rejections = 0;
    place_trial(climb, MIN(1, reach / climb->longest));
}

static bool is_creeping(Climb *climb) {
    bool few = climb->size < MANY_COORDINATES;
    if (climb->iterations % (few ? STRETCH_OF_FEW : STRETCH))
        return false;
    double gain = climb->value - climb->milestone;
    climb->milestone = climb->value;
    return gain < (few ? CREEP_GAIN * MANY_COORDINATES : climb->creep);
}

/* The promise alone would stop early where the curvature has not been learnt, so the slopes must be small
 * too. Where rounding keeps them large, a run of stalls ends the climb. */
static void plan_step(Climb *climb) {
    choose_direction(climb);
    if (!(climb->promise > 0 && climb->promise < INFINITY))
        forget_curvature(climb);
    if ((climb->promise < PROMISE_TOLERANCE && climb->steepest < SLOPE_TOLERANCE) ||
        climb->stalls >= MOST_STALLS || is_creeping(climb))
        climb->state = CLIMB_CONVERGED;
    else if (climb->iterations >= climb->steps)
        climb->state = CLIMB_OUT_OF_STEPS;
    else
        start_line_search(climb);
}

static void move_to_trial(Climb *climb, double value, const double *gradient, long stride) {
    double steepest = 0;
    for (long i = 0; i < climb->size; i++) {
        climb->point[i] = climb->trial[i];
        bool held = is_blocked(climb, i, gradient[i * stride]);
        if (held != climb->held[i])
            curvature_detach(&climb->curvature, i);
        climb->held[i] = held;
        climb->gradient[i] = held ? 0 : gradient[i * stride];
        steepest = MAX(steepest, fabs(climb->gradient[i]));
    }
    climb->value = value;
    climb->steepest = steepest;
}

/* What rounding may do to a sum of a million terms. */
static double rounding_error(double value) { return 1e-7 + 1e3 * DBL_EPSILON * fabs(value); }

/* The slopes give the mean curvature over a step. The cubic through both ends gives it where the step ended,
 * which is lower along an exponential tail, and so lengthens the next step. */
static double end_curvature_ratio(Segment segment, double rounding) {
    double bend = segment.before - segment.after;
    if (bend < 100 * rounding)
        return 1;
    double ratio = (6 * segment.gain - 2 * segment.before - 4 * segment.after) / bend;
    return MAX(0.5, MIN(ratio, 2));
}

/* Where the objective is flat or convex, Powell's damping blends in the change that was expected. H stays
 * positive definite and grows along the step, so no evaluation is spent on extrapolating a line search. */
static void learn_curvature(Climb *climb, const double *gradient, long stride, Segment segment) {
    double bend = segment.before - segment.after, expected = climb->length * segment.before;
    bool flat = bend < LEAST_BEND * expected;
    double weight = flat ? (1 - LEAST_BEND) * expected / (expected - bend)
                         : end_curvature_ratio(segment, rounding_error(climb->value));
    double blend = flat ? (1 - weight) * climb->length : 0;
    for (long i = 0; i < climb->size; i++) {
        double change = climb->held[i] ? 0 : climb->gradient[i] - gradient[i * stride];
        climb->change[i] = weight * change + blend * climb->gradient[i];
    }
    if (!climb->curvature.updates) {
        /* Generous, because BFGS mends too large an estimate sooner than too small a one. */
        double scale = 20 * inner_product(climb->size, climb->step, climb->change) /
                       inner_product(climb->size, climb->change, climb->change);
        curvature_reset(&climb->curvature, MIN(scale, FIRST_SCALE));
    }
    curvature_update(&climb->curvature, climb->step, climb->change);
}

/* A line search that fails is tried once more, straight up the gradient. */
static void retreat(Climb *climb, double fraction) {
    if (++climb->rejections < MOST_REJECTIONS && climb->length * climb->promise > STALL_GAIN) {
        place_trial(climb, climb->length * fraction);
    } else if (climb->curvature.updates && climb->promise > PROMISE_TOLERANCE) {
        forget_curvature(climb);
        start_line_search(climb);
    } else {
        climb->state = CLIMB_CONVERGED;
    }
}

/* Where the cubic through both ends of a rejected step peaks, as a fraction of the step. */
static double peak_fraction(Segment segment) {
    double square = 3 * segment.gain - 2 * segment.before - segment.after;
    double cube = segment.before + segment.after - 2 * segment.gain;
    double fraction = segment.before / (sqrt(square * square - 3 * cube * segment.before) - square);
    return fraction > 0.1 ? MIN(fraction, 0.6) : 0.1;
}

/* A gain that rounding could hide is taken from the slopes instead. */
static Segment measure_step(const Climb *climb, double value, const double *gradient, long stride) {
    Segment segment = {.gain = value - climb->value};
    for (long i = 0; i < climb->size; i++) {
        segment.before += climb->gradient[i] * climb->step[i];
        segment.after += gradient[i * stride] * climb->step[i];
    }
    double rounding = rounding_error(climb->value);
    if (fabs(segment.gain) < rounding && segment.before < rounding)
        segment.gain = (segment.before + segment.after) / 2;
    return segment;
}

static void judge_step(Climb *climb, double value, const double *gradient, long stride) {
    Segment segment = measure_step(climb, value, gradient, stride);
    climb->jagged |= climb->length * climb->longest < TINY_STEP &&
                     fabs(segment.gain) >
                         JUMP + 100 * (fabs(segment.before) + fabs(segment.after)) + rounding_error(value);
    if (!(segment.before > 0 && segment.gain >= SUFFICIENT_GAIN * segment.before)) {
        retreat(climb, peak_fraction(segment));
        return;
    }
    double distance = climb->length * climb->longest;
    bool cut_short = distance > 0.99 * climb->radius && segment.after > 0.5 * segment.before;
    climb->radius = cut_short ? 2 * climb->radius : MAX(LEAST_RADIUS, distance);
    climb->stalls = segment.gain < STALL_GAIN ? climb->stalls + 1 : 0;
    climb->iterations++;
    learn_curvature(climb, gradient, stride, segment);
    move_to_trial(climb, value, gradient, stride);
    plan_step(climb);
}

void climb_tell(Climb *climb, double value, const double *gradient, long stride) {
    bool finite = isfinite(value), started = climb->value > -INFINITY;
    for (long i = 0; i < climb->size; i++)
        finite &= isfinite(gradient[i * stride]) != 0;
    if (started && finite) {
        judge_step(climb, value, gradient, stride);
    } else if (started) {
        retreat(climb, 0.25);
    } else if (finite) {
        move_to_trial(climb, value, gradient, stride);
        plan_step(climb);
    } else {
        climb->state = CLIMB_FAILED;
    }
}
