/* The loop IR. A kernel is one perfect nest of loops around a list of instructions, whose last value is
 * reduced over the inner loops and written to memory.
 *
 * An instruction belongs in the innermost loop that it varies over. One that varies over the lane loop is
 * a vector, and any other is a scalar. Values are float64 unless they are loaded from or converted to
 * float32. A kernel holds no address, no long extent and no constant of the data: those are its arguments, so
 * its printed form is all that its code depends on. */
#ifndef TACIT_JIT_LOOPS_H
#define TACIT_JIT_LOOPS_H

#include "compiler/ir/ir.h"
#include "runtime/support/text.h"

enum { NONE = -1, MAX_COPIES = 24, SINGLE_LANES = 2 * LANES, VECTOR_BYTES = LANES * sizeof(double) };

typedef union {
    long integer;
    double number;
} KernelArgument;

/* Runs positions `begin` to `end` of a tiled lane loop; `begin` is a multiple of its lanes. */
typedef void (*KernelCode)(double *const *slots, const KernelArgument *arguments, long begin, long end);

/* An integer: `constant` if `argument` is NONE. */
typedef struct {
    long constant, argument;
} Quantity;

typedef struct {
    Quantity extent;
    int jam;     /* iterations that run side by side, in registers */
    int limit;   /* an outer loop past whose position this one need not go, or NONE */
    bool halved; /* its positions begin at argument 0, and `extent` is half of its axis */
} Loop;

typedef enum {
    DO_NUMBER,   /* `number`, or the argument of `quantity` */
    DO_POSITION, /* of `loop` */
    DO_MAP,      /* `op` */
    DO_FMA,      /* a b + c */
    DO_CONVERT,  /* a in the other precision */
    DO_LOAD,     /* from the address a; it also prefetches `quantity` cells ahead, unless that is 0 */
    DO_SLIDE,    /* from the row of `quantity` cells at a, at b plus the position of `loop`, clamped */
    DO_BUFFER,   /* the address in slot `quantity` */
    DO_TILE,     /* the same, for a buffer that starts at the tile's first position */
    DO_ADVANCE,  /* a + `quantity` times the position of `loop`, or times 1 if that is NONE */
    DO_LOOKUP,   /* a + `quantity` times the whole part of b */
} Action;

typedef struct {
    Action action;
    Op op;
    int count, operands[3];
    int loop;
    unsigned varies; /* a bit for each loop */
    Quantity quantity;
    double number;
    long single; /* whether a buffer holds float32 */
} Instruction;

typedef struct {
    int loop_count;
    int outer_count; /* the loops past these are reduced over */
    Loop loops[MAX_AXES];
    int lane;    /* the loop that goes by vectors; NONE only if there are no loops */
    int lanes;   /* in a vector: SINGLE_LANES if any value is float32, else LANES */
    bool single; /* the term and the target are float32 */
    bool tiled;  /* the lane loop's range is given at each call */
    bool ragged; /* its last vector is partly empty */
    int argument_count;
    LIST(Instruction) instructions;
    Op reduction;
    int value, factor; /* the term is `value`, times `factor` unless that is NONE */
    bool gated;        /* the term is 0 where `value` is, whatever the factor */
    int target;        /* an address */
    bool accumulates;  /* the result is combined with what the target holds */
    bool padded;       /* the target has room for whole vectors */
    bool hot;          /* it runs long enough to repay careful code generation */
} Kernel;

/* The number of side-by-side copies of a value that varies over these loops. */
int kernel_copies(const Kernel *kernel, unsigned varies);
/* Copies are numbered row-major over the jams. This is a copy's place along one loop. */
int kernel_copy_along(const Kernel *kernel, int copy, int loop);
/* The first copy that agrees with this one along the given loops. */
int kernel_first_copy(const Kernel *kernel, int copy, unsigned varies);
/* The number of neighbouring cells that a reduction over the lane loop writes at once; 1 for any other
 * kernel. */
int kernel_run(const Kernel *kernel);
void kernel_print(Context *context, Text *text, const Kernel *kernel);
/* The cost of an operation, in additions. */
int op_cost(Op op);
/* Whether it is a call to a library, around which no vector stays in a register. */
bool op_is_call(Op op);
double reduction_identity(Op reduction);

#endif
