/* `sample(N)`: a mean that may be estimated from a few positions. The estimate of the objective is unbiased
 * only if the mean enters it linearly. */
#include "compiler/check/checker.h"

const Value *apply_sample(Checker *checker, Actuals actuals, int variant) {
    (void)variant;
    return value_new(checker, (Value){.kind = VALUE_SAMPLE, .dim = expect_dim(checker, actuals.items[0])});
}

static bool any_sampled(Axes axes) {
    for (int i = 0; i < axes.count; i++)
        if (axes.at[i]->sampled)
            return true;
    return false;
}

void forbid_sample(Checker *checker, Actual actual) {
    if (any_sampled(shape_part(actual.value->axes, 0, actual.generated)))
        REJECT(checker, actual.location, "write `mean(... for j in sample(N))`",
               "only `mean` can run over a sample");
}

static bool is_linear_in(const Node *node, int operand, int estimates) {
    switch (node->op) {
    case OP_ADD:
    case OP_SUB:
    case OP_SUM:
        return true;
    case OP_MUL:
    case OP_GATE:
        return estimates == 1;
    case OP_SELECT:
        return operand > 0;
    case OP_DIV:
    case OP_GATHER:
    case OP_SCATTER:
        return operand == 0;
    default:
        return false;
    }
}

/* With `linear` false, the root itself enters the objective in some other way. */
static void check_linear(Checker *checker, Node *root, bool linear) {
    Table estimate = {0}; /* for each node, a sampled mean that it rests on */
    Nodes parts = root ? ir_postorder(checker->graph, 1, &root) : (Nodes){0};
    for (long n = 0; n < parts.count; n++) {
        Node *node = parts.items[n], *found = NULL;
        int estimates = 0;
        bool passes = linear;
        for (int i = 0; i < node->count; i++)
            estimates += ir_noted(&estimate, node->operands[i]) != NULL;
        for (int i = 0; i < node->count; i++)
            if (ir_noted(&estimate, node->operands[i])) {
                found = ir_noted(&estimate, node->operands[i]);
                passes &= is_linear_in(node, i, estimates);
            }
        if (node->op == OP_SUM && any_sampled(node->bound) && !node_is_data(node))
            found = node;
        if (found && !passes)
            REJECT(checker, found->location,
                   "add it to a `factor` as it is, or take the mean without `sample`",
                   "a mean over a sample must enter the objective linearly");
        if (found)
            *ir_note(checker->graph, &estimate, node) = found;
    }
}

void check_samples(Checker *checker, Binding *binding) {
    const Factor *factor = binding->factor;
    const Variable *variable = binding->variable;
    if (factor)
        check_linear(checker, factor->law ? factor->law->logpdf : factor->value,
                     factor->kind != FACTOR_CONTRAST);
    if (variable) {
        check_linear(checker, variable->law ? variable->law->logpdf : NULL, true);
        check_linear(checker, variable->guide ? variable->guide->logpdf : NULL, false);
        check_linear(checker, variable->process ? variable->process->mean : NULL, false);
        check_linear(checker, variable->process ? variable->process->covariance : NULL, false);
    }
}
