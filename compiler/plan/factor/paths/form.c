/* The rule that finds the form of form.h in a plan. */
#include "compiler/plan/factor/paths/form.h"

#include "compiler/ir/monomial.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/classes.h"
#include "compiler/plan/analysis/process.h"
#include "compiler/plan/factor/sites/predictor.h"
#include "compiler/plan/recipe.h"

#include <math.h>

enum { MOST_REGRESSORS = 32, MOST_LEVELS = 64, MOST_PRIOR_COORDINATES = 300 };
/* Up to so many values in one copy, Gaussian elimination is cheap, and keeps every correlation. */
enum { LARGEST_EXACT = 4000, LARGEST_UNDER_SITES = 600 };

typedef struct {
    Form *form;
    Plan *plan;
    Graph *graph;
    const Term *term;
    Axes columns;
    Node *gateway, *call, *amplitude; /* the last is over the form's levels */
    Axes level;                       /* as the call has it */
    Nodes regressors;                 /* for each of the weights but the loadings */
} Matcher;

const Weights *form_weights(const Form *form, long series) {
    const Weights *weights = form->weights.items;
    while (series >= weights->first + weights->count)
        weights++;
    return weights;
}

long block_stride(const Block *block, const Dim *dim) {
    for (int a = 0; dim && a < block->own.count; a++)
        if (block->own.at[a]->dim == dim)
            return axes_stride(block->own, block->own.at[a]);
    return 0;
}

Node *use_key(Graph *graph, const Node *use, int skipped) {
    Axes axes = node_variable(use)->axes;
    Node *key = ir_const(graph, 0);
    for (int slot = 0; slot < axes.count; slot++)
        if (slot != skipped)
            key = ir_add(graph, ir_scale(graph, (double)axes.at[slot]->extent, key), use->operands[slot]);
    return key;
}

void cell_positions(Graph *graph, Axes axes, Axis *index, long first, Node **positions) {
    for (int a = 0; a < axes.count; a++) {
        double *values = NEW(graph->context, double, index->extent);
        for (long i = 0, stride = axes_stride(axes, axes.at[a]), last = axes_size(axes) - 1;
             i < index->extent; i++) {
            long position = MAX(MIN(i - first, last), 0) / stride % axes.at[a]->extent;
            values[i] = (double)position;
        }
        positions[a] = ir_array(graph, AXES(index), values);
    }
}

static bool involves(Graph *graph, Node *node, Variable *variable) {
    Members one = members_of(graph, (Variables){&variable, 1, 1});
    return node && members_involve(&one, node);
}

static int slot_along(const Node *use, const Axis *axis) {
    for (int slot = 0; slot < node_variable(use)->axes.count; slot++)
        if (use->operands[slot]->op == OP_IOTA && use->operands[slot]->made.at[0] == axis)
            return slot;
    return -1;
}

/* A variable's weights, if it is real and its prior, if any, is normal and the same for every row. */
static bool weights_of(const Matcher *matcher, const Node *use, Weights *weights) {
    Variable *variable = (Variable *)node_variable(use);
    int slot = slot_along(use, matcher->form->row);
    if (slot < 0 || variable->process || variable->type.support != SUPPORT_REAL ||
        variable->axes.at[slot]->extent != matcher->form->row->extent)
        return false;
    *weights = (Weights){variable, variable->role == ROLE_LATENT ? WEIGHT_RANDOM : WEIGHT_POINT, slot,
                         axes_minus(variable->axes, AXES(variable->axes.at[slot])),
                         .gain = ir_const(matcher->graph, 1)};
    weights->count = axes_size(weights->others);
    for (long t = 0; t < matcher->plan->terms.count; t++) {
        const Term *term = &matcher->plan->terms.items[t];
        if (term != matcher->term && term->prior_of != variable &&
            involves(matcher->graph, term->log, variable))
            return false;
    }
    NormalPrior prior;
    if (!variable->law)
        return true;
    if (!plan_normal_prior(matcher->plan, variable, &prior) || prior.event)
        return false;
    weights->mean = prior.mean;
    weights->variance = ir_square(matcher->graph, prior.spread);
    Node *both = ir_add(matcher->graph, prior.mean, prior.spread);
    return !(both->uses & USES_LATENT) && !axes_minus(both->axes, weights->others).count;
}

/* Splits the process's coefficient into loadings, which vary over the rows, and an amplitude. */
static bool match_loadings(Matcher *matcher, Node *coefficient, Weights *loadings) {
    Graph *graph = matcher->graph;
    Form *form = matcher->form;
    Axes rows = axes_minus(coefficient->axes, matcher->level);
    if (rows.count != 1 || axes_has(matcher->call->axes, rows.at[0]))
        return false;
    form->row = rows.at[0];
    Monomial amplitude = monomial_of(graph, coefficient);
    Node *loading = monomial_node(graph, monomial_take(graph, &amplitude, rows));
    Axes own = matcher->level.count ? AXES(form->level) : NO_AXES;
    matcher->amplitude = ir_rename(graph, monomial_node(graph, amplitude), matcher->level, own);
    if (matcher->amplitude->uses & USES_LATENT)
        return false;
    form->known = loading->uses ? NULL : ir_rename(graph, loading, matcher->level, own);
    if (form->known) {
        *loadings = (Weights){.kind = WEIGHT_KNOWN, .count = form->level->extent};
        return true;
    }
    return loading->op == OP_VARIABLE && weights_of(matcher, loading, loadings) &&
           loadings->count == form->level->extent && (!loadings->mean || ir_is(loadings->mean, 0)) &&
           loadings->others.count == matcher->level.count &&
           (!matcher->level.count || slot_along(loading, matcher->level.at[0]) >= 0);
}

/* Takes a variable out of the constant, if it has weights for regressors that every row shares. */
static bool match_regressors(Matcher *matcher, Variable *variable) {
    Graph *graph = matcher->graph;
    Form *form = matcher->form;
    Members one = members_of(graph, (Variables){&variable, 1, 1});
    Affine affine;
    Weights weights;
    if (involves(graph, form->log, variable) || !affine_of(&one, form->constant, &affine) ||
        !affine.parts.count || !weights_of(matcher, affine.parts.items[0].use, &weights) ||
        form->regressor_count + weights.count > MOST_REGRESSORS)
        return false;
    Node *regressor = ir_const(graph, 0);
    for (long i = 0; i < affine.parts.count; i++) {
        Part part = affine.parts.items[i];
        if (slot_along(part.use, form->row) != weights.row_slot)
            return false;
        for (int slot = 0; slot < variable->axes.count; slot++)
            part = slot == weights.row_slot ? part : part_spread(graph, part, slot);
        for (int slot = 0; slot < variable->axes.count; slot++)
            if (slot != weights.row_slot)
                part.coefficient = ir_rename(graph, part.coefficient, part.use->operands[slot]->made,
                                             AXES(variable->axes.at[slot]));
        regressor = ir_add(graph, regressor, part.coefficient);
    }
    if (regressor->uses || axes_has(regressor->axes, form->row))
        return false;
    weights.first = form->regressor_count;
    form->regressor_count += weights.count;
    form->constant = affine.constant;
    PUSH(graph->context, form->weights, weights);
    PUSH(graph->context, matcher->regressors, regressor);
    return true;
}

static bool match_call(Matcher *matcher, Part *part) {
    Form *form = matcher->form;
    Members one = members_of(matcher->graph, (Variables){&form->function, 1, 1});
    Affine affine;
    if (!affine_of(&one, matcher->gateway, &affine) || affine.parts.count != 1)
        return false;
    *part = affine.parts.items[0];
    form->constant = affine.constant;
    matcher->call = part->use;
    matcher->level = part->summed;
    form->level_slot = part->summed.count == 1 ? slot_along(part->use, part->summed.at[0]) : -1;
    if (part->summed.count && form->level_slot < 0)
        return false;
    form->level = form->level_slot < 0 ? axis_new(matcher->graph, "level", 1, NULL)
                                       : form->function->axes.at[form->level_slot];
    for (int slot = 0; slot < part->use->count; slot++) {
        const Node *operand = part->use->operands[slot];
        if (slot != form->level_slot && (operand->uses || axes_common(operand->axes, part->summed).count))
            return false;
    }
    return form->level->extent <= MOST_LEVELS && axes_size(part->summed) == form->level->extent;
}

/* Gives the amplitude to the loadings or to the kernel. */
static bool normalise(const Matcher *matcher, Weights *loadings) {
    Graph *graph = matcher->graph;
    Form *form = matcher->form;
    const Process *process = form->function->process;
    Node *kernel = plan_expand(matcher->plan, process->covariance), *zero = ir_const(graph, 0);
    if (kernel->uses & USES_LATENT || axes_minus(kernel->axes, AXES(form->level)).count)
        return false;
    Node *variance =
        variable_bind(graph, variable_bind(graph, kernel, process->left, zero), process->right, zero);
    if (!loadings->variance) {
        form->kernel = ir_mul(graph, ir_square(graph, matcher->amplitude), kernel);
        form->path_scale = ir_div(graph, ir_const(graph, 1), matcher->amplitude);
        return true;
    }
    form->kernel = ir_div(graph, kernel, variance);
    form->path_scale = ir_sqrt(graph, variance);
    Node *gain = ir_mul(graph, matcher->amplitude, form->path_scale);
    loadings->gain =
        loadings->others.count ? ir_rename(graph, gain, AXES(form->level), loadings->others) : gain;
    loadings->variance = ir_mul(graph, ir_square(graph, loadings->gain), loadings->variance);
    if (loadings->kind == WEIGHT_POINT) { /* the prior is a density of the variable, not of the weight */
        Node *logs = ir_sum(graph, ir_log(graph, ir_unary(graph, OP_ABS, gain)), AXES(form->level));
        form->rest = ir_scale(graph, (double)form->row->extent, logs);
    }
    return true;
}

static bool is_weight(const Form *form, const Variable *variable) {
    for (long i = 0; i < form->weights.count; i++)
        if (form->weights.items[i].variable == variable)
            return true;
    return false;
}

/* No param may have a part in both the priors and the cells. */
static bool sort_params(const Matcher *matcher) {
    Graph *graph = matcher->graph;
    Form *form = matcher->form;
    Node *priors = form->kernel, *cells = ir_add(graph, form->log, form->constant);
    for (long i = 0; i < form->weights.count; i++) {
        const Weights *weights = &form->weights.items[i];
        if (weights->variance)
            priors = ir_add(graph, priors, ir_add(graph, weights->mean, weights->variance));
    }
    long size = 0;
    for (long b = 0; b < matcher->plan->coordinates->blocks.count; b++) {
        const Block *block = matcher->plan->coordinates->blocks.items[b];
        bool in_priors = involves(graph, priors, block->variable), weight = is_weight(form, block->variable);
        if (in_priors + weight + involves(graph, cells, block->variable) > 1)
            return false;
        if (in_priors)
            PUSH(graph->context, form->prior_blocks, block);
        else if (!weight)
            PUSH(graph->context, form->cell_blocks, block);
        size += in_priors ? block->size : 0;
    }
    return size <= MOST_PRIOR_COORDINATES;
}

static bool match_gateway(Matcher *matcher) {
    Plan *plan = matcher->plan;
    Graph *graph = matcher->graph;
    Form *form = matcher->form;
    Part part;
    Weights loadings;
    if (!match_call(matcher, &part) || !match_loadings(matcher, part.coefficient, &loadings) ||
        !normalise(matcher, &loadings))
        return false;
    matcher->columns = axes_minus(matcher->term->plates, AXES(form->row));
    form->predictor = plan_new_latent(plan, form->function, matcher->term->plates);
    Node *predictor = variable_node(graph, form->predictor);
    form->log = ir_replace(graph, matcher->term->log, 1, &matcher->gateway, &predictor);
    for (long i = 0; i < plan->pending.count; i++) {
        Variable *variable = plan->pending.items[i];
        if (variable != form->function && variable != loadings.variable &&
            !match_regressors(matcher, variable))
            return false;
    }
    for (long i = 0; i < plan->free.count; i++)
        if (plan->free.items[i] != loadings.variable)
            match_regressors(matcher, plan->free.items[i]);
    loadings.first = form->regressor_count;
    PUSH(plan->context, form->weights, loadings);
    return matcher->columns.count && !(form->constant->uses & USES_LATENT) && sort_params(matcher);
}

/* The one term, apart from their priors, that the latents enter; or NULL. */
static const Term *only_likelihood(Plan *plan, Members *latents) {
    const Term *found = NULL;
    for (long t = 0; t < plan->terms.count; t++) {
        const Term *term = &plan->terms.items[t];
        if (variables_find(plan->pending, term->prior_of) >= 0 || !members_involve(latents, term->log))
            continue;
        if (found || term->covariance)
            return NULL;
        found = term;
    }
    return found;
}

static Variable *only_function(Plan *plan) {
    Variable *found = NULL;
    for (long i = 0; i < plan->pending.count; i++) {
        Variable *variable = plan->pending.items[i];
        if (variable->guide || variable->infer.method || variable->role != ROLE_LATENT ||
            (found && variable->process))
            return NULL;
        found = variable->process ? variable : found;
    }
    return found && !found->process->input && ir_is(plan_expand(plan, found->process->mean), 0) ? found
                                                                                                : NULL;
}

/* The columns along one axis. It is longer than any that runs over pairs of series, if need be by columns
 * that count for nothing, so that arrays over both are always laid out the same way. */
static void flatten_columns(Matcher *matcher) {
    Graph *graph = matcher->graph;
    Form *form = matcher->form;
    Axes columns = matcher->columns;
    long series = form->regressor_count + form->level->extent, size = axes_size(columns);
    long extent = MAX(size, series * (series + 1) / 2 + 1);
    Node *positions[MAX_AXES] = {ir_iota(graph, columns.at[0])};
    form->column = columns.at[0];
    if (columns.count > 1 || extent > size) {
        form->column = axis_new(graph, "column", extent, NULL);
        cell_positions(graph, columns, form->column, 0, positions);
    }
    Variable *predictor = plan_new_latent(matcher->plan, form->function, AXES(form->row, form->column));
    Node *before = variable_node(graph, form->predictor), *after = variable_node(graph, predictor);
    form->predictor = predictor;
    form->log = ir_at(graph, ir_replace(graph, form->log, 1, &before, &after), columns, positions);
    form->constant = ir_at(graph, form->constant, columns, positions);
    matcher->call = ir_at(graph, matcher->call, columns, positions);
    Node *real = ir_binary(graph, OP_LESS, ir_iota(graph, form->column), ir_const(graph, (double)size));
    form->mask = ir_at(graph, matcher->term->mask, columns, positions);
    form->mask = evaluate_node(graph, extent > size ? ir_and(graph, real, form->mask) : form->mask);
    form->regressors = NEW(graph->context, double, form->regressor_count *extent);
    for (long w = 0; w < matcher->regressors.count; w++) {
        const Weights *weights = &form->weights.items[w];
        const double *values =
            evaluate_array(graph, ir_at(graph, matcher->regressors.items[w], columns, positions),
                           axes_union(graph, weights->others, AXES(form->column)));
        for (long i = 0; i < weights->count * extent; i++)
            form->regressors[weights->first * extent + i] = values[i];
    }
}

/* Adds a call's inputs to the timeline: all of them, or those that are not yet there. */
static bool add_inputs(Form *form, const Node *call, Axes over, bool all) {
    Graph *graph = form->plan->graph;
    Node *key = use_key(graph, call, form->level_slot), *input = process_input(graph, call);
    if (key->uses || input->uses)
        return false;
    over = axes_union(graph, over, axes_union(graph, key->axes, input->axes));
    const double *copies = evaluate_array(graph, key, over), *times = evaluate_array(graph, input, over);
    for (long i = 0; i < axes_size(over); i++) {
        if (!isfinite(times[i]))
            return false;
        if (all || timeline_find(&form->timeline, (int)copies[i], times[i]) < 0)
            timeline_add(graph->context, &form->timeline, (int)copies[i], times[i]);
    }
    return true;
}

static bool measure_inputs(const Matcher *matcher) {
    Form *form = matcher->form;
    bool known = add_inputs(form, matcher->call, AXES(form->column), true);
    form->timeline.columns = form->column->extent;
    form->timeline.observed =
        evaluate_array(matcher->graph, ir_reduce(matcher->graph, OP_MAXIMUM, form->mask, AXES(form->row)),
                       AXES(form->column));
    for (long i = 0; i < matcher->plan->model->outputs.count; i++) {
        Nodes uses = variable_uses(matcher->graph,
                                   plan_expand(matcher->plan, matcher->plan->model->outputs.items[i]->value));
        for (long u = 0; u < uses.count && known; u++)
            known = node_variable(uses.items[u]) != form->function ||
                    add_inputs(form, uses.items[u], NO_AXES, false);
    }
    if (known)
        timeline_measure(matcher->graph->context, &form->timeline);
    return known;
}

/* Whether shifting both inputs leaves the kernel as it was, over a range of lags, at a random start. */
static bool is_stationary(const Form *form) {
    enum { TRIALS = 24 };
    Plan *plan = form->plan;
    Graph *graph = plan->graph;
    const Process *process = form->function->process;
    double *point = NEW(plan->context, double, plan->coordinates->size);
    coordinates_start(plan->coordinates, 0, 0, coordinates_designed_starts(plan->coordinates), point);
    Axes axes = AXES(axis_new(graph, "trial", TRIALS, NULL));
    double *lags = NEW(plan->context, double, TRIALS), *shifts = NEW(plan->context, double, TRIALS);
    for (long i = 0; i < TRIALS; i++) {
        lags[i] = form->timeline.gap * (pow(1.6, (double)i) - 1);
        shifts[i] = form->timeline.time.items[i * 7 % TRIALS * form->timeline.columns / TRIALS];
    }
    Node *kernel = coordinates_bind(plan, form->kernel, point, NULL), *values[2];
    for (int i = 0; i < 2; i++) {
        Node *shift = i ? ir_array(graph, axes, shifts) : ir_const(graph, 0);
        values[i] = variable_bind(graph, variable_bind(graph, kernel, process->left, shift), process->right,
                                  ir_add(graph, shift, ir_array(graph, axes, lags)));
    }
    Node *largest = ir_reduce(graph, OP_MAXIMUM, ir_unary(graph, OP_ABS, values[0]), axes);
    Node *error = ir_div(graph, ir_unary(graph, OP_ABS, ir_sub(graph, values[0], values[1])), largest);
    return evaluate_number(graph, ir_reduce(graph, OP_MAXIMUM, error, error->axes)) < 1e-5;
}

/* Without a product of two latents the other rules apply, and are used where they cost little. */
static bool beats_elimination(const Matcher *matcher, Members *latents) {
    const Form *form = matcher->form;
    const Timeline *timeline = &form->timeline;
    WeightKind kind = form_loadings(form)->kind;
    long longest = 0;
    for (long i = 0, run = 0; i < timeline->time.count; i++) {
        bool same =
            i && timeline->copy.items[timeline->order[i]] == timeline->copy.items[timeline->order[i - 1]];
        run = same ? run + 1 : 1;
        longest = MAX(longest, run);
    }
    Quadratic quadratic;
    if (recipe_asks(matcher->plan, form->function, NUMBER_OF_rule_paths))
        return true;
    if (quadratic_of(latents, matcher->term->log, &quadratic))
        return longest * form->level->extent > LARGEST_EXACT;
    return kind != WEIGHT_KNOWN || longest * form->level->extent > LARGEST_UNDER_SITES;
}

static void take_terms(const Matcher *matcher) {
    Plan *plan = matcher->plan;
    Graph *graph = matcher->graph;
    Form *form = matcher->form;
    for (long t = 0; t < plan->terms.count; t++) {
        const Term *term = &plan->terms.items[t];
        if (term == matcher->term || (term->prior_of && is_weight(form, term->prior_of)))
            continue;
        Axes rows = {0};
        for (int i = 0; i < term->plates.count; i++)
            rows =
                form->row->dim && term->plates.at[i]->dim == form->row->dim ? AXES(term->plates.at[i]) : rows;
        Node *total = term_total(graph, term, rows);
        if (rows.count)
            form->row_rest = ir_add(graph, form->row_rest, ir_rename(graph, total, rows, AXES(form->row)));
        else
            form->rest = ir_add(graph, form->rest, total);
    }

    plan->terms.count = 0;
    while (plan->pending.count) {
        const Variable *variable = plan->pending.items[0];
        plan_decide(plan, variable, false,
                    variable != form->function ? "normal, row by row"
                    : form->timeline.regular   ? "as paths on a regular grid, by FFT"
                                               : "as paths interpolated on a fine grid, by FFT");
    }
    plan->kind = plan->kind == OBJECTIVE_CUSTOM ? OBJECTIVE_CUSTOM : OBJECTIVE_ELBO;
    plan->paths = form;
}

bool rule_paths(Plan *plan) {
    Graph *graph = plan->graph;
    Members latents = members_of(graph, plan->pending);
    Variable *function = plan->problem || plan->records.count || plan->sites ? NULL : only_function(plan);
    const Term *term = function ? only_likelihood(plan, &latents) : NULL;
    Nodes gateways = term ? term_gateways(&latents, term) : (Nodes){0};
    for (long i = 0; i < gateways.count; i++) {
        Form *form = NEW(plan->context, Form, 1);
        *form = (Form){
            .plan = plan, .function = function, .rest = ir_const(graph, 0), .row_rest = ir_const(graph, 0)};
        Matcher matcher = {form, plan, graph, term, .gateway = gateways.items[i]};
        if (!match_gateway(&matcher))
            continue;
        flatten_columns(&matcher);
        if (!measure_inputs(&matcher) || !beats_elimination(&matcher, &latents))
            return false;
        if (!is_stationary(form)) {
            plan_refuse(plan, function, "paths by FFT", "its kernel is not stationary");
            return false;
        }
        take_terms(&matcher);
        return true;
    }
    return false;
}
