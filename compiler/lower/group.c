/* Orders the statements into groups, and cuts each group into tiles and chunks.
 *
 * The order is found backward from the outputs, shortest lane axis first. Work along the longest axis is
 * thus put off until nothing else is ready, and a forward pass lands in one group with its adjoint. */
#include "compiler/lower/schedule.h"

#include "runtime/ranks/plate.h"

#include <string.h>

enum {
    TILE_CELLS = 24 << 10,  /* what a tile would like to touch: well within the L2 cache */
    CACHE_CELLS = 96 << 10, /* what its intermediates may fill */
    TILE_CELL_LIMIT = 1 << 21,
    LARGE_READ = 1 << 14,
    SHORT_TILE = 32,
    LONG_TILE = 1024,
    CHUNK_FLOPS = 1 << 19,  /* enough to repay waking a thread */
    HALVED_FLOPS = 1 << 17, /* enough where one thread would fetch half of the work from another's cache */
    MAX_CHUNKS = 64,
    MERGE_COST = 64, /* a chunk does at least this much work for each cell of its partial results */
    PLATE_MERGE_COST = 32
};

static bool is_shorter(const Axis *a, const Axis *b) { return a != b && (!a || (b && axis_before(a, b))); }

static bool can_share_group(const Read *read) { return read->aligned && read->buffer->writer->keeps_lane; }

/* Puts a statement into the group, and its writers among the ready if it was their last reader. */
static void admit(Schedule *schedule, Group *group, Statement *statement, Statements *ready) {
    statement->group = group;
    group->count++;
    for (long i = 0; i < statement->reads.count; i++) {
        const Read *read = &statement->reads.items[i];
        Statement *writer = read->buffer->writer;
        if (!writer)
            continue;
        if (group->lane && !can_share_group(read))
            writer->barred = group;
        if (--writer->waiting == 0)
            PUSH(schedule->context, *ready, writer);
    }
}

/* Takes the latest, which tends to put a value next to its use. */
static Statement *take_ready(Statements *ready, const Group *group) {
    for (long i = ready->count - 1; i >= 0; i--) {
        Statement *statement = ready->items[i];
        if (statement->lane == group->lane && statement->barred != group) {
            ready->count--;
            memmove((void *)&ready->items[i], (void *)&ready->items[i + 1],
                    (size_t)(ready->count - i) * sizeof(Statement *));
            return statement;
        }
    }
    return NULL;
}

static bool reads_from(const Statement *reader, const Statement *writer) {
    for (long i = 0; i < reader->reads.count; i++)
        if (reader->reads.items[i].buffer->writer == writer)
            return true;
    return false;
}

/* Whether an earlier group wrote what is read, and no other statement of the reader's group needs it. */
static bool is_fetched_for(Statements all, const Statement *reader, const Read *read) {
    for (long i = 0; i < all.count; i++)
        if (all.items[i] != reader && all.items[i]->group == reader->group &&
            (all.items[i] == read->buffer->writer || reads_from(all.items[i], read->buffer->writer)))
            return false;
    return true;
}

/* Whether the statement boils a large array down to a smaller one, as the gradient of some weights does. A
 * result along the lane axis may no longer stay in its tile, which only not fetching the array makes up for.
 */
static bool condenses(Statements all, const Statement *statement) {
    for (long i = 0; i < statement->reads.count; i++) {
        const Read *read = &statement->reads.items[i];
        if (!read->buffer->writer || read->cells < LARGE_READ ||
            read->cells / 2 < axes_size(statement->target.layout))
            continue;
        if (!statement->lane || !statement->keeps_lane ||
            (read->buffer->single && is_fetched_for(all, statement, read)))
            return true;
    }
    return false;
}

static bool can_join(const Statement *statement, const Group *group) {
    for (long i = 0; i < statement->reads.count && group->lane; i++) {
        const Read *read = &statement->reads.items[i];
        if (read->buffer->writer && read->buffer->writer->group == group && !can_share_group(read))
            return false;
    }
    return group->lane == statement->lane;
}

/* Moves a statement as early as it can go, where what it reads is still in the cache and can be freed. */
static void hasten(Statement **all, int from) {
    Statement *statement = all[from];
    Group *group = statement->group;
    int to = from;
    for (int i = from - 1; i >= 0; i--) {
        bool blocks = reads_from(statement, all[i]);
        if (can_join(statement, all[i]->group)) {
            group = all[i]->group;
            to = i + blocks;
        }
        if (blocks)
            break;
    }
    memmove((void *)&all[to + 1], (void *)&all[to], (size_t)(from - to) * sizeof(Statement *));
    all[to] = statement;
    statement->group->count--;
    statement->group = group;
    group->count++;
}

void form_groups(Schedule *schedule) {
    Statement **all = schedule->statements.items;
    int next = (int)schedule->statements.count;
    Statements ready = {0};
    for (int i = 0; i < next; i++)
        for (long j = 0; j < all[i]->reads.count; j++)
            if (all[i]->reads.items[j].buffer->writer)
                all[i]->reads.items[j].buffer->writer->waiting++;
    for (int i = 0; i < next; i++)
        if (!all[i]->waiting)
            PUSH(schedule->context, ready, all[i]);
    while (ready.count) {
        Group *group = NEW(schedule->context, Group, 1);
        group->lane = ready.items[0]->lane;
        for (long i = 1; i < ready.count; i++)
            if (is_shorter(ready.items[i]->lane, group->lane))
                group->lane = ready.items[i]->lane;
        for (Statement *statement; (statement = take_ready(&ready, group));) {
            admit(schedule, group, statement, &ready);
            all[--next] = statement;
        }
    }
    INVARIANT(schedule->context, next == 0);
    for (int i = 0; i < schedule->statements.count; i++)
        if (condenses(schedule->statements, all[i]))
            hasten(all, i);
    for (int i = 0; i < schedule->statements.count; i += all[i]->group->count) {
        all[i]->group->first = i;
        PUSH(schedule->context, schedule->groups, all[i]->group);
    }
}

static void find_lifetimes(Schedule *schedule) {
    for (int i = 0; i < schedule->statements.count; i++) {
        const Statement *statement = schedule->statements.items[i];
        statement->target.buffer->first = statement->target.buffer->last = i;
        for (long j = 0; j < statement->reads.count; j++)
            statement->reads.items[j].buffer->last = i;
    }
}

/* Whether only one tile of the statement's result need exist at a time. */
static bool stays_in_tile(const Statement *statement) {
    const Place *target = &statement->target;
    const Group *group = statement->group;
    return target->buffer->home == HOME_ARENA && statement->keeps_lane &&
           target->buffer->last < group->first + group->count &&
           target->layout.at[target->layout.count - 1] == group->lane;
}

typedef struct {
    double flops;
    double held;    /* the most cells alive at once for each position of the lane axis */
    double reread;  /* cells for each position that come from outside and are read several times */
    double sums;    /* cells of reductions over the lane axis, all visited at each tile */
    double swept;   /* cells without the lane axis, all read at each tile */
    double partial; /* those, and the cells of scatters */
} Demand;

static double in_doubles(const Buffer *buffer, double cells) { return buffer->single ? cells / 2 : cells; }

static Demand measure(const Schedule *schedule, const Group *group) {
    Demand demand = {0};
    double *dying = NEW(schedule->context, double, group->count), alive = 0;
    bool *seen = NEW(schedule->context, bool, schedule->buffers.count);
    for (int i = 0; i < group->count; i++) {
        const Statement *statement = schedule->statements.items[group->first + i];
        double cells = (double)axes_size(statement->target.layout);
        double row = in_doubles(statement->target.buffer, cells) / (double)group->lane->extent;
        demand.flops += statement->flops;
        if (!statement->keeps_lane) {
            demand.partial += cells;
            demand.sums += statement_is_scatter(statement) ? 0 : cells;
        } else if (stays_in_tile(statement)) {
            seen[statement->target.buffer->slot] = true;
            alive += row;
            dying[statement->target.buffer->last - group->first] += row;
        }
        demand.held = MAX(demand.held, alive);
        alive -= dying[i];
        for (long j = 0; j < statement->reads.count; j++) {
            const Read *read = &statement->reads.items[j];
            if (read->reused && !seen[read->buffer->slot]) {
                demand.reread += in_doubles(read->buffer, (double)read->rows);
                demand.swept += read->aligned ? 0 : in_doubles(read->buffer, (double)read->cells);
            }
            seen[read->buffer->slot] |= read->reused;
        }
    }
    return demand;
}

/* A stop is noticed between tiles. */
static const double MOST_TILE_FLOPS = 2e9;

static long choose_tile(Demand demand, long extent, double chunks, long lanes) {
    double rows = MAX(demand.held + demand.reread, 1);
    double tile = MIN(TILE_CELLS / rows, LONG_TILE);
    /* Each tile ends by adding up the lanes of every sum, which only a longer tile makes up for. */
    tile = MAX(tile, MIN(16 * demand.sums / rows, 32.0 * (double)lanes));
    if (demand.swept > CACHE_CELLS) /* or for fetching them again from far away */
        tile = MAX(tile, LONG_TILE / 4.0);
    tile = MIN(tile, (double)extent / MIN(chunks, 4));
    tile = MIN(tile, MOST_TILE_FLOPS * (double)extent / MAX(demand.flops, 1));
    if (extent <= SHORT_TILE)
        return lanes;
    if (demand.held * SHORT_TILE > CACHE_CELLS)
        return demand.held * SHORT_TILE > TILE_CELL_LIMIT ? lanes : SINGLE_LANES;
    tile = MIN(tile, CACHE_CELLS / MAX(demand.held, 1));
    return MAX((long)tile / SHORT_TILE, 1) * SHORT_TILE;
}

/* Tiles shrink until they divide a chunk about evenly. */
static void cut_plate(Group *group, long chunks) {
    long rows = round_up(group->lane->extent / chunks + 1, PLATE_UNIT),
         tiles = round_up(rows, group->tile) / group->tile;
    group->tile = MIN(group->tile, round_up((rows + tiles - 1) / tiles, SHORT_TILE));
    group->threads = group->chunks < MAX_CHUNKS ? group->chunks : chunks;
    group->chunks = chunks;
}

/* Whether the statement can run on one half of the axis when its group has written only that half. */
static bool keeps_to_its_half(const Statement *statement, const Axis *axis) {
    const Node *node = statement->node;
    if (statement_is_call(statement))
        return false;
    for (long i = 0; i < statement->reads.count; i++) {
        const Read *read = &statement->reads.items[i];
        const Statement *writer = read->buffer->writer;
        if (writer && writer->group == statement->group && writer->halved &&
            read->halved != axes_find(writer->target.layout, axis))
            return false;
    }
    if (!statement->halved) /* each half computes it anew */
        return stays_in_tile(statement);
    return statement->halved == axis &&
           (!statement->keeps_lane || (axes_has(statement->target.layout, axis) &&
                                       !(statement_is_scatter(statement) && axes_has(node->made, axis))));
}

static Axis *axis_to_halve(const Schedule *schedule, const Group *group) {
    Statement *const *statements = schedule->statements.items + group->first;
    Axis *axis = statements[group->count - 1]->halved;
    for (int i = 0; axis && i < group->count; i++)
        if (!keeps_to_its_half(statements[i], axis))
            return NULL;
    return axis;
}

static void cut_group(Schedule *schedule, Group *group) {
    long extent = group->lane->extent;
    Demand demand = measure(schedule, group);
    double chunks = demand.flops / MAX(CHUNK_FLOPS, MERGE_COST * demand.partial);
    chunks = MAX(MIN(chunks, MAX_CHUNKS), 1);
    long plate = plate_chunks(extent);
    group->plate = plate && demand.flops >= PLATE_MERGE_COST * demand.partial * (double)plate;
    Axis *halved = group->plate || demand.flops < HALVED_FLOPS ? NULL : axis_to_halve(schedule, group);
    long halves = halved ? 2 : 1;
    if (chunks < 2 && !group->plate && !halved &&
        (demand.held + demand.reread) * (double)extent <= TILE_CELLS)
        return;
    demand.held /= (double)halves;
    demand.reread /= (double)halves;
    chunks = MAX(chunks / (double)halves, 1);
    long tile = choose_tile(demand, extent, chunks, schedule_lanes(schedule));
    if (tile >= extent)
        return;
    group->halved = halved;
    group->tile = tile;
    group->tiles = round_up(extent, tile) / tile;
    group->chunks = MIN((long)chunks, group->tiles) * halves;
    if (group->chunks > 2) /* a count that few threads can share evenly */
        group->chunks -= group->chunks % (group->chunks > 8 ? 4 : 2);
    group->threads = group->chunks;
    if (group->plate)
        cut_plate(group, plate);
    for (int i = 0; i < group->count; i++) {
        Statement *statement = schedule->statements.items[group->first + i];
        if (stays_in_tile(statement))
            statement->target.buffer->home = HOME_TILE;
    }
}

void cut_tiles(Schedule *schedule) {
    find_lifetimes(schedule);
    for (long i = 0; i < schedule->groups.count; i++) {
        Group *group = schedule->groups.items[i];
        if (group->lane && group->lane->extent > schedule_lanes(schedule))
            cut_group(schedule, group);
    }
}
