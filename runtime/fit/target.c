#include "runtime/fit/target.h"

#include <math.h>

static const double BEYOND = 3; /* the room that a point outside the bounds is given */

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

static void fill_lane(Probe *probe, int lane, Rays rays, long ray) {
    long size = probe->target->size, lanes = probe->target->lanes;
    for (long i = 0; i < size; i++) {
        double place = rays.centre[i];
        place += rays.directions ? rays.distances[ray] * rays.directions[ray * rays.stride + i] : 0;
        place = MAX(place, probe->lower[i]);
        probe->points[i * lanes + lane] = MIN(place, probe->upper[i]);
    }
}

static double read_lane(Probe *probe, int lane, double *gradient) {
    long size = probe->target->size, lanes = probe->target->lanes;
    bool finite = isfinite(probe->values[lane]);
    for (long i = 0; i < size; i++)
        finite &= isfinite(probe->gradients[i * lanes + lane]) != 0;
    for (long i = 0; gradient && i < size; i++)
        gradient[i] = finite ? probe->gradients[i * lanes + lane] : 0;
    if (finite && probe->values[lane] > probe->highest) {
        probe->highest = probe->values[lane];
        for (long i = 0; i < size; i++)
            probe->best[i] = probe->points[i * lanes + lane];
    }
    return finite ? probe->values[lane] : -INFINITY;
}

void probe_rays(Probe *probe, Rays rays, double *values, double *gradients) {
    const Target *target = probe->target;
    for (long first = 0; first < rays.count; first += target->lanes) {
        for (int lane = 0; lane < target->lanes; lane++)
            fill_lane(probe, lane, rays, MIN(first + lane, rays.count - 1));
        target->evaluate(target->self, probe->worker, probe->problem, probe->points, probe->values,
                         probe->gradients);
        for (long ray = first; ray < MIN(first + target->lanes, rays.count); ray++)
            values[ray] =
                read_lane(probe, (int)(ray - first), gradients ? gradients + ray * target->size : NULL);
    }
    probe->evaluations += rays.count;
}

double probe_point(Probe *probe, const double *point, double *gradient) {
    double value = -INFINITY;
    probe_rays(probe, (Rays){.centre = point, .count = 1}, &value, gradient);
    return value;
}
