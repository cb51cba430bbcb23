/* Finds the sums that are convolutions, however their factors and guards are nested. */
#include "compiler/ir/convolution.h"

#include "compiler/ir/affine.h"
#include "compiler/ir/spectrum.h"

enum { MAX_FACTORS = 64 };

typedef struct {
    Node *node;
    bool guards; /* it is a condition, outside which the term is 0 */
} Factor;

/* A sum, opened up for one choice of the tap's axis. */
typedef struct {
    Graph *graph;
    Axis *tap;
    Axes over, taken; /* what is summed over, and that with the sum's own axes */
    LIST(Factor) factors;
} Terms;

static void open_up(Terms *terms, Node *node) {
    Graph *graph = terms->graph;
    Node *const *operands = node->operands;
    bool opens = axes_has(node->axes, terms->tap) && terms->factors.count < MAX_FACTORS;
    if (opens && node->op == OP_MUL) {
        open_up(terms, operands[0]);
        open_up(terms, operands[1]);
    } else if (opens && node->op == OP_SELECT && (ir_is(operands[1], 0) || ir_is(operands[2], 0))) {
        bool negated = !ir_is(operands[2], 0);
        PUSH(graph->context, terms->factors,
             (Factor){negated ? ir_not(graph, operands[0]) : operands[0], true});
        open_up(terms, operands[1 + negated]);
    } else if (opens && node->op == OP_SUM && !axes_common(node->bound, terms->taken).count &&
               terms->taken.count + node->bound.count <= MAX_AXES) {
        terms->over = axes_union(graph, terms->over, node->bound);
        terms->taken = axes_union(graph, terms->taken, node->bound);
        open_up(terms, operands[0]);
    } else {
        PUSH(graph->context, terms->factors, (Factor){node, false});
    }
}

/* The product of the factors that vary over `position`, or of those that do not. */
static Node *product_of(const Terms *terms, const Axis *position, bool varying) {
    Node *product = ir_const(terms->graph, 1);
    for (int guards = 0; guards < 2; guards++)
        for (long i = 0; i < terms->factors.count; i++) {
            Factor factor = terms->factors.items[i];
            if (factor.guards == guards && axes_has(factor.node->axes, position) == varying)
                product = guards ? ir_where(terms->graph, factor.node, product)
                                 : ir_mul(terms->graph, factor.node, product);
        }
    return product;
}

typedef struct {
    Graph *graph;
    Axis *position, *tap;
    long dilation; /* 0 until an index has shown it */
    Axes channels, renamed;
    Node *now, *first_tap; /* what the two positions become */
    Table seen, done;
} Slider;

static bool moves(const Slider *slider, const Node *node) {
    return axes_has(node->axes, slider->position) || axes_has(node->axes, slider->tap);
}

/* Whether the node depends on the position t and the tap k only through t - dilation k. */
static bool slides(Slider *slider, Node *node) {
    if (!moves(slider, node) || ir_noted(&slider->seen, node))
        return true;
    *ir_note(slider->graph, &slider->seen, node) = node;
    Node *form =
        op_is_comparison(node->op) ? ir_sub(slider->graph, node->operands[0], node->operands[1]) : node;
    long along, across;
    if (ir_slope(form, slider->position, &along) && ir_slope(form, slider->tap, &across)) {
        if (!slider->dilation && along)
            slider->dilation = -across / along;
        return slider->dilation && across == -along * slider->dilation;
    }
    Axes own = AXES(slider->position, slider->tap);
    if (node->made.count ||
        (node->op == OP_GATHER && axes_common(axes_minus(node->operands[0]->axes, node->bound), own).count))
        return false;
    for (int i = node->op == OP_GATHER; i < node->count; i++)
        if (!slides(slider, node->operands[i]))
            return false;
    return true;
}

/* A node that slides, along the signal's samples and over the renamed channels. What it reads stays shared.
 */
static Node *slid(Slider *slider, Node *node) {
    Graph *graph = slider->graph;
    if (!moves(slider, node))
        return (ir_is_affine(node) ? ir_rename : ir_relabel)(graph, node, slider->channels, slider->renamed);
    if (node->op == OP_IOTA)
        return node->made.at[0] == slider->tap ? slider->first_tap : slider->now;
    Node *result = ir_noted(&slider->done, node);
    if (result)
        return result;
    Node **operands = NEW(graph->context, Node *, node->count + slider->channels.count);
    for (int i = node->op == OP_GATHER; i < node->count; i++)
        operands[i] = slid(slider, node->operands[i]);
    if (node->op == OP_GATHER) {
        Axes indexed = axes_union(graph, node->bound, slider->channels);
        for (int i = node->bound.count; i < indexed.count; i++)
            operands[i + 1] = ir_iota(graph, slider->renamed.at[axes_find(slider->channels, indexed.at[i])]);
        result = ir_gather(graph, node->operands[0], indexed, operands + 1);
    } else {
        result = ir_rebuild(graph, node, operands);
    }
    return *ir_note(graph, &slider->done, node) = result;
}

typedef struct {
    Table axes, spectra;
} Shared;

/* Convolutions of one signal must agree on its axes to share its spectrum. Only a transform binds these. */
static Axis *common_axis(Graph *graph, Shared *shared, const char *name, long role, long extent) {
    long key[] = {role, extent};
    void **axis = table_value(graph->context, &shared->axes, key, sizeof key);
    if (!*axis)
        *axis = axis_new(graph, name, extent, NULL);
    return *axis;
}

static Node *transformed(Slider *slider, Shared *shared, Convolution convolution, long block_size) {
    Graph *graph = slider->graph;
    long last = convolution.tap->extent - 1, reach = convolution.dilation * last;
    convolution.sample = common_axis(graph, shared, "sample", -1, convolution.position->extent + reach);
    slider->channels = slider->renamed = convolution.channels;
    for (int i = 0; i < slider->channels.count; i++)
        slider->renamed.at[i] = common_axis(graph, shared, "channel", i, slider->channels.at[i]->extent);
    slider->now = ir_shift(graph, (double)-reach, ir_iota(graph, convolution.sample));
    slider->first_tap = ir_const(graph, slider->dilation < 0 ? (double)last : 0);
    convolution.signal = slid(slider, convolution.signal);
    convolution.weights = ir_relabel(graph, convolution.weights, slider->channels, slider->renamed);
    convolution.channels = slider->renamed;
    if (slider->dilation < 0) {
        Node *mirror = ir_sub(graph, slider->first_tap, ir_iota(graph, convolution.tap));
        convolution.weights = ir_gather(graph, convolution.weights, AXES(convolution.tap), &mirror);
    }
    return spectrum_convolve(graph, &convolution, block_size, &shared->spectra);
}

/* The sum by transforms along `position`, or NULL if it is no convolution or is cheaper as it stands. */
static Node *convolved(const Terms *terms, Shared *shared, const Node *sum, Axis *position) {
    Graph *graph = terms->graph;
    Node *signal = product_of(terms, position, true), *weights = product_of(terms, position, false);
    Slider slider = {.graph = graph, .position = position, .tap = terms->tap};
    Axes outputs = axes_common(sum->axes, weights->axes);
    if (axes_common(outputs, signal->axes).count || !slides(&slider, signal) || !slider.dilation)
        return NULL;
    Convolution convolution = {signal,
                               weights,
                               NULL,
                               terms->tap,
                               position,
                               axes_minus(terms->over, AXES(terms->tap)),
                               outputs,
                               axes_minus(axes_minus(sum->axes, outputs), AXES(position)),
                               MAX(slider.dilation, -slider.dilation)};
    long block_size = spectrum_block_size(&convolution);
    return block_size ? transformed(&slider, shared, convolution, block_size) : NULL;
}

static Node *replaced(Graph *graph, Node *node, Shared *shared) {
    for (int i = 0; node->op == OP_SUM && i < node->bound.count; i++) {
        Terms terms = {graph, node->bound.at[i], node->bound, .taken = node->operands[0]->axes};
        open_up(&terms, node->operands[0]);
        for (int j = node->axes.count - 1; j >= 0; j--) {
            Node *result = convolved(&terms, shared, node, node->axes.at[j]);
            if (result)
                return result;
        }
    }
    return node;
}

void ir_convolutions(Graph *graph, int count, Node **roots) {
    Shared shared = {0};
    Table done = {0};
    Nodes order = ir_postorder(graph, count, roots);
    for (long n = 0; n < order.count; n++) {
        Node *node = order.items[n], **operands = NEW(graph->context, Node *, node->count);
        for (int i = 0; i < node->count; i++)
            operands[i] = ir_noted(&done, node->operands[i]);
        Node *result = replaced(graph, ir_rebuild(graph, node, operands), &shared);
        *ir_note(graph, &done, node) = result;
    }
    for (int i = 0; i < count; i++)
        roots[i] = ir_noted(&done, roots[i]);
}
