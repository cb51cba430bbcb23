/* Whether the terms of a system determine its flat latents.
 *
 * A direction in which nothing changes leaves every source with a normal prior at 0, and does not depend on
 * how heavily each square is weighed. So a trial system keeps only the latents that are their own sources,
 * weighs all squares alike, and gives other unknowns arbitrary values. With D the diagonal of its P, the map
 * x -> r inv(P + r D) D x shrinks every direction but those in which P is below r D. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/eliminate/gaussian/system.h"
#include "compiler/plan/faults.h"
#include "compiler/plan/start/transform.h"
#include "runtime/support/text.h"

#include <math.h>

/* Not far above the rounding error of P. */
static const double RIDGE = 1e-13;
enum { ITERATIONS = 3, MOST_NAMED = 4 };

typedef struct {
    Plan *plan;
    Table values; /* of the unknowns met so far */
    bool failed;  /* one of them is discrete, or a function */
} Arbitrary;

static Node *uniform_array(Graph *graph, Axes axes, uint64_t stream) {
    double *values = NEW(graph->context, double, axes_size(axes));
    Random random = {.stream = stream};
    for (long i = 0; i < axes_size(axes); i++)
        values[i] = 0.1 + 0.8 * random_uniform(&random);
    return ir_array(graph, axes, values);
}

static Node *at_arbitrary(Arbitrary *arbitrary, Node *node);

static Node *arbitrary_use(Graph *graph, Node *use, void *state) {
    Arbitrary *arbitrary = state;
    const Variable *variable = node_variable(use);
    if (!variable)
        return use;
    if (variable->process || variable_is_choice(variable) || variable->type.support == SUPPORT_COUNT) {
        arbitrary->failed = true;
        return ir_const(graph, 1);
    }
    Node *key = variable_node(graph, variable), *value = ir_noted(&arbitrary->values, key);
    if (!value) {
        Transform transform = transform_of_type(graph, plan_type(arbitrary->plan, variable), variable->axes);
        value =
            transform_value(graph, &transform,
                            uniform_array(graph, variable->axes, (uint64_t)arbitrary->values.entries.count));
        value = at_arbitrary(arbitrary, value);
        *ir_note(graph, &arbitrary->values, key) = value;
    }
    return ir_gather(graph, value, variable->axes, use->operands);
}

static Node *at_arbitrary(Arbitrary *arbitrary, Node *node) {
    return ir_rewrite(arbitrary->plan->graph, node, USES_VARIABLE, arbitrary_use, arbitrary);
}

static Affine own_parts(const System *system, Arbitrary *arbitrary, Affine affine) {
    Affine own = {.constant = ir_const(system->graph, 0)};
    for (long i = 0; i < affine.parts.count; i++) {
        Part part = affine.parts.items[i];
        if (system_source(system, part.use)->kind != SOURCE_ITSELF)
            continue;
        part.coefficient = at_arbitrary(arbitrary, part.coefficient);
        PUSH(system->context, own.parts, part);
    }
    return own;
}

static System trial_of(const System *system, Arbitrary *arbitrary) {
    Graph *graph = system->graph;
    System trial = *system;
    trial.pieces.count = trial.pieces.capacity = 0;
    trial.pieces.items = NULL;
    for (long p = 0; p < system->pieces.count; p++) {
        Piece piece = system->pieces.items[p];
        Product *product = &piece.product;
        product->left = own_parts(system, arbitrary, product->left);
        product->right = product->square ? product->left : own_parts(system, arbitrary, product->right);
        if (!product->left.parts.count || !product->right.parts.count)
            continue;
        product->scale = at_arbitrary(arbitrary, product->scale);
        if (piece.variance) {
            product->scale = ir_where(graph, product->scale, ir_const(graph, -0.5));
            piece.variance = ir_const(graph, 1);
        }
        PUSH(system->context, trial.pieces, piece);
    }
    return trial;
}

/* Lays the trial out, on copies of its sources and pieces. Returns how much each of its unknowns takes part
 * in a direction that is left free; or NULL if there is none. */
static Node *free_direction(System *trial) {
    Graph *graph = trial->graph;
    GaussianSource *const *sources = trial->sources.items;
    long count = trial->sources.count;
    trial->sources.count = trial->sources.capacity = 0;
    trial->sources.items = NULL;
    for (long s = 0; s < count; s++)
        if (sources[s]->kind == SOURCE_ITSELF)
            PUSH(trial->context, trial->sources, COPY(trial->context, GaussianSource, sources[s], 1));
    trial->pieces.items = COPY(trial->context, Piece, trial->pieces.items, trial->pieces.count);
    system_lay_out(trial);
    Equations equations = system_assemble_ridged(trial, RIDGE);

    Axes along = AXES(trial->unknown);
    Node *root = ir_sqrt(graph, equations.diagonal), *x = uniform_array(graph, along, 0), *growth = x;
    for (int k = 0; k < ITERATIONS; k++) {
        x = ir_mul(graph, ir_scale(graph, RIDGE, root),
                   ir_sparse_solve(graph, &equations.matrix, ir_mul(graph, root, x)));
        growth = ir_sqrt(graph, ir_sum(graph, ir_square(graph, x), along));
        x = ir_div(graph, x, growth);
    }
    Node *free = evaluate_node(graph, ir_where(graph, ir_binary(graph, OP_LESS, ir_const(graph, 0.5), growth),
                                               ir_unary(graph, OP_ABS, x)));
    return evaluate_number(graph, ir_reduce(graph, OP_MAXIMUM, free, free->axes)) > 0 ? free : NULL;
}

static _Noreturn void reject_improper(const System *trial, Node *free) {
    Graph *graph = trial->graph;
    Context *context = trial->context;
    double least = 1e-3 * evaluate_number(graph, ir_reduce(graph, OP_MAXIMUM, free, free->axes));
    Text names = {0};
    long named = 0;
    Location location = graph->here;
    for (long s = 0; s < trial->sources.count; s++) {
        const GaussianSource *source = trial->sources.items[s];
        const Variable *variable = source->variable;
        Node *indices[MAX_AXES + 1];
        for (int b = 0; b < trial->batch.count; b++)
            indices[b] = ir_iota(graph, variable->axes.at[source->batch_slot[b]]);
        indices[trial->batch.count] = system_position(trial, variable_node(graph, variable));
        const double *shares = evaluate_array(
            graph, ir_gather(graph, free, axes_union(graph, trial->batch, AXES(trial->unknown)), indices),
            variable->axes);
        for (long i = 0, own = 0; source->flat && i < axes_size(variable->axes) && own <= MOST_NAMED; i++) {
            if (!(shares[i] > least))
                continue;
            location = named ? location : variable->location;
            text_append(context, &names, "%s%s", named++ ? ", " : "",
                        own++ < MOST_NAMED ? describe_cell(context, variable->name, variable->axes, i)
                                           : "...");
        }
    }
    context_report(context, SEVERITY_ERROR, location,
                   "the posterior is improper: under a flat prior, nothing determines %s%s",
                   named > 1 ? "some combination of " : "", text_string(&names))
        ->fix = "give it a prior or a constraint, drop a predictor that others repeat, or centre one that is "
                "far from 0";
    context_abandon(context, STATUS_INPUT);
}

static bool is_pinned(const System *trial, const Node *use) {
    for (long i = 0; i < trial->pins.count; i++)
        if (trial->pins.items[i] == use)
            return true;
    return false;
}

/* The use of one cell, row-major over `axes`, with constants for its indices. */
static Node *use_at(const System *trial, Part part, Axes axes, long cell) {
    Node *indices[MAX_AXES];
    for (int i = 0; i < axes.count; i++)
        indices[i] =
            ir_const(trial->graph, (double)(cell / axes_stride(axes, axes.at[i]) % axes.at[i]->extent));
    part = part_at(trial->graph, part, axes, indices);
    part.summed = NO_AXES;
    return system_settled(trial, part).use;
}

/* For each row, the unknown with the largest coefficient that has no pin yet. */
static void pin_part(System *trial, const Product *product, Part part) {
    Graph *graph = trial->graph;
    Axes axes = axes_union(graph, product->axes, part.summed);
    Node *size = ir_where(graph, product->mask, ir_unary(graph, OP_ABS, part.coefficient));
    double *sizes =
        COPY(trial->context, double,
             evaluate_array(graph, ir_reduce(graph, OP_MAXIMUM, size, trial->batch), axes), axes_size(axes));
    for (long first = 0, width = axes_size(part.summed); first < axes_size(axes);) {
        long best = first;
        for (long i = first; i < first + width; i++)
            best = sizes[i] > sizes[best] ? i : best;
        Node *use = sizes[best] > 0 ? use_at(trial, part, axes, best) : NULL;
        sizes[best] = 0;
        if (use && is_pinned(trial, use))
            continue;
        if (use)
            PUSH(trial->context, trial->pins, use);
        first += width;
    }
}

/* Whether the pins can stand in for the wide pieces until those have their turn. */
static bool pins_hold(const System *trial) {
    Graph *graph = trial->graph;
    Node *one = ir_const(graph, 1);
    System pinned = *trial;
    pinned.pins = (Nodes){0};
    pinned.pieces.count = pinned.pieces.capacity = 0;
    pinned.pieces.items = NULL;
    for (long p = 0; p < trial->pieces.count; p++)
        if (!trial->pieces.items[p].wide)
            PUSH(trial->context, pinned.pieces, trial->pieces.items[p]);
    if (pinned.pieces.count == trial->pieces.count)
        return true;
    for (long i = 0; i < trial->pins.count; i++) {
        Product square = {.mask = one, .scale = ir_const(graph, -0.5), .square = true};
        square.left.constant = ir_const(graph, 0);
        PUSH(trial->context, square.left.parts, (Part){trial->pins.items[i], one, NO_AXES});
        square.right = square.left;
        PUSH(trial->context, pinned.pieces, (Piece){.product = square});
    }
    return !free_direction(&pinned);
}

static void forget_wide(System *system) {
    system->pins = (Nodes){0};
    for (long p = 0; p < system->pieces.count; p++)
        system->pieces.items[p].wide = false;
}

void system_require_proper(System *system) {
    Arbitrary arbitrary = {.plan = system->plan};
    System trial = trial_of(system, &arbitrary);
    for (const Piece *piece = trial.pieces.items; piece < trial.pieces.items + trial.pieces.count; piece++)
        for (long i = 0; piece->wide && i < piece->product.left.parts.count; i++)
            pin_part(&trial, &piece->product, piece->product.left.parts.items[i]);
    system->pins = trial.pins;
    if (arbitrary.failed || !pins_hold(&trial)) {
        forget_wide(system);
        forget_wide(&trial);
    }
    Node *free = arbitrary.failed ? NULL : free_direction(&trial);
    if (free)
        reject_improper(&trial, free);
}
