#include "compiler/plan/prepare/tangent.h"

#include "compiler/check/support.h"
#include "compiler/ir/monomial.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/addends.h"
#include "compiler/plan/drive/sweep.h"
#include "compiler/plan/rounding.h"
#include "compiler/plan/saved.h"
#include "compiler/plan/start/wild.h"

#include <math.h>

/* After the factors' own stages, so that the first weights come from a fit with all of them equal. */
enum { STAGE = 2 };
static const double LEAST_LOG_WEIGHT = -80;

/* An addend that is minus `size` times the log of one plus `inside`, or minus its root. */
typedef struct {
    Node *size, *inside;
    bool root;
    Addend addend;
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
    *concave =
        curve->op == OP_LOG1P
            ? (Concave){size, inside, false, *addend}
            : (Concave){ir_const(graph, 1), ir_mul(graph, ir_square(graph, size), inside), true, *addend};
    return true;
}

/* The first concave addend; its `size` is NULL if there is none. */
static Concave concave_in(Graph *graph, Variables latents, Node *log) {
    Members members = members_of(graph, latents);
    Addends addends = {0};
    Concave concave = {0};
    addends_of(graph, log, 1, &addends);
    for (long i = 0; i < addends.count && !is_concave(&members, &addends.items[i], &concave);)
        i++;
    return concave;
}

static Concave concave_of_law(Graph *graph, const Law *law, Node *logpdf) {
    Variable *point = law->point;
    return law->event.count || law->type.support != SUPPORT_REAL
               ? (Concave){0}
               : concave_in(graph, (Variables){&point, 1, 1}, logpdf);
}

static Node *factor_of(Graph *graph, const Concave *concave) {
    return ir_scale(graph, concave->root ? -0.5 : -1, concave->size);
}

static Node *weight_at(Graph *graph, const Concave *concave, Node *touching) {
    return ir_div(graph, ir_const(graph, 1),
                  concave->root ? ir_sqrt(graph, touching) : ir_shift(graph, 1, touching));
}

/* A tangent curves more than its density does. A log's softened weights give its Fisher information on
 * average over the law, and a root's give no cell more than that. */
static Node *softened(Graph *graph, const Concave *concave, Node *weight) {
    return concave->root
               ? ir_binary(graph, OP_MIN, weight, ir_const(graph, 1))
               : ir_mul(graph, weight, ir_div(graph, concave->size, ir_shift(graph, 1, concave->size)));
}

/* `log` with the addend replaced by its tangent. `slope` is the weight, with any probe added. */
static Node *bounded(Graph *graph, Node *log, const Concave *concave, Node *weight, Node *slope) {
    Node *height = concave->root ? ir_div(graph, ir_const(graph, 1), weight)
                                 : ir_shift(graph, -1, ir_sub(graph, weight, ir_log(graph, weight)));
    Node *line = ir_add(graph, ir_mul(graph, slope, concave->inside), height);
    Node *bound = ir_scale(graph, 1 / concave->addend.weight, ir_mul(graph, factor_of(graph, concave), line));
    return ir_replace(graph, log, 1, &concave->addend.node, &bound);
}

/* A wild observation would wreck a first fit with equal weights. */
static Node *first_weights(Graph *graph, const Term *term, const Concave *concave) {
    if (term->prior_of || !term->value || term->value->uses)
        return ir_const(graph, 1);
    Node *excess = wildness(graph, term->value, term->mask);
    return evaluate_node(graph,
                         weight_at(graph, concave, ir_shift(graph, concave->root, ir_square(graph, excess))));
}

/* The same, with a new weight for each cell of a term. */
static Node *bounded_by_weights(Plan *plan, const Term *term, Node *log, const Concave *concave) {
    Graph *graph = plan->graph;
    Axes axes = term->plates;
    Variable *weight =
        plan_new_latent(plan, &(Variable){.name = "tangent", .location = term->location}, axes);
    Node *one = ir_const(graph, 1), *own = variable_node(graph, weight);
    const Variable *owner =
        term->prior_of ? term->prior_of : &(Variable){.name = term->factor ? term->factor->name : "tangent"};
    const char *part = context_format(plan->context, "tangent%ld", (long)(term - plan->terms.items));
    Node *start = first_weights(graph, term, concave), *saved = plan_saved(plan, owner, part, axes);
    start =
        saved ? ir_select(graph, ir_binary(graph, OP_LESS, ir_const(graph, 0), saved), saved, start) : start;
    const Block *block = coordinates_add(
        plan, weight, (Transform){SUPPORT_POSITIVE, axes, ir_const(graph, 0), one, NULL}, start);
    for (long i = block->first; i < block->first + block->size; i++)
        plan->coordinates->lower[i] = LEAST_LOG_WEIGHT;
    plan_save(plan, owner, part, own, axes);
    Variable *probe = sweep_probe(plan, axes);
    Node *best =
        weight_at(graph, concave, ir_div(graph, sweep_gradient(plan, probe), factor_of(graph, concave)));
    sweep_update(plan, (Update){weight, ir_select(graph, term->mask, best, one), STAGE, .may_vanish = true});
    if (term->factor && term->factor->law)
        PUSH(plan->context, plan->sweeps->softenings,
             (Update){weight, .value = softened(graph, concave, own)});
    plan->tangents = TANGENTS_USED;
    return bounded(graph, log, concave, own, ir_add(graph, own, variable_node(graph, probe)));
}

/* The normal that `logpdf` is, but for `excess`; or NULL. */
static Law *normal_law(Graph *graph, const Law *like, Node *logpdf, Node **excess) {
    Context *context = graph->context;
    Law *law = COPY(context, Law, like, 1);
    Node *mean, *sd;
    law->logpdf = logpdf;
    if (!law_is_normal(graph, law, &mean, &sd))
        return NULL;
    Node *height = ir_shift(graph, -0.5 * log(2 * M_PI), ir_neg(graph, ir_log(graph, sd)));
    Node *residual = ir_div(graph, ir_sub(graph, variable_node(graph, law->point), mean), sd);
    *excess = ir_sub(graph, variable_bind(graph, logpdf, law->point, mean), height);
    law->logpdf = ir_add(graph, height, ir_scale(graph, -0.5, ir_square(graph, residual)));
    Variable variate = {"variate", like->location, ROLE_FORMAL,
                        .axes = axes_union(graph, mean->axes, sd->axes),
                        .variate = COPY(context, Variate, (&(Variate){VARIATE_NORMAL, mean, sd}), 1)};
    law->entries.count = law->entries.capacity = 0;
    law->entries.items = NULL;
    PUSH(context, law->entries,
         (Entry){.name = "draw", .node = variable_node(graph, COPY(context, Variable, &variate, 1))});
    return law;
}

/* The normal that is parallel to the tangent of some weight, with its mean moved back by `shift`. */
static Law *parallel_law(Graph *graph, const Law *law, const Concave *concave, Node *weight, Node *shift) {
    Node *log = bounded(graph, rounding_textbook(graph, law->logpdf), concave, weight, weight), *excess;
    Node *moved = ir_add(graph, variable_node(graph, law->point), shift);
    return normal_law(graph, law, variable_bind(graph, log, law->point, moved), &excess);
}

Touch tangent_touch(Graph *graph, const Law *law, Node *value) {
    Concave concave = concave_of_law(graph, law, rounding_textbook(graph, law->logpdf));
    if (!concave.size)
        return (Touch){0};
    const Law *normal = parallel_law(graph, law, &concave, ir_const(graph, 1), ir_const(graph, 0));
    Node *mean = value, *sd;
    if (normal)
        law_is_normal(graph, normal, &mean, &sd);
    return (Touch){variable_bind(graph, concave.inside, law->point, value), ir_sub(graph, value, mean)};
}

Law *tangent_law(Graph *graph, const Law *law, Touch mean, bool observed) {
    Concave concave = concave_of_law(graph, law, rounding_textbook(graph, law->logpdf));
    Node *weight = weight_at(graph, &concave, mean.inside);
    Node *soft = observed ? softened(graph, &concave, weight) : weight;
    Node *shift = observed ? ir_mul(graph, ir_shift(graph, -1, ir_div(graph, weight, soft)), mean.residual)
                           : ir_const(graph, 0);
    return parallel_law(graph, law, &concave, soft, shift);
}

static void bound_likelihood(Plan *plan, Term *term) {
    Concave concave = concave_in(plan->graph, plan->pending, term->log);
    if (concave.size)
        *term = (Term){term->plates, bounded_by_weights(plan, term, term->log, &concave), term->mask,
                       .factor = term->factor, .location = term->location};
}

/* The prior becomes a normal, and what is left of the bound a term of its own. */
static void bound_prior(Plan *plan, Term *term) {
    Graph *graph = plan->graph;
    const Variable *variable = term->prior_of;
    const Law *prior = plan_prior(plan, variable);
    if (variables_find(plan->pending, variable) < 0 || !prior || plan->problem)
        return;
    Node *logpdf = plan_expand(plan, rounding_textbook(graph, prior->logpdf));
    Concave concave = concave_of_law(graph, prior, logpdf);
    Term rest = {term->plates, .mask = term->mask, .location = term->location};
    Law *law = concave.size
                   ? normal_law(graph, prior, bounded_by_weights(plan, term, logpdf, &concave), &rest.log)
                   : NULL;
    if (!law)
        return;
    plan_restate(plan, variable, law);
    PUSH(plan->context, plan->terms, rest);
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
        (term->prior_of ? bound_prior : bound_likelihood)(plan, term);
    }
    if (plan->tangents == TANGENTS_USED && plan->kind != OBJECTIVE_CUSTOM)
        plan->kind = OBJECTIVE_ELBO;
    return plan->tangents == TANGENTS_USED;
}
