/* The total is rest + weight * inertia, where the weight is negative and neither it nor the rest involves the
 * centres or the assignments. Those two minimise the inertia whatever the other params are, so the others are
 * optimised afterwards. */
#include "compiler/plan/eliminate/discrete/kmeans.h"

#include "compiler/ir/monomial.h"
#include "compiler/ir/spread.h"
#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/classes.h"
#include "compiler/plan/drive/objective.h"
#include "compiler/plan/start/seed.h"
#include "runtime/cluster/kmeans.h"
#include "runtime/ranks/pages.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

typedef struct KMeans {
    Plan *plan;
    const Variable *assignment, *centre;
    Axes points, features; /* of the target, in the order of the assignment's and the centre's axes */
    Axis *level;           /* the centre's */
    Axes row;              /* the centre's other axes */
    Node *target;          /* data */
    Node *mask;            /* data over `points` */
    Node *weight, *rest;
} KMeans;

/* Adds the axis that an index runs along, if it is a new one and spans `whole`. */
static bool add_spanning(Axes *axes, const Node *index, const Axis *whole) {
    if (index->op != OP_IOTA || axes_has(*axes, index->axes.at[0]) ||
        index->axes.at[0]->extent != whole->extent)
        return false;
    axes->at[axes->count++] = index->axes.at[0];
    return true;
}

/* Whether a use of the centre is a whole row, chosen by the assignment at each of its positions. */
static bool match_indices(KMeans *means, const Node *use) {
    const Node *chosen = NULL;
    for (int i = 0; i < use->count; i++) {
        Axis *axis = means->centre->axes.at[i];
        if (!chosen && node_variable(use->operands[i]) == means->assignment) {
            chosen = use->operands[i];
            means->level = axis;
        } else if (!add_spanning(&means->features, use->operands[i], axis)) {
            return false;
        }
    }
    for (int i = 0; chosen && i < chosen->count; i++)
        if (!add_spanning(&means->points, chosen->operands[i], means->assignment->axes.at[i]))
            return false;
    means->row = chosen ? axes_minus(means->centre->axes, AXES(means->level)) : NO_AXES;
    return chosen && !axes_common(means->points, means->features).count;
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

static bool match_term(KMeans *means, const Term *term) {
    Graph *graph = means->plan->graph;
    Members members = members_of(graph, (Variables){(Variable **)&means->centre, 1, 1});
    Quadratic quadratic;
    Node *zero = ir_const(graph, 0);
    Parabola parabola = {.curvature = zero, .slope = zero, .rest = zero};
    if (!quadratic_of(&members, term->log, &quadratic))
        return false;
    for (long i = 0; i < quadratic.products.count; i++)
        if (!add_product(graph, quadratic.products.items[i], &parabola))
            return false;
    if (!parabola.use || !match_indices(means, parabola.use))
        return false;
    Monomial target = {.coefficient = -0.5}, weight = monomial_of(graph, parabola.curvature);
    monomial_expand(graph, &target, parabola.slope, 1);
    monomial_expand(graph, &target, parabola.curvature, -1);
    means->target = monomial_node(graph, target);
    means->weight = parabola.curvature;
    means->mask = term->mask;
    /* A lone square leaves nothing over, and completing it would only lose digits. */
    Node *over = ir_sub(graph, parabola.rest, ir_mul(graph, means->weight, ir_square(graph, means->target)));
    bool square = quadratic.products.count == 1 && quadratic.products.items->square;
    Term rest = *term;
    rest.log = ir_add(graph, quadratic.rest, square ? zero : ir_sum(graph, over, parabola.summed));
    means->rest = term_total(graph, &rest, NO_AXES);

    Axes cells = axes_union(graph, term->plates, parabola.summed);
    Axes own = axes_union(graph, means->points, means->features);
    bool falls = weight.coefficient < 0;
    for (long i = 0; i < weight.factors.count; i++) {
        const Variable *variable = node_variable(weight.factors.items[i].node);
        falls &= weight.factors.items[i].power % 2 == 0 || weight.factors.items[i].node->op == OP_EXP ||
                 (variable && variable->type.support == SUPPORT_POSITIVE);
    }
    return falls && cells.count == own.count && !axes_minus(cells, own).count && !means->target->uses &&
           !means->weight->axes.count && !node_involves(graph, means->rest, means->assignment) &&
           !axes_minus(term->mask->axes, means->points).count && !ir_is(term->mask, 0) &&
           axes_size(means->points) < INT_MAX;
}

/* The one term that a variable enters, or NULL. */
static Term *only_term(Plan *plan, const Variable *variable) {
    Term *found = NULL;
    for (long i = 0; i < plan->terms.count; i++)
        if (node_involves(plan->graph, plan->terms.items[i].log, variable)) {
            if (found)
                return NULL;
            found = &plan->terms.items[i];
        }
    return found;
}

bool kmeans_take(Plan *plan, const Variable *variable) {
    bool alone = !plan->problem && plan->pending.count == 1 && !plan->records.count && !plan->sweeps;
    Term *term = alone ? only_term(plan, variable) : NULL;
    for (long i = 0; term && i < plan->free.count; i++) {
        KMeans means = {.plan = plan, .assignment = variable, .centre = plan->free.items[i]};
        if (means.centre->type.support != SUPPORT_REAL || only_term(plan, means.centre) != term ||
            !match_term(&means, term))
            continue;
        *term = (Term){.log = means.rest, .mask = ir_const(plan->graph, 1), .location = term->location};
        plan->kmeans = COPY(plan->context, KMeans, &means, 1);
        plan_decide(plan, variable, true, "assigned to the nearest centre");
        return true;
    }
    return false;
}

/* The data where they lie, and by points if they are there in that order too. */
static Points all_points(const KMeans *means) {
    Graph *graph = means->plan->graph;
    Axes rows = axes_union(graph, means->points, means->features);
    Points points = {.count = axes_size(means->points), .features = axes_size(means->features)};
    bool by_point =
        ir_array_lies(evaluate_node(graph, means->target), rows) || points.count <= points.features;
    points.values = evaluate_array(graph, means->target,
                                   by_point ? rows : axes_union(graph, means->features, means->points));
    const Dataset *dataset = means->plan->model->dataset;
    for (long i = 0; by_point && i < dataset->variables.count; i++)
        if (dataset->variables.items[i]->values.data == points.values)
            points.rows = dataset_floats(dataset->variables.items[i]);
    points.point_step = by_point ? points.features : 1;
    points.feature_step = by_point ? 1 : points.count;
    return points;
}

static Points counted_points(const KMeans *means, Points all) {
    Graph *graph = means->plan->graph;
    if (ir_is(means->mask, 1))
        return all;
    const double *mask = evaluate_array(graph, means->mask, means->points);
    double *values = pages_on_disk(graph->context, all.count * all.features, sizeof *values);
    Points counted = {
        .features = all.features, .values = values, .point_step = all.features, .feature_step = 1};
    for (long n = 0; n < all.count; n++)
        if (mask[n] != 0)
            points_read(&all, n, values + counted.count++ * all.features);
    return counted;
}

static Axes centre_layout(const KMeans *means) {
    return axes_union(means->plan->graph, AXES(means->level), means->row);
}

/* The centres that were given, or else the means of the assignments that were; or NULL. */
static const double *given_centres(const KMeans *means) {
    Plan *plan = means->plan;
    Graph *graph = plan->graph;
    if (coordinates_block(plan->coordinates, means->centre)->given) {
        double *point = NEW(plan->context, double, plan->coordinates->size);
        coordinates_start(plan->coordinates, plan->seed, 0, 0, point);
        coordinates_mix(plan->coordinates, 0, point, 1);
        return evaluate_array(graph, coordinates_bind(plan, variable_node(graph, means->centre), point, NULL),
                              centre_layout(means));
    }
    Node *labels = seed_given(plan, means->assignment);
    if (!labels)
        return NULL;
    labels = ir_rename(graph, labels, means->assignment->axes, means->points);
    Axes level = AXES(means->level);
    Node *sums =
        ir_scatter(graph, ir_where(graph, means->mask, means->target), means->points, level, &labels);
    Node *sizes = ir_scatter(graph, means->mask, means->points, level, &labels);
    return evaluate_array(graph, ir_div(graph, sums, ir_binary(graph, OP_MAX, sizes, ir_const(graph, 1))),
                          axes_union(graph, level, means->features));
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

static Node *assignments_of(const KMeans *means, const Lloyd *labelled, const double *place) {
    Graph *graph = means->plan->graph;
    const Points *points = labelled->points;
    Axes axes = means->assignment->axes;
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
static void define_clusters(const KMeans *means, const Lloyd *fitted, const Lloyd *labelled, bool sort) {
    Plan *plan = means->plan;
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
    plan_define(plan, means->assignment, assignments_of(means, labelled, place));
    plan_define(plan, means->centre, ir_array(plan->graph, centre_layout(means), centres));
    if (empty)
        context_report(context, SEVERITY_WARNING, means->assignment->location,
                       "`%s` leaves %ld of its %d clusters empty; the data may have too few distinct points",
                       means->assignment->name, empty, fitted->clusters);
}

static Clustering cluster_points(const KMeans *means, const Control *control) {
    Context *context = means->plan->context;
    Points all = all_points(means), counted = counted_points(means, all);
    points_split(context, &counted, (int)means->level->extent);
    points_prepare(context, &counted);
    const double *given = given_centres(means);
    Clustering clustering = kmeans(context, &counted, (int)means->level->extent, given, control);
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
    define_clusters(means, &clustering.best, &labelled, !given || !means->level->dim->labels);
    lloyd_release(context, &labelled);
    return clustering;
}

static Summit maximise_means(void *state, const Control *control) {
    const KMeans *means = state;
    Plan *plan = means->plan;
    Graph *graph = plan->graph;
    Clustering clustering = cluster_points(means, control);
    double inertia = clustering.best.inertia;
    plan->total = ir_add(graph, plan->total, ir_scale(graph, inertia, means->weight));
    Summit summit = {.point = NEW(plan->context, double, plan->coordinates->size),
                     .value = NEW(plan->context, double, 1)};
    if (plan->total->uses)
        summit = objective_maximise(objective_build(plan, plan->total),
                                    &(Control){.seed = control->seed, .restarts = 1});
    else
        *summit.value = evaluate_number(graph, plan->total);
    const double *mixed = coordinates_mixed(plan, summit.point);
    double weight = evaluate_number(graph, coordinates_bind(plan, means->weight, mixed, NULL));
    summit.history = clustering.history;
    plan->inspection = NULL; /* it had the centres held */
    for (long i = 0; i < summit.history.trace.count; i++) {
        double *objective = &summit.history.trace.items[i].objective;
        *objective = *summit.value - weight * (*objective + inertia);
    }
    return summit;
}

bool drive_by_lloyd(Plan *plan) {
    KMeans *means = plan->kmeans;
    if (!means)
        return false;
    Graph *graph = plan->graph;
    /* The runtime has the distance kernels, so the function to show is only the inertia that they minimise.
     */
    Node **nodes = NEW(plan->context, Node *, 2);
    nodes[0] = ir_input(graph, means->centre->name, axes_union(graph, AXES(means->level), means->features));
    Node *distance = ir_sum(graph, ir_square(graph, ir_sub(graph, means->target, nodes[0])), means->features);
    Node *least = ir_neg(graph, ir_reduce(graph, OP_MAXIMUM, ir_neg(graph, distance), AXES(means->level)));
    nodes[1] = ir_sum(graph, ir_where(graph, means->mask, least), means->points);
    Function function = {1, nodes, 1, nodes + 1};
    plan->driver = (Driver){.description = plan->free.count > 1
                                               ? "centres by Lloyd's algorithm, then other params by L-BFGS"
                                               : "centres by Lloyd's algorithm",
                            .function = function,
                            .program = program_lower(graph, function),
                            .maximise = maximise_means,
                            .state = means,
                            .in_step = true};
    double points = (double)axes_size(means->points), features = (double)axes_size(means->features);
    plan->explanation.flops = 2 * points * features * (double)means->level->extent;
    plan->explanation.bytes = points * features * sizeof(float); /* the labels become the results */
    return true;
}
