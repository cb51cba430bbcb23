/* The tokens of a mixed-membership model, each distinct one once, in blocks that threads can share.
 *
 * A token takes one of some levels, and there counts toward one row of each of a few tables. A row has a cell
 * for each level. The tokens are parted two ways, by their rows in two of the tables, so the blocks on one
 * diagonal of that grid meet only at a few rows, such as totals. Each part has its own copy of those. The
 * grid depends on sizes alone. */
#ifndef TACIT_CLUSTER_TOKENS_H
#define TACIT_CLUSTER_TOKENS_H

#include "runtime/support/context.h"

typedef struct {
    long rows;
    long group; /* so many rows in turn make one simplex at each level; 0 if a row's levels make it */
    /* Set by `tokens_gather`: its place among all the rows, and that of its groups' totals. */
    long first, first_total;
} CountTable;

/* Arrays are over the positions, and NULL stands for ones. */
typedef struct {
    long table;
    const double *row, *count;
} Tally;

/* The first tally is of a table whose levels make its simplices. */
typedef struct {
    long positions;
    const double *copies; /* how many tokens a position stands for, which may be none */
    LIST(Tally) tallies;
    int *token; /* set by `tokens_gather`: of each position, or -1 */
} Corpus;

/* A total has a negative count, as it divides a token's probability. A count of 0 ends the token's marks. */
typedef struct {
    int row;
    float count;
} Mark;

typedef struct {
    LIST(CountTable) tables;
    LIST(Corpus) corpora;
    /* The rest is set by `tokens_gather`. */
    long rows; /* of the tables and their totals. The parts' copies follow, by part and then as in `shared` */
    LIST(int) shared;
    long count, parts, most_marks;
    long *blocks; /* [parts, parts] and one more: where each begins, by diagonal and then by part */
    Mark *marks;  /* [count, most_marks] */
    double *copies;
} Tokens;

void tokens_gather(Context *context, Tokens *tokens);
/* Writes `most_marks` for any position, in the tables' own rows. */
void tokens_mark(const Tokens *tokens, const Corpus *corpus, long position, Mark *marks);

static inline long tokens_copy_of(const Tokens *tokens, long part, long shared) {
    return tokens->rows + part * tokens->shared.count + shared;
}

#endif
