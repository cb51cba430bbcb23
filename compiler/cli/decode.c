#include "compiler/cli/command.h"
#include "compiler/cli/terminal.h"

static TacitStatus run(TacitJob *job, const char *const *operands, int count) {
    (void)count;
    terminal_watch(job);
    return tacit_decode(job, operands[0], operands[1], operands[2]);
}

const Command command_decode = {
    .name = "decode",
    .operands = "DIR|FILE NAME TARGET",
    .purpose = "Read a behaviour out of a fitted variable, by cross-validated ridge regression",
    .details = "TARGET is FILE:KEY, with samples along its first axis. Rows with a missing value are\n"
               "skipped. A positive lag means that the fit leads the target.\n"
               "\n"
               "Example: tacit decode reach log_rate hand.npz:position --derivative --lags -6..10\n",
    .flags = TAKES(LAGS) | TAKES(DERIVATIVE) | TAKES(TIMES) | TAKES(CLOCK) | TAKES(TRIALS) | TAKES(FOLDS) |
             TAKES(ALONG) | TAKES(THREADS) | TAKES(TIME) | TAKES(JSON),
    .fewest = 3,
    .most = 3,
    .run = run,
};
