/* One smooth path with a stationary prior K, and its normal posterior, in time linear in its length.
 *
 * The mean is K a, a convolution by FFT. The covariance is that under sites at a few anchors, as far apart as
 * the kernel's spectrum allows, onto which the columns' precisions are pooled. With those as the diagonal L,
 * B = I + sqrt(L) K sqrt(L) is banded, and
 *
 *     covariance = K - K sqrt(L) inv(B) sqrt(L) K,     divergence = (a'K a + log det B + tr inv(B) - n) / 2.
 *
 * So gaps, ends of trials and bursts each get the variance that is theirs. Only `path_prepare` allocates,
 * and different paths may be worked on at once. */
#ifndef TACIT_PLAN_PATHS_PATH_H
#define TACIT_PLAN_PATHS_PATH_H

#include "compiler/plan/factor/paths/timeline.h"
#include "runtime/linalg/fourier.h"
#include "runtime/support/random.h"

typedef struct {
    double *at;
    long room;
} Room;

/* At least `count` numbers, of which the first `kept` are as they were. */
double *room_extended(Context *context, Room *room, long kept, long count);
static inline double *room_for(Context *context, Room *room, long count) {
    return room_extended(context, room, 0, count);
}

typedef struct {
    const Timeline *timeline;
    Layout layout;
    Fourier *fourier;
} Lattice;

typedef struct {
    const Lattice *lattice;
    long stride; /* between anchors, at most; set by the caller */
    bool coarse; /* set if that is too wide to see the whole spectrum */
    long reach;  /* the kernel is 0 from this lag on */
    Room kernel, spectrum, signal, modes, basis;
    long placed_stride;
    LIST(long) anchors; /* columns, in order */
    long *anchor;       /* the last at or before each point, or the first */
    double *share;      /* of the next anchor in each column */
    long band;
    Room root, factor, inverse, pooled;
    double log_determinant;
    double precision; /* summed over the columns */
} Path;

/* Takes the kernel at each lag, and makes room for the rest. `exact` is for `path_marginals`. */
void path_prepare(Context *context, Path *path, const double *kernel, long reach, bool exact);
/* Takes the kernel's spectrum. Every function below needs this first. */
void path_transform(Path *path);
/* K a, from the columns to the first `count` points. */
void path_convolve(Path *path, const double *dual, long count, double *result);
/* The same with another kernel of the same reach, at the columns. `scratch` has room for a spectrum. */
void path_convolve_with(Path *path, const double *kernel, const double *dual, double *scratch,
                        double *result);

/* Pools the precisions and factorises B. Every function below needs this too. */
bool path_factorise(Path *path, const double *precision);
/* Twice what the variances cost under a quadratic: log det B, and the part of the prior that coarse anchors
 * miss. */
double path_penalty(const Path *path);
/* The variance at each column, interpolated between the anchors. Returns the divergence for a mean of 0. */
double path_variances(Path *path, double *variance);
/* The slope of minus half the penalty in the kernel at each lag; it follows `path_variances`. */
void path_kernel_slopes(const Path *path, double *slopes);
/* The covariance times `residual`, as `result` = K `dual`. */
void path_precondition(Path *path, const double *residual, double *dual, double *result);
/* A vector over the anchors whose square is u' inv(K + inv(L)) u, for a smooth u. */
void path_whiten(const Path *path, const double *u, double *white);
/* What that leaves out for a rough one. */
double path_roughness(const Path *path, const double *precision, const double *u);

/* The variance at every point, with no interpolation. `scratch` has room for 2 * band + 4 numbers. */
void path_marginals(Path *path, double *scratch, double *variance);
/* A draw at every point, less the mean. `scratch` is as long. */
void path_draw(Context *context, Path *path, Random *random, double *scratch, double *draw);

#endif
