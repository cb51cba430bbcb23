#include "compiler/plan/drive/objective.h"

#include "compiler/lower/evaluate.h"
#include "compiler/plan/drive/condense.h"
#include "compiler/plan/drive/explore.h"
#include "runtime/fit/quasi_newton.h"

/* Problems and starts go side by side in the lanes where each is too small to fill them itself. */
enum { LARGEST_ARRAY_IN_LANES = 6000, LARGEST_MATRIX_IN_LANES = 64 };

static bool fits_lanes(const Plan *plan, Node *total) {
    Nodes all = ir_postorder(plan->graph, 1, &total);
    Axes problem = plan_problems(plan);
    for (long n = 0; n < all.count; n++)
        if (all.items[n]->uses && axes_size(axes_minus(all.items[n]->axes, problem)) > LARGEST_ARRAY_IN_LANES)
            return false;
    return plan->largest_matrix <= LARGEST_MATRIX_IN_LANES;
}

Objective *objective_build(Plan *plan, Node *total) {
    Graph *graph = plan->graph;
    total = condense_sums(graph, total);
    evaluate_hoist(graph, 1, &total);
    Pass *pass = pass_create(plan, fits_lanes(plan, total) ? PASS_LANES : PASS_ONE);
    Node *value = pass_bind(pass, total);
    evaluate_hoist(graph, 1, &value);
    value = ir_broadcast(graph, value, pass->lanes);
    pass_output(pass, value, pass->lanes, NULL);
    pass_slopes(pass, value, NULL, (Nodes){0});
    pass_lower(pass, PRECISION_DOUBLE);
    Objective objective = {plan, pass, program_cost(pass->program).flops / (double)axes_size(pass->lanes)};
    return COPY(plan->context, Objective, &objective, 1);
}

static void evaluate(void *self, int worker, const double *problem, const double *point, double *value,
                     double *gradient) {
    const Pass *pass = self;
    pass->workers[worker].outputs[0] = value;
    pass_run(pass, worker, problem, point, gradient);
}

const Target *objective_hire(Objective *objective, long runs) {
    Plan *plan = objective->plan;
    Pass *pass = objective->pass;
    int lanes = (int)axes_size(pass->lanes);
    pass->split = program_splits(pass->program);
    int workers = effort_workers(plan, pass->split ? 1 : (runs + lanes - 1) / lanes, objective->flops,
                                 program_cost(pass->program).bytes);
    pass_hire(pass, workers, workers > 1 ? 1 : plan->context->threads);
    Target target = {.size = plan->coordinates->size,
                     .lower = plan->coordinates->lower,
                     .upper = plan->coordinates->upper,
                     .lanes = lanes,
                     .workers = workers,
                     .split = pass->split,
                     .self = pass,
                     .evaluate = evaluate};
    return COPY(plan->context, Target, &target, 1);
}

/* The log of a variance is climbed as that of its sd, so that both wordings take the same steps. */
static const double *climbing_units(const Plan *plan) {
    const Coordinates *coordinates = plan->coordinates;
    double *units = NEW(plan->context, double, coordinates->size);
    for (long b = 0; b < coordinates->blocks.count; b++) {
        const Block *block = coordinates->blocks.items[b];
        for (long i = block->first; i < block->first + block->size; i++)
            units[i] = block->transform.support == SUPPORT_POSITIVE ? block->degree : 1;
    }
    return units;
}

Summit objective_maximise(Objective *objective, const Control *control) {
    Plan *plan = objective->plan;
    Effort effort =
        effort_choose(plan, BY_GRADIENT, objective->flops, (int)axes_size(objective->pass->lanes));
    const Target *target = objective_hire(
        objective, plan->coordinates->problems * (control->restarts ? control->restarts : effort.starts));
    const Method *method =
        quasi_newton_create(plan->context, target, climbing_units(plan), effort.first_wave == 1);
    return explore(&(Exploration){plan, method, .target = target, .effort = effort}, control);
}

static Summit maximise_total(void *state, const Control *control) {
    Objective *objective = state;
    objective->pass->expendable = true;
    return objective_maximise(objective, control);
}

static Summit evaluate_total(void *state, const Control *control) {
    (void)control;
    Plan *plan = state;
    Summit summit = {.value = (double *)evaluate_array(plan->graph, plan->total, plan_problems(plan))};
    double total = 0;
    for (long p = 0; p < plan->coordinates->problems; p++)
        total += summit.value[p];
    PUSH(plan->context, summit.history.trace, (TracePoint){.objective = total});
    return summit;
}

bool drive_by_gradient(Plan *plan) {
    if (plan->coordinates->size) {
        Objective *objective = objective_build(plan, plan->total);
        plan->driver = (Driver){"params by L-BFGS",
                                objective->pass->function,
                                objective->pass->program,
                                maximise_total,
                                objective,
                                .in_step = true};
        plan->explanation.flops = objective->flops * (double)plan->coordinates->problems;
        plan->explanation.vectors = 30; /* L-BFGS keeps 12, and its line search and the pass the rest */
    } else {
        Function function = {.output_count = 1, .outputs = COPY(plan->context, Node *, &plan->total, 1)};
        ir_optimise(plan->graph, 1, (Node **)function.outputs);
        plan->driver = (Driver){"nothing to optimise", function, program_lower(plan->graph, function),
                                evaluate_total,        plan,     .in_step = true};
        plan->explanation.flops = program_cost(plan->driver.program).flops;
    }
    plan->explanation.bytes = program_cost(plan->driver.program).bytes;
    return true;
}
