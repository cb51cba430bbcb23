/* A bound dataset: its masks, the origins of its cells, and its saved form. */
#include "runtime/io/bind.h"
#include "runtime/io/holdout.h"
#include "runtime/io/npz.h"
#include "runtime/io/store.h"
#include "runtime/io/values.h"

#include <math.h>
#include <string.h>

Dim *dataset_find_dim(const Dataset *dataset, const char *name) {
    for (long i = 0; i < dataset->dims.count; i++)
        if (dataset->dims.items[i]->name && !strcmp(dataset->dims.items[i]->name, name))
            return dataset->dims.items[i];
    return NULL;
}

bool dataset_lies_over(const DataVariable *variable, const Dim *dim) {
    for (int axis = 0; axis < variable->rank; axis++)
        if (variable->dims[axis] == dim)
            return true;
    return false;
}

bool dataset_has_factor(const Dataset *dataset, const Dim *dim) {
    for (long i = 0; i < dataset->variables.count; i++)
        if (dataset->variables.items[i]->levels == dim)
            return true;
    return false;
}

static void unravel(const Array *array, long offset, long *place) {
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        place[axis] = offset % array->shape[axis];
        offset /= array->shape[axis];
    }
}

/* NULL if no file gave the cell. */
static const char *describe_origin(Context *context, const Origin *origin, int rank, const long *place) {
    bool fitted = origin && origin->extended;
    for (int axis = 0; fitted && axis < rank; axis++)
        fitted = place[axis] < origin->fitted_shape[axis];
    if (fitted)
        return describe_origin(context, origin->fitted, rank, place);
    if (!origin || !origin->view.store)
        return NULL;
    long offset = 0;
    for (int axis = 0; axis < rank; axis++) {
        long position = origin->extended ? origin->sources[axis][place[axis]] : place[axis];
        if (position < 0)
            return NULL;
        offset = offset * origin->view.axes[axis].size + position;
    }
    return view_describe_cell(context, &origin->view, offset);
}

double dataset_inside(const DataVariable *variable, double share) {
    double low = variable->low, high = variable->high;
    return isinf(low) ? high - share : low + share * (isinf(high) ? 1 : high - low);
}

const char *dataset_describe_cell(Context *context, const DataVariable *variable, long offset) {
    long place[MAX_RANK];
    unravel(&variable->values, offset, place);
    const char *text = describe_origin(context, variable->origin, variable->rank, place);
    if (text)
        return text;
    text = variable->name;
    for (int axis = 0; axis < variable->rank; axis++)
        text = context_format(context, "%s%s%ld%s", text, axis ? ", " : "[", place[axis],
                              axis == variable->rank - 1 ? "]" : "");
    return text;
}

static bool describes_data(const Dataset *dataset, const Dim *dim) {
    for (long i = 0; dim->name && i < dataset->variables.count; i++)
        if (dataset->variables.items[i]->levels == dim || dataset_lies_over(dataset->variables.items[i], dim))
            return true;
    return false;
}

/* The archive has NAME for each variable, NAME.dates if it holds dates, DIM.labels, DIM.held_out and
 * DIM.runs. No name in a model has a dot. */
static const char FORMAT[] = ".format";

static const char *labels_key(Context *context, const Dim *dim) {
    return context_format(context, "%s.labels", dim->name);
}

static const char *mask_key(Context *context, const Dim *dim) {
    return context_format(context, "%s.held_out", dim->name);
}

static const char *runs_key(Context *context, const Dim *dim) {
    return context_format(context, "%s.runs", dim->name);
}

static const char *dates_key(Context *context, const DataVariable *variable) {
    return context_format(context, "%s.dates", variable->name);
}

/* The store that the values came from, if its cells are narrower and they are still all of it, in its order.
 */
static const Store *narrow_origin(const DataVariable *variable) {
    const Origin *origin = variable->origin;
    bool same = origin && origin->numbers == variable->values.data && view_is_whole(&origin->view);
    const Store *store = same ? origin->view.store : NULL;
    return store && store->element != ELEMENT_TEXT &&
                   store_element_bytes(store->element) < (long)sizeof(double)
               ? store
               : NULL;
}

const float *dataset_floats(const DataVariable *variable) {
    const Store *store = narrow_origin(variable);
    return store && store->element == ELEMENT_FLOAT32 ? store->cells : NULL;
}

static void save_variable(Context *context, NpzWriter *writer, const DataVariable *variable) {
    if (variable->dates)
        npz_add_integers(writer, dates_key(context, variable), &(Array){.data = &(double){1}});
    if (narrow_origin(variable))
        npz_add_store(writer, variable->name, &variable->values, narrow_origin(variable));
    else
        npz_add_reals(writer, variable->name, &variable->values);
}

NpzWriter *dataset_archive(Context *context, const Dataset *dataset, const char *path) {
    NpzWriter *writer = npz_create(context, path);
    npz_add_integers(writer, FORMAT, &(Array){.data = &(double){1}});
    for (long i = 0; i < dataset->variables.count; i++) {
        DataVariable *whole = COPY(context, DataVariable, dataset->variables.items[i], 1);
        whole->values.data = whole->revealed ? whole->revealed : whole->values.data;
        save_variable(context, writer, whole);
    }
    for (long i = 0; i < dataset->dims.count; i++) {
        const Dim *dim = dataset->dims.items[i];
        if (dim->labels && describes_data(dataset, dim))
            npz_add_strings(writer, labels_key(context, dim), dim->labels, dim->size);
        if (dim->held_out)
            npz_add_reals(writer, mask_key(context, dim), &(Array){1, {dim->size}, (double *)dim->held_out});
        if (dim->runs)
            npz_add_reals(writer, runs_key(context, dim), &(Array){1, {dim->size}, (double *)dim->runs});
    }
    return writer;
}

static void require_saved(Context *context, bool condition, const char *path, const char *name) {
    if (!condition)
        context_fail(context, STATUS_INPUT, NOWHERE,
                     "%s does not belong to this model: %s is absent or has another shape", path, name);
}

static bool adopt_size(Dim *dim, long size) {
    if (dim->size == SIZE_UNKNOWN)
        dim->size = size;
    return dim->size == size;
}

static void load_dim(Context *context, NpzReader *reader, const char *path, Dim *dim) {
    long count;
    const char **labels = npz_read_strings(reader, labels_key(context, dim), &count);
    require_saved(context, labels ? adopt_size(dim, count) : dim->size != SIZE_UNKNOWN, path, dim->name);
    dim->labels = labels ? labels : dim->labels;
    Array mask = npz_read_numbers(reader, mask_key(context, dim));
    require_saved(context, !mask.data || array_size(&mask) == dim->size, path, dim->name);
    dim->held_out = mask.data;
    Array runs = npz_read_numbers(reader, runs_key(context, dim));
    require_saved(context, !runs.data || array_size(&runs) == dim->size, path, dim->name);
    dim->runs = runs.data;
}

void dataset_load(Context *context, Dataset *dataset, const char *path) {
    NpzReader *reader = npz_open(context, path);
    const double *format = npz_read_numbers(reader, FORMAT).data;
    if (!format || *format != 1)
        context_fail(context, STATUS_INPUT, NOWHERE,
                     "%s was not saved by this or an earlier version of Tacit", path);
    for (long i = 0; i < dataset->variables.count; i++) {
        DataVariable *variable = dataset->variables.items[i];
        variable->values = npz_read_numbers(reader, variable->name);
        variable->dates = npz_read_numbers(reader, dates_key(context, variable)).data != NULL;
        require_saved(context, variable->values.data && variable->values.rank == variable->rank, path,
                      variable->name);
        for (int axis = 0; axis < variable->rank; axis++)
            require_saved(context, adopt_size(variable->dims[axis], variable->values.shape[axis]), path,
                          variable->name);
    }
    for (long i = 0; i < dataset->dims.count; i++)
        if (describes_data(dataset, dataset->dims.items[i]))
            load_dim(context, reader, path, dataset->dims.items[i]);
    for (long i = 0; i < dataset->variables.count; i++)
        if (!values_check(context, dataset->variables.items[i]))
            context_abandon(context, STATUS_INPUT);
    dataset_withhold(context, dataset);
}

const Dim *dataset_only_mask(const Dataset *dataset) {
    const Dim *found = NULL;
    for (long i = 0; i < dataset->dims.count; i++) {
        if (found && dataset->dims.items[i]->held_out)
            return NULL;
        found = dataset->dims.items[i]->held_out ? dataset->dims.items[i] : found;
    }
    return found;
}
