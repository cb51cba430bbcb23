/* Draws from a law: by its `draw` entry, or else by its density. A chain is drawn one step at a time. */
#ifndef TACIT_SIMULATE_LAW_H
#define TACIT_SIMULATE_LAW_H

#include "compiler/check/model.h"
#include "compiler/simulate/formula.h"

/* The expressions that a draw needs, copied so that the caller can put values in place of the model's
 * unknowns. */
typedef struct {
    const Law *law;
    const Variable *chain;           /* the variable being drawn, if its law uses its own past; or NULL */
    LIST(const Variable *) variates; /* of the `draw` entry, each after those that it uses */
    Nodes parts; /* each variate's two arguments and then the draw; or logpdf, low and high */
    bool tabulated;
    Axis *along; /* the law's axis, if the chain's `time` is only its positions from `first` on */
    long first;
} Recipe;

Recipe recipe_of(Graph *graph, const Law *law, const Variable *chain);
/* How many standard normal numbers a chain is drawn from; 0 if it needs any others. */
long recipe_normals(Graph *graph, const Recipe *recipe);
/* For each recipe, an array over the sampler's axis and the law's, which is not finite where the law cannot
 * be drawn from. Several are chains that use each other, and take each step in the order given. Those with
 * `along` may use each other in any order, and the result is NULL if they do so in a cycle. */
Node **recipes_draw(Sampler *sampler, long count, const Recipe *recipes);

#endif
