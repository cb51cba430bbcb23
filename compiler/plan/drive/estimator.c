#include "compiler/plan/drive/estimator.h"

#include "compiler/ir/convolution.h"
#include "compiler/lower/evaluate.h"

#include <string.h>

/* Each draw reads the pool from one of this many places, which costs nothing beside drawing afresh. */
enum { POOL_OFFSETS = 1 << 15 };

typedef struct {
    Estimator *estimator;
    Node **blocks; /* each one's input */
    Node **values; /* and its variable's value, once that is needed */
} Binder;

static Node *noise_input(Estimator *estimator, const Noise *noise) {
    Graph *graph = estimator->plan->graph;
    for (long i = 0; i < estimator->noises.count; i++)
        if (estimator->noises.items[i].noise.variable == noise->variable)
            return estimator->noises.items[i].input;
    Axes draw = estimator->draw->extent > 1 ? AXES(estimator->draw) : NO_AXES;
    Node *input = ir_input(graph, "noise", axes_union(graph, noise->variable->axes, draw));
    PUSH(graph->context, estimator->noises, (NoiseInput){*noise, input, NULL});
    return input;
}

static Node *bind_use(Graph *graph, Node *node, void *state) {
    Binder *binder = state;
    const Plan *plan = binder->estimator->plan;
    const Variable *variable = node_variable(node);
    const Noise *noise = noise_of(plan, node);
    if (noise)
        return ir_gather(graph, noise_input(binder->estimator, noise), variable->axes, node->operands);
    for (long b = 0; variable && b < plan->coordinates->blocks.count; b++) {
        const Block *block = plan->coordinates->blocks.items[b];
        if (block->variable != variable)
            continue;
        if (!binder->values[b])
            binder->values[b] =
                ir_rewrite(graph, transform_value(graph, &block->transform, binder->blocks[b]), USES_VARIABLE,
                           bind_use, binder);
        return ir_gather(graph, binder->values[b], variable->axes, node->operands);
    }
    return node;
}

static Node *bound(Binder *binder, Node *node) {
    return ir_rewrite(binder->estimator->plan->graph, node, USES_VARIABLE, bind_use, binder);
}

static Node *mean_over(Graph *graph, Node *node, Axis *draw) {
    return ir_scale(graph, 1 / (double)draw->extent, ir_sum(graph, node, AXES(draw)));
}

/* Its gradient is the score function's, with the other draws' mean cost as a baseline. */
static Node *score_surrogate(Binder *binder, const Choice *choice) {
    Graph *graph = binder->estimator->plan->graph;
    Axis *draw = binder->estimator->draw;
    Node *cost = bound(binder, choice->cost);
    Node *excess = ir_unary(graph, OP_STOP, ir_sub(graph, cost, mean_over(graph, cost, draw)));
    Node *sum = ir_sum(graph, ir_mul(graph, excess, bound(binder, choice->log_probability)),
                       axes_union(graph, choice->axes, AXES(draw)));
    return ir_scale(graph, 1 / (double)(draw->extent - 1), sum);
}

static Axes block_axes(Graph *graph, const Block *block) {
    return axes_union(graph, block->problem ? AXES(block->problem) : NO_AXES, block->own);
}

Estimator *estimator_build(Plan *plan, Batches *batches, long draws, bool single) {
    Context *context = plan->context;
    Graph *graph = plan->graph;
    const Coordinates *coordinates = plan->coordinates;
    int count = (int)coordinates->blocks.count;
    Estimator *estimator = NEW(context, Estimator, 1);
    *estimator = (Estimator){plan, batches, axis_new(graph, "draw", draws, NULL),
                             .size = coordinates->problems * coordinates->size};
    Nodes inputs = {0};
    for (int b = 0; b < count; b++) {
        const Block *block = coordinates->blocks.items[b];
        PUSH(context, inputs, ir_input(graph, block->variable->name, block_axes(graph, block)));
    }
    Binder binder = {estimator, inputs.items, NEW(context, Node *, count)};
    Node *value = mean_over(graph, bound(&binder, batches ? batches->total : plan->total), estimator->draw);
    Node *roots[] = {value, ir_sum(graph, value, plan_problems(plan))};
    for (long i = 0; plan->sampling && i < plan->sampling->choices.count; i++)
        roots[1] = ir_add(graph, roots[1], score_surrogate(&binder, &plan->sampling->choices.items[i]));
    if (single)
        ir_convolutions(graph, COUNT_OF(roots), roots);
    evaluate_hoist(graph, COUNT_OF(roots), roots);

    Node **outputs = NEW(context, Node *, count + 1);
    outputs[0] = roots[0];
    ir_gradient(graph, roots[1], ir_const(graph, 1), count, inputs.items, outputs + 1);
    evaluate_hoist(graph, count + 1, outputs);
    for (int i = 0; i <= count; i++)
        outputs[i] = ir_broadcast(graph, outputs[i], i ? inputs.items[i - 1]->axes : plan_problems(plan));
    ir_verify(graph, count + 1, outputs);
    for (long i = 0; i < estimator->noises.count; i++)
        PUSH(context, inputs, estimator->noises.items[i].input);
    for (long i = 0; batches && i < batches->inputs.count; i++)
        PUSH(context, inputs, batches->inputs.items[i]);
    estimator->function = (Function){(int)inputs.count, inputs.items, count + 1, outputs};
    estimator->program = (single ? program_lower_single : program_lower)(graph, estimator->function);
    return estimator;
}

static void place_block(Estimator *estimator, long b) {
    const Coordinates *coordinates = estimator->plan->coordinates;
    const Block *block = coordinates->blocks.items[b];
    long first = block->first * coordinates->problems;
    long inner =
        block->problem ? axes_stride(estimator->function.inputs[b]->axes, block->problem) : block->size;
    for (long k = 0; k < block->size * coordinates->problems; k++) {
        long problem = k / inner % coordinates->problems,
             own = k / inner / coordinates->problems * inner + k % inner;
        estimator->places[first + k] = problem * coordinates->size + block->first + own;
    }
}

void estimator_prepare(Estimator *estimator) {
    Context *context = estimator->plan->context;
    const Coordinates *coordinates = estimator->plan->coordinates;
    estimator->workspace = program_workspace(estimator->program, context->threads);
    estimator->inputs = NEW(context, const double *, estimator->function.input_count);
    estimator->outputs = NEW(context, double *, estimator->function.output_count);
    estimator->outputs[0] = NEW(context, double, coordinates->problems);
    estimator->mixed = NEW(context, double, estimator->size);
    estimator->packed = NEW(context, double, estimator->size);
    estimator->slopes = NEW(context, double, estimator->size);
    estimator->places = NEW(context, long, estimator->size);
    for (long b = 0; coordinates->problems > 1 && b < coordinates->blocks.count; b++)
        place_block(estimator, b);
    for (long i = 0; i < estimator->noises.count; i++)
        estimator->noises.items[i].values = &estimator->inputs[coordinates->blocks.count + i];
    const Batches *batches = estimator->batches;
    for (long i = 0; batches && i < batches->inputs.count; i++)
        estimator->inputs[estimator->function.input_count - batches->inputs.count + i] = batches->values[i];
}

/* Renews the start of the pool: enough for one draw, and `spare` more. */
static void fill_pool(Estimator *estimator, Random random, long spare) {
    long cells = 0;
    for (long i = 0; i < estimator->noises.count; i++)
        cells += axes_size(estimator->noises.items[i].input->axes);
    estimator->pool_size = cells + POOL_OFFSETS;
    if (!estimator->pool)
        estimator->pool = NEW(estimator->plan->context, double, 2 * estimator->pool_size);
    for (long i = 0; i < cells + spare; i++) {
        estimator->pool[i] = random_normal(&random);
        estimator->pool[estimator->pool_size + i] = -estimator->pool[i];
    }
}

static void read_pool(Estimator *estimator, long offset, bool mirrored) {
    offset += mirrored ? estimator->pool_size : 0;
    for (long i = 0; i < estimator->noises.count; i++) {
        *estimator->noises.items[i].values = estimator->pool + offset;
        offset += axes_size(estimator->noises.items[i].input->axes);
    }
}

void estimator_draw(Estimator *estimator, uint64_t stream, long number) {
    if (!estimator->pool && estimator->noises.count)
        fill_pool(estimator, (Random){.seed = estimator->plan->seed, .stream = UINT32_MAX}, POOL_OFFSETS);
    Random random = {estimator->plan->seed, stream, (uint64_t)number / 2};
    read_pool(estimator, random_below(&random, POOL_OFFSETS), number % 2);
}

void estimator_draw_afresh(Estimator *estimator, uint64_t stream, long number) {
    if (number % 2 == 0)
        fill_pool(estimator, (Random){estimator->plan->seed, stream, (uint64_t)number << 40}, 0);
    read_pool(estimator, 0, number % 2);
}

double estimator_run(Estimator *estimator, const double *point, double *gradient) {
    const Coordinates *coordinates = estimator->plan->coordinates;
    long mixed = coordinates->mixings.count ? coordinates->problems : 0;
    if (mixed)
        point = memcpy(estimator->mixed, point, (size_t)estimator->size * sizeof *point);
    for (long p = 0; p < mixed; p++)
        coordinates_mix(coordinates, p, estimator->mixed + p * coordinates->size, 1);
    bool as_it_lies = coordinates->problems == 1;
    for (long k = 0; !as_it_lies && k < estimator->size; k++)
        estimator->packed[k] = point[estimator->places[k]];
    for (long b = 0; b < coordinates->blocks.count; b++) {
        long first = coordinates->blocks.items[b]->first * coordinates->problems;
        estimator->inputs[b] = (as_it_lies ? point : estimator->packed) + first;
        estimator->outputs[b + 1] = (as_it_lies && gradient ? gradient : estimator->slopes) + first;
    }
    program_run(estimator->workspace, estimator->inputs, estimator->outputs);
    for (long k = 0; gradient && !as_it_lies && k < estimator->size; k++)
        gradient[estimator->places[k]] = estimator->slopes[k];
    for (long p = 0; gradient && p < mixed; p++)
        coordinates_mix_gradient(coordinates, p, gradient + p * coordinates->size, 1);
    double total = 0;
    for (long p = 0; p < coordinates->problems; p++)
        total += estimator->outputs[0][p];
    return total;
}
