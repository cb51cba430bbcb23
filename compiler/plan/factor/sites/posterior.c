/* The posterior under sites and quadrature: a mixture over the nodes, which lie along one more axis. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/factor/sites/sites.h"
#include "compiler/plan/posterior/mixture.h"

#include <math.h>
#include <string.h>

/* Of the heaviest node's weight. */
static const double NEGLIGIBLE = 1e-5;

/* The nodes that count, `widest` for each problem. Those that only fill a problem's share have no weight. */
static GridNode *weighty_nodes(const Plan *plan, const Grid *grids, long *widest) {
    long problems = plan->coordinates->problems;
    Grid *kept = NEW(plan->context, Grid, problems);
    *widest = 1;
    for (long p = 0; p < problems; p++) {
        double highest = -INFINITY;
        for (long n = 0; n < grids[p].count; n++)
            if (!grids[p].items[n].relabelled)
                highest = MAX(highest, grids[p].items[n].value + grids[p].items[n].log_volume);
        for (long n = 0; n < grids[p].count; n++)
            if (!grids[p].items[n].relabelled &&
                grids[p].items[n].value + grids[p].items[n].log_volume >= highest + log(NEGLIGIBLE))
                PUSH(plan->context, kept[p], grids[p].items[n]);
        *widest = MAX(*widest, kept[p].count);
    }
    GridNode *nodes = NEW(plan->context, GridNode, problems * *widest);
    for (long p = 0; p < problems; p++) {
        double total = grid_total(kept[p]);
        for (long n = 0; n < *widest; n++) {
            GridNode *node = &nodes[p * *widest + n];
            *node = kept[p].items[n < kept[p].count ? n : 0];
            node->value = n < kept[p].count ? exp(node->value + node->log_volume - total) : 0;
        }
    }
    return nodes;
}

/* A stretch of each node's sites or point, as an array over `outer`, the problems and nodes, and `own`. */
static Node *collected(Graph *graph, const GridNode *nodes, bool of_sites, long first, Axes outer, Axes own) {
    long size = axes_size(own);
    double *values = NEW(graph->context, double, axes_size(outer) * size);
    for (long n = 0; n < axes_size(outer); n++)
        memcpy(values + n * size, (of_sites ? nodes[n].sites : nodes[n].point) + first,
               (size_t)size * sizeof *values);
    return ir_array(graph, axes_union(graph, outer, own), values);
}

/* Spreading each node over its cell adds a twelfth of the squared width to the variance, which is taken back
 * by drawing it toward its peak. */
static void blur_node(const Plan *plan, GridNode node, Random *random, double *point) {
    const Sites *sites = plan->sites;
    long count = sites->scale_coordinates.count;
    memcpy(point, node.point, (size_t)plan->coordinates->size * sizeof *point);
    double steps[MOST_SCALES];
    for (long i = 0; i < count; i++)
        steps[i] = random_uniform(random) - 0.5;
    for (long j = 0; node.cell && j < count; j++) {
        double *place = &point[sites->scale_coordinates.items[j]], centre = node.cell[count * count + j];
        for (long i = 0; i < count; i++)
            *place += steps[i] * node.cell[i * count + j];
        *place = centre + (*place - centre) / sqrt(1 + pow(node.cell[grid_cell_size(count) - 1], 2) / 12);
    }
}

static Node *scale_value(Plan *plan, const Variable *scale, const GridNode *nodes, Axes along) {
    Graph *graph = plan->graph;
    const Block *block = coordinates_block(plan->coordinates, scale);
    Axes outer = axes_union(graph, block->problem ? AXES(block->problem) : NO_AXES, along);
    Node *value = collected(graph, nodes, false, block->first, outer, block->own);
    return evaluate_node(graph, transform_value(graph, &block->transform, value));
}

static void draw_scales(Plan *plan, const Mixture *mixture, Node *chosen, Draws *draws) {
    const GridNode *nodes = mixture->state;
    Axes layout = axes_union(plan->graph, plan_problems(plan), AXES(draws->axis));
    const double *numbers = evaluate_array(plan->graph, chosen, layout);
    long count = axes_size(layout), size = plan->coordinates->size;
    GridNode *drawn = NEW(plan->context, GridNode, count);
    double *points = NEW(plan->context, double, count *size);
    for (long d = 0; d < count; d++)
        blur_node(plan, nodes[d / draws->axis->extent * mixture->axis->extent + (long)numbers[d]],
                  &draws->random, drawn[d].point = points + d * size);
    for (long i = 0; i < plan->sites->scales.count; i++)
        draws_define(draws, plan->sites->scales.items[i],
                     scale_value(plan, plan->sites->scales.items[i], drawn, AXES(draws->axis)));
}

void sites_record(Plan *plan, const Grid *grids) {
    Graph *graph = plan->graph;
    const Sites *sites = plan->sites;
    long widest;
    const GridNode *nodes = weighty_nodes(plan, grids, &widest);
    Mixture *mixture = NEW(plan->context, Mixture, 1);
    mixture->axis = widest > 1 ? axis_new(graph, "node", widest, NULL) : NULL;
    Axes along = mixture->axis ? AXES(mixture->axis) : NO_AXES;
    Axes outer = axes_union(graph, plan_problems(plan), along);
    double *weights = NEW(plan->context, double, axes_size(outer));
    for (long n = 0; n < axes_size(outer); n++)
        weights[n] = nodes[n].value;
    mixture->weight = ir_array(graph, outer, weights);
    for (long i = 0; i < 2 * sites->terms.count; i++) {
        const Site *site = &sites->terms.items[i / 2];
        Node *value = collected(graph, nodes, true, i % 2 * sites->cells + site->first, outer, site->own);
        PUSH(plan->context, mixture->values, (Definition){i % 2 ? site->centre : site->precision, value});
    }
    for (long i = 0; i < sites->scales.count; i++)
        PUSH(plan->context, mixture->values,
             (Definition){sites->scales.items[i], scale_value(plan, sites->scales.items[i], nodes, along)});
    mixture->blur = draw_scales;
    mixture->state = nodes;
    mixture_record(plan, mixture);

    Node *total = ir_add(graph, plan->total, sites->expected), *zero = ir_const(graph, 0);
    for (long i = 0; i < sites->terms.count; i++) {
        total = variable_bind(graph, total, sites->terms.items[i].mean, zero);
        total = variable_bind(graph, total, sites->terms.items[i].variance, ir_const(graph, 1));
    }
    plan->total = mixture_at_first(graph, mixture, total);
}
