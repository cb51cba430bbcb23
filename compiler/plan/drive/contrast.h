/* A contrast as an ordinary term. With K negatives, and j drawn from the positions that `where` allows,
 *
 *     term[i] = -log(1 + K mean over j != i of exp(score[i, j] - score[i, i])). */
#ifndef TACIT_PLAN_DRIVE_CONTRAST_H
#define TACIT_PLAN_DRIVE_CONTRAST_H

#include "compiler/plan/state.h"

long plan_negatives(const Plan *plan);
/* Whether the node has a reduction over a sampled axis. */
bool has_sample(Graph *graph, Node *node);
/* Whether the objective is a plain sum over positions that rests on negatives. New positions are then scored
 * by themselves, against negatives from among them. */
bool scores_alone(const Model *model);

/* 1 at a factor's cells that are scored alone: the new ones if there are any, else those held out. */
Node *scored_cells(Graph *graph, const Factor *rows);
/* A contrast as a factor over its first axis; any other factor as it is. */
Factor factor_rows(Graph *graph, const Factor *factor);
Term contrast_term(Plan *plan, const Factor *factor);
/* A contrast's term as it would be with only that share of its negatives, if the rest repeat those. */
Node *contrast_thinned(Graph *graph, Node *log, Node *share);
/* The scores of one false partner for each position, which are enough to tell the params' sizes. */
Node *contrast_example(Plan *plan, const Factor *factor);
/* The chance level of a contrastive objective; 0 for any other. */
double contrast_chance(const Plan *plan);
/* The positions that the contrasts count, and at least 1. */
double contrast_count(Plan *plan);
/* The least share of all pairs that a contrast allows as negatives; 1 if none has a limit. */
double contrast_share(Plan *plan);

#endif
