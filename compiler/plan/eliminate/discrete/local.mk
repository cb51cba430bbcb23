libtacit_a_SOURCES += \
    compiler/plan/eliminate/discrete/assign.c \
    compiler/plan/eliminate/discrete/closed.c compiler/plan/eliminate/discrete/closed.h \
    compiler/plan/eliminate/discrete/enumerate.c \
    compiler/plan/eliminate/discrete/forward.c compiler/plan/eliminate/discrete/forward.h \
    compiler/plan/eliminate/discrete/hmm.c compiler/plan/eliminate/discrete/hmm.h \
    compiler/plan/eliminate/discrete/hmm_posterior.c \
    compiler/plan/eliminate/discrete/kmeans.c compiler/plan/eliminate/discrete/kmeans.h \
    compiler/plan/eliminate/discrete/local.c compiler/plan/eliminate/discrete/local.h \
    compiler/plan/eliminate/discrete/mstep.c compiler/plan/eliminate/discrete/mstep.h \
    compiler/plan/eliminate/discrete/order.c \
    compiler/plan/eliminate/discrete/relocate.c compiler/plan/eliminate/discrete/relocate.h \
    compiler/plan/eliminate/discrete/statistics.c compiler/plan/eliminate/discrete/statistics.h \
    compiler/plan/eliminate/discrete/steer.c compiler/plan/eliminate/discrete/steer.h \
    compiler/plan/eliminate/discrete/subset.c
