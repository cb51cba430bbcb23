libtacit_a_SOURCES += \
    compiler/plan/product/cells.c compiler/plan/product/cells.h \
    compiler/plan/product/driver.c compiler/plan/product/fit.h \
    compiler/plan/product/form.c compiler/plan/product/form.h \
    compiler/plan/product/moves.c compiler/plan/product/order.c \
    compiler/plan/product/overlap.c \
    compiler/plan/product/path.c compiler/plan/product/path.h \
    compiler/plan/product/posterior.c \
    compiler/plan/product/priors.c compiler/plan/product/priors.h \
    compiler/plan/product/rows.c compiler/plan/product/solve.c \
    compiler/plan/product/start.c compiler/plan/product/state.c \
    compiler/plan/product/state.h \
    compiler/plan/product/timeline.c compiler/plan/product/timeline.h
