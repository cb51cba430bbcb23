#include "compiler/plan/groups/ladder.h"

#include "runtime/fit/curvature.h"

#include <math.h>
#include <string.h>

/* In nats: by how much two rungs may differ, in all and for each group. A score is the difference of two
 * objectives, in which a few groups may be all that is left, and gets a share of that. */
static const double TOLERANCE = 0.01, GROUP_TOLERANCE = 2e-5, SHARE_FOR_SCORES = 0.2;
static const double CLIMBABLE =
    1.5e-3; /* the error on a rung that stands in, for a typical value of a group */
/* Misplaced nodes change the value by about a rung's error times their distance, which must stay below so
 * many nats. On a line of three they change the slopes even where that error is nil, and must come closest.
 */
static const double JITTER = 5e-4, CLOSEST = 1e-4;
/* Of a scan for other modes: its nodes, those times the cells, its width over that of all the groups
 * together, and the gain in one group that counts. */
static const double SCAN_NODES = 2000, SCAN_WORK = 1e7, SCAN_WIDTH = 1.5, SCAN_GAIN = 1e-3;

Ladder ladder_create(Plan *plan, Integral *integral) {
    Context *context = plan->context;
    const Groups *groups = plan->groups;
    long size = plan->coordinates->size, count = axes_size(groups->plates);
    long numbers = groups->centre ? 0 : count * placement_numbers(groups->size);
    return (Ladder){groups,
                    integral,
                    size,
                    count,
                    numbers,
                    (TOLERANCE + GROUP_TOLERANCE * (double)count) *
                        (plan->goal == GOAL_SCORE || plan->goal == GOAL_BASE ? SHARE_FOR_SCORES : 1),
                    NEW(context, double, numbers),
                    NEW(context, double, size),
                    NEW(context, double, groups->one_mode ? 0 : numbers),
                    NEW(context, double, (NODE_RUNGS + 1) * count)};
}

static void copy_placements(const Ladder *ladder, double *to, const double *from) {
    if (ladder->numbers)
        memcpy(to, from, (size_t)ladder->numbers * sizeof *to);
}

static double *evidence_at(const Ladder *ladder, int rung) { return ladder->evidence + rung * ladder->count; }

void ladder_begin(const Ladder *ladder, Standing *standing) {
    memset(standing, 0, sizeof *standing + (size_t)ladder->size * sizeof(double));
    copy_placements(ladder, standing->numbers + ladder->size, ladder->groups->start);
}

double ladder_evaluate(const Ladder *ladder, const Standing *standing, const double *point,
                       double *gradient) {
    copy_placements(ladder, ladder->trial, standing->numbers + ladder->size);
    Evaluation evaluation = {(int)standing->rung, point, ladder->trial, standing->closeness,
                             .gradient = gradient};
    double value = integral_evaluate(ladder->integral, evaluation);
    for (long i = 0; i < ladder->size; i++)
        gradient[i] += standing->numbers[i];
    return value + standing->offset + inner_product(ladder->size, standing->numbers, point);
}

long ladder_cost(const Ladder *ladder, double rung) {
    return integral_rule(ladder->integral, (int)rung)->count / integral_rule(ladder->integral, 0)->count;
}

void ladder_keep(const Ladder *ladder, Standing *standing) {
    copy_placements(ladder, standing->numbers + ladder->size, ladder->trial);
}

typedef struct {
    double sum, norm;
} Change;

static Change change_between(const Ladder *ladder, int low, int high) {
    Change change = {0};
    for (long g = 0; g < ladder->count; g++) {
        double own = evidence_at(ladder, high)[g] - evidence_at(ladder, low)[g];
        change.sum += own;
        change.norm += own * own;
    }
    return (Change){change.sum, sqrt(change.norm)};
}

/* Goes up from the standing's rung. Errors that cancel between groups do so only by chance. */
static bool find_top(const Ladder *ladder, Standing *standing, const double *point) {
    double error = INFINITY;
    int rung = (int)standing->rung;
    copy_placements(ladder, ladder->trial, standing->numbers + ladder->size);
    for (; error > ladder->tolerance && integral_rule(ladder->integral, rung); rung++) {
        Evaluation evaluation = {rung, point, ladder->trial, .evidence = evidence_at(ladder, rung)};
        if (integral_evaluate(ladder->integral, evaluation) == -INFINITY)
            return false;
        Change change =
            rung > standing->rung ? change_between(ladder, rung - 1, rung) : (Change){INFINITY, 0};
        error = fmax(fabs(change.sum), change.norm);
    }
    standing->top = rung - 1;
    standing->error = error;
    return true;
}

/* Spreads every group's nodes over all the groups' posteriors, or over its prior at the start if that is
 * wider. */
static void spread_out(const Ladder *ladder) {
    long count = ladder->count;
    int size = ladder->groups->size;
    copy_placements(ladder, ladder->scanned, ladder->groups->start);
    for (int c = 0; c < size; c++) {
        const double *centres = ladder->trial + c * count;
        long diagonal = placement_root_row(size, c, c) * count;
        double mean = 0, variance = 0;
        for (long g = 0; g < count; g++)
            mean += centres[g] / (double)count;
        for (long g = 0; g < count; g++)
            variance += (pow(centres[g] - mean, 2) + pow(ladder->trial[diagonal + g], 2)) / (double)count;
        for (long g = 0; g < count; g++) {
            ladder->scanned[c * count + g] = mean;
            ladder->scanned[diagonal + g] = fmax(ladder->scanned[diagonal + g], SCAN_WIDTH * sqrt(variance));
        }
    }
}

/* Gives the scan's placement to each group in which it found more than the top. Returns whether that matters.
 */
static bool adopt_scan(const Ladder *ladder, Standing *standing) {
    double gain = 0;
    for (long g = 0; g < ladder->count; g++) {
        double own = evidence_at(ladder, NODE_RUNGS)[g] - evidence_at(ladder, (int)standing->top)[g];
        gain += own > SCAN_GAIN ? own : 0;
        for (long i = g; own > SCAN_GAIN && i < ladder->numbers; i += ladder->count)
            standing->numbers[ladder->size + i] = ladder->scanned[i];
    }
    return gain > ladder->tolerance + 2 * standing->error;
}

/* Nodes that have settled on one mode see no other, so many are let settle from far and wide. If they find
 * more, the groups move there. Few nodes may then fall back on one mode, and their rungs are left. */
static bool find_other_modes(const Ladder *ladder, Standing *standing, const double *point) {
    int scan = 1;
    for (const NodeRule *rule; (rule = integral_rule(ladder->integral, scan + 1)) &&
                               (double)rule->count <= fmin(SCAN_NODES, SCAN_WORK / ladder->groups->cells);)
        scan++;
    spread_out(ladder);
    integral_evaluate(ladder->integral, (Evaluation){scan, point, ladder->scanned,
                                                     .evidence = evidence_at(ladder, NODE_RUNGS)});
    for (int rung = (int)standing->rung; adopt_scan(ladder, standing) && rung <= scan; rung++) {
        standing->rung = integral_rule(ladder->integral, rung + 1) ? rung : standing->rung;
        if (!find_top(ladder, standing, point))
            return false;
    }
    return true;
}

/* The plane's slopes are those of the rung below the top. Returns the corrected value. */
static double lay_plane(const Ladder *ladder, Standing *standing, const double *point) {
    int rung = (int)standing->rung, top = (int)standing->top;
    Change error = change_between(ladder, rung, top);
    double longer = pow((double)integral_rule(ladder->integral, rung)->each / 3, 2);
    standing->closeness = fmax(
        CLOSEST * longer, fmin(CLOSEST * longer * longer, JITTER / (fabs(error.sum) + error.norm + JITTER)));
    double *slopes = memset(standing->numbers, 0, (size_t)ladder->size * sizeof *slopes);
    bool tilted = ladder->size && rung + 1 < top;
    if (tilted)
        integral_evaluate(ladder->integral, (Evaluation){top - 1, point, ladder->trial, .gradient = slopes});
    double value = integral_evaluate(ladder->integral,
                                     (Evaluation){rung, point, slopes + ladder->size, standing->closeness,
                                                  ladder->gradient, evidence_at(ladder, rung)});
    for (long i = 0; tilted && i < ladder->size; i++)
        slopes[i] -= ladder->gradient[i];
    double correction = change_between(ladder, rung, top).sum;
    standing->offset = correction - inner_product(ladder->size, slopes, point);
    return value + correction;
}

bool ladder_correct(const Ladder *ladder, Standing *standing, const double *point, bool first) {
    if (!find_top(ladder, standing, point) ||
        (first && !ladder->groups->one_mode && !find_other_modes(ladder, standing, point)))
        return false;
    int top = (int)standing->top;
    double climbable = CLIMBABLE * ladder->groups->size * sqrt((double)ladder->count),
           foreseen = standing->value;
    while (standing->rung + 1 < top &&
           (!ladder->size || change_between(ladder, (int)standing->rung, top).norm > climbable))
        standing->rung++;
    standing->value = lay_plane(ladder, standing, point);
    if (!first && fabs(standing->value - foreseen) > ladder->tolerance && standing->rung + 1 < top) {
        standing->rung++;
        standing->value = lay_plane(ladder, standing, point);
    }
    return isfinite(standing->value);
}
