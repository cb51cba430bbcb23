/* The params' share in the sds of a fit's latents and outputs, by the delta method (delta.h). */
#ifndef TACIT_PLAN_POSTERIOR_SHARES_H
#define TACIT_PLAN_POSTERIOR_SHARES_H

#include "compiler/plan/drive/pass.h"
#include "compiler/plan/posterior/delta.h"
#include "compiler/plan/posterior/deviations.h"
#include "compiler/plan/posterior/requests.h"

typedef struct Shares {
    const Summit *summit;
    const Deviations *deviations;
    Result *result;
    Requests requests;
    Delta delta;
    double work;       /* the flops of all the runs */
    Pass *pass;        /* that gives the means, if they repay compiling once; or NULL */
    Result *latest[2]; /* of the pass */
} Shares;

/* Whether `shares_add` is to follow, once the requests have their answers. Sets the result's uncertainty. */
bool shares_prepare(Shares *shares, const Requests *requests);
/* Of the `Shares`. All the ranks that have the answers take part. The plan's records may then be those of
 * other params. */
void shares_add(void *argument);

#endif
