#include "runtime/fit/inspect.h"

#include "runtime/fit/climb.h"
#include "runtime/fit/polytope.h"

#include <limits.h>
#include <math.h>
#include <string.h>

enum { USUAL_STEPS = 10000, MOST_ROUNDS = 30, FEWEST_KRYLOV = 6, MOST_KRYLOV = 24, KRYLOV_CELLS = 1 << 21 };
enum { SCAN_POINTS = 64, ZOOM_POINTS = 16, ZOOMS = 8, MOST_SCANS = 8, WAKING_POINTS = 4, PLACE_PARTS = 8 };
/* Gains that count as none, in nats. A climb among many coordinates ends while it still creeps. */
static const double LEAST_GAIN = 2e-3, LEAST_SETTLED_GAIN = 0.02, LEAST_GAIN_OF_MANY = 0.5;
static const double SHARE_OF_SEARCH = 0.1; /* of its evaluations */
static const double SCAN_REACH = 4;        /* either way from 0 */
/* A log this far from 0, with less slope than this, is on a plateau. */
static const double DRIFTED = 3, SLIGHT_SLOPE = 0.01;
/* How far a bound is moved; and a floor beyond which the objective rises steadily, as it would if the model
 * fitted the data exactly. */
static const double WIDENING = 40, FLOOR_WIDENING = 4.6;

typedef struct {
    _Alignas(64) Probe *probe;
    Survey *survey;
    Climb *climb;
    double *origin, *point, *gradient, *steps, *axis;
    double *lower, *upper; /* of the climb */
    Run *run;
    double allowance; /* evaluations */
    bool widened;
} Inspector;

typedef struct {
    const Target *target;
    double free_evaluations, least_gain;
    Inspector *workers;
} Inspection;

static double allowance_of(const Inspection *inspection, long spent) {
    return inspection->free_evaluations + SHARE_OF_SEARCH * (double)spent;
}

static void copy(const Inspector *inspector, double *to, const double *from) {
    memcpy(to, from, (size_t)inspector->survey->size * sizeof *to);
}

static bool has_trait(const Inspector *inspector, long i, int trait) {
    const char *traits = inspector->probe->target->traits;
    return traits && traits[i] & trait;
}

static bool goes_on(const Inspector *inspector) {
    inspector->run->evaluations = inspector->probe->evaluations;
    return run_goes_on(inspector->run, false);
}

/* The objective where the climb's trial leads along the survey's directions, with its slopes along them. */
static double along_directions(const Inspector *inspector) {
    const Survey *survey = inspector->survey;
    const Probe *probe = inspector->probe;
    long size = survey->size;
    copy(inspector, inspector->point, inspector->origin);
    for (long k = 0; k < size; k++)
        for (long i = 0; i < size; i++)
            inspector->point[i] += inspector->climb->trial[k] * survey->directions[k * size + i];
    double value = probe_point(inspector->probe, inspector->point, inspector->gradient);
    for (long i = 0; i < size; i++)
        if (inspector->point[i] < probe->lower[i] || inspector->point[i] > probe->upper[i])
            inspector->gradient[i] = 0;
    for (long k = 0; k < size; k++)
        inspector->steps[k] = survey->kinds[k] == DIRECTION_WALLED
                                  ? 0
                                  : inner_product(size, survey->directions + k * size, inspector->gradient);
    return value;
}

/* From the probe's best point. A whole survey's directions make the curvature about 1 along each. */
static void climb_on(const Inspector *inspector) {
    const Probe *probe = inspector->probe;
    Climb *climb = inspector->climb;
    bool surveyed = inspector->survey->whole;
    copy(inspector, inspector->origin, probe->best);
    for (long i = 0; i < climb->size; i++) {
        climb->trial[i] = surveyed ? 0 : probe->best[i];
        inspector->lower[i] = surveyed ? -INFINITY : probe->lower[i];
        inspector->upper[i] = surveyed ? INFINITY : probe->upper[i];
    }
    climb_begin(climb, LONG_MAX);
    long before = inspector->run->iterations;
    do {
        double value = surveyed ? along_directions(inspector)
                                : probe_point(inspector->probe, climb->trial, inspector->steps);
        climb_tell(climb, value, inspector->steps, 1);
        inspector->run->iterations = before + climb->iterations;
        inspector->run->jagged |= climb->jagged;
    } while (climb->state == CLIMB_RUNNING && goes_on(inspector));
}

/* Evenly spaced values of one coordinate, with the others as at the origin. */
static void scan_origin(const Inspector *inspector, long i, double from, double to, int count) {
    double distances[SCAN_POINTS], values[SCAN_POINTS];
    for (int k = 0; k < count; k++)
        distances[k] = from + (to - from) * (k + 0.5) / count - inspector->origin[i];
    inspector->axis[i] = 1;
    probe_rays(inspector->probe, (Rays){inspector->origin, count, inspector->axis, 0, distances}, values,
               NULL);
    inspector->axis[i] = 0;
}

static void scan(const Inspector *inspector, long i, double from, double to, int count) {
    copy(inspector, inspector->origin, inspector->probe->best);
    scan_origin(inspector, i, from, to, count);
}

static void scan_steps(const Inspector *inspector) {
    for (long i = 0, scans = 0; i < inspector->survey->size && scans < MOST_SCANS; i++) {
        if (!has_trait(inspector, i, COORDINATE_STEPPED) || !goes_on(inspector))
            continue;
        scans++;
        scan(inspector, i, -SCAN_REACH, SCAN_REACH, SCAN_POINTS);
        double reach = 4 * SCAN_REACH / SCAN_POINTS;
        for (int zoom = 0; zoom < ZOOMS && goes_on(inspector); zoom++, reach /= 4)
            scan(inspector, i, inspector->probe->best[i] - reach, inspector->probe->best[i] + reach,
                 ZOOM_POINTS);
    }
}

static void scan_plateaus(const Inspector *inspector) {
    const Survey *survey = inspector->survey;
    int points = MAX(WAKING_POINTS, inspector->probe->target->lanes);
    for (long i = 0, spent = 0; i < survey->size && (double)spent < inspector->allowance / 4; i++)
        if (has_trait(inspector, i, COORDINATE_LOG) && fabs(survey->centre[i]) > DRIFTED &&
            fabs(survey->gradient[i]) < SLIGHT_SLOPE && goes_on(inspector)) {
            scan(inspector, i, MIN(MAX(survey->centre[i], -4 * DRIFTED), 4 * DRIFTED), 0, points);
            spent += WAKING_POINTS;
        }
}

static bool is_idle(const Survey *survey, long i) {
    bool idle = false;
    for (long k = 0; k < survey->count; k++)
        idle |=
            survey->kinds[k] != DIRECTION_DETERMINED && fabs(survey->directions[k * survey->size + i]) > 0.5;
    return idle;
}

/* A size that is far too small to matter has no slope to come back by, and nor has a peak that has left the
 * data or rests on noise. The size is tried over its whole range, and each peak at every place, made faint if
 * it is idle. */
static void scan_idle(const Inspector *inspector) {
    const Survey *survey = inspector->survey;
    const Target *target = inspector->probe->target;
    long most = MIN(MOST_SCANS, (long)inspector->allowance / (2L * PLACE_PARTS * SCAN_POINTS));
    for (long i = 0, scans = 0; i < survey->size && scans < MOST_SCANS; i++)
        if (has_trait(inspector, i, COORDINATE_LOG) && is_idle(survey, i) && goes_on(inspector)) {
            scan(inspector, i, target->lower[i], target->upper[i], SCAN_POINTS);
            scans++;
        }
    for (long i = 0; i < survey->size; i++)
        inspector->origin[i] =
            has_trait(inspector, i, COORDINATE_LOG) && is_idle(survey, i) ? -DRIFTED : survey->centre[i];
    for (long i = 0, scans = 0; i < survey->size && scans < most; i++) {
        if (!has_trait(inspector, i, COORDINATE_PLACE) || !goes_on(inspector))
            continue;
        scans++;
        for (int part = 0; part < PLACE_PARTS; part++)
            scan_origin(inspector, i, SCAN_REACH * (2.0 * part / PLACE_PARTS - 1),
                        SCAN_REACH * (2.0 * (part + 1) / PLACE_PARTS - 1), SCAN_POINTS);
    }
}

static void follow_walls(const Inspector *inspector) {
    const Survey *survey = inspector->survey;
    long at[MOST_IN_POLYTOPE], size = survey->size;
    int count = 0, walls = 0;
    for (long i = 0; i < size && count < MOST_IN_POLYTOPE; i++) {
        bool walled = false;
        for (long k = 0; k < survey->count; k++)
            walled |= survey->kinds[k] == DIRECTION_WALLED && survey->directions[k * size + i] != 0;
        walls += walled;
        if (walled || has_trait(inspector, i, COORDINATE_STEPPED))
            at[count++] = i;
    }
    if (walls && inspector->allowance > 100 * count)
        polytope_search(inspector->probe, count, at, inspector->allowance, inspector->point);
}

/* Moves the bound that a coordinate presses against, and returns whether there was one. */
static bool widen(const Inspector *inspector, long i) {
    const Survey *survey = inspector->survey;
    Probe *probe = inspector->probe;
    double slope = survey->gradient[i], *bound = slope > 0 ? &probe->upper[i] : &probe->lower[i];
    if (!has_trait(inspector, i, COORDINATE_LOOSE) || fabs(slope) < SLIGHT_SLOPE ||
        !(fabs(survey->centre[i] - *bound) < 1e-3))
        return false;
    double before = *bound;
    copy(inspector, inspector->point, survey->centre);
    inspector->point[i] = *bound += copysign(1, slope);
    probe_point(probe, inspector->point, inspector->gradient);
    bool steady =
        slope < -0.4 && inspector->gradient[i] < 0.6 * slope && inspector->gradient[i] > 1.5 * slope;
    *bound = before + copysign(steady ? FLOOR_WIDENING : WIDENING, slope);
    return true;
}

/* What lies beyond the bounds is kept only if it is a summit. */
static void pass_bounds(Inspector *inspector) {
    Survey *survey = inspector->survey;
    Probe *probe = inspector->probe;
    const Target *target = probe->target;
    bool pressed = false;
    for (long i = 0; i < survey->size && !inspector->widened; i++)
        pressed |= widen(inspector, i);
    if (!pressed)
        return;
    climb_on(inspector);
    probe_point(probe, probe->best, inspector->gradient);
    for (long i = 0; i < survey->size; i++)
        inspector->widened |= (probe->best[i] < target->lower[i] || probe->best[i] > target->upper[i]) &&
                              fabs(inspector->gradient[i]) > 0.3;
    if (!inspector->widened) {
        survey_centre(survey, probe->best);
        return;
    }
    long evaluations = probe->evaluations;
    probe_begin(probe, inspector->run->problem, survey->centre);
    probe->evaluations = evaluations;
    survey_centre(survey, survey->centre);
}

/* Returns whether the probe has found a higher point than the survey's centre. */
static bool find_higher(Inspector *inspector, double least_gain) {
    Survey *survey = inspector->survey;
    const Probe *probe = inspector->probe;
    pass_bounds(inspector);
    if (inspector->allowance >= SCAN_POINTS)
        scan_steps(inspector);
    scan_plateaus(inspector);
    long most = (long)MIN(inspector->allowance, MOST_SURVEYED);
    if (goes_on(inspector) && most >= MIN(survey->size, FEWEST_KRYLOV))
        survey_take(survey, most >= survey->size ? most : MIN(most / 3 + 4, MOST_KRYLOV));
    if (survey->whole && inspector->allowance >= 2 * PLACE_PARTS * SCAN_POINTS)
        scan_idle(inspector);
    follow_walls(inspector);
    least_gain = survey->whole || survey->size <= MOST_SURVEYED ? least_gain : LEAST_GAIN_OF_MANY;
    least_gain += 1e-12 * fabs(survey->value);
    if (!survey->whole &&
        survey->foreseen > least_gain) /* a few directions foresee too roughly to climb on */
        survey_step(survey);
    bool promising = survey->whole && survey->foreseen > least_gain;
    if ((probe->highest > survey->value + least_gain || promising) && goes_on(inspector))
        climb_on(inspector);
    return probe->highest > survey->value + least_gain;
}

static void inspect(void *self, int worker, Run *const *runs) {
    const Inspection *inspection = self;
    const Target *target = inspection->target;
    Inspector *inspector = &inspection->workers[worker];
    Survey *survey = inspector->survey;
    Run *run = inspector->run = *runs;
    inspector->allowance = allowance_of(inspection, run->spent);
    inspector->widened = false;
    if (target->focus)
        target->focus(target->self, run->point + target->size);
    probe_begin(inspector->probe, run->problem, run->point);
    survey_centre(survey, run->point);
    double first = survey->value;
    int round = 0;
    for (; isfinite(first) && round < MOST_ROUNDS && find_higher(inspector, inspection->least_gain);
         round++) {
        survey_centre(survey, inspector->probe->best);
        inspector->allowance = MAX(inspector->allowance, (double)survey->size); /* the fit was wrong */
        if (!goes_on(inspector))
            break;
    }
    copy(inspector, run->point, survey->centre);
    run->value = survey->value > first ? survey->value : -INFINITY;
    run->evaluations = inspector->probe->evaluations;
    run_goes_on(run, true);
}

Method *inspection_create(Context *context, const Target *target, long state, double free_evaluations) {
    long size = target->size;
    Inspection *inspection = NEW(context, Inspection, 1);
    *inspection = (Inspection){target, free_evaluations, target->settled ? LEAST_SETTLED_GAIN : LEAST_GAIN,
                               NEW(context, Inspector, target->workers)};
    for (int w = 0; w < target->workers; w++) {
        Inspector *inspector = &inspection->workers[w];
        double **vectors[] = {&inspector->origin, &inspector->point, &inspector->gradient, &inspector->steps,
                              &inspector->axis,   &inspector->lower, &inspector->upper};
        for (int i = 0; i < COUNT_OF(vectors); i++)
            *vectors[i] = NEW(context, double, size);
        inspector->probe = target_probe(context, target, w);
        inspector->survey = survey_create(
            context, inspector->probe, size <= MOST_SURVEYED ? size : MIN(MOST_KRYLOV, KRYLOV_CELLS / size));
        inspector->climb = climb_create(context, size, inspector->lower, inspector->upper);
    }
    Method method = {.size = size,
                     .state = state,
                     .lower = target->lower,
                     .upper = target->upper,
                     .steps = USUAL_STEPS,
                     .lanes = 1,
                     .workers = target->workers,
                     .split = target->split,
                     .self = inspection,
                     .advance = inspect};
    return COPY(context, Method, &method, 1);
}

const Survey *inspection_survey(const Method *method, const double *point, long spent) {
    const Inspection *inspection = method->self;
    const Inspector *inspector = inspection->workers;
    Survey *survey = inspector->survey;
    if (survey->room < survey->size || allowance_of(inspection, spent) < (double)survey->size)
        return NULL;
    bool same = survey->whole;
    for (long i = 0; i < survey->size; i++)
        same &= survey->centre[i] == point[i];
    if (!same) {
        probe_begin(inspector->probe, 0, point);
        survey_centre(survey, point);
        survey_take(survey, survey->size);
    }
    return isfinite(survey->value) ? survey : NULL;
}

const Target *inspection_target(const Method *method) { return ((const Inspection *)method->self)->target; }
