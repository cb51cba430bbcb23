/* What the parts of the checker share. Checking is evaluation: each expression gives a Value, which for
 * numbers is an IR node, and each name is evaluated once, when it is first needed.
 *
 * An array's `axes` are those that the model can still index. Any other free axis of its node belongs to an
 * index name in scope. No axis is ever both, which is why operands can be aligned by renaming. */
#ifndef TACIT_CHECK_CHECKER_H
#define TACIT_CHECK_CHECKER_H

#include "compiler/check/check.h"
#include "compiler/check/inspect.h"
#include "compiler/syntax/message.h"
#include "compiler/syntax/syntax.h"

enum { MAX_DEPTH = 2000, MAX_STEPS = 500000, MAX_DIM_SIZE = 1000000000 };

typedef struct Value Value;
typedef struct Binding Binding;
typedef struct Checker Checker;

/* An argument or an index, with its place. */
typedef struct {
    const Value *value;
    Location location;
    const char *label;
    int generated; /* how many of its leading axes a generator made */
} Actual;

typedef LIST(Actual) Actuals;

typedef struct Builtin {
    const char *name;
    int least, most; /* arguments */
    const Value *(*apply)(Checker *checker, Actuals actuals, int variant);
    int variant;
} Builtin;

typedef enum {
    VALUE_ARRAY,
    VALUE_STRING,
    VALUE_LABELS, /* strings in `parts` */
    VALUE_DIM,
    VALUE_BUILTIN,
    VALUE_DEFINITION,   /* with the arguments of its first `stage` lists of formals in `parts` */
    VALUE_COMBINATION,  /* two `parts`, one of them a kernel, joined by `op` */
    VALUE_DISTRIBUTION, /* with its arguments in `parts`; or a choice: a condition and two distributions */
    VALUE_PROCESS,      /* a kernel and a mean in `parts` */
    VALUE_FUNCTION,     /* a random function, with its indices so far in `parts` */
    VALUE_FAMILY,       /* an indexed `let` of something other than numbers, likewise */
    VALUE_COMPOSITION,  /* `parts` that are called one after another */
    VALUE_BUNDLE,       /* arrays in `parts`, which a composition passes on as several arguments */
    VALUE_SAMPLE,       /* `sample(dim)` */
} ValueKind;

struct Value {
    ValueKind kind;
    Node *node;
    Node *gap; /* data: 0, or the code of a missing cell that the value rests on; see missing.c */
    Axes axes;
    const Dim
        *end;    /* the dimension that it is the fitted size of, perhaps shifted, if new data extend that */
    Dim *levels; /* the dimension that it is a position in, perhaps shifted */
    bool inside; /* and it is not shifted */
    const char *text;
    Dim *dim;   /* also of a whole number that a net was given, which may stand for a dimension */
    Name owner; /* of a net definition: the name that its weights go by, if a `net` statement gave it one */
    const Builtin *builtin;
    Binding *binding;
    Actuals parts;
    int stage;
    Op op;
};

/* A condition that is known to be true, or false, where an expression stands. */
typedef struct Fact {
    const struct Fact *outer;
    Node *condition;
    bool holds;
} Fact;

typedef struct Scope {
    const struct Scope *outer;
    const Fact *facts; /* those in force where it was opened */
    Table names;       /* of Bindings */
    bool local;        /* it holds the body of a definition */
    Name owner;        /* and this is that net's */
} Scope;

typedef enum { STATE_WAITING, STATE_ACTIVE, STATE_DONE, STATE_FAILED } State;

/* A `let` in a recurrence: what stands for it, and its right side. */
typedef struct {
    Binding *binding;
    const Variable *self;
    Value *body;
} Let;
typedef LIST(Let) Lets;

struct Binding {
    const char *name;
    Location location;
    const Statement *statement; /* NULL for an index name or a formal */
    const Scope *scope;
    State state;
    const Value *value; /* while it is active, what stands for its own earlier positions */
    Location origin;    /* of a formal's argument */
    Binding *needed_by;
    Variable *variable;
    const Value *prior; /* a random function's `gp(...)` */
    Axes unindexed;     /* and the axes that its head leaves unnamed */
    State process_state;
    Factor *factor;
    const Value *given; /* of an observed variable whose `value` is a Forecast */
    bool recurs;        /* it was used while it was active */
    bool open;          /* its value rests on a `let` that is still active */
    Lets members;       /* the open ones that it needed */
    bool walked;
};

typedef struct Expansion {
    const struct Expansion *outer;
    const Statement *definition;
    Location call;
} Expansion;

/* Where evaluation stands. It is put back after a failure. */
typedef struct {
    const Fact *facts;
    const Expansion *expansion;
    Binding *active;
    const Axes *observed; /* of the `observe` being checked, or NULL */
    const Axes *event;    /* of the law being expanded, or NULL */
    bool drawing;         /* within a `draw` entry */
    bool *lacking;        /* within an entry that may be absent: set if it reads one that is */
    int depth;
} Situation;

typedef struct Unit {
    Module *module;
    const char *relative; /* its path from the model's folder */
    LIST(long) imports;   /* places in `files` */
    LIST(long) modules;   /* places in `library` */
} Unit;

/* The place that an editor asks about, and what was met there. */
typedef struct {
    Location place, word;
    const Binding *binding;
    const Scope *scope;
} Cursor;

typedef struct Units {
    Sources drafts;
    Cursor cursor;
    bool broken; /* there were syntax errors */
    LIST(Module *) library;
    long prelude;       /* how many of those, from the first, need no import */
    LIST(Unit *) files; /* the model first */
    Table declared;     /* the Dim or DataVariable of each statement that has one */
    Table settings;     /* the Expr that `--set` puts in place of a statement's value */
} Units;

typedef struct {
    const DataVariable *variable;
    double first; /* the code of its first cell */
} Gaps;

struct Checker {
    Context *context;
    Graph *graph;
    Declarations *declarations;
    Model *model;
    LIST(Binding *) statements; /* of the model's files, in order, named or not */
    Scope **modules;            /* for each of the library's, the scope of its names */
    const Scope *top;           /* of the model's own file */
    Situation now;
    Table factors;        /* the levels of each factor, by the payload of its node */
    LIST(Gaps) gaps;      /* data with missing cells */
    Table scored, clocks; /* the payloads of data that are scored, and of factors and times; see cut.c */
    Table joining;        /* the payloads of recurrences that run across a cut */
    Table weights;        /* their Variables, by name */
    Table weighted;       /* see share.c */
    Table applications;   /* see net_memo */
    bool has_samples;
    long steps, first_message;
    bool failed;
};

#define FORMAT(...) context_format(checker->context, __VA_ARGS__)

/* errors.c */
/* Reports a mistake, at the user's call if it lies in the library. `fix` may be NULL. */
void complain(Checker *checker, Location location, const char *fix, const char *format, ...)
    PRINTF_LIKE(4, 5);
/* The same, and leaves the statement. */
#define REJECT(checker, ...)                                                                                 \
    (complain(checker, __VA_ARGS__), context_abandon((checker)->context, STATUS_INPUT))
/* Runs `body`, and returns whether it passed. */
bool checker_attempt(Checker *checker, void (*body)(Checker *, Binding *), Binding *binding);
/* If anything failed, puts the messages in the order of the text and abandons. */
void checker_finish(Checker *checker);
/* The user's text at a place in backticks, shortened. */
const char *quote(Checker *checker, Location location);
/* "a number", "an array over [N, D]", "a kernel"... */
const char *describe(Checker *checker, const Value *value);
const char *describe_dim(Checker *checker, const Dim *dim);
const char *describe_shape(Checker *checker, Axes axes);

/* Keeps the candidate that is nearest to a misspelt word. */
typedef struct {
    const char *word, *best;
    int distance;
} Spelling;
void spelling_consider(Spelling *spelling, const char *candidate);
const char *spelling_fix(Checker *checker, const Spelling *spelling, const char *otherwise);

/* scope.c */
Checker *checker_create(Context *context, Declarations *declarations);
Scope *scope_open(Checker *checker, const Scope *outer);
Binding *scope_declare(Checker *checker, Scope *scope, Name name, const Statement *statement);
void scope_define(Checker *checker, Scope *scope, Name name, const Value *value);
/* The binding in this very scope, or NULL. */
Binding *scope_own(const Scope *scope, const char *name);
Binding *scope_find(const Scope *scope, const char *name);
Binding *scope_require(Checker *checker, const Scope *scope, Name name);
const Value *scope_value(Checker *checker, const Scope *scope, Name name);
/* Evaluates a statement if that has not been done, and returns whether it passed. */
bool binding_settle(Checker *checker, Binding *binding);
/* Calls `visit` on each outer name that a statement's text uses, and rejects those that are unknown. */
void walk_names(Checker *checker, const Binding *binding, void (*visit)(Checker *, Binding *));

/* load.c */
void units_load(Context *context, Units *units, const char *path);
/* The name by which a module of the library is imported. */
const char *module_name(Context *context, const Module *module);

/* inspect.c */
/* Notes a name, if it is at the cursor. `binding` is NULL if it is unknown. */
void cursor_meet(Checker *checker, const Scope *scope, Location name, const Binding *binding);

/* declare.c */
Declarations *declare_units(Context *context, Units *units, int count, const Setting *settings);
const Value *define_dim(Checker *checker, Binding *binding);
const Value *define_const(Checker *checker, Binding *binding);
const Value *define_data(Checker *checker, Binding *binding);

/* shape.c */
Value *value_new(Checker *checker, Value value);
Value *value_array(Checker *checker, Node *node, Axes axes);
Value *value_position(Checker *checker, Axis *axis);
Value *value_fixed_position(Checker *checker, Dim *dim, long place);
/* `value` with each of `from` set to an index, and so no longer among its axes. */
Value *value_at(Checker *checker, const Value *value, Axes from, Node *const *indices);
/* `value` with its axes renamed, one for one. */
Value *value_rename(Checker *checker, const Value *value, Axes to);
/* `value` with axis i fixed at the position along places.at[i], unless that is NULL. */
Value *value_place(Checker *checker, const Value *value, Axes places);
const Value *expect_array(Checker *checker, Actual actual);
const Value *expect_scalar(Checker *checker, Actual actual);
/* A number that is known without data. */
double expect_constant(Checker *checker, Actual actual);
long expect_size(Checker *checker, Actual actual);
/* A dimension, or a nameless one for a number. */
Dim *expect_dim(Checker *checker, Actual actual);
bool node_is_constant(Checker *checker, Node *node);
static inline bool node_is_data(const Node *node) { return !(node->uses & USES_VARIABLE); }
static inline bool value_is_dim(const Value *value) {
    return value->kind == VALUE_DIM || (value->kind == VALUE_ARRAY && value->dim && !value->axes.count);
}
static inline Dim *axis_dim(const Axis *axis) { return (Dim *)axis->dim; }
Dim *dim_nameless(Checker *checker, long size, bool guessed);
/* Whether its size is a stand-in, because there are no data. */
bool dim_guessed(const Dim *dim);
long dim_extent(const Dim *dim);
bool dim_same(const Dim *a, const Dim *b);
/* The same, or one is nameless and their sizes may be equal. */
bool dim_fits(const Dim *a, const Dim *b);
Axis *dim_axis(Checker *checker, const Dim *dim, const char *name);
int shape_count(Axes axes, const Dim *dim);
/* Whether their dimensions fit, place by place. */
bool shape_fits(Axes a, Axes b);
Axes shape_append(Checker *checker, Axes a, Axes b);
Axes shape_part(Axes axes, int begin, int end);
/* For each of `from`, its partner in `to`, or NULL. Nameless axes find theirs by size. */
Axes shape_match(Axes from, Axes to);
/* Renames the values onto the axes of their element-wise result, and returns those. */
Axes shape_broadcast(Checker *checker, int count, const Value **values);

/* The axes of a statement's left side, and those among them that have no index name. */
typedef struct {
    const char *name;
    Axes axes, unindexed;
    Scope *scope;
    bool typed; /* it has a type of its own, which may cut its prior */
} Target;
/* `actual` placed on `plates`, some of the target's unindexed axes. Its last `own` axes are left alone,
 * as are those that `event` takes. Others may remain, unless they are over a dimension that is indexed. */
Value *target_place(Checker *checker, const Target *target, Actual actual, Axes plates, Axes event, int own);
/* `actual` placed on the target's unindexed axes, with none left over. */
Value *target_conform(Checker *checker, const Target *target, Actual actual);
_Noreturn void reject_forgotten(Checker *checker, const Target *target, Actual actual, const Dim *dim);

/* expression.c */
const Value *evaluate(Checker *checker, const Scope *scope, const Expr *expr);
Actual evaluate_actual(Checker *checker, const Scope *scope, const Expr *expr);
/* Enforces the limits on the size and depth of an expansion. */
void count_step(Checker *checker);
const Value *apply_map(Checker *checker, Op op, const Value *a, const Value *b);
/* 1 where the node is not 0. */
Node *node_truth(Checker *checker, Node *node);
void assume(Checker *checker, Node *condition, bool holds);
/* pieces[i] from starts[i] on along `axis`; the pieces are already broadcast. */
Value *join_pieces(Checker *checker, Axis *axis, const Value **pieces, const long *starts, long count);

/* choice.c */
static inline bool distribution_is_choice(const Value *distribution) { return !distribution->binding; }
/* `if test then yes else no`. */
const Value *choose_values(Checker *checker, Actual test, Actual yes, Actual no);
/* The same for arrays that are already broadcast; the result's axes are left to the caller. */
Value *choose_cells(Checker *checker, Node *condition, const Value *yes, const Value *no);
/* `law_over`, for a choice between distributions. */
void choice_law(Checker *checker, Law *law, const Target *target, const Value *choice, bool observed,
                Node **gap);

/* index.c */
const Value *evaluate_index(Checker *checker, const Scope *scope, const Expr *expr);
/* Warns if the order of the dimension's labels is an accident. It may be NULL. */
void rely_on_order(Checker *checker, Dim *dim, Location location);
const Value *label_position(Checker *checker, Actual label, Dim *dim);

/* range.c */
typedef struct {
    double low, high;
} Range;
/* Bounds on a whole number under the facts in force; a latent whose law is unfinished is taken to be in
 * `dim`. */
Range range_of(Checker *checker, Node *node, Dim *dim);
bool range_is_whole(Checker *checker, Node *node, Dim *dim);
/* Bounds on how far `index` lies before the position along `axis`. */
Range range_of_lag(Checker *checker, Node *index, Axis *axis);

/* recur.c */
/* The axis along which every use of `variable` in `body` is earlier; NULL if it is never used. */
Axis *recurrence_axis(Checker *checker, const Variable *variable, Node *body, bool fixed_lag);
/* Whether the statement at hand may use a `let` that is active or open. */
bool recurrence_joins(Checker *checker, const Binding *used);
/* The value of a `let` whose right side is `body`, in which `self` stands for it. */
const Value *recurrence_finish(Checker *checker, Binding *binding, const Variable *self, Value *body);

/* couple.c */
/* Sets `coupled` and `time` for the latent and those that it is in a cycle with, if they make one chain. */
void couple_latent(Checker *checker, Variable *variable);
/* Whether a prior's use of an unknown is of an earlier step of the same such chain. */
bool couple_steps_back(Checker *checker, const Variable *user, const Node *use);

/* call.c */
const Value *call_value(Checker *checker, Actual callee, Actuals actuals);
bool value_is_callable(const Value *value);
/* Names the dimensions that a formal's axes bind. */
void bind_dims(Checker *checker, Scope *scope, const Head *formal, Actual actual);
/* Defines the formals in `scope`, and returns the leading axes that the body is to be mapped over. */
Axes bind_formals(Checker *checker, Scope *scope, Formals formals, const Actual *actuals);
/* The body of a definition or an entry, in the scope of its formals. */
const Value *expand_body(Checker *checker, Scope *scope, const Statement *definition, Axes mapped);

/* net.c */
const Value *apply_chain(Checker *checker, Actuals actuals, int variant);
const Value *apply_together(Checker *checker, Actuals actuals, int variant);
/* The composition of a generator's items, which is unrolled, so that each has constants of its own. */
const Value *chain_generator(Checker *checker, const Scope *scope, const Expr *generator);
const Value *call_composition(Checker *checker, const Value *composition, Actuals actuals);
const Value *define_instance(Checker *checker, Binding *binding);
const Value *define_weight(Checker *checker, Binding *binding);
const Value *define_local_dim(Checker *checker, Binding *binding);
/* Where the result of a net on these arguments is kept, so that it is computed once. Valid until the next. */
const Value **net_memo(Checker *checker, const Value *net, Actuals arguments);

/* share.c */
/* `node` with each of `axes` set to an index. */
Node *node_at(Checker *checker, Node *node, Axes axes, Node *const *indices);

/* sample.c */
const Value *apply_sample(Checker *checker, Actuals actuals, int variant);
/* Rejects a generator that runs over a sample. */
void forbid_sample(Checker *checker, Actual actual);
void check_samples(Checker *checker, Binding *binding);

/* require.c */
const Value *apply_require(Checker *checker, Actuals actuals, int variant);

/* builtins.c */
void builtins_define(Checker *checker, Scope *scope);

/* reduce.c */
typedef enum { REDUCE_SUM, REDUCE_MEAN, REDUCE_PRODUCT, REDUCE_MAX, REDUCE_MIN, REDUCE_LOGSUMEXP } Reduction;
const Value *apply_reduction(Checker *checker, Actuals actuals, int reduction);
const Value *apply_grouped(Checker *checker, Actuals actuals, int reduction);
/* The sum along `axis`, which skips what a reduction does, but for missing cells. */
const Value *reduce_inner(Checker *checker, const Value *terms, Axis *axis);
/* Along the last axis. Where `among` is given, the cells that it marks come first. */
const Value *reduce_sort(Checker *checker, const Value *terms, const Value *among);
/* 1 at the cells that a reduction of the whole array would take in. */
const Value *apply_counted(Checker *checker, Actuals actuals, int variant);

/* missing.c */
/* Why a value is missing. Each kind is accepted in fewer places than the one before. */
typedef enum {
    GAP_WITHHELD, /* it is held out */
    GAP_LEFT_OUT, /* new data left out an observed value */
    GAP_OBSERVED, /* any other observed value */
    GAP_COVARIATE,
} GapKind;
const Value *data_value(Checker *checker, const DataVariable *variable);
Node *gap_either(Checker *checker, Node *a, Node *b);
Node *gap_select(Checker *checker, Node *condition, Node *yes, Node *no);
Node *gap_any(Checker *checker, Node *gap, Axes over);
/* A gap from the first one on along `axis`. */
Node *gap_onward(Checker *checker, Node *gap, Axis *axis);
/* Its cells of that kind or an earlier one; and the others. */
Node *gap_up_to(Checker *checker, Node *gap, GapKind kind);
Node *gap_beyond(Checker *checker, Node *gap, GapKind kind);
/* Rejects a gap of a later kind than `accepted`, where `needed` holds. */
void gap_forbid(Checker *checker, Node *gap, Node *needed, GapKind accepted, Location location);
/* How many cells of a mask are not 0; 0 if that cannot be known yet. */
long count_marked(Checker *checker, Node *mask, Axes axes);
/* The value as an encoder takes it: with finite stand-ins for missing observations, and no gap there. */
const Value *encoder_input(Checker *checker, const Value *value);
/* Whether it is computed from data that are scored. */
bool reads_scored(Checker *checker, Node *node);
/* 1 at the held-out cells of an array over `axes`, and `others` for the dimensions that those lack. */
Node *held_out_cells(Checker *checker, Axes axes, Axes others);

/* standin.c */
/* A copy of the variable's values, with a typical one in each missing cell. */
const double *stand_in_values(Context *context, const DataVariable *variable);

/* fitted.c */
static inline const Dim *dim_whole(const Dim *dim) { return dim->whole ? dim->whole : dim; }
/* The nameless dimension of `size` positions of another, from `first` on. */
Dim *dim_slice(Checker *checker, const Dim *dim, long first, long size, bool guessed);
/* Lengthens a nameless dimension whose end is a fitted size, by the new positions. */
void dim_follow_end(Dim *dim, const Value *end);
/* Whether a distribution's own formula is being expanded, which takes every position as it comes. */
bool within_entry(const Checker *checker);
/* The count of cells over those axes, less the new ones. */
const Value *fitted_size(Checker *checker, Axes axes);
/* 1 at the new positions of any of the axes. */
Node *new_cells(Checker *checker, Axes axes);
/* `bound` as it limits `position`: at new positions, a fitted size stands for the new end. */
Node *bound_on(Checker *checker, const Value *bound, const Value *position);
/* Makes an observed variable's value a Forecast, if it has cells to be drawn. */
void forecast_define(Checker *checker, Binding *binding);

/* cut.c */
void cut_note_clock(Checker *checker, const DataVariable *variable, const Node *array);
/* Notes a recurrence whose step, `body`, reads across a cut. */
void cut_note_scan(Checker *checker, Node *body, const Node *scan);
/* 1 at the terms of a factor that read across a cut, of which it warns. */
Node *cut_terms(Checker *checker, const Factor *factor);
/* Rejects a prior that reads across a cut. */
void cut_forbid(Checker *checker, const Law *law);
void cut_warn(Checker *checker, const Output *output);

/* type.c */
/* A type whose ends are still arrays. Those of a continuous one are never NULL, but may be infinite. */
typedef struct {
    Support support;
    Dim *levels;
    const Value *ends[2];
} Span;
Span evaluate_span(Checker *checker, const Scope *scope, const TypeSyntax *syntax);
/* 1 if a distribution is one of whole numbers. */
const Value *apply_discrete(Checker *checker, Actuals actuals, int variant);
Type evaluate_type(Checker *checker, const Scope *scope, const TypeSyntax *syntax, const Target *target);
int type_syntax_rank(const TypeSyntax *syntax);
void type_check_axes(Checker *checker, Support support, Axes axes, Location location);
const char *describe_type(Checker *checker, Type type);
/* As far as their kinds tell; the ends of intervals are not compared. */
bool type_lies_within(Type inner, Type outer);
/* Narrows an unknown's type to its prior's support, and renormalises the prior where the type cuts it. */
void reconcile_prior(Checker *checker, Variable *variable);

/* law.c */
Variable *formal_new(Checker *checker, const char *name, Axes axes);
/* A variable as an array, over axes of its own. */
Value *variable_value(Checker *checker, const Variable *variable);
/* Sets `*gap` to the gap of the density, over the plates. */
Law *law_create(Checker *checker, const Target *target, Actual distribution, bool observed, Node **gap);
/* The prior of a latent that has only a type. Its density is 1, or uniform between ends that are data. */
Law *law_flat(Checker *checker, const Target *target, Type type, Location location);
/* `law_create` with a given event, over which a distribution of one number is drawn independently. */
Law *law_over(Checker *checker, const Target *target, Actual distribution, Axes event, bool observed,
              Node **gap);
const Value *apply_entry(Checker *checker, Actuals actuals, int variant);
/* The same, with an expression that is evaluated only where the entry is absent. It may be NULL. */
const Value *entry_or(Checker *checker, Actuals actuals, const Scope *scope, const Expr *otherwise);
/* The scope in which the formals of a distribution of one number are its arguments. */
const Scope *distribution_scope(Checker *checker, Actual distribution);
void check_dist(Checker *checker, const Statement *dist);

/* process.c */
const Value *apply_process(Checker *checker, Actuals actuals, int variant);
const Value *call_function(Checker *checker, Actual callee, Actuals actuals);

/* statement.c */
/* Evaluates the binding's statement, and sets its value if it has one. */
void elaborate_statement(Checker *checker, Binding *binding);
Target target_declare(Checker *checker, const Binding *binding);
Variable *param_create(Checker *checker, Binding *binding, const Target *target);
/* A prior, a guide or a start. Stand-ins take the place of held-out values, and but for a prior, of any
 * missing observation. */
Law *law_of_unknown(Checker *checker, const Target *target, Actual distribution, bool is_prior);

/* factor.c */
/* A mask over a factor's axes, as one over its terms. A contrast's row is known by its true pair. */
Node *factor_row_cells(Graph *graph, const Factor *factor, Node *cells);
void elaborate_observe(Checker *checker, Binding *binding);
void elaborate_term(Checker *checker, Binding *binding);
void elaborate_guide(Checker *checker, Binding *binding);
void elaborate_infer(Checker *checker, Binding *binding);

/* elaborate.c */
/* Every statement of the model's files, then `checker_finish`. */
void elaborate_model(Checker *checker);

#endif
