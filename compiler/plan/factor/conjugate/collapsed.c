/* Starts for mixed membership: a discrete unknown whose every term is the log of one cell of a latent
 * simplex. Under sparse priors the factorised bound has a summit for each choice of cells that are off, and
 * its own updates stop at a poor one. Collapsed updates choose far better (runtime/cluster/membership.h). */
#include "compiler/ir/passes.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/drive/sweep.h"
#include "compiler/plan/eliminate/discrete/local.h"
#include "compiler/plan/factor/conjugate/family.h"
#include "compiler/plan/rounding.h"
#include "compiler/plan/start/latents.h"
#include "runtime/cluster/membership.h"

#include <math.h>

enum { MOST_STARTS = 4 };
static const double FOR_STARTS = 2e6; /* positions times levels, over all of them */

typedef struct {
    Membership membership;
    ConjugateFactors factors; /* one for each table */
    Axes *layouts;            /* of the tables, in the factors' own axes */
} Collapsed;

/* The prior's concentration, laid out so; NULL if it rests on a latent. */
static const double *concentration_of(Plan *plan, const ConjugateFactor *factor, Axes layout) {
    Graph *graph = plan->graph;
    const Variable *variable = factor->variable;
    const Law *law = variable->law;
    Node *log = variable_bind(graph, rounding_textbook(graph, law->logpdf), law->point,
                              variable_node(graph, variable));
    Node *input = ir_input(graph, "simplex", variable->axes), *one = ir_const(graph, 1), *slope;
    log = variable_read(graph, plan_expand(plan, conjugate_inside(graph, factor, log)), variable, input);
    ir_gradient(graph, ir_sum(graph, log, law->plates), one, 1, &input, &slope);
    slope = with_params_at_start(plan, ir_replace(graph, slope, 1, &input, &one));
    return slope->uses ? NULL : evaluate_array(graph, ir_shift(graph, 1, slope), layout);
}

/* Whether a term is the log of the cell that it reads, but for data. */
static bool is_log_of(Graph *graph, const Term *term, Node *cell) {
    static const double values[] = {1, 0.5, 0.125};
    Node *logs[COUNT_OF(values)], *miss = ir_const(graph, 0);
    for (int i = 0; i < COUNT_OF(values); i++) {
        logs[i] = ir_replace(graph, term->log, 1, &cell, (Node *[]){ir_const(graph, values[i])});
        Node *fall = ir_add(graph, ir_sub(graph, logs[i], logs[0]), ir_const(graph, -log(values[i])));
        miss = ir_add(graph, miss, ir_unary(graph, OP_ABS, fall));
    }
    miss = ir_where(graph, term->mask, miss);
    return !miss->uses && evaluate_number(graph, ir_reduce(graph, OP_MAXIMUM, miss, miss->axes)) < 1e-9;
}

/* Fills in the table of the factor that a term reads, and returns whether the term suits. */
static bool tabulate(Plan *plan, Collapsed *collapsed, const Term *term, Node *pick) {
    Graph *graph = plan->graph;
    Nodes uses = variable_uses(graph, term->log);
    Node *cell = uses.count == 2 ? uses.items[uses.items[0] == pick] : NULL;
    long f = 0;
    while (cell && f < collapsed->factors.count &&
           collapsed->factors.items[f].variable != node_variable(cell))
        f++;
    if (!cell || f == collapsed->factors.count || collapsed->membership.tables[f].row)
        return false;
    const ConjugateFactor *factor = &collapsed->factors.items[f];
    Axes axes = factor->variable->axes, rows = {0}, plates = {0};
    Node *row = ir_const(graph, 0);
    for (int i = 0; i < axes.count; i++)
        if (cell->operands[i] != pick) {
            rows.at[rows.count++] = axes.at[i];
            row = ir_add(graph, ir_scale(graph, (double)axes.at[i]->extent, row), cell->operands[i]);
        }
    for (int i = 0; i < pick->count && pick->operands[i]->op == OP_IOTA; i++)
        plates.at[plates.count++] = pick->operands[i]->axes.at[0];
    Axes level = axes_minus(axes, rows);
    if (level.count != 1 || level.at[0]->extent != collapsed->membership.levels || row->uses ||
        plates.count != pick->count || axes_size(term->plates) != collapsed->membership.positions ||
        !is_log_of(graph, term, cell))
        return false;
    const double *read =
        evaluate_array(graph, ir_select(graph, term->mask, row, ir_const(graph, -1)), plates);
    int *places = NEW(plan->context, int, axes_size(plates));
    for (long n = 0; n < axes_size(plates); n++)
        places[n] = read[n] >= 0 && read[n] < (double)axes_size(rows) ? (int)read[n] : -1;
    Axis *event = axes.at[axes.count - 1];
    collapsed->layouts[f] = axes_union(graph, rows, level);
    collapsed->membership.tables[f] = (CountTable){
        axes_size(rows), places, event == level.at[0] ? 0 : event->extent,
        concentration_of(plan, factor, collapsed->layouts[f]), NEW(plan->context, double, axes_size(axes))};
    return collapsed->membership.tables[f].prior != NULL;
}

static void start_collapsed(Plan *plan, void *state, uint64_t seed, long problem, int start, double *point) {
    (void)problem;
    const Collapsed *collapsed = state;
    membership_fit(plan->context, &collapsed->membership, (Random){seed, (uint64_t)start, 1UL << 42});
    for (long f = 0; f < collapsed->factors.count; f++) {
        const Block *block = coordinates_block(plan->coordinates, collapsed->factors.items[f].naturals[0]);
        const double *scales = evaluate_array(plan->graph, block->transform.scale, block->own);
        double *totals = ir_arrange(plan->context, collapsed->membership.tables[f].total,
                                    collapsed->layouts[f], block->own);
        for (long i = 0; i < block->size; i++)
            point[block->first + i] = log(fabs(totals[i]) / scales[i]);
        context_release(plan->context, totals);
    }
}

/* The one pending unknown that is none of the factors; or NULL. */
static const Variable *find_picker(const Plan *plan, ConjugateFactors factors) {
    const Variable *picker = NULL;
    for (long i = 0; i < plan->pending.count && plan->pending.count == factors.count + 1; i++) {
        bool factor = false;
        for (long f = 0; f < factors.count; f++)
            factor |= factors.items[f].variable == plan->pending.items[i];
        picker = factor ? picker : plan->pending.items[i];
    }
    return picker;
}

void conjugate_collapse(Plan *plan, ConjugateFactors factors) {
    const Variable *picker = find_picker(plan, factors);
    const Axis *level = picker ? local_levels(plan, picker) : NULL;
    bool suits = level && plan->goal == GOAL_FIT && !plan->problem && !plan->model->earlier_count;
    for (const ConjugateFactor *factor = factors.items; factor < factors.items + factors.count; factor++)
        suits &= factor->variable->type.support == SUPPORT_SIMPLEX && factor->declared->count == 1 &&
                 !factor->variable->initial;
    if (!suits)
        return;
    Collapsed collapsed = {{axes_size(picker->axes), level->extent, factors.count,
                            NEW(plan->context, CountTable, factors.count)},
                           factors,
                           NEW(plan->context, Axes, factors.count)};
    long tables = 0;
    for (Term *each = plan->terms.items; suits && each < plan->terms.items + plan->terms.count; each++) {
        Term term = *each;
        term.log = local_direct(plan->graph, term.log, picker);
        for (long f = 0; f < factors.count; f++)
            term.log = conjugate_inside(plan->graph, &factors.items[f], term.log);
        Nodes picks = local_uses(plan, &term, picker);
        suits = !picks.count || (picks.count == 1 && tabulate(plan, &collapsed, &term, picks.items[0]));
        tables += picks.count;
    }
    if (!suits || tables != factors.count)
        return;
    Sweeps *sweeps = plan_sweeps(plan);
    sweeps->seeded = true;
    sweeps->starts = (int)fmax(
        1, fmin(MOST_STARTS, FOR_STARTS / (double)(collapsed.membership.positions * level->extent)));
    sweep_hook(
        plan, (SweepHooks){.start = start_collapsed, .state = COPY(plan->context, Collapsed, &collapsed, 1)});
}
