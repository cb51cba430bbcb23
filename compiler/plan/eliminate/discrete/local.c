#include "compiler/plan/eliminate/discrete/local.h"

#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/drive/sweep.h"
#include "compiler/plan/posterior/draws.h"
#include "runtime/support/random.h"

#include <math.h>
#include <string.h>

static const char LEVEL[] = "level";

enum { MOST_COUNT = 1000, MOST_JOINT_LEVELS = 1 << 14 };
enum { MOST_CASES = 4096, FEWEST_CASES = 32, DRAWN_CELLS = 1 << 22, MOST_CASES_AT_NODES = 1 << 18 };

typedef struct {
    const Variable *variable;
    Axes plates;
    Axis *level;
    Node *probability;
} Posterior;

static Node *typical_value(Graph *graph, Node *node, void *state) {
    const Plan *plan = state;
    const Variable *variable = node_variable(node);
    if (!variable)
        return node;
    const Block *block = coordinates_block(plan->coordinates, variable);
    Node *value = block ? transform_value(graph, &block->transform, ir_const(graph, 0)) : NULL;
    return value && !value->uses ? ir_gather(graph, value, variable->axes, node->operands)
                                 : ir_const(graph, 0.5);
}

/* A law bounds its counts by a comparison of the value with data, beyond which it gives them no mass. */
static long count_levels(Plan *plan, const Variable *variable) {
    Graph *graph = plan->graph;
    const Law *law = variable->law;
    Node *logpdf = plan_expand(plan, law->logpdf), *point = variable_node(graph, law->point);
    Nodes all = ir_postorder(graph, 1, &logpdf);
    for (long i = 0; i < all.count; i++) {
        const Node *node = all.items[i];
        if (node->op != OP_LESS && node->op != OP_LESS_EQUAL)
            continue;
        Node *limit = node->operands[node->operands[0] == point];
        if (limit->uses || node->operands[node->operands[0] != point] != point)
            continue;
        double top = floor(evaluate_number(graph, ir_reduce(graph, OP_MAXIMUM, limit, limit->axes)));
        if (!(top >= 0 && top <= MOST_COUNT))
            continue;
        Node *beyond = variable_bind(graph, logpdf, law->point, ir_const(graph, top + 1));
        beyond = ir_rewrite(graph, beyond, USES_VARIABLE, typical_value, plan);
        if (evaluate_number(graph, ir_reduce(graph, OP_MAXIMUM, beyond, beyond->axes)) == -INFINITY)
            return (long)top + 1;
    }
    return 0;
}

Axis *local_levels(Plan *plan, const Variable *variable) {
    const Type *type = &variable->type;
    if (variable->process || (variable->law && variable->law->event.count))
        return NULL;
    if (type->support == SUPPORT_POSITION)
        return axis_new(plan->graph, LEVEL, type->levels->size, type->levels);
    long count = type->support == SUPPORT_BINARY                   ? 2
                 : type->support == SUPPORT_COUNT && variable->law ? count_levels(plan, variable)
                                                                   : 0;
    return count ? axis_new(plan->graph, LEVEL, count, NULL) : NULL;
}

bool local_is_level(const Axis *axis) { return axis->name == LEVEL; }

static Nodes uses_in(Graph *graph, Node *node, const Variable *variable) {
    Nodes all = variable_uses(graph, node), uses = {0};
    for (long i = 0; i < all.count; i++)
        if (node_variable(all.items[i]) == variable)
            PUSH(graph->context, uses, all.items[i]);
    return uses;
}

const char *local_declined(Plan *plan, const Variable *variable) {
    for (long i = 0; i < plan->pending.count; i++) {
        const Process *process = plan->pending.items[i]->process;
        if (process &&
            uses_in(plan->graph, plan_expand(plan, ir_add(plan->graph, process->mean, process->covariance)),
                    variable)
                .count)
            return "it enters the prior of a random function that is not integrated out";
    }
    return variable->guide || (variable->infer.method && strcmp(variable->infer.method, "exact") != 0)
               ? "the model asks for another method"
               : NULL;
}

Axes local_plates(Plan *plan, const Variable *variable) {
    Axes plates = axes_clone(plan->graph, variable->axes);
    int slot = plan_problem_slot(plan, variable);
    if (slot >= 0)
        plates.at[slot] = plan->problem;
    return plates;
}

static Node *dissolve_gather(Graph *graph, Node *node, void *state) {
    Members *members = state;
    if (node->op != OP_GATHER || !members_involve(members, node->operands[0]))
        return node;
    return ir_at(graph, node->operands[0], node->bound, node->operands + 1);
}

Node *local_direct(Graph *graph, Node *node, const Variable *variable) {
    Members members = members_of(graph, (Variables){(Variable **)&variable, 1, 1});
    return ir_rewrite(graph, node, USES_VARIABLE, dissolve_gather, &members);
}

Nodes local_uses(Plan *plan, const Term *term, const Variable *variable) {
    return uses_in(plan->graph, local_direct(plan->graph, term->log, variable), variable);
}

const char *local_obstacle(const Term *term, const Node *use) {
    for (int i = 0; i < use->count; i++)
        if (use->operands[i]->uses)
            return "another unknown picks its position";
    return axes_minus(use->axes, term->plates).count ? "one term reads many of its positions" : NULL;
}

Terms local_take(Plan *plan, const Variable *variable) {
    Terms taken = {0}, others = {0};
    for (long i = 0; i < plan->terms.count; i++) {
        Term term = plan->terms.items[i];
        term.log = local_direct(plan->graph, term.log, variable);
        if (uses_in(plan->graph, term.log, variable).count)
            PUSH(plan->context, taken, term);
        else
            PUSH(plan->context, others, term);
    }
    plan->terms = others;
    return taken;
}

static Node *at_levels(Graph *graph, Node *node, Node *const *uses, Axes levels) {
    Node *values[MAX_AXES];
    for (int i = 0; i < levels.count; i++)
        values[i] = ir_iota(graph, levels.at[i]);
    return ir_replace(graph, node, levels.count, uses, values);
}

Node *local_table(Plan *plan, const Term *term, Node *const *uses, Axes levels, Axes plates) {
    Graph *graph = plan->graph;
    Node *log = ir_where(graph, term->mask, at_levels(graph, term->log, uses, levels));
    Axes over = axes_minus(term->plates, plan_problems(plan)), from = {0}, to = {0}, into = {0};
    Node *indices[MAX_AXES];
    for (int i = 0; i < plates.count; i++) {
        Node *index = uses[0]->operands[i];
        Axis *own = index->op == OP_IOTA ? index->made.at[0] : NULL;
        if (plates.at[i] == plan->problem)
            continue;
        if (own && own->extent == plates.at[i]->extent && axes_has(over, own)) {
            over = axes_minus(over, AXES(own));
            from.at[from.count++] = own;
            to.at[to.count++] = plates.at[i];
        } else {
            /* A guard may keep a cell from reading a position that is out of range, but the cell still
             * counts. */
            Node *last = ir_const(graph, (double)(plates.at[i]->extent - 1));
            bool shifted = index->op != OP_ARRAY;
            indices[into.count] =
                shifted ? ir_binary(graph, OP_MAX, ir_const(graph, 0), ir_binary(graph, OP_MIN, index, last))
                        : index;
            into.at[into.count++] = plates.at[i];
        }
    }
    Axes hidden = axes_clone(graph, over);
    from = axes_union(graph, from, over);
    to = axes_union(graph, to, hidden);
    for (int i = 0; i < into.count; i++)
        indices[i] = ir_rename(graph, indices[i], from, to);
    return ir_scatter(graph, ir_rename(graph, log, from, to), hidden, into, indices);
}

Node *local_softmax(Plan *plan, Node *table, Axis *level) {
    Graph *graph = plan->graph;
    Node *weight = ir_exp(graph, ir_sub(graph, table, ir_reduce(graph, OP_MAXIMUM, table, AXES(level))));
    return ir_div(graph, weight, ir_sum(graph, weight, AXES(level)));
}

static Node *probability_at(Graph *graph, const Posterior *posterior, const Node *use, Axis *level) {
    Node *indices[MAX_AXES];
    for (int i = 0; i < use->count; i++)
        indices[i] = use->operands[i];
    indices[use->count] = ir_iota(graph, level);
    return ir_gather(graph, posterior->probability,
                     axes_union(graph, posterior->plates, AXES(posterior->level)), indices);
}

Moments local_weighted(Graph *graph, Node *node, Node *weight, Axes over) {
    Node *mean = ir_sum(graph, ir_binary(graph, OP_GATE, weight, node), over);
    Node *spread = ir_square(graph, ir_sub(graph, node, mean));
    return (Moments){mean, ir_sum(graph, ir_binary(graph, OP_GATE, weight, spread), over)};
}

/* The mean is NULL if the node's form gives no short way to them. */
static Moments moments_of(Plan *plan, const Posterior *posterior, Node *node, Axes axes);

/* All joint levels of the positions that one cell reads. Where two uses read the same position, their levels
 * agree. */
static Moments joint_moments(Plan *plan, const Posterior *posterior, Node *node, Nodes uses) {
    Graph *graph = plan->graph;
    if (pow((double)posterior->level->extent, (double)uses.count) > MOST_JOINT_LEVELS && uses.count > 1)
        context_fail(plan->context, STATUS_INPUT, graph->here,
                     "each cell of this reads too many positions of `%s` to sum over",
                     posterior->variable->name);
    Axes levels = {0};
    Node *weight = ir_const(graph, 1);
    for (long u = 0; u < uses.count; u++) {
        levels = axes_union(graph, levels, AXES(axis_clone(graph, posterior->level)));
        Node *own = probability_at(graph, posterior, uses.items[u], levels.at[u]);
        for (long v = 0; v < u; v++) {
            Node *same = ir_const(graph, 1);
            for (int i = 0; i < uses.items[u]->count; i++)
                same = ir_and(
                    graph, same,
                    ir_binary(graph, OP_EQUAL, uses.items[u]->operands[i], uses.items[v]->operands[i]));
            own = ir_select(
                graph, same,
                ir_binary(graph, OP_EQUAL, ir_iota(graph, levels.at[u]), ir_iota(graph, levels.at[v])), own);
        }
        weight = ir_mul(graph, weight, own);
    }
    return local_weighted(graph, at_levels(graph, node, uses.items, levels), weight, levels);
}

/* The level that `node` compares a use with, as in the request for probabilities; or NULL. */
static Axis *indicated_level(const Posterior *posterior, const Node *node, const Node *use) {
    const Node *other = node->op == OP_EQUAL ? node->operands[node->operands[0] == use] : NULL;
    bool indicates = other && node->operands[node->operands[0] != use] == use && other->op == OP_IOTA &&
                     other->made.at[0]->extent == posterior->level->extent;
    return indicates ? other->made.at[0] : NULL;
}

/* Whether each position of `over` reads a position of its own, through one use. */
static bool reads_apart(Nodes uses, Axes over) {
    for (int i = 0; uses.count == 1 && i < uses.items[0]->count; i++)
        if (uses.items[0]->operands[i]->op == OP_IOTA)
            over = axes_minus(over, uses.items[0]->operands[i]->made);
    return uses.count == 1 && !over.count;
}

static Moments sum_moments(Plan *plan, const Posterior *posterior, Node *node, Nodes uses, Axes axes) {
    Graph *graph = plan->graph;
    Axes across = {0};
    for (long u = 0; u < uses.count; u++)
        across = axes_union(graph, across, axes_common(node->bound, uses.items[u]->axes));
    if (!across.count) /* the positions are combined further in */
        return (Moments){0};
    Node *inner = ir_sum(graph, node->operands[0], axes_minus(node->bound, across));
    Moments each = moments_of(plan, posterior, inner, axes_union(graph, axes, across));
    if (!each.mean)
        return each;
    if (reads_apart(uses, across))
        return (Moments){ir_sum(graph, each.mean, across), ir_sum(graph, each.variance, across)};
    if (uses.count > 1 || local_obstacle(&(Term){.plates = axes_union(graph, axes, across)}, uses.items[0]) ||
        axes_common(uses.items[0]->axes, axes).count)
        return (Moments){0};
    /* Cells that share a position are added up first. */
    Axes plates = axes_clone(graph, posterior->plates), level = AXES(axis_clone(graph, posterior->level));
    Node *table = ir_scatter(graph, at_levels(graph, inner, uses.items, level), across, plates,
                             uses.items[0]->operands);
    Node *use =
        ir_rename(graph, variable_node(graph, posterior->variable), posterior->variable->axes, plates);
    each = joint_moments(plan, posterior, ir_gather(graph, table, level, &use), (Nodes){&use, 1, 1});
    return (Moments){ir_sum(graph, each.mean, plates), ir_sum(graph, each.variance, plates)};
}

/* Moments of an operation that is affine in its one operand that reads the variable. */
static Moments affine_moments(Plan *plan, const Posterior *posterior, Node *node, Axes axes) {
    Graph *graph = plan->graph;
    if (node->op != OP_ADD && node->op != OP_SUB && node->op != OP_MUL && node->op != OP_DIV)
        return (Moments){0};
    int random = uses_in(graph, node->operands[1], posterior->variable).count > 0;
    if (random && (node->op == OP_DIV || uses_in(graph, node->operands[0], posterior->variable).count))
        return (Moments){0};
    Moments inner = moments_of(plan, posterior, node->operands[random], axes);
    return inner.mean ? moments_through(graph, node, random, inner) : inner;
}

static Moments moments_of(Plan *plan, const Posterior *posterior, Node *node, Axes axes) {
    Graph *graph = plan->graph;
    Nodes uses = uses_in(graph, node, posterior->variable);
    if (!uses.count)
        return (Moments){node, ir_const(graph, 0)};
    Axis *level = indicated_level(posterior, node, uses.items[0]);
    if (level) {
        Node *probability = probability_at(graph, posterior, uses.items[0], level);
        return (Moments){probability, ir_sub(graph, probability, ir_square(graph, probability))};
    }
    bool cellwise = true;
    for (long u = 0; u < uses.count; u++)
        cellwise &= !axes_minus(uses.items[u]->axes, axes).count;
    if (cellwise)
        return joint_moments(plan, posterior, node, uses);
    return node->op == OP_SUM ? sum_moments(plan, posterior, node, uses, axes)
                              : affine_moments(plan, posterior, node, axes);
}

Moments local_one_by_one(Plan *plan, const Variable *variable, Axis *level, Node *probability, Node *node,
                         Axes axes) {
    node = local_direct(plan->graph, node, variable);
    return uses_in(plan->graph, node, variable).count > 1
               ? (Moments){0}
               : moments_of(plan, &(Posterior){variable, variable->axes, level, probability}, node, axes);
}

static long count_nodes(const Plan *plan) { return plan->nodes ? plan->nodes->extent : 1; }

Axis *local_draws(Plan *plan, long positions) {
    long draws = MIN(MOST_CASES, DRAWN_CELLS / MAX(positions, 1)) / count_nodes(plan);
    return axis_new(plan->graph, "draw", MAX(FEWEST_CASES, draws), NULL);
}

/* Levels for all positions, in each of `cases`: every combination of them, or draws from the posterior. */
static Node *joint_cases(Plan *plan, const Posterior *posterior, Axis *cases, bool every) {
    Graph *graph = plan->graph;
    Axes outer = plan->nodes && !every ? AXES(plan->nodes, cases) : AXES(cases);
    Axes layout = axes_union(graph, outer, posterior->plates);
    long positions = axes_size(posterior->plates), levels = posterior->level->extent;
    double *values = NEW(plan->context, double, axes_size(layout));
    Random random = {.seed = plan->seed};
    for (long c = 0; c < axes_size(outer); c++)
        for (long p = 0, digits = c; p < positions; p++, digits /= levels)
            values[c * positions + p] = every ? (double)(digits % levels) : random_uniform(&random);
    Node *array = ir_array(graph, layout, values);
    return every ? array : level_at_quantile(graph, posterior->probability, posterior->level, array);
}

/* Moments of anything, by going through whole cases where its form gives no shorter way. */
static Moments any_moments(Plan *plan, const Posterior *posterior, Node *node, Axes axes) {
    Graph *graph = plan->graph;
    const Variable *variable = posterior->variable;
    node = local_direct(graph, node, variable);
    Moments moments = moments_of(plan, posterior, node, axes);
    if (moments.mean)
        return moments;
    long positions = axes_size(posterior->plates);
    double combinations = pow((double)posterior->level->extent, (double)positions);
    bool every =
        combinations <= MOST_CASES && combinations * (double)count_nodes(plan) <= MOST_CASES_AT_NODES;
    Axis *cases = every ? axis_new(graph, "case", (long)combinations, NULL) : local_draws(plan, positions);
    Node *levels = joint_cases(plan, posterior, cases, every),
         *weight = ir_const(graph, 1 / (double)cases->extent);
    if (every)
        weight = ir_reduce(graph, OP_PRODUCT,
                           ir_gather(graph, posterior->probability, AXES(posterior->level), &levels),
                           posterior->plates);
    levels = ir_relabel(graph, levels, posterior->plates, variable->axes);
    return local_weighted(graph, variable_read(graph, node, variable, levels), weight, AXES(cases));
}

static Moments integrate_levels(Plan *plan, const Record *record, Moments given, Axes axes) {
    Graph *graph = plan->graph;
    Moments moments = any_moments(plan, record->state, given.mean, axes);
    Node *within = any_moments(plan, record->state, given.variance, axes).mean;
    return (Moments){moments.mean, ir_add(graph, moments.variance, within)};
}

static void draw_levels(Plan *plan, const Record *record, Draws *draws) {
    const Posterior *posterior = record->state;
    Node *levels = level_at_quantile(plan->graph, posterior->probability, posterior->level,
                                     draws_noise(draws, posterior->plates, random_uniform));
    levels = ir_relabel(plan->graph, levels, posterior->plates, posterior->variable->axes);
    for (long i = 0; i < draws->nodes.count; i++)
        draws->nodes.items[i] =
            variable_read(plan->graph, draws->nodes.items[i], posterior->variable, levels);
}

void local_record(Plan *plan, const Variable *variable, Axes plates, Axis *level, Node *probability) {
    Posterior posterior = {variable, plates, level, local_unmarked(plan, probability)};
    plan_record(plan, integrate_levels, COPY(plan->context, Posterior, &posterior, 1))->draw = draw_levels;
}

typedef struct {
    Posterior posterior;
    long first, end; /* the records of the other latents */
} Beside;

/* A cell that reads one position has its other latents integrated out at each level, and is then mixed. */
static Moments integrate_by_level(Plan *plan, const Record *record, Moments given, Axes axes) {
    Graph *graph = plan->graph;
    const Beside *beside = record->state;
    const Posterior *posterior = &beside->posterior;
    Moments each = {local_direct(graph, given.mean, posterior->variable),
                    local_direct(graph, given.variance, posterior->variable)};
    Node *both = ir_add(graph, each.mean, each.variance);
    Nodes uses = uses_in(graph, both, posterior->variable);
    if (uses.count != 1 || axes_minus(uses.items[0]->axes, axes).count ||
        variable_uses(graph, both).count == 1)
        return given;
    Axes level = AXES(axis_clone(graph, posterior->level));
    each = (Moments){at_levels(graph, each.mean, uses.items, level),
                     at_levels(graph, each.variance, uses.items, level)};
    each = plan_replay(plan, beside->first, beside->end, each, axes_union(graph, axes, level));
    Node *weight = probability_at(graph, posterior, uses.items[0], level.at[0]);
    Moments mixed = local_weighted(graph, each.mean, weight, level);
    return (Moments){mixed.mean,
                     ir_add(graph, mixed.variance, local_weighted(graph, each.variance, weight, level).mean)};
}

void local_record_beside(Plan *plan, const Variable *variable, Axes plates, Axis *level, Node *probability,
                         bool (*rule)(Plan *)) {
    Beside *beside = NEW(plan->context, Beside, 1);
    plan_record(plan, integrate_by_level, beside);
    *beside = (Beside){{variable, plates, level, probability}, .first = plan->records.count};
    rule(plan);
    beside->end = plan->records.count;
    local_record(plan, variable, plates, level, probability);
}
