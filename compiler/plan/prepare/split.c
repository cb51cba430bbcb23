/* Separate problems: a dimension that every unknown lies over, and along which no term mixes two positions.
 */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/classes.h"
#include "compiler/plan/factor/sites/sites.h"

#include <math.h>

/* Long-form rows are padded to the largest problem's, so the problems must not be too unequal. */
enum { MOST_PADDING = 16 };

static int slot_over(const Variable *variable, const Dim *dim) {
    for (int i = 0; i < variable->axes.count; i++)
        if (variable->axes.at[i]->dim == dim)
            return i;
    return -1;
}

int plan_problem_slot(const Plan *plan, const Variable *variable) {
    return plan->problem ? slot_over(variable, plan->problem->dim) : -1;
}

/* Whether every unknown in `node` is read at one position along `dim`, which `position` keeps. With `shared`,
 * some may lack it. */
static bool one_position(Graph *graph, Node *node, const Dim *dim, bool shared, Node **position) {
    Nodes uses = variable_uses(graph, node);
    for (long i = 0; i < uses.count; i++) {
        const Variable *variable = node_variable(uses.items[i]);
        int slot = slot_over(variable, dim);
        if (variable->role == ROLE_FORMAL || (shared && slot < 0))
            continue;
        Node *index = slot < 0 ? NULL : uses.items[i]->operands[slot];
        if (!index || index->uses || (*position && *position != index))
            return false;
        *position = index;
    }
    return true;
}

/* An observed scalar law follows its term onto new plates, as starts are read from its entries. */
static void move_law(Plan *plan, Term *term, Node *position, Axis *problem, Node *row) {
    Graph *graph = plan->graph;
    if (!term->factor || !term->law || term->law->event.count)
        return;
    Law *law = COPY(plan->context, Law, term->law, 1);
    law->plates = term->plates;
    law->entries.items = COPY(plan->context, Entry, law->entries.items, law->entries.count);
    Node *own = ir_iota(graph, problem);
    for (long i = 0; i <= law->entries.count; i++) {
        Node **node = i < law->entries.count ? &law->entries.items[i].node : &law->logpdf;
        *node = position->op == OP_IOTA ? *node : ir_replace(graph, *node, 1, &position, &own);
        *node = ir_at(graph, *node, position->axes, &row);
    }
    term->law = law;
}

bool plan_regroup(Plan *plan, Term *term, Node *position, Axis *problem) {
    Graph *graph = plan->graph;
    Axis *row = position->axes.at[0];
    GroupSlots slots;
    if (!slots_of(graph, position, problem, MOST_PADDING, &slots))
        return false;
    Node *own = ir_iota(graph, problem);
    Node **nodes[] = {&term->log, &term->value, &term->mean, &term->covariance};
    for (int i = 0; i < COUNT_OF(nodes); i++)
        *nodes[i] = *nodes[i] ? ir_replace(graph, *nodes[i], 1, &position, &own) : NULL;
    *term = term_at(graph, *term, AXES(row), &slots.row);
    term->mask = evaluate_node(graph, ir_and(graph, term->mask, slots.used));
    term->plates = axes_union(graph, axes_minus(term->plates, AXES(row)), AXES(problem, slots.axis));
    move_law(plan, term, position, problem, slots.row);
    return true;
}

static bool split_term(Plan *plan, Term *term, Axis *problem) {
    Node *position = NULL, *own = ir_iota(plan->graph, problem);
    if (!one_position(plan->graph, term->log, problem->dim, false, &position))
        return false;
    for (int i = 0; !position && i < term->plates.count; i++)
        if (term->plates.at[i]->dim == problem->dim)
            position = ir_iota(plan->graph, term->plates.at[i]);
    if (!position && !term->log->uses) { /* the prior of a held param is shared out evenly */
        Node *share =
            ir_scale(plan->graph, 1 / (double)problem->extent, term_total(plan->graph, term, NO_AXES));
        *term = (Term){.plates = AXES(problem),
                       .log = share,
                       .mask = ir_const(plan->graph, 1),
                       .location = term->location};
        return true;
    }
    if (!position || position->axes.count != 1 || !axes_has(term->plates, position->axes.at[0]))
        return false;
    if (position->op != OP_IOTA)
        return !term->noise && plan_regroup(plan, term, position, problem);
    *term = term_at(plan->graph, *term, position->axes, &own);
    term->plates.at[axes_find(term->plates, position->axes.at[0])] = problem;
    move_law(plan, term, position, problem, own);
    return true;
}

/* Whether a variable's own definition, apart from any law, stays inside one problem. */
static bool stays_inside(Plan *plan, const Variable *variable, const Dim *dim) {
    int slot = slot_over(variable, dim);
    if (slot < 0 || slot >= variable->axes.count - support_rank(variable->type.support))
        return false;
    Node *position = ir_iota(plan->graph, variable->axes.at[slot]);
    const Process *process = variable->process;
    Node *nodes[] = {process ? process->mean : NULL, process ? process->covariance : NULL, variable->type.low,
                     variable->type.high};
    for (int i = 0; i < COUNT_OF(nodes); i++)
        if (nodes[i] && !one_position(plan->graph, plan_expand(plan, nodes[i]), dim, false, &position))
            return false;
    return true;
}

static bool split_along(Plan *plan, const Axis *candidate) {
    if (!candidate->dim || !candidate->dim->name)
        return false;
    for (long i = 0; i < plan->model->variables.count; i++) {
        const Variable *variable = plan->model->variables.items[i];
        if (!(variable->held && plan->free.count) && !stays_inside(plan, variable, candidate->dim))
            return false;
    }
    Axis *problem = axis_clone(plan->graph, candidate);
    Terms terms = plan->terms;
    terms.items = COPY(plan->context, Term, terms.items, terms.capacity = terms.count);
    for (long i = 0; i < terms.count; i++)
        if (!split_term(plan, &terms.items[i], problem))
            return false;
    plan->terms = terms;
    plan->problem = problem;
    return true;
}

bool plan_stays_inside(const Plan *plan, Node *node, Axes cells, const Dim *dim) {
    Node *position = NULL;
    return one_position(plan->graph, node, dim, true, &position) &&
           !(position && axes_minus(position->axes, cells).count);
}

bool plan_outputs_stay_inside(const Plan *plan, const Dim *dim) {
    for (long i = 0; i < plan->model->outputs.count; i++) {
        const Output *output = plan->model->outputs.items[i];
        if (!plan_stays_inside(plan, output->value, output->axes, dim))
            return false;
    }
    return true;
}

/* Every problem keeps its own nodes, so sampling serves better where they would be very many. */
static bool nodes_are_affordable(const Plan *plan) {
    const double on_each_axis = 7, most = 1e6;
    double scales = sites_count_scales(plan);
    return scales <= MOST_SCALES &&
           (double)plan->problem->extent * pow(on_each_axis, fmin(scales, MOST_ON_LATTICE + 1)) <= most;
}

/* With no params, the one gain of separate problems is that each has fewer scales to integrate over.
 * Quadrature has no joint posterior over several problems. */
static void split_for_quadrature(Plan *plan) {
    if (sites_count_scales(plan) <= MOST_ON_LATTICE)
        return;
    Axes axes = plan->pending.items[0]->axes;
    for (int i = 0; i < axes.count; i++) {
        Plan split = *plan;
        if (split_along(&split, axes.at[i]) && nodes_are_affordable(&split) &&
            plan_outputs_stay_inside(&split, split.problem->dim)) {
            *plan = split;
            return;
        }
    }
}

void plan_split(Plan *plan) {
    if (plan->alone) /* negatives are drawn for the whole objective at once */
        return;
    const Variable *first = plan->free.count ? plan->free.items[0] : NULL;
    for (long i = 0; !first && i < plan->model->variables.count; i++)
        if (plan->model->variables.items[i]->role == ROLE_PARAM)
            first = plan->model->variables.items[i];
    if (!first && plan->pending.count)
        split_for_quadrature(plan);
    for (int i = 0; first && i < first->axes.count; i++)
        if (split_along(plan, first->axes.at[i]))
            return;
}
