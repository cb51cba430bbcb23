#include "compiler/cli/command.h"

static TacitStatus run(TacitJob *job, const char *const *operands, int count) {
    (void)count;
    return tacit_report(job, operands[0]);
}

const Command command_report = {
    .name = "report",
    .operands = "DIR -o FILE.html",
    .purpose = "Write a fit as one web page, with figures",
    .details = "The page needs no network and no other file. It shows the fitted data and their labels.\n"
               "\n"
               "Example: tacit report gene -o gene.html\n",
    .flags = TAKES_SAVING,
    .fewest = 1,
    .most = 1,
    .run = run,
};
