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
    MOST_DRAWS = 16,
    MOST_SEPARATE = 32 /* values of a latent whose curvatures are taken one by one */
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

/* The passes over one panel. */
typedef struct {
    const Form *form;
    const Panel *panel;
    Axis *row, *column;
    Graph *graph;
    Node *varying,
        *steady; /* the log density's terms that have the predictor; each row's sum of the others */
    TablePass by_column, by_row, params;
    double *packed[ARRAY_INPUTS]; /* the last three only if it has columns of its own */
    ColumnModel share;            /* its part of the columns' quadratic, unless it writes to the whole */
} PanelPasses;

struct Cells {
    const Form *form;
    PanelPasses *panels, *end;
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
static Node *sole_data(const Panel *panel, Node *node) {
    if (!op_is_map(node->op))
        return node->uses ? NULL : node;
    Node *found = NULL;
    for (int i = 0; i < node->count; i++) {
        if (!axes_has(node->operands[i]->axes, panel->column))
            continue;
        Node *own = sole_data(panel, node->operands[i]);
        if (!own || (found && own != found))
            return NULL;
        found = own;
    }
    return found;
}

/* Counts take few values, so a histogram for each row stands in for its cells. */
static Node *row_sums(Graph *graph, const Panel *panel, Node *log) {
    Axes columns = AXES(panel->column);
    if (!axes_has(log->axes, panel->column))
        return ir_binary(graph, OP_GATE, ir_sum(graph, panel->mask, columns), log);
    Node *count = sole_data(panel, log);
    double most = INFINITY;
    if (count) {
        Node *whole =
            ir_binary(graph, OP_EQUAL, count, ir_unary(graph, OP_FLOOR, ir_unary(graph, OP_ABS, count)));
        most = evaluate_number(graph, ir_reduce(graph, OP_MAXIMUM,
                                                ir_select(graph, whole, count, ir_const(graph, INFINITY)),
                                                count->axes));
    }
    if (!(most < (double)panel->column->extent))
        return ir_sum(graph, ir_where(graph, panel->mask, log), columns);
    Axis *values = axis_new(graph, "count", (long)most + 1, NULL);
    Node *sizes = evaluate_node(graph, ir_scatter(graph, panel->mask, columns, AXES(values), &count));
    Node *each = ir_replace(graph, log, 1, &count, (Node *[]){ir_iota(graph, values)});
    return ir_sum(graph, ir_binary(graph, OP_GATE, sizes, each), AXES(values));
}

static TablePass new_pass(const PanelPasses *cells, long width) {
    const Form *form = cells->form;
    Graph *graph = cells->graph;
    TablePass pass = {width, axis_new(graph, "series", width, NULL),
                      axis_new(graph, "pair", pair_count(width), NULL),
                      .code = pass_create(form->plan, PASS_ONE)};
    static const char *const names[] = {"weight", "covariance", "second moment", "moments",
                                        "series", "series",     "variance"};
    for (int i = 0; i < ARRAY_INPUTS; i++) {
        Axes axes = AXES(i == IN_COVARIANCE || i == IN_MOMENT ? pass.pair : pass.series,
                         i < IN_SERIES ? cells->row : cells->column);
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
static Node *pair_products(const PanelPasses *cells, const TablePass *pass, Node *series) {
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

static bool has_random_weights(const PanelPasses *cells) {
    for (long j = 0; j < cells->form->regressor_count + cells->form->level->extent; j++)
        if (kind_of(cells->panel->rows->weights[j]) == WEIGHT_RANDOM)
            return true;
    return false;
}

static Cell expected_cell(const PanelPasses *cells, const TablePass *pass, int spread, long points) {
    Graph *graph = cells->graph;
    Node *const *in = pass->arrays, *moments[2], *slopes[2];
    moments[0] = held(graph, ir_sum(graph, ir_mul(graph, in[IN_MEAN], in[IN_SERIES]), AXES(pass->series)));
    Node *variance = ir_sum(graph, ir_mul(graph, in[IN_SECOND], in[IN_VARIANCE]), AXES(pass->series));
    if (has_random_weights(cells)) {
        Node *each = ir_mul(graph, in[IN_COVARIANCE], pair_products(cells, pass, in[spread]));
        variance = ir_add(graph, variance, ir_sum(graph, each, AXES(pass->pair)));
    }
    /* The curvature comes from slopes a standard deviation apart, which rounding must not swamp. */
    Node *least = ir_shift(graph, 1e-20, ir_scale(graph, 1e-18, ir_square(graph, moments[0])));
    moments[1] = held(graph, ir_binary(graph, OP_MAX, variance, least));
    Node *before = variable_node(graph, cells->panel->predictor),
         *after = ir_add(graph, moments[0], cells->panel->constant);
    Node *value = expected_log(graph, cells->varying, cells->panel->predictor, moments[1], points);
    value = pass_bind(pass->code, ir_replace(graph, value, 1, &before, &after));
    ir_gradient(graph, value, ir_const(graph, 1), 2, moments, slopes);
    Cell cell = {ir_where(graph, cells->panel->mask, value),
                 held(graph, ir_where(graph, cells->panel->mask, slopes[0])),
                 ir_binary(graph, OP_MAX, ir_const(graph, 0), ir_scale(graph, -2, slopes[1])), NULL};
    cell.curvature = held(graph, ir_where(graph, cells->panel->mask, cell.curvature));
    cell.pull = held(graph, ir_add(graph, ir_where(graph, cells->panel->mask, slopes[0]),
                                   ir_mul(graph, cell.curvature, moments[0])));
    return cell;
}

/* The sum over one axis of the table of `weight` times `array`. */
static void add_contraction(const PanelPasses *cells, TablePass *pass, Node *weight, Node *array,
                            Axis *over) {
    Graph *graph = cells->graph;
    Axes all = axes_union(graph, array->axes, AXES(cells->row, cells->column));
    add_output(pass, ir_sum(graph, ir_mul(graph, weight, array), AXES(over)), axes_minus(all, AXES(over)));
}

static Node *block_input(const PanelPasses *cells, const TablePass *pass, const Block *block) {
    long b = 0;
    while (cells->form->plan->coordinates->blocks.items[b] != block)
        b++;
    return pass->code->inputs.items[b];
}

/* Whether a block is a latent's, and some cell reads several of its values. */
static bool is_entangled(const PanelPasses *cells, const Block *block) {
    Graph *graph = cells->graph;
    Nodes uses = variable_uses(graph, ir_add(graph, cells->panel->log, cells->panel->constant));
    long read = 0;
    for (long u = 0; u < uses.count; u++)
        if (node_variable(uses.items[u]) == block->variable)
            read += axes_size(axes_minus(uses.items[u]->axes, AXES(cells->row, cells->column)));
    for (long s = 0; s < cells->form->smalls.count; s++)
        if (cells->form->smalls.items[s].block == block)
            return read > 1 && block->size <= MOST_SEPARATE;
    return false;
}

/* The last outputs. The slope of a gradient's sum is the Hessian's diagonal if each cell has one entry. That
 * is near enough for a step, but not for an sd. */
static void add_param_slopes(const PanelPasses *cells, TablePass *pass, Node *total) {
    Graph *graph = cells->graph;
    for (long b = 0; b < cells->panel->blocks.count; b++) {
        const Block *block = cells->panel->blocks.items[b];
        Node *input = block_input(cells, pass, block), *slope, *bend, *bends = ir_const(graph, 0);
        ir_gradient(graph, total, ir_const(graph, 1), 1, &input, &slope);
        long groups = is_entangled(cells, block) ? block->size : 1;
        for (long group = 0; group < groups; group++) {
            Node *chosen = ir_const(graph, 1);
            if (groups > 1) {
                double *unit = NEW(graph->context, double, groups);
                unit[group] = 1;
                chosen = ir_array(graph, input->axes, unit);
            }
            ir_gradient(graph, ir_sum(graph, ir_mul(graph, chosen, slope), input->axes), ir_const(graph, -1),
                        1, &input, &bend);
            bends = ir_add(graph, bends, ir_mul(graph, chosen, bend));
        }
        add_output(pass, slope, input->axes);
        add_output(pass, bends, input->axes);
    }
}

static TablePass build_pass(const PanelPasses *cells, long width, bool by_row) {
    Graph *graph = cells->graph;
    TablePass pass = new_pass(cells, width);
    Node *const *in = pass.arrays;
    Cell cell = expected_cell(cells, &pass, IN_SERIES, FITTING_POINTS);
    Node *rows = ir_sum(graph, cell.value, AXES(cells->column));
    add_output(&pass, rows, AXES(cells->row));
    if (by_row) {
        add_contraction(cells, &pass, cell.pull, in[IN_SERIES], cells->column);
        Node *products = ir_broadcast(graph, pair_products(cells, &pass, in[IN_SERIES]), AXES(pass.pair));
        add_contraction(cells, &pass, cell.curvature, products, cells->column);
        add_contraction(cells, &pass, cell.curvature, in[IN_VARIANCE], cells->column);
        add_param_slopes(cells, &pass, ir_sum(graph, rows, AXES(cells->row)));
    } else {
        add_contraction(cells, &pass, cell.pull, in[IN_MEAN], cells->row);
        add_contraction(cells, &pass, cell.curvature, in[IN_MOMENT], cells->row);
    }
    lower_pass(&pass);
    return pass;
}

static void create_passes(const Form *form, const Panel *panel, PanelPasses *cells) {
    Plan *plan = form->plan;
    Graph *graph = plan->graph;
    Variable *variable = panel->predictor;
    Members predictor = members_of(graph, (Variables){&variable, 1, 1});
    *cells = (PanelPasses){form,
                           panel,
                           panel->rows->axis,
                           panel->column,
                           graph,
                           terms_of(&predictor, panel->log, true),
                           row_sums(graph, panel, terms_of(&predictor, panel->log, false)),
                           .packed = {0}};
    long room = form->regressor_count + form->level->extent, columns = panel->column->extent;
    for (int i = 0; i < (panel->places ? ARRAY_INPUTS : IN_SERIES); i++)
        cells->packed[i] = NEW(plan->context, double,
                               i < IN_SERIES ? cells->row->extent * pair_count(room) : room * columns);

    TablePass *pass = &cells->params;
    *pass = new_pass(cells, 1);
    Node *rows = pass_bind(pass->code, cells->steady);
    add_output(pass, rows, AXES(cells->row));
    add_param_slopes(cells, pass, ir_sum(graph, rows, AXES(cells->row)));
    lower_pass(pass);

    cells->by_row = build_pass(cells, room, true);
    plan->explanation.flops += 2 * program_cost(cells->by_row.code->program).flops;
    if (panel == form->panels.items && !panel->places)
        return;
    cells->share = (ColumnModel){NEW(plan->context, double, room *columns),
                                 NEW(plan->context, double, pair_count(room) * columns)};
    plan->explanation.bytes += (double)(columns * (pair_count(room) + 4 * room)) * sizeof(double);
}

Cells *cells_create(const Form *form) {
    Plan *plan = form->plan;
    Cells *cells = NEW(plan->context, Cells, 1);
    long room = form->regressor_count + form->level->extent, columns = form->timeline.columns;
    *cells = (Cells){form, NEW(plan->context, PanelPasses, form->panels.count), NULL};
    cells->end = cells->panels + form->panels.count;
    plan->explanation.flops = 0;
    plan->explanation.bytes = (double)(columns * (2 * pair_count(room) + 30 * room)) * sizeof(double);
    if (!form->timeline.regular) /* kernels, spectra and bands lie on the finer lattice */
        plan->explanation.bytes += (double)(columns * (100 + 30 * form->level->extent)) * sizeof(double);
    for (long p = 0; p < form->panels.count; p++)
        create_passes(form, &form->panels.items[p], &cells->panels[p]);
    plan->driver.function = cells->panels->by_row.code->function;
    plan->driver.program = cells->panels->by_row.code->program;
    return cells;
}

/* The place of a row's entry in an array of a pass. */
static long place_in(const PanelPasses *cells, const Node *array, long row, long entry) {
    long step = axes_stride(array->axes, cells->row);
    return row * step + entry * (array->axes.at[0] == cells->row ? 1 : cells->row->extent);
}

static long timeline_place(const PanelPasses *cells, long column) {
    return cells->panel->places ? cells->panel->places[column] : column;
}

static bool lacks(const PanelPasses *cells, long series) {
    return series < cells->form->regressor_count && cells->panel->lacks[series];
}

/* `certain` leaves the means out of the second moments, as when the series that they multiply are drawn. */
static void pack_weights(const PanelPasses *cells, const TablePass *pass, const State *state, bool certain) {
    Node *const *in = pass->arrays;
    for (long row = 0, first = cells->panel->rows->first; row < cells->row->extent; row++) {
        const double *mean = state_mean(state, first + row),
                     *covariance = state_covariance(state, first + row);
        for (long a = 0; a < pass->width; a++) {
            long single = place_in(cells, in[IN_MEAN], row, a);
            double share = !lacks(cells, a);
            cells->packed[IN_MEAN][single] = share * mean[a];
            cells->packed[IN_SECOND][single] =
                share * (covariance[a * state->room + a] + (certain ? 0 : mean[a] * mean[a]));
            for (long b = 0; b <= a; b++) {
                long pair = place_in(cells, in[IN_MOMENT], row, pair_index(a, b));
                double both = lacks(cells, b) ? 0 : share;
                cells->packed[IN_COVARIANCE][pair] =
                    both * (a == b ? 1 : 2) * covariance[a * state->room + b];
                cells->packed[IN_MOMENT][pair] = both * (covariance[a * state->room + b] + mean[a] * mean[b]);
            }
        }
    }
}

static void run_pass(const PanelPasses *cells, TablePass *pass, const State *state, const double *spread) {
    const double *arrays[ARRAY_INPUTS] = {
        [IN_SERIES] = state->series, [IN_SPREAD] = spread, [IN_VARIANCE] = state->variance};
    const long *places = cells->panel->places, columns = cells->column->extent;
    results_of(pass);
    for (int i = 0; i < ARRAY_INPUTS; i++) {
        for (long j = 0; i >= IN_SERIES && places && j < pass->width; j++)
            for (long t = 0; t < columns; t++)
                cells->packed[i][j * columns + t] = arrays[i][j * state->columns + places[t]];
        *pass_given(pass->code, 0, pass->arrays[i]) = i < IN_SERIES || places ? cells->packed[i] : arrays[i];
    }
    pass_run(pass->code, 0, NULL, state->point, NULL);
}

static void fit_width(PanelPasses *cells, TablePass *pass, const State *state) {
    long width = MAX(state->count, 1), spare = pair_count(pass->width) - pair_count(width);
    if (spare >= 0 && 2 * (double)(spare * panel_cells(cells->panel)) < WORTH_NARROWING)
        return;
    if (pass->code)
        pass_dismiss(pass->code);
    *pass = build_pass(cells, width, pass == &cells->by_row);
}

static void clear(double *numbers, long count) { memset(numbers, 0, (size_t)count * sizeof *numbers); }

static void add_scores(PanelPasses *cells, TablePass *pass, const State *state, Scores *scores) {
    pack_weights(cells, pass, state, false);
    run_pass(cells, pass, state, state->series);
    run_pass(cells, &cells->params, state, state->series);
    for (long row = 0; row < cells->row->extent; row++) {
        double score = results_of(pass)[0][row] + results_of(&cells->params)[0][row];
        scores->row[cells->panel->rows->first + row] += score;
        scores->total += score;
    }
}

static void add_columns(const PanelPasses *cells, long lines, const double *own, double *all) {
    long columns = cells->column->extent;
    for (long line = 0; line < lines; line++)
        for (long t = 0; t < columns; t++)
            all[line * cells->form->timeline.columns + timeline_place(cells, t)] += own[line * columns + t];
}

void cells_by_column(Cells *all, const State *state, Scores *scores, ColumnModel *model) {
    clear(scores->row, state->rows);
    scores->total = 0;
    if (all->panels->share.pull) {
        clear(model->pull, state->count * state->columns);
        clear(model->curvature, pair_count(state->count) * state->columns);
    }
    for (PanelPasses *cells = all->panels; cells < all->end; cells++) {
        TablePass *pass = &cells->by_column;
        const ColumnModel *own = cells->share.pull ? &cells->share : model;
        fit_width(cells, pass, state);
        results_of(pass)[1] = own->pull;
        results_of(pass)[2] = own->curvature;
        add_scores(cells, pass, state, scores);
        if (own == model)
            continue;
        add_columns(cells, state->count, own->pull, model->pull);
        add_columns(cells, pair_count(state->count), own->curvature, model->curvature);
    }
}

static void add_rows(PanelPasses *cells, const State *state, RowModel *model) {
    TablePass *pass = &cells->by_row;
    Node *const *out = pass->code->outputs.items;
    for (long row = 0, first = cells->panel->rows->first; row < cells->row->extent; row++)
        for (long a = 0; a < state->count; a++) {
            if (lacks(cells, a))
                continue;
            long single = place_in(cells, out[1], row, a);
            double *curvature = model->curvature + ((first + row) * state->room + a) * state->room;
            model->pull[(first + row) * state->room + a] += results_of(pass)[1][single];
            for (long b = 0; b < state->count; b++)
                curvature[b] +=
                    lacks(cells, b) ? 0 : results_of(pass)[2][place_in(cells, out[2], row, pair_index(a, b))];
            curvature[a] += results_of(pass)[3][single];
        }
    for (long b = 0; b < cells->panel->blocks.count; b++) {
        const Block *block = cells->panel->blocks.items[b];
        double *const *own = results_of(pass) + 4 + 2 * b;
        double *const *steady = results_of(&cells->params) + 1 + 2 * b;
        for (long i = 0; i < block->size; i++) {
            model->slope[block->first + i] += own[0][i] + steady[0][i];
            model->steepest[block->first + i] += own[1][i] + steady[1][i];
        }
    }
}

void cells_by_row(Cells *all, const State *state, Scores *scores, RowModel *model) {
    clear(scores->row, state->rows);
    scores->total = 0;
    clear(model->pull, state->rows * state->room);
    clear(model->curvature, state->rows * state->room * state->room);
    clear(model->slope, all->form->plan->coordinates->size);
    clear(model->steepest, all->form->plan->coordinates->size);
    for (PanelPasses *cells = all->panels; cells < all->end; cells++) {
        fit_width(cells, &cells->by_row, state);
        add_scores(cells, &cells->by_row, state, scores);
        add_rows(cells, state, model);
    }
}

static double run_total(const PanelPasses *cells, TablePass *pass, const State *state, const double *spread) {
    run_pass(cells, pass, state, spread);
    return *results_of(pass)[0];
}

/* Given the paths, a predictor is exactly normal. The mean over draws of them is taken as a difference from
 * the normal approximation at the same draws, which leaves almost no noise. */
static double product_correction(const PanelPasses *cells, TablePass *pass, const State *state) {
    Context *context = cells->graph->context;
    long size = state->room * state->columns;
    long draws = MIN(MANY_CELLS / panel_cells(cells->panel), MOST_DRAWS) / 2 * 2;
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

static double evaluate_panel(PanelPasses *cells, const State *state) {
    Graph *graph = cells->graph;
    TablePass pass = new_pass(cells, state->count);
    long points = panel_cells(cells->panel) > MANY_CELLS ? FINAL_POINTS_FOR_MANY : FINAL_POINTS;
    Node *value = expected_cell(cells, &pass, IN_SPREAD, points).value;
    add_output(&pass, ir_sum(graph, value, AXES(cells->row, cells->column)), NO_AXES);
    lower_pass(&pass);
    pack_weights(cells, &pass, state, false);
    double total = run_total(cells, &pass, state, state->series);
    if (cells->panel->rows->loadings->kind == WEIGHT_RANDOM)
        total += product_correction(cells, &pass, state);
    run_pass(cells, &cells->params, state, state->series);
    for (long row = 0; row < cells->row->extent; row++)
        total += results_of(&cells->params)[0][row];
    pass_dismiss(pass.code);
    return total;
}

double cells_evaluate(Cells *all, const State *state) {
    double total = 0;
    for (PanelPasses *cells = all->panels; cells < all->end; cells++)
        total += evaluate_panel(cells, state);
    return total;
}

const double *cells_pooled_slopes(Cells *all, const State *state, const int *block, Axis *blocks) {
    Graph *graph = all->form->plan->graph;
    double *table = NEW(graph->context, double, state->rows * blocks->extent);
    for (PanelPasses *cells = all->panels; cells < all->end; cells++) {
        int *own = NEW(graph->context, int, cells->column->extent);
        for (long t = 0; t < cells->column->extent; t++)
            own[t] = block[timeline_place(cells, t)];
        TablePass pass = new_pass(cells, MAX(state->count, 1));
        Node *slope = expected_cell(cells, &pass, IN_SERIES, 1).slope,
             *index = integer_array(graph, AXES(cells->column), own);
        add_output(&pass, ir_scatter(graph, slope, AXES(cells->column), AXES(blocks), &index),
                   AXES(cells->row, blocks));
        lower_pass(&pass);
        pack_weights(cells, &pass, state, false);
        run_pass(cells, &pass, state, state->series);
        pass_dismiss(pass.code);
        double *sums = results_of(&pass)[0];
        for (long row = 0; row < cells->row->extent; row++)
            for (long b = 0; b < blocks->extent; b++)
                table[(cells->panel->rows->first + row) * blocks->extent + b] +=
                    sums[place_in(cells, pass.code->outputs.items[0], row, b)];
        context_release(graph->context, sums);
    }
    return table;
}

Node *cells_suspect(const Form *form) {
    Graph *graph = form->plan->graph;
    Node *kernel = form->kernel, *zero = ir_const(graph, 0);
    kernel = variable_bind(graph, kernel, form->function->process->left, zero);
    kernel = variable_bind(graph, kernel, form->function->process->right, zero);
    Node *sum = ir_add(graph, form->rest, ir_sum(graph, kernel, kernel->axes));
    for (const Panel *panel = form->panels.items; panel < form->panels.items + form->panels.count; panel++) {
        Node *log = variable_bind(graph, panel->log, panel->predictor, panel->constant);
        log = ir_add(graph, panel->rows->rest,
                     ir_sum(graph, ir_where(graph, panel->mask, log), AXES(panel->column)));
        sum = ir_add(graph, sum, ir_sum(graph, log, AXES(panel->rows->axis)));
    }
    return sum;
}
