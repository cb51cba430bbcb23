#include "compiler/plan/drive/soften.h"

#include "compiler/lower/evaluate.h"

#include <math.h>

enum { SWEEPS = 2 };

static void take_finite(const Block *block, const double *values, double *point) {
    for (long i = 0; i < block->size; i++)
        point[block->first + i] = isfinite(values[i]) ? values[i] : point[block->first + i];
}

static void soften(Plan *plan, const Update *update, const double *mixed, double *points) {
    Graph *graph = plan->graph;
    const Coordinates *coordinates = plan->coordinates;
    const Block *block = coordinates_block(coordinates, update->variable);
    Node *value = transform_coordinates(graph, &block->transform, plan_expand(plan, update->value));
    const double *values =
        evaluate_array(graph, coordinates_bind(plan, value, mixed, NULL), coordinates_layout(graph, block));
    for (long p = 0; p < coordinates->problems; p++)
        take_finite(block, values + p * block->size, points + p * coordinates->size);
}

static void fit_spreads(const Plan *plan, const SweepMap *map, long problem, double *point) {
    for (int step = 0; step < SWEEPS * map->stages; step++) {
        double *next = COPY(plan->context, double, point, map->size);
        map->stage(map->self, 0, problem, step % map->stages, point, next);
        for (long u = 0; u < plan->sweeps->updates.count; u++) {
            const Update *update = &plan->sweeps->updates.items[u];
            const Block *block = coordinates_block(plan->coordinates, update->variable);
            if (update->spread)
                take_finite(block, next + block->first, point);
        }
        context_release(plan->context, next);
    }
}

double *soften_points(Plan *plan, const SweepMap *map, const double *summit) {
    long problems = plan->coordinates->problems;
    double *points = COPY(plan->context, double, summit, problems * map->size);
    const double *mixed = coordinates_mixed(plan, summit);
    for (long i = 0; i < plan->sweeps->softenings.count; i++)
        soften(plan, &plan->sweeps->softenings.items[i], mixed, points);
    bool spreads = false;
    for (long u = 0; u < plan->sweeps->updates.count; u++)
        spreads |= plan->sweeps->updates.items[u].spread;
    for (long p = 0; p < problems && spreads; p++)
        fit_spreads(plan, map, p, points + p * map->size);
    return coordinates_mixed(plan, points);
}
