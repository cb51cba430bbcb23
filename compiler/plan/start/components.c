#include "compiler/plan/start/components.h"

#include "compiler/lower/evaluate.h"
#include "runtime/support/array.h"
#include "runtime/support/random.h"

#include <cblas.h>
#include <lapacke.h>
#include <math.h>
#include <string.h>

enum { MOST_ROWS = 20000, SPARE_DIRECTIONS = 10, POWER_STEPS = 8, VARIMAX_STEPS = 100, MOST_FILLS = 200 };
enum { LARGEST_FILLED = 1 << 23 };
/* Gaps are filled while that lowers the noise by this share a round, and the rounds cost at most these flops.
 */
static const double WORTH_FILLING = 0.01, FOR_FILLING = 4e9;
static const double NEGLIGIBLE = 1e-12; /* an eigenvalue, against the largest */

/* Row-major; or, as the left side of a product, `sparse` with 0 in its gaps. */
typedef struct {
    int rows, columns;
    double *data;
    const SparseTable *sparse;
} Matrix;

static Matrix matrix_new(Context *context, int rows, int columns) {
    return (Matrix){rows, columns, NEW(context, double, (long)rows *columns), NULL};
}

static void multiply(Matrix a, bool transpose_a, Matrix b, Matrix product) {
    cblas_dgemm(CblasRowMajor, transpose_a ? CblasTrans : CblasNoTrans, CblasNoTrans, product.rows,
                product.columns, b.rows, 1, a.data, a.columns, b.data, b.columns, 0, product.data,
                product.columns);
}

static void multiply_sparse(const SparseTable *a, bool transpose_a, Matrix b, Matrix product) {
    memset(product.data, 0, (size_t)product.rows * (size_t)product.columns * sizeof(double));
    for (const Cell *cell = a->cells; cell < a->cells + a->count; cell++)
        cblas_daxpy(b.columns, cell->value,
                    b.data + (long)(transpose_a ? cell->row : cell->column) * b.columns, 1,
                    product.data + (long)(transpose_a ? cell->column : cell->row) * b.columns, 1);
}

/* The same, with the threads sharing out bands of the product, which depend on its size alone. */
static void multiply_in_bands(const Context *context, Matrix a, bool transpose_a, Matrix b, Matrix product) {
    enum { BANDS = 16, NARROWEST = 64 };
    if (a.sparse) {
        multiply_sparse(a.sparse, transpose_a, b, product);
        return;
    }
    int band = (long)a.rows * a.columns < LONG_LOOP ? product.rows : MAX(NARROWEST, product.rows / BANDS + 1);
#pragma omp parallel for num_threads(context->threads) if (band < product.rows)
    for (long first = 0; first < product.rows; first += band) {
        Matrix part = {a.rows, a.columns, .data = a.data + first * (transpose_a ? 1 : a.columns)};
        multiply(part, transpose_a, b,
                 (Matrix){(int)MIN(band, product.rows - first), product.columns,
                          .data = product.data + first * product.columns});
    }
}

/* Overwrites a tall matrix with its left singular vectors. */
static void decompose(Context *context, Matrix a, double *values, Matrix right) {
    double *spare = NEW(context, double, a.columns);
    for (long i = 0; i < (long)a.rows * a.columns; i++)
        if (!isfinite(a.data[i]))
            context_fail(context, STATUS_NUMERICAL, NOWHERE,
                         "the data are too large to have principal components; rescale them");
    int status = LAPACKE_dgesvd(LAPACK_ROW_MAJOR, 'O', 'S', a.rows, a.columns, a.data, a.columns, values,
                                NULL, a.columns, right.data, a.columns, spare);
    if (status == LAPACK_WORK_MEMORY_ERROR || status == LAPACK_TRANSPOSE_MEMORY_ERROR)
        context_fail(context, STATUS_INPUT, NOWHERE, "out of memory for the principal components");
    INVARIANT(context, status >= 0);
}

/* The leading eigenvectors of x'x, by subspace iteration. */
static Matrix leading_directions(Context *context, Matrix x, int count, double *eigenvalues) {
    Matrix basis = matrix_new(context, x.columns, count), image = matrix_new(context, x.rows, count);
    Matrix right = matrix_new(context, count, count);
    Random random = {0};
    for (long i = 0; i < (long)x.columns * count; i++)
        basis.data[i] = random_normal(&random);
    for (int step = 0; step < (count == x.columns ? 2 : POWER_STEPS); step++) {
        multiply_in_bands(context, x, false, basis, image);
        multiply_in_bands(context, x, true, image, basis);
        decompose(context, basis, eigenvalues, right);
    }
    return basis;
}

void keep_leading_components(Context *context, double *values, int rows, int columns, int rank) {
    Matrix x = {rows, columns, .data = values}, scores = matrix_new(context, rows, rank);
    Matrix directions = leading_directions(context, x, rank, NEW(context, double, rank));
    multiply(x, false, directions, scores);
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, rows, columns, rank, 1, scores.data, rank,
                directions.data, rank, 0, values, columns);
}

/* The variance of a cell's noise, from the squares that `rank` components leave in that many cells. */
static double noise_variance(Matrix x, int rank, double squares, double cells) {
    double fitted = (double)rank * (x.rows + x.columns - rank);
    return fmax(squares, 0) / fmax(cells - fitted, 0.1 * cells);
}

/* A gap that counts as 0 is noise as large as the largest component, and hides the small ones. So the gaps
 * are filled in turn from the components, each shrunk by its share of noise (Josse and Husson). Returns the
 * variance of the noise. */
static double fill_gaps(Context *context, Matrix x, Matrix mask, int rank) {
    long size = (long)x.rows * x.columns;
    double *values = NEW(context, double, rank), noise = INFINITY;
    Matrix basis = leading_directions(context, x, rank, values), right = matrix_new(context, rank, rank);
    Matrix scores = matrix_new(context, x.rows, rank), fitted = matrix_new(context, x.rows, x.columns);
    for (int round = 0; round < MOST_FILLS && 8.0 * round * rank * (double)size < FOR_FILLING; round++) {
        multiply_in_bands(context, x, false, basis, scores);
        for (long i = 0; round && i < (long)x.rows * rank; i++)
            scores.data[i] *= fmax(0, 1 - noise * x.rows / values[i % rank]);
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, x.rows, x.columns, rank, 1, scores.data, rank,
                    basis.data, rank, 0, fitted.data, x.columns);
        double squares = 0, cells = 0, before = noise;
        for (long i = 0; i < size; i++) {
            x.data[i] = mask.data[i] != 0 ? x.data[i] : fitted.data[i];
            squares += (x.data[i] - fitted.data[i]) * (x.data[i] - fitted.data[i]);
            cells += mask.data[i] != 0;
        }
        noise = noise_variance(x, rank, squares, cells);
        if (round > 1 && !(noise < (1 - WORTH_FILLING) * before))
            break;
        multiply_in_bands(context, x, false, basis, scores);
        multiply_in_bands(context, x, true, scores, basis);
        decompose(context, basis, values, right);
    }
    context_release(context, fitted.data);
    return noise;
}

/* The rotation that maximises the sum of the scores' fourth powers. */
static Matrix varimax(Context *context, Matrix scores) {
    int count = scores.columns;
    Matrix rotation = matrix_new(context, count, count), slope = matrix_new(context, count, count);
    Matrix right = matrix_new(context, count, count), turned = matrix_new(context, scores.rows, count);
    double *values = NEW(context, double, count), before = 0;
    for (long k = 0; k < count; k++)
        rotation.data[k * count + k] = 1;
    for (int step = 0; step < VARIMAX_STEPS; step++) {
        multiply(scores, false, rotation, turned);
        for (long i = 0; i < (long)scores.rows * count; i++)
            turned.data[i] *= turned.data[i] * turned.data[i] - 1;
        multiply(scores, true, turned, slope);
        decompose(context, slope, values, right);
        multiply(slope, false, right, rotation);
        double now = cblas_dasum(count, values, 1);
        if (now < before * (1 + 1e-7))
            break;
        before = now;
    }
    return rotation;
}

static void turn_pair(Matrix a, int first, int second, double angle) {
    cblas_drot(a.rows, a.data + first, a.columns, a.data + second, a.columns, cos(angle), sin(angle));
}

static double roughness(Matrix scores, int first, int second, double angle) {
    double sum = 0, along = cos(angle), across = sin(angle);
    for (const double *row = scores.data; row < scores.data + (long)scores.rows * scores.columns;
         row += scores.columns)
        sum += sqrt(fabs(along * row[first] + across * row[second])) +
               sqrt(fabs(along * row[second] - across * row[first]));
    return sum;
}

/* Fourth powers miss sources that are often 0 but have no long tails. Square roots see the zeros, so each
 * pair of directions is turned further, by the angle that makes their sum least. */
static void seek_zeros(Matrix scores, Matrix rotation) {
    enum { ROUNDS = 4, ANGLES = 24, MOST_WORK = 30000 };
    int count = scores.columns;
    scores.rows = MIN(scores.rows, MAX(MOST_WORK / count / count, 200));
    for (int pair = 0; pair < ROUNDS * count * count; pair++) {
        int first = pair / count % count, second = pair % count;
        if (first >= second)
            continue;
        /* A gain that chance could give is not taken. */
        double best = 0, least = roughness(scores, first, second, 0) - 0.5 * sqrt(scores.rows);
        for (int k = 1; k < ANGLES; k++) {
            double angle = M_PI_2 * k / ANGLES, value = roughness(scores, first, second, angle);
            best = value < least ? angle : best;
            least = MIN(least, value);
        }
        turn_pair(scores, first, second, best);
        turn_pair(rotation, first, second, best);
    }
}

static Matrix rotated(Context *context, Matrix a, Matrix rotation) {
    Matrix turned = matrix_new(context, a.rows, a.columns);
    multiply(a, false, rotation, turned);
    return turned;
}

/* Evenly spaced rows of the table. */
static Matrix sample_of(Graph *graph, Node *table, Axes rows, Axis *column) {
    long all = axes_size(rows);
    Axis *sample = axis_new(graph, "sample", MIN(all, MOST_ROWS), NULL);
    Node *indices[MAX_AXES];
    for (int a = 0; a < rows.count; a++) {
        double *positions = NEW(graph->context, double, sample->extent);
        for (long i = 0; i < sample->extent; i++) {
            long position = i * all / sample->extent / axes_stride(rows, rows.at[a]) % rows.at[a]->extent;
            positions[i] = (double)position;
        }
        indices[a] = ir_array(graph, AXES(sample), positions);
    }
    const double *values = evaluate_array(graph, ir_at(graph, table, rows, indices), AXES(sample, column));
    return (Matrix){(int)sample->extent, (int)column->extent, .data = (double *)values};
}

static Node *root_mean_square(Graph *graph, Node *table, Node *mask, Axes over) {
    Node *count = ir_binary(graph, OP_MAX, ir_sum(graph, mask, over), ir_const(graph, 1));
    Node *total = ir_sum(graph, ir_where(graph, mask, ir_square(graph, table)), over);
    return evaluate_node(graph, ir_sqrt(graph, ir_div(graph, total, count)));
}

/* A table's own cells, in the order of its sample, as a node. */
static Node *table_node(Graph *graph, Matrix x, Axes rows, Axis *column) {
    return ir_array(graph, axes_union(graph, rows, AXES(column)), x.data);
}

Components principal_components(Graph *graph, Node *table, Node *mask, Axes rows, Axis *column, Axis *level,
                                ComponentOptions options) {
    Context *context = graph->context;
    Node *size = root_mean_square(graph, table, mask,
                                  options.standardise ? rows : axes_union(graph, rows, AXES(column)));
    size = ir_select(graph, size, size, ir_const(graph, 1));
    Node *scaled = ir_where(graph, mask, ir_div(graph, table, size));
    Matrix x = sample_of(graph, scaled, rows, column);
    int count = (int)level->extent, found = MIN(count + SPARE_DIRECTIONS, x.columns);
    int rank = MIN(count, MIN(x.rows, x.columns) - 1);
    double *eigenvalues = NEW(context, double, found), noise = NAN;
    if (rank > 0 && (long)x.rows * x.columns <= LARGEST_FILLED && axes_has(mask->axes, column) &&
        axes_common(mask->axes, rows).count) {
        x.data = COPY(context, double, x.data, (long)x.rows *x.columns);
        noise = fill_gaps(context, x, sample_of(graph, mask, rows, column), rank);
        scaled = x.rows == axes_size(rows) ? table_node(graph, x, rows, column) : scaled;
    }
    Matrix directions = leading_directions(context, x, found, eigenvalues);

    Matrix to_scores = matrix_new(context, x.columns, count),
           loadings = matrix_new(context, x.columns, count);
    Random random = {.stream = 1};
    for (long d = 0; d < x.columns; d++)
        for (int k = 0; k < count; k++) {
            bool real = k < found && eigenvalues[k] > NEGLIGIBLE * eigenvalues[0];
            double sd = real ? sqrt(eigenvalues[k] / x.rows) : 0;
            double weight = real ? directions.data[d * found + k] : random_normal(&random) / sqrt(x.columns);
            to_scores.data[d * count + k] = real ? weight / sd : weight;
            loadings.data[d * count + k] = weight * (real ? sd : 1e-2);
        }
    if (options.varimax) {
        Matrix scores = matrix_new(context, x.rows, count);
        multiply(x, false, to_scores, scores);
        Matrix rotation = varimax(context, scores);
        seek_zeros(rotated(context, scores, rotation), rotation);
        to_scores = rotated(context, to_scores, rotation);
        loadings = rotated(context, loadings, rotation);
    }
    Axes layout = AXES(column, level);
    double cells = (double)x.rows * x.columns, left = 0;
    for (long i = 0; i < (long)x.rows * x.columns; i++)
        left += x.data[i] * x.data[i];
    for (int k = 0; k < rank; k++)
        left -= eigenvalues[k];
    Components components = {.noise = sqrt(isnan(noise) ? noise_variance(x, rank, left, cells) : noise)};
    components.scores =
        ir_sum(graph, ir_mul(graph, scaled, ir_array(graph, layout, to_scores.data)), AXES(column));
    components.loadings = evaluate_node(graph, ir_mul(graph, size, ir_array(graph, layout, loadings.data)));
    Node *fitted = ir_sum(graph, ir_mul(graph, components.scores, components.loadings), AXES(level));
    components.residual = root_mean_square(graph, ir_sub(graph, table, fitted), mask, rows);
    return components;
}

/* Returns a weight for each row or column that falls with its cells, so that the busiest do not make the
 * components by themselves (Qin and Rohe, 2013). */
static double *even_out(Context *context, SparseTable table, bool by_row, bool centre) {
    long lines = by_row ? table.rows : table.columns;
    double *weights = NEW(context, double, lines), *sums = NEW(context, double, lines);
    for (const Cell *cell = table.cells; cell < table.cells + table.count; cell++) {
        weights[by_row ? cell->row : cell->column]++;
        sums[by_row ? cell->row : cell->column] += cell->value;
    }
    for (Cell *cell = table.cells; centre && cell < table.cells + table.count; cell++)
        cell->value -= sums[by_row ? cell->row : cell->column] / weights[by_row ? cell->row : cell->column];
    for (long i = 0; i < lines; i++)
        weights[i] = 1 / sqrt(weights[i] + (double)table.count / (double)lines);
    return weights;
}

double *sparse_scores(Context *context, SparseTable table, int levels, bool centre_rows) {
    Matrix x = {(int)table.rows, (int)table.columns, .sparse = &table};
    int found = MIN(levels + SPARE_DIRECTIONS, x.columns);
    if (found < levels || !table.count)
        return NULL;
    const double *of_column = even_out(context, table, false, true);
    const double *of_row = even_out(context, table, true, centre_rows);
    for (Cell *cell = table.cells; cell < table.cells + table.count; cell++)
        cell->value *= of_row[cell->row] * of_column[cell->column];
    double *eigenvalues = NEW(context, double, found), *scores = NEW(context, double, table.rows *levels);
    Matrix image = matrix_new(context, x.rows, found);
    multiply_sparse(&table, false, leading_directions(context, x, found, eigenvalues), image);
    if (!(eigenvalues[levels - 1] > NEGLIGIBLE * eigenvalues[0]))
        return NULL;
    for (long i = 0; i < table.rows * levels; i++)
        scores[i] = of_row[i / levels] * image.data[i / levels * found + i % levels];
    for (int k = 0; k < levels; k++)
        cblas_dscal(x.rows, sqrt(x.rows) / cblas_dnrm2(x.rows, scores + k, levels), scores + k, levels);
    return scores;
}
