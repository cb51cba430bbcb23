#include "compiler/plan/saved.h"

#include "compiler/lower/evaluate.h"

#include <math.h>
#include <string.h>

const char *saved_name(Context *context, const char *owner, const char *part) {
    return part ? context_format(context, "%s.%s", owner, part) : owner;
}

void plan_save(Plan *plan, const Variable *owner, const char *part, Node *value, Axes axes) {
    if (plan->goal == GOAL_FIT)
        PUSH(plan->context, plan->saved,
             (SavedState){saved_name(plan->context, owner->name, part), value, axes});
}

/* The values of several fits may lie end to end, and each has its own. */
static double *given_sd(const Plan *plan, const Value *value) {
    const char *name = saved_name(plan->context, value->name, SAVED_GIVEN_SD);
    const Value *end = plan->model->earlier + plan->model->earlier_count;
    for (const Value *other = value + 1; other < end && strcmp(other->name, value->name) != 0; other++)
        if (strcmp(other->name, name) == 0 && array_size(&other->estimate) == array_size(&value->estimate))
            return other->estimate.data;
    return (double *)value->sd;
}

const Array *plan_saved_shape(Plan *plan, const Variable *owner, const char *part) {
    bool sd = part && !strcmp(part, "sd"), probability = part && !strcmp(part, "prob");
    const char *name = saved_name(plan->context, owner->name, sd || probability ? NULL : part);
    for (long i = 0; i < plan->model->earlier_count; i++) {
        const Value *value = &plan->model->earlier[i];
        if (strcmp(value->name, name) != 0)
            continue;
        Array array = probability ? value->probability : value->estimate;
        array.data = sd ? given_sd(plan, value) : array.data;
        return array.data ? COPY(plan->context, Array, &array, 1) : NULL;
    }
    return NULL;
}

Node *plan_saved(Plan *plan, const Variable *owner, const char *part, Axes axes) {
    Graph *graph = plan->graph;
    const Array *array = plan_saved_shape(plan, owner, part);
    if (!array || array->rank != axes.count)
        return NULL;
    Axes fitted = axes;
    Node *inside = ir_const(graph, 1);
    for (int i = 0; i < axes.count; i++) {
        Axis *axis = axes.at[i];
        if (array->shape[i] == axis->extent)
            continue;
        if (plan->goal == GOAL_FIT || !axis->dim || array->shape[i] > axis->extent || !array->shape[i])
            return NULL;
        fitted.at[i] = axis_new(graph, axis->name, array->shape[i], NULL);
        Node *end = ir_const(graph, (double)array->shape[i]);
        inside = ir_and(graph, inside, ir_binary(graph, OP_LESS, ir_iota(graph, axis), end));
    }
    Node *values = ir_relabel(graph, ir_array(graph, fitted, array->data), fitted, axes);
    return evaluate_node(graph, ir_select(graph, inside, values, ir_const(graph, NAN)));
}
