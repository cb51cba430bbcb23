/* A large array that a later group would read, position by position, is computed again there instead, a
 * tile at a time. This keeps memory bounded when an adjoint must wait for a sum over the same axis. */
#include "compiler/lower/schedule.h"

enum {
    MANY_ROWS = 8,         /* with fewer, an array is no larger than the data tend to be */
    LARGE_CELLS = 1 << 21, /* past the caches, where a cell costs as much as CHEAP_FLOPS */
    CHEAP_FLOPS = 128,
    TRIFLING_FLOPS = 8, /* for a cell, which is less than to fetch it once the array has TRIFLING_CELLS */
    TRIFLING_CELLS = 1 << 17,
    HUGE_CELLS = 1 << 26 /* where memory matters more than time */
};

/* Whether the group reads in any case every array along the lane axis that the statement does. */
static bool has_operands(const Group *group, const Statement *statement) {
    for (long i = 0; i < statement->reads.count; i++) {
        const Read *read = &statement->reads.items[i];
        if (read->cells >= group->lane->extent &&
            table_find(&group->reads, &read->buffer->slot, sizeof(int)) < 0)
            return false;
    }
    return true;
}

static bool should_repeat(const Read *read, const Group *group) {
    const Statement *writer = read->buffer->writer;
    if (!writer || writer->group == group || writer->lane != group->lane || !writer->keeps_lane ||
        !read->aligned || read->buffer->home != HOME_ARENA || read->rows < MANY_ROWS)
        return false;
    double cells = (double)axes_size(writer->target.layout);
    if (cells >= TRIFLING_CELLS && writer->flops <= TRIFLING_FLOPS * cells && has_operands(group, writer))
        return true;
    return cells >= (writer->flops <= CHEAP_FLOPS * cells ? LARGE_CELLS : HUGE_CELLS);
}

const Place *place_read(const Schedule *schedule, const Statement *reader, const Node *node, bool aligned) {
    for (long i = 0; aligned && reader->group && i < reader->group->repeats.count; i++)
        if (reader->group->repeats.items[i]->node == node)
            return &reader->group->repeats.items[i]->target;
    return &fact_of(schedule, node)->place;
}

/* Appends the statement to the schedule, after whatever must be repeated for it. */
static void append(Schedule *schedule, Statement *statement) {
    Group *group = statement->group;
    for (long i = 0; i < statement->reads.count; i++) {
        Read *read = &statement->reads.items[i];
        if (!should_repeat(read, group))
            continue;
        const Node *node = read->buffer->writer->node;
        if (place_read(schedule, statement, node, true)->buffer == read->buffer) {
            Statement *repeat = statement_new(schedule, node, buffer_new(schedule, HOME_ARENA), false);
            build_kernel(schedule, repeat);
            repeat->group = group;
            append(schedule, repeat);
            PUSH(schedule->context, group->repeats, repeat);
        }
        read->buffer = place_read(schedule, statement, node, true)->buffer;
    }
    if (group->count++ == 0)
        group->first = (int)schedule->statements.count;
    PUSH(schedule->context, schedule->statements, statement);
}

void recompute_large_arrays(Schedule *schedule) {
    Statements ordered = schedule->statements;
    schedule->statements = (Statements){0};
    for (long i = 0; i < schedule->groups.count; i++)
        schedule->groups.items[i]->count = 0;
    for (long i = 0; i < ordered.count; i++) {
        const Statement *statement = ordered.items[i];
        for (long j = 0; j < statement->reads.count; j++)
            table_add(schedule->context, &statement->group->reads, &statement->reads.items[j].buffer->slot,
                      sizeof(int));
    }
    for (long i = 0; i < ordered.count; i++)
        append(schedule, ordered.items[i]);
}
