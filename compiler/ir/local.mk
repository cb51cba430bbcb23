libtacit_a_SOURCES += \
    compiler/ir/axes.c compiler/ir/build.c compiler/ir/gradient.c compiler/ir/interpret.c compiler/ir/ir.h \
    compiler/ir/maps.c compiler/ir/monomial.c compiler/ir/monomial.h compiler/ir/node.h compiler/ir/indexing.h compiler/ir/optimise.c \
    compiler/ir/passes.h compiler/ir/print.c compiler/ir/rewrite.c compiler/ir/routine.h compiler/ir/simplify.c \
    compiler/ir/operations.h compiler/ir/rising.c compiler/ir/scratch.c compiler/ir/scratch.h \
    compiler/ir/affine.c compiler/ir/affine.h compiler/ir/convolution.c compiler/ir/convolution.h \
    compiler/ir/spectrum.c compiler/ir/spectrum.h compiler/ir/trim.c compiler/ir/trim.h compiler/ir/vector.c \
    compiler/ir/spread.c compiler/ir/spread.h \
    compiler/lower/evaluate.c compiler/lower/evaluate.h compiler/lower/scan.c compiler/lower/scan.h \
    compiler/lower/steps.c

check_PROGRAMS += tests/unit/rewrites tests/unit/trim
