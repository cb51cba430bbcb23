#include "compiler/plan/quadrature.h"

#include "compiler/lower/evaluate.h"
#include "runtime/support/random.h"

#include <lapacke.h>
#include <math.h>

enum { DRAWS = 8192 };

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

static Quadrature grid(Graph *graph, Axis *along, long each) {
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

Quadrature quadrature_vector(Graph *graph, Axis *along) {
    static const long per_coordinate[] = {0, 40, 20, 12};
    if (along->extent < COUNT_OF(per_coordinate))
        return grid(graph, along, per_coordinate[along->extent]);
    Axis *axis = axis_new(graph, "draw", DRAWS, NULL);
    double *points = NEW(graph->context, double, DRAWS * along->extent);
    Random random = {0};
    for (long i = 0; i < DRAWS * along->extent; i += 2) {
        points[i] = random_normal(&random);
        points[i + 1] = -points[i];
    }
    return (Quadrature){axis, ir_array(graph, AXES(along, axis), points), ir_const(graph, 1.0 / DRAWS)};
}
