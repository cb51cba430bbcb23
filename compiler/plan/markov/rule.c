/* The rule that integrates out functions of one input by Kalman smoothing (runtime/linalg/smoother.h). The
 * rows are sorted by copy and then by input, and the state starts afresh with each copy. */
#include "compiler/ir/monomial.h"
#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/classes.h"
#include "compiler/plan/markov/modes.h"
#include "compiler/plan/state.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char RULE[] = "Kalman smoothing";

/* With fewer distinct inputs to a copy, dense blocks are as quick. */
enum { FEWEST_INPUTS = 100, MOST_SERIES = MOST_STATES * (2 * MOST_STATES + 5) + 3 };

typedef struct {
    double copy, input;
    long cell;
} Stop;

typedef struct {
    Plan *plan;
    Graph *graph;
    Variables functions;
    long term;
    Quadratic quadratic;
    StateShape shape;
    Stop *stops;
    Axis *row, *series;
    Node *smoothed; /* over both, and the problems */
} Smoothing;

/* The state's vectors for a sum of calls, and its transition over a distance. */
typedef struct {
    Node *left[MOST_STATES], *right[MOST_STATES];
    Node *variance;
    Mode modes[MOST_STATES];
    int mode_count;
} Reading;

static void smooth_run(const Frame *frame) {
    const StateShape *shape = frame->node->payload;
    StateSeries at = state_series(shape);
    Series in[MOST_SERIES], out[MOST_SERIES];
    for (long cell = 0; cell < frame_cells(frame); cell++) {
        for (int i = 0; i < at.inputs; i++)
            in[i] = (Series){frame_at(frame, &frame->operands[i], cell), frame->operands[i].core[0]};
        for (int i = 0; i < at.count; i++)
            out[i] = (Series){frame_at(frame, &frame->result, cell) + i * frame->result.core[0],
                              frame->result.core[1]};
        smooth(shape, frame->node->bound.at[0]->extent, in, out);
    }
}

static double smooth_flops(const Node *node) {
    const StateShape *shape = node->payload;
    return (double)node->bound.at[0]->extent * (200 + 16 * pow(shape->states, 3));
}

static const Routine smooth_routine = {.name = "smooth", .run = smooth_run, .flops = smooth_flops};

static Node *input_of(const Node *call) { return call->operands[call->count - 1]; }

static Node *copy_of(Plan *plan, const Node *call) {
    const Variable *function = node_variable(call);
    Node *key = ir_const(plan->graph, 0);
    for (int i = 0; i < function->axes.count; i++)
        if (i != plan_problem_slot(plan, function))
            key = ir_add(plan->graph, ir_scale(plan->graph, (double)function->axes.at[i]->extent, key),
                         call->operands[i]);
    return key;
}

static Node *problem_of(Plan *plan, const Node *call) {
    return plan->problem ? call->operands[plan_problem_slot(plan, node_variable(call))]
                         : ir_const(plan->graph, 0);
}

/* Whether all of the functions' calls under `node` are at one place for each cell of `axes`, known from data.
 */
static bool calls_agree(const Smoothing *smoothing, Node *node, Axes axes) {
    Plan *plan = smoothing->plan;
    Nodes uses = variable_uses(plan->graph, node);
    const Node *first = NULL;
    for (long i = 0; i < uses.count; i++) {
        const Node *call = uses.items[i];
        if (variables_find(smoothing->functions, node_variable(call)) < 0)
            continue;
        first = first ? first : call;
        if (input_of(call) != input_of(first) || copy_of(plan, call) != copy_of(plan, first) ||
            problem_of(plan, call) != problem_of(plan, first) || input_of(call)->uses ||
            copy_of(plan, call)->uses || problem_of(plan, call)->uses || axes_minus(call->axes, axes).count)
            return false;
    }
    return true;
}

static Node *with_means(const Smoothing *smoothing, Node *node) {
    for (long i = smoothing->functions.count - 1; i >= 0; i--)
        node = definition_apply(smoothing->graph, node,
                                plan_departure(smoothing->plan, smoothing->functions.items[i], NULL));
    return node;
}

static bool read_state(const Smoothing *smoothing, const Affine *affine, Reading *reading) {
    Graph *graph = smoothing->graph;
    *reading = (Reading){.variance = ir_const(graph, 0)};
    int state = 0;
    for (long f = 0; f < smoothing->functions.count; f++) {
        const Variable *function = smoothing->functions.items[f];
        Node *weight = ir_const(graph, 0);
        for (long i = 0; i < affine->parts.count; i++)
            if (node_variable(affine->parts.items[i].use) == function)
                weight = ir_add(graph, weight, affine->parts.items[i].coefficient);
        Node *call = ir_variable(graph, function, USES_LATENT, affine->parts.items[0].use->count,
                                 affine->parts.items[0].use->operands, NO_AXES);
        Modes modes;
        if (!modes_of(graph, plan_expand(smoothing->plan, function->process->covariance), call, &modes))
            return false;
        for (long m = 0; m < modes.count; m++) {
            if (state + mode_states(&modes.items[m]) > MOST_STATES)
                return false;
            reading->modes[reading->mode_count++] = modes.items[m];
            for (int k = 0; k < mode_states(&modes.items[m]); k++, state++) {
                reading->left[state] = ir_mul(graph, weight, mode_left(&modes.items[m], k));
                reading->right[state] = ir_scale(graph, mode_right(k), weight);
                reading->variance = ir_add(graph, reading->variance,
                                           ir_mul(graph, reading->left[state], reading->right[state]));
            }
        }
    }
    return true;
}

/* T's entries over `distance`, or 0 where not `linked`. It also sets the shape that says where they are. */
static Nodes transition_over(Graph *graph, const Reading *reading, Node *distance, Node *linked,
                             StateShape *shape) {
    Nodes entries = {0};
    shape->states = shape->entries = 0;
    for (int m = 0; m < reading->mode_count; shape->states += mode_states(&reading->modes[m++])) {
        const Mode *mode = &reading->modes[m];
        for (int k = 0, size = mode_states(mode); k < size * size; k++) {
            if (!mode_links(mode, k / size, k % size))
                continue;
            shape->transition[shape->entries].row = shape->states + k / size;
            shape->transition[shape->entries++].column = shape->states + k % size;
            PUSH(graph->context, entries,
                 ir_mul(graph, linked, mode_transition(graph, mode, k / size, k % size, distance)));
        }
    }
    return entries;
}

static int compare_stops(const void *left, const void *right) {
    const Stop *a = left, *b = right;
    if (a->copy != b->copy)
        return a->copy < b->copy ? -1 : 1;
    return a->input != b->input ? (a->input < b->input ? -1 : 1) : (a->cell > b->cell) - (a->cell < b->cell);
}

/* The distance from each of some places to its nearest row on one side, if that is in the same copy. */
typedef struct {
    Node *row, *distance, *linked;
} Neighbour;

static Neighbour neighbour(const Smoothing *smoothing, const Node *call, int side) {
    Graph *graph = smoothing->graph;
    Node *copy = copy_of(smoothing->plan, call);
    Axes axes = axes_canonical(axes_union(graph, copy->axes, input_of(call)->axes));
    long cells = axes_size(axes), count = smoothing->row->extent;
    const double *copies = evaluate_array(graph, copy, axes),
                 *inputs = evaluate_array(graph, input_of(call), axes);
    double *row = NEW(graph->context, double, cells), *distance = NEW(graph->context, double, cells);
    double *linked = NEW(graph->context, double, cells);
    for (long i = 0; i < cells; i++) {
        Stop place = {copies[i], inputs[i], INT64_MAX};
        long low = 0, high = count;
        while (low < high)
            if (compare_stops(&smoothing->stops[(low + high) / 2], &place) < 0)
                low = (low + high) / 2 + 1;
            else
                high = (low + high) / 2;
        low -= !side;
        linked[i] = low >= 0 && low < count && smoothing->stops[low].copy == place.copy;
        row[i] = linked[i] != 0 ? (double)low : 0;
        distance[i] = linked[i] != 0 ? fabs(smoothing->stops[low].input - place.input) : 0;
    }
    return (Neighbour){ir_array(graph, axes, row), ir_array(graph, axes, distance),
                       ir_array(graph, axes, linked)};
}

static Node *series_at(const Smoothing *smoothing, int series, Node *row, Node *problem) {
    Graph *graph = smoothing->graph;
    Node *indices[] = {ir_const(graph, series), row, problem};
    Axes axes = axes_union(graph, AXES(smoothing->series, smoothing->row), plan_problems(smoothing->plan));
    return ir_gather(graph, smoothing->smoothed, axes, indices);
}

/* A place between two rows is a row with infinite noise. With x = T1' left and z = T2 (right - T1 S x), for
 * the transitions from the row before it and to the row after, and b and B the latter's gradients in p and P,
 *
 *     mean = x'f + b'z,    variance = left' right - x'S x - 2 z'B z - (b'z)^2. */
static Moments smoothed_moments(Plan *plan, const Record *record, Affine affine, Axes axes) {
    (void)axes;
    const Smoothing *smoothing = record->state;
    Graph *graph = plan->graph;
    Reading reading;
    StateShape shape;
    if (!affine.parts.count)
        return (Moments){affine.constant, ir_const(graph, 0)};
    INVARIANT(plan->context, read_state(smoothing, &affine, &reading));
    const Node *call = affine.parts.items[0].use;
    Neighbour before = neighbour(smoothing, call, 0), after = neighbour(smoothing, call, 1);
    Nodes first = transition_over(graph, &reading, before.distance, before.linked, &shape);
    Nodes second = transition_over(graph, &reading, after.distance, after.linked, &shape);
    StateSeries at = state_series(&shape);
    Node *problem = problem_of(plan, call), *zero = ir_const(graph, 0), *x[MOST_STATES], *y[MOST_STATES],
         *z[MOST_STATES];
    for (int i = 0; i < MOST_STATES; i++)
        x[i] = y[i] = z[i] = zero;
    for (int k = 0; k < shape.entries; k++) {
        Node **sum = &x[shape.transition[k].column];
        *sum = ir_add(graph, *sum, ir_mul(graph, first.items[k], reading.left[shape.transition[k].row]));
    }
    for (int k = 0; k < shape.states * shape.states; k++) {
        int i = k / shape.states, j = k % shape.states;
        y[i] =
            ir_add(graph, y[i],
                   ir_mul(graph, series_at(smoothing, at.covariance + lower_index(i, j), before.row, problem),
                          x[j]));
    }
    for (int k = 0; k < shape.entries; k++) {
        Node **gain = &reading.right[shape.transition[k].row];
        *gain = ir_sub(graph, *gain, ir_mul(graph, first.items[k], y[shape.transition[k].column]));
    }
    for (int k = 0; k < shape.entries; k++) {
        Node **sum = &z[shape.transition[k].row];
        *sum = ir_add(graph, *sum, ir_mul(graph, second.items[k], reading.right[shape.transition[k].column]));
    }
    Moments moments = {affine.constant, reading.variance};
    Node *pull = zero;
    for (int i = 0; i < shape.states; i++) {
        moments.mean = ir_add(graph, moments.mean,
                              ir_mul(graph, x[i], series_at(smoothing, at.mean + i, before.row, problem)));
        moments.variance = ir_sub(graph, moments.variance, ir_mul(graph, x[i], y[i]));
        pull = ir_add(graph, pull,
                      ir_mul(graph, z[i], series_at(smoothing, at.mean_slope + i, after.row, problem)));
        for (int j = 0; j <= i; j++) {
            Node *bend = series_at(smoothing, at.covariance_slope + lower_index(i, j), after.row, problem);
            bend = ir_scale(graph, i == j ? 2 : 4, ir_mul(graph, bend, ir_mul(graph, z[i], z[j])));
            moments.variance = ir_sub(graph, moments.variance, bend);
        }
    }
    return (Moments){ir_add(graph, moments.mean, pull),
                     ir_sub(graph, moments.variance, ir_square(graph, pull))};
}

static Moments integrate_smoothed(Plan *plan, const Record *record, Moments given, Axes axes) {
    Members members = members_of(plan->graph, ((const Smoothing *)record->state)->functions);
    return integrate_gaussian(plan, record, &members, given, axes, smoothed_moments);
}

/* Why the functions cannot be smoothed, or NULL. */
static const char *obstacle(Smoothing *smoothing) {
    Plan *plan = smoothing->plan;
    Members members = members_of(plan->graph, smoothing->functions);
    smoothing->term = -1;
    for (long t = 0; t < plan->terms.count; t++)
        if (members_involve(&members, plan->terms.items[t].log))
            smoothing->term = smoothing->term == -1 ? t : -2;
    if (smoothing->term < 0)
        return "it does not enter exactly one term";
    const Term *term = &plan->terms.items[smoothing->term];
    Node *log = with_means(smoothing, term->log);
    if (!quadratic_of(&members, log, &smoothing->quadratic) || smoothing->quadratic.products.count != 1)
        return "its likelihood is not normal";
    const Product *product = smoothing->quadratic.products.items;
    if (!product->square || !product->left.parts.count || !calls_agree(smoothing, log, term->plates))
        return "each observation must read its functions at one input, given by data";
    for (long i = 0; i < plan->model->outputs.count; i++) {
        const Output *output = plan->model->outputs.items[i];
        if (!calls_agree(smoothing, with_means(smoothing, plan_expand(plan, output->value)), output->axes))
            return "an output joins its values at several inputs";
    }
    for (long i = 0; i < plan->pending.count; i++) {
        Variable *other = plan->pending.items[i];
        NormalPrior prior;
        bool tied = other->axes.count || plan_normal_prior(plan, other, &prior);
        const Variable *first = node_variable(product->left.parts.items[0].use);
        bool unlike = other->axes.count != first->axes.count ||
                      plan_problem_slot(plan, other) != plan_problem_slot(plan, first);
        if (variables_find(smoothing->functions, other) < 0 ? tied : unlike)
            return "other latents are better integrated out with it";
    }
    Reading reading;
    return product->axes.count || !read_state(smoothing, &product->left, &reading)
               ? "its kernel has no small state"
               : NULL;
}

/* Sorts the live cells into rows, and returns where each is along the term's plates; NULL if they are too
 * few. */
static Node **sort_rows(Smoothing *smoothing, const Node *call, Axes plates, Node *mask) {
    Graph *graph = smoothing->graph;
    Node *copy = evaluate_node(graph, copy_of(smoothing->plan, call)),
         *input = evaluate_node(graph, input_of(call));
    if (axes_minus(axes_union(graph, copy->axes, input->axes), plates).count)
        return NULL;
    Classes cells = classes_each(graph, plates, mask);
    const double *copies = evaluate_array(graph, classes_compress(graph, &cells, copy), AXES(cells.axis));
    const double *inputs = evaluate_array(graph, classes_compress(graph, &cells, input), AXES(cells.axis));
    Stop *stops = smoothing->stops = NEW(graph->context, Stop, cells.live);
    bool sorted = true;
    for (long i = 0; i < cells.live; i++) {
        stops[i] = (Stop){copies[i], inputs[i], i};
        sorted &= !i || compare_stops(&stops[i - 1], &stops[i]) < 0;
    }
    if (!sorted)
        qsort(stops, (size_t)cells.live, sizeof *stops, compare_stops);
    long most = 0;
    for (long i = 1, distinct = 1; i < cells.live; i++) {
        distinct = stops[i].copy == stops[i - 1].copy ? distinct + (stops[i].input != stops[i - 1].input) : 1;
        most = MAX(most, distinct);
    }
    if (most < FEWEST_INPUTS)
        return NULL;
    smoothing->row = axis_new(graph, "row", cells.live, NULL);
    double *order = NEW(graph->context, double, sorted ? 0 : cells.live);
    for (long i = 0; i < cells.live && !sorted; i++)
        order[i] = (double)stops[i].cell;
    Node *cell = sorted ? ir_iota(graph, smoothing->row) : ir_array(graph, AXES(smoothing->row), order);
    Node **places = NEW(graph->context, Node *, plates.count);
    for (int i = 0; i < plates.count; i++)
        places[i] = ir_at1(graph, cells.representative[i], cells.axis, cell);
    return places;
}

/* The log density of rows that say `form` ~ normal(0, noise) where `mask` is 1, up to the noise's normaliser.
 */
static Node *smoothed_density(Smoothing *smoothing, const Affine *form, Node *noise, Node *mask) {
    Graph *graph = smoothing->graph;
    Axes row = AXES(smoothing->row);
    double *gaps = NEW(graph->context, double, smoothing->row->extent),
           *linked = NEW(graph->context, double, smoothing->row->extent);
    for (long i = 1; i < smoothing->row->extent; i++) {
        linked[i] = smoothing->stops[i].copy == smoothing->stops[i - 1].copy;
        gaps[i] = linked[i] * (smoothing->stops[i].input - smoothing->stops[i - 1].input);
    }
    /* Nothing comes before the first row, so it may be like the second; on a grid they are then all alike. */
    gaps[0] = gaps[1];
    linked[0] = 1;
    Node *facts[] = {ir_unary(graph, OP_FLOOR, ir_array(graph, row, linked)),
                     ir_unary(graph, OP_ABS, ir_array(graph, row, gaps))};
    evaluate_nodes(graph, 2, facts);
    Reading reading;
    INVARIANT(graph->context, read_state(smoothing, form, &reading));
    Nodes inputs = transition_over(graph, &reading, facts[1], facts[0], &smoothing->shape);
    for (int i = 0; i < 2 * smoothing->shape.states; i++) {
        Node *value =
            i < smoothing->shape.states ? reading.left[i] : reading.right[i - smoothing->shape.states];
        PUSH(graph->context, inputs, ir_where(graph, mask, value));
    }
    PUSH(graph->context, inputs,
         ir_select(graph, mask, ir_add(graph, reading.variance, noise), ir_const(graph, 1)));
    PUSH(graph->context, inputs, ir_where(graph, mask, ir_neg(graph, form->constant)));

    StateSeries at = state_series(&smoothing->shape);
    smoothing->series = axis_new(graph, "series", at.count, NULL);
    smoothing->smoothed = ir_call(graph, &smooth_routine, &smoothing->shape, at.inputs, inputs.items, row,
                                  AXES(smoothing->series, smoothing->row));
    Node *own = ir_iota(graph, smoothing->row),
         *problem = smoothing->plan->problem ? ir_iota(graph, smoothing->plan->problem) : NULL;
    Node *density = ir_sum(graph, series_at(smoothing, at.log_density, own, problem), row);
    /* The routine has no adjoint, as it gives the gradients itself. Terms of value 0 pass them on. */
    for (int i = 0; i < at.inputs; i++) {
        Node *change = ir_sub(graph, inputs.items[i], ir_unary(graph, OP_STOP, inputs.items[i]));
        Node *slope = ir_sum(graph, series_at(smoothing, i, own, problem), axes_minus(row, change->axes));
        density = ir_add(graph, density,
                         ir_sum(graph, ir_mul(graph, ir_unary(graph, OP_STOP, slope), change),
                                axes_common(row, change->axes)));
    }
    return density;
}

bool rule_markov(Plan *plan) {
    Graph *graph = plan->graph;
    Smoothing *smoothing = NEW(plan->context, Smoothing, 1);
    *smoothing = (Smoothing){.plan = plan, .graph = graph};
    for (long i = 0; i < plan->pending.count; i++) {
        Variable *variable = plan->pending.items[i];
        if (variable->process && !variable->guide &&
            (!variable->infer.method || !strcmp(variable->infer.method, "exact")))
            PUSH(plan->context, smoothing->functions, variable);
    }
    const char *reason = smoothing->functions.count ? obstacle(smoothing) : "";
    for (long i = 0; reason && i < smoothing->functions.count; i++)
        plan_refuse(plan, smoothing->functions.items[i], RULE, reason);
    if (reason)
        return false;
    Term term = plan->terms.items[smoothing->term];
    const Product *product = smoothing->quadratic.products.items;
    Axes plates = axes_minus(term.plates, plan_problems(plan));
    Node *mask = evaluate_node(graph, ir_and(graph, term.mask, product->mask));
    Node **places = sort_rows(smoothing, product->left.parts.items[0].use, plates, mask);
    if (!places)
        return false;

    graph->here = term.location;
    Monomial inverse = {.coefficient = -0.5};
    monomial_expand(graph, &inverse, product->scale, -1);
    Node *noise = monomial_node(graph, inverse);
    Affine form = affine_at(graph, product->left, plates, places);
    Node *density = smoothed_density(smoothing, &form, ir_at(graph, noise, plates, places),
                                     evaluate_node(graph, ir_at(graph, mask, plates, places)));
    term.log = ir_add(graph, smoothing->quadratic.rest,
                      ir_where(graph, product->mask, ir_scale(graph, 0.5, ir_log(graph, noise))));
    density = ir_add(graph, density, term_total(graph, &term, plan_problems(plan)));
    plan->terms.items[smoothing->term] = (Term){
        .plates = plan_problems(plan), .log = density, .mask = ir_const(graph, 1), .location = term.location};
    for (long i = smoothing->functions.count - 1; i >= 0; i--) {
        Definition departure = plan_departure(plan, smoothing->functions.items[i], NULL);
        plan_define(plan, departure.variable, departure.value);
        plan_decide(plan, departure.variable, true, "integrated out by Kalman smoothing");
    }
    plan_record(plan, integrate_smoothed, smoothing);
    return true;
}
