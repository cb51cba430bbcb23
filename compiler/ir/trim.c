#include "compiler/ir/trim.h"

#include "compiler/ir/affine.h"

/* Stretches begin and end at whole vectors of float32, so that one is read from another in step. */
enum { UNIT = 16 };

typedef struct {
    Stretch needed;  /* empty until a user asks */
    bool positional; /* the axis enters only through arithmetic on its position, which each user redoes */
    Node *trimmed;
} Use;

typedef struct {
    Graph *graph;
    Axis *axis;
    Table uses, axes;
} Trimmer;

static Use *use_of(Trimmer *trimmer, const Node *node) {
    Context *context = trimmer->graph->context;
    void **use = table_value(context, &trimmer->uses, &node->id, sizeof node->id);
    if (!*use)
        *use = NEW(context, Use, 1);
    return *use;
}

static bool varies(const Trimmer *trimmer, const Node *node) { return axes_has(node->axes, trimmer->axis); }

static Stretch whole(const Trimmer *trimmer) { return (Stretch){0, trimmer->axis->extent}; }

static void ask(Trimmer *trimmer, const Node *node, Stretch asked) {
    long extent = trimmer->axis->extent;
    asked.begin = MAX(MIN(asked.begin, extent - 1), 0) / UNIT * UNIT;
    asked.end = MIN((MAX(asked.end, 1) + UNIT - 1) / UNIT * UNIT, extent);
    Stretch *needed = &use_of(trimmer, node)->needed;
    *needed = needed->end ? (Stretch){MIN(needed->begin, asked.begin), MAX(needed->end, asked.end)} : asked;
}

/* The operand that gives the position at which a gather reads along the axis, or 0. */
static int index_operand(const Trimmer *trimmer, const Node *node) {
    return node->op == OP_GATHER ? axes_find(node->bound, trimmer->axis) + 1 : 0;
}

static void pass_need(Trimmer *trimmer, const Node *node) {
    int index = index_operand(trimmer, node);
    if (!index && (axes_has(node->bound, trimmer->axis) || axes_has(node->made, trimmer->axis)))
        ask(trimmer, node, whole(trimmer));
    Stretch own = use_of(trimmer, node)->needed;
    for (int i = 0; i < node->count; i++)
        if (varies(trimmer, node->operands[i]))
            ask(trimmer, node->operands[i],
                index && !i ? ir_stretch(node->operands[index], trimmer->axis, own) : own);
}

static bool is_positional(Trimmer *trimmer, const Node *node) {
    bool positional = varies(trimmer, node) && (node->op == OP_IOTA || op_is_map(node->op));
    for (int i = 0; positional && i < node->count; i++)
        positional = !varies(trimmer, node->operands[i]) || use_of(trimmer, node->operands[i])->positional;
    return positional;
}

static Axis *axis_over(Trimmer *trimmer, Stretch stretch) {
    if (stretch.end - stretch.begin == trimmer->axis->extent)
        return trimmer->axis;
    void **axis = table_value(trimmer->graph->context, &trimmer->axes, &stretch, sizeof stretch);
    if (!*axis)
        *axis = axis_new(trimmer->graph, trimmer->axis->name, stretch.end - stretch.begin, NULL);
    return *axis;
}

/* A trimmed node over a stretch that lies within its own. */
static Node *viewed(Trimmer *trimmer, const Node *node, Stretch stretch) {
    Graph *graph = trimmer->graph;
    const Use *use = use_of(trimmer, node);
    if (!varies(trimmer, node))
        return use->trimmed;
    Axis *own = axis_over(trimmer, use->needed);
    Node *index = ir_shift(graph, (double)(stretch.begin - use->needed.begin),
                           ir_iota(graph, axis_over(trimmer, stretch)));
    return use->positional ? ir_at1(graph, use->trimmed, own, index)
                           : ir_gather(graph, use->trimmed, AXES(own), &index);
}

static Node *trimmed(Trimmer *trimmer, Node *node) {
    Graph *graph = trimmer->graph;
    Stretch own = use_of(trimmer, node)->needed;
    int index = index_operand(trimmer, node);
    Node **operands = NEW(graph->context, Node *, node->count);
    for (int i = index > 0; i < node->count; i++)
        operands[i] = viewed(trimmer, node->operands[i], own);
    if (!index)
        return ir_rebuild(graph, node, operands);
    const Use *source = use_of(trimmer, node->operands[0]);
    Axes bound = node->bound;
    bound.at[index - 1] = axis_over(trimmer, source->needed);
    operands[index] = ir_shift(graph, (double)-source->needed.begin, operands[index]);
    return ir_gather(graph, source->trimmed, bound, operands + 1);
}

Node *ir_trim(Graph *graph, Node *root, Axis *axis) {
    Trimmer trimmer = {.graph = graph, .axis = axis};
    Nodes order = ir_postorder(graph, 1, &root);
    ask(&trimmer, root, whole(&trimmer));
    for (long n = order.count - 1; n >= 0; n--)
        pass_need(&trimmer, order.items[n]);
    for (long n = 0; n < order.count; n++) {
        Node *node = order.items[n];
        use_of(&trimmer, node)->positional = is_positional(&trimmer, node);
        use_of(&trimmer, node)->trimmed = trimmed(&trimmer, node);
    }
    return use_of(&trimmer, root)->trimmed;
}
