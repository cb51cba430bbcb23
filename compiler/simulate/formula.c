#include "compiler/simulate/formula.h"

#include "compiler/lower/evaluate.h"

/* In cells: what the interpreter computes while code is generated, and what starting it costs. */
static const double COMPILING = 2e5, INTERPRETER_START = 100, WORTH_THREADS = 1e5;

struct Formula {
    Graph *graph;
    Node *root;
    Axes order;
    Function function;
    const double *const *inputs;
    Workspace *workspace; /* NULL if it is interpreted */
    bool runs;            /* else `own` is an input's array, or never changes */
    double *own;          /* over the root's axes */
    double *arranged;     /* over `order`; NULL if that is the same */
};

Node *inputs_add(Graph *graph, Inputs *inputs, Axes axes, double **array) {
    Node *input = ir_input(graph, "drawn", axes_canonical(axes));
    *array = NEW(graph->context, double, axes_size(axes));
    PUSH(graph->context, inputs->nodes, input);
    PUSH(graph->context, inputs->arrays, *array);
    return input;
}

static void copy_from(int depth, const Axes *over, double *to, const long *to_strides, const double *from,
                      const long *from_strides) {
    for (long i = 0; i < over->at[depth]->extent; i++, to += to_strides[depth], from += from_strides[depth])
        if (depth + 1 == over->count)
            *to = *from;
        else
            copy_from(depth + 1, over, to, to_strides, from, from_strides);
}

void copy_cells(Axes over, double *to, const Axes *to_layout, const double *from, const Axes *from_layout) {
    long to_strides[MAX_AXES], from_strides[MAX_AXES];
    for (int i = 0; i < over.count; i++) {
        to_strides[i] = axes_stride(*to_layout, over.at[i]);
        from_strides[i] = axes_stride(*from_layout, over.at[i]);
    }
    if (over.count)
        copy_from(0, &over, to, to_strides, from, from_strides);
    else
        *to = *from;
}

static bool is_laid_alike(Axes own, Axes order) {
    for (int i = 0; i < order.count; i++)
        if (order.at[i]->extent > 1 && axes_stride(own, order.at[i]) != axes_stride(order, order.at[i]))
            return false;
    return true;
}

Formula *formula_create(Graph *graph, Node *node, Axes order, const Inputs *inputs, double runs) {
    Context *context = graph->context;
    Formula *formula = NEW(context, Formula, 1);
    if (node->uses)
        evaluate_hoist(graph, 1, &node);
    *formula = (Formula){.graph = graph, .root = node, .order = order};
    if (!node->uses) {
        formula->own = (double *)evaluate_array(graph, node, order);
        return formula;
    }
    INVARIANT(context, node->uses == USES_INPUT && !axes_minus(node->axes, order).count);
    formula->arranged = is_laid_alike(node->axes, order) ? NULL : NEW(context, double, axes_size(order));
    for (long i = 0; i < inputs->nodes.count; i++)
        if (inputs->nodes.items[i] == node) {
            formula->own = inputs->arrays.items[i];
            return formula;
        }
    double cells = (double)axes_size(node->axes);
    formula->runs = true;
    formula->own = NEW(context, double, axes_size(node->axes));
    formula->inputs = COPY(context, const double *, inputs->arrays.items, inputs->arrays.count);
    formula->function =
        (Function){(int)inputs->nodes.count, COPY(context, Node *, inputs->nodes.items, inputs->nodes.count),
                   1, &formula->root};
    if (runs * (cells + INTERPRETER_START) > COMPILING) {
        Program *program = program_lower(graph, formula->function);
        program_expect_runs(program, runs);
        formula->workspace = program_workspace(program, cells > WORTH_THREADS ? context->threads : 1);
    }
    return formula;
}

const double *formula_run(Formula *formula) {
    if (formula->workspace)
        program_run(formula->workspace, formula->inputs, &formula->own);
    else if (formula->runs)
        ir_interpret(formula->graph, formula->function, formula->inputs, &formula->own);
    if (!formula->arranged)
        return formula->own;
    copy_cells(formula->order, formula->arranged, &formula->order, formula->own, &formula->root->axes);
    return formula->arranged;
}
