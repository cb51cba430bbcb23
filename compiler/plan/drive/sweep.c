#include "compiler/plan/drive/sweep.h"

#include "compiler/lower/evaluate.h"
#include "compiler/plan/drive/explore.h"
#include "compiler/plan/drive/objective.h"
#include "compiler/plan/drive/soften.h"
#include "compiler/plan/drive/stages.h"
#include "runtime/support/random.h"

#include <math.h>
#include <string.h>

enum { LEAST_SAMPLE = 1 << 14, STEERED_SWEEPS = 2, STEERED_STEPS = 12, RUN_OF_ROWS = 64 };
static const double EVALUATIONS_FOR_A_START = 20;
static const double FOR_INSPECTION = 1e9; /* flops for all the sweeps that a Hessian is worth */
/* Gains that count as none, in nats: for the fit, and for each observed cell. Where the data are so many that
 * starts take a sample, passes are dear and estimates fine already. */
static const double TOLERANCE = 1e-5, CELL_TOLERANCE = 2e-8, SAMPLE_TOLERANCE = 4e-6;

typedef struct Sweeper {
    Plan *plan;
    Stages *whole, *rough;
    Walk *steered;
} Sweeper;

Sweeps *plan_sweeps(Plan *plan) {
    if (!plan->sweeps)
        plan->sweeps = NEW(plan->context, Sweeps, 1);
    return plan->sweeps;
}

void sweep_update(Plan *plan, Update update) {
    Sweeps *sweeps = plan_sweeps(plan);
    PUSH(plan->context, sweeps->updates, update);
}

bool block_has_update(const Plan *plan, const Block *block) {
    for (long i = 0; i < plan->sweeps->updates.count; i++)
        if (plan->sweeps->updates.items[i].variable == block->variable)
            return true;
    return false;
}

void sweep_hook(Plan *plan, SweepHooks hooks) {
    Sweeps *sweeps = plan_sweeps(plan);
    PUSH(plan->context, sweeps->hooks, hooks);
}

static Variable *new_symbol(Plan *plan, const char *name, Axes axes) {
    Variable symbol = {.name = name, .location = plan->graph->here, .role = ROLE_PARAM, .axes = axes};
    return COPY(plan->context, Variable, &symbol, 1);
}

Node *sweep_gradient(Plan *plan, const Variable *variable) {
    Sweeps *sweeps = plan_sweeps(plan);
    long i = 0;
    while (i < sweeps->slopes.count && sweeps->slopes.items[i].of != variable)
        i++;
    if (i == sweeps->slopes.count)
        PUSH(plan->context, sweeps->slopes, (Slope){variable, new_symbol(plan, "gradient", variable->axes)});
    return variable_node(plan->graph, sweeps->slopes.items[i].stand_in);
}

Variable *sweep_probe(Plan *plan, Axes axes) {
    Sweeps *sweeps = plan_sweeps(plan);
    PUSH(plan->context, sweeps->probes, new_symbol(plan, "probe", axes));
    sweeps->probes.items[sweeps->probes.count - 1]->start = ir_const(plan->graph, 0);
    return sweeps->probes.items[sweeps->probes.count - 1];
}

Variable *sweep_clamp(Plan *plan, Axes axes) {
    Sweeps *sweeps = plan_sweeps(plan);
    PUSH(plan->context, sweeps->clamps, new_symbol(plan, "clamp", axes));
    return sweeps->clamps.items[sweeps->clamps.count - 1];
}

Node *sweep_steered_rows(const Plan *plan, const Variable *clamp) {
    return clamp->axes.count == 1 && clamp->axes.at[0] == plan->sweeps->rows ? plan->sweeps->sampled : NULL;
}

void sweep_steer(Plan *plan, const Variable *clamp, const double *values, long problem, double *point) {
    Sweeper *sweeper = plan->sweeps->sweeper;
    Stages *stages = sweeper->rough ? sweeper->rough : sweeper->whole;
    Walk *walk = sweeper->steered =
        sweeper->steered ? sweeper->steered : walk_create(plan->context, &stages->map, 0);
    const Node *rows = sweep_steered_rows(plan, clamp);
    size_t bytes = (size_t)axes_size(rows ? rows->axes : clamp->axes) * sizeof *values;
    double *arranged = clamp->axes.count > 1
                           ? ir_arrange(plan->context, values, clamp->axes, axes_canonical(clamp->axes))
                           : NULL;
    memcpy(stages_clamp(stages, clamp), arranged ? arranged : values, bytes);
    walk_begin(walk, problem, point);
    /* Where a sweep is one closed step, its end is known without taking it. That will do for a large sample.
     */
    bool foreseen = plan->sweeps->sampled && stages->map.stages == 1 && !stages->map.climbers &&
                    isfinite(walk->here.value);
    int sweeps = foreseen ? 0 : stages->map.stages ? STEERED_SWEEPS : STEERED_STEPS;
    for (int sweep = 0; sweep < sweeps && isfinite(walk->here.value) && !walk->converged; sweep++)
        walk_advance(walk);
    memcpy(point, foreseen ? walk->here.next : walk->here.point, (size_t)stages->map.size * sizeof *point);
    memset(stages_clamp(stages, clamp), 0, bytes);
    context_release(plan->context, arranged);
}

void sweep_remove_probes(Plan *plan) {
    Variables probes = plan->sweeps->probes, clamps = plan->sweeps->clamps;
    for (long i = 0; i < probes.count + clamps.count; i++) {
        Definition zero = {i < probes.count ? probes.items[i] : clamps.items[i - probes.count],
                           ir_const(plan->graph, 0)};
        plan_define(plan, zero.variable, zero.value);
        plan->total = definition_apply(plan->graph, plan->total, zero);
    }
}

/* Data are read at the sampled rows first, or any other indices would be applied to all the rows. A clamp
 * keeps the sample's values together at its front. */
static Node *read_sample(Graph *graph, Node *node, void *state) {
    const Plan *plan = state;
    const Variable *variable = node_variable(node);
    for (int i = 0; i < node->count; i++) {
        Node *index = node->operands[i];
        if (index != plan->sweeps->sampled)
            continue;
        if (variable && variables_find(plan->sweeps->clamps, variable) >= 0 &&
            sweep_steered_rows(plan, variable))
            return ir_at1(graph, variable_node(graph, variable), variable->axes.at[0],
                          ir_iota(graph, index->axes.at[0]));
        if (node->op != OP_GATHER || node->uses || !i)
            continue;
        Node *source = evaluate_node(graph, ir_at1(graph, node->operands[0], node->bound.at[i - 1], index));
        return ir_gather(graph, source, node->bound, node->operands + 1);
    }
    return node;
}

/* The total with one row, or run of them, drawn from each of `count` equal stretches, which stands for them
 * all. */
static Node *sampled_total(Plan *plan, Axis *rows, long count) {
    Graph *graph = plan->graph;
    Axis *sample = axis_new(graph, "sample", count, NULL);
    double *chosen = NEW(plan->context, double, count), stretch = (double)rows->extent / (double)count;
    Random random = {.seed = plan->seed};
    long run = plan->sweeps->shorten ? RUN_OF_ROWS : 1;
    for (long i = 0; i < count; i++)
        chosen[i] =
            i % run
                ? chosen[i - 1] + 1
                : floor(stretch * (double)i + ((stretch - 1) * (double)run + 1) * random_uniform(&random));
    Node *index = ir_array(graph, AXES(sample), chosen), *total = ir_const(graph, 0);
    plan->sweeps->sampled = index;
    for (long i = 0; i < plan->terms.count; i++) {
        Term term = plan->terms.items[i];
        int place = axes_find(term.plates, rows);
        if (place >= 0) {
            term = term_at(graph, term, AXES(rows), &index);
            term.plates.at[place] = sample;
        } else if (plan->sweeps->shorten) {
            term.log = plan->sweeps->shorten(graph, term.log, rows, index, stretch);
        }
        total =
            ir_add(graph, total, ir_scale(graph, place < 0 ? 1 : stretch, term_total(graph, &term, NO_AXES)));
    }
    return ir_rewrite(graph, total, 0, read_sample, plan);
}

/* What starts climb, if it is not the total. A sample must have many rows for each cell that needs easing. */
static Stages *build_rough(Plan *plan) {
    const Sweeps *sweeps = plan->sweeps;
    Axis *rows = sweeps->rows;
    long count = MAX(LEAST_SAMPLE, plan->coordinates->size / 2 / LANES * LANES);
    long unit = plan->sweeps->shorten ? RUN_OF_ROWS : LANES;
    count = (count / MAX(plan->sweeps->row_cells, 1) + unit - 1) / unit * unit;
    count = MAX(count, unit);
    bool sampled =
        rows && !plan->problem && rows->extent >= 4 * count && count >= RUN_OF_ROWS * sweeps->eased;
    if (sweeps->seeded || (!sampled && !sweeps->easing.count && !sweeps->relax))
        return NULL;
    Node *total = sampled ? sampled_total(plan, rows, count) : plan->total;
    for (long i = 0; i < sweeps->easing.count; i++)
        total = ir_add(plan->graph, total,
                       term_total(plan->graph, &sweeps->easing.items[i], plan_problems(plan)));
    Stages *rough = stages_build(
        plan, sweeps->relax ? ir_rewrite(plan->graph, total, USES_VARIABLE, sweeps->relax, NULL) : total,
        true);
    rough->map.plain &= !sweeps->relax;
    return rough;
}

static Method *prepare(Stages *stages, long runs, double cell_tolerance) {
    const Plan *plan = stages->plan;
    stages->map.split = program_splits(stages->passes.items[0]->program);
    int workers = effort_workers(plan, stages->map.split ? 1 : runs, stages->flops, stages->bytes);
    stages_hire(stages, workers, workers > 1 ? 1 : plan->context->threads);
    double cells = 0;
    for (long i = 0; i < plan->model->factors.count; i++)
        cells += (double)axes_size(plan->model->factors.items[i]->axes);
    bool exact = stages->map.plain && !stages->map.climbers;
    stages->map.tolerance =
        exact ? 0 : TOLERANCE + cell_tolerance * cells / (double)plan->coordinates->problems;
    return walks_create(plan->context, &stages->map);
}

static const char *find_collapses(const Plan *plan) {
    const Coordinates *coordinates = plan->coordinates;
    char *collapses = NEW(plan->context, char, coordinates->size);
    for (long b = 0; b < coordinates->blocks.count; b++) {
        const Block *block = coordinates->blocks.items[b];
        Support support = block->transform.support;
        bool spread = support == SUPPORT_COVARIANCE, rate = false;
        for (long i = 0; i < plan->sweeps->updates.count; i++) {
            const Update *update = &plan->sweeps->updates.items[i];
            spread |= update->variable == block->variable && support == SUPPORT_POSITIVE;
            rate |= update->variable == block->variable && update->may_vanish;
        }
        for (long i = 0; i < block->size && spread && block->variable->role == ROLE_PARAM; i++)
            collapses[block->first + i] = rate ? COLLAPSES_HIGH : COLLAPSES_LOW;
    }
    return collapses;
}

void sweep_start(void *self, uint64_t seed, long problem, int start, double *point) {
    Plan *plan = self;
    for (long i = 0; plan->sweeps && i < plan->sweeps->hooks.count; i++) {
        const SweepHooks *hooks = &plan->sweeps->hooks.items[i];
        if (hooks->start)
            hooks->start(plan, hooks->state, seed, problem, start, point);
    }
}

static double value_at(const SweepMap *map, long problem, const double *point, double *scratch) {
    return map->stages ? map->stage(map->self, 0, problem, 0, point, scratch)
                       : map->slope(map->self, 0, problem, point, scratch);
}

static void tidy_summit(const Sweeper *sweeper, const SweepHooks *hooks, const char *collapses,
                        Summit *summit) {
    Plan *plan = sweeper->plan;
    const SweepMap *map = &(sweeper->rough ? sweeper->rough : sweeper->whole)->map;
    long problems = plan->coordinates->problems, size = map->size;
    double *points = COPY(plan->context, double, summit->point, problems *size);
    double *scratch = NEW(plan->context, double, size);
    hooks->tidy(plan, hooks->state, points);
    for (long problem = 0; problem < problems; problem++) {
        const double *point = points + problem * size;
        double value = value_at(map, problem, point, scratch);
        double before = value_at(map, problem, summit->point + problem * size, scratch);
        double rounding = 1e-10;
        for (long i = 0; i < size; i++) /* a covariance at its floor leaves the total few digits */
            rounding = collapses[i] && point[i] <= map->lower[i] ? 1e-4 : rounding;
        bool same = fabs(value - before) <= rounding * (fabs(value) + 10);
        for (long i = 0; i < size && same; i++)
            summit->point[problem * size + i] = point[i];
    }
}

/* The gradient needs a pass of its own. Hard assignments leave the total with corners, and no Hessian. */
static const Target *inspected_target(const Sweeper *sweeper) {
    Plan *plan = sweeper->plan;
    long size = plan->coordinates->size;
    bool params = true;
    for (long b = 0; b < plan->coordinates->blocks.count; b++)
        params &= plan->coordinates->blocks.items[b]->variable->role == ROLE_PARAM;
    if (plan->sweeps->plain || !params || size > MOST_STANDARD_ERRORS ||
        (double)(size * plan->coordinates->problems) * sweeper->whole->flops > FOR_INSPECTION)
        return NULL;
    Objective *objective = objective_build(plan, plan->total);
    program_expect_runs(objective->pass->program, (double)(size * plan->coordinates->problems));
    return objective_hire(objective, 1);
}

static Summit maximise_by_sweeps(void *state, const Control *control) {
    Sweeper *sweeper = state;
    Plan *plan = sweeper->plan;
    Stages *rough = sweeper->rough;
    bool sampled = plan->sweeps->sampled != NULL;
    long problems = plan->coordinates->problems;
    Exploration exploration = {plan,
                               .target = inspected_target(sweeper),
                               .effort =
                                   effort_choose(plan, BY_SWEEPS, (rough ? rough : sweeper->whole)->flops, 1),
                               .collapses = find_collapses(plan),
                               .self = plan,
                               .start = sweep_start};
    int asked = plan->sweeps->starts;
    double affordable = fmin(LANES, exploration.effort.evaluations / EVALUATIONS_FOR_A_START);
    if (asked)
        exploration.effort.starts = asked > 1 && !plan->sweeps->seeded ? MAX(asked, (int)affordable) : asked;
    long runs = problems * (control->restarts ? control->restarts : exploration.effort.starts);
    exploration.method =
        prepare(sweeper->whole, rough ? problems : runs, sampled ? SAMPLE_TOLERANCE : CELL_TOLERANCE);
    sweeper->whole->map.dear = sampled;
    exploration.rough = rough ? prepare(rough, runs, SAMPLE_TOLERANCE) : NULL;
    Summit summit = explore(&exploration, control);
    if (rough && !plan->sweeps->softenings.count) /* which serves from here on */
        stages_dismiss(sweeper->whole);
    bool finite = true;
    for (long problem = 0; problem < problems; problem++)
        finite &= isfinite(summit.value[problem]) != 0;
    for (long i = 0; i < plan->sweeps->hooks.count && finite; i++)
        if (plan->sweeps->hooks.items[i].tidy)
            tidy_summit(sweeper, &plan->sweeps->hooks.items[i], exploration.collapses, &summit);
    if (finite && plan->sweeps->softenings.count && plan->goal != GOAL_SCORE)
        plan->spread_points = soften_points(plan, &sweeper->whole->map, summit.point);
    return summit;
}

const SweepMap *sweep_map(const Plan *plan) {
    const Sweeper *sweeper = plan->sweeps ? plan->sweeps->sweeper : NULL;
    if (sweeper)
        stages_hire(sweeper->whole, 1, plan->context->threads);
    return sweeper ? &sweeper->whole->map : NULL;
}

/* Updates give each block's own coordinates, so those must not be mixed. */
static void drop_mixings(const Plan *plan) {
    Coordinates *coordinates = plan->coordinates;
    long kept = 0;
    for (long m = 0; m < coordinates->mixings.count; m++) {
        const Mixing *mixing = &coordinates->mixings.items[m];
        bool updated = false;
        for (long b = 0; b < coordinates->blocks.count; b++) {
            const Block *block = coordinates->blocks.items[b];
            for (long i = 0; i < mixing->count && block_has_update(plan, block); i++)
                updated |= mixing->at[i] >= block->first && mixing->at[i] < block->first + block->size;
        }
        if (!updated)
            coordinates->mixings.items[kept++] = *mixing;
    }
    coordinates->mixings.count = kept;
}

bool drive_by_sweeps(Plan *plan) {
    const Sweeps *sweeps = plan->sweeps;
    if (!sweeps)
        return false;
    if (!plan->coordinates->size || !(sweeps->updates.count || sweeps->hooks.count)) {
        sweep_remove_probes(plan);
        return false;
    }
    drop_mixings(plan);
    Sweeper *sweeper = NEW(plan->context, Sweeper, 1);
    *sweeper = (Sweeper){.plan = plan, .rough = build_rough(plan)};
    sweeper->whole = stages_build(plan, plan->total, !sweeper->rough);
    plan->sweeps->sweeper = sweeper;
    sweep_remove_probes(plan);
    const Stages *whole = sweeper->whole;
    const char *description = sweeps->description   ? sweeps->description
                              : !whole->map.stages  ? "params by L-BFGS"
                              : whole->map.climbers ? "closed-form updates and L-BFGS steps in turn"
                                                    : "closed-form updates in turn";
    plan->driver = (Driver){.description = description,
                            .function = whole->passes.items[0]->function,
                            .program = whole->passes.items[0]->program,
                            .maximise = maximise_by_sweeps,
                            .state = sweeper,
                            .in_step = !plan->problem};
    plan->explanation.flops = whole->flops * (double)plan->coordinates->problems;
    plan->explanation.bytes = whole->bytes;
    plan->explanation.vectors = whole->map.stages ? 15 : 30;
    return true;
}
