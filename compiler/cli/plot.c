#include "compiler/cli/command.h"

static TacitStatus run(TacitJob *job, const char *const *operands, int count) {
    return tacit_plot(job, operands[0], count > 1 ? operands[1] : "");
}

const Command command_plot = {
    .name = "plot",
    .operands = "DIR|FILE NAME -o FIGURE",
    .purpose = "Draw a variable of a fit or a data file, as SVG, PDF or PNG",
    .details = "NAME is a fitted value, fitted data, `trace`, or a file's array or columns. It may end in\n"
               ".sd, .prob, .log, .rms or .cov. What the flags leave open follows from its shape.\n"
               "The kinds are line, points, bars, scatter, path, density, histogram, image and raster.\n"
               "\n"
               "Example: tacit plot gene curve --with expression --with underlying -o gene.pdf\n",
    .flags = TAKES_SAVING | TAKES(TAKE) | TAKES(KIND) | TAKES(X) | TAKES(Y) | TAKES(COLOUR) | TAKES(PANELS) |
             TAKES(COLUMNS) | TAKES(COMPONENTS) | TAKES(TIMES) | TAKES(MEAN) | TAKES(WITH) | TAKES(BESIDE) |
             TAKES(TITLE) | TAKES(XLABEL) | TAKES(YLABEL) | TAKES(SIZE),
    .fewest = 1,
    .most = 2,
    .run = run,
};
