#include "compiler/plan/drive/noise.h"

#include "compiler/ir/routine.h"
#include "runtime/fit/curvature.h"

#include <math.h>

/* Past this many numbers, each group of cells reads a random group of rows of one table, with a random sign.
 */
enum { LARGEST_TABLE = 1 << 19, FEWEST_ROWS = 1024 };

Node *noise_add(Plan *plan, const Variable *like, Axes axes, long group) {
    Variable *variable = plan_new_latent(plan, like, axes);
    PUSH(plan->context, plan->sampling->noises, (Noise){variable, group});
    return variable_node(plan->graph, variable);
}

const Noise *noise_of(const Plan *plan, const Node *node) {
    const Variable *variable = node_variable(node);
    for (long i = 0; variable && plan->sampling && i < plan->sampling->noises.count; i++)
        if (plan->sampling->noises.items[i].variable == variable)
            return &plan->sampling->noises.items[i];
    return NULL;
}

static void normalise(long count, double *values) {
    double scale = sqrt((double)count / inner_product(count, values, values));
    for (long i = 0; i < count; i++)
        values[i] *= scale;
}

/* The middles of `count` equally likely parts of the half-normal, by Newton's method from the one before. */
static double *half_normal_quantiles(Context *context, long count) {
    double *quantiles = NEW(context, double, count), x = 0;
    for (long i = 0; i < count; i++) {
        for (int k = 0; k < 6; k++)
            x += (((double)i + 0.5) / (double)count - erf(x * M_SQRT1_2)) * sqrt(M_PI_2) * exp(x * x / 2);
        quantiles[i] = x;
    }
    normalise(count, quantiles);
    return quantiles;
}

static void shuffle_with_signs(Random *random, long count, const double *from, double *to) {
    for (long i = 0; i < count; i++) {
        long pick = random_below(random, 2 * (i + 1));
        to[i] = to[pick / 2];
        to[pick / 2] = pick % 2 ? from[i] : -from[i];
    }
}

static void mirror(long half, const double *from, double *to) {
    for (long i = 0; i < half; i++) {
        to[2 * i] = from[i];
        to[2 * i + 1] = -from[i];
    }
}

double *noise_spread(Context *context, Random *random, long rows, long draws, long group) {
    long half = draws / 2;
    group = 2 * rows <= half ? rows : group <= half ? group : 1;
    const double *quantiles = half_normal_quantiles(context, half);
    double *table = NEW(context, double, rows *draws), *halves = NEW(context, double, group *half);
    for (long r = 0; r < rows; r++) {
        double *row = halves + r % group * half;
        shuffle_with_signs(random, half, quantiles, row);
        for (const double *earlier = halves; earlier < row; earlier += half) {
            double overlap = inner_product(half, row, earlier) / (double)half;
            for (long i = 0; i < half; i++)
                row[i] -= overlap * earlier[i];
        }
        normalise(half, row);
        mirror(half, row, table + r * draws);
    }
    return table;
}

static double *fresh_table(Context *context, Random *random, long rows, long draws) {
    double *table = NEW(context, double, rows *draws);
    random_mirrored_normals(random, rows * draws, table);
    return table;
}

typedef struct {
    Plan *plan;
    Axis *draw;
    DrawKind kind;
} Binder;

static Node *draws_of(const Binder *binder, long which) {
    Plan *plan = binder->plan;
    Graph *graph = plan->graph;
    Noise noise = plan->sampling->noises.items[which];
    Axes axes = noise.variable->axes;
    long cells = axes_size(axes), draws = binder->draw->extent;
    long group = noise.group, groups = MAX(MAX(LARGEST_TABLE / draws, FEWEST_ROWS) / group, 1);
    long rows = MIN(cells, groups * group);
    Random random = {.seed = plan->seed, .stream = table_hash(&which, sizeof which) + binder->kind};
    double *table = binder->kind == DRAWS_FRESH ? fresh_table(plan->context, &random, rows, draws)
                                                : noise_spread(plan->context, &random, rows, draws, group);
    if (rows == cells)
        return ir_array(graph, axes_union(graph, axes, AXES(binder->draw)), table);
    double *picks = NEW(plan->context, double, cells), *signs = NEW(plan->context, double, cells);
    for (long i = 0, pick = 0; i < cells; i++) {
        pick = i % group ? pick : i < rows ? 2 * (i / group) : random_below(&random, 2 * groups);
        long row = pick / 2 * group + i % group;
        picks[i] = (double)row;
        signs[i] = pick % 2 ? -1 : 1;
    }
    Axis *row = axis_new(graph, "row", rows, NULL);
    Node *picked = ir_array(graph, axes, picks);
    return ir_mul(graph, ir_array(graph, axes, signs),
                  ir_gather(graph, ir_array(graph, AXES(row, binder->draw), table), AXES(row), &picked));
}

static Node *bind_use(Graph *graph, Node *node, void *state) {
    const Binder *binder = state;
    const Noise *noise = noise_of(binder->plan, node);
    if (!noise)
        return node;
    long which = noise - binder->plan->sampling->noises.items;
    long key[] = {which, binder->draw->id, binder->kind};
    Node **draws = (Node **)table_value(graph->context, &binder->plan->sampling->tables, key, sizeof key);
    if (!*draws)
        *draws = draws_of(binder, which);
    return ir_gather(graph, *draws, noise->variable->axes, node->operands);
}

Axis *noise_axis(Plan *plan, long draws) {
    Sampling *sampling = plan->sampling;
    for (long i = 0; i < sampling->axes.count; i++)
        if (sampling->axes.items[i]->extent == draws)
            return sampling->axes.items[i];
    PUSH(plan->context, sampling->axes, axis_new(plan->graph, "draw", draws, NULL));
    return sampling->axes.items[sampling->axes.count - 1];
}

Node *noise_bind(Plan *plan, Node *node, Axis *draw, DrawKind kind) {
    Binder binder = {plan, draw, kind};
    return ir_rewrite(plan->graph, node, USES_LATENT, bind_use, &binder);
}

double noise_work(const Plan *plan, Node *node) {
    Nodes order = ir_postorder(plan->graph, 1, &node);
    Table noisy = {0};
    double work = 0;
    for (long n = 0; n < order.count; n++) {
        Node *item = order.items[n];
        bool rests = noise_of(plan, item) != NULL;
        for (int i = 0; i < item->count; i++)
            rests |= ir_noted(&noisy, item->operands[i]) != NULL;
        if (!rests)
            continue;
        *ir_note(plan->graph, &noisy, item) = item;
        work += item->op == OP_CALL ? item->routine->flops(item) * (double)axes_size(call_batch_axes(item))
                                    : (double)axes_size(item->axes);
    }
    return work;
}
