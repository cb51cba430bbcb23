libtacit_a_SOURCES += \
    compiler/plan/discrete/closed.c compiler/plan/discrete/closed.h \
    compiler/plan/discrete/enumerate.c \
    compiler/plan/discrete/mstep.c compiler/plan/discrete/mstep.h \
    compiler/plan/discrete/statistics.c compiler/plan/discrete/statistics.h \
    compiler/plan/discrete/local.c compiler/plan/discrete/local.h \
    compiler/plan/discrete/order.c
