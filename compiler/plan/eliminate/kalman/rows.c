#include "compiler/plan/eliminate/kalman/rows.h"

#include "compiler/plan/analysis/classes.h"

#include <math.h>

typedef struct {
    Context *context;
    const RowTables *tables;
    LIST(GivenRow) rows;
    LIST(RowRead) reads;
    LIST(FilterCopy) copies; /* the proxies come last */
    Numbering proxies;       /* by the copy and the input */
} Reader;

static void add_row(Reader *reader, GivenRow row, const RowRead *reads) {
    row.first_read = reader->reads.count;
    PUSH(reader->context, reader->rows, row);
    for (int i = 0; i < row.reads; i++)
        PUSH(reader->context, reader->reads, reads[i]);
}

static int proxy_for(Reader *reader, int copy, double input) {
    const RowTables *tables = reader->tables;
    int own = (int)tables->copy_count + numbering_add(reader->context, &reader->proxies, copy, input);
    if (own < reader->copies.count)
        return own;
    const Proxy *proxy = &tables->proxies[reader->copies.items[copy].source->number];
    PUSH(reader->context, reader->copies, (FilterCopy){.source = &proxy->source});
    RowRead reads[] = {{own, tables->one, true}, {copy, tables->minus_one, true}};
    add_row(reader, (GivenRow){input, tables->zero, tables->zero, .reads = 2}, reads);
    add_row(reader, (GivenRow){input, proxy->cancelling, tables->zero, .reads = 1, .cancels = true}, reads);
    return own;
}

/* The part that gives the rows their inputs: that with the most distinct ones, which leaves the fewest
 * proxies. */
static const PartTable *leading_part(Context *context, const PieceTable *piece, long number) {
    const PartTable *leading = NULL;
    long functions = 0, most = -1;
    for (long i = 0; i < piece->part_count; i++)
        functions += piece->parts[i].input != NULL;
    for (const PartTable *part = piece->parts; part < piece->parts + piece->part_count; part++) {
        Numbering inputs = {0};
        long size = part->input && functions > 1 ? piece->cells * part->width : 0;
        for (long k = number * size; k < (number + 1) * size; k++)
            if (part->live[k] != 0)
                numbering_add(context, &inputs, 0, part->input[k]);
        if (part->input && inputs.count > most) {
            most = inputs.count;
            leading = part;
        }
        context_release(context, inputs.slots);
    }
    return leading;
}

/* The part's last input at a cell, or `otherwise` if it has none. */
static double input_of(const PartTable *part, long cell, double otherwise) {
    for (long k = (cell + 1) * part->width - 1; part->input && k >= cell * part->width; k--)
        if (part->live[k] != 0)
            return part->input[k];
    return otherwise;
}

/* A row that reads no function goes before the others. */
static bool read_piece(Reader *reader, const PieceTable *piece, long number) {
    const PartTable *leading = leading_part(reader->context, piece, number),
                    *end = piece->parts + piece->part_count;
    LIST(RowRead) reads = {0};
    for (long cell = number * piece->cells; cell < (number + 1) * piece->cells; cell++) {
        if (piece->live[cell] == 0)
            continue;
        double input = -INFINITY;
        for (const PartTable *part = piece->parts; part < end; part++)
            input = input_of(part, cell, input);
        input = leading ? input_of(leading, cell, input) : input;
        reads.count = 0;
        for (const PartTable *part = piece->parts; part < end; part++)
            for (long k = cell * part->width; k < (cell + 1) * part->width; k++) {
                if (part->live[k] == 0)
                    continue;
                if (part->input && !isfinite(part->input[k]))
                    return false;
                int copy = (int)part->copy[k];
                copy =
                    part->input && part->input[k] != input ? proxy_for(reader, copy, part->input[k]) : copy;
                PUSH(reader->context, reads, (RowRead){copy, (int)part->weight[k], part->known});
            }
        add_row(reader,
                (GivenRow){input, (int)piece->variance[cell], (int)piece->residual[cell],
                           .reads = (int)reads.count},
                reads.items);
    }
    return true;
}

bool rows_schedule(Context *context, const RowTables *tables, long number, FilterSchedule *schedule) {
    Reader reader = {context, .tables = tables};
    for (long c = 0, s = 0; c < tables->copy_count; c++) {
        s += s + 1 < tables->source_count && c == tables->sources[s + 1].first_copy;
        PUSH(context, reader.copies, (FilterCopy){.source = &tables->sources[s]});
    }
    for (long p = 0; p < tables->pieces.count; p++)
        if (!read_piece(&reader, &tables->pieces.items[p], number))
            return false;
    *schedule = filter_schedule(context, reader.rows.count, reader.rows.items, reader.reads.items,
                                reader.copies.count, reader.copies.items);
    context_release(context, reader.rows.items);
    context_release(context, reader.reads.items);
    context_release(context, reader.proxies.slots);
    return true;
}
