#include "compiler/plan/quadrature.h"

#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "runtime/support/random.h"

#include <lapacke.h>
#include <math.h>

enum { DRAWS = 8192, FEW_DRAWS = 32, MOST_WHITENED = 64 };

/* The points are the eigenvalues of the Hermite polynomials' recurrence (Golub and Welsch). */
Quadrature quadrature_hermite(Graph *graph, long count) {
    Context *context = graph->context;
    double *points = NEW(context, double, count), *weights = NEW(context, double, count);
    double *vectors = NEW(context, double, count *count);
    for (long i = 0; i < count; i++)
        weights[i] = sqrt((double)i + 1);
    INVARIANT(context,
              !LAPACKE_dstev(LAPACK_COL_MAJOR, 'V', (int)count, points, weights, vectors, (int)count));
    for (long i = 0; i < count; i++)
        weights[i] = vectors[i * count] * vectors[i * count];
    Axis *axis = axis_new(graph, "node", count, NULL);
    return (Quadrature){axis, ir_array(graph, AXES(axis), points), ir_array(graph, AXES(axis), weights)};
}

Quadrature quadrature_grid(Graph *graph, Axis *along, long each) {
    Quadrature line = quadrature_hermite(graph, each);
    const double *at = evaluate_array(graph, line.point, AXES(line.axis));
    const double *share = evaluate_array(graph, line.weight, AXES(line.axis));
    Axis *axis = axis_new(graph, "node", lround(pow((double)each, (double)along->extent)), NULL);
    double *points = NEW(graph->context, double, axis->extent * along->extent);
    double *weights = NEW(graph->context, double, axis->extent);
    for (long i = 0; i < axis->extent; i++) {
        weights[i] = 1;
        for (long k = 0, rest = i; k < along->extent; k++, rest /= each) {
            points[k * axis->extent + i] = at[rest % each];
            weights[i] *= share[rest % each];
        }
    }
    return (Quadrature){axis, ir_array(graph, AXES(along, axis), points),
                        ir_array(graph, AXES(axis), weights)};
}

Quadrature quadrature_draws(Graph *graph, Axis *along, long count) {
    Axis *axis = axis_new(graph, "draw", count, NULL);
    double *points = NEW(graph->context, double, count * along->extent);
    Random random = {0};
    random_mirrored_normals(&random, count * along->extent, points);
    Node *point = ir_array(graph, AXES(along, axis), points), *weight = ir_const(graph, 1 / (double)count);
    if (along->extent > MIN(count / 2, MOST_WHITENED))
        return (Quadrature){axis, point, weight};
    Axis *other = axis_clone(graph, along);
    Node *beside = ir_relabel(graph, point, AXES(along), AXES(other));
    Node *covariance = ir_mul(graph, weight, ir_sum(graph, ir_mul(graph, point, beside), AXES(axis)));
    Node *whitener = ir_lower_inverse(graph, ir_cholesky(graph, covariance, along, other), along, other);
    point = evaluate_node(graph, ir_sum(graph, ir_mul(graph, whitener, beside), AXES(other)));
    return (Quadrature){axis, point, weight};
}

Quadrature quadrature_vector(Graph *graph, Axis *along) {
    static const long per_coordinate[] = {0, 40, 20, 12};
    return along->extent < COUNT_OF(per_coordinate)
               ? quadrature_grid(graph, along, per_coordinate[along->extent])
               : quadrature_draws(graph, along, DRAWS);
}

Quadrature quadrature_coarse(Graph *graph, Axis *along) {
    static const long per_coordinate[] = {0, 9, 5, 3};
    return along->extent < COUNT_OF(per_coordinate)
               ? quadrature_grid(graph, along, per_coordinate[along->extent])
               : quadrature_draws(graph, along, MAX(FEW_DRAWS, 4 * along->extent));
}
