/* How the candidates of `select` did, as JSON and as a table. */
#ifndef TACIT_API_STANDINGS_H
#define TACIT_API_STANDINGS_H

#include "compiler/api/candidates.h"
#include "compiler/api/pointwise.h"
#include "runtime/io/fit_json.h"
#include "runtime/io/result.h"
#include "runtime/support/text.h"

typedef struct {
    const Candidate *candidate;
    double train, test; /* NaN if it was not scored */
    long points;
    ObjectiveKind kind;
    RunningScore running;
    bool loo;
    Reliability reliability; /* under --loo */
} Standing;

/* Warns if some scores are exact, and others come from bounds. */
void standings_warn_of_bounds(Context *context, const Standing *standings, long count);
json_t *standings_json(Context *context, const Standing *standings, long count, long best);
void standings_write(Context *context, const Standing *standings, long count, long best, Text *text);

#endif
