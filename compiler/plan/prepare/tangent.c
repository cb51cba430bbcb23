/* The rule that bounds a heavy-tailed term by a tangent, where no other rule but sampling is left.
 *
 * A log or a root is concave, so for every weight w > 0
 *
 *     log(1 + Q) <= w (1 + Q) - log w - 1,   and   sqrt(Q) <= (w Q + 1 / w) / 2.
 *
 * Where a log density subtracts one of them, as Student's t and Laplace's do with Q a squared residual, the
 * right side leaves a term that is affine in Q, which the other rules take as they would a normal's. Each
 * cell has its own w. The bound is highest where the two sides touch at the mean of Q, which a probe gives.
 */
#include "compiler/check/support.h"
#include "compiler/ir/monomial.h"
#include "compiler/plan/analysis/addends.h"
#include "compiler/plan/drive/sweep.h"
#include "compiler/plan/rounding.h"

#include <math.h>

/* After the factors' own stages, so that the first weights come from a fit with all of them equal. */
enum { STAGE = 2 };

/* An addend that is minus `size` times the log of one plus `inside`, or minus its root. */
typedef struct {
    Node *size, *inside;
    bool root;
} Concave;

static bool is_concave(Members *latents, const Addend *addend, Concave *concave) {
    Graph *graph = latents->graph;
    Monomial product = monomial_of(graph, addend->node),
             rest = {.coefficient = -addend->weight * product.coefficient};
    Node *curve = NULL;
    for (const Power *factor = product.factors.items; factor < product.factors.items + product.factors.count;
         factor++) {
        Op op = factor->node->op;
        bool bends = factor->power == 1 && (op == OP_LOG1P || op == OP_ABS || op == OP_SQRT);
        if (!curve && bends && members_involve(latents, factor->node))
            curve = factor->node;
        else
            monomial_times(graph, &rest, factor->node, factor->power);
    }
    Node *size = monomial_node(graph, rest);
    if (!curve || members_involve(latents, size) || support_sign(size) != SIGN_POSITIVE)
        return false;
    Node *inside = curve->op == OP_ABS ? ir_square(graph, curve->operands[0]) : curve->operands[0];
    *concave = curve->op == OP_LOG1P
                   ? (Concave){size, inside, false}
                   : (Concave){ir_const(graph, 1), ir_mul(graph, ir_square(graph, size), inside), true};
    return true;
}

/* A bound on the addend, in terms of a new weight for each cell of the term. */
static Node *tangent_of(Plan *plan, const Term *term, Concave concave) {
    Graph *graph = plan->graph;
    Axes axes = term->plates;
    Variable *weight =
        plan_new_latent(plan, &(Variable){.name = "tangent", .location = term->location}, axes);
    Node *one = ir_const(graph, 1), *w = variable_node(graph, weight);
    coordinates_add(plan, weight, (Transform){SUPPORT_POSITIVE, axes, ir_const(graph, 0), one, NULL}, NULL);
    Variable *probe = sweep_probe(plan, axes);
    Node *mean =
        ir_div(graph, sweep_gradient(plan, probe), ir_scale(graph, concave.root ? -0.5 : -1, concave.size));
    Node *touching = ir_div(graph, one, concave.root ? ir_sqrt(graph, mean) : ir_shift(graph, 1, mean));
    sweep_update(plan,
                 (Update){weight, ir_select(graph, term->mask, touching, one), STAGE, .may_vanish = true});
    Node *line = ir_mul(graph, ir_add(graph, w, variable_node(graph, probe)), concave.inside);
    Node *height =
        concave.root ? ir_div(graph, one, w) : ir_shift(graph, -1, ir_sub(graph, w, ir_log(graph, w)));
    return ir_mul(graph, ir_scale(graph, concave.root ? -0.5 : -1, concave.size),
                  ir_add(graph, line, height));
}

/* The log density with its first concave addend bounded; or NULL. */
static Node *bounded(Plan *plan, Members *latents, const Term *term, Node *log) {
    Graph *graph = plan->graph;
    Addends addends = {0};
    addends_of(graph, log, 1, &addends);
    for (const Addend *addend = addends.items; addend < addends.items + addends.count; addend++) {
        Concave concave;
        if (!is_concave(latents, addend, &concave))
            continue;
        Node *bound = ir_scale(graph, 1 / addend->weight, tangent_of(plan, term, concave));
        return ir_replace(graph, log, 1, &addend->node, &bound);
    }
    return NULL;
}

static bool bound_likelihood(Plan *plan, Term *term) {
    Members latents = members_of(plan->graph, plan->pending);
    Node *log = bounded(plan, &latents, term, term->log);
    if (log)
        *term = (Term){term->plates, log, term->mask, .factor = term->factor, .location = term->location};
    return log != NULL;
}

/* The prior becomes a normal, and what is left of the bound a term of its own. */
static bool bound_prior(Plan *plan, long t) {
    Graph *graph = plan->graph;
    Term *term = &plan->terms.items[t];
    const Variable *variable = term->prior_of;
    if (variables_find(plan->pending, variable) < 0 || !variable->law || variable->law->event.count ||
        variable->type.support != SUPPORT_REAL || plan->problem)
        return false;
    Law *law = COPY(plan->context, Law, plan_prior(plan, variable), 1);
    Members point = members_of(graph, (Variables){&law->point, 1, 1});
    Node *mean, *sd;
    law->logpdf = bounded(plan, &point, term, plan_expand(plan, rounding_textbook(graph, law->logpdf)));
    if (!law->logpdf || !law_is_normal(graph, law, &mean, &sd))
        return law->logpdf != NULL;
    Node *height = ir_shift(graph, -0.5 * log(2 * M_PI), ir_neg(graph, ir_log(graph, sd)));
    Term rest = {term->plates, ir_sub(graph, variable_bind(graph, law->logpdf, law->point, mean), height),
                 term->mask, .location = term->location};
    Node *residual = ir_div(graph, ir_sub(graph, variable_node(graph, law->point), mean), sd);
    law->logpdf = ir_add(graph, height, ir_scale(graph, -0.5, ir_square(graph, residual)));
    term->law = law;
    term->log = variable_bind(graph, law->logpdf, law->point, variable_node(graph, variable));
    PUSH(plan->context, plan->priors, (Prior){variable, law});
    PUSH(plan->context, plan->terms, rest);
    return true;
}

bool rule_tangent(Plan *plan) {
    for (long i = 0; i < plan->pending.count; i++) {
        const Variable *variable = plan->pending.items[i];
        if (variable->guide || (variable->infer.method && !variable_asks_for(variable, "inducing")))
            return false;
    }
    if (plan->tangents != TANGENTS_UNTRIED)
        return false;
    for (long t = 0, count = plan->terms.count; t < count; t++) {
        Term *term = &plan->terms.items[t];
        plan->graph->here = term->location;
        if (term->prior_of ? bound_prior(plan, t) : bound_likelihood(plan, term))
            plan->tangents = TANGENTS_USED;
    }
    if (plan->tangents == TANGENTS_USED && plan->kind != OBJECTIVE_CUSTOM)
        plan->kind = OBJECTIVE_ELBO;
    return plan->tangents == TANGENTS_USED;
}
