#include "runtime/sample/chains.h"

#include <math.h>
#include <omp.h>
#include <string.h>

/* Scales the first change in the step's log. */
static const double FIRST_GAIN = 0.7;
/* Steps are not divided while their size adapts, as it would then grow without limit. */
enum { FINEST = 5, POLL_EVERY = 16 };

/* One team's room. */
typedef struct Lanes {
    double *points, *gradients; /* [size, lanes] */
    double *problems, *values;
    long evaluations;
    bool finished;
} Lanes;

Chains *chains_create(Context *context, const Target *target, long most_rank, long capacity, uint64_t seed) {
    long size = target->size, lanes = target->lanes;
    INVARIANT(context, lanes == 1 || lanes == METRIC_LANES);
    Chains *chains = NEW(context, Chains, 1);
    *chains = (Chains){context,
                       target,
                       metric_create(context, size, most_rank),
                       .step = 0.5 * pow((double)size, -0.25),
                       .capacity = capacity,
                       .thinning = 1,
                       .teams = NEW(context, Lanes, CHAINS / lanes)};
    for (int c = 0; c < CHAINS; c++)
        chains->chains[c] = (Chain){trajectory_create(context, size, (Random){seed, (uint64_t)c + 1, 0}),
                                    .window = NEW(context, double, WINDOW *size),
                                    .slopes = NEW(context, double, WINDOW *size),
                                    .draws = NEW(context, double, capacity *size)};
    for (long t = 0; t < CHAINS / lanes; t++)
        chains->teams[t] =
            (Lanes){NEW(context, double, size *lanes), NEW(context, double, size *lanes),
                    NEW(context, double, lanes), NEW(context, double, lanes), .finished = false};
    return chains;
}

static Lanes *team_of(const Chains *chains, const Chain *chain) {
    return &chains->teams[(chain - chains->chains) / chains->target->lanes];
}

static void propose(const Chains *chains, const Chain *chain, const double *point, double log_odds) {
    double *position = trajectory_jump(chain->trajectory, log_odds);
    memcpy(position, point, (size_t)chains->target->size * sizeof *point);
    metric_to_position(&chains->metric, 1, position);
}

void chains_place(Chains *chains, int chain, const double *point) {
    propose(chains, &chains->chains[chain], point, INFINITY);
}

void chains_point(const Chains *chains, int chain, double *point) {
    const Chain *own = &chains->chains[chain];
    memcpy(point, own->trajectory->draw->position, (size_t)chains->target->size * sizeof *point);
    metric_to_point(&chains->metric, 1, point);
}

/* Robbins and Monro's iteration, whose gain falls only as the misses change sign (Kesten, 1958). */
static void adapt_step(Chain *chain, double wanted) {
    Trajectory *trajectory = chain->trajectory;
    double miss = trajectory->acceptance / (double)trajectory->leapfrogs - wanted;
    chain->reversals += miss * chain->miss < 0;
    chain->miss = miss;
    trajectory->step *= exp(FIRST_GAIN * miss / sqrt(1 - wanted) / (1 + chain->reversals / 2));
    chain->log_step += (log(trajectory->step) - chain->log_step) * 3 / ((double)chain->tally.transitions + 2);
}

/* The window holds positions until the metric is fitted, when they all become points together. */
static void take_transition(const Chains *chains, Chain *chain, const Round *round) {
    const Trajectory *trajectory = chain->trajectory;
    long size = trajectory->size, slot = chain->tally.transitions++ % WINDOW * size;
    chain->tally.divergences += trajectory->divergent;
    chain->tally.irreversible += trajectory->irreversible;
    chain->tally.leapfrogs += trajectory->leapfrogs;
    memcpy(chain->window + slot, trajectory->draw->position, (size_t)size * sizeof(double));
    memcpy(chain->slopes + slot, trajectory->draw->gradient, (size_t)size * sizeof(double));
    if (round->acceptance > 0) {
        adapt_step(chain, round->acceptance);
    } else if (++chain->skipped >= chains->thinning) {
        chain->skipped = 0;
        chains_point(chains, (int)(chain - chains->chains), chain->draws + chain->kept++ * size);
    }
}

static void go_on(const Chains *chains, const Chain *chain) {
    Trajectory *trajectory = chain->trajectory;
    double point[MOST_SCOUTED], log_odds = -INFINITY;
    if (chains->modes.list.count > 1 && trajectory->leapfrogs) {
        chains_point(chains, (int)(chain - chains->chains), point);
        log_odds = modes_jump(&chains->modes, &trajectory->random, point);
    }
    if (log_odds > -INFINITY)
        propose(chains, chain, point, log_odds);
    else
        trajectory_begin(trajectory);
}

static void evaluate_trials(const Chains *chains, Chain *first, int worker) {
    const Target *target = chains->target;
    Lanes *team = team_of(chains, first);
    const long size = target->size;
    const int lanes = target->lanes;
    double *positions[METRIC_LANES], *gradients[METRIC_LANES];
    for (int lane = 0; lane < METRIC_LANES; lane++) {
        positions[lane] = first[lanes > 1 ? lane : 0].trajectory->trial->position;
        gradients[lane] = first[lanes > 1 ? lane : 0].trajectory->trial->gradient;
    }
    if (lanes == 1)
        memcpy(team->points, *positions, (size_t)size * sizeof(double));
    for (long i = 0; lanes > 1 && i < size; i++)
#pragma GCC unroll 8
        for (int lane = 0; lane < METRIC_LANES; lane++)
            team->points[i * METRIC_LANES + lane] = positions[lane][i];
    metric_to_point(&chains->metric, lanes, team->points);
    target->evaluate(target->self, worker, team->problems, team->points, team->values, team->gradients);
    metric_to_position_gradient(&chains->metric, lanes, team->gradients);
    if (lanes == 1)
        memcpy(*gradients, team->gradients, (size_t)size * sizeof(double));
    for (long i = 0; lanes > 1 && i < size; i++)
#pragma GCC unroll 8
        for (int lane = 0; lane < METRIC_LANES; lane++)
            gradients[lane][i] = team->gradients[i * METRIC_LANES + lane];
    for (int lane = 0; lane < lanes; lane++)
        first[lane].trajectory->trial->value = team->values[lane];
}

/* While it adapts, a team ends as a whole, so that no lane waits. Draws must not be cut off in that way, as
 * it would favour short trajectories. */
static void run_team(const Chains *chains, Chain *first, const Round *round, double most, int worker) {
    Lanes *team = team_of(chains, first);
    int lanes = chains->target->lanes;
    long left = 0;
    for (const Chain *chain = first; chain < first + lanes; chain++)
        left += round->length - (round->acceptance > 0 ? 0 : chain->kept);
    for (team->evaluations = 0; left > 0 && (double)team->evaluations < most; team->evaluations++) {
        if (team->evaluations % POLL_EVERY == 0 && deadline_cuts(&chains->context->deadline))
            break;
        evaluate_trials(chains, first, worker);
        for (Chain *chain = first; chain < first + lanes; chain++) {
            long kept = chain->kept;
            if ((round->acceptance == 0 && kept == round->length) || !trajectory_tell(chain->trajectory))
                continue;
            if (chain->trajectory->leapfrogs)
                take_transition(chains, chain, round);
            left -= round->acceptance > 0 ? chain->trajectory->leapfrogs > 0 : chain->kept - kept;
            go_on(chains, chain);
        }
    }
    team->finished = left <= 0;
}

static void begin_round(const Chains *chains, Chain *chain, const Round *round) {
    Trajectory *trajectory = chain->trajectory;
    chain->tally = (Tally){0};
    chain->miss = chain->reversals = 0;
    chain->kept = round->acceptance > 0 ? 0 : chain->kept;
    chain->log_step = log(chains->step);
    trajectory->step = chains->step;
    trajectory->deepest = round->deepest;
    trajectory->finest = round->acceptance > 0 ? 0 : FINEST;
    if (trajectory->leapfrogs)
        trajectory_begin(trajectory);
}

bool chains_run(Chains *chains, Round round) {
    const Target *target = chains->target;
    int teams = CHAINS / target->lanes;
    double most = (round.evaluations - chains->evaluations) / CHAINS, log_step = 0;
    for (int c = 0; c < CHAINS; c++)
        begin_round(chains, &chains->chains[c], &round);
    if (target->workers == 1) {
        for (long t = 0; t < teams; t++)
            run_team(chains, chains->chains + t * target->lanes, &round, most, 0);
    } else {
#pragma omp parallel for schedule(dynamic) num_threads(target->workers)
        for (long t = 0; t < teams; t++)
            run_team(chains, chains->chains + t * target->lanes, &round, most, omp_get_thread_num());
    }
    context_poll(chains->context);
    bool finished = true;
    for (int t = 0; t < teams; t++) {
        chains->evaluations += (double)chains->teams[t].evaluations * target->lanes;
        finished &= chains->teams[t].finished;
    }
    for (int c = 0; c < CHAINS; c++)
        log_step += chains->chains[c].log_step / CHAINS;
    chains->step = round.acceptance > 0 ? exp(log_step) : chains->step;
    return finished;
}

Tally chains_tally(const Chains *chains, Tally total) {
    for (const Chain *chain = chains->chains; chain < chains->chains + CHAINS; chain++) {
        total.transitions += chain->tally.transitions;
        total.divergences += chain->tally.divergences;
        total.irreversible += chain->tally.irreversible;
        total.leapfrogs += chain->tally.leapfrogs;
    }
    return total;
}

void chains_fit_metric(Chains *chains) {
    Context *context = chains->context;
    long size = chains->target->size, count = 0;
    size_t bytes = (size_t)size * sizeof(double);
    double *points = NEW(context, double, size *CHAINS *WINDOW),
           *slopes = NEW(context, double, size *CHAINS *WINDOW);
    double *places = NEW(context, double, CHAINS *size);
    for (int c = 0; c < CHAINS; c++) {
        Chain *chain = &chains->chains[c];
        for (long n = 0; n < MIN(chain->tally.transitions, WINDOW); n++, count++) {
            metric_to_point(&chains->metric, 1,
                            memcpy(points + count * size, chain->window + n * size, bytes));
            metric_to_point_gradient(&chains->metric, 1,
                                     memcpy(slopes + count * size, chain->slopes + n * size, bytes));
        }
        chains_point(chains, c, places + c * size);
    }
    metric_estimate(context, &chains->metric, count, points, slopes);
    for (int c = 0; c < CHAINS; c++)
        chains_place(chains, c, places + c * size);
    context_release(context, points);
    context_release(context, slopes);
}

void chains_thin(Chains *chains) {
    long size = chains->target->size;
    for (Chain *chain = chains->chains; chain < chains->chains + CHAINS; chain++) {
        for (long n = 0; n < chain->kept / 2; n++)
            memcpy(chain->draws + n * size, chain->draws + (2 * n + 1) * size, (size_t)size * sizeof(double));
        chain->kept /= 2;
    }
    chains->thinning *= 2;
}
