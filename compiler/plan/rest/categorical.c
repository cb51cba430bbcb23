/* Discrete latents under a mean-field categorical family. A draw has no slope, so the gradient of a cell's
 * logits is the covariance of its log probability with the terms that read it. */
#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/posterior/draws.h"
#include "compiler/plan/rest/latent.h"

#include <math.h>

enum { MOST_LEVELS = 20000 };
static const double IMPOSSIBLE = -1e4, LEAST_FIRST_LOGIT = -12;

static double largest(Graph *graph, Node *data) {
    return evaluate_number(graph, ir_reduce(graph, OP_MAXIMUM, data, data->axes));
}

/* Far out in the prior's tail, and well above any count that is observed beside it. */
static double count_limit(Sampler *sampler, const Latent *latent) {
    Plan *plan = sampler->plan;
    Graph *graph = sampler->graph;
    Variable *variable = latent->variable;
    Members members = members_of(graph, (Variables){&variable, 1, 1});
    double limit = largest(graph, ir_add(graph, latent->start, ir_scale(graph, 10, latent->width)));
    for (long t = 0; t < plan->original.count; t++) {
        const Term *term = &plan->original.items[t];
        if (term->factor && term->law && term->law->type.support == SUPPORT_COUNT &&
            members_involve(&members, term->log))
            limit = fmax(limit, 5 * largest(graph, ir_where(graph, term->mask, term->value)));
    }
    return ceil(limit) + 20;
}

bool counts_truncate(Sampler *sampler) {
    Plan *plan = sampler->plan;
    bool any = false;
    for (long i = 0; i < sampler->latents.count; i++) {
        Variable *count = sampler->latents.items[i]->variable;
        if (count->process || count->type.support != SUPPORT_COUNT)
            continue;
        double limit = count_limit(sampler, sampler->latents.items[i]);
        if (!(limit <= MOST_LEVELS))
            context_fail(
                plan->context, STATUS_INPUT, count->location,
                "`%s` would need a sum over %.3g counts, and the limit is %d; use a continuous prior",
                count->name, limit, MOST_LEVELS);
        Variable *bounded = plan->pending.items[i] = COPY(plan->context, Variable, count, 1);
        bounded->type = (Type){.support = SUPPORT_POSITION, .levels = NEW(plan->context, Dim, 1)};
        bounded->type.levels->size = (long)limit + 1;
        plan_define(plan, count, variable_node(sampler->graph, bounded));
        for (long t = 0; t < plan->terms.count; t++)
            if (plan->terms.items[t].prior_of == count)
                plan->terms.items[t].prior_of = bounded;
        plan_refuse(plan, count, "a sum without end",
                    context_format(plan->context, "counts above %.0f are left out", limit));
        any = true;
    }
    return any;
}

void atom_split(Sampler *sampler, Latent *latent) {
    Plan *plan = sampler->plan;
    Graph *graph = sampler->graph;
    Variable *variable = latent->variable;
    const Law *law = variable->law;
    if (!law || law->type.support != SUPPORT_REAL || variable->guide || law->logpdf->op != OP_SELECT ||
        law->logpdf->operands[0] != variable_node(graph, law->point))
        return;
    Variable *on = plan_new_latent(plan, variable, variable->axes);
    on->type.support = SUPPORT_BINARY;
    origin_choose(sampler, sampler_add(sampler, on));
    latent->variable = COPY(plan->context, Variable, variable, 1);
    latent->gate = variable_node(graph, on);
    plan_define(plan, variable, ir_where(graph, latent->gate, variable_node(graph, latent->variable)));
}

/* The plates that mean the same wherever the term reads the variable. */
static Axes open_plates(Members *members, const Term *term) {
    Node *log = term->log;
    Nodes order = ir_postorder(members->graph, 1, &log);
    Axes plates = term->plates;
    for (long n = 0; n < order.count; n++)
        if (members_involve(members, order.items[n]))
            plates = axes_minus(plates, order.items[n]->bound);
    return plates;
}

/* A cell of a term that reads one position several times is shared out among those reads. */
static Node *term_cost(Sampler *sampler, Members *members, const Term *term) {
    Graph *graph = sampler->graph;
    const Variable *variable = members->variables.items[0];
    Nodes all = variable_uses(graph, term->log), uses = {0};
    Axes plates = open_plates(members, term), known = variable->axes;
    for (long u = 0; u < all.count; u++) {
        if (node_variable(all.items[u]) != variable)
            continue;
        PUSH(graph->context, uses, all.items[u]);
        for (int i = 0; i < variable->axes.count; i++)
            if (all.items[u]->operands[i]->uses || axes_minus(all.items[u]->operands[i]->axes, plates).count)
                known = axes_minus(known, AXES(variable->axes.at[i]));
    }
    Axes into = axes_clone(graph, known);
    Node *cost = ir_const(graph, 0), *log = ir_where(graph, term->mask, term->log);
    for (long u = 0; u < uses.count; u++) {
        Node *indices[MAX_AXES], *repeats = ir_const(graph, 0);
        for (long other = 0; other < uses.count; other++) {
            Node *same = ir_const(graph, 1);
            for (int i = 0; i < known.count; i++) {
                int slot = axes_find(variable->axes, known.at[i]);
                indices[i] = uses.items[u]->operands[slot];
                same = ir_and(graph, same,
                              ir_binary(graph, OP_EQUAL, indices[i], uses.items[other]->operands[slot]));
            }
            repeats = ir_add(graph, repeats, other == u ? ir_const(graph, 1) : same);
        }
        cost =
            ir_add(graph, cost, ir_scatter(graph, ir_div(graph, log, repeats), term->plates, into, indices));
    }
    return ir_relabel(graph, cost, into, known);
}

Node *categorical_cost(Sampler *sampler, const Variable *variable) {
    Plan *plan = sampler->plan;
    Variable *member = (Variable *)variable;
    Members members = members_of(sampler->graph, (Variables){&member, 1, 1});
    Node *cost = ir_const(sampler->graph, 0);
    for (long t = 0; t < plan->terms.count; t++)
        if (members_involve(&members, plan->terms.items[t].log))
            cost = ir_add(sampler->graph, cost, term_cost(sampler, &members, &plan->terms.items[t]));
    return cost;
}

/* A count starts from its terms with every cell at one level, which also rule out the impossible levels. */
static Node *free_logits(Sampler *sampler, const Variable *variable, Axis *level) {
    Graph *graph = sampler->graph;
    Node *zero = ir_const(graph, 0), *start = zero, *barrier = zero;
    if (variable->law && variable->law->type.support == SUPPORT_COUNT) {
        Node *table =
            variable_bind(graph, categorical_cost(sampler, variable), variable, ir_iota(graph, level));
        table = finite_or(graph, origin_evaluate(sampler, table), ir_const(graph, -INFINITY));
        table = ir_sub(graph, table, ir_reduce(graph, OP_MAXIMUM, table, AXES(level)));
        Node *impossible = ir_binary(graph, OP_EQUAL, table, ir_const(graph, -INFINITY));
        barrier = evaluate_node(graph, ir_scale(graph, IMPOSSIBLE, impossible));
        start = ir_binary(graph, OP_MAX, finite_or(graph, table, zero), ir_const(graph, LEAST_FIRST_LOGIT));
    }
    Transform transform = {SUPPORT_REAL, axes_union(graph, variable->axes, AXES(level)), zero,
                           ir_const(graph, 2), NULL};
    const Block *block = sampler_coordinates(sampler, variable, "q_logits", transform, start);
    return ir_add(graph, barrier, variable_node(graph, block->variable));
}

void categorical_build(Sampler *sampler, Latent *latent) {
    Plan *plan = sampler->plan;
    Graph *graph = sampler->graph;
    const Variable *variable = latent->variable;
    const Law *guide = variable->guide;
    Axis *level = axis_new(graph, "level",
                           variable->type.support == SUPPORT_BINARY ? 2 : variable->type.levels->size, NULL);
    Node *position = ir_iota(graph, level);
    Node *logits = guide ? plan_expand(plan, variable_bind(graph, guide->logpdf, guide->point, position))
                         : free_logits(sampler, variable, level);
    logits = ir_binary(graph, OP_MAX, logits, ir_const(graph, IMPOSSIBLE));
    Node *log = ir_sub(graph, logits, ir_logsumexp(graph, logits, AXES(level))),
         *probability = ir_exp(graph, log);
    sampler_add_term(sampler, variable, variable->axes,
                     ir_neg(graph, ir_sum(graph, ir_mul(graph, probability, log), AXES(level))));

    Node *noise = noise_add(plan, variable, variable->axes, 1);
    Node *uniform = ir_scale(graph, 0.5, ir_unary(graph, OP_ERFC, ir_scale(graph, -M_SQRT1_2, noise)));
    Node *fixed = ir_broadcast(graph, ir_unary(graph, OP_STOP, probability), AXES(level));
    latent->value = level_at_quantile(graph, fixed, level, uniform);
    latent->log_probability = ir_gather(graph, log, AXES(level), &latent->value);
    latent->family = guide ? "sampled from its guide" : "sampled, mean-field";
    plan->sampling->guided |= guide != NULL;
}
