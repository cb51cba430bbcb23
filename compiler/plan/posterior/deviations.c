#include "compiler/plan/posterior/deviations.h"

#include "compiler/plan/drive/objective.h"
#include "compiler/plan/drive/sweep.h"
#include "compiler/plan/posterior/groups.h"
#include "runtime/fit/inspect.h"

#include <math.h>
#include <string.h>

/* Standard errors may take flops that nobody waits for, and a share of the search's. */
static const double UNNOTICED = 3e8, SHARE_OF_SEARCH = 0.1;
/* A few params are there to be read, so theirs may take about a second. */
enum { FEW_PARAMS = 20 };
static const double FOR_A_FEW = 1e10;
/* Flops: what any evaluation costs at least, and the survey's own for the cube of its size. */
static const double LEAST_FLOPS = 1e4, FOR_CUBE = 5;
/* Evaluations: for the posterior to follow a step of the params; and besides one for each coordinate. */
static const double TO_FOLLOW = 20, TO_SURVEY = 4;
/* How far past the allowance a profile may go that has been begun. */
static const double OVERRUN = 4;
enum { MOST_NUMBERS = 1 << 22 };

static bool is_param(const Block *block) { return block->variable->role == ROLE_PARAM; }

static long count_params(const Coordinates *coordinates) {
    long count = 0;
    for (long b = 0; b < coordinates->blocks.count; b++)
        count += is_param(coordinates->blocks.items[b]) ? coordinates->blocks.items[b]->size : 0;
    return count;
}

/* Of one problem's parts of two directions, in the params' coordinates. */
static double product_in_params(const Coordinates *coordinates, const double *a, const double *b) {
    double sum = 0;
    for (long i = 0; i < coordinates->blocks.count; i++) {
        const Block *block = coordinates->blocks.items[i];
        sum += is_param(block) ? inner_product(block->size, a + block->first, b + block->first) : 0;
    }
    return sum;
}

static double *part_of(const Plan *plan, const Deviations *deviations, long k, long problem) {
    return deviations->directions + (k * plan->coordinates->problems + problem) * plan->coordinates->size;
}

double deviations_length(const Plan *plan, const Deviations *deviations, long k, long problem) {
    const double *part = part_of(plan, deviations, k, problem);
    return sqrt(product_in_params(plan->coordinates, part, part));
}

Deviations *deviations_create(const Plan *plan, long count) {
    long parts = count * plan->coordinates->problems;
    Deviations deviations = {count, NEW(plan->context, double, parts * plan->coordinates->size),
                             .kinds = NEW(plan->context, DirectionKind, parts)};
    return COPY(plan->context, Deviations, &deviations, 1);
}

static double evaluation_flops(const Plan *plan) {
    return plan->explanation.flops / (double)plan->coordinates->problems + LEAST_FLOPS;
}

/* Starts that run on a sample are cheap, however many their evaluations. */
double search_work(const Plan *plan, const Summit *summit) {
    bool sampled = plan->sweeps && plan->sweeps->sampled;
    return evaluation_flops(plan) *
           (double)(sampled ? summit->history.iterations : summit->history.evaluations);
}

static void take_out(long size, const double *unit, double *direction) {
    double share = inner_product(size, unit, direction);
    for (long i = 0; i < size; i++)
        direction[i] -= share * unit[i];
}

/* Along a ridge, as of rotations, the survey holds whichever coordinates came last. The determined directions
 * are made to cross the ridge squarely instead, so that they turn what lies on it as little as they can. */
static void cross_ridges(const Survey *survey, double *directions, double *units) {
    long size = survey->size, ridges = 0;
    memcpy(directions, survey->directions, (size_t)(size * size) * sizeof *directions);
    for (long k = 0; k < size; k++) {
        if (survey->kinds[k] != DIRECTION_LEVEL && survey->kinds[k] != DIRECTION_CURVED)
            continue;
        double *unit = memcpy(units + ridges * size, directions + k * size, (size_t)size * sizeof *unit);
        for (long j = 0; j < ridges; j++)
            take_out(size, units + j * size, unit);
        double length = sqrt(inner_product(size, unit, unit));
        for (long i = 0; i < size; i++)
            unit[i] /= length;
        ridges += length > 1e-6;
    }
    for (long k = 0; k < size; k++)
        for (long j = 0; j < ridges && survey->kinds[k] == DIRECTION_DETERMINED; j++)
            take_out(size, units + j * size, directions + k * size);
}

/* `profile` is NULL if the survey is of all the coordinates. `scratch` has room for two of its matrices. */
static void take_survey(const Plan *plan, const Survey *survey, const Profile *profile, long problem,
                        double *scratch, Deviations *deviations) {
    long size = survey->size;
    cross_ridges(survey, scratch, scratch + size * size);
    for (long k = 0; k < size; k++) {
        double *part = part_of(plan, deviations, k, problem);
        deviations->kinds[k * plan->coordinates->problems + problem] = survey->kinds[k];
        if (profile)
            profile_extend(profile, scratch + k * size, part);
        else
            memcpy(part, scratch + k * size, (size_t)size * sizeof *part);
    }
}

/* The search has usually left a survey, if there is one problem of a few params and nothing else. */
static Deviations *from_inspection(const Plan *plan, const Summit *summit) {
    long size = plan->coordinates->size;
    const Survey *survey =
        plan->inspection && !plan->problem && count_params(plan->coordinates) == size
            ? inspection_survey(plan->inspection, summit->point, summit->history.evaluations)
            : NULL;
    if (!survey)
        return NULL;
    Deviations *deviations = deviations_create(plan, size);
    take_survey(plan, survey, NULL, 0, NEW(plan->context, double, 2 * size * size), deviations);
    deviations->inspected = true;
    return deviations;
}

/* Coordinates that the driver's own view of the objective has no slope in stay where they are. */
static const ProfileRole *roles_of(const Plan *plan, const Outlook *outlook, bool *followed) {
    const Coordinates *coordinates = plan->coordinates;
    ProfileRole *roles = NEW(plan->context, ProfileRole, coordinates->size);
    for (long b = 0; b < coordinates->blocks.count; b++) {
        const Block *block = coordinates->blocks.items[b];
        bool summed = variables_find(outlook->summed, block->variable) >= 0;
        *followed |= !is_param(block) && !summed;
        for (long i = block->first; i < block->first + block->size; i++)
            roles[i] = is_param(block) ? PROFILE_LEADS : summed ? PROFILE_STAYS : PROFILE_FOLLOWS;
    }
    return roles;
}

static const Target *target_of(Plan *plan, const Outlook *outlook, double runs) {
    if (outlook->target || plan->inspection)
        return outlook->target ? outlook->target : inspection_target(plan->inspection);
    Objective *objective = objective_build(plan, plan->total);
    program_expect_runs(objective->pass->program, runs);
    return objective_hire(objective, 1);
}

static double allowance_of(const Plan *plan, const Summit *summit) {
    bool few = !plan->problem && count_params(plan->coordinates) <= FEW_PARAMS;
    return (few ? FOR_A_FEW : UNNOTICED) + SHARE_OF_SEARCH * search_work(plan, summit);
}

/* The flops of a survey of so many coordinates, beside its evaluations. */
static double survey_work(const Plan *plan, long count) {
    return (FOR_CUBE * (double)count + 3 * (double)plan->coordinates->size) * (double)(count * count);
}

/* Of `point`, which is the profile's own if there is one. Returns whether the objective has a value there. */
static bool survey_at(Survey *survey, long problem, const double *point) {
    survey->cursory = true;
    probe_begin(survey->probe, problem, point);
    survey_centre(survey, point);
    if (isfinite(survey->value))
        survey_take(survey, survey->size);
    return survey->whole;
}

static Deviations *from_surveys(Plan *plan, const Summit *summit, const Outlook *outlook,
                                Uncertainty *absence) {
    Context *context = plan->context;
    long size = plan->coordinates->size, problems = plan->coordinates->problems;
    long count = count_params(plan->coordinates);
    bool followed = false;
    const ProfileRole *roles = roles_of(plan, outlook, &followed);
    double each = outlook->evaluations * evaluation_flops(plan), runs = (double)count + TO_SURVEY;
    double allowance = allowance_of(plan, summit);
    double work = each * (runs + (followed ? TO_FOLLOW * (double)(count + 1) : 0)) + survey_work(plan, count);
    *absence = UNCERTAINTY_COSTLY;
    if (work * (double)problems > allowance)
        return NULL;
    const Target *whole = target_of(plan, outlook, runs * (double)problems);
    Profile *profile =
        count < size ? profile_create(context, whole, followed ? sweep_map(plan) : NULL, roles) : NULL;
    Survey *survey =
        survey_create(context, target_probe(context, profile ? &profile->target : whole, 0), count);
    Deviations *deviations = deviations_create(plan, count);
    double *own = NEW(context, double, count), *scratch = NEW(context, double, 2 * count * count);
    for (long p = 0; p < problems; p++) {
        const double *point = summit->point + p * size;
        context_poll(context);
        if (profile && !profile_centre(profile, p, point, OVERRUN * allowance / each, own))
            return NULL;
        if (!survey_at(survey, p, profile ? own : point)) {
            *absence = UNCERTAINTY_UNKNOWN;
            return NULL;
        }
        take_survey(plan, survey, profile, p, scratch, deviations);
    }
    return deviations;
}

/* Many params, if most are in groups that meet only through the rest. */
static Deviations *from_groups(Plan *plan, const Summit *summit, const Outlook *outlook) {
    Context *context = plan->context;
    long size = plan->coordinates->size;
    Groups groups;
    if (plan->problem || !plan->inspection || count_params(plan->coordinates) < size ||
        !groups_find(plan, &groups))
        return NULL;
    long width = groups.arrowhead.width, shared = size - groups.arrowhead.groups * width;
    double runs = (double)(2 * width + 3 * shared) + TO_SURVEY;
    double work = runs * outlook->evaluations * evaluation_flops(plan) + survey_work(plan, shared) +
                  survey_work(plan, width);
    if (work > allowance_of(plan, summit))
        return NULL;
    Profile *profile = profile_create(context, target_of(plan, outlook, runs), NULL, groups.roles);
    Survey *survey = survey_create(context, target_probe(context, &profile->target, 0), shared);
    Deviations *deviations = deviations_create(plan, shared + 2 * width);
    double *own = NEW(context, double, shared);
    if (!profile_centre(profile, 0, summit->point, INFINITY, own) ||
        !arrowhead_survey(context, groups.arrowhead, profile, summit->point,
                          part_of(plan, deviations, shared, 0)) ||
        (shared && !survey_at(survey, 0, own)))
        return NULL;
    take_survey(plan, survey, profile, 0, NEW(context, double, 2 * shared * shared), deviations);
    for (long k = shared + width; k < deviations->count; k++)
        deviations->kinds[k] = DIRECTION_CURVED;
    deviations->marginal = !groups.read_apart;
    return deviations;
}

/* An output that mixes problems needs them to vary one at a time. */
static Deviations *one_problem_at_a_time(const Plan *plan, Deviations *shared) {
    long problems = plan->coordinates->problems, size = plan->coordinates->size;
    shared->marginal = (double)(shared->count * problems) * (double)(problems * size) > MOST_NUMBERS;
    if (shared->marginal)
        return shared;
    Deviations *apart = deviations_create(plan, shared->count * problems);
    for (long i = 0; i < apart->count; i++) {
        memcpy(part_of(plan, apart, i, i % problems), shared->directions + i * size,
               (size_t)size * sizeof(double));
        apart->kinds[i * problems + i % problems] = shared->kinds[i];
    }
    return apart;
}

/* A net's weights are not determined, and hard assignments leave the objective with corners. */
static bool has_hessian(const Plan *plan) {
    for (long i = 0; i < plan->model->variables.count; i++) {
        const Variable *variable = plan->model->variables.items[i];
        if (!variable->held &&
            (variable->weight || (variable->role == ROLE_PARAM && variable_is_choice(variable))))
            return false;
    }
    return true;
}

const Deviations *deviations_find(Plan *plan, const Summit *summit, Uncertainty *absence) {
    if (plan->deviations)
        return plan->deviations;
    Deviations *deviations = from_inspection(plan, summit);
    if (deviations) {
        deviations->marginal =
            plan->collapsed.count > 0; /* those parts have params and a search of their own */
        return deviations;
    }
    *absence = UNCERTAINTY_UNKNOWN;
    Outlook outlook = {.evaluations = 1};
    if (!has_hessian(plan) || plan->paths || plan->collapsed.count || !count_params(plan->coordinates) ||
        (plan->driver.outlook && !plan->driver.outlook(plan->driver.state, &outlook)))
        return NULL;
    deviations = from_surveys(plan, summit, &outlook, absence);
    if (!deviations)
        return from_groups(plan, summit, &outlook);
    return plan->problem && !plan_outputs_stay_inside(plan, plan->problem->dim)
               ? one_problem_at_a_time(plan, deviations)
               : deviations;
}
