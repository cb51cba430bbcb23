/* Chains that share a metric and a step size, run in rounds.
 *
 * As many as the target has lanes make a team, and each evaluation takes every chain of a team one leapfrog
 * step on, wherever it is in its own trajectory. Teams go on threads, and nothing depends on which. */
#ifndef TACIT_SAMPLE_CHAINS_H
#define TACIT_SAMPLE_CHAINS_H

#include "runtime/sample/metric.h"
#include "runtime/sample/modes.h"
#include "runtime/sample/trajectory.h"

enum { CHAINS = 8, WINDOW = 64 };

typedef struct {
    long transitions, divergences, irreversible, leapfrogs;
} Tally;

typedef struct {
    Trajectory *trajectory;
    Tally tally; /* of this round */
    /* Of the step size's adaptation: the last miss, how often misses have changed sign, and a weighted mean
     * of the step's logs. */
    double miss, reversals, log_step;
    double *window, *slopes; /* [WINDOW, size]: this round's latest points, and their gradients */
    double *draws;           /* [capacity, size] */
    long kept, skipped;
} Chain;

typedef struct {
    Context *context;
    const Target *target;
    Metric metric;
    Modes modes; /* between which the chains jump, if there are several */
    Chain chains[CHAINS];
    double step;
    long capacity;
    long thinning;      /* transitions for each draw that is kept */
    double evaluations; /* so far, each lane counting as one */
    struct Lanes *teams;
} Chains;

typedef struct {
    long length; /* transitions for an average chain if it adapts; else the draws that each is to have */
    double acceptance; /* toward which the step size adapts; 0 to keep draws instead */
    int deepest;
    double evaluations; /* at most, in all so far */
} Round;

Chains *chains_create(Context *context, const Target *target, long most_rank, long capacity, uint64_t seed);
/* Puts a chain at a point, where it is evaluated as the next round begins. */
void chains_place(Chains *chains, int chain, const double *point);
/* Where a chain is now. */
void chains_point(const Chains *chains, int chain, double *point);
/* Returns false if the evaluations ran out first. A round that adapts forgets all draws. */
bool chains_run(Chains *chains, Round round);
/* The last round's, added to `total`. */
Tally chains_tally(const Chains *chains, Tally total);
/* Fits the metric to the last round. */
void chains_fit_metric(Chains *chains);
/* Drops every other draw, now and from now on. */
void chains_thin(Chains *chains);

#endif
