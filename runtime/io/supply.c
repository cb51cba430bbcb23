#include "runtime/io/supply.h"

#include "runtime/io/argument.h"
#include "runtime/io/cell.h"
#include "runtime/io/labels.h"
#include "runtime/io/recording.h"
#include "runtime/io/store.h"
#include "runtime/support/text.h"

#include <string.h>
#include <strings.h>
#include <unistd.h>

typedef struct {
    Context *context;
    const Dataset *dataset;
    const DataRequest *request;
    Supply *supplies;
    bool *named;            /* the variable has a NAME= argument */
    LIST(DataFile *) files; /* given with no name */
    long current;           /* the argument or variable of this attempt */
} Suppliers;

static long find_variable(const Dataset *dataset, const char *name,
                          int (*compare)(const char *, const char *)) {
    long found = -1;
    for (long i = 0; i < dataset->variables.count; i++)
        if (!compare(dataset->variables.items[i]->name, name)) {
            if (found >= 0)
                return -1;
            found = i;
        }
    return found;
}

/* The variable that a name in an argument or a file stands for, or -1. */
static long variable_called(const Dataset *dataset, const char *name) {
    long exact = find_variable(dataset, name, strcmp);
    return exact >= 0 ? exact : find_variable(dataset, name, strcasecmp);
}

static const char *variable_names(Context *context, const Dataset *dataset) {
    Text names = {0};
    for (long i = 0; i < dataset->variables.count; i++)
        text_append(context, &names, "%s%s", i ? ", " : "", dataset->variables.items[i]->name);
    return dataset->variables.count ? text_string(&names) : "none";
}

static void read_named(Suppliers *suppliers, const char *name, const char *source) {
    Context *context = suppliers->context;
    long index = variable_called(suppliers->dataset, name);
    if (index < 0)
        context_fail(context, STATUS_USAGE, NOWHERE, "%s=%s: the model has no data called %s; it has %s",
                     name, source, cell_quote(context, name), variable_names(context, suppliers->dataset));
    DataVariable *variable = suppliers->dataset->variables.items[index];
    if (suppliers->named[index])
        context_fail(context, STATUS_USAGE, NOWHERE, "%s is given twice", variable->name);
    suppliers->named[index] = true;
    Supply *supply = &suppliers->supplies[index];
    if (suppliers->request->bin > 0 && variable->rank == 2 &&
        recording_read_spikes(context, suppliers->request, source, supply))
        return;
    *supply = argument_read(context, suppliers->request->files, variable->name, source);
    supply->variable = variable;
}

static void read_argument(void *state) {
    Suppliers *suppliers = state;
    Context *context = suppliers->context;
    const char *argument = suppliers->request->arguments[suppliers->current];
    int length = (int)strcspn(argument, "=/:");
    if (argument[length] == '=' && access(argument, F_OK)) {
        read_named(suppliers, context_format(context, "%.*s", length, argument), argument + length + 1);
        return;
    }
    const char *end = argument_path_end(context, argument);
    DataFile *file = data_files_open(context, suppliers->request->files,
                                     context_format(context, "%.*s", (int)(end - argument), argument));
    if (*end)
        context_fail(context, STATUS_USAGE, NOWHERE, "say which variable this is: NAME=%s", argument);
    for (long i = 0; i < suppliers->files.count; i++)
        if (suppliers->files.items[i] == file)
            return;
    PUSH(context, suppliers->files, file);
}

/* Where the file has the variable, or -1. With both `y` and `Y` in the model, letter case decides. */
static long find_in_file(const Suppliers *suppliers, const DataFile *file, const DataVariable *variable) {
    long index = data_file_find(suppliers->context, file, variable->name);
    if (index < 0 && file->spike_times && suppliers->request->bin > 0 && variable->rank == 2 &&
        variable->observed)
        return data_file_find(suppliers->context, file, file->spike_times);
    long owner =
        index < 0 ? -1 : variable_called(suppliers->dataset, data_file_leaf(file, file->names.items[index]));
    return owner >= 0 && suppliers->dataset->variables.items[owner] == variable ? index : -1;
}

/* A table of facts about each label has the factor's column only as its key, and lacks the other data
 * over the factor's rows. */
static bool is_lookup_table(const Suppliers *suppliers, const DataFile *file, const DataVariable *factor) {
    bool over_labels = false;
    for (long i = 0; factor->levels && factor->rank && i < suppliers->dataset->variables.count; i++) {
        const DataVariable *other = suppliers->dataset->variables.items[i];
        if (other == factor || !other->rank || find_in_file(suppliers, file, other) < 0)
            continue;
        if (other->dims[0] == factor->dims[0])
            return false;
        over_labels |= other->dims[0] == factor->levels;
    }
    return over_labels;
}

static void find_unnamed(void *state) {
    Suppliers *suppliers = state;
    Context *context = suppliers->context;
    Supply *supply = &suppliers->supplies[suppliers->current];
    const DataVariable *variable = supply->variable;
    for (int lookup = 0; lookup < 2 && !supply->file; lookup++)
        for (long i = 0; i < suppliers->files.count; i++) {
            DataFile *file = suppliers->files.items[i];
            long index = find_in_file(suppliers, file, variable);
            if (index < 0 || is_lookup_table(suppliers, file, variable) != lookup)
                continue;
            if (supply->file)
                context_fail(context, STATUS_INPUT, variable->location,
                             "both %s and %s have %s; choose one, as in %s=%s", supply->file->path,
                             file->path, variable->name, variable->name, supply->source);
            supply->source = context_format(context, "%s:%s", file->path, file->names.items[index]);
            supply->view = data_file_view(context, file, index);
            supply->file = file;
        }
}

/* The array or column named after the dimension, or after a factor over it; or -1. */
static long find_key_column(Context *context, const Dataset *dataset, const DataFile *file, const Dim *dim) {
    long index = dim->name ? data_file_find(context, file, dim->name) : -1;
    for (long i = 0; index < 0 && i < dataset->variables.count; i++)
        if (dataset->variables.items[i]->levels == dim)
            index = data_file_find(context, file, dataset->variables.items[i]->name);
    return index;
}

void supply_drop_key_column(Context *context, const Dataset *dataset, Supply *supply) {
    View *view = &supply->view;
    const DataVariable *variable = supply->variable;
    if (!supply->whole_table || view->rank != 2 || !variable->rank)
        return;
    int columns = view->axes[1].axis == 1;
    const Dim *dim = variable->dims[variable->rank == 2 && !columns];
    long key = find_key_column(context, dataset, supply->file, dim);
    LIST(long) kept = {0};
    for (long i = 0; i < view->axes[columns].size; i++)
        if (view_position(view, columns, i) != key)
            PUSH(context, kept, i);
    if (kept.count && dataset_has_factor(dataset, dim))
        view_pick(context, view, columns, kept.items, kept.count);
}

/* Names of rows would not both repeat and turn up in the next column. */
static bool first_column_holds_values(Context *context, const Store *table) {
    LabelIndex first = {0};
    bool repeats = false, shared = false;
    for (long row = 0; row < table->shape[0]; row++)
        repeats |= label_index_add(context, &first, store_text(table, row * table->stride[0])) != row;
    for (long row = 0; row < table->shape[0] && repeats && !shared; row++) {
        const char *next = store_text(table, row * table->stride[0] + table->stride[1]);
        shared = !cell_is_missing(next) && label_index_find(context, &first, next) >= 0;
    }
    return shared;
}

/* A whole table of a factor's labels is text in its first column too. */
static void restore_first_column(Context *context, Supply *supply) {
    const Store *table = supply->file->table;
    if (!supply->whole_table || !table->leading_labels || !supply->variable->levels ||
        supply->variable->rank != 2 || view_size(&supply->view) != table->shape[0] * (table->shape[1] - 1) ||
        supply->view.rank != 2 || !first_column_holds_values(context, table))
        return;
    int columns = supply->view.axes[1].axis == 1;
    supply->view.axes[columns] = view_of(table).axes[1];
    supply->first_is_data = true;
}

/* As one column of a table does, a vector fits a matrix of one column. */
static void add_column_axis(Context *context, Supply *supply) {
    View *view = &supply->view;
    const DataVariable *variable = supply->variable;
    if (variable->rank != 2 || view->rank != 1 || view->store->rank != 1 || view->store->runs)
        return;
    Store *column = COPY(context, Store, view->store, 1);
    column->shape[column->rank++] = 1;
    view->store = column;
    view->axes[view->rank++] = (ViewAxis){1, 1, NULL};
}

static void settle_variable(void *state) {
    Suppliers *suppliers = state;
    Context *context = suppliers->context;
    Supply *supply = &suppliers->supplies[suppliers->current];
    const DataVariable *variable = supply->variable;
    if (!supply->file)
        return;
    restore_first_column(context, supply);
    supply_drop_key_column(context, suppliers->dataset, supply);
    recording_arrange(context, suppliers->request, suppliers->supplies, suppliers->dataset->variables.count,
                      supply);
    add_column_axis(context, supply);
    if (view_squeeze(&supply->view, variable->rank))
        return;
    const char *fix = !supply->file->table
                          ? "an index drops an axis, as in NAME=FILE:KEY[:,0]"
                          : context_format(context, "choose columns with %s=%s:COLUMN; %s", variable->name,
                                           supply->file->path, data_file_contents(context, supply->file));
    context_report(context, SEVERITY_ERROR, variable->location, "%s has %d ax%cs, but %s has the shape %s",
                   variable->name, variable->rank, variable->rank == 1 ? 'i' : 'e', supply->source,
                   view_describe_shape(context, &supply->view))
        ->fix = supply->view.rank > variable->rank ? fix
                : supply->view.store->runs         ? "--bin SECONDS turns spike times into counts"
                                                   : NULL;
    context_abandon(context, STATUS_INPUT);
}

static void report_missing(const Suppliers *suppliers, const DataVariable *variable) {
    Context *context = suppliers->context;
    Text found = {0};
    for (long i = 0; i < suppliers->files.count; i++)
        text_append(context, &found, "; %s", data_file_contents(context, suppliers->files.items[i]));
    const char *path = suppliers->files.count == 1 ? suppliers->files.items[0]->path : "FILE";
    const char *fix =
        context_format(context, "write %s=%s:KEY for one array or column, or %s=%s for a whole table",
                       variable->name, path, variable->name, path);
    context_report(context, SEVERITY_ERROR, variable->location, "no data were given for %s%s", variable->name,
                   text_string(&found))
        ->fix = fix;
}

/* A file that supplies nothing is surely not the one meant. */
static bool report_unused(const Suppliers *suppliers, const DataFile *file) {
    for (long i = 0; i < suppliers->dataset->variables.count; i++)
        if (suppliers->supplies[i].file == file)
            return false;
    Context *context = suppliers->context;
    context_report(context, SEVERITY_ERROR, NOWHERE, "%s supplies none of the model's data (%s); %s",
                   file->path, variable_names(context, suppliers->dataset),
                   data_file_contents(context, file));
    return true;
}

static void share_recordings(const Suppliers *suppliers) {
    long count = suppliers->dataset->variables.count;
    bool binned = false;
    for (const Supply *supply = suppliers->supplies; supply < suppliers->supplies + count; supply++) {
        binned |= supply->binned;
        if (supply->file)
            recording_share(suppliers->context, suppliers->supplies, count, supply);
    }
    if (suppliers->request->bin > 0 && !binned)
        context_fail(suppliers->context, STATUS_USAGE, NOWHERE,
                     "--bin has no spikes to count; give a matrix of the model as NAME=FILE:TIMES,UNITS");
}

/* Goes on past a fault, so that one run reports them all. */
static void attempt_each(Suppliers *suppliers, long count, void (*step)(void *)) {
    Status worst = STATUS_OK;
    for (suppliers->current = 0; suppliers->current < count; suppliers->current++) {
        Status status = context_attempt(suppliers->context, step, suppliers);
        worst = MAX(worst, status);
    }
    if (worst)
        context_abandon(suppliers->context, worst);
}

Supply *supplies_find(Context *context, const Dataset *dataset, const DataRequest *request, bool optional) {
    long count = dataset->variables.count;
    Suppliers suppliers = {context, dataset, request, NEW(context, Supply, count), NEW(context, bool, count),
                           {0},     0};
    for (long i = 0; i < count; i++)
        suppliers.supplies[i].variable = dataset->variables.items[i];
    attempt_each(&suppliers, request->argument_count, read_argument);
    attempt_each(&suppliers, count, find_unnamed);
    attempt_each(&suppliers, count, settle_variable);
    share_recordings(&suppliers);
    bool failed = false;
    for (long i = 0; i < count && !optional; i++)
        if (!suppliers.supplies[i].file) {
            report_missing(&suppliers, suppliers.supplies[i].variable);
            failed = true;
        }
    for (long i = 0; i < suppliers.files.count && !failed; i++)
        failed = report_unused(&suppliers, suppliers.files.items[i]);
    if (failed)
        context_abandon(context, STATUS_INPUT);
    return suppliers.supplies;
}

const Store *supply_own_labels(const Supply *supply, int axis) {
    const Store *store = supply->view.store;
    int own = supply->view.axes[axis].axis;
    return own < COUNT_OF(store->labels) ? store->labels[own] : NULL;
}

/* The vector that labels an axis of the store, if there is one. */
static bool find_label_vector(Context *context, const Dataset *dataset, const Supply *supply, int axis,
                              bool to_join, View *labels) {
    DataFile *file = supply->file;
    const Dim *dim = supply->variable->dims[axis];
    long index = find_key_column(context, dataset, file, dim);
    if (index >= 0 && !to_join && (file->table || variable_called(dataset, file->names.items[index]) >= 0))
        index = -1;
    if (index < 0 && file->table && file->table->leading_labels && !supply->first_is_data)
        index = 0;
    const Store *own = supply_own_labels(supply, axis);
    /* An array with labels of its own is keyed only by another column of the same frame. */
    const Store *frame = own && index >= 0 ? data_file_view(context, file, index).store->labels[0] : NULL;
    if (own && !(frame && strcmp(frame->name, own->name) == 0)) {
        *labels = view_of(own);
        return to_join || own->element == ELEMENT_TEXT;
    }
    if (index < 0 || (file->table && supply->view.store != file->table))
        return false;
    *labels = data_file_view(context, file, index);
    return view_squeeze(labels, 1) && (to_join || labels->store->element == ELEMENT_TEXT) &&
           labels->axes[0].size == supply->view.store->shape[supply->view.axes[axis].axis];
}

const char **supply_labels(Context *context, const Dataset *dataset, const Supply *supply, int axis,
                           bool to_join) {
    const View *view = &supply->view;
    if (supply->binned) /* a binned view is whole until after it is labelled */
        return view->axes[axis].axis == view->store->runs->axis ? NULL : view->store->runs->across;
    bool columns = supply->file->table && view->axes[axis].axis == 1;
    View vector;
    if (columns ? !view->store->header : !find_label_vector(context, dataset, supply, axis, to_join, &vector))
        return NULL;
    long size = view->axes[axis].size;
    const char **labels = NEW(context, const char *, size);
    for (long i = 0; i < size; i++) {
        long position = view_position(view, axis, i);
        if (columns)
            labels[i] = view->store->header[position];
        else if (to_join)
            labels[i] = store_label(context, vector.store, view_cell(&vector, position));
        else
            labels[i] = store_text(vector.store, view_cell(&vector, position));
    }
    /* In a table in long form, the first column names a group and not the row. */
    if (columns || to_join || supply->whole_table || labels_are_distinct(context, labels, size))
        return labels;
    context_release(context, labels);
    return NULL;
}
