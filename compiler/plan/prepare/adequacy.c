#include "compiler/plan/prepare/adequacy.h"

#include "compiler/lower/evaluate.h"
#include "compiler/plan/analysis/process.h"
#include "compiler/plan/faults.h"
#include "compiler/plan/posterior/requests.h"
#include "compiler/plan/prepare/basis.h"
#include "compiler/plan/start/coordinates.h"
#include "runtime/ranks/ranks.h"

#include <math.h>
#include <stdlib.h>

/* In nats for each copy of the function. The residual's variance is then about twice the second of these as a
 * share of the posterior's, or less. */
static const double TOLERATED = 0.5, TOLERATED_FOR_A_POINT = 0.02;
/* In standard errors, for the highest of some tens of scores. */
static const double TELLING_SCORE = 4.5;
enum { LEVELS = 40 };

/* An input, in a tree whose levels halve each coordinate in turn. */
typedef struct {
    long copy;
    uint64_t path;
    double slope;
} Leaf;

typedef struct {
    LIST(Leaf) leaves;
    LIST(double) inputs; /* [leaves, width] */
    long width;
} Tree;

/* Over the pairs of siblings at one level. */
typedef struct {
    double product, variance;
    long pairs;
} Agreement;

typedef struct {
    double sum, square;
} Branch;

static void add_leaves(Plan *plan, Tree *tree, Node *call, const double *slopes) {
    Graph *graph = plan->graph;
    const Variable *function = node_variable(call);
    Node *copy = ir_const(graph, 0);
    for (int i = 0; i < function->axes.count; i++)
        copy = ir_add(graph, ir_scale(graph, (double)function->axes.at[i]->extent, copy), call->operands[i]);
    Axis *vector = function->process->input;
    const double *copies = evaluate_array(graph, copy, call->axes);
    const double *inputs = evaluate_array(graph, process_input(graph, call),
                                          axes_union(graph, call->axes, vector ? AXES(vector) : NO_AXES));
    for (long i = 0, size = axes_size(call->axes); i < size; i++) {
        const double *input = inputs + i * tree->width;
        if (slopes[i] == 0 || !all_finite(input, tree->width, 1))
            continue;
        PUSH(plan->context, tree->leaves, (Leaf){(long)copies[i], 0, slopes[i]});
        for (long k = 0; k < tree->width; k++)
            PUSH(plan->context, tree->inputs, input[k]);
    }
}

static void find_paths(Tree *tree) {
    for (long k = 0; k < MIN(tree->width, LEVELS); k++) {
        double low = INFINITY, high = -INFINITY;
        for (long i = 0; i < tree->leaves.count; i++) {
            low = fmin(low, tree->inputs.items[i * tree->width + k]);
            high = fmax(high, tree->inputs.items[i * tree->width + k]);
        }
        for (long i = 0; i < tree->leaves.count && high > low; i++) {
            double place = (tree->inputs.items[i * tree->width + k] - low) / (high - low);
            for (long bit = LEVELS - 1 - k; bit >= 0; bit -= tree->width) {
                bool upper = place >= 0.5;
                tree->leaves.items[i].path |= (uint64_t)upper << bit;
                place = 2 * place - upper;
            }
        }
    }
}

static int compare_leaves(const void *first, const void *second) {
    const Leaf *a = first, *b = second;
    if (a->copy != b->copy)
        return a->copy < b->copy ? -1 : 1;
    return a->path != b->path ? (a->path < b->path ? -1 : 1) : (a->slope > b->slope) - (a->slope < b->slope);
}

/* Sums the sorted leaves under one node, and adds each pair of siblings below it to its level. */
static Branch sum_branch(const Leaf *leaves, long count, int level, Agreement *levels) {
    if (level == LEVELS || count <= 1) {
        Branch branch = {0};
        for (long i = 0; i < count; i++)
            branch =
                (Branch){branch.sum + leaves[i].slope, branch.square + leaves[i].slope * leaves[i].slope};
        return branch;
    }
    long split = 0;
    while (split < count && !(leaves[split].path >> (LEVELS - 1 - level) & 1))
        split++;
    Branch low = sum_branch(leaves, split, level + 1, levels),
           high = sum_branch(leaves + split, count - split, level + 1, levels);
    levels[level].product += low.sum * high.sum;
    levels[level].variance += low.square * high.square;
    levels[level].pairs += split > 0 && split < count;
    return (Branch){low.sum + high.sum, low.square + high.square};
}

static double score_of(Agreement level) {
    return level.variance > 0 ? level.product / sqrt(level.variance) : 0;
}

/* The nodes in an average copy at the level whose children agree most clearly, or at the coarsest next to it
 * that does nearly as well; 0 if none do. */
static long resolving_points(Tree *tree) {
    Leaf *leaves = tree->leaves.items;
    if (!leaves)
        return 0;
    find_paths(tree);
    qsort(leaves, (size_t)tree->leaves.count, sizeof *leaves, compare_leaves);
    Agreement levels[LEVELS] = {0};
    long copies = 0;
    for (long first = 0, end = 0; first < tree->leaves.count; first = end, copies++) {
        while (end < tree->leaves.count && leaves[end].copy == leaves[first].copy)
            end++;
        sum_branch(leaves + first, end - first, 0, levels);
    }
    int clearest = 0;
    for (int level = 1; level < LEVELS; level++)
        clearest = score_of(levels[level]) > score_of(levels[clearest]) ? level : clearest;
    double highest = score_of(levels[clearest]);
    if (highest < TELLING_SCORE)
        return 0;
    while (clearest && score_of(levels[clearest - 1]) > fmax(TELLING_SCORE, highest / 2))
        clearest--;
    long nodes = copies;
    for (int level = 0; level < clearest; level++)
        nodes += levels[level].pairs;
    return nodes / MAX(copies, 1);
}

/* A mean that cannot be computed says nothing, and must not end the fit. */
static void request_mean(Requests *requests, const Basis *basis, Node *node, Axes axes) {
    Graph *graph = requests->graph;
    Node *mean = plan_moments(requests->plan, node, axes).mean;
    request_moments(requests, value_over(basis->function->name, VALUE_STATE, axes), axes,
                    (Moments){finite_or(graph, mean, ir_const(graph, 0)), NULL});
}

/* Only a kernel that is fitted can have been drawn toward long lengths, and only known inputs have
 * neighbours.
 */
static bool tests_slopes(Plan *plan, const Basis *basis, const Node *call) {
    Nodes uses = variable_uses(plan->graph, plan_expand(plan, basis->function->process->covariance));
    bool fitted = false, known = true;
    for (long u = 0; u < uses.count; u++)
        fitted |= node_variable(uses.items[u])->role != ROLE_FORMAL;
    for (int i = 0; i < call->count; i++)
        known &= !call->operands[i]->uses;
    return fitted && known;
}

static void measure_basis(Plan *plan, Basis *basis, double *points) {
    const Variable *function = basis->function;
    plan->graph->here = function->location;
    Requests requests = {plan, .graph = plan->graph};
    request_mean(&requests, basis, basis->loss, plan_problems(plan));
    Nodes calls = {0};
    for (const CallSlope *each = basis->slopes.items; each < basis->slopes.items + basis->slopes.count;
         each++)
        if (tests_slopes(plan, basis, each->call)) {
            request_mean(&requests, basis, each->slope, each->call->axes);
            PUSH(plan->context, calls, each->call);
        }
    Result answers = {0};
    requests_answer(&requests, points, true, &answers);
    Tree tree = {.width = function->process->input ? function->process->input->extent : 1};
    for (long i = 0; i < calls.count; i++)
        add_leaves(plan, &tree, calls.items[i], answers.values.items[i + 1].estimate.data);
    basis->resolving = resolving_points(&tree);
    long problems = plan->coordinates->problems;
    for (long p = 0; p < problems; p++)
        basis->lost = fmax(basis->lost, answers.values.items[0].estimate.data[p]);
    basis->tolerated = fmax(1, (double)axes_size(function->axes) / (double)problems) *
                       (TOLERATED + TOLERATED_FOR_A_POINT * (double)basis->feature->extent);
}

typedef struct {
    Plan *plan;
    Basis *basis;
    double *points;
} Measurement;

static void measure(void *argument) {
    const Measurement *measurement = argument;
    measure_basis(measurement->plan, measurement->basis, measurement->points);
}

void adequacy_measure(Plan *plan, double *points) {
    const double grace = 0.2; /* in seconds after a stop, which leaves no time to act on the answer */
    for (long i = 0; i < plan->bases.count; i++)
        if (plan->bases.items[i]->open)
            ranks_try(plan->context, grace, measure, &(Measurement){plan, plan->bases.items[i], points});
}
