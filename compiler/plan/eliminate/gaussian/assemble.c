/* The entries of a Gaussian system, as IR. Entries that must be equal get one number, so each is computed
 * once, and the factorisation finds the blocks that repeat. */
#include "compiler/ir/monomial.h"
#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/process.h"
#include "compiler/plan/eliminate/gaussian/system.h"
#include "runtime/support/memory.h"

#include <math.h>

enum { BYTES_PER_PAIR = 100 };

typedef struct {
    System *system;
    Graph *graph;
    Nodes values;
    LIST(Axis *) axes;
    int entry_count;
    LIST(Triplet) triplets;
    Placements right;
    Node *at_zero; /* the products, with every unknown at 0 */
} Assembly;

static int add_entries(Assembly *assembly, Node *value, Axis *axis) {
    PUSH(assembly->graph->context, assembly->values, value);
    PUSH(assembly->graph->context, assembly->axes, axis);
    assembly->entry_count += (int)axis->extent;
    return assembly->entry_count - (int)axis->extent;
}

static void add_triplet(Assembly *assembly, long row, long column, int entry) {
    PUSH(assembly->graph->context, assembly->triplets, (Triplet){(int)row, (int)column, entry});
}

typedef enum {
    CELLS_LOWER,    /* the cells are symmetric, and each mirrored pair is there twice */
    CELLS_MIRRORED, /* each cell adds to its mirror image too, also on the diagonal */
} CellRule;

static void add_cells(Assembly *assembly, Axes domain, Node *row, Node *column, Node *value, CellRule rule) {
    Graph *graph = assembly->graph;
    Node *zero = ir_const(graph, 0);
    Node *live = ir_binary(graph, OP_LESS_EQUAL, zero, ir_binary(graph, OP_MIN, row, column));
    if (rule == CELLS_LOWER)
        live = ir_and(graph, live, ir_binary(graph, OP_LESS_EQUAL, column, row));
    evaluate_hoist(graph, 1, &value);
    Classes classes = classes_of(graph, domain, live, 1, &value);
    if (!classes.live || value == zero)
        return;
    int first = add_entries(assembly, ir_gather(graph, value, domain, classes.representative), classes.axis);
    const double *rows = evaluate_array(graph, row, domain), *columns = evaluate_array(graph, column, domain);
    for (long i = 0, cells = axes_size(domain); i < cells; i++) {
        int times = classes.of_cell[i] < 0 ? 0 : rule == CELLS_MIRRORED && rows[i] == columns[i] ? 2 : 1;
        while (times--)
            add_triplet(assembly, (long)rows[i], (long)columns[i], first + classes.of_cell[i]);
    }
}

static bool is_kept(const System *system, const Rows *rows, Part part) {
    return !system_source(system, part.use)->folded && !(rows && rows->sites_of);
}

/* `value` where the mask is 1. The mask goes on the factors that share its axes, so the rest can leave a sum.
 */
static Node *masked(Graph *graph, Node *mask, Node *value) {
    if (ir_is(mask, 1))
        return value;
    Monomial outside = monomial_of(graph, value), inside = monomial_take(graph, &outside, mask->axes);
    Monomial data = {.coefficient = 1};
    for (long i = 0; i < inside.factors.count; i++) {
        Power factor = inside.factors.items[i];
        bool finite = factor.node->op == OP_VARIABLE || (factor.node->op == OP_ARRAY && factor.power > 0);
        monomial_times(graph, finite ? &outside : &data, factor.node, factor.power);
    }
    return ir_mul(graph, monomial_node(graph, outside), ir_where(graph, mask, monomial_node(graph, data)));
}

/* A part's coefficients on the unknowns. Those of a sum that fall on one unknown are added up first. */
static Placement placement_of(const System *system, Part part) {
    Graph *graph = system->graph;
    Placement own = {part.summed, system_position(system, part.use), part.coefficient};
    Axes steering = own.position->axes;
    if (!steering.count || axes_minus(steering, part.summed).count ||
        !axes_minus(own.value->axes, steering).count)
        return own;
    Classes meeting = classes_of(graph, steering, ir_const(graph, 1), 1, &own.position);
    if (2 * meeting.axis->extent > meeting.live)
        return own;
    Node *class = classes_node(graph, &meeting);
    return (Placement){axes_union(graph, axes_minus(part.summed, steering), AXES(meeting.axis)),
                       classes_compress(graph, &meeting, own.position),
                       ir_scatter(graph, own.value, steering, AXES(meeting.axis), &class)};
}

/* The term of -P between two parts. Rows that meet at the same unknowns are added up first. */
static void add_precision(Assembly *assembly, const Product *product, Placement left, Placement right,
                          CellRule rule) {
    Graph *graph = assembly->graph;
    Axes fresh = axes_clone(graph, right.over);
    Node *positions[] = {left.position, ir_rename(graph, right.position, right.over, fresh)};
    Node *value = ir_mul(graph, left.value, ir_rename(graph, right.value, right.over, fresh));
    value = masked(graph, product->mask,
                   ir_mul(graph, ir_scale(graph, product->square ? 2 : 1, product->scale), value));

    Axes steering = axes_union(graph, positions[0]->axes, positions[1]->axes);
    Axes all = axes_union(graph, product->axes, axes_union(graph, left.over, fresh));
    value = ir_sum(graph, value, axes_minus(all, steering));
    Axes rows = axes_common(product->axes, steering);
    Classes meeting = classes_of(graph, rows, product->mask, 2, positions);
    if (!meeting.live)
        return;
    if (meeting.axis->extent < axes_size(rows)) {
        Node *class = classes_node(graph, &meeting);
        value = meeting.axis->extent < meeting.live
                    ? ir_scatter(graph, value, rows, AXES(meeting.axis), &class)
                    : classes_compress(graph, &meeting, value);
        steering = axes_union(graph, axes_minus(steering, rows), AXES(meeting.axis));
        for (int i = 0; i < 2; i++)
            positions[i] = classes_compress(graph, &meeting, positions[i]);
    }
    add_cells(assembly, axes_canonical(steering), positions[0], positions[1], value, rule);
}

static void add_linear(Assembly *assembly, const Product *product, const Affine *side, Node *other) {
    Graph *graph = assembly->graph;
    for (long i = 0; i < side->parts.count && !ir_is(other, 0); i++) {
        Part part = side->parts.items[i];
        Node *scale = ir_scale(graph, product->square ? -2 : -1, product->scale);
        Node *value =
            masked(graph, product->mask, ir_mul(graph, ir_mul(graph, scale, part.coefficient), other));
        Node *position = system_position(assembly->system, part.use);
        Axes all = axes_union(graph, product->axes, part.summed);
        value = ir_sum(graph, value, axes_minus(all, position->axes));
        PUSH(graph->context, assembly->right, (Placement){position->axes, position, value});
    }
}

Node *product_total(Graph *graph, const Product *product, Node *left, Node *right) {
    return ir_sum(graph,
                  masked(graph, product->mask, ir_mul(graph, product->scale, ir_mul(graph, left, right))),
                  product->axes);
}

static void add_product(Assembly *assembly, const Product *product) {
    Graph *graph = assembly->graph;
    const Affine *left = &product->left, *right = &product->right;
    Placements sides[2] = {0};
    for (int side = 0; side < 2 - product->square; side++)
        for (long i = 0; i < (side ? right : left)->parts.count; i++) {
            Placement placement = placement_of(assembly->system, (side ? right : left)->parts.items[i]);
            PUSH(graph->context, sides[side], placement);
        }
    for (long i = 0; i < left->parts.count; i++)
        for (long j = product->square ? i : 0; j < right->parts.count; j++)
            add_precision(assembly, product, sides[0].items[i], sides[!product->square].items[j],
                          product->square && i == j ? CELLS_LOWER : CELLS_MIRRORED);
    add_linear(assembly, product, left, right->constant);
    if (!product->square)
        add_linear(assembly, product, right, left->constant);
    assembly->at_zero =
        ir_add(graph, assembly->at_zero, product_total(graph, product, left->constant, right->constant));
}

/* The noise, r and A of some rows. A row that is masked at only some positions of the batch stands alone
 * there. */
static void add_rows(Assembly *assembly, const Rows *rows) {
    Graph *graph = assembly->graph;
    System *system = assembly->system;
    Node *place = numbered_from(graph, rows->first, rows->axis);
    add_cells(assembly, AXES(rows->axis), place, place,
              ir_select(graph, rows->mask, rows->variance, ir_const(graph, 1)), CELLS_LOWER);
    Node *residual = ir_where(graph, rows->mask, ir_neg(graph, rows->form.constant));
    PUSH(graph->context, assembly->right, (Placement){AXES(rows->axis), place, residual});
    for (long i = 0; i < rows->form.parts.count; i++) {
        Part part = rows->form.parts.items[i];
        if (is_kept(system, rows, part))
            add_cells(assembly, axes_union(graph, AXES(rows->axis), part.summed), place,
                      system_position(system, part.use), ir_where(graph, rows->mask, part.coefficient),
                      CELLS_MIRRORED);
    }
    /* exp(-e^2 / 2v) is a normal density times sqrt(2 pi v), and each row takes its 2 pi back. */
    Node *normaliser =
        ir_is(rows->variance, 0) ? ir_const(graph, -log(2 * M_PI)) : ir_log(graph, rows->variance);
    normaliser =
        ir_sum(graph, ir_where(graph, rows->mask, ir_scale(graph, 0.5, normaliser)), AXES(rows->axis));
    system->constant = ir_add(graph, system->constant, normaliser);
}

/* Every row of `left` with every row of `right` in its block; within one set, each pair once. */
typedef struct {
    Axis *axis;
    Node *left, *right;
    const double *lefts, *rights;
} Pairs;

static Pairs pairs_of(const System *system, const Rows *left, const Rows *right) {
    Context *context = system->context;
    const int *block = system->block;
    long *start = NEW(context, long, system->row_count + 2), count = 0;
    for (long j = 0; j < right->axis->extent; j++)
        start[block[right->offset + j] + 2]++;
    for (long i = 0; i < left->axis->extent; i++)
        count += start[block[left->offset + i] + 2];
    count = left == right ? (count + left->axis->extent) / 2 : count;
    if ((double)count * BYTES_PER_PAIR > memory_limit() || count > INT32_MAX / 4)
        context_fail(
            context, STATUS_INPUT, system->graph->here,
            "exact inference here needs a covariance of %.3g entries, about %.0f GB; use fewer distinct "
            "inputs, or approximate the function with `infer NAME by inducing(200)`",
            (double)count, (double)count * BYTES_PER_PAIR / 1e9);
    for (long b = 0; b < system->row_count; b++)
        start[b + 2] += start[b + 1];
    int *members = NEW(context, int, right->axis->extent);
    for (int j = 0; j < right->axis->extent; j++)
        members[start[block[right->offset + j] + 1]++] = j;

    double *lefts = NEW(context, double, count), *rights = NEW(context, double, count);
    for (long i = 0, at = 0; i < left->axis->extent; i++) {
        int own = block[left->offset + i];
        for (long k = start[own]; k < start[own + 1] && (left != right || members[k] <= i); k++, at++) {
            lefts[at] = (double)i;
            rights[at] = members[k];
        }
    }
    context_release(context, start);
    Axis *axis = axis_new(system->graph, "pair", count, NULL);
    return (Pairs){axis, ir_array(system->graph, AXES(axis), lefts),
                   ir_array(system->graph, AXES(axis), rights), lefts, rights};
}

static Node *paired_covariance(const System *system, const Rows *left, const Rows *right,
                               const Pairs *pairs) {
    Graph *graph = system->graph;
    Node *sum = ir_const(graph, 0);
    for (long i = 0; i < left->form.parts.count; i++)
        for (long j = 0; j < right->form.parts.count; j++) {
            Part a = left->form.parts.items[i], b = right->form.parts.items[j];
            if (a.use->payload != b.use->payload || is_kept(system, left, a))
                continue;
            a = part_at(graph, a, AXES(left->axis), &pairs->left);
            b = part_at(graph, part_refreshed(graph, b), AXES(right->axis), &pairs->right);
            sum = ir_add(graph, sum, system_covariance(system, a, b));
        }
    Node *mask = ir_and(graph, ir_at1(graph, left->mask, left->axis, pairs->left),
                        ir_at1(graph, right->mask, right->axis, pairs->right));
    return ir_where(graph, mask, sum);
}

static void add_covariance(Assembly *assembly, const Rows *left, const Rows *right) {
    Graph *graph = assembly->graph;
    Pairs pairs = pairs_of(assembly->system, left, right);
    if (!pairs.axis->extent)
        return;
    Node *values[] = {paired_covariance(assembly->system, left, right, &pairs), NULL, NULL, NULL};
    int count = left->shift ? 4 : 1;
    if (left->shift) {
        values[1] = ir_at1(graph, left->shift, left->axis, pairs.left);
        values[2] = ir_at1(graph, right->shift, right->axis, pairs.right);
        values[3] = left == right ? ir_binary(graph, OP_EQUAL, pairs.left, pairs.right) : ir_const(graph, 0);
    }
    evaluate_hoist(graph, count, values);
    Classes classes = classes_of(graph, AXES(pairs.axis), ir_const(graph, 1), count, values);
    for (int i = 0; i < count; i++)
        values[i] = classes_compress(graph, &classes, values[i]);

    int plain = add_entries(assembly, values[0], classes.axis), across[2] = {0}, both = 0;
    if (left->shift) {
        Node *links[2];
        for (int side = 0; side < 2; side++) {
            links[side] = ir_sub(graph, ir_mul(graph, values[0], values[1 + side]), values[3]);
            across[side] =
                side && links[1] == links[0] ? across[0] : add_entries(assembly, links[side], classes.axis);
        }
        both =
            add_entries(assembly, ir_mul(graph, values[1], ir_sub(graph, links[1], values[3])), classes.axis);
    }
    for (long p = 0; p < pairs.axis->extent; p++) {
        long i = (long)pairs.lefts[p], j = (long)pairs.rights[p];
        int class = classes.of_cell[p];
        add_triplet(assembly, left->first + i, right->first + j, plain + class);
        if (!left->shift)
            continue;
        add_triplet(assembly, left->first_site + i, right->first_site + j, both + class);
        add_triplet(assembly, left->first_site + i, right->first + j, across[0] + class);
        if (left != right || i != j)
            add_triplet(assembly, left->first + i, right->first_site + j, across[1] + class);
    }
    context_release(graph->context, classes.of_cell);
}

static Node *all_entries(Assembly *assembly, Axis **entry) {
    *entry = axis_new(assembly->graph, "entry", assembly->entry_count, NULL);
    return ir_join(assembly->graph, assembly->values.count, assembly->values.items, assembly->axes.items,
                   *entry);
}

/* `times` the prior variance at each of a kept function's rows; or 1 where that is 0. */
static Node *site_size(Graph *graph, const Rows *rows, double times) {
    const Node *call = rows->form.parts.items[0].use;
    Node *size = ir_scale(graph, times, process_kernel(graph, call, call));
    return ir_select(graph, ir_binary(graph, OP_LESS, ir_const(graph, 0), size), size, ir_const(graph, 1));
}

static Node *shift_of(Graph *graph, const Rows *rows) {
    Node *size = site_size(graph, rows, (double)rows->sites_of->widest);
    return ir_unary(graph, OP_STOP, ir_div(graph, ir_const(graph, 1), size));
}

/* A bound on the eigenvalues of a function's block of P, in units of its prior sds, by Gershgorin's theorem.
 */
static Node *precision_bound(Assembly *assembly, const GaussianSource *source) {
    Graph *graph = assembly->graph;
    const System *system = assembly->system;
    LIST(int) rows = {0}, columns = {0}, numbers = {0};
    for (long i = 0; i < assembly->triplets.count; i++) {
        Triplet cell = assembly->triplets.items[i];
        if (MIN(cell.row, cell.column) < source->first ||
            MAX(cell.row, cell.column) >= source->first + source->count)
            continue;
        PUSH(graph->context, rows, cell.row - (int)source->first);
        PUSH(graph->context, columns, cell.column - (int)source->first);
        PUSH(graph->context, numbers, cell.entry);
    }
    Node *sd = ir_const(graph, 0), *sum = sd;
    if (!numbers.count)
        return sum;
    Axis *site = axis_new(graph, "site", source->count, NULL), *entry;
    for (long r = 0; r < system->rows.count; r++) {
        const Rows *own = system->rows.items[r];
        if (own->sites_of != source)
            continue;
        Node *place = numbered_from(graph, own->first_site - source->first, own->axis);
        Node *root = ir_sqrt(graph, site_size(graph, own, 1));
        sd = ir_add(graph, sd, ir_scatter(graph, root, AXES(own->axis), AXES(site), &place));
    }
    Axes cells = AXES(axis_new(graph, "cell", numbers.count, NULL));
    Node *ends[] = {integer_array(graph, cells, rows.items), integer_array(graph, cells, columns.items)};
    Node *entries = all_entries(assembly, &entry);
    Node *size = ir_unary(graph, OP_ABS,
                          at_position(graph, entries, entry, integer_array(graph, cells, numbers.items)));
    for (int side = 0; side < 2; side++) {
        Node *weighed = ir_mul(graph, size, at_position(graph, sd, site, ends[!side]));
        sum = ir_add(graph, sum, ir_scatter(graph, weighed, cells, AXES(site), &ends[side]));
    }
    return ir_reduce(graph, OP_MAXIMUM, ir_mul(graph, sd, sum), AXES(site));
}

/* The nugget is one share of the prior variance throughout, so that equal kernel matrices stay equal. */
static void add_nugget(Assembly *assembly, const GaussianSource *source) {
    Graph *graph = assembly->graph;
    Node *parts = ir_shift(graph, 1, ir_scale(graph, 2, precision_bound(assembly, source)));
    Node *one = ir_const(graph, 1);
    int unit = add_entries(assembly, one, axis_new(graph, "nugget", 1, NULL));
    for (long r = 0; r < assembly->system->rows.count; r++) {
        const Rows *rows = assembly->system->rows.items[r];
        if (rows->sites_of != source)
            continue;
        Node *size = site_size(graph, rows, 1);
        evaluate_hoist(graph, 1, &size);
        Classes classes = classes_of(graph, AXES(rows->axis), one, 1, &size);
        Node *nugget =
            ir_unary(graph, OP_STOP, ir_div(graph, classes_compress(graph, &classes, size), parts));
        Node *link = ir_neg(graph, ir_sqrt(graph, nugget));
        Node *values[] = {nugget, link, ir_div(graph, one, nugget), ir_div(graph, one, link)};
        int first[COUNT_OF(values)];
        for (int k = 0; k < COUNT_OF(values); k++)
            first[k] = add_entries(assembly, values[k], classes.axis);
        for (long i = 0; i < rows->axis->extent; i++) {
            long row = rows->first + i, site = rows->first_site + i, third = row + source->count;
            long cells[][2] = {{row, row}, {row, third}, {site, site}, {site, third}};
            for (int k = 0; k < COUNT_OF(cells); k++)
                add_triplet(assembly, cells[k][0], cells[k][1], first[k] + classes.of_cell[i]);
            add_triplet(assembly, third, third, unit);
        }
    }
}

static bool *add_priors(Assembly *assembly) {
    System *system = assembly->system;
    Graph *graph = assembly->graph;
    bool *negative = NEW(system->context, bool, system->unknown->extent);
    int minus_one = -1;
    for (long s = 0; s < system->sources.count; s++) {
        const GaussianSource *source = system->sources.items[s];
        if (source->kind == SOURCE_ITSELF)
            system->constant = ir_shift(graph, 0.5 * log(2 * M_PI) * (double)source->count, system->constant);
        for (long i = source->first; i < source->first + source->count; i++) {
            negative[source->has_nugget ? i + 2 * source->count : i] = true;
            if (source->kind == SOURCE_WHITE && minus_one < 0)
                minus_one = add_entries(assembly, ir_const(graph, -1), axis_new(graph, "prior", 1, NULL));
            if (source->kind == SOURCE_WHITE)
                add_triplet(assembly, i, i, minus_one);
        }
    }
    return negative;
}

/* The size of the diagonal so far, or 1 where it is 0. */
static Node *diagonal_size(Assembly *assembly) {
    Graph *graph = assembly->graph;
    LIST(int) places = {0}, numbers = {0};
    for (const Triplet *cell = assembly->triplets.items;
         cell < assembly->triplets.items + assembly->triplets.count; cell++)
        if (cell->row == cell->column) {
            PUSH(graph->context, places, cell->row);
            PUSH(graph->context, numbers, cell->entry);
        }
    if (!places.count)
        return ir_const(graph, 1);
    Axes cells = AXES(axis_new(graph, "cell", places.count, NULL));
    Axis *entry;
    Node *entries = all_entries(assembly, &entry), *place = integer_array(graph, cells, places.items);
    Node *sum =
        ir_scatter(graph, at_position(graph, entries, entry, integer_array(graph, cells, numbers.items)),
                   cells, AXES(assembly->system->unknown), &place);
    return ir_select(graph, sum, ir_unary(graph, OP_ABS, sum), ir_const(graph, 1));
}

static void add_pins(Assembly *assembly, bool *negative) {
    const System *system = assembly->system;
    Graph *graph = assembly->graph;
    long count = system->pins.count, first = system->unknown->extent - count;
    int *pinned = NEW(graph->context, int, count);
    for (long i = 0; i < count; i++)
        pinned[i] = (int)evaluate_number(graph, system_position(system, system->pins.items[i]));
    Axis *pin = axis_new(graph, "pin", count, NULL);
    Node *weight = ir_unary(graph, OP_STOP,
                            at_position(graph, diagonal_size(assembly), system->unknown,
                                        integer_array(graph, AXES(pin), pinned)));
    int own = add_entries(assembly, ir_neg(graph, weight), pin),
        across = add_entries(assembly, ir_sqrt(graph, weight), pin),
        last = add_entries(assembly, ir_const(graph, -1), pin);
    for (int i = 0; i < count; i++) {
        add_triplet(assembly, pinned[i], pinned[i], own + i);
        add_triplet(assembly, pinned[i], first + i, across + i);
        add_triplet(assembly, first + i, first + i, last + i);
        negative[first + i] = true;
    }
}

/* Returns the size of the diagonal at the unknowns, and 0 elsewhere. */
static Node *add_ridge(Assembly *assembly, const bool *negative, double ridge) {
    Graph *graph = assembly->graph;
    Axis *unknown = assembly->system->unknown;
    int *kept = NEW(graph->context, int, unknown->extent);
    for (long i = 0; i < unknown->extent; i++)
        kept[i] = negative[i];
    Node *diagonal = ir_mul(graph, integer_array(graph, AXES(unknown), kept), diagonal_size(assembly));
    int first = add_entries(assembly, ir_scale(graph, -ridge, diagonal), unknown);
    for (int i = 0; i < unknown->extent; i++)
        add_triplet(assembly, i, i, first + i);
    return diagonal;
}

Equations system_assemble(System *system) { return system_assemble_ridged(system, 0); }

Equations system_assemble_ridged(System *system, double ridge) {
    Graph *graph = system->graph;
    Assembly assembly = {.system = system, .graph = graph, .at_zero = ir_const(graph, 0)};
    for (long i = 0; i < system->pieces.count; i++)
        if (!system->pieces.items[i].as_rows)
            add_product(&assembly, &system->pieces.items[i].product);
    for (long s = 0; s < system->sources.count; s++)
        if (system->sources.items[s]->has_nugget)
            add_nugget(&assembly, system->sources.items[s]);
    for (long i = 0; i < system->rows.count; i++) {
        Rows *rows = system->rows.items[i];
        if (!rows->sites_of)
            add_rows(&assembly, rows);
        else if (!rows->sites_of->has_nugget)
            rows->shift = shift_of(graph, rows);
        for (long j = 0; j <= i; j++)
            if (system->rows.items[j]->sites_of == rows->sites_of)
                add_covariance(&assembly, rows, system->rows.items[j]);
    }
    bool *negative = add_priors(&assembly);
    Equations equations = {.right = assembly.right, .at_zero = assembly.at_zero};
    if (!system->unknown->extent)
        return equations;
    if (ridge > 0)
        equations.diagonal = add_ridge(&assembly, negative, ridge);
    if (system->pins.count)
        add_pins(&assembly, negative);

    const Pattern *pattern =
        pattern_analyse(system->context, (int)system->unknown->extent, negative, assembly.entry_count,
                        assembly.triplets.count, assembly.triplets.items);
    context_release(system->context, assembly.triplets.items);
    system->plan->largest_matrix = MAX(system->plan->largest_matrix, pattern_cost(pattern).largest_front);
    Axis *entry;
    Node *entries = all_entries(&assembly, &entry);
    equations.matrix = ir_sparse_matrix(graph, pattern, entries, entry, system->unknown);
    return equations;
}
