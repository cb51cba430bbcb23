/* Runs the chains of a plan for NUTS (nuts.h), and leaves their draws as its last record. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/drive/objective.h"
#include "compiler/plan/nuts/nuts.h"
#include "compiler/plan/posterior/mixture.h"
#include "compiler/plan/saved.h"
#include "runtime/sample/chains.h"
#include "runtime/sample/nuts.h"
#include "runtime/support/memory.h"

#include <math.h>
#include <string.h>

/* Numbers that draws may hold before they are thinned, in memory and in a fit; and draws that are plenty. */
static const double MOST_NUMBERS = 4e6, MOST_SAVED = 1e6, PLENTY = 4000;
/* In operations: the sampler's own for each step, and for each coordinate in it; and what nobody waits for.
 */
static const double STEP_OVERHEAD = 600, COORDINATE_OVERHEAD = 30, UNNOTICED = 5e8;

/* Of the chains and the copies of their draws; and what they may take unasked. */
static const double BYTES_FOR_A_COORDINATE = 1.5e5, USUAL_BYTES = 4e9;

typedef struct {
    Plan *plan;
    Objective *objective;
    const Relabelling *relabelling;
    Node **values; /* of each latent, over the plan's draws */
} Sampler;

static double step_cost(const Sampler *sampler) {
    return sampler->objective->flops + STEP_OVERHEAD +
           COORDINATE_OVERHEAD * (double)sampler->plan->coordinates->size;
}

/* [cells, draws] */
static double *values_at(const Sampler *sampler, const double *points, Axis *along) {
    Plan *plan = sampler->plan;
    const Nuts *nuts = plan->nuts;
    for (long i = 0; i < nuts->sampled.count; i++)
        sampler->values[i] = nuts->sampled.items[i].value;
    coordinates_bind_all(plan, nuts->sampled.count, sampler->values, points, along);
    evaluate_nodes(plan->graph, (int)nuts->sampled.count, sampler->values);
    double *values = NEW(plan->context, double, plan->coordinates->size * along->extent), *next = values;
    for (long i = 0; i < nuts->sampled.count; i++) {
        Axes layout = axes_union(plan->graph, nuts->sampled.items[i].variable->axes, AXES(along));
        memcpy(next, evaluate_array(plan->graph, sampler->values[i], layout),
               (size_t)axes_size(layout) * sizeof *next);
        next += axes_size(layout);
    }
    return values;
}

static const double *quantities(void *self, const double *points, long draws, long *count) {
    const Sampler *sampler = self;
    Plan *plan = sampler->plan;
    Nuts *nuts = plan->nuts;
    nuts->draws = axis_new(plan->graph, "draw", draws, NULL);
    double *values = values_at(sampler, points, nuts->draws);
    relabel_draws(sampler->relabelling, values, draws);
    *count = 0;
    for (long i = 0; i < nuts->sampled.count; i++) {
        Axes axes = nuts->sampled.items[i].variable->axes;
        sampler->values[i] =
            ir_array(plan->graph, axes_union(plan->graph, axes, AXES(nuts->draws)), values + *count * draws);
        *count += axes_size(axes);
    }
    return values;
}

static bool relabels(void *self, const double *point, const double *other) {
    (void)other;
    const Sampler *sampler = self;
    return relabel_draws(sampler->relabelling,
                         values_at(sampler, point, axis_new(sampler->plan->graph, "mode", 1, NULL)), 1);
}

/* Symmetries give modes at other signs. Any other may be as far out as a prior reaches. */
static void start_afar(void *self, long number, double *point) {
    const Sampler *sampler = self;
    Plan *plan = sampler->plan;
    Random random = {.seed = plan->seed, .stream = (uint64_t)(CHAINS + number)};
    for (long s = 0; s < plan->nuts->sampled.count; s++) {
        const Sampled *sampled = &plan->nuts->sampled.items[s];
        const Block *block = sampled->block;
        const double *reach = evaluate_array(plan->graph, sampled->reach, block->own);
        const double *zero =
            evaluate_array(plan->graph, ir_div(plan->graph, sampled->estimate, sampled->sd), block->own);
        bool real = sampled->variable->type.support == SUPPORT_REAL,
             flips = number == 1 || random_below(&random, 2);
        for (long i = 0; i < block->size; i++) {
            double away = real && isfinite(zero[i]) ? zero[i] : 0;
            point[block->first + i] = number % 2
                                          ? -2 * away * flips + random_normal(&random)
                                          : -away + fmax(reach[i], fabs(away)) * random_normal(&random);
        }
    }
}

static void record_draws(Plan *plan, Node *const *values) {
    const Nuts *nuts = plan->nuts;
    Graph *graph = plan->graph;
    long count = nuts->draws->extent;
    long stride =
        (double)(count * plan->coordinates->size) > MOST_SAVED ? MAX(count / (long)WANTED_DRAWS, 1) : 1;
    Axis *saved = axis_new(graph, "draw", count / stride, NULL);
    Node *spaced = ir_scale(graph, (double)stride, ir_iota(graph, saved));
    Mixture *mixture = NEW(plan->context, Mixture, 1);
    *mixture = (Mixture){nuts->draws, .weight = ir_const(graph, 1 / (double)nuts->draws->extent)};
    for (long i = 0; i < nuts->sampled.count; i++) {
        const Variable *variable = nuts->sampled.items[i].variable;
        PUSH(plan->context, mixture->values, (Definition){variable, values[i]});
        plan_save(plan, variable, "draws", ir_gather(graph, values[i], AXES(nuts->draws), &spaced),
                  axes_union(graph, AXES(saved), variable->axes));
    }
    mixture_record(plan, mixture);
}

static Diagnostics run_chains(Sampler *sampler) {
    Plan *plan = sampler->plan;
    NutsOrder order = plan->nuts->order;
    long size = plan->coordinates->size;
    double cost = step_cost(sampler);
    sampler->relabelling = relabelling_find(plan);
    program_expect_runs(sampler->objective->pass->program, FEWEST_EVALUATIONS);
    NutsTask task = {{objective_hire(sampler->objective, CHAINS), NEW(plan->context, double, size), sampler,
                      start_afar, relabels},
                     plan->seed,
                     sampler->objective->flops,
                     .evaluations = order.work / cost,
                     .unnoticed = UNNOTICED / cost,
                     .fewest_draws = order.draws,
                     .most_draws = (long)fmin(PLENTY, MOST_NUMBERS / (double)size),
                     quantities};
    return nuts_run(plan->context, &task);
}

/* There is no summit, and the objective is the first fit's. */
static Summit sample(void *state, const Control *control) {
    (void)control;
    Sampler *sampler = state;
    Plan *plan = sampler->plan;
    if (!plan->nuts->saved)
        plan->diagnostics = run_chains(sampler);
    if (!plan->nuts->saved && !plan->diagnostics.draws)
        context_fail(plan->context, STATUS_NUMERICAL, NOWHERE, "its chains would take too long");
    record_draws(plan, sampler->values);
    return (Summit){NEW(plan->context, double, plan->coordinates->size),
                    .value = NEW(plan->context, double, 1)};
}

bool drive_by_nuts(Plan *plan) {
    Nuts *nuts = plan->nuts;
    if (!nuts || !nuts->sampled.count)
        return false;
    Sampler *sampler = NEW(plan->context, Sampler, 1);
    *sampler = (Sampler){plan, .values = NEW(plan->context, Node *, nuts->sampled.count)};
    plan->driver = (Driver){.maximise = sample, .state = sampler};
    for (long i = 0; i < nuts->sampled.count; i++)
        sampler->values[i] = nuts->sampled.items[i].value;
    if (nuts->saved)
        return true;
    Node *density = nuts_resolve(plan, plan->total);
    sampler->objective = objective_build(plan, ir_add(plan->graph, density, nuts->log_slope));
    plan->driver.function = sampler->objective->pass->function;
    plan->driver.program = sampler->objective->pass->program;
    plan->explanation.flops = step_cost(sampler);
    plan->explanation.bytes = program_cost(plan->driver.program).bytes;
    if (plan->explanation.flops * FEWEST_EVALUATIONS > nuts->order.work)
        nuts->refusal = "it would take too long";
    double room = nuts->order.work < NUTS_WORK_ASKED ? fmin(USUAL_BYTES, memory_left()) : memory_left();
    if (BYTES_FOR_A_COORDINATE * (double)plan->coordinates->size > room)
        nuts->refusal = "its draws would take too much memory";
    return true;
}
