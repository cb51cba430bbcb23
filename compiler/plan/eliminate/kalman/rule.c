/* The rule that integrates out functions of one input by Kalman smoothing (runtime/linalg/smoother.h). The
 * rows are sorted by copy and then by input, and the state starts afresh with each copy. */
#include "compiler/ir/monomial.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/classes.h"
#include "compiler/plan/eliminate/kalman/routine.h"
#include "compiler/plan/eliminate/kalman/smoothing.h"

#include <stdlib.h>
#include <string.h>

static const char RULE[] = "Kalman smoothing";

/* With fewer distinct inputs to a copy, dense blocks are as quick. */
enum { FEWEST_INPUTS = 100 };

/* Whether all of the functions' calls under `node` are at one place for each cell of `axes`, known from data.
 */
static bool calls_agree(const Smoothing *smoothing, Node *node, Axes axes) {
    Plan *plan = smoothing->plan;
    Nodes uses = variable_uses(plan->graph, node);
    const Node *first = NULL;
    for (long i = 0; i < uses.count; i++) {
        const Node *call = uses.items[i];
        if (variables_find(smoothing->functions, node_variable(call)) < 0)
            continue;
        first = first ? first : call;
        if (call_input(call) != call_input(first) || call_copy(plan, call) != call_copy(plan, first) ||
            call_problem(plan, call) != call_problem(plan, first) || call_input(call)->uses ||
            call_copy(plan, call)->uses || call_problem(plan, call)->uses ||
            axes_minus(call->axes, axes).count)
            return false;
    }
    return true;
}

static Node *with_means(const Smoothing *smoothing, Node *node) {
    for (long i = smoothing->functions.count - 1; i >= 0; i--)
        node = definition_apply(smoothing->graph, node,
                                plan_departure(smoothing->plan, smoothing->functions.items[i], NULL));
    return node;
}

/* Why the functions cannot be smoothed, or NULL. */
static const char *obstacle(Smoothing *smoothing) {
    Plan *plan = smoothing->plan;
    Members members = members_of(plan->graph, smoothing->functions);
    smoothing->term = -1;
    for (long t = 0; t < plan->terms.count; t++)
        if (members_involve(&members, plan->terms.items[t].log))
            smoothing->term = smoothing->term == -1 ? t : -2;
    if (smoothing->term < 0)
        return "it does not enter exactly one term";
    const Term *term = &plan->terms.items[smoothing->term];
    Node *log = with_means(smoothing, term->log);
    if (!quadratic_of(&members, log, &smoothing->quadratic) || smoothing->quadratic.products.count != 1)
        return "its likelihood is not normal";
    const Product *product = smoothing->quadratic.products.items;
    if (!product->square || !product->left.parts.count || !calls_agree(smoothing, log, term->plates))
        return "each observation must read its functions at one input, given by data";
    for (long i = 0; i < plan->model->outputs.count; i++) {
        const Output *output = plan->model->outputs.items[i];
        if (!calls_agree(smoothing, with_means(smoothing, plan_expand(plan, output->value)), output->axes))
            return "an output joins its values at several inputs";
    }
    for (long i = 0; i < plan->pending.count; i++) {
        Variable *other = plan->pending.items[i];
        NormalPrior prior;
        bool tied = other->axes.count || plan_normal_prior(plan, other, &prior);
        const Variable *first = node_variable(product->left.parts.items[0].use);
        bool unlike = other->axes.count != first->axes.count ||
                      plan_problem_slot(plan, other) != plan_problem_slot(plan, first);
        if (variables_find(smoothing->functions, other) < 0 ? tied : unlike)
            return "other latents are better integrated out with it";
    }
    Reading reading;
    return product->axes.count || !smoothing_read(smoothing, &product->left, &reading)
               ? "its kernel has no small state"
               : NULL;
}

/* Sorts the live cells into rows, and returns where each is along the term's plates; NULL if they are too
 * few. */
static Node **sort_rows(Smoothing *smoothing, const Node *call, Axes plates, Node *mask) {
    Graph *graph = smoothing->graph;
    Node *copy = evaluate_node(graph, call_copy(smoothing->plan, call)),
         *input = evaluate_node(graph, call_input(call));
    if (axes_minus(axes_union(graph, copy->axes, input->axes), plates).count)
        return NULL;
    Classes cells = classes_each(graph, plates, mask);
    const double *copies = evaluate_array(graph, classes_compress(graph, &cells, copy), AXES(cells.axis));
    const double *inputs = evaluate_array(graph, classes_compress(graph, &cells, input), AXES(cells.axis));
    Stop *stops = smoothing->stops = NEW(graph->context, Stop, cells.live);
    bool sorted = true;
    for (long i = 0; i < cells.live; i++) {
        stops[i] = (Stop){copies[i], inputs[i], i};
        sorted &= !i || stops_compare(&stops[i - 1], &stops[i]) < 0;
    }
    if (!sorted)
        qsort(stops, (size_t)cells.live, sizeof *stops, stops_compare);
    long most = 0;
    for (long i = 1, distinct = 1; i < cells.live; i++) {
        distinct = stops[i].copy == stops[i - 1].copy ? distinct + (stops[i].input != stops[i - 1].input) : 1;
        most = MAX(most, distinct);
    }
    if (most < FEWEST_INPUTS)
        return NULL;
    smoothing->row = axis_new(graph, "row", cells.live, NULL);
    double *order = NEW(graph->context, double, sorted ? 0 : cells.live);
    for (long i = 0; i < cells.live && !sorted; i++)
        order[i] = (double)stops[i].cell;
    Node *cell = sorted ? ir_iota(graph, smoothing->row) : ir_array(graph, AXES(smoothing->row), order);
    Node **places = NEW(graph->context, Node *, plates.count);
    for (int i = 0; i < plates.count; i++)
        places[i] = ir_at1(graph, cells.representative[i], cells.axis, cell);
    smoothing->copy = evaluate_node(graph, ir_at(graph, copy, plates, places));
    smoothing->input = evaluate_node(graph, ir_at(graph, input, plates, places));
    return places;
}

/* The log density of rows that say `form` ~ normal(0, noise) where `mask` is 1, up to the noise's normaliser.
 */
static Node *smoothed_density(Smoothing *smoothing, const Affine *form, Node *noise, Node *mask) {
    Graph *graph = smoothing->graph;
    /* Nothing comes before the first row, so it may be like the second; on a grid they are then all alike. */
    Node *own = ir_binary(graph, OP_MAX, ir_iota(graph, smoothing->row), ir_const(graph, 1));
    Link link = smoothing_link(smoothing, ir_gather(graph, smoothing->copy, AXES(smoothing->row), &own),
                               ir_gather(graph, smoothing->input, AXES(smoothing->row), &own),
                               ir_shift(graph, -1, own));
    Node *facts[] = {link.linked, link.distance};
    evaluate_nodes(graph, 2, facts);
    Reading reading;
    INVARIANT(graph->context, smoothing_read(smoothing, form, &reading));
    Nodes inputs = smoothing_transition(graph, &reading, facts[1], facts[0], &smoothing->shape);
    for (int i = 0; i < 2 * smoothing->shape.states; i++) {
        Node *value =
            i < smoothing->shape.states ? reading.left[i] : reading.right[i - smoothing->shape.states];
        PUSH(graph->context, inputs, ir_where(graph, mask, value));
    }
    PUSH(graph->context, inputs,
         ir_select(graph, mask, ir_add(graph, reading.variance, noise), ir_const(graph, 1)));
    PUSH(graph->context, inputs, ir_where(graph, mask, ir_neg(graph, form->constant)));

    smoothing->series = axis_new(graph, "series", state_series(smoothing->shape.states).count, NULL);
    smoothing->smoothed =
        kalman_posterior(graph, &smoothing->shape, inputs.items, smoothing->row, smoothing->series);
    return kalman_density(graph, &smoothing->shape, inputs.items, smoothing->row);
}

bool rule_kalman(Plan *plan) {
    Graph *graph = plan->graph;
    Smoothing *smoothing = NEW(plan->context, Smoothing, 1);
    *smoothing = (Smoothing){.plan = plan, .graph = graph};
    for (long i = 0; i < plan->pending.count; i++) {
        Variable *variable = plan->pending.items[i];
        if (variable->process && !variable->guide &&
            (!variable->infer.method || !strcmp(variable->infer.method, "exact")))
            PUSH(plan->context, smoothing->functions, variable);
    }
    const char *reason = smoothing->functions.count ? obstacle(smoothing) : "";
    for (long i = 0; reason && i < smoothing->functions.count; i++)
        plan_refuse(plan, smoothing->functions.items[i], RULE, reason);
    if (reason)
        return false;
    Term term = plan->terms.items[smoothing->term];
    const Product *product = smoothing->quadratic.products.items;
    Axes plates = axes_minus(term.plates, plan_problems(plan));
    Node *mask = evaluate_node(graph, ir_and(graph, term.mask, product->mask));
    Node **places = sort_rows(smoothing, product->left.parts.items[0].use, plates, mask);
    if (!places)
        return false;

    graph->here = term.location;
    Monomial inverse = {.coefficient = -0.5};
    monomial_expand(graph, &inverse, product->scale, -1);
    Node *noise = monomial_node(graph, inverse);
    Affine form = affine_at(graph, product->left, plates, places);
    Node *density = smoothed_density(smoothing, &form, ir_at(graph, noise, plates, places),
                                     evaluate_node(graph, ir_at(graph, mask, plates, places)));
    term.log = ir_add(graph, smoothing->quadratic.rest,
                      ir_where(graph, product->mask, ir_scale(graph, 0.5, ir_log(graph, noise))));
    density = ir_add(graph, density, term_total(graph, &term, plan_problems(plan)));
    plan->terms.items[smoothing->term] = (Term){
        .plates = plan_problems(plan), .log = density, .mask = ir_const(graph, 1), .location = term.location};
    for (long i = smoothing->functions.count - 1; i >= 0; i--) {
        Definition departure = plan_departure(plan, smoothing->functions.items[i], NULL);
        plan_define(plan, departure.variable, departure.value);
        plan_decide(plan, departure.variable, true, "integrated out by Kalman smoothing");
    }
    plan_record(plan, smoothing_integrate, smoothing);
    return true;
}
