#include "compiler/cli/command.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    const char *name;
    char letter;
    const char *value; /* NULL for a switch */
    const char *help;
} Flag;

static const Flag flags[FLAG_COUNT] = {
    [FLAG_OUTPUT] = {"output", 'o', "PATH", "where to save"},
    [FLAG_FORCE] = {"force", 0, NULL, "replace the result that is there"},
    [FLAG_OVER] = {"over", 0, "NAME=VALUES", "values to try, as 8..20 or 2,4,8; several make a grid"},
    [FLAG_SET] = {"set", 0, "NAME=VALUE", "set a dim or const, or hold a param at a value"},
    [FLAG_INIT] = {"init", 0, "START", "start from NAME=VALUE, NAME=FILE:KEY or a saved fit"},
    [FLAG_BIN] = {"bin", 0, "SECONDS", "count the spikes of NAME=FILE:TIMES,UNITS in bins this wide"},
    [FLAG_TAKE] = {"take", 0, "DIM=PART", "use only positions A:B (from 0, without B) or labels a,b"},
    [FLAG_HOLDOUT] = {"holdout", 0, "DIM=PART", "leave these observations out of the fit, and score them"},
    [FLAG_BY] = {"by", 0, "COLUMN", "make one separate fit for each label of that column"},
    [FLAG_DRAWS] = {"draws", 0, "N", "draw this many times, along a new first axis"},
    [FLAG_POSTERIOR] = {"posterior", 0, NULL, "draw the latents given the fitted data"},
    [FLAG_TEST] = {"test", 0, "DATA", "score on these data; repeat it for several arguments"},
    [FLAG_FOLDS] = {"folds", 0, "N", "cross-validate over N contiguous parts"},
    [FLAG_ALONG] = {"along", 0, "DIM", "the dimension that new or held-out data lie along"},
    [FLAG_LAGS] = {"lags", 0, "A..B", "lags to try, in positions (default 0)"},
    [FLAG_DERIVATIVE] = {"derivative", 0, NULL, "decode the target's velocity"},
    [FLAG_TIMES] = {"times", 0, "FILE:KEY", "the own times of the target, or of the colour"},
    [FLAG_CLOCK] = {"clock", 0, "FILE:KEY", "the times of NAME (default: those that were fitted)"},
    [FLAG_TRIALS] = {"trials", 0, "FILE:KEY", "the trial of each sample (default: those that were fitted)"},
    [FLAG_EMIT] = {"emit", 0, "STAGE", "print the code instead: ir, loops, llvm or asm"},
    [FLAG_KIND] = {"kind", 0, "KIND", "the kind of figure (default: by the variable's shape)"},
    [FLAG_X] = {"x", 0, "NAME", "the axis or variable along x, or a scatter's column"},
    [FLAG_Y] = {"y", 0, "NAME", "an image's rows, or a scatter's column"},
    [FLAG_COLOUR] = {"colour", 0, "NAME", "colour by an axis, a variable or FILE:KEY"},
    [FLAG_PANELS] = {"panels", 0, "NAMES", "a panel for each level; two names make a grid"},
    [FLAG_COLUMNS] = {"columns", 0, "N", "panels in a row"},
    [FLAG_COMPONENTS] = {"components", 0, "N", "draw the first N principal components"},
    [FLAG_MEAN] = {"mean", 0, NULL, "draw the mean of the lines over them"},
    [FLAG_WITH] = {"with", 0, "OTHER", "overlay a variable, or the same one of another fit"},
    [FLAG_BESIDE] = {"beside", 0, "OTHER", "add panels for a variable, or for another fit"},
    [FLAG_TITLE] = {"title", 0, "TEXT", "the figure's title"},
    [FLAG_XLABEL] = {"xlabel", 0, "TEXT", "the title of x"},
    [FLAG_YLABEL] = {"ylabel", 0, "TEXT", "the title of y"},
    [FLAG_SIZE] = {"size", 0, "WxH", "in inches, such as 7x3.5"},
    [FLAG_INFER] = {"infer", 0, "METHOD", "nuts always samples, and approximate never does (default auto)"},
    [FLAG_SEED] = {"seed", 0, "N", "the random seed (default 0)"},
    [FLAG_THREADS] = {"threads", 0, "N", "threads to use (default: the cores allowed)"},
    [FLAG_RESTARTS] = {"restarts", 0, "N", "starts in all (default: the planner's choice)"},
    [FLAG_STEPS] = {"steps", 0, "N", "the most iterations for each start"},
    [FLAG_TIME] = {"time", 0, "SECONDS", "stop this long after starting; a fit keeps the best so far"},
    [FLAG_NEGATIVES] = {"negatives", 0, "N", "positions drawn for a contrast or a sample (default 64)"},
    [FLAG_RAMP] = {"ramp", 0, "N", "train a contrast on N negatives first, and double them at each stall"},
    [FLAG_BATCH] = {"batch", 0, "N", "rows in a training step, or windows for a sequence"},
    [FLAG_WINDOW] = {"window", 0, "N", "positions in a window of a sequence, after its burn-in"},
    [FLAG_RATE] = {"rate", 0, "X", "the first learning rate (default 0.003)"},
    [FLAG_CHECK] = {"check", 0, NULL, "change nothing, and fail if a file would change"},
    [FLAG_STANDALONE] = {"standalone", 0, NULL, "print a whole document"},
    [FLAG_JSON] = {"json", 0, NULL, "print the result as JSON"},
    [FLAG_HELP] = {"help", 'h', NULL, "print this help"},
};

static const char data_help[] =
    "DATA is one or more of:\n"
    "  FILE                 every variable that it has an array or a column for\n"
    "  NAME=FILE            one variable, from a file with one array or table\n"
    "  NAME=FILE:KEY        one array or column; KEY[:,0] slices and KEY.T transposes\n";

enum { FIRST_CODE = 256 }; /* past the codes that getopt gives letters */

static bool takes(const Command *command, int flag) {
    return flag == FLAG_HELP || command->flags & 1ULL << flag;
}

static void print_help(const Command *command) {
    printf("Usage: tacit %s %s%s[FLAG...]\n\n%s.\n%s\n", command->name, command->operands,
           *command->operands ? " " : "", command->purpose, command->details);
    if (command->takes_data)
        puts(data_help);
    puts("Flags:");
    for (int i = 0; i < FLAG_COUNT; i++) {
        const Flag *flag = &flags[i];
        if (!takes(command, i))
            continue;
        int width = flag->letter ? printf("  -%c, ", flag->letter) : printf("      ");
        width += printf("--%s %s", flag->name, flag->value ? flag->value : "");
        printf("%*s%s\n", 27 - width, "", flag->help);
    }
}

TacitStatus command_refuse(const Command *command, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)fputs("error: ", stderr);
    (void)vfprintf(stderr, format, arguments);
    (void)fprintf(stderr, "\nSee `tacit %s%s--help`.\n", command ? command->name : "", command ? " " : "");
    va_end(arguments);
    return TACIT_BAD_CALL;
}

static TacitStatus refuse_unknown(const Command *command, const char *written) {
    if (optopt)
        return command_refuse(command, "there is no flag -%c", optopt);
    char word[64];
    (void)snprintf(word, sizeof word, "%.*s", (int)strcspn(written + 2, "="), written + 2);
    const char *names[FLAG_COUNT];
    int count = 0;
    for (int i = 0; i < FLAG_COUNT; i++)
        if (takes(command, i))
            names[count++] = flags[i].name;
    const char *likely = tacit_suggest(word, names, count);
    if (likely)
        return command_refuse(command, "there is no flag --%s; did you mean --%s?", word, likely);
    return command_refuse(command, "there is no flag --%s", word);
}

/* The flag that a code of getopt's stands for, or -1. */
static int find_flag(int code) {
    for (int i = 0; i < FLAG_COUNT; i++)
        if (code == FIRST_CODE + i || (code && code == flags[i].letter))
            return i;
    return -1;
}

static int next_flag(int count, char **arguments) {
    struct option options[FLAG_COUNT + 1] = {0};
    char letters[2 * FLAG_COUNT + 2] = ":", *end = letters + 1;
    for (int i = 0; i < FLAG_COUNT; i++) {
        options[i] = (struct option){flags[i].name, flags[i].value ? required_argument : no_argument, NULL,
                                     FIRST_CODE + i};
        if (flags[i].letter)
            *end++ = flags[i].letter;
        if (flags[i].letter && flags[i].value)
            *end++ = ':';
    }
    return getopt_long(count, arguments, letters, options, NULL);
}

static TacitStatus apply_flag(const Command *command, TacitJob *job, int code, const char *written) {
    bool malformed = code == ':' || code == '?';
    int id = find_flag(malformed ? optopt : code);
    if (id < 0)
        return refuse_unknown(command, written);
    const Flag *flag = &flags[id];
    if (!takes(command, id))
        return command_refuse(command, "--%s does not apply to `tacit %s`", flag->name, command->name);
    if (malformed && flag->value)
        return command_refuse(command, "--%s needs a value: --%s %s", flag->name, flag->name, flag->value);
    if (malformed)
        return command_refuse(command, "--%s takes no value", flag->name);
    return tacit_option(job, flag->name, flag->value ? optarg : NULL);
}

TacitStatus command_run(const Command *command, TacitJob *job, int count, char **arguments) {
    for (int code; (code = next_flag(count, arguments)) != -1;) {
        if (find_flag(code) == FLAG_HELP) {
            print_help(command);
            return TACIT_OK;
        }
        TacitStatus status = apply_flag(command, job, code, arguments[optind - 1]);
        if (status != TACIT_OK)
            return status;
    }
    int given = count - optind;
    if (given < command->fewest || (command->most && given > command->most))
        return command_refuse(command, "too %s arguments; write `tacit %s %s`",
                              given < command->fewest ? "few" : "many", command->name, command->operands);
    return command->run(job, (const char *const *)arguments + optind, given);
}

TacitStatus command_add_data(TacitJob *job, const char *const *data, int count) {
    TacitStatus status = TACIT_OK;
    for (int i = 0; i < count && status == TACIT_OK; i++)
        status = tacit_option(job, "data", data[i]);
    return status;
}

TacitStatus command_with_data(TacitJob *job, TacitStatus (*action)(TacitJob *, const char *),
                              const char *const *operands, int count) {
    TacitStatus status = command_add_data(job, operands + 1, count - 1);
    return status == TACIT_OK ? action(job, operands[0]) : status;
}
