#include "compiler/plan/eliminate/discrete/mstep.h"

#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/eliminate/discrete/closed.h"
#include "compiler/plan/eliminate/discrete/local.h"
#include "compiler/plan/eliminate/discrete/statistics.h"

#include <math.h>

typedef struct {
    Plan *plan;
    Graph *graph;
    Variables probes;
    Nodes naturals, probed; /* for each probe, without and with it */
    Axis *rows;             /* the longest plate of a term that has a table */
    Axis *compared;         /* set if the table serves only to compare these levels, and needs no probes */
} Deriver;

/* The identity. It never runs, as every mark is taken out before the total is compiled. */
static const Routine mark_routine = {.name = "mark"};
static const char WHOLE[] = "natural"; /* the payload of a mark that is not to be parted */

static bool may_part(Plan *plan) {
    bool discrete = true;
    for (long i = 0; i < plan->pending.count; i++)
        discrete &= local_levels(plan, plan->pending.items[i]) != NULL;
    return discrete && plan->free.count;
}

static Node *marked(Plan *plan, Node *table, const void *payload) {
    if (!may_part(plan))
        return table;
    return ir_call(plan->graph, &mark_routine, payload, 1, &table, NO_AXES, NO_AXES);
}

Node *local_mark(Plan *plan, Node *table) { return marked(plan, table, NULL); }
Node *local_natural(Plan *plan, Node *value) { return marked(plan, value, WHOLE); }

static Node *drop_mark(Graph *graph, Node *node, void *state) {
    (void)graph, (void)state;
    return node->routine == &mark_routine ? node->operands[0] : node;
}

Node *local_unmarked(Plan *plan, Node *node) { return ir_rewrite(plan->graph, node, 0, drop_mark, NULL); }

/* The table's plates, less any shorter one that unknowns run over. */
static Axes long_axes(const Deriver *deriver, Node *table) {
    Axes plates = {0};
    for (int i = 0; i < table->axes.count; i++)
        if (!local_is_level(table->axes.at[i]) && table->axes.at[i] != deriver->plan->problem)
            plates.at[plates.count++] = table->axes.at[i];
    Axes longest = plates.count ? AXES(plates.at[plates.count - 1]) : NO_AXES;
    Nodes uses = variable_uses(deriver->graph, table);
    for (long u = 0; u < uses.count; u++)
        plates = axes_minus(plates, uses.items[u]->axes);
    return axes_union(deriver->graph, plates, longest);
}

static Node *with_probe(Deriver *deriver, Node *natural) {
    Context *context = deriver->plan->context;
    if (!natural->uses || deriver->compared)
        return natural;
    Variable *probe = sweep_probe(deriver->plan, natural->axes);
    PUSH(context, deriver->probes, probe);
    PUSH(context, deriver->naturals, natural);
    PUSH(context, deriver->probed, ir_add(deriver->graph, natural, variable_node(deriver->graph, probe)));
    return deriver->probed.items[deriver->probed.count - 1];
}

/* A level that is impossible makes a natural parameter infinite, and a statistic of 0 would turn that to NaN.
 */
static bool stays_finite(Plan *plan, Expansion expansion) {
    Graph *graph = plan->graph;
    Node *total = ir_const(graph, 0);
    for (long i = 0; i < expansion.count; i++)
        total =
            ir_add(graph, total, ir_sum(graph, expansion.items[i].natural, expansion.items[i].natural->axes));
    total = closed_bind(plan, total, closed_random_values(plan, &(Random){0}));
    return total->uses || isfinite(evaluate_number(graph, total));
}

/* Where the rows reach some unknowns only through one factor, as in `log share[doc[i]]`: the same, read from
 * a natural parameter for each of the factor's levels. Else NULL. */
static Node *looked_up(Deriver *deriver, Node *part, Axes along) {
    Graph *graph = deriver->graph;
    Nodes uses = variable_uses(graph, part);
    for (int i = 0; uses.count && i < uses.items[0]->count; i++) {
        Node *index = uses.items[0]->operands[i];
        if (index->uses || index->op == OP_IOTA || !axes_common(index->axes, along).count ||
            axes_minus(index->axes, part->axes).count)
            continue;
        Axis *level = axis_clone(graph, node_variable(uses.items[0])->axes.at[i]);
        Node *natural = ir_replace(graph, part, 1, &index, (Node *[]){ir_iota(graph, level)});
        if (!axes_common(natural->axes, along).count)
            return ir_gather(graph, with_probe(deriver, natural), AXES(level), &index);
    }
    return NULL;
}

/* Takes such addends out of a table, and returns their sum. */
static Node *take_lookups(Deriver *deriver, Node **table, Axes along) {
    Graph *graph = deriver->graph;
    Node *node = *table, *zero = ir_const(graph, 0);
    bool chosen = node->op == OP_SELECT && !node->operands[0]->uses;
    if (node->uses && (node->op == OP_ADD || chosen)) {
        Node *left[3], *taken[3];
        for (int i = 0; i < node->count; i++) {
            left[i] = taken[i] = node->operands[i];
            taken[i] = chosen && !i ? taken[i] : take_lookups(deriver, &left[i], along);
        }
        *table = ir_rebuild(graph, node, left);
        return ir_rebuild(graph, node, taken);
    }
    Node *found = looked_up(deriver, node, along);
    *table = found ? zero : node;
    return found ? found : zero;
}

/* A part of a table that holds an inner table's sum is left as it is. */
static Node *parted(Deriver *deriver, Node *table, Axes along) {
    Graph *graph = deriver->graph;
    Members probes = members_of(graph, deriver->probes);
    if (members_involve(&probes, table))
        return table->op == OP_ADD ? ir_add(graph, parted(deriver, table->operands[0], along),
                                            parted(deriver, table->operands[1], along))
                                   : table;
    Node *sum = take_lookups(deriver, &table, along);
    Expansion expansion = statistics_expand(graph, table, along);
    bool gated = !stays_finite(deriver->plan, expansion);
    for (long i = 0; i < expansion.count; i++) {
        Summand summand = expansion.items[i];
        Node *product = ir_binary(graph, gated ? OP_GATE : OP_MUL, summand.statistic,
                                  with_probe(deriver, summand.natural));
        if (!deriver->compared || axes_has(product->axes, deriver->compared))
            sum = ir_add(graph, sum, ir_sum(graph, product, summand.summed));
    }
    return sum;
}

static bool has_huge_part(Graph *graph, Node *table) {
    Nodes parts = ir_postorder(graph, 1, &table);
    bool huge = false;
    for (long i = 0; i < parts.count; i++)
        huge |= parts.items[i]->op == OP_ARRAY && axes_size(parts.items[i]->axes) >= HUGE_ARRAY;
    return huge;
}

Node *local_parted(Plan *plan, Node *table, Axis *level) {
    Deriver deriver = {.plan = plan, .graph = plan->graph, .compared = level};
    bool repays = plan->pending.count == 1 && may_part(plan) && has_huge_part(plan->graph, table) &&
                  local_unmarked(plan, table) == table;
    return repays ? parted(&deriver, table, long_axes(&deriver, table)) : table;
}

static Node *part_mark(Graph *graph, Node *node, void *state) {
    (void)graph;
    if (node->routine != &mark_routine)
        return node;
    return node->payload ? with_probe(state, node->operands[0])
                         : parted(state, node->operands[0], long_axes(state, node));
}

/* Adds the unknowns that a term uses other than through its natural parameters. */
static void find_exposed(const Deriver *deriver, Node *log, Variables *exposed) {
    Graph *graph = deriver->graph;
    Node **bare = NEW(graph->context, Node *, deriver->probes.count);
    for (long i = 0; i < deriver->probes.count; i++)
        bare[i] = variable_node(graph, deriver->probes.items[i]);
    Nodes uses =
        variable_uses(graph, ir_replace(graph, log, (int)deriver->probes.count, deriver->probed.items, bare));
    for (long u = 0; u < uses.count; u++) {
        Variable *variable = (Variable *)node_variable(uses.items[u]);
        if (variables_find(deriver->plan->free, variable) >= 0 && variables_find(*exposed, variable) < 0)
            PUSH(graph->context, *exposed, variable);
    }
}

/* Random statistics, each of the size that gives its natural parameter a say. */
static Definitions trial_values(const Deriver *deriver) {
    Plan *plan = deriver->plan;
    Graph *graph = deriver->graph;
    Random random = {0};
    Definitions trial = closed_random_values(plan, &random), other = closed_random_values(plan, &random);
    for (long i = 0; i < deriver->probes.count; i++) {
        Node *natural = deriver->naturals.items[i];
        Node *size = ir_add(graph, ir_unary(graph, OP_ABS, closed_bind(plan, natural, trial)),
                            ir_unary(graph, OP_ABS, closed_bind(plan, natural, other)));
        Node *value = ir_where(graph, size, ir_div(graph, closed_noise(plan, natural->axes, &random), size));
        Definition statistic = {node_variable(sweep_gradient(plan, deriver->probes.items[i])),
                                evaluate_node(graph, value)};
        PUSH(plan->context, trial, statistic);
    }
    return trial;
}

/* Locations go first, so that spreads are measured about the new ones. Taken in turn, an intercept and a
 * slope would creep, so they are solved together where they can be. */
static void add_updates(const Deriver *deriver, Node *expected, Variables exposed) {
    Plan *plan = deriver->plan;
    const Coordinates *coordinates = plan->coordinates;
    Definitions trial = trial_values(deriver), updated = {0};
    LIST(Update) updates = {0};
    long together = 0;
    for (int real = 1; real >= 0; real--) {
        for (long b = 0; b < coordinates->blocks.count; b++) {
            const Block *block = coordinates->blocks.items[b];
            if ((block->transform.support == SUPPORT_REAL) != real || block->variable->role != ROLE_PARAM ||
                variables_find(exposed, block->variable) >= 0 || block_has_update(plan, block))
                continue;
            Update update = closed_maximum(plan, expected, block, trial);
            if (update.value)
                PUSH(plan->context, updates, update);
        }
        if (real && updates.count > 1 && closed_jointly(plan, expected, updates.count, updates.items, trial))
            together = updates.count;
    }
    for (long i = 0; i < updates.count; i++) {
        Update update = updates.items[i];
        update.value = i < together ? update.value : closed_bind(plan, update.value, updated);
        PUSH(plan->context, updated, (Definition){update.variable, update.value});
        sweep_update(plan, update);
    }
}

/* An interval whose ends are unknowns moves with them, which Q does not see. */
static void expose_interval_ends(const Deriver *deriver, Variables *exposed) {
    const Coordinates *coordinates = deriver->plan->coordinates;
    for (long b = 0; b < coordinates->blocks.count; b++) {
        const Block *block = coordinates->blocks.items[b];
        Node *ends = ir_add(deriver->graph, block->transform.offset, block->transform.scale);
        if (ends->uses)
            find_exposed(deriver,
                         ir_add(deriver->graph, ends, variable_node(deriver->graph, block->variable)),
                         exposed);
    }
}

/* Where most coordinates would have to climb the total anyway, they all do. */
static bool is_worth_sweeps(const Plan *plan, Variables exposed) {
    long size = 0;
    for (long i = 0; i < exposed.count; i++)
        size += coordinates_block(plan->coordinates, exposed.items[i])->size;
    return 2 * size < plan->coordinates->size || plan->sweeps->updates.count;
}

static void note_rows(Deriver *deriver, const Term *term) {
    for (int i = 0; i < term->plates.count; i++)
        if (!deriver->rows || term->plates.at[i]->extent > deriver->rows->extent)
            deriver->rows = term->plates.at[i];
}

/* Starts may run on a sample of the rows unless some unknown has a value for each. */
static bool may_sample(const Deriver *deriver) {
    bool shared = deriver->rows != NULL;
    for (long i = 0; shared && i < deriver->plan->free.count; i++)
        shared = axes_size(deriver->plan->free.items[i]->axes) < deriver->rows->extent / 4;
    return shared;
}

void mstep_derive(Plan *plan) {
    Graph *graph = plan->graph;
    Deriver deriver = {.plan = plan, .graph = graph};
    Node **logs = NEW(plan->context, Node *, plan->terms.count), *expected = ir_const(graph, 0);
    Variables exposed = {0};
    bool any = false;
    for (long t = 0; t < plan->terms.count; t++) {
        Term *term = &plan->terms.items[t];
        Node *original = term->log;
        logs[t] = term->log = local_unmarked(plan, original);
        if (term->log == original) {
            expected = ir_add(graph, expected, term_total(graph, term, plan_problems(plan)));
            continue;
        }
        any = true;
        logs[t] = ir_rewrite(graph, original, 0, part_mark, &deriver);
        find_exposed(&deriver, logs[t], &exposed);
        note_rows(&deriver, term);
    }
    if (!any)
        return;
    Sweeps *sweeps = plan_sweeps(plan);
    sweeps->rows = may_sample(&deriver) && !sweeps->rows ? deriver.rows : sweeps->rows;
    expose_interval_ends(&deriver, &exposed);
    if (!is_worth_sweeps(plan, exposed))
        return;
    for (long t = 0; t < plan->terms.count; t++)
        plan->terms.items[t].log = logs[t];
    for (long i = 0; i < deriver.probes.count; i++) {
        Node *natural = deriver.naturals.items[i], *statistic = sweep_gradient(plan, deriver.probes.items[i]);
        expected = ir_add(graph, expected,
                          ir_sum(graph, ir_binary(graph, OP_GATE, statistic, natural),
                                 axes_minus(natural->axes, plan_problems(plan))));
    }
    bool alone = !sweeps->updates.count;
    add_updates(&deriver, expected, exposed);
    if (alone && !exposed.count)
        sweeps->surrogate = expected;
    if (alone && sweeps->updates.count && !sweeps->description)
        sweeps->description = sweeps->updates.count == plan->free.count
                                  ? "params by EM"
                                  : "params by EM, some with L-BFGS steps";
}
