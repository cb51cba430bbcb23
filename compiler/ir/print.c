/* The printer and the verifier. */
#include "compiler/ir/passes.h"
#include "compiler/ir/routine.h"
#include "runtime/support/text.h"

static const char *op_name(const Node *node) {
    static const char *const names[] = {
        [OP_CONST] = "const",     [OP_ARRAY] = "array",     [OP_INPUT] = "input",
        [OP_IOTA] = "iota",       [OP_SUM] = "sum",         [OP_VARIABLE] = "variable",
        [OP_PRODUCT] = "product", [OP_MAXIMUM] = "maximum", [OP_GATHER] = "gather",
        [OP_SCATTER] = "scatter"};
    return op_is_map(node->op)   ? map_table[node->op].name
           : node->op == OP_CALL ? node->routine->name
                                 : names[node->op];
}

typedef struct {
    Context *context;
    Text text;
    Table nodes, axes; /* numbered as they appear, so that equal graphs print alike */
} Printer;

static void print_axes(Printer *printer, const char *before, Axes axes, const char *after) {
    for (int i = 0; i < axes.count; i++) {
        const Axis *axis = axes.at[i];
        text_append(printer->context, &printer->text, "%s%s.%ld:%ld", i ? ", " : before, axis->name,
                    table_add(printer->context, &printer->axes, &axis->id, sizeof axis->id), axis->extent);
    }
    text_append(printer->context, &printer->text, "%s", axes.count ? after : "");
}

static void print_name(Printer *printer, const char *before, const Node *node) {
    if (node->op == OP_CONST)
        text_append(printer->context, &printer->text, "%s%.17g", before, node->number);
    else
        text_append(printer->context, &printer->text, "%s%%%ld", before,
                    table_add(printer->context, &printer->nodes, &node->id, sizeof node->id));
}

const char *ir_print(Graph *graph, int count, Node *const *roots) {
    Printer printer = {.context = graph->context};
    Nodes order = ir_postorder(graph, count, roots);
    for (long n = 0; n < order.count; n++) {
        const Node *node = order.items[n];
        if (node->op == OP_CONST)
            continue;
        print_name(&printer, "", node);
        print_axes(&printer, "[", node->axes, "]");
        text_append(graph->context, &printer.text, " = %s", op_name(node));
        if (node->op == OP_INPUT)
            text_append(graph->context, &printer.text, " %s", (const char *)node->payload);
        for (int i = 0; i < node->count; i++)
            print_name(&printer, i ? ", " : " ", node->operands[i]);
        print_axes(&printer, " over ", node->bound, "");
        print_axes(&printer, " into ", node->count ? node->made : NO_AXES, "");
        text_append(graph->context, &printer.text, "\n");
    }
    for (int i = 0; i < count; i++)
        print_name(&printer, i ? ", " : "return ", roots[i]);
    text_append(graph->context, &printer.text, "\n");
    return text_string(&printer.text);
}

static void verify_node(Context *context, const Node *node) {
    for (int i = 1; i < node->axes.count; i++)
        INVARIANT(context, axis_before(node->axes.at[i - 1], node->axes.at[i]));
    for (int i = 0; i < node->count; i++) {
        const Node *operand = node->operands[i];
        Axes passing = node->op == OP_GATHER && i ? operand->axes : axes_minus(operand->axes, node->bound);
        INVARIANT(context, operand->id < node->id && (operand->uses & ~node->uses) == 0);
        INVARIANT(context, !axes_minus(passing, node->axes).count && !axes_common(passing, node->made).count);
    }
    if (op_is_map(node->op))
        INVARIANT(context,
                  node->count == map_table[node->op].arity && !node->bound.count && !node->made.count);
    if (op_is_reduction(node->op) || node->op == OP_GATHER)
        INVARIANT(context, node->bound.count && !axes_minus(node->bound, node->operands[0]->axes).count);
    if (node->op == OP_GATHER || node->op == OP_SCATTER)
        INVARIANT(context, node->count == 1 + (node->op == OP_GATHER ? node->bound : node->made).count);
    if (node->op == OP_CALL)
        INVARIANT(context, node->routine && node->routine->run);
}

void ir_verify(Graph *graph, int count, Node *const *roots) {
    Nodes order = ir_postorder(graph, count, roots);
    for (long n = 0; n < order.count; n++)
        verify_node(graph->context, order.items[n]);
}
