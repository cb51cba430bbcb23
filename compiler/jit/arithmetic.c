/* The element-by-element operations, as instructions or as calls to SLEEF. */
#include "compiler/jit/emit.h"

#include <stdio.h>
#include <string.h>

static LLVMTypeRef element_type(LLVMValueRef value) {
    return is_vector(value) ? LLVMGetElementType(LLVMTypeOf(value)) : LLVMTypeOf(value);
}

static bool is_single(const Writer *writer, LLVMValueRef value) {
    return element_type(value) == writer->single;
}

LLVMValueRef emit_convert(const Writer *writer, LLVMValueRef value) {
    LLVMTypeRef other = is_single(writer, value) ? writer->real : writer->single;
    return LLVMBuildFPCast(writer->builder, value, type_like(writer, value, other), "");
}

LLVMValueRef emit_ramp(LLVMTypeRef type, int count, int first, int step) {
    LLVMValueRef elements[SINGLE_LANES];
    bool real = LLVMGetTypeKind(type) == LLVMDoubleTypeKind;
    for (int i = 0, value = first; i < count; i++, value += step)
        elements[i] =
            real ? LLVMConstReal(type, value) : LLVMConstInt(type, (unsigned long long)value, false);
    return LLVMConstVector(elements, (unsigned)count);
}

/* Picks from the lanes of `a`, then of `b`. */
static LLVMValueRef pick(const Writer *writer, LLVMValueRef a, LLVMValueRef b, int count, int first,
                         int step) {
    return LLVMBuildShuffleVector(writer->builder, a, b, emit_ramp(writer->index, count, first, step), "");
}

LLVMValueRef emit_widen(const Writer *writer, LLVMValueRef value) {
    if (is_vector(value))
        return value;
    LLVMValueRef empty = LLVMGetPoison(vector_of(writer, LLVMTypeOf(value)));
    return pick(writer, LLVMBuildInsertElement(writer->builder, empty, value, emit_integer(writer, 0), ""),
                empty, writer->lanes, 0, 0);
}

static void match_shapes(const Writer *writer, int count, LLVMValueRef *operands) {
    bool any = false;
    for (int i = 0; i < count; i++)
        any |= is_vector(operands[i]);
    for (int i = 0; i < count && any; i++)
        operands[i] = emit_widen(writer, operands[i]);
}

static LLVMValueRef call(const Writer *writer, LLVMValueRef function, int count, LLVMValueRef *arguments) {
    return LLVMBuildCall2(writer->builder, LLVMGlobalGetValueType(function), function, arguments,
                          (unsigned)count, "");
}

LLVMValueRef emit_intrinsic(const Writer *writer, const char *name, int type_count, LLVMTypeRef *types,
                            int count, LLVMValueRef *arguments) {
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    return call(writer, LLVMGetIntrinsicDeclaration(writer->module, id, types, (size_t)type_count), count,
                arguments);
}

static LLVMValueRef instruction(const Writer *writer, const char *name, int count, LLVMValueRef *operands) {
    LLVMTypeRef type = LLVMTypeOf(operands[0]);
    return emit_intrinsic(writer, name, 1, &type, count, operands);
}

/* A function whose arguments and result all have one type. */
static LLVMValueRef call_library(const Writer *writer, const char *name, int count, LLVMValueRef *arguments) {
    LLVMValueRef function = LLVMGetNamedFunction(writer->module, name);
    if (!function) {
        LLVMTypeRef type = LLVMTypeOf(arguments[0]), types[] = {type, type, type};
        function =
            LLVMAddFunction(writer->module, name, LLVMFunctionType(type, types, (unsigned)count, false));
    }
    return call(writer, function, count, arguments);
}

static LLVMValueRef call_scalar(const Writer *writer, const MapOp *map, LLVMValueRef *operands) {
    char name[NAME_ROOM];
    (void)snprintf(name, sizeof name, SCALAR_PREFIX "%s", map->name);
    LLVMValueRef arguments[] = {operands[0], operands[map->arity > 1], operands[map->arity - 1]};
    bool single = is_single(writer, operands[0]);
    for (int i = 0; single && i < COUNT_OF(arguments); i++)
        arguments[i] = emit_convert(writer, arguments[i]);
    LLVMValueRef result = call_library(writer, name, COUNT_OF(arguments), arguments);
    return single ? emit_convert(writer, result) : result;
}

/* Calls SLEEF on `count` lanes from `first`, in halves until they fit the processor's vectors. */
static LLVMValueRef call_sleef(const Writer *writer, const MapOp *map, LLVMValueRef *operands, int first,
                               int count) {
    const Target *target = jit_target();
    bool single = is_single(writer, operands[0]);
    if (count > target->width * (single ? 2 : 1)) {
        LLVMValueRef low = call_sleef(writer, map, operands, first, count / 2);
        return pick(writer, low, call_sleef(writer, map, operands, first + count / 2, count / 2), count, 0,
                    1);
    }
    char name[NAME_ROOM];
    (void)snprintf(name, sizeof name, "Sleef_%s%c%d_%s%s", map->name, single ? 'f' : 'd', count,
                   map->sleef_accuracy, target->sleef_suffix);
    LLVMValueRef parts[3] = {0};
    for (int i = 0; i < map->arity; i++)
        parts[i] =
            count == writer->lanes ? operands[i] : pick(writer, operands[i], operands[i], count, first, 1);
    return call_library(writer, name, map->arity, parts);
}

static LLVMValueRef choose(const Writer *writer, LLVMRealPredicate test, LLVMValueRef left,
                           LLVMValueRef right, LLVMValueRef yes, LLVMValueRef no) {
    return LLVMBuildSelect(writer->builder, LLVMBuildFCmp(writer->builder, test, left, right, ""), yes, no,
                           "");
}

LLVMValueRef emit_number_like(const Writer *writer, LLVMValueRef model, double number) {
    LLVMValueRef scalar = LLVMConstReal(element_type(model), number);
    return is_vector(model) ? emit_widen(writer, scalar) : scalar;
}

LLVMValueRef emit_map(const Writer *writer, Op op, LLVMValueRef *operands) {
    const MapOp *map = &map_table[op];
    match_shapes(writer, map->arity, operands);
    LLVMBuilderRef builder = writer->builder;
    LLVMValueRef a = operands[0], b = operands[map->arity > 1];
    LLVMValueRef zero = emit_number_like(writer, a, 0), one = emit_number_like(writer, a, 1);
    switch (op) {
    case OP_NEG:
        return LLVMBuildFNeg(builder, a, "");
    case OP_ABS:
        return instruction(writer, "llvm.fabs", 1, operands);
    case OP_SIGN:
        return choose(writer, LLVMRealOGT, a, zero, one,
                      choose(writer, LLVMRealOLT, a, zero, emit_number_like(writer, a, -1), zero));
    case OP_FLOOR:
        return instruction(writer, "llvm.floor", 1, operands);
    case OP_SQRT:
        return instruction(writer, "llvm.sqrt", 1, operands);
    case OP_ADD:
        return LLVMBuildFAdd(builder, a, b, "");
    case OP_SUB:
        return LLVMBuildFSub(builder, a, b, "");
    case OP_MUL:
        return LLVMBuildFMul(builder, a, b, "");
    case OP_DIV:
        return LLVMBuildFDiv(builder, a, b, "");
    case OP_SIGMOID:
        a = emit_map(writer, OP_EXP, (LLVMValueRef[3]){LLVMBuildFNeg(builder, a, "")});
        return LLVMBuildFDiv(builder, one, LLVMBuildFAdd(builder, one, a, ""), "");
    case OP_DIGAMMA:
    case OP_TRIGAMMA:
        return is_single(writer, a)
                   ? emit_convert(writer, emit_polygamma(writer, op == OP_TRIGAMMA, emit_convert(writer, a)))
                   : emit_polygamma(writer, op == OP_TRIGAMMA, a);
    case OP_LOG_RISING:
    case OP_DIGAMMA_RISE:
        return is_single(writer, a)
                   ? emit_convert(writer, emit_gamma_rise(writer, op == OP_DIGAMMA_RISE,
                                                          emit_convert(writer, a), emit_convert(writer, b)))
                   : emit_gamma_rise(writer, op == OP_DIGAMMA_RISE, a, b);
    case OP_HUGE:
        return choose(writer, LLVMRealOGT, a, emit_number_like(writer, a, HUGE_SIZE), one, zero);
    case OP_GATE:
        return choose(writer, LLVMRealUNE, a, zero, LLVMBuildFMul(builder, a, b, ""), zero);
    case OP_MIN:
        return choose(writer, LLVMRealOLT, a, b, a, b);
    case OP_MAX:
        return choose(writer, LLVMRealOGT, a, b, a, b);
    case OP_LESS:
        return choose(writer, LLVMRealOLT, a, b, one, zero);
    case OP_LESS_EQUAL:
        return choose(writer, LLVMRealOLE, a, b, one, zero);
    case OP_EQUAL:
        return choose(writer, LLVMRealOEQ, a, b, one, zero);
    case OP_SELECT:
        return choose(writer, LLVMRealUNE, a, zero, b, operands[2]);
    default:
        if (is_single(writer, a) && (op == OP_EXP || op == OP_TANH))
            return op == OP_EXP ? emit_single_exp(writer, a) : emit_single_tanh(writer, a);
        if (!is_single(writer, a) && op == OP_LOG1P)
            return emit_double_log1p(writer, a);
        return is_vector(a) ? call_sleef(writer, map, operands, 0, writer->lanes)
                            : call_scalar(writer, map, operands);
    }
}

LLVMValueRef emit_fma(const Writer *writer, LLVMValueRef a, LLVMValueRef b, LLVMValueRef c) {
    LLVMValueRef operands[] = {a, b, c};
    match_shapes(writer, 3, operands);
    return instruction(writer, "llvm.fmuladd", 3, operands);
}

LLVMValueRef emit_gated_fma(const Writer *writer, LLVMValueRef a, LLVMValueRef b, LLVMValueRef total,
                            LLVMValueRef mask) {
    a = is_vector(total) ? emit_widen(writer, a) : a;
    LLVMValueRef open = LLVMBuildFCmp(writer->builder, LLVMRealUNE, a, emit_number_like(writer, a, 0), "");
    if (mask)
        open = LLVMBuildAnd(writer->builder, open, mask, "");
    return LLVMBuildSelect(writer->builder, open, emit_fma(writer, a, b, total), total, "");
}

LLVMValueRef emit_combine(const Writer *writer, Op reduction, LLVMValueRef total, LLVMValueRef term) {
    LLVMValueRef operands[3] = {term, total};
    if (reduction != OP_MAXIMUM)
        return emit_map(writer, reduction == OP_SUM ? OP_ADD : OP_MUL, operands);
    /* OP_MAX keeps a NaN in the total, and the choice brings in one from the term. */
    LLVMValueRef larger = emit_map(writer, OP_MAX, operands);
    return choose(writer, LLVMRealUNO, operands[0], operands[0], operands[0], larger);
}

/* Each round packs two vectors into one by combining neighbouring lanes, so many share the work. */
void emit_fold_lanes(const Writer *writer, Op reduction, int count, int run, LLVMValueRef *vectors) {
    LLVMValueRef packed[MAX_COPIES];
    memcpy((void *)packed, (void *)vectors, (size_t)count * sizeof(LLVMValueRef));
    for (int width = writer->lanes, left = count; width > 1; width /= 2, left = (left + 1) / 2)
        for (int i = 0; i < left; i += 2) {
            LLVMValueRef a = packed[i], b = packed[MIN(i + 1, left - 1)];
            LLVMValueRef even = pick(writer, a, b, writer->lanes, 0, 2);
            packed[i / 2] = emit_combine(writer, reduction, even, pick(writer, a, b, writer->lanes, 1, 2));
        }
    for (int i = 0; i < count; i += run) {
        LLVMValueRef first = packed[i / writer->lanes], last = packed[(i + run - 1) / writer->lanes];
        int lane = i % writer->lanes;
        vectors[i] = run > 1
                         ? pick(writer, first, last, run, lane, 1)
                         : LLVMBuildExtractElement(writer->builder, first, emit_integer(writer, lane), "");
    }
}
