/* A collapsed part's bound (runtime/cluster/membership.h), compiled as a function of its params and a census.
 */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/factor/conjugate/fitter.h"

/* The next array of a census, over some rows and the levels. */
static Node *census_input(Fitter *fitter, const char *name, Axes rows, Axis *level) {
    Graph *graph = fitter->own.graph;
    long width = membership_width(level->extent);
    Axis *cell = axis_new(graph, "cell", axes_size(rows) * width, NULL);
    PUSH(graph->context, fitter->census, pass_input(fitter->pass, name, AXES(cell)));
    Node *place = ir_scale(graph, (double)width, collapsed_place(graph, rows, NULL));
    return ir_gather(graph, fitter->census.items[fitter->census.count - 1], AXES(cell),
                     (Node *[]){ir_add(graph, place, ir_iota(graph, level))});
}

/* Bounds the expectation of lgamma(prior + count), summed over `axes`. */
static Node *expected_lgamma(Graph *graph, Node *prior, Node *chance, Node *size, Axes axes) {
    Node *rise = ir_mul(graph, chance, ir_binary(graph, OP_LOG_RISING, prior, size));
    return ir_add(graph, ir_sum(graph, ir_unary(graph, OP_LGAMMA, prior), axes), ir_sum(graph, rise, axes));
}

/* Where the levels make a simplex, its total count is certain. */
static Node *table_bound(Fitter *fitter, const CollapsedTable *table, Node *prior) {
    Graph *graph = fitter->own.graph;
    Axes rows = table_rows(table), event = AXES(table_event(table));
    Node *chance = census_input(fitter, "chance", rows, table->level);
    Node *size = census_input(fitter, "size", rows, table->level);
    Node *cells = expected_lgamma(graph, prior, chance, size, table->axes);
    if (table->level == event.at[0]) {
        size = ir_sum(graph, ir_mul(graph, chance, size), event);
        chance = ir_const(graph, 1);
    } else {
        chance = census_input(fitter, "chance", axes_minus(rows, event), table->level);
        size = census_input(fitter, "size", axes_minus(rows, event), table->level);
    }
    return ir_sub(
        graph, cells,
        expected_lgamma(graph, ir_sum(graph, prior, event), chance, size, axes_minus(table->axes, event)));
}

void fitter_build_bound(Fitter *fitter) {
    const Collapsed *collapsed = fitter->collapsed;
    Graph *graph = fitter->own.graph;
    Pass *pass = fitter->pass = pass_create(&fitter->own, PASS_ONE);
    Node *bound = pass_bind(pass, collapsed->rest);
    Nodes priors = {0};
    for (long t = 0; t < collapsed->tables.count; t++) {
        PUSH(graph->context, priors, pass_bind(pass, collapsed->tables.items[t].concentration));
        evaluate_hoist(graph, 1, &priors.items[t]);
        bound = ir_add(graph, bound, table_bound(fitter, &collapsed->tables.items[t], priors.items[t]));
    }
    pass_output(pass, bound, NO_AXES, NULL);
    pass_slopes(pass, bound, NULL, (Nodes){0});
    for (long t = 0; t < priors.count; t++)
        pass_output(pass, priors.items[t], collapsed->tables.items[t].axes, NULL);
    pass_lower(pass, PRECISION_DOUBLE);
}

void fitter_connect_bound(Fitter *fitter) {
    const Membership *membership = &fitter->membership;
    const Pass *pass = fitter->pass;
    long tables = fitter->tokens.tables.count;
    pass_hire(fitter->pass, 1, fitter->own.context->threads);
    fitter->priors = NEW(fitter->own.context, const double *, tables);
    Node **input = fitter->census.items;
    for (const CountTable *table = fitter->tokens.tables.items; table < fitter->tokens.tables.items + tables;
         table++)
        for (int totals = 0; totals <= (table->group > 0); totals++) {
            long first = (totals ? table->first_total : table->first) * membership->width;
            *pass_given(pass, 0, *input++) = membership->chance + first;
            *pass_given(pass, 0, *input++) = membership->size + first;
        }
}

double fitter_bound(const Fitter *fitter, const double *point) {
    return *pass_run(fitter->pass, 0, NULL, point, fitter->slopes) + fitter->membership.entropy;
}

void fitter_read_priors(Fitter *fitter) {
    const Pass *pass = fitter->pass;
    for (long t = 0, tables = fitter->collapsed->tables.count; t < tables; t++) {
        const CollapsedTable *table = &fitter->collapsed->tables.items[t];
        context_release(fitter->own.context, fitter->priors[t]);
        fitter->priors[t] =
            ir_arrange(fitter->own.context, pass->workers->outputs[pass->outputs.count - tables + t],
                       axes_canonical(table->axes), table_layout(fitter->own.graph, table));
    }
}
