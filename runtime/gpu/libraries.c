/* The steps that cuBLAS, cuFFT and cuSOLVER take. Those are column-major, so they see each matrix transposed.
 * The driver calls these functions on one thread at a time. */
#include "runtime/gpu/cuda.h"
#include "runtime/io/library.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum { AS_IS = 0, TRANSPOSED = 1, UPPER = 1, ON_THE_RIGHT = 1, NOT_UNIT = 0 };
enum { COMPLEX_SINGLE = 0x29, COMPLEX_DOUBLE = 0x69, FORWARD = -1, INVERSE = 1 };
/* What cuBLAS may use for one product, such as to split a long sum. */
enum { PRODUCT_SCRATCH = 32 << 20 };

typedef void *Handle;
typedef long long Stride;

#define PRODUCT_PARAMETERS                                                                                   \
    Handle, int, int, int, int, int, const void *, CardAddress, int, Stride, CardAddress, int, Stride,       \
        const void *, CardAddress, int, Stride, int
#define BLAS(X)                                                                                              \
    X(cublasCreate_v2, Handle *)                                                                             \
    X(cublasSetStream_v2, Handle, Handle)                                                                    \
    X(cublasSetWorkspace_v2, Handle, CardAddress, size_t)                                                    \
    X(cublasSgemmStridedBatched, PRODUCT_PARAMETERS)                                                         \
    X(cublasDgemmStridedBatched, PRODUCT_PARAMETERS)                                                         \
    X(cublasDtrsm_v2, Handle, int, int, int, int, int, int, const double *, CardAddress, int, CardAddress,   \
      int)
#define FFT(X)                                                                                               \
    X(cufftCreate, int *)                                                                                    \
    X(cufftSetAutoAllocation, int, int)                                                                      \
    X(cufftMakePlan1d, int, int, int, int, size_t *)                                                         \
    X(cufftSetStream, int, Handle)                                                                           \
    X(cufftSetWorkArea, int, CardAddress)                                                                    \
    X(cufftExecC2C, int, CardAddress, CardAddress, int)                                                      \
    X(cufftExecZ2Z, int, CardAddress, CardAddress, int)
#define SOLVER(X)                                                                                            \
    X(cusolverDnCreate, Handle *)                                                                            \
    X(cusolverDnSetStream, Handle, Handle)                                                                   \
    X(cusolverDnDpotrf_bufferSize, Handle, int, int, CardAddress, int, int *)                                \
    X(cusolverDnDpotrf, Handle, int, int, CardAddress, int, CardAddress, int, CardAddress)

static struct {
    BLAS(LIBRARY_FUNCTION)
    Handle handle;
} blas;

typedef struct FourierPlan {
    long size, batch;
    bool single;
    int handle;
    size_t scratch;
    struct FourierPlan *next;
} FourierPlan;

static struct {
    FFT(LIBRARY_FUNCTION)
    FourierPlan *plans;
} fft;

static struct {
    SOLVER(LIBRARY_FUNCTION)
    Handle handle;
} solver;

static bool succeeded(int status, const char *function) {
    if (status)
        cuda_fault("%s gave status %d", function, status);
    return !status;
}

#define CALL(library, function, ...) succeeded((library).function(__VA_ARGS__), #function)

static bool load(const char *name, const char *const *names, void *pointers) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/lib64/lib%s.so", cuda_home(), name);
    const char *fault = library_try(path, names, pointers);
    if (fault)
        cuda_fault("%s; set CUDA_HOME to the folder of the CUDA toolkit", fault);
    return !fault;
}

static size_t prepare_blas(void) {
    static const char *const names[] = {BLAS(LIBRARY_FUNCTION_NAME) NULL};
    if (!blas.handle && load("cublas", names, &blas))
        CALL(blas, cublasCreate_v2, &blas.handle);
    return PRODUCT_SCRATCH;
}

/* Plans are kept for the life of the process, as the tapes that use them may be. */
static const FourierPlan *fourier_plan(const CardStep *step) {
    static const char *const names[] = {FFT(LIBRARY_FUNCTION_NAME) NULL};
    FourierPlan wanted = {step->fourier.size, step->fourier.batch, step->single, .next = fft.plans};
    for (const FourierPlan *plan = fft.plans; plan; plan = plan->next)
        if (plan->size == wanted.size && plan->batch == wanted.batch && plan->single == wanted.single)
            return plan;
    bool made = (fft.plans || load("cufft", names, &fft)) && CALL(fft, cufftCreate, &wanted.handle) &&
                CALL(fft, cufftSetAutoAllocation, wanted.handle, false) &&
                CALL(fft, cufftMakePlan1d, wanted.handle, (int)wanted.size,
                     wanted.single ? COMPLEX_SINGLE : COMPLEX_DOUBLE, (int)wanted.batch, &wanted.scratch);
    FourierPlan *plan = made ? malloc(sizeof *plan) : NULL;
    if (!plan) {
        cuda_fault("there is not enough memory for cuFFT");
        return NULL;
    }
    *plan = wanted;
    return fft.plans = plan;
}

static int cholesky_cells(const CardStep *step) {
    static const char *const names[] = {SOLVER(LIBRARY_FUNCTION_NAME) NULL};
    int size = (int)step->matrix.size, cells = 0;
    if (solver.handle || (load("cusolver", names, &solver) && CALL(solver, cusolverDnCreate, &solver.handle)))
        CALL(solver, cusolverDnDpotrf_bufferSize, solver.handle, UPPER, size, step->matrix.to, size, &cells);
    return cells;
}

size_t library_prepare(const CardStep *step) {
    if (step->action == CARD_CHOLESKY)
        return (size_t)cholesky_cells(step) * sizeof(double);
    if (step->action != CARD_FOURIER)
        return prepare_blas();
    const FourierPlan *plan = fourier_plan(step);
    return plan ? plan->scratch : 0;
}

static int orientation(CardMatrix matrix) { return matrix.column_step == 1 ? AS_IS : TRANSPOSED; }
static int pitch(CardMatrix matrix) {
    return (int)(matrix.column_step == 1 ? matrix.row_step : matrix.column_step);
}

static void multiply(const CardStep *step) {
    static const double doubles[] = {0, 1};
    static const float singles[] = {0, 1};
    CardMatrix left = step->product.left, right = step->product.right, result = step->product.result;
    bool single = step->single;
    int status = (single ? blas.cublasSgemmStridedBatched : blas.cublasDgemmStridedBatched)(
        blas.handle, orientation(right), orientation(left), (int)step->product.columns,
        (int)step->product.rows, (int)step->product.depth, single ? (const void *)&singles[1] : &doubles[1],
        right.address, pitch(right), right.batch_step, left.address, pitch(left), left.batch_step,
        single ? (const void *)singles : doubles, result.address, pitch(result), result.batch_step,
        (int)step->product.batch);
    succeeded(status, "cublasGemmStridedBatched");
}

static void solve(const CardStep *step) {
    static const double one = 1;
    int size = (int)step->matrix.size;
    for (long i = 0, bytes = (long)sizeof(double) * size * size; i < step->matrix.batch; i++)
        CALL(blas, cublasDtrsm_v2, blas.handle, ON_THE_RIGHT, UPPER, AS_IS, NOT_UNIT, size, size, &one,
             step->matrix.from + i * bytes, size, step->matrix.to + i * bytes, size);
}

static void transform(const CardStep *step, Handle stream, CardAddress scratch) {
    const FourierPlan *plan = fourier_plan(step);
    if (plan && CALL(fft, cufftSetStream, plan->handle, stream) &&
        (!plan->scratch || CALL(fft, cufftSetWorkArea, plan->handle, scratch)))
        succeeded((step->single ? fft.cufftExecC2C
                                : fft.cufftExecZ2Z)(plan->handle, step->fourier.from, step->fourier.to,
                                                    step->fourier.inverse ? INVERSE : FORWARD),
                  "cufftExec");
}

static void factorise(const CardStep *step, Handle stream, CardAddress scratch) {
    int size = (int)step->matrix.size, cells = cholesky_cells(step);
    CALL(solver, cusolverDnSetStream, solver.handle, stream);
    for (long i = 0, row = (long)sizeof(double) * size; i < step->matrix.batch; i++) {
        CardAddress matrix = step->matrix.to + i * row * (size + 1);
        CALL(solver, cusolverDnDpotrf, solver.handle, UPPER, size, matrix, size, scratch, cells,
             matrix + row * size);
    }
}

void library_enqueue(const CardStep *step, void *stream, CardAddress scratch) {
    if (step->action == CARD_FOURIER)
        transform(step, stream, scratch);
    else if (step->action == CARD_CHOLESKY)
        factorise(step, stream, scratch);
    else if (CALL(blas, cublasSetStream_v2, blas.handle, stream) &&
             CALL(blas, cublasSetWorkspace_v2, blas.handle, scratch, PRODUCT_SCRATCH))
        step->action == CARD_PRODUCT ? multiply(step) : solve(step);
}
