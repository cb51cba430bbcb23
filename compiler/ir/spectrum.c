#include "compiler/ir/spectrum.h"

#include "compiler/ir/routine.h"
#include "runtime/linalg/spectral.h"

#include <math.h>
#include <string.h>

enum { FEWEST_TAPS = 8, WIDEST_VECTOR = 64 };
/* For each point of a transform, in the flops that a matrix product does meanwhile. */
static const double PASS_COST = 12, COPY_COST = 60;

/* The signal's axes are its samples, then its channels, then its sequences. */
typedef struct Analysis {
    Transform transform;
    int channel_count;
    Axis *storage;
    const struct Analysis *opposite;
} Analysis;

static const SpectralEngine *engine_of(const Node *node) {
    return spectral_engine_within(node->routine == transform_routines + 1 ||
                                      node->routine == spectral_product_routines + 1,
                                  WIDEST_VECTOR);
}

static size_t cell_bytes(const Node *node) {
    return node->routine == transform_routines || node->routine == spectral_product_routines ? sizeof(double)
                                                                                             : sizeof(float);
}

static void *view_at(const Frame *frame, const View *view, long cell) {
    return (char *)view->data + frame_offset(frame, view, cell) * cell_bytes(frame->node);
}

/* A spectrum has zeros between its matrices, so if it was found not to vary, it is all zeros. */
static bool is_zero(const Frame *frame, int operand) {
    return !frame->operands[operand].core[MIN(operand, frame->node->bound.count - 1)];
}

static void clear_result(const Frame *frame, long cell) {
    Axes made = frame->node->made;
    for (long i = 0; i < axes_size(made); i++) {
        long offset = 0;
        for (int j = 0; j < made.count; j++)
            offset += i / axes_stride(made, made.at[j]) % made.at[j]->extent * frame->result.core[j];
        memset((char *)view_at(frame, &frame->result, cell) + offset * cell_bytes(frame->node), 0,
               cell_bytes(frame->node));
    }
}

static Box box_of(Axes axes, const View *view, int first, int end) {
    Box box = {.rank = end - first};
    for (int i = first; i < end; i++) {
        box.extents[i - first] = axes.at[i]->extent;
        box.steps[i - first] = view->core[i];
    }
    return box;
}

static void transform_run(const Frame *frame) {
    const Node *node = frame->node;
    const Analysis *analysis = node->payload;
    bool transposed = analysis->transform.transposed;
    const View *samples = transposed ? &frame->result : frame->operands,
               *spectrum = transposed ? frame->operands : &frame->result;
    Axes axes = transposed ? node->made : node->bound;
    int split = 1 + analysis->channel_count;
    for (long cell = 0; cell < frame_cells(frame); cell++) {
        Signal signal = {view_at(frame, samples, cell), samples->core[0], box_of(axes, samples, 1, split),
                         box_of(axes, samples, split, axes.count)};
        if (transposed && is_zero(frame, 0))
            clear_result(frame, cell);
        else
            engine_of(node)->transform(&analysis->transform, &signal, view_at(frame, spectrum, cell),
                                       frame->threads);
    }
}

static double transform_cost(SpectrumShape shape) {
    return (double)spectrum_cells(shape) / 2 * (PASS_COST * log2((double)shape.frequencies) + COPY_COST);
}

static double transform_flops(const Node *node) {
    return transform_cost(((const Analysis *)node->payload)->transform.shape);
}

static Node *transform_adjoint(Graph *graph, Node *node, int operand, Node *adjoint) {
    (void)operand;
    return ir_call(graph, transform_routines, ((const Analysis *)node->payload)->opposite, 1, &adjoint,
                   node->made, node->bound);
}

const Routine transform_routines[] = {{"transform", NULL, transform_run, transform_flops, transform_adjoint},
                                      {"transform32", NULL, transform_run, transform_flops, NULL}};

static void product_run(const Frame *frame) {
    for (long cell = 0; cell < frame_cells(frame); cell++)
        if (is_zero(frame, 0) || is_zero(frame, 1))
            clear_result(frame, cell);
        else
            engine_of(frame->node)
                ->multiply(frame->node->payload, view_at(frame, &frame->operands[0], cell),
                           view_at(frame, &frame->operands[1], cell), view_at(frame, &frame->result, cell),
                           frame->threads);
}

static double product_cost(const SpectralProduct *product) {
    long depth = product->kind == PRODUCT_LEFT_ADJOINT ? product->left.rows : product->left.channels;
    return 4 * (double)spectrum_cells(product->result) * (double)depth;
}

static double product_flops(const Node *node) { return product_cost(node->payload); }

static Node *product_adjoint(Graph *graph, Node *node, int operand, Node *adjoint) {
    enum { LEFT, RIGHT, RESULT };
    /* The product that gives each operand's adjoint, where RESULT stands for the result's adjoint. */
    static const struct {
        ProductKind kind;
        int left, right;
    } rules[][2] = {
        [PRODUCT_PLAIN] = {{PRODUCT_RIGHT_ADJOINT, RESULT, RIGHT}, {PRODUCT_LEFT_ADJOINT, LEFT, RESULT}},
        [PRODUCT_RIGHT_ADJOINT] = {{PRODUCT_PLAIN, RESULT, RIGHT}, {PRODUCT_LEFT_ADJOINT, RESULT, LEFT}},
        [PRODUCT_LEFT_ADJOINT] = {{PRODUCT_RIGHT_ADJOINT, RIGHT, RESULT}, {PRODUCT_PLAIN, LEFT, RESULT}}};
    const SpectralProduct *product = node->payload;
    SpectrumShape shapes[] = {product->left, product->right, product->result};
    Node *nodes[] = {node->operands[0], node->operands[1], adjoint};
    Axis *axes[] = {node->bound.at[0], node->bound.at[1], node->made.at[0]};
    int left = rules[product->kind][operand].left, right = rules[product->kind][operand].right;
    SpectralProduct back = {rules[product->kind][operand].kind, shapes[left], shapes[right], shapes[operand]};
    return ir_call(graph, spectral_product_routines, COPY(graph->context, SpectralProduct, &back, 1), 2,
                   (Node *[]){nodes[left], nodes[right]}, AXES(axes[left], axes[right]), AXES(axes[operand]));
}

const Routine spectral_product_routines[] = {
    {"spectral_product", NULL, product_run, product_flops, product_adjoint},
    {"spectral_product32", NULL, product_run, product_flops, NULL}};

typedef struct {
    Framing signal, weights, result;
    SpectralProduct product;
} Design;

static long divided_up(long count, long unit) { return (count + unit - 1) / unit; }

static Design design_of(const Convolution *convolution, long size) {
    long taps = convolution->tap->extent, length = convolution->position->extent,
         dilation = convolution->dilation;
    Framing result = {size, length, dilation, size - taps + 1, taps - 1, .paired = true};
    long together = framing_strip_blocks(&result);
    result.blocks = divided_up(length, dilation * result.hop * together) * together;
    Framing signal = result;
    signal.length += dilation * (taps - 1);
    signal.skipped = 0;
    long rows = axes_size(convolution->sequences) * framing_rows(&result);
    long channels = axes_size(convolution->channels), outputs = axes_size(convolution->outputs);
    long halved = convolution->sequences.count && convolution->sequences.at[0]->extent % 2 == 0;
    return (Design){signal,
                    {size, taps, 1, size, 0, 1, false},
                    result,
                    {PRODUCT_PLAIN,
                     {size, rows, channels, halved},
                     {size, channels, outputs, false},
                     {size, rows, outputs, halved}}};
}

long spectrum_block_size(const Convolution *convolution) {
    long taps = convolution->tap->extent, best = 0;
    double channels = (double)axes_size(convolution->channels),
           outputs = (double)axes_size(convolution->outputs);
    double cells = (double)convolution->position->extent * (double)axes_size(convolution->sequences);
    if (taps < FEWEST_TAPS || MAX(channels, outputs) > CHANNEL_LIMIT || cells > 0x1p40)
        return 0;
    double least = 2 * (double)taps * channels * outputs * cells;
    for (long size = 2 * FEWEST_TAPS; size <= BLOCK_LIMIT; size *= 2) {
        if (size <= taps)
            continue;
        Design design = design_of(convolution, size);
        double cost = product_cost(&design.product) + transform_cost(design.product.left) +
                      transform_cost(design.product.right) + transform_cost(design.product.result);
        if (cost < least && framing_strip(&design.signal) <= STRIP_LIMIT) {
            least = cost;
            best = size;
        }
    }
    return best;
}

static const Analysis *analysis_of(Graph *graph, Framing framing, SpectrumShape shape, int channel_count) {
    Analysis *pair = NEW(graph->context, Analysis, 2);
    const double *roots = spectral_roots(graph->context, framing.size);
    Axis *storage = axis_new(graph, "spectrum", spectrum_cells(shape), NULL);
    storage->halved = shape.halved;
    for (int i = 0; i < 2; i++)
        pair[i] = (Analysis){{framing, shape, roots, i == 1}, channel_count, storage, &pair[1 - i]};
    return pair;
}

static Axes signal_axes(Graph *graph, Axis *sample, Axes channels, Axes sequences) {
    return axes_union(graph, axes_union(graph, AXES(sample), channels), sequences);
}

static Node *analysed(Graph *graph, const Analysis *analysis, Node *signal, Axes axes) {
    return ir_call(graph, transform_routines, analysis, 1, &signal, axes, AXES(analysis->storage));
}

Node *spectrum_convolve(Graph *graph, const Convolution *convolution, long block_size, Table *shared) {
    Context *context = graph->context;
    Design design = design_of(convolution, block_size);
    Axes channels = convolution->channels, outputs = convolution->outputs, sequences = convolution->sequences;
    if (design.product.left.halved)
        sequences.at[0]->halved = true;
    long key[] = {convolution->signal->id,    block_size,
                  convolution->dilation,      convolution->tap->extent,
                  design.product.left.rows,   design.product.left.channels,
                  design.product.left.halved, channels.count};
    void **of_signal = table_value(context, shared, key, sizeof key);
    if (!*of_signal)
        *of_signal = (void *)analysis_of(graph, design.signal, design.product.left, channels.count);
    const Analysis *of_weights = analysis_of(graph, design.weights, design.product.right, outputs.count);
    const Analysis *of_result = analysis_of(graph, design.result, design.product.result, outputs.count);
    Node *spectra[] = {analysed(graph, *of_signal, convolution->signal,
                                signal_axes(graph, convolution->sample, channels, sequences)),
                       analysed(graph, of_weights,
                                ir_scale(graph, 1 / (double)block_size, convolution->weights),
                                signal_axes(graph, convolution->tap, outputs, channels))};
    Node *product =
        ir_call(graph, spectral_product_routines, COPY(context, SpectralProduct, &design.product, 1), 2,
                spectra, AXES(spectra[0]->made.at[0], of_weights->storage), AXES(of_result->storage));
    return ir_call(graph, transform_routines, of_result->opposite, 1, &product, product->made,
                   signal_axes(graph, convolution->position, outputs, sequences));
}
