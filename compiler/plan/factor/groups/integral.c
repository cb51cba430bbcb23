/* Nodes that are placed take two passes, each over one block of nodes, so that one code serves every rung:
 * the first gives h, and the second its gradient under the nodes' shares. Nodes that are shared take one pass
 * for each rung, which reads the table of responses once. */
#include "compiler/plan/factor/groups/integral.h"

#include "compiler/lower/evaluate.h"
#include "compiler/plan/drive/pass.h"

#include <math.h>
#include <string.h>

enum { MOST_MOVES = 40, ALWAYS_AFFORDED = 2 };
/* Nodes times cells in one evaluation, where a cell of a matrix product counts for less; and times groups. */
static const double MOST_WORK = 2e8, PRODUCT_WORK = 0.03, MOST_HELD = 4e7;
/* In sds, for each node along a line: how far the nodes may be from their place in any group, and on average.
 * Lines longer than the last number get no more. */
static const double WORST_MOVE = 0.08, USUAL_MOVE = 0.01, LONG_LINE = 9;

typedef struct {
    NodeRule rule;
    Pass *pass; /* if the nodes are shared */
} Rung;

struct Integral {
    Plan *plan;
    const Groups *groups;
    long count; /* of the groups */
    LIST(Rung) rungs;
    Pass *values, *slopes;
    Layout layout;        /* of their inputs */
    Node *shares, *first; /* the second's other inputs; `first` is 1 in one block, which adds the rest */
    long stride;          /* along a block's nodes */
    double *table;        /* [blocks, block]: h, and then the shares */
    long room;            /* the nodes that it has room for */
    double *logs, *own_shares, *moved, *part, *flags;
    Progression *progressions;
};

static Pass *build_shared(const Integral *integral, const NodeRule *rule) {
    Plan *plan = integral->plan;
    Graph *graph = plan->graph;
    const Groups *groups = integral->groups;
    Layout layout = groups_layout(graph, groups, rule, NULL);
    Pass *pass = pass_create(plan, PASS_ONE);
    Node *table = groups_weighted_table(plan, groups, rule, &layout);
    Node *parts[] = {pass_bind(pass, plan_expand(plan, groups->rest)),
                     pass_bind(pass, plan_expand(plan, ir_logsumexp(graph, table, AXES(layout.axis))))};
    evaluate_hoist(graph, COUNT_OF(parts), parts);
    Node *total = ir_add(graph, parts[0], ir_sum(graph, parts[1], groups->plates));
    pass_output(pass, total, NO_AXES, NULL);
    pass_output(pass, parts[1], groups->plates, NULL);
    pass_slopes(pass, total, NULL, (Nodes){0});
    pass_lower(pass, PRECISION_DOUBLE);
    return pass;
}

static void build_placed(Integral *integral) {
    Plan *plan = integral->plan;
    Graph *graph = plan->graph;
    const Groups *groups = integral->groups;
    Layout *layout = &integral->layout;
    Pass *values = integral->values = pass_create(plan, PASS_ONE);
    layout->axis = axis_new(graph, "node", NODE_BLOCK, NULL);
    for (int c = 0; c < groups->size; c++)
        layout->points[c] = pass_input(values, "node", AXES(layout->axis));
    for (int row = 0; row < placement_numbers(groups->size); row++)
        layout->placement[row] = pass_input(values, "placement", groups->plates);
    Axes block = axes_canonical(axes_union(graph, groups->plates, AXES(layout->axis)));
    integral->stride = axes_stride(block, layout->axis);
    Node *parts[] = {pass_bind(values, plan_expand(plan, groups->rest)),
                     pass_bind(values, groups_table(plan, groups, layout))};
    evaluate_hoist(graph, COUNT_OF(parts), parts);

    Pass *slopes = integral->slopes = pass_beside(values);
    integral->shares = pass_input(slopes, "share", block);
    integral->first = pass_input(slopes, "first", NO_AXES);
    pass_output(values, parts[1], block, NULL);
    pass_lower(values, PRECISION_DOUBLE);
    pass_output(slopes, parts[0], NO_AXES, NULL);
    Node *mean = ir_sum(graph, ir_binary(graph, OP_GATE, integral->shares, parts[1]), block);
    pass_slopes(slopes, ir_add(graph, mean, ir_mul(graph, integral->first, parts[0])), NULL, (Nodes){0});
    pass_lower(slopes, PRECISION_DOUBLE);

    Context *context = plan->context;
    integral->moved = NEW(context, double, integral->count *placement_numbers(groups->size));
    integral->progressions = NEW(context, Progression, integral->count);
    integral->flags = COPY(context, double, ((double[]){0, 1}), 2);
}

const NodeRule *integral_rule(Integral *integral, int rung) {
    const Groups *groups = integral->groups;
    bool shared = groups->centre != NULL;
    for (int next = (int)integral->rungs.count; next <= rung; next++) {
        long each = nodes_at_rung(groups->size, shared, next);
        double nodes = pow((double)each, groups->size);
        if (!each ||
            (next >= ALWAYS_AFFORDED && (nodes * groups->cells * (shared ? PRODUCT_WORK : 1) > MOST_WORK ||
                                         (!shared && nodes * (double)integral->count > MOST_HELD))))
            return NULL;
        PUSH(integral->plan->context, integral->rungs,
             (Rung){nodes_rule(integral->plan->graph, groups->size, shared, each), NULL});
    }
    return &integral->rungs.items[rung].rule;
}

static long count_blocks(const NodeRule *rule) { return (rule->count + NODE_BLOCK - 1) / NODE_BLOCK; }

Integral *integral_build(Plan *plan) {
    Integral *integral = NEW(plan->context, Integral, 1);
    const Groups *groups = plan->groups;
    *integral = (Integral){plan, groups, axes_size(groups->plates),
                           .part = NEW(plan->context, double, plan->coordinates->size)};
    double held = (double)(integral_rule(integral, 1)->count * integral->count) * sizeof(double);
    Rung *lowest = integral->rungs.items;
    if (groups->centre)
        lowest->pass = build_shared(integral, &lowest->rule);
    else
        build_placed(integral);
    const Pass *shown = groups->centre ? lowest->pass : integral->values;
    plan->driver.function = shown->function;
    plan->driver.program = shown->program;
    ProgramCost cost = program_cost(shown->program);
    if (!groups->centre) {
        ProgramCost more = program_cost(integral->slopes->program);
        cost = (ProgramCost){(2 * cost.flops + more.flops) * (double)count_blocks(&lowest->rule),
                             cost.bytes + more.bytes + held};
    }
    plan->explanation.flops = cost.flops;
    plan->explanation.bytes = cost.bytes;
    return integral;
}

static Pass *hired(Pass *pass) {
    if (!pass->workers)
        pass_hire(pass, 1, pass->plan->context->threads);
    return pass;
}

static double evaluate_shared(Integral *integral, Evaluation evaluation) {
    Rung *rung = &integral->rungs.items[evaluation.rung];
    rung->pass = hired(rung->pass ? rung->pass : build_shared(integral, &rung->rule));
    double total = *pass_run(rung->pass, 0, NULL, evaluation.point,
                             evaluation.gradient ? evaluation.gradient : integral->part);
    const double *evidence = rung->pass->workers->outputs[1];
    if (evaluation.evidence)
        memcpy(evaluation.evidence, evidence, (size_t)integral->count * sizeof *evidence);
    return total;
}

static void give_block(const Integral *integral, const Pass *pass, const NodeRule *rule, long block,
                       const double *placements) {
    for (int c = 0; c < rule->size; c++)
        *pass_given(pass, 0, integral->layout.points[c]) = rule->points[c] + block * NODE_BLOCK;
    for (int row = 0; row < placement_numbers(rule->size); row++)
        *pass_given(pass, 0, integral->layout.placement[row]) = placements + row * integral->count;
}

static void make_room(Integral *integral, long nodes) {
    Context *context = integral->plan->context;
    if (nodes <= integral->room)
        return;
    context_release(context, integral->table);
    integral->table = NEW(context, double, nodes * integral->count);
    integral->logs = NEW(context, double, nodes);
    integral->own_shares = NEW(context, double, nodes);
    integral->room = nodes;
}

typedef struct {
    double total, worst_move, usual_move;
} Sweep;

/* Turns the table into shares, and writes each group's next placement to `moved`. */
static Sweep weigh_groups(const Integral *integral, const NodeRule *rule, Evaluation evaluation) {
    long count = integral->count, stride = integral->stride, blocks = count_blocks(rule);
    double *logs = integral->logs, *shares = integral->own_shares;
    Sweep sweep = {0};
    memset(shares, 0, (size_t)(blocks * NODE_BLOCK) * sizeof *shares);
    for (long g = 0; g < count; g++) {
        double *own = integral->table + g / stride * stride * NODE_BLOCK + g % stride;
        for (long b = 0; b < blocks; b++)
            for (long k = 0; k < NODE_BLOCK; k++)
                logs[b * NODE_BLOCK + k] = own[b * NODE_BLOCK * count + k * stride];
        Placement placement = placement_load(rule->size, evaluation.placements + g, count);
        double evidence = placement_integrate(rule, &placement, logs, shares);
        double move = placement_move(rule, logs, shares, &integral->progressions[g], &placement);
        placement_store(rule->size, &placement, integral->moved + g, count);
        for (long b = 0; b < blocks; b++)
            for (long k = 0; k < NODE_BLOCK; k++)
                own[b * NODE_BLOCK * count + k * stride] = shares[b * NODE_BLOCK + k];
        if (evaluation.evidence)
            evaluation.evidence[g] = evidence;
        sweep.total += evidence;
        sweep.worst_move = MAX(sweep.worst_move, move);
        sweep.usual_move += move * move / (double)count;
    }
    sweep.usual_move = sqrt(sweep.usual_move);
    return sweep;
}

/* Returns the terms that read no group. */
static double sum_slopes(const Integral *integral, const NodeRule *rule, Evaluation evaluation) {
    const Pass *pass = hired(integral->slopes);
    long size = integral->plan->coordinates->size, blocks = size ? count_blocks(rule) : 1;
    double rest = 0;
    for (long b = 0; b < blocks; b++) {
        give_block(integral, pass, rule, b, evaluation.placements);
        *pass_given(pass, 0, integral->shares) = integral->table + b * NODE_BLOCK * integral->count;
        *pass_given(pass, 0, integral->first) = integral->flags + !b;
        rest = *pass_run(pass, 0, NULL, evaluation.point, integral->part);
        for (long i = 0; i < size; i++)
            evaluation.gradient[i] = integral->part[i] + (b ? evaluation.gradient[i] : 0);
    }
    return rest;
}

static double evaluate_placed(Integral *integral, Evaluation evaluation) {
    const NodeRule *rule = &integral->rungs.items[evaluation.rung].rule;
    const Pass *pass = hired(integral->values);
    size_t bytes = (size_t)(integral->count * placement_numbers(rule->size)) * sizeof(double);
    double line = fmin((double)rule->each, LONG_LINE);
    make_room(integral, count_blocks(rule) * NODE_BLOCK);
    for (long g = 0; g < integral->count; g++)
        integral->progressions[g] = (Progression){.highest = -INFINITY};
    for (int moves = 0;; moves++) {
        for (long b = 0; b < count_blocks(rule); b++) {
            give_block(integral, pass, rule, b, evaluation.placements);
            pass->workers->outputs[0] = integral->table + b * NODE_BLOCK * integral->count;
            pass_run(pass, 0, NULL, evaluation.point, NULL);
        }
        Sweep sweep = weigh_groups(integral, rule, evaluation);
        bool settled = sweep.worst_move < WORST_MOVE * line && sweep.usual_move < USUAL_MOVE * line &&
                       (moves || !evaluation.smooth);
        bool last = settled || moves == MOST_MOVES;
        if (last && evaluation.gradient && isfinite(sweep.total))
            sweep.total += sum_slopes(integral, rule, evaluation);
        memcpy(evaluation.placements, integral->moved, bytes);
        if (last)
            return sweep.total;
    }
}

double integral_evaluate(Integral *integral, Evaluation evaluation) {
    integral_rule(integral, evaluation.rung);
    double total = (integral->groups->centre ? evaluate_shared : evaluate_placed)(integral, evaluation);
    return isfinite(total) ? total : -INFINITY;
}
