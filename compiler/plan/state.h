/* The factor graph as the rules rewrite it.
 *
 * A rule takes latents off `pending`, replaces the terms that they enter, and leaves a record of how to
 * recover their posterior. When none is pending, the terms sum to the objective, a function of `free`. */
#ifndef TACIT_PLAN_STATE_H
#define TACIT_PLAN_STATE_H

#include "compiler/lower/program.h"
#include "compiler/plan/analysis/affine.h"
#include "compiler/plan/plan.h"
#include "compiler/plan/quadrature.h"
#include "runtime/fit/search.h"

/* The sum over `plates` of `log`, where `mask` is 1. */
typedef struct {
    Axes plates;
    Node *log;
    Node *mask;     /* data */
    const Law *law; /* while the term is still that law's density of `value`; else NULL */
    Node *value;
    /* A multivariate normal law over `event`, its covariance over `event` and `second`; else NULL. */
    Node *mean, *covariance;
    Axis *event, *second;
    Node *present;            /* data: 0 at its coordinates that are to be integrated out */
    Node *noise;              /* a call of the random function that is `value` less `mean` */
    const Factor *factor;     /* that it came from, or NULL */
    const Variable *prior_of; /* or NULL */
    Location location;
} Term;

typedef LIST(Term) Terms;

/* A quantity's mean and variance, given the latents that they still involve. */
typedef struct {
    Node *mean, *variance;
} Moments;

typedef struct Record Record;
struct Draws;

/* The same quantity's moments once a record's latents are integrated over their posterior. The quantity
 * is over `axes`, which nothing else uses. */
typedef Moments (*Integrate)(Plan *plan, const Record *record, Moments given, Axes axes);

struct Record {
    Integrate integrate;
    void *state;
    long definitions; /* how many there were when it was made */
    void (*draw)(Plan *plan, const Record *record, struct Draws *draws); /* see draws.h; or NULL */
    bool gaussian; /* its latents are exactly normal, given those of later records */
};

/* What stands in place of a variable. */
typedef struct {
    const Variable *variable;
    Node *value; /* over its axes, and for a function in terms of its process's `left` */
} Definition;

/* A latent's prior, as a rule has restated it. */
typedef struct {
    const Variable *variable;
    const Law *law;
} Prior;

/* Tangents loosen the bound, so they are kept only if they leave nothing to be sampled. */
typedef enum { TANGENTS_UNTRIED, TANGENTS_USED, TANGENTS_FAILED } Tangents;

/* What a rule keeps with the fit; see saved.h. */
typedef struct {
    const char *name;
    Node *value;
    Axes axes;
} SavedState;

/* One kind of move away from a summit (runtime/fit/search.h), made on the calling thread. */
typedef struct {
    bool (*make)(Plan *plan, void *state, Move *move, double *point);
    void *state;
    bool fine; /* its moves differ too little to be judged on a sample of the data */
} Mover;

/* Values of a variable from which, to judge by a finished fit, another would end higher. */
typedef struct {
    const char *name;
    const double *values;
    bool local; /* few have changed, so the params should start where they ended */
} BetterStart;

/* The objective about a summit, as standard errors need it (posterior/deviations.h). */
typedef struct {
    const struct Target *target; /* NULL for the inspection's, or else the total's */
    double evaluations;          /* of the driver's function, that one of the target's takes */
    Variables summed;            /* coordinates that the target has integrated over */
} Outlook;

/* How the total is maximised. */
typedef struct {
    const char *description; /* or NULL */
    Function function;       /* the main one, to show */
    Program *program;
    /* The summit's points are coordinates that are not yet mixed, and its values are evaluated properly. */
    Summit (*maximise)(void *state, const Control *control);
    void *state;
    /* Computes the heavy parts of some data in its own way, before they are evaluated; may be NULL. */
    void (*precompute)(void *state, int count, Node **nodes);
    /* It keeps ranks in step. Any other driver finds them in its control, and only one rank goes on after it.
     */
    bool in_step;
    /* Changes the usual outlook, after the search, or returns false if there is none. It may be NULL. */
    bool (*outlook)(void *state, Outlook *outlook);
    /* Replaces what the records hold as data by what goes with points near the summit's, which are not yet
     * mixed. False if that fails. It is NULL if the records read nothing but the coordinates. */
    bool (*follow)(void *state, const double *points);
} Driver;

struct Plan {
    Context *context;
    Graph *graph;
    Model *model;
    Goal goal;
    uint64_t seed;
    Training training;
    Axis *problem;  /* every term's plate of separate problems, or NULL */
    Terms original; /* before any rule, but split into problems */
    Terms terms;
    Variables free;    /* continuous unknowns to optimise */
    Variables pending; /* each after those that its prior uses */
    LIST(Prior) priors;
    Tangents tangents;
    LIST(Definition) definitions;
    LIST(Definition) asked; /* come before those in a query, for latents that stand in the terms as numbers */
    LIST(Record) last_records; /* join the others once no latent is pending */
    LIST(Record) records;      /* in the order of elimination */
    Terms noisy;               /* the terms whose `noise` has been integrated out as a latent */
    LIST(SavedState) saved;
    LIST(struct Basis *) bases; /* of the functions that have inducing points */
    LIST(struct Lattice *) lattices;
    LIST(struct Collapsed *) collapsed; /* parts that are fitted apart from the terms */
    const struct Block *tether; /* a coordinate that holds their rows near their starts if it is 1; or NULL */
    struct Sites *sites;        /* or NULL */
    struct Groups *groups;      /* or NULL */
    struct Form *paths;         /* or NULL */
    struct Sampling *sampling;  /* or NULL */
    struct Nuts *nuts;          /* in a plan for NUTS, which has only exact rules besides; else NULL */
    Axis *nodes; /* of quadrature or NUTS, over which the last record mixes the others; or NULL */
    struct Draws
        *marginal;        /* while set, `integrate` may draw each cell on its own in place of a quadrature */
    bool alone;           /* GOAL_SCORE counts only the cells that are held out or new */
    bool means_only;      /* as in the control */
    bool keeps_gaussians; /* none is taken by quadrature, even alone */
    int approximation;    /* the number of the rule that is being tried; 0 if it is exact */
    ObjectiveKind kind;
    int largest_matrix;
    Explanation explanation;
    struct Coordinates *coordinates;
    struct KMeans *kmeans; /* assignments that are left to Lloyd's algorithm, or NULL */
    struct Sweeps *sweeps; /* what rules have asked of the fixed-point driver, or NULL */
    Node *total;           /* the sum of the terms, over the problems, once no latent is pending */
    LIST(Mover) movers;
    void (*require_possible_data)(const Plan *); /* for any part that meets an objective with no value */
    Driver driver;
    LIST(BetterStart) better_starts; /* to try in turn */
    double *spread_points; /* mixed points at which sds and draws are taken; NULL for the summit's */
    const struct Deviations *deviations; /* if the driver has found them itself; else NULL */
    const Method *inspection;            /* of the summit, once there has been one; or NULL */
    Diagnostics diagnostics;             /* of a driver that draws */
};

/* The model's terms, before any rule. */
Plan *plan_begin(Model *model, Goal goal, const Control *control);

/* A rule returns whether it changed anything. */
#define RULE(name) bool name(Plan *plan);
#define APPROXIMATION(name, number) RULE(name)
#include "compiler/plan/rules.h"
#undef RULE
#undef APPROXIMATION

/* A driver returns whether it suits the plan, and if so sets `plan->driver` and the explanation's costs. */
bool drive_by_nuts(Plan *plan);
bool drive_stochastically(Plan *plan);
bool drive_by_paths(Plan *plan);
bool drive_by_groups(Plan *plan);
bool drive_by_sites(Plan *plan);
bool drive_by_lloyd(Plan *plan);
bool drive_by_gradient(Plan *plan);

/* 1 at the cells of a factor that this goal counts. */
Node *plan_counted(const Plan *plan, const Factor *factor);

void plan_widen(Plan *plan);
void plan_split(Plan *plan);
/* Whether each cell of `node`, or of every output, reads the unknowns over a dimension at one position of it.
 */
bool plan_stays_inside(const Plan *plan, Node *node, Axes cells, const Dim *dim);
bool plan_outputs_stay_inside(const Plan *plan, const Dim *dim);
/* Turns the rows of a long-form term into `problem` by slots, going by each row's `position`, unless that
 * needs too much padding. */
bool plan_regroup(Plan *plan, Term *term, Node *position, Axis *problem);
static inline Axes plan_problems(const Plan *plan) { return plan->problem ? AXES(plan->problem) : NO_AXES; }
/* The place among a variable's axes of the one that runs over the problems, or -1. */
int plan_problem_slot(const Plan *plan, const Variable *variable);

/* A copy that later rules leave as it is. */
Plan plan_snapshot(const Plan *plan);

Decision *plan_decision(Plan *plan, const Variable *variable);
/* Takes a latent off `pending`. */
void plan_decide(Plan *plan, const Variable *variable, bool exact, const char *rule);
void plan_refuse(Plan *plan, const Variable *variable, const char *rule, const char *reason);

Record *plan_record(Plan *plan, Integrate integrate, void *state);

/* A new latent, which is not pending. */
Variable *plan_new_latent(Plan *plan, const Variable *like, Axes axes);
/* Defines a variable in terms of others, in every term and for every later query. */
void plan_define(Plan *plan, const Variable *variable, Node *value);
Node *definition_apply(Graph *graph, Node *node, Definition definition);
/* `node` with the definitions so far applied, or those from `first` on. */
Node *plan_expand(Plan *plan, Node *node);
Node *plan_expand_from(Plan *plan, Node *node, long first);
/* The same for a quantity whose posterior is wanted. */
Node *plan_expand_query(Plan *plan, Node *node);

/* A term with each axes.at[i] set to indices[i]; the caller gives it its new plates. */
Term term_at(Graph *graph, Term term, Axes axes, Node *const *indices);
/* A term with one cell for each of a variable's. */
Term plan_own_term(Plan *plan, const Variable *variable, Node *log);
/* The term summed over its plates, but for those in `keep`. */
Node *term_total(Graph *graph, const Term *term, Axes keep);

/* The moments of a sum, difference, product or quotient, from those of its one random operand. */
Moments moments_through(Graph *graph, Node *node, int random, Moments inner);
/* The moments of any expression of the model's variables, as expressions of the free unknowns. */
Moments plan_moments(Plan *plan, Node *node, Axes axes);
/* The moments once the records from `first` to before `end` have integrated their latents. */
Moments plan_replay(Plan *plan, long first, long end, Moments moments, Axes axes);

/* A variable's type, with the definitions so far applied to its ends. */
Type plan_type(Plan *plan, const Variable *variable);
const Law *plan_prior(const Plan *plan, const Variable *variable);
/* Gives a pending latent another prior, in its term too. */
void plan_restate(Plan *plan, const Variable *variable, const Law *law);

/* A latent's prior, if it is normal or `flat`. */
typedef struct {
    Node *mean, *spread; /* the spread is an sd, a covariance over `event` and `second`, or a kernel */
    Axis *event, *second;
    /* Its log density is constant, or some other quadratic. The latent is then taken to have mean 0 and an
     * infinite sd, and that density to be a term like any other. */
    bool flat;
} NormalPrior;

bool plan_normal_prior(Plan *plan, const Variable *variable, NormalPrior *prior);
/* Whether the term is the prior of one of the variables, and a mean and a spread say all of it. */
bool plan_is_normal_term(Plan *plan, const Term *term, Variables variables);
/* Makes each use of a variable stand for its departure from `centre`; for a normal latent, NULL means its
 * mean. */
Definition plan_departure(Plan *plan, Variable *variable, Node *centre);

/* Moments of any function of Gaussian quantities, given `linear`, which integrates affine ones. */
Moments integrate_gaussian(Plan *plan, const Record *record, Members *members, Moments given, Axes axes,
                           Moments (*linear)(Plan *, const Record *, Affine, Axes));
/* The same, with another rule in place of `quadrature_vector`. */
Moments integrate_gaussian_by(Plan *plan, const Record *record, Members *members, Moments given, Axes axes,
                              Moments (*linear)(Plan *, const Record *, Affine, Axes),
                              Quadrature (*rule)(Graph *, Axis *));

#endif
