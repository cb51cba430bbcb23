#include "compiler/cli/command.h"
#include "compiler/cli/terminal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const Command *const commands[] = {
    &command_fit,    &command_check,  &command_explain,  &command_show, &command_predict, &command_score,
    &command_select, &command_decode, &command_simulate, &command_plot, &command_report,  &command_verify,
    &command_new,    &command_tex,    &command_fmt,      &command_lsp};

enum { COMMAND_COUNT = sizeof commands / sizeof(const Command *) };

static void print_overview(FILE *stream) {
    (void)fputs("Tacit compiles a latent-variable model and fits it to data.\n\n"
                "Usage: tacit COMMAND ARGUMENT... [FLAG...]\n\nCommands:\n",
                stream);
    for (int i = 0; i < COMMAND_COUNT; i++)
        (void)fprintf(stream, "  %-10s%s\n", commands[i]->name, commands[i]->purpose);
    (void)fputs("\n`tacit COMMAND --help` describes one, and `tacit --version` this build.\n", stream);
}

static TacitStatus run_named(TacitJob *job, int count, char **arguments) {
    const char *names[COMMAND_COUNT];
    for (int i = 0; i < COMMAND_COUNT; i++) {
        names[i] = commands[i]->name;
        if (strcmp(arguments[0], names[i]) == 0)
            return command_run(commands[i], job, count, arguments);
    }
    const char *likely = tacit_suggest(arguments[0], names, COMMAND_COUNT);
    if (likely)
        return command_refuse(NULL, "there is no command `%s`; did you mean `%s`?", arguments[0], likely);
    return command_refuse(NULL, "there is no command `%s`", arguments[0]);
}

static TacitStatus run(TacitJob *job, int count, char **arguments) {
    if (count < 1) {
        print_overview(stderr);
        return TACIT_BAD_CALL;
    }
    const char *word = arguments[0];
    if (strcmp(word, "--version") == 0)
        return tacit_version(job);
    if (strcmp(word, "help") != 0 && strcmp(word, "--help") != 0 && strcmp(word, "-h") != 0)
        return run_named(job, count, arguments);
    if (count > 1)
        return run_named(job, 2, (char *[]){arguments[1], "--help", NULL});
    print_overview(stdout);
    return TACIT_OK;
}

int main(int count, char **arguments) {
    (void)signal(SIGXFSZ, SIG_IGN); /* a file past the size limit is then an error that can be cleaned up */
    TacitJob *job = tacit_create();
    if (!job) {
        (void)fputs("error: out of memory\n", stderr);
        return TACIT_BAD_INPUT;
    }
    TacitStatus status = tacit_join(job, (const char *const *)arguments + 1, count - 1);
    bool silent = tacit_rank(job) > 0;
    if (silent)
        terminal_silence();
    if (status == TACIT_OK)
        status = run(job, count - 1, arguments + 1);
    terminal_clear();
    (void)fputs(tacit_messages(job), stderr);
    if (fputs(tacit_output(job), stdout) == EOF || fflush(stdout) == EOF) {
        perror("error: cannot write to standard output");
        status = TACIT_BAD_INPUT;
    }
    tacit_destroy(job);
    /* The destructors of LLVM and OpenBLAS would only spend time. */
    _Exit(silent ? TACIT_OK : status == TACIT_BUG ? TACIT_NUMERICAL : (int)status);
}
