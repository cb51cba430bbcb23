#include "runtime/sample/metric.h"

#include "runtime/fit/curvature.h"
#include "runtime/linalg/dense.h"
#include "runtime/sample/wide.h"

#include <cblas.h>
#include <lapacke.h>
#include <math.h>
#include <string.h>

/* Up to so many coordinates, directions are sought among all. Beyond, among the leading principal ones. */
enum { WHOLE_SPACE = 200, PRINCIPAL = 32, BLOCK = 8 };
enum { FEW = 16 /* coordinates, all of which can have directions */ };
/* Of a standardised variance; and the least factor in an sd that is worth a direction. */
static const double RIDGE = 1e-7, LEAST_STRETCH = 1.3, CROWD = 50;

Metric metric_create(Context *context, long size, long most_rank) {
    most_rank = MIN(most_rank, size <= WHOLE_SPACE ? size : 2L * PRINCIPAL);
    Metric metric = {size,
                     0,
                     most_rank,
                     NEW(context, double, size),
                     NEW(context, double, size),
                     NEW(context, double, (most_rank + BLOCK) * size),
                     NEW(context, double, most_rank)};
    for (long i = 0; i < size; i++)
        metric.scale[i] = 1;
    return metric;
}

typedef struct {
    int rows, columns;
    double *at;
} Matrix;

static Matrix product(Context *context, Matrix a, bool a_turned, Matrix b, bool b_turned) {
    Matrix result = {a_turned ? a.columns : a.rows, b_turned ? b.rows : b.columns, NULL};
    result.at = NEW(context, double, (long)result.rows *result.columns);
    cblas_dgemm(CblasRowMajor, a_turned ? CblasTrans : CblasNoTrans, b_turned ? CblasTrans : CblasNoTrans,
                result.rows, result.columns, a_turned ? a.rows : a.columns, 1, a.at, a.columns, b.at,
                b.columns, 0, result.at, result.columns);
    return result;
}

/* Turns a symmetric matrix into its eigenvectors, as rows, and returns the eigenvalues, ascending; or NULL.
 */
static double *diagonalise(Context *context, Matrix matrix) {
    double *values = NEW(context, double, matrix.rows);
    return LAPACKE_dsyevd(LAPACK_COL_MAJOR, 'V', 'L', matrix.rows, matrix.at, matrix.rows, values) ? NULL
                                                                                                   : values;
}

/* Centres each column, and returns the means. */
static double *centre_columns(Context *context, Matrix matrix, double *squares) {
    double *means = NEW(context, double, matrix.columns);
    for (long n = 0; n < matrix.rows; n++)
        cblas_daxpy(matrix.columns, 1.0 / matrix.rows, matrix.at + n * matrix.columns, 1, means, 1);
    for (long n = 0; n < matrix.rows; n++)
        for (long i = 0; i < matrix.columns; i++) {
            double departure = matrix.at[n * matrix.columns + i] -= means[i];
            squares[i] += departure * departure;
        }
    return means;
}

static void standardise(Context *context, Metric *metric, Matrix points, Matrix gradients) {
    long size = metric->size;
    double *spread = NEW(context, double, size), *steepness = NEW(context, double, size);
    memcpy(metric->centre, centre_columns(context, points, spread), (size_t)size * sizeof(double));
    centre_columns(context, gradients, steepness);
    for (long i = 0; i < size; i++) {
        double scale = pow(spread[i] / steepness[i], 0.25);
        metric->scale[i] = isnormal(scale) ? scale : metric->scale[i];
    }
    for (long cell = 0; cell < points.rows * size; cell++) {
        points.at[cell] /= metric->scale[cell % size];
        gradients.at[cell] *= metric->scale[cell % size];
    }
}

/* Orthonormal rows that span the leading principal directions of both; no rows if that fails. */
static Matrix principal_space(Context *context, Matrix points, Matrix gradients) {
    int each = MIN(PRINCIPAL, points.rows / 4), size = points.columns;
    Matrix space = {2 * each, size, NEW(context, double, 2L * each * size)};
    for (long side = 0; side < 2; side++) {
        Matrix rows = side ? gradients : points, gram = product(context, rows, false, rows, true);
        if (!diagonalise(context, gram))
            return (Matrix){0};
        Matrix leading = {each, rows.rows, gram.at + (long)(rows.rows - each) * rows.rows};
        memcpy(space.at + side * each * size, product(context, leading, false, rows, false).at,
               (size_t)each * (size_t)size * sizeof(double));
    }
    double *reflections = NEW(context, double, space.rows);
    bool failed = LAPACKE_dgeqrf(LAPACK_COL_MAJOR, size, space.rows, space.at, size, reflections) ||
                  LAPACKE_dorgqr(LAPACK_COL_MAJOR, size, space.rows, space.rows, space.at, size, reflections);
    return failed ? (Matrix){0} : space;
}

static Matrix scatter(Context *context, Matrix rows) {
    Matrix matrix = product(context, rows, true, rows, false);
    for (long i = 0; i < matrix.rows; i++)
        matrix.at[i * matrix.rows + i] += RIDGE * rows.rows;
    return matrix;
}

/* With L L' the gradients' scatter and C the points', inv(L') sqrt(L' C L) inv(L). No rows if that fails. */
static Matrix geometric_mean(Context *context, Matrix points, Matrix gradients) {
    Matrix root = scatter(context, gradients);
    int size = root.rows;
    if (!dense_cholesky(size, root.at, size))
        return (Matrix){0};
    for (long i = 0; i < size; i++)
        memset(root.at + i * size + i + 1, 0, (size_t)(size - i - 1) * sizeof(double));
    Matrix inner =
        product(context, root, true, product(context, scatter(context, points), false, root, false), false);
    const double *values = diagonalise(context, inner);
    if (!values || !dense_lower_inverse(size, root.at, size))
        return (Matrix){0};
    for (long i = 0; i < size; i++)
        cblas_dscal(size, pow(fmax(values[i], 1e-15 * values[size - 1]), 0.25), inner.at + i * size, 1);
    Matrix half = product(context, inner, false, root, false);
    return product(context, half, true, half, false);
}

/* Orthonormal rows, the one that is stretched or squeezed most first. */
typedef struct {
    Matrix rows;
    double *stretch;
    double bulk; /* the stretch of most directions, to which theirs are relative */
} Directions;

static double squares_of(Matrix matrix) {
    return inner_product((long)matrix.rows * matrix.columns, matrix.at, matrix.at);
}

static Directions directions_of(Context *context, Matrix points, Matrix gradients, long most) {
    /* The step size falls as the fourth root of the sum of 1 / sd^4, in which a slight squeeze is lost. */
    double crowd = fmax(1, pow(points.columns / CROWD, 0.25));
    Matrix space = {0};
    double bulk = 1;
    if (points.columns > WHOLE_SPACE) {
        space = principal_space(context, points, gradients);
        if (!space.rows)
            return (Directions){.bulk = 1};
        double spread = squares_of(points), steepness = squares_of(gradients);
        points = product(context, points, false, space, true);
        gradients = product(context, gradients, false, space, true);
        bulk = pow((spread - squares_of(points)) / (steepness - squares_of(gradients)), 0.25);
    }
    Matrix vectors = geometric_mean(context, points, gradients);
    const double *variances = vectors.rows ? diagonalise(context, vectors) : NULL;
    long size = vectors.columns;
    Directions kept = {{0, vectors.columns, NEW(context, double, most *size)}, NEW(context, double, most), 1};
    if (variances && !space.rows && size > FEW && points.rows > size)
        bulk = sqrt(variances[size / 2]);
    kept.bulk = isnormal(bulk) ? bulk : 1;
    for (long low = 0, high = size - 1; variances && low <= high && kept.rows.rows < most;) {
        long next = variances[low] * variances[high] < pow(kept.bulk, 4) ? low++ : high--;
        double stretch = kept.stretch[kept.rows.rows] = sqrt(variances[next]) / kept.bulk;
        if (isnormal(stretch) && (stretch > LEAST_STRETCH || stretch * LEAST_STRETCH * crowd < 1))
            memcpy(kept.rows.at + kept.rows.rows++ * size, vectors.at + next * size,
                   (size_t)size * sizeof(double));
    }
    kept.rows = space.rows && kept.rows.rows ? product(context, kept.rows, false, space, false) : kept.rows;
    return kept;
}

static Matrix rows_of(Matrix matrix, int first, int end) {
    return (Matrix){end - first, matrix.columns, matrix.at + (long)first * matrix.columns};
}

/* Few points of many coordinates show directions that are only noise. So directions from most of the points
 * are tried on the rest, and this returns how many of them lower the divergence there. */
static long validated_rank(Context *context, Matrix points, Matrix gradients, long most) {
    int fitted = points.rows * 3 / 4;
    Directions found =
        directions_of(context, rows_of(points, 0, fitted), rows_of(gradients, 0, fitted), most);
    if (!found.rows.rows)
        return 0;
    Matrix spreads = product(context, found.rows, false, rows_of(points, fitted, points.rows), true);
    Matrix slopes = product(context, found.rows, false, rows_of(gradients, fitted, points.rows), true);
    double gain = 0, best = 0;
    long rank = 0;
    for (long r = 0, count = spreads.columns; r < found.rows.rows; r++) {
        double bulk = found.bulk * found.bulk, variance = bulk * found.stretch[r] * found.stretch[r];
        gain +=
            inner_product(count, spreads.at + r * count, spreads.at + r * count) * (1 / bulk - 1 / variance) +
            inner_product(count, slopes.at + r * count, slopes.at + r * count) * (bulk - variance);
        rank = gain > best ? r + 1 : rank;
        best = fmax(best, gain);
    }
    return rank == found.rows.rows ? most : rank;
}

void metric_estimate(Context *context, Metric *metric, long count, double *drawn, double *slopes) {
    Matrix points = {(int)count, (int)metric->size, drawn}, gradients = {points.rows, points.columns, slopes};
    standardise(context, metric, points, gradients);
    long most = validated_rank(context, points, gradients, metric->most_rank);
    Directions found = most ? directions_of(context, points, gradients, most) : (Directions){.bulk = 1};
    cblas_dscal(points.columns, found.bulk, metric->scale, 1);
    metric->rank = found.rows.rows;
    for (long r = 0; r < metric->rank; r++) {
        metric->stretch[r] = found.stretch[r];
        cblas_dcopy(points.columns, found.rows.at + r * metric->size, 1,
                    metric->directions + r * metric->size, 1);
    }
}

/* Products this thin are several times slower in BLAS, which packs its operands first. */
WIDE static void stretch_lanes(const Metric *metric, double *vectors, const double *factors, long first) {
    const double *rows = metric->directions + first * metric->size;
    const long size = metric->size;
    double along[BLOCK][METRIC_LANES] = {0};
    for (long i = 0; i < size; i++)
#pragma GCC unroll 8
        for (long r = 0; r < BLOCK; r++)
#pragma omp simd
            for (long lane = 0; lane < METRIC_LANES; lane++)
                along[r][lane] += rows[r * size + i] * vectors[i * METRIC_LANES + lane];
    for (long r = 0; r < BLOCK; r++)
        for (long lane = 0; lane < METRIC_LANES; lane++)
            along[r][lane] *= factors[r];
    for (long i = 0; i < size; i++)
#pragma omp simd
        for (long lane = 0; lane < METRIC_LANES; lane++) {
            double sum = vectors[i * METRIC_LANES + lane];
#pragma GCC unroll 8
            for (long r = 0; r < BLOCK; r++)
                sum += rows[r * size + i] * along[r][lane];
            vectors[i * METRIC_LANES + lane] = sum;
        }
}

/* The directions are orthogonal, so each block of them can be taken on its own. */
static void stretch(const Metric *metric, int lanes, double *vectors, bool inverse) {
    int size = (int)metric->size;
    for (long first = 0; first < metric->rank; first += BLOCK) {
        double factors[BLOCK] = {0}, along[BLOCK];
        int count = (int)MIN(BLOCK, metric->rank - first);
        for (int r = 0; r < count; r++)
            factors[r] = (inverse ? 1 / metric->stretch[first + r] : metric->stretch[first + r]) - 1;
        if (lanes > 1) {
            stretch_lanes(metric, vectors, factors, first);
            continue;
        }
        const double *rows = metric->directions + first * size;
        cblas_dgemv(CblasRowMajor, CblasNoTrans, count, size, 1, rows, size, vectors, 1, 0, along, 1);
        for (int r = 0; r < count; r++)
            along[r] *= factors[r];
        cblas_dgemv(CblasRowMajor, CblasTrans, count, size, 1, rows, size, along, 1, 1, vectors, 1);
    }
}

/* Multiplies by the scales, and adds `share` of the centre. */
WIDE static void rescale(const Metric *metric, int lanes, double *vectors, double share) {
    const double *scale = metric->scale, *centre = metric->centre;
    if (lanes == 1) {
#pragma omp simd
        for (long i = 0; i < metric->size; i++)
            vectors[i] = vectors[i] * scale[i] + share * centre[i];
        return;
    }
    for (long i = 0; i < metric->size; i++)
#pragma omp simd
        for (int lane = 0; lane < METRIC_LANES; lane++)
            vectors[i * METRIC_LANES + lane] =
                vectors[i * METRIC_LANES + lane] * scale[i] + share * centre[i];
}

static void unscale(const Metric *metric, int lanes, double *vectors, double share) {
    for (long i = 0; i < metric->size; i++)
        for (int lane = 0; lane < lanes; lane++)
            vectors[i * lanes + lane] =
                (vectors[i * lanes + lane] - share * metric->centre[i]) / metric->scale[i];
}

void metric_to_point(const Metric *metric, int lanes, double *position) {
    stretch(metric, lanes, position, false);
    rescale(metric, lanes, position, 1);
}

void metric_to_position(const Metric *metric, int lanes, double *point) {
    unscale(metric, lanes, point, 1);
    stretch(metric, lanes, point, true);
}

void metric_to_position_gradient(const Metric *metric, int lanes, double *gradient) {
    rescale(metric, lanes, gradient, 0);
    stretch(metric, lanes, gradient, false);
}

void metric_to_point_gradient(const Metric *metric, int lanes, double *gradient) {
    stretch(metric, lanes, gradient, true);
    unscale(metric, lanes, gradient, 0);
}
