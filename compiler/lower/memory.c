/* Gives each buffer its shape and its offset. Buffers that are never live together share memory. */
#include "compiler/lower/schedule.h"

#include <string.h>

/* Sizes are capped here, far past any memory, so that sums of them cannot overflow. */
static const double SIZE_LIMIT = 0x1p46;
enum { BERTH_DOUBLES = 1 << 13 }; /* a smaller array is not worth keeping to its threads */

typedef struct {
    long offset, size;
    int last;
} Span;

/* The spans in use, by offset. */
typedef struct {
    LIST(Span) spans;
    long peak;
} Region;

static long room_along(const Place *place, int i) {
    return i == place->layout.count - 1 && place->buffer->row ? place->buffer->row
                                                              : place->layout.at[i]->extent;
}

static long cells_from(const Place *place, int first) {
    double cells = 1;
    for (int i = first; i < place->layout.count; i++)
        cells *= (double)room_along(place, i);
    return (long)MIN(cells, SIZE_LIMIT);
}

long place_stride(const Place *place, const Axis *axis) {
    int i = axes_find(place->layout, axis);
    return i < 0 ? 0 : cells_from(place, i + 1);
}

/* Rows are whole vectors, and an odd number of them if they are long, lest they share cache sets. */
static long padded_row(long extent, long lanes) {
    long vectors = round_up(extent, lanes) / lanes;
    return (vectors + (vectors % LANES == 0)) * lanes;
}

static void shape(const Statement *statement, long lanes) {
    Buffer *buffer = statement->target.buffer;
    Axes layout = statement->target.layout;
    if (buffer->home == HOME_TILE)
        buffer->row = padded_row(statement->group->tile, lanes);
    else if (buffer->home == HOME_ARENA && statement->lane && statement->keeps_lane &&
             layout.at[layout.count - 1] == statement->lane)
        buffer->row = padded_row(statement->lane->extent, lanes);
    else if (buffer->home == HOME_ARENA && buffer->single && statement_is_call(statement) && layout.count > 1)
        buffer->row = padded_row(layout.at[layout.count - 1]->extent, lanes);
    buffer->size = cells_from(&statement->target, 0);
}

static long doubles_in(const Buffer *buffer) {
    return round_up(buffer->size * cell_size(buffer), VECTOR_BYTES) / (long)sizeof(double);
}

/* The first gap that fits. Calls come in order of `first`. */
static long reserve(Context *context, Region *region, const Buffer *buffer, int first, int last) {
    Span span = {0, doubles_in(buffer), last};
    long kept = 0, at = 0;
    for (long i = 0; i < region->spans.count; i++)
        if (region->spans.items[i].last >= first)
            region->spans.items[kept++] = region->spans.items[i];
    region->spans.count = kept;
    for (; at < kept && region->spans.items[at].offset < span.offset + span.size; at++)
        span.offset = region->spans.items[at].offset + region->spans.items[at].size;
    PUSH(context, region->spans, span);
    memmove(&region->spans.items[at + 1], &region->spans.items[at], (size_t)(kept - at) * sizeof span);
    region->spans.items[at] = span;
    region->peak = MAX(region->peak, span.offset + span.size);
    return span.offset;
}

static int group_end(const Group *group) { return group->first + group->count - 1; }

/* Arrays that are written by halves take turns in a berth, each with its middle at the berth's. A thread then
 * overwrites only what is in its own cache. */
typedef struct {
    long size;
    int last;
    LIST(Buffer *) arrays;
} Berth;

typedef struct {
    Region arena, scratch;
    LIST(Berth) berths;
} Memory;

static bool needs_berth(const Statement *statement) {
    Axes layout = statement->target.layout;
    return layout.count && layout.at[0]->halved && doubles_in(statement->target.buffer) >= BERTH_DOUBLES;
}

/* Of those that are free and of about the right size, the one that was used last. */
static void moor(Context *context, Memory *memory, Buffer *buffer, int first, int last) {
    long size = doubles_in(buffer);
    Berth *best = NULL;
    for (long i = 0; i < memory->berths.count; i++) {
        Berth *berth = &memory->berths.items[i];
        if (berth->last < first && berth->size < 2 * size && size < 2 * berth->size &&
            (!best || berth->last > best->last))
            best = berth;
    }
    if (!best) {
        PUSH(context, memory->berths, (Berth){0});
        best = &memory->berths.items[memory->berths.count - 1];
    }
    best->size = MAX(best->size, size);
    best->last = last;
    PUSH(context, best->arrays, buffer);
}

/* Berths follow the rest of the arena. Returns its whole size. */
static long place_berths(const Memory *memory) {
    long end = memory->arena.peak;
    for (long i = 0; i < memory->berths.count; i++) {
        const Berth *berth = &memory->berths.items[i];
        for (long j = 0; j < berth->arrays.count; j++) {
            Buffer *buffer = berth->arrays.items[j];
            buffer->offset = end + round_up((berth->size - doubles_in(buffer)) / 2, LANES);
        }
        end += berth->size;
    }
    return end;
}

/* A whole array that a tiled group touches is in use for as long as the group runs. */
static void place_whole(Schedule *schedule, Statement *statement, Memory *memory) {
    Buffer *buffer = statement->target.buffer;
    const Group *group = statement->group, *reader = schedule->statements.items[buffer->last]->group;
    int first = group->tile ? group->first : buffer->first,
        last = reader->tile ? group_end(reader) : buffer->last;
    if (buffer->home == HOME_ARENA && needs_berth(statement))
        moor(schedule->context, memory, buffer, first, last);
    else if (buffer->home == HOME_ARENA)
        buffer->offset = reserve(schedule->context, &memory->arena, buffer, first, last);
    if (statement_is_partial(statement) && group->chunks > 1)
        statement->partial =
            reserve(schedule->context, &memory->scratch, buffer, group->first, group_end(group));
}

void lay_out_memory(Schedule *schedule) {
    Memory memory = {0};
    for (long g = 0; g < schedule->groups.count; g++) {
        const Group *group = schedule->groups.items[g];
        Statement **statements = schedule->statements.items + group->first;
        for (int i = 0; i < group->count; i++) {
            shape(statements[i], schedule_lanes(schedule));
            place_whole(schedule, statements[i], &memory);
        }
        for (int i = 0; i < group->count; i++) {
            Buffer *buffer = statements[i]->target.buffer;
            if (buffer->home == HOME_TILE)
                buffer->offset =
                    reserve(schedule->context, &memory.scratch, buffer, buffer->first, buffer->last);
        }
    }
    schedule->arena_cells = place_berths(&memory);
    schedule->scratch_cells = memory.scratch.peak;
}
