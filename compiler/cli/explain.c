#include "compiler/cli/command.h"

static TacitStatus run(TacitJob *job, const char *const *operands, int count) {
    return command_with_data(job, tacit_explain, operands, count);
}

const Command command_explain = {
    .name = "explain",
    .operands = "MODEL [DATA...]",
    .purpose = "Say how a model would be fitted",
    .details = "For each unknown it gives the rule chosen, whether that is exact, and why others refused.\n"
               "Without DATA, the plan is for small stand-in data.\n",
    .flags = TAKES_DATA | TAKES_TRAINING | TAKES(EMIT) | TAKES(THREADS) | TAKES(JSON),
    .fewest = 1,
    .takes_data = true,
    .run = run,
};
