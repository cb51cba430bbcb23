/* The shape of a Gaussian system: which sources are folded, by counting flops, and the order of elimination.
 * Rows come first, then the sources that are kept, the one with the most copies first. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/process.h"
#include "compiler/plan/eliminate/gaussian/system.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

/* Flops for one kernel entry, and for keeping a function at n inputs, over n^3. */
static const double KERNEL_COST = 40, KEEPING_COST = 8;
/* The fewest inputs of a copy that repay a third unknown for each. */
static const double NUGGET_INPUTS = 8;
/* A piece is wide if its rows read so many unknowns, and so many for each row that it has. */
static const double WIDE = 64, WIDTH_PER_ROW = 8;

typedef struct {
    Piece *piece;
    long index;
} Use;

typedef LIST(Use) Uses;

/* The parts of a source, as they stand in the products; a right side's are numbered after the left's. */
static Uses uses_of(const System *system, const GaussianSource *source) {
    Uses uses = {0};
    for (long p = 0; p < system->pieces.count; p++) {
        Piece *piece = &system->pieces.items[p];
        const Product *product = &piece->product;
        long left = product->left.parts.count,
             total = left + (product->square ? 0 : product->right.parts.count);
        for (long i = 0; i < total; i++) {
            const Part *part =
                i < left ? &product->left.parts.items[i] : &product->right.parts.items[i - left];
            if (node_variable(part->use) == source->variable)
                PUSH(system->context, uses, (Use){piece, i});
        }
    }
    return uses;
}

static Part part_of(Use use, bool flattened) {
    const Product *product = &use.piece->product;
    const Affine *left = flattened ? &use.piece->rows->form : &product->left;
    return use.index < left->parts.count ? left->parts.items[use.index]
                                         : product->right.parts.items[use.index - left->parts.count];
}

static Rows *add_rows(System *system, Rows rows) {
    if (system->row_count + rows.axis->extent > INT_MAX / 4)
        context_fail(system->context, STATUS_INPUT, system->graph->here, "too many rows for exact inference");
    rows.offset = system->row_count;
    system->row_count += rows.axis->extent;
    int *block = NEW(system->context, int, system->row_count);
    for (int i = 0; i < system->row_count; i++)
        block[i] = i < rows.offset ? system->block[i] : i;
    context_release(system->context, system->block);
    system->block = block;
    PUSH(system->context, system->rows, COPY(system->context, Rows, &rows, 1));
    return system->rows.items[system->rows.count - 1];
}

static void flatten(System *system, Piece *piece) {
    Graph *graph = system->graph;
    const Product *product = &piece->product;
    Classes cells = classes_each(graph, product->axes, product->mask);
    Rows rows = {.axis = cells.axis,
                 .form = affine_at(graph, product->left, cells.domain, cells.representative)};
    for (long i = 0; i < rows.form.parts.count; i++)
        rows.form.parts.items[i] = system_settled(system, rows.form.parts.items[i]);
    rows.variance = classes_compress(graph, &cells, piece->variance);
    rows.mask = evaluate_node(graph, classes_compress(graph, &cells, product->mask));
    piece->rows = add_rows(system, rows);
}

static void note_incidences(System *system, GaussianSource *source, const Rows *rows, Part part) {
    Graph *graph = system->graph;
    Node *key = source_key(system, part.use);
    Axes slots = axes_common(part.summed, key->axes);
    long width = axes_size(slots);
    const double *keys = evaluate_array(graph, key, axes_union(graph, AXES(rows->axis), slots));
    for (long i = 0; i < rows->axis->extent * width; i++) {
        int copy = numbering_add(system->context, &source->copies, 0, keys[i]);
        PUSH(system->context, source->incidences, (Incidence){copy, (int)(rows->offset + i / width)});
    }
}

static int block_of(int *block, int row) {
    while (block[row] != row)
        row = block[row] = block[block[row]];
    return row;
}

static void join_blocks(const System *system, const GaussianSource *source, int *block) {
    int *first = NEW(system->context, int, source->copies.count);
    for (long i = 0; i < source->incidences.count; i++) {
        Incidence incidence = source->incidences.items[i];
        if (!first[incidence.copy])
            first[incidence.copy] = incidence.row + 1;
        block[block_of(block, incidence.row)] = block_of(block, first[incidence.copy] - 1);
    }
    context_release(system->context, first);
}

/* The sum over the blocks of their sizes to the given power. */
static double block_moment(const System *system, int *block, double power) {
    int *size = NEW(system->context, int, system->row_count);
    for (int i = 0; i < system->row_count; i++)
        size[block_of(block, i)]++;
    double sum = 0;
    for (long i = 0; i < system->row_count; i++)
        sum += size[i] > 1 ? pow(size[i], power) : size[i];
    context_release(system->context, size);
    return sum;
}

static Node *live_of(const System *system, Use use, bool flattened) {
    return flattened ? ir_const(system->graph, 1) : use.piece->product.mask;
}

static Classes sites_of(const System *system, Use use, bool flattened) {
    Node *call = part_of(use, flattened).use;
    return classes_of(system->graph, axes_minus(call->axes, system->batch), live_of(system, use, flattened),
                      1, &call);
}

static double copy_count(const System *system, const GaussianSource *source) {
    double count = 1;
    for (int slot = 0; slot < source->variable->axes.count; slot++)
        count *=
            source_is_batch_slot(system, source, slot) ? 1 : (double)source->variable->axes.at[slot]->extent;
    return count;
}

static double live_rows(const System *system, const Product *product) {
    Graph *graph = system->graph;
    Node *live = ir_reduce(graph, OP_MAXIMUM, product->mask, system->batch);
    return evaluate_number(graph, ir_sum(graph, live, product->axes));
}

/* How a source meets the rows, and what it would cost to keep it. */
typedef struct {
    double rows, slots, copies, keeping;
    bool foldable;
} Spread;

static Spread spread_of(const System *system, const GaussianSource *source, Uses uses) {
    Spread spread = {.foldable = source->kind != SOURCE_ITSELF, .copies = copy_count(system, source)};
    Numbering copies = {0};
    LIST(double) sites = {0};
    for (long u = 0; u < uses.count; u++) {
        Use use = uses.items[u];
        Part part = part_of(use, false);
        spread.foldable &= use.piece->variance != NULL;
        spread.slots += (double)axes_size(part.summed);
        if (!u || use.piece != uses.items[u - 1].piece)
            spread.rows += live_rows(system, &use.piece->product);
        if (source->kind != SOURCE_FUNCTION || source->is_noise)
            continue;
        Classes classes = sites_of(system, use, false);
        Node *key = classes_compress(system->graph, &classes, source_key(system, part.use));
        const double *keys = evaluate_array(system->graph, key, AXES(classes.axis));
        for (long i = 0; i < classes.axis->extent; i++) {
            int copy = numbering_add(system->context, &copies, 0, keys[i]);
            if (copy >= sites.count || !sites.items)
                PUSH(system->context, sites, 1);
            else
                sites.items[copy]++;
        }
    }
    spread.keeping = spread.rows * spread.slots * spread.slots;
    for (long i = 0; i < sites.count; i++)
        spread.keeping += (KEEPING_COST * sites.items[i] + KERNEL_COST) * sites.items[i] * sites.items[i];
    if (source->kind != SOURCE_FUNCTION)
        spread.keeping += spread.copies * spread.slots * spread.slots;
    return spread;
}

static void consider_folding(System *system, GaussianSource *source) {
    Uses uses = uses_of(system, source);
    Spread spread = spread_of(system, source, uses);
    double per_entry = spread.slots * (source->kind == SOURCE_FUNCTION ? KERNEL_COST : 1);
    double even_block = MAX(1, spread.rows / MAX(1, spread.copies / spread.slots));
    double already = system->row_count ? block_moment(system, system->block, 3) : 0;
    double at_least = spread.rows * even_block * (even_block + per_entry) - already;
    if (!source->is_noise && (!spread.foldable || at_least >= spread.keeping))
        return;
    for (long u = 0; u < uses.count; u++) {
        if (!uses.items[u].piece->rows)
            flatten(system, uses.items[u].piece);
        note_incidences(system, source, uses.items[u].piece->rows, part_of(uses.items[u], true));
    }
    int *block = COPY(system->context, int, system->block, system->row_count);
    join_blocks(system, source, block);
    double folding = block_moment(system, block, 3) - already + per_entry * block_moment(system, block, 2);
    source->folded = source->is_noise || folding < spread.keeping;
    if (source->folded)
        system->block = block;
    else
        source->incidences.count = 0;
    for (long u = 0; u < uses.count; u++)
        uses.items[u].piece->as_rows |= source->folded;
}

/* Earlier rows of the source whose sites are those of `call`, which is over `axis`; or NULL. */
static const Rows *same_sites(const System *system, const GaussianSource *source, Node *call, Axis *axis) {
    Graph *graph = system->graph;
    for (long r = 0; r < system->rows.count; r++) {
        const Rows *rows = system->rows.items[r];
        bool same = rows->sites_of == source && rows->axis->extent == axis->extent;
        const Node *other =
            same ? ir_rename(graph, rows->form.parts.items[0].use, AXES(rows->axis), AXES(axis)) : NULL;
        for (int i = 0; same && i < call->count; i++) {
            Node *input = i + 1 == call->count ? process_input(graph, call) : call->operands[i];
            Node *gap =
                ir_sub(graph, input, i + 1 == call->count ? process_input(graph, other) : other->operands[i]);
            same = !gap->uses && ir_is(evaluate_node(graph, gap), 0);
        }
        if (same)
            return rows;
    }
    return NULL;
}

static const Rows *add_sites(System *system, GaussianSource *source, Node *call, Axis *classes, long *next) {
    Graph *graph = system->graph;
    /* Where the calls are all distinct the classes borrow their axis, and rows need one of their own. */
    Axis *axis = axis_clone(graph, classes);
    Part part = {ir_rename(graph, call, AXES(classes), AXES(axis)), ir_const(graph, 1), NO_AXES};
    Rows rows = {.axis = axis,
                 .form.constant = ir_const(graph, 0),
                 .mask = ir_const(graph, 1),
                 .sites_of = source,
                 .first_site = *next};
    PUSH(system->context, rows.form.parts, system_settled(system, part));
    *next += axis->extent;
    const Rows *added = add_rows(system, rows);
    note_incidences(system, source, added, rows.form.parts.items[0]);
    return added;
}

/* One row and one unknown for each distinct input of each copy. */
static void keep_function(System *system, GaussianSource *source, long *next) {
    Graph *graph = system->graph;
    Uses uses = uses_of(system, source);
    long first_rows = system->rows.count;
    bool in_rows = false;
    for (long u = 0; u < uses.count; u++) {
        bool flattened = uses.items[u].piece->as_rows;
        in_rows |= flattened;
        Node *call = part_of(uses.items[u], flattened).use;
        Classes sites = sites_of(system, uses.items[u], flattened);
        Node *distinct = classes_compress(graph, &sites, call);
        const Rows *rows = same_sites(system, source, distinct, sites.axis);
        rows = rows ? rows : add_sites(system, source, distinct, sites.axis, next);
        for (long i = 0, cells = axes_size(sites.domain); i < cells; i++)
            sites.of_cell[i] += sites.of_cell[i] < 0 ? 0 : (int)rows->first_site;
        Node *position = classes_node(graph, &sites), *earlier = ir_noted(&system->positions, call);
        position = earlier ? ir_binary(graph, OP_MAX, earlier, position) : position;
        *ir_note(graph, &system->positions, call) = position;
    }
    source->count = *next - source->first;
    for (long r = first_rows; r < system->rows.count; r++) {
        system->rows.items[r]->first = *next;
        *next += system->rows.items[r]->axis->extent;
    }
    int copies = source->copies.count;
    source->has_nugget = !in_rows && copies > 1 && (double)source->count >= NUGGET_INPUTS * copies;
    *next += source->has_nugget ? source->count : 0;
    join_blocks(system, source, system->block);
}

static long chain_length(const GaussianSource *source) {
    return source->time_slot >= 0 ? source->variable->axes.at[source->time_slot]->extent : 0;
}

static void interleave_chains(const System *system, GaussianSource *first, long *next) {
    long length = chain_length(first), step = 0;
    for (long i = 0; i < system->sources.count; i++) {
        GaussianSource *chain = system->sources.items[i];
        if (chain_length(chain) == length) {
            chain->first = *next + step;
            step += (long)MIN(copy_count(system, chain), INT_MAX) / length;
        }
    }
    for (long i = 0; i < system->sources.count; i++)
        if (chain_length(system->sources.items[i]) == length)
            system->sources.items[i]->step = step;
    *next += first->count = step * length;
}

static void count_widest(const System *system, GaussianSource *source) {
    int *size = NEW(system->context, int, source->copies.count);
    for (long i = 0; i < source->incidences.count; i++) {
        long entered = ++size[source->incidences.items[i].copy];
        source->widest = MAX(source->widest, entered);
    }
}

typedef struct {
    GaussianSource *source;
    double priority;
    long place;
} Ranked;

static int by_priority(const void *left, const void *right) {
    const Ranked *a = left, *b = right;
    return a->priority != b->priority ? (a->priority < b->priority) - (a->priority > b->priority)
                                      : (a->place > b->place) - (a->place < b->place);
}

/* Whether each copy of some other source meets several of this use's, so that it would join them. */
static bool is_crossed(const System *system, Use use) {
    Part own = part_of(use, false);
    Axes along = axes_minus(source_key(system, own.use)->axes, own.summed);
    const Affine *left = &use.piece->product.left;
    for (long i = 0; along.count && i < left->parts.count; i++)
        if (!axes_common(left->parts.items[i].use->axes, along).count)
            return true;
    return false;
}

/* By the number of separate groups that a source falls into, so the innermost plate comes first. Of two that
 * are crossed, the later one is left dense, so there a function counts all its inputs. */
static void sort_sources(System *system) {
    long count = system->sources.count;
    Ranked *ranked = NEW(system->context, Ranked, count);
    for (long i = 0; i < count; i++) {
        GaussianSource *source = system->sources.items[i];
        Uses uses = uses_of(system, source);
        double together = 1, crossed_inputs = 0;
        for (long u = 0; u < uses.count; u++) {
            Part part = part_of(uses.items[u], false);
            together = MAX(together,
                           (double)axes_size(axes_common(part.summed, source_key(system, part.use)->axes)));
            if (source->kind == SOURCE_FUNCTION && is_crossed(system, uses.items[u]))
                crossed_inputs =
                    MAX(crossed_inputs, (double)sites_of(system, uses.items[u], false).axis->extent);
        }
        /* Before a chain go the sources whose copies each meet only a short stretch of it. */
        together *= sqrt((double)MAX(chain_length(source), 1));
        ranked[i] = (Ranked){source, MAX(copy_count(system, source) / together, crossed_inputs), i};
    }
    qsort(ranked, (size_t)count, sizeof *ranked, by_priority);
    for (long i = 0; i < count; i++)
        system->sources.items[i] = ranked[i].source;
}

void system_find_wide(System *system) {
    for (Piece *piece = system->pieces.items; piece < system->pieces.items + system->pieces.count; piece++) {
        const Affine *form = &piece->product.left;
        double width = 0;
        bool suits = piece->variance && !ir_is(piece->variance, 0);
        for (const Part *part = form->parts.items; part < form->parts.items + form->parts.count; part++) {
            const GaussianSource *source = system_source(system, part->use);
            suits &= source->kind != SOURCE_FUNCTION;
            if (source->kind == SOURCE_ITSELF) /* any other can be folded */
                width += fmin((double)axes_size(part->summed), copy_count(system, source));
        }
        double rows = suits && width >= WIDE ? live_rows(system, &piece->product) : 0;
        piece->wide = rows > 0 && width >= WIDTH_PER_ROW * rows;
    }
}

static void place_rows(System *system, Piece *piece, long *next) {
    piece->rows->first = *next;
    *next += piece->rows->axis->extent;
    PUSH(system->context, system->rows, piece->rows);
}

void system_lay_out(System *system) {
    sort_sources(system);
    /* Functions are decided first: inside the blocks that they make, a white source folds for little. */
    for (int round = 0; round < 3; round++)
        for (long i = 0; i < system->sources.count; i++) {
            GaussianSource *source = system->sources.items[i];
            if (round == (source->is_noise ? 0 : source->kind == SOURCE_FUNCTION ? 1 : 2))
                consider_folding(system, source);
        }

    Piece *const end = system->pieces.items + system->pieces.count;
    for (Piece *piece = system->pieces.items; piece < end; piece++)
        if (piece->wide && !piece->rows)
            flatten(system, piece);

    long next = 0;
    system->rows.count = 0;
    for (Piece *piece = system->pieces.items; piece < end; piece++)
        if (piece->as_rows)
            place_rows(system, piece, &next);
    for (long i = 0; i < system->sources.count; i++) {
        GaussianSource *source = system->sources.items[i];
        if (source->step)
            continue;
        source->first = next;
        if (source->time_slot >= 0)
            interleave_chains(system, source, &next);
        else if (!source->folded && source->kind == SOURCE_FUNCTION)
            keep_function(system, source, &next);
        else if (!source->folded)
            next += source->count = (long)MIN(copy_count(system, source), INT_MAX);
        count_widest(system, source);
        if (next > INT_MAX / 2)
            context_fail(system->context, STATUS_INPUT, source->variable->location,
                         "`%s` has too many values for exact inference", source->variable->name);
    }
    for (Piece *piece = system->pieces.items; piece < end; piece++)
        if (piece->wide && !piece->as_rows) {
            piece->as_rows = piece->rows->late = true;
            place_rows(system, piece, &next);
        }
    next += system->pins.count;
    for (int i = 0; i < system->row_count; i++)
        system->block[i] = block_of(system->block, i);
    system->unknown = axis_new(system->graph, "unknown", next, NULL);
}
