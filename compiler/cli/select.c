#include "compiler/cli/command.h"
#include "compiler/cli/terminal.h"

#include <fnmatch.h>

static TacitStatus run(TacitJob *job, const char *const *operands, int count) {
    int models = 1;
    while (models < count && fnmatch("*.tacit", operands[models], 0) == 0)
        models++;
    terminal_watch(job);
    TacitStatus status = command_add_data(job, operands + models, count - models);
    return status == TACIT_OK ? tacit_select(job, operands, models) : status;
}

const Command command_select = {
    .name = "select",
    .operands = "MODEL... DATA...",
    .purpose = "Fit several models or settings, and rank them on held-out data",
    .details = "Give one of --holdout, --test, --folds and --loo. The name of each model after the first\n"
               "ends in .tacit. -o saves the best fit; with --folds, that is fitted again to all the data.\n"
               "\n"
               "Example: tacit select models/gaussian_mixture.tacit x=points.csv --over K=2..8 --folds 5\n",
    .flags = TAKES_SAVING | TAKES(OVER) | TAKES_DATA | TAKES(INIT) | TAKES(TEST) | TAKES(FOLDS) | TAKES(LOO) |
             TAKES(ALONG) | TAKES_SEARCH | TAKES(JSON),
    .fewest = 2,
    .takes_data = true,
    .run = run,
};
