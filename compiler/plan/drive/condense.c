#include "compiler/plan/drive/condense.h"

#include "compiler/lower/evaluate.h"

#include <lapacke.h>
#include <math.h>

enum { NOT_QUADRATIC = 3, MOST_COLUMNS = 600, MOST_LEAVES = 24, ROWS_PER_COLUMN = 16, FEWEST_CELLS = 100000 };
/* Below this, a column is so nearly a function of the others that their covariance has lost the difference.
 */
static const double LEAST_PIVOT = 1e-4;

typedef struct {
    Graph *graph;
    Axis *row;
    Table degrees; /* a constant for each node */
    Nodes leaves;  /* the largest parts that are data and vary by row */
    long columns;
} Condenser;

static int degree_of(Condenser *condenser, Node *node);

static int degree_within(Condenser *condenser, Node *node) {
    if (!node->uses) {
        PUSH(condenser->graph->context, condenser->leaves, node);
        condenser->columns += axes_size(axes_minus(node->axes, AXES(condenser->row)));
        return 1;
    }
    bool additive = node->op == OP_ADD || node->op == OP_SUB || node->op == OP_MUL;
    bool first_only = node->op == OP_DIV || node->op == OP_STOP || node->op == OP_SUM ||
                      node->op == OP_GATHER || node->op == OP_SCATTER;
    int degree = axes_has(node->made, condenser->row) ? NOT_QUADRATIC : 0;
    for (int i = 0; i < node->count && degree < NOT_QUADRATIC; i++) {
        int own = degree_of(condenser, node->operands[i]);
        bool polynomial = additive || (first_only && !i) || (node->op == OP_SELECT && i);
        degree = own && !polynomial ? NOT_QUADRATIC : node->op == OP_MUL ? degree + own : MAX(degree, own);
    }
    return MIN(degree, NOT_QUADRATIC);
}

static int degree_of(Condenser *condenser, Node *node) {
    if (!axes_has(node->axes, condenser->row))
        return 0;
    if (!ir_noted(&condenser->degrees, node)) {
        Node *degree = ir_const(condenser->graph, degree_within(condenser, node));
        *ir_note(condenser->graph, &condenser->degrees, node) = degree;
    }
    return (int)ir_noted(&condenser->degrees, node)->number;
}

static Axes columns_of(const Condenser *condenser, long leaf) {
    return axes_minus(condenser->leaves.items[leaf]->axes, AXES(condenser->row));
}

/* The lower triangle of the leaves' covariance, and their means. */
static double *covariance_of(const Condenser *condenser, Node *mask, double rows, Node **means) {
    Graph *graph = condenser->graph;
    long count = condenser->leaves.count, size = condenser->columns;
    Node **centred = NEW(graph->context, Node *, count),
         **blocks = NEW(graph->context, Node *, count * count);
    Axes *others = NEW(graph->context, Axes, count), over = AXES(condenser->row);
    for (long i = 0; i < count; i++)
        means[i] =
            ir_scale(graph, 1 / rows, ir_sum(graph, ir_where(graph, mask, condenser->leaves.items[i]), over));
    evaluate_nodes(graph, (int)count, means);
    for (long i = 0; i < count; i++) {
        centred[i] = ir_where(graph, mask, ir_sub(graph, condenser->leaves.items[i], means[i]));
        others[i] = axes_clone(graph, columns_of(condenser, i));
        for (long j = 0; j < count; j++) {
            Node *other = j <= i ? ir_relabel(graph, centred[j], columns_of(condenser, j), others[j])
                                 : ir_const(graph, 0);
            blocks[i * count + j] = ir_sum(graph, ir_mul(graph, centred[i], other), over);
        }
    }
    evaluate_nodes(graph, (int)(count * count), blocks);
    double *covariance = NEW(graph->context, double, size *size);
    for (long i = 0, top = 0; i < count; top += axes_size(others[i++]))
        for (long j = 0, left = 0; j <= i; left += axes_size(others[j++])) {
            const double *block = evaluate_array(graph, blocks[i * count + j],
                                                 axes_union(graph, columns_of(condenser, i), others[j]));
            for (long k = 0, width = axes_size(others[j]); k < axes_size(others[i]) * width; k++)
                covariance[(top + k / width) * size + left + k % width] = block[k] / rows;
        }
    return covariance;
}

/* [size, 2 size]: the columns of the Cholesky factor and their negatives, scaled to have that covariance. */
static double *offsets_with(Context *context, double *covariance, long size) {
    double *sd = NEW(context, double, size), *offsets = NEW(context, double, 2 * size * size);
    for (long i = 0; i < size; i++)
        sd[i] = sqrt(covariance[i * size + i]);
    for (long i = 0; i < size; i++)
        for (long j = 0; j <= i; j++)
            covariance[i * size + j] =
                sd[i] * sd[j] == 0 ? i == j : covariance[i * size + j] / (sd[i] * sd[j]);
    if (LAPACKE_dpotrf(LAPACK_ROW_MAJOR, 'L', (int)size, covariance, (int)size))
        return NULL;
    for (long i = 0; i < size; i++) {
        if (covariance[i * size + i] < LEAST_PIVOT)
            return NULL;
        for (long j = 0; j <= i; j++) {
            offsets[2 * (i * size + j)] = sqrt((double)size) * sd[i] * covariance[i * size + j];
            offsets[2 * (i * size + j) + 1] = -offsets[2 * (i * size + j)];
        }
    }
    return offsets;
}

/* Unlike `ir_replace`, this leaves alone any inner sum over the rows. */
static Node *over_new_rows(const Condenser *condenser, Node *node, Table *done) {
    if (!axes_has(node->axes, condenser->row) || ir_noted(done, node))
        return ir_noted(done, node) ? ir_noted(done, node) : node;
    Node **operands = NEW(condenser->graph->context, Node *, node->count);
    for (int i = 0; i < node->count; i++)
        operands[i] = over_new_rows(condenser, node->operands[i], done);
    Node *result = ir_rebuild(condenser->graph, node, operands);
    return *ir_note(condenser->graph, done, node) = result;
}

static Node *condensed(Graph *graph, Node *sum, void *state) {
    (void)state;
    if (sum->op != OP_SUM)
        return sum;
    Condenser condenser = {.graph = graph, .row = sum->bound.at[sum->bound.count - 1]};
    Node *body = sum->operands[0], *mask = ir_const(graph, 1);
    if (body->op == OP_SELECT && ir_is(body->operands[2], 0) && !body->operands[0]->uses &&
        !axes_minus(body->operands[0]->axes, AXES(condenser.row)).count) {
        mask = ir_not(graph, ir_not(graph, body->operands[0]));
        body = body->operands[1];
    }
    long length = condenser.row->extent;
    if (!body->uses || degree_of(&condenser, body) == NOT_QUADRATIC || condenser.columns > MOST_COLUMNS ||
        condenser.leaves.count > MOST_LEAVES || length < ROWS_PER_COLUMN * condenser.columns ||
        length * condenser.columns < FEWEST_CELLS)
        return sum;
    double rows = evaluate_number(graph, ir_sum(graph, mask, AXES(condenser.row)));
    Node **means = NEW(graph->context, Node *, condenser.leaves.count);
    const double *offsets =
        offsets_with(graph->context, covariance_of(&condenser, mask, rows, means), condenser.columns);
    if (!offsets)
        return sum;

    Axis *made_up = axis_new(graph, condenser.row->name, 2 * condenser.columns, NULL);
    Table done = {0};
    for (long i = 0; i < condenser.leaves.count; i++) {
        Axes layout = axes_union(graph, columns_of(&condenser, i), AXES(made_up));
        Node *leaf = ir_add(graph, means[i], ir_array(graph, layout, offsets));
        *ir_note(graph, &done, condenser.leaves.items[i]) = leaf;
        offsets += axes_size(layout);
    }
    Axes over = axes_union(graph, axes_minus(sum->bound, AXES(condenser.row)), AXES(made_up));
    return ir_scale(graph, rows / (double)made_up->extent,
                    ir_sum(graph, over_new_rows(&condenser, body, &done), over));
}

Node *condense_sums(Graph *graph, Node *root) {
    return ir_rewrite(graph, root, USES_VARIABLE, condensed, NULL);
}
