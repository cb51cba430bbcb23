#include "runtime/fit/profile.h"

#include <math.h>
#include <string.h>

enum { MOST_STEPS = 200 };
static const double STEP = 0.02;
/* The gain that counts as none, in nats, is what a curvature of 0.001 makes of a step. */
static const double TOLERANCE = 2e-7;

static long whole_size(const Profile *profile) { return profile->probe->target->size; }

void profile_extend(const Profile *profile, const double *own, double *whole) {
    long size = whole_size(profile);
    memset(whole, 0, (size_t)size * sizeof *whole);
    for (long k = 0; k < profile->target.size; k++)
        for (long i = 0; own[k] != 0 && i < size; i++)
            whole[i] += own[k] * profile->responses[k * size + i];
}

static void evaluate(void *self, int worker, const double *problem, const double *point, double *value,
                     double *gradient) {
    (void)worker, (void)problem;
    Profile *profile = self;
    long size = whole_size(profile);
    for (long k = 0; k < profile->target.size; k++)
        gradient[k] = point[k] - profile->centre[profile->at[k]];
    profile_extend(profile, gradient, profile->point);
    for (long i = 0; i < size; i++)
        profile->point[i] += profile->centre[i];
    *value = probe_point(profile->probe, profile->point, profile->gradient);
    for (long i = 0; i < size; i++)
        if (profile->point[i] < profile->probe->lower[i] || profile->point[i] > profile->probe->upper[i])
            profile->gradient[i] = 0;
    for (long k = 0; k < profile->target.size; k++)
        gradient[k] = inner_product(size, profile->responses + k * size, profile->gradient);
}

Profile *profile_create(Context *context, const Target *whole, const SweepMap *map,
                        const ProfileRole *roles) {
    long size = whole->size, count = 0;
    Profile *profile = NEW(context, Profile, 1);
    *profile =
        (Profile){.at = NEW(context, long, size), .probe = target_probe(context, whole, 0), .roles = roles};
    for (long i = 0; i < size; i++) {
        profile->followed |= roles[i] == PROFILE_FOLLOWS;
        if (roles[i] == PROFILE_LEADS)
            profile->at[count++] = i;
    }
    double **vectors[] = {&profile->lower, &profile->upper, &profile->centre, &profile->point,
                          &profile->gradient};
    for (int i = 0; i < COUNT_OF(vectors); i++)
        *vectors[i] = NEW(context, double, size);
    profile->responses = NEW(context, double, count *size);
    double *lower = NEW(context, double, count), *upper = NEW(context, double, count);
    char *traits = NEW(context, char, count);
    for (long k = 0; k < count; k++) {
        lower[k] = whole->lower[profile->at[k]];
        upper[k] = whole->upper[profile->at[k]];
        traits[k] = (char)(whole->traits ? whole->traits[profile->at[k]] : 0);
    }
    profile->target = (Target){count,
                               lower,
                               upper,
                               traits,
                               .lanes = 1,
                               .workers = 1,
                               .split = whole->split,
                               .settled = whole->settled,
                               .self = profile,
                               .evaluate = evaluate};
    if (map && profile->followed) {
        SweepMap *finer = COPY(context, SweepMap, map, 1);
        finer->tolerance = TOLERANCE;
        finer->dear = false;
        profile->walk = walk_create(context, finer, 0);
        profile->walk->lower = profile->lower;
        profile->walk->upper = profile->upper;
    } else if (profile->followed) {
        profile->climb = climb_create(context, size, profile->lower, profile->upper);
    }
    return profile;
}

static bool settle_by_sweeps(Profile *profile, long problem, double *point) {
    Walk *walk = profile->walk;
    walk->evaluations = 0;
    for (walk_begin(walk, problem, point);
         isfinite(walk->here.value) && !walk->converged && walk->iterations < MOST_STEPS;)
        walk_advance(walk);
    memcpy(point, walk->here.point, (size_t)whole_size(profile) * sizeof *point);
    profile->spent += walk->evaluations / MAX(walk->map->stages, 1);
    return isfinite(walk->here.value);
}

/* What one climb learns of the curvature serves the next. */
static bool settle_by_climbing(Profile *profile, bool first, double *point) {
    Climb *climb = profile->climb;
    memcpy(climb->trial, point, (size_t)climb->size * sizeof *point);
    (first ? climb_begin : climb_resume)(climb, MOST_STEPS);
    do {
        double value = probe_point(profile->probe, climb->trial, profile->gradient);
        climb_tell(climb, value, profile->gradient, 1);
        profile->spent++;
    } while (climb->state == CLIMB_RUNNING && (climb->iterations < 2 || climb->promise > TOLERANCE));
    memcpy(point, climb->point, (size_t)climb->size * sizeof *point);
    return climb->state != CLIMB_FAILED;
}

/* Moves the coordinates that follow to their best. */
static bool settle(Profile *profile, long problem, bool first, double *point) {
    if (!profile->followed)
        return true;
    for (long i = 0; i < whole_size(profile); i++) {
        bool follows = profile->roles[i] == PROFILE_FOLLOWS;
        profile->lower[i] = follows ? profile->probe->lower[i] : point[i];
        profile->upper[i] = follows ? profile->probe->upper[i] : point[i];
    }
    return profile->walk ? settle_by_sweeps(profile, problem, point)
                         : settle_by_climbing(profile, first, point);
}

bool profile_centre(Profile *profile, long problem, const double *summit, double most, double *own) {
    long size = whole_size(profile);
    probe_begin(profile->probe, problem, summit);
    memcpy(profile->centre, summit, (size_t)size * sizeof *summit);
    bool sound = settle(profile, problem, true, profile->centre);
    for (long k = 0; sound && k < profile->target.size; k++) {
        long at = profile->at[k];
        double *response = memcpy(profile->responses + k * size, profile->centre, (size_t)size * sizeof *own);
        double step = summit[at] + STEP > profile->probe->upper[at] ? -STEP : STEP;
        own[k] = summit[at];
        response[at] += step;
        sound = settle(profile, problem, false, response) && (double)profile->spent <= most;
        for (long i = 0; i < size; i++)
            response[i] = i == at ? 1 : (response[i] - profile->centre[i]) / step;
    }
    return sound;
}
