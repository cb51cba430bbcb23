#include "compiler/cli/command.h"
#include "compiler/cli/terminal.h"

static TacitStatus run(TacitJob *job, const char *const *operands, int count) {
    terminal_watch(job);
    return command_with_data(job, tacit_fit, operands, count);
}

const Command command_fit = {
    .name = "fit",
    .operands = "MODEL DATA...",
    .purpose = "Fit a model to data, print a summary and save the fit",
    .details = "Without -o, the fit of NAME.tacit is saved as NAME.fit in the working directory.\n"
               "Ctrl-C saves the best fit so far, and --init DIR goes on from it.\n"
               "\n"
               "Example: tacit fit models/gp_regression.tacit x=data.csv:time y=data.csv:level -o curve\n",
    .flags = TAKES_SAVING | TAKES_DATA | TAKES(INIT) | TAKES(BY) | TAKES(ALONG) | TAKES(INFER) |
             TAKES_SEARCH | TAKES(JSON),
    .fewest = 1,
    .takes_data = true,
    .run = run,
};
