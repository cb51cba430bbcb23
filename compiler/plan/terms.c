#include "compiler/plan/terms.h"

#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/process.h"
#include "compiler/plan/drive/contrast.h"
#include "compiler/plan/faults.h"

Term law_term(Plan *plan, const Law *law, Node *value, Location location) {
    Graph *graph = plan->graph;
    Node *one = ir_const(graph, 1);
    Term term = {
        .plates = law->plates, .mask = one, .law = law, .value = value, .present = one, .location = location};
    term.log = variable_bind(graph, law->logpdf, law->point, value);
    const Entry *mean = law_entry(law, "normal_mean"), *covariance = law_entry(law, "normal_covariance");
    if (!mean || !covariance || law->event.count != 1 || covariance->axes.count != 2)
        return term;
    term.mean = mean->node;
    term.covariance = covariance->node;
    term.event = covariance->axes.at[0];
    term.second = covariance->axes.at[1];
    Variable *noise =
        plan_new_latent(plan, &(Variable){.name = law->text, .location = location}, law->plates);
    Process process = process_of_matrix(graph, term.covariance, term.event, term.second);
    noise->process = COPY(plan->context, Process, &process, 1);
    term.noise = process_call(graph, noise, ir_iota(graph, term.event));
    return term;
}

Node *plan_counted(const Plan *plan, const Factor *factor) {
    Graph *graph = plan->graph;
    Factor rows = factor_rows(graph, factor);
    Node *counted = ir_and(graph, ir_not(graph, ir_not(graph, rows.where)), rows.present);
    if (plan->goal == GOAL_SCORE && plan->alone)
        counted = ir_and(graph, counted, scored_cells(graph, &rows));
    if (plan->goal == GOAL_FIT || plan->goal == GOAL_BASE)
        counted = ir_and(graph, counted, ir_not(graph, rows.held_out));
    return evaluate_node(graph, counted);
}

Term factor_term(Plan *plan, const Factor *factor) {
    Graph *graph = plan->graph;
    Node *counted = plan_counted(plan, factor);
    graph->here = factor->location;
    if (factor->kind == FACTOR_CONTRAST)
        return contrast_term(plan, factor);
    if (factor->kind == FACTOR_TERM) {
        return (Term){.plates = factor->axes,
                      .log = factor->value,
                      .mask = counted,
                      .factor = factor,
                      .location = factor->location};
    }
    const Law *law = factor->law;
    if (!factor->value->uses) /* a simulation leaves the data as symbols */
        require_support(plan, factor->name, law->type, factor->value, factor->axes, counted,
                        factor->location);
    Term term = law_term(plan, law, factor->value, factor->location);
    term.factor = factor;
    term.mask = evaluate_node(graph, ir_reduce(graph, OP_MAXIMUM, counted, law->event));
    term.present = evaluate_node(graph, ir_or(graph, counted, ir_not(graph, term.mask)));
    if (!term.covariance && !ir_is(term.present, 1))
        context_fail(
            plan->context, STATUS_INPUT, factor->location,
            "%s is missing or held out, but `%s` can leave out only whole values, as it is not normal",
            describe_first(graph, factor->name, ir_not(graph, term.present), factor->axes), law->text);
    return term;
}
