#include "compiler/plan/drive/estimator.h"

#include "compiler/ir/convolution.h"
#include "compiler/lower/evaluate.h"

/* Each draw reads the pool from one of this many places, which costs nothing beside drawing afresh. */
enum { POOL_OFFSETS = 1 << 15 };

static Node *noise_input(Estimator *estimator, const Noise *noise) {
    Graph *graph = estimator->plan->graph;
    for (long i = 0; i < estimator->noises.count; i++)
        if (estimator->noises.items[i].noise.variable == noise->variable)
            return estimator->noises.items[i].input;
    Axes draw = estimator->draw->extent > 1 ? AXES(estimator->draw) : NO_AXES;
    Node *input = pass_input(estimator->pass, "noise", axes_union(graph, noise->variable->axes, draw));
    PUSH(graph->context, estimator->noises, (NoiseInput){*noise, input, NULL});
    return input;
}

static Node *read_noise(Graph *graph, Node *node, void *state) {
    Estimator *estimator = state;
    const Noise *noise = noise_of(estimator->plan, node);
    return noise ? ir_gather(graph, noise_input(estimator, noise), noise->variable->axes, node->operands)
                 : node;
}

static Node *bound(Estimator *estimator, Node *node) {
    return ir_rewrite(estimator->plan->graph, pass_bind(estimator->pass, node), USES_VARIABLE, read_noise,
                      estimator);
}

static Node *mean_over(Graph *graph, Node *node, Axis *draw) {
    return ir_scale(graph, 1 / (double)draw->extent, ir_sum(graph, node, AXES(draw)));
}

/* Its gradient is the score function's, with the other draws' mean cost as a baseline. */
static Node *score_surrogate(Estimator *estimator, const Choice *choice) {
    Graph *graph = estimator->plan->graph;
    Axis *draw = estimator->draw;
    Node *cost = bound(estimator, choice->cost);
    Node *excess = ir_unary(graph, OP_STOP, ir_sub(graph, cost, mean_over(graph, cost, draw)));
    Node *sum = ir_sum(graph, ir_mul(graph, excess, bound(estimator, choice->log_probability)),
                       axes_union(graph, choice->axes, AXES(draw)));
    return ir_scale(graph, 1 / (double)(draw->extent - 1), sum);
}

Estimator *estimator_build(Plan *plan, Batches *batches, long draws, bool single) {
    Graph *graph = plan->graph;
    Estimator *estimator = NEW(plan->context, Estimator, 1);
    *estimator = (Estimator){plan, batches, axis_new(graph, "draw", draws, NULL),
                             .size = plan->coordinates->problems * plan->coordinates->size};
    Pass *pass = estimator->pass = pass_create(plan, PASS_ALL);
    Node *value = mean_over(graph, bound(estimator, batches ? batches->total : plan->total), estimator->draw);
    Node *roots[] = {value, ir_sum(graph, value, plan_problems(plan))};
    for (long i = 0; plan->sampling && i < plan->sampling->choices.count; i++)
        roots[1] = ir_add(graph, roots[1], score_surrogate(estimator, &plan->sampling->choices.items[i]));
    for (long i = 0; batches && i < batches->inputs.count; i++)
        PUSH(plan->context, pass->inputs, batches->inputs.items[i]);
    if (single)
        ir_convolutions(graph, COUNT_OF(roots), roots);
    evaluate_hoist(graph, COUNT_OF(roots), roots);
    pass_output(pass, roots[0], plan_problems(plan), NULL);
    pass_slopes(pass, roots[1], NULL, (Nodes){0});
    pass_lower(pass, single ? PRECISION_MIXED : PRECISION_DOUBLE);
    return estimator;
}

void estimator_prepare(Estimator *estimator) {
    pass_hire(estimator->pass, 1, estimator->plan->context->threads);
    for (long i = 0; i < estimator->noises.count; i++)
        estimator->noises.items[i].values = pass_given(estimator->pass, 0, estimator->noises.items[i].input);
    const Batches *batches = estimator->batches;
    for (long i = 0; batches && i < batches->inputs.count; i++)
        *pass_given(estimator->pass, 0, batches->inputs.items[i]) = batches->values[i];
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
    const double *values = pass_run(estimator->pass, 0, NULL, point, gradient);
    double total = 0;
    for (long p = 0; p < estimator->plan->coordinates->problems; p++)
        total += values[p];
    return total;
}
