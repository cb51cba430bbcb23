/* The search of a collapsed part (collapsed.h). Sweeps go on until the responsibilities are still, and
 * between rounds of them the params climb the bound. Sweeps need not raise it, and it chooses among their
 * ends. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/drive/pass.h"
#include "compiler/plan/factor/conjugate/collapsed.h"
#include "compiler/plan/saved.h"
#include "runtime/cluster/membership.h"
#include "runtime/fit/climb.h"
#include "runtime/ranks/pages.h"
#include "runtime/support/memory.h"
#include "runtime/support/sort.h"

#include <math.h>
#include <string.h>

enum { MOST_SWEEPS = 10000, MOST_STARTS = 24, MOST_MERGES = 4, CLIMB_STEPS = 5 };
/* Sweeps: that barely leave the even shares of a random start; over which assignments are annealed; and
 * between censuses, without params and with them. */
enum { BURN_IN = 40, COOLING = 60, LONG_ROUND = 40, SHORT_ROUND = 10 };
/* Tokens times levels, for all the starts; and for a sweep that is cheap enough to go on to the last digits.
 */
static const double FOR_STARTS = 2e6, CHEAP_SWEEP = 1e5;
/* The same for all the sweeps of a search that nobody waits for. */
static const double FOR_MOVES = 5e8;
/* By so much two levels must overlap more than most levels do with their nearest, to be merged at any cost.
 */
static const double TWINS = 0.15;
static const double LEAST_GAIN = 0.1; /* in nats, for a move to be kept */
/* How far a token's responsibilities still move in the last sweep, where that is cheap and at most. */
static const double STILL = 1e-5, NEARLY_STILL = 5e-3;
/* The change in the bound, in nats, that counts as none in a round: at least, and for each such move. A run
 * is expected to gain no more than so many rounds would at its present pace. */
static const double LEAST_CHANGE = 1e-4, CHANGE_FOR_MOVE = 0.1, PATIENCE = 100;
/* Even shares can be stable under large concentrations, so fitted ones are held below this during burn-in. */
static const double SPARSE = 0.1;
static const double GIVEN_FLOOR = 1e-6; /* under a start that was given, so that no cell is impossible */

typedef struct {
    const Collapsed *collapsed;
    Plan own;     /* with the part's coordinates */
    Driver rest;  /* of the plan */
    Pass *pass;   /* the bound less the entropy, its slopes, and last each table's prior */
    Nodes census; /* inputs: for each table, the chances and sizes of its cells, and then of its totals */
    Tokens tokens;
    Membership membership;
    Climb *climb;
    double *slopes;
    const double **priors, **guides; /* for each table; there are no guides unless a start was given */
    bool labelled;                   /* a start was given for some tokens' levels */
    uint64_t seed;
    double copies, tolerance;
    double best, *best_point; /* of any run */
    bool leads;               /* the membership is of that run */
    float *spare;             /* and otherwise these are its responsibilities */
    Ranked *pairs;            /* of its levels, once moves have begun */
    const Ranked *merged;     /* by the coming run, if that is a move */
    double sweeps_left;       /* for moves that nothing calls for */
} Fitter;

static Axes table_layout(Graph *graph, const CollapsedTable *table) {
    return axes_union(graph, table_rows(table), AXES(table->level));
}

/* The next array of a census, over some rows and the levels. */
static Node *census_input(Fitter *fitter, const char *name, Axes rows, Axis *level) {
    Graph *graph = fitter->own.graph;
    long width = membership_width(level->extent);
    Axis *cell = axis_new(graph, "cell", axes_size(rows) * width, NULL);
    PUSH(graph->context, fitter->census, pass_input(fitter->pass, name, AXES(cell)));
    Node *place = ir_scale(graph, (double)width, collapsed_place(graph, rows, NULL));
    return ir_gather(graph, fitter->census.items[fitter->census.count - 1], AXES(cell),
                     (Node *[]){ir_add(graph, place, ir_iota(graph, level))});
}

/* Bounds the expectation of lgamma(prior + count), summed over `axes`. */
static Node *expected_lgamma(Graph *graph, Node *prior, Node *chance, Node *size, Axes axes) {
    Node *rise = ir_mul(graph, chance, ir_binary(graph, OP_LOG_RISING, prior, size));
    return ir_add(graph, ir_sum(graph, ir_unary(graph, OP_LGAMMA, prior), axes), ir_sum(graph, rise, axes));
}

/* Where the levels make a simplex, its total count is certain. */
static Node *table_bound(Fitter *fitter, const CollapsedTable *table, Node *prior) {
    Graph *graph = fitter->own.graph;
    Axes rows = table_rows(table), event = AXES(table_event(table));
    Node *chance = census_input(fitter, "chance", rows, table->level);
    Node *size = census_input(fitter, "size", rows, table->level);
    Node *cells = expected_lgamma(graph, prior, chance, size, table->axes);
    if (table->level == event.at[0]) {
        size = ir_sum(graph, ir_mul(graph, chance, size), event);
        chance = ir_const(graph, 1);
    } else {
        chance = census_input(fitter, "chance", axes_minus(rows, event), table->level);
        size = census_input(fitter, "size", axes_minus(rows, event), table->level);
    }
    return ir_sub(
        graph, cells,
        expected_lgamma(graph, ir_sum(graph, prior, event), chance, size, axes_minus(table->axes, event)));
}

static void build_pass(Fitter *fitter) {
    const Collapsed *collapsed = fitter->collapsed;
    Graph *graph = fitter->own.graph;
    Pass *pass = fitter->pass = pass_create(&fitter->own, PASS_ONE);
    Node *bound = pass_bind(pass, collapsed->rest);
    Nodes priors = {0};
    for (long t = 0; t < collapsed->tables.count; t++) {
        PUSH(graph->context, priors, pass_bind(pass, collapsed->tables.items[t].concentration));
        evaluate_hoist(graph, 1, &priors.items[t]);
        bound = ir_add(graph, bound, table_bound(fitter, &collapsed->tables.items[t], priors.items[t]));
    }
    pass_output(pass, bound, NO_AXES, NULL);
    pass_slopes(pass, bound, NULL, (Nodes){0});
    for (long t = 0; t < priors.count; t++)
        pass_output(pass, priors.items[t], collapsed->tables.items[t].axes, NULL);
    pass_lower(pass, PRECISION_DOUBLE);
}

static void connect_pass(Fitter *fitter) {
    const Membership *membership = &fitter->membership;
    const Pass *pass = fitter->pass;
    long tables = fitter->tokens.tables.count;
    pass_hire(fitter->pass, 1, fitter->own.context->threads);
    fitter->priors = NEW(fitter->own.context, const double *, tables);
    Node **input = fitter->census.items;
    for (const CountTable *table = fitter->tokens.tables.items; table < fitter->tokens.tables.items + tables;
         table++)
        for (int totals = 0; totals <= (table->group > 0); totals++) {
            long first = (totals ? table->first_total : table->first) * membership->width;
            *pass_given(pass, 0, *input++) = membership->chance + first;
            *pass_given(pass, 0, *input++) = membership->size + first;
        }
}

static const double *unless_ones(Graph *graph, Node *node, Axes positions) {
    node = evaluate_node(graph, node);
    return ir_is(node, 1) ? NULL : evaluate_array(graph, node, positions);
}

static void gather_tokens(Fitter *fitter) {
    const Collapsed *collapsed = fitter->collapsed;
    Graph *graph = fitter->own.graph;
    for (long t = 0; t < collapsed->tables.count; t++) {
        const CollapsedTable *table = &collapsed->tables.items[t];
        PUSH(graph->context, fitter->tokens.tables,
             (CountTable){axes_size(table_rows(table)),
                          .group = table->level == table_event(table) ? 0 : table_event(table)->extent});
    }
    for (long i = 0; i < collapsed->tokens.count; i++) {
        const CollapsedTokens *tokens = &collapsed->tokens.items[i];
        Corpus corpus = {axes_size(tokens->positions),
                         .copies = unless_ones(graph, tokens->copies, tokens->positions)};
        for (const CollapsedTally *tally = tokens->tallies.items;
             tally < tokens->tallies.items + tokens->tallies.count; tally++)
            PUSH(graph->context, corpus.tallies,
                 (Tally){tally->table, evaluate_array(graph, tally->row, tokens->positions),
                         unless_ones(graph, tally->count, tokens->positions)});
        PUSH(graph->context, fitter->tokens.corpora, corpus);
    }
    tokens_gather(graph->context, &fitter->tokens);
    for (long n = 0; n < fitter->tokens.count; n++)
        fitter->copies += fitter->tokens.copies[n];
}

/* The table's weights in a start that was given; or NULL. */
static Node *given_weights(const Collapsed *collapsed, long number) {
    Graph *graph = collapsed->plan->graph;
    const CollapsedTable *table = &collapsed->tables.items[number];
    const Variable *variable = table->factor.variable;
    Node *given = variable->initial ? ir_array(graph, variable->axes, variable->initial) : NULL;
    if (given && table->axes.count > variable->axes.count)
        given = ir_select(graph, ir_iota(graph, table_event(table)), given,
                          ir_shift(graph, 1, ir_neg(graph, given)));
    return given ? ir_shift(graph, GIVEN_FLOOR, given) : NULL;
}

static void find_guides(Fitter *fitter) {
    const Collapsed *collapsed = fitter->collapsed;
    Graph *graph = fitter->own.graph;
    Nodes weights = {0};
    bool any = false;
    for (long t = 0; t < collapsed->tables.count && fitter->own.goal == GOAL_FIT; t++) {
        Node *given = given_weights(collapsed, t);
        PUSH(graph->context, weights, given ? given : ir_const(graph, 1));
        any |= given != NULL;
    }
    for (long i = 0; i < collapsed->tokens.count && fitter->own.goal == GOAL_FIT; i++)
        fitter->labelled |= collapsed->tokens.items[i].picker && collapsed->tokens.items[i].picker->initial;
    fitter->guides = any ? NEW(graph->context, const double *, weights.count) : NULL;
    for (long t = 0; any && t < weights.count; t++)
        fitter->guides[t] =
            evaluate_array(graph, weights.items[t], table_layout(graph, &collapsed->tables.items[t]));
}

static double bound_at(const Fitter *fitter, const double *point) {
    return *pass_run(fitter->pass, 0, NULL, point, fitter->slopes) + fitter->membership.entropy;
}

/* Those of the point at which the bound was last taken. */
static void read_priors(Fitter *fitter) {
    const Pass *pass = fitter->pass;
    for (long t = 0, tables = fitter->collapsed->tables.count; t < tables; t++) {
        const CollapsedTable *table = &fitter->collapsed->tables.items[t];
        context_release(fitter->own.context, fitter->priors[t]);
        fitter->priors[t] =
            ir_arrange(fitter->own.context, pass->workers->outputs[pass->outputs.count - tables + t],
                       axes_canonical(table->axes), table_layout(fitter->own.graph, table));
    }
}

/* Takes a census and the bound, after some steps of the params. */
static void end_round(Fitter *fitter, Run *run, long steps) {
    Climb *climb = fitter->climb;
    size_t bytes = (size_t)climb->size * sizeof(double);
    membership_census(&fitter->membership);
    double before = run->value = bound_at(fitter, run->point);
    if (steps && climb->size && isfinite(before)) {
        memcpy(climb->trial, run->point, bytes);
        climb_begin(climb, steps);
        for (climb_tell(climb, before, fitter->slopes, 1); climb->state == CLIMB_RUNNING;)
            climb_tell(climb, bound_at(fitter, climb->trial), fitter->slopes, 1);
        memcpy(run->point, climb->point, bytes);
        run->value = bound_at(fitter, run->point);
    }
    if (fitter->climb->size)
        read_priors(fitter);
    membership_assume(&fitter->membership, fitter->priors);
    run->value = isfinite(run->value) ? run->value : -INFINITY;
    trace_redefine(run->trace);
}

static void hold_priors_sparse(Fitter *fitter) {
    for (long t = 0; t < fitter->collapsed->tables.count; t++) {
        const CollapsedTable *table = &fitter->collapsed->tables.items[t];
        double *prior = (double *)fitter->priors[t];
        for (long i = 0; table->concentration->uses && !table->labelled && i < axes_size(table->axes); i++)
            prior[i] = fmin(prior[i], SPARSE);
    }
    membership_assume(&fitter->membership, fitter->priors);
}

static void swap_with_spare(Fitter *fitter) {
    Membership *membership = &fitter->membership;
    float *other = fitter->spare
                       ? fitter->spare
                       : NEW(membership->context, float, MAX(fitter->tokens.count, 2) * membership->width);
    fitter->spare = membership->responsibilities;
    membership->responsibilities = other;
}

/* New tokens start from the counts of the fit. */
static void start_tokens(Fitter *fitter, bool given) {
    const Collapsed *collapsed = fitter->collapsed;
    Membership *membership = &fitter->membership;
    const double **guides = fitter->own.goal == GOAL_FIT ? fitter->guides : fitter->priors;
    if (given && guides)
        membership_follow(membership, guides);
    else
        membership_scatter(membership);
    for (long i = 0; given && fitter->labelled && (collapsed->hard || !guides) && i < collapsed->tokens.count;
         i++) {
        const Variable *picker = collapsed->tokens.items[i].picker;
        if (picker && picker->initial)
            membership_label(membership, &fitter->tokens.corpora.items[i], picker->initial);
    }
}

static bool is_given(const Fitter *fitter) {
    return fitter->own.goal != GOAL_FIT || fitter->guides || fitter->labelled;
}

/* Returns the sweeps of burn-in that it needs. */
static long begin_run(Fitter *fitter, Run *run) {
    bool first = !run->start && !fitter->merged, given = first && is_given(fitter);
    if (fitter->leads)
        swap_with_spare(fitter);
    if (first) {
        bound_at(fitter, run->point);
        read_priors(fitter);
    }
    if (fitter->merged) {
        membership_regroup(&fitter->membership, fitter->spare, fitter->merged->position);
    } else {
        fitter->membership.random = (Random){fitter->seed, (uint64_t)run->start, 1UL << 42};
        start_tokens(fitter, given);
    }
    end_round(fitter, run, 0);
    if (!given && !fitter->merged && fitter->climb->size)
        hold_priors_sparse(fitter);
    return given ? 0 : BURN_IN;
}

static double least_gain(const Fitter *fitter) { return LEAST_GAIN + fitter->tolerance * fitter->copies; }

static void keep_if_best(Fitter *fitter, const Run *run) {
    fitter->leads = fitter->merged ? run->value > fitter->best + least_gain(fitter)
                                   : !run->start || run->value > fitter->best;
    fitter->sweeps_left -= (double)run->iterations;
    fitter->merged = NULL;
    if (!fitter->leads)
        return;
    fitter->best = run->value;
    fitter->pairs = NULL;
    memcpy(fitter->best_point, run->point, (size_t)fitter->climb->size * sizeof(double));
}

static void restore_best(Fitter *fitter) {
    if (fitter->leads)
        return;
    swap_with_spare(fitter);
    fitter->leads = true;
    membership_census(&fitter->membership);
    bound_at(fitter, fitter->best_point);
    read_priors(fitter);
    membership_assume(&fitter->membership, fitter->priors);
}

/* Params move the responsibilities, so with any it is the bound that must be still, for two rounds. */
static bool judge_round(Fitter *fitter, Run *run, double *change) {
    double before = run->value, earlier = *change;
    end_round(fitter, run, CLIMB_STEPS);
    *change = fabs(run->value - before);
    if (!fitter->collapsed->hard)
        run->prospect = PATIENCE * fmax(*change, earlier);
    return fmax(*change, earlier) <= LEAST_CHANGE + CHANGE_FOR_MOVE * fitter->tolerance * fitter->copies;
}

/* Levels that are params are annealed from where the responsibilities settle, unless they were given. */
static void run_to_end(void *self, int worker, Run *const *runs) {
    (void)worker;
    Fitter *fitter = self;
    Membership *membership = &fitter->membership;
    Run *run = *runs;
    long burn_in = begin_run(fitter, run), counted = 0;
    bool params = fitter->climb->size > 0, ended = !fitter->tokens.count && !params;
    bool hard = fitter->collapsed->hard, assigning = hard && !burn_in && fitter->labelled;
    double before = INFINITY, change = INFINITY, limit = fitter->tolerance * fitter->copies;
    for (long cooling = 0; run_goes_on(run, ended || !isfinite(run->value));) {
        double moved = assigning ? membership_assign(membership, (double)cooling / COOLING)
                                 : membership_sweep(membership);
        bool may_end = (run->evaluations = ++run->iterations) >= burn_in && !cooling;
        /* Sweeps that are leaving a saddle move little too, but ever more. */
        ended = may_end && !params && moved <= limit && (moved <= before || moved <= STILL * limit);
        before = moved;
        cooling -= cooling > 0;
        if (ended || (may_end && run->iterations >= counted + (params ? SHORT_ROUND : LONG_ROUND))) {
            ended |= judge_round(fitter, run, &change) && params;
            counted = run->iterations;
        }
        if (ended && hard && !assigning) {
            assigning = true;
            ended = false;
            cooling = COOLING;
        }
    }
    if (hard && !ended) {
        membership_assign(membership, 0);
        counted = -1;
    }
    if (counted < run->iterations) {
        end_round(fitter, run, 0);
        run_goes_on(run, true);
    }
    keep_if_best(fitter, run);
}

/* Two levels that share one cluster leave another level with two. Pairs are merged from the most alike on,
 * where that is cheap or they are nearly twins. */
static bool merge_levels(void *self, Move *move, double *point) {
    Fitter *fitter = self;
    long levels = fitter->membership.levels;
    long pairs = levels * (levels - 1) / 2;
    if (move->number >= MIN(MOST_MERGES, pairs))
        return false;
    if (!fitter->pairs) {
        restore_best(fitter);
        fitter->pairs = membership_overlaps(&fitter->membership);
    }
    const Ranked *pair = &fitter->pairs[move->number];
    bool twins = fitter->pairs[MIN(levels, pairs) - 1].value - pair->value > TWINS;
    fitter->merged = fitter->sweeps_left > 0 || twins ? pair : NULL;
    memcpy(point, fitter->best_point, (size_t)fitter->climb->size * sizeof *point);
    return fitter->merged != NULL;
}

static void start_params(void *self, long problem, int start, double *point) {
    const Fitter *fitter = self;
    coordinates_start(fitter->own.coordinates, fitter->seed, problem, start, point);
}

/* Every rank makes the whole search, as the responsibilities are no part of a run's point. */
static Summit search_part(Fitter *fitter, Control control) {
    Context *context = fitter->own.context;
    const Coordinates *coordinates = fitter->own.coordinates;
    gather_tokens(fitter);
    find_guides(fitter);
    fitter->membership = membership_create(context, &fitter->tokens, fitter->collapsed->levels);
    connect_pass(fitter);
    fitter->climb = climb_create(context, coordinates->size, coordinates->lower, coordinates->upper);
    fitter->slopes = NEW(context, double, coordinates->size);
    fitter->best_point = NEW(context, double, coordinates->size);
    fitter->seed = control.seed;
    double work = (double)(MAX(fitter->tokens.count, 1) * fitter->membership.width);
    fitter->sweeps_left = FOR_MOVES / work;
    fitter->tolerance = fmin(NEARLY_STILL, STILL * pow(fmax(1, work / CHEAP_SWEEP), 1.5));
    Method method = {.size = coordinates->size,
                     .lower = coordinates->lower,
                     .upper = coordinates->upper,
                     .steps = MOST_SWEEPS,
                     .least_gain = least_gain(fitter),
                     .lanes = 1,
                     .workers = 1,
                     .split = true,
                     .self = fitter,
                     .advance = run_to_end};
    Effort effort = {is_given(fitter) ? 1 : (int)fmax(1, fmin(MOST_STARTS, FOR_STARTS / work)),
                     .first_wave = 1};
    control.ranks = NULL;
    control.restarts = fitter->own.goal == GOAL_FIT ? control.restarts : 0;
    Search search = {&method,
                     .problems = 1,
                     .effort = effort,
                     .kinds_of_move = fitter->own.goal == GOAL_FIT,
                     .self = fitter,
                     .start = start_params,
                     .move = merge_levels};
    Summit summit = search_run(context, &search, &control);
    restore_best(fitter);
    summit.point = fitter->best_point;
    *summit.value = fitter->best;
    context_release(context, fitter->spare);
    return summit;
}

/* The levels by falling count, if the priors treat them alike and no start has told them apart. */
static const long *order_of_levels(const Fitter *fitter) {
    const Membership *membership = &fitter->membership;
    long levels = membership->levels, *order = NEW(membership->context, long, levels);
    Ranked *ranked = NEW(membership->context, Ranked, levels);
    bool alike = !is_given(fitter);
    for (long t = 0; t < fitter->tokens.tables.count; t++) {
        const CountTable *table = &fitter->tokens.tables.items[t];
        for (long row = 0; row < table->rows; row++)
            for (long k = 0; k < levels; k++) {
                alike &= fitter->priors[t][row * levels + k] == fitter->priors[t][row * levels];
                ranked[k] = (Ranked){
                    ranked[k].value - membership->mean[(table->first + row) * membership->width + k], k};
            }
    }
    if (alike)
        sort_ranked(ranked, levels);
    for (long k = 0; k < levels; k++)
        order[k] = ranked[k].position;
    return order;
}

static void define_table(const Fitter *fitter, long number, const long *order) {
    Plan *plan = fitter->collapsed->plan;
    Graph *graph = plan->graph;
    const Membership *membership = &fitter->membership;
    const CollapsedTable *table = &fitter->collapsed->tables.items[number];
    long levels = membership->levels, cells = axes_size(table->axes);
    const double *mean = membership->mean + fitter->tokens.tables.items[number].first * membership->width;
    double *counts = NEW(plan->context, double, cells), *totals = NEW(plan->context, double, cells);
    for (long i = 0; i < cells; i++) {
        counts[i] = mean[i / levels * membership->width + order[i % levels]];
        totals[i] = counts[i] + fitter->priors[number][i];
    }
    plan_define(plan, table->counts, ir_array(graph, table_layout(graph, table), counts));
    Node *natural = ir_array(graph, table_layout(graph, table), totals);
    for (int i = 0, count = table->factor.declared->count; i < count; i++)
        plan_define(plan, table->factor.naturals[i],
                    count == 1 ? natural : ir_at1(graph, natural, table_event(table), ir_const(graph, !i)));
}

/* A row of probabilities for each position outweighs all else, so they go to a file if they crowd memory. */
static double bytes_on_disk(const CollapsedTokens *tokens) {
    double bytes = tokens->picker ? (double)axes_size(tokens->probability->axes) * sizeof(double) : 0;
    return bytes > memory_limit() / 3 ? bytes : 0;
}

static void define_picker(const Fitter *fitter, long number, const long *order) {
    Plan *plan = fitter->collapsed->plan;
    Graph *graph = plan->graph;
    const CollapsedTokens *tokens = &fitter->collapsed->tokens.items[number];
    Axes axes = tokens->probability->axes;
    double *values = (bytes_on_disk(tokens) > 0 ? pages_in_file : pages_on_disk)(
        plan->context, axes_size(axes), sizeof *values);
    membership_probabilities(&fitter->membership, &fitter->tokens.corpora.items[number], order, values);
    Node *probability = ir_array(graph, axes, values);
    Axes level = AXES(axes.at[axes.count - 1]), plates = axes_minus(axes, level);
    if (fitter->collapsed->hard) {
        Node *taken = ir_sum(graph, ir_mul(graph, probability, ir_iota(graph, level.at[0])), level);
        plan_define(plan, tokens->picker, ir_relabel(graph, taken, plates, tokens->positions));
        return;
    }
    Node *saved = plan->goal == GOAL_FIT ? NULL : plan_saved(plan, tokens->picker, "prob", axes);
    if (saved) {
        Node *fresh = ir_rename(graph, tokens->fresh, tokens->positions, plates);
        probability =
            ir_select(graph, ir_and(graph, ir_not(graph, fresh), ir_binary(graph, OP_EQUAL, saved, saved)),
                      saved, probability);
    }
    plan_define(plan, tokens->probability, probability);
}

static void define_part(Fitter *fitter, const double *point) {
    const Collapsed *collapsed = fitter->collapsed;
    Plan *plan = collapsed->plan;
    const double *mixed = coordinates_mixed(&fitter->own, point);
    for (long b = 0; b < collapsed->coordinates->blocks.count; b++) {
        const Variable *param = collapsed->coordinates->blocks.items[b]->variable;
        plan_define(plan, param,
                    coordinates_bind(&fitter->own, variable_node(plan->graph, param), mixed, NULL));
    }
    const long *order = order_of_levels(fitter);
    for (long t = 0; t < collapsed->tables.count; t++)
        define_table(fitter, t, order);
    context_release(plan->context, fitter->tokens.marks);
    context_release(plan->context, fitter->tokens.copies);
    for (long i = 0; i < collapsed->tokens.count && plan->goal != GOAL_SCORE; i++)
        if (collapsed->tokens.items[i].picker)
            define_picker(fitter, i, order);
    context_release(plan->context, fitter->membership.responsibilities);
}

/* The trace is of whichever search was longer, with the other's end added. */
static Summit maximise_both(void *state, const Control *control) {
    Fitter *fitter = state;
    Summit own = search_part(fitter, *control);
    define_part(fitter, own.point);
    Summit summit = fitter->rest.maximise(fitter->rest.state, control);
    bool longer = own.history.iterations >= summit.history.iterations;
    History history = longer ? own.history : summit.history;
    history.reason = MAX(own.history.reason, summit.history.reason);
    for (long i = 0; i < history.trace.count; i++)
        history.trace.items[i].objective += longer ? *summit.value : *own.value;
    *own.value += *summit.value;
    summit.value = own.value;
    summit.history = history;
    return summit;
}

static void precompute_rest(void *state, int count, Node **nodes) {
    const Driver *rest = &((const Fitter *)state)->rest;
    rest->precompute(rest->state, count, nodes);
}

/* As if no two tokens were equal. */
static void add_costs(const Collapsed *collapsed, Explanation *explanation) {
    double width = (double)membership_width(collapsed->levels);
    for (long i = 0; i < collapsed->tokens.count; i++) {
        double tokens = (double)axes_size(collapsed->tokens.items[i].positions);
        double marks = 2 * (double)collapsed->tokens.items[i].tallies.count - 1;
        explanation->on_disk += collapsed->hard ? 0 : bytes_on_disk(&collapsed->tokens.items[i]);
        explanation->flops += tokens * width * (4 * marks + 4);
        explanation->bytes +=
            tokens * (width * sizeof(float) + marks * sizeof(Mark) + sizeof(double) + sizeof(int));
    }
    for (long t = 0; t < collapsed->tables.count; t++)
        explanation->bytes +=
            7 * sizeof(double) * width * (double)axes_size(table_rows(&collapsed->tables.items[t]));
}

void drive_collapsed_parts(Plan *plan) {
    Driver *driver = &plan->driver;
    bool others = plan->coordinates->size || plan->total->uses, params = false;
    for (long i = 0; i < plan->collapsed.count; i++) {
        Fitter *fitter = NEW(plan->context, Fitter, 1);
        *fitter = (Fitter){plan->collapsed.items[i], *plan, .rest = *driver};
        fitter->own.coordinates = fitter->collapsed->coordinates;
        params |= fitter->own.coordinates->size > 0;
        build_pass(fitter);
        add_costs(fitter->collapsed, &plan->explanation);
        if (!others) {
            driver->function = fitter->pass->function;
            driver->program = fitter->pass->program;
        }
        driver->maximise = maximise_both;
        driver->precompute = driver->precompute ? precompute_rest : NULL;
        driver->state = fitter;
    }
    if (plan->collapsed.count)
        driver->description = context_format(
            plan->context, "collapsed updates%s%s%s", params ? " and L-BFGS steps in turn" : "",
            others ? "; for the rest, " : "", others ? driver->description : "");
}
