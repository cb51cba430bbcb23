/* Where the cells of a reported value can lie, which shapes its intervals (runtime/io/interval.h). */
#ifndef TACIT_PLAN_POSTERIOR_DOMAIN_H
#define TACIT_PLAN_POSTERIOR_DOMAIN_H

#include "compiler/plan/state.h"

/* Ends that differ among the cells give the widest, and ends that rest on unknowns give none. */
Domain domain_of_variable(Plan *plan, const Variable *variable);
/* As far as its form tells. */
Domain domain_of_expression(Plan *plan, Node *node);
/* Only a normal observation has an interval, as two moments say too little of any other. */
Domain domain_of_prediction(Plan *plan, const Law *law);

#endif
