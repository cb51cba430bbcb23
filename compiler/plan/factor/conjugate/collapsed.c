/* The rule that takes a part of the model with mixed membership (collapsed.h). A plain mixture is left to the
 * conjugate rule, whose search can move its components. */
#include "compiler/plan/factor/conjugate/collapsed.h"

#include "compiler/lower/evaluate.h"
#include "compiler/plan/eliminate/discrete/local.h"
#include "compiler/plan/recipe.h"
#include "compiler/plan/saved.h"

static const char RULE[] = "collapsed updates";

/* Adds a node's unknowns, if any of them is there already. */
static void join(Graph *graph, Variables *joined, Node *node) {
    Members members = members_of(graph, *joined);
    Nodes uses = members_involve(&members, node) ? variable_uses(graph, node) : (Nodes){0};
    for (long u = 0; u < uses.count; u++)
        if (node_variable(uses.items[u])->role != ROLE_FORMAL &&
            variables_find(*joined, node_variable(uses.items[u])) < 0)
            PUSH(graph->context, *joined, (Variable *)node_variable(uses.items[u]));
}

/* The unknowns that are tied to one through the terms, the functions' priors or the params' ranges. */
static Variables tied_to(Plan *plan, Variable *first) {
    Graph *graph = plan->graph;
    Variables tied = {0};
    PUSH(plan->context, tied, first);
    for (long before = 0; before < tied.count;) {
        before = tied.count;
        for (long t = 0; t < plan->terms.count; t++)
            join(graph, &tied, plan->terms.items[t].log);
        for (long b = 0; b < plan->coordinates->blocks.count; b++) {
            const Block *block = plan->coordinates->blocks.items[b];
            Node *own = ir_input(graph, block->variable->name, block->own);
            join(graph, &tied,
                 ir_add(graph, variable_node(graph, block->variable),
                        transform_value(graph, &block->transform, own)));
        }
        for (long i = 0; i < plan->pending.count; i++) {
            Variable *function = plan->pending.items[i];
            const Process *process = function->process;
            Members members = members_of(graph, tied);
            if (process && variables_find(tied, function) < 0 &&
                members_involve(&members,
                                plan_expand(plan, ir_add(graph, process->mean, process->covariance))))
                PUSH(plan->context, tied, function);
        }
    }
    return tied;
}

static const char *add_unknown(Collapsed *collapsed, Variable *variable) {
    Plan *plan = collapsed->plan;
    CollapsedTable table;
    if (variable->role == ROLE_PARAM && coordinates_block(plan->coordinates, variable))
        return NULL;
    if (variable->guide || variable->infer.method)
        return "the model asks for another method";
    bool open = variables_find(plan->pending, variable) >= 0;
    collapsed->hard |= variable->role == ROLE_PARAM;
    if (open && variable_is_choice(variable) && local_levels(plan, variable))
        PUSH(plan->context, collapsed->tokens,
             (CollapsedTokens){variable->axes, .picker = variable,
                               .fresh = ir_const(plan->graph, plan->goal == GOAL_FIT)});
    else if (open && collapsed_open(plan, variable, &table))
        PUSH(plan->context, collapsed->tables, table);
    else
        return context_format(plan->context, "it is tied to `%s`, which is no Dirichlet, beta or choice",
                              variable->name);
    return NULL;
}

static const char *read_part(Collapsed *collapsed, Variables tied) {
    Plan *plan = collapsed->plan;
    Members members = members_of(plan->graph, tied);
    const char *reason = NULL;
    for (long i = 0; i < tied.count && !reason; i++)
        reason = add_unknown(collapsed, tied.items[i]);
    for (int priors = 1; priors >= 0; priors--)
        for (Term *term = plan->terms.items; term < plan->terms.items + plan->terms.count && !reason; term++)
            if ((term->prior_of != NULL) == priors && members_involve(&members, term->log))
                reason = collapsed_read(collapsed, *term);
    for (long i = 0; i < collapsed->tokens.count && collapsed->hard && !reason; i++)
        if (!collapsed->tokens.items[i].picker || collapsed->tokens.items[i].picker->role != ROLE_PARAM)
            reason = "the levels of some tokens are params, and those of others are latent";
    bool mixed = false;
    for (long t = 0; t < collapsed->tables.count && !reason; t++) {
        const CollapsedTable *table = &collapsed->tables.items[t];
        mixed |= table->level == table_event(table) && table->axes.count > 1;
        if (!table->level)
            reason = context_format(plan->context, "no discrete latent picks a cell of `%s`",
                                    table->factor.variable->name);
    }
    return reason || mixed ? reason : "no simplex gives groups their own shares of the levels";
}

static Terms terms_without(Plan *plan, Terms terms, Members *members) {
    Terms others = {0};
    for (long t = 0; t < terms.count; t++)
        if (!members_involve(members, terms.items[t].log))
            PUSH(plan->context, others, terms.items[t]);
    return others;
}

static void take_table(Plan *plan, CollapsedTable *table) {
    Graph *graph = plan->graph;
    Variable *variable = table->factor.variable;
    graph->here = variable->location;
    Node *saved = plan->goal == GOAL_FIT ? NULL : plan_saved(plan, variable, "counts", table->axes);
    if (saved)
        table->concentration = ir_add(graph, table->concentration,
                                      ir_where(graph, ir_binary(graph, OP_EQUAL, saved, saved), saved));
    else if (plan->goal != GOAL_FIT)
        context_fail(plan->context, STATUS_INPUT, variable->location,
                     "the fit has no counts of this shape for `%s`", variable->name);
    table->counts = plan_new_latent(plan, variable, table->axes);
    plan_save(plan, variable, "counts", variable_node(graph, table->counts), table->axes);
    for (int i = 0; i < table->factor.declared->count; i++)
        table->factor.naturals[i] = plan_new_latent(plan, variable, variable->axes);
    table->factor.asked = plan_new_latent(plan, variable, variable->axes);
    PUSH(plan->context, plan->asked, (Definition){variable, variable_node(graph, table->factor.asked)});
    conjugate_record(plan, &table->factor);
    plan_decide(plan, variable, false, "collapsed");
}

/* A latent's position that tells of nothing but its own prior is summed out exactly, by leaving it out. */
static void take_picker(Plan *plan, CollapsedTokens *tokens) {
    Graph *graph = plan->graph;
    Axes plates = local_plates(plan, tokens->picker);
    Axis *level = local_levels(plan, tokens->picker);
    tokens->probability = plan_new_latent(plan, tokens->picker, axes_union(graph, plates, AXES(level)));
    if (tokens->picker->role == ROLE_PARAM) {
        tokens->copies = ir_const(graph, 1);
        plan_decide(plan, tokens->picker, true, "assigned by annealing");
        return;
    }
    Node *told = ir_const(graph, 0);
    for (long i = 1; i < tokens->tallies.count; i++)
        told = ir_add(graph, told, tokens->tallies.items[i].count);
    tokens->copies = ir_and(graph, tokens->fresh, ir_not(graph, ir_not(graph, told)));
    local_record(plan, tokens->picker, plates, level, variable_node(graph, tokens->probability));
    plan_decide(plan, tokens->picker, false, "by collapsed responsibilities");
}

static void take_part(Plan *plan, Collapsed *collapsed, Variables tied) {
    Members members = members_of(plan->graph, tied);
    plan->terms = terms_without(plan, plan->terms, &members);
    plan->original = terms_without(plan, plan->original, &members);
    collapsed->coordinates = coordinates_take(plan, tied);
    if (collapsed->hard) /* given the levels, that rule has the same posterior, and serves new data */
        plan->approximation = NUMBER_OF_rule_conjugate;
    for (long t = 0; t < collapsed->tables.count; t++)
        take_table(plan, &collapsed->tables.items[t]);
    for (long i = 0; i < collapsed->tokens.count; i++)
        if (collapsed->tokens.items[i].picker)
            take_picker(plan, &collapsed->tokens.items[i]);
    plan->kind = plan->kind == OBJECTIVE_CUSTOM ? plan->kind : OBJECTIVE_ELBO;
    PUSH(plan->context, plan->collapsed, collapsed);
}

bool rule_collapsed(Plan *plan) {
    Variables seen = {0};
    for (long i = 0; i < plan->pending.count && !plan->problem && !plan->alone; i++) {
        Variable *variable = plan->pending.items[i];
        Support support = variable->type.support;
        if ((support != SUPPORT_SIMPLEX && support != SUPPORT_INTERVAL) || !variable->law ||
            !variable->law->conjugate || variable->axes.count <= support_rank(support) ||
            variables_find(seen, variable) >= 0 ||
            (plan->goal != GOAL_FIT && !recipe_asks(plan, variable, NUMBER_OF_rule_collapsed)))
            continue;
        Variables tied = tied_to(plan, variable);
        Collapsed *collapsed =
            COPY(plan->context, Collapsed, &((Collapsed){plan, .rest = ir_const(plan->graph, 0)}), 1);
        const char *reason = read_part(collapsed, tied);
        if (!reason) {
            take_part(plan, collapsed, tied);
            return true;
        }
        plan_refuse(plan, variable, RULE, reason);
        for (long j = 0; j < tied.count; j++)
            PUSH(plan->context, seen, tied.items[j]);
    }
    return false;
}
