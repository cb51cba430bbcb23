#include "compiler/api/options.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef enum {
    OPTION_SWITCH,
    OPTION_TEXT,
    OPTION_LIST,
    OPTION_WHOLE,
    OPTION_SECONDS,
    OPTION_RATE
} OptionKind;

typedef struct {
    const char *name;
    size_t offset;
    OptionKind kind;
    bool in_models; /* an `option` statement may give it */
    long least, most;
} Option;

#define FIELD(name) #name, offsetof(Options, name)

static const Option table[] = {
    {FIELD(data), OPTION_LIST, false, 0, 0},
    {FIELD(test), OPTION_LIST, false, 0, 0},
    {FIELD(set), OPTION_LIST, false, 0, 0},
    {FIELD(over), OPTION_LIST, false, 0, 0},
    {FIELD(init), OPTION_LIST, true, 0, 0},
    {FIELD(take), OPTION_LIST, true, 0, 0},
    {FIELD(holdout), OPTION_LIST, true, 0, 0},
    {FIELD(output), OPTION_TEXT, false, 0, 0},
    {FIELD(bin), OPTION_SECONDS, false, 0, 0},
    {FIELD(by), OPTION_TEXT, false, 0, 0},
    {FIELD(draws), OPTION_WHOLE, false, 1, 10000000},
    {FIELD(loo), OPTION_SWITCH, false, 0, 0},
    {FIELD(posterior), OPTION_SWITCH, false, 0, 0},
    {FIELD(lags), OPTION_TEXT, false, 0, 0},
    {FIELD(derivative), OPTION_SWITCH, false, 0, 0},
    {FIELD(times), OPTION_TEXT, false, 0, 0},
    {FIELD(clock), OPTION_TEXT, false, 0, 0},
    {FIELD(trials), OPTION_TEXT, false, 0, 0},
    {FIELD(emit), OPTION_TEXT, false, 0, 0},
    {FIELD(kind), OPTION_TEXT, false, 0, 0},
    {FIELD(x), OPTION_TEXT, false, 0, 0},
    {FIELD(y), OPTION_TEXT, false, 0, 0},
    {FIELD(colour), OPTION_TEXT, false, 0, 0},
    {FIELD(panels), OPTION_TEXT, false, 0, 0},
    {FIELD(columns), OPTION_WHOLE, false, 1, 128},
    {FIELD(components), OPTION_WHOLE, false, 1, 2048},
    {FIELD(mean), OPTION_SWITCH, false, 0, 0},
    {FIELD(with), OPTION_LIST, false, 0, 0},
    {FIELD(beside), OPTION_LIST, false, 0, 0},
    {FIELD(title), OPTION_TEXT, false, 0, 0},
    {FIELD(xlabel), OPTION_TEXT, false, 0, 0},
    {FIELD(ylabel), OPTION_TEXT, false, 0, 0},
    {FIELD(size), OPTION_TEXT, false, 0, 0},
    {FIELD(along), OPTION_TEXT, true, 0, 0},
    {FIELD(infer), OPTION_TEXT, true, 0, 0},
    {FIELD(seed), OPTION_WHOLE, true, 0, LONG_MAX},
    {FIELD(threads), OPTION_WHOLE, true, 1, 1024},
    {FIELD(restarts), OPTION_WHOLE, true, 1, 100000},
    {FIELD(steps), OPTION_WHOLE, true, 1, LONG_MAX},
    {FIELD(folds), OPTION_WHOLE, false, 2, 10000},
    {FIELD(time), OPTION_SECONDS, true, 0, 0},
    {FIELD(check), OPTION_SWITCH, false, 0, 0},
    {FIELD(standalone), OPTION_SWITCH, false, 0, 0},
    {FIELD(json), OPTION_SWITCH, false, 0, 0},
    {FIELD(force), OPTION_SWITCH, false, 0, 0},
    {FIELD(negatives), OPTION_WHOLE, true, 1, MOST_NEGATIVES},
    {FIELD(ramp), OPTION_WHOLE, true, 1, MOST_NEGATIVES},
    {FIELD(batch), OPTION_WHOLE, true, 1, 1 << 24},
    {FIELD(window), OPTION_WHOLE, true, 1, 1 << 24},
    {FIELD(rate), OPTION_RATE, true, 0, 0},
};

_Static_assert(COUNT_OF(table) <= 64, "each option has a bit of `given`");

static const Option *find(const char *name) {
    for (int i = 0; i < COUNT_OF(table); i++)
        if (strcmp(table[i].name, name) == 0)
            return &table[i];
    return NULL;
}

static unsigned long long bit_of(const Option *option) { return 1ULL << (option - table); }

bool options_number(const char *text, double *number) {
    char *end;
    *number = strtod(text, &end);
    return end != text && *end == 0 && isfinite(*number);
}

/* Returns NULL, or else what the value should have been. */
static const char *store(Context *context, Options *options, const Option *option, const char *value) {
    void *field = (char *)options + option->offset;
    if (option->kind != OPTION_SWITCH && (!value || !*value))
        return "a value";
    switch (option->kind) {
    case OPTION_SWITCH:
        *(bool *)field = true;
        return NULL;
    case OPTION_TEXT:
        *(const char **)field = context_format(context, "%s", value);
        return NULL;
    case OPTION_LIST:
        PUSH(context, *(Strings *)field, context_format(context, "%s", value));
        return NULL;
    case OPTION_SECONDS:
        return options_number(value, field) && *(double *)field > 0 ? NULL : "a positive number of seconds";
    case OPTION_RATE:
        return options_number(value, field) && *(double *)field > 0 ? NULL : "a positive number";
    case OPTION_WHOLE:
        break;
    }
    char *end;
    errno = 0;
    long number = *(long *)field = strtol(value, &end, 10);
    if (*end == 0 && errno == 0 && number >= option->least && number <= option->most)
        return NULL;
    if (option->most == LONG_MAX && errno == 0)
        return context_format(context, "a whole number, %ld or more", option->least);
    return context_format(context, "a whole number from %ld to %ld", option->least, option->most);
}

void options_set(Context *context, Options *options, const char *name, const char *value) {
    const Option *option = find(name);
    if (!option)
        context_fail(context, STATUS_USAGE, NOWHERE, "there is no option `%s`", name);
    const char *wanted = store(context, options, option, value);
    if (wanted)
        context_fail(context, STATUS_USAGE, NOWHERE, "--%s needs %s, not `%s`", name, wanted,
                     value ? value : "");
    options->given |= bit_of(option);
}

/* Whether a start is a saved fit or FILE:KEY, and not a number, a list or a label. */
static bool names_a_file(const char *start) {
    const char *value = strchr(start, '=');
    return !value || (value[1] != '[' && strpbrk(value, "./:") && !options_number(value + 1, &(double){0})) ||
           strcspn(start, "./") < (size_t)(value - start);
}

void options_adopt(Context *context, Options *options, const Declarations *declarations) {
    const char *path = declarations->sources.items[0]->path;
    for (long i = 0; i < declarations->options.count; i++) {
        Setting setting = declarations->options.items[i];
        const Option *option = find(setting.name);
        if (!option || !option->in_models) {
            context_report(context, SEVERITY_WARNING, NOWHERE, "%s: `option %s` has no effect", path,
                           setting.name);
            continue;
        }
        if (option->offset == offsetof(Options, init) && names_a_file(setting.value)) {
            context_report(context, SEVERITY_WARNING, NOWHERE,
                           "%s: `option init` has no effect, as a model may read no file; give `--init %s`",
                           path, setting.value);
            continue;
        }
        const char *wanted =
            options->given & bit_of(option) ? NULL : store(context, options, option, setting.value);
        if (wanted)
            context_fail(context, STATUS_INPUT, NOWHERE, "%s: `option %s` needs %s, not `%s`", path,
                         setting.name, wanted, setting.value);
    }
}

Infer options_infer(Context *context, const Options *options) {
    static const char *const names[] = {
        [INFER_AUTO] = "auto", [INFER_NUTS] = "nuts", [INFER_APPROXIMATE] = "approximate"};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (!options->infer || strcmp(options->infer, names[i]) == 0)
            return (Infer)i;
    context_fail(context, STATUS_USAGE, NOWHERE, "--infer needs auto, nuts or approximate, not `%s`",
                 options->infer);
}

Setting options_split(Context *context, const char *flag, const char *text) {
    const char *equals = strchr(text, '=');
    if (!equals || equals == text || !equals[1])
        context_fail(context, STATUS_USAGE, NOWHERE, "--%s needs NAME=VALUE, not `%s`", flag, text);
    return (Setting){context_format(context, "%.*s", (int)(equals - text), text), equals + 1};
}
