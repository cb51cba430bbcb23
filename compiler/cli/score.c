#include "compiler/cli/command.h"
#include "compiler/cli/terminal.h"

static TacitStatus run(TacitJob *job, const char *const *operands, int count) {
    terminal_watch(job);
    return command_with_data(job, tacit_score, operands, count);
}

const Command command_score = {
    .name = "score",
    .operands = "DIR DATA...",
    .purpose = "Give the log density of new data under a fit",
    .details = "The score is joint over the new data, given the fitted data and params. Higher is better.\n",
    .flags =
        TAKES(BIN) | TAKES(TAKE) | TAKES(ALONG) | TAKES(SEED) | TAKES(THREADS) | TAKES(TIME) | TAKES(JSON),
    .fewest = 2,
    .takes_data = true,
    .run = run,
};
