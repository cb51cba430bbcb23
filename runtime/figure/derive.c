#include "runtime/figure/derive.h"

#include "runtime/figure/layer.h"

#include <cblas.h>
#include <lapacke.h>
#include <math.h>
#include <string.h>

enum { MOST_FEATURES = 2048 };

/* A variable as a matrix: the positions of one axis, by the cells of the others. */
typedef struct {
    long samples, features;
    double *cells;
} Samples;

static int longest_axis(const Plottable *item) {
    Layer layer = layer_create(item);
    return layer_longest(&layer, ALL_AXES);
}

static void require(const Plottable *item, bool condition, const char *fault) {
    if (!condition)
        context_fail(item->catalog->context, STATUS_USAGE, NOWHERE, "`%s` %s", item->value.name, fault);
}

static Samples samples_along(const Plottable *item, int axis) {
    const Array *array = &item->value.estimate;
    long size = array_size(array), inner = 1;
    require(item, array->rank >= 2 && size > 0 && !item->value.levels,
            "must be numbers with two axes or more");
    for (int i = axis + 1; i < array->rank; i++)
        inner *= array->shape[i];
    Samples samples = {array->shape[axis], size / array->shape[axis],
                       NEW(item->catalog->context, double, size)};
    const double *from = array->data;
    for (long outer = 0; outer < samples.features; outer += inner)
        for (long sample = 0; sample < samples.samples; sample++, from += inner)
            memcpy(samples.cells + sample * samples.features + outer, from, (size_t)inner * sizeof *from);
    return samples;
}

/* Of the samples that are whole, which it centres too. The others become missing throughout. */
static double *covariance_of(const Plottable *item, Samples samples) {
    Context *context = item->catalog->context;
    long size = samples.samples * samples.features;
    require(item, samples.features <= MOST_FEATURES, "has more than 2048 columns, too many for a covariance");
    double *means = NEW(context, double, samples.features);
    bool *whole = NEW(context, bool, samples.samples);
    long kept = 0;
    for (long i = 0; i < samples.samples; i++)
        kept += whole[i] = all_finite(samples.cells + i * samples.features, samples.features, 1);
    require(item, 2 * kept > MIN(samples.samples, 2),
            "has missing or infinite values, so it has no covariance");
    for (long i = 0; i < size; i++)
        means[i % samples.features] += whole[i / samples.features] ? samples.cells[i] / (double)kept : 0;
    for (long i = 0; i < size; i++)
        samples.cells[i] = whole[i / samples.features] ? samples.cells[i] - means[i % samples.features] : 0;
    int count = (int)samples.features;
    double *covariance = NEW(context, double, samples.features *samples.features);
    cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, count, count, (int)samples.samples,
                1 / (double)MAX(kept - 1, 1), samples.cells, count, samples.cells, count, 0, covariance,
                count);
    for (long i = 0; i < size; i++)
        samples.cells[i] = whole[i / samples.features] ? samples.cells[i] : NAN;
    return covariance;
}

static void take_sd(Plottable *item) {
    require(item, item->value.sd, "has no standard deviation");
    item->value.estimate.data = (double *)item->value.sd;
}

static void take_probability(Plottable *item) {
    Value *value = &item->value;
    require(item, value->probability.data, "has no probabilities");
    if (value->levels)
        value->dims[value->estimate.rank] = value->levels;
    value->estimate = value->probability;
    value->levels = NULL;
}

static void take_log(Plottable *item) {
    Array *array = &item->value.estimate;
    require(item, !item->value.levels, "holds labels");
    const double *numbers = array->data;
    long size = array_size(array);
    array->data = NEW(item->catalog->context, double, size);
    for (long i = 0; i < size; i++)
        array->data[i] = log10(numbers[i]);
}

static void take_rms(Plottable *item) {
    Array *array = &item->value.estimate;
    int along = longest_axis(item);
    Samples samples = samples_along(item, along);
    array->data = NEW(item->catalog->context, double, samples.features);
    for (long j = 0; j < samples.features; j++)
        array->data[j] = cblas_dnrm2((int)samples.samples, samples.cells + j, (int)samples.features) /
                         sqrt((double)samples.samples);
    array->rank--;
    for (int axis = along; axis < array->rank; axis++) {
        array->shape[axis] = array->shape[axis + 1];
        item->value.dims[axis] = item->value.dims[axis + 1];
    }
}

static void take_covariance(Plottable *item) {
    Value *value = &item->value;
    Samples samples = samples_along(item, 0);
    Dim cells = value->estimate.rank == 2 ? *value->dims[1] : (Dim){.size = samples.features};
    cells.name = cells.name ? cells.name : "position";
    value->dims[0] = value->dims[1] = COPY(item->catalog->context, Dim, &cells, 1);
    value->estimate = (Array){2, {cells.size, cells.size}, covariance_of(item, samples)};
}

static const struct {
    const char *suffix, *words;
    void (*apply)(Plottable *item);
} suffixes[] = {{".sd", "sd of", take_sd},
                {".prob", "probability of", take_probability},
                {".log", "log₁₀", take_log},
                {".rms", "rms of", take_rms},
                {".cov", "covariance of", take_covariance}};

const Plottable *derive_named(const Catalog *catalog, const char *name) {
    Context *context = catalog->context;
    const char *dot = strrchr(name, '.');
    for (int i = 0; dot && i < COUNT_OF(suffixes); i++) {
        if (strcmp(dot, suffixes[i].suffix) != 0 || catalog_find(catalog, name))
            continue;
        const Plottable *base =
            derive_named(catalog, context_format(context, "%.*s", (int)(dot - name), name));
        Plottable *item = COPY(context, Plottable, base, 1);
        suffixes[i].apply(item);
        item->title = suffixes[i].apply == take_probability && !base->value.levels
                          ? context_format(context, "P(%s is on)", base->title)
                          : context_format(context, "%s %s", suffixes[i].words, base->title);
        item->value.name = name;
        item->value.sd = item->value.probability.data = NULL;
        item->chance = 0;
        item->value.dates = false;
        return item;
    }
    return catalog_require(catalog, name);
}

const Plottable *derive_components(const Plottable *item, long count) {
    Context *context = item->catalog->context;
    int along = longest_axis(item);
    Samples samples = samples_along(item, along);
    int features = (int)samples.features;
    double *vectors = covariance_of(item, samples), *variances = NEW(context, double, features), total = 0;
    require(item, LAPACKE_dsyevd(LAPACK_COL_MAJOR, 'V', 'U', features, vectors, features, variances) == 0,
            "has no principal components");
    for (int j = 0; j < features; j++)
        total += variances[j];
    count = MIN(count, features);
    Dim *components = COPY(context, Dim, (&(Dim){.name = "component", .size = count}), 1);
    components->labels = NEW(context, const char *, count);
    double *scores = NEW(context, double, samples.samples *count);
    for (long k = 0; k < count; k++) {
        long rank = features - 1 - k;
        const double *vector = vectors + rank * features;
        /* The sign is arbitrary; this one makes the largest loading positive. */
        cblas_dgemv(CblasRowMajor, CblasNoTrans, (int)samples.samples, features,
                    copysign(1, vector[cblas_idamax(features, vector, 1)]), samples.cells, features, vector,
                    1, 0, scores + k, (int)count);
        components->labels[k] = context_format(context, "PC%ld (%.0f%%)", k + 1,
                                               total > 0 ? 100 * fabs(variances[rank]) / total : 0);
    }
    Plottable *result = COPY(context, Plottable, item, 1);
    result->value = (Value){.name = item->value.name,
                            .dims = {item->value.dims[along], components},
                            .estimate = {2, {samples.samples, count}, scores}};
    return result;
}

static double nearest_sample(const double *samples, const Array *times, double time) {
    long low = 0, high = times->shape[0] - 1;
    if (!(time >= times->data[low] && time <= times->data[high]))
        return NAN;
    while (high - low > 1) {
        long middle = (low + high) / 2;
        *(times->data[middle] <= time ? &low : &high) = middle;
    }
    return samples[time - times->data[low] <= times->data[high] - time ? low : high];
}

const Plottable *derive_resampled(const Plottable *series, const Plottable *times, const Plottable *onto) {
    Context *context = series->catalog->context;
    const Array *clock = &times->value.estimate, *samples = &series->value.estimate;
    require(series,
            clock->rank == 1 && samples->rank == 1 && clock->shape[0] == samples->shape[0] && clock->shape[0],
            "must be a vector as long as its --times");
    for (long i = 1; i < clock->shape[0]; i++)
        require(times, clock->data[i] >= clock->data[i - 1], "must be times in order, with none missing");
    Layer layer = layer_create(onto);
    int along = layer_longest(&layer, ALL_AXES);
    Field own = layer_companion(&layer, along);
    require(onto, own.title, "has no times of its own to match --times to");
    long count = layer.axes[along].size;
    Plottable *result = COPY(context, Plottable, series, 1);
    result->value.dims[0] = layer.item->value.dims[along];
    result->value.estimate = (Array){1, {count}, NEW(context, double, count)};
    for (Cursor cursor = {0}; layer_next(&layer, AXIS(along), &cursor);)
        result->value.estimate.data[cursor.index[along]] =
            nearest_sample(samples->data, clock, field_at(&layer, &own, &cursor));
    return result;
}
