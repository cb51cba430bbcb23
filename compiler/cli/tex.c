#include "compiler/cli/command.h"

static TacitStatus run(TacitJob *job, const char *const *operands, int count) {
    (void)count;
    return tacit_tex(job, operands[0]);
}

const Command command_tex = {
    .name = "tex",
    .operands = "MODEL",
    .purpose = "Print a model's equations in LaTeX",
    .details = "They need the packages amsmath and amssymb.\n"
               "\n"
               "Example: tacit tex models/gpfa.tacit --standalone > gpfa.tex\n",
    .flags = TAKES(STANDALONE),
    .fewest = 1,
    .most = 1,
    .run = run,
};
