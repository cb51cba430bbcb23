#include "compiler/plan/factor/paths/rest.h"

#include "compiler/plan/drive/pass.h"
#include "compiler/plan/factor/sites/predictor.h"

#include <math.h>
#include <string.h>

enum { PRIOR_POINTS = 24 }; /* many, as a prior may have a kink */
enum { MEAN, VARIANCE, ALIVE, INPUTS };

/* One prior's arrays, which are over its variable's axes. */
typedef struct {
    const Weights *weights;
    Node *inputs[INPUTS];
    double *given[INPUTS];
    long *places;              /* [rows, count] */
    int score, centre, slopes; /* among the outputs */
} WeightPrior;

struct Rest {
    const Form *form;
    Pass *pass;
    LIST(WeightPrior) priors;

    int *row_scores; /* by set of rows; 0 if it has none */
};

/* Over the variable's axes. A param's prior is a density of the variable, and a latent's of the weight. */
static Node *expected_prior(const Form *form, const WeightPrior *prior) {
    Graph *graph = form->plan->graph;
    const Weights *weights = prior->weights;
    bool random = weights->kind == WEIGHT_RANDOM;
    Node *gain = random ? weights->gain : smalls_at_centres(graph, form->smalls, weights->gain, false);
    Node *log = weights->prior;
    graph->here = weights->variable->location;
    if (random) {
        Node *variance = ir_div(graph, prior->inputs[VARIANCE], ir_square(graph, gain));
        log = ir_sub(graph, expected_log(graph, log, weights->variable, variance, PRIOR_POINTS),
                     ir_log(graph, ir_unary(graph, OP_ABS, gain)));
    }
    log = variable_bind(graph, log, weights->variable,
                        ir_div(graph, ir_sub(graph, prior->inputs[MEAN], weights->shift), gain));
    log = smalls_expect(form->plan, form->smalls, log, weights->variable->axes);
    return ir_where(graph, prior->inputs[ALIVE], log);
}

/* Returns its sum. */
static Node *add_prior(Rest *rest, const Weights *weights) {
    Graph *graph = rest->form->plan->graph;
    Pass *pass = rest->pass;
    Axes axes = axes_canonical(weights->variable->axes), layout = weights_layout(graph, weights),
         rows = axes_minus(axes, weights->others);
    WeightPrior prior = {weights, .places = NEW(graph->context, long, axes_size(axes))};
    static const char *const names[] = {"weight", "variance", "alive"};
    for (int i = 0; i < INPUTS; i++) {
        prior.inputs[i] = pass_input(pass, names[i], axes);
        prior.given[i] = NEW(graph->context, double, axes_size(axes) + LANES);
    }
    for (long i = 0; i < axes_size(axes); i++)
        for (int a = 0; a < axes.count; a++)
            prior.places[i] +=
                i / axes_stride(layout, axes.at[a]) % axes.at[a]->extent * axes_stride(axes, axes.at[a]);
    Node *score = ir_sum(graph, pass_bind(pass, expected_prior(rest->form, &prior)), weights->others);
    prior.score = pass_output(pass, score, rows, NULL);
    prior.centre =
        ir_is(weights->centre, 0) ? 0 : pass_output(pass, pass_bind(pass, weights->centre), axes, NULL);
    PUSH(graph->context, rest->priors, prior);
    return ir_sum(graph, score, rows);
}

Rest *rest_create(const Form *form) {
    Plan *plan = form->plan;
    Graph *graph = plan->graph;
    Rest *rest = NEW(plan->context, Rest, 1);
    *rest = (Rest){form, pass_create(plan, PASS_ONE),
                   .row_scores = NEW(plan->context, int, form->row_sets.count)};
    Pass *pass = rest->pass;
    Node *total = pass_bind(pass, form->rest);
    pass_output(pass, total, NO_AXES, NULL);
    for (long r = 0; r < form->row_sets.count; r++) {
        const RowSet *rows = form->row_sets.items[r];
        Node *own = pass_bind(pass, rows->rest);
        rest->row_scores[r] = ir_is(own, 0) ? 0 : pass_output(pass, own, AXES(rows->axis), NULL);
        total = ir_add(graph, total, ir_sum(graph, own, AXES(rows->axis)));
    }
    for (long w = 0; w < form->weights.count; w++)
        if (form->weights.items[w]->prior)
            total = ir_add(graph, total, add_prior(rest, form->weights.items[w]));
    Nodes inputs = {0};
    for (WeightPrior *prior = rest->priors.items; prior < rest->priors.items + rest->priors.count; prior++) {
        prior->slopes = (int)(pass->outputs.count + plan->coordinates->blocks.count + inputs.count);
        PUSH(plan->context, inputs, prior->inputs[MEAN]);
        PUSH(plan->context, inputs, prior->inputs[VARIANCE]);
    }
    pass_slopes(pass, total, NULL, inputs);
    pass_lower(pass, PRECISION_DOUBLE);
    pass_hire(pass, 1, 1);
    for (WeightPrior *prior = rest->priors.items; prior < rest->priors.items + rest->priors.count; prior++)
        for (int i = 0; i < INPUTS; i++)
            *pass_given(pass, 0, prior->inputs[i]) = prior->given[i];
    return rest;
}

RestValues rest_values(const Form *form) {
    Context *context = form->plan->context;
    return (RestValues){0, NEW(context, double, form->rows),
                        NEW(context, double, form->plan->coordinates->size),
                        NEW(context, PriorSite, form->rows * (form->regressor_count + form->level->extent))};
}

/* Where the prior's arrays hold a row's weight for a series. */
static long place_of(const WeightPrior *prior, const State *state, long row, long series) {
    const Weights *weights = prior->weights;
    return prior
        ->places[(row - weights->rows->first) * weights->count + state->source[series] - weights->first];
}

static void give_weights(const WeightPrior *prior, const State *state) {
    const Weights *weights = prior->weights;
    for (long j = 0; j < state->room; j++)
        for (long row = weights->rows->first;
             state_weights(state, weights->rows, j) == weights && row < rows_end(weights->rows); row++) {
            long at = place_of(prior, state, row, j);
            bool alive = j < state->count;
            prior->given[MEAN][at] = alive ? state_mean(state, row)[j] : 0;
            prior->given[VARIANCE][at] = alive ? state_covariance(state, row)[j * (state->room + 1)] : 1;
            prior->given[ALIVE][at] = alive;
        }
}

static void take_sites(const WeightPrior *prior, const State *state, double *const *outputs,
                       PriorSite *sites) {
    const Weights *weights = prior->weights;
    for (long j = 0; j < state->count; j++)
        for (long row = weights->rows->first;
             state_weights(state, weights->rows, j) == weights && row < rows_end(weights->rows); row++) {
            long at = place_of(prior, state, row, j);
            PriorSite site = {outputs[prior->slopes][at], -2 * outputs[prior->slopes + 1][at],
                              prior->given[MEAN][at] - (prior->centre ? outputs[prior->centre][at] : 0), 0};
            double square = site.departure * site.departure + 1e-6 * prior->given[VARIANCE][at] + 1e-300;
            site.stiffness = fmax(fmax(site.precision, 0), -site.slope * site.departure / square);
            sites[row * state->room + j] = site;
        }
}

void rest_evaluate(Rest *rest, const State *state, RestValues *values) {
    const Form *form = rest->form;
    double *const *outputs = rest->pass->workers->outputs;

    memset(values->sites, 0, (size_t)(state->rows * state->room) * sizeof *values->sites);
    for (long p = 0; p < rest->priors.count; p++)
        give_weights(&rest->priors.items[p], state);
    values->total = *pass_run(rest->pass, 0, NULL, state->point, values->gradient);
    for (long r = 0; r < form->row_sets.count; r++)
        for (long i = 0; i < form->row_sets.items[r]->axis->extent; i++)
            values->row[form->row_sets.items[r]->first + i] =
                rest->row_scores[r] ? outputs[rest->row_scores[r]][i] : 0;
    for (const WeightPrior *prior = rest->priors.items; prior < rest->priors.items + rest->priors.count;
         prior++) {
        take_sites(prior, state, outputs, values->sites);
        for (long i = 0; i < prior->weights->rows->axis->extent; i++)
            values->row[prior->weights->rows->first + i] += outputs[prior->score][i];
    }
    for (long row = 0; row < state->rows; row++)
        values->total += values->row[row];
    for (const Small *small = form->smalls.items; small < form->smalls.items + form->smalls.count; small++)
        for (long i = 0; i < small->block->size; i++) {
            double cost =
                exp(2 * state->point[small->spread->first + i]) * state->bend[small->block->first + i];
            values->total -= cost / 2;
            values->gradient[small->spread->first + i] -= cost;
        }
}
