#include "compiler/plan/eliminate/discrete/statistics.h"

#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/affine.h"
#include "compiler/plan/analysis/classes.h"

#include <math.h>

/* Past these, the parted form would cost more than it saves. */
enum { MOST_CLASSES = 64, MOST_SUMMANDS = 200, WIDEST_STATISTIC = 1 << 16, MOST_VISITS = 4000 };
enum { ROUGH_ROWS = 1000 };

typedef struct {
    Graph *graph;
    Axes long_axes;
    Node *live; /* data: 0 where the expression in hand is not used */
    /* While unknowns are read at each class of cells in turn: each cell's class, and the axis of classes. */
    Node *class;
    Axis *classes;
    long *visits;
} Expander;

static Expansion expand(Expander expander, Node *node);

static bool is_long(const Expander *expander, const Node *node) {
    return axes_common(node->axes, expander->long_axes).count > 0;
}

static Summand renamed(Graph *graph, Summand summand, Axes from, Axes to) {
    return (Summand){ir_rename(graph, summand.statistic, from, to),
                     ir_relabel(graph, summand.natural, from, to),
                     axes_union(graph, axes_minus(summand.summed, from), to)};
}

/* Sums at once over the axes that only one side has, and merges summands that share a statistic. */
static void add(Graph *graph, Expansion *expansion, Summand summand) {
    if (ir_is(summand.statistic, 0) || ir_is(summand.natural, 0))
        return;
    Axes outer = axes_minus(summand.summed, summand.statistic->axes);
    summand.natural = ir_sum(graph, summand.natural, outer);
    summand.summed = axes_minus(summand.summed, outer);
    summand.statistic = ir_sum(graph, summand.statistic, axes_minus(summand.summed, summand.natural->axes));
    summand.summed = axes_common(summand.summed, summand.natural->axes);
    for (long i = 0; i < expansion->count; i++) {
        Summand *earlier = &expansion->items[i];
        bool alike = earlier->summed.count == summand.summed.count;
        for (int k = 0; alike && k < summand.summed.count; k++)
            alike = earlier->summed.at[k]->extent == summand.summed.at[k]->extent;
        if (alike &&
            ir_rename(graph, summand.statistic, summand.summed, earlier->summed) == earlier->statistic) {
            Node *natural = ir_relabel(graph, summand.natural, summand.summed, earlier->summed);
            earlier->natural = ir_add(graph, earlier->natural, natural);
            return;
        }
    }
    PUSH(graph->context, *expansion, summand);
}

static Expansion single(Graph *graph, Node *statistic, Node *natural) {
    Expansion expansion = {0};
    add(graph, &expansion, (Summand){statistic, natural, NO_AXES});
    return expansion;
}

static void find_long_data(const Expander *expander, Node *node, Table *seen, Nodes *found) {
    if (ir_noted(seen, node) || !is_long(expander, node))
        return;
    *ir_note(expander->graph, seen, node) = node;
    if (!node->uses)
        PUSH(expander->graph->context, *found, node);
    for (int i = 0; i < node->count && node->uses; i++)
        find_long_data(expander, node->operands[i], seen, found);
}

/* Expands the node once for all the values that some data in it take, if those are few. */
static bool expand_each_class(Expander expander, Node *node, Nodes data, Expansion *sum) {
    Graph *graph = expander.graph;
    Axes domain = {0};
    for (long i = 0; i < data.count; i++)
        domain = axes_union(graph, domain, data.items[i]->axes);
    if (!data.count || axes_minus(domain, node->axes).count)
        return false;
    Node **values = COPY(graph->context, Node *, data.items, data.count);
    evaluate_nodes(graph, (int)data.count, values);
    Classes classes = classes_of(graph, axes_canonical(domain), ir_const(graph, 1), (int)data.count, values);
    if (classes.axis->extent > MOST_CLASSES || classes.axis->extent == axes_size(domain))
        return false;
    for (long i = 0; i < data.count; i++)
        values[i] = classes_compress(graph, &classes, values[i]);
    expander.class = classes_node(graph, &classes);
    expander.classes = classes.axis;
    Expansion each = expand(expander, ir_replace(graph, node, (int)data.count, data.items, values));
    Node *member = ir_binary(graph, OP_EQUAL, expander.class, ir_iota(graph, classes.axis));
    for (long i = 0; i < each.count; i++) {
        Summand summand = each.items[i];
        summand.statistic = ir_where(graph, member, summand.statistic);
        summand.summed = axes_union(graph, summand.summed, AXES(classes.axis));
        add(graph, sum, summand);
    }
    return true;
}

/* Any expression parts if its long data take only a few values. */
static Expansion by_classes(const Expander *expander, Node *node) {
    Nodes data = {0};
    Table seen = {0};
    Expansion sum = {0};
    find_long_data(expander, node, &seen, &data);
    return expand_each_class(*expander, node, data, &sum)
               ? sum
               : single(expander->graph, node, ir_const(expander->graph, 1));
}

static bool varies(const Expander *expander, Expansion expansion) {
    bool any = false;
    for (long i = 0; i < expansion.count; i++)
        any |= is_long(expander, expansion.items[i].statistic);
    return any;
}

static bool is_parted(Expansion expansion) {
    bool parted = true;
    for (long i = 0; i < expansion.count; i++)
        parted &= !expansion.items[i].statistic->uses;
    return parted;
}

/* A huge array is centred a tile at a time, in each pass, and any value amid its cells will do for the mean.
 * Its short axes are only ever renamed on the outside, so that all its uses share that work. */
static Node *take_rough_mean(const Expander *expander, Node **statistic) {
    Graph *graph = expander->graph;
    Axes over = axes_common((*statistic)->axes, expander->long_axes);
    Axes own = axes_minus((*statistic)->axes, over), hidden = axes_clone(graph, own);
    Axis *rows = over.at[over.count - 1], *few = axis_new(graph, "few", MIN(rows->extent, ROUGH_ROWS), NULL);
    Node *some =
        ir_at1(graph, *statistic, rows,
               ir_scale(graph, floor((double)rows->extent / (double)few->extent), ir_iota(graph, few)));
    over.at[over.count - 1] = few;
    Node *mean =
        evaluate_node(graph, ir_scale(graph, 1 / (double)axes_size(over), ir_sum(graph, some, over)));
    *statistic =
        ir_relabel(graph, ir_rename(graph, ir_sub(graph, *statistic, mean), own, hidden), hidden, own);
    return mean;
}

/* Takes from a statistic its mean in each class, and returns that. */
static Node *take_mean(const Expander *expander, Node **statistic) {
    Graph *graph = expander->graph;
    Axes over = axes_common((*statistic)->axes, expander->long_axes);
    bool classed = expander->class && !axes_minus(expander->class->axes, over).count;
    if (!classed && ir_is(expander->live, 1) && (*statistic)->op == OP_ARRAY &&
        axes_size((*statistic)->axes) >= HUGE_ARRAY)
        return take_rough_mean(expander, statistic);
    Axes into = classed ? AXES(expander->classes) : NO_AXES;
    Node *live =
        ir_reduce(graph, OP_MAXIMUM, expander->live, axes_minus(expander->live->axes, (*statistic)->axes));
    Node *count =
        ir_binary(graph, OP_MAX, ir_scatter(graph, live, over, into, &expander->class), ir_const(graph, 1));
    Node *sum = ir_scatter(graph, ir_where(graph, live, *statistic), over, into, &expander->class);
    Node *mean = evaluate_node(graph, ir_div(graph, sum, count));
    *statistic =
        evaluate_node(graph, ir_sub(graph, *statistic, ir_gather(graph, mean, into, &expander->class)));
    return mean;
}

/* The statistics of a sum less their means, which join the constant. Squares then lose no digits. */
static Expansion centred(const Expander *expander, Expansion expansion) {
    Graph *graph = expander->graph;
    Expansion result = {0};
    for (long i = 0; i < expansion.count; i++) {
        Summand summand = expansion.items[i];
        if (is_long(expander, summand.statistic) && expansion.count > 1 &&
            summand.statistic->op != OP_EQUAL) {
            Node *offset = ir_mul(graph, take_mean(expander, &summand.statistic), summand.natural);
            add(graph, &result, (Summand){ir_const(graph, 1), offset, summand.summed});
        }
        add(graph, &result, summand);
    }
    return result;
}

static Expansion multiplied(const Expander *expander, Node *node, Expansion left, Expansion right) {
    Graph *graph = expander->graph;
    if (varies(expander, left) && varies(expander, right)) {
        if (!is_parted(left) || !is_parted(right) || left.count * right.count > MOST_SUMMANDS)
            return single(graph, node, ir_const(graph, 1));
        bool square = left.items == right.items;
        left = centred(expander, left);
        right = square ? left : centred(expander, right);
    }
    Expansion product = {0};
    for (long j = 0; j < right.count; j++) {
        Summand b =
            renamed(graph, right.items[j], right.items[j].summed, axes_clone(graph, right.items[j].summed));
        for (long i = 0; i < left.count; i++) {
            Summand a = left.items[i];
            Axes summed = axes_union(graph, a.summed, b.summed);
            /* Data that meet a matrix as large as their statistic, such as a covariance's root, cost as much
             * unparted. */
            long unparted = MAX(axes_size(a.natural->axes), axes_size(b.natural->axes));
            if (axes_size(summed) > MAX(WIDEST_STATISTIC, unparted))
                return single(graph, node, ir_const(graph, 1));
            add(graph, &product,
                (Summand){ir_mul(graph, a.statistic, b.statistic), ir_mul(graph, a.natural, b.natural),
                          summed});
        }
    }
    return product;
}

static Expansion expand_product(Expander expander, Node *node) {
    Expansion left = expand(expander, node->operands[0]);
    bool square = node->operands[0] == node->operands[1];
    return multiplied(&expander, node, left, square ? left : expand(expander, node->operands[1]));
}

static Expansion expand_addition(Expander expander, const Node *node) {
    Expansion sum = expand(expander, node->operands[0]), right = expand(expander, node->operands[1]);
    for (long i = 0; i < right.count; i++) {
        Summand summand = right.items[i];
        summand.natural = node->op == OP_SUB ? ir_neg(expander.graph, summand.natural) : summand.natural;
        add(expander.graph, &sum, summand);
    }
    return sum;
}

/* Whether the expansion is one product of data and a natural parameter. */
static bool is_monomial(Expansion expansion) {
    return expansion.count == 1 && !expansion.items[0].summed.count && is_parted(expansion);
}

static Expansion expand_quotient(Expander expander, Node *node) {
    Graph *graph = expander.graph;
    Expansion divisor = expand(expander, node->operands[1]);
    if (!is_monomial(divisor))
        return by_classes(&expander, node);
    Node *one = ir_const(graph, 1);
    return multiplied(&expander, node, expand(expander, node->operands[0]),
                      single(graph, ir_div(graph, one, divisor.items[0].statistic),
                             ir_div(graph, one, divisor.items[0].natural)));
}

static Expansion expand_log(Expander expander, Node *node) {
    Graph *graph = expander.graph;
    Expansion inner = expand(expander, node->operands[0]);
    if (!is_monomial(inner))
        return by_classes(&expander, node);
    Node *one = ir_const(graph, 1);
    Expansion sum = single(graph, ir_log(graph, ir_unary(graph, OP_ABS, inner.items[0].statistic)), one);
    add(graph, &sum, (Summand){one, ir_log(graph, ir_unary(graph, OP_ABS, inner.items[0].natural)), NO_AXES});
    return sum;
}

/* Where a condition fails. A huge one is stored only as a constant, if it is one. */
static Node *negation(Graph *graph, Node *condition) {
    Node *no = ir_not(graph, condition);
    if (axes_size(no->axes) < HUGE_ARRAY)
        return evaluate_node(graph, no);
    double share = evaluate_number(graph, ir_sum(graph, no, no->axes)) / (double)axes_size(no->axes);
    return share == 0 || share == 1 ? ir_const(graph, share) : no;
}

static Expansion expand_choice(Expander expander, Node *node) {
    Graph *graph = expander.graph;
    if (node->operands[0]->uses)
        return by_classes(&expander, node);
    Expansion sum = {0};
    Node *no = negation(graph, node->operands[0]);
    for (int branch = 1; branch <= 2; branch++) {
        Node *taken = branch == 1 ? ir_not(graph, no) : no;
        Expander inner = expander;
        inner.live = ir_and(graph, expander.live, taken);
        Expansion own = ir_is(taken, 0) ? (Expansion){0} : expand(inner, node->operands[branch]);
        for (long i = 0; i < own.count; i++) {
            Summand summand = own.items[i];
            /* A guard against the statistic's own zeros, as in x log y, changes nothing. */
            bool idle = branch == 2 && node->operands[0] == ir_not(graph, summand.statistic);
            summand.statistic = idle ? summand.statistic : ir_where(graph, taken, summand.statistic);
            add(graph, &sum, summand);
        }
    }
    return sum;
}

static Expansion expand_sum(Expander expander, const Node *node) {
    Graph *graph = expander.graph;
    Expansion inner = expand(expander, node->operands[0]), sum = {0};
    for (long i = 0; i < inner.count; i++) {
        Summand summand = inner.items[i];
        Axes shared = axes_common(node->bound, summand.statistic->axes);
        summand.natural = ir_sum(graph, summand.natural, axes_minus(node->bound, shared));
        add(graph, &sum, renamed(graph, summand, shared, axes_clone(graph, shared)));
    }
    return sum;
}

/* The cells that are scattered into long axes are long too. */
static Expansion expand_scatter(Expander expander, Node *node) {
    Graph *graph = expander.graph;
    for (int i = 1; i < node->count; i++)
        if (node->operands[i]->uses)
            return single(graph, node, ir_const(graph, 1));
    expander.long_axes = axes_union(graph, expander.long_axes, node->bound);
    expander.live = ir_const(graph, 1);
    Expansion inner = expand(expander, node->operands[0]), sum = {0};
    for (long i = 0; i < inner.count; i++) {
        Summand summand = inner.items[i];
        summand.statistic = ir_scatter(graph, summand.statistic, node->bound, node->made, node->operands + 1);
        add(graph, &sum, summand);
    }
    return sum;
}

/* The data by which the node's unknowns are indexed along its long axes, as by a factor. */
static Nodes long_indices(const Expander *expander, Node *node) {
    Nodes uses = variable_uses(expander->graph, node), indices = {0};
    for (long u = 0; u < uses.count; u++)
        for (int i = 0; i < uses.items[u]->count; i++) {
            Node *index = uses.items[u]->operands[i];
            if (!index->uses && index->op != OP_IOTA && is_long(expander, index))
                PUSH(expander->graph->context, indices, index);
        }
    return indices;
}

static Expansion expand(Expander expander, Node *node) {
    Graph *graph = expander.graph;
    if (!is_long(&expander, node))
        return single(graph, ir_const(graph, 1), node);
    if (!node->uses || ++*expander.visits > MOST_VISITS)
        return single(graph, node, ir_const(graph, 1));
    Expansion each = {0};
    bool passes = node->op == OP_ADD || node->op == OP_SUB || node->op == OP_SCATTER;
    if (!passes && !expander.class && expand_each_class(expander, node, long_indices(&expander, node), &each))
        return each;
    switch (node->op) {
    case OP_ADD:
    case OP_SUB:
        return expand_addition(expander, node);
    case OP_MUL:
        return expand_product(expander, node);
    case OP_DIV:
        return expand_quotient(expander, node);
    case OP_LOG:
        return expand_log(expander, node);
    case OP_SELECT:
        return expand_choice(expander, node);
    case OP_SUM:
        return expand_sum(expander, node);
    case OP_SCATTER:
        return expand_scatter(expander, node);
    case OP_GATHER: {
        Node *direct = ir_at(graph, node->operands[0], node->bound, node->operands + 1);
        return direct->op != OP_GATHER ? expand(expander, direct) : by_classes(&expander, node);
    }
    default:
        return by_classes(&expander, node);
    }
}

static Summand lower_half(Graph *graph, Summand summand, Axis *row, Axis *column) {
    Node *below = ir_binary(graph, OP_LESS_EQUAL, ir_iota(graph, column), ir_iota(graph, row));
    Classes pairs = classes_each(graph, AXES(row, column), below);
    Node *mirrored = ir_relabel(graph, summand.natural, AXES(row, column), AXES(column, row));
    Node *apart = ir_binary(graph, OP_LESS, ir_iota(graph, column), ir_iota(graph, row));
    Node *both = ir_add(graph, summand.natural, ir_where(graph, apart, mirrored));
    return (Summand){classes_compress(graph, &pairs, summand.statistic),
                     ir_gather(graph, both, pairs.domain, pairs.representative),
                     axes_union(graph, axes_minus(summand.summed, pairs.domain), AXES(pairs.axis))};
}

static Summand packed(Graph *graph, Summand summand) {
    for (int i = 0; i < summand.summed.count; i++)
        for (int j = 0; j < i; j++) {
            Axis *row = summand.summed.at[i], *column = summand.summed.at[j];
            if (row->extent == column->extent && ir_rename(graph, summand.statistic, AXES(row, column),
                                                           AXES(column, row)) == summand.statistic)
                return lower_half(graph, summand, row, column);
        }
    return summand;
}

Expansion statistics_expand(Graph *graph, Node *table, Axes long_axes) {
    long visits = 0;
    Expansion expansion = expand((Expander){graph, long_axes, ir_const(graph, 1), .visits = &visits}, table);
    for (long i = 0; i < expansion.count; i++)
        expansion.items[i] = packed(graph, expansion.items[i]);
    return expansion;
}
