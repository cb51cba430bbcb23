/* Terms as counts times the logs of tables' cells (collapsed.h). The counts are told by a term's slopes, so
 * no wording matters. */
#include "compiler/ir/monomial.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/classes.h"
#include "compiler/plan/eliminate/discrete/local.h"
#include "compiler/plan/factor/conjugate/collapsed.h"
#include "compiler/plan/rounding.h"

#include <math.h>

static const char NO_COUNTS[] = "a term is not a sum of counts times the logs of its cells";
/* Counts are rounded to this, and one token's are exact in float32 up to its inverse. */
static const double GRAIN = 0x1p-24;

/* A total as `rest` plus counts[1] log(x) + counts[0] log(1 - x), summed over the cells of some input x. */
typedef struct {
    Node *counts[2], *rest;
    Node *miss; /* of its slope at one more value */
} Logs;

static Node *at_value(Graph *graph, Node *node, Node *input, double value) {
    return ir_replace(graph, node, 1, &input, (Node *[]){ir_const(graph, value)});
}

static Logs logs_of(Graph *graph, Node *total, Node *input) {
    Node *slope;
    ir_gradient(graph, total, ir_const(graph, 1), 1, &input, &slope);
    Node *low = at_value(graph, slope, input, 0.25), *high = at_value(graph, slope, input, 0.75);
    Node *own = ir_scale(graph, 3.0 / 32, ir_sub(graph, ir_scale(graph, 3, low), high));
    Node *other = ir_scale(graph, 3.0 / 32, ir_sub(graph, low, ir_scale(graph, 3, high)));
    Node *both = ir_sum(graph, ir_add(graph, own, other), input->axes);
    Node *expected = ir_sub(graph, ir_scale(graph, 8, own), ir_scale(graph, 8.0 / 7, other));
    return (Logs){{other, own},
                  ir_add(graph, at_value(graph, total, input, 0.5), ir_scale(graph, M_LN2, both)),
                  ir_sub(graph, at_value(graph, slope, input, 0.125), expected)};
}

/* The same where the total has no log(1 - x), which keeps every digit of a tiny count. */
static Logs own_logs_of(Graph *graph, Node *total, Node *input) {
    Node *slope, *zero = ir_const(graph, 0);
    ir_gradient(graph, total, ir_const(graph, 1), 1, &input, &slope);
    return (Logs){{zero, at_value(graph, slope, input, 1)}, at_value(graph, total, input, 1), zero};
}

static bool always(Graph *graph, Node *condition) {
    return !condition->uses && evaluate_number(graph, ir_reduce(graph, OP_MAXIMUM, ir_not(graph, condition),
                                                                condition->axes)) == 0;
}

static Node *at_most(Graph *graph, Node *a, Node *b) { return ir_binary(graph, OP_LESS_EQUAL, a, b); }

/* Evaluates the counts. False unless they are data, none is negative, and they account for the total. */
static bool settle_counts(Graph *graph, Logs *logs) {
    Node *size = ir_shift(graph, 1, ir_add(graph, logs->counts[0], logs->counts[1])),
         *zero = ir_const(graph, 0);
    Node *sound = at_most(graph, ir_unary(graph, OP_ABS, logs->miss), ir_scale(graph, GRAIN, size));
    if (sound->uses)
        return false;
    for (int side = 0; side < 2; side++) {
        Node *grains = ir_shift(graph, 0.5, ir_scale(graph, 1 / GRAIN, logs->counts[side]));
        logs->counts[side] = ir_scale(graph, GRAIN, ir_unary(graph, OP_FLOOR, grains));
        sound = ir_and(graph, sound, at_most(graph, zero, logs->counts[side]));
    }
    Node *nodes[] = {logs->counts[0], logs->counts[1], sound};
    evaluate_nodes(graph, COUNT_OF(nodes), nodes);
    for (int side = 0; side < 2; side++)
        logs->counts[side] = nodes[side];
    return always(graph, nodes[2]);
}

static bool is_beta(const CollapsedTable *table) {
    return table->axes.count > table->factor.variable->axes.count;
}

/* Of a total that reads the table at known cells. */
static Logs table_logs(Graph *graph, const CollapsedTable *table, Node *total) {
    const Variable *variable = table->factor.variable;
    Node *input = ir_input(graph, variable->name, variable->axes);
    return (is_beta(table) ? logs_of : own_logs_of)(graph, variable_read(graph, total, variable, input),
                                                    input);
}

bool collapsed_open(Plan *plan, Variable *variable, CollapsedTable *table) {
    Graph *graph = plan->graph;
    const Conjugate *declared = variable->law ? variable->law->conjugate : NULL;
    bool beta = variable->type.support == SUPPORT_INTERVAL;
    if (!declared || declared->count != 1 + beta || (!beta && variable->type.support != SUPPORT_SIMPLEX) ||
        variable->time || variable->coupled)
        return false;
    *table = (CollapsedTable){.axes = variable->axes, .concentration = ir_const(graph, 1)};
    if (!conjugate_open(plan, variable, &table->factor))
        return false;
    if (beta)
        table->axes = axes_union(graph, table->axes, AXES(axis_new(graph, "side", 2, NULL)));
    Node *log = variable_bind(graph, rounding_textbook(graph, declared->law->logpdf), declared->law->point,
                              variable_node(graph, variable));
    for (int i = 0; i < declared->count; i++)
        log = variable_bind_openly(graph, log, declared->naturals[i], ir_const(graph, 2 + i));
    log = conjugate_inside(graph, &table->factor, log);
    Logs logs = table_logs(graph, table, ir_sum(graph, log, variable->law->plates));
    return settle_counts(graph, &logs) && ir_is(logs.counts[1], 1) && ir_is(logs.counts[0], beta ? 2 : 0);
}

static CollapsedTable *table_of(const Collapsed *collapsed, const Node *use) {
    for (long t = 0; t < collapsed->tables.count; t++)
        if (collapsed->tables.items[t].factor.variable == node_variable(use))
            return &collapsed->tables.items[t];
    return NULL;
}

Node *collapsed_place(Graph *graph, Axes axes, Node *const *positions) {
    Node *place = ir_const(graph, 0);
    for (int i = 0; i < axes.count; i++)
        place = ir_add(graph, ir_scale(graph, (double)axes.at[i]->extent, place),
                       positions ? positions[i] : ir_iota(graph, axes.at[i]));
    return place;
}

/* The tally of a cell whose one index that is not data is `level`. A beta's is on the given side, or if that
 * is `level` too, on the side that the token takes. Its row is NULL if the table cannot be read so. */
static CollapsedTally tally_of(Collapsed *collapsed, const Node *cell, Node *level, Node *side, Node *count) {
    Graph *graph = collapsed->plan->graph;
    CollapsedTable *table = table_of(collapsed, cell);
    CollapsedTally tally = {table - collapsed->tables.items, NULL, count};
    Node *positions[MAX_AXES];
    Axes rows = {0};
    for (int i = 0; i < table->axes.count; i++) {
        Node *index = i < cell->count ? cell->operands[i] : side;
        if (index == level)
            continue;
        if (index->uses || (!level->uses && axes_common(index->axes, level->axes).count))
            return tally;
        positions[rows.count] = index;
        rows.at[rows.count++] = table->axes.at[i];
    }
    Axes along = axes_minus(table->axes, rows);
    if (along.count != 1 || (table->level && table->level != along.at[0]) ||
        (collapsed->levels && collapsed->levels != along.at[0]->extent))
        return tally;
    table->level = along.at[0];
    collapsed->levels = table->level->extent;
    tally.row = collapsed_place(graph, rows, positions);
    return tally;
}

static bool shares_out_levels(const Collapsed *collapsed, CollapsedTally tally) {
    const CollapsedTable *table = &collapsed->tables.items[tally.table];
    return table->level == table_event(table);
}

/* The cells whose product a sum is of, with the axes that it runs over; none if it is anything else. */
static Nodes summed_cells(const Collapsed *collapsed, Node *node, Axes *over) {
    Graph *graph = collapsed->plan->graph;
    for (*over = NO_AXES; node->op == OP_SUM; node = node->operands[0])
        *over = axes_union(graph, *over, node->bound);
    Monomial product = over->count ? monomial_of(graph, node) : (Monomial){0};
    Nodes cells = {0};
    for (long i = 0; i < product.factors.count; i++) {
        if (product.coefficient != 1 || product.factors.items[i].power != 1 ||
            !table_of(collapsed, product.factors.items[i].node))
            return (Nodes){0};
        PUSH(graph->context, cells, product.factors.items[i].node);
    }
    return cells;
}

/* Whether a cell runs through a whole simplex along one of the axes that no other cell varies over. */
static bool sums_to_one(const Collapsed *collapsed, Nodes cells, long which, Axes over) {
    const Node *cell = cells.items[which];
    const CollapsedTable *table = table_of(collapsed, cell);
    const Node *last = is_beta(table) ? NULL : cell->operands[cell->count - 1];
    Axis *axis = last && last->op == OP_IOTA ? last->axes.at[0] : NULL;
    bool alone = axis && axes_has(over, axis) && axis->extent == table_event(table)->extent;
    for (long i = 0; alone && i < cells.count; i++)
        for (int j = 0; j < cells.items[i]->count - (i == which); j++)
            alone &= !axes_has(cells.items[i]->operands[j]->axes, axis);
    return alone;
}

/* A mixture of simplices is one too. */
static Node *without_whole_sums(Graph *graph, Node *node, void *state) {
    Axes over;
    Nodes cells = summed_cells(state, node, &over);
    bool any = cells.count > 0;
    for (long i = 0; i < cells.count; i++)
        if (sums_to_one(state, cells, i, over)) {
            over = axes_minus(over, cells.items[i]->operands[cells.items[i]->count - 1]->axes);
            cells.items[i] = cells.items[--cells.count];
            i = -1;
        }
    return any && !cells.count && !over.count ? ir_const(graph, 1) : node;
}

/* Puts an input in place of a quantity in a total, and leaves the rest there. */
static bool take_logs(Graph *graph, Node **total, Node *quantity, Logs *logs) {
    Node *input = ir_input(graph, "probability", quantity->axes);
    *logs = logs_of(graph, ir_replace(graph, *total, 1, &quantity, &input), input);
    *total = logs->rest;
    return settle_counts(graph, logs);
}

/* Tokens for the cells of a mixture that have any. One less a mixture of betas is that of their complements.
 */
static bool add_implicit_tokens(Collapsed *collapsed, Node *mixture, int side, Node *copies) {
    Graph *graph = collapsed->plan->graph;
    Axes over;
    Nodes cells = summed_cells(collapsed, mixture, &over);
    Classes live = classes_each(graph, mixture->axes, copies);
    bool all = live.live == axes_size(mixture->axes);
    CollapsedTokens tokens = {all ? mixture->axes : AXES(live.axis),
                              .copies = all ? copies : classes_compress(graph, &live, copies)};
    context_release(graph->context, live.of_cell);
    long leads = 0;
    for (long i = 0; i < cells.count; i++) {
        CollapsedTally tally = tally_of(collapsed, cells.items[i], ir_iota(graph, over.at[0]),
                                        ir_const(graph, side), ir_const(graph, 1));
        if (!tally.row || over.at[0]->extent != collapsed->levels)
            return false;
        bool lead = shares_out_levels(collapsed, tally);
        if (!side && !lead && (cells.count != 2 || !is_beta(table_of(collapsed, cells.items[i]))))
            return false;
        tally.row = all ? tally.row : classes_compress(graph, &live, tally.row);
        PUSH(graph->context, tokens.tallies, tally);
        if (lead) {
            tokens.tallies.items[i] = tokens.tallies.items[0];
            tokens.tallies.items[0] = tally;
            leads++;
        }
    }
    PUSH(graph->context, collapsed->tokens, tokens);
    return leads == 1;
}

static Node *find_mixture(const Collapsed *collapsed, Node *root) {
    Nodes all = ir_postorder(collapsed->plan->graph, 1, &root);
    for (long n = 0; n < all.count; n++) {
        Axes over;
        if (summed_cells(collapsed, all.items[n], &over).count > 1 && over.count == 1)
            return all.items[n];
    }
    return NULL;
}

/* 1 at a term's cells that the fit did not see. Those that it saw are in the counts that it saved. */
static Node *fresh_cells(const Plan *plan, const Term *term) {
    if (plan->goal == GOAL_FIT || !term->factor)
        return ir_const(plan->graph, plan->goal == GOAL_FIT);
    return ir_reduce(plan->graph, OP_MAXIMUM, term->factor->held_out,
                     axes_minus(term->factor->axes, term->plates));
}

static const char *read_mixtures(Collapsed *collapsed, Term term) {
    Graph *graph = collapsed->plan->graph;
    term.mask = ir_and(graph, term.mask, fresh_cells(collapsed->plan, &term));
    /* With no cell left, the tables' levels are still to be found. */
    Node *total = term_total(graph, &term, NO_AXES), *zero = ir_const(graph, 0);
    for (Node *mixture; (mixture = find_mixture(collapsed, term.log));) {
        Logs logs;
        if (!take_logs(graph, &total, mixture, &logs))
            return NO_COUNTS;
        for (int side = 0; side < 2; side++)
            if ((side || logs.counts[side] != zero) &&
                !add_implicit_tokens(collapsed, mixture, side, logs.counts[side]))
                return "a sum over its cells is not a mixture";
        term.log = at_value(graph, term.log, mixture, 0.5);
    }
    collapsed->rest = ir_add(graph, collapsed->rest, total);
    return total->uses & USES_LATENT ? NO_COUNTS : NULL;
}

/* The axes of a term that stand for a picker's own; fewer if it does not have one cell for each position. */
static Axes picked_axes(const Term *term, const Node *pick) {
    Axes axes = {0};
    for (int i = 0; i < pick->count; i++) {
        Axis *axis = pick->operands[i]->op == OP_IOTA ? pick->operands[i]->axes.at[0] : NULL;
        if (axis && !axes_has(axes, axis) && axis->extent == node_variable(pick)->axes.at[i]->extent)
            axes.at[axes.count++] = axis;
    }
    return axes.count == term->plates.count && !axes_minus(axes, term->plates).count ? axes : NO_AXES;
}

/* A switch whose prior is a beta's cell counts toward the side that it takes. */
static bool read_switch(Collapsed *collapsed, CollapsedTokens *tokens, const Term *term, Node *pick) {
    Graph *graph = collapsed->plan->graph;
    Nodes uses = variable_uses(graph, term->log);
    Node *cell = uses.count == 2 ? uses.items[uses.items[0] == pick] : NULL;
    if (!cell || !table_of(collapsed, cell) || !is_beta(table_of(collapsed, cell)) || cell->count == 0)
        return false;
    for (int side = 0; side < 2; side++) {
        Node *log = at_value(graph, term->log, pick, side), *input = ir_input(graph, "probability", NO_AXES);
        Logs logs = logs_of(graph, ir_replace(graph, log, 1, &cell, &input), input);
        if (!settle_counts(graph, &logs) || !ir_is(logs.counts[side], 1) || !ir_is(logs.counts[!side], 0) ||
            !always(graph, at_most(graph, ir_unary(graph, OP_ABS, logs.rest), ir_const(graph, GRAIN))))
            return false;
    }
    PUSH(graph->context, tokens->tallies, tally_of(collapsed, cell, pick, pick, ir_const(graph, 1)));
    return tokens->tallies.items[0].row != NULL;
}

static const char *read_picks(Collapsed *collapsed, CollapsedTokens *tokens, const Term *term, Nodes picks) {
    Graph *graph = collapsed->plan->graph;
    Node *pick = picks.items[0], *total = term_total(graph, term, NO_AXES);
    Axes axes = picked_axes(term, pick);
    if (picks.count > 1 || !axes.count || axes.count != pick->count)
        return "a term does not have one cell for each position of the discrete latent";
    if (term->prior_of == tokens->picker && tokens->picker->type.support == SUPPORT_BINARY)
        return read_switch(collapsed, tokens, term, pick) ? NULL : NO_COUNTS;
    Nodes uses = variable_uses(graph, term->log);
    for (long u = 0; u < uses.count; u++) {
        Node *cell = uses.items[u];
        Logs logs;
        if (!table_of(collapsed, cell))
            continue;
        if (axes_minus(cell->axes, axes).count || !take_logs(graph, &total, cell, &logs))
            return NO_COUNTS;
        for (int side = 0; side < 2; side++) {
            if (!side && ir_is(logs.counts[side], 0))
                continue;
            CollapsedTally tally = tally_of(collapsed, cell, pick, ir_const(graph, side),
                                            ir_rename(graph, logs.counts[side], axes, tokens->positions));
            if (!tally.row || (!side && !is_beta(table_of(collapsed, cell))) ||
                !always(graph, at_most(graph, tally.count, ir_const(graph, 1 / GRAIN))))
                return NO_COUNTS;
            tally.row = ir_rename(graph, tally.row, axes, tokens->positions);
            PUSH(graph->context, tokens->tallies, tally);
        }
    }
    const CollapsedTally *first = tokens->tallies.items;
    if (total->uses & USES_LATENT || !first || !ir_is(first->count, 1) ||
        !shares_out_levels(collapsed, *first))
        return "the discrete latent does more than pick cells";
    tokens->fresh = ir_or(graph, tokens->fresh,
                          ir_rename(graph, fresh_cells(collapsed->plan, term), axes, tokens->positions));
    collapsed->rest = ir_add(graph, collapsed->rest, total);
    return NULL;
}

static const char *read_known_cells(Collapsed *collapsed, const Term *term) {
    Graph *graph = collapsed->plan->graph;
    Node *total = term_total(graph, term, NO_AXES);
    for (CollapsedTable *table = collapsed->tables.items;
         table < collapsed->tables.items + collapsed->tables.count; table++) {
        if (!node_involves(graph, total, table->factor.variable))
            continue;
        Logs logs =
            conjugate_excess(graph, &table->factor, term->log) ? table_logs(graph, table, total) : (Logs){0};
        if (!logs.rest || (logs.counts[0]->uses | logs.counts[1]->uses) & USES_LATENT)
            return NO_COUNTS;
        Node *counts = is_beta(table) ? ir_select(graph, ir_iota(graph, table_event(table)), logs.counts[1],
                                                  logs.counts[0])
                                      : logs.counts[1];
        table->concentration = ir_add(graph, table->concentration, counts);
        table->labelled |= term->prior_of != table->factor.variable;
        total = logs.rest;
    }
    collapsed->rest = ir_add(graph, collapsed->rest, total);
    return NULL;
}

/* Tokens need no table, and what is held out is marked along the rows. */
static Term in_long_form(Plan *plan, Term term) {
    const Factor *factor = term.factor;
    if (!factor || !factor->law || !axes_minus(term.plates, factor->axes).count)
        return term;
    Node *log = variable_bind(plan->graph, factor->law->logpdf, factor->law->point, factor->value);
    return (Term){factor->axes, rounding_textbook(plan->graph, plan_expand(plan, log)),
                  plan_counted(plan, factor), .factor = factor};
}

const char *collapsed_read(Collapsed *collapsed, Term term) {
    Plan *plan = collapsed->plan;
    Graph *graph = plan->graph;
    term = in_long_form(plan, term);
    for (long t = 0; t < collapsed->tables.count; t++) {
        const ConjugateFactor *factor = &collapsed->tables.items[t].factor;
        term.log = conjugate_inside(graph, factor, local_direct(graph, term.log, factor->variable));
    }
    term.log = ir_rewrite(graph, term.log, USES_LATENT, without_whole_sums, collapsed);
    for (long i = 0; i < collapsed->tokens.count; i++) {
        CollapsedTokens *tokens = &collapsed->tokens.items[i];
        if (!tokens->picker || !node_involves(graph, term.log, tokens->picker))
            continue;
        term.log = local_direct(graph, term.log, tokens->picker);
        return read_picks(collapsed, tokens, &term, local_uses(plan, &term, tokens->picker));
    }
    return find_mixture(collapsed, term.log) ? read_mixtures(collapsed, term)
                                             : read_known_cells(collapsed, &term);
}
