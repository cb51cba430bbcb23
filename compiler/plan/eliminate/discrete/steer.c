#include "compiler/plan/eliminate/discrete/steer.h"

#include "compiler/lower/evaluate.h"
#include "compiler/plan/drive/sweep.h"
#include "compiler/plan/eliminate/discrete/local.h"
#include "compiler/plan/eliminate/discrete/relocate.h"
#include "compiler/plan/start/seed.h"

#include <math.h>

/* Finite, so that a seeded level that is impossible gives way to another. */
static const double BARRED = -1e30;
/* How far from its usual start a logarithm is put if the assignments drive it to its bound. A weight or a
 * rate that is 0 there would take many steps to leave. */
static const double RETREAT = 3;
static const double VANISHED =
    -20; /* the log of a probability, which closed forms leave short of its bound */
enum { UNSEEDED_EVERY = 3, MOST_LEVELS_MOVED = 3 };

typedef struct {
    const Variable *variable;
    Variable *clamp; /* each position's seeded level plus 1, or minus that for a level that is barred; or 0 */
    Axes plates;
    Seeder *seeder;
    Axis *level;
    Node *table;
    LevelTable summit; /* its values there */
} Steering;

static bool is_observed_through(Plan *plan, const Variable *variable) {
    Members members = members_of(plan->graph, (Variables){(Variable **)&variable, 1, 1});
    for (long i = 0; i < plan->model->factors.count; i++) {
        const Factor *factor = plan->model->factors.items[i];
        if (members_involve(&members, factor->law ? factor->law->logpdf : factor->value))
            return true;
    }
    return false;
}

static Node *given_value(Plan *plan, const Block *block) {
    Axes layout = coordinates_layout(plan->graph, block);
    return transform_value(plan->graph, &block->transform, ir_array(plan->graph, layout, block->given));
}

/* Whether values that the user gave already tell the levels apart, in an order that seeds would not know. */
static bool levels_are_given(Plan *plan, const Dim *levels) {
    Graph *graph = plan->graph;
    for (long v = 0; v < plan->model->variables.count; v++) {
        const Variable *variable = plan->model->variables.items[v];
        const Block *block = coordinates_block(plan->coordinates, variable);
        if (!(variable->held || (block && block->given)) || !is_observed_through(plan, variable))
            continue;
        Node *value =
            variable->held ? ir_array(graph, variable->axes, variable->held) : given_value(plan, block);
        for (int i = 0; i < variable->axes.count && !value->uses; i++) {
            Node *first = ir_at1(graph, value, variable->axes.at[i], ir_const(graph, 0));
            Node *equal =
                ir_binary(graph, OP_LESS_EQUAL, ir_unary(graph, OP_ABS, ir_sub(graph, value, first)),
                          ir_scale(graph, 1e-12, ir_unary(graph, OP_ABS, first)));
            equal = ir_reduce(graph, OP_PRODUCT, equal, variable->axes);
            if (variable->axes.at[i]->dim == levels && evaluate_number(graph, equal) == 0)
                return true;
        }
    }
    return false;
}

static void keep_sound(const Coordinates *coordinates, const double *usual, double *point, bool keep_given) {
    for (long b = 0; b < coordinates->blocks.count; b++) {
        const Block *block = coordinates->blocks.items[b];
        for (long i = block->first; i < block->first + block->size; i++)
            if ((keep_given && block->given) || !isfinite(point[i]))
                point[i] = usual[i];
            else if (point[i] <= coordinates->lower[i] + 1 || point[i] >= coordinates->upper[i] - 1 ||
                     (block->transform.support == SUPPORT_SIMPLEX && point[i] < VANISHED))
                point[i] = usual[i] + copysign(RETREAT, point[i]);
    }
}

static void steer(Plan *plan, const Steering *steering, const double *labels, long problem, double *point,
                  bool first) {
    double *before = COPY(plan->context, double, point, plan->coordinates->size);
    sweep_steer(plan, steering->clamp, labels, problem, point);
    keep_sound(plan->coordinates, before, point, first);
    context_release(plan->context, before);
}

static void seed_start(Plan *plan, void *state, uint64_t seed, long problem, int start, double *point) {
    const Steering *steering = state;
    if (!plan->sweeps->sweeper || plan->sweeps->seeded)
        return;
    const Dim *levels = steering->variable->type.levels;
    Node *rows = sweep_steered_rows(plan, steering->clamp);
    seeder_restrict(steering->seeder, rows);
    /* Clusters may not match the levels of a binary or a count, which have meanings, or regressions that
     * cross. */
    bool doubtful = !levels || seeder_has_covariates(steering->seeder);
    if ((levels && levels_are_given(plan, levels)) ||
        (doubtful && start % UNSEEDED_EVERY == UNSEEDED_EVERY - 1))
        return;
    long size = axes_size(rows ? rows->axes : steering->clamp->axes), seeded = 0;
    double *labels = NEW(plan->context, double, size);
    seeder_assign(steering->seeder, seed, problem, start, labels);
    for (long n = 0; n < size; n++)
        seeded += ++labels[n] > 0;
    if (seeded)
        steer(plan, steering, labels, problem, point, true);
    context_release(plan->context, labels);
}

/* The table at a point, [positions, levels], on the rows that starts run on; NULL if it cannot be had. */
static const double *table_at(Plan *plan, const Steering *steering, const double *point, long *positions) {
    Graph *graph = plan->graph;
    Node *rows = sweep_steered_rows(plan, steering->clamp), *table = plan_expand(plan, steering->table);
    Axes layout = axes_union(graph, rows ? rows->axes : steering->plates, AXES(steering->level));
    *positions = axes_size(layout) / steering->level->extent;
    if (axes_size(layout) > HUGE_ARRAY)
        return NULL;
    double *mixed = COPY(plan->context, double, point, plan->coordinates->size);
    coordinates_mix(plan->coordinates, 0, mixed, 1);
    table = coordinates_bind(plan, rows ? ir_at(graph, table, steering->plates, &rows) : table, mixed, NULL);
    return table->uses ? NULL : evaluate_array(graph, table, layout);
}

static bool move_level(Plan *plan, void *state, Move *move, double *point) {
    Steering *steering = state;
    LevelTable *table = &steering->summit;
    long designed = WAYS_TO_RELOCATE * MIN(table->levels, move->thorough ? MOST_LEVELS_MOVED : 1);
    if (plan->problem || !plan->sweeps->sweeper || plan->sweeps->seeded || table->levels < 2 ||
        move->number >= designed + move->at_random)
        return false;
    if (!move->number)
        table->logs = table_at(plan, steering, point, &table->positions);
    if (!table->logs)
        return false;
    bool *taken = NEW(plan->context, bool, table->positions);
    double *labels = NEW(plan->context, double, table->positions);
    long moved = move->number < designed ? relocate_level(plan->context, *table, move->number, taken)
                                         : relocate_at_random(plan->context, *table, &move->random, taken);
    for (long n = 0; n < table->positions; n++)
        labels[n] = (double)(taken[n] ? moved + 1 : -moved - 1);
    steer(plan, steering, labels, 0, point, false);
    context_release(plan->context, labels);
    context_release(plan->context, taken);
    return move->speculative = true;
}

Node *steer_table(Plan *plan, const Variable *variable, Axes plates, Axis *level, Node *table, bool chained) {
    Graph *graph = plan->graph;
    if (!plan->free.count)
        return table;
    for (long b = 0; b < plan->coordinates->blocks.count; b++) {
        Block *block = plan->coordinates->blocks.items[b];
        for (int i = 0; i < block->own.count; i++)
            block->symmetric |=
                level->dim && block->own.at[i]->dim == level->dim &&
                (block->transform.support == SUPPORT_REAL || block->variable->role == ROLE_LATENT);
    }
    /* Seeds may swap the meanings of a binary's levels, so there must be a start without them. */
    if (!variable->type.levels && !plan_sweeps(plan)->starts)
        plan_sweeps(plan)->starts = UNSEEDED_EVERY + 1;
    Axes positions = axes_minus(plates, plan_problems(plan));
    Steering steering = {variable,
                         sweep_clamp(plan, positions),
                         plates,
                         seeder_create(plan, variable, plates, level->extent),
                         level,
                         local_unmarked(plan, table),
                         {.levels = level->extent, .chained = chained}};
    Steering *kept = COPY(plan->context, Steering, &steering, 1);
    sweep_hook(plan, (SweepHooks){.start = seed_start, .state = kept});
    if (variable->type.levels && plan->goal == GOAL_FIT)
        PUSH(plan->context, plan->movers, (Mover){move_level, kept, false});
    Node *clamp = variable_node(graph, steering.clamp);
    Node *own = ir_shift(graph, 1, ir_iota(graph, level));
    Node *barred = ir_select(graph, ir_binary(graph, OP_LESS, ir_const(graph, 0), clamp),
                             ir_not(graph, ir_binary(graph, OP_EQUAL, clamp, own)),
                             ir_binary(graph, OP_EQUAL, ir_neg(graph, clamp), own));
    return ir_add(graph, table, ir_where(graph, barred, ir_const(graph, BARRED)));
}
