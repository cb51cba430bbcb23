/* The posterior of an affine function of a Gaussian system's sources; system.h has the formulas. */
#include "compiler/ir/indexing.h"
#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/eliminate/gaussian/system.h"
#include "compiler/plan/eliminate/kalman/engine.h"

enum { MOST_PAIRED = 32 };

typedef struct {
    const System *system;
    Graph *graph;
    Placements slots;
} Probe;

/* Adds the part's covariance with each of `rows` that the copy it reads enters. */
static void probe_rows(Probe *probe, const GaussianSource *source, const Rows *rows, Part part) {
    const System *system = probe->system;
    Graph *graph = probe->graph;
    Context *context = graph->context;
    int copies = source->copies.count, *start = NEW(context, int, copies + 3), widest = 0;
    Numbering seen = {0};
    LIST(Incidence) own = {0};
    for (long i = 0; i < source->incidences.count; i++) {
        Incidence incidence = source->incidences.items[i];
        incidence.row -= (int)rows->offset;
        if (incidence.row >= 0 && incidence.row < rows->axis->extent &&
            numbering_add(context, &seen, incidence.copy, incidence.row) == own.count) {
            PUSH(context, own, incidence);
            start[incidence.copy + 2]++;
            widest = MAX(widest, start[incidence.copy + 2]);
        }
    }
    if (!own.count)
        return;
    for (int copy = 0; copy <= copies; copy++)
        start[copy + 2] += start[copy + 1];
    int *members = NEW(context, int, own.count);
    for (long i = 0; i < own.count; i++)
        members[start[own.items[i].copy + 1]++] = own.items[i].row;

    Node *key = evaluate_node(graph, source_key(system, part.use));
    const double *keys = evaluate_array(graph, key, key->axes);
    long cells = axes_size(key->axes);
    int *first = NEW(context, int, cells), *count = NEW(context, int, cells);
    for (long i = 0; i < cells; i++) {
        int copy = numbering_find(&source->copies, 0, keys[i]);
        first[i] = copy < 0 ? 0 : start[copy];
        count[i] = copy < 0 ? 0 : start[copy + 1] - start[copy];
    }
    Axis *slot = axis_new(graph, "slot", widest, NULL), *member = axis_new(graph, "member", own.count, NULL);
    Node *at = ir_add(graph, integer_array(graph, key->axes, first), ir_iota(graph, slot));
    Node *row = ir_gather(graph, integer_array(graph, AXES(member), members), AXES(member), &at);
    Node *exists = ir_binary(graph, OP_LESS, ir_iota(graph, slot), integer_array(graph, key->axes, count));

    Axes over = axes_union(graph, part.summed, AXES(slot));
    part.summed = NO_AXES;
    Node *weight = ir_const(graph, 0), *none = ir_const(graph, -1);
    for (long i = 0; i < rows->form.parts.count; i++)
        if (rows->form.parts.items[i].use->payload == part.use->payload) {
            Part other = part_at(graph, rows->form.parts.items[i], AXES(rows->axis), &row);
            weight = ir_add(graph, weight, system_covariance(system, part, other));
        }
    weight = ir_where(graph, ir_and(graph, exists, ir_at1(graph, rows->mask, rows->axis, row)), weight);
    PUSH(
        context, probe->slots,
        (Placement){over, ir_select(graph, exists, ir_shift(graph, (double)rows->first, row), none), weight});
    if (rows->shift)
        PUSH(context, probe->slots,
             (Placement){over, ir_select(graph, exists, ir_shift(graph, (double)rows->first_site, row), none),
                         ir_mul(graph, weight, ir_at1(graph, rows->shift, rows->axis, row))});
}

/* q' inv(M) q as a plain sum over pairs of slots, whose expectation a later rule can take in closed form. */
static Node *explained_by_pairs(const Probe *probe, Node *position, Node *weight, Axis *slot) {
    Graph *graph = probe->graph;
    Axes own = AXES(slot), other = axes_clone(graph, own);
    Axis *side = axis_new(graph, "side", 2, NULL);
    Node *second = ir_iota(graph, side), *one = ir_const(graph, 1);
    Node *pair = ir_select(graph, second, ir_rename(graph, position, own, other), position);
    Node *sum =
        ir_sparse_probe(graph, &probe->system->matrix, pair, ir_broadcast(graph, one, AXES(side)), side);
    Node *difference = ir_sparse_probe(graph, &probe->system->matrix, pair,
                                       ir_select(graph, second, ir_neg(graph, one), one), side);
    Node *inverse = ir_scale(graph, 0.25, ir_sub(graph, sum, difference));
    Node *pulled = ir_sum(graph, ir_mul(graph, inverse, ir_rename(graph, weight, own, other)), other);
    return ir_sum(graph, ir_mul(graph, pulled, weight), own);
}

/* q' inv(M) q, with the slots laid end to end. */
static Node *variance_explained(Probe *probe) {
    Graph *graph = probe->graph;
    long count = probe->slots.count, total = 0;
    Node **positions = NEW(graph->context, Node *, count), **weights = NEW(graph->context, Node *, count);
    Axis **along = NEW(graph->context, Axis *, count);
    for (long i = 0; i < count; i++) {
        Placement placement = probe->slots.items[i];
        Classes flat = classes_each(graph, placement.over, ir_const(graph, 1));
        positions[i] = classes_compress(graph, &flat, placement.position);
        weights[i] = classes_compress(graph, &flat, placement.value);
        along[i] = flat.axis;
        total += flat.axis->extent;
    }
    if (count == 1 && weights[0]->uses & USES_LATENT && total <= MOST_PAIRED &&
        axes_minus(weights[0]->axes, positions[0]->axes).count)
        return explained_by_pairs(probe, positions[0], weights[0], along[0]);
    Axis *slot = count == 1 ? along[0] : axis_new(graph, "slot", total, NULL);
    return ir_sparse_probe(graph, &probe->system->matrix, ir_join(graph, count, positions, along, slot),
                           ir_join(graph, count, weights, along, slot), slot);
}

static bool reads_unknowns(const GaussianSource *source) {
    return !source->folded && source->kind != SOURCE_FUNCTION;
}

static Node *prior_covariance(const System *system, Part part, Affine affine) {
    Graph *graph = system->graph;
    Node *sum = ir_const(graph, 0);
    for (long j = 0; j < affine.parts.count; j++)
        if (affine.parts.items[j].use->payload == part.use->payload)
            sum = ir_add(graph, sum,
                         system_covariance(system, part, part_refreshed(graph, affine.parts.items[j])));
    return sum;
}

static Moments factorised_moments(const System *system, Affine affine) {
    Graph *graph = system->graph;
    Probe probe = {.system = system, .graph = graph};
    Moments moments = {ir_const(graph, 0), ir_const(graph, 0)};
    for (long i = 0; i < affine.parts.count; i++) {
        Part part = affine.parts.items[i];
        const GaussianSource *source = system_source(system, part.use);
        if (reads_unknowns(source)) {
            PUSH(graph->context, probe.slots,
                 (Placement){part.summed, system_position(system, part.use), part.coefficient});
            continue;
        }
        for (long r = 0; r < system->rows.count; r++)
            probe_rows(&probe, source, system->rows.items[r], part);
        moments.variance = ir_add(graph, moments.variance, prior_covariance(system, part, affine));
    }
    for (long i = 0; i < probe.slots.count; i++) {
        Placement slot = probe.slots.items[i];
        Node *solved = ir_gather(graph, system->solution, AXES(system->unknown), &slot.position);
        moments.mean =
            ir_add(graph, moments.mean, ir_sum(graph, ir_mul(graph, slot.value, solved), slot.over));
    }
    if (probe.slots.count)
        moments.variance = ir_sub(graph, moments.variance, variance_explained(&probe));
    return moments;
}

/* The moments of parts that all read the system at the position of its own batch axes. */
static Moments batch_moments(const System *system, Affine affine) {
    Graph *graph = system->graph;
    Moments moments = (system->kalman ? kalman_moments : factorised_moments)(system, affine);
    Node *prior = ir_const(graph, 0);
    for (long i = 0; i < affine.parts.count && !ir_is(system->live, 1); i++)
        prior = ir_add(graph, prior, prior_covariance(system, affine.parts.items[i], affine));
    return (Moments){ir_where(graph, system->live, moments.mean),
                     ir_select(graph, system->live, moments.variance, prior)};
}

/* The index at which every part reads batch axis `b`, if that is data along one of the query's axes; or NULL.
 */
static Node *shared_index(const System *system, const Affine *affine, int b, Axes axes) {
    Node *shared = NULL;
    for (long i = 0; i < affine->parts.count; i++) {
        const Node *use = affine->parts.items[i].use;
        Node *index = use->operands[system_source(system, use)->batch_slot[b]];
        if (shared && shared != index)
            return NULL;
        shared = index;
    }
    return shared && !shared->uses && shared->axes.count == 1 && axes_has(axes, shared->axes.at[0]) ? shared
                                                                                                    : NULL;
}

/* Lays the query's cells out by the position of the batch that each reads. `lookup` gets where in the
 * moments, which lie over the batch, each cell is. */
static bool follow_batch(Graph *graph, Affine *affine, Node *index, Axis *batch, Indexing *lookup) {
    Node *position = ir_iota(graph, batch);
    GroupSlots slots = {.row = position};
    if (index->op != OP_IOTA) {
        if (!slots_of(graph, index, batch, batch->extent, &slots))
            return false;
        indexing_add(lookup, slots.axis, slots.slot);
        for (Part *part = affine->parts.items; part < affine->parts.items + affine->parts.count; part++) {
            part->use = ir_replace(graph, part->use, 1, &index, &position);
            part->coefficient = ir_replace(graph, part->coefficient, 1, &index, &position);
        }
    } else if (index->axes.at[0]->extent != batch->extent) {
        return false;
    }
    indexing_add(lookup, batch, index);
    *affine = affine_at(graph, *affine, index->axes, &slots.row);
    return true;
}

Moments system_query(Plan *plan, const Record *record, Affine affine, Axes axes) {
    const System *system = record->state;
    Graph *graph = plan->graph;
    Node *constant = affine.constant;
    Indexing lookup = {0};
    Axes summed = {0};
    affine.parts.items = COPY(graph->context, Part, affine.parts.items, affine.parts.count);
    affine.constant = ir_const(graph, 0);
    for (int b = 0; b < system->batch.count; b++) {
        Axis *batch = system->batch.at[b];
        Node *position = ir_iota(graph, batch), *index = shared_index(system, &affine, b, axes);
        if (index && follow_batch(graph, &affine, index, batch, &lookup))
            continue;
        /* Otherwise each position of the batch makes its own, independent contribution. */
        summed.at[summed.count++] = batch;
        for (long i = 0; i < affine.parts.count; i++) {
            Part *part = &affine.parts.items[i];
            int slot = system_source(system, part->use)->batch_slot[b];
            *part = part_spread(graph, *part, slot);
            Axes spread = part->use->operands[slot]->made;
            *part = part_at(graph, *part, spread, &position);
            part->summed = axes_minus(part->summed, spread);
        }
    }
    for (long i = 0; i < affine.parts.count; i++)
        affine.parts.items[i] = system_settled(system, affine.parts.items[i]);
    Moments moments = batch_moments(system, affine);
    moments.mean = ir_add(graph, constant,
                          ir_gather(graph, ir_sum(graph, moments.mean, summed), lookup.axes, lookup.indices));
    moments.variance = ir_gather(graph, ir_sum(graph, moments.variance, summed), lookup.axes, lookup.indices);
    return moments;
}
