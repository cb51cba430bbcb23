#include "runtime/fit/survey.h"

#include "runtime/fit/curvature.h"
#include "runtime/support/random.h"

#include <math.h>
#include <string.h>

enum { MOST_SHORTENINGS = 3, MOST_CORRECTIONS = 2, MOST_SADDLES = 2 };
/* A curvature below this is a standard error above 10, which in a log says nothing. */
static const double FLAT = 1e-2;
/* The steps of one-sided and of central differences, and the share of a curvature that each gets wrong. */
static const double NUDGE = 1e-5, CENTRAL_NUDGE = 1e-4, SETTLED_NUDGE = 5e-3;
static const double ERROR = 1e-4, CENTRAL_ERROR = 1e-10;
static const double NEAR_BOUND = 0.01;
/* In nats: a fall that counts, and the gain that a slope must foretell for a look far along it. */
static const double FALL = 0.1, FAR_GAIN = 0.01;
static const double LEAST_LOOK = 2, FARTHEST_LOOK = 1e10;

Survey *survey_create(Context *context, Probe *probe, long room) {
    long size = probe->target->size;
    Survey survey = {probe,
                     size,
                     room,
                     .directions = NEW(context, double, room *size),
                     .kinds = NEW(context, DirectionKind, room),
                     .centre = NEW(context, double, size),
                     .gradient = NEW(context, double, size),
                     .products = NEW(context, double, room *size),
                     .bends = NEW(context, double, room),
                     .distances = NEW(context, double, room),
                     .values = NEW(context, double, room),
                     .spare = NEW(context, double, 2 * size)};
    return COPY(context, Survey, &survey, 1);
}

void hessian_times(Probe *probe, Rays rays, const double *gradient, double *values, double *products,
                   double *spare) {
    long size = probe->target->size;
    probe_rays(probe, rays, values, products);
    for (long k = 0; k < rays.count; k++) {
        double distance = rays.distances[k], *product = products + k * size;
        if (!gradient) {
            double behind = -INFINITY;
            probe_rays(probe,
                       (Rays){rays.centre, 1, rays.directions + k * rays.stride, 0, &(double){-distance}},
                       &behind, spare);
            values[k] = MIN(values[k], behind);
        }
        for (long i = 0; i < size; i++)
            product[i] = values[k] == -INFINITY ? 0
                         : gradient             ? (gradient[i] - product[i]) / distance
                                                : (spare[i] - product[i]) / (2 * distance);
    }
}

static double *direction_of(const Survey *survey, long k) { return survey->directions + k * survey->size; }
static double *product_of(const Survey *survey, long k) { return survey->products + k * survey->size; }

static double bend_between(const Survey *survey, long j, long k) {
    return inner_product(survey->size, direction_of(survey, j), product_of(survey, k));
}

static double squared_length(const Survey *survey, long k) {
    return inner_product(survey->size, direction_of(survey, k), direction_of(survey, k));
}

/* Direction k becomes `own` times itself plus `other` times direction j. */
static void combine(const Survey *survey, long k, double own, long j, double other) {
    double *pairs[2][2] = {{direction_of(survey, k), direction_of(survey, j)},
                           {product_of(survey, k), product_of(survey, j)}};
    for (int p = 0; p < 2; p++)
        for (long i = 0; i < survey->size; i++)
            pairs[p][0][i] = own * pairs[p][0][i] + other * pairs[p][1][i];
}

static void rescale(const Survey *survey, long k, double factor) { combine(survey, k, factor, k, 0); }

static void swap_numbers(double *a, double *b, long count) {
    for (long i = 0; i < count; i++) {
        double first = a[i];
        a[i] = b[i];
        b[i] = first;
    }
}

static void swap(const Survey *survey, long j, long k) {
    swap_numbers(direction_of(survey, j), direction_of(survey, k), survey->size);
    swap_numbers(product_of(survey, j), product_of(survey, k), survey->size);
    swap_numbers(&survey->bends[j], &survey->bends[k], 1);
    swap_numbers(&survey->values[j], &survey->values[k], 1);
}

/* Measures the directions from `first` up to `end`, which are 1 long. A step that spans many standard errors
 * says little, and is shortened. */
static void measure(Survey *survey, long first, long end, bool central) {
    bool coarse = survey->coarse > 0;
    const double *gradient = central || coarse ? NULL : survey->gradient;
    for (long k = first; k < end; k++) {
        double slope = inner_product(survey->size, direction_of(survey, k), survey->gradient);
        survey->distances[k] = copysign(coarse ? survey->coarse : central ? CENTRAL_NUDGE : NUDGE, slope);
    }
    Rays rays = {survey->centre, end - first, direction_of(survey, first), survey->size,
                 survey->distances + first};
    hessian_times(survey->probe, rays, gradient, survey->values + first, product_of(survey, first),
                  survey->spare);
    for (long k = first; k < end; k++) {
        for (int turn = 0; turn < MOST_SHORTENINGS; turn++) {
            double errors = fabs(survey->distances[k]) * sqrt(fabs(bend_between(survey, k, k)));
            if (errors < (gradient ? 1 : 10))
                break;
            survey->distances[k] *= (coarse ? 1 : 0.01) / errors;
            rays = (Rays){survey->centre, 1, direction_of(survey, k), 0, survey->distances + k};
            hessian_times(survey->probe, rays, gradient, survey->values + k, product_of(survey, k),
                          survey->spare);
        }
        survey->bends[k] = fabs(bend_between(survey, k, k));
    }
}

/* Pivoted Gram-Schmidt under the Hessian, from `done` up to `end`. Returns how many are then determined. */
static long conjugate(const Survey *survey, long done, long end, double error) {
    for (; done < end; done++) {
        long best = -1;
        double most = FLAT;
        for (long k = done; k < end; k++) {
            double bend = bend_between(survey, k, k), square = squared_length(survey, k);
            if (bend > most * square && bend > 10 * error * survey->bends[k]) {
                most = bend / square;
                best = k;
            }
        }
        if (best < 0)
            break;
        swap(survey, done, best);
        rescale(survey, done, 1 / sqrt(bend_between(survey, done, done)));
        for (long k = done + 1; k < end; k++)
            combine(survey, k, 1, done, -(bend_between(survey, k, done) + bend_between(survey, done, k)) / 2);
    }
    for (long k = done; k < end; k++)
        rescale(survey, k, 1 / sqrt(squared_length(survey, k)));
    return done;
}

/* What is left of a direction after much has cancelled is mostly error, until it is measured afresh. */
static long conjugate_again(Survey *survey, long done, long end) {
    double most = 0;
    for (long k = done; k < end; k++)
        most = MAX(most, survey->bends[k]);
    if (survey->coarse > 0 || most * ERROR < FLAT / 10)
        return done;
    measure(survey, done, end, true);
    for (long k = done; k < end; k++)
        for (long j = 0; j < done; j++)
            combine(survey, k, 1, j, -bend_between(survey, j, k));
    return conjugate(survey, done, end, CENTRAL_ERROR);
}

/* At a saddle such as that of a product, each direction alone may be flat. */
static void pair_up(const Survey *survey, long first, long end) {
    for (long k = first; k < end; k++)
        for (long j = k + 1; j < end && bend_between(survey, k, k) > -FLAT; j++) {
            double cross = (bend_between(survey, j, k) + bend_between(survey, k, j)) / 2;
            if (fabs(cross) > 2 * FLAT)
                combine(survey, k, M_SQRT1_2, j, -copysign(M_SQRT1_2, cross));
        }
}

/* A ridge that rises for a long way is seldom quite straight, so the look is brought back onto it. */
static double look_far(Survey *survey, long k, long determined, double distance) {
    long size = survey->size;
    double *point = survey->spare, *gradient = point + size;
    for (long i = 0; i < size; i++)
        point[i] = survey->centre[i] + distance * direction_of(survey, k)[i];
    for (int turn = 0; turn <= MOST_CORRECTIONS; turn++) {
        double value = probe_point(survey->probe, point, gradient), regained = 0;
        for (long j = 0; j < determined; j++) {
            double slope = inner_product(size, direction_of(survey, j), gradient);
            regained += slope * slope / 2;
            for (long i = 0; i < size; i++)
                point[i] += slope * direction_of(survey, j)[i];
        }
        if (value > survey->value || !(value + 1.1 * regained > survey->value))
            return value;
    }
    return -INFINITY;
}

static double room_along(const Survey *survey, long k, double sign) {
    double room = FARTHEST_LOOK;
    for (long i = 0; i < survey->size; i++) {
        double part = sign * direction_of(survey, k)[i];
        double bound = part > 0 ? survey->probe->upper[i] : survey->probe->lower[i];
        room = fabs(part) > 0.1 ? fmin(room, (bound - survey->centre[i]) / part) : room;
    }
    return room;
}

/* Follows a slight slope for as long as it rises, and gives the direction that length. Returns whether it
 * rose. */
static bool follow_slope(Survey *survey, long k, long determined, double slope, double looked) {
    double room = room_along(survey, k, copysign(1, slope)), reached = 0, highest = survey->value;
    for (double distance = FAR_GAIN / fabs(slope); distance > looked && distance < room;) {
        double value = look_far(survey, k, determined, copysign(distance, slope));
        if (!(value > highest + FAR_GAIN / 2))
            break;
        highest = value;
        reached = distance;
        distance *= 8;
    }
    if (reached > 0)
        rescale(survey, k, copysign(reached, slope));
    return reached > 0;
}

/* Whether a direction is determined after all, and only long. It is then given its length. */
static bool is_long(Survey *survey, long k) {
    double error = 1 / sqrt(bend_between(survey, k, k)), values[2];
    if (!(error < MIN(room_along(survey, k, 1), room_along(survey, k, -1))))
        return false;
    probe_rays(survey->probe,
               (Rays){survey->centre, 2, direction_of(survey, k), 0, (double[]){error, -error}}, values,
               NULL);
    if (!(MAX(values[0], values[1]) < survey->value - 0.2 && MIN(values[0], values[1]) > survey->value - 1.5))
        return false;
    rescale(survey, k, error);
    return true;
}

/* Looks both ways, as far as the point has come along the direction. */
static DirectionKind look_along(Survey *survey, long k, long determined) {
    const double *direction = direction_of(survey, k);
    double bend = bend_between(survey, k, k),
           slope = inner_product(survey->size, direction, survey->gradient);
    double far = MAX(LEAST_LOOK, fabs(inner_product(survey->size, direction, survey->centre)));
    double near = MIN(1, 1 / sqrt(fabs(bend))), values[6];
    double distances[] = {far, -far, near, -near, copysign(near / 8, slope), copysign(4 * near, slope)};
    int steeper = 0; /* rounding can make most directions seem to curve upward */
    for (long j = determined; !survey->whole && j < survey->count; j++)
        steeper += bend_between(survey, j, j) < bend;
    if (!survey->whole && (bend > -FLAT || steeper >= MOST_SADDLES))
        return DIRECTION_CURVED;
    bool saddle = bend <= -FLAT, idle = slope == 0 && bend == 0;
    probe_rays(survey->probe,
               (Rays){survey->centre,
                      saddle ? 6
                      : idle ? 4
                             : 2,
                      direction, 0, distances},
               values, NULL);
    if (!saddle && follow_slope(survey, k, determined, slope, far))
        return DIRECTION_OPEN;
    bool ahead = values[0] < survey->value - FALL, behind = values[1] < survey->value - FALL;
    if (ahead == behind && is_long(survey, k))
        return DIRECTION_DETERMINED;
    if (ahead && !behind)
        rescale(survey, k, -1);
    return ahead != behind ? DIRECTION_OPEN : ahead ? DIRECTION_CURVED : DIRECTION_LEVEL;
}

static bool is_at_bound(const Survey *survey, long i, double *outward) {
    *outward = survey->centre[i] < survey->probe->lower[i] + NEAR_BOUND ? -1 : 1;
    return *outward < 0 || survey->centre[i] > survey->probe->upper[i] - NEAR_BOUND;
}

static bool is_stepped(const Survey *survey, long i) {
    const char *traits = survey->probe->target->traits;
    return traits && traits[i] & COORDINATE_STEPPED;
}

/* Each coordinate, with those at their bounds or along which the objective jumps last. Returns how many are
 * before those. */
static long span_coordinates(Survey *survey) {
    long size = survey->count = survey->size, free = 0, held = size;
    memset(survey->directions, 0, (size_t)(size * size) * sizeof(double));
    for (long i = 0; i < size; i++) {
        double outward;
        bool at_bound = is_at_bound(survey, i, &outward);
        long k = at_bound || is_stepped(survey, i) ? --held : free++;
        direction_of(survey, k)[i] = outward;
        survey->kinds[k] = at_bound ? DIRECTION_OPEN : DIRECTION_WALLED;
    }
    measure(survey, 0, free, false);
    for (long k = free - 1; k >= 0; k--)
        if (survey->values[k] == -INFINITY) {
            swap(survey, k, --free);
            survey->kinds[free] = DIRECTION_WALLED;
        }
    return free;
}

/* Lanczos's, from the gradient and a random vector. */
static long span_krylov(Survey *survey, long most) {
    long size = survey->size;
    Random random = {0};
    double steepness = sqrt(inner_product(size, survey->gradient, survey->gradient)) + 1e-300, outward;
    for (survey->count = 0; survey->count < most; survey->count++) {
        long k = survey->count;
        double *direction = direction_of(survey, k);
        for (long i = 0; i < size; i++)
            direction[i] =
                is_at_bound(survey, i, &outward) ? 0
                : k                              ? product_of(survey, k - 1)[i]
                    : survey->gradient[i] / steepness + random_normal(&random) / sqrt((double)size);
        double before = squared_length(survey, k);
        for (long j = 0; j < k; j++)
            combine(survey, k, 1, j, -inner_product(size, direction, direction_of(survey, j)));
        if (!(squared_length(survey, k) > 1e-12 * before))
            break;
        rescale(survey, k, 1 / sqrt(squared_length(survey, k)));
        measure(survey, k, k + 1, false);
        if (survey->values[k] == -INFINITY)
            break;
    }
    return survey->count;
}

void survey_centre(Survey *survey, const double *point) {
    memmove(survey->centre, point, (size_t)survey->size * sizeof *point);
    survey->value = probe_point(survey->probe, survey->centre, survey->gradient);
    survey->whole = false;
    survey->count = 0;
    survey->foreseen = 0;
}

/* Where large terms cancel, the gradient has few digits. Its second difference over a tiny step is all
 * rounding. Returns a step that this leaves clear, or 0 if the usual one is. */
static double coarse_nudge(const Survey *survey) {
    const double tiny = 1e-9, clear = 100, longest = 0.05;
    long size = survey->size;
    double values[2], noise = 0, *gradients = survey->spare;
    for (long i = 0; i < size; i++)
        survey->directions[i] = !is_stepped(survey, i);
    probe_rays(survey->probe, (Rays){survey->centre, 2, survey->directions, 0, (double[]){tiny, -tiny}},
               values, gradients);
    for (long i = 0; i < size && MIN(values[0], values[1]) > -INFINITY; i++) {
        double outward;
        if (is_at_bound(survey, i, &outward))
            continue;
        noise = MAX(noise, fabs(gradients[i] + gradients[size + i] - 2 * survey->gradient[i]) -
                               fabs(gradients[i] - gradients[size + i]) * 1e-3);
    }
    return noise > FLAT * NUDGE * 10 ? fmin(fmax(clear * noise, SETTLED_NUDGE), longest) : 0;
}

void survey_take(Survey *survey, long most) {
    most = MIN(most, survey->room);
    survey->whole = most >= survey->size;
    survey->coarse = survey->probe->target->settled ? SETTLED_NUDGE
                     : survey->whole                ? coarse_nudge(survey)
                                                    : 0;
    long free = survey->whole ? span_coordinates(survey) : span_krylov(survey, most);
    long determined = conjugate(survey, 0, free, survey->coarse > 0 ? 1e-7 : ERROR);
    determined = survey->whole ? conjugate_again(survey, determined, free) : determined;
    pair_up(survey, determined, free);
    for (long k = 0; k < free; k++) {
        survey->kinds[k] = k < determined    ? DIRECTION_DETERMINED
                           : survey->cursory ? DIRECTION_CURVED
                                             : look_along(survey, k, determined);
        if (survey->kinds[k] == DIRECTION_DETERMINED)
            survey->foreseen +=
                pow(inner_product(survey->size, direction_of(survey, k), survey->gradient), 2) / 2;
    }
}

void survey_step(Survey *survey) {
    double *step = memset(survey->spare, 0, (size_t)survey->size * sizeof *step), values[2];
    for (long k = 0; k < survey->count; k++) {
        double slope = inner_product(survey->size, direction_of(survey, k), survey->gradient);
        for (long i = 0; i < survey->size && survey->kinds[k] == DIRECTION_DETERMINED; i++)
            step[i] += slope * direction_of(survey, k)[i];
    }
    probe_rays(survey->probe, (Rays){survey->centre, 2, step, 0, (double[]){1, 0.2}}, values, NULL);
}
