#include "compiler/api/candidates.h"

#include "compiler/lower/evaluate.h"
#include "runtime/support/text.h"

#include <math.h>
#include <string.h>

enum { MAX_CANDIDATES = 10000 };

static void require_few(Context *context, double count) {
    if (count > MAX_CANDIDATES)
        context_fail(context, STATUS_USAGE, NOWHERE, "--over makes %.0f candidates, and the limit is %d",
                     count, MAX_CANDIDATES);
}

static bool is_whole(const char *text, double *number) {
    return options_number(text, number) && *number == floor(*number) && fabs(*number) < 1e15;
}

static void add_values(Context *context, Strings *values, const char *name, const char *item) {
    const char *dots = strstr(item, "..");
    if (!dots || strpbrk(item, "/[\"")) { /* a path, a list or a string may have two dots of its own */
        PUSH(context, *values, context_format(context, "%s=%s", name, item));
        return;
    }
    double first, last;
    if (!is_whole(context_format(context, "%.*s", (int)(dots - item), item), &first) ||
        !is_whole(dots + 2, &last) || last < first)
        context_fail(context, STATUS_USAGE, NOWHERE,
                     "--over %s: `%s` is not a rising range of whole numbers, such as 2..8", name, item);
    require_few(context, (double)values->count + last - first + 1);
    for (long value = (long)first; value <= (long)last; value++)
        PUSH(context, *values, context_format(context, "%s=%ld", name, value));
}

/* Commas inside brackets belong to a value. */
static Strings axis_values(Context *context, Setting axis) {
    Strings values = {0};
    int depth = 0;
    for (const char *item = axis.value, *at = item;; at++) {
        depth += (*at == '[') - (*at == ']');
        if (*at && (*at != ',' || depth > 0))
            continue;
        add_values(context, &values, axis.name, context_format(context, "%.*s", (int)(at - item), item));
        if (!*at)
            return values;
        item = at + 1;
    }
}

static Candidate candidate_at(Context *context, const char *model, bool name_model, const Strings *axes,
                              long rank, long points, long point) {
    Candidate candidate = {.model = model};
    Text name = {0};
    text_append(context, &name, "%s", name_model ? model : "");
    for (long i = 0; i < rank; i++) {
        points /= axes[i].count;
        const char *setting = axes[i].items[point / points % axes[i].count];
        PUSH(context, candidate.over, setting);
        const char *value = strchr(setting, '=') + 1;
        candidate.may_name_files |= value[0] != '[' && !options_number(value, &(double){0});
        text_append(context, &name, "%s%s", name.count ? " " : "", setting);
    }
    candidate.name = text_string(&name);
    return candidate;
}

Candidates candidates_list(Context *context, const char *const *models, int count, Strings over) {
    Strings *axes = NEW(context, Strings, over.count);
    Table names = {0};
    long points = 1;
    for (long i = 0; i < over.count; i++) {
        Setting axis = options_split(context, "over", over.items[i]);
        if (table_add(context, &names, axis.name, strlen(axis.name)) != i)
            context_fail(context, STATUS_USAGE, NOWHERE,
                         "--over names `%s` twice; list its values with commas", axis.name);
        axes[i] = axis_values(context, axis);
        points *= axes[i].count;
        require_few(context, (double)points * count);
    }
    Candidates candidates = {0};
    for (int i = 0; i < count; i++)
        for (long point = 0; point < points; point++)
            PUSH(context, candidates,
                 candidate_at(context, models[i], count > 1 || over.count == 0, axes, over.count, points,
                              point));
    return candidates;
}

/* A sum of hashes, so that neither the order of the cells nor their division among statements matters. */
static uint64_t observed_signature(Graph *graph, const Factor *factor) {
    Node *used = ir_and(graph, factor->where, factor->present);
    const double *cells = evaluate_array(graph, ir_where(graph, used, factor->value), factor->axes);
    uint64_t signature = 0;
    for (long i = 0, size = axes_size(factor->axes); i < size; i++)
        signature += cells[i] != 0 ? table_hash(&cells[i], sizeof *cells) : 0;
    uint64_t count = (uint64_t)evaluate_number(graph, ir_sum(graph, used, factor->axes));
    uint64_t held_out =
        (uint64_t)evaluate_number(graph, ir_sum(graph, ir_and(graph, used, factor->held_out), factor->axes));
    return signature + count + (held_out << 32);
}

Signature candidate_signature(const Model *model) {
    for (long i = 0; i < model->variables.count; i++) {
        const Variable *variable = model->variables.items[i];
        if (variable->role == ROLE_PARAM && variable_is_choice(variable) && !variable->held) {
            context_report(model->graph->context, SEVERITY_ERROR, variable->location,
                           "select cannot rank a model whose assignments are optimised: `%s` would be chosen "
                           "to suit the held-out data too",
                           variable->name)
                ->fix = "make it a latent with a categorical prior";
            context_abandon(model->graph->context, STATUS_INPUT);
        }
    }
    Signature signature = {0};
    unsigned kinds = 0;
    for (long i = 0; i < model->factors.count; i++) {
        const Factor *factor = model->factors.items[i];
        kinds |= 1U << factor->kind;
        if (factor->kind != FACTOR_OBSERVE)
            continue;
        uint64_t own = observed_signature(model->graph, factor);
        Support support = factor->law->type.support;
        signature.cells += own;
        signature.masses +=
            support == SUPPORT_COUNT || support == SUPPORT_BINARY || support == SUPPORT_POSITION ? own : 0;
    }
    signature.cells += table_hash(&kinds, sizeof kinds);
    return signature;
}
