#include "runtime/linalg/dense.h"

#include "runtime/support/memory.h"

#include <cblas.h>
#include <lapacke.h>
#include <math.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

/* LAPACK sees the transpose of each matrix here, so its upper triangle is our lower one. */

enum { TINY = 16, TINY_GENERAL = 8 };

static int default_threads;
static const char *configuration; /* asked for once, as OpenBLAS writes it into one buffer */

/* OpenBLAS's own threads would make the bits depend on their number. Its OpenMP build also sets OpenMP's
 * default to one thread here, which is why every parallel region in Tacit says how many it wants. */
__attribute__((constructor)) static void keep_blas_on_one_thread(void) {
    default_threads = omp_get_max_threads();
    configuration = openblas_get_config();
    openblas_set_num_threads(1);
}

/* OpenBLAS has two buffers for each thread that it was built for, and complains if more calls overlap. */
int dense_usable_threads(long wanted) {
    static const char key[] = "MAX_THREADS=";
    const char *built_for = strstr(configuration, key);
    long most = built_for ? 2 * strtol(built_for + strlen(key), NULL, 10) - 1 : wanted;
    return (int)fmin(fmin((double)wanted, (double)most), memory_most_threads());
}

int dense_default_threads(void) { return dense_usable_threads(default_threads); }

const char *dense_kernel_name(void) { return openblas_get_corename(); }

static void tiny_cholesky(int size, double *matrix, long step) {
    for (int j = 0; j < size; j++) {
        double *own = matrix + j * step, reciprocal = 0;
        for (int i = j; i < size; i++) {
            double *row = matrix + i * step, sum = row[j];
            for (int k = 0; k < j; k++)
                sum -= row[k] * own[k];
            if (i == j)
                reciprocal = 1 / (own[j] = sqrt(sum));
            else
                row[j] = sum * reciprocal;
        }
    }
}

bool dense_cholesky(int size, double *matrix, int step) {
    if (size <= TINY)
        tiny_cholesky(size, matrix, step);
    else if (LAPACKE_dpotrf_work(LAPACK_COL_MAJOR, 'U', size, matrix, step))
        return false;
    for (long i = 0; i < size; i++)
        if (!(matrix[i * step + i] > 0 && isfinite(matrix[i * step + i])))
            return false;
    return true;
}

bool dense_lower_inverse(int size, double *matrix, int step) {
    if (size > TINY)
        return !LAPACKE_dtrtri_work(LAPACK_COL_MAJOR, 'U', 'N', size, matrix, step);
    for (long i = 0; i < size; i++) {
        double *row = matrix + i * step;
        if (row[i] == 0)
            return false;
        row[i] = 1 / row[i];
        for (long j = 0; j < i; j++) {
            double sum = 0;
            for (long k = j; k < i; k++)
                sum += row[k] * matrix[k * step + j];
            row[j] = -sum * row[i];
        }
    }
    return true;
}

static void swap(double *a, double *b, int count, long step) {
    for (long i = 0; i < count * step; i += step) {
        double kept = a[i];
        a[i] = b[i];
        b[i] = kept;
    }
}

/* Brings the largest cell of column j, on or below the diagonal, to the diagonal, and returns its row. */
static int choose_pivot(int size, double *matrix, long j) {
    long best = j;
    for (long i = j + 1; i < size; i++)
        if (fabs(matrix[i * size + j]) > fabs(matrix[best * size + j]))
            best = i;
    if (best != j)
        swap(matrix + j * size, matrix + best * size, size, 1);
    return (int)best;
}

static void tiny_triangulate(int size, double *matrix) {
    for (long j = 0; j < size; j++) {
        choose_pivot(size, matrix, j);
        const double *own = matrix + j * size;
        for (long i = j + 1; i < size && own[j] != 0; i++) {
            double *row = matrix + i * size, multiple = row[j] / own[j];
            for (long k = j + 1; k < size; k++)
                row[k] -= multiple * own[k];
        }
    }
}

double dense_logdet(int size, double *matrix, int *swaps) {
    if (size <= TINY_GENERAL)
        tiny_triangulate(size, matrix);
    else
        LAPACKE_dgetrf_work(LAPACK_COL_MAJOR, size, size, matrix, size, swaps);
    double sum = 0;
    for (long i = 0; i < size; i++)
        sum += log(fabs(matrix[i * size + i]));
    return sum;
}

/* Gauss-Jordan elimination. */
static bool tiny_inverse(int size, double *matrix, int *swaps) {
    for (long j = 0; j < size; j++) {
        swaps[j] = choose_pivot(size, matrix, j);
        double *own = matrix + j * size;
        if (own[j] == 0)
            return false;
        double reciprocal = 1 / own[j];
        own[j] = 1;
        for (long k = 0; k < size; k++)
            own[k] *= reciprocal;
        for (long i = 0; i < size; i++) {
            if (i == j)
                continue;
            double *row = matrix + i * size, multiple = row[j];
            row[j] = 0;
            for (long k = 0; k < size; k++)
                row[k] -= multiple * own[k];
        }
    }
    for (int j = size - 1; j >= 0; j--)
        swap(matrix + j, matrix + swaps[j], size, size);
    return true;
}

bool dense_inverse(int size, double *matrix, int *swaps, double *scratch) {
    if (size <= TINY_GENERAL)
        return tiny_inverse(size, matrix, swaps);
    return !LAPACKE_dgetrf_work(LAPACK_COL_MAJOR, size, size, matrix, size, swaps) &&
           !LAPACKE_dgetri_work(LAPACK_COL_MAJOR, size, matrix, size, swaps, scratch,
                                size * (size < 64 ? size : 64));
}
