#include "compiler/plan/run/rows.h"

#include "compiler/plan/eliminate/discrete/local.h"
#include "compiler/plan/run/terms.h"

static Axis *axis_over(Axes axes, const Dim *dim) {
    for (int i = 0; i < axes.count; i++)
        if (axes.at[i]->dim == dim)
            return axes.at[i];
    return NULL;
}

/* NULL if a term that has rows in it has lost them, or if none has any. */
static Node *sum_by_row(Plan *plan, Axis *row) {
    Graph *graph = plan->graph;
    Node *sum = NULL;
    for (const Term *term = plan->terms.items; term < plan->terms.items + plan->terms.count; term++) {
        if (term->prior_of || (term->factor && !axis_over(term->factor->axes, row->dim)))
            continue;
        Axis *own = axis_over(term->plates, row->dim);
        if (!own || (term->covariance && !ir_is(term->present, 1)))
            return NULL;
        Node *each = local_unmarked(plan, term_total(graph, term, AXES(own)));
        each = ir_relabel(graph, each, AXES(own), AXES(row));
        sum = sum ? ir_add(graph, sum, each) : each;
    }
    return sum;
}

static bool uses_only(const Model *model, Node *node) {
    Nodes uses = variable_uses(model->graph, node);
    for (long u = 0; u < uses.count; u++)
        if (variables_find(model->variables, node_variable(uses.items[u])) < 0)
            return false;
    return true;
}

Node *rows_log_density(const Model *model, Axis *row) {
    Context *context = model->graph->context;
    Plan *plan = plan_begin(COPY(context, Model, model, 1), GOAL_SCORE, &(Control){0});
    Variables local = {0};
    for (long i = 0; i < plan->pending.count; i++) {
        Variable *latent = plan->pending.items[i];
        if (!latent->process && !latent->time && axis_over(latent->axes, row->dim))
            PUSH(context, local, latent);
    }
    plan->pending = local;
    while (rule_gaps(plan) || rule_gaussian(plan) || rule_enumerate(plan))
        continue;
    Node *sum = sum_by_row(plan, row);
    if (sum && uses_only(model, sum))
        return sum;
    plan->terms = (Terms){0};
    for (long i = 0; i < model->factors.count; i++) {
        Term term = factor_term(plan, model->factors.items[i]);
        PUSH(context, plan->terms, term);
    }
    return sum_by_row(plan, row);
}
