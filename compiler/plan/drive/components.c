#include "compiler/plan/drive/components.h"

#include <math.h>

enum { MOST_COMPONENTS = 256 };
static const double SMALL_SCALE = -3; /* a log, against the largest of its kind */

static bool has_data(const Plan *plan, const Dim *dim) {
    const Dataset *dataset = plan->model->dataset;
    bool found = false;
    for (long v = 0; v < dataset->variables.count; v++) {
        const DataVariable *data = dataset->variables.items[v];
        found |= data->levels == dim;
        for (int i = 0; i < data->rank; i++)
            found |= data->dims[i] == dim;
    }
    return found;
}

int axes_over(const Block *block, const Dim *dim, const Axis **last) {
    int count = 0;
    for (int i = 0; i < block->variable->axes.count; i++)
        if (block->variable->axes.at[i]->dim == dim && axes_has(block->own, block->variable->axes.at[i])) {
            *last = block->variable->axes.at[i];
            count++;
        }
    return count;
}

bool is_weights(const Block *block, const Dim *dim) {
    Axes axes = block->variable->axes;
    return block->transform.support == SUPPORT_SIMPLEX && axes.at[axes.count - 1]->dim == dim;
}

ComponentDims components_find(Plan *plan) {
    ComponentDims dims = {0};
    const Dataset *dataset = plan->model->dataset;
    for (long d = 0; d < dataset->dims.count; d++) {
        ComponentDim components = {.dim = dataset->dims.items[d]};
        if (!components.dim->name || components.dim->labels || components.dim->size < 2 ||
            components.dim->size > MOST_COMPONENTS || has_data(plan, components.dim))
            continue;
        bool shared_out = false;
        for (long b = 0; b < plan->coordinates->blocks.count; b++) {
            const Block *block = plan->coordinates->blocks.items[b];
            const Axis *axis;
            if (!axes_over(block, components.dim, &axis) || block->variable->weight)
                continue;
            PUSH(plan->context, components.blocks, block);
            components.weighted |= is_weights(block, components.dim);
            shared_out |= is_weights(block, components.dim) && !block->variable->law &&
                          block->variable->role != ROLE_PARAM;
        }
        if (components.blocks.count && !shared_out)
            PUSH(plan->context, dims, components);
    }
    return dims;
}

bool is_scales(const ComponentDim *components, const Block *block) {
    return !components->weighted && block->size == components->dim->size &&
           block->transform.support == SUPPORT_POSITIVE && block->variable->role == ROLE_PARAM;
}

/* Of the component's size, that a block of scales is. */
static double scale_power(const Block *block) {
    return block->resolution > 0 ? -block->power : block->degree;
}

double scale_margin(const Block *block, const double *point, long k) {
    double largest = -INFINITY;
    for (long j = 0; j < block->size; j++)
        largest = fmax(largest, point[block->first + j] / scale_power(block));
    return point[block->first + k] / scale_power(block) - largest - SMALL_SCALE;
}

void scale_to_margin(const Block *block, double *point, long k, double margin) {
    point[block->first + k] += (margin - scale_margin(block, point, k)) * scale_power(block);
}
