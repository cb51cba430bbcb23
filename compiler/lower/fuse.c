/* Chooses the nodes to store. Every other node is computed inside the loops of its users. */
#include "compiler/ir/affine.h"
#include "compiler/lower/schedule.h"

enum {
    GATHER_COST = 8,
    LOAD_COST = 1,
    RECOMPUTE_LIMIT = 3,  /* the weight up to which recomputing beats a store and a load */
    SMALL_NEST = 512,     /* cells for which a statement saved matters more than an addition repeated */
    LARGE_NEST = 1 << 20, /* cells for which even one tile, given three axes, outgrows the L1 cache */
    DEPTH_LIMIT = 200,
    WEIGHT_LIMIT = 1 << 20
};

static Axis *last_axis(Axes axes) { return axes.count ? axes.at[axes.count - 1] : NULL; }
static bool is_fusible(const Node *node) { return op_is_map(node->op) || node->op == OP_GATHER; }

/* Whether a gather reads its source in whole vectors. */
static bool is_view(const Node *gather) {
    const Axis *lane = last_axis(gather->axes), *contiguous = last_axis(gather->operands[0]->axes);
    if (!lane)
        return true;
    for (int i = 0; i < gather->bound.count; i++) {
        const Node *index = gather->operands[i + 1];
        if (axes_has(index->axes, lane) && (gather->bound.at[i] != contiguous || !ir_is_affine(index)))
            return false;
    }
    return lane == contiguous || axes_has(gather->bound, lane) || !axes_has(gather->operands[0]->axes, lane);
}

/* Whether it is less work to compute a gather's source just where it is read. */
static bool is_pushed(const Schedule *schedule, const Node *gather) {
    const Node *source = gather->operands[0];
    double cells = (double)axes_size(gather->axes) * (is_view(gather) ? 1 : GATHER_COST);
    return is_fusible(source) && fact_of(schedule, source)->users == 1 &&
           cells <= (double)axes_size(source->axes);
}

/* Operands with fewer axes are stored or hoisted, and cost little. */
static int weigh(const Schedule *schedule, const Node *node) {
    if (ir_is_affine(node) || node->op == OP_CONST)
        return 0;
    if (!is_fusible(node) || fact_of(schedule, node)->place.buffer)
        return LOAD_COST;
    bool gathers = node->op == OP_GATHER;
    int weight = !gathers ? op_cost(node->op) + node_converts(node) : is_view(node) ? LOAD_COST : GATHER_COST;
    for (int i = 0; i < node->count; i++) {
        const Node *operand = node->operands[i];
        bool squared = i == 1 && operand == node->operands[0];
        if (gathers && i == 0 ? is_pushed(schedule, node)
                              : operand->axes.count == node->axes.count && !squared)
            weight += fact_of(schedule, operand)->weight;
    }
    return MIN(weight, WEIGHT_LIMIT);
}

/* Left inside its sum, the outer product of an array with itself lets the kernel skip half of the work. */
static bool may_be_symmetric(const Node *node, const Fact *fact) {
    if (node->op != OP_MUL || fact->shared || fact->owner->op != OP_SUM || fact->weight > op_cost(OP_MUL))
        return false;
    Axes one = node->operands[0]->axes, other = node->operands[1]->axes;
    const Axis *lane = last_axis(fact->owner->operands[0]->axes);
    return axes_size(one) == axes_size(other) && last_axis(one) == lane && last_axis(other) == lane &&
           axes_has(fact->owner->bound, lane);
}

static bool should_store(const Node *node, const Fact *fact) {
    if (fact->must_store || !(is_fusible(node) || node->count == 0))
        return true;
    if (node->count == 0 || ir_is_affine(node))
        return false;
    long cells = axes_size(node->axes);
    int limit = node->axes.count > 2 && cells > LARGE_NEST ? 2 * RECOMPUTE_LIMIT : RECOMPUTE_LIMIT;
    if (fact->depth > DEPTH_LIMIT || (fact->shared && (fact->weight > limit || fact->maximised)))
        return true;
    bool mere_load = fact->weight <= LOAD_COST && (node->op == OP_GATHER || node->op == OP_STOP);
    if (node->axes.count == 0 || mere_load || fact->owner_cells <= cells || may_be_symmetric(node, fact))
        return false;
    return fact->weight > RECOMPUTE_LIMIT || fact->owner_cells > SMALL_NEST;
}

Buffer *buffer_new(Schedule *schedule, Home home) {
    Buffer *buffer = NEW(schedule->context, Buffer, 1);
    *buffer = (Buffer){.slot = (int)schedule->buffers.count, .home = home};
    PUSH(schedule->context, schedule->buffers, buffer);
    return buffer;
}

static Place known_place(Schedule *schedule, Table *known, const Node *array) {
    void **buffer =
        table_value(schedule->context, known, (const void *)&array->payload, sizeof array->payload);
    if (!*buffer) {
        *buffer = buffer_new(schedule, HOME_KNOWN);
        ((Buffer *)*buffer)->known = array->payload;
    }
    return (Place){*buffer, array->made};
}

static Axes loop_axes(Graph *graph, const Statement *statement) {
    const Node *node = statement->node;
    Axes all = statement_is_scatter(statement) ? axes_minus(node->axes, node->made) : node->axes;
    if (!statement->copies && !is_fusible(node))
        all = axes_union(graph, all, node->bound);
    all = axes_canonical(all);
    Axes loops = NO_AXES;
    for (int i = 0; i < all.count; i++) {
        INVARIANT(graph->context, all.at[i]->extent > 0);
        if (all.at[i]->extent > 1)
            loops.at[loops.count++] = all.at[i];
    }
    return loops;
}

Statement *statement_new(Schedule *schedule, const Node *node, Buffer *buffer, bool copies) {
    Statement *statement = buffer->writer = NEW(schedule->context, Statement, 1);
    *statement = (Statement){.node = node, .copies = copies, .target = {buffer, node->axes}};
    buffer->single = node_is_single(schedule, node);
    statement->loops = loop_axes(schedule->graph, statement);
    Axis *lane = last_axis(statement->loops);
    statement->keeps_lane = copies || is_fusible(node) || !axes_has(node->bound, lane);
    if (statement_is_call(statement) && (!statement->keeps_lane || axes_has(node->made, lane)))
        lane = NULL;
    statement->lane = lane;
    for (int i = statement->loops.count - 2; i >= 0; i--)
        if (statement->loops.at[i]->halved)
            statement->halved = statement->loops.at[i];
    return statement;
}

/* The node is read from wherever it is first put. */
static void store(Schedule *schedule, const Node *node, Buffer *buffer, Axes layout) {
    Fact *fact = fact_of(schedule, node);
    Statement *statement = statement_new(schedule, node, buffer, fact->place.buffer != NULL);
    statement->target.layout = layout;
    PUSH(schedule->context, schedule->statements, statement);
    if (!statement->copies)
        fact->place = statement->target;
}

static void claim(Fact *fact, const Fact *user) {
    fact->shared |= user->shared || (fact->owner && fact->owner != user->owner);
    fact->owner = user->owner;
    fact->owner_cells = MAX(fact->owner_cells, user->owner_cells);
    fact->depth = MAX(fact->depth, user->depth + 1);
}

/* Tells the operands where they would be computed: in `user`'s owner. */
static void claim_operands(Schedule *schedule, const Node *node, const Fact *user) {
    for (int i = 0; i < node->count; i++) {
        const Node *operand = node->operands[i];
        Fact *fact = fact_of(schedule, operand);
        bool source = node->op == OP_GATHER && i == 0;
        fact->must_store |= node->op == OP_CALL || (source && operand->count && !is_pushed(schedule, node));
        fact->maximised |= node->op == OP_MAXIMUM;
        Fact pushed = {.owner = operand, .shared = user->shared, .depth = user->depth};
        pushed.owner_cells = axes_size(operand->axes);
        claim(fact, source ? &pushed : user);
    }
}

static void place_arguments(Schedule *schedule, Nodes nodes) {
    Function function = schedule->function;
    for (int i = 0; i < function.input_count; i++) {
        Buffer *buffer = buffer_new(schedule, HOME_INPUT);
        buffer->single = node_is_single(schedule, function.inputs[i]);
        fact_of(schedule, function.inputs[i])->place = (Place){buffer, function.inputs[i]->axes};
    }
    for (int i = 0; i < function.output_count; i++)
        buffer_new(schedule, HOME_OUTPUT);
    Table known = {0};
    for (long i = 0; i < nodes.count; i++) {
        const Node *node = nodes.items[i];
        Fact *fact = fact_of(schedule, node);
        if (node->op == OP_ARRAY && !fact->place.buffer)
            fact->place = known_place(schedule, &known, node);
        INVARIANT(schedule->context, fact->place.buffer || (node->op != OP_INPUT && node->op != OP_VARIABLE));
        for (int j = 0; j < node->count; j++)
            fact_of(schedule, node->operands[j])->users++;
    }
    for (int i = 0; i < function.output_count; i++)
        store(schedule, function.outputs[i], schedule->buffers.items[function.input_count + i],
              schedule->layouts ? schedule->layouts[i] : function.outputs[i]->axes);
}

/* The graph may be far larger than the function, so only the function's nodes get facts. */
static void make_facts(Schedule *schedule, Nodes nodes) {
    Function function = schedule->function;
    long count = nodes.count + function.input_count;
    Fact *facts = NEW(schedule->context, Fact, count);
    schedule->facts = NEW(schedule->context, Fact *, schedule->graph->nodes.entries.count + 1);
    for (long i = 0; i < count; i++)
        schedule->facts[(i < nodes.count ? nodes.items[i] : function.inputs[i - nodes.count])->id] =
            &facts[i];
}

void choose_statements(Schedule *schedule) {
    Function function = schedule->function;
    Nodes nodes = ir_postorder(schedule->graph, function.output_count, function.outputs);
    make_facts(schedule, nodes);
    place_arguments(schedule, nodes);
    for (long i = 0; i < nodes.count; i++)
        fact_of(schedule, nodes.items[i])->weight = weigh(schedule, nodes.items[i]);
    for (long i = nodes.count - 1; i >= 0; i--) {
        const Node *node = nodes.items[i];
        Fact *fact = fact_of(schedule, node);
        if (!fact->place.buffer && !fact->owner)
            continue; /* only an input rests on it */
        if (!fact->place.buffer && should_store(node, fact))
            store(schedule, node, buffer_new(schedule, HOME_ARENA), node->axes);
        if (!fact->place.buffer)
            claim_operands(schedule, node, fact);
        else if (fact->place.buffer->writer)
            claim_operands(
                schedule, node,
                &(Fact){.owner = node, .owner_cells = axes_size(fact->place.buffer->writer->loops)});
    }
}
