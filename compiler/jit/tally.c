/* The sums of threads.h. A cell with a term that is not finite only counts the infinities of each sign. */
#include "compiler/jit/threads.h"

#include <math.h>

enum { MANTISSA_BITS = 52, BIAS = 1023, NOT_FINITE = 2 * BIAS + 1, WORD_BITS = 62, LEAST_EXPONENT = 64 };

static Value word(Tally tally, LLVMValueRef cell, int which) {
    const Writer *writer = tally.writer;
    LLVMValueRef first = LLVMBuildMul(writer->builder, cell, emit_integer(writer, TALLY_WORDS), "");
    tally.words.value = emit_advance(writer, tally.words,
                                     LLVMBuildAdd(writer->builder, first, emit_integer(writer, which), ""));
    return tally.words;
}

static void update(Tally tally, LLVMAtomicRMWBinOp op, LLVMValueRef cell, int which, LLVMValueRef value) {
    LLVMBuildAtomicRMW(tally.writer->builder, op, word(tally, cell, which).value, value,
                       LLVMAtomicOrderingMonotonic, false);
}

/* Biased, as all exponents here are. */
static LLVMValueRef exponent_of(const Writer *writer, LLVMValueRef term) {
    LLVMValueRef bits =
        LLVMBuildBitCast(writer->builder, emit_map(writer, OP_ABS, &term), writer->integer, "");
    return LLVMBuildLShr(writer->builder, bits, emit_integer(writer, MANTISSA_BITS), "");
}

static LLVMValueRef power_of_two(const Writer *writer, LLVMValueRef exponent) {
    LLVMValueRef bits = LLVMBuildShl(writer->builder, exponent, emit_integer(writer, MANTISSA_BITS), "");
    return LLVMBuildBitCast(writer->builder, bits, writer->real, "");
}

static LLVMValueRef minus(const Writer *writer, long number, LLVMValueRef value) {
    return LLVMBuildSub(writer->builder, emit_integer(writer, number), value, "");
}

typedef struct {
    LLVMValueRef finite;
    LLVMValueRef unit;  /* the exponent of one step of the high word */
    LLVMValueRef finer; /* the steps of the low word in one of those */
} Scale;

static Scale scale_of(Tally tally, LLVMValueRef cell) {
    const Writer *writer = tally.writer;
    LLVMBuilderRef builder = writer->builder;
    LLVMValueRef peak = emit_load(writer, word(tally, cell, TALLY_PEAK), NULL);
    LLVMValueRef least = emit_integer(writer, LEAST_EXPONENT),
                 bits = minus(writer, WORD_BITS, tally.headroom);
    LLVMValueRef top =
        LLVMBuildSelect(builder, LLVMBuildICmp(builder, LLVMIntULT, peak, least, ""), least, peak, "");
    return (Scale){LLVMBuildICmp(builder, LLVMIntULT, peak, emit_integer(writer, NOT_FINITE), ""),
                   LLVMBuildAdd(builder, top, minus(writer, 1, bits), ""),
                   power_of_two(writer, LLVMBuildAdd(builder, bits, emit_integer(writer, BIAS), ""))};
}

void tally_measure(Tally tally, LLVMValueRef cell, LLVMValueRef term) {
    update(tally, LLVMAtomicRMWBinOpUMax, cell, TALLY_PEAK, exponent_of(tally.writer, term));
}

/* 1 for infinity or NaN, in the high word; and 1 for minus infinity or NaN, in the low. */
static LLVMValueRef reaches(const Writer *writer, LLVMValueRef term, double infinity) {
    LLVMValueRef is =
        LLVMBuildFCmp(writer->builder, LLVMRealUEQ, term, LLVMConstReal(writer->real, infinity), "");
    return LLVMBuildZExt(writer->builder, is, writer->integer, "");
}

void tally_add(Tally tally, LLVMValueRef cell, LLVMValueRef term) {
    const Writer *writer = tally.writer;
    LLVMBuilderRef builder = writer->builder;
    Scale scale = scale_of(tally, cell);
    LLVMValueRef steps =
        LLVMBuildFMul(builder, term, power_of_two(writer, minus(writer, 2L * BIAS, scale.unit)), "");
    LLVMValueRef high = LLVMBuildFPToSI(builder, steps, writer->integer, "");
    LLVMValueRef rest = LLVMBuildFSub(builder, steps, LLVMBuildSIToFP(builder, high, writer->real, ""), "");
    LLVMValueRef low =
        LLVMBuildFPToSI(builder, LLVMBuildFMul(builder, rest, scale.finer, ""), writer->integer, "");
    update(tally, LLVMAtomicRMWBinOpAdd, cell, TALLY_HIGH,
           LLVMBuildSelect(builder, scale.finite, high, reaches(writer, term, INFINITY), ""));
    update(tally, LLVMAtomicRMWBinOpAdd, cell, TALLY_LOW,
           LLVMBuildSelect(builder, scale.finite, low, reaches(writer, term, -INFINITY), ""));
}

LLVMValueRef tally_take(Tally tally, LLVMValueRef cell) {
    const Writer *writer = tally.writer;
    LLVMBuilderRef builder = writer->builder;
    Scale scale = scale_of(tally, cell);
    LLVMValueRef words[TALLY_WORDS], infinity = LLVMConstReal(writer->real, INFINITY);
    for (int i = 0; i < TALLY_WORDS; i++) {
        words[i] = LLVMBuildSIToFP(builder, emit_load(writer, word(tally, cell, i), NULL), writer->real, "");
        emit_store(writer, word(tally, cell, i), emit_integer(writer, 0), NULL);
    }
    LLVMValueRef steps = LLVMBuildFAdd(builder, words[TALLY_HIGH],
                                       LLVMBuildFDiv(builder, words[TALLY_LOW], scale.finer, ""), "");
    LLVMValueRef endless =
        LLVMBuildFSub(builder, emit_map(writer, OP_GATE, (LLVMValueRef[3]){words[TALLY_HIGH], infinity}),
                      emit_map(writer, OP_GATE, (LLVMValueRef[3]){words[TALLY_LOW], infinity}), "");
    return LLVMBuildSelect(builder, scale.finite,
                           LLVMBuildFMul(builder, steps, power_of_two(writer, scale.unit), ""), endless, "");
}
