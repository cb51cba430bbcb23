/* Sums of parts that only their params tell apart, as in a factorisation or a sum of exponentials. Parts that
 * start equal have equal gradients, and so stay equal. */
#include "compiler/plan/start/coordinates.h"

typedef struct {
    const Coordinates *coordinates;
    const Axis *part;
    LIST(Block *) blocks; /* that have a value for each part */
    Table seen;
} Parts;

/* Whether some data are only the centre that a param departs from. */
static bool is_offset(const Coordinates *coordinates, const Node *node) {
    const Node *array = node->op == OP_GATHER ? node->operands[0] : node;
    bool found = false;
    for (long b = 0; b < coordinates->blocks.count && array->op == OP_ARRAY; b++) {
        const Block *block = coordinates->blocks.items[b];
        found |= !block->start && block->transform.offset->payload == array->payload;
    }
    return found;
}

/* Whether nothing under `node` varies over the parts but free params. */
static bool only_params_vary(Graph *graph, Parts *parts, Node *node) {
    if (!axes_has(node->axes, parts->part) || ir_noted(&parts->seen, node))
        return true;
    *ir_note(graph, &parts->seen, node) = node;
    if (!node->uses)
        return is_offset(parts->coordinates, node);
    Block *block = coordinates_block(parts->coordinates, node_variable(node));
    if (block)
        PUSH(graph->context, parts->blocks, block);
    bool alike = block || !node_variable(node);
    for (int i = 0; i < node->count && alike && !block; i++)
        alike = only_params_vary(graph, parts, node->operands[i]);
    return alike;
}

static void mark_parts(Plan *plan, const Node *sum, const Axis *part) {
    Parts parts = {.coordinates = plan->coordinates, .part = part};
    Node *each = sum->operands[0];
    if (part->extent < 2 || !only_params_vary(plan->graph, &parts, each) || !parts.blocks.count)
        return;
    bool several = false; /* one param that meets no rows of data is only being normalised */
    for (long b = 1; b < parts.blocks.count; b++)
        several |= parts.blocks.items[b] != parts.blocks.items[0];
    several |= each->axes.count > parts.blocks.items[0]->variable->axes.count;
    for (long b = 0; b < parts.blocks.count && several; b++)
        parts.blocks.items[b]->symmetric = true;
}

void find_equal_parts(Plan *plan, Terms terms) {
    for (const Term *term = terms.items; term < terms.items + terms.count; term++) {
        Nodes all = term->prior_of ? (Nodes){0} : ir_postorder(plan->graph, 1, &term->log);
        for (long n = 0; n < all.count; n++)
            for (int i = 0; all.items[n]->op == OP_SUM && i < all.items[n]->bound.count; i++)
                mark_parts(plan, all.items[n], all.items[n]->bound.at[i]);
    }
}
