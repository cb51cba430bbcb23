#include "compiler/check/model.h"

#include <string.h>

static unsigned role_uses(Role role) {
    return role == ROLE_PARAM ? USES_PARAM : role == ROLE_LATENT ? USES_LATENT : USES_FORMAL;
}

long variables_find(Variables variables, const Variable *variable) {
    for (long i = 0; i < variables.count; i++)
        if (variables.items[i] == variable)
            return i;
    return -1;
}

Nodes variable_uses(Graph *graph, Node *node) {
    Nodes all = ir_postorder(graph, 1, &node), uses = {0};
    for (long i = 0; i < all.count; i++)
        if (all.items[i]->op == OP_VARIABLE)
            PUSH(graph->context, uses, all.items[i]);
    return uses;
}

Node *variable_node(Graph *graph, const Variable *variable) {
    Node *indices[MAX_AXES];
    for (int i = 0; i < variable->axes.count; i++)
        indices[i] = ir_iota(graph, variable->axes.at[i]);
    return ir_variable(graph, variable, role_uses(variable->role), variable->axes.count, indices, NO_AXES);
}

typedef struct {
    const Variable *variable;
    Node *value;
} Substitution;

static Node *substitute(Graph *graph, Node *node, void *state) {
    const Substitution *substitution = state;
    if (node_variable(node) != substitution->variable)
        return node;
    return ir_at(graph, substitution->value, substitution->variable->axes, node->operands);
}

Node *variable_bind_openly(Graph *graph, Node *node, const Variable *variable, Node *value) {
    return ir_rewrite(graph, node, role_uses(variable->role), substitute, &(Substitution){variable, value});
}

Node *variable_bind(Graph *graph, Node *node, const Variable *variable, Node *value) {
    /* The value's other axes travel under new names, past anything in `node` that binds them. */
    Axes others = axes_minus(value->axes, variable->axes), hidden = axes_clone(graph, others);
    node = variable_bind_openly(graph, node, variable, ir_rename(graph, value, others, hidden));
    return ir_rename(graph, node, hidden, others);
}

bool variable_asks_for(const Variable *variable, const char *method) {
    return variable->infer.method && strcmp(variable->infer.method, method) == 0;
}

const Entry *law_entry(const Law *law, const char *name) {
    for (long i = 0; i < law->entries.count; i++)
        if (strcmp(law->entries.items[i].name, name) == 0)
            return &law->entries.items[i];
    return NULL;
}

const Entry *law_middle(const Law *law) {
    static const char *const centres[] = {"mean", "median", "mode"};
    const Entry *middle = NULL;
    for (int i = 0; i < COUNT_OF(centres) && !middle; i++)
        middle = law_entry(law, centres[i]);
    return middle;
}

bool law_is_flat(Graph *graph, const Law *law) {
    Type type = law->type;
    Nodes uses = variable_uses(graph, law->logpdf);
    for (long u = 0; u < uses.count; u++)
        if (node_variable(uses.items[u]) == law->point)
            return false;
    if (type_is_bounded(type)) /* between unknown ends, a constant adds up to 1 only by chance */
        return law->logpdf->op == OP_CONST && (type.low->uses || type.high->uses);
    return type.support <= SUPPORT_INTERVAL || support_rank(type.support);
}

Nodes law_atoms(Graph *graph, const Law *law) {
    const Entry *entry = law_entry(law, "atoms");
    Nodes atoms = {0};
    for (long i = 0; entry && i < (entry->axes.count ? entry->axes.at[0]->extent : 1); i++)
        PUSH(graph->context, atoms,
             entry->axes.count ? ir_at1(graph, entry->node, entry->axes.at[0], ir_const(graph, (double)i))
                               : entry->node);
    return atoms;
}
