#include "runtime/fit/quasi_newton.h"

#include <limits.h>
#include <math.h>

enum { USUAL_STEPS = 10000 };
static const double LEAST_GAIN = 0.01;
/* A climb with less promise and slope than these has all but levelled out. */
static const double LEVEL_PROMISE = 0.02, LEVEL_SLOPE = 0.2;

typedef struct {
    Climb *climb;
    double *lower, *upper; /* in units */
} Lane;

typedef struct {
    _Alignas(64) Lane *lanes;
    double *problem, *point, *value, *gradient; /* the arguments of an evaluation */
} Worker;

typedef struct {
    const Target *target;
    double *units;
    Worker *workers;
} Climbs;

void run_follow_climb(Run *run, const Climb *climb) {
    run->value = climb->value;
    run->iterations = climb->iterations;
    run->evaluations++;
    run->prospect = climb->promise < LEVEL_PROMISE && climb->steepest < LEVEL_SLOPE ? 0 : INFINITY;
    run->jagged = climb->jagged;
    run->settling = climb->promise < 1;
}

static void begin(void *self, int worker, int lane, Run *run) {
    const Climbs *climbs = self;
    const Lane *own = &climbs->workers[worker].lanes[lane];
    for (long i = 0; i < climbs->target->size; i++) {
        own->climb->trial[i] = run->point[i] / climbs->units[i];
        own->lower[i] = run->lower[i] / climbs->units[i];
        own->upper[i] = run->upper[i] / climbs->units[i];
    }
    climb_begin(own->climb, LONG_MAX);
}

static void advance(void *self, int which, Run *const *runs) {
    const Climbs *climbs = self;
    const Target *target = climbs->target;
    const Worker *worker = &climbs->workers[which];
    long size = target->size, lanes = target->lanes, busy = 0;
    while (!runs[busy])
        busy++;
    for (long k = 0; k < lanes; k++) {
        long source = runs[k] ? k : busy;
        worker->problem[k] = (double)runs[source]->problem;
        for (long i = 0; i < size; i++)
            worker->point[i * lanes + k] = worker->lanes[source].climb->trial[i] * climbs->units[i];
    }
    target->evaluate(target->self, which, worker->problem, worker->point, worker->value, worker->gradient);
    for (long k = 0; k < lanes; k++) {
        Climb *climb = worker->lanes[k].climb;
        if (!runs[k])
            continue;
        for (long i = 0; i < size; i++)
            worker->gradient[i * lanes + k] *= climbs->units[i];
        climb_tell(climb, worker->value[k], worker->gradient + k, lanes);
        for (long i = 0; i < size; i++)
            runs[k]->point[i] = climb->point[i] * climbs->units[i];
        run_follow_climb(runs[k], climb);
        run_goes_on(runs[k], climb->state != CLIMB_RUNNING);
    }
}

static Worker create_worker(Context *context, const Target *target, bool costly) {
    long size = target->size, lanes = target->lanes;
    Worker worker = {NEW(context, Lane, lanes), NEW(context, double, lanes),
                     NEW(context, double, lanes *size), NEW(context, double, lanes),
                     NEW(context, double, lanes *size)};
    for (Lane *lane = worker.lanes; lane < worker.lanes + lanes; lane++) {
        lane->lower = NEW(context, double, size);
        lane->upper = NEW(context, double, size);
        lane->climb = climb_create(context, size, lane->lower, lane->upper);
        lane->climb->creep = costly ? MOST_CREEP : lane->climb->creep;
    }
    return worker;
}

Method *quasi_newton_create(Context *context, const Target *target, const double *units, bool costly) {
    Climbs *climbs = NEW(context, Climbs, 1);
    *climbs = (Climbs){target, NEW(context, double, target->size), NEW(context, Worker, target->workers)};
    for (long i = 0; i < target->size; i++)
        climbs->units[i] = units ? units[i] : 1;
    for (int w = 0; w < target->workers; w++)
        climbs->workers[w] = create_worker(context, target, costly);
    Method method = {.size = target->size,
                     .lower = target->lower,
                     .upper = target->upper,
                     .steps = USUAL_STEPS,
                     .least_gain = LEAST_GAIN,
                     .lanes = target->lanes,
                     .workers = target->workers,
                     .split = target->split,
                     .self = climbs,
                     .begin = begin,
                     .advance = advance};
    return COPY(context, Method, &method, 1);
}
