#include "compiler/cli/command.h"

#include <stddef.h>

static TacitStatus run(TacitJob *job, const char *const *operands, int count) {
    return tacit_new(job, count > 0 ? operands[0] : NULL, count > 1 ? operands[1] : NULL);
}

const Command command_new = {
    .name = "new",
    .operands = "[NAME [EXAMPLE]]",
    .purpose = "Start a model from an example, or list the examples",
    .details = "Writes NAME.tacit, and never replaces a file. Without EXAMPLE, it copies the example called\n"
               "NAME, or else gp_regression.\n"
               "\n"
               "Example: tacit new reaching bayesian_gpfa\n",
    .most = 2,
    .run = run,
};
