#include "compiler/plan/posterior/unfolding.h"

#include "compiler/ir/passes.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/process.h"
#include "compiler/plan/posterior/requests.h"
#include "runtime/cluster/topographic.h"
#include "runtime/ranks/ranks.h"

#include <math.h>

/* Operations that may be spent however few the search took. */
static const double FREE_WORK = 6e9;
enum { FEWEST_STARTS = 3, MOST_STARTS = 32 };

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

/* Where the likelihood is not concave, the cell counts as missing. */
static void expand_reading(Unfolding *unfolding, const Reading *reading) {
    Graph *graph = unfolding->plan->graph;
    Axes axes = reading->call->axes;
    const double *value = means_of(unfolding, 1, &reading->call, axes)->estimate.data;
    Node *stand_in = ir_input(graph, "value", axes), *fitted = ir_array(graph, axes, value), *slopes[2];
    Node *total = ir_replace(graph, term_total(graph, reading->term, NO_AXES), 1, &reading->call, &stand_in);
    ir_gradient(graph, total, ir_const(graph, 1), 1, &stand_in, &slopes[0]);
    ir_gradient(graph, ir_sum(graph, slopes[0], axes), ir_const(graph, -1), 1, &stand_in, &slopes[1]);
    for (int i = 0; i < COUNT_OF(slopes); i++)
        slopes[i] = ir_replace(graph, slopes[i], 1, &stand_in, &fitted);
    const Value *means = means_of(unfolding, COUNT_OF(slopes), slopes, axes);
    const double *rows = evaluate_array(graph, reading->row, axes),
                 *columns = evaluate_array(graph, reading->column, axes);
    Topography *table = &unfolding->table;
    for (long i = 0, size = axes_size(axes); i < size; i++) {
        double weight = means[1].estimate.data[i], pull = means[0].estimate.data[i] + weight * value[i];
        if (!(weight > 0) || !isfinite(pull) || !(rows[i] >= 0 && rows[i] < (double)table->rows))
            continue;
        table->weight[(long)rows[i] * table->columns + (long)columns[i]] += weight;
        table->pull[(long)rows[i] * table->columns + (long)columns[i]] += pull;
    }
}

static void unfold(void *argument) {
    Unfolding *unfolding = argument;
    Plan *plan = unfolding->plan;
    Topography *table = &unfolding->table;
    const Variable *inputs = unfolding->inputs;
    long dimensions = table->dimensions, size = table->rows * dimensions;
    double starts =
        fmin(unfolding->work / topographic_cost(table->rows, table->columns, dimensions), MOST_STARTS);
    if (starts < FEWEST_STARTS)
        return;
    plan->graph->here = inputs->location;
    table->weight = NEW(plan->context, double, table->rows * table->columns);
    table->pull = NEW(plan->context, double, table->rows * table->columns);
    for (long r = 0; r < unfolding->readings.count; r++)
        expand_reading(unfolding, &unfolding->readings.items[r]);
    Node *node = variable_node(plan->graph, inputs);
    const Value *means = means_of(unfolding, 2, (Node *[]){node, ir_square(plan->graph, node)}, inputs->axes);
    double centre[TOPOGRAPHIC_MOST_DIMENSIONS] = {0}, variance[TOPOGRAPHIC_MOST_DIMENSIONS] = {0};
    for (long i = 0; i < size; i++)
        centre[i % dimensions] += means[0].estimate.data[i] / (double)table->rows;
    for (long i = 0; i < size; i++)
        variance[i % dimensions] +=
            (means[1].estimate.data[i] - pow(centre[i % dimensions], 2)) / (double)table->rows;
    table->places = NEW(plan->context, double, size);
    for (long i = 0; i < size; i++)
        table->places[i] =
            (means[0].estimate.data[i] - centre[i % dimensions]) / sqrt(variance[i % dimensions]);
    if (!all_finite(table->places, size, 1) ||
        !topographic_improve(plan->context, table, (long)starts, plan->seed))
        return;
    for (long i = 0; i < size; i++)
        table->places[i] = centre[i % dimensions] + table->places[i] * sqrt(variance[i % dimensions]);
    PUSH(plan->context, plan->better_starts, (BetterStart){inputs->name, table->places});
}

/* Whether any row may take any place: a prior that differs between rows has arranged them already. */
static bool is_exchangeable(Graph *graph, const Variable *inputs) {
    if (inputs->process || inputs->held || inputs->guide || inputs->time || !inputs->axes.count ||
        inputs->type.support != SUPPORT_REAL)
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
        if (unfolding.readings.count && unfolding.table.dimensions <= TOPOGRAPHIC_MOST_DIMENSIONS &&
            unfolding.table.columns > unfolding.table.dimensions &&
            is_exchangeable(plan->graph, unfolding.inputs))
            ranks_try(plan->context, grace, unfold, &unfolding);
    }
}
