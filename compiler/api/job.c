#include "compiler/api/job.h"

#include "compiler/syntax/message.h"
#include "runtime/io/durable.h"
#include "runtime/io/layout.h"
#include "runtime/linalg/dense.h"

#include <errno.h>
#include <math.h>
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

void tacit_stop_on(TacitJob *job, const volatile sig_atomic_t *flag) { job->context->deadline.flag = flag; }

static const char *stop_message(const Deadline *deadline) {
    return deadline_reason(deadline) == STOP_TIME
               ? "ran out of time before there was a result, and nothing is saved; raise --time"
               : "interrupted before there was a result; nothing is saved";
}

const char *tacit_overdue(TacitJob *job) {
    Deadline *deadline = &job->context->deadline;
    return deadline_is_missed(deadline) ? stop_message(deadline) : NULL;
}

const char *tacit_output(const TacitJob *job) { return job->final_output; }

const char *tacit_messages(const TacitJob *job) { return job->final_messages; }

static void run_command(void *argument) {
    TacitJob *job = argument;
    job->output = (Text){0};
    job->final_output = "";
    job->command(job);
    if (job->context->deadline.cut)
        context_poll(job->context);
    job->context->deadline.sheltered = true;
    job->final_output = layout_printable(job->context, text_string(&job->output), true);
}

/* A model may be elaborated more than once, so the same message is given only the first time. */
static void render_messages(void *argument) {
    TacitJob *job = argument;
    Context *context = job->context;
    if (job->stopped) { /* whatever else failed, failed for that reason */
        context->messages.count = job->earlier_messages;
        context_report(context, SEVERITY_ERROR, NOWHERE, "%s", stop_message(&context->deadline));
    }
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

static void set_option(TacitJob *job) {
    options_set(job->context, &job->options, job->subject, job->operands[0]);
}

TacitStatus job_attempt(TacitJob *job, void (*command)(TacitJob *), const char *subject) {
    job->command = command;
    job->subject = subject;
    /* OpenBLAS's OpenMP build takes as many threads as its caller's default, which each thread has apart. */
    int usual_threads = omp_get_max_threads();
    omp_set_num_threads(1);
    Deadline *deadline = &job->context->deadline;
    *deadline = (Deadline){.flag = deadline->flag, .sheltered = command == set_option};
    job->began = omp_get_wtime();
    job->earlier_messages = job->context->messages.count;
    deadline_limit(deadline, job->began, job->options.time);
    Status status = context_attempt(job->context, run_command, job);
    job->stopped = status == STATUS_STOPPED || (status != STATUS_OK && deadline->cut);
    job->status = status = job->stopped ? STATUS_INPUT : status;
    deadline->sheltered = true;
    omp_set_num_threads(usual_threads);
    if (context_attempt(job->context, render_messages, job) != STATUS_OK ||
        (status != STATUS_OK && !*job->final_messages))
        job->final_messages = "error: out of memory\n";
    return (TacitStatus)status;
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

static void remove_staged(void *path) { (void)remove(path); }

const char *job_stage(const TacitJob *job) {
    char *staged = context_format(job->context, "%s.%ld.tmp", job->options.output, (long)getpid());
    context_defer(job->context, remove_staged, staged);
    return staged;
}

static _Noreturn void refuse_output(const TacitJob *job) {
    context_fail(job->context, STATUS_INPUT, NOWHERE, "cannot write %s: %s", job->options.output,
                 strerror(errno));
}

void job_commit(const TacitJob *job, const char *staged) {
    context_shelter(job->context);
    if (!durable_rename(staged, job->options.output))
        refuse_output(job);
}

void job_save(const TacitJob *job, Text bytes) {
    context_poll(job->context);
    const char *staged = job_stage(job);
    FILE *file = fopen(staged, "wbx");
    bool written = file && fwrite(bytes.items, 1, (size_t)bytes.count, file) == (size_t)bytes.count;
    if (!file || fclose(file) != 0 || !written)
        refuse_output(job);
    job_commit(job, staged);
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

Control job_control(TacitJob *job, Context *context, const Options *options, long turns) {
    Deadline *deadline = &context->deadline;
    double left = fmax(deadline->search_ends - omp_get_wtime(), 1e-9);
    return (Control){
        .seed = (uint64_t)options->seed,
        .infer = options_infer(context, options),
        .restarts = (int)options->restarts,
        .steps = options->steps,
        .seconds = deadline->at > 0 ? (deadline->saves ? left / (double)turns : 0) : options->time,
        .deadline = deadline,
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
