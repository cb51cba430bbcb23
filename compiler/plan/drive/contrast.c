#include "compiler/plan/drive/contrast.h"

#include "compiler/lower/evaluate.h"
#include "runtime/support/random.h"

#include <math.h>

enum { DEFAULT_NEGATIVES = 64, PAIRS_TRIED = 4096 };

long plan_negatives(const Plan *plan) {
    return plan->training.negatives > 0 ? plan->training.negatives : DEFAULT_NEGATIVES;
}

bool has_sample(Graph *graph, Node *node) {
    Nodes order = ir_postorder(graph, 1, &node);
    for (long n = 0; n < order.count; n++)
        for (int i = 0; op_is_reduction(order.items[n]->op) && i < order.items[n]->bound.count; i++)
            if (order.items[n]->bound.at[i]->sampled)
                return true;
    return false;
}

bool scores_alone(const Model *model) {
    bool negatives = false;
    for (long i = 0; i < model->variables.count; i++)
        if (model->variables.items[i]->role == ROLE_LATENT)
            return false;
    for (long i = 0; i < model->factors.count; i++) {
        const Factor *factor = model->factors.items[i];
        negatives |= factor->kind == FACTOR_CONTRAST ||
                     has_sample(model->graph, factor->law ? factor->law->logpdf : factor->value);
    }
    return negatives;
}

Node *scored_cells(Graph *graph, const Factor *rows) {
    Node *scored = rows->held_out;
    for (int i = 0; i < rows->axes.count; i++) {
        Axis *axis = rows->axes.at[i];
        if (axis->dim && axis->dim->first_new)
            scored = ir_and(graph, scored,
                            ir_binary(graph, OP_LESS_EQUAL, ir_const(graph, (double)axis->dim->first_new),
                                      ir_iota(graph, axis)));
    }
    return scored;
}

/* The conditions, joined by `and`, that involve the partner, or those that do not. */
static Node *conditions(Graph *graph, Node *where, const Axis *partner, bool involving) {
    if (where->op == OP_MUL)
        return ir_and(graph, conditions(graph, where->operands[0], partner, involving),
                      conditions(graph, where->operands[1], partner, involving));
    return axes_has(where->axes, partner) == involving ? where : ir_const(graph, 1);
}

Factor factor_rows(Graph *graph, const Factor *factor) {
    Factor rows = *factor;
    if (factor->kind != FACTOR_CONTRAST)
        return rows;
    Axis *own = factor->axes.at[0], *partner = factor->axes.at[1];
    rows.axes = AXES(own);
    rows.where = conditions(graph, factor->where, partner, false);
    rows.held_out = ir_at1(graph, factor->held_out, partner, ir_iota(graph, own));
    return rows;
}

/* A position with no negative to tell it from scores at chance. */
Term contrast_term(Plan *plan, const Factor *factor) {
    Graph *graph = plan->graph;
    Axis *own = factor->axes.at[0], *partner = factor->axes.at[1], *other = axis_clone(graph, partner);
    other->sampled = true;
    Node *counted = plan_counted(plan, factor);
    if (plan->goal == GOAL_FIT && (own->extent < 2 || ir_is(counted, 0)))
        context_fail(plan->context, STATUS_INPUT, factor->location,
                     "`%s` has no pair of positions to tell apart", factor->name);
    Node *position = ir_iota(graph, own), *drawn = ir_iota(graph, other);
    Node *allowed =
        ir_and(graph, ir_at1(graph, conditions(graph, factor->where, partner, true), partner, drawn),
               ir_not(graph, ir_binary(graph, OP_EQUAL, position, drawn)));
    Node *scores =
        ir_select(graph, allowed, ir_at1(graph, factor->value, partner, drawn), ir_const(graph, -1e30));
    Node *count = ir_sum(graph, allowed, AXES(other));
    Node *odds = ir_sub(graph, ir_sub(graph, ir_logsumexp(graph, scores, AXES(other)), ir_log(graph, count)),
                        ir_at1(graph, factor->value, partner, position));
    odds = ir_shift(graph, log((double)plan_negatives(plan)), ir_where(graph, count, odds));
    return (Term){.plates = AXES(own),
                  .log = ir_neg(graph, ir_softplus(graph, odds)),
                  .mask = counted,
                  .factor = factor,
                  .location = factor->location};
}

Node *contrast_thinned(Graph *graph, Node *log, Node *share) {
    Node *rest = ir_mul(graph, ir_sub(graph, ir_const(graph, 1), share), ir_exp(graph, log));
    return ir_sub(graph, log, ir_log(graph, ir_add(graph, share, rest)));
}

Node *contrast_example(Plan *plan, const Factor *factor) {
    Graph *graph = plan->graph;
    Axis *own = factor->axes.at[0];
    Node *mirror = ir_sub(graph, ir_const(graph, (double)own->extent - 1), ir_iota(graph, own));
    return plan_expand(
        plan, ir_at1(graph, ir_where(graph, factor->where, factor->value), factor->axes.at[1], mirror));
}

double contrast_chance(const Plan *plan) {
    return plan->kind == OBJECTIVE_CONTRASTIVE ? -log1p((double)plan_negatives(plan)) : 0;
}

double contrast_count(Plan *plan) {
    double count = 0;
    for (long t = 0; t < plan->terms.count; t++) {
        const Term *term = &plan->terms.items[t];
        if (term->factor && term->factor->kind == FACTOR_CONTRAST)
            count += evaluate_number(plan->graph, ir_sum(plan->graph, term->mask, term->plates));
    }
    return fmax(count, 1);
}

double contrast_share(Plan *plan) {
    Graph *graph = plan->graph;
    double least = 1;
    for (long f = 0; f < plan->model->factors.count; f++) {
        const Factor *factor = plan->model->factors.items[f];
        Node *limit = factor->kind == FACTOR_CONTRAST
                          ? conditions(graph, factor->where, factor->axes.at[1], true)
                          : NULL;
        if (!limit || limit->op == OP_CONST)
            continue;
        Axis *pair = axis_new(graph, "pair", PAIRS_TRIED, NULL);
        Random random = {0};
        Node *indices[2];
        for (int side = 0; side < 2; side++) {
            double *positions = NEW(plan->context, double, PAIRS_TRIED);
            for (long i = 0; i < PAIRS_TRIED; i++)
                positions[i] = (double)random_below(&random, factor->axes.at[0]->extent);
            indices[side] = ir_array(graph, AXES(pair), positions);
        }
        double allowed =
            evaluate_number(graph, ir_sum(graph, ir_at(graph, limit, factor->axes, indices), AXES(pair)));
        least = fmin(least, (allowed + 1) / (PAIRS_TRIED + 2));
    }
    return least;
}
