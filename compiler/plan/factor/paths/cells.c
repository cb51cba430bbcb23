#include "compiler/plan/factor/paths/cells.h"

#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/classes.h"
#include "compiler/plan/drive/pass.h"
#include "compiler/plan/factor/sites/predictor.h"
#include "runtime/support/random.h"

#include <math.h>
#include <string.h>

/* Gauss-Hermite points while fitting, and for the final bound over few and over many cells. */
enum {
    FITTING_POINTS = 3,
    FINAL_POINTS = 10,
    FINAL_POINTS_FOR_MANY = 4,
    MANY_CELLS = 2000000,
    MOST_DRAWS = 16
};
/* Multiplications saved in one pass that repay compiling it again. */
static const double WORTH_NARROWING = 4e7;

enum { IN_MEAN, IN_COVARIANCE, IN_SECOND, IN_MOMENT, IN_SERIES, IN_SPREAD, IN_VARIANCE, ARRAY_INPUTS };

/* A compiled function of the arrays above and the params' blocks. */
typedef struct {
    long width; /* the series that it has room for */
    Axis *series, *pair;
    Pass *code;
    Node *arrays[ARRAY_INPUTS];
} TablePass;

struct Cells {
    const Form *form;
    Graph *graph;
    Node *varying,
        *steady; /* the log density's terms that have the predictor; each row's sum of the others */
    TablePass by_column, by_row, params;
    double *packed[IN_SERIES];
};

/* The terms of a sum that involve the predictor, or those that do not. */
static Node *terms_of(Members *predictor, Node *node, bool involved) {
    Graph *graph = predictor->graph;
    if (members_involve(predictor, node) && (node->op == OP_ADD || node->op == OP_SUB))
        return ir_binary(graph, node->op, terms_of(predictor, node->operands[0], involved),
                         terms_of(predictor, node->operands[1], involved));
    return members_involve(predictor, node) == involved ? node : ir_const(graph, 0);
}

/* The one node by which the columns enter an element-wise expression, if it is data; else NULL. */
static Node *sole_data(const Form *form, Node *node) {
    if (!op_is_map(node->op))
        return node->uses ? NULL : node;
    Node *found = NULL;
    for (int i = 0; i < node->count; i++) {
        if (!axes_has(node->operands[i]->axes, form->column))
            continue;
        Node *own = sole_data(form, node->operands[i]);
        if (!own || (found && own != found))
            return NULL;
        found = own;
    }
    return found;
}

/* Counts take few values, so a histogram for each row stands in for its cells. */
static Node *row_sums(const Form *form, Node *log) {
    Graph *graph = form->plan->graph;
    Axes columns = AXES(form->column);
    if (!axes_has(log->axes, form->column))
        return ir_binary(graph, OP_GATE, ir_sum(graph, form->mask, columns), log);
    Node *count = sole_data(form, log);
    double most = INFINITY;
    if (count) {
        Node *whole =
            ir_binary(graph, OP_EQUAL, count, ir_unary(graph, OP_FLOOR, ir_unary(graph, OP_ABS, count)));
        most = evaluate_number(graph, ir_reduce(graph, OP_MAXIMUM,
                                                ir_select(graph, whole, count, ir_const(graph, INFINITY)),
                                                count->axes));
    }
    if (!(most < (double)form->column->extent))
        return ir_sum(graph, ir_where(graph, form->mask, log), columns);
    Axis *values = axis_new(graph, "count", (long)most + 1, NULL);
    Node *sizes = evaluate_node(graph, ir_scatter(graph, form->mask, columns, AXES(values), &count));
    Node *each = ir_replace(graph, log, 1, &count, (Node *[]){ir_iota(graph, values)});
    return ir_sum(graph, ir_binary(graph, OP_GATE, sizes, each), AXES(values));
}

static TablePass new_pass(const Cells *cells, long width) {
    const Form *form = cells->form;
    Graph *graph = cells->graph;
    TablePass pass = {width, axis_new(graph, "series", width, NULL),
                      axis_new(graph, "pair", pair_count(width), NULL),
                      .code = pass_create(form->plan, PASS_ONE)};
    static const char *const names[] = {"weight", "covariance", "second moment", "moments",
                                        "series", "series",     "variance"};
    for (int i = 0; i < ARRAY_INPUTS; i++) {
        Axes axes = AXES(i == IN_COVARIANCE || i == IN_MOMENT ? pass.pair : pass.series,
                         i < IN_SERIES ? form->row : form->column);
        pass.arrays[i] = pass_input(pass.code, names[i], axes);
    }
    return pass;
}

static void add_output(TablePass *pass, Node *node, Axes axes) { pass_output(pass->code, node, axes, NULL); }

static void lower_pass(TablePass *pass) {
    pass_lower(pass->code, PRECISION_DOUBLE);
    program_expect_runs(pass->code->program, 30);
}

/* The first call generates the code. */
static double **results_of(const TablePass *pass) {
    if (!pass->code->workers)
        pass_hire(pass->code, 1, pass->code->plan->context->threads);
    return pass->code->workers->outputs;
}

static Node *held(Graph *graph, Node *node) { return ir_unary(graph, OP_STOP, node); }

/* The product of each pair of series. */
static Node *pair_products(const Cells *cells, const TablePass *pass, Node *series) {
    Graph *graph = cells->graph;
    int *members[] = {NEW(graph->context, int, pass->pair->extent),
                      NEW(graph->context, int, pass->pair->extent)};
    for (int a = 0; a < pass->width; a++)
        for (int b = 0; b <= a; b++) {
            members[0][pair_index(a, b)] = a;
            members[1][pair_index(a, b)] = b;
        }
    Node *product = ir_const(graph, 1);
    for (int side = 0; side < 2; side++) {
        Node *member = integer_array(graph, AXES(pass->pair), members[side]);
        product = ir_mul(graph, product, ir_gather(graph, series, AXES(pass->series), &member));
    }
    return held(graph, product);
}

typedef struct {
    Node *value;     /* the expected log density, or 0 where the mask is */
    Node *slope;     /* g */
    Node *curvature; /* h, but never negative */
    Node *pull;
} Cell;

static bool has_random_weights(const Form *form) {
    for (long i = 0; i < form->weights.count; i++)
        if (form->weights.items[i].kind == WEIGHT_RANDOM)
            return true;
    return false;
}

static Cell expected_cell(const Cells *cells, const TablePass *pass, int spread, long points) {
    const Form *form = cells->form;
    Graph *graph = cells->graph;
    Node *const *in = pass->arrays, *moments[2], *slopes[2];
    moments[0] = held(graph, ir_sum(graph, ir_mul(graph, in[IN_MEAN], in[IN_SERIES]), AXES(pass->series)));
    Node *variance = ir_sum(graph, ir_mul(graph, in[IN_SECOND], in[IN_VARIANCE]), AXES(pass->series));
    if (has_random_weights(form)) {
        Node *each = ir_mul(graph, in[IN_COVARIANCE], pair_products(cells, pass, in[spread]));
        variance = ir_add(graph, variance, ir_sum(graph, each, AXES(pass->pair)));
    }
    /* The curvature comes from slopes a standard deviation apart, which rounding must not swamp. */
    Node *least = ir_shift(graph, 1e-20, ir_scale(graph, 1e-18, ir_square(graph, moments[0])));
    moments[1] = held(graph, ir_binary(graph, OP_MAX, variance, least));
    Node *before = variable_node(graph, form->predictor), *after = ir_add(graph, moments[0], form->constant);
    Node *value = expected_log(graph, cells->varying, form->predictor, moments[1], points);
    value = pass_bind(pass->code, ir_replace(graph, value, 1, &before, &after));
    ir_gradient(graph, value, ir_const(graph, 1), 2, moments, slopes);
    Cell cell = {ir_where(graph, form->mask, value), held(graph, ir_where(graph, form->mask, slopes[0])),
                 ir_binary(graph, OP_MAX, ir_const(graph, 0), ir_scale(graph, -2, slopes[1])), NULL};
    cell.curvature = held(graph, ir_where(graph, form->mask, cell.curvature));
    cell.pull = held(graph, ir_add(graph, ir_where(graph, form->mask, slopes[0]),
                                   ir_mul(graph, cell.curvature, moments[0])));
    return cell;
}

/* The sum over one axis of the table of `weight` times `array`. */
static void add_contraction(const Cells *cells, TablePass *pass, Node *weight, Node *array, Axis *over) {
    Graph *graph = cells->graph;
    Axes all = axes_union(graph, array->axes, AXES(cells->form->row, cells->form->column));
    add_output(pass, ir_sum(graph, ir_mul(graph, weight, array), AXES(over)), axes_minus(all, AXES(over)));
}

static Node *block_input(const Cells *cells, const TablePass *pass, const Block *block) {
    long b = 0;
    while (cells->form->plan->coordinates->blocks.items[b] != block)
        b++;
    return pass->code->inputs.items[b];
}

/* The last outputs. The slope of a gradient's sum is the Hessian's diagonal if each cell has one entry. */
static void add_param_slopes(const Cells *cells, TablePass *pass, Node *total) {
    Graph *graph = cells->graph;
    for (long b = 0; b < cells->form->cell_blocks.count; b++) {
        Node *input = block_input(cells, pass, cells->form->cell_blocks.items[b]), *slope, *bend;
        ir_gradient(graph, total, ir_const(graph, 1), 1, &input, &slope);
        ir_gradient(graph, ir_sum(graph, slope, input->axes), ir_const(graph, -1), 1, &input, &bend);
        add_output(pass, slope, input->axes);
        add_output(pass, bend, input->axes);
    }
}

static TablePass build_pass(const Cells *cells, long width, bool by_row) {
    const Form *form = cells->form;
    Graph *graph = cells->graph;
    TablePass pass = new_pass(cells, width);
    Node *const *in = pass.arrays;
    Cell cell = expected_cell(cells, &pass, IN_SERIES, FITTING_POINTS);
    Node *rows = ir_sum(graph, cell.value, AXES(form->column));
    add_output(&pass, rows, AXES(form->row));
    if (by_row) {
        add_contraction(cells, &pass, cell.pull, in[IN_SERIES], form->column);
        Node *products = ir_broadcast(graph, pair_products(cells, &pass, in[IN_SERIES]), AXES(pass.pair));
        add_contraction(cells, &pass, cell.curvature, products, form->column);
        add_contraction(cells, &pass, cell.curvature, in[IN_VARIANCE], form->column);
        add_param_slopes(cells, &pass, ir_sum(graph, rows, AXES(form->row)));
    } else {
        add_contraction(cells, &pass, cell.pull, in[IN_MEAN], form->row);
        add_contraction(cells, &pass, cell.curvature, in[IN_MOMENT], form->row);
    }
    lower_pass(&pass);
    return pass;
}

Cells *cells_create(const Form *form) {
    Plan *plan = form->plan;
    Graph *graph = plan->graph;
    Variable *variable = form->predictor;
    Members predictor = members_of(graph, (Variables){&variable, 1, 1});
    Cells *cells = NEW(plan->context, Cells, 1);
    *cells = (Cells){form, graph, terms_of(&predictor, form->log, true),
                     row_sums(form, terms_of(&predictor, form->log, false)), .packed = {0}};
    long room = form->regressor_count + form->level->extent;
    for (int i = 0; i < IN_SERIES; i++)
        cells->packed[i] = NEW(plan->context, double, form->row->extent *pair_count(room));

    TablePass *pass = &cells->params;
    *pass = new_pass(cells, 1);
    Node *rows = pass_bind(pass->code, ir_add(graph, cells->steady, form->row_rest));
    Node *rest = pass_bind(pass->code, form->rest);
    add_output(pass, rows, AXES(form->row));
    add_output(pass, rest, NO_AXES);
    add_param_slopes(cells, pass, ir_add(graph, rest, ir_sum(graph, rows, AXES(form->row))));
    lower_pass(pass);

    pass = &cells->by_row;
    *pass = build_pass(cells, room, true);
    plan->driver.function = pass->code->function;
    plan->driver.program = pass->code->program;
    plan->explanation.flops = 2 * program_cost(pass->code->program).flops;
    plan->explanation.bytes =
        (double)(form->column->extent * (2 * pair_count(room) + 30 * room)) * sizeof(double);
    if (!form->timeline.regular) /* kernels, spectra and bands lie on the finer lattice */
        plan->explanation.bytes +=
            (double)(form->column->extent * (100 + 30 * form->level->extent)) * sizeof(double);
    return cells;
}

/* The place of a row's entry in an array of a pass. */
static long place_in(const Cells *cells, const Node *array, long row, long entry) {
    long step = axes_stride(array->axes, cells->form->row);
    return row * step + entry * (array->axes.at[0] == cells->form->row ? 1 : cells->form->row->extent);
}

/* `certain` leaves the means out of the second moments, as when the series that they multiply are drawn. */
static void pack_weights(const Cells *cells, const TablePass *pass, const State *state, bool certain) {
    Node *const *in = pass->arrays;
    for (long row = 0; row < state->rows; row++) {
        const double *mean = state_mean(state, row), *covariance = state_covariance(state, row);
        for (long a = 0; a < pass->width; a++) {
            long single = place_in(cells, in[IN_MEAN], row, a);
            cells->packed[IN_MEAN][single] = mean[a];
            cells->packed[IN_SECOND][single] =
                covariance[a * state->room + a] + (certain ? 0 : mean[a] * mean[a]);
            for (long b = 0; b <= a; b++) {
                long pair = place_in(cells, in[IN_MOMENT], row, pair_index(a, b));
                cells->packed[IN_COVARIANCE][pair] = (a == b ? 1 : 2) * covariance[a * state->room + b];
                cells->packed[IN_MOMENT][pair] = covariance[a * state->room + b] + mean[a] * mean[b];
            }
        }
    }
}

static void run_pass(const Cells *cells, TablePass *pass, const State *state, const double *spread) {
    const double *arrays[ARRAY_INPUTS] = {
        [IN_SERIES] = state->series, [IN_SPREAD] = spread, [IN_VARIANCE] = state->variance};
    results_of(pass);
    for (int i = 0; i < ARRAY_INPUTS; i++)
        *pass_given(pass->code, 0, pass->arrays[i]) = i < IN_SERIES ? cells->packed[i] : arrays[i];
    pass_run(pass->code, 0, NULL, state->point, NULL);
}

static void fit_width(Cells *cells, TablePass *pass, const State *state) {
    long width = MAX(state->count, 1), spare = pair_count(pass->width) - pair_count(width);
    if (spare >= 0 && 2 * (double)(spare * state->rows * state->columns) < WORTH_NARROWING)
        return;
    if (pass->code)
        pass_dismiss(pass->code);
    *pass = build_pass(cells, width, pass == &cells->by_row);
}

static void score(Cells *cells, TablePass *pass, const State *state, Scores *scores) {
    pack_weights(cells, pass, state, false);
    run_pass(cells, pass, state, state->series);
    run_pass(cells, &cells->params, state, state->series);
    scores->total = *results_of(&cells->params)[1];
    for (long row = 0; row < state->rows; row++)
        scores->total += scores->row[row] = results_of(pass)[0][row] + results_of(&cells->params)[0][row];
}

void cells_by_column(Cells *cells, const State *state, Scores *scores, ColumnModel *model) {
    TablePass *pass = &cells->by_column;
    fit_width(cells, pass, state);
    results_of(pass)[1] = model->pull;
    results_of(pass)[2] = model->curvature;
    score(cells, pass, state, scores);
}

void cells_by_row(Cells *cells, const State *state, Scores *scores, RowModel *model) {
    TablePass *pass = &cells->by_row;
    fit_width(cells, pass, state);
    score(cells, pass, state, scores);
    Node *const *out = pass->code->outputs.items;
    for (long row = 0; row < state->rows; row++)
        for (long a = 0; a < state->count; a++) {
            long single = place_in(cells, out[1], row, a);
            double *curvature = model->curvature + (row * state->room + a) * state->room;
            model->pull[row * state->room + a] = results_of(pass)[1][single];
            for (long b = 0; b < state->count; b++)
                curvature[b] = results_of(pass)[2][place_in(cells, out[2], row, pair_index(a, b))];
            curvature[a] += results_of(pass)[3][single];
        }
    for (long b = 0; b < cells->form->cell_blocks.count; b++) {
        const Block *block = cells->form->cell_blocks.items[b];
        double *const *own = results_of(pass) + 4 + 2 * b, *const *steady =
                                                               results_of(&cells->params) + 2 + 2 * b;
        for (long i = 0; i < block->size; i++) {
            model->slope[block->first + i] = own[0][i] + steady[0][i];
            model->steepest[block->first + i] = own[1][i] + steady[1][i];
        }
    }
}

static double run_total(const Cells *cells, TablePass *pass, const State *state, const double *spread) {
    run_pass(cells, pass, state, spread);
    return *results_of(pass)[0];
}

/* Given the paths, a predictor is exactly normal. The mean over draws of them is taken as a difference from
 * the normal approximation at the same draws, which leaves almost no noise. */
static double product_correction(const Cells *cells, TablePass *pass, const State *state) {
    Context *context = cells->graph->context;
    long size = state->room * state->columns;
    long draws = MIN(MANY_CELLS / (state->rows * state->columns), MOST_DRAWS) / 2 * 2;
    State drawn = *state, exact = *state;
    drawn.series = exact.series = COPY(context, double, state->series, size);
    exact.variance = NEW(context, double, size);
    pack_weights(cells, pass, state, true);
    double sum = 0;
    for (long draw = 0; draw < MAX(draws, 1); draw++) {
        for (long j = state->fixed; j < state->count; j++) {
            Random random = {.stream = (uint64_t)(draw / 2 * state->room + state->source[j])};
            for (long i = j * state->columns; i < (j + 1) * state->columns; i++)
                drawn.series[i] = draw % 2
                                      ? 2 * state->series[i] - drawn.series[i]
                                      : state->series[i] + sqrt(state->variance[i]) * random_normal(&random);
        }
        sum += run_total(cells, pass, &exact, exact.series) - run_total(cells, pass, &drawn, state->series);
    }
    context_release(context, exact.series);
    context_release(context, exact.variance);
    return sum / (double)MAX(draws, 1);
}

double cells_evaluate(Cells *cells, const State *state) {
    const Form *form = cells->form;
    Graph *graph = cells->graph;
    TablePass pass = new_pass(cells, state->count);
    long points = state->rows * state->columns > MANY_CELLS ? FINAL_POINTS_FOR_MANY : FINAL_POINTS;
    Node *value = expected_cell(cells, &pass, IN_SPREAD, points).value;
    add_output(&pass, ir_sum(graph, value, AXES(form->row, form->column)), NO_AXES);
    lower_pass(&pass);
    pack_weights(cells, &pass, state, false);
    double total = run_total(cells, &pass, state, state->series);
    if (form_loadings(form)->kind == WEIGHT_RANDOM)
        total += product_correction(cells, &pass, state);
    run_pass(cells, &cells->params, state, state->series);
    for (long row = 0; row < state->rows; row++)
        total += results_of(&cells->params)[0][row];
    pass_dismiss(pass.code);
    return total + *results_of(&cells->params)[1];
}

Node *cells_pooled_slopes(Cells *cells, const State *state, Node *block, Axis *blocks) {
    const Form *form = cells->form;
    Graph *graph = cells->graph;
    TablePass pass = new_pass(cells, MAX(state->count, 1));
    Node *slope = expected_cell(cells, &pass, IN_SERIES, 1).slope;
    add_output(&pass, ir_scatter(graph, slope, AXES(form->column), AXES(blocks), &block),
               AXES(form->row, blocks));
    lower_pass(&pass);
    pack_weights(cells, &pass, state, false);
    run_pass(cells, &pass, state, state->series);
    pass_dismiss(pass.code);
    return ir_array(graph, pass.code->outputs.items[0]->axes, results_of(&pass)[0]);
}

Node *cells_suspect(const Form *form) {
    Graph *graph = form->plan->graph;
    Node *log = variable_bind(graph, form->log, form->predictor, form->constant);
    log = ir_add(graph, form->row_rest, ir_sum(graph, ir_where(graph, form->mask, log), AXES(form->column)));
    Node *kernel = form->kernel, *zero = ir_const(graph, 0);
    kernel = variable_bind(graph, kernel, form->function->process->left, zero);
    kernel = variable_bind(graph, kernel, form->function->process->right, zero);
    return ir_add(graph, ir_add(graph, form->rest, ir_sum(graph, kernel, kernel->axes)),
                  ir_sum(graph, log, AXES(form->row)));
}
