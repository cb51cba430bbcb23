/* `require(value, condition, "why")`: a definition's own check on its arguments, or on the data. */
#include "compiler/check/checker.h"
#include "compiler/lower/evaluate.h"

/* The place in a file of the data along `axis` that a condition rests on, or else the bare position. */
static const char *describe_position(Checker *checker, Node *condition, const Axis *axis, long position) {
    const Dataset *dataset = &checker->declarations->dataset;
    Nodes parts = ir_postorder(checker->graph, 1, &condition);
    for (long i = 0; i < dataset->variables.count; i++) {
        const DataVariable *variable = dataset->variables.items[i];
        for (long n = 0; variable->rank == 1 && variable->dims[0] == axis->dim && n < parts.count; n++)
            if (parts.items[n]->op == OP_ARRAY && parts.items[n]->payload == variable->values.data)
                return dataset_describe_cell(checker->context, variable, position);
    }
    return FORMAT("position %ld of %s", position, describe_dim(checker, axis->dim));
}

const Value *apply_require(Checker *checker, Actuals actuals, int variant) {
    (void)variant;
    Graph *graph = checker->graph;
    const Value *condition = expect_array(checker, actuals.items[1]), *why = actuals.items[2].value;
    if (why->kind != VALUE_STRING)
        REJECT(checker, actuals.items[2].location, NULL, "the reason must be a string");
    Node *broken = ir_and(graph, ir_not(graph, condition->node), ir_not(graph, condition->gap));
    for (const Fact *fact = checker->now.facts; fact; fact = fact->outer)
        broken = ir_and(graph, broken,
                        fact->holds ? node_truth(checker, fact->condition) : ir_not(graph, fact->condition));
    if (broken->uses) /* it cannot be known yet */
        return actuals.items[0].value;
    Axis *axis = condition->axes.count ? condition->axes.at[condition->axes.count - 1] : NULL;
    double extent = axis ? (double)axis->extent : 1;
    Node *remaining =
        ir_sub(graph, ir_const(graph, extent), axis ? ir_iota(graph, axis) : ir_const(graph, 0));
    remaining = ir_where(graph, broken, remaining);
    double most = evaluate_number(graph, ir_reduce(graph, OP_MAXIMUM, remaining, remaining->axes));
    if (most > 0)
        REJECT(checker, NOWHERE, NULL, "%s%s%s", why->text, axis ? ": " : "",
               axis ? describe_position(checker, condition->node, axis, (long)(extent - most)) : "");
    return actuals.items[0].value;
}
