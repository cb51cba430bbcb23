#include "compiler/api/standings.h"

#include "runtime/io/layout.h"
#include "runtime/report/summary.h"

#include <math.h>

void standings_warn_of_bounds(Context *context, const Standing *standings, long count) {
    const Standing *bound = NULL, *exact = NULL;
    for (long i = count - 1; i >= 0; i--)
        if (!isnan(standings[i].test))
            *(standings[i].kind == OBJECTIVE_ELBO ? &bound : &exact) = &standings[i];
    if (bound && exact)
        context_report(
            context, SEVERITY_WARNING, NOWHERE,
            "%s is scored by a bound (elbo) and %s by a likelihood, so part of the gap between them may "
            "be the bound's",
            bound->candidate->name, exact->candidate->name);
}

/* Numbers and lists appear as such, and any other value as a string. */
static json_t *settings_json(Context *context, const Candidate *candidate) {
    json_t *object = document_create(context, "{}");
    for (long i = 0; i < candidate->over.count; i++) {
        Setting setting = options_split(context, "over", candidate->over.items[i]);
        json_t *value = json_loads(setting.value, JSON_DECODE_ANY, NULL);
        if (value)
            document_set(context, object, setting.name, "o", value);
        else
            document_set(context, object, setting.name, "s", setting.value);
    }
    return object;
}

/* Of the distance behind the best; NaN for that itself, and where it is not known. */
static double error_of(const Standing *standing, const Standing *best) {
    return standing == best ? NAN : running_difference_error(standing->running, best->running);
}

json_t *standings_json(Context *context, const Standing *standings, long count, long best) {
    const Candidate *winner = standings[best].candidate;
    json_t *answer = document_create(context, "{sO ss sI}", "best", settings_json(context, winner), "model",
                                     winner->model, "points", (json_int_t)standings[best].points);
    json_t *rows = document_set(context, answer, "rows", "[]");
    for (long i = 0; i < count; i++) {
        const Standing *standing = &standings[i];
        /* json_real gives NULL for NaN, which "o?" writes as null. */
        json_t *row = document_append(
            context, rows, "{ss sO so? so? so? ss?}", "model", standing->candidate->model, "set",
            settings_json(context, standing->candidate), "train", json_real(standing->train), "test",
            json_real(standing->test), "se", json_real(error_of(standing, &standings[best])), "kind",
            isnan(standing->test) ? NULL : objective_kind_name(standing->kind));
        if (standing->loo && !isnan(standing->test))
            document_set(context, row, "pareto", "{so? sI}", "worst", json_real(standing->reliability.worst),
                         "unreliable", (json_int_t)standing->reliability.unreliable);
    }
    return answer;
}

void standings_write(Context *context, const Standing *standings, long count, long best, Text *text) {
    summary_line(context, text, "Best", "%s", standings[best].candidate->name);
    summary_line(context, text, "Tested on", "%s%s; higher is better",
                 layout_count(context, standings[best].points, "cell"),
                 standings[best].loo ? ", each row given the others" : "");
    Columns columns = {.context = context, .alignment = "lrrrrrl"};
    for (long i = 0; i < count; i++) {
        const Standing *standing = &standings[i];
        bool scored = !isnan(standing->test);
        columns_add_text(&columns, standing->candidate->name);
        double numbers[] = {standing->train, standing->test, standings[best].test - standing->test,
                            error_of(standing, &standings[best]),
                            standing->loo ? standing->reliability.worst : NAN};
        for (int j = 0; j < COUNT_OF(numbers); j++)
            columns_add_text(
                &columns, scored && !isnan(numbers[j]) ? context_format(context, "%.3f", numbers[j]) : NULL);
        columns_add_text(&columns, scored ? objective_kind_name(standing->kind) : "not scored");
    }
    columns_write(&columns, "candidate|train|test|behind|std. error|worst k|kind", text);
}
