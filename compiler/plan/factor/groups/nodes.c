#include "compiler/plan/factor/groups/nodes.h"

#include "compiler/lower/evaluate.h"
#include "compiler/plan/quadrature.h"

#include <math.h>

enum { MOST_HERMITE = 20 };
static const double STRAIGHT = 3; /* how far a long line's nodes stay about evenly spaced */

long nodes_at_rung(int size, bool even, int rung) {
    static const long ladders[MOST_EFFECTS + 1][NODE_RUNGS] = {{24, 40, 64, 104, 168, 272, 440, 712, 1152},
                                                               {9, 18, 36, 72, 144, 288, 576},
                                                               {3, 5, 7, 9, 12, 18, 27, 39, 60},
                                                               {3, 5, 7, 9, 12, 15, 18}};
    return rung < NODE_RUNGS ? ladders[even ? 0 : size][rung] : 0;
}

static void lay_hermite(Graph *graph, long each, double *line, double *log_weights) {
    Quadrature rule = quadrature_hermite(graph, each);
    const double *points = evaluate_array(graph, rule.point, AXES(rule.axis));
    const double *weights = evaluate_array(graph, rule.weight, AXES(rule.axis));
    for (long i = 0; i < each; i++) {
        line[i] = points[i];
        log_weights[i] = log(weights[i]) + (points[i] * points[i] + log(2 * M_PI)) / 2;
    }
}

/* Both the reach and the density grow with the count, so that two rungs differ by either kind of error. */
static void lay_trapezoid(long each, bool even, double *line, double *log_weights) {
    double count = (double)each, reach = even ? 1.5 * log(count) : 1.2 * pow(count, 0.45);
    double step = 2 * reach / (count - 1);
    for (long i = 0; i < each; i++) {
        double at = step * (double)i - reach;
        line[i] = even ? at : STRAIGHT * sinh(at / STRAIGHT);
        log_weights[i] = log(even ? step : step * cosh(at / STRAIGHT));
    }
}

NodeRule nodes_rule(Graph *graph, int size, bool even, long each) {
    Context *context = graph->context;
    double *line = NEW(context, double, each), *log_weights = NEW(context, double, each);
    if (even || each > MOST_HERMITE)
        lay_trapezoid(each, even, line, log_weights);
    else
        lay_hermite(graph, each, line, log_weights);
    NodeRule rule = {size, each, lround(pow((double)each, size)), line,
                     .spacing = line[each / 2] - line[each / 2 - 1]};
    rule.log_weights = NEW(context, double, rule.count);
    for (long c = 0, stride = 1; c < size; c++, stride *= each) {
        rule.points[c] = NEW(context, double, rule.count + NODE_BLOCK);
        for (long k = 0; k < rule.count; k++) {
            rule.points[c][k] = line[k / stride % each];
            rule.log_weights[k] += log_weights[k / stride % each];
        }
    }
    return rule;
}
