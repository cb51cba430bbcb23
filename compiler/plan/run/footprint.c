#include "compiler/plan/run/footprint.h"

#include "compiler/plan/start/coordinates.h"
#include "runtime/ranks/ranks.h"
#include "runtime/support/memory.h"

#include <math.h>

/* What compiling, linking and saving bring in from their libraries. */
static const double LIBRARY_BYTES = 15e6;
/* The estimate may be this much too high, and a fit that can run must not be refused. */
static const double MOST_EXCESS = 1.25;

/* A latent has a mean and an sd. A discrete one has probabilities, its likeliest level, and that as integers.
 */
static double result_bytes(const Plan *plan) {
    const Model *model = plan->model;
    double cells = 0;
    for (long i = 0; i < model->variables.count; i++) {
        const Variable *variable = model->variables.items[i];
        double levels = variable->type.support == SUPPORT_POSITION ? (double)variable->type.levels->size : 0;
        if (variable->role == ROLE_PARAM)
            cells += (double)axes_size(variable->axes);
        else if (variable->law)
            cells += (double)axes_size(variable->axes) * (2 + levels);
    }
    for (long i = 0; i < model->outputs.count; i++) {
        const Output *output = model->outputs.items[i];
        cells += (double)axes_size(output->axes) * (output->value->uses & USES_LATENT ? 2 : 1);
    }
    return cells * sizeof(double) - plan->explanation.on_disk;
}

static double search_bytes(const Plan *plan) {
    const Coordinates *coordinates = plan->coordinates;
    const Explanation *explanation = &plan->explanation;
    const double kept = 3; /* of each problem's point: its best run, the summit, and mixed copies */
    return explanation->bytes + (double)coordinates->size * sizeof(double) *
                                    (explanation->vectors + kept * (double)coordinates->problems);
}

/* The posterior of such a latent factorises its system again, in memory of its own. */
static bool has_real_array(const Plan *plan) {
    for (long i = 0; i < plan->explanation.decisions.count; i++) {
        const Decision *decision = &plan->explanation.decisions.items[i];
        const Variable *variable = decision->variable;
        if (variable->role == ROLE_LATENT && variable->law && variable->type.support == SUPPORT_REAL)
            return true;
    }
    return false;
}

/* What the moments of the outputs are computed in. A driver that computes them in its own way keeps that
 * small.
 */
static double output_bytes(Plan *plan) {
    Context *context = plan->context;
    Nodes roots = {0};
    for (long i = 0; i < plan->model->outputs.count && !plan->driver.precompute; i++) {
        const Output *output = plan->model->outputs.items[i];
        plan->graph->here = output->location;
        Moments moments = plan_moments(plan, output->value, output->axes);
        PUSH(context, roots, plan_expand(plan, moments.mean));
        PUSH(context, roots, plan_expand(plan, moments.variance));
    }
    if (!roots.count)
        return 0;
    const Coordinates *coordinates = plan->coordinates;
    double *point = NEW(context, double, coordinates->problems * coordinates->size);
    for (long i = 0; i < coordinates->problems * coordinates->size; i++)
        point[i] = sin((double)i + 1); /* any that is not simplified away */
    coordinates_bind_all(plan, roots.count, roots.items, point, NULL);
    for (long i = 0; i < roots.count; i++) /* what only a finished search defines cannot be foreseen */
        roots.items[i] = roots.items[i]->uses ? ir_const(plan->graph, 0) : roots.items[i];
    ir_optimise(plan->graph, (int)roots.count, roots.items);
    Program *program =
        program_lower(plan->graph, (Function){.output_count = (int)roots.count, .outputs = roots.items});
    return program_cost(program).bytes + program_routine_bytes(program, context->threads);
}

double footprint_peak(Plan *plan) {
    Resident resident = memory_resident();
    double routines =
        plan->driver.program ? program_routine_bytes(plan->driver.program, plan->context->threads) : 0;
    double posterior = routines > 0 && has_real_array(plan) ? routines + plan->explanation.bytes / 2 : 0;
    return fmax(resident.peak, resident.now + LIBRARY_BYTES + search_bytes(plan) + routines +
                                   fmax(posterior, output_bytes(plan)) + result_bytes(plan));
}

/* The largest latent that has a cheaper method than the one it got. */
static const char *cheaper_way(const Plan *plan) {
    const Variable *largest = NULL;
    for (long i = 0; i < plan->explanation.decisions.count; i++) {
        const Decision *decision = &plan->explanation.decisions.items[i];
        const Variable *variable = decision->variable;
        if (variable->process && !variable_asks_for(variable, "inducing"))
            return context_format(plan->context, "write `infer %s by inducing(M)` with a small M, or ",
                                  variable->name);
        bool joint = decision->exact || variable_asks_for(variable, "fullrank");
        if (variable->role == ROLE_LATENT && variable->type.support == SUPPORT_REAL && joint &&
            (!largest || axes_size(variable->axes) > axes_size(largest->axes)))
            largest = variable;
    }
    return largest ? context_format(plan->context, "write `infer %s by meanfield`, or ", largest->name) : "";
}

void footprint_require_room(const Plan *plan) {
    Context *context = plan->context;
    double bytes = (search_bytes(plan) + result_bytes(plan)) / ranks_count(context->ranks);
    if (bytes <= MOST_EXCESS * memory_left())
        return;
    const char *fix =
        context_format(context, "%suse smaller dimensions, or part of the data with --take",
                       2 * plan->explanation.bytes > search_bytes(plan) ? cheaper_way(plan) : "");
    context_report(context, SEVERITY_ERROR, NOWHERE,
                   "this plan's search and results take about %.3g GB, and %.3g GB of memory are left",
                   bytes / 1e9, memory_left() / 1e9)
        ->fix = fix;
    context_abandon(context, STATUS_INPUT);
}
