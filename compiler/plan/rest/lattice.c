#include "compiler/plan/rest/lattice.h"

#include "compiler/lower/evaluate.h"
#include "compiler/plan/eliminate/discrete/local.h"
#include "compiler/plan/recipe.h"
#include "compiler/plan/rest/latent.h"
#include "compiler/plan/saved.h"
#include "compiler/plan/start/latents.h"

#include <math.h>

static const char RULE[] = "a lattice";

enum { MOST_NODES = 1024, SCANNED = 1000 };
static const double MOST_CELLS = 4e6; /* nodes times the cells that read the latent */
/* In the prior's sds: how far the lattice may reach, its first step, and how closely rows are tethered. */
static const double REACH = 10, FIRST_STEP = 0.16, TETHER = 0.25;
static const double ROWS_BEYOND = 0.05; /* that are expected within an sd past its end */
/* A posterior's sd in steps: at which the sum is within a thousandth of the integral, and that is aimed at.
 */
static const double RESOLVED = 0.6, AIMED = 0.8;

typedef struct {
    double low, high, centre, width;
} Span;

static bool constant_of(Plan *plan, Node *node, double *number) {
    node = plan_expand(plan, node);
    node = node->uses ? node : evaluate_node(plan->graph, node);
    *number = node->number;
    return node->op == OP_CONST;
}

static Node *nodes_of(Graph *graph, Span span, Axis *axis) {
    double step = (span.high - span.low) / (double)axis->extent;
    return evaluate_node(graph,
                         ir_shift(graph, span.low + step / 2, ir_scale(graph, step, ir_iota(graph, axis))));
}

/* Where the prior puts the rows. False unless that is known, and the same for all of them. */
static bool find_span(Plan *plan, const Variable *latent, Span *span) {
    Graph *graph = plan->graph;
    Node *centre, *width;
    double low = latent->type.support == SUPPORT_POSITIVE ? 0 : -INFINITY, high = INFINITY;
    law_centre(plan, latent, latent->law, &centre, &width);
    if (!constant_of(plan, centre, &span->centre) || !constant_of(plan, width, &span->width) ||
        (latent->type.support == SUPPORT_INTERVAL &&
         !(constant_of(plan, latent->type.low, &low) && constant_of(plan, latent->type.high, &high))))
        return false;
    span->width = isfinite(span->width) ? span->width : 1;
    span->low = fmax(low, span->centre - REACH * span->width);
    span->high = fmin(high, span->centre + REACH * span->width);
    Axis *along = axis_new(graph, "scan", SCANNED, NULL);
    Node *density = plan_expand(
        plan, variable_bind(graph, latent->law->logpdf, latent->law->point, nodes_of(graph, *span, along)));
    if (density->uses || axes_minus(density->axes, AXES(along)).count)
        return false;
    const double *logs = evaluate_array(graph, density, AXES(along));
    double least = log(ROWS_BEYOND / span->width / (double)axes_size(latent->axes));
    double step = (span->high - span->low) / SCANNED;
    long first = 0, end = SCANNED;
    while (first < end && !(logs[first] > least))
        first++;
    while (first < end && !(logs[end - 1] > least))
        end--;
    span->high -= step * (double)(SCANNED - end);
    span->low += step * (double)first;
    return first < end;
}

static bool is_function_input(Plan *plan, Variable *latent) {
    Members members = members_of(plan->graph, (Variables){&latent, 1, 1});
    for (long t = 0; t < plan->terms.count; t++) {
        Nodes uses = variable_uses(plan->graph, plan->terms.items[t].log);
        for (Node **use = uses.items; use < uses.items + uses.count; use++)
            if (node_variable(*use)->process && variables_find(plan->pending, node_variable(*use)) >= 0 &&
                members_involve(&members, (*use)->operands[(*use)->count - 1]))
                return true;
    }
    return false;
}

/* The latent that picks each row's node. It lacks the axes of extent 1, such as that of a vector input. */
static Variable *new_picker(Plan *plan, const Variable *latent, long nodes) {
    Axes rows = {0};
    for (int i = 0; i < latent->axes.count; i++)
        if (latent->axes.at[i]->extent > 1 || !i)
            rows.at[rows.count++] = latent->axes.at[i];
    Variable *picker = plan_new_latent(plan, latent, rows);
    picker->type = (Type){SUPPORT_POSITION, .levels = COPY(plan->context, Dim, &(Dim){.size = nodes}, 1)};
    return picker;
}

/* Why the rows cannot be summed out one by one, or NULL. Counts the cells that read them. */
static const char *find_obstacle(Plan *plan, const Variable *latent, double *cells) {
    Variable *picker = new_picker(plan, latent, 1);
    Definition picked = {latent, variable_node(plan->graph, picker)};
    const char *obstacle = plan->problem ? "the model is split into problems" : local_declined(plan, latent);
    for (long t = 0; t < plan->terms.count && !obstacle; t++) {
        Term term = plan->terms.items[t];
        term.log = definition_apply(plan->graph, term.log, picked);
        Nodes uses = local_uses(plan, &term, picker);
        obstacle = uses.count > 1 ? "one term reads several of its positions"
                   : uses.count   ? local_obstacle(&term, uses.items[0])
                                  : NULL;
        *cells += uses.count ? (double)axes_size(term.plates) : 0;
    }
    return obstacle;
}

/* While the plan's tether is 1, each row is held near its start, and the functions are fitted to that. */
static Node *tether_of(Plan *plan, const Variable *latent, Node *nodes, Span span) {
    Graph *graph = plan->graph;
    if (!plan->tether) {
        plan->tether = coordinates_add(plan, plan_new_latent(plan, latent, NO_AXES),
                                       transform_of_type(graph, (Type){0}, NO_AXES), NULL);
        plan->coordinates->lower[plan->tether->first] = plan->coordinates->upper[plan->tether->first] = 0;
    }
    Node *away = ir_sub(graph, nodes,
                        input_start(plan, latent, ir_const(graph, span.centre), ir_const(graph, span.width)));
    return ir_mul(graph, variable_node(graph, plan->tether->variable),
                  ir_scale(graph, -0.5 / pow(TETHER * span.width, 2), ir_square(graph, away)));
}

static void sum_rows(Plan *plan, Variable *latent, Span span, long count) {
    Graph *graph = plan->graph;
    Variable *picker = new_picker(plan, latent, count);
    Axis *level = local_levels(plan, picker);
    Axes plates = local_plates(plan, picker);
    Node *nodes = nodes_of(graph, span, level), *pick = variable_node(graph, picker);
    Node *tether = plan->model->earlier_count ? ir_const(graph, 0) : tether_of(plan, latent, nodes, span);
    Lattice lattice = {latent, count, (span.high - span.low) / (double)count};
    PUSH(plan->context, plan->lattices, COPY(plan->context, Lattice, &lattice, 1));
    Axis *saved = axis_new(graph, "node", count, NULL);
    plan_save(plan, latent, "nodes", nodes_of(graph, span, saved), AXES(saved));
    plan_define(plan, latent, ir_gather(graph, nodes, AXES(level), &pick));

    Terms terms = local_take(plan, picker);
    Node *table = ir_const(graph, log(lattice.step));
    for (const Term *term = terms.items; term < terms.items + terms.count; term++)
        table = ir_add(graph, table,
                       local_table(plan, term, local_uses(plan, term, picker).items, AXES(level), plates));
    tether =
        ir_rename(graph, ir_sum(graph, tether, axes_minus(latent->axes, picker->axes)), picker->axes, plates);
    Term sum = {plates, ir_logsumexp(graph, ir_add(graph, table, tether), AXES(level)), ir_const(graph, 1),
                .location = latent->location};
    PUSH(plan->context, plan->terms, sum);
    local_record(plan, picker, plates, level, local_softmax(plan, table, level));
    plan_decide(plan, latent, false,
                context_format(plan->context, "summed on a lattice of %ld nodes", count));
}

/* New data get the nodes that the fit had. */
static long count_nodes(Plan *plan, const Variable *latent, Span *span) {
    const Array *saved = plan_saved_shape(plan, latent, "nodes");
    long count = saved ? array_size(saved) : 0;
    if (plan->goal == GOAL_FIT || count < 2)
        return latent->infer.size ? latent->infer.size
                                  : MAX(count, lround((span->high - span->low) / (FIRST_STEP * span->width)));
    double step = (saved->data[count - 1] - saved->data[0]) / (double)(count - 1);
    span->low = saved->data[0] - step / 2;
    span->high = saved->data[count - 1] + step / 2;
    return count;
}

bool rule_lattice(Plan *plan) {
    for (long i = plan->pending.count - 1; i >= 0; i--) {
        Variable *latent = plan->pending.items[i];
        if (!latent->law || latent->law->event.count || !latent->axes.count || is_discrete(latent) ||
            latent->type.support == SUPPORT_COUNT || has_spike(latent) || !is_function_input(plan, latent))
            continue;
        plan->graph->here = latent->location;
        Span span;
        double cells = 0;
        const char *obstacle = find_obstacle(plan, latent, &cells);
        if (!obstacle && !find_span(plan, latent, &span))
            obstacle = "its prior rests on unknowns, or differs between rows";
        long count = obstacle ? 0 : count_nodes(plan, latent, &span);
        if ((count > MOST_NODES || (double)count * cells > MOST_CELLS) &&
            !recipe_asks(plan, latent, NUMBER_OF_rule_lattice))
            obstacle = "it would need too many nodes for so many cells";
        if (!obstacle) {
            sum_rows(plan, latent, span, count);
            return true;
        }
        plan_refuse(plan, latent, RULE, obstacle);
    }
    return false;
}

/* However coarse the lattice is, a row's variance on it is the true one on average. */
long lattice_wanted(const Lattice *lattice, const Value *fitted) {
    long rows = array_size(&fitted->estimate);
    double variance = 0;
    for (long i = 0; i < rows; i++)
        variance += fmin(pow(fitted->sd[i] / lattice->step, 2), 1) / (double)rows;
    double nodes = (double)lattice->nodes;
    return lround(sqrt(variance) < RESOLVED ? fmin(nodes * AIMED / sqrt(variance), MOST_NODES + 1) : nodes);
}
