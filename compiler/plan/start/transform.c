#include "compiler/plan/start/transform.h"

#include "compiler/ir/routine.h"

#include <math.h>

static Axis *last_axis(const Transform *transform) { return transform->axes.at[transform->axes.count - 1]; }
static Axis *row_axis(const Transform *transform) { return transform->axes.at[transform->axes.count - 2]; }

static Node *compare_places(Graph *graph, const Transform *transform, Op op) {
    return ir_binary(graph, op, ir_iota(graph, last_axis(transform)), ir_iota(graph, row_axis(transform)));
}

static Node *is_first(Graph *graph, const Transform *transform) {
    return ir_not(graph, ir_iota(graph, last_axis(transform)));
}

/* A matrix's scale for each row: the root of its typical diagonal. */
static Node *row_scale(Graph *graph, const Transform *transform) {
    Node *row = ir_iota(graph, row_axis(transform));
    return ir_sqrt(graph, ir_at1(graph, transform->scale, last_axis(transform), row));
}

/* The product of two matrices, the second perhaps transposed. */
static Node *matrix_product(Graph *graph, const Transform *transform, Node *a, Node *b, bool transposed) {
    Axis *row = row_axis(transform), *column = last_axis(transform), *inner = axis_clone(graph, column);
    a = ir_relabel(graph, a, AXES(column), AXES(inner));
    b = transposed ? ir_relabel(graph, b, AXES(row, column), AXES(column, inner))
                   : ir_relabel(graph, b, AXES(row), AXES(inner));
    return ir_sum(graph, ir_mul(graph, a, b), AXES(inner));
}

/* L L' for the lower triangle L of the coordinates. A covariance's diagonal is logged; a correlation's is 1,
 * and its rows are then normalised. */
static Node *matrix_value(Graph *graph, const Transform *transform, Node *u) {
    Axis *column = last_axis(transform);
    bool correlation = transform->support == SUPPORT_CORRELATION;
    Node *root = ir_select(graph, compare_places(graph, transform, OP_EQUAL),
                           correlation ? ir_const(graph, 1) : ir_exp(graph, u),
                           ir_where(graph, compare_places(graph, transform, OP_LESS), u));
    root = transform->basis ? matrix_product(graph, transform, transform->basis, root, false) : root;
    root = correlation
               ? ir_div(graph, root, ir_sqrt(graph, ir_sum(graph, ir_square(graph, root), AXES(column))))
               : ir_mul(graph, root, row_scale(graph, transform));
    return matrix_product(graph, transform, root, root, true);
}

static Node *matrix_coordinates(Graph *graph, const Transform *transform, Node *value) {
    Node *root = ir_cholesky(graph, value, row_axis(transform), last_axis(transform));
    Node *row = ir_iota(graph, row_axis(transform));
    root = ir_div(graph, root,
                  transform->support == SUPPORT_CORRELATION
                      ? ir_gather(graph, root, AXES(last_axis(transform)), &row)
                      : row_scale(graph, transform));
    if (transform->basis) {
        Node *inverse = ir_inverse(graph, transform->basis, row_axis(transform), last_axis(transform));
        root = matrix_product(graph, transform, inverse, root, false);
        root = ir_cholesky(graph, matrix_product(graph, transform, root, root, true), row_axis(transform),
                           last_axis(transform));
    }
    return ir_select(graph, compare_places(graph, transform, OP_EQUAL), ir_log(graph, root), root);
}

Transform transform_of_type(Graph *graph, Type type, Axes axes) {
    Transform transform = {type.support, axes, ir_const(graph, 0), .scale = ir_const(graph, 1)};
    if (type_is_bounded(type)) {
        transform.offset = type.low;
        transform.scale = ir_sub(graph, type.high, type.low);
    } else if (type.support == SUPPORT_INTERVAL) {
        bool upward = ir_is(type.high, INFINITY);
        transform.offset = upward ? type.low : type.high;
        transform.scale = upward ? type.high : type.low;
    }
    return transform;
}

/* From a half-line's end to a typical value: as far as that end is from 0, if it is known. */
static Node *typical_step(Graph *graph, const Transform *transform) {
    Node *end = transform->offset, *one = ir_const(graph, 1);
    return ir_scale(graph, transform_side(transform),
                    end->uses ? one : ir_select(graph, end, ir_unary(graph, OP_ABS, end), one));
}

Node *transform_value(Graph *graph, const Transform *transform, Node *u) {
    Node *offset = transform->offset, *scale = transform->scale;
    switch (transform->support) {
    case SUPPORT_POSITIVE:
        return ir_mul(graph, scale, ir_exp(graph, u));
    case SUPPORT_INTERVAL:
        if (transform_side(transform))
            return ir_add(graph, offset, ir_mul(graph, typical_step(graph, transform), ir_exp(graph, u)));
        return ir_add(graph, offset, ir_mul(graph, scale, ir_sigmoid(graph, u)));
    case SUPPORT_SIMPLEX:
        return ir_exp(graph, ir_sub(graph, u, ir_logsumexp(graph, u, AXES(last_axis(transform)))));
    case SUPPORT_ORDERED: {
        Node *gap =
            ir_scale(graph, 2 / (double)last_axis(transform)->extent, ir_mul(graph, scale, ir_exp(graph, u)));
        Node *first = ir_add(graph, offset, ir_mul(graph, scale, ir_shift(graph, -1, u)));
        return ir_cumsum(graph, ir_select(graph, is_first(graph, transform), first, gap),
                         last_axis(transform));
    }
    case SUPPORT_COVARIANCE:
    case SUPPORT_CORRELATION:
        return matrix_value(graph, transform, u);
    default:
        return ir_add(graph, offset, ir_mul(graph, scale, u));
    }
}

/* A value on the edge of its support starts just inside. */
static Node *inner_log(Graph *graph, Node *a) {
    return ir_log(graph, ir_binary(graph, OP_MAX, a, ir_const(graph, 1e-12)));
}

Node *transform_coordinates(Graph *graph, const Transform *transform, Node *value) {
    Node *scale = transform->scale, *scaled = ir_div(graph, ir_sub(graph, value, transform->offset), scale);
    switch (transform->support) {
    case SUPPORT_POSITIVE:
        return ir_log(graph, ir_div(graph, value, scale));
    case SUPPORT_INTERVAL:
        if (transform_side(transform))
            return inner_log(graph, ir_div(graph, ir_sub(graph, value, transform->offset),
                                           typical_step(graph, transform)));
        return ir_sub(graph, inner_log(graph, scaled),
                      inner_log(graph, ir_sub(graph, ir_const(graph, 1), scaled)));
    case SUPPORT_SIMPLEX:
        return inner_log(graph, ir_scale(graph, (double)last_axis(transform)->extent, value));
    case SUPPORT_ORDERED: {
        Node *previous = ir_shift(graph, -1, ir_iota(graph, last_axis(transform)));
        Node *gap = ir_sub(graph, value, ir_gather(graph, value, AXES(last_axis(transform)), &previous));
        gap = ir_scale(graph, (double)last_axis(transform)->extent / 2, ir_div(graph, gap, scale));
        return ir_select(graph, is_first(graph, transform), ir_shift(graph, 1, scaled),
                         inner_log(graph, gap));
    }
    case SUPPORT_COVARIANCE:
    case SUPPORT_CORRELATION:
        return matrix_coordinates(graph, transform, value);
    default:
        return scaled;
    }
}

static Node *matrix_log_slope(Graph *graph, const Transform *transform, Node *u) {
    double size = (double)last_axis(transform)->extent;
    Node *each;
    if (transform->support == SUPPORT_CORRELATION) {
        Node *squares = ir_where(graph, compare_places(graph, transform, OP_LESS), ir_square(graph, u));
        each = ir_scale(graph, -(size + 1) / 2,
                        ir_unary(graph, OP_LOG1P, ir_sum(graph, squares, AXES(last_axis(transform)))));
    } else {
        Node *power = ir_sub(graph, ir_const(graph, size + 1), ir_iota(graph, row_axis(transform)));
        each = ir_add(graph, ir_shift(graph, M_LN2, ir_mul(graph, power, u)),
                      ir_scale(graph, size + 1, ir_log(graph, row_scale(graph, transform))));
    }
    return ir_where(graph, compare_places(graph, transform, OP_EQUAL), each);
}

Node *transform_log_slope(Graph *graph, const Transform *transform, Node *u) {
    Node *log_scale = ir_log(graph, transform->scale);
    switch (transform->support) {
    case SUPPORT_POSITIVE:
        return ir_add(graph, log_scale, u);
    case SUPPORT_INTERVAL:
        if (transform_side(transform))
            return ir_add(graph, ir_log(graph, ir_unary(graph, OP_ABS, typical_step(graph, transform))), u);
        return ir_sub(graph, ir_sub(graph, log_scale, u),
                      ir_scale(graph, 2, ir_softplus(graph, ir_neg(graph, u))));
    case SUPPORT_SIMPLEX:
        return ir_sub(graph, u, ir_logsumexp(graph, u, AXES(last_axis(transform))));
    case SUPPORT_ORDERED: {
        Node *gap = ir_shift(graph, log(2 / (double)last_axis(transform)->extent), u);
        return ir_add(graph, log_scale, ir_where(graph, ir_not(graph, is_first(graph, transform)), gap));
    }
    case SUPPORT_COVARIANCE:
    case SUPPORT_CORRELATION:
        return matrix_log_slope(graph, transform, u);
    default:
        return log_scale;
    }
}

Node *transform_logarithmic(Graph *graph, const Transform *transform) {
    if (transform->support == SUPPORT_ORDERED)
        return ir_not(graph, is_first(graph, transform));
    if (transform->support == SUPPORT_COVARIANCE)
        return compare_places(graph, transform, OP_EQUAL);
    return ir_const(graph, transform->support != SUPPORT_REAL && transform->support != SUPPORT_CORRELATION);
}
