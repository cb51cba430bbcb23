#include "compiler/plan/analysis/process.h"

#include "compiler/ir/monomial.h"
#include "compiler/plan/analysis/affine.h"
#include "compiler/plan/analysis/modes.h"

enum { MAX_FEATURE_TERMS = 64 };

Node *process_input(Graph *graph, const Node *call) {
    Axis *input = node_variable(call)->process->input;
    Node *value = call->operands[call->count - 1];
    return input && call->bound.count ? ir_rename(graph, value, call->bound, AXES(input)) : value;
}

Node *process_at(Graph *graph, Node *expression, const Node *call) {
    const Variable *variable = node_variable(call);
    expression = ir_at(graph, expression, variable->axes, call->operands);
    return variable_bind(graph, expression, variable->process->left, process_input(graph, call));
}

Node *process_kernel(Graph *graph, const Node *left, const Node *right) {
    const Process *process = node_variable(left)->process;
    return variable_bind(graph, process_at(graph, process->covariance, left), process->right,
                         process_input(graph, right));
}

Node *process_call(Graph *graph, const Variable *function, Node *input) {
    Node *operands[MAX_AXES + 1];
    for (int i = 0; i < function->axes.count; i++)
        operands[i] = ir_iota(graph, function->axes.at[i]);
    operands[function->axes.count] = input;
    Axis *vector = function->process->input;
    return ir_variable(graph, function, USES_LATENT, function->axes.count + 1, operands,
                       vector ? AXES(vector) : NO_AXES);
}

Process process_of_matrix(Graph *graph, Node *covariance, Axis *row, Axis *column) {
    Variable *formals = NEW(graph->context, Variable, 2);
    formals[0] = formals[1] = (Variable){.name = row->name, .role = ROLE_FORMAL};
    Node *positions[] = {variable_node(graph, &formals[0]), variable_node(graph, &formals[1])};
    return (Process){.left = &formals[0],
                     .right = &formals[1],
                     .mean = ir_const(graph, 0),
                     .covariance = ir_at(graph, covariance, AXES(row, column), positions)};
}

typedef struct {
    Graph *graph;
    const Process *process;
    Members left, right;
    Features *features;
} Separator;

static Monomial without_one(Graph *graph, Monomial monomial, Node *factor) {
    Monomial rest = {.coefficient = monomial.coefficient};
    for (long i = 0; i < monomial.factors.count; i++)
        monomial_times(graph, &rest, monomial.factors.items[i].node, monomial.factors.items[i].power);
    monomial_times(graph, &rest, factor, -1);
    return rest;
}

static bool add_feature(Separator *separator, Monomial term, Axes axes) {
    Graph *graph = separator->graph;
    const Process *process = separator->process;
    Monomial weight = {.coefficient = term.coefficient}, value = {.coefficient = 1},
             mismatch = {.coefficient = 1};
    for (long i = 0; i < term.factors.count; i++) {
        Power factor = term.factors.items[i];
        if (members_involve(&separator->left, factor.node)) {
            monomial_times(graph, &value, factor.node, factor.power);
            monomial_times(graph, &mismatch, factor.node, factor.power);
        } else if (members_involve(&separator->right, factor.node)) {
            Node *mirrored =
                variable_bind(graph, factor.node, process->right, variable_node(graph, process->left));
            monomial_times(graph, &mismatch, mirrored, -factor.power);
        } else if (factor.power % 2) {
            monomial_times(graph, &weight, factor.node, factor.power);
        } else {
            monomial_times(graph, &value, factor.node, factor.power / 2);
        }
    }
    if (mismatch.factors.count || term.coefficient < 0 || separator->features->count == MAX_FEATURE_TERMS)
        return false;
    monomial_times(graph, &value, ir_sqrt(graph, monomial_node(graph, weight)), 1);
    PUSH(graph->context, *separator->features, (Feature){axes, monomial_node(graph, value)});
    return true;
}

/* Multiplies out the factors that hold both inputs, until none does. */
static bool separate(Separator *separator, Monomial term, Axes axes) {
    Graph *graph = separator->graph;
    for (long i = 0; i < term.factors.count; i++) {
        Node *node = term.factors.items[i].node;
        if (!members_involve(&separator->left, node) || !members_involve(&separator->right, node))
            continue;
        if (term.factors.items[i].power < 0 || (node->op != OP_ADD && node->op != OP_SUM))
            return false;
        Axes fresh = axes_clone(graph, node->bound);
        for (int k = 0; k < node->count; k++) {
            Monomial opened = without_one(graph, term, node);
            monomial_expand(graph, &opened, ir_rename(graph, node->operands[k], node->bound, fresh), 1);
            if (!separate(separator, opened, axes_union(graph, axes, fresh)))
                return false;
        }
        return true;
    }
    return add_feature(separator, term, axes);
}

bool process_features(Graph *graph, const Process *process, Features *features) {
    Variable *left = process->left, *right = process->right;
    *features = (Features){0};
    Separator separator = {graph, process, members_of(graph, (Variables){&left, 1, 1}),
                           members_of(graph, (Variables){&right, 1, 1}), features};
    return separate(&separator, monomial_of(graph, process->covariance), NO_AXES);
}

/* Adds each term of a kernel to sums[0] if it has modes, and else to sums[1]. */
static void sort_terms(Graph *graph, const Node *call, Node *kernel, Node **sums) {
    Modes modes;
    bool has_modes = modes_of(graph, kernel, call, &modes);
    if (!has_modes && kernel->op == OP_ADD) {
        sort_terms(graph, call, kernel->operands[0], sums);
        sort_terms(graph, call, kernel->operands[1], sums);
    } else {
        sums[!has_modes] = ir_add(graph, sums[!has_modes], kernel);
    }
}

bool process_state(Graph *graph, const Variable *function, Process *process, Features *features) {
    Node *zero = ir_const(graph, 0), *sums[] = {zero, zero};
    sort_terms(graph, process_call(graph, function, variable_node(graph, process->left)), process->covariance,
               sums);
    Process rest = *process;
    rest.covariance = sums[1];
    Features found = {0};
    if (sums[0] == zero || (sums[1] != zero && !process_features(graph, &rest, &found)))
        return false;
    process->covariance = sums[0];
    *features = found;
    return true;
}
