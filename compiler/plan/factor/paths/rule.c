/* The rule that gives a plan the form of form.h, and sorts out what is left beside the panels. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/drive/sweep.h"
#include "compiler/plan/eliminate/discrete/local.h"
#include "compiler/plan/factor/paths/match.h"
#include "compiler/plan/factor/sites/sites.h"
#include "compiler/plan/recipe.h"

#include <math.h>

/* Each of the priors' coordinates costs a difference of every kernel in every step. */
enum { MOST_PRIOR_COORDINATES = 300, MOST_PRIOR_SCALES = 2 * MOST_LEVELS };
/* Up to so many values in one copy, Gaussian elimination is cheap, and keeps every correlation. */
enum { LARGEST_EXACT = 4000, LARGEST_UNDER_SITES = 600 };
/* A latent in the panels is expanded about its centre, so each of its values needs so many cells. */
enum { CELLS_PER_SMALL_VALUE = 20 };

/* Whether shifting both inputs leaves the kernel as it was, over a range of lags, at a random start. */
static bool is_stationary(const Form *form, Plan *plan) {
    enum { TRIALS = 24 };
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
    Node *kernel = coordinates_bind(plan, plan_expand(plan, form->kernel), point, NULL), *values[2];
    for (int i = 0; i < 2; i++) {
        Node *shift = i ? ir_array(graph, axes, shifts) : ir_const(graph, 0);
        values[i] = variable_bind(graph, variable_bind(graph, kernel, process->left, shift), process->right,
                                  ir_add(graph, shift, ir_array(graph, axes, lags)));
    }
    Node *largest = ir_reduce(graph, OP_MAXIMUM, ir_unary(graph, OP_ABS, values[0]), axes);
    Node *error = ir_div(graph, ir_unary(graph, OP_ABS, ir_sub(graph, values[0], values[1])), largest);
    return evaluate_number(graph, ir_reduce(graph, OP_MAXIMUM, error, error->axes)) < 1e-5;
}

/* Without a product of two latents the other rules apply, and are used where they cost little. They do not,
 * if they must be repeated for many draws of latents that are not normal. */
static bool beats_elimination(const Form *form) {
    Plan *plan = form->plan;
    const Timeline *timeline = &form->timeline;
    long longest = 0;
    for (long i = 0, run = 0; i < timeline->time.count; i++) {
        bool same =
            i && timeline->copy.items[timeline->order[i]] == timeline->copy.items[timeline->order[i - 1]];
        run = same ? run + 1 : 1;
        longest = MAX(longest, run);
    }
    Variables gaussians = {0};
    bool quadratic = true, known = true;
    PUSH(plan->context, gaussians, form->function);
    for (long w = 0; w < form->weights.count; w++)
        if (form->weights.items[w]->kind == WEIGHT_RANDOM)
            PUSH(plan->context, gaussians, form->weights.items[w]->variable);
    for (long r = 0; r < form->row_sets.count; r++)
        known &= form->row_sets.items[r]->loadings->kind == WEIGHT_KNOWN;
    Members members = members_of(plan->graph, gaussians);
    for (const Term *term = plan->terms.items; term < plan->terms.items + plan->terms.count; term++)
        quadratic &= !node_involves(plan->graph, term->log, form->function) ||
                     quadratic_of(&members, term->log, &(Quadratic){0});
    long drawn = 0;
    for (long i = 0; i < plan->pending.count; i++)
        if (!plan_normal_prior(plan, plan->pending.items[i], &(NormalPrior){0}) &&
            !small_refusal(plan, plan->pending.items[i]))
            drawn += axes_size(plan->pending.items[i]->axes);
    return recipe_asks(plan, form->function, NUMBER_OF_rule_paths) || drawn > MOST_ON_LATTICE ||
           longest * form->level->extent > (quadratic ? LARGEST_EXACT
                                            : known   ? LARGEST_UNDER_SITES
                                                      : 0);
}

static bool panel_involves(Graph *graph, const Panel *panel, const Variable *variable) {
    return node_involves(graph, panel->log, variable) || node_involves(graph, panel->constant, variable);
}

/* Why the steps cannot move an unknown that is not a weight, or NULL. */
static const char *unknown_refusal(const Form *form, const Variable *variable, long *kernel_size) {
    Plan *plan = form->plan;
    long cells = 0, size = axes_size(variable->axes);
    for (const Panel *panel = form->panels.items; panel < form->panels.items + form->panels.count; panel++)
        cells += panel_involves(plan->graph, panel, variable) * panel_cells(panel);
    bool in_kernel = node_involves(plan->graph, form->kernel, variable);
    *kernel_size += in_kernel * size;
    const char *reason =
        in_kernel && cells                      ? "is in both its kernel and a likelihood"
        : *kernel_size > MOST_PRIOR_COORDINATES ? "gives its kernel too many unknowns"
        : cells && variable->role == ROLE_LATENT && size > MAX(cells / CELLS_PER_SMALL_VALUE, 1)
            ? "has too many values in a likelihood, and they are not weights"
            : NULL;
    return reason ? context_format(plan->context, "`%s` %s", variable->name, reason) : NULL;
}

/* Spreads `joined`, for the terms, to every term that shares a latent with one, and returns the latents that
 * are left. */
static Variables latents_apart(const Form *form, bool *joined) {
    Plan *plan = form->plan;
    Variables apart = plan->pending;
    for (long before = -1; before != apart.count;) {
        Variables left = {0};
        for (long i = 0; i < apart.count; i++) {
            Variable *latent = apart.items[i];
            bool touches = latent == form->function || node_involves(plan->graph, form->kernel, latent) ||
                           node_involves(plan->graph, form->path_scale, latent);
            for (long t = 0; t < plan->terms.count; t++)
                touches |= joined[t] && node_involves(plan->graph, plan->terms.items[t].log, latent);
            for (long t = 0; touches && t < plan->terms.count; t++)
                joined[t] |= node_involves(plan->graph, plan->terms.items[t].log, latent);
            if (!touches)
                PUSH(plan->context, left, latent);
        }
        before = apart.count;
        apart = left;
    }
    return apart;
}

/* Hands the latents that do not touch the paths to the exact rules, if those take them all. Leaves only the
 * terms that the form has not `taken`. */
static void eliminate_apart(const Form *form, const bool *taken) {
    Plan *plan = form->plan, before = plan_snapshot(plan);
    Context *context = plan->context;
    bool *joined = COPY(context, bool, taken, plan->terms.count), functions = false;
    Variables apart = latents_apart(form, joined), left = {0};
    plan->terms = (Terms){0};
    for (long t = 0; t < before.terms.count; t++)
        if (!joined[t])
            PUSH(context, plan->terms, before.terms.items[t]);
    plan->pending = apart;
    do { /* a function with no finite state may be too large to factorise in every step */
        functions = false;
        for (long i = 0; i < plan->pending.count; i++)
            functions |= plan->pending.items[i]->process != NULL;
    } while (plan->pending.count &&
             (functions ? rule_kalman(plan) : rule_gaussian(plan) || rule_enumerate(plan) || rule_hmm(plan)));
    bool done = !plan->pending.count;
    for (Term *term = plan->terms.items; term < plan->terms.items + plan->terms.count; term++) {
        term->log = local_unmarked(plan, term->log); /* no sweeps will run, to read marks or set clamps */
        for (long i = 0; plan->sweeps && i < plan->sweeps->clamps.count; i++)
            term->log = variable_bind(plan->graph, term->log, plan->sweeps->clamps.items[i],
                                      ir_const(plan->graph, 0));
    }
    if (!done) {
        *plan = before;
        plan->terms = (Terms){0};
    }
    for (long t = 0; t < before.terms.count; t++)
        if (!taken[t] && (joined[t] || !done))
            PUSH(context, plan->terms, before.terms.items[t]);
    for (long i = 0; i < before.pending.count; i++)
        if (!done || variables_find(apart, before.pending.items[i]) < 0)
            PUSH(context, left, before.pending.items[i]);
    plan->pending = left;
}

/* Puts the small latents' centres in the weights' nodes, and measures the prior. */
static void settle_weights(Form *form, Weights *weights) {
    Plan *plan = form->plan;
    Graph *graph = plan->graph;
    const Variable *variable = weights->variable;
    weights->gain = plan_expand(plan, weights->gain);
    weights->shift = plan_expand(plan, weights->shift);
    if (!weights->prior)
        return;
    weights->prior = plan_expand(plan, weights->prior);
    const Entry *middle = variable->law ? law_entry(variable->law, "median") : NULL;
    middle = middle || !variable->law ? middle : law_entry(variable->law, "mean");
    Node *prior = smalls_at_centres(graph, form->smalls, weights->prior, false),
         *gain = smalls_at_centres(graph, form->smalls, weights->gain, false);
    Node *centre = middle ? smalls_at_centres(graph, form->smalls, plan_expand(plan, middle->node), false)
                          : ir_const(graph, 0);
    Node *height = variable_bind(graph, prior, variable, centre);
    Node *log_sd = ir_binary(graph, OP_MIN, ir_const(graph, 100),
                             ir_binary(graph, OP_MAX, ir_const(graph, -100),
                                       ir_shift(graph, -log(2 * M_PI) / 2, ir_neg(graph, height))));
    Node *fall = ir_sub(graph, height,
                        variable_bind(graph, prior, variable, ir_add(graph, centre, ir_exp(graph, log_sd))));
    weights->centre = ir_add(graph, ir_mul(graph, gain, centre),
                             smalls_at_centres(graph, form->smalls, weights->shift, false));
    Node *log_gain =
        ir_log(graph, ir_binary(graph, OP_MAX, ir_unary(graph, OP_ABS, gain), ir_const(graph, 1e-100)));
    log_sd = ir_add(graph, log_sd, log_gain);
    weights->log_variance = ir_scale(graph, 2, log_sd);
    weights->shape = weights->normal ? ir_const(graph, 0) : fall;
    for (long s = 0; weights == weights->rows->loadings && s < form->smalls.count; s++)
        form->smalls.items[s].sizes_loadings |=
            node_involves(graph, weights->log_variance, form->smalls.items[s].centre);
}

static bool sets_a_scale(const Form *form, const Block *block) {
    bool scale = false;
    for (long w = 0; w < form->weights.count; w++)
        scale |= node_involves(form->plan->graph, form->weights.items[w]->log_variance, block->variable);
    for (long r = 0; r < form->row_sets.count; r++)
        scale &= !block_stride(block, form->row_sets.items[r]->axis->dim);
    return scale && block->size <= MOST_PRIOR_SCALES;
}

static void sort_blocks(Form *form) {
    Plan *plan = form->plan;
    for (long b = 0; b < plan->coordinates->blocks.count; b++) {
        const Block *block = plan->coordinates->blocks.items[b];
        bool in_cells = false;
        for (Panel *panel = form->panels.items; panel < form->panels.items + form->panels.count; panel++) {
            if (!panel_involves(plan->graph, panel, block->variable))
                continue;
            in_cells = true;
            PUSH(plan->context, panel->blocks, block);
        }
        if (in_cells)
            PUSH(plan->context, form->cell_blocks, block);
        else if (node_involves(plan->graph, form->kernel, block->variable) || sets_a_scale(form, block))
            PUSH(plan->context, form->prior_blocks, block);
        else if (!form_weights(form, block->variable))
            PUSH(plan->context, form->other_blocks, block);
    }
}

static void take_term(Form *form, Term term) {
    Plan *plan = form->plan;
    Graph *graph = plan->graph;
    Term at_centres = term;
    bool of_priors = false;
    at_centres.log = smalls_at_centres(graph, form->smalls, term.log, false);
    for (long b = 0; b < form->prior_blocks.count; b++)
        of_priors |= node_involves(graph, at_centres.log, form->prior_blocks.items[b]->variable);
    if (of_priors)
        form->hyperprior = ir_add(graph, form->hyperprior, term_total(graph, &at_centres, NO_AXES));
    graph->here = term.location;
    term.log = smalls_expect(plan, form->smalls, term.log, term.plates);
    for (long b = 0; b < form->cell_blocks.count; b++) {
        RowSet *rows = (RowSet *)block_rows(form, form->cell_blocks.items[b]);
        if (!rows || !node_involves(graph, term.log, form->cell_blocks.items[b]->variable))
            continue;
        for (int i = 0; i < term.plates.count; i++) {
            Axes along = AXES(term.plates.at[i]);
            if (along.at[0]->dim != rows->axis->dim || along.at[0]->extent != rows->axis->extent)
                continue;
            rows->rest = ir_add(graph, rows->rest,
                                ir_rename(graph, term_total(graph, &term, along), along, AXES(rows->axis)));
            return;
        }
    }
    form->rest = ir_add(graph, form->rest, term_total(graph, &term, NO_AXES));
}

static void pin_levels(Form *form) {
    Graph *graph = form->plan->graph;
    bool all_known = true;
    for (long r = 0; r < form->row_sets.count; r++)
        all_known &= form->row_sets.items[r]->loadings->known != NULL;
    for (long r = 0; r < form->row_sets.count; r++) {
        const RowSet *rows = form->row_sets.items[r];
        if (!rows->loadings->known)
            continue;
        const double *sizes = evaluate_array(
            graph, ir_sum(graph, ir_unary(graph, OP_ABS, rows->loadings->known), AXES(rows->axis)),
            AXES(form->level));
        for (long level = 0; level < form->level->extent; level++)
            form->pinned[level] |= all_known || sizes[level] != 0;
    }
}

static void take_plan(Form *form, const Plan *as_params) {
    Plan *plan = form->plan;
    Graph *graph = plan->graph;
    for (Small *small = form->smalls.items; small < form->smalls.items + form->smalls.count; small++) {
        small->amplitude = node_involves(graph, form->path_scale, small->latent);
        for (long w = 0; w < form->weights.count; w++)
            small->amplitude |= node_involves(graph, form->weights.items[w]->gain, small->latent);
        for (long c = 0; c < form->commons.count; c++)
            if (form->commons.items[c].variable == small->latent)
                small->common = (Variable *)node_variable(form->commons.items[c].value);
        small_adopt(plan, small, as_params);
    }
    for (Panel *panel = form->panels.items; panel < form->panels.items + form->panels.count; panel++) {
        panel->log = smalls_at_centres(graph, form->smalls, panel->log, false);
        panel->constant = smalls_at_centres(graph, form->smalls, panel->constant, false);
    }
    form->kernel = smalls_at_centres(graph, form->smalls, form->kernel, false);
    form->path_scale = smalls_at_centres(graph, form->smalls, form->path_scale, false);
    for (long w = 0; w < form->weights.count; w++)
        if (form->weights.items[w]->variable)
            settle_weights(form, form->weights.items[w]);
    pin_levels(form);
    sort_blocks(form);
    form->rest = form->hyperprior = ir_const(graph, 0);
    for (long t = 0; t < plan->terms.count; t++)
        take_term(form, plan->terms.items[t]);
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

static bool is_beside(const Form *form, const Variable *variable) {
    return variable != form->function && !form_weights(form, variable);
}

/* The latents beside the paths and their weights are eliminated, or small. */
static const char *take_latents(Form *form, const bool *taken) {
    Plan *plan = form->plan, before = plan_snapshot(plan);
    Smalls candidates = {0};
    for (long i = 0; i < plan->pending.count; i++)
        if (is_beside(form, plan->pending.items[i]) && !small_refusal(plan, plan->pending.items[i]))
            PUSH(plan->context, candidates, small_of(plan, plan->pending.items[i]));
    Plan *as_params = smalls_as_params(plan, candidates);
    const char *reason = NULL;
    for (long i = 0; i < as_params->pending.count && !reason; i++)
        if (node_involves(plan->graph, form->kernel, as_params->pending.items[i]))
            reason = small_refusal(plan, as_params->pending.items[i]);
    if (reason || !is_stationary(form, as_params))
        return reason ? reason : "its kernel is not stationary";
    eliminate_apart(form, taken);
    for (long i = 0; i < plan->pending.count && !reason; i++)
        reason = is_beside(form, plan->pending.items[i]) ? small_refusal(plan, plan->pending.items[i]) : NULL;
    if (reason) {
        *plan = before;
        return reason;
    }
    for (long s = 0; s < candidates.count; s++)
        if (variables_find(plan->pending, candidates.items[s].latent) >= 0)
            PUSH(plan->context, form->smalls, candidates.items[s]);
    take_plan(form, as_params);
    return NULL;
}

/* Takes the plan, or returns why not. */
static const char *take_function(Plan *plan, Variable *function) {
    Form *form = NEW(plan->context, Form, 1);
    *form = (Form){.plan = plan, .function = function};
    if (plan->problem)
        return "the model is many separate problems";
    if (function->process->input)
        return "its input is a vector";
    if (!ir_is(plan_expand(plan, function->process->mean), 0))
        return "its mean is not 0";
    for (long i = 0; i < plan->pending.count; i++)
        if (plan->pending.items[i]->guide || plan->pending.items[i]->infer.method)
            return context_format(plan->context, "`%s` asks for another method",
                                  plan->pending.items[i]->name);
    bool *taken = NEW(plan->context, bool, plan->terms.count);
    const char *reason = form_match(form, taken);
    for (long i = 0, kernel_size = 0; i < plan->pending.count + plan->free.count && !reason; i++) {
        const Variable *variable =
            i < plan->pending.count ? plan->pending.items[i] : plan->free.items[i - plan->pending.count];
        if (is_beside(form, variable) && !variable->process)
            reason = unknown_refusal(form, variable, &kernel_size);
    }
    return reason                     ? reason
           : !beats_elimination(form) ? "it has few enough values to keep all their correlations"
                                      : take_latents(form, taken);
}

/* Whether the function is multiplied by something that has an axis of its own, as weights have. */
static bool has_weights(Plan *plan, Variable *function) {
    Members one = members_of(plan->graph, (Variables){&function, 1, 1});
    for (Term *term = plan->terms.items; term < plan->terms.items + plan->terms.count; term++) {
        Nodes all = members_involve(&one, term->log) ? ir_postorder(plan->graph, 1, &term->log) : (Nodes){0};
        for (long n = 0; n < all.count; n++) {
            const Node *node = all.items[n];
            for (int side = 0; side < 2 && (node->op == OP_MUL || node->op == OP_DIV); side++)
                if (members_involve(&one, node->operands[side]) &&
                    !members_involve(&one, node->operands[!side]) &&
                    axes_minus(node->axes, node->operands[side]->axes).count)
                    return true;
        }
    }
    return false;
}

bool rule_paths(Plan *plan) {
    for (long i = 0; i < plan->pending.count && !plan->records.count && !plan->sites; i++) {
        Variable *function = plan->pending.items[i];
        if (!function->process || !has_weights(plan, function))
            continue;
        const char *reason = take_function(plan, function);
        if (!reason)
            return true;
        plan_refuse(plan, function, "paths by FFT", reason);
    }
    return false;
}
