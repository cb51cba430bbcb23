/* log p of a Gaussian system, from its equations; system.h has the formula.
 *
 * Rows J that are masked at a position of the batch would give it a matrix of its own. Where that is cheaper,
 * all positions share the matrix M of the complete rows instead. With G = inv(M)[J, J] and b = (inv(M) v)[J],
 * leaving J out adds log det G to log |det M|, and takes b' inv(G) b from v' inv(M) v. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/eliminate/gaussian/system.h"
#include "runtime/linalg/engine.h"

/* A small system with many right sides is inverted, so that they can stream past it. */
enum { LARGEST_INVERTED = 128 };
/* In flops: reading a cell by its index, and adding to it for the gradient. */
static const double GATHER_COST = 20;

typedef struct {
    Node *solution, *quadratic; /* inv(M) v and v' inv(M) v */
} Solved;

/* v' inv(M) v as plain sums, which later rules can see into. */
static Solved solve_by_inverse(Graph *graph, const SparseMatrix *matrix, Placements right) {
    Axis *other = axis_clone(graph, matrix->unknown);
    Node *identity = ir_binary(graph, OP_EQUAL, ir_iota(graph, matrix->unknown), ir_iota(graph, other));
    Node *inverse = ir_sparse_solve(graph, matrix, identity), *total = ir_const(graph, 0);
    Node *solution = total;
    for (long i = 0; i < right.count; i++) {
        Placement a = right.items[i];
        Node *columns = at_position(graph, inverse, other, a.position);
        solution = ir_add(graph, solution, ir_sum(graph, ir_mul(graph, columns, a.value), a.over));
        for (long j = 0; j <= i; j++) {
            Placement b = right.items[j];
            Axes fresh = axes_clone(graph, b.over);
            Node *indices[MAX_AXES];
            for (int k = 0; k < fresh.count; k++)
                indices[k] = ir_iota(graph, fresh.at[k]);
            Node *block =
                at_position(graph, columns, matrix->unknown, ir_at(graph, b.position, b.over, indices));
            Node *value = b.value->uses & USES_LATENT ? ir_at(graph, b.value, b.over, indices)
                                                      : ir_gather(graph, b.value, b.over, indices);
            Node *pulled = ir_sum(graph, ir_mul(graph, block, value), fresh);
            total = ir_add(
                graph, total,
                ir_scale(graph, i == j ? 1 : 2, ir_sum(graph, ir_mul(graph, pulled, a.value), a.over)));
        }
    }
    return (Solved){solution, total};
}

Node *placements_total(Graph *graph, Placements right, Axis *unknown) {
    Node *sum = ir_const(graph, 0);
    for (Placement *part = right.items; part < right.items + right.count; part++)
        sum = ir_add(graph, sum, ir_scatter(graph, part->value, part->over, AXES(unknown), &part->position));
    return sum;
}

static Solved solve(const System *system, const SparseMatrix *matrix, Placements right) {
    Graph *graph = system->graph;
    Node *vector = placements_total(graph, right, matrix->unknown);
    long size = matrix->unknown->extent, cells = 0;
    for (long i = 0; i < right.count; i++)
        cells += axes_size(right.items[i].over);
    bool many = axes_size(axes_minus(system->batch, matrix->entries->axes)) > 4 * size;
    bool latent = system->batch.count && ((matrix->entries->uses | vector->uses) & USES_LATENT);
    if ((many || latent) && size <= LARGEST_INVERTED && cells <= LARGEST_INVERTED)
        return solve_by_inverse(graph, matrix, right);
    return (Solved){ir_sparse_solve(graph, matrix, vector), ir_sparse_quadratic(graph, matrix, vector)};
}

/* The same maximum from the residuals at the solution, which is exact where data far from 0 would make c and
 * v' inv(M) v cancel. As it is a maximum, the solution needs no gradient. */
static Node *peak_by_residuals(const System *system) {
    Graph *graph = system->graph;
    Node *solution = ir_unary(graph, OP_STOP, system->solution), *peak = ir_const(graph, 0);
    for (long p = 0; p < system->pieces.count; p++) {
        const Product *product = &system->pieces.items[p].product;
        Node *residual = product->left.constant;
        for (long i = 0; i < product->left.parts.count; i++) {
            Part part = product->left.parts.items[i];
            Node *value = at_position(graph, solution, system->unknown, system_position(system, part.use));
            residual =
                ir_add(graph, residual, ir_sum(graph, ir_mul(graph, part.coefficient, value), part.summed));
        }
        peak = ir_add(graph, peak, product_total(graph, product, residual, residual));
    }
    for (long s = 0; s < system->sources.count; s++) {
        const GaussianSource *source = system->sources.items[s];
        if (source->kind != SOURCE_WHITE)
            continue;
        Axis *own = axis_new(graph, source->variable->name, source->count, NULL);
        Node *value = at_position(graph, solution, system->unknown, numbered_from(graph, source->first, own));
        peak = ir_add(graph, peak, ir_scale(graph, -0.5, ir_sum(graph, ir_square(graph, value), AXES(own))));
    }
    return peak;
}

/* Whether a later rule may want to see that the result is quadratic in other Gaussian latents. */
static bool holds_gaussians(Plan *plan, Node *node) {
    Nodes uses = variable_uses(plan->graph, node);
    NormalPrior prior;
    for (long i = 0; i < uses.count; i++)
        if (variables_find(plan->pending, node_variable(uses.items[i])) >= 0 &&
            plan_normal_prior(plan, node_variable(uses.items[i]), &prior))
            return true;
    return false;
}

/* The rows that are masked at each position of the batch. */
typedef struct {
    Axes batch; /* the axes along which they differ */
    Axis *slot;
    Node *row; /* over both: a place in M, or -1 in a slot to spare */
    long rows; /* the places before this one hold them all */
} Gaps;

static Gaps find_gaps(const System *system) {
    Graph *graph = system->graph;
    Gaps gaps = {0};
    for (long r = 0; r < system->rows.count; r++)
        gaps.batch =
            axes_union(graph, gaps.batch, axes_common(system->rows.items[r]->mask->axes, system->batch));
    if (!gaps.batch.count)
        return gaps;
    long positions = axes_size(gaps.batch), most = 0;
    LIST(Incidence) masked = {0};
    int *count = NEW(system->context, int, positions);
    for (long r = 0; r < system->rows.count; r++) {
        const Rows *rows = system->rows.items[r];
        if (ir_is(rows->mask, 1))
            continue;
        const double *mask =
            evaluate_array(graph, rows->mask, axes_union(graph, gaps.batch, AXES(rows->axis)));
        for (int position = 0; position < positions; position++)
            for (long i = 0; i < rows->axis->extent; i++)
                if (*mask++ == 0) {
                    PUSH(system->context, masked, (Incidence){position, (int)(rows->first + i)});
                    count[position]++;
                    most = MAX(most, count[position]);
                }
        gaps.rows = MAX(gaps.rows, rows->first + rows->axis->extent);
    }
    int *row = NEW(system->context, int, positions *most);
    for (long i = 0; i < positions * most; i++)
        row[i] = -1;
    for (const Incidence *gap = masked.items; gap < masked.items + masked.count; gap++)
        row[gap->copy * most + --count[gap->copy]] = gap->row;
    if (most) {
        gaps.slot = axis_new(graph, "gap", most, NULL);
        gaps.row = integer_array(graph, axes_union(graph, gaps.batch, AXES(gaps.slot)), row);
    }
    int *spent[] = {count, row, (int *)masked.items};
    for (int i = 0; i < COUNT_OF(spent); i++)
        context_release(system->context, spent[i]);
    return gaps;
}

/* Whether correcting a shared factorisation takes fewer flops than one for each position. */
static bool correction_pays(const Gaps *gaps, const Pattern *pattern) {
    double positions = (double)axes_size(gaps->batch), side = (double)gaps->slot->extent;
    double each = side * side * (side + GATHER_COST) + engine_side_flops(pattern);
    return positions * each + 3 * (double)gaps->rows * engine_side_flops(pattern) <
           (positions - 1) * engine_front_flops(pattern);
}

static SparseMatrix complete_matrix(const System *system) {
    System complete = *system;
    complete.rows.items = NEW(system->context, Rows *, system->rows.count);
    for (long r = 0; r < system->rows.count; r++) {
        complete.rows.items[r] = COPY(system->context, Rows, system->rows.items[r], 1);
        complete.rows.items[r]->mask = ir_const(system->graph, 1);
    }
    return system_assemble(&complete).matrix;
}

/* G, with the identity in the slots to spare. */
static SparseMatrix gap_matrix(Graph *graph, const Gaps *gaps, const SparseMatrix *complete) {
    int size = (int)gaps->slot->extent, count = size * (size + 1) / 2;
    Triplet *cells = NEW(graph->context, Triplet, count);
    int *slots[] = {NEW(graph->context, int, count), NEW(graph->context, int, count)};
    for (int i = 0, k = 0; i < size; i++)
        for (int j = 0; j <= i; j++, k++)
            cells[k] = (Triplet){slots[0][k] = i, slots[1][k] = j, k};
    Axis *entry = axis_new(graph, "entry", count, NULL), *column = axis_new(graph, "row", gaps->rows, NULL);
    Node *ends[2], *rows[2];
    for (int side = 0; side < 2; side++) {
        ends[side] = integer_array(graph, AXES(entry), slots[side]);
        rows[side] = evaluate_node(graph, at_position(graph, gaps->row, gaps->slot, ends[side]));
    }
    Node *inverse = ir_sparse_solve(
        graph, complete,
        ir_binary(graph, OP_EQUAL, ir_iota(graph, complete->unknown), ir_iota(graph, column)));
    Node *used =
        ir_binary(graph, OP_LESS_EQUAL, ir_const(graph, 0), rows[0]); /* the later of the two slots */
    Node *entries = ir_select(graph, used, ir_gather(graph, inverse, AXES(complete->unknown, column), rows),
                              ir_binary(graph, OP_EQUAL, ends[0], ends[1]));
    const Pattern *pattern =
        pattern_analyse(graph->context, size, NEW(graph->context, bool, size), count, count, cells);
    return ir_sparse_matrix(graph, pattern, entries, entry, axis_clone(graph, gaps->slot));
}

/* v' inv(M) v + log |det M| by way of the complete rows; or NULL if that would not pay. */
static Node *deviance_by_correction(const System *system, Placements right) {
    Graph *graph = system->graph;
    Gaps gaps = find_gaps(system);
    if (!gaps.slot || !correction_pays(&gaps, system->matrix.pattern))
        return NULL;
    SparseMatrix complete = complete_matrix(system);
    if (axes_common(complete.entries->axes, gaps.batch).count)
        return NULL;
    Solved shared = solve(system, &complete, right);
    SparseMatrix own = gap_matrix(graph, &gaps, &complete);
    Node *pull = ir_where(graph, ir_binary(graph, OP_LESS_EQUAL, ir_const(graph, 0), gaps.row),
                          at_position(graph, shared.solution, complete.unknown, gaps.row));
    Placement slots = {AXES(gaps.slot), ir_iota(graph, gaps.slot), pull};
    Node *quadratic =
        ir_sub(graph, shared.quadratic, solve(system, &own, (Placements){&slots, 1, 1}).quadratic);
    return ir_add(graph, quadratic,
                  ir_add(graph, ir_sparse_logdet(graph, &complete), ir_sparse_logdet(graph, &own)));
}

Node *system_evidence(System *system) {
    Graph *graph = system->graph;
    Equations equations = system_assemble(system);
    if (!system->unknown->extent)
        return ir_add(graph, system->constant, equations.at_zero);
    system->matrix = equations.matrix;
    Solved solved = solve(system, &system->matrix, equations.right);
    system->solution = solved.solution;
    Node *deviance = deviance_by_correction(system, equations.right);
    if (deviance)
        return ir_add(graph, system->constant,
                      ir_add(graph, equations.at_zero, ir_scale(graph, -0.5, deviance)));

    bool squares = true;
    for (long r = 0; r < system->rows.count; r++)
        squares &= system->rows.items[r]->late;
    squares =
        squares && !holds_gaussians(system->plan, placements_total(graph, equations.right, system->unknown));
    for (long i = 0; i < system->pieces.count; i++)
        squares &= system->pieces.items[i].product.square;
    Node *volume = ir_scale(graph, -0.5, ir_sparse_logdet(graph, &system->matrix));
    Node *peak = squares ? peak_by_residuals(system)
                         : ir_add(graph, equations.at_zero, ir_scale(graph, -0.5, solved.quadratic));
    return ir_add(graph, system->constant, ir_add(graph, peak, volume));
}
