/* Mixed membership by collapsed updates (CVB0: Asuncion, Welling, Smyth and Teh, 2009).
 *
 * Each token (tokens.h) has a responsibility for each level, in proportion to its probability there given the
 * priors and the other tokens' expected counts. So it cannot hold a cell on by itself, as it does when the
 * tables have posteriors of their own.
 *
 * Under independent responsibilities a cell's count n is random, and the evidence is bounded by their entropy
 * plus E log_rising(prior, n) for each cell, less the same for each total. Each of those is bounded in turn
 * by `chance` times log_rising(prior, `size`), where the product of the two is the mean of n:
 *
 *     a cell's chance is P(n > 0), which gives a lower bound as lgamma is convex;
 *     a total's size is E n^2 / E n, which gives an upper bound as its third derivative is negative. */
#ifndef TACIT_CLUSTER_MEMBERSHIP_H
#define TACIT_CLUSTER_MEMBERSHIP_H

#include "runtime/cluster/tokens.h"
#include "runtime/support/random.h"
#include "runtime/support/sort.h"

enum { MEMBERSHIP_LANES = 8 };

static inline long membership_width(long levels) {
    return (levels + MEMBERSHIP_LANES - 1) / MEMBERSHIP_LANES * MEMBERSHIP_LANES;
}

typedef struct {
    Context *context;
    const Tokens *tokens;
    long levels, width;
    float *responsibilities; /* [tokens, width] */
    double *weight;          /* [rows, width]: the priors plus the expected counts */
    /* As of the last census, and laid out alike. */
    double *mean, *chance, *size;
    double entropy;
    Random random;      /* for the caller to set */
    double temperature; /* of the latest assignments */
    double *scratch;
} Membership;

Membership membership_create(Context *context, const Tokens *tokens, long levels);
/* Each token takes one level at random. */
void membership_scatter(Membership *membership);
/* A corpus's tokens each take the level of their last position. */
void membership_label(Membership *membership, const Corpus *corpus, const double *labels);
/* Each token goes where some tables of weights alone would draw it. They are as for `membership_assume`. */
void membership_follow(Membership *membership, const double *const *weights);
/* Ranks the pairs of levels, each as one * levels + other, by how alike some table's counts make them, as of
 * the last census. The value is the cosine of the counts' roots, negated. */
Ranked *membership_overlaps(const Membership *membership);
/* Takes these responsibilities with such a pair merged, and gives the level that is freed a few tokens. */
void membership_regroup(Membership *membership, const float *responsibilities, long pair);
void membership_census(Membership *membership);
/* Adds priors, [rows, levels] for each table, to the counts of the last census. */
void membership_assume(Membership *membership, const double *const *priors);
/* Updates each token once, and returns how far the responsibilities have moved in all. */
double membership_sweep(Membership *membership);
/* The same, where each token takes one level: its best, or above a temperature of 0 one that is drawn. */
double membership_assign(Membership *membership, double temperature);
/* Writes [positions, levels], with the levels in that order. A position that stands for no token gets what
 * one more would. */
void membership_probabilities(const Membership *membership, const Corpus *corpus, const long *order,
                              double *probabilities);

#endif
