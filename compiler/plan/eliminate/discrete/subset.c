/* The last resort for discrete params whose positions act together, as in choosing a subset: change one
 * position at a time, refit the rest, and keep each change that ends higher. */
#include "compiler/plan/eliminate/discrete/local.h"
#include "compiler/plan/start/coordinates.h"
#include "compiler/plan/start/seed.h"

#include <math.h>

/* A param's levels, as coordinates that have no gradient. */
typedef struct {
    const Block *block;
    long levels;
} Searched;

typedef struct {
    LIST(Searched) params;
    long moves;
} Subset;

/* Changes go round, so that one which is kept does not send the search back to the first. */
static bool change_one(Plan *plan, void *state, Move *move, double *point) {
    (void)plan;
    const Subset *subset = state;
    const Searched *param = subset->params.items;
    long change = move->tried % subset->moves;
    for (; change >= param->block->size * (param->levels - 1); param++)
        change -= param->block->size * (param->levels - 1);
    long position = change / (param->levels - 1), step = 1 + change % (param->levels - 1);
    double *level = &point[param->block->first + position];
    *level =
        fmod(fmax(0, fmin(round(*level), (double)param->levels - 1)) + (double)step, (double)param->levels);
    return move->number < subset->moves;
}

bool rule_subset(Plan *plan) {
    Graph *graph = plan->graph;
    Subset *subset = NEW(plan->context, Subset, 1);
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
        PUSH(plan->context, subset->params, param);
        subset->moves += param.block->size * (param.levels - 1);
        Node *value = ir_unary(graph, OP_FLOOR, ir_shift(graph, 0.5, variable_node(graph, code)));
        value = ir_binary(graph, OP_MIN, ir_binary(graph, OP_MAX, value, zero),
                          ir_const(graph, (double)param.levels - 1));
        plan_define(plan, variable, value);
        plan_decide(plan, variable, true, "by changing one position at a time");
    }
    if (subset->moves)
        PUSH(plan->context, plan->movers, (Mover){change_one, subset, true});
    return subset->params.count > 0;
}
