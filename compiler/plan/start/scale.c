/* Typical sizes of unknowns, by dimensional analysis: what is added to data is about as large as those data,
 * and a log density, like the argument of exp or sin, is about 1. Sizes pass from each observation to the
 * latents behind it, and from a latent to its prior's sd or kernel. */
#include "compiler/ir/monomial.h"
#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/classes.h"
#include "compiler/plan/analysis/process.h"
#include "compiler/plan/start/coordinates.h"
#include "compiler/plan/start/reading.h"

#include <math.h>

enum { MOST_MEASURES = 12, FEW_VALUES = 12 };
static const double LARGEST_JITTER = 1e-3, FAR_ABOVE = 10;

/* The root mean square of some data, or their sd, to a power. */
typedef struct {
    Node *data;
    double power;
    bool centred;
} Measure;

typedef struct {
    double factor;
    int count;
    Measure measures[MOST_MEASURES];
    double degree; /* the power of an sd that it is */
    bool residual; /* it is the size of a sum that has been measured already */
    bool symmetric;
    bool even;     /* its sign is lost, so 0 is a saddle or a pole */
    bool argument; /* of a nonlinear function */
} Size;

typedef struct {
    double *log_sum, *count; /* row-major over the variable's axes */
    Node *typical;           /* once it is settled */
    Node *call, *live;       /* one use of a function */
} Evidence;

typedef struct {
    Plan *plan;
    Graph *graph;
    Members departures;
    Table evidence, visited;
    Node *live;
    Nodes logged;             /* floored sums under logs, which are read after the rest */
    double resolution;        /* while a kernel or a function's input is being read */
    bool in_input, nonlinear; /* what is being read is in a function's input; in a nonlinear argument */
} Scaler;

static const Size UNIT = {.factor = 1, .degree = 2};

static Size times(Size size, const Size *by, double power) {
    size.factor *= pow(by->factor, power);
    for (int i = 0; i < by->count && size.count < MOST_MEASURES; i++) {
        size.measures[size.count] = by->measures[i];
        size.measures[size.count++].power *= power;
    }
    return size;
}

static Size raised(Size size, double power) {
    Size result = size;
    result.factor = 1;
    result.count = 0;
    result.degree = size.degree * fabs(power);
    return times(result, &size, power);
}

static Size size_of(Node *data, bool centred) {
    return (Size){.factor = 1, .count = 1, .measures = {{data, 1, centred}}, .degree = 1};
}

static Evidence *evidence_of(Scaler *scaler, const Variable *variable) {
    Context *context = scaler->graph->context;
    Evidence **evidence =
        (Evidence **)table_value(context, &scaler->evidence, (const void *)&variable, sizeof(Variable *));
    if (!*evidence)
        *evidence = NEW(context, Evidence, 1);
    return *evidence;
}

static Support support_of(const Scaler *scaler, const Variable *variable) {
    const Block *block = coordinates_block(scaler->plan->coordinates, variable);
    return block ? block->transform.support : variable->type.support;
}

/* The axes that a variable's size may vary over: a param's all, and a latent's where they are few. */
static Axes sized_axes(const Scaler *scaler, const Variable *variable) {
    Axes axes = {0};
    for (int i = 0; i < variable->axes.count; i++)
        if (variable->role == ROLE_PARAM || i == plan_problem_slot(scaler->plan, variable) ||
            axes_size(axes) * variable->axes.at[i]->extent <= 1L << 16)
            axes.at[axes.count++] = variable->axes.at[i];
    return axes;
}

/* The mean of `value` over the live cells that read each element of the variable. */
static Node *mean_by_element(const Scaler *scaler, Node *value, Axes into, Node *const *indices, Axes over) {
    Graph *graph = scaler->graph;
    Node *total = ir_scatter(graph, ir_where(graph, scaler->live, value), over, into, indices);
    return ir_div(graph, total, ir_scatter(graph, scaler->live, over, into, indices));
}

static Node *log_measure(const Scaler *scaler, const Node *use, Axes axes, Measure measure) {
    Graph *graph = scaler->graph;
    Axes into = {0}, over = axes_union(graph, measure.data->axes, scaler->live->axes);
    Node *indices[MAX_AXES];
    for (int i = 0; i < axes.count; i++) {
        Node *index = use->operands[axes_find(node_variable(use)->axes, axes.at[i])];
        if (index->uses)
            continue;
        indices[into.count] = index;
        into.at[into.count++] = axes.at[i];
        over = axes_union(graph, over, index->axes);
    }
    Axes fresh = axes_clone(graph, into);
    Node *mean = measure.centred ? mean_by_element(scaler, measure.data, fresh, indices, over) : NULL;
    Node *deviation =
        mean ? ir_sub(graph, measure.data, ir_gather(graph, mean, fresh, indices)) : measure.data;
    Node *square = mean_by_element(scaler, ir_square(graph, deviation), fresh, indices, over);
    if (mean) { /* what rounding leaves of a constant is not a spread */
        Node *rounding = ir_scale(graph, 1e-26, ir_square(graph, mean));
        square = ir_where(graph, ir_binary(graph, OP_LESS, rounding, square), square);
    }
    return ir_relabel(graph, ir_scale(graph, 0.5 * measure.power, ir_log(graph, square)), fresh, into);
}

static void need(Scaler *scaler, Node *node, Size size);

/* The measures are of a kernel's inputs, or of their squares. */
static double length_power(const Size *size) {
    double power = 0;
    for (int i = 0; i < size->count; i++)
        power += size->measures[i].power;
    return copysign(fabs(power) > 1.5 ? 2 : 1, power);
}

/* How many distinct inputs lie along one of their `width` directions. */
static double resolution_of(const Scaler *scaler, Node *input, Axes rows, Node *live, long width) {
    Classes distinct = classes_of(scaler->graph, rows, live, 1, &input);
    return pow((double)MAX(distinct.axis->extent, 1), 1 / (double)width);
}

/* A matrix of data between the positions of one dimension is of distances, in a kernel that is written out.
 */
static double pairwise_resolution(const Scaler *scaler, const Size *size) {
    Graph *graph = scaler->graph;
    Node *data = size->measures[0].data;
    for (int i = 1; i < data->axes.count; i++) {
        Axis *row = data->axes.at[i - 1], *column = data->axes.at[i];
        if (row->dim && row->dim == column->dim)
            return resolution_of(
                scaler, evaluate_node(graph, ir_at1(graph, data, column, ir_const(graph, 0))), AXES(row),
                ir_const(graph, 1), axes_size(axes_minus(data->axes, AXES(row, column))));
    }
    return 0;
}

/* A positive param that scales data on their way into a function is a length. */
static void read_input(Scaler *scaler, const Node *call) {
    Node *input = call->operands[call->count - 1];
    Size size = {.factor = 1, .degree = 1, .symmetric = true, .argument = input->uses == USES_PARAM};
    double outer = scaler->resolution;
    if (size.argument) {
        Axes rows = axes_minus(axes_minus(input->axes, call->bound), plan_problems(scaler->plan));
        scaler->resolution = resolution_of(scaler, input, rows, scaler->live, axes_size(call->bound));
    }
    scaler->in_input = size.argument;
    need(scaler, input, size);
    scaler->in_input = false;
    scaler->resolution = outer;
}

/* As a kernel sees its inputs: twice their distance from their mean. */
static Size as_distances(Size size) {
    for (int i = 0; i < size.count; i++) {
        size.measures[i].centred = true;
        size.factor *= pow(2, size.measures[i].power);
    }
    return size;
}

static void note_size(Scaler *scaler, Node *use, Size size) {
    Graph *graph = scaler->graph;
    const Variable *variable = node_variable(use);
    Evidence *evidence = evidence_of(scaler, variable);
    if (variable->process && !evidence->call) {
        evidence->call = use;
        evidence->live = scaler->live;
        read_input(scaler, use);
    }
    Block *block = coordinates_block(scaler->plan->coordinates, variable);
    if (block)
        block->symmetric |= block->transform.support == SUPPORT_REAL && size.even;
    if (evidence->typical || variable->role == ROLE_FORMAL)
        return;
    bool length = size.argument && size.count && support_of(scaler, variable) == SUPPORT_POSITIVE;
    size = length && scaler->in_input ? as_distances(size) : size;
    Axes axes = sized_axes(scaler, variable);
    Node *log_size = ir_const(graph, log(size.factor));
    for (int i = 0; i < size.count; i++)
        log_size = ir_add(graph, log_size, log_measure(scaler, use, axes, size.measures[i]));
    const double *logs = evaluate_array(graph, log_size, axes);
    if (!evidence->count) {
        evidence->log_sum = NEW(graph->context, double, axes_size(axes));
        evidence->count = NEW(graph->context, double, axes_size(axes));
    }
    for (long i = 0; i < axes_size(axes); i++)
        if (isfinite(logs[i])) {
            evidence->log_sum[i] += logs[i];
            evidence->count[i]++;
        }
    if (!block)
        return;
    block->degree = size.degree > 1.5 ? 2 : 1;
    block->symmetric |= block->transform.support == SUPPORT_REAL && size.symmetric && !block->located;
    block->bends |= scaler->nonlinear;
    for (int i = 0; i < use->count; i++)
        block->symmetric |= use->operands[i]->uses & USES_LATENT;
    double resolution = !length              ? 0
                        : scaler->resolution ? scaler->resolution
                                             : pairwise_resolution(scaler, &size);
    if (resolution) {
        block->resolution = resolution;
        block->power = length_power(&size);
    }
    block->amplitude |= !size.argument && scaler->resolution && block->transform.support == SUPPORT_POSITIVE;
}

/* Elements that nothing measured take the geometric mean of the rest. */
static void settle_variable(Scaler *scaler, const Variable *variable) {
    Evidence *evidence = evidence_of(scaler, variable);
    if (evidence->typical || !evidence->count)
        return;
    Axes axes = sized_axes(scaler, variable);
    double sum = 0, measured = 0, *sizes = evidence->log_sum;
    for (long i = 0; i < axes_size(axes); i++)
        if (evidence->count[i] > 0) {
            sum += sizes[i] /= evidence->count[i];
            measured++;
        }
    for (long i = 0; i < axes_size(axes); i++)
        sizes[i] = exp(evidence->count[i] > 0 ? sizes[i] : sum / MAX(measured, 1));
    evidence->typical = ir_array(scaler->graph, axes, sizes);
}

static void additive_terms(Graph *graph, Node *node, double sign, Node **data, Nodes *rest, int depth) {
    if (!node->uses) {
        *data = ir_add(graph, *data, ir_scale(graph, sign, node));
    } else if ((node->op == OP_ADD || node->op == OP_SUB) && depth < 32 && rest->count < 1000) {
        additive_terms(graph, node->operands[0], sign, data, rest, depth + 1);
        additive_terms(graph, node->operands[1], node->op == OP_ADD ? sign : -sign, data, rest, depth + 1);
    } else {
        PUSH(graph->context, *rest, node);
    }
}

/* A tiny constant, perhaps on a diagonal, only keeps a scale or a matrix from 0. */
static bool is_jitter(Graph *graph, Node *data) {
    Monomial monomial = monomial_of(graph, data);
    bool jitter = fabs(monomial.coefficient) <= LARGEST_JITTER;
    for (long i = 0; i < monomial.factors.count; i++)
        jitter &= monomial.factors.items[i].node->op == OP_EQUAL;
    return jitter;
}

/* A sum is as large as its data, and so is each of its other terms. */
static bool settle_sum(Scaler *scaler, Node *node, Size *size) {
    Graph *graph = scaler->graph;
    Node *centre = without_departures(graph, node, scaler->departures.variables), *data = ir_const(graph, 0);
    Nodes rest = {0};
    additive_terms(graph, centre, 1, &data, &rest, 0);
    if (is_jitter(graph, data))
        return false;
    Size terms = size_of(data, false);
    if (data->op == OP_CONST)
        terms = (Size){.factor = fabs(data->number), .degree = 1, .argument = true};
    terms.residual = true;
    need(scaler, node, terms);
    *size = data->op == OP_CONST ? terms : size_of(data, true);
    return true;
}

/* Whether a sum is unknowns about their centres, and not data with an unknown shift, such as `t - onset`. */
static bool is_departure(Scaler *scaler, Node *sum) {
    Nodes uses = variable_uses(scaler->graph, sum);
    Axes of_data = sum->axes;
    for (long u = 0; u < uses.count; u++)
        of_data = axes_minus(of_data, uses.items[u]->axes);
    bool shifts = of_data.count && uses.count == 1 && node_variable(uses.items[0])->role == ROLE_PARAM;
    return !shifts && members_involve(&scaler->departures, sum);
}

/* Whether the node's size follows from what is under it. */
static bool settle(Scaler *scaler, Node *node, bool in_residual, Size *size) {
    const Variable *variable = node_variable(node);
    Node *typical = variable ? evidence_of(scaler, variable)->typical : NULL;
    *size = UNIT;
    if (typical) {
        note_size(scaler, node, UNIT);
        Node *own = ir_at(scaler->graph, typical, variable->axes, node->operands);
        *size = size_of(own->uses ? typical : own, false);
    } else if (!node->uses) {
        *size = size_of(node, false);
    } else if (node->op == OP_ADD &&
               (is_jitter(scaler->graph, node->operands[0]) || is_jitter(scaler->graph, node->operands[1]))) {
        return settle(scaler, node->operands[is_jitter(scaler->graph, node->operands[0])], in_residual, size);
    } else if (node->op == OP_ADD || node->op == OP_SUB) {
        return !(in_residual && is_departure(scaler, node)) && settle_sum(scaler, node, size);
    } else if (node->op == OP_ABS) {
        return settle(scaler, node->operands[0], in_residual, size);
    } else if (variable) {
        Support support = support_of(scaler, variable);
        return !variable->process && support >= SUPPORT_INTERVAL && support != SUPPORT_ORDERED &&
               support != SUPPORT_COVARIANCE;
    } else if (map_table[node->op].transcendental && node->count == 1) {
        need(scaler, node, UNIT);
        Node *centre = without_departures(scaler->graph, node, scaler->departures.variables);
        if (node->op == OP_EXP && !centre->uses && !ir_is(centre, 1))
            *size = size_of(centre, false);
    } else {
        return false;
    }
    return true;
}

/* An unknown, or the difference of two of its cells, as in a distance between fitted points. */
static bool is_bare(const Node *node) {
    return node->op == OP_VARIABLE || (node->op == OP_SUB && node_variable(node->operands[0]) &&
                                       node_variable(node->operands[0]) == node_variable(node->operands[1]));
}

/* The constant in a sum such as `1 + s`, which may be only a floor under a much larger scale; else 0. */
static double floor_of(const Scaler *scaler, const Node *node) {
    for (int i = 0; node->op == OP_ADD && i < node->count; i++) {
        const Variable *variable = node_variable(node->operands[!i]);
        if (node->operands[i]->op == OP_CONST && node->operands[i]->number > LARGEST_JITTER && variable &&
            support_of(scaler, variable) == SUPPORT_POSITIVE)
            return node->operands[i]->number;
    }
    return 0;
}

/* Whether the data give a size that is far above a floor. */
static bool dwarfs(const Scaler *scaler, Size size, double floor) {
    double log_size = log(size.factor);
    for (int i = 0; i < size.count; i++)
        log_size += evaluate_number(scaler->graph, log_measure(scaler, NULL, NO_AXES, size.measures[i]));
    return size.count && isfinite(log_size) && log_size > log(FAR_ABOVE * floor);
}

static void need_product(Scaler *scaler, Node *node, Size size) {
    Monomial monomial = monomial_of(scaler->graph, node);
    double coefficient = fabs(monomial.coefficient);
    size.factor /=
        coefficient > 0.1 && coefficient < 10 ? 1 : coefficient; /* such as 1/2 or pi, not a unit */
    LIST(Power) open = {0};
    Power floored = {0};
    for (long i = 0; i < monomial.factors.count; i++) {
        Power factor = monomial.factors.items[i];
        Size known;
        size.symmetric |= factor.node->op == OP_VARIABLE && (factor.node->uses & USES_LATENT);
        if (!floored.node && floor_of(scaler, factor.node))
            floored = factor;
        else if (settle(scaler, factor.node, size.residual, &known))
            size = times(size, &known, -factor.power);
        else
            PUSH(scaler->graph->context, open, factor);
    }
    Size known;
    if (floored.node && !open.count &&
        dwarfs(scaler, raised(size, 1.0 / floored.power), floor_of(scaler, floored.node)))
        PUSH(scaler->graph->context, open, floored);
    else if (floored.node && settle(scaler, floored.node, false, &known))
        size = times(size, &known, -floored.power);
    size.symmetric |= open.count > 1;
    for (const Power *factor = open.items; factor < open.items + open.count; factor++) {
        size.even = is_bare(factor->node) && (factor->power % 2 == 0 || factor->power < 0);
        need(scaler, factor->node, raised(size, 1 / (double)(open.count * factor->power)));
    }
}

static void need(Scaler *scaler, Node *node, Size size) {
    if (!node->uses || ir_noted(&scaler->visited, node))
        return;
    *ir_note(scaler->graph, &scaler->visited, node) = node;
    Size known;
    bool outer = scaler->nonlinear;
    switch (node->op) {
    case OP_VARIABLE:
        note_size(scaler, node, size);
        return;
    case OP_MUL:
    case OP_DIV:
        need_product(scaler, node, size);
        return;
    case OP_SQRT:
        size = raised(size, 2);
        break;
    case OP_ABS:
        size.even = is_bare(node->operands[0]);
        break;
    case OP_CALL:
        size.even = ir_inverts(node) && node->operands[0]->op == OP_VARIABLE;
        if (node->routine == &cholesky_routine) {
            size = raised(size, 2);
            size.factor *= (double)node->bound.at[0]->extent;
        }
        break;
    case OP_SUM:
        size.factor /= size.residual && !size.argument ? sqrt((double)axes_size(node->bound))
                                                       : (double)axes_size(node->bound);
        break;
    case OP_LOG_RISING:
        need(scaler,
             ir_unary(scaler->graph, OP_LGAMMA, ir_add(scaler->graph, node->operands[0], node->operands[1])),
             size);
        need(scaler, ir_unary(scaler->graph, OP_LGAMMA, node->operands[0]), size);
        return;
    case OP_LOG:
    case OP_LGAMMA:
        /* The argument of a log may have any units, so only what it says of itself counts. */
        if (floor_of(scaler, node->operands[0]))
            PUSH(scaler->graph->context, scaler->logged, node->operands[0]);
        else if (!settle(scaler, node->operands[0], false, &known) && node->operands[0]->op != OP_VARIABLE &&
                 node->operands[0]->op != OP_MUL)
            need(scaler, node->operands[0], (Size){.factor = 1, .degree = 1});
        return;
    default:
        if (map_table[node->op].transcendental && node->count == 1) {
            size = (Size){.factor = 1, .degree = 1, .argument = true};
            scaler->nonlinear = true;
            size.residual = members_involve(&scaler->departures, node) && node->op == OP_EXP;
        }
    }
    for (int i = node->op == OP_SELECT; i < node->count; i++)
        need(scaler, node->operands[i], size);
    scaler->nonlinear = outer;
}

/* Reads one expression. The sizes that it gives are then settled. */
static void read_expression(Scaler *scaler, Node *node, Node *live, Size size) {
    scaler->live = live;
    scaler->visited = (Table){0};
    need(scaler, node, size);
    while (scaler->logged.count)
        settle(scaler, scaler->logged.items[--scaler->logged.count], false, &size);
    for (long i = 0; i < scaler->plan->model->variables.count; i++)
        settle_variable(scaler, scaler->plan->model->variables.items[i]);
    for (long i = 0; i < scaler->plan->free.count; i++)
        settle_variable(scaler, scaler->plan->free.items[i]);
}

static Size squared_size(Graph *graph, Size size, const Axis *event, Axis *second) {
    Size other = size;
    for (int i = 0; event && i < size.count; i++)
        other.measures[i].data = ir_relabel(graph, size.measures[i].data, AXES((Axis *)event), AXES(second));
    size.degree = 2;
    return times(size, &other, 1);
}

static Node *without_exponent(Graph *graph, Node *node, void *exponent) {
    (void)graph;
    return node->op == OP_POW && node->operands[1] == exponent ? node->operands[0] : node;
}

static Node *as_exponential(Graph *graph, Node *node, void *state) {
    (void)state;
    if (node->op != OP_POW || node->operands[0]->uses)
        return node;
    return ir_exp(graph, ir_mul(graph, node->operands[1], ir_log(graph, node->operands[0])));
}

/* A power of data is an exponential, but in `K^h + x^h` the two bases are alike, whatever the exponent. */
static Node *without_powers(Graph *graph, Node *log) {
    Nodes all = ir_postorder(graph, 1, &log);
    for (long n = 0; n < all.count; n++) {
        const Node *sum = all.items[n];
        if (sum->op != OP_ADD || !sum->uses)
            continue;
        const Node *a = sum->operands[0], *b = sum->operands[1];
        if (a->op == OP_POW && b->op == OP_POW && a->operands[1] == b->operands[1] && a->operands[1]->uses)
            log = ir_rewrite(graph, log, USES_VARIABLE, without_exponent, a->operands[1]);
    }
    return ir_rewrite(graph, log, USES_PARAM, as_exponential, NULL);
}

static void read_term(Scaler *scaler, const Term *term) {
    Size size;
    scaler->live = term->mask;
    scaler->visited = (Table){0};
    if (!term->covariance) {
        read_expression(scaler, without_powers(scaler->graph, term->log), term->mask, UNIT);
    } else if (settle(scaler, term->log, false, &size)) {
        read_expression(scaler, term->covariance, term->mask,
                        squared_size(scaler->graph, size, term->event, term->second));
    }
}

/* The kernel is read between each input and its mirror image in the inputs' mean, which no order of the rows
 * changes. */
static void read_kernel(Scaler *scaler, const Variable *variable, const Evidence *evidence, Node *kernel,
                        Size size) {
    Graph *graph = scaler->graph;
    const Process *process = variable->process;
    Node *input = process_input(graph, evidence->call), *live = evidence->live;
    Axes kept = axes_union(graph, process->input ? AXES(process->input) : NO_AXES,
                           scaler->plan->problem ? AXES(scaler->plan->problem) : NO_AXES);
    Axes rows = axes_minus(input->axes, kept);
    Node *mirror = ir_const(graph, -1);
    scaler->resolution = 1;
    if (input->uses) {
        input = ir_const(graph, 1);
    } else {
        input = evaluate_node(graph, input);
        scaler->resolution =
            resolution_of(scaler, input, rows, live, process->input ? process->input->extent : 1);
        Axes over = axes_minus(axes_union(graph, rows, live->axes), kept);
        Node *mean =
            ir_div(graph, ir_sum(graph, ir_where(graph, live, input), over), ir_sum(graph, live, over));
        mirror = ir_sub(graph, ir_scale(graph, 2, evaluate_node(graph, mean)), input);
    }
    Node *indices[MAX_AXES];
    for (int i = 0; i < variable->axes.count; i++) {
        Node *index = evidence->call->operands[i];
        indices[i] = index->uses ? ir_iota(graph, variable->axes.at[i]) : index;
    }
    kernel = variable_bind(graph, ir_at(graph, kernel, variable->axes, indices), process->left, input);
    size.measures[0].data = size.measures[1].data =
        ir_at(graph, size.measures[0].data, variable->axes, indices);
    read_expression(scaler, variable_bind(graph, kernel, process->right, mirror), live, size);
    scaler->resolution = 0;
}

/* A latent's sd, if its prior gives that as data. */
static Node *known_sd(Graph *graph, const Variable *variable, NormalPrior prior) {
    Node *spread = prior.spread;
    if (node_variable(spread) && node_variable(spread)->type.support == SUPPORT_CORRELATION)
        return ir_const(graph, 1);
    if (variable->process)
        spread = variable_bind(graph, spread, variable->process->right,
                               variable_node(graph, variable->process->left));
    else if (prior.event)
        spread = ir_at1(graph, spread, prior.second, ir_iota(graph, prior.event));
    return spread->uses ? NULL : variable->process || prior.event ? ir_sqrt(graph, spread) : spread;
}

/* The median or mean of a latent's prior; or NULL. */
static Node *prior_middle(Plan *plan, const Variable *variable) {
    const Entry *median = law_entry(variable->law, "median"),
                *middle = median ? median : law_entry(variable->law, "mean");
    return middle ? plan_expand(plan, middle->node) : NULL;
}

/* A latent's size, if its prior gives that as data. That of a few positive values may be merely vague. */
static Node *known_size(Plan *plan, const Variable *variable) {
    NormalPrior prior;
    if (plan_normal_prior(plan, variable, &prior))
        return prior.flat ? NULL : known_sd(plan->graph, variable, prior);
    bool many =
        variable->law && variable->type.support == SUPPORT_POSITIVE && axes_size(variable->axes) > FEW_VALUES;
    Node *middle = many ? prior_middle(plan, variable) : NULL;
    return middle && !middle->uses ? middle : NULL;
}

/* The middle of a positive latent's prior is as large as the latent. */
static void read_positive_prior(Scaler *scaler, const Variable *variable, Node *typical) {
    Graph *graph = scaler->graph;
    Node *node = prior_middle(scaler->plan, variable);
    if (!node)
        return;
    const Variable *logged = node->op == OP_EXP ? node_variable(node->operands[0]) : NULL;
    Block *block = logged ? coordinates_block(scaler->plan->coordinates, logged) : NULL;
    if (!block) {
        read_expression(scaler, node, ir_const(graph, 1), size_of(typical, false));
    } else if (block->transform.support == SUPPORT_REAL && !logged->start && !logged->initial) {
        Node *logs = ir_sum(graph, ir_log(graph, typical), typical->axes);
        block->transform.offset =
            ir_const(graph, evaluate_number(graph, logs) / (double)axes_size(typical->axes));
    }
}

void scale_params(Plan *plan, Terms terms, Variables departures) {
    Graph *graph = plan->graph;
    Scaler scaler = {.plan = plan, .graph = graph, .departures = members_of(graph, departures)};
    NormalPrior prior;
    for (long i = 0; i < plan->pending.count; i++)
        evidence_of(&scaler, plan->pending.items[i])->typical = known_size(plan, plan->pending.items[i]);
    for (long t = 0; t < terms.count; t++)
        if (!terms.items[t].prior_of)
            read_term(&scaler, &terms.items[t]);
    for (long i = plan->pending.count - 1; i >= 0; i--) {
        const Variable *variable = plan->pending.items[i];
        const Evidence *evidence = evidence_of(&scaler, variable);
        if (variable->law && variable->type.support == SUPPORT_POSITIVE && evidence->typical &&
            !plan->problem)
            read_positive_prior(&scaler, variable, evidence->typical);
        if (!plan_normal_prior(plan, variable, &prior) || prior.flat)
            continue;
        Size size = size_of(evidence->typical ? evidence->typical : ir_const(graph, 1), false);
        if (variable->process && evidence->call)
            read_kernel(&scaler, variable, evidence, prior.spread, squared_size(graph, size, NULL, NULL));
        else if (!variable->process)
            read_expression(&scaler, prior.spread, ir_const(graph, 1),
                            prior.event ? squared_size(graph, size, prior.event, prior.second) : size);
    }
    for (long t = 0; t < terms.count; t++) {
        const Variable *owner = terms.items[t].prior_of;
        if (owner && (owner->role == ROLE_PARAM || variables_find(departures, owner) < 0))
            read_term(&scaler, &terms.items[t]);
    }
    for (long b = 0; b < plan->coordinates->blocks.count; b++) {
        Block *block = plan->coordinates->blocks.items[b];
        Node *typical = evidence_of(&scaler, block->variable)->typical;
        if (typical && block->transform.support != SUPPORT_INTERVAL)
            block->transform.scale = evaluate_node(graph, typical);
    }
}
