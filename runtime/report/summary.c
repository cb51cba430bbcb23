#include "runtime/report/summary.h"

#include "runtime/io/interval.h"
#include "runtime/io/layout.h"
#include "runtime/support/random.h"
#include "runtime/support/sort.h"
#include "runtime/support/table.h"

#include <math.h>
#include <string.h>

enum {
    LISTED_PARAMS = 40, /* larger arrays are given by their quartiles */
    LISTED_OTHERS = 10,
    LISTED_CLUSTERS = 64,
    SAMPLE_SIZE = 1 << 16 /* the quartiles of a larger array are those of a sample */
};

static const double LEAST_SIGNAL = 0.05;

void summary_line(Context *context, Text *text, const char *title, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *line = context_vformat(context, format, arguments);
    va_end(arguments);
    text_append(context, text, "%-11s%s\n", title, layout_printable(context, line, false));
}

void summary_sizes(Context *context, const json_t *object, Text *text) {
    Text line = {0};
    const char *name;
    json_t *size;
    json_object_foreach(json_object_get(object, "dims"), name, size) {
        text_append(context, &line, "%s%s = %ld", line.count ? ", " : "", name,
                    (long)json_integer_value(size));
    }
    if (line.count)
        summary_line(context, text, "Sizes", "%s", text_string(&line));
}

void summary_new_data(Context *context, const json_t *object, Text *text) {
    const json_t *extension = json_object_get(object, "new_data");
    if (!extension)
        return;
    summary_line(context, text, "New data", "%s along %s, after the %ld fitted",
                 layout_count(context, document_integer(extension, "added"), "position"),
                 document_string(extension, "along"), document_integer(extension, "fitted"));
    const char *name;
    json_t *use;
    json_object_foreach(json_object_get(extension, "labels"), name, use) {
        summary_line(context, text, "", "%s: %s reused, %ld new", name,
                     layout_count(context, document_integer(use, "reused"), "label"),
                     document_integer(use, "added"));
    }
}

/* The kind of an objective, with its chance level if it has one. */
static const char *kind_of(Context *context, const json_t *objective) {
    const char *kind = document_string(objective, "kind");
    double chance = document_number(objective, "chance");
    return chance < 0 ? context_format(context, "%s; chance is %.4f", kind, chance) : kind;
}

void summary_score(Context *context, const char *title, const json_t *score, Text *text) {
    double value = document_number(score, "value");
    long points = document_integer(score, "points");
    bool is_mean = document_number(score, "chance") < 0;
    summary_line(context, text, title, "%.4f (%s) over %s%s", value, kind_of(context, score),
                 layout_count(context, points, "cell"),
                 is_mean ? "" : context_format(context, ", %.5g a cell", value / (double)MAX(points, 1)));
}

static void write_search(Context *context, const json_t *info, Text *text) {
    static const char *const endings[][2] = {
        {"steps", "ran out of steps"}, {"time", "ran out of time"}, {"signal", "was interrupted"}};
    const char *ending = document_string(info, "stop");
    for (int i = 0; i < COUNT_OF(endings); i++)
        if (strcmp(ending, endings[i][0]) == 0)
            ending = endings[i][1];
    long starts = document_integer(info, "starts"), iterations = document_integer(info, "iterations");
    double seconds = document_number(info, "seconds");
    if (iterations == 0 && json_is_true(json_object_get(info, "converged")))
        summary_line(context, text, "Search", "no iterations were needed; %.3g s", seconds);
    else
        summary_line(context, text, "Search", "%s after %s; %s, %ld failed; %.3g s", ending,
                     layout_count(context, iterations, "iteration"), layout_count(context, starts, "start"),
                     document_integer(info, "failed_starts"), seconds);
}

/* Only what is left out needs saying. */
static void write_uncertainty(Context *context, const json_t *info, Text *text) {
    static const char *const notes[][2] = {
        {"weights", "sds count the uncertainty of offsets and other weights, but not of the other params"},
        {"errors_only", "sds leave out their uncertainty, which would cost too much to carry through"},
        {"unsaved", "sds leave out their uncertainty, as the fit saved no covariance for them"},
        {"costly", "standard errors would cost too much beside the fit, so sds leave out their uncertainty"},
        {"unknown", "this fit has no standard errors, so sds leave out their uncertainty"}};
    for (int i = 0; i < COUNT_OF(notes); i++)
        if (strcmp(document_string(info, "param_uncertainty"), notes[i][0]) == 0)
            summary_line(context, text, "Params", "%s", notes[i][1]);
}

static void write_diagnostics(Context *context, const json_t *info, Text *text) {
    const json_t *drawn = json_object_get(info, "diagnostics");
    long draws = document_integer(drawn, "draws");
    double effective = document_number(drawn, "effective_draws");
    if (json_object_get(drawn, "r_hat"))
        summary_line(context, text, "Draws",
                     "%ld from %ld chains of NUTS, worth at least %.0f; R-hat at most %.3f; %s", draws,
                     document_integer(drawn, "chains"), effective, document_number(drawn, "r_hat"),
                     layout_count(context, document_integer(drawn, "divergences"), "divergence"));
    else if (drawn)
        summary_line(context, text, "Draws", "%ld with importance weights, worth %.0f; Pareto k %.2f", draws,
                     effective, document_number(drawn, "pareto_k"));
    if (json_object_get(info, "unsampled"))
        summary_line(context, text, "Posterior",
                     "approximate, so sds leave out some of how latents trade off; no NUTS: %s",
                     document_string(info, "unsampled"));
}

static void write_heading(Context *context, const json_t *info, Text *text) {
    const json_t *objective = json_object_get(info, "objective"), *holdout = json_object_get(info, "holdout");
    bool extended = json_object_get(info, "new_data");
    summary_line(context, text, "Model", "%s", document_string(json_object_get(info, "model"), "path"));
    summary_sizes(context, info, text);
    summary_new_data(context, info, text);
    if (!extended)
        summary_line(context, text, "Data", "%s observed, %ld missing",
                     layout_count(context, document_integer(info, "points"), "cell"),
                     document_integer(info, "missing"));
    summary_line(context, text, "Plan", "%s", document_string(info, "plan"));
    summary_line(context, text, "Objective", "%.4f (%s)%s", document_number(objective, "value"),
                 kind_of(context, objective), extended ? ", of the fitted and new data together" : "");
    if (holdout)
        summary_score(context, "Held out", holdout, text);
    write_search(context, info, text);
    write_diagnostics(context, info, text);
    write_uncertainty(context, info, text);
}

/* "center[K, Feature]" */
static const char *declared_name(Context *context, const Value *value) {
    Text name = {0};
    text_append(context, &name, "%s", value->name);
    for (int i = 0; i < value->estimate.rank; i++) {
        const Dim *dim = value->dims[i];
        text_append(context, &name, "%s%s", i ? ", " : "[",
                    dim && dim->name ? dim->name : layout_label(context, NULL, value->estimate.shape[i]));
    }
    text_append(context, &name, "%s", value->estimate.rank ? "]" : "");
    return text_string(&name);
}

/* "center[2, width]" */
static const char *entry_name(Context *context, const Value *value, long offset) {
    const char *tail = value->estimate.rank ? "]" : "";
    for (int i = value->estimate.rank - 1; i >= 0; i--) {
        const char *label = layout_label(context, value->dims[i], offset % value->estimate.shape[i]);
        tail = context_format(context, "%s%s%s", i ? ", " : "[", label, tail);
        offset /= value->estimate.shape[i];
    }
    return context_format(context, "%s%s", value->name, tail);
}

static const char *role_of(const Value *value) {
    return value->held ? "held" : value_kind_names[value->kind];
}

static void add_number(Columns *columns, const double *numbers, long offset) {
    columns_add_text(columns, numbers && !isnan(numbers[offset])
                                  ? context_format(columns->context, "%.4g", numbers[offset])
                                  : NULL);
}

static void add_entries(Columns *columns, const Value *value) {
    Value limited = value_with_limits(columns->context, *value, LISTED_PARAMS);
    for (long i = 0; i < array_size(&value->estimate); i++) {
        columns_add_text(columns, entry_name(columns->context, value, i));
        columns_add_text(columns, i ? NULL : role_of(value));
        columns_add(columns, "%.6g", value->estimate.data[i]);
        add_number(columns, value->error, i);
        add_number(columns, value->sd, i);
        add_number(columns, limited.low, i);
        add_number(columns, limited.high, i);
        add_number(columns, value->probability.data, i);
        columns_add_text(columns, i ? NULL : value->type_text);
        columns_add_text(columns, i ? NULL : value->prior_text);
    }
}

static void add_quartiles(Columns *columns, const Value *value) {
    Context *context = columns->context;
    const double *numbers = value->estimate.data;
    long size = array_size(&value->estimate), count = MIN(size, SAMPLE_SIZE);
    double least = numbers[0], most = numbers[0], *sample = COPY(context, double, numbers, count);
#pragma omp parallel for simd num_threads(context->threads) if (parallel : size >= LONG_LOOP)                \
    reduction(min : least) reduction(max : most)
    for (long i = 0; i < size; i++) {
        least = MIN(least, numbers[i]);
        most = MAX(most, numbers[i]);
    }
    Random random = {0};
    for (long i = 0; count < size && i < count; i++)
        sample[i] = numbers[random_below(&random, size)];
    columns_add_text(columns, declared_name(context, value));
    columns_add_text(columns, role_of(value));
    columns_add(columns, "%.4g", least);
    for (int quarter = 1; quarter <= 3; quarter++)
        columns_add(columns, "%s%.4g", count < size ? "~" : "",
                    order_statistic(sample, count, (quarter * (count - 1) + 2) / 4));
    columns_add(columns, "%.4g", most);
    columns_add_text(columns, value->type_text);
    columns_add_text(columns, value->prior_text);
    context_release(context, sample);
}

/* A cluster's separation is the mean probability that its members belong to it. */
static void write_clusters(Context *context, const FitRecord *record, const Value *value, Text *text) {
    long levels = value->levels->size, size = 0;
    Array seen = fit_record_members(context, record, value).estimate;
    long *members = NEW(context, long, levels);
    double *certainty = NEW(context, double, levels);
    for (long i = 0, cells = array_size(&seen); i < cells; i++) {
        if (isnan(seen.data[i]))
            continue;
        long level = (long)seen.data[i];
        size++;
        members[level]++;
        if (value->probability.data)
            certainty[level] += value->probability.data[i * levels + level];
    }
    Columns columns = {.context = context, .alignment = "lrrr"};
    for (long level = 0; level < MIN(levels, LISTED_CLUSTERS); level++) {
        bool separable = value->probability.data && members[level];
        columns_add_text(&columns, layout_label(context, value->levels, level));
        columns_add(&columns, "%ld", members[level]);
        columns_add(&columns, "%.1f%%", 100.0 * (double)members[level] / (double)MAX(size, 1));
        columns_add_text(
            &columns,
            separable ? context_format(context, "%.3f", certainty[level] / (double)members[level]) : NULL);
    }
    columns_write(&columns,
                  context_format(context, "%s|size|share|separation", declared_name(context, value)), text);
    if (levels > LISTED_CLUSTERS)
        text_append(context, text, "and %ld more\n", levels - LISTED_CLUSTERS);
}

/* A weight's name is its net's, a dot, and more. */
static void write_nets(Context *context, const FitRecord *record, Text *text) {
    Table nets = {0};
    long *weights = NEW(context, long, record->values.count);
    for (long i = 0; i < record->values.count; i++) {
        const Value *value = &record->values.items[i];
        if (value->kind == VALUE_PARAM && strchr(value->name, '.'))
            weights[table_add(context, &nets, value->name, strcspn(value->name, "."))] +=
                array_size(&value->estimate);
    }
    Columns columns = {.context = context, .alignment = "lr"};
    for (long i = 0; i < nets.entries.count; i++) {
        columns_add_text(&columns, nets.entries.items[i].bytes);
        columns_add(&columns, "%ld", weights[i]);
    }
    columns_write(&columns, "net|weights", text);
}

/* A state named LATENT.signal holds the share of each column's second moment that the data account for. */
static void write_signal(Context *context, const Value *value, Text *text) {
    const char *part = strrchr(value->name, '.');
    if (value->kind != VALUE_STATE || !part || strcmp(part, ".signal") != 0 || value->estimate.rank != 1)
        return;
    Text labels = {0};
    long on = 0;
    for (long i = 0; i < value->estimate.shape[0]; i++)
        if (value->estimate.data[i] > LEAST_SIGNAL && on++ < LISTED_PARAMS)
            text_append(context, &labels, "%s%s", on > 1 ? ", " : ": ",
                        layout_label(context, value->dims[0], i));
    summary_line(context, text, "On", "%ld of the %s of %.*s%s%s", on,
                 layout_count(context, value->estimate.shape[0], "dimension"), (int)(part - value->name),
                 value->name, text_string(&labels), on > LISTED_PARAMS ? ", ..." : "");
}

/* A state named LATENT.size holds what each position of one dimension adds to the fit. Or NULL. */
static const Value *find_sizes(const FitRecord *record) {
    for (long i = 0; i < record->values.count; i++) {
        const Value *value = &record->values.items[i];
        const char *part = strrchr(value->name, '.');
        if (value->kind == VALUE_STATE && part && strcmp(part, ".size") == 0 && value->estimate.rank == 1 &&
            value->dims[0] && value->dims[0]->name)
            return value;
    }
    return NULL;
}

static bool stands_beside(const Value *sizes, const Value *value) {
    return sizes && value->kind == VALUE_PARAM && !value->levels && value->estimate.rank == 1 &&
           value->dims[0] == sizes->dims[0];
}

/* The positions that are on, each with its params. */
static void write_sizes(Context *context, const FitRecord *record, const Value *sizes, Text *text) {
    Text headings = {0}, alignment = {0};
    text_append(context, &headings, "%s|size", sizes->dims[0]->name);
    text_append(context, &alignment, "lr");
    for (long v = 0; v < record->values.count; v++)
        if (stands_beside(sizes, &record->values.items[v])) {
            text_append(context, &headings, "|%s", record->values.items[v].name);
            text_append(context, &alignment, "r");
        }
    Columns columns = {.context = context, .alignment = text_string(&alignment)};
    long off = 0;
    for (long i = 0; i < sizes->estimate.shape[0]; i++) {
        off += sizes->estimate.data[i] == 0;
        if (sizes->estimate.data[i] == 0)
            continue;
        columns_add_text(&columns, layout_label(context, sizes->dims[0], i));
        add_number(&columns, sizes->estimate.data, i);
        for (long v = 0; v < record->values.count; v++)
            if (stands_beside(sizes, &record->values.items[v]))
                add_number(&columns, record->values.items[v].estimate.data, i);
    }
    columns_write(&columns, text_string(&headings), text);
    if (off)
        text_append(context, text, "%ld of the %ld fell to zero.\n", off, sizes->estimate.shape[0]);
}

void summary_write(Context *context, const FitRecord *record, Text *text) {
    write_heading(context, record->info, text);
    for (long i = 0; i < record->values.count; i++)
        write_signal(context, &record->values.items[i], text);
    const Value *sizes = find_sizes(record);
    if (sizes)
        write_sizes(context, record, sizes, text);
    Columns entries = {.context = context, .alignment = "llrrrrrrll"};
    Columns quartiles = {.context = context, .alignment = "llrrrrrll"};
    Text clusters = {0};
    for (long i = 0; i < record->values.count; i++) {
        const Value *value = &record->values.items[i];
        long size = array_size(&value->estimate);
        if (size == 0 || (i == record->values.count - 1 && size == 1)) /* the heading has the one objective */
            continue;
        if (value->kind == VALUE_STATE || stands_beside(sizes, value))
            continue;
        if (strchr(value->name, '.'))
            continue;
        if (value->levels)
            write_clusters(context, record, value, &clusters);
        else if (size <= (value->kind == VALUE_PARAM ? LISTED_PARAMS : LISTED_OTHERS))
            add_entries(&entries, value);
        else
            add_quartiles(&quartiles, value);
    }
    columns_write(&entries, "name|kind|estimate|std. error|sd|2.5%|97.5%|prob|constraint|prior", text);
    columns_write(&quartiles, "array|kind|min|25%|median|75%|max|constraint|prior", text);
    write_nets(context, record, text);
    text_append(context, text, "%s", text_string(&clusters));
}
