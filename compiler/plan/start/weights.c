/* A net's usual start suits data of about 1. Where they are far from that, a layer that reads them, or that
 * gives their mean, is moved in their units: its coordinates are the weights that it would have if the data
 * were standardised. */
#include "compiler/ir/monomial.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/start/coordinates.h"

#include <math.h>

enum { SAMPLED_ROWS = 512 };
/* The root mean squares between which data are left as they are. */
static const double SMALLEST = 1e-3, LARGEST = 30;

/* The sum over `summed` of `weights` times `input`, plus `bias`. */
typedef struct {
    Node *weights, *input;
    Node *bias; /* or NULL */
    Axes summed;
} Layer;

typedef struct {
    Node *mean, *sd;
} Units;

/* The block of a use that reads a net's weights whole; else NULL. */
static Block *weight_block(const Plan *plan, const Node *use) {
    const Variable *variable = node_variable(use);
    bool whole = variable && variable->weight && use->axes.count == use->count;
    for (int i = 0; whole && i < use->count; i++)
        whole = use->operands[i]->op == OP_IOTA &&
                use->operands[i]->made.at[0]->extent == variable->axes.at[i]->extent;
    Block *block = whole ? coordinates_block(plan->coordinates, variable) : NULL;
    return block && block->transform.support == SUPPORT_REAL ? block : NULL;
}

static bool layer_of(const Plan *plan, Node *node, Layer *layer) {
    *layer = (Layer){0};
    for (int i = 0; node->op == OP_ADD && i < 2; i++)
        if (weight_block(plan, node->operands[i])) {
            layer->bias = node->operands[i];
            node = node->operands[!i];
        }
    Node *product = node->op == OP_SUM ? node->operands[0] : NULL;
    for (int i = 0; product && product->op == OP_MUL && i < 2; i++)
        if (weight_block(plan, product->operands[i]))
            *layer = (Layer){product->operands[i], product->operands[!i], layer->bias, node->bound};
    return layer->weights && !axes_minus(layer->summed, layer->weights->axes).count &&
           (!layer->bias ||
            !axes_minus(axes_minus(layer->weights->axes, layer->summed), layer->bias->axes).count);
}

/* A node over some of a use's axes, as one over its variable's. */
static Node *over_own(Graph *graph, const Node *use, Node *node) {
    Axes axes = {0};
    for (int i = 0; i < use->count; i++)
        axes.at[axes.count++] = use->operands[i]->made.at[0];
    return ir_relabel(graph, node, axes, node_variable(use)->axes);
}

static Node *mean_over(Graph *graph, Node *value, Node *live, Axes over) {
    return ir_div(graph, ir_sum(graph, ir_where(graph, live, value), over),
                  ir_binary(graph, OP_MAX, ir_sum(graph, live, over), ir_const(graph, 1)));
}

/* The units of each position along `kept`, from a sample of the rest; false if they are near enough to 1. */
static bool far_units(Graph *graph, Node *data, Node *live, Axes kept, bool centred, Units *units) {
    Axes rows = axes_minus(axes_union(graph, data->axes, live->axes), kept);
    for (int i = 0; i < rows.count; i++) {
        long stride = rows.at[i]->extent / SAMPLED_ROWS;
        if (stride < 2)
            continue;
        Axis *sample = axis_new(graph, "sample", SAMPLED_ROWS, NULL);
        Node *index = ir_scale(graph, (double)stride, ir_iota(graph, sample));
        data = ir_at1(graph, data, rows.at[i], index);
        live = ir_at1(graph, live, rows.at[i], index);
        rows.at[i] = sample;
    }
    data = evaluate_node(graph, data);
    double size = sqrt(evaluate_number(
        graph, mean_over(graph, ir_square(graph, data), live, axes_union(graph, rows, data->axes))));
    if (!(size > LARGEST || (size > 0 && size < SMALLEST)))
        return false;
    units->mean = centred ? evaluate_node(graph, mean_over(graph, data, live, rows)) : ir_const(graph, 0);
    Node *sd =
        ir_sqrt(graph, mean_over(graph, ir_square(graph, ir_sub(graph, data, units->mean)), live, rows));
    Node *varies = ir_binary(graph, OP_LESS, ir_scale(graph, 1e-6, ir_unary(graph, OP_ABS, units->mean)), sd);
    units->sd = evaluate_node(graph, ir_select(graph, varies, sd, ir_const(graph, size)));
    return true;
}

static bool is_plain(const Block *block) {
    return ir_is(block->transform.scale, 1) && ir_is(block->transform.offset, 0);
}

/* The bias takes off what the weights make of the data's mean. */
static void scale_input(Plan *plan, const Layer *layer) {
    Graph *graph = plan->graph;
    Block *weights = weight_block(plan, layer->weights);
    Block *bias = layer->bias ? weight_block(plan, layer->bias) : NULL;
    bool centred = bias && bias->first > weights->first && is_plain(bias);
    Units units;
    if (layer->input->uses || !is_plain(weights) ||
        !far_units(graph, layer->input, ir_const(graph, 1), layer->summed, centred, &units))
        return;
    weights->transform.scale = over_own(graph, layer->weights, ir_div(graph, ir_const(graph, 1), units.sd));
    if (centred)
        bias->transform.offset =
            over_own(graph, layer->bias,
                     ir_neg(graph, ir_sum(graph, ir_mul(graph, layer->weights, units.mean), layer->summed)));
}

static void scale_output(Plan *plan, const Term *term) {
    Graph *graph = plan->graph;
    Node *mean = term->mean, *sd;
    if (!term->factor || !term->law || term->value->uses ||
        (!mean && !law_is_normal(graph, term->law, &mean, &sd)))
        return;
    if (mean->op == OP_GATHER && mean->operands[0]->op == OP_ADD)
        mean = ir_at(graph, mean->operands[0], mean->bound, mean->operands + 1);
    Layer layer;
    Units units;
    if (!layer_of(plan, mean, &layer) || !layer.bias)
        return;
    Block *weights = weight_block(plan, layer.weights), *bias = weight_block(plan, layer.bias);
    Axes kept = axes_common(layer.bias->axes, layer.weights->axes);
    if (!ir_is(bias->transform.scale, 1) ||
        !far_units(graph, term->value, ir_and(graph, term->mask, term->present), kept, true, &units))
        return;
    weights->transform.scale =
        ir_mul(graph, weights->transform.scale, over_own(graph, layer.weights, units.sd));
    bias->transform.scale = over_own(graph, layer.bias, units.sd);
    bias->transform.offset = ir_add(graph, bias->transform.offset, over_own(graph, layer.bias, units.mean));
}

/* From the top down, so that a layer is met with its bias before it is met without. */
static void scale_inputs(Plan *plan, Node *root) {
    Nodes all = ir_postorder(plan->graph, 1, &root);
    Layer layer;
    for (long n = all.count - 1; n >= 0; n--)
        if (layer_of(plan, all.items[n], &layer))
            scale_input(plan, &layer);
}

void scale_weights(Plan *plan) {
    bool nets = false;
    for (long i = 0; i < plan->free.count; i++)
        nets |= plan->free.items[i]->weight;
    if (!nets || plan->problem)
        return;
    for (long t = 0; t < plan->original.count; t++)
        scale_inputs(plan, plan->original.items[t].log);
    for (long i = 0; i < plan->pending.count; i++)
        if (plan->pending.items[i]->guide)
            scale_inputs(plan, plan->pending.items[i]->guide->logpdf);
    for (long t = 0; t < plan->original.count; t++)
        scale_output(plan, &plan->original.items[t]);
}
