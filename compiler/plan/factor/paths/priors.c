#include "compiler/plan/factor/paths/priors.h"

#include "compiler/plan/drive/pass.h"
#include "runtime/linalg/dense.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

enum { BLOCK = 128 }; /* lags in one run; more than there can be levels */
static const double NEGLIGIBLE = 1e-6;

typedef struct PriorProgram {
    Pass *pass; /* gives the kernels, the shapes, the log variances and the rest */
    double *point, *first_lag;
    PriorValues other;
} PriorProgram;

/* The priors' shapes or log variances, over all of the form's entries. */
static Node *over_entries(const Form *form, Axis *series, bool variance) {
    Graph *graph = form->plan->graph;
    Node *all = ir_const(graph, 0), *positions[MAX_AXES];
    for (long w = 0; w < form->weights.count; w++) {
        const Weights *weights = form->weights.items[w];
        Node *own = !weights->prior ? ir_const(graph, 0) : variance ? weights->log_variance : weights->shape;
        Axes rows = axes_minus(own->axes, weights->others);
        own = ir_scale(graph, 1 / (double)axes_size(rows), ir_sum(graph, own, rows));
        cell_positions(graph, weights->others, series, weights->entry, positions);
        Node *earlier =
            ir_binary(graph, OP_LESS, ir_iota(graph, series), ir_const(graph, (double)weights->entry));
        all = ir_select(graph, earlier, all, ir_at(graph, own, weights->others, positions));
    }
    return all;
}

static PriorProgram *compile(const Form *form) {
    Plan *plan = form->plan;
    Graph *graph = plan->graph;
    const Process *process = form->function->process;
    PriorProgram *program = NEW(plan->context, PriorProgram, 1);
    Pass *pass = program->pass = pass_create(plan, PASS_ONE);
    program->point = NEW(plan->context, double, plan->coordinates->size);
    Node *first_lag = pass_input(pass, "first lag", NO_AXES);
    Axis *lag = axis_new(graph, "lag", BLOCK, NULL);
    Axis *series = axis_new(graph, "entry", form->entry_count, NULL);
    Node *apart = ir_scale(graph, form->timeline.step, ir_add(graph, first_lag, ir_iota(graph, lag)));
    Node *kernel = variable_bind(graph, variable_bind(graph, form->kernel, process->left, apart),
                                 process->right, ir_const(graph, 0));
    pass_output(pass, pass_bind(pass, kernel), AXES(form->level, lag), NULL);
    pass_output(pass, pass_bind(pass, over_entries(form, series, false)), AXES(series), NULL);
    pass_output(pass, pass_bind(pass, over_entries(form, series, true)), AXES(series), NULL);
    pass_output(pass, pass_bind(pass, form->hyperprior), NO_AXES, NULL);
    pass_lower(pass, PRECISION_DOUBLE);
    pass_hire(pass, 1, 1);
    *pass_given(pass, 0, first_lag) = program->first_lag = NEW(plan->context, double, LANES);
    return program;
}

Priors priors_create(const Form *form) {
    Priors priors = {form, 0, NEW(form->plan->context, long, form->plan->coordinates->size), compile(form),
                     NEGLIGIBLE};
    for (long b = 0; b < form->prior_blocks.count; b++)
        for (long i = 0; i < form->prior_blocks.items[b]->size; i++)
            priors.at[priors.count++] = form->prior_blocks.items[b]->first + i;
    priors.program->other = priors_values(&priors);
    return priors;
}

PriorValues priors_values(const Priors *priors) {
    Context *context = priors->form->plan->context;
    long series = priors->form->entry_count;
    return (PriorValues){NEW(context, double, series), NEW(context, double, series),
                         .reach = NEW(context, long, priors->form->level->extent)};
}

static void move_to(const Priors *priors, const double *point) {
    memcpy(priors->program->point, point, (size_t)priors->form->plan->coordinates->size * sizeof *point);
}

/* Adds one more block of lags, and returns it. */
static const double *run_block(const Priors *priors, PriorValues *values) {
    const PriorProgram *program = priors->program;
    long levels = priors->form->level->extent, used = values->lags * levels;
    room_extended(priors->form->plan->context, &values->kernels, used, used + BLOCK * levels);
    *program->first_lag = (double)values->lags;
    double **outputs = program->pass->workers->outputs;
    outputs[0] = values->kernels.at + used;
    outputs[1] = values->shape;
    outputs[2] = values->log_variance;
    pass_run(program->pass, 0, NULL, program->point, NULL);
    values->rest = *outputs[3];
    values->lags += BLOCK;
    return outputs[0];
}

bool priors_evaluate(const Priors *priors, const State *state, PriorValues *values) {
    const Timeline *timeline = &priors->form->timeline;
    long longest = 0, limit = MAX(64 * timeline->time.count, 1 << 20);
    bool finite = true;
    move_to(priors, state->point);
    /* A kernel may come back, so the search goes as far again as it has been found. */
    for (values->lags = 0; values->lags < MIN(2 * longest + 1, timeline->span) && longest < limit;) {
        long first = values->lags;
        const double *block = run_block(priors, values);
        for (long j = state->fixed; j < state->count; j++) {
            long level = state->source[j] - state->fixed;
            values->reach[level] = first ? values->reach[level] : 1;
            for (long k = 0; k < MIN(BLOCK, timeline->span - first); k++) {
                finite &= isfinite(block[level * BLOCK + k]) != 0;
                if (fabs(block[level * BLOCK + k]) > priors->negligible * values->kernels.at[level * BLOCK])
                    values->reach[level] = first + k + 1;
            }
            longest = MAX(longest, values->reach[level]);
        }
    }
    return finite && longest < limit && isfinite(values->rest);
}

static void difference(long count, double *ahead, const double *behind) {
    for (long i = 0; i < count; i++)
        ahead[i] = (ahead[i] - behind[i]) / (2 * NUDGE);
}

double priors_slopes(const Priors *priors, const double *point, long which, long lags, PriorValues *slopes) {
    PriorValues *behind = &priors->program->other;
    long levels = priors->form->level->extent, at = priors->at[which];
    move_to(priors, point);
    behind->lags = 0;
    run_block(priors, behind);
    double centre = behind->rest;
    for (int side = 0; side < 2; side++) {
        PriorValues *values = side ? behind : slopes;
        priors->program->point[at] = point[at] + (side ? -NUDGE : NUDGE);
        for (values->lags = 0; values->lags < MAX(lags, 1);)
            run_block(priors, values);
    }
    double bend = (2 * centre - slopes->rest - behind->rest) / (NUDGE * NUDGE);
    difference(slopes->lags * levels, slopes->kernels.at, behind->kernels.at);
    difference(priors->form->entry_count, slopes->shape, behind->shape);
    difference(priors->form->entry_count, slopes->log_variance, behind->log_variance);
    difference(1, &slopes->rest, &behind->rest);
    return MAX(bend, 0);
}

double priors_kernel(const Priors *priors, const PriorValues *values, long level, long lags, double *kernel) {
    double largest = 0;
    for (long lag = 0; lag < lags; lag++) {
        double value =
            values->kernels.at[(lag / BLOCK * priors->form->level->extent + level) * BLOCK + lag % BLOCK];
        largest = MAX(largest, fabs(value));
        if (kernel)
            kernel[lag] = value;
    }
    return largest;
}

void priors_step(const Priors *priors, const double *point, long size, double *information, double *gradient,
                 double longest) {
    const Coordinates *coordinates = priors->form->plan->coordinates;
    for (long i = 0; i < size; i++) {
        long at = i < priors->count ? priors->at[i] : -1;
        bool blocked = at >= 0 && (gradient[i] < 0 ? point[at] <= coordinates->lower[at]
                                                   : point[at] >= coordinates->upper[at]);
        double *diagonal = &information[i * size + i];
        *diagonal = blocked ? FROZEN : MAX(*diagonal, fabs(gradient[i]) / longest) * (1 + 1e-4) + 1e-12;
    }
    bool solved = size && dense_cholesky((int)size, information, (int)size);
    for (int turn = 0; solved && turn < 2; turn++)
        cblas_dtrsv(CblasRowMajor, CblasLower, turn ? CblasTrans : CblasNoTrans, CblasNonUnit, (int)size,
                    information, (int)size, gradient, 1);
    for (long i = 0; i < size; i++) {
        gradient[i] = solved ? fmax(-longest, fmin(gradient[i], longest)) : 0;
        long at = i < priors->count ? priors->at[i] : -1;
        if (at >= 0)
            gradient[i] = fmax(coordinates->lower[at] - point[at],
                               fmin(gradient[i], coordinates->upper[at] - point[at]));
    }
}
