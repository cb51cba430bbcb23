/* If the bound is h . E x + sum of G E x x' + c . on, plus the entropy, then with P = -(G + G') the best
 * factor for one cell, given the others' means m, has
 *
 *     S = 1 / P[q, q],   pull = h[q] - sum over j != q of P[q, j] m[j],   mean = S pull,
 *     logit on = c + log(2 pi S) / 2 + S pull^2 / 2.
 *
 * h, G and c are gradients of the collapsed bound. Such updates are slow to move along the directions that
 * leave a product unchanged, so the columns also have scales and a mixing that are optimised with the params.
 */
#include "compiler/plan/factor/normal/update.h"

#include "compiler/ir/routine.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/drive/sweep.h"
#include "compiler/plan/factor/normal/shear.h"
#include "compiler/plan/saved.h"
#include "compiler/plan/start/latents.h"

#include <math.h>

enum { PASSES = 2, MOST_MIXED = 32 };
static const double SUREST = 30; /* in log odds */

typedef struct {
    Variable *mean, *sd, *log_odds;
    Node *scale;
    Node *mixing; /* over `along` and `beside`, or NULL */
} Factors;

/* Operands: h, P, the means, and the log odds less S pull^2 / 2. The result is each cell's last pull. */
static void run_switches(const Frame *frame) {
    const View *in = frame->operands;
    long size = frame->node->made.at[0]->extent;
    for (long cell = 0, cells = frame_cells(frame); cell < cells; cell++) {
        const double *h = frame_at(frame, &in[0], cell), *precision = frame_at(frame, &in[1], cell);
        const double *before = frame_at(frame, &in[2], cell), *odds = frame_at(frame, &in[3], cell);
        double *result = frame_at(frame, &frame->result, cell), means[LONGEST_ROW];
        for (long q = 0; q < size; q++)
            means[q] = before[q * in[2].core[0]];
        for (long step = 0; step < PASSES * size; step++) {
            long q = step % size;
            const double *row = precision + q * in[1].core[0];
            double pull = h[q * in[0].core[0]];
            means[q] = 0;
            for (long j = 0; j < size; j++)
                pull -= row[j * in[1].core[1]] * means[j];
            double slab = pull / row[q * in[1].core[1]];
            means[q] = slab / (1 + exp(-odds[q * in[3].core[0]] - slab * pull / 2));
            result[q * frame->result.core[0]] = pull;
        }
    }
}

static double switches_flops(const Node *node) {
    return PASSES * (double)node->made.at[0]->extent * (2 * (double)node->made.at[0]->extent + 30);
}

static const Routine switches_routine = {.name = "switches", .run = run_switches, .flops = switches_flops};

static Node *applied(Graph *graph, Node *matrix, Node *vector, Axes square) {
    Axes column = AXES(square.at[1]);
    return ir_sum(graph, ir_mul(graph, matrix, ir_relabel(graph, vector, AXES(square.at[0]), column)),
                  column);
}

static Node *solved(Graph *graph, Node *matrix, Node *vector, Axes square) {
    return applied(graph, ir_inverse(graph, matrix, square.at[0], square.at[1]), vector, square);
}

static void add_updates(Plan *plan, const Marginal *marginal, const Factors *factors, int stage) {
    Graph *graph = plan->graph;
    Axes square = marginal->along ? AXES(marginal->along, marginal->beside) : NO_AXES;
    Axes turned = marginal->along ? AXES(marginal->beside, marginal->along) : NO_AXES;
    Node *pull = sweep_gradient(plan, marginal->first_probe),
         *half = sweep_gradient(plan, marginal->second_probe);
    Node *precision = ir_neg(graph, ir_add(graph, half, ir_relabel(graph, half, square, turned)));
    Node *diagonal = square.count
                         ? ir_relabel(graph, precision, AXES(marginal->beside), AXES(marginal->along))
                         : precision;
    Node *mean = square.count ? solved(graph, precision, pull, square) : ir_div(graph, pull, diagonal);
    if (factors->log_odds) {
        Node *odds = ir_sub(graph, sweep_gradient(plan, marginal->on_probe),
                            ir_scale(graph, 0.5, ir_log(graph, ir_scale(graph, 0.5 / M_PI, diagonal))));
        Node *operands[] = {pull, precision, ir_mul(graph, marginal->on, marginal->mean), odds};
        if (square.count)
            pull = ir_call(graph, &switches_routine, NULL, COUNT_OF(operands), operands, square,
                           AXES(marginal->along));
        mean = ir_div(graph, pull, diagonal);
        odds = ir_add(graph, odds, ir_scale(graph, 0.5, ir_mul(graph, mean, pull)));
        odds = ir_binary(graph, OP_MIN, ir_binary(graph, OP_MAX, odds, ir_const(graph, -SUREST)),
                         ir_const(graph, SUREST));
        sweep_update(plan, (Update){factors->log_odds, odds, .stage = stage});
    }
    Node *sd = ir_div(graph, ir_const(graph, 1), ir_mul(graph, ir_sqrt(graph, diagonal), factors->scale));
    mean = ir_div(graph, mean, factors->scale);
    mean = factors->mixing ? solved(graph, factors->mixing, mean, square) : mean;
    sweep_update(plan, (Update){factors->mean, mean, .stage = stage});
    sweep_update(plan, (Update){factors->sd, sd, .stage = stage, .may_vanish = true, .spread = true});
}

static Variable *new_coordinates(Plan *plan, const Variable *like, Transform transform, Node *start) {
    Variable *variable = plan_new_latent(plan, like, transform.axes);
    coordinates_add(plan, variable, transform, start);
    return variable;
}

/* The value of a new free unknown where the start is free, and the start elsewhere. */
static Node *free_part(Plan *plan, const Variable *variable, Node *free, Transform transform, Node *start,
                       Variable **made) {
    if (ir_is(free, 0))
        return start;
    *made = new_coordinates(plan, variable, transform, start);
    return ir_select(plan->graph, free, variable_node(plan->graph, *made), start);
}

/* A latent's axes other than its rows. */
static Axes column_axes(Plan *plan, const Marginal *marginal) {
    int problem = plan_problem_slot(plan, marginal->variable);
    return axes_union(plan->graph, problem < 0 ? NO_AXES : AXES(marginal->variable->axes.at[problem]),
                      marginal->along ? AXES(marginal->along) : NO_AXES);
}

static Node *column_scales(Plan *plan, const Marginal *marginal) {
    Graph *graph = plan->graph;
    const Variable *variable = marginal->variable;
    Axes axes = column_axes(plan, marginal);
    Node *one = ir_const(graph, 1);
    return variable_node(
        graph, new_coordinates(plan, variable,
                               (Transform){SUPPORT_POSITIVE, axes, ir_const(graph, 0), one, NULL}, NULL));
}

/* A rotation (Cayley's) times a symmetric shear. The bound is far flatter along the first, so each has its
 * own coordinates. */
static Node *column_mixing(Plan *plan, const Marginal *marginal) {
    Graph *graph = plan->graph;
    Axis *row = marginal->along, *column = marginal->beside;
    if (!row || row->extent > MOST_MIXED || marginal_has_spike(marginal))
        return NULL;
    Axes axes = axes_union(graph, column_axes(plan, marginal), AXES(column));
    Transform transform = {SUPPORT_REAL, axes, ir_const(graph, 0), ir_const(graph, 0.5), NULL};
    Node *free = variable_node(graph, new_coordinates(plan, marginal->variable, transform, NULL));
    Node *i = ir_iota(graph, row), *j = ir_iota(graph, column), *identity = ir_binary(graph, OP_EQUAL, i, j);
    Node *mirrored = ir_relabel(graph, free, AXES(row, column), AXES(column, row));
    Node *above = ir_binary(graph, OP_LESS, i, j), *below = ir_binary(graph, OP_LESS, j, i);
    Node *skew = ir_sub(graph, ir_where(graph, above, free), ir_where(graph, below, mirrored));
    Node *shear = ir_add(graph, identity, ir_select(graph, above, mirrored, free));
    Node *inverse = ir_inverse(graph, ir_sub(graph, identity, skew), row, column);
    Node *rotation = ir_sub(graph, ir_scale(graph, 2, inverse), identity);
    Axes inner = AXES(axis_clone(graph, row));
    return ir_sum(graph,
                  ir_mul(graph, ir_relabel(graph, rotation, AXES(column), inner),
                         ir_relabel(graph, shear, AXES(row), inner)),
                  inner);
}

static void add_entropy(Plan *plan, const Marginal *marginal, Node *sd) {
    Graph *graph = plan->graph;
    Node *entropy = ir_shift(graph, 0.5 * log(2 * M_PI * M_E), ir_log(graph, sd));
    if (marginal_has_spike(marginal)) {
        Node *on = marginal->on, *off = ir_sub(graph, ir_const(graph, 1), on);
        entropy = ir_sub(graph, ir_mul(graph, on, ir_sub(graph, entropy, ir_log(graph, on))),
                         ir_mul(graph, off, ir_log(graph, off)));
    }
    Term term = plan_own_term(plan, marginal->variable, entropy);
    PUSH(plan->context, plan->terms, term);
}

static void add_probes(Plan *plan, Marginal *marginal) {
    Axes axes = marginal->variable->axes;
    marginal->first_probe = sweep_probe(plan, axes);
    marginal->second_probe =
        sweep_probe(plan, axes_union(plan->graph, axes, marginal->beside ? AXES(marginal->beside) : NO_AXES));
    marginal->on_probe = marginal_has_spike(marginal) ? sweep_probe(plan, axes) : NULL;
}

/* For each column, the share of its second moment that lies in the means. It is near 0 in one that is off. */
static void save_signal(Plan *plan, const Marginal *marginal) {
    Graph *graph = plan->graph;
    const Variable *variable = marginal->variable;
    if (variable->axes.count < 2 || plan->problem)
        return;
    Axis *column =
        marginal->first_probe && marginal->along ? marginal->along : axes_canonical(variable->axes).at[0];
    Axes rows = axes_minus(variable->axes, AXES(column));
    Node *signal = ir_square(graph, ir_mul(graph, marginal->on, marginal->mean));
    Node *all =
        ir_mul(graph, marginal->on, ir_add(graph, ir_square(graph, marginal->mean), marginal->variance));
    plan_save(plan, variable, "signal", ir_div(graph, ir_sum(graph, signal, rows), ir_sum(graph, all, rows)),
              AXES(column));
}

static void realise(Plan *plan, Marginal *marginal, bool conjugate, int stage) {
    Graph *graph = plan->graph;
    const Variable *variable = marginal->variable;
    Axes axes = variable->axes;
    graph->here = variable->location;
    LatentStart start = latent_start(plan, variable);
    if (conjugate)
        start_noise(plan, marginal->variable, &start);
    Node *zero = ir_const(graph, 0), *one = ir_const(graph, 1);
    marginal->beside = marginal->along ? axis_new(graph, "beside", marginal->along->extent, NULL) : NULL;
    bool expanded = conjugate && plan->goal == GOAL_FIT && column_axes(plan, marginal).count < axes.count;
    Factors factors = {.scale = expanded ? column_scales(plan, marginal) : one,
                       .mixing = expanded ? column_mixing(plan, marginal) : NULL};
    Node *mean =
        free_part(plan, variable, start.free, (Transform){SUPPORT_REAL, axes, zero, start.unit, NULL},
                  start.mean, &factors.mean);
    Node *sd = free_part(plan, variable, start.free,
                         (Transform){SUPPORT_POSITIVE, axes, zero, start.sd, NULL}, start.sd, &factors.sd);
    /* The components of a dense table can be trusted, unless other posteriors may switch some off. */
    bool doubtful = start.sparse || (plan->sweeps && plan->sweeps->easing.count);
    if (factors.mean)
        coordinates_block(plan->coordinates, factors.mean)->guessed = start.guessed && conjugate && doubtful;
    if (factors.mixing)
        mean = applied(graph, factors.mixing, mean, AXES(marginal->along, marginal->beside));
    marginal->mean = ir_mul(graph, factors.scale, mean);
    /* Read through a gather, it is computed once however it is indexed. */
    Axes hidden = axes_clone(graph, axes);
    marginal->mean = ir_relabel(graph, ir_rename(graph, marginal->mean, axes, hidden), hidden, axes);
    sd = ir_mul(graph, factors.scale, sd);
    marginal->variance = ir_square(graph, sd);
    if (marginal_has_spike(marginal))
        marginal->on = ir_sigmoid(graph, free_part(plan, variable, start.free,
                                                   (Transform){SUPPORT_REAL, axes, zero, one, NULL},
                                                   start.log_odds, &factors.log_odds));
    if (has_spike(variable)) {
        plan_save(plan, variable, "slab", marginal->mean, axes);
        plan_save(plan, variable, "slab_sd", sd, axes);
    }
    add_entropy(plan, marginal, sd);
    if (conjugate && factors.mean) {
        add_probes(plan, marginal);
        add_updates(plan, marginal, &factors, stage);
        if (factors.log_odds && marginal->along)
            shear_add_moves(plan, factors.mean, factors.sd, factors.log_odds, marginal->along);
    }
    save_signal(plan, marginal);
}

void family_realise(Plan *plan, Family *family) {
    for (long i = 0; i < family->marginals.count; i++)
        realise(plan, &family->marginals.items[i], family->conjugate, (int)(i - family->marginals.count));
}
