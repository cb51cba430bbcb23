/* The rule that sums out a discrete latent whose terms each read one position, or two that are a step apart
 * along one axis:
 *
 *     log p = log sum over paths of exp(sum over t of emission[t, s[t]] + transition[t, s[t - 1], s[t]]).
 *
 * A discrete param takes the heaviest path in place of the sum.
 * Sequences laid end to end are one chain, whose transition at a boundary ignores the state before. */
#include "compiler/plan/eliminate/discrete/hmm.h"

#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/classes.h"
#include "compiler/plan/drive/sweep.h"
#include "compiler/plan/eliminate/discrete/local.h"
#include "compiler/plan/eliminate/discrete/steer.h"

#include <math.h>

enum { MANY_SEQUENCES = 64, FEW_KINDS = 32, MOST_JOINT_LEVELS = 64 };

static const char RULE[] = "Markov chain";

bool chain_neighbours(Graph *graph, Node **uses, int *slot) {
    int found = -1;
    double step = 0;
    for (int i = 0; i < uses[0]->count; i++) {
        Node *apart = ir_sub(graph, uses[0]->operands[i], uses[1]->operands[i]);
        if (apart->uses || (apart = evaluate_node(graph, apart))->op != OP_CONST)
            return false;
        if (apart->number == 0)
            continue;
        if (found >= 0 || fabs(apart->number) != 1)
            return false;
        found = i;
        step = apart->number;
    }
    if (found < 0 || (*slot >= 0 && *slot != found))
        return false;
    *slot = found;
    Node *later = uses[step < 0], *earlier = uses[step > 0];
    uses[0] = later;
    uses[1] = earlier;
    return true;
}

Node *chain_overruns(Graph *graph, const Chain *chain, const Node *use) {
    Node *time = use->operands[chain->slot],
         *end = ir_const(graph, (double)chain->plates.at[chain->slot]->extent);
    return time->op == OP_IOTA && time->axes.at[0]->extent <= chain->plates.at[chain->slot]->extent
               ? ir_const(graph, 0)
               : evaluate_node(graph, ir_binary(graph, OP_LESS_EQUAL, end, time));
}

static const char *term_obstacle(Plan *plan, const Term *term, Chain *chain) {
    Nodes uses = local_uses(plan, term, chain->variable);
    for (long u = 0; u < uses.count; u++)
        if (local_obstacle(term, uses.items[u]))
            return local_obstacle(term, uses.items[u]);
    if (uses.count > 2 || (uses.count == 2 && !chain_neighbours(plan->graph, uses.items, &chain->slot)))
        return "one term reads positions that are not neighbours along one axis";
    Nodes all = uses.count ? variable_uses(plan->graph, term->log) : uses;
    for (long u = 0; u < all.count; u++) {
        const Variable *other = node_variable(all.items[u]);
        if (other == chain->variable || variables_find(plan->pending, other) < 0)
            continue;
        if (chain->variable->role == ROLE_PARAM && other->role == ROLE_LATENT)
            return "it shares a term with a latent that is not integrated out";
        if (other->process)
            return "it shares a term with a random function that is not integrated out";
        if (axes_size(other->axes) >= axes_size(chain->variable->axes))
            return "it would tie together the positions of another latent";
    }
    return NULL;
}

static void tabulate(Plan *plan, Term term, Chain *chain) {
    Graph *graph = plan->graph;
    Trellis *trellis = &chain->trellis;
    Nodes uses = local_uses(plan, &term, chain->variable);
    if (uses.count == 2) {
        chain_neighbours(graph, uses.items, &chain->slot);
        Node *overruns = chain_overruns(graph, chain, uses.items[0]);
        Term inside = term;
        inside.mask = ir_and(graph, term.mask, ir_not(graph, overruns));
        chain->steps = ir_add(
            graph, chain->steps,
            local_table(plan, &inside, uses.items, AXES(trellis->level, trellis->previous), chain->plates));
        term.mask = ir_and(graph, term.mask, overruns);
        term.log = ir_replace(graph, term.log, 1, uses.items, uses.items + 1);
    }
    trellis->emission =
        ir_add(graph, trellis->emission,
               local_table(plan, &term, uses.items + uses.count - 1, AXES(trellis->level), chain->plates));
}

static void find_conditions(Graph *graph, Node *node, Axes plates, Table *seen, Nodes *found) {
    if (ir_noted(seen, node) || !axes_common(node->axes, plates).count)
        return;
    *ir_note(graph, seen, node) = node;
    if (!node->uses && !axes_minus(node->axes, plates).count && node->count)
        PUSH(graph->context, *found, node);
    else
        for (int i = 0; i < node->count; i++)
            find_conditions(graph, node->operands[i], plates, seen, found);
}

/* Steps at which the data give equal transitions share one matrix. Only the outcome of a condition such as
 * `t == 0` matters to that, so conditions are evaluated first. */
static void merge_steps(Plan *plan, Chain *chain) {
    Graph *graph = plan->graph;
    Trellis *trellis = &chain->trellis;
    Axes domain = axes_minus(chain->plates, plan_problems(plan));
    Table seen = {0};
    Nodes conditions = {0};
    find_conditions(graph, chain->steps, domain, &seen, &conditions);
    Node **outcomes = COPY(plan->context, Node *, conditions.items, conditions.count);
    evaluate_nodes(graph, (int)conditions.count, outcomes);
    Node *steps = ir_replace(graph, chain->steps, (int)conditions.count, conditions.items, outcomes);
    domain = axes_union(graph, axes_common(domain, steps->axes), AXES(trellis->time));
    Classes classes = classes_of(graph, domain, ir_const(graph, 1), 1, &steps);
    if (classes.axis->extent < trellis->time->extent) {
        /* Kinds count as levels, so that M-steps take the whole table as a natural parameter. */
        trellis->kinds = axis_new(graph, trellis->level->name, classes.axis->extent, NULL);
        trellis->kind = classes_node(graph, &classes);
        trellis->transition = ir_rename(graph, classes_compress(graph, &classes, steps), AXES(classes.axis),
                                        AXES(trellis->kinds));
    } else {
        chain_unmerge(graph, chain, trellis);
    }
    context_release(plan->context, classes.of_cell);
}

void chain_unmerge(Graph *graph, const Chain *chain, Trellis *trellis) {
    trellis->kinds = axis_clone(graph, trellis->time);
    trellis->kind = ir_iota(graph, trellis->time);
    trellis->transition = ir_rename(graph, chain->steps, AXES(trellis->time), AXES(trellis->kinds));
}

/* Starts may run on some of the sequences, or on runs of time, unless another unknown lies along that axis.
 */
static void offer_sample(Plan *plan, const Chain *chain) {
    const Trellis *trellis = &chain->trellis;
    Axes sequences = axes_canonical(axes_minus(chain->plates, AXES(trellis->time)));
    Axis *longest = sequences.count ? sequences.at[sequences.count - 1] : trellis->time;
    Axis *rows = longest->extent >= MANY_SEQUENCES ? longest : trellis->time;
    bool shared = plan->pending.count == 1 && plan->free.count &&
                  (rows != trellis->time || trellis->kinds->extent <= FEW_KINDS);
    for (long v = 0; v < plan->free.count; v++)
        for (int i = 0; i < plan->free.items[v]->axes.count; i++)
            shared &= plan->free.items[v]->axes.at[i]->dim != rows->dim;
    if (!shared)
        return;
    Sweeps *sweeps = plan_sweeps(plan);
    sweeps->rows = rows;
    sweeps->row_cells = axes_size(axes_minus(chain->plates, AXES(rows)));
    sweeps->shorten = rows == trellis->time ? trellis_shorten : NULL;
}

Node *chain_sum(Plan *plan, Chain *chain, Axis *level) {
    Graph *graph = plan->graph;
    const Variable *variable = chain->variable;
    graph->here = variable->location;
    chain->steps = ir_const(graph, 0);
    chain->trellis = (Trellis){.time = chain->plates.at[chain->slot],
                               .level = level,
                               .previous = axis_clone(graph, level),
                               .emission = chain->steps,
                               .best = variable->role == ROLE_PARAM};
    Terms terms = local_take(plan, variable);
    for (long t = 0; t < terms.count; t++)
        tabulate(plan, terms.items[t], chain);
    merge_steps(plan, chain);
    Trellis marked = chain->trellis = trellis_of(graph, chain->trellis);
    marked.emission =
        steer_table(plan, variable, chain->plates, level, local_mark(plan, marked.emission), true);
    marked.transition = local_mark(plan, marked.transition);
    Term sum = {.plates = axes_minus(chain->plates, AXES(marked.time)),
                .log = trellis_total(graph, &marked),
                .mask = ir_const(graph, 1),
                .location = variable->location};
    PUSH(plan->context, plan->terms, sum);
    marked.emission = local_unmarked(plan, marked.emission);
    marked.transition = chain->trellis.transition;
    return trellis_marginals(graph, &marked);
}

static void sum_paths(Plan *plan, Chain *chain, Axis *level) {
    Graph *graph = plan->graph;
    const Variable *variable = chain->variable;
    chain_sum(plan, chain, level);
    offer_sample(plan, chain);
    chain->trellis.emission = local_parted(plan, chain->trellis.emission, level);
    if (chain->trellis.best) {
        Node *path = ir_mul(graph, ir_iota(graph, level), trellis_marginals(graph, &chain->trellis));
        plan_define(plan, variable,
                    ir_relabel(graph, ir_sum(graph, path, AXES(level)), chain->plates, variable->axes));
        plan_sweeps(plan)->plain = true;
        plan->sweeps->relax = trellis_relax;
    } else {
        chain_record(plan, chain);
    }
    order_levels(plan, variable);
    plan_decide(plan, variable, true,
                chain->trellis.best ? "assigned to its best path" : "summed out by forward-backward");
}

bool rule_hmm(Plan *plan) {
    for (long i = plan->pending.count - 1; i >= 0; i--) {
        const Variable *variable = plan->pending.items[i];
        Axis *level = local_levels(plan, variable);
        if (!level)
            continue;
        Chain chain = {.variable = variable, .plates = local_plates(plan, variable), .slot = -1};
        const char *obstacle = local_declined(plan, variable);
        for (long t = 0; t < plan->terms.count && !obstacle; t++)
            obstacle = term_obstacle(plan, &plan->terms.items[t], &chain);
        if (obstacle || chain.slot < 0) {
            plan_refuse(plan, variable, RULE, obstacle ? obstacle : "no term links two of its positions");
            continue;
        }
        sum_paths(plan, &chain, level);
        return true;
    }
    return false;
}

/* The number of combinations of the pending latents' levels, if they are all coupled and of one shape; else
 * 0. */
static long count_joint_levels(Plan *plan) {
    const Variable *first = plan->pending.items[0];
    long count = 1;
    for (long v = 0; v < plan->pending.count && count <= MOST_JOINT_LEVELS; v++) {
        const Variable *variable = plan->pending.items[v];
        bool alike = first->coupled && variable->coupled == first->coupled &&
                     variable->axes.count == first->axes.count;
        for (int i = 0; alike && i < first->axes.count; i++)
            alike = variable->axes.at[i]->dim == first->axes.at[i]->dim;
        const Axis *level = alike && !local_declined(plan, variable) ? local_levels(plan, variable) : NULL;
        count *= level ? level->extent : 0;
    }
    return count <= MOST_JOINT_LEVELS ? count : 0;
}

/* Each member is one digit of the joint level. */
static void define_digits(Plan *plan, Variables members, const Variable *joint) {
    Graph *graph = plan->graph;
    Axis *level = local_levels(plan, joint);
    for (long v = 0, unit = 1; v < members.count; v++) {
        long base = local_levels(plan, members.items[v])->extent;
        int *digits = NEW(plan->context, int, level->extent);
        for (long k = 0; k < level->extent; k++)
            digits[k] = (int)(k / unit % base);
        Node *own = ir_rename(graph, variable_node(graph, joint), joint->axes, members.items[v]->axes);
        plan_define(plan, members.items[v],
                    ir_at1(graph, integer_array(graph, AXES(level), digits), level, own));
        unit *= base;
    }
}

bool rule_coupled_chains(Plan *plan) {
    Variables members = plan->pending;
    long levels = members.count > 1 ? count_joint_levels(plan) : 0, definitions = plan->definitions.count;
    if (!levels)
        return false;
    Terms terms = plan->terms;
    plan->terms.items = COPY(plan->context, Term, terms.items, plan->terms.capacity = terms.count);
    Variable *joint = plan_new_latent(plan, members.items[0], members.items[0]->axes);
    joint->type = (Type){SUPPORT_POSITION, .levels = COPY(plan->context, Dim, &(Dim){.size = levels}, 1)};
    define_digits(plan, members, joint);
    plan->pending = (Variables){0};
    PUSH(plan->context, plan->pending, joint);
    if (!rule_hmm(plan)) {
        plan->terms = terms;
        plan->definitions.count = definitions;
        plan->pending = members;
        return false;
    }
    for (long v = 0; v < members.count; v++) {
        order_levels(plan, members.items[v]);
        plan_decide(plan, members.items[v], true, "summed out together by forward-backward");
    }
    return true;
}
