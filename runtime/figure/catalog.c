#include "runtime/figure/catalog.h"

#include "runtime/figure/chart.h"
#include "runtime/io/argument.h"
#include "runtime/io/cell.h"
#include "runtime/io/labels.h"
#include "runtime/io/store.h"
#include "runtime/support/sort.h"
#include "runtime/support/text.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_LISTED_CELLS = 1 << 22, MOST_LISTED = 64 };

static Dim *new_dim(Context *context, const char *name, long size) {
    return COPY(context, Dim, (&(Dim){.name = name, .size = size}), 1);
}

bool dims_match(const Dim *dim, const Dim *other) {
    return dim->size == other->size && (!dim->name || !other->name || strcmp(dim->name, other->name) == 0);
}

static Plottable *create(const Catalog *catalog, Value value) {
    for (int axis = 0; axis < value.estimate.rank; axis++)
        if (!value.dims[axis])
            value.dims[axis] = new_dim(catalog->context, NULL, value.estimate.shape[axis]);
    bool uncertain = false;
    for (long i = 0, size = array_size(&value.estimate); value.sd && !uncertain && i < size; i++)
        uncertain = value.sd[i] > 0;
    value.sd = uncertain ? value.sd : value.error;
    return COPY(catalog->context, Plottable,
                (&(Plottable){.value = value, .catalog = catalog, .title = value.name}), 1);
}

static Plottable *add(Catalog *catalog, Value value) {
    Plottable *item = create(catalog, value);
    PUSH(catalog->context, catalog->items, item);
    return item;
}

/* Makes the value a factor, with the labels in order of first appearance. */
static void code_labels(Context *context, Value *value, const char *const *texts) {
    long size = array_size(&value->estimate);
    Table table = {0};
    value->estimate.data = NEW(context, double, size);
    for (long i = 0; i < size; i++)
        value->estimate.data[i] = (double)table_add(context, &table, texts[i], strlen(texts[i]));
    Dim *levels = new_dim(context, value->name, table.entries.count);
    levels->labels = NEW(context, const char *, levels->size);
    for (long i = 0; i < size; i++)
        levels->labels[(long)value->estimate.data[i]] = texts[i];
    value->levels = levels;
}

static void read_cells(Context *context, Value *value, const View *view) {
    long messages = context->messages.count, size = view_size(view);
    value->estimate = view_numbers(context, view, NOWHERE);
    context->messages.count = messages;
    value->estimate.rank = view->rank;
    for (int axis = 0; axis < view->rank; axis++)
        value->estimate.shape[axis] = view->axes[axis].size;
    if (value->estimate.data)
        return;
    const char **texts = NEW(context, const char *, size);
    for (long i = 0; i < size; i++)
        texts[i] = store_text(view->store, view_cell(view, i));
    code_labels(context, value, texts);
}

/* A simulation has a dimension's labels under its name. */
static const Dim *simulated_dim(const Catalog *catalog, const char *name, long size) {
    Dim *dim = new_dim(catalog->context, name, size);
    long count = 0;
    const char **labels = name ? npz_read_strings(catalog->archive, name, &count) : NULL;
    dim->labels = count == size ? labels : NULL;
    return dim;
}

/* A table's rows may be labelled by its first column. */
static const Dim *row_dim(const Catalog *catalog, long size) {
    const Dim *levels =
        catalog->file->table && catalog->items.count ? catalog->items.items[0]->value.levels : NULL;
    return levels && levels->size == size && catalog->file->table->shape[0] == size ? levels : NULL;
}

static Plottable *read_item(const Catalog *catalog, const char *name, View view) {
    Context *context = catalog->context;
    for (int rank = 1; rank < view.rank && !view_squeeze(&view, rank);)
        rank++;
    if (view.store->header && view.rank == 1 && view.axes[0].axis == 0)
        name = view.store->header[view.fixed[1]];
    Value value = {.name = name};
    const json_t *entry = json_object_get(catalog->described, name);
    read_cells(context, &value, &view);
    for (int axis = 0; axis < view.rank; axis++) {
        long size = view.axes[axis].size;
        bool whole = !view.axes[axis].positions;
        const json_t *dim = json_array_get(json_object_get(entry, "dims"), (size_t)view.axes[axis].axis);
        if (whole)
            value.dims[axis] = dim    ? simulated_dim(catalog, json_string_value(dim), size)
                               : axis ? NULL
                                      : row_dim(catalog, size);
        if (!view.store->header || view.axes[axis].axis != 1)
            continue;
        Dim *columns = new_dim(context, "column", size);
        columns->labels = NEW(context, const char *, size);
        for (long i = 0; i < size; i++)
            columns->labels[i] = view.store->header[view_position(&view, axis, i)];
        value.dims[axis] = columns;
    }
    Plottable *item = create(catalog, value);
    item->value.dates =
        !value.levels && (view_holds_dates(&view) || json_is_true(json_object_get(entry, "dates")));
    item->covariate = strcmp(document_string(entry, "kind"), value_kind_names[VALUE_STATE]) == 0;
    item->measured = !entry || item->covariate ||
                     strcmp(document_string(entry, "kind"), value_kind_names[VALUE_PREDICTION]) == 0;
    return item;
}

typedef struct {
    Catalog *catalog;
    long index;
} Listing;

static void list_item(void *argument) {
    const Listing *listing = argument;
    Catalog *catalog = listing->catalog;
    DataFile *file = catalog->file;
    const Store *outline = data_file_outline(file, listing->index);
    if ((outline && store_size(outline) > MOST_LISTED_CELLS) ||
        (catalog->archive && !file->sparse.count &&
         npz_bytes(catalog->archive, listing->index) > MOST_LISTED_CELLS * sizeof(float)))
        return;
    View view = data_file_view(catalog->context, file, listing->index);
    if (view.store->sparse && view_size(&view) > MOST_LISTED_CELLS)
        return;
    Plottable *item = read_item(catalog, file->names.items[listing->index], view);
    bool first_numbers = file->table && !item->value.levels;
    for (long i = 0; i < catalog->items.count; i++)
        first_numbers &= !catalog->items.items[i]->covariate;
    item->covariate |= first_numbers;
    PUSH(catalog->context, catalog->items, item);
}

static const char *objective_title(const char *kind) {
    static const char *const titles[] = {[OBJECTIVE_LOG_LIKELIHOOD] = "log likelihood",
                                         [OBJECTIVE_LOG_POSTERIOR] = "log posterior",
                                         [OBJECTIVE_ELBO] = "ELBO",
                                         [OBJECTIVE_CONTRASTIVE] = "mean log probability"};
    for (int i = 0; i < COUNT_OF(titles); i++)
        if (strcmp(kind, objective_kind_name((ObjectiveKind)i)) == 0)
            return titles[i];
    return "objective";
}

static const char *member_title(Context *context, const json_t *row, const char *name) {
    const char *score = objective_title(document_string(row, "kind"));
    return !strcmp(name, "test")    ? context_format(context, "held-out %s", score)
           : !strcmp(name, "train") ? score
           : !strcmp(name, "r2")    ? "held-out R²"
                                    : name;
}

/* One member of each row, or of its member `within`. */
static void add_member(Catalog *catalog, const json_t *rows, const char *within, const char *name) {
    Context *context = catalog->context;
    long count = (long)json_array_size(rows);
    Value value = {.name = name, .estimate = {1, {count}, NEW(context, double, count)}};
    const char **texts = NEW(context, const char *, count);
    bool textual = false;
    for (long i = 0; i < count; i++) {
        const json_t *row = json_array_get(rows, (size_t)i);
        const json_t *cell = json_object_get(within ? json_object_get(row, within) : row, name);
        if (json_is_object(cell) || json_is_array(cell))
            return;
        value.estimate.data[i] = json_is_number(cell) ? json_number_value(cell) : NAN;
        texts[i] = json_is_string(cell) ? json_string_value(cell) : "";
        textual |= json_is_string(cell);
    }
    if (textual)
        code_labels(context, &value, texts);
    bool first = !catalog->items.count;
    Plottable *item = add(catalog, value);
    item->covariate = first;
    item->title = within ? name : member_title(context, json_array_get(rows, 0), name);
}

static bool add_rows(Catalog *catalog) {
    json_t *document = document_own(catalog->context, json_load_file(catalog->path, 0, NULL)), *cell;
    json_t *rows = json_object_get(document, "rows"), *first = json_array_get(rows, 0);
    const char *name;
    json_object_foreach(json_object_get(first, "set"), name, cell) add_member(catalog, rows, "set", name);
    json_object_foreach(first, name, cell) add_member(catalog, rows, NULL, name);
    return catalog->items.count > 0;
}

static Range range_of(const Plottable *item) {
    Range range = EMPTY_RANGE;
    for (long i = 0, size = array_size(&item->value.estimate); i < size; i++)
        range_include(&range, item->value.estimate.data[i]);
    return range;
}

/* A computed vector that covers much the same span as some dates, such as a grid over them, is dates too. */
static void spread_dates(const Catalog *catalog) {
    const Plottable *const *items = catalog->items.items, *const *end = items + catalog->items.count;
    for (const Plottable *const *given = items; given < end; given++)
        for (const Plottable *const *other = items;
             (*given)->value.dates && (*given)->measured && other < end; other++)
            if (!(*other)->measured && !(*other)->value.sd && (*other)->value.estimate.rank == 1 &&
                range_overlaps(range_of(*given), range_of(*other), 0.5))
                ((Plottable *)*other)->value.dates = true;
}

static Catalog *catalog_create(Context *context, const char *path) {
    return COPY(context, Catalog,
                (&(Catalog){.context = context, .path = path, .files = data_files_create(context)}), 1);
}

Catalog *catalog_of_file(Context *context, const char *path) {
    Catalog *catalog = catalog_create(context, path);
    if (fnmatch("*.json", path, FNM_CASEFOLD) == 0 && add_rows(catalog))
        return catalog;
    catalog->file = data_files_open(context, catalog->files, path);
    if (fnmatch("*.npz", path, 0) == 0) {
        catalog->archive = npz_open(context, path);
        catalog->described = document_own(context, json_loads(npz_comment(catalog->archive), 0, NULL));
    }
    long messages = context->messages.count;
    for (long i = 0; i < MIN(catalog->file->names.count, MOST_LISTED); i++)
        context_attempt(context, list_item, &(Listing){catalog, i});
    context->messages.count = messages; /* an array that cannot be read matters only if it is asked for */
    spread_dates(catalog);
    return catalog;
}

typedef struct {
    Catalog *catalog;
    const json_t *objective;
} Trace;

static void add_trace(void *argument) {
    const Trace *trace = argument;
    Context *context = trace->catalog->context;
    const Catalog *table =
        catalog_of_file(context, context_format(context, "%s/" FIT_TRACE, trace->catalog->path));
    Value steps = catalog_require(table, "iteration")->value,
          heights = catalog_require(table, "objective")->value;
    heights.name = "trace";
    steps.dims[0] = heights.dims[0] = new_dim(context, "step of the trace", heights.estimate.shape[0]);
    add(trace->catalog, steps)->covariate = true;
    Plottable *item = add(trace->catalog, heights);
    item->title = objective_title(document_string(trace->objective, "kind"));
    trace->catalog->trace = item;
    item->chance = document_number(trace->objective, "chance");
}

Catalog *catalog_of_fit(Context *context, const char *directory, const FitRecord *record,
                        const Dataset *dataset) {
    Catalog *catalog = catalog_create(context, directory);
    for (long i = 0; i < record->values.count; i++)
        add(catalog, fit_record_members(context, record, &record->values.items[i]));
    for (long i = 0; dataset && i < dataset->variables.count; i++) {
        const DataVariable *variable = dataset->variables.items[i];
        Plottable *item = add(catalog, value_of_data(variable));
        item->measured = true;
        item->covariate = !variable->observed && !variable->levels;
    }
    spread_dates(catalog);
    long messages = context->messages.count;
    context_attempt(context, add_trace, &(Trace){catalog, json_object_get(record->info, "objective")});
    context->messages.count = messages; /* a fit in closed form has no trace */
    return catalog;
}

const Plottable *catalog_find(const Catalog *catalog, const char *name) {
    Context *context = catalog->context;
    DataFile *file = catalog->file;
    long index = file ? data_file_find(context, file, name) : -1;
    name = index < 0 ? name : file->names.items[index];
    for (long i = 0; i < catalog->items.count; i++)
        if (strcmp(catalog->items.items[i]->value.name, name) == 0)
            return catalog->items.items[i];
    return index < 0 ? NULL : read_item(catalog, name, data_file_view(context, file, index));
}

const Plottable *catalog_require(const Catalog *catalog, const char *name) {
    Context *context = catalog->context;
    const Plottable *item = catalog_find(catalog, name);
    if (item)
        return item;
    if (catalog->file) {
        Supply supply = argument_read(context, catalog->files, name, data_file_source(catalog->file, name));
        return read_item(catalog, *name ? name : "value", supply.view);
    }
    Text names = {0};
    for (long i = 0; i < catalog->items.count; i++)
        text_append(context, &names, "%s%s", i ? ", " : "", catalog->items.items[i]->value.name);
    context_fail(context, STATUS_USAGE, NOWHERE, "%s has no `%s`; it has %s", catalog->path, name,
                 text_string(&names));
}

const Plottable *plottable_as_factor(const Plottable *item, long most) {
    if (item->value.levels)
        return item;
    Context *context = item->catalog->context;
    const double *numbers = item->value.estimate.data;
    long size = array_size(&item->value.estimate);
    Table table = {0};
    LIST(double) distinct = {0};
    for (long i = 0; i < size && distinct.count <= most; i++) {
        double number = numbers[i] + 0.0; /* one zero, not two */
        if (!isnan(number) && table_add(context, &table, &number, sizeof number) == distinct.count)
            PUSH(context, distinct, number);
    }
    if (distinct.count > most || !distinct.count)
        return NULL;
    sort_numbers(distinct.items, distinct.count);
    Dim *levels = new_dim(context, item->value.name, distinct.count);
    levels->labels = NEW(context, const char *, distinct.count);
    for (long i = 0; i < distinct.count; i++)
        levels->labels[i] = item->value.dates ? cell_spell_date(context, distinct.items[i], NULL)
                                              : cell_spell(context, distinct.items[i], false);
    Plottable *factor = COPY(context, Plottable, item, 1);
    factor->value.levels = levels;
    factor->value.dates = false;
    double *codes = factor->value.estimate.data = NEW(context, double, size);
    for (long i = 0; i < size; i++) {
        const double *found = isnan(numbers[i]) ? NULL
                                                : bsearch(&numbers[i], distinct.items, (size_t)distinct.count,
                                                          sizeof(double), compare_numbers);
        codes[i] = found ? (double)(found - distinct.items) : NAN;
    }
    return factor;
}
