/* Reads a saved fit. Nothing in the directory is trusted to agree with anything else in it. */
#include "runtime/io/bind.h"
#include "runtime/io/fit_record.h"
#include "runtime/io/npz.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    Context *context;
    const char *directory;
    Dataset saved; /* its dimensions only */
    NpzReader *archive;
} Loader;

static void expect(const Loader *loader, bool condition, const char *name, const char *fault) {
    if (!condition)
        context_fail(loader->context, STATUS_INPUT, NOWHERE, "the fit in %s is damaged: %s %s",
                     loader->directory, name, fault);
}

static const char *path_of(const Loader *loader, const char *name) {
    return context_format(loader->context, "%s/%s", loader->directory, name);
}

static json_t *read_object(const Loader *loader, const char *name) {
    json_error_t error;
    json_t *document = document_own(loader->context, json_load_file(path_of(loader, name), 0, &error));
    expect(loader, document, name, context_format(loader->context, "cannot be read (%s)", error.text));
    expect(loader, json_is_object(document), name, "is not a JSON object");
    return document;
}

static json_t *read_info(const Loader *loader) {
    Context *context = loader->context;
    if (access(path_of(loader, FIT_INFO), F_OK) != 0)
        context_fail(context, STATUS_INPUT, NOWHERE, "%s is not a saved fit: it has no " FIT_INFO,
                     loader->directory);
    json_t *info = read_object(loader, FIT_INFO);
    long format = document_integer(info, "format");
    if (format > FIT_FORMAT)
        context_fail(context, STATUS_INPUT, NOWHERE,
                     "the fit in %s has format %ld, and this Tacit reads up to format %d; use a newer Tacit",
                     loader->directory, format, FIT_FORMAT);
    json_error_t error;
    bool whole = json_unpack_ex(info, &error, JSON_VALIDATE_ONLY, "{si ss s{ss sF} ss s{} s[{}] s{} s{}}",
                                "format", "command", "objective", "kind", "value", "stop", "dims", "values",
                                "set", "options") == 0;
    expect(loader, whole, FIT_INFO, context_format(context, "is incomplete (%s)", error.text));
    return info;
}

static void read_dims(Loader *loader, json_t *sizes) {
    Context *context = loader->context;
    json_t *labels = read_object(loader, FIT_LABELS), *size;
    const char *name;
    json_object_foreach(sizes, name, size) {
        Dim *dim = NEW(context, Dim, 1);
        *dim = (Dim){.name = name, .size = (long)json_integer_value(size)};
        expect(loader, json_is_integer(size) && dim->size >= 0, name, "has no size");
        PUSH(context, loader->saved.dims, dim);
        json_t *list = json_object_get(labels, name);
        if (!list)
            continue;
        expect(loader, json_array_size(list) == (size_t)dim->size, name, "has the wrong number of labels");
        dim->labels = NEW(context, const char *, dim->size);
        for (long i = 0; i < dim->size; i++) {
            dim->labels[i] = json_string_value(json_array_get(list, (size_t)i));
            expect(loader, dim->labels[i], name, "has a label that is not text");
        }
    }
}

/* NULL for a nameless axis. */
static const Dim *read_dim(const Loader *loader, const json_t *name) {
    if (!json_is_string(name))
        return NULL;
    const Dim *dim = dataset_find_dim(&loader->saved, json_string_value(name));
    expect(loader, dim, json_string_value(name), "is not among its dimensions");
    return dim;
}

/* An array beside the estimate, with its shape. If `levels` is given it may have an axis more, over those.
 * Levels with no name, as in `categorical([0.3, 0.7])`, are known only from that axis. */
static Array read_companion(const Loader *loader, const Value *value, const char *suffix,
                            const Dim **levels) {
    const char *name = context_format(loader->context, "%s.%s", value->name, suffix);
    Array array = npz_read_numbers(loader->archive, name);
    int rank = value->estimate.rank;
    if (levels && !*levels && array.data && array.rank == rank + 1)
        *levels = COPY(loader->context, Dim, &(Dim){.size = array.shape[rank]}, 1);
    const Dim *last = levels ? *levels : NULL;
    expect(loader,
           !array.data ||
               (array.rank == rank + (last != NULL) && (!last || array.shape[rank] == last->size) &&
                memcmp(array.shape, value->estimate.shape, (size_t)rank * sizeof(long)) == 0),
           name, "has the wrong shape");
    return array;
}

static void read_intervals(const Loader *loader, const json_t *domain, Value *value) {
    if (!json_is_object(domain))
        return;
    value->domain =
        (Domain){.known = true,
                 .point = json_is_true(json_object_get(domain, "point")),
                 .diagonal = json_is_true(json_object_get(domain, "diagonal")),
                 .whole = json_is_true(json_object_get(domain, "whole")),
                 .low = json_object_get(domain, "low") ? document_number(domain, "low") : -INFINITY,
                 .high = json_object_get(domain, "high") ? document_number(domain, "high") : INFINITY};
    value->low = read_companion(loader, value, "low", NULL).data;
    value->high = read_companion(loader, value, "high", NULL).data;
    expect(loader, !value->low == !value->high, value->name, "has only one end of its intervals");
}

static Value read_value(const Loader *loader, const json_t *entry) {
    Value value = {.name = document_string(entry, "name"),
                   .kind = VALUE_OUTPUT,
                   .levels = read_dim(loader, json_object_get(entry, "levels")),
                   .held = json_is_true(json_object_get(entry, "held")),
                   .type_text = json_string_value(json_object_get(entry, "constraint")),
                   .prior_text = json_string_value(json_object_get(entry, "prior"))};
    for (int kind = 0; kind < COUNT_OF(value_kind_names); kind++)
        if (strcmp(document_string(entry, "kind"), value_kind_names[kind]) == 0)
            value.kind = (ValueKind)kind;
    value.estimate = npz_read_numbers(loader->archive, value.name);
    expect(loader, value.estimate.data, value.name, "is not in " FIT_VALUES);
    const json_t *dims = json_object_get(entry, "dims");
    expect(loader, json_array_size(dims) == (size_t)value.estimate.rank, value.name, "has the wrong shape");
    for (int i = 0; i < value.estimate.rank; i++) {
        value.dims[i] = read_dim(loader, json_array_get(dims, (size_t)i));
        expect(loader, !value.dims[i] || value.dims[i]->size == value.estimate.shape[i], value.name,
               "has the wrong shape");
    }
    value.probability = read_companion(loader, &value, "prob", &value.levels);
    bool sound = true;
    for (long i = 0, size = array_size(&value.estimate); i < size; i++) {
        double number = value.estimate.data[i];
        sound &= value.levels ? number >= 0 && number < (double)value.levels->size : isfinite(number);
    }
    expect(loader, sound, value.name, "has an impossible value");
    value.sd = read_companion(loader, &value, "sd", NULL).data;
    Array errors = read_companion(loader, &value, "se", NULL);
    double *known = errors.data ? COPY(loader->context, double, errors.data, array_size(&errors)) : NULL;
    for (long i = 0; known && i < array_size(&errors); i++)
        known[i] = known[i] < 0 ? NAN : known[i];
    value.error = known;
    read_intervals(loader, json_object_get(entry, "domain"), &value);
    return value;
}

static void close_directory(void *record) { close(((FitRecord *)record)->directory); }

void fit_record_require_same(Context *context, const FitRecord *record, const char *directory) {
    struct stat before, now;
    if (fstat(record->directory, &before) != 0 || stat(directory, &now) != 0 || before.st_ino != now.st_ino)
        context_fail(context, STATUS_INPUT, NOWHERE,
                     "the fit in %s was replaced while it was read; try again", directory);
}

FitRecord *fit_record_load(Context *context, const char *directory, bool with_values) {
    Loader loader = {.context = context, .directory = directory};
    FitRecord *record = NEW(context, FitRecord, 1);
    record->directory = open(directory, O_PATH | O_CLOEXEC);
    if (record->directory < 0)
        context_fail(context, STATUS_INPUT, NOWHERE, "cannot open the fit %s: %s", directory,
                     strerror(errno));
    context_defer(context, close_directory, record);
    record->info = read_info(&loader);
    if (!with_values)
        return record;
    read_dims(&loader, json_object_get(record->info, "dims"));
    loader.archive = npz_open(context, path_of(&loader, FIT_VALUES));
    const json_t *entries = json_object_get(record->info, "values");
    for (size_t i = 0; i < json_array_size(entries); i++)
        PUSH(context, record->values, read_value(&loader, json_array_get(entries, i)));
    fit_record_require_same(context, record, directory);
    return record;
}
