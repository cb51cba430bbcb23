/* Convolutions by the fast Fourier transform.
 *
 * To train a network: `ir_convolutions`, `ir_gradient`, `evaluate_hoist`, then `program_lower_single`. */
#ifndef TACIT_IR_CONVOLUTION_H
#define TACIT_IR_CONVOLUTION_H

#include "compiler/ir/ir.h"

/* Replaces, under each root, the convolutions that transforms make cheaper. Call it once the axes are final
 * and before differentiating, in either precision.
 *
 * A convolution is a sum, over taps k and any channels, of weights times a signal that depends on k and a
 * position t only through t - dilation * k. Its guards count as part of the signal, and the signal's other
 * axes, such as one of windows, are separate sequences. Rounding errors, and a value that is not finite,
 * reach a few kernels' lengths either way along a sequence. */
void ir_convolutions(Graph *graph, int count, Node **roots);

#endif
