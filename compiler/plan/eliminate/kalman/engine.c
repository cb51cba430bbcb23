#include "compiler/plan/eliminate/kalman/engine.h"

#include "compiler/plan/analysis/modes.h"
#include "compiler/plan/analysis/process.h"
#include "compiler/plan/eliminate/kalman/running.h"
#include "compiler/plan/eliminate/kalman/smoothing.h"

static const char FEW_INPUTS[] = "it has so few inputs that dense blocks are as quick";

/* One of the two is set. */
typedef struct Kalman {
    Smoothing *smoothing;
    Filtering *filtering;
} Kalman;

/* Whether a later rule may need to see how a latent enters the result, which a routine would hide. A
 * function in the noise's variance can only be drawn, which needs no such sight. */
static bool hides_latents(Plan *plan, Node *node, bool is_variance) {
    Nodes uses = variable_uses(plan->graph, node);
    NormalPrior prior;
    for (long i = 0; i < uses.count; i++) {
        const Variable *variable = node_variable(uses.items[i]);
        bool several = variable->axes.count > (plan_problem_slot(plan, variable) >= 0);
        if (variables_find(plan->pending, variable) >= 0 && !(is_variance && variable->process) &&
            (several || plan_normal_prior(plan, variable, &prior)))
            return true;
    }
    return false;
}

static const char *source_obstacle(const System *system, const GaussianSource *source) {
    Graph *graph = system->graph;
    const Process *process = source->variable->process;
    if (source->flat)
        return "it is tied to a latent with a flat prior";
    if (source->kind == SOURCE_ITSELF || source->is_noise)
        return "it is tied to a chain or to a multivariate normal";
    if (!process)
        return NULL;
    Modes modes;
    if (!modes_of(graph, process->covariance,
                  process_call(graph, source->variable, variable_node(graph, process->left)), &modes))
        return context_format(system->context, "the covariance of `%s` has no finite state",
                              source->variable->name);
    return hides_latents(system->plan, process->covariance, false) ? "its kernel rests on other latents"
                                                                   : NULL;
}

static const char *piece_obstacle(const System *system, const Piece *piece, long *most_inputs) {
    const Affine *form = &piece->product.left;
    if (!piece->variance)
        return "its likelihood is not normal";
    bool hides = hides_latents(system->plan, piece->variance, true) ||
                 hides_latents(system->plan, form->constant, false);
    for (const Part *part = form->parts.items; part < form->parts.items + form->parts.count; part++) {
        hides |= hides_latents(system->plan, part->coefficient, false);
        if (!node_variable(part->use)->process)
            continue;
        Node *input = process_input(system->graph, part->use);
        if (input->uses)
            return "its inputs are not data";
        *most_inputs += axes_size(axes_minus(input->axes, system->batch));
    }
    return hides ? "its observations rest on latents that cannot be integrated out with it" : NULL;
}

static const char *choose_form(System *system, Kalman *kalman) {
    const char *reason = NULL;
    long most_inputs = 0;
    for (long s = 0; s < system->sources.count && !reason; s++)
        reason = source_obstacle(system, system->sources.items[s]);
    for (long p = 0; p < system->pieces.count && !reason; p++)
        reason = piece_obstacle(system, &system->pieces.items[p], &most_inputs);
    if (reason || most_inputs < FEWEST_SMOOTHED)
        return reason ? reason : FEW_INPUTS;
    if ((kalman->smoothing = smoothing_of(system)))
        return smoothing_inputs(kalman->smoothing) < FEWEST_SMOOTHED ? FEW_INPUTS : NULL;
    if (!(kalman->filtering = filtering_of(system, &reason)))
        return reason;
    return kalman->filtering->most_inputs < FEWEST_SMOOTHED ? FEW_INPUTS
                                                            : filtering_refusal(kalman->filtering);
}

static bool is_function(const GaussianSource *source) {
    return source->kind == SOURCE_FUNCTION && !source->is_noise;
}

void kalman_refuse(Plan *plan, const System *system) {
    for (long s = 0; s < system->sources.count; s++)
        if (is_function(system->sources.items[s]))
            plan_refuse(plan, system->sources.items[s]->variable, "Kalman smoothing", system->refusal);
}

Node *kalman_eliminate(System *system) {
    Graph *graph = system->graph;
    bool functions = false;
    for (long s = 0; s < system->sources.count; s++)
        functions |= is_function(system->sources.items[s]);
    if (!functions || !system->pieces.count)
        return NULL;
    Kalman kalman = {0};
    if ((system->refusal = choose_form(system, &kalman))) {
        kalman_refuse(system->plan, system);
        return NULL;
    }
    system->kalman = COPY(system->context, Kalman, &kalman, 1);
    Node *log = kalman.smoothing ? smoothing_density(kalman.smoothing) : filtering_density(kalman.filtering);
    /* exp(-e^2 / 2v) is a normal density times sqrt(2 pi v), and the filters leave out the 2 pi. */
    for (const Piece *piece = system->pieces.items; piece < system->pieces.items + system->pieces.count;
         piece++) {
        Node *normaliser =
            ir_where(graph, piece->product.mask, ir_scale(graph, 0.5, ir_log(graph, piece->variance)));
        log = ir_add(graph, log, ir_sum(graph, normaliser, piece->product.axes));
    }
    return ir_add(graph, log, system->constant);
}

Moments kalman_moments(const System *system, Affine affine) {
    const Kalman *kalman = system->kalman;
    Moments moments = {affine.constant, ir_const(system->graph, 0)};
    if (!affine.parts.count || (kalman->smoothing && smoothing_moments(kalman->smoothing, affine, &moments)))
        return moments;
    const char *reason = NULL;
    const Filtering *filtering = kalman->filtering ? kalman->filtering : filtering_of(system, &reason);
    if (!filtering)
        context_fail(system->context, STATUS_INPUT, system->graph->here, "this cannot be computed, as %s",
                     reason);
    return running_moments(filtering, affine);
}
