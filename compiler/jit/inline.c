/* Functions written out in place: the float32 exponential and its kin, since a call would empty every vector
 * register; the float64 log1p, which SLEEF works in double-double; and those that SLEEF lacks. */
#include "compiler/jit/emit.h"

#include <math.h>

enum { MANTISSA_BITS = 23, EXPONENT_BIAS = 127, DEGREE = 7, SERIES_FROM = 12, LIFT = 8 };

static const double bernoulli[] = {1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730, 7. / 6};

static LLVMValueRef apply(const Writer *writer, Op op, LLVMValueRef a, LLVMValueRef b) {
    return emit_map(writer, op, (LLVMValueRef[3]){a, b});
}

static LLVMValueRef with_number(const Writer *writer, Op op, double number, LLVMValueRef b) {
    return apply(writer, op, emit_number_like(writer, b, number), b);
}

/* x = n log 2 + r. */
typedef struct {
    LLVMValueRef whole; /* n, as an integer */
    LLVMValueRef rest;  /* exp(r) - 1 */
} Reduced;

static LLVMValueRef integer_like(const Writer *writer, LLVMValueRef model, int value) {
    LLVMValueRef scalar = LLVMConstInt(writer->index, (unsigned long long)value, true);
    return is_vector(model) ? emit_widen(writer, scalar) : scalar;
}

static Reduced reduce(const Writer *writer, LLVMValueRef x) {
    /* Adding this rounds to a whole number, which is left in the lowest bits. */
    LLVMValueRef rounder = emit_number_like(writer, x, 0x1.8p23);
    LLVMValueRef shifted = emit_fma(writer, x, emit_number_like(writer, x, M_LOG2E), rounder);
    LLVMValueRef n = apply(writer, OP_SUB, shifted, rounder);
    const double coarse = 0x1.62ep-1; /* log 2, so short that its product with n is exact */
    LLVMValueRef r = emit_fma(writer, n, emit_number_like(writer, x, -coarse), x);
    r = emit_fma(writer, n, emit_number_like(writer, x, coarse - M_LN2), r);
    LLVMValueRef series = emit_number_like(writer, x, 1 / tgamma(DEGREE + 1));
    for (int power = DEGREE - 1; power > 0; power--)
        series = emit_fma(writer, series, r, emit_number_like(writer, x, 1 / tgamma(power + 1)));
    LLVMTypeRef bits = type_like(writer, x, writer->index);
    return (Reduced){LLVMBuildSub(writer->builder, LLVMBuildBitCast(writer->builder, shifted, bits, ""),
                                  LLVMBuildBitCast(writer->builder, rounder, bits, ""), ""),
                     apply(writer, OP_MUL, series, r)};
}

static LLVMValueRef power_of_two(const Writer *writer, LLVMValueRef whole) {
    LLVMBuilderRef builder = writer->builder;
    LLVMValueRef biased = LLVMBuildAdd(builder, whole, integer_like(writer, whole, EXPONENT_BIAS), "");
    return LLVMBuildBitCast(builder,
                            LLVMBuildShl(builder, biased, integer_like(writer, whole, MANTISSA_BITS), ""),
                            type_like(writer, whole, writer->single), "");
}

/* The bounds, which let NaN through, are past overflow and underflow. 2^n comes in halves to reach both. */
LLVMValueRef emit_single_exp(const Writer *writer, LLVMValueRef x) {
    Reduced reduced = reduce(writer, with_number(writer, OP_MIN, 90, with_number(writer, OP_MAX, -105, x)));
    LLVMValueRef half = LLVMBuildAShr(writer->builder, reduced.whole, integer_like(writer, x, 1), "");
    LLVMValueRef first = power_of_two(writer, half);
    return apply(writer, OP_MUL, emit_fma(writer, reduced.rest, first, first),
                 power_of_two(writer, LLVMBuildSub(writer->builder, reduced.whole, half, "")));
}

static LLVMValueRef long_like(const Writer *writer, LLVMValueRef model, unsigned long long value) {
    LLVMValueRef scalar = LLVMConstInt(writer->integer, value, false);
    return is_vector(model) ? emit_widen(writer, scalar) : scalar;
}

/* 1 + x = 2^n (1 + f), where 1 + f is within a factor of root 2 of 1, and f comes from x with one rounding.
 * With s = f / (2 + f), log(1 + f) = 2 atanh(s) = f - s (f - 2 s^2 / 3 - 2 s^4 / 5 - ...). */
LLVMValueRef emit_double_log1p(const Writer *writer, LLVMValueRef x) {
    enum { FRACTION_BITS = 52, BIAS = 1023, TERMS = 10 };
    const unsigned long long root_of_half = 0x3FE6A09E667F3BCD;
    LLVMBuilderRef builder = writer->builder;
    LLVMValueRef sum = with_number(writer, OP_ADD, 1, x), fraction = long_like(writer, x, FRACTION_BITS);
    LLVMValueRef bits = LLVMBuildBitCast(builder, sum, type_like(writer, x, writer->integer), "");
    LLVMValueRef n = LLVMBuildAShr(
        builder, LLVMBuildSub(builder, bits, long_like(writer, x, root_of_half), ""), fraction, "");
    /* 2^-n comes as a quarter of 2^(2 - n), to reach the largest numbers. */
    LLVMValueRef scale =
        LLVMBuildShl(builder, LLVMBuildSub(builder, long_like(writer, x, BIAS + 2), n, ""), fraction, "");
    scale = with_number(writer, OP_MUL, 0.25, LLVMBuildBitCast(builder, scale, LLVMTypeOf(x), ""));
    LLVMValueRef f = emit_fma(writer, x, scale, with_number(writer, OP_ADD, -1, scale));
    LLVMValueRef s = apply(writer, OP_DIV, f, with_number(writer, OP_ADD, 2, f)),
                 square = apply(writer, OP_MUL, s, s);
    LLVMValueRef series = emit_number_like(writer, x, 2.0 / (2 * TERMS + 1));
    for (int term = TERMS - 1; term > 0; term--)
        series = emit_fma(writer, series, square, emit_number_like(writer, x, 2.0 / (2 * term + 1)));
    LLVMValueRef log =
        emit_fma(writer, s, emit_fma(writer, series, square, LLVMBuildFNeg(builder, f, "")), f);
    n = LLVMBuildSIToFP(builder, LLVMBuildTrunc(builder, n, type_like(writer, x, writer->index), ""),
                        LLVMTypeOf(x), "");
    log = emit_fma(writer, n, emit_number_like(writer, x, M_LN2), log);
    /* Outside the finite and positive sums, the result is -inf at 0, inf at inf, and else NaN. */
    LLVMValueRef zero = emit_number_like(writer, x, 0), infinity = emit_number_like(writer, x, INFINITY);
    LLVMValueRef edge = LLVMBuildSelect(
        builder, LLVMBuildFCmp(builder, LLVMRealOEQ, sum, zero, ""), emit_number_like(writer, x, -INFINITY),
        with_number(writer, OP_ADD, INFINITY, with_number(writer, OP_MUL, INFINITY, sum)), "");
    LLVMValueRef usual = LLVMBuildAnd(builder, LLVMBuildFCmp(builder, LLVMRealOGT, sum, zero, ""),
                                      LLVMBuildFCmp(builder, LLVMRealOLT, sum, infinity, ""), "");
    return LLVMBuildSelect(builder, usual, log, edge, "");
}

/* e / (e + 2) with e = exp(2 x) - 1, which is 1 or -1 to rounding past the bounds. */
LLVMValueRef emit_single_tanh(const Writer *writer, LLVMValueRef x) {
    x = with_number(writer, OP_MIN, 10, with_number(writer, OP_MAX, -10, x));
    Reduced reduced = reduce(writer, apply(writer, OP_ADD, x, x));
    LLVMValueRef scale = power_of_two(writer, reduced.whole);
    LLVMValueRef e = emit_fma(writer, reduced.rest, scale, with_number(writer, OP_ADD, -1, scale));
    return apply(writer, OP_DIV, e, with_number(writer, OP_ADD, 2, e));
}

/* By the recurrence, to where the series in Bernoulli's numbers is exact to rounding. */
LLVMValueRef emit_polygamma(const Writer *writer, int order, LLVMValueRef x) {
    LLVMValueRef sum = emit_number_like(writer, x, 0), reflected = apply(writer, OP_LESS_EQUAL, x, sum);
    LLVMValueRef y =
        emit_map(writer, OP_SELECT, (LLVMValueRef[3]){reflected, with_number(writer, OP_SUB, 1, x), x});
    LLVMValueRef z = with_number(writer, OP_ADD, SERIES_FROM, y), r = with_number(writer, OP_DIV, 1, z);
    LLVMValueRef square = apply(writer, OP_MUL, r, r);
    for (int k = COUNT_OF(bernoulli); k > 0; k--)
        sum = apply(writer, OP_MUL, square,
                    with_number(writer, OP_ADD, bernoulli[k - 1] / (order ? 1 : 2 * k), sum));
    sum = emit_fma(writer, emit_number_like(writer, x, 0.5), r, sum);
    sum = order ? emit_fma(writer, r, sum, r) : apply(writer, OP_SUB, sum, apply(writer, OP_LOG, z, NULL));
    for (int k = SERIES_FROM - 1; k >= 0; k--) {
        LLVMValueRef term = with_number(writer, OP_DIV, 1, with_number(writer, OP_ADD, k, y));
        sum = order ? emit_fma(writer, term, term, sum) : apply(writer, OP_ADD, sum, term);
    }
    LLVMValueRef angle = with_number(writer, OP_MUL, M_PI, apply(writer, OP_GATE, reflected, x));
    LLVMValueRef turn =
        with_number(writer, OP_DIV, M_PI, apply(writer, order ? OP_SIN : OP_TAN, angle, NULL));
    LLVMValueRef mirrored = order ? apply(writer, OP_SUB, apply(writer, OP_MUL, turn, turn), sum)
                                  : apply(writer, OP_ADD, turn, sum);
    sum = emit_map(writer, OP_SELECT, (LLVMValueRef[3]){reflected, mirrored, sum});
    return order ? sum : apply(writer, OP_NEG, sum, NULL);
}

static LLVMValueRef either(const Writer *writer, LLVMValueRef condition, LLVMValueRef yes, LLVMValueRef no) {
    return emit_map(writer, OP_SELECT, (LLVMValueRef[3]){condition, yes, no});
}

/* A positive x, raised by LIFT if it is less than that, to where Stirling's series is exact to rounding. */
typedef struct {
    LLVMValueRef by, value;
    LLVMValueRef product; /* x (x + 1) ... of the steps taken */
    LLVMValueRef slope;   /* of the product */
    LLVMValueRef inverse; /* of the value */
    LLVMValueRef rest; /* the series of lgamma less its leading terms; for order 1 that of digamma, negated */
} Lifted;

static Lifted lift(const Writer *writer, int order, LLVMValueRef x) {
    LLVMValueRef zero = emit_number_like(writer, x, 0);
    LLVMValueRef small = apply(writer, OP_LESS, x, emit_number_like(writer, x, LIFT));
    /* (x + k) (x + 7 - k) is u + k (7 - k). */
    LLVMValueRef u = apply(writer, OP_MUL, x, with_number(writer, OP_ADD, LIFT - 1, x)), product = u;
    LLVMValueRef slope = emit_number_like(writer, x, 1);
    for (int k = 1; k < LIFT / 2; k++) {
        LLVMValueRef pair = with_number(writer, OP_ADD, k * (LIFT - 1 - k), u);
        slope = emit_fma(writer, slope, pair, product);
        product = apply(writer, OP_MUL, product, pair);
    }
    slope = apply(writer, OP_MUL, slope, with_number(writer, OP_ADD, LIFT - 1, apply(writer, OP_ADD, x, x)));
    Lifted lifted = {.by = with_number(writer, OP_MUL, LIFT, small), .rest = zero};
    lifted.product = either(writer, small, product, emit_number_like(writer, x, 1));
    lifted.slope = either(writer, small, slope, zero);
    lifted.value = apply(writer, OP_ADD, x, lifted.by);
    lifted.inverse = with_number(writer, OP_DIV, 1, lifted.value);
    LLVMValueRef square = apply(writer, OP_MUL, lifted.inverse, lifted.inverse);
    for (int k = COUNT_OF(bernoulli); k > 0; k--)
        lifted.rest =
            emit_fma(writer, lifted.rest, square,
                     emit_number_like(writer, x, bernoulli[k - 1] / (2 * k * (order ? 1 : 2 * k - 1))));
    lifted.rest = apply(writer, OP_MUL, lifted.rest, order ? square : lifted.inverse);
    return lifted;
}

/* Both ends are positive and finite. */
static LLVMValueRef regular_rise(const Writer *writer, int order, LLVMValueRef a, LLVMValueRef n) {
    Lifted from = lift(writer, order, a), to = lift(writer, order, apply(writer, OP_ADD, a, n));
    n = apply(writer, OP_ADD, n, apply(writer, OP_SUB, to.by, from.by));
    LLVMValueRef share = apply(writer, OP_MUL, apply(writer, OP_ABS, n, NULL),
                               apply(writer, OP_MAX, from.inverse, to.inverse));
    LLVMValueRef growth =
        apply(writer, OP_MUL, apply(writer, OP_SIGN, n, NULL), apply(writer, OP_LOG1P, share, NULL));
    LLVMValueRef rest = apply(writer, OP_SUB, to.rest, from.rest);
    if (order) {
        LLVMValueRef steps = apply(writer, OP_SUB, apply(writer, OP_DIV, from.slope, from.product),
                                   apply(writer, OP_DIV, to.slope, to.product));
        LLVMValueRef half = with_number(writer, OP_MUL, 0.5, apply(writer, OP_MUL, n, from.inverse));
        return apply(writer, OP_ADD, emit_fma(writer, half, to.inverse, growth),
                     apply(writer, OP_SUB, steps, rest));
    }
    LLVMValueRef steps = apply(writer, OP_LOG, apply(writer, OP_DIV, from.product, to.product), NULL);
    LLVMValueRef sum =
        emit_fma(writer, n, with_number(writer, OP_ADD, -1, apply(writer, OP_LOG, to.value, NULL)),
                 apply(writer, OP_ADD, steps, rest));
    return emit_fma(writer, with_number(writer, OP_ADD, -0.5, from.value), growth, sum);
}

/* Lanes with an end that is not positive and finite take the plain difference, behind a branch. */
LLVMValueRef emit_gamma_rise(const Writer *writer, int order, LLVMValueRef a, LLVMValueRef n) {
    LLVMBuilderRef builder = writer->builder;
    LLVMValueRef end = apply(writer, OP_ADD, a, n), zero = emit_number_like(writer, a, 0);
    LLVMValueRef regular =
        LLVMBuildAnd(builder,
                     LLVMBuildFCmp(builder, LLVMRealOGT, apply(writer, OP_MIN, a, end),
                                   emit_number_like(writer, a, 1e-290), ""),
                     LLVMBuildFCmp(builder, LLVMRealOLT, end, emit_number_like(writer, a, INFINITY), ""), "");
    LLVMTypeRef type = LLVMTypeOf(regular);
    LLVMValueRef all =
        is_vector(a) ? emit_intrinsic(writer, "llvm.vector.reduce.and", 1, &type, 1, &regular) : regular;
    LLVMValueRef usual = regular_rise(writer, order, a, n);

    LLVMBasicBlockRef before = LLVMGetInsertBlock(builder);
    LLVMBasicBlockRef rare = LLVMAppendBasicBlockInContext(writer->llvm, LLVMGetBasicBlockParent(before), "");
    LLVMBasicBlockRef after =
        LLVMAppendBasicBlockInContext(writer->llvm, LLVMGetBasicBlockParent(before), "");
    LLVMBuildCondBr(builder, all, after, rare);
    LLVMPositionBuilderAtEnd(builder, rare);
    Op op = order ? OP_DIGAMMA : OP_LGAMMA;
    LLVMValueRef plain = apply(writer, OP_SUB, apply(writer, op, end, NULL), apply(writer, op, a, NULL));
    LLVMValueRef mixed = LLVMBuildSelect(builder, regular, usual, either(writer, n, plain, zero), "");
    LLVMBuildBr(builder, after);
    LLVMPositionBuilderAtEnd(builder, after);
    LLVMValueRef rise = emit_phi(writer, usual, before);
    LLVMAddIncoming(rise, &mixed, &rare, 1);
    return rise;
}
