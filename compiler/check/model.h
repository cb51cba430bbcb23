/* The factor graph: a checked model with every definition expanded, as tensor IR.
 *
 * Data are array nodes. An unknown is an OP_VARIABLE node whose payload is its Variable and whose operands
 * are one index for each of its axes; a random function has its input as one more, over the node's one
 * bound axis if that is a vector. Nothing here names a distribution or a kernel: rules ask for entries. */
#ifndef TACIT_CHECK_MODEL_H
#define TACIT_CHECK_MODEL_H

#include "compiler/ir/ir.h"
#include "runtime/io/dataset.h"
#include "runtime/support/variate.h"

#include <math.h>

typedef struct Variable Variable;
typedef LIST(Variable *) Variables;

typedef struct {
    Support support;
    Node *low, *high; /* of an interval, over the plates; they may use unknowns */
    Dim *levels;      /* of a position */
} Type;

/* An interval may have one infinite end, which is then a constant. */
static inline bool type_is_bounded(Type type) {
    return type.support == SUPPORT_INTERVAL && !ir_is(type.low, -INFINITY) && !ir_is(type.high, INFINITY);
}

/* The trailing axes that one value spans. */
static inline int support_rank(Support support) {
    return support == SUPPORT_SIMPLEX || support == SUPPORT_ORDERED          ? 1
           : support == SUPPORT_COVARIANCE || support == SUPPORT_CORRELATION ? 2
                                                                             : 0;
}

/* An entry of a `dist`, over the law's plates and `axes`. Its formal, if any, is the law's `point`. */
typedef struct {
    const char *name;
    Node *node;
    Axes axes; /* an axis over an event's dimension is that event axis the first time, and new after that */
} Entry;

/* A distribution with its arguments, independent at each position of `plates`. */
typedef struct {
    Axes plates;
    Axes event; /* the axes that one draw spans; none for a scalar distribution */
    Type type;
    Variable *point; /* a formal over `event` that stands for the value */
    Node *logpdf;    /* of `point`, over the plates; renormalised if an unknown's type cuts it */
    LIST(Entry) entries;
    const struct Conjugate *conjugate; /* of a prior that declares a family for its posterior; or NULL */
    const char *text;                  /* as written */
    Location location;
} Law;

/* An exponential family, from the entries `statistic`, `second_statistic`, `log_partition` and `conjugate`.
 */
typedef struct Conjugate {
    int count;
    Node *statistics[2];   /* of the prior's point */
    Variable *naturals[2]; /* formals, each over its statistic's axes */
    Node *log_partition;   /* of the naturals */
    Law *law;              /* at the naturals */
} Conjugate;

/* A Gaussian process at each position of its variable's axes. */
typedef struct {
    Axis *input;            /* the axis of a vector input, or NULL */
    Variable *left, *right; /* formals over `input` */
    Node *mean;             /* at `left` */
    Node *covariance;       /* of `left` and `right` */
    const char *text;
} Process;

/* Independent random numbers, at each position of their formal's axes and of the law's plates. */
typedef struct {
    VariateKind kind;
    Node *first, *second;
} Variate;

typedef enum { ROLE_PARAM, ROLE_LATENT, ROLE_FORMAL } Role;

struct Variable {
    const char *name;
    Location location;
    Role role;
    bool weight; /* a param that a `net` statement made; it always has a start, or a law to draw one from */
    Axes axes;   /* as declared; a law's plates and event are these same axes */
    Type type;
    const char *type_text;
    Law *law;         /* the prior, or NULL */
    Process *process; /* instead of a law; NULL too for a function that is never called */
    Axis *time;       /* the axis along which its law uses its own earlier positions; or NULL */
    /* Latents that use each other's earlier positions, along their `time`, all name the same one of them
     * here. Such uses do not count in the order of the variables. */
    const Variable *coupled;
    const Variate *variate; /* of a formal that stands for random numbers in a `draw` entry; or NULL */
    Node *start;            /* over `axes`, of data and held params; or NULL */
    Law *start_law;         /* a distribution to draw the start from; or NULL */
    Law *guide;             /* or NULL */
    struct {
        const char *method; /* from `infer`, or NULL */
        double argument;    /* NaN if it has none */
        bool nuts;          /* it is to be sampled by NUTS, after a first fit by any method */
        Location location;
        /* Set by the caller, from an earlier run: the inducing points or nodes that it called for, or 0; and
         * whether it was too smooth. */
        long size;
        bool rough;
    } infer;
    /* Set by the caller after elaboration, row-major over `axes`. */
    const double *held;    /* a param's fixed value */
    const double *initial; /* a start that overrides `start` */
};

typedef enum { FACTOR_OBSERVE, FACTOR_TERM, FACTOR_CONTRAST } FactorKind;

/* An `observe`, `factor` or `contrast`. Priors are on their variables. */
typedef struct {
    FactorKind kind;
    const char *name;
    Location location;
    Axes axes;      /* as declared; a law's plates and event are these same axes */
    Law *law;       /* of an observation */
    Node *value;    /* the observed data, or the terms */
    Node *where;    /* 1 where the factor applies */
    Node *present;  /* 0 where the observed value is missing; `value` is finite but meaningless there */
    Node *held_out; /* 1 at cells that are held out or new */
} Factor;

typedef struct {
    const char *name;
    Location location;
    Axes axes; /* as declared */
    Node *value;
    Node *present; /* 0 where it rests on an observed variable that new data left out */
} Output;

/* An observed variable as the rest of the model reads it, where its future is to be drawn. */
typedef struct {
    const char *name;
    Axes axes;   /* as declared */
    Node *array; /* no other has its payload, and it holds stand-ins at the cells that are `drawn` */
    Node *drawn;
} Forecast;

typedef struct {
    Graph *graph;
    const Dataset *dataset;
    Variables variables;    /* params and latents, each after those that its prior uses */
    LIST(Factor *) factors; /* in the order written */
    LIST(Output *) outputs;
    LIST(Forecast) forecasts; /* under PURPOSE_FORECAST */
    long first_drawn; /* no forecast is drawn before this position of the dimension that new data extend */
    /* Set by the caller: the values of the fit that this one continues or starts from. */
    const struct FittedValue *earlier;
    long earlier_count;
    bool careful; /* set by the caller: an unknown has turned out `huge` */
} Model;

static inline const Variable *node_variable(const Node *node) {
    return node->op == OP_VARIABLE ? node->payload : NULL;
}

/* The variable's place in the list, or -1. */
long variables_find(Variables variables, const Variable *variable);
/* The OP_VARIABLE nodes under `node`, those in an index before the one that they index. */
Nodes variable_uses(Graph *graph, Node *node);
/* A variable, other than a function, at each position of its own axes. */
Node *variable_node(Graph *graph, const Variable *variable);
/* `node` with every use of `variable`, other than a function, replaced by `value`, which is over
 * variable->axes. The value's other axes stay free, and are never captured. */
Node *variable_bind(Graph *graph, Node *node, const Variable *variable, Node *value);
/* Whether `infer` names this method for it. */
bool variable_asks_for(const Variable *variable, const char *method);
/* Whether its values are positions, or 0 and 1. */
static inline bool variable_is_choice(const Variable *variable) {
    return variable->type.support == SUPPORT_POSITION || variable->type.support == SUPPORT_BINARY;
}
/* The same, where nothing in `node` binds the value's other axes. If `node` has them too, they stay one set
 * of axes even inside a routine. */
Node *variable_bind_openly(Graph *graph, Node *node, const Variable *variable, Node *value);
/* The entry of that name, or NULL. */
const Entry *law_entry(const Law *law, const char *name);
/* Whether its density is constant, and its values are not those of a bounded interval or discrete. */
bool law_is_flat(Graph *graph, const Law *law);
/* The items of its `atoms` entry: values whose `logpdf` is the log of a probability. Some may be equal. */
Nodes law_atoms(Graph *graph, const Law *law);
/* The mean, else the median, else the mode; or NULL. */
const Entry *law_middle(const Law *law);

#endif
