#include "runtime/linalg/fourier.h"

#include <fftw3.h>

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
const Fourier *fourier_create(Context *context, long length) {
    Fourier *fourier = NEW(context, Fourier, 1);
    double *signal = NEW(context, double, length), *modes = NEW(context, double, length + 2);
    context_defer(context, destroy, fourier);
#pragma omp critical(fftw_planner)
    {
        fourier->forward = fftw_plan_dft_r2c_1d((int)length, signal, (fftw_complex *)modes, FFTW_ESTIMATE);
        fourier->backward = fftw_plan_dft_c2r_1d((int)length, (fftw_complex *)modes, signal, FFTW_ESTIMATE);
    }
    context_release(context, signal);
    context_release(context, modes);
    return fourier;
}

void fourier_forward(const Fourier *fourier, double *signal, double *modes) {
    fftw_execute_dft_r2c(fourier->forward, signal, (fftw_complex *)modes);
}

void fourier_backward(const Fourier *fourier, double *modes, double *signal) {
    fftw_execute_dft_c2r(fourier->backward, (fftw_complex *)modes, signal);
}
