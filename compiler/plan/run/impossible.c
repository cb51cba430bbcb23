#include "compiler/plan/run/impossible.h"

#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/known.h"
#include "compiler/plan/eliminate/discrete/hmm.h"
#include "compiler/plan/eliminate/discrete/local.h"
#include "compiler/plan/faults.h"
#include "compiler/plan/rounding.h"
#include "compiler/plan/run/terms.h"
#include "runtime/support/text.h"

#include <math.h>
#include <string.h>

/* A cell of a factor. */
typedef struct {
    Plan *plan;
    const Term *term;
    long offset; /* row-major over the factor's axes */
} Cell;

/* The value of some data at the cell; NaN unless that is one number. */
static double value_at_cell(Cell cell, Node *node) {
    Graph *graph = cell.plan->graph;
    Axes axes = cell.term->factor->axes;
    if (node->uses || axes_minus(node->axes, cell.term->plates).count)
        return NAN;
    long offset = 0;
    for (int i = 0; i < axes.count; i++)
        offset += cell.offset / axes_stride(axes, axes.at[i]) % axes.at[i]->extent *
                  axes_stride(node->axes, axes.at[i]);
    return evaluate_array(graph, node, node->axes)[offset];
}

static const char *describe_value(Context *context, double value, const Dim *levels) {
    return levels && levels->labels && value >= 0 && value < (double)levels->size
               ? context_format(context, "\"%s\"", levels->labels[(long)value])
               : context_format(context, "%.15g", value);
}

/* The variable of the data that an array holds, or NULL. */
static const DataVariable *variable_in(Plan *plan, Node *array) {
    const Dataset *dataset = plan->model->dataset;
    for (long v = 0; array->op == OP_ARRAY && v < dataset->variables.count; v++) {
        const DataVariable *variable = dataset->variables.items[v];
        Axes order = {0};
        for (int i = 0; i < variable->rank; i++)
            for (int j = 0; j < array->axes.count && order.count == i; j++)
                if (array->axes.at[j]->dim == variable->dims[i] && !axes_has(order, array->axes.at[j]))
                    order.at[order.count++] = array->axes.at[j];
        bool same = order.count == array->axes.count && axes_size(order) == array_size(&variable->values);
        const double *values = same ? evaluate_array(plan->graph, array, order) : NULL;
        for (long i = 0; same && i < axes_size(order); i++)
            same = values[i] == variable->values.data[i] || isnan(variable->values.data[i]);
        if (same)
            return variable;
    }
    return NULL;
}

/* The other data that the cell reads and that may bar it, being 0 or its limit: ", where `effort` is 0". */
static const char *describe_causes(Cell cell, double limit) {
    Context *context = cell.plan->context;
    const Factor *factor = cell.term->factor;
    Nodes all = ir_postorder(cell.plan->graph, 1, factor->law ? &factor->law->logpdf : &factor->value);
    Text text = {0};
    for (long n = 0; n < all.count; n++) {
        Node *node = all.items[n];
        const DataVariable *variable =
            variable_in(cell.plan, node->op == OP_GATHER ? node->operands[0] : node);
        double value = variable && !variable->levels ? value_at_cell(cell, node) : NAN;
        if (variable && (value == 0 || value == limit))
            text_append(context, &text, "%s `%s` is %.15g", text.count ? " and" : ", where", variable->name,
                        value);
    }
    return text.count ? text_string(&text) : "";
}

/* What a comparison with the observed value, or with its total, demands and does not get; or NULL. */
static const char *describe_limit(Cell cell, double *limit) {
    Context *context = cell.plan->context;
    Nodes all = ir_postorder(cell.plan->graph, 1, &cell.term->log);
    for (long n = 0; n < all.count; n++) {
        const Node *choice = all.items[n];
        Node *test = choice->op == OP_SELECT ? choice->operands[0] : NULL;
        double holds = test && op_is_comparison(test->op) ? value_at_cell(cell, test) : NAN;
        if (!test || isnan(holds) || !ir_is(choice->operands[holds != 0 ? 1 : 2], -INFINITY))
            continue;
        for (int own = 0; own < 2; own++) {
            Node *side = test->operands[own];
            *limit = value_at_cell(cell, test->operands[!own]);
            if (test->op == OP_EQUAL && holds == 0 && side->op == OP_SUM && cell.term->law->event.count)
                return context_format(context, "sums to %.15g, but must sum to %.15g",
                                      value_at_cell(cell, side), *limit);
            if (test->op == OP_EQUAL || side != cell.term->value)
                continue;
            bool upper = own == (holds != 0), strict = (test->op == OP_LESS) != (holds != 0);
            return context_format(context, "must be %s %.15g",
                                  strict ? (upper ? "below" : "above") : (upper ? "at most" : "at least"),
                                  *limit);
        }
    }
    *limit = NAN;
    return NULL;
}

/* Where the first data came from that an observed `let` reads at the cell; or "". */
static const char *describe_source(Cell cell) {
    const Factor *factor = cell.term->factor;
    Nodes all = ir_postorder(cell.plan->graph, 1, &factor->value);
    for (long n = 0; n < all.count; n++) {
        const DataVariable *variable = variable_in(cell.plan, all.items[n]);
        bool alike =
            variable && variable->rank == factor->axes.count && !isnan(value_at_cell(cell, all.items[n]));
        for (int i = 0; alike && i < variable->rank; i++)
            alike = variable->dims[i] == factor->axes.at[i]->dim;
        if (alike)
            return context_format(cell.plan->context, " (from %s)",
                                  dataset_describe_cell(cell.plan->context, variable, cell.offset));
    }
    return "";
}

/* "y[3] is 7 (counts.csv, row 5)", or for a draw of many numbers "y[3] (counts.csv, row 5)". */
static const char *describe_observation(Cell cell) {
    Context *context = cell.plan->context;
    const Term *term = cell.term;
    Axes axes = term->factor->axes;
    double value = evaluate_array(cell.plan->graph, term->factor->value, axes)[cell.offset];
    const char *origin = describe_origin_of(cell.plan, term->factor->name, axes, cell.offset, value);
    origin = *origin ? origin : describe_source(cell);
    if (!term->law->event.count)
        return context_format(context, "%s is %s%s",
                              describe_cell(context, term->factor->name, axes, cell.offset),
                              describe_value(context, value, term->law->type.levels), origin);
    long plate = 0;
    for (int i = 0; i < axes.count; i++)
        plate += cell.offset / axes_stride(axes, axes.at[i]) % axes.at[i]->extent *
                 axes_stride(term->plates, axes.at[i]);
    return context_format(context, "%s%s", describe_cell(context, term->factor->name, term->plates, plate),
                          origin);
}

void require_possible_cells(Plan *plan, const Term *term) {
    Graph *graph = plan->graph;
    const Factor *factor = term->factor;
    Node *barred = ir_and(graph, term->mask, known_to_be(graph, term->log, -INFINITY));
    Cell cell = {plan, term, ir_is(barred, 0) ? -1 : first_cell(graph, barred, factor->axes)};
    if (cell.offset < 0)
        return;
    blame_undefined_data(plan, term);
    if (!term->law)
        context_fail(plan->context, STATUS_INPUT, factor->location,
                     "%s is minus infinity whatever the unknowns are%s",
                     describe_cell(plan->context, factor->name, factor->axes, cell.offset),
                     describe_causes(cell, NAN));
    double limit;
    const char *demand = describe_limit(cell, &limit);
    context_fail(plan->context, STATUS_INPUT, factor->location, "%s%s %s under `%s`%s",
                 describe_observation(cell), term->law->event.count ? "" : ", but",
                 demand ? demand : "has probability 0", term->law->text, describe_causes(cell, limit));
}

static void require_bounded_cells(Plan *plan, const Term *term) {
    Graph *graph = plan->graph;
    Node *poles = term->law ? ir_and(graph, term->mask, known_unbounded(graph, term->log)) : NULL;
    Cell cell = {plan, term, !poles || ir_is(poles, 0) ? -1 : first_cell(graph, poles, term->factor->axes)};
    if (cell.offset >= 0)
        context_fail(plan->context, STATUS_INPUT, term->factor->location,
                     "%s, where the density of `%s` is 0 or infinite", describe_observation(cell),
                     term->law->text);
}

const char *describe_unlikely(Plan *plan, const Term *term, Node *log) {
    Graph *graph = plan->graph;
    Node *finite = ir_binary(graph, OP_LESS, ir_unary(graph, OP_ABS, log), ir_const(graph, INFINITY));
    Cell cell = {plan, term,
                 first_cell(graph, ir_and(graph, term->mask, ir_not(graph, finite)), term->factor->axes)};
    return cell.offset < 0 ? NULL : describe_observation(cell);
}

/* What the terms rule out of a discrete unknown, as counts of the cells that do. */
typedef struct {
    Chain chain;
    Node *levels; /* over the chain's plates and `level` */
    Node *steps;  /* and over `previous` too */
    Axis *level, *previous;
} Bans;

static void add_bans(Plan *plan, Bans *bans, Term term) {
    Graph *graph = plan->graph;
    term.log = local_direct(graph, term.log, bans->chain.variable);
    Nodes uses = local_uses(plan, &term, bans->chain.variable);
    bool plain = uses.count == 1 || uses.count == 2;
    for (long u = 0; plain && u < uses.count; u++)
        plain = !local_obstacle(&term, uses.items[u]);
    if (!plain || (uses.count == 2 && !chain_neighbours(graph, uses.items, &bans->chain.slot)))
        return;
    if (uses.count == 2)
        term.mask =
            ir_and(graph, term.mask, ir_not(graph, chain_overruns(graph, &bans->chain, uses.items[0])));
    Axes levels = uses.count == 2 ? AXES(bans->level, bans->previous) : AXES(bans->level);
    Node *values[] = {ir_iota(graph, bans->level), ir_iota(graph, bans->previous)};
    term.log = known_to_be(graph, ir_replace(graph, term.log, levels.count, uses.items, values), -INFINITY);
    Node **table = uses.count == 2 ? &bans->steps : &bans->levels;
    *table = ir_add(graph, *table, local_table(plan, &term, uses.items, levels, bans->chain.plates));
}

/* The first position, row-major over the plates, at which no level can be reached; or -1. */
static long first_dead_end(Graph *graph, const Bans *bans) {
    Axes plates = bans->chain.plates, stepping = axes_common(plates, bans->steps->axes);
    stepping = axes_union(graph, stepping, AXES(bans->level, bans->previous));
    long count = bans->level->extent;
    const Axis *time = bans->chain.slot < 0 ? NULL : plates.at[bans->chain.slot];
    const double *levels = evaluate_array(graph, bans->levels, axes_union(graph, plates, AXES(bans->level)));
    const double *steps = time ? evaluate_array(graph, bans->steps, stepping) : NULL;
    bool *reached = NEW(graph->context, bool, axes_size(plates) * count);
    for (long cell = 0, stride = time ? axes_stride(plates, time) : 0; cell < axes_size(plates); cell++) {
        long step = 0;
        for (int i = 0; i < plates.count; i++)
            step += cell / axes_stride(plates, plates.at[i]) % plates.at[i]->extent *
                    axes_stride(stepping, plates.at[i]);
        bool first = !time || cell / stride % time->extent == 0, any = false;
        for (long k = 0; k < count; k++) {
            bool open = !time;
            for (long j = 0; time && j < count; j++)
                open |= steps[step + k * count + j] == 0 && (first || reached[(cell - stride) * count + j]);
            any |= reached[cell * count + k] = open && levels[cell * count + k] == 0;
        }
        if (!any)
            return cell;
    }
    return -1;
}

/* The first observation that reads the unknown at that position, and that rules out a level of it. */
static Cell observation_at(Plan *plan, const Bans *bans, Terms terms, long position) {
    Graph *graph = plan->graph;
    Axes plates = bans->chain.plates;
    for (const Term *term = terms.items; term < terms.items + terms.count; term++) {
        Nodes uses = term->factor && term->law ? local_uses(plan, term, bans->chain.variable) : (Nodes){0};
        if (uses.count != 1 || local_obstacle(term, uses.items[0]))
            continue;
        Node *log = ir_replace(graph, local_direct(graph, term->log, bans->chain.variable), 1, uses.items,
                               (Node *[]){ir_iota(graph, bans->level)});
        Node *there =
            ir_and(graph, term->mask,
                   ir_reduce(graph, OP_MAXIMUM, known_to_be(graph, log, -INFINITY), AXES(bans->level)));
        for (int i = 0; i < plates.count; i++) {
            long index = position / axes_stride(plates, plates.at[i]) % plates.at[i]->extent;
            there = ir_and(
                graph, there,
                ir_binary(graph, OP_EQUAL, uses.items[0]->operands[i], ir_const(graph, (double)index)));
        }
        long offset = first_cell(graph, there, term->factor->axes);
        if (offset >= 0)
            return (Cell){plan, term, offset};
    }
    return (Cell){0};
}

static void require_some_level(Plan *plan, const Variable *variable, Terms terms) {
    Graph *graph = plan->graph;
    Axis *level = local_levels(plan, variable);
    if (!level)
        return;
    Bans bans = {{.variable = variable, .plates = local_plates(plan, variable), .slot = -1},
                 ir_const(graph, 0),
                 ir_const(graph, 0),
                 level,
                 axis_clone(graph, level)};
    for (long t = 0; t < terms.count; t++)
        add_bans(plan, &bans, terms.items[t]);
    long position = ir_is(bans.levels, 0) && ir_is(bans.steps, 0) ? -1 : first_dead_end(graph, &bans);
    if (position < 0)
        return;
    const char *name = describe_cell(plan->context, variable->name, variable->axes, position);
    const char *which = bans.chain.slot < 0 ? "that the rest of the model allows"
                                            : "that the chain can reach after what came before";
    Cell cell = observation_at(plan, &bans, terms, position);
    if (!cell.term)
        context_fail(plan->context, STATUS_INPUT, variable->location, "%s has no value %s", name, which);
    context_fail(plan->context, STATUS_INPUT, cell.term->location,
                 "%s%s has probability 0 under `%s`, at every value of %s %s", describe_observation(cell),
                 cell.term->law->event.count ? "" : ", but", cell.term->law->text, name, which);
}

void require_possible_data(const Plan *given) {
    Model *model = given->model;
    Plan *plan = COPY(given->context, Plan,
                      (&(Plan){given->context, given->graph, model, given->goal, .alone = given->alone}), 1);
    for (long i = 0; i < model->factors.count; i++)
        if (model->factors.items[i]->kind != FACTOR_CONTRAST) {
            Term term = factor_term(plan, model->factors.items[i]);
            PUSH(plan->context, plan->terms, term);
        }
    long factors = plan->terms.count;
    for (long i = 0; i < model->variables.count; i++) {
        const Variable *variable = model->variables.items[i];
        if (variable->law && variable_is_choice(variable)) {
            Term term =
                law_term(plan, variable->law, variable_node(plan->graph, variable), variable->location);
            PUSH(plan->context, plan->terms, term);
        }
    }
    for (long t = 0; t < plan->terms.count; t++)
        plan->terms.items[t].log = rounding_textbook(plan->graph, plan->terms.items[t].log);
    hold_params(plan);
    for (long t = 0; t < factors; t++) {
        require_possible_cells(plan, &plan->terms.items[t]);
        require_bounded_cells(plan, &plan->terms.items[t]);
    }
    for (long i = 0; i < model->variables.count; i++)
        if (variable_is_choice(model->variables.items[i]) && !model->variables.items[i]->held)
            require_some_level(plan, model->variables.items[i], plan->terms);
}

void plan_check(Model *model) {
    require_possible_data(&(Plan){model->graph->context, model->graph, model, .goal = GOAL_SCORE});
}
