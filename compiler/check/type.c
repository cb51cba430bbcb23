/* Types, and what happens where an unknown's type and its prior's support differ. */
#include "compiler/check/checker.h"

#include <math.h>
#include <string.h>

static const struct {
    const char *name;
    Support support;
} types[] = {{"real", SUPPORT_REAL},
             {"positive", SUPPORT_POSITIVE},
             {"interval", SUPPORT_INTERVAL},
             {"probability", SUPPORT_INTERVAL},
             {"count", SUPPORT_COUNT},
             {"binary", SUPPORT_BINARY},
             {"simplex", SUPPORT_SIMPLEX},
             {"ordered", SUPPORT_ORDERED},
             {"covariance", SUPPORT_COVARIANCE},
             {"correlation", SUPPORT_CORRELATION}};

static Support named_support(const char *name) {
    for (int i = 0; i < COUNT_OF(types); i++)
        if (strcmp(types[i].name, name) == 0)
            return types[i].support;
    return SUPPORT_POSITION;
}

int type_syntax_rank(const TypeSyntax *syntax) { return support_rank(named_support(syntax->name.text)); }

const char *describe_type(Checker *checker, Type type) {
    if (type.support == SUPPORT_POSITION)
        return type.levels->name ? type.levels->name : FORMAT("0 to %ld", type.levels->size - 1);
    if (type.support == SUPPORT_INTERVAL && ir_is(type.low, 0) && ir_is(type.high, 1))
        return "probability";
    if (type.support == SUPPORT_INTERVAL && type.low->op == OP_CONST && type.high->op == OP_CONST)
        return FORMAT("interval(%g, %g)", type.low->number, type.high->number);
    int place = 0;
    while (types[place].support != type.support)
        place++;
    return types[place].name;
}

static Dim *find_levels(Checker *checker, const Scope *scope, Name name) {
    const Value *value = scope_find(scope, name.text) ? scope_value(checker, scope, name) : NULL;
    if (value && value->kind == VALUE_DIM)
        return value->dim;
    Spelling spelling = {.word = name.text};
    for (int i = 0; i < COUNT_OF(types); i++)
        spelling_consider(&spelling, types[i].name);
    for (long i = 0; i < checker->statements.count; i++)
        if (checker->statements.items[i]->statement->kind == STATEMENT_DIM)
            spelling_consider(&spelling, checker->statements.items[i]->name);
    REJECT(checker, name.location,
           spelling_fix(checker, &spelling,
                        "use `real`, `positive`, `probability`, `count`, `binary` or a dimension"),
           "`%s` is not a type", name.text);
}

static bool is_continuous(Support support) { return support <= SUPPORT_INTERVAL; }

static bool is_endless(const Node *end) { return end->op == OP_CONST && isinf(end->number); }

static Support support_between(const Node *low, const Node *high) {
    return !ir_is(high, INFINITY)  ? SUPPORT_INTERVAL
           : ir_is(low, -INFINITY) ? SUPPORT_REAL
           : ir_is(low, 0)         ? SUPPORT_POSITIVE
                                   : SUPPORT_INTERVAL;
}

static Span span_between(const Value *low, const Value *high) {
    return (Span){support_between(low->node, high->node), .ends = {low, high}};
}

static Span distribution_span(Checker *checker, Actual distribution) {
    if (!distribution_is_choice(distribution.value))
        return evaluate_span(checker, distribution_scope(checker, distribution),
                             &distribution.value->binding->statement->type);
    const Actual *parts = distribution.value->parts.items;
    Span yes = distribution_span(checker, parts[1]), no = distribution_span(checker, parts[2]);
    if (is_continuous(yes.support) != is_continuous(no.support))
        REJECT(checker, distribution.location, "choose distributions over the same values",
               "only one side of this `if` is continuous");
    if (!is_continuous(yes.support))
        return yes.support == no.support ? yes : (Span){.support = SUPPORT_COUNT};
    for (int side = 0; side < 2; side++)
        if (!is_endless(yes.ends[side]->node))
            yes.ends[side] = is_endless(no.ends[side]->node)
                                 ? no.ends[side]
                                 : choose_values(checker, parts[0], (Actual){.value = yes.ends[side]},
                                                 (Actual){.value = no.ends[side]});
    return span_between(yes.ends[0], yes.ends[1]);
}

const Value *apply_discrete(Checker *checker, Actuals actuals, int variant) {
    (void)variant;
    Actual distribution = actuals.items[0];
    if (distribution.value->kind != VALUE_DISTRIBUTION)
        REJECT(checker, distribution.location, NULL, "%s is %s, where a distribution is needed",
               quote(checker, distribution.location), describe(checker, distribution.value));
    bool discrete = !is_continuous(distribution_span(checker, distribution).support);
    return value_array(checker, ir_const(checker->graph, discrete), NO_AXES);
}

/* The span that a type's name gives, before any bounds. A formal that is a distribution gives its own. */
static Span named_span(Checker *checker, const Scope *scope, const TypeSyntax *syntax) {
    Span span = {.support = named_support(syntax->name.text)};
    const Binding *formal = span.support == SUPPORT_POSITION ? scope_own(scope, syntax->name.text) : NULL;
    if (formal && formal->value && formal->value->kind == VALUE_DISTRIBUTION)
        return distribution_span(checker, (Actual){.value = formal->value, formal->origin});
    if (formal && formal->value && formal->value->kind == VALUE_ARRAY && formal->origin.source)
        REJECT(checker, formal->origin, NULL, "%s is %s, where a distribution is needed",
               quote(checker, formal->origin), describe(checker, formal->value));
    if (span.support == SUPPORT_POSITION)
        span.levels = find_levels(checker, scope, syntax->name);
    bool interval = strcmp(syntax->name.text, "interval") == 0;
    if (interval != (syntax->low != NULL))
        REJECT(checker, syntax->location, "write `interval(low, high)`",
               syntax->low ? "only an interval has bounds" : "an interval needs its bounds");
    double ends[] = {span.support == SUPPORT_REAL || interval ? -INFINITY : 0,
                     span.support == SUPPORT_INTERVAL && !interval ? 1 : INFINITY};
    for (int side = 0; side < 2; side++)
        span.ends[side] = value_array(checker, ir_const(checker->graph, ends[side]), NO_AXES);
    return span;
}

Span evaluate_span(Checker *checker, const Scope *scope, const TypeSyntax *syntax) {
    Span span = named_span(checker, scope, syntax);
    if (!syntax->low || !is_continuous(span.support))
        return span;
    for (int side = 0; side < 2; side++) {
        const Value *own = span.ends[side],
                    *bound = expect_array(checker,
                                          evaluate_actual(checker, scope, side ? syntax->high : syntax->low));
        if (!ir_is(bound->node, side ? INFINITY : -INFINITY))
            span.ends[side] =
                is_endless(own->node) ? bound : apply_map(checker, side ? OP_MIN : OP_MAX, own, bound);
    }
    return span_between(span.ends[0], span.ends[1]);
}

static Node *place_end(Checker *checker, const Value *end, const Expr *expr, const TypeSyntax *syntax,
                       const Target *target) {
    Location location = expr ? expr->location : syntax->location;
    const Value *bound = target_conform(checker, target, (Actual){.value = end, location});
    if (!checker->now.event) /* a law's gaps are checked through its density, row by row */
        gap_forbid(checker, bound->gap, ir_const(checker->graph, 1), GAP_WITHHELD, location);
    return bound->node;
}

Type evaluate_type(Checker *checker, const Scope *scope, const TypeSyntax *syntax, const Target *target) {
    Span span = evaluate_span(checker, scope, syntax);
    Type type = {.support = span.support, .levels = span.levels};
    if (type.support != SUPPORT_INTERVAL)
        return type;
    type.low = place_end(checker, span.ends[0], syntax->low, syntax, target);
    type.high = place_end(checker, span.ends[1], syntax->high, syntax, target);
    if (type.low->op == OP_CONST && type.high->op == OP_CONST && !(type.low->number < type.high->number))
        REJECT(checker, syntax->location, "put the lower bound first", "the interval from %g to %g is empty",
               type.low->number, type.high->number);
    return type;
}

void type_check_axes(Checker *checker, Support support, Axes axes, Location location) {
    int rank = support_rank(support);
    if (support == SUPPORT_ORDERED && axes.count)
        rely_on_order(checker, axis_dim(axes.at[axes.count - 1]), location);
    if (axes.count >= rank &&
        (rank < 2 || dim_same(axes.at[axes.count - 1]->dim, axes.at[axes.count - 2]->dim)))
        return;
    REJECT(checker, location,
           rank == 1 ? "declare it over a dimension, as in `w[K]`" : "declare it as in `S[K, K]`",
           "the type `%s` needs %s", describe_type(checker, (Type){.support = support}),
           rank == 1 ? "an axis" : "two last axes over one dimension");
}

bool type_lies_within(Type inner, Type outer) {
    if (inner.support == SUPPORT_POSITION && outer.support == SUPPORT_POSITION)
        return dim_fits(inner.levels, outer.levels);
    return inner.support == outer.support ||
           (outer.support == SUPPORT_REAL && (is_continuous(inner.support) || support_rank(inner.support))) ||
           (outer.support == SUPPORT_POSITIVE && inner.support == SUPPORT_INTERVAL) ||
           (inner.support == SUPPORT_SIMPLEX && outer.support == SUPPORT_POSITIVE) ||
           (inner.support == SUPPORT_CORRELATION && outer.support == SUPPORT_COVARIANCE) ||
           (inner.support == SUPPORT_BINARY && outer.support == SUPPORT_COUNT);
}

/* One end of a continuous type; NULL where it has none. */
static Node *type_end(Checker *checker, Type type, bool high) {
    Node *end = high ? type.high : type.support == SUPPORT_POSITIVE ? ir_const(checker->graph, 0) : type.low;
    return end && is_endless(end) ? NULL : end;
}

/* The nearer of the two ends, setting `*cut` to it if it may lie inside the prior's support. */
static Node *inner_end(Checker *checker, const Variable *variable, bool high, Node **cut) {
    Node *own = type_end(checker, variable->type, high),
         *prior = type_end(checker, variable->law->type, high);
    Node *inner = own && prior && own != prior ? ir_binary(checker->graph, high ? OP_MIN : OP_MAX, own, prior)
                  : own                        ? own
                                               : prior;
    *cut = inner == prior ? NULL : inner;
    return inner;
}

static _Noreturn void reject_cut(Checker *checker, const Variable *variable, const char *fix) {
    REJECT(checker, variable->law->location, fix,
           "the type `%s` of `%s` cuts this prior, which cannot be renormalised", variable->type_text,
           variable->name);
}

static Node *mass_below(Checker *checker, const Variable *variable, Node *point) {
    const Law *law = variable->law;
    const Entry *cdf = law_entry(law, "cdf"), *median = law_entry(law, "median");
    if (!law->event.count && median && median->node == point)
        return ir_const(checker->graph, 0.5);
    if (law->event.count || !cdf)
        reject_cut(checker, variable, "choose a prior that lies within the type, or one with a `cdf` entry");
    return variable_bind(checker->graph, cdf->node, law->point, point);
}

static void renormalise(Checker *checker, Variable *variable, Node *log_mass) {
    Law *law = variable->law;
    law->logpdf = ir_sub(checker->graph, law->logpdf, log_mass);
    law->entries.count = 0; /* they describe the distribution before it was cut */
    law->conjugate = NULL;
    law->type = variable->type;
}

static void intersect_ranges(Checker *checker, Variable *variable) {
    Graph *graph = checker->graph;
    const Law *law = variable->law;
    Node *low_cut, *high_cut;
    Node *low = inner_end(checker, variable, false, &low_cut),
         *high = inner_end(checker, variable, true, &high_cut);
    low = low ? low : ir_const(graph, -INFINITY);
    high = high ? high : ir_const(graph, INFINITY);
    if (low->op == OP_CONST && high->op == OP_CONST && low->number >= high->number)
        REJECT(checker, law->location, "change the type or the prior",
               "this prior gives no value of the type `%s`", variable->type_text);
    Support support = support_between(low, high);
    Type type = support == SUPPORT_INTERVAL ? (Type){support, low, high, NULL} : (Type){.support = support};
    if (low_cut || high_cut) {
        const Entry *median = law_entry(law, "median"), *tail = law_entry(law, "log_survival");
        if (high_cut || law->event.count || (median && median->node == low_cut))
            tail = NULL;
        if (law_entry(law, "slab"))
            reject_cut(checker, variable, "leave the type `real`");
        Node *log_mass =
            tail ? variable_bind(graph, tail->node, law->point, low_cut)
                 : ir_log(graph,
                          ir_sub(graph,
                                 high_cut ? mass_below(checker, variable, high_cut) : ir_const(graph, 1),
                                 low_cut ? mass_below(checker, variable, low_cut) : ir_const(graph, 0)));
        renormalise(checker, variable, log_mass);
        variable->law->type = type;
    }
    if (type.support != variable->type.support || type.low != variable->type.low ||
        type.high != variable->type.high)
        variable->type_text = describe_type(checker, type);
    variable->type = type;
}

/* K draws from one distribution are in order with probability 1 / K!. */
static void order_draws(Checker *checker, Variable *variable) {
    Axis *last = variable->axes.at[variable->axes.count - 1];
    if (variable->law->event.count || axes_has(variable->law->logpdf->axes, last))
        reject_cut(checker, variable, "give every position the same prior");
    double count = (double)last->extent;
    renormalise(checker, variable, ir_const(checker->graph, -lgamma(count + 1) / count));
}

void reconcile_prior(Checker *checker, Variable *variable) {
    Type prior = variable->law->type, own = variable->type;
    Location outer = checker->graph->here;
    checker->graph->here = variable->law->location;
    if (is_continuous(prior.support) && is_continuous(own.support))
        intersect_ranges(checker, variable);
    else if (own.support == SUPPORT_ORDERED && prior.support == SUPPORT_REAL)
        order_draws(checker, variable);
    else if (!type_lies_within(prior, own))
        REJECT(checker, variable->law->location, "change the type or the prior",
               "this prior is over `%s`, but `%s` has the type `%s`", describe_type(checker, prior),
               variable->name, variable->type_text);
    else if (prior.support != own.support) {
        variable->type = prior;
        variable->type_text = describe_type(checker, prior);
    }
    checker->graph->here = outer;
}
