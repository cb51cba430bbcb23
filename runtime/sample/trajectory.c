#include "runtime/sample/trajectory.h"

#include "runtime/sample/wide.h"

#include <math.h>

/* An error in the energy, in nats, that only an unstable integration makes. A gain this large is no fault. */
static const double DIVERGENCE = 1000, MOST_GAIN = 300;
/* The range of the energy, in nats, past which a step is divided. */
static const double ROUGH = 2;

WIDE static void drift(long size, double step, const Phase *from, const Phase *to) {
    const double *position = from->position, *momentum = from->momentum, *gradient = from->gradient;
    double *new_position = to->position, *new_momentum = to->momentum;
#pragma omp simd
    for (long i = 0; i < size; i++) {
        double half = momentum[i] + step / 2 * gradient[i];
        new_momentum[i] = half;
        new_position[i] = position[i] + step * half;
    }
}

/* Ends a leapfrog step, and returns the kinetic energy. */
WIDE static double kick(long size, double step, const Phase *phase) {
    double *momentum = phase->momentum, squares = 0;
    const double *gradient = phase->gradient;
#pragma omp simd reduction(+ : squares)
    for (long i = 0; i < size; i++) {
        momentum[i] += step / 2 * gradient[i];
        squares += momentum[i] * momentum[i];
    }
    return squares / 2;
}

/* Whether going on at either end would bring them nearer. */
WIDE static bool turns(long size, int direction, const Phase *first, const Phase *last) {
    const double *from = first->position, *to = last->position;
    const double *leaving = first->momentum, *arriving = last->momentum;
    double at_first = 0, at_last = 0;
#pragma omp simd reduction(+ : at_first, at_last)
    for (long i = 0; i < size; i++) {
        at_first += (to[i] - from[i]) * leaving[i];
        at_last += (to[i] - from[i]) * arriving[i];
    }
    return direction * at_first <= 0 || direction * at_last <= 0;
}

Trajectory *trajectory_create(Context *context, long size, Random random) {
    Trajectory *trajectory = NEW(context, Trajectory, 1);
    trajectory->size = size;
    trajectory->random = random;
    for (Phase *phase = trajectory->phases; phase < trajectory->phases + PHASES; phase++)
        *phase = (Phase){NEW(context, double, size), NEW(context, double, size), NEW(context, double, size),
                         .holders = 0};
    return trajectory;
}

static void hold(Phase **holder, Phase *phase) {
    if (phase)
        phase->holders++;
    if (*holder)
        (*holder)->holders--;
    *holder = phase;
}

static void hold_stretch(Stretch *stretch, Phase *first, Phase *last) {
    hold(&stretch->first, first);
    hold(&stretch->last, last);
}

static Phase *new_trial(Trajectory *trajectory) {
    Phase *phase = trajectory->phases;
    while (phase->holders)
        phase++;
    hold(&trajectory->trial, phase);
    return phase;
}

static bool end_transition(Trajectory *trajectory) {
    while (trajectory->subtrees)
        hold_stretch(&trajectory->unpaired[--trajectory->subtrees], NULL, NULL);
    hold_stretch(&trajectory->whole, NULL, NULL);
    hold(&trajectory->proposal, NULL);
    hold(&trajectory->leap.origin, NULL);
    return true;
}

double *trajectory_jump(Trajectory *trajectory, double log_odds) {
    end_transition(trajectory);
    new_trial(trajectory);
    trajectory->energy = log_odds;
    trajectory->leapfrogs = 0;
    trajectory->divergent = false;
    return trajectory->trial->position;
}

static double part_of_step(const Trajectory *trajectory) {
    return trajectory->leap.direction * trajectory->step / (double)(1 << trajectory->leap.halvings);
}

static bool take_part(Trajectory *trajectory, const Phase *from) {
    drift(trajectory->size, part_of_step(trajectory), from, new_trial(trajectory));
    trajectory->leapfrogs++;
    return false;
}

static bool begin_leap(Trajectory *trajectory, Phase *origin, int halvings, int direction) {
    hold(&trajectory->leap.origin, origin);
    trajectory->leap = (Leap){origin, halvings, direction, 0, origin->energy, origin->energy};
    return take_part(trajectory, origin);
}

static bool leap_from(Trajectory *trajectory, Phase *edge) {
    return begin_leap(trajectory, edge, 0, trajectory->direction);
}

static bool begin_branch(Trajectory *trajectory) {
    if (random_uniform(&trajectory->random) < 0.5) {
        trajectory->direction = -trajectory->direction;
        trajectory->whole = (Stretch){trajectory->whole.last, trajectory->whole.first};
    }
    trajectory->leaves = 0;
    trajectory->branch_weight = 0;
    return leap_from(trajectory, trajectory->whole.last);
}

void trajectory_begin(Trajectory *trajectory) {
    Phase *draw = trajectory->draw;
    end_transition(trajectory);
    random_fill_normal(&trajectory->random, trajectory->size, draw->momentum);
    trajectory->energy = draw->energy = kick(trajectory->size, 0, draw) - draw->value;
    hold_stretch(&trajectory->whole, draw, draw);
    trajectory->leapfrogs = trajectory->depth = 0;
    trajectory->acceptance = 0;
    trajectory->divergent = trajectory->irreversible = false;
    trajectory->direction = 1;
    trajectory->weight = 1;
    begin_branch(trajectory);
}

/* Extends `before` over the branch's last subtree, and returns whether the two have turned. Each is also
 * tried with one leaf of the other, as the ends alone can miss a whole orbit. */
static bool join(Trajectory *trajectory, Stretch *before) {
    Stretch *after = &trajectory->unpaired[--trajectory->subtrees];
    long size = trajectory->size;
    int direction = trajectory->direction;
    bool turned = turns(size, direction, before->first, after->last) ||
                  (after->first != after->last && (turns(size, direction, before->first, after->first) ||
                                                   turns(size, direction, before->last, after->last)));
    hold(&before->last, after->last);
    hold_stretch(after, NULL, NULL);
    return turned;
}

/* The branch is preferred to the old tree, which moves the draw further. */
static bool end_branch(Trajectory *trajectory) {
    if (random_uniform(&trajectory->random) * trajectory->weight < trajectory->branch_weight)
        hold(&trajectory->draw, trajectory->proposal);
    trajectory->weight += trajectory->branch_weight;
    if (join(trajectory, &trajectory->whole) || ++trajectory->depth >= trajectory->deepest)
        return end_transition(trajectory);
    return begin_branch(trajectory);
}

static bool land(Trajectory *trajectory) {
    if (trajectory->energy == INFINITY ||
        log(random_uniform(&trajectory->random)) <
            trajectory->energy + trajectory->trial->value - trajectory->draw->value)
        hold(&trajectory->draw, trajectory->trial);
    return true;
}

static bool take_leaf(Trajectory *trajectory, Phase *leaf) {
    double gain = trajectory->energy - leaf->energy;
    double weight = exp(MIN(gain, MOST_GAIN));
    trajectory->acceptance += MIN(weight, 1);
    if (random_prefers(&trajectory->random, weight, &trajectory->branch_weight))
        hold(&trajectory->proposal, leaf);
    hold_stretch(&trajectory->unpaired[trajectory->subtrees++], leaf, leaf);
    for (long pairs = ++trajectory->leaves; pairs % 2 == 0; pairs /= 2)
        if (join(trajectory, &trajectory->unpaired[trajectory->subtrees - 2]))
            return end_transition(trajectory);
    return trajectory->leaves == 1L << trajectory->depth ? end_branch(trajectory)
                                                         : leap_from(trajectory, leaf);
}

bool trajectory_tell(Trajectory *trajectory) {
    Phase *trial = trajectory->trial;
    Leap *leap = &trajectory->leap;
    if (!trajectory->leapfrogs)
        return land(trajectory);
    trial->energy = kick(trajectory->size, part_of_step(trajectory), trial) - trial->value;
    leap->lowest = MIN(leap->lowest, trial->energy);
    leap->highest = MAX(leap->highest, trial->energy);
    bool rough = !(isfinite(trial->energy) && leap->highest - leap->lowest <= ROUGH);
    bool back = leap->direction != trajectory->direction;
    if (rough && back)
        return leap->halvings ? begin_leap(trajectory, leap->origin, leap->halvings - 1, leap->direction)
                              : take_leaf(trajectory, leap->origin);
    if (rough && leap->halvings < trajectory->finest)
        return begin_leap(trajectory, leap->origin, leap->halvings + 1, leap->direction);
    trajectory->divergent =
        !back && !(isfinite(trial->energy) && trial->energy < trajectory->energy + DIVERGENCE);
    if (trajectory->divergent)
        return end_transition(trajectory);
    if (++leap->parts < 1L << leap->halvings)
        return take_part(trajectory, trial);
    trajectory->irreversible = back;
    if (back)
        return end_transition(trajectory);
    return leap->halvings ? begin_leap(trajectory, trial, leap->halvings - 1, -leap->direction)
                          : take_leaf(trajectory, trial);
}
