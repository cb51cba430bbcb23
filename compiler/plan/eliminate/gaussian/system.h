/* Exact Gaussian elimination, as one symmetric system.
 *
 * Every Gaussian latent is first written as its mean plus an independent source of mean zero. A source is
 * then either folded into the covariance S of the rows that it enters, or kept as unknowns z. With
 *
 *     r - A z ~ normal(0, S)   and   the other terms summing to   c + b'z - z'P z / 2,
 *
 *     M = [S, A; A', -P],   v = [r; -b],   log p = c - v' inv(M) v / 2 - log|det M| / 2   (and powers of 2
 * pi).
 *
 * A quantity whose covariances with the rows and coefficients on z make up q has posterior mean q' inv(M) v,
 * and its variance falls by q' inv(M) q. Nesting, crossing and chains are all just sparsity in M.
 *
 * A function that is kept has an unknown and a row, z = f, for each distinct input, so its kernel matrix K
 * is never inverted. As P and K may both be singular, each such row is added to its unknown with the weight
 * 1 / (n K[i, i]). That changes neither formula, and makes every pivot's sign certain.
 *
 * That mixes K with P, so copies share no work unless their P is equal too. Where P is at hand, a function
 * with several copies borrows a nugget d instead. Each row and its unknown gain a third, w:
 *
 *     [K, -1; -1, -P]   becomes   [K + d, 0, -sqrt(d); 0, 1/d - P, -1/sqrt(d); -sqrt(d), -1/sqrt(d), 1],
 *
 * which eliminating w would undo, so again neither formula changes. With d just small enough for 1/d - P to
 * be positive definite, K + d is as well conditioned as the posterior, and copies at the same inputs share
 * its factorisation. Only the matrix that is left on w is each one's own.
 *
 * A few rows that each read many unknowns, such as a constraint on their sum, would fill P. They stay rows,
 * and are eliminated last. Without them P may be singular, so each pins one unknown: P[j, j] gains some d >
 * 0, and a last unknown, with -1 on the diagonal and sqrt(d) across from j, takes that back. */
#ifndef TACIT_PLAN_GAUSSIAN_SYSTEM_H
#define TACIT_PLAN_GAUSSIAN_SYSTEM_H

#include "compiler/ir/sparse.h"
#include "compiler/plan/analysis/classes.h"
#include "compiler/plan/state.h"

typedef enum {
    SOURCE_WHITE,    /* standard normal values */
    SOURCE_FUNCTION, /* a process of mean zero */
    SOURCE_ITSELF,   /* the latent itself, whose prior stays a term: a chain, or a flat one */
} SourceKind;

/* A copy of a source, one of its independent draws, enters a row. */
typedef struct {
    int copy, row;
} Incidence;

typedef struct {
    Variable *variable;
    SourceKind kind;
    bool is_noise; /* of a multivariate normal term, so it must be folded */
    bool flat;     /* as in NormalPrior, so only the terms can make its posterior proper */
    bool folded;
    bool has_nugget;          /* its w follow its rows, which follow its unknowns */
    int batch_slot[MAX_AXES]; /* for each of the system's batch axes, which of the variable's it is */
    Numbering copies;         /* by `source_key` */
    LIST(Incidence) incidences;
    long first, count; /* of its unknowns z */
    long widest;       /* the most rows that one copy enters */
    /* Chains of one length are interleaved, step by step; the first of them counts the unknowns of all. */
    int time_slot; /* -1 if it is no chain */
    long step;
} GaussianSource;

/* Rows that say: `form` ~ normal(0, variance), where `mask` is 1. */
typedef struct {
    Axis *axis;
    Affine form;
    Node *variance, *mask;
    long offset; /* of the first, among all rows */
    long first;  /* of their places in M */
    /* For the rows of a function that is kept, its source, and the place of each one's unknown. */
    GaussianSource *sites_of;
    long first_site;
    Node *shift; /* the weight with which each is added to its unknown, unless the source has a nugget */
    bool late;   /* they are eliminated after the unknowns */
} Rows;

typedef struct {
    Product product; /* its axes leave out the batch */
    Node *variance;  /* set if it can be taken as rows */
    Rows *rows;      /* set once it has been flattened */
    bool as_rows;
    bool wide; /* it has few rows, which each read many unknowns */
} Piece;

/* `value` is added at `position`, unless that is negative, summed over `over`. */
typedef struct {
    Axes over;
    Node *position, *value;
} Placement;

typedef LIST(Placement) Placements;

typedef struct {
    SparseMatrix matrix; /* M, unless there are no unknowns */
    Placements right;    /* v */
    Node *at_zero;       /* the products, with every unknown at 0 */
    Node *diagonal;      /* of M before any ridge, if it was given one */
} Equations;

typedef struct {
    Plan *plan;
    Graph *graph;
    Context *context;
    Axes batch; /* plates along which the system falls into equal, independent ones */
    Node *live; /* over the batch: 0 where nothing is observed, and another position's data stand in */
    LIST(GaussianSource *) sources;
    LIST(Piece) pieces;
    LIST(Rows *) rows;
    long row_count;
    int *block;      /* for each row, the one that stands for all that it covaries with */
    Table positions; /* of each call of a function that is kept: its site among that source's unknowns */
    Axis *unknown;
    Nodes pins; /* uses of one cell each; the unknowns that take them back have the last places in M */
    Node *constant;
    SparseMatrix matrix;
    Node *solution;
    struct Kalman *kalman; /* the engine that stands in for M, or NULL */
    const char *refusal;   /* why it does not, if a source is a function */
} System;

/* The rule, on as many of some pending latents as it can take. Given `undone`, it stops at a system whose
 * functions the Kalman engine refuses, and sets that; the plan is then half rewritten. */
bool gaussian_eliminate(Plan *plan, Variables candidates, System **undone);

GaussianSource *system_source(const System *system, const Node *use);
bool source_is_batch_slot(const System *system, const GaussianSource *source, int slot);
/* Which copy of its source a use reads, as one number. */
Node *source_key(const System *system, const Node *use);
/* The part with all of its indices data that no batch axis changes. */
Part system_settled(const System *system, Part part);
/* The covariance of two parts of one source, whose summed axes differ. */
Node *system_covariance(const System *system, Part left, Part right);
/* The place in M of the unknown that a part of a piece reads; negative where no live row reads it. */
Node *system_position(const System *system, const Node *use);

/* Marks the pieces whose rows would fill P. */
void system_find_wide(System *system);
/* Chooses the pins, and fails if the terms leave some combination of flat latents undetermined. */
void system_require_proper(System *system);
/* Decides what to fold, and numbers the rows and unknowns. */
void system_lay_out(System *system);
/* Builds M and v, and adds to the system's constant. */
Equations system_assemble(System *system);
/* The same, with the diagonal of P grown by this share, and set to it where it is 0. */
Equations system_assemble_ridged(System *system, double ridge);
/* Assembles and solves the system, and returns log p over the batch axes. */
Node *system_evidence(System *system);
Moments system_query(Plan *plan, const Record *record, Affine affine, Axes axes);
/* Whether `system_draw` can serve as its record's `draw`. */
bool system_can_perturb(const System *system);
void system_draw(Plan *plan, const Record *record, struct Draws *draws);

/* The vector over `unknown` that the placements add up to. */
Node *placements_total(Graph *graph, Placements right, Axis *unknown);
/* A product's sum, with these values for its two sides. */
Node *product_total(Graph *graph, const Product *product, Node *left, Node *right);

static inline Node *numbered_from(Graph *graph, long first, Axis *axis) {
    return ir_shift(graph, (double)first, ir_iota(graph, axis));
}
static inline Node *at_position(Graph *graph, Node *array, Axis *axis, Node *position) {
    return ir_gather(graph, array, AXES(axis), &position);
}

#endif
