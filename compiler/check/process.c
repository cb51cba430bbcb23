/* Random functions. A process is expanded at its function's first call, which tells the input's shape. */
#include "compiler/check/checker.h"

const Value *apply_process(Checker *checker, Actuals actuals, int variant) {
    (void)variant;
    const Value *kernel = actuals.items[0].value, *mean = actuals.items[1].value;
    const Statement *definition = kernel->kind == VALUE_DEFINITION ? kernel->binding->statement : NULL;
    if (kernel->kind != VALUE_COMBINATION && !(definition && definition->kind != STATEMENT_DIST &&
                                               kernel->stage + 1 == definition->formals.count &&
                                               definition->formals.items[kernel->stage].count == 2))
        REJECT(checker, actuals.items[0].location,
               "write one with its arguments, such as `rbf(variance, length)`",
               "a Gaussian process needs a kernel, not %s", describe(checker, kernel));
    if (mean->kind != VALUE_ARRAY && !value_is_callable(mean))
        REJECT(checker, actuals.items[1].location, "use a number, a `fn` or another random function",
               "the mean of a Gaussian process cannot be %s", describe(checker, mean));
    return value_new(checker, (Value){.kind = VALUE_PROCESS, .parts = actuals});
}

static Node *process_part(Checker *checker, const Target *target, Actual part, Actuals inputs) {
    checker->graph->here = part.location.source->library ? checker->graph->here : part.location;
    part.location = checker->graph->here;
    if (part.value->kind != VALUE_ARRAY) {
        part.value = call_value(checker, part, inputs);
        if (part.value->kind != VALUE_ARRAY || part.value->axes.count)
            REJECT(checker, part.location, "reduce over the input's axis with `sum`, and index any other",
                   "%s must give one number at each input, but gives %s", quote(checker, part.location),
                   describe(checker, part.value));
    }
    const Value *value = target_conform(checker, target, part);
    gap_forbid(checker, value->gap, ir_const(checker->graph, 1), GAP_WITHHELD, part.location);
    return value->node;
}

static void expand_process(Checker *checker, Binding *binding) {
    Variable *variable = binding->variable;
    Process *process = variable->process;
    Location location = checker->graph->here = binding->statement->law->location;
    checker->now = (Situation){.active = checker->now.active, .depth = checker->now.depth};
    Axes input = process->input ? AXES(process->input) : NO_AXES;
    process->text = location_text(checker->context, location);
    process->left = formal_new(checker, "a", input);
    process->right = formal_new(checker, "b", input);
    Actual inputs[] = {{.value = variable_value(checker, process->left), location},
                       {.value = variable_value(checker, process->right), location}};
    Target target = {variable->name, variable->axes, binding->unindexed, .scope = NULL};
    process->covariance =
        process_part(checker, &target, binding->prior->parts.items[0], (Actuals){inputs, 2, 2});
    process->mean = process_part(checker, &target, binding->prior->parts.items[1], (Actuals){inputs, 1, 1});
}

static _Noreturn void reject_many_inputs(Checker *checker, const Binding *binding, Actual input) {
    REJECT(checker, input.location, FORMAT("index the input, as in `%s(x[i])`", binding->name),
           "`%s` takes one input at a time, but %s is %s", binding->name, quote(checker, input.location),
           describe(checker, input.value));
}

static void settle_process(Checker *checker, Binding *binding, Actual input) {
    Variable *variable = binding->variable;
    const Dim *dim = input.value->axes.count ? input.value->axes.at[0]->dim : NULL;
    if (binding->process_state == STATE_ACTIVE)
        REJECT(checker, NOWHERE, NULL, "the mean or the kernel of `%s` needs `%s` itself", binding->name,
               binding->name);
    if (binding->process_state == STATE_WAITING) {
        /* A vector with one item for each observation is far more likely to be a forgotten index. */
        const Axes *observed = checker->now.observed;
        if (dim && dim->name && observed && shape_count(*observed, dim) && !shape_count(variable->axes, dim))
            reject_many_inputs(checker, binding, input);
        variable->process = NEW(checker->context, Process, 1);
        variable->process->input = dim ? dim_axis(checker, dim, NULL) : NULL;
        binding->process_state = STATE_ACTIVE;
        binding->process_state =
            checker_attempt(checker, expand_process, binding) ? STATE_DONE : STATE_FAILED;
    }
    if (binding->process_state == STATE_FAILED)
        context_abandon(checker->context, STATUS_INPUT);
    const Axis *expected = variable->process->input;
    if (dim && !expected)
        reject_many_inputs(checker, binding, input);
    if (expected && !(dim && dim_fits(dim, expected->dim)))
        REJECT(checker, input.location, "give every call an input of the same shape",
               "`%s` is called elsewhere on %s, but %s is %s", binding->name,
               describe_shape(checker, AXES(variable->process->input)), quote(checker, input.location),
               describe(checker, input.value));
}

const Value *call_function(Checker *checker, Actual callee, Actuals actuals) {
    const Value *function = callee.value;
    Binding *binding = function->binding;
    int rank = function->axes.count;
    if (function->parts.count < rank)
        REJECT(checker, callee.location, FORMAT("pick one function, as in `%s[i]`", binding->name),
               "an index is missing: %s still runs over %s", quote(checker, callee.location),
               describe_dim(checker, function->axes.at[function->parts.count]->dim));
    if (actuals.count != 1 || actuals.items[0].label)
        REJECT(checker, NOWHERE, FORMAT("join several into a vector, as in `%s([a, b])`", binding->name),
               "a random function takes one input, without a name");
    const Value *input = expect_array(checker, actuals.items[0]);
    rely_on_order(checker, input->levels, actuals.items[0].location);
    if (input->axes.count > 1)
        reject_many_inputs(checker, binding, actuals.items[0]);
    settle_process(checker, binding, actuals.items[0]);
    Axis *axis = binding->variable->process->input;
    Axes bound = axis ? AXES(axis) : NO_AXES;
    input = value_rename(checker, input, bound);
    Node *operands[MAX_RANK + 1], *gap = gap_any(checker, input->gap, bound);
    for (int i = 0; i < rank; i++) {
        operands[i] = function->parts.items[i].value->node;
        gap = gap_either(checker, gap, function->parts.items[i].value->gap);
    }
    operands[rank] = input->node;
    Value *result = value_array(
        checker, ir_variable(checker->graph, binding->variable, USES_LATENT, rank + 1, operands, bound),
        NO_AXES);
    result->gap = gap;
    return result;
}
