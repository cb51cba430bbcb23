#include "runtime/linalg/lanczos.h"

#include <cblas.h>
#include <lapacke.h>
#include <math.h>

/* A remainder this small beside the largest diagonal entry is rounding. */
static const double EXHAUSTED = 1e-13;

void lanczos_root(MatrixProduct multiply, void *matrix, long count, double *basis, double *vector) {
    int n = (int)count, steps = 0;
    double diagonal[LANCZOS_STEPS], beside[LANCZOS_STEPS], overlap[LANCZOS_STEPS],
        modes[LANCZOS_STEPS * LANCZOS_STEPS];
    double norm = cblas_dnrm2(n, vector, 1), left = norm, largest = 0;
    cblas_dcopy(n, vector, 1, basis, 1);
    for (; steps < LANCZOS_STEPS && steps < n && left > EXHAUSTED * largest; steps++) {
        double *last = basis + steps * count, *next = last + count;
        cblas_dscal(n, 1 / left, last, 1);
        multiply(matrix, last, next);
        diagonal[steps] = cblas_ddot(n, last, 1, next, 1);
        largest = fmax(largest, diagonal[steps]);
        for (int pass = 0; pass < 2; pass++) { /* one leaves the basis short of orthogonal */
            cblas_dgemv(CblasRowMajor, CblasNoTrans, steps + 1, n, 1, basis, n, next, 1, 0, overlap, 1);
            cblas_dgemv(CblasRowMajor, CblasTrans, steps + 1, n, -1, basis, n, overlap, 1, 1, next, 1);
        }
        beside[steps] = left = cblas_dnrm2(n, next, 1);
    }
    double weights[LANCZOS_STEPS] = {0};
    LAPACKE_dstev(LAPACK_COL_MAJOR, 'V', steps, diagonal, beside, modes, LANCZOS_STEPS);
    for (long k = 0; k < steps; k++) {
        const double *mode = modes + k * LANCZOS_STEPS;
        cblas_daxpy(steps, norm * sqrt(fmax(diagonal[k], 0)) * mode[0], mode, 1, weights, 1);
    }
    cblas_dgemv(CblasRowMajor, CblasTrans, steps, n, 1, basis, n, weights, 1, 0, vector, 1);
}
