#include "compiler/plan/start/centre.h"

#include "compiler/ir/monomial.h"
#include "compiler/lower/evaluate.h"

#include <math.h>

/* In the predictor's sds. EM's closed forms, which centring forgoes, are accurate much further out. */
static const double FAR = 4, FAR_UNDER_A_CHOICE = 1e4;
enum { DEEPEST_SUM = 32, MOST_ADDENDS = 200 };

typedef struct {
    Node *node;
    double weight;
} Addend;

typedef LIST(Addend) Addends;

typedef struct {
    Plan *plan;
    Graph *graph;
    const Response *response;
    Reading *reading;
    Table seen;
} Centrer;

/* An intercept or an amplitude, and what it has taken up so far. */
typedef struct {
    Node *use;
    Block *block;
    bool scales;   /* it is an amplitude */
    double weight; /* its coefficient, or its power */
    Node *shift;
    Nodes from, to;
} Anchor;

static void add_addends(Graph *graph, Node *node, double weight, Addends *addends, int depth) {
    bool inside = node->uses && depth < DEEPEST_SUM && addends->count < MOST_ADDENDS;
    if (inside && (node->op == OP_ADD || node->op == OP_SUB)) {
        add_addends(graph, node->operands[0], weight, addends, depth + 1);
        add_addends(graph, node->operands[1], node->op == OP_ADD ? weight : -weight, addends, depth + 1);
    } else if (inside && node->op == OP_MUL && node->operands[0]->op == OP_CONST) {
        add_addends(graph, node->operands[1], weight * node->operands[0]->number, addends, depth + 1);
    } else {
        PUSH(graph->context, *addends, (Addend){node, weight});
    }
}

static bool involves(Graph *graph, Node *node, Variable *variable) {
    Members members = members_of(graph, (Variables){&variable, 1, 1});
    return node && members_involve(&members, node);
}

/* A prior says where the param itself is, and another block's transform may need its value first. */
static Block *free_block(const Centrer *centrer, const Node *use) {
    const Coordinates *coordinates = centrer->plan->coordinates;
    Block *block = coordinates_block(coordinates, node_variable(use));
    if (!block || block->variable->law || block->variable->weight || block->confined || block->shift ||
        block->periods ||
        (block->transform.support != SUPPORT_REAL && block->transform.support != SUPPORT_POSITIVE))
        return NULL;
    for (long b = 0; b < coordinates->blocks.count; b++) {
        const Block *other = coordinates->blocks.items[b];
        Node *needs[] = {other->shift, other->transform.offset, other->transform.scale};
        for (int i = 0; i < COUNT_OF(needs); i++)
            if (involves(centrer->graph, needs[i], block->variable))
                return NULL;
    }
    return block;
}

/* A coefficient over the anchor's own axes, if it is indexed as the anchor is; else NULL. */
static Node *beside_anchor(const Centrer *centrer, const Anchor *anchor, Node *coefficient) {
    Graph *graph = centrer->graph;
    Axes own = anchor->block->variable->axes;
    Node *positions[MAX_AXES];
    for (int i = 0; i < own.count; i++) {
        if (anchor->use->operands[i]->op == OP_CONST)
            return NULL;
        positions[i] = ir_iota(graph, own.at[i]);
    }
    coefficient = ir_replace(graph, coefficient, own.count, anchor->use->operands, positions);
    bool fits = coefficient->uses == USES_PARAM && !axes_minus(coefficient->axes, own).count &&
                !involves(graph, coefficient, anchor->block->variable);
    return fits ? coefficient : NULL;
}

/* The cells that read each position of the anchor, pooled where a latent picks it. */
typedef struct {
    Axes own, into, over;
    Node *indices[MAX_AXES];
} Cells;

static Node *cell_means(Graph *graph, const Cells *cells, Node *value, Node *weight) {
    value = ir_where(graph, weight, ir_mul(graph, weight, value));
    return evaluate_node(graph,
                         ir_div(graph, ir_scatter(graph, value, cells->over, cells->into, cells->indices),
                                ir_scatter(graph, weight, cells->over, cells->into, cells->indices)));
}

/* Where a predictor is far from 0, its centre; else 0. An amplitude is the response where that is largest,
 * which is the size that the data give it. Returns it over the anchor's axes, and in `each` at each cell. */
static Node *centre_of(const Centrer *centrer, const Anchor *anchor, Node *predictor, Node **each) {
    Graph *graph = centrer->graph;
    const Response *response = centrer->response;
    Node *mask = response->mask;
    Cells cells = {
        .over = axes_union(graph, axes_union(graph, predictor->axes, mask->axes), response->value->axes)};
    double far = FAR;
    for (int i = 0; i < anchor->use->count; i++) {
        Node *index = anchor->use->operands[i];
        far = index->uses && !anchor->scales ? FAR_UNDER_A_CHOICE : far;
        if (index->uses)
            continue;
        cells.indices[cells.own.count] = index;
        cells.own.at[cells.own.count++] = anchor->block->variable->axes.at[i];
        cells.over = axes_union(graph, cells.over, index->axes);
    }
    cells.into = axes_clone(graph, cells.own);
    Node *mean = cell_means(graph, &cells, predictor, mask);
    Node *apart = ir_sub(graph, predictor, ir_gather(graph, mean, cells.into, cells.indices));
    Node *sd = ir_sqrt(graph, cell_means(graph, &cells, ir_square(graph, apart), mask));
    Node *size = ir_unary(graph, OP_ABS, mean);
    Node *needed = ir_and(graph, ir_binary(graph, OP_LESS, ir_scale(graph, far, sd), size),
                          ir_binary(graph, OP_LESS, ir_scale(graph, 1e-13, size), sd));
    if (ir_is(needed = evaluate_node(graph, needed), 0))
        return needed;
    if (anchor->scales) {
        Node *weight = ir_where(graph, mask, ir_shift(graph, 1e-300, ir_square(graph, response->value)));
        mean = ir_add(graph, mean, cell_means(graph, &cells, apart, weight));
    }
    Node *centre = evaluate_node(graph, ir_where(graph, needed, mean));
    *each = ir_gather(graph, centre, cells.into, cells.indices);
    return ir_relabel(graph, centre, cells.into, cells.own);
}

/* Takes up the centre of `weight` times `coefficient` times `predictor`, and returns it at each cell; or
 * NULL. */
static Node *take_up(const Centrer *centrer, Anchor *anchor, double weight, Node *coefficient,
                     Node *predictor) {
    Graph *graph = centrer->graph;
    Node *own = predictor->axes.count ? beside_anchor(centrer, anchor, coefficient) : NULL, *each = NULL;
    Node *centre = own ? centre_of(centrer, anchor, predictor, &each) : NULL;
    if (each)
        anchor->shift = ir_add(graph, anchor->shift,
                               ir_scale(graph, weight / anchor->weight, ir_mul(graph, centre, own)));
    return each;
}

static bool is_mixed_anyway(const Centrer *centrer, const Anchor *anchor, const Node *coefficient) {
    const Block *block = coordinates_block(centrer->plan->coordinates, node_variable(coefficient));
    return !anchor->scales && block && block->transform.support == SUPPORT_REAL && !block->periods &&
           coefficient->uses == USES_PARAM;
}

static void centre_addends(const Centrer *centrer, Anchor *anchor, Addends addends) {
    Graph *graph = centrer->graph;
    for (const Addend *addend = addends.items; addend < addends.items + addends.count; addend++) {
        Monomial all = monomial_of(graph, addend->node), data = {.coefficient = all.coefficient},
                 unknown = {.coefficient = 1};
        for (long i = 0; i < all.factors.count; i++)
            monomial_times(graph, all.factors.items[i].node->uses ? &unknown : &data,
                           all.factors.items[i].node, all.factors.items[i].power);
        Node *coefficient = monomial_node(graph, unknown), *predictor = monomial_node(graph, data);
        Node *centre = is_mixed_anyway(centrer, anchor, coefficient)
                           ? NULL
                           : take_up(centrer, anchor, addend->weight, coefficient, predictor);
        if (!centre)
            continue;
        PUSH(graph->context, anchor->from, addend->node);
        PUSH(graph->context, anchor->to, ir_mul(graph, coefficient, ir_sub(graph, predictor, centre)));
    }
}

/* A given start is of the param itself, so it can be centred only if the others in its shift have starts too.
 */
static bool centre_start(const Centrer *centrer, const Anchor *anchor) {
    Graph *graph = centrer->graph;
    const Coordinates *coordinates = centrer->plan->coordinates;
    Node *start = anchor->block->start, *shift = anchor->shift;
    if (!start)
        return true;
    for (long b = 0; b < coordinates->blocks.count; b++) {
        const Block *other = coordinates->blocks.items[b];
        shift = other->start ? variable_read(graph, shift, other->variable, other->start) : shift;
    }
    if (shift->uses)
        return false;
    Node *largest = ir_reduce(graph, OP_MAXIMUM, ir_unary(graph, OP_ABS, shift), shift->axes);
    if (anchor->scales && !(evaluate_number(graph, largest) < 300))
        return false;
    anchor->block->start = evaluate_node(graph, anchor->scales ? ir_mul(graph, start, ir_exp(graph, shift))
                                                               : ir_add(graph, start, shift));
    return true;
}

static void move_last(Plan *plan, Block *block) {
    Coordinates *coordinates = plan->coordinates;
    long first = 0, last = coordinates->blocks.count - 1;
    for (long b = 0; b <= last; b++) {
        if (coordinates->blocks.items[b] == block && b < last) {
            coordinates->blocks.items[b] = coordinates->blocks.items[b + 1];
            coordinates->blocks.items[b + 1] = block;
        }
        plan->free.items[b] = coordinates->blocks.items[b]->variable;
        coordinates->blocks.items[b]->first = first;
        first += coordinates->blocks.items[b]->size;
    }
}

static bool commit(const Centrer *centrer, const Anchor *anchor) {
    if (!anchor->from.count || !centre_start(centrer, anchor))
        return false;
    anchor->block->shift = anchor->shift;
    anchor->block->shifts_log = anchor->scales;
    move_last(centrer->plan, anchor->block);
    for (long i = 0; i < anchor->from.count; i++)
        reading_replace(centrer->graph, centrer->reading, anchor->from.items[i], anchor->to.items[i]);
    return true;
}

/* The anchor of a sum is a real param, or the log of a param. */
static bool centre_sum(const Centrer *centrer, Addends addends) {
    for (long i = 0; i < addends.count; i++) {
        Node *node = addends.items[i].node, *use = node->op == OP_LOG ? node->operands[0] : node;
        Anchor anchor = {use, free_block(centrer, use), use != node, addends.items[i].weight,
                         .shift = ir_const(centrer->graph, 0)};
        if (!anchor.block || (!anchor.scales && anchor.block->transform.support != SUPPORT_REAL))
            continue;
        centre_addends(centrer, &anchor, addends);
        if (commit(centrer, &anchor))
            return true;
    }
    return false;
}

static void centre_factor(const Centrer *centrer, Anchor *anchor, Power factor) {
    Graph *graph = centrer->graph;
    Node *const *operands = factor.node->operands;
    if (factor.node->op == OP_EXP) {
        Addends addends = {0};
        add_addends(graph, operands[0], factor.power, &addends, 0);
        centre_addends(centrer, anchor, addends);
    } else if (factor.node->op == OP_POW && !operands[0]->uses) {
        Node *centre = take_up(centrer, anchor, factor.power, operands[1], ir_log(graph, operands[0]));
        if (!centre)
            return;
        PUSH(graph->context, anchor->from, factor.node);
        PUSH(graph->context, anchor->to,
             ir_binary(graph, OP_POW, ir_div(graph, operands[0], ir_exp(graph, centre)), operands[1]));
    }
}

/* Whether another factor, such as the divisor of a saturating curve, may cancel what was taken up. */
static bool may_cancel(Graph *graph, Node *shift, Monomial product) {
    Nodes uses = variable_uses(graph, shift);
    for (const Power *factor = product.factors.items; factor < product.factors.items + product.factors.count;
         factor++)
        for (long u = 0; u < uses.count && factor->node->op != OP_EXP && factor->node->op != OP_POW; u++)
            if (factor->node->op != OP_VARIABLE &&
                involves(graph, factor->node, (Variable *)node_variable(uses.items[u])))
                return true;
    return false;
}

static bool centre_product(const Centrer *centrer, Monomial product) {
    for (long i = 0; i < product.factors.count; i++) {
        Power own = product.factors.items[i];
        Anchor anchor = {own.node, free_block(centrer, own.node), true, own.power,
                         .shift = ir_const(centrer->graph, 0)};
        for (long k = 0; anchor.block && k < product.factors.count; k++)
            centre_factor(centrer, &anchor, product.factors.items[k]);
        if (!may_cancel(centrer->graph, anchor.shift, product) && commit(centrer, &anchor))
            return true;
    }
    return false;
}

/* Centres the outermost sum or product under `node` that needs it, if any does. */
static bool centre_within(Centrer *centrer, Node *node) {
    Graph *graph = centrer->graph;
    if (!node || !(node->uses & USES_PARAM) || ir_noted(&centrer->seen, node))
        return false;
    *ir_note(graph, &centrer->seen, node) = node;
    bool done = false;
    if (node->op == OP_ADD || node->op == OP_SUB) {
        Addends addends = {0};
        add_addends(graph, node, 1, &addends, 0);
        done = centre_sum(centrer, addends);
        for (long i = 0; i < addends.count && !done; i++)
            done = centre_within(centrer, addends.items[i].node);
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

void centre_predictors(Plan *plan, Reading *reading) {
    for (long i = 0; i < reading->responses.count;) {
        Centrer centrer = {plan, plan->graph, &reading->responses.items[i], .reading = reading};
        bool own_spread = centrer.response->support == SUPPORT_REAL; /* else its variance holds its mean */
        if (!centre_within(&centrer, centrer.response->middle) &&
            !(own_spread && centre_within(&centrer, centrer.response->variance)))
            i++;
    }
}

void centre_transform(Graph *graph, Block *block) {
    Transform *transform = &block->transform;
    if (block->shift && block->shifts_log) {
        Node *factor = ir_exp(graph, ir_neg(graph, block->shift));
        transform->offset = ir_mul(graph, transform->offset, factor);
        transform->scale = ir_mul(graph, transform->scale, factor);
    } else if (block->shift) {
        transform->offset = ir_sub(graph, transform->offset, block->shift);
    }
}
