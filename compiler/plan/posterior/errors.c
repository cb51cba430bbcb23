#include "compiler/plan/posterior/errors.h"

#include "compiler/lower/evaluate.h"
#include "compiler/plan/faults.h"
#include "compiler/plan/rounding.h"
#include "compiler/plan/saved.h"
#include "runtime/support/text.h"

#include <math.h>

enum { MOST_NAMED = 5, MOST_SAVED = 400 /* deviations, past which no prediction could afford them */ };
static const double NUDGE = 1e-5;
/* A value moves along a direction if that has this share of the sum of its squared slopes. */
static const double MOVES = 1e-4;
static const double CERTAIN = 1 - 1e-6;

/* What becomes of one value. */
typedef enum { SOUND, AT_FLOOR, VANISHES, UNBOUNDED, AT_END, SINGULAR, ALL_ON_ONE, UNDETERMINED, FATES } Fate;

static const struct {
    const char *one, *many, *cause;
} wording[FATES] = {
    [AT_FLOOR] = {"would fall to 0, and is held at a floor relative to the data",
                  "would fall to 0, and are held at a floor relative to the data", NULL},
    [VANISHES] = {"would fall to 0", "would fall to 0", NULL},
    [UNBOUNDED] =
        {"would grow without limit, so its value is arbitrary",
         "would grow without limit, so their values are arbitrary",
         "a predictor may separate the outcomes, or a simpler model may fit as well; a prior would hold it"},
    [AT_END] = {"is at an end of its range", "are at an end of their range", NULL},
    [SINGULAR] = {"is singular: a variance would fall to 0, or a correlation reach 1",
                  "are singular: a variance would fall to 0, or a correlation reach 1", NULL},
    [ALL_ON_ONE] = {"is 1, so the data never show anything else there",
                    "are 1, so the data never show anything else there", NULL},
    [UNDETERMINED] = {"is not determined by the data, and could change without changing the objective",
                      "are not determined by the data, and could change without changing the objective",
                      "look for predictors that are collinear, or params that appear only together; a prior "
                      "would hold them"},
};

Uncertainty estimates_expected(const Plan *plan) {
    for (long i = 0; i < plan->model->variables.count && plan->goal == GOAL_FIT; i++)
        if (plan->model->variables.items[i]->role == ROLE_PARAM && !plan->model->variables.items[i]->held)
            return UNCERTAINTY_UNKNOWN;
    return UNCERTAINTY_NONE;
}

void estimates_survey(void *argument) {
    Estimates *estimates = argument;
    if (estimates->result->uncertainty && !estimates->summit->history.reason)
        estimates->deviations =
            deviations_find(estimates->plan, estimates->summit, &estimates->result->uncertainty);
}

/* The params at a step each way along each direction. */
typedef struct {
    const Deviations *deviations;
    Axis *axis;
    double *points;  /* [axis, problems, size], mixed */
    double *lengths; /* [directions, problems] */
    long problems;
} Nudges;

static void hold_latents(const Coordinates *coordinates, const double *summit, double *point) {
    for (long b = 0; b < coordinates->blocks.count; b++) {
        const Block *block = coordinates->blocks.items[b];
        for (long i = block->first; block->variable->role != ROLE_PARAM && i < block->first + block->size;
             i++)
            point[i] = summit[i];
    }
}

static Nudges nudges_of(const Estimates *estimates, bool latents_follow) {
    const Plan *plan = estimates->plan;
    const Deviations *deviations = estimates->deviations;
    long size = plan->coordinates->size, problems = plan->coordinates->problems;
    Nudges nudges = {deviations, axis_new(plan->graph, "nudged", 2 * deviations->count, NULL),
                     NEW(plan->context, double, 2 * deviations->count * problems * size),
                     NEW(plan->context, double, deviations->count *problems), problems};
    for (long row = 0; row < nudges.axis->extent * problems; row++) {
        long p = row % problems, k = row / problems / 2, part = k * problems + p;
        double length = nudges.lengths[part] = deviations_length(plan, deviations, k, p);
        double step = length > 0 ? (row / problems % 2 ? -NUDGE : NUDGE) / length : 0;
        for (long i = 0; i < size; i++)
            nudges.points[row * size + i] =
                estimates->summit->point[p * size + i] + step * deviations->directions[part * size + i];
        if (!latents_follow)
            hold_latents(plan->coordinates, estimates->summit->point + p * size, nudges.points + row * size);
        coordinates_mix(plan->coordinates, p, nudges.points + row * size, 1);
    }
    return nudges;
}

/* Of a value that grows in size along a direction, or shrinks. Some are free by design: a kernel's length
 * where its input is idle, and weights that a rotation of their latents leaves as good. */
static Fate fate_along(const Block *block, DirectionKind kind, bool grows) {
    Support support = block ? block->transform.support : SUPPORT_REAL;
    if (kind == DIRECTION_WALLED || (block && (block->resolution > 0 || block->stepped)))
        return SOUND;
    if (kind != DIRECTION_OPEN)
        return block && block->symmetric && kind == DIRECTION_CURVED && block->own.count > 1 ? SOUND
                                                                                             : UNDETERMINED;
    if (block && block->confined)
        return AT_END;
    return support == SUPPORT_POSITIVE            ? grows ? UNBOUNDED : VANISHES
           : support == SUPPORT_INTERVAL          ? AT_END
           : support_rank(support) == 2           ? SINGULAR
           : support == SUPPORT_SIMPLEX           ? SOUND
           : support == SUPPORT_ORDERED && !grows ? SOUND
                                                  : UNBOUNDED;
}

/* The slopes of a param's cells along each direction, per unit of length: [directions, cells]. */
static double *slopes_of(Plan *plan, const Nudges *nudges, const Request *request) {
    Graph *graph = plan->graph;
    long cells = axes_size(request->axes);
    const double *moved =
        evaluate_array(graph, coordinates_bind(plan, request->mean, nudges->points, nudges->axis),
                       axes_union(graph, AXES(nudges->axis), request->axes));
    double *slopes = NEW(plan->context, double, nudges->deviations->count *cells);
    for (long i = 0; i < nudges->deviations->count * cells; i++) {
        const double *ahead = moved + i / cells * cells + i;
        slopes[i] = (ahead[0] - ahead[cells]) / (2 * NUDGE);
    }
    return slopes;
}

/* The place of a cell's own problem's part of a direction. */
static long part_for(const Plan *plan, Axes axes, long k, long cell) {
    for (int i = 0; plan->problem && i < axes.count; i++)
        if (axes.at[i]->dim == plan->problem->dim)
            return k * plan->coordinates->problems +
                   cell / axes_stride(axes, axes.at[i]) % axes.at[i]->extent;
    return k;
}

/* The delta method, for one cell. It is NaN if the value is not determined. */
static double variance_of(const Plan *plan, const Nudges *nudges, const Request *request, const Block *block,
                          const double *slopes, long cell, double estimate, Fate *fate) {
    double variance = 0, all = 0, loose = 0, loosest = 0;
    Fate own = SOUND;
    for (long k = 0; k < nudges->deviations->count; k++) {
        long part = part_for(plan, request->axes, k, cell);
        double slope = slopes[k * axes_size(request->axes) + cell], square = slope * slope;
        DirectionKind kind = nudges->deviations->kinds[part];
        all += square;
        if (kind == DIRECTION_DETERMINED) {
            variance += square * pow(nudges->lengths[part], 2);
            continue;
        }
        loose += square;
        own = square > loosest ? fate_along(block, kind, slope * (estimate + NUDGE * slope) > 0) : own;
        loosest = MAX(loosest, square);
    }
    *fate = loose > MOVES * all && *fate == SOUND && nudges->deviations->inspected ? own : *fate;
    return loose > MOVES * all ? NAN : variance;
}

/* For predictions, which take the latents' means as they were saved. So those stay put here too. */
static void save_deviations(const Estimates *estimates, const Nudges *nudges, const Request *request,
                            double *slopes) {
    Plan *plan = estimates->plan;
    long count = estimates->deviations->count, cells = axes_size(request->axes);
    if (estimates->deviations->marginal || count > MOST_SAVED || request->axes.count >= MAX_RANK)
        return;
    if (request->variance) {
        Nudges held = nudges_of(estimates, false);
        slopes = slopes_of(plan, &held, request);
    }
    for (long i = 0; i < count * cells; i++) {
        long part = part_for(plan, request->axes, i / cells, i % cells);
        bool counts = nudges->deviations->kinds[part] == DIRECTION_DETERMINED && isfinite(slopes[i]);
        slopes[i] = counts ? slopes[i] * nudges->lengths[part] : 0;
    }
    Value state = value_over(
        saved_name(plan->context, request->value.name, SAVED_DEVIATIONS), VALUE_STATE,
        axes_union(plan->graph, AXES(axis_new(plan->graph, "deviation", count, NULL)), request->axes));
    state.estimate.data = slopes;
    PUSH(plan->context, estimates->result->values, state);
}

/* A param that is fitted as a sum with some latents has their variance too. Returns NULL if no cell has a
 * standard error. */
static const double *standard_errors(const Estimates *estimates, const Nudges *nudges, const Request *request,
                                     const Block *block, const double *values, Fate *fates) {
    Plan *plan = estimates->plan;
    long cells = axes_size(request->axes);
    const double *variances =
        request->variance
            ? evaluate_array(plan->graph, coordinates_bind(plan, request->variance, estimates->points, NULL),
                             request->axes)
            : NULL;
    double *errors = NEW(plan->context, double, cells), *slopes = slopes_of(plan, nudges, request);
    bool any = false;
    for (long i = 0; i < cells; i++) {
        errors[i] = sqrt(variance_of(plan, nudges, request, block, slopes, i, values[i], &fates[i]) +
                         (variances ? variances[i] : 0));
        errors[i] = errors[i] == 0 && nudges->deviations->marginal ? NAN : errors[i];
        any |= !isnan(errors[i]);
    }
    save_deviations(estimates, nudges, request, slopes);
    return any ? errors : NULL;
}

/* Marks the scales that are at their floor, in any problem. */
static void find_floors(const Plan *plan, const Block *block, const double *points, Fate *fates) {
    const Coordinates *coordinates = plan->coordinates;
    Support support = block->transform.support;
    if (block->resolution > 0 || (block->confined && block->variable->type.low->number > 0) ||
        (support != SUPPORT_POSITIVE && support != SUPPORT_COVARIANCE))
        return;
    Axes layout = coordinates_layout(plan->graph, block);
    for (long cell = 0; cell < coordinates->problems * block->size; cell++) {
        long i = block->first + cell % block->size, declared = 0;
        if (!(fabs(points[cell / block->size * coordinates->size + i] - coordinates->lower[i]) <= 1e-6))
            continue;
        for (int a = 0; a < layout.count; a++)
            declared += cell / axes_stride(layout, layout.at[a]) % layout.at[a]->extent *
                        axes_stride(block->variable->axes, layout.at[a]);
        fates[declared] = AT_FLOOR;
    }
}

/* A probability of 0 is common, and harmless. One of 1 among several rows is a state that is never left, or
 * the like. */
static void judge_probabilities(const Block *block, Array estimate, Fate *fates) {
    bool rows = block->own.count > 1 && estimate.shape[estimate.rank - 1] > 1;
    for (long i = 0; i < array_size(&estimate); i++)
        fates[i] = estimate.data[i] > CERTAIN       ? rows ? ALL_ON_ONE : SOUND
                   : estimate.data[i] < 1 - CERTAIN ? SOUND
                                                    : fates[i];
}

static void warn_of_fate(Context *context, const Request *request, const Fate *fates, Fate fate) {
    Text names = {0};
    long count = 0;
    for (long cell = 0; cell < axes_size(request->axes); cell++)
        if (fates[cell] == fate && count++ < (fate == SINGULAR ? 0 : MOST_NAMED))
            text_append(context, &names, "%s%s", count > 1 ? ", " : "",
                        describe_cell(context, request->value.name, request->axes, cell));
    if (fate == SINGULAR)
        text_append(context, &names, "%s", request->value.name);
    else if (count > MOST_NAMED)
        text_append(context, &names, " and %ld more", count - MOST_NAMED);
    if (count)
        context_report(context, SEVERITY_WARNING, request->location, "%s %s", text_string(&names),
                       count > 1 && fate != SINGULAR ? wording[fate].many : wording[fate].one)
            ->fix = wording[fate].cause;
}

/* A kernel's amplitude that has all but vanished, for every kernel of a single problem. */
static void warn_if_all_noise(const Plan *plan, const double *points) {
    const Coordinates *coordinates = plan->coordinates;
    const Block *vanished = NULL;
    for (long b = 0; b < coordinates->blocks.count && coordinates->problems == 1; b++) {
        const Block *block = coordinates->blocks.items[b];
        for (long i = 0; block->amplitude && i < block->size; i++) {
            if (points[block->first + i] > -3.5 * block->degree)
                return;
            vanished = block;
        }
    }
    if (vanished)
        context_report(
            plan->context, SEVERITY_WARNING, vanished->variable->location,
            "noise explains nearly everything, as `%s` is close to 0; the data may hold no signal, or "
            "more --restarts or another start may find it",
            vanished->variable->name);
}

/* The block that a param's value comes from. It has another name if it stands for that param's exponential.
 */
static const Block *block_of(const Plan *plan, const Request *request) {
    for (long b = 0; b < plan->coordinates->blocks.count; b++)
        if (plan->coordinates->blocks.items[b]->variable->name == request->value.name)
            return plan->coordinates->blocks.items[b];
    return NULL;
}

void estimates_judge(void *argument) {
    const Estimates *estimates = argument;
    Plan *plan = estimates->plan;
    const Result *result = estimates->result;
    const Factor *pressed = estimates->deviations ? rounding_at_barrier(plan->model, result) : NULL;
    if (pressed)
        context_report(plan->context, SEVERITY_WARNING, pressed->location,
                       "the fit puts an argument of this distribution at the end of its range, so it has no "
                       "standard errors")
            ->fix = "a link, such as `exp` or `sigmoid`, keeps it inside";
    const double *points = estimates->points;
    Nudges nudges = estimates->deviations && !pressed ? nudges_of(estimates, true) : (Nudges){0};
    for (long v = 0; v < estimates->requests.list.count; v++) {
        const Request *request = &estimates->requests.list.items[v];
        if (request->value.kind != VALUE_PARAM || request->value.held || request->value.levels)
            continue;
        const Block *block = block_of(plan, request);
        Fate *fates = NEW(plan->context, Fate, axes_size(request->axes));
        if (block)
            find_floors(plan, block, points, fates);
        const double *errors = nudges.axis ? standard_errors(estimates, &nudges, request, block,
                                                             result->values.items[v].estimate.data, fates)
                                           : NULL;
        Value *value = &result->values.items[v];
        value->error = errors;
        if (block && block->transform.support == SUPPORT_SIMPLEX)
            judge_probabilities(block, value->estimate, fates);
        for (Fate fate = SOUND + 1; fate < FATES; fate++)
            warn_of_fate(plan->context, request, fates, fate);
        context_release(plan->context, fates);
    }
    warn_if_all_noise(plan, points);
}
