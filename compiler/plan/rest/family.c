/* Normal families on each support's unconstrained coordinates. The log of q is taken at the draw, so the
 * bound's estimate has no noise left where q is the posterior. */
#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/classes.h"
#include "compiler/plan/rest/latent.h"
#include "compiler/plan/saved.h"

#include <math.h>

/* Values in the joint family, for each problem: by the planner's choice, and at most. */
enum { USUAL_JOINT = 64, LARGEST_JOINT = 2000 };
/* The entries of triangles that any latent can afford. */
enum { FREE_ENTRIES = 50000 };
static const double FIRST_SD = 0.1, LEAST_LOG_SD = -40, MOST_CARRIED = 1.05;
static const double HALF_LOG_TWO_PI = 0.9189385332046727;

/* Noise with the correlations of a family, and minus its log density. */
typedef struct {
    Node *draw, *surprise;
} Standard;

static Axes problem_axes(const Sampler *sampler, const Variable *variable) {
    int slot = plan_problem_slot(sampler->plan, variable);
    return slot < 0 ? NO_AXES : AXES(variable->axes.at[slot]);
}

static Transform plain(Graph *graph, Axes axes) { return transform_of_type(graph, (Type){0}, axes); }

static Node *variable_of(Graph *graph, const Block *block) { return variable_node(graph, block->variable); }

/* Strictly lower triangular matrices, which are saved whole, but have coordinates only below the diagonal. */
static Node *lower_triangle(Sampler *sampler, const Variable *owner, const char *part, Axes plates, Axis *row,
                            Axis *column) {
    Plan *plan = sampler->plan;
    Graph *graph = sampler->graph;
    long rank = row->extent;
    Axis *pair = axis_new(graph, "pair", rank * (rank - 1) / 2, NULL);
    int *rows = NEW(plan->context, int, pair->extent), *columns = NEW(plan->context, int, pair->extent);
    int *places = NEW(plan->context, int, rank *rank);
    for (int i = 0, place = 0; i < rank; i++)
        for (int j = 0; j < i; j++) {
            rows[place] = i;
            columns[place] = j;
            places[i * rank + j] = place++;
        }
    Axes square = AXES(row, column), whole = axes_union(graph, plates, square),
         packed = axes_union(graph, plates, AXES(pair));
    Node *start = plan_saved(plan, owner, part, whole);
    Node *sides[] = {integer_array(graph, AXES(pair), rows), integer_array(graph, AXES(pair), columns)};
    start = start ? finite_or(graph, ir_gather(graph, start, square, sides), ir_const(graph, 0)) : NULL;
    const Block *block =
        coordinates_add(plan, plan_new_latent(plan, owner, packed), plain(graph, packed), start);
    PUSH(plan->context, plan->sampling->couplings, (Coupling){block, rank});
    Node *lower =
        ir_where(graph, ir_binary(graph, OP_LESS, ir_iota(graph, column), ir_iota(graph, row)),
                 ir_at1(graph, variable_of(graph, block), pair, integer_array(graph, square, places)));
    plan_save(plan, owner, part, lower, whole);
    return lower;
}

/* Full-rank along `coupled`, one of the axes, unless that is NULL. */
static Standard standard_noise(Sampler *sampler, const Variable *owner, Axes axes, Axis *coupled,
                               const char *part) {
    Graph *graph = sampler->graph;
    axes = coupled ? axes_union(graph, axes_minus(axes, AXES(coupled)), AXES(coupled)) : axes;
    Node *noise = noise_add(sampler->plan, owner, axes, coupled ? coupled->extent : 1);
    Standard standard = {noise,
                         ir_shift(graph, HALF_LOG_TWO_PI, ir_scale(graph, 0.5, ir_square(graph, noise)))};
    if (!coupled || coupled->extent == 1)
        return standard;
    Axis *earlier = axis_clone(graph, coupled);
    Node *lower = lower_triangle(sampler, owner, part, axes_minus(axes, AXES(coupled)), coupled, earlier);
    Node *mixed = ir_mul(graph, lower, ir_rename(graph, noise, AXES(coupled), AXES(earlier)));
    standard.draw = ir_add(graph, noise, ir_sum(graph, mixed, AXES(earlier)));
    return standard;
}

/* The axis along which a latent's prior reads its own earlier positions, or NULL. */
static Axis *chain_axis(Sampler *sampler, const Variable *variable) {
    Nodes uses = variable->law ? variable_uses(sampler->graph, variable->law->logpdf) : (Nodes){0};
    for (long u = 0; u < uses.count; u++)
        for (int i = 0; node_variable(uses.items[u]) == variable && i < variable->axes.count; i++) {
            const Node *index = uses.items[u]->operands[i];
            if (index->op != OP_IOTA && axes_has(index->axes, variable->axes.at[i]))
                return variable->axes.at[i];
        }
    return NULL;
}

/* Each position carries on a learnt share of the one before, as a chain's posterior does. */
static Standard chained_noise(Sampler *sampler, const Variable *variable, Axis *time) {
    Graph *graph = sampler->graph;
    Axes axes = variable->axes;
    Standard standard = standard_noise(sampler, variable, axes, NULL, NULL);
    const Block *block =
        sampler_coordinates(sampler, variable, "q_carry", plain(graph, axes), ir_const(graph, 1));
    Node *indices[MAX_AXES],
        *carry = ir_scale(graph, MOST_CARRIED, ir_unary(graph, OP_TANH, variable_of(graph, block)));
    for (int i = 0; i < axes.count; i++)
        indices[i] = ir_shift(graph, axes.at[i] == time ? -1 : 0, ir_iota(graph, axes.at[i]));
    Node *before = ir_mul(graph, carry, ir_variable(graph, block, USES_FORMAL, axes.count, indices, NO_AXES));
    before = ir_where(graph, ir_binary(graph, OP_LESS, ir_const(graph, 0), ir_iota(graph, time)), before);
    standard.draw = ir_scan(graph, ir_add(graph, standard.draw, before), block, axes, time);
    return standard;
}

static Transform transform_for(Sampler *sampler, const Variable *variable) {
    Type type = variable->guide ? variable->guide->type : variable->type;
    Transform transform = transform_of_type(sampler->graph, type, variable->axes);
    transform.offset = plan_expand(sampler->plan, transform.offset);
    transform.scale = plan_expand(sampler->plan, transform.scale);
    return transform;
}

/* 1 at the coordinates that are drawn; the others are 0. A full-rank family pins a simplex's last. */
static Node *drawn_coordinates(Graph *graph, const Latent *latent) {
    Axes axes = latent->variable->axes;
    Support support = latent->variable->type.support;
    if (support == SUPPORT_COVARIANCE || support == SUPPORT_CORRELATION)
        return ir_binary(graph, support == SUPPORT_COVARIANCE ? OP_LESS_EQUAL : OP_LESS,
                         ir_iota(graph, axes.at[axes.count - 1]), ir_iota(graph, axes.at[axes.count - 2]));
    if (support != SUPPORT_SIMPLEX || !latent->joint)
        return ir_const(graph, 1);
    Axis *last = axes.at[axes.count - 1];
    return ir_binary(graph, OP_LESS, ir_iota(graph, last), ir_const(graph, (double)last->extent - 1));
}

/* A simplex's coordinates have one direction to spare, their logsumexp, which gets a normal of its own. */
static void add_gauge(Sampler *sampler, const Variable *variable, Node *coordinates) {
    Graph *graph = sampler->graph;
    Axes last = AXES(variable->axes.at[variable->axes.count - 1]), plates = axes_minus(variable->axes, last);
    Node *centre =
        variable_of(graph, sampler_coordinates(sampler, variable, "q_gauge", plain(graph, plates), NULL));
    Node *log_sd =
        variable_of(graph, sampler_coordinates(sampler, variable, "q_gauge_sd", plain(graph, plates), NULL));
    Node *miss = ir_sub(graph, ir_logsumexp(graph, coordinates, last), centre);
    miss = ir_mul(graph, miss, ir_exp(graph, ir_neg(graph, log_sd)));
    Node *surprise = ir_add(graph, ir_scale(graph, 0.5, ir_square(graph, miss)), log_sd);
    sampler_add_term(sampler, variable, plates, ir_neg(graph, ir_shift(graph, HALF_LOG_TWO_PI, surprise)));
}

/* Sets the value from its coordinates, given minus their log density. */
static void constrain(Sampler *sampler, Latent *latent, Node *coordinates, Node *surprise) {
    Graph *graph = sampler->graph;
    const Variable *variable = latent->variable;
    Transform transform = transform_for(sampler, variable);
    Node *drawn = drawn_coordinates(graph, latent);
    coordinates = ir_where(graph, drawn, coordinates);
    latent->value = transform_value(graph, &transform, coordinates);
    Node *log =
        ir_add(graph, ir_where(graph, drawn, surprise), transform_log_slope(graph, &transform, coordinates));
    sampler_add_term(sampler, variable, variable->axes,
                     latent->gate ? ir_where(graph, latent->gate, log) : log);
    if (transform.support == SUPPORT_SIMPLEX && !latent->joint)
        add_gauge(sampler, variable, coordinates);
}

static Node *without_noise(Graph *graph, Node *node, void *state) {
    return noise_of(state, node) ? ir_const(graph, 0) : node;
}

/* Under a normal prior whose mean or sd is itself drawn, the latent follows them by a learnt share: not at
 * all where the data decide it, and wholly where the prior does. This straightens a funnel. */
static void follow_parents(Sampler *sampler, const Latent *latent, Node **value, Node **surprise) {
    Plan *plan = sampler->plan;
    Graph *graph = sampler->graph;
    const Variable *variable = latent->variable;
    Node *mean, *sd;
    if (!variable->law || latent->gate || !law_is_normal(graph, variable->law, &mean, &sd))
        return;
    mean = plan_expand(plan, mean);
    sd = plan_expand(plan, ir_unary(graph, OP_ABS, sd));
    Nodes uses = variable_uses(graph, ir_add(graph, mean, sd));
    bool drawn = false;
    for (long i = 0; i < uses.count; i++) {
        const Variable *parent = node_variable(uses.items[i]);
        if (parent->role == ROLE_PARAM)
            continue;
        const Latent *found = sampler_find(sampler, parent);
        if (!found || !found->value || is_discrete(parent) || parent->guide)
            return;
        drawn = true;
    }
    if (!drawn)
        return;
    Node *share = variable_of(graph, sampler_coordinates(sampler, variable, "q_share",
                                                         plain(graph, variable->axes), ir_const(graph, 0.5)));
    mean = sampler_resolve(sampler, mean);
    Node *log_sd = ir_log(graph, sampler_resolve(sampler, sd));
    Node *usual = ir_rewrite(graph, mean, USES_LATENT, without_noise, plan);
    Node *stretch = ir_mul(
        graph, share, ir_sub(graph, log_sd, ir_rewrite(graph, log_sd, USES_LATENT, without_noise, plan)));
    *value = ir_add(graph, ir_add(graph, usual, ir_mul(graph, share, ir_sub(graph, mean, usual))),
                    ir_mul(graph, ir_exp(graph, stretch), ir_sub(graph, *value, usual)));
    *surprise = ir_add(graph, *surprise, stretch);
}

/* A large change of each coordinate. */
static Node *coordinate_units(Graph *graph, const Latent *latent, const Transform *transform) {
    Node *one = ir_const(graph, 1), *unit = latent->width;
    if (transform->support == SUPPORT_COVARIANCE) {
        Axes axes = transform->axes;
        unit = ir_sqrt(graph, ir_at1(graph, latent->start, axes.at[axes.count - 1],
                                     ir_iota(graph, axes.at[axes.count - 2])));
    }
    if (transform->support == SUPPORT_CORRELATION)
        return one;
    return evaluate_node(graph, ir_select(graph, transform_logarithmic(graph, transform), one, unit));
}

static const Block *sd_coordinates(Sampler *sampler, const Variable *variable, Node *unit) {
    Graph *graph = sampler->graph;
    Transform transform = {SUPPORT_POSITIVE, variable->axes, ir_const(graph, 0), unit, NULL};
    const Block *block =
        sampler_coordinates(sampler, variable, "q_sd", transform, ir_scale(graph, FIRST_SD, unit));
    for (long i = 0; i < block->size; i++) /* a vague prior's sd may be far above the posterior's */
        sampler->plan->coordinates->lower[block->first + i] = LEAST_LOG_SD;
    return block;
}

static void build_normal(Sampler *sampler, Latent *latent, Standard standard) {
    Plan *plan = sampler->plan;
    Graph *graph = sampler->graph;
    const Variable *variable = latent->variable;
    Transform transform = transform_for(sampler, variable);
    Node *centre = transform_coordinates(graph, &transform, latent->start), *zero = ir_const(graph, 0);
    if (transform.support == SUPPORT_SIMPLEX && latent->joint) {
        Axis *last = variable->axes.at[variable->axes.count - 1];
        centre =
            ir_sub(graph, centre, ir_at1(graph, centre, last, ir_const(graph, (double)last->extent - 1)));
    }
    centre = origin_evaluate(sampler, finite_or(graph, centre, zero));
    Node *unit = coordinate_units(graph, latent, &transform);
    Spread spread = {.warm = plan_saved(plan, variable, "q_mean", variable->axes) != NULL};
    spread.mean = sampler_coordinates(sampler, variable, "q_mean",
                                      (Transform){SUPPORT_REAL, variable->axes, centre, unit, NULL}, centre);
    spread.sd = sd_coordinates(sampler, variable, unit);
    PUSH(plan->context, plan->sampling->spreads, spread);

    Node *sd = variable_of(graph, spread.sd), *surprise = ir_add(graph, ir_log(graph, sd), standard.surprise);
    Node *coordinates = ir_add(graph, variable_of(graph, spread.mean), ir_mul(graph, sd, standard.draw));
    follow_parents(sampler, latent, &coordinates, &surprise);
    constrain(sampler, latent, coordinates, surprise);
}

/* Replaces a fixed normal prior by its expectation, and returns whether there was one. */
static bool expect_prior(Sampler *sampler, const Variable *variable, Node *mean, Node *sd) {
    Plan *plan = sampler->plan;
    Graph *graph = sampler->graph;
    NormalPrior prior;
    if (!plan_normal_prior(plan, variable, &prior) || prior.event || prior.flat ||
        ((prior.mean->uses | prior.spread->uses) & USES_LATENT))
        return false;
    for (long t = 0; t < plan->terms.count; t++) {
        if (plan->terms.items[t].prior_of != variable)
            continue;
        plan->terms.items[t] = plan->terms.items[--plan->terms.count];
        Node *log =
            plan_expand(plan, variable_bind(graph, variable->law->logpdf, variable->law->point, mean));
        Node *loss = ir_scale(graph, 0.5, ir_square(graph, ir_div(graph, sd, prior.spread)));
        sampler_add_term(sampler, variable, variable->axes, ir_sub(graph, log, loss));
        return true;
    }
    return false;
}

/* The normal on the coordinates that gives about this mean and sd to the value. */
static void match_moments(Sampler *sampler, const Variable *variable, Node **mean, Node **sd) {
    Graph *graph = sampler->graph;
    Transform transform = transform_for(sampler, variable);
    if (transform.support == SUPPORT_POSITIVE || transform.support == SUPPORT_SIMPLEX) {
        Node *variance = ir_unary(graph, OP_LOG1P, ir_square(graph, ir_div(graph, *sd, *mean)));
        *mean = ir_sub(graph, ir_log(graph, *mean), ir_scale(graph, 0.5, variance));
        *sd = ir_sqrt(graph, variance);
    } else if (transform.support == SUPPORT_INTERVAL) {
        *mean = transform_coordinates(graph, &transform, *mean);
        *sd = ir_mul(graph, *sd, ir_exp(graph, ir_neg(graph, transform_log_slope(graph, &transform, *mean))));
    }
}

/* Ordered values and matrices, whose cells' sds say little of their coordinates'. */
static bool is_entangled(const Variable *variable) {
    Support support = variable->guide->type.support;
    return support == SUPPORT_ORDERED || support == SUPPORT_COVARIANCE || support == SUPPORT_CORRELATION;
}

/* Such a guide gives the centre alone, if it has one, and the sds about that are fitted. */
static void build_about_guide(Sampler *sampler, Latent *latent) {
    Graph *graph = sampler->graph;
    const Variable *variable = latent->variable;
    const Entry *centre = law_middle(variable->guide);
    Standard standard = standard_noise(sampler, variable, variable->axes, NULL, NULL);
    latent->family =
        centre ? "sampled about its guide's centre" : "sampled, mean-field, as its guide has no centre";
    if (!centre) {
        build_normal(sampler, latent, standard);
        return;
    }
    Transform transform = transform_for(sampler, variable);
    Node *mean = transform_coordinates(graph, &transform, plan_expand(sampler->plan, centre->node));
    Node *sd =
        variable_of(graph, sd_coordinates(sampler, variable, coordinate_units(graph, latent, &transform)));
    sampler->plan->sampling->guided = true;
    constrain(sampler, latent, ir_add(graph, mean, ir_mul(graph, sd, standard.draw)),
              ir_add(graph, ir_log(graph, sd), standard.surprise));
}

static void build_guided(Sampler *sampler, Latent *latent) {
    Plan *plan = sampler->plan;
    Graph *graph = sampler->graph;
    const Variable *variable = latent->variable;
    const Law *guide = variable->guide;
    const Entry *covariance = law_entry(guide, "normal_covariance");
    Standard standard = standard_noise(sampler, variable, variable->axes, NULL, NULL);
    Node *mean, *sd, *departure;
    law_centre(plan, variable, guide, &mean, &sd);
    latent->family = "sampled from its guide";
    if (covariance && covariance->axes.count == 2) {
        Axis *row = covariance->axes.at[0], *column = covariance->axes.at[1];
        Node *root = ir_cholesky(graph, plan_expand(plan, covariance->node), row, column);
        Node *noise = ir_rename(graph, standard.draw, AXES(row), AXES(column));
        departure = ir_sum(graph, ir_mul(graph, root, noise), AXES(column));
        sd = ir_relabel(graph, root, AXES(column), AXES(row));
    } else {
        if (!law_is_normal(graph, guide, &departure, &departure))
            latent->family = "sampled from a transformed normal with its guide's mean and sd";
        match_moments(sampler, variable, &mean, &sd);
        departure = ir_mul(graph, sd, standard.draw);
        if (guide->type.support == SUPPORT_REAL && expect_prior(sampler, variable, mean, sd))
            standard.surprise = ir_const(graph, HALF_LOG_TWO_PI + 0.5);
    }
    plan->sampling->guided = true;
    constrain(sampler, latent, ir_add(graph, mean, departure),
              ir_add(graph, ir_log(graph, sd), standard.surprise));
}

static long size_in_problem(const Sampler *sampler, const Variable *variable) {
    return axes_size(axes_minus(variable->axes, problem_axes(sampler, variable)));
}

static bool may_join(const Latent *latent) {
    const Variable *variable = latent->variable;
    return !latent->joint && !variable->process && !is_discrete(variable) && !variable->guide &&
           !latent->gate && !variable_asks_for(variable, "meanfield");
}

/* Those that ask for it, and then the smallest first. Returns the first member, or NULL. */
static const Variable *choose_joint(Sampler *sampler) {
    const Variable *first = NULL;
    for (long total = 0;;) {
        Latent *next = NULL;
        long least = 0;
        for (long i = 0; i < sampler->latents.count; i++) {
            Latent *latent = sampler->latents.items[i];
            long size = variable_asks_for(latent->variable, "fullrank")
                            ? 0
                            : size_in_problem(sampler, latent->variable);
            if (may_join(latent) && (!next || size < least)) {
                next = latent;
                least = size;
            }
        }
        if (!next || (least && total + least > USUAL_JOINT))
            return first;
        total += size_in_problem(sampler, next->variable);
        if (total > LARGEST_JOINT)
            context_fail(sampler->graph->context, STATUS_INPUT, next->variable->infer.location,
                         "a full-rank family would span %ld values, and the limit is %d", total,
                         LARGEST_JOINT);
        next->joint = true;
        first = first ? first : next->variable;
    }
}

/* The axis along which one cell of a term combines a latent's values, so that they trade off; or NULL. Its
 * triangles must cost no more than that term does. */
static Axis *mixing_axis(Sampler *sampler, const Latent *latent) {
    const Variable *variable = latent->variable;
    Axis *best = NULL;
    for (long t = 0; may_join(latent) && t < sampler->plan->terms.count; t++) {
        const Term *term = &sampler->plan->terms.items[t];
        Nodes uses = term->prior_of == variable ? (Nodes){0} : variable_uses(sampler->graph, term->log);
        for (long u = 0; u < uses.count; u++)
            for (int i = 0; node_variable(uses.items[u]) == variable && i < variable->axes.count; i++) {
                Axis *axis = variable->axes.at[i];
                bool mixed = axes_minus(uses.items[u]->operands[i]->axes, term->plates).count > 0;
                double entries = (double)axes_size(variable->axes) * (double)axis->extent;
                if (mixed && axis->extent <= USUAL_JOINT && (!best || axis->extent > best->extent) &&
                    entries <= fmax(FREE_ENTRIES, 2 * (double)axes_size(term->plates)))
                    best = axis;
            }
    }
    return best;
}

/* Numbers a member's drawn coordinates from `*count` on. */
static Node *joint_places(Sampler *sampler, const Latent *latent, long *count) {
    Graph *graph = sampler->graph;
    Axes own = axes_minus(latent->variable->axes, problem_axes(sampler, latent->variable));
    const double *drawn = evaluate_array(graph, drawn_coordinates(graph, latent), own);
    double *places = NEW(graph->context, double, axes_size(own));
    for (long i = 0; i < axes_size(own); i++)
        places[i] = drawn[i] != 0 ? (double)(*count)++ : 0;
    return ir_array(graph, own, places);
}

void families_build(Sampler *sampler) {
    Plan *plan = sampler->plan;
    Graph *graph = sampler->graph;
    const Variable *first = choose_joint(sampler);
    Node **places = NEW(plan->context, Node *, sampler->latents.count);
    long count = 0;
    for (long i = 0; i < sampler->latents.count; i++)
        places[i] = sampler->latents.items[i]->joint
                        ? joint_places(sampler, sampler->latents.items[i], &count)
                        : NULL;
    for (Latent **each = sampler->latents.items; each < sampler->latents.items + sampler->latents.count;
         each++)
        if (!(*each)->coupled && (*each)->variable->type.support < SUPPORT_SIMPLEX &&
            !chain_axis(sampler, (*each)->variable))
            (*each)->coupled = mixing_axis(sampler, *each);
    Axis *along = axis_new(graph, "joint", MAX(count, 1), NULL);
    Axes axes = axes_union(graph, plan_problems(plan), AXES(along));
    Standard joint = first ? standard_noise(sampler, first, axes, along, "q_joint") : (Standard){0};

    for (long i = 0; i < sampler->latents.count; i++) {
        Latent *latent = sampler->latents.items[i];
        const Variable *variable = latent->variable;
        graph->here = variable->location;
        if (variable->process || is_discrete(variable))
            continue;
        latent->family = latent->joint || latent->coupled ? "sampled, full-rank" : "sampled, mean-field";
        if (!latent->joint && latent->coupled && latent->coupled->dim && variable->axes.count > 1)
            latent->family =
                context_format(plan->context, "sampled, full-rank along %s", latent->coupled->name);
        if (variable->guide) {
            (is_entangled(variable) ? build_about_guide : build_guided)(sampler, latent);
        } else if (latent->joint) {
            Axes problem = problem_axes(sampler, variable);
            Node *indices[] = {problem.count ? ir_iota(graph, problem.at[0]) : places[i], places[i]};
            build_normal(sampler, latent,
                         (Standard){ir_gather(graph, joint.draw, axes, indices),
                                    ir_gather(graph, joint.surprise, axes, indices)});
        } else if (chain_axis(sampler, variable) && !variable_asks_for(variable, "meanfield")) {
            latent->family = "sampled as a chain";
            build_normal(sampler, latent, chained_noise(sampler, variable, chain_axis(sampler, variable)));
        } else {
            build_normal(sampler, latent,
                         standard_noise(sampler, variable, variable->axes, latent->coupled, "q_coupling"));
        }
    }
}
