/* The priors of form.h as functions of the params that scoring steps move: each kernel at each lag, and the
 * scale and shape of each series' weights' prior. The params are few, so slopes come from differences. */
#ifndef TACIT_PLAN_PATHS_PRIORS_H
#define TACIT_PLAN_PATHS_PRIORS_H

#include "compiler/plan/factor/paths/path.h"
#include "compiler/plan/factor/paths/state.h"

/* Information that keeps a number where it is; and a kernel's relative slope that is only rounding. */
#define FROZEN 1e30
#define FLAT_KERNEL 1e-9
#define NUDGE 1e-4 /* of a coordinate, for a difference */

typedef struct {
    double *log_variance, *shape; /* by entry, as means over the rows; 0 where there is no prior */
    double rest;                  /* the hyperprior */
    long lags, *reach;            /* by level */
    Room kernels;                 /* [lags, levels] in blocks; see `priors_kernel` */
} PriorValues;

typedef struct Priors {
    const Form *form;
    long count, *at; /* the coordinates */
    struct PriorProgram *program;
    double negligible; /* the share of its variance at which a kernel has died away */
} Priors;

Priors priors_create(const Form *form);
PriorValues priors_values(const Priors *priors);
/* Takes each living kernel out to where it has died away. False if some value is not finite. */
bool priors_evaluate(const Priors *priors, const State *state, PriorValues *values);
/* The slopes of all of them in coordinate number `which`, out to at least `lags`. Returns minus the second
 * derivative of `rest`. */
double priors_slopes(const Priors *priors, const double *point, long which, long lags, PriorValues *slopes);
/* Copies out one level's kernel, and returns its largest size. */
double priors_kernel(const Priors *priors, const PriorValues *values, long level, long lags, double *kernel);

/* Solves for a scoring step in `size` numbers, of which the first are the priors' coordinates, in place of
 * the gradient. No number moves further than `longest`, and coordinates stay in their bounds. */
void priors_step(const Priors *priors, const double *point, long size, double *information, double *gradient,
                 double longest);

#endif
