/* What a fit reports: the estimate of each param, and the moments of each latent, output and prediction. */
#ifndef TACIT_PLAN_POSTERIOR_REQUESTS_H
#define TACIT_PLAN_POSTERIOR_REQUESTS_H

#include "compiler/plan/state.h"

/* A quantity whose moments are wanted. They are all computed together, so that they share their work. */
typedef struct {
    Value value;
    Axes axes;
    Axis *level; /* of a discrete latent, whose mean is then its probabilities */
    Node *mean, *sd;
    Location location;
    Node *variance;       /* of a param whose value rests on latents; else NULL */
    Node *nonzero;        /* the probability of the slab, for a latent that has one */
    Node *quantity;       /* the latent or output itself, in the model's terms; or NULL */
    bool standard_limits; /* see intervals.h */
} Request;

typedef struct {
    Plan *plan;
    Graph *graph;
    LIST(Request) list;
    long next, whole; /* the item that is being listed, and how many requests came before it */
} Requests;

/* A value of that shape, without its numbers. */
Value value_over(const char *name, ValueKind kind, Axes axes);

/* Answers everything that the plan's goal reports. After a stop it answers what it can, and marks the result
 * as incomplete; else the result's first values are in the order of the requests. */
struct Shares;
Requests posterior_report(Plan *plan, double *points, bool on_all, struct Shares *shares, Result *result);

/* Lists the requests, from where a stop may have ended an earlier call. With `cheap`, only those of params
 * and of what rules keep. */
void requests_list(Requests *requests, bool cheap);
/* The result is valid until the next request. */
Request *request_moments(Requests *requests, Value value, Axes axes, Moments moments);
/* The missing new cells of an observed variable, if it has any. */
void request_prediction(Requests *requests, const Factor *factor);

/* The operations that some expressions take, about. */
double requests_work(Graph *graph, int count, Node *const *roots);

/* Adds a value to the result for each request, at the problems' mixed `points`. Unless `on_all`, the first
 * rank goes on alone with them. */
void requests_answer(const Requests *requests, double *points, bool on_all, Result *result);

#endif
