/* Where a fit begins: the rows alone, and then paths from the principal components of what those leave, or
 * from loadings that are given. */
#include "compiler/ir/scratch.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/classes.h"
#include "compiler/plan/factor/paths/fit.h"
#include "compiler/plan/start/components.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

enum { MOST_PLAIN_STEPS = 30, MOST_PATH_STEPS = 10, FAR_COLUMNS = 40 };
/* In columns, for each start. Long lengths lose the fast paths for good, where short ones can grow. */
static const double FIRST_LENGTHS[] = {6, 3, 12, 1.5, 24};
/* The log of the least length over the inputs' spread, which sessions years apart can make vast. */
static const double SHORTEST = -32;
/* In nats for each cell: a gain past which the rows alone are near enough. */
static const double ROUGHLY = 0.02;

/* A component this many times as large as noise gives is worth a path. */
static const double STRIKING = 1.25;

static double run_length(const Form *form, double columns) {
    return fmax(1, fmin(columns, (double)form->timeline.span / 4));
}

/* Returns whether anything but a guess is known of them. Loadings that are only guessed stay at 0. */
static bool start_weights(Fit *fit, const Weights *weights, int start) {
    const Form *form = fit->form;
    Plan *plan = form->plan;
    Graph *graph = plan->graph;
    const Variable *variable = weights->variable;
    const Block *block = variable ? coordinates_block(plan->coordinates, variable) : NULL;
    bool given = !variable || (!start && (block ? block->given != NULL : variable->initial != NULL));
    if (!given && weights == weights->rows->loadings)
        return false;
    Node *value = variable ? weights->centre : weights->known;
    if (variable && (block || given)) {
        value = block ? variable_node(graph, variable) : ir_array(graph, variable->axes, variable->initial);
        value = ir_add(graph, ir_mul(graph, weights->gain, value), weights->shift);
    }
    value =
        coordinates_bind(plan, smalls_at_centres(graph, form->smalls, value, false), fit->state.point, NULL);
    const double *values = evaluate_array(
        graph, value, variable ? weights_layout(graph, weights) : AXES(weights->rows->axis, form->level));
    for (long i = 0; i < weights->rows->axis->extent * weights->count; i++)
        state_mean(&fit->state,
                   weights->rows->first + i / weights->count)[weights->first + i % weights->count] =
            isfinite(values[i]) ? values[i] : 0;
    return given;
}

/* Covariances that are small beside the priors and the means. */
static void start_covariances(Fit *fit, long first) {
    State *state = &fit->state;
    for (long row = 0; row < state->rows; row++)
        for (long j = first; j < state->count; j++) {
            const RowSet *rows = form_row_set(fit->form, row);
            if (kind_of(state_weights(state, rows, j)) == WEIGHT_RANDOM)
                state_covariance(state, row)[j * (state->room + 1)] =
                    1e-4 * exp(fit->values.log_variance[fit_entry(fit, rows, j)]);
        }
}

/* How many paths have a correlation below `level` with themselves, so many columns on. */
static long count_forgetful(Fit *fit, double columns, double level) {
    const Timeline *timeline = &fit->form->timeline;
    long lag = MAX(lround(run_length(fit->form, columns) * timeline->gap / timeline->step), 1), count = 0;
    double *kernel = room_for(fit->context, &fit->start_room, lag + 1);
    if (!priors_evaluate(&fit->priors, &fit->state, &fit->values))
        return 0;
    for (long path = 0; path < fit->form->level->extent; path++) {
        bool reaches = lag < fit->values.reach[path];
        if (reaches)
            priors_kernel(&fit->priors, &fit->values, path, lag + 1, kernel);
        count += !reaches || kernel[lag] < level * kernel[0];
    }
    return count;
}

static void set_lengths(Fit *fit, double log_length) {
    for (long b = 0; b < fit->form->prior_blocks.count; b++) {
        const Block *block = fit->form->prior_blocks.items[b];
        for (long i = block->first; i < block->first + block->size && block->resolution > 0; i++) {
            const Coordinates *coordinates = fit->form->plan->coordinates;
            coordinates->lower[i] = fmin(coordinates->lower[i], block->power * SHORTEST);
            coordinates->upper[i] = fmax(coordinates->upper[i], block->power * SHORTEST);
            fit->state.point[i] =
                block->given && !fit->own_lengths ? fit->state.point[i] : block->power * log_length;
        }
    }
}

/* Lengthens the kernels together until the paths vary over about so many columns, whatever the kernel. */
static void start_lengths(Fit *fit, double columns) {
    double low = SHORTEST, step = 1;
    while (step > 0.01 && low < 2) {
        set_lengths(fit, low + step);
        if (count_forgetful(fit, columns, exp(-0.5)))
            low += step;
        else
            step /= 2;
    }
}

/* Whether lengths were given, and most of them are far from the inputs' gaps, as in other units. */
static bool lengths_astray(Fit *fit) {
    bool given = false;
    for (long b = 0; b < fit->form->prior_blocks.count; b++)
        given |= fit->form->prior_blocks.items[b]->given && fit->form->prior_blocks.items[b]->resolution > 0;
    long paths = fit->form->level->extent;
    return given &&
           (2 * count_forgetful(fit, 1, 0.1) >= paths || 2 * count_forgetful(fit, FAR_COLUMNS, 0.9) <= paths);
}

/* With no paths, a latent that sizes their loadings would spread out to its prior, which can stifle them. */
static bool fit_rows_alone(Fit *fit) {
    State *state = &fit->state;
    Smalls smalls = fit->form->smalls;
    const double *first = COPY(fit->context, double, state->point, fit->form->plan->coordinates->size);
    state->count = state->fixed;
    bool finite = fit_pass(fit, true);
    for (int step = 0; finite && step < MOST_PLAIN_STEPS; step++) {
        double before = fit->bound;
        fit_step_rows(fit);
        if (fit->bound - before < ROUGHLY * (double)form_cells(fit->form))
            break;
    }
    for (const Small *small = smalls.items; small < smalls.items + smalls.count; small++)
        for (long i = 0; small->sizes_loadings && i < small->block->size; i++) {
            state->point[small->block->first + i] = first[small->block->first + i];
            state->point[small->spread->first + i] = first[small->spread->first + i];
        }
    return finite;
}

/* The principal components of the cells' slopes, pooled over runs of columns. */
typedef struct {
    Fit *fit;
    int *block, count; /* each column's run, and how many there are */
    double *scores;    /* [levels, count] */
    double leading;    /* the first one's variance, over the most that noise would give it */
} Residuals;

static void find_components(void *argument) {
    Residuals *residuals = argument;
    Fit *fit = residuals->fit;
    const Form *form = fit->form;
    Graph *graph = form->plan->graph;
    int count = residuals->count;
    Axis *blocks = axis_new(graph, "block", count, NULL);
    Axis *rows = axis_new(graph, "row", form->rows, NULL);
    const double *table = cells_pooled_slopes(fit->cells, &fit->state, residuals->block, blocks);
    Node *slopes = ir_array(graph, AXES(rows, blocks), table);
    Components components = principal_components(graph, slopes, ir_const(graph, 1), AXES(blocks), rows,
                                                 form->level, (ComponentOptions){.standardise = true});
    memcpy(residuals->scores, evaluate_array(graph, components.scores, AXES(form->level, blocks)),
           (size_t)(form->level->extent * count) * sizeof *residuals->scores);
    for (long row = 0; row < form->rows; row++, table += count)
        residuals->leading += pow(cblas_ddot(count, table, 1, residuals->scores, 1), 2) /
                              (count * cblas_ddot(count, table, 1, table, 1) + 1e-300);
    residuals->leading /= pow(1 + sqrt((double)form->rows / count), 2);
}

/* The next call reuses the arrays, and the program that finds the components is freed, so that memory does
 * not grow with the starts. */
static Residuals take_residuals(Fit *fit, double columns) {
    const Form *form = fit->form;
    const Timeline *timeline = &form->timeline;
    fit->runs = fit->runs ? fit->runs : NEW(fit->context, int, timeline->columns);
    Residuals residuals = {fit, fit->runs, .count = 0};
    for (long i = 0, first = -1; i < timeline->time.count; i++) {
        long point = timeline->order[i];
        if (point >= timeline->columns)
            continue;
        if (first < 0 || timeline->copy.items[first] != timeline->copy.items[point] ||
            timeline->time.items[point] - timeline->time.items[first] > (columns - 0.5) * timeline->gap) {
            first = point;
            residuals.count++;
        }
        residuals.block[point] = residuals.count - 1;
    }
    residuals.scores = room_for(fit->context, &fit->start_room, form->level->extent * residuals.count);
    graph_scratch(form->plan->graph, find_components, &residuals);
    return residuals;
}

/* Brings `count` more paths to life at the components, smoothed by their kernels, and fits the rows to them.
 */
static bool add_paths(Fit *fit, long count, const Residuals *residuals, double columns) {
    State *state = &fit->state;
    long born = state->count;
    state->count += count;
    if (!fit_prepare(fit, false))
        return false;
    start_covariances(fit, born);
    double *pull = fit->columns.pull;
    for (long j = born; j < state->count; j++)
        for (long t = 0, first = j * state->columns; t < state->columns; t++) {
            double variance = fit_path(fit, j)->kernel.at[0];
            double score = residuals->scores[(j - born) * residuals->count + residuals->block[t]];
            state->precision[first + t] = 4 / (columns * variance);
            pull[first + t] = state->precision[first + t] * sqrt(variance) * score;
        }
    fit_space_anchors(fit);
    fit_covariances(fit);
    for (long j = born, first = j * state->columns; j < state->count; j++, first += state->columns)
        path_precondition(fit_path(fit, j), pull + first, state->dual + first, state->series + first);
    fit_covariances(fit);
    if (!fit_pass(fit, true))
        return false;
    fit_step_rows(fit);
    return isfinite(fit->bound);
}

/* With loadings that are given, the paths settle before anything else moves. */
static bool follow_loadings(Fit *fit) {
    fit_prepare(fit, false);
    fit_space_anchors(fit);
    fit_covariances(fit);
    if (!fit_pass(fit, true))
        return false;
    fit_drop_paths(fit);
    for (int step = 0; fit_pass(fit, false) && step < MOST_PATH_STEPS; step++) {
        double before = fit->bound;
        fit_step_paths(fit, false);
        if (fit->bound - before < 1) {
            fit_step_rows(fit);
            break;
        }
    }
    return isfinite(fit->bound);
}

void fit_start_point(const Fit *fit, uint64_t seed, int start, double *point) {
    coordinates_start(fit->form->plan->coordinates, seed, 0, start < COUNT_OF(FIRST_LENGTHS) ? 0 : start,
                      point);
}

bool fit_start(Fit *fit, int start) {
    const Form *form = fit->form;
    State *state = &fit->state;
    double columns = FIRST_LENGTHS[start % COUNT_OF(FIRST_LENGTHS)];
    fit->first_point = NULL;
    start_lengths(fit, columns);
    fit->astray = lengths_astray(fit);
    if (!fit_prepare(fit, false))
        return false;
    bool given = true;
    for (long w = 0; w < form->weights.count; w++) {
        const Weights *weights = form->weights.items[w];
        given &= start_weights(fit, weights, start) || weights != weights->rows->loadings;
    }
    start_covariances(fit, 0);
    if (given)
        return follow_loadings(fit);
    if (!fit_rows_alone(fit))
        return false;
    fit->first_point = COPY(fit->context, double, state->point, form->plan->coordinates->size);
    columns = run_length(form, columns);
    Residuals residuals = take_residuals(fit, columns);
    return add_paths(fit, form->level->extent, &residuals, columns);
}

bool fit_revive(Fit *fit) {
    State *state = &fit->state;
    double columns = run_length(fit->form, *FIRST_LENGTHS);
    if (state->count == state->room || !fit->first_point)
        return false;
    Residuals residuals = take_residuals(fit, columns);
    if (residuals.leading < STRIKING)
        return false;
    fit_reset_priors(fit, state->count, fit->first_point);
    return add_paths(fit, 1, &residuals, columns);
}
