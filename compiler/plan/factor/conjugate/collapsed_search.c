/* The search of a collapsed part (collapsed.h). Sweeps go on until the responsibilities are still, and
 * between rounds of them the params climb the bound. Sweeps need not raise it, and it chooses among their
 * ends. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/factor/conjugate/fitter.h"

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

/* Takes a census and the bound, after some steps of the params. */
static void end_round(Fitter *fitter, Run *run, long steps) {
    Climb *climb = fitter->climb;
    size_t bytes = (size_t)climb->size * sizeof(double);
    membership_census(&fitter->membership);
    double before = run->value = fitter_bound(fitter, run->point);
    if (steps && climb->size && isfinite(before)) {
        memcpy(climb->trial, run->point, bytes);
        climb_begin(climb, steps);
        for (climb_tell(climb, before, fitter->slopes, 1); climb->state == CLIMB_RUNNING;)
            climb_tell(climb, fitter_bound(fitter, climb->trial), fitter->slopes, 1);
        memcpy(run->point, climb->point, bytes);
        run->value = fitter_bound(fitter, run->point);
    }
    if (fitter->climb->size)
        fitter_read_priors(fitter);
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

/* Returns the sweeps of burn-in that it needs. */
static long begin_run(Fitter *fitter, Run *run) {
    bool first = !run->start && !fitter->merged, given = first && fitter_is_given(fitter);
    if (fitter->leads)
        swap_with_spare(fitter);
    if (first) {
        fitter_bound(fitter, run->point);
        fitter_read_priors(fitter);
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
    fitter_bound(fitter, fitter->best_point);
    fitter_read_priors(fitter);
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
Summit fitter_search(Fitter *fitter, Control control) {
    Context *context = fitter->own.context;
    const Coordinates *coordinates = fitter->own.coordinates;
    find_guides(fitter);
    fitter->membership = membership_create(context, &fitter->tokens, fitter->collapsed->levels);
    fitter_connect_bound(fitter);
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
    Effort effort = {fitter_is_given(fitter) ? 1 : (int)fmax(1, fmin(MOST_STARTS, FOR_STARTS / work)),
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
