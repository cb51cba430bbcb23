#include "compiler/plan/posterior/groups.h"

#include "runtime/support/random.h"

/* The place among `axes` of the first over a dimension, or -1. */
static int place_of(Axes axes, const Dim *dim) {
    for (int i = 0; i < axes.count; i++)
        if (axes.at[i]->dim == dim)
            return i;
    return -1;
}

static const Axis *longest_axis(const Coordinates *coordinates) {
    const Axis *longest = NULL;
    for (long b = 0; b < coordinates->blocks.count; b++) {
        Axes axes = coordinates->blocks.items[b]->own;
        for (int i = 0; i < axes.count; i++)
            longest = axes.at[i]->dim && axes.at[i]->extent > (longest ? longest->extent : 1) ? axes.at[i]
                                                                                              : longest;
    }
    return longest;
}

static bool terms_stay_inside(const Plan *plan, const Dim *dim) {
    for (const Term *term = plan->original.items; term < plan->original.items + plan->original.count; term++)
        if (!plan_stays_inside(plan, term->log, term->plates, dim))
            return false;
    return true;
}

/* Returns false if the support of some param ties its positions together. */
static bool deal_out(const Plan *plan, const Axis *along, Groups *groups) {
    const Coordinates *coordinates = plan->coordinates;
    long width = 0;
    for (long b = 0; b < coordinates->blocks.count; b++) {
        const Block *block = coordinates->blocks.items[b];
        int slot = place_of(block->variable->axes, along->dim);
        if (slot >= block->variable->axes.count - support_rank(block->transform.support))
            return false;
        width += slot < 0 ? 0 : block->size / along->extent;
    }
    long *at = NEW(plan->context, long, along->extent *width),
         *filled = NEW(plan->context, long, along->extent);
    for (long b = 0; b < coordinates->blocks.count; b++) {
        const Block *block = coordinates->blocks.items[b];
        int slot = place_of(block->own, along->dim);
        for (long i = 0; i < block->size; i++) {
            groups->roles[block->first + i] = slot < 0 ? PROFILE_LEADS : PROFILE_STAYS;
            if (slot < 0)
                continue;
            long group = i / axes_stride(block->own, block->own.at[slot]) % along->extent;
            at[group * width + filled[group]++] = block->first + i;
        }
    }
    groups->arrowhead = (Arrowhead){along->extent, width, at};
    return true;
}

/* About half of the groups move, and mixing the coordinates must move nothing else. */
static bool mixings_stay_inside(const Plan *plan, Arrowhead arrowhead) {
    double *direction = NEW(plan->context, double, plan->coordinates->size);
    Random random = {0};
    for (long g = 0; g < arrowhead.groups; g++)
        for (long a = 0, moves = random_below(&random, 2); moves && a < arrowhead.width; a++)
            direction[arrowhead.at[g * arrowhead.width + a]] = 1 + random_uniform(&random);
    const double *mixed = coordinates_mixed(plan, direction);
    for (long i = 0; i < plan->coordinates->size; i++)
        if (direction[i] == 0 && mixed[i] != 0)
            return false;
    return true;
}

bool groups_find(const Plan *plan, Groups *groups) {
    const Axis *along = longest_axis(plan->coordinates);
    if (!along || !terms_stay_inside(plan, along->dim))
        return false;
    *groups = (Groups){.roles = NEW(plan->context, ProfileRole, plan->coordinates->size),
                       .read_apart = plan_outputs_stay_inside(plan, along->dim)};
    for (long i = 0; i < plan->model->variables.count; i++) {
        const Variable *variable = plan->model->variables.items[i];
        groups->read_apart &= variable->role != ROLE_LATENT || place_of(variable->axes, along->dim) >= 0;
    }
    return deal_out(plan, along, groups) && mixings_stay_inside(plan, groups->arrowhead);
}
