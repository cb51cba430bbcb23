/* Where a model treats the levels of a discrete latent alike, chains may trade their labels, and every level
 * would then get the same estimates. So each draw is given the labels that put it nearest the first fit. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/nuts/nuts.h"

/* Two cells that change places. */
typedef struct {
    long one, other;
} Pair;

typedef LIST(Pair) Swap;

struct Relabelling {
    LIST(Swap) swaps;
    LIST(double) estimates;
    LIST(double) weights;
};

enum { MOST_LEVELS = 64 };

static bool runs_over(Axes axes, const Dim *dim) {
    for (int i = 0; i < axes.count; i++)
        if (axes.at[i]->dim == dim)
            return true;
    return false;
}

/* Whether an operation tells the levels apart: by data over them, by their order, or by naming one. */
static bool tells_apart(const Node *node, const Dim *dim) {
    const Variable *variable = node_variable(node);
    if (node->op == OP_ARRAY || node->op == OP_CALL)
        return runs_over(node->made, dim);
    for (int i = 0; i < node->count; i++) {
        const Node *operand = node->operands[i];
        const Variable *picker = node_variable(operand);
        bool is_level =
            operand->op == OP_IOTA ? operand->made.at[0]->dim == dim : picker && picker->type.levels == dim;
        bool as_level = variable ? i < variable->axes.count && variable->axes.at[i]->dim == dim
                                 : node->op == OP_GATHER && i && node->bound.at[i - 1]->dim == dim;
        bool compared = node->op == OP_EQUAL && node->operands[1 - i]->op != OP_CONST;
        if (is_level != as_level && !compared)
            return true;
    }
    return variable && variable->type.support == SUPPORT_ORDERED && runs_over(variable->axes, dim);
}

static bool is_exchangeable(Plan *plan, const Dim *dim) {
    for (const Term *term = plan->original.items; term < plan->original.items + plan->original.count;
         term++) {
        Nodes nodes = ir_postorder(plan->graph, 1, &term->log);
        for (long n = 0; n < nodes.count; n++)
            if (tells_apart(nodes.items[n], dim))
                return false;
    }
    return true;
}

static Swap swap_of(Plan *plan, const Dim *dim, long one, long other) {
    Swap swap = {0};
    long first = 0;
    for (long s = 0; s < plan->nuts->sampled.count; s++) {
        Axes axes = plan->nuts->sampled.items[s].variable->axes;
        for (long cell = 0; runs_over(axes, dim) && cell < axes_size(axes); cell++) {
            long moved = cell;
            for (int i = 0; i < axes.count; i++) {
                long stride = axes_stride(axes, axes.at[i]), level = cell / stride % axes.at[i]->extent;
                moved += axes.at[i]->dim == dim && (level == one || level == other)
                             ? (one + other - 2 * level) * stride
                             : 0;
            }
            if (moved > cell)
                PUSH(plan->context, swap, (Pair){first + cell, first + moved});
        }
        first += axes_size(axes);
    }
    return swap;
}

Relabelling *relabelling_find(Plan *plan) {
    Context *context = plan->context;
    Relabelling *relabelling = NEW(context, Relabelling, 1);
    Table seen = {0};
    for (long v = 0; v < plan->model->variables.count; v++) {
        const Dim *dim = plan->model->variables.items[v]->type.levels;
        if (!dim || dim->size > MOST_LEVELS || table_find(&seen, (const void *)&dim, sizeof(Dim *)) >= 0)
            continue;
        *table_value(context, &seen, (const void *)&dim, sizeof(Dim *)) = context;
        for (long one = is_exchangeable(plan, dim) ? 0 : dim->size; one < dim->size; one++)
            for (long other = 0; other < one; other++)
                PUSH(context, relabelling->swaps, swap_of(plan, dim, one, other));
    }
    for (long s = 0; relabelling->swaps.count && s < plan->nuts->sampled.count; s++) {
        const Sampled *sampled = &plan->nuts->sampled.items[s];
        Axes axes = sampled->variable->axes;
        const double *estimates = evaluate_array(plan->graph, sampled->estimate, axes);
        const double *sds = evaluate_array(plan->graph, sampled->sd, axes);
        for (long cell = 0; cell < axes_size(axes); cell++) {
            PUSH(context, relabelling->estimates, estimates[cell]);
            PUSH(context, relabelling->weights, sds[cell] > 0 ? 1 / (sds[cell] * sds[cell]) : 0);
        }
    }
    return relabelling;
}

static double distance(const Relabelling *relabelling, long cell, double value) {
    double miss = value - relabelling->estimates.items[cell];
    return relabelling->weights.items[cell] * miss * miss;
}

static bool try_swap(const Relabelling *relabelling, Swap swap, double *draw, long stride) {
    double now = 0, then = 0;
    for (const Pair *pair = swap.items; pair < swap.items + swap.count; pair++) {
        double one = draw[pair->one * stride], other = draw[pair->other * stride];
        now += distance(relabelling, pair->one, one) + distance(relabelling, pair->other, other);
        then += distance(relabelling, pair->one, other) + distance(relabelling, pair->other, one);
    }
    bool nearer = then < now * (1 - 1e-9);
    for (const Pair *pair = swap.items; nearer && pair < swap.items + swap.count; pair++) {
        double one = draw[pair->one * stride];
        draw[pair->one * stride] = draw[pair->other * stride];
        draw[pair->other * stride] = one;
    }
    return nearer;
}

bool relabel_draws(const Relabelling *relabelling, double *values, long draws) {
    bool any = false;
    for (long d = 0; d < draws; d++)
        for (bool changed = true; changed; any |= changed) {
            changed = false;
            for (long s = 0; s < relabelling->swaps.count; s++)
                changed |= try_swap(relabelling, relabelling->swaps.items[s], values + d, draws);
        }
    return any;
}
