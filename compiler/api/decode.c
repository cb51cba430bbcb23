/* `decode`: lines a target up with a fitted variable, and reports how well a ridge read-out predicts it. */
#include "compiler/api/job.h"
#include "compiler/api/saved.h"
#include "runtime/io/argument.h"
#include "runtime/io/cell.h"
#include "runtime/io/holdout.h"
#include "runtime/io/layout.h"
#include "runtime/linalg/dense.h"
#include "runtime/report/ridge.h"
#include "runtime/report/summary.h"

#include <math.h>
#include <string.h>

enum { DEFAULT_FOLDS = 5, MOST_LAGS = 2001 };

typedef struct {
    Context *context;
    const Options *options;
    const char *directory, *target_source;
    DataFiles *files;
    const FitRecord *fit; /* NULL if the features come from a data file */
    const Value *value;
    const Dataset *dataset; /* that was fitted, or NULL */
    int axis;               /* of the value's samples; -1 until it is known */
} Decoder;

static Array read_numbers(const Decoder *decoder, const char *name, const char *source) {
    View view = argument_read(decoder->context, decoder->files, name, source).view;
    for (int rank = 1; rank < view.rank && !view_squeeze(&view, rank);)
        rank++;
    Array array = view_require_numbers(decoder->context, &view);
    if (!array.rank)
        context_fail(decoder->context, STATUS_INPUT, NOWHERE, "%s is one number, not a series", source);
    for (long i = 0, size = array_size(&array); i < size; i++)
        if (isinf(array.data[i]))
            context_fail(decoder->context, STATUS_INPUT, NOWHERE, "%s is infinite",
                         view_describe_cell(decoder->context, &view, i));
    return array;
}

static void read_features(Decoder *decoder, const char *name) {
    Context *context = decoder->context;
    if (saved_is_directory(decoder->directory)) {
        decoder->fit = fit_record_load(context, decoder->directory, true);
        decoder->value = saved_value(context, decoder->fit, decoder->directory, name);
        if (decoder->value->levels && !decoder->value->probability.data)
            context_fail(context, STATUS_USAGE, NOWHERE, "`%s` holds labels, which are not features", name);
        if (strcmp(document_string(decoder->fit->info, "command"), "fit") != 0)
            return;
        Dataset *dataset = saved_study(context, decoder->options, decoder->fit, decoder->directory)->dataset;
        dataset_reveal(dataset, true);
        decoder->dataset = dataset;
        return;
    }
    Value *value = NEW(context, Value, 1);
    value->name = name;
    value->estimate = read_numbers(decoder, name, context_format(context, "%s:%s", decoder->directory, name));
    for (long i = 0, size = array_size(&value->estimate); i < size; i++)
        if (isnan(value->estimate.data[i]))
            context_fail(context, STATUS_INPUT, NOWHERE, "entry %ld of `%s` is missing", i, name);
    decoder->value = value;
}

/* The one axis of that size, and of that dimension if it or --along names one. */
static int find_axis(const Decoder *decoder, long size, const char *dim_name, const char *source) {
    const Value *value = decoder->value;
    dim_name = dim_name ? dim_name : decoder->options->along;
    int found = -1, count = 0;
    Text shape = {0};
    for (int i = 0; i < value->estimate.rank; i++) {
        const char *name = value->dims[i] ? value->dims[i]->name : context_format(decoder->context, "%d", i);
        text_append(decoder->context, &shape, "%s%ld (%s)", i ? " x " : "", value->estimate.shape[i], name);
        if (value->estimate.shape[i] == size && (!dim_name || strcmp(name, dim_name) == 0)) {
            found = i;
            count++;
        }
    }
    if (count != 1)
        context_fail(decoder->context, STATUS_INPUT, NOWHERE, "%s has %ld samples, and `%s` is %s; %s",
                     source, size, value->name, shape.count ? text_string(&shape) : "one number",
                     count ? "choose the axis with --along"
                           : "put the samples on the first axis, or give their times with --times");
    return found;
}

static long first_disorder(const Array *times) {
    for (long i = 0; i < times->shape[0]; i++)
        if (isnan(times->data[i]) || (i && times->data[i] < times->data[i - 1]))
            return i;
    return -1;
}

static Array read_times(const Decoder *decoder, const char *source) {
    Array times = read_numbers(decoder, "time", source);
    if (times.rank != 1)
        context_fail(decoder->context, STATUS_INPUT, NOWHERE, "%s must have one axis, of times", source);
    if (first_disorder(&times) >= 0)
        context_fail(decoder->context, STATUS_INPUT, NOWHERE,
                     "entry %ld of %s is missing, or earlier than the one before", first_disorder(&times),
                     source);
    return times;
}

static bool could_be_clock(const Decoder *decoder, const DataVariable *variable) {
    const char *along = decoder->options->along;
    bool shared = false;
    for (int i = 0; variable->rank == 1 && i < decoder->value->estimate.rank; i++)
        shared |= decoder->value->dims[i] && (decoder->axis < 0 || decoder->axis == i) &&
                  strcmp(decoder->value->dims[i]->name, variable->dims[0]->name) == 0;
    return shared && (!along || strcmp(along, variable->dims[0]->name) == 0) && !variable->levels &&
           first_disorder(&variable->values) < 0;
}

/* The times of the value's samples: --clock, or else the fit's one increasing vector of data along them. */
static const double *find_clock(Decoder *decoder) {
    const char *source = decoder->options->clock;
    if (source) {
        Array times = read_times(decoder, source);
        decoder->axis = find_axis(decoder, times.shape[0], NULL, source);
        return times.data;
    }
    const Dataset *dataset = decoder->dataset;
    if (!dataset)
        return NULL;
    const DataVariable *clock = NULL;
    for (long i = 0; i < dataset->variables.count; i++)
        if (could_be_clock(decoder, dataset->variables.items[i])) {
            if (clock)
                return NULL;
            clock = dataset->variables.items[i];
        }
    if (clock)
        decoder->axis = find_axis(decoder, clock->dims[0]->size, clock->dims[0]->name, clock->name);
    return clock ? clock->values.data : NULL;
}

/* Marks where a factor changes, if it holds trials: the rows of each label are consecutive, and several. */
static void mark_borders(Context *context, const double *labels, long count, long levels, long *borders) {
    bool *met = NEW(context, bool, levels);
    long stretches = 0;
    for (long i = 0; i < count; i++) {
        bool begins = !i || labels[i] != labels[i - 1];
        if (isnan(labels[i]) || (begins && met[(long)labels[i]]))
            return;
        met[(long)labels[i]] = true;
        stretches += begins;
    }
    for (long i = 1; i < count && 2 * stretches <= count; i++)
        borders[i] |= labels[i] != labels[i - 1];
}

static void mark_given_borders(const Decoder *decoder, const char *source, long count, long *borders) {
    Context *context = decoder->context;
    View view = argument_read(context, decoder->files, "trial", source).view;
    if (!view_squeeze(&view, 1) || view_size(&view) != count)
        context_fail(context, STATUS_INPUT, NOWHERE,
                     "--trials needs one label for each of %ld samples, and %s has %ld", count, source,
                     view_size(&view));
    for (long i = 1; i < count; i++)
        borders[i] |= strcmp(store_label(context, view.store, view_cell(&view, i)),
                             store_label(context, view.store, view_cell(&view, i - 1))) != 0;
}

/* Numbers each sample's trial. One begins where --trials or a fitted factor says so, and after a cut. */
static const long *find_trials(const Decoder *decoder) {
    Context *context = decoder->context;
    long count = decoder->value->estimate.shape[decoder->axis], *trials = NEW(context, long, count);
    const Dim *own = decoder->value->dims[decoder->axis];
    const Dim *dim = decoder->dataset && own ? dataset_find_dim(decoder->dataset, own->name) : NULL;
    dim = dim && dim->size == count ? dim : NULL;
    if (decoder->options->trials)
        mark_given_borders(decoder, decoder->options->trials, count, trials);
    for (long i = 0; dim && !decoder->options->trials && i < decoder->dataset->variables.count; i++) {
        const DataVariable *factor = decoder->dataset->variables.items[i];
        if (factor->levels && !factor->observed && factor->rank == 1 && factor->dims[0] == dim)
            mark_borders(context, factor->values.data, count, factor->levels->size, trials);
    }
    for (long i = 1; i < count; i++)
        trials[i] = trials[i - 1] + (trials[i] || (dim && dim->runs && dim->runs[i] != dim->runs[i - 1]));
    return trials;
}

/* Central differences, one-sided at the ends of trials. Without times, samples are one
 * apart. */
static Array differentiate(Context *context, Array target, const double *times, const long *trials) {
    long count = target.shape[0], width = array_size(&target) / count;
    double *slopes = NEW(context, double, count *width);
    for (long i = 0; i < count; i++) {
        long before = i - (i > 0 && trials[i - 1] == trials[i]);
        long after = i + (i + 1 < count && trials[i + 1] == trials[i]);
        double span = times ? times[after] - times[before] : (double)(after - before);
        for (long j = 0; j < width; j++)
            slopes[i * width + j] =
                span > 0 && !isnan(target.data[i * width + j])
                    ? (target.data[after * width + j] - target.data[before * width + j]) / span
                    : NAN;
    }
    target.data = slopes;
    return target;
}

/* A series' samples. */
typedef struct {
    const double *times;
    const long *trials; /* or NULL */
    long count;
} Timing;

/* The trial of the latest of a series' samples, at each of some times. */
static const long *trials_at(Context *context, Timing series, Array times) {
    long *trials = NEW(context, long, times.shape[0]);
    for (long i = 0, at = 0; i < times.shape[0]; i++) {
        while (at + 1 < series.count && series.times[at + 1] <= times.data[i])
            at++;
        trials[i] = series.trials[at];
    }
    return trials;
}

/* Linear interpolation, which is missing outside the target's own times. If it has trials, no other's count.
 */
static Array resample(Context *context, Array target, Timing own, Timing wanted) {
    const double *from = own.times, *to = wanted.times;
    long known = own.count, count = wanted.count, width = array_size(&target) / known;
    double *values = NEW(context, double, count *width);
    for (long i = 0, at = 0; i < count; i++) {
        while (at + 1 < known && from[at + 1] <= to[i])
            at++;
        bool inside = to[i] >= from[0] && to[i] <= from[known - 1], between = inside && to[i] > from[at];
        double share = between ? (to[i] - from[at]) / (from[at + 1] - from[at]) : 0;
        long first = at + (between && own.trials && own.trials[at] != wanted.trials[i]);
        long last = at + (between && (!own.trials || own.trials[at + 1] == wanted.trials[i]));
        const double *left = target.data + first * width, *right = target.data + last * width;
        inside &= first <= last;
        for (long j = 0; j < width; j++)
            values[i * width + j] = inside ? left[j] + share * (right[j] - left[j]) : NAN;
    }
    return (Array){2, {count, width}, values};
}

static Array read_target(Decoder *decoder) {
    Context *context = decoder->context;
    const Options *options = decoder->options;
    Array target = read_numbers(decoder, "target", decoder->target_source);
    if (!options->times) {
        decoder->axis = find_axis(decoder, target.shape[0], NULL, decoder->target_source);
        return options->derivative ? differentiate(context, target, find_clock(decoder), find_trials(decoder))
                                   : target;
    }
    Array times = read_times(decoder, options->times);
    if (times.shape[0] != target.shape[0])
        context_fail(context, STATUS_INPUT, NOWHERE, "%s has %ld samples, but %s has %ld times",
                     decoder->target_source, target.shape[0], options->times, times.shape[0]);
    const double *clock = find_clock(decoder);
    if (!clock)
        context_fail(context, STATUS_USAGE, NOWHERE,
                     "--times needs the times of `%s` too; give them with --clock FILE:KEY",
                     decoder->value->name);
    long count = decoder->value->estimate.shape[decoder->axis];
    if (clock[count - 1] < times.data[0] || clock[0] > times.data[times.shape[0] - 1])
        context_fail(context, STATUS_INPUT, NOWHERE,
                     "`%s` runs from %g to %g, and %s from %g to %g; are they in the same units?",
                     decoder->value->name, clock[0], clock[count - 1], options->times, times.data[0],
                     times.data[times.shape[0] - 1]);
    Timing wanted = {clock, find_trials(decoder), count};
    Timing own = {times.data, options->derivative ? trials_at(context, wanted, times) : NULL, times.shape[0]};
    return resample(context, own.trials ? differentiate(context, target, own.times, own.trials) : target, own,
                    wanted);
}

/* A discrete latent's features are its probabilities. */
static void set_features(const Decoder *decoder, Ridge *ridge) {
    const Value *value = decoder->value;
    const Array *array = value->levels ? &value->probability : &value->estimate;
    long samples = ridge->samples = array->shape[decoder->axis], inner = 1;
    long width = ridge->feature_count = array_size(array) / samples;
    if (MAX(width, ridge->target_count) > RIDGE_MOST_FEATURES)
        context_fail(decoder->context, STATUS_INPUT, NOWHERE,
                     "a sample has %ld features and %ld targets, and the limit is %d of each", width,
                     ridge->target_count, RIDGE_MOST_FEATURES);
    for (int i = decoder->axis + 1; i < array->rank; i++)
        inner *= array->shape[i];
    double *features = NEW(decoder->context, double, samples *width);
#pragma omp parallel for num_threads(decoder->context->threads)
    for (long t = 0; t < samples; t++)
        for (long first = 0; first < width; first += inner)
            for (long j = 0; j < inner; j++)
                features[t * width + first + j] = array->data[first * samples + t * inner + j];
    ridge->features = features;
}

static Ridge read_flags(Context *context, const Options *options) {
    const char *text = options->lags ? options->lags : "0", *dots = strstr(text, "..");
    const char *low = dots ? context_format(context, "%.*s", (int)(dots - text), text) : text;
    long first, last, folds = options->folds ? options->folds : DEFAULT_FOLDS;
    if (!cell_integer(low, &first) || !cell_integer(dots ? dots + 2 : text, &last) || last < first ||
        last - first >= MOST_LAGS)
        context_fail(context, STATUS_USAGE, NOWHERE,
                     "--lags needs a whole number or a range of at most %d, such as -6..10, not `%s`",
                     MOST_LAGS, text);
    if (folds < RIDGE_FEWEST_FOLDS || folds > RIDGE_MOST_FOLDS)
        context_fail(context, STATUS_USAGE, NOWHERE, "decode needs from %d to %d folds", RIDGE_FEWEST_FOLDS,
                     RIDGE_MOST_FOLDS);
    return (Ridge){.first_lag = first, .lag_count = last - first + 1, .folds = (int)folds};
}

static json_t *scores_json(Context *context, const Ridge *ridge, const RidgeScore *scores, long best) {
    json_t *answer = document_create(context, "{sn si s[]}", "best", "folds", ridge->folds, "rows");
    for (long i = 0; i < ridge->lag_count; i++) {
        json_t *row = document_append(context, json_object_get(answer, "rows"), "{sI sf s[] sf sI}", "lag",
                                      (json_int_t)ridge->first_lag + i, "r2", scores[i].r2, "r2_each",
                                      "penalty", scores[i].penalty, "points", (json_int_t)scores[i].points);
        for (long j = 0; j < ridge->target_count; j++)
            document_append(context, json_object_get(row, "r2_each"), "f", scores[i].r2_each[j]);
        if (i == best)
            document_set(context, answer, "best", "O", row);
    }
    return answer;
}

static void write_scores(Context *context, const Ridge *ridge, const RidgeScore *scores, long best,
                         Text *text) {
    summary_line(context, text, "Read-out", "%s from %s, over %d contiguous folds",
                 layout_count(context, ridge->target_count, "target"),
                 layout_count(context, ridge->feature_count, "feature"), ridge->folds);
    if (ridge->trials[ridge->samples - 1])
        summary_line(context, text, "Trials", "%ld; no lag or derivative crosses from one to another",
                     ridge->trials[ridge->samples - 1] + 1);
    summary_line(context, text, "Best", "R2 %.4f at lag %ld", scores[best].r2, ridge->first_lag + best);
    Columns columns = {.context = context, .alignment = "rrrr"};
    for (long i = 0; i < ridge->lag_count; i++) {
        columns_add(&columns, "%ld", ridge->first_lag + i);
        columns_add(&columns, "%.4f", scores[i].r2);
        columns_add(&columns, "%.1e", scores[i].penalty);
        columns_add(&columns, "%ld", scores[i].points);
    }
    columns_write(&columns, "lag|R2|penalty|samples", text);
}

static void decode(TacitJob *job) {
    Context *context = job->context;
    const Options *options = &job->options;
    context->threads = options->threads ? dense_usable_threads(options->threads) : context->threads;
    Ridge ridge = read_flags(context, options);
    Decoder decoder = {context,   options, job->subject, job->operands[1], data_files_create(context),
                       .axis = -1};
    read_features(&decoder, job->operands[0]);
    Array target = read_target(&decoder);
    ridge.targets = target.data;
    ridge.target_count = array_size(&target) / target.shape[0];
    ridge.trials = find_trials(&decoder);
    set_features(&decoder, &ridge);
    const RidgeScore *scores = ridge_scores(context, &ridge);
    long best = 0;
    for (long i = 0; i < ridge.lag_count; i++)
        best = scores[i].r2 > scores[best].r2 ? i : best;
    if (!job_answer_json(job, scores_json(context, &ridge, scores, best)))
        write_scores(context, &ridge, scores, best, &job->output);
}

TacitStatus tacit_decode(TacitJob *job, const char *fit, const char *name, const char *target) {
    job->operands = (const char *[]){name, target};
    TacitStatus status = job_run(job, decode, fit);
    job->operands = NULL;
    return status;
}
