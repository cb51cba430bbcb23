/* What integrate.c shares with long_sum.c. */
#ifndef TACIT_PLAN_GAUSSIAN_INTEGRATE_H
#define TACIT_PLAN_GAUSSIAN_INTEGRATE_H

#include "compiler/plan/state.h"

typedef struct {
    Plan *plan;
    const Record *record;
    Members *members;
    Axes axes;
    Moments (*linear)(Plan *, const Record *, Affine, Axes);
    Quadrature (*rule)(Graph *, Axis *);
} Integrator;

/* An expression at each point of a rule, over the joint normal of the values that it reads. */
typedef struct {
    Axis *joint, *other;
    Node *stacked; /* the values, along `joint` */
    Node *root;    /* of their covariance, over `joint` and `other`; of a single value, its sd */
    Quadrature rule;
    Node *at_points;
} Expansion;

/* Of an affine expression, over the integrator's axes and `more`. */
Moments linear_moments(const Integrator *integrator, Node *node, Axes more);
/* The same expression, in which a cell of a table rests only on the values behind that cell. */
Node *integrator_in_place(const Integrator *integrator, Node *node);
/* The largest affine parts, or the latents' values themselves if a cell reads fewer of those. */
Nodes joint_parts(const Integrator *integrator, Node *node);
long joint_count(const Integrator *integrator, Nodes parts);

Expansion expansion_of(const Integrator *integrator, Node *node);
Node *expansion_mean(Graph *graph, const Expansion *expansion, Node *node);
Moments expansion_moments(Graph *graph, const Expansion *expansion);

/* Of a sum whose terms each read under `most` values, perhaps shifted and scaled. Else the mean is NULL. */
Moments long_sum_moments(const Integrator *integrator, Node *node, long most);

#endif
