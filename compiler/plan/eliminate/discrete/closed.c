/* For a real unknown the form is a quadratic, and one Newton step solves the normal equations.
 *
 * For any other it is a conjugate form. In each group of cells (one cell, a simplex or a matrix), some
 * multiple h of the gradient g is then a - n m, for a function m of the value p and constants a and n:
 *
 *     a log p - b p^c                       h = p g               m = p^c
 *     a log p + b log(1 - p)                h = p (1 - p) g       m = p
 *     sum of a log p, on a simplex          h = p (g - p'g)       m = p
 *     -n log det P - trace(A inv(P))        h = P g P             m = P
 *
 * Two fixed values give a and n, a third tests the form, and the maximum is where m = a / n. */
#include "compiler/plan/eliminate/discrete/closed.h"

#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/classes.h"

enum { LARGEST_SYSTEM = 1000, LARGEST_HESSIAN = 1 << 24, MOST_AXES_TRIED = 4 };
static const double FORM_TOLERANCE = 1e-6, RIDGE = 1e-12;
/* Keeps a covariance positive definite, a little below the floor that its bounds set. */
static const double LEAST_VARIANCE = 3e-13;

typedef struct {
    Plan *plan;
    Graph *graph;
    Definitions trial;
    Transform transform; /* over the closed axes */
    Node *input;         /* stands for the value in `gradient` */
    Node *gradient;
    Node *current, *random; /* values */
} Solver;

static Axes closed_axes(const Plan *plan, const Variable *variable) {
    Axes axes = variable->axes;
    int slot = plan_problem_slot(plan, variable);
    if (slot >= 0)
        axes.at[slot] = plan->problem;
    return axes;
}

typedef struct {
    const Plan *plan;
    Definitions values;
} Binding;

static Node *read_value(Graph *graph, Node *node, void *state) {
    const Binding *binding = state;
    for (long i = 0; i < binding->values.count; i++)
        if (node_variable(node) == binding->values.items[i].variable)
            return ir_gather(graph, binding->values.items[i].value,
                             closed_axes(binding->plan, node_variable(node)), node->operands);
    return node;
}

Node *closed_bind(Plan *plan, Node *node, Definitions values) {
    return ir_rewrite(plan->graph, node, USES_VARIABLE, read_value, &(Binding){plan, values});
}

Node *closed_noise(Plan *plan, Axes axes, Random *random) {
    double *values = NEW(plan->context, double, axes_size(axes));
    for (long i = 0, size = axes_size(axes); i < size; i++)
        values[i] = 2 * random_uniform(random) - 1;
    return ir_array(plan->graph, axes, values);
}

static Transform closed_transform(Plan *plan, const Block *block) {
    Transform transform = block->transform;
    transform.axes = closed_axes(plan, block->variable);
    transform.offset = ir_rename(plan->graph, transform.offset, block->variable->axes, transform.axes);
    transform.scale = ir_rename(plan->graph, transform.scale, block->variable->axes, transform.axes);
    if (transform.basis)
        transform.basis = ir_rename(plan->graph, transform.basis, block->variable->axes, transform.axes);
    return transform;
}

Definitions closed_random_values(Plan *plan, Random *random) {
    Definitions values = {0};
    for (long b = 0; b < plan->coordinates->blocks.count; b++) {
        const Block *block = plan->coordinates->blocks.items[b];
        Transform transform = closed_transform(plan, block);
        /* A wide triangle of large entries would be all but singular. */
        bool matrix = transform.support == SUPPORT_COVARIANCE || transform.support == SUPPORT_CORRELATION;
        double size = matrix ? 1 / (double)transform.axes.at[transform.axes.count - 1]->extent : 1;
        Node *coordinates = ir_scale(plan->graph, size, closed_noise(plan, transform.axes, random));
        Node *value = closed_bind(plan, transform_value(plan->graph, &transform, coordinates), values);
        PUSH(plan->context, values, (Definition){block->variable, evaluate_node(plan->graph, value)});
    }
    for (long i = 0; plan->sweeps && i < plan->sweeps->probes.count; i++)
        PUSH(plan->context, values, (Definition){plan->sweeps->probes.items[i], ir_const(plan->graph, 0)});
    return values;
}

static Node *gradient_at(const Solver *solver, Node *value) {
    return ir_replace(solver->graph, solver->gradient, 1, &solver->input, &value);
}

/* Whether the two agree at the trial values, in units of `unit`. */
static bool agree(const Solver *solver, Node *a, Node *b, Node *unit) {
    Graph *graph = solver->graph;
    Node *sides[] = {closed_bind(solver->plan, ir_div(graph, a, unit), solver->trial),
                     closed_bind(solver->plan, ir_div(graph, b, unit), solver->trial)};
    evaluate_nodes(graph, 2, sides);
    Node *error = ir_square(graph, ir_sub(graph, sides[0], sides[1]));
    double size = evaluate_number(graph, ir_sum(graph, ir_square(graph, sides[0]), solver->transform.axes));
    return evaluate_number(graph, ir_sum(graph, error, solver->transform.axes)) <
           FORM_TOLERANCE * FORM_TOLERANCE * size;
}

/* The change in the gradient as the value moves by its scale at each cell of `dense`, in every batch at once.
 */
static Node *gradient_falls(const Solver *solver, Node *from, Node *place, Axis *flat) {
    Graph *graph = solver->graph;
    Node *step =
        ir_where(graph, ir_binary(graph, OP_EQUAL, place, ir_iota(graph, flat)), solver->transform.scale);
    return ir_sub(graph, gradient_at(solver, from), gradient_at(solver, ir_add(graph, from, step)));
}

/* NULL unless the function is quadratic, and ties cells together only along `dense`. */
static Node *newton_step(const Solver *solver, Axes dense) {
    Graph *graph = solver->graph;
    Node *scale = solver->transform.scale, *offset = solver->transform.offset;
    Classes cells = classes_each(graph, dense, ir_const(graph, 1));
    Axis *row = axis_clone(graph, cells.axis), *column = axis_clone(graph, cells.axis);
    Node *place = classes_node(graph, &cells), *along[MAX_AXES], *across[MAX_AXES];
    for (int i = 0; i < dense.count; i++) {
        along[i] = ir_relabel(graph, cells.representative[i], AXES(cells.axis), AXES(row));
        across[i] = ir_relabel(graph, cells.representative[i], AXES(cells.axis), AXES(column));
    }
    if (dense.count == 1)
        place = ir_iota(graph, dense.at[0]);

    Node *moved =
        ir_gather(graph, ir_div(graph, ir_sub(graph, solver->random, offset), scale), dense, across);
    Node *foretold =
        ir_sum(graph, ir_mul(graph, gradient_falls(solver, offset, place, column), moved), AXES(column));
    Node *fall = ir_sub(graph, gradient_at(solver, offset), gradient_at(solver, solver->random));
    if (!agree(solver, fall, foretold, ir_div(graph, ir_const(graph, 1), scale)))
        return NULL;

    Node *slope = ir_gather(graph, ir_mul(graph, scale, gradient_at(solver, solver->current)), dense, across);
    Node *bend = ir_mul(graph, scale, gradient_falls(solver, solver->current, place, column));
    bend = ir_gather(graph, bend, dense, along);
    bend = ir_select(graph, ir_binary(graph, OP_EQUAL, ir_iota(graph, row), ir_iota(graph, column)),
                     ir_shift(graph, 1e-200, ir_scale(graph, 1 + RIDGE, bend)), bend);
    Node *root = ir_lower_inverse(graph, ir_cholesky(graph, bend, row, column), row, column);
    Node *step = ir_sum(graph, ir_mul(graph, root, ir_sum(graph, ir_mul(graph, root, slope), AXES(column))),
                        AXES(row));
    return ir_add(graph, solver->current, ir_mul(graph, scale, ir_gather(graph, step, AXES(column), &place)));
}

/* Tries the sets of axes along which cells may be tied, the last axes first and every set after its subsets.
 */
static Node *quadratic_maximum(const Solver *solver) {
    Axes own = axes_minus(solver->transform.axes, plan_problems(solver->plan));
    for (unsigned set = 0; set < 1U << MIN(own.count, MOST_AXES_TRIED); set++) {
        Axes dense = {0};
        for (int i = 0; i < own.count; i++)
            if (set >> (own.count - 1 - i) & 1)
                dense.at[dense.count++] = own.at[i];
        if (axes_size(dense) > LARGEST_SYSTEM ||
            (dense.count && axes_size(dense) * axes_size(solver->transform.axes) > LARGEST_HESSIAN))
            continue;
        Node *value = newton_step(solver, dense);
        if (value)
            return value;
    }
    return NULL;
}

/* The axes of one group of cells. */
static Axes group_of(const Transform *transform) {
    Axis *const *end = transform->axes.at + transform->axes.count;
    return transform->support == SUPPORT_SIMPLEX      ? AXES(end[-1])
           : transform->support == SUPPORT_COVARIANCE ? AXES(end[-2], end[-1])
                                                      : NO_AXES;
}

static Node *matrix_product(Graph *graph, Node *a, Node *b, Axes axes) {
    Axes inner = AXES(axis_clone(graph, axes.at[0]));
    return ir_sum(graph,
                  ir_mul(graph, ir_relabel(graph, a, AXES(axes.at[1]), inner),
                         ir_relabel(graph, b, AXES(axes.at[0]), inner)),
                  inner);
}

/* The h and m of the table above. */
typedef struct {
    Node *slope, *measure;
} Reading;

static Reading read_at(const Solver *solver, Node *value, double power) {
    Graph *graph = solver->graph;
    const Transform *transform = &solver->transform;
    Axes group = group_of(transform);
    Node *gradient = gradient_at(solver, value), *slope = ir_mul(graph, value, gradient);
    switch (transform->support) {
    case SUPPORT_POSITIVE:
        return (Reading){
            slope, ir_binary(graph, OP_POW, ir_div(graph, value, transform->scale), ir_const(graph, power))};
    case SUPPORT_INTERVAL: {
        Node *above = ir_sub(graph, value, transform->offset),
             *share = ir_div(graph, above, transform->scale);
        return (Reading){
            ir_mul(graph, ir_mul(graph, above, ir_sub(graph, ir_const(graph, 1), share)), gradient), share};
    }
    case SUPPORT_SIMPLEX:
        return (Reading){ir_sub(graph, slope, ir_mul(graph, value, ir_sum(graph, slope, group))), value};
    default:
        gradient =
            ir_add(graph, gradient, ir_relabel(graph, gradient, group, AXES(group.at[1], group.at[0])));
        if (power < 0)
            return (Reading){gradient, ir_inverse(graph, value, group.at[0], group.at[1])};
        return (Reading){matrix_product(graph, matrix_product(graph, value, gradient, group), value, group),
                         value};
    }
}

/* The value at which the measure is `total` over `count`. */
static Node *value_at(const Solver *solver, Node *total, Node *count, Node *typical, double power) {
    Graph *graph = solver->graph;
    const Transform *transform = &solver->transform;
    Axes group = group_of(transform);
    Node *zero = ir_const(graph, 0), *ratio = ir_div(graph, total, count);
    switch (transform->support) {
    case SUPPORT_POSITIVE: {
        Node *top = ir_binary(graph, OP_MAX, zero, power > 0 ? total : ir_neg(graph, count));
        ratio = ir_div(graph, top, ir_unary(graph, OP_ABS, power > 0 ? count : total));
        ratio = ir_binary(graph, OP_POW, ratio, ir_const(graph, 1 / (power > 0 ? power : -power)));
        return ir_mul(graph, transform->scale, ratio);
    }
    case SUPPORT_INTERVAL:
        return ir_add(graph, transform->offset, ir_mul(graph, transform->scale, ratio));
    case SUPPORT_SIMPLEX:
        total = ir_binary(graph, OP_MAX, zero, total);
        return ir_div(graph, total, ir_sum(graph, total, group));
    default:
        ratio = ir_add(graph, ratio, ir_scale(graph, LEAST_VARIANCE, typical));
        return power < 0 ? ir_inverse(graph, ratio, group.at[0], group.at[1]) : ratio;
    }
}

static Node *conjugate_maximum(const Solver *solver, double power) {
    Graph *graph = solver->graph;
    const Transform *transform = &solver->transform;
    Axes group = group_of(transform);
    if (transform->support == SUPPORT_SIMPLEX && axes_size(group) == 1)
        return ir_const(graph, 1);
    Node *first = ir_const(graph, 1), *unit = first, *corner[] = {ir_const(graph, 0), ir_const(graph, 0)};
    for (int i = 0; i < group.count; i++)
        first = ir_and(graph, first, ir_not(graph, ir_iota(graph, group.at[i])));
    Node *values[] = {transform_value(graph, transform, ir_const(graph, 0)),
                      transform_value(graph, transform, first)};
    if (!values[0]->uses)
        evaluate_nodes(graph, 2, values);
    Reading near = read_at(solver, values[0], power), far = read_at(solver, values[1], power),
            test = read_at(solver, solver->random, power);
    Node *count = ir_div(graph, ir_gather(graph, ir_sub(graph, near.slope, far.slope), group, corner),
                         ir_gather(graph, ir_sub(graph, far.measure, near.measure), group, corner));
    Node *total = ir_add(graph, near.slope, ir_mul(graph, count, near.measure));
    if (group.count == 2) {
        Node *diagonal =
            ir_sqrt(graph, ir_at1(graph, near.measure, group.at[1], ir_iota(graph, group.at[0])));
        unit = ir_mul(graph, diagonal, ir_relabel(graph, diagonal, AXES(group.at[0]), AXES(group.at[1])));
    }
    if (!agree(solver, test.slope, ir_sub(graph, total, ir_mul(graph, count, test.measure)), unit))
        return NULL;
    return value_at(solver, total, count, near.measure, power);
}

/* `unknowns` are in terms of the solver's input. */
static void differentiate(Solver *solver, Node *function, Definitions unknowns) {
    Graph *graph = solver->graph;
    solver->random = closed_bind(solver->plan, solver->current, solver->trial);
    function = closed_bind(solver->plan, function, unknowns);
    ir_optimise(graph, 1, &function);
    ir_gradient(graph, function, ir_const(graph, 1), 1, &solver->input, &solver->gradient);
}

static Node *current_value(const Plan *plan, const Variable *variable) {
    return ir_rename(plan->graph, variable_node(plan->graph, variable), variable->axes,
                     closed_axes(plan, variable));
}

/* For each of `batch`, the axis among `axes` over the same dimension. It has fewer if one is lacking. */
static Axes counterparts(Axes batch, Axes axes) {
    Axes found = {0};
    for (int b = 0; b < batch.count; b++)
        for (int i = 0; i < axes.count && found.count == b; i++)
            if (axes.at[i]->dim && axes.at[i]->dim == batch.at[b]->dim && !axes_has(found, axes.at[i]))
                found.at[found.count++] = axes.at[i];
    return found;
}

/* The coordinates of several real blocks end to end along `joint`, at each position of the dimensions that
 * they all have. */
typedef struct {
    Axes batch;
    Axis *joint;
    Node *current;
    Node **places; /* of each block's cells along `joint` */
} Stack;

static Stack stack_blocks(Plan *plan, long count, const Update *updates) {
    Graph *graph = plan->graph;
    Stack stack = {.places = NEW(plan->context, Node *, count), .current = ir_const(graph, 0)};
    Axes first = closed_axes(plan, updates[0].variable);
    for (int i = 0; i < first.count; i++) {
        Axes wider = axes_union(graph, stack.batch, AXES(first.at[i]));
        bool shared = true;
        for (long u = 0; u < count; u++)
            shared &= counterparts(wider, closed_axes(plan, updates[u].variable)).count == wider.count;
        stack.batch = shared ? wider : stack.batch;
    }
    long size = 0, done = 0;
    for (long u = 0; u < count; u++)
        size += axes_size(updates[u].variable->axes) / axes_size(stack.batch);
    stack.joint = axis_new(graph, "joint", size, NULL);
    for (long u = 0; u < count; u++) {
        Transform transform =
            closed_transform(plan, coordinates_block(plan->coordinates, updates[u].variable));
        Axes own = counterparts(stack.batch, transform.axes);
        Classes cells = classes_each(graph, axes_minus(transform.axes, own), ir_const(graph, 1));
        Node *index = ir_shift(graph, -(double)done, ir_iota(graph, stack.joint));
        Node *value = transform_coordinates(graph, &transform, current_value(plan, updates[u].variable));
        value = ir_gather(graph, ir_gather(graph, value, cells.domain, cells.representative),
                          AXES(cells.axis), &index);
        stack.current = ir_select(graph, ir_binary(graph, OP_LESS, index, ir_const(graph, 0)), stack.current,
                                  ir_relabel(graph, value, own, stack.batch));
        stack.places[u] = ir_shift(graph, (double)done, classes_node(graph, &cells));
        done += cells.live;
    }
    return stack;
}

static Node *unstacked(Plan *plan, const Stack *stack, Node *coordinates, const Variable *variable,
                       Node *place) {
    Transform transform = closed_transform(plan, coordinates_block(plan->coordinates, variable));
    coordinates =
        ir_relabel(plan->graph, coordinates, stack->batch, counterparts(stack->batch, transform.axes));
    return transform_value(plan->graph, &transform,
                           ir_gather(plan->graph, coordinates, AXES(stack->joint), &place));
}

bool closed_jointly(Plan *plan, Node *function, long count, Update *updates, Definitions trial) {
    Graph *graph = plan->graph;
    Stack stack = stack_blocks(plan, count, updates);
    Axes axes = axes_union(graph, stack.batch, AXES(stack.joint));
    Solver solver = {plan,
                     graph,
                     trial,
                     {SUPPORT_REAL, axes, ir_const(graph, 0), ir_const(graph, 1), NULL},
                     .input = ir_input(graph, "joint", axes),
                     .current = stack.current};
    Definitions unknowns = {0};
    for (long u = 0; u < count; u++)
        PUSH(plan->context, unknowns,
             (Definition){updates[u].variable,
                          unstacked(plan, &stack, solver.input, updates[u].variable, stack.places[u])});
    differentiate(&solver, function, unknowns);
    Node *maximum = quadratic_maximum(&solver);
    for (long u = 0; u < count && maximum; u++)
        updates[u].value = unstacked(plan, &stack, maximum, updates[u].variable, stack.places[u]);
    return maximum != NULL;
}

Update closed_maximum(Plan *plan, Node *function, const Block *block, Definitions trial) {
    static const double powers[] = {1, -1, -2, 2};
    Variable *variable = block->variable;
    plan->graph->here = variable->location;
    Solver solver = {plan, plan->graph, trial, closed_transform(plan, block),
                     .current = current_value(plan, variable)};
    solver.input = ir_input(plan->graph, variable->name, solver.transform.axes);
    differentiate(&solver, function, (Definitions){&(Definition){variable, solver.input}, 1, 1});

    Support support = solver.transform.support;
    Update update = {.variable = variable,
                     .value = support == SUPPORT_REAL ? quadratic_maximum(&solver) : NULL};
    int forms = transform_side(&solver.transform)                           ? 0
                : support == SUPPORT_POSITIVE                               ? COUNT_OF(powers)
                : support == SUPPORT_COVARIANCE                             ? 2
                : support == SUPPORT_INTERVAL || support == SUPPORT_SIMPLEX ? 1
                                                                            : 0;
    for (int i = 0; i < forms && !update.value; i++) {
        update.value = conjugate_maximum(&solver, powers[i]);
        update.may_vanish = (powers[i] > 0) != (support == SUPPORT_COVARIANCE);
    }
    return update;
}
