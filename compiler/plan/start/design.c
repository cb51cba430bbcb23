/* A small design's normal matrix is first summed in float64, by generated code. Where that has lost its
 * digits, or the design is large, it is summed row by row in double-double. */
#include "compiler/plan/start/design.h"

#include "compiler/lower/evaluate.h"
#include "runtime/support/random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ENTRIES = 1 << 24, MOST_CELLS = 1 << 22, MOST_PRODUCTS = 1 << 24 };
enum { FEWEST_ROWS_A_COLUMN = 4, WIDEST_ENVELOPE = 32 };
/* Pivots: those that are rounding in each precision, and the least that float64 gives to a few digits. */
static const double ROUNDING = 1e-13, FINE_ROUNDING = 1e-26, TRUSTED = 1e-9;

/* The envelope in which row i begins at first[i], or at 0 if that is NULL. */
static Envelope envelope_of(Context *context, long size, const long *first) {
    Envelope envelope = {size, NEW(context, long, size + 2)};
    for (long i = 0; i <= size; i++)
        envelope.start[i + 1] = envelope.start[i] + i + 1 - (first && i < size ? first[i] : 0);
    return envelope;
}

static Regression regression_new(const Design *design, Envelope envelope, long *order) {
    Context *context = design->graph->context;
    long problems = axes_size(design->problems);
    return (Regression){NEW(context, double, problems * design->size),
                        NEW(context, double, problems *envelope.start[design->size]), envelope, order, 1};
}

/* Adds the priors to one problem's normal matrix and solves it. `work` has room for a solution. */
static void solve_problem(const Design *design, Regression *fit, long problem, DoubleDouble *normal,
                          double dependent, double *work) {
    long size = design->size;
    for (long i = 0; design->prior_mean && i < size; i++) {
        long at = problem * size + fit->order[i];
        double root = sqrt(design->prior_precision[at]);
        envelope_add_row(fit->envelope, normal, 2, (long[]){i, size},
                         (double[]){root, root * design->prior_mean[at]});
    }
    double pivot = envelope_least_squares(fit->envelope, normal, dependent,
                                          fit->factors + problem * fit->envelope.start[size], work);
    fit->least_pivot = MIN(fit->least_pivot, pivot);
    for (long i = 0; i < size; i++)
        fit->solution[problem * size + fit->order[i]] = work[i];
}

static Node *accumulated(const Design *design, Node *value, Axes summed, Axes into, Node *const *places) {
    Graph *graph = design->graph;
    value = ir_where(graph, design->weight, ir_mul(graph, design->weight, value));
    return ir_scatter(graph, value, axes_union(graph, design->rows, summed), into, places);
}

/* [problems, size]: each column times the target, or if `squared` times itself. */
static const double *column_sums(const Design *design, bool squared) {
    Graph *graph = design->graph;
    Axes column = AXES(axis_new(graph, "coefficient", design->size, NULL));
    Node *sum = ir_const(graph, 0);
    for (long i = 0; i < design->regressors.count; i++) {
        Regressor own = design->regressors.items[i];
        Node *value = ir_mul(graph, own.value, squared ? own.value : design->target);
        sum = ir_add(graph, sum, accumulated(design, value, own.summed, column, &own.place));
    }
    return evaluate_array(graph, sum, axes_union(graph, design->problems, column));
}

/* [problems, size, size]. */
static const double *normal_matrices(const Design *design) {
    Graph *graph = design->graph;
    Axis *row = axis_new(graph, "coefficient", design->size, NULL), *column = axis_clone(graph, row);
    Node *normal = ir_const(graph, 0);
    for (long i = 0; i < design->regressors.count; i++)
        for (long j = 0; j <= i; j++) {
            Regressor a = design->regressors.items[i], b = design->regressors.items[j];
            Axes fresh = axes_clone(graph, b.summed);
            Node *places[] = {a.place, ir_rename(graph, b.place, b.summed, fresh)};
            Node *value = ir_mul(graph, a.value, ir_rename(graph, b.value, b.summed, fresh));
            value = accumulated(design, value, axes_union(graph, a.summed, fresh), AXES(row, column), places);
            normal = ir_add(graph, normal, value);
            if (j < i)
                normal =
                    ir_add(graph, normal, ir_relabel(graph, value, AXES(row, column), AXES(column, row)));
        }
    return evaluate_array(graph, normal, axes_union(graph, design->problems, AXES(row, column)));
}

/* Sets `doubtful` if a column that is not 0 was left out, or all but. */
static Regression solve_dense(const Design *design, bool *doubtful) {
    Context *context = design->graph->context;
    long size = design->size, *order = NEW(context, long, size);
    for (long i = 0; i < size; i++)
        order[i] = i;
    Regression fit = regression_new(design, envelope_of(context, size, NULL), order);
    const double *matrices = normal_matrices(design), *right = column_sums(design, false);
    DoubleDouble *normal = NEW(context, DoubleDouble, envelope_normal_size(fit.envelope));
    double *work = NEW(context, double, size);
    *doubtful = false;
    for (long p = 0; p < axes_size(design->problems); p++, matrices += size * size, right += size) {
        for (long i = 0; i <= size; i++)
            for (long j = 0; j <= i && j < size; j++)
                normal[envelope_at(fit.envelope, i, j)] =
                    (DoubleDouble){i < size ? matrices[i * size + j] : right[j], 0};
        solve_problem(design, &fit, p, normal, ROUNDING, work);
        for (long i = 0; i < size; i++) {
            double pivot = normal[envelope_at(fit.envelope, i, i)].high;
            *doubtful |= pivot * pivot < TRUSTED * matrices[i * size + i];
        }
    }
    return fit;
}

static Regression solve_diagonal(const Design *design) {
    long count = axes_size(design->problems) * design->size;
    const double *squares = column_sums(design, true), *right = column_sums(design, false);
    Regression fit = {.solution = NEW(design->graph->context, double, count), .least_pivot = 1};
    for (long i = 0; i < count; i++) {
        double value = right[i] / squares[i] / (double)design->regressors.count;
        fit.solution[i] = isfinite(value) ? value : 0;
    }
    return fit;
}

/* Some rows of each problem, as arrays. */
typedef struct {
    long count, width; /* a row has `width` entries, the last of them its target */
    const double *weights, *targets;
    const double **values, **places; /* for each regressor: [problems, count, summed] */
} Sample;

static long row_width(const Design *design) {
    long width = 1;
    for (long i = 0; i < design->regressors.count; i++)
        width += axes_size(design->regressors.items[i].summed);
    return width;
}

/* One row from each of `count` equal stretches. */
static Sample sample_rows(const Design *design, long count) {
    Graph *graph = design->graph;
    Axes rows = design->rows;
    Axis *axis = axis_new(graph, "sample", count, NULL);
    Node *indices[MAX_AXES];
    for (int a = 0; a < rows.count; a++) {
        double *positions = NEW(graph->context, double, count);
        long all = axes_size(rows), stride = axes_stride(rows, rows.at[a]);
        Random random = {0};
        for (long i = 0; i < count; i++) {
            long row =
                i * all / count + (count < all ? (long)(random_uniform(&random) * (double)all) / count : 0);
            positions[i] = (double)(MIN(row, all - 1) / stride % rows.at[a]->extent);
        }
        indices[a] = ir_array(graph, AXES(axis), positions);
    }
    Axes layout = axes_union(graph, design->problems, AXES(axis));
    Sample sample = {count,
                     row_width(design),
                     evaluate_array(graph, ir_at(graph, design->weight, rows, indices), layout),
                     evaluate_array(graph, ir_at(graph, design->target, rows, indices), layout),
                     NEW(graph->context, const double *, design->regressors.count),
                     NEW(graph->context, const double *, design->regressors.count)};
    for (long i = 0; i < design->regressors.count; i++) {
        Regressor own = design->regressors.items[i];
        Axes order = axes_union(graph, layout, own.summed);
        sample.values[i] = evaluate_array(graph, ir_at(graph, own.value, rows, indices), order);
        sample.places[i] = evaluate_array(graph, ir_at(graph, own.place, rows, indices), order);
    }
    return sample;
}

/* Writes the columns that a row has, through `rank` unless that is NULL, and its values. Returns how many. */
static long read_row(const Design *design, const Sample *sample, long row, const long *rank, long *places,
                     double *values) {
    long count = 0;
    for (long i = 0; i < design->regressors.count && sample->weights[row] != 0; i++) {
        long each = axes_size(design->regressors.items[i].summed);
        for (long k = row * each; k < (row + 1) * each; k++) {
            double place = sample->places[i][k];
            if (!(place >= 0 && place < (double)design->size))
                continue;
            places[count] = rank ? rank[(long)place] : (long)place;
            values[count++] = sample->values[i][k];
        }
    }
    return count;
}

typedef struct {
    long rows, first_row, column;
} Usage;

static int compare_usages(const void *left, const void *right) {
    const Usage *a = left, *b = right;
    long difference = a->rows != b->rows             ? a->rows - b->rows
                      : a->first_row != b->first_row ? a->first_row - b->first_row
                                                     : a->column - b->column;
    return (difference > 0) - (difference < 0);
}

/* A group's own columns come together, and before those that more rows have, which keeps the envelope narrow.
 * Writes each column's rank in that order. */
static Envelope arrange_columns(const Design *design, const Sample *sample, long *order, long *rank) {
    Context *context = design->graph->context;
    long size = design->size, rows = axes_size(design->problems) * sample->count;
    long *places = NEW(context, long, sample->width), *first = NEW(context, long, size);
    double *values = NEW(context, double, sample->width);
    Usage *usages = NEW(context, Usage, size);
    for (long row = rows - 1; row >= 0; row--)
        for (long k = read_row(design, sample, row, NULL, places, values) - 1; k >= 0; k--)
            usages[places[k]] = (Usage){usages[places[k]].rows + 1, row, 0};
    for (long i = 0; i < size; i++)
        usages[i].column = i;
    qsort(usages, (size_t)size, sizeof *usages, compare_usages);
    for (long i = 0; i < size; i++)
        rank[order[i] = usages[i].column] = first[i] = i;
    for (long row = 0; row < rows; row++) {
        long count = read_row(design, sample, row, rank, places, values), least = size;
        for (long k = 0; k < count; k++)
            least = MIN(least, places[k]);
        for (long k = 0; k < count; k++)
            first[places[k]] = MIN(first[places[k]], least);
    }
    return envelope_of(context, size, first);
}

/* From `count` rows. It has no factors if its envelope would hold more than `most_entries`. */
static Regression solve_by_rows(const Design *design, long count, long most_entries) {
    Context *context = design->graph->context;
    long size = design->size, *order = NEW(context, long, size), *rank = NEW(context, long, size);
    Sample sample = sample_rows(design, count);
    Envelope envelope = arrange_columns(design, &sample, order, rank);
    if (envelope.start[size] > most_entries)
        return (Regression){0};
    Regression fit = regression_new(design, envelope, order);
    DoubleDouble *normal = NEW(context, DoubleDouble, envelope_normal_size(envelope));
    long *places = NEW(context, long, sample.width);
    double *values = NEW(context, double, sample.width), *work = NEW(context, double, size);
    double rows_each = (double)axes_size(design->rows) / (double)count;
    for (long p = 0; p < axes_size(design->problems); p++) {
        memset(normal, 0, (size_t)envelope_normal_size(envelope) * sizeof *normal);
        for (long row = p * count; row < (p + 1) * count; row++) {
            long width = read_row(design, &sample, row, rank, places, values);
            if (!width)
                continue;
            places[width] = size;
            values[width++] = sample.targets[row];
            for (long k = 0; k < width; k++)
                values[k] *= sqrt(rows_each * sample.weights[row]);
            envelope_add_row(envelope, normal, width, places, values);
        }
        solve_problem(design, &fit, p, normal, FINE_ROUNDING, work);
    }
    return fit;
}

bool design_has_predictors(const Design *design) {
    bool any = false;
    for (long i = 0; i < design->regressors.count; i++)
        any |= design->regressors.items[i].value->op != OP_CONST;
    return any;
}

Regression design_solve(const Design *design) {
    long size = design->size, problems = axes_size(design->problems), rows = axes_size(design->rows);
    long width = row_width(design), affordable = MIN(MOST_CELLS, MOST_PRODUCTS / width) / width / problems;
    if (size <= LARGEST_DENSE_DESIGN && problems * size * size <= MOST_ENTRIES) {
        bool doubtful;
        Regression dense = solve_dense(design, &doubtful);
        if (!doubtful)
            return dense;
        long count = MIN(rows, MAX(affordable, FEWEST_ROWS_A_COLUMN * size));
        Regression fine = solve_by_rows(design, count, size * size);
        return fine.least_pivot < TRUSTED ? fine : dense; /* else the columns are truly collinear */
    }
    bool joint = width > 2 && rows <= affordable && design_has_predictors(design);
    Regression fit = joint ? solve_by_rows(design, rows, WIDEST_ENVELOPE * size) : (Regression){0};
    return fit.factors ? fit : solve_diagonal(design);
}
