#include "compiler/cli/command.h"

static TacitStatus run(TacitJob *job, const char *const *operands, int count) {
    if (count > 0)
        return command_refuse(&command_lsp, "the editor names the files; leave out `%s`", operands[0]);
    return tacit_lsp(job, stdin, stdout);
}

const Command command_lsp = {
    .name = "lsp",
    .operands = "",
    .purpose = "Serve an editor, over the Language Server Protocol",
    .details = "The editor starts this, and talks to it on standard input and output.\n",
    .run = run,
};
