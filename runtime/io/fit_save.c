#include "runtime/io/fit_save.h"

#include "runtime/io/bind.h"
#include "runtime/io/durable.h"
#include "runtime/io/interval.h"
#include "runtime/io/npz.h"
#include "runtime/support/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const own_files[] = {FIT_INFO,  FIT_LABELS, FIT_VALUES, FIT_TRACE,
                                        FIT_MODEL, FIT_DATA,   FIT_STARTS};

typedef struct {
    Context *context;
    FitTarget target;
    const FitContents *contents;
    const char *scratch; /* beside the target; holds the new fit, and then the old one */
    const char *staged;
    const char *old; /* a folder in the scratch directory with files that exist nowhere else; or NULL */
} Saver;

static bool is_own_file(const char *name) {
    for (int i = 0; i < COUNT_OF(own_files); i++)
        if (strcmp(name, own_files[i]) == 0)
            return true;
    return false;
}

static const char *join(Context *context, const char *directory, const char *name) {
    return context_format(context, "%s/%s", directory, name);
}

static int is_entry(const struct dirent *entry) {
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

/* The names in a directory; `count` is -1 if it cannot be listed. */
static const char **list_directory(Context *context, const char *path, int *count) {
    struct dirent **entries = NULL;
    *count = scandir(path, &entries, is_entry, NULL);
    const char **names = NEW(context, const char *, MAX(*count, 0));
    for (int i = 0; i < *count; i++) {
        names[i] = context_format(context, "%s", entries[i]->d_name);
        free(entries[i]);
    }
    free((void *)entries);
    return names;
}

static bool is_fit(Context *context, const char *path) {
    json_t *info = document_own(context, json_load_file(join(context, path, FIT_INFO), 0, NULL));
    return document_integer(info, "format") > 0 && json_object_get(info, "objective");
}

/* Whether an old fit has to make way. */
static bool is_occupied(Context *context, const char *path, bool replace) {
    struct stat status;
    if (lstat(path, &status) != 0)
        return false;
    int count;
    list_directory(context, path, &count);
    if (count == 0)
        return false;
    if (!is_fit(context, path))
        context_fail(context, STATUS_USAGE, NOWHERE,
                     "%s exists and is not a fit, so it is never replaced; choose another name with -o",
                     path);
    if (!replace)
        context_fail(context, STATUS_USAGE, NOWHERE,
                     "%s already holds a fit; replace it with --force, or choose another name with -o", path);
    return true;
}

static const char *resolve(Context *context, const char *path) {
    char *resolved = realpath(path, NULL);
    if (resolved)
        context_defer(context, free, resolved);
    return resolved;
}

static _Noreturn void refuse(Context *context, Status status, const char *path) {
    context_fail(context, status, NOWHERE, "cannot save a fit as %s: %s", path, strerror(errno));
}

FitTarget fit_target(Context *context, const char *path, bool replace) {
    is_occupied(context, path, replace);
    const char *resolved = resolve(context, path);
    if (!resolved && errno != ENOENT)
        refuse(context, STATUS_USAGE, path);
    const char *parent = resolve(context, dirname(context_format(context, "%s", resolved ? resolved : path)));
    if (!parent || access(parent, W_OK | X_OK) != 0)
        refuse(context, STATUS_USAGE, path);
    return (FitTarget){
        resolved ? resolved : join(context, parent, basename(context_format(context, "%s", path))), replace};
}

bool fit_target_is(Context *context, FitTarget target, const char *directory) {
    const char *resolved = resolve(context, directory);
    return resolved && strcmp(resolved, target.path) == 0;
}

void fit_require_storable(Context *context, const char *import) {
    const char *name = import;
    while (strncmp(name, "./", 2) == 0)
        name += 2;
    if (import[0] == '/' || strstr(context_format(context, "/%s/", import), "/../"))
        context_fail(
            context, STATUS_INPUT, NOWHERE,
            "the import \"%s\" cannot be saved with the fit; move it into the model's folder, or one below",
            import);
    if (is_own_file(name))
        context_fail(context, STATUS_INPUT, NOWHERE,
                     "the import \"%s\" has the name of one of a fit's own files; rename it", import);
}

static void require(const Saver *saver, bool succeeded) {
    if (!succeeded)
        refuse(saver->context, STATUS_INPUT, saver->target.path);
}

static void write_file(const Saver *saver, const char *name, const char *bytes, size_t length) {
    char *path = context_format(saver->context, "%s/%s", saver->staged, name);
    for (char *slash = path + strlen(saver->staged); (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        require(saver, mkdir(path, 0777) == 0 || errno == EEXIST);
        *slash = '/';
    }
    FILE *file = fopen(path, "wb");
    require(saver, file);
    bool written = fwrite(bytes, 1, length, file) == length;
    require(saver, fclose(file) == 0 && written);
}

static void write_document(const Saver *saver, const char *name, const json_t *document) {
    const char *text = context_format(saver->context, "%s\n", document_text(saver->context, document));
    write_file(saver, name, text, strlen(text));
}

static void write_labels(const Saver *saver) {
    const Dataset *dataset = saver->contents->dataset;
    json_t *labels = document_create(saver->context, "{}");
    for (long i = 0; i < dataset->dims.count; i++) {
        const Dim *dim = dataset->dims.items[i];
        if (dim->name && dim->labels)
            document_set_strings(saver->context, labels, dim->name, dim->labels, dim->size);
    }
    write_document(saver, FIT_LABELS, labels);
}

static void add_companion(Context *context, NpzWriter *writer, const Value *value, const char *suffix,
                          Array shape, const double *numbers) {
    shape.data = (double *)numbers;
    if (numbers)
        npz_add_reals(writer, context_format(context, "%s.%s", value->name, suffix),
                      COPY(context, Array, &shape, 1));
}

/* Every saved array is finite, so -1 stands where there is no standard error. */
static const double *errors_to_save(Context *context, const Value *value) {
    long size = array_size(&value->estimate);
    double *errors = value->error ? COPY(context, double, value->error, size) : NULL;
    for (long i = 0; errors && i < size; i++)
        errors[i] = isfinite(errors[i]) ? errors[i] : -1;
    return errors;
}

/* Where there is no standard error, the interval is the whole domain. */
static void add_limits(Context *context, NpzWriter *writer, Value value) {
    value = value_with_limits(context, value, MOST_STORED_LIMITS);
    if (!value_has_interval(&value) || !value.low)
        return;
    double *low = (double *)value.low, *high = (double *)value.high;
    for (long i = 0, size = array_size(&value.estimate); i < size; i++)
        if (isnan(low[i])) {
            low[i] = value_within(&value, i, -INFINITY);
            high[i] = value_within(&value, i, INFINITY);
        }
    add_companion(context, writer, &value, "low", value.estimate, low);
    add_companion(context, writer, &value, "high", value.estimate, high);
}

static void write_arrays(const Saver *saver) {
    Context *context = saver->context;
    const FitRecord *record = saver->contents->record;
    NpzWriter *writer = npz_create(context, join(context, saver->staged, FIT_VALUES));
    for (long i = 0; i < record->values.count; i++) {
        const Value *value = &record->values.items[i];
        (value->levels ? npz_add_integers : npz_add_reals)(writer, value->name, &value->estimate);
        add_companion(context, writer, value, "sd", value->estimate, value->sd);
        add_companion(context, writer, value, "se", value->estimate, errors_to_save(context, value));
        add_companion(context, writer, value, "prob", value->probability, value->probability.data);
        add_limits(context, writer, *value);
    }
    NpzWriter *writers[] = {writer, NULL};
    if (saver->contents->with_data)
        writers[1] =
            dataset_archive(context, saver->contents->dataset, join(context, saver->staged, FIT_DATA));
    npz_finish_all(writers[1] ? 2 : 1, writers);
}

static void write_starts(const Saver *saver) {
    NamedArrays starts = saver->contents->starts;
    if (!starts.count)
        return;
    NpzWriter *writer = npz_create(saver->context, join(saver->context, saver->staged, FIT_STARTS));
    for (long i = 0; i < starts.count; i++)
        npz_add_reals(writer, starts.items[i].name, &starts.items[i].array);
    npz_finish(writer);
}

static void write_trace(const Saver *saver) {
    const History *history = saver->contents->history;
    Text text = {0};
    text_append(saver->context, &text, "iteration,seconds,objective\n");
    for (long i = 0; i < history->trace.count; i++) {
        const TracePoint *point = &history->trace.items[i];
        if (isfinite(point->objective))
            text_append(saver->context, &text, "%ld,%.6f,%.17g\n", point->iteration, point->seconds,
                        point->objective);
    }
    write_file(saver, FIT_TRACE, text.items, (size_t)text.count);
}

static bool is_folder(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* Whatever else the user kept in the old fit's directory, such as notes and figures, stays. So does what lies
 * beside an import in a folder of its own. */
static bool keep_other_files(Context *context, const char *old, const char *new, bool at_top) {
    int count;
    const char **names = list_directory(context, old, &count);
    bool kept = count >= 0;
    for (int i = 0; i < count; i++) {
        const char *source = join(context, old, names[i]), *destination = join(context, new, names[i]);
        if (is_folder(source) && is_folder(destination))
            kept &= keep_other_files(context, source, destination, false);
        else if (!(at_top && is_own_file(names[i])) && access(destination, F_OK) != 0)
            kept &= rename(source, destination) == 0;
    }
    return kept;
}

/* For file systems that cannot exchange two names at once, such as NFS. */
static void replace_in_two_steps(Saver *saver) {
    const char *old = join(saver->context, saver->scratch, "old"), *path = saver->target.path;
    require(saver, rename(path, old) == 0);
    saver->old = old;
    if (rename(saver->staged, path) != 0) {
        int cause = errno;
        saver->old = rename(old, path) == 0 ? NULL : old;
        errno = cause;
        require(saver, false);
    }
}

/* An exchange leaves no moment without a fit, for a kill or another run to find. The new one is on the disk
 * before it, and its name is before the old one is removed. */
static void replace_old(Saver *saver) {
    require(saver, durable_sync_tree(saver->staged));
    if (renameat2(AT_FDCWD, saver->staged, AT_FDCWD, saver->target.path, RENAME_EXCHANGE) == 0)
        saver->old = saver->staged;
    else
        replace_in_two_steps(saver);
    const char *path = saver->target.path;
    if (keep_other_files(saver->context, saver->old, path, true) && durable_sync_folder(path) &&
        durable_sync_name(path))
        saver->old = NULL;
}

static void write_all(void *argument) {
    Saver *saver = argument;
    const FitContents *contents = saver->contents;
    saver->staged = join(saver->context, saver->scratch, "new");
    require(saver, mkdir(saver->staged, 0777) == 0);
    write_arrays(saver);
    write_labels(saver);
    write_trace(saver);
    write_starts(saver);
    for (long i = 0; i <= contents->import_count; i++)
        write_file(saver, i ? contents->imports[i - 1] : FIT_MODEL, contents->sources[i]->text,
                   (size_t)contents->sources[i]->length);
    write_document(saver, FIT_INFO, contents->record->info);
    context_shelter(saver->context);
    if (is_occupied(saver->context, saver->target.path, saver->target.replace))
        replace_old(saver);
    else
        require(saver, rename(saver->staged, saver->target.path) == 0);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    return remove(path);
}

void fit_save(Context *context, FitTarget target, const FitContents *contents) {
    Saver saver = {.context = context, .target = target, .contents = contents};
    const char *parent = dirname(context_format(context, "%s", target.path));
    saver.scratch = mkdtemp(context_format(context, "%s/.tacit-XXXXXX", parent));
    require(&saver, saver.scratch);
    Status status = context_attempt(context, write_all, &saver);
    if (saver.old)
        context_report(context, SEVERITY_WARNING, NOWHERE, "files of the earlier fit are left in %s",
                       saver.old);
    else
        nftw(saver.scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    if (status != STATUS_OK)
        context_abandon(context, status);
}
