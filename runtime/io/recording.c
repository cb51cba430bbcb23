#include "runtime/io/recording.h"

#include "runtime/io/argument.h"
#include "runtime/io/cell.h"
#include "runtime/io/spikes.h"
#include "runtime/io/store.h"
#include "runtime/io/values.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char **run_names(Context *context, const Runs *runs, const char *prefix) {
    const char **names = runs->names ? runs->names : NEW(context, const char *, runs->count);
    for (long i = 0; !runs->names && i < runs->count; i++)
        names[i] = context_format(context, "%s%ld", prefix, i + 1);
    return names;
}

static int compare_as_versions(const void *a, const void *b, void *labels) {
    return strverscmp(((const char **)labels)[*(const long *)a], ((const char **)labels)[*(const long *)b]);
}

/* Sorted, so that the order does not rest on which unit fired first. */
static Grouping group_by_label(Context *context, const View *view, const char *name) {
    Coding coding = values_code(context, &(DataVariable){.name = name, .levels = &(Dim){.name = name}}, view);
    long count = coding.labels.count, *order = NEW(context, long, count), *places = NEW(context, long, count);
    for (long i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, (size_t)count, sizeof *order, compare_as_versions, (void *)coding.labels.items);
    const char **names = NEW(context, const char *, count);
    for (long i = 0; i < count; i++) {
        names[i] = coding.labels.items[order[i]];
        places[order[i]] = i;
    }
    long *codes = NEW(context, long, view->axes[0].size);
    for (long i = 0; i < view->axes[0].size; i++)
        codes[i] = places[(long)coding.codes[i]];
    context_release(context, coding.codes);
    return (Grouping){codes, names, count};
}

static void count_spikes(Context *context, Supply *supply, double width, Spikes spikes) {
    spikes.source = supply->source;
    spikes.times = supply->view;
    supply->view = spikes_count(context, &spikes, width);
    supply->whole_table = false;
    supply->binned = true;
}

static bool ends_transposed(const char *source) {
    size_t length = strlen(source);
    return length > 2 && strcmp(source + length - 2, ".T") == 0;
}

bool recording_read_spikes(Context *context, const DataRequest *request, const char *source, Supply *supply) {
    const char *end = argument_path_end(context, source);
    if (!strchr(end, ',') || strchr(end, '['))
        return false;
    char *keys = context_format(context, "%.*s", (int)strlen(end + 1) - 2 * ends_transposed(source), end + 1);
    Supply columns[3];
    int count = 0;
    for (; keys && count < COUNT_OF(columns); count++) {
        const char *one = context_format(context, "%.*s:%s", (int)(end - source), source, strsep(&keys, ","));
        View *view = &columns[count].view;
        columns[count] = argument_read(context, request->files, supply->variable->name, one);
        if (!view_squeeze(view, 1) || view->axes[0].size != columns[0].view.axes[0].size)
            context_fail(context, STATUS_INPUT, NOWHERE, "%s is %s, but --bin needs one value for each spike",
                         one, view_describe_shape(context, view));
    }
    if (keys)
        context_fail(context, STATUS_USAGE, NOWHERE,
                     "%s: --bin takes FILE:TIMES,UNITS or FILE:TIMES,UNITS,TRIALS", source);
    *supply = (Supply){supply->variable, columns[0].file, source, .view = columns[0].view};
    Spikes spikes = {.units = group_by_label(context, &columns[1].view, "unit")};
    if (count > 2)
        spikes.trials = group_by_label(context, &columns[2].view, "trial");
    count_spikes(context, supply, request->bin, spikes);
    return true;
}

/* The view's axis that is this one of the store, or -1. */
static int view_axis(const View *view, int axis) {
    for (int i = 0; i < view->rank; i++)
        if (view->axes[i].axis == axis)
            return i;
    return -1;
}

static bool is_vector_over(const Supply *supply, const Dim *dim) {
    return supply->variable->rank == 1 && supply->variable->dims[0] == dim;
}

/* The variable's last axis, unless the model lacks times or trials only along another. */
static int find_time_axis(const Supply *supplies, long count, const DataVariable *variable) {
    for (int axis = variable->rank - 1; axis >= 0; axis--)
        for (long i = 0; i < count; i++)
            if (!supplies[i].file && is_vector_over(&supplies[i], variable->dims[axis]))
                return axis;
    return variable->rank - 1;
}

static void lay_end_to_end(Context *context, Supply *supply, int time_axis) {
    View view = supply->view, moved = view;
    int stack = view_axis(&view, 0);
    for (int from = 0, to = 0; from < view.rank; from++)
        if (from != stack) {
            to += to == time_axis;
            moved.axes[to++] = view.axes[from];
        }
    moved.axes[time_axis] = view.axes[stack];
    Array array = view_numbers(context, &moved, NOWHERE);
    long length = array.shape[time_axis + 1], total = array.shape[time_axis] *= length;
    for (int axis = time_axis + 1; axis + 1 < array.rank; axis++)
        array.shape[axis] = array.shape[axis + 1];
    long *owners = NEW(context, long, total);
    for (long i = 0; i < total; i++)
        owners[i] = view_position(&view, stack, i / length);
    Store *store =
        store_create(context, supply->source, ELEMENT_FLOAT64, array.rank - 1, array.shape, array.data);
    store->runs =
        COPY(context, Runs, (&(Runs){.axis = time_axis, .count = view.store->shape[0], .owners = owners}), 1);
    supply->view = view_of(store);
}

static double *times_in_runs(Context *context, const Store *store) {
    const Runs *runs = store->runs;
    double *times = NEW(context, double, store->shape[runs->axis]);
    for (long i = 1; i < store->shape[runs->axis]; i++)
        times[i] = runs->owners[i] == runs->owners[i - 1] ? times[i - 1] + 1 : 0;
    return times;
}

/* Adds up each `width` samples of a matrix that is already in bins. A run's last, partial bin is dropped. */
static void widen_bins(Context *context, Supply *supply, double width, int time_axis) {
    View view = supply->view;
    if (time_axis == 0)
        view_transpose(&view);
    long units = view.axes[0].size, samples = view.axes[1].size;
    if (width != floor(width) || width > (double)samples)
        context_fail(context, STATUS_INPUT, NOWHERE,
                     "%s is already in %ld bins, so --bin needs the whole number of them to add up, not %g",
                     supply->source, samples, width);
    const double *fine = view_require_numbers(context, &view).data;
    Runs runs = view.store->runs ? *view.store->runs : (Runs){0};
    long *ends = NEW(context, long, samples / (long)width),
         *owners = NEW(context, long, samples / (long)width), bins = 0;
    double *centres = NEW(context, double, samples / (long)width);
    for (long i = 0, length = 0, previous = 0; i < samples; i++) {
        long owner = runs.owners ? runs.owners[view_position(&view, 1, i)] : 0;
        length = owner == previous ? length + 1 : 1;
        previous = owner;
        if (length % (long)width == 0) {
            centres[bins] = (double)length - width / 2;
            owners[bins] = owner;
            ends[bins++] = i + 1;
        }
    }
    if (!bins)
        context_fail(context, STATUS_INPUT, NOWHERE, "--bin %g is longer than every trial of %s", width,
                     supply->source);
    double *counts = NEW(context, double, units *bins);
    for (long cell = 0; cell < units * bins; cell++)
        for (long i = 1; i <= (long)width; i++)
            counts[cell] += fine[cell / bins * samples + ends[cell % bins] - i];
    runs.times = centres;
    runs.owners = runs.owners ? owners : NULL;
    runs.across = supply_labels(context, &(Dataset){0}, supply, 1 - time_axis, false);
    runs.axis = 1;
    Store *store = store_create(context, supply->source, ELEMENT_FLOAT64, 2, (long[]){units, bins}, counts);
    store->runs = COPY(context, Runs, &runs, 1);
    supply->view = view_of(store);
    supply->binned = true;
}

/* Whether the model lacks a factor along the bins, or has a vector there with a value for each trial. */
static bool wants_trials(const Supply *supplies, long count, const DataFile *file, const Dim *bins,
                         long trials) {
    for (const Supply *other = supplies; other < supplies + count && trials; other++)
        if (is_vector_over(other, bins) &&
            (other->file ? other->file == file && view_size(&other->view) == trials
                         : other->variable->levels && !other->variable->observed))
            return true;
    return false;
}

static void count_trains(Context *context, const Supply *supplies, long count, Supply *supply, double width,
                         const Dim *bins) {
    const Runs *runs = supply->view.store->runs;
    long *codes = NEW(context, long, supply->view.axes[0].size);
    for (long i = 0; i < supply->view.axes[0].size; i++)
        codes[i] = runs->owners[view_position(&supply->view, 0, i)];
    Spikes spikes = {.units = {codes, run_names(context, runs, ""), runs->count}, .session = runs->session};
    spikes.by_trial =
        runs->session && wants_trials(supplies, count, supply->file, bins, runs->session->trials.count);
    count_spikes(context, supply, width, spikes);
}

void recording_arrange(Context *context, const DataRequest *request, const Supply *supplies, long count,
                       Supply *supply) {
    const DataVariable *variable = supply->variable;
    View *view = &supply->view;
    int time_axis = find_time_axis(supplies, count, variable);
    if (view->store->stacked && variable->rank && view->rank == variable->rank + 1 && view_axis(view, 0) >= 0)
        lay_end_to_end(context, supply, time_axis);
    if (request->bin == 0 || variable->rank != 2)
        return;
    const Runs *runs = view->store->runs;
    if (runs && view->store->rank == 1 && view->rank == 1)
        count_trains(context, supplies, count, supply, request->bin,
                     variable->dims[ends_transposed(supply->source) ? 0 : time_axis]);
    if (supply->binned) {
        time_axis = ends_transposed(supply->source) ? 0 : time_axis;
    } else if ((runs || variable->support == SUPPORT_COUNT) && view_squeeze(view, 2)) {
        time_axis = runs && view_axis(view, runs->axis) >= 0 ? view_axis(view, runs->axis) : time_axis;
        widen_bins(context, supply, request->bin, time_axis);
    }
    if (supply->binned && time_axis == 0)
        view_transpose(view);
}

/* The one vector over the dimension that nothing supplies, among the factors or among the others; or NULL. */
static Supply *find_lacking(Supply *supplies, long count, const Dim *dim, bool factor) {
    Supply *found = NULL;
    for (Supply *supply = supplies; supply < supplies + count; supply++)
        if (!supply->file && !supply->variable->observed && is_vector_over(supply, dim) &&
            (supply->variable->levels != NULL) == factor) {
            if (found)
                return NULL;
            found = supply;
        }
    return found;
}

static void provide(Context *context, Supply *lacking, const Supply *from, const Store *store,
                    const char *what) {
    *lacking = (Supply){lacking->variable, from->file, store->name, .view = view_of(store)};
    context_report(context, SEVERITY_NOTE, NOWHERE, "`%s` is the %s of each position of %s",
                   lacking->variable->name, what, from->source);
}

static void repeat_over_runs(Context *context, View *vector, const Runs *runs, const View *view, int axis) {
    long *owners = NEW(context, long, view->axes[axis].size);
    for (long i = 0; i < view->axes[axis].size; i++)
        owners[i] = runs->owners[view_position(view, axis, i)];
    view_pick(context, vector, 0, owners, view->axes[axis].size);
}

void recording_share(Context *context, Supply *supplies, long count, const Supply *supply) {
    const View *view = &supply->view;
    const Store *store = view->store;
    const Runs *runs = store->runs;
    int axis = runs ? view_axis(view, runs->axis) : -1;
    if (axis < 0)
        return;
    const Dim *dim = supply->variable->dims[axis];
    for (Supply *other = supplies; runs->owners && other < supplies + count; other++)
        if (other->file == supply->file && is_vector_over(other, dim) && !other->view.store->runs &&
            other->view.axes[0].size == runs->count && runs->count != view->axes[axis].size)
            repeat_over_runs(context, &other->view, runs, view, axis);
    Supply *clock = find_lacking(supplies, count, dim, false);
    if (clock) {
        const double *times = runs->times ? runs->times : times_in_runs(context, store);
        provide(context, clock, supply,
                store_create(context, supply->source, ELEMENT_FLOAT64, 1, &store->shape[runs->axis], times),
                "time");
        clock->view.axes[0] = (ViewAxis){0, view->axes[axis].size, view->axes[axis].positions};
    }
    Supply *trial = runs->owners ? find_lacking(supplies, count, dim, true) : NULL;
    if (trial) {
        const Dim *levels = trial->variable->levels; /* which has labels already if these are new data */
        const char **names = run_names(context, runs, levels->from_data && levels->labels ? "new " : "");
        provide(context, trial, supply, store_of_texts(context, supply->source, names, 1, &runs->count),
                "trial");
        repeat_over_runs(context, &trial->view, runs, view, axis);
    }
}
