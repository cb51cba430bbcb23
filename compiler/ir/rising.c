/* lgamma(a + n) - lgamma(a) loses every digit as `a` grows, and a search would climb the rounding error. So
 * wherever a sum holds such a pair, with `a` unknown and `n` known, it becomes log_rising(a, n). */
#include "compiler/ir/node.h"

enum { MOST_ADDENDS = 24, DEEPEST = 10 };
static const unsigned UNKNOWN = USES_PARAM | USES_LATENT;

typedef struct {
    Node *node;
    double factor;
} Addend;

typedef struct {
    int count;
    bool overflows;
    Addend at[MOST_ADDENDS];
} Addends;

static bool is_sum(const Node *node) { return node->op == OP_ADD || node->op == OP_SUB; }
static bool is_multiple(const Node *node) { return node->op == OP_MUL && node->operands[0]->op == OP_CONST; }

/* Adds `factor` times the node, opening the sums that hold an unknown. */
static void collect(Addends *addends, Node *node, double factor, int depth) {
    bool opens = depth < DEEPEST && (node->uses & USES_VARIABLE) && !addends->overflows;
    if (opens && is_sum(node)) {
        collect(addends, node->operands[0], factor, depth + 1);
        collect(addends, node->operands[1], node->op == OP_ADD ? factor : -factor, depth + 1);
    } else if (opens && is_multiple(node)) {
        collect(addends, node->operands[1], factor * node->operands[0]->number, depth + 1);
    } else if (opens && node->op == OP_DIV && node->operands[1]->op == OP_CONST) {
        collect(addends, node->operands[0], factor / node->operands[1]->number, depth + 1);
    } else {
        int i = 0;
        while (i < addends->count && addends->at[i].node != node)
            i++;
        addends->overflows |= i == MOST_ADDENDS;
        if (i < addends->count)
            addends->at[i].factor += factor;
        else if (i < MOST_ADDENDS)
            addends->at[addends->count++] = (Addend){node, factor};
    }
}

static Node *sum_of(Graph *graph, const Addends *addends) {
    Node *sum = ir_const(graph, 0);
    for (int i = 0; i < addends->count; i++)
        sum = ir_add(graph, sum, ir_scale(graph, addends->at[i].factor, addends->at[i].node));
    return sum;
}

/* What `top` adds to `base`, if that is known; else NULL. It may not take back what `base` holds, since
 * (a + 40) - 40 has lost a small `a`. */
static Node *steps_between(Graph *graph, Node *base, Node *top) {
    Addends addends = {0};
    collect(&addends, base, -1, 0);
    int own = addends.count;
    collect(&addends, top, 1, 0);
    bool takes_back = false;
    for (int i = 0; i < addends.count; i++) {
        if (addends.at[i].factor != 0 && (addends.at[i].node->uses & (UNKNOWN | USES_INPUT)))
            return NULL;
        takes_back |= i < own && addends.at[i].factor != 0;
    }
    Node *steps = sum_of(graph, &addends);
    return addends.overflows || (takes_back && !(steps->op == OP_CONST && steps->number > 0)) ? NULL : steps;
}

static bool is_open_lgamma(Addend addend) {
    return addend.node->op == OP_LGAMMA && (addend.node->uses & UNKNOWN);
}

/* The sum without one of the addends that `collect` found in it. */
static Node *without(Graph *graph, Node *node, const Node *addend, int depth) {
    if (node == addend)
        return ir_const(graph, 0);
    bool scaled = is_multiple(node) || (node->op == OP_DIV && node->operands[1]->op == OP_CONST);
    if (depth == DEEPEST || !(node->uses & UNKNOWN) || !(is_sum(node) || scaled))
        return node;
    Node *operands[] = {without(graph, node->operands[0], addend, depth + 1),
                        without(graph, node->operands[1], addend, depth + 1)};
    return ir_rebuild(graph, node, operands);
}

Node *rising_in_sum(Graph *graph, Op op, Node *a, Node *b) {
    if (!(a->uses & UNKNOWN) || !(b->uses & UNKNOWN))
        return NULL;
    Addends left = {0}, right = {0};
    collect(&right, b, op == OP_ADD ? 1 : -1, 0);
    for (const Addend *y = right.at; y < right.at + right.count && !right.overflows; y++) {
        if (!is_open_lgamma(*y))
            continue;
        if (!left.count)
            collect(&left, a, 1, 0);
        for (const Addend *x = left.at; x < left.at + left.count && !left.overflows; x++) {
            if (!is_open_lgamma(*x) || x->factor != -y->factor)
                continue;
            Node *steps = steps_between(graph, y->node->operands[0], x->node->operands[0]);
            const Addend *top = steps ? x : y, *base = steps ? y : x;
            steps = steps ? steps : steps_between(graph, x->node->operands[0], y->node->operands[0]);
            if (!steps)
                continue;
            Node *rest = ir_binary(graph, op, without(graph, a, x->node, 0), without(graph, b, y->node, 0));
            Node *rising = ir_binary(graph, OP_LOG_RISING, base->node->operands[0], steps);
            return ir_add(graph, rest, ir_scale(graph, top->factor, rising));
        }
    }
    return NULL;
}
