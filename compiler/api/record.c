/* What a study writes into a fit's directory. */
#include "compiler/api/study.h"

#include "runtime/support/digest.h"

#include <nettle/base16.h>

const char *study_digest(Context *context, const Source *source) {
    struct sha256_ctx hash;
    uint8_t digest[SHA256_DIGEST_SIZE];
    sha256_init(&hash);
    sha256_update(&hash, (size_t)source->length, (const uint8_t *)source->text);
    digest_finish(&hash, digest);
    char *hexadecimal = NEW(context, char, BASE16_ENCODE_LENGTH(SHA256_DIGEST_SIZE) + 1);
    base16_encode_update(hexadecimal, sizeof digest, digest);
    return hexadecimal;
}

static void describe_files(const Study *study, json_t *info) {
    Context *context = study->context;
    const Declarations *declarations = study->declarations;
    document_set(context, info, "model", "{ss ss}", "path", study->path, "sha256",
                 study_digest(context, declarations->sources.items[0]));
    json_t *imports = document_set(context, info, "imports", "[]");
    for (long i = 0; i < declarations->imports.count; i++)
        document_append(context, imports, "{ss ss}", "path", declarations->imports.items[i], "sha256",
                        study_digest(context, declarations->sources.items[i + 1]));
    json_t *files = document_set(context, info, "files", "[]");
    long count;
    const FileDigest *digests = data_files_digests(context, study->files, &count);
    for (long i = 0; i < count; i++)
        document_append(context, files, "{ss ss}", "path", digests[i].path, "sha256", digests[i].sha256);
}

static void describe_options(const Study *study, json_t *info) {
    Context *context = study->context;
    const Options *options = &study->options;
    document_set_strings(context, info, "data", options->data.items, options->data.count);
    document_set(context, info, "seed", "I", (json_int_t)options->seed);
    json_t *settings = document_set(context, info, "set", "{}");
    for (long i = 0; i < options->set.count; i++) {
        Setting setting = options_split(context, "set", options->set.items[i]);
        document_set(context, settings, setting.name, "s", setting.value);
    }
    json_t *object = document_set(context, info, "options", "{si sI sI sf}", "threads", context->threads,
                                  "restarts", (json_int_t)options->restarts, "steps",
                                  (json_int_t)options->steps, "time", options->time);
    document_set(context, object, "negatives", "I", (json_int_t)options->negatives);
    document_set(context, object, "ramp", "I", (json_int_t)options->ramp);
    document_set(context, object, "batch", "I", (json_int_t)options->batch);
    document_set(context, object, "window", "I", (json_int_t)options->window);
    document_set(context, object, "rate", "f", options->rate);
    document_set(context, object, "infer", "s", options->infer ? options->infer : "auto");
    if (options->bin > 0)
        document_set(context, object, "bin", "f", options->bin);
    document_set_strings(context, object, "take", options->take.items, options->take.count);
    document_set_strings(context, object, "holdout", options->holdout.items, options->holdout.count);
    document_set_strings(context, object, "init", options->init.items, options->init.count);
}

FitTarget study_target(const Study *study, const char *path) {
    for (long i = 0; i < study->declarations->imports.count; i++)
        fit_require_storable(study->context, study->declarations->imports.items[i]);
    /* A trial run, since a path that is not UTF-8 cannot be recorded. */
    describe_options(study, document_create(study->context, "{ss}", "model", study->path));
    return fit_target(study->context, path, study->options.force);
}

static void describe_warnings(Context *context, json_t *info) {
    json_t *warnings = document_set(context, info, "warnings", "[]");
    json_t *seen = document_create(context, "{}");
    for (long i = 0; i < context->messages.count; i++) {
        const Message *message = &context->messages.items[i];
        if (message->severity == SEVERITY_WARNING && !json_object_get(seen, message->text))
            document_set(context, seen, message->text, "O",
                         document_append(context, warnings, "s", message->text));
    }
}

void study_describe(const Study *study, FitRecord *record, double seconds) {
    Context *context = study->context;
    document_set(context, record->info, "plan", "s", study->plan);
    document_set(context, record->info, "seconds", "f", seconds);
    document_set(context, record->info, "along", "s?", study->along);
    if (study->by)
        document_set(context, record->info, "by", "s", study->by->name);
    describe_warnings(context, record->info);
    describe_options(study, record->info);
    describe_files(study, record->info);
}

FitRecord *study_record_fit(const Study *study, const Result *result, const Score *holdout, double seconds) {
    Context *context = study->context;
    FitRecord *record = fit_record_create(context, "fit");
    fit_record_add_result(context, record, study->dataset, result);
    fit_record_set_unseen(context, record, study->dataset);
    if (holdout)
        document_set(context, record->info, "holdout", "O", score_json(context, *holdout));
    study_describe(study, record, seconds);
    return record;
}

void study_save(const Study *study, FitTarget target, const FitRecord *record, const Dataset *dataset,
                const History *history) {
    const Declarations *declarations = study->declarations;
    fit_save(study->context, target,
             &(FitContents){.record = record,
                            .history = history,
                            .dataset = dataset,
                            .starts = study->starts,
                            .with_data = dataset == study->dataset,
                            .sources = declarations->sources.items,
                            .imports = declarations->imports.items,
                            .import_count = declarations->imports.count});
}
