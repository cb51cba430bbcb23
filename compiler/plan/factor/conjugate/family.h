/* A posterior in the exponential family that a latent's prior declares (check/model.h):
 *
 *     q(v) is proportional to exp(a . T(v) + b . U(v)).
 *
 * The slopes of the log partition give the expected statistics. Where every term is affine in the statistics,
 * its expectation is its value at one stand-in for the latent, at which one statistic takes its expected
 * value, plus a multiple of the gap that the other then leaves. So a normal with an unknown precision stays a
 * normal, which later rules can eliminate. The bound's slope in an expected statistic is what its natural
 * parameter lacks (variational message passing). */
#ifndef TACIT_PLAN_CONJUGATE_FAMILY_H
#define TACIT_PLAN_CONJUGATE_FAMILY_H

#include "compiler/plan/state.h"

typedef enum { STATISTIC_POWER, STATISTIC_LOG, STATISTIC_OTHER } StatisticKind;

/* `coefficient` times a power of the value, or times its log, which for a matrix is of its determinant. */
typedef struct {
    StatisticKind kind;
    double coefficient, power;
    Node *node; /* of the law's point */
} Statistic;

typedef struct {
    Variable *variable;
    const Conjugate *declared;
    int matched; /* the statistic that the stand-in matches */
    Statistic statistics[2];
    bool matrix;
    /* Once it is realised; all are over the variable's axes, or for a number its law's plates. */
    Variable *naturals[2];
    bool started;    /* from values that were given or saved */
    Node *gap;       /* of the statistic that is not matched, less its coefficient */
    Variable *asked; /* stands for the latent in queries */
} ConjugateFactor;

typedef LIST(ConjugateFactor) ConjugateFactors;

/* False if the declared statistics are of no form that can be matched. */
bool conjugate_open(Plan *plan, Variable *variable, ConjugateFactor *factor);
/* The value at which the matched statistic is `expected`. */
Node *conjugate_stand_in(Graph *graph, const ConjugateFactor *factor, Node *expected);
/* The same log density for values inside the support, with a simplex's total taken to be 1. */
Node *conjugate_inside(Graph *graph, const ConjugateFactor *factor, Node *log);
/* What a log density's expectation has over its value at the stand-in; NULL if it is not affine in the
 * statistics. */
Node *conjugate_excess(Graph *graph, const ConjugateFactor *factor, Node *log);
/* An expression of the declared naturals, at the factor's. */
Node *conjugate_at_naturals(Graph *graph, const ConjugateFactor *factor, Node *node);

/* For the search: see summits.c. */
void conjugate_ease(Plan *plan, const ConjugateFactor *factor, int statistic, Node *expected);
void conjugate_add_moves(Plan *plan, ConjugateFactors factors);

/* Leaves the record of the posterior, which is replayed after all the others. */
void conjugate_record(Plan *plan, const ConjugateFactor *factor);

#endif
