/* The frequencies that stand out in series of any spacing. */
#ifndef TACIT_LINALG_PERIODOGRAM_H
#define TACIT_LINALG_PERIODOGRAM_H

#include "runtime/linalg/fourier.h"

typedef struct {
    long rows, columns;
    const double *times;  /* [rows], in any order */
    const double *values; /* [columns, rows], NaN where missing */
} Series;

/* Writes `count` angular frequencies, the most striking first, and NaN once there are no more. They lie
 * between one cycle over all the times and one in two of their median gaps. A peak counts by its power over
 * that of the frequencies around it, so a trend or a slow drift does not hide it. `fourier` starts as NULL,
 * and is kept between calls. */
void periodogram_peaks(Context *context, Fourier **fourier, Series series, long count, double *frequencies);

#endif
