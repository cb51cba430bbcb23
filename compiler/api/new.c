/* `new`: a model file to start from. */
#include "compiler/api/examples.h"
#include "compiler/api/job.h"
#include "runtime/io/layout.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

static const char USUAL_EXAMPLE[] = "gp_regression";

static const char *stem_of(Context *context, const char *path) {
    const char *name = basename(path);
    return context_format(context, "%.*s", (int)strcspn(name, "."), name);
}

static const Source *find_example(Context *context, const char *name) {
    for (int i = 0; i < example_source_count; i++)
        if (strcmp(stem_of(context, example_sources[i].path), name) == 0)
            return &example_sources[i];
    return NULL;
}

static void list_examples(TacitJob *job) {
    Columns columns = {.context = job->context, .alignment = "ll"};
    for (int i = 0; i < example_source_count; i++) {
        const char *title = example_sources[i].text + strspn(example_sources[i].text, "# ");
        columns_add_text(&columns, stem_of(job->context, example_sources[i].path));
        columns_add(&columns, "%.*s", (int)strcspn(title, "\n"), title);
    }
    text_append(job->context, &job->output, "`tacit new NAME EXAMPLE` copies one of these to NAME.tacit.\n");
    columns_write(&columns, "example|what it is", &job->output);
}

static const Source *choose_example(Context *context, const char *path, const char *name) {
    const Source *example = find_example(context, name ? name : stem_of(context, path));
    if (example || !name)
        return example ? example : find_example(context, USUAL_EXAMPLE);
    Strings names = {0};
    for (int i = 0; i < example_source_count; i++)
        PUSH(context, names, stem_of(context, example_sources[i].path));
    context_fail(context, STATUS_USAGE, NOWHERE, "there is no example `%s`%s", name,
                 job_hint(context, name, names));
}

static void copy_example(TacitJob *job) {
    Context *context = job->context;
    const Source *example = choose_example(context, job->subject, job->operands[0]);
    const char *path =
        context_format(context, "%s%s", job->subject, fnmatch("*.tacit", job->subject, 0) ? ".tacit" : "");
    FILE *file = fopen(path, "wx");
    if (!file)
        context_fail(context, STATUS_USAGE, NOWHERE, "cannot create %s: %s", path, strerror(errno));
    bool written = fputs(example->text, file) != EOF;
    if (fclose(file) != 0 || !written) {
        const char *cause = strerror(errno);
        (void)remove(path);
        context_fail(context, STATUS_INPUT, NOWHERE, "cannot write %s: %s", path, cause);
    }
    text_append(context, &job->output,
                "Wrote %s, a copy of the example %s.\nEdit it, and give its `data` to `tacit fit`. `tacit "
                "new` lists the other examples.\n",
                path, stem_of(context, example->path));
}

TacitStatus tacit_new(TacitJob *job, const char *name, const char *example) {
    job->operands = &example;
    TacitStatus status = job_run(job, name ? copy_example : list_examples, name);
    job->operands = NULL;
    return status;
}
