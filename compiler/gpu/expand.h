/* A function, rewritten in the operations that a card has.
 *
 * This comes after differentiation, so nothing that it makes needs an adjoint. A routine that it leaves as it
 * is runs on the processor. */
#ifndef TACIT_GPU_EXPAND_H
#define TACIT_GPU_EXPAND_H

#include "compiler/ir/passes.h"
#include "compiler/ir/routine.h"
#include "runtime/gpu/card.h"

Function expand_for_card(Graph *graph, Function function);
/* Whether a call would become the card's work. */
bool call_suits_card(const Graph *graph, const Node *call);
/* What the card does for a call in an expanded function. A library's operands and result are row-major over
 * the batch axes and then the call's own. */
CardAction call_action(const Node *call);
/* A call whose operands and result all have the first operand's axes, and `own`. */
Node *library_call(Graph *graph, const Routine *routine, const void *payload, int count, Node **operands,
                   Axes own);

/* The parts of a convolution. A spectrum becomes an array over rows, channels, frequencies and two parts. */
typedef struct {
    Graph *graph;
    Axis *part;
    Table frequencies, matrices; /* axes: by extent, and by the spectrum's own axis */
} Spectra;

Node *spectra_transform(Spectra *spectra, const Node *call, Node *operand);
Node *spectra_product(Spectra *spectra, const Node *call, Node *const *operands);

#endif
