#include "compiler/plan/run/terms.h"

#include "compiler/check/support.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/known.h"
#include "compiler/plan/analysis/process.h"
#include "compiler/plan/drive/contrast.h"
#include "compiler/plan/faults.h"
#include "compiler/plan/rounding.h"
#include "compiler/plan/run/impossible.h"

Term law_term(Plan *plan, const Law *law, Node *value, Location location) {
    Graph *graph = plan->graph;
    Node *one = ir_const(graph, 1);
    Term term = {
        .plates = law->plates, .mask = one, .law = law, .value = value, .present = one, .location = location};
    term.log = variable_bind(graph, law->logpdf, law->point, value);
    const Variable *unknown = node_variable(value);
    if (!unknown || unknown->held) /* any other is moved only within its support */
        term.log = support_within_unknown_ends(graph, term.log, law->type, value, law->event);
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

/* 1 where an observed count is certain whatever the unknowns are, as a count of 0 is at an exposure of 0. */
static Node *certain_cells(Graph *graph, const Factor *factor) {
    const Law *law = factor->law;
    bool discrete = law && (law->type.support == SUPPORT_COUNT || variable_is_choice(law->point));
    if (!discrete || factor->value->uses || !(law->logpdf->uses & (USES_PARAM | USES_LATENT)))
        return ir_const(graph, 0);
    return known_to_be(
        graph, rounding_textbook(graph, variable_bind(graph, law->logpdf, law->point, factor->value)), 0);
}

Node *plan_counted(const Plan *plan, const Factor *factor) {
    Graph *graph = plan->graph;
    Factor rows = factor_rows(graph, factor);
    Node *counted = ir_and(graph, ir_not(graph, ir_not(graph, rows.where)), rows.present);
    if (plan->goal == GOAL_SCORE && plan->alone)
        counted = ir_and(graph, counted, scored_cells(graph, &rows));
    if (plan->goal == GOAL_FIT || plan->goal == GOAL_BASE)
        counted = ir_and(graph, counted, ir_not(graph, rows.held_out));
    return evaluate_node(graph, ir_and(graph, counted, ir_not(graph, certain_cells(graph, factor))));
}

static Term checked(Plan *plan, Term term) {
    Graph *graph = plan->graph;
    Term textbook = term;
    textbook.log = rounding_textbook(graph, term.log);
    require_possible_cells(plan, &textbook);
    Node *given = ir_and(graph, ir_not(graph, ir_not(graph, term.factor->where)), term.factor->present);
    if (known_without_infinities(graph, textbook.log, given) != textbook.log)
        term.log = known_without_infinities(graph, term.log, given);
    return term;
}

Term factor_term(Plan *plan, const Factor *factor) {
    Graph *graph = plan->graph;
    Node *counted = plan_counted(plan, factor);
    graph->here = factor->location;
    if (factor->kind == FACTOR_CONTRAST)
        return contrast_term(plan, factor);
    if (factor->kind == FACTOR_TERM) {
        return checked(plan, (Term){.plates = factor->axes,
                                    .log = factor->value,
                                    .mask = counted,
                                    .factor = factor,
                                    .location = factor->location});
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
    return checked(plan, term);
}

void hold_params(Plan *plan) {
    Graph *graph = plan->graph;
    for (long i = 0; i < plan->model->variables.count; i++) {
        const Variable *variable = plan->model->variables.items[i];
        if (!variable->held)
            continue;
        Node *value = ir_array(graph, variable->axes, variable->held);
        require_support(plan, variable->name, variable->type, value, variable->axes, ir_const(graph, 1),
                        variable->location);
        plan_define(plan, variable, value);
    }
}
