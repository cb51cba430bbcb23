/* The total is rest + weight * inertia, where the weight is negative and neither it nor the rest involves the
 * centres or the assignments. Those two minimise the inertia whatever the other params are, so the others are
 * optimised afterwards. */
#include "compiler/plan/discrete/spheres.h"

#include "compiler/ir/monomial.h"
#include "compiler/ir/spread.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/classes.h"
#include "compiler/plan/discrete/seed.h"
#include "compiler/plan/drive/objective.h"
#include "runtime/cluster/kmeans.h"
#include "runtime/ranks/pages.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

typedef struct Spheres {
    Plan *plan;
    const Variable *assignment, *centre;
    Axes points, features; /* of the target, in the order of the assignment's and the centre's axes */
    Axis *level;           /* the centre's */
    Axes row;              /* the centre's other axes */
    Node *target;          /* data */
    Node *mask;            /* data over `points` */
    Node *weight, *rest;
} Spheres;

static bool involves(Graph *graph, Node *node, const Variable *variable) {
    Members members = members_of(graph, (Variables){(Variable **)&variable, 1, 1});
    return members_involve(&members, node);
}

/* Adds the axis that an index runs along, if it is a new one and spans `whole`. */
static bool add_spanning(Axes *axes, const Node *index, const Axis *whole) {
    if (index->op != OP_IOTA || axes_has(*axes, index->axes.at[0]) ||
        index->axes.at[0]->extent != whole->extent)
        return false;
    axes->at[axes->count++] = index->axes.at[0];
    return true;
}

/* Whether a use of the centre is a whole row, chosen by the assignment at each of its positions. */
static bool match_indices(Spheres *spheres, const Node *use) {
    const Node *chosen = NULL;
    for (int i = 0; i < use->count; i++) {
        Axis *axis = spheres->centre->axes.at[i];
        if (!chosen && node_variable(use->operands[i]) == spheres->assignment) {
            chosen = use->operands[i];
            spheres->level = axis;
        } else if (!add_spanning(&spheres->features, use->operands[i], axis)) {
            return false;
        }
    }
    for (int i = 0; chosen && i < chosen->count; i++)
        if (!add_spanning(&spheres->points, chosen->operands[i], spheres->assignment->axes.at[i]))
            return false;
    spheres->row = chosen ? axes_minus(spheres->centre->axes, AXES(spheres->level)) : NO_AXES;
    return chosen && !axes_common(spheres->points, spheres->features).count;
}

/* The term as curvature * c^2 + slope * c + the rest, for the one use c of the centre. */
typedef struct {
    Node *use, *curvature, *slope, *rest;
    Axes summed;
} Parabola;

/* Products that sum over the same features do so under different names, which become the first one's. */
static bool add_product(Graph *graph, Product product, Parabola *parabola) {
    Affine sides[] = {product.left, product.right};
    Node *slopes[2], *constants[2];
    if (!ir_is(product.mask, 1) || (parabola->use && product.axes.count != parabola->summed.count))
        return false;
    parabola->summed = parabola->use ? parabola->summed : product.axes;
    for (int i = 0; i < 2; i++) {
        const Part *part = sides[i].parts.count ? sides[i].parts.items : NULL;
        Node *use = part ? ir_rename(graph, part->use, product.axes, parabola->summed) : parabola->use;
        if (sides[i].parts.count > 1 || (part && part->summed.count) ||
            (parabola->use && use != parabola->use))
            return false;
        parabola->use = use;
        slopes[i] = part ? part->coefficient : ir_const(graph, 0);
        constants[i] = sides[i].constant;
    }
    Node *pieces[] = {
        ir_mul(graph, slopes[0], slopes[1]),
        ir_add(graph, ir_mul(graph, slopes[0], constants[1]), ir_mul(graph, slopes[1], constants[0])),
        ir_mul(graph, constants[0], constants[1])};
    Node **sums[] = {&parabola->curvature, &parabola->slope, &parabola->rest};
    for (int i = 0; i < COUNT_OF(sums); i++)
        *sums[i] =
            ir_add(graph, *sums[i],
                   ir_rename(graph, ir_mul(graph, product.scale, pieces[i]), product.axes, parabola->summed));
    return true;
}

static bool match_term(Spheres *spheres, const Term *term) {
    Graph *graph = spheres->plan->graph;
    Members members = members_of(graph, (Variables){(Variable **)&spheres->centre, 1, 1});
    Quadratic quadratic;
    Node *zero = ir_const(graph, 0);
    Parabola parabola = {.curvature = zero, .slope = zero, .rest = zero};
    if (!quadratic_of(&members, term->log, &quadratic))
        return false;
    for (long i = 0; i < quadratic.products.count; i++)
        if (!add_product(graph, quadratic.products.items[i], &parabola))
            return false;
    if (!parabola.use || !match_indices(spheres, parabola.use))
        return false;
    Monomial target = {.coefficient = -0.5}, weight = monomial_of(graph, parabola.curvature);
    monomial_expand(graph, &target, parabola.slope, 1);
    monomial_expand(graph, &target, parabola.curvature, -1);
    spheres->target = monomial_node(graph, target);
    spheres->weight = parabola.curvature;
    spheres->mask = term->mask;
    /* A lone square leaves nothing over, and completing it would only lose digits. */
    Node *over =
        ir_sub(graph, parabola.rest, ir_mul(graph, spheres->weight, ir_square(graph, spheres->target)));
    bool square = quadratic.products.count == 1 && quadratic.products.items->square;
    Term rest = *term;
    rest.log = ir_add(graph, quadratic.rest, square ? zero : ir_sum(graph, over, parabola.summed));
    spheres->rest = term_total(graph, &rest, NO_AXES);

    Axes cells = axes_union(graph, term->plates, parabola.summed);
    Axes own = axes_union(graph, spheres->points, spheres->features);
    bool falls = weight.coefficient < 0;
    for (long i = 0; i < weight.factors.count; i++) {
        const Variable *variable = node_variable(weight.factors.items[i].node);
        falls &= weight.factors.items[i].power % 2 == 0 || weight.factors.items[i].node->op == OP_EXP ||
                 (variable && variable->type.support == SUPPORT_POSITIVE);
    }
    return falls && cells.count == own.count && !axes_minus(cells, own).count && !spheres->target->uses &&
           !spheres->weight->axes.count && !involves(graph, spheres->rest, spheres->assignment) &&
           !axes_minus(term->mask->axes, spheres->points).count && !ir_is(term->mask, 0) &&
           axes_size(spheres->points) < INT_MAX;
}

/* The one term that a variable enters, or NULL. */
static Term *only_term(Plan *plan, const Variable *variable) {
    Term *found = NULL;
    for (long i = 0; i < plan->terms.count; i++)
        if (involves(plan->graph, plan->terms.items[i].log, variable)) {
            if (found)
                return NULL;
            found = &plan->terms.items[i];
        }
    return found;
}

bool spheres_take(Plan *plan, const Variable *variable) {
    bool alone = !plan->problem && plan->pending.count == 1 && !plan->records.count && !plan->sweeps;
    Term *term = alone ? only_term(plan, variable) : NULL;
    for (long i = 0; term && i < plan->free.count; i++) {
        Spheres spheres = {.plan = plan, .assignment = variable, .centre = plan->free.items[i]};
        if (spheres.centre->type.support != SUPPORT_REAL || only_term(plan, spheres.centre) != term ||
            !match_term(&spheres, term))
            continue;
        *term = (Term){.log = spheres.rest, .mask = ir_const(plan->graph, 1), .location = term->location};
        plan->spheres = COPY(plan->context, Spheres, &spheres, 1);
        plan_decide(plan, variable, true, "assigned to the nearest centre");
        return true;
    }
    return false;
}

/* The data where they lie, and by points if they are there in that order too. */
static Points all_points(const Spheres *spheres) {
    Graph *graph = spheres->plan->graph;
    Axes rows = axes_union(graph, spheres->points, spheres->features);
    Points points = {.count = axes_size(spheres->points), .features = axes_size(spheres->features)};
    bool by_point =
        ir_array_lies(evaluate_node(graph, spheres->target), rows) || points.count <= points.features;
    points.values = evaluate_array(graph, spheres->target,
                                   by_point ? rows : axes_union(graph, spheres->features, spheres->points));
    const Dataset *dataset = spheres->plan->model->dataset;
    for (long i = 0; by_point && i < dataset->variables.count; i++)
        if (dataset->variables.items[i]->values.data == points.values)
            points.rows = dataset_floats(dataset->variables.items[i]);
    points.point_step = by_point ? points.features : 1;
    points.feature_step = by_point ? 1 : points.count;
    return points;
}

static Points counted_points(const Spheres *spheres, Points all) {
    Graph *graph = spheres->plan->graph;
    if (ir_is(spheres->mask, 1))
        return all;
    const double *mask = evaluate_array(graph, spheres->mask, spheres->points);
    double *values = pages_on_disk(graph->context, all.count * all.features, sizeof *values);
    Points counted = {
        .features = all.features, .values = values, .point_step = all.features, .feature_step = 1};
    for (long n = 0; n < all.count; n++)
        if (mask[n] != 0)
            points_read(&all, n, values + counted.count++ * all.features);
    return counted;
}

static Axes centre_layout(const Spheres *spheres) {
    return axes_union(spheres->plan->graph, AXES(spheres->level), spheres->row);
}

/* The centres that were given, or else the means of the assignments that were; or NULL. */
static const double *given_centres(const Spheres *spheres) {
    Plan *plan = spheres->plan;
    Graph *graph = plan->graph;
    if (coordinates_block(plan->coordinates, spheres->centre)->given) {
        double *point = NEW(plan->context, double, plan->coordinates->size);
        coordinates_start(plan->coordinates, plan->seed, 0, 0, point);
        coordinates_mix(plan->coordinates, 0, point, 1);
        return evaluate_array(graph,
                              coordinates_bind(plan, variable_node(graph, spheres->centre), point, NULL),
                              centre_layout(spheres));
    }
    Node *labels = seed_given(plan, spheres->assignment);
    if (!labels)
        return NULL;
    labels = ir_rename(graph, labels, spheres->assignment->axes, spheres->points);
    Axes level = AXES(spheres->level);
    Node *sums =
        ir_scatter(graph, ir_where(graph, spheres->mask, spheres->target), spheres->points, level, &labels);
    Node *sizes = ir_scatter(graph, spheres->mask, spheres->points, level, &labels);
    return evaluate_array(graph, ir_div(graph, sums, ir_binary(graph, OP_MAX, sizes, ir_const(graph, 1))),
                          axes_union(graph, level, spheres->features));
}

typedef struct {
    long size;
    double first; /* coordinate, to break ties the same way from every start */
    int cluster;
} Standing;

static int compare_standings(const void *left, const void *right) {
    const Standing *a = left, *b = right;
    if (a->size != b->size)
        return a->size > b->size ? -1 : 1;
    return a->first != b->first ? (a->first > b->first) - (a->first < b->first) : a->cluster - b->cluster;
}

static Node *assignments_of(const Spheres *spheres, const Lloyd *labelled, const double *place) {
    Graph *graph = spheres->plan->graph;
    const Points *points = labelled->points;
    Axes axes = spheres->assignment->axes;
    double *labels = pages_on_disk(graph->context, points->count, sizeof *labels);
    Share own = points_own(points);
    for (long n = own.first; n < own.end; n++)
        labels[n] = place[labelled->labels[n]];
    if (points->together && axes.count == 1)
        spread_record(graph, labels, axes, axes.at[0]);
    else if (points->together)
        ranks_gather(graph->context, EVERY_RANK,
                     (Portions){labels, points->count, sizeof *labels, 1, 0, plate_share});
    return ir_array(graph, axes, labels);
}

/* Defines the centres and the assignments by their values, the largest cluster first if `sort` is set. */
static void define_clusters(const Spheres *spheres, const Lloyd *fitted, const Lloyd *labelled, bool sort) {
    Plan *plan = spheres->plan;
    Context *context = plan->context;
    long features = fitted->points->features, empty = 0;
    Standing *standings = NEW(context, Standing, fitted->clusters);
    for (int k = 0; k < fitted->clusters; k++) {
        standings[k] = (Standing){fitted->sizes[k], fitted->centres[k * features], k};
        empty += !fitted->sizes[k];
    }
    if (sort)
        qsort(standings, (size_t)fitted->clusters, sizeof *standings, compare_standings);
    double *centres = NEW(context, double, fitted->clusters *features);
    double *place = NEW(context, double, fitted->clusters);
    for (int k = 0; k < fitted->clusters; k++) {
        place[standings[k].cluster] = k;
        for (long d = 0; d < features; d++)
            centres[k * features + d] = fitted->centres[standings[k].cluster * features + d];
    }
    plan_define(plan, spheres->assignment, assignments_of(spheres, labelled, place));
    plan_define(plan, spheres->centre, ir_array(plan->graph, centre_layout(spheres), centres));
    if (empty)
        context_report(context, SEVERITY_WARNING, spheres->assignment->location,
                       "`%s` leaves %ld of its %d clusters empty; the data may have too few distinct points",
                       spheres->assignment->name, empty, fitted->clusters);
}

static Clustering cluster_points(const Spheres *spheres, const Control *control) {
    Context *context = spheres->plan->context;
    Points all = all_points(spheres), counted = counted_points(spheres, all);
    points_split(context, &counted, (int)spheres->level->extent);
    points_prepare(context, &counted);
    const double *given = given_centres(spheres);
    Clustering clustering = kmeans(context, &counted, (int)spheres->level->extent, given, control);
    context_release(context, counted.copy);
    Lloyd labelled = clustering.best;
    if (counted.values != all.values) { /* points that were left out get their nearest centres too */
        context_release(context, counted.values);
        points_split(context, &all, labelled.clusters);
        points_prepare(context, &all);
        labelled = lloyd_create(context, &all, labelled.clusters, false);
        lloyd_start(&labelled, clustering.best.centres);
        lloyd_assign(&labelled, context->threads);
        context_release(context, all.copy);
    }
    /* Clusters that have names and starts of their own keep their places. */
    define_clusters(spheres, &clustering.best, &labelled, !given || !spheres->level->dim->labels);
    lloyd_release(context, &labelled);
    return clustering;
}

static Summit maximise_spheres(void *state, const Control *control) {
    const Spheres *spheres = state;
    Plan *plan = spheres->plan;
    Graph *graph = plan->graph;
    Clustering clustering = cluster_points(spheres, control);
    double inertia = clustering.best.inertia;
    plan->total = ir_add(graph, plan->total, ir_scale(graph, inertia, spheres->weight));
    Summit summit = {NEW(plan->context, double, plan->coordinates->size), NEW(plan->context, double, 1), {0}};
    if (plan->total->uses)
        summit = objective_maximise(objective_build(plan, plan->total),
                                    &(Control){.seed = control->seed, .restarts = 1});
    else
        *summit.value = evaluate_number(graph, plan->total);
    double *mixed = COPY(plan->context, double, summit.point, plan->coordinates->size);
    coordinates_mix(plan->coordinates, 0, mixed, 1);
    double weight = evaluate_number(graph, coordinates_bind(plan, spheres->weight, mixed, NULL));
    summit.history = clustering.history;
    for (long i = 0; i < summit.history.trace.count; i++) {
        double *objective = &summit.history.trace.items[i].objective;
        *objective = *summit.value - weight * (*objective + inertia);
    }
    return summit;
}

bool drive_by_lloyd(Plan *plan) {
    Spheres *spheres = plan->spheres;
    if (!spheres)
        return false;
    Graph *graph = plan->graph;
    /* The runtime has the distance kernels, so the function to show is only the inertia that they minimise.
     */
    Node **nodes = NEW(plan->context, Node *, 2);
    nodes[0] =
        ir_input(graph, spheres->centre->name, axes_union(graph, AXES(spheres->level), spheres->features));
    Node *distance =
        ir_sum(graph, ir_square(graph, ir_sub(graph, spheres->target, nodes[0])), spheres->features);
    Node *least = ir_neg(graph, ir_reduce(graph, OP_MAXIMUM, ir_neg(graph, distance), AXES(spheres->level)));
    nodes[1] = ir_sum(graph, ir_where(graph, spheres->mask, least), spheres->points);
    Function function = {1, nodes, 1, nodes + 1};
    plan->driver = (Driver){.description = plan->free.count > 1
                                               ? "centres by Lloyd's algorithm, then other params by L-BFGS"
                                               : "centres by Lloyd's algorithm",
                            .function = function,
                            .program = program_lower(graph, function),
                            .maximise = maximise_spheres,
                            .state = spheres,
                            .in_step = true};
    double points = (double)axes_size(spheres->points), features = (double)axes_size(spheres->features);
    plan->explanation.flops = 2 * points * features * (double)spheres->level->extent;
    plan->explanation.bytes = points * (features + 2) * sizeof(float);
    return true;
}
