/* Nodes leave the centre on both sides, in ascending order. For a continuous law their distances are evenly
 * spaced in the asinh of the log, and bend away from an end, so one rule serves scales that differ a
 * thousandfold, and a density that is infinite at an end. Counts are taken one by one, and far out in bins.
 */
#include "compiler/plan/posterior/tabulated.h"

#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/faults.h"

#include <math.h>

enum { CONTINUOUS_NODES = 128, COUNT_NODES = 256 }; /* on each side */
/* A distance is the width times exp(STRETCH sinh(t)), for t within REACH of 0. */
static const double STRETCH = 2, REACH = 3.2;
/* Bins of counts reach this many widths, and near the centre there are this many in a width. */
static const double COUNT_REACH = 100, BINS_PER_WIDTH = 40;

typedef struct {
    Graph *graph;
    const Law *law;
    Node *ends[2], *centre, *width;
    Axis *axis;
    Node *above, *rank; /* of each node: its side, and its place counting from the centre */
    Node *value, *mass;
} Tabulation;

static Node *density_at(const Tabulation *table, Node *value) {
    return ir_exp(table->graph, variable_bind(table->graph, table->law->logpdf, table->law->point, value));
}

static void find_ends(Tabulation *table, bool counts) {
    Graph *graph = table->graph;
    Type type = table->law->type;
    const Entry *ends = counts ? law_entry(table->law, "ends") : NULL;
    for (int side = 0; side < 2; side++)
        table->ends[side] =
            ends && ends->axes.count ? ir_at1(graph, ends->node, ends->axes.at[0], ir_const(graph, side))
            : type.support == SUPPORT_INTERVAL ? (side ? type.high : type.low)
                                               : ir_const(graph, side                           ? INFINITY
                                                                 : type.support == SUPPORT_REAL ? -INFINITY
                                                                                                : 0);
}

static bool is_bounded(const Tabulation *table) {
    Graph *graph = table->graph;
    for (int side = 0; side < 2; side++) {
        Node *size = ir_unary(graph, OP_ABS, table->ends[side]);
        if (!size->uses && isinf(evaluate_number(graph, ir_reduce(graph, OP_MAXIMUM, size, size->axes))))
            return false;
    }
    return true;
}

/* One over the density just inside the centre, which may be an end or an atom. */
static Node *width_by_height(const Tabulation *table) {
    Graph *graph = table->graph;
    Node *nudge = ir_shift(graph, 1e-100, ir_scale(graph, 1e-12, ir_unary(graph, OP_ABS, table->centre)));
    Node *inside = ir_select(graph, ir_binary(graph, OP_LESS, table->centre, table->ends[1]),
                             ir_add(graph, table->centre, nudge), ir_sub(graph, table->centre, nudge));
    return ir_div(graph, ir_const(graph, 1), density_at(table, inside));
}

static Node *signed_by_side(const Tabulation *table, Node *distance) {
    return ir_select(table->graph, table->above, distance, ir_neg(table->graph, distance));
}

static void place_continuous(Tabulation *table) {
    Graph *graph = table->graph;
    double step = 2 * REACH / (CONTINUOUS_NODES - 1);
    Node *t = ir_shift(graph, -REACH, ir_scale(graph, step, table->rank));
    Node *end = ir_select(graph, table->above, table->ends[1], table->ends[0]);
    Node *room = ir_binary(graph, OP_MAX, ir_unary(graph, OP_ABS, ir_sub(graph, end, table->centre)),
                           ir_const(graph, 1e-300));
    Node *unbent = ir_mul(graph, ir_binary(graph, OP_MIN, table->width, room),
                          ir_exp(graph, ir_scale(graph, STRETCH, ir_unary(graph, OP_SINH, t))));
    Node *bend = ir_shift(graph, 1, ir_div(graph, unbent, room)), *distance = ir_div(graph, unbent, bend);
    table->value = ir_add(graph, table->centre, signed_by_side(table, distance));
    table->mass = ir_mul(graph, ir_div(graph, distance, bend),
                         ir_scale(graph, STRETCH * step, ir_unary(graph, OP_COSH, t)));
}

/* Where a node's bin begins or ends, which is a whole number within the ends. */
static Node *bin_edge(const Tabulation *table, Node *rank) {
    Graph *graph = table->graph;
    Node *stride =
        ir_binary(graph, OP_MAX, ir_const(graph, 1), ir_scale(graph, 1 / BINS_PER_WIDTH, table->width));
    Node *far = ir_binary(graph, OP_POW, ir_scale(graph, 1. / COUNT_NODES, rank), ir_const(graph, 12));
    Node *distance = ir_add(graph, ir_mul(graph, stride, rank),
                            ir_scale(graph, COUNT_REACH, ir_mul(graph, table->width, far)));
    Node *edge = ir_add(graph, table->centre, signed_by_side(table, ir_unary(graph, OP_FLOOR, distance)));
    return ir_binary(graph, OP_MIN, ir_binary(graph, OP_MAX, edge, table->ends[0]),
                     ir_shift(graph, 1, table->ends[1]));
}

static void place_counts(Tabulation *table) {
    Graph *graph = table->graph;
    table->centre = ir_unary(graph, OP_FLOOR, table->centre);
    Node *near = bin_edge(table, table->rank), *far = bin_edge(table, ir_shift(graph, 1, table->rank));
    table->value = ir_unary(graph, OP_FLOOR, ir_scale(graph, 0.5, ir_add(graph, near, far)));
    table->mass = ir_unary(graph, OP_ABS, ir_sub(graph, far, near));
}

/* 1 where the value is none of the first `count` atoms. */
static Node *is_apart(Graph *graph, Node *value, Nodes atoms, long count) {
    Node *apart = ir_const(graph, 1);
    for (long k = 0; k < count; k++)
        apart = ir_and(graph, apart, ir_not(graph, ir_binary(graph, OP_EQUAL, value, atoms.items[k])));
    return apart;
}

static Node *atom_mass(const Tabulation *table, Nodes atoms, long k) {
    Graph *graph = table->graph;
    Node *finite =
        ir_binary(graph, OP_LESS, ir_unary(graph, OP_ABS, atoms.items[k]), ir_const(graph, INFINITY));
    return ir_where(graph, ir_and(graph, finite, is_apart(graph, atoms.items[k], atoms, k)),
                    density_at(table, atoms.items[k]));
}

/* The mean of the offset from the centre, to a power. */
static Node *raw_moment(const Tabulation *table, Nodes atoms, int power) {
    Graph *graph = table->graph;
    Node *sum = ir_const(graph, 0);
    for (long k = -1; k < atoms.count; k++) {
        Node *term = k < 0 ? table->mass : atom_mass(table, atoms, k);
        Node *offset = ir_sub(graph, k < 0 ? table->value : atoms.items[k], table->centre);
        for (int p = 0; p < power; p++)
            term = ir_binary(graph, OP_GATE, term, offset);
        sum = ir_add(graph, sum, k < 0 ? ir_sum(graph, term, AXES(table->axis)) : term);
    }
    return sum;
}

/* Where the running total passes a half, between two nodes. They crowd at the centre and the ends, where
 * atoms lie. */
static Node *median_of(const Tabulation *table, Nodes atoms) {
    Graph *graph = table->graph;
    Axes along = AXES(table->axis);
    Node *half = ir_scale(graph, 0.5, raw_moment(table, atoms, 0));
    Node *total =
        ir_sub(graph, ir_cumsum(graph, table->mass, table->axis), ir_scale(graph, 0.5, table->mass));
    for (long k = 0; k < atoms.count; k++)
        total = ir_add(graph, total,
                       ir_where(graph, ir_binary(graph, OP_LESS_EQUAL, atoms.items[k], table->value),
                                atom_mass(table, atoms, k)));
    Node *after = ir_sum(graph, ir_binary(graph, OP_LESS, total, half), along),
         *before = ir_shift(graph, -1, after);
    Node *from = ir_gather(graph, table->value, along, &before),
         *reached = ir_gather(graph, total, along, &before);
    Node *share = ir_div(graph, ir_sub(graph, half, reached),
                         ir_sub(graph, ir_gather(graph, total, along, &after), reached));
    Node *gap = ir_sub(graph, ir_gather(graph, table->value, along, &after), from);
    return ir_add(graph, from, finite_or(graph, ir_mul(graph, share, gap), ir_const(graph, 0)));
}

Moments tabulated_moments(Graph *graph, const Law *law) {
    bool counts = law->type.support > SUPPORT_INTERVAL;
    const Entry *width = law_entry(law, "width");
    Tabulation table = {graph, law, .centre = law_entry(law, "centre")->node};
    find_ends(&table, counts);
    table.width = width ? width->node : counts ? table.centre : width_by_height(&table);
    double each = counts ? COUNT_NODES : CONTINUOUS_NODES;
    table.axis = axis_new(graph, "node", 2 * (long)each, NULL);
    Node *place = ir_shift(graph, 0.5 - each, ir_iota(graph, table.axis));
    table.above = ir_binary(graph, OP_LESS, ir_const(graph, 0), place);
    table.rank = ir_shift(graph, -0.5, ir_unary(graph, OP_ABS, place));
    (counts ? place_counts : place_continuous)(&table);
    Nodes atoms = law_atoms(graph, law);
    table.mass = ir_where(
        graph, is_apart(graph, table.value, atoms, atoms.count),
        finite_or(graph, ir_mul(graph, table.mass, density_at(&table, table.value)), ir_const(graph, 0)));
    if (!width && !is_bounded(&table))
        return (Moments){median_of(&table, atoms), NULL};
    Node *total = raw_moment(&table, atoms, 0), *shift = ir_div(graph, raw_moment(&table, atoms, 1), total);
    Node *variance =
        ir_sub(graph, ir_div(graph, raw_moment(&table, atoms, 2), total), ir_square(graph, shift));
    return (Moments){ir_add(graph, table.centre, shift),
                     ir_binary(graph, OP_MAX, variance, ir_const(graph, 0))};
}
