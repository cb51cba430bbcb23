/* Starts for real params, by least squares. Wherever they enter an expression affinely, with the latents at
 * their prior means, they start where that expression is smallest: a residual, as a rule. The same normal
 * equations give a mixing that makes correlated predictors as easy to fit as independent ones. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/start/coordinates.h"

#include <math.h>

enum { LARGEST_JOINT = 400 };
static const double DEPENDENT = 1e-13, WELL_CONDITIONED = 0.5;

typedef struct {
    Plan *plan;
    Graph *graph;
    const Term *term;
    Variables unknowns;
    long *first; /* of each unknown's coefficients */
    long size;
    Axis *row, *column;
} Design;

static Node *place_of(const Design *design, const Node *use) {
    Graph *graph = design->graph;
    long which = variables_find(design->unknowns, node_variable(use));
    const Block *block = coordinates_block(design->plan->coordinates, design->unknowns.items[which]);
    Node *place = ir_const(graph, (double)design->first[which]);
    for (int i = 0; i < use->count; i++)
        place = ir_add(
            graph, place,
            ir_scale(graph, (double)axes_stride(block->own, block->variable->axes.at[i]), use->operands[i]));
    return place;
}

static Node *accumulated(const Design *design, Node *value, Axes over, Axes into, Node *const *places) {
    Graph *graph = design->graph;
    over = axes_minus(over, design->plan->problem ? AXES(design->plan->problem) : NO_AXES);
    return ir_scatter(graph, ir_where(graph, design->term->mask, value), over, into, places);
}

/* Overwrites the normal matrix with the inverse of its correlation form's upper Cholesky factor, and `right`
 * with the solution. A column that the others determine is left out. Returns the smallest pivot. */
static double solve_normal(long n, double *matrix, double *right, double *work) {
    double *scale = work, *lower = work + n, least = 1;
    for (long i = 0; i < n; i++)
        scale[i] = matrix[i * n + i] > 0 ? 1 / sqrt(matrix[i * n + i]) : 0;
    for (long j = 0; j < n; j++) {
        double pivot = matrix[j * n + j] * scale[j] * scale[j];
        for (long k = 0; k < j; k++)
            pivot -= lower[j * n + k] * lower[j * n + k];
        bool kept = pivot > DEPENDENT;
        for (long k = 0; k < j && !kept; k++)
            lower[j * n + k] = 0;
        scale[j] *= kept;
        least = kept ? MIN(least, pivot) : least;
        lower[j * n + j] = kept ? sqrt(pivot) : 1;
        for (long i = j + 1; i < n; i++) {
            double sum = matrix[i * n + j] * scale[i] * scale[j];
            for (long k = 0; k < j; k++)
                sum -= lower[i * n + k] * lower[j * n + k];
            lower[i * n + j] = sum / lower[j * n + j];
        }
    }
    for (long i = 0; i < n; i++) /* row i of inv(L)' by forward substitution */
        for (long j = 0; j < n; j++) {
            double sum = i == j;
            for (long k = i; k < j; k++)
                sum -= lower[j * n + k] * matrix[i * n + k];
            matrix[i * n + j] = sum / lower[j * n + j];
        }
    for (long j = 0; j < n; j++) {
        lower[j] = 0;
        for (long i = 0; i <= j; i++)
            lower[j] += matrix[i * n + j] * scale[i] * right[i];
    }
    for (long i = 0; i < n; i++) {
        right[i] = 0;
        for (long j = i; j < n; j++)
            right[i] += scale[i] * matrix[i * n + j] * lower[j];
    }
    return least;
}

static void add_mixing(const Design *design, double *matrices) {
    Context *context = design->plan->context;
    Mixing mixing = {design->size, NEW(context, long, design->size), matrices};
    for (long v = 0; v < design->unknowns.count; v++) {
        const Block *block = coordinates_block(design->plan->coordinates, design->unknowns.items[v]);
        for (long i = 0; i < block->size; i++)
            mixing.at[design->first[v] + i] = block->first + i;
    }
    PUSH(context, design->plan->coordinates->mixings, mixing);
}

/* Solves in place. A large design is taken as diagonal. */
static void solve_design(const Design *design, const Affine *affine, Axes rows, Axes batch,
                         double *solution) {
    Graph *graph = design->graph;
    long n = design->size, problems = axes_size(batch);
    bool joint = n <= LARGEST_JOINT && problems * n * n <= 1L << 24;
    Axes into = joint ? AXES(design->row, design->column) : AXES(design->row);
    Node *normal = ir_const(graph, 0);
    for (long i = 0; i < affine->parts.count; i++)
        for (long j = joint ? 0 : i; j <= i; j++) {
            Part a = affine->parts.items[i], b = joint ? part_refreshed(graph, affine->parts.items[j]) : a;
            Node *places[] = {place_of(design, a.use), place_of(design, b.use)};
            Node *value = ir_mul(graph, a.coefficient, b.coefficient);
            value = accumulated(design, value, axes_union(graph, rows, axes_union(graph, a.summed, b.summed)),
                                into, places);
            normal = ir_add(graph, normal, value);
            if (j < i)
                normal =
                    ir_add(graph, normal, ir_relabel(graph, value, into, AXES(design->column, design->row)));
        }
    Axes layout = axes_union(graph, batch, into);
    double *matrices = COPY(graph->context, double, evaluate_array(graph, normal, layout), axes_size(layout));
    if (!joint) {
        for (long i = 0; i < problems * n; i++)
            solution[i] = matrices[i] > 0 ? solution[i] / matrices[i] / (double)affine->parts.count : 0;
        return;
    }
    double *work = NEW(graph->context, double, n + n * n), least = 1;
    for (long p = 0; p < problems; p++) {
        double pivot = solve_normal(n, matrices + p * n * n, solution + p * n, work);
        least = MIN(least, pivot);
    }
    if (least < WELL_CONDITIONED)
        add_mixing(design, matrices);
}

/* With `pole`, the expression must keep away from 0, so its params add to its data what would cancel them. */
static void locate(Design *design, const Affine *affine, Axes rows, bool pole) {
    Plan *plan = design->plan;
    Graph *graph = design->graph;
    design->first = NEW(plan->context, long, affine->parts.count);
    for (long i = 0; i < affine->parts.count; i++) {
        Variable *variable = (Variable *)node_variable(affine->parts.items[i].use);
        if (variables_find(design->unknowns, variable) >= 0)
            continue;
        design->first[design->unknowns.count] = design->size;
        design->size += coordinates_block(plan->coordinates, variable)->size;
        PUSH(plan->context, design->unknowns, variable);
    }
    design->row = axis_new(graph, "coefficient", design->size, NULL);
    design->column = axis_clone(graph, design->row);
    Axes batch = plan_problems(plan), layout = axes_union(graph, batch, AXES(design->row));
    rows = axes_union(graph, rows, design->term->mask->axes);
    Node *right = ir_const(graph, 0);
    for (long i = 0; i < affine->parts.count; i++) {
        Part part = affine->parts.items[i];
        Node *place = place_of(design, part.use), *value = ir_mul(graph, part.coefficient, affine->constant);
        right = ir_sub(
            graph, right,
            accumulated(design, value, axes_union(graph, rows, part.summed), AXES(design->row), &place));
    }
    double *solution = COPY(plan->context, double, evaluate_array(graph, right, layout), axes_size(layout));
    solve_design(design, affine, rows, batch, solution);
    for (long i = 0; i < axes_size(layout); i++)
        solution[i] = !isfinite(solution[i]) ? 0 : pole ? -solution[i] : solution[i];

    for (long v = 0; v < design->unknowns.count; v++) {
        Block *block = coordinates_block(plan->coordinates, design->unknowns.items[v]);
        Node *indices[] = {place_of(design, variable_node(graph, block->variable)),
                           block->problem ? ir_iota(graph, block->problem) : NULL};
        Node *offset = ir_gather(graph, ir_array(graph, layout, solution),
                                 axes_union(graph, AXES(design->row), batch), indices);
        block->transform.offset = evaluate_node(graph, offset);
        block->located = true;
    }
}

static bool is_data(const Affine *affine) {
    bool data = !affine->constant->uses && affine->parts.count;
    for (long i = 0; i < affine->parts.count; i++) {
        const Part *part = &affine->parts.items[i];
        data &= !part->coefficient->uses;
        for (int k = 0; k < part->use->count; k++)
            data &= !part->use->operands[k]->uses;
    }
    return data;
}

/* An expression with no constant puts its params at 0, which wipes out whatever they multiply. So those come
 * later, and last if they hold no data at all. */
typedef enum { RANK_SHIFTED, RANK_WEIGHTED, RANK_BARE, RANK_COUNT } Rank;

static Rank rank_of(const Affine *affine) {
    bool bare = true;
    for (long i = 0; i < affine->parts.count; i++)
        bare &= affine->parts.items[i].coefficient->op == OP_CONST;
    return !ir_is(affine->constant, 0) ? RANK_SHIFTED : bare ? RANK_BARE : RANK_WEIGHTED;
}

/* Locates the params of the first largest affine expression of that rank under `node`, if there is one. */
static bool locate_within(Design *design, Members *members, Node *node, Rank rank, bool pole, Table *seen) {
    Affine affine;
    if (!members_involve(members, node) || ir_noted(seen, node))
        return false;
    *ir_note(design->graph, seen, node) = node;
    if (affine_of(members, node, &affine) && is_data(&affine)) {
        if (rank_of(&affine) == rank)
            locate(design, &affine, node->axes, pole);
        return rank_of(&affine) == rank;
    }
    for (int i = 0; i < node->count; i++)
        if (locate_within(design, members, node->operands[i], rank, node->op == OP_DIV && i == 1, seen))
            return true;
    return false;
}

/* The params still to be located, small ones before large. The rest are put in at their offsets. */
static Variables unlocated(Plan *plan, Node **node, bool large) {
    Variables found = {0};
    for (long b = 0; b < plan->coordinates->blocks.count; b++) {
        Block *block = plan->coordinates->blocks.items[b];
        if (block->transform.support != SUPPORT_REAL)
            continue;
        if (!block->located && (large || block->size <= LARGEST_JOINT))
            PUSH(plan->context, found, block->variable);
        else
            *node =
                definition_apply(plan->graph, *node, (Definition){block->variable, block->transform.offset});
    }
    return found;
}

void locate_params(Plan *plan, Terms terms, Variables departures) {
    Graph *graph = plan->graph;
    for (long t = 0; t < terms.count; t++) {
        const Term *term = &terms.items[t];
        if (term->prior_of && (term->prior_of->role == ROLE_LATENT || term->prior_of->axes.count > 1))
            continue; /* a matrix at its prior mean would be at a saddle */
        Node *centred = without_departures(graph, term->log, departures);
        for (int large = 0; large < 2;) {
            Node *node = centred;
            Members members = members_of(graph, unlocated(plan, &node, large));
            Design design = {.plan = plan, .graph = graph, .term = term};
            Rank rank = RANK_SHIFTED;
            while (rank < RANK_COUNT && !locate_within(&design, &members, node, rank, false, &(Table){0}))
                rank++;
            large += rank == RANK_COUNT;
        }
    }
}
