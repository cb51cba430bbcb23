#include "runtime/fit/target.h"

#include <math.h>

static const double BEYOND = 3; /* the room that a point outside the bounds is given */
/* A point that leads by so many nats must keep its value, to within a share of its lead, when its coordinates
 * change in their last digits. Far from the data, what looks like a gain may be all rounding. */
static const double DOUBTFUL_LEAD = 0.5, LAST_DIGITS = 1e-13, WAVERING = 0.01;

Probe *target_probe(Context *context, const Target *target, int worker) {
    long size = target->size, lanes = target->lanes;
    Probe probe = {target,
                   worker,
                   NEW(context, double, size),
                   NEW(context, double, size),
                   .best = NEW(context, double, size),
                   .problem = NEW(context, double, lanes),
                   .points = NEW(context, double, size *lanes),
                   .values = NEW(context, double, lanes),
                   .gradients = NEW(context, double, size *lanes)};
    return COPY(context, Probe, &probe, 1);
}

void probe_begin(Probe *probe, long problem, const double *point) {
    const Target *target = probe->target;
    for (int lane = 0; lane < target->lanes; lane++)
        probe->problem[lane] = (double)problem;
    for (long i = 0; i < target->size; i++) {
        probe->lower[i] = point[i] < target->lower[i] ? point[i] - BEYOND : target->lower[i];
        probe->upper[i] = point[i] > target->upper[i] ? point[i] + BEYOND : target->upper[i];
    }
    probe->evaluations = 0;
    probe->highest = -INFINITY;
}

static double place_on(const Probe *probe, Rays rays, long ray, long i) {
    double place = rays.centre[i];
    place += rays.directions ? rays.distances[ray] * rays.directions[ray * rays.stride + i] : 0;
    place = MAX(place, probe->lower[i]);
    return MIN(place, probe->upper[i]);
}

/* The rays from `first` on, one in each lane. Values that are rejected become -INFINITY. */
static void evaluate_lanes(Probe *probe, Rays rays, long first, double nudge) {
    const Target *target = probe->target;
    long size = target->size, lanes = target->lanes;
    for (long i = 0; i < size; i++)
        for (long lane = 0; lane < lanes; lane++)
            probe->points[i * lanes + lane] = place_on(probe, rays, MIN(first + lane, rays.count - 1), i) *
                                              (1 - nudge * (double)(1 + i % 3));
    target->evaluate(target->self, probe->worker, probe->problem, probe->points, probe->values,
                     probe->gradients);
    for (long lane = 0; lane < lanes; lane++) {
        bool finite = isfinite(probe->values[lane]);
        for (long i = 0; i < size; i++)
            finite &= isfinite(probe->gradients[i * lanes + lane]) != 0;
        probe->values[lane] = finite ? probe->values[lane] : -INFINITY;
    }
}

/* Rejects those of the lanes' `values` whose lead is rounding. */
static void confirm_leads(Probe *probe, Rays rays, long first, long count, double *values) {
    bool doubtful = false;
    for (long lane = 0; lane < count; lane++)
        doubtful |= values[lane] > probe->highest + DOUBTFUL_LEAD;
    if (!doubtful || probe->highest == -INFINITY || probe->target->settled)
        return;
    evaluate_lanes(probe, rays, first, LAST_DIGITS);
    for (long lane = 0; lane < count; lane++) {
        double lead = values[lane] - probe->highest, again = probe->values[lane];
        if (lead > DOUBTFUL_LEAD &&
            !(fabs(again - values[lane]) < MIN(WAVERING * lead, 1) + 1e-9 * fabs(probe->highest)))
            values[lane] = -INFINITY;
    }
}

void probe_rays(Probe *probe, Rays rays, double *values, double *gradients) {
    long size = probe->target->size, lanes = probe->target->lanes;
    for (long first = 0; first < rays.count; first += lanes) {
        long count = MIN(lanes, rays.count - first);
        evaluate_lanes(probe, rays, first, 0);
        for (long lane = 0; lane < count; lane++) {
            values[first + lane] = probe->values[lane];
            for (long i = 0; gradients && i < size; i++)
                gradients[(first + lane) * size + i] =
                    probe->values[lane] > -INFINITY ? probe->gradients[i * lanes + lane] : 0;
        }
        confirm_leads(probe, rays, first, count, values + first);
        for (long ray = first; ray < first + count; ray++) {
            for (long i = 0; values[ray] > probe->highest && i < size; i++)
                probe->best[i] = place_on(probe, rays, ray, i);
            probe->highest = MAX(probe->highest, values[ray]);
        }
    }
    probe->evaluations += rays.count;
}

double probe_point(Probe *probe, const double *point, double *gradient) {
    double value = -INFINITY;
    probe_rays(probe, (Rays){.centre = point, .count = 1}, &value, gradient);
    return value;
}
