/* Neurodata Without Borders. NAME_index holds the end of each run of a ragged NAME, and `id` beside them
 * names the runs. Series are read in their units, and each has `timestamps`. */
#include "runtime/io/hdf5_tree.h"
#include "runtime/io/spikes.h"
#include "runtime/io/store.h"

#include <math.h>
#include <string.h>

static const char SPIKE_TIMES[] = "units/spike_times", START[] = "starting_time";

static bool has_leaf(const Tree *tree, const char *key, const char *leaf) {
    return strcmp(data_file_leaf(tree->file, key), leaf) == 0;
}

static double *numbers_of(const Tree *tree, const Store *store) {
    View view = view_of(store);
    return view_require_numbers(tree->file->context, &view).data;
}

const char *nwb_spike_times(const Tree *tree) {
    return tree_has_dataset(tree, SPIKE_TIMES) ? SPIKE_TIMES : NULL;
}

const char *nwb_clock_of(const Tree *tree, const char *key) {
    const char *times = has_leaf(tree, key, START) ? tree_sibling(tree, key, "timestamps") : NULL;
    return times && !tree_has(tree, times) && tree_has_dataset(tree, tree_sibling(tree, key, "data")) &&
                   hdf5_number(tree_node(tree, key), "rate", 0) > 0
               ? times
               : NULL;
}

const Store *nwb_read_clock(const Tree *tree, const char *key, bool whole) {
    Context *context = tree->file->context;
    const Store *samples = hdf5_outline(tree_node(tree, tree_sibling(tree, key, "data")));
    Store *store = store_create(context, data_file_source(tree->file, key), ELEMENT_FLOAT64, 1,
                                samples->rank ? samples->shape : (long[]){1}, NULL);
    if (!whole)
        return store;
    Hdf5Node start = tree_node(tree, tree_sibling(tree, key, START));
    const Store *first = hdf5_read(start);
    double rate = hdf5_number(start, "rate", 1), *times = NEW(context, double, store->shape[0]);
    double origin = store_size(first) ? store_number(first, 0) : NAN;
    for (long i = 0; i < store->shape[0]; i++)
        times[i] = origin + (double)i / rate;
    store->cells = times;
    return store;
}

/* A series in its units is data * conversion * channel_conversion + offset. Its channels are its second axis.
 */
static void convert_series(const Tree *tree, Hdf5Node node, Store *store) {
    double scale = hdf5_number(node, "conversion", 1), offset = hdf5_number(node, "offset", 0);
    const Store *channels = tree_read(tree, tree_sibling(tree, node.key, "channel_conversion"), 1);
    if (scale == 1 && offset == 0 && !channels)
        return;
    long count = store->rank > 1 ? store->shape[1] : 1, stride = store->rank > 1 ? store->stride[1] : 1;
    if (channels && channels->shape[0] != count)
        data_file_refuse(tree->file, node.key,
                         "its channel_conversion does not have one number for each channel");
    const double *gains = channels ? numbers_of(tree, channels) : NULL;
    double *numbers = store_widen(tree->file->context, store);
    for (long i = 0, size = store_size(store); i < size; i++)
        numbers[i] = numbers[i] * scale * (gains ? gains[i / stride % count] : 1) + offset;
}

/* The `id` beside a column, if there are that many; else NULL. */
static const char **read_ids(const Tree *tree, const char *key, long count) {
    const Store *ids = tree_read(tree, tree_sibling(tree, key, "id"), 1);
    return ids && ids->shape[0] == count ? store_labels(tree->file->context, ids) : NULL;
}

static Runs *read_runs(const Tree *tree, const char *key, long length) {
    Context *context = tree->file->context;
    const Store *index = tree_read(tree, context_format(context, "%s_index", key), 1);
    if (!index || index->element == ELEMENT_TEXT || !index->shape[0])
        return NULL;
    long *owners = NEW(context, long, length), at = 0;
    Runs *runs = COPY(context, Runs, (&(Runs){.count = index->shape[0], .owners = owners}), 1);
    for (long run = 0; run < runs->count; run++) {
        double end = store_number(index, run);
        if (!(end >= (double)at && end <= (double)length) ||
            (run == runs->count - 1 && end != (double)length))
            data_file_refuse(tree->file, key, "its index does not rise to its length");
        while (at < (long)end)
            owners[at++] = run;
    }
    runs->names = read_ids(tree, key, runs->count);
    return runs;
}

static Intervals read_intervals(const Tree *tree, const char *table) {
    const char *key = tree_child(tree, table, "start_time");
    const Store *starts = tree_read(tree, key, 1),
                *stops = tree_read(tree, tree_child(tree, table, "stop_time"), 1);
    if (!starts || !stops || !starts->shape[0])
        return (Intervals){0};
    if (starts->shape[0] != stops->shape[0])
        data_file_refuse(tree->file, table, "its start_time and stop_time differ in length");
    return (Intervals){data_file_source(tree->file, table), starts->shape[0], numbers_of(tree, starts),
                       numbers_of(tree, stops), .names = read_ids(tree, key, starts->shape[0])};
}

static Intervals read_observed(const Tree *tree, const char *spikes, long units) {
    const char *key = tree_sibling(tree, spikes, "obs_intervals");
    const Store *pairs = tree_read(tree, key, 2);
    if (!pairs || !pairs->shape[0])
        return (Intervals){0};
    const Runs *runs = read_runs(tree, key, pairs->shape[0]);
    if (pairs->shape[1] != 2 || !runs || runs->count != units)
        data_file_refuse(tree->file, key, "it does not have a list of starts and stops for each unit");
    View view = view_of(pairs);
    view_transpose(&view);
    const double *times = view_require_numbers(tree->file->context, &view).data;
    return (Intervals){pairs->name, pairs->shape[0], times, times + pairs->shape[0], .units = runs->owners};
}

void nwb_interpret(const Tree *tree, Hdf5Node node, Store *store) {
    if (has_leaf(tree, node.key, "data") && store->element != ELEMENT_TEXT &&
        !isnan(hdf5_number(node, "conversion", NAN)))
        convert_series(tree, node, store);
    Runs *runs = store->rank ? read_runs(tree, node.key, store->shape[0]) : NULL;
    if (runs && has_leaf(tree, node.key, "spike_times")) {
        Session session = {read_observed(tree, node.key, runs->count),
                           read_intervals(tree, "intervals/invalid_times"),
                           read_intervals(tree, "intervals/trials")};
        runs->session = COPY(tree->file->context, Session, &session, 1);
    }
    store->runs = runs;
}
