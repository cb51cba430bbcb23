#include "compiler/plan/prepare/residual.h"

#include "compiler/ir/passes.h"
#include "compiler/ir/routine.h"
#include "compiler/plan/analysis/process.h"
#include "compiler/plan/eliminate/gaussian/system.h"
#include "compiler/plan/posterior/draws.h"
#include "compiler/plan/quadrature.h"

#include <float.h>

static Node *settle_equality(Graph *graph, Node *node, void *state) {
    (void)state;
    return node->op == OP_EQUAL && node->operands[0] == node->operands[1] ? ir_const(graph, 1) : node;
}

static Node *covariance_of(Graph *graph, const Affine *left, const Affine *right) {
    Node *sum = ir_const(graph, 0);
    for (long i = 0; i < left->parts.count; i++)
        for (long j = 0; j < right->parts.count; j++)
            sum = ir_add(graph, sum,
                         system_covariance(&(System){.graph = graph}, left->parts.items[i],
                                           part_refreshed(graph, right->parts.items[j])));
    return ir_rewrite(graph, sum, USES_LATENT, settle_equality, NULL);
}

static Moments linear_moments(Plan *plan, const Record *record, Affine affine, Axes axes) {
    (void)record;
    (void)axes;
    return (Moments){affine.constant, covariance_of(plan->graph, &affine, &affine)};
}

/* The mean is hidden from degree analysis, so that later rules see one predictor, not one at each point. */
static Moments sealed_moments(Plan *plan, const Record *record, Affine affine, Axes axes) {
    Moments moments = linear_moments(plan, record, affine, axes);
    moments.mean = ir_binary(plan->graph, OP_MAX, moments.mean, ir_const(plan->graph, -DBL_MAX));
    return moments;
}

static Moments integrate_residual(Plan *plan, const Record *record, Moments given, Axes axes) {
    Variable *residual = record->state;
    Members members = members_of(plan->graph, (Variables){&residual, 1, 1});
    Affine affine;
    return integrate_gaussian_by(plan, record, &members, given, axes,
                                 affine_of(&members, given.mean, &affine) ? linear_moments : sealed_moments,
                                 quadrature_coarse);
}

static Node *without(Graph *graph, Node *node, const Variable *residual) {
    return definition_apply(graph, node, (Definition){residual, ir_const(graph, 0)});
}

/* A multivariate normal's quadratic form in the coordinates that are present. */
static Product present_product(Members *members, const Term *term) {
    Graph *graph = members->graph;
    Node *second = ir_iota(graph, term->second);
    Product product = {.axes = AXES(term->event, term->second),
                       .mask =
                           ir_and(graph, term->present, ir_at1(graph, term->present, term->event, second))};
    Node *padded = ir_select(graph, product.mask, term->covariance,
                             ir_binary(graph, OP_EQUAL, ir_iota(graph, term->event), second));
    product.scale = ir_scale(graph, -0.5, ir_inverse(graph, padded, term->event, term->second));
    INVARIANT(graph->context, affine_of(members, term->mean, &product.left));
    product.right = affine_at(graph, product.left, AXES(term->event), &second);
    return product;
}

/* The term keeps its form, and the correction is a term of its own. */
static void correct_trace(Plan *plan, long place, const Quadratic *quadratic, const Variable *residual) {
    Graph *graph = plan->graph;
    Term *term = &plan->terms.items[place];
    Term trace = {.plates = term->plates, .log = ir_const(graph, 0), .mask = term->mask};
    trace.location = term->location;
    for (long i = 0; i < quadratic->products.count; i++) {
        const Product *product = &quadratic->products.items[i];
        Node *value = ir_mul(graph, product->scale, covariance_of(graph, &product->left, &product->right));
        trace.log =
            ir_add(graph, trace.log, ir_sum(graph, ir_where(graph, product->mask, value), product->axes));
    }
    term->log = without(graph, term->log, residual);
    term->mean = without(graph, term->mean, residual);
    PUSH(plan->context, plan->terms, trace);
}

/* Rules read a prior from its law, so that has to lose the residual too. */
static void rewrite_prior(Plan *plan, const Variable *owner, const Variable *residual) {
    Law *law = COPY(plan->context, Law, plan_prior(plan, owner), 1);
    PUSH(plan->context, plan->priors, (Prior){owner, law});
    law->logpdf = without(plan->graph, plan_expand(plan, law->logpdf), residual);
    law->entries.items = COPY(plan->context, Entry, law->entries.items, law->entries.count);
    for (long i = 0; i < law->entries.count; i++)
        law->entries.items[i].node =
            without(plan->graph, plan_expand(plan, law->entries.items[i].node), residual);
}

static void note_slopes(Plan *plan, Members *members, const Variable *residual, Basis *basis) {
    Graph *graph = plan->graph;
    Node *total = ir_const(graph, 0);
    for (long t = 0; t < plan->terms.count; t++)
        if (members_involve(members, plan->terms.items[t].log))
            total = ir_add(graph, total, term_total(graph, &plan->terms.items[t], NO_AXES));
    Nodes uses = variable_uses(graph, total);
    for (long u = 0; u < uses.count; u++) {
        if (node_variable(uses.items[u]) != residual)
            continue;
        Node *slope;
        ir_gradient(graph, total, ir_const(graph, 1), 1, &uses.items[u], &slope);
        PUSH(plan->context, basis->slopes, (CallSlope){uses.items[u], without(graph, slope, residual)});
    }
}

typedef struct {
    const Variable *residual;
    Draws *draws;
} Drawing;

static Node *draw_call(Graph *graph, Node *node, void *state) {
    const Drawing *drawing = state;
    if (node_variable(node) != drawing->residual)
        return node;
    Node *variance = ir_binary(graph, OP_MAX, process_kernel(graph, node, node), ir_const(graph, 0));
    return ir_mul(
        graph, ir_sqrt(graph, variance),
        draws_noise(drawing->draws, axes_minus(node->axes, AXES(drawing->draws->axis)), random_normal));
}

/* Each cell is drawn on its own, which is right for one at a time and at the basis's inputs. */
static void draw_residual(Plan *plan, const Record *record, Draws *draws) {
    for (Node **node = draws->nodes.items; node < draws->nodes.items + draws->nodes.count; node++)
        *node = ir_rewrite(plan->graph, *node, USES_LATENT, draw_call, &(Drawing){record->state, draws});
}

void residual_drop(Plan *plan, Variable *residual) {
    plan_record(plan, integrate_residual, residual)->draw = draw_residual;
    for (Term *term = plan->terms.items; term < plan->terms.items + plan->terms.count; term++) {
        if (!node_involves(plan->graph, term->log, residual))
            continue;
        if (variables_find(plan->pending, term->prior_of) >= 0)
            rewrite_prior(plan, term->prior_of, residual);
        term->log = without(plan->graph, term->log, residual);
        term->mean = without(plan->graph, term->mean, residual);
    }
}

void residual_expect(Plan *plan, Variable *residual, Basis *basis) {
    Members members = members_of(plan->graph, (Variables){&residual, 1, 1});
    plan_record(plan, integrate_residual, residual);
    if (basis->open)
        note_slopes(plan, &members, residual, basis);
    long count = plan->terms.count;
    for (long t = 0; t < count; t++) {
        Term *term = &plan->terms.items[t];
        Quadratic quadratic = {0};
        if (!members_involve(&members, term->log))
            continue;
        plan->graph->here = term->location;
        if (term->covariance && !ir_is(term->present, 1))
            PUSH(plan->context, quadratic.products, present_product(&members, term));
        else
            INVARIANT(plan->context, quadratic_of(&members, term->log, &quadratic));
        if (variables_find(plan->pending, term->prior_of) >= 0)
            rewrite_prior(plan, term->prior_of, residual);
        correct_trace(plan, t, &quadratic, residual);
    }
    basis->loss = ir_const(plan->graph, 0);
    for (long t = count; basis->open && t < plan->terms.count; t++)
        basis->loss = ir_sub(plan->graph, basis->loss,
                             term_total(plan->graph, &plan->terms.items[t], plan_problems(plan)));
}
