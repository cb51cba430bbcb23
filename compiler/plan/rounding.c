#include "compiler/plan/rounding.h"

#include "compiler/check/support.h"
#include "compiler/lower/evaluate.h"
#include "runtime/ranks/plate.h"

#include <string.h>

/* The value of an unknown that has no estimate at hand: any type of real numbers is likely to hold it. */
static const double TYPICAL = 0.5;
/* A random function is tried so far either way, which no link that guards a density minds. */
static const double FAR = 20;
static const double CLEAR_SHORTFALL = 1e-4; /* more than a fit leaves at a barrier */

static Node *at_any_level(Graph *graph, Node *node, void *state) {
    (void)state;
    const Variable *variable = node_variable(node);
    if (!variable || !variable_is_choice(variable))
        return node;
    return ir_iota(graph,
                   axis_new(graph, "level", variable->type.levels ? variable->type.levels->size : 2, NULL));
}

static bool is_huge(Graph *graph, Node *size, Node *mask) {
    mask = ir_reduce(graph, OP_MAXIMUM, mask, axes_minus(mask->axes, size->axes));
    Node *excess = ir_where(graph, mask, ir_shift(graph, -HUGE_SIZE, size));
    return evaluate_number(graph, ir_sum(graph, excess, excess->axes)) > 0;
}

typedef struct {
    Node *mask;
    bool careful; /* of sizes that rest on unknowns */
} Settler;

static Node *settled(Graph *graph, Node *node, void *state) {
    const Settler *settler = state;
    if (node->op != OP_HUGE)
        return node;
    if (!settler)
        return ir_const(graph, 0);
    Node *size = ir_rewrite(graph, node->operands[0], USES_VARIABLE, at_any_level, NULL);
    Nodes uses = variable_uses(graph, size);
    bool careful = false; /* an unknown count is summed over few values */
    for (long u = 0; u < uses.count; u++)
        careful |= settler->careful && node_variable(uses.items[u])->type.support != SUPPORT_COUNT;
    return ir_const(graph, size->uses ? careful : is_huge(graph, size, settler->mask));
}

Node *rounding_textbook(Graph *graph, Node *node) { return ir_rewrite(graph, node, 0, settled, NULL); }

void rounding_settle(Plan *plan) {
    Graph *graph = plan->graph;
    bool unchecked = plan->goal == GOAL_SCORE || plan->goal == GOAL_BASE; /* they give no estimates */
    for (Term *term = plan->terms.items; term < plan->terms.items + plan->terms.count; term++)
        term->log = ir_rewrite(graph, term->log, 0, settled,
                               &(Settler){term->mask, plan->model->careful || unchecked});
    for (Term *term = plan->original.items; term < plan->original.items + plan->original.count; term++)
        term->log = rounding_textbook(graph, term->log);
}

typedef struct {
    const Result *result;
    double function;
} Estimates;

/* Arrays that ranks may have split between them are not read. */
static Node *at_estimate(Graph *graph, Node *node, void *state) {
    const Estimates *estimates = state;
    const Result *result = estimates->result;
    const Variable *variable = node_variable(node);
    if (!variable)
        return node;
    if (variable->process)
        return ir_const(graph, estimates->function);
    if (variable_is_choice(variable))
        return at_any_level(graph, node, NULL);
    for (const Value *value = result->values.items; value < result->values.items + result->values.count;
         value++)
        if (variable->role != ROLE_FORMAL && !strcmp(value->name, variable->name) &&
            array_size(&value->estimate) == axes_size(variable->axes) &&
            axes_size(variable->axes) < SHORTEST_PLATE)
            return ir_gather(graph, ir_array(graph, variable->axes, value->estimate.data), variable->axes,
                             node->operands);
    return ir_const(graph, TYPICAL);
}

/* A network's sizes are left alone, as its float32 has no more digits to keep. */
static bool misjudged_in(Graph *graph, Node *log, const Result *result, bool barriers_only) {
    Nodes all = ir_postorder(graph, 1, &log);
    for (long n = 0; n < all.count; n++) {
        bool wanted = all.items[n]->op == OP_HUGE && (!barriers_only || support_is_barrier(all.items[n]));
        Nodes uses = wanted ? variable_uses(graph, all.items[n]) : (Nodes){0};
        bool guessed = false, network = false, functions = false;
        for (long u = 0; u < uses.count; u++) {
            const Variable *variable = node_variable(uses.items[u]);
            guessed |= variable->role != ROLE_FORMAL && !variable->held && !variable_is_choice(variable);
            network |= variable->weight;
            functions |= variable->process != NULL;
        }
        for (int side = 0; guessed && !network && side <= functions; side++) {
            Estimates estimates = {result, side ? FAR : -FAR};
            if (is_huge(graph,
                        ir_rewrite(graph, all.items[n]->operands[0], USES_VARIABLE, at_estimate, &estimates),
                        ir_const(graph, 1)))
                return true;
        }
    }
    return false;
}

bool rounding_misjudged(const Model *model, const Result *result) {
    bool misjudged = false;
    for (long i = 0; i < model->factors.count && !misjudged; i++) {
        const Factor *factor = model->factors.items[i];
        misjudged =
            misjudged_in(model->graph, factor->law ? factor->law->logpdf : factor->value, result, false);
    }
    for (long i = 0; i < model->variables.count && !misjudged; i++)
        misjudged = model->variables.items[i]->law &&
                    misjudged_in(model->graph, model->variables.items[i]->law->logpdf, result, false);
    return misjudged;
}

const Factor *rounding_at_barrier(const Model *model, const Result *result) {
    for (long i = 0; i < model->factors.count && model->careful; i++) {
        const Factor *factor = model->factors.items[i];
        if (misjudged_in(model->graph, factor->law ? factor->law->logpdf : factor->value, result, true))
            return factor;
    }
    return NULL;
}

static Node *at_held(Graph *graph, Node *node, void *state) {
    (void)state;
    const Variable *variable = node_variable(node);
    return variable && variable->held && !variable->weight
               ? ir_gather(graph, ir_array(graph, variable->axes, variable->held), variable->axes,
                           node->operands)
               : node;
}

void rounding_warn_of_barriers(const Model *model) {
    Graph *graph = model->graph;
    for (long i = 0; i < model->factors.count; i++) {
        const Factor *factor = model->factors.items[i];
        Nodes all = factor->law ? ir_postorder(graph, 1, &factor->law->logpdf) : (Nodes){0};
        bool beyond = false;
        for (long n = 0; n < all.count && !beyond; n++) {
            Node *node = all.items[n];
            if (node->op != OP_HUGE || !support_is_barrier(node))
                continue;
            Node *shortfall = ir_rewrite(graph, node->operands[0]->operands[1], USES_VARIABLE, at_held, NULL);
            beyond = !shortfall->uses && evaluate_number(graph, ir_reduce(graph, OP_MAXIMUM, shortfall,
                                                                          shortfall->axes)) > CLEAR_SHORTFALL;
        }
        if (beyond)
            context_report(
                graph->context, SEVERITY_WARNING, factor->location,
                "at some rows an argument of `%s` is outside its range, so their predictions mean nothing",
                factor->law->text)
                ->fix = "a link, such as `exp` or `sigmoid`, keeps it inside";
    }
}
