/* Answering every request at once or, after a stop, as many as there is time for. */
#include "compiler/plan/posterior/intervals.h"
#include "compiler/plan/posterior/shares.h"
#include "runtime/ranks/ranks.h"
#include "runtime/support/text.h"

#include <math.h>
#include <string.h>

/* In seconds after the stop: for all the requests together, and then for each on its own. */
static const double TOGETHER_GRACE = 1.1, APART_GRACE = 1.6;

typedef struct {
    Requests requests;
    double *points;
    bool on_all;
    Result *result;
    Shares *shares;
    bool widens;
} Report;

static void answer(void *argument) {
    const Report *report = argument;
    requests_answer(&report->requests, report->points, report->on_all || report->widens, report->result);
}

static void list_and_answer(void *argument) {
    Report *report = argument;
    requests_list(&report->requests, false);
    intervals_draw(&report->requests, report->points, report->result->history.evaluations);
    report->widens = shares_prepare(report->shares, &report->requests);
    answer(report);
}

/* The search's own point, which costs next to nothing and is what a fit goes on from. */
static bool is_point(const Request *request) {
    return request->value.kind == VALUE_PARAM && !request->value.levels;
}

/* A latent or a state that is little more than read off the point is part of it in all but name. */
static bool is_read_off(const Requests *requests, const Request *request) {
    const double little = 1e8, for_each_cell = 50;
    Node *roots[] = {request->mean, request->sd ? request->sd : request->mean};
    for (int i = 0; i < COUNT_OF(roots); i++)
        roots[i] = plan_expand(requests->plan, roots[i]);
    double work = requests_work(requests->graph, COUNT_OF(roots), roots);
    return request->value.kind != VALUE_OUTPUT &&
           work < little + for_each_cell * (double)axes_size(request->axes);
}

/* Any other request may take half of the time that is left, so that a slow one does not cost those after it.
 */
static void answer_apart(Report *report) {
    Context *context = report->requests.graph->context;
    Requests *all = &report->requests;
    requests_list(all, true);
    for (long i = 0; i < all->list.count; i++) {
        Report one = *report;
        one.requests.list.items += i;
        one.requests.list.count = 1;
        double late = MAX(deadline_lateness(&context->deadline) - context->deadline.search_late, 0);
        if (is_point(&all->list.items[i]))
            answer(&one);
        else
            ranks_try(context, is_read_off(all, &all->list.items[i]) ? INFINITY : (late + APART_GRACE) / 2,
                      answer, &one);
    }
}

static void name_if_absent(Context *context, const Result *result, const char *name, Text *names) {
    for (long i = 0; i < result->values.count; i++)
        if (strcmp(result->values.items[i].name, name) == 0)
            return;
    text_append(context, names, "%s`%s`", names->count ? ", " : "", name);
}

static void warn_of_absent(const Plan *plan, Result *result) {
    const Model *model = plan->model;
    Text names = {0};
    for (long i = 0; i < model->variables.count; i++)
        if (model->variables.items[i]->role == ROLE_PARAM || model->variables.items[i]->law)
            name_if_absent(plan->context, result, model->variables.items[i]->name, &names);
    for (long i = 0; i < model->outputs.count; i++)
        name_if_absent(plan->context, result, model->outputs.items[i]->name, &names);
    for (long i = 0; i < plan->saved.count; i++)
        name_if_absent(plan->context, result, plan->saved.items[i].name, &names);
    if (names.count)
        result_leave_out(plan->context, result, text_string(&names));
}

Requests posterior_report(Plan *plan, double *points, bool on_all, Shares *shares, Result *result) {
    Report report = {{plan, .graph = plan->graph}, points, on_all, result, shares, false};
    if (!ranks_try(plan->context, TOGETHER_GRACE, list_and_answer, &report)) {
        result->values.count = 0;
        report.widens = false;
        result->uncertainty =
            result->uncertainty == UNCERTAINTY_COUNTED ? UNCERTAINTY_UNKNOWN : result->uncertainty;
        answer_apart(&report);
        warn_of_absent(plan, result);
    }
    if (report.widens && !ranks_try(plan->context, TOGETHER_GRACE, shares_add, shares)) {
        result->uncertainty = UNCERTAINTY_ERRORS_ONLY;
        result_leave_out(plan->context, result, "the params' share of the sds");
    }
    if (report.widens && !on_all)
        ranks_leave_to(plan->context, 0);
    return report.requests;
}
