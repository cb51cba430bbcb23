#include "compiler/plan/drive/explore.h"

#include "compiler/plan/drive/regrow.h"
#include "compiler/plan/drive/reshare.h"
#include "runtime/fit/inspect.h"
#include "runtime/support/random.h"

#include <math.h>

/* How far the last of the starts that follow the planned ones is scattered, and how many lead up to it. */
static const double WIDEST_SCATTER = 4, SCATTERED_STARTS = 64;
static const double STEP_REACH = 2;    /* of a threshold's starts, either way */
static const double FOR_SURVEY = 2e10; /* flops, under a driver whose evaluations are iterations */

typedef struct {
    const Exploration *exploration;
    uint64_t seed;
    int planned;
    long together; /* problems in one of the method's points */
    LIST(Mover) movers;
} Explorer;

/* Starts that follow the planned ones lie further and further out, wherever none was given. */
static void scatter(const Explorer *explorer, int start, double *point) {
    const Coordinates *coordinates = explorer->exploration->plan->coordinates;
    Random random = {.seed = explorer->seed, .stream = (uint64_t)start, .position = 1UL << 40};
    double spread = WIDEST_SCATTER * MAX(start + 1 - explorer->planned, 0) / SCATTERED_STARTS;
    for (long b = 0; b < coordinates->blocks.count; b++) {
        const Block *block = coordinates->blocks.items[b];
        for (long k = block->first; !block->given && k < block->first + block->size; k++) {
            if (block->stepped && start && block->transform.support == SUPPORT_REAL)
                point[k] = STEP_REACH * (2 * random_uniform(&random) - 1);
            if (spread > 0)
                point[k] += spread * random_normal(&random);
        }
    }
}

static void start_point(void *self, long problem, int start, double *point) {
    const Explorer *explorer = self;
    const Exploration *exploration = explorer->exploration;
    const Coordinates *coordinates = exploration->plan->coordinates;
    for (long p = 0; p < explorer->together; p++) {
        coordinates_start(coordinates, explorer->seed, problem + p, start, point + p * coordinates->size);
        scatter(explorer, start, point + p * coordinates->size);
    }
    if (exploration->start)
        exploration->start(exploration->self, explorer->seed, problem, start, point);
}

/* Where a point holds all the problems, they take turns. */
static bool make_move(void *self, Move *move, double *point) {
    const Explorer *explorer = self;
    Plan *plan = explorer->exploration->plan;
    const Mover *mover = &explorer->movers.items[move->kind];
    if (explorer->together == 1)
        return mover->make(plan, mover->state, move, point);
    Move own = {.problem = move->tried % explorer->together,
                .number = (int)(move->number / explorer->together),
                .tried = move->tried / explorer->together,
                .random = move->random};
    return mover->make(plan, mover->state, &own, point + own.problem * plan->coordinates->size);
}

static const Target *with_traits(const Plan *plan, const Target *target, const char *collapses) {
    const Coordinates *coordinates = plan->coordinates;
    char *traits = NEW(plan->context, char, coordinates->size);
    for (long b = 0; b < coordinates->blocks.count; b++) {
        const Block *block = coordinates->blocks.items[b];
        Support support = block->transform.support;
        /* A kernel is white or constant well within its length's bounds. */
        bool loose = !block->confined && !(block->resolution > 0) &&
                     (support == SUPPORT_POSITIVE || support == SUPPORT_ORDERED);
        for (long i = block->first; i < block->first + block->size; i++)
            traits[i] =
                (char)((loose && !(collapses && collapses[i]) ? COORDINATE_LOOSE : 0) |
                       (block->stepped ? COORDINATE_STEPPED : 0) |
                       (block->bends && block->symmetric && support == SUPPORT_REAL ? COORDINATE_PLACE : 0) |
                       (block->variable->role == ROLE_PARAM && isfinite(coordinates->lower[i])
                            ? COORDINATE_LOG
                            : 0));
    }
    Target *own = COPY(plan->context, Target, target, 1);
    own->traits = traits;
    return own;
}

static const Method *create_inspection(const Exploration *exploration) {
    const Plan *plan = exploration->plan;
    const Target *target = exploration->target;
    double size = (double)target->size, evaluations = exploration->effort.evaluations;
    if (!plan->problem && size <= MOST_STANDARD_ERRORS &&
        !(target->settled && 8 * size * plan->explanation.flops > FOR_SURVEY))
        evaluations = fmax(evaluations, size);
    return inspection_create(plan->context, with_traits(plan, target, exploration->collapses),
                             exploration->method->state,
                             evaluations / (target->settled && evaluations > 8 * size ? 8 : 1));
}

Summit explore(const Exploration *exploration, const Control *control) {
    Plan *plan = exploration->plan;
    const Coordinates *coordinates = plan->coordinates;
    Explorer explorer = {
        exploration, control->seed, control->restarts ? control->restarts : exploration->effort.starts,
        .together = exploration->method->size > coordinates->size ? coordinates->problems : 1};
    Search search = {exploration->method,
                     exploration->rough,
                     exploration->target && coordinates->size ? create_inspection(exploration) : NULL,
                     coordinates->problems / explorer.together,
                     exploration->effort,
                     exploration->collapses,
                     .self = &explorer,
                     .start = start_point,
                     .move = make_move};
    for (long b = 0; b < coordinates->blocks.count; b++)
        search.stepped |= coordinates->blocks.items[b]->stepped;
    if (plan->goal == GOAL_FIT && !exploration->trained && explorer.together == 1) {
        Regrowth *regrowth = NEW(plan->context, Regrowth, 1);
        *regrowth = (Regrowth){components_find(plan), start_point, &explorer};
        if (regrowth->dims.count) {
            PUSH(plan->context, explorer.movers, (Mover){regrow, regrowth, false});
            PUSH(plan->context, explorer.movers, (Mover){reshare, &regrowth->dims, false});
            PUSH(plan->context, explorer.movers, (Mover){swap_within_group, &regrowth->dims, false});
        }
        if (!plan->problem) {
            PUSH(plan->context, explorer.movers, (Mover){fit_nested_model, regrowth, false});
            PUSH(plan->context, explorer.movers, (Mover){fit_with_less_noise, regrowth, false});
        }
    }
    for (int fine = 0; fine < 2; fine++) {
        search.rough_kinds = (int)explorer.movers.count;
        for (long i = 0; i < plan->movers.count; i++)
            if (plan->movers.items[i].fine == fine)
                PUSH(plan->context, explorer.movers, plan->movers.items[i]);
    }
    search.kinds_of_move = (int)explorer.movers.count;
    plan->inspection = search.inspection;
    return search_run(plan->context, &search, control);
}
