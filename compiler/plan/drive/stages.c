#include "compiler/plan/drive/stages.h"

#include "compiler/lower/evaluate.h"

#include <limits.h>

/* The total is optimised and differentiated with an input for each unknown's value and each probe. Those are
 * then replaced by functions of the coordinates, and by 0. */
typedef struct {
    Stages *stages;
    Pass *inputs; /* has those that all the passes share */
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
    Node *problem = builder->inputs->problem;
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
        Node *value = transform_value(builder->graph, &block->transform, builder->inputs->inputs.items[b]);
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

static void add_pass(Stages *stages, Pass *pass) {
    pass_lower(pass, PRECISION_DOUBLE);
    stages->flops += program_cost(pass->program).flops;
    stages->bytes += program_cost(pass->program).bytes;
    PUSH(stages->plan->context, stages->passes, pass);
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
    Pass *pass = pass_beside(builder->inputs);
    bool damped = false;
    pass_output(pass, builder->total, NO_AXES, NULL);
    for (long i = 0; i < builder->sweeps->updates.count; i++) {
        const Update *update = &builder->sweeps->updates.items[i];
        if (update->stage != stage)
            continue;
        long place = variables_find(builder->variables, update->variable);
        INVARIANT(plan->context, place >= 0 && place < plan->coordinates->blocks.count);
        const Block *block = plan->coordinates->blocks.items[place];
        builder->graph->here = update->variable->location;
        Node *coordinates = transform_coordinates(builder->graph, &block->transform, update->value);
        pass_output(pass, in_values(builder, coordinates, update->variable), block->own, block);
        damped |= update->damped;
    }
    for (long i = 0; i < builder->held.count && next_stage(builder->sweeps, stage) == INT_MAX; i++)
        pass_output(pass, *slope_value(builder, builder->held.items[i]), builder->stages->held.items[i]->axes,
                    NULL);
    for (long i = 0; i < pass->outputs.count; i++)
        pass->outputs.items[i] = in_coordinates(builder, pass->outputs.items[i]);
    add_pass(builder->stages, pass);
    return damped;
}

static bool is_climbed(const Plan *plan, const Block *block) { return !block_has_update(plan, block); }

static void add_climb(Builder *builder) {
    Stages *stages = builder->stages;
    Pass *pass = pass_beside(builder->inputs);
    for (long i = 0; i < builder->held.count; i++) {
        *slope_value(builder, builder->held.items[i]) = stages->held.items[i];
        PUSH(builder->plan->context, pass->inputs, stages->held.items[i]);
    }
    Node *value =
        stages->map.surrogate ? in_values(builder, builder->sweeps->surrogate, NULL) : builder->total;
    value = in_coordinates(builder, value);
    evaluate_hoist(builder->graph, 1, &value);
    pass_output(pass, value, NO_AXES, NULL);
    pass_slopes(pass, value, is_climbed, (Nodes){0});
    add_pass(stages, pass);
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
        PUSH(context, builder->stages->held, input_for(builder, stand_in));
    }
}

static double run_stage(void *self, int worker, long problem, int stage, const double *point, double *next) {
    return *pass_run(((const Stages *)self)->passes.items[stage], worker, &(double){(double)problem}, point,
                     next);
}

static double run_slope(void *self, int worker, long problem, const double *point, double *gradient) {
    return run_stage(self, worker, problem, ((const Stages *)self)->map.stages, point, gradient);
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
    Builder builder = {stages, pass_create(plan, PASS_ONE), plan, plan->graph, .sweeps = sweeps};
    for (long b = 0; b < plan->coordinates->blocks.count; b++) {
        const Variable *variable = plan->coordinates->blocks.items[b]->variable;
        add_variable(&builder, variable, input_for(&builder, variable));
    }
    for (long i = 0; i < sweeps->probes.count; i++)
        add_variable(&builder, sweeps->probes.items[i], input_for(&builder, sweeps->probes.items[i]));
    for (long i = 0; i < sweeps->clamps.count; i++) {
        const Variable *clamp = sweeps->clamps.items[i];
        Node *value =
            steered ? pass_input(builder.inputs, clamp->name, clamp->axes) : ir_const(plan->graph, 0);
        if (steered)
            PUSH(context, stages->clamps, value);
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

/* How many values the clamps before one have. */
static long clamped_before(const Stages *stages, long clamp) {
    long count = 0;
    for (long i = 0; i < clamp; i++)
        count += axes_size(stages->clamps.items[i]->axes);
    return count;
}

double *stages_clamp(const Stages *stages, const Variable *clamp) {
    return stages->clamped + clamped_before(stages, variables_find(stages->plan->sweeps->clamps, clamp));
}

void stages_hire(Stages *stages, int workers, int threads) {
    Pass *const *passes = stages->passes.items;
    stages->map.workers = workers;
    stages->clamped = NEW(stages->plan->context, double, clamped_before(stages, stages->clamps.count));
    for (long p = 0; p < stages->passes.count; p++) {
        passes[p]->split = stages->map.split;
        pass_hire(passes[p], workers, threads);
    }
    for (int w = 0; w < workers; w++) {
        for (long i = 0; i < stages->clamps.count; i++)
            for (long p = 0; p < stages->passes.count; p++)
                *pass_given(passes[p], w, stages->clamps.items[i]) =
                    stages->clamped + clamped_before(stages, i);
        for (long i = 0; i < stages->held.count; i++) {
            const Pass *last = passes[stages->map.stages - 1];
            *pass_given(passes[stages->map.stages], w, stages->held.items[i]) =
                last->workers[w].outputs[last->outputs.count - stages->held.count + i];
        }
    }
}

void stages_dismiss(const Stages *stages) {
    for (long p = 0; p < stages->passes.count; p++)
        pass_dismiss(stages->passes.items[p]);
}
