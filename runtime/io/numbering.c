#include "runtime/io/numbering.h"

#include "runtime/io/cell.h"
#include "runtime/io/labels.h"
#include "runtime/io/store.h"

#include <math.h>
#include <string.h>

enum { MOST_UNUSED = 1 << 20 }; /* positions beyond one for each index, in a size that a file only states */

/* What might number the rows of a supply. */
typedef struct {
    Supply *supply;
    int axis;
    View column;      /* for all the rows of the store */
    const char *name; /* of a column that may as well be data; NULL if it is surely an index */
    bool keyed;       /* it may hold the dimension's labels */
} Index;

static bool find_index(Context *context, Supply *supply, int axis, Index *index) {
    const Store *store = supply->view.store;
    *index = (Index){supply, axis, .keyed = true};
    if (supply->view.axes[axis].axis || (!store->index && (store != supply->file->table || !store->header)))
        return false;
    if (store->index) {
        index->column = view_of(store->index);
        return true;
    }
    const char *dim = supply->variable->dims[axis]->name;
    long named = dim ? data_file_find(context, supply->file, dim) : -1;
    index->column = view_of(store);
    view_index(&index->column, 1, MAX(named, 0));
    index->keyed = named >= 0 || store->leading_index;
    index->name = named < 0 && store->leading_index ? NULL : store->header[MAX(named, 0)];
    return index->keyed || (store->shape[1] > 1 && !store->leading_labels);
}

static const char *index_text(const Index *index, long row) {
    return store_text(index->column.store, view_cell(&index->column, row));
}

/* From 0 or from 1, as a table's does until it is sorted or filtered. */
static bool counts_rows(const Index *index) {
    for (long row = 0, first = *index_text(index, 0) == '1', number; row < index->column.axes[0].size; row++)
        if (!cell_integer(index_text(index, row), &number) || number != first + row)
            return false;
    return true;
}

static bool are_in_step(const Index *one, const Index *other) {
    long rows = one->column.axes[0].size, row = 0;
    while (row < rows && rows == other->column.axes[0].size &&
           !strcmp(index_text(one, row), index_text(other, row)))
        row++;
    return row == rows || (counts_rows(one) && counts_rows(other));
}

static const char **index_labels(Context *context, const Index *index) {
    const View *view = &index->supply->view;
    const char **labels = NEW(context, const char *, view->axes[index->axis].size);
    for (long i = 0; i < view->axes[index->axis].size; i++)
        labels[i] = store_label(context, index->column.store,
                                view_cell(&index->column, view_position(view, index->axis, i)));
    return labels;
}

/* Returns false, having changed nothing, unless the index has each label once. */
static bool put_in_order(Context *context, const Index *index, const Dim *dim, const char *const *wanted) {
    LabelIndex offered = label_index_of(context, index_labels(context, index), dim->size);
    long *order = NEW(context, long, dim->size);
    bool moved = false;
    for (long i = 0; i < dim->size; i++) {
        if ((order[i] = label_index_find(context, &offered, wanted[i])) < 0)
            return false;
        moved |= order[i] != i;
    }
    if (!labels_are_distinct(context, wanted, dim->size))
        return false;
    if (moved) {
        view_pick(context, &index->supply->view, index->axis, order, dim->size);
        context_report(context, SEVERITY_NOTE, NOWHERE,
                       "the rows of %s are put in the order of %s, by their index", index->supply->source,
                       dim->name ? dim->name : "the other data");
    }
    return true;
}

static void align_pair(Context *context, const Dim *dim, const Index *first, const Index *index) {
    if (are_in_step(first, index) || put_in_order(context, index, dim, index_labels(context, first)))
        return;
    const char *one = first->supply->source, *other = index->supply->source;
    if (index->name) {
        context_report(context, SEVERITY_WARNING, NOWHERE,
                       "%s and %s differ in their column %s, and are matched by position", one, other,
                       cell_quote(context, index->name));
        return;
    }
    context_report(context, SEVERITY_ERROR, dim->location,
                   "%s and %s number their rows differently, and not with the same numbers once each", one,
                   other)
        ->fix = "keep the same rows in both; or, to match them by position, save one without its index";
    context_abandon(context, STATUS_INPUT);
}

static bool are_comparable(const Index *one, const Index *other) {
    return one->name && other->name ? !strcmp(one->name, other->name) : one->name == other->name;
}

void numbering_align(Context *context, const Dataset *dataset, Supply *supplies, const Dim *dim) {
    LIST(Index) firsts = {0};
    for (Supply *supply = supplies; supply < supplies + dataset->variables.count; supply++)
        for (int axis = 0; axis < supply->view.rank; axis++) {
            Index index;
            if (supply->variable->dims[axis] != dim || !find_index(context, supply, axis, &index) ||
                (dim->labels && supply_labels(context, dataset, supply, axis, false)) ||
                (dim->labels && index.keyed && !counts_rows(&index) &&
                 put_in_order(context, &index, dim, dim->labels)))
                continue;
            long i = 0;
            while (i < firsts.count && !are_comparable(&firsts.items[i], &index))
                i++;
            if (i == firsts.count)
                PUSH(context, firsts, index);
            else if (firsts.items[i].column.store != index.column.store)
                align_pair(context, dim, &firsts.items[i], &index);
        }
}

typedef struct {
    const Supply *supply; /* of the first factor */
    double least, most;
    long cells;
} Indices;

/* Returns false unless the dimension has factors, and all hold whole numbers in such a format. */
static bool find_indices(const Dataset *dataset, const Supply *supplies, const Dim *dim, Indices *indices) {
    *indices = (Indices){.least = INFINITY, .most = -INFINITY};
    for (const Supply *supply = supplies; supply < supplies + dataset->variables.count; supply++) {
        const Store *store = supply->view.store;
        if (supply->variable->levels != dim)
            continue;
        if (!supply->file->counts_from_one || store->text || store->sparse || store->range)
            return false;
        indices->supply = indices->supply ? indices->supply : supply;
        for (long i = 0, size = view_size(&supply->view); i < size; i++, indices->cells++) {
            double number = store_number(store, view_cell(&supply->view, i));
            if (number > floor(number))
                return false;
            indices->least = fmin(indices->least, number);
            indices->most = fmax(indices->most, number);
        }
    }
    return indices->supply != NULL;
}

/* The single number that the file has under the dimension's own name, as Stan's data do; or SIZE_UNKNOWN. */
static long stated_size(Context *context, const Indices *indices, const Dim *dim) {
    DataFile *file = indices->supply->file;
    for (long i = 0; dim->name && i < file->names.count; i++) {
        if (strcmp(file->names.items[i], dim->name) != 0)
            continue;
        const Store *store = data_file_view(context, file, i).store;
        double size = store_size(store) == 1 ? store_number(store, 0) : NAN;
        if (size >= 1 && size <= (double)(indices->cells + MOST_UNUSED) && size == floor(size))
            return (long)size;
    }
    return SIZE_UNKNOWN;
}

/* The size of the data over the dimension; SIZE_UNKNOWN if there are none, and 0 if some are to be joined by
 * their labels or, given a file, come from another. */
static long size_of_data(Context *context, const Dataset *dataset, const Supply *supplies, const Dim *dim,
                         const DataFile *file) {
    long size = SIZE_UNKNOWN;
    for (const Supply *supply = supplies; supply < supplies + dataset->variables.count; supply++)
        for (int axis = 0; axis < supply->view.rank; axis++) {
            if (supply->variable->dims[axis] != dim)
                continue;
            if ((file && supply->file != file) || supply_labels(context, dataset, supply, axis, true))
                return 0;
            size = supply->view.axes[axis].size;
        }
    return size;
}

static const char **count_from(Context *context, long first, long count) {
    const char **labels = NEW(context, const char *, count);
    for (long i = 0; i < count; i++)
        labels[i] = context_format(context, "%ld", first + i);
    return labels;
}

/* How many positions the factors of a dimension range over, if each is part of a sparse matrix; else 0. */
static long find_range(const Dataset *dataset, const Supply *supplies, const Dim *dim) {
    long range = -1;
    for (const Supply *supply = supplies; supply < supplies + dataset->variables.count; supply++)
        if (supply->variable->levels == dim)
            range = range < 0 || range == supply->view.store->range ? supply->view.store->range : 0;
    return MAX(range, 0);
}

const char **numbering_labels(Context *context, const Dataset *dataset, const Supply *supplies,
                              const Dim *dim, long *size) {
    long range = find_range(dataset, supplies, dim);
    if (range && *size == SIZE_UNKNOWN && size_of_data(context, dataset, supplies, dim, NULL) == range)
        return count_from(context, 0, *size = range);
    Indices indices;
    if (!find_indices(dataset, supplies, dim, &indices))
        return NULL;
    const Supply *factor = indices.supply;
    bool settled = *size != SIZE_UNKNOWN;
    if (settled && (indices.least < 1 || factor->variable->values.data)) /* a fit has settled on 0 */
        return NULL;
    long stated = stated_size(context, &indices, dim);
    long found = settled ? *size : size_of_data(context, dataset, supplies, dim, factor->file);
    found = found == SIZE_UNKNOWN ? stated : found;
    long first = indices.least >= 1;
    if (found < 1 || indices.least < 0 || indices.most >= (double)(found + first))
        return NULL;
    if (first && stated != found && indices.most < (double)found) {
        const char *fix = context_format(
            context, "indices count from 1 in a file that gives their range, as %s = %ld", dim->name, found);
        context_report(context, SEVERITY_WARNING, NOWHERE,
                       "%s has neither 0 nor %ld, and is read as positions from %d", factor->source, found,
                       !settled)
            ->fix = fix;
        if (settled)
            return NULL;
    }
    return count_from(context, first, *size = found);
}
