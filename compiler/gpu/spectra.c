/* The framing of spectral.h as gathers, with cuFFT between them. A row holds two of a sequence's blocks,
 * which are numbered with their phases fastest. */
#include "compiler/gpu/expand.h"
#include "compiler/ir/spectrum.h"

#include <math.h>

static double fourier_flops(const Node *node) {
    double size = (double)node->made.at[0]->extent;
    return 5 * size * log2(size);
}

/* A call with a payload is the inverse. */
const Routine fourier_routines[] = {{.name = "cufft", .flops = fourier_flops},
                                    {.name = "cufft32", .flops = fourier_flops}};

/* Frequencies go last in every array, as lanes do, so that neighbouring threads follow them. */
static Axis *frequency_axis(Spectra *spectra, long size) {
    Axis **axis = (Axis **)table_value(spectra->graph->context, &spectra->frequencies, &size, sizeof size);
    if (!*axis) {
        *axis = axis_new(spectra->graph, "frequency", size, NULL);
        (*axis)->lanes = true;
    }
    return *axis;
}

/* The rows, then the channels. */
static Axes matrix_axes(Spectra *spectra, const Axis *storage, SpectrumShape shape) {
    Graph *graph = spectra->graph;
    void **axes = table_value(graph->context, &spectra->matrices, &storage->id, sizeof storage->id);
    if (!*axes)
        *axes = COPY(
            graph->context, Axes,
            &AXES(axis_new(graph, "row", shape.rows, NULL), axis_new(graph, "channel", shape.channels, NULL)),
            1);
    return *(Axes *)*axes;
}

static Node *plus_times(Graph *graph, Node *a, long times, Node *b) {
    return ir_add(graph, a, ir_scale(graph, (double)times, b));
}

/* Of a whole number. The half keeps rounding from mattering. */
static Node *quotient(Graph *graph, Node *a, long divisor) {
    return divisor == 1
               ? a
               : ir_unary(graph, OP_FLOOR, ir_scale(graph, 1 / (double)divisor, ir_shift(graph, 0.5, a)));
}

static Node *modulo(Graph *graph, Node *a, long divisor) {
    return divisor == 1 ? ir_const(graph, 0) : plus_times(graph, a, -divisor, quotient(graph, a, divisor));
}

static Node *within(Graph *graph, Node *a, long first, long end) {
    return ir_and(graph, ir_binary(graph, OP_LESS_EQUAL, ir_const(graph, (double)first), a),
                  ir_binary(graph, OP_LESS, a, ir_const(graph, (double)end)));
}

/* The positions along axes `first` to `end` of one cell, counted row-major. */
static void unravel(Graph *graph, Node *cell, Axes axes, int first, int end, Node **positions) {
    for (int i = end - 1; i >= first; i--) {
        positions[i] = i == first ? cell : modulo(graph, cell, axes.at[i]->extent);
        cell = quotient(graph, cell, axes.at[i]->extent);
    }
}

static Node *ravel(Graph *graph, Axes axes, int first, int end) {
    Node *cell = ir_const(graph, 0);
    for (int i = first; i < end; i++)
        cell = plus_times(graph, ir_iota(graph, axes.at[i]), axes.at[i]->extent, cell);
    return cell;
}

/* `frames` is the rows, the channels, the slots and the parts. */
static Node *framed(Graph *graph, const Analysis *analysis, Node *signal, Axes axes, Axes frames) {
    const Framing *framing = &analysis->transform.framing;
    Node *row = ir_iota(graph, frames.at[0]), *slot = ir_iota(graph, frames.at[2]), *indices[MAX_AXES];
    Node *unit =
        plus_times(graph, ir_iota(graph, frames.at[3]), 2, modulo(graph, row, framing_rows(framing)));
    Node *step = plus_times(graph, ir_shift(graph, (double)-framing->skipped, slot), framing->hop,
                            quotient(graph, unit, framing->dilation));
    indices[0] = plus_times(graph, modulo(graph, unit, framing->dilation), framing->dilation, step);
    int split = 1 + analysis->channel_count;
    unravel(graph, ir_iota(graph, frames.at[1]), axes, 1, split, indices);
    unravel(graph, quotient(graph, row, framing_rows(framing)), axes, split, axes.count, indices);
    Node *present = ir_and(graph, within(graph, slot, framing->skipped, framing->size),
                           within(graph, indices[0], 0, framing->length));
    return ir_where(graph, present, ir_gather(graph, signal, axes, indices));
}

/* Each sample is the sum of the slots that hold it: in its own block, and in those just before. */
static Node *unframed(Graph *graph, const Analysis *analysis, Node *blocks, Axes axes, Axes frames) {
    const Framing *framing = &analysis->transform.framing;
    int split = 1 + analysis->channel_count;
    Node *sample = ir_iota(graph, axes.at[0]), *step = quotient(graph, sample, framing->dilation);
    Node *sum = ir_const(graph, 0);
    for (long back = 0; back * framing->hop < framing->size - framing->skipped; back++) {
        Node *block = ir_shift(graph, (double)-back, quotient(graph, step, framing->hop));
        Node *slot = plus_times(graph, ir_shift(graph, (double)framing->skipped, step), -framing->hop, block);
        Node *unit = plus_times(graph, modulo(graph, sample, framing->dilation), framing->dilation, block);
        Node *indices[] = {plus_times(graph, quotient(graph, unit, 2), framing_rows(framing),
                                      ravel(graph, axes, split, axes.count)),
                           ravel(graph, axes, 1, split), slot, modulo(graph, unit, 2)};
        Node *present =
            ir_and(graph, within(graph, block, 0, framing->blocks), within(graph, slot, 0, framing->size));
        sum = ir_add(graph, sum, ir_where(graph, present, ir_gather(graph, blocks, frames, indices)));
    }
    return sum;
}

Node *spectra_transform(Spectra *spectra, const Node *call, Node *operand) {
    Graph *graph = spectra->graph;
    const Analysis *analysis = call->payload;
    bool inverse = analysis->transform.transposed;
    Axes own = AXES(frequency_axis(spectra, analysis->transform.framing.size), spectra->part);
    Axes frames = axes_union(
        graph, matrix_axes(spectra, (inverse ? call->bound : call->made).at[0], analysis->transform.shape),
        own);
    if (!inverse)
        operand = framed(graph, analysis, operand, call->bound, frames);
    Node *result = library_call(graph, fourier_routines, inverse ? fourier_routines : NULL, 1, &operand, own);
    return inverse ? unframed(graph, analysis, result, call->made, frames) : result;
}

/* The real matrix by which `z` takes another factor's parts, along `from`, to their product's. */
static Node *as_matrix(Spectra *spectra, Node *z, Axis *from, bool conjugate, bool other_conjugate) {
    Graph *graph = spectra->graph;
    double turn = conjugate ? -1 : 1, flip = other_conjugate ? -1 : 1,
           signs[] = {1, turn, -turn * flip, flip};
    Node *which = ir_unary(graph, OP_ABS, ir_sub(graph, ir_iota(graph, from), ir_iota(graph, spectra->part)));
    return ir_mul(
        graph,
        ir_array(graph, AXES(from, spectra->part), COPY(graph->context, double, signs, COUNT_OF(signs))),
        ir_gather(graph, z, AXES(spectra->part), &which));
}

Node *spectra_product(Spectra *spectra, const Node *call, Node *const *operands) {
    Graph *graph = spectra->graph;
    const SpectralProduct *product = call->payload;
    SpectrumShape shapes[] = {product->left, product->right};
    bool adjoint[] = {product->kind == PRODUCT_LEFT_ADJOINT, product->kind == PRODUCT_RIGHT_ADJOINT};
    Axes result = matrix_axes(spectra, call->made.at[0], product->result);
    Axis *inner = axis_new(graph, "inner", adjoint[0] ? shapes[0].rows : shapes[0].channels, NULL);
    Axis *from = axis_clone(graph, spectra->part);
    Node *factors[2];
    for (int i = 0; i < 2; i++)
        factors[i] = ir_relabel(graph, operands[i], matrix_axes(spectra, call->bound.at[i], shapes[i]),
                                adjoint[i] == i ? AXES(result.at[i], inner) : AXES(inner, result.at[i]));
    int smaller = axes_size(factors[1]->axes) < axes_size(factors[0]->axes);
    Node *term = ir_mul(graph, ir_relabel(graph, factors[!smaller], AXES(spectra->part), AXES(from)),
                        as_matrix(spectra, factors[smaller], from, adjoint[smaller], adjoint[!smaller]));
    return ir_sum(graph, term, AXES(inner, from));
}
