/* Sparse symmetric systems as IR operations. The pattern is fixed; the entries and right sides vary,
 * and may each have any batch axes. Right sides that share their entries share one factorisation. */
#ifndef TACIT_IR_SPARSE_H
#define TACIT_IR_SPARSE_H

#include "compiler/ir/ir.h"
#include "runtime/linalg/pattern.h"

typedef struct {
    const Pattern *pattern;
    Node *entries; /* over `entry` */
    Axis *entry, *unknown;
    Node *factor; /* opaque, over `storage` */
    Axis *storage;
    Axis *surveyed; /* of the parts of inv(M) that probes share */
} SparseMatrix;

SparseMatrix ir_sparse_matrix(Graph *graph, const Pattern *pattern, Node *entries, Axis *entry,
                              Axis *unknown);
/* log |det M| */
Node *ir_sparse_logdet(Graph *graph, const SparseMatrix *matrix);
/* inv(M) r, over `unknown`. */
Node *ir_sparse_solve(Graph *graph, const SparseMatrix *matrix, Node *right);
/* r' inv(M) r. It and its gradient need only the one solve that `ir_sparse_solve` would share. */
Node *ir_sparse_quadratic(Graph *graph, const SparseMatrix *matrix, Node *right);
/* q' inv(M) q for the sparse q that sums `weight` into `position` over `slot`, a negative position being
 * skipped. It visits only the fronts that q reaches, and has no gradient. */
Node *ir_sparse_probe(Graph *graph, const SparseMatrix *matrix, Node *position, Node *weight, Axis *slot);

/* The memory of a call's workspace that is only there for awkward strides; 0 for a routine of another kind.
 */
double sparse_spare_bytes(const Node *call, const void *workspace);

#endif
