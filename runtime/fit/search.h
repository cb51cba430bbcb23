/* The search for the maximum of separate problems of one size: starts, threads, ranks, limits and traces,
 * around any method of ascent.
 *
 * Starts go in waves of fixed sizes, and one is dropped once it cannot be expected to catch the best of the
 * earlier waves. So the answer depends on neither the threads nor the ranks, and more starts never lower it.
 * Further starts follow while the best summit has been reached only once. That summit is then finished: moves
 * lead away from it and are kept if they end higher, and it is inspected (inspect.h).
 *
 * Ranks share out the runs. If they are in step, all of them get the answer. If they are apart, in the
 * control, and there is one problem, the rank that reached the summit goes on alone. */
#ifndef TACIT_FIT_SEARCH_H
#define TACIT_FIT_SEARCH_H

#include "runtime/fit/method.h"
#include "runtime/support/random.h"

/* The bounds at which the objective would go on rising without limit. A point with fewer coordinates there
 * beats any with more. */
enum { COLLAPSES_LOW = 1, COLLAPSES_HIGH = 2 };

/* What the search may spend on one problem. The control's `restarts` replaces the numbers of starts. */
typedef struct {
    int starts;
    int first_wave;     /* of the starts, those that run before any can be dropped */
    int further_starts; /* at most, while the best summit has been reached only once */
    int rescue_starts;  /* at most, while no start has had a finite value */
    int random_moves;   /* of each kind, that may fail in a row */
    double disputed;    /* evaluations more, for further starts, once several summits have been found */
    bool unsure;        /* they are granted from the outset, as the first start is only a guess */
    double evaluations; /* in all, past which there are no further starts and no thorough moves */
} Effort;

typedef struct {
    long problem;
    int kind;      /* each kind is tried until it has no more, and a move that is kept begins them anew */
    int number;    /* within its kind */
    long tried;    /* moves so far, of any kind */
    bool thorough; /* starts have ended at several summits, and there is effort to spare */
    bool spare;    /* the moves, with one more as costly as a start, come to little */
    int at_random; /* so many may follow a kind's designed moves, as few starts came this high */
    Random random; /* for those */
    /* A move may set these: to be given up unless it soon pays; to have its kind go on to its end if it is
     * kept, before all begin anew; and to have so many coordinates held at first, which fits a nested model.
     */
    bool speculative, local;
    long first_held, held;
} Move;

typedef struct {
    const Method *method;
    const Method *rough;      /* a cheaper one for the starts, as on a sample of the data; or NULL */
    const Method *inspection; /* or NULL */
    long problems;
    Effort effort;
    const char *collapses; /* [size]; or NULL */
    bool stepped; /* the objective jumps by design. Otherwise that is rounding, and counts as a collapse */
    int kinds_of_move;
    int rough_kinds; /* the first so many are tried under the rough method, if there is one */
    void *self;
    /* Both are called on the calling thread, and on every rank that is in step. `move` changes a summit into
     * a point to try, or returns false if it has no such move. */
    void (*start)(void *self, long problem, int start, double *point);
    bool (*move)(void *self, Move *move, double *point);
} Search;

/* How far a problem's search had come when it was interrupted. */
typedef enum { ENDED_FINISHED, ENDED_BEGUN, ENDED_UNREACHED } Ending;

typedef struct {
    double *point; /* [problems, size] */
    double *state; /* [problems, state] */
    double *value; /* [problems]; -INFINITY where every start failed, and the point is then the first start */
    Ending *endings; /* [problems]; NULL if all are finished */
    History history;
} Summit;

Summit search_run(Context *context, const Search *search, const Control *control);

#endif
