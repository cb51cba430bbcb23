#include "compiler/plan/posterior/errors.h"

#include "compiler/lower/evaluate.h"
#include "compiler/plan/faults.h"
#include "compiler/plan/rounding.h"
#include "compiler/plan/start/coordinates.h"
#include "runtime/fit/curvature.h"
#include "runtime/fit/inspect.h"
#include "runtime/support/text.h"

#include <math.h>

enum { MOST_NAMED = 5 };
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

void estimates_survey(void *argument) {
    Estimates *estimates = argument;
    const Plan *plan = estimates->plan;
    const Summit *summit = estimates->summit;
    bool params = plan->inspection && !plan->problem;
    for (long b = 0; b < plan->coordinates->blocks.count; b++)
        params &= plan->coordinates->blocks.items[b]->variable->role == ROLE_PARAM;
    if (params)
        estimates->survey = inspection_survey(plan->inspection, summit->point, summit->history.evaluations);
}

static double length_of(const Survey *survey, long k) {
    const double *direction = survey->directions + k * survey->size;
    return sqrt(inner_product(survey->size, direction, direction));
}

/* A step each way along each direction, mixed. */
static double *nudged_points(const Plan *plan, const Survey *survey) {
    long size = survey->size;
    double *points = NEW(plan->context, double, 2 * size * size);
    for (long k = 0; k < 2 * size; k++) {
        double step = (k % 2 ? -NUDGE : NUDGE) / length_of(survey, k / 2);
        for (long i = 0; i < size; i++)
            points[k * size + i] = survey->centre[i] + step * survey->directions[k / 2 * size + i];
        coordinates_mix(plan->coordinates, 0, points + k * size, 1);
    }
    return points;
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

/* The delta method, from the value at each nudged point. It is NaN if the value is not determined. */
static double standard_error(const Survey *survey, const Block *block, const double *nudged, Fate *fate) {
    double variance = 0, all = 0, loose = 0, loosest = 0;
    Fate own = SOUND;
    for (long k = 0; k < survey->size; k++) {
        double slope = (nudged[2 * k] - nudged[2 * k + 1]) / (2 * NUDGE), square = slope * slope;
        all += square;
        if (survey->kinds[k] == DIRECTION_DETERMINED) {
            variance += square * pow(length_of(survey, k), 2);
            continue;
        }
        loose += square;
        own = square > loosest ? fate_along(block, survey->kinds[k], slope * nudged[2 * k] > 0) : own;
        loosest = MAX(loosest, square);
    }
    *fate = loose > MOVES * all && *fate == SOUND ? own : *fate;
    return loose > MOVES * all ? NAN : sqrt(variance);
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
    Graph *graph = plan->graph;
    const Result *result = estimates->result;
    const Factor *pressed = estimates->survey ? rounding_at_barrier(plan->model, result) : NULL;
    if (pressed)
        context_report(plan->context, SEVERITY_WARNING, pressed->location,
                       "the fit puts an argument of this distribution at the end of its range, so it has no "
                       "standard errors")
            ->fix = "a link, such as `exp` or `sigmoid`, keeps it inside";
    const Survey *survey = pressed ? NULL : estimates->survey;
    const double *points = estimates->points;
    const double *nudged = survey ? nudged_points(plan, survey) : NULL;
    Axis *nudge = survey ? axis_new(graph, "nudged", 2 * survey->size, NULL) : NULL;
    for (long v = 0; v < result->values.count; v++) {
        Value *value = &result->values.items[v];
        const Request *request = &estimates->requests.list.items[v];
        if (value->kind != VALUE_PARAM || value->held || value->levels)
            continue;
        const Block *block = block_of(plan, request);
        long cells = array_size(&value->estimate);
        Fate *fates = NEW(plan->context, Fate, cells);
        if (block)
            find_floors(plan, block, points, fates);
        if (survey) {
            const double *moved = evaluate_array(graph, coordinates_bind(plan, request->mean, nudged, nudge),
                                                 axes_union(graph, request->axes, AXES(nudge)));
            double *errors = NEW(plan->context, double, cells);
            bool any = false;
            for (long i = 0; i < cells; i++)
                any |=
                    !isnan(errors[i] = standard_error(survey, block, moved + i * nudge->extent, &fates[i]));
            value->error = any ? errors : NULL;
        }
        if (block && block->transform.support == SUPPORT_SIMPLEX)
            judge_probabilities(block, value->estimate, fates);
        for (Fate fate = SOUND + 1; fate < FATES; fate++)
            warn_of_fate(plan->context, request, fates, fate);
        context_release(plan->context, fates);
    }
    warn_if_all_noise(plan, points);
}
