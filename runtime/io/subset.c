#include "runtime/io/subset.h"

#include "runtime/io/bind.h"
#include "runtime/io/holdout.h"
#include "runtime/support/table.h"

#include <math.h>
#include <string.h>

DataVariable *dataset_add_column(Context *context, Dataset *dataset, const char *name, Dim *rows) {
    bool taken = dataset_find_dim(dataset, name);
    for (long i = 0; i < dataset->variables.count; i++)
        taken |= strcmp(dataset->variables.items[i]->name, name) == 0;
    if (taken)
        context_fail(context, STATUS_USAGE, NOWHERE,
                     "--by %s: the model has that name already; choose another, and give it as NAME=FILE:%s",
                     name, name);
    if (!rows->from_data || dataset_has_factor(dataset, rows))
        context_fail(context, STATUS_USAGE, rows->location,
                     "--by %s cannot cut %s, whose positions the model or a factor fixes; choose the rows "
                     "with --along",
                     name, rows->name);
    Dim *labels = COPY(context, Dim, (&(Dim){.name = name, .from_data = true, .size = SIZE_UNKNOWN}), 1);
    DataVariable *column = NEW(context, DataVariable, 1);
    *column = (DataVariable){.name = name,
                             .rank = 1,
                             .dims = {rows},
                             .support = SUPPORT_POSITION,
                             .type_text = name,
                             .levels = labels};
    PUSH(context, dataset->dims, labels);
    PUSH(context, dataset->variables, column);
    return column;
}

Positions *dataset_rows_by_label(Context *context, const DataVariable *column) {
    Positions *rows = NEW(context, Positions, column->levels->size);
    for (long i = 0; i < column->values.shape[0]; i++)
        PUSH(context, rows[(long)column->values.data[i]], i);
    return rows;
}

/* The positions that one dimension keeps: all of them, if it has no list. */
typedef struct {
    Positions kept;
    Table places; /* of a factor's labels */
    bool waiting; /* for the dimensions that its factors lie over */
} Cut;

typedef struct {
    Context *context;
    Dataset *part;
    const Dataset *whole;
    Cut *cuts;
} Cutter;

static Cut *cut_of(const Cutter *cutter, const Dim *dim) {
    long i = 0;
    while (cutter->whole->dims.items[i] != dim)
        i++;
    return &cutter->cuts[i];
}

static Array cut_values(const Cutter *cutter, const DataVariable *variable) {
    Array array = variable->values;
    const double *cells = array.data = variable->revealed ? variable->revealed : array.data;
    const long *kept[MAX_RANK] = {0};
    bool whole = !variable->levels;
    for (int axis = 0; axis < array.rank; axis++) {
        Positions positions = cut_of(cutter, variable->dims[axis])->kept;
        kept[axis] = positions.items;
        array.shape[axis] = positions.items ? positions.count : array.shape[axis];
        whole &= !positions.items;
    }
    long size = whole ? 0 : array_size(&array);
    array.data = whole ? array.data : NEW(cutter->context, double, size);
    for (long cell = 0; cell < size; cell++) {
        long from = 0;
        for (long axis = array.rank - 1, rest = cell, stride = 1; axis >= 0; axis--) {
            long position = rest % array.shape[axis];
            from += stride * (kept[axis] ? kept[axis][position] : position);
            rest /= array.shape[axis];
            stride *= variable->values.shape[axis];
        }
        array.data[cell] = cells[from];
    }
    return array;
}

static bool is_ready(const Cutter *cutter, const Dim *dim) {
    for (long i = 0; i < cutter->whole->variables.count; i++) {
        const DataVariable *factor = cutter->whole->variables.items[i];
        for (int axis = 0; factor->levels == dim && axis < factor->rank; axis++)
            if (cut_of(cutter, factor->dims[axis])->waiting)
                return false;
    }
    return true;
}

/* A factor's dimension keeps the labels that still occur, in their new order of first appearance. */
static void recode_factors(const Cutter *cutter, const Dim *dim) {
    Cut *cut = cut_of(cutter, dim);
    for (long i = 0; i < cutter->part->variables.count; i++) {
        if (cutter->whole->variables.items[i]->levels != dim)
            continue;
        Array codes = cutter->part->variables.items[i]->values =
            cut_values(cutter, cutter->whole->variables.items[i]);
        for (long cell = 0, size = array_size(&codes); cell < size; cell++) {
            if (isnan(codes.data[cell]))
                continue;
            long label = (long)codes.data[cell],
                 place = table_add(cutter->context, &cut->places, &label, sizeof label);
            if (place == cut->kept.count)
                PUSH(cutter->context, cut->kept, label);
            codes.data[cell] = (double)place;
        }
    }
    cut->waiting = false;
}

static void cut_dim(Context *context, Dim *dim, const Dim *whole, Positions kept) {
    dim->size = kept.items ? kept.count : whole->size;
    dim->labels = whole->labels && kept.items ? NEW(context, const char *, kept.count) : whole->labels;
    double *mask = whole->held_out && kept.items ? NEW(context, double, kept.count) : NULL;
    dim->held_out = mask ? mask : whole->held_out;
    dim->first_new = kept.items ? 0 : whole->first_new;
    double *runs = whole->runs && kept.items ? NEW(context, double, kept.count) : NULL;
    for (long i = 1; runs && i < kept.count; i++)
        runs[i] = runs[i - 1] + (whole->runs[kept.items[i]] != whole->runs[kept.items[i - 1]]);
    dim->runs = !runs ? whole->runs : runs[kept.count - 1] > 0 ? runs : NULL;
    for (long i = 0; kept.items && i < kept.count; i++) {
        dim->first_new += kept.items[i] < whole->first_new;
        if (dim->labels)
            dim->labels[i] = whole->labels[kept.items[i]];
        if (mask)
            mask[i] = whole->held_out[kept.items[i]];
    }
}

void dataset_subset(Context *context, Dataset *part, const Dataset *whole, const Dim *dim, Positions rows) {
    Cutter cutter = {context, part, whole, NEW(context, Cut, whole->dims.count)};
    cut_of(&cutter, dim)->kept = rows;
    for (long i = 0; i < part->dims.count; i++)
        cutter.cuts[i].waiting =
            part->dims.items[i]->size == SIZE_UNKNOWN && dataset_has_factor(part, part->dims.items[i]);
    for (long round = 0; round < part->dims.count; round++)
        for (long i = 0; i < part->dims.count; i++)
            if (cutter.cuts[i].waiting && is_ready(&cutter, whole->dims.items[i]))
                recode_factors(&cutter, whole->dims.items[i]);
    for (long i = 0; i < part->dims.count; i++)
        cut_dim(context, part->dims.items[i], whole->dims.items[i], cutter.cuts[i].kept);
    for (long i = 0; i < part->variables.count; i++)
        if (!part->variables.items[i]->values.data)
            part->variables.items[i]->values = cut_values(&cutter, whole->variables.items[i]);
    if (!dim->first_new)
        dataset_withhold(context, part);
}
