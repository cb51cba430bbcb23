#include "runtime/sample/modes.h"

#include "runtime/fit/climb.h"
#include "runtime/linalg/dense.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

enum { SCOUTS = 16, MOST_WAVES = 4, SCOUT_EVALUATIONS = 150, VALLEY_POINTS = 7 };
/* In nats: the dip that parts two modes, a mass too small to count, and a gain too small to climb for. */
static const double VALLEY = 1.5, NEGLIGIBLE = 8, LEVEL = 1e-3;
static const double DIFFERENCE = 1e-4;

typedef struct {
    Context *context;
    const Scouting *scouting;
    Probe *probe;
    Modes modes;
    Climb *climbs[SCOUTS];
    double *trials, *gradients;
    double highest; /* of the modes' values */
} Scouts;

static double log_mass(const Mode *mode) { return mode->value + mode->log_volume; }

static bool is_level(const Climb *climb) {
    return climb->state == CLIMB_CONVERGED ||
           (climb->iterations > 0 && climb->promise < LEVEL && climb->steepest < 0.1);
}

/* The scouts go side by side, so that they share evaluations. */
static void climb_together(Scouts *scouts) {
    long size = scouts->modes.size;
    const double *origin = NEW(scouts->context, double, size);
    double values[SCOUTS], distances[SCOUTS];
    for (int evaluation = 0; evaluation < SCOUT_EVALUATIONS; evaluation++) {
        Climb *running[SCOUTS];
        long count = 0;
        for (int s = 0; s < SCOUTS; s++)
            if (scouts->climbs[s]->state == CLIMB_RUNNING && !is_level(scouts->climbs[s])) {
                memcpy(scouts->trials + count * size, scouts->climbs[s]->trial,
                       (size_t)size * sizeof(double));
                distances[count] = 1;
                running[count++] = scouts->climbs[s];
            }
        if (!count)
            return;
        probe_rays(scouts->probe, (Rays){origin, count, scouts->trials, size, distances}, values,
                   scouts->gradients);
        for (long s = 0; s < count; s++)
            climb_tell(running[s], values[s], scouts->gradients + s * size, 1);
        context_poll(scouts->context);
    }
}

static bool is_across_valley(const Scouts *scouts, const Mode *mode, const Climb *climb) {
    double distances[VALLEY_POINTS], values[VALLEY_POINTS], lowest = INFINITY;
    for (long i = 0; i < scouts->modes.size; i++)
        scouts->trials[i] = climb->point[i] - mode->centre[i];
    for (int k = 0; k < VALLEY_POINTS; k++)
        distances[k] = (k + 1.0) / (VALLEY_POINTS + 1);
    probe_rays(scouts->probe, (Rays){mode->centre, VALLEY_POINTS, scouts->trials, 0, distances}, values,
               NULL);
    for (int k = 0; k < VALLEY_POINTS; k++)
        lowest = fmin(lowest, values[k]);
    return lowest < fmin(mode->value, climb->value) - VALLEY;
}

/* False unless the density curves down in every direction. */
static bool measure(const Scouts *scouts, Mode *mode) {
    Context *context = scouts->context;
    long size = scouts->modes.size;
    double *directions = NEW(context, double, size *size), *slopes = NEW(context, double, size *size);
    double distances[MOST_SCOUTED], values[MOST_SCOUTED];
    mode->root = NEW(context, double, size *size);
    for (int side = -1; side <= 1; side += 2) {
        for (long i = 0; i < size; i++) {
            directions[i * size + i] = 1;
            distances[i] = side * DIFFERENCE;
        }
        probe_rays(scouts->probe, (Rays){mode->centre, size, directions, size, distances}, values, slopes);
        cblas_daxpy((int)(size * size), -side / (2 * DIFFERENCE), slopes, 1, mode->root, 1);
    }
    if (!dense_cholesky((int)size, mode->root, (int)size))
        return false;
    for (long i = 0; i < size; i++)
        mode->log_volume -= log(mode->root[i * size + i]);
    return true;
}

static bool admit(Scouts *scouts, const Climb *climb) {
    Modes *modes = &scouts->modes;
    if (!is_level(climb) || climb->value < scouts->highest - 2 * NEGLIGIBLE - (double)modes->size)
        return false;
    for (const Mode *mode = modes->list.items; mode < modes->list.items + modes->list.count; mode++)
        if (!is_across_valley(scouts, mode, climb) ||
            (fabs(mode->value - climb->value) < 100 * LEVEL &&
             scouts->scouting->relabels(scouts->scouting->self, climb->point, mode->centre)))
            return false;
    Mode mode = {COPY(scouts->context, double, climb->point, modes->size), .value = climb->value};
    if (!measure(scouts, &mode))
        return false;
    scouts->highest = fmax(scouts->highest, mode.value);
    PUSH(scouts->context, modes->list, mode);
    return true;
}

static Modes weighty(Context *context, Modes found) {
    Modes kept = {found.size, {0}};
    const Mode *top = found.list.items;
    for (long m = 1; m < found.list.count; m++)
        top = log_mass(&found.list.items[m]) > log_mass(top) + 100 * LEVEL ? &found.list.items[m] : top;
    PUSH(context, kept.list, *top);
    for (const Mode *mode = found.list.items; mode < found.list.items + found.list.count; mode++)
        if (mode != top && log_mass(mode) > log_mass(top) - NEGLIGIBLE)
            PUSH(context, kept.list, *mode);
    kept.list.count -= kept.list.count == 1 && top == found.list.items;
    return kept;
}

Modes modes_find(Context *context, const Scouting *scouting) {
    const Target *target = scouting->target;
    long size = target->size;
    if (size > MOST_SCOUTED)
        return (Modes){0};
    Scouts scouts = {context,
                     scouting,
                     target_probe(context, target, 0),
                     {size, {0}},
                     .trials = NEW(context, double, SCOUTS *size),
                     .gradients = NEW(context, double, SCOUTS *size),
                     .highest = -INFINITY};
    probe_begin(scouts.probe, 0, scouting->home);
    for (long wave = 0, known = 0; wave < MOST_WAVES && (!wave || scouts.modes.list.count > known); wave++) {
        known = MAX(scouts.modes.list.count, 1);
        for (int s = 0; s < SCOUTS; s++) {
            Climb *climb = scouts.climbs[s] = climb_create(context, size, target->lower, target->upper);
            memcpy(climb->trial, scouting->home, (size_t)size * sizeof(double));
            if (wave || s)
                scouting->start(scouting->self, wave * SCOUTS + s, climb->trial);
            climb_begin(climb, SCOUT_EVALUATIONS);
        }
        climb_together(&scouts);
        for (int s = 0; s < SCOUTS; s++)
            if (!admit(&scouts, scouts.climbs[s]) && !scouts.modes.list.count)
                return (Modes){0};
    }
    return weighty(context, scouts.modes);
}

static void standardise(long size, const Mode *mode, const double *point, double *steps) {
    for (long i = 0; i < size; i++)
        steps[i] = point[i] - mode->centre[i];
    cblas_dtrmv(CblasRowMajor, CblasLower, CblasTrans, CblasNonUnit, (int)size, mode->root, (int)size, steps,
                1);
}

/* The reverse, in place. */
static void place(long size, const Mode *mode, double *steps) {
    cblas_dtrsv(CblasRowMajor, CblasLower, CblasTrans, CblasNonUnit, (int)size, mode->root, (int)size, steps,
                1);
    cblas_daxpy((int)size, 1, mode->centre, 1, steps, 1);
}

void modes_draw(const Modes *modes, long which, Random *random, double *point) {
    for (long i = 0; i < modes->size; i++)
        point[i] = random_normal(random);
    place(modes->size, &modes->list.items[which], point);
}

static long nearest(const Modes *modes, const double *point) {
    long best = 0;
    double least = INFINITY, steps[MOST_SCOUTED];
    for (long m = 0; m < modes->list.count; m++) {
        standardise(modes->size, &modes->list.items[m], point, steps);
        double distance = inner_product(modes->size, steps, steps);
        best = distance < least ? m : best;
        least = fmin(least, distance);
    }
    return best;
}

/* Staying is a choice too, or two equal modes would alternate. */
double modes_jump(const Modes *modes, Random *random, double *point) {
    long from = nearest(modes, point), to = random_below(random, modes->list.count);
    if (from == to)
        return -INFINITY;
    standardise(modes->size, &modes->list.items[from], point, point);
    place(modes->size, &modes->list.items[to], point);
    return nearest(modes, point) == to ? modes->list.items[to].log_volume - modes->list.items[from].log_volume
                                       : -INFINITY;
}
