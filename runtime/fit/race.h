/* Takes a list of runs to their ends, over lanes, threads and ranks. Only search.c uses it. */
#ifndef TACIT_FIT_RACE_H
#define TACIT_FIT_RACE_H

#include "runtime/fit/search.h"

#include <stdatomic.h>

typedef LIST(Run *) Runs;

typedef struct Race {
    Context *context;
    const Search *search;
    const Control *control;
    struct Ranks *ranks; /* in step or apart */
    double began, next_report;
    double done, planned; /* runs, for the progress */
    double leading;       /* the sum of the problems' best values, or NaN */
    History history;      /* without its trace */

    const Method *method;
    Runs runs;
    _Alignas(64) atomic_long next;
} Race;

Race *race_create(Context *context, const Search *search, const Control *control);
double race_seconds(const Race *race);
/* The ranks agree on it. */
bool race_is_interrupted(Race *race);
/* Whether this rank must write the point that a run sets out from. */
bool race_prepares(const Race *race, const Run *run);
/* Readies a run to set out from its point. */
void race_enter(Race *race, Run *run, const Method *method, const Run *rival);
/* Every rank then has every run's end. After an interruption, those that are not needed are skipped. */
void race_run(Race *race, const Method *method, Runs runs);
long race_collapsed(const Race *race, const Run *run);

#endif
