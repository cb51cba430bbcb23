/* Turns a statement, with all that is fused into it, into a kernel. */
#include "compiler/ir/routine.h"
#include "compiler/lower/schedule.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    LONG_EXTENT = 256, /* above this, an extent or a stride is an argument */
    AFFINE_DEPTH = 8,
    AFFINE_LIMIT = 1 << 30,
    MAX_FACTORS = 16,
    STREAM_ROWS = 8,        /* prefetching pays for this many rows or more, */
    STREAM_CELLS = 1 << 18, /* of an array that no cache holds, */
    STREAM_REUSE = 256,     /* if each cell is not read so often that the wait is nothing */

    MIRROR_LENGTH = 256 /* the shortest sum for which halving it repays the copy */
};

/* A position along an axis: an instruction's value, or if that is NONE an affine form in the loops. */
typedef struct {
    int value;
    long constant, steps[MAX_AXES];
} Position;

/* The position along each free axis. A gather opens a new scope for its source. */
typedef struct {
    long id;
    Axes axes;
    Position at[MAX_AXES];
} Scope;

typedef struct {
    Schedule *schedule;
    Context *context;
    Statement *statement;
    Kernel *kernel;
    long extents[MAX_AXES];
    int halved; /* the loop over the statement's halved axis, or NONE */
    Table instructions, values, arguments;
    long scope_count;
} Builder;

static const double SHIFT_LIMIT = 0x1p48; /* past any row, and within a pointer's reach */
static const Quantity NO_QUANTITY = {0, NONE};

static int lower(Builder *builder, const Node *node, const Scope *scope);

static Instruction *instruction_at(const Builder *builder, int id) {
    return &builder->kernel->instructions.items[id];
}

/* Equal instructions are one. */
static int add(Builder *builder, Instruction instruction) {
    instruction.varies = instruction.loop == NONE ? 0 : 1U << instruction.loop;
    for (int i = 0; i < instruction.count; i++)
        instruction.varies |= instruction_at(builder, instruction.operands[i])->varies;
    long id = table_add(builder->context, &builder->instructions, &instruction, sizeof instruction);
    if (id == builder->kernel->instructions.count)
        PUSH(builder->context, builder->kernel->instructions, instruction);
    return (int)id;
}

static Quantity argument(Builder *builder, Action action, KernelArgument value) {
    long key[] = {action, value.integer};
    long id = table_add(builder->context, &builder->arguments, key, sizeof key);
    if (id == builder->statement->arguments.count)
        PUSH(builder->context, builder->statement->arguments, value);
    return (Quantity){0, id};
}

static Quantity quantity(Builder *builder, long value, bool fixed) {
    if (fixed || labs(value) <= LONG_EXTENT)
        return (Quantity){value, NONE};
    return argument(builder, DO_ADVANCE, (KernelArgument){value});
}

static int number(Builder *builder, double value) {
    Instruction instruction = {DO_NUMBER, .loop = NONE, .quantity = NO_QUANTITY};
    if (fabs(value) <= 2 && 2 * value == floor(2 * value))
        instruction.number = value;
    else
        instruction.quantity = argument(builder, DO_NUMBER, (KernelArgument){.number = value});
    return add(builder, instruction);
}

static int compute(Builder *builder, Action action, Op op, int a, int b, int c) {
    bool swap = (action == DO_FMA || op == OP_ADD || op == OP_MUL || op == OP_EQUAL) && a > b;
    int count = 1 + (b != NONE) + (c != NONE);
    return add(
        builder,
        (Instruction){action, op, count, {swap ? b : a, swap ? a : b, c}, NONE, .quantity = NO_QUANTITY});
}

static int binary(Builder *builder, Op op, int a, int b) { return compute(builder, DO_MAP, op, a, b, NONE); }

static int convert(Builder *builder, int a) { return compute(builder, DO_CONVERT, OP_CONST, a, NONE, NONE); }

static int position_value(Builder *builder, const Position *position) {
    if (position->value != NONE)
        return position->value;
    int sum = position->constant ? number(builder, (double)position->constant) : NONE;
    for (int i = 0; i < builder->kernel->loop_count; i++) {
        if (!position->steps[i])
            continue;
        int term = add(builder, (Instruction){DO_POSITION, .loop = i, .quantity = NO_QUANTITY});
        if (position->steps[i] != 1)
            term = binary(builder, OP_MUL, term, number(builder, (double)position->steps[i]));
        sum = sum == NONE ? term : binary(builder, OP_ADD, sum, term);
    }
    return sum == NONE ? number(builder, 0) : sum;
}

static const Position *position_along(const Scope *scope, const Axis *axis) {
    static const Position origin = {.value = NONE}; /* an axis of extent 1 has no loop */
    int i = axes_find(scope->axes, axis);
    return i < 0 ? &origin : &scope->at[i];
}

/* Adds `scale` times the node to `sum`, if the node is affine in the loops with whole coefficients. */
static bool add_affine(const Node *node, const Scope *scope, double scale, int depth, Position *sum) {
    if (node->op == OP_CONST)
        scale *= node->number;
    if (depth > AFFINE_DEPTH || !(fabs(scale) < AFFINE_LIMIT) || scale != floor(scale))
        return false;
    Node *const *operands = node->operands;
    switch (node->op) {
    case OP_CONST:
        sum->constant += (long)scale;
        return true;
    case OP_IOTA: {
        const Position *position = position_along(scope, node->made.at[0]);
        sum->constant += (long)scale * position->constant;
        for (int i = 0; i < MAX_AXES; i++)
            sum->steps[i] += (long)scale * position->steps[i];
        return position->value == NONE;
    }
    case OP_ADD:
    case OP_SUB:
        return add_affine(operands[0], scope, scale, depth + 1, sum) &&
               add_affine(operands[1], scope, node->op == OP_ADD ? scale : -scale, depth + 1, sum);
    case OP_MUL: {
        int by = operands[1]->op == OP_CONST;
        return operands[by]->op == OP_CONST &&
               add_affine(operands[!by], scope, scale * operands[by]->number, depth + 1, sum);
    }
    default:
        return false;
    }
}

static bool stays_within(const Builder *builder, const Position *position, long extent) {
    double low = (double)position->constant, high = low;
    for (int i = 0; i < builder->kernel->loop_count; i++) {
        double reach = (double)position->steps[i] * (double)(builder->extents[i] - 1);
        *(reach < 0 ? &low : &high) += reach;
    }
    return low >= 0 && high < (double)extent;
}

/* The index, clamped unless it is proved to be in range. NaN goes to 0. */
static Position lower_index(Builder *builder, const Node *index, const Scope *scope, long extent) {
    if (index->op == OP_IOTA && index->made.at[0]->extent == extent)
        return *position_along(scope, index->made.at[0]);
    Position position = {.value = NONE};
    if (add_affine(index, scope, 1, 0, &position) && stays_within(builder, &position, extent))
        return position;
    int raised = binary(builder, OP_MAX, lower(builder, index, scope), number(builder, 0));
    return (Position){.value = binary(builder, OP_MIN, raised, number(builder, (double)(extent - 1)))};
}

static void scope_set(Builder *builder, Scope *scope, Axis *axis, Position position) {
    if (!axes_has(scope->axes, axis)) {
        INVARIANT(builder->context, scope->axes.count < MAX_AXES);
        scope->axes.at[scope->axes.count++] = axis;
    }
    scope->at[axes_find(scope->axes, axis)] = position;
}

/* The scope over `axes` in which `indexed` are at the node's indices, and the rest are as in `outer`. */
static Scope index_scope(Builder *builder, const Node *node, Axes axes, Axes indexed, const Scope *outer) {
    Scope scope = {.id = ++builder->scope_count};
    for (int i = 0; i < axes.count; i++) {
        Axis *axis = axes.at[i];
        int which = axes_find(indexed, axis);
        scope_set(builder, &scope, axis,
                  which < 0 ? *position_along(outer, axis)
                            : lower_index(builder, node->operands[which + 1], outer, axis->extent));
    }
    return scope;
}

static int step(Builder *builder, int address, int loop, int value, long stride, bool fixed) {
    if (stride == 0)
        return address;
    Instruction instruction = {value == NONE ? DO_ADVANCE : DO_LOOKUP, .count = 1 + (value != NONE),
                               .operands = {address, value}, .loop = loop};
    instruction.quantity = quantity(builder, stride, fixed);
    return add(builder, instruction);
}

/* The terms go from the outermost loop inward, so that each is added no more often than it changes. */
static int lower_address(Builder *builder, const Place *place, const Scope *scope) {
    bool tile = place->buffer->home == HOME_TILE;
    Instruction base = {tile ? DO_TILE : DO_BUFFER, .loop = NONE, .single = place->buffer->single};
    base.quantity = argument(builder, DO_BUFFER, (KernelArgument){place->buffer->slot});
    int address = add(builder, base);
    for (int loop = NONE; loop < builder->kernel->loop_count; loop++) {
        long total = 0;
        for (int i = 0; i < place->layout.count; i++) {
            const Position *position = position_along(scope, place->layout.at[i]);
            long stride = place_stride(place, place->layout.at[i]);
            total += stride * (loop == NONE ? position->constant : position->steps[loop]);
            if (position->value == NONE)
                continue;
            unsigned varies = instruction_at(builder, position->value)->varies;
            if (loop == NONE ? varies == 0 : varies >> loop == 1)
                address = step(builder, address, NONE, position->value, stride, tile);
        }
        address = step(builder, address, loop, NONE, total, tile);
    }
    return address;
}

static bool is_loop(const Position *position, int loop) {
    for (int i = 0; i < MAX_AXES; i++)
        if (position->steps[i] != (i == loop))
            return false;
    return position->value == NONE && position->constant == 0;
}

/* Notes a read of a stored node, at the loop's own position along the lane axis if `in_step`. */
static const Place *note_read(Builder *builder, const Node *node, bool in_step) {
    Statement *statement = builder->statement;
    bool aligned = in_step && statement->lane && axes_has(node->axes, statement->lane);
    const Place *place = place_read(builder->schedule, statement, node, aligned);
    long cells = axes_size(place->layout);
    Read read = {place->buffer,
                 aligned,
                 aligned ? cells / statement->lane->extent : 0,
                 cells,
                 cells < axes_size(statement->loops),
                 NONE};
    PUSH(builder->context, statement->reads, read);
    return place;
}

/* The processor cannot follow many rows at once, so the first statement of a tile to read a large array,
 * in the read just noted, fetches the next tile's part of it. */
static long look_ahead(const Builder *builder, const Place *place) {
    const Statement *statement = builder->statement;
    const Read *read = &statement->reads.items[statement->reads.count - 1];
    long cells = axes_size(place->layout);
    if (!statement_is_tiled(statement) || read->rows < STREAM_ROWS || place->buffer->home == HOME_TILE ||
        cells < STREAM_CELLS || axes_size(statement->loops) / cells > STREAM_REUSE)
        return 0;
    for (Statement **earlier = builder->schedule->statements.items + statement->group->first;
         *earlier != statement; earlier++)
        for (long i = 0; i < (*earlier)->reads.count; i++)
            if ((*earlier)->reads.items[i].buffer == place->buffer)
                return 0;
    return statement->group->tile * place_stride(place, statement->lane);
}

static bool varies_by_lane(const Builder *builder, int value) {
    return builder->kernel->lane != NONE &&
           instruction_at(builder, value)->varies >> builder->kernel->lane & 1;
}

/* What the value exceeds the position along the lane loop by, if that is the same in every lane, or NONE. */
static int lane_shift(Builder *builder, int value) {
    Instruction sum = *instruction_at(builder, value);
    if (sum.action == DO_POSITION)
        return number(builder, 0);
    int moving = NONE;
    for (int i = 0; i < sum.count; i++)
        if (varies_by_lane(builder, sum.operands[i])) {
            bool added = sum.op == OP_ADD || (sum.op == OP_SUB && i == 0) || (sum.action == DO_FMA && i == 2);
            if (!added || moving != NONE)
                return NONE;
            moving = i;
        }
    if (moving == NONE || (sum.operands[moving] = lane_shift(builder, sum.operands[moving])) == NONE)
        return NONE;
    return add(builder, sum);
}

/* A read that moves with the lanes along a contiguous row, though it may leave it, or NONE. */
static int lower_slide(Builder *builder, const Place *place, const Scope *scope) {
    Axis *along = NULL;
    for (int i = 0; i < place->layout.count && builder->kernel->lane != NONE; i++) {
        const Position *position = position_along(scope, place->layout.at[i]);
        if (position->value == NONE ? !position->steps[builder->kernel->lane]
                                    : !varies_by_lane(builder, position->value))
            continue;
        if (position->value == NONE || i != place->layout.count - 1)
            return NONE;
        along = place->layout.at[i];
    }
    if (!along)
        return NONE;
    int raised = instruction_at(builder, position_along(scope, along)->value)->operands[0];
    int shift = lane_shift(builder, instruction_at(builder, raised)->operands[0]);
    if (shift == NONE)
        return NONE;
    shift = binary(builder, OP_MAX, compute(builder, DO_MAP, OP_FLOOR, shift, NONE, NONE),
                   number(builder, -SHIFT_LIMIT));
    shift = binary(builder, OP_MIN, shift, number(builder, SHIFT_LIMIT));
    Scope row = *scope;
    scope_set(builder, &row, along, (Position){.value = NONE});
    Instruction slide = {DO_SLIDE, .count = 2, .operands = {lower_address(builder, place, &row), shift},
                         .loop = builder->kernel->lane};
    slide.quantity = quantity(builder, along->extent, false);
    return add(builder, slide);
}

static int lower_load(Builder *builder, const Node *node, const Scope *scope) {
    const Position *lane = position_along(scope, builder->statement->lane);
    const Place *place = note_read(builder, node, is_loop(lane, builder->kernel->lane));
    Read *read = &builder->statement->reads.items[builder->statement->reads.count - 1];
    for (int i = 0; i < place->layout.count && builder->halved != NONE; i++)
        if (is_loop(position_along(scope, place->layout.at[i]), builder->halved))
            read->halved = i;
    int slide = lower_slide(builder, place, scope);
    if (slide != NONE)
        return slide;
    Instruction load = {DO_LOAD, .count = 1, .operands = {lower_address(builder, place, scope)},
                        .loop = NONE};
    load.quantity = quantity(builder, look_ahead(builder, place), true);
    return add(builder, load);
}

/* A product is contracted with a sum only if nothing else sees it, so that it never has two values. */
static bool can_contract(const Builder *builder, const Node *node) {
    const Fact *fact = fact_of(builder->schedule, node);
    return node->op == OP_MUL && !fact->place.buffer && fact->users == 1;
}

static int lower_contracted(Builder *builder, const Node *node, int product, const Scope *scope) {
    int a = lower(builder, node->operands[product]->operands[0], scope);
    int b = lower(builder, node->operands[product]->operands[1], scope);
    int c = lower(builder, node->operands[!product], scope);
    if (node->op == OP_SUB) {
        int *negated = product ? &a : &c;
        *negated = compute(builder, DO_MAP, OP_NEG, *negated, NONE, NONE);
    }
    return compute(builder, DO_FMA, OP_CONST, a, b, c);
}

static int lower_map(Builder *builder, const Node *node, const Scope *scope) {
    for (int i = 0; i < 2 && (node->op == OP_ADD || node->op == OP_SUB); i++)
        if (can_contract(builder, node->operands[i]))
            return lower_contracted(builder, node, i, scope);
    int operands[] = {NONE, NONE, NONE};
    for (int i = 0; i < node->count; i++)
        operands[i] = lower(builder, node->operands[i], scope);
    if (node_converts(node))
        return convert(builder, operands[0]);
    return node->op == OP_STOP ? operands[0]
                               : compute(builder, DO_MAP, node->op, operands[0], operands[1], operands[2]);
}

static int lower_gather(Builder *builder, const Node *node, const Scope *scope) {
    Scope inner = index_scope(builder, node, node->operands[0]->axes, node->bound, scope);
    return lower(builder, node->operands[0], &inner);
}

/* Computes the node, whether or not it is stored. */
static int lower_operation(Builder *builder, const Node *node, const Scope *scope) {
    if (node->op == OP_CONST)
        return number(builder, node->number);
    if (node->op == OP_GATHER)
        return lower_gather(builder, node, scope);
    if (node->op != OP_IOTA)
        return lower_map(builder, node, scope);
    const Position *position = position_along(scope, node->made.at[0]);
    int value = position_value(builder, position);
    return position->value == NONE ? value : compute(builder, DO_MAP, OP_FLOOR, value, NONE, NONE);
}

static int lower(Builder *builder, const Node *node, const Scope *scope) {
    long key[] = {node->id, scope->id};
    const int *known = *table_value(builder->context, &builder->values, key, sizeof key);
    if (known)
        return *known;
    bool stored = fact_of(builder->schedule, node)->place.buffer && node->op != OP_CONST;
    int value = stored ? lower_load(builder, node, scope) : lower_operation(builder, node, scope);
    *table_value(builder->context, &builder->values, key, sizeof key) =
        COPY(builder->context, int, &value, 1);
    return value;
}

/* A map goes through a tile in the order of a large array that is not in canonical order, be it an operand or
 * the target, so that memory is swept just once. */
static Axes in_memory_order(const Statement *statement, Axes loops) {
    const Node *node = statement->node;
    Axes layout = statement->target.layout;
    for (int i = 0; op_is_map(node->op) && i < node->count; i++)
        if (node->operands[i]->op == OP_ARRAY && node->operands[i]->made.count == layout.count &&
            !ir_array_lies(node->operands[i], node->axes))
            layout = node->operands[i]->made;
    return op_is_map(node->op) || node->op == OP_GATHER ? axes_common(layout, loops) : loops;
}

/* The loops that the target's address varies over come first. */
static Scope open_loops(Builder *builder) {
    const Statement *statement = builder->statement;
    const Node *node = statement->node;
    Axes addressing = node->axes;
    if (statement_is_scatter(statement)) {
        addressing = axes_minus(node->axes, node->made);
        for (int i = 1; i < node->count; i++)
            addressing = axes_union(builder->schedule->graph, addressing, node->operands[i]->axes);
    }
    Axes outer = in_memory_order(statement, axes_common(statement->loops, addressing));
    Scope scope = {.axes = axes_union(builder->schedule->graph, outer, statement->loops)};
    Kernel *kernel = builder->kernel;
    kernel->loop_count = scope.axes.count;
    kernel->outer_count = outer.count;
    kernel->lane = axes_find(scope.axes, statement->lane);
    kernel->tiled = statement_is_tiled(statement);
    builder->halved = axes_find(scope.axes, statement->halved);
    bool by_halves = kernel->tiled && statement->group->halved && statement->halved;
    if (by_halves)
        argument(builder, DO_POSITION, (KernelArgument){statement->halved->extent / 2});
    for (int i = 0; i < scope.axes.count; i++) {
        builder->extents[i] = scope.axes.at[i]->extent;
        long extent = i == kernel->lane && kernel->tiled ? 0 : builder->extents[i];
        bool halved = by_halves && i == builder->halved;
        kernel->loops[i] = (Loop){quantity(builder, halved ? extent / 2 : extent, false), 1, NONE, halved};
        scope.at[i].value = NONE;
        scope.at[i].steps[i] = 1;
    }
    return scope;
}

/* A term whose index is out of range becomes a zero, added at the nearest cell. */
static void lower_scatter(Builder *builder, const Scope *scope) {
    const Node *node = builder->statement->node;
    Kernel *kernel = builder->kernel;
    Scope into = index_scope(builder, node, node->axes, node->made, scope);
    int zero = number(builder, 0), nothing = kernel->single ? convert(builder, zero) : zero;
    kernel->value = lower(builder, node->operands[0], scope);
    for (int i = 0; i < node->made.count; i++) {
        if (position_along(&into, node->made.at[i])->value == NONE)
            continue;
        int index = lower(builder, node->operands[i + 1], scope);
        int below = binary(builder, OP_LESS, index, number(builder, (double)node->made.at[i]->extent));
        kernel->value = compute(builder, DO_MAP, OP_SELECT, below, kernel->value, nothing);
        kernel->value = compute(builder, DO_MAP, OP_SELECT, binary(builder, OP_LESS_EQUAL, zero, index),
                                kernel->value, nothing);
    }
    kernel->target = lower_address(builder, &builder->statement->target, &into);
}

/* Adds to each instruction's count of times that it is a factor of `value`. */
static void count_factors(const Builder *builder, int value, int sign, int budget, int *counts) {
    const Instruction *instruction = instruction_at(builder, value);
    if (instruction->op != OP_MUL || budget < 2) {
        counts[value] += sign;
        return;
    }
    count_factors(builder, instruction->operands[0], sign, budget / 2, counts);
    count_factors(builder, instruction->operands[1], sign, budget / 2, counts);
}

static bool is_symmetric(Builder *builder, const Node *term, const Scope *scope, int row, int column) {
    Scope swapped = *scope;
    swapped.id = ++builder->scope_count;
    swapped.at[row] = scope->at[column];
    swapped.at[column] = scope->at[row];
    int one = lower(builder, term, scope), other = lower(builder, term, &swapped);
    int *counts = NEW(builder->context, int, builder->kernel->instructions.count);
    count_factors(builder, one, 1, MAX_FACTORS, counts);
    count_factors(builder, other, -1, MAX_FACTORS, counts);
    for (long i = 0; i < builder->kernel->instructions.count; i++)
        if (counts[i])
            return false;
    return true;
}

static void find_symmetry(Builder *builder, const Scope *scope) {
    Statement *statement = builder->statement;
    if (statement->keeps_lane || statement->lane->extent < MIRROR_LENGTH)
        return;
    for (int row = builder->kernel->outer_count - 2; row >= 0; row--) {
        int column = row + 1;
        if (builder->extents[row] == builder->extents[column] && !builder->kernel->loops[row].halved &&
            !builder->kernel->loops[column].halved &&
            is_symmetric(builder, statement->node->operands[0], scope, row, column)) {
            statement->mirror[0] = scope->axes.at[row];
            statement->mirror[1] = scope->axes.at[column];
            builder->kernel->loops[column].limit = row;
            return;
        }
    }
}

static void lower_reduction(Builder *builder, const Scope *scope) {
    const Node *node = builder->statement->node, *term = node->operands[0];
    Kernel *kernel = builder->kernel;
    kernel->reduction = node->op;
    kernel->value = lower(builder, term, scope);
    const Instruction *product = instruction_at(builder, kernel->value);
    if (node->op == OP_SUM &&
        (product->op == OP_MUL || (product->op == OP_GATE && kernel->outer_count < kernel->loop_count))) {
        kernel->gated = product->op == OP_GATE;
        kernel->value = product->operands[0];
        kernel->factor = product->operands[1];
    }
    if (builder->statement->group)
        find_symmetry(builder, scope);
}

static void drop_unused(Builder *builder) {
    Kernel *kernel = builder->kernel;
    int *roots[] = {&kernel->value, &kernel->target, &kernel->factor};
    int root_count = kernel->factor == NONE ? 2 : 3, kept = 0;
    int *moved = NEW(builder->context, int, kernel->instructions.count);
    for (int i = 0; i < root_count; i++)
        moved[*roots[i]] = true;
    for (int i = (int)kernel->instructions.count - 1; i >= 0; i--)
        for (int j = 0; moved[i] && j < instruction_at(builder, i)->count; j++)
            moved[instruction_at(builder, i)->operands[j]] = true;
    for (int i = 0; i < kernel->instructions.count; i++) {
        if (!moved[i])
            continue;
        Instruction instruction = *instruction_at(builder, i);
        for (int j = 0; j < instruction.count; j++)
            instruction.operands[j] = moved[instruction.operands[j]];
        moved[i] = kept;
        *instruction_at(builder, kept++) = instruction;
    }
    kernel->instructions.count = kept;
    for (int i = 0; i < root_count; i++)
        *roots[i] = moved[*roots[i]];
}

static void choose_lanes(const Builder *builder) {
    Kernel *kernel = builder->kernel;
    kernel->lanes = LANES;
    for (int i = 0; i < kernel->instructions.count; i++)
        if (instruction_at(builder, i)->single || instruction_at(builder, i)->action == DO_CONVERT)
            kernel->lanes = SINGLE_LANES;
    kernel->ragged = builder->statement->lane && builder->statement->lane->extent % kernel->lanes != 0;
}

static double count_flops(const Builder *builder) {
    const Kernel *kernel = builder->kernel;
    double flops = (double)axes_size(builder->statement->loops) * (1 + (kernel->factor != NONE));
    for (int i = 0; i < kernel->instructions.count; i++) {
        const Instruction *instruction = instruction_at(builder, i);
        Action action = instruction->action;
        double cost = action == DO_MAP   ? op_cost(instruction->op)
                      : action == DO_FMA ? 2
                                         : 8 * (action == DO_LOOKUP);
        for (int loop = 0; instruction->varies >> loop; loop++)
            cost *= (double)builder->extents[loop];
        flops += cost;
    }
    return flops;
}

static void describe_call(Builder *builder) {
    Statement *statement = builder->statement;
    const Node *node = statement->node;
    for (int i = 0; i < node->count; i++)
        note_read(builder, node->operands[i], true);
    statement->flops = node->routine->flops(node) * (double)axes_size(call_batch_axes(node));
}

void build_kernel(Schedule *schedule, Statement *statement) {
    Kernel *kernel = &statement->kernel;
    Builder builder = {
        .schedule = schedule, .context = schedule->context, .statement = statement, .kernel = kernel};
    statement->reads.count = statement->arguments.count = kernel->instructions.count = 0;
    if (statement_is_call(statement)) {
        describe_call(&builder);
        return;
    }
    Scope scope = open_loops(&builder);
    const Node *node = statement->node;
    kernel->reduction = OP_SUM;
    kernel->factor = NONE;
    kernel->gated = false;
    kernel->single = statement->target.buffer->single;
    kernel->accumulates = statement_is_scatter(statement) || statement_is_partial(statement);
    kernel->padded = statement->target.buffer->row != 0;
    if (statement_is_scatter(statement))
        lower_scatter(&builder, &scope);
    else if (statement->copies)
        kernel->value = lower(&builder, node, &scope);
    else if (op_is_reduction(node->op))
        lower_reduction(&builder, &scope);
    else
        kernel->value = lower_operation(&builder, node, &scope);
    if (!statement_is_scatter(statement))
        kernel->target = lower_address(&builder, &statement->target, &scope);
    drop_unused(&builder);
    choose_lanes(&builder);
    kernel->argument_count = (int)statement->arguments.count;
    statement->flops = count_flops(&builder);
}
