/* The dense matrix routines of routine.h, with their adjoints written as matrix products in the IR. */
#include "compiler/ir/routine.h"
#include "runtime/linalg/dense.h"

#include <math.h>
#include <omp.h>

/* Below this many flops, starting threads costs more than it saves. */
static const double SHORT_RUN = 1e5;
enum { POLLED_SIZE = 32 };

typedef struct {
    int size;
    double *matrix, *scratch;
    int *swaps;
} Slot;

typedef struct {
    int slot_count;
    Slot slots[];
} Workspace;

/* Turns the slot's matrix into the result, which is its first cell if the call makes no axes. */
typedef bool (*Step)(const Slot *slot);

static void *matrix_workspace(Context *context, const Node *node, long batch_size) {
    long size = node->bound.at[0]->extent, cells = size * size;
    int count = (int)MAX(1, MIN(context->threads, batch_size));
    Workspace *workspace = context_alloc(context, 1, sizeof(Workspace) + count * sizeof(Slot));
    workspace->slot_count = count;
    for (int i = 0; i < count; i++) /* each with a cache line to spare, so that threads share none */
        workspace->slots[i] = (Slot){(int)size, NEW(context, double, cells + 8),
                                     NEW(context, double, cells + 8), NEW(context, int, size + 16)};
    return workspace;
}

static double matrix_flops(const Node *node) { return pow((double)node->bound.at[0]->extent, 3); }

static void run_cell(const Frame *frame, const Slot *slot, long cell, bool lower, Step step) {
    const View *operand = &frame->operands[0], *result = &frame->result;
    const double *from = frame_at(frame, operand, cell);
    double *to = frame_at(frame, result, cell), *matrix = slot->matrix;
    long size = slot->size;
    if (size >= POLLED_SIZE && deadline_cuts(frame->deadline))
        return;
    for (long i = 0; i < size; i++)
        for (long j = 0; j < (lower ? i + 1 : size); j++)
            matrix[i * size + j] = from[i * operand->core[0] + j * operand->core[1]];
    bool done = step(slot);
    if (!frame->node->made.count) {
        *to = matrix[0];
        return;
    }
    for (long i = 0; i < size; i++)
        for (long j = 0; j < size; j++)
            to[i * result->core[0] + j * result->core[1]] = !done            ? NAN
                                                            : lower && j > i ? 0
                                                                             : matrix[i * size + j];
}

static void run_cells(const Frame *frame, bool lower, Step step) {
    const Workspace *workspace = frame->workspace;
    long cells = frame_cells(frame), size = workspace->slots[0].size;
    int threads = MIN(frame->threads, workspace->slot_count);
    if (threads == 1 || (double)(cells * size * size * size) < SHORT_RUN) {
        for (long cell = 0; cell < cells; cell++)
            run_cell(frame, workspace->slots, cell, lower, step);
        return;
    }
#pragma omp parallel for schedule(static) num_threads(threads)
    for (long cell = 0; cell < cells; cell++)
        run_cell(frame, &workspace->slots[omp_get_thread_num()], cell, lower, step);
}

static bool cholesky_step(const Slot *slot) { return dense_cholesky(slot->size, slot->matrix, slot->size); }

static bool lower_inverse_step(const Slot *slot) {
    return dense_lower_inverse(slot->size, slot->matrix, slot->size);
}

static bool inverse_step(const Slot *slot) {
    return dense_inverse(slot->size, slot->matrix, slot->swaps, slot->scratch);
}

static bool logdet_step(const Slot *slot) {
    slot->matrix[0] = dense_logdet(slot->size, slot->matrix, slot->swaps);
    return true;
}

static void run_cholesky(const Frame *frame) { run_cells(frame, true, cholesky_step); }
static void run_lower_inverse(const Frame *frame) { run_cells(frame, true, lower_inverse_step); }
static void run_inverse(const Frame *frame) { run_cells(frame, false, inverse_step); }
static void run_logdet(const Frame *frame) { run_cells(frame, false, logdet_step); }

/* Below, `axes` is a row axis and a column axis. */
static Node *transpose(Graph *graph, Node *a, Axes axes) {
    return ir_rename(graph, a, axes, AXES(axes.at[1], axes.at[0]));
}

static Node *product(Graph *graph, Node *a, Node *b, Axes axes) {
    Axes inner = AXES(axis_clone(graph, axes.at[0]));
    Node *left = ir_rename(graph, a, AXES(axes.at[1]), inner),
         *right = ir_rename(graph, b, AXES(axes.at[0]), inner);
    return ir_sum(graph, ir_mul(graph, left, right), inner);
}

static Node *lower_part(Graph *graph, Node *a, Axes axes) {
    return ir_where(
        graph, ir_binary(graph, OP_LESS_EQUAL, ir_iota(graph, axes.at[1]), ir_iota(graph, axes.at[0])), a);
}

/* inv(L)' S inv(L) / 2, where S is symmetric and has the lower triangle of L' adjoint. */
static Node *cholesky_adjoint(Graph *graph, Node *node, int operand, Node *adjoint) {
    (void)operand;
    Axes axes = node->bound;
    Node *inverse = ir_lower_inverse(graph, node, axes.at[0], axes.at[1]);
    Node *inner = product(graph, transpose(graph, node, axes), adjoint, axes);
    Node *above = ir_binary(graph, OP_LESS, ir_iota(graph, axes.at[0]), ir_iota(graph, axes.at[1]));
    Node *symmetric = ir_select(graph, above, transpose(graph, inner, axes), inner);
    Node *left = product(graph, transpose(graph, inverse, axes), symmetric, axes);
    return ir_scale(graph, 0.5, product(graph, left, inverse, axes));
}

/* -inv(A)' adjoint inv(A)' */
static Node *inverse_adjoint(Graph *graph, Node *node, int operand, Node *adjoint) {
    (void)operand;
    Node *turned = transpose(graph, node, node->bound);
    return ir_neg(graph, product(graph, product(graph, turned, adjoint, node->bound), turned, node->bound));
}

static Node *lower_inverse_adjoint(Graph *graph, Node *node, int operand, Node *adjoint) {
    return lower_part(graph, inverse_adjoint(graph, node, operand, adjoint), node->bound);
}

static Node *logdet_adjoint(Graph *graph, Node *node, int operand, Node *adjoint) {
    Node *inverse = ir_inverse(graph, node->operands[operand], node->bound.at[0], node->bound.at[1]);
    return ir_mul(graph, adjoint, transpose(graph, inverse, node->bound));
}

const Routine cholesky_routine = {"cholesky", matrix_workspace, run_cholesky, matrix_flops, cholesky_adjoint};
static const Routine lower_inverse_routine = {"lower_inverse", matrix_workspace, run_lower_inverse,
                                              matrix_flops, lower_inverse_adjoint};
static const Routine inverse_routine = {"inverse", matrix_workspace, run_inverse, matrix_flops,
                                        inverse_adjoint};
static const Routine logdet_routine = {"logdet", matrix_workspace, run_logdet, matrix_flops, logdet_adjoint};

bool ir_inverts(const Node *node) {
    return node->routine == &inverse_routine || node->routine == &logdet_routine;
}

double ir_matrix_power(const Node *node) {
    return node->routine == &cholesky_routine                                             ? 0.5
           : node->routine == &inverse_routine || node->routine == &lower_inverse_routine ? -1
                                                                                          : NAN;
}

static Node *call(Graph *graph, const Routine *routine, Node *a, Axes axes, Axes made) {
    INVARIANT(graph->context, axes.at[0] != axes.at[1] && axes.at[0]->extent == axes.at[1]->extent);
    return ir_call(graph, routine, NULL, 1, &a, axes, made);
}

/* The one cell of a 1 by 1 matrix. */
static Node *only_cell(Graph *graph, Node *a, Axes axes) { return ir_sum(graph, a, axes); }

Node *ir_cholesky(Graph *graph, Node *a, Axis *row, Axis *column) {
    Axes axes = AXES(row, column);
    return row->extent == 1 ? ir_sqrt(graph, only_cell(graph, a, axes))
                            : call(graph, &cholesky_routine, a, axes, axes);
}

Node *ir_lower_inverse(Graph *graph, Node *lower, Axis *row, Axis *column) {
    Axes axes = AXES(row, column);
    return row->extent == 1 ? ir_inverse(graph, lower, row, column)
                            : call(graph, &lower_inverse_routine, lower, axes, axes);
}

Node *ir_inverse(Graph *graph, Node *a, Axis *row, Axis *column) {
    Axes axes = AXES(row, column);
    return row->extent == 1 ? ir_div(graph, ir_const(graph, 1), only_cell(graph, a, axes))
                            : call(graph, &inverse_routine, a, axes, axes);
}

Node *ir_logdet(Graph *graph, Node *a, Axis *row, Axis *column) {
    Axes axes = AXES(row, column);
    return row->extent == 1 ? ir_log(graph, ir_unary(graph, OP_ABS, only_cell(graph, a, axes)))
                            : call(graph, &logdet_routine, a, axes, NO_AXES);
}
