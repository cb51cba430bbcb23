#include "compiler/cli/command.h"
#include "compiler/cli/terminal.h"

static TacitStatus run(TacitJob *job, const char *const *operands, int count) {
    terminal_watch(job);
    return command_with_data(job, tacit_simulate, operands, count);
}

const Command command_simulate = {
    .name = "simulate",
    .operands = "MODEL|DIR [DATA...] -o FILE",
    .purpose = "Draw latents, outputs and observations from a model or a fit",
    .details = "DATA gives the covariates. A model's params come from --set, their priors or their starts.\n"
               "A fit gives its estimates; latents are drawn from their prior, unless --posterior is given.\n"
               "FILE.npz gets every array, and FILE.csv a table of the observations.\n"
               "\n"
               "Example: tacit simulate curve --draws 100 -o replicas.npz\n",
    .flags = TAKES_SAVING | TAKES(SET) | TAKES(BIN) | TAKES(TAKE) | TAKES(ALONG) | TAKES(DRAWS) |
             TAKES(POSTERIOR) | TAKES(SEED) | TAKES(THREADS) | TAKES(TIME) | TAKES(JSON),
    .fewest = 1,
    .takes_data = true,
    .run = run,
};
