/* Starts for params that weigh a vector of latents, or are the inputs of functions: principal components. */
#include "compiler/ir/monomial.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/start/components.h"
#include "compiler/plan/start/coordinates.h"
#include "compiler/plan/start/reading.h"

/* The use of a real param, over that many axes, that a coefficient is a multiple of; or NULL. */
static Node *param_in(Plan *plan, Node *coefficient, int rank) {
    Monomial monomial = monomial_of(plan->graph, coefficient);
    Node *use = monomial.factors.count == 1 && monomial.factors.items[0].power == 1
                    ? monomial.factors.items[0].node
                    : NULL;
    const Block *block = use ? coordinates_block(plan->coordinates, node_variable(use)) : NULL;
    if (!block || block->located || block->transform.support != SUPPORT_REAL || use->count != rank)
        return NULL;
    bool whole = use->axes.count == rank;
    for (int i = 0; i < rank; i++)
        whole &= use->operands[i]->op == OP_IOTA;
    return whole ? use : NULL;
}

static void suggest(Plan *plan, const Node *use, Node *value) {
    Graph *graph = plan->graph;
    Block *block = coordinates_block(plan->coordinates, node_variable(use));
    Axes own = {use->count, {0}};
    for (int i = 0; i < use->count; i++)
        own.at[i] = use->operands[i]->made.at[0];
    value = ir_relabel(graph, value, own, block->variable->axes);
    block->suggested =
        evaluate_array(graph, transform_coordinates(graph, &block->transform, value), block->own);
}

/* A param that is the vector input of one function for each column starts at the rows' scores. */
static void start_inputs(Plan *plan, const Term *term, const Node *call, Node *table) {
    Node *use = call->bound.count ? param_in(plan, call->operands[call->count - 1], 2) : NULL;
    if (!use || !axes_has(use->axes, call->bound.at[0]))
        return;
    Axes rows = axes_minus(use->axes, call->bound), columns = axes_minus(table->axes, rows);
    if (columns.count == 1 && table->axes.count == 2 && !axes_minus(term->mask->axes, table->axes).count)
        suggest(plan, use,
                principal_components(plan->graph, table, term->mask, rows, columns.at[0], call->bound.at[0],
                                     (ComponentOptions){0})
                    .scores);
}

static void start_from_components(Plan *plan, const Term *term, const Product *product, Part part,
                                  Node *table) {
    start_inputs(plan, term, part.use, table);
    Graph *graph = plan->graph;
    Node *use = param_in(plan, part.coefficient, 1 + part.summed.count);
    Axes level = use ? axes_common(use->axes, part.summed) : NO_AXES;
    if (!use || level.count != part.summed.count || level.count > 1)
        return;
    Axis *column = axes_minus(use->axes, level).at[0];
    Axes rows = axes_minus(table->axes, AXES(column));
    if ((!level.count && !axes_common(part.use->axes, rows).count) || !axes_has(table->axes, column) ||
        !rows.count || axes_minus(term->mask->axes, table->axes).count)
        return;
    ComponentOptions options = {.standardise = axes_has(product->scale->axes, column)};
    /* Columns that each weigh one latent take their signs from the first component. */
    Axis *axis = level.count ? level.at[0] : axis_new(graph, "level", 1, NULL);
    Node *loadings = principal_components(graph, table, term->mask, rows, column, axis, options).loadings;
    suggest(plan, use, level.count ? loadings : ir_sum(graph, loadings, AXES(axis)));
}

void start_loadings(Plan *plan, Terms terms, Variables departures) {
    Graph *graph = plan->graph;
    Variables latents = {0};
    for (long i = 0; i < departures.count; i++)
        if (departures.items[i]->role == ROLE_LATENT)
            PUSH(plan->context, latents, departures.items[i]);
    Members members = members_of(graph, latents);
    for (long t = 0; t < terms.count && !plan->problem; t++) {
        Quadratic quadratic;
        if (terms.items[t].prior_of || !quadratic_of(&members, terms.items[t].log, &quadratic))
            continue;
        for (long p = 0; p < quadratic.products.count; p++) {
            const Product *product = &quadratic.products.items[p];
            Node *table = without_departures(graph, product->left.constant, departures);
            for (long i = 0; i < product->left.parts.count && !table->uses; i++)
                start_from_components(plan, &terms.items[t], product, product->left.parts.items[i], table);
        }
    }
}
