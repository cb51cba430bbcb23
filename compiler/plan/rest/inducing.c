/* A function made finite. With L L' = k(Z, Z), a = inv(L) k(Z, x) and standard normal weights v,
 *
 *     f(x) = mean(x) + a . v + sqrt(k(x, x) - a . a) e.
 *
 * Where Z holds every input, the last part is only the jitter. */
#include "compiler/plan/analysis/process.h"
#include "compiler/plan/prepare/placement.h"
#include "compiler/plan/rest/latent.h"
#include "compiler/plan/saved.h"

#include <math.h>

enum { POINTS_FOR_DATA = 64, POINTS_FOR_LATENTS = 25, MOST_POINTS = 2000 };
static const double JITTER = 1e-6;

/* Inducing inputs are optimised where the inputs themselves move. */
static void place_inputs(Sampler *sampler, Latent *latent) {
    Plan *plan = sampler->plan;
    Graph *graph = sampler->graph;
    const Variable *function = latent->variable;
    Inducing *inducing = latent->inducing;
    Axes vector = function->process->input ? AXES(function->process->input) : NO_AXES;
    Calls calls = calls_of(plan, function);
    bool moving = false;
    for (long i = 0; i < calls.count; i++)
        moving |= process_input(graph, calls.items[i].use)->uses != 0;
    long asked = inducing_asked(plan, function, MOST_POINTS),
         usual = moving ? POINTS_FOR_LATENTS : POINTS_FOR_DATA;
    InducingStart start = place_inducing(plan, function->process, calls, asked ? asked : usual);
    inducing->second = start.point;
    inducing->point = axis_clone(graph, start.point);
    inducing->inputs = start.inputs;
    Axes axes = axes_union(graph, AXES(start.point), vector);
    latent->family = context_format(plan->context, "at %ld %s", start.point->extent,
                                    start.complete && !moving ? "distinct inputs" : "inducing points");
    if (!moving) {
        Node *saved = start.complete ? NULL : plan_saved(plan, function, "inducing", axes);
        inducing->inputs = saved ? saved : inducing->inputs;
        plan_save(plan, function, "inducing", inducing->inputs, axes);
        return;
    }
    int slot = plan_problem_slot(plan, function);
    Transform transform = {SUPPORT_REAL,
                           axes_union(graph, slot < 0 ? NO_AXES : AXES(function->axes.at[slot]), axes),
                           inducing->inputs, start.spread, NULL};
    inducing->inputs =
        variable_node(graph, sampler_coordinates(sampler, function, "inducing", transform, NULL)->variable);
}

void inducing_build(Sampler *sampler, Latent *function) {
    Plan *plan = sampler->plan;
    Graph *graph = sampler->graph;
    const Variable *variable = function->variable;
    Inducing *inducing = function->inducing = NEW(plan->context, Inducing, 1);
    place_inputs(sampler, function);
    Axis *point = inducing->point;
    inducing->whitening =
        inducing_whitening(plan, variable->process, inducing->inputs, point, inducing->second, JITTER);

    Variable *weights = inducing->weights =
        plan_new_latent(plan, variable, axes_union(graph, variable->axes, AXES(point)));
    weights->infer = variable->infer;
    Latent *latent = sampler_add(sampler, weights);
    latent->coupled = variable_asks_for(variable, "meanfield") ? NULL : point;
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
