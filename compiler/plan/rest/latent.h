/* The sampled rule's latents, each written as a function of variational coordinates and noise.
 *
 *     log p(y) >= E[ log p(y, x) - log q(x) ],   x = transform(mean + sd * (I + L) e),   e ~ normal(0, I),
 *
 * where L is strictly lower triangular in a full-rank family, and 0 in a mean-field one. */
#ifndef TACIT_PLAN_REST_LATENT_H
#define TACIT_PLAN_REST_LATENT_H

#include "compiler/plan/drive/noise.h"
#include "compiler/plan/faults.h"
#include "compiler/plan/prepare/basis.h"

/* What a function's basis leaves at one call. */
typedef struct {
    Node *call, *sd, *noise;
} Residual;

typedef struct {
    Basis *basis;
    Variable *weights;
    LIST(Residual) residuals;
} DrawnFunction;

typedef struct {
    Variable *variable;
    Node *start, *width; /* data: a typical value, and the prior's sd or the like */
    Node *value;         /* a draw, over the variable's axes; it may use other latents */
    Node *resolved;      /* the same, of coordinates and noise alone */
    bool resolving;
    Node *log_probability;   /* of a discrete draw */
    DrawnFunction *function; /* or NULL */
    Axis *coupled;           /* the family is full-rank along this, its last axis */
    bool joint;              /* it shares one full-rank family with others */
    Node *gate;              /* it is drawn only where this is 1; or NULL */
    const char *family;      /* in words */
} Latent;

typedef struct {
    Plan *plan;
    Graph *graph;
    LIST(Latent *) latents;
} Sampler;

static inline bool is_discrete(const Variable *variable) {
    return variable->type.support == SUPPORT_BINARY || variable->type.support == SUPPORT_POSITION;
}

/* rule.c */
Latent *sampler_add(Sampler *sampler, Variable *variable);
Latent *sampler_find(const Sampler *sampler, const Variable *variable);
/* `node` with every latent replaced by its draw. */
Node *sampler_resolve(Sampler *sampler, Node *node);
/* Adds the sum of `log` over `plates`, which are among the variable's axes. */
void sampler_add_term(Sampler *sampler, const Variable *variable, Axes plates, Node *log);
/* New real coordinates that are saved with the fit, and start from an earlier fit's if there is one. */
Block *sampler_coordinates(Sampler *sampler, const Variable *owner, const char *part, Transform transform,
                           Node *start);

/* origin.c */
/* A typical value and an sd, or what stands in for them. Either may use the law's arguments. */
void law_centre(Plan *plan, const Variable *variable, const Law *law, Node **centre, Node **width);
/* The sd of the normal that has the density's curvature at `centre`, all in the unconstrained coordinate. */
Node *curvature_width(Plan *plan, const Variable *variable, const Law *law, Node *centre);
/* `node` as data, with every unknown at its start. */
Node *origin_evaluate(Sampler *sampler, Node *node);
/* Where the input of a function or a net starts, given its prior's centre and width as data. */
Node *input_start(Plan *plan, const Variable *variable, Node *centre, Node *width);
void origin_choose(Sampler *sampler, Latent *latent);

/* family.c: sets each continuous latent's value, and adds its entropy to the terms. */
void families_build(Sampler *sampler);

/* function.c */
void function_build(Sampler *sampler, Latent *latent);
/* One call's draw. It may use other latents. */
Node *function_call(Sampler *sampler, const Latent *latent, Node *call);
/* Tells an open basis what its residual costs, once the terms are resolved. */
void function_assess(Sampler *sampler, const Latent *latent);

/* categorical.c */
/* Replaces each unbounded count by a pending latent with finitely many levels. Returns whether there was one.
 */
bool counts_truncate(Sampler *sampler);
/* Writes a latent whose prior has an atom at 0 as a new binary latent times a continuous one. */
void atom_split(Sampler *sampler, Latent *latent);
void categorical_build(Sampler *sampler, Latent *latent);
/* The terms that read each cell of a variable, summed. Where that cannot be told, it counts more of them. */
Node *categorical_cost(Sampler *sampler, const Variable *variable);

#endif
