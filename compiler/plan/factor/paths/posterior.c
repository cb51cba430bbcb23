/* The posterior that a fit leaves, and the moments of any quantity under it.
 *
 * A sum of weights times paths at one point has them in closed form, and a function of such a sum takes it as
 * normal. Anything else, such as a difference between two times, is averaged over draws. */
#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/process.h"
#include "compiler/plan/factor/paths/errors.h"
#include "compiler/plan/factor/sites/predictor.h"
#include "compiler/plan/posterior/draws.h"
#include "compiler/plan/saved.h"

#include <math.h>

enum { POINTS = 16, FEWEST_DRAWS = 32, MOST_DRAWS = 2000, DRAWN_VALUES = 20000000, MOST_JOINT = 32 };

/* Arrays in the units of the model's own variables. */
typedef struct {
    Fit *fit;
    const Form *form;
    Graph *graph;
    Axis *row, *series, *other, *level, *beside, *point, *draw;
    const double *scales; /* by level */
    Node *mean, *covariance, *path_mean, *path_variance;
    Node *excess, *gain;             /* of the paths' overlap; or NULL */
    Node *weight_draws, *path_draws; /* made when they are first needed */
    Variables weights, latents;
    /* A latent stands in for each weight that is a param. It is certain, but for `joint` and `marginal`. */
    Variables stand_ins, params;
    Node *joint, *marginal;
} Posterior;

static const Weights *weights_of(const Posterior *posterior, const Node *use) {
    long place = variables_find(posterior->stand_ins, node_variable(use));
    return form_weights(posterior->form, place < 0 ? node_variable(use) : posterior->params.items[place]);
}

static Node *series_of(const Posterior *posterior, const Node *use) {
    const Weights *weights = weights_of(posterior, use);
    return ir_shift(posterior->graph, (double)weights->first,
                    use_key(posterior->graph, use, weights->row_slot));
}

/* Among the rows of its set. */
static Node *row_within(const Posterior *posterior, const Node *use) {
    int slot = weights_of(posterior, use)->row_slot;
    return slot < 0 ? ir_const(posterior->graph, 0) : use->operands[slot];
}

static Node *row_of(const Posterior *posterior, const Node *use) {
    return ir_shift(posterior->graph, (double)weights_of(posterior, use)->rows->first,
                    row_within(posterior, use));
}

static Node *level_of(const Posterior *posterior, const Node *call) {
    int slot = posterior->form->level_slot;
    return slot < 0 ? ir_const(posterior->graph, 0) : call->operands[slot];
}

/* The timeline's point for each input of a call. */
static Node *point_of(const Posterior *posterior, const Node *call) {
    Graph *graph = posterior->graph;
    Node *key = use_key(graph, call, posterior->form->level_slot), *input = process_input(graph, call);
    Axes axes = axes_canonical(axes_union(graph, key->axes, input->axes));
    const double *copies = evaluate_array(graph, key, axes), *times = evaluate_array(graph, input, axes);
    double *points = NEW(graph->context, double, axes_size(axes));
    bool in_order = axes.count == 1;
    for (long i = 0; i < axes_size(axes); i++) {
        points[i] = (double)timeline_find(&posterior->form->timeline, (int)copies[i], times[i]);
        in_order &= points[i] == (double)i;
    }
    return in_order ? ir_iota(graph, axes.at[0]) : ir_array(graph, axes, points);
}

static Node *read_path(const Posterior *posterior, Node *array, const Node *call) {
    return ir_gather(posterior->graph, array, AXES(posterior->level, posterior->point),
                     (Node *[]){level_of(posterior, call), point_of(posterior, call)});
}

typedef struct {
    const Posterior *posterior;
    Node *weights, *paths; /* either may be NULL, to leave those alone */
} Filling;

static Node *fill_use(Graph *graph, Node *node, void *state) {
    const Filling *filling = state;
    const Posterior *posterior = filling->posterior;
    if (filling->paths && node_variable(node) == posterior->form->function)
        return read_path(posterior, filling->paths, node);
    if (!filling->weights || !weights_of(posterior, node))
        return node;
    return ir_gather(graph, filling->weights, AXES(posterior->row, posterior->series),
                     (Node *[]){row_of(posterior, node), series_of(posterior, node)});
}

static Node *filled(const Posterior *posterior, Node *node, Node *weights, Node *paths) {
    return ir_rewrite(posterior->graph, node, USES_VARIABLE, fill_use, &(Filling){posterior, weights, paths});
}

/* The covariance of two expressions that are affine in the weights; NULL if they are not. */
static Node *weight_covariance(const Posterior *posterior, Node *left, Node *right) {
    Graph *graph = posterior->graph;
    Members members = members_of(graph, posterior->weights);
    Affine first, second;
    if (!affine_of(&members, left, &first) || !affine_of(&members, right, &second))
        return NULL;
    Node *sum = ir_const(graph, 0);
    for (long i = 0; i < first.parts.count * second.parts.count; i++) {
        long j = i / second.parts.count, k = i % second.parts.count;
        double times = left != right || j == k ? 1 : j < k ? 2 : 0; /* a variance has each pair twice */
        Part a = first.parts.items[j], b = part_refreshed(graph, second.parts.items[k]);
        if (times == 0 || weights_of(posterior, a.use)->rows != weights_of(posterior, b.use)->rows)
            continue;
        Node *same = parts_coincide(graph, row_within(posterior, a.use), &b, row_within(posterior, b.use));
        Node *entry = ir_gather(
            graph, posterior->covariance, AXES(posterior->row, posterior->series, posterior->other),
            (Node *[]){row_of(posterior, a.use), series_of(posterior, a.use), series_of(posterior, b.use)});
        Node *each = ir_mul(graph, ir_mul(graph, same, ir_scale(graph, times, entry)),
                            ir_mul(graph, a.coefficient, b.coefficient));
        sum = ir_add(graph, sum, ir_sum(graph, each, axes_union(graph, a.summed, b.summed)));
    }
    return sum;
}

/* The mean of the product of two parts' coefficients, times `factor`, summed; NULL if they are not affine. */
static Node *weighed(const Posterior *posterior, Part a, Part b, Node *factor) {
    Graph *graph = posterior->graph;
    Node *moment = weight_covariance(posterior, a.coefficient, b.coefficient);
    if (!moment)
        return NULL;
    moment = ir_add(graph, moment,
                    filled(posterior, ir_mul(graph, a.coefficient, b.coefficient), posterior->mean, NULL));
    return ir_sum(graph, ir_mul(graph, moment, factor), axes_union(graph, a.summed, b.summed));
}

static Node *excess_between(const Posterior *posterior, const Node *a, const Node *b) {
    Graph *graph = posterior->graph;
    Node *excess = ir_gather(graph, posterior->excess, AXES(posterior->level, posterior->beside),
                             (Node *[]){level_of(posterior, a), level_of(posterior, b)});
    return ir_mul(
        graph, excess,
        ir_mul(graph, read_path(posterior, posterior->gain, a), read_path(posterior, posterior->gain, b)));
}

/* The variance of a sum of weights times paths at one point; NULL if it is anything else. */
static Node *product_variance(const Posterior *posterior, Node *node) {
    Graph *graph = posterior->graph;
    Variable *function = posterior->form->function;
    Members members = members_of(graph, (Variables){&function, 1, 1});
    Affine affine;
    if (!affine_of(&members, node, &affine))
        return NULL;
    Node *centre = filled(posterior, node, NULL, posterior->path_mean),
         *sum = weight_covariance(posterior, centre, centre);
    for (long i = 0; sum && i < affine.parts.count * affine.parts.count; i++) {
        Part a = affine.parts.items[i / affine.parts.count];
        Part b = part_refreshed(graph, affine.parts.items[i % affine.parts.count]), same_level = b;
        if (process_input(graph, a.use) != process_input(graph, b.use) ||
            use_key(graph, a.use, posterior->form->level_slot) !=
                use_key(graph, b.use, posterior->form->level_slot))
            return NULL;
        Node *same =
            parts_coincide(graph, level_of(posterior, a.use), &same_level, level_of(posterior, b.use));
        Node *own = weighed(posterior, a, same_level,
                            ir_mul(graph, same, read_path(posterior, posterior->path_variance, a.use)));
        Node *shared = posterior->excess ? weighed(posterior, a, b, excess_between(posterior, a.use, b.use))
                                         : ir_const(graph, 0);
        sum = own && shared ? ir_add(graph, sum, ir_add(graph, own, shared)) : NULL;
    }
    return sum;
}

/* Draws come in mirrored pairs, so whatever is linear gets its exact mean. */
static Node *draw_weights(const Posterior *posterior, Random *random) {
    Graph *graph = posterior->graph;
    Axes square = AXES(posterior->series, posterior->other);
    Axes layout = AXES(posterior->row, posterior->other, posterior->draw);
    double *normals = NEW(graph->context, double, axes_size(layout));
    for (long i = 0; i < axes_size(layout); i++)
        normals[i] = i % 2 ? -normals[i - 1] : random_normal(random);
    Node *diagonal = ir_binary(graph, OP_EQUAL, ir_iota(graph, square.at[0]), ir_iota(graph, square.at[1]));
    Node *root = ir_cholesky(graph, ir_add(graph, posterior->covariance, ir_scale(graph, 1e-200, diagonal)),
                             posterior->series, posterior->other);
    Node *noise =
        ir_sum(graph, ir_mul(graph, root, ir_array(graph, layout, normals)), AXES(posterior->other));
    return evaluate_node(graph, ir_add(graph, posterior->mean, noise));
}

static Node *draw_paths(const Posterior *posterior, Random *random) {
    Fit *fit = posterior->fit;
    State *state = &fit->state;
    Axes layout = AXES(posterior->level, posterior->draw, posterior->point);
    long points = posterior->point->extent, draws = posterior->draw->extent;
    double *values = NEW(fit->context, double, axes_size(layout)),
           *scratch = NEW(fit->context, double, points);
    for (long i = state->count * state->columns; i < state->room * state->columns; i++)
        state->precision[i] = 0;
    state->count = state->room; /* the dead are drawn from their priors */
    INVARIANT(fit->context, fit_prepare(fit, false) && isfinite(fit_covariances(fit)));
    for (long j = state->fixed; j < state->count; j++)
        for (long draw = 0, level = state->source[j] - state->fixed; draw < draws; draw += 2) {
            double *own = values + (level * draws + draw) * points;
            path_draw(fit->context, fit_path(fit, j), random, scratch, own);
            for (long i = 0; i < points; i++)
                own[points + i] = -(own[i] *= posterior->scales[level]);
        }
    return evaluate_node(posterior->graph, ir_add(posterior->graph, posterior->path_mean,
                                                  ir_array(posterior->graph, layout, values)));
}

static Moments drawn_moments(Posterior *posterior, Node *node) {
    Graph *graph = posterior->graph;
    if (!posterior->draw) {
        long each = posterior->series->extent * (posterior->point->extent + posterior->row->extent);
        posterior->draw =
            axis_new(graph, "draw", MAX(FEWEST_DRAWS, MIN(DRAWN_VALUES / each, MOST_DRAWS)) / 2 * 2, NULL);
        Random random = {.seed = posterior->form->plan->seed};
        posterior->weight_draws = draw_weights(posterior, &random);
        posterior->path_draws = draw_paths(posterior, &random);
    }
    double share = 1 / (double)posterior->draw->extent;
    node = filled(posterior, node, posterior->weight_draws, posterior->path_draws);
    Node *mean = ir_scale(graph, share, ir_sum(graph, node, AXES(posterior->draw)));
    return (Moments){
        mean, ir_scale(graph, share,
                       ir_sum(graph, ir_square(graph, ir_sub(graph, node, mean)), AXES(posterior->draw)))};
}

static Moments moments_of(Posterior *posterior, Node *node, Axes axes) {
    Graph *graph = posterior->graph;
    Members members = members_of(graph, posterior->latents);
    if (!members_involve(&members, node))
        return (Moments){node, ir_const(graph, 0)};
    Nodes gateways = term_gateways(&members, &(Term){.plates = axes, .log = node});
    for (long i = 0; i < gateways.count; i++) {
        Node *gateway = gateways.items[i], *variance = product_variance(posterior, gateway);
        if (!variance)
            continue;
        Node *mean = filled(posterior, gateway, posterior->mean, posterior->path_mean);
        if (gateway == node)
            return (Moments){mean, variance};
        Variable *predictor =
            plan_new_latent(posterior->form->plan, posterior->form->function, gateway->axes);
        Node *stand_in = variable_node(graph, predictor),
             *value = ir_replace(graph, node, 1, &gateway, &stand_in);
        Node *first = expected_log(graph, value, predictor, variance, POINTS);
        Node *square = value->op == OP_EXP ? ir_exp(graph, ir_scale(graph, 2, value->operands[0]))
                                           : ir_square(graph, value);
        Node *second =
            ir_sub(graph, expected_log(graph, square, predictor, variance, POINTS), ir_square(graph, first));
        return (Moments){ir_replace(graph, first, 1, &stand_in, &mean),
                         ir_replace(graph, second, 1, &stand_in, &mean)};
    }
    return drawn_moments(posterior, node);
}

static Node *fill_param(Graph *graph, Node *node, void *state) {
    const Posterior *posterior = state;
    return variables_find(posterior->stand_ins, node_variable(node)) < 0
               ? node
               : fill_use(graph, node, &(Filling){posterior, posterior->mean, NULL});
}

static Node *params_held(const Posterior *posterior, Node *node) {
    return ir_rewrite(posterior->graph, node, USES_LATENT, fill_param, (void *)posterior);
}

/* The variance with the share of the weights that are params, by the delta method, if `node` is a function of
 * one sum of weights times paths; else `given`'s. */
static Node *with_params(Posterior *posterior, Node *node, Moments given, Axes axes) {
    const double step = 1e-3;
    Graph *graph = posterior->graph;
    Members latents = members_of(graph, posterior->latents);
    Posterior wide = *posterior;
    wide.covariance = members_involve(&latents, node) ? posterior->joint : posterior->marginal;
    wide.weights = wide.latents = (Variables){0};
    for (long i = 0; i < posterior->weights.count + posterior->stand_ins.count; i++) {
        long own = i - posterior->weights.count;
        PUSH(graph->context, wide.weights,
             own < 0 ? posterior->weights.items[i] : posterior->stand_ins.items[own]);
        PUSH(graph->context, wide.latents, wide.weights.items[i]);
    }
    PUSH(graph->context, wide.latents, posterior->form->function);
    Members members = members_of(graph, wide.latents);
    Nodes gateways = term_gateways(&members, &(Term){.plates = axes, .log = node});
    for (long i = 0; i < gateways.count; i++) {
        Node *gateway = gateways.items[i], *variance = product_variance(&wide, gateway);
        if (!variance)
            continue;
        if (gateway == node)
            return variance;
        Node *held = params_held(posterior, gateway);
        Node *share = ir_sub(graph, variance, product_variance(posterior, held));
        Node *moved =
            ir_add(graph, held, ir_scale(graph, step, ir_sqrt(graph, ir_unary(graph, OP_ABS, share))));
        Node *change =
            ir_sub(graph, moments_of(posterior, ir_replace(graph, node, 1, &gateway, &moved), axes).mean,
                   given.mean);
        return ir_add(graph, given.variance, ir_square(graph, ir_scale(graph, 1 / step, change)));
    }
    return given.variance;
}

/* The weights and paths have the uncertainty of their amplitudes in them already. */
static Node *amplitudes_held(const Posterior *posterior, Node *node) {
    Members members = members_of(posterior->graph, posterior->latents);
    return members_involve(&members, node)
               ? smalls_at_centres(posterior->graph, posterior->form->smalls, node, true)
               : node;
}

static Moments integrate_product(Plan *plan, const Record *record, Moments given, Axes axes) {
    Posterior *posterior = record->state;
    Node *mean = amplitudes_held(posterior, given.mean), *held = params_held(posterior, mean);
    Moments moments = moments_of(posterior, held, axes);
    if (held != mean)
        moments.variance = with_params(posterior, mean, moments, axes);
    moments.variance = ir_add(
        plan->graph, moments.variance,
        moments_of(posterior, params_held(posterior, amplitudes_held(posterior, given.variance)), axes).mean);
    return smalls_integrate(plan, posterior->form->smalls, moments, axes);
}

/* One of each mirrored pair is kept. */
static void draw_product(Plan *plan, const Record *record, Draws *draws) {
    Graph *graph = plan->graph;
    Posterior posterior = *(Posterior *)record->state;
    posterior.covariance = posterior.joint ? posterior.joint : posterior.covariance;
    posterior.draw = axis_new(graph, "draw", 2 * draws->axis->extent, NULL);
    Node *even = ir_scale(graph, 2, ir_iota(graph, draws->axis));
    Node *weights = ir_gather(graph, draw_weights(&posterior, &draws->random), AXES(posterior.draw), &even);
    Node *paths = draws_involve(draws, posterior.form->function)
                      ? ir_gather(graph, draw_paths(&posterior, &draws->random), AXES(posterior.draw), &even)
                      : NULL;
    for (long i = 0; i < draws->nodes.count; i++)
        draws->nodes.items[i] =
            filled(&posterior, amplitudes_held(&posterior, draws->nodes.items[i]), weights, paths);
    smalls_draw(posterior.form->smalls, draws);
}

static const double *at_summit(const Fit *fit, Node *node, Axes order) {
    Plan *plan = fit->form->plan;
    node = smalls_at_centres(plan->graph, fit->form->smalls, node, false);
    return evaluate_array(plan->graph, coordinates_bind(plan, node, fit->state.point, NULL), order);
}

/* The weights over their gains. Dead series have their priors. */
static void take_rows(const Fit *fit, const State *state, const RowSet *rows, double *mean,
                      double *covariance) {
    Graph *graph = fit->form->plan->graph;
    const Weights *loadings = rows->loadings;
    long room = state->room;
    double *gains = NEW(fit->context, double, room);
    for (long w = 0; w < fit->form->weights.count; w++) {
        const Weights *weights = fit->form->weights.items[w];
        const double *own = weights->variable && weights->rows == rows
                                ? at_summit(fit, weights->gain, weights->others)
                                : NULL;
        for (long i = 0; own && i < weights->count; i++)
            gains[weights->first + i] = own[i] != 0 ? 1 / own[i] : 0;
    }
    const double *centres =
        loadings->prior ? at_summit(fit, loadings->centre, weights_layout(graph, loadings)) : NULL;
    for (long row = rows->first; row < rows_end(rows); row++)
        for (long a = 0; a < room; a++) {
            long source = state->source[a];
            double *line = covariance + (row * room + source) * room;
            mean[row * room + source] = gains[source] * state_mean(state, row)[a];
            for (long b = 0; b < state->count; b++)
                line[state->source[b]] =
                    gains[source] * gains[state->source[b]] * state_covariance(state, row)[a * room + b];
            if (a < state->count || !centres)
                continue;
            mean[row * room + source] =
                gains[source] * centres[(row - rows->first) * loadings->count + source - loadings->first];
            line[source] =
                gains[source] * gains[source] * exp(fit->values.log_variance[fit_entry(fit, rows, a)]);
        }
}

/* Sets the weights' means, and returns `given`, which is like the state's covariance, in the same units. */
static Node *take_covariance(Posterior *posterior, double *given) {
    const Fit *fit = posterior->fit;
    State state = fit->state;
    state.covariance = given;
    double *mean = NEW(fit->context, double, state.rows *state.room);
    double *covariance = NEW(fit->context, double, state.rows *state.room *state.room);
    for (long r = 0; r < fit->form->row_sets.count; r++)
        take_rows(fit, &state, fit->form->row_sets.items[r], mean, covariance);
    posterior->mean = ir_array(posterior->graph, AXES(posterior->row, posterior->series), mean);
    return ir_array(posterior->graph, AXES(posterior->row, posterior->series, posterior->other), covariance);
}

static void define_param(Posterior *posterior, Variable *param) {
    Plan *plan = posterior->form->plan;
    Node *node = variable_node(plan->graph, param);
    if (!posterior->joint) {
        plan_define(plan, param, evaluate_node(plan->graph, filled(posterior, node, posterior->mean, NULL)));
        return;
    }
    Variable *stand_in = plan_new_latent(plan, param, param->axes);
    PUSH(plan->context, posterior->params, param);
    PUSH(plan->context, posterior->stand_ins, stand_in);
    plan_define(plan, param, variable_node(plan->graph, stand_in));
}

/* Params that are weights are defined at their values, and latents lose their shifts. */
static void take_weights(Posterior *posterior, const ParamErrors *errors) {
    const Fit *fit = posterior->fit;
    Graph *graph = posterior->graph;
    posterior->joint = errors ? take_covariance(posterior, errors->joint) : NULL;
    posterior->marginal = errors ? take_covariance(posterior, errors->marginal) : NULL;
    posterior->covariance = take_covariance(posterior, fit->state.covariance);
    for (long w = 0; w < fit->form->weights.count; w++) {
        const Weights *weights = fit->form->weights.items[w];
        if (weights->variable && !ir_is(weights->shift, 0))
            plan_define(fit->form->plan, weights->variable,
                        ir_sub(graph, variable_node(graph, weights->variable),
                               ir_div(graph, weights->shift, weights->gain)));
        if (weights->kind == WEIGHT_POINT)
            define_param(posterior, weights->variable);
        if (weights->kind == WEIGHT_RANDOM) {
            PUSH(fit->context, posterior->weights, weights->variable);
            PUSH(fit->context, posterior->latents, weights->variable);
        }
    }
}

/* The state gets the exact variances too. */
static void take_paths(Posterior *posterior, Overlap overlap) {
    Fit *fit = posterior->fit;
    State *state = &fit->state;
    long points = posterior->point->extent, levels = posterior->level->extent, widest = 0;
    double *mean = NEW(fit->context, double, levels *points),
           *variance = NEW(fit->context, double, levels *points);
    double *gain = overlap.excess ? NEW(fit->context, double, levels *points) : NULL;
    for (long j = state->fixed; j < state->count; j++)
        widest = MAX(widest, 2 * fit_path(fit, j)->band + 4);
    double *scratch = NEW(fit->context, double, state->count *widest);
#pragma omp parallel for schedule(dynamic) num_threads(fit->threads)
    for (long j = state->fixed; j < state->room; j++) {
        long level = state->source[j] - state->fixed;
        double *own = variance + level * points, scale = posterior->scales[level];
        double prior = priors_kernel(&fit->priors, &fit->values, level, 1, NULL);
        if (j < state->count) {
            path_convolve(fit_path(fit, j), state->dual + j * state->columns, points, mean + level * points);
            path_marginals(fit_path(fit, j), scratch + j * widest, own);
            for (long t = 0; t < state->columns; t++)
                state->variance[j * state->columns + t] = own[t];
            for (long i = 0; gain && i < points; i++)
                gain[level * points + i] = scale * overlap_gain(overlap.usual[level], prior, own[i]);
        }
        for (long i = 0; i < points; i++) {
            mean[level * points + i] *= scale;
            own[i] = scale * scale * (j < state->count ? own[i] : prior);
        }
    }
    posterior->path_mean = ir_array(posterior->graph, AXES(posterior->level, posterior->point), mean);
    posterior->path_variance = ir_array(posterior->graph, AXES(posterior->level, posterior->point), variance);
    if (!gain)
        return;
    posterior->gain = ir_array(posterior->graph, AXES(posterior->level, posterior->point), gain);
    posterior->excess = ir_array(posterior->graph, AXES(posterior->level, posterior->beside), overlap.excess);
}

/* Few real latents may trade off in the priors, as a slope does with the offsets' mean. Their factors miss
 * that, so their marginals come from the joint curvature. */
static void widen_smalls(Fit *fit) {
    State *state = &fit->state;
    Smalls smalls = fit->form->smalls;
    LIST(long) at = {0};
    for (const Small *small = smalls.items; small < smalls.items + smalls.count; small++)
        for (long i = 0; i < small->block->size && small->block->size <= MOST_JOINT; i++)
            if (small->block->transform.support == SUPPORT_REAL)
                PUSH(fit->context, at, small->block->first + i);
    double *curvature = NEW(fit->context, double, at.count *at.count);
    for (long a = 0; a < at.count; a++) {
        double before = state->point[at.items[a]];
        state->point[at.items[a]] += NUDGE;
        rest_evaluate(fit->rest, state, &fit->trial);
        state->point[at.items[a]] = before;
        for (long b = 0; b <= a; b++)
            curvature[a * at.count + b] =
                (fit->terms.gradient[at.items[b]] - fit->trial.gradient[at.items[b]]) / NUDGE +
                (a == b ? state->bend[at.items[a]] : 0);
    }
    state_take_marginals(state, at.count, at.items, at.count, curvature);
    for (const Small *small = smalls.items; small < smalls.items + smalls.count; small++)
        for (long i = 0; i < small->block->size; i++) {
            double *log_sd = &state->point[small->spread->first + i];
            *log_sd = fmax(*log_sd, log(state->marginal[small->block->first + i]) / 2);
        }
}

double fit_finish(Fit *fit, const ParamErrors *errors) {
    const Form *form = fit->form;
    Graph *graph = form->plan->graph;
    if (!fit_prepare(fit, false))
        return -INFINITY;
    fit_refine_anchors(fit);
    if (!fit_prepare(fit, true) || isnan(fit_covariances(fit)))
        return -INFINITY;
    Posterior *posterior = NEW(fit->context, Posterior, 1);
    *posterior = (Posterior){fit,
                             form,
                             graph,
                             axis_new(graph, "row", form->rows, NULL),
                             axis_new(graph, "series", fit->state.room, NULL),
                             axis_new(graph, "series", fit->state.room, NULL),
                             axis_new(graph, "level", form->level->extent, NULL),
                             axis_new(graph, "level", form->level->extent, NULL),
                             axis_new(graph, "point", form->timeline.time.count, NULL),
                             .scales = at_summit(fit, form->path_scale, AXES(form->level))};
    PUSH(fit->context, posterior->latents, form->function);
    take_weights(posterior, errors);
    if (errors)
        errors_leave(fit, errors);
    take_paths(posterior, fit_overlap(fit));
    if (form->level_slot >= 0)
        plan_save(form->plan, form->function, "size", ir_array(graph, AXES(form->level), fit_sizes(fit)),
                  AXES(form->level));
    plan_record(form->plan, integrate_product, posterior)->draw = draw_product;
    double bound = cells_evaluate(fit->cells, &fit->state) - fit->state.path_cost + fit_rest(fit);
    widen_smalls(fit);
    return bound;
}
