#include "compiler/plan/factor/paths/match.h"

#include "compiler/ir/monomial.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/process.h"
#include "compiler/plan/factor/sites/predictor.h"

#include <math.h>

/* Weights, and what they multiply in one panel. */
typedef struct {
    Weights *weights;
    Node *regressor;
} Regression;

/* A panel while its columns are still the term's own plates. */
typedef struct {
    Panel panel;
    const Term *term;
    Axes columns;
    Node *call;
    bool with_rows;
    LIST(Regression) regressions;
} Draft;

typedef struct {
    Form *form;
    Plan *plan;
    Graph *graph;
    bool *taken;
    LIST(Draft) drafts;
    Nodes amplitudes; /* for each set of rows, over the levels */
    long regressor_count;
} Matcher;

/* A term that has one cell for each of a variable's, as a function of that; else NULL. */
static Node *as_prior(const Matcher *matcher, const Term *term, const Variable *variable) {
    Graph *graph = matcher->graph;
    Nodes uses = variable_uses(graph, term->log);
    const Node *own = NULL;
    for (long u = 0; u < uses.count; u++) {
        if (node_variable(uses.items[u]) != variable)
            continue;
        if (own)
            return NULL;
        own = uses.items[u];
    }
    Axes along = term->plates;
    if (!own || along.count != variable->axes.count)
        return NULL;
    for (int i = 0; i < along.count; i++) {
        int slot = slot_along(own, term->plates.at[i]);
        if (slot < 0 || term->plates.at[i]->extent != variable->axes.at[slot]->extent)
            return NULL;
        along.at[slot] = term->plates.at[i];
    }
    return ir_rename(graph, ir_where(graph, term->mask, term->log), along, variable->axes);
}

static bool is_panel(const Matcher *matcher, const Term *term) {
    return node_involves(matcher->graph, term->log, matcher->form->function);
}

/* A variable's weights, if it is real and every term off the panels is a prior on each of its cells. */
static bool weights_of(const Matcher *matcher, const Node *use, const Axis *row, Weights *weights) {
    Graph *graph = matcher->graph;
    Variable *variable = (Variable *)node_variable(use);
    int slot = row ? slot_along(use, row) : -1;
    if (variable->process || variable->type.support != SUPPORT_REAL ||
        (row && (slot < 0 || variable->axes.at[slot]->extent != row->extent)))
        return false;
    *weights = (Weights){variable, variable->role == ROLE_LATENT ? WEIGHT_RANDOM : WEIGHT_POINT,
                         .row_slot = slot, .gain = ir_const(graph, 1), .shift = ir_const(graph, 0)};
    weights->others = row ? axes_minus(variable->axes, AXES(variable->axes.at[slot])) : variable->axes;
    weights->count = axes_size(weights->others);
    for (long t = 0; t < matcher->plan->terms.count; t++) {
        const Term *term = &matcher->plan->terms.items[t];
        if (!node_involves(graph, term->log, variable) || is_panel(matcher, term))
            continue;
        Node *prior = matcher->taken[t] ? NULL : as_prior(matcher, term, variable);
        NormalPrior normal;
        if (!prior)
            return false;
        weights->normal =
            !weights->prior && plan_normal_prior(matcher->plan, variable, &normal) && !normal.flat;
        weights->prior = weights->prior ? ir_add(graph, weights->prior, prior) : prior;
    }
    return !node_involves(graph, plan_expand(matcher->plan, matcher->form->function->process->covariance),
                          variable);
}

static Weights *keep_weights(const Matcher *matcher, Weights weights, RowSet *rows) {
    Form *form = matcher->form;
    weights.rows = rows;
    weights.entry = form->entry_count;
    form->entry_count += weights.count;
    PUSH(matcher->plan->context, form->weights, COPY(matcher->plan->context, Weights, &weights, 1));
    for (long t = 0; weights.variable && t < matcher->plan->terms.count; t++) {
        const Term *term = &matcher->plan->terms.items[t];
        matcher->taken[t] |= node_involves(matcher->graph, term->log, weights.variable);
    }
    return form->weights.items[form->weights.count - 1];
}

/* Whether any unknown is in both. */
static bool share_unknowns(Graph *graph, Node *a, Node *b) {
    Nodes uses = variable_uses(graph, a);
    for (long u = 0; u < uses.count; u++)
        if (node_involves(graph, b, node_variable(uses.items[u])))
            return true;
    return false;
}

/* The function's part in an expression as one sum over the levels, if it has any. */
static bool match_call(const Matcher *matcher, Node *gateway, Part *part, Node **constant) {
    Graph *graph = matcher->graph;
    Form *form = matcher->form;
    Members one = members_of(graph, (Variables){&form->function, 1, 1});
    Affine affine, merged = {0};
    if (!affine_of(&one, gateway, &affine))
        return false;
    for (long i = 0; i < affine.parts.count; i++) {
        Part own = affine.parts.items[i];
        affine_add(graph, &merged,
                   form->level_slot < 0 || own.summed.count ? own
                                                            : part_spread(graph, own, form->level_slot));
    }
    if (merged.parts.count != 1)
        return false;
    *part = merged.parts.items[0];
    *constant = affine.constant;
    for (int slot = 0; slot < part->use->count; slot++) {
        const Node *operand = part->use->operands[slot];
        if (slot != form->level_slot && (operand->uses || axes_common(operand->axes, part->summed).count))
            return false;
    }
    return form->level_slot < 0
               ? !part->summed.count
               : part->summed.count == 1 && part->summed.at[0]->extent == form->level->extent &&
                     slot_along(part->use, part->summed.at[0]) == form->level_slot;
}

/* A coefficient as a number, times loadings, times an amplitude that no row has to itself. */
typedef struct {
    double number;
    Weights loadings;
    Node *amplitude;
} Coefficient;

static bool are_loadings(const Matcher *matcher, Power factor, const Axis *row, Axes level,
                         Weights *loadings) {
    return factor.power == 1 && factor.node->op == OP_VARIABLE &&
           weights_of(matcher, factor.node, row, loadings) && loadings->others.count == level.count &&
           loadings->count == matcher->form->level->extent &&
           (!level.count || slot_along(factor.node, level.at[0]) >= 0);
}

static const Weights *earlier_loadings(const Matcher *matcher, Power factor, const Axis *row, Axes level) {
    const Weights *earlier = form_weights(matcher->form, node_variable(factor.node));
    return earlier && factor.power == 1 && earlier->row_slot == (row ? slot_along(factor.node, row) : -1) &&
                   earlier->rows->axis->extent == (row ? row->extent : 1) &&
                   (!level.count || slot_along(factor.node, level.at[0]) >= 0)
               ? earlier
               : NULL;
}

static bool split_coefficient(const Matcher *matcher, Part part, const Axis *row, Coefficient *split) {
    Graph *graph = matcher->graph;
    Monomial all = monomial_of(graph, part.coefficient), data = {.coefficient = 1}, unknown = data;
    *split = (Coefficient){all.coefficient, {.count = matcher->form->level->extent}, NULL};
    for (const Power *factor = all.factors.items; factor < all.factors.items + all.factors.count; factor++) {
        const Weights *earlier = earlier_loadings(matcher, *factor, row, part.summed);
        Weights loadings;
        if (!factor->node->uses && !factor->node->axes.count)
            split->number *= pow(evaluate_number(graph, factor->node), factor->power);
        else if (!split->loadings.variable &&
                 (earlier || are_loadings(matcher, *factor, row, part.summed, &loadings)))
            split->loadings = earlier ? *earlier : loadings;
        else
            monomial_times(graph, factor->node->uses ? &unknown : &data, factor->node, factor->power);
    }
    Axes own = part.summed.count ? AXES(matcher->form->level) : NO_AXES;
    Node *known = ir_rename(graph, monomial_node(graph, data), part.summed, own);
    split->amplitude = ir_rename(graph, monomial_node(graph, unknown), part.summed, own);
    if (split->loadings.variable)
        split->amplitude = ir_mul(graph, split->amplitude, known);
    else
        split->loadings.known = known;
    return !axes_minus(split->amplitude->axes, own).count && isfinite(split->number) && split->number != 0;
}

/* Adds the term's panel if this is its predictor, which has a row axis just if `with_rows`. */
static bool match_gateway(Matcher *matcher, const Term *term, Node *gateway, bool with_rows) {
    Graph *graph = matcher->graph;
    Context *context = graph->context;
    Form *form = matcher->form;
    Part part;
    Node *constant;
    Coefficient split;
    if (!match_call(matcher, gateway, &part, &constant))
        return false;
    Axes along = axes_minus(part.coefficient->axes, part.summed), columns = axes_minus(term->plates, along);
    if (along.count != with_rows || !columns.count || axes_common(part.use->axes, along).count ||
        !split_coefficient(matcher, part, with_rows ? along.at[0] : NULL, &split))
        return false;
    Variable *predictor = plan_new_latent(matcher->plan, form->function, NO_AXES);
    Node *log = ir_replace(graph, term->log, 1, &gateway,
                           (Node *[]){ir_scale(graph, split.number, variable_node(graph, predictor))});
    Node *both = ir_add(graph, log, constant);
    RowSet *rows = split.loadings.rows;
    if (share_unknowns(graph, split.amplitude, both) ||
        (split.loadings.variable && node_involves(graph, both, split.loadings.variable)))
        return false;
    for (long r = 0; rows && r < form->row_sets.count; r++)
        if (form->row_sets.items[r] == rows && matcher->amplitudes.items[r] != split.amplitude)
            return false;
    if (!rows) {
        rows = NEW(context, RowSet, 1);
        *rows = (RowSet){with_rows ? along.at[0] : axis_new(graph, "row", 1, NULL), form->rows,
                         .rest = ir_const(graph, 0)};
        rows->loadings = keep_weights(matcher, split.loadings, rows);
        form->rows = rows_end(rows);
        PUSH(context, form->row_sets, rows);
        PUSH(context, matcher->amplitudes, split.amplitude);
    }
    Axes own = with_rows ? AXES(rows->axis) : NO_AXES;
    Panel panel = {rows, .predictor = predictor, .log = ir_rename(graph, log, along, own),
                   .constant = ir_rename(graph, ir_scale(graph, 1 / split.number, constant), along, own),
                   .mask = ir_rename(graph, term->mask, along, own)};
    PUSH(context, matcher->drafts, (Draft){panel, term, columns, part.use, .with_rows = with_rows});
    return true;
}

static bool match_term(Matcher *matcher, const Term *term, bool with_rows) {
    Members one = members_of(matcher->graph, (Variables){&matcher->form->function, 1, 1});
    Nodes gateways = term->covariance || term->prior_of ? (Nodes){0} : term_gateways(&one, term);
    for (long i = 0; i < gateways.count; i++)
        if (match_gateway(matcher, term, gateways.items[i], with_rows))
            return true;
    return false;
}

/* The levels lie along the function's axis that some predictor sums over. */
static void find_level(const Matcher *matcher) {
    Graph *graph = matcher->graph;
    Form *form = matcher->form;
    form->level_slot = -1;
    for (long t = 0; t < matcher->plan->terms.count && form->level_slot < 0; t++) {
        const Term *term = &matcher->plan->terms.items[t];
        Nodes uses = variable_uses(graph, term->log);
        for (long u = 0; u < uses.count; u++) {
            Axes summed = axes_minus(uses.items[u]->axes, term->plates);
            if (node_variable(uses.items[u]) == form->function && summed.count == 1)
                form->level_slot = slot_along(uses.items[u], summed.at[0]);
        }
    }
    form->level =
        form->level_slot < 0 ? axis_new(graph, "level", 1, NULL) : form->function->axes.at[form->level_slot];
}

/* Panels with a row axis come first, and there must be one. */
static const char *match_panels(Matcher *matcher) {
    const Terms terms = matcher->plan->terms;
    bool *matched = NEW(matcher->plan->context, bool, terms.count);
    for (int with_rows = 1; with_rows >= 0; with_rows--)
        for (long t = 0; t < terms.count; t++) {
            if (matched[t] || !is_panel(matcher, &terms.items[t]))
                continue;
            matcher->taken[t] = matched[t] =
                (with_rows || matcher->drafts.count) && match_term(matcher, &terms.items[t], with_rows);
            if (!with_rows && !matched[t])
                return context_format(
                    matcher->plan->context,
                    "`%s` is not a scalar likelihood of one sum of paths, each times a real weight",
                    terms.items[t].factor     ? terms.items[t].factor->name
                    : terms.items[t].prior_of ? terms.items[t].prior_of->name
                                              : "a term");
        }
    return matcher->drafts.count ? NULL : "nothing observes it";
}

/* What a variable multiplies in a panel, as a regressor that every row shares and the weights' gain; and the
 * constant that is left. */
static bool match_regression(const Matcher *matcher, const Draft *draft, Variable *variable, Weights *weights,
                             Node **regressor, Node **constant) {
    Graph *graph = matcher->graph;
    const RowSet *rows = draft->panel.rows;
    const Axis *row = draft->with_rows ? rows->axis : NULL;
    Members one = members_of(graph, (Variables){&variable, 1, 1});
    Affine affine;
    if (members_involve(&one, draft->panel.log) || !affine_of(&one, draft->panel.constant, &affine) ||
        !affine.parts.count || !weights_of(matcher, affine.parts.items[0].use, row, weights))
        return false;
    Node *sum = ir_const(graph, 0);
    for (long i = 0; i < affine.parts.count; i++) {
        Part part = affine.parts.items[i];
        if (row && slot_along(part.use, row) != weights->row_slot)
            return false;
        for (int slot = 0; slot < variable->axes.count; slot++)
            part = slot == weights->row_slot ? part : part_spread(graph, part, slot);
        for (int slot = 0; slot < variable->axes.count; slot++)
            if (slot != weights->row_slot)
                part.coefficient = ir_rename(graph, part.coefficient, part.use->operands[slot]->made,
                                             AXES(variable->axes.at[slot]));
        sum = ir_add(graph, sum, part.coefficient);
    }
    Monomial all = monomial_of(graph, sum), data = {.coefficient = all.coefficient},
             unknown = {.coefficient = 1};
    for (const Power *factor = all.factors.items; factor < all.factors.items + all.factors.count; factor++)
        monomial_times(graph, factor->node->uses ? &unknown : &data, factor->node, factor->power);
    *regressor = monomial_node(graph, data);
    *constant = affine.constant;
    weights->gain = monomial_node(graph, unknown);
    return !axes_has(sum->axes, rows->axis) && !axes_minus(weights->gain->axes, weights->others).count &&
           (!weights->gain->uses || weights->kind == WEIGHT_RANDOM) &&
           !share_unknowns(graph, weights->gain, ir_add(graph, draft->panel.log, affine.constant));
}

/* Takes a variable out of the constants, if it has weights for regressors in the panels of one set of rows.
 */
static void match_regressors(Matcher *matcher, Variable *variable) {
    Graph *graph = matcher->graph;
    long count = matcher->drafts.count;
    Node **regressors = NEW(graph->context, Node *, count), **constants = NEW(graph->context, Node *, count);
    Weights first = {0}, weights;
    for (long d = 0; d < count; d++) {
        const Draft *draft = &matcher->drafts.items[d];
        if (!node_involves(graph, draft->term->log, variable))
            continue;
        if (!match_regression(matcher, draft, variable, &weights, regressors + d, constants + d) ||
            (first.rows && (first.rows != draft->panel.rows || first.gain != weights.gain ||
                            first.row_slot != weights.row_slot)))
            return;
        first = weights;
        first.rows = draft->panel.rows;
    }
    if (!first.rows || matcher->regressor_count + first.count > MOST_REGRESSORS)
        return;
    Weights *kept = keep_weights(matcher, first, first.rows);
    kept->first = -1;
    matcher->regressor_count += kept->count;
    for (long d = 0; d < count; d++) {
        if (!regressors[d])
            continue;
        matcher->drafts.items[d].panel.constant = constants[d];
        PUSH(graph->context, matcher->drafts.items[d].regressions, (Regression){kept, regressors[d]});
    }
}

/* The summands of a constant that are the same in every column, and whose unknowns the likelihood lacks. */
static Node *level_terms(Graph *graph, const Draft *draft, Node *node, bool wanted) {
    if (node->op == OP_ADD || node->op == OP_SUB)
        return ir_binary(graph, node->op, level_terms(graph, draft, node->operands[0], wanted),
                         level_terms(graph, draft, node->operands[1], wanted));
    if (node->op == OP_NEG)
        return ir_neg(graph, level_terms(graph, draft, node->operands[0], wanted));
    if (node->op == OP_MUL && node->operands[0]->op == OP_CONST)
        return ir_mul(graph, node->operands[0], level_terms(graph, draft, node->operands[1], wanted));
    bool level = node->uses && !axes_common(node->axes, draft->columns).count &&
                 !share_unknowns(graph, node, draft->panel.log);
    return level == wanted ? node : ir_const(graph, 0);
}

/* Effects for groups of columns get a param for their common part, which this returns as the cells see it. */
static Node *split_common(const Matcher *matcher, const Draft *draft, const Variable *variable, Part part) {
    Graph *graph = matcher->graph;
    bool apart = variable->role == ROLE_LATENT && variable->type.support == SUPPORT_REAL &&
                 !part.summed.count && !axes_common(part.coefficient->axes, draft->columns).count;
    for (const Draft *other = matcher->drafts.items; other < matcher->drafts.items + matcher->drafts.count;
         other++)
        apart &= other == draft || !node_involves(graph, other->term->log, variable);
    if (!apart)
        return ir_const(graph, 0);
    Variable *common = plan_new_latent(matcher->plan, variable, NO_AXES);
    common->role = ROLE_PARAM;
    PUSH(graph->context, matcher->form->commons, (Definition){variable, variable_node(graph, common)});
    return ir_mul(graph, part.coefficient, variable_node(graph, common));
}

/* Leaves the constant with a variable's part centred over the columns, and returns what it has lost. */
static Node *centre_part(const Matcher *matcher, Draft *draft, Variable *variable) {
    Graph *graph = matcher->graph;
    Members one = members_of(graph, (Variables){&variable, 1, 1});
    Node *lost = ir_const(graph, 0), *mask = draft->panel.mask;
    Affine affine;
    if (members_involve(&one, draft->panel.log) || !affine_of(&one, draft->panel.constant, &affine))
        return lost;
    if (affine.parts.count == 1 && axes_common(affine.parts.items->use->axes, draft->columns).count)
        return split_common(matcher, draft, variable, *affine.parts.items);
    mask = ir_reduce(graph, OP_MAXIMUM, mask, axes_minus(mask->axes, draft->columns));
    for (const Part *part = affine.parts.items; part < affine.parts.items + affine.parts.count; part++) {
        if (part->coefficient->uses || axes_common(part->use->axes, draft->columns).count)
            return ir_const(graph, 0);
        Node *count = ir_binary(graph, OP_MAX, ir_sum(graph, mask, draft->columns), ir_const(graph, 1));
        Node *mean =
            ir_div(graph, ir_sum(graph, ir_where(graph, mask, part->coefficient), draft->columns), count);
        Node *centred = ir_sub(graph, part->coefficient, mean = evaluate_node(graph, mean));
        lost = ir_add(graph, lost, ir_sum(graph, ir_mul(graph, mean, part->use), part->summed));
        affine.constant =
            ir_add(graph, affine.constant, ir_sum(graph, ir_mul(graph, centred, part->use), part->summed));
    }
    draft->panel.constant = affine.parts.count ? affine.constant : draft->panel.constant;
    return lost;
}

/* Offsets take in whatever else sets the rows' levels: their common mean, or a slope times its covariate's.
 * The cells fix only the sum, so steps on each part in turn would creep. Params that meet only params have
 * been centred already (start/centre.h). */
static void centre_offsets(const Matcher *matcher, Draft *draft) {
    Graph *graph = matcher->graph;
    const Plan *plan = matcher->plan;
    Weights *offsets = NULL;
    Node *regressor = NULL, *shift = ir_const(graph, 0);
    for (long r = 0; r < draft->regressions.count && !offsets; r++) {
        regressor = draft->regressions.items[r].regressor;
        if (!draft->regressions.items[r].weights->others.count && !regressor->axes.count)
            offsets = draft->regressions.items[r].weights;
    }
    for (const Draft *other = matcher->drafts.items; other < matcher->drafts.items + matcher->drafts.count;
         other++)
        offsets = other != draft && other->panel.rows == draft->panel.rows ? NULL : offsets;
    if (!offsets)
        return;
    if (offsets->kind == WEIGHT_RANDOM) {
        shift = level_terms(graph, draft, draft->panel.constant, true);
        draft->panel.constant =
            shift->uses ? level_terms(graph, draft, draft->panel.constant, false) : draft->panel.constant;
        for (long i = 0; i < plan->free.count; i++)
            shift = ir_add(graph, shift, centre_part(matcher, draft, plan->free.items[i]));
    }
    for (long i = 0; i < plan->pending.count; i++)
        shift = ir_add(graph, shift, centre_part(matcher, draft, plan->pending.items[i]));
    Axes own = offsets->variable->axes;
    if (shift->uses)
        offsets->shift = ir_rename(graph, ir_div(graph, shift, regressor),
                                   own.count ? AXES(offsets->rows->axis) : NO_AXES, own);
}

/* Gives the amplitudes to the kernels or to the loadings. Known loadings can take none. */
static const char *normalise(const Matcher *matcher) {
    Graph *graph = matcher->graph;
    Form *form = matcher->form;
    const Process *process = form->function->process;
    Node *kernel = plan_expand(matcher->plan, process->covariance), *zero = ir_const(graph, 0);
    if (axes_minus(kernel->axes, AXES(form->level)).count)
        return "its kernel differs between the copies of a path";
    Node *given = NULL;
    bool any_prior = false;
    for (long r = 0; r < form->row_sets.count; r++) {
        const Weights *loadings = form->row_sets.items[r]->loadings;
        if (loadings->known && given && given != matcher->amplitudes.items[r])
            return "two likelihoods scale it by different unknowns, and neither has weights to take them";
        given = loadings->known ? matcher->amplitudes.items[r] : given;
        any_prior |= loadings->prior != NULL;
    }
    given = given || any_prior ? given : matcher->amplitudes.items[0];
    Node *variance =
        variable_bind(graph, variable_bind(graph, kernel, process->left, zero), process->right, zero);
    form->kernel = given ? ir_mul(graph, ir_square(graph, given), kernel) : ir_div(graph, kernel, variance);
    form->path_scale = given ? ir_div(graph, ir_const(graph, 1), given) : ir_sqrt(graph, variance);
    for (long r = 0; r < form->row_sets.count; r++) {
        Weights *loadings = form->row_sets.items[r]->loadings;
        Node *amplitude = matcher->amplitudes.items[r];
        Node *gain = amplitude == given ? ir_const(graph, 1) : ir_mul(graph, amplitude, form->path_scale);
        loadings->gain =
            loadings->others.count ? ir_rename(graph, gain, AXES(form->level), loadings->others) : gain;
    }
    return NULL;
}

/* The columns along one axis. It is longer than any that runs over pairs of series, if need be by columns
 * that count for nothing, so that arrays over both are always laid out the same way. */
static void flatten_columns(const Matcher *matcher, Draft *draft) {
    Graph *graph = matcher->graph;
    Panel *panel = &draft->panel;
    Axes columns = draft->columns;
    long series = matcher->regressor_count + matcher->form->level->extent, size = axes_size(columns);
    long extent = MAX(size, series * (series + 1) / 2 + 1);
    Node *positions[MAX_AXES] = {ir_iota(graph, columns.at[0])};
    panel->column = columns.at[0];
    if (columns.count > 1 || extent > size) {
        panel->column = axis_new(graph, "column", extent, NULL);
        cell_positions(graph, columns, panel->column, 0, positions);
    }
    Variable *predictor =
        plan_new_latent(matcher->plan, matcher->form->function, AXES(panel->rows->axis, panel->column));
    Node *before = variable_node(graph, panel->predictor), *after = variable_node(graph, predictor);
    panel->predictor = predictor;
    panel->log = ir_replace(graph, ir_at(graph, panel->log, columns, positions), 1, &before, &after);
    panel->constant = ir_at(graph, panel->constant, columns, positions);
    draft->call = ir_at(graph, draft->call, columns, positions);
    Node *real = ir_binary(graph, OP_LESS, ir_iota(graph, panel->column), ir_const(graph, (double)size));
    panel->mask = ir_at(graph, panel->mask, columns, positions);
    panel->mask = evaluate_node(graph, extent > size ? ir_and(graph, real, panel->mask) : panel->mask);
    for (Regression *own = draft->regressions.items;
         own < draft->regressions.items + draft->regressions.count; own++)
        own->regressor = ir_at(graph, own->regressor, columns, positions);
}

/* Adds a call's inputs that are not yet on the timeline. With `places`, each gets a point to itself there. */
static bool add_inputs(Form *form, const Node *call, Axes over, long *places) {
    Graph *graph = form->plan->graph;
    Timeline *timeline = &form->timeline;
    Node *key = use_key(graph, call, form->level_slot), *input = process_input(graph, call);
    if (key->uses || input->uses)
        return false;
    over = axes_union(graph, over, axes_union(graph, key->axes, input->axes));
    const double *copies = evaluate_array(graph, key, over), *times = evaluate_array(graph, input, over);
    long earlier = places ? timeline->time.count : 0;
    bool *used = NEW(graph->context, bool, earlier);
    for (long i = 0; i < axes_size(over); i++) {
        if (!isfinite(times[i]))
            return false;
        long point = places && !earlier ? -1 : timeline_find(timeline, (int)copies[i], times[i]);
        if (point < 0 || (places && (point >= earlier || used[point]))) {
            point = timeline->time.count;
            timeline_add(graph->context, timeline, (int)copies[i], times[i]);
        } else if (places) {
            used[point] = true;
        }
        if (places)
            places[i] = point;
    }
    return true;
}

static const char *measure_inputs(const Matcher *matcher) {
    Graph *graph = matcher->graph;
    Form *form = matcher->form;
    Draft *drafts = matcher->drafts.items, *end = drafts + matcher->drafts.count;
    for (Draft *draft = drafts; draft < end; draft++) {
        draft->panel.places = NEW(graph->context, long, draft->panel.column->extent);
        if (!add_inputs(form, draft->call, AXES(draft->panel.column), draft->panel.places))
            return "its inputs are not finite data";
    }
    double *observed = NEW(graph->context, double, form->timeline.columns = form->timeline.time.count);
    for (const Draft *draft = drafts; draft < end; draft++) {
        const Panel *panel = &draft->panel;
        const double *own = evaluate_array(
            graph, ir_reduce(graph, OP_MAXIMUM, panel->mask, AXES(panel->rows->axis)), AXES(panel->column));
        for (long t = 0; t < panel->column->extent; t++)
            observed[panel->places[t]] += own[t];
    }
    form->timeline.observed = observed;
    for (long i = 0; i < matcher->plan->model->outputs.count; i++) {
        Nodes uses =
            variable_uses(graph, plan_expand(matcher->plan, matcher->plan->model->outputs.items[i]->value));
        for (long u = 0; u < uses.count; u++)
            if (node_variable(uses.items[u]) == form->function &&
                !add_inputs(form, uses.items[u], NO_AXES, NULL))
                return "an output reads it at inputs that are not finite data";
    }
    timeline_measure(graph->context, &form->timeline);
    return NULL;
}

/* Writes a panel's regressors from series `first`, unless others with different values are there. */
static bool put_regressors(Form *form, const Panel *panel, const double *values, long first, long count) {
    long columns = panel->column->extent;
    for (int write = 0; write < 2; write++)
        for (long i = 0; i < count * columns; i++) {
            double *place = &form->regressors[(first + i / columns) * form->timeline.columns +
                                              panel->places[i % columns]];
            if (write)
                *place = isnan(*place) ? values[i] : *place;
            else if (fabs(*place - values[i]) > 1e-12 * fabs(values[i]))
                return false;
        }
    return true;
}

/* Sets of rows share the regressors that they have in common, since a path can only be shifted by those. */
static const char *place_regressors(const Matcher *matcher, const Draft *draft) {
    Form *form = matcher->form;
    const Panel *panel = &draft->panel;
    for (long r = 0; r < draft->regressions.count; r++) {
        Weights *weights = draft->regressions.items[r].weights;
        const double *values =
            evaluate_array(matcher->graph, draft->regressions.items[r].regressor,
                           axes_union(matcher->graph, weights->others, AXES(panel->column)));
        for (long w = 0; w < form->weights.count && weights->first < 0; w++) {
            const Weights *other = form->weights.items[w];
            if (other != other->rows->loadings && other->first >= 0 && other->count == weights->count &&
                !panel->rows->weights[other->first] &&
                put_regressors(form, panel, values, other->first, other->count))
                weights->first = other->first;
        }
        if (weights->first < 0) {
            weights->first = form->regressor_count;
            form->regressor_count += weights->count;
        }
        if (!put_regressors(form, panel, values, weights->first, weights->count))
            return context_format(matcher->plan->context, "`%s` multiplies different data in two likelihoods",
                                  weights->variable->name);
        for (long i = 0; i < weights->count; i++)
            panel->rows->weights[weights->first + i] = weights;
    }
    return NULL;
}

static void keep_panel(Form *form, Draft *draft) {
    Panel *panel = &draft->panel;
    bool whole = panel->column->extent == form->timeline.columns;
    for (long t = 0; whole && t < panel->column->extent; t++)
        whole = panel->places[t] == t;
    panel->places = whole ? NULL : panel->places;
    for (long j = 0; j < form->regressor_count; j++) {
        panel->lacks[j] = panel->rows->weights[j] != NULL;
        for (long r = 0; r < draft->regressions.count; r++)
            panel->lacks[j] &= draft->regressions.items[r].weights != panel->rows->weights[j];
    }
    panel->rows->loadings->first = form->regressor_count;
    for (long level = 0; level < form->level->extent; level++)
        panel->rows->weights[form->regressor_count + level] = panel->rows->loadings;
    PUSH(form->plan->context, form->panels, *panel);
}

static const char *lay_out(Matcher *matcher) {
    Form *form = matcher->form;
    Draft *drafts = matcher->drafts.items, *end = drafts + matcher->drafts.count;
    for (Draft *draft = drafts; draft < end; draft++) {
        centre_offsets(matcher, draft);
        flatten_columns(matcher, draft);
    }
    const char *reason = measure_inputs(matcher);
    long size = matcher->regressor_count * form->timeline.columns;
    form->regressors = NEW(matcher->plan->context, double, size);
    for (long i = 0; i < size; i++)
        form->regressors[i] = NAN;
    for (const Draft *draft = drafts; draft < end && !reason; draft++)
        reason = place_regressors(matcher, draft);
    for (long i = 0; i < size; i++)
        form->regressors[i] = isnan(form->regressors[i]) ? 0 : form->regressors[i];
    for (Draft *draft = drafts; draft < end && !reason; draft++)
        keep_panel(form, draft);
    return reason;
}

/* Weights may enter nothing but their own products and priors. */
static const char *stray_weights(const Matcher *matcher) {
    Graph *graph = matcher->graph;
    const Form *form = matcher->form;
    Node *elsewhere = ir_const(graph, 0);
    Nodes nodes = {0};
    for (long w = 0; w < form->weights.count; w++) {
        PUSH(graph->context, nodes, form->weights.items[w]->gain);
        PUSH(graph->context, nodes,
             form->weights.items[w]->shift ? form->weights.items[w]->shift : elsewhere);
    }
    for (const Panel *panel = form->panels.items; panel < form->panels.items + form->panels.count; panel++)
        PUSH(graph->context, nodes, ir_add(graph, panel->log, panel->constant));
    PUSH(graph->context, nodes, form->kernel);
    for (long w = 0; w < form->weights.count; w++)
        for (long n = 0; form->weights.items[w]->variable && n < nodes.count; n++)
            if (node_involves(graph, nodes.items[n], form->weights.items[w]->variable))
                return context_format(graph->context, "`%s` is used as more than its weights",
                                      form->weights.items[w]->variable->name);
    return NULL;
}

const char *form_match(Form *form, bool *taken) {
    Plan *plan = form->plan;
    Matcher matcher = {form, plan, plan->graph, .taken = NULL};
    matcher.taken = taken;
    find_level(&matcher);
    if (form->level->extent > MOST_LEVELS)
        return context_format(plan->context, "it has more than %d paths", MOST_LEVELS);
    const char *reason = match_panels(&matcher);
    if (reason || (reason = normalise(&matcher)))
        return reason;
    for (long i = 0; i < plan->pending.count + plan->free.count; i++) {
        Variable *variable =
            i < plan->pending.count ? plan->pending.items[i] : plan->free.items[i - plan->pending.count];
        if (variable != form->function && !form_weights(form, variable))
            match_regressors(&matcher, variable);
    }
    reason = lay_out(&matcher);
    return reason ? reason : stray_weights(&matcher);
}
