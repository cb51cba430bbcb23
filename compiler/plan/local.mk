libtacit_a_SOURCES += \
    compiler/plan/affine.c compiler/plan/affine.h compiler/plan/assemble.c \
    compiler/plan/classes.c compiler/plan/classes.h compiler/plan/coordinates.c \
    compiler/plan/coordinates.h compiler/plan/faults.c compiler/plan/faults.h \
    compiler/plan/gaussian.c compiler/plan/integrate.c compiler/plan/layout.c \
    compiler/plan/locate.c compiler/plan/objective.c compiler/plan/objective.h \
    compiler/plan/plan.c compiler/plan/plan.h compiler/plan/process.c \
    compiler/plan/process.h compiler/plan/quadrature.c compiler/plan/quadrature.h \
    compiler/plan/query.c compiler/plan/run.c compiler/plan/scale.c \
    compiler/plan/split.c compiler/plan/state.c compiler/plan/state.h \
    compiler/plan/system.c compiler/plan/system.h compiler/plan/transform.c \
    compiler/plan/transform.h
