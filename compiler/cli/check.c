#include "compiler/cli/command.h"

static TacitStatus run(TacitJob *job, const char *const *operands, int count) {
    return command_with_data(job, tacit_check, operands, count);
}

const Command command_check = {
    .name = "check",
    .operands = "MODEL [DATA...]",
    .purpose = "Report every error in a model, and in its data if given",
    .details = "Nothing is fitted or saved.\n",
    .flags = TAKES_DATA | TAKES(INIT),
    .fewest = 1,
    .takes_data = true,
    .run = run,
};
