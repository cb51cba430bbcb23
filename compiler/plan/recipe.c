#include "compiler/plan/recipe.h"

#include "compiler/plan/saved.h"

void recipe_save(Plan *plan) {
    for (long i = 0; i < plan->explanation.decisions.count; i++) {
        const Decision *decision = &plan->explanation.decisions.items[i];
        if (decision->approximation && variables_find(plan->model->variables, decision->variable) >= 0)
            plan_save(plan, decision->variable, "rule", ir_const(plan->graph, decision->approximation),
                      NO_AXES);
    }
}

/* Fits in format 1 may have no recipe, and what they saved for a function then tells its rule. */
static int saved_rule(Plan *plan, const Variable *variable) {
    const Array *rule = plan_saved_shape(plan, variable, "rule");
    if (plan->goal == GOAL_FIT)
        return 0;
    if (rule)
        return array_size(rule) == 1 && *rule->data >= 1 && *rule->data < 1000 ? (int)*rule->data : 0;
    if (!plan_saved_shape(plan, variable, "inducing"))
        return 0;
    return plan_saved_shape(plan, variable, "q_mean") ? NUMBER_OF_rule_sampled : NUMBER_OF_rule_inducing;
}

bool recipe_asks(Plan *plan, const Variable *variable, int approximation) {
    return saved_rule(plan, variable) == approximation;
}

bool recipe_admits(Plan *plan) {
    bool any = false;
    for (long i = 0; i < plan->pending.count; i++) {
        if (recipe_asks(plan, plan->pending.items[i], plan->approximation))
            return true;
        any |= saved_rule(plan, plan->pending.items[i]) != 0;
    }
    return !any;
}
