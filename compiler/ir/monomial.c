#include "compiler/ir/monomial.h"

#include <math.h>
#include <stdlib.h>

/* Repeated squaring shares its operands, so a product of few nodes can have very many factors. */
enum { MAX_DEPTH = 12 };

void monomial_times(Graph *graph, Monomial *monomial, Node *node, int power) {
    if (node->op == OP_CONST) {
        monomial->coefficient *= pow(node->number, power);
        return;
    }
    for (long i = 0; i < monomial->factors.count; i++) {
        Power *factor = &monomial->factors.items[i];
        if (factor->node != node)
            continue;
        factor->power += power;
        if (!factor->power)
            *factor = monomial->factors.items[--monomial->factors.count];
        return;
    }
    PUSH(graph->context, monomial->factors, (Power){node, power});
}

static void expand(Graph *graph, Monomial *monomial, Node *node, int power, int depth) {
    if ((node->op != OP_MUL && node->op != OP_DIV) || depth == MAX_DEPTH) {
        monomial_times(graph, monomial, node, power);
        return;
    }
    expand(graph, monomial, node->operands[0], power, depth + 1);
    expand(graph, monomial, node->operands[1], node->op == OP_MUL ? power : -power, depth + 1);
}

void monomial_expand(Graph *graph, Monomial *monomial, Node *node, int power) {
    expand(graph, monomial, node, power, 0);
}

Monomial monomial_of(Graph *graph, Node *node) {
    Monomial monomial = {.coefficient = 1};
    monomial_expand(graph, &monomial, node, 1);
    return monomial;
}

/* A part of a product in the making, which may still be a divisor. */
typedef struct {
    Node *node;
    bool divides;
} Part;

static Part joined(Graph *graph, Part a, Part b) {
    if (a.divides == b.divides)
        return (Part){ir_mul(graph, a.node, b.node), a.divides};
    Node *top = a.divides ? b.node : a.node, *bottom = a.divides ? a.node : b.node;
    if (axes_minus(top->axes, bottom->axes).count ||
        (top->uses && !bottom->uses)) /* divide once, multiply often */
        return (Part){ir_mul(graph, top, ir_binary(graph, OP_POW, bottom, ir_const(graph, -1))), false};
    return (Part){ir_div(graph, top, bottom), false};
}

static double joining_cost(Graph *graph, Part a, Part b) {
    Axes both = axes_union(graph, a.node->axes, b.node->axes);
    double cells = (double)axes_size(both);
    bool grows = both.count > MAX(a.node->axes.count, b.node->axes.count);
    bool once = !a.node->uses && !b.node->uses && !grows;
    return once ? -1 / (cells + 1) : cells + (a.divides == b.divides ? 0 : 0.5);
}

Node *monomial_node(Graph *graph, Monomial monomial) {
    Part *parts = NEW(graph->context, Part, monomial.factors.count + 1);
    long count = 0;
    bool numerator = false;
    for (long i = 0; i < monomial.factors.count; i++) {
        Power factor = monomial.factors.items[i];
        Node *raised = ir_binary(graph, OP_POW, factor.node, ir_const(graph, abs(factor.power)));
        parts[count++] = (Part){raised, factor.power < 0};
        numerator |= factor.power > 0;
    }
    /* The coefficient joins the smallest factor that is not data, so that it copies no array. */
    long smallest = -1;
    for (long i = 0; i < count; i++)
        if (parts[i].node->uses &&
            (smallest < 0 || axes_size(parts[i].node->axes) < axes_size(parts[smallest].node->axes)))
            smallest = i;
    Part coefficient = {ir_const(graph, monomial.coefficient), false};
    if (smallest >= 0 && (monomial.coefficient != 1 || !numerator))
        parts[smallest] = joined(graph, coefficient, parts[smallest]);
    else if (smallest < 0)
        parts[count++] = coefficient;

    for (; count > 1; count--) {
        long first = 0, second = 1;
        for (long i = 0; i < count; i++)
            for (long j = i + 1; j < count; j++)
                if (joining_cost(graph, parts[i], parts[j]) <
                    joining_cost(graph, parts[first], parts[second])) {
                    first = i;
                    second = j;
                }
        parts[first] = joined(graph, parts[first], parts[second]);
        parts[second] = parts[count - 1];
    }
    return parts[0].node;
}

Monomial monomial_take(Graph *graph, Monomial *monomial, Axes axes) {
    Monomial taken = {.coefficient = 1}, left = {.coefficient = monomial->coefficient};
    for (long i = 0; i < monomial->factors.count; i++) {
        Power factor = monomial->factors.items[i];
        monomial_times(graph, axes_common(factor.node->axes, axes).count ? &taken : &left, factor.node,
                       factor.power);
    }
    *monomial = left;
    return taken;
}

/* The axes of the factors that vary over `axis`. */
static Axes reach_of(Graph *graph, const Monomial *monomial, const Axis *axis) {
    Axes reach = {0};
    for (long i = 0; i < monomial->factors.count; i++)
        if (axes_has(monomial->factors.items[i].node->axes, axis))
            reach = axes_union(graph, reach, monomial->factors.items[i].node->axes);
    return reach;
}

Node *monomial_sum(Graph *graph, Monomial monomial, Axes over) {
    while (over.count) {
        Axis *cheapest = NULL;
        double least = INFINITY;
        for (int i = 0; i < over.count; i++) {
            double cells = (double)axes_size(reach_of(graph, &monomial, over.at[i]));
            double cost =
                cells + cells / (double)MAX(over.at[i]->extent, 1); /* ties go to the smaller result */
            if (!cheapest || cost < least) {
                cheapest = over.at[i];
                least = cost;
            }
        }
        Monomial inside = monomial_take(graph, &monomial, AXES(cheapest));
        monomial_expand(graph, &monomial, ir_sum(graph, monomial_node(graph, inside), AXES(cheapest)), 1);
        over = axes_minus(over, AXES(cheapest));
    }
    return monomial_node(graph, monomial);
}

Monomial monomial_take_data(Graph *graph, Monomial *monomial) {
    Monomial data = {.coefficient = monomial->coefficient}, rest = {.coefficient = 1};
    for (long i = 0; i < monomial->factors.count; i++) {
        Power factor = monomial->factors.items[i];
        monomial_times(graph, factor.node->uses ? &rest : &data, factor.node, factor.power);
    }
    *monomial = rest;
    return data;
}
