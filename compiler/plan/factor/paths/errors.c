#include "compiler/plan/factor/paths/errors.h"

#include "compiler/plan/posterior/deviations.h"
#include "runtime/linalg/dense.h"

#include <cblas.h>
#include <math.h>

enum { MOST_SERIES = MOST_REGRESSORS + MOST_LEVELS };
/* Variances that say nothing: of a weight's part in a predictor, and of a coordinate. */
static const double VAGUE_PART = 100, VAGUE_COORDINATE = 1;

typedef struct {
    const Fit *fit;
    double *squares; /* the mean square of each series */
    double *levers, *information, *scratch, *product;
} Rows;

/* With H the row's curvature and C its latent weights' covariance, a change in the params p moves all the
 * weights by the levers G = I - H C. Their information is G H, and the row gains G' (G H)^-1 G. */
static bool add_params(const Rows *all, long row, int count, const long *params, double *joint) {
    const Fit *fit = all->fit;
    int room = (int)fit->state.room, series = (int)fit->state.count, swaps[MOST_SERIES];
    const double *curvature = fit->rows.curvature + row * room * room;
    for (long a = 0; a < count; a++) {
        double *lever = all->levers + a * room;
        cblas_dgemv(CblasRowMajor, CblasNoTrans, series, series, -1, joint, room,
                    curvature + params[a] * room, 1, 0, lever, 1);
        lever[params[a]] += 1;
        for (long b = 0; b < count; b++)
            all->information[a * count + b] = cblas_ddot(series, lever, 1, curvature + params[b] * room, 1);
        all->information[a * count + a] += fit->terms.sites[row * room + params[a]].stiffness;
    }
    bool sound = dense_inverse(count, all->information, swaps, all->scratch);
    for (long a = 0; sound && a < count; a++)
        sound = all->information[a * count + a] > 0 &&
                all->information[a * count + a] * all->squares[params[a]] < VAGUE_PART;
    if (!sound)
        return false;
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, count, series, count, 1, all->information, count,
                all->levers, room, 0, all->product, room);
    cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, series, series, count, 1, all->levers, room,
                all->product, room, 1, joint, room);
    return true;
}

static void measure_row(const Rows *all, long row, ParamErrors *errors) {
    const Fit *fit = all->fit;
    const State *state = &fit->state;
    long room = state->room, params[MOST_SERIES];
    int count = 0;
    for (long j = 0; j < state->count; j++)
        if (kind_of(state_weights(state, form_row_set(fit->form, row), j)) == WEIGHT_POINT)
            params[count++] = j;
    double *joint = errors->joint + row * room * room, *marginal = errors->marginal + row * room * room;
    if (!count || !add_params(all, row, count, params, joint))
        return;
    cblas_dcopy((int)(room * room), joint, 1, marginal, 1);
    for (int p = 0; p < count; p++)
        for (long a = state->fixed; a < state->count; a++)
            marginal[params[p] * (room + 1)] +=
                second_moment(state, row, a) * fit_mixing_variance(fit, a, params[p]);
}

ParamErrors *errors_measure(const Fit *fit) {
    Context *context = fit->context;
    const State *state = &fit->state;
    long room = state->room, cells = state->rows * room * room;
    ParamErrors errors = {COPY(context, double, state->covariance, cells),
                          COPY(context, double, state->covariance, cells),
                          COPY(context, double, fit->rows.steepest, fit->form->plan->coordinates->size)};
    Rows all = {fit, .squares = NEW(context, double, room)};
    double **squares[] = {&all.levers, &all.information, &all.scratch, &all.product};
    for (int i = 0; i < COUNT_OF(squares); i++)
        *squares[i] = NEW(context, double, room *room);
    for (long j = 0; j < state->count; j++) {
        const double *series = state->series + j * state->columns;
        all.squares[j] = inner_product(state->columns, series, series) / (double)state->columns;
    }
    for (long row = 0; row < state->rows; row++)
        measure_row(&all, row, &errors);
    return COPY(context, ParamErrors, &errors, 1);
}

/* A cell's curvature in a param is all that there is to know, if the cell reads no other, and the param does
 * not trade off with the paths. */
static bool stands_alone(const Form *form, const Block *block) {
    Graph *graph = form->plan->graph;
    for (const Panel *panel = form->panels.items; panel < form->panels.items + form->panels.count; panel++) {
        if (!blocks_have(panel->blocks, block))
            continue;
        Nodes uses = variable_uses(graph, panel->log);
        long read = 0;
        for (long u = 0; u < uses.count; u++)
            if (node_variable(uses.items[u]) != panel->predictor)
                read += axes_size(axes_minus(uses.items[u]->axes, AXES(panel->rows->axis, panel->column)));
        if (read > 1 || node_involves(graph, panel->constant, block->variable))
            return false;
    }
    return true;
}

void errors_leave(const Fit *fit, const ParamErrors *errors) {
    const Form *form = fit->form;
    Plan *plan = form->plan;
    Deviations *deviations = deviations_create(plan, 1);
    deviations->marginal = true;
    for (long b = 0; b < plan->coordinates->blocks.count; b++) {
        const Block *block = plan->coordinates->blocks.items[b];
        Support support = block->transform.support;
        bool of_cells = blocks_have(form->cell_blocks, block);
        if ((support != SUPPORT_REAL && support != SUPPORT_POSITIVE && support != SUPPORT_INTERVAL) ||
            (of_cells && !stands_alone(form, block)))
            continue;
        for (long i = block->first; i < block->first + block->size; i++) {
            double variance = of_cells ? 1 / errors->bends[i] : fit->state.marginal[i];
            if (variance > 1 / sqrt(FROZEN) && variance < VAGUE_COORDINATE)
                deviations->directions[i] = sqrt(variance);
        }
    }
    plan->deviations = deviations;
}
