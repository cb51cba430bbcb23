/* New data for a fitted model. They are bound on their own first, and then each of their positions is given a
 * place among or after the fitted ones. */
#include "runtime/io/cell.h"
#include "runtime/io/holdout.h"
#include "runtime/io/labels.h"
#include "runtime/io/runs.h"
#include "runtime/io/supply.h"

#include <math.h>
#include <string.h>

typedef struct {
    Dim *dim;
    long fitted_size;
    Dim fresh;    /* as the new data alone have it */
    long *places; /* in `dim`, of each fresh position; -1 if the fit left it out */
} Growth;

typedef struct {
    Context *context;
    Dataset *dataset;
    Dim *along;
    Growth *growths;      /* for each dimension */
    DataVariable **fresh; /* for each variable; NULL if it is not given */
    Dataset alone;        /* the fresh dimensions and variables */
} Extender;

static Growth *growth_of(const Extender *extender, const Dim *dim) {
    long i = 0;
    while (i < extender->dataset->dims.count && extender->growths[i].dim != dim)
        i++;
    INVARIANT(extender->context, i < extender->dataset->dims.count);
    return &extender->growths[i];
}

static void bind_fresh(Extender *extender, const DataRequest *request) {
    Context *context = extender->context;
    const Dataset *dataset = extender->dataset;
    Dataset *alone = &extender->alone;
    for (long i = 0; i < dataset->dims.count; i++) {
        Dim *dim = dataset->dims.items[i];
        Growth *growth = &extender->growths[i];
        *growth = (Growth){dim, dim->size, *dim, NULL};
        bool holds_positions = !dim->labels && dataset_has_factor(dataset, dim);
        if (dim == extender->along || (dim->from_data && !holds_positions))
            growth->fresh = (Dim){dim->name, dim->location, true, .size = SIZE_UNKNOWN};
        PUSH(context, alone->dims, &growth->fresh);
    }
    Supply *supplies = supplies_find(context, dataset, request, true);
    for (long i = 0; i < dataset->variables.count; i++) {
        if (!supplies[i].file)
            continue;
        DataVariable *fresh = COPY(context, DataVariable, supplies[i].variable, 1);
        for (int axis = 0; axis < fresh->rank; axis++)
            fresh->dims[axis] = &growth_of(extender, fresh->dims[axis])->fresh;
        fresh->levels = fresh->levels ? &growth_of(extender, fresh->levels)->fresh : NULL;
        extender->fresh[i] = supplies[i].variable = fresh;
        supplies[alone->variables.count] = supplies[i];
        PUSH(context, alone->variables, fresh);
    }
    supplies_bind(context, alone, supplies, request);
}

static const char *label_or_number(Context *context, const Dim *dim, long position, long number) {
    return dim->labels ? dim->labels[position] : context_format(context, "%ld", number);
}

static void append_positions(Context *context, Growth *growth) {
    Dim *dim = growth->dim;
    long size = dim->size + growth->fresh.size;
    const char **labels = dim->labels || growth->fresh.labels ? NEW(context, const char *, size) : NULL;
    for (long i = 0; labels && i < size; i++)
        labels[i] = i < dim->size ? label_or_number(context, dim, i, i)
                                  : label_or_number(context, &growth->fresh, i - dim->size, i);
    double *mask = NEW(context, double, size);
    for (long i = 0; i < growth->fresh.size; i++) {
        growth->places[i] = dim->size + i;
        mask[dim->size + i] = 1;
    }
    dim->size = size;
    dim->labels = labels;
    dim->held_out = mask;
    dim->first_new = growth->fitted_size;
    runs_extend(context, dim, growth->fitted_size, growth->fresh.runs);
}

static LabelUse append_labels(Context *context, Growth *growth) {
    Dim *dim = growth->dim;
    LabelIndex known = label_index_of(context, dim->labels, dim->size);
    const char **labels = NEW(context, const char *, dim->size + growth->fresh.size);
    memcpy(labels, dim->labels, (size_t)dim->size * sizeof *labels);
    for (long i = 0; i < growth->fresh.size; i++) {
        growth->places[i] = label_index_find(context, &known, growth->fresh.labels[i]);
        if (growth->places[i] < 0) {
            growth->places[i] = dim->size;
            labels[dim->size++] = growth->fresh.labels[i];
        }
    }
    dim->labels = labels;
    long added = dim->size - growth->fitted_size;
    if (added) {
        dim->first_new = growth->fitted_size;
        runs_extend(context, dim, growth->fitted_size, NULL);
    }
    return (LabelUse){dim, growth->fresh.size - added, added};
}

/* Labels that the fit did not take are left out again. */
static void match_positions(const Extender *extender, Growth *growth) {
    Context *context = extender->context;
    const Dim *dim = growth->dim;
    const Dim *fresh = &growth->fresh;
    const long *order = dim->labels && fresh->labels ? labels_match(context, dim, "the fit", fresh->labels,
                                                                    fresh->size, "the new data")
                                                     : NULL;
    if (!order && fresh->size != dim->size)
        context_fail(context, STATUS_INPUT, dim->location,
                     "%s has size %ld in the fit, but %ld in the new data, which extend only %s", dim->name,
                     dim->size, fresh->size, extender->along->name);
    for (long i = 0; i < fresh->size; i++)
        growth->places[i] = order ? -1 : i;
    for (long i = 0; order && i < dim->size; i++)
        growth->places[order[i]] = i;
}

static void place_positions(const Extender *extender, Growth *growth, Extension *extension) {
    Context *context = extender->context;
    if (growth->fresh.size == SIZE_UNKNOWN || !growth->fresh.size)
        return;
    growth->places = NEW(context, long, growth->fresh.size);
    if (growth->dim == extender->along)
        append_positions(context, growth);
    else if (growth->dim->from_data && growth->dim->labels && growth->fresh.labels &&
             dataset_has_factor(&extender->alone, &growth->fresh))
        PUSH(context, extension->labels, append_labels(context, growth));
    else
        match_positions(extender, growth);
}

/* Where a cell of `from` goes in `to`, or -1. Without `places`, positions stay as they are. */
static long move_cell(const Array *from, const Array *to, const long *const *places, long offset) {
    long moved = 0;
    long stride = 1;
    for (int axis = from->rank - 1; axis >= 0; axis--) {
        long position = offset % from->shape[axis];
        offset /= from->shape[axis];
        position = places ? places[axis][position] : position;
        if (position < 0 || position >= to->shape[axis])
            return -1;
        moved += position * stride;
        stride *= to->shape[axis];
    }
    return moved;
}

static Array enlarge(Context *context, const DataVariable *variable) {
    const Array *fitted = &variable->values;
    Array all = *fitted;
    for (int axis = 0; axis < all.rank; axis++)
        all.shape[axis] = variable->dims[axis]->size;
    long size = array_size(&all);
    if (size == array_size(fitted))
        return all;
    all.data = NEW(context, double, size);
    for (long i = 0; i < size; i++)
        all.data[i] = NAN;
    long run = fitted->shape[all.rank - 1];
    for (long first = 0; first < array_size(fitted); first += run)
        memcpy(all.data + move_cell(fitted, &all, NULL, first), fitted->data + first,
               (size_t)run * sizeof *all.data);
    return all;
}

static const char *spell_value(Context *context, const DataVariable *variable, double value) {
    if (isnan(value))
        return "missing";
    return variable->levels && variable->levels->labels
               ? cell_quote(context, variable->levels->labels[(long)value])
               : cell_spell(context, value, false);
}

static void merge_fresh(const Extender *extender, const DataVariable *variable, const DataVariable *fresh,
                        const Array *all) {
    Context *context = extender->context;
    const long *places[MAX_RANK];
    for (int axis = 0; axis < variable->rank; axis++)
        places[axis] = growth_of(extender, variable->dims[axis])->places;
    const long *levels = variable->levels ? growth_of(extender, variable->levels)->places : NULL;
    for (long i = 0; i < array_size(&fresh->values); i++) {
        double value = fresh->values.data[i];
        value = levels && !isnan(value) ? (double)levels[(long)value] : value;
        long target = move_cell(&fresh->values, all, places, i);
        long fitted = move_cell(&fresh->values, &variable->values, places, i);
        if (fitted < 0 && target >= 0)
            all->data[target] = value;
        else if (fitted >= 0 && value != all->data[target] &&
                 !(isnan(all->data[target]) && (isnan(value) || variable->scored)))
            context_fail(context, STATUS_INPUT, variable->location,
                         "%s, is %s, but %s was %s there in the fit; new data extend only %s",
                         dataset_describe_cell(context, fresh, i),
                         spell_value(context, fresh, fresh->values.data[i]), variable->name,
                         spell_value(context, variable, all->data[target]), extender->along->name);
    }
}

static const Origin *extend_origin(const Extender *extender, const DataVariable *variable,
                                   const DataVariable *fresh) {
    Origin *origin = NEW(extender->context, Origin, 1);
    *origin = (Origin){
        .view = fresh ? fresh->origin->view : (View){0}, .extended = true, .fitted = variable->origin};
    memcpy(origin->fitted_shape, variable->values.shape, sizeof origin->fitted_shape);
    for (int axis = 0; fresh && axis < variable->rank; axis++) {
        const Growth *growth = growth_of(extender, variable->dims[axis]);
        long *sources = NEW(extender->context, long, growth->dim->size);
        for (long i = 0; i < growth->dim->size; i++)
            sources[i] = -1;
        for (long i = 0; i < growth->fresh.size; i++)
            if (growth->places[i] >= 0)
                sources[growth->places[i]] = i;
        origin->sources[axis] = sources;
    }
    return origin;
}

/* Reports a variable that the new data needed to give. */
static bool is_lacking(const Extender *extender, const DataVariable *variable) {
    for (int axis = 0; axis < variable->rank && !variable->observed; axis++) {
        const Dim *dim = variable->dims[axis];
        if (dim->size == growth_of(extender, dim)->fitted_size)
            continue;
        const char *fix = context_format(
            extender->context, "add a column or array of that name, or write %s=FILE:KEY", variable->name);
        context_report(extender->context, SEVERITY_ERROR, variable->location,
                       "the new data add positions to %s, but do not give %s for them", dim->name,
                       variable->name)
            ->fix = fix;
        return true;
    }
    return false;
}

Extension dataset_extend(Context *context, Dataset *dataset, Dim *along, const DataRequest *request) {
    if (request->holdout_count)
        context_fail(context, STATUS_USAGE, NOWHERE, "--holdout does not apply to new data; use --take");
    dataset_clear_held_out(dataset);
    long count = dataset->variables.count;
    Extender extender = {context,
                         dataset,
                         along,
                         NEW(context, Growth, dataset->dims.count),
                         NEW(context, DataVariable *, count),
                         {{0}, {0}}};
    bind_fresh(&extender, request);
    Extension extension = {.fitted = along->size, .added = growth_of(&extender, along)->fresh.size};
    if (extension.added == SIZE_UNKNOWN)
        context_fail(context, STATUS_INPUT, along->location,
                     "none of the new data lie over %s, which they must extend", along->name);
    for (long i = 0; i < dataset->dims.count; i++)
        place_positions(&extender, &extender.growths[i], &extension);
    bool lacking = false;
    for (long i = 0; i < count; i++)
        lacking |= !extender.fresh[i] && is_lacking(&extender, dataset->variables.items[i]);
    if (lacking)
        context_abandon(context, STATUS_INPUT);
    for (long i = 0; i < count; i++) {
        DataVariable *variable = dataset->variables.items[i];
        Array all = enlarge(context, variable);
        if (extender.fresh[i])
            merge_fresh(&extender, variable, extender.fresh[i], &all);
        variable->origin = extend_origin(&extender, variable, extender.fresh[i]);
        variable->values = all;
    }
    return extension;
}
