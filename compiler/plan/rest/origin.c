/* Where the sampled rule's latents start. A prior fixes a latent's units, through constants or through
 * params that start from the data, so each starts in the middle of its prior. The inputs of a
 * function or a net start from principal components. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/process.h"
#include "compiler/plan/faults.h"
#include "compiler/plan/rest/latent.h"
#include "compiler/plan/start/latents.h"

#include <math.h>

static Node *support_centre(Plan *plan, const Variable *variable, Type type) {
    Graph *graph = plan->graph;
    Transform transform = transform_of_type(graph, type, variable->axes);
    return transform_value(graph, &transform, ir_const(graph, 0));
}

Node *curvature_width(Plan *plan, const Variable *variable, const Law *law, Node *centre) {
    Graph *graph = plan->graph;
    Node *point = ir_input(graph, "point", variable->axes), *one = ir_const(graph, 1);
    Transform transform = transform_of_type(graph, law->type, variable->axes);
    Node *slope = variable_bind(graph, law->logpdf, law->point, transform_value(graph, &transform, point));
    slope = ir_add(graph, slope, transform_log_slope(graph, &transform, point));
    for (int order = 0; order < 2; order++)
        ir_gradient(graph, ir_sum(graph, slope, order ? variable->axes : law->plates), one, 1, &point,
                    &slope);
    Node *curvature = ir_replace(graph, slope, 1, &point, &centre);
    return finite_or(graph, ir_div(graph, one, ir_sqrt(graph, ir_neg(graph, curvature))), one);
}

void law_centre(Plan *plan, const Variable *variable, const Law *law, Node **centre, Node **width) {
    Graph *graph = plan->graph;
    if (!law_is_normal(graph, law, centre, width)) {
        const Entry *middle = law_middle(law), *variance = law_entry(law, "variance");
        *centre = middle ? middle->node : support_centre(plan, variable, law->type);
        *width = variance                               ? ir_sqrt(graph, variance->node)
                 : law->type.support == SUPPORT_REAL    ? curvature_width(plan, variable, law, *centre)
                 : law->type.support == SUPPORT_ORDERED ? ir_const(graph, 1)
                                                        : *centre;
    }
    *centre = plan_expand(plan, *centre);
    *width = ir_unary(graph, OP_ABS, plan_expand(plan, *width));
}

/* A latent that an earlier rule took, or that has no start yet, is at the middle of its support. */
static Node *at_start(Graph *graph, Node *node, void *state) {
    Sampler *sampler = state;
    const Variable *variable = node_variable(node);
    if (!variable || variable->role == ROLE_FORMAL || coordinates_block(sampler->plan->coordinates, variable))
        return node;
    if (variable->process) {
        Node *mean = plan_expand(sampler->plan, process_at(graph, variable->process->mean, node));
        return ir_rewrite(graph, mean, USES_LATENT, at_start, sampler);
    }
    const Latent *latent = sampler_find(sampler, variable);
    Node *start =
        latent && latent->start
            ? latent->start
            : ir_rewrite(graph,
                         plan_expand(sampler->plan, support_centre(sampler->plan, variable, variable->type)),
                         USES_LATENT, at_start, sampler);
    return ir_gather(graph, start, variable->axes, node->operands);
}

Node *origin_evaluate(Sampler *sampler, Node *node) {
    node = ir_rewrite(sampler->graph, plan_expand(sampler->plan, node), USES_VARIABLE, at_start, sampler);
    return evaluate_node(sampler->graph, with_params_at_start(sampler->plan, node));
}

/* Whether a random function or a net reads the latent, so that its prior's middle would be a poor start. */
static bool is_input(Plan *plan, Variable *variable) {
    Members members = members_of(plan->graph, (Variables){&variable, 1, 1});
    for (long t = 0; t < plan->original.count; t++) {
        Node *log = plan->original.items[t].log;
        Nodes uses = members_involve(&members, log) ? variable_uses(plan->graph, log) : (Nodes){0};
        for (long u = 0; u < uses.count; u++)
            if (node_variable(uses.items[u])->weight ||
                (node_variable(uses.items[u])->process && members_involve(&members, uses.items[u])))
                return true;
    }
    return false;
}

Node *input_start(Plan *plan, const Variable *variable, Node *centre, Node *width) {
    Graph *graph = plan->graph;
    Node *mean, *sd;
    if (law_is_normal(graph, variable->law, &mean, &sd))
        return latent_start(plan, variable).mean;
    if (variable->initial)
        return ir_array(graph, variable->axes, variable->initial);
    /* The scores are taken through the support's transform, so that they stay inside it. */
    Transform transform = transform_of_type(graph, variable->type, variable->axes);
    Node *middle = transform_coordinates(graph, &transform, centre);
    Node *unit = ir_div(graph, width, ir_exp(graph, transform_log_slope(graph, &transform, middle)));
    Node *scores = latent_scores(plan, variable, &(LatentStart){0});
    Node *start = transform_value(graph, &transform, ir_add(graph, middle, ir_mul(graph, unit, scores)));
    return start->uses ? centre : evaluate_node(graph, start);
}

void origin_choose(Sampler *sampler, Latent *latent) {
    Graph *graph = sampler->graph;
    const Variable *variable = latent->variable;
    Node *centre = ir_const(graph, 0), *width = ir_const(graph, 1);
    if (variable->law && !is_discrete(variable))
        law_centre(sampler->plan, variable, variable->law, &centre, &width);
    /* A skewed prior's mean may lie far out in its tail. */
    const Entry *median = variable->law && !is_discrete(variable) ? law_entry(variable->law, "median") : NULL;
    centre = median ? plan_expand(sampler->plan, median->node) : centre;
    Node *start = finite_or(graph, centre, support_centre(sampler->plan, variable, variable->type));
    latent->start = origin_evaluate(sampler, start);
    latent->width = origin_evaluate(sampler, finite_or(graph, width, ir_const(graph, 1)));
    if (variable->law && !variable->guide && !is_discrete(variable) && !variable->law->event.count &&
        is_input(sampler->plan, latent->variable))
        latent->start = input_start(sampler->plan, variable, latent->start, latent->width);
    if (!variable->initial || sampler->plan->model->earlier_count)
        return;
    latent->start = ir_array(graph, variable->axes, variable->initial);
    require_support(sampler->plan, variable->name, variable->type, latent->start, variable->axes,
                    ir_const(graph, 1), variable->location);
}
