#include "compiler/plan/drive/regrow.h"

#include "compiler/lower/evaluate.h"
#include "runtime/support/random.h"

#include <math.h>

enum { RESEEDINGS = 2, SPLITS = 2 };
/* In coordinates: the root mean square within which two components are the same, or one is nothing; and how
 * far the halves of one are put apart. */
static const double SAME = 0.02, NOTHING = 1e-3, APART = 0.3;
/* Logs, against the largest of its kind, below which a component has been dropped: of its weight,
 * and of the chance of entering it from each other. */
static const double SMALL_WEIGHT = -6, SMALL_CHANCE = -11;
static const double LESS_NOISE = 0.55; /* of its fitted sd */

/* The root mean square between two components in the block that tells them apart best, or with `other` at -1,
 * the size of one in the real block where it is least. Weights say nothing of either. */
static double distance(const ComponentDim *components, const double *point, long level, long other) {
    double result = NAN;
    for (long b = 0; b < components->blocks.count; b++) {
        const Block *block = components->blocks.items[b];
        const Axis *axis;
        if (axes_over(block, components->dim, &axis) > 1 || is_weights(block, components->dim) ||
            (other < 0 &&
             (block->transform.support != SUPPORT_REAL || components->weighted || block->own.count < 2)))
            continue;
        long stride = axes_stride(block->own, axis);
        const double *own = point + block->first;
        double square = 0;
        for (long outer = 0; outer < block->size; outer += stride * axis->extent)
            for (long i = outer; i < outer + stride; i++)
                square += pow(own[i + level * stride] - (other < 0 ? 0 : own[i + other * stride]), 2);
        result = (other < 0 ? fmin : fmax)(result, sqrt(square * (double)axis->extent / (double)block->size));
    }
    return result;
}

/* For each component, the most that any row of probabilities but its own gives it, as a log against that
 * row's largest. */
static void read_weights(const Block *block, const Dim *dim, const double *point, double *logs) {
    const Axis *axis = block->variable->axes.at[block->variable->axes.count - 1], *row = NULL;
    for (int i = 0; i + 1 < block->variable->axes.count; i++)
        row = block->variable->axes.at[i]->dim == dim ? block->variable->axes.at[i] : row;
    long stride = axes_stride(block->own, axis);
    const double *own = point + block->first;
    for (long i = 0; i < block->size; i++) {
        if (level_of(block, axis, i))
            continue;
        double largest = -INFINITY;
        for (long k = 0; k < axis->extent; k++)
            largest = fmax(largest, own[i + k * stride]);
        for (long k = 0; k < axis->extent; k++)
            if (!row || level_of(block, row, i) != k)
                logs[k] =
                    fmax(logs[k], own[i + k * stride] - largest + (row ? SMALL_WEIGHT - SMALL_CHANCE : 0));
    }
}

/* Each component's size as a log, which is below 0 if it has been dropped. */
static double *sizes_of(Context *context, const ComponentDim *components, const double *point) {
    long count = components->dim->size;
    double *sizes = NEW(context, double, count);
    for (long k = 0; k < count; k++)
        sizes[k] = components->weighted ? -INFINITY : distance(components, point, k, -1) < NOTHING ? -1 : 1;
    for (long b = 0; b < components->blocks.count; b++) {
        const Block *block = components->blocks.items[b];
        if (is_weights(block, components->dim))
            read_weights(block, components->dim, point, sizes);
        for (long k = 0; k < count && is_scales(components, block); k++)
            sizes[k] = fmin(sizes[k], scale_margin(block, point, k));
    }
    for (long k = 0; k < count; k++) {
        sizes[k] -= components->weighted ? SMALL_WEIGHT : 0;
        for (long j = 0; j < k && sizes[k] >= 0; j++)
            sizes[k] = sizes[j] >= 0 && distance(components, point, k, j) < SAME ? -1 : sizes[k];
    }
    return sizes;
}

/* Whatever lies at a spare component takes its place in a fresh start, and probabilities all do. */
static void reseed(const ComponentDim *components, const double *sizes, const double *fresh, double *point) {
    for (long b = 0; b < components->blocks.count; b++) {
        const Block *block = components->blocks.items[b];
        for (long i = 0; i < block->size; i++) {
            bool spare = is_weights(block, components->dim);
            for (int a = 0; a < block->own.count; a++)
                spare |= block->own.at[a]->dim == components->dim &&
                         sizes[level_of(block, block->own.at[a], i)] < 0;
            point[block->first + i] = spare ? fresh[block->first + i] : point[block->first + i];
        }
    }
}

static void split(const ComponentDim *components, long from, long to, Random *random, double *point) {
    for (long b = 0; b < components->blocks.count; b++) {
        const Block *block = components->blocks.items[b];
        double *own = point + block->first;
        bool shaken = !is_weights(block, components->dim) && support_rank(block->transform.support) < 2;
        for (int a = 0; a < block->own.count; a++) {
            const Axis *axis = block->own.at[a];
            for (long i = 0; axis->dim == components->dim && i < block->size; i++) {
                if (level_of(block, axis, i) != from)
                    continue;
                double shift = shaken ? APART * random_normal(random) / 2 : 0;
                own[i + (to - from) * axes_stride(block->own, axis)] = own[i] + shift;
                own[i] -= shift;
            }
        }
    }
}

/* The component that `rank` others are larger than. */
static long ranked(const double *sizes, long count, long rank) {
    for (long k = 0;; k++) {
        long larger = 0;
        for (long j = 0; j < count; j++)
            larger += sizes[j] > sizes[k] || (sizes[j] == sizes[k] && j < k);
        if (larger == rank)
            return k;
    }
}

bool regrow(Plan *plan, void *state, Move *move, double *point) {
    const Regrowth *regrowth = state;
    long size = plan->coordinates->size, number = move->number;
    move->speculative = true;
    for (long d = 0; d < regrowth->dims.count; d++) {
        const ComponentDim *components = &regrowth->dims.items[d];
        long count = components->dim->size, spare = 0;
        const double *sizes = sizes_of(plan->context, components, point);
        for (long k = 0; k < count; k++)
            spare += sizes[k] < 0;
        long reseedings = !spare ? 0 : components->weighted || move->thorough ? RESEEDINGS : 1;
        long splits = spare && components->weighted ? MIN(SPLITS, count - spare) : 0;
        if (number < splits) {
            split(components, ranked(sizes, count, number), ranked(sizes, count, count - 1), &move->random,
                  point);
            return true;
        }
        if (number < splits + reseedings) {
            double *fresh = NEW(plan->context, double, size);
            regrowth->start(regrowth->self, move->problem, number == splits ? 0 : (int)(LANES + move->tried),
                            fresh);
            reseed(components, sizes, fresh, point);
            context_release(plan->context, fresh);
            return true;
        }
        number -= splits + reseedings;
    }
    return false;
}

static bool is_mixed(const Coordinates *coordinates, const Block *block) {
    bool mixed = false;
    for (long m = 0; m < coordinates->mixings.count; m++) {
        const Mixing *mixing = &coordinates->mixings.items[m];
        long inside = 0;
        for (long i = 0; i < mixing->count; i++)
            inside += mixing->at[i] >= block->first && mixing->at[i] < block->first + block->size;
        mixed |= inside && inside < mixing->count;
    }
    return mixed;
}

bool fit_nested_model(Plan *plan, void *state, Move *move, double *point) {
    const Regrowth *regrowth = state;
    const Coordinates *coordinates = plan->coordinates;
    for (long b = 0, number = move->number; move->thorough && b < coordinates->blocks.count; b++) {
        const Block *block = coordinates->blocks.items[b];
        const Transform *transform = &block->transform;
        if (block->variable->role != ROLE_PARAM || transform->support != SUPPORT_REAL || block->given ||
            block->stepped || transform->offset->uses || transform->scale->uses ||
            is_mixed(coordinates, block) || number--)
            continue;
        regrowth->start(regrowth->self, 0, 0, point);
        const double *zero = evaluate_array(
            plan->graph, transform_coordinates(plan->graph, transform, ir_const(plan->graph, 0)), block->own);
        coordinates_mix(coordinates, 0, point, 1);
        for (long i = 0; i < block->size; i++)
            point[block->first + i] = zero[i];
        coordinates_unmix(coordinates, 0, point);
        move->first_held = block->first;
        move->held = block->size;
        return true;
    }
    return false;
}

bool fit_with_less_noise(Plan *plan, void *state, Move *move, double *point) {
    const Regrowth *regrowth = state;
    for (long b = 0, number = move->number; move->spare && b < plan->coordinates->blocks.count; b++) {
        const Block *block = plan->coordinates->blocks.items[b];
        if (block->noise == 0 || block->given || number--)
            continue;
        const double *fitted = COPY(plan->context, double, point + block->first, block->size);
        regrowth->start(regrowth->self, 0, 0, point);
        for (long i = 0; i < block->size; i++)
            point[block->first + i] = fitted[i] + log(LESS_NOISE) / block->noise;
        move->first_held = block->first;
        move->held = block->size;
        return true;
    }
    return false;
}
