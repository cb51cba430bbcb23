/* Reporting mistakes: one for each statement, none that merely follow from another, in the order of the text.
 */
#include "compiler/check/checker.h"
#include "runtime/support/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ERRORS = 50, MAX_QUOTED = 60, MAX_SPELT = 64 };

static bool contains(Location outer, Location inner) {
    return outer.source == inner.source && outer.begin <= inner.begin && inner.end <= outer.end;
}

/* A mistake in a definition may be its caller's, so say which expansion it arose in. */
static const char *expansion_note(Checker *checker, Location location, bool in_library) {
    const Statement *entered = NULL;
    for (const Expansion *expansion = checker->now.expansion; expansion; expansion = expansion->outer) {
        const Statement *definition = expansion->definition;
        if (definition->location.source->library && definition->kind != STATEMENT_ENTRY)
            entered = definition;
        else if (contains(definition->location, location) && !contains(definition->location, expansion->call))
            return FORMAT(" (as used on line %d%s%s)", location_line(expansion->call),
                          expansion->call.source == location.source ? "" : " of ",
                          expansion->call.source == location.source ? "" : expansion->call.source->path);
    }
    return entered && in_library ? FORMAT(" (in `%s`)", entered->head.name.text) : "";
}

void complain(Checker *checker, Location location, const char *fix, const char *format, ...) {
    Context *context = checker->context;
    bool in_library = !location.source || location.source->library;
    if (in_library)
        location = checker->graph->here;
    checker->failed = true;
    if (context->messages.count - checker->first_message >= MAX_ERRORS)
        return;
    for (long i = checker->first_message; i < context->messages.count; i++)
        if (contains(context->messages.items[i].location, location) &&
            contains(location, context->messages.items[i].location))
            return;
    va_list arguments;
    va_start(arguments, format);
    const char *text = context_vformat(context, format, arguments);
    va_end(arguments);
    const char *note = expansion_note(checker, location, in_library);
    context_report(context, SEVERITY_ERROR, location, "%s%s", text, note)->fix = fix;
}

typedef struct {
    Checker *checker;
    void (*body)(Checker *, Binding *);
    Binding *binding;
} Attempt;

static void run_attempt(void *argument) {
    const Attempt *attempt = argument;
    attempt->body(attempt->checker, attempt->binding);
}

bool checker_attempt(Checker *checker, void (*body)(Checker *, Binding *), Binding *binding) {
    Situation before = checker->now;
    Location here = checker->graph->here;
    Status status = context_attempt(checker->context, run_attempt, &(Attempt){checker, body, binding});
    checker->now = before;
    checker->graph->here = here;
    if (status != STATUS_OK && status != STATUS_INPUT)
        context_abandon(checker->context, status);
    checker->failed |= status != STATUS_OK;
    return status == STATUS_OK;
}

static int compare_places(const void *left, const void *right) {
    Location a = ((const Message *)left)->location, b = ((const Message *)right)->location;
    int by_file = strcmp(a.source ? a.source->path : "", b.source ? b.source->path : "");
    return by_file ? by_file : a.begin != b.begin ? a.begin - b.begin : a.end - b.end;
}

void checker_finish(Checker *checker) {
    Context *context = checker->context;
    checker->graph->here = NOWHERE;
    if (!checker->failed)
        return;
    if (context->messages.count) /* running out of memory leaves none */
        qsort(context->messages.items + checker->first_message,
              (size_t)(context->messages.count - checker->first_message), sizeof(Message), compare_places);
    context_abandon(context, STATUS_INPUT);
}

const char *quote(Checker *checker, Location location) {
    const char *text = location_text(checker->context, location);
    int length = (int)strnlen(text, MAX_QUOTED);
    while (length > 0 && (text[length] & 0xC0) == 0x80)
        length--;
    return FORMAT("`%.*s%s`", length, text, text[length] ? "..." : "");
}

const char *describe_dim(Checker *checker, const Dim *dim) {
    if (dim->name)
        return FORMAT("`%s`", dim->name);
    return dim_guessed(dim) ? "a nameless axis" : FORMAT("a nameless axis of %ld", dim->size);
}

const char *describe_shape(Checker *checker, Axes axes) {
    if (!axes.count)
        return "a number";
    Text text = {0};
    for (int i = 0; i < axes.count; i++) {
        const Dim *dim = axes.at[i]->dim;
        const char *name = dim->name ? dim->name : dim_guessed(dim) ? "?" : FORMAT("%ld", dim->size);
        text_append(checker->context, &text, "%s%s", i ? ", " : "", name);
    }
    return FORMAT("an array over [%s]", text_string(&text));
}

const char *describe(Checker *checker, const Value *value) {
    static const char *const kinds[] = {[VALUE_STRING] = "a string",
                                        [VALUE_LABELS] = "a list of strings",
                                        [VALUE_DIM] = "a dimension",
                                        [VALUE_BUILTIN] = "a function",
                                        [VALUE_COMBINATION] = "a kernel",
                                        [VALUE_DISTRIBUTION] = "a distribution",
                                        [VALUE_PROCESS] = "a Gaussian process",
                                        [VALUE_FUNCTION] = "a random function",
                                        [VALUE_FAMILY] = "an indexed definition",
                                        [VALUE_COMPOSITION] = "a net",
                                        [VALUE_BUNDLE] = "several arrays",
                                        [VALUE_SAMPLE] = "a sample"};
    if (value->kind == VALUE_ARRAY)
        return describe_shape(checker, value->axes);
    if (value->kind == VALUE_LABELS && !value->parts.count)
        return "an empty list";
    if (value->kind != VALUE_DEFINITION)
        return kinds[value->kind];
    const Statement *definition = value->binding->statement;
    if (definition->kind == STATEMENT_FN)
        return "a function";
    if (definition->kind == STATEMENT_NET)
        return "a net";
    if (definition->kind == STATEMENT_DIST)
        return "a distribution without its arguments";
    return value->stage + 1 < definition->formals.count ? "a kernel without its arguments" : "a kernel";
}

/* Edits between two words, where swapping neighbours is one and a change of case is none. */
static int edit_distance(const char *a, int m, const char *b, int n) {
    int cost[MAX_SPELT + 1][MAX_SPELT + 1];
    for (int i = 0; i <= m; i++)
        for (int j = 0; j <= n; j++) {
            if (!i || !j) {
                cost[i][j] = i + j;
                continue;
            }
            bool differ = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            cost[i][j] = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + differ);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    return cost[m][n];
}

void spelling_consider(Spelling *spelling, const char *candidate) {
    int m = (int)strnlen(spelling->word, MAX_SPELT), n = (int)strnlen(candidate, MAX_SPELT);
    int distance = edit_distance(spelling->word, m, candidate, n);
    if (distance <= m / 3 && (!spelling->best || distance < spelling->distance)) {
        spelling->best = candidate;
        spelling->distance = distance;
    }
}

const char *spelling_fix(Checker *checker, const Spelling *spelling, const char *otherwise) {
    return spelling->best ? FORMAT("did you mean `%s`?", spelling->best) : otherwise;
}
