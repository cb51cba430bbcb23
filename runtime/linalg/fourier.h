/* Fourier transforms of real sequences, by FFTW. Neither direction is normalised.
 *
 * A transform may run on several threads at once, each with arrays of its own from `context_alloc`. */
#ifndef TACIT_LINALG_FOURIER_H
#define TACIT_LINALG_FOURIER_H

#include "runtime/support/context.h"

typedef struct Fourier Fourier;

/* The first length from `least` that transforms quickly. It is even. */
long fourier_length(long least);
/* Plans `fourier` anew for that length, or a new one if it is NULL. */
Fourier *fourier_plan(Context *context, Fourier *fourier, long length);
/* `modes` holds length / 2 + 1 pairs of a real and an imaginary part. The backward transform destroys them.
 */
void fourier_forward(const Fourier *fourier, double *signal, double *modes);
void fourier_backward(const Fourier *fourier, double *modes, double *signal);

#endif
