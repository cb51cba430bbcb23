/* Recurrences: a `let` or a `latent` that uses its own earlier positions, and `let`s that use each other's.
 *
 * The first of such a group to be needed leads it. The others are finished while it is still active, and stay
 * open: their values hold stand-ins for the members. The leader then makes one scan of them all. */
#include "compiler/check/checker.h"
#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"

#include <math.h>

enum { MOST_LAGS = 64 };

Axis *recurrence_axis(Checker *checker, const Variable *variable, Node *body, bool fixed_lag) {
    Nodes parts = ir_postorder(checker->graph, 1, &body);
    Axes candidates = variable->axes;
    bool used = false;
    for (long i = 0; i < parts.count; i++) {
        if (node_variable(parts.items[i]) != variable)
            continue;
        used = true;
        for (int j = 0; j < variable->axes.count; j++) {
            Range lag = range_of_lag(checker, parts.items[i]->operands[j], variable->axes.at[j]);
            if (lag.low < 1 || (fixed_lag && lag.low != lag.high))
                candidates = axes_minus(candidates, AXES(variable->axes.at[j]));
        }
        if (!candidates.count)
            REJECT(checker, parts.items[i]->location,
                   FORMAT("step back along one axis, as in `%s[t - 1]`", variable->name),
                   "`%s` may use itself only at %s", variable->name,
                   fixed_lag ? "a fixed number of positions earlier" : "earlier positions");
    }
    return used ? candidates.at[0] : NULL;
}

static bool is_let(const Binding *binding) {
    return binding->statement->kind == STATEMENT_LET || binding->statement->kind == STATEMENT_OUTPUT;
}

bool recurrence_joins(Checker *checker, const Binding *used) {
    while (used->state != STATE_ACTIVE) {
        if (used->state == STATE_FAILED)
            context_abandon(checker->context, STATUS_INPUT);
        used = used->needed_by;
    }
    for (Binding *user = checker->now.active; user != used; user = user->needed_by) {
        if (!is_let(user) || used->scope->local)
            return false;
        user->open = true;
    }
    return true;
}

static void require_named_axes(Checker *checker, Let member) {
    Axes axes = member.body->axes;
    int named = member.self->axes.count;
    if (axes.count > named)
        REJECT(checker, member.binding->statement->value->location, "name every axis on the left",
               "the recurrence `%s` gives %s at each step", member.self->name,
               describe_shape(checker, shape_part(axes, named, axes.count)));
}

static bool runs_over_lags(Graph *graph, const Variable *self, Node *summand, const Axis *axis) {
    Nodes uses = variable_uses(graph, summand);
    for (long u = 0; u < uses.count; u++)
        for (int i = 0; node_variable(uses.items[u]) == self && i < uses.items[u]->count; i++) {
            Axes axes = uses.items[u]->operands[i]->axes;
            if (axes_has(axes, axis) && axes_has(axes, self->axes.at[i]))
                return true;
        }
    return false;
}

/* Each term of a short sum over lags, as in `sum(w[j] * x[t - 1 - j] for j in 7)`, has a fixed lag. */
static Node *write_out_lags(Graph *graph, Node *node, void *state) {
    for (int i = 0; node->op == OP_SUM && i < node->bound.count; i++) {
        Axis *lag = node->bound.at[i];
        if (lag->extent > MOST_LAGS || !runs_over_lags(graph, state, node->operands[0], lag))
            continue;
        Node *each = ir_sum(graph, node->operands[0], axes_minus(node->bound, AXES(lag)));
        Node *total = ir_const(graph, 0);
        for (long j = 0; j < lag->extent; j++)
            total = ir_add(graph, total, ir_at1(graph, each, lag, ir_const(graph, (double)j)));
        return total;
    }
    return node;
}

/* A step that needs a held-out value keeps the state as it was, and the recurrence resumes after it. Any
 * other gap spoils every later step. A gap spreads along the axes that a step mixes. */
static void bridge_gaps(Checker *checker, const Variable *self, Value *body, Axis *time) {
    Graph *graph = checker->graph;
    if (ir_is(body->gap, 0))
        return;
    Nodes uses = variable_uses(graph, body->node);
    Axes mixed = NO_AXES;
    double lag = INFINITY;
    for (long u = 0; u < uses.count; u++)
        for (int i = 0; node_variable(uses.items[u]) == self && i < self->axes.count; i++)
            if (self->axes.at[i] == time)
                lag = fmin(lag, range_of_lag(checker, uses.items[u]->operands[i], time).low);
            else if (uses.items[u]->operands[i] != ir_iota(graph, self->axes.at[i]))
                mixed = axes_union(graph, mixed, AXES(self->axes.at[i]));
    Node *gap = gap_any(checker, body->gap, mixed), *withheld = gap_up_to(checker, gap, GAP_WITHHELD);
    body->gap =
        gap_either(checker, withheld, gap_onward(checker, gap_beyond(checker, gap, GAP_WITHHELD), time));
    if (!count_marked(checker, withheld, NO_AXES))
        return;
    Node *now = ir_iota(graph, time);
    Node *rests = ir_and(graph, node_truth(checker, withheld),
                         ir_binary(graph, OP_LESS_EQUAL, ir_const(graph, lag), now));
    body->node =
        ir_select(graph, evaluate_node(graph, rests),
                  ir_at1(graph, variable_node(graph, self), time, ir_shift(graph, -lag, now)), body->node);
}

static void close_scan(Checker *checker, Let let) {
    const Variable *self = let.self;
    Value *body = let.body;
    body->node = ir_rewrite(checker->graph, body->node, USES_FORMAL, write_out_lags, (void *)self);
    Axis *time = recurrence_axis(checker, self, body->node, true);
    if (!time)
        return;
    require_named_axes(checker, let);
    Node *step = body->node;
    bridge_gaps(checker, self, body, time);
    body->node = ir_scan(checker->graph, body->node, self, self->axes, time);
    cut_note_scan(checker, step, body->node);
}

typedef struct {
    Checker *checker;
    Lets members;
    Variable *stack; /* over the leader's axes, and then one over the members */
    bool inlining;
} Group;

static bool is_earlier(const Group *group, const Node *use) {
    for (int i = 0; i < use->count; i++)
        if (range_of_lag(group->checker, use->operands[i], group->stack->axes.at[i]).low >= 1)
            return true;
    return false;
}

/* A member at the same step is replaced by its definition. Later, every use is read from the stack. */
static Node *replace_member(Graph *graph, Node *node, void *state) {
    const Group *group = state;
    for (long m = 0; m < group->members.count; m++) {
        Let member = group->members.items[m];
        if (node_variable(node) != member.self)
            continue;
        if (group->inlining)
            return is_earlier(group, node)
                       ? node
                       : ir_at(graph, member.body->node, member.self->axes, node->operands);
        Node *indices[MAX_AXES];
        for (int i = 0; i <= node->count; i++)
            indices[i] = i < node->count ? node->operands[i] : ir_const(graph, (double)m);
        return ir_at(graph, variable_node(graph, group->stack), group->stack->axes, indices);
    }
    return node;
}

/* A member's definition, over the leader's axes. */
static const Value *stacked_piece(Group *group, Let member) {
    Checker *checker = group->checker;
    Axes own = member.self->axes, shared = group->members.items[0].self->axes;
    require_named_axes(checker, member);
    for (int i = 0; i < MAX(own.count, shared.count); i++)
        if (own.count != shared.count || !dim_same(axis_dim(own.at[i]), axis_dim(shared.at[i])))
            REJECT(checker, member.binding->location, "give them the same axes, or make one a `fn`",
                   "`%s` and `%s` use each other, but have different axes", member.self->name,
                   group->stack->name);
    Value *piece = value_array(checker, ir_rename(checker->graph, member.body->node, own, shared), shared);
    piece->gap = ir_rename(checker->graph, member.body->gap, own, shared);
    for (long round = 1; round <= group->members.count; round++) {
        group->inlining = round < group->members.count;
        piece->node = ir_rewrite(checker->graph, piece->node, USES_FORMAL, replace_member, group);
    }
    return piece;
}

static void close_group(Checker *checker, Lets members) {
    Graph *graph = checker->graph;
    const Variable *leader = members.items[0].self;
    Axis *which = dim_axis(checker, dim_nameless(checker, members.count, false), NULL);
    Group group = {checker, members,
                   formal_new(checker, leader->name, shape_append(checker, leader->axes, AXES(which))),
                   false};
    Value *stack = value_array(checker, ir_const(graph, 0), group.stack->axes);
    for (long m = 0; m < members.count; m++) {
        const Value *piece = stacked_piece(&group, members.items[m]);
        Node *own = ir_binary(graph, OP_EQUAL, ir_iota(graph, which), ir_const(graph, (double)m));
        stack->node = m ? ir_select(graph, own, piece->node, stack->node) : piece->node;
        stack->gap = gap_either(checker, stack->gap, piece->gap);
    }
    close_scan(checker, (Let){members.items[0].binding, group.stack, stack});
    for (long m = 0; m < members.count; m++) {
        Let member = members.items[m];
        Node *own = ir_gather(graph, stack->node, AXES(which), (Node *[]){ir_const(graph, (double)m)});
        member.body->node = ir_rename(graph, own, leader->axes, member.self->axes);
        member.body->gap = ir_rename(graph, stack->gap, leader->axes, member.self->axes);
        member.binding->value = member.body;
    }
}

/* What was only written out in the members' definitions is evaluated again when it is next needed. */
static Lets settle_members(Checker *checker, Let leader) {
    Lets members = {0};
    PUSH(checker->context, members, leader);
    for (long i = 0; i < leader.binding->members.count; i++) {
        Let member = leader.binding->members.items[i];
        member.binding->open = false;
        member.binding->members.count = 0;
        if (member.binding->recurs) {
            PUSH(checker->context, members, member);
        } else {
            member.binding->state = STATE_WAITING;
            member.binding->value = NULL;
        }
    }
    return members;
}

const Value *recurrence_finish(Checker *checker, Binding *binding, const Variable *self, Value *body) {
    Let own = {binding, self, body};
    if (binding->open && !(binding->scope->local && binding->recurs)) {
        Lets *outer = &binding->needed_by->members;
        for (long i = 0; i < binding->members.count; i++)
            PUSH(checker->context, *outer, binding->members.items[i]);
        PUSH(checker->context, *outer, own);
        return binding->recurs ? binding->value : body;
    }
    Lets members = settle_members(checker, own);
    if (members.count > 1)
        close_group(checker, members);
    else if (binding->recurs)
        close_scan(checker, own);
    return body;
}
