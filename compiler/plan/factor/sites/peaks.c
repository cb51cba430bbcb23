#include "compiler/plan/factor/sites/peaks.h"

#include "runtime/fit/climb.h"
#include "runtime/support/random.h"

#include <math.h>
#include <string.h>

enum { MOST_RESCALINGS = 30, MOST_SCOUTS = 400, SCOUT_STEPS = 60, SHARE_FREEDOM = 4 };
/* The longest row, where a coordinate is a log or a logit. */
static const double WIDEST_STEP = 1.5;
/* In nats: the dip that parts two peaks, the one that keeps their nodes apart, and a mass too small to count.
 */
static const double VALLEY = 0.5, GULF = 6, NEGLIGIBLE = 10;
static const double TOLERANCE = 1e-4, CLOSE_ENOUGH = 0.01;

static GridNode node_create(Plan *plan) {
    return (GridNode){.point = NEW(plan->context, double, plan->coordinates->size),
                      .sites = NEW(plan->context, double, 2 * plan->sites->cells)};
}

static void node_copy(const Plan *plan, GridNode *to, GridNode from) {
    from.point = memcpy(to->point, from.point, (size_t)plan->coordinates->size * sizeof(double));
    from.sites = memcpy(to->sites, from.sites, (size_t)(2 * plan->sites->cells) * sizeof(double));
    *to = from;
}

Density density_create(Plan *plan, Bound *bound, long problem) {
    return (Density){plan,
                     bound,
                     problem,
                     plan->sites->scale_coordinates.count,
                     plan->sites->scale_coordinates.items,
                     NEW(plan->context, double, plan->coordinates->size),
                     node_create(plan)};
}

/* As `density_at`, in the memory of `node`. */
static GridNode evaluate_in(const Density *density, GridNode node, const Frame *frame, const double *steps,
                            GridNode near) {
    node_copy(density->plan, &node, near);
    node.log_volume = frame->log_volume;
    for (long j = 0; j < density->count; j++) {
        node.point[density->at[j]] = frame->centre[j];
        for (long i = 0; i < density->count; i++)
            node.point[density->at[j]] += steps[i] * frame->axes[i * density->count + j];
    }
    node.value =
        bound_settle(density->bound, density->problem, node.point, node.sites, TOLERANCE, density->gradient);
    return node;
}

GridNode density_at(const Density *density, const Frame *frame, const double *steps, GridNode near) {
    return evaluate_in(density, node_create(density->plan), frame, steps, near);
}

/* How far the density has fallen at `steps` from a peak. */
static double fall_at(const Density *density, const Peak *peak, const double *steps) {
    return peak->node.value - evaluate_in(density, density->scratch, &peak->frame, steps, peak->node).value;
}

static double row_length(const Density *density, const Frame *frame, long row) {
    const double *axis = frame->axes + row * density->count;
    return sqrt(inner_product(density->count, axis, axis));
}

/* The Hessian says nothing of the width at a kink or on a plateau, so a row is doubled or halved until the
 * density falls about as a normal's would, which is by 2 nats in two steps. */
static void measure_row(const Density *density, Peak *peak, long row, double longest) {
    double steps[MOST_SCALES] = {0}, last = 1;
    for (int attempt = 0; attempt < MOST_RESCALINGS; attempt++) {
        steps[row] = 2;
        double ahead = fall_at(density, peak, steps);
        steps[row] = -2;
        double behind = fall_at(density, peak, steps);
        double factor = MIN(ahead, behind) > 8 ? 0.5 : MAX(ahead, behind) < 1 ? 2 : 1;
        if (factor == 1 || factor * last == 1 ||
            (factor > 1 && factor * row_length(density, &peak->frame, row) > longest))
            return;
        for (long j = 0; j < density->count; j++)
            peak->frame.axes[row * density->count + j] *= factor;
        peak->frame.log_volume += log(last = factor);
    }
}

static Peak measured_peak(const Density *density, GridNode node) {
    Variables scales = density->plan->sites->scales;
    double longest = 1e6; /* a real coordinate may be in any units, where a log or a logit is not */
    for (long i = 0; i < scales.count; i++)
        longest = scales.items[i]->type.support == SUPPORT_REAL ? longest : WIDEST_STEP;
    Peak peak = {.node = node};
    peak.frame.log_volume = bound_axes(density->bound, density->problem, node.point, node.sites,
                                       density->count, density->at, longest, WIDEST_STEP, peak.frame.axes);
    for (long i = 0; i < density->count; i++)
        peak.frame.centre[i] = node.point[density->at[i]];
    for (long i = 0; i < density->count; i++)
        measure_row(density, &peak, i, longest);
    return peak;
}

/* Writes a place's steps from a peak, and returns the sum of their squares. */
static double steps_to(const Density *density, const Peak *peak, const double *place, double *steps) {
    double away[MOST_SCALES];
    for (long j = 0; j < density->count; j++)
        away[j] = place[j] - peak->frame.centre[j];
    for (long i = 0; i < density->count; i++)
        steps[i] = inner_product(density->count, away, peak->frame.axes + i * density->count) /
                   pow(row_length(density, &peak->frame, i), 2);
    return inner_product(density->count, steps, steps);
}

static double squared_distance(const Density *density, const Peak *peak, const double *place) {
    return steps_to(density, peak, place, (double[MOST_SCALES]){0});
}

/* How far the density dips, on the line from a peak to a place, below the lower of the two. */
static double dip_between(const Density *density, const Peak *peak, const double *place, double value) {
    double whole[MOST_SCALES], steps[MOST_SCALES], deepest = -INFINITY;
    steps_to(density, peak, place, whole);
    for (int quarter = 1; quarter < 4; quarter++) {
        for (long i = 0; i < density->count; i++)
            steps[i] = whole[i] * quarter / 4;
        deepest = fmax(deepest, fall_at(density, peak, steps));
    }
    return deepest - fmax(0, peak->node.value - value);
}

/* Symmetries give peaks at other signs and in other orders. Any other is as far out as this one, or as the
 * prior reaches. */
static void choose_start(const Density *density, const Peak *peak, int kind, Random *random, double *start) {
    const double *centre = peak->frame.centre;
    double largest = 1;
    for (long i = 0; i < density->count; i++)
        largest = fmax(largest, fabs(centre[i]));
    for (long i = 0; i < density->count; i++) {
        long other = kind == 1 ? random_below(random, i + 1) : i;
        start[i] = other < i ? start[other] : 0;
        start[other] = kind == 0   ? (i && random_below(random, 4) == 0 ? centre[i] : -centre[i])
                       : kind == 1 ? centre[i]
                       : kind == 2 ? 1.5 * density->plan->sites->scale_widths.items[i] * random_normal(random)
                                   : largest * random_normal(random);
    }
}

static bool is_known(const Density *density, Peaks peaks, const double *place, double value) {
    for (long p = 0; p < peaks.count; p++)
        if (value < peaks.items[p].node.value + CLOSE_ENOUGH &&
            squared_distance(density, &peaks.items[p], place) < 1 + (double)density->count)
            return true;
    return false;
}

/* Climbs from `climb->trial`, and leaves the summit in `node`. False if that fails, or reaches a known peak.
 */
static bool scout(const Density *density, Peaks peaks, Climb *climb, GridNode *node) {
    node_copy(density->plan, node, peaks.items->node);
    bound_start(density->bound, density->problem, node->point, node->sites);
    climb_begin(climb, SCOUT_STEPS);
    Frame frame = {0};
    double gradient[MOST_SCALES], none[MOST_SCALES] = {0};
    for (node->value = -INFINITY; climb->state == CLIMB_RUNNING;) {
        memcpy(frame.centre, climb->trial, (size_t)density->count * sizeof(double));
        GridNode trial = evaluate_in(density, density->scratch, &frame, none, *node);
        for (long i = 0; i < density->count; i++)
            gradient[i] = density->gradient[density->at[i]];
        climb_tell(climb, trial.value, gradient, 1);
        if (!(trial.value > node->value))
            continue;
        node_copy(density->plan, node, trial);
        if (is_known(density, peaks, frame.centre, node->value))
            return false;
        if (climb->promise < 0.1 * CLOSE_ENOUGH && climb->steepest < 0.1)
            break;
    }
    return node->value > -INFINITY;
}

static double log_mass(const Peak *peak) { return peak->node.value + peak->frame.log_volume; }

/* Takes a summit as a new peak, or as a higher top to one that no valley parts it from. */
static bool admit(const Density *density, Peaks *peaks, GridNode node) {
    double place[MOST_SCALES];
    for (long i = 0; i < density->count; i++)
        place[i] = node.point[density->at[i]];
    for (long p = 0; p < peaks->count; p++)
        if (node.value < peaks->items[p].node.value - 2 * NEGLIGIBLE)
            return false;
    for (Peak *peak = peaks->items; peak < peaks->items + peaks->count; peak++) {
        if (dip_between(density, peak, place, node.value) > VALLEY)
            continue;
        bool higher = node.value > peak->node.value + VALLEY;
        if (higher)
            *peak = measured_peak(density, node);
        return higher;
    }
    peaks->items[peaks->count++] = measured_peak(density, node);
    return true;
}

static long rank_in(const double *values, long count, long which) {
    long rank = 0;
    for (long i = 0; i < count; i++)
        rank += values[i] < values[which] || (values[i] == values[which] && i < which);
    return rank;
}

/* Whether a peak lies apart from another, yet is that one with each latent's values in another order. */
static bool relabels(const Density *density, const Peak *peak, const Peak *other) {
    const Plan *plan = density->plan;
    double place[MOST_SCALES];
    for (long s = 0, first = 0; s < plan->sites->scales.count; s++) {
        long size = coordinates_block(plan->coordinates, plan->sites->scales.items[s])->size;
        const double *own = peak->frame.centre + first, *wanted = other->frame.centre + first;
        for (long k = 0; k < size * size; k++)
            if (rank_in(own, size, k / size) == rank_in(wanted, size, k % size))
                place[first + k % size] = own[k / size];
        first += size;
    }
    return squared_distance(density, other, place) < 9 + 2 * (double)density->count &&
           dip_between(density, other, peak->frame.centre, peak->node.value) > GULF;
}

/* Of equal peaks, the one that was found first stays first. */
static Peaks weighty_peaks(const Density *density, Peaks found, Peak *room) {
    const Peak *top = found.items;
    for (long p = 1; p < found.count; p++)
        top = log_mass(&found.items[p]) > log_mass(top) + 10 * CLOSE_ENOUGH ? &found.items[p] : top;
    Peaks kept = {room, 1};
    kept.items[0] = *top;
    for (Peak *peak = found.items; peak < found.items + found.count; peak++) {
        if (peak == top || log_mass(peak) < log_mass(top) - NEGLIGIBLE)
            continue;
        for (long p = 0; p < kept.count && !peak->node.relabelled; p++)
            peak->node.relabelled = relabels(density, peak, &kept.items[p]);
        kept.items[kept.count++] = *peak;
    }
    return kept;
}

Peaks peaks_find(const Density *density, GridNode first, int patience, Peak *room) {
    Plan *plan = density->plan;
    first.relabelled = false;
    Peaks peaks = {(Peak[MOST_PEAKS]){measured_peak(density, first)}, 1};
    double lower[MOST_SCALES], upper[MOST_SCALES];
    for (long i = 0; i < density->count; i++) {
        lower[i] = plan->coordinates->lower[density->at[i]];
        upper[i] = plan->coordinates->upper[density->at[i]];
    }
    Climb *climb = climb_create(plan->context, density->count, lower, upper);
    GridNode summit = node_create(plan);
    Random random = {.seed = plan->seed, .stream = 1};
    for (int tried = 0, fruitless = 0;
         fruitless < patience * MIN(peaks.count, 4) && peaks.count < MOST_PEAKS && tried < MOST_SCOUTS;
         tried++) {
        choose_start(density, &peaks.items[random_below(&random, peaks.count)], tried % 4, &random,
                     climb->trial);
        bool found = scout(density, peaks, climb, &summit) && admit(density, &peaks, summit);
        fruitless = found ? 0 : fruitless + 1;
        summit = found ? node_create(plan) : summit;
    }
    return weighty_peaks(density, peaks, room);
}

/* In proportion to a Student t about each, as high as it is. */
double peaks_log_share(const Density *density, Peaks peaks, long which, const double *point) {
    double place[MOST_SCALES], logs[MOST_PEAKS], sum = 0;
    for (long i = 0; i < density->count; i++)
        place[i] = point[density->at[i]];
    for (long p = 0; p < peaks.count; p++)
        logs[p] = peaks.items[p].node.value -
                  (double)(SHARE_FREEDOM + density->count) / 2 *
                      log1p(squared_distance(density, &peaks.items[p], place) / SHARE_FREEDOM);
    for (long p = 0; p < peaks.count; p++)
        sum += exp(logs[p] - logs[which]);
    return -log(sum);
}
