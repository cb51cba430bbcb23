/* One call smooths a chain into rows over its states: a row of marginals for each time, then the rows of each
 * kind's counts, then the total. The total and both adjoints read that one call. */
#include "compiler/plan/eliminate/discrete/forward.h"

#include "compiler/ir/routine.h"
#include "runtime/linalg/hmm.h"

enum { EMISSION, TRANSITION, KIND, EXTRA, OPERANDS }; /* the extra one is the rows, or the stream */
enum { TIME, LEVEL, PREVIOUS, KINDS, ROW, STATE };    /* bound axes */

static long extent(const Node *node, int axis) { return node->bound.at[axis]->extent; }

static long scratch_size(const Node *node) {
    return hmm_scratch(extent(node, TIME), extent(node, LEVEL), extent(node, KINDS));
}

static Hmm chain_at(const Frame *frame, long cell) {
    const View *emission = &frame->operands[EMISSION], *transition = &frame->operands[TRANSITION],
               *kind = &frame->operands[KIND];
    return (Hmm){
        .length = extent(frame->node, TIME),
        .states = extent(frame->node, LEVEL),
        .kinds = extent(frame->node, KINDS),
        .emission = {frame_at(frame, emission, cell), {emission->core[TIME], emission->core[LEVEL]}},
        .transition = {frame_at(frame, transition, cell),
                       {transition->core[KINDS], transition->core[PREVIOUS], transition->core[LEVEL]}},
        .kind = {frame_at(frame, kind, cell), {kind->core[TIME]}},
        .scratch = frame->workspace,
        .threads = MAX(frame->threads, 1)};
}

static Strided result_at(const Frame *frame, long cell, long row) {
    const View *result = &frame->result;
    return (Strided){frame_at(frame, result, cell) + row * result->core[0],
                     {result->core[0], result->core[1]}};
}

static void *smooth_workspace(Context *context, const Node *node, long batch_size) {
    (void)batch_size;
    return NEW(context, double, scratch_size(node));
}

static const Routine best_routine;

static void smooth_run(const Frame *frame) {
    for (long cell = 0; cell < frame_cells(frame); cell++) {
        Hmm chain = chain_at(frame, cell);
        double total = (frame->node->routine == &best_routine ? hmm_best : hmm_smooth)(
            &chain, result_at(frame, cell, 0), result_at(frame, cell, chain.length));
        Strided last = result_at(frame, cell, chain.length + chain.kinds * chain.states);
        for (long k = 0; k < chain.states; k++)
            last.data[k * last.steps[1]] = total;
    }
}

/* A step waits for the one before, so it counts for more than its arithmetic. */
static double smooth_flops(const Node *node) {
    double states = (double)extent(node, LEVEL);
    return (double)extent(node, TIME) * (100 + 40 * states + 8 * states * states) +
           (double)extent(node, KINDS) * 40 * states * states;
}

static const Routine smooth_routine = {"forward_backward", smooth_workspace, smooth_run, smooth_flops, NULL};

static const Routine best_routine = {"viterbi", smooth_workspace, smooth_run, smooth_flops, NULL};

static Axes trellis_axes(const Trellis *trellis) {
    return AXES(trellis->time, trellis->level, trellis->previous, trellis->kinds);
}

/* The smoothed rows, over `made`. */
typedef struct {
    Node *node;
    Axes made;
} Rows;

static Rows smoothed(Graph *graph, const Trellis *trellis) {
    return (Rows){ir_call(graph, trellis->best ? &best_routine : &smooth_routine, NULL, EXTRA,
                          (Node *[]){trellis->emission, trellis->transition, trellis->kind},
                          trellis_axes(trellis), trellis->rows),
                  trellis->rows};
}

static Node *marginals_of(Graph *graph, Rows rows, Axes axes) {
    return ir_relabel(graph, rows.node, rows.made, AXES(axes.at[TIME], axes.at[LEVEL]));
}

static Node *counts_of(Graph *graph, Rows rows, Axes axes) {
    Node *row = ir_add(graph, ir_scale(graph, (double)axes.at[LEVEL]->extent, ir_iota(graph, axes.at[KINDS])),
                       ir_iota(graph, axes.at[PREVIOUS]));
    Node *indices[] = {ir_shift(graph, (double)axes.at[TIME]->extent, row), ir_iota(graph, axes.at[LEVEL])};
    return ir_gather(graph, rows.node, rows.made, indices);
}

static void total_run(const Frame *frame) {
    const View *rows = &frame->operands[EXTRA];
    for (long cell = 0; cell < frame_cells(frame); cell++)
        *frame_at(frame, &frame->result, cell) =
            frame_at(frame, rows, cell)[(extent(frame->node, ROW) - 1) * rows->core[ROW]];
}

static double total_flops(const Node *node) {
    (void)node;
    return 1;
}

static Node *total_adjoint(Graph *graph, Node *node, int operand, Node *adjoint) {
    if (operand > TRANSITION)
        return NULL;
    Rows rows = {node->operands[EXTRA], AXES(node->bound.at[ROW], node->bound.at[STATE])};
    return ir_mul(graph, adjoint, (operand == EMISSION ? marginals_of : counts_of)(graph, rows, node->bound));
}

static const Routine total_routine = {"chain_total", NULL, total_run, total_flops, total_adjoint};

Trellis trellis_of(Graph *graph, Trellis tables) {
    long states = tables.level->extent;
    tables.rows = AXES(axis_new(graph, "row", tables.time->extent + tables.kinds->extent * states + 1, NULL),
                       axis_new(graph, "state", states, NULL));
    return tables;
}

Node *trellis_total(Graph *graph, const Trellis *trellis) {
    Node *operands[] = {trellis->emission, trellis->transition, trellis->kind, smoothed(graph, trellis).node};
    return ir_call(graph, &total_routine, NULL, OPERANDS, operands,
                   axes_union(graph, trellis_axes(trellis), trellis->rows), NO_AXES);
}

typedef struct {
    Axis *time;
    Node *index;
    double stretch;
} Shortening;

static Node *shorten_total(Graph *graph, Node *node, void *state) {
    const double pseudocount = 0.02, rarest = -1e3;
    const Shortening *shortening = state;
    Axis *const *axes = node->bound.at;
    if (node->routine != &total_routine || axes[TIME] != shortening->time)
        return node;
    Trellis trellis = {shortening->index->axes.at[0],
                       axes[LEVEL],
                       axes[PREVIOUS],
                       axes[KINDS],
                       .emission = ir_at1(graph, node->operands[EMISSION], axes[TIME], shortening->index),
                       .transition = node->operands[TRANSITION],
                       .kind = ir_at1(graph, node->operands[KIND], axes[TIME], shortening->index)};
    trellis.best = node->operands[EXTRA]->routine == &best_routine;
    trellis = trellis_of(graph, trellis);
    Node *each = ir_sum(graph, ir_binary(graph, OP_MAX, trellis.transition, ir_const(graph, rarest)),
                        AXES(trellis.kinds, trellis.previous, trellis.level));
    return ir_scale(graph, shortening->stretch,
                    ir_add(graph, trellis_total(graph, &trellis), ir_scale(graph, pseudocount, each)));
}

Node *trellis_shorten(Graph *graph, Node *node, Axis *time, Node *index, double stretch) {
    return ir_rewrite(graph, node, USES_VARIABLE, shorten_total, &(Shortening){time, index, stretch});
}

Node *trellis_relax(Graph *graph, Node *node, void *state) {
    (void)state;
    return node->routine == &best_routine
               ? ir_call(graph, &smooth_routine, NULL, node->count, node->operands, node->bound, node->made)
               : node;
}

Node *trellis_marginals(Graph *graph, const Trellis *trellis) {
    return marginals_of(graph, smoothed(graph, trellis), trellis_axes(trellis));
}

Node *trellis_counts(Graph *graph, const Trellis *trellis) {
    return counts_of(graph, smoothed(graph, trellis), trellis_axes(trellis));
}

static void *draw_workspace(Context *context, const Node *node, long batch_size) {
    (void)batch_size;
    return NEW(context, double, scratch_size(node) + extent(node, TIME) * extent(node, LEVEL));
}

static void draw_run(const Frame *frame) {
    for (long cell = 0; cell < frame_cells(frame); cell++) {
        Hmm chain = chain_at(frame, cell);
        Random random = {.stream = (uint64_t)*frame_at(frame, &frame->operands[EXTRA], cell)};
        hmm_draw(&chain, chain.scratch + scratch_size(frame->node), result_at(frame, cell, 0),
                 frame->node->made.at[1]->extent, &random);
    }
}

static double draw_flops(const Node *node) {
    return smooth_flops(node) + 100 * (double)axes_size(node->made);
}

static const Routine draw_routine = {"chain_draws", draw_workspace, draw_run, draw_flops, NULL};

Node *trellis_draws(Graph *graph, const Trellis *trellis, Axis *draws, Node *stream) {
    Node *operands[] = {trellis->emission, trellis->transition, trellis->kind, stream};
    return ir_call(graph, &draw_routine, NULL, OPERANDS, operands, trellis_axes(trellis),
                   AXES(trellis->time, draws));
}
