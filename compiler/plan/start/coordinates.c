#include "compiler/plan/start/coordinates.h"

#include "compiler/lower/evaluate.h"
#include "compiler/plan/faults.h"
#include "compiler/plan/start/centre.h"
#include "compiler/plan/start/mixing.h"
#include "compiler/plan/start/positive.h"
#include "runtime/support/random.h"

#include <math.h>
#include <string.h>

enum { ROWS_TO_SAMPLE = 1000 };
/* An sd or a length stays within 1e5 to 1e8 times its typical size, and a weight above 1e-13. */
static const double REACH = 11.5, LONG_REACH = 18.4, WEIGHT_REACH = 30;
/* A kernel's typical length is twice its inputs' sd. These are logs of fractions of that. */
static const double SHORT_LENGTH = -1.65, LONG_LENGTH = 1.65;
/* The log of the share of the data's sd that each source of variation starts with. */
static const double SHARE = -0.55;
static const double LOOSE_BOUND = 50;
static const double INSIDE = 1e-9; /* of a bound, so that rounding cannot cross it */

Block *coordinates_block(const Coordinates *coordinates, const Variable *variable) {
    for (long i = 0; i < coordinates->blocks.count; i++)
        if (coordinates->blocks.items[i]->variable == variable)
            return coordinates->blocks.items[i];
    return NULL;
}

Axes coordinates_layout(Graph *graph, const Block *block) {
    return axes_union(graph, block->problem ? AXES(block->problem) : NO_AXES, block->own);
}

static Block *new_block(Plan *plan, Variable *variable, Transform transform) {
    Coordinates *coordinates = plan->coordinates;
    int slot = plan_problem_slot(plan, variable);
    Block block = {.variable = variable, .first = coordinates->size, .transform = transform, .degree = 1};
    block.problem = slot < 0 ? NULL : variable->axes.at[slot];
    block.own = axes_canonical(slot < 0 ? variable->axes : axes_minus(variable->axes, AXES(block.problem)));
    coordinates->size += block.size = axes_size(block.own);
    PUSH(plan->context, coordinates->blocks, COPY(plan->context, Block, &block, 1));
    return coordinates->blocks.items[coordinates->blocks.count - 1];
}

/* Data that lie far from 0, or climb steeply, are much larger than their noise, which the steps from one row
 * to the next show. Only then does a scale reach further, since matrices lose all accuracy not far beyond. */
static double scale_reach(Plan *plan) {
    Graph *graph = plan->graph;
    double reach = REACH;
    for (long t = 0; t < plan->original.count; t++) {
        Node *value = plan->original.items[t].value;
        if (!value || value->uses || !value->axes.count)
            continue;
        Axis *along = value->axes.at[value->axes.count - 1];
        Axes rows = axes_minus(value->axes, AXES(along));
        Axis *first = axis_new(graph, "first", MIN(along->extent - 1, ROWS_TO_SAMPLE), NULL);
        Node *corner[MAX_AXES];
        for (int i = 0; i < rows.count; i++)
            corner[i] = ir_const(graph, 0);
        value = ir_at(graph, value, rows, corner);
        Node *here = ir_at1(graph, value, along, ir_iota(graph, first));
        Node *step =
            ir_sub(graph, ir_at1(graph, value, along, ir_shift(graph, 1, ir_iota(graph, first))), here);
        double steps = evaluate_number(graph, ir_sum(graph, ir_square(graph, step), AXES(first))) /
                       (double)first->extent;
        double size =
            evaluate_number(graph, ir_reduce(graph, OP_MAXIMUM, ir_square(graph, value), AXES(along)));
        reach = steps > 0 ? fmax(reach, REACH - 2 + log(size / steps) / 2) : reach;
    }
    return fmin(reach, LONG_REACH);
}

static void set_bounds(Plan *plan, const Block *block) {
    Coordinates *coordinates = plan->coordinates;
    double **bounds[] = {&coordinates->lower, &coordinates->upper};
    for (int side = 0; side < 2; side++) {
        double *longer = NEW(plan->context, double, block->first + block->size);
        if (block->first)
            memcpy(longer, *bounds[side], (size_t)block->first * sizeof *longer);
        context_release(plan->context, *bounds[side]);
        *bounds[side] = longer;
    }
    Support support = block->transform.support;
    double reach = support == SUPPORT_POSITIVE     ? coordinates->reach * block->degree
                   : support == SUPPORT_COVARIANCE ? REACH
                                                   : WEIGHT_REACH;
    const double *bounded =
        evaluate_array(plan->graph, transform_logarithmic(plan->graph, &block->transform), block->own);
    const double *scales =
        block->confined ? evaluate_array(plan->graph, block->transform.scale, block->own) : NULL;
    for (long i = 0; i < block->size; i++) {
        double low = bounded[i] != 0 ? -reach : -INFINITY, high = -low;
        if (scales) {
            high = log(block->variable->type.high->number / scales[i]) - INSIDE;
            low = fmax(fmin(high, 0) - reach, log(block->variable->type.low->number / scales[i]) + INSIDE);
        }
        for (long problem = 0; block->given && problem < coordinates->problems; problem++) {
            low = fmin(low, block->given[problem * block->size + i]);
            high = fmax(high, block->given[problem * block->size + i]);
        }
        coordinates->lower[block->first + i] = low;
        coordinates->upper[block->first + i] = high;
    }
}

static void set_start(Plan *plan, Block *block, Node *start) {
    Node *coordinates = start ? transform_coordinates(plan->graph, &block->transform, start) : NULL;
    if (coordinates && !coordinates->uses)
        block->given = evaluate_array(plan->graph, coordinates, coordinates_layout(plan->graph, block));
    set_bounds(plan, block);
}

Block *coordinates_add(Plan *plan, Variable *variable, Transform transform, Node *start) {
    PUSH(plan->context, plan->free, variable);
    Block *block = new_block(plan, variable, transform);
    set_start(plan, block,
              start ? start : transform_value(plan->graph, &transform, ir_const(plan->graph, 0)));
    return block;
}

/* A draw with the law's mean and variance, or its centre where a normal draw could leave the support. */
static Node *drawn_start(Plan *plan, const Variable *variable) {
    Graph *graph = plan->graph;
    const Entry *mean = law_entry(variable->start_law, "mean"),
                *variance = law_entry(variable->start_law, "variance");
    const Entry *centre = mean ? mean : law_entry(variable->start_law, "median");
    if (!centre)
        context_fail(plan->context, STATUS_INPUT, variable->start_law->location,
                     "`%s` cannot give a start, as it has no `mean` or `median` entry",
                     variable->start_law->text);
    Support support = variable->type.support;
    if (!variance || (support != SUPPORT_REAL && support != SUPPORT_POSITIVE))
        return centre->node;
    double *draws = NEW(plan->context, double, axes_size(variable->axes));
    Random random = {.seed = plan->seed, .stream = table_hash(variable->name, strlen(variable->name))};
    for (long i = 0; i < axes_size(variable->axes); i++)
        draws[i] = random_normal(&random);
    Node *normal = ir_array(graph, variable->axes, draws);
    if (variable->start_law->type.support == SUPPORT_REAL)
        return ir_add(graph, centre->node, ir_mul(graph, ir_sqrt(graph, variance->node), normal));
    Node *spread = ir_unary(graph, OP_LOG1P, ir_div(graph, variance->node, ir_square(graph, centre->node)));
    Node *exponent =
        ir_sub(graph, ir_mul(graph, ir_sqrt(graph, spread), normal), ir_scale(graph, 0.5, spread));
    return ir_mul(graph, centre->node, ir_exp(graph, exponent));
}

static Node *given_start(Plan *plan, const Variable *variable) {
    Graph *graph = plan->graph;
    Node *start = variable->initial     ? ir_array(graph, variable->axes, variable->initial)
                  : variable->start_law ? drawn_start(plan, variable)
                                        : variable->start;
    if (!start)
        return NULL;
    start = plan_expand(plan, start);
    if (start->uses)
        context_fail(plan->context, STATUS_INPUT, variable->location,
                     "the start of `%s` may use only data and held params", variable->name);
    start = evaluate_node(graph, start);
    require_support(plan, variable->name, variable->type, start, variable->axes, ir_const(graph, 1),
                    variable->location);
    return start;
}

/* Bounds that span orders of magnitude say nothing of a scale's size, so their middle is a poor start. Such a
 * param is moved as a positive one, and only held within them. */
static bool is_loose_scale(Plan *plan, const Variable *variable) {
    Type type = variable->type;
    return type_is_bounded(type) && !plan->problem && type.low->op == OP_CONST && type.high->op == OP_CONST &&
           type.low->number >= 0 && type.high->number >= fmax(LOOSE_BOUND, LOOSE_BOUND * type.low->number);
}

static bool is_real_weight(const Variable *variable) {
    return variable->weight && variable->type.support == SUPPORT_REAL;
}

/* A weight's own start is of its coordinates. One from `--init` is of its value, whose offset may use
 * earlier weights. */
static void start_weight(Plan *plan, Block *block, Node *start) {
    Graph *graph = plan->graph;
    start = block->variable->initial ? transform_coordinates(graph, &block->transform, start) : start;
    for (long b = plan->coordinates->blocks.count - 1; b >= 0 && start->uses; b--) {
        const Block *other = plan->coordinates->blocks.items[b];
        if (!other->given)
            continue;
        Node *given = ir_array(graph, coordinates_layout(graph, other), other->given);
        start =
            variable_read(graph, start, other->variable, transform_value(graph, &other->transform, given));
    }
    block->given = evaluate_array(graph, start, coordinates_layout(graph, block));
    set_bounds(plan, block);
}

static void start_block(Plan *plan, Block *block) {
    Graph *graph = plan->graph;
    Node *start = block->start;
    if (is_real_weight(block->variable) && start)
        start_weight(plan, block, start);
    else
        set_start(plan, block, start);
    Node *peaks = block->periods ? transform_coordinates(graph, &block->transform, block->periods) : NULL;
    if (peaks && !peaks->uses)
        block->peaks = evaluate_array(
            graph, peaks, axes_union(graph, AXES(plan->coordinates->peak), coordinates_layout(graph, block)));
}

/* A layer's weights come before its bias, whose offset may use them. */
static void order_weights(Variables free) {
    for (long i = 1; i < free.count; i++) {
        Variable *variable = free.items[i];
        for (long j = i; j && is_real_weight(variable) && is_real_weight(free.items[j - 1]) &&
                         free.items[j - 1]->axes.count < variable->axes.count;
             j--) {
            free.items[j] = free.items[j - 1];
            free.items[j - 1] = variable;
        }
    }
}

static void add_param(Plan *plan, Variable *variable) {
    Graph *graph = plan->graph;
    Type type = variable->type;
    if (type.support == SUPPORT_COUNT)
        context_fail(plan->context, STATUS_INPUT, variable->location,
                     "`%s` takes whole numbers, so it cannot be optimised; hold it with --set",
                     variable->name);
    Block *block =
        new_block(plan, variable,
                  (Transform){type.support, variable->axes, ir_const(graph, 0), ir_const(graph, 1), NULL});
    block->start = given_start(plan, variable);
    if (is_loose_scale(plan, variable)) {
        block->transform.support = SUPPORT_POSITIVE;
        block->confined = true;
    } else if (type.support == SUPPORT_INTERVAL) {
        block->transform = transform_of_type(graph, plan_type(plan, variable), variable->axes);
    } else if (type.support == SUPPORT_REAL && !block->start && must_be_positive(plan, variable)) {
        block->transform.support = SUPPORT_POSITIVE;
    }
}

static void locate_blocks(Plan *plan, Reading *reading) {
    const Coordinates *coordinates = plan->coordinates;
    for (long i = 0; i < coordinates->blocks.count; i++) {
        Block *block = coordinates->blocks.items[i];
        if (block->transform.support != SUPPORT_REAL || !block->start)
            continue;
        block->transform.offset = block->variable->weight ? block->transform.offset : block->start;
        block->located = true;
    }
    locate_params(plan, reading);
    for (long i = 0; i < coordinates->blocks.count; i++) {
        Block *block = coordinates->blocks.items[i];
        Support support = block->transform.support;
        if (block->variable->weight)
            continue;
        if (support == SUPPORT_REAL || support == SUPPORT_ORDERED) {
            reading_depart(plan, reading, block->variable, block->transform.offset);
        } else if (block->located) {
            reading_define(plan->graph, reading, (Definition){block->variable, block->transform.scale});
            block->suggested = NEW(plan->context, double, block->size);
        }
    }
}

Coordinates *coordinates_choose(Plan *plan) {
    Coordinates *coordinates = plan->coordinates = NEW(plan->context, Coordinates, 1);
    coordinates->problems = plan->problem ? plan->problem->extent : 1;
    coordinates->reach = plan->free.count ? scale_reach(plan) : REACH;
    coordinates->far = coordinates->reach > REACH;
    if (!plan->free.count)
        return coordinates;
    order_weights(plan->free);
    for (long i = 0; i < plan->free.count; i++)
        add_param(plan, plan->free.items[i]);
    start_inside_ends(plan);
    find_periods(plan);
    scale_weights(plan);
    Reading reading = reading_of(plan);
    centre_predictors(plan, &reading);
    find_levels(plan, &reading);
    locate_blocks(plan, &reading);
    Terms terms = reading_for_sizes(plan->graph, &reading);
    scale_params(plan, terms, reading.departures);
    find_equal_parts(plan, reading.terms);
    mixings_finish(plan, reading.terms, reading.departures);
    start_loadings(plan, terms, reading.departures);
    find_steps(plan);
    for (long i = 0; i < coordinates->blocks.count; i++)
        start_block(plan, coordinates->blocks.items[i]);
    return coordinates;
}

/* The blocks that are taken, or those that are not, moved up to close the gaps. */
static Coordinates part_of(Context *context, const Coordinates *all, const bool *taken, bool wanted) {
    Coordinates part = {.problems = all->problems,
                        .levels = all->levels,
                        .reach = all->reach,
                        .far = all->far,
                        .peak = all->peak};
    part.lower = NEW(context, double, all->size);
    part.upper = NEW(context, double, all->size);
    long *places = NEW(context, long, all->size);
    for (long b = 0; b < all->blocks.count; b++) {
        Block *block = all->blocks.items[b];
        if (taken[b] != wanted)
            continue;
        long first = block->first;
        block->first = part.size;
        for (long i = first; i < first + block->size; i++) {
            part.lower[part.size] = all->lower[i];
            part.upper[part.size] = all->upper[i];
            places[i] = ++part.size;
        }
        PUSH(context, part.blocks, block);
    }
    for (long m = 0; m < all->mixings.count; m++) {
        Mixing mixing = all->mixings.items[m];
        bool within = true;
        mixing.at = COPY(context, long, mixing.at, mixing.count);
        for (long i = 0; i < mixing.count; i++)
            within &= (mixing.at[i] = places[mixing.at[i]] - 1) >= 0;
        if (within)
            PUSH(context, part.mixings, mixing);
    }
    return part;
}

Coordinates *coordinates_take(Plan *plan, Variables variables) {
    Coordinates all = *plan->coordinates;
    bool *taken = NEW(plan->context, bool, all.blocks.count);
    for (long b = 0; b < all.blocks.count; b++)
        taken[b] = variables_find(variables, all.blocks.items[b]->variable) >= 0;
    Variables left = {0};
    for (long i = 0; i < plan->free.count; i++)
        if (variables_find(variables, plan->free.items[i]) < 0)
            PUSH(plan->context, left, plan->free.items[i]);
    plan->free = left;
    *plan->coordinates = part_of(plan->context, &all, taken, false);
    Coordinates own = part_of(plan->context, &all, taken, true);
    return COPY(plan->context, Coordinates, &own, 1);
}

static bool is_free_length(const Block *block) {
    return block->resolution > 0 && !block->given && !block->peaks;
}

static int count_lengths(const Coordinates *coordinates, bool *finely_sampled) {
    int lengths = 0;
    *finely_sampled = false;
    for (long i = 0; i < coordinates->blocks.count; i++) {
        const Block *block = coordinates->blocks.items[i];
        lengths += is_free_length(block);
        *finely_sampled |= is_free_length(block) && block->resolution > 30;
    }
    return lengths;
}

/* A period's other starts come straight after the first, and one more leaves it at its typical size. */
static int period_starts(const Coordinates *coordinates) { return coordinates->peak ? PERIOD_STARTS : 0; }

/* All lengths short; then, if the inputs are dense, all near their spacing; then each in turn long. Levels of
 * a hierarchy compete for the same variation, so moving their lengths together finds far fewer optima. */
int coordinates_designed_starts(const Coordinates *coordinates) {
    bool finely_sampled;
    int lengths = count_lengths(coordinates, &finely_sampled);
    return 1 + period_starts(coordinates) + finely_sampled + lengths;
}

static double length_start(const Block *block, int stage, bool own_turn, Random *random) {
    double spacing = MIN(0, 0.55 - log(block->resolution)), brief = MAX(spacing, SHORT_LENGTH);
    if (random)
        return spacing + (LONG_LENGTH - spacing) * random_uniform(random);
    if (block->fine && stage >= 0 && !own_turn)
        return spacing;
    return own_turn ? LONG_LENGTH : stage < 0 ? MIN(brief, spacing + 0.7) : brief;
}

/* A wide triangle of entries near 1 is all but singular. */
static double jitter_size(const Block *block) {
    Axes axes = block->transform.axes;
    bool matrix = support_rank(block->transform.support) == 2;
    return matrix ? fmin(1, 2 / sqrt((double)axes.at[axes.count - 1]->extent)) : 1;
}

void coordinates_start(const Coordinates *coordinates, uint64_t seed, long problem, int start,
                       double *point) {
    bool finely_sampled, all_given = true;
    int lengths = count_lengths(coordinates, &finely_sampled), length = 0;
    int turn = MAX(start - period_starts(coordinates), 0), peak = turn ? 0 : start;
    int stage = finely_sampled && turn == 1 ? -1 : turn - (finely_sampled && turn);
    bool designed = stage <= lengths;
    /* A wave that starts against the data's phase dies away, so most random starts keep its first period. */
    bool rephased = coordinates->peak && !designed && start % 4 != 3;
    for (long b = 0; b < coordinates->blocks.count; b++)
        all_given &= coordinates->blocks.items[b]->given != NULL;
    Random random = {.seed = seed, .stream = (uint64_t)start};
    for (long b = 0; b < coordinates->blocks.count; b++) {
        const Block *block = coordinates->blocks.items[b];
        Support support = block->transform.support;
        length += is_free_length(block);
        double common = random_normal(&random), size = jitter_size(block);
        for (long i = 0; i < block->size; i++) {
            double *u = &point[block->first + i], jitter = designed ? 0 : size * random_normal(&random);
            double period = block->peaks && (designed ? peak < PERIOD_STARTS : rephased)
                                ? block->peaks[(peak * coordinates->problems + problem) * block->size + i]
                                : NAN;
            if (isfinite(period)) {
                *u = period;
                continue;
            }
            if (block->given && !isnan(block->given[problem * block->size + i]))
                *u = block->given[problem * block->size + i] + (block->guessed ? 1.5
                                                                : all_given    ? 0.5
                                                                               : 0) *
                                                                   jitter;
            else if (block->suggested && designed)
                *u = block->suggested[i];
            else if (block->resolution > 0)
                *u = block->power *
                     length_start(block, stage, stage && stage == length, designed ? NULL : &random);
            else if (rephased && block->bends && support == SUPPORT_REAL)
                *u = M_PI * (2 * random_uniform(&random) - 1);
            else if (support == SUPPORT_POSITIVE)
                *u = block->degree * (SHARE + (designed ? 0 : 0.7 * common - 0.3 + 0.2 * jitter));
            else
                *u = block->located && !block->bends ? 0
                     : support == SUPPORT_COVARIANCE ? 0.2 * jitter
                                                     : 0.5 * jitter;
            if (block->symmetric && !block->given && !(block->suggested && designed))
                *u += 0.5 * size * random_normal(&random);
        }
    }
}

typedef struct {
    const Coordinates *coordinates;
    const double *points;
    Axis *extra;
    Table values; /* by block */
} Binder;

static Node *bind_use(Graph *graph, Node *node, void *state);

static Node *block_value(Graph *graph, Binder *binder, const Block *block) {
    long rows = (binder->extra ? binder->extra->extent : 1) * binder->coordinates->problems;
    double *own = NEW(graph->context, double, rows * block->size);
    for (long row = 0; row < rows; row++)
        memcpy(own + row * block->size, binder->points + row * binder->coordinates->size + block->first,
               (size_t)block->size * sizeof *own);
    Axes layout =
        axes_union(graph, binder->extra ? AXES(binder->extra) : NO_AXES, coordinates_layout(graph, block));
    Node *value = transform_value(graph, &block->transform, ir_array(graph, layout, own));
    value = ir_rewrite(graph, value, USES_VARIABLE, bind_use, binder);
    return value->uses ? value : evaluate_node(graph, value);
}

static Node *bind_use(Graph *graph, Node *node, void *state) {
    Binder *binder = state;
    const Block *block =
        node_variable(node) ? coordinates_block(binder->coordinates, node_variable(node)) : NULL;
    if (!block)
        return node;
    Node *value = *table_value(graph->context, &binder->values, (const void *)&block, sizeof(Block *));
    if (!value) {
        value = block_value(graph, binder, block);
        *table_value(graph->context, &binder->values, (const void *)&block, sizeof(Block *)) = value;
    }
    return ir_at(graph, value, block->variable->axes, node->operands);
}

double *coordinates_mixed(const Plan *plan, const double *points) {
    const Coordinates *coordinates = plan->coordinates;
    double *mixed = COPY(plan->context, double, points, coordinates->problems * coordinates->size);
    for (long p = 0; p < coordinates->problems; p++)
        coordinates_mix(coordinates, p, mixed + p * coordinates->size, 1);
    return mixed;
}

void coordinates_bind_all(Plan *plan, long count, Node **nodes, const double *points, Axis *extra) {
    Binder binder = {.coordinates = plan->coordinates, .points = points, .extra = extra};
    for (long i = 0; i < count; i++)
        nodes[i] = ir_rewrite(plan->graph, nodes[i], USES_VARIABLE, bind_use, &binder);
}

Node *coordinates_bind(Plan *plan, Node *node, const double *points, Axis *extra) {
    coordinates_bind_all(plan, 1, &node, points, extra);
    return node;
}

static Node *read_use(Graph *graph, Node *node, void *state) {
    const Definition *definition = state;
    return node_variable(node) == definition->variable
               ? ir_gather(graph, definition->value, definition->variable->axes, node->operands)
               : node;
}

Node *variable_read(Graph *graph, Node *node, const Variable *variable, Node *value) {
    return ir_rewrite(graph, node, USES_VARIABLE, read_use, &(Definition){variable, value});
}

Node *coordinates_read(Plan *plan, Node *node, Node *const *inputs, Node *problem) {
    Graph *graph = plan->graph;
    for (long b = plan->coordinates->blocks.count - 1; b >= 0; b--) {
        const Block *block = plan->coordinates->blocks.items[b];
        graph->here = block->variable->location;
        Node *value = transform_value(graph, &block->transform, inputs[b]);
        value = block->problem && problem ? ir_at1(graph, value, block->problem, problem) : value;
        node = variable_read(graph, node, block->variable, value);
    }
    return node;
}
