#include "compiler/plan/posterior/shares.h"

#include "compiler/lower/evaluate.h"
#include "compiler/plan/saved.h"

#include <math.h>
#include <string.h>

/* They may take flops that nobody waits for, and a share of the search's. */
static const double UNNOTICED = 1e9, SHARE_OF_SEARCH = 0.25;
/* Flops: to build and start one evaluation, and for each mean that it leaves. */
static const double FOR_A_RUN = 5e5, FOR_A_CELL = 30, WORTH_COMPILING = 3e7;
static const double MOST_CELLS =
    1 << 24;                       /* over the runs of a driver that follows, which all stay in memory */
static const double TO_FOLLOW = 4; /* evaluations of the objective, for each node of a driver's state */

static bool rests_on_params(Plan *plan, const Request *request) {
    Value value = request->value;
    value.sd = request->sd ? &(double){0} : NULL;
    return delta_applies(&value) &&
           (plan_expand(plan, request->mean)->uses || (request->sd && plan->driver.follow));
}

static Requests moving_requests(const Requests *all) {
    Requests moving = {all->plan, .graph = all->graph};
    for (const Request *request = all->list.items; request < all->list.items + all->list.count; request++)
        if (rests_on_params(all->plan, request))
            PUSH(all->graph->context, moving.list, *request);
    return moving;
}

static Node **expanded_means(const Requests *requests) {
    Node **means = NEW(requests->graph->context, Node *, requests->list.count);
    for (long i = 0; i < requests->list.count; i++)
        means[i] = plan_expand(requests->plan, requests->list.items[i].mean);
    return means;
}

static Result *result_for(const Requests *requests) {
    Context *context = requests->graph->context;
    Result *result = NEW(context, Result, 1);
    for (long i = 0; i < requests->list.count; i++)
        PUSH(context, result->values, requests->list.items[i].value);
    return result;
}

static const Result *evaluate_means(const Requests *requests, const double *points) {
    Plan *plan = requests->plan;
    Node **means = expanded_means(requests);
    coordinates_bind_all(plan, requests->list.count, means, coordinates_mixed(plan, points), NULL);
    evaluate_nodes(plan->graph, (int)requests->list.count, means);
    Result *result = result_for(requests);
    for (long i = 0; i < requests->list.count; i++)
        result->values.items[i].estimate.data =
            (double *)evaluate_array(plan->graph, means[i], requests->list.items[i].axes);
    return result;
}

static void compile_means(Shares *shares) {
    const Requests *requests = &shares->requests;
    Pass *pass = shares->pass = pass_create(requests->plan, PASS_ALL);
    Node **means = expanded_means(requests);
    for (long i = 0; i < requests->list.count; i++)
        pass_output(pass, pass_bind(pass, means[i]), requests->list.items[i].axes, NULL);
    pass_lower(pass, PRECISION_DOUBLE);
    program_expect_runs(pass->program, delta_runs(&shares->delta));
    pass_hire(pass, 1, requests->graph->context->threads);
    for (int side = 0; side < 2; side++)
        shares->latest[side] = result_for(requests);
}

/* The result replaces the last on its side. */
static const Result *run_means(const Shares *shares, const double *points, bool ahead) {
    const Pass *pass = shares->pass;
    Context *context = pass->plan->context;
    pass_run(pass, 0, NULL, points, NULL);
    for (long i = 0; i < pass->outputs.count; i++) {
        Array *means = &shares->latest[ahead]->values.items[i].estimate;
        context_release(context, means->data);
        means->data = ir_arrange(context, pass->workers->outputs[i], pass->outputs.items[i]->axes,
                                 pass->layouts.items[i]);
    }
    return shares->latest[ahead];
}

/* The driver leaves new records, so the requests are made again. */
static const Result *follow_means(Plan *plan, const double *points) {
    if (!plan->driver.follow(plan->driver.state, points))
        return NULL;
    Requests all = {plan, .graph = plan->graph};
    requests_list(&all, false);
    Requests moving = moving_requests(&all);
    return evaluate_means(&moving, points);
}

static const Result *moved(void *self, long k, double step) {
    const Shares *shares = self;
    Plan *plan = shares->requests.plan;
    long size = plan->coordinates->size, problems = plan->coordinates->problems;
    double *points = COPY(plan->context, double, shares->summit->point, problems *size);
    for (long i = 0; i < problems * size; i++)
        if (shares->deviations->kinds[k * problems + i / size] == DIRECTION_DETERMINED)
            points[i] += step * shares->deviations->directions[k * problems * size + i];
    const Result *result = plan->driver.follow ? follow_means(plan, points)
                           : shares->pass      ? run_means(shares, points, step > 0)
                                               : evaluate_means(&shares->requests, points);
    context_release(plan->context, points);
    for (long i = 0; result && i < result->values.count; i++) {
        const Array *means = &result->values.items[i].estimate;
        result = all_finite(means->data, array_size(means), plan->context->threads) ? result : NULL;
    }
    return result;
}

static const double *reaches_of(const Plan *plan, const Deviations *deviations) {
    long problems = plan->coordinates->problems;
    double *reaches = NEW(plan->context, double, deviations->count);
    for (long k = 0; k < deviations->count; k++) {
        double longest = 0;
        for (long p = 0; p < problems; p++)
            if (deviations->kinds[k * problems + p] == DIRECTION_DETERMINED)
                longest = fmax(longest, deviations_length(plan, deviations, k, p));
        reaches[k] = longest > 0 ? 1 / longest : 0;
    }
    return reaches;
}

static bool is_affordable(Shares *shares) {
    const Requests *requests = &shares->requests;
    Plan *plan = requests->plan;
    Node **means = expanded_means(requests);
    double runs = delta_runs(&shares->delta), cells = 0;
    for (long i = 0; i < requests->list.count; i++)
        cells += (double)axes_size(requests->list.items[i].axes);
    double work = FOR_A_RUN + FOR_A_CELL * cells;
    if (plan->driver.follow)
        work += TO_FOLLOW * plan->explanation.flops * (plan->nodes ? (double)plan->nodes->extent : 1);
    double allowance = UNNOTICED + SHARE_OF_SEARCH * search_work(plan, shares->summit);
    if ((plan->driver.follow && runs * cells > MOST_CELLS) || runs * work > allowance)
        return false;
    ir_optimise(plan->graph, (int)requests->list.count, means);
    shares->work = runs * (work + requests_work(plan->graph, (int)requests->list.count, means));
    return shares->work <= allowance;
}

bool shares_prepare(Shares *shares, const Requests *requests) {
    Plan *plan = requests->plan;
    const Deviations *deviations = shares->deviations;
    if (deviations && deviations == plan->deviations) /* the records have what share they can give */
        shares->result->uncertainty = UNCERTAINTY_WEIGHTS;
    if (!deviations || deviations == plan->deviations)
        return false;
    shares->requests = moving_requests(requests);
    shares->delta = (Delta){deviations->count, reaches_of(plan, deviations),
                            plan->driver.follow || plan->kind == OBJECTIVE_ELBO ||
                                delta_has_discrete_latents(plan->model),
                            shares, moved};
    bool wanted = shares->requests.list.count > 0;
    bool added = wanted && !deviations->marginal && is_affordable(shares);
    shares->result->uncertainty = wanted && !added ? UNCERTAINTY_ERRORS_ONLY : UNCERTAINTY_COUNTED;
    return added;
}

/* An approximate posterior is taken up again from its sds, which must be those given the params. */
static void keep_given_sds(Plan *plan, const Value *given, long count, Result *result) {
    for (long i = 0; i < plan->explanation.decisions.count; i++) {
        const Decision *decision = &plan->explanation.decisions.items[i];
        for (long v = 0; v < count && !decision->exact; v++)
            if (strcmp(given[v].name, decision->variable->name) == 0 &&
                given[v].sd != result->values.items[v].sd) {
                Value state = value_over(saved_name(plan->context, given[v].name, SAVED_GIVEN_SD),
                                         VALUE_STATE, NO_AXES);
                memcpy((void *)state.dims, (const void *)given[v].dims, sizeof state.dims);
                state.estimate = given[v].estimate;
                state.estimate.data = (double *)given[v].sd;
                PUSH(plan->context, result->values, state);
            }
    }
}

void shares_add(void *argument) {
    Shares *shares = argument;
    Plan *plan = shares->requests.plan;
    Result *result = shares->result;
    long count = result->values.count, messages = plan->context->messages.count;
    const Value *given = COPY(plan->context, Value, result->values.items, count);
    if (!plan->driver.follow && shares->work > WORTH_COMPILING)
        compile_means(shares);
    if (!delta_widen(plan->context, &shares->delta, result))
        result->uncertainty = UNCERTAINTY_ERRORS_ONLY;
    plan->context->messages.count = messages;
    keep_given_sds(plan, given, count, result);
}
