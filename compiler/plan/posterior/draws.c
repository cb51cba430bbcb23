#include "compiler/plan/posterior/draws.h"

#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/drive/noise.h"

enum { MOST_LEVELS_COMPARED = 64 };

/* [rows, count]: one number from each of `count` equal parts of the unit interval, in a random order. */
static double *even_uniforms(Context *context, Random *random, long rows, long count) {
    double *values = NEW(context, double, rows *count);
    for (double *row = values; row < values + rows * count; row += count)
        for (long i = 0; i < count; i++) {
            long place = random_below(random, i + 1);
            row[i] = row[place];
            row[place] = ((double)i + random_uniform(random)) / (double)count;
        }
    return values;
}

Node *draws_noise(Draws *draws, Axes axes, double (*next)(Random *)) {
    Context *context = draws->graph->context;
    long rows = axes_size(axes), count = draws->axis->extent;
    if (draws->even)
        return ir_array(draws->graph, axes_union(draws->graph, axes, AXES(draws->axis)),
                        next == random_normal ? noise_spread(context, &draws->random, rows, count, 1)
                                              : even_uniforms(context, &draws->random, rows, count));
    axes = axes_union(draws->graph, AXES(draws->axis), axes);
    double *values = NEW(context, double, axes_size(axes));
    for (long i = 0, size = axes_size(axes); i < size; i++)
        values[i] = next(&draws->random);
    return ir_array(draws->graph, axes, values);
}

bool draws_involve(const Draws *draws, const Variable *variable) {
    for (long i = 0; i < draws->nodes.count; i++)
        if (node_involves(draws->graph, draws->nodes.items[i], variable))
            return true;
    return false;
}

void draws_define(Draws *draws, const Variable *variable, Node *value) {
    for (long i = 0; i < draws->nodes.count; i++)
        draws->nodes.items[i] =
            definition_apply(draws->graph, draws->nodes.items[i], (Definition){variable, value});
}

/* By bisection of totals that are known now. */
static Node *search_levels(Graph *graph, Node *totals, Axis *level, Node *uniform) {
    Axes rows = axes_minus(totals->axes, AXES(level)), all = axes_union(graph, rows, uniform->axes);
    const double *running = evaluate_array(graph, totals, axes_union(graph, rows, AXES(level)));
    const double *wanted = evaluate_array(graph, uniform, all);
    long size = axes_size(all), each = size / axes_size(rows);
    double *levels = NEW(graph->context, double, size);
    for (long i = 0; i < size; i++) {
        long low = 0, high = level->extent - 1;
        while (low < high)
            if (running[i / each * level->extent + (low + high) / 2] < wanted[i])
                low = (low + high) / 2 + 1;
            else
                high = (low + high) / 2;
        levels[i] = (double)low;
    }
    return ir_array(graph, all, levels);
}

Node *level_at_quantile(Graph *graph, Node *probability, Axis *level, Node *uniform) {
    if (level->extent > MOST_LEVELS_COMPARED && !probability->uses && !uniform->uses)
        return search_levels(graph, ir_cumsum(graph, probability, level), level, uniform);
    Node *below = ir_binary(graph, OP_LESS, ir_cumsum(graph, probability, level), uniform);
    return ir_binary(graph, OP_MIN, ir_sum(graph, below, AXES(level)),
                     ir_const(graph, (double)level->extent - 1));
}
