/* A factorised posterior over continuous latents, and expectations under it.
 *
 * Each cell is normal with probability `on`, and otherwise exactly 0. */
#ifndef TACIT_PLAN_NORMAL_FAMILY_H
#define TACIT_PLAN_NORMAL_FAMILY_H

#include "compiler/ir/monomial.h"
#include "compiler/plan/state.h"

/* So many cells of one row may be updated together. */
enum { LONGEST_ROW = 512 };

/* One latent's factors. The nodes are over its axes. */
typedef struct {
    Variable *variable;
    Node *mean, *variance, *on;
    /* The axis along which its cells multiply each other, or NULL; and one more like it. */
    Axis *along, *beside;
    /* Added to E x, to E x x' (with `beside` last) and to `on`, where updates are closed; else NULL. */
    Variable *first_probe, *second_probe, *on_probe;
} Marginal;

/* The cells of a symmetric matrix on and below its diagonal. */
typedef struct {
    Axes square;
    Axis *pair;
    Node *sides[2]; /* over `pair` */
    Node *place;    /* over `square` */
} Triangle;

typedef struct {
    Graph *graph;
    LIST(Marginal) marginals;
    Members members;
    bool conjugate; /* every expectation so far is linear in the first two moments of single rows */
    /* Kept so that equal statistics of different terms are one node. */
    Table twins, stacks;
    LIST(Triangle) triangles;
} Family;

/* The sum of `product` over `summed`. */
typedef struct {
    Monomial product;
    Axes summed;
} Summand;

typedef LIST(Summand) Summands;

static inline bool marginal_has_spike(const Marginal *marginal) { return !ir_is(marginal->on, 1); }
/* The marginal that a node is a use of, or NULL. */
Marginal *family_marginal(const Family *family, const Node *use);
/* An expression over a latent's axes, at one use of it. */
Node *marginal_at(Graph *graph, Node *expression, const Node *use);
/* The same other axis of equal extent at every call. */
Axis *family_twin(Family *family, Axis *axis);

/* Adds the expectation of a node over `axes` to `result`, or returns false if it has no closed form. Other
 * unknowns stay as factors of their own. */
bool family_expect(Family *family, Node *node, Axes axes, Summands *result);
/* The sum of a product over `over`, in the cheapest order. */
Node *family_sum(Graph *graph, Monomial product, Axes over);

/* E exp(exponent), and the marginal of the row that it reads once that is weighted by exp(exponent). */
typedef struct {
    Node *value;
    Node *use; /* runs along the row with `axis`, which is NULL for a single cell */
    Axis *axis;
    Node *mean, *variance, *on; /* at `use` */
} Tilt;

/* Whether the exponent is a sum of quadratics in the cells of one row. */
bool family_tilt(Family *family, Node *exponent, Axes summed, Tilt *tilt);

/* The expectation of a node is about the sum over `axes` of weight * value. */
typedef struct {
    Axes axes;
    Node *value, *weight;
} Cubature;

/* For a node over `axes`. False if a cell reads too many latent values. Only a `smooth` rule has a gradient
 * in `on`. */
bool family_cubature(Family *family, Node *node, Axes axes, bool smooth, Cubature *cubature);

#endif
