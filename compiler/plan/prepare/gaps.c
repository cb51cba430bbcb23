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
#include "compiler/plan/analysis/classes.h"
#include "compiler/plan/eliminate/discrete/local.h"

#include <float.h>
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

/* Matrices are over a row axis and a column axis, and vectors over the first of those. */
static Node *across(Graph *graph, Node *vector, Axes matrix) {
    return ir_relabel(graph, vector, AXES(matrix.at[0]), AXES(matrix.at[1]));
}

static Node *times(Graph *graph, Node *a, Node *vector, Axes matrix) {
    return ir_sum(graph, ir_mul(graph, a, across(graph, vector, matrix)), AXES(matrix.at[1]));
}

static Node *diagonal(Graph *graph, Node *a, Axes matrix) {
    return ir_relabel(graph, a, AXES(matrix.at[1]), AXES(matrix.at[0]));
}

typedef struct {
    Node *whitening; /* the inverse of the Cholesky factor */
    Node *log_root, *matrix;
} Inverse;

static Inverse inverse(Graph *graph, Node *a, Axes matrix) {
    Axis *row = matrix.at[0], *inner = axis_clone(graph, row);
    Node *root = ir_cholesky(graph, a, row, matrix.at[1]);
    Node *whitening = ir_lower_inverse(graph, root, row, matrix.at[1]);
    Node *left = ir_relabel(graph, whitening, matrix, AXES(inner, row));
    return (Inverse){whitening, ir_sum(graph, ir_log(graph, diagonal(graph, root, matrix)), AXES(row)),
                     ir_sum(graph, ir_mul(graph, left, ir_relabel(graph, whitening, AXES(row), AXES(inner))),
                            AXES(inner))};
}

/* Each pattern's missing coordinates, listed along as many slots as the widest needs. All are data. */
typedef struct {
    Axes patterns, matrix;
    Node *pattern;           /* of each row */
    Node *slot;              /* of each pattern's coordinates */
    Node *coordinate, *used; /* of each pattern's slots */
} Slots;

static Slots list_gaps(const Gaps *gaps) {
    Graph *graph = gaps->graph;
    Axis *event = gaps->term->event;
    Node *missing = evaluate_node(graph, classes_compress(graph, &gaps->rows, gaps->missing));
    Classes patterns = classes_of(graph, AXES(gaps->rows.axis), ir_const(graph, 1), 1, &missing);
    Node *absent = classes_compress(graph, &patterns, missing), *count = ir_sum(graph, absent, AXES(event));
    Axis *row = axis_new(
        graph, "gap", (long)evaluate_number(graph, ir_reduce(graph, OP_MAXIMUM, count, count->axes)), NULL);
    Slots slots = {AXES(patterns.axis), AXES(row, axis_clone(graph, row)),
                   .pattern = classes_node(graph, &patterns)};
    slots.slot = evaluate_node(graph, ir_shift(graph, -1, ir_cumsum(graph, absent, event)));
    slots.coordinate = evaluate_node(graph, ir_scatter(graph, ir_where(graph, absent, ir_iota(graph, event)),
                                                       AXES(event), AXES(row), &slots.slot));
    slots.used = evaluate_node(graph, ir_binary(graph, OP_LESS, ir_iota(graph, row), count));
    return slots;
}

static Node *by_row(Graph *graph, const Slots *slots, Node *node) {
    return ir_gather(graph, node, slots->patterns, &slots->pattern);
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

/* Near a singular covariance the two terms are huge, and all but cancel. What rounding could add to a part of
 * the second is taken from it, so that a search never climbs on that. */
static Node *rounding_of(Graph *graph, Node *part, Node *precision, Axes matrix) {
    Node *both = ir_mul(graph, precision, inverse(graph, precision, matrix).matrix);
    Node *condition = ir_sum(graph, diagonal(graph, both, matrix), AXES(matrix.at[0]));
    Node *error = ir_mul(graph, ir_scale(graph, 4 * DBL_EPSILON, ir_sqrt(graph, condition)), part);
    return ir_unary(graph, OP_STOP, error);
}

static Node *difference(const Gaps *gaps, Moments *filling) {
    Graph *graph = gaps->graph;
    const Term *term = gaps->term;
    Slots slots = list_gaps(gaps);
    Axes whole = AXES(term->event, term->second), part = slots.matrix, along = AXES(part.at[0]);

    Node *precision = inverse(graph, at_level(gaps, term->covariance), whole).matrix;
    Node *mean = classes_compress(graph, &gaps->rows, at_level(gaps, term->mean));
    Node *pull = local_natural(gaps->plan, times(graph, precision, ir_sub(graph, mean, gaps->centre), whole));
    precision = local_natural(gaps->plan, precision);
    Node *cell[] = {slots.coordinate, across(graph, slots.coordinate, part)};
    Node *block =
        ir_select(graph, ir_and(graph, slots.used, across(graph, slots.used, part)),
                  ir_gather(graph, precision, whole, cell),
                  ir_binary(graph, OP_EQUAL, ir_iota(graph, part.at[0]), ir_iota(graph, part.at[1])));
    Inverse inverted = inverse(graph, block, part);
    Node *spread = by_row(graph, &slots, inverted.matrix);

    Node *seen = ir_where(graph, ir_not(graph, gaps->missing), ir_sub(graph, term->value, gaps->centre));
    Node *push =
        ir_sub(graph, pull, times(graph, precision, classes_compress(graph, &gaps->rows, seen), whole));
    Node *used = by_row(graph, &slots, slots.used), *coordinate = by_row(graph, &slots, slots.coordinate);
    push = ir_where(graph, used, ir_gather(graph, push, AXES(term->event), &coordinate));
    Node *shift = times(graph, spread, push, part), *slot = by_row(graph, &slots, slots.slot);
    *filling = (Moments){in_place(gaps, ir_gather(graph, shift, along, &slot)),
                         in_place(gaps, ir_gather(graph, diagonal(graph, spread, part), along, &slot))};
    Node *gained = ir_square(graph, times(graph, by_row(graph, &slots, inverted.whitening), push, part));
    gained = ir_sub(graph, gained, rounding_of(graph, gained, precision, whole));
    Node *twice = ir_add(graph, gained, ir_scale(graph, log(2 * M_PI), used));
    return in_place(gaps, ir_sub(graph, ir_scale(graph, 0.5, ir_sum(graph, twice, along)),
                                 by_row(graph, &slots, inverted.log_root)));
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
