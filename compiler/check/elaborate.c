/* The second step: every statement in turn, gathered into a Model. */
#include "compiler/check/checker.h"
#include "compiler/lower/evaluate.h"
#include "runtime/io/layout.h"

typedef struct {
    Checker *checker;
    Table placed; /* variables reached so far; the value is set once one is in the model */
} Ordering;

static void place_variable(Ordering *ordering, Variable *variable, int depth);

static void place_needs(Ordering *ordering, const Variable *variable, Node *root, int depth) {
    if (!root || !(root->uses & (USES_PARAM | USES_LATENT)))
        return;
    Nodes parts = variable_uses(ordering->checker->graph, root);
    for (long i = 0; i < parts.count; i++) {
        Variable *used = (Variable *)node_variable(parts.items[i]);
        if (used != variable && used->role != ROLE_FORMAL &&
            !couple_steps_back(ordering->checker, variable, parts.items[i]))
            place_variable(ordering, used, depth + 1);
    }
}

static void place_variable(Ordering *ordering, Variable *variable, int depth) {
    Checker *checker = ordering->checker;
    long known = ordering->placed.entries.count;
    long place = table_add(checker->context, &ordering->placed, (const void *)&variable, sizeof(Variable *));
    if (depth > MAX_DEPTH)
        REJECT(checker, variable->location, "write a long chain as one indexed `latent`",
               "priors are nested more than %d deep", MAX_DEPTH);
    if (place < known && !ordering->placed.entries.items[place].value)
        REJECT(
            checker, variable->location,
            "latents may use each other only if one steps back along a dimension of both, as in `z[t - 1]`",
            "the prior of `%s` needs another unknown, whose prior needs `%s`", variable->name,
            variable->name);
    if (place < known)
        return;
    Node *roots[] = {variable->type.low, variable->type.high, variable->law ? variable->law->logpdf : NULL,
                     variable->process ? variable->process->mean : NULL,
                     variable->process ? variable->process->covariance : NULL};
    for (int i = 0; i < COUNT_OF(roots); i++)
        place_needs(ordering, variable, roots[i], depth);
    ordering->placed.entries.items[place].value = variable;
    PUSH(checker->context, checker->model->variables, variable);
}

static void add_output(Checker *checker, Binding *binding) {
    Graph *graph = checker->graph;
    const Value *value = binding->value;
    Location location = binding->statement->head.name.location;
    gap_forbid(checker, value->gap, ir_const(graph, 1), GAP_LEFT_OUT, location);
    Output output = {binding->name, location, value->axes, value->node,
                     ir_not(graph, gap_beyond(checker, value->gap, GAP_WITHHELD))};
    Node *withheld = gap_up_to(checker, value->gap, GAP_WITHHELD), *fresh = new_cells(checker, value->axes);
    long unknown =
        count_marked(checker, ir_is(fresh, 0) ? withheld : ir_where(graph, fresh, withheld), value->axes);
    if (unknown) {
        output.value = ir_select(graph, evaluate_node(graph, withheld), ir_const(graph, 0), value->node);
        context_report(checker->context, SEVERITY_WARNING, location,
                       "`%s` needs held-out values at %s, where it is saved as 0", binding->name,
                       layout_count(checker->context, unknown, "cell"));
    }
    cut_warn(checker, &output);
    PUSH(checker->context, checker->model->outputs, COPY(checker->context, Output, &output, 1));
}

static void settle_all(Checker *checker, bool every, StatementKind kind) {
    for (long i = 0; i < checker->statements.count; i++)
        if (every || checker->statements.items[i]->statement->kind == kind)
            binding_settle(checker, checker->statements.items[i]);
}

void elaborate_model(Checker *checker) {
    /* Latents first, so that a chain may pass through a `let`. Then observations, so that their calls
     * of a random function say what its input is. */
    settle_all(checker, false, STATEMENT_LATENT);
    settle_all(checker, false, STATEMENT_OBSERVE);
    settle_all(checker, true, STATEMENT_LET);
    for (long i = 0; i < checker->statements.count; i++) {
        Binding *binding = checker->statements.items[i];
        if (binding->state == STATE_DONE && binding->statement->kind == STATEMENT_OUTPUT)
            checker_attempt(checker, add_output, binding);
        if (checker->has_samples && binding->state == STATE_DONE)
            checker_attempt(checker, check_samples, binding);
        if (binding->factor)
            PUSH(checker->context, checker->model->factors, binding->factor);
    }
    checker_finish(checker);
    for (long i = 0; i < checker->statements.count; i++)
        if (checker->statements.items[i]->variable && checker->statements.items[i]->recurs)
            couple_latent(checker, checker->statements.items[i]->variable);
    Ordering ordering = {.checker = checker};
    for (long i = 0; i < checker->statements.count; i++)
        if (checker->statements.items[i]->variable)
            place_variable(&ordering, checker->statements.items[i]->variable, 0);
    for (long i = 0; i < checker->weights.entries.count; i++)
        place_variable(&ordering, checker->weights.entries.items[i].value, 0);
}

Model *check_elaborate(Context *context, Declarations *declarations) {
    Checker *checker = checker_create(context, declarations);
    elaborate_model(checker);
    return checker->model;
}
