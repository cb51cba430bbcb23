#include "compiler/cli/command.h"

static TacitStatus run(TacitJob *job, const char *const *operands, int count) {
    TacitStatus status = TACIT_OK;
    for (int i = 0; i < count; i++) {
        TacitStatus own = tacit_fmt(job, operands[i]);
        status = status == TACIT_OK ? own : status;
    }
    return status;
}

const Command command_fmt = {
    .name = "fmt",
    .operands = "MODEL...",
    .purpose = "Put models in the standard layout",
    .details = "Only white space changes, and line breaks stay. A file with syntax errors is left alone.\n",
    .flags = TAKES(CHECK),
    .fewest = 1,
    .run = run,
};
