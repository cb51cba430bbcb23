/* Running a plan: the optimisation, and then every estimate, posterior and warning. */
#include "compiler/ir/spread.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/drive/contrast.h"
#include "compiler/plan/drive/noise.h"
#include "compiler/plan/faults.h"
#include "compiler/plan/posterior/draws.h"
#include "compiler/plan/posterior/errors.h"
#include "compiler/plan/posterior/shares.h"
#include "compiler/plan/posterior/unfolding.h"
#include "compiler/plan/prepare/adequacy.h"
#include "compiler/plan/run/impossible.h"
#include "runtime/io/layout.h"
#include "runtime/ranks/ranks.h"

#include <math.h>

/* In seconds after a stop. The survey comes before the posterior, and must leave it time. */
static const double SURVEY_GRACE = 0.3, ERRORS_GRACE = 1.7;

static void count_cells(const Plan *plan, Result *result) {
    Graph *graph = plan->graph;
    for (long i = 0; i < plan->model->factors.count; i++) {
        const Factor rows = factor_rows(graph, plan->model->factors.items[i]), *factor = &rows;
        Node *missing =
            ir_where(graph, factor->where, ir_not(graph, ir_or(graph, factor->present, factor->held_out)));
        result->points += (long)evaluate_number(
            graph, ir_sum(graph, plan_counted(plan, plan->model->factors.items[i]), factor->axes));
        result->missing += (long)evaluate_number(graph, ir_sum(graph, missing, factor->axes));
    }
}

static Summit drive(Plan *plan, const Control *control) {
    const Driver *driver = &plan->driver;
    if (driver->in_step)
        return driver->maximise(driver->state, control);
    spread_make_all_whole(plan->graph);
    Control apart = *control;
    apart.ranks = ranks_part(plan->context);
    Summit summit = driver->maximise(driver->state, &apart);
    plan->context->ranks = apart.ranks;
    ranks_leave_to(plan->context, 0);
    return summit;
}

void plan_draw(Plan *plan, const Control *control, Draws *draws) {
    Summit summit = drive(plan, control);
    const double *points = coordinates_mixed(plan, summit.point);
    Nodes nodes = draws->nodes, means = draws->means;
    for (long i = 0; i < means.count; i++)
        means.items[i] = plan_moments(plan, means.items[i], means.items[i]->axes).mean;
    coordinates_bind_all(plan, means.count, means.items, points, NULL);
    for (long i = 0; i < nodes.count; i++)
        nodes.items[i] = plan_expand_query(plan, nodes.items[i]);
    for (const Record *record = plan->records.items; record < plan->records.items + plan->records.count;
         record++) {
        if (!record->draw)
            continue;
        record->draw(plan, record, draws);
        for (long i = 0; i < nodes.count; i++)
            nodes.items[i] = plan_expand_from(plan, nodes.items[i], record->definitions);
    }
    coordinates_bind_all(plan, nodes.count, nodes.items, plan->spread_points ? plan->spread_points : points,
                         NULL);
}

/* Names the problems that an interrupted search left in some state. */
static void warn_of_endings(const Plan *plan, const Summit *summit, Ending ending, const char *when,
                            const char *state) {
    enum { MOST_NAMED = 20 };
    Context *context = plan->context;
    Text names = {0};
    long count = 0, runs = 0, problems = plan->problem && summit->endings ? plan->problem->extent : 0;
    for (long p = 0; p < problems; p++) {
        if (summit->endings[p] != ending)
            continue;
        long first = p;
        while (p + 1 < problems && summit->endings[p + 1] == ending)
            p++;
        if (runs++ == MOST_NAMED)
            text_append(context, &names, " and others");
        else if (runs <= MOST_NAMED)
            text_append(context, &names, "%s%s%s%s", count ? ", " : "",
                        layout_label(context, plan->problem->dim, first), p > first ? " to " : "",
                        p > first ? layout_label(context, plan->problem->dim, p) : "");
        count += p - first + 1;
    }
    if (count)
        context_report(context, SEVERITY_WARNING, NOWHERE,
                       "the fit %s %ld of its %ld problems, whose params are %s: %s %s", when, count,
                       problems, state, plan->problem->dim->name, text_string(&names));
}

/* A stop has cut evaluations, which the search took for failures. A problem that never got a value is at its
 * start, and adds nothing to the objective. */
static void excuse_cut_problems(const Plan *plan, Summit *summit) {
    Context *context = plan->context;
    long problems = plan->coordinates->problems, lacking = 0;
    summit->history.reason = MAX(summit->history.reason, MAX(deadline_reason(&context->deadline), STOP_TIME));
    for (long p = 0; p < problems; p++)
        if (!isfinite(summit->value[p])) {
            summit->value[p] = 0;
            summit->endings[p] = ENDED_UNREACHED;
            lacking++;
        }
    if (lacking == problems)
        context_abandon(context, STATUS_STOPPED);
    summit->history.failed_starts = MAX(summit->history.failed_starts - lacking, 0);
    summit->history.starts -= lacking;
    if (lacking)
        context_report(
            context, SEVERITY_WARNING, NOWHERE,
            "there was no time to evaluate %ld of the %ld problems, so the objective counts them as 0",
            lacking, problems);
}

/* Fails, if an observation that rests on params alone has no finite density where they start. */
static void blame_observation(Plan *plan, const double *points) {
    for (const Term *term = plan->original.items; term < plan->original.items + plan->original.count;
         term++) {
        if (!term->factor || !term->law || term->value->uses || term->log->uses != USES_PARAM ||
            term->covariance)
            continue;
        Node *log = coordinates_bind(plan, plan_expand(plan, term->log), points, NULL);
        const char *observation = log->uses ? NULL : describe_unlikely(plan, term, log);
        if (observation)
            blame_non_finite(
                plan, ir_where(plan->graph, term->mask, log), false,
                context_format(
                    plan->context,
                    "no start has a finite objective: %s, and at the first its log density under `%s`",
                    observation, term->law->text));
    }
}

Result *plan_run(Plan *plan, const Control *control) {
    const Coordinates *coordinates = plan->coordinates;
    Axes problems = plan_problems(plan);
    Summit summit = drive(plan, control);
    context_poll(plan->context);
    if (ranks_most(plan->context, plan->context->deadline.cut))
        excuse_cut_problems(plan, &summit);
    context_end_search(plan->context);
    Result *result = NEW(plan->context, Result, 1);
    *result =
        (Result){.kind = plan->kind,
                 .alone = plan->alone,
                 .chance = contrast_chance(plan),
                 .by_problem = value_over("objective", VALUE_OUTPUT, problems),
                 .rough = coordinates->size || plan->sites || plan->groups || plan->kind == OBJECTIVE_ELBO,
                 .uncertainty = estimates_expected(plan),
                 .work = search_work(plan, &summit),
                 .evaluation_work = plan->explanation.flops,
                 .history = summit.history,
                 .diagnostics = plan->diagnostics};
    result->by_problem.estimate.data = summit.value;
    double *points = coordinates_mixed(plan, summit.point);
    for (long p = 0; p < coordinates->problems; p++) {
        result->objective += summit.value[p];
        if (isfinite(summit.value[p]))
            continue;
        blame_data(plan);
        if (coordinates->size && !plan->problem)
            blame_observation(plan, points);
        Node *total =
            plan->sampling ? noise_bind(plan, plan->total, noise_axis(plan, 2), DRAWS_FRESH) : plan->total;
        Node *own = ir_at(plan->graph, coordinates_bind(plan, plan_expand(plan, total), points, NULL),
                          problems, (Node *[]){ir_const(plan->graph, (double)p)});
        blame_non_finite(plan, own, !coordinates->size,
                         describe_cell(plan->context,
                                       coordinates->size ? "at every start, the objective" : "the objective",
                                       problems, p));
    }
    count_cells(plan, result);
    if (plan->goal == GOAL_SCORE || plan->goal == GOAL_BASE)
        return result;

    warn_of_endings(plan, &summit, ENDED_UNREACHED, "was cut short before it reached", "still at the start");
    warn_of_endings(plan, &summit, ENDED_BEGUN, "was cut short in", "not converged");
    Estimates estimates = {plan, &summit, points, result, .deviations = NULL};
    bool surveyed =
        ranks_try(plan->context, SURVEY_GRACE, estimates_survey, &estimates) || summit.history.reason;
    adequacy_measure(plan, points);
    if (plan->goal == GOAL_FIT &&
        (summit.history.reason == STOP_CONVERGED || (summit.history.reason == STOP_STEPS && !control->steps)))
        unfolding_suggest(plan, points, summit.history.evaluations);
    Shares shares = {&summit, estimates.deviations, .result = result};
    estimates.requests = posterior_report(plan, points, control->kept_by_all, &shares, result);
    bool judged = !result->incomplete && ranks_try(plan->context, ERRORS_GRACE, estimates_judge, &estimates);
    if (result->uncertainty && (!surveyed || (estimates.deviations && !judged)))
        result_leave_out(plan->context, result, "standard errors");
    return result;
}
