/* The planner: derives a model's inference from its factor graph, and runs it. Warnings go to the context. */
#ifndef TACIT_PLAN_PLAN_H
#define TACIT_PLAN_PLAN_H

#include "compiler/check/model.h"
#include "runtime/io/result.h"

typedef enum {
    GOAL_FIT,     /* use the cells that are not held out */
    GOAL_SCORE,   /* use every cell, and give the objective alone */
    GOAL_BASE,    /* use the cells that are not held out, and give the objective alone */
    GOAL_PREDICT, /* use every cell, and also predict each observed variable that has missing new cells */
} Goal;

/* The rule that one unknown got. */
typedef struct {
    const Variable *variable;
    const char *rule;
    bool exact;
    int approximation;           /* its number in rules.h, or 0 */
    LIST(const char *) refusals; /* why each other rule was not used */
} Decision;

typedef struct {
    const char *line; /* the whole plan, briefly */
    LIST(Decision) decisions;
    long problems;
    double flops;   /* for one evaluation of every problem */
    double bytes;   /* that the driver works in */
    double vectors; /* and besides, the copies of one problem's coordinates that its search touches */
    double on_disk; /* bytes of the results that a file holds in place of memory */
} Explanation;

typedef struct Plan Plan;

/* Fails if the model cannot produce its data, as far as can be told without a fit. */
void plan_check(Model *model);
/* The control gives the seed of starts that are drawn, and the shape of a minibatch. */
Plan *plan_model(Model *model, Goal goal, const Control *control);
const Explanation *plan_explain(const Plan *plan);
/* `what` is "ir", "loops", "llvm" or "asm". */
const char *plan_emit(Plan *plan, const char *what);

/* Of a plan's approximations. */
typedef struct {
    double work;          /* the operations that NUTS may take to replace them; 0 if they are trusted */
    const char *time;     /* the same, in words */
    bool grave;           /* they may be wrong by many sds */
    const char *obstacle; /* to sampling by default; or NULL */
} Doubt;

/* Before the plan has run, `result` is NULL, and the doubt may yet grow. */
Doubt plan_doubt(const Plan *plan, const Result *result);

/* For sampling that was asked for: about an hour. */
#define NUTS_WORK_ASKED 4e13

typedef struct {
    double work; /* operations, at most */
    long draws;  /* at least */
} NutsOrder;

/* A plan with no approximation, for a model whose params are held and whose `earlier` values are a fit of it.
 * NULL, with a reason, if there is none. */
Plan *plan_for_nuts(Model *model, Goal goal, const Control *control, NutsOrder order, const char **refusal);
/* Whether the model's earlier fit used NUTS, as the control says or else as its draws show. */
bool plan_was_sampled(const Model *model, const Control *control);

/* Optimises the params that are not held, and works out the posteriors. Values cover whole dimensions. */
Result *plan_run(Plan *plan, const Control *control);

#endif
