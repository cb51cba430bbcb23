/* Each of the variable's functions, in each draw, is a curve. Its values at its distinct inputs are L z,
 * where L L' is their covariance. Long series take linear time: by a recursion if the kernel has a finite
 * state, and otherwise because L is banded where a kernel of one number dies away. */
#include "compiler/simulate/function.h"

#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/process.h"
#include "compiler/simulate/recursion.h"
#include "runtime/support/memory.h"

#include <cblas.h>
#include <float.h>
#include <lapacke.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PAIRS = 1024, MOST_DENSE = 1000, PROBES = 16 };

static const double NEGLIGIBLE = 1e-13, MOST_FLOPS = 2e12;
static const double JITTERS[] = {1e-10, 1e-8, 1e-6}; /* relative to each variance */

typedef struct {
    Sampler *sampler;
    Context *context;
    const Variable *function;
    Axes axes;     /* the variable's, then the draws' */
    long width;    /* of an input */
    Table points;  /* the distinct pairs of a curve's number and an input */
    double *drawn; /* at each point */
    /* The kernel, at PAIRS pairs of inputs of one curve. */
    Formula *kernel;
    Recursion *recursion; /* or NULL */
    Axes varying;         /* the axes that it depends on */
    double *positions[MAX_AXES], *left, *right;
    Axes pair_axes;
    Axis *pair;
    /* The latest factor, in LAPACK's lower band storage. */
    double *factor;
    long band;
} Drawer;

/* The points of one curve, in order of their inputs. */
typedef struct {
    const long *points;
    long count;
} Curve;

static const double *point_at(const Drawer *drawer, long point) {
    return drawer->points.entries.items[point].bytes;
}

static const double *input_at(const Drawer *drawer, Curve curve, long i) {
    return point_at(drawer, curve.points[i]) + 1;
}

/* The point at each cell of the call, as an array. */
static double *list_points(Drawer *drawer, const Node *call, Axes *cells) {
    Graph *graph = drawer->sampler->graph;
    Axis *vector = drawer->function->process->input, *draw = drawer->sampler->draw;
    Node *number = ir_iota(graph, draw);
    for (int i = 0; i < drawer->function->axes.count; i++) {
        /* An index is out of range only in a branch that is not taken. */
        Node *last = ir_const(graph, (double)(drawer->axes.at[i]->extent - 1));
        Node *index =
            ir_binary(graph, OP_MIN, ir_binary(graph, OP_MAX, call->operands[i], ir_const(graph, 0)), last);
        number = ir_add(graph, number,
                        ir_scale(graph, (double)axes_stride(drawer->axes, drawer->axes.at[i]), index));
    }
    *cells = axes_canonical(axes_union(graph, call->axes, AXES(draw)));
    const double *numbers = evaluate_array(graph, number, *cells);
    const double *inputs = evaluate_array(graph, process_input(graph, call),
                                          axes_union(graph, *cells, vector ? AXES(vector) : NO_AXES));
    double *points = NEW(drawer->context, double, axes_size(*cells)),
           *key = NEW(drawer->context, double, 1 + drawer->width);
    for (long i = 0, size = axes_size(*cells); i < size; i++) {
        key[0] = numbers[i];
        for (long j = 0; j < drawer->width; j++)
            key[1 + j] = isfinite(inputs[i * drawer->width + j]) ? inputs[i * drawer->width + j] + 0.0 : 0;
        points[i] = (double)table_add(drawer->context, &drawer->points, key,
                                      (size_t)(1 + drawer->width) * sizeof *key);
    }
    return points;
}

static int compare_points(const void *a, const void *b, void *state) {
    const Drawer *drawer = state;
    const double *one = point_at(drawer, *(const long *)a), *other = point_at(drawer, *(const long *)b);
    for (long j = 0; j <= drawer->width; j++)
        if (one[j] != other[j])
            return one[j] < other[j] ? -1 : 1;
    return 0;
}

static void prepare_kernel(Drawer *drawer, Node *covariance, double runs) {
    Graph *graph = drawer->sampler->graph;
    const Process *process = drawer->function->process;
    Inputs inputs = {0};
    drawer->pair = axis_new(graph, "pair", PAIRS, NULL);
    drawer->pair_axes =
        axes_canonical(process->input ? AXES(drawer->pair, process->input) : AXES(drawer->pair));
    drawer->varying = axes_common(drawer->axes, covariance->axes);
    Node *positions[MAX_AXES];
    for (int i = 0; i < drawer->varying.count; i++)
        positions[i] = inputs_add(graph, &inputs, NO_AXES, &drawer->positions[i]);
    covariance = ir_at(graph, covariance, drawer->varying, positions);
    long points = drawer->points.entries.count;
    if (points > MOST_DENSE * drawer->sampler->draw->extent)
        drawer->recursion = recursion_create(graph, drawer->function, covariance, &inputs, (double)points);
    covariance = variable_bind_openly(graph, covariance, process->left,
                                      inputs_add(graph, &inputs, drawer->pair_axes, &drawer->left));
    covariance = variable_bind_openly(graph, covariance, process->right,
                                      inputs_add(graph, &inputs, drawer->pair_axes, &drawer->right));
    drawer->kernel = formula_create(graph, covariance, AXES(drawer->pair), &inputs, runs);
}

/* Returns whether the kernel is another than before. */
static bool choose_kernel(const Drawer *drawer, long curve) {
    bool changed = false;
    for (int i = 0; i < drawer->varying.count; i++) {
        const Axis *axis = drawer->varying.at[i];
        long position = curve / axes_stride(drawer->axes, axis) % axis->extent;
        changed |= *drawer->positions[i] != (double)position;
        *drawer->positions[i] = (double)position;
    }
    return changed;
}

/* Sets into[k] to the covariance of point `first + k / length` with the one `offset + k % length` after it,
 * or with the nearest that there is. */
static void fill_rows(const Drawer *drawer, Curve curve, long first, long offset, long length, long total,
                      double *into) {
    const Axis *vector = drawer->function->process->input;
    long pair_step = axes_stride(drawer->pair_axes, drawer->pair),
         step = vector ? axes_stride(drawer->pair_axes, vector) : 0;
    for (long done = 0; done < total; done += PAIRS) {
        long count = MIN(PAIRS, total - done);
        for (long k = 0; k < count; k++) {
            long row = first + (done + k) / length,
                 other = MIN(row + offset + (done + k) % length, curve.count - 1);
            for (long j = 0; j < drawer->width; j++) {
                drawer->left[k * pair_step + j * step] = input_at(drawer, curve, row)[j];
                drawer->right[k * pair_step + j * step] = input_at(drawer, curve, other)[j];
            }
        }
        memcpy(into + done, formula_run(drawer->kernel), (size_t)count * sizeof *into);
    }
}

/* Whole rows of the covariance show how far it reaches. */
static long find_band(const Drawer *drawer, Curve curve) {
    if (curve.count <= MOST_DENSE || drawer->width > 1)
        return curve.count - 1;
    double *row = NEW(drawer->context, double, curve.count), reach = 0;
    for (long probe = 0; probe < PROBES; probe++) {
        long at = probe * (curve.count - 1) / (PROBES - 1);
        fill_rows(drawer, curve, at, -at, curve.count, curve.count, row);
        long first = 0, last = curve.count - 1;
        while (first < at && fabs(row[first]) <= NEGLIGIBLE * row[at])
            first++;
        while (last > at && fabs(row[last]) <= NEGLIGIBLE * row[at])
            last--;
        reach = fmax(reach, *input_at(drawer, curve, at) - *input_at(drawer, curve, MAX(first - 1, 0)));
        reach = fmax(reach,
                     *input_at(drawer, curve, MIN(last + 1, curve.count - 1)) - *input_at(drawer, curve, at));
    }
    context_release(drawer->context, row);
    long band = 0;
    for (long i = 0; i + band + 1 < curve.count;)
        if (*input_at(drawer, curve, i + band + 1) - *input_at(drawer, curve, i) <= reach)
            band++;
        else
            i++;
    return band;
}

static void factorise(Drawer *drawer, Curve curve) {
    Context *context = drawer->context;
    const Variable *function = drawer->function;
    long band = drawer->band = find_band(drawer, curve), size = curve.count * (band + 1);
    if ((double)size * (double)band > MOST_FLOPS || (double)size * sizeof(double) > memory_limit() / 2)
        context_fail(
            context, STATUS_INPUT, function->location,
            "`%s` has %ld distinct inputs, each correlated with %ld others, which is too many to simulate; "
            "use fewer",
            function->name, curve.count, band);
    context_release(context, drawer->factor);
    double *factor = drawer->factor = NEW(context, double, size);
    for (int attempt = 0; attempt < COUNT_OF(JITTERS); attempt++) {
        fill_rows(drawer, curve, 0, 0, band + 1, size, factor);
        for (long i = 0; i < curve.count; i++)
            factor[i * (band + 1)] += JITTERS[attempt] * factor[i * (band + 1)] + DBL_MIN;
        if (!LAPACKE_dpbtrf(LAPACK_COL_MAJOR, 'L', (int)curve.count, (int)band, factor, (int)band + 1))
            return;
    }
    context_fail(context, STATUS_NUMERICAL, function->location,
                 "the covariance of `%s` is not finite and positive definite at these values",
                 function->name);
}

static bool has_same_inputs(const Drawer *drawer, Curve one, Curve other) {
    bool same = one.count == other.count;
    for (long i = 0; same && i < one.count; i++)
        for (long j = 0; j < drawer->width; j++)
            same &= input_at(drawer, one, i)[j] == input_at(drawer, other, i)[j];
    return same;
}

/* Returns false if the curve is better drawn, or can only be drawn, from a factor. */
static bool draw_recursively(const Drawer *drawer, Curve curve, const double *normals) {
    if (!drawer->recursion || curve.count <= MOST_DENSE)
        return false;
    double *times = NEW(drawer->context, double, 2 * curve.count), *values = times + curve.count;
    for (long i = 0; i < curve.count; i++)
        times[i] = *input_at(drawer, curve, i);
    bool drawn = false;
    for (int attempt = 0; !drawn && attempt < COUNT_OF(JITTERS); attempt++)
        drawn = recursion_draw(drawer->recursion, curve.count, times, normals, JITTERS[attempt], values);
    for (long i = 0; i < curve.count; i++)
        drawer->drawn[curve.points[i]] = values[i];
    context_release(drawer->context, times);
    return drawn;
}

static void draw_curves(Drawer *drawer, Node *covariance) {
    long total = drawer->points.entries.count, *order = NEW(drawer->context, long, total);
    for (long i = 0; i < total; i++)
        order[i] = i;
    qsort_r(order, (size_t)total, sizeof *order, compare_points, drawer);
    double curves = (double)axes_size(drawer->axes);
    prepare_kernel(drawer, covariance,
                   curves + (double)total * fmin((double)total / curves, MOST_DENSE) / PAIRS);
    Random random = sampler_stream(drawer->sampler);
    double *values = NEW(drawer->context, double, total);
    for (Curve curve = {order, 0}, previous = curve; curve.points < order + total;
         curve.points += curve.count) {
        double number = *point_at(drawer, *curve.points);
        for (curve.count = 0; curve.points + curve.count < order + total &&
                              *point_at(drawer, curve.points[curve.count]) == number;)
            values[curve.count++] = random_normal(&random);
        if (choose_kernel(drawer, (long)number))
            previous.count = 0;
        if (draw_recursively(drawer, curve, values))
            continue;
        if (!has_same_inputs(drawer, curve, previous))
            factorise(drawer, curve);
        cblas_dtbmv(CblasColMajor, CblasLower, CblasNoTrans, CblasNonUnit, (int)curve.count,
                    (int)drawer->band, drawer->factor, (int)drawer->band + 1, values, 1);
        for (long i = 0; i < curve.count; i++)
            drawer->drawn[curve.points[i]] = values[i];
        previous = curve;
    }
    context_release(drawer->context, drawer->factor);
}

/* A kernel with finitely many features needs only a standard normal weight for each. */
static bool draw_weights(Sampler *sampler, const Variable *function, Node *covariance, Nodes calls) {
    Graph *graph = sampler->graph;
    Process process = *function->process;
    process.covariance = covariance;
    Features features;
    if (!process_features(graph, &process, &features))
        return false;
    Random random = sampler_stream(sampler);
    Node *sum = ir_const(graph, 0);
    for (const Feature *feature = features.items; feature < features.items + features.count; feature++) {
        Axes axes = axes_union(graph, axes_union(graph, AXES(sampler->draw), function->axes), feature->axes);
        double *weights = NEW(graph->context, double, axes_size(axes));
        for (long i = 0, size = axes_size(axes); i < size; i++)
            weights[i] = random_normal(&random);
        sum = ir_add(
            graph, sum,
            ir_sum(graph, ir_mul(graph, feature->value, ir_array(graph, axes, weights)), feature->axes));
    }
    for (long i = 0; i < calls.count; i++)
        calls.items[i] = evaluate_node(graph, process_at(graph, sum, calls.items[i]));
    return true;
}

void function_draw(Sampler *sampler, const Variable *function, Node *covariance, Nodes calls) {
    Graph *graph = sampler->graph;
    if (draw_weights(sampler, function, covariance, calls))
        return;
    const Axis *vector = function->process->input;
    Drawer drawer = {.sampler = sampler,
                     .context = graph->context,
                     .function = function,
                     .axes = axes_union(graph, function->axes, AXES(sampler->draw)),
                     .width = vector ? vector->extent : 1};
    double **arrays = NEW(graph->context, double *, calls.count);
    Axes *cells = NEW(graph->context, Axes, calls.count);
    for (long i = 0; i < calls.count; i++)
        arrays[i] = list_points(&drawer, calls.items[i], &cells[i]);
    drawer.drawn = NEW(graph->context, double, drawer.points.entries.count);
    draw_curves(&drawer, covariance);
    for (long i = 0; i < calls.count; i++) {
        for (long cell = 0, size = axes_size(cells[i]); cell < size; cell++)
            arrays[i][cell] = drawer.drawn[(long)arrays[i][cell]];
        calls.items[i] = ir_array(graph, cells[i], arrays[i]);
    }
    table_release(graph->context, &drawer.points);
}
