/* The predictive moments of the cells that new data leave missing. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/process.h"
#include "compiler/plan/posterior/domain.h"
#include "compiler/plan/posterior/requests.h"
#include "compiler/plan/posterior/tabulated.h"

/* The moments of a draw from a factor's law, at the given positions. A law with heavy tails gives its mean or
 * else its median, and no variance. */
static Moments predictive(Requests *requests, const Factor *factor, Node *const *indices, Axes axes) {
    Plan *plan = requests->plan;
    Graph *graph = requests->graph;
    const Law *law = factor->law;
    for (long i = 0; i < plan->noisy.count; i++)
        if (plan->noisy.items[i].factor == factor) {
            Node *noise = process_call(graph, node_variable(plan->noisy.items[i].noise),
                                       ir_iota(graph, law->event.at[0]));
            Node *draw = ir_add(graph, law_entry(law, "normal_mean")->node, noise);
            return plan_moments(plan, ir_at(graph, draw, factor->axes, indices), axes);
        }
    const Entry *mean = law_entry(law, "mean"), *variance = law_entry(law, "variance");
    Moments given = {mean ? mean->node : NULL, variance ? variance->node : NULL};
    if ((!mean || !variance) && law_is_normal(graph, law, &given.mean, &given.variance)) {
        given.variance = ir_square(graph, given.variance);
    } else if ((!mean || !variance) && !law->event.count && law_entry(law, "centre")) {
        given = tabulated_moments(graph, law);
    } else if (!mean || !variance) {
        const Entry *centre = mean ? mean : law_entry(law, "median");
        if (!centre)
            context_fail(plan->context, STATUS_INPUT, law->location,
                         "`%s` cannot be predicted, as its distribution has no `mean` or `median` entry",
                         factor->name);
        given = (Moments){centre->node, NULL};
    }
    Moments moments = plan_moments(plan, ir_at(graph, given.mean, factor->axes, indices), axes);
    if (!given.variance)
        return (Moments){moments.mean, NULL};
    Node *noise = plan_moments(plan, ir_at(graph, given.variance, factor->axes, indices), axes).mean;
    return (Moments){moments.mean, ir_add(graph, moments.variance, noise)};
}

/* The probabilities of a position that is drawn from a factor's law, as the mean. */
static Moments predictive_levels(Requests *requests, const Factor *factor, Node *const *indices, Axes axes,
                                 Axis *level) {
    Graph *graph = requests->graph;
    Node *log = variable_bind(graph, factor->law->logpdf, factor->law->point, ir_iota(graph, level));
    Node *probability = ir_at(graph, ir_exp(graph, log), factor->axes, indices);
    return (Moments){plan_moments(requests->plan, probability, axes_union(graph, axes, AXES(level))).mean,
                     NULL};
}

/* Only the new positions are computed. Cells that were given keep their value, with an sd of 0. */
void request_prediction(Requests *requests, const Factor *factor) {
    Graph *graph = requests->graph;
    Node *wanted =
        ir_and(graph, ir_and(graph, factor->held_out, factor->where), ir_not(graph, factor->present));
    if (factor->kind != FACTOR_OBSERVE || ir_is(wanted = evaluate_node(graph, wanted), 0))
        return;
    Axes axes = factor->axes;
    Node *indices[MAX_AXES], *back[MAX_AXES];
    for (int i = 0; i < axes.count; i++) {
        Axis *axis = factor->axes.at[i];
        const double *fresh = axis->dim ? axis->dim->held_out : NULL;
        long first = 0;
        while (fresh && first + 1 < axis->extent && fresh[first] == 0)
            first++;
        axes.at[i] = first ? axis_new(graph, axis->name, axis->extent - first, NULL) : axis;
        indices[i] = ir_shift(graph, (double)first, ir_iota(graph, axes.at[i]));
        back[i] = ir_shift(graph, -(double)first, ir_iota(graph, axis));
    }
    Value value = value_over(factor->name, VALUE_PREDICTION, factor->axes);
    value.domain = domain_of_prediction(requests->plan, factor->law);
    value.levels = factor->law->type.support == SUPPORT_POSITION ? factor->law->type.levels : NULL;
    Axis *level = value.levels ? axis_new(graph, "level", value.levels->size, value.levels) : NULL;
    Moments moments = level ? predictive_levels(requests, factor, indices, axes, level)
                            : predictive(requests, factor, indices, axes);
    Node *given = level ? ir_binary(graph, OP_EQUAL, factor->value, ir_iota(graph, level)) : factor->value;
    moments.mean = ir_select(graph, wanted, ir_gather(graph, moments.mean, axes, back),
                             ir_where(graph, factor->present, given));
    if (moments.variance)
        moments.variance = ir_where(graph, wanted, ir_gather(graph, moments.variance, axes, back));
    request_moments(requests, value, axes_union(graph, factor->axes, level ? AXES(level) : NO_AXES), moments)
        ->level = level;
}
