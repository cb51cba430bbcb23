/* The rule that gives continuous latents a factorised posterior (family.h), where that leaves the terms that
 * they enter quadratic in the other normal latents. Those are then eliminated exactly, which gives a
 * collapsed bound. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/factor/normal/update.h"
#include "compiler/plan/factor/sites/sites.h"
#include "compiler/plan/posterior/draws.h"
#include "compiler/plan/saved.h"
#include "compiler/plan/start/latents.h"

static const char RULE[] = "a factorised posterior";

static bool involves(Graph *graph, Variables variables, Node *node) {
    Members members = members_of(graph, variables);
    return members_involve(&members, node);
}

static bool is_quadratic(Plan *plan, Variables chosen, const Term *term) {
    Members members = members_of(plan->graph, gaussians_left(plan, chosen));
    Quadratic quadratic;
    return quadratic_of(&members, term->log, &quadratic);
}

/* New data must not change the choice, so sizes are those of the fit. */
static long fitted_size(Plan *plan, const Variable *variable) {
    const Array *fitted = plan->goal == GOAL_FIT ? NULL : plan_saved_shape(plan, variable, NULL);
    return fitted ? array_size(fitted) : axes_size(variable->axes);
}

static Variable *largest_in(Plan *plan, Variables chosen, const Term *term) {
    Variables candidates = gaussians_left(plan, chosen);
    Variable *best = NULL;
    for (long i = 0; i < candidates.count; i++) {
        Variable *variable = candidates.items[i];
        if (variable->axes.count && suits_family(plan, variable) &&
            involves(plan->graph, (Variables){&variable, 1, 1}, term->log) &&
            (!best || fitted_size(plan, variable) > fitted_size(plan, best)))
            best = variable;
    }
    return best;
}

/* Whether a term has Gaussian latents left, and all are arrays. A function that multiplies a latent is better
 * served by a later rule. */
static bool leaves_weights(Plan *plan, Variables chosen, const Term *term) {
    Variables left = gaussians_left(plan, chosen);
    bool any = false;
    for (long i = 0; i < left.count; i++) {
        bool involved = involves(plan->graph, (Variables){&left.items[i], 1, 1}, term->log);
        if (involved && left.items[i]->process)
            return false;
        any |= involved;
    }
    return any;
}

/* Chooses more latents, largest first, until the term is quadratic in the rest; then spares any it can. */
static bool unblock(Plan *plan, Variables *chosen, const Term *term) {
    long before = chosen->count;
    while (!is_quadratic(plan, *chosen, term)) {
        Variable *largest = largest_in(plan, *chosen, term);
        if (!largest)
            return false;
        PUSH(plan->context, *chosen, largest);
    }
    for (long i = chosen->count - 2; i >= before; i--) {
        Variable *tried = chosen->items[i];
        chosen->items[i] = chosen->items[--chosen->count];
        if (!is_quadratic(plan, *chosen, term))
            chosen->items[chosen->count++] = tried;
    }
    return chosen->count == before || leaves_weights(plan, *chosen, term);
}

/* A Gaussian latent whose prior rests on a chosen one cannot be eliminated, so it is chosen too. */
static bool add_dependants(Plan *plan, Variables *chosen) {
    Variables left = gaussians_left(plan, *chosen);
    for (long i = 0; i < left.count; i++) {
        NormalPrior prior;
        plan_normal_prior(plan, left.items[i], &prior);
        if (!involves(plan->graph, *chosen, prior.mean) && !involves(plan->graph, *chosen, prior.spread))
            continue;
        if (!suits_family(plan, left.items[i]))
            return false;
        PUSH(plan->context, *chosen, left.items[i]);
    }
    return true;
}

/* Why the rule does not apply, or NULL. */
static const char *choose(Plan *plan, Variables *chosen) {
    for (long i = 0; i < plan->pending.count; i++)
        if (has_spike(plan->pending.items[i]) && suits_family(plan, plan->pending.items[i]))
            PUSH(plan->context, *chosen, plan->pending.items[i]);
    for (long t = 0; t < plan->terms.count; t++)
        if (!unblock(plan, chosen, &plan->terms.items[t]))
            return "a term would not be quadratic in the other latents";
    if (!add_dependants(plan, chosen))
        return "it enters the prior of a latent that cannot be factorised";
    for (long t = 0; t < plan->terms.count; t++) {
        const Term *term = &plan->terms.items[t];
        if (term->covariance && !ir_is(term->present, 1) && involves(plan->graph, *chosen, term->log))
            return "it enters a multivariate normal that has missing cells";
    }
    return NULL;
}

/* The expected terms. Those with equal factors of other latents are one. */
typedef struct {
    Term term;
    Node *latents, *coefficient;
    Axes summed;
} Expected;

typedef LIST(Expected) Expecteds;

static bool same_axes(Axes a, Axes b) { return a.count == b.count && !axes_minus(a, b).count; }

/* Sums a summand over everything that the other latents in it do not vary over. */
static void add_summand(Plan *plan, Members *others, const Term *term, Summand summand, Expecteds *all) {
    Graph *graph = plan->graph;
    Monomial latents = {.coefficient = 1}, guarded = {.coefficient = 1};
    Monomial rest = {.coefficient = summand.product.coefficient};
    for (long i = 0; i < summand.product.factors.count; i++) {
        Power factor = summand.product.factors.items[i];
        bool within_mask = factor.node->axes.count && !axes_minus(term->mask->axes, factor.node->axes).count;
        Monomial *into = members_involve(others, factor.node)   ? &latents
                         : within_mask && !ir_is(term->mask, 1) ? &guarded
                                                                : &rest;
        monomial_times(graph, into, factor.node, factor.power);
    }
    /* A factor that could tell masked cells from others need not be finite at them. */
    monomial_times(graph, &rest, ir_where(graph, term->mask, monomial_node(graph, guarded)), 1);
    Expected made = {.latents = monomial_node(graph, latents)};
    Axes kept = axes_union(graph, made.latents->axes, plan_problems(plan));
    made.coefficient =
        family_sum(graph, rest, axes_minus(axes_union(graph, term->plates, summand.summed), kept));
    made.summed = axes_common(summand.summed, kept);
    made.term = (Term){.plates = axes_common(term->plates, kept), .mask = ir_const(graph, 1)};
    made.term.location = term->location;
    for (long i = 0; i < all->count; i++) {
        Expected *earlier = &all->items[i];
        if (earlier->latents == made.latents && same_axes(earlier->summed, made.summed) &&
            same_axes(earlier->term.plates, made.term.plates)) {
            earlier->coefficient = ir_add(graph, earlier->coefficient, made.coefficient);
            return;
        }
    }
    PUSH(plan->context, *all, made);
}

/* Sets `result` to the terms with their expectations taken. Returns the most points that any needs, 0 if all
 * are closed, or -1 if one cannot be taken. */
static long expect_terms(Plan *plan, Family *family, Terms *result) {
    Graph *graph = plan->graph;
    Members others = members_of(graph, plan->pending);
    Expecteds closed = {0};
    long points = 0;
    for (long t = 0; t < plan->terms.count; t++) {
        Term term = plan->terms.items[t];
        Summands summands = {0};
        Cubature cubature;
        graph->here = term.location;
        if (!members_involve(&family->members, term.log)) {
            PUSH(plan->context, *result, term);
        } else if (family_expect(family, term.log, term.plates, &summands)) {
            for (long i = 0; i < summands.count; i++)
                add_summand(plan, &others, &term, summands.items[i], &closed);
        } else if (family_cubature(family, term.log, term.plates, true, &cubature)) {
            points = MAX(points, axes_size(cubature.axes));
            PUSH(plan->context, *result,
                 (Term){.plates = axes_union(graph, term.plates, cubature.axes),
                        .log = ir_mul(graph, cubature.weight, cubature.value),
                        .mask = term.mask,
                        .location = term.location});
        } else {
            return -1;
        }
    }
    for (long i = 0; i < closed.count; i++) {
        Expected *each = &closed.items[i];
        each->term.log = ir_sum(graph, ir_mul(graph, each->latents, each->coefficient), each->summed);
        PUSH(plan->context, *result, each->term);
    }
    return points;
}

static Node *closed_mean(Family *family, Node *node, Axes axes) {
    Summands summands = {0};
    if (!family_expect(family, node, axes, &summands))
        return NULL;
    Node *sum = ir_const(family->graph, 0);
    for (long i = 0; i < summands.count; i++)
        sum = ir_add(family->graph, sum,
                     family_sum(family->graph, summands.items[i].product, summands.items[i].summed));
    return sum;
}

static Node *mean_of(Family *family, Node *node, Axes axes) {
    Graph *graph = family->graph;
    Node *closed = members_involve(&family->members, node) ? closed_mean(family, node, axes) : node;
    Cubature cubature;
    if (closed)
        return closed;
    if (!family_cubature(family, node, axes, false, &cubature))
        context_fail(graph->context, STATUS_INPUT, graph->here,
                     "each cell of this is a nonlinear function of too many latent values");
    return ir_sum(graph, ir_mul(graph, cubature.weight, cubature.value), cubature.axes);
}

static Moments integrate_family(Plan *plan, const Record *record, Moments given, Axes axes) {
    Graph *graph = plan->graph;
    Family *family = record->state;
    Node *mean = mean_of(family, given.mean, axes), *spread;
    const Marginal *own = family_marginal(family, given.mean);
    if (own && !marginal_has_spike(own))
        spread = marginal_at(graph, own->variance, given.mean);
    else
        spread = mean_of(family, ir_square(graph, ir_sub(graph, given.mean, mean)), axes);
    return (Moments){mean, ir_add(graph, spread, mean_of(family, given.variance, axes))};
}

static void draw_family(Plan *plan, const Record *record, Draws *draws) {
    Graph *graph = plan->graph;
    const Family *family = record->state;
    for (long i = 0; i < family->marginals.count; i++) {
        const Marginal *marginal = &family->marginals.items[i];
        Axes axes = marginal->variable->axes;
        Node *slab = ir_add(
            graph, marginal->mean,
            ir_mul(graph, ir_sqrt(graph, marginal->variance), draws_noise(draws, axes, random_normal)));
        Node *on = ir_binary(graph, OP_LESS_EQUAL, draws_noise(draws, axes, random_uniform), marginal->on);
        draws_define(draws, marginal->variable, ir_where(graph, on, slab));
    }
}

/* Until it is realised, a marginal has stand-ins that serve to try the expectations. */
static Family *family_of(Plan *plan, Variables chosen) {
    Graph *graph = plan->graph;
    Family *family = NEW(plan->context, Family, 1);
    *family = (Family){.graph = graph, .members = members_of(graph, chosen), .conjugate = true};
    for (long i = 0; i < chosen.count; i++) {
        Variable *variable = chosen.items[i];
        Node *stand_in = variable_node(graph, plan_new_latent(plan, variable, variable->axes));
        Node *slab = has_spike(variable) ? plan_expand(plan, law_entry(variable->law, "slab")->node) : NULL;
        bool spike = slab && (slab->uses || !ir_is(evaluate_node(graph, slab), 1));
        PUSH(plan->context, family->marginals,
             (Marginal){variable, stand_in, stand_in, .on = spike ? stand_in : ir_const(graph, 1)});
    }
    return family;
}

static const char *description(Plan *plan, const Marginal *marginal, long points) {
    return context_format(
        plan->context, "as independent %s%s", marginal_has_spike(marginal) ? "spikes and slabs" : "normals",
        points ? context_format(plan->context, ", averaged over %ld fixed points", points) : "");
}

/* Any more would be sampled, and that driver moves coordinates by their gradient. */
static bool leaves_few_scales(Plan *plan, Variables chosen) {
    Variables gaussians = gaussians_left(plan, chosen);
    long values = 0;
    for (long i = 0; i < plan->pending.count; i++) {
        const Variable *variable = plan->pending.items[i];
        if (variables_find(chosen, variable) < 0 && variables_find(gaussians, variable) < 0)
            values += variable->process || variable->guide || variable_is_choice(variable)
                          ? MOST_SCALES + 1
                          : axes_size(variable->axes);
    }
    return values <= MOST_SCALES;
}

static bool factorise(Plan *plan, bool wholly) {
    Variables chosen = {0};
    const char *refusal = choose(plan, &chosen);
    if (!refusal && wholly != leaves_few_scales(plan, chosen))
        return false;
    Family *family = refusal || !chosen.count ? NULL : family_of(plan, chosen);
    Terms terms = {0};
    long points = family ? expect_terms(plan, family, &terms) : 0;
    refusal = points < 0 ? "a term is a nonlinear function of too many of its values" : refusal;
    for (long i = 0; refusal && i < chosen.count; i++)
        plan_refuse(plan, chosen.items[i], RULE, refusal);
    if (refusal || !family)
        return false;

    family->conjugate &= wholly;
    family_realise(plan, family);
    for (long i = 0; i < chosen.count; i++)
        plan_decide(plan, chosen.items[i], false, description(plan, &family->marginals.items[i], points));
    terms = (Terms){0};
    INVARIANT(plan->context, expect_terms(plan, family, &terms) >= 0);
    plan->terms = terms;
    plan->kind = plan->kind == OBJECTIVE_CUSTOM ? plan->kind : OBJECTIVE_ELBO;
    for (long i = 0; i < chosen.count; i++) {
        Marginal *marginal = &family->marginals.items[i];
        marginal->first_probe = marginal->second_probe = marginal->on_probe = NULL;
    }
    /* The posteriors are independent, and moments are closed more often with the weights integrated first. */
    rule_gaussian(plan);
    plan_record(plan, integrate_family, family)->draw = draw_family;
    return true;
}

bool rule_expect(Plan *plan) { return factorise(plan, true); }

bool rule_expect_some(Plan *plan) { return factorise(plan, false); }
