#include "runtime/io/holdout.h"

#include "runtime/io/bind.h"
#include "runtime/ranks/pages.h"

#include <math.h>

bool dataset_masks(const Dataset *dataset, const DataVariable *variable) {
    bool masked = false;
    for (long i = 0; i < dataset->dims.count; i++) {
        const Dim *dim = dataset->dims.items[i];
        if (dim->held_out && !dataset_lies_over(variable, dim))
            return false;
        masked |= dim->held_out != NULL;
    }
    return masked;
}

/* Copies the cells from `axis` on, and returns how many they are. `unmarked` has a bit for each axis whose
 * dimension has a mask that has not marked them yet. */
static long blank(const DataVariable *variable, int axis, unsigned unmarked, const double *from, double *to) {
    const Dim *dim = variable->dims[axis];
    unsigned own = 0;
    for (int i = 0; i < variable->rank; i++)
        own |= (unsigned)(variable->dims[i] == dim) << i;
    double withheld;
    memcpy(&withheld, &(uint64_t){WITHHELD_BITS}, sizeof withheld);
    long done = 0;
    for (long i = 0; i < dim->size; i++) {
        unsigned left = dim->held_out && dim->held_out[i] != 0 ? unmarked & ~own : unmarked;
        if (axis + 1 < variable->rank)
            done += blank(variable, axis + 1, left, from + done, to + done);
        else
            to[done++] = left ? from[i] : withheld;
    }
    return done;
}

void dataset_withhold(Context *context, Dataset *dataset) {
    for (long i = 0; i < dataset->variables.count; i++) {
        DataVariable *variable = dataset->variables.items[i];
        if (!variable->scored || !dataset_masks(dataset, variable))
            continue;
        unsigned masked = 0;
        for (int axis = 0; axis < variable->rank; axis++)
            masked |= (unsigned)(variable->dims[axis]->held_out != NULL) << axis;
        variable->revealed = variable->values.data;
        variable->values.data = variable->withheld =
            pages_on_disk(context, array_size(&variable->values), sizeof(double));
        blank(variable, 0, masked, variable->revealed, variable->withheld);
    }
}

void dataset_reveal(Dataset *dataset, bool revealed) {
    for (long i = 0; i < dataset->variables.count; i++) {
        DataVariable *variable = dataset->variables.items[i];
        if (variable->revealed)
            variable->values.data = revealed ? variable->revealed : variable->withheld;
    }
}

void dataset_clear_held_out(Dataset *dataset) {
    for (long i = 0; i < dataset->variables.count; i++)
        dataset->variables.items[i]->revealed = dataset->variables.items[i]->withheld = NULL;
    for (long i = 0; i < dataset->dims.count; i++)
        dataset->dims.items[i]->held_out = NULL;
}

/* A factor's label is unseen if all of its rows are. */
static const double *unseen_within(Context *context, const Dataset *dataset, const Dim *dim, long depth) {
    if (dim->held_out)
        return dim == dataset_only_mask(dataset) ? dim->held_out : NULL;
    double *unseen = NULL;
    for (long i = 0; i < dataset->variables.count && depth < dataset->dims.count; i++) {
        const DataVariable *factor = dataset->variables.items[i];
        if (factor->levels != dim || factor->observed)
            continue;
        const double *rows =
            factor->rank == 1 ? unseen_within(context, dataset, factor->dims[0], depth + 1) : NULL;
        if (!rows)
            return NULL;
        if (!unseen) {
            unseen = NEW(context, double, dim->size);
            for (long label = 0; label < dim->size; label++)
                unseen[label] = 1;
        }
        for (long row = 0; row < factor->dims[0]->size; row++)
            if (rows[row] == 0 && !isnan(factor->values.data[row]))
                unseen[(long)factor->values.data[row]] = 0;
    }
    return unseen;
}

const double *dataset_unseen_positions(Context *context, const Dataset *dataset, const Dim *dim) {
    const double *unseen = unseen_within(context, dataset, dim, 0);
    for (long i = 0; unseen && i < dim->size; i++)
        if (unseen[i] != 0)
            return unseen;
    return NULL;
}
