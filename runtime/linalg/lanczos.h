/* The square root of a positive semidefinite matrix that is known only by its products. */
#ifndef TACIT_LINALG_LANCZOS_H
#define TACIT_LINALG_LANCZOS_H

enum { LANCZOS_STEPS = 48 };

typedef void (*MatrixProduct)(void *matrix, const double *vector, double *product);

/* Multiplies `vector` by the root, accurately where the spectrum falls fast. `basis` has room for
 * LANCZOS_STEPS + 1 such vectors. */
void lanczos_root(MatrixProduct multiply, void *matrix, long count, double *basis, double *vector);

#endif
