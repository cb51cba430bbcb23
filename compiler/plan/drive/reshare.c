#include "compiler/plan/drive/reshare.h"

#include <math.h>

static const double DROPPED = -3, FAINT = 2; /* margins of a scale */

/* A component that one part of the model uses and another has dropped gets a small scale there. Returns
 * whether there was one. */
static bool share_components(const ComponentDim *components, double *point) {
    bool any = false;
    for (long k = 0; k < components->dim->size; k++) {
        bool used = false;
        for (int pass = 0; pass < 2; pass++)
            for (long b = 0; b < components->blocks.count; b++) {
                const Block *block = components->blocks.items[b];
                double margin = is_scales(components, block) ? scale_margin(block, point, k) : NAN;
                used |= margin >= 0;
                if (pass && used && margin < DROPPED) {
                    scale_to_margin(block, point, k, 0);
                    any = true;
                }
            }
    }
    return any;
}

static bool is_shared(const ComponentDim *components, const double *point, long k) {
    long users = 0;
    for (long b = 0; b < components->blocks.count; b++)
        users += is_scales(components, components->blocks.items[b]) &&
                 scale_margin(components->blocks.items[b], point, k) >= 0;
    return users > 1;
}

/* Whether a scale is weak, and its component's only one that counts. */
static bool is_faint(const ComponentDim *components, const Block *block, const double *point, long k) {
    return scale_margin(block, point, k) < FAINT && !is_shared(components, point, k);
}

/* Holds one scale of a shared or faint component low, after passing over `turns` of them. Returns whether
 * there was one. */
static bool withhold_component(const ComponentDim *components, long *turns, Move *move, double *point) {
    long shared = 0, tables = 0;
    for (long k = 0; k < components->dim->size; k++)
        shared += is_shared(components, point, k);
    for (long b = 0; b < components->blocks.count; b++)
        tables += is_scales(components, components->blocks.items[b]);
    for (long k = 0; k < components->dim->size && tables > 1; k++)
        for (long b = 0; b < components->blocks.count; b++) {
            const Block *block = components->blocks.items[b];
            if (!is_scales(components, block) || scale_margin(block, point, k) < 0 ||
                !((shared > 1 && is_shared(components, point, k)) || is_faint(components, block, point, k)) ||
                (*turns)--)
                continue;
            scale_to_margin(block, point, k, DROPPED);
            move->first_held = block->first + k;
            move->held = 1;
            return true;
        }
    return false;
}

bool reshare(Plan *plan, void *state, Move *move, double *point) {
    (void)plan;
    const ComponentDims *dims = state;
    bool any = false;
    for (long d = 0; d < dims->count && !move->number && move->spare; d++)
        any |= share_components(&dims->items[d], point);
    move->number += !any && !move->number;
    for (long d = 0, turns = move->number - 1; d < dims->count && !any && move->spare; d++)
        any = withhold_component(&dims->items[d], &turns, move, point);
    return any;
}

static bool groups_rows(const Plan *plan, const Dim *dim) {
    const Dataset *dataset = plan->model->dataset;
    bool found = false;
    for (long v = 0; v < dataset->variables.count; v++)
        found |= dim && dataset->variables.items[v]->levels == dim && !dataset->variables.items[v]->observed;
    return found;
}

/* The dimension of groups that some of the blocks lie over, and none of the weights; or NULL. */
static const Dim *groups_of(const Plan *plan, const ComponentDim *components) {
    const Dim *groups = NULL;
    for (long b = 0; b < components->blocks.count && components->weighted; b++) {
        const Block *block = components->blocks.items[b];
        for (int i = 0; i < block->own.count; i++) {
            if (!groups_rows(plan, block->own.at[i]->dim))
                continue;
            if (is_weights(block, components->dim))
                return NULL;
            groups = block->own.at[i]->dim;
        }
    }
    return groups;
}

static void swap_levels(const ComponentDim *components, const Dim *groups, long group, long first,
                        long second, double *point) {
    for (long b = 0; b < components->blocks.count; b++) {
        const Block *block = components->blocks.items[b];
        const Axis *level, *row;
        if (axes_over(block, components->dim, &level) != 1 || axes_over(block, groups, &row) != 1)
            continue;
        double *own = point + block->first;
        long apart = (second - first) * axes_stride(block->own, level);
        for (long i = 0; i < block->size; i++)
            if (level_of(block, row, i) == group && level_of(block, level, i) == first) {
                double held = own[i];
                own[i] = own[i + apart];
                own[i + apart] = held;
            }
    }
}

bool swap_within_group(Plan *plan, void *state, Move *move, double *point) {
    const ComponentDims *dims = state;
    long number = move->number;
    for (const ComponentDim *each = dims->items; each < dims->items + dims->count && move->spare; each++) {
        const Dim *groups = groups_of(plan, each);
        long pairs = each->dim->size * (each->dim->size - 1) / 2, first = number % pairs, second = 1;
        if (groups && number < groups->size * pairs) {
            for (; first >= second; second++)
                first -= second;
            swap_levels(each, groups, number / pairs, first, second, point);
            return move->local = true;
        }
        number -= groups ? groups->size * pairs : 0;
    }
    return false;
}
