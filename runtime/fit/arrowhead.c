#include "runtime/fit/arrowhead.h"

#include "runtime/fit/survey.h"
#include "runtime/support/random.h"

#include <math.h>
#include <string.h>

static const double NUDGE = 1e-4, SETTLED_NUDGE = 5e-3;
/* What a group may feel of all the others together, as a share of what they feel of themselves. */
static const double STRAY = 1e-3;

typedef struct {
    Arrowhead arrowhead;
    Probe *probe;
    const double *summit;
    double *direction, *spare;
    double *columns; /* [width, size]: minus the Hessian times each coordinate of all the groups at once */
    const long *at;  /* of the group whose block is in view */
} Blocks;

/* Writes minus the Hessian times the direction, and clears that. */
static bool multiply(const Blocks *blocks, double *product) {
    const Target *target = blocks->probe->target;
    double nudge = target->settled ? SETTLED_NUDGE : NUDGE, value;
    hessian_times(blocks->probe, (Rays){blocks->summit, 1, blocks->direction, 0, &nudge}, NULL, &value,
                  product, blocks->spare);
    memset(blocks->direction, 0, (size_t)target->size * sizeof *product);
    return isfinite(value);
}

/* About half of the groups move, and the others must not feel it. */
static bool stand_apart(const Blocks *blocks) {
    Arrowhead arrowhead = blocks->arrowhead;
    double squares[2] = {0, 0};
    for (int round = 0; round < 2; round++) {
        Random random = {0};
        for (long g = 0; g < arrowhead.groups; g++) {
            long moves = g < 2 ? g : random_below(&random, 2);
            for (const long *at = arrowhead.at + g * arrowhead.width, *end = at + arrowhead.width; at < end;
                 at++) {
                blocks->direction[*at] = (double)moves * (0.5 + random_uniform(&random)) * !round;
                squares[moves] += round * blocks->columns[*at] * blocks->columns[*at];
            }
        }
        if (!round && !multiply(blocks, blocks->columns))
            return false;
    }
    return squares[0] <= STRAY * STRAY * squares[1];
}

/* One group's block as an objective, of its coordinates less the summit's. */
static void evaluate_block(void *self, int worker, const double *problem, const double *point, double *value,
                           double *gradient) {
    (void)worker, (void)problem;
    const Blocks *blocks = self;
    long width = blocks->arrowhead.width;
    for (long a = 0; a < width; a++) {
        gradient[a] = 0;
        for (long b = 0; b < width; b++)
            gradient[a] -= blocks->columns[b * blocks->probe->target->size + blocks->at[a]] * point[b];
    }
    *value = inner_product(width, point, gradient) / 2;
}

static void survey_blocks(Context *context, Blocks *blocks, double *directions) {
    const Probe *whole = blocks->probe;
    long width = blocks->arrowhead.width, size = whole->target->size;
    double *lower = NEW(context, double, width), *upper = NEW(context, double, width),
           *origin = NEW(context, double, width);
    Target target = {
        width, lower, upper, .lanes = 1, .workers = 1, .self = blocks, .evaluate = evaluate_block};
    Survey *survey = survey_create(context, target_probe(context, &target, 0), width);
    survey->cursory = true;
    for (long g = 0; g < blocks->arrowhead.groups; g++) {
        const long *at = blocks->at = blocks->arrowhead.at + g * width;
        for (long a = 0; a < width; a++) {
            lower[a] = whole->lower[at[a]] - blocks->summit[at[a]];
            upper[a] = whole->upper[at[a]] - blocks->summit[at[a]];
        }
        probe_begin(survey->probe, 0, origin);
        survey_centre(survey, origin);
        survey_take(survey, width);
        for (long i = 0; i < width * width; i++) {
            long k = i / width + (survey->kinds[i / width] == DIRECTION_DETERMINED ? 0 : width);
            directions[k * size + at[i % width]] = survey->directions[i];
        }
    }
}

/* Each group takes a Newton step against the pull of a shared coordinate. */
static void respond(const Blocks *blocks, const double *directions, const double *pull, double *response) {
    Arrowhead arrowhead = blocks->arrowhead;
    for (long i = 0; i < arrowhead.groups * arrowhead.width; i++) {
        const long *at = arrowhead.at + i / arrowhead.width * arrowhead.width;
        const double *direction = directions + i % arrowhead.width * blocks->probe->target->size;
        double length = 0;
        for (long a = 0; a < arrowhead.width; a++)
            length -= direction[at[a]] * pull[at[a]];
        for (long a = 0; a < arrowhead.width; a++)
            response[at[a]] += length * direction[at[a]];
    }
}

bool arrowhead_survey(Context *context, Arrowhead arrowhead, Profile *profile, const double *summit,
                      double *directions) {
    long size = profile->probe->target->size;
    Blocks blocks = {arrowhead,
                     profile->probe,
                     summit,
                     NEW(context, double, size),
                     NEW(context, double, size),
                     .columns = NEW(context, double, arrowhead.width *size)};
    if (!stand_apart(&blocks))
        return false;
    for (long a = 0; a < arrowhead.width; a++) {
        for (long g = 0; g < arrowhead.groups; g++)
            blocks.direction[arrowhead.at[g * arrowhead.width + a]] = 1;
        if (!multiply(&blocks, blocks.columns + a * size))
            return false;
    }
    survey_blocks(context, &blocks, directions);
    for (long k = 0; k < profile->target.size; k++) {
        blocks.direction[profile->at[k]] = 1;
        if (!multiply(&blocks, blocks.columns))
            return false;
        respond(&blocks, directions, blocks.columns, profile->responses + k * size);
    }
    return true;
}
