/* The rule that hands what is left to NUTS (nuts.h). It applies only in a plan that was made for that. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/drive/sweep.h"
#include "compiler/plan/eliminate/discrete/local.h"
#include "compiler/plan/nuts/nuts.h"
#include "compiler/plan/prepare/inducing.h"
#include "compiler/plan/prepare/summed.h"
#include "compiler/plan/rest/latent.h"
#include "compiler/plan/saved.h"

#include <string.h>

static bool refuse(Plan *plan, const Variable *variable, const char *reason) {
    plan->nuts->refusal =
        context_format(plan->context, "`%s` cannot be sampled, as %s", variable->name, reason);
    return false;
}

static bool truncate_counts(Plan *plan) {
    Sampler sampler = {.plan = plan, .graph = plan->graph};
    bool any = false;
    for (long i = 0; i < plan->pending.count; i++)
        any |= plan->pending.items[i]->type.support == SUPPORT_COUNT;
    for (long i = 0; any && i < plan->pending.count; i++)
        origin_choose(&sampler, sampler_add(&sampler, plan->pending.items[i]));
    return any && counts_truncate(&sampler);
}

/* Whether the plan has the earlier fit's params, and counts no cell that it did not. */
static bool has_same_posterior(Plan *plan) {
    Graph *graph = plan->graph;
    const Model *model = plan->model;
    for (long i = 0; i < model->variables.count; i++) {
        const Variable *variable = model->variables.items[i];
        const Array *fitted = variable->held ? plan_saved_shape(plan, variable, NULL) : NULL;
        if (variable->held &&
            (!fitted || array_size(fitted) != axes_size(variable->axes) ||
             memcmp(fitted->data, variable->held, (size_t)array_size(fitted) * sizeof(double)) != 0))
            return false;
    }
    for (long i = 0; i < model->factors.count; i++) {
        Node *fresh =
            ir_and(graph, plan_counted(plan, model->factors.items[i]), model->factors.items[i]->held_out);
        if (evaluate_number(graph, ir_reduce(graph, OP_MAXIMUM, fresh, fresh->axes)) != 0)
            return false;
    }
    return plan->goal != GOAL_FIT;
}

/* The fit's draws serve if they are enough, and are of the same latents given the same data. */
static bool take_saved_draws(Plan *plan) {
    Nuts *nuts = plan->nuts;
    const Array *first =
        has_same_posterior(plan) ? plan_saved_shape(plan, plan->pending.items[0], "draws") : NULL;
    if (!first || !first->rank || first->shape[0] < nuts->order.draws)
        return false;
    Axis *along = axis_new(plan->graph, "draw", first->shape[0], NULL);
    for (long i = 0; i < plan->pending.count; i++) {
        const Variable *variable = plan->pending.items[i];
        Axes axes = axes_union(plan->graph, AXES(along), variable->axes);
        const Array *shape = plan_saved_shape(plan, variable, "draws");
        Node *value =
            shape && array_size(shape) == axes_size(axes) ? plan_saved(plan, variable, "draws", axes) : NULL;
        if (!value) {
            nuts->sampled.count = 0;
            return false;
        }
        PUSH(plan->context, nuts->sampled, (Sampled){variable, .value = value});
    }
    nuts->draws = along;
    return nuts->saved = true;
}

bool plan_was_sampled(const Model *model, const Control *control) {
    bool sampled = control->infer == INFER_NUTS;
    for (long i = 0; control->infer == INFER_AUTO && i < model->earlier_count; i++)
        sampled |= value_is_draws(&model->earlier[i]);
    return sampled;
}

/* The other function could not then be drawn. */
static bool lies_under_eliminated(Plan *plan, const Variable *function) {
    for (long i = 0; i < plan->model->variables.count; i++) {
        const Variable *other = plan->model->variables.items[i];
        if (other->process && node_involves(plan->graph, other->process->mean, function) &&
            variables_find(plan->pending, other) < 0 && variables_find(plan->nuts->whitened, other) < 0)
            return true;
    }
    return false;
}

bool rule_nuts(Plan *plan) {
    Nuts *nuts = plan->nuts;
    if (!nuts || nuts->refusal || !plan->pending.count)
        return false;
    for (long i = plan->pending.count - 1; i >= 0; i--) {
        Variable *function = plan->pending.items[i];
        if (!function->process)
            continue;
        const char *reason = lies_under_eliminated(plan, function)
                                 ? "it is the mean of a function that is integrated out"
                                 : function_whiten(plan, function);
        PUSH(plan->context, plan->nuts->whitened, function);
        return reason ? refuse(plan, function, reason) : true;
    }
    if (truncate_counts(plan))
        return true;
    Variables taken = plan->pending;
    for (long i = 0; i < taken.count; i++) {
        if (variable_is_choice(taken.items[i]))
            return refuse(plan, taken.items[i], "it is discrete and cannot be summed out");
        if (law_entry(taken.items[i]->law, "slab"))
            return refuse(plan, taken.items[i], "its prior has a spike");
    }
    if (plan->sweeps)
        sweep_remove_probes(plan);
    for (Term *term = plan->terms.items; term < plan->terms.items + plan->terms.count; term++)
        term->log = without_logs(plan->graph, local_unmarked(plan, term->log));
    nuts->log_slope = ir_const(plan->graph, 0);
    for (long i = take_saved_draws(plan) ? taken.count : 0; i < taken.count; i++)
        nuts_add_coordinates(plan, taken.items[i]);
    for (long i = 0; i < taken.count; i++)
        plan_decide(plan, taken.items[i], true, "by NUTS");
    return true;
}
