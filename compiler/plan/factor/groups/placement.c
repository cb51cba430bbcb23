#include "compiler/plan/factor/groups/placement.h"

#include "runtime/linalg/dense.h"

#include <math.h>

enum { SIDE = MOST_EFFECTS };
/* After so many moves, those of a group that will not come to rest are halved each time. */
enum { UNDAMPED_MOVES = 5 };
/* Nodes resolve a posterior whose sds are this share of their spacing, and whose mean and sds are within so
 * many of their own sds. */
static const double LEAST_WIDTH = 0.4, MOST_OFFSET = 0.8, MOST_WIDTH = 1.3;
/* The factors by which one step may change a variance. */
static const double MOST_SHRINKING = 1e-3, MOST_GROWTH = 100;
static const double SETBACK = 2; /* in nats */

Placement placement_load(int size, const double *rows, long stride) {
    Placement placement = {0};
    for (int i = 0; i < size; i++) {
        placement.centre[i] = rows[i * stride];
        for (int j = 0; j <= i; j++)
            placement.root[i][j] = rows[placement_root_row(size, i, j) * stride];
    }
    return placement;
}

void placement_store(int size, const Placement *placement, double *rows, long stride) {
    for (int i = 0; i < size; i++) {
        rows[i * stride] = placement->centre[i];
        for (int j = 0; j <= i; j++)
            rows[placement_root_row(size, i, j) * stride] = placement->root[i][j];
    }
}

double placement_integrate(const NodeRule *rule, const Placement *placement, double *logs, double *shares) {
    double top = -INFINITY, sum = 0, volume = 1;
    for (long k = 0; k < rule->count; k++) {
        logs[k] = logs[k] < INFINITY ? logs[k] : -INFINITY;
        top = MAX(top, logs[k] + rule->log_weights[k]);
    }
    for (long k = 0; k < rule->count; k++)
        sum += shares[k] = top > -INFINITY ? exp(logs[k] + rule->log_weights[k] - top) : 0;
    for (long k = 0; k < rule->count && sum > 0; k++)
        shares[k] *= 1 / sum;
    for (int i = 0; i < rule->size; i++)
        volume *= placement->root[i][i];
    return top + log(sum * volume);
}

/* `inner` is a placement in terms of the z of `outer`. */
static Placement composed(int size, const Placement *outer, const Placement *inner) {
    Placement both = {0};
    for (int i = 0; i < size; i++) {
        both.centre[i] = outer->centre[i];
        for (int k = 0; k <= i; k++) {
            both.centre[i] += outer->root[i][k] * inner->centre[k];
            for (int j = 0; j <= k; j++)
                both.root[i][j] += outer->root[i][k] * inner->root[k][j];
        }
    }
    return both;
}

static Placement at_node(const NodeRule *rule, long node, double width) {
    Placement step = {0};
    for (int i = 0; i < rule->size; i++) {
        step.centre[i] = rule->points[i][node];
        step.root[i][i] = width;
    }
    return step;
}

/* False if the nodes are too far apart to measure them. */
static bool step_to_moments(const NodeRule *rule, const double *shares, Placement *step) {
    *step = (Placement){0};
    for (int i = 0; i < rule->size; i++) {
        double mean = 0;
        for (long k = 0; k < rule->count; k++)
            mean += shares[k] * rule->points[i][k];
        step->centre[i] = mean;
        for (int j = 0; j <= i; j++) {
            double product = 0;
            for (long k = 0; k < rule->count; k++)
                product += shares[k] * rule->points[i][k] * rule->points[j][k];
            step->root[i][j] = product - mean * step->centre[j];
        }
    }
    bool sound = dense_cholesky(rule->size, *step->root, SIDE);
    for (int i = 0; i < rule->size; i++)
        sound &= step->root[i][i] > LEAST_WIDTH * rule->spacing;
    return sound;
}

static bool is_within_reach(const NodeRule *rule, const Placement *step) {
    double reach = rule->line[rule->each - 1] / sqrt(3);
    bool within = true;
    for (int i = 0; i < rule->size; i++)
        within &= fabs(step->centre[i]) < MOST_OFFSET * reach && step->root[i][i] < MOST_WIDTH * reach;
    return within;
}

/* The quadratic through the nodes about one: its centre, its slopes, and minus its curvature. */
typedef struct {
    double at[SIDE], slope[SIDE], bend[SIDE][SIDE];
} Parabola;

static bool fit_parabola(const NodeRule *rule, const double *logs, long node, Parabola *parabola) {
    long strides[SIDE], places[SIDE];
    for (long i = 0, stride = 1; i < rule->size; i++, stride *= rule->each) {
        long place = node / stride % rule->each;
        places[i] = MAX(1, MIN(place, rule->each - 2));
        node += (places[i] - place) * (strides[i] = stride);
    }
    const double *here = logs + node;
    double spans[SIDE], all = 0;
    for (int i = 0; i < rule->size; i++) {
        const double *line = rule->line + places[i];
        long along = strides[i];
        double back = line[0] - line[-1], ahead = line[1] - line[0];
        double before = (here[0] - here[-along]) / back, after = (here[along] - here[0]) / ahead;
        spans[i] = back + ahead;
        parabola->at[i] = line[0];
        parabola->slope[i] = (before * ahead + after * back) / spans[i];
        all += parabola->bend[i][i] = 2 * (before - after) / spans[i];
        for (int j = 0; j < i; j++) {
            long across = strides[j];
            double twist =
                here[along - across] + here[across - along] - here[along + across] - here[-along - across];
            all += parabola->bend[i][j] = twist / (spans[i] * spans[j]);
        }
    }
    return isfinite(all);
}

/* The inverse of a curvature, to which enough is added that it bends down every way. */
static void invert_bend(int size, const Parabola *parabola, double covariance[SIDE][SIDE]) {
    double root[SIDE][SIDE], ridge = 0;
    for (bool sound = false; !sound; ridge = MAX(8 * ridge, 1 / MOST_GROWTH)) {
        for (int i = 0; i < size; i++)
            for (int j = 0; j <= i; j++)
                root[i][j] = parabola->bend[i][j] + (i == j ? ridge : 0);
        sound = dense_cholesky(size, *root, SIDE);
        for (int i = 0; i < size; i++)
            sound &= root[i][i] * root[i][i] >= MAX(1 / MOST_GROWTH, ridge / 2);
        sound |= ridge == INFINITY;
    }
    dense_lower_inverse(size, *root, SIDE);
    for (int i = 0; i < size; i++)
        for (int j = 0; j < size; j++) {
            covariance[i][j] = 0;
            for (int k = MAX(i, j); k < size; k++)
                covariance[i][j] += root[k][i] * root[k][j];
        }
}

static bool step_by_newton(const NodeRule *rule, const double *logs, long best, Placement *step) {
    Parabola parabola;
    if (!fit_parabola(rule, logs, best, &parabola))
        return false;
    invert_bend(rule->size, &parabola, step->root);
    for (int i = 0; i < rule->size; i++) {
        step->centre[i] = parabola.at[i];
        for (int j = 0; j < rule->size; j++)
            step->centre[i] += step->root[i][j] * parabola.slope[j];
        step->root[i][i] += MOST_SHRINKING;
    }
    return dense_cholesky(rule->size, *step->root, SIDE);
}

/* Shortens a step to a share of itself, and returns its length. */
static double shorten(int size, double share, Placement *step) {
    double length = 0;
    for (int i = 0; i < size; i++) {
        step->centre[i] *= share;
        length = MAX(length, fabs(step->centre[i]));
        for (int j = 0; j <= i; j++) {
            double change = share * (step->root[i][j] - (i == j));
            step->root[i][j] = change + (i == j);
            length = MAX(length, fabs(change));
        }
    }
    return length;
}

double placement_move(const NodeRule *rule, const double *logs, const double *shares,
                      Progression *progression, Placement *placement) {
    int size = rule->size;
    long best = 0;
    for (long k = 1; k < rule->count; k++)
        best = logs[k] > logs[best] ? k : best;
    Placement step = at_node(rule, best, 1);
    if (logs[best] > progression->highest) {
        progression->highest = logs[best];
        Placement there = composed(size, placement, &step);
        for (int i = 0; i < size; i++)
            progression->at[i] = there.centre[i];
    }
    bool measured = step_to_moments(rule, shares, &step);
    if (measured && (progression->resolved || is_within_reach(rule, &step))) {
        int excess = ++progression->resolved - UNDAMPED_MOVES;
        double length = shorten(size, excess > 0 ? ldexp(1, -excess) : 1, &step);
        *placement = composed(size, placement, &step);
        return length;
    }
    if (logs[best] < progression->highest - SETBACK) {
        for (int i = 0; i < size; i++)
            placement->centre[i] = (placement->centre[i] + 3 * progression->at[i]) / 4;
        return 1;
    }
    if (logs[best] == -INFINITY)
        step = at_node(rule, rule->count / 2, 3);
    else if (progression->resolved || !step_by_newton(rule, logs, best, &step))
        step = at_node(rule, best, 0.5);
    *placement = composed(size, placement, &step);
    return 1;
}
