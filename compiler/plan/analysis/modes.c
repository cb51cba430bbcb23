#include "compiler/plan/analysis/modes.h"

#include "compiler/plan/analysis/affine.h"

typedef struct {
    Graph *graph;
    Members inputs;
    Node *left, *right;
    int budget; /* of nodes to visit, as shared ones are visited again */
} Reader;

static Mode constant_mode(Graph *graph, Node *value) {
    Mode mode = {.powers = 1, .rate = ir_const(graph, 0), .frequency = ir_const(graph, 0)};
    for (int k = 0; k < 2 * MOST_POWERS; k++)
        mode.coefficient[k / MOST_POWERS][k % MOST_POWERS] = k ? mode.rate : value;
    return mode;
}

static void add_mode(Graph *graph, Modes *modes, Mode mode) {
    for (long i = 0; i < modes->count; i++) {
        Mode *like = &modes->items[i];
        if (like->rate != mode.rate || like->frequency != mode.frequency || like->white != mode.white)
            continue;
        like->powers = MAX(like->powers, mode.powers);
        for (int wave = 0; wave < 2; wave++)
            for (int k = 0; k < mode.powers; k++)
                like->coefficient[wave][k] =
                    ir_add(graph, like->coefficient[wave][k], mode.coefficient[wave][k]);
        return;
    }
    PUSH(graph->context, *modes, mode);
}

static bool add_product(Graph *graph, Modes *modes, const Mode *a, const Mode *b) {
    if (a->white || b->white) { /* only a distance of 0 matters */
        Mode white = constant_mode(graph, ir_mul(graph, a->coefficient[0][0], b->coefficient[0][0]));
        white.white = true;
        add_mode(graph, modes, white);
        return true;
    }
    const Mode *waving = ir_is(a->frequency, 0) ? b : a, *steady = waving == a ? b : a;
    Mode product = constant_mode(graph, ir_const(graph, 0));
    product.powers = a->powers + b->powers - 1;
    if (!ir_is(steady->frequency, 0) || product.powers > MOST_POWERS)
        return false;
    product.rate = ir_add(graph, a->rate, b->rate);
    product.frequency = waving->frequency;
    for (int wave = 0; wave < 2; wave++)
        for (int i = 0; i < waving->powers; i++)
            for (int j = 0; j < steady->powers; j++) {
                Node *term = ir_mul(graph, waving->coefficient[wave][i], steady->coefficient[0][j]);
                product.coefficient[wave][i + j] = ir_add(graph, product.coefficient[wave][i + j], term);
            }
    add_mode(graph, modes, product);
    return true;
}

static bool multiplied(Graph *graph, Modes a, Modes b, Modes *product) {
    for (long i = 0; i < a.count * b.count; i++)
        if (!add_product(graph, product, &a.items[i / b.count], &b.items[i % b.count]))
            return false;
    return product->count <= MOST_STATES;
}

static bool is_plain(const Mode *mode) { return !mode->white && ir_is(mode->frequency, 0); }

/* A function of offset + slope * t. */
static bool function_of_line(Graph *graph, Op op, Modes line, Modes *modes) {
    if (line.count != 1 || !is_plain(line.items) || !ir_is(line.items->rate, 0) || line.items->powers > 2)
        return false;
    Node *offset = line.items->coefficient[0][0], *slope = line.items->coefficient[0][1];
    Mode mode = constant_mode(graph, ir_unary(graph, op, offset));
    if (op == OP_ABS) {
        mode.powers = 2;
        mode.coefficient[0][1] = ir_unary(graph, OP_ABS, slope);
    } else if (op == OP_EXP) {
        mode.rate = slope;
    } else {
        mode.frequency = slope;
        mode.coefficient[1][0] =
            op == OP_SIN ? ir_unary(graph, OP_COS, offset) : ir_neg(graph, ir_unary(graph, OP_SIN, offset));
    }
    add_mode(graph, modes, mode);
    return op != OP_ABS || ir_is(offset, 0);
}

static bool inverted(Graph *graph, Modes modes) {
    if (modes.count != 1 || !is_plain(modes.items) || modes.items->powers != 1)
        return false;
    modes.items->coefficient[0][0] = ir_div(graph, ir_const(graph, 1), modes.items->coefficient[0][0]);
    modes.items->rate = ir_neg(graph, modes.items->rate);
    return true;
}

/* Reads the kernel where its left input is the later, which is enough as a kernel is symmetric. */
static bool read_modes(Reader *reader, Node *node, Modes *modes) {
    Graph *graph = reader->graph;
    *modes = (Modes){0};
    bool forward =
        node->count == 2 && node->operands[0] == reader->left && node->operands[1] == reader->right;
    bool backward =
        node->count == 2 && node->operands[1] == reader->left && node->operands[0] == reader->right;
    if (!members_involve(&reader->inputs, node) ||
        ((forward || backward) && (node->op == OP_SUB || node->op == OP_EQUAL))) {
        Mode mode = constant_mode(graph, forward || backward ? ir_const(graph, node->op == OP_EQUAL) : node);
        mode.white = (forward || backward) && node->op == OP_EQUAL;
        if ((forward || backward) && node->op == OP_SUB) {
            mode.powers = 2;
            mode.coefficient[0][1] = ir_const(graph, forward ? 1 : -1);
        }
        add_mode(graph, modes, mode);
        return true;
    }
    Modes parts[2] = {{0}}, minus = {0};
    if (!op_is_map(node->op) || node->count > 2 || --reader->budget < 0)
        return false;
    for (int i = 0; i < node->count; i++)
        if (!read_modes(reader, node->operands[i], &parts[i]))
            return false;
    switch (node->op) {
    case OP_ADD:
    case OP_SUB:
        *modes = parts[0];
        add_mode(graph, &minus, constant_mode(graph, ir_const(graph, node->op == OP_ADD ? 1 : -1)));
        return multiplied(graph, minus, parts[1], modes);
    case OP_MUL:
    case OP_DIV:
        return (node->op == OP_MUL || inverted(graph, parts[1])) &&
               multiplied(graph, parts[0], parts[1], modes);
    case OP_ABS:
    case OP_EXP:
    case OP_SIN:
    case OP_COS:
        return function_of_line(graph, node->op, parts[0], modes);
    default:
        return false;
    }
}

bool modes_of(Graph *graph, Node *kernel, const Node *call, Modes *modes) {
    const Variable *function = node_variable(call);
    const Process *process = function->process;
    Variable *inputs[] = {process->left, process->right};
    Reader reader = {graph, members_of(graph, (Variables){inputs, 2, 2}), variable_node(graph, process->left),
                     variable_node(graph, process->right), 1000};
    if (process->input || !read_modes(&reader, ir_at(graph, kernel, function->axes, call->operands), modes))
        return false;
    for (long i = 0; i < modes->count; i++) /* a power of the distance that nothing damps is not a kernel's */
        if (modes->items[i].powers > 1 && ir_is(modes->items[i].rate, 0))
            return false;
    return true;
}

/* (s + t)^k expands by the binomial theorem, and the cosine and sine turn by an angle. */
Node *mode_transition(Graph *graph, const Mode *mode, int row, int column, Node *distance) {
    if (mode->white)
        return ir_not(graph, distance);
    int power = row % mode->powers, from = column % mode->powers,
        turn = row / mode->powers - column / mode->powers;
    double ways = turn < 0 ? -1 : 1;
    for (int k = 0; k < from; k++)
        ways *= (double)(power - k) / (k + 1);
    Node *wave = ir_unary(graph, turn ? OP_SIN : OP_COS, ir_mul(graph, mode->frequency, distance));
    Node *value = ir_mul(graph, wave, ir_exp(graph, ir_mul(graph, mode->rate, distance)));
    return ir_scale(graph, ways,
                    ir_mul(graph, value, ir_binary(graph, OP_POW, distance, ir_const(graph, power - from))));
}
