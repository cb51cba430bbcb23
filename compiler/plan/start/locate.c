/* Starts for params, by least squares, with the latents at their prior means. An observation's mean is fitted
 * to its values if some link makes it linear (link.h), and then its sd to what is left. Wherever else real
 * params enter an expression affinely, they start where that is smallest: a residual, as a rule. The same
 * normal equations give the mixings (mixing.h). */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/start/latents.h"
#include "compiler/plan/start/link.h"
#include "compiler/plan/start/mixing.h"
#include "compiler/plan/start/reading.h"

#include <math.h>

typedef struct {
    Plan *plan;
    Graph *graph;
    bool mixes; /* it records mixings */
} Locator;

/* An affine form's regression, whose columns are its unknowns' coordinates end to end. */
typedef struct {
    Variables unknowns;
    long *first; /* of each unknown's columns */
    Design design;
    Regression regression;
} Fit;

/* Which params are still to be located. Small ones go before large, which they are often multiplied by. */
typedef enum { STAGE_POSITIVE, STAGE_ALL, STAGE_SMALL, STAGE_LARGE, STAGE_COUNT } Stage;

static Block *block_of(const Locator *locator, const Variable *variable) {
    return coordinates_block(locator->plan->coordinates, variable);
}

static Node *column_of(const Locator *locator, const Fit *fit, const Node *use) {
    Graph *graph = locator->graph;
    const Block *block = block_of(locator, node_variable(use));
    Node *place = ir_const(graph, (double)fit->first[variables_find(fit->unknowns, block->variable)]);
    for (int i = 0; i < use->count; i++)
        place = ir_add(
            graph, place,
            ir_scale(graph, (double)axes_stride(block->own, block->variable->axes.at[i]), use->operands[i]));
    return place;
}

/* It is not yet solved. */
static Fit fit_of(const Locator *locator, const Affine *affine, Axes rows, Node *weight) {
    Graph *graph = locator->graph;
    Axes problems = plan_problems(locator->plan);
    Fit fit = {.first = NEW(graph->context, long, affine->parts.count),
               .design = {graph, .rows = axes_minus(axes_union(graph, rows, weight->axes), problems),
                          .problems = problems, .weight = weight}};
    for (long i = 0; i < affine->parts.count; i++) {
        Part part = affine->parts.items[i];
        Block *block = block_of(locator, node_variable(part.use));
        if (variables_find(fit.unknowns, block->variable) < 0) {
            fit.first[fit.unknowns.count] = fit.design.size;
            fit.design.size += block->size;
            PUSH(graph->context, fit.unknowns, block->variable);
        }
        PUSH(graph->context, fit.design.regressors,
             (Regressor){part.coefficient, column_of(locator, &fit, part.use), part.summed});
    }
    return fit;
}

static Node *estimate_of(const Locator *locator, const Fit *fit, const Variable *variable) {
    Graph *graph = locator->graph;
    const Block *block = block_of(locator, variable);
    Axes layout =
        axes_union(graph, fit->design.problems, AXES(axis_new(graph, "column", fit->design.size, NULL)));
    Node *indices[2] = {block->problem ? ir_iota(graph, block->problem) : NULL};
    indices[layout.count - 1] = column_of(locator, fit, variable_node(graph, variable));
    return evaluate_node(
        graph, ir_gather(graph, ir_array(graph, layout, fit->regression.solution), layout, indices));
}

static Node *at_estimates(const Locator *locator, const Fit *fit, Node *node) {
    for (long v = 0; v < fit->unknowns.count; v++)
        node = variable_read(locator->graph, node, fit->unknowns.items[v],
                             estimate_of(locator, fit, fit->unknowns.items[v]));
    return node;
}

/* For each problem. */
static Node *weighted_mean(const Locator *locator, Node *value, Node *weight) {
    Graph *graph = locator->graph;
    Axes rows = axes_minus(axes_union(graph, value->axes, weight->axes), plan_problems(locator->plan));
    Node *total = ir_sum(graph, ir_where(graph, weight, ir_mul(graph, weight, value)), rows);
    return evaluate_node(graph, ir_where(graph, total, ir_div(graph, total, ir_sum(graph, weight, rows))));
}

static bool has_known_prior(const Locator *locator, const Variable *variable, NormalPrior *prior) {
    return plan_normal_prior(locator->plan, variable, prior) && !prior->event && !prior->flat &&
           !prior->mean->uses && !prior->spread->uses;
}

/* Where the data barely tell two params apart, their priors do. The noise is that of the fit so far. */
static void add_priors(const Locator *locator, Fit *fit, Node *predictor, Node *aim) {
    Graph *graph = locator->graph;
    Design *design = &fit->design;
    long problems = axes_size(design->problems);
    double *means = NULL, *precisions = NULL;
    const double *noise = NULL;
    for (long v = 0; v < fit->unknowns.count; v++) {
        NormalPrior prior;
        const Block *block = block_of(locator, fit->unknowns.items[v]);
        if (!has_known_prior(locator, block->variable, &prior))
            continue;
        if (!noise) {
            Node *square = ir_square(graph, ir_sub(graph, at_estimates(locator, fit, predictor), aim));
            Node *mean = weighted_mean(locator, ir_mul(graph, design->weight, square),
                                       ir_not(graph, ir_not(graph, design->weight)));
            noise = evaluate_array(graph, ir_select(graph, mean, mean, ir_const(graph, 1)), design->problems);
            design->prior_mean = means = NEW(graph->context, double, problems * design->size);
            design->prior_precision = precisions = NEW(graph->context, double, problems * design->size);
        }
        const double *centres = evaluate_array(graph, prior.mean, coordinates_layout(graph, block));
        const double *sds = evaluate_array(graph, prior.spread, coordinates_layout(graph, block));
        for (long i = 0; i < problems * block->size; i++) {
            long at = i / block->size * design->size + fit->first[v] + i % block->size;
            means[at] = centres[i];
            precisions[at] = noise[i / block->size] / (sds[i] * sds[i]);
        }
    }
    if (noise)
        fit->regression = design_solve(design);
}

/* Brings `predictor`, whose constant is given, as near as it can come to `aim`. */
static void solve(const Locator *locator, Fit *fit, Node *predictor, Node *constant, Node *aim) {
    const double collinear = 1e-2;
    fit->design.target = ir_sub(locator->graph, aim, constant);
    fit->design.prior_mean = fit->design.prior_precision = NULL;
    fit->regression = design_solve(&fit->design);
    if (fit->regression.least_pivot < collinear)
        add_priors(locator, fit, predictor, aim);
}

static void adopt(const Locator *locator, const Fit *fit) {
    for (long v = 0; v < fit->unknowns.count; v++) {
        Block *block = block_of(locator, fit->unknowns.items[v]);
        block->transform.offset = estimate_of(locator, fit, block->variable);
        block->located = true;
    }
    if (locator->mixes)
        mixing_add(locator->plan, fit->unknowns, &fit->regression);
}

static bool is_wanted(const Block *block, Stage stage) {
    bool small = block->size <= LARGEST_DENSE_DESIGN;
    if (block->located || block->variable->weight)
        return false;
    if (block->transform.support == SUPPORT_POSITIVE)
        return stage == STAGE_POSITIVE && small && !block->confined && !block->start && !block->periods;
    return block->transform.support == SUPPORT_REAL && (small || stage != STAGE_SMALL);
}

/* The params of a stage. Other real ones are put in at their offsets, and so are positive ones once located.
 */
static Members unlocated(const Locator *locator, Node **node, Stage stage) {
    const Coordinates *coordinates = locator->plan->coordinates;
    Variables found = {0};
    for (long b = 0; b < coordinates->blocks.count; b++) {
        Block *block = coordinates->blocks.items[b];
        bool real = block->transform.support == SUPPORT_REAL;
        if (is_wanted(block, stage))
            PUSH(locator->graph->context, found, block->variable);
        else if (real || block->located)
            *node = definition_apply(
                locator->graph, *node,
                (Definition){block->variable, real ? block->transform.offset : block->transform.scale});
    }
    return members_of(locator->graph, found);
}

/* Small and large params are taken together only where they can be solved together. */
static bool suits_stage(const Fit *fit, Stage stage) {
    return stage != STAGE_ALL || (fit->unknowns.count > 1 && fit->design.size > LARGEST_DENSE_DESIGN &&
                                  design_has_predictors(&fit->design));
}

static bool holds_everywhere(Graph *graph, Node *condition, Node *mask) {
    Node *broken = ir_where(graph, mask, ir_not(graph, condition));
    return evaluate_number(graph, ir_reduce(graph, OP_MAXIMUM, broken, broken->axes)) == 0;
}

static Node *is_finite(Graph *graph, Node *value) {
    return ir_binary(graph, OP_LESS, ir_unary(graph, OP_ABS, value), ir_const(graph, INFINITY));
}

/* A line through positive values may still cross 0, and is then drawn toward their mean until it does not. */
static void solve_linearised(const Locator *locator, Fit *fit, const Linearised *line, Node *mask) {
    static const double shares[] = {0.3, 0.65, 1};
    Graph *graph = locator->graph;
    solve(locator, fit, line->predictor, line->affine.constant, line->target);
    if (!line->one_sided)
        return;
    Node *mean = weighted_mean(locator, line->target, fit->design.weight);
    for (int i = 0; i < COUNT_OF(shares); i++) {
        Node *side =
            ir_mul(graph, ir_unary(graph, OP_SIGN, mean), at_estimates(locator, fit, line->predictor));
        if (holds_everywhere(graph, ir_binary(graph, OP_LESS, ir_const(graph, 0), side), mask))
            return;
        solve(locator, fit, line->predictor, line->affine.constant,
              ir_add(graph, ir_scale(graph, 1 - shares[i], line->target), ir_scale(graph, shares[i], mean)));
    }
}

static bool is_size(const Locator *locator, const Linearised *line, const Variable *variable) {
    return block_of(locator, variable)->transform.support == SUPPORT_POSITIVE ||
           variables_find(line->logged, variable) >= 0;
}

/* Sets the positive params and the amplitudes, if all their estimates are sound. The rest are then fitted
 * again, for a mixing of their own. */
static bool adopt_sizes(const Locator *locator, const Fit *fit, const Linearised *line) {
    Graph *graph = locator->graph;
    Node **sizes = NEW(graph->context, Node *, fit->unknowns.count), *one = ir_const(graph, 1);
    for (long v = 0; v < fit->unknowns.count; v++) {
        const Variable *variable = fit->unknowns.items[v];
        if (!is_size(locator, line, variable))
            continue;
        sizes[v] = estimate_of(locator, fit, variable);
        if (variables_find(line->logged, variable) >= 0)
            sizes[v] = evaluate_node(graph, ir_exp(graph, sizes[v]));
        if (!holds_everywhere(graph, is_finite(graph, ir_log(graph, sizes[v])), one))
            return false;
    }
    for (long v = 0; v < fit->unknowns.count; v++) {
        Block *block = block_of(locator, fit->unknowns.items[v]);
        if (!sizes[v])
            continue;
        block->located = true;
        block->transform.scale = sizes[v];
        if (block->transform.support != SUPPORT_REAL)
            continue;
        Node *sign = ir_rename(graph, line->amplitude == block->variable ? line->sign : one,
                               fit->design.problems, block->problem ? AXES(block->problem) : NO_AXES);
        block->transform.offset = evaluate_node(graph, ir_mul(graph, sign, sizes[v]));
    }
    return true;
}

/* Small counts and binaries say little one by one, and 0 is as good a start for their log or logit. */
static bool is_worth_fitting(const Response *response, const Linearised *line) {
    if (response->support == SUPPORT_BINARY)
        return !line->logistic;
    return response->support != SUPPORT_COUNT || response->large_counts ||
           !(line->exponential || line->logistic);
}

/* Fits `node` to the response's value, or to a target of like meaning. Only real values have noise that does
 * not grow with them, and so weights. */
static bool locate_response(const Locator *locator, const Response *response, Node *node, Stage stage) {
    Graph *graph = locator->graph;
    Members members = unlocated(locator, &node, stage);
    bool real = response->support == SUPPORT_REAL;
    Linearised line;
    if (!linearise(&members, node, response->value, response->mask, plan_problems(locator->plan), !real,
                   &line) ||
        !is_worth_fitting(response, &line))
        return false;
    Node *weight = response->mask;
    if (line.target != response->value) {
        Node *square = real ? ir_square(graph, line.slope) : ir_const(graph, 1);
        Node *sound = ir_and(graph, is_finite(graph, line.target), is_finite(graph, square));
        weight = ir_where(graph, ir_and(graph, weight, sound), square);
    }
    Fit fit =
        fit_of(locator, &line.affine, axes_union(graph, line.predictor->axes, line.target->axes), weight);
    bool sizes = false;
    for (long v = 0; v < fit.unknowns.count; v++)
        sizes |= is_size(locator, &line, fit.unknowns.items[v]);
    if (sizes != (stage == STAGE_POSITIVE) || !suits_stage(&fit, stage) ||
        (sizes && fit.unknowns.count + line.logged.count < 2))
        return false;
    solve_linearised(locator, &fit, &line, response->mask);
    if (sizes)
        return adopt_sizes(locator, &fit, &line);
    if (stage == STAGE_ALL && !fit.regression.factors)
        return false;
    adopt(locator, &fit);
    return true;
}

static bool locate_in_stages(const Locator *locator, const Response *response, Node *node) {
    bool any = false;
    for (Stage stage = 0; stage < STAGE_COUNT; stage++)
        any |= locate_response(locator, response, node, stage);
    return any;
}

static bool has_unlocated_real(const Locator *locator, Node *node) {
    Members members = unlocated(locator, &node, STAGE_LARGE);
    return members_involve(&members, node);
}

static Node *at_first_level(Graph *graph, Node *node, void *state) {
    (void)state;
    const Variable *variable = node_variable(node);
    return variable && variable->type.support == SUPPORT_POSITION ? ir_const(graph, 0) : node;
}

/* The levels that a discrete unknown picks among all start at the fit of one, with no mixing. Seeds then part
 * them, so this matters only where the data lie far from 0, and EM has no closed form. */
static void locate_levels(const Locator *locator, const Response *response, Node *middle) {
    Graph *graph = locator->graph;
    Node *pooled = ir_rewrite(graph, middle, USES_VARIABLE, at_first_level, NULL);
    Nodes uses = variable_uses(graph, middle);
    if (pooled == middle || !locator->plan->coordinates->far ||
        !locate_in_stages(&(Locator){locator->plan, graph, false}, response, pooled))
        return;
    for (long u = 0; u < uses.count; u++) {
        Block *block = block_of(locator, node_variable(uses.items[u]));
        for (int i = 0; block && block->located && !block->start && i < uses.items[u]->count; i++) {
            Node **parts[] = {&block->transform.offset, &block->transform.scale};
            for (int k = 0; k < COUNT_OF(parts) && uses.items[u]->operands[i]->uses; k++)
                *parts[k] = evaluate_node(
                    graph, ir_at1(graph, *parts[k], block->variable->axes.at[i], ir_const(graph, 0)));
        }
    }
}

static void locate_moments(const Locator *locator, Response *response, Variables departures) {
    Graph *graph = locator->graph;
    Node *middle = without_departures(graph, response->middle, departures);
    Response moved = *response;
    if (response->support == SUPPORT_COUNT || response->support == SUPPORT_BINARY)
        moved.value = ir_scale(graph, response->support == SUPPORT_BINARY ? 0.5 : 1,
                               ir_shift(graph, 0.5, response->value));
    response->located = locate_in_stages(locator, &moved, middle);
    Nodes uses = variable_uses(graph, middle);
    for (long u = 0; u < uses.count; u++) { /* a level that no regression could place */
        Block *block = block_of(locator, node_variable(uses.items[u]));
        Node *level =
            block && !block->located ? coordinates_level(locator->plan->coordinates, block->variable) : NULL;
        if (level) {
            block->transform.offset = level;
            block->located = true;
        }
    }
    const Term *term = &locator->plan->original.items[response->term];
    Node *mean, *sd;
    if (response->support == SUPPORT_REAL && !term->covariance &&
        !law_is_normal(graph, term->law, &mean, &sd))
        locate_levels(locator, response, middle);
    Node *variance = response->variance ? without_departures(graph, response->variance, departures) : NULL;
    if (!variance || response->support != SUPPORT_REAL || !has_unlocated_real(locator, variance))
        return;
    unlocated(locator, &middle, STAGE_SMALL);
    if (middle->uses)
        middle = weighted_mean(locator, response->value, response->mask);
    moved.support = SUPPORT_POSITIVE;
    moved.value =
        weighted_mean(locator, ir_square(graph, ir_sub(graph, response->value, middle)), moved.mask);
    locate_in_stages(locator, &moved, variance);
}

/* An expression with no constant puts its params at 0, which wipes out whatever they multiply. So those come
 * later, and last if they hold no data at all. */
typedef enum { RANK_SHIFTED, RANK_WEIGHTED, RANK_BARE, RANK_COUNT } Rank;

static Rank rank_of(const Affine *affine) {
    bool bare = true;
    for (long i = 0; i < affine->parts.count; i++)
        bare &= affine->parts.items[i].coefficient->op == OP_CONST;
    return !ir_is(affine->constant, 0) ? RANK_SHIFTED : bare ? RANK_BARE : RANK_WEIGHTED;
}

/* Where an expression should start. Under a log, a root or a power, or as a divisor, it keeps away from 0:
 * its params add to its data what would cancel them. */
static Node *aim_of(Graph *graph, const Affine *affine, const Node *user, int operand) {
    Op op = user ? user->op : OP_ADD;
    bool positive = op == OP_LOG || op == OP_SQRT || op == OP_LGAMMA || op == OP_POW;
    if (rank_of(affine) != RANK_SHIFTED)
        return ir_const(graph, positive);
    bool pole = op == OP_DIV ? operand == 1 : positive && operand == 0;
    return ir_scale(graph, pole ? 2 : 0, affine->constant);
}

typedef struct {
    const Locator *locator;
    const Term *term;
    Members members;
    Stage stage;
    Rank rank;
    Table seen;
} Seeker;

/* Locates the params of the first largest affine expression of that rank under `node`, if there is one. */
static bool locate_within(Seeker *seeker, Node *node, const Node *user, int operand) {
    const Locator *locator = seeker->locator;
    Affine affine;
    if (!members_involve(&seeker->members, node) || ir_noted(&seeker->seen, node))
        return false;
    *ir_note(locator->graph, &seeker->seen, node) = node;
    if (!affine_of(&seeker->members, node, &affine) || !affine_is_data(&affine)) {
        for (int i = 0; i < node->count; i++)
            if (locate_within(seeker, node->operands[i], node, i))
                return true;
        return false;
    }
    Fit fit = fit_of(locator, &affine, node->axes, seeker->term->mask);
    if (rank_of(&affine) != seeker->rank || !suits_stage(&fit, seeker->stage))
        return false;
    solve(locator, &fit, node, affine.constant, aim_of(locator->graph, &affine, user, operand));
    if (seeker->stage == STAGE_ALL && !fit.regression.factors)
        return false;
    adopt(locator, &fit);
    return true;
}

static void locate_term(const Locator *locator, const Term *term, Variables departures) {
    Node *centred = without_departures(locator->graph, term->log, departures);
    for (Stage stage = STAGE_ALL; stage < STAGE_COUNT;) {
        Node *node = centred;
        Seeker seeker = {locator, term, unlocated(locator, &node, stage), .stage = stage};
        for (; seeker.rank < RANK_COUNT && !locate_within(&seeker, node, NULL, 0); seeker.rank++)
            seeker.seen = (Table){0};
        stage += seeker.rank == RANK_COUNT;
    }
}

static void locate_all(const Locator *locator, Reading *reading) {
    for (long i = 0; i < reading->responses.count; i++)
        locate_moments(locator, &reading->responses.items[i], reading->departures);
    for (const Term *term = reading->terms.items; term < reading->terms.items + reading->terms.count; term++)
        if (!term->prior_of || (term->prior_of->role != ROLE_LATENT && term->prior_of->axes.count <= 1))
            locate_term(locator, term, reading->departures); /* a matrix at its prior mean is at a saddle */
}

/* The middle of a real latent's prior, if that is not normal and does not use the latent itself; else NULL.
 */
static Node *middle_of(Plan *plan, const Reading *reading, const Variable *latent) {
    if (!latent->law || latent->type.support != SUPPORT_REAL || latent->time || latent->coupled ||
        variables_find(reading->departures, latent) >= 0)
        return NULL;
    const Entry *median = law_entry(latent->law, "median"),
                *middle = median ? median : law_entry(latent->law, "mean");
    return middle ? with_prior_means(plan, plan_expand(plan, middle->node)) : NULL;
}

/* Each period is at its first start, each positive param at a given one, and latents that are not normal at
 * their middles. */
static Reading at_known_starts(Plan *plan, const Reading *reading) {
    Reading known = reading_copy(plan->context, reading);
    for (long i = plan->pending.count - 1; i >= 0; i--) {
        Node *middle = middle_of(plan, reading, plan->pending.items[i]);
        if (middle)
            reading_define(plan->graph, &known, (Definition){plan->pending.items[i], middle});
    }
    for (long b = 0; b < plan->coordinates->blocks.count; b++) {
        Block *block = plan->coordinates->blocks.items[b];
        Node *first = block->periods ? ir_at1(plan->graph, block->periods, plan->coordinates->peak,
                                              ir_const(plan->graph, 0))
                      : block->transform.support == SUPPORT_POSITIVE ? block->start
                                                                     : NULL;
        if (!first)
            continue;
        reading_define(plan->graph, &known, (Definition){block->variable, first});
        block->located = block->transform.support == SUPPORT_REAL;
    }
    return known;
}

/* Params that were given starts are as correlated as any, so their mixings come from a trial without those.
 */
static bool mix_without_starts(const Locator *locator, Reading *reading) {
    const Coordinates *coordinates = locator->plan->coordinates;
    Block *before = NEW(locator->graph->context, Block, coordinates->blocks.count);
    bool any = false;
    for (long b = 0; b < coordinates->blocks.count; b++) {
        Block *block = coordinates->blocks.items[b];
        before[b] = *block;
        bool given = block->located && block->start && !block->periods && !block->variable->weight;
        block->located &= !given;
        any |= given;
    }
    if (any)
        locate_all(locator, reading);
    for (long b = 0; b < coordinates->blocks.count; b++)
        *coordinates->blocks.items[b] = before[b];
    return any;
}

void locate_params(Plan *plan, Reading *reading) {
    Locator locator = {plan, plan->graph, .mixes = true};
    Reading known = at_known_starts(plan, reading);
    bool tried = mix_without_starts(&locator, &known);
    for (long i = 0; i < known.responses.count; i++)
        reading->responses.items[i].located = known.responses.items[i].located;
    locator.mixes = !tried;
    locate_all(&locator, &known);
    for (long i = 0; i < known.responses.count; i++)
        reading->responses.items[i].located |= known.responses.items[i].located;
}
