/* A function made finite. With L L' = k(Z, Z), a = inv(L) k(Z, x) and standard normal weights v,
 *
 *     f(x) = mean(x) + a . v + sqrt(k(x, x) - a . a) e.
 *
 * Where Z holds every input, the last part is only the jitter. */
#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/process.h"
#include "compiler/plan/sampled/latent.h"
#include "compiler/plan/saved.h"

#include <math.h>
#include <string.h>

enum { POINTS_FOR_DATA = 100, POINTS_FOR_LATENTS = 25, MOST_POINTS = 2000 };
static const double JITTER = 1e-6;

/* Every input that a function is called with, at the start. */
typedef struct {
    const Variable *function;
    long width;
    LIST(double) values; /* [inputs, width] */
    bool moving;         /* some input rests on an unknown */
    Table seen;
} Inputs;

static void collect_inputs(Sampler *sampler, Inputs *inputs, Node *node) {
    Graph *graph = sampler->graph;
    Nodes uses = variable_uses(graph, plan_expand(sampler->plan, node));
    for (long u = 0; u < uses.count; u++) {
        Node *call = uses.items[u];
        const Process *process = node_variable(call)->process;
        if (!process || ir_noted(&inputs->seen, call))
            continue;
        *ir_note(graph, &inputs->seen, call) = call;
        collect_inputs(sampler, inputs, process_at(graph, process->mean, call));
        collect_inputs(sampler, inputs, process_kernel(graph, call, call));
        if (node_variable(call) != inputs->function)
            continue;
        Node *input = process_input(graph, call);
        Axes vector = process->input ? AXES(process->input) : NO_AXES;
        Axes layout = axes_union(graph, axes_minus(input->axes, vector), vector);
        const double *values = evaluate_array(graph, origin_evaluate(sampler, input), layout);
        inputs->moving |= input->uses != 0;
        for (long i = 0, size = axes_size(layout); i < size; i++)
            PUSH(graph->context, inputs->values, values[i]);
    }
}

/* Each coordinate's sd, or 1 if it has none. */
static double *input_widths(Context *context, const Inputs *inputs) {
    long width = inputs->width, count = inputs->values.count / width;
    double *widths = NEW(context, double, width);
    for (long k = 0; k < width; k++) {
        double mean = 0, square = 0;
        for (long i = 0; i < count; i++) {
            double step = inputs->values.items[i * width + k] - mean;
            mean += step / (double)(i + 1);
            square += step * (inputs->values.items[i * width + k] - mean);
        }
        widths[k] = square > 0 ? sqrt(square / (double)count) : 1;
    }
    return widths;
}

/* Takes the input farthest from those taken, until `most` are or none is left. Returns their number. */
static long farthest_first(Context *context, const Inputs *inputs, const double *widths, long most,
                           double *points) {
    long width = inputs->width, count = inputs->values.count / width, taken = 0;
    double *distances = NEW(context, double, count);
    for (long next = 0; count && taken < most && (!taken || distances[next] > 0); taken++) {
        const double *point = memcpy(points + taken * width, inputs->values.items + next * width,
                                     (size_t)width * sizeof *points);
        next = 0;
        for (long i = 0; i < count; i++) {
            double distance = 0;
            for (long k = 0; k < width; k++)
                distance += pow((inputs->values.items[i * width + k] - point[k]) / widths[k], 2);
            distances[i] = taken ? MIN(distances[i], distance) : distance;
            next = distances[i] > distances[next] ? i : next;
        }
    }
    return taken;
}

static long points_wanted(Sampler *sampler, const Variable *function, bool moving) {
    double asked = function->infer.argument;
    if (!asks_for(function, "inducing") || isnan(asked))
        return moving ? POINTS_FOR_LATENTS : POINTS_FOR_DATA;
    if (asked < 1 || asked > MOST_POINTS || asked != floor(asked))
        context_fail(sampler->graph->context, STATUS_INPUT, function->infer.location,
                     "the number of inducing points must be a whole number from 1 to %d", MOST_POINTS);
    return (long)asked;
}

/* Inducing inputs are optimised where the inputs themselves move. */
static void place_inputs(Sampler *sampler, Latent *latent) {
    Plan *plan = sampler->plan;
    Graph *graph = sampler->graph;
    const Variable *function = latent->variable;
    Inducing *inducing = latent->inducing;
    Axes vector = function->process->input ? AXES(function->process->input) : NO_AXES;
    Inputs inputs = {.function = function, .width = axes_size(vector)};
    for (long t = 0; t < plan->terms.count; t++)
        collect_inputs(sampler, &inputs, plan->terms.items[t].log);
    long most = points_wanted(sampler, function, inputs.moving);
    double *points = NEW(plan->context, double, most *inputs.width),
           *widths = input_widths(plan->context, &inputs);
    long count = MAX(1, farthest_first(plan->context, &inputs, widths, most, points));
    Random random = {.seed = plan->seed, .stream = table_hash(function->name, strlen(function->name))};
    for (long i = count * inputs.width; inputs.moving && i < most * inputs.width; i++)
        points[i] = points[i % inputs.width] + widths[i % inputs.width] * random_normal(&random);
    inducing->second = axis_new(graph, "inducing", inputs.moving ? most : count, NULL);
    inducing->point = axis_clone(graph, inducing->second);
    Axes axes = axes_union(graph, AXES(inducing->second), vector);
    inducing->inputs = ir_array(graph, axes, points);
    latent->family = context_format(plan->context, "at %ld %s", inducing->point->extent,
                                    inputs.moving || count == most ? "inducing points" : "distinct inputs");
    if (!inputs.moving) {
        Node *saved = count == most ? plan_saved(plan, function, "inducing", axes) : NULL;
        inducing->inputs = saved ? saved : inducing->inputs;
        plan_save(plan, function, "inducing", inducing->inputs, axes);
        return;
    }
    int slot = plan_problem_slot(plan, function);
    Transform transform = {SUPPORT_REAL,
                           axes_union(graph, slot < 0 ? NO_AXES : AXES(function->axes.at[slot]), axes),
                           inducing->inputs, ir_array(graph, vector, widths)};
    inducing->inputs =
        variable_node(graph, sampler_coordinates(sampler, function, "inducing", transform, NULL)->variable);
}

void inducing_build(Sampler *sampler, Latent *function) {
    Plan *plan = sampler->plan;
    Graph *graph = sampler->graph;
    const Variable *variable = function->variable;
    const Process *process = variable->process;
    Inducing *inducing = function->inducing = NEW(plan->context, Inducing, 1);
    place_inputs(sampler, function);
    Axis *point = inducing->point, *second = inducing->second;
    Node *kernel =
        variable_bind(graph, plan_expand(plan, process->covariance), process->right, inducing->inputs);
    kernel = variable_bind(graph, kernel, process->left,
                           ir_rename(graph, inducing->inputs, AXES(second), AXES(point)));
    Node *diagonal = ir_binary(graph, OP_EQUAL, ir_iota(graph, point), ir_iota(graph, second));
    Node *trace = ir_sum(graph, ir_where(graph, diagonal, kernel), AXES(point, second));
    kernel = ir_add(graph, kernel,
                    ir_where(graph, diagonal, ir_scale(graph, JITTER / (double)point->extent, trace)));
    inducing->whitening = ir_lower_inverse(graph, ir_cholesky(graph, kernel, point, second), point, second);

    Variable *weights = inducing->weights =
        plan_new_latent(plan, variable, axes_union(graph, variable->axes, AXES(point)));
    weights->infer = variable->infer;
    Latent *latent = sampler_add(sampler, weights);
    latent->coupled = asks_for(variable, "meanfield") ? NULL : point;
    origin_choose(sampler, latent);
    Node *square = ir_shift(graph, log(2 * M_PI), ir_square(graph, variable_node(graph, weights)));
    sampler_add_term(sampler, weights, weights->axes, ir_scale(graph, -0.5, square));
}

Node *inducing_call(Sampler *sampler, const Latent *function, Node *call) {
    Plan *plan = sampler->plan;
    Graph *graph = sampler->graph;
    const Variable *variable = function->variable;
    const Process *process = variable->process;
    Inducing *inducing = function->inducing;
    Axes point = AXES(inducing->point);
    Node *cross =
        process_at(graph, variable_bind(graph, process->covariance, process->right, inducing->inputs), call);
    Node *whitening = ir_gather(graph, inducing->whitening, variable->axes, call->operands);
    Node *features = ir_sum(graph, ir_mul(graph, whitening, cross), AXES(inducing->second));
    Node *weights = ir_at(graph, variable_node(graph, inducing->weights), variable->axes, call->operands);
    Node *value = ir_sum(graph, ir_mul(graph, features, weights), point);

    Node *whole = process_kernel(graph, call, call),
         *floor = ir_shift(graph, 1e-300, ir_scale(graph, 1e-12, whole));
    Node *left = ir_binary(graph, OP_MAX,
                           ir_sub(graph, whole, ir_sum(graph, ir_square(graph, features), point)), floor);
    if (!ir_noted(&inducing->residuals, call)) {
        Node *noise = noise_add(plan, variable, call->axes, 1);
        *ir_note(graph, &inducing->residuals, call) = noise;
    }
    value = ir_add(graph, value, ir_mul(graph, ir_sqrt(graph, left), ir_noted(&inducing->residuals, call)));
    return plan_expand(plan, ir_add(graph, process_at(graph, process->mean, call), value));
}
