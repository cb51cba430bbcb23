#include "compiler/plan/discrete/search.h"

#include "compiler/plan/discrete/local.h"
#include "compiler/plan/discrete/seed.h"
#include "compiler/plan/drive/sweep.h"

#include <math.h>

/* A param's levels, as coordinates that have no gradient. */
typedef struct {
    const Block *block;
    long levels;
} Searched;

typedef struct {
    LIST(Searched) params;
    long moves,
        last; /* moves go round, so that one which is kept does not send the search back to the first */
} Search;

static bool change_one(Plan *plan, void *state, long problem, int attempt, double *point) {
    (void)plan, (void)problem;
    Search *search = state;
    if (attempt >= search->moves)
        return false;
    long move = search->last = (search->last + 1) % search->moves;
    const Searched *param = search->params.items;
    for (; move >= param->block->size * (param->levels - 1); param++)
        move -= param->block->size * (param->levels - 1);
    long position = move / (param->levels - 1), step = 1 + move % (param->levels - 1);
    double *level = &point[param->block->first + position];
    *level =
        fmod(fmax(0, fmin(round(*level), (double)param->levels - 1)) + (double)step, (double)param->levels);
    return true;
}

bool rule_search(Plan *plan) {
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
        Transform plain = {SUPPORT_REAL, variable->axes, zero, ir_const(graph, 1)};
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

void search_require_moves(Plan *plan) {
    for (long i = 0; plan->sweeps && !plan->sweeps->sweeper && i < plan->sweeps->hooks.count; i++) {
        if (plan->sweeps->hooks.items[i].move != change_one)
            continue;
        const Search *search = plan->sweeps->hooks.items[i].state;
        const Variable *variable = search->params.items->block->variable;
        context_fail(
            plan->context, STATUS_INPUT, variable->location,
            "`%s` cannot be searched beside latents that are approximated; make it a `latent` with a prior",
            variable->name);
    }
}
