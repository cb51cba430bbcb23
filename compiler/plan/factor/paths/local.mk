libtacit_a_SOURCES += \
    compiler/plan/factor/paths/cells.c compiler/plan/factor/paths/cells.h \
    compiler/plan/factor/paths/driver.c \
    compiler/plan/factor/paths/errors.c compiler/plan/factor/paths/errors.h \
    compiler/plan/factor/paths/fit.h \
    compiler/plan/factor/paths/form.c compiler/plan/factor/paths/form.h \
    compiler/plan/factor/paths/hypers.c \
    compiler/plan/factor/paths/match.c compiler/plan/factor/paths/match.h \
    compiler/plan/factor/paths/moves.c \
    compiler/plan/factor/paths/order.c \
    compiler/plan/factor/paths/overlap.c \
    compiler/plan/factor/paths/path.c compiler/plan/factor/paths/path.h \
    compiler/plan/factor/paths/posterior.c \
    compiler/plan/factor/paths/priors.c compiler/plan/factor/paths/priors.h \
    compiler/plan/factor/paths/rest.c compiler/plan/factor/paths/rest.h \
    compiler/plan/factor/paths/rows.c \
    compiler/plan/factor/paths/rule.c \
    compiler/plan/factor/paths/small.c compiler/plan/factor/paths/small.h \
    compiler/plan/factor/paths/solve.c \
    compiler/plan/factor/paths/start.c \
    compiler/plan/factor/paths/state.c compiler/plan/factor/paths/state.h \
    compiler/plan/factor/paths/timeline.c compiler/plan/factor/paths/timeline.h
