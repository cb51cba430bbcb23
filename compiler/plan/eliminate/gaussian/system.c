#include "compiler/plan/eliminate/gaussian/system.h"

#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/process.h"

GaussianSource *system_source(const System *system, const Node *use) {
    for (long i = 0; i < system->sources.count; i++)
        if (system->sources.items[i]->variable == node_variable(use))
            return system->sources.items[i];
    return NULL;
}

bool source_is_batch_slot(const System *system, const GaussianSource *source, int slot) {
    for (int i = 0; i < system->batch.count; i++)
        if (source->batch_slot[i] == slot)
            return true;
    return false;
}

Node *source_key(const System *system, const Node *use) {
    Graph *graph = system->graph;
    const GaussianSource *source = system_source(system, use);
    Node *key = ir_const(graph, 0), *steps = key;
    for (int slot = 0; slot < source->variable->axes.count; slot++) {
        if (source_is_batch_slot(system, source, slot))
            continue;
        double extent = (double)source->variable->axes.at[slot]->extent;
        Node *index = use->operands[slot];
        if (index->op != OP_IOTA) /* under a guard it may leave its range, with a coefficient of 0 */
            index = ir_binary(graph, OP_MIN, ir_binary(graph, OP_MAX, index, ir_const(graph, 0)),
                              ir_const(graph, extent - 1));
        if (source->step && slot == source->time_slot)
            steps = ir_scale(graph, (double)source->step, index);
        else
            key = ir_add(graph, ir_scale(graph, extent, key), index);
    }
    return ir_add(graph, steps, key);
}

Part system_settled(const System *system, Part part) {
    Graph *graph = system->graph;
    const GaussianSource *source = system_source(system, part.use);
    Node **operands = COPY(system->context, Node *, part.use->operands, part.use->count);
    for (int i = 0; i < part.use->count; i++)
        if (!operands[i]->uses && operands[i]->count)
            operands[i] = evaluate_node(graph, operands[i]);
    part.use = ir_rebuild(graph, part.use, operands);
    for (int slot = 0; slot < source->variable->axes.count; slot++) {
        const Node *index = part.use->operands[slot];
        if (!source_is_batch_slot(system, source, slot) &&
            (index->uses || axes_common(index->axes, system->batch).count))
            part = part_spread(graph, part, slot);
    }
    return part;
}

/* If `part` sums over its index at `slot`, only the term at `index` covaries. */
static bool pinned(Graph *graph, Part *part, int slot, Node *index) {
    const Node *own = part->use->operands[slot];
    if (own->op != OP_IOTA || !axes_has(part->summed, own->made.at[0]) ||
        own->made.at[0]->extent != node_variable(part->use)->axes.at[slot]->extent)
        return false;
    *part = part_at(graph, *part, own->made, &index);
    part->summed = axes_minus(part->summed, own->made);
    return true;
}

Node *system_covariance(const System *system, Part left, Part right) {
    Graph *graph = system->graph;
    const Variable *variable = node_variable(left.use);
    for (int slot = 0; slot < variable->axes.count; slot++)
        if (!pinned(graph, &right, slot, left.use->operands[slot]))
            pinned(graph, &left, slot, right.use->operands[slot]);
    Node *same = ir_const(graph, 1);
    for (int slot = 0; slot < variable->axes.count; slot++)
        if (left.use->operands[slot] != right.use->operands[slot])
            same = ir_and(graph, same,
                          ir_binary(graph, OP_EQUAL, left.use->operands[slot], right.use->operands[slot]));
    Node *value = ir_mul(graph, same, ir_mul(graph, left.coefficient, right.coefficient));
    if (variable->process)
        value = ir_mul(graph, value, process_kernel(graph, left.use, right.use));
    return ir_sum(graph, value, axes_union(graph, left.summed, right.summed));
}

Node *system_position(const System *system, const Node *use) {
    const GaussianSource *source = system_source(system, use);
    if (source->kind == SOURCE_FUNCTION)
        return ir_noted(&system->positions, use);
    return ir_shift(system->graph, (double)source->first, source_key(system, use));
}
