#include "runtime/linalg/fourier.h"

#include <fftw3.h>
#include <limits.h>

struct Fourier {
    fftw_plan forward, backward;
};

long fourier_length(long least) {
    static const long odd_parts[] = {1, 3, 5, 9, 15, 25, 45, 75};
    long best = 0;
    for (int i = 0; i < COUNT_OF(odd_parts); i++) {
        long length = 16 * odd_parts[i];
        while (length < least)
            length *= 2;
        best = best && best < length ? best : length;
    }
    return best;
}

static void destroy(void *resource) {
    const Fourier *fourier = resource;
#pragma omp critical(fftw_planner)
    {
        fftw_destroy_plan(fourier->forward);
        fftw_destroy_plan(fourier->backward);
    }
}

/* Plans are estimated, since timing them would let the bits change from run to run. */
Fourier *fourier_plan(Context *context, Fourier *fourier, long length) {
    if (length > INT_MAX)
        context_fail(context, STATUS_INPUT, NOWHERE, "a grid of %ld points is too long to transform", length);
    double *signal = NEW(context, double, length), *modes = NEW(context, double, length + 2);
    if (!fourier)
        context_defer(context, destroy, fourier = NEW(context, Fourier, 1));
    destroy(fourier);
#pragma omp critical(fftw_planner)
    {
        fourier->forward = fftw_plan_dft_r2c_1d((int)length, signal, (fftw_complex *)modes, FFTW_ESTIMATE);
        fourier->backward = fftw_plan_dft_c2r_1d((int)length, (fftw_complex *)modes, signal, FFTW_ESTIMATE);
    }
    context_release(context, signal);
    context_release(context, modes);
    INVARIANT(context, fourier->forward && fourier->backward);
    return fourier;
}

void fourier_forward(const Fourier *fourier, double *signal, double *modes) {
    fftw_execute_dft_r2c(fourier->forward, signal, (fftw_complex *)modes);
}

void fourier_backward(const Fourier *fourier, double *modes, double *signal) {
    fftw_execute_dft_c2r(fourier->backward, (fftw_complex *)modes, signal);
}
