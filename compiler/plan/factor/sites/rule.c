/* The rule for sites and quadrature (sites.h). It applies only where it can account for every latent. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/eliminate/discrete/local.h"
#include "compiler/plan/eliminate/kalman/engine.h"
#include "compiler/plan/factor/sites/predictor.h"
#include "compiler/plan/factor/sites/sites.h"
#include "compiler/plan/faults.h"
#include "compiler/plan/start/latents.h"
#include "compiler/plan/start/reading.h"

#include <math.h>

/* Where cells are many, most are known closely, and fewer points serve. */
enum { POINTS = 32, POINTS_FOR_MANY = 12, MANY_CELLS = 20000 };
/* A prior's usual sd, on the scale of a log or a logit. */
static const double LOG_WIDTH = 1.5;

/* The outermost affine gateway, which carries the term's own location and scale; or NULL. */
static Node *predictor_of(Members *members, const Term *term) {
    Nodes gateways = term->covariance ? (Nodes){0} : term_gateways(members, term);
    Affine affine;
    for (long i = 0; i < gateways.count; i++)
        if (affine_of(members, gateways.items[i], &affine))
            return gateways.items[i];
    return NULL;
}

static bool term_suits(Plan *plan, Variables variables, const Term *term) {
    Members members = members_of(plan->graph, variables);
    return plan_is_normal_term(plan, term, variables) || term_is_gaussian(&members, term) ||
           predictor_of(&members, term);
}

static Variables without(Plan *plan, Variables variables, const Variable *variable) {
    Variables rest = {0};
    for (long i = 0; i < variables.count; i++)
        if (variables.items[i] != variable)
            PUSH(plan->context, rest, variables.items[i]);
    return rest;
}

static double own_size(const Plan *plan, const Variable *variable) {
    if (variable->process)
        return 1e18;
    return (double)axes_size(variable->axes) / (plan->problem ? (double)plan->problem->extent : 1);
}

/* The smallest member in `node`; for a term, one that is enough to drop comes before the others. */
static Variable *smallest_in(Plan *plan, Variables members, Node *node, const Term *term) {
    Variable *best = NULL;
    double least = 0;
    for (long i = 0; i < members.count; i++) {
        Members one = members_of(plan->graph, (Variables){&members.items[i], 1, 1});
        if (!members_involve(&one, node))
            continue;
        double size = own_size(plan, members.items[i]);
        if (term && !term_suits(plan, without(plan, members, members.items[i]), term))
            size += MOST_SCALES;
        if (!best || size < least) {
            best = members.items[i];
            least = size;
        }
    }
    return best;
}

/* The obstacle to an affine mean; or, if it is one factor of a product, the one with the fewer values. */
static Node *lesser_factor(Plan *plan, Members *members, Node *mean) {
    Nodes nodes = ir_postorder(plan->graph, 1, &mean);
    for (long n = 0; n < nodes.count; n++) {
        Node *const *sides = nodes.items[n]->operands;
        if (nodes.items[n]->op != OP_MUL || sides[1] != members->obstacle ||
            !members_involve(members, sides[0]))
            continue;
        double excess = 0;
        for (long i = 0; i < members->variables.count; i++) {
            Members one = members_of(plan->graph, (Variables){&members->variables.items[i], 1, 1});
            excess += own_size(plan, members->variables.items[i]) *
                      (members_involve(&one, sides[0]) - members_involve(&one, sides[1]));
        }
        return sides[excess >= 0];
    }
    return members->obstacle;
}

/* A member that keeps the others from being Gaussian under sites; or NULL. */
static Variable *find_scale(Plan *plan, Variables variables) {
    Members members = members_of(plan->graph, variables);
    for (long i = 0; i < variables.count; i++) {
        NormalPrior prior;
        Affine affine;
        if (!plan_normal_prior(plan, variables.items[i], &prior) || (prior.flat && kalman_is_needed(plan)))
            return variables.items[i];
        if (members_involve(&members, prior.spread))
            return smallest_in(plan, variables, prior.spread, NULL);
        if (!affine_of(&members, prior.mean, &affine))
            return smallest_in(plan, variables, lesser_factor(plan, &members, prior.mean), NULL);
    }
    for (long t = 0; t < plan->terms.count; t++)
        if (!term_suits(plan, variables, &plan->terms.items[t]))
            return smallest_in(plan, variables, plan->terms.items[t].log, &plan->terms.items[t]);
    return NULL;
}

/* Why a latent cannot be a scale; or NULL. */
static const char *scale_refusal(Plan *plan, const Variable *variable) {
    Type type = variable->type;
    if (variable->infer.method && !variable_asks_for(variable, "quadrature"))
        return "the model asks for another method";
    if (variable->role != ROLE_LATENT || variable->process || !variable->law ||
        (type.support != SUPPORT_REAL && type.support != SUPPORT_POSITIVE &&
         type.support != SUPPORT_INTERVAL) ||
        law_entry(variable->law, "slab"))
        return "it is neither a continuous number nor a Gaussian in an affine predictor";
    if (type.support == SUPPORT_INTERVAL &&
        (plan_expand(plan, type.low)->uses || plan_expand(plan, type.high)->uses))
        return "the ends of its interval are unknown";
    return NULL;
}

static bool has_param_spread(Plan *plan, const Variable *variable, NormalPrior *prior) {
    return plan_normal_prior(plan, variable, prior) && !prior->event && prior->spread->uses == USES_PARAM;
}

/* Its density is highest where it and that sd are 0, and a ring elsewhere, which draws about a mode cannot
 * cover. */
static bool is_funnelled_factor(Plan *plan, const Variable *variable) {
    bool observed = false;
    for (const Term *term = plan->terms.items; term < plan->terms.items + plan->terms.count; term++)
        observed |= term->factor && node_involves(plan->graph, term->log, variable);
    return observed && plan->pending.count > 1 && !variable->infer.method &&
           own_size(plan, variable) > MOST_ON_LATTICE && has_param_spread(plan, variable, &(NormalPrior){0});
}

/* Sorts the pending latents into Gaussian members and scales, if they all are one or the other. */
static bool sort_latents(Plan *plan, Variables *members, Variables *scales) {
    *members = plan->pending;
    for (long i = 0; i < plan->pending.count; i++) {
        const Variable *variable = plan->pending.items[i];
        if (variable->guide || (variable->infer.method && !variable_asks_for(variable, "quadrature") &&
                                !variable_asks_for(variable, "inducing")))
            return false;
    }
    double size = 0;
    for (long asked = 0;;) {
        Variable *scale = NULL;
        for (; !scale && asked < plan->pending.count; asked++)
            scale = variable_asks_for(plan->pending.items[asked], "quadrature") ? plan->pending.items[asked]
                                                                                : NULL;
        if (!scale && !(scale = find_scale(plan, *members)))
            return true;
        const char *refusal = scale_refusal(plan, scale);
        if (!refusal && is_funnelled_factor(plan, scale))
            refusal = "it is one factor of a product, and its prior's sd is unknown";
        if (!refusal && (size += own_size(plan, scale)) > MOST_SCALES)
            refusal = context_format(plan->context, "more than %d values would need quadrature", MOST_SCALES);
        if (refusal) {
            plan_refuse(plan, scale, "Gaussian sites and quadrature", refusal);
            return false;
        }
        *members = without(plan, *members, scale);
        PUSH(plan->context, *scales, scale);
    }
}

double sites_count_scales(const Plan *plan) {
    Plan trial = *plan;
    trial.explanation = (Explanation){0}; /* its refusals are not the plan's */
    Variables members, scales = {0};
    double size = sort_latents(&trial, &members, &scales) ? 0 : INFINITY;
    for (long i = 0; i < scales.count; i++)
        size += own_size(plan, scales.items[i]);
    return size;
}

/* An entry of the prior, if it is known already; else `otherwise`. */
static Node *known_entry(Plan *plan, const Variable *variable, const char *name, Node *otherwise) {
    const Entry *entry = law_entry(variable->law, name);
    Node *node = entry ? plan_expand(plan, entry->node) : NULL;
    return node && !node->uses ? node : otherwise;
}

/* The start of a normal prior's sd, if that rests on params; else NULL. A latent at the very mean of such a
 * prior would draw that sd to 0 before it had moved. */
static Node *unknown_spread(Plan *plan, const Variable *variable) {
    NormalPrior prior;
    if (!has_param_spread(plan, variable, &prior))
        return NULL;
    return ir_unary(plan->graph, OP_ABS, value_at_start(plan, prior.spread));
}

/* Makes a latent a coordinate, centred on its prior, and adds the Jacobian. */
static void add_scale(Plan *plan, Sites *sites, Variable *variable) {
    Graph *graph = plan->graph;
    Node *zero = ir_const(graph, 0), *one = ir_const(graph, 1), *value = variable_node(graph, variable);
    Type type = variable->type;
    Transform transform = transform_of_type(graph, plan_type(plan, variable), variable->axes);
    Node *centre = known_entry(plan, variable, "median", known_entry(plan, variable, "mean", NULL));
    double width = LOG_WIDTH;
    graph->here = variable->location;
    if (type.support == SUPPORT_POSITIVE) {
        transform.scale = centre ? centre : one;
    } else if (type.support == SUPPORT_REAL) {
        Node *level = coordinates_level(plan->coordinates, variable);
        transform.offset = level ? level : centre ? centre : zero;
        Node *sd = ir_sqrt(graph, known_entry(plan, variable, "variance", one));
        transform.scale = ir_binary(graph, OP_MIN, one, sd);
        width = fmax(1, evaluate_number(graph, ir_reduce(graph, OP_MAXIMUM, sd, sd->axes)));
    }
    Node *spread = unknown_spread(plan, variable);
    transform.scale = spread ? spread : transform.scale;
    Block *block = coordinates_add(plan, variable, transform, NULL);
    if (spread) {
        block->given = NULL;
        block->symmetric = true;
    }
    for (long i = 0; i < block->size; i++) {
        PUSH(plan->context, sites->scale_coordinates, block->first + i);
        PUSH(plan->context, sites->scale_widths, width);
    }

    Node *slope;
    ir_gradient(graph, transform_coordinates(graph, &transform, value), one, 1, &value, &slope);
    Term jacobian = {
        .plates = variable->axes,
        .log = ir_neg(graph, ir_log(graph, transform_side(&transform) < 0 ? ir_neg(graph, slope) : slope)),
        .mask = one,
        .location = variable->location};
    if (block->problem) {
        jacobian.log = ir_rename(graph, jacobian.log, AXES(block->problem), plan_problems(plan));
        jacobian.plates = axes_union(graph, block->own, plan_problems(plan));
    }
    PUSH(plan->context, plan->terms, jacobian);
}

/* Other rules take it for a param that is never optimised. */
static Variable *site_variable(Plan *plan, const char *name, Axes axes, Location location) {
    Variable variable = {.name = name, .location = location, .role = ROLE_PARAM, .axes = axes};
    return COPY(plan->context, Variable, &variable, 1);
}

/* A predictor starts with the latents at their prior means, unless it is a residual, whose mode is 0.
 * `nearness` is in terms of the site's mean. Neither is known if it rests on scales. */
static void start_site(Plan *plan, Site *site, const Term *term, Node *nearness, Variables gaussians) {
    Graph *graph = plan->graph;
    Axes axes = site->mean->axes;
    Node *zero = ir_const(graph, 0), *origin = zero;
    if (!ir_is(nearness, 0) || (term->law && term->law->type.support != SUPPORT_REAL))
        origin = with_params_at_start(
            plan, without_departures(graph, with_prior_means(plan, site->predictor), gaussians));
    nearness = with_params_at_start(plan, variable_read(graph, nearness, site->mean, origin));
    nearness = ir_reduce(graph, OP_MAXIMUM, nearness, axes_minus(nearness->axes, axes));
    Node *parts[] = {origin, nearness};
    for (int i = 0; i < COUNT_OF(parts); i++)
        parts[i] = parts[i]->uses ? zero : finite_or(graph, parts[i], zero);
    site->origin = evaluate_array(graph, parts[0], axes);
    site->nearness = evaluate_array(graph, parts[1], axes);
}

static void add_site(Plan *plan, Sites *sites, Term *term, Node *predictor, Variables gaussians) {
    Graph *graph = plan->graph;
    Axes problems = plan_problems(plan), own = axes_minus(predictor->axes, problems);
    Axes axes = axes_union(graph, problems, own);
    graph->here = term->location;
    Site site = {site_variable(plan, "site precision", axes, term->location),
                 site_variable(plan, "site centre", axes, term->location),
                 site_variable(plan, "predictor mean", axes, term->location),
                 site_variable(plan, "predictor variance", axes, term->location),
                 own,
                 sites->cells,
                 predictor,
                 .factor = term->factor};
    Node *mean = variable_node(graph, site.mean), *log = ir_replace(graph, term->log, 1, &predictor, &mean);
    start_site(plan, &site, term, predictor_nearness(graph, log, site.mean), gaussians);
    site.log = ir_sum(graph, ir_where(graph, term->mask, log), axes_minus(term->plates, axes));
    site.mask = evaluate_node(graph, ir_reduce(graph, OP_MAXIMUM, term->mask, axes_minus(term->plates, axes)));
    PUSH(plan->context, sites->terms, site);
    sites->cells += axes_size(own);

    Term expected = *term;
    expected.log = expected_log(graph, log, site.mean, variable_node(graph, site.variance),
                                axes_size(term->plates) > MANY_CELLS ? POINTS_FOR_MANY : POINTS);
    sites->expected = ir_add(graph, sites->expected, term_total(graph, &expected, problems));

    Node *residual = ir_sub(graph, predictor, variable_node(graph, site.centre));
    Node *weight = ir_scale(graph, -0.5, variable_node(graph, site.precision));
    *term = (Term){.plates = axes_common(term->plates, axes),
                   .log = ir_mul(graph, weight, ir_square(graph, residual)),
                   .mask = site.mask,
                   .location = term->location};
}

/* Quadrature over a single number costs no more than sites, and is exact. */
static bool is_lone_number(Plan *plan, Variables gaussians) {
    if (plan->problem || plan->pending.count != 1 || gaussians.count != 1 ||
        scale_refusal(plan, gaussians.items[0]) || own_size(plan, gaussians.items[0]) != 1)
        return false;
    Members members = members_of(plan->graph, gaussians);
    bool gaussian = true;
    for (Term *term = plan->terms.items; term < plan->terms.items + plan->terms.count; term++)
        gaussian &= plan_is_normal_term(plan, term, gaussians) || term_is_gaussian(&members, term);
    return !gaussian;
}

bool rule_sites(Plan *plan) {
    Variables gaussians, scales = {0};
    if (plan->sites || !sort_latents(plan, &gaussians, &scales))
        return false;
    if (!plan->keeps_gaussians && is_lone_number(plan, gaussians)) {
        PUSH(plan->context, scales, gaussians.items[0]);
        gaussians = (Variables){0};
    }
    Sites *sites = NEW(plan->context, Sites, 1);
    *sites = (Sites){.expected = ir_const(plan->graph, 0), .scales = scales};
    Members members = members_of(plan->graph, gaussians);
    for (long t = 0; t < plan->terms.count; t++) {
        Term *term = &plan->terms.items[t];
        if (plan_is_normal_term(plan, term, gaussians) || term_is_gaussian(&members, term))
            continue;
        term->log = local_unmarked(plan, term->log);
        add_site(plan, sites, term, predictor_of(&members, term), gaussians);
    }
    if (!sites->terms.count && !scales.count)
        return false;
    for (long i = 0; i < scales.count; i++)
        add_scale(plan, sites, scales.items[i]);
    bool lattice = sites->scale_coordinates.count <= MOST_ON_LATTICE;
    for (long i = 0; i < scales.count; i++)
        plan_decide(plan, scales.items[i], lattice && !sites->terms.count,
                    lattice ? "by quadrature" : "by importance sampling");
    if ((sites->terms.count || !lattice) && plan->kind != OBJECTIVE_CUSTOM)
        plan->kind = OBJECTIVE_ELBO;
    plan->sites = sites;
    return true;
}
