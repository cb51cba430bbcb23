#include "compiler/plan/prepare/basis.h"

#include "compiler/ir/routine.h"
#include "compiler/plan/saved.h"
#include "compiler/plan/start/coordinates.h"
#include "compiler/plan/start/placement.h"
#include "runtime/support/memory.h"

#include <math.h>

/* The jitter is a share of the kernel's variance. Features that are whitened after they are summed, or whose
 * residual has its root taken, need more. */
static const struct {
    long first, assured, most, most_asked;
    double jitter;
} kinds[] = {
    [BASIS_COLLAPSED] = {64, 200, 4096, 5000, 1e-9},
    [BASIS_COLLAPSED_LATENT] = {30, 0, 480, 5000, 1e-6},
    [BASIS_COLLAPSED_FOR_DRAWS] = {16, 64, 1024, 5000, 1e-9},
    [BASIS_SAMPLED] = {16, 64, 512, 2000, 1e-6},
    [BASIS_SAMPLED_LATENT] = {25, 0, 200, 2000, 1e-6},
    [BASIS_WHOLE] = {1000, 0, 0, 0, 1e-8},
};

enum {
    FEW_INPUTS = 64,      /* are all taken at once */
    DENSE_ON_A_LINE = 32, /* so many evenly spread inputs gain little from being moved */
    WIDEST_FILLED = 3,    /* in a space no wider, more points cost less than moving them does */
};

/* The number in `infer f by inducing(N)`; 0 if the model does not say. */
static long count_asked(Plan *plan, const Variable *function, long most) {
    double count = function->infer.argument;
    if (!variable_asks_for(function, "inducing") || isnan(count))
        return 0;
    if (count < 1 || count > (double)most || count != floor(count))
        context_fail(plan->context, STATUS_INPUT, function->infer.location,
                     "the number of inducing points must be a whole number from 1 to %ld, not %g", most,
                     count);
    /* Their kernel, its factor, the inverse and the system. */
    double least = 4 * count * count * sizeof(double);
    if (least > memory_left())
        context_fail(
            plan->context, STATUS_INPUT, function->infer.location,
            "%g inducing points take over %.2g GB, and %.2g GB of memory are left; try `inducing(200)`",
            count, least / 1e9, memory_left() / 1e9);
    return (long)count;
}

static Node *drop_equality(Graph *graph, Node *node, void *state) {
    Members *inputs = state;
    return node->op == OP_EQUAL && members_involve(inputs, node->operands[0]) &&
                   members_involve(inputs, node->operands[1])
               ? ir_const(graph, 0)
               : node;
}

/* The kernel between inputs that share no coordinate. */
static Node *kernel_apart(Graph *graph, const Process *process) {
    Members inputs = members_of(graph, (Variables){(Variable *[]){process->left, process->right}, 2, 2});
    return ir_rewrite(graph, process->covariance, USES_FORMAL, drop_equality, &inputs);
}

typedef struct {
    Plan *plan;
    Variable *function;
    Process process;
    BasisKind kind;
    long asked;
    bool sampled, latent;
    Axes copies; /* the function's axis of problems, if each has inducing inputs of its own */
    Axes vector;
} Builder;

static Axes layout(const Builder *builder, Axis *point) {
    Graph *graph = builder->plan->graph;
    return axes_union(graph, axes_union(graph, builder->copies, AXES(point)), builder->vector);
}

/* The inducing inputs of the fit that this one follows; `inputs` is NULL if it has none that suit. */
static InducingInputs saved_inputs(const Builder *builder) {
    Plan *plan = builder->plan;
    const Array *shape = plan_saved_shape(plan, builder->function, "inducing");
    long count = shape && shape->rank > builder->copies.count ? shape->shape[builder->copies.count] : 0;
    if (!count)
        return (InducingInputs){0};
    Axis *point = axis_new(plan->graph, "inducing", count, NULL);
    return (InducingInputs){
        point, .inputs = plan_saved(plan, builder->function, "inducing", layout(builder, point))};
}

static InducingInputs fresh_inputs(const Builder *builder, long saved) {
    Plan *plan = builder->plan;
    long given = builder->asked ? builder->asked : builder->function->infer.size;
    long count = given ? given : MAX(saved, kinds[builder->kind].first);
    if (saved && plan->goal != GOAL_FIT && builder->latent)
        count = saved;
    return place_inducing(plan, &builder->process, calls_of(plan, builder->function), count,
                          given || builder->latent || plan->lattices.count ? 0 : FEW_INPUTS,
                          saved && !builder->asked);
}

static bool pays_to_move(const Builder *builder, InducingInputs start) {
    Plan *plan = builder->plan;
    if (plan->goal != GOAL_FIT || (plan->problem && !builder->copies.count))
        return false;
    if (builder->latent || builder->sampled)
        return builder->latent;
    long width = axes_size(builder->vector);
    return !start.complete && kernel_apart(plan->graph, &builder->process) == builder->process.covariance &&
           (builder->asked ? width > 1 || builder->asked < DENSE_ON_A_LINE : width > WIDEST_FILLED);
}

static Node *moving_inputs(const Builder *builder, InducingInputs start) {
    Plan *plan = builder->plan;
    Graph *graph = plan->graph;
    Axes own = axes_union(graph, AXES(start.point), builder->vector), nameless = axes_clone(graph, own);
    for (int i = 0; i < nameless.count; i++)
        nameless.at[i]->dim = NULL;
    Variable *moving = plan_new_latent(plan, builder->function, axes_union(graph, builder->copies, nameless));
    Transform transform = {SUPPORT_REAL, moving->axes, ir_relabel(graph, start.inputs, own, nameless),
                           ir_relabel(graph, start.spread, own, nameless), NULL};
    coordinates_add(plan, moving, transform, NULL);
    return ir_rename(graph, variable_node(graph, moving), nameless, own);
}

/* A problem that the fit did not have has no saved inputs, and takes the fresh ones. */
static Node *with_new_problems(Graph *graph, InducingInputs saved, InducingInputs fresh) {
    Node *last = ir_const(graph, (double)fresh.point->extent - 1);
    Node *place = ir_binary(graph, OP_MIN, ir_iota(graph, saved.point), last);
    Node *known = ir_binary(graph, OP_LESS, ir_unary(graph, OP_ABS, saved.inputs), ir_const(graph, INFINITY));
    return ir_select(graph, known, saved.inputs, ir_at1(graph, fresh.inputs, fresh.point, place));
}

static InducingInputs choose_inputs(const Builder *builder) {
    Plan *plan = builder->plan;
    Graph *graph = plan->graph;
    if (builder->kind == BASIS_WHOLE)
        return fresh_inputs(builder, 0);
    InducingInputs saved = saved_inputs(builder);
    bool follows = saved.inputs && plan->goal != GOAL_FIT;
    if (follows && !builder->sampled)
        return saved;
    InducingInputs start = fresh_inputs(builder, saved.inputs ? saved.point->extent : 0);
    /* A sampled residual is independent between cells, so new inputs are taken in while there is room. */
    bool whole = start.complete && builder->kind == BASIS_SAMPLED;
    if (saved.inputs && !whole && (follows || saved.point->extent == start.point->extent)) {
        start.inputs = builder->copies.count ? with_new_problems(graph, saved, start) : saved.inputs;
        start.point = saved.point;
    }
    if (pays_to_move(builder, start))
        start.inputs = moving_inputs(builder, start);
    plan_save(plan, builder->function, "inducing", start.inputs, layout(builder, start.point));
    return start;
}

/* inv(L) over `row` and the inputs' own axis. */
static Node *whitening(const Builder *builder, InducingInputs at, Axis *row) {
    Graph *graph = builder->plan->graph;
    const Process *process = &builder->process;
    Node *square = variable_bind(graph, process->covariance, process->right, at.inputs);
    square =
        variable_bind(graph, square, process->left, ir_relabel(graph, at.inputs, AXES(at.point), AXES(row)));
    Node *diagonal = ir_binary(graph, OP_EQUAL, ir_iota(graph, row), ir_iota(graph, at.point));
    Node *trace = ir_sum(graph, ir_where(graph, diagonal, square), AXES(row, at.point));
    Node *jitter = ir_scale(graph, kinds[builder->kind].jitter / (double)row->extent, trace);
    square = ir_add(graph, square, ir_where(graph, diagonal, jitter));
    return ir_lower_inverse(graph, ir_cholesky(graph, square, row, at.point), row, at.point);
}

/* They are read through a gather, so that however their axis is renamed they are computed once. */
static Node *features_at_left(const Builder *builder, InducingInputs at, Axis *feature) {
    Graph *graph = builder->plan->graph;
    const Process *process = &builder->process;
    Axis *row = axis_clone(graph, at.point);
    Node *inverse = whitening(builder, at, row);
    Node *cross = variable_bind(graph, builder->latent ? kernel_apart(graph, process) : process->covariance,
                                process->right, at.inputs);
    return ir_relabel(graph, ir_sum(graph, ir_mul(graph, inverse, cross), AXES(at.point)), AXES(row),
                      AXES(feature));
}

/* No length need start below the inducing inputs' spacing. */
static void coarsen_lengths(const Builder *builder, long count) {
    Plan *plan = builder->plan;
    double resolution = pow((double)count, 1 / (double)axes_size(builder->vector));
    Nodes uses = variable_uses(plan->graph, builder->process.covariance);
    for (long i = 0; i < uses.count; i++) {
        Block *block = coordinates_block(plan->coordinates, node_variable(uses.items[i]));
        if (!block)
            continue;
        block->resolution = MIN(block->resolution, resolution);
        block->fine |= builder->function->infer.rough;
    }
}

Basis *basis_build(Plan *plan, Variable *function, BasisKind kind) {
    Builder builder = {plan,
                       function,
                       *function->process,
                       kind,
                       count_asked(plan, function, kinds[kind].most_asked),
                       .sampled = kind == BASIS_SAMPLED || kind == BASIS_SAMPLED_LATENT,
                       .latent = kind == BASIS_COLLAPSED_LATENT || kind == BASIS_SAMPLED_LATENT};
    builder.process.covariance = plan_expand(plan, builder.process.covariance);
    builder.vector = builder.process.input ? AXES(builder.process.input) : NO_AXES;
    int slot = kind == BASIS_SAMPLED_LATENT ? plan_problem_slot(plan, function) : -1;
    builder.copies = slot < 0 ? NO_AXES : AXES(function->axes.at[slot]);
    InducingInputs at = choose_inputs(&builder);
    long count = at.point->extent;
    Basis *basis = NEW(plan->context, Basis, 1);
    *basis = (Basis){function,
                     axis_clone(plan->graph, at.point),
                     .exact = at.complete && !builder.latent,
                     .open = plan->goal == GOAL_FIT && !builder.asked && !at.complete,
                     .assured = kinds[kind].assured,
                     .most = kinds[kind].most};
    if (!basis->exact || !builder.sampled)
        coarsen_lengths(&builder, count);
    basis->features = features_at_left(&builder, at, basis->feature);
    PUSH(plan->context, plan->bases, basis);
    return basis;
}
