#include "compiler/plan/posterior/intervals.h"

#include "compiler/lower/evaluate.h"
#include "compiler/plan/posterior/draws.h"
#include "compiler/plan/start/coordinates.h"
#include "runtime/io/interval.h"
#include "runtime/support/sort.h"

#include <math.h>

enum { FEWEST_DRAWS = 1024, MOST_DRAWS = 4096, FEWEST_MIXED = 128, MOST_MIXED = 1024, MOST_STEPS = 60 };
/* In cells of the interpreter: about 10 ms, and for each flop of the search, which runs far faster. */
static const double UNNOTICED = 4e6, FOR_A_FLOP = 0.005;
static const double FOR_A_RANDOM_NUMBER = 10, FOR_A_DRAW = 8, FOR_A_COMPONENT = 60;
static const double TOLERANCE = 1e-4; /* in sds */

typedef struct {
    Plan *plan;
    Request *request;
    const double *points;
    double allowance, spent;
    bool *idle; /* for each record, whether it leaves the quantity as it is; NULL until that is known */
} Quantiles;

typedef struct {
    Moments each; /* over `axes` */
    Axes axes;    /* the draws' is last */
    bool drawn, mixed;
    double work;
} Sample;

static bool is_drawn(const Record *record) { return record->draw && !record->gaussian; }

static Moments pass_record(Plan *plan, const Record *record, Moments given, Axes axes) {
    Draws *draws = plan->marginal;
    if (!is_drawn(record))
        return record->integrate(plan, record, given, axes);
    Node *nodes[] = {given.mean, given.variance};
    draws->nodes = (Nodes){nodes, COUNT_OF(nodes), COUNT_OF(nodes)};
    record->draw(plan, record, draws);
    return (Moments){nodes[0], nodes[1]};
}

static bool has_axis(Moments moments, const Axis *axis) {
    return axes_has(moments.mean->axes, axis) || axes_has(moments.variance->axes, axis);
}

static Sample sample_of(Quantiles *quantiles, long count) {
    Plan *plan = quantiles->plan;
    Graph *graph = plan->graph;
    const Request *request = quantiles->request;
    Axes own = axes_clone(graph, request->axes);
    Draws draws = {graph, axis_new(graph, "draw", count, NULL), {.seed = plan->seed}, .even = true};
    Sample sample = {{ir_rename(graph, plan_expand_query(plan, request->quantity), request->axes, own),
                      ir_const(graph, 0)},
                     axes_union(graph, own, AXES(draws.axis)),
                     .work = 0};
    bool first = !quantiles->idle;
    quantiles->idle = first ? NEW(plan->context, bool, plan->records.count) : quantiles->idle;
    for (long r = 0; r < plan->records.count; r++) {
        const Record *record = &plan->records.items[r];
        Axes axes = has_axis(sample.each, draws.axis) ? sample.axes : own;
        plan->marginal = NULL;
        if (first && is_drawn(record)) { /* it would make the random numbers of all its latents */
            Moments after = record->integrate(plan, record, sample.each, axes);
            quantiles->idle[r] = after.mean == sample.each.mean && after.variance == sample.each.variance;
        }
        plan->marginal = &draws;
        Moments each = quantiles->idle[r] ? sample.each : pass_record(plan, record, sample.each, axes);
        sample.each = (Moments){plan_expand_from(plan, each.mean, record->definitions),
                                plan_expand_from(plan, each.variance, record->definitions)};
    }
    Node *both[] = {sample.each.mean, sample.each.variance};
    sample.drawn = has_axis(sample.each, draws.axis);
    sample.mixed = !ir_is(sample.each.variance, 0);
    sample.work = requests_work(graph, COUNT_OF(both), both) +
                  FOR_A_RANDOM_NUMBER * (double)draws.random.position +
                  (sample.mixed ? FOR_A_COMPONENT : FOR_A_DRAW) * (double)axes_size(sample.axes);
    return sample;
}

/* Of equally likely normals, whose mixture has a mean of 0 and an sd of 1. Newton's method, within a bracket.
 */
static double mixture_quantile(long count, const double *means, const double *sds, double level) {
    double high = 1 / sqrt(INTERVAL_TAIL), low = -high, x = level < 0.5 ? -Z_95 : Z_95, step = INFINITY;
    for (int i = 0; i < MOST_STEPS && fabs(step) > TOLERANCE; i++) {
        double excess = -level * (double)count, density = 0;
        for (long k = 0; k < count; k++) {
            double z = (x - means[k]) / sds[k];
            excess += 0.5 * erfc(-z * M_SQRT1_2);
            density += exp(-z * z / 2) / sds[k];
        }
        *(excess > 0 ? &high : &low) = x;
        step = -excess * sqrt(2 * M_PI) / density;
        step = x + step >= low && x + step <= high ? step : (low + high) / 2 - x;
        x += step;
    }
    return x;
}

/* In sds from the mean. The components are overwritten. */
static Interval mixture_limits(long count, double *means, double *variances) {
    double mean = 0, variance = 0;
    for (long k = 0; k < count; k++)
        mean += means[k] / (double)count;
    for (long k = 0; k < count; k++)
        variance += (fmax(variances[k], 0) + pow(means[k] - mean, 2)) / (double)count;
    if (!(variance > 0 && isfinite(variance)))
        return (Interval){-Z_95, Z_95};
    for (long k = 0; k < count; k++) {
        means[k] = (means[k] - mean) / sqrt(variance);
        variances[k] = fmax(sqrt(variances[k] / variance), 10 * TOLERANCE);
    }
    return (Interval){mixture_quantile(count, means, variances, INTERVAL_TAIL),
                      mixture_quantile(count, means, variances, 1 - INTERVAL_TAIL)};
}

static Interval draws_limits(long count, double *draws) {
    long rank = (long)(INTERVAL_TAIL * (double)count);
    double low = order_statistic(draws, count, rank);
    return (Interval){low, order_statistic(draws, count, count - 1 - rank)};
}

static void take_limits(const Quantiles *quantiles, Sample sample) {
    Plan *plan = quantiles->plan;
    Context *context = plan->context;
    Node *both[] = {sample.each.mean, sample.each.variance};
    coordinates_bind_all(plan, COUNT_OF(both), both,
                         plan->spread_points ? plan->spread_points : quantiles->points, NULL);
    evaluate_nodes(plan->graph, COUNT_OF(both), both);
    long size = axes_size(sample.axes), count = sample.axes.at[sample.axes.count - 1]->extent;
    double *means = COPY(context, double, evaluate_array(plan->graph, both[0], sample.axes), size);
    double *variances =
        sample.mixed ? COPY(context, double, evaluate_array(plan->graph, both[1], sample.axes), size) : NULL;
    if (!all_finite(means, size, 1))
        return;
    double *low = NEW(context, double, size / count), *high = NEW(context, double, size / count);
    for (long i = 0; i < size / count; i++) {
        Interval limits = variances ? mixture_limits(count, means + i * count, variances + i * count)
                                    : draws_limits(count, means + i * count);
        low[i] = limits.low;
        high[i] = limits.high;
    }
    context_release(context, means);
    context_release(context, variances);
    quantiles->request->value.low = low;
    quantiles->request->value.high = high;
    quantiles->request->standard_limits = sample.mixed;
}

/* Two tiny samples show how the work grows. */
static void draw_limits(void *argument) {
    Quantiles *quantiles = argument;
    Sample few = sample_of(quantiles, 2);
    if (!few.drawn || few.work > quantiles->allowance)
        return;
    double each = (sample_of(quantiles, 4).work - few.work) / 2;
    long count = few.mixed ? MOST_MIXED : MOST_DRAWS, fewest = few.mixed ? FEWEST_MIXED : FEWEST_DRAWS;
    /* Draws stay in memory, so a long search buys no more than the fewest. */
    while (count > fewest && few.work + each * (double)count > fmin(quantiles->allowance, UNNOTICED))
        count /= 2;
    if (few.work + each * (double)count > quantiles->allowance)
        return;
    Sample sample = sample_of(quantiles, count);
    quantiles->spent = sample.work;
    take_limits(quantiles, sample);
}

/* A record may refuse what the draws of another have made of a quantity, which then keeps its closed form. */
static void try_limits(Quantiles *quantiles) {
    Plan *plan = quantiles->plan;
    Axis *nodes = plan->nodes;
    long messages = plan->context->messages.count;
    plan->nodes = NULL; /* they are drawn from, so nothing is shared out among them */
    plan->graph->here = quantiles->request->location;
    Status status = context_attempt(plan->context, draw_limits, quantiles);
    plan->nodes = nodes;
    plan->marginal = NULL;
    if (status != STATUS_OK && status != STATUS_INPUT)
        context_abandon(plan->context, status);
    plan->context->messages.count = messages;
}

/* The smallest go first, and each leaves half of what there is for the rest. */
void intervals_draw(Requests *requests, const double *points, double search_work) {
    Plan *plan = requests->plan;
    double budget = UNNOTICED + FOR_A_FLOP * search_work;
    LIST(Ranked) order = {0};
    for (long i = 0; i < requests->list.count && !plan->means_only; i++) {
        const Request *request = &requests->list.items[i];
        long cells = axes_size(request->axes);
        if (request->quantity && request->sd && request->value.domain.known && cells &&
            cells <= MOST_STORED_LIMITS)
            PUSH(plan->context, order, (Ranked){(double)cells, i});
    }
    sort_ranked(order.items, order.count);
    for (long i = 0; i < order.count; i++) {
        Quantiles quantiles = {plan, &requests->list.items[order.items[i].position], points,
                               .allowance = i + 1 < order.count ? budget / 2 : budget};
        if (order.items[i].value * FEWEST_MIXED * FOR_A_COMPONENT <= quantiles.allowance)
            try_limits(&quantiles);
        budget -= quantiles.spent;
    }
}

void intervals_finish(Value *value) {
    double *limits[] = {(double *)value->low, (double *)value->high};
    for (int side = 0; side < COUNT_OF(limits); side++)
        for (long i = 0, size = array_size(&value->estimate); i < size; i++)
            limits[side][i] =
                value_within(value, i, value->estimate.data[i] + limits[side][i] * value->sd[i]);
}
