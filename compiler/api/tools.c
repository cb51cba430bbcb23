/* The commands that work on a model's text. */
#include "compiler/api/job.h"
#include "compiler/syntax/syntax.h"
#include "compiler/tools/format.h"
#include "compiler/tools/lsp.h"
#include "compiler/tools/tex.h"
#include "runtime/io/durable.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Writes beside the file that the path leads to, and renames, so that a failure leaves the old text whole. */
static bool replace_file(Context *context, const char *path, const char *text) {
    char real[PATH_MAX];
    struct stat old;
    if (!realpath(path, real) || stat(real, &old) != 0 || access(real, W_OK) != 0)
        return false;
    if (!S_ISREG(old.st_mode))
        context_fail(context, STATUS_INPUT, NOWHERE, "%s is not a plain file", path);
    char *draft = context_format(context, "%s.XXXXXX", real);
    int file = mkstemp(draft);
    if (file < 0)
        return false;
    bool whole = dprintf(file, "%s", text) == (int)strlen(text) && fchmod(file, old.st_mode & 07777) == 0;
    if (close(file) == 0 && whole && durable_rename(draft, real))
        return true;
    int error = errno;
    unlink(draft);
    errno = error;
    return false;
}

static void format_model(TacitJob *job) {
    Context *context = job->context;
    const Source *source = source_read(context, job->subject, NOWHERE);
    const char *text = format_source(context, source);
    int same = 0;
    while (same < source->length && text[same] == source->text[same])
        same++;
    if (same == source->length && !text[same])
        return;
    if (job->options.check)
        context_fail(context, STATUS_INPUT, (Location){source, same, same}, "`tacit fmt` would change this");
    if (!replace_file(context, job->subject, text))
        context_fail(context, STATUS_INPUT, NOWHERE, "cannot write %s: %s", job->subject, strerror(errno));
}

TacitStatus tacit_fmt(TacitJob *job, const char *model) { return job_run(job, format_model, model); }

static void typeset_model(TacitJob *job) {
    Context *context = job->context;
    Declarations *declarations = check_declare(context, job->subject, 0, NULL);
    check_elaborate(context, declarations);
    const char *equations = tex_model(context, declarations, NOTATION_LATEX, NULL);
    text_append(context, &job->output, "%s",
                job->options.standalone ? tex_document(context, equations) : equations);
}

TacitStatus tacit_tex(TacitJob *job, const char *model) { return job_run(job, typeset_model, model); }

static void serve(TacitJob *job) { lsp_serve(job->context, job->requests, job->replies); }

TacitStatus tacit_lsp(TacitJob *job, FILE *requests, FILE *replies) {
    job->requests = requests;
    job->replies = replies;
    return job_run(job, serve, NULL);
}
