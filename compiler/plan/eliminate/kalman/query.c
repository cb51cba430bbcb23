/* The posterior of any affine function of a filter's sources (runtime/linalg/filter_query.h). */
#include "compiler/ir/routine.h"
#include "compiler/plan/analysis/process.h"
#include "compiler/plan/eliminate/kalman/filtering.h"
#include "runtime/linalg/filter_query.h"

/* The call's bound axes. Its operands are the values and the schedule, and then the copy, input and weight of
 * the cells' own terms and of their common ones. */
enum { ALONG_VALUES, ALONG_CELLS, ALONG_OWN, ALONG_COMMON };
enum { OWN_TERMS = 2, COMMON_TERMS = 5, OPERANDS = 8 };
/* Carrying so many cells past every row costs about one more run of the filter. */
enum { FEWEST_SHARING = 16 };

static long extent_of(const Node *node, int along) { return node->bound.at[along]->extent; }

static long count_terms(const Node *node) {
    return extent_of(node, ALONG_CELLS) * extent_of(node, ALONG_OWN) + extent_of(node, ALONG_COMMON);
}

static void *query_workspace(Context *context, const Node *node, long batch_size) {
    (void)batch_size;
    const Filtering *filtering = node->payload;
    Filter *filter =
        filter_create(context, filtering->schedule_count, filtering->schedules, filtering->value->extent);
    return inquiry_create(context, filter, extent_of(node, ALONG_CELLS), count_terms(node));
}

static void add_terms(const Frame *frame, long position, long cell, int first, int along) {
    const View *views = frame->operands + first;
    const double *at[3];
    for (int i = 0; i < COUNT_OF(at); i++)
        at[i] = frame_at(frame, &views[i], position) + cell * views[i].core[ALONG_CELLS];
    for (long k = 0; k < extent_of(frame->node, along); k++)
        inquiry_add(frame->workspace, cell, (long)at[0][k * views[0].core[along]],
                    at[1][k * views[1].core[along]], at[2][k * views[2].core[along]]);
}

static void query_run(const Frame *frame) {
    const Filtering *filtering = frame->node->payload;
    long cells = extent_of(frame->node, ALONG_CELLS);
    for (long position = 0; position < frame_cells(frame); position++) {
        inquiry_begin(frame->workspace,
                      &filtering->schedules[(long)*frame_at(frame, &frame->operands[1], position)],
                      frame_at(frame, &frame->operands[0], position), frame->operands[0].core[ALONG_VALUES]);
        for (long cell = 0; cell < cells; cell++)
            add_terms(frame, position, cell, OWN_TERMS, ALONG_OWN);
        add_terms(frame, position, cells, COMMON_TERMS, ALONG_COMMON);
        const double *moments = inquiry_answer(frame->workspace, frame->deadline);
        double *result = frame_at(frame, &frame->result, position);
        for (long i = 0; i < 2 * cells; i++)
            result[i % 2 * frame->result.core[0] + i / 2 * frame->result.core[1]] = moments[i];
    }
}

static double query_flops(const Node *node) {
    const FilterSchedule *schedule = ((const Filtering *)node->payload)->schedules;
    return filter_flops(schedule) * (1 + (double)count_terms(node) / (double)(schedule->row_count + 1));
}

static const Routine query_routine = {"filtered", query_workspace, query_run, query_flops, NULL};

static Axes part_cells(const System *system, Part part) {
    Axes axes = axes_union(system->graph, part.use->axes, part.coefficient->axes);
    return axes_minus(axes_minus(axes, part.summed), system->batch);
}

/* Whether to sweep once for a part of a function, and not once for each cell along `longest` that has it. */
static bool is_common(const Filtering *filtering, Part part, Axis *longest) {
    return longest && longest->extent >= FEWEST_SHARING && node_variable(part.use)->process &&
           !axes_has(part_cells(filtering->system, part), longest);
}

/* Lays the terms of some parts end to end, and returns their axis. A term of no weight stands in for none. */
static Axis *list_terms(const Filtering *filtering, Affine affine, Node **operands) {
    Graph *graph = filtering->system->graph;
    long count = affine.parts.count, total = 0;
    Node **pieces = NEW(graph->context, Node *, 3 * count), *zero = ir_const(graph, 0);
    Axis **along = NEW(graph->context, Axis *, count);
    for (long i = 0; i < count; i++) {
        Part part = affine.parts.items[i];
        Classes flat = classes_each(graph, part.summed, ir_const(graph, 1));
        Node *own[] = {filtering_copy(filtering, part.use),
                       node_variable(part.use)->process ? process_input(graph, part.use) : zero,
                       part.coefficient};
        for (int k = 0; k < COUNT_OF(own); k++)
            pieces[k * count + i] = classes_compress(graph, &flat, own[k]);
        along[i] = flat.axis;
        total += flat.live;
    }
    Axis *term = axis_new(graph, "term", MAX(total, 1), NULL);
    for (int k = 0; k < 3; k++)
        operands[k] = count ? ir_join(graph, count, pieces + k * count, along, term) : zero;
    return term;
}

Moments filtering_moments(const Filtering *filtering, Affine affine) {
    const System *system = filtering->system;
    Graph *graph = system->graph;
    Axes cells = {0};
    for (long i = 0; i < affine.parts.count; i++)
        cells = axes_canonical(axes_union(graph, cells, part_cells(system, affine.parts.items[i])));
    Axis *longest = cells.count ? cells.at[cells.count - 1] : NULL;
    Affine own = {.constant = affine.constant}, common = own;
    for (long i = 0; i < affine.parts.count; i++) {
        Part part = affine.parts.items[i];
        if (is_common(filtering, part, longest)) {
            PUSH(graph->context, common.parts, part);
            cells = axes_minus(cells, part_cells(system, part)); /* these become a batch of calls */
        } else {
            PUSH(graph->context, own.parts, part);
        }
    }
    Classes flat = classes_each(graph, cells, ir_const(graph, 1));
    Axis *cell = axis_new(graph, "cell", flat.live, NULL), *moment = axis_new(graph, "moment", 2, NULL);
    for (int i = 0; i < cells.count; i++)
        flat.representative[i] = ir_rename(graph, flat.representative[i], AXES(flat.axis), AXES(cell));
    Node *operands[OPERANDS] = {filtering->values, filtering->schedule};
    Axis *own_term =
        list_terms(filtering, affine_at(graph, own, cells, flat.representative), operands + OWN_TERMS);
    Axis *common_term = list_terms(filtering, common, operands + COMMON_TERMS);
    Node *call = ir_call(graph, &query_routine, filtering, OPERANDS, operands,
                         AXES(filtering->value, cell, own_term, common_term), AXES(moment, cell));
    Node *where = classes_node(graph, &flat);
    Node *mean = ir_gather(graph, call, AXES(moment, cell), (Node *[]){ir_const(graph, 0), where});
    return (Moments){ir_add(graph, affine.constant, mean),
                     ir_gather(graph, call, AXES(moment, cell), (Node *[]){ir_const(graph, 1), where})};
}
