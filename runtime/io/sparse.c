#include "runtime/io/sparse.h"

#include "runtime/io/labels.h"
#include "runtime/io/store.h"
#include "runtime/ranks/pages.h"
#include "runtime/support/memory.h"

#include <math.h>

static void require_sound(Context *context, const char *name, bool sound) {
    if (!sound)
        context_fail(context, STATUS_INPUT, NOWHERE,
                     "cannot read %s: the parts of its sparse matrix do not agree with each other", name);
}

static bool is_position(double number, double end) {
    return number >= 0 && number < end && number == floor(number);
}

static Sparse create_entries(Context *context, long count) {
    return (Sparse){
        0, {NEW(context, int32_t, count), NEW(context, int32_t, count)}, NEW(context, double, count)};
}

Store *sparse_create(Context *context, const char *name, const double *shape, long count) {
    if (!is_position(shape[0], 0x1p31) || !is_position(shape[1], 0x1p31))
        context_fail(context, STATUS_INPUT, NOWHERE, "cannot read %s: a matrix cannot be %.15g x %.15g", name,
                     shape[0], shape[1]);
    store_require_room(context, name, 1, &(long){2}, MIN(count, 1L << 56) * (long)sizeof(double));
    Store *store =
        store_create(context, name, ELEMENT_FLOAT64, 2, (long[]){(long)shape[0], (long)shape[1]}, NULL);
    store->sparse = NEW(context, Sparse, 1);
    *store->sparse = create_entries(context, count);
    return store;
}

void sparse_add(Context *context, const Store *store, double row, double column, double value) {
    Sparse *sparse = store->sparse;
    require_sound(context, store->name,
                  is_position(row, (double)store->shape[0]) && is_position(column, (double)store->shape[1]));
    sparse->places[0][sparse->count] = (int32_t)row;
    sparse->places[1][sparse->count] = (int32_t)column;
    sparse->values[sparse->count++] = value;
}

static long cell_of(const Store *store, long entry) {
    return store->sparse->places[0][entry] * store->shape[1] + store->sparse->places[1][entry];
}

static void copy_entry(Sparse *to, long at, const Sparse *from, long entry) {
    to->places[0][at] = from->places[0][entry];
    to->places[1][at] = from->places[1][entry];
    to->values[at] = from->values[entry];
}

/* A counting sort, which keeps the order of ties. */
static void sort_along(Context *context, const Store *store, int axis) {
    Sparse *sparse = store->sparse;
    const int32_t *places = sparse->places[axis];
    long rising = 1;
    while (rising < sparse->count && places[rising - 1] <= places[rising])
        rising++;
    if (rising >= sparse->count)
        return;
    long *next = NEW(context, long, store->shape[axis] + 1);
    for (long i = 0; i < sparse->count; i++)
        next[places[i] + 1]++;
    for (long i = 1; i < store->shape[axis]; i++)
        next[i] += next[i - 1];
    Sparse sorted = create_entries(context, sparse->count);
    for (; sorted.count < sparse->count; sorted.count++)
        copy_entry(&sorted, next[places[sorted.count]]++, sparse, sorted.count);
    const void *used[] = {next, sparse->places[0], sparse->places[1], sparse->values};
    for (int i = 0; i < COUNT_OF(used); i++)
        context_release(context, used[i]);
    *sparse = sorted;
}

void sparse_finish(Context *context, const Store *store) {
    Sparse *sparse = store->sparse;
    long rising = 1;
    while (rising < sparse->count && cell_of(store, rising - 1) < cell_of(store, rising))
        rising++;
    if (rising >= sparse->count)
        return;
    sort_along(context, store, 1);
    sort_along(context, store, 0);
    long kept = 1;
    for (long i = 1; i < sparse->count; i++)
        if (cell_of(store, i) == cell_of(store, kept - 1))
            sparse->values[kept - 1] += sparse->values[i];
        else
            copy_entry(sparse, kept++, sparse, i);
    sparse->count = kept;
}

static bool has_numbers(const Store *store, long count) {
    return store->element != ELEMENT_TEXT && store_size(store) >= count;
}

Store *sparse_of_coordinates(Context *context, const char *name, const double *shape, const Store *rows,
                             const Store *columns, const Store *values) {
    long count = store_size(values);
    require_sound(context, name,
                  has_numbers(rows, count) && has_numbers(columns, count) && has_numbers(values, count));
    Store *store = sparse_create(context, name, shape, count);
    for (long i = 0; i < count; i++)
        sparse_add(context, store, store_number(rows, i), store_number(columns, i), store_number(values, i));
    sparse_finish(context, store);
    return store;
}

Store *sparse_of_compressed(Context *context, const char *name, const double *shape, int axis,
                            const Store *starts, const Store *places, const Store *values) {
    long count = MIN(store_size(places), store_size(values)), lines = store_size(starts) - 1;
    require_sound(context, name,
                  has_numbers(starts, 1) && (double)lines == shape[axis] && store_number(starts, 0) == 0 &&
                      has_numbers(places, count) && has_numbers(values, count));
    Store *store = sparse_create(context, name, shape, count);
    for (long line = 0, i = 0; line < lines; line++) {
        double end = store_number(starts, line + 1), place[2];
        require_sound(context, name, end >= (double)i && end <= (double)count);
        for (place[axis] = (double)line; i < (long)end; i++) {
            place[1 - axis] = store_number(places, i);
            sparse_add(context, store, place[0], place[1], store_number(values, i));
        }
    }
    sparse_finish(context, store);
    return store;
}

/* The first entry at that cell or after it. */
static long find_entry(const Store *store, long cell) {
    long low = 0;
    for (long high = store->sparse->count; low < high;) {
        long middle = low + (high - low) / 2;
        if (cell_of(store, middle) < cell)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

double sparse_cell(const Store *store, long cell) {
    long entry = find_entry(store, cell);
    return entry < store->sparse->count && cell_of(store, entry) == cell ? store->sparse->values[entry] : 0;
}

static void require_room(Context *context, const View *view) {
    double bytes = (double)view_size(view) * sizeof(double);
    if (bytes / ranks_count(context->ranks) <= memory_left())
        return;
    context_report(context, SEVERITY_ERROR, NOWHERE,
                   "%s is sparse, and as a table of %s it needs %.3g GB; %.3g GB of memory are left",
                   view->store->name, view_describe_shape(context, view), bytes / 1e9, memory_left() / 1e9)
        ->fix = "keep a part with --take or a slice, or write the model in long form, over the matrix's row, "
                "column and value";
    context_abandon(context, STATUS_INPUT);
}

double *sparse_table(Context *context, const View *view) {
    require_room(context, view);
    const Store *store = view->store;
    const Sparse *sparse = store->sparse;
    ViewAxis axes[2] = {{0, 1, &view->fixed[0]}, {1, 1, &view->fixed[1]}};
    long strides[2] = {0, 0};
    for (long i = view->rank - 1, stride = 1; i >= 0; stride *= view->axes[i--].size) {
        axes[view->axes[i].axis] = view->axes[i];
        strides[view->axes[i].axis] = stride;
    }
    double *table = pages_on_disk(context, view_size(view), sizeof *table);
    const long *picked = axes[1].positions;
    double *whole_row = picked ? NEW(context, double, store->shape[1]) : NULL;
    for (long i = 0; i < axes[0].size; i++) {
        long row = axes[0].positions ? axes[0].positions[i] : i;
        long first = find_entry(store, row * store->shape[1]), end = first;
        double *line = table + i * strides[0];
        for (; end < sparse->count && sparse->places[0][end] == row; end++)
            *(picked ? &whole_row[sparse->places[1][end]] : &line[sparse->places[1][end] * strides[1]]) =
                sparse->values[end];
        if (!picked)
            continue;
        for (long j = 0; j < axes[1].size; j++)
            line[j * strides[1]] = whole_row[picked[j]];
        while (first < end)
            whole_row[sparse->places[1][first++]] = 0;
    }
    context_release(context, whole_row);
    return table;
}

static bool are_distinct(Context *context, const Store *labels) {
    const char **texts = store_labels(context, labels);
    bool distinct = labels_are_distinct(context, texts, store_size(labels));
    context_release(context, texts);
    return distinct;
}

const Store *sparse_part(Context *context, const char *name, const Store *store, SparsePart part) {
    const Sparse *sparse = store->sparse;
    if (part == SPARSE_VALUE)
        return store_create(context, name, ELEMENT_FLOAT64, 1, &sparse->count, sparse->values);
    Store *places = store_create(context, name, ELEMENT_INT32, 1, &sparse->count, sparse->places[part]);
    places->range = store->shape[part];
    const Store *labels = store->labels[part];
    return labels && are_distinct(context, labels) ? store_of_codes(context, name, places, labels) : places;
}
