/* Bounds on an index, to prove that it stays inside its dimension.
 *
 * An index is written as a linear form in atoms whose ranges are known. Each enclosing condition gives forms
 * F >= 0, and a form L is then at least the lowest value of L - c F, for any c > 0. */
#include "compiler/check/checker.h"

#include <math.h>

enum { MAX_TERMS = 8, MAX_KNOWN = 32, MAX_LEVELS = 40, BUDGET = 200000 };

/* How far below 1 a fraction stays, and how far a bound may miss a whole number by rounding. */
static const double SHORT_OF_ONE = 1e-6, ROUNDING = 1e-7;

typedef struct {
    int count;
    struct {
        Node *atom; /* a `floor` stands for the fraction that it drops */
        double factor;
    } terms[MAX_TERMS];
    double constant; /* NaN if nothing is known */
} Linear;

typedef struct {
    Checker *checker;
    Dim *dim;
    Linear known[MAX_KNOWN]; /* each is at least 0 */
    int count, level;
    long budget;
} Prover;

static const Range UNBOUNDED = {-INFINITY, INFINITY};

static bool exhausted(Prover *prover) { return prover->budget-- <= 0 || prover->level > MAX_LEVELS; }

static void add_term(Linear *form, Node *atom, double factor) {
    int i = 0;
    while (i < form->count && form->terms[i].atom != atom)
        i++;
    if (i == MAX_TERMS) {
        form->constant = NAN;
        return;
    }
    if (i == form->count)
        form->terms[form->count++].factor = 0;
    form->terms[i].atom = atom;
    form->terms[i].factor += factor;
    if (fabs(form->terms[i].factor) < 1e-12 * fabs(factor) || form->terms[i].factor == 0)
        form->terms[i] = form->terms[--form->count];
}

static void add_node(Prover *prover, Linear *form, Node *node, double factor) {
    Node *a = node->count > 0 ? node->operands[0] : NULL, *b = node->count > 1 ? node->operands[1] : NULL;
    if (exhausted(prover))
        form->constant = NAN;
    else if (node->op == OP_CONST)
        form->constant += factor * node->number;
    else if (a && b && (node->op == OP_ADD || node->op == OP_SUB)) {
        add_node(prover, form, a, factor);
        add_node(prover, form, b, node->op == OP_ADD ? factor : -factor);
    } else if (a && b && node->op == OP_MUL && a->op == OP_CONST)
        add_node(prover, form, b, factor * a->number);
    else if (a && b && (node->op == OP_MUL || node->op == OP_DIV) && b->op == OP_CONST)
        add_node(prover, form, a, node->op == OP_MUL ? factor * b->number : factor / b->number);
    else if (a && node->op == OP_FLOOR) {
        add_node(prover, form, a, factor);
        add_term(form, node, -factor);
    } else
        add_term(form, node, factor);
}

/* sign * (a - b); `b` may be NULL. */
static Linear difference(Prover *prover, Node *a, Node *b, double sign) {
    Linear form = {0};
    add_node(prover, &form, a, sign);
    if (b)
        add_node(prover, &form, b, -sign);
    return form;
}

/* The dimension that a factor or a discrete unknown lies in, or NULL. */
static const Dim *leaf_levels(const Prover *prover, const Node *node) {
    const Variable *variable = node_variable(node);
    if (variable && variable->role == ROLE_LATENT && !variable->type_text && !variable->type.levels)
        ((Variable *)variable)->type.levels = prover->dim; /* checked once its law is known */
    if (variable)
        return variable->type.levels;
    const Table *factors = &prover->checker->factors;
    long place = table_find(factors, (const void *)&node->payload, sizeof node->payload);
    return place < 0 ? NULL : factors->entries.items[place].value;
}

static bool is_whole(Prover *prover, const Node *node) {
    const Variable *variable = node_variable(node);
    if (exhausted(prover))
        return false;
    switch (node->op) {
    case OP_CONST:
        return node->number == floor(node->number);
    case OP_VARIABLE:
        return leaf_levels(prover, node) || variable->type.support == SUPPORT_BINARY ||
               variable->type.support == SUPPORT_COUNT;
    case OP_ARRAY:
    case OP_INPUT:
        return leaf_levels(prover, node) && (!prover->dim || leaf_levels(prover, node) == prover->dim);
    case OP_GATHER:
    case OP_ABS:
        return is_whole(prover, node->operands[0]);
    case OP_SELECT:
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_MIN:
    case OP_MAX:
        return is_whole(prover, node->operands[node->count - 2]) &&
               is_whole(prover, node->operands[node->count - 1]);
    default:
        return node->op == OP_IOTA || node->op == OP_FLOOR || op_is_comparison(node->op);
    }
}

static Range node_range(Prover *prover, Node *a, Node *b);
static void learn(Prover *prover, Node *condition, bool holds);

static Range branch_range(Prover *prover, Node *select, bool taken) {
    int count = prover->count;
    learn(prover, select->operands[0], taken);
    Range range = node_range(prover, select->operands[taken ? 1 : 2], NULL);
    prover->count = count;
    return range;
}

static Range leaf_range(const Prover *prover, const Node *leaf) {
    const Dim *levels = leaf_levels(prover, leaf);
    Support support = node_variable(leaf) ? node_variable(leaf)->type.support : SUPPORT_REAL;
    if (levels)
        return (Range){0, (double)dim_extent(levels) - 1};
    return support == SUPPORT_BINARY  ? (Range){0, 1}
           : support == SUPPORT_COUNT ? (Range){0, INFINITY}
                                      : UNBOUNDED;
}

static Range atom_range(Prover *prover, Node *atom) {
    Op op = atom->op;
    if (op == OP_IOTA)
        return (Range){0, (double)atom->made.at[0]->extent - 1};
    if (op == OP_FLOOR || op_is_comparison(atom->op))
        return (Range){0, op == OP_FLOOR ? 1 - SHORT_OF_ONE : 1};
    if (op == OP_VARIABLE || op == OP_ARRAY || op == OP_INPUT)
        return leaf_range(prover, atom);
    if (op == OP_GATHER)
        return leaf_range(prover, atom->operands[0]);
    if (op == OP_SELECT) {
        Range yes = branch_range(prover, atom, true), no = branch_range(prover, atom, false);
        return (Range){fmin(yes.low, no.low), fmax(yes.high, no.high)};
    }
    if (op != OP_ABS && op != OP_MIN && op != OP_MAX && op != OP_MUL)
        return UNBOUNDED;
    Range a = node_range(prover, atom->operands[0], NULL);
    if (op == OP_ABS)
        return (Range){0, fmax(-a.low, a.high)};
    Range b = node_range(prover, atom->operands[1], NULL);
    if (op == OP_MUL)
        return a.low >= 0 && b.low >= 0 ? (Range){a.low * b.low, a.high * b.high} : UNBOUNDED;
    return op == OP_MIN ? (Range){fmin(a.low, b.low), fmin(a.high, b.high)}
                        : (Range){fmax(a.low, b.low), fmax(a.high, b.high)};
}

static Linear less_multiple(Linear form, const Linear *known, double multiple) {
    form.constant -= multiple * known->constant;
    for (int i = 0; i < known->count; i++)
        add_term(&form, known->terms[i].atom, -multiple * known->terms[i].factor);
    return form;
}

/* The lowest value of a form, using up to `uses` facts, each to cancel one atom. */
static double lowest(Prover *prover, Linear form, int uses) {
    if (exhausted(prover))
        return -INFINITY;
    double bound = form.constant;
    prover->level++;
    for (int i = 0; i < form.count; i++) {
        Range range = atom_range(prover, form.terms[i].atom);
        bound += form.terms[i].factor * (form.terms[i].factor > 0 ? range.low : range.high);
    }
    for (int k = 0; uses > 0 && k < prover->count; k++) {
        const Linear *known = &prover->known[k];
        if (!known->count && known->constant < 0) /* this branch is never taken */
            bound = INFINITY;
        for (int i = 0; i < form.count; i++)
            for (int j = 0; j < known->count; j++) {
                double multiple = form.terms[i].factor / known->terms[j].factor;
                if (known->terms[j].atom == form.terms[i].atom && multiple > 0)
                    bound = fmax(bound, lowest(prover, less_multiple(form, known, multiple), uses - 1));
            }
    }
    prover->level--;
    return isnan(bound) ? -INFINITY : bound;
}

static Range node_range(Prover *prover, Node *a, Node *b) {
    return (Range){lowest(prover, difference(prover, a, b, 1), 2),
                   -lowest(prover, difference(prover, a, b, -1), 2)};
}

/* a >= b, or a > b. */
static void learn_order(Prover *prover, Node *a, Node *b, bool strict) {
    Linear form = difference(prover, a, b, 1);
    if (strict)
        form.constant -= is_whole(prover, a) && is_whole(prover, b) ? 1 : SHORT_OF_ONE;
    if (prover->count < MAX_KNOWN && !isnan(form.constant))
        prover->known[prover->count++] = form;
}

static void learn_equality(Prover *prover, Node *a, Node *b, bool holds) {
    Range range = holds ? UNBOUNDED : node_range(prover, a, b);
    if (holds || range.low > -ROUNDING)
        learn_order(prover, a, b, !holds);
    if (holds || range.high < ROUNDING)
        learn_order(prover, b, a, !holds);
}

static void learn(Prover *prover, Node *condition, bool holds) {
    Op op = condition->op;
    if (exhausted(prover))
        return;
    if (!op_is_comparison(condition->op) && op != (holds ? OP_MUL : OP_MAX)) {
        learn_equality(prover, condition, ir_const(prover->checker->graph, 0), !holds);
        return;
    }
    Node *a = condition->operands[0], *b = condition->operands[1];
    if (op == OP_MUL || op == OP_MAX) {
        learn(prover, a, holds);
        learn(prover, b, holds);
    } else if (op != OP_EQUAL)
        learn_order(prover, holds ? b : a, holds ? a : b, holds == (op == OP_LESS));
    else if (ir_is(a, 0) || ir_is(b, 0))
        learn(prover, ir_is(a, 0) ? b : a, !holds);
    else
        learn_equality(prover, a, b, holds);
}

/* Outermost first, since `t != 1` says something only once `t != 0` is known. */
static void learn_facts(Prover *prover, const Fact *fact) {
    if (!fact)
        return;
    learn_facts(prover, fact->outer);
    learn(prover, fact->condition, fact->holds);
}

static Range rounded_inward(Range range) {
    return (Range){ceil(range.low - ROUNDING), floor(range.high + ROUNDING)};
}

Range range_of(Checker *checker, Node *node, Dim *dim) {
    Prover prover = {.checker = checker, .budget = BUDGET / 2};
    learn_facts(&prover, checker->now.facts);
    prover.dim = dim;
    prover.budget = BUDGET;
    return rounded_inward(node_range(&prover, node, NULL));
}

bool range_is_whole(Checker *checker, Node *node, Dim *dim) {
    return is_whole(&(Prover){.checker = checker, .dim = dim, .budget = BUDGET}, node);
}

Range range_of_lag(Checker *checker, Node *index, Axis *axis) {
    Prover prover = {.checker = checker, .budget = BUDGET};
    return rounded_inward(node_range(&prover, ir_iota(checker->graph, axis), index));
}
