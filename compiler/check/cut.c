/* Lags across a cut (runtime/io/runs.h), whose two sides are not neighbours.
 *
 * A term that reads across one is left out. A chain or a recurrence might start afresh there, or might have
 * run on through what is gone, so it is refused. Neither applies where the model sees to the cut itself: by a
 * guard on a factor, such as the trial, or by using the time that has passed. */
#include "compiler/check/checker.h"
#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "runtime/io/layout.h"

/* What a cell does at a cut. These combine by their maximum. */
enum { CROSSES = 1, MEASURES = 2 };

typedef struct {
    Checker *checker;
    Table done;
    const Dim *dim;      /* of a cut that a lag was seen to reach */
    const Node *carried; /* a recurrence that runs across a cut */
    bool pooled;         /* a reduction along the dimension takes in a lag across a cut */
} Search;

static bool is_listed(const Table *table, const Node *node) {
    return table_find(table, (const void *)&node->payload, sizeof node->payload) >= 0;
}

static bool has_cuts(const Checker *checker) {
    const Dataset *dataset = &checker->declarations->dataset;
    for (long i = 0; i < dataset->dims.count; i++)
        if (dataset->dims.items[i]->runs)
            return true;
    return false;
}

/* A factor says where a position lies, and so does a covariate that never falls, which is taken for the time.
 */
void cut_note_clock(Checker *checker, const DataVariable *variable, const Node *array) {
    bool is_clock = variable->levels ? !variable->observed
                                     : !variable->scored && variable->rank == 1 && variable->dims[0]->runs;
    for (long i = 1; is_clock && !variable->levels && i < variable->dims[0]->size; i++)
        is_clock = variable->values.data[i] >= variable->values.data[i - 1];
    if (is_clock && array->op == OP_ARRAY)
        table_add(checker->context, &checker->clocks, (const void *)&array->payload, sizeof array->payload);
}

static const Node *source_of(const Node *node) { return node->op == OP_GATHER ? node->operands[0] : node; }

/* The position that an index steps away from: a factor's, or an axis's. NULL if it has none. */
static Node *origin_of(Checker *checker, Node *index, const Dim *dim) {
    Graph *graph = checker->graph;
    if (!node_is_constant(checker, index)) {
        for (int i = 0; (index->op == OP_ADD || index->op == OP_SUB) && i < 2; i++)
            if (!index->uses && node_is_constant(checker, index->operands[1 - i]))
                return index->operands[i];
        return NULL;
    }
    for (int i = 0; i < index->axes.count; i++) {
        const Dim *own = index->axes.at[i]->dim;
        if (own && dim_whole(own) == dim_whole(dim))
            return ir_shift(graph, (double)(own->offset - dim->offset), ir_iota(graph, index->axes.at[i]));
    }
    return NULL;
}

static Node *index_crossing(Search *search, Node *index, Axis *axis) {
    Graph *graph = search->checker->graph;
    Node *origin = axis->dim && axis->dim->runs ? origin_of(search->checker, index, axis->dim) : NULL;
    if (!origin || origin == index)
        return ir_const(graph, 0);
    search->dim = dim_whole(axis->dim);
    Axis *along = axis_clone(graph, axis);
    Node *runs = ir_array(graph, AXES(along), axis->dim->runs);
    return ir_not(graph, ir_binary(graph, OP_EQUAL, ir_gather(graph, runs, AXES(along), &index),
                                   ir_gather(graph, runs, AXES(along), &origin)));
}

static Node *crossing(Search *search, Node *node);

static Node *crossing_of_all(Search *search, Node *const *operands, int count) {
    Node *all = ir_const(search->checker->graph, 0);
    for (int i = 0; i < count; i++)
        all = gap_either(search->checker, all, crossing(search, operands[i]));
    return all;
}

static Node *read_crossing(Search *search, Node *read) {
    Checker *checker = search->checker;
    Node *source = read->operands[0], *inner = crossing(search, source);
    Node *all = crossing_of_all(search, read->operands + 1, read->count - 1), *indices[MAX_AXES];
    Axes known = NO_AXES;
    for (int i = 0; i < read->bound.count; i++) {
        Node *index = read->operands[i + 1];
        if (source->op != OP_ARRAY || !is_listed(&checker->factors, source) ||
            !is_listed(&checker->clocks, source))
            all = gap_either(checker, all, index_crossing(search, index, read->bound.at[i]));
        if (!index->uses) {
            indices[known.count] = index;
            known.at[known.count++] = read->bound.at[i];
        }
    }
    inner = evaluate_node(checker->graph, gap_any(checker, inner, axes_minus(read->bound, known)));
    return gap_either(checker, all, ir_gather(checker->graph, inner, known, indices));
}

static Node *only_crossing(Graph *graph, Node *cells) {
    return ir_binary(graph, OP_EQUAL, cells, ir_const(graph, CROSSES));
}

static bool is_of_positions(const Node *node) {
    bool positions = node->op == OP_IOTA || node->op == OP_CONST || op_is_map(node->op);
    for (int i = 0; i < node->count && positions; i++)
        positions = is_of_positions(node->operands[i]);
    return positions;
}

/* Whether a reduction along a cut dimension sets its positions against the cell's own, as in a sum over `j <
 * t`, and never sets the data at the two against each other, as by their times or their trials. */
static bool reduces_over_lags(Graph *graph, Node *node, const Dim *cut) {
    Nodes parts = ir_postorder(graph, 1, node->operands);
    bool by_position = false, by_data = false;
    for (Node **part = parts.items; part < parts.items + parts.count; part++) {
        Axes own = axes_minus((*part)->axes, node->bound);
        bool joins = false;
        for (int i = 0; i < own.count; i++)
            joins |= own.at[i]->dim && dim_whole(own.at[i]->dim) == cut;
        if (!joins || own.count == (*part)->axes.count ||
            !(op_is_comparison((*part)->op) || (*part)->op == OP_SUB))
            continue;
        by_position |= is_of_positions(*part);
        by_data |= !is_of_positions((*part)->operands[0]) && !is_of_positions((*part)->operands[1]);
    }
    return by_position && !by_data;
}

static Node *reduced_crossing(Search *search, Node *node) {
    Checker *checker = search->checker;
    Graph *graph = checker->graph;
    Node *all = crossing_of_all(search, node->operands, node->count);
    const Dim *cut = NULL;
    for (int i = 0; i < node->bound.count; i++)
        cut =
            node->bound.at[i]->dim && node->bound.at[i]->dim->runs ? dim_whole(node->bound.at[i]->dim) : cut;
    if (cut && node->op == OP_CALL &&
        (node->routine == &cumsum_routine || is_listed(&checker->joining, node))) {
        search->carried = node;
        search->dim = cut;
    } else if (cut && op_is_reduction(node->op) && reduces_over_lags(graph, node, cut)) {
        search->pooled = true;
        search->dim = cut;
    } else if (!cut || cut != search->dim) { /* any lag is along another dimension */
        return gap_any(checker, all, node->bound);
    } else if (!ir_scan_time(node)) {
        search->pooled |= count_marked(checker, only_crossing(graph, all), NO_AXES) > 0;
    }
    return ir_const(graph, 0);
}

static Node *find_crossing(Search *search, Node *node) {
    Checker *checker = search->checker;
    Graph *graph = checker->graph;
    Node *const *operands = node->operands;
    if (node->op == OP_GATHER)
        return read_crossing(search, node);
    if (node->op != OP_VARIABLE && node->bound.count)
        return reduced_crossing(search, node);
    if (node->op == OP_SELECT && !operands[0]->uses)
        return gap_either(
            checker, crossing(search, operands[0]),
            gap_select(checker, operands[0], crossing(search, operands[1]), crossing(search, operands[2])));
    for (int i = 0; node->op == OP_MUL && i < 2; i++)
        if (!operands[i]->uses && op_is_comparison(operands[i]->op))
            return gap_either(
                checker, crossing(search, operands[i]),
                gap_select(checker, operands[i], crossing(search, operands[1 - i]), ir_const(graph, 0)));
    Node *all = crossing_of_all(search, operands, node->count);
    if (node->op == OP_SUB && is_listed(&checker->clocks, source_of(operands[0])) &&
        source_of(operands[0])->payload == source_of(operands[1])->payload)
        return ir_scale(graph, MEASURES, all);
    const Variable *variable = node_variable(node);
    for (int i = 0; variable && i < variable->axes.count; i++)
        all = gap_either(checker, all, index_crossing(search, operands[i], variable->axes.at[i]));
    return gap_any(checker, all, node->bound);
}

static Node *crossing(Search *search, Node *node) {
    Node *found = ir_noted(&search->done, node);
    if (!found)
        found = find_crossing(search, node);
    return *ir_note(search->checker->graph, &search->done, node) = found;
}

/* 1 at the cells that read across a cut. */
static Node *search_cuts(Search *search, Node *const *roots, int count) {
    Graph *graph = search->checker->graph;
    return has_cuts(search->checker) ? only_crossing(graph, crossing_of_all(search, roots, count))
                                     : ir_const(graph, 0);
}

static const char *describe_cut(Checker *checker, const Dim *dim) {
    long after = 1;
    while (after + 1 < dim->size && dim->runs[after] == dim->runs[after - 1])
        after++;
    return dim->labels ? FORMAT("a cut in `%s`, where its labels or --take skip from %s to %s", dim->name,
                                dim->labels[after - 1], dim->labels[after])
                       : FORMAT("a cut that --take made in `%s`, after its first %s", dim->name,
                                layout_count(checker->context, after, "position"));
}

static _Noreturn void reject_join(const Search *search, Location location, const char *what) {
    Checker *checker = search->checker;
    const char *name = search->dim->name;
    REJECT(
        checker, location,
        search->dim->labels
            ? FORMAT("list every step, as in `dim %s = [...]`, or start afresh by a factor such as the trial",
                     name)
            : "keep those positions and use --holdout, or start afresh by a factor such as the trial",
        "%s would run across %s, as if nothing lay between", what, describe_cut(checker, search->dim));
}

static void warn_of_join(const Search *search, Location location, const char *name) {
    context_report(search->checker->context, SEVERITY_WARNING, location, "`%s` reads across %s", name,
                   describe_cut(search->checker, search->dim));
}

void cut_note_scan(Checker *checker, Node *body, const Node *scan) {
    Search search = {.checker = checker};
    if (count_marked(checker, search_cuts(&search, &body, 1), NO_AXES) || search.carried)
        table_add(checker->context, &checker->joining, (const void *)&scan->payload, sizeof scan->payload);
}

Node *cut_terms(Checker *checker, const Factor *factor) {
    Graph *graph = checker->graph;
    Search search = {.checker = checker};
    Node *roots[] = {factor->value, factor->where, factor->law ? factor->law->logpdf : factor->value};
    Node *terms = search_cuts(&search, roots, COUNT_OF(roots));
    if (search.carried)
        reject_join(&search, search.carried->location, "this recurrence");
    if (search.pooled)
        warn_of_join(&search, factor->location, factor->name);
    terms = factor_row_cells(graph, factor, terms);
    if (factor->kind != FACTOR_CONTRAST)
        terms = ir_and(graph, terms, factor->where);
    long count = count_marked(checker, terms, factor->law ? factor->law->plates : NO_AXES);
    if (count)
        context_report(checker->context, SEVERITY_WARNING, factor->location,
                       "`%s` leaves out %s that would read across %s", factor->name,
                       layout_count(checker->context, count, "term"), describe_cut(checker, search.dim));
    return count ? terms : ir_const(graph, 0);
}

void cut_forbid(Checker *checker, const Law *law) {
    Search search = {.checker = checker};
    if (count_marked(checker, search_cuts(&search, &law->logpdf, 1), NO_AXES) || search.carried)
        reject_join(&search, law->location, "this prior");
    if (search.pooled)
        warn_of_join(&search, law->location, law->text);
}

void cut_warn(Checker *checker, const Output *output) {
    Search search = {.checker = checker};
    if (count_marked(checker, search_cuts(&search, &output->value, 1), NO_AXES) || search.carried ||
        search.pooled)
        warn_of_join(&search, output->location, output->name);
}
