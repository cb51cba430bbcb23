/* Starts for periods and frequencies. The objective has a narrow peak for each alias and harmonic, which no
 * climb from afar finds, so a param that scales data inside a sine starts at the peaks of a periodogram. */
#include "compiler/ir/monomial.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/process.h"
#include "compiler/plan/start/coordinates.h"
#include "compiler/plan/start/latents.h"
#include "runtime/linalg/periodogram.h"

#include <math.h>

enum { MOST_COLUMNS = 16, MOST_PEAKS = 16 };

/* A sine or cosine whose argument is `phase` times `block`'s param to `power`, plus a constant. */
typedef struct {
    Block *block;
    Node *phase;
    Axis *row;
    double power;
    bool even; /* its sign is lost, so what it is in repeats twice as often */
} Wave;

typedef struct {
    Plan *plan;
    Graph *graph;
    const Term *term;
    Fourier *fourier;
    long found; /* periods so far; each takes the next peak */
} Tuner;

static Node *at_first(Graph *graph, Node *node, Axes kept) {
    Axes others = axes_minus(node->axes, kept);
    Node *corner[MAX_AXES];
    for (int i = 0; i < others.count; i++)
        corner[i] = ir_const(graph, 0);
    return ir_at(graph, node, others, corner);
}

static Axes series_axes(const Tuner *tuner, Axis *row) {
    return axes_union(tuner->graph, plan_problems(tuner->plan), AXES(row));
}

/* The argument along the rows, less its first, with one param at `value` and the others at 1. */
static Node *phase_at(const Tuner *tuner, Node *argument, Axis *row, const Variable *param, double value) {
    Graph *graph = tuner->graph;
    for (long i = 0; i < tuner->plan->free.count; i++) {
        const Variable *other = tuner->plan->free.items[i];
        argument = definition_apply(graph, argument,
                                    (Definition){other, ir_const(graph, other == param ? value : 1)});
    }
    argument = at_first(graph, argument, series_axes(tuner, row));
    return evaluate_node(graph, ir_sub(graph, argument, ir_at1(graph, argument, row, ir_const(graph, 0))));
}

static double total_size(Graph *graph, Node *node) {
    return evaluate_number(graph, ir_sum(graph, ir_unary(graph, OP_ABS, node), node->axes));
}

static bool find_wave(const Tuner *tuner, Node *argument, Wave *wave) {
    Graph *graph = tuner->graph;
    Axes along =
        axes_minus(axes_common(argument->axes, tuner->term->value->axes), plan_problems(tuner->plan));
    if (argument->uses != USES_PARAM || !along.count)
        return false;
    wave->row = along.at[along.count - 1];
    Nodes uses = variable_uses(graph, argument);
    for (long u = 0; u < uses.count; u++) {
        const Variable *param = node_variable(uses.items[u]);
        if (param->weight || !coordinates_block(tuner->plan->coordinates, param))
            return false;
    }
    for (long u = 0; u < uses.count; u++) {
        const Variable *param = node_variable(uses.items[u]);
        wave->block = coordinates_block(tuner->plan->coordinates, param);
        if (param->start || param->start_law || param->initial || wave->block->periods ||
            wave->block->size > MOST_PEAKS)
            continue;
        wave->phase = phase_at(tuner, argument, wave->row, param, 1);
        wave->power = log2(total_size(graph, phase_at(tuner, argument, wave->row, param, 2)) /
                           total_size(graph, wave->phase));
        if (fabs(fabs(wave->power) - 1) < 1e-6)
            return true;
    }
    return false;
}

static bool is_even_in(Graph *graph, Nodes all, const Node *wave) {
    for (Node **node = all.items; node < all.items + all.count; node++) {
        if ((*node)->op == OP_ABS && (*node)->operands[0] == wave)
            return true;
        Monomial product = (*node)->op == OP_MUL ? monomial_of(graph, *node) : (Monomial){0};
        for (long i = 0; i < product.factors.count; i++)
            if (product.factors.items[i].node == wave && product.factors.items[i].power % 2 == 0)
                return true;
    }
    return false;
}

/* The observed values, [problems, columns, rows], with NaN for what is missing. */
static const double *observed_series(const Tuner *tuner, Axis *row, long *columns) {
    Graph *graph = tuner->graph;
    const Term *term = tuner->term;
    Node *value =
        ir_select(graph, ir_and(graph, term->mask, term->present), term->value, ir_const(graph, NAN));
    Axes others = axes_minus(value->axes, series_axes(tuner, row));
    Axis *column =
        axis_new(graph, "column", others.count ? MIN(others.at[0]->extent, MOST_COLUMNS) : 1, NULL);
    if (others.count)
        value = ir_at1(graph, value, others.at[0], ir_iota(graph, column));
    Axes layout = axes_union(graph, plan_problems(tuner->plan), AXES(column, row));
    *columns = column->extent;
    return evaluate_array(graph, at_first(graph, value, layout), layout);
}

static double one_cycle(Series series) {
    double reach = 0;
    for (long i = 0; i < series.rows; i++)
        reach = fmax(reach, fabs(series.times[i]));
    return reach > 0 ? 2 * M_PI / reach : 1;
}

/* The strongest peaks; half their frequencies, as they may be harmonics; and then the next strongest. */
static void tune(Tuner *tuner, const Wave *wave) {
    Graph *graph = tuner->graph;
    Block *block = wave->block;
    long problems = tuner->plan->coordinates->problems, rows = wave->row->extent, columns;
    long first = MIN(tuner->found, MOST_PEAKS), wanted = first + block->size + 1;
    const double *values = observed_series(tuner, wave->row, &columns);
    const double *phases = evaluate_array(graph, wave->phase, series_axes(tuner, wave->row));
    double *starts = NEW(graph->context, double, PERIOD_STARTS *problems * block->size);
    double peaks[2 * MOST_PEAKS + 1];
    for (long p = 0; p < problems; p++) {
        Series series = {rows, columns, phases + p * rows, values + p * columns * rows};
        periodogram_peaks(graph->context, &tuner->fourier, series, wanted, peaks);
        for (long i = 0; i < wanted; i++) /* with no peak, there is one cycle over all the rows */
            peaks[i] = isnan(peaks[i]) ? one_cycle(series) : peaks[i];
        for (int start = 0; start < PERIOD_STARTS; start++)
            for (long i = 0; i < block->size; i++) {
                double frequency = peaks[first + i + (start == 2)] / (1 + wave->even) / (1 + (start == 1));
                starts[(start * problems + p) * block->size + i] = pow(frequency, wave->power);
            }
    }
    Coordinates *coordinates = tuner->plan->coordinates;
    coordinates->peak = coordinates->peak ? coordinates->peak : axis_new(graph, "peak", PERIOD_STARTS, NULL);
    block->periods =
        ir_array(graph, axes_union(graph, AXES(coordinates->peak), coordinates_layout(graph, block)), starts);
    tuner->found += block->size;
}

static void tune_under(Tuner *tuner, Node *root) {
    Nodes all = ir_postorder(tuner->graph, 1, &root);
    for (Node **node = all.items; node < all.items + all.count; node++) {
        Wave wave;
        if (((*node)->op != OP_SIN && (*node)->op != OP_COS) ||
            !find_wave(tuner, (*node)->operands[0], &wave))
            continue;
        wave.even = is_even_in(tuner->graph, all, *node);
        tune(tuner, &wave);
    }
}

static bool has_wave(Graph *graph, Node *root) {
    Nodes all = ir_postorder(graph, 1, &root);
    bool found = false;
    for (long n = 0; n < all.count; n++)
        found |= all.items[n]->op == OP_SIN || all.items[n]->op == OP_COS;
    return found;
}

void find_periods(Plan *plan) {
    Graph *graph = plan->graph;
    Tuner tuner = {.plan = plan, .graph = graph};
    for (long t = 0; t < plan->original.count; t++) {
        const Term *term = tuner.term = &plan->original.items[t];
        if (!term->factor || !term->law || term->value->uses)
            continue;
        Node *log = with_prior_means(plan, term->covariance ? term->mean : term->log);
        tune_under(&tuner, log);
        if (term->covariance)
            tune_under(&tuner, term->covariance);
        Nodes uses = variable_uses(graph, log);
        for (long u = 0; u < uses.count; u++) {
            const Process *process = node_variable(uses.items[u])->process;
            if (!process || (process->input && process->input->extent > 1) ||
                !has_wave(graph, process->covariance))
                continue;
            Node *kernel = process_at(graph, plan_expand(plan, process->covariance), uses.items[u]);
            tune_under(&tuner, variable_bind(graph, kernel, process->right, ir_const(graph, 0)));
        }
    }
}
