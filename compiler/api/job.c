#include "compiler/api/job.h"

#include "compiler/syntax/message.h"
#include "runtime/io/layout.h"
#include "runtime/linalg/dense.h"

#include <errno.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

_Static_assert((int)TACIT_BAD_INPUT == STATUS_INPUT && (int)TACIT_BAD_CALL == STATUS_USAGE &&
                   (int)TACIT_NUMERICAL == STATUS_NUMERICAL && (int)TACIT_BUG == STATUS_BUG,
               "the public statuses are the context's");

TacitJob *tacit_create(void) {
    TacitJob *job = calloc(1, sizeof *job);
    Context *context = job ? context_create(dense_default_threads()) : NULL;
    if (!context) {
        free(job);
        return NULL;
    }
    *job =
        (TacitJob){.context = context, .started = omp_get_wtime(), .final_output = "", .final_messages = ""};
    return job;
}

void tacit_destroy(TacitJob *job) {
    if (job)
        context_destroy(job->context);
    free(job);
}

void tacit_on_progress(TacitJob *job, TacitProgress *progress, void *listener) {
    job->progress = progress;
    job->listener = listener;
}

void tacit_stop_on(TacitJob *job, const volatile sig_atomic_t *flag) { job->stop = flag; }

const char *tacit_output(const TacitJob *job) { return job->final_output; }

const char *tacit_messages(const TacitJob *job) { return job->final_messages; }

static void run_command(void *argument) {
    TacitJob *job = argument;
    job->output = (Text){0};
    job->final_output = "";
    job->command(job);
    job->final_output = layout_printable(job->context, text_string(&job->output), true);
}

/* A model may be elaborated more than once, so the same message is given only the first time. */
static void render_messages(void *argument) {
    TacitJob *job = argument;
    Context *context = job->context;
    Table seen = {0};
    Text text = {0};
    for (long i = 0; i < context->messages.count; i++) {
        const char *line = message_render(context, &context->messages.items[i]);
        long known = seen.entries.count;
        if (table_add(context, &seen, line, strlen(line)) == known)
            text_append(context, &text, "%s\n", line);
    }
    if (job->status == STATUS_BUG)
        text_append(context, &text,
                    "This is Tacit's fault, not yours. Please report it, with the model and the command.\n");
    job->final_messages = layout_printable(context, text_string(&text), true);
}

TacitStatus job_attempt(TacitJob *job, void (*command)(TacitJob *), const char *subject) {
    job->command = command;
    job->subject = subject;
    /* OpenBLAS's OpenMP build takes as many threads as its caller's default, which each thread has apart. */
    int usual_threads = omp_get_max_threads();
    omp_set_num_threads(1);
    Status status = job->status = context_attempt(job->context, run_command, job);
    omp_set_num_threads(usual_threads);
    if (context_attempt(job->context, render_messages, job) != STATUS_OK ||
        (status != STATUS_OK && !*job->final_messages))
        job->final_messages = "error: out of memory\n";
    return (TacitStatus)status;
}

static void set_option(TacitJob *job) {
    options_set(job->context, &job->options, job->subject, job->operands[0]);
}

TacitStatus tacit_option(TacitJob *job, const char *name, const char *value) {
    job->operands = &value;
    TacitStatus status = job_attempt(job, set_option, name);
    job->operands = NULL;
    return status;
}

void job_require_vacant(const TacitJob *job) {
    if (!job->options.force && access(job->options.output, F_OK) == 0)
        context_fail(job->context, STATUS_USAGE, NOWHERE,
                     "%s exists; replace it with --force, or choose another name with -o",
                     job->options.output);
}

void job_save(const TacitJob *job, Text bytes) {
    Context *context = job->context;
    const char *path = job->options.output,
               *staged = context_format(context, "%s.%ld.tmp", path, (long)getpid());
    FILE *file = fopen(staged, "wbx");
    bool written = file && fwrite(bytes.items, 1, (size_t)bytes.count, file) == (size_t)bytes.count;
    if (file && fclose(file) == 0 && written && rename(staged, path) == 0)
        return;
    int cause = errno;
    if (file)
        (void)remove(staged);
    context_fail(context, STATUS_INPUT, NOWHERE, "cannot write %s: %s", path, strerror(cause));
}

bool job_answer_json(TacitJob *job, const json_t *document) {
    if (job->options.json)
        text_append(job->context, &job->output, "%s\n", document_text(job->context, document));
    return job->options.json;
}

static void relay_progress(void *listener, Progress progress) {
    const TacitJob *job = listener;
    job->progress(job->listener, progress.fraction, progress.iteration, progress.objective, progress.chance,
                  progress.detail);
}

Control job_control(TacitJob *job, const Options *options) {
    return (Control){
        .seed = (uint64_t)options->seed,
        .restarts = (int)options->restarts,
        .steps = options->steps,
        .seconds = options->time,
        .stop = job->stop,
        .progress = job->progress ? relay_progress : NULL,
        .listener = job,
        .training = {options->negatives, options->batch, options->window, options->rate, options->ramp}};
}

const char *job_hint(Context *context, const char *word, Strings choices) {
    const char *likely = tacit_suggest(word, choices.items, (int)choices.count);
    if (likely)
        return context_format(context, "; did you mean `%s`?", likely);
    Text text = {0};
    for (long i = 0; i < choices.count; i++)
        text_append(context, &text, "%s%s", i ? ", " : "; the choices are ", choices.items[i]);
    return text_string(&text);
}

Message job_copy_message(Context *context, Message message) {
    message.text = context_format(context, "%s", message.text);
    message.fix = message.fix ? context_format(context, "%s", message.fix) : NULL;
    if (message.location.source) {
        Source *source = COPY(context, Source, message.location.source, 1);
        source->path = context_format(context, "%s", source->path);
        source->text = COPY(context, char, source->text, source->length + 1);
        message.location.source = source;
    }
    return message;
}
