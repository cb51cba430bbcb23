#include "compiler/plan/posterior/unfolding.h"

#include "compiler/ir/passes.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/classes.h"
#include "compiler/plan/analysis/process.h"
#include "compiler/plan/faults.h"
#include "compiler/plan/posterior/requests.h"
#include "compiler/plan/start/wild.h"
#include "runtime/cluster/strays.h"
#include "runtime/ranks/ranks.h"
#include "runtime/support/sort.h"

#include <float.h>
#include <math.h>

/* Operations that may be spent however few the search took. */
static const double FREE_WORK = 6e9;
/* In nats. The kernel and the noise were fitted to the old places, so a move gains more than it seems to. But
 * on a lattice a row has its other modes already. */
static const double LEAST_GAIN = -4, LEAST_GAIN_ON_LATTICE = 1;
static const double SKEWED = 0.2;
static const double MAP_OVERSTATES = 2; /* its gain, against that of moving strays */
enum { FEWEST_STARTS = 3, MOST_STARTS = 96 };

/* A function that a term of the likelihood calls at rows of the inputs. */
typedef struct {
    const Term *term;
    Node *call;
    Node *row, *column; /* data, over the call's axes */
} Reading;

typedef struct {
    Plan *plan;
    double *points, work;
    const Variable *inputs;
    LIST(Reading) readings;
    Topography table;
    double centre[TOPOGRAPHIC_MOST_DIMENSIONS], sd[TOPOGRAPHIC_MOST_DIMENSIONS]; /* of the places */
} Unfolding;

static Node *flat_position(Graph *graph, const Node *use, int axes) {
    Node *position = ir_const(graph, 0);
    for (int i = 0; i < axes; i++)
        position = ir_add(graph, ir_scale(graph, (double)node_variable(use)->axes.at[i]->extent, position),
                          use->operands[i]);
    return position;
}

/* Each copy of each function is a column. */
static Node *column_of(Unfolding *unfolding, const Node *call) {
    Graph *graph = unfolding->plan->graph;
    const Variable *function = node_variable(call);
    Variables variables = unfolding->plan->model->variables;
    long first = 0;
    for (long i = 0; i < variables.count && variables.items[i] != function; i++)
        first += variables.items[i]->process ? axes_size(variables.items[i]->axes) : 0;
    unfolding->table.columns = MAX(unfolding->table.columns, first + axes_size(function->axes));
    return ir_shift(graph, (double)first, flat_position(graph, call, function->axes.count));
}

static void add_reading(Unfolding *unfolding, const Term *term, Node *call) {
    Graph *graph = unfolding->plan->graph;
    const Variable *inputs = unfolding->inputs;
    const Node *use = process_input(graph, call);
    Axis *vector = node_variable(call)->process->input;
    if (node_variable(use) != inputs || !use->count ||
        (vector && use->operands[use->count - 1] != ir_iota(graph, vector)))
        return;
    long dimensions = vector ? vector->extent : 1;
    Reading reading = {term, call, flat_position(graph, use, use->count - (vector != NULL)),
                       column_of(unfolding, call)};
    if (reading.row->uses || reading.column->uses ||
        (vector && inputs->axes.at[use->count - 1]->extent != dimensions) ||
        (unfolding->readings.count && dimensions != unfolding->table.dimensions))
        return;
    unfolding->table.dimensions = dimensions;
    unfolding->table.rows = axes_size(inputs->axes) / dimensions;
    PUSH(graph->context, unfolding->readings, reading);
}

/* The means of some nodes, each over its `axes`. */
static const Value *means_of(const Unfolding *unfolding, int count, Node *const *nodes, Axes axes) {
    Requests requests = {unfolding->plan, .graph = unfolding->plan->graph};
    for (int i = 0; i < count; i++)
        request_moments(&requests, value_over(unfolding->inputs->name, VALUE_STATE, axes), axes,
                        (Moments){plan_moments(unfolding->plan, nodes[i], axes).mean, NULL});
    Result answers = {0};
    requests_answer(&requests, unfolding->points, true, &answers);
    return answers.values.items;
}

/* Minus the likelihood's curvature in the function's value. Under heavy tails that vanishes at a row that is
 * out of place, so there it is that of the parabola about the observation that has the same slope. */
static Node *weight_of(Graph *graph, const Reading *reading, Node *stand_in, Node *slope) {
    const Term *term = reading->term;
    const Entry *middle = has_heavy_tails(term) ? law_middle(term->law) : NULL;
    Node *miss =
        middle ? ir_sub(graph, term->value, ir_replace(graph, middle->node, 1, &reading->call, &stand_in))
               : NULL;
    bool by_secant = miss && !axes_minus(miss->axes, stand_in->axes).count;
    Node *falling;
    ir_gradient(graph, ir_sum(graph, by_secant ? miss : slope, stand_in->axes), ir_const(graph, -1), 1,
                &stand_in, &falling);
    return by_secant ? ir_div(graph, ir_mul(graph, slope, falling), miss) : falling;
}

/* Where the likelihood is not concave, the cell counts as missing. */
static void expand_reading(Unfolding *unfolding, const Reading *reading) {
    Graph *graph = unfolding->plan->graph;
    Axes axes = reading->call->axes;
    Node *mean = process_at(graph, node_variable(reading->call)->process->mean, reading->call);
    const Value *values =
        means_of(unfolding, 2, (Node *[]){reading->call, ir_sub(graph, reading->call, mean)}, axes);
    const double *value = values[0].estimate.data, *departure = values[1].estimate.data;
    Node *stand_in = ir_input(graph, "value", axes), *fitted = ir_array(graph, axes, value), *slopes[2];
    Node *total = ir_replace(graph, term_total(graph, reading->term, NO_AXES), 1, &reading->call, &stand_in);
    ir_gradient(graph, total, ir_const(graph, 1), 1, &stand_in, &slopes[0]);
    slopes[1] = weight_of(graph, reading, stand_in, slopes[0]);
    for (int i = 0; i < COUNT_OF(slopes); i++)
        slopes[i] = ir_replace(graph, slopes[i], 1, &stand_in, &fitted);
    const Value *means = means_of(unfolding, COUNT_OF(slopes), slopes, axes);
    const double *rows = evaluate_array(graph, reading->row, axes),
                 *columns = evaluate_array(graph, reading->column, axes);
    Topography *table = &unfolding->table;
    for (long i = 0, size = axes_size(axes); i < size; i++) {
        double weight = means[1].estimate.data[i], pull = means[0].estimate.data[i] + weight * departure[i];
        if (!(weight > 0) || !isfinite(pull) || !(rows[i] >= 0 && rows[i] < (double)table->rows))
            continue;
        table->weight[(long)rows[i] * table->columns + (long)columns[i]] += weight;
        table->pull[(long)rows[i] * table->columns + (long)columns[i]] += pull;
    }
}

/* Sets the table's places to the inputs, standardised. Returns whether they are finite. */
static bool read_places(Unfolding *unfolding) {
    Graph *graph = unfolding->plan->graph;
    Topography *table = &unfolding->table;
    long dimensions = table->dimensions, size = table->rows * dimensions;
    Node *node = variable_node(graph, unfolding->inputs);
    const Value *means =
        means_of(unfolding, 2, (Node *[]){node, ir_square(graph, node)}, unfolding->inputs->axes);
    double square[TOPOGRAPHIC_MOST_DIMENSIONS] = {0};
    for (long i = 0; i < size; i++) {
        unfolding->centre[i % dimensions] += means[0].estimate.data[i] / (double)table->rows;
        square[i % dimensions] += means[1].estimate.data[i] / (double)table->rows;
    }
    for (long k = 0; k < dimensions; k++)
        unfolding->sd[k] = sqrt(square[k] - pow(unfolding->centre[k], 2));
    table->places = NEW(graph->context, double, size);
    for (long i = 0; i < size; i++)
        table->places[i] =
            (means[0].estimate.data[i] - unfolding->centre[i % dimensions]) / unfolding->sd[i % dimensions];
    return all_finite(table->places, size, 1);
}

static double *in_own_units(const Unfolding *unfolding, const double *places, long count) {
    long dimensions = unfolding->table.dimensions;
    double *inputs = NEW(unfolding->plan->context, double, count *dimensions);
    for (long i = 0; i < count * dimensions; i++)
        inputs[i] = unfolding->centre[i % dimensions] + places[i] * unfolding->sd[i % dimensions];
    return inputs;
}

/* The mean of a node over `axes`, at the first position of any others. */
static const double *mean_at_first(const Unfolding *unfolding, Node *node, Axes axes) {
    Graph *graph = unfolding->plan->graph;
    for (Axes others = axes_minus(node->axes, axes); others.count--;)
        node = ir_at1(graph, node, others.at[others.count], ir_const(graph, 0));
    return means_of(unfolding, 1, &node, axes)->estimate.data;
}

/* On a line, what lies between the rows is inside their support. */
static void bar_outside_rows(const Terrain *terrain, long rows, double *logs) {
    double low = INFINITY, high = -INFINITY;
    for (long i = 0; i < rows; i++) {
        low = fmin(low, terrain->points[terrain->nodes + i]);
        high = fmax(high, terrain->points[terrain->nodes + i]);
    }
    for (long g = 0; g < terrain->nodes; g++)
        logs[g] = terrain->points[g] < low || terrain->points[g] > high ? -INFINITY : logs[g];
}

/* The first function's fitted kernel stands for them all. */
static void survey_terrain(const Unfolding *unfolding, Terrain *terrain) {
    Graph *graph = unfolding->plan->graph;
    const Variable *inputs = unfolding->inputs;
    const Process *process = node_variable(unfolding->readings.items[0].call)->process;
    Axis *point = axis_new(graph, "point", terrain->nodes + unfolding->table.rows, NULL);
    Axis *anchor = axis_new(graph, "anchor", terrain->anchors, NULL);
    Axes vector = process->input ? AXES(process->input) : NO_AXES;
    Node *points = ir_array(graph, axes_union(graph, AXES(point), vector),
                            in_own_units(unfolding, terrain->points, point->extent));
    Node *anchors = ir_at1(graph, points, point, integer_array(graph, AXES(anchor), terrain->anchor));
    Node *from_points = variable_bind(graph, process->covariance, process->left, points);
    terrain->kernel = mean_at_first(unfolding, variable_bind(graph, from_points, process->right, anchors),
                                    AXES(point, anchor));
    terrain->variance =
        mean_at_first(unfolding, variable_bind(graph, from_points, process->right, points), AXES(point));
    Axes own = vector.count ? AXES(inputs->axes.at[inputs->axes.count - 1]) : NO_AXES;
    Node *prior = inputs->law ? variable_bind(graph, inputs->law->logpdf, inputs->law->point,
                                              ir_rename(graph, points, vector, own))
                              : ir_const(graph, 0);
    prior = finite_or(graph, prior, ir_const(graph, -FLT_MAX));
    double *logs =
        COPY(graph->context, double,
             mean_at_first(unfolding, ir_sum(graph, prior, axes_common(own, prior->axes)), AXES(point)),
             point->extent);
    if (inputs->type.support != SUPPORT_REAL)
        bar_outside_rows(terrain, unfolding->table.rows, logs);
    terrain->log_prior = logs;
    terrain->least_gain = unfolding->plan->lattices.count ? LEAST_GAIN_ON_LATTICE : LEAST_GAIN;
}

static void suggest(const Unfolding *unfolding, const double *places, bool local) {
    BetterStart start = {unfolding->inputs->name, in_own_units(unfolding, places, unfolding->table.rows),
                         local};
    PUSH(unfolding->plan->context, unfolding->plan->better_starts, start);
}

/* The rows of a line in the order of some keys, at the places that they now have between them. So they keep
 * the shape of their prior, whatever it is. */
static const double *reordered(const Unfolding *unfolding, const double *places, const double *keys,
                               double sign) {
    long rows = unfolding->table.rows;
    double *sorted = COPY(unfolding->plan->context, double, places, rows);
    double *moved = NEW(unfolding->plan->context, double, rows);
    Ranked *order = NEW(unfolding->plan->context, Ranked, rows);
    for (long i = 0; i < rows; i++)
        order[i] = (Ranked){sign * keys[i], i};
    sort_ranked(order, rows);
    sort_numbers(sorted, rows);
    for (long i = 0; i < rows; i++)
        moved[order[i].position] = sorted[i];
    return moved;
}

static bool is_skewed(const Terrain *terrain) {
    double moments[4] = {0};
    for (long g = 0; g < terrain->nodes && terrain->log_prior; g++)
        for (int k = 0; k < COUNT_OF(moments); k++)
            moments[k] += exp(terrain->log_prior[g]) * pow(terrain->points[g], k);
    double mean = moments[1] / moments[0], variance = moments[2] / moments[0] - mean * mean;
    return fabs(moments[3] / moments[0] - mean * (3 * variance + mean * mean)) > SKEWED * pow(variance, 1.5);
}

static void unfold(void *argument) {
    Unfolding *unfolding = argument;
    Plan *plan = unfolding->plan;
    Topography *table = &unfolding->table;
    double starts =
        fmin(unfolding->work / topographic_cost(table->rows, table->columns, table->dimensions), MOST_STARTS);
    plan->graph->here = unfolding->inputs->location;
    if (starts < FEWEST_STARTS || !read_places(unfolding))
        return;
    table->weight = NEW(plan->context, double, table->rows * table->columns);
    table->pull = NEW(plan->context, double, table->rows * table->columns);
    for (long r = 0; r < unfolding->readings.count; r++)
        expand_reading(unfolding, &unfolding->readings.items[r]);
    Terrain terrain = strays_terrain(plan->context, table);
    const double *mended = NULL, *places = terrain.points + terrain.nodes * table->dimensions;
    double by_strays = 0;
    if (strays_cost(table, &terrain) < unfolding->work) {
        survey_terrain(unfolding, &terrain);
        mended = strays_move(plan->context, table, &terrain, &by_strays);
    }
    double by_map = topographic_improve(plan->context, table, (long)starts, plan->seed);
    bool folded = by_map > 0, skewed = table->dimensions == 1 && is_skewed(&terrain);
    bool strays_first = by_map < MAP_OVERSTATES * by_strays;
    if (mended && strays_first)
        suggest(unfolding, mended, true);
    if (folded)
        suggest(unfolding,
                skewed || unfolding->inputs->type.support != SUPPORT_REAL
                    ? reordered(unfolding, places, table->places, 1)
                    : table->places,
                false);
    if (mended && !strays_first)
        suggest(unfolding, mended, true);
    if (skewed) /* nothing else tells a line from its mirror image */
        suggest(unfolding, reordered(unfolding, places, folded ? table->places : places, -1), false);
}

/* Whether any row may take any place: a prior that differs between rows has arranged them already. */
static bool is_exchangeable(Graph *graph, const Variable *inputs) {
    if (inputs->process || inputs->held || inputs->guide || inputs->time || !inputs->axes.count ||
        inputs->type.support > SUPPORT_INTERVAL)
        return false;
    return !inputs->law ||
           !axes_has(variable_bind(graph, inputs->law->logpdf, inputs, ir_const(graph, 0))->axes,
                     inputs->axes.at[0]);
}

void unfolding_suggest(Plan *plan, double *points, long spent) {
    const double grace = 0.2; /* in seconds after a stop, which leaves no time to act on the answer */
    Variables variables = plan->model->variables;
    Unfolding blank = {plan, points, .work = fmax(FREE_WORK, plan->explanation.flops * (double)spent)};
    bool functions = false;
    for (long i = 0; i < variables.count; i++)
        functions |= variables.items[i]->process != NULL;
    for (long i = 0; i < variables.count && functions && !plan->problem; i++) {
        Unfolding unfolding = blank;
        unfolding.inputs = variables.items[i];
        for (const Term *term = plan->original.items; term < plan->original.items + plan->original.count;
             term++) {
            Nodes uses = term->factor ? variable_uses(plan->graph, term->log) : (Nodes){0};
            for (long u = 0; u < uses.count; u++)
                if (node_variable(uses.items[u])->process)
                    add_reading(&unfolding, term, uses.items[u]);
        }
        long most = unfolding.inputs->type.support == SUPPORT_REAL ? TOPOGRAPHIC_MOST_DIMENSIONS : 1;
        if (unfolding.readings.count && unfolding.table.dimensions <= most &&
            unfolding.table.columns > unfolding.table.dimensions &&
            is_exchangeable(plan->graph, unfolding.inputs))
            ranks_try(plan->context, grace, unfold, &unfolding);
    }
}
