/* What lowering decides about a function: which nodes are stored, in what order, and where.
 *
 * Each stored node is a statement. Statements with the same lane axis form a group, which may run tile by
 * tile along that axis; a run of tiles is a chunk, the unit of work for a thread. Tiles and chunks depend
 * on sizes alone, and chunks are combined in order, so threads never change a result.
 *
 * Cores may share no cache, so a thread should read what it wrote. Where routines share out the halves of an
 * axis, groups do the same, and memory is reused only for the same half. */
#ifndef TACIT_LOWER_SCHEDULE_H
#define TACIT_LOWER_SCHEDULE_H

#include "compiler/jit/loops.h"
#include "compiler/lower/program.h"

typedef enum { HOME_INPUT, HOME_OUTPUT, HOME_KNOWN, HOME_ARENA, HOME_TILE } Home;

typedef struct {
    int slot;
    Home home;
    bool single; /* it holds float32 */
    const double *known;
    struct Statement *writer;
    long row;        /* the room along its last axis, if that is more than the extent */
    long size;       /* in cells */
    long offset;     /* in doubles: in the arena, or in a thread's scratch if it is held by tile */
    int first, last; /* the statements between which it is live */
} Buffer;

/* A buffer seen as an array over some axes. Arrays that differ only in their axes' names share a buffer. */
typedef struct {
    Buffer *buffer;
    Axes layout;
} Place;

typedef struct {
    Buffer *buffer;
    bool aligned; /* each position of the lane axis reads only the same position */
    long rows;    /* cells for each such position */
    long cells;   /* in all */
    bool reused;  /* the statement reads each cell several times */
    int halved;   /* which axis of its layout keeps step with the statement's halved axis, or NONE */
} Read;

typedef struct Statement {
    const Node *node;
    bool copies; /* it only copies the node from where that is held */
    Place target;
    Axes loops;   /* canonical, without those of extent 1 */
    Axis *lane;   /* NULL for a scalar, or a call whose longest axis is not a batch axis */
    Axis *halved; /* the first of its other loops that is over such an axis, or NULL */
    bool keeps_lane;
    LIST(Read) reads;
    double flops;
    struct Group *group;
    int waiting;          /* readers not yet scheduled */
    struct Group *barred; /* a group that needs the whole of its result */
    Kernel kernel;        /* unless it is a call */
    LIST(KernelArgument) arguments;
    int code;        /* the number of its kernel among the distinct ones */
    Axis *mirror[2]; /* if set, the result is symmetric in these, and the kernel computes its lower half */
    long partial;    /* where in a thread's scratch a chunk's share of the result is kept */
} Statement;

typedef LIST(Statement *) Statements;

typedef struct Group {
    Axis *lane;
    int first, count; /* of the statements */
    long tile;        /* 0 if each statement runs whole */
    long tiles, chunks;
    bool plate;         /* its chunks are those of runtime/ranks/plate.h, and each begins a new tile */
    Axis *halved;       /* if set, chunks take the halves of this axis in turn */
    long threads;       /* that it repays, which are at most its chunks */
    Statements repeats; /* those that compute again what an earlier group did */
    Table reads;        /* the slots that it reads, apart from those */
} Group;

/* What is known of each node. */
typedef struct {
    Place place; /* no buffer if the node is fused into its users */
    int users;
    int weight;        /* the cost of computing it afresh from what is stored in any case */
    bool must_store;   /* for a user's sake */
    bool maximised;    /* its bits are compared with their own maximum, so it is computed only once */
    const Node *owner; /* the one statement or gather that it would be fused into */
    bool shared;       /* there are several */
    long owner_cells;  /* the most times that any of them would compute it */
    int depth;         /* below the owner */
} Fact;

typedef struct {
    Graph *graph;
    Context *context;
    Function function;
    const Axes *layouts;    /* of the outputs; NULL if they are canonical */
    Table singles;          /* the nodes that are float32 */
    Fact **facts;           /* by node id */
    LIST(Buffer *) buffers; /* by slot: the inputs, the outputs, then the rest */
    Statements statements;
    LIST(Group *) groups;
    long arena_cells, scratch_cells;
} Schedule;

static inline Fact *fact_of(const Schedule *schedule, const Node *node) { return schedule->facts[node->id]; }
static inline bool node_is_single(const Schedule *schedule, const Node *node) {
    return ir_noted(&schedule->singles, node);
}
static inline bool node_converts(const Node *node) { return node->op == OP_STOP && node->payload; }
/* What tiles and padded rows are multiples of. */
static inline long schedule_lanes(const Schedule *schedule) {
    return schedule->singles.entries.count ? SINGLE_LANES : LANES;
}
static inline long cell_size(const Buffer *buffer) { return buffer->single ? sizeof(float) : sizeof(double); }
static inline bool statement_is_call(const Statement *s) { return s->node->op == OP_CALL && !s->copies; }
static inline bool statement_is_scatter(const Statement *s) {
    return s->node->op == OP_SCATTER && !s->copies;
}
static inline bool statement_is_tiled(const Statement *s) { return s->group && s->group->tile; }
/* Whether each chunk of its group has a share in every cell of the result. */
static inline bool statement_is_partial(const Statement *s) {
    return statement_is_tiled(s) && !s->keeps_lane;
}
static inline long round_up(long count, long unit) { return (count + unit - 1) / unit * unit; }

/* The passes, in order. */
void choose_precision(Schedule *schedule, Precision precision);
void choose_statements(Schedule *schedule);
/* Finds the statement's reads and cost. Once memory is laid out, a second call gives the final kernel. */
void build_kernel(Schedule *schedule, Statement *statement);
void form_groups(Schedule *schedule);
void recompute_large_arrays(Schedule *schedule);
void cut_tiles(Schedule *schedule);
void lay_out_memory(Schedule *schedule);
/* `registers` is the number of vectors of LANES that the processor holds. */
void choose_jam(Statement *statement, double runs, int registers);

Buffer *buffer_new(Schedule *schedule, Home home);
Statement *statement_new(Schedule *schedule, const Node *node, Buffer *buffer, bool copies);
/* Where a statement finds a stored node, given whether it reads it aligned with its lane axis. */
const Place *place_read(const Schedule *schedule, const Statement *reader, const Node *node, bool aligned);
long place_stride(const Place *place, const Axis *axis);

#endif
