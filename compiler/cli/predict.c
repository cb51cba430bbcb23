#include "compiler/cli/command.h"
#include "compiler/cli/terminal.h"

static TacitStatus run(TacitJob *job, const char *const *operands, int count) {
    terminal_watch(job);
    return command_with_data(job, tacit_predict, operands, count);
}

const Command command_predict = {
    .name = "predict",
    .operands = "DIR DATA... -o DIR2",
    .purpose = "Put new data through a fitted model",
    .details = "The params stay fixed, and unknowns at the new positions are inferred. An observed\n"
               "variable that DATA leaves out is predicted, with its sd.\n"
               "\n"
               "Example: tacit predict curve x=later.csv:time -o forecast\n",
    .flags = TAKES_SAVING | TAKES(BIN) | TAKES(TAKE) | TAKES(ALONG) | TAKES(SEED) | TAKES(THREADS) |
             TAKES(TIME) | TAKES(JSON),
    .fewest = 2,
    .takes_data = true,
    .run = run,
};
