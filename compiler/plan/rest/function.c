/* A random function's draws. Its basis (prepare/basis.h) has sampled weights, and its residual is drawn from
 * its prior, independently at each cell:
 *
 *     f(x) = mean(x) + phi(x) . w + sqrt(k(x, x) - phi(x) . phi(x)) e.
 *
 * A total whose slope in e is s loses about s^2 / 2 to the residual. */
#include "compiler/ir/passes.h"
#include "compiler/plan/analysis/process.h"
#include "compiler/plan/rest/latent.h"
#include "compiler/plan/start/placement.h"

#include <math.h>

void function_build(Sampler *sampler, Latent *latent) {
    Plan *plan = sampler->plan;
    Graph *graph = sampler->graph;
    Variable *variable = latent->variable;
    Calls calls = calls_of(plan, variable);
    bool moving = false;
    for (long i = 0; i < calls.count; i++)
        moving |= process_input(graph, calls.items[i].use)->uses != 0;
    DrawnFunction *function = latent->function = NEW(plan->context, DrawnFunction, 1);
    function->basis = basis_build(plan, variable, moving ? BASIS_SAMPLED_LATENT : BASIS_SAMPLED);
    Axis *feature = function->basis->feature;
    latent->family = context_format(plan->context, "at %ld %s", feature->extent,
                                    function->basis->exact ? "distinct inputs" : "inducing points");

    Variable *weights = function->weights =
        plan_new_latent(plan, variable, axes_union(graph, variable->axes, AXES(feature)));
    weights->infer = variable->infer;
    Latent *drawn = sampler_add(sampler, weights);
    drawn->coupled = variable_asks_for(variable, "meanfield") ? NULL : feature;
    origin_choose(sampler, drawn);
    Node *square = ir_shift(graph, log(2 * M_PI), ir_square(graph, variable_node(graph, weights)));
    sampler_add_term(sampler, weights, weights->axes, ir_scale(graph, -0.5, square));
}

static Node *residual_at(Sampler *sampler, DrawnFunction *function, Node *call, Node *features) {
    Graph *graph = sampler->graph;
    for (const Residual *each = function->residuals.items;
         each < function->residuals.items + function->residuals.count; each++)
        if (each->call == call)
            return ir_mul(graph, each->sd, each->noise);
    Node *whole = process_kernel(graph, call, call);
    Node *explained = ir_sum(graph, ir_square(graph, features), AXES(function->basis->feature));
    Node *floor = ir_shift(graph, 1e-300, ir_scale(graph, 1e-12, whole));
    Residual residual = {call,
                         ir_sqrt(graph, ir_binary(graph, OP_MAX, ir_sub(graph, whole, explained), floor)),
                         noise_add(sampler->plan, function->basis->function, call->axes, 1)};
    PUSH(graph->context, function->residuals, residual);
    return ir_mul(graph, residual.sd, residual.noise);
}

Node *function_call(Sampler *sampler, const Latent *latent, Node *call) {
    Graph *graph = sampler->graph;
    const Variable *variable = latent->variable;
    DrawnFunction *function = latent->function;
    Node *features = process_at(graph, function->basis->features, call);
    Node *weights = ir_at(graph, variable_node(graph, function->weights), variable->axes, call->operands);
    Node *value =
        ir_add(graph, ir_sum(graph, ir_mul(graph, features, weights), AXES(function->basis->feature)),
               residual_at(sampler, function, call, features));
    return plan_expand(sampler->plan, ir_add(graph, process_at(graph, variable->process->mean, call), value));
}

void function_assess(Sampler *sampler, const Latent *latent) {
    Plan *plan = sampler->plan;
    Graph *graph = sampler->graph;
    const DrawnFunction *function = latent->function;
    Basis *basis = function->basis;
    if (!basis->open)
        return;
    Node *total = basis->loss = ir_const(graph, 0);
    for (long t = 0; t < plan->terms.count; t++)
        total = ir_add(graph, total, term_total(graph, &plan->terms.items[t], NO_AXES));
    for (long i = 0; i < function->residuals.count; i++) {
        Residual residual = function->residuals.items[i];
        Node *slope;
        ir_gradient(graph, total, ir_const(graph, 1), 1, &residual.noise, &slope);
        Axes cells = axes_minus(residual.call->axes, plan_problems(plan));
        basis->loss =
            ir_add(graph, basis->loss, ir_scale(graph, 0.5, ir_sum(graph, ir_square(graph, slope), cells)));
        PUSH(plan->context, basis->slopes, (CallSlope){residual.call, ir_div(graph, slope, residual.sd)});
    }
}
