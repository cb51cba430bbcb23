/* The commands of the `tacit` program, and the flags that they take. The program uses only <tacit.h>. */
#ifndef TACIT_CLI_COMMAND_H
#define TACIT_CLI_COMMAND_H

#include <stdbool.h>
#include <tacit.h>

typedef enum {
    FLAG_OUTPUT,
    FLAG_FORCE,
    FLAG_OVER,
    FLAG_SET,
    FLAG_INIT,
    FLAG_BIN,
    FLAG_TAKE,
    FLAG_HOLDOUT,
    FLAG_BY,
    FLAG_DRAWS,
    FLAG_POSTERIOR,
    FLAG_TEST,
    FLAG_FOLDS,
    FLAG_ALONG,
    FLAG_LAGS,
    FLAG_DERIVATIVE,
    FLAG_TIMES,
    FLAG_CLOCK,
    FLAG_TRIALS,
    FLAG_EMIT,
    FLAG_KIND,
    FLAG_X,
    FLAG_Y,
    FLAG_COLOUR,
    FLAG_PANELS,
    FLAG_COLUMNS,
    FLAG_COMPONENTS,
    FLAG_MEAN,
    FLAG_WITH,
    FLAG_BESIDE,
    FLAG_TITLE,
    FLAG_XLABEL,
    FLAG_YLABEL,
    FLAG_SIZE,
    FLAG_INFER,
    FLAG_SEED,
    FLAG_THREADS,
    FLAG_RESTARTS,
    FLAG_STEPS,
    FLAG_TIME,
    FLAG_NEGATIVES,
    FLAG_RAMP,
    FLAG_BATCH,
    FLAG_WINDOW,
    FLAG_RATE,
    FLAG_CHECK,
    FLAG_STANDALONE,
    FLAG_JSON,
    FLAG_HELP,
    FLAG_COUNT
} FlagId;

#define TAKES(flag) (1ULL << FLAG_##flag)
#define TAKES_DATA (TAKES(SET) | TAKES(BIN) | TAKES(TAKE) | TAKES(HOLDOUT))
#define TAKES_TRAINING (TAKES(NEGATIVES) | TAKES(RAMP) | TAKES(BATCH) | TAKES(WINDOW) | TAKES(RATE))
#define TAKES_SEARCH                                                                                         \
    (TAKES(SEED) | TAKES(THREADS) | TAKES(RESTARTS) | TAKES(STEPS) | TAKES(TIME) | TAKES_TRAINING)
#define TAKES_SAVING (TAKES(OUTPUT) | TAKES(FORCE))

typedef struct {
    const char *name;
    const char *operands; /* as the usage line shows them */
    const char *purpose;
    const char *details; /* the rest of its help */
    unsigned long long flags;
    int fewest, most; /* operands; `most` is 0 for no limit */
    bool takes_data;
    TacitStatus (*run)(TacitJob *job, const char *const *operands, int count);
} Command;

extern const Command command_fit, command_check, command_explain, command_show, command_predict,
    command_score, command_select, command_decode, command_simulate, command_verify, command_plot,
    command_report, command_new, command_tex, command_fmt, command_lsp;

/* Reads the flags and operands after the command's name, which is arguments[0], and runs it or prints its
 * help. */
TacitStatus command_run(const Command *command, TacitJob *job, int count, char **arguments);
TacitStatus command_add_data(TacitJob *job, const char *const *data, int count);
/* Calls `action` on the first operand, with the others as data. */
TacitStatus command_with_data(TacitJob *job, TacitStatus (*action)(TacitJob *, const char *),
                              const char *const *operands, int count);
/* Says what is wrong and where the help is. `command` may be NULL. */
TacitStatus command_refuse(const Command *command, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
