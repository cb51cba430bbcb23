#include "compiler/lower/split.h"

typedef struct {
    const Schedule *schedule;
    Split split;
    bool *spread; /* by slot, for the buffers that statements write */
} Splitter;

static void gather_before(Splitter *splitter, long group, const Buffer *buffer) {
    if (!splitter->spread[buffer->slot])
        return;
    PUSH(splitter->schedule->context, splitter->split.gathers[group], buffer->writer);
    splitter->split.exchanged += (double)buffer->size;
    splitter->spread[buffer->slot] = false;
}

static void satisfy(Splitter *splitter, long number, const Read *read) {
    const Schedule *schedule = splitter->schedule;
    const Group *group = schedule->groups.items[number];
    const Buffer *buffer = read->buffer;
    long in_step = group->plate && read->aligned ? group->lane->extent : 0;
    long known = buffer->known ? spread_extent(schedule->graph, buffer->known) : 0;
    if (known && known != in_step)
        PUSH(schedule->context, splitter->split.known, buffer->known);
    if (splitter->spread[buffer->slot] && buffer->writer->lane->extent != in_step)
        gather_before(splitter, number, buffer);
}

Split split_schedule(const Schedule *schedule, Axis **spread_outputs) {
    Context *context = schedule->context;
    Splitter splitter = {schedule,
                         {.gathers = NEW(context, Writers, schedule->groups.count + 1)},
                         NEW(context, bool, schedule->buffers.count)};
    for (long g = 0; g < schedule->groups.count; g++) {
        const Group *group = schedule->groups.items[g];
        for (int i = group->first; i < group->first + group->count; i++) {
            const Statement *statement = schedule->statements.items[i];
            const Buffer *target = statement->target.buffer;
            for (long r = 0; r < statement->reads.count; r++)
                satisfy(&splitter, g, &statement->reads.items[r]);
            if (!group->plate)
                continue;
            splitter.spread[target->slot] = statement->keeps_lane && target->home != HOME_TILE;
            splitter.split.flops += statement->flops;
            splitter.split.exchanged += statement->keeps_lane ? 0 : (double)target->size;
        }
    }
    for (int i = 0; i < schedule->function.output_count; i++) {
        const Buffer *output = schedule->buffers.items[schedule->function.input_count + i];
        if (spread_outputs)
            spread_outputs[i] = splitter.spread[output->slot] ? output->writer->lane : NULL;
        else
            gather_before(&splitter, schedule->groups.count, output);
    }
    return splitter.split;
}

Portions split_portions(const Statement *writer, void *cells) {
    const Place *place = &writer->target;
    int at = axes_find(place->layout, writer->lane);
    long bytes = cell_size(place->buffer), size = place->buffer->size;
    long row = at ? place_stride(place, place->layout.at[at - 1]) : size;
    return (Portions){cells,      writer->lane->extent, place_stride(place, writer->lane) * bytes,
                      size / row, row * bytes,          plate_share};
}
