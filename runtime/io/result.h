/* What a fit found. */
#ifndef TACIT_IO_RESULT_H
#define TACIT_IO_RESULT_H

#include "runtime/fit/control.h"
#include "runtime/io/dataset.h"
#include "runtime/sample/diagnostics.h"

#include <string.h>

typedef enum {
    OBJECTIVE_LOG_LIKELIHOOD,
    OBJECTIVE_LOG_POSTERIOR,
    OBJECTIVE_ELBO,
    OBJECTIVE_CONTRASTIVE,
    OBJECTIVE_CUSTOM
} ObjectiveKind;

typedef enum { VALUE_PARAM, VALUE_LATENT, VALUE_OUTPUT, VALUE_PREDICTION, VALUE_STATE } ValueKind;

/* Where a value's cells can lie, which shapes their intervals (interval.h). */
typedef struct {
    bool known;       /* else it has no intervals */
    bool point;       /* the value is an estimate, or computed from estimates, and not a posterior mean */
    bool diagonal;    /* only the diagonal of its matrices has the ends */
    bool whole;       /* it is a count */
    double low, high; /* either may be infinite */
} Domain;

typedef struct FittedValue {
    const char *name;
    ValueKind kind;
    const Dim *dims[MAX_RANK]; /* NULL, or with a NULL name, for a nameless axis */
    Array estimate;            /* a point estimate, a posterior mean or a likeliest position */
    const Dim *levels;         /* set if the estimate is a position in this dimension */
    const double *sd;          /* shaped like the estimate; or NULL */
    const double *error;       /* a param's standard errors, NaN where there is none; or NULL */
    Array probability;         /* of a discrete latent, its levels last; `data` may be NULL */
    bool held;
    const char *type_text, *prior_text; /* or NULL */
    bool dates;                         /* the estimate is days since 1970 */
    const double
        *share; /* the variance in `sd` that is the params', while the value is worked out; or NULL */
    Domain domain;
    const double *low, *high; /* the limits of its intervals, unless they are left to interval.h */
} Value;

/* What became of the params' uncertainty. Of several parts, the last of these holds. */
typedef enum {
    UNCERTAINTY_NONE,        /* no param was fitted */
    UNCERTAINTY_COUNTED,     /* in the sds */
    UNCERTAINTY_WEIGHTS,     /* the sds count that of the weights of smooth paths alone */
    UNCERTAINTY_ERRORS_ONLY, /* there are standard errors, but the sds are given the params */
    UNCERTAINTY_UNSAVED,     /* a prediction's fit has none */
    UNCERTAINTY_COSTLY,
    UNCERTAINTY_UNKNOWN /* the objective has no Hessian, or the search did not end at a summit */
} Uncertainty;

typedef struct {
    ObjectiveKind kind;
    double objective;
    Value by_problem; /* named "objective"; a scalar if there is one problem */
    long points;      /* observed cells that the objective counts */
    long missing;     /* cells integrated out */
    double chance;    /* a contrastive objective's chance level, which is below 0; else 0 */
    bool alone;       /* a score's objective is of the new cells alone, so it needs no base */
    bool incomplete;  /* a stop has left something out */
    bool rough;       /* the posterior comes from a search or from draws, and is not smooth in the params */
    Uncertainty uncertainty;
    double work, evaluation_work; /* in flops, about: of the search and any forecast, and of one evaluation */
    History history;
    Diagnostics diagnostics;
    LIST(Value) values;
} Result;

/* Whether it is NAME.draws, which holds a latent's draws from NUTS along a new first axis. */
static inline bool value_is_draws(const Value *value) {
    const char *part = strrchr(value->name, '.');
    return part && strcmp(part, ".draws") == 0;
}

/* Records that a stop left no time for `what`. */
static inline void result_leave_out(Context *context, Result *result, const char *what) {
    result->incomplete = true;
    context_report(context, SEVERITY_WARNING, NOWHERE,
                   "the fit was stopped with no time for %s, and is saved without; go on with --init DIR",
                   what);
}

#endif
