#include "compiler/gpu/expand.h"

#include <math.h>

/* A library takes matrices one at a time, which repays only large ones. */
enum { MOST_PIECES = 64, LARGE_MATRIX = 256, MOST_MATRICES = 64 };

static const Routine factor_routine = {.name = "cusolver_cholesky"}, solve_routine = {.name = "cublas_solve"};

CardAction call_action(const Node *call) {
    if (call->routine == fourier_routines || call->routine == fourier_routines + 1)
        return CARD_FOURIER;
    return call->routine == &factor_routine  ? CARD_CHOLESKY
           : call->routine == &solve_routine ? CARD_SOLVE
                                             : CARD_HOST;
}

Node *library_call(Graph *graph, const Routine *routine, const void *payload, int count, Node **operands,
                   Axes own) {
    Axes all = axes_union(graph, operands[0]->axes, own);
    for (int i = 0; i < count; i++)
        operands[i] = ir_broadcast(graph, operands[i], all);
    return ir_call(graph, routine, payload, count, operands, own, own);
}

static Node *concatenated(Graph *graph, const Node *call, Node *const *pieces) {
    Node *position = ir_iota(graph, call->made.at[0]), *result = NULL;
    for (long i = 0, first = 0; i < call->count; first += call->bound.at[i++]->extent) {
        Node *index = ir_shift(graph, (double)-first, position);
        Node *piece = ir_gather(graph, pieces[i], AXES(call->bound.at[i]), &index);
        result = i ? ir_select(graph, ir_binary(graph, OP_LESS, position, ir_const(graph, (double)first)),
                               result, piece)
                   : piece;
    }
    return result;
}

static Node *lower_half(Graph *graph, Node *a, Axes axes) {
    return ir_where(
        graph, ir_binary(graph, OP_LESS_EQUAL, ir_iota(graph, axes.at[1]), ir_iota(graph, axes.at[0])), a);
}

/* The row below the matrix tells whether it failed. */
static Node *factorised(Graph *graph, Node *a, Axes axes) {
    long size = axes.at[0]->extent;
    Axes taller = AXES(axis_new(graph, "row", size + 1, NULL), axes.at[1]);
    Node *row = ir_iota(graph, taller.at[0]), *last = ir_const(graph, (double)size);
    Node *padded =
        ir_where(graph, ir_binary(graph, OP_LESS, row, last), ir_gather(graph, a, AXES(axes.at[0]), &row));
    Node *call = library_call(graph, &factor_routine, NULL, 1, &padded, taller);
    Node *status = ir_gather(graph, call, taller, (Node *[]){last, ir_const(graph, 0)});
    return ir_select(graph, status, ir_const(graph, NAN),
                     lower_half(graph, ir_relabel(graph, call, AXES(taller.at[0]), AXES(axes.at[0])), axes));
}

static Node *inverted(Graph *graph, Node *lower, Axes axes) {
    Node *identity = ir_binary(graph, OP_EQUAL, ir_iota(graph, axes.at[0]), ir_iota(graph, axes.at[1]));
    return lower_half(graph, library_call(graph, &solve_routine, NULL, 2, (Node *[]){lower, identity}, axes),
                      axes);
}

bool call_suits_card(const Graph *graph, const Node *call) {
    const Routine *routine = call->routine;
    if (routine == &cholesky_routine || routine == &lower_inverse_routine)
        return (call->bound.at[0]->extent >= LARGE_MATRIX || graph->context->device == DEVICE_GPU_ALWAYS) &&
               axes_size(call_batch_axes(call)) <= MOST_MATRICES;
    for (int i = 0; i < 2; i++)
        if (routine == transform_routines + i || routine == spectral_product_routines + i ||
            (routine == concat_routines + i && call->count <= MOST_PIECES))
            return true;
    return false;
}

static Node *expanded(Spectra *spectra, Node *node, Node *const *operands) {
    Graph *graph = spectra->graph;
    if (node->op != OP_CALL || !call_suits_card(graph, node))
        return ir_rebuild(graph, node, operands);
    if (node->routine == concat_routines)
        return concatenated(graph, node, operands);
    if (node->routine == transform_routines)
        return spectra_transform(spectra, node, operands[0]);
    if (node->routine == spectral_product_routines)
        return spectra_product(spectra, node, operands);
    return (node->routine == &cholesky_routine ? factorised : inverted)(graph, operands[0], node->bound);
}

Function expand_for_card(Graph *graph, Function function) {
    Spectra spectra = {.graph = graph, .part = axis_new(graph, "part", 2, NULL)};
    Table done = {0};
    for (int i = 0; i < function.input_count; i++)
        *ir_note(graph, &done, function.inputs[i]) = function.inputs[i];
    Nodes order = ir_postorder(graph, function.output_count, function.outputs);
    for (long n = 0; n < order.count; n++) {
        Node *node = order.items[n], **operands = NEW(graph->context, Node *, node->count);
        if (ir_noted(&done, node))
            continue;
        for (int i = 0; i < node->count; i++)
            operands[i] = ir_noted(&done, node->operands[i]);
        Node *result = expanded(&spectra, node, operands);
        *ir_note(graph, &done, node) = result;
    }
    Node **outputs = NEW(graph->context, Node *, function.output_count);
    for (int i = 0; i < function.output_count; i++)
        outputs[i] = ir_broadcast(graph, ir_noted(&done, function.outputs[i]), function.outputs[i]->axes);
    function.outputs = outputs;
    return function;
}
