/* The tensor IR: pure float64 expressions over named axes.
 *
 * A node is a function of its free axes. Operands broadcast by axis identity, never by place. Nodes are
 * immutable and shared (equal expressions are one node), and an operand's id is below its user's.
 * Builders simplify as they go, so a result may lack an axis that it turns out not to vary over.
 * Positions and truth values (0 and 1) are float64 too.
 *
 * A node's axes are kept in canonical order: by extent and then by id, a lane axis last. An array that
 * holds a node's value is row-major in that order, which makes its longest axis contiguous. */
#ifndef TACIT_IR_IR_H
#define TACIT_IR_IR_H

#include "runtime/support/context.h"
#include "runtime/support/table.h"

enum { MAX_AXES = 16, LANES = 8 };
/* Past this, the rounding error of lgamma is over a billionth of a nat. */
enum { HUGE_SIZE = 1000000 };

typedef struct Axis {
    int id;
    long extent;
    const char *name;      /* for printing */
    const struct Dim *dim; /* the model's dimension that it runs over, or NULL */
    bool lanes;            /* LANES separate problems side by side */
    bool sampled;          /* a sum over it may be estimated from a few positions, drawn uniformly */
    bool halved; /* routines give each half of it to the same threads every time, and so should loops */
} Axis;

/* A few distinct axes, passed by value. */
typedef struct {
    int count;
    Axis *at[MAX_AXES];
} Axes;

typedef enum {
    OP_CONST,    /* `number` */
    OP_ARRAY,    /* known values at `payload`, row-major over `made` */
    OP_INPUT,    /* values given at run time, over `made`; `payload` is its name */
    OP_IOTA,     /* the position along the one axis in `made` */
    OP_VARIABLE, /* a model's unknown at `payload`, indexed by the operands; the planner removes these */
    OP_SUM,      /* reductions over `bound` */
    OP_PRODUCT,
    OP_MAXIMUM,
    OP_GATHER, /* operand 0 with bound[i] at operand i + 1, clamped into range; a clamped read has no gradient
                */
    OP_SCATTER, /* operand 0 summed over `bound` into made[i] = operand i + 1; dropped if out of range */
    OP_CALL,    /* `routine` takes `bound` to `made`, at each position of the other axes */
#define MAP(op, ...) op,
#include "compiler/ir/operations.h" /* the rest work element by element */
#undef MAP
    OP_COUNT
} Op;

/* What a node's value rests on. With none of these it is data, and can be computed now. */
enum {
    USES_INPUT = 1,
    USES_PARAM = 2,
    USES_LATENT = 4,
    USES_FORMAL = 8,
    USES_VARIABLE = USES_PARAM | USES_LATENT | USES_FORMAL
};

typedef struct Node {
    Op op;
    int id;
    unsigned uses;
    Axes axes;
    int count;
    struct Node **operands;
    Axes bound; /* axes of the operands that this node consumes, in the order given */
    Axes made;  /* axes that it introduces, in the order given */
    double number;
    const void *payload;
    const struct Routine *routine;
    Location location; /* the model text that first gave rise to it */
} Node;

typedef LIST(Node *) Nodes;

typedef struct Graph {
    Context *context;
    Location here; /* given to new nodes */
    int axis_count;
    Table nodes;
    Table arranged; /* the canonical copies of large arrays */
    Table values;   /* of the data nodes that have been evaluated */
    Table code;     /* of the kernels that have been compiled, by their listings */
    Table spread;   /* the arrays of spread.h */
} Graph;

/* A row of operations.h. */
typedef struct {
    const char *name;
    int arity;
    const char *model_name; /* NULL if a model cannot call it */
    bool transcendental;
    const char *sleef_accuracy; /* NULL unless its code is a call to SLEEF */
    double (*scalar)(double a, double b, double c);
    /* The same for many cells, whose three operands are `steps` apart. */
    void (*strided)(long count, const double *const *in, const long *steps, double *out);
    /* The derivative of `node` with respect to one operand, or NULL. */
    Node *(*slope)(Graph *graph, Node *node, int operand);
} MapOp;

extern const MapOp map_table[];

static inline bool op_is_map(Op op) { return op >= OP_STOP; }
static inline bool op_is_reduction(Op op) { return op >= OP_SUM && op <= OP_MAXIMUM; }
static inline bool op_is_comparison(Op op) { return op >= OP_LESS && op <= OP_EQUAL; }

/* Axes. */
#define NO_AXES ((Axes){0})
#define AXES(...) ((Axes){COUNT_OF(((Axis *[]){__VA_ARGS__})), {__VA_ARGS__}})
Axis *axis_new(Graph *graph, const char *name, long extent, const struct Dim *dim);
Axis *axis_clone(Graph *graph, const Axis *axis);
bool axis_before(const Axis *a, const Axis *b);
/* The place of `axis`, or -1. */
int axes_find(Axes axes, const Axis *axis);
static inline bool axes_has(Axes axes, const Axis *axis) { return axes_find(axes, axis) >= 0; }
/* These three keep the order of `a`, then of `b`. */
Axes axes_union(Graph *graph, Axes a, Axes b);
Axes axes_minus(Axes a, Axes b);
Axes axes_common(Axes a, Axes b);
Axes axes_canonical(Axes axes);
Axes axes_clone(Graph *graph, Axes axes);
/* The number of cells; LONG_MAX if that overflows. */
long axes_size(Axes axes);
/* The step along `axis` in an array that is row-major over `layout`; 0 if it is not there. */
long axes_stride(Axes layout, const Axis *axis);

/* Leaves. */
Graph *graph_create(Context *context);
Node *ir_const(Graph *graph, double number);
/* `values` is row-major over `axes` as given, and must stay valid and come from `context_alloc`. */
Node *ir_array(Graph *graph, Axes axes, const double *values);
/* A large array is not copied into canonical order until it is asked for here. Other nodes pass through. */
Node *ir_array_canonical(Graph *graph, Node *array);
static inline bool ir_array_lies(const Node *node, Axes order) {
    bool lies = node->op == OP_ARRAY && node->made.count == order.count;
    for (int i = 0; lies && i < order.count; i++)
        lies = node->made.at[i] == order.at[i];
    return lies;
}
/* A new input each time, in canonical order. */
Node *ir_input(Graph *graph, const char *name, Axes axes);
Node *ir_iota(Graph *graph, Axis *axis);
/* `uses` is one of the USES_VARIABLE bits. `bound` holds the axis of a vector operand, if there is one. */
Node *ir_variable(Graph *graph, const void *variable, unsigned uses, int count, Node *const *operands,
                  Axes bound);

/* Element by element. Operands past the operation's arity are NULL. */
Node *ir_map(Graph *graph, Op op, Node *a, Node *b, Node *c);
static inline Node *ir_unary(Graph *graph, Op op, Node *a) { return ir_map(graph, op, a, NULL, NULL); }
static inline Node *ir_binary(Graph *graph, Op op, Node *a, Node *b) { return ir_map(graph, op, a, b, NULL); }
static inline Node *ir_add(Graph *graph, Node *a, Node *b) { return ir_binary(graph, OP_ADD, a, b); }
static inline Node *ir_sub(Graph *graph, Node *a, Node *b) { return ir_binary(graph, OP_SUB, a, b); }
static inline Node *ir_mul(Graph *graph, Node *a, Node *b) { return ir_binary(graph, OP_MUL, a, b); }
static inline Node *ir_div(Graph *graph, Node *a, Node *b) { return ir_binary(graph, OP_DIV, a, b); }
static inline Node *ir_neg(Graph *graph, Node *a) { return ir_unary(graph, OP_NEG, a); }
static inline Node *ir_exp(Graph *graph, Node *a) { return ir_unary(graph, OP_EXP, a); }
static inline Node *ir_log(Graph *graph, Node *a) { return ir_unary(graph, OP_LOG, a); }
static inline Node *ir_sqrt(Graph *graph, Node *a) { return ir_unary(graph, OP_SQRT, a); }
static inline Node *ir_square(Graph *graph, Node *a) { return ir_mul(graph, a, a); }
static inline Node *ir_scale(Graph *graph, double by, Node *a) {
    return ir_mul(graph, ir_const(graph, by), a);
}
static inline Node *ir_shift(Graph *graph, double by, Node *a) {
    return ir_add(graph, ir_const(graph, by), a);
}
static inline Node *ir_and(Graph *graph, Node *a, Node *b) { return ir_mul(graph, a, b); }
static inline Node *ir_not(Graph *graph, Node *a) {
    return ir_binary(graph, OP_EQUAL, a, ir_const(graph, 0));
}
static inline Node *ir_or(Graph *graph, Node *a, Node *b) { return ir_binary(graph, OP_MAX, a, b); }
static inline Node *ir_select(Graph *graph, Node *condition, Node *yes, Node *no) {
    return ir_map(graph, OP_SELECT, condition, yes, no);
}
/* `a` where the condition holds, else 0. */
static inline Node *ir_where(Graph *graph, Node *condition, Node *a) {
    return ir_select(graph, condition, a, ir_const(graph, 0));
}
static inline bool ir_is(const Node *node, double number) {
    return node->op == OP_CONST && node->number == number;
}
/* log(1 + exp(a)) and 1 / (1 + exp(-a)), with values and gradients that never overflow. */
Node *ir_softplus(Graph *graph, Node *a);
static inline Node *ir_sigmoid(Graph *graph, Node *a) { return ir_unary(graph, OP_SIGMOID, a); }

/* Reductions. The operand need not vary over every axis in `over`. */
Node *ir_reduce(Graph *graph, Op op, Node *a, Axes over);
static inline Node *ir_sum(Graph *graph, Node *a, Axes over) { return ir_reduce(graph, OP_SUM, a, over); }
Node *ir_logsumexp(Graph *graph, Node *a, Axes over);

/* Indexing. `ir_at` is `a` with each axes.at[i] set to indices[i], all at once; it moves the indices
 * inward, always as far as the variables. `ir_gather` reads from `a` as from a stored array. */
Node *ir_at(Graph *graph, Node *a, Axes axes, Node *const *indices);
static inline Node *ir_at1(Graph *graph, Node *a, Axis *axis, Node *index) {
    return ir_at(graph, a, AXES(axis), &index);
}
Node *ir_rename(Graph *graph, Node *a, Axes from, Axes to);
Node *ir_gather(Graph *graph, Node *a, Axes axes, Node *const *indices);
/* A renaming that reads from `a` as from a stored array, so that its work is shared. */
Node *ir_relabel(Graph *graph, Node *a, Axes from, Axes to);
/* `a`, made to vary over all of `axes`. */
Node *ir_broadcast(Graph *graph, Node *a, Axes axes);
/* The axes in `into` must not be free in `a` or the indices, unless they are in `over` too. */
Node *ir_scatter(Graph *graph, Node *a, Axes over, Axes into, Node *const *indices);

Node *ir_call(Graph *graph, const struct Routine *routine, const void *payload, int count,
              Node *const *operands, Axes bound, Axes made);

/* A pointer kept for each node that a pass has met; it starts as NULL. Valid until the next new node. */
static inline Node **ir_note(Graph *graph, Table *notes, const Node *node) {
    return (Node **)table_value(graph->context, notes, &node->id, sizeof node->id);
}
static inline Node *ir_noted(const Table *notes, const Node *node) {
    long number = table_find(notes, &node->id, sizeof node->id);
    return number < 0 ? NULL : notes->entries.items[number].value;
}

/* Every node under the roots, operands first. */
Nodes ir_postorder(Graph *graph, int count, Node *const *roots);
/* The same operation on other operands. */
Node *ir_rebuild(Graph *graph, Node *node, Node *const *operands);
/* Rebuilds from the leaves up. `visit` sees each node that has one of the `uses` bits (every node if
 * that is 0) once its operands are rebuilt, and returns it or its replacement. A replacement's free
 * axes must not be bound further out. */
typedef Node *(*Rewrite)(Graph *graph, Node *node, void *state);
Node *ir_rewrite(Graph *graph, Node *root, unsigned uses, Rewrite visit, void *state);
/* `root` with each from[i], as it stands in `root`, replaced by to[i]. */
Node *ir_replace(Graph *graph, Node *root, int count, Node *const *from, Node *const *to);

#endif
