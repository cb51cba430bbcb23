/* Gaussian latents under any scalar likelihood, and a few other latents by quadrature.
 *
 * A term l(f) whose predictor f is affine in Gaussian latents is replaced by a site, s(f) = -t (f - z)^2 / 2,
 * so that later rules can integrate those latents out. If they give log Z, and q is the posterior under the
 * sites, then the slopes of log Z in z and t give the mean m and variance v of each predictor, and
 *
 *     bound = log Z + sum of (E l(f) - E s(f)).
 *
 * The bound is highest where t = -2 d E l / dv and t (z - m) = d E l / dm. There its gradient in any other
 * unknown is that of log Z with the sites held, plus that of E l with m and v held.
 *
 * The latents that are not Gaussian, or that set the spread of one, are the scales. They are coordinates of
 * the optimiser until a mode is found. The evidence is then a weighted sum over nodes around it and any
 * other, each with sites of its own. */
#ifndef TACIT_PLAN_SITES_SITES_H
#define TACIT_PLAN_SITES_SITES_H

#include "compiler/plan/start/coordinates.h"
#include "runtime/fit/target.h"

/* The most coordinates that scales may have on a lattice, and in all. */
enum { MOST_ON_LATTICE = 3, MOST_SCALES = 12 };

/* The sites of one term. Its variables are over the problems, if any, and then `own`. */
typedef struct {
    Variable *precision, *centre, *mean, *variance;
    Axes own;
    long first;
    Node *predictor;
    Node *log, *mask;     /* l at `mean`, and 1 where it counts */
    const Factor *factor; /* that the term came from, or NULL */
    /* [problems, own]: where each predictor starts, and one over its distance to an edge of its range or 0.
     */
    const double *origin, *nearness;
} Site;

typedef struct Sites {
    LIST(Site) terms;
    long cells;     /* in one problem; the sites' values are that many precisions, then as many centres */
    Node *expected; /* the sum of E l, over the problems */
    Variables scales;
    LIST(long) scale_coordinates;
    LIST(double) scale_widths; /* of their priors, about */
    /* From `sites_test`: the most nats by which one predictor's posterior is not normal, and the error that
     * may be left in the scales' means, in sds. */
    double worst_gap, scales_error;
} Sites;

/* How many values of one problem would be scales; INFINITY if the rule does not apply. */
double sites_count_scales(const Plan *plan);

/* The compiled bound. Points are coordinates that are not yet mixed. */
typedef struct Bound Bound;

/* Sets the function that the plan's driver shows, and the explanation's costs. */
Bound *bound_build(Plan *plan);
/* Sites from which to begin, each near the mode of its own cell. */
void bound_start(Bound *bound, long problem, const double *point, double *sites);
/* Moves the sites until a step changes the bound by less than `tolerance`, and returns it, with its gradient.
 * It is -INFINITY where it cannot be computed. */
double bound_settle(Bound *bound, long problem, const double *point, double *sites, double tolerance,
                    double *gradient);
/* The predictors' means and then their variances, until the next evaluation. */
const double *bound_moments(Bound *bound, long problem, const double *point, const double *sites);
/* The bound with its sites settled afresh at each point, from those in focus. */
const Target *bound_target(Bound *bound);
/* Rows that span the inverse of minus the Hessian in the `count` coordinates `at`: each is one standard
 * deviation long, or `longest` if that would be more than `flat`. Returns the log of their volume. */
double bound_axes(Bound *bound, long problem, const double *point, double *sites, long count, const long *at,
                  double flat, double longest, double *rows);

typedef struct {
    double *point, *sites;
    double log_volume, value;
    const double *cell; /* see `grid_cell_size` */
    bool relabelled;    /* its peak is another's in a new order, and counts toward the evidence alone */
} GridNode;

typedef LIST(GridNode) Grid;

/* Nodes for the scales, with the params of `mode`, at which the bound has been evaluated. `error` is an
 * estimate of a lattice's, in nats, or INFINITY if its tails are cut. */
Grid grid_build(Plan *plan, Bound *bound, long problem, GridNode mode, double *error);
/* A node's cell is a row for each scale's coordinate, which together span it; then the centre of its peak;
 * then its width in sds. */
static inline long grid_cell_size(long scales) { return (scales + 1) * scales + 1; }
/* The log of the weighted sum. */
double grid_total(Grid grid);

/* Measures the sites' error, and corrects the nodes' volumes for what is known of it. */
void sites_test(Plan *plan, Bound *bound, const Grid *grids);
/* Leaves the record that averages over each problem's nodes, and binds the total to their first. */
void sites_record(Plan *plan, const Grid *grids);

#endif
