/* Degree analysis: an expression as an affine or quadratic function of a set of unknowns, its members. */
#ifndef TACIT_PLAN_AFFINE_H
#define TACIT_PLAN_AFFINE_H

#include "compiler/check/model.h"

typedef struct {
    Graph *graph;
    Variables variables;
    Table involved;
    Node *obstacle; /* after a refusal, the expression through which a member enters otherwise */
} Members;

Members members_of(Graph *graph, Variables variables);
bool members_involve(Members *members, Node *node);
/* The same for one variable. `node` may be NULL. */
bool node_involves(Graph *graph, Node *node, const Variable *variable);

/* The sum over `summed` of `coefficient` times `use`. Only `use` involves a member, and its indices do not.
 */
typedef struct {
    Node *use, *coefficient;
    Axes summed;
} Part;

typedef struct {
    Node *constant;
    LIST(Part) parts;
} Affine;

/* The operands through which an operation is linear, as a bit for each; the others must be free of members.
 */
unsigned linear_operands(Members *members, Node *node);
bool affine_of(Members *members, Node *node, Affine *affine);
Affine affine_at(Graph *graph, Affine affine, Axes axes, Node *const *indices);
/* Adds a part, merging it with an earlier one that differs only in its coefficient. */
void affine_add(Graph *graph, Affine *affine, Part part);

Part part_at(Graph *graph, Part part, Axes axes, Node *const *indices);
/* The same part, summed over new axes. */
Part part_refreshed(Graph *graph, Part part);
/* The same part with its index at `slot` running over a summed axis, and the choice in the coefficient. */
Part part_spread(Graph *graph, Part part, int slot);

/* The sum over `axes`, where `mask` is not 0, of scale * left * right. */
typedef struct {
    Axes axes;
    Node *mask; /* data, 0 or 1 */
    Node *scale;
    Affine left, right;
    bool square; /* left and right are one */
} Product;

typedef struct {
    Node *rest; /* free of members */
    LIST(Product) products;
} Quadratic;

bool quadratic_of(Members *members, Node *node, Quadratic *quadratic);

/* Whether a scalar law is normal, whatever its wording, and if so its mean and (up to sign) its sd. */
bool law_is_normal(Graph *graph, const Law *law, Node **mean, Node **sd);

#endif
