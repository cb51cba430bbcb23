/* The mean of the exponential of a quadratic. For x ~ normal(m, S) and t = 1 / (1 + A S),
 *
 *     E exp(-A x^2 / 2 + B x) = sqrt(t) exp(t (B^2 S / 2 + B m - A m^2 / 2)),
 *
 * and weighted by that exponential, x ~ normal(t (m + B S), t S). With a squared-exponential kernel these are
 * the psi statistics. B varies over the inducing points, and m and S over the rows, so the exponent is a
 * contraction of the two. */
#include "compiler/plan/factor/normal/family.h"

/* The sum along the row of -A x^2 / 2 + B x + C, plus `rest`. */
typedef struct {
    Node *a, *b, *c, *rest;
} Exponent;

/* The square of a root is what is under it, as when a kernel is written in terms of a distance. */
static Node *cancel_roots(Graph *graph, Node *node, void *state) {
    (void)state;
    if (node->op != OP_MUL && node->op != OP_DIV)
        return node;
    Monomial all = monomial_of(graph, node), plain = {.coefficient = all.coefficient};
    bool changed = false;
    for (long i = 0; i < all.factors.count; i++) {
        Power factor = all.factors.items[i];
        bool cancels = factor.node->op == OP_SQRT && factor.power % 2 == 0;
        monomial_times(graph, &plain, cancels ? factor.node->operands[0] : factor.node,
                       cancels ? factor.power / 2 : factor.power);
        changed |= cancels;
    }
    return changed ? monomial_node(graph, plain) : node;
}

/* Adds one product, which must read the same cells as those before it, each once. */
static bool add_product(Family *family, const Product *product, Exponent *exponent, Tilt *tilt) {
    Graph *graph = family->graph;
    const Affine *sides[] = {&product->left, &product->right};
    Node *slope[2], *constant[2];
    if (product->axes.count > 1)
        return false;
    if (!tilt->use && product->axes.count && product->left.parts.count) {
        const Node *use = product->left.parts.items[0].use;
        for (int slot = 0; slot < use->count; slot++)
            if (use->operands[slot] == ir_iota(graph, product->axes.at[0]) && !tilt->axis)
                tilt->axis = node_variable(use)->axes.at[slot];
        if (!tilt->axis)
            return false;
        /* A term's own sums along the row have taken the first twins. */
        tilt->axis = family_twin(family, family_twin(family, family_twin(family, tilt->axis)));
    }
    Axes row = tilt->axis ? AXES(tilt->axis) : NO_AXES;
    if (row.count != product->axes.count || axes_size(row) != axes_size(product->axes))
        return false;
    for (int i = 0; i < 2; i++) {
        constant[i] = ir_rename(graph, sides[i]->constant, product->axes, row);
        slope[i] = ir_const(graph, 0);
        for (long k = 0; k < sides[i]->parts.count; k++) {
            Part part = sides[i]->parts.items[k];
            Node *use = ir_rename(graph, part.use, product->axes, row);
            if (part.summed.count || (tilt->use && tilt->use != use))
                return false;
            tilt->use = use;
            slope[i] = ir_add(graph, slope[i], ir_rename(graph, part.coefficient, product->axes, row));
        }
    }
    Node *scale = ir_rename(graph, ir_where(graph, product->mask, product->scale), product->axes, row);
    Node *cross = ir_add(graph, ir_mul(graph, slope[0], constant[1]), ir_mul(graph, slope[1], constant[0]));
    exponent->a = ir_add(graph, exponent->a,
                         ir_mul(graph, ir_scale(graph, -2, scale), ir_mul(graph, slope[0], slope[1])));
    exponent->b = ir_add(graph, exponent->b, ir_mul(graph, scale, cross));
    exponent->c = ir_add(graph, exponent->c, ir_mul(graph, scale, ir_mul(graph, constant[0], constant[1])));
    return true;
}

static Triangle triangle_of(Family *family, Axes square) {
    Graph *graph = family->graph;
    for (long i = 0; i < family->triangles.count; i++)
        if (!axes_minus(square, family->triangles.items[i].square).count)
            return family->triangles.items[i];
    long size = square.at[0]->extent, count = size * (size + 1) / 2;
    double *rows = NEW(graph->context, double, count), *columns = NEW(graph->context, double, count);
    double *places = NEW(graph->context, double, size *size);
    for (long i = 0, at = 0; i < size; i++)
        for (long j = 0; j <= i; j++, at++) {
            rows[at] = (double)i;
            columns[at] = (double)j;
            places[i * size + j] = places[j * size + i] = (double)at;
        }
    Axis *pair = axis_new(graph, "pair", count, NULL);
    Triangle triangle = {square,
                         pair,
                         {ir_array(graph, AXES(pair), rows), ir_array(graph, AXES(pair), columns)},
                         ir_array(graph, square, places)};
    PUSH(graph->context, family->triangles, triangle);
    return triangle;
}

/* Two of the summed axes that the exponent is symmetric in, or none. */
static Axes mirrored_axes(Family *family, Node *exponent, Axes summed) {
    summed = axes_common(summed, exponent->axes);
    for (int i = 0; i < summed.count; i++) {
        Axis *axis = summed.at[i], *twin = family_twin(family, axis);
        if (axis->extent > 1 && axes_has(summed, twin) &&
            ir_rename(family->graph, exponent, AXES(axis, twin), AXES(twin, axis)) == exponent)
            return AXES(axis, twin);
    }
    return NO_AXES;
}

/* Two pieces along the row and then two single ones, end to end. */
static Node *stacked(Graph *graph, Axes row, Axis *stack, Node *const *pieces) {
    long length = axes_size(row), starts[] = {0, length, 2 * length, 2 * length + 1};
    Node *all = NULL;
    for (int i = 0; i < COUNT_OF(starts); i++) {
        Node *within = ir_shift(graph, -(double)starts[i], ir_iota(graph, stack));
        Node *piece = ir_gather(graph, pieces[i], row, &within);
        all =
            all ? ir_select(graph, ir_binary(graph, OP_LESS, within, ir_const(graph, 0)), all, piece) : piece;
    }
    return all;
}

/* The sum of four products, the first two along the row, as one matrix product. */
static Node *contraction(Family *family, Axes row, Node *const *left, Node *const *right) {
    Graph *graph = family->graph;
    long extent = 2 * axes_size(row) + 2;
    void **known = table_value(graph->context, &family->stacks, &extent, sizeof extent);
    Axis *stack = *known = *known ? *known : axis_new(graph, "stack", extent, NULL);
    return ir_sum(graph, ir_mul(graph, stacked(graph, row, stack, left), stacked(graph, row, stack, right)),
                  AXES(stack));
}

/* The mean, and in `on` the weighted probability of the slab. */
static Node *exponential_mean(Family *family, Exponent exponent, const Tilt *tilt, Node **on) {
    Graph *graph = family->graph;
    const Marginal *marginal = family_marginal(family, tilt->use);
    Axes row = tilt->axis ? AXES(tilt->axis) : NO_AXES;
    Node *mean = marginal_at(graph, marginal->mean, tilt->use);
    Node *variance = marginal_at(graph, marginal->variance, tilt->use);
    Node *widening = ir_shift(graph, 1, ir_mul(graph, exponent.a, variance));
    Node *by_square = ir_div(graph, ir_scale(graph, 0.5, variance), widening);
    Node *by_slope = ir_div(graph, mean, widening);
    Node *own =
        ir_add(graph, ir_log(graph, widening), ir_mul(graph, exponent.a, ir_mul(graph, mean, by_slope)));
    Node *square = ir_square(graph, exponent.b), *one = ir_const(graph, 1);
    own = ir_scale(graph, -0.5, own);
    *on = marginal_at(graph, marginal->on, tilt->use);
    if (!marginal_has_spike(marginal)) {
        Node *fixed = ir_add(graph, exponent.rest, ir_sum(graph, exponent.c, row));
        return ir_exp(graph, contraction(family, row, (Node *[]){square, exponent.b, fixed, one},
                                         (Node *[]){by_square, by_slope, one, ir_sum(graph, own, row)}));
    }
    Node *log = ir_add(graph, ir_add(graph, own, ir_mul(graph, square, by_square)),
                       ir_add(graph, exponent.c, ir_mul(graph, exponent.b, by_slope)));
    Node *slab = ir_mul(graph, *on, ir_exp(graph, log));
    Node *each =
        ir_add(graph, slab, ir_mul(graph, ir_sub(graph, ir_const(graph, 1), *on), ir_exp(graph, exponent.c)));
    *on = ir_div(graph, slab, ir_shift(graph, 1e-150, each));
    return ir_mul(graph, ir_exp(graph, exponent.rest), ir_reduce(graph, OP_PRODUCT, each, row));
}

bool family_tilt(Family *family, Node *node, Axes summed, Tilt *tilt) {
    Graph *graph = family->graph;
    Quadratic quadratic;
    node = ir_rewrite(graph, node, USES_LATENT, cancel_roots, NULL);
    if (!quadratic_of(&family->members, node, &quadratic))
        return false;
    Node *zero = ir_const(graph, 0);
    Exponent exponent = {zero, zero, zero, quadratic.rest};
    for (long i = 0; i < quadratic.products.count; i++)
        if (!add_product(family, &quadratic.products.items[i], &exponent, tilt))
            return false;
    if (!tilt->use || (tilt->axis && axes_has(summed, tilt->axis)))
        return false;

    const Marginal *marginal = family_marginal(family, tilt->use);
    Node *variance = marginal_at(graph, marginal->variance, tilt->use);
    Node *widening = ir_shift(graph, 1, ir_mul(graph, exponent.a, variance));
    Node *pulled =
        ir_add(graph, marginal_at(graph, marginal->mean, tilt->use), ir_mul(graph, exponent.b, variance));
    tilt->mean = ir_div(graph, pulled, widening);
    tilt->variance = ir_div(graph, variance, widening);
    tilt->value = exponential_mean(family, exponent, tilt, &tilt->on);

    Axes square = mirrored_axes(family, node, axes_minus(summed, tilt->use->axes));
    if (!square.count)
        return true;
    Triangle triangle = triangle_of(family, square);
    Node **parts[] = {&exponent.a, &exponent.b, &exponent.c, &exponent.rest}, *unused;
    for (int i = 0; i < COUNT_OF(parts); i++)
        *parts[i] = ir_gather(graph, *parts[i], triangle.square, triangle.sides);
    tilt->value = ir_gather(graph, exponential_mean(family, exponent, tilt, &unused), AXES(triangle.pair),
                            &triangle.place);
    return true;
}
