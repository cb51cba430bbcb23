/* Finding and wording faults that only show once there are values. */
#ifndef TACIT_PLAN_FAULTS_H
#define TACIT_PLAN_FAULTS_H

#include "compiler/plan/state.h"

/* The name with the labels of a row-major cell, such as "noise[ac]". */
const char *describe_cell(Context *context, const char *name, Axes axes, long cell);
/* " (counts.csv, row 5)", if the value is one of the data as they were given; else "". */
const char *describe_origin_of(const Plan *plan, const char *name, Axes axes, long cell, double value);
/* The first row-major cell at which the data `where` is not 0, or -1; and its description, or NULL. */
long first_cell(Graph *graph, Node *where, Axes axes);
const char *describe_first(Graph *graph, const char *name, Node *where, Axes axes);

/* Fails unless the data `value` lies in the type's support wherever `needed` is 1. */
void require_support(Plan *plan, const char *name, Type type, Node *value, Axes axes, Node *needed,
                     Location location);

/* Fails, naming the operation under the data `node` that first gave a value that is not finite. It is
 * `certain` if no estimate has a part in it, and the fault is then the model's. */
_Noreturn void blame_non_finite(Plan *plan, Node *node, bool certain, const char *what);
/* Fails if the model cannot produce its data, or a term computes a value that is not finite from data alone.
 */
void blame_data(Plan *plan);
/* The same in one term, for values that are not even infinite. */
void blame_undefined_data(Plan *plan, const Term *term);
/* `a` where it is finite, else `b`. */
Node *finite_or(Graph *graph, Node *a, Node *b);

#endif
