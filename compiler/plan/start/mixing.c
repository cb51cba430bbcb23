/* If R'R is a design's normal matrix and the coefficients have the scales s, the optimiser moves x = T u,
 * with
 *
 *     T[i, j] = R[i, j] s[j] / (|R[:, i]| s[i]).
 *
 * A unit of x[i] then changes the fitted values as much as a unit of u[i] would, but at right angles to the
 * rest. Random coefficients need the same: the root of their covariance is moved as T times itself. */
#include "compiler/plan/start/mixing.h"

#include "compiler/lower/evaluate.h"

#include <math.h>

/* Pivots that need no mixing. That of a large design has a cost of its own at each step. */
static const double WELL_CONDITIONED = 0.5, WELL_ENOUGH_IF_LARGE = 0.05;

static bool needs_mixing(const Regression *fit) {
    bool large = fit->envelope.size > LARGEST_DENSE_DESIGN;
    return fit->factors && fit->least_pivot < (large ? WELL_ENOUGH_IF_LARGE : WELL_CONDITIONED);
}

void mixing_add(Plan *plan, Variables unknowns, const Regression *fit) {
    if (!needs_mixing(fit))
        return;
    long size = fit->envelope.size, *places = NEW(plan->context, long, size), count = 0;
    for (long v = 0; v < unknowns.count; v++) {
        const Block *block = coordinates_block(plan->coordinates, unknowns.items[v]);
        for (long i = 0; i < block->size; i++)
            places[count++] = block->first + i;
    }
    Mixing mixing = {size, NEW(plan->context, long, size), fit->envelope, fit->factors};
    for (long i = 0; i < size; i++)
        mixing.at[i] = places[fit->order[i]];
    PUSH(plan->context, plan->coordinates->mixings, mixing);
}

static double *triangle_of(const Mixing *mixing, long problem) {
    return mixing->triangles + problem * mixing->envelope.start[mixing->count];
}

/* From R' to T'. `scales` are indexed by `mixing->at`, and `work` has room for the mixing's count. */
static void put_in_units(const Mixing *mixing, long problem, const double *scales, double *work) {
    for (long j = 0; j < mixing->count; j++) {
        double *row = triangle_of(mixing, problem) + envelope_at(mixing->envelope, j, 0), square = 0;
        long first = envelope_first(mixing->envelope, j);
        for (long i = first; i <= j; i++)
            square += row[i] * row[i];
        work[j] = sqrt(square) * scales[mixing->at[j]];
        for (long i = first; i <= j; i++)
            row[i] *= scales[mixing->at[j]] / work[i];
    }
}

/* [problems, size]: the scale of each coordinate of a real block. */
static const double *real_scales(Plan *plan) {
    const Coordinates *coordinates = plan->coordinates;
    double *scales = NEW(plan->context, double, coordinates->problems * coordinates->size);
    for (long b = 0; b < coordinates->blocks.count; b++) {
        const Block *block = coordinates->blocks.items[b];
        if (block->transform.support != SUPPORT_REAL || block->transform.scale->uses)
            continue;
        const double *own =
            evaluate_array(plan->graph, block->transform.scale, coordinates_layout(plan->graph, block));
        for (long i = 0; i < coordinates->problems * block->size; i++)
            scales[i / block->size * coordinates->size + block->first + i % block->size] = own[i];
    }
    return scales;
}

/* Adds the regressors of a latent's positions along `slot`, from the largest expression under `node` in which
 * they are data. */
static bool find_regressors(Members *latent, int slot, Node *node, Design *design, Table *seen) {
    Graph *graph = design->graph;
    if (!members_involve(latent, node) || ir_noted(seen, node))
        return false;
    *ir_note(graph, seen, node) = node;
    Affine affine;
    bool data = affine_of(latent, node, &affine) && affine.parts.count;
    for (long i = 0; data && i < affine.parts.count; i++)
        data = !affine.parts.items[i].coefficient->uses && !affine.parts.items[i].use->operands[slot]->uses;
    for (long i = 0; data && i < affine.parts.count; i++) {
        Part part = affine.parts.items[i];
        PUSH(graph->context, design->regressors,
             (Regressor){part.coefficient, part.use->operands[slot], part.summed});
        design->rows = axes_union(graph, design->rows, axes_minus(part.coefficient->axes, part.summed));
        design->rows =
            axes_union(graph, design->rows, axes_minus(part.use->operands[slot]->axes, part.summed));
    }
    for (int i = 0; i < node->count && !data; i++)
        data = find_regressors(latent, slot, node->operands[i], design, seen);
    return data;
}

/* The block of the covariance param that a prior has as it stands, if it has no basis yet; or NULL. */
static Block *covariance_block(Plan *plan, NormalPrior prior) {
    Block *block = prior.event ? coordinates_block(plan->coordinates, node_variable(prior.spread)) : NULL;
    if (!block || block->transform.support != SUPPORT_COVARIANCE || block->transform.basis)
        return NULL;
    const Node *use = prior.spread;
    bool whole = use->operands[use->count - 2] == ir_iota(plan->graph, prior.event) &&
                 use->operands[use->count - 1] == ir_iota(plan->graph, prior.second);
    return whole ? block : NULL;
}

/* inv(T), for the covariance's own scales. */
static void set_basis(Plan *plan, Block *block, const Regression *fit) {
    Graph *graph = plan->graph;
    Axes axes = block->transform.axes, problem = block->problem ? AXES(block->problem) : NO_AXES;
    Axis *row = axes.at[axes.count - 2], *column = axes.at[axes.count - 1];
    long size = row->extent, problems = plan->coordinates->problems;
    Node *variances = ir_at1(graph, block->transform.scale, column, ir_iota(graph, row));
    variances = ir_reduce(graph, OP_MAXIMUM, variances, axes_minus(block->own, AXES(row, column)));
    block->transform.scale = evaluate_node(graph, variances); /* matrices that share a basis share this too */
    const double *scales =
        evaluate_array(graph, ir_sqrt(graph, block->transform.scale), axes_union(graph, problem, AXES(row)));
    Mixing mixing = {size, fit->order, fit->envelope, fit->factors};
    double *basis = NEW(plan->context, double, problems *size *size),
           *work = NEW(plan->context, double, size);
    for (long p = 0; p < problems; p++) {
        put_in_units(&mixing, p, scales + p * size, work);
        for (long j = 0; j < size; j++) {
            basis[(p * size + j) * size + j] = 1;
            envelope_solve_transposed(mixing.envelope, triangle_of(&mixing, p), mixing.at,
                                      basis + p * size * size + j, size);
        }
    }
    block->transform.basis = ir_array(graph, axes_union(graph, problem, AXES(row, column)), basis);
}

static void decorrelate_latent(Plan *plan, Terms terms, Variable *latent) {
    Graph *graph = plan->graph;
    NormalPrior prior;
    Block *block = plan_normal_prior(plan, latent, &prior) ? covariance_block(plan, prior) : NULL;
    for (long t = 0; block && t < terms.count && prior.event->extent <= LARGEST_DENSE_DESIGN; t++) {
        const Term *term = &terms.items[t];
        Members members = members_of(graph, (Variables){&latent, 1, 1});
        Design design = {graph,
                         prior.event->extent,
                         .rows = term->mask->axes,
                         .problems = plan_problems(plan),
                         .weight = term->mask,
                         .target = ir_const(graph, 0)};
        if (term->prior_of ||
            !find_regressors(&members, axes_find(latent->axes, prior.event), term->log, &design, &(Table){0}))
            continue;
        design.rows = axes_minus(design.rows, design.problems);
        Regression fit = design_solve(&design);
        if (needs_mixing(&fit))
            set_basis(plan, block, &fit);
        return;
    }
}

void mixings_finish(Plan *plan, Terms terms, Variables departures) {
    const Coordinates *coordinates = plan->coordinates;
    const double *scales = coordinates->mixings.count ? real_scales(plan) : NULL;
    for (long m = 0; m < coordinates->mixings.count; m++) {
        double *work = NEW(plan->context, double, coordinates->mixings.items[m].count);
        for (long p = 0; p < coordinates->problems; p++)
            put_in_units(&coordinates->mixings.items[m], p, scales + p * coordinates->size, work);
    }
    for (long i = 0; i < departures.count; i++)
        if (departures.items[i]->role == ROLE_LATENT)
            decorrelate_latent(plan, terms, departures.items[i]);
}

void coordinates_mix(const Coordinates *coordinates, long problem, double *point, long stride) {
    for (long m = 0; m < coordinates->mixings.count; m++) {
        const Mixing *mixing = &coordinates->mixings.items[m];
        envelope_solve_transposed(mixing->envelope, triangle_of(mixing, problem), mixing->at, point, stride);
    }
}

void coordinates_unmix(const Coordinates *coordinates, long problem, double *point) {
    for (long m = 0; m < coordinates->mixings.count; m++) {
        const Mixing *mixing = &coordinates->mixings.items[m];
        envelope_multiply_transposed(mixing->envelope, triangle_of(mixing, problem), mixing->at, point, 1);
    }
}

void coordinates_mix_gradient(const Coordinates *coordinates, long problem, double *gradient, long stride) {
    for (long m = 0; m < coordinates->mixings.count; m++) {
        const Mixing *mixing = &coordinates->mixings.items[m];
        envelope_solve(mixing->envelope, triangle_of(mixing, problem), mixing->at, gradient, stride);
    }
}
