#include "compiler/plan/prepare/placement.h"

#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/classes.h"
#include "compiler/plan/analysis/process.h"
#include "compiler/plan/start/latents.h"
#include "runtime/support/memory.h"

#include <math.h>

typedef struct {
    long count, width;
    LIST(double) values; /* [count, width] */
    double *mean, *sd;
} Cloud;

Calls calls_of(Plan *plan, const Variable *function) {
    Calls calls = {0};
    for (long t = 0; t < plan->terms.count; t++) {
        const Term *term = &plan->terms.items[t];
        Nodes uses = variable_uses(plan->graph, with_prior_means(plan, term->log));
        for (long u = 0; u < uses.count; u++) {
            Call call = {uses.items[u], term->mask};
            bool fresh = node_variable(call.use) == function;
            for (long i = 0; i < calls.count; i++)
                fresh &= calls.items[i].use != call.use || calls.items[i].live != call.live;
            if (fresh)
                PUSH(plan->context, calls, call);
        }
    }
    return calls;
}

long inducing_asked(Plan *plan, const Variable *function, long most) {
    double count = function->infer.argument;
    if (!variable_asks_for(function, "inducing") || isnan(count))
        return 0;
    if (count < 1 || count > (double)most || count != floor(count))
        context_fail(plan->context, STATUS_INPUT, function->infer.location,
                     "the number of inducing points must be a whole number from 1 to %ld, not %g", most,
                     count);
    /* Their kernel, its factor, the inverse and the system. */
    double least = 4 * count * count * sizeof(double);
    if (least > memory_left())
        context_fail(
            plan->context, STATUS_INPUT, function->infer.location,
            "%g inducing points take over %.2g GB, and %.2g GB of memory are left; try `inducing(200)`",
            count, least / 1e9, memory_left() / 1e9);
    return (long)count;
}

static void add_inputs(Plan *plan, Cloud *cloud, Call call, Axes vector) {
    Graph *graph = plan->graph;
    Node *input = value_at_start(plan, process_input(graph, call.use));
    Axes rows = axes_minus(input->axes, vector);
    Node *live = ir_reduce(graph, OP_MAXIMUM, call.live, axes_minus(call.live->axes, rows));
    const double *values = evaluate_array(graph, input, axes_union(graph, rows, vector));
    const double *counted = evaluate_array(graph, live, rows);
    for (long i = 0, size = axes_size(rows); i < size; i++) {
        bool finite = true;
        for (long k = 0; k < cloud->width; k++)
            finite &= isfinite(values[i * cloud->width + k]) != 0;
        for (long k = 0; k < cloud->width && finite && counted[i] != 0; k++)
            PUSH(plan->context, cloud->values, values[i * cloud->width + k]);
    }
}

static Cloud cloud_of(Plan *plan, Calls calls, Axes vector) {
    long width = axes_size(vector);
    Cloud cloud = {.width = width, .mean = NEW(plan->context, double, width)};
    cloud.sd = NEW(plan->context, double, width);
    for (long i = 0; i < calls.count; i++)
        add_inputs(plan, &cloud, calls.items[i], vector);
    while (cloud.values.count < width)
        PUSH(plan->context, cloud.values, 0);
    cloud.count = cloud.values.count / width;
    for (long k = 0; k < width; k++) {
        double sum = 0, square = 0;
        for (long i = 0; i < cloud.count; i++)
            sum += cloud.values.items[i * width + k];
        cloud.mean[k] = sum / (double)cloud.count;
        for (long i = 0; i < cloud.count; i++)
            square += pow(cloud.values.items[i * width + k] - cloud.mean[k], 2);
        cloud.sd[k] = square > 0 ? sqrt(square / (double)cloud.count) : 1;
    }
    return cloud;
}

/* Lowers each input's squared distance, in sds, to that from `to`, and returns the farthest input. */
static long approach(const Cloud *cloud, const double *to, double *distances) {
    long farthest = 0;
    for (long i = 0; i < cloud->count; i++) {
        double distance = 0;
        for (long k = 0; k < cloud->width; k++) {
            double step = (cloud->values.items[i * cloud->width + k] - to[k]) / cloud->sd[k];
            distance += step * step;
        }
        distances[i] = MIN(distances[i], distance);
        farthest = distances[i] > distances[farthest] ? i : farthest;
    }
    return farthest;
}

static void forget(const Cloud *cloud, double *distances) {
    for (long i = 0; i < cloud->count; i++)
        distances[i] = INFINITY;
}

InducingStart place_inducing(Plan *plan, const Process *process, Calls calls, long count) {
    Graph *graph = plan->graph;
    Axes vector = process->input ? AXES(process->input) : NO_AXES;
    Cloud cloud = cloud_of(plan, calls, vector);
    double *distances = NEW(plan->context, double, cloud.count);
    double *chosen = NEW(plan->context, double, MIN(count, cloud.count) * cloud.width);
    forget(&cloud, distances);
    long next = approach(&cloud, cloud.mean, distances), found = 0;
    forget(&cloud, distances);
    for (; found < count && distances[next] > 0; found++) {
        for (long k = 0; k < cloud.width; k++)
            chosen[found * cloud.width + k] = cloud.values.items[next * cloud.width + k];
        next = approach(&cloud, chosen + found * cloud.width, distances);
    }
    Axis *point = axis_new(graph, "inducing", found, NULL);
    return (InducingStart){point, ir_array(graph, axes_union(graph, AXES(point), vector), chosen),
                           ir_array(graph, vector, cloud.sd), !(distances[next] > 0)};
}

Node *inducing_whitening(Plan *plan, const Process *process, Node *inputs, Axis *row, Axis *point,
                         double jitter) {
    Graph *graph = plan->graph;
    Node *square = variable_bind(graph, plan_expand(plan, process->covariance), process->right, inputs);
    square = variable_bind(graph, square, process->left, ir_relabel(graph, inputs, AXES(point), AXES(row)));
    Node *diagonal = ir_binary(graph, OP_EQUAL, ir_iota(graph, row), ir_iota(graph, point));
    Node *trace = ir_sum(graph, ir_where(graph, diagonal, square), AXES(row, point));
    square = ir_add(graph, square,
                    ir_where(graph, diagonal, ir_scale(graph, jitter / (double)point->extent, trace)));
    return ir_lower_inverse(graph, ir_cholesky(graph, square, row, point), row, point);
}
