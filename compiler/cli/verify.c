#include "compiler/cli/command.h"
#include "compiler/cli/terminal.h"

static TacitStatus run(TacitJob *job, const char *const *operands, int count) {
    (void)count;
    terminal_watch(job);
    return tacit_verify(job, operands[0]);
}

const Command command_verify = {
    .name = "verify",
    .operands = "DIR",
    .purpose = "Run a saved fit again, and say whether it reproduces",
    .details =
        "The same Tacit on the same machine gives the same bits. Elsewhere the objective may differ by\n"
        "1e-6 of itself, and an array by 1e-3 of its largest entry. Past that, the exit status is 1.\n"
        "\n"
        "Example: tacit verify curve\n",
    .flags = TAKES(THREADS) | TAKES(TIME) | TAKES(JSON),
    .fewest = 1,
    .most = 1,
    .run = run,
};
