/* A convolution as three transforms and a product, each a routine whose adjoint is one of the same kind.
 *
 * As equal calls are one node, convolutions of one signal share its spectrum, and so do their weights'
 * gradients. */
#ifndef TACIT_IR_SPECTRUM_H
#define TACIT_IR_SPECTRUM_H

#include "compiler/ir/ir.h"

/* The sum over `tap` and `channels` of the weights times the signal at position + dilation (last tap - tap).
 */
typedef struct {
    Node *signal, *weights;
    Axis *sample, *tap, *position; /* the signal runs along `sample` */
    Axes channels, outputs, sequences;
    long dilation;
} Convolution;

/* The cheapest size of block, or 0 if the plain sum is cheaper still. It needs neither node, nor `sample`. */
long spectrum_block_size(const Convolution *convolution);
/* `shared` starts empty, and lets later calls find the spectra of earlier ones. */
Node *spectrum_convolve(Graph *graph, const Convolution *convolution, long block_size, Table *shared);

#endif
