/* The sites test themselves, and correct the weights of the scales' nodes.
 *
 * With r = l - s for one cell, the bound falls short of the evidence by about
 *
 *     gap = log E exp(r) - E r,
 *
 * summed over the cells; exactly so if their predictors are independent. Each node's weight is raised by that
 * sum. Cells whose predictors move together fall short by more than their sum, by about the factor
 *
 *     company = sum over j of t_j cov(f_i, f_j)^2 / (t_i v_i^2),
 *
 * which is how much faster v_i falls as all precisions rise than as its own does. That part is too rough to
 * correct with, and so measures the error that is left. */
#include "compiler/lower/evaluate.h"
#include "compiler/plan/drive/pass.h"
#include "compiler/plan/factor/sites/predictor.h"
#include "compiler/plan/factor/sites/sites.h"

#include <math.h>
#include <string.h>

enum { POINTS = 16, INPUTS = 4 };
static const double NUDGE = 1e-3;
/* In nats below the heaviest node, and of all one node's cells: what is not worth correcting. */
static const double NEGLIGIBLE = 12, SLIGHT = 0.005;

typedef struct {
    Plan *plan;
    Bound *bound;
    Pass *pass;
    Nodes inputs;                    /* each site's precision, centre, mean and variance */
    double *gaps, *company, *nudged; /* for each cell */
} Tester;

static Node *gap_of(Graph *graph, const Site *site) {
    Quadrature rule = quadrature_hermite(graph, POINTS);
    Node *miss = ir_sub(graph, variable_node(graph, site->mean), variable_node(graph, site->centre));
    Node *r = ir_add(
        graph, site->log,
        ir_mul(graph, ir_scale(graph, 0.5, variable_node(graph, site->precision)), ir_square(graph, miss)));
    r = log_at_points(graph, r, site->mean, variable_node(graph, site->variance), rule.point);
    r = ir_sub(graph, r, ir_sum(graph, ir_mul(graph, rule.weight, r), AXES(rule.axis)));
    return ir_where(
        graph, site->mask,
        ir_log(graph, ir_sum(graph, ir_mul(graph, rule.weight, ir_exp(graph, r)), AXES(rule.axis))));
}

static Tester tester_create(Plan *plan, Bound *bound) {
    Graph *graph = plan->graph;
    const Sites *sites = plan->sites;
    Tester tester = {plan,
                     bound,
                     pass_create(plan, PASS_ONE),
                     .gaps = NEW(plan->context, double, sites->cells),
                     .company = NEW(plan->context, double, sites->cells),
                     .nudged = NEW(plan->context, double, 2 * sites->cells)};
    for (const Site *site = sites->terms.items; site < sites->terms.items + sites->terms.count; site++) {
        const Variable *variables[INPUTS] = {site->precision, site->centre, site->mean, site->variance};
        Node *gap = pass_bind(tester.pass, plan_expand(plan, gap_of(graph, site)));
        for (int i = 0; i < INPUTS; i++) {
            PUSH(plan->context, tester.inputs, pass_input(tester.pass, variables[i]->name, site->own));
            gap = variable_read(graph, gap, variables[i], tester.inputs.items[tester.inputs.count - 1]);
        }
        pass_output(tester.pass, gap, site->own, NULL);
    }
    pass_lower(tester.pass, PRECISION_DOUBLE);
    pass_hire(tester.pass, 1, plan->context->threads);
    return tester;
}

static void measure_gaps(const Tester *tester, long problem, GridNode node) {
    const Sites *sites = tester->plan->sites;
    const double *moments = bound_moments(tester->bound, problem, node.point, node.sites);
    for (long i = 0; i < tester->inputs.count; i++)
        *pass_given(tester->pass, 0, tester->inputs.items[i]) = (i % INPUTS < 2 ? node.sites : moments) +
                                                                i % 2 * sites->cells +
                                                                sites->terms.items[i / INPUTS].first;
    for (long s = 0; s < sites->terms.count; s++)
        tester->pass->workers->outputs[s] = tester->gaps + sites->terms.items[s].first;
    pass_run(tester->pass, 0, &(double){(double)problem}, node.point, NULL);
}

static void measure_company(const Tester *tester, long problem, GridNode node) {
    long cells = tester->plan->sites->cells;
    for (long i = 0; i < 2 * cells; i++)
        tester->nudged[i] = node.sites[i] * (i < cells ? 1 + NUDGE : 1);
    memcpy(tester->company, bound_moments(tester->bound, problem, node.point, tester->nudged) + cells,
           (size_t)cells * sizeof(double));
    const double *variances = bound_moments(tester->bound, problem, node.point, node.sites) + cells;
    for (long i = 0; i < cells; i++) {
        double fall = (variances[i] - tester->company[i]) / NUDGE;
        tester->company[i] =
            fmin(fmax(fall / (node.sites[i] * variances[i] * variances[i]), 1), (double)cells);
    }
}

/* The sum of the gaps, and of what they leave out. */
typedef struct {
    double known, unknown;
} Shortfall;

static Shortfall shortfall_at(const Tester *tester, long problem, GridNode node) {
    Shortfall total = {0, 0};
    measure_gaps(tester, problem, node);
    for (long i = 0; i < tester->plan->sites->cells; i++) {
        total.known += tester->gaps[i];
        total.unknown += tester->gaps[i] * (tester->company[i] - 1);
    }
    return total;
}

static double log_weight(GridNode node) { return node.value + node.log_volume; }

/* Returns the sd over the nodes of what is left out, which bounds the error in any mean, in its own sds. */
static double reweigh(const Tester *tester, long problem, Grid grid, GridNode heaviest) {
    Shortfall *each = NEW(tester->plan->context, Shortfall, grid.count),
              first = shortfall_at(tester, problem, heaviest);
    for (long n = 0; n < grid.count; n++) {
        each[n] = log_weight(grid.items[n]) > log_weight(heaviest) - NEGLIGIBLE
                      ? shortfall_at(tester, problem, grid.items[n])
                      : first;
        if (!isfinite(each[n].known))
            return INFINITY;
    }
    double total = 0, mean = 0, square = 0;
    for (long n = 0; n < grid.count; n++) {
        grid.items[n].log_volume += each[n].known - first.known;
        double weight = exp(log_weight(grid.items[n]) - log_weight(heaviest)),
               away = each[n].unknown - first.unknown;
        total += weight;
        mean += weight * away;
        square += weight * away * away;
    }
    return sqrt(fmax(square / total - pow(mean / total, 2), 0));
}

void sites_test(Plan *plan, Bound *bound, const Grid *grids) {
    Sites *sites = plan->sites;
    Tester tester = tester_create(plan, bound);
    for (long p = 0; p < plan->coordinates->problems; p++) {
        GridNode heaviest = grids[p].items[0];
        for (long n = 1; n < grids[p].count; n++)
            heaviest = log_weight(grids[p].items[n]) > log_weight(heaviest) ? grids[p].items[n] : heaviest;
        measure_company(&tester, p, heaviest);
        Shortfall first = shortfall_at(&tester, p, heaviest);
        for (long i = 0; i < sites->cells; i++)
            sites->worst_gap =
                fmax(sites->worst_gap, isnan(tester.gaps[i]) ? INFINITY : tester.gaps[i] * tester.company[i]);
        if (grids[p].count > 1 && !(first.known + first.unknown < SLIGHT))
            sites->scales_error = fmax(sites->scales_error, reweigh(&tester, p, grids[p], heaviest));
    }
}
