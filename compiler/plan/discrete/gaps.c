/* The rule for missing coordinates of a multivariate normal that a discrete unknown picks.
 *
 * Each gap is filled with its column's mean c, which leaves a complete term, and a second term makes up the
 * difference. With precision P, h = P (mean - c), the filled row less c as x, and M the missing coordinates,
 *
 *     b = (h - P x)[M],   A = P[M, M],   difference = b' inv(A) b / 2 - log det A / 2 + |M| log(2 pi) / 2.
 *
 * A is factorised once for each level and pattern of gaps. The difference is convex in P and h, so their
 * adjoints supply the expected statistics of the missing values, and M-steps stay closed. */
#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/classes.h"
#include "compiler/plan/discrete/local.h"

#include <math.h>

/* So few rows with gaps are worked on apart from the rest. */
enum { FEW_ROWS = 4096 };

/* The missing values' posterior, over the term's plates and event. */
typedef struct {
    Term term;
    Moments noise;
} Filling;

typedef struct {
    Plan *plan;
    Graph *graph;
    const Term *term;
    Node *use;
    Axis *level;
    Node *missing, *centre; /* data */
    Classes rows;
} Gaps;

static Node *across(Graph *graph, Node *vector, const Term *term) {
    return ir_relabel(graph, vector, AXES(term->event), AXES(term->second));
}

static Node *times(Graph *graph, Node *matrix, Node *vector, const Term *term) {
    return ir_sum(graph, ir_mul(graph, matrix, across(graph, vector, term)), AXES(term->second));
}

static Node *inverse(Graph *graph, Node *matrix, const Term *term, Node **log_root) {
    Node *root = ir_cholesky(graph, matrix, term->event, term->second), *own = ir_iota(graph, term->event);
    *log_root =
        ir_sum(graph, ir_log(graph, ir_gather(graph, root, AXES(term->second), &own)), AXES(term->event));
    root = ir_lower_inverse(graph, root, term->event, term->second);
    Axis *inner = axis_clone(graph, term->event);
    Node *left = ir_relabel(graph, root, AXES(term->event, term->second), AXES(inner, term->event));
    return ir_sum(graph, ir_mul(graph, left, ir_relabel(graph, root, AXES(term->event), AXES(inner))),
                  AXES(inner));
}

static Node *at_level(const Gaps *gaps, Node *node) {
    Node *level = ir_iota(gaps->graph, gaps->level);
    return ir_replace(gaps->graph, node, 1, &gaps->use, &level);
}

/* From the rows that were worked on and every level, to the term's rows and the level of each. */
static Node *in_place(const Gaps *gaps, Node *node) {
    bool all = gaps->rows.axis == gaps->term->plates.at[0];
    Node *indices[] = {all ? ir_iota(gaps->graph, gaps->rows.axis) : classes_node(gaps->graph, &gaps->rows),
                       gaps->use};
    return ir_gather(gaps->graph, node, AXES(gaps->rows.axis, gaps->level), indices);
}

static Node *difference(const Gaps *gaps, Moments *filling) {
    Graph *graph = gaps->graph;
    const Term *term = gaps->term;
    Node *missing = evaluate_node(graph, classes_compress(graph, &gaps->rows, gaps->missing));
    Classes patterns = classes_of(graph, AXES(gaps->rows.axis), ir_const(graph, 1), 1, &missing);
    Node *pattern = classes_node(graph, &patterns), *absent = classes_compress(graph, &patterns, missing);

    Node *log_root, *precision = inverse(graph, at_level(gaps, term->covariance), term, &log_root);
    Node *mean = classes_compress(graph, &gaps->rows, at_level(gaps, term->mean));
    Node *pull = local_natural(gaps->plan, times(graph, precision, ir_sub(graph, mean, gaps->centre), term));
    precision = local_natural(gaps->plan, precision);
    Node *identity = ir_binary(graph, OP_EQUAL, ir_iota(graph, term->event), ir_iota(graph, term->second));
    Node *block = ir_select(graph, ir_and(graph, absent, across(graph, absent, term)), precision, identity);
    Node *spread = ir_gather(graph, inverse(graph, block, term, &log_root), AXES(patterns.axis), &pattern);

    Node *seen = ir_where(graph, ir_not(graph, gaps->missing), ir_sub(graph, term->value, gaps->centre));
    seen = classes_compress(graph, &gaps->rows, seen);
    Node *push = ir_where(graph, missing, ir_sub(graph, pull, times(graph, precision, seen, term)));
    Node *shift = times(graph, spread, push, term), *own = ir_iota(graph, term->event);
    *filling =
        (Moments){in_place(gaps, shift), in_place(gaps, ir_gather(graph, spread, AXES(term->second), &own))};
    Node *twice = ir_add(graph, ir_mul(graph, push, shift), ir_scale(graph, log(2 * M_PI), missing));
    return in_place(gaps, ir_sub(graph, ir_scale(graph, 0.5, ir_sum(graph, twice, AXES(term->event))),
                                 ir_gather(graph, log_root, AXES(patterns.axis), &pattern)));
}

/* Only a prediction of the term's own values reads its noise, and that once for each cell. */
static Moments integrate_noise(Plan *plan, const Record *record, Moments given, Axes axes) {
    (void)axes;
    Graph *graph = plan->graph;
    const Filling *filling = record->state;
    Axes cell = axes_union(graph, filling->term.plates, AXES(filling->term.event));
    Nodes uses = variable_uses(graph, given.mean);
    for (long u = 0; u < uses.count; u++) {
        Node *use = uses.items[u];
        if (use->payload != filling->term.noise->payload)
            continue;
        Node *mean = ir_at(graph, filling->noise.mean, cell, use->operands);
        given.mean = ir_replace(graph, given.mean, 1, &use, &mean);
        given.variance =
            ir_add(graph, given.variance, ir_at(graph, filling->noise.variance, cell, use->operands));
    }
    return given;
}

static void fill(Gaps gaps, Term *term) {
    Plan *plan = gaps.plan;
    Graph *graph = gaps.graph;
    Node *seen = ir_and(graph, term->present, term->mask);
    Node *count = ir_binary(graph, OP_MAX, ir_sum(graph, seen, term->plates), ir_const(graph, 1));
    gaps.centre = evaluate_node(
        graph, ir_div(graph, ir_sum(graph, ir_where(graph, seen, term->value), term->plates), count));
    gaps.missing = evaluate_node(graph, ir_not(graph, plan->goal == GOAL_PREDICT ? seen : term->present));
    Node *gapped = evaluate_node(graph, ir_reduce(graph, OP_MAXIMUM, gaps.missing, AXES(term->event)));
    bool few = evaluate_number(graph, ir_sum(graph, gapped, term->plates)) <= FEW_ROWS;
    gaps.rows = classes_each(graph, term->plates, few ? gapped : ir_const(graph, 1));

    Filling filling = {.term = *term};
    Term rest = {
        .plates = term->plates, .log = difference(&gaps, &filling.noise), .location = term->location};
    rest.mask = evaluate_node(graph, ir_and(graph, gapped, term->mask));
    filling.noise.mean =
        ir_sub(graph, ir_add(graph, gaps.centre, local_unmarked(plan, filling.noise.mean)), term->mean);
    filling.noise.variance = local_unmarked(plan, filling.noise.variance);
    plan_record(plan, integrate_noise, COPY(plan->context, Filling, &filling, 1));
    PUSH(plan->context, plan->noisy, *term);

    term->value = evaluate_node(graph, ir_select(graph, seen, term->value, gaps.centre));
    term->log = plan_expand(plan, variable_bind(graph, term->law->logpdf, term->law->point, term->value));
    term->present = ir_const(graph, 1);
    PUSH(plan->context, plan->terms, rest);
}

/* The term's one use of an unknown that is pending, or NULL. */
static Node *only_pending_use(Plan *plan, const Term *term) {
    Nodes uses = variable_uses(plan->graph, term->log);
    Node *found = NULL;
    for (long u = 0; u < uses.count; u++) {
        if (variables_find(plan->pending, node_variable(uses.items[u])) < 0)
            continue;
        if (found)
            return NULL;
        found = uses.items[u];
    }
    return found;
}

bool rule_gaps(Plan *plan) {
    for (long t = 0; t < plan->terms.count && !plan->problem; t++) {
        Term *term = &plan->terms.items[t];
        if (!term->covariance || !term->law || ir_is(term->present, 1) || term->plates.count != 1)
            continue;
        Gaps gaps = {.plan = plan, .graph = plan->graph, .term = term, .use = only_pending_use(plan, term)};
        gaps.level =
            gaps.use && !local_obstacle(term, gaps.use) ? local_levels(plan, node_variable(gaps.use)) : NULL;
        if (!gaps.level || axes_common(at_level(&gaps, term->covariance)->axes, term->plates).count)
            continue;
        plan->graph->here = term->location;
        fill(gaps, term);
        return true;
    }
    return false;
}
