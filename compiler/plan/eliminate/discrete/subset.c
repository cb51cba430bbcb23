#include "compiler/plan/eliminate/discrete/subset.h"

#include "compiler/plan/drive/sweep.h"
#include "compiler/plan/eliminate/discrete/local.h"
#include "compiler/plan/start/seed.h"

#include <math.h>
#include <omp.h>
#include <string.h>

/* In nats. An approximate fit ends less sharply than an exact one. */
static const double LEAST_GAIN = 0.05;

/* A param's levels, as coordinates that have no gradient. */
typedef struct {
    const Block *block;
    long levels;
} Searched;

typedef struct {
    LIST(Searched) params;
    long moves,
        last; /* moves go round, so that one which is kept does not send the search back to the first */
    Plan *plan;
    Driver inner; /* where that does not try moves itself */
} Search;

static void make_move(const Search *search, long move, double *point) {
    const Searched *param = search->params.items;
    for (; move >= param->block->size * (param->levels - 1); param++)
        move -= param->block->size * (param->levels - 1);
    long position = move / (param->levels - 1), step = 1 + move % (param->levels - 1);
    double *level = &point[param->block->first + position];
    *level =
        fmod(fmax(0, fmin(round(*level), (double)param->levels - 1)) + (double)step, (double)param->levels);
}

static bool change_one(Plan *plan, void *state, long problem, int attempt, double *point) {
    (void)plan, (void)problem;
    Search *search = state;
    if (attempt < search->moves)
        make_move(search, search->last = (search->last + 1) % search->moves, point);
    return attempt < search->moves;
}

bool rule_subset(Plan *plan) {
    Graph *graph = plan->graph;
    Search *search = NEW(plan->context, Search, 1);
    Variables pending = plan->pending;
    for (long i = 0; i < pending.count; i++) {
        Variable *variable = pending.items[i];
        const Axis *level = variable->role == ROLE_PARAM ? local_levels(plan, variable) : NULL;
        if (!level)
            continue;
        Variable *code = plan_new_latent(plan, variable, variable->axes);
        Node *zero = ir_const(graph, 0), *given = seed_given(plan, variable);
        Node *start = given ? ir_binary(graph, OP_MAX, given, zero) : zero; /* a new position is NaN */
        Transform plain = {SUPPORT_REAL, variable->axes, zero, ir_const(graph, 1), NULL};
        Searched param = {coordinates_add(plan, code, plain, start), level->extent};
        PUSH(plan->context, search->params, param);
        search->moves += param.block->size * (param.levels - 1);
        Node *value = ir_unary(graph, OP_FLOOR, ir_shift(graph, 0.5, variable_node(graph, code)));
        value = ir_binary(graph, OP_MIN, ir_binary(graph, OP_MAX, value, zero),
                          ir_const(graph, (double)param.levels - 1));
        plan_define(plan, variable, value);
        plan_decide(plan, variable, true, "by changing one position at a time");
    }
    search->last = -1;
    if (search->params.count)
        sweep_hook(plan, (SweepHooks){.move = change_one, .state = search});
    return search->params.count > 0;
}

/* What a fit records and warns of is forgotten, unless it is the last. */
static Summit run_inner(const Search *search, const Control *control, bool last) {
    Plan *plan = search->plan;
    long records = plan->records.count, definitions = plan->definitions.count,
         messages = plan->context->messages.count;
    Summit summit = search->inner.maximise(search->inner.state, control);
    if (!last) {
        plan->records.count = records;
        plan->definitions.count = definitions;
        plan->context->messages.count = messages;
    }
    return summit;
}

/* Has each problem start from its point, after a move unless that is -1. */
static void start_from(const Search *search, const double *points, long move) {
    Context *context = search->plan->context;
    const Coordinates *coordinates = search->plan->coordinates;
    double *moved = COPY(context, double, points, coordinates->problems * coordinates->size);
    for (long p = 0; p < coordinates->problems; p++) {
        coordinates_mix(coordinates, p, moved + p * coordinates->size, 1);
        if (move >= 0)
            make_move(search, move, moved + p * coordinates->size);
    }
    for (long b = 0; b < coordinates->blocks.count; b++) {
        Block *block = coordinates->blocks.items[b];
        double *given = NEW(context, double, coordinates->problems * block->size);
        for (long i = 0; i < coordinates->problems * block->size; i++)
            given[i] = moved[i / block->size * coordinates->size + block->first + i % block->size];
        block->given = given;
    }
    context_release(context, moved);
}

/* Returns whether any problem gained. */
static bool keep_gains(const Coordinates *coordinates, Summit *best, Summit trial) {
    bool gained = false;
    for (long p = 0; p < coordinates->problems; p++)
        if (trial.value[p] > best->value[p] + LEAST_GAIN) {
            best->value[p] = trial.value[p];
            memcpy(best->point + p * coordinates->size, trial.point + p * coordinates->size,
                   (size_t)coordinates->size * sizeof(double));
            gained = true;
        }
    best->history.evaluations += trial.history.evaluations;
    return gained;
}

/* Each move is a whole fit, from the best point so far. */
static Summit maximise_by_refits(void *state, const Control *control) {
    const Search *search = state;
    double began = omp_get_wtime();
    Summit best = run_inner(search, control, false);
    Control once = *control;
    once.restarts = 1;
    StopReason reason = STOP_CONVERGED;
    for (long tried = 0, idle = 0; idle < search->moves; tried++) {
        double elapsed = omp_get_wtime() - began;
        once.seconds = control->seconds > 0 ? fmax(control->seconds - elapsed, 1e-9) : 0;
        if ((reason = control_interruption(control, elapsed)))
            break;
        start_from(search, best.point, tried % search->moves);
        idle = keep_gains(search->plan->coordinates, &best, run_inner(search, &once, false)) ? 0 : idle + 1;
    }
    start_from(search, best.point, -1);
    Summit summit = run_inner(search, &once, true);
    summit.history.reason = MAX(summit.history.reason, reason);
    summit.history.starts = best.history.starts;
    summit.history.failed_starts = best.history.failed_starts;
    summit.history.evaluations += best.history.evaluations;
    return summit;
}

static void precompute(void *state, int count, Node **nodes) {
    const Driver *inner = &((const Search *)state)->inner;
    if (inner->precompute)
        inner->precompute(inner->state, count, nodes);
}

void subset_wrap_driver(Plan *plan) {
    for (long i = 0; plan->sweeps && !plan->sweeps->sweeper && i < plan->sweeps->hooks.count; i++) {
        if (plan->sweeps->hooks.items[i].move != change_one)
            continue;
        Search *search = plan->sweeps->hooks.items[i].state;
        search->plan = plan;
        search->inner = plan->driver;
        plan->driver.maximise = maximise_by_refits;
        plan->driver.error_steps = NULL;
        plan->driver.precompute = precompute;
        plan->driver.state = search;
        plan->driver.in_step = false;
    }
}
