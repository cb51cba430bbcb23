/* Long form to wide. Where each row of a term names a different cell of a table, by the factors that index
 * its unknowns, the term is rewritten over that table. Rules then see the plates that the long form hides. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/classes.h"
#include "compiler/plan/start/latents.h"
#include "compiler/plan/state.h"

#include <stdlib.h>

/* A table may have this many cells for each row; the empty ones are masked. */
enum { MOST_CELLS_PER_ROW = 4, MOST_KEYS = 4 };

/* A factor that indexes an unknown. */
typedef struct {
    Node *factor;
    const double *position; /* of each row */
    Axis *axis;
    int *example; /* for each position, a live row that has it if there is one */
} Key;

typedef struct {
    Graph *graph;
    Axis *row;
    const double *live;
    int first_live;
    LIST(Key) keys;
    Node *rows; /* over the keys' axes */
} Widener;

static bool is_determined_by(const Widener *widener, const Key *key, const double *values) {
    for (long i = 0; i < widener->row->extent; i++)
        if (widener->live[i] != 0 && values[i] != values[key->example[(long)key->position[i]]])
            return false;
    return true;
}

static int *filled_with(Context *context, long count, int value) {
    int *values = NEW(context, int, count);
    for (long i = 0; i < count; i++)
        values[i] = value;
    return values;
}

/* A factor that another determines, as a pupil's class does the school, is no axis of the table. */
static void add_key(Widener *widener, Node *factor, const Axis *indexed) {
    Context *context = widener->graph->context;
    Key key = {factor, factor->payload,
               .example = filled_with(context, indexed->extent, widener->first_live)};
    for (long k = 0; k < widener->keys.count; k++)
        if (is_determined_by(widener, &widener->keys.items[k], key.position))
            return;
    for (int i = 0; i < widener->row->extent; i++) {
        if (widener->live[i] == 0)
            continue;
        if (!(key.position[i] >= 0 && key.position[i] < (double)indexed->extent))
            return;
        key.example[(long)key.position[i]] = i;
    }
    long kept = 0;
    for (long k = 0; k < widener->keys.count; k++)
        if (!is_determined_by(widener, &key, widener->keys.items[k].position))
            widener->keys.items[kept++] = widener->keys.items[k];
    widener->keys.count = kept;
    key.axis = axis_clone(widener->graph, indexed);
    PUSH(context, widener->keys, key);
}

/* False if an unknown lies along the rows themselves. */
static bool find_keys(Widener *widener, Nodes uses) {
    for (long u = 0; u < uses.count; u++) {
        const Variable *variable = node_variable(uses.items[u]);
        for (int slot = 0; slot < variable->axes.count; slot++) {
            Node *index = uses.items[u]->operands[slot];
            if (index == ir_iota(widener->graph, widener->row))
                return false;
            if (ir_array_lies(index, AXES(widener->row)))
                add_key(widener, index, variable->axes.at[slot]);
        }
    }
    return widener->keys.count > 0;
}

/* The input of a call, if it is a number that the data give for each row; else NULL. */
static Node *row_input(const Widener *widener, const Node *use) {
    Node *input = node_variable(use)->process ? use->operands[use->count - 1] : NULL;
    return input && !input->uses && input->axes.count == 1 && input->axes.at[0] == widener->row ? input
                                                                                                : NULL;
}

static bool is_indexed_by(const Node *use, const Key *key) {
    for (int slot = 0; slot < node_variable(use)->axes.count; slot++)
        if (use->operands[slot] == key->factor)
            return true;
    return false;
}

/* The longest key whose positions each have unknowns of their own and all share a function; or NULL. */
static const Key *key_across_functions(const Widener *widener, Nodes uses) {
    const Key *best = NULL;
    for (const Key *key = widener->keys.items; key < widener->keys.items + widener->keys.count; key++) {
        bool owns = false, shares = false;
        for (long u = 0; u < uses.count; u++) {
            const Node *input = row_input(widener, uses.items[u]);
            owns |= !node_variable(uses.items[u])->process && is_indexed_by(uses.items[u], key);
            shares |= input && !is_indexed_by(uses.items[u], key);
        }
        if (owns && shares && (!best || key->axis->extent > best->axis->extent))
            best = key;
    }
    return best;
}

typedef LIST(const double *) Columns;

static int compare_rows(const void *left, const void *right, void *state) {
    const Columns *columns = state;
    for (long c = 0; c < columns->count; c++) {
        double a = columns->items[c][*(const int *)left], b = columns->items[c][*(const int *)right];
        if (a < b || a > b)
            return a < b ? -1 : 1;
    }
    return 0;
}

/* A key with a position for each distinct row of the columns, in ascending order. Rows that are not live
 * count too, as predictions are made at them. */
static Key joint_key(const Widener *widener, Columns columns) {
    Context *context = widener->graph->context;
    Numbering numbering = {0};
    int *class = NEW(context, int, widener->row->extent), *example = NEW(context, int, widener->row->extent);
    for (long c = 0; c < columns.count; c++) {
        numbering = (Numbering){0};
        for (int i = 0; i < widener->row->extent; i++)
            example[class[i] = numbering_add(context, &numbering, class[i], columns.items[c][i])] = i;
    }
    for (int i = 0; i < widener->row->extent; i++)
        example[class[i]] = widener->live[i] != 0 ? i : example[class[i]];
    qsort_r(example, (size_t)numbering.count, sizeof *example, compare_rows, &columns);
    int *rank = NEW(context, int, numbering.count);
    for (int k = 0; k < numbering.count; k++)
        rank[class[example[k]]] = k;
    double *position = NEW(context, double, widener->row->extent);
    for (long i = 0; i < widener->row->extent; i++)
        position[i] = rank[class[i]];
    return (Key){NULL, position, axis_new(widener->graph, "column", numbering.count, NULL), example};
}

/* Where one factor's positions share functions, as neurons share latent paths, the table's other axis is what
 * those are read at: each distinct input and combination of the other factors. */
static void add_inputs(Widener *widener, Nodes uses) {
    Graph *graph = widener->graph;
    const Key *across = key_across_functions(widener, uses);
    Columns columns = {0};
    for (long k = 0; across && k < widener->keys.count; k++)
        if (&widener->keys.items[k] != across)
            PUSH(graph->context, columns, widener->keys.items[k].position);
    bool adds = false;
    for (long u = 0; across && u < uses.count; u++) {
        Node *input = row_input(widener, uses.items[u]);
        const double *values = input ? evaluate_array(graph, input, AXES(widener->row)) : NULL;
        bool known = !values;
        for (long k = 0; k < widener->keys.count && !known; k++)
            known = is_determined_by(widener, &widener->keys.items[k], values);
        if (!known)
            PUSH(graph->context, columns, values);
        adds |= !known;
    }
    if (!adds)
        return;
    widener->keys.items[0] = *across;
    widener->keys.count = 1;
    PUSH(graph->context, widener->keys, joint_key(widener, columns));
}

/* Sets `rows`, and gives 1 at the cells that have a row; NULL if the table is too empty or two rows meet. */
static Node *place_rows(Widener *widener, Axes table) {
    Graph *graph = widener->graph;
    if (axes_size(table) > MOST_CELLS_PER_ROW * widener->row->extent)
        return NULL;
    int *rows = filled_with(graph->context, axes_size(table), widener->first_live);
    int *filled = NEW(graph->context, int, axes_size(table));
    for (int i = 0; i < widener->row->extent; i++) {
        long cell = 0;
        for (int k = 0; k < table.count; k++)
            cell = cell * table.at[k]->extent + (long)widener->keys.items[k].position[i];
        if (widener->live[i] == 0)
            continue;
        if (filled[cell]++)
            return NULL;
        rows[cell] = i;
    }
    widener->rows = integer_array(graph, table, rows);
    return evaluate_node(graph,
                         ir_binary(graph, OP_LESS, ir_const(graph, 0), integer_array(graph, table, filled)));
}

static bool follows_key(const Widener *widener, const Key *key, Node *data, Axis *row) {
    Axes columns = axes_minus(data->axes, AXES(row));
    const double *values =
        evaluate_array(widener->graph, data, axes_union(widener->graph, columns, AXES(row)));
    for (long c = 0; c < axes_size(columns); c++)
        if (!is_determined_by(widener, key, values + c * row->extent))
            return false;
    return true;
}

/* Data that are read at the table's rows become a table themselves, or a vector if one key determines them.
 */
static Node *tabulated(Graph *graph, Node *node, void *state) {
    const Widener *widener = state;
    if (node->op != OP_GATHER || node->uses || node->count != 2 || node->operands[1] != widener->rows)
        return node;
    for (const Key *key = widener->keys.items; key < widener->keys.items + widener->keys.count; key++) {
        if (node->operands[0] == key->factor)
            return ir_iota(graph, key->axis);
        if (follows_key(widener, key, node->operands[0], node->bound.at[0]))
            return evaluate_node(graph, ir_at1(graph, node->operands[0], node->bound.at[0],
                                               integer_array(graph, AXES(key->axis), key->example)));
    }
    return evaluate_node(graph, node);
}

static Node *widened(Widener *widener, Node *node) {
    return ir_rewrite(widener->graph, ir_at1(widener->graph, node, widener->row, widener->rows), 0, tabulated,
                      widener);
}

static const Law *widened_law(Widener *widener, const Law *law, Axes table) {
    Context *context = widener->graph->context;
    Law *wide = COPY(context, Law, law, 1);
    wide->plates = table;
    wide->logpdf = widened(widener, law->logpdf);
    wide->entries.items = COPY(context, Entry, law->entries.items, law->entries.count);
    for (long i = 0; i < law->entries.count; i++)
        wide->entries.items[i].node = widened(widener, law->entries.items[i].node);
    return wide;
}

static void widen_term(Plan *plan, Term *term) {
    Graph *graph = plan->graph;
    Widener widener = {graph, term->plates.at[0], .live = evaluate_array(graph, term->mask, term->plates)};
    while (widener.first_live < widener.row->extent && widener.live[widener.first_live] == 0)
        widener.first_live++;
    if (widener.first_live == widener.row->extent || !find_keys(&widener, variable_uses(graph, term->log)))
        return;
    add_inputs(&widener, variable_uses(graph, with_prior_means(plan, term->log)));
    if (widener.keys.count < 2 || widener.keys.count > MOST_KEYS)
        return;
    Axes table = {0};
    for (long k = 0; k < widener.keys.count; k++)
        table.at[table.count++] = widener.keys.items[k].axis;
    Node *filled = place_rows(&widener, table);
    if (!filled)
        return;
    term->plates = table;
    term->mask = filled;
    term->log = widened(&widener, term->log);
    term->value = widened(&widener, term->value);
    term->law = widened_law(&widener, term->law, table);
}

/* A net's batches follow the rows' order. */
static bool needs_rows(const Plan *plan) {
    bool needs = plan->alone;
    for (long i = 0; i < plan->model->variables.count; i++)
        needs |= plan->model->variables.items[i]->weight;
    return needs;
}

void plan_widen(Plan *plan) {
    for (Term *term = plan->terms.items; term < plan->terms.items + plan->terms.count; term++)
        if (term->factor && term->law && !term->law->event.count && term->plates.count == 1 &&
            !needs_rows(plan))
            widen_term(plan, term);
}
