#include "compiler/plan/start/wild.h"

#include "compiler/lower/evaluate.h"
#include "runtime/support/sort.h"

#include <math.h>

enum { MOST_SAMPLED = 10000 };
/* The usual distance is half that between the quantiles at this share from either end. */
static const double TAIL = 0.1, FENCE = 3;

typedef struct {
    double median, usual;
} Spread;

static Spread spread_of(Graph *graph, Node *value, Node *mask) {
    Node *counted = ir_select(graph, mask, value, ir_const(graph, NAN));
    const double *cells = evaluate_array(graph, counted, counted->axes);
    long size = axes_size(counted->axes), step = (size / MOST_SAMPLED) | 1, count = 0;
    double *sample = NEW(graph->context, double, size / step + 1);
    for (long i = 0; i < size; i += step)
        if (isfinite(cells[i]))
            sample[count++] = cells[i];
    sort_numbers(sample, count);
    long tail = (long)(TAIL * (double)count);
    return count ? (Spread){sample[count / 2], (sample[count - 1 - tail] - sample[tail]) / 2} : (Spread){0};
}

static Node *fenced(Graph *graph, Node *value, Spread spread) {
    value = ir_binary(graph, OP_MAX, value, ir_const(graph, spread.median - FENCE * spread.usual));
    return ir_binary(graph, OP_MIN, value, ir_const(graph, spread.median + FENCE * spread.usual));
}

bool has_heavy_tails(const Term *term) {
    return term->factor && term->law && !term->law->event.count && !term->value->uses &&
           term->law->type.support == SUPPORT_REAL && !law_entry(term->law, "variance") &&
           law_entry(term->law, "median");
}

Node *tamed(Graph *graph, Node *value, Node *mask) {
    Spread spread = spread_of(graph, value, mask);
    return spread.usual > 0 ? evaluate_node(graph, fenced(graph, value, spread)) : value;
}

Node *wildness(Graph *graph, Node *value, Node *mask) {
    Spread spread = spread_of(graph, value, mask);
    Node *excess = ir_where(graph, mask, ir_sub(graph, value, fenced(graph, value, spread)));
    return spread.usual > 0 ? ir_scale(graph, 1 / spread.usual, excess) : ir_const(graph, 0);
}
