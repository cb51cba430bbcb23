#include "compiler/plan/drive/stages.h"

#include "compiler/lower/evaluate.h"

#include <limits.h>
#include <string.h>

/* What one worker needs to run the passes. */
typedef struct Hand {
    Workspace **workspaces;
    double **inputs, **outputs;
    double *point; /* mixed */
} Hand;

/* The total is optimised and differentiated with an input for each unknown's value and each probe. Those are
 * then replaced by functions of the coordinates, and by 0. */
typedef struct {
    Stages *stages;
    Plan *plan;
    Graph *graph;
    const Sweeps *sweeps;
    Variables variables; /* the blocks', the probes, the clamps, then the stand-ins */
    Nodes values;        /* of each, for one problem */
    Nodes settings;      /* what the blocks' and probes' values are replaced by */
    Node *total;
    LIST(long) held; /* the slopes that the surrogate reads */
} Builder;

static Axes problem_axis(const Plan *plan, const Variable *variable) {
    int slot = plan_problem_slot(plan, variable);
    return slot < 0 ? NO_AXES : AXES(variable->axes.at[slot]);
}

static Node *read_value(Graph *graph, Node *node, void *state) {
    const Builder *builder = state;
    long place = variables_find(builder->variables, node_variable(node));
    return place < 0 ? node
                     : ir_gather(graph, builder->values.items[place], builder->variables.items[place]->axes,
                                 node->operands);
}

/* `node`, which is over a variable's axes if one is given, for the problem in hand and in terms of inputs. */
static Node *in_values(Builder *builder, Node *node, const Variable *variable) {
    Plan *plan = builder->plan;
    Node *problem = builder->stages->inputs.items[0];
    Axes axes =
        axes_union(builder->graph, plan_problems(plan), variable ? problem_axis(plan, variable) : NO_AXES);
    node = ir_at(builder->graph, plan_expand(plan, node), axes, (Node *[]){problem, problem});
    return ir_rewrite(builder->graph, node, USES_VARIABLE, read_value, builder);
}

static Node *in_coordinates(const Builder *builder, Node *node) {
    return ir_replace(builder->graph, node, (int)builder->settings.count, builder->values.items,
                      builder->settings.items);
}

/* The ends of an interval may use earlier unknowns. */
static void settle_values(Builder *builder) {
    Plan *plan = builder->plan;
    for (long b = 0; b < plan->coordinates->blocks.count; b++) {
        const Block *block = plan->coordinates->blocks.items[b];
        builder->graph->here = block->variable->location;
        Node *value =
            transform_value(builder->graph, &block->transform, builder->stages->inputs.items[b + 1]);
        value = in_coordinates(builder, in_values(builder, value, block->variable));
        PUSH(plan->context, builder->settings, value);
    }
    for (long i = 0; i < builder->sweeps->probes.count; i++)
        PUSH(plan->context, builder->settings, ir_const(builder->graph, 0));
}

static Node *input_for(const Builder *builder, const Variable *variable) {
    return ir_input(builder->graph, variable->name,
                    axes_minus(variable->axes, problem_axis(builder->plan, variable)));
}

static void add_variable(Builder *builder, const Variable *variable, Node *value) {
    PUSH(builder->plan->context, builder->variables, (Variable *)variable);
    PUSH(builder->plan->context, builder->values, value);
}

static void differentiate_total(Builder *builder, Node *total) {
    Context *context = builder->plan->context;
    const Sweeps *sweeps = builder->sweeps;
    builder->total = in_values(builder, total, NULL);
    evaluate_hoist(builder->graph, 1, &builder->total);
    long count = sweeps->slopes.count;
    Node **inputs = NEW(context, Node *, count), **gradients = NEW(context, Node *, count);
    for (long i = 0; i < count; i++) {
        long place = variables_find(builder->variables, sweeps->slopes.items[i].of);
        INVARIANT(context, place >= 0);
        inputs[i] = builder->values.items[place];
    }
    ir_gradient(builder->graph, builder->total, ir_const(builder->graph, 1), (int)count, inputs, gradients);
    for (long i = 0; i < count; i++)
        add_variable(builder, sweeps->slopes.items[i].stand_in, gradients[i]);
}

static Node **slope_value(const Builder *builder, long slope) {
    return &builder->values.items[builder->values.count - builder->sweeps->slopes.count + slope];
}

/* Each output is made to vary over the axes of the input like it. */
static void add_pass(Builder *builder, Pass pass, Nodes outputs, Nodes like) {
    Stages *stages = builder->stages;
    evaluate_hoist(builder->graph, (int)outputs.count, outputs.items);
    for (long i = 0; i < like.count; i++)
        outputs.items[i + 1] = ir_broadcast(builder->graph, outputs.items[i + 1], like.items[i]->axes);
    ir_verify(builder->graph, (int)outputs.count, outputs.items);
    pass.function =
        (Function){(int)stages->inputs.count, stages->inputs.items, (int)outputs.count, outputs.items};
    pass.program = program_lower(builder->graph, pass.function);
    stages->flops += program_cost(pass.program).flops;
    stages->bytes += program_cost(pass.program).bytes;
    PUSH(builder->plan->context, stages->passes, pass);
}

/* The first stage after `stage`, or INT_MAX. */
static int next_stage(const Sweeps *sweeps, long stage) {
    int next = INT_MAX;
    for (long i = 0; i < sweeps->updates.count; i++)
        if (sweeps->updates.items[i].stage > stage)
            next = MIN(next, sweeps->updates.items[i].stage);
    return next;
}

/* Returns whether the stage is damped. */
static bool add_stage(Builder *builder, int stage) {
    Plan *plan = builder->plan;
    const Nodes *inputs = &builder->stages->inputs;
    Pass pass = {0};
    Nodes outputs = {0}, like = {0};
    bool damped = false;
    PUSH(plan->context, outputs, builder->total);
    for (long i = 0; i < builder->sweeps->updates.count; i++) {
        const Update *update = &builder->sweeps->updates.items[i];
        if (update->stage != stage)
            continue;
        long place = variables_find(builder->variables, update->variable);
        INVARIANT(plan->context, place >= 0 && place < plan->coordinates->blocks.count);
        const Block *block = plan->coordinates->blocks.items[place];
        builder->graph->here = update->variable->location;
        Node *coordinates = transform_coordinates(builder->graph, &block->transform, update->value);
        PUSH(plan->context, outputs, in_values(builder, coordinates, update->variable));
        PUSH(plan->context, like, inputs->items[place + 1]);
        PUSH(plan->context, pass.blocks, block);
        damped |= update->damped;
    }
    for (long i = 0; i < builder->held.count && next_stage(builder->sweeps, stage) == INT_MAX; i++) {
        PUSH(plan->context, outputs, *slope_value(builder, builder->held.items[i]));
        PUSH(plan->context, like, inputs->items[inputs->count - builder->held.count + i]);
    }
    for (long i = 0; i < outputs.count; i++)
        outputs.items[i] = in_coordinates(builder, outputs.items[i]);
    add_pass(builder, pass, outputs, like);
    return damped;
}

static void add_climb(Builder *builder) {
    Plan *plan = builder->plan;
    const Nodes *inputs = &builder->stages->inputs;
    for (long i = 0; i < builder->held.count; i++)
        *slope_value(builder, builder->held.items[i]) =
            inputs->items[inputs->count - builder->held.count + i];
    Node *value = builder->stages->map.surrogate ? in_values(builder, builder->sweeps->surrogate, NULL)
                                                 : builder->total;
    value = in_coordinates(builder, value);
    evaluate_hoist(builder->graph, 1, &value);
    Pass pass = {0};
    Nodes outputs = {0}, like = {0};
    PUSH(plan->context, outputs, value);
    for (long b = 0; b < plan->coordinates->blocks.count; b++) {
        if (block_has_update(plan, plan->coordinates->blocks.items[b]))
            continue;
        PUSH(plan->context, pass.blocks, plan->coordinates->blocks.items[b]);
        PUSH(plan->context, like, inputs->items[b + 1]);
        PUSH(plan->context, outputs, NULL);
    }
    ir_gradient(builder->graph, value, ir_const(builder->graph, 1), (int)like.count, like.items,
                outputs.items + 1);
    add_pass(builder, pass, outputs, like);
}

static void hold_slopes(Builder *builder) {
    Context *context = builder->plan->context;
    Nodes uses = variable_uses(builder->graph, builder->sweeps->surrogate);
    for (long s = 0; s < builder->sweeps->slopes.count; s++) {
        const Variable *stand_in = builder->sweeps->slopes.items[s].stand_in;
        bool read = false;
        for (long i = 0; i < uses.count; i++)
            read |= node_variable(uses.items[i]) == stand_in;
        if (!read)
            continue;
        PUSH(context, builder->held, s);
        PUSH(context, builder->stages->inputs, input_for(builder, stand_in));
    }
}

static double run_pass(Stages *stages, int worker, long problem, long which, const double *point,
                       double *result) {
    const Coordinates *coordinates = stages->plan->coordinates;
    const Pass *pass = &stages->passes.items[which];
    const Hand *hand = &stages->hands[worker];
    *hand->inputs[0] = (double)problem;
    memcpy(hand->point, point, (size_t)coordinates->size * sizeof *point);
    coordinates_mix(coordinates, problem, hand->point, 1);
    for (long i = 1; i < pass->function.output_count; i++)
        hand->outputs[i] = i <= pass->blocks.count
                               ? result + pass->blocks.items[i - 1]->first
                               : hand->inputs[stages->inputs.count - pass->function.output_count + i];
    program_run(hand->workspaces[which], (const double *const *)hand->inputs, hand->outputs);
    return *hand->outputs[0];
}

static double run_stage(void *self, int worker, long problem, int stage, const double *point, double *next) {
    return run_pass(self, worker, problem, stage, point, next);
}

static double run_slope(void *self, int worker, long problem, const double *point, double *gradient) {
    Stages *stages = self;
    double value = run_pass(stages, worker, problem, stages->map.stages, point, gradient);
    coordinates_mix_gradient(stages->plan->coordinates, problem, gradient, 1);
    return value;
}

static SweepMap outline_map(Stages *stages) {
    const Plan *plan = stages->plan;
    const Coordinates *coordinates = plan->coordinates;
    long *climbing = NEW(plan->context, long, coordinates->size), climbers = 0;
    for (long b = 0; b < coordinates->blocks.count; b++) {
        const Block *block = coordinates->blocks.items[b];
        for (long i = block_has_update(plan, block) ? block->size : 0; i < block->size; i++)
            climbing[climbers++] = block->first + i;
    }
    return (SweepMap){.size = coordinates->size,
                      .lower = coordinates->lower,
                      .upper = coordinates->upper,
                      .climbers = climbers,
                      .climbing = climbing,
                      .surrogate = plan->sweeps->surrogate && plan->sweeps->updates.count && climbers,
                      .plain = plan->sweeps->plain,
                      .self = stages,
                      .stage = run_stage,
                      .slope = run_slope};
}

Stages *stages_build(Plan *plan, Node *total, bool steered) {
    Context *context = plan->context;
    const Sweeps *sweeps = plan->sweeps;
    Stages *stages = NEW(context, Stages, 1);
    stages->plan = plan;
    stages->map = outline_map(stages);
    Builder builder = {.stages = stages, .plan = plan, .graph = plan->graph, .sweeps = sweeps};
    PUSH(context, stages->inputs, ir_input(plan->graph, "problem", NO_AXES));
    for (long b = 0; b < plan->coordinates->blocks.count; b++) {
        const Variable *variable = plan->coordinates->blocks.items[b]->variable;
        PUSH(context, stages->inputs, input_for(&builder, variable));
        add_variable(&builder, variable, input_for(&builder, variable));
    }
    for (long i = 0; i < sweeps->probes.count; i++)
        add_variable(&builder, sweeps->probes.items[i], input_for(&builder, sweeps->probes.items[i]));
    for (long i = 0; i < sweeps->clamps.count; i++) {
        const Variable *clamp = sweeps->clamps.items[i];
        Node *value = steered ? ir_input(plan->graph, clamp->name, clamp->axes) : ir_const(plan->graph, 0);
        if (steered)
            PUSH(context, stages->inputs, value);
        add_variable(&builder, clamp, value);
    }
    settle_values(&builder);
    if (stages->map.surrogate)
        hold_slopes(&builder);
    differentiate_total(&builder, total);

    bool *damped = NEW(context, bool, sweeps->updates.count);
    stages->map.damped = damped;
    for (int stage = next_stage(sweeps, LONG_MIN); stage != INT_MAX; stage = next_stage(sweeps, stage))
        damped[stages->map.stages++] = add_stage(&builder, stage);
    if (stages->map.climbers)
        add_climb(&builder);
    return stages;
}

double *stages_clamp(const Stages *stages, const Variable *clamp) {
    const Plan *plan = stages->plan;
    return stages->hands
        ->inputs[1 + plan->coordinates->blocks.count + variables_find(plan->sweeps->clamps, clamp)];
}

void stages_hire(Stages *stages, int workers, int threads) {
    Context *context = stages->plan->context;
    const Coordinates *coordinates = stages->plan->coordinates;
    stages->map.workers = workers;
    stages->hands = NEW(context, Hand, workers);
    for (Hand *hand = stages->hands; hand < stages->hands + workers; hand++) {
        *hand = (Hand){.workspaces = NEW(context, Workspace *, stages->passes.count),
                       .inputs = NEW(context, double *, stages->inputs.count + LANES),
                       .outputs = NEW(context, double *, stages->inputs.count + LANES),
                       .point = NEW(context, double, coordinates->size + LANES)};
        for (long p = 0; p < stages->passes.count; p++)
            hand->workspaces[p] =
                stages->map.split ? program_workspace_split(stages->passes.items[p].program, threads, NULL)
                                  : program_workspace(stages->passes.items[p].program, threads);
        for (long i = 0; i < stages->inputs.count; i++)
            hand->inputs[i] = i && i <= coordinates->blocks.count
                                  ? hand->point + coordinates->blocks.items[i - 1]->first
                                  : NEW(context, double, axes_size(stages->inputs.items[i]->axes) + LANES);
        hand->outputs[0] = NEW(context, double, LANES);
    }
}

void stages_dismiss(const Stages *stages) {
    for (const Hand *hand = stages->hands; hand < stages->hands + stages->map.workers; hand++)
        for (long p = 0; p < stages->passes.count; p++)
            program_release(hand->workspaces[p]);
}
