/* The rule that maximises a discrete param out, where no term reads two of its positions:
 *
 *     objective = sum over positions of the largest, over levels, of the terms that read that position.
 *
 * The adjoint of that maximum is the assignment, so EM's M-steps serve the other params. */
#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/drive/sweep.h"
#include "compiler/plan/eliminate/discrete/kmeans.h"
#include "compiler/plan/eliminate/discrete/local.h"
#include "compiler/plan/eliminate/discrete/steer.h"

static const char RULE[] = "hard assignment";

static void best_run(const Frame *frame) {
    const View *table = &frame->operands[0];
    for (long cell = 0, cells = frame_cells(frame); cell < cells; cell++) {
        const double *values = frame_at(frame, table, cell);
        long best = 0;
        for (long k = 1; k < frame->node->bound.at[0]->extent; k++)
            best = values[k * table->core[0]] > values[best * table->core[0]] ? k : best;
        *frame_at(frame, &frame->result, cell) = (double)best;
    }
}

static double best_flops(const Node *node) { return (double)node->bound.at[0]->extent; }

static const Routine best_routine = {"argmax", NULL, best_run, best_flops, NULL};

Node *local_best(Graph *graph, Node *table, Axis *level) {
    return ir_call(graph, &best_routine, NULL, 1, &table, AXES(level), NO_AXES);
}

/* Whether the cells that read one position through `use` may read several through `other`. */
static bool crosses(Plan *plan, const Node *use, const Node *other) {
    Axes spanned = plan_problems(plan);
    for (int i = 0; i < use->count; i++)
        if (use->operands[i]->op == OP_IOTA)
            spanned = axes_union(plan->graph, spanned, use->operands[i]->axes);
    for (int i = 0; i < other->count; i++)
        if (axes_minus(other->operands[i]->axes, spanned).count)
            return true;
    return false;
}

static const char *term_obstacle(Plan *plan, const Term *term, const Variable *variable) {
    Nodes uses = local_uses(plan, term, variable);
    if (uses.count != 1)
        return uses.count ? "one term reads several of its positions" : NULL;
    Nodes all = variable_uses(plan->graph, term->log);
    for (long u = 0; u < all.count; u++) {
        const Variable *other = node_variable(all.items[u]);
        if (other == variable || variables_find(plan->pending, other) < 0)
            continue;
        if (other->role == ROLE_LATENT)
            return "it shares a term with a latent that is not integrated out";
        if (crosses(plan, uses.items[0], all.items[u]))
            return "it crosses another discrete param";
    }
    return local_obstacle(term, uses.items[0]);
}

static Node *tabulate(Plan *plan, Terms terms, const Variable *variable, Axis *level, Axes plates) {
    Node *table = ir_const(plan->graph, 0);
    for (long t = 0; t < terms.count; t++)
        table = ir_add(plan->graph, table,
                       local_table(plan, &terms.items[t], local_uses(plan, &terms.items[t], variable).items,
                                   AXES(level), plates));
    return table;
}

static void assign(Plan *plan, const Variable *variable, Axis *level) {
    Graph *graph = plan->graph;
    graph->here = variable->location;
    Axes plates = local_plates(plan, variable);
    Terms terms = local_take(plan, variable);
    Node *table = local_mark(plan, tabulate(plan, terms, variable, level, plates));
    Term best = {.plates = plates, .mask = ir_const(graph, 1), .location = variable->location};
    best.log =
        ir_reduce(graph, OP_MAXIMUM, steer_table(plan, variable, plates, level, table, false), AXES(level));
    PUSH(plan->context, plan->terms, best);
    table = tabulate(plan, terms, variable, level, plates);
    plan_define(plan, variable, ir_relabel(graph, local_best(graph, table, level), plates, variable->axes));
    plan_sweeps(plan)->plain = true;
    order_levels(plan, variable);
    plan_decide(plan, variable, true, "assigned to its best level");
}

bool rule_assign(Plan *plan) {
    for (long i = plan->pending.count - 1; i >= 0; i--) {
        const Variable *variable = plan->pending.items[i];
        Axis *level = variable->role == ROLE_PARAM ? local_levels(plan, variable) : NULL;
        if (!level)
            continue;
        const char *obstacle = local_declined(plan, variable);
        for (long t = 0; t < plan->terms.count && !obstacle; t++)
            obstacle = term_obstacle(plan, &plan->terms.items[t], variable);
        if (obstacle) {
            plan_refuse(plan, variable, RULE, obstacle);
            continue;
        }
        if (!kmeans_take(plan, variable))
            assign(plan, variable, level);
        return true;
    }
    return false;
}
