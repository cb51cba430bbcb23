/* With the training samples centred, X'X = V diag(d) V' and the weights are V diag(1 / (d + penalty)) V'X'Y.
 * A test fold's squared error is y'y - 2 w'X'y + w'X'X w, about the training means. The fit that leaves out
 * folds i and j scores j to choose the penalty for i, and i to choose that for j. */
#include "runtime/report/ridge.h"

#include <cblas.h>
#include <lapacke.h>
#include <math.h>
#include <omp.h>
#include <string.h>

enum { PENALTIES = 23, BLOCK = 256, FEWEST_IN_FOLD = 2 };

static double penalty_at(int step) { return pow(10, 0.5 * step - 8); }

/* Sums over samples, in one array so that they add as a whole. */
typedef struct {
    double *count, *x, *y, *xx, *xy, *yy; /* `xx` has its upper triangle, and `yy` its diagonal */
} Moments;

/* Lags that keep the same samples, and so share their factorisations. */
typedef struct {
    const Ridge *ridge;
    long first_lag, lag_count;
    int features, columns; /* a column for each lag and target */
    const long *rows;
    long row_count;
    const double *feature_means, *target_means; /* subtracted first, so that the sums do not cancel */
    double *folds;                              /* the moments of each */
    double *errors;                             /* held out x tested x PENALTIES x columns */
} Batch;

static long moments_size(const Batch *batch) {
    return 1 + (long)batch->features * (1 + batch->features + batch->columns) + 2L * batch->columns;
}

static Moments moments_at(const Batch *batch, double *sums, long index) {
    Moments moments;
    moments.count = sums + index * moments_size(batch);
    moments.x = moments.count + 1;
    moments.y = moments.x + batch->features;
    moments.yy = moments.y + batch->columns;
    moments.xx = moments.yy + batch->columns;
    moments.xy = moments.xx + (long)batch->features * batch->features;
    return moments;
}

static void add_block(const Batch *batch, const long *rows, int count, Moments sums, double *x) {
    const Ridge *ridge = batch->ridge;
    int p = batch->features, m = batch->columns;
    double *y = x + (long)BLOCK * p;
    for (long i = 0; i < count; i++) {
        const double *targets = ridge->targets + (rows[i] + batch->first_lag) * ridge->target_count;
        for (int j = 0; j < p; j++)
            sums.x[j] += x[i * p + j] = ridge->features[rows[i] * p + j] - batch->feature_means[j];
        for (int j = 0; j < m; j++) {
            double centred = y[i * m + j] = targets[j] - batch->target_means[j % ridge->target_count];
            sums.y[j] += centred;
            sums.yy[j] += centred * centred;
        }
    }
    *sums.count += count;
    cblas_dsyrk(CblasRowMajor, CblasUpper, CblasTrans, p, count, 1, x, p, 1, sums.xx, p);
    cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, p, m, count, 1, x, p, y, m, 1, sums.xy, m);
}

/* Moves the origin of the second moments to the means of `about`, which may be the same moments. */
static void centre(const Batch *batch, Moments sums, Moments about) {
    long p = batch->features, m = batch->columns;
    double share = 1 / *about.count, weight = *sums.count * share;
#define SHIFT(a, i, b, j) (share * (about.a[i] * (weight * about.b[j] - sums.b[j]) - sums.a[i] * about.b[j]))
    for (long i = 0; i < p; i++) {
        for (long j = i; j < p; j++)
            sums.xx[i * p + j] += SHIFT(x, i, x, j);
        for (long j = 0; j < m; j++)
            sums.xy[i * m + j] += SHIFT(x, i, y, j);
    }
    for (long j = 0; j < m; j++)
        sums.yy[j] += SHIFT(y, j, y, j);
#undef SHIFT
}

/* A fit on some folds. The rows of train.xx are its eigenvectors. */
typedef struct {
    Moments train, test;
    double *eigenvalues, *projected, *spare, *weights;
    double unit; /* of the penalty */
} Solver;

static long solver_size(const Batch *batch) {
    return 2 * moments_size(batch) + (long)batch->features * (1 + batch->features + 3L * batch->columns);
}

static Solver solver_at(const Batch *batch, double *memory) {
    long cells = (long)batch->features * batch->columns;
    Solver solver = {.train = moments_at(batch, memory, 0), .test = moments_at(batch, memory, 1)};
    solver.eigenvalues = memory + 2 * moments_size(batch);
    solver.projected = solver.eigenvalues + batch->features;
    solver.weights = solver.projected + cells;
    solver.spare = solver.weights + cells;
    return solver;
}

static bool train_without(const Batch *batch, Solver *solver, int first, int second) {
    int p = batch->features, m = batch->columns;
    long size = moments_size(batch);
    memset(solver->train.count, 0, (size_t)size * sizeof(double));
    for (int fold = 0; fold < batch->ridge->folds; fold++)
        if (fold != first && fold != second)
            cblas_daxpy((int)size, 1, batch->folds + fold * size, 1, solver->train.count, 1);
    centre(batch, solver->train, solver->train);
    double trace = cblas_dasum(p, solver->train.xx, p + 1);
    solver->unit = trace > 0 ? trace / p : 1;
    if (LAPACKE_dsyevd(LAPACK_COL_MAJOR, 'V', 'L', p, solver->train.xx, p, solver->eigenvalues))
        return false;
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, p, m, p, 1, solver->train.xx, p, solver->train.xy,
                m, 0, solver->projected, m);
    return true;
}

static double *errors_of(const Batch *batch, int held, int tested) {
    return batch->errors + ((long)held * batch->ridge->folds + tested) * PENALTIES * batch->columns;
}

static void test_on(const Batch *batch, const Solver *solver, int held, int tested) {
    int p = batch->features, m = batch->columns;
    Moments test = solver->test;
    const double *vectors = solver->train.xx;
    double *product = solver->spare, *cross = solver->spare + (long)p * p,
           *errors = errors_of(batch, held, tested);
    memcpy(test.count, batch->folds + tested * moments_size(batch),
           (size_t)moments_size(batch) * sizeof(double));
    centre(batch, test, solver->train);
    cblas_dsymm(CblasRowMajor, CblasRight, CblasUpper, p, p, 1, test.xx, p, vectors, p, 0, product, p);
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, p, p, p, 1, product, p, vectors, p, 0, test.xx, p);
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, p, m, p, 1, vectors, p, test.xy, m, 0, cross, m);
    for (int step = 0; step < PENALTIES; step++, errors += m) {
        double penalty = penalty_at(step) * solver->unit;
        for (long i = 0; i < p; i++)
            for (long j = 0; j < m; j++)
                solver->weights[i * m + j] =
                    solver->projected[i * m + j] * (1 / (MAX(solver->eigenvalues[i], 0) + penalty));
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, p, m, p, 1, test.xx, p, solver->weights, m, 0,
                    test.xy, m);
        memcpy(errors, test.yy, (size_t)m * sizeof *errors);
        for (long i = 0; i < p; i++)
            for (long j = 0; j < m; j++)
                errors[j] += solver->weights[i * m + j] * (test.xy[i * m + j] - 2 * cross[i * m + j]);
    }
}

static void find_errors(Context *context, const Batch *batch) {
    int folds = batch->ridge->folds, threads = MIN(context->threads, folds);
    long room = MAX(solver_size(batch), (long)BLOCK * (batch->features + batch->columns));
    room += -room & 7; /* every thread's memory is aligned alike, so that it gives the same bits */
    double *memory = NEW(context, double, room *threads);
    bool solved = true;
#pragma omp parallel num_threads(threads) reduction(&& : solved)
    {
        double *own = memory + room * omp_get_thread_num();
#pragma omp for
        for (int fold = 0; fold < folds; fold++)
            for (long at = fold * batch->row_count / folds, end = (fold + 1) * batch->row_count / folds;
                 at < end && !deadline_cuts(&context->deadline); at += BLOCK)
                add_block(batch, batch->rows + at, (int)MIN(BLOCK, end - at),
                          moments_at(batch, batch->folds, fold), own);
#pragma omp for schedule(dynamic)
        for (int pair = 0; pair < folds * folds; pair++) {
            int first = pair / folds, second = pair % folds;
            Solver solver = solver_at(batch, own);
            if (first > second || deadline_cuts(&context->deadline) ||
                !(solved = solved && train_without(batch, &solver, first, second)))
                continue;
            test_on(batch, &solver, first, second);
            if (first != second)
                test_on(batch, &solver, second, first);
        }
    }
    context_release(context, memory);
    context_poll(context);
    if (!solved)
        context_fail(context, STATUS_NUMERICAL, NOWHERE, "the features are too large to be squared");
}

/* The penalty under which the other folds predict one another best. */
static int choose_penalty(const Batch *batch, int held, long first_column) {
    int best = 0;
    double least = INFINITY;
    for (int step = 0; step < PENALTIES; step++) {
        double error = 0;
        for (int tested = 0; tested < batch->ridge->folds; tested++)
            for (long j = 0; tested != held && j < batch->ridge->target_count; j++)
                error += errors_of(batch, held, tested)[(long)step * batch->columns + first_column + j];
        if (error < least) {
            least = error;
            best = step;
        }
    }
    return best;
}

static double variation(const Batch *batch, long column) {
    double sum = 0, squares = 0;
    for (int fold = 0; fold < batch->ridge->folds; fold++) {
        sum += moments_at(batch, batch->folds, fold).y[column];
        squares += moments_at(batch, batch->folds, fold).yy[column];
    }
    double centred = squares - sum * sum / (double)batch->row_count;
    return centred > 1e-12 * squares ? centred : 0;
}

static RidgeScore score_lag(Context *context, const Batch *batch, long lag) {
    const Ridge *ridge = batch->ridge;
    long first_column = (lag - batch->first_lag) * ridge->target_count;
    RidgeScore score = {.points = batch->row_count, .r2_each = NEW(context, double, ridge->target_count)};
    double error = 0, total = 0, log_penalty = 0;
    for (int fold = 0; fold < ridge->folds; fold++) {
        int step = choose_penalty(batch, fold, first_column);
        log_penalty += log(penalty_at(step)) / ridge->folds;
        for (long j = 0; j < ridge->target_count; j++)
            score.r2_each[j] += errors_of(batch, fold, fold)[(long)step * batch->columns + first_column + j];
    }
    for (long j = 0; j < ridge->target_count; j++) {
        double varies = variation(batch, first_column + j);
        error += score.r2_each[j];
        total += varies;
        score.r2_each[j] = varies > 0 ? 1 - score.r2_each[j] / varies : 0;
    }
    if (!(total > 0) || !isfinite(error + total))
        context_fail(context, STATUS_INPUT, NOWHERE, "at lag %ld the target %s", lag,
                     isfinite(error + total) ? "is constant" : "is too large to be squared");
    score.r2 = 1 - error / total;
    score.penalty = exp(log_penalty);
    return score;
}

static bool is_present(const Ridge *ridge, long row) {
    for (long j = 0; j < ridge->target_count; j++)
        if (isnan(ridge->targets[row * ridge->target_count + j]))
            return false;
    return true;
}

static bool stays_in_trial(const Ridge *ridge, long row) {
    return ridge->trials[row + ridge->first_lag] == ridge->trials[row] &&
           ridge->trials[row + ridge->first_lag + ridge->lag_count - 1] == ridge->trials[row];
}

static double *column_means(Context *context, const double *matrix, long columns, const long *rows,
                            long count) {
    double *means = NEW(context, double, columns);
    for (long i = 0; i < count; i++)
        for (long j = 0; j < columns; j++)
            means[j] += matrix[rows[i] * columns + j] * (1 / (double)count);
    return means;
}

static void score_batch(Context *context, Batch batch, long begin, long end, RidgeScore *scores) {
    const Ridge *ridge = batch.ridge;
    long *rows = NEW(context, long, ridge->samples);
    for (long row = begin; row < end; row++)
        if (stays_in_trial(ridge, row) && is_present(ridge, row + batch.first_lag))
            rows[batch.row_count++] = row;
    if (batch.row_count < (long)FEWEST_IN_FOLD * ridge->folds)
        context_fail(context, STATUS_INPUT, NOWHERE,
                     "the lags leave %ld samples with a target, which is too few for %d folds",
                     batch.row_count, ridge->folds);
    batch.rows = rows;
    batch.features = (int)ridge->feature_count;
    batch.columns = (int)(batch.lag_count * ridge->target_count);
    batch.feature_means = column_means(context, ridge->features, batch.features, rows, batch.row_count);
    batch.target_means = column_means(context, ridge->targets + batch.first_lag * ridge->target_count,
                                      ridge->target_count, rows, batch.row_count);
    batch.folds = NEW(context, double, ridge->folds *moments_size(&batch));
    batch.errors = NEW(context, double, (long)ridge->folds * ridge->folds * PENALTIES * batch.columns);
    find_errors(context, &batch);
    for (long lag = batch.first_lag; lag < batch.first_lag + batch.lag_count; lag++)
        scores[lag - ridge->first_lag] = score_lag(context, &batch, lag);
    context_release(context, batch.errors);
    context_release(context, batch.folds);
    context_release(context, rows);
}

RidgeScore *ridge_scores(Context *context, const Ridge *ridge) {
    long first = 0, last = ridge->samples - 1, last_lag = ridge->first_lag + ridge->lag_count - 1;
    while (first <= last && !is_present(ridge, first))
        first++;
    while (last > first && !is_present(ridge, last))
        last--;
    bool has_gaps = false;
    for (long row = first; row <= last; row++)
        has_gaps |= !is_present(ridge, row);
    long begin = MAX(0, first - ridge->first_lag), end = MIN(ridge->samples, last + 1 - last_lag);
    long together = has_gaps ? 1 : MAX(1, BLOCK / ridge->target_count);
    RidgeScore *scores = NEW(context, RidgeScore, ridge->lag_count);
    for (long lag = ridge->first_lag; lag <= last_lag; lag += together)
        score_batch(context,
                    (Batch){.ridge = ridge, .first_lag = lag, .lag_count = MIN(together, last_lag + 1 - lag)},
                    begin, end, scores);
    return scores;
}
