#include "compiler/lower/call.h"

#include "compiler/ir/routine.h"
#include "compiler/ir/sparse.h"
#include "runtime/support/team.h"

typedef struct {
    int slot;
    long step; /* in bytes, for each position before the tile */
} Binding;

struct Call {
    Frame frame;
    View *views; /* the operands, then the result */
    Binding *bindings;
    int lane; /* the batch axis that is tiled, or NONE */
    int threads;
};

static void bind_view(Call *call, int i, const Statement *statement, const Place *place, Axes core) {
    Axes batch = call_batch_axes(statement->node);
    for (int j = 0; j < core.count; j++)
        call->views[i].core[j] = place_stride(place, core.at[j]);
    for (int j = 0; j < batch.count; j++)
        call->views[i].batch[j] = place_stride(place, batch.at[j]);
    bool moves = call->lane != NONE && place->buffer->home != HOME_TILE;
    call->bindings[i] = (Binding){place->buffer->slot,
                                  moves ? call->views[i].batch[call->lane] * cell_size(place->buffer) : 0};
}

Call *call_prepare(const Schedule *schedule, const Statement *statement, int threads, Deadline *deadline) {
    Context *context = schedule->context;
    const Node *node = statement->node;
    Axes batch = call_batch_axes(node);
    Call *call = NEW(context, Call, 1);
    call->views = NEW(context, View, node->count + 1);
    call->bindings = NEW(context, Binding, node->count + 1);
    call->lane = statement_is_tiled(statement) ? axes_find(batch, statement->lane) : NONE;
    for (int i = 0; i < node->count; i++)
        bind_view(call, i, statement, place_read(schedule, statement, node->operands[i], true), node->bound);
    bind_view(call, node->count, statement, &statement->target, node->made);
    call->frame = (Frame){node, batch.count, .operands = call->views, .result = call->views[node->count]};
    call->frame.deadline = deadline;
    call->frame.threads = call->threads =
        statement_is_tiled(statement) && statement->group->threads > 1 ? 1 : threads;
    for (int i = 0; i < batch.count; i++)
        call->frame.batch[i] = i == call->lane ? statement->group->tile : batch.at[i]->extent;
    if (node->routine->workspace)
        call->frame.workspace = node->routine->workspace(context, node, frame_cells(&call->frame));
    return call;
}

double call_spare_bytes(const Call *call) {
    return sparse_spare_bytes(call->frame.node, call->frame.workspace);
}

void call_release(Context *context, const Call *call) { context_release(context, call->frame.workspace); }

bool call_run(Call *call, double *const *slots, long begin, long end) {
    const Node *node = call->frame.node;
    for (int i = 0; i <= node->count; i++)
        call->views[i].data =
            (double *)((char *)slots[call->bindings[i].slot] + begin * call->bindings[i].step);
    call->frame.result.data = call->views[node->count].data;
    if (call->lane != NONE)
        call->frame.batch[call->lane] = end - begin;
    call->frame.threads = team_size(call->threads);
    node->routine->run(&call->frame);
    return !call->frame.deadline || !call->frame.deadline->cut || !deadline_cuts(call->frame.deadline);
}
