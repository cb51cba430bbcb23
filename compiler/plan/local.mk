libtacit_a_SOURCES += \
    compiler/plan/affine.c compiler/plan/affine.h \
    compiler/plan/classes.c compiler/plan/classes.h \
    compiler/plan/draws.c compiler/plan/draws.h \
    compiler/plan/faults.c compiler/plan/faults.h \
    compiler/plan/plan.c compiler/plan/plan.h \
    compiler/plan/process.c compiler/plan/process.h \
    compiler/plan/quadrature.c compiler/plan/quadrature.h \
    compiler/plan/rules.h compiler/plan/run.c compiler/plan/split.c compiler/plan/widen.c \
    compiler/plan/saved.c compiler/plan/saved.h \
    compiler/plan/state.c compiler/plan/state.h
include compiler/plan/gaussian/local.mk
include compiler/plan/start/local.mk
include compiler/plan/drive/local.mk
include compiler/plan/discrete/local.mk
include compiler/plan/expect/local.mk
include compiler/plan/sites/local.mk
include compiler/plan/product/local.mk
include compiler/plan/sampled/local.mk
include compiler/plan/markov/local.mk
include compiler/plan/simulate/local.mk
