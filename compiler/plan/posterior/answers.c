/* Computing what has been requested. */
#include "compiler/ir/spread.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/faults.h"
#include "compiler/plan/posterior/intervals.h"
#include "compiler/plan/start/coordinates.h"
#include "runtime/ranks/pages.h"

#include <math.h>

static double *finite_values(const Requests *requests, const Request *request, Node *value,
                             Node *expression) {
    const double *values = evaluate_array(requests->graph, value, request->axes);
    long size = axes_size(request->axes);
    for (long i = all_finite(values, size, requests->graph->context->threads) ? size : 0; i < size; i++)
        if (!isfinite(values[i]))
            blame_non_finite(requests->plan, expression, expression == request->mean,
                             describe_cell(requests->graph->context, request->value.name, request->axes, i));
    return (double *)values;
}

static void take_likeliest(Context *context, Value *value, const Axis *level) {
    value->probability = value->estimate;
    value->probability.shape[value->probability.rank++] = level->extent;
    long cells = array_size(&value->estimate);
    value->estimate.data = pages_on_disk(context, cells, sizeof(double));
#pragma omp parallel for num_threads(context->threads) if (cells * level->extent >= HUGE_ARRAY)
    for (long i = 0; i < cells; i++) {
        const double *probabilities = value->probability.data + i * level->extent;
        double most = 0;
        long best = 0;
        for (long k = 0; k < level->extent; k++) {
            best += (k - best) & -(long)(probabilities[k] > most); /* a branch would often be mispredicted */
            most = MAX(most, probabilities[k]);
        }
        value->estimate.data[i] = (double)best;
    }
}

/* If a value is not finite, its cause will be sought in arrays that only all the ranks together hold. */
static void collect(Graph *graph, long count, Node *const *values, bool on_all) {
    Context *context = graph->context;
    if (ranks_count(context->ranks) == 1)
        return;
    bool faulty = false;
    for (long i = 0; i < count; i++) {
        const double *cells = values[i]->op == OP_ARRAY ? values[i]->payload : &values[i]->number;
        faulty |= !spread_is_finite(graph, cells, axes_size(values[i]->axes));
    }
    if (ranks_most(context, faulty))
        spread_make_all_whole(graph);
    for (long i = 0; i < count; i++)
        spread_gather(graph, values[i]->payload, on_all ? EVERY_RANK : 0);
    if (!on_all)
        ranks_leave_to(context, 0);
}

/* Each request has three expressions, and its sd is the second. */
static void bind_sds(const Requests *requests, Node **expressions) {
    Plan *plan = requests->plan;
    Nodes sds = {0};
    for (long i = 0; i < requests->list.count; i++)
        if (requests->list.items[i].sd)
            PUSH(plan->context, sds, expressions[3 * i + 1]);
    coordinates_bind_all(plan, sds.count, sds.items, plan->spread_points, NULL);
    for (long i = 0, next = 0; i < requests->list.count; i++)
        if (requests->list.items[i].sd)
            expressions[3 * i + 1] = sds.items[next++];
}

void requests_answer(const Requests *requests, double *points, bool on_all, Result *result) {
    Context *context = requests->graph->context;
    Nodes expressions = {0};
    for (long i = 0; i < requests->list.count; i++) {
        const Request *request = &requests->list.items[i];
        PUSH(context, expressions, request->mean);
        PUSH(context, expressions, request->sd ? request->sd : request->mean);
        PUSH(context, expressions, request->nonzero ? request->nonzero : request->mean);
    }
    for (long i = 0; i < expressions.count; i++)
        expressions.items[i] = plan_expand(requests->plan, expressions.items[i]);
    if (requests->plan->spread_points)
        bind_sds(requests, expressions.items);
    coordinates_bind_all(requests->plan, expressions.count, expressions.items, points, NULL);
    Node **values = COPY(context, Node *, expressions.items, expressions.count);
    if (requests->plan->driver.precompute)
        requests->plan->driver.precompute(requests->plan->driver.state, (int)expressions.count, values);
    Axes *orders = NEW(context, Axes, expressions.count);
    for (long i = 0; i < expressions.count; i++)
        orders[i] = requests->list.items[i / 3].axes;
    evaluate_spread(requests->graph, (int)expressions.count, values, orders);
    collect(requests->graph, expressions.count, values, on_all);
    for (long i = 0; i < requests->list.count; i++) {
        const Request *request = &requests->list.items[i];
        Value value = request->value;
        value.estimate.data = finite_values(requests, request, values[3 * i], expressions.items[3 * i]);
        if (request->sd)
            value.sd = finite_values(requests, request, values[3 * i + 1], expressions.items[3 * i + 1]);
        if (request->standard_limits)
            intervals_finish(&value);
        if (request->nonzero) {
            value.probability = value.estimate;
            value.probability.data =
                finite_values(requests, request, values[3 * i + 2], expressions.items[3 * i + 2]);
        }
        if (request->level)
            take_likeliest(context, &value, request->level);
        PUSH(context, result->values, value);
    }
}
