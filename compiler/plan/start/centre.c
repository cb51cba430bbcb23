#include "compiler/plan/start/centre.h"

#include "compiler/ir/monomial.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/addends.h"
#include "compiler/plan/start/coordinates.h"
#include "compiler/plan/start/design.h"

static const double FAR = 4;          /* in the sds of a predictor */
static const double ROUNDING = 1e-13; /* a spread below this share of its centre is none */
static const double LARGEST_EXPONENT = 300, COLLINEAR = 1e-4;

typedef struct {
    Plan *plan;
    Graph *graph;
    const Response *response;
    Reading *reading;
    Table seen;
} Centrer;

/* An intercept, a slope or an amplitude. */
typedef struct {
    Node *use;
    Node *predictor; /* data that it is multiplied by, or for an amplitude its log is */
    bool scales;     /* it is an amplitude */
    Block *block;
    Node *shift; /* what it takes up, over its own axes */
} Anchor;

/* A prior says where the param itself is, and the ends of an interval are already in terms of it. */
static Block *free_block(const Centrer *centrer, const Node *use, bool scales) {
    const Coordinates *coordinates = centrer->plan->coordinates;
    Block *block = coordinates_block(coordinates, node_variable(use));
    if (!block || block->variable->law || block->variable->weight || block->confined || block->periods ||
        (block->transform.support != SUPPORT_REAL &&
         !(scales && block->transform.support == SUPPORT_POSITIVE)))
        return NULL;
    for (long b = 0; b < coordinates->blocks.count; b++) {
        const Transform *other = &coordinates->blocks.items[b]->transform;
        if (node_involves(centrer->graph, ir_add(centrer->graph, other->offset, other->scale),
                          block->variable))
            return NULL;
    }
    return block;
}

/* A coefficient over the anchor's own axes, if it is indexed as the anchor is; else NULL. */
static Node *beside_anchor(const Centrer *centrer, const Anchor *anchor, Node *coefficient, Axes summed) {
    Graph *graph = centrer->graph;
    Axes own = anchor->block->variable->axes;
    Node *positions[MAX_AXES];
    for (int i = 0; i < own.count; i++) {
        if (anchor->use->operands[i]->op == OP_CONST)
            return NULL;
        positions[i] = ir_iota(graph, own.at[i]);
    }
    coefficient = ir_replace(graph, coefficient, own.count, anchor->use->operands, positions);
    bool fits = coefficient->uses == USES_PARAM &&
                !axes_minus(axes_minus(coefficient->axes, summed), own).count &&
                !node_involves(graph, coefficient, anchor->block->variable);
    return fits ? coefficient : NULL;
}

/* The cells that read each position of a coefficient, pooled where a latent picks it. */
typedef struct {
    Axes own, into, over;
    Node *indices[MAX_AXES];
} Cells;

static Cells cells_of(const Centrer *centrer, const Anchor *anchor, const Node *coefficient,
                      const Node *predictor, Axes summed) {
    Graph *graph = centrer->graph;
    Cells cells = {.over = axes_union(graph, axes_union(graph, predictor->axes, anchor->predictor->axes),
                                      centrer->response->mask->axes)};
    if (anchor->scales)
        cells.over = axes_union(graph, cells.over, centrer->response->value->axes);
    for (int i = 0; i < anchor->use->count; i++) {
        Node *index = anchor->use->operands[i];
        Axis *axis = anchor->block->variable->axes.at[i];
        if (index->uses || !axes_has(coefficient->axes, axis))
            continue;
        cells.indices[cells.own.count] = index;
        cells.own.at[cells.own.count++] = axis;
        cells.over = axes_union(graph, cells.over, index->axes);
    }
    for (int i = 0; i < summed.count; i++) {
        cells.indices[cells.own.count] = ir_iota(graph, summed.at[i]);
        cells.own.at[cells.own.count++] = summed.at[i];
    }
    cells.over = axes_union(graph, cells.over, summed);
    cells.into = axes_clone(graph, cells.own);
    return cells;
}

/* The slope of `value` on the anchor's predictor, at each position. */
static Node *slope_on(Graph *graph, const Anchor *anchor, const Cells *cells, Node *value, Node *weight) {
    Node *sums[] = {value, anchor->predictor};
    for (int i = 0; i < COUNT_OF(sums); i++) {
        Node *each =
            ir_where(graph, weight, ir_mul(graph, ir_mul(graph, weight, anchor->predictor), sums[i]));
        sums[i] = ir_scatter(graph, each, cells->over, cells->into, cells->indices);
    }
    return evaluate_node(graph, ir_div(graph, sums[0], sums[1]));
}

static Node *along_anchor(Graph *graph, const Anchor *anchor, const Cells *cells, Node *slope) {
    return ir_mul(graph, anchor->predictor, ir_gather(graph, slope, cells->into, cells->indices));
}

static Node *length_of(Graph *graph, const Cells *cells, Node *value, Node *mask) {
    return ir_sqrt(graph, ir_scatter(graph, ir_where(graph, mask, ir_square(graph, value)), cells->over,
                                     cells->into, cells->indices));
}

/* How many times the anchor's predictor another holds, where it is mostly that; else 0. An amplitude is taken
 * where the response is largest, which is the size that the data give it. */
static Node *share_of(const Centrer *centrer, const Anchor *anchor, const Cells *cells, Node *predictor) {
    Graph *graph = centrer->graph;
    Node *mask = centrer->response->mask, *slope = slope_on(graph, anchor, cells, predictor, mask);
    Node *shared = along_anchor(graph, anchor, cells, slope), *apart = ir_sub(graph, predictor, shared);
    Node *ratio = ir_div(graph, length_of(graph, cells, apart, mask), length_of(graph, cells, shared, mask));
    Node *far = evaluate_node(graph, ir_and(graph, ir_binary(graph, OP_LESS, ratio, ir_const(graph, 1 / FAR)),
                                            ir_binary(graph, OP_LESS, ir_const(graph, ROUNDING), ratio)));
    if (anchor->scales && !ir_is(far, 0)) {
        Node *weight =
            ir_where(graph, mask, ir_shift(graph, 1e-300, ir_square(graph, centrer->response->value)));
        slope = ir_add(graph, slope, slope_on(graph, anchor, cells, apart, weight));
    }
    return evaluate_node(graph, ir_where(graph, far, slope));
}

/* With no latents, the driver keeps the mixings. */
static bool is_mixed_anyway(const Centrer *centrer, const Anchor *anchor, const Node *coefficient) {
    const Block *block = coordinates_block(centrer->plan->coordinates, node_variable(coefficient));
    return !centrer->plan->pending.count && !anchor->scales && block &&
           block->transform.support == SUPPORT_REAL && !block->periods;
}

/* Returns the addend less what the anchor has taken up. */
static Addend take_up(const Centrer *centrer, Anchor *anchor, Addend addend) {
    Graph *graph = centrer->graph;
    if (!addend.predictor->axes.count || is_mixed_anyway(centrer, anchor, addend.coefficient))
        return addend;
    Node *own = beside_anchor(centrer, anchor, addend.coefficient, addend.summed);
    if (!own)
        return addend;
    Cells cells = cells_of(centrer, anchor, own, addend.predictor, addend.summed);
    Node *share = share_of(centrer, anchor, &cells, addend.predictor);
    if (ir_is(share, 0))
        return addend;
    own = ir_mul(graph, own, ir_scale(graph, addend.weight, ir_relabel(graph, share, cells.into, cells.own)));
    anchor->shift = ir_add(graph, anchor->shift, ir_sum(graph, own, addend.summed));
    addend.predictor =
        evaluate_node(graph, ir_sub(graph, addend.predictor, along_anchor(graph, anchor, &cells, share)));
    addend.node = ir_sum(graph, ir_mul(graph, addend.coefficient, addend.predictor), addend.summed);
    addend.node = addend.power ? ir_exp(graph, addend.node) : addend.node;
    addend.moved = true;
    return addend;
}

/* Whether the anchor is also read without some param of its shift: in another term, or in a factor beside it,
 * such as the divisor of a saturating curve, that may cancel the shift. */
static bool is_read_apart(const Centrer *centrer, const Anchor *anchor, Monomial product) {
    Graph *graph = centrer->graph;
    Nodes uses = variable_uses(graph, anchor->shift);
    Terms terms = centrer->reading->terms;
    bool apart = false;
    for (long u = 0; u < uses.count; u++) {
        const Variable *taken = node_variable(uses.items[u]);
        for (const Term *term = terms.items; term < terms.items + terms.count; term++)
            apart |= term->factor && node_involves(graph, term->log, anchor->block->variable) &&
                     !node_involves(graph, term->log, taken);
        for (long i = 0; i < product.factors.count; i++) {
            Node *factor = product.factors.items[i].node;
            apart |= factor->op != OP_EXP && factor->op != OP_POW && factor->op != OP_VARIABLE &&
                     node_involves(graph, factor, taken);
        }
    }
    return apart;
}

static Node *shifted(Graph *graph, const Anchor *anchor, Node *value, Node *shift) {
    return anchor->scales ? ir_mul(graph, value, ir_exp(graph, shift)) : ir_add(graph, value, shift);
}

/* A given start is of the param itself, so it can be centred only if the others in its shift have starts too.
 */
static bool centre_start(const Centrer *centrer, const Anchor *anchor) {
    Graph *graph = centrer->graph;
    const Coordinates *coordinates = centrer->plan->coordinates;
    Node *shift = anchor->shift;
    if (!anchor->block->start)
        return true;
    for (long b = 0; b < coordinates->blocks.count; b++) {
        Block *other = coordinates->blocks.items[b];
        if (anchor->scales && !centrer->plan->pending.count && !other->start &&
            other->transform.support == SUPPORT_REAL && node_involves(graph, shift, other->variable))
            other->start = ir_const(graph, 0); /* where the given amplitude is that of every row */
        shift = other->start ? variable_read(graph, shift, other->variable, other->start) : shift;
    }
    if (shift->uses)
        return false;
    Node *largest = ir_reduce(graph, OP_MAXIMUM, ir_unary(graph, OP_ABS, shift), shift->axes);
    if (anchor->scales && !(evaluate_number(graph, largest) < LARGEST_EXPONENT))
        return false;
    anchor->block->start = evaluate_node(graph, shifted(graph, anchor, anchor->block->start, shift));
    return true;
}

/* Gives a block to a new param. The old one is defined by `value`, in which it stands for the new. */
static void redefine(const Centrer *centrer, Block *block, Node *value) {
    Plan *plan = centrer->plan;
    Graph *graph = centrer->graph;
    Variable *old = block->variable, *centred = plan_new_latent(plan, old, old->axes);
    centred->role = ROLE_PARAM;
    centred->type = old->type;
    block->variable = plan->free.items[variables_find(plan->free, old)] = centred;
    Node *use = variable_node(graph, centred);
    Definition definition = {old, definition_apply(graph, value, (Definition){old, use})};
    plan_define(plan, old, definition.value);
    for (Term *term = plan->original.items; term < plan->original.items + plan->original.count; term++) {
        Node **nodes[] = {&term->log, &term->value, &term->mean, &term->covariance};
        for (int i = 0; i < COUNT_OF(nodes); i++)
            *nodes[i] = definition_apply(graph, *nodes[i], definition);
    }
    reading_define(graph, centrer->reading, (Definition){old, use});
}

/* Centres the addends from `first` on, or just those that have moved already, and returns whether any needed
 * it. */
static bool centre_on(const Centrer *centrer, Anchor anchor, Addends addends, long first, bool only_moved,
                      Monomial product) {
    Graph *graph = centrer->graph;
    anchor.block = free_block(centrer, anchor.use, anchor.scales);
    anchor.shift = ir_const(graph, 0);
    Addend *taken = COPY(graph->context, Addend, addends.items, addends.count);
    for (long i = first; anchor.block && i < addends.count; i++)
        taken[i] = taken[i].moved || !only_moved ? take_up(centrer, &anchor, taken[i]) : taken[i];
    if (!anchor.block || ir_is(anchor.shift, 0) || is_read_apart(centrer, &anchor, product) ||
        !centre_start(centrer, &anchor))
        return false;
    for (long i = first; i < addends.count; i++) {
        reading_replace(graph, centrer->reading, addends.items[i].node, taken[i].node);
        addends.items[i] = taken[i];
    }
    redefine(
        centrer, anchor.block,
        shifted(graph, &anchor, variable_node(graph, anchor.block->variable), ir_neg(graph, anchor.shift)));
    return true;
}

static bool has_choices(const Plan *plan) {
    bool any = false;
    for (long i = 0; i < plan->pending.count; i++)
        any |= variable_is_choice(plan->pending.items[i]);
    return any;
}

/* The slopes of a dot product take up each other's predictors all at once. Only EM needs that. */
static bool orthogonalise(const Centrer *centrer, Addend addend) {
    Graph *graph = centrer->graph;
    Node *use = addend.coefficient, *mask = centrer->response->mask;
    Block *block =
        addend.summed.count == 1 && has_choices(centrer->plan) ? free_block(centrer, use, false) : NULL;
    Axis *column = addend.summed.at[0], *own = NULL;
    for (int i = 0; block && i < use->count; i++)
        own = use->operands[i] == ir_iota(graph, column) ? block->variable->axes.at[i] : own;
    if (!own || block->start || own->extent != column->extent || own->extent > LARGEST_DENSE_DESIGN)
        return false;
    Design design = {graph, own->extent,
                     .rows = axes_minus(axes_union(graph, addend.predictor->axes, mask->axes), addend.summed),
                     .weight = mask, .target = ir_const(graph, 0)};
    PUSH(graph->context, design.regressors,
         (Regressor){addend.predictor, ir_iota(graph, column), addend.summed});
    Regression fit = design_solve(&design);
    if (fit.least_pivot > COLLINEAR)
        return false;
    long size = design.size;
    double *entries = NEW(graph->context, double, size *size);
    for (long j = 0; j < size; j++) {
        entries[fit.order[j] * (size + 1)] = fit.factors[envelope_at(fit.envelope, j, j)];
        envelope_solve_transposed(fit.envelope, fit.factors, fit.order, entries + fit.order[j], size);
    }
    Axes inner = AXES(axis_clone(graph, own));
    Node *basis = ir_array(graph, AXES(own, inner.at[0]), entries);
    Node *predictor = ir_sum(
        graph, ir_mul(graph, ir_rename(graph, addend.predictor, addend.summed, AXES(own)), basis), AXES(own));
    predictor = evaluate_node(graph, ir_relabel(graph, predictor, inner, addend.summed));
    reading_replace(graph, centrer->reading, addend.node,
                    ir_sum(graph, ir_mul(graph, use, predictor), addend.summed));
    Node *slopes = ir_rename(graph, variable_node(graph, block->variable), AXES(own), inner);
    redefine(centrer, block, ir_sum(graph, ir_mul(graph, basis, slopes), inner));
    return true;
}

/* The first anchor of a sum is a real param, or the log of a param. */
static bool centre_sum(const Centrer *centrer, Addends addends) {
    Graph *graph = centrer->graph;
    bool done = false;
    for (long i = 0; i < addends.count && !done; i++) {
        Node *node = addends.items[i].node, *use = node->op == OP_LOG ? node->operands[0] : node;
        Anchor anchor = {use, ir_const(graph, addends.items[i].weight), .scales = use != node};
        done = centre_on(centrer, anchor, addends, 0, false, (Monomial){0});
    }
    for (long i = 0; i < addends.count && done; i++) {
        Addend own = addends.items[i];
        if (own.moved && !own.summed.count)
            centre_on(centrer,
                      (Anchor){own.coefficient, .predictor = ir_scale(graph, own.weight, own.predictor)},
                      addends, i + 1, true, (Monomial){0});
    }
    return done;
}

static bool centre_product(const Centrer *centrer, Monomial product) {
    Graph *graph = centrer->graph;
    Addends exponent = {0};
    for (const Power *factor = product.factors.items; factor < product.factors.items + product.factors.count;
         factor++) {
        Node *node = factor->node, *const *operands = node->operands;
        if (node->op == OP_EXP)
            addends_of(graph, operands[0], factor->power, &exponent);
        else if (node->op == OP_POW && node->uses && !operands[0]->uses)
            PUSH(graph->context, exponent,
                 (Addend){factor->power, node, operands[1], ir_log(graph, operands[0]), .power = true});
        else if (node->op == OP_POW && node->uses && !operands[1]->uses)
            PUSH(graph->context, exponent,
                 (Addend){factor->power, node, ir_log(graph, operands[0]), operands[1], .power = true});
    }
    bool done = false;
    for (long i = 0; i < product.factors.count && exponent.count && !done; i++) {
        Power own = product.factors.items[i];
        done = centre_on(centrer, (Anchor){own.node, ir_const(graph, own.power), .scales = true}, exponent, 0,
                         false, product);
    }
    return done;
}

/* Centres the outermost sum or product under `node` that needs it, if any does. */
static bool centre_within(Centrer *centrer, Node *node) {
    Graph *graph = centrer->graph;
    if (!node || !(node->uses & USES_PARAM) || ir_noted(&centrer->seen, node))
        return false;
    *ir_note(graph, &centrer->seen, node) = node;
    bool done = false;
    if (node->op == OP_ADD || node->op == OP_SUB || node->op == OP_SUM) {
        Addends addends = {0};
        addends_of(graph, node, 1, &addends);
        done = centre_sum(centrer, addends);
        for (const Addend *addend = addends.items; addend < addends.items + addends.count && !done; addend++)
            done = orthogonalise(centrer, *addend) ||
                   centre_within(centrer, addend->summed.count ? addend->node->operands[0] : addend->node);
    } else if (node->op == OP_MUL || node->op == OP_DIV) {
        Monomial product = monomial_of(graph, node);
        done = centre_product(centrer, product);
        for (long i = 0; i < product.factors.count && !done; i++)
            done = centre_within(centrer, product.factors.items[i].node);
    } else {
        for (int i = 0; i < node->count && !done; i++)
            done = centre_within(centrer, node->operands[i]);
    }
    return done;
}

/* Two anchors that weigh the rows differently could pass a centre back and forth, so the rounds are counted.
 */
void centre_predictors(Plan *plan, Reading *reading) {
    for (long i = 0; i < reading->responses.count; i++)
        for (long round = 0; round < plan->free.count; round++) {
            Centrer centrer = {plan, plan->graph, &reading->responses.items[i], .reading = reading};
            bool own_spread =
                centrer.response->support == SUPPORT_REAL; /* else its variance holds its mean */
            if (!centre_within(&centrer, centrer.response->middle) &&
                !(own_spread && centre_within(&centrer, centrer.response->variance)))
                break;
        }
}
