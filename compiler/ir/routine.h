/* Library calls: operations that run as C, the same under the interpreter and beside generated code.
 *
 * A call consumes its `bound` axes and introduces its `made` ones (an axis may be both). Every other
 * free axis is a batch axis, and one run covers any box of them. */
#ifndef TACIT_IR_ROUTINE_H
#define TACIT_IR_ROUTINE_H

#include "compiler/ir/ir.h"

/* Steps are in elements, and 0 along an axis that the array does not vary over. */
typedef struct {
    union {
        double *data;
        float *singles; /* for a routine in float32 */
    };
    long core[MAX_AXES];  /* along `bound` for an operand, along `made` for the result */
    long batch[MAX_AXES]; /* along the batch axes, in canonical order */
} View;

typedef struct {
    const Node *node;
    int batch_rank;
    long batch[MAX_AXES]; /* extents; that of a tiled axis is the tile's */
    const View *operands;
    View result; /* every cell must be written */
    void *workspace;
    int threads;        /* the routine's to use, provided that the bits do not depend on it */
    Deadline *deadline; /* which a long run polls, and then leaves its result unfinished; may be NULL */
} Frame;

typedef struct Routine {
    const char *name;
    /* Memory for one thread's runs over a batch of at most `batch_size` cells; may be NULL. */
    void *(*workspace)(Context *context, const Node *node, long batch_size);
    /* Cannot fail: a numerical failure fills that batch cell's result with NaN. */
    void (*run)(const Frame *frame);
    /* Floating-point operations for one batch cell. */
    double (*flops)(const Node *node);
    /* The adjoint of one operand given the result's, or NULL for none. Any axes that it has and the
     * operand lacks are then summed over. */
    Node *(*adjoint)(Graph *graph, Node *node, int operand, Node *adjoint);
} Routine;

static inline Axes call_batch_axes(const Node *node) { return axes_minus(node->axes, node->made); }

static inline long frame_cells(const Frame *frame) {
    long cells = 1;
    for (int i = 0; i < frame->batch_rank; i++)
        cells *= frame->batch[i];
    return cells;
}

/* Where a view's part for one batch cell starts; cells are numbered row-major. */
static inline long frame_offset(const Frame *frame, const View *view, long cell) {
    long offset = 0;
    for (int i = frame->batch_rank - 1; i >= 0; cell /= frame->batch[i--])
        offset += cell % frame->batch[i] * view->batch[i];
    return offset;
}

static inline double *frame_at(const Frame *frame, const View *view, long cell) {
    return view->data + frame_offset(frame, view, cell);
}

/* Routines that come in pairs: the one that graphs call, then the same on arrays of float32. */
extern const Routine concat_routines[2], scan_routines[2], transform_routines[2],
    spectral_product_routines[2];

/* Dense matrices, with rows along `row` and columns along `column`, in the result too. */
/* The lower factor of a symmetric matrix, zero above the diagonal. The adjoint is symmetric. */
extern const Routine cholesky_routine;
Node *ir_cholesky(Graph *graph, Node *a, Axis *row, Axis *column);
Node *ir_lower_inverse(Graph *graph, Node *lower, Axis *row, Axis *column);
Node *ir_inverse(Graph *graph, Node *a, Axis *row, Axis *column);
/* The log of the determinant's absolute value. */
Node *ir_logdet(Graph *graph, Node *a, Axis *row, Axis *column);
/* Whether the node is an inverse or a log determinant, which a singular matrix lacks. */
bool ir_inverts(const Node *node);
/* The power of its matrix that a root or an inverse is; NaN for any other node. */
double ir_matrix_power(const Node *node);

/* Along one axis. */
/* Pieces end to end along `into`, piece i running over along.at[i]. The axes must be distinct. */
Node *ir_concat(Graph *graph, Node *const *pieces, Axes along, Axis *into);
/* Any number of pieces end to end. Piece i is over along[i]. */
Node *ir_join(Graph *graph, long count, Node *const *pieces, Axis *const *along, Axis *into);
extern const Routine cumsum_routine;
Node *ir_cumsum(Graph *graph, Node *a, Axis *axis);
/* Ascending. */
Node *ir_sort(Graph *graph, Node *a, Axis *axis);

/* The array over `axes` that equals `body`, in which `self` (an OP_VARIABLE payload, indexed like `axes`)
 * stands for that array at a fixed number of positions earlier along `time`. */
Node *ir_scan(Graph *graph, Node *body, const void *self, Axes axes, Axis *time);
/* The axis that a recurrence runs along; NULL for any other node. */
Axis *ir_scan_time(const Node *node);
/* The same recurrence along another axis, on operands that have it in place of the old one. */
Node *ir_scan_over(Graph *graph, const Node *call, Node *const *operands, Axis *time);
/* The same, where `time` holds the positions from `first` on, and the steps before those are the call's. */
Node *ir_scan_onward(Graph *graph, Node *call, Node *const *operands, Axis *time, long first);

#endif
