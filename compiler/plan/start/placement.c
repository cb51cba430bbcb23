#include "compiler/plan/start/placement.h"

#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/process.h"
#include "compiler/plan/start/latents.h"

#include <math.h>

typedef struct {
    long count, width;
    LIST(double) values; /* [count, width] */
    double *mean, *sd;
    double *unit; /* of distance along each coordinate */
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

bool is_drawn_whole(Plan *plan, const Term *term, const Variable *variable) {
    Members members = members_of(plan->graph, (Variables){(Variable **)&variable, 1, 1});
    Quadratic quadratic;
    return variable->process && !quadratic_of(&members, term->log, &quadratic);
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
    cloud.unit = cloud.sd = NEW(plan->context, double, width);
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

static Node *kernel_between(Graph *graph, const Process *process, Node *left, Node *right) {
    return variable_bind(graph, variable_bind(graph, process->covariance, process->left, left),
                         process->right, right);
}

/* Makes each unit a step over which the function changes equally, so that idle coordinates get no points. */
static void weigh_coordinates(Plan *plan, const Process *process, Cloud *cloud) {
    const double step = 0.01, least_share = 1e-6;
    Graph *graph = plan->graph;
    Axis *along = axis_new(graph, "coordinate", cloud->width, NULL);
    Axes vector = AXES(process->input);
    Node *centre = ir_array(graph, vector, cloud->mean);
    Node *chosen = ir_binary(graph, OP_EQUAL, ir_iota(graph, along), ir_iota(graph, process->input));
    Node *moved = ir_add(graph, centre,
                         ir_where(graph, chosen, ir_scale(graph, step, ir_array(graph, vector, cloud->sd))));
    Node *change = ir_sub(graph,
                          ir_add(graph, kernel_between(graph, process, centre, centre),
                                 kernel_between(graph, process, moved, moved)),
                          ir_scale(graph, 2, kernel_between(graph, process, centre, moved)));
    change = value_at_start(plan, change);
    const double *variances =
        evaluate_array(graph, ir_sum(graph, change, axes_minus(change->axes, AXES(along))), AXES(along));
    double largest = 0;
    for (long k = 0; k < cloud->width; k++)
        largest = fmax(largest, variances[k]);
    if (!(largest > 0 && isfinite(largest)))
        return;
    cloud->unit = NEW(plan->context, double, cloud->width);
    for (long k = 0; k < cloud->width; k++)
        cloud->unit[k] = cloud->sd[k] / sqrt(fmax(variances[k] / largest, least_share));
}

/* Lowers each input's squared distance to that from `to`, and returns the farthest input. */
static long approach(const Cloud *cloud, const double *to, double *distances) {
    long farthest = 0;
    for (long i = 0; i < cloud->count; i++) {
        double distance = 0;
        for (long k = 0; k < cloud->width; k++) {
            double step = (cloud->values.items[i * cloud->width + k] - to[k]) / cloud->unit[k];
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

InducingInputs place_inducing(Plan *plan, const Process *process, Calls calls, long count, long few,
                              bool fitted) {
    Graph *graph = plan->graph;
    Axes vector = process->input ? AXES(process->input) : NO_AXES;
    Cloud cloud = cloud_of(plan, calls, vector);
    if (fitted && cloud.width > 1)
        weigh_coordinates(plan, process, &cloud);
    long most = MAX(count, few);
    double *distances = NEW(plan->context, double, cloud.count);
    double *chosen = NEW(plan->context, double, MIN(most, cloud.count) * cloud.width);
    forget(&cloud, distances);
    long next = approach(&cloud, cloud.mean, distances), found = 0;
    forget(&cloud, distances);
    for (; found < most && distances[next] > 0; found++) {
        for (long k = 0; k < cloud.width; k++)
            chosen[found * cloud.width + k] = cloud.values.items[next * cloud.width + k];
        next = approach(&cloud, chosen + found * cloud.width, distances);
    }
    bool complete = !(distances[next] > 0);
    Axis *point = axis_new(graph, "inducing", complete ? found : count, NULL);
    return (InducingInputs){point, ir_array(graph, axes_union(graph, AXES(point), vector), chosen),
                            ir_array(graph, vector, cloud.sd), complete};
}
