/* Dense square matrices, row-major and changed in place: LAPACK, or plain loops where a call would cost
 * more than the work. Linking this keeps OpenBLAS on one thread for the whole process. */
#ifndef TACIT_LINALG_DENSE_H
#define TACIT_LINALG_DENSE_H

#include <stdbool.h>

/* The name of the OpenBLAS kernels in use, such as "Haswell". */
const char *dense_kernel_name(void);
/* OpenMP's default as the process started: the cores allowed, or OMP_NUM_THREADS. */
int dense_default_threads(void);
/* At most that many: no more than can call OpenBLAS at once. */
int dense_usable_threads(long wanted);

/* These two touch only the lower triangle, whose rows are `step` apart. */
/* False unless the matrix is finite and positive definite. */
bool dense_cholesky(int size, double *matrix, int step);
/* False if the matrix is singular. */
bool dense_lower_inverse(int size, double *matrix, int step);

/* `swaps` has room for `size` numbers. */
/* log |det|, which is minus infinity for a singular matrix. Destroys the matrix. */
double dense_logdet(int size, double *matrix, int *swaps);
/* False if the matrix is singular. `scratch` has room for a matrix. */
bool dense_inverse(int size, double *matrix, int *swaps, double *scratch);

#endif
