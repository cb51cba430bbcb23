/* The Gaussian rule, tried ahead of the approximations of a function. It stands only where its Kalman engine
 * takes the functions, since no approximation would then be cheaper. */
#include "compiler/plan/analysis/process.h"
#include "compiler/plan/eliminate/kalman/engine.h"
#include "compiler/plan/recipe.h"
#include "compiler/plan/start/placement.h"

/* Past this, quadrature over a few values around the smoother is quicker than a dense factorisation. */
enum { MOST_DENSE = 500 };

static bool may_be_smoothed(Plan *plan, const Variable *function, long fewest_inputs) {
    Graph *graph = plan->graph;
    if (!function->process)
        return false;
    Process process = *function->process;
    process.covariance = plan_expand(plan, process.covariance);
    Features features;
    if (process_features(graph, &process, &features) || !process_state(graph, function, &process, &features))
        return false;
    Calls calls = calls_of(plan, function);
    long inputs = 0;
    for (long i = 0; i < calls.count; i++)
        inputs += axes_size(process_input(graph, calls.items[i].use)->axes);
    return inputs >= fewest_inputs;
}

bool kalman_is_needed(Plan *plan) {
    for (long i = 0; i < plan->pending.count; i++)
        if (may_be_smoothed(plan, plan->pending.items[i], MOST_DENSE))
            return true;
    return false;
}

static Variables outside(Plan *plan, Variables variables, const System *system) {
    Variables rest = {0};
    for (long i = 0; i < variables.count; i++) {
        bool inside = false;
        for (long s = 0; s < system->sources.count; s++)
            inside |= system->sources.items[s]->variable->name == variables.items[i]->name;
        if (!inside)
            PUSH(plan->context, rest, variables.items[i]);
    }
    return rest;
}

static bool has_smoothed(Plan *plan, Variables functions) {
    for (long i = 0; i < functions.count; i++)
        if (variables_find(plan->pending, functions.items[i]) < 0)
            return true;
    return false;
}

bool rule_kalman(Plan *plan) {
    Variables candidates = {0}, functions = {0};
    for (long i = 0; i < plan->pending.count; i++) {
        Variable *variable = plan->pending.items[i];
        if (recipe_asks(plan, variable, NUMBER_OF_rule_inducing))
            continue;
        PUSH(plan->context, candidates, variable);
        if (may_be_smoothed(plan, variable, FEWEST_SMOOTHED))
            PUSH(plan->context, functions, variable);
    }
    while (functions.count) {
        Plan before = plan_snapshot(plan);
        System *undone = NULL;
        if (gaussian_eliminate(plan, candidates, &undone) && has_smoothed(plan, functions))
            return true;
        *plan = before;
        if (!undone)
            break;
        kalman_refuse(plan, undone);
        candidates = outside(plan, candidates, undone);
        functions = outside(plan, functions, undone);
    }
    return false;
}
