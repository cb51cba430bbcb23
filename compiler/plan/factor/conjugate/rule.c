/* The rule that gives gamma, beta, Dirichlet and Wishart latents, and any others whose prior declares a
 * conjugate family, a posterior in that family (family.h). It leaves the other latents to the other rules. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/drive/sweep.h"
#include "compiler/plan/eliminate/discrete/local.h"
#include "compiler/plan/factor/conjugate/family.h"
#include "compiler/plan/factor/sites/sites.h"
#include "compiler/plan/recipe.h"
#include "compiler/plan/rounding.h"
#include "compiler/plan/saved.h"
#include "compiler/plan/start/latents.h"

#include <math.h>

static const char RULE[] = "a conjugate posterior";
static const char *const PARTS[] = {"natural", "second_natural"};
/* How many observations a start is worth, where it is a guess and where it was given; and how far the log of
 * a natural parameter may move from there. */
static const double GUESSED_WEIGHT = 4, GIVEN_WEIGHT = 100, REACH = 35;

static bool involves(Graph *graph, const Variable *variable, Node *node) {
    Members members = members_of(graph, (Variables){(Variable **)&variable, 1, 1});
    return members_involve(&members, node);
}

static const char *refusal(Plan *plan, Variable *variable, ConjugateFactor *factor) {
    Graph *graph = plan->graph;
    if (variable->guide || variable->infer.method)
        return "the model asks for another method";
    if (plan->goal != GOAL_FIT && plan_saved_shape(plan, variable, "q_mean"))
        return "the fit sampled it";
    if (!variable->law || !variable->law->conjugate || variable->time || variable->coupled ||
        !conjugate_open(plan, variable, factor))
        return "its prior declares no conjugate family";
    for (long i = 0; i < plan->pending.count; i++) {
        const Process *process = plan->pending.items[i]->process;
        if (process &&
            involves(graph, variable, plan_expand(plan, ir_add(graph, process->mean, process->covariance))))
            return "it enters the prior of a random function";
    }
    for (const Term *term = plan->terms.items; term < plan->terms.items + plan->terms.count; term++)
        if (involves(graph, variable, term->log) &&
            ((factor->matrix && !term->covariance && term->prior_of != variable) ||
             !conjugate_excess(graph, factor, conjugate_inside(graph, factor, term->log))))
            return "a term is not affine in its statistics";
    return NULL;
}

/* How many values a latent has for quadrature, which is exact; none if it is normal or discrete. */
static double values_for_quadrature(Plan *plan, const Variable *variable) {
    if (variable->role == ROLE_PARAM || has_spike(variable) || local_levels(plan, variable) ||
        plan_normal_prior(plan, variable, &(NormalPrior){0}))
        return 0;
    return support_rank(variable->type.support) || variable->guide || variable->infer.method
               ? INFINITY
               : (double)axes_size(variable->axes) / (double)plan->coordinates->problems;
}

/* Beside latents that must be sampled, all are better sampled together. */
static ConjugateFactors choose(Plan *plan) {
    ConjugateFactors factors = {0};
    double all = 0, others = 0;
    bool asked = false;
    for (long i = 0; i < plan->pending.count; i++) {
        all += values_for_quadrature(plan, plan->pending.items[i]);
        asked |= recipe_asks(plan, plan->pending.items[i], NUMBER_OF_rule_conjugate);
    }
    for (long i = 0; i < plan->pending.count && (asked || all > MOST_SCALES); i++) {
        Variable *variable = plan->pending.items[i];
        double values = values_for_quadrature(plan, variable);
        ConjugateFactor factor;
        const char *reason = values > 0 ? refusal(plan, variable, &factor) : NULL;
        if (reason)
            plan_refuse(plan, variable, RULE, reason);
        else if (values > 0)
            PUSH(plan->context, factors, factor);
        others += reason ? values : 0;
    }
    for (long i = 0; i < factors.count && others > MOST_SCALES; i++)
        plan_refuse(plan, factors.items[i].variable, RULE, "other latents must be sampled");
    return others > MOST_SCALES ? (ConjugateFactors){0} : factors;
}

static Axes natural_axes(Graph *graph, const ConjugateFactor *factor, int i) {
    return axes_union(graph, factor->variable->law->plates, factor->declared->naturals[i]->axes);
}

/* The slope of the log partition, with the naturals at these values. */
static Node *expected_statistic(Graph *graph, const ConjugateFactor *factor, int which,
                                Node *const *naturals) {
    Node *inputs[COUNT_OF(PARTS)], *slope, *partition = factor->declared->log_partition;
    for (int i = 0; i < factor->declared->count && i < COUNT_OF(PARTS); i++) {
        inputs[i] = ir_input(graph, PARTS[i], natural_axes(graph, factor, i));
        partition = variable_read(graph, partition, factor->declared->naturals[i], inputs[i]);
    }
    ir_gradient(graph, partition, ir_const(graph, 1), 1, &inputs[which], &slope);
    return ir_replace(graph, slope, factor->declared->count, inputs, naturals);
}

static Node *statistic_at(Graph *graph, const ConjugateFactor *factor, int i, Node *value) {
    return variable_bind_openly(graph, factor->statistics[i].node, factor->variable->law->point, value);
}

/* Naturals whose stand-in is about `value`. The expectation of a power goes as one over its natural, and logs
 * are weighed by the shares that they are the logs of. */
static void start_naturals(Plan *plan, const ConjugateFactor *factor, Node *value, double weight,
                           Node **starts) {
    Graph *graph = plan->graph;
    Axes event = factor->variable->law->event;
    int matched = factor->matched;
    if (factor->statistics[matched].kind == STATISTIC_LOG) {
        for (int i = 0; i < factor->declared->count; i++)
            starts[i] = ir_shift(graph, 1,
                                 ir_scale(graph, weight,
                                          ir_exp(graph, ir_scale(graph, 1 / factor->statistics[i].coefficient,
                                                                 statistic_at(graph, factor, i, value)))));
        return;
    }
    Node *identity =
        factor->matrix ? ir_binary(graph, OP_EQUAL, ir_iota(graph, event.at[0]), ir_iota(graph, event.at[1]))
                       : ir_const(graph, 1);
    starts[!matched] = ir_const(graph, weight);
    starts[matched] = identity;
    Node *ratio = ir_div(graph, expected_statistic(graph, factor, matched, starts),
                         statistic_at(graph, factor, matched, value));
    starts[matched] = ir_where(graph, identity, ratio);
}

static void add_naturals(Plan *plan, ConjugateFactor *factor, Node *guess) {
    Graph *graph = plan->graph;
    const Variable *variable = factor->variable;
    Node *starts[COUNT_OF(PARTS)] = {0}, *given = variable->initial && plan->goal == GOAL_FIT
                                                      ? ir_array(graph, variable->axes, variable->initial)
                                                      : NULL;
    start_naturals(plan, factor, given ? given : guess, given ? GIVEN_WEIGHT : GUESSED_WEIGHT, starts);
    for (int i = 0; i < factor->declared->count && i < COUNT_OF(PARTS); i++) {
        Axes axes = natural_axes(graph, factor, i);
        Node *saved = plan_saved(plan, variable, PARTS[i], axes), *start = evaluate_node(graph, starts[i]);
        bool square = factor->declared->naturals[i]->axes.count == 2;
        Transform transform = {square ? SUPPORT_COVARIANCE : SUPPORT_POSITIVE, axes, ir_const(graph, 0),
                               .scale = start};
        factor->naturals[i] = plan_new_latent(plan, variable, axes);
        Block *block = coordinates_add(
            plan, factor->naturals[i], transform,
            saved ? ir_select(graph, ir_binary(graph, OP_EQUAL, saved, saved), saved, start) : start);
        for (long k = block->first; !square && k < block->first + block->size; k++)
            plan->coordinates->lower[k] = -(plan->coordinates->upper[k] = REACH);
        factor->started = saved || given;
        if (!factor->started) {
            block->given = NULL;
            block->suggested = NEW(plan->context, double, block->size);
        }
        plan_save(plan, variable, PARTS[i], variable_node(graph, factor->naturals[i]), axes);
    }
}

/* Returns the stand-in. */
static Node *add_updates(Plan *plan, ConjugateFactor *factor, int stage) {
    Graph *graph = plan->graph;
    Axes event = factor->variable->law->event;
    Node *naturals[2], *expected[2];
    for (int i = 0; i < factor->declared->count; i++)
        naturals[i] = variable_node(graph, factor->naturals[i]);
    for (int i = 0; i < factor->declared->count; i++) {
        Variable *probe = sweep_probe(plan, factor->naturals[i]->axes);
        Node *lack = sweep_gradient(plan, probe);
        if (factor->declared->naturals[i]->axes.count == 2)
            lack =
                ir_scale(graph, 0.5,
                         ir_add(graph, lack, ir_relabel(graph, lack, event, AXES(event.at[1], event.at[0]))));
        expected[i] =
            ir_add(graph, expected_statistic(graph, factor, i, naturals), variable_node(graph, probe));
        conjugate_ease(plan, factor, i, expected[i]);
        sweep_update(plan, (Update){factor->naturals[i], ir_add(graph, naturals[i], lack), .stage = stage});
    }
    /* Read through a gather, each is computed once however it is indexed. */
    Axes axes = factor->variable->axes, hidden = axes_clone(graph, axes);
    Node *stand_in = conjugate_stand_in(graph, factor, expected[factor->matched]);
    int other = !factor->matched;
    if (factor->declared->count == 2) {
        Node *gap = ir_sub(graph, expected[other], statistic_at(graph, factor, other, stand_in));
        gap = ir_scale(graph, 1 / factor->statistics[other].coefficient, gap);
        factor->gap = ir_relabel(graph, ir_rename(graph, gap, axes, hidden), hidden, axes);
    }
    return ir_relabel(graph, ir_rename(graph, stand_in, axes, hidden), hidden, axes);
}

static void take_expectations(Plan *plan, ConjugateFactor *factor, Node *stand_in) {
    Graph *graph = plan->graph;
    Variable *variable = factor->variable;
    const Law *own = factor->declared->law;
    Node *log = variable_bind(graph, rounding_textbook(graph, own->logpdf), own->point,
                              variable_node(graph, variable));
    Term entropy = plan_own_term(plan, variable, ir_neg(graph, conjugate_at_naturals(graph, factor, log)));
    entropy.plates = axes_minus(entropy.plates, variable->law->event);
    PUSH(plan->context, plan->terms, entropy);
    for (long t = 0, count = plan->terms.count; t < count; t++) {
        Term *term = &plan->terms.items[t];
        if (!involves(graph, variable, term->log))
            continue;
        term->log = conjugate_inside(graph, factor, term->log);
        Term excess = {term->plates, conjugate_excess(graph, factor, term->log), term->mask,
                       .location = term->location};
        if (!excess.log)
            context_fail(plan->context, STATUS_INPUT, own->location,
                         "the log density of this conjugate family is not affine in its statistics");
        if (!ir_is(excess.log, 0))
            PUSH(plan->context, plan->terms, excess);
    }
    factor->asked = plan_new_latent(plan, variable, variable->axes);
    plan_define(plan, variable, stand_in);
    PUSH(plan->context, plan->asked, (Definition){variable, variable_node(graph, factor->asked)});
}

/* Latents that meet in a term are updated in turn. */
static int *choose_stages(Plan *plan, ConjugateFactors factors) {
    int *stages = NEW(plan->context, int, factors.count);
    for (long i = 0; i < factors.count; i++)
        for (long j = 0; j < i; j++)
            for (const Term *term = plan->terms.items; term < plan->terms.items + plan->terms.count; term++)
                if (involves(plan->graph, factors.items[i].variable, term->log) &&
                    involves(plan->graph, factors.items[j].variable, term->log))
                    stages[i] = MAX(stages[i], stages[j] + 1);
    return stages;
}

bool rule_conjugate(Plan *plan) {
    ConjugateFactors factors = choose(plan);
    if (!factors.count)
        return false;
    Variables chosen = {0};
    for (long i = 0; i < factors.count; i++)
        PUSH(plan->context, chosen, factors.items[i].variable);
    Node **guesses = values_as_params(plan, chosen);
    const int *stages = choose_stages(plan, factors);
    conjugate_add_moves(plan, factors);
    for (long i = 0; i < factors.count; i++) {
        ConjugateFactor *factor = &factors.items[i];
        plan->graph->here = factor->variable->location;
        add_naturals(plan, factor, guesses[i]);
        take_expectations(plan, factor, add_updates(plan, factor, stages[i]));
        plan_decide(plan, factor->variable, false, "by a conjugate posterior");
        conjugate_record(plan, factor);
    }
    plan->kind = plan->kind == OBJECTIVE_CUSTOM ? plan->kind : OBJECTIVE_ELBO;
    return true;
}
