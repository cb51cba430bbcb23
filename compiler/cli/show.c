#include "compiler/cli/command.h"

static TacitStatus run(TacitJob *job, const char *const *operands, int count) {
    return tacit_show(job, operands[0], count > 1 ? operands[1] : NULL);
}

const Command command_show = {
    .name = "show",
    .operands = "DIR [NAME] | FILE",
    .purpose = "Print a saved fit's summary, one variable as CSV, or what a data file holds",
    .details = "The CSV has a row for each position, with its labels, value, sd and probabilities.\n"
               "\n"
               "Example: tacit show curve noise\n",
    .flags = TAKES(JSON),
    .fewest = 1,
    .most = 2,
    .run = run,
};
